"""The operators that supervision trees are made of: the types that each takes, and what it computes.

A value is a float64 tensor (neighbourhoods, rows, 3) or (neighbourhoods, rows, 3, 3). It has a row for each neighbour
or, once grouped, a single row, which broadcasts against the others.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from itertools import product
from typing import NamedTuple, Self, TypeAlias

import torch
from torch import Tensor

from partwise.autogpart.backbones import gather_rows, sample_from_mask
from partwise.autogpart.data import CloudBatch
from partwise.errors import PartwiseError, prefix_errors

_EPSILON = 1e-9
"""Anything shorter is rounding error, and has no direction."""
_RANK_TOLERANCE = 1e-3
"""A singular value below this share of the largest counts as zero."""


class ValueType(Enum):
    VECTORS = "a vector for each neighbour"
    MATRICES = "a matrix for each neighbour"
    VECTOR = "one vector"
    MATRIX = "one matrix"


VECTORS, MATRICES, VECTOR, MATRIX = ValueType
_Signatures: TypeAlias = Mapping[tuple[ValueType, ...], ValueType]


class Operator(NamedTuple):
    """`signatures` gives the result's type for each valid list of argument types."""

    compute: Callable[..., Tensor]
    signatures: _Signatures


def _orthonormalise(value: Tensor) -> Tensor:
    """A unit vector, or the nearest orthogonal matrix. One of rank two, as a flat part gives, becomes a rotation."""
    if value.ndim == 3:
        lengths = value.norm(dim=2, keepdim=True)
        return value / lengths.clamp(min=_EPSILON) * (lengths > _EPSILON)
    left, singular, right = torch.linalg.svd(value)
    kept = (singular > (_RANK_TOLERANCE * singular[..., :1]).clamp(min=_EPSILON)).to(value.dtype)
    kept[..., 2] += (kept[..., 1] - kept[..., 2]) * torch.linalg.det(left @ right)
    return left * kept[..., None, :] @ right


def _pseudo_inverse(value: Tensor) -> Tensor:
    """The pseudo-inverse: of each matrix, or of the matrix whose rows are the vectors, transposed to keep its rows."""
    inverse = torch.linalg.pinv(value, atol=_EPSILON, rtol=_RANK_TOLERANCE)
    return inverse.mT if value.ndim == 3 else inverse


def _svd(vectors: Tensor) -> Tensor:
    """The right singular vectors as rows, strongest first, each with its largest entry positive."""
    gram = vectors.mT @ vectors
    # Directions that tie follow the axes, not the rounding error.
    nudge = torch.tensor([3, 2, 1], dtype=gram.dtype, device=gram.device)
    size = gram.diagonal(dim1=1, dim2=2).sum(dim=1, keepdim=True)
    axes = torch.linalg.eigh(gram + torch.diag_embed(nudge * (_EPSILON * size + _EPSILON**2))).eigenvectors.mT.flip(1)
    return (axes * axes.gather(2, (axes.abs() + _EPSILON * nudge).argmax(dim=2, keepdim=True)).sign())[:, None]


def _matvec(first: Tensor, second: Tensor) -> Tensor:
    """A matrix times a column, or a row times a matrix."""
    return (first * second[..., None, :]).sum(dim=3) if first.ndim == 4 else (first[..., None] * second).sum(dim=2)


def _broadcast_signatures(
    first: ValueType, second: ValueType, result: ValueType
) -> dict[tuple[ValueType, ...], ValueType]:
    """The signatures of a rule for single rows, on any mix of single and many rows."""
    many = {VECTOR: VECTORS, MATRIX: MATRICES}
    mixed: _Signatures = dict.fromkeys(product((many[first], first), (many[second], second)), many[result])
    return {**mixed, (first, second): result}


_UNARY_SIGNATURES: _Signatures = {(own,): own for own in ValueType}
_GROUPING_SIGNATURES: _Signatures = {(VECTORS,): VECTOR, (MATRICES,): MATRIX}
_ELEMENTWISE_SIGNATURES = _broadcast_signatures(VECTOR, VECTOR, VECTOR) | _broadcast_signatures(MATRIX, MATRIX, MATRIX)

