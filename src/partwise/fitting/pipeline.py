"""From a mesh or a cloud to parts with primitives, by whichever method."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from partwise.errors import PartwiseError
from partwise.fitting.cloud import CloudSegmenter, fit_cloud, segment_cloud
from partwise.fitting.mesh import fit_mesh, fit_sampled_mesh
from partwise.fitting.preprocessing import MAX_CLOUD_POINTS, find_outlier_elements, find_outlier_objects
from partwise.fitting.primitives import to_primitives
from partwise.fitting.snapping import snap_faces
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.submesh import select_geometry
from partwise.geometry.triangles import element_weights
from partwise.parts import FREEFORM, LEFTOVER_PART, MadeBy, Part, Parts, Primitive, Source
from partwise.shape import Floats, Ints, Shape, remap_indices
from partwise.version import __version__


class FitMethod(NamedTuple):
    """How a cloud of at most `max_points` points is segmented. Unless it `uses_exact_vertices`, a mesh is sampled as a cloud."""

    segment: CloudSegmenter = segment_cloud
    max_points: int = MAX_CLOUD_POINTS
    uses_exact_vertices: bool = True
    model: str | None = None


def fit_shape(shape: Shape, method: FitMethod, tolerance: float | None, snap: bool) -> Parts:
    """`tolerance` is in the shape's units."""
    return _primitives_to_parts(shape, *_fit_elements(shape, method, tolerance, snap), method.model)


def _fit_elements(shape: Shape, method: FitMethod, tolerance: float | None, snap: bool) -> tuple[list[Primitive], Ints]:
    """The primitives, and (elements,) that of each face or point, or -1. Far outliers have no bearing on the rest."""
    is_touched, is_far = find_outlier_elements(shape)
    if not is_touched.any():
        return _fit_inliers(shape, method, tolerance, snap)

    # A spike is retracted, so that the faces around it stay whole. But its own triangles are on no surface.
    primitive_of, near = np.full(shape.element_count, -1), np.flatnonzero(~is_far)
    primitives, primitive_of[near] = _fit_inliers(
        select_geometry(retract_outliers(shape), near), method, tolerance, snap
    )
    primitive_of[is_touched] = -1
    if len(objects := find_outlier_objects(shape, is_far)):
        with suppress(PartwiseError):  # They have no area, or lie on a line.
            more, more_of = _fit_elements(select_geometry(shape, objects), method, tolerance, snap)
            primitive_of[objects] = np.where(more_of < 0, -1, len(primitives) + more_of)
            primitives += more
    return primitives, primitive_of


def _fit_inliers(shape: Shape, method: FitMethod, tolerance: float | None, snap: bool) -> tuple[list[Primitive], Ints]:
    find = fit_cloud if shape.is_cloud else fit_mesh if method.uses_exact_vertices else fit_sampled_mesh
    found = find(shape, tolerance, method.segment, method.max_points)
    primitives = to_primitives(found._replace(faces=snap_faces(found.faces)) if snap else found)
    return _sort_by_size(primitives, found.face_of, element_weights(shape))


# MERGED: From faces to parts: largest first, and named by what they are.


def _sort_by_size(primitives: list[Primitive], primitive_of: Ints, weights: Floats) -> tuple[list[Primitive], Ints]:
    """Both renumbered. `primitive_of` and `weights` are (elements,), with -1 for a face or point that is on none."""
    is_on = primitive_of >= 0
    sizes = np.bincount(primitive_of[is_on], weights[is_on], len(primitives))
    # Rounded, so that equal faces keep one order whatever the last digits of their areas.
    order = np.argsort(-np.round(sizes / (sizes.sum() or 1), 6), kind="stable")
    return [primitives[index] for index in order], remap_indices(np.argsort(order), primitive_of)


def _primitives_to_parts(shape: Shape, primitives: list[Primitive], primitive_of: Ints, model: str | None) -> Parts:
    """A part for each primitive that has faces or points, in their order, and one for what is left over."""
    is_on, counts = primitive_of >= 0, Counter[str]()
    number, parts = np.full(len(primitives), -1), list[Part]()
    for own in np.unique(primitive_of[is_on]):
        primitive, number[own] = primitives[own], len(parts)
        counts[primitive.type] += 1
        parts.append(Part(f"{primitive.type}_{counts[primitive.type]}", primitive=primitive))
    part_of = remap_indices(number, primitive_of)
    if (is_left := ~is_on & shape.is_finite if shape.is_cloud else ~is_on).any():
        part_of[is_left] = len(parts)
        parts.append(Part(LEFTOVER_PART, primitive=Primitive(FREEFORM)))
    return Parts.with_invalid(parts, part_of, Source.from_shape(shape), MadeBy("fit", model, __version__))
