import pytest
import torch

from partwise.autogpart.backbones import (
    EdgeConv,
    farthest_point_sampling,
    knn_indices,
    sample_from_mask,
)
from partwise.autogpart.network import PartNetwork
from partwise.autogpart.pooling import gather_rows, max_neighbours, sum_neighbours
from partwise.fitting.point_network import FitTask
from partwise.nn.store import NetworkCard
from partwise.segmentation.point_network import SplitTask


def random(*size):
    return torch.rand(size, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", ["pointnet++", "dgcnn"])
@pytest.mark.parametrize(("size", "width"), [("small", 64), ("medium", 64), ("published", 128)])
def test_a_backbone_gives_each_point_features_that_depend_on_its_cloud_alone(name, size, width):
    backbone = PartNetwork(SplitTask(), NetworkCard("", name, size, "masks", [])).backbone
    points = 600 if name == "pointnet++" else 150  # More than the centres, or than the neighbours.
    inputs = random(2, points, SplitTask.channels)
    features = backbone(inputs, *backbone.find_neighbours(inputs[..., :3]))
    assert features.shape == (2, points, width)
    assert torch.allclose(features[1:], backbone(inputs[1:], *backbone.find_neighbours(inputs[1:, :, :3])), atol=1e-4)
    features.square().sum().backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in backbone.parameters())


@pytest.mark.parametrize(
    ("name", "head", "keys"),
    [
        ("pointnet++", "embeddings", "down from_feature from_offset rest whole up"),
        ("dgcnn", "masks", "convolutions from_point from_offset finish whole from_whole rest"),
    ],
)
def test_every_module_of_ours_spells_out_the_keys_of_its_weights(name, head, keys):
    network = PartNetwork(FitTask(), NetworkCard("", name, "small", head, []))
    for module in network.modules():
        if not isinstance(module, torch.nn.BatchNorm1d) and type(module).__module__.startswith("partwise."):
            assert set(module.KEYS) == {key.split(".")[0] for key in module.state_dict()}
    stored = {word for key in network.weights() for word in key.split(".")[:-1] if not word.isdigit()}
    assert stored == {"backbone", "head", "layers", "readers", "types", "normals", *keys.split()}


def test_an_edge_convolution_is_the_largest_of_its_edges():
    layer, features = EdgeConv(5, 7).eval(), random(2, 30, 5)
    neighbours = knn_indices(features, features, 4)
    edges = layer.from_point(features)[:, :, None] + layer.from_offset(
        gather_rows(features, neighbours) - features[:, :, None]
    )
    assert torch.allclose(layer(features, neighbours), layer.activation(edges).amax(dim=2), atol=1e-6)


def test_each_farthest_point_is_farthest_from_those_before_it():
    points = random(3, 200, 3)
    order = farthest_point_sampling(points, 20)
    for count in range(1, 20):
        assert (
            torch.cdist(points, gather_rows(points, order[:, :count])).amin(dim=2).argmax(dim=1).equal(order[:, count])
        )


def test_samples_from_a_mask_are_at_its_quantiles():
    allowed = torch.tensor([[0, 1, 1, 0, 1, 1], [0, 0, 0, 0, 0, 1]]).bool()
    assert sample_from_mask(allowed, torch.tensor([0, 0.3, 0.6, 0.999])).tolist() == [[1, 2, 4, 5], [5, 5, 5, 5]]


def test_pooling_is_gathering_and_then_summing():
    rows, index, weights = random(2, 9, 4), (9 * random(2, 5, 3)).long(), random(2, 5, 3)
    assert torch.allclose(
        sum_neighbours(rows, index, weights), (gather_rows(rows, index) * weights[..., None]).sum(dim=2)
    )


def test_the_compiled_maximum_and_its_gradient_are_those_of_gathering():
    rows, index, upstream = (
        (random(2, 40, 19) - 0.9).requires_grad_(),
        (40 * random(2, 30, 5)).long(),
        random(2, 30, 19),
    )
    compiled, gathered = max_neighbours(rows, index), gather_rows(rows, index).amax(dim=2)
    assert compiled.equal(gathered)
    torch.testing.assert_close(*(torch.autograd.grad(pooled, rows, upstream) for pooled in (compiled, gathered)))
