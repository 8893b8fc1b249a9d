"""`learn --preset paper`: each published network trains by itself, and the graph networks after the autoencoders."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid

from partwise.autogpart.pooling import gather_rows
from partwise.axes import AxisHints
from partwise.errors import OnStage
from partwise.grammar import Grammar
from partwise.labelling import negatives
from partwise.labelling.augmentation import augmented_samples
from partwise.labelling.dataset import TrainingSet
from partwise.labelling.orientation_training import train_recogniser
from partwise.labelling.paper import model, networks
from partwise.labelling.paper.clouds import DenseRegions, PointNetSizes, normalise_clouds
from partwise.labelling.paper.model import LabelSpec, PaperModel
from partwise.labelling.paper.networks import GroupedClouds, PointClassifier, RegionGraph, RegionGroupNet
from partwise.labelling.training import train_instance_classifier
from partwise.nn.checkpoint import Checkpoint, Checkpoints
from partwise.nn.forest import Forest
from partwise.nn.training import TrainableWeights, train
from partwise.parallel.workers import Job, ProgressCallback, WorkerPool
from partwise.shape import Bools, Floats, Ints

_BATCH_SIZE, _AUTOENCODER_BATCH_SIZE = 16, 32
_GUIDE_RATE, _LABEL_RATE, _AUTOENCODER_RATE, _GROUP_RATE = 2.5e-4, 1e-4, 1e-4, 2.5e-4
"""The paper's constant rates, but a quarter of its guide's, which did better on validation shapes. No shapes are held
back to stop by here, so each is the mean of a cycle that peaks at twice the rate."""
_GUIDE_DROPOUT, _LABEL_DROPOUT = 0.4, 0.2
_GUIDE_JITTER, _LABEL_JITTER = (0.2, 0.02), (0.05, 0.005)
"""Standard deviations: of each axis's scale, and of the noise on each point."""
_GUIDE_PASSES = 4
"""Over the regions in each epoch. There are few of them, and no likelihood can choose what the guide leaves out."""
_MAX_NEGATIVE_DRAWS, _GROUP_PERTURBATIONS, _INSTANCE_REGIONS = 200, 1000, 5000
_OTHER_SHAPE = 4
"""The column of `negatives.KIND_PROBABILITIES` for regions of a shape that lacks the label."""
_IOU_BINS = np.array([0.5, 0.6, 0.7, 0.8, 0.9, 1 - 1e-9])
"""Where each bin starts. The bins are drawn equally often, and a group below the first is not used."""


class PaperDataset(NamedTuple):
    """`labellings` are the shapes' true ones, with -1 for a region that has no terminal.

    `checkpoint` is that of the network which is trained on it.
    """

    shapes: Sequence[DenseRegions]
    labellings: Sequence[Ints]
    grammar: Grammar
    sizes: PointNetSizes
    epochs: float
    checkpoint: Checkpoint | None = None

    def steps(self, per_epoch: float) -> int:
        return math.ceil(self.epochs * per_epoch)

    def has_label(self, spec: LabelSpec) -> Bools:
        return np.array([(spec.branch_of[truth] >= 0).any() for truth in self.labellings])


