"""The settings of a search and a training. This imports no network, so that a mistyped option is refused at once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from partwise.defaults import AUGMENTATIONS, BACKBONES, HEADS, INPUTS, REWARDS, STRATEGIES
from partwise.errors import PartwiseError

_OTHER_CHOICES = {
    "size": ("small", "medium", "published"),
    "reward": REWARDS,
    "strategy": STRATEGIES,
    "optimiser": ("adamw", "muon"),
}
SEARCHED_CHOICES = {"backbone": BACKBONES, "head": HEADS, "inputs": INPUTS, "augmentation": AUGMENTATIONS}
"""What successive halving chooses among, beside the trees and their side weight."""
_NETWORK_KEYS = "backbone", "head", "size", "batch", "rate", "side_weight", "anchors"
_LENGTH_KEYS = "in_epochs", "training", "trial", "final", "train_views", "search_views"
_SEARCH_KEYS = "folds", "scored", "rounds", "candidates", "finalists", "reward"
_REINFORCE_KEYS = "trial", "final", "rounds", "candidates", "finalists"
_LATER_KEYS = "inputs", "augmentation", "strategy", "trees", "shortest", "optimiser"


@dataclass(frozen=True)
class Preset:
    """Every setting of `search` and `train`. Change one with `dataclasses.replace`.

    Attributes:
        size: of the backbone and its clouds, "small", "medium" or "published".
        inputs: "all"; "local", without those that say where a point is in its cloud; or "plain", only the position
            and the normal or flow.
        augmentation: of each cloud at each step. "cube" is one of the cube's 48 symmetries; "jitter" adds a slight
            rotation, shift and scaling; "rotations" is any rotation or reflection; or "none".
        side_weight: of each tree's auxiliary loss, where the segmentation loss has 1.
        anchors: how many points of a cloud have their targets computed in a step.
        in_epochs: whether the four lengths count passes over the examples, and not steps.
        training: the length of `train`.
        strategy: of `search`. "halving" chooses settings and a tree; "reinforce" chooses trees, as published. By
            default it is "halving", unless a setting of the other is changed.
        trees, shortest: for "halving", how many trees it tries, and the length of a trial in its first round.
        trial, final: for "reinforce", the length of a trial in a round, and of one in the final selection.
        train_views, search_views: how many augmented views of the examples are sampled in all. Each has at least one.
        folds: the maximum number of folds into which the domains are grouped.
        scored: the maximum number of clouds on which a trial is scored.
        rounds, candidates, finalists: for "reinforce", its rounds, its trees a round, and the single trees that enter
            the final selection.
        reward: "held-out", the score on the domains left out; or "gap", that less the score on the others.
        optimiser: "adamw" or "muon".
    """

    backbone: str = BACKBONES[0]
    head: str = HEADS[0]
    size: str = "medium"
    batch: int = 6
    rate: float = 8e-3
    side_weight: float = 0.3
    anchors: int = 128
    in_epochs: bool = False
    training: float = 6000
    trial: float = 25
    final: float = 250
    train_views: int = 1200
    search_views: int = 450
    folds: int = 3
    scored: int = 48
    rounds: int = 16
    candidates: int = 4
    finalists: int = 6
    reward: str = REWARDS[0]
    inputs: str = INPUTS[0]
    augmentation: str = AUGMENTATIONS[0]
    strategy: str | None = None
    trees: int = 9
    shortest: float = 100
    optimiser: str = "adamw"

    KEYS: ClassVar[Mapping[str, str]] = {
        key: key for key in (*_NETWORK_KEYS, *_LENGTH_KEYS, *_SEARCH_KEYS, *_LATER_KEYS)
    }

    def __post_init__(self) -> None:
        for name, known in (SEARCHED_CHOICES | _OTHER_CHOICES).items():
            if getattr(self, name) not in known and (name != "strategy" or self.strategy is not None):
                raise PartwiseError(f"there is no {name} {getattr(self, name)!r}, only {', '.join(known)}")
        for name, value in vars(self).items():
            if type(value) in (int, float) and not 0 < value < math.inf:
                raise PartwiseError(f"{name.replace('_', ' ')} must be above 0, not {value}")
        if min(self.folds, self.candidates, self.batch) < 2:
            raise PartwiseError("folds, candidates and batch must each be 2 or more")

    def with_effort(self, effort: float) -> Self:
        """With every training `effort` times as long. A shorter one samples fewer views."""
        if not 0 < effort <= 100:
            raise PartwiseError(f"the effort must be above 0 and at most 100, not {effort}")
        lengths = {name: getattr(self, name) * effort for name in ("training", "trial", "final", "shortest")}
        counts = {name: math.ceil(getattr(self, name) * min(effort, 1)) for name in ("train_views", "search_views")}
        return replace(self, strategy=self.chosen_strategy, **lengths, **counts)

    @property
    def chosen_strategy(self) -> str:
        is_changed = any(getattr(self, name) != getattr(Preset, name) for name in _REINFORCE_KEYS)
        return self.strategy or ("reinforce" if is_changed else "halving")

    def steps(self, length: float, examples: int) -> int:
        return math.ceil(length * examples / self.batch if self.in_epochs else length)


PRESETS = {
    "laptop": Preset(),
    "paper": Preset(
        backbone="pointnet++",
        head="masks",
        size="published",
        batch=8,
        rate=1e-3,
        side_weight=1.0,
        anchors=2048,
        in_epochs=True,
        training=200,
        trial=1,
        final=25,
        train_views=800,
        scored=1000,
        rounds=30,
        finalists=10,
        reward="gap",
        strategy="reinforce",
    ),
}


def check_preset(name: str) -> None:
    if name not in PRESETS:
        raise PartwiseError(f"there is no preset {name!r}, only {' and '.join(PRESETS)}")
