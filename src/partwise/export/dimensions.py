"""Primitives as the features and dimensions of an engineering drawing, and the formatting of such numbers."""

import itertools
import math
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from partwise.parts import HOLE, Primitive

ANGLE_DIMENSIONS = "angle", "sweep"  # in degrees
SURFACE_DIMENSIONS = "diameter", "radius", "ring_diameter", "angle"
EXTENT_DIMENSIONS = "length", "width", "depth", "small_diameter", "large_diameter", "sweep"
"""These depend on where a face ends, and so are less accurate than those of its surface."""
UNIT_NAMES = {1.0: "metres", 0.01: "centimetres", 0.001: "millimetres", 1e-6: "microns"}
UNIT_NAMES |= {0.0254: "inches", 0.3048: "feet", 1200 / 3937: "US survey feet"}

_MAX_ARC_SWEEP = math.radians(200)  # A cylinder that goes further round is a hole or a boss.
_ANGLE_TOLERANCE, _NOISY_ANGLE_TOLERANCE, _NOISY_SWEEP_TOLERANCE = 0.01, 0.1, 12  # degrees


class CadFeature(NamedTuple):
    """Equal primitives: `members` are indices of parts, and `dimensions` the medians of their dimensions."""

    kind: str
    dimensions: dict[str, float]
    members: list[int]


def primitive_dimensions(primitive: Primitive) -> tuple[str, dict[str, float]]:
    """The kind of feature, such as "hole" or "boss", and its dimensions by name."""
    if not primitive.is_surface or primitive.extent is None:
        return f"{primitive.type} face", {}
    (u0, u1), (v0, v1) = primitive.extent
    radius, is_hole = primitive.radius or 0.0, primitive.side == HOLE
    sweep = {"sweep": math.degrees(primitive.sweep)} if primitive.sweep < math.tau - 1e-9 else {}
    if primitive.type == "plane":
        return "plane", {"length": u1 - u0, "width": v1 - v0}
    if primitive.type == "cylinder" and primitive.sweep > _MAX_ARC_SWEEP:
        kind, height = ("hole", "depth") if is_hole else ("boss", "length")
        return kind, {"diameter": 2 * radius, height: v1 - v0} | sweep
    if primitive.type == "cylinder":
        return "concave arc" if is_hole else "convex arc", {"radius": radius, "length": v1 - v0} | sweep
    if primitive.type == "cone":
        taper = 2 * math.tan(half_angle := primitive.half_angle or 0.0)
        sizes = {"angle": math.degrees(2 * half_angle), "small_diameter": taper * v0, "large_diameter": taper * v1}
        return f"conical {primitive.side}", sizes | sweep
    if primitive.type == "sphere":
        return f"spherical {primitive.side}", {"diameter": 2 * radius}
    sizes = {"radius": primitive.minor_radius or 0.0, "ring_diameter": 2 * radius}
    return "concave ring" if is_hole else "convex ring", sizes | sweep


def group_cad_features(primitives: Sequence[Primitive | None], tolerance: float, slack: float) -> list[CadFeature]:
    """Group equal primitives by leader clustering, in the order of their first members.

    Lengths are equal within `tolerance`, and extents within `slack` more, which is 0 for a fit with no noise.
    """
    groups: list[CadFeature] = []
    # A spatial hash of the leaders' dimensions: a group is listed in each cell that its margins touch.
    cells: dict[tuple[str | float, ...], list[CadFeature]] = {}
    dimensions = {index: primitive_dimensions(primitive) for index, primitive in enumerate(primitives) if primitive}
    for index, (kind, sizes) in dimensions.items():
        margins = {name: _dimension_tolerance(name, tolerance, slack) for name in sizes}
        cell = [size // (2 * margins[name]) for name, size in sizes.items()]
        for group in cells.get((kind, *sizes, *cell), ()):
            if all(abs(sizes[name] - group.dimensions[name]) <= margin for name, margin in margins.items()):
                group.members.append(index)
                break
        else:
            groups.append(CadFeature(kind, sizes, [index]))
            lows = [(sizes[name] - margin) // (2 * margin) for name, margin in margins.items()]
            for touched in itertools.product(*((low, low + 1) for low in lows)):
                cells.setdefault((kind, *sizes, *touched), []).append(groups[-1])
    return [
        CadFeature(kind, {name: median(dimensions[index][1][name] for index in members) for name in sizes}, members)
        for kind, sizes, members in groups
    ]


def _dimension_tolerance(name: str, tolerance: float, slack: float) -> float:
    if name not in ANGLE_DIMENSIONS:
        return tolerance + slack * (name in EXTENT_DIMENSIONS)
    if not slack:
        return _ANGLE_TOLERANCE
    return _NOISY_SWEEP_TOLERANCE if name == "sweep" else _NOISY_ANGLE_TOLERANCE


def format_number(value: float, digits: int) -> str:
    return f"{round(value, max(digits, 0)) + 0.0:.{max(digits, 0)}f}"


def format_point(point: Iterable[float], digits: int) -> str:
    return f"({', '.join(format_number(value, digits) for value in point)})"


def format_direction(axis: Iterable[float], digits: int = 4) -> str:
    """A signed axis such as `+z` if it rounds to one, and else its coordinates."""
    rounded = np.round(list(axis), digits)
    if np.count_nonzero(rounded) == 1:
        return "-+"[int(rounded.sum() > 0)] + "xyz"[int(np.abs(rounded).argmax())]
    return format_point(rounded, digits)


def format_percent(fraction: float) -> str:
    return f"{'<0.1%' if fraction < 0.001 else f'{fraction:.1%}':>6}"
