"""The faces or points of a shape that are far outliers, and those among them that make up small objects."""

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.outliers import find_outliers
from partwise.geometry.pieces import components, first_of_each, row_ids
from partwise.geometry.ragged import Lists
from partwise.shape import Bools, Ints, Shape

_LEAST_FACES, _LEAST_POINTS = 4, 30
"""In a far object. Fewer are strays."""
_CLUMP = 0.25
"""A far object's points have their neighbours within this fraction of the diagonal of the rest of the cloud."""


def outlying_elements(shape: Shape) -> tuple[Bools, Bools]:
    """(elements,) whether each face or point has any vertex that is a far outlier, and whether it has only such."""
    is_outlier = find_outliers(shape)
    if shape.is_cloud:
        return is_outlier, is_outlier
    counts = np.add.reduceat(is_outlier[shape.corners], shape.face_starts[:-1])
    return counts > 0, counts == shape.face_sizes


def far_objects(shape: Shape, is_far: Bools) -> Ints:
    """Those of the (elements,) far faces or points that form islands or dense clumps."""
    far = np.flatnonzero(is_far)
    if shape.is_cloud:
        size = np.ptp(shape.vertices[shape.is_finite & ~is_far], axis=0)
        place = row_ids(shape.vertices[far])
        points = shape.vertices[far[first_of_each(place)]].clip(-1e60, 1e60)
        return far[KDTree(points).query(points, [_LEAST_POINTS])[0][place, 0] < _CLUMP * np.linalg.norm(size)]
    faces = Lists(shape.face_starts, shape.corners)
    face, place = np.repeat(np.arange(len(far)), faces.sizes_of(far)), row_ids(shape.vertices[faces.joined(far)])
    island = components(len(far) + len(place), face, len(far) + place)[: len(far)]
    return far[np.bincount(island)[island] >= _LEAST_FACES]
