"""The per-point fields of PLY, PCD, LAS and tables: by name, or inferred from the values of unnamed columns."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from partwise.errors import PartwiseError
from partwise.io.appearance import WHITE, is_eight_bit, to_rgba8, unpack_argb
from partwise.shape import Floats, Ints, Shape

POSITION_NAMES = ("x", "y", "z")
NORMAL_NAMES = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))
RGBA_NAMES = ("red", "green", "blue", "alpha")
_COLOUR_NAMES = (
    *(RGBA_NAMES, RGBA_NAMES[:3], ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue")),
    *(("rgb_0", "rgb_1", "rgb_2"), ("rgba_0", "rgba_1", "rgba_2", "rgba_3")),
)
_SPLAT_COLOUR_NAMES = ("f_dc_0", "f_dc_1", "f_dc_2")
_SH_C0 = 0.5 / np.sqrt(np.pi)
MAX_FIELD_COMPONENTS = 4096  # The Point Cloud Library's longest descriptor has 1,980.
_CAST_TOLERANCE = 1e-4

_UNIT_LENGTH_TOLERANCE = 0.02  # Normals may be rounded to two decimals.
_MIN_UNIT_FRACTION, _MIN_DISTINCT_ID_FRACTION, _MIN_EVEN_STEP_FRACTION = 0.99, 0.99, 0.9
_MIN_ROWS_FOR_INFERENCE = 8  # Fewer may look like ids, times or degrees by accident.
_MAX_COLUMNS = 16  # More are a depth image, a grid of heights or a table of features.
_MIN_TIMESTAMP = 1e8  # Seconds of GPS or Unix time. Map coordinates stay below it.

US_SURVEY_FOOT = 1200 / 3937
_SAME_UNIT_TOLERANCE = 1e-5  # The two kinds of foot differ by 2 in a million.
_MAX_HEIGHT_TO_WIDTH = 500  # A degree is 111 km, so ground that rises 1 in 200 already has this ratio.

Fields: TypeAlias = dict[str, NDArray[Any]]  # (N,) arrays by name.


class CoordinateUnits(NamedTuple):
    """`horizontal` and `vertical` are metres per unit, where known. With `is_angular`, x and y are in degrees."""

    horizontal: float | None = None
    vertical: float | None = None
    is_angular: bool = False


def add_field(fields: Fields, name: str, values: NDArray[Any]) -> None:
    """Add (N,) values, as `name_2` if the name is taken, or the columns of (N, k) values as `name_0` and so on."""
    if values.ndim == 2:
        for index, column in enumerate(values.T):
            add_field(fields, name if values.shape[1] == 1 else f"{name}_{index}", column)
        return
    free_name, number = name, 1
    while free_name in fields:
        free_name = f"{name}_{(number := number + 1)}"
    fields[free_name] = values


def pop_fields(fields: Fields, *choices: tuple[str, ...]) -> NDArray[Any] | None:
    """Remove the first choice of names that are all present, and return their (N, len(names)) values."""
    names = next((names for names in choices if fields.keys() >= set(names)), None)
    return np.column_stack([fields.pop(name) for name in names]) if names else None


def pop_colours(fields: Fields) -> Ints | None:
    """Remove the colour, and return it as (N, 4) uint8. If that loses precision, it stays as `input_red` and so on."""
    if (channels := pop_fields(fields, *_COLOUR_NAMES)) is not None:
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
    for name, values in zip(RGBA_NAMES, channels.T, strict=False):
        add_field(fields, f"input_{name}", values)


def is_splat(fields: Fields) -> bool:
    return fields.keys() >= set(_SPLAT_COLOUR_NAMES)


def splat_colours(fields: Fields) -> Ints | None:
    """(N, 4) uint8 colours of Gaussian splats, from their spherical harmonics of degree 0."""
    harmonics = pop_fields(dict(fields), _SPLAT_COLOUR_NAMES)
    return None if harmonics is None else to_rgba8((0.5 + _SH_C0 * harmonics).clip(0, 1))


def cast_if_lossless(values: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Cast to the type that a text file declares, unless that would change a value by more than rounding."""
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
        return cast if np.allclose(cast, values, rtol=0, atol=_CAST_TOLERANCE, equal_nan=True) else values


