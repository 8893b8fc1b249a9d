"""Convex hulls of few vertices that are never flat, oriented bounding boxes, and approximate convex decomposition."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from partwise.geometry import sampling
from partwise.geometry.normals import manhattan_frame, principal_axes
from partwise.geometry.transforms import transform_points
from partwise.geometry.triangles import area_vectors, split_by_plane, triangle_areas
from partwise.geometry.vectors import dot, unit
from partwise.shape import Bools, Floats, Ints

_MAX_HULLS, _MAX_HULL_VERTICES, _MAX_FREE_POINTS = 48, 64, 40_000
_SUPPORT_BLOCK = 20_000
_HULL_DIRECTIONS = sampling.fibonacci_lattice((2 * np.arange(_MAX_HULL_VERTICES) + 1) / _MAX_HULL_VERTICES - 1)[0]
_FRAME_SAMPLES, _CUT_SAMPLES, _MIN_FACE_SAMPLES = 256, 1024, 8
_FREED_POINT_WEIGHT = 0.05  # Hulls of samples are too small, so the free space that they seem to leave out counts too.


class Hull(NamedTuple):
    """(V, 3) vertices, (T, 3) triangles that face outwards, and their (T, 3) unit normals."""

    vertices: Floats
    triangles: Ints
    normals: Floats
    volume: float

    @classmethod
    def from_points(cls, points: Floats, min_width: float) -> Self:
        """The hull of (N, 3) points, thickened where they span less than `min_width`. It may shave what is round."""
        centre = points.mean(axis=0)
        points = _hull_candidates(points - centre, min_width)
        for axis in principal_axes(points):
            if (deficit := min_width - np.ptp(points @ axis)) > 0:
                points = np.concatenate([points - axis * deficit / 2, points + axis * deficit / 2])
        hull = ConvexHull(_hull_candidates(points, min_width), qhull_options="Qt Q12")
        used, triangles = np.unique(hull.simplices, return_inverse=True)
        vertices, triangles, normals = hull.points[used], triangles.reshape(-1, 3), hull.equations[:, :3]
        is_inward = dot(area_vectors(vertices[triangles]), normals) < 0
        triangles[is_inward] = triangles[is_inward, ::-1]
        return cls(vertices + centre, triangles, normals, float(hull.volume))

    def contains(self, points: Floats, depth: float = 0) -> Bools:
        """(N,) whether each of (N, 3) points is inside by more than `depth`."""
        offsets = dot(self.normals, self.vertices[self.triangles[:, 0]]) - depth
        return np.all(self.normals @ points.T < offsets[:, None], axis=0)

    def transform(self, matrix: Floats) -> Self:
        return self._replace(vertices=transform_points(matrix, self.vertices), normals=self.normals @ matrix[:3, :3].T)

    def clip_by_plane(self, normal: Floats, offset: float, min_width: float) -> Self | None:
        """What is left under the plane `normal · x = offset`, unless that is thinner than `min_width`."""
        points = split_by_plane(self.vertices[self.triangles], normal, offset)[0].reshape(-1, 3)
        if not len(points) or np.ptp(points @ np.vstack([principal_axes(points), normal]).T, axis=0).min() < min_width:
            return None
        return self.from_points(points, min_width)


class _Piece(NamedTuple):
    """(T, 3, 3) triangles, their hull, and the (N, 3) points of free space in it."""

    triangles: Floats
    hull: Hull
    free_points: Floats


def bounding_box_extents(points: Floats) -> Floats:
    """(3,) extents of (N, 3) points along the axes, or in their hull's Manhattan frame if that saves a tenth."""
    aligned = np.ptp(points, axis=0)
    if not aligned.any():
        return aligned
    scaled = (points - points.mean(axis=0)) / aligned.max()
    hull = ConvexHull(np.concatenate([scaled, Hull.from_points(scaled, 1e-4).vertices]))
    oriented = np.ptp(points @ _mesh_manhattan_frame(hull.points[hull.simplices]).T, axis=0)
    margin = 0.01 * aligned.max()  # A sheet's boxes have no volume.
    return oriented if (oriented + margin).prod() < 0.9 * (aligned + margin).prod() else aligned


def convex_decomposition(components: Sequence[Floats], cell: float, min_width: float) -> list[Hull]:
    """Hulls that cover a body's (T, 3, 3) connected components and keep its cavities, by greedy cuts with planes.

    The mesh need not be closed or oriented. The hull that holds most free space is cut next, and the first cuts tried
    peel off a wall along its inner face, so furniture comes apart into its boards. Gaps narrower than about `cell` may
    be filled, and no hull is thinner than `min_width`.
    """

    def make_piece(triangles: Floats, free_points: Floats) -> _Piece:
        hull = Hull.from_points(triangles.reshape(-1, 3), min_width)
        return _Piece(triangles, hull, free_points[hull.contains(free_points, cell / 4)])

    whole = np.concatenate(components)
    pieces = [make_piece(whole, _free_space_points(whole, cell))]
    if len(pieces[0].free_points) and 1 < len(components) <= _MAX_HULLS // 2:
        pieces = [make_piece(component, pieces[0].free_points) for component in components]
    for _ in range(_MAX_HULLS - len(pieces)):
        pieces.sort(key=lambda piece: len(piece.free_points))
        if len(pieces[-1].free_points) < 3:
            break
        worst = pieces.pop()
        halves = split_by_plane(worst.triangles, *_best_cutting_plane(worst, cell, min_width))
        pieces += [make_piece(half, worst.free_points) for half in halves if triangle_areas(half).any()]
    return sorted((piece.hull for piece in pieces), key=lambda hull: -hull.volume)


