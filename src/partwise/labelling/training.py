"""Learn a category: guides first, then likelihoods on the guides' mistakes, then the weights between them.

Every example is held out of one fold. What the networks say of shapes that they have not seen is the likelihoods'
training data, fits the weights and confidences, and is the score to expect.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax
from torch import Tensor, nn

from partwise.axes import AxisHints
from partwise.grammar import Grammar
from partwise.labelling.augmentation import augmented_samples, memory_cost
from partwise.labelling.dataset import TrainingSet, stratified_folds
from partwise.labelling.features import LabelledFeatures
from partwise.labelling.guide import (
    Guide,
    GuideNet,
    RegionBatch,
    RegionEncoder,
    collate_regions,
    ensemble_log_probs,
    region_cross_entropy,
)
from partwise.labelling.instances import adjacent_pair_features, pair_feature_count
from partwise.labelling.likelihoods import (
    DEFAULT_TERM_WEIGHTS,
    SCORE_TERMS,
    LikelihoodBatch,
    LikelihoodNet,
    ProposalScorer,
    ScoredProposals,
    collate_likelihood_batches,
    find_label_groups,
    make_likelihood_batch,
)
from partwise.labelling.model import DEFAULT_CALIBRATION, FastModel, confidence_features
from partwise.labelling.negatives import sample_negatives
from partwise.labelling.orientation_training import train_recogniser
from partwise.labelling.proposals import propose_labellings
from partwise.metrics import LabellingScore, confusion_matrix, score_labelling
from partwise.nn.forest import Forest
from partwise.nn.store import (
    ENCODER,
    bundled_path,
    decoding,
)
from partwise.nn.torch_layers import unstacked
from partwise.nn.training import train
from partwise.parallel.workers import Job, ProgressCallback, WorkerPool
from partwise.shape import Bools, Floats, Ints

_FOLDS = 4
_FULL_GUIDES = 2
"""Guides that see every example. The model keeps their networks and trees, and the folds' networks too."""
_USE_PRETRAINED = True, False
"""Whether the guides start from the bundled encoder, in turn."""
_REGIONS_PER_STEP = 14
"""Fresh variations to draw. Measuring one costs more than a pass through the network, so each is used several times."""
_LIKELIHOOD_STEP_FRACTION = 0.7
"""As a share of the guide's."""
_HELD_OUT_PROPOSALS = 200
_HELD_OUT_AUGMENTATIONS = 60


class _Fold(NamedTuple):
    """A fold's own examples and then variations of them, with the opinions of a guide that had not seen them.

    `seen_terminals` is (T,): the terminals that the guide had examples of.
    """

    examples: Ints
    samples: list[LabelledFeatures]
    log_probs: list[Floats]
    seen_terminals: Bools

    def countable(self, sample: LabelledFeatures) -> Bools:
        """(R,) The finished model has met every terminal, so one that this guide never met says nothing about it."""
        return (sample.terminals >= 0) & self.seen_terminals[sample.terminals]


def train_fast_model(
    training: TrainingSet,
    name: str,
    axes: AxisHints,
    seed: int,
    effort: float,
    jobs: int | None,
    progress: Callable[[str, float], None],
) -> FastModel:
    """`axes` are the examples'. `effort` scales the training time. `progress` hears a stage, and the share done."""
    if len(training.shapes) == 1:
        return _train_on_one_example(training, name, axes, seed, effort, jobs, progress)
    rng, grammar, count = np.random.default_rng(seed), training.grammar, len(training.shapes)
    fold_of = stratified_folds(training.has_terminal, min(_FOLDS, count), rng)
    steps, starts = _guide_steps(training, effort), cycle(_USE_PRETRAINED)

    with WorkerPool(jobs) as workers:
        guide_jobs: list[Job[tuple[Guide, Any]]] = [
            partial(_full_guide_job, training, steps, next(starts)) for _ in range(_FULL_GUIDES)
        ]
        guide_jobs += [
            partial(_fold_guide_job, training, fold_of == fold, steps, next(starts)) for fold in np.unique(fold_of)
        ]
        guides, extras = zip(*workers.run(guide_jobs, rng, partial(progress, "guide")), strict=True)
        joiners, folds = extras[:_FULL_GUIDES], extras[_FULL_GUIDES:]
        likelihood_jobs = [partial(_likelihood_job, training, folds, fold, steps) for fold in range(len(folds))]
        likelihoods, rankings = zip(*workers.run(likelihood_jobs, rng, partial(progress, "likelihoods")), strict=True)
        orienter = train_recogniser(training, name, axes, effort, workers, rng, partial(progress, "pose"))

    weights, calibration = _fit_scoring(folds, rankings, count)
    return FastModel(
        card=training.card(name, seed, _cross_validation_score(training, folds, rankings, weights), "laptop"),
        grammar=grammar,
        guide=Guide([g.nets[0] for g in guides], Forest.concatenate([g.forest for g in guides[:_FULL_GUIDES]])),
        scorer=ProposalScorer(
            grammar, likelihoods, _occurrence_log_odds(training.has_terminal, training.weights, grammar)
        ),
        weights=weights,
        calibration=calibration,
        joiner=Forest.concatenate(joiners),
        orienter=orienter,
    )


