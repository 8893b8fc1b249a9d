"""Gather a surface's elements into a few hundred patches, each of which is very likely within one part."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.grouping import max_by, mean_by, merge_parallel_edges, sum_by, ward_clustering
from partwise.geometry.raster import point_visibility
from partwise.geometry.sampling import sample_low_discrepancy
from partwise.geometry.vectors import dot, norm, packed_eigenvalues, packed_outer, squared_distances, unit
from partwise.segmentation.surface import SurfaceGraph
from partwise.shape import Bools, Floats, Ints

MESH_PATCHES, CLOUD_PATCHES, MAX_PATCHES = 280, 600, 720


def oversegment(surface: SurfaceGraph) -> Ints:
    """(E,) the patch of each element. None spans two sheets, unless there are too many sheets to keep apart."""
    links = surface.adjacency
    if surface.is_cloud:
        traits = np.column_stack([8 * surface.centres, 0.5 * packed_outer(surface.normals)])
        barrier = 10 * (1 - links.same_part) + (1 - links.same_face)
        wanted = min(CLOUD_PATCHES, len(traits) // 4 + 2)
    else:
        traits = np.column_stack([3 * surface.centres, 0.4 * surface.normals])
        barrier = np.maximum(10 * links.dihedral, -0.5 * links.dihedral)  # Parts meet in valleys, and seldom on ridges.
        wanted = MESH_PATCHES + surface.sheet.max()
    borders = np.column_stack([links.length, links.length * barrier])[links.plain]
    patch = ward_clustering(traits, surface.areas, links.first[links.plain], links.second[links.plain], borders, wanted)
    while (count := patch.max() + 1) > MAX_PATCHES:
        centres, areas = mean_by(patch, surface.centres, surface.areas, count), sum_by(patch, surface.areas, count)
        first, second = np.repeat(np.arange(count), 6), KDTree(centres).query(centres, 7)[1][:, 1:].ravel()
        borders = np.tile(np.array([1, 0], np.float32), (len(first), 1))
        patch = ward_clustering(centres, areas, first, second, borders, max(MAX_PATCHES * 9 // 10, count // 8))[patch]
    return patch


# MERGED: What the shape is like around a few points of each patch: how thick, how curved, how hidden, and what mirrors it.

PROBES, UNIFORM_SAMPLES = 2, 4096
SCALES = 0.06, 0.13, 0.28
THICKNESS, THICKNESS_SQUARED, CLEARANCE, VISIBILITY, FACING_OUT = range(5)
DENSITY, CURVATURE, SMALLEST_STD, MIDDLE_STD = 5 + np.arange(4)[:, None] + 4 * np.arange(len(SCALES))
"""The columns of a probe's traits. The last four have one for each of SCALES."""
DESCRIPTORS = 5 + 4 * len(SCALES)
MAIN_DESCRIPTORS = [THICKNESS, CLEARANCE, VISIBILITY, DENSITY[0], CURVATURE[0], DENSITY[1], CURVATURE[1]]


class PatchSamples(NamedTuple):
    """(n, 3) points on the surface, their (n, 3) normals, and (n,) their elements."""

    points: Floats
    normals: Floats
    element: Ints

    def concatenate(self, others: "PatchSamples") -> "PatchSamples":
        return PatchSamples._make(map(np.concatenate, zip(self, others, strict=True)))


class LocalDescriptors(NamedTuple):
    """PROBES for each patch in turn.

    Attributes:
        descriptors: (n, TRAITS), where THICKNESS is the log of the radius of the largest ball inside that touches it.
        medial_balls: (n, 4) that ball's centre and radius.
        opposite: (n,) the patch that the ball touches on its other side.
        mirrored: (n, 3) the patch found at its image along each axis of the main frame.
        symmetry: (n, 3) how much to believe that, from 0 to 1.
    """

    descriptors: Floats
    medial_balls: Floats
    opposite: Ints
    mirrored: Ints
    symmetry: Floats


def sample_patches(surface: SurfaceGraph, patch: Ints, count: int) -> PatchSamples:
    """`count` points on each patch in turn. It must be a power of two."""
    order = np.argsort(patch, kind="stable")
    starts = np.searchsorted(patch[order], np.arange(patch.max() + 2))
    corners = np.broadcast_to(surface.corners[order], (len(order), 3, 3))
    points, chosen = sample_low_discrepancy(corners, surface.areas[order].astype(np.float64), starts, count)
    element = order[chosen.ravel()]
    return PatchSamples(points.reshape(-1, 3).astype(np.float32), surface.normals[element], element)


