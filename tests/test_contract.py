"""What every task promises, for meshes and for clouds."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.spatial import KDTree

import partwise
from partwise import PartwiseError, Shape
from partwise.geometry.sampling import sample_surface
from partwise.geometry.transforms import forward_kinematics
from partwise.geometry.triangles import element_weights, triangulate
from partwise.io.parts_file import encode_parts
from partwise.synth.categories import GENERATORS
from partwise.synth.machined import make_machined
from partwise.synth.mechanisms import make_cabinet
from partwise.synth.poses import apply_pose

EXAMPLES = {
    "split": lambda: GENERATORS["chair"](25),
    "label": lambda: GENERATORS["chair"](25),
    "fit": lambda: make_machined(1),
    "articulate": lambda: make_cabinet(0, ("left",)),
}
pytestmark = [pytest.mark.parametrize("task", EXAMPLES), pytest.mark.parametrize("form", ["mesh", "cloud"])]


@cache
def inputs(task, form, seed=0):
    """The shape, or two poses of it. A mesh ends in a face with no area, and a cloud in a point with no position."""
    example, rng = EXAMPLES[task](), np.random.default_rng(seed)
    shapes, joints = [example.shape], example.parts.joints
    if task == "articulate":
        shapes = [
            apply_pose(example.shape, example.parts.part_of, forward_kinematics(joints, [0, angle])) for angle in (0, 1)
        ]
    if form == "cloud":
        return [Shape.from_points([*sample_surface(pose, 4000, rng, 0.001).points, [np.nan] * 3]) for pose in shapes]
    return [Shape.from_arrays(pose.vertices, [*pose.corners[triangulate(pose).corners], [0, 0, 0]]) for pose in shapes]


@cache
def answer(task, form):
    return getattr(partwise, task)(*inputs(task, form))


def shuffled(shape, seed):
    """In another order, and where each of the old faces or points went."""
    rng = np.random.default_rng(seed)
    vertex_order, order = rng.permutation(len(shape.vertices)), rng.permutation(shape.element_count)
    if shape.is_cloud:
        return Shape.from_points(shape.vertices[order]), np.argsort(order)
    faces = np.roll(np.argsort(vertex_order)[shape.corners].reshape(-1, 3)[order], 1, axis=1)
    return Shape.from_arrays(shape.vertices[vertex_order], faces), np.argsort(order)


def overlaps(first, second, weights):
    return coo_array((weights / weights.sum(), (first, second))).toarray()


def disagreement(shared):
    return 1 - min(shared.max(axis=0).sum(), shared.max(axis=1).sum())


@cache
def sampling_noise(task, form):
    """How much the answer changes with other points of the same surface. A mesh's may not change at all."""
    if form == "mesh":
        return 0
    (cloud, *_), again = inputs(task, form), inputs(task, form, seed=1)
    beside = KDTree(again[0].vertices[:-1]).query(cloud.vertices[:-1])[1]
    other = getattr(partwise, task)(*again).part_of[beside]
    return disagreement(overlaps(answer(task, form).part_of[:-1], other, np.ones(len(other))))


def test_every_face_or_point_gets_a_part(task, form):
    parts, (shape, *_) = answer(task, form), inputs(task, form)
    parts.check_fits(shape)
    assert parts.made_by.command == task and len(parts.parts) > 1
    assert set(parts.part_of) == set(range(len(parts.parts)))
    assert len({part.name for part in parts.parts}) == len(parts.parts)
    is_invalid = np.array([part.name == "invalid" for part in parts.parts])[parts.part_of]
    assert np.flatnonzero(is_invalid).tolist() == [shape.element_count - 1] * shape.is_cloud


def test_the_answer_repeats_and_the_input_is_left_alone(task, form):
    shapes = inputs(task, form)
    before = [shape.vertices.tobytes() + shape.corners.tobytes() for shape in shapes]
    assert encode_parts(getattr(partwise, task)(*shapes)) == encode_parts(answer(task, form))
    assert [shape.vertices.tobytes() + shape.corners.tobytes() for shape in shapes] == before


def test_the_parts_file_gives_the_answer_back(task, form, tmp_path):
    (path,) = partwise.save(inputs(task, form)[0], answer(task, form), tmp_path / "result", to=[])
    parts = partwise.read_parts(path)
    assert not parts.made_by.edited and encode_parts(parts) == path.read_bytes()


@pytest.mark.parametrize(("scale", "offset"), [(1000, (4e6, -2e5, 300)), (0.001, (0, 0.5, 0))])
def test_scale_place_and_order_do_not_matter(task, form, scale, offset):
    shapes, parts = inputs(task, form), answer(task, form)
    moved = [shuffled(replace(pose, vertices=pose.vertices * scale + offset), 0) for pose in shapes]
    other = getattr(partwise, task)(*(shape for shape, _ in moved))

    weights = element_weights(shapes[0])
    shared = overlaps(parts.part_of, other.part_of[moved[0][1]], weights)
    assert disagreement(shared) < 0.01 + 2 * sampling_noise(task, form)  # One other sample is a rough measure.
    for index in np.flatnonzero(shared.max(axis=1) > np.maximum(0.9 * shared.sum(axis=1), 0.05)):
        part, match = parts.parts[index], other.parts[shared[index].argmax()]
        assert match.label == part.label
        if part.primitive:
            assert match.primitive.type == part.primitive.type
            assert (match.primitive.radius or 0) / scale == pytest.approx(part.primitive.radius or 0, rel=0.01)
        if part.joint:
            assert match.joint.type == part.joint.type
            assert match.joint.limits == pytest.approx(part.joint.limits, abs=0.02)


def test_a_shape_with_no_size_is_refused(task, form):
    with pytest.raises(PartwiseError):
        getattr(partwise, task)(*(replace(pose, vertices=np.ones_like(pose.vertices)) for pose in inputs(task, form)))
