"""What the shape is like around a few points of each patch: how thick, how curved, how hidden, and what mirrors it."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.exposure import exposure
from partwise.geometry.sampling import sample_pieces
from partwise.geometry.vectors import dot, eigenvalues, squared_distances, squares
from partwise.shape import Floats, Ints
from partwise.splitting.surface import Surface

PROBES, EVEN_SAMPLES = 2, 4096
SCALES = 0.06, 0.13, 0.28
THICKNESS, THICKNESS_SQUARED, CLEARANCE, SEEN, FACING_OUT = range(5)
DENSITY, SAG, LEAST_SPREAD, MIDDLE_SPREAD = 5 + np.arange(4)[:, None] + 4 * np.arange(len(SCALES))
"""The columns of a probe's traits. The last four have one for each of SCALES."""
TRAITS = 5 + 4 * len(SCALES)
MAIN_TRAITS = [THICKNESS, CLEARANCE, SEEN, DENSITY[0], SAG[0], DENSITY[1], SAG[1]]


class Samples(NamedTuple):
    """(n, 3) points on the surface, their (n, 3) normals, and (n,) their elements."""

    points: Floats
    normals: Floats
    element: Ints

    def with_more(self, others: "Samples") -> "Samples":
        return Samples._make(map(np.concatenate, zip(self, others, strict=True)))


class Probes(NamedTuple):
    """PROBES for each patch in turn.

    Attributes:
        traits: (n, TRAITS), where THICKNESS is the log of the radius of the largest ball inside that touches it.
        balls: (n, 4) that ball's centre and radius.
        opposite: (n,) the patch that the ball touches on its other side.
        mirrored: (n, 3) the patch found at its image along each axis of the main frame.
        symmetry: (n, 3) how much to believe that, from 0 to 1.
    """

    traits: Floats
    balls: Floats
    opposite: Ints
    mirrored: Ints
    symmetry: Floats


def sample_patches(surface: Surface, patch: Ints, count: int) -> Samples:
    """`count` points on each patch in turn. It must be a power of two."""
    order = np.argsort(patch, kind="stable")
    starts = np.searchsorted(patch[order], np.arange(patch.max() + 2))
    corners = np.broadcast_to(surface.corners[order], (len(order), 3, 3))
    points, chosen = sample_pieces(corners, surface.areas[order].astype(np.float64), starts, count)
    element = order[chosen.ravel()]
    return Samples(points.reshape(-1, 3).astype(np.float32), surface.normals[element], element)


def probe(surface: Surface, patch: Ints, even: Samples) -> Probes:
    """`even` are EVEN_SAMPLES points spread over the whole surface."""
    points, normals, _ = sample_patches(surface, patch, PROBES)
    spacing = float(np.sqrt(surface.areas.sum() / len(even.points)))
    squared = squared_distances(points, even.points)

    # A ball that touches at a probe and passes through a sample has the curvature 2 height / distance squared.
    moments = _moments(even.points)
    heights = np.column_stack([-dot(normals, points), normals]) @ moments[:, :4].T
    bend = heights / (squared + np.float32((4 * surface.blur + spacing / 4) ** 2))
    inner = bend.argmin(axis=1)
    inside, outside = (0.5 / np.maximum(most, 0.4) for most in (-bend[np.arange(len(points)), inner], bend.max(axis=1)))
    seen, outwards = (own[: len(points)] for own in exposure(np.concatenate([points, even.points]), spacing))
    traits = [np.log(inside), np.log(inside) ** 2, np.log(outside), 2 * seen, 4 * dot(outwards, normals)]

    for scale in SCALES:
        sums = (squared < scale**2).astype(np.float32) @ moments + _moments(points).astype(np.float64)
        mean = sums[:, 1:4] / sums[:, :1]
        spreads = np.sqrt(eigenvalues(sums[:, 4:] / sums[:, :1] - squares(mean))) / scale
        density = np.log(sums[:, 0] * spacing**2 / (np.pi * scale**2))
        traits += [density, 4 * dot(mean - points, normals) / scale, 4 * spreads[:, 0], 4 * spreads[:, 1]]

    images = points * (1 - 2 * np.eye(3, dtype=np.float32))[:, None]
    distances, nearest = KDTree(even.points).query(images, distance_upper_bound=3 * spacing)
    fits = np.exp(-np.square(distances / (1.5 * spacing)))
    symmetry = fits * np.clip((fits.mean(axis=1, keepdims=True) - 0.55) * 4, 0, 1)
    return Probes(
        traits=np.column_stack(traits).astype(np.float32),
        balls=np.column_stack([points - normals * inside[:, None], inside]),
        opposite=patch[even.element[inner]],
        mirrored=patch[even.element[nearest.T % len(even.points)]],
        symmetry=symmetry.T.astype(np.float32),
    )


def _moments(points: Floats) -> Floats:
    """(n, 10) of degree 0, 1 and 2."""
    return np.column_stack([np.ones(len(points), np.float32), points, squares(points)])
