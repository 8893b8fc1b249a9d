"""LHSS (Yi et al. 2017), as NGSP ran it: an MLP on hand-made point features, and a Markov random field on regions.

Budget: 300 stretched copies of 10 shapes, or 800 of 40, with 1,280 points for each. Departures: the features and the
widths are our choice, not those of the authors' code, and the stretching is added.
"""

import math

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import nn

from partwise.geometry.vectors import packed_outer, squared_distances, unit, unpack_symmetric
from partwise.nn.layers import MLP, Standardise
from partwise.nn.training import TrainableWeights, train
from rivals.alpha_expansion import minimise
from rivals.labelled_points import stretches

BATCH, STEPS_A_COPY = 256, 5
CONTEXT, RADII, BINS = 2048, (0.1, 0.2, 0.4), 6
FEATURES = 6 + 13 * len(RADII) + 2 * BINS**2 + 2 * BINS
SMOOTHNESS = 0.1


class LHSS(nn.Module):
    def __init__(self, terminals):
        super().__init__()
        weights = TrainableWeights()
        self.standardise = Standardise(weights / "standardise", FEATURES)
        self.dropout, self.mlp = nn.Dropout(0.1), MLP(weights / "mlp", FEATURES, 256, 256, 64, terminals)
        self.weights = weights.module

    def forward(self, features):
        return self.mlp(self.dropout(self.standardise(features)))

    def learn(self, labelled, unlabelled, steps, rng):
        stretched = enumerate(stretches(steps // STEPS_A_COPY, rng))
        found = [sample_features(labelled[index % len(labelled)], 4, rng, stretch) for index, stretch in stretched]
        features = torch.from_numpy(np.concatenate([rows for _, rows in found]))
        terminal = torch.from_numpy(np.concatenate([points.terminal for points, _ in found]))
        self.standardise.fit(features.numpy())

        def loss_of(chosen):
            return nn.functional.cross_entropy(self(features[chosen]), terminal[chosen], ignore_index=-1)

        train(self, loss_of, lambda: torch.randint(len(features), [BATCH]), steps, rng, lambda done: None)

    @torch.no_grad()
    def probabilities(self, surface, rng):
        """N points of the surface, and their (N, terminals) probabilities."""
        points, features = sample_features(surface, 24, rng)
        return points, self(torch.from_numpy(features)).softmax(dim=1).numpy()


def sample_features(surface, per_region, rng, stretch=1):
    """Points, at least `per_region` on every region, and their (N, FEATURES)."""
    points, context = (
        surface.sample(per_region * len(surface.region_areas) + 64, rng, per_region),
        surface.sample(CONTEXT, rng, 0),
    )
    clouds = [(cloud.positions * stretch, unit(cloud.normals / stretch)) for cloud in (points, context)]
    return points, point_features(*clouds[0], *clouds[1]).astype(np.float32)


def point_features(positions, normals, others, other_normals):
    """Position and normal; local PCA and curvature; a spin image; a shape context; and a histogram of distances."""
    distances = np.sqrt(squared_distances(positions, others))
    heights = normals @ others.T - (positions * normals).sum(axis=1, keepdims=True)
    across, ranges = np.sqrt(np.abs(distances**2 - heights**2)), np.sqrt(distances / 2)
    rises = (others[:, 1] - positions[:, 1:2]) / (distances + 1e-6)
    columns = [positions, normals]
    for radius in RADII:
        columns += local_shape(positions, others, other_normals, distances < radius, radius)
    spin_image = to_bins(across / 0.6, BINS) * BINS + to_bins(heights / 0.6 + 0.5, BINS)
    shape_context = to_bins(ranges, BINS) * BINS + to_bins(rises / 2 + 0.5, BINS)
    histograms = (spin_image, BINS**2), (shape_context, BINS**2), (to_bins(ranges, 2 * BINS), 2 * BINS)
    return np.column_stack([*columns, *(np.sqrt(histogram(*pair)) for pair in histograms)])


def local_shape(positions, others, other_normals, is_near, radius):
    """13 columns: the covariance of the points nearby, its deviations, their centre, and how their normals bend."""
    means = is_near.astype(np.float32) @ np.column_stack([others, packed_outer(others), packed_outer(other_normals)])
    centre, second, normal_moments = np.split(means / is_near.sum(axis=1, keepdims=True).clip(1), [3, 9], axis=1)
    covariance = (second - packed_outer(centre)) / radius**2
    deviations = np.sqrt(np.linalg.eigvalsh(unpack_symmetric(covariance)).clip(0))
    return [
        covariance,
        deviations,
        (centre - positions) / radius,
        np.linalg.eigvalsh(unpack_symmetric(normal_moments))[:, -1],
    ]


def to_bins(fractions, count):
    return (fractions * count).clip(0, count - 1).astype(np.int32)


def histogram(bins, count):
    """(N, M) bins to (N, count) fractions."""
    flat = bins + count * np.arange(len(bins))[:, None]
    return np.bincount(flat.ravel(), minlength=count * len(bins)).reshape(-1, count) / bins.shape[1]


def by_field(surface, points, probabilities, grammar):
    """Like regions pull each other towards terminals that are close in the grammar's tree."""
    probabilities, centres = surface.region_means(points, probabilities), surface.region_means(points, points.positions)
    # A closed region's normals cancel, so their main direction stands for their mean.
    normals = np.linalg.eigh(unpack_symmetric(surface.region_means(points, packed_outer(points.normals))))[1][..., -1]
    apart = cdist(centres, centres) + 0.3 * (1 - np.abs(normals @ normals.T))
    weights = affinity(apart) + affinity(cdist(probabilities, probabilities))
    np.fill_diagonal(weights, 0)
    nearest = np.argsort(-weights, axis=1)[:, : min(30, math.ceil(0.02 * len(weights)))]
    is_linked = np.zeros_like(weights, bool)
    np.put_along_axis(is_linked, nearest, True, axis=1)
    links = np.argwhere(np.triu(is_linked | is_linked.T, 1))
    return surface.labelled(
        minimise(-np.log(probabilities + 1e-8), links, SMOOTHNESS * weights[*links.T], grammar.distances)
    )


def affinity(distances):
    """(R, R), on the scale of the mean distance to the fourth neighbour."""
    scale = np.sort(distances, axis=1)[:, min(4, len(distances) - 1)].mean()
    return np.exp(-distances / (2 * scale**2 + 1e-12))
