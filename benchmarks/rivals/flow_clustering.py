"""Rigid parts from flow, with nothing learnt. Each method takes (N, 3) points `before` and `after` to (N,) segments."""

import numpy as np
from scipy.linalg import eigh
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier

from partwise.geometry.transforms import kabsch
from partwise.geometry.vectors import norm, unit

SAMPLED, HYPOTHESES, MOST_SEGMENTS = 768, 1000, 8
_NEARBY, _LEAST_SHARE = 16, 0.01


def j_linkage(before, after, rng, tolerance):
    """Toldo and Fusiello 2008. Each point prefers the motions, of three nearby points, that land it within `tolerance`.

    A cluster prefers what all its points do. The most alike two are joined, until no two share a preference.
    """
    nearby = KDTree(before).query(before[rng.integers(len(before), size=HYPOTHESES)], _NEARBY)[1]
    triples = rng.permuted(nearby, axis=1)[:, :3]
    motions = kabsch(before[triples], after[triples])
    misses = norm(before @ motions[:, :3, :3].mT + motions[:, None, :3, 3] - after)
    preferences, cluster = np.unique(tolerance > misses.T, axis=0, return_inverse=True)
    likeness = 1 - cdist(preferences, preferences, "jaccard")
    np.fill_diagonal(likeness, 0)
    while likeness.max() > 0:
        kept, gone = np.unravel_index(likeness.argmax(), likeness.shape)
        preferences[kept] &= preferences[gone]
        preferences[gone], cluster[cluster == gone] = False, kept
        likeness[kept] = likeness[:, kept] = 1 - cdist(preferences[[kept]], preferences, "jaccard")[0]
        likeness[gone] = likeness[:, gone] = likeness[kept, kept] = 0
    return cluster


def spectral_clustering(before, after, rng, scale, threshold):
    """After Tzionas and Gall 2016. Two points are akin if their distance changes by little, in units of `scale`.

    There are as many segments as the normalised Laplacian has eigenvalues below `threshold`.
    """
    affinity = np.exp(-np.abs(cdist(before, before) - cdist(after, after)) / scale)
    degrees = affinity.sum(axis=1)
    laplacian = np.eye(len(before)) - affinity / np.sqrt(np.outer(degrees, degrees))
    values, vectors = eigh(laplacian, subset_by_index=(0, MOST_SEGMENTS - 1))
    codes = unit(vectors[:, values < threshold])
    return KMeans(codes.shape[1], n_init=3, random_state=rng.integers(1 << 31)).fit_predict(codes)


def segment_flow(points, moves, method, flow_weight, **settings):
    """Clusters a sample, whose larger segments then vote on every point that is near in place and in weighted flow."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(points))[:SAMPLED]
    segment = method(points[chosen], (points + moves)[chosen], rng, **settings)
    sizes = np.bincount(segment)
    is_voter = sizes[segment] >= min(_LEAST_SHARE * len(chosen), sizes.max())
    places = np.hstack([points, flow_weight * moves])
    return KNeighborsClassifier(3).fit(places[chosen[is_voter]], segment[is_voter]).predict(places)
