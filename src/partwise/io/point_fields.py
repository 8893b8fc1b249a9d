"""The named fields of points, as PLY, PCD, LAS and tables have them: positions, normals, colours and the rest."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from partwise.errors import PartwiseError
from partwise.io.appearance import WHITE, is_eight_bit, to_rgba8, unpack_argb
from partwise.shape import Floats, Ints, Shape

Fields: TypeAlias = dict[str, NDArray[Any]]
"""(N,) arrays by name."""

POSITION_NAMES = ("x", "y", "z")
NORMAL_NAMES = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))
COLOUR_NAMES = (
    ("red", "green", "blue", "alpha"),
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
    ("rgb_0", "rgb_1", "rgb_2"),
    ("rgba_0", "rgba_1", "rgba_2", "rgba_3"),
)
MAX_FIELD_COMPONENTS = 4096
"""Of one field. The Point Cloud Library's longest descriptor has 1,980."""

_SPLAT_COLOUR_NAMES = ("f_dc_0", "f_dc_1", "f_dc_2")
_SH_C0 = 0.5 / np.sqrt(np.pi)
_CAST_TOLERANCE = 1e-4


def pop_fields(fields: Fields, *choices: tuple[str, ...]) -> NDArray[Any] | None:
    """Remove the first choice of names that are all there, and give their (N, len(names)) values."""
    names = next((names for names in choices if fields.keys() >= set(names)), None)
    return np.column_stack([fields.pop(name) for name in names]) if names else None


def pop_colours(fields: Fields) -> Ints | None:
    """Remove the colour, and give it as (N, 4) uint8. What those bytes do not hold stays, as `input_red` and so on."""
    if (channels := pop_fields(fields, *COLOUR_NAMES)) is not None:
        colours = to_rgba8(channels)
        if not is_eight_bit(channels[:, :3], colours[:, :3]):
            add_input_colour_fields(fields, channels)
        return colours
    for name in "rgb", "rgba":
        if name in fields and fields[name].itemsize >= 4:
            colours = unpack_argb(fields.pop(name))
            if name == "rgba" and np.ptp(colours[:, 3]):
                add_field(fields, "input_alpha", colours[:, 3].copy())
            colours[:, 3] = WHITE  # The fourth byte is seldom a true alpha.
            return colours
    return splat_colours(fields)


def add_input_colour_fields(fields: Fields, channels: NDArray[Any]) -> None:
    """Add the columns of an (N, 3 or 4) colour, under names that no viewer takes for the one to show."""
    for name, values in zip(COLOUR_NAMES[0], channels.T, strict=False):
        add_field(fields, f"input_{name}", values)


def is_splat(fields: Fields) -> bool:
    """Whether the points are Gaussian splats."""
    return fields.keys() >= set(_SPLAT_COLOUR_NAMES)


def splat_colours(fields: Fields) -> Ints | None:
    """(N, 4) uint8, from the spherical harmonics of degree 0."""
    harmonics = pop_fields(dict(fields), _SPLAT_COLOUR_NAMES)
    return None if harmonics is None else to_rgba8((0.5 + _SH_C0 * harmonics).clip(0, 1))


def add_field(fields: Fields, name: str, values: NDArray[Any]) -> None:
    """Add (N,) values, as `name_2` if the name is taken, or the columns of (N, k) values as `name_0` and so on."""
    if values.ndim == 2:
        for index, column in enumerate(values.T):
            add_field(fields, name if values.shape[1] == 1 else f"{name}_{index}", column)
        return
    free, number = name, 1
    while free in fields:
        free = f"{name}_{(number := number + 1)}"
    fields[free] = values


def cast_if_lossless(values: NDArray[Any], kind: DTypeLike) -> NDArray[Any]:
    """In the type that a text file declares, unless that would change a value by more than rounding."""
    with np.errstate(all="ignore"):
        typed = values.astype(kind)
        return typed if np.allclose(typed, values, rtol=0, atol=_CAST_TOLERANCE, equal_nan=True) else values


# MERGED: Which of a table's unnamed columns are the position, the normal and the colour, judged by their values.

_UNIT_LENGTH_TOLERANCE = 0.02  # Normals may be rounded to two decimals.
_MIN_ROWS_FOR_INFERENCE = 8  # Fewer may look like a count or a clock by accident.
_MAX_COLUMNS = 16  # More are a depth image, a grid of heights or a table of features.
_MIN_TIMESTAMP = 1e8  # Seconds of GPS or Unix time. Map coordinates stay below it.


