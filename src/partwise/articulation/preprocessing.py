"""A pose prepared for matching: a bounded uniform sample of its surface, as normalised surfels with occlusion."""

import itertools
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.spatial import KDTree

from partwise.articulation.surfels import SurfelPair, Surfels
from partwise.errors import PartwiseError
from partwise.geometry.grouping import contingency_table
from partwise.geometry.mesh import CleanMesh, clean_mesh
from partwise.geometry.normalisation import Normalisation
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.points import MAX_CLEAN_POINTS, knn_query, sample_cloud
from partwise.geometry.sampling import sample_triangles
from partwise.geometry.transforms import transform_points
from partwise.geometry.triangles import area_vectors, triangle_areas
from partwise.geometry.vectors import norm, unit
from partwise.shape import Bools, Floats, Ints, Shape

_MIN_POINTS, _MAX_GRID_RESOLUTION = 200, 36
_MIN_WELDED_FRACTION = 0.3  # Of a body's area: a component that has this much of a second body is welded from both.
_OCCLUSION_DIRECTIONS = [step for step in itertools.product((-1, 0, 1), repeat=3) if np.abs(step).sum() in (1, 3)]
_PARALLEL_COSINE = 0.998


class PoseSample(NamedTuple):
    """(N, 3) points in the file's frame. `element` is (N,): each one's index in a cloud, or its triangle of `mesh`."""

    points: Floats
    element: Ints
    normals: Floats | None = None
    mesh: CleanMesh | None = None

    @classmethod
    def from_shape(cls, shape: Shape, seed: int = 0) -> Self:
        """Outliers, and a cloud's duplicate points, are left out."""
        shape, rng = retract_outliers(shape), np.random.default_rng(seed)
        if shape.is_cloud:
            if len(kept := sample_cloud(shape, rng)) < _MIN_POINTS:
                raise PartwiseError(f"has only {len(kept)} usable points, and a pose needs {_MIN_POINTS}")
            return cls(shape.vertices[kept], kept)
        mesh = clean_mesh(shape, in_place=True)
        vectors = area_vectors(triangles := mesh.vertices[mesh.triangles])
        points, element = sample_triangles(triangles, norm(vectors), MAX_CLEAN_POINTS, rng, sort=True)
        return cls(points, element, unit(vectors[element] / norm(vectors).max()), mesh)

    @property
    def radius(self) -> float:
        return stable_radius(self.points)

    def labels_to_elements(self, shape: Shape, labels: Ints) -> Ints:
        """Transfer (N,) labels to the shape's faces or points. A point with no position gets -1."""
        if self.mesh:
            return self._label_triangles(self.mesh, labels)[self.mesh.triangle_of]
        label_of = np.full(len(shape.vertices), -1)
        label_of[self.element] = labels
        if (unsampled := np.flatnonzero(shape.is_finite & (label_of < 0))).size:
            centre, limit = self.points.mean(axis=0), 9 * self.radius
            queries = shape.vertices[unsampled].clip(centre - limit, centre + limit)
            label_of[unsampled] = labels[knn_query(self.points, queries)[1]]
        return label_of

    def labels_from_elements(self, labels: Ints) -> Ints:
        """Transfer the labels of the shape's faces or points to the (N,) sample."""
        if self.mesh is None:
            return labels[self.element]
        of_triangle = np.full(len(self.mesh.triangles), -1)
        of_triangle[self.mesh.triangle_of] = labels
        of_point = of_triangle[self.element]
        known = np.flatnonzero(of_point >= 0)  # Only the largest triangle of a polygon stands for it.
        return of_point[known[KDTree(self.points[known]).query(self.points)[1]]]

    def _label_triangles(self, mesh: CleanMesh, labels: Ints) -> Ints:
        """A majority vote in each connected component, or in each triangle of one that welds several bodies."""
        corners, count = mesh.vertices[mesh.triangles], labels.max() + 1
        of_triangle = labels[KDTree(self.points).query(corners.mean(axis=1), workers=-1)[1]]
        sampled, rows = np.unique(self.element, return_inverse=True)
        of_triangle[sampled] = contingency_table(rows, labels, None, (len(sampled), count)).argmax(axis=1)
        size = mesh.component.max() + 1, count
        areas = contingency_table(mesh.component, of_triangle, triangle_areas(corners), size)
        majority = areas.argmax(axis=1)
        outvoted = np.where(np.arange(count) == majority[:, None], 0, areas)
        is_welded = (outvoted > _MIN_WELDED_FRACTION * areas.sum(axis=0)).any(axis=1)
        return np.where(is_welded[mesh.component], of_triangle, majority[mesh.component])


