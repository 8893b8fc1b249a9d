"""Inference with the published networks. The guide only proposes, and the answer has the highest sum of three terms.

What a labelling gives one network to score is an (R,) *assignment*: the branch that holds each region, or -1 outside
the label. A layout's branches are the label's children, and a geometry has only one.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.special import log_expit, log_softmax, softmax

from partwise.geometry.grouping import first_indices, row_ids
from partwise.geometry.vectors import box_centre
from partwise.grammar import Grammar
from partwise.labelling.features import region_features
from partwise.labelling.model import GuidePrediction, LabellingModel
from partwise.labelling.paper import networks
from partwise.labelling.paper.clouds import DenseRegions, PointNetSizes, normalise_clouds
from partwise.labelling.paper.networks import GroupedClouds, PointClassifier, RegionGraph, RegionGroupNet
from partwise.labelling.proposals import top_k_labellings
from partwise.labelling.regions import Oversegmentation, oversegment_shape
from partwise.nn.layers import Weights, stack_ensemble, unstack_ensemble
from partwise.nn.store import Arrays, Header, add_prefix, strip_prefix
from partwise.nn.training import load_module_arrays, module_arrays
from partwise.shape import Floats, Ints, Shape

_MIN_LOG_LIKELIHOOD = -100
_MIN_GUIDE_LOG_PROB = -25
"""Below any of the guide's. A user's correction gives less, and the score itself would ignore that."""
_MAX_FULLY_CONNECTED = 128
"""Every region is joined to every other, unless there are more than this."""
_EDGES_PER_CHUNK = 1 << 13


class LabelSpec(NamedTuple):
    """What one geometry or layout network scores. `branch_of` is (T + 1,), with the last for an unlabelled region.

    `channels` is 0 for a geometry, and for a layout the most children that any label has.
    """

    branch_of: Ints
    channels: int


@dataclass(frozen=True, eq=False, repr=False)
class PaperModel(LabellingModel):
    """`geometry` and `layout` have a network for each of `geometry_specs` and `layout_specs`."""

    guide: PointClassifier
    geometry: Sequence[PointClassifier]
    layout: Sequence[PointClassifier]
    region_encoder: PointClassifier
    pair_encoder: PointClassifier
    group_label: RegionGroupNet
    group_area: RegionGroupNet

    def run_guide(self, shape: Shape) -> GuidePrediction:
        dense = DenseRegions.of(shape, segments := oversegment_shape(shape))
        graph = build_region_graph(self.region_encoder, self.pair_encoder, dense)

        def best(log_probs: Floats, k: int) -> Ints:
            labellings = top_k_labellings(log_probs[0], k)
            is_allowed = np.take_along_axis(log_probs[0], labellings.T, axis=1).min(axis=0) > _MIN_GUIDE_LOG_PROB
            labellings = labellings[is_allowed]
            return labellings[self.terms(dense, graph, labellings).sum(axis=1).argmax()]

        log_probs = np.log(self._guide_probabilities(dense) + 1e-8)[None]
        return GuidePrediction(segments, region_features(segments.regions), log_probs, best)

    def terms(self, dense: DenseRegions, graph: RegionGraph, labellings: Ints) -> Floats:
        """(K, 3) the log likelihoods of (K, R) labellings by geometry, layout and region groups."""
        geometry = semantic_label_likelihood(self.geometry, geometry_specs(self.grammar), labellings, dense)
        layout = semantic_label_likelihood(self.layout, layout_specs(self.grammar), labellings, dense)
        return np.column_stack([geometry, layout, self._region_group_likelihood(labellings, graph)])

    def confidences(self, log_probs: Floats, labels: Ints, area_fractions: Floats) -> Floats:
        """The guide's probabilities. Nothing was held out to calibrate them by."""
        return (np.exp(log_probs[0]) * self.grammar.covers[labels]).sum(axis=1).clip(max=1)

    def rotated_probabilities(self, shape: Shape, segments: Oversegmentation, rotation: Floats) -> Floats:
        points, area_fractions = DenseRegions.of(shape, segments)
        return self._guide_probabilities(DenseRegions(points @ rotation.T, area_fractions))

    def encode(self) -> tuple[Header, Arrays]:
        arrays = add_prefix("group_label", stack_ensemble([self.group_label.weights]))
        arrays |= add_prefix("group_area", stack_ensemble([self.group_area.weights]))
        classifiers = {"guide": [self.guide], "geometry": self.geometry, "layout": self.layout}
        classifiers |= {"region_encoder": [self.region_encoder], "pair_encoder": [self.pair_encoder]}
        for key, nets in classifiers.items():
            arrays |= add_prefix(key, stack_ensemble([Weights(module_arrays(net)) for net in nets]))
        return {"points": int(self.guide.sizes.points)}, arrays

    @staticmethod
    @torch.random.fork_rng(devices=[])  # Building a module draws numbers from the caller's stream.
    def decode(header: Header, arrays: Arrays, grammar: Grammar) -> tuple[Any, ...]:
        sizes, terminals = PointNetSizes(header["points"]), len(grammar.terminals)

        def classifiers(key: str, channels: Sequence[int], outputs: int) -> list[PointClassifier]:
            nets = [PointClassifier(sizes, count, outputs).eval() for count in channels]
            for net, weights in zip(nets, unstack_ensemble(strip_prefix(key, arrays)), strict=True):
                load_module_arrays(net, weights.to_float16())
            return nets

        return (
            *classifiers("guide", [1], terminals),
            classifiers("geometry", [spec.channels for spec in geometry_specs(grammar)], 1),
            classifiers("layout", [spec.channels for spec in layout_specs(grammar)], 1),
            *classifiers("region_encoder", [0], networks.EMBEDDING_WIDTH),
            *classifiers("pair_encoder", [2], networks.EMBEDDING_WIDTH),
            RegionGroupNet(unstack_ensemble(strip_prefix("group_label", arrays))[0], 2, terminals),
            RegionGroupNet(unstack_ensemble(strip_prefix("group_area", arrays))[0], 1 + terminals, 1),
        )

    def _guide_probabilities(self, dense: DenseRegions) -> Floats:
        """(R, T) from one pass over the whole shape for each region, with that region flagged."""
        points, region_of = dense.sample(self.guide.sizes.points, np.random.default_rng(0))

        def clouds(regions: Ints) -> GroupedClouds:
            return networks.make_cloud_batch(points[None], (region_of == regions[:, None])[..., None], self.guide.sizes)

        return softmax(_classify(self.guide, clouds, np.arange(len(dense.points))), axis=1)

    def _region_group_likelihood(self, labellings: Ints, graph: RegionGraph) -> Floats:
        """(K,) the mean over both networks. The label network marks members 1, and the area network 1 + terminal."""

        def score(terminal: int, assignments: Ints) -> Floats:
            scores = []
            for members in _chunks(assignments + 1, 1 + _EDGES_PER_CHUNK // graph.sources.size):
                label = log_softmax(self.group_label(graph, members), axis=1)[:, terminal]
                scores.append((label + log_expit(self.group_area(graph, members * (1 + terminal))[:, 0])) / 2)
            return np.concatenate(scores)

        return mean_over_occupied(((labellings == terminal) - 1 for terminal in range(labellings.max() + 1)), score)


def geometry_specs(grammar: Grammar) -> list[LabelSpec]:
    """Every label but those above all terminals, which always hold the whole shape."""
    return [LabelSpec(np.append(covered, False) - 1, 0) for covered in grammar.covers if not covered.all()]


def layout_specs(grammar: Grammar) -> list[LabelSpec]:
    """Every inner label but those that always give the whole shape to one child."""
    specs = []
    for children in grammar.child_table:
        under = grammar.covers[children[children >= 0]]
        if under.any() and not under.all():
            specs.append(LabelSpec(np.append(np.arange(1, len(under) + 1) @ under, 0) - 1, len(children)))
    return specs


def mean_over_occupied(assignments: Iterable[Ints], score: Callable[[int, Ints], Floats]) -> Floats:
    """(K,) each labelling's mean log likelihood over the labels that it uses, so that using more costs nothing.

    `assignments` are each label's (K, R). `score` takes a label's index and its (N, R) distinct ones, and gives (N,).
    """
    logs, occupied = [], []
    for index, of_label in enumerate(assignments):
        ids = row_ids(of_label)
        distinct = of_label[first_indices(ids)]
        is_occupied, log = distinct.max(axis=1) >= 0, np.zeros(len(distinct))
        if is_occupied.any():
            log[is_occupied] = score(index, distinct[is_occupied]).clip(min=_MIN_LOG_LIKELIHOOD)
        logs.append(log[ids])
        occupied.append(is_occupied[ids])
    return np.sum(logs, axis=0) / np.maximum(np.sum(occupied, axis=0), 1)


def semantic_label_likelihood(
    nets: Sequence[PointClassifier], specs: Sequence[LabelSpec], labellings: Ints, dense: DenseRegions
) -> Floats:
    """(K,) the geometry or the layout term of (K, R) labellings. Each network sees only the regions under its label."""

    def clouds(spec: LabelSpec, assignments: Ints) -> GroupedClouds:
        # Each has the same random numbers, so that its score does not depend on the other proposals.
        drawn = [sample_label_points(dense, row, nets[0].sizes, np.random.default_rng(0)) for row in assignments]
        points, branches = map(np.stack, zip(*drawn, strict=True))
        return networks.make_cloud_batch(points, branches[..., None] == np.arange(spec.channels), nets[0].sizes)

    def score(index: int, assignments: Ints) -> Floats:
        return log_expit(_classify(nets[index], partial(clouds, specs[index]), assignments)[:, 0])

    return mean_over_occupied((spec.branch_of[labellings] for spec in specs), score)


def sample_label_points(
    dense: DenseRegions, assignment: Ints, sizes: PointNetSizes, rng: Generator
) -> tuple[Floats, Ints]:
    """(N, 3) points that are centred but keep their size, and (N,) the branch of each."""
    points, region_of = dense.sample(sizes.label_points, rng, assignment >= 0)
    return points - box_centre(points), assignment[region_of]


def build_region_graph(
    region_encoder: PointClassifier, pair_encoder: PointClassifier, dense: DenseRegions
) -> RegionGraph:
    """A graph whose nodes and edges are the autoencoders' embeddings of regions and of ordered pairs."""
    regions, sizes = np.arange(len(dense.points)), region_encoder.sizes
    points, balls = normalise_clouds(dense.sample_each(regions, sizes.region_points, np.random.default_rng(0)))

    def clouds(chosen: Ints) -> GroupedClouds:
        return interleave_regions(points[chosen], sizes)

    nodes = _classify(region_encoder, clouds, regions[:, None])
    sources = np.tile(regions, (len(regions), 1)) if len(regions) <= _MAX_FULLY_CONNECTED else regions[:, None]
    edges = np.repeat(nodes[:, None], sources.shape[1], axis=1)  # A self-loop has its region's embedding.
    if len(pairs := np.argwhere(sources != regions[:, None])):
        edges[*pairs.T] = _classify(pair_encoder, clouds, pairs[:, ::-1])
    return RegionGraph(np.column_stack([nodes, balls]), edges, sources)


def interleave_regions(points: Floats, sizes: PointNetSizes) -> GroupedClouds:
    """(B, 1 or 2, N, 3) regions as B clouds. A pair's points alternate, so that a ball holds some of both."""
    count, regions, size, _ = points.shape
    flags = np.tile(np.eye(regions), (count, size, 1)) if regions > 1 else None
    return networks.make_cloud_batch(points.swapaxes(1, 2).reshape(count, -1, 3), flags, sizes)


@torch.no_grad()
def _classify(net: PointClassifier, make_clouds: Callable[[Ints], GroupedClouds], rows: Ints) -> Floats:
    """The network's outputs for the cloud of each row, a few at a time, so that memory does not grow with them."""
    return torch.cat([net(make_clouds(chunk)) for chunk in _chunks(rows, net.sizes.chunk_size)]).numpy()


def _chunks(rows: Ints, size: int) -> list[Ints]:
    return np.split(rows, range(size, len(rows), size))
