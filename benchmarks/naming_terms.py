"""What each term of NGSP adds to the guide, how the answer moves with k, and whether confidences are right.

    python benchmarks/naming_terms.py --data DIR --split test --keep FOLDER [ROW ...]

A row is SET/CATEGORY:N, which learns from the first N training shapes, once for each seed. Models are kept in FOLDER
and not learnt again. Prints Markdown tables of the mean and standard deviation over the seeds.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

import partwise
from partwise.geometry.triangles import face_areas
from partwise.naming.scoring import TERMS

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples

ROWS = [
    *(f"box-chairs/chair:{count}" for count in (10, 40, 400)),
    *("partnet/storage:20", "partnet/table:17", "partnet/faucet:10"),
]
TERM_SETS = {
    "guide alone": ["guide"],
    "+ geometry": ["guide", "geometry"],
    "+ layout": ["guide", "layout"],
    "+ group label": ["guide", "group label"],
    "+ group area": ["guide", "group area"],
    "+ all four likelihoods": TERMS[:-1],
    "+ occurrence": ["guide", "occurrence"],
    "all terms": TERMS,
    "the four likelihoods alone": TERMS[1:-1],
}
KS = [1, 10, 100, 1000, 10_000]
CONFIDENCE_BINS = [0, 0.5, 0.7, 0.85, 0.95, 1.001]


def parts_right(answers, tests, grammar):
    """(parts, 2): each part's confidence, and whether most of its labelled area has its label."""
    rows = []
    for answer, test in zip(answers, tests, strict=True):
        truth = np.array([grammar.terminal_index(part.label) for part in test.parts.parts])[test.parts.part_of]
        guess = np.array([grammar.terminal_index(part.label) for part in answer.parts])[answer.part_of]
        areas = face_areas(test.shape) * (truth >= 0)
        known, right = np.bincount(answer.part_of, areas), np.bincount(answer.part_of, areas * (truth == guess))
        rows += [(p.confidence, 2 * r > k) for p, k, r in zip(answer.parts, known, right, strict=True) if k and p.label]
    return rows


def measure(row, options):
    """For each column of the tables, its figures on each seed."""
    where, count = row.split(":")
    grammar = partwise.Grammar.parse((options.data / "grammars" / f"{where.split('/')[1]}.txt").read_text())
    tests = list(load_examples(options.data, where, options.split))
    shapes, truths = [test.shape for test in tests], [test.parts for test in tests]
    figures, confidences = defaultdict(list), []
    for seed in range(options.seeds):
        path = options.keep / f"{row.replace('/', '-').replace(':', '-')}-seed{seed}"
        if not path.exists():
            examples = islice(load_examples(options.data, where, "train"), int(count))
            partwise.learn(examples, path, grammar=grammar, seed=seed)
        model = partwise.load_model(path)
        settings = {name: (terms, KS[-1]) for name, terms in TERM_SETS.items()} | {k: (TERMS, k) for k in KS}
        for column, (terms, k) in settings.items():
            ablated = replace(model, weights=model.weights * np.isin(TERMS, terms))
            answers = [partwise.label(shape, ablated, k=k) for shape in shapes]
            score = partwise.evaluate(answers, truths, shapes, grammar=grammar)
            figures[column].append([100 * score.miou, 100 * score.accuracy])
        confidences += parts_right(answers, tests, grammar)

    cells = {}
    for column, values in figures.items():
        spreads = np.std(values, axis=0, ddof=min(1, len(values) - 1))
        cells[column] = " / ".join(f"{m:.1f} ±{s:.1f}" for m, s in zip(np.mean(values, axis=0), spreads, strict=True))
    confidence, right = np.array(confidences).T
    for low, high in pairwise(CONFIDENCE_BINS):
        own = (low <= confidence) & (confidence < high)
        cells[low, high] = f"{confidence[own].mean():.2f} → {right[own].mean():.2f} ({own.sum()})" if own.any() else ""
    return cells


def print_table(title, results, names):
    print(f"\n| {title} | " + " | ".join(results) + " |\n|---" + "|---" * len(results) + "|")
    for key, name in names.items():
        print(f"| {name} | " + " | ".join(cells[key] for cells in results.values()) + " |")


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
    print_table("Terms", results, {name: name for name in TERM_SETS})
    print_table("k", results, {k: f"{k:,}" for k in KS})
    print_table("Confidence", results, {(low, high): f"{low:g} to {min(high, 1):g}" for low, high in bins})


if __name__ == "__main__":
    main()
