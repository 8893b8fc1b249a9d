"""Random profiles of machined parts: steps, tapers, chamfers, fillets and domes, as offsets and heights."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.geometry.vectors import norm, unit
from partwise.shape import Floats


class Stretch(NamedTuple):
    """(n, 2) offsets and heights along a straight line, if n is 2; an arc, if it has a `centre`; or a free curve."""

    points: Floats
    centre: Floats | None = None


def make_profile(
    rng: Generator, widest: float, height: float, step: float, ends: tuple[int, int], dome: bool = False
) -> list[Stretch]:
    """From height 0 to about `height`, which may be negative, and between offsets of `widest` and a third of it.

    `ends` say whether the flat face at each end lies outward (1) or inward (-1) of it. A `dome` closes the far end at
    offset 0. `step` is the largest angle of a facet.
    """
    count = int(rng.choice([1, 1, 1, 2, 2, 3, 4]))
    shares = np.cumsum([0, *rng.uniform(0.2, 1, count)])
    offsets = np.sort(widest * np.r_[1, rng.permutation(np.linspace(0.45, 0.9, 6))[: count - 1]])[::-1]
    offsets = rng.permutation(offsets) if height > 0 and rng.random() < 0.4 else offsets
    corners: list[tuple[float, float]] = []
    for offset, (low, high) in zip(offsets, pairwise(height * shares / shares[-1]), strict=True):
        start = corners.pop()[0] if corners and rng.random() < 0.25 else offset
        corners += [(start, low), (offset if start != offset or rng.random() < 0.85 else 0.82 * offset, high)]
    (first, _), (last, _) = corners[0], corners[-1]
    path = np.array([(first * (1 + 0.4 * ends[0]), 0), *corners, (last * (1 + 0.4 * ends[1]), height)])
    stretches = _eased(path, rng, step, not dome)[1:-1]
    if dome:
        stretches.append(_dome(last, height, rng, step))
    return [_wavy(own, rng) if rng.random() < 0.03 else own for own in stretches]


def _eased(path: Floats, rng: Generator, step: float, to_the_end: bool) -> list[Stretch]:
    """The (n, 2) path, with some of its corners chamfered or rounded."""
    stretches, start, chance = [], path[0], rng.choice([0.1, 0.5, 0.9])
    for place in range(1, len(path) - 1):
        before, corner, after = path[place - 1 : place + 2]
        into, onward = unit(corner - before), unit(after - corner)
        turn = np.arctan2(into[0] * onward[1] - into[1] * onward[0], into @ onward)
        cut = min(norm(corner - before), norm(after - corner)) * rng.uniform(0.12, 0.45)
        if rng.random() > chance or abs(turn) < 0.6 or (place == len(path) - 2 and not to_the_end):
            stretches.append(Stretch(np.array([start, start := corner])))
            continue
        enters, leaves = corner - cut * into, corner + cut * onward
        centre = enters + np.array([-into[1], into[0]]) * cut / np.tan(turn / 2)
        easing = Stretch(np.array([enters, leaves])) if rng.random() < 0.55 else _arc(centre, enters, turn, step)
        stretches += [Stretch(np.array([start, enters])), easing]
        start = easing.points[-1]
    return [*stretches, Stretch(np.array([start, path[-1]]))]


def _dome(offset: float, height: float, rng: Generator, step: float) -> Stretch:
    """A point, a cap, a half ball or most of a ball."""
    start, way = np.array([offset, height]), np.sign(height)
    if rng.random() < 0.35:
        return Stretch(np.array([start, [0, height + way * offset * rng.uniform(0.3, 1.2)]]))
    turn = rng.choice([np.pi / 2, rng.uniform(0.5, 1.3), rng.uniform(1.9, 2.5) if way > 0 else np.pi / 2])
    dome = _arc(np.array([0, height - way * offset / np.tan(turn)]), start, way * turn, step)
    dome.points[-1, 0] = 0
    return dome


def _arc(centre: Floats, start: Floats, turn: float, step: float) -> Stretch:
    spokes = complex(*(start - centre)) * np.exp(1j * np.linspace(0, turn, max(4, int(abs(turn) / step) + 1) + 1))
    return Stretch(centre + np.column_stack([spokes.real, spokes.imag]), centre)


def _wavy(stretch: Stretch, rng: Generator) -> Stretch:
    (offset, low), (other, high) = stretch.points[[0, -1]]
    if len(stretch.points) > 2 or abs(high - low) < 0.5 * offset or other == 0:
        return stretch
    along = np.linspace(0, 1, 25)
    ripple = 0.1 * min(offset, other) * np.sin(np.pi * along) * np.sin(rng.uniform(5, 9) * along)
    return Stretch(np.column_stack([offset + (other - offset) * along + ripple, low + (high - low) * along]))
