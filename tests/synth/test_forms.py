"""Every form of a training shape keeps its true parts where they were."""

import numpy as np
import pytest
from split_forms import in_forms

from partwise.geometry.mesh import clean_mesh, face_adjacency
from partwise.geometry.triangles import element_weights, face_centres
from partwise.synth.forms import Segmented
from partwise.synth.painting import paint
from partwise.synth.remeshing import remesh

MESHES = "pieces", "welded", "materials", "cracked", "subdivided", "united"
REMESHED = "remeshed", "remeshed rough", "remeshed decimated", "remeshed simplified", "remeshed pages", "scanned"
CLOUDS = "cloud", "oriented", "noisy", "scan", "lines"


@pytest.fixture(scope="module")
def hammer(boxes):
    quads = boxes([((0, 0, 0), (0.2, 2, 0.2)), ((-0.4, 2, -0.1), (0.6, 2.4, 0.3))])
    triangles = quads.corners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    groups = type(quads.groups)(quads.groups.items, quads.groups.of_face.repeat(2))
    return Segmented(type(quads).from_arrays(quads.vertices, triangles, groups=groups), groups.of_face[None])


@pytest.mark.parametrize("forms", [*MESHES, *REMESHED, *CLOUDS])
def test_the_parts_stay_on_their_faces_or_points(hammer, forms):
    rng = np.random.default_rng(1)
    drawn = in_forms(hammer, forms, rng)
    shape, (part,), weights = paint(drawn, rng), drawn.truths, element_weights(drawn.shape)
    centres = shape.vertices if shape.is_cloud else face_centres(shape)
    handle, head = (np.average(centres[part == index], 0, weights[part == index]) for index in (0, 1))
    assert np.linalg.norm(head - handle) == pytest.approx(1.2, abs=0.3)
    assert len(shape.colours) == (len(centres) if shape.is_cloud else len(shape.corners))


@pytest.mark.parametrize("seed", range(3))
def test_a_remeshed_shape_is_one_closed_surface_near_the_mesh(hammer, seed):
    surface, _ = remesh(hammer.shape, 60, np.random.default_rng(seed))
    mesh = clean_mesh(surface)
    assert not mesh.component.any() and not face_adjacency(mesh).is_boundary.any()
    assert np.ptp(surface.vertices, axis=0) == pytest.approx([1, 2.4, 0.4], abs=0.1)


def test_a_scan_joins_parts_that_meet_flush(hammer):
    halves = (face_centres(hammer.shape)[:, 0] > 0.1) & (hammer.truths[0] == 1)
    scan = in_forms(hammer._replace(truths=hammer.truths + halves), "scanned", np.random.default_rng(0))
    assert len(np.unique(scan.truths)) == 2


def test_few_views_fill_a_deep_hollow_and_leave_the_outside(boxes):
    walls = [((x, 0, 0), (x + 0.05, 3, 0.5)) for x in (0, 0.45)] + [((0, 0, z), (0.5, 3, z + 0.05)) for z in (0, 0.45)]
    tube = boxes([*walls, ((0, 0, 0), (0.5, 0.05, 0.5))])
    whole, scan = (remesh(tube, 80, np.random.default_rng(0), views)[0] for views in (0, 12))
    assert scan.face_count < 0.9 * whole.face_count
    assert np.ptp(scan.vertices, axis=0)[[0, 2]] == pytest.approx([0.55, 0.55], abs=0.08)
