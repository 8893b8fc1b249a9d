"""Four legs, and what they stand on and are braced with."""

from dataclasses import dataclass
from itertools import product
from random import Random
from typing import Self

import numpy as np

from partwise.shape import Floats
from partwise.synth.casework.carcass import boards
from partwise.synth.casework.space import Space
from partwise.synth.labelling import Pieces
from partwise.synth.solids import joined, lathe
from partwise.synth.supports import SIDES, Stock, cabriole, caster


@dataclass(frozen=True)
class Stance:
    """Legs in the corners of a `space`, whose feet `splay` outwards and end `lift` above the floor."""

    space: Space
    stock: Stock
    thickness: float
    splay: float
    shoe: str | None
    is_cabriole: bool

    @classmethod
    def draw(cls, random: Random, space: Space, *, may_splay: bool = False) -> Self:
        thickness = min(random.triangular(0.022, 0.1, 0.045), 0.16 * space.depth)
        splay = random.uniform(0.04, 0.16) * space.high * (may_splay and random.random() < 0.25)
        shoe = random.choices([None, "foot", "caster"], [15, 2.5, 1.5])[0]
        is_cabriole = not shoe and not splay and random.random() < 0.08
        return cls(space.less(x=splay, z=splay / 2), Stock.draw(random), thickness, splay, shoe, is_cabriole)

    @property
    def lift(self) -> float:
        return {None: 0, "foot": 0.018, "caster": 0.07}[self.shoe]

    def on_leg(self, side: int, end: int, y: float) -> Floats:
        out = self.splay * (1 - y / self.space.high)
        x, z = (self.space.width - self.thickness) / 2 + out, (self.space.depth - self.thickness + out) / 2
        return np.array([self.space.middle[0] + side * x, y, self.space.middle[2] + end * z])

    def legs(self, random: Random, *, block: float = 0, sides: tuple[int, ...] = SIDES) -> Pieces:
        """Each stays square for the top `block` of its length, where an apron meets it."""
        block *= not self.splay
        shoe = caster(0, 0, self.lift, random) if self.shoe == "caster" else []
        if self.shoe == "foot":
            shoe = [lathe([(0.6 * self.thickness, 0), (random.uniform(0.3, 0.6) * self.thickness, self.lift)], 12)]
        is_cut = random.random() < 0.15
        for side, end in product(sides, SIDES):
            top, knee, foot = (self.on_leg(side, end, y) for y in (self.space.high, self.space.high - block, self.lift))
            if self.is_cabriole:
                solids = [cabriole(knee, foot, self.thickness, (side, 0, end))]
            else:
                solids = [self.stock.leg(knee, foot, self.thickness)]
            if block and self.stock.kind == "square" and self.stock.taper == 1 and not self.is_cabriole:
                solids = [self.stock.leg(top, foot, self.thickness)]
            elif block:
                solids.append(Stock("square", 1, ()).leg(top, knee, self.thickness))
            yield "leg", solids if is_cut else joined(solids)
            if self.shoe:
                yield self.shoe, [solid.moved(foot * (1, 0, 1)) for solid in shoe]

    def stretchers(self, random: Random) -> Pieces:
        """At the ends alone, or in an H, a U, a box or a cross."""
        kind = random.choices(["ends", "h", "u", "box", "cross"], [2, 4, 2, 3, 1.5])[0]
        y = self.lift + random.uniform(0.1, 0.35) * self.space.high
        rungs = [(self.on_leg(side, -1, y), self.on_leg(side * (-1 if kind == "cross" else 1), 1, y)) for side in SIDES]
        if kind == "h":
            rungs.append((np.mean(rungs[0], axis=0), np.mean(rungs[1], axis=0)))
        rungs += [(self.on_leg(-1, end, y), self.on_leg(1, end, y)) for end in {"u": (-1,), "box": SIDES}.get(kind, ())]
        thickness = random.uniform(0.45, 0.8) * self.thickness
        yield from (("bar_stretcher", self.stock.rung(*rung, thickness)) for rung in rungs)

    def shelf(self, y: float, random: Random) -> Pieces:
        """A board or slats at the height `y`, which may rest on rails."""
        space = self.space.less(x=0.3 * self.thickness, z=0.3 * self.thickness)
        space = space.but(low=y, high=y + random.uniform(0.012, 0.03))
        slats = space.split("z", [1] * random.choice([1, 1, 1, 1, 5]), 0.015)
        yield "shelf", [slat.solid() for slat in slats]
        rails = random.choice([2, 4] if len(slats) > 1 else [0, 0, 2, 4])
        yield from boards("bar_stretcher", space.edge("low", -0.025).rim(0.5 * self.thickness)[:rails])
