"""Which triangles are neighbours, the shells that they form, and the volumes of those."""

import numpy as np

from partwise.geometry.adjacency import Edges, orient
from partwise.geometry.grouping import sum_by
from partwise.geometry.pieces import components, first_of_each, row_ids
from partwise.geometry.surface import Surface
from partwise.geometry.triangles import area_vectors
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Bools, Floats, Ints

THINNEST = 1e-5
"""A solid is thicker than this fraction of the shape's size, on average. Less might be rounding."""
_COPLANAR = 1e-3
"""Radians within which two faces at an edge lie on each other."""
_PAIRING_ROUNDS = 3


def edge_ids(surface: Surface, group: Ints | None = None) -> Ints:
    """(3 T,) one id from 0 for the sides between the same two vertices, within each (T,) `group`."""
    tails, heads = surface.tails, surface.heads
    columns = [np.minimum(tails, heads), np.maximum(tails, heads)]
    return row_ids(np.stack(columns if group is None else [group.repeat(3), *columns]).T)


def imbalance(surface: Surface, edge: Ints) -> Ints:
    """(3 T,) how many more sides on each side's edge run its way than against it. A closed surface has all 0."""
    sense = np.where(surface.tails < surface.heads, 1, -1)
    return np.bincount(edge, sense).astype(np.int64)[edge] * sense


def manifold_pairs(edge: Ints) -> Ints:
    """(N, 2) indices of the ids that occur exactly twice."""
    first = first_of_each(edge)[edge]
    second = np.flatnonzero((np.bincount(edge)[edge] == 2) & (first != np.arange(len(edge))))
    return np.column_stack([first[second], second])


def radial_pairs(surface: Surface, sides: Ints, edge: Ints) -> Ints:
    """(N, 2) of `sides`, paired across the solid that lies between them round their edge, as brackets are matched.

    `edge` has an id for each. Edges with more sides one way than the other are left out.
    """
    tails, heads = surface.tails[sides], surface.heads[sides]
    sense = np.where(tails > heads, 1, -1)  # 1 where the solid lies at greater angles.
    low, high = surface.points[np.minimum(tails, heads)], surface.points[np.maximum(tails, heads)]
    axis, spoke = unit(high - low), surface.points[surface.apexes[sides]] - low
    across = np.cross(axis, np.eye(3)[np.abs(axis).argmin(axis=1)])
    angle = np.arctan2(dot(spoke, np.cross(axis, across)), dot(spoke, across))
    # Between faces that lie back to back there is air, so solids that touch stay apart.
    order = np.lexsort([(angle + _COPLANAR * sense) % (2 * np.pi), edge])
    order = order[np.bincount(edge, sense)[edge[order]] == 0]
    level = row_ids(np.column_stack([edge[order], np.cumsum(sense[order]) + (sense[order] < 0)]))
    # A level that starts with a closing side wraps round, so that side goes last.
    wraps = (first_of_each(level)[level] == np.arange(len(level))) & (sense[order] < 0)
    return sides[order[np.lexsort([wraps, level])]].reshape(-1, 2)


def closed_pairs(surface: Surface, edge: Ints) -> Ints:
    """(3 T / 2, 2) the sides of a closed surface, each with its neighbour."""
    crowded = np.flatnonzero(np.bincount(edge)[edge] > 2)
    return np.concatenate([manifold_pairs(edge), radial_pairs(surface, crowded, edge[crowded])])


def oriented_shells(surface: Surface, edge: Ints, by_winding: bool = False) -> tuple[Ints, Bools]:
    """(T,) each triangle's shell, and (T,) whether to flip it for the shell to face outwards.

    Where more than two faces meet, two of one shell are neighbours. With `by_winding`, the rest are paired radially.
    """
    count, pairs = len(surface.triangles), manifold_pairs(edge)
    free = np.flatnonzero(np.bincount(edge)[edge] > 2)
    for _ in range(_PAIRING_ROUNDS if free.size else 0):
        shell = components(count, *(pairs.T // 3))
        for group in shell, np.zeros_like(shell):
            found = manifold_pairs(row_ids(np.column_stack([edge[free], group[free // 3]])))
            found = found[np.not_equal(*surface.tails[free[found]].T)] if by_winding else found
            pairs, free = np.concatenate([pairs, free[found]]), np.delete(free, found.ravel())
    if by_winding:
        pairs = np.concatenate([pairs, radial_pairs(surface, free, edge[free])])
    ends, soup = surface.tails[pairs], surface.soup
    opposed = ends[:, 0] == ends[:, 1]
    edges = Edges(pairs[:, 0] // 3, pairs[:, 1] // 3, ends, np.ones_like(opposed), opposed, opposed[:0])
    shell, sign = orient(edges, soup.mean(axis=1), area_vectors(soup))
    return shell, sign < 0


def measures(surface: Surface, shell: Ints) -> tuple[Floats, Floats]:
    """(S,) the signed volume and (S,) the area of each closed shell, for (T,) `shell`."""
    soup = surface.soup
    vectors, origins = area_vectors(soup), np.zeros((shell.max(initial=-1) + 1, 3))
    origins[shell] = soup[:, 0]
    volumes = dot(soup[:, 0] - origins[shell], vectors) / 3
    return sum_by(shell, volumes, len(origins)), sum_by(shell, norm(vectors), len(origins))


def has_volume(volumes: Floats, areas: Floats, size: float) -> Bools:
    """Whether each volume is positive beyond rounding."""
    return 2 * volumes > THINNEST * size * areas


def any_by(group: Ints, is_true: Bools) -> Bools:
    """(G,) whether any member of each group is true."""
    return np.bincount(group, is_true) > 0


def largest_by(group: Ints, sizes: Floats) -> Ints:
    """The index of the largest member of each group that has one, in the groups' order."""
    order = np.lexsort([-sizes, group])
    return order[np.flatnonzero(np.diff(group[order], prepend=-1))]
