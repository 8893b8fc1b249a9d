"""What must hold of features and boundaries, whatever the networks say."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from partwise.geometry.grouping import sum_by
from partwise.geometry.reconstruction import surface_nets
from partwise.geometry.triangles import face_centres
from partwise.parts import MergeTree
from partwise.segmentation.features import Clusters, cluster_features
from partwise.segmentation.graph_cut import refine_boundaries
from partwise.segmentation.merging import MergePriors, agglomerate, default_part_count, linkage
from partwise.segmentation.networks import CLUSTER_FEATURES, PAIR_FEATURES
from partwise.segmentation.patches import AREA, NORMAL, oversegment, patch_statistics
from partwise.segmentation.surface import surface_graph
from partwise.shape import Shape
from partwise.synth.assemblies import make_assembly


@pytest.mark.parametrize("seed", range(3))
def test_normals_point_outwards_in_the_files_frame_however_it_is_wound(seed):
    rng = np.random.default_rng(seed)
    vertices, faces = surface_nets(lambda p: np.linalg.norm(p * [1, 2, 3], axis=1) - 1, -np.ones(3), np.ones(3), 0.1)
    vertices = Rotation.random(random_state=rng).apply(vertices)
    surface = surface_graph(Shape.from_arrays(vertices, rng.permuted(faces, axis=1)), None)
    outwards = (surface.normals @ surface.frame)[surface.element_of]
    assert ((outwards * vertices[faces].mean(axis=1)).sum(axis=1) > 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_merging_in_two_steps_or_one_gives_the_same_features(seed):
    rng = np.random.default_rng(seed)
    patch = oversegment(surface := surface_graph(make_assembly(seed, 50)[0], None))
    clusters = Clusters.from_patches(patch_statistics(surface, patch))
    first, second = rng.permutation(len(clusters)) % 40, rng.permutation(40) % 9
    stepwise, at_once = (
        cluster_features(clusters.merge(first).merge(second)),
        cluster_features(clusters.merge(second[first])),
    )
    assert (stepwise.clusters.shape[1], stepwise.pairs.shape[1]) == (CLUSTER_FEATURES, PAIR_FEATURES)
    for one, other in zip(stepwise, at_once, strict=True):
        assert np.allclose(one, other, atol=0.02)
    whole = clusters.sums.sum(axis=0)
    assert whole[AREA] == pytest.approx(surface.areas.sum(), rel=1e-3)
    assert whole[NORMAL] == pytest.approx([0, 0, 0], abs=0.01)


def test_a_ragged_boundary_moves_into_the_crease_and_a_small_part_stays():
    def dumbbell(points):
        return np.linalg.norm(np.abs(points) - [0.8, 0, 0], axis=1) - 1

    surface = surface_graph(Shape.from_arrays(*surface_nets(dumbbell, np.full(3, -2), np.full(3, 2), 0.05)), None)
    x, y, z = (surface.centres @ surface.frame).T
    ragged = (x > 0.015 + 0.02 * np.sin(9 * np.arctan2(y, z))).astype(int)
    ragged[x > x.max() - 0.004] = 2
    smooth = refine_boundaries(surface, ragged, np.arange(3))
    wrong_before, wrong = (surface.areas[(part > 0) != (x > 0)].sum() for part in (ragged, smooth))
    assert wrong < wrong_before / 4
    assert (sum_by(smooth, surface.areas, 3) > 0).all()


def test_the_inside_of_a_cup_joins_the_outside_though_the_rim_lies_between():
    def cup(points):
        return np.maximum(np.abs(np.linalg.norm(points, axis=1) - 1) - 0.06, points[:, 2] - 0.7)

    shape = Shape.from_arrays(*surface_nets(cup, np.full(3, -1.2), np.full(3, 1.2), 0.05))
    surface, centres = surface_graph(shape, None), face_centres(shape)
    part = np.zeros(len(surface.areas), int)
    part[surface.element_of] = np.where(centres[:, 2] > 0.6, 2, np.linalg.norm(centres, axis=1) > 1)
    statistics = patch_statistics(surface, part)
    assert set(zip(statistics.first, statistics.second, strict=True)) == {(0, 2), (1, 2)}
    assert first_level(statistics, MergePriors(joins_plain_bodies=True)).tolist() == [0, 0, 1]
    assert first_level(statistics, MergePriors()).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("height", "parts"), [(0.994, 1), (0.98, 2)])
def test_a_spot_on_a_smooth_surface_is_no_part_unless_it_is_large(height, parts):
    ball = Shape.from_arrays(
        *surface_nets(lambda p: np.linalg.norm(p, axis=1) - 1, np.full(3, -1.2), np.full(3, 1.2), 0.04)
    )
    surface = surface_graph(ball, None)
    is_in_spot = surface.centres[:, 2] > height * surface.centres[:, 2].max()
    assert first_level(patch_statistics(surface, is_in_spot.astype(int)), MergePriors()).max() + 1 == parts


def first_level(statistics, priors):
    """Each patch's part at the default level, if the network would merge nothing."""
    rounds, count = agglomerate(statistics, lambda graph: np.full(len(graph.pairs), 0.01), priors), len(statistics.sums)
    tree = MergeTree(np.arange(count), *linkage(rounds, count))
    return tree.cut(default_part_count(tree))
