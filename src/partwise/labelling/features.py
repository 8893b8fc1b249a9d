"""Hand-designed unary and pairwise features of a shape's regions, from which all later steps work.

No axis is special here: which way is up is learnt from the examples. Lengths are fractions of the shape's radius.
The columns' values and order are inputs of stored models: see `Kind` in nn/store.py.
"""

from typing import NamedTuple

import numpy as np

from partwise.geometry.normalisation import Normalisation
from partwise.geometry.normals import neighbourhood_scatter
from partwise.labelling.regions import Regions
from partwise.shape import Floats

UNARY_FEATURES, PAIRWISE_FEATURES = 147, 24
SIZE_FEATURES = 9
"""The first unary features are the sides of a region's bounding boxes."""
MIN_CONTACT = 0.3
"""Regions with more `contact` than this are neighbours."""
_CONTACT_DISTANCE = 0.02
_MIN_THICKNESS = 0.004
"""Added to a length before its logarithm, so that a flat sheet's is finite."""
_ENCODER_POINTS, _PROBE_POINTS = 16, 32
_LOG_SIZE_TOLERANCE = 0.15
_AXIS_ALIGNED_BONUS = 0.03
"""The log volume by which an oriented box must beat the axis-aligned one."""
_CORE_FRACTION, _MIN_OCCLUDED_FRACTION = 0.6, 0.25


class RegionFeatures(NamedTuple):
    """Of one shape, or of a padded batch with one more leading axis.

    Attributes:
        unary: (R, UNARY_FEATURES) of each region, and of its place among the others.
        pairwise: (R, R, PAIRWISE_FEATURES) of region j relative to region i, in float16 to save memory in training.
        points: (R, _ENCODER_POINTS, 6) positions in the region's bounding box, and unsigned normals.
        boxes: (R, 2, 3) low and high corners.
        area_fractions: (R,), and 0 for padding.
    """

    unary: Floats
    pairwise: Floats
    points: Floats
    boxes: Floats
    area_fractions: Floats

    @property
    def contact(self) -> Floats:
        """(R, R) from 0 to 1, like `symmetry` (of mirror images) and `size_similarity`."""
        return self.pairwise[..., 0].astype(np.float32)

    @property
    def symmetry(self) -> Floats:
        return self.pairwise[..., 1].astype(np.float32)

    @property
    def size_similarity(self) -> Floats:
        return self.pairwise[..., 2].astype(np.float32)

    @property
    def distance(self) -> Floats:
        """(R, R) from 0, on the scale of `_asinh_length`."""
        return self.pairwise[..., 5].astype(np.float32)


class _Boxes(NamedTuple):
    """Normalised regions, with their axis-aligned and oriented boxes. The (R, 3, 3) `axes` are rows, longest first."""

    points: Floats
    normals: Floats
    extremes: Floats
    fractions: Floats
    areas: Floats
    low: Floats
    high: Floats
    axes: Floats
    centres: Floats
    extents: Floats


def region_features(regions: Regions) -> RegionFeatures:
    boxes = _fit_oriented_boxes(regions)
    distance, inside = _box_distances(boxes)
    contact = np.exp(-((distance / _CONTACT_DISTANCE) ** 2)) * (1 - np.eye(len(regions), dtype=np.float32))
    symmetry = _mirror_symmetry(boxes)
    log_sides = _log_length(boxes.extents)
    similarity = np.exp(-np.square((log_sides[:, None] - log_sides) / _LOG_SIZE_TOLERANCE).sum(axis=2))

    unary = _shape_features(boxes), _position_features(boxes), _occlusion_features(boxes), _anchor_features(boxes)
    context = _context_features(boxes, contact, inside, symmetry, similarity)
    pairwise = contact, symmetry.max(axis=2), similarity, inside, inside.T, _asinh_length(distance)
    size = np.maximum(boxes.high - boxes.low, _MIN_THICKNESS)[:, None]
    in_box = (2 * boxes.points[:, :_ENCODER_POINTS] - (boxes.low + boxes.high)[:, None]) / size
    return RegionFeatures(
        unary=np.column_stack([*unary, context]).astype(np.float32),
        pairwise=np.dstack([*pairwise, *_relative_box_features(boxes)]).astype(np.float16),
        points=np.concatenate([in_box, np.abs(boxes.normals[:, :_ENCODER_POINTS])], axis=2),
        boxes=np.stack([boxes.low, boxes.high], axis=1),
        area_fractions=boxes.fractions,
    )


