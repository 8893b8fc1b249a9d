"""Each network gives the same logits on NumPy and PyTorch, and is fed what stored models were trained on."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from partwise.labelling import orientation
from partwise.labelling.features import RegionFeatures, region_features
from partwise.labelling.inference import bundled_labelling_model
from partwise.labelling.instances import adjacent_pair_features
from partwise.labelling.likelihoods import find_label_groups, make_likelihood_batch
from partwise.labelling.regions import oversegment_by_components
from partwise.nn.store import ENCODER, LABELLER, RECOGNISER
from partwise.nn.training import TrainableWeights, to_tensors
from partwise.shape import Shape


@pytest.fixture(scope="module")
def shape():
    """Seven irregular tetrahedra that overlap, so that no feature depends on a tie."""
    rng = np.random.default_rng(0)
    vertices = rng.normal(size=(7, 4, 3)) * [0.6, 0.4, 0.25] + rng.normal(0, 0.4, (7, 1, 3))
    faces = np.array([[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]]) + 4 * np.arange(7)[:, None, None]
    return Shape.from_arrays(vertices.reshape(-1, 3), faces.reshape(-1, 3))


@pytest.fixture(scope="module")
def model():
    return bundled_labelling_model("chair")


@pytest.fixture(scope="module")
def features(shape):
    return region_features(oversegment_by_components(shape).regions)


@pytest.fixture(scope="module")
def batch(features, model):
    labellings = np.random.default_rng(0).integers(len(model.grammar.terminals), size=(12, 7))
    return make_likelihood_batch(features, find_label_groups(labellings, model.grammar))


@pytest.fixture(scope="module")
def keypoints(shape):
    descriptor = orientation.shape_descriptor(orientation.sample_descriptor_points(shape))
    rotations = Rotation.from_rotvec([[0, 0, 0], [0.3, 1, -0.5]]).as_matrix()
    return orientation.keypoint_features(descriptor._make(array[None] for array in descriptor), rotations[None])


@torch.no_grad()
def assert_same_in_torch(net, arguments, *inputs):
    twin = type(net)(weights := TrainableWeights(), *arguments)
    weights.load(net.weights.to_float16())
    torch.testing.assert_close(twin(*to_tensors(inputs)), to_tensors(net(*inputs)), atol=1e-4, rtol=0)


def test_the_guide_agrees_with_pytorch(model, features):
    assert_same_in_torch(model.guide.nets[0], [model.grammar], RegionFeatures._make(a[None] for a in features))


def test_the_likelihoods_agree_with_pytorch(model, batch):
    assert_same_in_torch(model.scorer.nets[0], [model.grammar], batch)


def test_the_orientation_network_agrees_with_pytorch(keypoints):
    net = orientation.bundled_recogniser().nets[0]
    assert_same_in_torch(net, [net.outputs, net.width], *keypoints)


@pytest.mark.parametrize("kind", [LABELLER, ENCODER])
def test_region_features_are_pinned(pin_features, features, kind):
    pin_features(kind, "regions", unary=features.unary, pairwise=features.pairwise, points=features.points)


def test_group_and_instance_features_are_pinned(pin_features, features, batch, model):
    pairs = adjacent_pair_features(features, np.arange(7) % 2, model.grammar)[2]
    pin_features(LABELLER, "groups", groups=batch.group_features, edges=batch.edges, instances=pairs)


@pytest.mark.parametrize("kind", [LABELLER, RECOGNISER])  # A learnt model holds a recogniser.
def test_keypoint_features_are_pinned(pin_features, keypoints, kind):
    pin_features(kind, "keypoints", features=keypoints[0], zones=orientation.KEYPOINTS * keypoints[1].mT)
