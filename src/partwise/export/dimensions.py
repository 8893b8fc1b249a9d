"""A primitive in a drawing's words and dimensions, and those that are alike as one feature."""

import itertools
import math
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from partwise.parts import HOLE, Primitive

ANGLE_DIMENSIONS = "angle", "sweep"
"""The dimensions that are in degrees."""
SURFACE_DIMENSIONS = "diameter", "radius", "ring_diameter", "angle"
EXTENT_DIMENSIONS = "length", "width", "depth", "small_diameter", "large_diameter", "sweep"
"""These come from where a face ends, and so are less sure than its surface."""


class CadFeature(NamedTuple):
    """`members` are indices of parts, and `dimensions` the medians of their dimensions."""

    kind: str
    dimensions: dict[str, float]
    members: list[int]


def primitive_dimensions(primitive: Primitive) -> tuple[str, dict[str, float]]:
    """What to call it, and its dimensions by name."""
    if not primitive.is_surface or primitive.extent is None:
        return f"{primitive.type} face", {}
    (u0, u1), (v0, v1) = primitive.extent
    radius, is_hole, is_whole = primitive.radius or 0.0, primitive.side == HOLE, primitive.sweep > math.radians(200)
    sweep = {"sweep": math.degrees(primitive.sweep)} if primitive.sweep < math.tau - 1e-9 else {}
    if primitive.type == "plane":
        return "plane", {"length": u1 - u0, "width": v1 - v0}
    if primitive.type == "cylinder" and is_whole:
        sizes = {"diameter": 2 * radius, "depth" if is_hole else "length": v1 - v0}
        return "hole" if is_hole else "boss", sizes | sweep
    if primitive.type == "cylinder":
        return "concave arc" if is_hole else "convex arc", {"radius": radius, "length": v1 - v0} | sweep
    if primitive.type == "cone":
        flare = 2 * math.tan(half_angle := primitive.half_angle or 0.0)
        sizes = {"angle": math.degrees(2 * half_angle), "small_diameter": flare * v0, "large_diameter": flare * v1}
        return f"conical {primitive.side}", sizes | sweep
    if primitive.type == "sphere":
        return f"spherical {primitive.side}", {"diameter": 2 * radius}
    sizes = {"radius": primitive.minor_radius or 0.0, "ring_diameter": 2 * radius}
    return "concave ring" if is_hole else "convex ring", sizes | sweep


def group_cad_features(primitives: Sequence[Primitive | None], finest: float, slack: float) -> list[CadFeature]:
    """In the order of their first members. Lengths are equal within `finest`, and extents within `slack` too."""
    groups: list[CadFeature] = []
    # A spatial hash of the first members' sizes: a group is listed in each cell that its margins touch.
    cells: dict[tuple[str | float, ...], list[CadFeature]] = {}
    dimensions = {index: primitive_dimensions(primitive) for index, primitive in enumerate(primitives) if primitive}
    for index, (noun, sizes) in dimensions.items():
        margins = {name: _dimension_tolerance(name, finest, slack) for name in sizes}
        cell = [size // (2 * margins[name]) for name, size in sizes.items()]
        for group in cells.get((noun, *sizes, *cell), ()):
            if all(abs(sizes[name] - group.dimensions[name]) <= most for name, most in margins.items()):
                group.members.append(index)
                break
        else:
            groups.append(CadFeature(noun, sizes, [index]))
            lows = [(sizes[name] - most) // (2 * most) for name, most in margins.items()]
            for touched in itertools.product(*((low, low + 1) for low in lows)):
                cells.setdefault((noun, *sizes, *touched), []).append(groups[-1])
    return [
        CadFeature(noun, {name: median(dimensions[index][1][name] for index in members) for name in sizes}, members)
        for noun, sizes, members in groups
    ]


def _dimension_tolerance(name: str, finest: float, slack: float) -> float:
    if name in ANGLE_DIMENSIONS:
        return (12 if name in EXTENT_DIMENSIONS else 0.1) if slack else 0.01
    return finest + slack * (name in EXTENT_DIMENSIONS)


# MERGED: Numbers as the tables and pages print them.

UNIT_NAMES = {
    1.0: "metres",
    0.01: "centimetres",
    0.001: "millimetres",
    1e-6: "microns",
    0.0254: "inches",
    0.3048: "feet",
}
UNIT_NAMES |= {1200 / 3937: "US survey feet"}


def format_number(value: float, digits: int) -> str:
    return f"{round(value, max(digits, 0)) + 0.0:.{max(digits, 0)}f}"


def format_point(point: Iterable[float], digits: int) -> str:
    return f"({', '.join(format_number(value, digits) for value in point)})"


def format_direction(axis: Iterable[float], digits: int = 4) -> str:
    """Such as `+z`, if that is what it rounds to."""
    rounded = np.round(list(axis), digits)
    if np.count_nonzero(rounded) == 1:
        return "-+"[int(rounded.sum() > 0)] + "xyz"[int(np.abs(rounded).argmax())]
    return format_point(rounded, digits)


def format_percent(share: float) -> str:
    return f"{'<0.1%' if share < 0.001 else f'{share:.1%}':>6}"
