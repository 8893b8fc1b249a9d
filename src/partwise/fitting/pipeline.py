"""From a mesh or a cloud to parts with primitives: set far outliers aside, fit, snap, and name the faces."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.fitting.cloud import CloudSegmenter, fit_cloud, segment_cloud
from partwise.fitting.mesh import fit_mesh, fit_sampled_mesh
from partwise.fitting.preprocessing import MAX_CLOUD_POINTS
from partwise.fitting.primitives import to_primitives
from partwise.fitting.snapping import snap_faces
from partwise.geometry.grouping import RaggedArray, component_labels, first_indices, row_ids
from partwise.geometry.outliers import find_outliers, retract_outliers
from partwise.geometry.submesh import select_geometry
from partwise.geometry.triangles import element_weights
from partwise.parts import FREEFORM, LEFTOVER_PART, MadeBy, Part, Parts, Primitive, Source, numbered_names
from partwise.shape import Bools, Ints, Shape, remap_indices
from partwise.version import __version__

_MIN_OBJECT_FACES, _MIN_OBJECT_POINTS = 4, 30  # Fewer far faces or points are no separate object.
_OBJECT_RADIUS = 0.25  # A far object's points have neighbours within this fraction of the inliers' diagonal.

_Fit = tuple[list[Primitive], Ints]  # Primitives, and (elements,) that of each face or point, or -1.


class FitMethod(NamedTuple):
    """How a cloud is segmented: by geometry alone, unless `point_network` supplies a `model`."""

    segment: CloudSegmenter = segment_cloud
    max_points: int = MAX_CLOUD_POINTS  # A larger cloud is downsampled.
    uses_exact_vertices: bool = True  # If not, even a CAD mesh is sampled and fitted as a cloud.
    model: str | None = None


def fit_shape(shape: Shape, method: FitMethod, tolerance: float | None, snap: bool) -> Parts:
    """A part for each fitted face, largest first. `tolerance` is in the shape's units."""

    def fit_inliers(inliers: Shape) -> _Fit:
        fit = fit_cloud if inliers.is_cloud else fit_mesh if method.uses_exact_vertices else fit_sampled_mesh
        result = fit(inliers, tolerance, method.segment, method.max_points)
        primitives = to_primitives(result._replace(faces=snap_faces(result.faces)) if snap else result)
        return _sort_by_size(inliers, primitives, result.face_of)

    return _to_parts(shape, *_fit_apart_from_outliers(shape, fit_inliers), method.model)


def _fit_apart_from_outliers(shape: Shape, fit_inliers: Callable[[Shape], _Fit]) -> _Fit:
    """Fit the inliers, and then any small objects among the far outliers, so that neither affects the other."""
    has_outlier = is_outlier = find_outliers(shape)
    if not shape.is_cloud:
        counts = np.add.reduceat(is_outlier[shape.corners], shape.face_starts[:-1])
        has_outlier, is_outlier = counts > 0, counts == shape.face_sizes
    if not has_outlier.any():
        return fit_inliers(shape)

    # A spike is retracted, so that the faces around it stay whole. But its triangles are on no surface.
    primitive_of, inliers = np.full(shape.element_count, -1), np.flatnonzero(~is_outlier)
    primitives, primitive_of[inliers] = fit_inliers(select_geometry(retract_outliers(shape), inliers))
    primitive_of[has_outlier] = -1
    if len(objects := _outlier_objects(shape, is_outlier)):
        with suppress(PartwiseError):  # They have no area, or lie on a line.
            far_primitives, far_primitive_of = _fit_apart_from_outliers(select_geometry(shape, objects), fit_inliers)
            primitive_of[objects] = np.where(far_primitive_of < 0, -1, len(primitives) + far_primitive_of)
            primitives += far_primitives
    return primitives, primitive_of


def _outlier_objects(shape: Shape, is_outlier: Bools) -> Ints:
    """Those of the (elements,) outlying faces or points that form connected components or dense clusters."""
    outliers = np.flatnonzero(is_outlier)
    if shape.is_cloud:
        radius = _OBJECT_RADIUS * np.linalg.norm(np.ptp(shape.vertices[shape.is_finite & ~is_outlier], axis=0))
        position = row_ids(shape.vertices[outliers])
        distinct = shape.vertices[outliers[first_indices(position)]].clip(-1e60, 1e60)
        return outliers[KDTree(distinct).query(distinct, [_MIN_OBJECT_POINTS])[0][position, 0] < radius]
    faces, count = RaggedArray(shape.face_starts, shape.corners), len(outliers)
    face = np.repeat(np.arange(count), faces.sizes_of(outliers))
    position = row_ids(shape.vertices[faces.gather(outliers)])
    component = component_labels(count + len(position), face, count + position)[:count]
    return outliers[np.bincount(component)[component] >= _MIN_OBJECT_FACES]


def _sort_by_size(shape: Shape, primitives: list[Primitive], primitive_of: Ints) -> _Fit:
    is_assigned = primitive_of >= 0
    sizes = np.bincount(primitive_of[is_assigned], element_weights(shape)[is_assigned], len(primitives))
    # Rounded, so that equal faces keep one order whatever the last digits of their areas.
    order = np.argsort(-np.round(sizes / (sizes.sum() or 1), 6), kind="stable")
    return [primitives[index] for index in order], remap_indices(np.argsort(order), primitive_of)


def _to_parts(shape: Shape, primitives: list[Primitive], primitive_of: Ints, model: str | None) -> Parts:
    """A part for each primitive that has faces or points, named by its type, and one for what is left over."""
    is_assigned, part_of = primitive_of >= 0, np.full(len(primitive_of), -1)
    used, part_of[is_assigned] = np.unique(primitive_of[is_assigned], return_inverse=True)
    names = numbered_names(primitives[index].type for index in used)
    parts = [Part(name, primitive=primitives[index]) for name, index in zip(names, used, strict=True)]
    if (is_leftover := ~is_assigned & shape.is_finite if shape.is_cloud else ~is_assigned).any():
        part_of[is_leftover] = len(parts)
        parts.append(Part(LEFTOVER_PART, primitive=Primitive(FREEFORM)))
    return Parts.with_invalid(parts, part_of, Source.from_shape(shape), MadeBy("fit", model, __version__))
