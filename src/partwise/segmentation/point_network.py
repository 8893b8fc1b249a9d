"""Splitting with a point network: its inputs, its training task, and the methods "network" and "both"."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor

from partwise.autogpart.data import CloudBatch, NetworkTask, PointInputs, box_proximity, marked_parts, outer_products
from partwise.autogpart.heads import EMBEDDING_MARGIN, cluster_embeddings
from partwise.autogpart.network import PartNetwork
from partwise.geometry.grouping import mean_by, sum_by
from partwise.geometry.mesh import clean_mesh
from partwise.geometry.normals import local_pca, manhattan_frame
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.points import clean_cloud, point_spacing
from partwise.geometry.raster import point_visibility
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import triangle_areas
from partwise.geometry.vectors import dot, norm
from partwise.parallel.workers import single_threaded
from partwise.parts import Example, MergeTree, Parts
from partwise.segmentation import merging
from partwise.segmentation.features import ClusterGraph
from partwise.segmentation.merging import MergePriors, MergeRound, MergeScorer
from partwise.segmentation.model import Splitter, split_shape
from partwise.segmentation.patches import PatchStatistics, patch_statistics, sample_patches
from partwise.segmentation.surface import SurfaceGraph
from partwise.shape import Floats, Ints, Shape
from partwise.synth.scans import draw_training_cloud

FINE_NEIGHBOURS, COARSE_NEIGHBOURS = 8, 30
MESH_SAMPLES = 8192
FORM_PROBABILITIES = {"plain": 0.42, "oriented": 0.15, "noisy": 0.25, "scan": 0.18}
LOG_STRETCH_STD = 0.22
STRENGTH = 1.0
"""A merge's log odds gain this times EMBEDDING_MARGIN less the distance between its two mean embeddings."""


class SplitTask(NetworkTask):
    """Category-agnostic part segmentation."""

    name, channels, masks = "split", 54, 30
    global_channels = *range(30, 36), *range(45, 54)
    points, published_points = 2048, 10_000

    def sample_points(self, example: Example, rng: Generator) -> tuple[PointInputs, Ints]:
        """Stretched and rotated. A mesh is sampled or scanned in one of the forms that clouds come in."""
        shape, _, source = draw_training_cloud(_random_affine(example.shape, rng), FORM_PROBABILITIES, rng)
        cloud = clean_cloud(shape)
        return point_inputs(cloud.points, cloud.normals), marked_parts(example.parts, source[cloud.kept])

    def inputs(self, clouds: CloudBatch) -> Tensor:
        points, normals = clouds.points, clouds.vectors[:, :, :2]
        columns = [
            points,
            normals[:, :, 0],
            outer_products(clouds.vectors[:, :, :3]),
            3 * clouds.vectors[:, :, 3:],
            2 * normals * (normals * points[:, :, None]).sum(dim=3, keepdim=True),  # Constant on a plane.
            clouds.features,
            box_proximity(points),
            points.abs(),
        ]
        return torch.cat([column.flatten(2) for column in columns], dim=2)


