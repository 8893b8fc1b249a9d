"""Training a point network with auxiliary losses, on a pool of clouds that is sampled once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from numpy.random import SeedSequence
from torch import Tensor, nn

from partwise.autogpart.backbones import output_mlp
from partwise.autogpart.data import CloudBatch, NetworkTask, PartNeighbourhoods
from partwise.autogpart.heads import segment_embeddings
from partwise.autogpart.network import PartNetwork
from partwise.autogpart.pooling import gather_rows
from partwise.autogpart.presets import Preset
from partwise.autogpart.trees import SupervisionTarget
from partwise.defaults import AUGMENTATIONS, SEED_LIMIT
from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.grouping import contingency_table
from partwise.geometry.outliers import retract_outliers
from partwise.metrics import score_splits
from partwise.nn.checkpoint import Checkpoint
from partwise.nn.training import best_device, train
from partwise.parallel.workers import MapFunction, ProgressCallback, single_threaded
from partwise.parts import Example
from partwise.shape import Floats, Ints

CALIBRATION_CLOUDS, CALIBRATION_ANCHORS = 64, 64
AUXILIARY_WIDTH = 64
SCORING_BATCH, INDEXING_BATCH = 4, 16


class CloudPool(NamedTuple):
    """A run's training clouds, in one file that its processes map. `example` (clouds,) is the source of each."""

    path: Path
    example: Ints

    @classmethod
    def build(
        cls,
        path: Path,
        network: PartNetwork,
        examples: Sequence[Example],
        views: int,
        seed: int,
        map_jobs: MapFunction,
        report: ProgressCallback,
    ) -> Self:
        """Sample about `views` views, in proportion to the examples' weights. The caller must delete the file."""
        weights = np.array([example.weight for example in examples])
        counts = np.maximum(1, np.round(views * weights / weights.sum())).astype(int).tolist()
        seeds = SeedSequence(seed).spawn(len(examples))
        sampled = []
        for arrays in map_jobs(partial(_sample_views, network), zip(examples, counts, seeds, strict=True)):
            sampled.append(arrays)
            report(len(sampled) / len(examples))
        example = np.repeat(np.arange(len(examples)), [len(arrays[0]) for arrays in sampled])
        pool = cls.save(path, _concatenate(sampled), example)
        if pool.open().part.max() < 1:
            raise PartwiseError("no example has two parts that are large enough to learn from")
        return pool

    @classmethod
    def save(cls, path: Path, tensors: Sequence[Tensor], example: Ints) -> Self:
        try:
            safetensors.torch.save_file({str(index): tensor for index, tensor in enumerate(tensors)}, path)
        except safetensors.SafetensorError as error:
            raise PartwiseError(f"{path}: cannot be written: {error}") from error
        return cls(path, example)

    def with_neighbours(self, path: Path, network: PartNetwork, map_jobs: MapFunction) -> Self:
        """The same clouds in another file, with the neighbours that this network's backbone takes."""
        chunks = np.array_split(np.arange(len(self.example)), -(-len(self.example) // INDEXING_BATCH))
        return self.save(
            path, _concatenate([*map_jobs(partial(_find_neighbours, network, self), chunks)]), self.example
        )

    def open(self) -> CloudBatch:
        tensors = safetensors.torch.load_file(self.path)
        return CloudBatch.from_tensors([tensors[key] for key in sorted(tensors, key=int)])

    def calibration_sample(self, task: NetworkTask, augmentation: str = AUGMENTATIONS[0]) -> PartNeighbourhoods:
        """Enough augmented neighbourhoods to estimate a tree's mean and standard deviation."""
        generator = torch.Generator().manual_seed(0)
        clouds = self.open().take(torch.randint(len(self.example), (CALIBRATION_CLOUDS,), generator=generator))
        return task.sample_neighbourhoods(task.augment(clouds, augmentation, generator), CALIBRATION_ANCHORS, generator)


def train_network(
    network: PartNetwork,
    targets: Sequence[SupervisionTarget],
    pool: CloudBatch,
    index: Ints,
    steps: int,
    preset: Preset,
    seed: int,
    report: ProgressCallback = lambda done: None,
    checkpoint: Checkpoint | None = None,
) -> None:
    """Train in place on the clouds at `index`, while an auxiliary head, discarded afterwards, regresses each target.

    With one seed, any targets get the same batches and augmentations.
    """
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    heads = nn.ModuleList(_auxiliary_head(network.width, len(target.mean), generator) for target in targets)

    def loss_of(batch: tuple[Any, Any]) -> Tensor:
        generator.manual_seed(int(batch[1]))  # So that a checkpoint needs no state of it.
        clouds = network.task.augment(pool.take(batch[0]), preset.augmentation, generator)
        features, embeddings = network(clouds)
        loss = network.loss(features, embeddings, clouds).mean()
        if targets:
            sample = network.task.sample_neighbourhoods(clouds, preset.anchors, generator)
            anchor_features = gather_rows(features, sample.anchors).flatten(0, 1)
            for head, target in zip(heads, targets, strict=True):
                loss = loss + preset.side_weight * target.loss(head(anchor_features), sample)
        return loss

    epochs = [rng.permutation(index) for _ in range(steps * preset.batch // len(index) + 1)]
    chosen = np.concatenate(epochs)[: steps * preset.batch].reshape(steps, -1)
    batches = list(zip(chosen, rng.integers(SEED_LIMIT, size=(steps, 1)), strict=True))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)  # For a backbone's dropout.
        modules = nn.ModuleList([network, heads])
        train(
            modules,
            loss_of,
            batches,
            steps,
            rng,
            report,
            preset.rate,
            round_to_float16=False,
            checkpoint=checkpoint,
            optimiser_name=preset.optimiser,
        )


@torch.no_grad()
def score_network(network: PartNetwork, pool: CloudBatch, index: Ints, is_soft: bool) -> float:
    """The mean IoU of the clouds at `index`: the head's soft one, or that of segments, by which two heads compare."""
    device, generator, scores = best_device(), torch.Generator().manual_seed(0), []
    network.to(device)
    for batch in torch.from_numpy(index).to(device).split(SCORING_BATCH):
        clouds = network.task.augment(pool.take(batch), "none", generator)
        embeddings = network(clouds)[1]
        if is_soft:
            scores += network.head.score(embeddings, clouds).tolist()
        else:
            scores += map(_segment_iou, *(rows.cpu().numpy() for rows in (clouds.points, embeddings, clouds.part)))
    network.cpu()
    return float(np.mean(scores))


def _segment_iou(points: Floats, embeddings: Floats, part: Ints) -> float:
    if not (known := part >= 0).any():
        return 0.0
    segment = segment_embeddings(points, embeddings)[known]
    return score_splits([contingency_table(part[known], segment, None, (part.max() + 1, segment.max() + 1))]).miou


def _concatenate(batches: list[list[np.ndarray]]) -> list[Tensor]:
    """It empties the batches, so that each array is freed once it is copied."""
    return [torch.from_numpy(np.concatenate([arrays.pop(0) for arrays in batches])) for _ in range(len(batches[0]))]


@single_threaded()
def _find_neighbours(network: PartNetwork, pool: CloudPool, index: Ints) -> list[np.ndarray]:
    clouds = network.with_neighbours(pool.open().take(torch.from_numpy(index)))
    return [tensor.numpy() for tensor in clouds.compact().tensors()]


@single_threaded()
def _sample_views(network: PartNetwork, job: tuple[Example, int, SeedSequence]) -> list[np.ndarray]:
    example, count, seed = job
    example, rng = replace(example, shape=retract_outliers(example.shape)), np.random.default_rng(seed)
    with prefix_errors(example.origin):
        views = (network.task.sample_view(example, network.points, rng) for _ in range(count))
        rows = [network.with_neighbours(view).compact().tensors() for view in views]
    return [torch.cat(column).numpy() for column in zip(*rows, strict=True)]


def _auxiliary_head(width: int, outputs: int, generator: torch.Generator) -> nn.Module:
    """Initialised from `generator`, as trials in threads have the global one in common."""
    head = output_mlp(width, AUXILIARY_WIDTH, outputs, bias=False)
    for weight in head.parameters():
        if weight.ndim == 2:
            nn.init.normal_(weight, std=(3 * weight.shape[1]) ** -0.5, generator=generator)
    return head
