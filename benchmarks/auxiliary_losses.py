"""What the three benchmarks of intermediate supervision all use: the controls, one training, and their options."""

import itertools
from functools import partial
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
from partwise.nn.store import NetworkCard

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


def train_with_trees(network, run, pool, report):
    """Train with the run's trees. RANDOM stands for a tree that is not constant, from the uniform distribution."""
    distribution, rng = TreeDistribution(), np.random.default_rng(run.seed)
    fit = partial(SupervisionTarget.fit, sample=pool.calibration_sample(network.task))
    sampled = (fit(distribution.sample(rng).tree) for _ in itertools.count())
    random_targets = (target for target in sampled if not target.is_constant)
    targets = [next(random_targets) if text == RANDOM else fit(parse_tree(text)) for text in run.trees]
    preset = Preset(side_weight=run.weight)
    train_network(network, targets, pool.open(), np.arange(len(pool.example)), run.steps, preset, run.seed, report)


def control_trees(hand_written, searched):
    """Each row's title and trees."""
    return {
        "No auxiliary loss": (),
        "A constant target": (CONSTANT,),
        "A random tree for each seed": (RANDOM,),
        f"Hand-written, `{'` and `'.join(hand_written)}`": hand_written,
        "The searched trees": searched,
    }


def rows_over_seeds(titles, figures):
    """From (seeds, rows, columns) figures."""
    return [[title, *map(mean_and_spread, figures[:, row].T)] for row, title in enumerate(titles)]


def supervision_parser(description):
    parser = work_parser(description)
    parser.add_argument("--trees", type=Path, default="search/trees.txt")
    parser.add_argument("--jobs", type=int)
    return parser
