import itertools

import numpy as np
import pytest
import torch
from rivals.alpha_expansion import energy, expanded, minimise
from rivals.bae_net import Solids, cells_of, solid_of, voxelised
from rivals.labelled_points import Surface, by_point, by_region
from rivals.lel import pair_loss

from partwise.grammar import Grammar

SLAB_AND_SPECK = [((0, 0, 0), (4, 1, 2)), ((1, 2, 1), (1.02, 2.02, 1.02))]


@pytest.mark.parametrize("seed", range(4))
def test_an_expansion_is_the_best_of_all_and_the_last_gains_nothing(seed):
    rng, links = np.random.default_rng(seed), np.array([*itertools.combinations(range(6), 2)])
    distances = Grammar.parse("a/b/c\na/b/d\na/e\na/f/g").distances
    field = 3 * rng.random((6, 4)), links, 0.2 * rng.random(len(links)), distances

    def lowest(labels, alpha):
        return min(energy(np.where(takes, alpha, labels), *field) for takes in itertools.product([0, 1], repeat=6))

    start, end = rng.integers(4, size=6), minimise(*field)
    for alpha in range(4):
        assert energy(expanded(start, alpha, *field), *field) == pytest.approx(lowest(start, alpha))
        assert energy(end, *field) == pytest.approx(lowest(end, alpha))


def test_the_smallest_region_is_voted_on_and_counts_for_only_its_area(boxes):
    truth = np.repeat([1, 0], 6)
    surface = Surface(boxes(SLAB_AND_SPECK), truth)
    points = surface.sample(50, np.random.default_rng(0))
    for decide in by_point, by_region:
        face, terminal, area = decide(surface, points, np.eye(2)[points.terminal])
        assert (terminal == truth[face]).all()
        assert area[terminal == 0].sum() / area[terminal == 1].sum() == pytest.approx(6 * 0.02**2 / 28, rel=1e-3)


def test_pairs_cost_nothing_only_when_each_region_has_one_embedding():
    region = torch.tensor([[0, 0, 1, 2]])
    assert pair_loss(torch.eye(3)[region], region) == 0
    assert pair_loss(torch.ones(1, 4, 3), region) > 0
    assert pair_loss(torch.eye(4)[None], region) > 0


def test_voxels_are_solid_and_stretch_with_their_points(boxes):
    surface, rng = Surface(boxes(SLAB_AND_SPECK[:1])), np.random.default_rng(0)
    assert voxelised(surface)[cells_of(np.array([[0, 0, 0], [0, 0.5, 0]]))].tolist() == [True, False]
    plain = Solids(*(array[None] for array in solid_of(surface, rng)))
    stretched = plain.draw([0], np.random.default_rng(4))
    widths = [np.ptp(np.argwhere(solids.voxels[0].numpy() > 0.3), axis=0) + 1 for solids in (plain, stretched)]
    assert not np.allclose(*widths, atol=1.5)
    assert widths[1] == pytest.approx(16 * np.ptp(stretched.positions[0].numpy(), axis=0), abs=1.5)
