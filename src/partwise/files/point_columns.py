"""A cloud from a table whose first columns are x, y and z, and whose others may be anything."""

import numpy as np

from partwise.files.colour_values import WHITE, as_colours
from partwise.shape import Floats, Ints, Shape

_LENGTH_TOLERANCE = 0.02  # Normals may be rounded to two decimals.


def cloud_from_columns(table: Floats, intensity_first: bool = False) -> Shape:
    """From (N, 3 or more) numbers. `intensity_first` says that one comes before the colour, as in Leica's PTS."""
    normals, others = split_normals(table[:, 3:])
    return Shape.from_points(np.array(table[:, :3]), normals, colours=_colours(others, intensity_first))


def split_normals(extras: Floats) -> tuple[Floats | None, Floats]:
    """The (N, 3) normals among these columns, and the other columns. Normals come first, or last, after a colour."""
    if extras.shape[1] >= 3:
        for normals, others in (extras[:, :3], extras[:, 3:]), (extras[:, -3:], extras[:, :-3]):
            if _are_normals(normals):
                return np.array(normals), others
    return None, extras


def _are_normals(vectors: Floats) -> bool:
    """Whether (N, 3) vectors have unit length, but for those that a scanner left zero or NaN.

    So have pure red, green and blue, but a colour is never negative.
    """
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(vectors, axis=1)
    given = lengths[lengths > 0]
    return bool((vectors < 0).any() and (np.abs(given - 1) < _LENGTH_TOLERANCE).sum() > 0.99 * len(given))


def _colours(columns: Floats, intensity_first: bool) -> Ints | None:
    """(N, 4) from three columns in a row that hold only bytes, where it is clear which three are meant."""
    is_byte = [bool((np.isnan(column) | (column == column.clip(0, WHITE).round())).all()) for column in columns.T]
    firsts = [first for first in range(len(is_byte) - 2) if all(is_byte[first : first + 3])]
    if firsts == [0, 1] and (intensity_first or (columns[:, 3] == WHITE).all()):  # The latter is an alpha.
        firsts = [int(intensity_first)]
    if len(firsts) != 1 or not ((channels := columns[:, firsts[0] :][:, :3]) > 1).any():
        return None
    return as_colours(channels)
