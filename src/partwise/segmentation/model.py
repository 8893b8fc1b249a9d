"""The pipeline of `split`, from a shape to its merge tree and its parts, and the model's file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from partwise.nn import store
from partwise.nn.layers import Weights
from partwise.nn.ops import sigmoid
from partwise.nn.store import ModelCard
from partwise.parallel.workers import single_threaded
from partwise.parts import MergeTree, Parts
from partwise.segmentation import merging
from partwise.segmentation.features import ClusterGraph
from partwise.segmentation.graph_cut import refine_boundaries
from partwise.segmentation.merging import MergeRound, MergeScorer
from partwise.segmentation.networks import MergeNet, NeighbourNet
from partwise.segmentation.patches import oversegment, patch_statistics
from partwise.segmentation.surface import SurfaceGraph, surface_graph
from partwise.shape import Floats, Ints, Shape


def _agglomerate_patches(surface: SurfaceGraph, patch: Ints, scorer: MergeScorer) -> Iterator[MergeRound]:
    return merging.agglomerate(patch_statistics(surface, patch), scorer)


@dataclass(frozen=True, eq=False, repr=False)
class Splitter:
    """The model of `split`. Meshes and clouds each have an ensemble of merge networks."""

    card: ModelCard
    neighbour_net: NeighbourNet
    mesh_nets: Sequence[MergeNet]
    cloud_nets: Sequence[MergeNet]
    merge: Callable[[SurfaceGraph, Ints, MergeScorer], Iterator[MergeRound]] = _agglomerate_patches

    def split(self, shape: Shape, count: int | None = None) -> Parts:
        """`count` parts, or the default number, with the tree of every other level."""
        surface, tree = self.merge_tree(shape)
        return merging.tree_to_parts(shape, tree, surface.element_of, count, self.card.name)

    @single_threaded()
    def merge_tree(self, shape: Shape) -> tuple[SurfaceGraph, MergeTree]:
        """Oversegment, agglomerate, and refine boundaries by graph cut. The tree is over the graph's elements."""
        patch = oversegment(surface := surface_graph(shape, self.neighbour_net))
        scorer = partial(merge_probabilities, self.cloud_nets if shape.is_cloud else self.mesh_nets)
        tree = MergeTree(patch, *merging.linkage(self.merge(surface, patch, scorer), patch.max() + 1))
        default = merging.default_part_count(tree)
        if not surface.is_cloud:  # A minimum cut would remove a cloud's thin parts, which are all boundary.
            for count in merging.fine_part_count(default), default:
                patch = refine_boundaries(surface, patch, tree.cut(min(count, tree.leaf_count)))
        return surface, merging.sort_parts_by_area(tree, patch, surface.areas)


def merge_probabilities(nets: Sequence[MergeNet], graph: ClusterGraph) -> Floats:
    """(B,) the ensemble's mean probability that each pair belongs to one part."""
    return sigmoid(np.array([net(*graph) for net in nets])).mean(axis=0)


def encode_splitter(splitter: Splitter) -> bytes:
    nets: dict[str, NeighbourNet | MergeNet] = {"neighbours": splitter.neighbour_net}
    ensembles = {"meshes": splitter.mesh_nets, "clouds": splitter.cloud_nets}
    nets |= {f"{name}.{index}": net for name, members in ensembles.items() for index, net in enumerate(members)}
    arrays = {f"{name}.{key}": array for name, net in nets.items() for key, array in net.weights.to_float16().items()}
    counts = {name: len(members) for name, members in ensembles.items()}
    return store.encode_model(store.SPLITTER, {"card": store.to_record(splitter.card), "nets": counts}, arrays)


def read_splitter(path: Path) -> Splitter:
    with store.open_model(path, store.SPLITTER) as (header, arrays):
        card, weights, counts = store.from_record(ModelCard, header["card"]), Weights(arrays), header["nets"]
        meshes, clouds = ([MergeNet(weights / name / i) for i in range(counts[name])] for name in ("meshes", "clouds"))
        return Splitter(card, NeighbourNet(weights / "neighbours"), meshes, clouds)


@cache
def bundled_splitter() -> Splitter:
    return read_splitter(store.bundled_path("split"))