def point_inputs(points: Floats, normals: Floats | None) -> PointInputs:
    """5 vectors and 9 features, from PCA at two scales and visibility, of centred points and any unoriented normals."""
    count = len(points)
    distances, neighbours = KDTree(points).query(points, min(COARSE_NEIGHBOURS + 1, count))
    offsets, radius = points[neighbours] - points[:, None], distances[:, -1:].astype(np.float32) + np.float32(1e-6)
    spacing = point_spacing(radius, COARSE_NEIGHBOURS)
    fine_variances, fine_axes = local_pca(offsets[:, : FINE_NEIGHBOURS + 1])
    coarse_variances, coarse_axes = local_pca(offsets)
    stds = np.sqrt(np.maximum(np.column_stack([fine_variances, coarse_variances]), 0))
    fine, coarse = fine_axes[..., 0] if normals is None else normals, coarse_axes[..., 0]
    frame = manhattan_frame((coarse if normals is None else fine)[:: max(1, count // 1000)])
    visibility, outwards = point_visibility(points, spacing)
    oriented = [np.where(dot(normal, outwards)[:, None] < 0, -normal, normal) for normal in (fine, coarse)]
    elongation = coarse_axes[..., 2] * (1 - stds[:, -2:-1] / (stds[:, -1:] + np.float32(1e-9)))
    vectors = np.stack([*oriented, elongation, offsets.mean(axis=1) / radius, outwards], axis=1)
    features = np.column_stack([np.log(stds / radius + 0.02), np.log(radius / spacing), visibility, norm(outwards)])
    return PointInputs(points, vectors, features).in_frame(frame)


@single_threaded()
def split_by_network(network: PartNetwork, shape: Shape, count: int | None = None) -> Parts:
    """Cluster the network's embeddings into `count` parts, or the default number, with the tree of every level."""
    return split_shape(shape, partial(_embedding_tree, network), count, network.card.name)


def _embedding_tree(network: PartNetwork, shape: Shape) -> MergeTree:
    shape = retract_outliers(shape)
    if shape.is_cloud:
        points, normals, _, element_of = clean_cloud(shape)
        _, tree = _embed_and_cluster(network, points, normals)
        leaf_of, areas = tree.leaf_of, np.ones_like(points[:, 0])
    else:
        vertices, triangles, *_, element_of = clean_mesh(shape)
        mesh, corners = Shape.from_arrays(vertices, triangles), vertices[triangles]
        points, normals, triangle = sample_surface(mesh, MESH_SAMPLES, np.random.default_rng(0))
        embeddings, tree = _embed_and_cluster(network, points, normals)
        leaf_of = tree.leaf_of[_representative_samples(corners.mean(axis=1), points, triangle, embeddings)]
        areas = triangle_areas(corners)
    return merging.tree_over_file(merging.sort_parts_by_area(tree, leaf_of, areas), element_of)


def with_embeddings(splitter: Splitter, network: PartNetwork) -> Splitter:
    """A splitter that merges patches with the network's embeddings as further evidence."""

    def merge(surface: SurfaceGraph, patch: Ints, scorer: MergeScorer, priors: MergePriors) -> Iterator[MergeRound]:
        sums = patch_embeddings(network, surface, patch)
        return agglomerate_with_embeddings(patch_statistics(surface, patch), sums, scorer, priors)

    return replace(splitter, card=replace(splitter.card, name=f"{splitter.card.name}+{network.card.name}"), merge=merge)


def patch_embeddings(network: PartNetwork, surface: SurfaceGraph, patch: Ints) -> Floats:
    """(patches, 1 + D) each patch's area, and the integral of the embeddings over it."""
    if surface.is_cloud:
        embeddings, _ = network.predict(point_inputs(surface.centres, None))
    else:
        points, normals, _ = sample_patches(surface, np.zeros_like(patch), MESH_SAMPLES)
        embeddings = network.predict(point_inputs(points, normals))[0][KDTree(points).query(surface.centres)[1]]
    rows = np.column_stack([np.ones(len(embeddings)), embeddings])
    return sum_by(patch, rows * surface.areas[:, None], patch.max() + 1)


def agglomerate_with_embeddings(
    patches: PatchStatistics, sums: Floats, scorer: MergeScorer, priors: MergePriors
) -> Iterator[MergeRound]:
    """`merging.agglomerate`, with the scorer's odds scaled by the embeddings. `sums` is from `patch_embeddings`."""

    def posterior(graph: ClusterGraph) -> Floats:
        prior, (smaller, larger) = scorer(graph), (sums[:, 1:] / sums[:, :1])[graph.ends]
        scaled = prior * np.exp(STRENGTH * (EMBEDDING_MARGIN - norm(smaller - larger).clip(max=20)))
        return scaled / (scaled + (1 - prior))

    for merged in merging.agglomerate(patches, posterior, priors):
        sums = sum_by(merged.number, sums, merged.number.max() + 1)
        yield merged


def _embed_and_cluster(network: PartNetwork, points: Floats, normals: Floats | None) -> tuple[Floats, MergeTree]:
    """(N, D) embeddings and their tree, in which a merge across EMBEDDING_MARGIN has the threshold's probability."""
    embeddings, _ = network.predict(point_inputs(points, normals))
    leaf_of, merges, distances = cluster_embeddings(points, embeddings)
    return embeddings, MergeTree(leaf_of, merges, merging.THRESHOLD ** np.square(distances / EMBEDDING_MARGIN))


def _representative_samples(centres: Floats, points: Floats, triangle: Ints, embeddings: Floats) -> Ints:
    """(T,) each triangle's sample nearest to its mean embedding or, if it has none, the nearest to its centre."""
    chosen = KDTree(points).query(centres)[1]
    sampled, group = np.unique(triangle, return_inverse=True)
    means = mean_by(group, embeddings, np.ones(len(group), np.float32), len(sampled))
    order = np.argsort(norm(embeddings - means[group]))
    chosen[sampled] = order[np.unique(group[order], return_index=True)[1]]
    return chosen


def _random_affine(shape: Shape, rng: Generator) -> Shape:
    scales, rotation = np.exp(rng.normal(0, LOG_STRETCH_STD, 3)), Rotation.random(random_state=rng).as_matrix()
    with np.errstate(invalid="ignore"):  # A cloud's points and normals may be infinite.
        normals = None if shape.normals is None else shape.normals / scales @ rotation
        return replace(shape, vertices=shape.vertices * scales @ rotation, normals=normals)
