"""The clouds that all of a run's trainings draw from: made once, and shared between processes as one mapped file."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from numpy.random import SeedSequence
from torch import Tensor, nn

from partwise.autogpart.backbones import gather_rows, shared_mlp
from partwise.autogpart.data import CloudBatch, NetworkTask
from partwise.autogpart.network import PartNetwork
from partwise.autogpart.presets import Preset
from partwise.autogpart.trees import NeighbourhoodSampler, PartNeighbourhoods, SupervisionTarget, sample_neighbourhoods
from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.outliers import retract_outliers
from partwise.nn.training import best_device, train
from partwise.parallel.workers import MapFunction, single_threaded
from partwise.parts import Example
from partwise.shape import Ints

_SAMPLE_CLOUDS, _SAMPLE_ANCHORS = 64, 64


class CloudPool(NamedTuple):
    """`example` is (clouds,): the index of the example that each came from."""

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
        report: Callable[[float], None],
    ) -> Self:
        """About `views` views, shared out by the examples' weights. The file is scratch, and the caller's to delete."""
        weights = np.array([example.weight for example in examples])
        counts = np.maximum(1, np.round(views * weights / weights.sum())).astype(int).tolist()
        seeds = SeedSequence(seed).spawn(len(examples))
        pieces: dict[str, list[np.ndarray]] = defaultdict(list)
        for arrays in map_jobs(partial(_sample_views, network), zip(examples, counts, seeds, strict=True)):
            for index, array in enumerate(arrays):
                pieces[str(index)].append(array)
            report(len(pieces["0"]) / len(examples))
        example = np.repeat(np.arange(len(examples)), [len(array) for array in pieces["0"]])
        columns = {name: torch.from_numpy(np.concatenate(pieces.pop(name))) for name in list(pieces)}
        if CloudBatch.from_tensors(list(columns.values())).part.max() < 1:
            raise PartwiseError("no example has two parts that are large enough to learn from")
        try:
            safetensors.torch.save_file(columns, path)
        except safetensors.SafetensorError as error:
            raise PartwiseError(f"{path}: cannot be written: {error}") from error
        return cls(path, example)

    def open(self) -> CloudBatch:
        columns = safetensors.torch.load_file(self.path)
        return CloudBatch.from_tensors([columns[name] for name in sorted(columns, key=int)])

    def calibration_sample(
        self, task: NetworkTask, surround: NeighbourhoodSampler = sample_neighbourhoods
    ) -> PartNeighbourhoods:
        """Enough neighbourhoods to tell a tree's mean and spread, in the poses that training shows."""
        generator = torch.Generator().manual_seed(0)
        clouds = self.open().take(torch.randint(len(self.example), (_SAMPLE_CLOUDS,), generator=generator))
        return surround(clouds.rotate(task.random_augmentations(_SAMPLE_CLOUDS, generator)), _SAMPLE_ANCHORS, generator)


@single_threaded()
def _sample_views(network: PartNetwork, order: tuple[Example, int, SeedSequence]) -> list[np.ndarray]:
    example, count, seed = order
    example, rng = replace(example, shape=retract_outliers(example.shape)), np.random.default_rng(seed)
    with prefix_errors(example.origin):
        views = [
            network.with_neighbours(network.task.sample_view(example, network.points, rng)).compact()
            for _ in range(count)
        ]
    return [tensor.numpy() for tensor in CloudBatch.concatenate(views).tensors()]


# MERGED: Train a network while side heads regress the trees' targets. The side heads are then thrown away.

_AUXILIARY_WIDTH = 64


def train_network(
    network: PartNetwork,
    targets: Sequence[SupervisionTarget],
    pool: CloudBatch,
    chosen: Ints,
    steps: int,
    preset: Preset,
    seed: int,
    report: Callable[[float], None] = lambda done: None,
    surround: NeighbourhoodSampler = sample_neighbourhoods,
) -> None:
    """Train in place on the `chosen` clouds. With one seed, any targets meet the same batches in the same poses."""
    rng = np.random.default_rng(seed)
    for_poses, for_sides = (torch.Generator().manual_seed(int(own)) for own in rng.integers(1 << 62, size=2))
    sides = nn.ModuleList(_auxiliary_head(network.width, len(target.mean), for_sides) for target in targets)

    def loss_of(batch: Tensor) -> Tensor:
        clouds = pool.take(batch).rotate(network.task.random_augmentations(len(batch), for_poses).to(batch.device))
        features, codes = network(clouds)
        loss = network.loss(features, codes, clouds).mean()
        if targets:
            around = surround(clouds, preset.anchors, for_sides)
            anchors = gather_rows(features, around.anchors).flatten(0, 1)
            for side, target in zip(sides, targets, strict=True):
                errors = (side(anchors) - target.values(around)).square() * around.known[:, None]
                loss = loss + preset.side_weight * errors.mean()
        return loss

    passes = [rng.permutation(chosen) for _ in range(steps * preset.batch // len(chosen) + 1)]
    batches = torch.from_numpy(np.concatenate(passes)).split(preset.batch)[:steps]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)  # For a backbone's dropout.
        train(
            nn.ModuleList([network, sides]), loss_of, batches, steps, rng, report, preset.rate, round_to_float16=False
        )


@torch.no_grad()
def score_network(network: PartNetwork, pool: CloudBatch, chosen: Ints) -> float:
    """The head's soft IoU, as a mean over the `chosen` clouds."""
    device = best_device()
    network.to(device)
    batches = map(pool.take, torch.from_numpy(chosen).to(device).split(4))
    scores = torch.cat([network.head.score(network(clouds)[1], clouds) for clouds in batches])
    network.cpu()
    return float(scores.mean())


def _auxiliary_head(width: int, outputs: int, generator: torch.Generator) -> nn.Module:
    """Drawn from `generator`, not from the process's own, which trials in threads would share."""
    head = nn.Sequential(*shared_mlp(width, _AUXILIARY_WIDTH), nn.Linear(_AUXILIARY_WIDTH, outputs, bias=False))
    for matrix in (own for own in head.parameters() if own.ndim == 2):
        nn.init.normal_(matrix, std=(3 * matrix.shape[1]) ** -0.5, generator=generator)
    return head
