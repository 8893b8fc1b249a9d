"""How the triangles of a clean mesh meet, and which way each faces."""

from typing import NamedTuple

import numpy as np

from partwise.geometry.cleaning import CleanMesh
from partwise.geometry.grouping import mean_by
from partwise.geometry.pieces import components
from partwise.geometry.vectors import dot, norm
from partwise.shape import Bools, Floats, Ints

_MOST_AT_AN_EDGE = 4
"""Where more triangles share an edge, each is linked to only so many of the others."""


class Edges(NamedTuple):
    """L pairs of triangles that share an edge.

    Attributes:
        first, second: (L,) the two triangles.
        ends: (L, 2) the edge's vertices.
        plain: (L,) whether these are the only two at the edge within their piece and group. Others meet at a seam.
        opposed: (L,) whether their windings, as stored, disagree.
        rims: (T, 3) whether each side of each triangle lacks a plain neighbour. Sides are corners 01, 12 and 02.
    """

    first: Ints
    second: Ints
    ends: Ints
    plain: Bools
    opposed: Bools
    rims: Bools


def find_edges(mesh: CleanMesh) -> Edges:
    ends = mesh.triangles[:, [0, 1, 1, 2, 0, 2]].reshape(-1, 2)
    edge = ends[:, 0] * len(mesh.vertices) + ends[:, 1]
    owner = np.repeat(mesh.piece * (mesh.group.max() + 1) + mesh.group, 3)
    order = np.lexsort([owner, edge]) if owner.any() else np.argsort(edge, kind="stable")
    edge, owner = edge[order], owner[order]
    run = np.cumsum(np.concatenate([[False], (edge[1:] != edge[:-1]) | (owner[1:] != owner[:-1])]))
    paired = np.bincount(run)[run] == 2

    steps = range(1, _MOST_AT_AN_EDGE)
    starts = [np.flatnonzero(edge[step:] == edge[:-step]) for step in steps]
    here = np.concatenate(starts)
    there = np.concatenate([start + step for start, step in zip(starts, steps, strict=True)])
    rims = np.empty(len(order), bool)
    rims[order] = ~paired
    first, second = order[here], order[there]
    opposed = (first % 3 == 2) == (second % 3 == 2)
    plain = paired[here] & (run[here] == run[there])
    return Edges(first // 3, second // 3, ends[first], plain, opposed, rims.reshape(-1, 3))


def orient(edges: Edges, centres: Floats, vectors: Floats) -> tuple[Ints, Floats]:
    """(T,) the sheet of each triangle, across plain edges; and (T,) the sign that turns its area vector outwards."""
    count = len(centres)
    first, second, opposed = edges.first[edges.plain], edges.second[edges.plain], edges.opposed[edges.plain]
    # Each triangle is two nodes, one for each way to face, so each sheet falls into two components.
    sides = components(
        2 * count,
        np.concatenate([first, first + count]),
        np.concatenate([second + count * opposed, second + count * ~opposed]),
    ).reshape(2, count)
    sign = np.where(sides[0] <= sides[1], 1, -1).astype(vectors.dtype)
    sheet = (np.cumsum(np.bincount(lower := sides.min(axis=0)) > 0) - 1)[lower]
    middles = mean_by(sheet, centres, norm(vectors), sheet.max() + 1)
    volumes = np.bincount(sheet, sign * dot(centres - middles[sheet], vectors))
    return sheet, np.where(volumes[sheet] < 0, -sign, sign)
