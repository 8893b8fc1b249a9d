"""A bounded, even sample of a pose's surface, and the way from its labels back to the file's faces or points."""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.geometry.cleaning import CleanMesh, clean_mesh
from partwise.geometry.clouds import MOST_POINTS, even_inliers, usable_points
from partwise.geometry.nearest import nearest
from partwise.geometry.outliers import without_outliers
from partwise.geometry.triangles import area_vectors, areas_of, points_on
from partwise.geometry.vectors import norm, unit
from partwise.shape import Floats, Ints, Shape

LEAST_POINTS = 200


class Sample(NamedTuple):
    """(N, 3) points in the file's frame. `element` is (N,): which of a cloud's each is, or its triangle of `mesh`."""

    points: Floats
    element: Ints
    normals: Floats | None = None
    mesh: CleanMesh | None = None

    @classmethod
    def of(cls, shape: Shape, seed: int = 0) -> Self:
        """Outliers, and a cloud's repeats, are left out."""
        shape, rng = without_outliers(shape), np.random.default_rng(seed)
        if shape.is_cloud:
            kept = even_inliers(shape.vertices, usable_points(shape)[0], rng)
            if len(kept) < LEAST_POINTS:
                raise PartwiseError(f"has only {len(kept)} usable points, and a pose needs {LEAST_POINTS}")
            return cls(shape.vertices[kept], kept)
        mesh = clean_mesh(shape, in_place=True)
        vectors = area_vectors(mesh.vertices[mesh.triangles])
        chosen = np.sort(rng.choice(len(vectors), MOST_POINTS, p=norm(vectors) / norm(vectors).sum()))
        points = points_on(mesh.vertices[mesh.triangles[chosen]], rng)
        return cls(points, chosen, unit(vectors[chosen] / norm(vectors).max()), mesh)

    @property
    def radius(self) -> float:
        """About that of a ball which holds it, but steadier."""
        return 1.5 * float(np.sqrt(self.points.var(axis=0).sum()))

    def spread(self, shape: Shape, labels: Ints) -> Ints:
        """From (N,) labels to one for each of the shape's faces or points, or -1 for a point with no position."""
        if self.mesh:
            return self._on_triangles(self.mesh, labels)[self.mesh.triangle_of]
        spread = np.full(len(shape.vertices), -1)
        spread[self.element] = labels
        if (others := np.flatnonzero(shape.is_finite & (spread < 0))).size:
            middle, reach = self.points.mean(axis=0), 9 * self.radius
            places = shape.vertices[others].clip(middle - reach, middle + reach)
            spread[others] = labels[nearest(self.points, places)[1]]
        return spread

    def gathered(self, labels: Ints) -> Ints:
        """The other way: from one for each of the shape's faces or points, to (N,)."""
        if self.mesh is None:
            return labels[self.element]
        of_triangle = np.full(len(self.mesh.triangles), -1)
        of_triangle[self.mesh.triangle_of] = labels
        gathered = of_triangle[self.element]
        known = np.flatnonzero(gathered >= 0)  # Only the largest triangle of a polygon stands for it.
        return gathered[known[KDTree(self.points[known]).query(self.points)[1]]]

    def _on_triangles(self, mesh: CleanMesh, labels: Ints) -> Ints:
        """A connected piece moves as one, unless it is welded from several bodies."""
        corners, count = mesh.vertices[mesh.triangles], labels.max() + 1
        own = labels[KDTree(self.points).query(corners.mean(axis=1), workers=-1)[1]]
        sampled, place = np.unique(self.element, return_inverse=True)
        own[sampled] = _table(place, labels, None, count).argmax(axis=1)
        areas = _table(mesh.piece, own, areas_of(corners), count)
        winner = areas.argmax(axis=1)
        losses = np.where(np.arange(count) == winner[:, None], 0, areas)
        is_welded = (losses > 0.3 * areas.sum(axis=0)).any(axis=1)
        return np.where(is_welded[mesh.piece], own, winner[mesh.piece])


def _table(rows: Ints, columns: Ints, weights: Floats | None, width: int) -> Floats:
    return np.bincount(rows * width + columns, weights, (rows.max() + 1) * width).reshape(-1, width).astype(float)
