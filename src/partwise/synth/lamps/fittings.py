"""The metalwork between a lamp's base and its heads, and the labels that every kind of lamp shares."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from random import Random
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from partwise.shape import Floats
from partwise.synth.solids import Point, Solid, eased, joined, lathe, tube

Fitting: TypeAlias = tuple[str, list[Solid]]
"""A piece that has yet to be moved into place."""

BASE = "lamp_base/lamp_holistic_base/lamp_base_part"
ARM = "lamp_unit/lamp_arm"
HEAD = "lamp_unit/lamp_head"
CORD = "power_cord/cord"

# How far out and how far up, in reaches. An arm of the first kind ends pointing up, and one of the second down.
_RISING_ARMS = (
    [(0, 0), (1, 0), (1, 0.25)],
    [(0, 0), (1, 0), (1, 0.7)],
    [(0, 0), (0.4, -0.45), (1, -0.4), (1, 0.2)],
    [(0, 0), (0.25, 0.3), (0.5, -0.4), (1, -0.4), (1, 0.15)],
    [(0, 0), (1, 0.45), (1, 0.6)],
)
_DROOPING_ARMS = (
    [(0, 0), (1, 0), (1, -0.15)],
    [(0, 0), (0.25, 0.6), (1, 0.65), (1, 0.15)],
    [(0, 0), (0.4, -0.1), (0.55, 0.5), (1, 0.5), (1, 0.2)],
    [(0, 0), (1, 0.4), (1, 0.2)],
)


def placed(solids: Iterable[Solid], at: Point, tilt: float = 0) -> list[Solid]:
    """Moved from the origin to `at`. A positive `tilt`, in degrees, swings whatever hangs down towards +Z."""
    return [(solid.turned("x", -tilt) if tilt else solid).moved(at) for solid in solids]


def inverted(solids: Iterable[Solid]) -> list[Solid]:
    return [solid.scaled((1, -1, 1)) for solid in solids]


def around(unit: Sequence[Fitting], count: int, start: float = 0) -> Iterator[Fitting]:
    """Copies of an arm and its head, evenly about the Y axis from `start` degrees."""
    for angle in start + np.linspace(0, 360, count, endpoint=False):
        yield from ((label, [solid.turned("y", angle) for solid in solids]) for label, solids in unit)


def rod(radius: float, low: float, high: float, sides: int = 12) -> Solid:
    return lathe([(radius, low), (radius, high)], sides)


def upright_path(corners: ArrayLike, rounds: int = 2) -> Floats:
    """A curve in the plane X = 0, through (n, 2) distances forward and heights."""
    z, y = eased(corners, rounds).T
    return np.column_stack([0 * z, y, z])


def arm_path(reach: float, random: Random, *, rising: bool) -> Floats:
    """From the origin out along +Z, to where a head stands on it if it is `rising`, or else hangs from it."""
    form = np.multiply(random.choice(_RISING_ARMS if rising else _DROOPING_ARMS), (1, random.uniform(0.6, 1.3)))
    if len(form) == 3 and random.random() < 0.5:
        # Points either side of the corner keep it sharp, and the tube its full width.
        form = np.insert(form, [1, 2], [0.95 * form[1], 0.8 * form[1] + 0.2 * form[2]], axis=0)
    return upright_path(reach * form)


def scroll(centre: Point, radius: float, thickness: float) -> Solid:
    """A wrought spiral in the plane X = 0, which starts `radius` above its centre."""
    angles = np.linspace(0, 3 * np.pi, 16)
    radii = radius * np.linspace(1, 0.25, len(angles))
    return tube(
        centre + radii[:, None] * np.column_stack([0 * angles, np.cos(angles), np.sin(angles)]), thickness, sides=4
    )


def spindle(radius: float, low: float, high: float, random: Random) -> list[Solid]:
    """A candlestick's run of knops and necks, turned in one piece or stacked from several."""
    count, sides = random.randint(2, 5), random.choice([8, 12, 16])
    joints = np.cumsum([0, *(random.uniform(0.3, 1.5) for _ in range(count))])
    joints = low + joints * (high - low) / joints[-1]
    knops = []
    for start, end in pairwise(joints):
        swell, peak = random.uniform(1.2, 3), random.uniform(0.25, 0.75)
        form = eased([(1, 0), (0.8, peak / 2), (swell, peak), (0.8, (1 + peak) / 2), (1, 1)], 1)
        knops.append(form * (radius, end - start) + (0, start))
    if random.random() < 0.4:
        return [lathe(knop, sides) for knop in knops]
    return [lathe(np.vstack([knops[0], *(knop[1:] for knop in knops[1:])]), sides)]


def suspension(low: Point, high: Point, random: Random, *, chain_odds: float) -> list[Solid]:
    """What a lamp hangs by, in the plane X = 0: a flex, a rod, or a chain whose links are one mesh or many."""
    if random.random() >= chain_odds:
        return [tube(np.array([low, high]), random.choice([0.005, 0.008, 0.012, 0.022]))]
    span = np.subtract(high, low)
    length = float(np.linalg.norm(span))
    count = int(np.clip(length / random.uniform(0.03, 0.06), 3, 16))
    pitch = length / count
    width = min(0.3 * pitch, 0.016)
    loop = upright_path([(0, -0.62), (1, -0.35), (1, 0.35), (0, 0.62), (-1, 0.35), (-1, -0.35)], 0) * (1, pitch, width)
    link = tube(loop, 0.5 * width, ring=True, sides=4, across=(1, 0, 0))
    slant = np.degrees(np.arctan2(span[2], span[1]))
    pair = [link.turned("y", angle).turned("x", slant) for angle in (0, 90)]
    links = [pair[place % 2].moved(low + span * (place + 0.5) / count) for place in range(count)]
    return links if random.random() < 0.5 else [joined(links)]
