"""Learn a category with the published networks. Each trains by itself, and the graph networks after the encoders."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from partwise.axes import AxisHints
from partwise.grammar import Grammar
from partwise.labelling import negatives
from partwise.labelling.augmentation import augmented_samples
from partwise.labelling.dataset import TrainingSet
from partwise.labelling.negatives import perturb_labelling
from partwise.labelling.orientation_training import train_recogniser
from partwise.labelling.paper.model import (
    GROUP_LEARNING_RATE,
    GROUP_PERTURBATIONS,
    LabelSpec,
    PaperDataset,
    PaperModel,
    build_region_graph,
    geometry_specs,
    interleave_regions,
    layout_specs,
    make_label_batch,
    sample_label_points,
    sample_region_points,
)
from partwise.labelling.paper.networks import (
    Autoencoder,
    CloudBatch,
    PointClassifier,
    RegionGraph,
    RegionGroupNet,
    focal_loss,
    group_area_net,
    group_label_net,
    guide_net,
    make_cloud_batch,
    semantic_label_net,
)
from partwise.labelling.paper.sizes import PointNetSizes
from partwise.labelling.regions import DenseRegions, normalise_clouds
from partwise.labelling.training import train_instance_classifier
from partwise.nn.forest import Forest
from partwise.nn.training import Batch, train
from partwise.parallel.workers import Job, ProgressCallback, WorkerPool
from partwise.shape import Bools, Floats, Ints

_INSTANCE_REGIONS = 5000


def train_paper_model(
    training: TrainingSet,
    name: str,
    axes: AxisHints,
    seed: int,
    effort: float,
    jobs: int | None,
    progress: Callable[[str, float], None],
    sizes: PointNetSizes,
    epochs: int,
) -> PaperModel:
    """As `learn_model`, for a training set with its dense points. The paper has neither the joiner nor the orienter."""
    rng, grammar = np.random.default_rng(seed), training.grammar
    lessons = PaperDataset(
        training.points, [shape.terminals for shape in training.shapes], grammar, sizes, effort * epochs
    )

    with WorkerPool(jobs) as workers:

        def run(stage: str, *own: Job[Any]) -> list[Any]:
            return workers.run(own, rng, partial(progress, stage))

        guide, joiner = run(
            "guide", partial(_train_guide, lessons), partial(_instance_classifier_job, training, effort)
        )
        encoders = run("autoencoders", *(partial(_train_autoencoder, lessons, regions) for regions in (1, 2)))
        graphs = run("graphs", *(partial(_graph_job, encoders, shape, sizes) for shape in lessons.shapes))
        groups = run(
            "region groups", *(partial(own, lessons, graphs) for own in (_train_group_label_net, _train_group_area_net))
        )
        geometry, layout = (
            run(stage, *(partial(train_semantic_label_net, lessons, subject) for subject in subjects))
            for stage, subjects in (("geometry", geometry_specs(grammar)), ("layout", layout_specs(grammar)))
        )
        orienter = train_recogniser(training, name, axes, effort, workers, rng, partial(progress, "pose"))

    card = training.card(name, seed, None, "paper")
    return PaperModel(card, grammar, joiner, orienter, sizes, guide, geometry, layout, *encoders, *groups)


def _instance_classifier_job(training: TrainingSet, effort: float, rng: Generator, report: ProgressCallback) -> Forest:
    samples = augmented_samples(training, np.ones(len(training.shapes), bool), round(effort * _INSTANCE_REGIONS), rng)
    return train_instance_classifier(samples, training.grammar, rng)


def _graph_job(
    encoders: Sequence[PointClassifier],
    shape: DenseRegions,
    sizes: PointNetSizes,
    rng: Generator,
    report: ProgressCallback,
) -> RegionGraph:
    return build_region_graph(encoders[0], encoders[1], shape, sizes)


# MERGED: What all the published networks learn from, and how they are trained.

_BATCH_SIZE = 16


def _train_net(
    net: nn.Module,
    loss_of: Callable[[Batch], Tensor],
    draw: Callable[[], Batch],
    steps: int,
    mean_rate: float,
    rng: Generator,
    report: ProgressCallback,
) -> None:
    """The paper's rates are constant. Here each is the mean of a cycle, as no shapes are held back to stop by."""
    train(net, loss_of, draw, steps, rng, report, rate=2 * mean_rate, decay=0)


