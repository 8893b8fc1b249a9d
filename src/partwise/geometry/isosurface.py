"""The closed mesh of a solid that is given by its signed distance, by surface nets (Gibson 1998)."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from partwise.geometry.grouping import mean_by
from partwise.geometry.vectors import dot
from partwise.shape import Floats, Ints

Field: TypeAlias = Callable[[Floats], Floats]
"""(n, 3) points to (n,) distances from a surface, roughly. They are below 0 inside it."""

_BLOCK = 3


def isosurface(field: Field, low: Floats, high: Floats, cell: float) -> tuple[Floats, Ints]:
    """(V, 3) vertices and (T, 3) triangles that face outwards. The solid is cut off at the box `low` to `high`."""
    values = np.pad(_on_grid(field, low, high, cell), 1, constant_values=cell)
    steps, strides = np.eye(3, dtype=np.int64), np.array(values.strides) // values.itemsize
    crossings, quads = [], []
    for axis in range(3):
        starts = np.argwhere(np.diff(values < 0, axis=axis))
        here, there = values[*starts.T], values[*(starts + steps[axis]).T]
        crossings.append(low + cell * (starts - 1 + steps[axis] * (here / (here - there))[:, None]))
        first, second = strides[axis - 2], strides[axis - 1]
        around = (starts @ strides)[:, None] - np.array([first + second, second, 0, first])
        quads.append(np.where(here[:, None] < 0, around, around[:, ::-1]))
    cells, corners = np.unique(np.concatenate(quads).ravel(), return_inverse=True)
    vertices = mean_by(corners, np.repeat(np.concatenate(crossings), 4, axis=0), np.ones(len(corners)), len(cells))

    # One step of Newton's method takes out the grid's terraces.
    distances = field(vertices)
    slopes = np.column_stack([field(vertices + step * cell / 8) - distances for step in steps]) * 8 / cell
    shifts = slopes * (distances / (dot(slopes, slopes) + 0.01))[:, None]
    return vertices - shifts.clip(-cell / 4, cell / 4), corners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _on_grid(field: Field, low: Floats, high: Floats, cell: float) -> Floats:
    """The field at every node, which is exact only in the blocks that are near the surface."""
    blocks = np.indices(np.ceil((high - low) / (cell * _BLOCK)).astype(int).tolist()).transpose(1, 2, 3, 0)
    values = field(low + cell * (_BLOCK * blocks.reshape(-1, 3) + _BLOCK // 2)).reshape(blocks.shape[:3])
    values = values.repeat(_BLOCK, axis=0).repeat(_BLOCK, axis=1).repeat(_BLOCK, axis=2)
    near = np.nonzero(np.abs(values) < cell * _BLOCK)
    values[near] = field(low + cell * np.column_stack(near))
    return values
