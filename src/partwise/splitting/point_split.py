"""Split a shape by the point network's codes alone."""

from functools import cache
from os import PathLike

import numpy as np
import torch
from scipy.spatial import KDTree

from partwise.autogpart.clustering import cluster_codes
from partwise.autogpart.dealing import POSES, as_clouds, deal
from partwise.autogpart.heads import APART
from partwise.autogpart.network import PartNetwork, as_network
from partwise.geometry.cleaning import clean_mesh
from partwise.geometry.clouds import clean_cloud
from partwise.geometry.grouping import mean_by
from partwise.geometry.outliers import without_outliers
from partwise.geometry.triangles import areas_of
from partwise.geometry.vectors import norm
from partwise.nets.store import BUNDLED_SPLIT_NETWORK
from partwise.nets.threads import one_thread
from partwise.parts import MergeTree, Parts
from partwise.shape import Floats, Ints, Shape
from partwise.splitting.levels import THRESHOLD, largest_first, parts_of
from partwise.splitting.point_inputs import measure_points
from partwise.splitting.point_task import SplitTask
from partwise.synth.scans import scatter

MESH_SAMPLES = 8192


@one_thread()
def split_by_network(network: PartNetwork, shape: Shape, count: int | None = None) -> Parts:
    """`count` parts, or as many as seem right, with the tree of every other level."""
    shape = without_outliers(shape)
    if shape.is_cloud:
        points, normals, _, element_of = clean_cloud(shape)
        tree = _tree(points, embed(network, points, normals))
        leaf_of, areas = tree.leaf_of, np.ones_like(points[:, 0])
    else:
        vertices, triangles, _, _, element_of = clean_mesh(shape)
        mesh = Shape.from_arrays(vertices, triangles)
        points, normals, triangle = scatter(mesh, MESH_SAMPLES, np.random.default_rng(0))
        tree, corners = _tree(points, codes := embed(network, points, normals)), vertices[triangles]
        leaf_of = tree.leaf_of[_spokesmen(corners.mean(axis=1), points, triangle, codes)]
        areas = areas_of(corners)
    return parts_of(shape, largest_first(tree, leaf_of, areas), element_of, count, network.card.name)


@torch.inference_mode()
def embed(network: PartNetwork, points: Floats, normals: Floats | None) -> Floats:
    """(N, D) codes of (N, 3) points. Several poses are seen, and a squared distance is the mean of theirs."""
    chosen = deal(len(points), network.points, np.random.default_rng(0))
    clouds = network.connected(as_clouds(measure_points(points, normals), np.zeros(len(points), np.int64), chosen))
    codes = torch.cat([network(clouds.turned(turn[None]))[1] for turn in POSES], dim=2) / len(POSES) ** 0.5
    return codes.flatten(0, 1).numpy()[np.unique(chosen, return_index=True)[1]]


def load_split_network(model: PartNetwork | str | PathLike[str] | None = None) -> PartNetwork:
    """The one given, the one in a file, or the bundled one."""
    return _bundled() if model is None else as_network(model, SplitTask())


@cache
def _bundled() -> PartNetwork:
    return as_network(BUNDLED_SPLIT_NETWORK, SplitTask())


def _tree(points: Floats, codes: Floats) -> MergeTree:
    leaf_of, merges, gaps = cluster_codes(points, codes)
    return MergeTree(leaf_of, merges, THRESHOLD ** np.square(gaps / APART))


def _spokesmen(centres: Floats, points: Floats, triangle: Ints, codes: Floats) -> Ints:
    """(T,) the sample that speaks for each triangle: the most typical of its own, or else the nearest to its centre."""
    chosen = KDTree(points).query(centres)[1]
    sampled, own = np.unique(triangle, return_inverse=True)
    order = np.argsort(norm(codes - mean_by(own, codes, np.ones(len(own), np.float32), len(sampled))[own]))
    chosen[sampled] = order[np.unique(own[order], return_index=True)[1]]
    return chosen
