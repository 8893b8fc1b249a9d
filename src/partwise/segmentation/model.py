"""The pipeline of `split`, from a shape to its merge tree and its parts, and the model's file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from partwise.geometry.floor import separate_floor
from partwise.nn import store
from partwise.nn.layers import Weights
from partwise.nn.ops import sigmoid
from partwise.nn.store import ModelCard
from partwise.parallel.workers import single_threaded
from partwise.parts import FLOOR_PART, MadeBy, MergeTree, Parts, Source
from partwise.segmentation import merging
from partwise.segmentation.features import ClusterGraph
from partwise.segmentation.graph_cut import refine_boundaries
from partwise.segmentation.merging import MergePriors, MergeRound, MergeScorer
from partwise.segmentation.networks import MergeNet, NeighbourNet
from partwise.segmentation.nodes import named_nodes
from partwise.segmentation.patches import oversegment, patch_statistics
from partwise.segmentation.surface import SurfaceGraph, surface_graph
from partwise.shape import Floats, Ints, Shape
from partwise.version import __version__


def _agglomerate_patches(
    surface: SurfaceGraph, patch: Ints, scorer: MergeScorer, priors: MergePriors
) -> Iterator[MergeRound]:
    return merging.agglomerate(patch_statistics(surface, patch), scorer, priors)


@dataclass(frozen=True, eq=False, repr=False)
class Splitter:
    """The model of `split`. Meshes and clouds each have an ensemble of merge networks."""

    card: ModelCard
    neighbour_net: NeighbourNet
    mesh_nets: Sequence[MergeNet]
    cloud_nets: Sequence[MergeNet]
    priors: MergePriors
    merge: Callable[[SurfaceGraph, Ints, MergeScorer, MergePriors], Iterator[MergeRound]] = _agglomerate_patches

    def split(self, shape: Shape, count: int | None = None) -> Parts:
        """`count` parts, or the default number, with the tree of every other level."""

        def tree_of(standing: Shape) -> MergeTree:
            surface, tree = self.merge_tree(standing)
            return merging.tree_over_file(tree, surface.element_of)

        return split_shape(shape, tree_of, count, self.card.name)

    @single_threaded()
    def merge_tree(self, shape: Shape) -> tuple[SurfaceGraph, MergeTree]:
        """Oversegment, agglomerate, and refine boundaries by graph cut. The tree is over the graph's elements."""
        nodes = named_nodes(shape)
        surface = surface_graph(shape, self.neighbour_net, nodes.of_face + 1 if nodes else None)
        patch = oversegment(surface)
        scorer = partial(merge_probabilities, self.cloud_nets if shape.is_cloud else self.mesh_nets)
        names = {name: np.unique(patch[surface.node == i]) for i, name in enumerate(nodes.items if nodes else (), 1)}
        rounds = self.merge(surface, patch, scorer, self.priors)
        tree = MergeTree(patch, *merging.linkage(rounds, patch.max() + 1), names)
        default = merging.default_part_count(tree)
        if not surface.is_cloud:  # A minimum cut would remove a cloud's thin parts, which are all boundary.
            for count in merging.fine_part_count(default), default:
                patch = refine_boundaries(surface, patch, tree.cut(min(count, tree.leaf_count)))
        return surface, merging.sort_parts_by_area(tree, patch, surface.areas)


def split_shape(shape: Shape, tree_of: Callable[[Shape], MergeTree], count: int | None, model: str) -> Parts:
    """One level of a shape's tree. A floor is one leaf, and `tree_of` is given only what stands on it."""
    # A file that names its own nodes keeps them all.
    standing, is_floor = (shape, np.zeros(shape.element_count, bool)) if named_nodes(shape) else separate_floor(shape)
    tree = merging.add_named_leaf(tree_of(standing), is_floor, FLOOR_PART) if is_floor.any() else tree_of(shape)
    made_by = MadeBy("split", model, __version__)
    return Parts.from_tree(tree, count or merging.default_part_count(tree), Source.from_shape(shape), made_by)


def merge_probabilities(nets: Sequence[MergeNet], graph: ClusterGraph) -> Floats:
    """(B,) the ensemble's mean probability that each pair belongs to one part."""
    return sigmoid(np.array([net(*graph) for net in nets])).mean(axis=0)


def encode_splitter(splitter: Splitter) -> bytes:
    nets: dict[str, NeighbourNet | MergeNet] = {"neighbours": splitter.neighbour_net}
    ensembles = {"meshes": splitter.mesh_nets, "clouds": splitter.cloud_nets}
    nets |= {f"{name}.{index}": net for name, members in ensembles.items() for index, net in enumerate(members)}
    arrays = {f"{name}.{key}": array for name, net in nets.items() for key, array in net.weights.to_float16().items()}
    counts = {name: len(members) for name, members in ensembles.items()}
    header = {"card": store.to_record(splitter.card), "nets": counts, "priors": store.to_record(splitter.priors)}
    return store.encode_model(store.SPLITTER, header, arrays)


def read_splitter(path: Path) -> Splitter:
    with store.open_model(path, store.SPLITTER) as (header, arrays):
        card, weights, counts = store.from_record(ModelCard, header["card"]), Weights(arrays), header["nets"]
        meshes, clouds = ([MergeNet(weights / name / i) for i in range(counts[name])] for name in ("meshes", "clouds"))
        priors = store.from_record(MergePriors, header["priors"])
        return Splitter(card, NeighbourNet(weights / "neighbours"), meshes, clouds, priors)


@cache
def bundled_splitter() -> Splitter:
    return read_splitter(store.bundled_path("split"))
