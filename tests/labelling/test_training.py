import numpy as np
import pytest
from scipy.special import expit

import partwise
from partwise.labelling.features import region_features
from partwise.labelling.likelihoods import DEFAULT_TERM_WEIGHTS, SCORE_TERMS, ScoredProposals
from partwise.labelling.regions import oversegment_by_components
from partwise.labelling.training import fit_calibration, fit_term_weights
from partwise.synth.chairs import make_chair


def planted_rankings(rng):
    """Two proposals a shape. Only the layout term knows which is right."""
    rankings, truths = [], []
    for right in rng.integers(2, size=200):
        terms = rng.normal(size=(2, len(SCORE_TERMS)))
        terms[:, SCORE_TERMS.index("layout")] = (np.arange(2) == right) * 1.0
        rankings.append(ScoredProposals(np.array([[0], [1]]), terms))
        truths.append(np.array([right]))
    return rankings, truths


def test_weights_go_to_the_term_that_is_right_as_examples_grow():
    rankings, truths = planted_rankings(np.random.default_rng(0))
    cases = [(ranking, truth, np.ones(1)) for ranking, truth in zip(rankings, truths, strict=True)]
    few, many = (fit_term_weights(cases, examples) for examples in (1, 400))
    assert np.mean([ranking.best(many) == truth for ranking, truth in zip(rankings, truths, strict=True)]) > 0.95
    assert few / few.sum() == pytest.approx(DEFAULT_TERM_WEIGHTS / DEFAULT_TERM_WEIGHTS.sum(), abs=0.03)


@pytest.mark.parametrize("seed", range(8))
def test_stopping_early_gives_the_answer_of_scoring_every_proposal(seed):
    rng, model = np.random.default_rng(seed), partwise.load_model("chair")
    features = region_features(oversegment_by_components(make_chair(seed).shape)[0])
    log_probs = model.guide.log_probs(features)
    log_probs = log_probs / 3 + rng.normal(0, 0.6, log_probs.shape)  # A poor guide, which the likelihoods overrule.
    weights = model.term_weights * rng.uniform(0.05, 2, len(SCORE_TERMS))
    expected = model.scorer.rank(features, log_probs, 10_000).best(weights)
    assert (model.scorer.best(features, weights, log_probs, 10_000) == expected).all()


def test_calibration_recovers_the_true_probabilities():
    rng = np.random.default_rng(0)
    evidence = np.column_stack([rng.normal(1, 2, (20_000, 3)), np.ones(20_000)])
    probabilities = expit(evidence @ [0.1, 0.4, 0.2, -0.5])
    fitted = fit_calibration(evidence, rng.random(len(probabilities)) < probabilities, np.ones(len(probabilities)), 400)
    assert np.abs(expit(evidence @ fitted) - probabilities).mean() < 0.02
