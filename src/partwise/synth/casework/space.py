"""Boxes square to the axes, which are carved into boards and compartments."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from partwise.synth.solids import Solid, box, eased, slab

_UNIT_CUBE = box((0, 0, 0), (1, 1, 1))
_BOUNDS = {"x": ("left", "right"), "y": ("low", "high"), "z": ("rear", "front")}


class Space(NamedTuple):
    left: float
    right: float
    low: float
    high: float
    rear: float
    front: float

    @classmethod
    def centred(cls, width: float, low: float, high: float, depth: float) -> Self:
        return cls(-width / 2, width / 2, low, high, -depth / 2, depth / 2)

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.high - self.low

    @property
    def depth(self) -> float:
        return self.front - self.rear

    @property
    def middle(self) -> tuple[float, float, float]:
        return (self.left + self.right) / 2, (self.low + self.high) / 2, (self.rear + self.front) / 2

    def but(self, **bounds: float) -> Self:
        return self._replace(**bounds)

    def less(self, x: float = 0, y: float = 0, z: float = 0, **margins: float) -> Self:
        """Shrunk at both ends of an axis, or at the bounds that are named. Negative margins grow it."""
        both = {"x": x, "y": y, "z": z}
        moved = {
            bound: getattr(self, bound) + inward * (both[axis] + margins.get(bound, 0))
            for axis, bounds in _BOUNDS.items()
            for inward, bound in zip((1, -1), bounds, strict=True)
        }
        return self.but(**moved)

    def edge(self, bound: str, thickness: float) -> Self:
        """The slice just inside a bound, or just outside it if `thickness` is negative."""
        place = self._fields.index(bound)
        ends = sorted((self[place], self[place] + (-thickness if place % 2 else thickness)))
        return self.spanning("xyz"[place // 2], *ends)

    def edges(self, axis: str, thickness: float) -> list[Self]:
        return [self.edge(bound, thickness) for bound in _BOUNDS[axis]]

    def corners(self, thickness: float) -> list[Self]:
        """Four upright posts."""
        return [post for end in self.edges("x", thickness) for post in end.edges("z", thickness)]

    def rim(self, thickness: float, through: str = "y") -> list[Self]:
        """Four boards round an opening that runs `through` the "y" or the "z" axis."""
        return self.edges("x", thickness) + self.less(x=thickness).edges("z" if through == "y" else "y", thickness)

    def span(self, axis: str) -> tuple[float, float]:
        start, end = _BOUNDS[axis]
        return getattr(self, start), getattr(self, end)

    def spanning(self, axis: str, start: float, end: float) -> Self:
        return self.but(**dict(zip(_BOUNDS[axis], (start, end), strict=True)))

    def split(self, axis: str, shares: Sequence[float], gap: float = 0) -> list[Self]:
        start, end = self.span(axis)
        steps = [share / sum(shares) * (end - start - gap * (len(shares) - 1)) + gap for share in shares]
        starts = accumulate(steps[:-1], initial=start)
        return [self.spanning(axis, own, own + step - gap) for own, step in zip(starts, steps, strict=True)]

    def spaced(self, axis: str, count: int, thickness: float) -> list[Self]:
        """The boards that would part it evenly."""
        return [own.edge(_BOUNDS[axis][1], -thickness) for own in self.split(axis, [1] * (count + 1), thickness)[:-1]]

    def solid(self) -> Solid:
        vertices = _UNIT_CUBE.vertices * (self.width, self.height, self.depth) + (self.left, self.low, self.rear)
        return Solid(vertices, _UNIT_CUBE.triangles)

    def arched(self, rise: float) -> Solid:
        """An upright board whose lower edge is cut away by `rise` towards its middle."""
        along, through = ("x", "z") if self.width > self.depth else ("z", "x")
        arch = eased([(0.08, 0), (0.12, 0.7), (0.5, 1), (0.88, 0.7), (0.92, 0)]) * (1, rise / self.height)
        start, end = self.span(along)
        outline = np.vstack([(0, 0), arch, (1, 0), (1, 1), (0, 1)]) * (end - start, self.height) + (start, self.low)
        return slab(outline if along == "x" else outline[:, ::-1], through, *self.span(through))