def local_descriptors(surface: SurfaceGraph, patch: Ints, even: PatchSamples) -> LocalDescriptors:
    """`even` are EVEN_SAMPLES points spread over the whole surface."""
    points, normals, _ = sample_patches(surface, patch, PROBES)
    spacing = float(np.sqrt(surface.areas.sum() / len(even.points)))
    squared = squared_distances(points, even.points)

    # A ball that touches at a probe and passes through a sample has the curvature 2 height / distance squared.
    moments = _moments(even.points)
    heights = np.column_stack([-dot(normals, points), normals]) @ moments[:, :4].T
    bend = heights / (squared + np.float32((4 * surface.noise + spacing / 4) ** 2))
    inner = bend.argmin(axis=1)
    inside, outside = (0.5 / np.maximum(most, 0.4) for most in (-bend[np.arange(len(points)), inner], bend.max(axis=1)))
    seen, outwards = (own[: len(points)] for own in point_visibility(np.concatenate([points, even.points]), spacing))
    traits = [np.log(inside), np.log(inside) ** 2, np.log(outside), 2 * seen, 4 * dot(outwards, normals)]

    for scale in SCALES:
        sums = (squared < scale**2).astype(np.float32) @ moments + _moments(points).astype(np.float64)
        mean = sums[:, 1:4] / sums[:, :1]
        spreads = np.sqrt(packed_eigenvalues(sums[:, 4:] / sums[:, :1] - packed_outer(mean))) / scale
        density = np.log(sums[:, 0] * spacing**2 / (np.pi * scale**2))
        traits += [density, 4 * dot(mean - points, normals) / scale, 4 * spreads[:, 0], 4 * spreads[:, 1]]

    images = points * (1 - 2 * np.eye(3, dtype=np.float32))[:, None]
    distances, nearest = KDTree(even.points).query(images, distance_upper_bound=3 * spacing)
    fits = np.exp(-np.square(distances / (1.5 * spacing)))
    symmetry = fits * np.clip((fits.mean(axis=1, keepdims=True) - 0.55) * 4, 0, 1)
    return LocalDescriptors(
        descriptors=np.column_stack(traits).astype(np.float32),
        medial_balls=np.column_stack([points - normals * inside[:, None], inside]),
        opposite=patch[even.element[inner]],
        mirrored=patch[even.element[nearest.T % len(even.points)]],
        symmetry=symmetry.T.astype(np.float32),
    )


def _moments(points: Floats) -> Floats:
    """(n, 10) of degree 0, 1 and 2."""
    return np.column_stack([np.ones(len(points), np.float32), points, packed_outer(points)])


# MERGED: Measure each patch, and each border between two, as sums. The sums of merged patches are then simply added.

# The columns of a patch's sums. Those up to TRAIT are integrals over its area.
AREA, POSITION, POSITION_SQUARED = 0, slice(1, 4), slice(4, 10)
NORMAL, NORMAL_SQUARED, FLUX, DESCRIPTOR = slice(10, 13), slice(13, 19), 19, slice(20, 20 + DESCRIPTORS)
RIM, INNER_DIHEDRALS = DESCRIPTOR.stop, slice(DESCRIPTOR.stop + 1, DESCRIPTOR.stop + 3)

# The columns of a border's sums: blocks of a length, and then integrals along that length.
PLAIN, SEAM, CONTACT, OUTLINE, SIDES = slice(0, 10), slice(10, 14), slice(14, 20), slice(20, 30), slice(30, 46)
DIHEDRALS = slice(1, 3)
BOUNDARY_COLUMNS = SIDES.stop


class PatchStatistics(NamedTuple):
    """P patches and the B borders between them.

    Attributes:
        sums: (P, columns).
        bounds: (P, 6) the highest of x, y and z, and of their negatives.
        memberships: (P, 3) the sheet, piece and group.
        first, second: (B,) the patches on either side.
        boundaries: (B, BORDER_COLUMNS).
    """

    sums: Floats
    bounds: Floats
    memberships: Ints
    probes: LocalDescriptors
    first: Ints
    second: Ints
    boundaries: Floats
    noise: float
    is_cloud: bool


def patch_statistics(surface: SurfaceGraph, patch: Ints) -> PatchStatistics:
    count, links = patch.max() + 1, surface.adjacency
    even = sample_patches(surface, np.zeros_like(patch), UNIFORM_SAMPLES)
    probes = local_descriptors(surface, patch, even)
    traits = probes.descriptors.reshape(count, PROBES, -1).mean(axis=1)

    centres, normals, corners = surface.centres, surface.normals, np.moveaxis(surface.corners, 1, 0)
    second_moments = 0.75 * packed_outer(centres) + sum(map(packed_outer, corners)) / (4 * len(corners))
    flux = dot(normals, centres)
    moments = sum_by(
        patch, _integrals(surface.areas, centres, second_moments, normals, packed_outer(normals), flux), count
    )
    inner = links.length * links.plain * (patch[links.first] == patch[links.second])
    folds = [np.bincount(patch[links.first], inner * _concavity(side * links.dihedral), count) for side in (1, -1)]
    sums = np.column_stack([moments, traits * moments[:, :1], np.bincount(patch, surface.rims), *folds])
    sums = sums.astype(np.float32)
    bounds = max_by(patch, np.column_stack([np.maximum.reduce(corners), -np.minimum.reduce(corners)]), count)

    holders = np.empty((count, 3), np.int64)
    holders[patch] = np.column_stack([surface.sheet, surface.piece, surface.group])
    found = _edge_boundaries(surface, patch), _contact_boundaries(surface, patch, even)
    firsts, seconds, rows = zip(*found, strict=True)
    first, second, borders = merge_parallel_edges(
        patch[np.hstack(firsts)], patch[np.hstack(seconds)], np.vstack(rows), count
    )
    borders[:, SIDES] = _integrals(borders[:, OUTLINE.start], *_differences_across(sums, traits, first, second))
    return PatchStatistics(sums, bounds, holders, probes, first, second, borders, surface.noise, surface.is_cloud)


