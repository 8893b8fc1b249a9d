"""A mesh's triangles or a cloud's points as one kind of graph: surface elements, and edges between neighbours."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.grouping import component_labels
from partwise.geometry.mesh import CleanMesh, FaceAdjacency, clean_mesh, face_adjacency, laplacian_smooth, orient_faces
from partwise.geometry.normals import manhattan_frame, weighted_local_pca
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.points import CleanCloud, clean_cloud, point_spacing
from partwise.geometry.raster import point_visibility
from partwise.geometry.sampling import stratified_indices
from partwise.geometry.triangles import area_vectors
from partwise.geometry.vectors import dot, norm, unit
from partwise.nn.ops import sigmoid
from partwise.segmentation.networks import NeighbourNet
from partwise.shape import Bools, Floats, Ints, Shape

NEIGHBOURS, NEAR, FAR = 14, 8, 30
"""How many neighbours a point has in the graph, and how many give it a fine and a coarse normal."""
FRAME_SAMPLES = 1000
"""About how many normals decide the Manhattan frame."""
MESH_NOISE = 1e-3
MIN_ASPECT = 1e-5
"""A triangle's area over the sum of its squared sides. A thinner one's normal is only rounding error."""
NOISY_DIHEDRAL, MAX_SMOOTHING_ITERATIONS = 0.11, 12
"""A mesh is noisy if a quarter of its edges fold one way, and another quarter the other, by over this many radians."""
MAX_NOISY_EDGE_LENGTH = 0.04  # With longer edges, the folds are the shape itself.


class Adjacency(NamedTuple):
    """L pairs of adjacent elements. Each array is (L,), but `midpoints` is (L, 3).

    Attributes:
        length: of the boundary that a cut between the two would make.
        is_manifold: False at a seam between sheets.
        dihedral: in a mesh, radians from flat: positive if concave, negative if convex, and unsigned at a seam.
        same_part, same_face: in a cloud, the neighbour network's probabilities.
    """

    first: Ints
    second: Ints
    midpoints: Floats
    length: Floats
    is_manifold: Bools
    dihedral: Floats
    same_part: Floats
    same_face: Floats

    def select(self, chosen: Bools) -> "Adjacency":
        return Adjacency._make(column[chosen] for column in self)


@dataclass(frozen=True, eq=False)
class SurfaceGraph:
    """E elements in the shape's Manhattan frame, about the origin, with a root-mean-square radius of about 1/2.

    Attributes:
        corners: (E, 3, 3) for triangles, or (E, 1, 3) for points.
        centres, normals: (E, 3). Normals point outwards, where the shape has an outside.
        areas: (E,), all above 0.
        open_lengths: (E,) the length of each triangle's sides at holes and seams.
        sheet, piece, group: (E,) its manifold component, its connected component, and its group in the file.
        element_of: for each of the file's faces or points, its element, or -1 for a point with no position.
        frame: (3, 3) the Manhattan frame's axes. `centres @ frame` are oriented as in the file.
        noise: how far the elements may be from the true surface.
    """

    corners: Floats
    centres: Floats
    normals: Floats
    areas: Floats
    open_lengths: Floats
    sheet: Ints
    piece: Ints
    group: Ints
    adjacency: Adjacency
    element_of: Ints
    frame: Floats
    noise: float

    @property
    def is_cloud(self) -> bool:
        return self.corners.shape[1] == 1


def surface_graph(shape: Shape, net: NeighbourNet) -> SurfaceGraph:
    """The graph of a mesh or a cloud, cleaned and without far outliers. Only a cloud needs `net`."""
    shape = retract_outliers(shape)
    return _cloud_graph(shape, net) if shape.is_cloud else _mesh_graph(shape)


def _mesh_graph(shape: Shape) -> SurfaceGraph:
    """The cleaned mesh's dual graph, after enough Laplacian smoothing that a scan's noise makes no creases."""
    faces = face_adjacency(mesh := clean_mesh(shape))
    surface = _triangle_graph(mesh, faces)
    edges = surface.adjacency
    dihedrals, lengths = edges.dihedral[edges.is_manifold], edges.length[edges.is_manifold]
    if not dihedrals.size or np.median(lengths) > MAX_NOISY_EDGE_LENGTH:
        return surface
    ridges, valleys = np.quantile(dihedrals, [0.25, 0.75])
    iterations = int(np.clip(min(valleys, -ridges) / NOISY_DIHEDRAL, 0, MAX_SMOOTHING_ITERATIONS))
    return _triangle_graph(laplacian_smooth(mesh, iterations), faces) if iterations else surface


def _triangle_graph(mesh: CleanMesh, faces: FaceAdjacency) -> SurfaceGraph:
    vectors = area_vectors(mesh.vertices[mesh.triangles]).astype(np.float32)
    areas = norm(vectors) + np.float32(1e-14)
    frame = manhattan_frame(unit(vectors[stratified_indices(areas, FRAME_SAMPLES)]))
    vertices, vectors = (mesh.vertices @ frame.T).astype(np.float32), (vectors @ frame.T).astype(np.float32)
    corners = vertices[mesh.triangles]
    centres = (corners[:, 0] + corners[:, 1] + corners[:, 2]) / 3
    sheet, sign = orient_faces(faces, centres, vectors)
    sides = norm(corners[:, [1, 2, 2]] - corners[:, [0, 1, 0]])
    normals = vectors * (sign * (areas > MIN_ASPECT * dot(sides, sides)) / areas)[:, None]
    edges = _mesh_adjacency(faces, vertices, centres, normals)
    open_lengths = (sides * faces.is_boundary) @ np.ones(3, np.float32)

    # A piece is the sheets of one of the file's components that meet at seams.
    seams = ~edges.is_manifold & (mesh.component[edges.first] == mesh.component[edges.second])
    piece = component_labels(sheet.max() + 1, sheet[edges.first[seams]], sheet[edges.second[seams]])[sheet]
    elements = corners, centres, normals, areas, open_lengths, sheet, piece, mesh.group
    return SurfaceGraph(*elements, edges, mesh.triangle_of, frame, MESH_NOISE)


def _mesh_adjacency(faces: FaceAdjacency, vertices: Floats, centres: Floats, normals: Floats) -> Adjacency:
    """The length and signed dihedral angle of each edge between two triangles."""
    start, end = vertices[faces.ends[:, 0]], vertices[faces.ends[:, 1]]
    midpoints, along = (start + end) / 2, unit(end - start)
    to_first, to_second = centres[faces.first] - midpoints, centres[faces.second] - midpoints
    cosine = -dot(unit(np.cross(along, to_first)), unit(np.cross(along, to_second)))
    first, second = normals[faces.first], normals[faces.second]
    angle = np.arccos(np.clip(cosine, -1, 1)) * dot(first, first) * dot(second, second)
    is_concave = dot(first, to_second) + dot(second, to_first) > 0
    dihedral, zeros = np.where(is_concave | ~faces.is_manifold, angle, -angle), np.zeros_like(angle)
    return Adjacency(faces.first, faces.second, midpoints, norm(end - start), faces.is_manifold, dihedral, zeros, zeros)


def _cloud_graph(shape: Shape, net: NeighbourNet) -> SurfaceGraph:
    """The k-nearest-neighbour graph. Missing normals are fitted to the neighbours that the network puts on one face."""
    cloud = clean_cloud(shape)
    local = neighbourhood_features(cloud)
    points, neighbours, normals = local.points, local.neighbours, local.given_normals
    logits = net(local.point_features, local.edge_features, neighbours)
    same_part, same_face = np.moveaxis(sigmoid(logits), 2, 0)
    if normals is None:
        normals = weighted_local_pca(points[neighbours] - points[:, None], same_face**2 + np.float32(1e-3))[1]
    normals = np.where(dot(normals, local.outwards)[:, None] < 0, -normals, normals)

    count, k = neighbours.shape
    first, second = np.repeat(np.arange(count), k), neighbours.ravel()
    length = np.full(len(first), local.spacing / k, np.float32)  # About k edges cross each spacing of a boundary.
    midpoints, is_manifold, flat = (points[first] + points[second]) / 2, np.ones(len(first), bool), 0 * length
    edges = Adjacency(first, second, midpoints, length, is_manifold, flat, same_part.ravel(), same_face.ravel())
    areas, whole = np.full(count, local.spacing**2, np.float32), np.zeros(count, np.int64)
    elements = points[:, None], points, normals, areas, np.zeros_like(areas), whole, whole, whole
    return SurfaceGraph(*elements, edges, cloud.point_of, local.frame, noise=local.spacing / 4)


class Neighbourhoods(NamedTuple):
    """N points in their Manhattan frame, each with K neighbours. The features are invariant to rotation.

    Attributes:
        points: (N, 3).
        neighbours: (N, K), nearest first.
        point_features: (N, POINT_FEATURES).
        edge_features: (N, K, EDGE_FEATURES).
        frame: (3, 3) the Manhattan frame's axes, in the file's.
        spacing: the side of the square that one point stands for.
        outwards: (N, 3) from `point_visibility`.
        given_normals: (N, 3) the file's, if it has them.
    """

    points: Floats
    neighbours: Ints
    point_features: Floats
    edge_features: Floats
    frame: Floats
    spacing: float
    outwards: Floats
    given_normals: Floats | None


def neighbourhood_features(cloud: CleanCloud) -> Neighbourhoods:
    """Point and edge features from local PCA at two scales, and from visibility."""
    count = len(cloud.points)
    nearest = KDTree(cloud.points).query(cloud.points, min(FAR + 1, count))[1][:, 1:]
    nearest = nearest[:, np.arange(FAR) % nearest.shape[1]]
    offsets = cloud.points[nearest] - cloud.points[:, None]
    radius = norm(offsets[:, NEIGHBOURS - 1]) + np.float32(1e-6)
    spacing = point_spacing(radius, NEIGHBOURS)
    (near_variances, fine), (far_variances, coarse) = (weighted_local_pca(offsets[:, :size]) for size in (NEAR, FAR))
    fine = fine if cloud.normals is None else cloud.normals

    frame = manhattan_frame((coarse if cloud.normals is None else fine)[:: max(1, count // FRAME_SAMPLES)])
    points, fine, coarse = cloud.points @ frame.T, fine @ frame.T, coarse @ frame.T
    visibility, outwards = point_visibility(points, spacing)
    neighbours = np.ascontiguousarray(nearest[:, :NEIGHBOURS])
    mean_offset = offsets.mean(axis=1) @ frame.T / radius[:, None]
    # The frame's axes, nearest to the normal first.
    facing = np.argsort(-np.abs(coarse), axis=1)
    point_features = [
        np.log(np.sqrt(near_variances) / radius[:, None] + 0.03),
        np.log(np.sqrt(far_variances) / radius[:, None] + 0.03),
        np.take_along_axis(np.abs(coarse), facing, axis=1),
        np.take_along_axis(np.abs(mean_offset), facing, axis=1),
        np.abs(fine).max(axis=1),
        np.abs(dot(fine, coarse)),
        np.log(radius / spacing),
        visibility,
        norm(outwards),
        dot(outwards, mean_offset),
        np.full(count, np.log(spacing)),
        np.full(count, np.log(np.median(np.sqrt(far_variances[:, 0])) / spacing + 0.01)),
        np.full(count, cloud.normals is not None),
    ]

    steps = (points[neighbours] - points[:, None]) / (radius[:, None, None] + np.float32(spacing)) * 3
    edge_features = [norm(steps)]
    for normals in fine, coarse:
        height, back_height = _along(steps, normals), dot(steps, normals[neighbours])
        cosine = _along(normals[neighbours], normals)
        convexity = np.tanh(4 * height * back_height * cosine)
        edge_features += [_sqrt_abs(height), _sqrt_abs(back_height), np.abs(cosine), convexity]
    for vectors in 4 * outwards, 2 * mean_offset:
        edge_features += [_along(steps, vectors), dot(steps, vectors[neighbours]), _along(vectors[neighbours], vectors)]
    axes = np.eye(3, dtype=np.float32)[facing].mT
    aligned_steps, aligned_normals = steps @ axes, fine[neighbours] @ axes
    edge_features += [*np.moveaxis(_sqrt_abs(aligned_steps), 2, 0), *np.moveaxis(np.abs(aligned_normals), 2, 0)]
    edge_features += [aligned_steps[..., 0] * np.sign(mean_offset[:, None] @ axes)[..., 0]]
    edge_features += [_sqrt_abs(np.take_along_axis(steps, facing[neighbours, :1], axis=2)[..., 0])]
    by_point = np.column_stack(point_features).astype(np.float32)
    by_edge = np.ascontiguousarray(np.moveaxis(np.array(edge_features, np.float32), 0, 2))
    given_normals = None if cloud.normals is None else fine
    return Neighbourhoods(points, neighbours, by_point, by_edge, frame, spacing, outwards, given_normals)


def _along(steps: Floats, vectors: Floats) -> Floats:
    """Dot products of (N, K, 3) vectors with one of (N, 3) each."""
    return (steps @ vectors[:, :, None])[..., 0]


def _sqrt_abs(lengths: Floats) -> Floats:
    """Unsigned, and magnified near zero, where a plane differs from a small step."""
    return np.sqrt(np.abs(lengths))
