"""The operations that let one definition of a network run on NumPy arrays to infer, and on PyTorch tensors to train.

Networks use operators, slices, `reshape`, `mT`, and what the two libraries spell alike through `namespace`. What they
spell differently is here. PyTorch is never imported: whoever passes a tensor has done so.
"""

import sys
from typing import Any, TypeAlias

import numpy as np

from partwise.geometry.grouping import sum_by

Array: TypeAlias = Any
"""A NumPy array or a PyTorch tensor."""

LAYER_NORM_EPSILON, WEIGHT_EPSILON = 1e-5, 1e-6


def namespace(array: Array) -> Any:
    """`numpy` or `torch`. Both take `axis=` and `keepdims=`, and have `amax`, `concatenate`, `clip` and `where`."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def is_training(array: Array) -> bool:
    """Whether this is a tensor and PyTorch is recording gradients. Dropout is applied only then."""
    return not isinstance(array, np.ndarray) and namespace(array).is_grad_enabled()


def as_float32(array: Array) -> Array:
    return array.astype(np.float32, copy=False) if isinstance(array, np.ndarray) else array.float()


def chunk(array: Array, count: int) -> list[Array]:
    """`count` equal slices of the last axis."""
    width = array.shape[-1] // count
    return [array[..., start : start + width] for start in range(0, count * width, width)]


def linear(inputs: Array, weight: Array, bias: Array) -> Array:
    """(..., I) inputs, an (O, I) weight and an (O,) bias to (..., O)."""
    if not isinstance(inputs, np.ndarray):
        return _functional().linear(inputs, weight, bias)
    outputs = inputs.reshape(-1, inputs.shape[-1]) @ weight.T  # One BLAS call, where `@` would loop over a stack.
    outputs += bias
    return outputs.reshape(*inputs.shape[:-1], len(bias))


def layer_norm(inputs: Array, weight: Array, bias: Array) -> Array:
    """Layer normalisation of the last axis."""
    if not isinstance(inputs, np.ndarray):
        return _functional().layer_norm(inputs, weight.shape, weight, bias, LAYER_NORM_EPSILON)
    # NumPy's reductions are slow along a short axis, and its products are not.
    outputs = inputs - (inputs @ np.full(len(weight), 1 / len(weight), inputs.dtype))[..., None]
    outputs /= np.sqrt(np.vecdot(outputs, outputs) / len(weight) + LAYER_NORM_EPSILON)[..., None]
    outputs *= weight
    outputs += bias
    return outputs


def relu(inputs: Array) -> Array:
    return inputs.clip(0, np.inf) if isinstance(inputs, np.ndarray) else inputs.relu()  # `maximum` is slower.


def sigmoid(inputs: Array) -> Array:
    if not isinstance(inputs, np.ndarray):
        return inputs.sigmoid()
    with np.errstate(over="ignore"):  # In place, this is several times as fast as SciPy's `expit`.
        outputs = np.negative(inputs)
        np.exp(outputs, out=outputs)
        outputs += 1
        return np.reciprocal(outputs, out=outputs)


def softmax(inputs: Array, axis: int = -1) -> Array:
    if not isinstance(inputs, np.ndarray):
        return inputs.softmax(axis)
    outputs = np.exp(inputs - inputs.max(axis=axis, keepdims=True))
    outputs /= outputs.sum(axis=axis, keepdims=True)
    return outputs


def dropout(inputs: Array, probability: float) -> Array:
    return _functional().dropout(inputs, probability) if is_training(inputs) else inputs


def take_rows(table: Array, index: Array) -> Array:
    """The rows of an (N, W) table at (...) indices, as (..., W). In PyTorch its gradient is deterministic."""
    return table.take(index, axis=0) if isinstance(table, np.ndarray) else _functional().embedding(index, table)


def weighted_mean(rows: Array, weights: Array) -> Array:
    """(N, K, W) rows and as many weights to (N, W) means over K."""
    if not isinstance(rows, np.ndarray):
        return (weights * rows).sum(dim=1) / (weights.sum(dim=1) + WEIGHT_EPSILON)
    return np.einsum("nkw,nkw->nw", weights, rows) / (np.einsum("nkw->nw", weights) + WEIGHT_EPSILON)


def segment_sum(rows: Array, index: Array, count: int) -> Array:
    """(count, W) sums of the (N, W) rows that have each of the (N,) indices."""
    if isinstance(rows, np.ndarray):
        return sum_by(index, rows, count)
    return rows.new_zeros(count, rows.shape[1]).index_add_(0, index, rows)


def _functional() -> Any:
    return sys.modules["torch"].nn.functional
