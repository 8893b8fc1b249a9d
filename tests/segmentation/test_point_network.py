"""`split --method network` and `both`, with the bundled network."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import partwise
from partwise.autogpart.data import MAX_PARTS
from partwise.geometry.sampling import sample_surface
from partwise.parts import Example, MergeTree, Part, Parts, Source
from partwise.segmentation.merging import MergePriors, default_part_count, linkage
from partwise.segmentation.model import bundled_splitter
from partwise.segmentation.patches import oversegment, patch_statistics
from partwise.segmentation.point_network import SplitTask, agglomerate_with_embeddings
from partwise.segmentation.surface import surface_graph
from partwise.shape import Shape
from partwise.synth.chairs import make_chair


def miou(parts, truth, shape):
    return partwise.evaluate(
        [parts], [Parts((Part(),) * (truth.max() + 1), truth, Source.from_shape(shape))], [shape]
    ).miou


@pytest.mark.parametrize(("method", "name"), [("network", "split-network"), ("both", "split+split-network")])
@pytest.mark.parametrize("as_cloud", [False, True])
def test_a_chair_in_any_orientation_and_units_is_split_about_right(as_cloud, method, name):
    chair = make_chair(25)  # A plain one, with four legs and a board for a back.
    vertices = Rotation.random(random_state=1).apply(chair.shape.vertices) * 1000 + 5e6
    shape, truth = Shape.from_arrays(vertices, chair.shape.corners.reshape(-1, 3)), chair.parts.part_of
    if as_cloud:
        points, _, face = sample_surface(shape, 8192, np.random.default_rng(0))
        shape, truth = Shape.from_points(points), truth[face]
    parts = partwise.split(shape, method=method)
    assert parts.made_by.model == name and miou(parts, truth, shape) > 0.5
    assert len(parts.at(40).parts) == 40


@pytest.mark.parametrize(("distance", "count"), [(0, 1), (9, 2)], ids=["together", "apart"])
def test_embeddings_decide_an_uncertain_merge(distance, count):
    points = np.random.default_rng(0).uniform(0, [2, 1, 0], (1500, 3))
    patch = oversegment(surface := surface_graph(Shape.from_points(points), bundled_splitter().neighbour_net))
    side = np.zeros(patch.max() + 1)
    side[patch[surface.element_of]] = points[:, 0] > 1
    sums = np.column_stack([np.ones_like(side), distance * side])
    rounds = agglomerate_with_embeddings(
        patch_statistics(surface, patch), sums, lambda graph: np.full(len(graph.pairs), 0.5), MergePriors()
    )
    tree = MergeTree(patch, *linkage(rounds, len(side)))
    assert default_part_count(tree) == count and len(set(zip(tree.cut(count), distance * side, strict=True))) == count


def test_the_order_of_the_points_does_not_matter_and_those_with_no_position_are_invalid():
    points = sample_surface(make_chair(1).shape, 3000, np.random.default_rng(0)).points
    points[:5] = np.nan
    order = np.random.default_rng(1).permutation(len(points))
    parts, shuffled = (partwise.split(cloud, method="network") for cloud in (points, points[order]))
    assert np.array_equal(parts.part_of[order], shuffled.part_of)
    assert {parts.parts[part].name for part in parts.part_of[:5]} == {"invalid"}
    assert np.bincount(parts.part_of).argmax() == 0


@pytest.mark.parametrize(
    "shape",
    [
        np.eye(3)[:2],
        np.outer(np.arange(50), [1, 2, 3]),
        np.mgrid[:30, :30, :1].reshape(3, -1).T,
        (np.eye(3), [[0, 1, 2]]),
    ],
    ids=["two points", "line", "grid", "triangle"],
)
@pytest.mark.parametrize("method", ["network", "both"])
def test_next_to_nothing_still_gets_parts(shape, method):
    parts = partwise.split(shape, method=method)
    assert len(parts.part_of) == (1 if isinstance(shape, tuple) else len(shape))


def test_a_view_keeps_each_points_part_and_leaves_out_the_unmarked():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, [70, 1, 1], (3500, 3))
    parts = (Part(), *(Part(f"slice {index}") for index in range(69)))
    example = Example(Shape.from_points(points), Parts(parts, points[:, 0].astype(int), Source("")), "rod")
    clouds = SplitTask().sample_view(example, 2048, rng)
    assert clouds.points.shape == (2, 2048, 3) and SplitTask().inputs(clouds).shape == (2, 2048, SplitTask.channels)
    assert set(clouds.part.unique().tolist()) == set(range(-1, MAX_PARTS))
    length = clouds.points.flatten(0, 1).std(dim=0).norm()
    assert all(clouds.points[clouds.part == part].std(dim=0).norm() < length / 10 for part in range(MAX_PARTS))
