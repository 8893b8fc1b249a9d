"""Normalising a cloud or a mesh for fitting, and estimating its normals and precision. Lengths are normalised ones."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.geometry.grouping import max_by
from partwise.geometry.mesh import CleanMesh, FaceAdjacency, clean_mesh, face_adjacency, orient_faces
from partwise.geometry.normalisation import Normalisation
from partwise.geometry.normals import estimate_noise, local_aspect_ratios
from partwise.geometry.points import point_spacing, usable_point_indices
from partwise.geometry.robust_normals import estimate_robust_normals
from partwise.geometry.sampling import stratified_indices, subsample
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Floats, Ints, Shape

MIN_NOISE = 4e-4  # A cloud that was sampled from a mesh has no noise, but its facets are about this far from true.
MIN_TOLERANCE = 4e-6  # A CAD program's vertices may be this far off.
MAX_TOLERANCE = 5e-4  # A rougher mesh is taken for a scan.
_MIN_CLOUD_POINTS, MAX_CLOUD_POINTS = 12, 150_000
_NEIGHBOUR_COUNT = 24
_MIN_NORMAL_COSINE = 0.9  # Between the file's normals and the estimated ones.
_MIN_DOWNSAMPLED_POINTS = 1000
_SCAN_LINE_VARIANCE_RATIO = 0.15  # A thinner neighbourhood lies along one scan line.
_MIN_NOISY_POINTS, _MAX_NOISE_FRACTION = 9000, 0.06
"""Down to so many points, a cloud is halved while its noise exceeds this fraction of a neighbourhood's radius."""
_WINDING_MAJORITY, _MAX_OPEN_FRACTION = 0.8, 0.01  # For a shell to count as consistently wound, and as closed.


class PreparedCloud(NamedTuple):
    """N normalised points, with their neighbourhoods."""

    points: Floats
    normals: Floats  # (N, 3) the file's, or else estimated and unoriented.
    support: Floats  # (N,) the fraction of each point's neighbours that lie in its tangent plane.
    neighbours: Ints  # (N, K) each point's nearest, itself first.
    spacing: float  # The square root of the typical area per point.
    noise: float  # The standard deviation along the normal, estimated or given. It may be all but zero.
    has_normals: bool  # Whether the normals are the file's.

    @classmethod
    def from_points(cls, points: Floats, normals: Floats | None, noise: float | None = None) -> Self:
        """Normals that the points contradict, such as colours in their columns, are dropped."""
        count = min(_NEIGHBOUR_COUNT, len(points))
        distances, neighbours = KDTree(points, balanced_tree=False).query(points, count, workers=-1)
        spacing = point_spacing(distances[:, -1], count)
        noise = estimate_noise(points, neighbours) if noise is None else noise
        estimated, support = estimate_robust_normals(points, neighbours, max(noise, MIN_NOISE))
        is_flat = support >= np.median(support)
        if normals is not None and np.median(np.abs(dot(normals, estimated))[is_flat]) > _MIN_NORMAL_COSINE:
            return cls(points, normals, support, neighbours, spacing, noise, True)
        return cls(points, estimated, support, neighbours, spacing, noise, False)


class PreparedMesh(NamedTuple):
    """A cleaned and normalised mesh."""

    mesh: CleanMesh
    edges: FaceAdjacency
    outward: Floats  # (T, 3) area vectors that point out of the material.
    normalisation: Normalisation
    quantisation_error: float  # How far the file's number format may have moved a vertex.


