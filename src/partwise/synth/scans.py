"""Point clouds of a mesh: sampled over its whole surface, or rendered as a depth scanner would see it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from partwise.geometry.normalisation import normalise_mesh_bounds
from partwise.geometry.raster import rasterise
from partwise.geometry.sampling import SampledPoints, sample_surface
from partwise.geometry.triangles import area_vectors, triangle_indices, triangulate
from partwise.geometry.vectors import bounding_ball, unit
from partwise.shape import Floats, Ints, Shape

scatter = sample_surface
"""Random points on a mesh, under the name that the examples use."""

_CLOUD_SIZES = (4096, 8192, 8192, 10_000)
_SCAN_NOISE, _SURFACE_NOISE = (0.001, 0.006), (0.003, 0.008)
"""The ranges of a training cloud's noise, as fractions of the shape's radius."""
_MIN_SCAN_POINTS = 200
"""A camera may all but miss a thin shape."""


def simulate_scan(
    shape: Shape, rng: Generator, views: int = 4, pixels: int = 128, noise: float = 0.003, outliers: float = 0.01
) -> SampledPoints:
    """Render pinhole depth images and back-project them. Near, facing and overlapping surfaces get more points.

    `noise` is the standard deviation along each ray over the shape's radius. `outliers` is a fraction of the points.
    """
    corners, face = triangulate(shape)
    triangles = shape.corners[corners]
    centre, radius = bounding_ball(shape.vertices[shape.corners])
    vertices = (shape.vertices - centre) / radius
    points, hit = [], []
    for towards in _draw_view_directions(views, rng):
        right = unit(np.cross(towards, rng.normal(size=3)))
        camera, distance = np.array([right, np.cross(towards, right), -towards]), rng.uniform(2, 4)
        focal = pixels / 2 * np.sqrt(distance**2 - 1)
        in_camera = vertices @ camera.T + [0, 0, distance]
        # The inverse of depth is linear across a triangle's pixels.
        screen = np.column_stack([in_camera[:, :2] * focal / in_camera[:, 2:] + pixels / 2, -1 / in_camera[:, 2]])
        triangle, inverse = rasterise(screen, triangles, pixels, pixels)
        row, column = np.nonzero(triangle >= 0)
        depth = -1 / inverse[row, column] + rng.normal(0, noise, len(row))
        rays = np.column_stack([(np.column_stack([column, row]) + 0.5 - pixels / 2) / focal, np.ones(len(row))])
        points.append((rays * depth[:, None] - [0, 0, distance]) @ camera)
        hit.append(triangle[row, column])
    on_surface = np.concatenate(hit)
    outlier_points = rng.uniform(-1, 1, (round(outliers * len(on_surface)), 3))
    return SampledPoints(
        np.concatenate([*points, outlier_points]) * radius + centre,
        np.concatenate([unit(area_vectors(vertices[triangles[on_surface]])), unit(outlier_points)]),
        np.concatenate([face[on_surface], np.full(len(outlier_points), -1)]),
    )


def draw_training_cloud(shape: Shape, forms: Mapping[str, float], rng: Generator) -> tuple[Shape, Floats | None, Ints]:
    """A training cloud, its true normals if known, and the face or point that each point came from, or -1.

    A mesh takes one of the `forms`, by their probabilities: "plain", "oriented", "noisy", "scan" or "one-sided".
    """
    if shape.is_cloud:
        return shape, shape.normals, np.arange(len(shape.vertices))
    form, count = rng.choice(list(forms), p=list(forms.values())), int(rng.choice(_CLOUD_SIZES))
    mesh = replace(shape, vertices=normalise_mesh_bounds(shape.vertices, triangle_indices(shape)))
    if is_scan := form in ("scan", "one-sided"):
        views, pixels = (int(rng.integers(2, 7)), 1.8) if form == "scan" else (1, 2.0)
        sampled = simulate_scan(mesh, rng, views, round(pixels * count**0.5), rng.uniform(*_SCAN_NOISE))
    if not is_scan or len(sampled.points) < _MIN_SCAN_POINTS:
        sampled = sample_surface(mesh, count, rng, rng.uniform(*_SURFACE_NOISE) if form == "noisy" else 0)
    points, normals, face = sampled
    return Shape.from_points(points, normals if form == "oriented" else None), normals, face


def _draw_view_directions(count: int, rng: Generator) -> Floats:
    """(count, 3) directions all round an object, by Mitchell's best-candidate sampling."""
    chosen = unit(rng.normal(size=(1, 3)))
    while len(chosen) < count:
        candidates = unit(rng.normal(size=(4, 3)))
        chosen = np.vstack([chosen, candidates[(candidates @ chosen.T).max(axis=1).argmin()]])
    return chosen
