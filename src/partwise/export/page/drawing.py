"""A shape as a page draws it. Its faces or points are gathered into cells, the least that can be picked or coloured."""

import zlib
from base64 import b64encode
from typing import NamedTuple

import numpy as np

from partwise.export.dots import DOT_RADIUS, points_to_draw, spacing
from partwise.export.frame import rotation_to_view
from partwise.files.gltf_document import Json
from partwise.geometry.outliers import without_outliers
from partwise.geometry.placing import object_bounds
from partwise.geometry.triangles import element_weights, triangulate
from partwise.geometry.vectors import norm
from partwise.parts import Recognition
from partwise.shape import Floats, Ints, Shape

_MOST_POINTS = 1_000_000
_LARGEST_DOT = 0.025


class Drawing(NamedTuple):
    """`data` is for `Stage.load`. Its positions are about the (3,) `centre`, with `radius` as their unit."""

    data: Json
    centre: Floats
    radius: float


def draw(shape: Shape, cell_of: Ints, found: Recognition | None = None) -> Drawing:
    """`cell_of` is (elements,), and may be -1 for a point with no position."""
    shape = without_outliers(shape)
    positions, cells, triangles = _points(shape, cell_of) if shape.is_cloud else _triangles(shape, cell_of)
    low, high = (
        (positions.min(axis=0), positions.max(axis=0)) if shape.is_cloud else object_bounds(positions, triangles)
    )
    centre, radius = (low + high) / 2, float(norm(high - low)) / 2 or 1.0
    positions = (positions - centre) / radius
    weights = np.bincount(cell_of.clip(0), element_weights(shape))
    data = {
        "positions": _packed(positions.astype("<f4")),
        "cells": _packed(cells.astype("<u4")),
        "triangles": _packed(triangles.astype("<u4")),
        "shares": (weights / weights.sum()).round(8).tolist(),
        "dotRadius": min(DOT_RADIUS * spacing(positions) or 1, _LARGEST_DOT) if shape.is_cloud else 0,
        "upright": rotation_to_view(shape, found).tolist(),
    }
    return Drawing(data, centre, radius)


def _points(shape: Shape, cell_of: Ints) -> tuple[Floats, Ints, Ints]:
    drawn = points_to_draw(shape.vertices, _MOST_POINTS)
    return shape.vertices[drawn], cell_of[drawn], np.zeros((0, 3), np.int64)


def _triangles(shape: Shape, cell_of: Ints) -> tuple[Floats, Ints, Ints]:
    """(V, 3) positions, their (V,) cells, and (T, 3) triangles. Each cell has its own copy of a vertex."""
    corners, face = triangulate(shape)
    copy = cell_of[face, None].astype(np.int64) * len(shape.vertices) + shape.corners[corners]
    copies, triangles = np.unique(copy, return_inverse=True)
    cells, originals = np.divmod(copies, len(shape.vertices))
    return shape.vertices[originals], cells, triangles.reshape(-1, 3)


def _packed(array: Floats | Ints) -> str:
    """Byte by byte, since the high bytes of neighbours repeat and the low ones do not."""
    return b64encode(zlib.compress(array.reshape(-1, 1).view(np.uint8).T.tobytes(), 3)).decode()
