"""Finding clusters that make one plain body: the faces of a convex solid, and the inside and outside of a vessel.

The merge network is unsure of those, because a closed cabinet of flush boards, or a lined pot, looks much the same.
"""

import numpy as np

from partwise.geometry.grouping import component_labels, sum_by
from partwise.geometry.vectors import norm
from partwise.segmentation import patches
from partwise.segmentation.features import CONCAVE, OPPOSITE, Clusters
from partwise.shape import Bools

MAX_PAIR_CONCAVITY, MAX_MESH_CONCAVITY, MAX_CLOUD_CONCAVITY = 0.03, 0.0003, 0.008
"""The mean sine of the angle at which one cluster rises over another's tangent planes: of a pair, and in a solid."""
MAX_CREASED, MIN_MANIFOLD, MAX_COLOUR_EDGE = 0.06, 0.8, 0.5
"""Fractions of length: of all a solid's boundaries in concave creases; of each on one sheet, and on a colour edge."""
MAX_MEAN_NORMAL = 0.05
"""A closed surface has a mean normal of 0."""
MIN_LINING, MAX_FACING_OUT, MAX_VESSEL_NORMAL = 0.7, 0.25, 0.35
"""A vessel's inside has this fraction of its medial balls on the outside, and faces inwards. The outside goes round."""


def is_within_convex_solid(clusters: Clusters) -> Bools:
    """(B,) whether each boundary lies on a closed, convex surface that some clusters form together."""
    first, second, boundaries = clusters.first, clusters.second, clusters.boundaries
    lengths, creased = boundaries[:, patches.BOUNDARY.start], boundaries[:, patches.CONCAVE_LENGTH]
    fractions = clusters.areas / clusters.areas.sum()
    concavity, weights = clusters.affinities[..., CONCAVE], np.outer(fractions, fractions)
    is_convex = (
        (concavity[first, second] < MAX_PAIR_CONCAVITY * weights[first, second])
        & (clusters.node[first] == clusters.node[second])
        & (boundaries[:, patches.MANIFOLD.start] > MIN_MANIFOLD * lengths)
        & (boundaries[:, patches.COLOUR_EDGE_LENGTH] < MAX_COLOUR_EDGE * lengths)
    )
    solid = component_labels(len(clusters), first[is_convex], second[is_convex])
    count, is_inner = solid.max() + 1, solid[first] == solid[second]
    is_pair = (solid[:, None] == solid) & ~np.eye(len(solid), dtype=bool)
    concavity, weights = (sum_by(solid, (table * is_pair).sum(axis=1), count) for table in (concavity, weights))
    creased, lengths = (sum_by(solid[first], column * is_inner, count) for column in (creased, lengths))
    sums = sum_by(solid, clusters.sums, count)
    is_solid = (
        (concavity < (MAX_CLOUD_CONCAVITY if clusters.is_cloud else MAX_MESH_CONCAVITY) * weights)
        & (creased < MAX_CREASED * lengths)
        & (norm(sums[:, patches.NORMAL]) < MAX_MEAN_NORMAL * sums[:, patches.AREA])
    )
    return is_inner & is_solid[solid[first]]


def is_within_vessel(clusters: Clusters) -> Bools:
    """(B,) whether each pair is a piece of a vessel's inner surface, and the outer one that lies behind it."""
    areas, opposite = clusters.areas, clusters.affinities[..., OPPOSITE]
    ends = np.array([clusters.first, clusters.second])
    inner, outer = np.where(areas[ends[0]] < areas[ends[1]], ends, ends[::-1])
    return (
        clusters.is_across_wall[inner, outer]
        & (opposite[inner, outer] > MIN_LINING * opposite[inner].sum(axis=1))
        & (clusters.sums[inner, patches.DESCRIPTOR.start + patches.FACING_OUT] < MAX_FACING_OUT * areas[inner])
        & (norm(clusters.sums[outer, patches.NORMAL]) < MAX_VESSEL_NORMAL * areas[outer])
    )
