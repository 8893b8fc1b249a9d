from dataclasses import fields, replace
from functools import cache

import numpy as np
import pytest
import torch

from partwise import PartwiseError, Preset
from partwise.autogpart import search
from partwise.autogpart.data import PartNeighbourhoods
from partwise.autogpart.search import TreeDistribution, greedy_selection, search_trees
from partwise.autogpart.trees import SupervisionTarget, parse_tree

PLANTED = parse_tree("svd(centre(N))")


class Planted:
    """Rewards a candidate by how much of the planted tree's targets its targets explain, with noise."""

    def __init__(self, seed):
        generator, self.rng = torch.Generator().manual_seed(0), np.random.default_rng(seed)
        offsets, centres = (torch.randn(2, 200, rows, 3, generator=generator) for rows in (16, 1))
        self.sample, self.evaluated = PartNeighbourhoods(None, None, *(offsets + centres / 2)), []
        self.target = cache(lambda tree: SupervisionTarget.fit(tree, self.sample))

    def explained(self, tree):
        values, planted = (
            self.target(tree).values(self.sample).numpy(),
            self.target(PLANTED).values(self.sample).numpy(),
        )
        errors = planted - values @ np.linalg.lstsq(values, planted)[0]
        return 1 - np.square(errors).sum() / np.square(planted).sum()

    def is_constant(self, tree):
        return self.target(tree).is_constant

    def evaluate(self, candidates, final):
        rewards = [max(map(self.explained, trees), default=0) - 0.01 * len(trees) for trees in candidates]
        if final:
            return rewards
        self.evaluated += [tree for trees in candidates for tree in trees]
        common = self.rng.normal()  # Noise that a round's candidates have in common must not matter.
        return [common + reward + self.rng.normal(0, 0.02) for reward in rewards]


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_a_planted_tree(seed):
    evaluator = Planted(seed)
    result = search_trees(evaluator, Preset(rounds=60, candidates=8), np.random.default_rng(seed))
    (found,) = result.finalists[0].trees
    assert evaluator.explained(found) > 0.999 and result.gain == pytest.approx(0.99, abs=0.001)
    gains = np.array([[scored.gain for scored in candidates] for candidates in result.rounds])
    assert gains[-5:].mean() > gains[:5].mean() + 0.5
    assert not any(map(evaluator.is_constant, evaluator.evaluated))


def test_as_many_blind_draws_do_not_find_it(monkeypatch):
    monkeypatch.setattr(search, "REINFORCE_STEP_SIZE", 0)
    result = search_trees(Planted(0), Preset(rounds=60, candidates=8), np.random.default_rng(0))
    assert result.gain < 0.9


def probability(distribution, sample):
    return np.prod([distribution.probabilities(history, count)[taken] for history, taken, count in sample.choices])


def test_reinforce_moves_only_the_tables_on_a_draws_path():
    distribution, rng = TreeDistribution(), np.random.default_rng(0)
    good, bad, *others = (distribution.sample(rng) for _ in range(40))
    before = probability(distribution, good), probability(distribution, bad)
    distribution.reinforce_step([good, bad], np.array([1.0, -1.0]), rate=1)
    assert probability(distribution, good) > 2 * before[0] and probability(distribution, bad) < before[1] / 2
    apart = next(sample for sample in others if sample.choices[0] not in (good.choices[0], bad.choices[0]))
    below = apart._replace(choices=apart.choices[1:])
    assert probability(distribution, below) == probability(TreeDistribution(), below)


def test_the_greedy_selection_tries_the_pairs_and_triples_of_algorithm_3():
    trees = [parse_tree("max(" + "double(" * depth + "P" + ")" * (depth + 1)) for depth in range(9)]
    worth, stages = dict(zip(trees, [1, 9, 3, 8, 0, 7, -1, 5, -2], strict=True)), []

    class Additive:
        def evaluate(self, candidates, final):
            stages.append({frozenset(worth[tree] for tree in candidate) for candidate in candidates})
            return [100 + sum(worth[tree] for tree in candidate) for candidate in candidates]

    best, *_ = greedy_selection(Additive(), [(tree,) for tree in trees])
    assert stages[1] == set(map(frozenset, [(9, 8), (9, 7), (9, 5), (8, 7), (8, 5)]))
    assert stages[2] == {frozenset([9, 8, 7])}
    assert best.gain == 24 and len(best.trees) == 3


def test_a_search_in_which_every_tree_is_constant_ends():
    class Flat:
        def is_constant(self, tree):
            return True

    with pytest.raises(PartwiseError, match="every tree"):
        search_trees(Flat(), Preset(), np.random.default_rng(0))


@pytest.mark.parametrize("change", [{"rounds": 0}, {"side_weight": float("nan")}, {"head": "hat"}, {"candidates": 1}])
def test_a_preset_refuses_what_cannot_run(change):
    with pytest.raises(PartwiseError, match=next(iter(change)).replace("_", " ")):
        replace(Preset(), **change)


def test_every_setting_of_a_preset_has_a_key_in_a_saved_search():
    assert list(Preset.KEYS) == [field.name for field in fields(Preset)]
