"""One surface may carry several faces, as the plane of a wall carries both sides of a slot."""

import numpy as np
from scipy.spatial import KDTree

from partwise.fitting.mosaic import Mosaic
from partwise.fitting.surfaces import project
from partwise.geometry.pieces import components
from partwise.shape import Ints

_LINKS, _LEAST = 9, 8


def separate(mosaic: Mosaic) -> Ints:
    """Give each face a copy of its surface. Returns (faces,) which surface that was."""
    meetings, cloud, residuals = mosaic.meetings(), mosaic.cloud, mosaic.residuals()
    found, origins = [], []
    for own, (surface, members) in enumerate(zip(mosaic.surfaces, mosaic.members(), strict=True)):
        points = cloud.points[members]
        feet = points - project(surface, points)[1] * residuals[members, None]
        # Its own nearest points, as on a narrow rim most of the cloud's nearest are on other faces.
        lengths, near = KDTree(feet, balanced_tree=False).query(feet, range(1, 1 + min(_LINKS + 1, len(feet))))
        is_linked, around = lengths < 3 * lengths[near, -1], mosaic.label[cloud.near[members]]
        for entry in range(meetings.starts[own], meetings.starts[own + 1]):
            if abs(meetings.side[entry]) > 0.6 and not meetings.is_tangent[entry]:
                is_past = project(mosaic.surfaces[meetings.other[entry]], feet)[0] * meetings.side[entry] < 0
                is_at_wall = (around == meetings.other[entry]).any(axis=1)
                is_linked &= (is_past[:, None] == is_past[near]) | ~(is_at_wall[:, None] | is_at_wall[near])
        piece = components(len(feet), np.nonzero(is_linked)[0], near[is_linked])
        sizes = np.bincount(piece)
        is_crumb = sizes[piece] < min(_LEAST, sizes.max())
        if is_crumb.any():
            gaps, nearest = KDTree(feet[~is_crumb]).query(feet[is_crumb])
            piece[is_crumb] = np.where(gaps < 2 * lengths[~is_crumb, -1][nearest], piece[~is_crumb][nearest], -1)
        for number in np.unique(piece[piece >= 0]):
            found.append((surface, members[piece == number]))
            origins.append(own)
    mosaic.clear()
    mosaic.add(found)
    return np.array(origins, np.int64)