def _guide_steps(training: TrainingSet, effort: float) -> int:
    regions = sum(len(shape.terminals) for shape in training.shapes)
    return max(10, round(effort * min(3000, 800 * (regions / 150) ** 0.4)))


def _train_on_one_example(training: TrainingSet, *settings: Any) -> FastModel:
    """With nothing to hold out, a copy stands in for a second example. What is measured on it is then thrown away."""
    copied = {name: getattr(training, name) * 2 for name in ("shapes", "levels", "recuts", "areas")}
    twice = training._replace(**copied, weights=np.ones(2))
    model = train_fast_model(twice, *settings)
    card = replace(model.card, examples={label: n // 2 for label, n in model.card.examples.items()}, expected=None)
    return replace(model, card=card, weights=DEFAULT_TERM_WEIGHTS, calibration=DEFAULT_CALIBRATION)


def _fold_guide_job(
    training: TrainingSet, held_out: Bools, steps: int, pretrained: bool, rng: Generator, report: ProgressCallback
) -> tuple[Guide, _Fold]:
    regions = steps * _REGIONS_PER_STEP
    guide = train_guide(
        augmented_samples(training, ~held_out, regions, rng), training.grammar, steps, pretrained, rng, report
    )
    unseen = augmented_samples(training, held_out, regions // _FOLDS, rng)
    examples = np.flatnonzero(held_out)
    opinions = [
        guide.multilevel_log_probs(training.shapes[example].regions, training.levels[example], sample.features)
        for example, sample in zip(examples, unseen, strict=False)
    ]
    opinions += [guide.log_probs(sample.features) for sample in unseen[len(examples) :]]
    return guide, _Fold(examples, unseen, opinions, training.has_terminal[~held_out].max(axis=0))


def _full_guide_job(
    training: TrainingSet, steps: int, pretrained: bool, rng: Generator, report: ProgressCallback
) -> tuple[Guide, Forest]:
    samples = augmented_samples(training, np.ones(len(training.shapes), bool), steps * _REGIONS_PER_STEP, rng)
    guide = train_guide(samples, training.grammar, steps, pretrained, rng, report)
    return guide, train_instance_classifier(samples, training.grammar, rng)


def _likelihood_job(
    training: TrainingSet, folds: Sequence[_Fold], fold: int, steps: int, rng: Generator, report: ProgressCallback
) -> tuple[LikelihoodNet, list[ScoredProposals]]:
    """Likelihoods from the other folds, and how they rank the proposals for the first of this fold's samples."""
    others = [other for other in folds if other is not folds[fold]]
    samples = [sample for other in others for sample in other.samples]
    guesses = [ensemble_log_probs(opinions) for other in others for opinions in other.log_probs]
    net = train_likelihoods(samples, guesses, training.grammar, round(_LIKELIHOOD_STEP_FRACTION * steps), rng, report)
    seen = np.concatenate([other.examples for other in others])
    occurrence = _occurrence_log_odds(training.has_terminal[seen], training.weights[seen], training.grammar)
    scorer = ProposalScorer(training.grammar, [net], occurrence)
    own = list(zip(folds[fold].samples, folds[fold].log_probs, strict=True))
    ranked = own[: len(folds[fold].examples) + _HELD_OUT_AUGMENTATIONS]
    return net, [scorer.rank(sample.features, opinion, _HELD_OUT_PROPOSALS) for sample, opinion in ranked]


def _fit_scoring(
    folds: Sequence[_Fold], rankings: Sequence[Sequence[ScoredProposals]], examples: int
) -> tuple[Floats, Floats]:
    """The terms' weights and the confidence's calibration."""
    cases = [
        (ranking, sample, opinions, fold.countable(sample))
        for fold, ranked in zip(folds, rankings, strict=True)
        for ranking, sample, opinions in zip(ranked, fold.samples, fold.log_probs, strict=False)
    ]
    weights = fit_term_weights(
        [ranking for ranking, *_ in cases],
        [sample.terminals for _, sample, _, _ in cases],
        [np.where(countable, np.sqrt(sample.features.area_fractions), 0) for _, sample, _, countable in cases],
        examples,
    )
    evidence, right, per_part = [], [], []
    for ranking, sample, opinions, countable in cases:
        best = ranking.best(weights)
        evidence.append(
            confidence_features(opinions, np.eye(opinions.shape[2], dtype=bool)[best], sample.features.area_fractions)
        )
        right.append(best == sample.terminals)
        per_part.append(countable / np.bincount(sample.parts)[sample.parts])
    return weights, fit_calibration(np.concatenate(evidence), np.concatenate(right), np.concatenate(per_part), examples)


def _cross_validation_score(
    training: TrainingSet, folds: Sequence[_Fold], rankings: Sequence[Sequence[ScoredProposals]], weights: Floats
) -> LabellingScore:
    """By the examples' true faces, so that a region which straddles two parts counts against it."""
    truth = np.append(np.arange(len(training.grammar.terminals)), -1)
    tables = []
    for fold, ranked in zip(folds, rankings, strict=True):
        for example, ranking in zip(fold.examples, ranked, strict=False):
            true, guess = np.meshgrid(truth, ranking.best(weights))
            tables.append(confusion_matrix(true, guess, training.areas[example], training.grammar))
    return score_labelling(tables, training.grammar)


def _batch_by_cost(samples: Sequence[LabelledFeatures], regions: int) -> Iterator[Sequence[LabelledFeatures]]:
    """Runs of samples with about `regions` regions in each."""
    start = total = 0
    for end, sample in enumerate(samples, 1):
        total += memory_cost(sample)
        if total >= regions or end == len(samples):
            yield samples[start:end]
            start, total = end, 0


_GUIDE_BATCH_REGIONS = 192


def _load_pretrained_encoder() -> RegionEncoder:
    """A fresh copy of the bundled one, which learnt from unlabelled shapes alone."""
    with decoding(bundled_path("encoder"), ENCODER) as (_, arrays):
        return unstacked(RegionEncoder, arrays)[0]


def make_region_batches(samples: Sequence[LabelledFeatures]) -> list[RegionBatch]:
    """Shapes of about one size go together, so that there is little padding."""
    return [
        *map(
            collate_regions,
            _batch_by_cost(sorted(samples, key=lambda sample: len(sample.terminals)), _GUIDE_BATCH_REGIONS),
        )
    ]


_GUIDE_TREES, _GUIDE_LEAVES, _MAX_FOREST_ROWS = 48, 800, 12_000


def train_guide(
    samples: Sequence[LabelledFeatures],
    grammar: Grammar,
    steps: int,
    pretrained: bool,
    rng: Generator,
    report: Callable[[float], None],
) -> Guide:
    features = np.concatenate([sample.features.unary for sample in samples])
    terminals = np.concatenate([sample.terminals for sample in samples])
    weights = np.sqrt(np.concatenate([sample.features.area_fractions for sample in samples]))
    rows = rng.permutation(np.flatnonzero(terminals >= 0))[:_MAX_FOREST_ROWS]
    forest = Forest.fit(
        features[rows], terminals[rows], weights[rows], _GUIDE_TREES, _GUIDE_LEAVES, int(rng.integers(1 << 31))
    )

    net = GuideNet(grammar)
    if pretrained:
        net.encoder = _load_pretrained_encoder()
    else:
        net.encoder.fit_standardisation(samples)
    train(net, net.loss, make_region_batches(samples), steps, rng, report)
    return Guide([net], forest)


# MERGED: Train the likelihoods against the paper's negatives, and against the mistakes that the guide really makes.

_RANDOM_NEGATIVES, _HARD_NEGATIVES = 8, 16
"""Wrong labellings drawn for each sample. Each makes many claims."""
_LIKELIHOOD_BATCH_REGIONS = 96
_MAX_NEGATIVE_IOU = 0.95
"""A claim that shares more than this of its area with the truth is no negative."""


class _LikelihoodTargets(NamedTuple):
    """The truth about a `LikelihoodBatch`.

    Attributes:
        terminals: (R,), and -1 for context.
        group_iou: (N,) by area, with the label's true regions.
        layout_iou: (M,) the same, where a region is shared only if it is under the right child too.
        majority_terminal: (N,) the true terminal that holds over half of the claim's area, or -1.
    """

    terminals: Tensor
    group_iou: Tensor
    layout_iou: Tensor
    majority_terminal: Tensor


def train_likelihoods(
    samples: Sequence[LabelledFeatures],
    guesses: Sequence[Floats],
    grammar: Grammar,
    steps: int,
    rng: Generator,
    report: Callable[[float], None],
) -> LikelihoodNet:
    """`guesses` has (R, T) log probabilities for each sample, from a guide that had not seen it."""
    order = rng.permutation(len(samples))
    lessons = (_likelihood_sample(samples[index], guesses[index], grammar, rng) for index in order)
    batches = []
    for batch in _batch_by_cost([samples[index] for index in order], _LIKELIHOOD_BATCH_REGIONS):
        questions, answers = zip(*(next(lessons) for _ in batch), strict=True)
        batches.append(
            (
                collate_likelihood_batches(questions),
                _LikelihoodTargets._make(map(torch.cat, zip(*answers, strict=True))),
            )
        )

    net = LikelihoodNet(grammar)
    net.standardise.fit(torch.cat([question.unary for question, _ in batches]))
    train(net, partial(_likelihood_loss, net), batches, steps, rng, report, rate=5e-3)
    return net


def _likelihood_sample(
    sample: LabelledFeatures, guess: Floats, grammar: Grammar, rng: Generator
) -> tuple[LikelihoodBatch, _LikelihoodTargets]:
    proposals = propose_labellings(guess, sample.features.area_fractions, grammar, 8 * _HARD_NEGATIVES)
    mistakes = proposals[np.unique(np.geomspace(1, len(proposals), _HARD_NEGATIVES).astype(int)) - 1]
    # When labelling, every region gets a terminal. So context takes the guide's here, and has no weight.
    known = sample.terminals >= 0
    truth = np.where(known, sample.terminals, proposals[0])
    areas = sample.features.area_fractions * known + 1e-9
    claims = find_label_groups(
        np.vstack([truth, mistakes, sample_negatives(truth, _RANDOM_NEGATIVES, grammar, rng)]), grammar
    )

    true_members = grammar.covers[:, truth][claims.label]
    shared, union = (claims.members & true_members) @ areas, (claims.members | true_members) @ areas
    by_terminal = (claims.members * areas) @ np.eye(len(grammar.terminals))[truth]
    has_main = 2 * by_terminal.max(axis=1) > by_terminal.sum(axis=1)
    return make_likelihood_batch(sample.features, claims), _LikelihoodTargets(
        terminals=torch.from_numpy(sample.terminals),
        group_iou=torch.from_numpy(shared / union).float(),
        layout_iou=torch.from_numpy(np.append(shared, 0)[claims.children].sum(axis=1) / union[claims.parent]).float(),
        majority_terminal=torch.from_numpy(np.where(has_main, by_terminal.argmax(axis=1), -1)),
    )


def _likelihood_loss(net: LikelihoodNet, batch: tuple[LikelihoodBatch, _LikelihoodTargets]) -> Tensor:
    question, answers = batch
    logits = net(question)
    is_group = net.terminal_of[question.label] >= 0
    main = answers.majority_terminal[is_group]
    return (
        _balanced_cross_entropy(logits.geometry, answers.group_iou)
        + _balanced_cross_entropy(logits.layout, answers.layout_iou)
        + region_cross_entropy(logits.group_label, main, torch.ones_like(logits.group_area))
        + 2 * nn.functional.binary_cross_entropy_with_logits(logits.group_area, answers.group_iou[is_group])
        + region_cross_entropy(logits.region_label, answers.terminals, question.area_fractions)
    )


def _balanced_cross_entropy(logits: Tensor, iou: Tensor) -> Tensor:
    """The mean cross entropy of the true claims, plus that of the wrong ones."""
    right, wrong = iou > 0.9999, iou <= _MAX_NEGATIVE_IOU
    on_right, on_wrong = nn.functional.softplus(-logits) * right, nn.functional.softplus(logits) * wrong
    return on_right.sum() / right.sum().clamp(min=1) + on_wrong.sum() / wrong.sum().clamp(min=1)


_INSTANCE_TREES, _INSTANCE_LEAVES, _MAX_INSTANCE_PAIRS = 16, 300, 12_000


def train_instance_classifier(samples: Sequence[LabelledFeatures], grammar: Grammar, rng: Generator) -> Forest:
    """A forest that tells whether two touching regions of one terminal are one instance."""
    # One pair that stays apart, so that there is a forest even if no two such regions ever touch.
    rows, joined = [np.zeros((1, pair_feature_count(grammar)), np.float32)], [np.zeros(1, bool)]
    for sample in samples:
        larger, smaller, pairs = adjacent_pair_features(sample.features, sample.terminals, grammar)
        rows.append(pairs)
        joined.append(sample.parts[larger] == sample.parts[smaller])
    classes = np.concatenate(joined).astype(np.int64)
    chosen = rng.permutation(len(classes))[:_MAX_INSTANCE_PAIRS]
    seed = int(rng.integers(1 << 31))
    return Forest.fit(
        np.concatenate(rows)[chosen], classes[chosen], np.ones(len(chosen)), _INSTANCE_TREES, _INSTANCE_LEAVES, seed
    )


def _occurrence_log_odds(has_terminal: Bools, weights: Floats, grammar: Grammar) -> Floats:
    """From (examples, T) and (examples,), the log odds (labels,) that a shape has each terminal, or 0 if inner.

    The guide meets rare labels more often than they occur, and the likelihoods ignore how common a label is.
    """
    odds = np.zeros(len(grammar.labels))
    odds[grammar.terminal_rows] = logit((weights @ has_terminal / weights.mean() + 0.5) / (len(has_terminal) + 1))
    return odds


def fit_term_weights(
    rankings: Sequence[ScoredProposals], truths: Sequence[Ints], importances: Sequence[Floats], examples: int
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
        weights = DEFAULT_TERM_WEIGHTS * np.exp(change)
        loss, slope = 0.0, np.zeros(len(SCORE_TERMS))
        for terms, right, weight in shapes:
            posterior = softmax(terms @ weights)
            marginal = posterior @ right + 0.01
            credit = posterior * (right @ (weight / marginal))
            loss -= weight @ np.log(marginal)
            slope -= (credit - posterior * credit.sum()) @ terms
        # Scaling all the weights changes no answer, so only their ratios are held near the usual ones.
        ratios, evidence = change - change.mean(), 0.25 * examples / max(len(shapes), 1)
        return evidence * loss + ratios @ ratios, evidence * slope * weights + 2 * ratios

    change = minimize(loss_and_slope, np.zeros(len(SCORE_TERMS)), jac=True, bounds=[(-3, 2)] * len(SCORE_TERMS)).x
    return DEFAULT_TERM_WEIGHTS * np.exp(change)


def fit_calibration(evidence: Floats, right: Bools, weights: Floats, examples: int) -> Floats:
    """(4,) the logistic regression of being right on `confidence_evidence`."""
    weights = weights * (5 * examples / max(weights.sum(), 1e-9))

    def loss_and_slope(change: Floats) -> tuple[float, Floats]:
        logits = evidence @ (DEFAULT_CALIBRATION + change)
        loss = weights @ (np.logaddexp(0, logits) - right * logits)
        return loss + change @ change, (weights * (expit(logits) - right)) @ evidence + 2 * change

    return DEFAULT_CALIBRATION + minimize(loss_and_slope, np.zeros(len(DEFAULT_CALIBRATION)), jac=True).x