def _jitter(points: Floats, stretch: float, noise: float, rng: Generator) -> Floats:
    """(B, N, 3) clouds, each stretched along its axes, with noise on every point. Both are deviations."""
    scales = 1 + stretch * rng.standard_normal((len(points), 1, 3), np.float32)
    return points * scales + noise * rng.standard_normal(points.shape, np.float32)


# MERGED: The published guide: one pass of PointNet++ over the whole shape for each region, with that region flagged.

_GUIDE_SCALE_STD, _GUIDE_NOISE_STD = 0.2, 0.02
_GUIDE_LEARNING_RATE = 2.5e-4
"""A quarter of the published rate. In a short trial it did better on the validation shapes."""
_GUIDE_PASSES = 4
"""Over the regions in each epoch. There are few of them, and no likelihood can choose what the guide leaves out."""


def _train_guide(lessons: PaperDataset, rng: Generator, report: ProgressCallback) -> PointClassifier:
    sizes = lessons.sizes
    cases = np.array([(own, *at) for own, truth in enumerate(lessons.truths) for at in np.argwhere(truth >= 0)])

    def draw() -> tuple[CloudBatch, Tensor]:
        examples, regions = rng.choice(cases, _BATCH_SIZE).T
        drawn = [lessons.shapes[own].draw(sizes.points, rng) for own in examples]
        points, region_of = map(np.stack, zip(*drawn, strict=True))
        flags = (region_of == regions[:, None])[..., None]
        terminals = [lessons.truths[own][region] for own, region in zip(examples, regions, strict=True)]
        return make_cloud_batch(_jitter(points, _GUIDE_SCALE_STD, _GUIDE_NOISE_STD, rng), flags, sizes), torch.tensor(
            terminals
        )

    net, steps = (
        guide_net(sizes, len(lessons.grammar.terminals)),
        lessons.steps(_GUIDE_PASSES * len(cases) / _BATCH_SIZE),
    )
    _train_net(net, lambda batch: focal_loss(net(batch[0]), batch[1]), draw, steps, _GUIDE_LEARNING_RATE, rng, report)
    return net


# MERGED: The geometry and layout terms: each label has its own two PointNet++, which see only the regions under it.
# MERGED: What a labelling says to one network is a *claim* (R,): the branch that holds each region, or -1 if it is outside the
# MERGED: label. A layout's branches are the label's children, and a geometry has only one.

_LABEL_LEARNING_RATE, _LABEL_SCALE_STD, _LABEL_NOISE_STD = 1e-4, 0.05, 0.005
_MAX_NEGATIVE_OVERLAP, _MAX_NEGATIVE_DRAWS = 0.95, 200
# Each kind of negative, with its chance for a geometry and for a layout network.
_NEGATIVE_KINDS = {
    "perturbed": (0.5, 0.5),
    "added": (0.15, 0.075),
    "removed": (0.15, 0.075),
    "others": (0.15, 0.075),
    "another shape": (0.05, 0.025),
    "redrawn": (0, 0.25),
}


def train_semantic_label_net(
    lessons: PaperDataset, subject: LabelSpec, rng: Generator, report: ProgressCallback
) -> PointClassifier:
    """A step is one true claim, and its negatives."""
    sizes, examples = lessons.sizes, subject.examples(lessons)

    def draw() -> CloudBatch:
        example = rng.choice(examples)
        cases = [
            (example, subject.branch_of[lessons.truths[example]]),
            *sample_label_negatives(lessons, subject, example, rng),
        ]
        drawn = [sample_label_points(lessons.shapes[own], claim, sizes, rng) for own, claim in cases]
        points, branches = map(np.stack, zip(*drawn, strict=True))
        return make_label_batch(_jitter(points, _LABEL_SCALE_STD, _LABEL_NOISE_STD, rng), branches, subject, sizes)

    def loss_of(clouds: CloudBatch) -> Tensor:
        true, wrong = net(clouds)[:, 0].tensor_split([1])
        return -logsigmoid(true).sum() - logsigmoid(-wrong).sum() / max(len(wrong), 1)

    net = semantic_label_net(sizes, subject.channels)
    _train_net(net, loss_of, draw, lessons.steps(len(examples)), _LABEL_LEARNING_RATE, rng, report)
    return net


