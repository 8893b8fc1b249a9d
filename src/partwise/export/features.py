"""A primitive in a drawing's words and dimensions, and those that are alike as one feature."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partwise.primitives import HOLE, Primitive

ANGLES = "angle", "sweep"
"""The dimensions that are in degrees."""
SURFACE_SIZES = "diameter", "radius", "ring_diameter", "angle"
EXTENTS = "length", "width", "depth", "small_diameter", "large_diameter", "sweep"
"""These come from where a face ends, and so are less sure than its surface."""


class Feature(NamedTuple):
    """`members` are indices of parts, and `sizes` the medians of their dimensions."""

    noun: str
    sizes: dict[str, float]
    members: list[int]


def dimension(primitive: Primitive) -> tuple[str, dict[str, float]]:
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


def group_features(primitives: Sequence[Primitive | None], finest: float, slack: float) -> list[Feature]:
    """In the order of their first members. Lengths are equal within `finest`, and extents within `slack` too."""
    groups: dict[tuple[str, ...], list[tuple[list[int], list[list[float]]]]] = {}
    for index, primitive in enumerate(primitives):
        if primitive is None:
            continue
        noun, sizes = dimension(primitive)
        margins = [_margin(name, finest, slack) for name in sizes]
        alike = groups.setdefault((noun, *sizes), [])
        for members, rows in alike:
            if all(abs(a - b) <= most for a, b, most in zip(sizes.values(), rows[0], margins, strict=True)):
                members.append(index)
                rows.append([*sizes.values()])
                break
        else:
            alike.append(([index], [[*sizes.values()]]))
    features = [
        Feature(noun, dict(zip(names, np.median(rows, axis=0).tolist(), strict=True)), members)
        for (noun, *names), alike in groups.items()
        for members, rows in alike
    ]
    return sorted(features, key=lambda feature: feature.members[0])


def _margin(name: str, finest: float, slack: float) -> float:
    if name in ANGLES:
        return (12 if name in EXTENTS else 0.1) if slack else 0.01
    return finest + slack * (name in EXTENTS)
