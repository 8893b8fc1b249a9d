"""Weigh what the networks see in each pose against how files are usually saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy.special import log_softmax, logsumexp, softmax

from partwise.axes import Hints, direction
from partwise.defaults import LEAST_POINTS
from partwise.errors import PartwiseError
from partwise.nets.stacking import stacked, unstacked
from partwise.nets.store import BUNDLED_RECOGNISER, read_model
from partwise.nets.threads import one_thread
from partwise.recognition.network import PoseNet
from partwise.recognition.poses import QUARTER_TURNS, candidate_poses
from partwise.recognition.sketch import Sketch, sample_surface, sketch_points
from partwise.shape import Bools, Floats, Shape

# Log odds against standing on Y or Z: on the one that the file does not declare, and on another axis.
_AGAINST_THE_FILE, _ODD_UP = -1.5, -4.0
_GUESSWORK = 0.1
"""What is left of the chances of a cloud that is too sparse."""
_PARALLEL = np.cos(np.radians(10))


class Sighting(NamedTuple):
    """A kind, its chance beside all others and objects of no kind, and the shape's (3, 3) pose if it is one."""

    kind: str
    chance: float
    pose: Floats


@dataclass(frozen=True, eq=False)
class Recogniser:
    """The networks' first outputs are the `kinds`, and any further ones are objects of no kind.

    Attributes:
        up, front: the axes along which the examples stood and faced, where that is known.
        as_saved: the log odds that favour the examples' own pose.
        lying: the outputs for things that are saved any way up, as knives are. No axis is asked of those.
    """

    kinds: Sequence[str]
    nets: Sequence[PoseNet]
    up: str | None
    front: str | None
    as_saved: float
    lying: Sequence[int] = ()

    def __post_init__(self) -> None:
        Hints(self.up, self.front)
        outputs = range(self.nets[0].sizes[0])
        if len(self.kinds) - 1 not in outputs or not set(self.lying) <= set(outputs) or not np.isfinite(self.as_saved):
            raise ValueError("these settings do not fit the networks")

    @one_thread()
    def recognise(self, shape: Shape, hints: Hints) -> dict[str, Sighting]:
        points = sample_surface(shape)
        frames, odds = candidate_poses(points)
        priors = [self.priors(poses, hints, shape.up) + own for poses, own in zip(frames, odds, strict=True)]
        poses = frames.reshape(-1, 3, 3)
        scores = self.logits(sketch_points(points), poses) + np.concatenate(priors)
        chances = softmax(logsumexp(scores, axis=0))
        if len(points) < LEAST_POINTS:
            chances *= _GUESSWORK
        return {
            own[0]: Sighting(*own)
            for own in zip(self.kinds, chances.tolist(), poses[scores.argmax(axis=0)], strict=False)
        }

    @torch.inference_mode()
    def logits(self, sketch: Sketch, poses: Floats) -> Floats:
        """(P, outputs) for (P, 3, 3) poses."""
        batch = tuple(torch.from_numpy(array)[None] for array in sketch), torch.from_numpy(poses).float()[None]
        return torch.cat([net(*batch) for net in self.nets]).mean(dim=0).numpy()

    def priors(self, poses: Floats, hints: Hints, declared_up: str | None) -> Floats:
        """(24, outputs) the log chance of each of one frame's poses."""
        as_saved = self.as_saved * (poses == QUARTER_TURNS[0]).all(axis=(1, 2))
        standing = log_softmax(self._up_odds(poses, hints.up or declared_up) + as_saved)
        for given, own in (hints.up, self.up), (hints.front, self.front):
            if given and own:
                standing[~_carry(poses, given, own)] = -np.inf
        priors = np.tile(standing[:, None], self.nets[0].sizes[0])
        priors[:, list(self.lying)] = log_softmax(as_saved)[:, None] + logsumexp(standing)
        return priors

    def _up_odds(self, poses: Floats, declared_up: str | None) -> Floats:
        """(P,) Examples whose own up axis is not known may have stood on Y or on Z too."""
        odds = {"y": _AGAINST_THE_FILE, "z": _AGAINST_THE_FILE, declared_up: 0} if declared_up else {"y": 0, "z": 0}
        ways = product(odds, [self.up] if self.up else "yz")
        return np.max([np.where(_carry(poses, axis, own), odds[axis], _ODD_UP) for axis, own in ways], axis=0)

    def check(self, hints: Hints) -> None:
        for name in "up", "front":
            if getattr(hints, name) and not getattr(self, name):
                raise PartwiseError(f"this model was not told its examples' {name} axis; learn it again with --{name}")

    def encode(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A header and arrays, for `decode`."""
        return vars(self) | {"nets": self.nets[0].sizes}, stacked(self.nets)

    @classmethod
    def decode(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(**{**header, "nets": unstacked(lambda: PoseNet(*header["nets"]), arrays)})


def _carry(poses: Floats, axis: str, onto: str) -> Bools:
    """(P,) whether each pose turns the file's `axis` onto that of the examples."""
    return direction(onto) @ poses @ direction(axis) > _PARALLEL


@cache
def bundled_recogniser() -> Recogniser:
    header, arrays = read_model(BUNDLED_RECOGNISER)
    return Recogniser.decode(header["recogniser"], arrays)
