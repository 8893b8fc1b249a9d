"""Tabletops, and the sizes that tables come in."""

from dataclasses import dataclass
from itertools import product
from random import Random
from typing import Self

import numpy as np

from partwise.shape import Floats
from partwise.synth.casework import Cuboid, boards
from partwise.synth.solids import Solid, SolidParts, extrude, joined, loft, revolve
from partwise.synth.supports import SIDES, LegStyle, cabriole_leg, caster

# Ranges of width, depth and height. Without a depth, the top is as deep as it is wide.
_SIZE_RANGES = {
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
class Tabletop:
    """The `bounds` that a tabletop fills, and its outline: "square", "rounded", "round" or "octagonal"."""

    bounds: Cuboid
    outline: str

    @classmethod
    def draw(cls, random: Random, use: str, round_share: float) -> Self:
        widths, depths, heights = _SIZE_RANGES[use]
        is_round = random.random() < round_share
        width, height = random.uniform(*widths), random.uniform(*heights)
        depth = random.uniform(*depths) if depths and not (is_round and use == "side") else width
        thickness = random.uniform(*random.choices([(0.008, 0.016), (0.018, 0.04), (0.04, 0.08)], [2, 10, 2])[0])
        outlines = ["round"] * 9 + ["octagonal"] if is_round else ["square"] * 5 + ["rounded"]
        return cls(Cuboid.centred(width, height - thickness, height, depth), random.choice(outlines))

    @property
    def is_round(self) -> bool:
        return self.outline in ("round", "octagonal")

    def below(self, overhang: float) -> Cuboid:
        """From the floor to the underside, within the largest rectangle that the top covers."""
        margin = 0.15 * self.is_round
        inner = self.bounds.shrink(x=overhang + margin * self.bounds.width, z=overhang + margin * self.bounds.depth)
        return inner.with_bounds(low=0, high=self.bounds.low)

    def pieces(self, random: Random) -> SolidParts:
        """One board or two layers, planks, or a board or a pane in a frame."""
        space, is_square = self.bounds, self.outline == "square"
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
            pane = space.shrink(x=breadth, z=breadth).slab("high", random.choice([0.007, space.height]))
            yield "tabletop_surface", self.board(pane)
        elif kind == "layers":
            lower, upper = space.split("y", (random.uniform(0.5, 6), 1))
            margin = random.choice([0, 0.01])
            yield "tabletop_surface", [self.board(lower.shrink(x=margin, z=margin)), self.board(upper)]
        else:
            profile = random.choice(_EDGE_PROFILES)
            size = min(space.height, 0.03)
            loops = [self._loop(space, inset * size, space.low + share * space.height) for inset, share in profile]
            yield "tabletop_surface", loft(np.array(loops))

    def board(self, space: Cuboid) -> Solid:
        """A board with the top's outline."""
        return loft(np.array([self._loop(space, 0, y) for y in space.span("y")]))

    def ring(self, space: Cuboid, breadth: float) -> Solid:
        section = (0, space.low), (0, space.high), (breadth, space.high), (breadth, space.low)
        return loft(np.array([self._loop(space, inset, y) for inset, y in section]), ring=True)

    def _loop(self, space: Cuboid, inset: float, y: float) -> Floats:
        sides = {"square": 4, "rounded": 20, "round": 36, "octagonal": 8}[self.outline]
        angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
        circle = np.column_stack([np.cos(angles), np.sin(angles)]) / np.cos(np.pi / sides)
        half = np.array([space.width, space.depth]) / 2 - inset
        radius = 0.18 * half.min() if self.outline == "rounded" else half
        x, z = (np.sign(circle) * (half - radius) + circle * radius + space.centre[::2]).T
        return np.column_stack([x, np.full(sides, y), z])


def drop_leaves(top: Tabletop, random: Random) -> SolidParts:
    """A plain top with a square or a rounded leaf on each long side, hanging down or raised."""
    space = top.bounds
    reach, angle = random.uniform(0.3, 0.55) * space.low, random.choice([90, 90, 90, 0])
    turns = np.linspace(0, np.pi, 15)
    rounded, square = np.column_stack([np.cos(turns), np.sin(turns)]), np.array([(1, 0), (1, 1), (-1, 1), (-1, 0)])
    outline = random.choice([rounded, square])
    leaf = extrude(np.multiply(outline, (space.right, reach)), "y", 0, space.height)
    leaf = leaf.turned("x", angle).moved((0, space.low, space.front))
    yield "tabletop_surface", space.solid()
    yield from (("tabletop_dropleaf", leaf.scaled((1, 1, side))) for side in SIDES)


# MERGED: Four legs, and what they stand on and are braced with.


@dataclass(frozen=True)
class LegSet:
    """Legs in the corners of a `bounds`, whose feet `splay` outwards and end `lift` above the floor."""

    bounds: Cuboid
    leg_style: LegStyle
    thickness: float
    splay: float
    shoe: str | None
    is_cabriole: bool

    @classmethod
    def draw(cls, random: Random, space: Cuboid, *, may_splay: bool = False) -> Self:
        thickness = min(random.triangular(0.022, 0.1, 0.045), 0.16 * space.depth)
        splay = random.uniform(0.04, 0.16) * space.high * (may_splay and random.random() < 0.25)
        shoe = random.choices([None, "foot", "caster"], [15, 2.5, 1.5])[0]
        is_cabriole = not shoe and not splay and random.random() < 0.08
        return cls(space.shrink(x=splay, z=splay / 2), LegStyle.draw(random), thickness, splay, shoe, is_cabriole)

    @property
    def lift(self) -> float:
        return {None: 0, "foot": 0.018, "caster": 0.07}[self.shoe]

    def on_leg(self, side: int, end: int, y: float) -> Floats:
        out = self.splay * (1 - y / self.bounds.high)
        x, z = (self.bounds.width - self.thickness) / 2 + out, (self.bounds.depth - self.thickness + out) / 2
        return np.array([self.bounds.centre[0] + side * x, y, self.bounds.centre[2] + end * z])

    def legs(self, random: Random, *, block: float = 0, sides: tuple[int, ...] = SIDES) -> SolidParts:
        """Each stays square for the top `block` of its length, where an apron meets it."""
        block *= not self.splay
        shoe = caster(0, 0, self.lift, random) if self.shoe == "caster" else []
        if self.shoe == "foot":
            shoe = [revolve([(0.6 * self.thickness, 0), (random.uniform(0.3, 0.6) * self.thickness, self.lift)], 12)]
        is_cut = random.random() < 0.15
        for side, end in product(sides, SIDES):
            top, knee, foot = (
                self.on_leg(side, end, y) for y in (self.bounds.high, self.bounds.high - block, self.lift)
            )
            if self.is_cabriole:
                solids = [cabriole_leg(knee, foot, self.thickness, (side, 0, end))]
            else:
                solids = [self.leg_style.leg(knee, foot, self.thickness)]
            if block and self.leg_style.kind == "square" and self.leg_style.taper == 1 and not self.is_cabriole:
                solids = [self.leg_style.leg(top, foot, self.thickness)]
            elif block:
                solids.append(LegStyle("square", 1, ()).leg(top, knee, self.thickness))
            yield "leg", solids if is_cut else joined(solids)
            if self.shoe:
                yield self.shoe, [solid.moved(foot * (1, 0, 1)) for solid in shoe]

    def stretchers(self, random: Random) -> SolidParts:
        """At the ends alone, or in an H, a U, a box or a cross."""
        kind = random.choices(["ends", "h", "u", "box", "cross"], [2, 4, 2, 3, 1.5])[0]
        y = self.lift + random.uniform(0.1, 0.35) * self.bounds.high
        rungs = [(self.on_leg(side, -1, y), self.on_leg(side * (-1 if kind == "cross" else 1), 1, y)) for side in SIDES]
        if kind == "h":
            rungs.append((np.mean(rungs[0], axis=0), np.mean(rungs[1], axis=0)))
        rungs += [(self.on_leg(-1, end, y), self.on_leg(1, end, y)) for end in {"u": (-1,), "box": SIDES}.get(kind, ())]
        thickness = random.uniform(0.45, 0.8) * self.thickness
        yield from (("bar_stretcher", self.leg_style.rung(*rung, thickness)) for rung in rungs)

    def shelf(self, y: float, random: Random) -> SolidParts:
        """A board or slats at the height `y`, which may rest on rails."""
        space = self.bounds.shrink(x=0.3 * self.thickness, z=0.3 * self.thickness)
        space = space.with_bounds(low=y, high=y + random.uniform(0.012, 0.03))
        slats = space.split("z", [1] * random.choice([1, 1, 1, 1, 5]), 0.015)
        yield "shelf", [slat.solid() for slat in slats]
        rails = random.choice([2, 4] if len(slats) > 1 else [0, 0, 2, 4])
        yield from boards("bar_stretcher", space.slab("low", -0.025).rim(0.5 * self.thickness)[:rails])
