"""A mesh's triangles or a cloud's points as one kind of graph: surface elements, and edges between neighbours."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from partwise.export.colours import has_appearance
from partwise.geometry.grouping import component_labels
from partwise.geometry.mesh import CleanMesh, FaceAdjacency, clean_mesh, face_adjacency, laplacian_smooth, orient_faces
from partwise.geometry.normals import canonical_frame, local_pca
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.points import clean_cloud
from partwise.geometry.sampling import stratified_indices
from partwise.geometry.triangles import area_vectors
from partwise.geometry.vectors import dot, norm, unit
from partwise.io.appearance import linear_to_oklab
from partwise.io.textures import base_colours
from partwise.nn.ops import sigmoid
from partwise.segmentation.neighbourhoods import FRAME_SAMPLES, neighbourhood_features
from partwise.segmentation.networks import NeighbourNet
from partwise.shape import Bools, Floats, Ints, Shape

COLOUR_WEIGHTS = np.array([1, 2, 2], np.float32)
"""Of Oklab's axes. Shading and wear change the lightness of one material more than its hue."""
CREASE_WIDTH, DIFFUSION_STEPS = 0.015, 2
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
        bend: the signed angle by which the smoothed normal turns across CREASE_WIDTH, whatever the elements' size.
        colour_step: likewise, how much the smoothed colour changes.
        same_part, same_face: in a cloud, the neighbour network's probabilities.
    """

    first: Ints
    second: Ints
    midpoints: Floats
    length: Floats
    is_manifold: Bools
    dihedral: Floats
    bend: Floats
    colour_step: Floats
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
        colours: (E, 3) weighted Oklab, smoothed. They are 0 if the file has none.
        areas: (E,), all above 0.
        open_lengths: (E,) the length of each triangle's sides at holes and seams.
        sheet, piece, group: (E,) its manifold component, its connected component, and its group in the file.
        node: (E,) its named node in the file, or 0. No part of the default level spans two.
        element_of: for each of the file's faces or points, its element, or -1 for a point with no position.
        frame: (3, 3) the Manhattan frame's axes. `centres @ frame` are oriented as in the file.
        noise: how far the elements may be from the true surface.
    """

    corners: Floats
    centres: Floats
    normals: Floats
    colours: Floats
    areas: Floats
    open_lengths: Floats
    sheet: Ints
    piece: Ints
    group: Ints
    node: Ints
    adjacency: Adjacency
    element_of: Ints
    frame: Floats
    noise: float

    @property
    def is_cloud(self) -> bool:
        return self.corners.shape[1] == 1


def surface_graph(shape: Shape, net: NeighbourNet, node_of: Ints | None = None) -> SurfaceGraph:
    """The graph of a mesh or a cloud, cleaned and without far outliers. Only a cloud needs `net`.

    `node_of` is (F,): the named node of each of a mesh's faces.
    """
    colours = linear_to_oklab(base_colours(shape)) * COLOUR_WEIGHTS if has_appearance(shape) else None
    shape = retract_outliers(shape)
    return _cloud_graph(shape, colours, net) if shape.is_cloud else _mesh_graph(shape, colours, node_of)


def _mesh_graph(shape: Shape, colours: Floats | None, node_of: Ints | None) -> SurfaceGraph:
    """The cleaned mesh's dual graph, after enough Laplacian smoothing that a scan's noise makes no creases."""
    faces = face_adjacency(mesh := clean_mesh(shape))
    colours = None if colours is None else colours[mesh.face]
    node = np.zeros_like(mesh.face) if node_of is None else node_of[mesh.face]
    surface = _triangle_graph(mesh, faces, colours, node)
    edges = surface.adjacency
    dihedrals, lengths = edges.dihedral[edges.is_manifold], edges.length[edges.is_manifold]
    if not dihedrals.size or np.median(lengths) > MAX_NOISY_EDGE_LENGTH:
        return surface
    ridges, valleys = np.quantile(dihedrals, [0.25, 0.75])
    iterations = int(np.clip(min(valleys, -ridges) / NOISY_DIHEDRAL, 0, MAX_SMOOTHING_ITERATIONS))
    return _triangle_graph(laplacian_smooth(mesh, iterations), faces, colours, node) if iterations else surface


def _triangle_graph(mesh: CleanMesh, faces: FaceAdjacency, colours: Floats | None, node: Ints) -> SurfaceGraph:
    vectors = area_vectors(mesh.vertices[mesh.triangles]).astype(np.float32)
    areas = norm(vectors) + np.float32(1e-14)
    sample = stratified_indices(areas, FRAME_SAMPLES)
    frame = canonical_frame(unit(vectors[sample]), mesh.vertices[mesh.triangles[sample]].mean(axis=1))
    vertices, vectors = (mesh.vertices @ frame.T).astype(np.float32), (vectors @ frame.T).astype(np.float32)
    corners = vertices[mesh.triangles]
    centres = (corners[:, 0] + corners[:, 1] + corners[:, 2]) / 3
    sheet, sign = orient_faces(faces, centres, vectors)
    sides = norm(corners[:, [1, 2, 2]] - corners[:, [0, 1, 0]])
    normals = vectors * (sign * (areas > MIN_ASPECT * dot(sides, sides)) / areas)[:, None]
    edges, colours = _mesh_adjacency(faces, vertices, centres, normals, areas, colours)
    open_lengths = (sides * faces.is_boundary) @ np.ones(3, np.float32)

    # A piece is the sheets of one of the file's components that meet at seams.
    seams = ~edges.is_manifold & (mesh.component[edges.first] == mesh.component[edges.second])
    piece = component_labels(sheet.max() + 1, sheet[edges.first[seams]], sheet[edges.second[seams]])[sheet]
    elements = corners, centres, normals, colours, areas, open_lengths, sheet, piece, mesh.group, node
    return SurfaceGraph(*elements, edges, mesh.triangle_of, frame, MESH_NOISE)


