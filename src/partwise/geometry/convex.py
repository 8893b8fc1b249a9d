"""Convex hulls of few vertices that are never flat, and the boxes that fit around points."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from partwise.geometry.normals import manhattan_frame, principal_axes
from partwise.geometry.sampling import fibonacci_sphere, sample_dense, stratified_triangles
from partwise.geometry.transforms import transform_points
from partwise.geometry.triangles import area_vectors, split_by_plane, triangle_areas
from partwise.geometry.vectors import dot, unit
from partwise.shape import Bools, Floats, Ints

_MAX_HULL_VERTICES = 64
_EXTREME_BLOCK = 20_000


_HULL_DIRECTIONS = fibonacci_sphere(_MAX_HULL_VERTICES)


class Hull(NamedTuple):
    """(V, 3) vertices, (T, 3) triangles that face outwards, and their (T, 3) unit normals."""

    vertices: Floats
    triangles: Ints
    normals: Floats
    volume: float

    @classmethod
    def from_points(cls, points: Floats, thinnest: float) -> Self:
        """Of (N, 3) points, thickened where they span less than `thinnest`. It may shave what is round."""
        centre = points.mean(axis=0)
        points = _hull_candidates(points - centre, thinnest)
        for axis in principal_axes(points):
            if (lack := thinnest - np.ptp(points @ axis)) > 0:
                points = np.concatenate([points - axis * lack / 2, points + axis * lack / 2])
        hull = ConvexHull(_hull_candidates(points, thinnest), qhull_options="Qt Q12")
        used, triangles = np.unique(hull.simplices, return_inverse=True)
        vertices, triangles, normals = hull.points[used], triangles.reshape(-1, 3), hull.equations[:, :3]
        is_inward = dot(area_vectors(vertices[triangles]), normals) < 0
        triangles[is_inward] = triangles[is_inward, ::-1]
        return cls(vertices + centre, triangles, normals, float(hull.volume))

    def contains(self, points: Floats, depth: float = 0) -> Bools:
        """(N,) whether each of (N, 3) points is inside by more than `depth`."""
        offsets = dot(self.normals, self.vertices[self.triangles[:, 0]]) - depth
        return np.all(self.normals @ points.T < offsets[:, None], axis=0)

    def transform(self, motion: Floats) -> Self:
        return self._replace(vertices=transform_points(motion, self.vertices), normals=self.normals @ motion[:3, :3].T)

    def clip_by_plane(self, normal: Floats, offset: float, thinnest: float) -> Self | None:
        """What is left under the plane `normal · x = offset`, unless that is thinner than `thinnest`."""
        points = split_by_plane(self.vertices[self.triangles], normal, offset)[0].reshape(-1, 3)
        if not len(points) or np.ptp(points @ np.vstack([principal_axes(points), normal]).T, axis=0).min() < thinnest:
            return None
        return self.from_points(points, thinnest)


def _mesh_manhattan_frame(triangles: Floats) -> Floats:
    """(3, 3) whose rows are the three square directions that most of the (T, 3, 3) triangles' area faces."""
    frame = manhattan_frame(unit(area_vectors(triangles[stratified_triangles(triangles, 256)])))
    return frame if np.allclose(frame @ frame.T, np.eye(3), atol=1e-6) else np.eye(3)


def bounding_box_extents(points: Floats) -> Floats:
    """(3,) of the box along the axes around (N, 3) points, or along their own flat sides if that is a tenth smaller."""
    upright = np.ptp(points, axis=0)
    if not upright.any():
        return upright
    scaled = (points - points.mean(axis=0)) / upright.max()
    hull = ConvexHull(np.concatenate([scaled, Hull.from_points(scaled, 1e-4).vertices]))
    own = np.ptp(points @ _mesh_manhattan_frame(hull.points[hull.simplices]).T, axis=0)
    margin = 0.01 * upright.max()  # A sheet's boxes have no volume.
    return own if (own + margin).prod() < 0.9 * (upright + margin).prod() else upright


def _hull_candidates(points: Floats, thinnest: float) -> Floats:
    """At most MOST_VERTICES of the points. Directions are spread as if they were as wide as long, to keep rims."""
    if len(points) <= _MAX_HULL_VERTICES:
        return points
    local = points @ principal_axes(points).T
    local /= np.ptp(local, axis=0) + thinnest
    starts = range(0, len(local), _EXTREME_BLOCK)
    best = np.concatenate(
        [start + (_HULL_DIRECTIONS @ local[start : start + _EXTREME_BLOCK].T).argmax(axis=1) for start in starts]
    )
    return points[np.unique(best[(_HULL_DIRECTIONS @ local[best].T).argmax(axis=1)])]


# MERGED: Convex pieces that cover a surface and keep its cavities, by cutting it with planes.
# MERGED: It needs no closed or oriented mesh. A hull is judged by the open air that it takes in, and the worst is cut next. The
# MERGED: first cuts tried peel off a wall along its inner face, so furniture comes apart into its boards.

