"""The triangles that a mesh is edited as while it is made into solids, and the way back to a `Shape`."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.pieces import row_ids
from partwise.geometry.ragged import spans, starts_of
from partwise.geometry.triangles import Triangles, area_vectors, areas_of
from partwise.geometry.vectors import dot, norm
from partwise.shape import Bools, FaceTable, Floats, Ints, Shape

ADDED = -1
_SHADING = "uvs", "extra_uvs", "corner_normals", "tangents"
"""The attributes that are interpolated across a face, and that an added face lacks."""


class Surface(NamedTuple):
    """T triangles. Side 3 t + k runs from corner k of triangle t to the next.

    Attributes:
        points: (V, 3) the shape's vertices, and then any new ones.
        triangles: (T, 3) indices into `points`.
        source: (T,) the triangle of the shape that each is, or is a piece of, or `ADDED`.
        part: (T,).
        body: (T,) one id for a closed shell and its cavities, once those are known.
    """

    points: Floats
    triangles: Ints
    source: Ints
    part: Ints
    body: Ints

    @property
    def tails(self) -> Ints:
        return self.triangles.ravel()

    @property
    def heads(self) -> Ints:
        return self.triangles[:, [1, 2, 0]].ravel()

    @property
    def apexes(self) -> Ints:
        return self.triangles[:, [2, 0, 1]].ravel()

    @property
    def soup(self) -> Floats:
        return self.points.take(self.triangles, axis=0)

    @property
    def areas(self) -> Floats:
        return areas_of(self.soup)

    def at(self, chosen: Ints | Bools) -> Self:
        return type(self)(self.points, *(column[chosen] for column in self[1:]))

    def plus(self, other: "Surface") -> Self:
        """The triangles of both. `other.points` must start with these points."""
        return type(self)(other.points, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))

    def flipped(self, is_flipped: Bools) -> Self:
        return self._replace(triangles=np.where(is_flipped[:, None], self.triangles[:, [0, 2, 1]], self.triangles))

    def welded(self, vertex: Ints) -> Self:
        """With each point replaced by its (V,) `vertex`, and without the triangles that collapse."""
        triangles = vertex[self.triangles]
        return self._replace(triangles=triangles).at((triangles != triangles[:, [1, 2, 0]]).all(axis=1))


def as_shape(surface: Surface, shape: Shape, given: Triangles) -> tuple[Shape, Ints]:
    """The surface with the look and rig of the shape whose triangles are `given`, and (F,) the part of each face.

    Faces keep their order, and added ones come last. A polygon stays whole unless one of its triangles has changed.
    """
    surface = surface.at(np.argsort(surface.source % (len(given.face) + 1), kind="stable"))
    count = int((surface.source != ADDED).sum())
    kept = surface.at(np.arange(count))
    choices = given.corners[kept.source]
    soup, given_soup = kept.soup, shape.vertices[shape.corners[choices]]
    distances = np.stack([norm(soup - given_soup[:, [k]]) for k in range(3)])
    corner = np.take_along_axis(choices, distances.argmin(axis=0), axis=1)
    is_moved = distances.min(axis=0) > 0

    vertices, vertex, rows, origin = _vertices(surface, shape, corner.ravel(), is_moved.ravel())
    fields: dict[str, Any] = {name: values[rows] for name, values in shape.attributes.items()}
    moved = np.flatnonzero(is_moved)
    weights = _barycentric(soup.reshape(-1, 3)[moved], given_soup[moved // 3])
    for name in fields.keys() & {*_SHADING, "colours"}:
        fields[name][moved] = np.einsum("nk,nkd->nd", weights, shape.attributes[name][choices[moved // 3]])
    for name in fields.keys() & _SHADING:
        fields[name][3 * count :] = np.nan
    facing = area_vectors(soup)
    is_flipped = dot(facing, area_vectors(given_soup)) < 0
    if (normals := fields.get("corner_normals")) is not None:  # Those that followed the winding flip with it.
        of_triangle = normals[: 3 * count].reshape(-1, 3, 3)
        of_triangle[is_flipped[:, None] & (dot(of_triangle, facing[:, None]) < 0)] *= -1

    face = np.concatenate([given.face[kept.source], np.full(len(surface.source) - count, -1)])
    is_changed = is_moved.any(axis=1) | (np.bincount(kept.source)[kept.source] > 1)
    first, sizes, order = _polygons(shape, face, corner, is_changed, is_flipped)
    fields = {name: values[order] for name, values in fields.items()}
    for name in "groups", "nodes", "materials":
        if table := getattr(shape, name):
            fields[name] = FaceTable(table.items, np.append(table.of_face, -1)[face[first]])
    fields["vertex_fields"] = {name: values[origin] for name, values in shape.vertex_fields.items()}
    closed = replace(shape, vertices=vertices, corners=vertex[order], face_starts=starts_of(sizes), **fields)
    return closed, surface.part[first]


def _vertices(surface: Surface, shape: Shape, corner: Ints, is_moved: Bools) -> tuple[Floats, Ints, Ints, Ints]:
    """The vertices; (3 T,) the vertex and the shape's nearest corner at each corner; each vertex's nearest old one.

    `corner` and `is_moved` cover the triangles that are not added, which come first.
    """
    old, key = len(shape.vertices), row_ids(np.column_stack([surface.body.repeat(3), surface.tails]))
    vertex_at, corner_at = np.empty(key.max() + 1, np.int64), np.full(key.max() + 1, -1)
    vertex_at[key], corner_at[key[: len(corner)]] = surface.tails, corner
    # Solids that touch go back to their separate vertices.
    exact = np.flatnonzero(~is_moved)
    vertex_at[key[exact]] = shape.corners[corner[exact]]
    if (inner := np.flatnonzero(corner_at < 0)).size:
        rim = np.setdiff1d(key[len(corner) :], inner)
        nearest = KDTree(surface.points[vertex_at[rim]]).query(surface.points[vertex_at[inner]])[1]
        corner_at[inner] = corner_at[rim[nearest]]
    new = np.flatnonzero(vertex_at >= old)
    vertices = np.concatenate([shape.vertices, surface.points[vertex_at[new]]])
    vertex_at[new] = old + np.arange(len(new))
    origin = np.concatenate([np.arange(old), shape.corners[corner_at[new]]])
    return vertices, vertex_at[key], np.concatenate([corner, corner_at[key[len(corner) :]]]), origin


def _barycentric(points: Floats, triangles: Floats) -> Floats:
    """(N, 3) weights of (N, 3) points that lie in (N, 3, 3) triangles."""
    spokes = triangles - points[:, None]
    areas = norm(np.cross(spokes[:, [1, 2, 0]], spokes[:, [2, 0, 1]])) + np.finfo(float).tiny
    return areas / areas.sum(axis=1, keepdims=True)


def _polygons(shape: Shape, face: Ints, corner: Ints, is_changed: Bools, is_flipped: Bools) -> tuple[Ints, Ints, Ints]:
    """(F,) each output face's first triangle, (F,) its size, and (C,) which of the triangles' corners they have.

    `face` is (T,) and ends with -1 for each added triangle. The other arrays leave those out.
    """
    kept, starts, sizes = face[: len(corner)], shape.face_starts[:-1], shape.face_sizes

    def count(is_counted: Bools) -> Ints:
        return np.bincount(kept[is_counted], minlength=shape.face_count)

    # A flipped polygon is cut into the same triangles again only if they are a fan.
    is_reversed = count(is_flipped & (corner[:, 0] == starts[kept])) == sizes - 2
    is_whole = (sizes > 3) & (count(~is_changed) == sizes - 2) & (count(is_changed) == 0)
    is_whole &= is_reversed | (count(is_flipped) == 0)
    in_polygon = np.append(is_whole, False)[face]
    first = np.flatnonzero(~in_polygon | (np.diff(face, prepend=-1) != 0))
    new_sizes = np.where(in_polygon[first], sizes[face[first]], 3)
    order = spans(3 * first, new_sizes)

    whole = face[first[in_polygon[first]]]
    step = spans(np.zeros_like(whole), sizes[whole])
    whole = whole.repeat(sizes[whole])
    position = np.empty(len(shape.corners), np.int64)
    position[corner.ravel()] = np.arange(corner.size)
    wanted = starts[whole] + np.where(is_reversed[whole], -step % sizes[whole], step)
    order[in_polygon[first].repeat(new_sizes)] = position[wanted]
    return first, new_sizes, order
