"""Clicks that a simulated person needs to label 20 shapes in `annotate`, with and without the model's help.

    python benchmarks/annotate_clicks.py --data DIR [SET/CATEGORY ...]

The person knows the true labels. They cut each region in which another label has over 2% of the shape, and give each
region its main label where it shows another or none. Both ways they use Shift for twins and "Label the rest" wherever
that saves a click, and they right-click where the model's second choice is right.
Picking a label, learning and going on to the next shape are clicks too.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
from reporting import print_table

from partwise import defaults
from partwise.export.obj import encode_obj
from partwise.geometry.grouping import sum_by
from partwise.geometry.triangles import element_weights
from partwise.grammar import Grammar
from partwise.io.labels import bundled_grammars, read_grammar
from partwise.viewer.session import AnnotationSession

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples

SHAPES = 20
LEARN_AFTER = 3, 6, 10, 15
TOLERATED = 0.02


class Person:
    def __init__(self, annotation, example, grammar):
        self.annotation, self.terminals, self.chosen, self.clicks = annotation, grammar.terminals, None, 0
        true = grammar.terminal_indices([part.label for part in example.parts.parts])[example.parts.part_of]
        weights = element_weights(example.shape) * (true >= 0)
        self.truth = np.zeros((len(annotation.cells), len(self.terminals)))
        np.add.at(self.truth, (annotation.cells.cell_of, true), weights / weights.sum())

    def finish(self):
        """Returns the fraction of the area that ends up right."""
        while self.cut_one() or self.label_one():
            self.clicks += 1
        self.annotation.confirm()
        self.clicks += 1
        areas, labels = self.areas(), self.annotation.regions.labels
        return sum(row[self.terminals.index(label)] for row, label in zip(areas, labels, strict=True) if label)

    def areas(self):
        regions = self.annotation.regions
        return sum_by(regions.region_of, self.truth, len(regions.parts))

    def cell_in(self, region):
        return int(np.argmax(self.annotation.regions.region_of == region))

    def cut_one(self):
        areas = self.areas()
        for region in np.flatnonzero(areas.sum(axis=1) - areas.max(axis=1) > TOLERATED):
            if self.annotation.cells.split_region(self.annotation.regions.region_of == region).any():
                self.annotation.cut(self.cell_in(region))
                return True
        return False

    def label_one(self):
        annotation, areas = self.annotation, self.areas()
        confirmed = annotation.regions.labels
        shown = [
            label or (suggestion and suggestion.label)
            for label, suggestion in zip(confirmed, annotation.suggestions, strict=True)
        ]
        wanted = {region: self.terminals[row.argmax()] for region, row in enumerate(areas) if row.any()}
        wrong = [region for region in wanted if shown[region] != wanted[region]]
        if not wrong:
            return False
        # The label in hand goes first, and the commonest last, when one click may give it to all the rest.
        counts = Counter(wanted[region] for region in wrong)
        last = counts.most_common(1)[0][0]
        region = min(wrong, key=lambda r: (wanted[r] != self.chosen, wanted[r] == last, -areas[r].sum()))
        label, cell = wanted[region], self.cell_in(region)
        is_on_offer = (suggestion := annotation.suggestions[region]) and suggestion.runner_up == label
        if not is_on_offer:
            self.clicks += label != self.chosen
            self.chosen = label
        is_last_label = all(confirmed[other] or target == label for other, target in wanted.items())
        if is_last_label and label == self.chosen and not confirmed[region]:
            annotation.label_rest(label)
        else:
            with_matches = all(wanted.get(other, label) == label for other in annotation.matching_regions(cell))
            annotation.label(cell, label, with_matches)
        return True


def label_folder(examples, grammar, learn_after):
    """For each shape in order: its name, the clicks and the fraction that is right. And the seconds to train."""
    rows, seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        for number, example in enumerate(examples):
            Path(folder, f"{number:02}.obj").write_bytes(encode_obj(example.shape))
        with closing(AnnotationSession(Path(folder), None, None, defaults.ANNOTATE_EFFORT, False)) as session:
            for done in range(len(examples)):
                if learns := done in learn_after:
                    start = time.perf_counter()
                    session.train()
                    while session.training_progress is not None:
                        time.sleep(0.2)
                    seconds.append(time.perf_counter() - start)
                    session.wait()
                index = session.queue()[0]
                with session.editing(index, session.open(index).revision) as annotation:
                    person = Person(annotation, examples[index], grammar)
                    right = person.finish()
                rows.append((index, person.clicks + learns, float(right)))
                print(rows[-1], *session.training_notes, file=sys.stderr)
    return rows, seconds


def compare(data, where):
    """One row of the table."""
    examples = list(islice(load_examples(data, where, "train"), SHAPES))
    if where.startswith("partnet/"):
        grammar = read_grammar(bundled_grammars()[where.partition("/")[2]])
    else:
        grammar = Grammar.infer([part.label for part in example.parts.parts if part.label] for example in examples)
    alone = np.array(sorted(label_folder(examples, grammar, ())[0]))
    rows, seconds = label_folder(examples, grammar, LEARN_AFTER)
    helped = np.array(rows)
    later = helped[LEARN_AFTER[0] :]
    return (
        f"{len(examples)} {where}",
        f"{alone[:, 1].mean():.1f}",
        f"{helped[:, 1].mean():.1f}",
        f"{helped[:, 1].sum() / alone[:, 1].sum():.2f}",
        f"{later[:, 1].sum() / alone[later[:, 0].astype(int), 1].sum():.2f}",
        f"{alone[:, 2].mean():.1%} and {helped[:, 2].mean():.1%}",
        f"{min(seconds):.0f} to {max(seconds):.0f} s",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("sets", metavar="SET/CATEGORY", nargs="*", default=["partnet/storage", "coseg/vase"])
    options = parser.parse_args()
    header = (
        "Shapes",
        "Clicks alone",
        "With the model",
        "Ratio",
        "Ratio once there is a model",
        "Area right",
        "Learning",
    )
    print_table(header, (compare(options.data, where) for where in options.sets))


if __name__ == "__main__":
    main()
