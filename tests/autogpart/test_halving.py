import numpy as np
import pytest

from partwise import Preset
from partwise.autogpart.halving import SIDE_WEIGHTS, search_by_halving
from partwise.autogpart.presets import SEARCHED_CHOICES
from partwise.autogpart.search import CONTROL

OPTIONS = SEARCHED_CHOICES | {"side_weight": SIDE_WEIGHTS}


class Additive:
    """Each setting and each tree adds its effect. Each fold has a level of its own, and each trial its noise."""

    def __init__(self, seed, effect, noise=0.01):
        self.rng, self.effect, self.noise, self.calls = np.random.default_rng(seed), effect, noise, []

    def is_constant(self, tree):
        return False

    def compare(self, setups, length, time_fraction, min_trials):
        self.calls.append((setups, length))
        count, effects = max(3, min_trials), [[sum(map(self.effect, setup.items))] for setup in setups]
        return effects + self.rng.random(count) + self.rng.normal(0, self.noise, (len(setups), count))

    def search(self):
        return search_by_halving(self, Preset(), self.rng, options=OPTIONS)


@pytest.mark.parametrize("seed", range(5))
def test_changes_that_help_are_combined_and_trees_that_hurt_are_left_out(seed):
    helpful = {"head masks": 0.05, "inputs local": 0.08, "inputs plain": 0.04}
    evaluator = Additive(seed, lambda item: helpful.get(item, -0.04), noise=0.005)
    result = evaluator.search()
    assert result.recommended.settings == (("head", "masks"), ("inputs", "local")) and not result.trees
    assert result.gain == pytest.approx(0.13, abs=0.01)
    assert [(len(setups), length) for setups, length in evaluator.calls] == [(17, 100), (6, 300), (4, 900), (2, 900)]
    assert all(setups[0] == CONTROL for setups, _ in evaluator.calls)


def test_a_tree_that_helps_joins_the_settings_with_its_weight():
    helpful = {"inputs local": 0.05, "side weight 1.0": 0.05}
    result = Additive(0, lambda item: helpful.get(item, 0.02 if "(" in item else -0.04), noise=0.003).search()
    assert len(result.trees) == 1 and result.recommended.settings == (("inputs", "local"), ("side_weight", 1.0))


def test_where_nothing_helps_the_best_of_the_noise_is_seldom_recommended():
    results = [Additive(seed, lambda item: 0).search() for seed in range(200)]
    assert np.mean([result.finalists[0].gain > 0 for result in results]) > 0.6
    assert np.mean([result.recommended != CONTROL for result in results]) < 0.08
    confirmed = np.array([result.confirmation[:2] for result in results if result.confirmation])
    assert abs(confirmed[:, 0].mean()) < 0.0015 and confirmed[:, 1].mean() == pytest.approx(
        confirmed[:, 0].std(), rel=0.2
    )
    assert all(result.gain == 0 and not result.trees for result in results if result.recommended == CONTROL)
