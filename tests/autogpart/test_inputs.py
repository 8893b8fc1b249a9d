"""The inputs of each task's point network are those that its stored models were trained on."""

import numpy as np
import pytest
import torch

from partwise.articulation import point_network as articulate
from partwise.articulation.point_network import ArticulateTask
from partwise.articulation.preprocessing import NormalisedPose, PoseSample
from partwise.articulation.surfels import Surfels
from partwise.autogpart.data import CloudBatch
from partwise.autogpart.network import PartNetwork
from partwise.defaults import AUGMENTATIONS
from partwise.fitting import point_network as fit
from partwise.fitting.point_network import FitTask
from partwise.fitting.preprocessing import prepare_cloud
from partwise.geometry.points import clean_cloud
from partwise.geometry.sampling import sample_surface
from partwise.geometry.transforms import axis_angle_matrix
from partwise.nn.store import POINT_NETWORKS, NetworkCard
from partwise.segmentation import point_network as split
from partwise.segmentation.point_network import SplitTask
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


@pytest.mark.parametrize("task", [SplitTask(), FitTask(), ArticulateTask()], ids=lambda task: task.name)
def test_local_inputs_do_not_say_where_a_point_is(task):
    generator, (vectors, features) = (
        torch.Generator().manual_seed(0),
        {"split": (5, 9), "fit": (6, 10)}.get(task.name, (4, 1)),
    )
    sizes = (2, 50, 3), (2, 50, vectors, 3), (2, 50, features)
    clouds = CloudBatch(*(torch.randn(size, generator=generator) for size in sizes), torch.zeros(2, 50))
    moved = clouds._replace(points=0.3 * torch.randn(sizes[0], generator=generator))
    network = PartNetwork(task, NetworkCard("", "dgcnn", "small", "masks", [], inputs="local"))
    is_same = (task.inputs(clouds) == task.inputs(moved)).flatten(0, 1).all(dim=0)
    is_same[3:6] = True  # The sign of a fitted normal depends on the position.
    assert network.inputs(clouds)[..., 3:].equal((task.inputs(clouds) * is_same)[..., 3:])


@pytest.mark.parametrize("augmentation", AUGMENTATIONS)
def test_an_augmentation_is_a_similarity_that_takes_the_vectors_along(augmentation):
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(8, 20, 3, generator=generator)
    clouds = CloudBatch(points, (points - points[:, :1])[:, :, None], points, torch.zeros(8, 20))
    augmented = SplitTask().augment(clouds, augmentation, generator)
    offsets, vectors = augmented.points - augmented.points[:, :1], augmented.vectors[:, :, 0]
    torch.testing.assert_close(vectors.norm(dim=2), clouds.vectors[:, :, 0].norm(dim=2))
    torch.testing.assert_close(*(rows / rows.norm(dim=(1, 2), keepdim=True) for rows in (offsets, vectors)))
    assert augmented.points.equal(points) == (augmentation == "none")
