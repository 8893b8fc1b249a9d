"""Layers that run on NumPy and on PyTorch, and the weights that they are built from.

A layer asks its `Weights` for each parameter by an explicit key, which is the key in a model's file. So building a
network loads it and checks its shapes, and renaming an attribute changes no file. Built from `TrainableWeights`, of
`nn/training.py`, the same network holds tensors. B is the batch, R a padded set, and W the width.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np

from partwise.nn import ops
from partwise.nn.ops import Array

STD_FLOOR = 0.05
"""Added to a feature's standard deviation, so that a nearly constant one is not magnified."""
MAX_Z_SCORE = 4


class Initialiser(NamedTuple):
    """How training starts a parameter: uniform within `scale` of 0, normal with that deviation, or constant."""

    distribution: Literal["uniform", "normal", "constant"]
    scale: float
    trainable: bool = True


class Weights:
    """A network's float32 arrays by key. `weights / "a"` are those whose keys start with "a."."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = {key: array.astype(np.float32) for key, array in arrays.items()}
        self._prefix = ""

    def __truediv__(self, key: str | int) -> Self:
        scope = copy(self)
        scope._prefix = f"{self._prefix}{key}."
        return scope

    def parameter(self, key: str, shape: tuple[int, ...], initialiser: Initialiser) -> Array:
        """Raises KeyError or ValueError unless there is one of this shape."""
        if (array := self._arrays[self._prefix + key]).shape != shape:
            raise ValueError(f"{self._prefix}{key} has the shape {array.shape}, not {shape}")
        return array

    def constant(self, array: np.ndarray) -> Array:
        """An array that is neither trained nor stored, in the library and on the device of the parameters."""
        return array

    def to_float16(self) -> dict[str, np.ndarray]:
        """The arrays under this prefix, without it, as they are stored."""
        return {key: array.astype(np.float16) for key, array in self._scoped().items()}

    def _scoped(self) -> dict[str, Array]:
        prefix = self._prefix
        return {key.removeprefix(prefix): array for key, array in self._arrays.items() if key.startswith(prefix)}


def stack_ensemble(members: Sequence[Weights]) -> dict[str, np.ndarray]:
    """The weights of networks of one architecture as float16 arrays, with a row for each network."""
    arrays = [member.to_float16() for member in members]
    return {key: np.stack([member[key] for member in arrays]) for key in arrays[0]}


def unstack_ensemble(arrays: Mapping[str, np.ndarray]) -> list[Weights]:
    """The inverse of `stack_ensemble`."""
    count = max(map(len, arrays.values()))
    return [Weights({key: array[row] for key, array in arrays.items()}) for row in range(count)]


class Linear:
    def __init__(self, weights: Weights, inputs: int, outputs: int) -> None:
        initialiser = Initialiser("uniform", inputs**-0.5)
        self.weight = weights.parameter("weight", (outputs, inputs), initialiser)
        self.bias = weights.parameter("bias", (outputs,), initialiser)

    def __call__(self, inputs: Array) -> Array:
        return ops.linear(inputs, self.weight, self.bias)


class LayerNorm:
    def __init__(self, weights: Weights, width: int) -> None:
        self.weight = weights.parameter("weight", (width,), Initialiser("constant", 1))
        self.bias = weights.parameter("bias", (width,), Initialiser("constant", 0))

    def __call__(self, inputs: Array) -> Array:
        return ops.layer_norm(inputs, self.weight, self.bias)


class MLP:
    """Linear layers from `widths[0]` to `widths[-1]`, with ReLU between them. Their keys are 0, 2, 4 and so on."""

    def __init__(self, weights: Weights, *widths: int) -> None:
        self.layers = [Linear(weights / (2 * depth), *sizes) for depth, sizes in enumerate(pairwise(widths))]

    def __call__(self, inputs: Array) -> Array:
        for layer in self.layers[:-1]:
            inputs = ops.relu(layer(inputs))
        return self.layers[-1](inputs)


class PreNorm:
    """Layer normalisation, and then a linear layer if there are two `widths`, or else an MLP."""

    def __init__(self, weights: Weights, *widths: int) -> None:
        self.norm = LayerNorm(weights / 0, widths[0])
        self.layer = Linear(weights / 1, *widths) if len(widths) == 2 else MLP(weights / 1, *widths)

    def __call__(self, inputs: Array) -> Array:
        return self.layer(self.norm(inputs))


class Standardise:
    """Clipped z-scores of each column, by the statistics of the training data."""

    def __init__(self, weights: Weights, width: int) -> None:
        self.mean = weights.parameter("mean", (width,), Initialiser("constant", 0, trainable=False))
        self.std = weights.parameter("spread", (width,), Initialiser("constant", 1, trainable=False))

    def fit(self, rows: np.ndarray) -> None:
        xp = ops.namespace(self.mean)
        self.mean[:] = xp.asarray(rows.mean(axis=0, dtype=np.float64))
        self.std[:] = xp.asarray(rows.std(axis=0, dtype=np.float64) + STD_FLOOR)

    def __call__(self, rows: Array) -> Array:
        return ((rows - self.mean) / self.std).clip(-MAX_Z_SCORE, MAX_Z_SCORE)


class FiLM:
    """A linear layer, feature-wise linear modulation by a discrete condition (Perez et al. 2018), and ReLU."""

    def __init__(self, weights: Weights, inputs: int, outputs: int, conditions: int) -> None:
        self.linear = Linear(weights / "linear", inputs, outputs)
        self.scale = weights.parameter("scale.weight", (conditions, outputs), Initialiser("normal", 1))
        self.shift = weights.parameter("shift.weight", (conditions, outputs), Initialiser("normal", 0.1))

    def __call__(self, inputs: Array, condition: Array) -> Array:
        """(N, inputs) rows and their (N,) conditions to (N, outputs)."""
        scale, shift = ops.take_rows(self.scale, condition), ops.take_rows(self.shift, condition)
        return ops.relu(self.linear(inputs) * scale + shift)


class RelationAttention:
    """A pre-norm transformer layer in which each pair's relation biases the attention and joins the value."""

    def __init__(self, weights: Weights, width: int, relation_width: int, heads: int = 4) -> None:
        self.heads = heads
        self.query_key_value = PreNorm(weights / "project", width, 3 * width)
        self.relation_bias = Linear(weights / "bias", relation_width, heads)
        self.output = Linear(weights / "merge", width + heads * relation_width, width)
        self.feed_forward = PreNorm(weights / "feed", width, 2 * width, width)

    def __call__(self, embeddings: Array, relations: Array, key_bias: Array) -> Array:
        """Update (B, R, W) embeddings, given (B, R, R, E) relations. `key_bias` (B, R) is added to the logits."""
        batch, count, _ = embeddings.shape
        projections = ops.chunk(self.query_key_value(embeddings), 3)
        query, key, value = (array.reshape(batch, count, self.heads, -1).swapaxes(1, 2) for array in projections)
        logits = query @ key.mT / key.shape[-1] ** 0.5 + self.relation_bias(relations).mT.swapaxes(1, 2)
        attention = ops.softmax(logits + key_bias[:, None, None])
        messages = [(attention @ value).swapaxes(1, 2), attention.swapaxes(1, 2) @ relations]
        joined = ops.namespace(embeddings).concatenate(messages, axis=-1).reshape(batch, count, -1)
        embeddings = embeddings + self.output(joined)
        return embeddings + self.feed_forward(embeddings)


class GatedGraphConv:
    """A residual gated graph convolution (Bresson and Laurent 2017) in which every node has N incoming edges."""

    def __init__(self, weights: Weights, width: int, normalised: bool = True) -> None:
        node = weights / "from_node"
        self.node_linear = PreNorm(node, width, 4 * width) if normalised else Linear(node / 1, width, 4 * width)
        self.edge_linear = Linear(weights / "from_edge", width, width)

    def __call__(self, nodes: Array, edges: Array, sources: Array) -> tuple[Array, Array]:
        """Update `nodes` (R, W) and `edges` (R, N, W). `sources` (R, N) is the node that each edge comes from."""
        update, target, source, message = ops.chunk(self.node_linear(nodes), 4)
        logits = self.edge_linear(edges) + ops.take_rows(source, sources)
        logits += target[:, None]
        received = ops.weighted_mean(ops.take_rows(message, sources), ops.sigmoid(logits))
        return nodes + ops.relu(update + received), edges + ops.relu(logits)
