"""Rigid parts from flow, with nothing learnt. Each method takes (N, 3) points `before` and `after` to (N,) segments."""

import numpy as np
from scipy.linalg import eigh
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier

from partwise.geometry.transforms import kabsch
from partwise.geometry.vectors import norm, unit

SAMPLED, HYPOTHESES, MAX_SEGMENTS = 768, 1000, 8
_NEARBY, _MIN_FRACTION = 16, 0.01


def j_linkage(before, after, rng, tolerance):
    """Toldo and Fusiello 2008. Each point prefers the motions, of three nearby points, that fit it within `tolerance`.

    A cluster prefers what all its points do. The most similar two are joined, until no two share a preference.
    """
    nearby = KDTree(before).query(before[rng.integers(len(before), size=HYPOTHESES)], _NEARBY)[1]
    triples = rng.permuted(nearby, axis=1)[:, :3]
    motions = kabsch(before[triples], after[triples])
    residuals = norm(before @ motions[:, :3, :3].mT + motions[:, None, :3, 3] - after)
    preferences, cluster = np.unique(tolerance > residuals.T, axis=0, return_inverse=True)
    similarity = 1 - cdist(preferences, preferences, "jaccard")
    np.fill_diagonal(similarity, 0)
    while similarity.max() > 0:
        kept, merged = np.unravel_index(similarity.argmax(), similarity.shape)
        preferences[kept] &= preferences[merged]
        preferences[merged], cluster[cluster == merged] = False, kept
        similarity[kept] = similarity[:, kept] = 1 - cdist(preferences[[kept]], preferences, "jaccard")[0]
        similarity[merged] = similarity[:, merged] = similarity[kept, kept] = 0
    return cluster


def spectral_clustering(before, after, rng, scale, threshold):
    """After Tzionas and Gall 2016. Two points have affinity if their distance changes by little, in units of `scale`.

    There are as many segments as the normalised Laplacian has eigenvalues below `threshold`.
    """
    affinity = np.exp(-np.abs(cdist(before, before) - cdist(after, after)) / scale)
    degrees = affinity.sum(axis=1)
    laplacian = np.eye(len(before)) - affinity / np.sqrt(np.outer(degrees, degrees))
    values, vectors = eigh(laplacian, subset_by_index=(0, MAX_SEGMENTS - 1))
    embedding = unit(vectors[:, values < threshold])
    return KMeans(embedding.shape[1], n_init=3, random_state=rng.integers(1 << 31)).fit_predict(embedding)


def segment_flow(points, flow, method, flow_weight, **settings):
    """Clusters a sample, whose larger segments then vote on every point by position and weighted flow."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(points))[:SAMPLED]
    segment = method(points[chosen], (points + flow)[chosen], rng, **settings)
    sizes = np.bincount(segment)
    is_voter = sizes[segment] >= min(_MIN_FRACTION * len(chosen), sizes.max())
    features = np.hstack([points, flow_weight * flow])
    return KNeighborsClassifier(3).fit(features[chosen[is_voter]], segment[is_voter]).predict(features)