def train_paper_model(
    training: TrainingSet,
    name: str,
    axes: AxisHints,
    seed: int,
    effort: float,
    jobs: int | None,
    progress: OnStage,
    sizes: PointNetSizes,
    epochs: int,
    checkpoints: Checkpoints,
) -> PaperModel:
    """As `train_fast_model`, for a training set with dense points. The instances and orientation are our additions."""
    rng, grammar, numbers = np.random.default_rng(seed), training.grammar, itertools.count()
    data = PaperDataset(training.points, [s.terminals for s in training.shapes], grammar, sizes, effort * epochs)
    with WorkerPool(jobs) as workers:

        def run(stage: str, *stage_jobs: Job[Any]) -> list[Any]:
            return workers.run(stage_jobs, rng, partial(progress, stage))

        def network(function: Callable[..., Any], *arguments: Any) -> Job[Any]:
            return partial(function, data._replace(checkpoint=checkpoints.of(str(next(numbers)))), *arguments)

        guide, classifier = run("guide", network(_train_guide), partial(_instance_job, training, effort))
        encoders = run("autoencoders", *(network(_train_autoencoder, regions) for regions in (1, 2)))
        graphs = run("graphs", *(partial(_graph_job, encoders, dense) for dense in data.shapes))
        groups = run("region groups", *(network(_train_group_net, graphs, is_area) for is_area in (False, True)))
        geometry = run("geometry", *(network(train_label_net, spec) for spec in model.geometry_specs(grammar)))
        layout = run("layout", *(network(train_label_net, spec) for spec in model.layout_specs(grammar)))
        recogniser = train_recogniser(training, name, axes, effort, workers, rng, partial(progress, "pose"))
    card = training.card(name, seed, None, "paper")
    return PaperModel(card, grammar, classifier, recogniser, guide, geometry, layout, *encoders, *groups)


def _instance_job(training: TrainingSet, effort: float, rng: Generator, _: ProgressCallback) -> Forest:
    samples = augmented_samples(training, np.ones(len(training.shapes), bool), round(effort * _INSTANCE_REGIONS), rng)
    return train_instance_classifier(samples, training.grammar, rng)


def _graph_job(encoders: Sequence[PointClassifier], dense: DenseRegions, *_: object) -> RegionGraph:
    return model.build_region_graph(encoders[0], encoders[1], dense)


def _train_guide(data: PaperDataset, rng: Generator, report: ProgressCallback) -> PointClassifier:
    """A step is a batch of whole shapes, each with one region flagged in a further channel."""
    cases = [(i, region, t) for i, truth in enumerate(data.labellings) for region, t in enumerate(truth) if t >= 0]

    def draw() -> tuple[GroupedClouds, Any]:
        examples, regions, terminals = rng.choice(cases, _BATCH_SIZE).T
        drawn = [data.shapes[example].sample(data.sizes.points, rng) for example in examples]
        points, region_of = map(np.stack, zip(*drawn, strict=True))
        flags = (region_of == regions[:, None])[..., None]
        return networks.make_cloud_batch(_jitter(points, *_GUIDE_JITTER, rng), flags, data.sizes), terminals

    net = PointClassifier(data.sizes, 1, len(data.grammar.terminals), _GUIDE_DROPOUT)
    steps = data.steps(_GUIDE_PASSES * len(cases) / _BATCH_SIZE)
    train(
        net,
        lambda batch: focal_loss(net(batch[0]), batch[1]),
        draw,
        steps,
        rng,
        report,
        2 * _GUIDE_RATE,
        decay=0,
        checkpoint=data.checkpoint,
    )
    return net


def train_label_net(data: PaperDataset, spec: LabelSpec, rng: Generator, report: ProgressCallback) -> PointClassifier:
    """A geometry or a layout network. A step is one true assignment, and its negatives."""
    examples = np.flatnonzero(data.has_label(spec))

    def draw() -> GroupedClouds:
        example = rng.choice(examples)
        cases = (example, spec.branch_of[data.labellings[example]]), *sample_label_negatives(data, spec, example, rng)
        drawn = [model.sample_label_points(data.shapes[index], row, data.sizes, rng) for index, row in cases]
        points, branches = map(np.stack, zip(*drawn, strict=True))
        flags = branches[..., None] == np.arange(spec.channels)
        return networks.make_cloud_batch(_jitter(points, *_LABEL_JITTER, rng), flags, data.sizes)

    def loss(clouds: GroupedClouds) -> Tensor:
        positive, negative = net(clouds)[:, 0].tensor_split([1])
        return -logsigmoid(positive).sum() - logsigmoid(-negative).sum() / max(len(negative), 1)

    net = PointClassifier(data.sizes, spec.channels, 1, _LABEL_DROPOUT)
    train(net, loss, draw, data.steps(len(examples)), rng, report, 2 * _LABEL_RATE, decay=0, checkpoint=data.checkpoint)
    return net


