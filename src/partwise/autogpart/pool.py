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

from partwise.autogpart.clouds import Clouds, Neighbourhoods, Surround, draw_neighbourhoods
from partwise.autogpart.network import PartNetwork
from partwise.autogpart.task import Task
from partwise.errors import PartwiseError, blaming
from partwise.geometry.outliers import without_outliers
from partwise.nets.threads import one_thread
from partwise.nets.workers import Map
from partwise.parts import Example
from partwise.shape import Ints

_SAMPLE_CLOUDS, _SAMPLE_ANCHORS = 64, 64


class Pool(NamedTuple):
    """`example` is (clouds,): the index of the example that each came from."""

    path: Path
    example: Ints

    @classmethod
    def draw(
        cls,
        path: Path,
        network: PartNetwork,
        examples: Sequence[Example],
        views: int,
        seed: int,
        map_jobs: Map,
        report: Callable[[float], None],
    ) -> Self:
        """About `views` views, shared out by the examples' weights. The file is scratch, and the caller's to delete."""
        weights = np.array([example.weight for example in examples])
        counts = np.maximum(1, np.round(views * weights / weights.sum())).astype(int).tolist()
        seeds = SeedSequence(seed).spawn(len(examples))
        pieces: dict[str, list[np.ndarray]] = defaultdict(list)
        for arrays in map_jobs(partial(_views, network), zip(examples, counts, seeds, strict=True)):
            for index, array in enumerate(arrays):
                pieces[str(index)].append(array)
            report(len(pieces["0"]) / len(examples))
        example = np.repeat(np.arange(len(examples)), [len(array) for array in pieces["0"]])
        columns = {name: torch.from_numpy(np.concatenate(pieces.pop(name))) for name in list(pieces)}
        if Clouds.of(list(columns.values())).part.max() < 1:
            raise PartwiseError("no example has two parts that are large enough to learn from")
        try:
            safetensors.torch.save_file(columns, path)
        except safetensors.SafetensorError as error:
            raise PartwiseError(f"{path}: cannot be written: {error}") from error
        return cls(path, example)

    def open(self) -> Clouds:
        columns = safetensors.torch.load_file(self.path)
        return Clouds.of([columns[name] for name in sorted(columns, key=int)])

    def sample(self, task: Task, surround: Surround = draw_neighbourhoods) -> Neighbourhoods:
        """Enough neighbourhoods to tell a tree's mean and spread, in the poses that training shows."""
        generator = torch.Generator().manual_seed(0)
        clouds = self.open().take(torch.randint(len(self.example), (_SAMPLE_CLOUDS,), generator=generator))
        return surround(clouds.turned(task.turns(_SAMPLE_CLOUDS, generator)), _SAMPLE_ANCHORS, generator)


@one_thread()
def _views(network: PartNetwork, order: tuple[Example, int, SeedSequence]) -> list[np.ndarray]:
    example, count, seed = order
    example, rng = replace(example, shape=without_outliers(example.shape)), np.random.default_rng(seed)
    with blaming(example.origin):
        views = [network.connected(network.task.draw(example, network.points, rng)).compact() for _ in range(count)]
    return [tensor.numpy() for tensor in Clouds.joined(views).tensors()]
