"""A fit as lines of text: equal features together, and where each is."""

import math
import re
from collections import Counter

import numpy as np

from partwise.cli.reports import counted
from partwise.export.features import ANGLES, EXTENTS, Feature, group_features
from partwise.export.numbers import direction, number, percent, position
from partwise.parts import INVALID, Parts
from partwise.primitives import LEFTOVER, TYPES, Primitive
from partwise.shape import Floats

_MOST_FEATURES, _MOST_PLACES = 20, 4


def fit_table(title: str, parts: Parts, shares: Floats) -> list[str]:
    """With the (parts,) shares of the area or of the points."""
    primitives = [None if part.name in (LEFTOVER, INVALID) else part.primitive for part in parts.parts]
    size = max((_span(own) for own in primitives if own and own.extent), default=1.0) or 1.0
    magnitude = math.floor(math.log10(size * 1.0001))
    usual = float(np.quantile([own.rms for own in primitives if own and own.rms] or [0], 0.8))
    slack = 0.015 * size + 3 * usual if parts.source.element == "point" or usual > 2e-4 * size else 0
    digits = min(max(3, 4 - magnitude), 1 - math.floor(math.log10(usual or 1e-99)))
    rough = min(digits, max(1, 2 - magnitude)) if slack else None
    features = group_features(primitives, 10.0**-digits, slack)
    features.sort(key=lambda feature: -round(shares[feature.members].sum(), 6))

    counts = Counter(own.type for own in primitives if own)
    summary = ", ".join(counted(counts[kind], kind) for kind in TYPES if counts[kind])
    lines = [f"{title}: {summary or 'no surface fits'}", "   share      rms"]
    for feature in features[:_MOST_FEATURES]:
        own = [primitive for index in feature.members if (primitive := primitives[index]) and primitive.is_surface]
        rms = f"{max(primitive.rms or 0 for primitive in own):.2g}" if own else ""
        lines.append(f"  {percent(shares[feature.members].sum())} {rms:>8}  {_describe(feature, digits, rough)}")
        shown = own if len(own) <= _MOST_PLACES else own[: _MOST_PLACES - 1]
        lines += [f"{'':21}{_place(primitive, digits)}" for primitive in shown]
        lines += [f"{'':21}and {len(own) - len(shown)} more"] * (len(shown) < len(own))
    if rest := [index for feature in features[_MOST_FEATURES:] for index in feature.members]:
        lines.append(f"  {percent(shares[rest].sum()):17}{counted(len(rest), 'smaller face')}; --to csv lists all")
    for part, share in zip(parts.parts, shares, strict=True):
        if part.name == LEFTOVER:
            lines.append(f"  {percent(share):17}left over: outliers, and faces too small to fit")
    return lines


def _span(primitive: Primitive) -> float:
    """Roughly how far across the face is. A gentle arc's radius may be far more."""
    (u0, u1), (v0, v1) = primitive.extent or ((0, 0), (0, 0))
    if primitive.type == "plane":
        return u1 - u0
    if primitive.type == "sphere":
        return (primitive.radius or 0) * min(2, v1 - v0)
    reach = primitive.radius or v1 * math.tan(primitive.half_angle or 0)
    return max(reach * min(2, u1 - u0), 0 if primitive.type == "torus" else v1 - v0)


def _describe(feature: Feature, digits: int, rough: int | None) -> str:
    """`rough` is the digits of an extent, where it is not exact."""
    words = [counted(len(feature.members), feature.noun)]
    for name, size in feature.sizes.items():
        text = number(size, 3 if name in ANGLES else digits)
        if name in EXTENTS or name in ANGLES:
            text = (
                re.sub(r"(\.\d+?)0+$", r"\1", text) if rough is None else number(size, 1 if name in ANGLES else rough)
            )
        words.append(f"{name.replace('_', ' ')} {text}{'°' * (name in ANGLES)}")
    return ", ".join(words)


def _place(primitive: Primitive, digits: int) -> str:
    point = position(primitive.point or (), digits)
    if primitive.type == "sphere":
        return f"centre {point}"
    where = {"plane": "at", "cylinder": "from", "cone": "apex", "torus": "centre"}[primitive.type]
    return f"{where} {point} {'facing' if primitive.type == 'plane' else 'along'} {direction(primitive.axis or ())}"