def unify_units(cloud: Shape, units: CoordinateUnits) -> Shape:
    """Convert z to the unit of x and y, and declare that unit. Longitude and latitude are refused."""
    if not units.horizontal:
        _refuse_degrees(cloud.vertices[cloud.is_finite], units.is_angular)
        return cloud
    cloud = replace(cloud, metres_per_unit=units.horizontal)
    if math.isclose(factor := (units.vertical or units.horizontal) / units.horizontal, 1, rel_tol=_SAME_UNIT_TOLERANCE):
        return cloud
    note = f"z is in another unit than x and y, and was multiplied by {factor:.9g} to match them"
    return replace(cloud, vertices=cloud.vertices * [1, 1, factor], notes=(*cloud.notes, note))


def _refuse_degrees(points: Floats, is_declared: bool) -> None:
    """Undeclared degrees show as (N, 3) points that are far taller than wide, and away from the z axis."""
    if (offset := np.abs(points[0, :2]).max()) > 360:  # Some files declare degrees and hold metres.
        return
    x, y, z = (float(np.ptp(column)) for column in points.T)
    is_elongated = min(x, y) > 0 and _MAX_HEIGHT_TO_WIDTH * max(x, y) < z and max(x, y) < 1 < offset
    if is_declared or (is_elongated and len(points) >= _MIN_ROWS_FOR_INFERENCE):
        raise degrees_error("are" if is_declared else "seem to be")


def degrees_error(verb: str = "are") -> PartwiseError:
    advice = "reproject it to a CRS in metres or feet, such as its UTM zone, with PDAL or QGIS"
    return PartwiseError(f"its positions {verb} longitude and latitude in degrees, not lengths; {advice}")


def cloud_from_columns(table: Floats) -> Shape:
    """A cloud from (N, 3 or more) numbers that start with x, y and z, with any normals and colours among the rest."""
    normals, rest = extract_normals(table[:, 3:])
    colour = infer_colour_columns(dict(enumerate(rest.T)))
    return Shape.from_points(np.array(table[:, :3]), normals, colours=to_rgba8(rest[:, colour]) if colour else None)


def extract_normals(extras: Floats) -> tuple[Floats | None, Floats]:
    """The (N, 3) normals among these columns, and the other columns."""
    normal = infer_normal_columns(dict(enumerate(extras.T)))
    return (extras.take(normal, axis=1), np.delete(extras, normal, axis=1)) if normal else (None, extras)


def infer_normal_columns(extras: dict[int, Floats]) -> list[int]:
    """The first or last three (N,) columns, if they are unit vectors with a negative value, as pure colours are not."""
    for columns in list(extras)[:3], list(extras)[-3:]:
        components = [extras[column] for column in columns]
        if _are_unit_vectors(components) and any((values < 0).any() for values in components):
            return columns
    return []


def infer_colour_columns(extras: dict[int, Floats], intensity_first: bool = False) -> list[int]:
    """Three consecutive (N,) columns of bytes, if it is clear which; or the only three, if they run from 0 to 1.

    `intensity_first` says that an intensity comes before the colour, as in Leica's PTS.
    """
    keys, columns = list(extras), list(extras.values())
    is_byte = list(map(_is_byte, columns))
    starts = [start for start in range(len(is_byte) - 2) if all(is_byte[start : start + 3])]
    if starts == [0, 1] and (intensity_first or (columns[3] == WHITE).all()):  # The latter is an alpha.
        starts = [int(intensity_first)]
    if len(starts) == 1 and any((values > 1).any() for values in columns[starts[0] :][:3]):
        return keys[starts[0] :][:3]
    is_fraction = len(columns) == 3 and all(map(_is_fraction, columns))
    return keys if is_fraction and not all(is_byte) and not _are_unit_vectors(columns) else []


