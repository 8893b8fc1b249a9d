"""Score proposals under every term, weigh the terms against each other, and turn opinions into confidences.

Weights are fitted on shapes that the networks had not seen. Ten examples say little about them, so each fit starts
from values that suit many categories, and moves as far as the number of examples warrants.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from partwise.grammar import Grammar
from partwise.naming.claims import find_claims
from partwise.naming.features import Description
from partwise.naming.guide import consensus
from partwise.naming.likelihoods import LIKELIHOOD_TERMS, LikelihoodNet, score_labellings
from partwise.naming.proposals import propose
from partwise.shape import Bools, Floats, Ints

TERMS = ("guide", *LIKELIHOOD_TERMS, "occurrence")
USUAL_WEIGHTS = np.array([1.0, 1.0, 1.0, 0.5, 0.5, 0.3])
FIRST_ROUND = 300
USUAL_CALIBRATION = np.array([0.3, 0.7, 0.0, 0.0])


class Ranking(NamedTuple):
    """One shape's K proposals: `labellings` (K, R), and `terms` (K, len(TERMS)), their log likelihoods."""

    labellings: Ints
    terms: Floats

    def best(self, weights: Floats) -> Ints:
        """(R,) the labelling with the highest weighted sum. A tie goes to the guide's earlier one."""
        return self.labellings[(self.terms @ weights).argmax()]


@dataclass(frozen=True, eq=False)
class Scorer:
    """`occurrence` is (labels,), from `occurrence_odds`."""

    grammar: Grammar
    likelihoods: Sequence[LikelihoodNet]
    occurrence: Floats

    def rank(self, description: Description, opinions: Floats, k: int) -> Ranking:
        """The k best labellings by the guide's `opinions`, each scored under every term."""
        log_probs = consensus(opinions)
        labellings = propose(log_probs, description.shares, self.grammar, k)
        claims = find_claims(labellings, self.grammar)
        terms = [
            log_probs[np.arange(len(log_probs)), labellings].sum(axis=1),
            score_labellings(self.likelihoods, description, claims, self.grammar),
            claims.made @ self.occurrence[claims.label],
        ]
        return Ranking(labellings, np.column_stack(terms))

    def best(self, description: Description, opinions: Floats, weights: Floats, k: int) -> Ints:
        """`rank(...).best(weights)`, without scoring proposals that cannot win.

        No likelihood is above 0, so the guide's term bounds the score of every later proposal.
        """
        most_for_occurrence = weights[-1] * self.occurrence.clip(min=0).sum()
        count = min(k, FIRST_ROUND)
        while True:
            ranking = self.rank(description, opinions, count)
            bound = weights[0] * ranking.terms[-1, 0] + most_for_occurrence
            if count == k or len(ranking.terms) < count or bound < (ranking.terms @ weights).max():
                return ranking.best(weights)
            count = min(k, 10 * count)


def occurrence_odds(has_terminal: Bools, weights: Floats, grammar: Grammar) -> Floats:
    """From (examples, T) and (examples,), the log odds (labels,) that a shape has each terminal, or 0 if inner.

    The guide meets rare labels more often than they occur, and the likelihoods ignore how common a label is.
    """
    odds = np.zeros(len(grammar.labels))
    odds[grammar.terminal_rows] = logit((weights @ has_terminal / weights.mean() + 0.5) / (len(has_terminal) + 1))
    return odds


def fit_term_weights(
    rankings: Sequence[Ranking], truths: Sequence[Ints], importances: Sequence[Floats], examples: int
) -> Floats:
    """(len(TERMS),) weights under which each region's true terminal is most probable, summed over the proposals.

    `importances` is (R,) for each shape, and 0 for a region that is not to count.
    """
    shapes = [
        (ranking.terms - ranking.terms[0], (ranking.labellings == truth).astype(float), weight / weight.sum())
        for ranking, truth, weight in zip(rankings, truths, importances, strict=True)
        if weight.any()
    ]

    def loss_and_slope(change: Floats) -> tuple[float, Floats]:
        weights = USUAL_WEIGHTS * np.exp(change)
        loss, slope = 0.0, np.zeros(len(TERMS))
        for terms, right, weight in shapes:
            posterior = softmax(terms @ weights)
            marginal = posterior @ right + 0.01
            credit = posterior * (right @ (weight / marginal))
            loss -= weight @ np.log(marginal)
            slope -= (credit - posterior * credit.sum()) @ terms
        # Scaling all the weights changes no answer, so only their ratios are held near the usual ones.
        ratios, evidence = change - change.mean(), 0.25 * examples / max(len(shapes), 1)
        return evidence * loss + ratios @ ratios, evidence * slope * weights + 2 * ratios

    change = minimize(loss_and_slope, np.zeros(len(TERMS)), jac=True, bounds=[(-3, 2)] * len(TERMS)).x
    return USUAL_WEIGHTS * np.exp(change)


def confidence_evidence(opinions: Floats, covered: Bools, shares: Floats) -> Floats:
    """(R, 4) what a confidence is made from: the guide's two `opinions` (2, R, T) of the answer, the size, and 1.

    `covered` is (R, T): the terminals at or below each region's answer.
    """
    chosen = (np.exp(opinions) * covered).sum(axis=2)
    return np.column_stack([*logit(chosen.clip(0.005, 0.995)), np.log(shares + 1e-4) / 2 + 2, np.ones(len(shares))])


def fit_calibration(evidence: Floats, right: Bools, weights: Floats, examples: int) -> Floats:
    """(4,) the logistic regression of being right on `confidence_evidence`."""
    weights = weights * (5 * examples / max(weights.sum(), 1e-9))

    def loss_and_slope(change: Floats) -> tuple[float, Floats]:
        logits = evidence @ (USUAL_CALIBRATION + change)
        loss = weights @ (np.logaddexp(0, logits) - right * logits)
        return loss + change @ change, (weights * (expit(logits) - right)) @ evidence + 2 * change

    return USUAL_CALIBRATION + minimize(loss_and_slope, np.zeros(len(USUAL_CALIBRATION)), jac=True).x
