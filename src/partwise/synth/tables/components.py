"""The components of tables: `Tabletop`, in the sizes that suit each use, and `LegSet`."""

from dataclasses import dataclass
from itertools import product
from random import Random
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from partwise.shape import Floats
from partwise.synth.casework import Cuboid, boards
from partwise.synth.generation import SIDES, SolidParts, choose, place
from partwise.synth.solids import Solid, circumscribed_polygon, extrude, joined, loft, revolve, stack_xyz, unit_circle
from partwise.synth.supports import LegStyle, cabriole_leg, caster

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
# Insets and heights round a top's edge. Half of all edges are square.
_EDGE_PROFILES: tuple[list[tuple[float, float]], ...] = (
    *3 * [[(0.0, 0.0), (0.0, 1.0)]],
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
    def draw(cls, random: Random, use: str, round_probability: float) -> Self:
        widths, depths, heights = _SIZE_RANGES[use]
        is_round = random.random() < round_probability
        width, height = random.uniform(*widths), random.uniform(*heights)
        depth = random.uniform(*depths) if depths and not (is_round and use == "side") else width
        thickness = random.uniform(*choose(random, {(0.008, 0.016): 2, (0.018, 0.04): 10, (0.04, 0.08): 2}))
        outlines = ["round"] * 9 + ["octagonal"] if is_round else ["square"] * 5 + ["rounded"]
        return cls(Cuboid.centred(width, height - thickness, height, depth), random.choice(outlines))

    @property
    def is_round(self) -> bool:
        return self.outline in ("round", "octagonal")

    def below(self, overhang: float) -> Cuboid:
        """The space from the floor to the underside, within the largest rectangle that the top covers."""
        margin = 0.15 * self.is_round
        inner = self.bounds.shrink(x=overhang + margin * self.bounds.width, z=overhang + margin * self.bounds.depth)
        return inner.with_bounds(low=0, high=self.bounds.low)

    def parts(self, random: Random) -> SolidParts:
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
            size = min(space.height, 0.03)
            edge = [(inset * size, space.low + rise * space.height) for inset, rise in random.choice(_EDGE_PROFILES)]
            yield "tabletop_surface", loft(self._loops(space, edge))

    def board(self, space: Cuboid) -> Solid:
        """A board with the top's outline."""
        return loft(self._loops(space, [(0, space.low), (0, space.high)]))

    def ring(self, space: Cuboid, breadth: float) -> Solid:
        section = [(0, space.low), (0, space.high), (breadth, space.high), (breadth, space.low)]
        return loft(self._loops(space, section), ring=True)

    def _loops(self, space: Cuboid, profile: ArrayLike) -> Floats:
        """(n, sides, 3) copies of the top's outline in a `space`, at (n, 2) insets and heights."""
        circle = circumscribed_polygon({"square": 4, "rounded": 20, "round": 36, "octagonal": 8}[self.outline])
        insets, heights = np.asarray(profile, float).T
        half = np.array([space.width, space.depth]) / 2 - insets[:, None, None]
        radius = 0.18 * half.min(axis=2, keepdims=True) if self.outline == "rounded" else half
        flat = np.sign(circle) * (half - radius) + circle * radius + space.centre[::2]
        return stack_xyz(flat[..., 0], heights[:, None], flat[..., 1])


@dataclass(frozen=True)
class LegSet:
    """Four legs in the corners of `bounds`, with their shoes and bracing. The feet `splay` outwards."""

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
        shoe = choose(random, {None: 15, "foot": 2.5, "caster": 1.5})
        is_cabriole = not shoe and not splay and random.random() < 0.08
        return cls(space.shrink(x=splay, z=splay / 2), LegStyle.draw(random), thickness, splay, shoe, is_cabriole)

    @property
    def lift(self) -> float:
        """The height of a shoe."""
        return {None: 0, "foot": 0.018, "caster": 0.07}[self.shoe]

    def on_leg(self, side: int, end: int, y: float) -> Floats:
        out = self.splay * (1 - y / self.bounds.high)
        x, z = (self.bounds.width - self.thickness) / 2 + out, (self.bounds.depth - self.thickness + out) / 2
        return np.array([self.bounds.centre[0] + side * x, y, self.bounds.centre[2] + end * z])

    def legs(self, random: Random, *, block: float = 0, sides: tuple[int, ...] = SIDES) -> SolidParts:
        """The legs. Each stays square for the top `block` of its length, where an apron meets it."""
        block *= not self.splay
        shoe = caster(0, 0, self.lift, random) if self.shoe == "caster" else []
        if self.shoe == "foot":
            shoe = [revolve([(0.6 * self.thickness, 0), (random.uniform(0.3, 0.6) * self.thickness, self.lift)], 12)]
        high, is_cut = self.bounds.high, random.random() < 0.15
        for side, end in product(sides, SIDES):
            top, knee, foot = (self.on_leg(side, end, y) for y in (high, high - block, self.lift))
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
                yield self.shoe, place(shoe, foot * (1, 0, 1))

    def stretchers(self, random: Random) -> SolidParts:
        """Stretchers at the ends alone, or in an H, a U, a box or a cross."""
        kind = choose(random, {"ends": 2, "h": 4, "u": 2, "box": 3, "cross": 1.5})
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


def drop_leaves(top: Tabletop, random: Random) -> SolidParts:
    """A plain top with a square or a rounded leaf on each long side, hanging down or raised."""
    space = top.bounds
    width, angle = random.uniform(0.3, 0.55) * space.low, random.choice([90, 90, 90, 0])
    outline = random.choice([unit_circle(np.linspace(0, np.pi, 15)), np.array([(1, 0), (1, 1), (-1, 1), (-1, 0)])])
    leaf = extrude(np.multiply(outline, (space.right, width)), "y", 0, space.height)
    leaf = leaf.turned("x", angle).moved((0, space.low, space.front))
    yield "tabletop_surface", space.solid()
    yield from (("tabletop_dropleaf", leaf.scaled((1, 1, side))) for side in SIDES)
