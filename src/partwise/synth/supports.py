"""What chairs, tables, cabinets and lamps all stand on: legs in several styles, casters, columns and feet."""

from dataclasses import dataclass
from random import Random
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from partwise.geometry.vectors import norm, unit
from partwise.synth.solids import Point, Solid, bar, box, chaikin, revolve, shaft, tube, uv_sphere

SIDES = (-1, 1)


@dataclass(frozen=True)
class LegStyle:
    """One object's way with legs, posts and rungs. `turned_diameters` are a turned rod's diameters, as shares of the usual."""

    kind: str
    taper: float
    turned_diameters: tuple[float, ...]

    @classmethod
    def draw(cls, random: Random, kind: str | None = None) -> Self:
        kind = kind or random.choices(["square", "eased", "round", "turned"], [4, 2, 3, 2])[0]
        beads = [random.choice([0.55, 0.7, 1, 1.15]) for _ in range(random.randint(4, 8))]
        swells = 1, 1, *beads, 1.1, 1.05, 0.95, 0.85, 0.75, *random.sample(beads, 2), 0.6
        return cls(kind, 1 if random.random() < 0.55 else random.uniform(0.45, 0.9), swells)

    def leg(self, top: Point, foot: Point, thickness: float) -> Solid:
        if self.kind == "turned":
            return shaft(top, foot, tuple(thickness * np.array(self.turned_diameters)))
        return self._rod(top, foot, thickness, self.taper)

    def rung(self, start: Point, end: Point, thickness: float) -> Solid:
        if self.kind == "turned":
            return shaft(start, end, tuple(thickness * np.array([0.7, 1, 1.25, 1, 0.7])))
        return self._rod(start, end, thickness, 1)

    def _rod(self, start: Point, end: Point, thickness: float, taper: float) -> Solid:
        if self.kind == "round":
            return shaft(start, end, (thickness, taper * thickness))
        if self.kind == "eased":
            return bar(start, end, (thickness, thickness), taper=taper)
        return tube(np.array([start, end]), [[thickness], [taper * thickness]], rounding=0, sides=4)


def cabriole_leg(top: Point, foot: Point, thickness: float, outward: Point) -> Solid:
    """A leg with a knee that swells `outward`, a slim ankle, and a toe."""
    out = unit(np.asarray(outward, float)) * 0.09 * norm(np.subtract(foot, top))
    rows = [(0, 0, 1), (0.15, 1.2, 1.35), (0.5, -0.1, 0.7), (0.85, -0.3, 0.45), (1, 0.7, 0.8)]
    along, bulge, size = chaikin(rows).T[..., None]
    return tube(top + along * np.subtract(foot, top) + bulge * out, thickness * size, rounding=0.7)


def caster(x: float, z: float, height: float, random: Random) -> list[Solid]:
    """From the floor up to `height`: a stem with a ball, with twin wheels, or with a wheel in a fork."""
    radius, kind = 0.4 * height, random.choice(["ball", "twin", "fork"])
    stem = shaft((0, 1.2 * radius, 0), (0, 1.05 * height, 0), (0.5 * radius, 0.5 * radius))
    if kind == "ball":
        solids = [uv_sphere((0, radius, 0), radius)]
    else:
        spans = [(-1, -0.3), (0.3, 1)] if kind == "twin" else [(-0.35, 0.35)]
        solids = [shaft((a * radius, radius, 0), (b * radius, radius, 0), (2 * radius, 2 * radius)) for a, b in spans]
        solids.append(box(np.array([-0.5, 0.8, -0.4]) * radius, np.array([0.5, 2.15, 0.6]) * radius))
    return [solid.moved((x, 0, z)) for solid in (stem, *solids)]


def column(low: float, high: float, diameter: float, random: Random) -> list[Solid]:
    """On the Y axis: plain, square, telescopic, waisted or turned."""
    kind, radius = random.choice(["plain", "plain", "square", "telescopic", "waisted", "turned"]), diameter / 2
    if kind == "telescopic":
        joint = low + random.uniform(0.35, 0.7) * (high - low)
        return [
            revolve([(radius, low), (radius, joint)], 16),
            revolve([(0.6 * radius, low + 0.01), (0.6 * radius, high)], 16),
        ]
    if kind == "waisted":
        shares = chaikin([[random.uniform(1.3, 2.5)], [0.8], [0.7], [random.uniform(1, 2.2)]])[:, 0]
    elif kind == "turned":
        shares = chaikin([[random.uniform(0.5, 1.6)] for _ in range(random.randint(5, 9))], 1)[:, 0]
    else:
        shares = np.ones(2)
    return [
        revolve(np.column_stack([radius * shares, np.linspace(low, high, len(shares))]), 4 if kind == "square" else 16)
    ]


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
    return revolve(np.multiply(random.choice(profiles), (radius, height)), random.choices([24, 4, 8], [7, 2, 1])[0])


def star_legs(count: int, reach: float, hub: float, tip: float, thickness: float, random: Random) -> list[Solid]:
    """The arms of a star base, from the Y axis at the height `hub` out to `reach` at the height `tip`.

    The first points along +Z.
    """
    drop = hub - tip
    bends = random.choice([[], [(0, hub, 0.6 * reach)], [(0, hub + 0.2 * drop, 0.4 * reach), (0, tip, 0.7 * reach)]])
    path = chaikin([(0, hub, 0), *bends, (0, tip, reach)])
    sizes = np.outer(np.linspace(1, random.uniform(0.55, 1), len(path)), (1, random.uniform(0.6, 1.5))) * thickness
    spoke = tube(path, sizes, rounding=random.choice([0.15, 1]), across=(1, 0, 0))
    return [spoke.turned("y", 360 * place / count) for place in range(count)]
