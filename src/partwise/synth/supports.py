"""The legs, casters, columns and feet that chairs, tables, cabinets and lamps stand on."""

from dataclasses import dataclass
from random import Random
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from partwise.geometry.vectors import norm, unit
from partwise.synth.generation import choose, place
from partwise.synth.solids import Point, Solid, bar, box, chaikin, revolve, shaft, square_tube, tube, uv_sphere


@dataclass(frozen=True)
class LegStyle:
    """The style of one object's legs, posts and rungs. `turned_diameters` are fractions of the nominal thickness."""

    kind: str
    taper: float
    turned_diameters: tuple[float, ...]

    @classmethod
    def draw(cls, random: Random, kind: str | None = None) -> Self:
        kind = kind or choose(random, {"square": 4, "chamfered": 2, "round": 3, "turned": 2})
        beads = [random.choice([0.55, 0.7, 1, 1.15]) for _ in range(random.randint(4, 8))]
        swells = 1, 1, *beads, 1.1, 1.05, 0.95, 0.85, 0.75, *random.sample(beads, 2), 0.6
        return cls(kind, 1 if random.random() < 0.55 else random.uniform(0.45, 0.9), swells)

    def leg(self, top: Point, foot: Point, thickness: float) -> Solid:
        if self.kind == "turned":
            return shaft(top, foot, tuple(thickness * np.array(self.turned_diameters)))
        if self.kind == "round":
            return shaft(top, foot, (thickness, self.taper * thickness))
        if self.kind == "chamfered":
            return bar(top, foot, (thickness, thickness), taper=self.taper)
        return square_tube(np.array([top, foot]), [[thickness], [self.taper * thickness]])

    def rung(self, start: Point, end: Point, thickness: float) -> Solid:
        """A leg with no taper, which swells in its middle if it is turned."""
        return LegStyle(self.kind, 1, (0.7, 1, 1.25, 1, 0.7)).leg(start, end, thickness)


def cabriole_leg(top: Point, foot: Point, thickness: float, outward: Point) -> Solid:
    """A leg with a knee that swells `outward`, a slim ankle, and a toe."""
    out = unit(np.asarray(outward, float)) * 0.09 * norm(np.subtract(foot, top))
    rows = [(0, 0, 1), (0.15, 1.2, 1.35), (0.5, -0.1, 0.7), (0.85, -0.3, 0.45), (1, 0.7, 0.8)]
    along, bulge, size = chaikin(rows).T[..., None]
    return tube(top + along * np.subtract(foot, top) + bulge * out, thickness * size, rounding=0.7)


def caster(x: float, z: float, height: float, random: Random) -> list[Solid]:
    """A caster from the floor up to `height`: a stem with a ball, with twin wheels, or with a wheel in a fork."""
    radius, kind = 0.4 * height, random.choice(["ball", "twin", "fork"])
    stem = shaft((0, 1.2 * radius, 0), (0, 1.05 * height, 0), (0.5 * radius, 0.5 * radius))
    if kind == "ball":
        solids = [uv_sphere((0, radius, 0), radius)]
    else:
        spans = [(-1, -0.3), (0.3, 1)] if kind == "twin" else [(-0.35, 0.35)]
        solids = [shaft((a * radius, radius, 0), (b * radius, radius, 0), (2 * radius, 2 * radius)) for a, b in spans]
        solids.append(box(np.array([-0.5, 0.8, -0.4]) * radius, np.array([0.5, 2.15, 0.6]) * radius))
    return place((stem, *solids), (x, 0, z))


def rod(radius: float, low: float, high: float, sides: int = 12) -> Solid:
    """A cylinder on the Y axis."""
    return revolve([(radius, low), (radius, high)], sides)


def column(low: float, high: float, diameter: float, random: Random) -> list[Solid]:
    """A column on the Y axis: plain, square, telescopic, waisted or turned."""
    kind, radius = random.choice(["plain", "plain", "square", "telescopic", "waisted", "turned"]), diameter / 2
    if kind == "telescopic":
        joint = low + random.uniform(0.35, 0.7) * (high - low)
        return [rod(radius, low, joint, 16), rod(0.6 * radius, low + 0.01, high, 16)]
    if kind == "waisted":
        scales = chaikin([[random.uniform(1.3, 2.5)], [0.8], [0.7], [random.uniform(1, 2.2)]])[:, 0]
    elif kind == "turned":
        scales = chaikin([[random.uniform(0.5, 1.6)] for _ in range(random.randint(5, 9))], 1)[:, 0]
    else:
        scales = np.ones(2)
    profile = np.column_stack([radius * scales, np.linspace(low, high, len(scales))])
    return [revolve(profile, 4 if kind == "square" else 16)]


def pedestal_foot(radius: float, height: float, random: Random) -> Solid:
    """A broad foot on the floor, about the Y axis: a plate, a dome, a cone, a trumpet or steps, round or square."""
    profiles: list[ArrayLike] = [
        [(1, 0), (1, 1)],
        [(1, 0), (1, 0.7), (0.93, 1)],
        chaikin([(1, 0), (0.95, 0.6), (0.5, 1), (0.05, 1)]),
        [(1, 0), (1, 0.15), (0.12, 1)],
        chaikin([(1, 0), (1, 0.15), (0.3, 0.3), (0.12, 1)]),
        [(1, 0), (1, 0.5), (0.7, 0.5), (0.65, 1)],
    ]
    return revolve(np.multiply(random.choice(profiles), (radius, height)), choose(random, {24: 7, 4: 2, 8: 1}))


def star_legs(count: int, radius: float, hub: float, tip: float, thickness: float, random: Random) -> list[Solid]:
    """A star base's arms, from the Y axis at height `hub` out to `radius` at height `tip`. The first lies along +Z."""
    drop = hub - tip
    bends = random.choice([[], [(0, hub, 0.6 * radius)], [(0, hub + 0.2 * drop, 0.4 * radius), (0, tip, 0.7 * radius)]])
    path = chaikin([(0, hub, 0), *bends, (0, tip, radius)])
    sizes = np.outer(np.linspace(1, random.uniform(0.55, 1), len(path)), (1, random.uniform(0.6, 1.5))) * thickness
    return tube(path, sizes, rounding=random.choice([0.15, 1]), across="x").polar_array(count)
