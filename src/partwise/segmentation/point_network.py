"""What the point network is told of each point, beside where it is."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from os import PathLike

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor

from partwise.autogpart.data import (
    TEST_AUGMENTATIONS,
    CloudBatch,
    PointInputs,
    TaskHead,
    chunk_indices,
    make_cloud_batch,
    random_cube_symmetries,
    renumber_by_size,
)
from partwise.autogpart.heads import EMBEDDING_MARGIN, cluster_embeddings
from partwise.autogpart.network import PartNetwork, as_network
from partwise.geometry.grouping import mean_by, sum_by
from partwise.geometry.mesh import clean_mesh
from partwise.geometry.normals import manhattan_frame
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.points import clean_cloud
from partwise.geometry.raster import point_visibility
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import triangle_areas
from partwise.geometry.vectors import dot, norm
from partwise.nn.store import (
    bundled_path,
)
from partwise.parallel.workers import single_threaded
from partwise.parts import Example, MergeTree, Parts
from partwise.segmentation.features import ClusterGraph
from partwise.segmentation.merging import (
    THRESHOLD,
    MergeRound,
    MergeScorer,
    agglomerate,
    sort_parts_by_area,
    tree_to_parts,
)
from partwise.segmentation.model import Splitter
from partwise.segmentation.patches import PatchStatistics, patch_statistics, sample_patches
from partwise.segmentation.surface import SurfaceGraph
from partwise.shape import Floats, Ints, Shape, remap_indices
from partwise.synth.scans import draw_training_cloud

NEAR, FAR = 8, 30


def split_point_inputs(points: Floats, normals: Floats | None) -> PointInputs:
    """From (N, 3) points about the origin, and their normals, of either sign, if they have any: 5 vectors, 9 traits."""
    count = len(points)
    distances, found = KDTree(points).query(points, min(FAR + 1, count))
    offsets, reach = points[found] - points[:, None], distances[:, -1:].astype(np.float32) + np.float32(1e-6)
    spacing = float(np.median(reach) * np.sqrt(np.pi / FAR))
    (near_spreads, near_axes), (far_spreads, far_axes) = (
        _principal_axes(offsets[:, : size + 1]) for size in (NEAR, FAR)
    )
    sharp, steady = near_axes[..., 0] if normals is None else normals, far_axes[..., 0]
    frame = manhattan_frame((steady if normals is None else sharp)[:: max(1, count // 1000)])
    seen, outwards = point_visibility(points, spacing)
    sharp, steady = (np.where(dot(own, outwards)[:, None] < 0, -own, own) for own in (sharp, steady))
    along = far_axes[..., 2] * (1 - far_spreads[:, 1:2] / (far_spreads[:, 2:] + np.float32(1e-9)))
    vectors = np.stack([sharp, steady, along, offsets.mean(axis=1) / reach, outwards], axis=1)
    spreads = np.log(np.column_stack([near_spreads, far_spreads]) / reach + 0.02)
    traits = np.column_stack([spreads, np.log(reach / spacing), seen, norm(outwards)])
    return PointInputs(*(own.astype(np.float32) for own in (points @ frame.T, vectors @ frame.T, traits)))


def _principal_axes(offsets: Floats) -> tuple[Floats, Floats]:
    """(N, K, 3) to (N, 3) deviations, least first, and (N, 3, 3) their directions as columns."""
    centred = offsets - offsets.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(centred.mT @ centred / offsets.shape[1])
    return np.sqrt(np.maximum(variances, 0)), axes


# MERGED: Category-agnostic parts as a task for AutoGPart.

_FORMS = {"plain": 0.42, "oriented": 0.15, "noisy": 0.25, "scan": 0.18}
_STRETCH, _CLOUDS_PER_VIEW = 0.22, 2
_UPPER = torch.triu_indices(3, 3)


class SplitTask:
    name = "split"
    channels, masks = 54, 30
    points: Mapping[str, int] = {"small": 2048, "published": 10_000}
    task_heads: Mapping[str, TaskHead] = {}
    domain_features = None

    def sample_view(self, example: Example, points: int, rng: Generator) -> CloudBatch:
        """Stretched and turned. A mesh is sampled or scanned in one of the forms that clouds come in."""
        shape, _, source = draw_training_cloud(_random_affine(example.shape, rng), _FORMS, rng)
        cloud = clean_cloud(shape)
        parts = example.parts
        part = remap_indices(np.where(parts.is_marked[parts.part_of], parts.part_of, -1), source[cloud.kept])
        chosen = chunk_indices(len(part), points, rng)[:_CLOUDS_PER_VIEW]
        return make_cloud_batch(split_point_inputs(cloud.points, cloud.normals), renumber_by_size(part), chosen)

    def random_augmentations(self, count: int, generator: torch.Generator) -> Tensor:
        return random_cube_symmetries(count, generator)

    def inputs(self, clouds: CloudBatch) -> Tensor:
        """A direction's sign is unsure, so most is given as products that have none."""
        points, directions, normals = clouds.points, clouds.vectors[:, :, :3], clouds.vectors[:, :, :2]
        margins = torch.cat([points - points.amin(1, keepdim=True), points.amax(1, keepdim=True) - points], dim=2)
        columns = [
            points,
            normals[:, :, 0],
            directions[..., _UPPER[0]] * directions[..., _UPPER[1]],
            3 * clouds.vectors[:, :, 3:],
            2 * normals * (normals * points[:, :, None]).sum(dim=3, keepdim=True),  # One value for all of a plane.
            clouds.features,
            torch.exp(-20 * margins),
            points.abs(),
        ]
        return torch.cat([own.flatten(2) for own in columns], dim=2)


