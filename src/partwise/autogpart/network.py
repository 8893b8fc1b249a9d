"""The point network of a task: its backbone and heads, inference with test-time augmentation, and its file."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from partwise.autogpart.backbones import DGCNN, AbstractionLevel, Backbone, PointNet2, output_mlp
from partwise.autogpart.data import TEST_AUGMENTATIONS, CloudBatch, NetworkTask, PointInputs, chunk_indices
from partwise.autogpart.heads import EmbeddingHead, MaskHead, SegmentationHead
from partwise.autogpart.presets import Preset
from partwise.errors import PartwiseError
from partwise.nn import store
from partwise.nn.store import POINT_NETWORKS, NetworkCard
from partwise.nn.training import load_module_arrays, mixed_precision, module_arrays
from partwise.shape import Floats

_SMALL_POINTNET = partial(
    PointNet2,
    levels=[
        AbstractionLevel(512, 0.12, 12, [32, 48]),
        AbstractionLevel(128, 0.25, 16, [64, 96]),
        AbstractionLevel(32, 0.5, 16, [96, 128]),
    ],
    global_widths=[128],
    decoder_widths=[[128], [96], [64], [64, 64]],
)
# A model's file holds only the name and the size, so never change a released entry: add another.
_BACKBONES: Mapping[tuple[str, str], Callable[[int], Backbone]] = {
    ("pointnet++", "small"): _SMALL_POINTNET,
    ("pointnet++", "medium"): _SMALL_POINTNET,  # A step takes longer than the medium DGCNN's already.
    ("pointnet++", "published"): partial(
        PointNet2,
        levels=[AbstractionLevel(512, 0.2, 64, [64, 64, 128]), AbstractionLevel(128, 0.4, 64, [128, 128, 256])],
        global_widths=[256, 512, 1024],
        decoder_widths=[[256, 256], [256, 128], [128, 128, 128]],
    ),
    ("dgcnn", "small"): partial(
        DGCNN, neighbours=10, widths=[48, 48, 48], global_width=96, mlp_widths=[64, 64], dilations=[1, 8, 48]
    ),
    ("dgcnn", "medium"): partial(
        DGCNN,
        neighbours=16,
        widths=[48, 64, 64],
        global_width=128,
        mlp_widths=[96, 64],
        dilations=[1, 4, 16],
        global_dilation=8,
    ),
    ("dgcnn", "published"): partial(
        DGCNN, neighbours=80, widths=[64, 64, 128], global_width=1024, mlp_widths=[512, 256, 256, 128]
    ),
}
_HEADS: Mapping[str, Callable[[int, int, bool], SegmentationHead]] = {"embeddings": EmbeddingHead, "masks": MaskHead}
_PLAIN_CHANNELS = 6
_bundled_networks: dict[str, "PartNetwork"] = {}


class DivergenceError(PartwiseError):
    """A network gives numbers that are not finite."""


class PartNetwork(nn.Module):
    """Maps clouds to an embedding for each point. `seed` initialises all weights but those of a custom `backbone`."""

    KEYS: ClassVar = {"backbone": "backbone", "head": "head", "task_heads": "readers"}

    def __init__(self, task: NetworkTask, card: NetworkCard, backbone: nn.Module | None = None, seed: int = 0) -> None:
        super().__init__()
        self.task, self.card, self.is_custom = task, card, backbone is not None
        self.points = task.published_points if card.size == "published" else task.points
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(seed))
            if backbone is None:
                backbone = _BACKBONES[card.backbone, card.size](task.channels)
            self.backbone, self.width = _copy_and_check_backbone(backbone, task.channels, self.points)
            self.head = _HEADS[card.head](self.width, task.masks, card.size == "published")
            self.task_heads = nn.ModuleDict()
            for name, head in task.task_heads.items():
                self.task_heads[name] = output_mlp(self.width, self.width // 2 + 1, head.width)
        self.eval()

    def variant(self, preset: Preset, seed: int) -> Self:
        """An untrained network with the preset's backbone, head and inputs. A custom backbone is copied as it is."""
        custom = self.backbone if self.is_custom else None
        name = self.card.backbone if self.is_custom else preset.backbone
        card = replace(self.card, backbone=name, head=preset.head, inputs=preset.inputs)
        return type(self)(self.task, card, custom, seed)

    def with_neighbours(self, clouds: CloudBatch) -> CloudBatch:
        return clouds._replace(neighbour_indices=_neighbour_indices(self.backbone, clouds.points))

    def inputs(self, clouds: CloudBatch) -> Tensor:
        """The task's (B, N, channels) inputs, with 0 for those that the card leaves out."""
        inputs = self.task.inputs(clouds)
        left_out = {"all": (), "local": self.task.global_channels, "plain": range(_PLAIN_CHANNELS, self.task.channels)}
        inputs[..., list(left_out[self.card.inputs])] = 0
        return inputs

    def forward(self, clouds: CloudBatch) -> tuple[Tensor, Tensor]:
        """The backbone's (B, N, width) features and the head's (B, N, D) embeddings, of clouds `with_neighbours`."""
        with mixed_precision(self.training and isinstance(self.backbone, Backbone)):
            features = self.backbone(self.inputs(clouds), *clouds.neighbour_indices).float()
        embeddings = self.head(features)
        if not embeddings.detach().sum().isfinite():
            raise DivergenceError("the network gives numbers that are not finite: it has diverged, or is damaged")
        return features, embeddings

    def loss(self, features: Tensor, embeddings: Tensor, clouds: CloudBatch) -> Tensor:
        """(B,) the segmentation loss, plus those of the task's heads."""
        losses = (head.loss(self.task_heads[name](features), clouds) for name, head in self.task.task_heads.items())
        return sum(losses, self.head.loss(embeddings, clouds))

    @torch.inference_mode()
    def predict(self, inputs: PointInputs) -> tuple[Floats, dict[str, Tensor]]:
        """Run on a cloud of any size N, in chunks, under each of the A test-time augmentations.

        Gives (N, A D) embeddings, in which a squared distance is the mean of the augmentations', and each task head's
        (A, N, width) outputs.
        """
        chunks = chunk_indices(len(inputs.points), self.points, np.random.default_rng(0))
        clouds = self.with_neighbours(CloudBatch.from_inputs(inputs, np.zeros(len(inputs.points), np.int64), chunks))
        views = []
        for rotation in TEST_AUGMENTATIONS:
            features, embeddings = self(clouds.rotate(rotation[None]))
            views.append([embeddings, *(head(features) for head in self.task_heads.values())])
        _, first = np.unique(chunks, return_index=True)
        embeddings, *outputs = (torch.stack(output).flatten(1, 2)[:, first] for output in zip(*views, strict=True))
        joined = torch.cat(embeddings.unbind(), dim=1) / len(views) ** 0.5
        return joined.numpy(), dict(zip(self.task_heads, outputs, strict=True))

    def custom_layers(self) -> list[str]:
        """The class names within a custom backbone, by which a saved search knows it. Ours are known by name."""
        return [type(module).__name__ for module in self.backbone.modules()] if self.card.has_custom_backbone else []

    def weights(self) -> store.Arrays:
        return module_arrays(self)

    def load(self, weights: Mapping[str, np.ndarray]) -> None:
        load_module_arrays(self, weights)


