"""Supervision trees: typed expressions, such as `svd(centre(N))`, over a point's neighbours in its true part.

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

from partwise.autogpart.data import PartNeighbourhoods
from partwise.errors import PartwiseError, prefix_errors

EPSILON = 1e-9
"""A shorter vector is rounding error, and has no direction."""
RANK_TOLERANCE = 1e-3
"""A singular value below this fraction of the largest counts as zero."""
MAX_MAGNITUDE = 1e30
"""Every value is clamped to this, so that no product overflows on its way to a decomposition."""
MAX_TEXT_LENGTH, MAX_DEPTH = 400, 40
WINSOR_FRACTION, MAX_Z_SCORE, MIN_RELATIVE_STD = 0.02, 4.0, 1e-3
LEAF_NAMES = "P", "N"
"""The neighbours' positions, and their normals or their flow."""
_INFIX_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*"}
_AST_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply"}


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
        return value / lengths.clamp(min=EPSILON) * (lengths > EPSILON)
    left, singular, right = torch.linalg.svd(value)
    kept = (singular > (RANK_TOLERANCE * singular[..., :1]).clamp(min=EPSILON)).to(value.dtype)
    kept[..., 2] += (kept[..., 1] - kept[..., 2]) * torch.linalg.det(left @ right)
    return left * kept[..., None, :] @ right


def _pseudo_inverse(value: Tensor) -> Tensor:
    """The pseudo-inverse: of each matrix, or of the matrix whose rows are the vectors, transposed to keep its rows."""
    inverse = torch.linalg.pinv(value, atol=EPSILON, rtol=RANK_TOLERANCE)
    return inverse.mT if value.ndim == 3 else inverse


def _svd(vectors: Tensor) -> Tensor:
    """The right singular vectors as rows, strongest first, each with its largest entry positive."""
    gram = vectors.mT @ vectors
    order = gram.new_tensor([3, 2, 1])  # Directions that tie follow the axes, not the rounding error.
    trace = gram.diagonal(dim1=1, dim2=2).sum(dim=1, keepdim=True)
    axes = torch.linalg.eigh(gram + torch.diag_embed(order * (EPSILON * trace + EPSILON**2))).eigenvectors.mT.flip(1)
    return (axes * axes.gather(2, (axes.abs() + EPSILON * order).argmax(dim=2, keepdim=True)).sign())[:, None]


def _matvec(first: Tensor, second: Tensor) -> Tensor:
    """A matrix times a column, or a row times a matrix."""
    return (first * second[..., None, :]).sum(dim=3) if first.ndim == 4 else (first[..., None] * second).sum(dim=2)


def _broadcast(first: ValueType, second: ValueType, result: ValueType) -> dict[tuple[ValueType, ...], ValueType]:
    """The signatures of a rule for single rows, on any mix of single and many rows."""
    many = {VECTOR: VECTORS, MATRIX: MATRICES}
    mixed: _Signatures = dict.fromkeys(product((many[first], first), (many[second], second)), many[result])
    return {**mixed, (first, second): result}


_UNARY_SIGNATURES: _Signatures = {(value_type,): value_type for value_type in ValueType}
_PER_NEIGHBOUR_SIGNATURES: _Signatures = {(VECTORS,): VECTORS, (MATRICES,): MATRICES}
_GROUPING_SIGNATURES: _Signatures = {(VECTORS,): VECTOR, (MATRICES,): MATRIX}
_ELEMENTWISE_SIGNATURES = _broadcast(VECTOR, VECTOR, VECTOR) | _broadcast(MATRIX, MATRIX, MATRIX)

UNARY_OPERATORS = {
    "identity": Operator(lambda value: value, _UNARY_SIGNATURES),
    "square": Operator(torch.square, _UNARY_SIGNATURES),
    "double": Operator(lambda value: 2 * value, _UNARY_SIGNATURES),
    "negate": Operator(torch.neg, _UNARY_SIGNATURES),
    "orth": Operator(_orthonormalise, _UNARY_SIGNATURES),
    "inverse": Operator(_pseudo_inverse, _UNARY_SIGNATURES),
    "centre": Operator(lambda rows: rows - rows.mean(dim=1, keepdim=True), _PER_NEIGHBOUR_SIGNATURES),
}
BINARY_OPERATORS = {
    "add": Operator(torch.add, _ELEMENTWISE_SIGNATURES),
    "subtract": Operator(torch.sub, _ELEMENTWISE_SIGNATURES),
    "multiply": Operator(torch.mul, _ELEMENTWISE_SIGNATURES),
    "cross": Operator(torch.linalg.cross, _broadcast(VECTOR, VECTOR, VECTOR)),
    "cartesian": Operator(lambda a, b: a[..., None] * b[..., None, :], _broadcast(VECTOR, VECTOR, MATRIX)),
    "matvec": Operator(_matvec, _broadcast(MATRIX, VECTOR, VECTOR) | _broadcast(VECTOR, MATRIX, VECTOR)),
}
GROUPING_OPERATORS = {
    "sum": Operator(lambda rows: rows.sum(dim=1, keepdim=True), _GROUPING_SIGNATURES),
    "mean": Operator(lambda rows: rows.mean(dim=1, keepdim=True), _GROUPING_SIGNATURES),
    "max": Operator(lambda rows: rows.amax(dim=1, keepdim=True), _GROUPING_SIGNATURES),
    "svd": Operator(_svd, {(VECTORS,): MATRIX}),
}
OPERATORS = UNARY_OPERATORS | BINARY_OPERATORS | GROUPING_OPERATORS


