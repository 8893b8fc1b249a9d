"""Z-buffers in NumPy: rasterising triangles, and the visibility of points from outside."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from partwise.geometry.grouping import concatenate_ranges, sizes_to_starts
from partwise.geometry.sampling import fibonacci_lattice
from partwise.shape import Floats, Ints

_BATCH = 1 << 15  # Triangles, rows or pixels at once. This bounds memory, and small arrays stay in the cache.
_DEPTH_STEPS = 1 << 30
_EMPTY = np.iinfo(np.int64).max
_VIEW_AXES, _MAX_DEPTH_MAP_SIDE = 16, 256


def rasterise(points: Floats, triangles: Ints, width: int, height: int) -> tuple[Ints, Floats]:
    """Scanline rasterisation of (T, 3) triangles, of either winding, sampled at the pixels' centres.

    `points` is (V, 3): x to the right and y downwards in pixels, and depth away from the eye.
    Triangles are cut into rows and rows into pixels, so the time goes with the area covered, whatever their sizes.
    Returns the (H, W) nearest triangle, -1 for none, and its (H, W) float32 depth, infinite for none.
    """
    nearest = points[:, 2].min()
    step = (np.ptp(points[:, 2]) or 1) / _DEPTH_STEPS
    points = (points - [0.5, 0.5, nearest]) / [1, 1, step]  # pixel centres fall on whole numbers

    # With depth in the high bits and the triangle in the low ones, one minimum finds both.
    buffer = np.full((height, width), _EMPTY)
    for first in range(0, len(triangles), _BATCH):
        for triangle, pixel, depth in _fragments(points[triangles[first : first + _BATCH]], width, height):
            np.minimum.at(buffer.ravel(), pixel, depth.astype(np.int64) << 32 | (first + triangle))

    depth = (buffer >> 32).astype(np.float32) * np.float32(step) + np.float32(nearest)
    depth[buffer == _EMPTY] = np.inf
    return buffer.astype(np.int32), depth  # the low bits of _EMPTY are -1


def point_visibility(points: Floats, spacing: float) -> tuple[Floats, Floats]:
    """Visibility of (N, 3) points about `spacing` apart: the fraction and the mean of 32 directions that see each.

    The (N, 3) mean points out of a solid, and is near zero on a thin sheet, which is seen from both sides.
    """
    axes, azimuths = fibonacci_lattice((np.arange(_VIEW_AXES) + 0.5) / _VIEW_AXES)
    across = np.column_stack([-np.sin(azimuths), np.cos(azimuths), np.zeros(_VIEW_AXES)])
    # Cells this wide hold about four points of each layer, so a layer seldom shows through another.
    radius = float(np.sqrt(np.square(points).sum(axis=1).max())) + 1e-9
    cell = max(2 * spacing, 2 * radius / _MAX_DEPTH_MAP_SIDE)
    side = int(2 * radius / cell) + 2
    views = np.stack([across, np.cross(axes, across), axes]).astype(np.float32) / np.float32(cell)
    column, row, depth = views @ points.T + np.float32(radius / cell)
    pixel = ((np.arange(_VIEW_AXES)[:, None] * side + row.astype(np.int64)) * side + column.astype(np.int64)).ravel()
    seen = []
    for towards_eye in depth.ravel(), -depth.ravel():
        nearest = np.full(_VIEW_AXES * side * side, -np.inf, np.float32)
        np.maximum.at(nearest, pixel, towards_eye)
        seen.append((towards_eye > nearest[pixel] - 1).reshape(_VIEW_AXES, -1).astype(np.float32))
    return (seen[0] + seen[1]).mean(axis=0) / 2, (seen[0] - seen[1]).T @ axes.astype(np.float32) / (2 * _VIEW_AXES)


def _fragments(corners: Floats, width: int, height: int) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Batches of the triangle, flat pixel index and depth of each pixel inside (T, 3, 3) triangles."""
    by_height = np.take_along_axis(corners, corners[:, :, 1].argsort(axis=1)[:, :, None], axis=1)
    top, middle, bottom = by_height.swapaxes(0, 1)
    for triangle, row in _integers_between(top[:, 1], bottom[:, 1], height):
        above_middle = (row < middle[triangle, 1])[:, None]
        short_start = np.where(above_middle, top[triangle], middle[triangle])
        short_end = np.where(above_middle, middle[triangle], bottom[triangle])
        x0, depth0 = _scanline_intersection(top[triangle], bottom[triangle], row)
        x1, depth1 = _scanline_intersection(short_start, short_end, row)
        slope = (depth1 - depth0) / np.where(x0 == x1, 1, x1 - x0)
        for span, column in _integers_between(np.minimum(x0, x1), np.maximum(x0, x1), width):
            yield triangle[span], row[span] * width + column, depth0[span] + (column - x0[span]) * slope[span]


def _scanline_intersection(upper: Floats, lower: Floats, row: Ints) -> tuple[Floats, Floats]:
    """The x and depth at which (n, 3) edges meet their rows. Neighbours get the same x, so no crack opens."""
    along = lower - upper
    fraction = (row - upper[:, 1]) / along[:, 1]
    return upper[:, 0] + fraction * along[:, 0], upper[:, 2] + fraction * along[:, 2]


def _integers_between(low: Floats, high: Floats, limit: int) -> Iterator[tuple[Ints, Ints]]:
    """Batches of pairs (i, n) for every n with low[i] <= n < high[i] and 0 <= n < limit."""
    first, stop = np.ceil([low, high]).clip(0, limit).astype(np.int64)
    counts = stop - first
    before = sizes_to_starts(counts)[:-1]
    batch_starts = np.flatnonzero(np.diff(before // _BATCH, prepend=-1))
    for start, end in pairwise([*batch_starts, len(counts)]):
        owner = np.repeat(np.arange(start, end), counts[start:end])
        yield owner, concatenate_ranges(first[start:end], counts[start:end])
