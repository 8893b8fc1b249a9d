import numpy as np
import pytest
import torch

from partwise.io.labels import read_grammar
from partwise.labelling.features import region_features
from partwise.labelling.likelihoods import (
    LikelihoodNet,
    collate_likelihood_batches,
    find_label_groups,
    make_likelihood_batch,
    score_labellings,
)
from partwise.labelling.regions import component_regions

GRAMMAR = read_grammar("storage")


def used_by(made, labelling):
    return np.flatnonzero(made.toarray()[labelling])


@pytest.mark.parametrize("seed", range(5))
def test_each_labelling_makes_exactly_its_own_claims_and_none_is_held_twice(seed):
    labellings = np.random.default_rng(seed).choice([-1, 0, 2, 3, 4, 12, 16], size=(60, 5))
    claims = find_label_groups(labellings, GRAMMAR)
    keys = [(label, *members) for label, members in zip(claims.label, claims.members, strict=True)]
    assert len(set(keys)) == len(keys)
    assert len(np.unique(np.column_stack([claims.parent, claims.children]), axis=0)) == len(claims.parent)

    for index, labelling in enumerate(labellings):
        under = GRAMMAR.covers[:, labelling] & (labelling >= 0)
        occupied = np.flatnonzero(under.any(axis=1))
        own = used_by(claims.incidence, index)
        assert {keys[claim] for claim in own} == {(label, *under[label]) for label in occupied}
        layouts = used_by(claims.layout_incidence, index)
        forks = [label for label in occupied if len(GRAMMAR.children(GRAMMAR.labels[label])) > 1]
        assert sorted(claims.label[claims.parent[layouts]]) == forks
        for whole, children in zip(claims.parent[layouts], claims.children[layouts], strict=True):
            assert set(children) - {-1} <= set(own)
            assert (claims.members[children[children >= 0]].sum(axis=0) == claims.members[whole]).all()


def test_tens_of_thousands_of_claims_are_all_told_apart():
    labellings = np.random.default_rng(0).integers(2, 6, size=(20_000, 16))
    claims = find_label_groups(labellings, GRAMMAR)
    labelling, claim = claims.incidence.coords
    assert (claims.members[claim] == GRAMMAR.covers[claims.label[claim, None], labellings[labelling]]).all()
    assert len(np.unique(np.column_stack([claims.label, claims.members]), axis=0)) == len(claims.label) > 20_000


@pytest.fixture
def net():
    torch.manual_seed(0)
    return LikelihoodNet(GRAMMAR).eval()


def test_scoring_together_equals_scoring_one_by_one(net, table):
    description = region_features(component_regions(table(1).shape)[0])
    labellings = np.random.default_rng(0).integers(5, size=(20, 7))
    together = score_labellings([net], description, find_label_groups(labellings, GRAMMAR), GRAMMAR)
    apart = [
        score_labellings([net], description, find_label_groups(one[None], GRAMMAR), GRAMMAR)[0] for one in labellings
    ]
    assert together == pytest.approx(np.array(apart), abs=1e-4)
    assert together.std(axis=0).min() > 0


def test_shapes_in_one_batch_do_not_affect_each_other(net, table):
    rng, questions = np.random.default_rng(0), []
    for seed in range(3):
        description = region_features(component_regions(table(seed).shape)[0])
        questions.append(
            make_likelihood_batch(
                description, find_label_groups(rng.integers(6, size=(9, len(description.area_fractions))), GRAMMAR)
            )
        )
    for together, *apart in zip(net(collate_likelihood_batches(questions)), *map(net, questions), strict=True):
        torch.testing.assert_close(together, torch.cat(apart), atol=1e-4, rtol=1e-4)
