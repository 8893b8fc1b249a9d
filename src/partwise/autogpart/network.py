"""A task's backbone and head, at their sizes, and their file."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from partwise.autogpart.backbones import DGCNN, AbstractionLevel, Backbone, PointNet2, shared_mlp
from partwise.autogpart.data import CloudBatch, NetworkTask
from partwise.autogpart.heads import EmbeddingHead, MaskHead, SegmentationHead
from partwise.errors import PartwiseError
from partwise.nn.store import (
    POINT_NETWORKS,
    NetworkCard,
    decoding,
    encode_model,
    from_record,
    read_header,
    to_record,
)
from partwise.nn.training import load_module_arrays, module_arrays

# A model's file names its size. To change one, add another.
_BACKBONES: Mapping[tuple[str, str], Callable[[int], Backbone]] = {
    ("pointnet++", "small"): partial(
        PointNet2,
        levels=[
            AbstractionLevel(512, 0.12, 12, [32, 48]),
            AbstractionLevel(128, 0.25, 16, [64, 96]),
            AbstractionLevel(32, 0.5, 16, [96, 128]),
        ],
        whole=[128],
        upward=[[128], [96], [64], [64, 64]],
    ),
    ("pointnet++", "published"): partial(
        PointNet2,
        levels=[AbstractionLevel(512, 0.2, 64, [64, 64, 128]), AbstractionLevel(128, 0.4, 64, [128, 128, 256])],
        whole=[256, 512, 1024],
        upward=[[256, 256], [256, 128], [128, 128, 128]],
    ),
    ("dgcnn", "small"): partial(
        DGCNN, neighbours=10, widths=[48, 48, 48], whole=96, pointwise=[64, 64], dilations=[1, 8, 48]
    ),
    ("dgcnn", "published"): partial(
        DGCNN, neighbours=80, widths=[64, 64, 128], whole=1024, pointwise=[512, 256, 256, 128]
    ),
}
_HEADS = {"embeddings": EmbeddingHead, "masks": MaskHead}
_EMBEDDING_WIDTHS = {"small": 16, "published": 128}


class PartNetwork(nn.Module):
    """From clouds to a code for each point. Its first weights come from `seed`, but for those of an `own` backbone."""

    def __init__(self, task: NetworkTask, card: NetworkCard, own: nn.Module | None = None, seed: int = 0) -> None:
        super().__init__()
        self.task, self.card, self.points = task, card, task.points[card.size]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(seed))
            given = _BACKBONES[card.backbone, card.size](task.channels) if own is None else own
            self.backbone, self.width = _copy_and_check_backbone(given, task.channels, self.points)
            kind, size = _HEADS[card.head], task.masks if card.head == "masks" else _EMBEDDING_WIDTHS[card.size]
            self.head: SegmentationHead = kind(self.width, size)
            self.readers = nn.ModuleDict(
                {name: _task_head_mlp(self.width, own.width) for name, own in task.task_heads.items()}
            )
        self.eval()

    def with_neighbours(self, clouds: CloudBatch) -> CloudBatch:
        return clouds._replace(neighbour_indices=_neighbour_indices(self.backbone, clouds.points))

    def forward(self, clouds: CloudBatch) -> tuple[Tensor, Tensor]:
        """The backbone's (B, N, width) features and the head's (B, N, D) codes, of clouds that are `connected`."""
        features = self.backbone(self.task.inputs(clouds), *clouds.neighbour_indices)
        codes = self.head(features)
        if not codes.detach().sum().isfinite():
            raise PartwiseError("the network gives numbers that are not finite: it has diverged, or is damaged")
        return features, codes

    def loss(self, features: Tensor, codes: Tensor, clouds: CloudBatch) -> Tensor:
        """(B,) the head's loss, and those of the task's readings."""
        readings = (own.loss(self.readers[name](features), clouds) for name, own in self.task.task_heads.items())
        return sum(readings, self.head.loss(codes, clouds))

    def weights(self) -> dict[str, np.ndarray]:
        return module_arrays(self)

    def load(self, weights: Mapping[str, np.ndarray]) -> None:
        load_module_arrays(self, weights)


def encode_network(network: PartNetwork) -> bytes:
    return encode_model(POINT_NETWORKS[network.task.name], {"network": to_record(network.card)}, network.weights())


def as_network(model: PartNetwork | str | PathLike[str], task: NetworkTask) -> PartNetwork:
    """The one given, or the one in a file, if it is for this task."""
    if isinstance(model, str | PathLike):
        return read_network(Path(model), {task.name: task})
    if not isinstance(model, PartNetwork):
        raise PartwiseError(f"the model must be one from `train` or its path, not a {type(model).__name__}")
    if model.task.name != task.name:
        raise PartwiseError(f"the model was trained for `{model.task.name}`, not for `{task.name}`")
    return model


def read_network(path: Path, tasks: Mapping[str, NetworkTask], own: nn.Module | None = None) -> PartNetwork:
    """`own` is a module like the one that it was trained with, if that was not one of ours."""
    found = read_header(path).get("kind")
    name = next((name for name in tasks if POINT_NETWORKS[name].name == found), next(iter(tasks)))
    with decoding(path, POINT_NETWORKS[name]) as (header, arrays):
        card = from_record(NetworkCard, header["network"])
        if own is None and card.has_custom_backbone:
            raise PartwiseError(f"has its own backbone, {card.backbone}; give one to partwise.load_network")
        network = PartNetwork(tasks[name], card, own)
        try:
            network.load(arrays)
        except (KeyError, RuntimeError) as error:
            raise PartwiseError("is damaged" if own is None else "does not fit the backbone given") from error
    return network


def _task_head_mlp(width: int, outputs: int) -> nn.Module:
    return nn.Sequential(*shared_mlp(width, width // 2 + 1), nn.Linear(width // 2 + 1, outputs))


def _neighbour_indices(backbone: nn.Module, points: Tensor) -> tuple[Tensor, ...]:
    return backbone.find_neighbours(points) if isinstance(backbone, Backbone) else ()


@torch.no_grad()
def _copy_and_check_backbone(backbone: nn.Module, channels: int, points: int) -> tuple[nn.Module, int]:
    """A copy and its width, from a dry run, which also gives lazy layers their sizes."""
    inputs = torch.rand(1, points, channels)
    expected = f"a backbone must take (B, N, {channels}) inputs to (B, N, W) features in float32"
    try:
        backbone = copy.deepcopy(backbone).cpu().eval()
        features = backbone(inputs, *_neighbour_indices(backbone, inputs[..., :3]))
    except Exception as error:  # The code is the user's.
        raise PartwiseError(f"{expected}, but this one raises {error!r}") from error
    if not isinstance(features, Tensor):
        raise PartwiseError(f"{expected}, but this one gives a {type(features).__name__}")
    if features.shape[:-1] != (1, points) or features.dtype != torch.float32:
        raise PartwiseError(f"{expected}, but for B = 1 this one gives {tuple(features.shape)} in {features.dtype}")
    return backbone, features.shape[-1]
