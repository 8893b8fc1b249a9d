import re

import numpy as np
import pytest
import torch
from mobility_data import MIN_PART_FRACTION, true_clouds
from rivals import generalising
from rivals.mobility import POINTS, MobilityTask, untrained

from partwise.autogpart.data import CloudBatch
from partwise.autogpart.trees import GROUPING_OPERATORS
from partwise.geometry.transforms import kabsch, transform_points
from partwise.synth.mechanisms import make_carton


@pytest.fixture(scope="module")
def clouds():
    rows = [true_clouds((make_carton(seed), domain, seed))[0].tensors() for seed, domain in enumerate([0, 1, 1])]
    drawn = CloudBatch.from_tensors([*map(torch.cat, zip(*rows, strict=True))]).take(torch.arange(3))
    drawn = MobilityTask().augment(drawn, "none", torch.Generator().manual_seed(0))
    return untrained(16, 0).with_neighbours(drawn)


def gradient(network, clouds, loss_of):
    features, embeddings = network(clouds)
    gradients = torch.autograd.grad(loss_of(features, embeddings).mean(), list(network.parameters()))
    return torch.cat([tensor.flatten() for tensor in gradients])


def by_domain(network, clouds):
    return [
        gradient(network, clouds, lambda _, embeddings, rows=rows: network.head.loss(embeddings, clouds)[rows])
        for rows in ([0], [1, 2])
    ]


def test_each_part_moves_rigidly_and_none_stays_put(clouds):
    points, flow, part = clouds.points[0].numpy(), clouds.vectors[0, :, 0].numpy(), clouds.part[0].numpy()
    assert part.max() > 0 and np.bincount(part).min() > MIN_PART_FRACTION * POINTS / 2
    for members in (part == number for number in range(part.max() + 1)):
        before, after = points[members], (points + flow)[members]
        assert transform_points(kabsch(before, after), before) == pytest.approx(after, abs=0.002)
        assert np.abs(flow[members]).mean() > 0.01


def test_surgery_keeps_only_what_the_domains_agree_on(clouds):
    network = untrained(16, 0, generalising.GradientSurgery)
    first, second = by_domain(network, clouds)
    found = gradient(network, clouds, lambda *outputs: network.loss(*outputs, clouds))
    torch.testing.assert_close(found, (first + second) * (first.sign() == second.sign()))
    assert 0.1 < (found != 0).float().mean() < 0.9


def test_meta_learning_differs_from_plain_training_only_by_its_inner_step(clouds):
    network = untrained(16, 0, generalising.MetaLearning)
    plain = sum(by_domain(network, clouds)) / 2
    for network.inner_rate in 0, 1:
        found = gradient(network, clouds, lambda *outputs: network.loss(*outputs, clouds))
        assert torch.allclose(found, plain, atol=1e-6) == (network.inner_rate == 0)


def test_mixing_styles_changes_only_a_clouds_means_and_deviations():
    torch.manual_seed(0)
    features = torch.randn(8, 50, 4) * torch.rand(8, 1, 4).add(0.5) + torch.randn(8, 1, 4)
    mixed = generalising.mix_styles(features)
    assert not torch.allclose(mixed, features, atol=0.1)
    torch.testing.assert_close(*(torch.nn.functional.instance_norm(rows.mT, eps=0) for rows in (mixed, features)))


def test_each_ablation_hides_one_thing_from_the_trees(clouds):
    def positions(task, clouds):
        return task().sample_neighbourhoods(clouds, 20, torch.Generator().manual_seed(0)).positions

    relabelled, moved = clouds._replace(part=clouds.part.flip(1)), clouds._replace(points=-clouds.points)
    for task, hidden, shown in [
        (generalising.WithoutPartLabels, relabelled, moved),
        (generalising.WithoutGeometry, moved, relabelled),
    ]:
        assert positions(task, clouds).equal(positions(task, hidden))
        assert not positions(task, clouds).equal(positions(task, shown))


def test_a_narrowed_space_gives_only_its_operands_operators_and_height():
    class Narrowest(generalising.FewerOperands, generalising.FewerOperators, generalising.ShorterTrees):
        pass

    rng, distribution = np.random.default_rng(0), Narrowest()
    trees = [re.findall(r"\w+", str(distribution.sample(rng).tree)) for _ in range(100)]
    assert {name for tree in trees for name in tree} == {"P", "N", "square", "double", "negate", *GROUPING_OPERATORS}
    assert {sum(name in GROUPING_OPERATORS for name in tree) for tree in trees} == {1}