def prepare_cloud(
    shape: Shape, noise: float | None = None, max_points: int = MAX_CLOUD_POINTS
) -> tuple[PreparedCloud, Ints, Normalisation]:
    """Normalise, dither and downsample a cloud. Also gives the (N,) points kept. `noise` is in the file's units."""
    usable, has_normals = usable_point_indices(shape)
    if len(usable) < _MIN_CLOUD_POINTS:
        raise PartwiseError(f"has only {len(usable)} distinct points, and a fit needs at least {_MIN_CLOUD_POINTS}")
    normalisation = Normalisation.from_rms(shape.vertices[usable])
    points = normalisation.apply(shape.vertices[usable])
    width = np.sqrt(abs(np.linalg.eigvalsh(points.T @ points / len(points))[1]))
    if width < np.clip(2 / len(points), 3e-4, 0.01):  # Less than the spacing along a line.
        raise PartwiseError("its points lie on a line, so no surface fits them")
    # Quantisation leaves terraces, which would pass for faces. Dithering makes plain noise of them.
    points += quantisation_step(points) * np.random.default_rng(0).uniform(-0.5, 0.5, points.shape)
    kept = _downsample(points, max_points)
    noise = noise and min(max(noise / normalisation.scale, 1e-9), 1.0)
    normals = unit(shape.normals[usable[kept]]) if shape.normals is not None and has_normals else None
    return PreparedCloud.from_points(points[kept], normals, noise), usable[kept], normalisation


