"""Point clouds of a mesh: spread over all its surface, or as a scanner would see it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from partwise.geometry.normalisation import normalise_mesh_bounds
from partwise.geometry.raster import rasterise
from partwise.geometry.sampling import SampledPoints, enclosing_ball, sample_surface
from partwise.geometry.triangles import area_vectors, triangle_indices, triangulate
from partwise.geometry.vectors import unit
from partwise.shape import Floats, Ints, Shape

scatter = sample_surface
"""Random points on a mesh, under the name that the examples use."""

_MIN_SCAN_POINTS = 200
"""A camera may all but miss a thin shape."""


def simulate_scan(
    shape: Shape, rng: Generator, views: int = 4, pixels: int = 128, noise: float = 0.003, outliers: float = 0.01
) -> SampledPoints:
    """What pinhole depth cameras see from a few places. Near, facing and overlapping surfaces get more points.

    `noise` is the deviation along each ray as a share of the radius, and `outliers` is a share of the points.
    """
    corners, face = triangulate(shape)
    triangles = shape.corners[corners]
    centre, radius = enclosing_ball(shape.vertices[shape.corners])
    vertices = (shape.vertices - centre) / radius
    points, hit = [], []
    for towards in _draw_view_directions(views, rng):
        right = unit(np.cross(towards, rng.normal(size=3)))
        camera, distance = np.array([right, np.cross(towards, right), -towards]), rng.uniform(2, 4)
        focal = pixels / 2 * np.sqrt(distance**2 - 1)
        seen = vertices @ camera.T + [0, 0, distance]
        # The inverse of depth is linear across a triangle's pixels.
        screen = np.column_stack([seen[:, :2] * focal / seen[:, 2:] + pixels / 2, -1 / seen[:, 2]])
        triangle, inverse = rasterise(screen, triangles, pixels, pixels)
        row, column = np.nonzero(triangle >= 0)
        depth = -1 / inverse[row, column] + rng.normal(0, noise, len(row))
        rays = np.column_stack([(np.column_stack([column, row]) + 0.5 - pixels / 2) / focal, np.ones(len(row))])
        points.append((rays * depth[:, None] - [0, 0, distance]) @ camera)
        hit.append(triangle[row, column])
    on_surface = np.concatenate(hit)
    strays = rng.uniform(-1, 1, (round(outliers * len(on_surface)), 3))
    return SampledPoints(
        np.concatenate([*points, strays]) * radius + centre,
        np.concatenate([unit(area_vectors(vertices[triangles[on_surface]])), unit(strays)]),
        np.concatenate([face[on_surface], np.full(len(strays), -1)]),
    )


def draw_training_cloud(shape: Shape, forms: Mapping[str, float], rng: Generator) -> tuple[Shape, Floats | None, Ints]:
    """A cloud to learn from, its true normals if known, and the face or point that each point came from, or -1.

    A mesh takes one of the `forms`, by their chances: "plain", "oriented", "noisy", "scan" or "one-sided".
    """
    if shape.is_cloud:
        return shape, shape.normals, np.arange(len(shape.vertices))
    form, count = rng.choice(list(forms), p=list(forms.values())), int(rng.choice([4096, 8192, 8192, 10_000]))
    mesh = replace(shape, vertices=normalise_mesh_bounds(shape.vertices, triangle_indices(shape)))
    if is_scan := form in ("scan", "one-sided"):
        views, pixels = (int(rng.integers(2, 7)), 1.8) if form == "scan" else (1, 2.0)
        sampled = simulate_scan(mesh, rng, views, round(pixels * count**0.5), rng.uniform(0.001, 0.006))
    if not is_scan or len(sampled.points) < _MIN_SCAN_POINTS:
        sampled = sample_surface(mesh, count, rng, rng.uniform(0.003, 0.008) if form == "noisy" else 0)
    points, normals, face = sampled
    return Shape.from_points(points, normals if form == "oriented" else None), normals, face


def _draw_view_directions(count: int, rng: Generator) -> Floats:
    """(count, 3) each the farthest of a few tries from those before it, as a person would walk around an object."""
    chosen = unit(rng.normal(size=(1, 3)))
    while len(chosen) < count:
        tries = unit(rng.normal(size=(4, 3)))
        chosen = np.vstack([chosen, tries[(tries @ chosen.T).max(axis=1).argmin()]])
    return chosen
