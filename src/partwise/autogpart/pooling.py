"""Gathering and pooling the rows of a batch of clouds by index. B is the batch, N a cloud's points, and W the width."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from partwise.geometry.jit import jit_cached
from partwise.shape import Floats, Ints


def gather_rows(rows: Tensor, index: Tensor) -> Tensor:
    """(B, N, W) rows at (B, ...) indices, as (B, ..., W)."""
    return nn.functional.embedding(_flat_indices(index, rows), rows.flatten(0, 1))


def sum_neighbours(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of (B, N, W) rows at (B, M, K) indices, as (B, M, W). It never holds all M K rows."""
    bags, weights = _flat_indices(index, rows).flatten(0, 1), weights.flatten(0, 1).to(rows)
    pooled = nn.functional.embedding_bag(bags, rows.flatten(0, 1), mode="sum", per_sample_weights=weights)
    return pooled.unflatten(0, index.shape[:2])


def max_neighbours(rows: Tensor, index: Tensor) -> Tensor:
    """Likewise their maximum, of float32 rows. On a CPU, PyTorch's own is not vectorised."""
    bags, rows = _flat_indices(index, rows).flatten(0, 1), rows.flatten(0, 1)
    compiled: Callable[[Tensor, Tensor], Tensor] = _MaxPooling.apply
    pooled = compiled(rows, bags) if rows.is_cpu else nn.functional.embedding_bag(bags, rows, mode="max")
    return pooled.unflatten(0, index.shape[:2])


def _flat_indices(index: Tensor, rows: Tensor) -> Tensor:
    return index + torch.arange(len(rows), device=rows.device).view(-1, *[1] * (index.ndim - 1)) * rows.shape[1]


class _MaxPooling(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, bags: Tensor) -> Tensor:
        pooled, sources = (torch.empty(len(bags), rows.shape[1], dtype=kind) for kind in (rows.dtype, torch.int32))
        _max_and_argmax(rows.detach().contiguous().numpy(), bags.numpy(), pooled.numpy(), sources.numpy())
        context.sources, context.shape = sources, rows.shape
        return pooled

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        of_rows = gradients[0].new_zeros(context.shape)
        _scatter_add(gradients[0].contiguous().numpy(), context.sources.numpy(), of_rows.numpy())
        return of_rows, None


@jit_cached
def _max_and_argmax(rows: Floats, bags: Ints, pooled: Floats, sources: Ints) -> None:
    """Fill (M, W) `pooled` with the maxima of the rows in (M, K) bags, and `sources` with the row of each."""
    for bag in range(len(bags)):
        best, source = pooled[bag], sources[bag]
        best[:], source[:] = -np.inf, bags[bag, 0]
        for neighbour in bags[bag]:
            row, number = rows[neighbour], np.int32(neighbour)
            for column in range(len(row)):  # With no branch, so that it is vectorised.
                is_larger = row[column] > best[column]
                source[column] = number if is_larger else source[column]
                best[column] = max(best[column], row[column])


@jit_cached
def _scatter_add(values: Floats, sources: Ints, sums: Floats) -> None:
    for bag in range(len(values)):
        for column in range(values.shape[1]):
            sums[np.uint32(sources[bag, column]), column] += values[bag, column]
