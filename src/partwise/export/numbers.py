"""Numbers as the tables and pages print them."""

from collections.abc import Iterable

import numpy as np

UNITS = {1.0: "metres", 0.01: "centimetres", 0.001: "millimetres", 1e-6: "microns", 0.0254: "inches", 0.3048: "feet"}
UNITS |= {1200 / 3937: "US survey feet"}


def number(value: float, digits: int) -> str:
    return f"{round(value, max(digits, 0)) + 0.0:.{max(digits, 0)}f}"


def position(point: Iterable[float], digits: int) -> str:
    return f"({', '.join(number(value, digits) for value in point)})"


def direction(axis: Iterable[float], digits: int = 4) -> str:
    """Such as `+z`, if that is what it rounds to."""
    rounded = np.round(list(axis), digits)
    if np.count_nonzero(rounded) == 1:
        return "-+"[int(rounded.sum() > 0)] + "xyz"[int(np.abs(rounded).argmax())]
    return position(rounded, digits)


def percent(share: float) -> str:
    return f"{'<0.1%' if share < 0.001 else f'{share:.1%}':>6}"
