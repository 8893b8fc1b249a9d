"""Find a cloud's faces: segment its working copy, and carry the answer over to all its points."""

from collections.abc import Callable

import numpy as np

from partwise.fitting.clouds import MOST_POINTS, Cloud, working_cloud
from partwise.fitting.faces import Face, Found
from partwise.fitting.mosaic import Mosaic
from partwise.fitting.orienting import outward_signs
from partwise.geometry.pieces import components
from partwise.geometry.ragged import members_of
from partwise.geometry.vectors import norm
from partwise.shape import Bools, Floats, Ints, Shape, looked_up

_LEAST_FREEFORM = 30
_DEVIATIONS = 3
"""In a tolerance."""

Segmenter = Callable[[Mosaic], Bools]
"""Fills an empty mosaic, and says which of its (S,) surfaces are freeform."""


def fit_cloud(
    shape: Shape, tolerance: float | None, segment: Segmenter, most: int = MOST_POINTS, guests: Floats | None = None
) -> Found:
    """Faces are found among at most `most` points, and then take in the rest.

    They also take in (M, 3) `guests`, which come last in `face_of` and do not bear on the fits.
    """
    cloud, kept, placing = working_cloud(shape, tolerance and tolerance / _DEVIATIONS, most)
    mosaic = Mosaic(cloud, is_noise_given=tolerance is not None)
    is_forced = segment(mosaic)
    exact = np.flatnonzero(~is_forced)
    number = np.full(len(is_forced), -1)
    number[exact] = np.arange(len(exact))
    found = looked_up(number, mosaic.label)
    blob = _blobs(cloud, found < 0)
    found = np.where(blob < 0, found, len(exact) + blob)

    points = placing.inward(shape.vertices if guests is None else np.vstack([shape.vertices, guests]))
    face_of, is_other = np.full(len(points), -1), np.isfinite(points.sum(axis=1))
    face_of[kept], is_other[kept] = found, False
    if is_other.any():
        own, nearest = mosaic.extend(points[is_other].clip(-1e6, 1e6))
        own, beside = looked_up(number, own), looked_up(found, nearest)
        face_of[is_other] = np.where((own < 0) & (beside >= len(exact)), beside, own)

    members = members_of(face_of[: len(shape.vertices)], found.max() + 1)
    spreads, signs = mosaic.spreads(measured=True), outward_signs(mosaic)
    faces = [
        Face(mosaic.polished(own, points[its], spreads[own]), points[its], spreads[own], signs[own])
        for own, its in zip(exact.tolist(), members, strict=False)
    ]
    faces += [Face(None, points[its]) for its in members[len(exact) :]]
    return Found(faces, face_of, placing, cloud.spacing + 2 * mosaic.noise.deviation)


def _blobs(cloud: Cloud, is_free: Bools) -> Ints:
    """(N,) the connected free forms, and -1 for other points and for crumbs."""
    near = cloud.near[:, :10]
    first, rank = np.nonzero(is_free[:, None] & is_free[near])
    is_close = norm(cloud.points[first] - cloud.points[near[first, rank]]) < 5 * cloud.spacing
    first, rank = first[is_close], rank[is_close]
    piece = components(len(near), first, near[first, rank])
    is_blob = np.bincount(piece, is_free) >= min(_LEAST_FREEFORM, len(near) / 2)
    return np.where(is_blob, np.cumsum(is_blob) - 1, -1)[piece]
