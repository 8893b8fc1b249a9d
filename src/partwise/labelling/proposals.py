"""Exact top-k search for the guide's most probable labellings, among those that obey the grammar's choices."""

import heapq
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from partwise.geometry.grouping import concatenate_ranges
from partwise.grammar import Grammar
from partwise.shape import Bools, Floats, Ints

_MIN_SEARCHED_FRACTION = 0.001
"""Of the area. A hundred uncertain screws would otherwise use up all k proposals between them."""


def propose_labellings(log_probs: Floats, area_fractions: Floats, grammar: Grammar, k: int) -> Ints:
    """`top_k_labellings` that obey the grammar, in which tiny regions always take their best terminal."""
    return top_k_labellings(log_probs, k, grammar.choice_covers, is_fixed=area_fractions < _MIN_SEARCHED_FRACTION)


def top_k_labellings(log_probs: Floats, k: int, choices: Sequence[Bools] = (), is_fixed: Bools | bool = False) -> Ints:
    """Up to (k, R) distinct labellings, by falling sum of log probabilities. Branch and bound over the choices.

    Args:
        log_probs: (R, T) finite.
        choices: from `Grammar.choice_covers`. No labelling uses two alternatives of one choice.
        is_fixed: (R,) regions that always take their best terminal.
    """
    costs = -log_probs.astype(np.float64)
    hashes = np.random.default_rng(0).integers(1 << 63, size=len(costs), dtype=np.uint64)
    kept: Ints = np.empty((0, len(costs)), np.int16)
    kept_costs: Floats = np.empty(0)
    for min_cost, allowed in _enumerate_choices(costs, choices):
        bound = kept_costs[-1] if len(kept) == k else np.inf
        if min_cost >= bound:
            break
        found, regrets = _beam_search(np.where(allowed, costs, np.inf), k, bound - min_cost, is_fixed)
        # A labelling that uses no alternative of a choice is found once for each of them.
        new = ~np.isin(found.astype(np.uint64) @ hashes, kept.astype(np.uint64) @ hashes) if len(kept) else slice(None)
        merged = np.concatenate([kept_costs, min_cost + regrets[new]])
        order = np.argsort(merged, kind="stable")[:k]
        kept, kept_costs = np.concatenate([kept, found[new]])[order], merged[order]
    return kept


def _enumerate_choices(costs: Floats, choices: Sequence[Bools]) -> Iterator[tuple[float, Bools]]:
    """Best-first search of the ways to decide every choice: the cost of its best labelling, and (T,) what it allows."""
    tie_breaker = itertools.count()
    queue = [(costs.min(axis=1).sum(), next(tie_breaker), np.ones(costs.shape[1], bool))]
    while queue:
        min_cost, _, allowed = heapq.heappop(queue)
        remaining = (choice[(choice & allowed).any(axis=1)] for choice in choices)
        undecided = next((choice for choice in remaining if len(choice) > 1), None)
        if undecided is None:
            yield min_cost, allowed
            continue
        for narrowed in allowed & (undecided | ~undecided.any(axis=0)):
            heapq.heappush(queue, (costs[:, narrowed].min(axis=1).sum(), next(tie_breaker), narrowed))


def _beam_search(costs: Floats, k: int, bound: float, is_fixed: Bools | bool) -> tuple[Ints, Floats]:
    """Up to k labellings, and their regrets: what each costs above the best one, which is under `bound`.

    Regions are added one at a time, keeping the k best prefixes. The cost is a sum, so no better labelling is lost.
    """
    ranked = np.argsort(costs, axis=1, kind="stable").astype(np.int16)
    options = np.take_along_axis(costs, ranked, axis=1) - costs.min(axis=1, keepdims=True)
    options[:, 1:][is_fixed] = np.inf
    # The i-th prefix with the j-th option is beaten by i * j - 1 other pairs.
    max_prefixes = k // np.arange(1, costs.shape[1] + 1)
    regrets, steps = np.zeros(1), []
    for region in np.argsort(options[:, :2].sum(axis=1), kind="stable"):
        # A forbidden option leaves its prefixes no budget, even with no bound.
        budgets = np.subtract(bound, options[region], where=np.isfinite(options[region]), out=np.zeros(costs.shape[1]))
        counts = np.minimum(np.searchsorted(regrets, budgets), max_prefixes)
        counts[0] = len(regrets)
        if not counts[1:].any():
            break
        option = np.repeat(np.arange(len(counts)), counts)
        prefix = concatenate_ranges(np.zeros_like(counts), counts)
        extended = regrets[prefix] + options[region, option]
        order = np.argsort(extended, kind="stable")[:k]
        regrets = extended[order]
        steps.append((region, prefix[order], option[order]))
        if len(regrets) == k:
            bound = regrets[-1]

    labellings, beam = np.tile(ranked[:, :1], len(regrets)), np.arange(len(regrets))
    for region, prefix, option in reversed(steps):
        labellings[region], beam = ranked[region, option[beam]], prefix[beam]
    return labellings.T, regrets
