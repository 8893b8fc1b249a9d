"""`learn` with the default preset: guides first, then likelihoods on the guides' errors, then the terms' weights.

Every example is held out of one fold. The held-out predictions are the likelihoods' hard negatives, fit the weights and
the confidences, and give the score to expect. Ten examples say little about those weights, so each fit is regularised
towards values that suit many categories.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, softplus

from partwise.axes import AxisHints
from partwise.errors import OnStage
from partwise.grammar import Grammar
from partwise.labelling import likelihoods, negatives
from partwise.labelling.augmentation import augmented_samples, memory_cost
from partwise.labelling.dataset import LabelledFeatures, TrainingSet, stratified_folds
from partwise.labelling.features import RegionFeatures
from partwise.labelling.guide import Guide, GuideNet, ensemble_log_probs
from partwise.labelling.instances import adjacent_pair_features, pair_feature_count
from partwise.labelling.likelihoods import DEFAULT_TERM_WEIGHTS, LikelihoodBatch, LikelihoodNet, ScoredProposals
from partwise.labelling.model import DEFAULT_CALIBRATION, FastModel, confidence_features
from partwise.labelling.orientation_training import train_recogniser
from partwise.labelling.proposals import propose_labellings
from partwise.metrics import LabellingScore, confusion_matrix, score_labelling
from partwise.nn import store
from partwise.nn.forest import Forest
from partwise.nn.training import TrainableWeights, train
from partwise.parallel.workers import Job, ProgressCallback, WorkerPool
from partwise.shape import Bools, Floats, Ints

_FOLDS, _FULL_GUIDES = 4, 2
"""The model keeps the networks of all these guides, and the trees of those that see every example."""
_REFERENCE_REGIONS, _REFERENCE_STEPS, _STEPS_EXPONENT, _MAX_STEPS = 150, 800, 0.4, 3000
"""A guide's steps grow as a power of the examples' regions."""
_REGIONS_PER_STEP = 14
"""Augmented regions. Their features cost more than a pass through the network, so each is used several times."""
_GUIDE_BATCH_REGIONS, _LIKELIHOOD_BATCH_REGIONS, _LABEL_SMOOTHING = 192, 96, 0.02
_GUIDE_FOREST, _INSTANCE_FOREST, _MAX_FOREST_ROWS = (48, 800), (16, 300), 12_000
"""A forest's size is its trees, and the leaves of each."""
_LIKELIHOOD_STEP_FRACTION, _LIKELIHOOD_LEARNING_RATE = 0.7, 5e-3
_RANDOM_NEGATIVES, _HARD_NEGATIVES, _MIN_POSITIVE_IOU = 8, 16, 0.9999
"""A sample's negatives are whole labellings, each of many label groups."""
_HELD_OUT_PROPOSALS, _HELD_OUT_AUGMENTATIONS = 200, 60
_TERM_EVIDENCE, _CALIBRATION_EVIDENCE = 0.25, 5
"""What one example counts for in each fit, against a squared distance from the defaults."""
_LOG_WEIGHT_BOUNDS, _MIN_MARGINAL = (-3, 2), 0.01


class _Fold(NamedTuple):
    """A fold's examples and then their augmentations, with the predictions of a guide that had not seen them.

    `seen_terminals` is (T,): the terminals that this guide had examples of.
    """

    examples: Ints
    samples: list[LabelledFeatures]
    log_probs: list[Floats]
    seen_terminals: Bools


class _LikelihoodTargets(NamedTuple):
    """The truth about a `LikelihoodBatch`.

    Attributes:
        terminals: (R,), and -1 for context.
        group_iou: (N,) by area, with the label's true regions.
        layout_iou: (M,) the same, where a region counts only if it is under the right child too.
        majority_terminal: (N,) the true terminal that holds over half of the group's area, or -1.
    """

    terminals: Any
    group_iou: Any
    layout_iou: Any
    majority_terminal: Any


