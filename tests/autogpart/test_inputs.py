"""The inputs of each task's point network are those that its stored models were trained on."""

import numpy as np
import pytest

from partwise.articulation import point_network as articulate
from partwise.articulation.preprocessing import NormalisedPose, PoseSample
from partwise.articulation.surfels import Surfels
from partwise.autogpart.data import CloudBatch
from partwise.fitting import point_network as fit
from partwise.fitting.preprocessing import prepare_cloud
from partwise.geometry.points import clean_cloud
from partwise.geometry.sampling import sample_surface
from partwise.geometry.transforms import axis_angle_matrix
from partwise.nn.store import POINT_NETWORKS
from partwise.segmentation import point_network as split
from partwise.shape import Shape


@pytest.fixture(scope="module")
def cloud(boxes):
    """Noisy points on three unequal boxes, which have no symmetry."""
    shape = boxes(
        [((0, 0, 0), (1.3, 0.2, 0.8)), ((0.1, 0.2, 0.1), (0.4, 0.9, 0.3)), ((0.9, 0.2, 0.4), (1.2, 0.5, 0.7))]
    )
    return Shape.from_points(sample_surface(shape, 1500, np.random.default_rng(0), 0.003).points)


@pytest.fixture
def pin(pin_features):
    def check(task, inputs):
        index = np.arange(len(inputs.points))
        clouds = CloudBatch.from_inputs(inputs, index, index[None])
        pin_features(POINT_NETWORKS[task.name], "points", inputs=task.inputs(clouds).numpy())

    return check


def test_the_inputs_for_split(cloud, pin):
    pin(split.SplitTask(), split.point_inputs(clean_cloud(cloud).points, None))


def test_the_inputs_for_fit(cloud, pin):
    prepared = prepare_cloud(cloud)[0]
    pin(fit.FitTask(), fit.point_inputs(prepared, prepared.normals)[0])


def test_the_inputs_for_articulate(cloud, pin):
    sample = PoseSample.from_shape(cloud)
    first = NormalisedPose.from_sample(sample, sample.radius).surfels
    motions = np.array([np.eye(4), np.eye(4)])
    motions[1, :3, :3], motions[1, :3, 3] = axis_angle_matrix(np.array([0.1, 1, 0.2]), np.array(0.4)), (0.1, 0.2, 0)
    moved = first.points + articulate.rigid_flow(motions, (first.points[:, 1] > 0.1) * 1, first.points).displacements
    second = Surfels.from_points(moved)
    pin(articulate.ArticulateTask(), articulate.point_inputs(first, articulate.estimate_flow(first, second, motions)))
