"""Training of the two networks of `split`.

The merge network is trained on-policy, as in DAgger: on the graphs that merging really meets, its own mistakes among
them. The neighbour network is trained on small crops of clouds whose true parts and normals are known.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from partwise.geometry.grouping import sum_by
from partwise.geometry.points import clean_cloud
from partwise.geometry.triangles import element_weights
from partwise.geometry.vectors import dot, norm
from partwise.nn.checkpoint import Checkpoint
from partwise.nn.ops import Array
from partwise.nn.training import TrainableWeights, train
from partwise.segmentation.features import ClusterGraph
from partwise.segmentation.merging import MergePriors, agglomerate
from partwise.segmentation.model import merge_probabilities
from partwise.segmentation.neighbourhoods import neighbourhood_features
from partwise.segmentation.networks import CLUSTER_FEATURES, PAIR_FEATURES, MergeNet, NeighbourNet
from partwise.segmentation.patches import PatchStatistics, oversegment, patch_statistics
from partwise.segmentation.surface import surface_graph
from partwise.shape import Floats, Ints
from partwise.synth.forms import Segmented

BATCH_PAIRS, PADDING = 2000, 256
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.15
ON_POLICY = 0.85
SMALL_GRAPH = 100
"""Graphs with more pairs than this are costly and much alike, so only some are kept."""
MIN_PART_AREA = 0.001
"""Getting a part right counts the same whatever its size, down to this fraction of the area."""
STANDARDISATION_SAMPLES = 2000
CROP_POINTS, CROPS_PER_STEP = 256, 4


class GroundTruth(NamedTuple):
    """`overlap` is (clusters, K): the fraction of the shape in each of K true parts. `annotator` is (K,): whose."""

    overlap: Floats
    annotator: Ints

    @classmethod
    def from_labels(cls, truths: Ints, patch_of: Ints, weights: Floats, patches: int) -> Self:
        """From (S, n) S annotators' parts for n faces or points, with -1 for none; and each one's patch and weight."""
        tables = []
        for truth in truths:
            known, parts = truth >= 0, truth.max() + 1
            table = np.bincount((patch_of * parts + truth)[known], weights[known], patches * parts)
            tables.append(table.reshape(patches, parts) / table.sum())
        annotator = np.repeat(np.arange(len(tables)), [table.shape[1] for table in tables])
        return cls(np.column_stack(tables).astype(np.float32), annotator)

    def merge(self, number: Ints) -> Self:
        return type(self)(sum_by(number, self.overlap, number.max() + 1), self.annotator)

    def tables(self) -> list[Floats]:
        """For each annotator, the (true parts, clusters) overlaps that `score_splits` takes."""
        return [self.overlap[:, self.annotator == index].T for index in np.unique(self.annotator)]

    def targets(self, ends: Ints) -> tuple[Floats, Floats]:
        """(B,) the annotators' agreement that each pair belongs to one part, and (B,) its weight in the loss."""
        by_annotator = np.eye(self.annotator.max() + 1, dtype=np.float32)[self.annotator]
        areas, parts = self.overlap.sum(axis=1) / by_annotator.shape[1] + 1e-12, self.overlap.sum(axis=0)
        mix = self.overlap / areas[:, None]
        mix /= (np.sqrt(np.square(mix) @ by_annotator) + 1e-6)[:, self.annotator]
        same = ((mix[ends[0]] * mix[ends[1]]) @ by_annotator).mean(axis=1)
        coverage = (np.square(self.overlap) / areas[:, None] / np.maximum(parts, MIN_PART_AREA)).sum(axis=1)[ends]
        importance = coverage.max(axis=0) ** 0.3 * coverage.min(axis=0) ** 0.7 / (parts > MIN_PART_AREA).sum()
        return same.clip(0, 1), np.sqrt(importance + areas[ends[0]])


class MergeSample(NamedTuple):
    """A `ClusterGraph` at half precision, with `GroundTruth.targets`."""

    clusters: Array
    pairs: Array
    ends: Array
    boundary_fractions: Array
    same: Array
    weights: Array


class Crop(NamedTuple):
    """`targets` is (n, K, 2), as the network's output. `weights` is (n, K), and 0 for edges that leave the crop."""

    point_features: Array
    edge_features: Array
    neighbours: Array
    targets: Array
    weights: Array


def labelled_patches(segmented: Segmented, net: NeighbourNet) -> tuple[PatchStatistics, GroundTruth]:
    """The shape's patches, and their overlaps with its true parts."""
    patch = oversegment(surface := surface_graph(segmented.shape, net))
    truths, weights = np.where(surface.element_of < 0, -1, segmented.truths), element_weights(segmented.shape)
    truth = GroundTruth.from_labels(truths, patch[surface.element_of], weights, patch.max() + 1)
    return patch_statistics(surface, patch), truth


def draw_merge_samples(
    segmented: Segmented, neighbour_net: NeighbourNet, policy: MergeNet | None, rng: Generator
) -> list[MergeSample]:
    """The graphs met in merging by `policy` with a little noise, or now and then by the truth with much more."""
    if segmented.truths.max() < 0:
        return []
    patches, truth = labelled_patches(segmented, neighbour_net)
    net = policy if rng.random() < ON_POLICY else None

    def scorer(graph: ClusterGraph) -> Floats:
        probabilities = merge_probabilities([net], graph) if net else 0.1 + 0.8 * truth.targets(graph.ends)[0]
        odds = probabilities / (1.001 - probabilities) * np.exp(rng.normal(0, 0.4 if net else 1.2, len(probabilities)))
        return odds / (1 + odds)

    samples = []
    for graph, *_, number in agglomerate(patches, scorer, MergePriors()):
        same, weights = truth.targets(graph.ends)
        if rng.random() < (kept := min(1, SMALL_GRAPH / len(same))):
            halved = (array if array is graph.ends else array.astype(np.float16) for array in graph)
            samples.append(MergeSample._make([*halved, same, weights / np.float32(kept**0.5)]))
        truth = truth.merge(number)
    return samples


