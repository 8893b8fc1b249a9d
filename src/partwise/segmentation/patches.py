"""Oversegmentation into a few hundred patches, their local descriptors, and their additive statistics.

Every statistic is a sum or a bound, so merging patches never goes back to the surface.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.grouping import max_by, mean_by, merge_parallel_edges, sum_by, ward_clustering
from partwise.geometry.normals import principal_axes
from partwise.geometry.raster import point_visibility
from partwise.geometry.sampling import SampledPoints, sample_low_discrepancy
from partwise.geometry.vectors import dot, norm, packed_eigenvalues, packed_outer, squared_distances, unit
from partwise.segmentation.surface import Adjacency, SurfaceGraph
from partwise.shape import Bools, Floats, Ints

MESH_PATCHES, CLOUD_PATCHES, MAX_PATCHES = 280, 600, 720
CONCAVE_BARRIER, CONVEX_BARRIER, COLOUR_BARRIER = 10, 0.5, 15
"""How much a radian of dihedral angle, or a unit step in colour, keeps two patches apart."""
PROBES, CONTACT_SAMPLES, UNIFORM_SAMPLES = 2, 8, 4096
"""Points on each patch for its descriptors and for finding contacts; and points on the whole surface."""
_PROBE_BLOCK = 64  # So that their distances to all the samples stay in the cache.
SCALES = 0.06, 0.13, 0.28
THICKNESS, THICKNESS_SQUARED, CLEARANCE, VISIBILITY, FACING_OUT = range(5)
DENSITY, CURVATURE, SMALLEST_STD, MIDDLE_STD = 5 + np.arange(4)[:, None] + 4 * np.arange(len(SCALES))
"""The columns of a probe's descriptors. The last four have one for each of SCALES."""
DESCRIPTORS = 5 + 4 * len(SCALES)
MAIN_DESCRIPTORS = [THICKNESS, CLEARANCE, VISIBILITY, DENSITY[0], CURVATURE[0], DENSITY[1], CURVATURE[1]]

# The columns of a patch's sums. Those up to DESCRIPTOR are integrals over its area.
AREA, POSITION, POSITION_SQUARED = 0, slice(1, 4), slice(4, 10)
NORMAL, NORMAL_SQUARED, FLUX, COLOUR, COLOUR_SQUARED = slice(10, 13), slice(13, 19), 19, slice(20, 23), slice(23, 26)
DESCRIPTOR = slice(26, 26 + DESCRIPTORS)
OPEN_LENGTH, INNER_CREASES = DESCRIPTOR.stop, slice(DESCRIPTOR.stop + 1, DESCRIPTOR.stop + 5)

# The columns of a boundary's sums: blocks of a length, and then integrals along that length.
MANIFOLD, SEAM, CONTACT, COLOUR_EDGE = slice(0, 17), slice(17, 21), slice(21, 27), slice(27, 33)
BOUNDARY, DIFFERENCES = slice(33, 43), slice(43, 61)
CREASES = [1, 2, 3, COLOUR_EDGE.start + 1]
"""Concave and convex dihedral angles, concave bend and colour steps. They join INNER_CREASES when patches merge."""
CONCAVE_LENGTH, COLOUR_EDGE_LENGTH = 10, COLOUR_EDGE.start + 3
_NOT_SMOOTH = [CONCAVE_LENGTH, 11, 12, COLOUR_EDGE_LENGTH]
"""The lengths with a concave bend, a strong one, a convex bend, and a strong colour step."""
BOUNDARY_COLUMNS = DIFFERENCES.stop
SAME_COLOUR = 0.07
"""The distance between two colours that look alike."""