def _random_affine(shape: Shape, rng: Generator) -> Shape:
    scales, turn = np.exp(rng.normal(0, _STRETCH, 3)), Rotation.random(random_state=rng).as_matrix()
    with np.errstate(invalid="ignore"):  # A cloud's points and normals may be infinite.
        normals = None if shape.normals is None else shape.normals / scales @ turn
        return replace(shape, vertices=shape.vertices * scales @ turn, normals=normals)


# MERGED: Split a shape by the point network's codes alone.

MESH_SAMPLES = 8192


@single_threaded()
def split_by_network(network: PartNetwork, shape: Shape, count: int | None = None) -> Parts:
    """`count` parts, or as many as seem right, with the tree of every other level."""
    shape = retract_outliers(shape)
    if shape.is_cloud:
        points, normals, _, element_of = clean_cloud(shape)
        tree = _cluster_embeddings(points, embed(network, points, normals))
        leaf_of, areas = tree.leaf_of, np.ones_like(points[:, 0])
    else:
        vertices, triangles, _, _, element_of = clean_mesh(shape)
        mesh = Shape.from_arrays(vertices, triangles)
        points, normals, triangle = sample_surface(mesh, MESH_SAMPLES, np.random.default_rng(0))
        tree, corners = _cluster_embeddings(points, codes := embed(network, points, normals)), vertices[triangles]
        leaf_of = tree.leaf_of[_representative_samples(corners.mean(axis=1), points, triangle, codes)]
        areas = triangle_areas(corners)
    return tree_to_parts(shape, sort_parts_by_area(tree, leaf_of, areas), element_of, count, network.card.name)


@torch.inference_mode()
def embed(network: PartNetwork, points: Floats, normals: Floats | None) -> Floats:
    """(N, D) codes of (N, 3) points. Several poses are seen, and a squared distance is the mean of theirs."""
    chosen = chunk_indices(len(points), network.points, np.random.default_rng(0))
    clouds = network.with_neighbours(
        make_cloud_batch(split_point_inputs(points, normals), np.zeros(len(points), np.int64), chosen)
    )
    codes = (
        torch.cat([network(clouds.rotate(turn[None]))[1] for turn in TEST_AUGMENTATIONS], dim=2)
        / len(TEST_AUGMENTATIONS) ** 0.5
    )
    return codes.flatten(0, 1).numpy()[np.unique(chosen, return_index=True)[1]]


def load_split_network(model: PartNetwork | str | PathLike[str] | None = None) -> PartNetwork:
    """The one given, the one in a file, or the bundled one."""
    return _bundled() if model is None else as_network(model, SplitTask())


@cache
def _bundled() -> PartNetwork:
    return as_network(bundled_path("split-network"), SplitTask())


def _cluster_embeddings(points: Floats, codes: Floats) -> MergeTree:
    leaf_of, merges, gaps = cluster_embeddings(points, codes)
    return MergeTree(leaf_of, merges, THRESHOLD ** np.square(gaps / EMBEDDING_MARGIN))


def _representative_samples(centres: Floats, points: Floats, triangle: Ints, codes: Floats) -> Ints:
    """(T,) the sample that speaks for each triangle: the most typical of its own, or else the nearest to its centre."""
    chosen = KDTree(points).query(centres)[1]
    sampled, own = np.unique(triangle, return_inverse=True)
    order = np.argsort(norm(codes - mean_by(own, codes, np.ones(len(own), np.float32), len(sampled))[own]))
    chosen[sampled] = order[np.unique(own[order], return_index=True)[1]]
    return chosen


# MERGED: Merge patches with the point network's codes as further evidence.

STRENGTH = 1.0
"""How far a merge's log odds rise for each unit that its two mean codes are closer than APART, or fall if farther."""


def with_embeddings(splitter: Splitter, network: PartNetwork) -> Splitter:
    def merge(surface: SurfaceGraph, patch: Ints, judge: MergeScorer) -> Iterator[MergeRound]:
        return agglomerate_with_embeddings(
            patch_statistics(surface, patch), patch_embeddings(network, surface, patch), judge
        )

    return replace(splitter, card=replace(splitter.card, name=f"{splitter.card.name}+{network.card.name}"), merge=merge)


def patch_embeddings(network: PartNetwork, surface: SurfaceGraph, patch: Ints) -> Floats:
    """(patches, 1 + D) each patch's area, and the integral of the codes over it."""
    if surface.is_cloud:
        codes = embed(network, surface.centres, None)
    else:
        points, normals, _ = sample_patches(surface, np.zeros_like(patch), MESH_SAMPLES)
        codes = embed(network, points, normals)[KDTree(points).query(surface.centres)[1]]
    return sum_by(patch, np.column_stack([np.ones(len(codes)), codes]) * surface.areas[:, None], patch.max() + 1)


def agglomerate_with_embeddings(
    patches: PatchStatistics, sums: Floats, judge: MergeScorer, strength: float = STRENGTH
) -> Iterator[MergeRound]:
    """`sums` is from `patch_embeddings`."""

    def advised(graph: ClusterGraph) -> Floats:
        chances, (smaller, larger) = judge(graph), (sums[:, 1:] / sums[:, :1])[graph.ends]
        raised = chances * np.exp(strength * (EMBEDDING_MARGIN - norm(smaller - larger).clip(max=20)))
        return raised / (raised + (1 - chances))

    for merged in agglomerate(patches, advised):
        sums = sum_by(merged.number, sums, merged.number.max() + 1)
        yield merged