def infer_x_column(columns: Sequence[Floats], decimals: Sequence[int | None]) -> int | None:
    """Which of these (N,) columns is x, with y and z after it, or None if that is ambiguous.

    `decimals` are the digits after each column's decimal mark, where that is fixed: coordinates have one format.
    """
    if len(columns) <= 3:
        return 0
    first, next_three = columns[0], columns[3:6]
    is_id, byte_count = _is_id_column(first, columns[1]), sum(map(_is_byte, next_three))
    is_colour = len(columns) in (6, 9) and byte_count == 3
    if (is_colour and not (is_id and _may_be_time(first))) or _are_unit_vectors(next_three):
        return 0
    are_fractions = all(map(_is_fraction, next_three))
    if len(next_three) == 3 and len(first) >= _MIN_ROWS_FOR_INFERENCE and _are_unit_vectors(columns[:3]):
        # Normals come first, unless this is a unit sphere with its colours or intensities.
        return 0 if byte_count >= 2 else None if are_fractions else 3
    if len(columns) > _MAX_COLUMNS:
        return None
    if decimals[0] and decimals[0] == decimals[1] == decimals[2] != decimals[3]:
        return 0
    is_even, may_have_colour = _is_evenly_spaced(first), len(columns) == 6 and are_fractions
    is_timestamp = first.min() > _MIN_TIMESTAMP and not (np.abs(columns[1]) > _MIN_TIMESTAMP / 10).any()
    # The x of a pipe or a helix may be evenly spaced too, and then the last column would be an intensity.
    if is_id or is_timestamp or (is_even and (columns[3] < 0).any()):
        rest = infer_x_column(columns[1:], decimals[1:])
        return None if rest is None else rest + 1
    if is_even and not may_have_colour:
        return None
    return None if _is_first_column_ambiguous(columns, decimals, may_have_colour) else 0


def _is_first_column_ambiguous(columns: Sequence[Floats], decimals: Sequence[int | None], has_colour: bool) -> bool:
    """Whether the first columns could as well be a time, a class, or a scanner's rows and columns."""
    (x, y), is_integral = columns[:2], list(map(_is_integral, columns))
    if _may_be_time(x) and not has_colour:
        ties = np.diff(y)[np.diff(x) == 0]
        is_sorted_by_y = len(ties) > 1 and ((ties >= 0).all() or (ties <= 0).all())
        has_intensity = is_integral[3] and not any(is_integral[:3])
        if not (is_sorted_by_y or has_intensity):
            return True
    leading = is_integral.index(False) if False in is_integral else 0
    if leading and is_integral[leading : leading + 3] == [False] * 3 and not (leading > 1 and has_colour):
        is_grid = 4 * len(np.unique(y)) <= len(y)
        return decimals[0] == 0 or not is_grid
    has_other_format = bool(decimals[1]) and decimals[0] != decimals[1] == decimals[2] == decimals[3]
    return has_other_format and len(x) >= _MIN_ROWS_FOR_INFERENCE


def _is_id_column(values: Floats, next_column: Floats) -> bool:
    """Distinct integers that are consecutive, or stand beside fractions. Some points may have names instead."""
    if len(ids := values[np.isfinite(values)]) < _MIN_ROWS_FOR_INFERENCE or not _is_integral(ids):
        return False
    is_distinct = len(np.unique(ids)) >= _MIN_DISTINCT_ID_FRACTION * len(ids)
    return is_distinct and (bool(np.ptp(ids) == len(ids) - 1) or not _is_integral(next_column))


def _is_evenly_spaced(values: Floats) -> bool:
    """Whether nearly all steps are alike, as a clock's are, and those of a scanned surface's x are not."""
    if len(values) < _MIN_ROWS_FOR_INFERENCE:
        return False
    median = np.median(steps := np.diff(values))
    return bool((np.abs(steps - median) < abs(median) / 2).mean() > _MIN_EVEN_STEP_FRACTION)


def _may_be_time(values: Floats) -> bool:
    return bool(len(values) > 3 and 0 <= values[0] < values[-1] and (np.diff(values) >= 0).all())


def _are_unit_vectors(components: Sequence[Floats]) -> bool:
    """Whether three (N,) components have unit length, except where a scanner left them zero or NaN."""
    if len(components) != 3:
        return False
    with np.errstate(over="ignore"):
        lengths = np.sqrt(np.square(components).sum(axis=0))
    lengths = lengths[lengths > 0]
    return bool((np.abs(lengths - 1) < _UNIT_LENGTH_TOLERANCE).sum() > _MIN_UNIT_FRACTION * len(lengths))


def _is_integral(values: Floats) -> bool:
    return bool((np.isnan(values) | (values == values.round())).all())


def _is_byte(values: Floats) -> bool:
    return _is_integral(values) and not ((values < 0) | (values > WHITE)).any()


def _is_fraction(values: Floats) -> bool:
    return not ((values < 0) | (values > 1)).any()
