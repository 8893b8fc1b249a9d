"""How the paper adds up a term: as a mean over the labels that a labelling uses, so that using more costs nothing."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import logsigmoid

from partwise.geometry.grouping import first_indices, row_ids
from partwise.grammar import Grammar
from partwise.labelling.features import region_features
from partwise.labelling.model import GuidePrediction, LabellingModel
from partwise.labelling.paper import networks
from partwise.labelling.paper.networks import (
    CloudBatch,
    PointClassifier,
    RegionGraph,
    RegionGroupNet,
    make_cloud_batch,
    run_in_chunks,
)
from partwise.labelling.paper.sizes import PointNetSizes
from partwise.labelling.proposals import top_k_labellings
from partwise.labelling.regions import (
    DENSE_POINTS,
    DenseRegions,
    Oversegmentation,
    box_centres,
    normalise_clouds,
    oversegment_shape,
)
from partwise.nn.store import (
    Arrays,
    add_prefix,
    strip_prefix,
)
from partwise.nn.torch_layers import stacked, unstacked
from partwise.shape import Floats, Ints, Shape


class PaperDataset(NamedTuple):
    """`truths` are each shape's (R,) terminals, with -1 for a region that has none."""

    shapes: Sequence[DenseRegions]
    truths: Sequence[Ints]
    grammar: Grammar
    sizes: PointNetSizes
    epochs: float

    def steps(self, an_epoch: float) -> int:
        return math.ceil(self.epochs * an_epoch)


def _guide_log_probs(net: PointClassifier, shape: DenseRegions, sizes: PointNetSizes) -> Floats:
    """(R, T)."""
    points, region_of = shape.draw(sizes.points, np.random.default_rng(0))

    def logits(regions: Ints) -> Tensor:
        return net(make_cloud_batch(points[None], (region_of == regions[:, None])[..., None], sizes))

    chances = run_in_chunks(logits, np.arange(len(shape.shares)), sizes.chunk_size).softmax(dim=1)
    return np.log(chances.numpy() + 1e-8)


_MIN_LOG_LIKELIHOOD = -100


def mean_over_occupied(claims: Iterable[Ints], judge: Callable[[int, Ints], Tensor]) -> Floats:
    """(K,) from each label's (K, R) claims, in which -1 is outside it. Each distinct claim is judged once.

    `judge` takes the label's place in `claims` and (N, R) claims, and gives their (N,) log likelihoods.
    """
    logs, occupied = [], []
    for index, own in enumerate(claims):
        which = row_ids(own)
        distinct = own[first_indices(which)]
        is_occupied, log = distinct.max(axis=1) >= 0, np.zeros(len(distinct))
        if is_occupied.any():
            log[is_occupied] = judge(index, distinct[is_occupied]).clamp(min=_MIN_LOG_LIKELIHOOD).numpy()
        logs.append(log[which])
        occupied.append(is_occupied[which])
    return np.sum(logs, axis=0) / np.maximum(np.sum(occupied, axis=0), 1)


class LabelSpec(NamedTuple):
    """What one network judges. `branch_of` is (T + 1,), and its last is for a region with no terminal.

    `channels` is 0 for a geometry, and for a layout the most children that any label has.
    """

    branch_of: Ints
    channels: int

    def examples(self, lessons: PaperDataset) -> Ints:
        """The shapes that have the label."""
        return np.flatnonzero([(self.branch_of[truth] >= 0).any() for truth in lessons.truths])


def geometry_specs(grammar: Grammar) -> list[LabelSpec]:
    """A label above every terminal always holds the whole shape, and has no geometry to judge."""
    return [LabelSpec(np.append(covered, False) - 1, 0) for covered in grammar.covers if not covered.all()]


def layout_specs(grammar: Grammar) -> list[LabelSpec]:
    """Every inner label, but for one that always gives the whole shape to one child."""
    subjects = []
    for children in grammar.child_table:
        under = grammar.covers[children[children >= 0]]
        if under.any() and not under.all():
            subjects.append(LabelSpec(np.append(np.arange(1, len(under) + 1) @ under, 0) - 1, len(children)))
    return subjects