def sample_label_negatives(data: PaperDataset, spec: LabelSpec, example: int, rng: Generator) -> list[tuple[int, Ints]]:
    """Up to a batch of distinct wrong assignments, each after its example. None nearly equals the true one by area."""
    true, areas = spec.branch_of[data.labellings[example]], data.shapes[example].area_fractions
    lacking, probabilities = np.flatnonzero(~data.has_label(spec)), negatives.KIND_PROBABILITIES[int(spec.channels > 0)]
    one_of_each_branch = np.unique(spec.branch_of, return_index=True)[1][1:]
    found: dict[tuple[int, bytes], tuple[int, Ints]] = {}
    for kind in rng.choice(len(probabilities), _MAX_NEGATIVE_DRAWS, p=probabilities):
        source = rng.choice(lacking) if kind == _OTHER_SHAPE and len(lacking) else example
        truth = data.labellings[source]
        if kind == 0:
            labelling = negatives.perturb_labelling(truth, 1, data.grammar, rng)[0]
        else:
            positive = negatives.PositiveExample(truth, spec.branch_of[truth] >= 0, one_of_each_branch)
            labelling = negatives.LABEL_NEGATIVES[kind - 1](positive, rng)
        wrong = np.where(truth >= 0, spec.branch_of[labelling], -1)  # To assign an unlabelled region might be right.
        if source == example:
            shared = areas @ ((wrong == true) & (true >= 0))
            if shared > negatives.MAX_NEGATIVE_OVERLAP * max(areas @ (true >= 0), areas @ (wrong >= 0)):
                continue
        if (wrong >= 0).any():
            found[source, wrong.tobytes()] = source, wrong
        if len(found) == _BATCH_SIZE:
            break
    return list(found.values())


def _train_autoencoder(data: PaperDataset, regions: int, rng: Generator, report: ProgressCallback) -> PointClassifier:
    """The encoder of a point cloud autoencoder of one region, or of an ordered pair. It reads no labels."""
    sizes, counts = data.sizes, np.array([*map(len, data.labellings)])

    def draw() -> GroupedClouds:
        drawn = [
            data.shapes[index].sample_each(rng.choice(counts[index], regions, replace=False), sizes.region_points, rng)
            for index in rng.choice(len(counts), _AUTOENCODER_BATCH_SIZE, p=counts / counts.sum())
        ]
        points = normalise_clouds(np.concatenate(drawn))[0]
        return model.interleave_regions(points.reshape(len(drawn), regions, -1, 3), sizes)

    encoder = PointClassifier(sizes, 0 if regions == 1 else regions, networks.EMBEDDING_WIDTH)
    hidden = nn.Linear(networks.EMBEDDING_WIDTH, 256), nn.ReLU(), nn.Linear(256, 512), nn.ReLU()
    net = nn.Sequential(encoder, *hidden, nn.Linear(512, 3 * regions * sizes.region_points))
    steps, rate = data.steps(counts.sum() / _AUTOENCODER_BATCH_SIZE), 2 * _AUTOENCODER_RATE
    train(
        net,
        lambda clouds: chamfer_loss(net(clouds), clouds, regions),
        draw,
        steps,
        rng,
        report,
        rate,
        decay=0,
        checkpoint=data.checkpoint,
    )
    return encoder


