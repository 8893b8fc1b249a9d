"""What the three benchmarks of side supervision share: the controls, one training, and their options."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from keeping import work_parser
from reporting import mean_and_spread

from partwise.autogpart.network import PartNetwork
from partwise.autogpart.presets import Preset
from partwise.autogpart.search import TreeDistribution
from partwise.autogpart.training import train_network
from partwise.autogpart.trees import SupervisionTarget, parse_tree
from partwise.nn.store import (
    NetworkCard,
)

CONSTANT, RANDOM = "mean(centre(P))", "random"
VIEWS, SEEDS = 900, 3


class Run(NamedTuple):
    """One training. A `bare` network is given only positions."""

    trees: tuple[str, ...] = ()
    weight: float = Preset.side_weight
    steps: int = 1000
    bare: bool = False
    seed: int = 0


def untrained_network(task, seed=0, head=Preset.head, backbone=Preset.backbone):
    return PartNetwork(task, NetworkCard("", backbone, Preset.size, head, []), seed=seed)


def train_with_sides(network, run, pool, report):
    distribution, draws, sample = (
        TreeDistribution(),
        np.random.default_rng(run.seed),
        pool.calibration_sample(network.task),
    )
    drawn = (SupervisionTarget.fit(distribution.sample(draws).tree, sample) for _ in itertools.count())
    useful = (target for target in drawn if not target.is_constant)
    targets = [
        next(useful) if text == RANDOM else SupervisionTarget.fit(parse_tree(text), sample) for text in run.trees
    ]
    preset = Preset(side_weight=run.weight)
    train_network(network, targets, pool.open(), np.arange(len(pool.example)), run.steps, preset, run.seed, report)


def control_sides(hand_written, searched):
    """Each row's title and trees."""
    return {
        "No side loss": (),
        "A constant target": (CONSTANT,),
        "A random tree for each seed": (RANDOM,),
        f"Hand-written, `{'` and `'.join(hand_written)}`": hand_written,
        "The searched trees": searched,
    }


def rows_over_seeds(titles, figures):
    """From (seeds, rows, columns) figures."""
    return [[title, *map(mean_and_spread, figures[:, row].T)] for row, title in enumerate(titles)]


def parser_of(description):
    parser = work_parser(description)
    parser.add_argument("--trees", type=Path, default="search/trees.txt")
    parser.add_argument("--jobs", type=int)
    return parser