def sample_label_negatives(
    lessons: PaperDataset, subject: LabelSpec, example: int, rng: Generator
) -> list[tuple[int, Ints]]:
    """Up to BATCH distinct wrong claims, each with its shape. None shares nearly all its area with the true one."""
    truth, shares = lessons.truths[example], lessons.shapes[example].shares
    true = subject.branch_of[truth]
    lacking = np.setdiff1d(range(len(lessons.truths)), subject.examples(lessons))
    chances = [own[subject.channels > 0] for own in _NEGATIVE_KINDS.values()]
    found: dict[tuple[int, bytes], tuple[int, Ints]] = {}
    for kind in rng.choice(list(_NEGATIVE_KINDS), _MAX_NEGATIVE_DRAWS, p=chances):
        own = rng.choice(lacking) if kind == "another shape" and len(lacking) else example
        claim = _sample_negative(kind, lessons.truths[own], subject, lessons.grammar, rng)
        if own == example:
            shared = shares @ ((claim == true) & (true >= 0))
            if shared > _MAX_NEGATIVE_OVERLAP * max(shares @ (true >= 0), shares @ (claim >= 0)):
                continue
        if (claim >= 0).any():
            found[own, claim.tobytes()] = own, claim
        if len(found) == _BATCH_SIZE:
            break
    return list(found.values())


def _sample_negative(kind: str, truth: Ints, subject: LabelSpec, grammar: Grammar, rng: Generator) -> Ints:
    """A region with no true terminal is never claimed, since that might be right."""
    if kind == "perturbed":
        labelling = negatives.perturb_labelling(truth, 1, grammar, rng)[0]
    else:
        one_of_each_branch = np.unique(subject.branch_of, return_index=True)[1][1:]
        make = {
            "added": negatives.add_regions,
            "removed": negatives.remove_regions,
            "redrawn": negatives.resample_children,
        }.get(kind, negatives.pick_outside_regions)
        labelling = make(negatives.PositiveExample(truth, subject.branch_of[truth] >= 0, one_of_each_branch), rng)
    return np.where(truth >= 0, subject.branch_of[labelling], -1)


_AUTOENCODER_LEARNING_RATE, _AUTOENCODER_BATCH_SIZE = 1e-4, 32


def _train_autoencoder(
    lessons: PaperDataset, regions: int, rng: Generator, report: ProgressCallback
) -> PointClassifier:
    """The first half of an autoencoder of one region, or of a pair. It reads no labels."""
    sizes, counts = lessons.sizes, np.array([*map(len, lessons.truths)])

    def draw() -> CloudBatch:
        examples = rng.choice(len(counts), _AUTOENCODER_BATCH_SIZE, p=counts / counts.sum())
        drawn = [
            sample_region_points(lessons.shapes[own], rng.choice(counts[own], regions, replace=False), sizes, rng)
            for own in examples
        ]
        return interleave_regions(
            normalise_clouds(np.concatenate(drawn))[0].reshape(_AUTOENCODER_BATCH_SIZE, regions, -1, 3), sizes
        )

    net = Autoencoder(sizes, regions)
    _train_net(
        net,
        net.loss,
        draw,
        lessons.steps(counts.sum() / _AUTOENCODER_BATCH_SIZE),
        _AUTOENCODER_LEARNING_RATE,
        rng,
        report,
    )
    return net.encoder


# MERGED: The region-group term: two graph networks judge the regions that share a terminal, amid the rest of the shape.
_IOU_BINS = np.array([0.5, 0.6, 0.7, 0.8, 0.9, 1 - 1e-9])
"""Where each band of IoU starts. The bands are drawn equally often, and a group below the first is not used."""


