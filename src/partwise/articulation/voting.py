"""Slides along one axis, by the votes of points that lie one behind the other."""

import numpy as np
from scipy.spatial import KDTree

from partwise.articulation.proposals import Oriented, Proposal
from partwise.articulation.settling import SLIDE, Hold, Pull
from partwise.articulation.surfels import Surfels
from partwise.geometry.rigid import motion_of
from partwise.geometry.vectors import dot
from partwise.shape import Floats, Ints

_VOTERS = 400


def voted_slides(
    poses: tuple[Oriented, Oriented], changed: tuple[Ints, Ints], axis: Floats, parent: Floats, second: Surfels
) -> list[tuple[float, Proposal]]:
    """A changed point votes for the step to each point that lies behind it along the axis, and faces as it does.

    Those need not have changed themselves: the front of a shut drawer hides among the walls around it.
    Each proposal comes with its votes.
    """
    across, found = np.linalg.svd(axis[None])[2][1:].T, []
    facing = [np.abs(own.normals @ axis) > 0.7 for own in poses]

    def votes(starts: Ints, ends: Ints) -> Ints:
        trees = [
            KDTree(own.points[chosen] @ across, balanced_tree=False)
            for own, chosen in zip(poses, (starts, ends), strict=True)
        ]
        pairs = trees[0].sparse_distance_matrix(trees[1], second.spacing, output_type="ndarray")
        start, end = starts[pairs["i"]], ends[pairs["j"]]
        return np.array([start, end])[:, np.abs(dot(poses[0].normals[start], poses[1].normals[end])) > 0.85]

    voters = [points[is_facing[points]][:_VOTERS] for points, is_facing in zip(changed, facing, strict=True)]
    walls = [np.flatnonzero(is_facing) for is_facing in facing]
    exact = np.hstack([votes(voters[0], walls[1]), votes(walls[0], voters[1]), votes(*voters)])
    # A pane that slides in its own plane has no face to give its step exactly.
    rough = votes(changed[0][: _VOTERS // 2], changed[1][: _VOTERS // 2])
    for (start, end), is_exact in (exact, True), (rough, False):
        width, count, overhang, worth = (max(second.slab, 0.004), 8, 0.0, 1) if is_exact else (0.03, 2, 0.5, 3)
        steps = (poses[1].points[end] - poses[0].points[start]) @ axis
        for step, height in _peaks(steps[np.abs(steps) > 0.03], width)[:count]:
            near = np.abs(steps - step) < 2 * width
            ours, theirs = (own[:: len(own) // 60 + 1] for own in (np.unique(start[near]), np.unique(end[near])))
            motion, hold = motion_of(np.eye(3), step * axis) @ parent, Hold(SLIDE, parent, axis)
            found.append(
                (height / (1 + abs(step)) * worth, Proposal(motion, hold, (ours, theirs), Pull(width, 3, overhang)))
            )
    return found


def _peaks(values: Floats, width: float) -> list[tuple[float, float]]:
    """The places and the heights of the modes of values within 2 of zero, highest first."""
    bins = np.bincount(np.round((values.clip(-2, 2) + 2) * 3 / width).astype(int), minlength=9)
    smooth = np.convolve(bins, [0.25, 0.6, 0.9, 1, 0.9, 0.6, 0.25], "same")
    padded = np.pad(smooth, 1)
    tops = np.flatnonzero((smooth > padded[:-2]) & (smooth >= padded[2:]) & (smooth > 8))
    return [(top * width / 3 - 2, smooth[top]) for top in tops[np.argsort(-smooth[tops])]]