def as_network(model: PartNetwork | str | PathLike[str] | None, task: NetworkTask) -> PartNetwork:
    """The network given, the one in a file, or for None the bundled one. It must be for this task."""
    if model is None:
        if task.name not in _bundled_networks:
            _bundled_networks[task.name] = as_network(store.bundled_path(f"{task.name}-network"), task)
        return _bundled_networks[task.name]
    if isinstance(model, str | PathLike):
        return read_network(Path(model), {task.name: task})
    if not isinstance(model, PartNetwork):
        raise PartwiseError(f"the model must be a point network from `train` or its path, not a {type(model).__name__}")
    if model.task.name != task.name:
        raise PartwiseError(f"the model was trained for `{model.task.name}`, not for `{task.name}`")
    return model


def read_network(path: Path, tasks: Mapping[str, NetworkTask], backbone: nn.Module | None = None) -> PartNetwork:
    """The network of any of `tasks` in a file. One with a custom backbone needs a `backbone` like it."""
    kind = store.read_header(path).get("kind")
    name = next((name for name in tasks if POINT_NETWORKS[name].name == kind), next(iter(tasks)))
    with store.open_model(path, POINT_NETWORKS[name]) as (header, arrays):
        card = store.from_record(NetworkCard, header["network"])
        if backbone is None and card.has_custom_backbone:
            raise PartwiseError(f"has its own backbone, {card.backbone}; give one to partwise.load_network")
        network = PartNetwork(tasks[name], card, backbone)
        try:
            network.load(arrays)
        except (KeyError, RuntimeError) as error:
            raise PartwiseError("is damaged" if backbone is None else "does not fit the backbone given") from error
    return network


def encode_network(network: PartNetwork) -> bytes:
    header = {"network": store.to_record(network.card)}
    return store.encode_model(POINT_NETWORKS[network.task.name], header, network.weights())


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
    except Exception as error:  # A user's module may raise anything.
        raise PartwiseError(f"{expected}, but this one raises {error!r}") from error
    if not isinstance(features, Tensor):
        raise PartwiseError(f"{expected}, but this one gives a {type(features).__name__}")
    if features.shape[:-1] != (1, points) or features.dtype != torch.float32:
        raise PartwiseError(f"{expected}, but for B = 1 this one gives {tuple(features.shape)} in {features.dtype}")
    return backbone, features.shape[-1]
