"""The named fields of points, as PLY, PCD, LAS and tables have them: positions, normals, colours and the rest."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from partwise.files.colour_values import WHITE, as_colours, is_eight_bit, unpacked_colours
from partwise.shape import Ints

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
MOST_COMPONENTS = 4096
"""Of one field. The Point Cloud Library's longest descriptor has 1,980."""

_SPLAT_COLOUR_NAMES = ("f_dc_0", "f_dc_1", "f_dc_2")
_SH_DEGREE_0 = 0.5 / np.sqrt(np.pi)
_ROUNDING = 1e-4


def take(fields: Fields, *choices: tuple[str, ...]) -> NDArray[Any] | None:
    """Remove the first choice of names that are all there, and give their (N, len(names)) values."""
    names = next((names for names in choices if fields.keys() >= set(names)), None)
    return np.column_stack([fields.pop(name) for name in names]) if names else None


def take_colours(fields: Fields) -> Ints | None:
    """Remove the colour, and give it as (N, 4) uint8. What those bytes do not hold stays, as `input_red` and so on."""
    if (channels := take(fields, *COLOUR_NAMES)) is not None:
        colours = as_colours(channels)
        if not is_eight_bit(channels[:, :3], colours[:, :3]):
            keep_channels(fields, channels)
        return colours
    for name in "rgb", "rgba":
        if name in fields and fields[name].itemsize >= 4:
            colours = unpacked_colours(fields.pop(name))
            if name == "rgba" and np.ptp(colours[:, 3]):
                add_field(fields, "input_alpha", colours[:, 3].copy())
            colours[:, 3] = WHITE  # The fourth byte is seldom a true alpha.
            return colours
    return splat_colours(fields)


def keep_channels(fields: Fields, channels: NDArray[Any]) -> None:
    """Add the columns of an (N, 3 or 4) colour, under names that no viewer takes for the one to show."""
    for name, values in zip(COLOUR_NAMES[0], channels.T, strict=False):
        add_field(fields, f"input_{name}", values)


def is_splat(fields: Fields) -> bool:
    """Whether the points are Gaussian splats."""
    return fields.keys() >= set(_SPLAT_COLOUR_NAMES)


def splat_colours(fields: Fields) -> Ints | None:
    """(N, 4) uint8, from the spherical harmonics of degree 0."""
    harmonics = take(dict(fields), _SPLAT_COLOUR_NAMES)
    return None if harmonics is None else as_colours((0.5 + _SH_DEGREE_0 * harmonics).clip(0, 1))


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


def as_type(values: NDArray[Any], kind: DTypeLike) -> NDArray[Any]:
    """In the type that a text file declares, unless that would change a value by more than rounding."""
    with np.errstate(all="ignore"):
        typed = values.astype(kind)
        return typed if np.allclose(typed, values, rtol=0, atol=_ROUNDING, equal_nan=True) else values
