"""A cloud from a table whose first columns are x, y and z, and whose others may be anything."""

import numpy as np

from partwise.shape import Floats, Shape

_LENGTH_TOLERANCE = 0.02  # Normals may be rounded to two decimals.


def cloud_from_columns(table: Floats) -> Shape:
    """From (N, 3 or more) numbers. Normals come straight after the position, or last, after a colour."""
    extras = table[:, 3:]
    candidates = (extras[:, :3], extras[:, -3:]) if extras.shape[1] >= 3 else ()
    normals = next((np.array(columns) for columns in candidates if _are_normals(columns)), None)
    return Shape.from_points(np.array(table[:, :3]), normals)


def _are_normals(vectors: Floats) -> bool:
    """Whether (N, 3) vectors have unit length, but for those that a scanner left zero or NaN.

    So have pure red, green and blue, but a colour is never negative.
    """
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(vectors, axis=1)
    given = lengths[lengths > 0]
    return bool((vectors < 0).any() and (np.abs(given - 1) < _LENGTH_TOLERANCE).sum() > 0.99 * len(given))
