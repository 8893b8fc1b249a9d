"""A cloud's working copy for fitting: as dense as its noise makes worthwhile, with neighbours and normals."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.geometry.grouping import component_labels, first_indices, row_ids
from partwise.geometry.mesh import CleanMesh, FaceAdjacency, clean_mesh, face_adjacency, orient_faces
from partwise.geometry.normals import estimate_noise
from partwise.geometry.outliers import find_outliers
from partwise.geometry.points import usable_point_indices
from partwise.geometry.ragged import RaggedArray
from partwise.geometry.robust_normals import estimate_robust_normals
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Bools, Floats, Ints, Shape

_NEIGHBOUR_COUNT = 24
_MIN_CLOUD_POINTS, MAX_CLOUD_POINTS = 12, 150_000
MIN_NOISE = 4e-4
"""A cloud that was sampled from a mesh has no noise, but its facets lie about this far from the true surfaces."""
_MIN_DOWNSAMPLED_POINTS = 1000
_MIN_NOISY_POINTS, _MAX_NOISE_FRACTION = 9000, 0.06
"""Down to so many points, a cloud is thinned while its noise is more than this share of a neighbourhood's radius."""


class Normalisation(NamedTuple):
    """Where the working copy's origin is in the file, and how long its unit."""

    centre: Floats
    scale: float

    @classmethod
    def of(cls, points: Floats) -> Self:
        """So that (N, 3) points have a root-mean-square radius of 1/2."""
        centre = points.mean(axis=0)
        return cls(centre, 2 * float(np.sqrt(np.square(points - centre).sum(axis=1).mean())))

    def apply(self, points: Floats) -> Floats:
        return (points - self.centre) / self.scale


class PreparedCloud(NamedTuple):
    """N points about the origin.

    Attributes:
        normals: (N, 3) the file's, or else estimated and of either sign.
        support: (N,) the share of its neighbours that lie in each point's tangent plane.
        neighbours: (N, NEAR) each point's nearest, itself first.
        spacing: the side of the square of surface that a typical point has to itself.
        noise: the deviation along the normal, as estimated or given. It may be all but zero.
        has_normals: whether the normals are the file's.
    """

    points: Floats
    normals: Floats
    support: Floats
    neighbours: Ints
    spacing: float
    noise: float
    has_normals: bool

    @classmethod
    def from_points(cls, points: Floats, normals: Floats | None, noise: float | None = None) -> Self:
        """Normals that the points belie, such as colours in their columns, are dropped."""
        distances, near = KDTree(points, balanced_tree=False).query(
            points, min(_NEIGHBOUR_COUNT, len(points)), workers=-1
        )
        spacing = float(np.median(distances[:, -1]) * np.sqrt(np.pi / near.shape[1]))
        noise = estimate_noise(points, near) if noise is None else noise
        estimated, support = estimate_robust_normals(points, near, max(noise, MIN_NOISE))
        if normals is not None and np.median(np.abs(dot(normals, estimated))[support >= np.median(support)]) > 0.9:
            return cls(points, normals, support, near, spacing, noise, True)
        return cls(points, estimated, support, near, spacing, noise, False)


def prepare_cloud(
    shape: Shape, noise: float | None = None, most: int = MAX_CLOUD_POINTS
) -> tuple[PreparedCloud, Ints, Normalisation]:
    """Also (N,) which of the file's points it holds. `noise` is in the file's units."""
    usable, has_normals = usable_point_indices(shape)
    if len(usable) < _MIN_CLOUD_POINTS:
        raise PartwiseError(f"has only {len(usable)} distinct points, and a fit needs at least {_MIN_CLOUD_POINTS}")
    placing = Normalisation.of(shape.vertices[usable])
    points = placing.apply(shape.vertices[usable])
    width = np.sqrt(abs(np.linalg.eigvalsh(points.T @ points / len(points))[1]))
    if width < np.clip(2 / len(points), 3e-4, 0.01):  # Less than the gaps along it.
        raise PartwiseError("its points lie on a line, so no surface fits them")
    # Rounding leaves terraces, which would pass for faces. With as much again at random, it is plain noise.
    points += quantisation_step(points) * np.random.default_rng(0).uniform(-0.5, 0.5, points.shape)
    kept, noise = _downsample(points, most), noise and min(max(noise / placing.scale, 1e-9), 1.0)
    normals = unit(shape.normals[usable[kept]]) if shape.normals is not None and has_normals else None
    return PreparedCloud.from_points(points[kept], normals, noise), usable[kept], placing


