"""One surface may carry several faces, as the plane of a wall carries both sides of a slot."""

import numpy as np
from scipy.spatial import KDTree

from partwise.fitting.borders import Meetings
from partwise.fitting.mosaic import Mosaic
from partwise.fitting.surfaces import project, project_each
from partwise.geometry.pieces import components
from partwise.geometry.vectors import dot
from partwise.shape import Bools, Floats, Ints

_LINKS, _LEAST = 10, 8


def separate(mosaic: Mosaic) -> Ints:
    """Give each face a copy of its surface. Returns (faces,) which surface that was."""
    meetings, spreads, found, origins = mosaic.meetings(), mosaic.spreads(), [], []
    residuals, normals = project_each(mosaic.surfaces, mosaic.label, mosaic.cloud.points)
    for own, members in enumerate(mosaic.members()):
        feet = mosaic.cloud.points[members] - normals[members] * residuals[members, None]
        # Its own nearest points, as on a narrow rim most of the cloud's nearest are on other faces.
        lengths, near = KDTree(feet, balanced_tree=False).query(feet, range(1, 2 + min(_LINKS, len(feet) - 1)))
        is_linked = (lengths < 3 * lengths[near, -1]) & ~_crosses_wall(mosaic, meetings, own, members, feet, near)
        here, rank = np.nonzero(is_linked & (lengths > 1.4 * mosaic.cloud.spacing))
        if len(floor := _floor_under(mosaic, own, members, normals, spreads[own])):
            reach = KDTree(floor).query((feet[here] + feet[near[here, rank]]) / 2)[0]
            is_linked[here, rank] = reach > 0.4 * lengths[here, rank]
        piece = components(len(feet), np.nonzero(is_linked)[0], near[is_linked])
        piece = _without_crumbs(piece, feet, lengths[:, -1])
        for number in np.unique(piece[piece >= 0]):
            found.append((mosaic.surfaces[own], members[piece == number]))
            origins.append(own)
    mosaic.clear()
    mosaic.add(found)
    return np.array(origins, np.int64)


def _crosses_wall(mosaic: Mosaic, meetings: Meetings, own: int, members: Ints, feet: Floats, near: Ints) -> Bools:
    """(N, K) which links pass through a face that bounds this one."""
    crosses, around = np.zeros(near.shape, bool), mosaic.label[mosaic.cloud.near[members]]
    for entry in range(meetings.starts[own], meetings.starts[own + 1]):
        if abs(meetings.side[entry]) > 0.6 and not meetings.is_tangent[entry]:
            is_past = project(mosaic.surfaces[meetings.other[entry]], feet)[0] * meetings.side[entry] < 0
            is_at_wall = (around == meetings.other[entry]).any(axis=1)
            crosses |= (is_past[:, None] != is_past[near]) & is_at_wall[:, None] & is_at_wall[near]
    return crosses


def _floor_under(mosaic: Mosaic, own: int, members: Ints, normals: Floats, spread: float) -> Floats:
    """(M, 3) where the floors of grooves lie on this surface. The far side of a thin wall is no groove."""
    around = mosaic.cloud.near[members]
    others = np.flatnonzero(np.bincount(around.ravel(), minlength=len(normals)) * (mosaic.label != own))
    label = mosaic.label[others] + 1
    distances, upward = project(mosaic.surfaces[own], mosaic.cloud.points[others])
    is_floor = (np.abs(distances) > 2 * spread) & ((np.abs(dot(upward, normals[others])) > 0.7) | (label == 0))
    is_floor &= np.bincount(label)[label] < 0.25 * len(members)
    return (mosaic.cloud.points[others] - upward * distances[:, None])[is_floor]


def _without_crumbs(piece: Ints, feet: Floats, reach: Floats) -> Ints:
    """A few points on their own join a piece that is within twice its (N,) `reach`, or else are -1."""
    sizes = np.bincount(piece)
    is_crumb, joined = sizes[piece] < min(_LEAST, sizes.max()), piece.copy()
    if is_crumb.any():
        gaps, nearest = KDTree(feet[~is_crumb], balanced_tree=False).query(feet[is_crumb])
        joined[is_crumb] = np.where(gaps < 2 * reach[~is_crumb][nearest], piece[~is_crumb][nearest], -1)
    return joined
