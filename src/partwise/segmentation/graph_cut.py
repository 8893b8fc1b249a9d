"""Boundary refinement by graph cut: one minimum cut makes a mesh's part boundaries short, and puts them in creases."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, dijkstra, maximum_flow

from partwise.geometry.vectors import norm
from partwise.segmentation.surface import SurfaceGraph
from partwise.shape import Bools, Floats, Ints

MAX_SHIFT, MAX_STEPS = 0.1, 12
"""A boundary moves at most this far, and across so many triangles of the usual size."""
MAX_DEPTH_FRACTION = 0.6
"""Nor does it move farther into a part than this fraction of the way to its middle."""
MAX_FREE = 40_000
"""Only so many triangles, the nearest to a boundary, may change sides: a minimum cut takes more than linear time."""
AREA_COST = 2.0
"""The cost of moving a unit of area, against that of a unit of boundary."""
CONCAVE_ANGLE, CONVEX_ANGLE = 0.12, 10.0
"""The dihedral angles, in radians, at which a boundary costs half as much as on the flat."""
MEAN_CAPACITY = 200


def refine_boundaries(surface: SurfaceGraph, patch: Ints, part_of_patch: Ints) -> Ints:
    """Move part boundaries to short, concave paths by one minimum cut. Returns (E,) each element's new patch.

    An element that changes its part joins the patch across the boundary.
    """
    edges, part = surface.adjacency.select(surface.adjacency.is_manifold), part_of_patch[patch]
    first, second = edges.first, edges.second
    crossing = part[first] != part[second]
    if not crossing.any():
        return patch
    steps = norm(surface.centres[first] - surface.centres[second]) + 1e-9
    width = min(MAX_SHIFT, MAX_STEPS * float(steps.mean()))
    weights = edges.length / (1 + np.maximum(edges.dihedral / CONCAVE_ANGLE, -edges.dihedral / CONVEX_ANGLE))

    # Each element near a boundary may cross that one boundary. The core of every part stays, so none can vanish.
    across = patch.copy()
    across[first[crossing]], across[second[crossing]] = patch[second[crossing]], patch[first[crossing]]
    inner = csr_array((steps[~crossing], (first[~crossing], second[~crossing])), shape=(len(patch),) * 2)
    seeds = np.flatnonzero(across != patch)
    depth, _, seed = dijkstra(inner, False, seeds, return_predecessors=True, limit=2 * width, min_only=True)
    deepest = np.zeros(part.max() + 1)
    np.maximum.at(deepest, part, np.minimum(depth, 2 * width))
    free = np.flatnonzero(depth < np.minimum(width, MAX_DEPTH_FRACTION * deepest)[part])
    if len(free) > MAX_FREE:
        free = np.sort(free[np.argsort(depth[free], kind="stable")[:MAX_FREE]])
    across[free] = across[seed[free]]

    alternative = part.copy()
    alternative[free] = part_of_patch[across[free]]
    return np.where(_minimum_cut(part, alternative, first, second, weights, AREA_COST * surface.areas), across, patch)


def _minimum_cut(
    part: Ints, alternative: Ints, first: Ints, second: Ints, weights: Floats, move_costs: Floats
) -> Bools:
    """(E,) which elements take their `alternative` part, given the costs of cutting edges and of moving elements."""
    free = part != alternative
    near = free[first] | free[second]
    first, second, weights = first[near], second[near], weights[near]
    low, high = np.minimum(part, alternative), np.maximum(part, alternative)
    coupled = (low[first] == low[second]) & (high[first] == high[second])

    # What an element gains by taking the lower of its two parts. Neighbours at another boundary count as fixed.
    gain = np.where(part == low, move_costs, -move_costs)
    for element, fixed in (first[~coupled], part[second[~coupled]]), (second[~coupled], part[first[~coupled]]):
        pull = (fixed == low[element]) * 1.0 - (fixed == high[element])
        gain += np.bincount(element, weights[~coupled] * pull, len(part))
    gain, node, count = gain[free], np.cumsum(free) - 1, int(free.sum())
    source, sink, nodes = count, count + 1, np.arange(count)
    tails = np.concatenate([node[first[coupled]], node[second[coupled]], np.where(gain > 0, source, nodes)])
    heads = np.concatenate([node[second[coupled]], node[first[coupled]], np.where(gain > 0, nodes, sink)])
    capacities = np.concatenate([weights[coupled], weights[coupled], np.abs(gain)])
    # SciPy takes integers, whose sum must fit in 32 bits. Coarse ones also need fewer passes.
    scaled = capacities * MEAN_CAPACITY / (capacities.mean() + 1e-30) if count else capacities
    network = csr_array((np.ceil(scaled).astype(np.int32), (tails, heads)), shape=(count + 2, count + 2))
    residual = network - maximum_flow(network, source, sink).flow
    takes_low = np.isin(nodes, breadth_first_order(residual > 0, source, return_predecessors=False))
    crosses = np.zeros(len(part), bool)
    crosses[free] = takes_low != (part == low)[free]
    return crosses
