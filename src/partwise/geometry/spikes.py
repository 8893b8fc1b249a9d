"""Estimate where a mesh's outlying vertices belong, from the vertices that they are joined to."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from partwise.geometry.grouping import mean_by
from partwise.geometry.pieces import components, first_of_each, row_ids
from partwise.geometry.ragged import Lists
from partwise.geometry.vectors import norm
from partwise.shape import Bools, Floats, Ints

_MOST_VALENCE = 64
_AGREEMENT = 1e-3
"""Predictions agree within this fraction of the distance to the tip's neighbours."""


def retract_spikes(vertices: Floats, triangles: Ints, place: Ints, is_outlier: Bools) -> Floats:
    """The (V, 3) vertices with each spike's tip back among its neighbours, and each island of outliers at one point.

    `place` is (V,) ids from 0, equal for vertices that had equal coordinates in the file.
    """
    edges = directed_edges(triangles[is_outlier[triangles].any(axis=1)])
    edges = edges[is_outlier[edges[:, 0]]]
    among, inwards = edges[is_outlier[edges[:, 1]]], edges[~is_outlier[edges[:, 1]]]
    count, vertices = len(vertices), vertices.copy()
    tips, tip = np.unique(inwards[:, 0], return_inverse=True)
    vertices[tips] = mean_by(tip, vertices[inwards[:, 1]], np.ones(len(tip)), len(tips))

    # Weld triangle soup. Tips that a tool set to one value are copies of one vertex only if they share an edge too.
    spoke = row_ids(place[inwards])
    copy = components(count, inwards[:, 0], inwards[first_of_each(spoke)[spoke], 0])
    welded = np.where(is_outlier, first_of_each(copy)[copy], first_of_each(place)[place])
    predicted, positions = _parallelogram_predictions(vertices, welded[triangles], is_outlier)
    copies = np.flatnonzero(np.isin(welded, predicted))
    vertices[copies] = positions[np.searchsorted(predicted, welded[copies])]

    # An outlier with no inlier beside it follows the tip that is fewest edges away, or else its island's first vertex.
    island = components(count, among[:, 0], among[:, 1])
    graph = coo_array((np.ones(len(among)), tuple(among.T.astype(np.int32))), shape=(count, count))
    nearest_tip = dijkstra(graph, indices=tips, return_predecessors=True, min_only=True)[2]
    return vertices[np.where(nearest_tip < 0, first_of_each(island)[island], nearest_tip)]


def directed_edges(triangles: Ints) -> Ints:
    """(E, 2) each edge between two vertices of (T, 3) triangles, once in each direction."""
    pairs = triangles[:, [0, 1, 1, 0, 1, 2, 2, 1, 2, 0, 0, 2]].reshape(-1, 2)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return pairs[first_of_each(row_ids(pairs))]


def _parallelogram_predictions(vertices: Floats, triangles: Ints, is_outlier: Bools) -> tuple[Ints, Floats]:
    """The (n,) ascending outliers on whose position two or more parallelograms agree, and those (n, 3) positions.

    Two neighbours a and b of a tip, and a neighbour c of both, predict a + b - c. That is exact on boxes, extrusions
    and grids, where the mean of the neighbours would cut a corner off.
    """
    is_near = np.zeros(len(vertices), bool)
    is_near[triangles[is_outlier[triangles].any(axis=1)]] = True
    edges = directed_edges(triangles[is_near[triangles].any(axis=1)])
    edges = edges[~is_outlier[edges[:, 1]] & (np.bincount(edges[:, 0])[edges[:, 0]] <= _MOST_VALENCE)]
    neighbours = Lists.of_pairs(edges[:, 0], edges[:, 1], len(vertices))
    spokes = edges[is_outlier[edges[:, 0]]]
    paths = np.repeat(spokes, neighbours.sizes_of(spokes[:, 1]), axis=0)
    tip, side, opposite = *paths.T, neighbours.joined(spokes[:, 1])
    order = np.lexsort([opposite, tip])
    is_pair = (np.diff(tip[order]) == 0) & (np.diff(opposite[order]) == 0)
    first, second = order[:-1][is_pair], order[1:][is_pair]
    predictions = vertices[side[first]] + vertices[side[second]] - vertices[opposite[first]]

    # The neighbours go in the ballot too, to rule out the predictions that fall on one of them.
    voter, places = np.r_[tip[first], spokes[:, 0]], np.r_[predictions, vertices[spokes[:, 1]]]
    centres = mean_by(spokes[:, 0], vertices[spokes[:, 1]], np.ones(len(spokes)), len(vertices))
    offsets, reach = places - centres[voter], np.zeros(len(vertices))
    np.maximum.at(reach, voter, norm(offsets))
    cells = np.round(offsets / np.maximum(_AGREEMENT * reach[voter, None], 1e-300)).astype(np.int64)
    cell = row_ids(np.column_stack([voter, cells]))
    votes = np.bincount(cell)
    votes[cell[len(predictions) :]] = 0
    ranked = np.lexsort([norm(offsets), -votes[cell]])
    ranked = ranked[votes[cell[ranked]] >= 2]
    predicted, best = np.unique(voter[ranked], return_index=True)
    return predicted, places[ranked[best]]
