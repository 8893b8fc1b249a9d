"""`learn` and `label` against the rivals of NGSP, from the same 10 and 40 box chairs and on the same test shapes.

    python benchmarks/naming_rivals.py --data DIR --work FOLDER [--split test] [--limit N] [--plot FILE] [METHOD ...]

A METHOD is default, paper, paper-k10, points, voting, lel, bae-net or lhss. `paper` takes two CPU hours.
The other training shapes, with their labels withheld, are the unlabelled ones. Models, times and each shape's score
are kept in FOLDER and not made again. Prints a Markdown table, whose times are those of one core.
"""

import os
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from keeping import work_parser
from reporting import print_table, save_bars
from rivals.bae_net import BAENet
from rivals.labelled_points import Guesses, Surface, by_point, by_region
from rivals.lel import LEL
from rivals.lhss import LHSS, by_field
from rivals.per_point import PerPoint
from safetensors.torch import load_model, save_model

import partwise
from partwise.defaults import DEFAULT_PROPOSALS
from partwise.geometry.triangles import face_areas
from partwise.io.labels import read_grammar
from partwise.metrics import confusion_matrix, score_labelling
from partwise.parallel.workers import single_threaded

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples

SHAPES, COUNTS = "box-chairs/chair", (10, 40)
STEPS = {
    PerPoint: {10: 2100, 40: 3200},
    LEL: {10: 1900, 40: 2900},
    BAENet: {10: 3700, 40: 5700},
    LHSS: {10: 1500, 40: 4000},
}
"""By the number of shapes: about the CPU time of `learn` or a little more. LHSS only gets worse with that much."""


class Ours(NamedTuple):
    """`model` names its files, `options` go to `learn`, and `k` to `label`."""

    title: str
    model: str
    options: dict
    counts: tuple[int, ...] = COUNTS
    k: int = DEFAULT_PROPOSALS

    def learn(self, examples, others, grammar, path):
        partwise.learn(examples, path, grammar=grammar, seed=0, jobs=1, **self.options)

    def load(self, path, grammar):
        model = partwise.load_model(path)

        def name(shape):
            terminals = terminals_of(model.label(shape, self.k), grammar)
            return Guesses(np.arange(len(terminals)), terminals, face_areas(shape))

        return name


class Rival(NamedTuple):
    """Rivals with one `model` share a trained `network`, and differ in how they `decide` from its outputs."""

    title: str
    model: str
    network: type
    decide: Callable

    counts = COUNTS

    def learn(self, examples, others, grammar, path):
        torch.manual_seed(0)
        net = self.network(len(grammar.terminals))
        labelled = [Surface(example.shape, terminals_of(example.parts, grammar)) for example in examples]
        net.learn(labelled, [*map(Surface, others)], STEPS[self.network][len(examples)], np.random.default_rng(0))
        save_model(net, path)

    def load(self, path, grammar):
        net = self.network(len(grammar.terminals)).eval()
        load_model(net, path)

        def name(shape):
            surface = Surface(shape)
            return self.decide(surface, *net.probabilities(surface, np.random.default_rng(0)))

        return name


def all_methods(grammar):
    paper = Ours("The paper preset", "paper", {"preset": "paper", "points": 1250, "epochs": 220}, counts=(10,))
    return {
        "default": Ours("partwise", "partwise", {}),
        "paper": paper,
        "paper-k10": paper._replace(title="The same, k = 10", k=10),
        "points": Rival("PointNet++", "per-point", PerPoint, by_point),
        "voting": Rival("PointNet++, voting", "per-point", PerPoint, by_region),
        "lel": Rival("LEL, voting", "lel", LEL, by_region),
        "bae-net": Rival("BAE-NET, voting", "bae-net", BAENet, by_region),
        "lhss": Rival("LHSS", "lhss", LHSS, partial(by_field, grammar=grammar)),
    }


def terminals_of(parts, grammar):
    return grammar.terminal_indices([part.label for part in parts.parts])[parts.part_of]


def learnt(method, count, training, grammar, work):
    """The path of the model, and the CPU seconds that it took, in child processes too."""
    path = work / f"{method.model}-{count}.model"
    record = path.with_suffix(".seconds")
    if not record.exists():
        start = sum(os.times()[:4])
        method.learn(training[:count], [example.shape for example in training[count:]], grammar, path)
        record.write_text(f"{sum(os.times()[:4]) - start:.1f}")
    return path, float(record.read_text())


def scored(load, tests, grammar, folder):
    """The mIoU and the accuracy in percent, and the median CPU seconds for a shape."""
    folder.mkdir(exist_ok=True)
    tables, seconds = [], []
    for test in tests:
        path = folder / f"{test.origin}.npz"
        if not path.exists():
            name, start = load(), time.process_time()
            face, guess, areas = name(test.shape)
            taken = time.process_time() - start
            table = confusion_matrix(terminals_of(test.parts, grammar)[face], guess, areas, grammar)
            np.savez_compressed(path, table=table, seconds=taken)
        with np.load(path) as kept:
            tables.append(kept["table"])
            seconds.append(kept["seconds"])
    score = score_labelling(tables, grammar)
    return 100 * score.miou, 100 * score.accuracy, np.median(seconds)


class Result(NamedTuple):
    miou: float
    accuracy: float
    labelling: float
    learning: float


def print_results(results):
    """`results` maps a method's title to its `Result` for each number of shapes."""
    rows = []
    for title, by_count in results.items():
        scores = [
            f"{by_count[count].miou:.1f} / {by_count[count].accuracy:.1f}" if count in by_count else ""
            for count in COUNTS
        ]
        learning = " / ".join(f"{result.learning:,.0f}" for result in by_count.values())
        rows.append(
            [title, *scores, f"{learning} s", f"{np.mean([result.labelling for result in by_count.values()]):.3f} s"]
        )
    print_table(["mIoU / accuracy", *(f"{count} shapes" for count in COUNTS), "Learning", "A shape"], rows)


def plot_results(path, results, ours):
    panels = {
        f"{heading}, {count} shapes": {
            title: [by_count[count][column]] for title, by_count in results.items() if count in by_count
        }
        for column, heading in enumerate(["mIoU", "Accuracy"])
        for count in COUNTS
    }
    save_bars(path, panels, ours)


def main():
    parser = work_parser(__doc__, "rivals-naming.png")
    parser.add_argument("methods", metavar="METHOD", nargs="*", help="by default, all")
    parser.add_argument("--split", default="test")
    parser.add_argument("--limit", type=int, help="score only the first N shapes")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    grammar = read_grammar(options.data / "grammars" / "chair.txt")
    training = list(load_examples(options.data, SHAPES, "train"))
    tests = list(islice(load_examples(options.data, SHAPES, options.split), options.limit))
    methods, results = all_methods(grammar), {}
    for key in options.methods or methods:
        method = methods[key]
        for count in method.counts:
            path, seconds = learnt(method, count, training, grammar, options.work)
            load = cache(partial(method.load, path, grammar))
            figures = scored(load, tests, grammar, options.work / f"{key}-{count}")
            results.setdefault(method.title, {})[count] = Result(*figures, seconds)
    print_results(results)
    plot_results(options.plot, results, [methods["default"].title])


if __name__ == "__main__":
    with single_threaded():
        main()