def _downsample(points: Floats, max_points: int) -> Ints:
    """Ascending indices of as many points as the noise makes worthwhile. Dense voxels lose points first.

    A fit needs every point it can use, so unlike `clean_cloud` this thins scan lines only where most points lie on one.
    """
    _, voxel, counts = np.unique(np.floor(points * 24) @ [1, 2**12, 2**24], return_inverse=True, return_counts=True)
    density = counts[voxel].clip(np.median(counts[voxel]) / 3)  # So that outliers are not favoured.
    order, count = np.argsort(np.random.default_rng(0).random(len(points)) * density), min(len(points), max_points)
    while count > _MIN_DOWNSAMPLED_POINTS:
        kept = points[order[:count]]
        distances, neighbours = KDTree(kept, balanced_tree=False).query(kept[:: count // 300], _NEIGHBOUR_COUNT)
        radius = np.median(distances[:, -1])
        if np.median(local_aspect_ratios(kept[neighbours])) < _SCAN_LINE_VARIANCE_RATIO:
            count //= 2
        elif count > _MIN_NOISY_POINTS and estimate_noise(kept, neighbours) > _MAX_NOISE_FRACTION * radius:
            count = max(count // 2, _MIN_NOISY_POINTS)
        else:
            break
    return np.sort(order[:count])


def prepare_mesh(shape: Shape, weights: Floats) -> PreparedMesh:
    """Clean, normalise and orient a mesh. `weights` is (F,): how much each face counts in the normalisation."""
    mesh = clean_mesh(replace(shape, groups=None, materials=None), in_place=True)
    sample = mesh.triangle_of[stratified_indices(weights, 1000, weights.sum())]
    normalisation = Normalisation.from_rms(mesh.vertices[mesh.triangles[sample]].reshape(-1, 3))
    error = _quantisation_error(mesh.vertices[np.flatnonzero(np.bincount(mesh.triangles.ravel()))], normalisation.scale)
    mesh = mesh._replace(vertices=normalisation.apply(mesh.vertices))
    edges = face_adjacency(mesh)
    return PreparedMesh(mesh, edges, _outward_area_vectors(shape, mesh, edges), normalisation, error)


def _outward_area_vectors(shape: Shape, mesh: CleanMesh, edges: FaceAdjacency) -> Floats:
    """(T, 3) by the file's winding where that is consistent, unless it has a closed shell inside out."""
    triangles, (file_corners, face) = mesh.vertices[mesh.triangles], triangulate(shape)
    vectors, file_vectors = area_vectors(triangles), area_vectors(shape.vertices[shape.corners[file_corners]])
    shell, signs = orient_faces(edges, triangles.mean(axis=1), vectors)
    vectors *= signs[:, None]
    votes = np.bincount(mesh.triangle_of[face], dot(unit(vectors[mesh.triangle_of[face]]), file_vectors), len(shell))
    is_inward = np.bincount(shell, votes) < -_WINDING_MAJORITY * np.bincount(shell, np.abs(votes))

    # A closed shell faces inwards only if it is a void in another.
    is_closed = np.bincount(shell, edges.is_boundary.any(axis=1)) <= _MAX_OPEN_FRACTION * np.bincount(shell)
    if is_inward[is_closed].any():
        lows = -max_by(shell, -triangles.min(axis=1), len(is_closed))
        highs = max_by(shell, triangles.max(axis=1), len(is_closed))
        is_inward[is_closed] ^= is_inward[is_closed][_outermost_boxes(lows[is_closed], highs[is_closed])]
    return np.where(is_inward[shell, None], -vectors, vectors)


def _outermost_boxes(lows: Floats, highs: Floats) -> Ints:
    """(S,) the largest box that contains each, or itself. `lows` and `highs` are the boxes' (S, 3) corners."""
    centres, sides, outermost = (lows + highs) / 2, highs - lows, np.full(len(lows), -1)
    tree = KDTree(centres)
    for box in np.argsort(-sides.sum(axis=1), kind="stable"):
        if outermost[box] < 0:
            nearby = np.array(tree.query_ball_point(centres[box], sides[box].max() / 2, p=np.inf))
            is_inside = ((lows[box] < lows[nearby]) & (highs[box] > highs[nearby])).all(axis=1)
            outermost[box] = outermost[nearby[is_inside & (outermost[nearby] < 0)]] = box
    return outermost


def _quantisation_error(vertices: Floats, scale: float) -> float:
    """How far float32 or decimal rounding may have moved (V, 3) vertices in the file's units, divided by `scale`."""
    values = np.unique(np.abs(subsample(vertices, 5000)))
    values = values[values >= 10 ** np.floor(np.log10(values[-1]))]  # For a given count of digits, the coarsest.
    mantissas = np.frexp(values)[0]
    is_float32 = len(values) > 8 and np.abs(mantissas - mantissas.astype(np.float32)).max() < 6e-9
    step = min(1.2e-7 * values[-1], np.inf if is_float32 else 1e-5 * scale)
    for decimal in 10.0 ** np.arange(np.ceil(np.log10(step)), np.log10(MAX_TOLERANCE * scale)):
        multiples = np.round(values / decimal)
        is_rounded = (np.abs(values - decimal * multiples) <= (6e-8 if is_float32 else 1e-14) * values).all()
        if is_rounded and np.count_nonzero(multiples % 10) > 8:  # Else the designer chose round numbers.
            step = decimal
    return 1.5 * step / scale


def planarity_error(mesh: CleanMesh, edges: FaceAdjacency) -> float:
    """How far from coplanar the flattest pairs of triangles are, by count or by area. Compression raises it."""
    if not len(edges.first):
        return 0.0
    triangles = mesh.vertices[mesh.triangles]
    vectors = area_vectors(triangles)
    offsets = triangles[edges.second].sum(axis=1) - triangles[edges.first].sum(axis=1)
    smaller, larger = np.sort(norm(vectors)[[edges.first, edges.second]], axis=0) + 1e-30
    heights = np.abs(dot(vectors[edges.first], offsets)) / larger
    quantiles = (np.quantile(heights, 0.2, weights=weights, method="inverted_cdf") for weights in (None, smaller))
    return 8 * float(min(quantiles))


def quantisation_step(points: Floats) -> float:
    """The step to which (N, 3) points were rounded, or 0. A raster has a step on two axes too, but not on the third."""
    steps = []
    for column in subsample(points, 20_000).T:
        gaps = np.diff(np.unique(column))
        if len(gaps) < 7:
            return 0.0
        step = np.quantile(gaps, 0.2)
        steps.append(step * (np.mean(np.abs(gaps / step - np.round(gaps / step).clip(1)) < 0.05) > 0.9))
    return float(min(steps))
