import numpy as np
import pytest
import torch

from partwise.io.labels import read_grammar
from partwise.labelling.features import region_features
from partwise.labelling.likelihoods import (
    LikelihoodNet,
    find_label_groups,
    make_likelihood_batch,
    score_labellings,
)
from partwise.labelling.regions import oversegment_by_components
from partwise.labelling.training import collate_likelihood_batches
from partwise.nn.training import TrainableWeights

GRAMMAR = read_grammar("storage")


def used_by(incidence, labelling):
    return np.flatnonzero(incidence.toarray()[labelling])


@pytest.mark.parametrize("seed", range(5))
def test_each_labelling_makes_exactly_its_groups_and_none_is_held_twice(seed):
    labellings = np.random.default_rng(seed).choice([-1, 0, 2, 3, 4, 12, 16], size=(60, 5))
    groups = find_label_groups(labellings, GRAMMAR)
    keys = [(label, *members) for label, members in zip(groups.label, groups.members, strict=True)]
    assert len(set(keys)) == len(keys)
    assert len(np.unique(np.column_stack([groups.parent, groups.children]), axis=0)) == len(groups.parent)

    for index, labelling in enumerate(labellings):
        under = GRAMMAR.covers[:, labelling] & (labelling >= 0)
        occupied = np.flatnonzero(under.any(axis=1))
        used = used_by(groups.incidence, index)
        assert {keys[group] for group in used} == {(label, *under[label]) for label in occupied}
        layouts = used_by(groups.layout_incidence, index)
        forks = [label for label in occupied if len(GRAMMAR.children(GRAMMAR.labels[label])) > 1]
        assert sorted(groups.label[groups.parent[layouts]]) == forks
        for whole, children in zip(groups.parent[layouts], groups.children[layouts], strict=True):
            assert set(children) - {-1} <= set(used)
            assert (groups.members[children[children >= 0]].sum(axis=0) == groups.members[whole]).all()


def test_tens_of_thousands_of_groups_are_all_told_apart():
    labellings = np.random.default_rng(0).integers(2, 6, size=(20_000, 16))
    groups = find_label_groups(labellings, GRAMMAR)
    labelling, group = groups.incidence.coords
    assert (groups.members[group] == GRAMMAR.covers[groups.label[group, None], labellings[labelling]]).all()
    assert len(np.unique(np.column_stack([groups.label, groups.members]), axis=0)) == len(groups.label) > 20_000


@pytest.fixture
def net():
    torch.manual_seed(0)
    LikelihoodNet(weights := TrainableWeights(), GRAMMAR)
    return LikelihoodNet(weights.frozen(), GRAMMAR)


def test_scoring_together_equals_scoring_one_by_one(net, table):
    features = region_features(oversegment_by_components(table(1).shape)[0])
    labellings = np.random.default_rng(0).integers(5, size=(20, 7))
    together = score_labellings([net], features, find_label_groups(labellings, GRAMMAR), GRAMMAR)
    apart = [score_labellings([net], features, find_label_groups(one[None], GRAMMAR), GRAMMAR)[0] for one in labellings]
    assert together == pytest.approx(np.array(apart), abs=1e-4)
    assert together.std(axis=0).min() > 0


def test_shapes_in_one_batch_do_not_affect_each_other(net, table):
    rng, batches = np.random.default_rng(0), []
    for seed in range(3):
        features = region_features(oversegment_by_components(table(seed).shape)[0])
        batches.append(
            make_likelihood_batch(
                features, find_label_groups(rng.integers(6, size=(9, len(features.area_fractions))), GRAMMAR)
            )
        )
    for together, *apart in zip(net(collate_likelihood_batches(batches)), *map(net, batches), strict=True):
        np.testing.assert_allclose(together, np.concatenate(apart), atol=1e-4, rtol=1e-4)