def semantic_label_likelihood(
    nets: Sequence[PointClassifier],
    subjects: Sequence[LabelSpec],
    labellings: Ints,
    shape: DenseRegions,
    sizes: PointNetSizes,
) -> Floats:
    """(K,) from (K, R) labellings: the mean log likelihood of the labels that each occupies."""

    def judge(index: int, claims: Ints) -> Tensor:
        def logits(some: Ints) -> Tensor:
            # Each has the same random numbers, so that its score does not depend on the other proposals.
            drawn = [sample_label_points(shape, claim, sizes, np.random.default_rng(0)) for claim in some]
            points, branches = map(np.stack, zip(*drawn, strict=True))
            return nets[index](make_label_batch(points, branches, subjects[index], sizes))[:, 0]

        return logsigmoid(run_in_chunks(logits, claims, sizes.chunk_size))

    return mean_over_occupied((subject.branch_of[labellings] for subject in subjects), judge)


def sample_label_points(shape: DenseRegions, claim: Ints, sizes: PointNetSizes, rng: Generator) -> tuple[Floats, Ints]:
    """(N, 3) points that are centred but keep their size, and (N,) the branch of each."""
    points, region_of = shape.draw(sizes.label_points, rng, claim >= 0)
    return points - box_centres(points), claim[region_of]


def make_label_batch(points: Floats, branches: Ints, subject: LabelSpec, sizes: PointNetSizes) -> CloudBatch:
    return make_cloud_batch(points, branches[..., None] == np.arange(subject.channels), sizes)


# MERGED: A shape as a graph of its regions, whose nodes and edges are the codes of two point-cloud autoencoders.

_MAX_FULLY_CONNECTED = 128
"""Every region is joined to every other, unless there are more than this."""


def build_region_graph(
    of_region: PointClassifier, of_pair: PointClassifier, shape: DenseRegions, sizes: PointNetSizes
) -> RegionGraph:
    count = len(shape.shares)
    regions = np.arange(count)
    points, places = normalise_clouds(sample_region_points(shape, regions, sizes, np.random.default_rng(0)))

    def encode(net: PointClassifier, chosen: Ints) -> Tensor:
        return run_in_chunks(lambda some: net(interleave_regions(points[some], sizes)), chosen, sizes.chunk_size)

    codes = encode(of_region, regions[:, None])
    sources = np.tile(regions, (count, 1)) if count <= _MAX_FULLY_CONNECTED else regions[:, None]
    # A region's edge to itself carries its own code.
    edges = codes[:, None].repeat(1, sources.shape[1], 1)
    if len(pairs := np.argwhere(sources != regions[:, None])):
        edges[pairs[:, 0], pairs[:, 1]] = encode(of_pair, pairs[:, ::-1])
    return RegionGraph(torch.cat([codes, torch.from_numpy(places).float()], dim=1), edges, torch.from_numpy(sources))


def sample_region_points(shape: DenseRegions, regions: Ints, sizes: PointNetSizes, rng: Generator) -> Floats:
    """(len(regions), N, 3)."""
    return shape.points[regions[:, None], rng.integers(DENSE_POINTS, size=(len(regions), sizes.region_points))]


def interleave_regions(points: Floats, sizes: PointNetSizes) -> CloudBatch:
    """(B, 1 or 2, N, 3) regions as B clouds. A pair's points take turns, so that a ball holds some of both."""
    count, regions, each, _ = points.shape
    which = np.tile(np.eye(regions), (count, each, 1)) if regions > 1 else None
    return make_cloud_batch(points.swapaxes(1, 2).reshape(count, -1, 3), which, sizes)


GROUP_LEARNING_RATE, GROUP_PERTURBATIONS, _EDGES_PER_CHUNK = 2.5e-4, 1000, 1 << 13


