"""The networks that split a shape, their file, and the way from a shape to its merge tree."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import nn

from partwise.errors import PartwiseError
from partwise.nets.store import BUNDLED_SPLITTER, encode_model, read_model
from partwise.nets.threads import one_thread
from partwise.parts import MadeBy, MergeTree, Parts, Source
from partwise.shape import Floats, Ints, Shape, looked_up
from partwise.splitting.borders import smooth_borders
from partwise.splitting.card import SplitCard
from partwise.splitting.features import Graph
from partwise.splitting.merge_net import MergeNet
from partwise.splitting.merging import THRESHOLD, linkage, merge_rounds
from partwise.splitting.neighbourhoods import NeighbourNet
from partwise.splitting.patches import find_patches
from partwise.splitting.patchwork import measure_patches
from partwise.splitting.surface import Surface, surface_of
from partwise.version import __version__


@dataclass(frozen=True, eq=False, repr=False)
class Splitter:
    """Meshes and clouds each have a few merge networks, whose chances are averaged."""

    card: SplitCard
    neighbours: NeighbourNet
    for_meshes: Sequence[MergeNet]
    for_clouds: Sequence[MergeNet]

    def split(self, shape: Shape, count: int | None = None) -> Parts:
        """`count` parts, or as many as seem right, with the tree of every other level."""
        surface, tree = self.grow_tree(shape)
        tree = _filled(looked_up(tree.leaf_of, surface.element_of), tree.merges, tree.chances)
        made_by = MadeBy("split", self.card.name, __version__)
        return Parts.from_tree(tree, count or natural_count(tree), Source.of(shape), made_by)

    @one_thread()
    def grow_tree(self, shape: Shape) -> tuple[Surface, MergeTree]:
        """The shape's working copy, and the tree over that copy's elements."""

        def judge(graph: Graph) -> Floats:
            return np.mean([net.chances(graph) for net in (self.for_clouds if shape.is_cloud else self.for_meshes)], 0)

        patch = find_patches(surface := surface_of(shape, self.neighbours))
        tree = MergeTree(patch, *linkage(merge_rounds(measure_patches(surface, patch), judge), patch.max() + 1))
        natural = natural_count(tree)
        if not surface.is_cloud:  # A minimum cut would eat a cloud's thin parts, which are all border.
            for count in finer_count(natural), natural:
                patch = smooth_borders(surface, patch, tree.cut(min(count, tree.leaf_count)))
        # A tree numbers its parts by their lowest leaves, so this order makes the first part the largest.
        part = tree.cut(natural)
        order = np.argsort(-np.bincount(part[patch], surface.areas)[part], kind="stable")
        return surface, _filled(patch, tree.merges, tree.chances, order)


def natural_count(tree: MergeTree) -> int:
    return tree.leaf_count - int(np.argmax(np.append(tree.chances, 0) < THRESHOLD))


def finer_count(natural: int) -> int:
    """The level down to which borders are smoothed."""
    return 2 * natural + 10


def _filled(leaf_of: Ints, merges: Ints, chances: Floats, order: Ints | None = None) -> MergeTree:
    """The tree of the leaves that hold something: numbered in the `order` given, or as they were."""
    leaves = len(merges) + 1
    order = np.arange(leaves) if order is None else order
    filled = order[np.bincount(leaf_of[leaf_of >= 0], minlength=leaves)[order] > 0]
    node = np.full(2 * leaves, -1)
    node[filled] = np.arange(len(filled))
    kept: list[int] = []
    for index, pair in enumerate(merges):
        if node[pair].min() < 0:
            node[leaves + index] = node[pair].max()
        else:
            node[leaves + index] = len(filled) + len(kept)
            kept.append(index)
    return MergeTree(node[leaf_of], node[merges[kept]], chances[kept])


def encode_splitter(splitter: Splitter) -> bytes:
    counts = {"meshes": len(splitter.for_meshes), "clouds": len(splitter.for_clouds)}
    arrays = {name: array.half().numpy() for name, array in _networks(splitter).state_dict().items()}
    return encode_model({"task": "split", "card": asdict(splitter.card), "nets": counts}, arrays)


def read_splitter(path: Path) -> Splitter:
    header, arrays = read_model(path)
    try:
        with torch.random.fork_rng(devices=[]):  # Building a network draws numbers from the caller's stream.
            nets = ([MergeNet() for _ in range(header["nets"][kind])] for kind in ("meshes", "clouds"))
            splitter = Splitter(SplitCard(**header["card"]), NeighbourNet(), *nets)
        _networks(splitter).eval().load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    except (LookupError, TypeError, RuntimeError) as error:
        raise PartwiseError(f"{path}: is damaged, or is not a model for splitting") from error
    return splitter


@cache
def bundled_splitter() -> Splitter:
    return read_splitter(BUNDLED_SPLITTER)


def _networks(splitter: Splitter) -> nn.Module:
    meshes, clouds = nn.ModuleList(splitter.for_meshes), nn.ModuleList(splitter.for_clouds)
    return nn.ModuleDict({"neighbours": splitter.neighbours, "meshes": meshes, "clouds": clouds})
