"""A pose's working copy: a bounded, even sample of its surface, about the origin and at a scale that poses share."""

from typing import NamedTuple, Self

import numpy as np

from partwise.articulation.surfels import Surfels
from partwise.errors import PartwiseError
from partwise.geometry.clouds import MOST_POINTS, even_inliers, usable_points
from partwise.geometry.rigid import carried, motion_of
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import norm, unit
from partwise.shape import Floats, Ints, Shape

LEAST_POINTS = 200


class Sample(NamedTuple):
    """(N, 3) points in the file's frame, a mesh's (N, 3) normals, and (N,) the face or point that each is from."""

    points: Floats
    normals: Floats | None
    element: Ints

    @classmethod
    def of(cls, shape: Shape, seed: int = 0) -> Self:
        """A cloud's outliers and repeats are left out."""
        rng = np.random.default_rng(seed)
        if shape.is_cloud:
            kept = even_inliers(shape.vertices, usable_points(shape)[0], rng)
            if len(kept) < LEAST_POINTS:
                raise PartwiseError(f"has only {len(kept)} usable points, and a pose needs {LEAST_POINTS}")
            return cls(shape.vertices[kept], None, kept)
        corners, face = triangulate(shape)
        triangles = shape.vertices[shape.corners[corners]]
        if not (areas := norm(vectors := area_vectors(triangles))).any():
            raise PartwiseError("none of its faces has any area")
        chosen = rng.choice(len(face), MOST_POINTS, p=areas / areas.sum())
        points = np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), MOST_POINTS), triangles[chosen])
        return cls(points, unit(vectors[chosen]), face[chosen])

    @property
    def radius(self) -> float:
        """About that of a ball which holds it, but steadier."""
        return 1.5 * float(np.sqrt(self.points.var(axis=0).sum()))


class View(NamedTuple):
    """`inward` is (4, 4), from the file's frame to that of the surfels. `element` is as for a `Sample`."""

    surfels: Surfels
    inward: Floats
    element: Ints

    @classmethod
    def of(cls, sample: Sample, radius: float) -> Self:
        inward = motion_of(np.eye(3) / radius, -sample.points.mean(axis=0) / radius)
        return cls(Surfels.measure(carried(inward, sample.points), sample.normals), inward, sample.element)
