"""The pieces of NGSP as published, each against a plain reading of the paper."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from partwise.geometry.sampling import farthest_point_sampling
from partwise.io.labels import read_grammar
from partwise.labelling.dataset import build_training_set
from partwise.labelling.paper import model, training
from partwise.labelling.paper.clouds import DenseRegions, PointNetSizes
from partwise.labelling.paper.model import geometry_specs, layout_specs, mean_over_occupied, semantic_label_likelihood
from partwise.labelling.paper.networks import PointClassifier, RegionGroupNet, make_cloud_batch
from partwise.labelling.regions import oversegment_shape
from partwise.nn.training import TrainableWeights, to_tensors
from partwise.shape import Shape

SMALL = PointNetSizes(200)


@pytest.fixture(scope="module")
def data(table):
    examples = build_training_set(map(table, range(4)), None, print, effort=0, with_points=True)
    labellings = [shape.terminals for shape in examples.shapes]
    return training.PaperDataset(examples.points, labellings, examples.grammar, SMALL, 30)


def test_the_default_sizes_are_the_published_ones():
    sizes = PointNetSizes()
    assert (sizes.points, sizes.label_points, sizes.region_points, sizes.neighbours) == (10_000, 4096, 1024, 32)
    assert (sizes.centres, sizes.radii) == ([1024, 256, 64], [0.1, 0.2, 0.4])


@pytest.mark.parametrize(("category", "geometries", "layouts"), [("chair", 40, 12), ("storage", 22, 5), ("vase", 9, 5)])
def test_each_label_has_the_networks_that_the_paper_gives_it(category, geometries, layouts):
    grammar = read_grammar(category)
    assert (len(geometry_specs(grammar)), len(layout_specs(grammar))) == (geometries, layouts)


@pytest.mark.parametrize("seed", range(3))
def test_a_ball_holds_the_first_points_within_its_radius_of_a_farthest_point(seed):
    sizes, below = PointNetSizes(1250), np.random.default_rng(seed).uniform(-0.7, 0.7, (1, 900, 3)).astype(np.float32)
    clouds = make_cloud_batch(below, None, sizes)
    for centres, balls, radius in zip(clouds.centres, clouds.balls, sizes.radii, strict=True):
        assert (centres[0].numpy() == below[0, farthest_point_sampling(below[0], centres.shape[1])]).all()
        for ball, distances in zip(balls[0].tolist(), cdist(centres[0], below[0]), strict=True):
            assert set(ball) == set(np.flatnonzero(distances < radius)[: sizes.neighbours])
        below = centres.numpy()


def test_a_term_is_the_mean_over_occupied_labels_and_scores_each_assignment_once():
    assignments, scored = np.random.default_rng(0).integers(-1, 2, (3, 200, 2)), []
    assignments[:, 0] = -1

    def log_likelihood(label, assignment):
        return -(1.0 + label) * (2 + assignment @ [1, 30])

    def score(label, distinct):
        scored.extend((label, *assignment) for assignment in distinct)
        return log_likelihood(label, distinct)

    means = mean_over_occupied(assignments, score)
    assert len(scored) == len(set(scored)) == 3 * 8
    for mean, item in zip(means, assignments.swapaxes(0, 1), strict=True):
        logs = [
            max(log_likelihood(label, assignment), -100)
            for label, assignment in enumerate(item)
            if assignment.max() >= 0
        ]
        assert mean == pytest.approx(np.mean(logs or [0]))


def test_negatives_are_distinct_and_unlike_the_truth(data):
    rng, from_other_shapes = np.random.default_rng(0), 0
    for spec in geometry_specs(data.grammar) + layout_specs(data.grammar):
        having = np.flatnonzero(data.has_label(spec))
        true, areas = spec.branch_of[data.labellings[having[0]]], data.shapes[having[0]].area_fractions
        wrong = training.sample_label_negatives(data, spec, having[0], rng)
        assert len({(item, *assignment) for item, assignment in wrong}) == len(wrong) == 16
        for item, assignment in wrong:
            assert 0 <= assignment.max() <= spec.branch_of.max()
            if item == having[0]:
                assert areas[(assignment == true) & (true >= 0)].sum() <= 0.95 * max(
                    (np.array([true, assignment]) >= 0) @ areas
                )
            else:
                assert item not in having
                from_other_shapes += 1
    assert from_other_shapes


def test_a_group_is_scored_against_the_terminal_that_holds_most_of_it(data):
    truth, areas = data.labellings[1], data.shapes[1].area_fractions
    groups = list(zip(*training.find_region_groups(data, 1, np.random.default_rng(0)), strict=True))
    assert sum(iou == pytest.approx(1) for *_, iou in groups) == len(set(truth)) < len(groups)
    for members, terminal, iou in groups:
        assert terminal == np.bincount(truth, areas * members).argmax()
        assert iou == pytest.approx(areas @ (members & (truth == terminal)) / (areas @ (members | (truth == terminal))))


def test_a_geometry_network_learns_what_its_label_looks_like(data):
    torch.manual_seed(0)
    top = data.grammar.terminals.index("Table/Top")
    spec = next(item for item in geometry_specs(data.grammar) if np.flatnonzero(item.branch_of >= 0)[0] == top)
    seen = data._replace(shapes=data.shapes[:3], labellings=data.labellings[:3])
    net = training.train_label_net(seen, spec, np.random.default_rng(0), lambda done: None)
    one_region_each = np.where(np.eye(len(data.labellings[3])), top, -1)
    assert data.labellings[3][semantic_label_likelihood([net], [spec], one_region_each, data.shapes[3]).argmax()] == top


def test_the_graph_is_full_up_to_a_limit_and_its_copies_do_not_mix(data, monkeypatch):
    torch.manual_seed(0)
    shape, encoders = data.shapes[0], [PointClassifier(SMALL, channels, 64) for channels in (0, 2)]
    graph, count = model.build_region_graph(*encoders, shape), len(shape.area_fractions)
    assert graph.edges.shape == (count, count, 64) and np.array_equal(graph.edges.diagonal().T, graph.nodes[:, :64])
    assert not np.allclose(graph.edges[0, 1], graph.edges[1, 0])

    trainable, marks = RegionGroupNet(weights := TrainableWeights(), 2, 3), np.eye(count, dtype=int)
    weights.module.half().float()
    net = RegionGroupNet(weights.frozen(), 2, 3)
    assert np.allclose(net(graph, marks), np.concatenate([net(graph, row[None]) for row in marks]), atol=1e-5)
    with torch.no_grad():
        assert np.allclose(net(graph, marks), trainable(*to_tensors((graph, marks))).numpy(), atol=1e-4)
    monkeypatch.setattr(model, "_MAX_FULLY_CONNECTED", count - 1)
    assert model.build_region_graph(*encoders, shape).sources.tolist() == [[region] for region in range(count)]


def test_region_points_lie_on_their_regions_whatever_the_units(table):
    mesh = table(1).shape
    points, areas = DenseRegions.of(mesh, segments := oversegment_shape(mesh))
    assert np.linalg.norm(points, axis=2).max() == pytest.approx(1) and areas.sum() == pytest.approx(1)
    assert np.allclose(points.mean(axis=1), segments.regions.points.mean(axis=1), atol=0.03)

    far = np.vstack([1000 * points[:, :300].reshape(-1, 3).astype(float) + 5e6, [[np.nan] * 3, [0, 0, 0]]])
    cloud, region_of = Shape.from_points(far), np.append(np.repeat(range(len(areas)), 300), [-1, 0])
    from_cloud = DenseRegions.of(cloud, segments._replace(region_of=region_of))
    assert np.allclose(from_cloud.points.mean(axis=1), points.mean(axis=1), atol=0.05)


def test_a_region_that_owns_no_face_still_has_its_points(table):
    segments = oversegment_shape(mesh := table(1).shape)
    for faceless in 1, len(segments.regions) - 1:
        without = segments._replace(region_of=np.where(segments.region_of == faceless, 0, segments.region_of))
        centres = [DenseRegions.of(mesh, item).points[faceless].mean(axis=0) for item in (segments, without)]
        assert np.allclose(*centres, atol=0.03)


def test_the_pair_autoencoder_must_decode_each_region_in_order():
    points = np.random.default_rng(0).normal(size=(3, 2, SMALL.region_points, 3)).astype(np.float32)
    clouds = model.interleave_regions(points, SMALL)
    losses = [training.chamfer_loss(torch.tensor(answer.copy()), clouds, 2) for answer in (points, points[:, ::-1])]
    assert losses[0] == 0 < losses[1]