def region_group_likelihood(
    label_net: RegionGroupNet, area_net: RegionGroupNet, labellings: Ints, graph: RegionGraph
) -> Floats:
    """(K,) from (K, R) labellings: the mean log likelihood of their groups, under both networks."""

    def judge(terminal: int, claims: Ints) -> Tensor:
        def log_likelihoods(some: Ints) -> Tensor:
            members = torch.from_numpy(some >= 0).long()
            label = label_net(graph, members).log_softmax(dim=1)[:, terminal]
            return (label + area_net(graph, members * (1 + terminal))[:, 0].sigmoid().log()) / 2

        return run_in_chunks(log_likelihoods, claims, 1 + _EDGES_PER_CHUNK // graph.sources.numel())

    return mean_over_occupied(((labellings == terminal) - 1 for terminal in range(labellings.max() + 1)), judge)


# MERGED: A category learnt with the published networks. The guide only proposes, and the answer is the best plain sum.

_MIN_GUIDE_LOG_PROB = -25
"""Below any log probability of the guide's. A person's correction gives less, which the sum itself would not mind."""


@dataclass(frozen=True, eq=False, repr=False)
class PaperModel(LabellingModel):
    """`geometry` and `layout` have a network for each of `geometry_specs` and `layout_specs`."""

    sizes: PointNetSizes
    guide: PointClassifier
    geometry: Sequence[PointClassifier]
    layout: Sequence[PointClassifier]
    region_encoder: PointClassifier
    pair_encoder: PointClassifier
    group_label: RegionGroupNet
    group_area: RegionGroupNet

    def run_guide(self, shape: Shape) -> GuidePrediction:
        cutting = oversegment_shape(shape)
        points = DenseRegions.of(shape, cutting)
        opinions = _guide_log_probs(self.guide, points, self.sizes)[None]
        return GuidePrediction(
            cutting, region_features(cutting.regions), opinions, partial(self._best, points, self.graph(points))
        )

    def graph(self, points: DenseRegions) -> RegionGraph:
        return build_region_graph(self.region_encoder, self.pair_encoder, points, self.sizes)

    def terms(self, points: DenseRegions, graph: RegionGraph, labellings: Ints) -> Floats:
        """(K, 3) from (K, R) labellings: their log likelihoods by geometry, layout and region groups."""
        geometry = semantic_label_likelihood(
            self.geometry, geometry_specs(self.grammar), labellings, points, self.sizes
        )
        layout = semantic_label_likelihood(self.layout, layout_specs(self.grammar), labellings, points, self.sizes)
        return np.column_stack(
            [geometry, layout, region_group_likelihood(self.group_label, self.group_area, labellings, graph)]
        )

    def confidences(self, opinions: Floats, rows: Ints, shares: Floats) -> Floats:
        """The guide's own chances. Nothing was held out to calibrate them by."""
        return (np.exp(opinions[0]) * self.grammar.covers[rows]).sum(axis=1).clip(max=1)

    def rotated_probabilities(self, shape: Shape, cutting: Oversegmentation, poses: Floats) -> list[Floats]:
        points, shares = DenseRegions.of(shape, cutting)
        return [
            np.exp(_guide_log_probs(self.guide, DenseRegions(points @ pose.T, shares), self.sizes)) for pose in poses
        ]

    def encode(self) -> tuple[dict[str, Any], Arrays]:
        arrays: Arrays = {}
        for name in "guide", "region_encoder", "pair_encoder", "group_label", "group_area":
            arrays |= add_prefix(name, stacked([getattr(self, name)]))
        arrays |= add_prefix("geometry", stacked(self.geometry)) | add_prefix("layout", stacked(self.layout))
        return {"points": int(self.sizes.points)}, arrays

    @classmethod
    def decode(cls, header: dict[str, Any], arrays: Arrays, **shared: Any) -> Self:
        sizes, grammar = PointNetSizes(header["points"]), shared["grammar"]
        terminals = len(grammar.terminals)
        single: dict[str, Callable[[], Any]] = {
            "guide": partial(networks.guide_net, sizes, terminals),
            "region_encoder": partial(networks.region_encoder, sizes, 1),
            "pair_encoder": partial(networks.region_encoder, sizes, 2),
            "group_label": partial(networks.group_label_net, terminals),
            "group_area": partial(networks.group_area_net, terminals),
        }
        nets = {name: unstacked(build, strip_prefix(name, arrays))[0] for name, build in single.items()}
        for name, subjects in ("geometry", geometry_specs(grammar)), ("layout", layout_specs(grammar)):
            nets[name] = unstacked(
                partial(networks.semantic_label_net, sizes, subjects[0].channels), strip_prefix(name, arrays)
            )
            if len(nets[name]) != len(subjects):
                raise ValueError("a label has no network")
        return cls(**shared, sizes=sizes, **nets)

    def _best(self, points: DenseRegions, graph: RegionGraph, opinions: Floats, k: int) -> Ints:
        labellings = top_k_labellings(opinions[0], k)
        labellings = labellings[np.take_along_axis(opinions[0], labellings.T, axis=1).min(axis=0) > _MIN_GUIDE_LOG_PROB]
        return labellings[self.terms(points, graph, labellings).sum(axis=1).argmax()]