def _concavity(fold: Floats) -> Floats:
    return np.clip(fold, 0, 2)


def _integrals(measure: Floats, *values: Floats | Bools) -> Floats:
    return np.column_stack([np.ones_like(measure), *values]).astype(np.float32) * measure[:, None]


def _edge_boundaries(surface: SurfaceGraph, patch: Ints) -> tuple[Ints, Ints, Floats]:
    crossing = surface.adjacency.select(patch[surface.adjacency.first] != patch[surface.adjacency.second])
    first, second, middles, length, plain, fold, one_part, one_face = crossing
    borders = np.zeros((len(first), BOUNDARY_COLUMNS), np.float32)
    creases = _concavity(fold), _concavity(-fold), fold > 0.15, fold > 0.7, fold < -0.7, np.abs(fold) < 0.01
    borders[:, PLAIN] = _integrals(length * plain, *creases, one_part, one_part**4, one_face)
    borders[:, SEAM] = _integrals(length * ~plain, fold < 0.1, np.abs(fold - np.pi / 2) < 0.2, fold > 3)
    borders[:, OUTLINE] = _integrals(length, middles, packed_outer(middles))
    if surface.is_cloud:
        steps = surface.centres[second] - surface.centres[first]
        borders[:, CONTACT] = _contact_integrals(
            length, steps, surface.normals[first], surface.normals[second], 4 * surface.noise
        )
    return first, second, borders


def _contact_boundaries(surface: SurfaceGraph, patch: Ints, even: PatchSamples) -> tuple[Ints, Ints, Floats]:
    """Where separate sheets touch, or pass through each other, without sharing an edge."""
    if not surface.sheet.any():
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, BOUNDARY_COLUMNS), np.float32)
    points, normals, element = even.concatenate(sample_patches(surface, patch, 8))
    spacing = float(np.sqrt(surface.areas.sum() / len(even.points)))
    found = KDTree(points).query(points, 12, distance_upper_bound=1.3 * spacing)[1]
    sheet = surface.sheet[element]
    here, rank = np.nonzero((found < len(points)) & (sheet[found % len(points)] != sheet[:, None]))
    there = found[here, rank]

    # A sample on a small patch stands for less of a border.
    reach = np.minimum(spacing, np.sqrt(np.bincount(patch, surface.areas) / 8))[patch[element]]
    length, middles = np.minimum(reach[here], reach[there]) / 4, (points[here] + points[there]) / 2
    borders = np.zeros((len(here), BOUNDARY_COLUMNS), np.float32)
    borders[:, CONTACT] = _contact_integrals(
        length, points[there] - points[here], normals[here], normals[there], spacing
    )
    borders[:, OUTLINE] = _integrals(length, middles, packed_outer(middles))
    return element[here], element[there], borders


def _contact_integrals(length: Floats, steps: Floats, first: Floats, second: Floats, spacing: float) -> Floats:
    """From (n, 3) steps between two nearby points, and the normals at either end."""
    parallel = np.square(dot(first, second))
    heights = np.abs([dot(steps, first), dot(steps, second)]) / spacing
    flush = parallel * np.exp(-30 * heights.max(axis=0))
    return _integrals(length, norm(steps) / spacing, parallel, heights.min(axis=0), heights.max(axis=0), flush)


def _differences_across(sums: Floats, traits: Floats, first: Ints, second: Ints) -> list[Floats]:
    """How the surface changes from the patch on one side of a border to the patch on the other."""
    centres, normals, tensors = (sums[:, own] / sums[:, :1] for own in (POSITION, NORMAL, NORMAL_SQUARED))
    step = centres[second] - centres[first]
    valley = dot(normals[first] - normals[second], unit(step))
    changes, means = np.abs(traits[first] - traits[second]), (traits[first] + traits[second]) / 2
    return [
        valley,
        np.maximum(valley, 0),
        dot(normals[first], normals[second]),
        norm(tensors[first] - tensors[second]),
        changes[:, [THICKNESS, CLEARANCE, VISIBILITY]],
        means[:, [*MAIN_DESCRIPTORS, CURVATURE[2]]],
    ]
