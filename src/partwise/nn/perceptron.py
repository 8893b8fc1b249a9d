"""A small fully connected network that runs in NumPy, so that using it does not wait for PyTorch."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from partwise.shape import Floats


class Perceptron(NamedTuple):
    """Layers of (inputs + 1, outputs) weights, whose last row is the bias. All but the last end in a ReLU."""

    layers: list[Floats]

    @classmethod
    def read(cls, arrays: Mapping[str, Floats], name: str) -> Self:
        count = sum(key.startswith(f"{name}.") for key in arrays)
        return cls([arrays[f"{name}.{depth}"] for depth in range(count)])

    def arrays(self, name: str) -> dict[str, Floats]:
        return {f"{name}.{depth}": layer for depth, layer in enumerate(self.layers)}

    def __call__(self, rows: Floats) -> Floats:
        """(n, inputs) to (n, outputs)."""
        for layer in self.layers:
            rows = rows.astype(np.float32, copy=False) @ layer[:-1]
            rows += layer[-1]
            if layer is not self.layers[-1]:
                np.maximum(rows, 0, out=rows)
        return rows
