"""The k labellings that the guide likes best, exactly, among those that obey the grammar's choices."""

import heapq
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from partwise.geometry.ragged import concatenate_ranges
from partwise.grammar import Grammar
from partwise.shape import Bools, Floats, Ints

_MIN_SEARCHED_FRACTION = 0.001
"""As a share of the area. A hundred doubtful screws would otherwise use up all k places between them."""


def propose_labellings(log_probs: Floats, shares: Floats, grammar: Grammar, k: int) -> Ints:
    """Up to (k, R) labellings from the guide's (R, T) `log_probs`, best first."""
    return top_k_labellings(log_probs, k, grammar.choice_covers, settled=shares < _MIN_SEARCHED_FRACTION)


def top_k_labellings(log_probs: Floats, k: int, choices: Sequence[Bools] = (), settled: Bools | None = None) -> Ints:
    """Up to k distinct labellings (k, R), by falling sum of their regions' log probabilities.

    Args:
        log_probs: (R, T) finite.
        choices: from `Grammar.choice_covers`. No labelling uses two alternatives of one choice.
        settled: (R,) regions that always take their best terminal, so that the k places go to the other regions.
    """
    costs = -log_probs.astype(np.float64)
    settled = np.zeros(len(costs), bool) if settled is None else settled
    codes = np.random.default_rng(0).integers(1 << 63, size=len(costs), dtype=np.uint64)
    kept: Ints = np.empty((0, len(costs)), np.int16)
    kept_costs: Floats = np.empty(0)
    for least, allowed in _enumerate_choices(costs, choices):
        bound = kept_costs[-1] if len(kept) == k else np.inf
        if least >= bound:
            break
        found, regrets = _beam_search(np.where(allowed, costs, np.inf), k, bound - least, settled)
        # A labelling that uses no alternative of a choice is found once for each of them.
        new = ~np.isin(found.astype(np.uint64) @ codes, kept.astype(np.uint64) @ codes) if len(kept) else slice(None)
        merged = np.concatenate([kept_costs, least + regrets[new]])
        order = np.argsort(merged, kind="stable")[:k]
        kept, kept_costs = np.concatenate([kept, found[new]])[order], merged[order]
    return kept


def _enumerate_choices(costs: Floats, choices: Sequence[Bools]) -> Iterator[tuple[float, Bools]]:
    """Each way to settle every choice, cheapest first: the cost of its best labelling, and (T,) what it allows."""
    ticket = itertools.count()
    queue = [(costs.min(axis=1).sum(), next(ticket), np.ones(costs.shape[1], bool))]
    while queue:
        least, _, allowed = heapq.heappop(queue)
        remaining = (choice[(choice & allowed).any(axis=1)] for choice in choices)
        unsettled = next((choice for choice in remaining if len(choice) > 1), None)
        if unsettled is None:
            yield least, allowed
            continue
        for narrowed in allowed & (unsettled | ~unsettled.any(axis=0)):
            heapq.heappush(queue, (costs[:, narrowed].min(axis=1).sum(), next(ticket), narrowed))


def _beam_search(costs: Floats, k: int, bound: float, settled: Bools) -> tuple[Ints, Floats]:
    """Up to k labellings, and their regrets: what each costs above the best one, which is under `bound`.

    Regions are added one at a time, keeping the k best prefixes. The cost is a sum, so no better labelling is lost.
    """
    ranked = np.argsort(costs, axis=1, kind="stable").astype(np.int16)
    options = np.take_along_axis(costs, ranked, axis=1) - costs.min(axis=1, keepdims=True)
    options[settled, 1:] = np.inf
    # The i-th prefix with the j-th option is beaten by i * j - 1 other pairs.
    most = k // np.arange(1, costs.shape[1] + 1)
    regrets, steps = np.zeros(1), []
    for region in np.argsort(options[:, :2].sum(axis=1), kind="stable"):
        counts = np.full(len(most), len(regrets))
        counts[1:] = np.minimum(np.searchsorted(regrets, _remaining_budget(bound, options[region, 1:])), most[1:])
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

    labellings = np.tile(ranked[:, :1], len(regrets))
    at = np.arange(len(regrets))
    for region, prefix, option in reversed(steps):
        labellings[region], at = ranked[region, option[at]], prefix[at]
    return labellings.T, regrets


def _remaining_budget(bound: float, regrets: Floats) -> Floats:
    """What a prefix may cost beside each option. An option that is not allowed leaves no room, even with no bound."""
    return np.subtract(bound, regrets, where=np.isfinite(regrets), out=np.zeros_like(regrets))
