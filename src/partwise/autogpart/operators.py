"""The operators that supervision trees are made of: the types that each takes, and what it computes.

A value is a float64 tensor (neighbourhoods, rows, 3) or (neighbourhoods, rows, 3, 3). It has a row for each neighbour
or, once grouped, a single row, which broadcasts against the others.
"""

from collections.abc import Callable, Mapping
from enum import Enum
from itertools import product
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

ZERO = 1e-9
"""Anything shorter is rounding error, and has no direction."""
RANK = 1e-3
"""A singular value below this share of the largest counts as zero."""


class Type(Enum):
    VECTORS = "a vector for each neighbour"
    MATRICES = "a matrix for each neighbour"
    VECTOR = "one vector"
    MATRIX = "one matrix"


VECTORS, MATRICES, VECTOR, MATRIX = Type
Signatures: TypeAlias = Mapping[tuple[Type, ...], Type]


class Operator(NamedTuple):
    """`signatures` gives the result's type for each valid list of argument types."""

    compute: Callable[..., Tensor]
    signatures: Signatures


def _orth(value: Tensor) -> Tensor:
    """A unit vector, or the nearest orthogonal matrix. One of rank two, as a flat part gives, becomes a rotation."""
    if value.ndim == 3:
        lengths = value.norm(dim=2, keepdim=True)
        return value / lengths.clamp(min=ZERO) * (lengths > ZERO)
    left, singular, right = torch.linalg.svd(value)
    kept = (singular > (RANK * singular[..., :1]).clamp(min=ZERO)).to(value.dtype)
    kept[..., 2] += (kept[..., 1] - kept[..., 2]) * torch.linalg.det(left @ right)
    return left * kept[..., None, :] @ right


def _inverse(value: Tensor) -> Tensor:
    """The pseudo-inverse: of each matrix, or of the matrix whose rows are the vectors, transposed to keep its rows."""
    inverse = torch.linalg.pinv(value, atol=ZERO, rtol=RANK)
    return inverse.mT if value.ndim == 3 else inverse


def _svd(vectors: Tensor) -> Tensor:
    """The right singular vectors as rows, strongest first, each with its largest entry positive."""
    gram = vectors.mT @ vectors
    # Directions that tie follow the axes, not the rounding error.
    nudge = torch.tensor([3, 2, 1], dtype=gram.dtype, device=gram.device)
    size = gram.diagonal(dim1=1, dim2=2).sum(dim=1, keepdim=True)
    axes = torch.linalg.eigh(gram + torch.diag_embed(nudge * (ZERO * size + ZERO**2))).eigenvectors.mT.flip(1)
    return (axes * axes.gather(2, (axes.abs() + ZERO * nudge).argmax(dim=2, keepdim=True)).sign())[:, None]


def _matvec(first: Tensor, second: Tensor) -> Tensor:
    """A matrix times a column, or a row times a matrix."""
    return (first * second[..., None, :]).sum(dim=3) if first.ndim == 4 else (first[..., None] * second).sum(dim=2)


def _row_by_row(first: Type, second: Type, result: Type) -> dict[tuple[Type, ...], Type]:
    """The signatures of a rule for single rows, on any mix of single and many rows."""
    many = {VECTOR: VECTORS, MATRIX: MATRICES}
    mixed: Signatures = dict.fromkeys(product((many[first], first), (many[second], second)), many[result])
    return {**mixed, (first, second): result}


_KEPT: Signatures = {(own,): own for own in Type}
_POOLED: Signatures = {(VECTORS,): VECTOR, (MATRICES,): MATRIX}
_BY_ELEMENT = _row_by_row(VECTOR, VECTOR, VECTOR) | _row_by_row(MATRIX, MATRIX, MATRIX)

UNARY = {
    "identity": Operator(lambda value: value, _KEPT),
    "square": Operator(torch.square, _KEPT),
    "double": Operator(lambda value: 2 * value, _KEPT),
    "negate": Operator(torch.neg, _KEPT),
    "orth": Operator(_orth, _KEPT),
    "inverse": Operator(_inverse, _KEPT),
    "centre": Operator(lambda rows: rows - rows.mean(dim=1, keepdim=True), {key: key[0] for key in _POOLED}),
}
BINARY = {
    "add": Operator(torch.add, _BY_ELEMENT),
    "subtract": Operator(torch.sub, _BY_ELEMENT),
    "multiply": Operator(torch.mul, _BY_ELEMENT),
    "cross": Operator(torch.linalg.cross, _row_by_row(VECTOR, VECTOR, VECTOR)),
    "cartesian": Operator(lambda one, other: one[..., None] * other[..., None, :], _row_by_row(VECTOR, VECTOR, MATRIX)),
    "matvec": Operator(_matvec, _row_by_row(MATRIX, VECTOR, VECTOR) | _row_by_row(VECTOR, MATRIX, VECTOR)),
}
GROUPING = {
    "sum": Operator(lambda rows: rows.sum(dim=1, keepdim=True), _POOLED),
    "mean": Operator(lambda rows: rows.mean(dim=1, keepdim=True), _POOLED),
    "max": Operator(lambda rows: rows.amax(dim=1, keepdim=True), _POOLED),
    "svd": Operator(_svd, {(VECTORS,): MATRIX}),
}
OPERATORS = UNARY | BINARY | GROUPING
