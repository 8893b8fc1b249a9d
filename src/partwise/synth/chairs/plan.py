"""The measurements that a chair's seat, base, back and arms must agree on."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Self, TypeAlias

import numpy as np

from partwise.shape import Floats
from partwise.synth.chairs.forms import Surface, pad, points, rounded
from partwise.synth.labelling import Pieces
from partwise.synth.solids import Solid, tube
from partwise.synth.supports import Stock


@dataclass(frozen=True)
class Plan:
    """A square seat's corner posts stand at ±`x` and ±`z`. `narrowing` and `roundness` draw them in from there."""

    x: float
    z: float
    seat_top: float
    seat_thickness: float
    narrowing: float
    roundness: float
    back_height: float
    lean: float
    hollow: float
    """How far the back curves round the sitter."""
    sway: float
    """How far the back bulges into the small of the sitter's back."""
    flare: float
    stock: Stock
    thickness: float
    """Of legs and posts."""
    softness: float
    steps: int
    """Points along a curve."""

    @classmethod
    def draw(cls, random: Random) -> Self:
        x = random.uniform(0.175, 0.255)
        return cls(
            x=x,
            z=x * random.uniform(0.85, 1.08),
            seat_top=random.uniform(0.39, 0.5),
            seat_thickness=random.choice([random.uniform(0.018, 0.04), random.uniform(0.03, 0.085)]),
            narrowing=random.choice([0, random.uniform(0.05, 0.22)]),
            roundness=random.choices([0, random.uniform(0.1, 0.5), 0.97], [7, 2, 0.7])[0],
            back_height=random.triangular(0.3, 0.72, 0.42),
            lean=random.choices([0, random.uniform(0.05, 0.25)], [1, 5])[0],
            hollow=random.choice([0, random.uniform(0.01, 0.06)]),
            sway=random.choice([0, random.uniform(0.005, 0.03)]),
            flare=random.choice([0, 0, random.uniform(-0.12, 0.2)]),
            stock=Stock.draw(random),
            thickness=random.triangular(0.024, 0.06, 0.036),
            softness=random.choice([0, 0.4, 0.7, 1]),
            steps=random.choice([5, 7]),
        )

    @property
    def seat_bottom(self) -> float:
        return self.seat_top - self.seat_thickness

    @property
    def seat_middle(self) -> float:
        return self.seat_top - self.seat_thickness / 2

    @property
    def rounding(self) -> float:
        """Of a bent rod that suits the legs."""
        return {"square": 0, "eased": 0.4}.get(self.stock.kind, 1)

    def on_seat(self, u: Floats | float, v: Floats | float, y: Floats | float, margin: float = 0) -> Floats:
        """From -1 to 1 across the seat and from its rear to its front, reaching `margin` beyond the posts."""
        across, along = rounded(u, v, self.roundness)
        return points(across * (self.x * (1 - self.narrowing * (1 - along) / 2) + margin), y, along * (self.z + margin))

    def on_back(self, u: Floats | float, rise: Floats | float) -> Floats:
        """From -1 to 1 between the back's posts, and from 0 at the seat's top to 1 at the back's."""
        x, _, z = self.on_seat(1, -1, 0)
        hollow = (self.z + z) * (1 - rise / 2) + self.hollow * rise
        height = rise * self.back_height
        behind = self.lean * height + hollow * (1 - np.square(u)) - self.sway * np.sin(np.pi * rise)
        return points(u * x * (1 + self.flare * rise), self.seat_top + height, z - behind)

    def rise(self, height: float) -> float:
        """The share of the back that a length takes."""
        return height / self.back_height

    def board(self, surface: Surface, thickness: float) -> Solid:
        return pad(surface, thickness, 0, self.steps)

    def cushion(self, surface: Surface, thickness: float) -> Solid:
        return pad(surface, thickness, self.softness, self.steps)

    def rod(self, path: Floats, thickness: float) -> Solid:
        return tube(path, thickness, rounding=self.rounding, sides=8 if self.rounding else 4)


Builder: TypeAlias = Callable[[Plan, Random], Pieces]
