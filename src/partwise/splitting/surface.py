"""A mesh's triangles or a cloud's points, as one kind of thing: small elements, and links between them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from partwise.geometry.adjacency import Edges, find_edges, orient
from partwise.geometry.cleaning import CleanMesh, clean_mesh
from partwise.geometry.clouds import clean_cloud
from partwise.geometry.denoising import smoothed, smoothing_rounds
from partwise.geometry.outliers import without_outliers
from partwise.geometry.pieces import components
from partwise.geometry.triangles import area_vectors
from partwise.geometry.vectors import dot, main_frame, norm, unit
from partwise.shape import Bools, Floats, Ints, Shape
from partwise.splitting.neighbourhoods import NeighbourNet, measure_neighbourhoods, plane_fits


class Links(NamedTuple):
    """L pairs of elements that touch. Each array is (L,), but `middles` is (L, 3).

    Attributes:
        length: of the border that a cut between the two would make.
        plain: whether the surface simply carries on here. If not, it is a seam between sheets.
        fold: in a mesh, the angle by which the surface bends here. It is above 0 in a valley, and unsigned at a seam.
        one_part, one_face: in a cloud, the chances from the neighbour network.
    """

    first: Ints
    second: Ints
    middles: Floats
    length: Floats
    plain: Bools
    fold: Floats
    one_part: Floats
    one_face: Floats

    def only(self, chosen: Bools) -> "Links":
        return Links._make(column[chosen] for column in self)


@dataclass(frozen=True, eq=False)
class Surface:
    """E elements in the shape's main frame, about the origin, with a root-mean-square radius of about 1/2.

    Attributes:
        corners: (E, 3, 3) for triangles, or (E, 1, 3) for points.
        centres, normals: (E, 3). Normals point outwards, as far as that can be told.
        areas: (E,), all above 0.
        rims: (E,) the length of each triangle's sides at holes and seams.
        sheet, piece, group: (E,) ever larger things that the file holds together. A cloud has one of each.
        element_of: for each of the file's faces or points, its element, or -1 for a point with no position.
        frame: (3, 3) the main frame's axes. `centres @ frame` stand as the file does.
        blur: how far the elements may be from the true surface.
    """

    corners: Floats
    centres: Floats
    normals: Floats
    areas: Floats
    rims: Floats
    sheet: Ints
    piece: Ints
    group: Ints
    links: Links
    element_of: Ints
    frame: Floats
    blur: float

    @property
    def is_cloud(self) -> bool:
        return self.corners.shape[1] == 1


def surface_of(shape: Shape, net: NeighbourNet) -> Surface:
    shape = without_outliers(shape)
    return _cloud_surface(shape, net) if shape.is_cloud else _mesh_surface(shape)


def _mesh_surface(shape: Shape) -> Surface:
    edges = find_edges(mesh := clean_mesh(shape))
    surface = _measured(mesh, edges)
    rounds = smoothing_rounds(surface.links.fold[edges.plain], surface.links.length[edges.plain])
    return _measured(smoothed(mesh, rounds), edges) if rounds else surface


def _measured(mesh: CleanMesh, edges: Edges) -> Surface:
    vectors = area_vectors(mesh.vertices[mesh.triangles]).astype(np.float32)
    areas = norm(vectors) + np.float32(1e-14)
    running = np.cumsum(areas, dtype=np.float64)
    frame = main_frame(unit(vectors[np.searchsorted(running, (np.arange(1000) + 0.5) / 1000 * running[-1])]))
    vertices, vectors = (own.astype(np.float32) for own in (mesh.vertices @ frame.T, vectors @ frame.T))
    corners = vertices[mesh.triangles]
    centres = (corners[:, 0] + corners[:, 1] + corners[:, 2]) / 3
    sheet, sign = orient(edges, centres, vectors)
    sides = norm(corners[:, [1, 2, 2]] - corners[:, [0, 1, 0]])
    # A sliver's normal is only rounding error.
    normals = vectors * (sign * (areas > 1e-5 * dot(sides, sides)) / areas)[:, None]

    start, end = vertices[edges.ends[:, 0]], vertices[edges.ends[:, 1]]
    middles, along = (start + end) / 2, unit(end - start)
    wings = [np.cross(along, centres[own] - middles) for own in (edges.first, edges.second)]
    first, second = normals[edges.first], normals[edges.second]
    fold = np.arccos(np.clip(-dot(unit(wings[0]), unit(wings[1])), -1, 1)) * dot(first, first) * dot(second, second)
    valley = dot(first, centres[edges.second] - middles) + dot(second, centres[edges.first] - middles) > 0
    fold = np.where(valley | ~edges.plain, fold, -fold)
    unknown = np.zeros_like(fold)
    links = Links(edges.first, edges.second, middles, norm(end - start), edges.plain, fold, unknown, unknown)
    rims = (sides * edges.rims) @ np.ones(3, np.float32)
    piece = _whole_pieces(mesh.piece, sheet, links)
    holders = sheet, piece, mesh.group
    return Surface(corners, centres, normals, areas, rims, *holders, links, mesh.triangle_of, frame, blur=1e-3)


def _whole_pieces(piece: Ints, sheet: Ints, links: Links) -> Ints:
    """(E,) sheets of one of the file's pieces, joined at their seams."""
    seams = ~links.plain & (piece[links.first] == piece[links.second])
    return components(sheet.max() + 1, sheet[links.first[seams]], sheet[links.second[seams]])[sheet]


def _cloud_surface(shape: Shape, net: NeighbourNet) -> Surface:
    cloud = clean_cloud(shape)
    around = measure_neighbourhoods(cloud)
    points, neighbours = around.points, around.neighbours
    one_part, one_face = np.moveaxis(net.chances(around), 2, 0)
    normals = around.given_normals
    if normals is None:
        normals = plane_fits(points[neighbours] - points[:, None], one_face**2 + np.float32(1e-3))[1]
    normals = np.where(dot(normals, around.outwards)[:, None] < 0, -normals, normals)

    count, ranks = neighbours.shape
    first, second = np.repeat(np.arange(count), ranks), neighbours.ravel()
    # About as many links as a point has cross each spacing of a border.
    length = np.full(len(first), around.spacing / ranks, np.float32)
    middles, plain = (points[first] + points[second]) / 2, np.ones(len(first), bool)
    links = Links(first, second, middles, length, plain, np.zeros_like(length), one_part.ravel(), one_face.ravel())
    areas, one = np.full(count, around.spacing**2, np.float32), np.zeros(count, np.int64)
    elements = points[:, None], points, normals, areas, np.zeros_like(areas), one, one, one
    return Surface(*elements, links, cloud.point_of, around.frame, blur=around.spacing / 4)
