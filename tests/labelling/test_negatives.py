import numpy as np
import pytest

from partwise.grammar import Grammar
from partwise.labelling import negatives

GRAMMAR = Grammar(("base/leg", "base/foot", "seat/top", "seat/frame", "arm"))
TRUTH = np.array([0, 0, 0, 1, 2, 2, 3])
BASE = negatives.PositiveExample(TRUTH, TRUTH < 2, np.array([0, 1]))


@pytest.mark.parametrize("seed", range(10))
def test_each_kind_changes_what_it_should(seed):
    rng, inside = np.random.default_rng(seed), BASE.inside
    added = negatives.add_regions(BASE, rng)
    assert (added[inside] == TRUTH[inside]).all()
    assert added[~inside].max() in (0, 1)

    removed = negatives.remove_regions(BASE, rng)
    assert 0 < (removed >= 0).sum() < inside.sum()
    assert ((removed == -1) | (inside & (removed == TRUTH))).all()

    others = negatives.pick_outside_regions(BASE, rng)
    assert (others[inside] == -1).all()
    assert others.max() in (0, 1)

    redrawn = negatives.resample_children(BASE, rng)
    assert (np.isin(redrawn, [0, 1]) == inside).all()


def test_perturbations_range_from_one_region_to_all_and_favour_siblings():
    wrong = negatives.perturb_labelling(TRUTH, 2000, GRAMMAR, np.random.default_rng(0))
    changes = (wrong != TRUTH).sum(axis=1)
    assert (changes.min(), changes.max()) == (1, len(TRUTH))
    assert (wrong[:, 0] == 1).sum() > 2 * (wrong[:, 0] == 2).sum()


def test_a_shape_is_a_negative_for_a_label_that_it_lacks():
    drawn = negatives.sample_negatives(TRUTH, 400, GRAMMAR, np.random.default_rng(0))
    assert any(set(labelling) == {-1, 4} for labelling in drawn)
