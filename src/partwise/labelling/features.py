"""Measure each region, and each pair of regions, once. Everything after this works on the measurements.

No axis is special here: which way is up, and what that means, is learnt from the examples.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from partwise.labelling.regions import LabelledRegions, Regions
from partwise.shape import Floats, Ints

_CONTACT_DISTANCE = 0.02
"""Regions closer than this touch. All lengths are shares of the shape's radius."""
_MIN_THICKNESS = 0.004
"""Added to a length before its logarithm, so that a sheet with no thickness is not infinitely thin."""
_ENCODER_POINTS = 16
_PROBE_POINTS = 32
UNARY_FEATURES, PAIRWISE_FEATURES = 147, 24


@dataclass(frozen=True, eq=False)
class RegionFeatures:
    """A shape's R regions.

    Attributes:
        unary: (R, FEATURES) of each region, and of its place among the others.
        pairwise: (R, R, RELATIONS) how region j lies from region i.
        points: (R, ENCODED_POINTS, 6) positions in the region's own box, and unsigned normals.
        boxes: (R, 2, 3) lowest and highest corners.
        area_fractions: (R,) of the whole area.
    """

    unary: Floats
    pairwise: Floats
    points: Floats
    boxes: Floats
    area_fractions: Floats

    @property
    def contact(self) -> Floats:
        """(R, R) from 0 to 1, like `twin` (mirror images) and `alike` (the same size)."""
        return self.pairwise[..., 0].astype(np.float32)

    @property
    def symmetry(self) -> Floats:
        return self.pairwise[..., 1].astype(np.float32)

    @property
    def size_similarity(self) -> Floats:
        return self.pairwise[..., 2].astype(np.float32)

    @property
    def distance(self) -> Floats:
        """(R, R) grows with the distance between two regions, from 0."""
        return self.pairwise[..., 5].astype(np.float32)


class _RegionBoxes(NamedTuple):
    """Centred and scaled regions. `axes` is (R, 3, 3), a row an axis of the oriented box, longest first."""

    points: Floats
    normals: Floats
    extremes: Floats
    area_fractions: Floats
    areas: Floats
    low: Floats
    high: Floats
    axes: Floats
    centres: Floats
    extents: Floats


def region_features(regions: Regions) -> RegionFeatures:
    solids = _fit_oriented_boxes(regions)
    gap, inside = _contact_matrices(solids)
    touch = np.exp(-((gap / _CONTACT_DISTANCE) ** 2)) * (1 - np.eye(len(regions), dtype=np.float32))
    twins = _mirror_symmetry(solids)
    log_sides = _log_length(solids.extents)
    alike = np.exp(-np.square((log_sides[:, None] - log_sides) / 0.15).sum(axis=2))

    own = _shape_features(solids)
    columns = [
        own,
        _position_features(solids),
        _occlusion_features(solids),
        _anchor_features(solids),
        _context_features(solids, touch, inside, twins, alike),
    ]
    size = np.maximum(solids.high - solids.low, _MIN_THICKNESS)[:, None]
    in_box = (2 * solids.points[:, :_ENCODER_POINTS] - (solids.low + solids.high)[:, None]) / size
    return RegionFeatures(
        unary=np.column_stack(columns).astype(np.float32),
        pairwise=_pairwise_features(solids, gap, touch, inside, twins, alike),
        points=np.concatenate([in_box, np.abs(solids.normals[:, :_ENCODER_POINTS])], axis=2),
        boxes=np.stack([solids.low, solids.high], axis=1),
        area_fractions=solids.area_fractions,
    )


def _log_length(length: Floats) -> Floats:
    return np.log(length + _MIN_THICKNESS)


def _asinh_length(length: Floats) -> Floats:
    """Linear near zero and logarithmic beyond: whether two edges are flush matters more than how far apart they are."""
    return np.arcsinh(length / _CONTACT_DISTANCE) / 3


def _fit_oriented_boxes(regions: Regions) -> _RegionBoxes:
    low, high = regions.bounds
    centre, radius = (low + high) / 2, np.linalg.norm(high - low) / 2
    points, extremes = (regions.points - centre) / radius, (regions.extremes - centre) / radius

    # The tightest of three boxes. Normals give a box's exact axes; the spread of points gives those of a curved part.
    offsets = points - points.mean(axis=1, keepdims=True)
    moments = np.stack([regions.normals.mT @ regions.normals, offsets.mT @ offsets], axis=1)
    upright = np.broadcast_to(np.eye(3, dtype=np.float32), (len(regions), 1, 3, 3))
    frames = np.concatenate([upright, np.linalg.eigh(moments)[1].mT], axis=1)
    along = frames @ np.concatenate([extremes, points], axis=1).mT[:, None]
    start, end = along.min(axis=3), along.max(axis=3)
    best = np.arange(len(regions)), (_log_length(end - start).sum(axis=2) - np.array([0.03, 0, 0])).argmin(axis=1)
    axes, sides = frames[best], (end - start)[best]
    order = np.argsort(-sides, axis=1, kind="stable")
    return _RegionBoxes(
        points,
        regions.normals,
        extremes,
        area_fractions=regions.areas / regions.areas.sum(),
        areas=regions.areas / radius**2,
        low=extremes.min(axis=1),
        high=extremes.max(axis=1),
        axes=np.take_along_axis(axes, order[..., None], axis=1),
        centres=np.einsum("ra,rad->rd", (start + end)[best] / 2, axes),
        extents=np.take_along_axis(sides, order, axis=1),
    )


