"""Counts and indices as files hold them, which may be as floats."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.shape import Ints


def as_indices(values: NDArray[Any]) -> Ints:
    """Numbers of any type to int64, refusing fractions."""
    indices = values.astype(np.int64)
    if (wrong := np.flatnonzero(indices != values)).size:
        raise PartwiseError(f"has {values[wrong[0]]:g} where a count or an index should be")
    return indices
