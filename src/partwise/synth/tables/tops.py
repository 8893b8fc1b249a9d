"""Tabletops, and the sizes that tables come in."""

from dataclasses import dataclass
from random import Random
from typing import Self

import numpy as np

from partwise.shape import Floats
from partwise.synth.casework.carcass import boards
from partwise.synth.casework.space import Space
from partwise.synth.labelling import Pieces
from partwise.synth.solids import Solid, skin, slab
from partwise.synth.supports import SIDES

# Ranges of width, depth and height. Without a depth, the top is as deep as it is wide.
_SIZES = {
    "dining": ((1.1, 2.4), (0.75, 1.1), (0.72, 0.78)),
    "desk": ((1, 1.9), (0.5, 0.85), (0.7, 0.8)),
    "console": ((0.8, 1.7), (0.3, 0.48), (0.7, 0.9)),
    "coffee": ((0.8, 1.4), (0.45, 0.8), (0.3, 0.5)),
    "side": ((0.38, 0.68), (0.36, 0.52), (0.45, 0.75)),
    "cafe": ((0.6, 1.3), None, (0.7, 0.78)),
    "low": ((0.6, 1.1), None, (0.3, 0.5)),
    "bar": ((0.55, 0.85), None, (0.95, 1.12)),
}
_EDGE_PROFILES = (
    [(0, 0), (0, 1)],
    [(0, 0), (0, 1)],
    [(0, 0), (0, 1)],
    [(0.4, 0), (0, 0.3), (0, 0.7), (0.4, 1)],
    [(1, 0), (0, 0.65), (0, 1)],
    [(0, 0), (0, 0.5), (0.4, 0.6), (0.6, 1)],
)


@dataclass(frozen=True)
class Top:
    """The `space` that a tabletop fills, and its outline: "square", "rounded", "round" or "octagonal"."""

    space: Space
    outline: str

    @classmethod
    def draw(cls, random: Random, use: str, round_share: float) -> Self:
        widths, depths, heights = _SIZES[use]
        is_round = random.random() < round_share
        width, height = random.uniform(*widths), random.uniform(*heights)
        depth = random.uniform(*depths) if depths and not (is_round and use == "side") else width
        thickness = random.uniform(*random.choices([(0.008, 0.016), (0.018, 0.04), (0.04, 0.08)], [2, 10, 2])[0])
        outlines = ["round"] * 9 + ["octagonal"] if is_round else ["square"] * 5 + ["rounded"]
        return cls(Space.centred(width, height - thickness, height, depth), random.choice(outlines))

    @property
    def is_round(self) -> bool:
        return self.outline in ("round", "octagonal")

    def below(self, overhang: float) -> Space:
        """From the floor to the underside, within the largest rectangle that the top covers."""
        margin = 0.15 * self.is_round
        inner = self.space.less(x=overhang + margin * self.space.width, z=overhang + margin * self.space.depth)
        return inner.but(low=0, high=self.space.low)

    def pieces(self, random: Random) -> Pieces:
        """One board or two layers, planks, or a board or a pane in a frame."""
        space, is_square = self.space, self.outline == "square"
        weights = [14, 1.5, 1.2 * is_square, 2.2 * (is_square or self.is_round)]
        kind = random.choices(["board", "layers", "planks", "framed"], weights)[0]
        if kind == "planks":
            planks = space.split("z", [1] * random.randint(3, 9), random.uniform(0.001, 0.01))
            yield "tabletop_surface", [plank.solid() for plank in planks]
        elif kind == "framed":
            breadth = random.uniform(0.025, min(0.1, 0.15 * space.depth))
            if is_square:
                yield from boards("tabletop_frame", space.rim(breadth))
            else:
                yield "tabletop_frame", self.ring(space, breadth)
            pane = space.less(x=breadth, z=breadth).edge("high", random.choice([0.007, space.height]))
            yield "tabletop_surface", self.board(pane)
        elif kind == "layers":
            lower, upper = space.split("y", (random.uniform(0.5, 6), 1))
            margin = random.choice([0, 0.01])
            yield "tabletop_surface", [self.board(lower.less(x=margin, z=margin)), self.board(upper)]
        else:
            profile = random.choice(_EDGE_PROFILES)
            size = min(space.height, 0.03)
            loops = [self._loop(space, inset * size, space.low + share * space.height) for inset, share in profile]
            yield "tabletop_surface", skin(np.array(loops))

    def board(self, space: Space) -> Solid:
        """A board with the top's outline."""
        return skin(np.array([self._loop(space, 0, y) for y in space.span("y")]))

    def ring(self, space: Space, breadth: float) -> Solid:
        section = (0, space.low), (0, space.high), (breadth, space.high), (breadth, space.low)
        return skin(np.array([self._loop(space, inset, y) for inset, y in section]), ring=True)

    def _loop(self, space: Space, inset: float, y: float) -> Floats:
        sides = {"square": 4, "rounded": 20, "round": 36, "octagonal": 8}[self.outline]
        angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
        circle = np.column_stack([np.cos(angles), np.sin(angles)]) / np.cos(np.pi / sides)
        half = np.array([space.width, space.depth]) / 2 - inset
        radius = 0.18 * half.min() if self.outline == "rounded" else half
        x, z = (np.sign(circle) * (half - radius) + circle * radius + space.middle[::2]).T
        return np.column_stack([x, np.full(sides, y), z])


def drop_leaves(top: Top, random: Random) -> Pieces:
    """A plain top with a square or a rounded leaf on each long side, hanging down or raised."""
    space = top.space
    reach, angle = random.uniform(0.3, 0.55) * space.low, random.choice([90, 90, 90, 0])
    turns = np.linspace(0, np.pi, 15)
    rounded, square = np.column_stack([np.cos(turns), np.sin(turns)]), np.array([(1, 0), (1, 1), (-1, 1), (-1, 0)])
    outline = random.choice([rounded, square])
    leaf = slab(np.multiply(outline, (space.right, reach)), "y", 0, space.height)
    leaf = leaf.turned("x", angle).moved((0, space.low, space.front))
    yield "tabletop_surface", space.solid()
    yield from (("tabletop_dropleaf", leaf.scaled((1, 1, side))) for side in SIDES)