def train_fast_model(
    training: TrainingSet, name: str, axes: AxisHints, seed: int, effort: float, jobs: int | None, progress: OnStage
) -> FastModel:
    """`axes` are the examples'. `effort` scales the training time. `progress` gets a stage and its fraction done."""
    rng, grammar, count = np.random.default_rng(seed), training.grammar, len(training.variants)
    if count == 1:  # With nothing to hold out, a copy stands in for a second example, and what it measures is dropped.
        twice = training._replace(variants=training.variants * 2, levels=training.levels * 2, areas=training.areas * 2)
        model = train_fast_model(twice._replace(weights=np.ones(2)), name, axes, seed, effort, jobs, progress)
        card = training.card(name, seed, None, "laptop")
        return replace(model, card=card, term_weights=DEFAULT_TERM_WEIGHTS, calibration=DEFAULT_CALIBRATION)

    fold_of = stratified_folds(training.has_terminal, min(_FOLDS, count), rng)
    size = sum(len(shape.terminals) for shape in training.shapes) / _REFERENCE_REGIONS
    steps = max(10, round(effort * min(_MAX_STEPS, _REFERENCE_STEPS * size**_STEPS_EXPONENT)))
    held_out = [np.zeros(count, bool)] * _FULL_GUIDES + [fold_of == fold for fold in np.unique(fold_of)]
    with WorkerPool(jobs) as workers:
        pretrained = cycle([True, False])
        stage: list[Job[Any]] = [partial(_guide_job, training, mask, steps, next(pretrained)) for mask in held_out]
        guides, extras = zip(*workers.run(stage, rng, partial(progress, "guide")), strict=True)
        classifiers, folds = extras[:_FULL_GUIDES], extras[_FULL_GUIDES:]
        stage = [partial(_likelihood_job, training, folds, index, steps) for index in range(len(folds))]
        nets, proposals = zip(*workers.run(stage, rng, partial(progress, "likelihoods")), strict=True)
        recogniser = train_recogniser(training, name, axes, effort, workers, rng, partial(progress, "pose"))

    term_weights, calibration = _fit_scoring(folds, proposals, count)
    card = training.card(name, seed, _cross_validation_score(training, folds, proposals, term_weights), "laptop")
    forest = Forest.concatenate([guide.forest for guide in guides[:_FULL_GUIDES]])
    guide = Guide([guide.nets[0] for guide in guides], forest)
    scorer = likelihoods.ProposalScorer(grammar, nets, _occurrence_log_odds(training, np.arange(count)))
    classifier = Forest.concatenate(classifiers)
    return FastModel(card, grammar, classifier, recogniser, guide, scorer, term_weights, calibration)


