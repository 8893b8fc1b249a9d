"""What the rivals of `label` share: points drawn from a mesh, NGSP's augmentation, and voting by region."""

from typing import NamedTuple

import numpy as np

from partwise.geometry.grouping import mean_by
from partwise.geometry.normalisation import normalise_mesh_bounds
from partwise.geometry.sampling import sample_in_triangles
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import norm, unit
from partwise.labelling.regions import oversegment_by_components
from partwise.shape import Floats, Ints

STRETCH = 0.2


class Points(NamedTuple):
    """(N, 3) `positions` and `normals`, and the (N,) `face`, `region` and true `terminal` of each, which may be -1."""

    positions: Floats
    normals: Floats
    face: Ints
    region: Ints
    terminal: Ints


class Guesses(NamedTuple):
    """Pieces of a surface: the (N,) `face` that each is on, its guessed `terminal`, and its `area` in any unit."""

    face: Ints
    terminal: Ints
    area: Floats


class Surface:
    """A mesh in the unit ball, with its modeller's regions, and the (F,) `truth` of its faces if it is labelled."""

    def __init__(self, shape, truth=None):
        corners, face = triangulate(shape)
        region = oversegment_by_components(shape).region_of[face]
        order = np.argsort(region, kind="stable")
        triangles = shape.corners[corners[order]]
        self.triangles = normalise_mesh_bounds(shape.vertices, triangles)[triangles]
        self.face, self.region = face[order], region[order]
        self.terminal = np.full(len(face), -1) if truth is None else truth[self.face]
        vectors = area_vectors(self.triangles)
        self.areas, self.normals = norm(vectors), unit(vectors)
        self.region_areas = np.bincount(self.region, self.areas)

    def sample(self, count, rng, min_count=2):
        """Points in random order: `min_count` on every region, so that none is missed, and the rest evenly by area."""
        ends = np.cumsum(self.region_areas)
        assured = ends - rng.random((min_count, len(ends))) * self.region_areas
        along = rng.permutation(np.append(assured, ends[-1] * rng.random(count - assured.size)))
        chosen = np.searchsorted(np.cumsum(self.areas)[:-1], along)
        vectors = (
            array.astype(np.float32)
            for array in (sample_in_triangles(self.triangles[chosen], rng), self.normals[chosen])
        )
        return Points(*vectors, self.face[chosen], self.region[chosen], self.terminal[chosen])

    def region_means(self, points, rows):
        """A row for each of the `points`, to (R, k)."""
        return mean_by(points.region, rows, np.ones(len(rows)), len(self.region_areas))

    def labelled(self, terminals):
        """From the (R,) terminal of each region."""
        return Guesses(self.face, terminals[self.region], self.areas)


def stretches(count, rng):
    """(count, 3) a factor for each axis. The rare draw that would flatten a shape is clipped."""
    return rng.normal(1, STRETCH, (count, 3)).clip(0.4).astype(np.float32)


def by_point(surface, points, probabilities):
    """From (N, terminals) probabilities. Each point keeps its best, and stands for an equal fraction of its region."""
    areas = surface.region_areas / np.bincount(points.region)
    return Guesses(points.face, probabilities.argmax(axis=1), areas[points.region])


def by_region(surface, points, probabilities):
    """Each region takes the terminal with the best mean probability."""
    return surface.labelled(surface.region_means(points, probabilities).argmax(axis=1))
