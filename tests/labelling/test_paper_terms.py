"""The pieces of NGSP as published, each against a plain reading of the paper."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from partwise.api.inputs import as_grammar
from partwise.autogpart.backbones import farthest_point_sampling
from partwise.labelling.dataset import build_training_set
from partwise.labelling.paper import model, networks
from partwise.labelling.paper.model import (
    PaperDataset,
    geometry_specs,
    layout_specs,
    mean_over_occupied,
    semantic_label_likelihood,
)
from partwise.labelling.paper.networks import make_cloud_batch
from partwise.labelling.paper.sizes import PointNetSizes
from partwise.labelling.paper.training import find_region_groups, sample_label_negatives, train_semantic_label_net
from partwise.labelling.regions import DenseRegions, oversegment_shape
from partwise.shape import Shape

SMALL = PointNetSizes(200)


@pytest.fixture(scope="module")
def lessons(table):
    training = build_training_set(map(table, range(4)), None, print, effort=0, with_points=True)
    return PaperDataset(training.points, [shape.terminals for shape in training.shapes], training.grammar, SMALL, 30)


def test_the_default_sizes_are_the_published_ones():
    sizes = PointNetSizes()
    assert (sizes.points, sizes.label_points, sizes.region_points, sizes.neighbours) == (10_000, 4096, 1024, 32)
    assert (sizes.centres, sizes.radii) == ([1024, 256, 64], [0.1, 0.2, 0.4])


@pytest.mark.parametrize(("category", "geometries", "layouts"), [("chair", 40, 12), ("storage", 22, 5), ("vase", 9, 5)])
def test_each_label_has_the_networks_that_the_paper_gives_it(category, geometries, layouts):
    grammar = as_grammar(category)
    assert (len(geometry_specs(grammar)), len(layout_specs(grammar))) == (geometries, layouts)


@pytest.mark.parametrize("seed", range(3))
def test_a_ball_holds_the_first_points_within_its_radius_of_a_farthest_point(seed):
    sizes, below = PointNetSizes(1250), np.random.default_rng(seed).uniform(-0.7, 0.7, (1, 900, 3)).astype(np.float32)
    clouds = make_cloud_batch(below, None, sizes)
    for centres, balls, radius in zip(clouds.centres, clouds.balls, sizes.radii, strict=True):
        assert (
            centres[0].numpy() == below[0, farthest_point_sampling(torch.from_numpy(below), centres.shape[1])[0]]
        ).all()
        for ball, distances in zip(balls[0].tolist(), cdist(centres[0], below[0]), strict=True):
            assert set(ball) == set(np.flatnonzero(distances < radius)[: sizes.neighbours])
        below = centres.numpy()


def test_a_term_is_the_mean_over_occupied_labels_and_judges_each_claim_once():
    claims, judged = np.random.default_rng(0).integers(-1, 2, (3, 200, 2)), []
    claims[:, 0] = -1

    def log_likelihood(label, claim):
        return -(1.0 + label) * (2 + claim @ [1, 30])

    def judge(label, some):
        judged.extend((label, *claim) for claim in some)
        return torch.from_numpy(log_likelihood(label, some))

    means = mean_over_occupied(claims, judge)
    assert len(judged) == len(set(judged)) == 3 * 8
    for mean, own in zip(means, claims.swapaxes(0, 1), strict=True):
        logs = [max(log_likelihood(label, claim), -100) for label, claim in enumerate(own) if claim.max() >= 0]
        assert mean == pytest.approx(np.mean(logs or [0]))


def test_negatives_are_distinct_and_unlike_the_truth(lessons):
    rng, from_other_shapes = np.random.default_rng(0), 0
    for subject in geometry_specs(lessons.grammar) + layout_specs(lessons.grammar):
        having = subject.examples(lessons)
        true, shares = subject.branch_of[lessons.truths[having[0]]], lessons.shapes[having[0]].shares
        wrong = sample_label_negatives(lessons, subject, having[0], rng)
        assert len({(own, *claim) for own, claim in wrong}) == len(wrong) == 16
        for own, claim in wrong:
            assert 0 <= claim.max() <= subject.branch_of.max()
            if own == having[0]:
                assert shares[(claim == true) & (true >= 0)].sum() <= 0.95 * max(
                    (np.array([true, claim]) >= 0) @ shares
                )
            else:
                assert own not in having
                from_other_shapes += 1
    assert from_other_shapes


def test_a_group_is_scored_against_the_terminal_that_holds_most_of_it(lessons):
    truth, shares = lessons.truths[1], lessons.shapes[1].shares
    groups = find_region_groups(lessons, 1, np.random.default_rng(0))
    assert sum(group.iou == pytest.approx(1) for group in groups) == len(set(truth)) < len(groups)
    for _, members, terminal, iou in groups:
        assert terminal == np.bincount(truth, shares * members).argmax()
        assert iou == pytest.approx(
            shares @ (members & (truth == terminal)) / (shares @ (members | (truth == terminal)))
        )


def test_a_geometry_network_learns_what_its_label_looks_like(lessons):
    torch.manual_seed(0)
    top = lessons.grammar.terminals.index("Table/Top")
    subject = next(own for own in geometry_specs(lessons.grammar) if np.flatnonzero(own.branch_of >= 0)[0] == top)
    seen = lessons._replace(shapes=lessons.shapes[:3], truths=lessons.truths[:3])
    net = train_semantic_label_net(seen, subject, np.random.default_rng(0), lambda done: None)
    one_region_each = np.where(np.eye(len(lessons.truths[3])), top, -1)
    assert (
        lessons.truths[3][
            semantic_label_likelihood([net], [subject], one_region_each, lessons.shapes[3], SMALL).argmax()
        ]
        == top
    )


def test_the_graph_is_full_up_to_a_limit_and_its_copies_do_not_mix(lessons, monkeypatch):
    torch.manual_seed(0)
    shape, encoders = lessons.shapes[0], [networks.region_encoder(SMALL, regions).eval() for regions in (1, 2)]
    graph, count = model.build_region_graph(*encoders, shape, SMALL), len(shape.shares)
    assert graph.edges.shape == (count, count, 64) and torch.equal(graph.edges.diagonal().T, graph.nodes[:, :64])
    assert not torch.allclose(graph.edges[0, 1], graph.edges[1, 0])

    net, marks = networks.group_label_net(3).eval(), torch.eye(count).long()
    assert torch.allclose(net(graph, marks), torch.cat([net(graph, own[None]) for own in marks]), atol=1e-5)
    monkeypatch.setattr(model, "_MAX_FULLY_CONNECTED", count - 1)
    assert model.build_region_graph(*encoders, shape, SMALL).sources.tolist() == [[own] for own in range(count)]


def test_region_points_lie_on_their_regions_whatever_the_units(table):
    mesh = table(1).shape
    points, shares = DenseRegions.of(mesh, cutting := oversegment_shape(mesh))
    assert np.linalg.norm(points, axis=2).max() == pytest.approx(1) and shares.sum() == pytest.approx(1)
    assert np.allclose(points.mean(axis=1), cutting.regions.points.mean(axis=1), atol=0.03)

    far = np.vstack([1000 * points[:, :300].reshape(-1, 3).astype(float) + 5e6, [[np.nan] * 3, [0, 0, 0]]])
    cloud, region_of = Shape.from_points(far), np.append(np.repeat(range(len(shares)), 300), [-1, 0])
    from_cloud = DenseRegions.of(cloud, cutting._replace(region_of=region_of))
    assert np.allclose(from_cloud.points.mean(axis=1), points.mean(axis=1), atol=0.05)


def test_a_region_that_owns_no_face_still_has_its_own_points(table):
    cutting = oversegment_shape(mesh := table(1).shape)
    for faceless in 1, len(cutting.regions) - 1:
        without = cutting._replace(region_of=np.where(cutting.region_of == faceless, 0, cutting.region_of))
        centres = [DenseRegions.of(mesh, own).points[faceless].mean(axis=0) for own in (cutting, without)]
        assert np.allclose(*centres, atol=0.03)


def test_the_pair_autoencoder_must_decode_each_region_in_its_turn():
    points = np.random.default_rng(0).normal(size=(3, 2, SMALL.region_points, 3)).astype(np.float32)
    net, clouds = networks.Autoencoder(SMALL, 2), model.interleave_regions(points, SMALL)
    losses = []
    for answer in points, points[:, ::-1]:
        net.decoder.forward = lambda codes, answer=answer: torch.tensor(answer.copy()).flatten(1)
        losses.append(net.loss(clouds).item())
    assert losses[0] == 0 < losses[1]
