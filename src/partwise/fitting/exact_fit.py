"""Fit surfaces through a mesh's vertices, and judge from the result whether the mesh came from CAD."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from partwise.fitting.clouds import Placing
from partwise.fitting.faces import Face, Found
from partwise.fitting.facets import find_facets
from partwise.fitting.mesh_faces import LOOSE, find_faces
from partwise.fitting.refining import CHANGES, refine
from partwise.fitting.rounding import FINEST, grid_step, rounding_of
from partwise.fitting.surfaces import KIND, PLANE, project
from partwise.fitting.winding import outward_vectors
from partwise.geometry.adjacency import Edges, find_edges
from partwise.geometry.cleaning import CleanMesh, clean_mesh
from partwise.geometry.pieces import components
from partwise.geometry.ragged import members_of
from partwise.geometry.subsets import subset
from partwise.geometry.triangles import face_centres
from partwise.geometry.vectors import dot
from partwise.shape import Floats, Ints, Shape

_PATCHES, _LEAST_PATCH = 32, 500
"""How many patches of a dense mesh are tried, and their fewest faces."""


class WorkingMesh(NamedTuple):
    """A clean mesh in the frame of `placing`.

    Attributes:
        outward: (T, 3) area vectors that point out of the material.
        rounding: how far the file's number format may have moved a vertex.
    """

    mesh: CleanMesh
    edges: Edges
    outward: Floats
    placing: Placing
    rounding: float

    @classmethod
    def of(cls, shape: Shape, areas: Floats) -> Self:
        """`areas` is (F,): the weight of each face in setting the frame."""
        mesh = clean_mesh(replace(shape, groups=None, materials=None), in_place=True)
        placing = Placing.of(mesh.vertices[mesh.triangles[mesh.triangle_of[_by_area(areas, 1000)]]].reshape(-1, 3))
        rounding = rounding_of(mesh.vertices[np.flatnonzero(np.bincount(mesh.triangles.ravel()))], placing.scale)
        mesh = mesh._replace(vertices=placing.inward(mesh.vertices))
        edges = find_edges(mesh)
        return cls(mesh, edges, outward_vectors(shape, mesh, edges), placing, rounding)


def fit_exactly(working: WorkingMesh, tolerance: float, loosest: float, seeds: Ints | None = None) -> Found:
    """Surfaces within `tolerance` of their vertices, or failing that within `loosest`. Both are in working units.

    With `seeds`, curved surfaces are grown only from those of the shape's faces.
    """
    mesh, edges, outward, placing, _ = working
    facets, facet = find_facets(mesh, edges, outward, tolerance)
    is_seed = np.bincount(facet if seeds is None else facet[mesh.triangle_of[seeds]], minlength=len(facets.areas)) > 0
    surfaces, face = find_faces(facets, is_seed, tolerance := max(tolerance, FINEST), loosest)
    faces = []
    for surface, own in zip(surfaces, members_of(face[facet], len(surfaces)), strict=True):
        points, corners = mesh.vertices[np.unique(mesh.triangles[own])], mesh.vertices[mesh.triangles[own]]
        if surface is None:
            faces.append(Face(None, points))
            continue
        misses = np.abs(project(surface, points)[0])
        anchors = points[misses <= max(2 * tolerance, LOOSE, misses.min())]
        surface = refine(surface, anchors, CHANGES[int(surface[KIND])], tolerance, 1, 5)
        deviation = max(tolerance / 2, float(np.abs(project(surface, anchors)[0]).mean()))
        facing = dot(project(surface, corners.mean(axis=1))[1], facets.normals[facet[own]]) @ facets.areas[facet[own]]
        between = (corners + np.roll(corners, 1, axis=1)).reshape(-1, 3) / 2
        faces.append(Face(surface, points, deviation, 1 if facing > 0 else -1, between, anchors))
    return Found(faces, face[facet[mesh.triangle_of]], placing)


def is_cad(found: Found, weights: Floats, rounding: float) -> bool:
    """Whether half of the (F,) weight of the faces is on exact surfaces, or a twentieth on curved ones.

    Planes are weaker evidence, as a scan may have been cut, or its holes filled.
    """
    shares, evidence = np.bincount(found.face_of, weights, len(found.faces)) / weights.sum(), 0.0
    for number in np.flatnonzero(shares):
        surface, anchors = found.faces[number].surface, found.faces[number].anchors
        # Any three points are on a plane, and a smooth shape is nearly on a torus over a small patch.
        if surface is not None and anchors is not None and len(anchors) > 3:
            if np.abs(project(surface, anchors)[0]).mean() < max(rounding, FINEST / 4):
                evidence += shares[number] * (1 if surface[KIND] == PLANE else 10)
            if evidence > 0.5:
                return True
    return False


def has_cad_patches(shape: Shape, areas: Floats) -> bool:
    """`is_cad`, estimated from a few patches of a dense mesh, with (F,) face areas, at a small part of the cost."""
    centres, seeds = face_centres(shape), _by_area(areas, _PATCHES)
    size = max(_LEAST_PATCH, shape.face_count // 1000)
    patches = [np.argpartition(dot(offsets := centres - centres[seed], offsets), size)[:size].copy() for seed in seeds]
    chosen, place = np.unique(np.concatenate([seeds, *patches]), return_inverse=True)
    weights = np.bincount(place[:_PATCHES], minlength=len(chosen)).astype(np.float64)
    working = WorkingMesh.of(subset(shape, chosen), weights)
    piece = components(len(working.outward), working.edges.first, working.edges.second)
    if np.median(np.bincount(piece)[piece[working.mesh.triangle_of]]) < _LEAST_PATCH / 10:
        return True  # A scan's patches are connected. These are long slivers, or many small solids.
    if np.median(areas[seeds]) < 3 * grid_step(shape.vertices[shape.is_finite]) ** 2:
        return False  # Voxels have exact planes too, but only approximate a surface.
    return is_cad(fit_exactly(working, working.rounding, 0.0, place[:_PATCHES]), weights, working.rounding)


def _by_area(areas: Floats, count: int) -> Ints:
    """(count,) faces at even steps of the running sum of their (F,) areas."""
    return np.searchsorted(np.cumsum(areas), (np.arange(count) + 0.5) / count * areas.sum())