def _hull_candidates(points: Floats, min_width: float) -> Floats:
    """At most _MAX_HULL_VERTICES support points. They are found with the extents made equal, which keeps thin rims."""
    if len(points) <= _MAX_HULL_VERTICES:
        return points
    local = points @ principal_axes(points).T
    local /= np.ptp(local, axis=0) + min_width
    starts = range(0, len(local), _SUPPORT_BLOCK)
    best = np.concatenate([i + (_HULL_DIRECTIONS @ local[i : i + _SUPPORT_BLOCK].T).argmax(axis=1) for i in starts])
    # Even for one block, a second pass merges points that differ only by rounding.
    return points[np.unique(best[sampling.extreme_indices(local[best], _HULL_DIRECTIONS)])]


def _mesh_manhattan_frame(triangles: Floats) -> Floats:
    """(3, 3) whose rows are the three perpendicular directions that most of the triangles' area faces."""
    vectors = area_vectors(triangles[sampling.stratified_indices(triangle_areas(triangles), _FRAME_SAMPLES)])
    frame = manhattan_frame(unit(vectors))
    return frame if np.allclose(frame @ frame.T, np.eye(3), atol=1e-6) else np.eye(3)


def _free_space_points(triangles: Floats, cell: float) -> Floats:
    """(N, 3) centres of the voxels around the triangles that they do not touch or enclose, by a flood fill."""
    frame = _mesh_manhattan_frame(triangles)
    points = sampling.sample_dense(triangles, 0.5 * cell) @ frame.T
    low = points.min(axis=0) - 1.5 * cell
    index = ((points - low) / cell).astype(np.int64)
    is_empty = np.ones(index.max(axis=0) + 2, bool)
    is_empty[*index.T] = False
    component = ndimage.label(is_empty)[0]
    free = np.argwhere(component[1:-1, 1:-1, 1:-1] == component[0, 0, 0])
    return (low + cell * (free[np.random.default_rng(0).permutation(len(free))[:_MAX_FREE_POINTS]] + 1.5)) @ frame


def _best_cutting_plane(piece: _Piece, cell: float, min_width: float) -> tuple[Floats, float]:
    """The normal and offset of the plane that leaves least free space in the hulls, and beside the least surface."""
    chosen = sampling.stratified_indices(triangle_areas(piece.triangles), _CUT_SAMPLES)
    points = sampling.sample_in_triangles(piece.triangles[chosen], np.random.default_rng(0))
    free = piece.free_points[:_CUT_SAMPLES]

    def cost(plane: tuple[Floats, float]) -> float:
        normal, offset = plane
        is_below, is_free_below = points @ normal <= offset, free @ normal <= offset
        if is_below.all() or not is_below.any():
            return np.inf
        total = 0.0
        for surface, space in (points[is_below], free[is_free_below]), (points[~is_below], free[~is_free_below]):
            if len(space):
                inside = Hull.from_points(surface, min_width).contains(space).sum()
                total += np.sqrt(len(surface) * (inside + _FREED_POINT_WEIGHT * len(space)))
        return total

    return min(_candidate_planes(piece, points, cell), key=cost)


def _candidate_planes(piece: _Piece, points: Floats, cell: float) -> Iterator[tuple[Floats, float]]:
    """The two planes that peel most (N, 3) surface points off the free space, and three through its middle."""
    frame = _mesh_manhattan_frame(piece.triangles)
    normals = np.concatenate([frame, -frame])
    offsets = (piece.free_points @ normals.T).min(axis=0)
    peeled = (points @ normals.T < offsets).sum(axis=0)
    for side in np.argsort(-peeled)[:2]:
        yield normals[side], _snap_offset_to_face(points @ normals[side], offsets[side], cell)
    for normal in frame:
        yield normal, _snap_offset_to_face(points @ normal, float(np.median(piece.free_points @ normal)), cell)


def _snap_offset_to_face(heights: Floats, offset: float, cell: float) -> float:
    """Move a cutting plane's `offset` just past a flat face slightly below it, found from the (N,) heights."""
    near = np.sort(heights[(heights > offset - 2 * cell) & (heights <= offset)])
    alike = np.arange(len(near)) + 1 - np.searchsorted(near, near - cell / 10)
    faces = near[alike >= max(_MIN_FACE_SAMPLES, len(near) / 4)]
    return float(faces[-1] + cell / 20 if len(faces) else offset)
