"""The ways in which a shape may stand. A pose is a (3, 3) rotation whose rows are the shape's side, up and front."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from partwise.geometry.vectors import main_frame
from partwise.shape import Floats

QUARTER_TURNS = np.array(sorted(Rotation.create_group("O").as_matrix().round(), key=np.trace, reverse=True))
"""(24, 3, 3). The first is no turn."""
_SAME_FRAME = np.cos(np.radians(8))
_FOR_THE_FILE, _FOR_SQUARENESS, _HOPELESS = 2.5, 20, 6
_NORMALS, _NEIGHBOURS = 1000, 12


def candidate_poses(points: Floats) -> tuple[Floats, Floats]:
    """For (N, 3) points, the 24 poses along the file's axes and those along other likely axes: (frames, 24, 3, 3).

    Also (frames,) log odds, which favour the file's axes, and axes that the surface is square to.
    """
    near = points[KDTree(points).query(points[:_NORMALS], range(1, min(_NEIGHBOURS, len(points)) + 1))[1]]
    offsets = near - near.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(offsets.mT @ offsets)[1][..., 0]
    principal = np.linalg.eigh(np.cov(points.T))[1].T
    frames: list[Floats] = [np.eye(3)]
    for frame in (
        _levelled(normals, 1),
        _levelled(normals, 2),
        main_frame(normals),
        principal * np.linalg.det(principal),
    ):
        if all(np.abs(frame @ known.T).max(axis=1).min() < _SAME_FRAME for known in frames):
            frames.append(frame)
    squareness = (np.abs(np.array(frames) @ normals.T).max(axis=1) ** 8).mean(axis=1)
    odds = _FOR_SQUARENESS * squareness + _FOR_THE_FILE * (np.arange(len(frames)) == 0)
    has_hope = (odds > odds.max() - _HOPELESS) | (np.arange(len(frames)) == 0)
    return QUARTER_TURNS @ np.array(frames)[has_hope, None], odds[has_hope]


def _levelled(normals: Floats, up: int) -> Floats:
    """The file's axes, turned about one of them until the walls are square to the others."""
    headings = normals[:, up - 2] + 1j * normals[:, up - 1]
    return Rotation.from_rotvec(np.eye(3)[up] * np.angle((headings**4).sum()) / 4).as_matrix().T