def oversegment(surface: SurfaceGraph) -> Ints:
    """(E,) each element's patch, by Ward clustering. No patch spans two sheets, unless there are too many sheets."""
    edges = surface.adjacency.select(surface.adjacency.is_manifold)
    if surface.is_cloud:
        features = np.column_stack([8 * surface.centres, 0.5 * packed_outer(surface.normals)])
        barrier = 10 * (1 - edges.same_part) + (1 - edges.same_face)
        target = min(CLOUD_PATCHES, len(features) // 4 + 2)
    else:
        features = np.column_stack([3 * surface.centres, 0.4 * surface.normals])
        barrier = np.maximum(CONCAVE_BARRIER * edges.dihedral, -CONVEX_BARRIER * edges.dihedral)
        target = MESH_PATCHES + surface.sheet.max()
    if surface.colours.any():
        features = np.column_stack([features, surface.colours])
        barrier = barrier + COLOUR_BARRIER * (edges.colour_step - SAME_COLOUR).clip(0, 0.3)
    boundaries = np.column_stack([edges.length, edges.length * barrier])
    patch = ward_clustering(features, surface.areas, edges.first, edges.second, boundaries, target)
    while (count := patch.max() + 1) > MAX_PATCHES:
        centres, areas = mean_by(patch, surface.centres, surface.areas, count), sum_by(patch, surface.areas, count)
        node = np.empty(count, np.float32)
        node[patch] = surface.node
        apart = np.column_stack([centres, 100 * node])
        first, second = np.repeat(np.arange(count), 6), KDTree(apart).query(apart, 7)[1][:, 1:].ravel()
        first, second = first[inside := node[first] == node[second]], second[inside]
        boundaries = np.tile(np.array([1, 0], np.float32), (len(first), 1))
        target = max(MAX_PATCHES * 9 // 10, count // 8)
        patch = ward_clustering(centres, areas, first, second, boundaries, target)[patch]
    return patch


class LocalDescriptors(NamedTuple):
    """Descriptors at n probes: PROBES points on each patch in order.

    Attributes:
        descriptors: (n, DESCRIPTORS). THICKNESS is the log radius of the medial ball, the largest one inside.
        medial_balls: (n, 4) that ball's centre and radius.
        opposite: (n,) the patch that the ball touches on its other side.
        mirrored: (n, 3) the patch at its mirror image in each of three perpendicular planes.
        symmetry: (n, 3) the confidence in each of those, from 0 to 1.
    """

    descriptors: Floats
    medial_balls: Floats
    opposite: Ints
    mirrored: Ints
    symmetry: Floats


def sample_patches(surface: SurfaceGraph, patch: Ints, count: int) -> SampledPoints:
    """`count` (a power of two) low-discrepancy samples on each patch in order. Their faces are elements."""
    order = np.argsort(patch, kind="stable")
    starts = np.searchsorted(patch[order], np.arange(patch.max() + 2))
    corners = np.broadcast_to(surface.corners[order], (len(order), 3, 3))
    points, chosen = sample_low_discrepancy(corners, surface.areas[order].astype(np.float64), starts, count)
    element = order[chosen.ravel()]
    return SampledPoints(points.reshape(-1, 3).astype(np.float32), surface.normals[element], element)


def local_descriptors(surface: SurfaceGraph, patch: Ints, uniform: SampledPoints) -> LocalDescriptors:
    """Thickness, visibility, curvature and reflective symmetry at probes, against `uniform` samples of the surface."""
    points, normals, _ = sample_patches(surface, patch, PROBES)
    spacing = float(np.sqrt(surface.areas.sum() / len(uniform.points)))
    blocks = np.split(np.arange(len(points)), range(_PROBE_BLOCK, len(points), _PROBE_BLOCK))
    moments, softening = _moments(uniform.points), np.float32((4 * surface.noise + spacing / 4) ** 2)
    found = (_scan_samples(points[block], normals[block], moments, softening) for block in blocks)
    inner, inner_curvature, outer_curvature, *ball_sums = (
        np.concatenate(arrays) for arrays in zip(*found, strict=True)
    )
    inside, outside = 0.5 / np.maximum([-inner_curvature, outer_curvature], 0.4)
    visibility, outwards = point_visibility(np.concatenate([points, uniform.points]), spacing)
    visibility, outwards = visibility[: len(points)], outwards[: len(points)]
    descriptors = [np.log(inside), np.log(inside) ** 2, np.log(outside), 2 * visibility, 4 * dot(outwards, normals)]

    for scale, others in zip(SCALES, ball_sums, strict=True):
        sums = others + _moments(points).astype(np.float64)
        mean = sums[:, 1:4] / sums[:, :1]
        stds = np.sqrt(packed_eigenvalues(sums[:, 4:] / sums[:, :1] - packed_outer(mean))) / scale
        density = np.log(sums[:, 0] * spacing**2 / (np.pi * scale**2))
        descriptors += [density, 4 * dot(mean - points, normals) / scale, 4 * stds[:, 0], 4 * stds[:, 1]]

    nearest, symmetry = _mirror_images(points, uniform.points, spacing, surface.is_cloud)
    return LocalDescriptors(
        descriptors=np.column_stack(descriptors).astype(np.float32),
        medial_balls=np.column_stack([points - normals * inside[:, None], inside]),
        opposite=patch[uniform.face[inner]],
        mirrored=patch[uniform.face[nearest]],
        symmetry=symmetry,
    )


def _mirror_images(probes: Floats, samples: Floats, spacing: float, is_cloud: bool) -> tuple[Ints, Floats]:
    """(n, 3) the sample nearest to each probe's mirror image in three planes, and the confidence in each.

    The planes are those of the Manhattan frame or of the principal axes, whichever has the best symmetry. They
    pass through the centroid, or through the middle of a mesh's bounds, which a tail to one side does not move.
    """
    axes = np.array([np.eye(3), principal_axes(samples), np.eye(3)], np.float32)[: 2 if is_cloud else 3]
    offsets = np.zeros((len(axes), 3, 1), np.float32)
    offsets[2:, :, 0] = (samples.min(axis=0) + samples.max(axis=0)) / 2
    images = probes - 2 * (axes @ probes.T - offsets)[..., None] * axes[:, :, None]
    distances, nearest = KDTree(samples).query(images, distance_upper_bound=3 * spacing)
    fits = np.exp(-np.square(distances / (1.5 * spacing)))
    scores = fits.mean(axis=2, keepdims=True)
    best = int(np.argmax(scores.max(axis=(1, 2)) - 0.01 * np.arange(len(axes))))
    symmetry = fits[best] * np.clip((scores[best] - 0.55) * 4, 0, 1)
    return nearest[best].T % len(samples), symmetry.T.astype(np.float32)


def _scan_samples(points: Floats, normals: Floats, moments: Floats, softening: np.float32) -> list[Any]:
    """For each probe: the sample that bounds its medial ball, the extreme curvatures, and moments at each of SCALES."""
    squared = squared_distances(points, moments[:, 1:4])
    # A ball that touches at a probe and passes through a sample has the curvature 2 height / distance squared.
    curvatures = np.column_stack([-dot(normals, points), normals]) @ moments[:, :4].T / (squared + softening)
    inner = curvatures.argmin(axis=1)
    ball_sums = [(squared < scale**2).astype(np.float32) @ moments for scale in SCALES]
    return [inner, curvatures[np.arange(len(points)), inner], curvatures.max(axis=1), *ball_sums]


def _moments(points: Floats) -> Floats:
    """(n, 10) monomials of degree 0, 1 and 2."""
    return np.column_stack([np.ones(len(points), np.float32), points, packed_outer(points)])


class PatchStatistics(NamedTuple):
    """P patches and the B boundaries between them.

    Attributes:
        sums: (P, columns).
        bounds: (P, 6) the highest of x, y and z, and of their negatives.
        memberships: (P, 4) the sheet, piece, group and node.
        first, second: (B,) the patches on either side.
        boundaries: (B, BOUNDARY_COLUMNS).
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
    """The moments and descriptors of each patch, and the integrals along each boundary between two."""
    count, edges = patch.max() + 1, surface.adjacency
    uniform = sample_patches(surface, np.zeros_like(patch), UNIFORM_SAMPLES)
    probes = local_descriptors(surface, patch, uniform)
    descriptors = probes.descriptors.reshape(count, PROBES, -1).mean(axis=1)

    centres, normals, corners = surface.centres, surface.normals, np.moveaxis(surface.corners, 1, 0)
    second_moments = 0.75 * packed_outer(centres) + sum(map(packed_outer, corners)) / (4 * len(corners))
    values = centres, second_moments, normals, packed_outer(normals), dot(normals, centres)
    moments = sum_by(patch, _integrals(surface.areas, *values, surface.colours, np.square(surface.colours)), count)
    inner = edges.length * edges.is_manifold * (patch[edges.first] == patch[edges.second])
    creases = [np.bincount(patch[edges.first], inner * crease, count) for crease in _creases(edges)]
    open_lengths = np.bincount(patch, surface.open_lengths)
    sums = np.column_stack([moments, descriptors * moments[:, :1], open_lengths, *creases]).astype(np.float32)
    bounds = max_by(patch, np.column_stack([np.maximum.reduce(corners), -np.minimum.reduce(corners)]), count)

    memberships = np.empty((count, 4), np.int64)
    memberships[patch] = np.column_stack([surface.sheet, surface.piece, surface.group, surface.node])
    found = _edge_boundaries(surface, patch), _contact_boundaries(surface, patch, uniform)
    firsts, seconds, rows = zip(*found, strict=True)
    ends = patch[np.hstack(firsts)], patch[np.hstack(seconds)]
    first, second, boundaries = merge_parallel_edges(*ends, np.vstack(rows), count)
    differences = _differences_across(sums, descriptors, first, second)
    boundaries[:, DIFFERENCES] = _integrals(boundaries[:, BOUNDARY.start], *differences)
    pairs = first, second, boundaries
    return PatchStatistics(sums, bounds, memberships, probes, *pairs, surface.noise, surface.is_cloud)


def smooth_fractions(boundaries: Floats) -> Floats:
    """(B,) about how much of each boundary lies on one sheet, away from creases and colour edges."""
    smooth = boundaries[:, MANIFOLD.start] - boundaries[:, _NOT_SMOOTH].sum(axis=1)
    return (smooth / (boundaries[:, BOUNDARY.start] + np.float32(1e-9))).clip(0, 1)


def _creases(edges: Adjacency) -> list[Floats]:
    """The values of CREASES at each edge."""
    colour = (edges.colour_step - np.float32(SAME_COLOUR)).clip(0, 0.5)
    return [edges.dihedral.clip(0, 2), (-edges.dihedral).clip(0, 2), edges.bend.clip(0, 2), colour]


def _integrals(measure: Floats, *values: Floats | Bools) -> Floats:
    """Columns of the (n,) areas or lengths, and of their products with each of `values`."""
    return np.column_stack([np.ones_like(measure), *values]).astype(np.float32) * measure[:, None]


def _edge_boundaries(surface: SurfaceGraph, patch: Ints) -> tuple[Ints, Ints, Floats]:
    """The two elements and the boundary columns of each graph edge between two patches."""
    crossing = surface.adjacency.select(patch[surface.adjacency.first] != patch[surface.adjacency.second])
    first, second, midpoints, length, is_manifold, dihedral, bend, colour_step, same_part, same_face = crossing
    boundaries = np.zeros((len(first), BOUNDARY_COLUMNS), np.float32)
    *folds, colour = _creases(crossing)
    sharp = dihedral > 0.15, dihedral > 0.7, dihedral < -0.7, np.abs(dihedral) < 0.01
    bent = (-bend).clip(0, 2), bend > 0.05, bend > 0.2, bend > 0.6, bend < -0.3, np.abs(bend) < 0.02
    learnt = same_part, same_part**4, same_face
    boundaries[:, MANIFOLD] = _integrals(length * is_manifold, *folds, *sharp, *bent, *learnt)
    steps = colour_step > 0.04, colour > 0.03, colour > 0.2, (colour > 0.03) & (bend > 0.2)
    boundaries[:, COLOUR_EDGE] = _integrals(length, colour, *steps)
    seam_angles = dihedral < 0.1, np.abs(dihedral - np.pi / 2) < 0.2, dihedral > 3
    boundaries[:, SEAM] = _integrals(length * ~is_manifold, *seam_angles)
    boundaries[:, BOUNDARY] = _integrals(length, midpoints, packed_outer(midpoints))
    if surface.is_cloud:
        offsets = surface.centres[second] - surface.centres[first]
        normals = surface.normals[first], surface.normals[second]
        boundaries[:, CONTACT] = _contact_integrals(length, offsets, *normals, 4 * surface.noise)
    return first, second, boundaries


def _contact_boundaries(surface: SurfaceGraph, patch: Ints, uniform: SampledPoints) -> tuple[Ints, Ints, Floats]:
    """The same for places where separate sheets touch or intersect without sharing an edge."""
    if not surface.sheet.any():
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, BOUNDARY_COLUMNS), np.float32)
    per_patch = sample_patches(surface, patch, CONTACT_SAMPLES)
    points, normals, element = SampledPoints._make(map(np.concatenate, zip(uniform, per_patch, strict=True)))
    spacing = float(np.sqrt(surface.areas.sum() / len(uniform.points)))
    found = KDTree(points).query(points, 12, distance_upper_bound=1.3 * spacing)[1]
    sheet = surface.sheet[element]
    here, rank = np.nonzero((found < len(points)) & (sheet[found % len(points)] != sheet[:, None]))
    there = found[here, rank]

    # A sample on a small patch stands for less of a boundary.
    radius = np.minimum(spacing, np.sqrt(np.bincount(patch, surface.areas) / CONTACT_SAMPLES))[patch[element]]
    length, midpoints = np.minimum(radius[here], radius[there]) / 4, (points[here] + points[there]) / 2
    boundaries = np.zeros((len(here), BOUNDARY_COLUMNS), np.float32)
    steps = points[there] - points[here]
    boundaries[:, CONTACT] = _contact_integrals(length, steps, normals[here], normals[there], spacing)
    boundaries[:, BOUNDARY] = _integrals(length, midpoints, packed_outer(midpoints))
    return element[here], element[there], boundaries


def _contact_integrals(length: Floats, steps: Floats, first: Floats, second: Floats, spacing: float) -> Floats:
    """The CONTACT columns, from (n, 3) steps between nearby points and the normals at either end."""
    parallel = np.square(dot(first, second))
    heights = np.abs([dot(steps, first), dot(steps, second)]) / spacing
    flush = parallel * np.exp(-30 * heights.max(axis=0))
    return _integrals(length, norm(steps) / spacing, parallel, heights.min(axis=0), heights.max(axis=0), flush)


def _differences_across(sums: Floats, descriptors: Floats, first: Ints, second: Ints) -> list[Floats]:
    """How the surface changes from the patch on one side of a boundary to the patch on the other."""
    centres, normals, tensors = (sums[:, columns] / sums[:, :1] for columns in (POSITION, NORMAL, NORMAL_SQUARED))
    step, colours = centres[second] - centres[first], sums[:, COLOUR] / sums[:, :1]
    colour_change = colours[first] - colours[second]
    concavity = dot(normals[first] - normals[second], unit(step))
    changes, means = np.abs(descriptors[first] - descriptors[second]), (descriptors[first] + descriptors[second]) / 2
    return [
        concavity,
        np.maximum(concavity, 0),
        dot(normals[first], normals[second]),
        norm(tensors[first] - tensors[second]),
        np.sqrt(np.column_stack([np.abs(colour_change[:, 0]), norm(colour_change[:, 1:])])),
        changes[:, [THICKNESS, CLEARANCE, VISIBILITY]],
        means[:, [*MAIN_DESCRIPTORS, CURVATURE[2]]],
    ]
