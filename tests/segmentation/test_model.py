"""The two networks: their features, their file, and the steps of their recipe."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from partwise.errors import PartwiseError
from partwise.geometry.points import clean_cloud
from partwise.geometry.sampling import sample_surface
from partwise.nn.ops import sigmoid
from partwise.nn.store import SPLITTER, bundled_path
from partwise.nn.training import TrainableWeights, to_tensors
from partwise.segmentation.features import Clusters, cluster_features
from partwise.segmentation.model import bundled_splitter, encode_splitter, read_splitter
from partwise.segmentation.neighbourhoods import neighbourhood_features
from partwise.segmentation.patches import patch_statistics
from partwise.segmentation.surface import surface_graph
from partwise.segmentation.training import (
    GroundTruth,
    draw_crops,
    draw_merge_samples,
    train_merge_net,
    train_neighbour_net,
)
from partwise.shape import Shape
from partwise.synth.assemblies import make_assembly
from partwise.synth.forms import Segmented


@pytest.fixture(scope="module")
def mesh(table):
    """A table whose vertices are moved a little, so that nothing ties."""
    shape = table(1).shape
    vertices = shape.vertices + np.random.default_rng(0).normal(0, 0.004, shape.vertices.shape)
    return Shape.from_arrays(vertices, shape.corners.reshape(-1, 4), groups=shape.groups)


@pytest.fixture(scope="module")
def graph(mesh):
    colours = np.random.default_rng(0).integers(256, size=(mesh.face_count, 4), dtype=np.uint8)
    surface = surface_graph(replace(mesh, colours=colours.repeat(4, axis=0)), None)
    with pytest.MonkeyPatch.context() as patch:  # Pairs across walls are further rows, with the same features.
        patch.setattr("partwise.segmentation.features.MAX_WALL_CLUSTERS", 0)
        return cluster_features(Clusters.from_patches(patch_statistics(surface, np.arange(len(surface.areas)) // 2)))


@pytest.fixture(scope="module")
def neighbourhoods(mesh):
    points = sample_surface(mesh, 2000, np.random.default_rng(0), noise=0.003).points
    return neighbourhood_features(clean_cloud(Shape.from_points(points)))


def test_the_features_are_those_that_stored_models_expect(pin_features, graph, neighbourhoods):
    pin_features(SPLITTER, "clusters", clusters=graph.clusters, pairs=graph.pairs)
    pin_features(SPLITTER, "neighbourhoods", points=neighbourhoods.point_features, edges=neighbourhoods.edge_features)


def test_numpy_and_pytorch_give_the_same_logits(graph, neighbourhoods):
    splitter = bundled_splitter()
    cloud = neighbourhoods.point_features, neighbourhoods.edge_features, neighbourhoods.neighbours
    for net, inputs in (splitter.mesh_nets[0], graph), (splitter.neighbour_net, cloud):
        twin = type(net)(weights := TrainableWeights())
        weights.load(net.weights.to_float16())
        with torch.no_grad():
            np.testing.assert_allclose(net(*inputs), twin(*to_tensors(inputs)), atol=1e-4)


def test_a_model_comes_back_from_its_file_and_another_kind_is_refused(tmp_path):
    (path := tmp_path / "model").write_bytes(encoded := encode_splitter(bundled_splitter()))
    assert encode_splitter(read_splitter(path)) == encoded
    with pytest.raises(PartwiseError, match="not a model for splitting"):
        read_splitter(bundled_path("chair"))


def merge_samples(seed, rng):
    shape, part = make_assembly(seed, 50)
    return draw_merge_samples(Segmented(shape, part[None]), None, None, rng)


def separation(logits, same):
    return sigmoid(logits)[same > 0.9].mean() - sigmoid(logits)[same < 0.1].mean()


def test_the_merge_network_learns_what_holds_on_another_shape():
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    samples = [sample for seed in range(4) for sample in merge_samples(seed, rng)]
    net, unseen = train_merge_net(samples, 60, rng, lambda done: None), merge_samples(4, rng)
    logits = np.concatenate([net(*sample[:4]) for sample in unseen])
    assert separation(logits, np.concatenate([sample.same for sample in unseen])) > 0.3


def test_the_neighbour_network_learns_which_points_share_a_face(table):
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    points, normals, face = sample_surface(table(1).shape, 3000, rng)
    unseen, *crops = draw_crops(Segmented(Shape.from_points(points), face[None] // 6, normals=normals), 13, rng)
    net = train_neighbour_net(crops, 80, rng, lambda done: None)
    assert separation(net(*unseen[:3])[..., 1], unseen.targets[..., 1]) > 0.3


def test_annotators_who_disagree_give_a_target_between():
    truth = GroundTruth.from_labels(np.array([[0, 0, 1], [0, 1, 2]]), np.arange(3), np.ones(3), 3)
    assert truth.targets(np.array([[0, 1], [1, 2]]))[0] == pytest.approx([0.5, 0], abs=1e-4)
