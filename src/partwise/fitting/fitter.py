"""From a mesh or a cloud to parts with primitives, by whichever method."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from partwise.errors import PartwiseError
from partwise.fitting.cloud_fit import Segmenter, fit_cloud
from partwise.fitting.clouds import MOST_POINTS
from partwise.fitting.describing import describe
from partwise.fitting.far_elements import far_objects, outlying_elements
from partwise.fitting.mesh_fit import fit_mesh, fit_samples
from partwise.fitting.numbering import largest_first, parts_of
from partwise.fitting.rounds import find_surfaces
from partwise.fitting.snapping import snap_faces
from partwise.geometry.outliers import without_outliers
from partwise.geometry.subsets import subset
from partwise.geometry.triangles import element_weights
from partwise.parts import Parts
from partwise.primitives import Primitive
from partwise.shape import Ints, Shape


class Method(NamedTuple):
    """How a cloud of at most `most` points is segmented. Unless it `trusts_vertices`, a mesh is sampled as a cloud."""

    segment: Segmenter = find_surfaces
    most: int = MOST_POINTS
    trusts_vertices: bool = True
    model: str | None = None


def fit_shape(shape: Shape, method: Method, tolerance: float | None, snap: bool) -> Parts:
    """`tolerance` is in the shape's units."""
    return parts_of(shape, *_fit_elements(shape, method, tolerance, snap), method.model)


def _fit_elements(shape: Shape, method: Method, tolerance: float | None, snap: bool) -> tuple[list[Primitive], Ints]:
    """The primitives, and (elements,) that of each face or point, or -1. Far outliers have no bearing on the rest."""
    is_touched, is_far = outlying_elements(shape)
    if not is_touched.any():
        return _fit_inliers(shape, method, tolerance, snap)

    # A spike is retracted, so that the faces around it stay whole. But its own triangles are on no surface.
    primitive_of, near = np.full(shape.element_count, -1), np.flatnonzero(~is_far)
    primitives, primitive_of[near] = _fit_inliers(subset(without_outliers(shape), near), method, tolerance, snap)
    primitive_of[is_touched] = -1
    if len(objects := far_objects(shape, is_far)):
        with suppress(PartwiseError):  # They have no area, or lie on a line.
            more, more_of = _fit_elements(subset(shape, objects), method, tolerance, snap)
            primitive_of[objects] = np.where(more_of < 0, -1, len(primitives) + more_of)
            primitives += more
    return primitives, primitive_of


def _fit_inliers(shape: Shape, method: Method, tolerance: float | None, snap: bool) -> tuple[list[Primitive], Ints]:
    find = fit_cloud if shape.is_cloud else fit_mesh if method.trusts_vertices else fit_samples
    found = find(shape, tolerance, method.segment, method.most)
    primitives = describe(found._replace(faces=snap_faces(found.faces)) if snap else found)
    return largest_first(primitives, found.face_of, element_weights(shape))
