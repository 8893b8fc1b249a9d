"""Domains for examples that come without any: clusters of what each is made of, by k-means++."""

import numpy as np
from sklearn.cluster import KMeans

from partwise.errors import PartwiseError
from partwise.shape import Floats, Ints

_CLUSTERS = 5


def cluster_mixes(mixes: Floats, count: int) -> KMeans:
    """Of (examples, M) shares. There are fewer than `count` clusters if fewer mixes differ."""
    return KMeans(min(count, len(np.unique(mixes, axis=0))), n_init=10, random_state=0).fit(mixes)


def find_domains(mixes: Floats, count: int) -> Ints:
    """(examples,) at most `count` domains. Each cluster, largest first, goes whole to the smallest domain so far."""
    cluster = cluster_mixes(mixes, max(count, _CLUSTERS)).labels_
    if not cluster.any():
        raise PartwiseError("a search needs examples that differ in their mix of surfaces, or a folder for each domain")
    sizes, filled = np.bincount(cluster), np.zeros(count)
    domain = np.zeros_like(sizes)
    for own in np.argsort(-sizes, kind="stable"):
        domain[own] = filled.argmin()
        filled[domain[own]] += sizes[own]
    return domain[cluster]
