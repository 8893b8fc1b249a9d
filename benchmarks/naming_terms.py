"""What each term of NGSP adds to the guide, how the answer moves with k, and whether confidences are right.

    python benchmarks/naming_terms.py --data DIR --split test --keep FOLDER [ROW ...]

A row is SET/CATEGORY:N, which learns from the first N training shapes, once for each seed. Models are kept in FOLDER
and not learnt again. With no N, it takes the bundled model. Prints Markdown tables of the mean and standard
deviation over the seeds.
"""

import argparse
import sys
from collections import defaultdict
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np
from reporting import mean_and_spread, print_table

import partwise
from partwise.geometry.triangles import face_areas
from partwise.io.labels import read_grammar
from partwise.labelling.likelihoods import SCORE_TERMS, ScoredProposals
from partwise.metrics import confusion_matrix, score_labelling

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples

ROWS = [
    *(f"box-chairs/chair:{count}" for count in (10, 40, 400)),
    *("partnet/storage:20", "partnet/table:17", "partnet/faucet:10"),
    "partnet/chair",
]
TERM_SETS = {
    "guide alone": ["guide"],
    "+ geometry": ["guide", "geometry"],
    "+ layout": ["guide", "layout"],
    "+ group label": ["guide", "group label"],
    "+ group area": ["guide", "group area"],
    "+ all four likelihoods": SCORE_TERMS[:-1],
    "+ occurrence": ["guide", "occurrence"],
    "all terms": SCORE_TERMS,
    "the four likelihoods alone": SCORE_TERMS[1:-1],
}
KS = [1, 10, 100, 1000, 10_000]
CONFIDENCE_BINS = [0, 0.5, 0.7, 0.85, 0.95, 1.001]


def score_shape(model, test, grammar):
    """A confusion table for each setting; and for each part, its confidence and whether most of its area is right."""
    truth = grammar.terminal_indices([part.label for part in test.parts.parts])[test.parts.part_of]
    areas = face_areas(test.shape)
    segments, features, log_probs, _ = model.run_guide(test.shape)
    labellings, terms = model.scorer.rank(features, log_probs, KS[-1])
    in_grammar = grammar.terminal_indices(model.grammar.terminals)
    settings = {name: (used, KS[-1]) for name, used in TERM_SETS.items()} | {k: (SCORE_TERMS, k) for k in KS}
    tables = {}
    for name, (used, k) in settings.items():
        best = ScoredProposals(labellings[:k], terms[:k]).best(model.term_weights * np.isin(SCORE_TERMS, used))
        tables[name] = confusion_matrix(truth, in_grammar[best][segments.region_of], areas, grammar)

    answer = model.label(test.shape, KS[-1])
    predicted = grammar.terminal_indices([part.label for part in answer.parts])[answer.part_of]
    known, right = (np.bincount(answer.part_of, areas * counted) for counted in (truth >= 0, truth == predicted))
    parts = zip(answer.parts, known, right, strict=True)
    return tables, [(part.confidence, 2 * good > all_) for part, all_, good in parts if all_ and part.label]


def models_of(row, grammar, options):
    where, _, count = row.partition(":")
    if not count:
        yield partwise.load_model(where.partition("/")[2])
    for seed in range(options.seeds if count else 0):
        path = options.keep / f"{where.replace('/', '-')}-{count}-seed{seed}"
        if not path.exists():
            examples = islice(load_examples(options.data, where, "train"), int(count))
            partwise.learn(examples, path, grammar=grammar, seed=seed)
        yield partwise.load_model(path)


def measure(row, options):
    """The cells of one row's column, in all three tables."""
    where = row.partition(":")[0]
    grammar = read_grammar(options.data / "grammars" / f"{where.split('/')[1]}.txt")
    tests = list(load_examples(options.data, where, options.split))
    figures, confidences = defaultdict(list), []
    for model in models_of(row, grammar, options):
        tables, parts = zip(*(score_shape(model, test, grammar) for test in tests), strict=True)
        confidences += chain(*parts)
        for name in tables[0]:
            score = score_labelling([table[name] for table in tables], grammar)
            figures[name].append([100 * score.miou, 100 * score.accuracy])

    cells = {}
    for column, values in figures.items():
        cells[column] = " / ".join(map(mean_and_spread, np.transpose(values)))
    confidence, right = np.array(confidences).T
    for low, high in pairwise(CONFIDENCE_BINS):
        in_bin = (low <= confidence) & (confidence < high)
        cells[low, high] = (
            f"{confidence[in_bin].mean():.2f} → {right[in_bin].mean():.2f} ({in_bin.sum()})" if in_bin.any() else ""
        )
    return cells


def print_rows(title, results, names):
    print_table([title, *results], [[name, *(cells[key] for cells in results.values())] for key, name in names.items()])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", metavar="ROW", nargs="*", default=ROWS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", required=True)
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    results = {row: measure(row, options) for row in options.rows}
    bins = pairwise(CONFIDENCE_BINS)
    print_rows("Terms", results, {name: name for name in TERM_SETS})
    print_rows("k", results, {k: f"{k:,}" for k in KS})
    print_rows("Confidence", results, {(low, high): f"{low:g} to {min(high, 1):g}" for low, high in bins})


if __name__ == "__main__":
    main()