def _shape_features(solids: _RegionBoxes) -> Floats:
    """Size, slant and fullness."""
    size, sides = _log_length(solids.high - solids.low), _log_length(solids.extents)
    longest, thinnest = solids.axes[:, 0], solids.axes[:, 2]
    local = (solids.points - solids.centres[:, None]) @ solids.axes.mT / (solids.extents[:, None] / 2 + _MIN_THICKNESS)
    box_area = 2 * (solids.extents * np.roll(solids.extents, 1, axis=1)).sum(axis=1)
    return np.column_stack(
        [
            size,
            size - np.roll(size, 1, axis=1),
            sides,
            np.diff(sides, axis=1),
            size.sum(axis=1) - sides.sum(axis=1),
            np.abs(longest),
            np.abs(thinnest),
            longest * np.roll(longest, 1, axis=1),
            thinnest * np.roll(thinnest, 1, axis=1),
            np.log(solids.area_fractions + 1e-6),
            np.log(solids.areas + 1e-6),
            np.log((solids.areas + 1e-6) / (box_area + 1e-6)),
            np.square(solids.normals).mean(axis=1),
            np.abs(solids.normals @ solids.axes.mT).max(axis=2).mean(axis=1),
            (np.abs(local[..., :2]).max(axis=2) < 0.6).mean(axis=1),
            np.abs(local.mean(axis=1)).max(axis=1),
        ]
    )


def _position_features(solids: _RegionBoxes) -> Floats:
    """Where the region lies in the shape's box, and how much of the shape lies to each side of it."""
    half = solids.high.max(axis=0) + _MIN_THICKNESS
    low, high, centroid = solids.low / half, solids.high / half, solids.points.mean(axis=1) / half
    size = solids.high - solids.low + _MIN_THICKNESS
    beyond = np.clip((solids.high - solids.high[:, None]) / size, 0, 1)
    before = np.clip((solids.low[:, None] - solids.low) / size, 0, 1)
    return np.column_stack(
        [
            low,
            high,
            high - low,
            centroid,
            np.abs(low + high) / 2,
            np.maximum(-low, high),
            np.maximum(low, -high),
            _asinh_length(half - solids.high),
            _asinh_length(half + solids.low),
            solids.area_fractions @ beyond,
            solids.area_fractions @ before,
            np.broadcast_to(np.log(half), low.shape),
        ]
    )


def _occlusion_features(solids: _RegionBoxes) -> Floats:
    """In each of six directions: how much of the region others hide, and how near the nearest of them is."""
    probes = solids.points[:, :_PROBE_POINTS].transpose(2, 0, 1)[..., None]
    low, high = solids.low.T[:, None, None], solids.high.T[:, None, None]
    within = (probes >= low - _MIN_THICKNESS) & (probes <= high + _MIN_THICKNESS)
    others = ~np.eye(len(solids.low), dtype=bool)
    columns = []
    for axis in range(3):
        in_line = within[axis - 1] & within[axis - 2]
        for near, far in (solids.low[:, axis], solids.high[:, axis]), (-solids.high[:, axis], -solids.low[:, axis]):
            hides = in_line & (others & (far > far[:, None] + _MIN_THICKNESS / 2))[:, None]
            gap = np.where(hides.mean(axis=1) > 0.25, near - far[:, None], 2).min(axis=1)
            columns += [hides.any(axis=2).mean(axis=1), _asinh_length(np.maximum(gap, 0))]
    return np.column_stack(columns)


def _anchor_features(solids: _RegionBoxes) -> Floats:
    """Where the region lies from the broadest slab across each axis, such as a chair's seat, back and side."""
    size = solids.high - solids.low
    facing = solids.areas[:, None] * (np.abs(solids.normals) ** 3).mean(axis=1)
    breadth = np.minimum(facing / 2, np.roll(size, 1, axis=1) * np.roll(size, 2, axis=1))
    weights = (breadth / (breadth.max(axis=0) + 1e-12) + 1e-3) ** 6
    weights = (weights / weights.sum(axis=0)).T
    columns = []
    for axis, (low, high) in enumerate(zip(weights @ solids.low, weights @ solids.high, strict=True)):
        columns += [solids.low - low, solids.high - high, (solids.low - high)[:, axis], (solids.high - low)[:, axis]]
    return np.column_stack([_asinh_length(np.column_stack(columns)), breadth / (breadth.max(axis=0) + 1e-12)])


