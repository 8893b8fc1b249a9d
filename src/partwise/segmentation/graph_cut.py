"""Move the borders between a mesh's parts to where they are short and lie in creases, by one minimum cut."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, dijkstra, maximum_flow

from partwise.geometry.vectors import norm
from partwise.segmentation.surface import SurfaceGraph
from partwise.shape import Bools, Floats, Ints

MAX_SHIFT, MAX_STEPS = 0.1, 12
"""A border moves at most this far, and across so many triangles of the usual size."""
MAX_FREE = 40_000
"""Only so many triangles may change sides, those nearest to a border, as a minimum cut takes more than linear time."""
AREA_COST = 2.0
"""The cost of moving a unit of area, against that of a unit of border."""
CONCAVE_ANGLE, CONVEX_ANGLE = 0.12, 10.0
"""The folds, in radians, at which a border costs half as much as on the flat."""


def refine_boundaries(surface: SurfaceGraph, patch: Ints, part_of_patch: Ints) -> Ints:
    """(E,) new patches. An element that changes its part joins the patch across the border from it."""
    links, part = surface.adjacency.select(surface.adjacency.plain), part_of_patch[patch]
    first, second = links.first, links.second
    crossing = part[first] != part[second]
    if not crossing.any():
        return patch
    steps = norm(surface.centres[first] - surface.centres[second]) + 1e-9
    width = min(MAX_SHIFT, MAX_STEPS * float(steps.mean()))
    weights = links.length / (1 + np.maximum(links.dihedral / CONCAVE_ANGLE, -links.dihedral / CONVEX_ANGLE))

    # Each element near a border may cross that one border. The heart of every part stays, so none can vanish.
    across = patch.copy()
    across[first[crossing]], across[second[crossing]] = patch[second[crossing]], patch[first[crossing]]
    inner = csr_array((steps[~crossing], (first[~crossing], second[~crossing])), shape=(len(patch),) * 2)
    seeds = np.flatnonzero(across != patch)
    depth, _, seed = dijkstra(inner, False, seeds, return_predecessors=True, limit=2 * width, min_only=True)
    deepest = np.zeros(part.max() + 1)
    np.maximum.at(deepest, part, np.minimum(depth, 2 * width))
    free = np.flatnonzero(depth < np.minimum(width, 0.6 * deepest)[part])
    if len(free) > MAX_FREE:
        free = np.sort(free[np.argsort(depth[free], kind="stable")[:MAX_FREE]])
    across[free] = across[seed[free]]

    other = part.copy()
    other[free] = part_of_patch[across[free]]
    return np.where(_minimum_cut(part, other, first, second, weights, AREA_COST * surface.areas), across, patch)


def _minimum_cut(part: Ints, other: Ints, first: Ints, second: Ints, weights: Floats, inertia: Floats) -> Bools:
    """(E,) who takes its `other` part, given the cost of cutting each link and of moving each element."""
    free = part != other
    near = free[first] | free[second]
    first, second, weights = first[near], second[near], weights[near]
    low, high = np.minimum(part, other), np.maximum(part, other)
    coupled = (low[first] == low[second]) & (high[first] == high[second])

    # What an element gains by taking the lower of its two parts. Neighbours at another border count as fixed.
    gain = np.where(part == low, inertia, -inertia)
    for own, fixed in (first[~coupled], part[second[~coupled]]), (second[~coupled], part[first[~coupled]]):
        gain += np.bincount(own, weights[~coupled] * ((fixed == low[own]) * 1.0 - (fixed == high[own])), len(part))
    gain, node, count = gain[free], np.cumsum(free) - 1, int(free.sum())
    source, sink, nodes = count, count + 1, np.arange(count)
    tails = np.concatenate([node[first[coupled]], node[second[coupled]], np.where(gain > 0, source, nodes)])
    heads = np.concatenate([node[second[coupled]], node[first[coupled]], np.where(gain > 0, nodes, sink)])
    capacities = np.concatenate([weights[coupled], weights[coupled], np.abs(gain)])
    # SciPy takes whole numbers, whose sum must fit in 32 bits. Coarse ones also need fewer passes.
    whole = np.ceil(capacities * 200 / (capacities.mean() + 1e-30) if count else capacities).astype(np.int32)
    network = csr_array((whole, (tails, heads)), shape=(count + 2, count + 2))
    spare = network - maximum_flow(network, source, sink).flow
    takes_low = np.isin(nodes, breadth_first_order(spare > 0, source, return_predecessors=False))
    crosses = np.zeros(len(part), bool)
    crosses[free] = takes_low != (part == low)[free]
    return crosses