@dataclass(frozen=True, repr=False)
class Tree:
    """An operator and its arguments, or a leaf. Construction checks the types."""

    name: str
    children: tuple["Tree", ...] = ()
    type: ValueType = field(init=False, compare=False)

    def __post_init__(self) -> None:
        given = tuple(child.type for child in self.children)
        if self.name not in (*LEAF_NAMES, *OPERATORS):
            raise PartwiseError(f"there is no `{self.name}`, only {', '.join([*LEAF_NAMES, *OPERATORS])}")
        signatures: _Signatures = OPERATORS[self.name].signatures if self.name in OPERATORS else {(): VECTORS}
        if given not in signatures:
            raise PartwiseError(f"`{self.name}` cannot take {' and '.join(kind.value for kind in given) or 'nothing'}")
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
        return self._value(dict(zip(LEAF_NAMES, (positions.double(), normals.double()), strict=True))).flatten(1)

    def _value(self, leaves: dict[str, Tensor]) -> Tensor:
        if not self.children:
            return leaves[self.name]
        arguments = (child._value(leaves) for child in self.children)
        return OPERATORS[self.name].compute(*arguments).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE)


class SupervisionTarget(NamedTuple):
    """What an auxiliary head regresses: a tree's values as clipped z-scores, unless it `is_raw`, as published.

    `mean` and `scale` are (3,) or (9,). A constant has scale 0.
    """

    tree: Tree
    mean: Tensor
    scale: Tensor
    is_raw: bool = False

    @classmethod
    def fit(cls, tree: Tree, sample: PartNeighbourhoods) -> Self:
        """Estimate the winsorised mean and standard deviation of each column."""
        values = tree.evaluate(sample.positions, sample.normals)
        values = values.clamp(*values.quantile(values.new_tensor([WINSOR_FRACTION, 1 - WINSOR_FRACTION]), dim=0))
        std, mean = torch.std_mean(values, dim=0)
        return cls(tree, mean, torch.where(std > EPSILON + MIN_RELATIVE_STD * mean.abs(), 1 / std, 0))

    @property
    def is_constant(self) -> bool:
        """Whether it gives no supervision, as with `mean(centre(P))`."""
        return not self.scale.any()

    def values(self, sample: PartNeighbourhoods) -> Tensor:
        """(anchors, 3 or 9) in float32."""
        values = self.tree.evaluate(sample.positions, sample.normals)
        if self.is_raw:
            return values.float()
        return ((values - self.mean.to(values)) * self.scale.to(values)).clamp(-MAX_Z_SCORE, MAX_Z_SCORE).float()

    def loss(self, predicted: Tensor, sample: PartNeighbourhoods) -> Tensor:
        """The mean squared error of (anchors, 3 or 9) predictions. That of raw values is summed over the columns."""
        errors = (predicted - self.values(sample)).square() * sample.known[:, None]
        return errors.mean() * (len(self.mean) if self.is_raw else 1)


def apply_operator(name: str, *children: Tree) -> Tree:
    """The operator on these arguments. `identity` is left out, so that a tree has one spelling."""
    return children[0] if name == "identity" and len(children) == 1 else Tree(name, children)


def parse_tree(text: str) -> Tree:
    """A supervision tree from its text. It must give one vector or one matrix."""
    if len(text) > MAX_TEXT_LENGTH:
        raise PartwiseError(f"a tree may have at most {MAX_TEXT_LENGTH} characters")
    with prefix_errors(f"the tree `{' '.join(text.split())}`"):
        if (tree := parse_expression(text)).type not in (VECTOR, MATRIX):
            raise PartwiseError(f"gives {tree.type.value}; group them with sum, mean, max or svd")
    return tree


def parse_expression(text: str) -> Tree:
    """The inverse of `str`. The text is parsed, and never run."""
    try:
        return _from_ast(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError) as error:
        raise PartwiseError("is not an expression such as `svd(centre(N))`; check its brackets") from error


def _from_ast(node: ast.expr, depth: int = 0) -> Tree:
    if depth > MAX_DEPTH:
        raise PartwiseError(f"is nested more than {MAX_DEPTH} deep")
    parse_child = partial(_from_ast, depth=depth + 1)
    match node:
        case ast.Name(name):
            return Tree(_canonical_name(name))
        case ast.Call(ast.Name(name), arguments, []):
            return apply_operator(_canonical_name(name), *map(parse_child, arguments))
        case ast.BinOp(left, sign, right) if type(sign) in _AST_OPERATORS:
            return apply_operator(_AST_OPERATORS[type(sign)], parse_child(left), parse_child(right))
        case ast.UnaryOp(ast.USub(), operand):
            return apply_operator("negate", parse_child(operand))
    raise PartwiseError(f"`{ast.unparse(node)}` is not allowed; a tree has P, N, +, -, * and named operators")


def _canonical_name(name: str) -> str:
    return name.upper() if name.upper() in LEAF_NAMES else name.lower().replace("center", "centre")
