"""Making the merges of mirror twins and of repeated parts agree, so that they are cut alike."""

import numpy as np

from partwise.geometry.vectors import norm, squared_distances
from partwise.nn.ops import sigmoid
from partwise.segmentation import patches
from partwise.segmentation.features import Clusters, mirror_images, size_signatures
from partwise.shape import Floats, Ints

MAX_CLUSTERS = 120
"""Among more, clusters are still arbitrary pieces of parts, and look alike by chance."""
MIN_MERGED_IMAGES, MERGED_LOG_ODDS = 0.6, 2.5
"""A pair whose mirror images lie at least this much in one cluster gains up to these log odds."""
BANDWIDTH = 3.0
"""Two pairs, or two clusters, are congruent if their sizes' signatures are within about this squared distance."""


def agree_with_twins(probabilities: Floats, clusters: Clusters, ends: Ints) -> Floats:
    """(B,) the merge probabilities, averaged in log odds over congruent pairs, and raised where the twin has merged."""
    if len(clusters) > MAX_CLUSTERS:
        return probabilities
    (smaller, larger), sums = ends, clusters.sums
    signatures, centres = size_signatures(sums, clusters), sums[:, patches.POSITION] / clusters.areas[:, None]
    unions = size_signatures(sums[smaller] + sums[larger], clusters)
    distances = 6 * np.log(norm(centres[smaller] - centres[larger]) + 0.02)
    descriptors = np.column_stack([signatures[smaller], signatures[larger], unions, distances])
    congruence = np.exp(-squared_distances(descriptors, descriptors) / BANDWIDTH)
    log_odds = congruence @ np.log((probabilities + 1e-4) / (1 + 1e-4 - probabilities)) / congruence.sum(axis=1)

    copies = squared_distances(unions, signatures)
    copies[np.arange(len(unions)), ends] = np.inf
    images = mirror_images(clusters)
    merged = (images[smaller] * images[larger] * np.exp(-copies / BANDWIDTH)).max(axis=1)
    return sigmoid(log_odds + MERGED_LOG_ODDS * (merged > MIN_MERGED_IMAGES))
