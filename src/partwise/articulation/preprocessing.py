"""A bounded, even sample of a pose's surface, and the way from its labels back to the file's faces or points."""

import itertools
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.spatial import KDTree

from partwise.articulation.surfels import Surfels, candidate_joint_axes
from partwise.errors import PartwiseError
from partwise.geometry.mesh import CleanMesh, clean_mesh
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.points import MAX_CLEAN_POINTS, downsample_inliers, knn_query, usable_point_indices
from partwise.geometry.sampling import sample_in_triangles
from partwise.geometry.transforms import make_transform, transform_points
from partwise.geometry.triangles import area_vectors, triangle_areas
from partwise.geometry.vectors import norm, unit
from partwise.shape import Bools, Floats, Ints, Shape

_MIN_POINTS = 200


class PoseSample(NamedTuple):
    """(N, 3) points in the file's frame. `element` is (N,): which of a cloud's each is, or its triangle of `mesh`."""

    points: Floats
    element: Ints
    normals: Floats | None = None
    mesh: CleanMesh | None = None

    @classmethod
    def from_shape(cls, shape: Shape, seed: int = 0) -> Self:
        """Outliers, and a cloud's repeats, are left out."""
        shape, rng = retract_outliers(shape), np.random.default_rng(seed)
        if shape.is_cloud:
            kept = downsample_inliers(shape.vertices, usable_point_indices(shape)[0], rng)
            if len(kept) < _MIN_POINTS:
                raise PartwiseError(f"has only {len(kept)} usable points, and a pose needs {_MIN_POINTS}")
            return cls(shape.vertices[kept], kept)
        mesh = clean_mesh(shape, in_place=True)
        vectors = area_vectors(mesh.vertices[mesh.triangles])
        chosen = np.sort(rng.choice(len(vectors), MAX_CLEAN_POINTS, p=norm(vectors) / norm(vectors).sum()))
        points = sample_in_triangles(mesh.vertices[mesh.triangles[chosen]], rng)
        return cls(points, chosen, unit(vectors[chosen] / norm(vectors).max()), mesh)

    @property
    def radius(self) -> float:
        """About that of a ball which holds it, but steadier."""
        return 1.5 * float(np.sqrt(self.points.var(axis=0).sum()))

    def labels_to_elements(self, shape: Shape, labels: Ints) -> Ints:
        """From (N,) labels to one for each of the shape's faces or points, or -1 for a point with no position."""
        if self.mesh:
            return self._label_triangles(self.mesh, labels)[self.mesh.triangle_of]
        spread = np.full(len(shape.vertices), -1)
        spread[self.element] = labels
        if (others := np.flatnonzero(shape.is_finite & (spread < 0))).size:
            middle, reach = self.points.mean(axis=0), 9 * self.radius
            places = shape.vertices[others].clip(middle - reach, middle + reach)
            spread[others] = labels[knn_query(self.points, places)[1]]
        return spread

    def labels_from_elements(self, labels: Ints) -> Ints:
        """The other way: from one for each of the shape's faces or points, to (N,)."""
        if self.mesh is None:
            return labels[self.element]
        of_triangle = np.full(len(self.mesh.triangles), -1)
        of_triangle[self.mesh.triangle_of] = labels
        gathered = of_triangle[self.element]
        known = np.flatnonzero(gathered >= 0)  # Only the largest triangle of a polygon stands for it.
        return gathered[known[KDTree(self.points[known]).query(self.points)[1]]]

    def _label_triangles(self, mesh: CleanMesh, labels: Ints) -> Ints:
        """A connected piece moves as one, unless it is welded from several bodies."""
        corners, count = mesh.vertices[mesh.triangles], labels.max() + 1
        own = labels[KDTree(self.points).query(corners.mean(axis=1), workers=-1)[1]]
        sampled, place = np.unique(self.element, return_inverse=True)
        own[sampled] = _contingency_table(place, labels, None, count).argmax(axis=1)
        areas = _contingency_table(mesh.component, own, triangle_areas(corners), count)
        winner = areas.argmax(axis=1)
        losses = np.where(np.arange(count) == winner[:, None], 0, areas)
        is_welded = (losses > 0.3 * areas.sum(axis=0)).any(axis=1)
        return np.where(is_welded[mesh.component], own, winner[mesh.component])


