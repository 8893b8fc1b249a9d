"""A mesh's triangles or a cloud's points, as one kind of thing: small elements, and links between them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from partwise.geometry.grouping import component_labels
from partwise.geometry.mesh import (
    CleanMesh,
    FaceAdjacency,
    clean_mesh,
    face_adjacency,
    laplacian_smooth,
    orient_faces,
    smoothing_iterations,
)
from partwise.geometry.normals import manhattan_frame
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.points import clean_cloud
from partwise.geometry.triangles import area_vectors
from partwise.geometry.vectors import dot, norm, unit
from partwise.segmentation.neighbourhoods import NeighbourNet, neighbourhood_features, plane_fits
from partwise.shape import Bools, Floats, Ints, Shape


class Adjacency(NamedTuple):
    """L pairs of elements that touch. Each array is (L,), but `midpoints` is (L, 3).

    Attributes:
        length: of the border that a cut between the two would make.
        plain: whether the surface simply carries on here. If not, it is a seam between sheets.
        dihedral: in a mesh, the angle by which the surface bends here. It is above 0 in a valley, and unsigned at a seam.
        one_part, one_face: in a cloud, the chances from the neighbour network.
    """

    first: Ints
    second: Ints
    midpoints: Floats
    length: Floats
    plain: Bools
    dihedral: Floats
    same_part: Floats
    same_face: Floats

    def select(self, chosen: Bools) -> "Adjacency":
        return Adjacency._make(column[chosen] for column in self)


@dataclass(frozen=True, eq=False)
class SurfaceGraph:
    """E elements in the shape's main frame, about the origin, with a root-mean-square radius of about 1/2.

    Attributes:
        corners: (E, 3, 3) for triangles, or (E, 1, 3) for points.
        centres, normals: (E, 3). Normals point outwards, as far as that can be told.
        areas: (E,), all above 0.
        rims: (E,) the length of each triangle's sides at holes and seams.
        sheet, piece, group: (E,) ever larger things that the file holds together. A cloud has one of each.
        element_of: for each of the file's faces or points, its element, or -1 for a point with no position.
        frame: (3, 3) the main frame's axes. `centres @ frame` stand as the file does.
        noise: how far the elements may be from the true surface.
    """

    corners: Floats
    centres: Floats
    normals: Floats
    areas: Floats
    rims: Floats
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
    shape = retract_outliers(shape)
    return _cloud_surface(shape, net) if shape.is_cloud else _mesh_surface(shape)


def _mesh_surface(shape: Shape) -> SurfaceGraph:
    edges = face_adjacency(mesh := clean_mesh(shape))
    surface = _triangle_graph(mesh, edges)
    rounds = smoothing_iterations(
        surface.adjacency.dihedral[edges.is_manifold], surface.adjacency.length[edges.is_manifold]
    )
    return _triangle_graph(laplacian_smooth(mesh, rounds), edges) if rounds else surface


def _triangle_graph(mesh: CleanMesh, edges: FaceAdjacency) -> SurfaceGraph:
    vectors = area_vectors(mesh.vertices[mesh.triangles]).astype(np.float32)
    areas = norm(vectors) + np.float32(1e-14)
    running = np.cumsum(areas, dtype=np.float64)
    frame = manhattan_frame(unit(vectors[np.searchsorted(running, (np.arange(1000) + 0.5) / 1000 * running[-1])]))
    vertices, vectors = (own.astype(np.float32) for own in (mesh.vertices @ frame.T, vectors @ frame.T))
    corners = vertices[mesh.triangles]
    centres = (corners[:, 0] + corners[:, 1] + corners[:, 2]) / 3
    sheet, sign = orient_faces(edges, centres, vectors)
    sides = norm(corners[:, [1, 2, 2]] - corners[:, [0, 1, 0]])
    # A sliver's normal is only rounding error.
    normals = vectors * (sign * (areas > 1e-5 * dot(sides, sides)) / areas)[:, None]

    start, end = vertices[edges.ends[:, 0]], vertices[edges.ends[:, 1]]
    middles, along = (start + end) / 2, unit(end - start)
    wings = [np.cross(along, centres[own] - middles) for own in (edges.first, edges.second)]
    first, second = normals[edges.first], normals[edges.second]
    fold = np.arccos(np.clip(-dot(unit(wings[0]), unit(wings[1])), -1, 1)) * dot(first, first) * dot(second, second)
    valley = dot(first, centres[edges.second] - middles) + dot(second, centres[edges.first] - middles) > 0
    fold = np.where(valley | ~edges.is_manifold, fold, -fold)
    unknown = np.zeros_like(fold)
    links = Adjacency(edges.first, edges.second, middles, norm(end - start), edges.is_manifold, fold, unknown, unknown)
    rims = (sides * edges.is_boundary) @ np.ones(3, np.float32)
    piece = _connected_pieces(mesh.component, sheet, links)
    holders = sheet, piece, mesh.group
    return SurfaceGraph(corners, centres, normals, areas, rims, *holders, links, mesh.triangle_of, frame, noise=1e-3)


def _connected_pieces(piece: Ints, sheet: Ints, links: Adjacency) -> Ints:
    """(E,) sheets of one of the file's pieces, joined at their seams."""
    seams = ~links.plain & (piece[links.first] == piece[links.second])
    return component_labels(sheet.max() + 1, sheet[links.first[seams]], sheet[links.second[seams]])[sheet]


def _cloud_surface(shape: Shape, net: NeighbourNet) -> SurfaceGraph:
    cloud = clean_cloud(shape)
    around = neighbourhood_features(cloud)
    points, neighbours = around.points, around.neighbours
    one_part, one_face = np.moveaxis(net.probabilities(around), 2, 0)
    normals = around.given_normals
    if normals is None:
        normals = plane_fits(points[neighbours] - points[:, None], one_face**2 + np.float32(1e-3))[1]
    normals = np.where(dot(normals, around.outwards)[:, None] < 0, -normals, normals)

    count, ranks = neighbours.shape
    first, second = np.repeat(np.arange(count), ranks), neighbours.ravel()
    # About as many links as a point has cross each spacing of a border.
    length = np.full(len(first), around.spacing / ranks, np.float32)
    middles, plain = (points[first] + points[second]) / 2, np.ones(len(first), bool)
    links = Adjacency(first, second, middles, length, plain, np.zeros_like(length), one_part.ravel(), one_face.ravel())
    areas, one = np.full(count, around.spacing**2, np.float32), np.zeros(count, np.int64)
    elements = points[:, None], points, normals, areas, np.zeros_like(areas), one, one, one
    return SurfaceGraph(*elements, links, cloud.point_of, around.frame, noise=around.spacing / 4)