_MAX_HULLS = 48
_MAX_FREE_POINTS = 40_000
_CUT_SAMPLES = 1024


class _ConvexPiece(NamedTuple):
    """(T, 3, 3) triangles, their hull, and the (N, 3) points of air in it."""

    triangles: Floats
    hull: Hull
    free_points: Floats


def convex_decomposition(pieces: Sequence[Floats], cell: float, thinnest: float) -> list[Hull]:
    """At most MOST_HULLS for one rigid body, whose connected pieces are each (T, 3, 3) triangles.

    Gaps narrower than about `cell` may be filled, and no hull is thinner than `thinnest`.
    """
    whole = np.concatenate(pieces)

    def chunk(triangles: Floats, air: Floats) -> _ConvexPiece:
        hull = Hull.from_points(triangles.reshape(-1, 3), thinnest)
        return _ConvexPiece(triangles, hull, air[hull.contains(air, cell / 4)])

    chunks = [chunk(whole, _free_space_points(whole, cell))]
    if len(chunks[0].free_points) and 1 < len(pieces) <= _MAX_HULLS // 2:
        chunks = [chunk(piece, chunks[0].free_points) for piece in pieces]
    for _ in range(_MAX_HULLS - len(chunks)):
        chunks.sort(key=lambda own: len(own.free_points))
        if len(chunks[-1].free_points) < 3:
            break
        worst = chunks.pop()
        halves = split_by_plane(worst.triangles, *_best_cutting_plane(worst, cell, thinnest))
        chunks += [chunk(half, worst.free_points) for half in halves if triangle_areas(half).any()]
    return sorted((own.hull for own in chunks), key=lambda hull: -hull.volume)


def _free_space_points(triangles: Floats, cell: float) -> Floats:
    """(N, 3) points of a grid around the triangles that they do not touch or enclose."""
    frame = _mesh_manhattan_frame(triangles)
    points = sample_dense(triangles, 0.5 * cell) @ frame.T
    low = points.min(axis=0) - 1.5 * cell
    index = ((points - low) / cell).astype(np.int64)
    is_empty = np.ones(index.max(axis=0) + 2, bool)
    is_empty[*index.T] = False
    rooms = ndimage.label(is_empty)[0]
    air = np.argwhere(rooms[1:-1, 1:-1, 1:-1] == rooms[0, 0, 0])
    return (low + cell * (air[np.random.default_rng(0).permutation(len(air))[:_MAX_FREE_POINTS]] + 1.5)) @ frame


def _best_cutting_plane(chunk: _ConvexPiece, cell: float, thinnest: float) -> tuple[Floats, float]:
    """The normal and offset of the plane that leaves the least air, and leaves it beside the least surface."""
    weights = np.random.default_rng(0).dirichlet(np.ones(3), _CUT_SAMPLES)
    points = np.einsum("nk,nkd->nd", weights, chunk.triangles[stratified_triangles(chunk.triangles, _CUT_SAMPLES)])
    air = chunk.free_points[:_CUT_SAMPLES]

    def cost(plane: tuple[Floats, float]) -> float:
        normal, offset = plane
        is_below, is_air_below = points @ normal <= offset, air @ normal <= offset
        if is_below.all() or not is_below.any():
            return np.inf
        total = 0.0
        for own, near in (points[is_below], air[is_air_below]), (points[~is_below], air[~is_air_below]):
            if len(near):
                # Hulls of samples are too small, so the air that they seem to free counts a little.
                held = Hull.from_points(own, thinnest).contains(near).sum()
                total += np.sqrt(len(own) * (held + 0.05 * len(near)))
        return total

    return min(_candidate_planes(chunk, points, cell), key=cost)


def _candidate_planes(chunk: _ConvexPiece, points: Floats, cell: float) -> Iterator[tuple[Floats, float]]:
    """The two that peel the most of (N, 3) surface points off the air, and three through the middle of the air."""
    frame = _mesh_manhattan_frame(chunk.triangles)
    normals = np.concatenate([frame, -frame])
    firsts = (chunk.free_points @ normals.T).min(axis=0)
    peeled = (points @ normals.T < firsts).sum(axis=0)
    for side in np.argsort(-peeled)[:2]:
        yield normals[side], _snap_offset_to_face(points @ normals[side], firsts[side], cell)
    for normal in frame:
        yield normal, _snap_offset_to_face(points @ normal, float(np.median(chunk.free_points @ normal)), cell)


def _snap_offset_to_face(heights: Floats, offset: float, cell: float) -> float:
    """`offset`, or just past the last flat face that is a little below it. A face is many (N,) heights alike."""
    near = np.sort(heights[(heights > offset - 2 * cell) & (heights <= offset)])
    alike = np.arange(len(near)) + 1 - np.searchsorted(near, near - cell / 10)
    faces = near[alike >= max(8, len(near) / 4)]
    return float(faces[-1] + cell / 20 if len(faces) else offset)
