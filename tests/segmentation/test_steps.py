"""What must hold of features and boundaries, whatever the networks say."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from partwise.geometry.grouping import sum_by
from partwise.geometry.reconstruction import surface_nets
from partwise.segmentation.features import Clusters, cluster_features
from partwise.segmentation.graph_cut import refine_boundaries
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
