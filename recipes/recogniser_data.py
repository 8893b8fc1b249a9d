"""Descriptors of upright shapes, in the forms in which users bring them."""

import numpy as np
from numpy.random import Generator

from partwise.geometry.grouping import mean_by
from partwise.geometry.raster import point_visibility
from partwise.geometry.sampling import sample_surface
from partwise.labelling.augmentation import warp_coordinates
from partwise.labelling.orientation import (
    DESCRIPTOR_POINTS,
    ShapeDescriptor,
    normalise_by_diagonal,
    sample_descriptor_points,
    shape_descriptor,
)
from partwise.shape import Floats, Ints, Shape
from partwise.synth.scans import simulate_scan

SCANNED, OUTSIDE, SPARSE, NOISY, UNEVEN = 0.1, 0.2, 0.12, 0.12, 0.5
"""Each form's probability. Many meshes have nothing inside, and many have doubled faces, which make points uneven."""
ODD = 0.3
"""The probability of a redesign. Without it, whatever the generators never make would be an unknown object."""


def augmented_descriptor(shape: Shape, rng: Generator) -> ShapeDescriptor:
    """In float16, as there are many."""
    if rng.random() < SCANNED and len(points := simulate_scan(shape, rng, int(rng.integers(3, 7)), 96).points) > 500:
        points = sample_descriptor_points(Shape.from_points(points))
    else:
        points, _, face = sample_surface(
            shape, 2 * DESCRIPTOR_POINTS, rng, rng.uniform(0.002, 0.008) * (rng.random() < NOISY)
        )
        group = np.unique(shape.groups.of_face[face] if shape.groups else 0 * face, return_inverse=True)[1]
        is_halved = rng.random(group.max() + 1) < 0.5 * (rng.random() < UNEVEN)
        kept = ~is_halved[group] | (rng.random(len(face)) < 0.5)
        points = normalise_by_diagonal(points)
        if rng.random() < OUTSIDE:
            kept &= point_visibility(points, 0.04)[0] > 0.15
        points, group = points[kept], group[kept]
        if rng.random() < ODD:
            points = _redesign(points, group, rng)
        points = normalise_by_diagonal(
            points[: rng.choice([512, 1024, 2048, 4096]) if rng.random() < SPARSE else DESCRIPTOR_POINTS]
        )
    return ShapeDescriptor._make(array.astype(np.float16) for array in shape_descriptor(points))


def _redesign(points: Floats, group: Ints, rng: Generator) -> Floats:
    """(N, 3) in a unit box, with some (N,) groups resized or gone, other proportions, and things standing on it."""
    count = group.max() + 1
    if rng.random() < 0.4:
        centres = mean_by(group, points, np.ones(len(group)), count)[group]
        points = (
            centres
            + (points - centres) * np.exp(rng.normal(0, 0.2, (count, 3)) * (rng.random((count, 1)) < 0.3))[group]
        )
    if rng.random() < 0.4:
        is_gone = (rng.random(count) < 0.2) & (np.bincount(group, minlength=count) < 0.1 * len(group))
        points = points[~is_gone[group]]
    if rng.random() < 0.6:
        half = np.abs(points).max(axis=0) + 1e-3
        along, (skew, bulge) = points / half, rng.uniform(-0.45, 0.45, (2, 3))
        points = half * warp_coordinates(along, skew, bulge)
        points[:, ::2] *= 1 + rng.normal(0, 0.12) * along[:, 1:2] * (rng.random() < 0.4)
    if rng.random() < 0.45:
        points = rng.permutation(np.concatenate([points, *(_clutter(points, rng) for _ in range(rng.integers(1, 6)))]))
    return points


def _clutter(points: Floats, rng: Generator) -> Floats:
    """A small box or lump that stands on one of the points."""
    half = np.exp(rng.uniform(-2, 0, 3)) * 0.3 * np.median(np.ptp(points, axis=0)) / 2
    directions = rng.normal(size=(rng.integers(len(points) // 200, len(points) // 20), 3))
    surface = directions / np.linalg.norm(directions, rng.choice([2, np.inf]), axis=1, keepdims=True)
    return rng.choice(points) + half * (surface + np.array([0, 1, 0]))