def _train_group_net(
    data: PaperDataset, graphs: Sequence[RegionGraph], is_area: bool, rng: Generator, report: ProgressCallback
) -> RegionGroupNet:
    """The region group network that regresses a group's IoU, or else the one that classifies its terminal."""
    of_example = [find_region_groups(data, example, rng) for example in range(len(graphs))]
    example_of = np.repeat(np.arange(len(graphs)), [len(ious) for *_, ious in of_example])
    bins = np.digitize(np.concatenate([ious for *_, ious in of_example]), _IOU_BINS)
    weights, terminal_count = 1 / np.bincount(bins)[bins], len(data.grammar.terminals)

    def draw() -> tuple[Any, ...]:
        counts = np.bincount(rng.choice(len(bins), _BATCH_SIZE, p=weights / weights.sum()), minlength=len(bins))
        return tuple(
            (graphs[example], *(array.repeat(counts[example_of == example], axis=0) for array in of_example[example]))
            for example in np.unique(example_of[counts > 0])
        )

    def shape_loss(graph: RegionGraph, members: Tensor, terminals: Tensor, ious: Tensor) -> Tensor:
        if is_area:
            return (net(graph, members * (1 + terminals[:, None]))[:, 0].sigmoid() - ious).abs().sum()
        return focal_loss(net(graph, members.long()), terminals) * len(terminals)

    def loss(batch: tuple[Any, ...]) -> Tensor:
        return torch.stack([shape_loss(*of_shape) for of_shape in batch]).sum() / _BATCH_SIZE

    marks, outputs = (1 + terminal_count, 1) if is_area else (2, terminal_count)
    net = RegionGroupNet(parameters := TrainableWeights(), marks, outputs)
    # An epoch has as many groups from each bin as there are true ones.
    steps = data.steps(len(_IOU_BINS) * (bins == len(_IOU_BINS)).sum() / _BATCH_SIZE)
    train(parameters.module, loss, draw, steps, rng, report, 2 * _GROUP_RATE, decay=0, checkpoint=data.checkpoint)
    return RegionGroupNet(parameters.frozen(), marks, outputs)


def find_region_groups(data: PaperDataset, example: int, rng: Generator) -> tuple[Bools, Ints, Floats]:
    """The distinct groups of true and perturbed labellings: (N, R) members, their main true terminal, and their IoU."""
    truth, terminals = data.labellings[example], np.arange(len(data.grammar.terminals))
    labellings = np.vstack([truth, negatives.perturb_labelling(truth, _GROUP_PERTURBATIONS, data.grammar, rng)])
    members = np.unique(np.concatenate([(labellings == terminal) & (truth >= 0) for terminal in terminals]), axis=0)
    members = members[members.any(axis=1)]
    true_areas = data.shapes[example].area_fractions[:, None] * (truth[:, None] == terminals)
    held = members @ true_areas
    terminal, shared = held.argmax(axis=1), held.max(axis=1)
    ious = shared / (held.sum(axis=1) + true_areas.sum(axis=0)[terminal] - shared)
    kept = ious >= _IOU_BINS[0]
    return members[kept], terminal[kept], ious[kept]


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """The focal loss (Lin et al. 2017), with alpha = 0.5 and gamma = 2."""
    losses = cross_entropy(logits, targets, reduction="none")
    return (0.5 * (1 - (-losses).exp()).square() * losses).mean()


def chamfer_loss(decoded: Tensor, clouds: GroupedClouds, regions: int) -> Tensor:
    """The squared Chamfer distance between each of the clouds' interleaved regions and its run of decoded points."""
    decoded = decoded.view(regions * len(decoded), -1, 3)
    given = clouds.inputs[..., :3].unflatten(1, (-1, regions)).transpose(1, 2).reshape_as(decoded)
    distances = torch.cdist(decoded.detach(), given)
    to_given = decoded - gather_rows(given, distances.argmin(dim=2))
    to_decoded = given - gather_rows(decoded, distances.argmin(dim=1))
    return torch.cat([to_given, to_decoded]).square().sum(dim=2).mean()


def _jitter(points: Floats, scale_std: float, noise_std: float, rng: Generator) -> Floats:
    """(B, N, 3) clouds, each scaled along its axes, with Gaussian noise on every point."""
    scales = 1 + scale_std * rng.standard_normal((len(points), 1, 3), np.float32)
    return points * scales + noise_std * rng.standard_normal(points.shape, np.float32)
