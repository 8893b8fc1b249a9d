"""Which of a table's unnamed columns are the position, the normal and the colour, judged by their values."""

from collections.abc import Sequence

import numpy as np

from partwise.files.colour_values import WHITE, as_colours
from partwise.shape import Floats, Shape

_LENGTH_TOLERANCE = 0.02  # Normals may be rounded to two decimals.
_FEWEST_ROWS = 8  # Fewer may look like a count or a clock by accident.
_MOST_COLUMNS = 16  # More are a depth image, a grid of heights or a table of features.
_EARLIEST_CLOCK = 1e8  # Seconds of GPS or Unix time. Map coordinates stay below it.


def cloud_from_columns(table: Floats) -> Shape:
    """From (N, 3 or more) numbers that start with x, y and z."""
    normals, others = split_normals(table[:, 3:])
    colour = colour_columns(dict(enumerate(others.T)))
    return Shape.from_points(np.array(table[:, :3]), normals, colours=as_colours(others[:, colour]) if colour else None)


def split_normals(extras: Floats) -> tuple[Floats | None, Floats]:
    """The (N, 3) normals among these columns, and the other columns."""
    normal = normal_columns(dict(enumerate(extras.T)))
    return (extras.take(normal, axis=1), np.delete(extras, normal, axis=1)) if normal else (None, extras)


def normal_columns(extras: dict[int, Floats]) -> list[int]:
    """The first three of these (N,) columns or the last three, if they are unit vectors.

    So are pure red, green and blue, but a colour is never negative.
    """
    for columns in list(extras)[:3], list(extras)[-3:]:
        vectors = [extras[column] for column in columns]
        if _are_unit_vectors(vectors) and any((values < 0).any() for values in vectors):
            return columns
    return []


def colour_columns(extras: dict[int, Floats], intensity_first: bool = False) -> list[int]:
    """Three of these (N,) columns in a row that hold bytes, if it is clear which, or the only three, from 0 to 1.

    `intensity_first` says that one comes before the colour, as in Leica's PTS.
    """
    names, columns = list(extras), list(extras.values())
    is_byte = [_is_whole(values) and _is_within(values, WHITE) for values in columns]
    firsts = [first for first in range(len(is_byte) - 2) if all(is_byte[first : first + 3])]
    if firsts == [0, 1] and (intensity_first or (columns[3] == WHITE).all()):  # The latter is an alpha.
        firsts = [int(intensity_first)]
    if len(firsts) == 1 and any((values > 1).any() for values in columns[firsts[0] :][:3]):
        return names[firsts[0] :][:3]
    is_fraction = len(columns) == 3 and all(_is_within(values, 1) for values in columns)
    return names if is_fraction and not all(is_byte) and not _are_unit_vectors(columns) else []


def first_coordinate(columns: Sequence[Floats], decimals: Sequence[int | None]) -> int | None:
    """Which of these (N,) columns is x, with y and z after it, or None if that is unclear.

    `decimals` are the digits after each one's decimal mark, where it has a fixed number: coordinates share a format.
    """
    if len(columns) <= 3:
        return 0
    first, next_three = columns[0], columns[3:6]
    is_colour = len(columns) in (6, 9) and all(_is_whole(each) and _is_within(each, WHITE) for each in next_three)
    is_counted = _is_numbering(first, columns[1]) and _may_be_time(first)
    if (is_colour and not is_counted) or _are_unit_vectors(next_three):
        return 0
    could_be_colour = len(columns) == 6 and all(_is_within(each, 1) for each in next_three)
    if len(next_three) == 3 and len(first) >= _FEWEST_ROWS and _are_unit_vectors(columns[:3]):
        # Normals come first, unless this is a unit sphere with its colours or intensities.
        if sum(_is_whole(each) and _is_within(each, WHITE) for each in next_three) >= 2:
            return 0
        return None if all(_is_within(each, 1) for each in next_three) else 3
    if len(columns) > _MOST_COLUMNS:
        return None
    if decimals[0] and decimals[0] == decimals[1] == decimals[2] != decimals[3]:
        return 0
    is_paced = _is_evenly_paced(first)
    # The x of a pipe or a helix may be evenly paced too, and then the last column would be an intensity.
    is_clock = _is_epoch(first, columns[1]) or (is_paced and (columns[3] < 0).any())
    if _is_numbering(first, columns[1]) or is_clock:
        rest = first_coordinate(columns[1:], decimals[1:])
        return None if rest is None else rest + 1
    if is_paced and not could_be_colour:
        return None
    return None if _may_start_with_something_else(columns, decimals, could_be_colour) else 0


def _is_numbering(values: Floats, beside: Floats) -> bool:
    """Whole numbers that all differ, and either leave no gap or stand beside fractions. Some points may have names."""
    numbers = values[np.isfinite(values)]
    if len(numbers) < _FEWEST_ROWS or not _is_whole(numbers) or len(np.unique(numbers)) < 0.99 * len(numbers):
        return False
    return bool(np.ptp(numbers) == len(numbers) - 1) or not _is_whole(beside)


def _is_epoch(values: Floats, beside: Floats) -> bool:
    """Seconds since an epoch."""
    return bool(values.min() > _EARLIEST_CLOCK and not (np.abs(beside) > _EARLIEST_CLOCK / 10).any())


def _is_evenly_paced(values: Floats) -> bool:
    """A new value at one step in nearly every row, as a clock has, and as a scanned surface's x has not."""
    if len(values) < _FEWEST_ROWS:
        return False
    pace = np.median(steps := np.diff(values))
    return bool((np.abs(steps - pace) < abs(pace) / 2).mean() > 0.9)


def _may_be_time(values: Floats) -> bool:
    return bool(len(values) > 3 and 0 <= values[0] < values[-1] and (np.diff(values) >= 0).all())


def _may_start_with_something_else(columns: Sequence[Floats], decimals: Sequence[int | None], has_colour: bool) -> bool:
    """Whether the first columns could as well be a time, a class, or a scanner's rows and columns."""
    x, y = columns[:2]
    is_whole = [_is_whole(values) for values in columns]
    if _may_be_time(x) and not has_colour:
        ties = np.diff(y)[np.diff(x) == 0]
        is_sorted_by_y = len(ties) > 1 and ((ties >= 0).all() or (ties <= 0).all())
        has_intensity = is_whole[3] and not any(is_whole[:3])
        if not (is_sorted_by_y or has_intensity):
            return True
    lead = is_whole.index(False) if False in is_whole else 0
    if lead and is_whole[lead : lead + 3] == [False] * 3 and not (lead > 1 and has_colour):
        is_grid = 4 * len(np.unique(y)) <= len(y)
        return decimals[0] == 0 or not is_grid
    return len(x) >= _FEWEST_ROWS and bool(decimals[1]) and decimals[0] != decimals[1] == decimals[2] == decimals[3]


def _are_unit_vectors(components: Sequence[Floats]) -> bool:
    """Whether three (N,) components have unit length, but for those that a scanner left zero or NaN."""
    if len(components) != 3:
        return False
    with np.errstate(over="ignore"):
        lengths = np.sqrt(np.square(components).sum(axis=0))
    given = lengths[lengths > 0]
    return bool((np.abs(given - 1) < _LENGTH_TOLERANCE).sum() > 0.99 * len(given))


def _is_whole(values: Floats) -> bool:
    return bool((np.isnan(values) | (values == values.round())).all())


def _is_within(values: Floats, most: float) -> bool:
    return not ((values < 0) | (values > most)).any()
