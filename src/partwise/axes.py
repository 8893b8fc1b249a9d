"""Axes as people name them, such as `z` or `-y`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError

AXES = "x", "y", "z", "-x", "-y", "-z"
_MIN_AXIS_COSINE = 0.9999


@dataclass(frozen=True)
class AxisHints:
    """The axes along which a user says that an object stands and faces."""

    up: str | None = None
    front: str | None = None

    def __post_init__(self) -> None:
        for name, text in list(vars(self).items()):
            if text is not None:
                object.__setattr__(self, name, parse_axis(text, f"--{name}"))
        if self.up and self.front and self.up[-1] == self.front[-1]:
            raise PartwiseError(f"--front must be across the up axis, which is {self.up}")


def parse_axis(text: str, option: str) -> str:
    if (axis := str(text).strip().lower().removeprefix("+")) not in AXES:
        raise PartwiseError(f"{option} must be one of {', '.join(AXES)}, not {text!r}")
    return axis


def axis_vector(axis: str) -> NDArray[np.float64]:
    return np.vstack([np.eye(3), -np.eye(3)])[AXES.index(axis)]


def axis_name(vector: tuple[float, float, float]) -> str:
    """`+Z` for a unit vector along an axis, and otherwise its three numbers."""
    for axis in AXES:
        if axis_vector(axis) @ vector > _MIN_AXIS_COSINE:
            return axis.upper().rjust(2, "+")
    return f"({', '.join(f'{number:z.2f}' for number in vector)})"
