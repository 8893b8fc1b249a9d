"""What the three benchmarks of intermediate supervision all use: the controls, one training, and their options."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from keeping import work_parser
from reporting import mean_and_spread

from partwise.autogpart.finding import read_trees
from partwise.autogpart.network import PartNetwork
from partwise.autogpart.presets import Preset
from partwise.autogpart.search import TreeDistribution, sample_non_constant
from partwise.autogpart.training import train_network
from partwise.autogpart.trees import SupervisionTarget, parse_tree
from partwise.nn.store import NetworkCard

CONSTANT, RANDOM = "mean(centre(P))", "random"
VIEWS, SEEDS = 900, 3
SMALL = Preset(backbone="pointnet++", size="small", rate=3e-3, training=3000, train_views=800)
"""The default of versions 0.1 and 0.2."""


class Run(NamedTuple):
    """One training. A `bare` network is given only positions."""

    trees: tuple[str, ...] = ()
    weight: float = Preset.side_weight
    steps: int = 1000
    bare: bool = False
    seed: int = 0


def untrained_network(task, seed=0, head=Preset.head, backbone=SMALL.backbone):
    return PartNetwork(task, NetworkCard("", backbone, SMALL.size, head, []), seed=seed)


def supervision_targets(trees, sample, seed):
    """From texts. RANDOM stands for a tree that is not constant, from the uniform distribution."""
    fit = partial(SupervisionTarget.fit, sample=sample)
    drawn = sample_non_constant(TreeDistribution(), lambda tree: fit(tree).is_constant, np.random.default_rng(seed))
    return [fit(next(drawn).tree if text == RANDOM else parse_tree(text)) for text in trees]


def train_with_trees(network, run, pool, report):
    targets = supervision_targets(run.trees, pool.calibration_sample(network.task), run.seed)
    preset = replace(SMALL, side_weight=run.weight)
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
    parser.add_argument(
        "--trees", type=lambda path: tuple(map(str, read_trees(Path(path)))), default="search/trees.txt"
    )
    parser.add_argument("--jobs", type=int)
    return parser
