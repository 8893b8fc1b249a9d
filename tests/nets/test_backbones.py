import pytest
import torch

from partwise.autogpart.network import PartNetwork
from partwise.cards import NetworkCard
from partwise.nets.backbone import gather, nearest, pick_among, pooled
from partwise.nets.dgcnn import EdgeConv
from partwise.nets.pointnet import farthest_points
from partwise.splitting.point_task import SplitTask


def random(*size):
    return torch.rand(size, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", ["pointnet++", "dgcnn"])
@pytest.mark.parametrize(("size", "width"), [("small", 64), ("published", 128)])
def test_a_backbone_gives_each_point_features_that_depend_on_its_own_cloud_alone(name, size, width):
    backbone = PartNetwork(SplitTask(), NetworkCard("", name, size, "masks", [])).backbone
    inputs = random(2, 600, SplitTask.channels)
    features = backbone(inputs, *backbone.connect(inputs[..., :3]))
    assert features.shape == (2, 600, width)
    assert torch.allclose(features[1:], backbone(inputs[1:], *backbone.connect(inputs[1:, :, :3])), atol=1e-4)
    features.square().sum().backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in backbone.parameters())


def test_an_edge_convolution_is_the_largest_of_its_edges():
    layer, features = EdgeConv(5, 7).eval(), random(2, 30, 5)
    neighbours = nearest(features, features, 4)
    edges = layer.from_point(features)[:, :, None] + layer.from_offset(
        gather(features, neighbours) - features[:, :, None]
    )
    assert torch.allclose(layer(features, neighbours), layer.finish(edges).amax(dim=2), atol=1e-6)


def test_each_farthest_point_is_farthest_from_those_before_it():
    points = random(3, 200, 3)
    order = farthest_points(points, 20)
    for count in range(1, 20):
        assert torch.cdist(points, gather(points, order[:, :count])).amin(dim=2).argmax(dim=1).equal(order[:, count])


def test_picks_are_spread_over_what_is_allowed():
    allowed = torch.tensor([[0, 1, 1, 0, 1, 1], [0, 0, 0, 0, 0, 1]]).bool()
    assert pick_among(allowed, torch.tensor([0, 0.3, 0.6, 0.999])).tolist() == [[1, 2, 4, 5], [5, 5, 5, 5]]


def test_pooling_is_gathering_and_then_summing():
    rows, index, weights = random(2, 9, 4), (9 * random(2, 5, 3)).long(), random(2, 5, 3)
    assert torch.allclose(pooled(rows, index, "sum", weights), (gather(rows, index) * weights[..., None]).sum(dim=2))