def _fit_oriented_boxes(regions: Regions) -> _Boxes:
    """The tightest of three boxes: axis-aligned, by PCA of normals (exact for a block), and by PCA of points."""
    normalisation = Normalisation.from_bounds(*regions.bounds)
    points, extremes = normalisation.apply(regions.points), normalisation.apply(regions.extremes)
    moments = np.stack([regions.normals.mT @ regions.normals, neighbourhood_scatter(points)], axis=1)
    identity = np.broadcast_to(np.eye(3, dtype=np.float32), (len(regions), 1, 3, 3))
    frames = np.concatenate([identity, np.linalg.eigh(moments)[1].mT], axis=1)
    along = frames @ np.concatenate([extremes, points], axis=1).mT[:, None]
    start, end = along.min(axis=3), along.max(axis=3)
    log_volumes = _log_length(end - start).sum(axis=2) - np.array([_AXIS_ALIGNED_BONUS, 0, 0])
    best = np.arange(len(regions)), log_volumes.argmin(axis=1)
    axes, sides = frames[best], (end - start)[best]
    order = np.argsort(-sides, axis=1, kind="stable")
    return _Boxes(
        points,
        regions.normals,
        extremes,
        fractions=regions.areas / regions.areas.sum(),
        areas=regions.areas / normalisation.scale**2,
        low=extremes.min(axis=1),
        high=extremes.max(axis=1),
        axes=np.take_along_axis(axes, order[..., None], axis=1),
        centres=np.einsum("ra,rad->rd", (start + end)[best] / 2, axes),
        extents=np.take_along_axis(sides, order, axis=1),
    )


def _box_distances(boxes: _Boxes) -> tuple[Floats, Floats]:
    """(R, R) the distance between two regions, and (R, R) the fraction of region i in or at the box of region j."""
    count = len(boxes.points)
    probes = np.concatenate([boxes.points[:, :_PROBE_POINTS], boxes.extremes], axis=1).reshape(-1, 3)
    offsets = boxes.axes @ probes.T  # The largest array of all, so what follows is done in place.
    offsets -= boxes.axes @ boxes.centres[..., None]
    outside = np.abs(offsets, out=offsets)
    outside -= boxes.extents[..., None] / 2
    squared = np.square(outside.clip(0, np.inf, out=outside), out=outside).sum(axis=1).reshape(count, count, -1)
    distance, is_inside = np.sqrt(squared.min(axis=2)), squared[..., :_PROBE_POINTS] < _CONTACT_DISTANCE**2
    return np.minimum(distance, distance.T), is_inside.mean(axis=2, dtype=np.float32).T


def _mirror_symmetry(boxes: _Boxes) -> Floats:
    """(R, R, 3) how well the box of region j matches that of region i mirrored along each axis, from 0 to 1."""
    direct = np.square(boxes.low[:, None] - boxes.low) + np.square(boxes.high[:, None] - boxes.high)
    mirrored = np.square(boxes.low[:, None] + boxes.high) + np.square(boxes.high[:, None] + boxes.low)
    scale = 0.01 + 0.05 * boxes.extents[:, 0]
    return np.exp(-(direct.sum(axis=2, keepdims=True) - direct + mirrored) / (scale[:, None] * scale)[..., None])


def _shape_features(boxes: _Boxes) -> Floats:
    """Each region's size, the directions of its axes, and how it fills its oriented box."""
    size, sides = _log_length(boxes.high - boxes.low), _log_length(boxes.extents)
    longest, thinnest = boxes.axes[:, 0], boxes.axes[:, 2]
    local = (boxes.points - boxes.centres[:, None]) @ boxes.axes.mT / (boxes.extents[:, None] / 2 + _MIN_THICKNESS)
    box_area = 2 * (boxes.extents * np.roll(boxes.extents, 1, axis=1)).sum(axis=1)
    lengths = size, size - np.roll(size, 1, axis=1), sides, np.diff(sides, axis=1), size.sum(axis=1) - sides.sum(axis=1)
    axes = np.abs(longest), np.abs(thinnest), *(axis * np.roll(axis, 1, axis=1) for axis in (longest, thinnest))
    areas = np.log(boxes.fractions + 1e-6), np.log(boxes.areas + 1e-6), np.log((boxes.areas + 1e-6) / (box_area + 1e-6))
    normals = np.square(boxes.normals).mean(axis=1), np.abs(boxes.normals @ boxes.axes.mT).max(axis=2).mean(axis=1)
    in_core = (np.abs(local[..., :2]).max(axis=2) < _CORE_FRACTION).mean(axis=1)
    return np.column_stack([*lengths, *axes, *areas, *normals, in_core, np.abs(local.mean(axis=1)).max(axis=1)])


def _position_features(boxes: _Boxes) -> Floats:
    """Where each region lies in the shape's box, and how much of the shape lies to each side of it."""
    half = boxes.high.max(axis=0) + _MIN_THICKNESS
    low, high, centroid = boxes.low / half, boxes.high / half, boxes.points.mean(axis=1) / half
    unsigned = np.abs(low + high) / 2, np.maximum(-low, high), np.maximum(low, -high)
    margins = _asinh_length(half - boxes.high), _asinh_length(half + boxes.low)
    size = boxes.high - boxes.low + _MIN_THICKNESS
    beyond = boxes.fractions @ np.clip((boxes.high - boxes.high[:, None]) / size, 0, 1)
    before = boxes.fractions @ np.clip((boxes.low[:, None] - boxes.low) / size, 0, 1)
    proportions = np.broadcast_to(np.log(half), low.shape)
    return np.column_stack([low, high, high - low, centroid, *unsigned, *margins, beyond, before, proportions])


