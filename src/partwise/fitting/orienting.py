"""Which side of each of a cloud's surfaces is outside, so that a hole can be told from a boss."""

import numpy as np
from scipy.sparse import coo_array, csr_array

from partwise.fitting.mosaic import Mosaic
from partwise.fitting.surfaces import project_each
from partwise.geometry.grouping import mean_by
from partwise.geometry.vectors import dot
from partwise.shape import Floats, Ints


def outward_signs(mosaic: Mosaic) -> Ints:
    """(S,) 1 where a surface's own normal points out of the material, and else -1."""
    count, is_on = len(mosaic.surfaces), mosaic.label >= 0
    points, label = mosaic.cloud.points[is_on], mosaic.label[is_on]
    normals = project_each(mosaic.surfaces, label, points)[1]
    agreements = _agreements(mosaic)
    if mosaic.cloud.has_normals:
        votes = np.bincount(label, np.sign(dot(normals, mosaic.cloud.normals[is_on])), count)
        given = np.where(votes < 0, -1, 1)
        # Estimated normals often have no sign, or all face one viewpoint, even on the far side.
        if np.abs(votes).sum() > 0.9 * len(label) and given @ agreements @ given >= 0.6 * abs(agreements).sum():
            return given
    signs, shell = _spread_signs(agreements, mosaic.sizes())
    middles = mean_by(shell[label], points, np.ones(len(points)), shell.max(initial=-1) + 1)
    volumes = np.bincount(shell[label], signs[label] * dot(normals, points - middles[shell[label]]))
    return np.where(volumes[shell] < 0, -signs, signs)


def _agreements(mosaic: Mosaic) -> csr_array:
    """(S, S) positive where two surfaces' normals are both outward or both inward, by how sure that is.

    At a convex edge each face lies behind the other, and at a concave one in front. Tangent faces face the same way,
    and the two sides of a thin wall do not.
    """
    meetings, count = mosaic.meetings(), len(mosaic.surfaces)

    def table(values: Floats) -> csr_array:
        return coo_array((values, (meetings.own, meetings.other)), (count, count)).tocsr()

    is_wall = mosaic.is_wall(meetings)
    sides = table(meetings.side * np.sqrt(meetings.links) * ~meetings.is_tangent)
    smooth = table(meetings.cosine * meetings.links * meetings.is_tangent * np.where(is_wall, -0.02, 0.25))
    return csr_array(sides.multiply(sides.T) + smooth + smooth.T)


def _spread_signs(agreements: csr_array, sizes: Ints) -> tuple[Ints, Ints]:
    """(S,) signs that agree, surest first, and (S,) the connected shell of each."""
    signs, shell, pulls, shells = np.zeros_like(sizes), np.zeros_like(sizes), np.zeros(len(sizes)), 0
    for _ in sizes:
        own = np.argmax(np.abs(pulls) * (signs == 0))
        if signs[own] or not pulls[own]:
            own, shells = np.argmax(sizes * (signs == 0)), shells + 1
        signs[own], shell[own] = -1 if pulls[own] < 0 else 1, shells - 1
        row = slice(*agreements.indptr[own : own + 2])
        pulls[agreements.indices[row]] += signs[own] * agreements.data[row]
    return signs, shell
