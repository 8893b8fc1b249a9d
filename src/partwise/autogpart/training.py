"""Training a point network with auxiliary losses, on a pool of clouds that is sampled once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from numpy.random import SeedSequence
from torch import Tensor, nn

from partwise.autogpart.backbones import gather_rows, output_mlp
from partwise.autogpart.data import CloudBatch, NetworkTask, PartNeighbourhoods
from partwise.autogpart.network import PartNetwork
from partwise.autogpart.presets import Preset
from partwise.autogpart.trees import SupervisionTarget
from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.outliers import retract_outliers
from partwise.nn.training import best_device, train
from partwise.parallel.workers import MapFunction, ProgressCallback, single_threaded
from partwise.parts import Example
from partwise.shape import Ints

CALIBRATION_CLOUDS, CALIBRATION_ANCHORS = 64, 64
AUXILIARY_WIDTH = 64
SCORING_BATCH = 4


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
        tensors = []
        while sampled[0]:  # Popping frees each array once it is copied.
            tensors.append(torch.from_numpy(np.concatenate([arrays.pop(0) for arrays in sampled])))
        if CloudBatch.from_tensors(tensors).part.max() < 1:
            raise PartwiseError("no example has two parts that are large enough to learn from")
        try:
            safetensors.torch.save_file({str(index): tensor for index, tensor in enumerate(tensors)}, path)
        except safetensors.SafetensorError as error:
            raise PartwiseError(f"{path}: cannot be written: {error}") from error
        return cls(path, example)

    def open(self) -> CloudBatch:
        tensors = safetensors.torch.load_file(self.path)
        return CloudBatch.from_tensors([tensors[key] for key in sorted(tensors, key=int)])

    def calibration_sample(self, task: NetworkTask) -> PartNeighbourhoods:
        """Enough augmented neighbourhoods to estimate a tree's mean and standard deviation."""
        generator = torch.Generator().manual_seed(0)
        clouds = self.open().take(torch.randint(len(self.example), (CALIBRATION_CLOUDS,), generator=generator))
        return task.sample_neighbourhoods(clouds.augment(generator), CALIBRATION_ANCHORS, generator)


def train_network(
    network: PartNetwork,
    targets: Sequence[SupervisionTarget],
    pool: CloudBatch,
    index: Ints,
    steps: int,
    preset: Preset,
    seed: int,
    report: ProgressCallback = lambda done: None,
) -> None:
    """Train in place on the clouds at `index`, while an auxiliary head, discarded afterwards, regresses each target.

    With one seed, any targets get the same batches and augmentations.
    """
    rng = np.random.default_rng(seed)
    augmentation_rng, auxiliary_rng = (torch.Generator().manual_seed(int(rng.integers(1 << 62))) for _ in range(2))
    heads = nn.ModuleList(_auxiliary_head(network.width, len(target.mean), auxiliary_rng) for target in targets)

    def loss_of(batch: Tensor) -> Tensor:
        clouds = pool.take(batch).augment(augmentation_rng)
        features, embeddings = network(clouds)
        loss = network.loss(features, embeddings, clouds).mean()
        if targets:
            sample = network.task.sample_neighbourhoods(clouds, preset.anchors, auxiliary_rng)
            anchor_features = gather_rows(features, sample.anchors).flatten(0, 1)
            for head, target in zip(heads, targets, strict=True):
                errors = (head(anchor_features) - target.values(sample)).square() * sample.known[:, None]
                loss = loss + preset.side_weight * errors.mean()
        return loss

    epochs = [rng.permutation(index) for _ in range(steps * preset.batch // len(index) + 1)]
    batches = torch.from_numpy(np.concatenate(epochs)).split(preset.batch)[:steps]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)  # For a backbone's dropout.
        modules = nn.ModuleList([network, heads])
        train(modules, loss_of, batches, steps, rng, report, preset.rate, round_to_float16=False)


@torch.no_grad()
def score_network(network: PartNetwork, pool: CloudBatch, index: Ints) -> float:
    """The mean soft IoU of the clouds at `index`."""
    device = best_device()
    network.to(device)
    batches = map(pool.take, torch.from_numpy(index).to(device).split(SCORING_BATCH))
    scores = torch.cat([network.head.score(network(clouds)[1], clouds) for clouds in batches])
    network.cpu()
    return float(scores.mean())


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