def _downsample(points: Floats, most: int) -> Ints:
    """Ascending indices. Crowded places lose points first."""
    _, cell, counts = np.unique(np.floor(points * 24) @ [1, 2**12, 2**24], return_inverse=True, return_counts=True)
    crowding = counts[cell].clip(np.median(counts[cell]) / 3)  # Stray points are alone too.
    order, count = np.argsort(np.random.default_rng(0).random(len(points)) * crowding), min(len(points), most)
    while count > _MIN_DOWNSAMPLED_POINTS:
        some = points[order[:count]]
        distances, near = KDTree(some, balanced_tree=False).query(some[:: count // 300], _NEIGHBOUR_COUNT)
        offsets = some[near] - some[near].mean(axis=1, keepdims=True)
        spreads = np.linalg.eigvalsh(offsets.mT @ offsets)
        if np.median(spreads[:, 1] / spreads[:, 2]) < 0.15:  # Neighbours are on one line of a scanner's sweep.
            count //= 2
        elif count > _MIN_NOISY_POINTS and estimate_noise(some, near) > _MAX_NOISE_FRACTION * np.median(
            distances[:, -1]
        ):
            count = max(count // 2, _MIN_NOISY_POINTS)
        else:
            break
    return np.sort(order[:count])


class PreparedMesh(NamedTuple):
    """A clean mesh in the frame of `normalisation`.

    Attributes:
        outward: (T, 3) area vectors that point out of the material.
        quantisation_error: how far the file's number format may have moved a vertex.
    """

    mesh: CleanMesh
    edges: FaceAdjacency
    outward: Floats
    normalisation: Normalisation
    quantisation_error: float

    @classmethod
    def of(cls, shape: Shape, areas: Floats) -> Self:
        """`areas` is (F,): the weight of each face in setting the frame."""
        mesh = clean_mesh(replace(shape, groups=None, materials=None), in_place=True)
        placing = Normalisation.of(
            mesh.vertices[mesh.triangles[mesh.triangle_of[stratified_faces(areas, 1000)]]].reshape(-1, 3)
        )
        rounding = _quantisation_error(
            mesh.vertices[np.flatnonzero(np.bincount(mesh.triangles.ravel()))], placing.scale
        )
        mesh = mesh._replace(vertices=placing.apply(mesh.vertices))
        edges = face_adjacency(mesh)
        return cls(mesh, edges, _outward_area_vectors(shape, mesh, edges), placing, rounding)


def stratified_faces(areas: Floats, count: int) -> Ints:
    """(count,) faces at even steps of the running sum of their (F,) areas."""
    return np.searchsorted(np.cumsum(areas), (np.arange(count) + 0.5) / count * areas.sum())


# MERGED: Which way a mesh's triangles face.


def _outward_area_vectors(shape: Shape, mesh: CleanMesh, edges: FaceAdjacency) -> Floats:
    """(T, 3) the area vectors of the shape's clean `mesh`, pointing out of the material.

    The file's winding is believed where it is consistent, unless it turns a closed shell inside out.
    """
    corners, (given, face) = mesh.vertices[mesh.triangles], triangulate(shape)
    centres, vectors = corners.mean(axis=1), area_vectors(corners)
    sheet, signs = orient_faces(edges, centres, vectors)
    vectors *= signs[:, None]
    own = mesh.triangle_of[face]
    votes = np.bincount(own, dot(unit(vectors[own]), area_vectors(shape.vertices[shape.corners[given]])), len(sheet))
    is_inward = np.bincount(sheet, votes) < -0.8 * np.bincount(sheet, np.abs(votes))

    # A closed shell faces inwards just if it is a void in another.
    is_closed = np.bincount(sheet, edges.is_boundary.any(axis=1)) <= 0.01 * np.bincount(sheet)
    lows, highs = np.full((2, len(is_closed), 3), np.inf) * [[[1]], [[-1]]]
    np.minimum.at(lows, sheet, corners.min(axis=1))
    np.maximum.at(highs, sheet, corners.max(axis=1))
    if is_inward[is_closed].any():
        is_inward[is_closed] ^= is_inward[is_closed][_outermost_boxes(lows[is_closed], highs[is_closed])]
    return np.where(is_inward[sheet, None], -vectors, vectors)


def _outermost_boxes(lows: Floats, highs: Floats) -> Ints:
    """(S,) the largest of the boxes that holds each, or itself. `lows` and `highs` are their (S, 3) corners."""
    centres, sides, outermost = (lows + highs) / 2, highs - lows, np.full(len(lows), -1)
    tree = KDTree(centres)
    for box in np.argsort(-sides.sum(axis=1), kind="stable"):
        if outermost[box] < 0:
            near = np.array(tree.query_ball_point(centres[box], sides[box].max() / 2, p=np.inf))
            is_inside = ((lows[box] < lows[near]) & (highs[box] > highs[near])).all(axis=1)
            outermost[box] = outermost[near[is_inside & (outermost[near] < 0)]] = box
    return outermost


# MERGED: How exact a file's coordinates are. Lengths are in the working copy's units, of which `scale` is the length.

MIN_TOLERANCE, MAX_TOLERANCE = 4e-6, 5e-4
"""A CAD program's own errors reach the first. A mesh that is rougher than the second is taken for a scan."""


def _quantisation_error(vertices: Floats, scale: float) -> float:
    """How far its number format may have moved one of a mesh's (V, 3) vertices, given in the file's units."""
    some = np.unique(np.abs(vertices[:: len(vertices) // 5000 + 1]))
    some = some[some >= 10 ** np.floor(np.log10(some[-1]))]  # With so many significant digits, these are the coarsest.
    fractions = np.frexp(some)[0]
    is_single = len(some) > 8 and np.abs(fractions - fractions.astype(np.float32)).max() < 6e-9
    step = min(1.2e-7 * some[-1], np.inf if is_single else 1e-5 * scale)
    for decimal in 10.0 ** np.arange(np.ceil(np.log10(step)), np.log10(MAX_TOLERANCE * scale)):
        multiples = np.round(some / decimal)
        is_rounded = (np.abs(some - decimal * multiples) <= (6e-8 if is_single else 1e-14) * some).all()
        if is_rounded and np.count_nonzero(multiples % 10) > 8:  # Else the designer chose round numbers.
            step = decimal
    return 1.5 * step / scale


def planarity_error(mesh: CleanMesh, edges: FaceAdjacency) -> float:
    """How far from flat the flattest pairs of triangles are, by count or by area, as after compression."""
    corners = mesh.vertices[mesh.triangles]
    vectors = area_vectors(corners)
    offsets = corners[edges.second].sum(axis=1) - corners[edges.first].sum(axis=1)
    smaller, larger = np.sort(norm(vectors)[[edges.first, edges.second]], axis=0) + 1e-30
    heights = np.abs(dot(vectors[edges.first], offsets)) / larger
    if not len(heights):
        return 0.0
    return 8 * float(min(np.quantile(heights, 0.2, weights=own, method="inverted_cdf") for own in (None, smaller)))


def quantisation_step(points: Floats) -> float:
    """The step to which (N, 3) points were rounded, or 0. A raster has a step on two axes too, but not on the third."""
    steps = []
    for column in points[:: len(points) // 20_000 + 1].T:
        gaps = np.diff(np.unique(column))
        if len(gaps) < 7:
            return 0.0
        step = np.quantile(gaps, 0.2)
        steps.append(step * (np.mean(np.abs(gaps / step - np.round(gaps / step).clip(1)) < 0.05) > 0.9))
    return float(min(steps))


# MERGED: The faces or points of a shape that are far outliers, and those among them that make up small objects.

_MIN_OBJECT_FACES, _MIN_OBJECT_POINTS = 4, 30
"""In a far object. Fewer are strays."""
_CLUSTER_RADIUS = 0.25
"""A far object's points have their neighbours within this fraction of the diagonal of the rest of the cloud."""


def find_outlier_elements(shape: Shape) -> tuple[Bools, Bools]:
    """(elements,) whether each face or point has any vertex that is a far outlier, and whether it has only such."""
    is_outlier = find_outliers(shape)
    if shape.is_cloud:
        return is_outlier, is_outlier
    counts = np.add.reduceat(is_outlier[shape.corners], shape.face_starts[:-1])
    return counts > 0, counts == shape.face_sizes


def find_outlier_objects(shape: Shape, is_far: Bools) -> Ints:
    """Those of the (elements,) far faces or points that form islands or dense clumps."""
    far = np.flatnonzero(is_far)
    if shape.is_cloud:
        size = np.ptp(shape.vertices[shape.is_finite & ~is_far], axis=0)
        place = row_ids(shape.vertices[far])
        points = shape.vertices[far[first_indices(place)]].clip(-1e60, 1e60)
        return far[
            KDTree(points).query(points, [_MIN_OBJECT_POINTS])[0][place, 0] < _CLUSTER_RADIUS * np.linalg.norm(size)
        ]
    faces = RaggedArray(shape.face_starts, shape.corners)
    face, place = np.repeat(np.arange(len(far)), faces.sizes_of(far)), row_ids(shape.vertices[faces.gather(far)])
    island = component_labels(len(far) + len(place), face, len(far) + place)[: len(far)]
    return far[np.bincount(island)[island] >= _MIN_OBJECT_FACES]