def _occlusion_features(boxes: _Boxes) -> Floats:
    """In each of six directions: the fraction of a region that other boxes occlude, and the distance to the nearest."""
    probes = boxes.points[:, :_PROBE_POINTS].transpose(2, 0, 1)[..., None]
    low, high = boxes.low.T[:, None, None], boxes.high.T[:, None, None]
    within = (probes >= low - _MIN_THICKNESS) & (probes <= high + _MIN_THICKNESS)
    columns = []
    for axis in range(3):
        in_line = within[axis - 1] & within[axis - 2]
        for near, far in (boxes.low[:, axis], boxes.high[:, axis]), (-boxes.high[:, axis], -boxes.low[:, axis]):
            occludes = in_line & (far > far[:, None] + _MIN_THICKNESS / 2)[:, None]
            distance = np.where(occludes.mean(axis=1) > _MIN_OCCLUDED_FRACTION, near - far[:, None], 2).min(axis=1)
            columns += [occludes.any(axis=2).mean(axis=1), _asinh_length(np.maximum(distance, 0))]
    return np.column_stack(columns)


def _anchor_features(boxes: _Boxes) -> Floats:
    """Each region's offsets from the broadest slab across each axis, such as a chair's seat, back and side."""
    size = boxes.high - boxes.low
    facing = boxes.areas[:, None] * (np.abs(boxes.normals) ** 3).mean(axis=1)
    breadth = np.minimum(facing / 2, np.roll(size, 1, axis=1) * np.roll(size, 2, axis=1))
    breadth /= breadth.max(axis=0) + 1e-12
    weights = (breadth + 1e-3) ** 6  # A soft argmax.
    weights = (weights / weights.sum(axis=0)).T
    columns = []
    for axis, (low, high) in enumerate(zip(weights @ boxes.low, weights @ boxes.high, strict=True)):
        columns += [boxes.low - low, boxes.high - high, (boxes.low - high)[:, axis], (boxes.high - low)[:, axis]]
    return np.column_stack([_asinh_length(np.column_stack(columns)), breadth])


def _context_features(boxes: _Boxes, contact: Floats, inside: Floats, symmetry: Floats, similarity: Floats) -> Floats:
    """Statistics of each region's mirror images, repeats and neighbours."""
    off_diagonal = 1 - np.eye(len(contact), dtype=np.float32)
    is_neighbour = ((contact > MIN_CONTACT) | (off_diagonal == 0))[..., None]
    centre = (boxes.low + boxes.high) / 2
    columns = [
        symmetry.diagonal().T,
        (symmetry * off_diagonal[..., None]).max(axis=1),
        np.log(similarity.sum(axis=1)),
        np.log(similarity @ boxes.fractions + 1e-6),
        np.log1p(contact.sum(axis=1)),
        contact @ boxes.fractions,
        (inside * off_diagonal).max(axis=1),
        (inside.T * off_diagonal) @ boxes.fractions,
        (np.abs(centre[:, None] - centre) * similarity[..., None]).max(axis=1),
        _asinh_length(boxes.low - np.where(is_neighbour, boxes.low, np.inf).min(axis=1)),
        _asinh_length(np.where(is_neighbour, boxes.high, -np.inf).max(axis=1) - boxes.high),
    ]
    for weights in contact * boxes.fractions**2, contact:  # The largest neighbour, and then the mean of all.
        weights = weights + 1e-12 * (1 - off_diagonal)
        weights = weights / weights.sum(axis=1, keepdims=True)
        columns += [_asinh_length(weights @ corner - corner) for corner in (boxes.low, boxes.high)]
        columns.append(weights @ _log_length(boxes.high - boxes.low))
    return np.column_stack(columns)


def _relative_box_features(boxes: _Boxes) -> list[Floats]:
    """(R, R) and (R, R, 3) arrays that compare two regions' areas, axes and boxes."""
    low, high, log_fractions = boxes.low, boxes.high, np.log(boxes.fractions + 1e-6)
    size = high - low + _MIN_THICKNESS
    overlap = np.minimum(high[:, None], high) - np.maximum(low[:, None], low) + _MIN_THICKNESS
    return [
        np.eye(len(low)),
        (log_fractions - log_fractions[:, None]) / 4,
        np.abs(boxes.axes[:, 0] @ boxes.axes[:, 0].T),
        _asinh_length(low - low[:, None]),
        _asinh_length(high - high[:, None]),
        (low + high - (low + high)[:, None]) / 2,
        np.clip(overlap / size[:, None], -1, 1),
        np.clip(overlap / size, -1, 1),
    ]


def _log_length(length: Floats) -> Floats:
    return np.log(length + _MIN_THICKNESS)


def _asinh_length(length: Floats) -> Floats:
    """Linear near zero and logarithmic beyond: whether two edges are flush matters more than how far apart they are."""
    return np.arcsinh(length / _CONTACT_DISTANCE) / 3
