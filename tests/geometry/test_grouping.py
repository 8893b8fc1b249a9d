import numpy as np
import pytest

from partwise.geometry.grouping import contraction_map, merge_parallel_edges, select_contractions
from partwise.geometry.vectors import packed_eigenvalues, packed_outer, unpack_symmetric


@pytest.mark.parametrize("seed", range(20))
def test_contractions_form_no_chain_and_include_the_cheapest_even_with_ties(seed):
    rng = np.random.default_rng(seed)
    first, second, costs = merge_parallel_edges(*rng.integers(30, size=(2, 90)), rng.integers(3, size=90) * 1.0, 30)
    edges, smaller, larger = select_contractions(first, second, costs, rng.integers(3, size=30) * 1.0, 30)
    assert costs[edges[0]] == costs.min()
    assert len(set(smaller)) == len(smaller)
    assert not set(smaller) & set(larger)
    mapping = contraction_map(smaller, larger, 30)
    assert (mapping[first[edges]] == mapping[second[edges]]).all()
    assert len(set(mapping)) == 30 - len(edges)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_eigenvalues_agree_with_lapack(rank):
    covariances = packed_outer(np.random.default_rng(rank).normal(size=(100, rank, 3))).sum(axis=1)
    assert np.allclose(packed_eigenvalues(covariances), np.linalg.eigvalsh(unpack_symmetric(covariances)), atol=1e-6)
