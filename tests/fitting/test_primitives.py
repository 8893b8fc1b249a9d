"""One patch at a time: distances, least squares, and the choice of a kind."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from partwise.fitting.least_squares import AXIS_ROTATIONS, FREE_PARAMS, GAUSSIAN, levenberg_marquardt
from partwise.fitting.model_selection import NoiseModel, select_surface
from partwise.fitting.primitives import (
    AXIS,
    BEND,
    CONE,
    CYLINDER,
    KIND,
    PARAM_COUNT,
    PLANE,
    POINT,
    RADIUS,
    SPHERE,
    TORUS,
    FittedFace,
    signed_distances,
)
from partwise.fitting.snapping import snap_faces

KINDS = PLANE, CYLINDER, CONE, SPHERE, TORUS
NO_HINTS = np.zeros((0, PARAM_COUNT))


def patch(kind, rng, noise=0.0, count=300, rotation=None, at=None, radius=0.3):
    """A randomly oriented surface, and points and normals on a third of its circumference, in parametric form."""
    u, v = rng.uniform(-1, 1, (2, count))
    outward, up = np.column_stack([np.cos(u), np.sin(u), 0 * u]), np.array([0.0, 0, 1])
    bend = {CONE: 0.5, TORUS: 0.1}.get(kind, 0)
    tilt = {CYLINDER: 0 * v, CONE: 0 * v - bend, PLANE: 0 * v + np.pi / 2}.get(kind, v)[:, None]
    normals = outward * np.cos(tilt) + up * np.sin(tilt)
    points = {
        PLANE: 0.3 * np.column_stack([u, v, 0 * u]),
        SPHERE: radius * normals,
        TORUS: radius * outward + bend * normals,
    }.get(kind, outward * (radius + 0.2 * v[:, None] * np.tan(bend)) + 0.2 * v[:, None] * up)
    rotation = rotation or Rotation.random(random_state=rng)
    at = rng.uniform(-0.2, 0.2, 3) if at is None else at
    points = rotation.apply(points + normals * rng.normal(0, noise, (count, 1))) + at
    surface = np.array([kind, *at, *rotation.apply(up), radius, bend])
    return surface, points.copy("C"), rotation.apply(normals).copy("C")  # Another layout would be compiled anew.


@pytest.mark.parametrize("kind", KINDS)
def test_a_point_is_as_far_from_a_surface_as_it_was_moved_along_the_normal(kind):
    rng = np.random.default_rng(kind)
    surface, points, normals = patch(kind, rng)
    steps = rng.uniform(-0.05, 0.05, len(points))
    distances, found = signed_distances(surface, points + normals * steps[:, None])
    assert np.allclose(distances, steps) and np.allclose(found, normals)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", KINDS)
def test_the_simplest_kind_that_explains_a_noisy_patch_is_chosen_despite_outliers(kind, seed):
    rng = np.random.default_rng([kind, seed])
    true, points, normals = patch(kind, rng, 0.001)
    points[:15] += rng.normal(0, 0.03, (15, 3))
    found = select_surface(points, normals * rng.choice([-1, 1], (len(points), 1)), NO_HINTS, NoiseModel(0.001))
    assert found[KIND] == kind
    sign = np.sign(found[AXIS] @ true[AXIS] if kind == PLANE else 1)
    errors = signed_distances(found, points[15:])[0] - sign * signed_distances(true, points[15:])[0]
    assert np.abs(errors).max() < 0.001


@pytest.mark.parametrize("kind", KINDS)
def test_refining_converges_from_a_rough_start_and_holds_what_it_may_not_change(kind):
    rng = np.random.default_rng(kind)
    true, points, _ = patch(kind, rng)
    rough = true + np.array([0, 0.01, -0.01, 0.02, 0, 0, 0, 0.02, 0.01])
    is_free = FREE_PARAMS[kind].copy()
    is_free[AXIS_ROTATIONS] = False
    found = levenberg_marquardt(rough, points, is_free, 1e-7, GAUSSIAN, 30)
    assert np.abs(signed_distances(found, points)[0]).max() < 1e-6 and np.allclose(found[AXIS], true[AXIS], atol=1e-14)
    assert kind not in (CONE, TORUS) or found[BEND] == pytest.approx(true[BEND], abs=1e-5)


def face(kind, rng, degrees=0.0, at=(0, 0, 0), radius=0.3):
    rotation = Rotation.from_euler("xy", [degrees, 25], degrees=True)
    _, points, normals = patch(kind, rng, 0.002, rotation=rotation, at=rotation.apply(at), radius=radius)
    return FittedFace(select_surface(points, normals, NO_HINTS, NoiseModel(0.002)), points, 0.002)


def test_relations_within_the_noise_become_exact_and_real_differences_stay():
    rng = np.random.default_rng(0)
    faces = [face(PLANE, rng), face(PLANE, rng, 90), face(CYLINDER, rng), face(CYLINDER, rng, at=(0, 0, 0.4))]
    faces += [face(PLANE, rng, 2), face(CYLINDER, rng, at=(0.02, 0, 0), radius=0.32)]
    floor, wall, bore, second, draft, other = (fit.surface for fit in snap_faces(faces))
    assert abs(floor[AXIS] @ wall[AXIS]) < 1e-12 < abs(faces[0].surface[AXIS] @ faces[1].surface[AXIS])
    assert np.allclose(np.cross([bore[AXIS], second[AXIS], second[POINT] - bore[POINT]], floor[AXIS]), 0, atol=1e-12)
    assert bore[RADIUS] == second[RADIUS] == pytest.approx(0.3, abs=0.003)
    assert np.degrees(np.arccos(abs(draft[AXIS] @ floor[AXIS]))) == pytest.approx(2, abs=0.2)
    assert other[RADIUS] == pytest.approx(0.32, abs=0.004)