def _contingency_table(rows: Ints, columns: Ints, weights: Floats | None, width: int) -> Floats:
    return np.bincount(rows * width + columns, weights, (rows.max() + 1) * width).reshape(-1, width).astype(float)


# MERGED: How much of the sky a pose hides from each place. A scanner misses what is covered, and sees through what is not.

_OCCLUSION_DIRECTIONS = [way for way in itertools.product((-1, 0, 1), repeat=3) if np.abs(way).sum() in (1, 3)]
_MAX_GRID_RESOLUTION = 36


class OcclusionGrid(NamedTuple):
    """(X, Y, Z) the share of 14 directions that are blocked, and the (4, 3) map from a point to its cell."""

    occlusion: Floats
    to_grid: Floats

    @classmethod
    def from_surfels(cls, surfels: Surfels) -> Self:
        """The grid is square to the walls, and coarse enough that they have few holes."""
        points, frame = surfels.points, surfels.frame
        low, high = (points @ frame.T).min(axis=0), (points @ frame.T).max(axis=0)
        cell = max(1.8 * surfels.spacing, (high - low).max() / _MAX_GRID_RESOLUTION)
        to_cells = np.vstack([frame.T / cell, 2 - low / cell])
        filled = np.zeros(((high - low) / cell).astype(int) + 5, bool)
        filled[tuple((points @ to_cells[:3] + to_cells[3]).astype(int).T)] = True
        return cls(
            np.mean([_occluded_cells(filled, way) for way in _OCCLUSION_DIRECTIONS], axis=0, dtype=np.float32), to_cells
        )

    @property
    def frame(self) -> Floats:
        """(3, 3) the grid's axes as rows."""
        return unit(self.to_grid[:3].T)

    def at(self, points: Floats) -> Floats:
        cells = (points @ self.to_grid[:3] + self.to_grid[3]).astype(int).T
        return self.occlusion.ravel()[np.ravel_multi_index(tuple(cells), self.occlusion.shape, mode="clip")]


def _occluded_cells(filled: Bools, way: tuple[int, ...]) -> Bools:
    """The cells that lie behind a filled one, going this way. The shadow doubles in length each round."""
    shadow = _shift_grid(filled, way, 1)
    for doubling in range(int(np.log2(max(filled.shape))) + 1):
        shadow |= _shift_grid(shadow, way, 2**doubling)
    return shadow


def _shift_grid(cells: Bools, way: tuple[int, ...], steps: int) -> Bools:
    ahead = {1: np.s_[steps:], 0: np.s_[:], -1: np.s_[:-steps]}
    shifted = np.zeros_like(cells)
    shifted[tuple(ahead[own] for own in way)] = cells[tuple(ahead[-own] for own in way)]
    return shifted


# MERGED: A pose's working copy: its sample as surfels, about the origin and at a scale that poses share.


class NormalisedPose(NamedTuple):
    """`axes` is (D, 3), those that a joint is likely to have. `normalisation` is (4, 4), from the file to the surfels."""

    surfels: Surfels
    occlusion_grid: OcclusionGrid
    axes: Floats
    normalisation: Floats
    element: Ints

    @classmethod
    def from_sample(cls, sample: PoseSample, radius: float) -> Self:
        inward = make_transform(np.eye(3) / radius, -sample.points.mean(axis=0) / radius)
        surfels = Surfels.from_points(transform_points(inward, sample.points), sample.normals)
        cover = OcclusionGrid.from_surfels(surfels)
        return cls(surfels, cover, candidate_joint_axes(surfels.directions), inward, sample.element)


PosePair: TypeAlias = tuple[NormalisedPose, NormalisedPose]


def surfel_pair(pair: PosePair) -> tuple[Surfels, Surfels]:
    return pair[0].surfels, pair[1].surfels
