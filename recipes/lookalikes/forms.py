"""The forms that several lookalikes are built from."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from random import Random
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from partwise.synth.generation import SIDES
from partwise.synth.solids import Point, SectionSize, Solid, box, chaikin, loft, revolve, rounded_box, tube

Solids: TypeAlias = Iterator[Solid]
Weights: TypeAlias = dict[Callable[[Random], Solids], float]
"""How often each kind is drawn."""


def pad(corner: Point, opposite: Point, softness: float) -> Solid:
    """A box whose edges are rounded, from not at all at a `softness` of 0 to fully near 1."""
    if not softness:
        return box(corner, opposite)
    size, middle = np.abs(np.subtract(opposite, corner)), np.add(corner, opposite) / 2
    half = np.array([0, 0, size[2] / 2])
    return rounded_box(middle - half, middle + half, (size[0], size[1]), softness * size.min() / 2)


def block(plan: SectionSize, low: float, high: float, softness: float = 0) -> Solid:
    """A `pad` about the Y axis."""
    return pad((-plan[0] / 2, low, -plan[1] / 2), (plan[0] / 2, high, plan[1] / 2), softness)


def oval(plan: SectionSize, profile: ArrayLike, squareness: float = 0) -> Solid:
    """(n, 2) fractions of the `plan` and heights, over an ellipse that nears a rectangle as `squareness` nears 1."""
    angles = (np.arange(24) + 0.5) * np.pi / 12
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    outline = np.sign(circle) * np.abs(circle) ** (1 - squareness) * plan / 2
    return loft(np.array([np.insert(scale * outline, 1, y, axis=1) for scale, y in np.asarray(profile)]))


def hollowed(profile: ArrayLike, wall: float, floor: float) -> ArrayLike:
    """A profile that rises to a rim, continued down its inside."""
    outside = np.asarray(profile, float)
    radii, heights = outside[::-1].T
    inside = np.column_stack([np.maximum(radii - wall, radii / 2), np.maximum(heights, heights[-1] + floor)])
    return np.vstack([outside, inside])


def tray(plan: SectionSize, height: float, wall: float) -> Solid:
    """A box on the floor, open at the top."""
    signs = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    loops = [(0, 0), (0, height), (wall, height), (wall, wall)]
    return loft(np.array([np.insert(signs * (np.divide(plan, 2) - inset), 1, y, axis=1) for inset, y in loops]))


def rod(start: Point, end: Point, thickness: float, rounding: float = 1) -> Solid:
    return tube(np.array([start, end]), thickness, rounding=rounding, sides=8 if rounding else 4)


def bent(corners: ArrayLike, thickness: float) -> Solid:
    return tube(chaikin(corners), thickness)


def hoop(radius: float, thickness: float) -> Solid:
    """Lying flat about the origin."""
    return revolve(np.array([(-1, 0), (0, -1), (1, 0), (0, 1)]) * thickness / 2 + (radius, 0), 20, ring=True)


def facing(solid: Solid, at: Point) -> Solid:
    """Tipped so that its top faces the front."""
    return solid.turned("x", 90).moved(at)


def knob(at: Point, radius: float, length: float) -> Solid:
    """A cylinder that stands out from a front."""
    return facing(revolve([(radius, -0.05 * length), (radius, length)], 16), at)


def pull(start: Point, end: Point, out: Point, thickness: float) -> Solid:
    """A handle that bridges two points."""
    first, last = np.add(start, out), np.add(end, out)
    # The points between keep the sides straight, and the bends tight.
    sides = np.linspace(start, first, 3), np.linspace(first, last, 3)[1:2], np.linspace(last, end, 3)
    return bent(np.vstack(sides), thickness)


def wheel(x: float, z: float, radius: float) -> Solid:
    """On the floor, rolling along Z."""
    return revolve([(radius, -0.02), (radius, 0.02)], 16).turned("z", 90).moved((x, radius, z))


def posts(plan: SectionSize, low: float, high: float, thickness: float, rounding: float = 0) -> Solids:
    """Just inside the corners of the `plan`."""
    for x, z in np.array(list(product(SIDES, SIDES))) * np.subtract(plan, thickness) / 2:
        yield rod((x, low, z), (x, high, z), thickness, rounding)


def bars(start: Point, end: Point, span: Point, count: int, thickness: float) -> Solids:
    """Parallel rods, which set out from even steps between two points."""
    first = rod((0, 0, 0), span, thickness, 0)
    return (first.moved(foot) for foot in np.linspace(start, end, count))


def mirrored(*solids: Solid) -> Solids:
    """On both sides of X = 0."""
    return (solid.scaled((side, 1, 1)) for solid in solids for side in SIDES)


def around(solids: Iterable[Solid], count: int) -> Solids:
    """At even steps about the Y axis."""
    return (solid.turned("y", 360 * index / count) for solid in solids for index in range(count))
