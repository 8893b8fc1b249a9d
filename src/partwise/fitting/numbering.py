"""From faces to parts: largest first, and named by what they are."""

from collections import Counter

import numpy as np

from partwise.fitting.describing import describe
from partwise.fitting.faces import Found
from partwise.geometry.triangles import element_weights
from partwise.parts import MadeBy, Part, Parts, Source
from partwise.primitives import FREEFORM, LEFTOVER, Primitive
from partwise.shape import Shape, looked_up
from partwise.version import __version__


def parts_of(shape: Shape, found: Found, model: str | None) -> Parts:
    primitives, counts = describe(found), Counter[str]()
    is_on = found.face_of >= 0
    sizes = np.bincount(found.face_of[is_on], element_weights(shape)[is_on], len(primitives))
    used = np.unique(found.face_of[is_on])
    # Rounded, so that equal faces keep one order whatever the last digits of their areas.
    order = used[np.argsort(-np.round(sizes[used] / sizes.sum(), 6), kind="stable")]
    number, parts = np.full(len(primitives), -1), list[Part]()
    for own in order:
        primitive, number[own] = primitives[own], len(parts)
        counts[primitive.type] += 1
        parts.append(Part(f"{primitive.type}_{counts[primitive.type]}", primitive=primitive))
    part_of = looked_up(number, found.face_of)
    if shape.is_cloud and (is_left := ~is_on & shape.is_finite).any():
        part_of[is_left] = len(parts)
        parts.append(Part(LEFTOVER, primitive=Primitive(FREEFORM)))
    return Parts.with_invalid(parts, part_of, Source.of(shape), MadeBy("fit", model, __version__))