def cloud_from_columns(table: Floats) -> Shape:
    """From (N, 3 or more) numbers that start with x, y and z."""
    normals, others = extract_normals(table[:, 3:])
    colour = infer_colour_columns(dict(enumerate(others.T)))
    return Shape.from_points(np.array(table[:, :3]), normals, colours=to_rgba8(others[:, colour]) if colour else None)


def extract_normals(extras: Floats) -> tuple[Floats | None, Floats]:
    """The (N, 3) normals among these columns, and the other columns."""
    normal = infer_normal_columns(dict(enumerate(extras.T)))
    return (extras.take(normal, axis=1), np.delete(extras, normal, axis=1)) if normal else (None, extras)


def infer_normal_columns(extras: dict[int, Floats]) -> list[int]:
    """The first three of these (N,) columns or the last three, if they are unit vectors.

    So are pure red, green and blue, but a colour is never negative.
    """
    for columns in list(extras)[:3], list(extras)[-3:]:
        vectors = [extras[column] for column in columns]
        if _are_unit_vectors(vectors) and any((values < 0).any() for values in vectors):
            return columns
    return []


def infer_colour_columns(extras: dict[int, Floats], intensity_first: bool = False) -> list[int]:
    """Three of these (N,) columns in a row that hold bytes, if it is clear which, or the only three, from 0 to 1.

    `intensity_first` says that one comes before the colour, as in Leica's PTS.
    """
    names, columns = list(extras), list(extras.values())
    is_byte = [_is_integral(values) and _is_within(values, WHITE) for values in columns]
    firsts = [first for first in range(len(is_byte) - 2) if all(is_byte[first : first + 3])]
    if firsts == [0, 1] and (intensity_first or (columns[3] == WHITE).all()):  # The latter is an alpha.
        firsts = [int(intensity_first)]
    if len(firsts) == 1 and any((values > 1).any() for values in columns[firsts[0] :][:3]):
        return names[firsts[0] :][:3]
    is_fraction = len(columns) == 3 and all(_is_within(values, 1) for values in columns)
    return names if is_fraction and not all(is_byte) and not _are_unit_vectors(columns) else []


def infer_x_column(columns: Sequence[Floats], decimals: Sequence[int | None]) -> int | None:
    """Which of these (N,) columns is x, with y and z after it, or None if that is unclear.

    `decimals` are the digits after each one's decimal mark, where it has a fixed number: coordinates share a format.
    """
    if len(columns) <= 3:
        return 0
    first, next_three = columns[0], columns[3:6]
    is_colour = len(columns) in (6, 9) and all(_is_integral(each) and _is_within(each, WHITE) for each in next_three)
    is_counted = _is_id_column(first, columns[1]) and _may_be_time(first)
    if (is_colour and not is_counted) or _are_unit_vectors(next_three):
        return 0
    could_be_colour = len(columns) == 6 and all(_is_within(each, 1) for each in next_three)
    if len(next_three) == 3 and len(first) >= _MIN_ROWS_FOR_INFERENCE and _are_unit_vectors(columns[:3]):
        # Normals come first, unless this is a unit sphere with its colours or intensities.
        if sum(_is_integral(each) and _is_within(each, WHITE) for each in next_three) >= 2:
            return 0
        return None if all(_is_within(each, 1) for each in next_three) else 3
    if len(columns) > _MAX_COLUMNS:
        return None
    if decimals[0] and decimals[0] == decimals[1] == decimals[2] != decimals[3]:
        return 0
    is_paced = _is_evenly_spaced(first)
    # The x of a pipe or a helix may be evenly paced too, and then the last column would be an intensity.
    is_clock = _is_timestamp_column(first, columns[1]) or (is_paced and (columns[3] < 0).any())
    if _is_id_column(first, columns[1]) or is_clock:
        rest = infer_x_column(columns[1:], decimals[1:])
        return None if rest is None else rest + 1
    if is_paced and not could_be_colour:
        return None
    return None if _is_first_column_ambiguous(columns, decimals, could_be_colour) else 0


def _is_id_column(values: Floats, beside: Floats) -> bool:
    """Whole numbers that all differ, and either leave no gap or stand beside fractions. Some points may have names."""
    numbers = values[np.isfinite(values)]
    if (
        len(numbers) < _MIN_ROWS_FOR_INFERENCE
        or not _is_integral(numbers)
        or len(np.unique(numbers)) < 0.99 * len(numbers)
    ):
        return False
    return bool(np.ptp(numbers) == len(numbers) - 1) or not _is_integral(beside)


