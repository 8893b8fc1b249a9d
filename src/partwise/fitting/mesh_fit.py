"""Find a mesh's faces: exactly if it came from CAD, and as a cloud if it came from a scanner."""

import numpy as np

from partwise.errors import PartwiseError
from partwise.fitting.cloud_fit import Segmenter, fit_cloud
from partwise.fitting.clouds import MOST_POINTS
from partwise.fitting.exact_fit import WorkingMesh, fit_exactly, has_cad_patches, is_cad
from partwise.fitting.faces import Face, Found
from partwise.fitting.mesh_faces import LOOSE
from partwise.fitting.rounding import COARSEST, FINEST, unevenness_of
from partwise.fitting.surfaces import WIDTH, project_each
from partwise.geometry.nearest import nearest
from partwise.geometry.pieces import first_of_each, row_ids
from partwise.geometry.triangles import face_areas, face_centres
from partwise.geometry.vectors import dot, norm
from partwise.shape import Shape, looked_up
from partwise.synth.scans import Sampled, scatter

_LEAST_SAMPLES = 8192
_DENSE, _VERY_DENSE = 1500, 20_000
"""How many of the largest faces it takes to hold half the area. A dense mesh needs evidence that it is from CAD."""


def fit_mesh(shape: Shape, tolerance: float | None, segment: Segmenter, most: int = MOST_POINTS) -> Found:
    """Each way is tried in turn while too much is left freeform."""
    areas = face_areas(shape)
    density = np.searchsorted(np.cumsum(-np.sort(-areas)), areas.sum() / 2)
    if density > _VERY_DENSE and not has_cad_patches(shape, areas):
        return fit_samples(shape, tolerance, segment, most)

    def freeform_share(found: Found) -> float:
        return areas[np.array([face.surface is None for face in found.faces])[found.face_of]].sum() / areas.sum()

    working = WorkingMesh.of(shape, areas)
    rounding, uneven = working.rounding, unevenness_of(working.mesh, working.edges)
    allowed = np.inf if tolerance is None else tolerance / working.placing.scale
    loosest = min(LOOSE, allowed)
    best, is_exact = fit_exactly(working, min(rounding, allowed), loosest), uneven < 3 * max(rounding, FINEST)
    if density < _DENSE and not is_exact and uneven < min(COARSEST, allowed):
        loose = fit_exactly(working, uneven, loosest)
        best = min(best, loose, key=lambda own: freeform_share(own) + len(own.faces) / len(best.faces))
    # Sampled, an exact mesh's splines would pass for arcs. So that takes a tolerance, or signs of a scanner.
    is_designed = is_exact if density < _DENSE else is_cad(best, areas, rounding)
    bearable = 0.02 if tolerance else np.inf if is_designed else 0.1 if density >= _DENSE else 0.5
    if freeform_share(best) > bearable:
        sampled = fit_samples(shape, tolerance, segment, most)
        best = sampled if freeform_share(sampled) < 0.7 * freeform_share(best) else best
    return best


def fit_samples(shape: Shape, tolerance: float | None, segment: Segmenter, most: int = MOST_POINTS) -> Found:
    """Fit points that are spread over the mesh. Each face then goes with its centre, or else with the nearest point."""
    if not face_areas(shape).any():
        raise PartwiseError("none of its faces has any area")
    count = int(np.clip(shape.face_count, _LEAST_SAMPLES, 2 * most))
    samples = scatter(shape, count, np.random.default_rng(0))
    centres = face_centres(shape)
    found = fit_cloud(Shape.from_points(samples.points), tolerance, segment, most, centres)
    of_sample, face_of = found.face_of[:count], found.face_of[count:]
    if not found.faces:
        return found._replace(faces=[Face(None, centres)], face_of=np.zeros_like(face_of))
    # A face that is large enough to have points of its own goes with most of them.
    ballots = np.column_stack([samples.face, of_sample])[of_sample >= 0]
    pairs, votes = ballots[first_of_each(pair := row_ids(ballots))], np.bincount(pair)
    order = np.argsort(votes, kind="stable")[np.sum(votes < 3) :]
    face_of[pairs[order, 0]] = pairs[order, 1]
    beside = nearest(samples.points[of_sample >= 0], centres[face_of < 0])[1]
    face_of[face_of < 0] = of_sample[of_sample >= 0][beside]
    return found._replace(faces=_as_wound(found, samples), face_of=face_of)


def _as_wound(found: Found, samples: Sampled) -> list[Face]:
    """The faces, turned as their triangles are wound, unless those disagree, or close round a negative volume."""
    which = np.array([-1 if face.surface is None else number for number, face in enumerate(found.faces)])
    surfaces = np.array([np.zeros(WIDTH) if face.surface is None else face.surface for face in found.faces])
    which, points = looked_up(which, found.face_of[: len(samples.points)]), found.placing.inward(samples.points)
    agreement = np.sign(dot(project_each(surfaces, which, points)[1], samples.normals))
    votes = np.bincount(which[which >= 0], agreement[which >= 0], len(surfaces))
    if np.abs(votes).sum() < 0.8 * np.sum(which >= 0):
        return found.faces
    is_inside_out = norm(samples.normals.mean(axis=0)) < 0.05 and dot(points, samples.normals).mean() < -0.02
    return [
        face._replace(outward=-1 if (vote < 0) != is_inside_out else 1)
        for face, vote in zip(found.faces, votes, strict=True)
    ]
