"""The forms in which people bring one shape, to train on: grouped, welded, cracked, remeshed, sampled or scanned."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from partwise.geometry.grouping import first_indices, mean_by, row_ids
from partwise.geometry.mesh import weld_and_ungroup
from partwise.geometry.sampling import SampledPoints, sample_surface
from partwise.geometry.triangles import area_vectors, subdivide
from partwise.geometry.vectors import norm, unit
from partwise.shape import Bools, FaceTable, Floats, Ints, Shape
from partwise.synth.remeshing import remesh
from partwise.synth.scans import simulate_scan

_CLOUD_SIZES = {2048: 0.08, 4096: 0.17, 8192: 0.65, 16384: 0.1}
_REMESH_CELLS = 50, 135
_MIN_SCAN_POINTS = 500
_MAX_SLIVERS, _MAX_SUBDIVIDED_FACES = 250, 10_000


class Segmented(NamedTuple):
    """A triangle mesh or a cloud of n faces or points, with its true parts.

    Attributes:
        truths: (S, n) the part of each in S segmentations, or -1.
        colours: (n, 3) sRGB from 0 to 1, as its author coloured it.
        normals: (n, 3) a cloud's true normals.
    """

    shape: Shape
    truths: Ints
    colours: Floats | None = None
    normals: Floats | None = None

    @property
    def triangles(self) -> Ints:
        return self.shape.corners.reshape(-1, 3)

    def resampled(self, shape: Shape, source: Ints) -> "Segmented":
        """Another shape, each of whose faces or points stands for the face in `source`, or for none at -1."""
        colours = None if self.colours is None else self.colours[source]
        return Segmented(shape, np.where(source < 0, -1, self.truths[:, source]), colours)

    def select(self, faces: Bools | Ints, vertices: Floats | None = None) -> "Segmented":
        groups = self.shape.groups and numbered_groups(self.shape.groups.of_face[faces])
        vertices = self.shape.vertices if vertices is None else vertices
        shape = Shape.from_arrays(vertices, self.triangles[faces], groups=groups)
        return self.resampled(shape, np.arange(self.shape.face_count)[faces])

    def with_shape(self, shape: Shape) -> "Segmented":
        return self._replace(shape=shape)


def numbered_groups(of_face: Ints) -> FaceTable[str]:
    return FaceTable(tuple(f"mesh{index}" for index in range(int(of_face.max()) + 1)), of_face.astype(np.int64))


def augment(mesh: Segmented, rng: Generator) -> Segmented:
    """Stretched along its axes, and now and then without some of its separate parts."""
    part = mesh.truths[0]
    if mesh.shape.groups and part.max() > 3 and rng.random() < 0.15:
        is_kept = (rng.random(part.max() + 1) < 0.75)[part]
        mesh = mesh.select(is_kept) if is_kept.mean() > 0.2 else mesh
    stretch = np.diag(np.exp(rng.normal(0, 0.15, 3)))
    return mesh.with_shape(replace(mesh.shape, **mesh.shape.transformed_fields(stretch[None])))


def in_form(mesh: Segmented, form: str, rng: Generator) -> Segmented:
    """A triangle mesh in one of the forms that are matched below. Any other name, such as "given", leaves it."""
    shape, truths = mesh.shape, mesh.truths
    match form:
        case "pieces":
            return mesh.with_shape(replace(shape, groups=None))
        case "welded":
            return mesh.with_shape(weld_and_ungroup(shape))
        case "materials":
            material = rng.integers(rng.integers(2, 5), size=truths.max() + 1)[rng.choice(truths)]
            return mesh.with_shape(replace(weld_and_ungroup(shape), groups=numbered_groups(material)))
        case "cracked":
            return _crack(mesh, rng)
        case "subdivided" if shape.face_count < _MAX_SUBDIVIDED_FACES:
            finer = _weld_soup(subdivide(shape.vertices[mesh.triangles]))
            return mesh.resampled(finer, np.arange(finer.face_count) // 4)
        case "rough":
            return _roughen(mesh, rng)
        case "decimated":
            return _decimate(mesh, rng)
        case "pages":  # Groups that have nothing to do with parts, like the pages of a scan's texture.
            seeds = shape.vertices[rng.integers(len(shape.vertices), size=rng.integers(3, 40))]
            nearest = KDTree(seeds).query(shape.vertices[mesh.triangles].mean(axis=1))[1]
            return mesh.with_shape(replace(shape, groups=numbered_groups(nearest % rng.integers(2, 9))))
        case "remeshed":
            rotation = Rotation.random(random_state=rng) if rng.random() < 0.2 else Rotation.identity()
            rotated = replace(shape, vertices=rotation.apply(shape.vertices))
            return mesh.resampled(*remesh(rotated, int(rng.integers(*_REMESH_CELLS)), rng))
        case "cloud" | "oriented" | "noisy" | "scan" | "lines":
            points, normals, face = _draw_cloud(shape, form, rng)
            cloud = Shape.from_points(points, normals if form == "oriented" else None)
            return mesh.resampled(cloud, face)._replace(normals=normals)
    return mesh


def _draw_cloud(shape: Shape, form: str, rng: Generator) -> SampledPoints:
    count = int(rng.choice(list(_CLOUD_SIZES), p=list(_CLOUD_SIZES.values())))
    if form == "lines" and len((lines := _scan_lines(shape, rng)).points) >= _MIN_SCAN_POINTS:
        return lines
    if form == "scan":
        scan = simulate_scan(shape, rng, int(rng.integers(1, 7)), round(1.9 * count**0.5), rng.uniform(0.001, 0.006))
        if len(scan.points) >= _MIN_SCAN_POINTS:
            return scan
    return sample_surface(shape, count, rng, rng.uniform(0.003, 0.008) if form == "noisy" else 0)


def _scan_lines(shape: Shape, rng: Generator) -> SampledPoints:
    """As a spinning lidar gives: dense points along a few cones about its position."""
    points, normals, face = sample_surface(shape, 60_000, rng)
    size, up = _diagonal(points), unit(np.eye(3)[1] + rng.normal(0, rng.choice([0.02, 0.5]), 3))
    offsets = points - rng.normal(points.mean(axis=0), size * rng.choice([0.1, 1]))
    elevations = np.arcsin((unit(offsets) @ up).clip(-1, 1))
    beams = elevations / np.ptp(np.quantile(elevations, [0.02, 0.98])) * rng.uniform(12, 50)
    kept = np.flatnonzero(beams % 1 < 0.1)
    return SampledPoints(rng.normal(points[kept], size * 3e-4), normals[kept], face[kept])


def _weld_soup(triangles: Floats) -> Shape:
    return weld_and_ungroup(Shape.from_arrays(triangles.reshape(-1, 3), np.arange(triangles.size // 3).reshape(-1, 3)))


def _diagonal(vertices: Floats) -> float:
    return float(norm(np.ptp(vertices, axis=0)))


def _roughen(mesh: Segmented, rng: Generator) -> Segmented:
    """With a scan's noise and shallow dents, and perhaps its holes."""
    vertices, size = mesh.shape.vertices, _diagonal(mesh.shape.vertices)
    waves = np.sin(vertices @ rng.normal(0, rng.uniform(15, 50) / size, (3, 8)) + rng.uniform(0, 7, 8))
    vertices = vertices + waves @ rng.normal(0, size * rng.uniform(0, 0.0012), (8, 3))
    vertices = rng.normal(vertices, size * rng.uniform(0.0001, 0.0012))
    is_kept = np.ones(mesh.shape.face_count, bool)
    for hole in vertices[rng.integers(len(vertices), size=rng.choice([0, 0, 5]))]:
        is_kept &= norm(vertices[mesh.triangles[:, 0]] - hole) > size * rng.uniform(0, 0.05)
    return mesh.select(is_kept, vertices)