def _is_timestamp_column(values: Floats, beside: Floats) -> bool:
    """Seconds since an epoch."""
    return bool(values.min() > _MIN_TIMESTAMP and not (np.abs(beside) > _MIN_TIMESTAMP / 10).any())


def _is_evenly_spaced(values: Floats) -> bool:
    """A new value at one step in nearly every row, as a clock has, and as a scanned surface's x has not."""
    if len(values) < _MIN_ROWS_FOR_INFERENCE:
        return False
    pace = np.median(steps := np.diff(values))
    return bool((np.abs(steps - pace) < abs(pace) / 2).mean() > 0.9)


def _may_be_time(values: Floats) -> bool:
    return bool(len(values) > 3 and 0 <= values[0] < values[-1] and (np.diff(values) >= 0).all())


def _is_first_column_ambiguous(columns: Sequence[Floats], decimals: Sequence[int | None], has_colour: bool) -> bool:
    """Whether the first columns could as well be a time, a class, or a scanner's rows and columns."""
    x, y = columns[:2]
    is_whole = [_is_integral(values) for values in columns]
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
    return (
        len(x) >= _MIN_ROWS_FOR_INFERENCE
        and bool(decimals[1])
        and decimals[0] != decimals[1] == decimals[2] == decimals[3]
    )


def _are_unit_vectors(components: Sequence[Floats]) -> bool:
    """Whether three (N,) components have unit length, but for those that a scanner left zero or NaN."""
    if len(components) != 3:
        return False
    with np.errstate(over="ignore"):
        lengths = np.sqrt(np.square(components).sum(axis=0))
    given = lengths[lengths > 0]
    return bool((np.abs(given - 1) < _UNIT_LENGTH_TOLERANCE).sum() > 0.99 * len(given))


def _is_integral(values: Floats) -> bool:
    return bool((np.isnan(values) | (values == values.round())).all())


def _is_within(values: Floats, most: float) -> bool:
    return not ((values < 0) | (values > most)).any()


US_SURVEY_FOOT = 1200 / 3937
_MAX_HEIGHT_TO_WIDTH = (
    500  # A degree is 111 km, so ground that rises 1 in 200 already has this ratio of height to width.
)
_MIN_POINTS_FOR_DEGREES = 8


class CoordinateUnits(NamedTuple):
    """`horizontal` and `vertical` are metres per unit, where known. With `is_angular`, x and y are in degrees."""

    horizontal: float | None = None
    vertical: float | None = None
    is_angular: bool = False

    def fill_from(self, other: "CoordinateUnits") -> "CoordinateUnits":
        """With what only `other` says."""
        first = self if self.horizontal or self.is_angular else other
        return first._replace(vertical=self.vertical or other.vertical)


def unify_units(cloud: Shape, units: CoordinateUnits) -> Shape:
    """With z in the unit of x and y, and that unit declared. Longitude and latitude are refused."""
    if not units.horizontal:
        _refuse_degrees(cloud.vertices[cloud.is_finite], units.is_angular)
        return cloud
    cloud = replace(cloud, metres_per_unit=units.horizontal)
    if math.isclose(factor := (units.vertical or units.horizontal) / units.horizontal, 1, rel_tol=1e-5):
        return cloud  # The two kinds of foot differ by 2 in a million.
    note = f"z is in another unit than x and y, and was multiplied by {factor:.9g} to match them"
    return replace(cloud, vertices=cloud.vertices * [1, 1, factor], notes=(*cloud.notes, note))


def _refuse_degrees(points: Floats, is_declared: bool) -> None:
    """Undeclared degrees show as (N, 3) points that are far taller than wide, and away from the z axis."""
    if np.abs(points[0, :2]).max() > 360:  # Some files declare degrees and hold metres.
        return
    x, y, z = (float(np.ptp(column)) for column in points.T)
    is_needle = min(x, y) > 0 and _MAX_HEIGHT_TO_WIDTH * max(x, y) < z and max(x, y) < 1 < np.abs(points[0, :2]).max()
    if is_declared or (is_needle and len(points) >= _MIN_POINTS_FOR_DEGREES):
        raise degrees_error("are" if is_declared else "seem to be")


def degrees_error(verb: str = "are") -> PartwiseError:
    return PartwiseError(
        f"its positions {verb} longitude and latitude in degrees, not lengths; "
        "reproject it to a CRS in metres or feet, such as its UTM zone, with PDAL or QGIS"
    )
