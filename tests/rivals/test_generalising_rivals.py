import numpy as np
import pytest
import torch
from rivals import generalising
from rivals.mobility import LEAST_PART, POINTS, MobilityTask, untrained

from partwise.geometry.transforms import kabsch, transform_points
from partwise.synth.mechanisms import make_carton


@pytest.fixture(scope="module")
def clouds():
    drawn = MobilityTask().sample_view(make_carton(0), POINTS, np.random.default_rng(0))
    drawn = drawn.compact().take(torch.arange(3))._replace(features=torch.tensor([0.0, 1, 1]).view(-1, 1, 1))
    return untrained("dgcnn", "masks", 0).with_neighbours(drawn)


def gradient(network, clouds, loss_of):
    features, codes = network(clouds)
    slopes = torch.autograd.grad(loss_of(features, codes).mean(), list(network.parameters()))
    return torch.cat([own.flatten() for own in slopes])


def by_domain(network, clouds):
    return [
        gradient(network, clouds, lambda _, codes, own=own: network.head.loss(codes, clouds)[own])
        for own in ([0], [1, 2])
    ]


def test_each_part_moves_rigidly_and_none_stays_put(clouds):
    points, flow, part = clouds.points[0].numpy(), clouds.vectors[0, :, 0].numpy(), clouds.part[0].numpy()
    assert part.max() > 0 and np.bincount(part).min() > LEAST_PART / 2
    for own in (part == number for number in range(part.max() + 1)):
        before, after = points[own], (points + flow)[own]
        assert transform_points(kabsch(before, after), before) == pytest.approx(after, abs=0.002)
        assert np.abs(flow[own]).mean() > 0.01


def test_surgery_keeps_only_what_the_domains_agree_on(clouds):
    network = untrained("dgcnn", "masks", 0, generalising.GradientSurgery)
    first, second = by_domain(network, clouds)
    found = gradient(network, clouds, lambda *outputs: network.loss(*outputs, clouds))
    torch.testing.assert_close(found, (first + second) * (first.sign() == second.sign()))
    assert 0.1 < (found != 0).float().mean() < 0.9


def test_meta_learning_differs_from_plain_training_only_by_its_inner_step(clouds):
    network = untrained("dgcnn", "masks", 0, generalising.MetaLearning)
    plain = sum(by_domain(network, clouds)) / 2
    for network.inner_rate in 0, 1:
        found = gradient(network, clouds, lambda *outputs: network.loss(*outputs, clouds))
        assert torch.allclose(found, plain, atol=1e-6) == (network.inner_rate == 0)


def test_mixing_styles_changes_only_a_clouds_means_and_deviations():
    torch.manual_seed(0)
    features = torch.randn(8, 50, 4) * torch.rand(8, 1, 4).add(0.5) + torch.randn(8, 1, 4)
    mixed = generalising.mix_styles(features)
    assert not torch.allclose(mixed, features, atol=0.1)
    torch.testing.assert_close(*(torch.nn.functional.instance_norm(own.mT, eps=0) for own in (mixed, features)))


def test_each_ablation_hides_one_thing_from_the_trees(clouds):
    def positions(surround, clouds):
        return surround(clouds, 20, torch.Generator().manual_seed(0)).positions

    relabelled, moved = clouds._replace(part=clouds.part.flip(1)), clouds._replace(points=-clouds.points)
    for surround, hidden, shown in [
        (generalising.without_part_labels, relabelled, moved),
        (generalising.without_geometry, moved, relabelled),
    ]:
        assert positions(surround, clouds).equal(positions(surround, hidden))
        assert not positions(surround, clouds).equal(positions(surround, shown))
