"""Which way a mesh's triangles face."""

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.adjacency import Edges, orient
from partwise.geometry.cleaning import CleanMesh
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import dot, unit
from partwise.shape import Floats, Ints, Shape


def outward_vectors(shape: Shape, mesh: CleanMesh, edges: Edges) -> Floats:
    """(T, 3) the area vectors of the shape's clean `mesh`, pointing out of the material.

    The file's winding is believed where it is consistent, unless it turns a closed shell inside out.
    """
    corners, (given, face) = mesh.vertices[mesh.triangles], triangulate(shape)
    centres, vectors = corners.mean(axis=1), area_vectors(corners)
    sheet, signs = orient(edges, centres, vectors)
    vectors *= signs[:, None]
    own = mesh.triangle_of[face]
    votes = np.bincount(own, dot(unit(vectors[own]), area_vectors(shape.vertices[shape.corners[given]])), len(sheet))
    is_inward = np.bincount(sheet, votes) < -0.8 * np.bincount(sheet, np.abs(votes))

    # A closed shell faces inwards just if it is a void in another.
    is_closed = np.bincount(sheet, edges.rims.any(axis=1)) <= 0.01 * np.bincount(sheet)
    lows, highs = np.full((2, len(is_closed), 3), np.inf) * [[[1]], [[-1]]]
    np.minimum.at(lows, sheet, corners.min(axis=1))
    np.maximum.at(highs, sheet, corners.max(axis=1))
    if is_inward[is_closed].any():
        is_inward[is_closed] ^= is_inward[is_closed][_outermost(lows[is_closed], highs[is_closed])]
    return np.where(is_inward[sheet, None], -vectors, vectors)


def _outermost(lows: Floats, highs: Floats) -> Ints:
    """(S,) the largest of the boxes that holds each, or itself. `lows` and `highs` are their (S, 3) corners."""
    centres, sides, outermost = (lows + highs) / 2, highs - lows, np.full(len(lows), -1)
    tree = KDTree(centres)
    for box in np.argsort(-sides.sum(axis=1), kind="stable"):
        if outermost[box] < 0:
            near = np.array(tree.query_ball_point(centres[box], sides[box].max() / 2, p=np.inf))
            is_inside = ((lows[box] < lows[near]) & (highs[box] > highs[near])).all(axis=1)
            outermost[box] = outermost[near[is_inside & (outermost[near] < 0)]] = box
    return outermost
