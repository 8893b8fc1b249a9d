"""Find a cloud's faces: propose surfaces, let them compete for the points, and propose again for what is left."""

from collections.abc import Callable

import numpy as np

from partwise.fitting.clouds import MOST_POINTS, Cloud, working_cloud
from partwise.fitting.faces import Face, Found
from partwise.fitting.freeform import find_forced
from partwise.fitting.growing import propose
from partwise.fitting.instances import separate
from partwise.fitting.mosaic import STRAY, Mosaic
from partwise.fitting.orienting import outward_signs
from partwise.fitting.pruning import dissolve, merge, split_sheets
from partwise.geometry.pieces import components
from partwise.geometry.ragged import members_of
from partwise.geometry.vectors import norm
from partwise.shape import Bools, Floats, Ints, Shape, looked_up

_ROUNDS = (40, 0.8), (20, 0.0), (10, 0.0)
"""The fewest points that a proposal needs, and the least cosine between their normals and its own."""
_LEAST_FREEFORM = 30
_DEVIATIONS = 3
"""In a tolerance."""

Segmenter = Callable[[Mosaic], Bools]
"""Fills an empty mosaic, and says which of its (S,) surfaces are freeform."""


def find_surfaces(mosaic: Mosaic) -> Bools:
    """A `Segmenter`, which also goes on from any surfaces that the mosaic has."""
    for _ in range(3):
        expected = mosaic.noise.deviation
        _add_round(mosaic, *_ROUNDS[0])
        if mosaic.noise.deviation < 1.3 * expected + mosaic.noise.faceting / 2:
            break
        mosaic.clear()  # With too fine a tolerance, each face has come out as several layers.
    for least, gate in _ROUNDS[1:]:
        _add_round(mosaic, least, gate)
    for _ in range(3):
        mosaic.refit(measured=True)
        mosaic.relabel(measured=True)
    is_forced = find_forced(mosaic)
    is_forced = is_forced[mosaic.relabel(2, measured=True, farthest=STRAY)]
    return is_forced[separate(mosaic)]


def _add_round(mosaic: Mosaic, least: int, gate: float) -> None:
    if len(free := mosaic.unexplained()) >= least:
        found = propose(mosaic.subcloud(free), mosaic.hints(), mosaic.noise._replace(power=2), least, gate)
        mosaic.add([(surface, free[members]) for surface, members in found])
    mosaic.relabel(2)
    mosaic.refit()
    dissolve(mosaic)
    merge(mosaic)
    mosaic.relabel(2)
    mosaic.retype()
    mosaic.remeasure()
    if split_sheets(mosaic):
        mosaic.remeasure()
    mosaic.relabel()


def fit_cloud(
    shape: Shape, tolerance: float | None, segment: Segmenter, most: int = MOST_POINTS, guests: Floats | None = None
) -> Found:
    """Faces are found among at most `most` points, and then take in the rest.

    They also take in (M, 3) `guests`, which come last in `face_of` and do not bear on the fits.
    """
    cloud, kept, placing = working_cloud(shape, tolerance and tolerance / _DEVIATIONS, most)
    mosaic = Mosaic(cloud, is_noise_given=tolerance is not None)
    is_forced = segment(mosaic)
    signs, exact = outward_signs(mosaic), np.flatnonzero(~is_forced)
    number = np.full(len(is_forced), -1)
    number[exact] = np.arange(len(exact))
    face_of = looked_up(number, mosaic.label)
    blob = _blobs(cloud, face_of < 0)
    face_of = np.where(blob < 0, face_of, len(exact) + blob)

    points = placing.inward(shape.vertices if guests is None else np.vstack([shape.vertices, guests]))
    is_other = np.isfinite(points.sum(axis=1))
    is_other[kept], found, face_of = False, face_of, np.full(len(points), -1)
    face_of[kept] = found
    if is_other.any():
        own, nearest = mosaic.extend(points[is_other].clip(-1e6, 1e6))
        own, beside = looked_up(number, own), looked_up(found, nearest)
        face_of[is_other] = np.where((own < 0) & (beside >= len(exact)), beside, own)
    members, spreads = members_of(face_of[: len(shape.vertices)], found.max() + 1), mosaic.spreads(measured=True)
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