def _contact_matrices(solids: _RegionBoxes) -> tuple[Floats, Floats]:
    """(R, R) the gap between two regions, and (R, R) the share of region i that lies in or at the box of region j."""
    count = len(solids.points)
    probes = np.concatenate([solids.points[:, :_PROBE_POINTS], solids.extremes], axis=1).reshape(-1, 3)
    local = solids.axes @ probes.T - solids.axes @ solids.centres[..., None]
    outside = np.maximum(np.abs(local) - solids.extents[..., None] / 2, 0)
    squared = np.square(outside).sum(axis=1).reshape(count, count, -1)
    gap = np.sqrt(squared.min(axis=2))
    return np.minimum(gap, gap.T), (squared[..., :_PROBE_POINTS] < _CONTACT_DISTANCE**2).mean(
        axis=2, dtype=np.float32
    ).T


def _mirror_symmetry(solids: _RegionBoxes) -> Floats:
    """(R, R, 3) how well region j matches region i mirrored along each axis, from 0 to 1."""
    kept = np.square(solids.low[:, None] - solids.low) + np.square(solids.high[:, None] - solids.high)
    flipped = np.square(solids.low[:, None] + solids.high) + np.square(solids.high[:, None] + solids.low)
    scale = 0.01 + 0.05 * solids.extents[:, 0]
    return np.exp(-(kept.sum(axis=2, keepdims=True) - kept + flipped) / (scale[:, None] * scale)[..., None])


def _context_features(solids: _RegionBoxes, touch: Floats, inside: Floats, twins: Floats, alike: Floats) -> Floats:
    """Twins, repeats and neighbours."""
    others = 1 - np.eye(len(touch), dtype=np.float32)
    touching = (touch > 0.3) | (others == 0)
    centre = (solids.low + solids.high) / 2
    columns = [
        twins.diagonal().T,
        (twins * others[..., None]).max(axis=1),
        np.log(alike.sum(axis=1)),
        np.log(alike @ solids.area_fractions + 1e-6),
        np.log1p(touch.sum(axis=1)),
        touch @ solids.area_fractions,
        (inside * others).max(axis=1),
        (inside.T * others) @ solids.area_fractions,
        (np.abs(centre[:, None] - centre) * alike[..., None]).max(axis=1),
        _asinh_length(solids.low - np.where(touching[..., None], solids.low, np.inf).min(axis=1)),
        _asinh_length(np.where(touching[..., None], solids.high, -np.inf).max(axis=1) - solids.high),
    ]
    # The largest neighbour, and the neighbours at large.
    for weights in touch * solids.area_fractions**2, touch:
        weights = weights + 1e-12 * (1 - others)
        weights = weights / weights.sum(axis=1, keepdims=True)
        columns += [
            _asinh_length(weights @ solids.low - solids.low),
            _asinh_length(weights @ solids.high - solids.high),
            weights @ _log_length(solids.high - solids.low),
        ]
    return np.column_stack(columns)


def _pairwise_features(
    solids: _RegionBoxes, gap: Floats, touch: Floats, inside: Floats, twins: Floats, alike: Floats
) -> Floats:
    low, high = solids.low, solids.high
    log_shares = np.log(solids.area_fractions + 1e-6)
    size = high - low + _MIN_THICKNESS
    overlap = np.minimum(high[:, None], high) - np.maximum(low[:, None], low) + _MIN_THICKNESS
    channels = [
        touch,
        twins.max(axis=2),
        alike,
        inside,
        inside.T,
        _asinh_length(gap),
        np.eye(len(low)),
        (log_shares - log_shares[:, None]) / 4,
        np.abs(solids.axes[:, 0] @ solids.axes[:, 0].T),
        _asinh_length(low - low[:, None]),
        _asinh_length(high - high[:, None]),
        (low + high - (low + high)[:, None]) / 2,
        np.clip(overlap / size[:, None], -1, 1),
        np.clip(overlap / size, -1, 1),
    ]
    return np.dstack(channels).astype(np.float16)


class LabelledFeatures(NamedTuple):
    """`terminals` and `parts` are as in `LabelledRegions`."""

    features: RegionFeatures
    terminals: Ints
    parts: Ints

    @classmethod
    def of(cls, shape: LabelledRegions) -> Self:
        return cls(region_features(shape.regions), shape.terminals, shape.parts)