def _mesh_adjacency(
    faces: FaceAdjacency, vertices: Floats, centres: Floats, normals: Floats, areas: Floats, colours: Floats | None
) -> tuple[Adjacency, Floats]:
    """The edges between triangles, and the triangles' smoothed colours."""
    first, second = faces.first, faces.second
    start, end = vertices.take(faces.ends[:, 0], axis=0), vertices.take(faces.ends[:, 1], axis=0)
    midpoints, length = (start + end) / 2, norm(end - start)
    along = (end - start) / np.maximum(length, 1e-20)[:, None]
    to_first, to_second = (centres.take(side, axis=0) - midpoints for side in (first, second))
    to_first, to_second = (step - along * dot(step, along)[:, None] for step in (to_first, to_second))
    first_gap, second_gap = norm(to_first), norm(to_second)
    cosine = -dot(to_first, to_second) / np.maximum(first_gap * second_gap, 1e-30)
    has_normal = dot(normals, normals)
    angle = np.arccos(np.clip(cosine, -1, 1)) * has_normal[first] * has_normal[second]
    is_concave = dot(normals.take(first, axis=0), to_second) + dot(normals.take(second, axis=0), to_first) > 0
    dihedral, zeros = np.where(is_concave | ~faces.is_manifold, angle, -angle), np.zeros_like(angle)

    widths = (first_gap + second_gap) / np.float32(CREASE_WIDTH)
    weights = np.exp(-np.square(np.minimum(widths, 4))) * faces.is_manifold
    smooth = _diffuse(normals if colours is None else np.hstack([normals, colours]), areas, first, second, weights)
    smooth[:, :3] = unit(smooth[:, :3])
    changes = (smooth.take(first, axis=0) - smooth.take(second, axis=0)) / widths.clip(0.05, 1)[:, None]
    across = unit(unit(to_second) - unit(to_first))
    bend = dot(changes[:, :3], across) * faces.is_manifold
    edges = first, second, midpoints, length, faces.is_manifold, dihedral, bend, norm(changes[:, 3:]), zeros, zeros
    return Adjacency(*edges), np.zeros_like(normals) if colours is None else smooth[:, 3:]


def _diffuse(values: Floats, areas: Floats, first: Ints, second: Ints, weights: Floats) -> Floats:
    """(E, k) values after DIFFUSION_STEPS of area-weighted averaging over edges that have these (L,) weights."""
    graph = csr_array((weights, (first, second)), shape=(len(areas),) * 2)
    totals = (areas + graph @ areas + graph.T @ areas)[:, None]
    for _ in range(DIFFUSION_STEPS):
        integrals = values * areas[:, None]
        values = (integrals + graph @ integrals + graph.T @ integrals) / totals
    return values


def _cloud_graph(shape: Shape, colours: Floats | None, net: NeighbourNet) -> SurfaceGraph:
    """The k-nearest-neighbour graph. Missing normals are fitted to the neighbours that the network puts on one face."""
    cloud = clean_cloud(shape)
    local = neighbourhood_features(cloud)
    points, neighbours, normals = local.points, local.neighbours, local.given_normals
    count, k = neighbours.shape
    logits = net(local.point_features, local.edge_features, neighbours)
    same_part, same_face = np.moveaxis(sigmoid(logits), 2, 0)
    steps = points[neighbours] - points[:, None]
    if normals is None:
        weights = np.pad(same_face**2 + np.float32(1e-3), ((0, 0), (1, 0)), constant_values=1)
        normals = local_pca(np.pad(steps, ((0, 0), (1, 0), (0, 0))), weights)[1][..., 0]
    normals = np.where(dot(normals, local.outwards)[:, None] < 0, -normals, normals)
    colours = np.zeros_like(points) if colours is None else colours[cloud.kept]

    first, second = np.repeat(np.arange(count), k), neighbours.ravel()
    length = np.full(len(first), local.spacing / k, np.float32)  # About k edges cross each spacing of a boundary.
    midpoints, is_manifold = (points[:, None] + steps / 2).reshape(-1, 3), np.ones(len(first), bool)
    bend = (dot(normals[:, None] - normals[neighbours], steps) / np.maximum(norm(steps), 1e-20)).ravel()
    colour_step = norm(colours[neighbours] - colours[:, None]).ravel()
    measures = 0 * length, bend, colour_step, same_part.ravel(), same_face.ravel()
    edges = Adjacency(first, second, midpoints, length, is_manifold, *measures)
    areas, whole = np.full(count, local.spacing**2, np.float32), np.zeros(count, np.int64)
    elements = points[:, None], points, normals, colours, areas, np.zeros_like(areas), whole, whole, whole, whole
    return SurfaceGraph(*elements, edges, cloud.point_of, local.frame, noise=local.spacing / 4)