class RegionGroup(NamedTuple):
    """(R,) `members` of one example, the true terminal that holds most of them, and their IoU with it by area."""

    example: int
    members: Bools
    terminal: int
    iou: float


_GroupBatch: TypeAlias = tuple[tuple[RegionGraph, Tensor, Tensor, Tensor], ...]
"""For each of a few shapes: its graph, and its groups' (B, R) members, (B,) terminals and (B,) IoUs."""


def find_region_groups(lessons: PaperDataset, example: int, rng: Generator) -> list[RegionGroup]:
    """The distinct groups of an example's true labelling, and of perturbed ones."""
    truth, shares = lessons.truths[example], lessons.shapes[example].shares
    terminals = np.arange(len(lessons.grammar.terminals))
    labellings = np.vstack([truth, perturb_labelling(truth, GROUP_PERTURBATIONS, lessons.grammar, rng)])
    members = np.unique(np.concatenate([(labellings == terminal) & (truth >= 0) for terminal in terminals]), axis=0)
    members = members[members.any(axis=1)]
    true_areas = shares[:, None] * (truth[:, None] == terminals)
    held = members @ true_areas
    terminal, shared = held.argmax(axis=1), held.max(axis=1)
    ious = shared / (held.sum(axis=1) + true_areas.sum(axis=0)[terminal] - shared)
    return [
        RegionGroup(example, members[own], terminal[own], ious[own]) for own in np.flatnonzero(ious >= _IOU_BINS[0])
    ]


def _train_group_label_net(
    lessons: PaperDataset, graphs: Sequence[RegionGraph], rng: Generator, report: ProgressCallback
) -> RegionGroupNet:
    def loss_of(graph: RegionGraph, members: Tensor, terminals: Tensor, ious: Tensor) -> Tensor:
        return focal_loss(net(graph, members), terminals)

    net = group_label_net(len(lessons.grammar.terminals))
    return _train_group_net(net, loss_of, lessons, graphs, rng, report)


def _train_group_area_net(
    lessons: PaperDataset, graphs: Sequence[RegionGraph], rng: Generator, report: ProgressCallback
) -> RegionGroupNet:
    def loss_of(graph: RegionGraph, members: Tensor, terminals: Tensor, ious: Tensor) -> Tensor:
        return (net(graph, members * (1 + terminals[:, None]))[:, 0].sigmoid() - ious).abs().mean()

    net = group_area_net(len(lessons.grammar.terminals))
    return _train_group_net(net, loss_of, lessons, graphs, rng, report)


def _train_group_net(
    net: RegionGroupNet,
    loss_of: Callable[[RegionGraph, Tensor, Tensor, Tensor], Tensor],
    lessons: PaperDataset,
    graphs: Sequence[RegionGraph],
    rng: Generator,
    report: ProgressCallback,
) -> RegionGroupNet:
    groups = [group for example in range(len(graphs)) for group in find_region_groups(lessons, example, rng)]
    band = np.digitize([group.iou for group in groups], _IOU_BINS)
    chances = 1 / np.bincount(band)[band]

    def draw() -> _GroupBatch:
        chosen = [groups[index] for index in rng.choice(len(groups), _BATCH_SIZE, p=chances / chances.sum())]
        batch = []
        for example in {group.example for group in chosen}:
            _, members, terminals, ious = zip(*(own for own in chosen if own.example == example), strict=True)
            tensors = torch.tensor(np.array(members)).long(), torch.tensor(terminals), torch.tensor(ious).float()
            batch.append((graphs[example], *tensors))
        return tuple(batch)

    def mean_loss(batch: _GroupBatch) -> Tensor:
        return torch.stack([loss_of(*own) * len(own[1]) for own in batch]).sum() / _BATCH_SIZE

    # An epoch has as many groups from each band as there are true ones.
    steps = lessons.steps(len(_IOU_BINS) * (band == len(_IOU_BINS)).sum() / _BATCH_SIZE)
    _train_net(net, mean_loss, draw, steps, GROUP_LEARNING_RATE, rng, report)
    return net
