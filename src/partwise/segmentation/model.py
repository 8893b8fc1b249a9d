"""From a mesh or a cloud to its merge tree, and to its parts at one level of that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import nn

from partwise.nn.store import (
    SPLITTER,
    ModelCard,
    bundled_path,
    decoding,
    encode_model,
)
from partwise.parallel.workers import single_threaded
from partwise.parts import MergeTree, Parts
from partwise.segmentation.features import ClusterGraph
from partwise.segmentation.graph_cut import refine_boundaries
from partwise.segmentation.merging import (
    MergeRound,
    MergeScorer,
    agglomerate,
    default_part_count,
    fine_part_count,
    linkage,
    sort_parts_by_area,
    tree_to_parts,
)
from partwise.segmentation.neighbourhoods import NeighbourNet
from partwise.segmentation.networks import MergeNet
from partwise.segmentation.patches import oversegment, patch_statistics
from partwise.segmentation.surface import SurfaceGraph, surface_graph
from partwise.shape import Floats, Ints, Shape


def _agglomerate_patches(surface: SurfaceGraph, patch: Ints, judge: MergeScorer) -> Iterator[MergeRound]:
    return agglomerate(patch_statistics(surface, patch), judge)


@dataclass(frozen=True, eq=False, repr=False)
class Splitter:
    """Meshes and clouds each have a few merge networks, whose chances are averaged."""

    card: ModelCard
    neighbour_net: NeighbourNet
    mesh_nets: Sequence[MergeNet]
    cloud_nets: Sequence[MergeNet]
    merge: Callable[[SurfaceGraph, Ints, MergeScorer], Iterator[MergeRound]] = _agglomerate_patches

    def split(self, shape: Shape, count: int | None = None) -> Parts:
        """`count` parts, or as many as seem right, with the tree of every other level."""
        surface, tree = self.merge_tree(shape)
        return tree_to_parts(shape, tree, surface.element_of, count, self.card.name)

    @single_threaded()
    def merge_tree(self, shape: Shape) -> tuple[SurfaceGraph, MergeTree]:
        """The shape's working copy, and the tree over that copy's elements."""

        def judge(graph: ClusterGraph) -> Floats:
            return np.mean(
                [net.probabilities(graph) for net in (self.cloud_nets if shape.is_cloud else self.mesh_nets)], 0
            )

        patch = oversegment(surface := surface_graph(shape, self.neighbour_net))
        tree = MergeTree(patch, *linkage(self.merge(surface, patch, judge), patch.max() + 1))
        natural = default_part_count(tree)
        if not surface.is_cloud:  # A minimum cut would eat a cloud's thin parts, which are all border.
            for count in fine_part_count(natural), natural:
                patch = refine_boundaries(surface, patch, tree.cut(min(count, tree.leaf_count)))
        return surface, sort_parts_by_area(tree, patch, surface.areas)


# MERGED: The file that holds a `Splitter`'s networks, and the bundled one.


def encode_splitter(splitter: Splitter) -> bytes:
    counts = {"meshes": len(splitter.mesh_nets), "clouds": len(splitter.cloud_nets)}
    arrays = {name: array.half().numpy() for name, array in _networks(splitter).state_dict().items()}
    return encode_model(SPLITTER, {"card": asdict(splitter.card), "nets": counts}, arrays)


def read_splitter(path: Path) -> Splitter:
    with decoding(path, SPLITTER) as (header, arrays):
        if max(header["nets"]["meshes"], header["nets"]["clouds"]) > len(arrays):
            raise LookupError("it declares more networks than it holds")
        with torch.random.fork_rng(devices=[]):  # Building a network draws numbers from the caller's stream.
            meshes, clouds = ([MergeNet() for _ in range(header["nets"][kind])] for kind in ("meshes", "clouds"))
            splitter = Splitter(ModelCard(**header["card"]), NeighbourNet(), meshes, clouds)
        _networks(splitter).eval().load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    return splitter


@cache
def bundled_splitter() -> Splitter:
    return read_splitter(bundled_path("split"))


def _networks(splitter: Splitter) -> nn.Module:
    meshes, clouds = nn.ModuleList(splitter.mesh_nets), nn.ModuleList(splitter.cloud_nets)
    return nn.ModuleDict({"neighbours": splitter.neighbour_net, "meshes": meshes, "clouds": clouds})
