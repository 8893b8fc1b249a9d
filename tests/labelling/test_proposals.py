import itertools

import numpy as np
import pytest

from partwise.grammar import Grammar
from partwise.labelling.proposals import propose_labellings, top_k_labellings

TERMINALS = ("a/x/p", "a/x/q", "a/y", "b/u", "b/v")
CHOICES = (("a/x", "a/y"), ("a/x/p", "a/x/q"), ("b/u", "b/v"))


def obeys(labelling, grammar):
    return all(choice[:, list(labelling)].any(axis=1).sum() <= 1 for choice in grammar.choice_covers)


@pytest.mark.parametrize("seed", range(60))
def test_the_top_k_is_what_brute_force_finds(seed):
    rng = np.random.default_rng(seed)
    grammar = Grammar(TERMINALS, tuple(choice for choice in CHOICES if rng.random() < 0.5))
    regions, k = rng.integers(1, 6), int(rng.choice([1, 2, 7, 50, 400, 10_000]))
    log_probs = rng.normal(size=(regions, len(TERMINALS))) * 3
    if seed % 3 == 0:
        log_probs = log_probs.round()  # Many ties.
    every = [x for x in itertools.product(range(len(TERMINALS)), repeat=regions) if obeys(x, grammar)]
    expected = np.sort(log_probs[np.arange(regions), every].sum(axis=1))[::-1][:k]

    found = top_k_labellings(log_probs, k, grammar.choice_covers)
    assert log_probs[np.arange(regions), found].sum(axis=1) == pytest.approx(expected)
    assert len(np.unique(found, axis=0)) == len(found)
    assert all(obeys(labelling, grammar) for labelling in found)


def test_tiny_regions_leave_the_places_to_large_ones():
    log_probs = np.log([[0.9, 0.1]] * 3 + [[0.51, 0.49]] * 100)
    found = propose_labellings(log_probs, np.array([0.33] * 3 + [1e-4] * 100), Grammar(("a", "b")), 100)
    assert len(found) == 8
    assert not found[:, 3:].any()


def test_tiny_regions_obey_choices_too():
    grammar = Grammar(("a", "b"), (("a", "b"),))
    found = propose_labellings(np.log([[0.99, 0.01], [0.4, 0.6]]), np.array([1, 1e-4]), grammar, 10)
    assert found.tolist() == [[0, 0], [1, 1]]
