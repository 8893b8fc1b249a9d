"""LHSS (Yi et al. 2017), as NGSP ran it: an MLP on hand-made point features, and a Markov random field on regions.

Budget: 300 stretched copies of 10 shapes, or 800 of 40, with 1,280 points for each. Departures: the features and the
widths are our own choice, not those of the authors' code, and the stretching is added.
"""

import math

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import nn

from partwise.geometry.vectors import packed_outer, squared_distances, unit, unpack_symmetric
from partwise.nn.torch_layers import Standardise, mlp
from partwise.nn.training import train
from rivals.alpha_expansion import minimise
from rivals.labelled_points import stretches

BATCH, STEPS_A_COPY = 256, 5
CONTEXT, RADII, BINS = 2048, (0.1, 0.2, 0.4), 6
FEATURES = 6 + 13 * len(RADII) + 2 * BINS**2 + 2 * BINS
SMOOTHNESS = 0.1


class LHSS(nn.Module):
    def __init__(self, terminals):
        super().__init__()
        self.standardise = Standardise(FEATURES)
        self.layers = nn.Sequential(nn.Dropout(0.1), mlp(FEATURES, 256, 256, 64, terminals))

    def forward(self, features):
        return self.layers(self.standardise(features))

    def learn(self, labelled, unlabelled, steps, rng):
        stretched = enumerate(stretches(steps // STEPS_A_COPY, rng))
        found = [described(labelled[index % len(labelled)], 4, rng, stretch) for index, stretch in stretched]
        features = torch.from_numpy(np.concatenate([own for _, own in found]))
        terminal = torch.from_numpy(np.concatenate([points.terminal for points, _ in found]))
        self.standardise.fit(features)

        def loss_of(chosen):
            return nn.functional.cross_entropy(self(features[chosen]), terminal[chosen], ignore_index=-1)

        train(self, loss_of, lambda: torch.randint(len(features), [BATCH]), steps, rng, lambda done: None)

    @torch.no_grad()
    def chances(self, surface, rng):
        """N points of the surface, and their (N, terminals) chances."""
        points, features = described(surface, 24, rng)
        return points, self(torch.from_numpy(features)).softmax(dim=1).numpy()


def described(surface, each, rng, stretch=1):
    """Points, at least `each` on every region, and their (N, FEATURES)."""
    points, context = surface.sample(each * len(surface.region_areas) + 64, rng, each), surface.sample(CONTEXT, rng, 0)
    clouds = [(own.places * stretch, unit(own.normals / stretch)) for own in (points, context)]
    return points, point_features(*clouds[0], *clouds[1]).astype(np.float32)


def point_features(places, normals, others, other_normals):
    """Position and normal; local PCA and curvature; a spin image; a shape context; and a histogram of distances."""
    distances = np.sqrt(squared_distances(places, others))
    heights = normals @ others.T - (places * normals).sum(axis=1, keepdims=True)
    across, ranges = np.sqrt(np.abs(distances**2 - heights**2)), np.sqrt(distances / 2)
    rises = (others[:, 1] - places[:, 1:2]) / (distances + 1e-6)
    columns = [places, normals]
    for radius in RADII:
        columns += local_shape(places, others, other_normals, distances < radius, radius)
    spin_image = binned(across / 0.6, BINS) * BINS + binned(heights / 0.6 + 0.5, BINS)
    shape_context = binned(ranges, BINS) * BINS + binned(rises / 2 + 0.5, BINS)
    histograms = (spin_image, BINS**2), (shape_context, BINS**2), (binned(ranges, 2 * BINS), 2 * BINS)
    return np.column_stack([*columns, *(np.sqrt(histogram(*own)) for own in histograms)])


def local_shape(places, others, other_normals, is_near, radius):
    """13 columns: the covariance of the points nearby, its deviations, their centre, and how their normals bend."""
    means = is_near.astype(np.float32) @ np.column_stack([others, packed_outer(others), packed_outer(other_normals)])
    centre, second, turning = np.split(means / is_near.sum(axis=1, keepdims=True).clip(1), [3, 9], axis=1)
    covariance = (second - packed_outer(centre)) / radius**2
    deviations = np.sqrt(np.linalg.eigvalsh(unpack_symmetric(covariance)).clip(0))
    return [covariance, deviations, (centre - places) / radius, np.linalg.eigvalsh(unpack_symmetric(turning))[:, -1]]


def binned(shares, count):
    return (shares * count).clip(0, count - 1).astype(np.int32)


def histogram(bins, count):
    """(N, M) bins to (N, count) shares."""
    flat = bins + count * np.arange(len(bins))[:, None]
    return np.bincount(flat.ravel(), minlength=count * len(bins)).reshape(-1, count) / bins.shape[1]


def by_field(surface, points, chances, grammar):
    """Like regions pull each other towards terminals that are close in the grammar's tree."""
    chances, centres = surface.region_means(points, chances), surface.region_means(points, points.places)
    # A closed region's normals cancel, so their main direction stands for their mean.
    normals = np.linalg.eigh(unpack_symmetric(surface.region_means(points, packed_outer(points.normals))))[1][..., -1]
    apart = cdist(centres, centres) + 0.3 * (1 - np.abs(normals @ normals.T))
    weights = likeness(apart) + likeness(cdist(chances, chances))
    np.fill_diagonal(weights, 0)
    nearest = np.argsort(-weights, axis=1)[:, : min(30, math.ceil(0.02 * len(weights)))]
    is_linked = np.zeros_like(weights, bool)
    np.put_along_axis(is_linked, nearest, True, axis=1)
    links = np.argwhere(np.triu(is_linked | is_linked.T, 1))
    return surface.named(minimise(-np.log(chances + 1e-8), links, SMOOTHNESS * weights[*links.T], grammar.distances))


def likeness(distances):
    """(R, R), on the scale of the mean distance to the fourth neighbour."""
    spread = np.sort(distances, axis=1)[:, min(4, len(distances) - 1)].mean()
    return np.exp(-distances / (2 * spread**2 + 1e-12))