class OcclusionGrid(NamedTuple):
    """(X, Y, Z) the fraction of 14 directions that are blocked at each cell, and the (4, 3) affine map to the cells.

    A scanner misses what is occluded, so a point that moves there needs no correspondence.
    """

    occlusion: Floats
    to_grid: Floats

    @classmethod
    def from_surfels(cls, surfels: Surfels) -> Self:
        """The grid is in the Manhattan frame, and coarse enough that the surface has few holes."""
        points, frame = surfels.points, surfels.frame
        low, high = (points @ frame.T).min(axis=0), (points @ frame.T).max(axis=0)
        cell_size = max(1.8 * surfels.spacing, (high - low).max() / _MAX_GRID_RESOLUTION)
        to_grid = np.vstack([frame.T / cell_size, 2 - low / cell_size])
        occupied = np.zeros(((high - low) / cell_size).astype(int) + 5, bool)
        occupied[tuple((points @ to_grid[:3] + to_grid[3]).astype(int).T)] = True
        shadows = [_cast_shadow(occupied, direction) for direction in _OCCLUSION_DIRECTIONS]
        return cls(np.mean(shadows, axis=0, dtype=np.float32), to_grid)

    @property
    def frame(self) -> Floats:
        """(3, 3) the grid's axes as rows."""
        return unit(self.to_grid[:3].T)

    def at(self, points: Floats) -> Floats:
        cells = (points @ self.to_grid[:3] + self.to_grid[3]).astype(int).T
        return self.occlusion.ravel()[np.ravel_multi_index(tuple(cells), self.occlusion.shape, mode="clip")]


class NormalisedPose(NamedTuple):
    """A sample as surfels, with (D, 3) likely joint `axes`. `normalisation` is (4, 4), from the file to the surfels."""

    surfels: Surfels
    occlusion_grid: OcclusionGrid
    axes: Floats
    normalisation: Floats
    element: Ints

    @classmethod
    def from_sample(cls, sample: PoseSample, radius: float) -> Self:
        """Centred, and divided by a radius that all the poses have in common."""
        normalisation = Normalisation(sample.points.mean(axis=0), radius).matrix
        surfels = Surfels.from_points(transform_points(normalisation, sample.points), sample.normals)
        axes = _candidate_joint_axes(surfels.directions)
        return cls(surfels, OcclusionGrid.from_surfels(surfels), axes, normalisation, sample.element)


PosePair: TypeAlias = tuple[NormalisedPose, NormalisedPose]


def surfel_pair(pair: PosePair) -> SurfelPair:
    return pair[0].surfels, pair[1].surfels


def _candidate_joint_axes(directions: Floats) -> Floats:
    """(D, 3) the most dominant normals, and the directions perpendicular to two of them."""
    axes = directions[:4]
    for first, second in itertools.combinations(directions[:3], 2):
        if np.abs(axes @ (axis := unit(np.cross(first, second)))).max() < _PARALLEL_COSINE:
            axes = np.vstack([axes, axis])
    return axes


def _cast_shadow(occupied: Bools, direction: tuple[int, ...]) -> Bools:
    """The cells that lie behind an occupied one in this direction, by a prefix scan that doubles its step."""
    shadow = np.zeros_like(occupied)
    for doubling in range(int(np.log2(max(occupied.shape))) + 1):
        ahead = {1: np.s_[2**doubling :], 0: np.s_[:], -1: np.s_[: -(2**doubling)]}
        target, source = (tuple(ahead[sign * step] for step in direction) for sign in (1, -1))
        shadow[target] |= (shadow | occupied)[source]
    return shadow


def stable_radius(points: Floats) -> float:
    """1.5 times the RMS radius of (N, 3) points, which is near the bounding ball's but more stable."""
    return 0.75 * Normalisation.from_rms(points).scale
