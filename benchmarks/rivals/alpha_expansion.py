"""Alpha expansion (Boykov, Veksler and Zabih 2001), for a Markov random field whose labels have a metric."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

WHOLE = 2**29
"""SciPy's maximum flow takes whole numbers of 32 bits, so the capacities are scaled to this sum."""


def energy(labels, costs, links, weights, distances):
    """Of (N,) labels: their (N, L) `costs`, and across each of (E, 2) `links` its weight times a (L, L) distance."""
    return costs[np.arange(len(labels)), labels].sum() + weights @ distances[*labels[links].T]


def minimise(costs, links, weights, distances):
    """(N,) labels whose `energy` no one label can lower by taking over any set of nodes."""
    field, labels, before = (costs, links, weights, distances), costs.argmin(axis=1), None
    while before is not labels:
        before = labels
        for alpha in range(costs.shape[1]):
            labels = min(labels, expanded(labels, alpha, *field), key=lambda option: energy(option, *field))
    return labels


def expanded(labels, alpha, costs, links, weights, distances):
    """The best labels in which each node keeps its label or takes `alpha`, by one cut (Kolmogorov and Zabih 2004)."""
    count, (first, second) = len(labels), links.T
    nodes, source, sink = np.arange(count), count, count + 1
    both_keep = weights * distances[labels[first], labels[second]]
    first_keeps, second_keeps = weights * distances[labels[first], alpha], weights * distances[alpha, labels[second]]
    taking = costs[:, alpha] - costs[nodes, labels]
    taking += np.bincount(first, second_keeps - both_keep, count) - np.bincount(second, second_keeps, count)

    # The nodes that stay with the source keep their labels.
    tails = np.concatenate([first, np.full(count, source), nodes])
    heads = np.concatenate([second, nodes, np.full(count, sink)])
    capacities = np.concatenate([first_keeps + second_keeps - both_keep, taking, -taking]).clip(0)
    whole = np.round(capacities * WHOLE / (capacities.sum() or 1)).astype(np.int32)
    network = csr_array((whole, (tails, heads)), shape=(count + 2, count + 2))
    spare = network - maximum_flow(network, source, sink).flow
    return np.where(np.isin(nodes, breadth_first_order(spare > 0, source, return_predecessors=False)), labels, alpha)
