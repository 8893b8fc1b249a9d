"""Which way a mesh's triangles face."""

import numpy as np

from partwise.geometry.adjacency import Edges, orient
from partwise.geometry.cleaning import CleanMesh
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import dot, unit
from partwise.shape import Floats, Shape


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
    shells, was_inward = np.flatnonzero(is_closed), is_inward.copy()
    for shell in shells if is_inward[shells].any() else ():
        around = shells[((lows[shells] < lows[shell]) & (highs[shells] > highs[shell])).all(axis=1)]
        outermost = around[np.argmax((highs - lows)[around].sum(axis=1))] if len(around) else shell
        is_inward[shell] = was_inward[shell] != was_inward[outermost]
    return np.where(is_inward[sheet, None], -vectors, vectors)