UNARY_OPERATORS = {
    "identity": Operator(lambda value: value, _UNARY_SIGNATURES),
    "square": Operator(torch.square, _UNARY_SIGNATURES),
    "double": Operator(lambda value: 2 * value, _UNARY_SIGNATURES),
    "negate": Operator(torch.neg, _UNARY_SIGNATURES),
    "orth": Operator(_orthonormalise, _UNARY_SIGNATURES),
    "inverse": Operator(_pseudo_inverse, _UNARY_SIGNATURES),
    "centre": Operator(
        lambda rows: rows - rows.mean(dim=1, keepdim=True), {key: key[0] for key in _GROUPING_SIGNATURES}
    ),
}
BINARY_OPERATORS = {
    "add": Operator(torch.add, _ELEMENTWISE_SIGNATURES),
    "subtract": Operator(torch.sub, _ELEMENTWISE_SIGNATURES),
    "multiply": Operator(torch.mul, _ELEMENTWISE_SIGNATURES),
    "cross": Operator(torch.linalg.cross, _broadcast_signatures(VECTOR, VECTOR, VECTOR)),
    "cartesian": Operator(
        lambda one, other: one[..., None] * other[..., None, :], _broadcast_signatures(VECTOR, VECTOR, MATRIX)
    ),
    "matvec": Operator(
        _matvec, _broadcast_signatures(MATRIX, VECTOR, VECTOR) | _broadcast_signatures(VECTOR, MATRIX, VECTOR)
    ),
}
GROUPING_OPERATORS = {
    "sum": Operator(lambda rows: rows.sum(dim=1, keepdim=True), _GROUPING_SIGNATURES),
    "mean": Operator(lambda rows: rows.mean(dim=1, keepdim=True), _GROUPING_SIGNATURES),
    "max": Operator(lambda rows: rows.amax(dim=1, keepdim=True), _GROUPING_SIGNATURES),
    "svd": Operator(_svd, {(VECTORS,): MATRIX}),
}
OPERATORS = UNARY_OPERATORS | BINARY_OPERATORS | GROUPING_OPERATORS


# MERGED: A supervision tree: a typed expression over a point's neighbours in its own part, such as `svd(centre(N))`.

_LEAF_NAMES = "P", "N"
"""The neighbours' positions, and their normals or their flow."""
_MAX_TEXT_LENGTH, _MAX_DEPTH = 400, 40
_INFIX_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*"}
_AST_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply"}


@dataclass(frozen=True, repr=False)
class Tree:
    """An operator and its arguments, or one of LEAVES. One whose types do not fit cannot be made."""

    name: str
    children: tuple["Tree", ...] = ()
    type: ValueType = field(init=False, compare=False)

    def __post_init__(self) -> None:
        given = tuple(child.type for child in self.children)
        if self.name not in (*_LEAF_NAMES, *OPERATORS):
            raise PartwiseError(f"there is no `{self.name}`, only {', '.join([*_LEAF_NAMES, *OPERATORS])}")
        signatures: _Signatures = OPERATORS[self.name].signatures if self.name in OPERATORS else {(): VECTORS}
        if given not in signatures:
            raise PartwiseError(f"`{self.name}` cannot take {' and '.join(own.value for own in given) or 'nothing'}")
        object.__setattr__(self, "type", signatures[given])

    def __str__(self) -> str:
        if self.name in _INFIX_SYMBOLS:
            sides = (f"({child})" if child.name in _INFIX_SYMBOLS else str(child) for child in self.children)
            return f" {_INFIX_SYMBOLS[self.name]} ".join(sides)
        return f"{self.name}({', '.join(map(str, self.children))})" if self.children else self.name

    def __repr__(self) -> str:
        return f"<Tree {self}>"

    def evaluate(self, positions: Tensor, normals: Tensor) -> Tensor:
        """From (n, K, 3) neighbourhoods, (n, 3) vectors or (n, 9) matrices row by row, in float64."""
        return self._value(dict(zip(_LEAF_NAMES, (positions.double(), normals.double()), strict=True))).flatten(1)

    def _value(self, leaves: dict[str, Tensor]) -> Tensor:
        if not self.children:
            return leaves[self.name]
        # Bounded, so that no product overflows on its way to a decomposition.
        return OPERATORS[self.name].compute(*(child._value(leaves) for child in self.children)).clamp(-1e30, 1e30)


def apply_operator(name: str, *children: Tree) -> Tree:
    """The operator on these arguments. `identity` is left out, so that a tree has one spelling."""
    return children[0] if name == "identity" and len(children) == 1 else Tree(name, children)


