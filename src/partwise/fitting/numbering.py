"""From faces to parts: largest first, and named by what they are."""

from collections import Counter

import numpy as np

from partwise.parts import MadeBy, Part, Parts, Source
from partwise.primitives import FREEFORM, LEFTOVER, Primitive
from partwise.shape import Floats, Ints, Shape, looked_up
from partwise.version import __version__


def largest_first(primitives: list[Primitive], primitive_of: Ints, weights: Floats) -> tuple[list[Primitive], Ints]:
    """Both renumbered. `primitive_of` and `weights` are (elements,), with -1 for a face or point that is on none."""
    is_on = primitive_of >= 0
    sizes = np.bincount(primitive_of[is_on], weights[is_on], len(primitives))
    # Rounded, so that equal faces keep one order whatever the last digits of their areas.
    order = np.argsort(-np.round(sizes / (sizes.sum() or 1), 6), kind="stable")
    return [primitives[index] for index in order], looked_up(np.argsort(order), primitive_of)


def parts_of(shape: Shape, primitives: list[Primitive], primitive_of: Ints, model: str | None) -> Parts:
    """A part for each primitive that has faces or points, in their order, and one for what is left over."""
    is_on, counts = primitive_of >= 0, Counter[str]()
    number, parts = np.full(len(primitives), -1), list[Part]()
    for own in np.unique(primitive_of[is_on]):
        primitive, number[own] = primitives[own], len(parts)
        counts[primitive.type] += 1
        parts.append(Part(f"{primitive.type}_{counts[primitive.type]}", primitive=primitive))
    part_of = looked_up(number, primitive_of)
    if (is_left := ~is_on & shape.is_finite if shape.is_cloud else ~is_on).any():
        part_of[is_left] = len(parts)
        parts.append(Part(LEFTOVER, primitive=Primitive(FREEFORM)))
    return Parts.with_invalid(parts, part_of, Source.of(shape), MadeBy("fit", model, __version__))
