import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from partwise.axes import AxisHints, axis_name
from partwise.errors import PartwiseError
from partwise.labelling.orientation import (
    CUBE_ROTATIONS,
    OrientationNet,
    Recogniser,
    candidate_orientations,
    sample_descriptor_points,
    shape_descriptor,
)
from partwise.nn.training import TrainableWeights


def untrained_net(outputs):
    torch.manual_seed(0)
    OrientationNet(weights := TrainableWeights(), outputs, 16)
    return OrientationNet(weights.frozen(), outputs, 16)


@pytest.fixture(scope="module")
def points(table):
    return sample_descriptor_points(table(1).shape)


@pytest.mark.parametrize("seed", range(6))
def test_a_rotation_of_the_likeliest_frame_undoes_any_rotation(points, seed):
    rotation = Rotation.random(rng=seed)
    frames, odds = candidate_orientations(rotation.apply(points))
    rotations = frames[odds.argmax()]
    np.testing.assert_allclose(np.linalg.det(rotations), 1, atol=1e-4)
    assert (Rotation.from_matrix(rotations) * rotation).magnitude().min() < np.radians(8)


@pytest.mark.parametrize("rotation", CUBE_ROTATIONS[[1, 9, 20]])
def test_a_descriptor_in_a_rotation_is_the_descriptor_of_the_rotated_shape(points, rotation):
    untrained = Recogniser(["table"], [untrained_net(1)], "y", "z", 0)
    logits = untrained.logits(shape_descriptor(points), CUBE_ROTATIONS)
    rotated = untrained.logits(shape_descriptor(points @ rotation.T.astype(np.float32)), CUBE_ROTATIONS @ rotation.T)
    assert np.abs(rotated - logits).max() < 0.02 * np.ptp(logits)


def test_hints_leave_only_the_rotations_that_obey_them_except_for_what_lies_any_way_up():
    recogniser = Recogniser(["table", "knife"], [untrained_net(2)], "y", "z", 0, unoriented=[1])
    allowed = np.isfinite(recogniser.log_priors(CUBE_ROTATIONS, AxisHints(" +Z", "-y"), None))
    assert CUBE_ROTATIONS[allowed[:, 0]].tolist() == [[[1, 0, 0], [0, 0, 1], [0, -1, 0]]]
    assert allowed[:, 1].all()


@pytest.mark.parametrize("axes", [("up", None), ("z", "-z"), (None, "")])
def test_bad_hints_are_refused(axes):
    with pytest.raises(PartwiseError, match="must be"):
        AxisHints(*axes)


def test_axes_are_named_where_they_can_be():
    assert [*map(axis_name, [(0, 0, 1), (0, -1, 0), (0.6, -0.0, 0.8)])] == ["+Z", "-Y", "(0.60, 0.00, 0.80)"]