def parse_tree(text: str) -> Tree:
    """Read what `str` writes. The text is parsed, and never run."""
    if len(text) > _MAX_TEXT_LENGTH:
        raise PartwiseError(f"a tree may have at most {_MAX_TEXT_LENGTH} characters")
    with prefix_errors(f"the tree `{' '.join(text.split())}`"):
        try:
            tree = _from_ast(ast.parse(text.strip(), mode="eval").body)
        except (SyntaxError, ValueError) as error:
            raise PartwiseError("is not an expression such as `svd(centre(N))`; check its brackets") from error
        if tree.type not in (VECTOR, MATRIX):
            raise PartwiseError(f"gives {tree.type.value}; group them with sum, mean, max or svd")
    return tree


def _from_ast(node: ast.expr, depth: int = 0) -> Tree:
    if depth > _MAX_DEPTH:
        raise PartwiseError(f"is nested more than {_MAX_DEPTH} deep")
    below = partial(_from_ast, depth=depth + 1)
    match node:
        case ast.Name(name):
            return Tree(_canonical_name(name))
        case ast.Call(ast.Name(name), arguments, []):
            return apply_operator(_canonical_name(name), *map(below, arguments))
        case ast.BinOp(left, sign, right) if type(sign) in _AST_OPERATORS:
            return apply_operator(_AST_OPERATORS[type(sign)], below(left), below(right))
        case ast.UnaryOp(ast.USub(), operand):
            return apply_operator("negate", below(operand))
    raise PartwiseError(f"`{ast.unparse(node)}` is not allowed; a tree has P, N, +, -, * and named operators")


def _canonical_name(name: str) -> str:
    return name.upper() if name.upper() in _LEAF_NAMES else name.lower().replace("center", "centre")


NEIGHBOURHOOD_SIZE, NEIGHBOURHOOD_RADIUS = 16, 0.5


class PartNeighbourhoods(NamedTuple):
    """`anchors` is (B, A) points, `known` (B A,) whether each has a part, and the rest are (B A, NEIGHBOURS, 3)."""

    anchors: Tensor
    known: Tensor
    positions: Tensor
    normals: Tensor


NeighbourhoodSampler: TypeAlias = Callable[[CloudBatch, int, torch.Generator], PartNeighbourhoods]
"""`draw_neighbourhoods`, or another way to choose what the trees see."""


def sample_neighbourhoods(clouds: CloudBatch, count: int, generator: torch.Generator) -> PartNeighbourhoods:
    """For `count` random points of each cloud, random points of the same part within REACH, itself among them."""
    batch, size = clouds.part.shape
    anchors = torch.randint(size, (batch, count), generator=generator).to(clouds.part.device)
    places = torch.rand(batch, count, NEIGHBOURHOOD_SIZE, generator=generator).to(anchors.device)
    part = clouds.part.gather(1, anchors)
    allowed = (  # One cloud at a time, as the tables are large.
        (torch.cdist(points[own], points) < NEIGHBOURHOOD_RADIUS) & (parts[own, None] == parts)
        for points, parts, own in zip(clouds.points, clouds.part, anchors, strict=True)
    )
    chosen = torch.stack(list(map(sample_from_mask, allowed, places)))
    operands = (gather_rows(own, chosen).flatten(0, 1) for own in (clouds.points, clouds.vectors[:, :, 0]))
    return PartNeighbourhoods(anchors, part.flatten() >= 0, *operands)


# MERGED: A tree's values as targets to regress: each column with mean 0 and deviation 1, and no far outliers.

_WINSOR_FRACTION, _MAX_Z_SCORE = 0.02, 4.0


class SupervisionTarget(NamedTuple):
    """`mean` and `scale` are (3,) or (9,). The scale is 0 for a column that never changes."""

    tree: Tree
    mean: Tensor
    scale: Tensor

    @classmethod
    def fit(cls, tree: Tree, sample: PartNeighbourhoods) -> Self:
        values = tree.evaluate(sample.positions, sample.normals)
        values = values.clamp(*values.quantile(values.new_tensor([_WINSOR_FRACTION, 1 - _WINSOR_FRACTION]), dim=0))
        spread, mean = torch.std_mean(values, dim=0)
        return cls(tree, mean, torch.where(spread > 1e-9 + 1e-3 * mean.abs(), 1 / spread, 0))

    @property
    def is_constant(self) -> bool:
        """Such as `mean(centre(P))`, which teaches nothing."""
        return not self.scale.any()

    def values(self, around: PartNeighbourhoods) -> Tensor:
        """(anchors, 3 or 9) in float32."""
        values = self.tree.evaluate(around.positions, around.normals)
        return ((values - self.mean.to(values)) * self.scale.to(values)).clamp(-_MAX_Z_SCORE, _MAX_Z_SCORE).float()
