"""Find a mesh's faces: exactly if it came from CAD, and as a cloud if it came from a scanner."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from partwise.fitting.cloud_fit import Segmenter, fit_cloud
from partwise.fitting.clouds import MOST_POINTS, Placing
from partwise.fitting.faces import Face, Found
from partwise.fitting.facets import COARSEST, FINEST, find_facets, rounding_of, unevenness_of
from partwise.fitting.mesh_faces import LOOSE, find_faces
from partwise.fitting.refining import CHANGES, refine
from partwise.fitting.surfaces import KIND, project
from partwise.geometry.cleaning import CleanMesh, clean_mesh
from partwise.geometry.ragged import members_of
from partwise.geometry.triangles import area_vectors, face_areas, triangulate
from partwise.geometry.vectors import dot
from partwise.shape import Floats, Shape
from partwise.synth.scans import scatter

_LEAST_SAMPLES = 8192
_DENSE, _VERY_DENSE = 1500, 20_000
"""How many of the largest faces it takes to hold half the area. A CAD program needs few, and a scanner many."""


def fit_mesh(shape: Shape, tolerance: float | None, segment: Segmenter, most: int = MOST_POINTS) -> Found:
    """Each way is tried in turn while too much is left freeform."""
    mesh, areas = clean_mesh(replace(shape, groups=None, materials=None), in_place=True), face_areas(shape)
    density = np.searchsorted(np.cumsum(-np.sort(-areas)), areas.sum() / 2)
    if density > (_VERY_DENSE if tolerance is None else _DENSE):
        return fit_samples(shape, tolerance, segment, most)

    def freeform_share(found: Found) -> float:
        return areas[np.array([face.surface is None for face in found.faces])[found.face_of]].sum() / areas.sum()

    centres = mesh.vertices[mesh.triangles[mesh.triangle_of]]
    some = np.searchsorted(np.cumsum(areas), (np.arange(1000) + 0.5) / 1000 * areas.sum())
    placing, wound = Placing.of(centres[some].reshape(-1, 3)), _wound(shape, mesh)
    rounding, mesh = rounding_of(centres[:, 0], placing), mesh._replace(vertices=placing.inward(mesh.vertices))
    finest = rounding if tolerance is None else tolerance / placing.scale
    best = _fit_exactly(mesh, wound, placing, finest)
    uneven = unevenness_of(mesh)
    is_exact = uneven < 3 * max(rounding, FINEST)
    if tolerance is None and density < _DENSE and not is_exact and uneven < COARSEST:
        looser = _fit_exactly(mesh, wound, placing, uneven)
        best = min(best, looser, key=lambda found: freeform_share(found) + len(found.faces) / len(best.faces))
    if freeform_share(best) > (0.1 if density >= _DENSE else 1 if is_exact else 0.5):
        sampled = fit_samples(shape, tolerance, segment, most)
        best = sampled if freeform_share(sampled) < 0.7 * freeform_share(best) else best
    return best


def fit_samples(shape: Shape, tolerance: float | None, segment: Segmenter, most: int = MOST_POINTS) -> Found:
    """Fit points that are spread over the mesh. Each face then goes with its centre, or else with the nearest point."""
    count = int(np.clip(shape.face_count, _LEAST_SAMPLES, 4 * most))
    samples = scatter(shape, count, np.random.default_rng(0))
    centres = np.add.reduceat(shape.vertices[shape.corners], shape.face_starts[:-1]) / shape.face_sizes[:, None]
    found = fit_cloud(Shape.from_points(samples.points), tolerance, segment, most, centres)
    of_sample, face_of = found.face_of[:count], found.face_of[count:]
    if not found.faces:
        return found._replace(faces=[Face(None, centres)], face_of=np.zeros_like(face_of))
    # A face that is large enough to have points of its own goes with most of them.
    pairs, votes = np.unique(np.column_stack([samples.face, of_sample])[of_sample >= 0], axis=0, return_counts=True)
    order = np.argsort(votes, kind="stable")[np.sum(votes < 3) :]
    face_of[pairs[order, 0]] = pairs[order, 1]
    nearest = KDTree(samples.points[of_sample >= 0], balanced_tree=False).query(centres[face_of < 0])[1]
    face_of[face_of < 0] = of_sample[of_sample >= 0][nearest]
    return found._replace(face_of=face_of)


def _wound(shape: Shape, mesh: CleanMesh) -> Floats:
    corners, face = triangulate(shape)
    wound = np.zeros((len(mesh.triangles), 3))
    np.add.at(wound, mesh.triangle_of[face], area_vectors(shape.vertices[shape.corners[corners]]))
    return wound


def _fit_exactly(mesh: CleanMesh, wound: Floats, placing: Placing, tolerance: float) -> Found:
    facets, facet = find_facets(mesh, wound, tolerance)
    surfaces, face = find_faces(facets, tolerance := max(tolerance, FINEST))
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
