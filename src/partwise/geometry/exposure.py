"""Which points of a surface can be seen from outside, and from where."""

import numpy as np

from partwise.shape import Floats

_AXES = 16
_MOST_CELLS = 256


def exposure(points: Floats, spacing: float) -> tuple[Floats, Floats]:
    """For (N, 3) points about `spacing` apart: (N,) the share of 32 directions that see each, and (N, 3) their mean.

    The mean points out of a solid, and is near zero on a thin sheet, which is seen from both sides.
    """
    height = (np.arange(_AXES) + 0.5) / _AXES
    turn = np.arange(_AXES) * np.pi * (3 - np.sqrt(5))
    across = np.column_stack([-np.sin(turn), np.cos(turn), np.zeros(_AXES)])
    axes = np.column_stack([np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height])
    # Cells this wide hold about four points of each layer, so a layer seldom shows through another.
    radius = float(np.sqrt(np.square(points).sum(axis=1).max())) + 1e-9
    cell = max(2 * spacing, 2 * radius / _MOST_CELLS)
    side = int(2 * radius / cell) + 2
    views = np.stack([across, np.cross(axes, across), axes]).astype(np.float32) / np.float32(cell)
    column, row, depth = views @ points.T + np.float32(radius / cell)
    pixel = ((np.arange(_AXES)[:, None] * side + row.astype(np.int64)) * side + column.astype(np.int64)).ravel()
    seen = []
    for towards_eye in depth.ravel(), -depth.ravel():
        nearest = np.full(_AXES * side * side, -np.inf, np.float32)
        np.maximum.at(nearest, pixel, towards_eye)
        seen.append((towards_eye > nearest[pixel] - 1).reshape(_AXES, -1).astype(np.float32))
    return (seen[0] + seen[1]).mean(axis=0) / 2, (seen[0] - seen[1]).T @ axes.astype(np.float32) / (2 * _AXES)
