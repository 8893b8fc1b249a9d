"""The point clouds that the published networks see: their sizes, and the dense points that they are drawn from.

This imports no network, so that a mistyped option is refused at once.
"""

from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from partwise.defaults import PAPER_POINTS
from partwise.errors import PartwiseError
from partwise.geometry.grouping import sizes_to_starts
from partwise.geometry.normalisation import normalise_mesh_bounds
from partwise.geometry.points import sample_cloud
from partwise.geometry.sampling import sample_low_discrepancy
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import bounding_ball, box_centre, norm
from partwise.labelling.regions import REGION_POINTS, Oversegmentation
from partwise.shape import Bools, Floats, Ints, Shape

_MIN_POINTS = 200
"""With fewer, the third level would have next to no centres."""
_DENSE_POINTS = 4096


@dataclass(frozen=True)
class PointNetSizes:
    """`points` are the guide's. Every other count keeps its published ratio to them, and the widths never change."""

    points: int = PAPER_POINTS

    def __post_init__(self) -> None:
        if not isinstance(self.points, Integral) or not _MIN_POINTS <= self.points <= PAPER_POINTS:
            raise PartwiseError(f"the points must be from {_MIN_POINTS} to {PAPER_POINTS:,}, not {self.points}")

    @property
    def fraction(self) -> float:
        return self.points / PAPER_POINTS

    @property
    def label_points(self) -> int:
        """Of the regions under one label, for its geometry and layout networks."""
        return round(4096 * self.fraction)

    @property
    def region_points(self) -> int:
        """Of one region, for the autoencoders."""
        return round(1024 * self.fraction)

    @property
    def centres(self) -> list[int]:
        return [round(count * self.fraction) for count in (1024, 256, 64)]

    @property
    def radii(self) -> list[float]:
        """Fewer centres need wider balls to cover the shape."""
        return [radius / self.fraction ** (1 / 3) for radius in (0.1, 0.2, 0.4)]

    @property
    def neighbours(self) -> int:
        return round(32 * self.fraction ** (1 / 3))

    @property
    def chunk_size(self) -> int:
        """Few enough clouds for the first level to stay in a processor's cache."""
        return max(1, (1 << 15) // (self.centres[0] * self.neighbours))


class DenseRegions(NamedTuple):
    """(R, _DENSE_POINTS, 3) points, with the whole shape in the unit ball, and the regions' (R,) area fractions."""

    points: Floats
    area_fractions: Floats

    @classmethod
    def of(cls, shape: Shape, segments: Oversegmentation) -> Self:
        # A region with no face, such as half of a quad, keeps the few points that it has.
        points = np.tile(segments.regions.points.astype(np.float64), (1, _DENSE_POINTS // REGION_POINTS, 1))
        sampled, dense = (_sample_cloud_regions if shape.is_cloud else _sample_mesh_regions)(shape, segments.region_of)
        points[sampled] = dense
        fractions = segments.regions.areas / segments.regions.areas.sum(dtype=np.float64)
        return cls(normalise_clouds(points.reshape(1, -1, 3))[0].reshape(points.shape), fractions)

    def sample(self, count: int, rng: Generator, among: Bools | bool = True) -> tuple[Floats, Ints]:
        """(count, 3) points by area from `among` the (R,) regions, and (count,) the region of each."""
        weights = self.area_fractions * among
        region = rng.choice(len(weights), count, p=weights / weights.sum())
        return self.points[region, rng.integers(_DENSE_POINTS, size=count)], region

    def sample_each(self, regions: Ints, count: int, rng: Generator) -> Floats:
        """(len(regions), count, 3) points."""
        return self.points[regions[:, None], rng.integers(_DENSE_POINTS, size=(len(regions), count))]


def normalise_clouds(clouds: Floats) -> tuple[Floats, Floats]:
    """(B, N, 3) clouds, each centred and scaled to the unit ball; and (B, 4) the centre and radius that it had.

    This is `Normalisation.from_bounding_ball` for a whole batch, which has a scale for each cloud.
    """
    centres, radii = bounding_ball(clouds)
    normalised = (clouds - centres[:, None]) / (radii[:, None, None] + 1e-30)
    return normalised.astype(np.float32), np.column_stack([centres, radii])


def _sample_mesh_regions(mesh: Shape, region_of: Ints) -> tuple[Ints, Floats]:
    """The regions that have any area, and their points, normalised as an `Oversegmentation`'s are."""
    corners, face = triangulate(mesh)
    triangles = normalise_mesh_bounds(mesh.vertices, mesh.corners[corners])[mesh.corners[corners]]
    areas = norm(area_vectors(triangles))
    solid = np.flatnonzero(areas)
    solid = solid[np.argsort(region_of[face[solid]], kind="stable")]
    regions, counts = np.unique(region_of[face[solid]], return_counts=True)
    return regions, sample_low_discrepancy(triangles[solid], areas[solid], sizes_to_starts(counts), _DENSE_POINTS)[0]


def _sample_cloud_regions(cloud: Shape, region_of: Ints) -> tuple[Ints, Floats]:
    """A cloud's regions and their normalised points, without outliers."""
    kept = sample_cloud(cloud, rng := np.random.default_rng(0))
    points, regions = cloud.vertices[kept] - box_centre(cloud.vertices[kept]), np.unique(region_of[kept])
    points /= norm(points.max(axis=0))
    return regions, np.stack([rng.choice(points[region_of[kept] == region], _DENSE_POINTS) for region in regions])
