"""Index arithmetic for lists of any lengths, such as polygons."""

import numpy as np

from partwise.shape import Ints


def starts_of(sizes: Ints) -> Ints:
    """(N,) lengths to the (N + 1,) bounds of those lists laid end to end."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def spans(firsts: Ints, sizes: Ints, step: int = 1) -> Ints:
    """`firsts[i]`, `firsts[i] + step`... for `sizes[i]` steps, for each i in turn."""
    starts = starts_of(sizes)
    return np.repeat(firsts - starts[:-1] * step, sizes) + np.arange(starts[-1]) * step