def train_merge_net(
    samples: Sequence[MergeSample],
    steps: int,
    rng: Generator,
    report: Callable[[float], None],
    start: MergeNet | None = None,
    rate: float = LEARNING_RATE,
    checkpoint: Checkpoint | None = None,
    optimiser_name: str = "adamw",
) -> MergeNet:
    """A new network, or `start` fine-tuned."""
    if start and not samples:
        return start
    net = MergeNet(weights := TrainableWeights())
    if start:
        weights.load(start.weights.to_float16())
    else:
        subset = [samples[index] for index in rng.permutation(len(samples))[:STANDARDISATION_SAMPLES]]
        net.standardise_clusters.fit(np.concatenate([sample.clusters for sample in subset]))
        net.standardise_pairs.fit(np.concatenate([sample.pairs for sample in subset]))

    def loss_of(batch: MergeSample) -> Tensor:
        losses = binary_cross_entropy_with_logits(net(*batch[:4]).float(), batch.same, batch.weights, reduction="sum")
        return losses / (0.1 * BATCH_PAIRS)

    sizes = np.array([len(sample.same) for sample in samples])
    batches: list[Ints] = []
    while len(batches) < steps:
        order = rng.permutation(len(samples))
        batches += np.split(order, np.flatnonzero(np.diff(np.cumsum(sizes[order]) // BATCH_PAIRS)) + 1)
    data = (_collate([samples[index] for index in batch]) for batch in batches)
    train(
        weights.module,
        loss_of,
        data,
        steps,
        rng,
        report,
        rate,
        WEIGHT_DECAY,
        bfloat16=True,
        checkpoint=checkpoint,
        optimiser_name=optimiser_name,
    )
    return MergeNet(weights.frozen())


def _collate(samples: Sequence[MergeSample]) -> MergeSample:
    """Several graphs as one, padded to a round size: oneDNN compiles a product anew for each size that it meets."""
    rows, edges = (-sum(len(sample[field]) for sample in samples) % PADDING for field in (0, 1))
    shapes = (rows, CLUSTER_FEATURES), (edges, PAIR_FEATURES), (2, edges), (2, edges), edges, edges
    padding = MergeSample._make(np.zeros(shape, array.dtype) for shape, array in zip(shapes, samples[0], strict=True))
    clusters, pairs, ends, *per_pair = zip(padding, *samples, strict=True)
    firsts = np.cumsum([0, *map(len, clusters[:-1])])
    return MergeSample(
        np.vstack(clusters, dtype=np.float32),
        np.vstack(pairs, dtype=np.float32),
        np.hstack([indices + first for indices, first in zip(ends, firsts, strict=True)]),
        *(np.hstack(arrays, dtype=np.float32) for arrays in per_pair),
    )


def draw_crops(cloud: Segmented, count: int, rng: Generator) -> list[Crop]:
    """Crops that mostly lie across boundaries, from a cloud with its true normals."""
    clean = clean_cloud(cloud.shape)
    local = neighbourhood_features(clean)
    if cloud.normals is None or len(clean.points) < CROP_POINTS:
        return []
    normals, parts = cloud.normals[clean.kept], cloud.truths[:, clean.kept]
    steps = clean.points[local.neighbours] - clean.points[:, None]
    same_part = (parts[:, local.neighbours] == parts[..., None]).mean(axis=0)
    parallel = np.abs(dot(normals[local.neighbours], normals[:, None])) > 0.9
    same_face = parallel & (np.abs(dot(steps, normals[:, None])) < 0.7 * local.spacing)
    arrays = local.point_features, local.edge_features, np.stack([same_part, same_face], axis=2)

    centre_weights, crops = 1.05 - same_part.mean(axis=1), []
    for centre in rng.choice(len(normals), count, p=centre_weights / centre_weights.sum()):
        chosen = np.argsort(norm(clean.points - clean.points[centre]))[:CROP_POINTS]
        number = np.full(len(normals), -1)
        number[chosen] = np.arange(CROP_POINTS)
        is_inside = (neighbours := number[local.neighbours[chosen]]) >= 0
        neighbours = np.where(is_inside, neighbours, np.arange(CROP_POINTS)[:, None]).astype(np.int16)
        point_features, edge_features, targets = (array[chosen].astype(np.float16) for array in arrays)
        crops.append(Crop(point_features, edge_features, neighbours, targets, is_inside))
    return crops


def train_neighbour_net(
    crops: Sequence[Crop], steps: int, rng: Generator, report: Callable[[float], None]
) -> NeighbourNet:
    net = NeighbourNet(weights := TrainableWeights())
    net.standardise.fit(np.concatenate([crop.point_features[::16] for crop in crops]))

    def loss_of(batch: Sequence[Crop]) -> Tensor:
        points, edges, _, targets, is_inside = (
            torch.cat([array.float() for array in arrays]) for arrays in zip(*batch, strict=True)
        )
        neighbours = torch.cat([crop.neighbours.long() + i * CROP_POINTS for i, crop in enumerate(batch)])
        losses = binary_cross_entropy_with_logits(net(points, edges, neighbours).float(), targets, reduction="none")
        return ((losses[..., 0] + 0.5 * losses[..., 1]) * is_inside).mean()

    batches = [[crops[i] for i in chosen] for chosen in rng.integers(len(crops), size=(steps, CROPS_PER_STEP))]
    train(weights.module, loss_of, batches, steps, rng, report, rate=6e-3, bfloat16=True)
    return NeighbourNet(weights.frozen())