def _guide_job(
    training: TrainingSet, held_out: Bools, steps: int, pretrained: bool, rng: Generator, report: ProgressCallback
) -> tuple[Guide, _Fold | Forest]:
    """Train a guide. Also returns its held-out predictions or, if nothing is held out, an instance classifier."""
    samples = augmented_samples(training, ~held_out, steps * _REGIONS_PER_STEP, rng)
    guide = _train_guide(samples, training.grammar, steps, pretrained, rng, report)
    if not held_out.any():
        return guide, train_instance_classifier(samples, training.grammar, rng)
    samples = augmented_samples(training, held_out, steps * _REGIONS_PER_STEP // _FOLDS, rng)
    examples, shapes = np.flatnonzero(held_out), training.shapes
    log_probs = [
        guide.multilevel_log_probs(shapes[example].regions, training.levels[example], sample.features)
        for example, sample in zip(examples, samples, strict=False)
    ]
    log_probs += [guide.log_probs(sample.features) for sample in samples[len(examples) :]]
    return guide, _Fold(examples, samples, log_probs, training.has_terminal[~held_out].max(axis=0))


def _train_guide(
    samples: Sequence[LabelledFeatures],
    grammar: Grammar,
    steps: int,
    pretrained: bool,
    rng: Generator,
    report: ProgressCallback,
) -> Guide:
    """One network and a forest. `pretrained` starts from the bundled encoder, which saw only unlabelled shapes."""
    unary = np.concatenate([sample.features.unary for sample in samples])
    terminals = np.concatenate([sample.terminals for sample in samples])
    fractions = np.concatenate([sample.features.area_fractions for sample in samples])
    forest = _fit_forest(unary, terminals, np.sqrt(fractions), _GUIDE_FOREST, rng)

    def loss(batch: tuple[Any, Any]) -> Tensor:
        features, targets = batch
        return _weighted_cross_entropy(net(features).flatten(0, 1), targets.ravel(), features.area_fractions.ravel())

    net = GuideNet(weights := TrainableWeights(), grammar)
    if pretrained:
        with store.open_model(store.bundled_path("encoder"), store.ENCODER) as (_, arrays):
            (weights / "encoder").load({key: stack[0] for key, stack in arrays.items()})
    else:
        net.encoder.standardise.fit(unary)
    train(weights.module, loss, make_region_batches(samples), steps, rng, report)
    return Guide([GuideNet(weights.frozen(), grammar)], forest)


def make_region_batches(samples: Sequence[LabelledFeatures]) -> list[tuple[RegionFeatures, Ints]]:
    """Padded batches of features and terminals. Shapes of about one size go together, so there is little padding."""
    samples, batches = sorted(samples, key=lambda sample: len(sample.terminals)), []
    for span in _batch_spans(samples, _GUIDE_BATCH_REGIONS):
        features, terminals, _ = zip(*samples[span], strict=True)
        batches.append((RegionFeatures._make(map(_pad, zip(*features, strict=True))), _pad(terminals, fill=-1)))
    return batches


def _pad(arrays: Sequence[np.ndarray], fill: int = 0) -> np.ndarray:
    """Stack arrays, each padded to the shape of the last."""
    stack = np.full((len(arrays), *arrays[-1].shape), fill, arrays[-1].dtype)
    for slot, array in zip(stack, arrays, strict=True):
        slot[tuple(map(slice, array.shape))] = array
    return stack


def _batch_spans(samples: Sequence[LabelledFeatures], regions: int) -> Iterator[slice]:
    """Runs of samples with about `regions` regions in each."""
    start = total = 0
    for end, sample in enumerate(samples, 1):
        total += memory_cost(sample)
        if total >= regions or end == len(samples):
            yield slice(start, end)
            start, total = end, 0


def _weighted_cross_entropy(logits: Tensor, terminals: Tensor, area_fractions: Tensor) -> Tensor:
    """Weighted by the root of the area: large regions matter more, but a handle is not lost beside its door."""
    weights = area_fractions.sqrt() * (terminals >= 0)
    losses = cross_entropy(logits, terminals, reduction="none", ignore_index=-1, label_smoothing=_LABEL_SMOOTHING)
    return (losses * weights).sum() / (weights.sum() + 1e-9)


def train_instance_classifier(samples: Sequence[LabelledFeatures], grammar: Grammar, rng: Generator) -> Forest:
    """A forest that predicts whether two adjacent regions of one terminal are one instance."""
    # One pair that stays apart, so that there is a forest even if no two such regions ever touch.
    rows, joined = [np.zeros((1, pair_feature_count(grammar)), np.float32)], [np.zeros(1, np.int64)]
    for sample in samples:
        larger, smaller, pairs = adjacent_pair_features(sample.features, sample.terminals, grammar)
        rows.append(pairs)
        joined.append(sample.parts[larger] == sample.parts[smaller])
    classes = np.concatenate(joined)
    return _fit_forest(np.concatenate(rows), classes, np.ones(len(classes)), _INSTANCE_FOREST, rng)


def _fit_forest(rows: Floats, classes: Ints, weights: Floats, size: tuple[int, int], rng: Generator) -> Forest:
    chosen = rng.permutation(np.flatnonzero(classes >= 0))[:_MAX_FOREST_ROWS]
    return Forest.fit(rows[chosen], classes[chosen], weights[chosen], *size, seed=int(rng.integers(1 << 31)))


def _likelihood_job(
    training: TrainingSet, folds: Sequence[_Fold], index: int, steps: int, rng: Generator, report: ProgressCallback
) -> tuple[LikelihoodNet, list[ScoredProposals]]:
    """A likelihood network from all folds but one, and its scores of the proposals for that fold's first samples."""
    grammar, fold, others = training.grammar, folds[index], [*folds[:index], *folds[index + 1 :]]
    cases = [case for other in others for case in zip(other.samples, other.log_probs, strict=True)]
    samples, log_probs = zip(*(cases[case] for case in rng.permutation(len(cases))), strict=True)
    make_sample, batches = partial(_likelihood_sample, grammar=grammar, rng=rng), []
    for span in _batch_spans(samples, _LIKELIHOOD_BATCH_REGIONS):
        inputs, targets = zip(*map(make_sample, samples[span], log_probs[span]), strict=True)
        joined = _LikelihoodTargets._make(map(np.concatenate, zip(*targets, strict=True)))
        batches.append((collate_likelihood_batches(inputs), joined))

    net, steps = LikelihoodNet(weights := TrainableWeights(), grammar), round(_LIKELIHOOD_STEP_FRACTION * steps)
    net.standardise.fit(np.concatenate([sample.features.unary for sample in samples]))
    train(weights.module, partial(_likelihood_loss, net), batches, steps, rng, report, _LIKELIHOOD_LEARNING_RATE)
    net = LikelihoodNet(weights.frozen(), grammar)

    occurrence = _occurrence_log_odds(training, np.concatenate([other.examples for other in others]))
    score = partial(likelihoods.ProposalScorer(grammar, [net], occurrence).rank, k=_HELD_OUT_PROPOSALS)
    features = [sample.features for sample in fold.samples[: len(fold.examples) + _HELD_OUT_AUGMENTATIONS]]
    return net, list(map(score, features, fold.log_probs))


def _likelihood_sample(
    sample: LabelledFeatures, log_probs: Floats, grammar: Grammar, rng: Generator
) -> tuple[LikelihoodBatch, _LikelihoodTargets]:
    """The label groups of the truth, of hard negatives from a guide's held-out `log_probs`, and of random negatives."""
    fractions, is_known = sample.features.area_fractions, sample.terminals >= 0
    proposals = propose_labellings(ensemble_log_probs(log_probs), fractions, grammar, 8 * _HARD_NEGATIVES)
    hard = proposals[np.unique(np.geomspace(1, len(proposals), _HARD_NEGATIVES).astype(int)) - 1]
    # At inference every region gets a terminal. So context takes the guide's here, and has no weight.
    truth, areas = np.where(is_known, sample.terminals, proposals[0]), fractions * is_known + 1e-9
    labellings = np.vstack([truth, hard, negatives.sample_negatives(truth, _RANDOM_NEGATIVES, grammar, rng)])
    groups = likelihoods.find_label_groups(labellings, grammar)

    true_members = grammar.covers[:, truth][groups.label]
    shared, union = (groups.members & true_members) @ areas, (groups.members | true_members) @ areas
    layout_iou = np.append(shared, 0)[groups.children].sum(axis=1) / union[groups.parent]
    by_terminal = (groups.members * areas) @ np.eye(len(grammar.terminals))[truth]
    majority = np.where(2 * by_terminal.max(axis=1) > by_terminal.sum(axis=1), by_terminal.argmax(axis=1), -1)
    targets = _LikelihoodTargets(sample.terminals, np.float32(shared / union), np.float32(layout_iou), majority)
    return likelihoods.make_likelihood_batch(sample.features, groups), targets


def collate_likelihood_batches(batches: Sequence[LikelihoodBatch]) -> LikelihoodBatch:
    """The disjoint union of several shapes' graphs and label groups."""
    shifted, regions, groups = [], 0, 0
    for batch in batches:
        children = np.where(batch.children < 0, -1, batch.children + groups)
        shifted.append(batch._replace(sources=batch.sources + regions, parent=batch.parent + groups, children=children))
        regions, groups = regions + len(batch.unary), groups + len(batch.label)
    columns = zip(*shifted, strict=True)  # The boolean ones have a row for each group, and a column for each region.
    return LikelihoodBatch._make(block_diag(*c) if c[0].dtype == bool else np.concatenate(c) for c in columns)


def _likelihood_loss(net: LikelihoodNet, batch: tuple[LikelihoodBatch, _LikelihoodTargets]) -> Tensor:
    inputs, targets = batch
    logits, on_terminal = net(inputs), net.terminal_of[inputs.label] >= 0
    majority = targets.majority_terminal[on_terminal]
    return (
        _balanced_cross_entropy(logits.geometry, targets.group_iou)
        + _balanced_cross_entropy(logits.layout, targets.layout_iou)
        + _weighted_cross_entropy(logits.group_label, majority, logits.group_area.new_ones(len(majority)))
        + 2 * binary_cross_entropy_with_logits(logits.group_area, targets.group_iou[on_terminal])
        + _weighted_cross_entropy(logits.region_label, targets.terminals, inputs.area_fractions)
    )


def _balanced_cross_entropy(logits: Tensor, iou: Tensor) -> Tensor:
    """The mean binary cross entropy of the positives, plus that of the negatives."""
    positive, negative = iou > _MIN_POSITIVE_IOU, iou <= negatives.MAX_NEGATIVE_OVERLAP
    on_positive, on_negative = softplus(-logits) * positive, softplus(logits) * negative
    return on_positive.sum() / positive.sum().clamp(min=1) + on_negative.sum() / negative.sum().clamp(min=1)


def _occurrence_log_odds(training: TrainingSet, examples: Ints) -> Floats:
    """(labels,) the log odds that a shape has each terminal, by these examples, and 0 for an inner label.

    The guide sees rare labels more often than they occur, and the likelihoods ignore how common a label is.
    """
    weights, log_odds = training.weights[examples], np.zeros(len(training.grammar.labels))
    counts = weights @ training.has_terminal[examples] / weights.mean()
    log_odds[training.grammar.terminal_rows] = logit((counts + 0.5) / (len(examples) + 1))
    return log_odds


def _fit_scoring(
    folds: Sequence[_Fold], proposals: Sequence[Sequence[ScoredProposals]], examples: int
) -> tuple[Floats, Floats]:
    """The terms' weights and the confidences' calibration, from each fold's scored proposals."""
    # The final model has seen every terminal, so one that a fold's guide never saw says nothing about it.
    cases = [
        (scored, sample, log_probs, (sample.terminals >= 0) & fold.seen_terminals[sample.terminals])
        for fold, of_fold in zip(folds, proposals, strict=True)
        for scored, sample, log_probs in zip(of_fold, fold.samples, fold.log_probs, strict=False)
    ]
    weighted = [(scored, s.terminals, np.sqrt(s.features.area_fractions) * counts) for scored, s, _, counts in cases]
    weights = fit_term_weights(weighted, examples)
    rows = []
    for scored, (features, terminals, parts), log_probs, counts in cases:
        best = scored.best(weights)
        inputs = confidence_features(log_probs, np.eye(log_probs.shape[2], dtype=bool)[best], features.area_fractions)
        rows.append((inputs, best == terminals, counts / np.bincount(parts)[parts]))
    inputs, is_right, per_part = map(np.concatenate, zip(*rows, strict=True))
    return weights, fit_calibration(inputs, is_right, per_part, examples)


def fit_term_weights(cases: Sequence[tuple[ScoredProposals, Ints, Floats]], examples: int) -> Floats:
    """Weights for SCORE_TERMS that maximise the marginal likelihood of each region's true terminal, by L-BFGS-B.

    A case is one shape's proposals, its true labelling, and the (R,) importance of each region.
    """
    shapes = [
        (scored.terms - scored.terms[0], (scored.labellings == truth).astype(float), importance / importance.sum())
        for scored, truth, importance in cases
        if importance.any()
    ]
    evidence, start = _TERM_EVIDENCE * examples / max(len(shapes), 1), np.zeros_like(DEFAULT_TERM_WEIGHTS)

    def loss_and_gradient(log_change: Floats) -> tuple[float, Floats]:
        weights, loss, gradient = DEFAULT_TERM_WEIGHTS * np.exp(log_change), 0.0, np.zeros_like(start)
        for terms, is_right, importance in shapes:
            posterior = softmax(terms @ weights)
            marginal = posterior @ is_right + _MIN_MARGINAL
            credit = posterior * (is_right @ (importance / marginal))
            loss -= importance @ np.log(marginal)
            gradient -= (credit - posterior * credit.sum()) @ terms
        ratios = log_change - log_change.mean()  # Scaling all the weights changes no answer, so it is not penalised.
        return evidence * loss + ratios @ ratios, evidence * gradient * weights + 2 * ratios

    solution = minimize(loss_and_gradient, start, jac=True, bounds=[_LOG_WEIGHT_BOUNDS] * len(start))
    return DEFAULT_TERM_WEIGHTS * np.exp(solution.x)


def fit_calibration(inputs: Floats, is_right: Bools, weights: Floats, examples: int) -> Floats:
    """Platt scaling: the weighted logistic regression of being right on rows of `confidence_features`."""
    weights = weights * (_CALIBRATION_EVIDENCE * examples / max(weights.sum(), 1e-9))

    def loss_and_gradient(change: Floats) -> tuple[float, Floats]:
        logits = inputs @ (DEFAULT_CALIBRATION + change)
        loss = weights @ (np.logaddexp(0, logits) - is_right * logits)
        return loss + change @ change, (weights * (expit(logits) - is_right)) @ inputs + 2 * change

    return DEFAULT_CALIBRATION + minimize(loss_and_gradient, np.zeros_like(DEFAULT_CALIBRATION), jac=True).x


def _cross_validation_score(
    training: TrainingSet, folds: Sequence[_Fold], proposals: Sequence[Sequence[ScoredProposals]], weights: Floats
) -> LabellingScore:
    """By the examples' true faces, so that a region which straddles two parts counts against it."""
    terminals, tables = np.append(np.arange(len(training.grammar.terminals)), -1), []
    for fold, of_fold in zip(folds, proposals, strict=True):
        for example, scored in zip(fold.examples, of_fold, strict=False):
            true, predicted = np.meshgrid(terminals, scored.best(weights))
            tables.append(confusion_matrix(true, predicted, training.areas[example], training.grammar))
    return score_labelling(tables, training.grammar)
