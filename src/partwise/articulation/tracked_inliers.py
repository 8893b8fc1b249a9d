"""Track poses without their far outliers, which would swamp the areas or keep the vertices from corresponding."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from partwise.articulation.bodies import Bodies
from partwise.articulation.separating import separated
from partwise.articulation.tracking import edge_lengths, is_reordered, local_triangles, track
from partwise.geometry.outliers import find_outliers, nearest_inliers, without_outliers
from partwise.geometry.ragged import starts_of
from partwise.geometry.triangles import element_weights, face_centres
from partwise.shape import Bools, Ints, Shape

_LEAST_TRIANGLES = 4


def track_inliers(shapes: Sequence[Shape], rng: Generator) -> Bodies | None:
    """The bodies of poses whose other vertices correspond, or else None. Outliers go with their neighbours."""
    if any(is_reordered(shape, shapes[0]) for shape in shapes):
        return None
    outliers = [find_outliers(shape) for shape in shapes]
    if len({len(shape.vertices) for shape in shapes}) == 1:
        outliers = [_shared_outliers(shapes, np.array(outliers))] * len(shapes)
    kept = list(map(_inlying_elements, shapes, outliers))
    if not all(element_weights(shape)[mask].any() for shape, mask in zip(shapes, kept, strict=True) if not mask.all()):
        return None
    inliers = list(map(_subset, shapes, outliers, kept))
    if (bodies := track(inliers, rng)) is None:
        return None
    bodies = separated(inliers, bodies)
    return bodies._replace(body_of=list(map(_extended, shapes, kept, bodies.body_of)))


def _shared_outliers(shapes: Sequence[Shape], outliers: Bools) -> Bools:
    """(V,) the outliers of any of (P, V) poses, unless they are a small piece that was carried far off as a whole."""
    ever, always = outliers.sum(axis=0) > 0, outliers.sum(axis=0) == len(shapes)
    if not (moved := ever & ~always).any():
        return ever
    is_known = np.all([shape.is_finite for shape in shapes], axis=0)
    triangles = local_triangles(shapes[outliers.sum(axis=1).argmin()], is_known)[0]
    corners_moved = moved[triangles].sum(axis=1)
    whole = triangles[corners_moved == 3]
    if len(whole) < max(_LEAST_TRIANGLES, 0.8 * np.count_nonzero(corners_moved)):
        return ever
    lengths = edge_lengths(np.array([shape.vertices[whole] for shape in shapes]))
    # A rigid piece keeps its proportions, whatever each pose's units.
    changes = np.abs(lengths * lengths[0].sum() - lengths[0] * lengths.sum(axis=1, keepdims=True)).sum(axis=1)
    return always if (changes < 0.05 * lengths[0].sum() * lengths.sum(axis=1)).all() else ever


def _inlying_elements(shape: Shape, is_outlier: Bools) -> Bools:
    """(elements,) the points that are not outliers, or the faces that have none."""
    if shape.is_cloud:
        return ~is_outlier
    return ~np.logical_or.reduceat(is_outlier[shape.corners], shape.face_starts[:-1])


def _subset(shape: Shape, is_outlier: Bools, is_kept: Bools) -> Shape:
    """The bare geometry without the (V,) outliers, and with only the (elements,) faces or points that are kept."""
    if not is_outlier.any():
        return shape
    if shape.is_cloud:
        return Shape.from_points(shape.vertices[is_kept], name=shape.name)
    corners = (np.cumsum(~is_outlier) - 1)[shape.corners[np.repeat(is_kept, shape.face_sizes)]]
    return Shape(shape.vertices[~is_outlier], corners, starts_of(shape.face_sizes[is_kept]), name=shape.name)


def _extended(shape: Shape, is_kept: Bools, kept_bodies: Ints) -> Ints:
    """(elements,) bodies. One that was not kept goes with one that shares a vertex, or else with the nearest."""
    if is_kept.all():
        return kept_bodies
    body_of = np.full(shape.element_count, -1)
    body_of[is_kept] = kept_bodies
    inliers = without_outliers(shape)
    places = inliers.vertices if shape.is_cloud else face_centres(inliers)
    if not shape.is_cloud:
        of_vertex, starts = np.full(len(shape.vertices), -1), shape.face_starts[:-1]
        np.maximum.at(of_vertex, shape.corners, np.repeat(body_of, shape.face_sizes))
        body_of[~is_kept] = np.maximum.reduceat(of_vertex[shape.corners], starts)[~is_kept]
    is_known, is_left = body_of >= 0, (body_of < 0) & np.isfinite(places).all(axis=1)
    body_of[is_left] = body_of[is_known][nearest_inliers(places[is_known], places[is_left])]
    return body_of
