"""How `label` holds up when a mesh's regions are cut too finely, or are missing.

    python benchmarks/naming_regions.py --data DIR --split test SET/CATEGORY[=MODEL] ...

With no MODEL, it takes the bundled one. Prints a Markdown table of mIoU / accuracy.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from reporting import print_table

import partwise
from partwise.geometry.triangles import element_weights
from partwise.geometry.vectors import norm
from partwise.io.labels import read_grammar
from partwise.labelling.regions import oversegment_by_components
from partwise.metrics import confusion_matrix, score_labelling
from partwise.shape import FaceTable
from partwise.synth.forms import Segmented, in_form

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples

ROWS = {
    "groups": "The modeller's groups",
    1: "Every region cut in 2",
    2: "Every region cut in 4",
    "materials": "Two to four groups",
    "welded": "Welded, with no groups",
    "cloud": "2,048 to 16,384 points",
    "scan": "A simulated scan",
}


def subdivide_regions(shape, rounds, rng):
    """NGSP's test: in each region, two far faces are found, and every face goes to the nearer."""
    region, centres = (
        oversegment_by_components(shape).region_of,
        shape.vertices[shape.corners.reshape(-1, 3)].mean(axis=1),
    )
    for _ in range(rounds):
        side = np.zeros_like(region)
        for members in (region == number for number in np.unique(region)):
            first = centres[members][norm(centres[members] - rng.choice(centres[members])).argmax()]
            second = centres[members][norm(centres[members] - first).argmax()]
            side[members] = norm(centres[members] - second) < norm(centres[members] - first)
        region = np.unique(2 * region + side, return_inverse=True)[1]
    return replace(shape, groups=FaceTable(tuple(map(str, range(region.max() + 1))), region))


def measure(column, options):
    where, _, path = column.partition("=")
    model, rng = partwise.load_model(path or where.partition("/")[2]), np.random.default_rng(0)
    grammar = read_grammar(options.data / "grammars" / f"{where.split('/')[1]}.txt")
    tables = {form: [] for form in ROWS}
    for example in load_examples(options.data, where, options.split):
        terminals = np.append(grammar.terminal_indices([part.label for part in example.parts.parts]), -1)
        given = Segmented(example.shape, example.parts.part_of[None])
        for form, of_form in tables.items():
            is_cut = isinstance(form, int)
            case = (
                given._replace(shape=subdivide_regions(given.shape, form, rng)) if is_cut else in_form(given, form, rng)
            )
            answer = partwise.label(case.shape, model)
            guess = grammar.terminal_indices([part.label for part in answer.parts])[answer.part_of]
            of_form.append(confusion_matrix(terminals[case.truths[0]], guess, element_weights(case.shape), grammar))
    scores = [score_labelling(of_form, grammar) for of_form in tables.values()]
    return [f"{100 * score.miou:.1f} / {100 * score.accuracy:.1f}" for score in scores]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("columns", metavar="SET/CATEGORY[=MODEL]", nargs="+")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", required=True)
    options = parser.parse_args()
    names = [column.partition("=")[0] for column in options.columns]
    print_table(
        ["Regions", *names], zip(ROWS.values(), *(measure(column, options) for column in options.columns), strict=True)
    )


if __name__ == "__main__":
    main()