def _decimate(mesh: Segmented, rng: Generator) -> Segmented:
    """A few thousand faces, by vertex clustering on a grid."""
    vertices = mesh.shape.vertices
    cell = row_ids(np.round(vertices / _diagonal(vertices) * rng.uniform(25, 100)))
    triangles = cell[mesh.triangles]
    kept = np.flatnonzero((triangles != np.roll(triangles, 1, axis=1)).all(axis=1))
    vertices = mean_by(cell, vertices, np.ones(len(cell)), cell.max() + 1)
    return mesh.resampled(Shape.from_arrays(vertices, triangles[kept]), kept)


def _crack(mesh: Segmented, rng: Generator) -> Segmented:
    """Welded, with some of its pieces in several open sheets, as CAD exporters and model warehouses leave them.

    The sheets of a piece are either a hair apart, or meet at non-manifold edges. Some are missing.
    """
    vertices, triangles = mesh.shape.vertices, mesh.triangles
    piece = mesh.shape.groups.of_face if mesh.shape.groups else mesh.truths[0]
    count, size, normals = piece.max() + 1, _diagonal(vertices), area_vectors(vertices[triangles])
    direction = np.hstack([normals, -normals]).argmax(axis=1)
    sheets = rng.integers(rng.integers(2, 12, (count, 1)), size=(count, 6))
    sheet = (sheets * (rng.random((count, 1)) < rng.uniform(0.1, 0.9)))[piece, direction]
    is_kept = (rng.random((count, 6)) > rng.choice([0, 0, 0.1, 0.25]))[piece, direction]
    is_kept |= not is_kept.any()

    is_apart = rng.random((count, 1)) < rng.choice([0, 0.3, 1])
    shifts = rng.normal(0, 3e-5 * size, (count, sheets.max() + 1, 3)) * is_apart[..., None]
    corners = vertices[triangles] + shifts[piece, sheet][:, None]
    face = np.flatnonzero(is_kept)

    # A sliver on an edge between two sheets makes it non-manifold.
    sides = np.sort(triangles[face][:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)
    edge, of_side = row_ids(sides), np.repeat(face, 3)
    first = first_indices(edge)
    between = np.flatnonzero((sheet[of_side] != sheet[of_side[first[edge]]]) & ~is_apart[piece[of_side], 0])
    between = between[np.argsort(piece[of_side[between]], kind="stable")[:_MAX_SLIVERS]]
    ends = vertices[sides[between]]
    tips = ends.mean(axis=1, keepdims=True) + rng.normal(0, 1e-4 * size, (len(ends), 1, 3))
    cracked = _weld_soup(np.concatenate([corners[face], np.concatenate([ends, tips], axis=1)]))
    return mesh.resampled(cracked, np.concatenate([face, of_side[between]]))
