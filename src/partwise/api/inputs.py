"""Shapes, parts, grammars and examples from whatever a caller has: paths, trimesh objects or arrays."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise.errors import OnSkip, PartwiseError, prefix_errors
from partwise.grammar import Grammar
from partwise.io.labels import parts_from_names, read_grammar
from partwise.io.loading import read_shape, shape_from_trimesh
from partwise.io.parts_file import read_parts
from partwise.io.point_fields import cloud_from_columns
from partwise.io.read_options import AnyPath
from partwise.parts import Example, Part, Parts, Source
from partwise.shape import FaceTable, Shape

if TYPE_CHECKING:
    import trimesh

    from partwise.io.datasets import GroundTruthKind

_MeshArrays: TypeAlias = tuple[ArrayLike, ArrayLike] | tuple[ArrayLike, ArrayLike, ArrayLike]
"""(V, 3) vertices and (F, n) faces, and perhaps (F,) the group of each face."""
ShapeSource: TypeAlias = (
    "AnyPath | Shape | _MeshArrays | NDArray[Any] | trimesh.Trimesh | trimesh.Scene | trimesh.PointCloud"
)
"""A mesh or a cloud. An array alone is a cloud: (N, 3), or (N, 6) with normals."""
LabelSource: TypeAlias = Parts | AnyPath | Iterable[str | None]
"""Parts, a parts file, or a label for each face or point."""
GrammarSource: TypeAlias = Grammar | AnyPath | Iterable[str]
"""A grammar, its file, a bundled one's name, or its lines."""
ExampleSource: TypeAlias = "AnyPath | Example | tuple[ShapeSource, LabelSource] | Shape | trimesh.Scene"
ExampleSources: TypeAlias = "ExampleSource | Iterable[ExampleSource]"


def as_shape(mesh: ShapeSource) -> Shape:
    if isinstance(mesh, Shape):
        return mesh
    if isinstance(mesh, str | PathLike):
        return read_shape(Path(mesh))
    if isinstance(mesh, np.ndarray):
        if mesh.shape[1:] not in ((3,), (6,)) or mesh.dtype.kind not in "fiu":
            raise PartwiseError(f"a cloud must be numbers of shape (N, 3) or (N, 6), not {mesh.dtype} {mesh.shape}")
        return cloud_from_columns(mesh.astype(np.float64))
    if not isinstance(mesh, tuple | list):
        return shape_from_trimesh(mesh)
    if len(mesh) not in (2, 3):
        raise PartwiseError("a mesh of arrays is (vertices, faces) or (vertices, faces, groups); a cloud is one array")
    shape = Shape.from_arrays(*mesh[:2])
    if len(mesh) == 2:
        return shape
    names, of_face = np.unique(np.asarray(mesh[2]).astype(str), return_inverse=True)
    if of_face.shape != (shape.face_count,):
        raise PartwiseError(f"there are {shape.face_count} faces, but the groups have the shape {of_face.shape}")
    return replace(shape, groups=FaceTable(tuple(map(str, names)), of_face))


def as_parts(labels: LabelSource, shape: Shape) -> Parts:
    """Parts that fit `shape`."""
    if isinstance(labels, str | PathLike):
        labels = read_parts(Path(labels))
    elif not isinstance(labels, Parts):
        index: dict[str | None, int] = {}
        part_of = np.array([index.setdefault(label, len(index)) for label in labels], np.int64)
        if invalid := [label for label in index if not isinstance(label, str | None)]:
            raise PartwiseError(f"a label must be text, or None where it is unknown, and not {invalid[0]}")
        parts = tuple(Part(label=str(label) if label else None) for label in index)
        labels = Parts(parts, part_of, Source.from_shape(shape))
    labels.check_fits(shape)
    return labels


def as_grammar(grammar: GrammarSource) -> Grammar:
    if isinstance(grammar, str | PathLike):
        return read_grammar(Path(grammar))
    return grammar if isinstance(grammar, Grammar) else Grammar.parse("\n".join(grammar))


def as_examples(
    sources: ExampleSources, trust_predictions: bool, skipped: OnSkip, truth: "GroundTruthKind" = "parts"
) -> Iterator[Example]:
    """The examples in memory in the order given, and then those on disk."""
    from partwise.io.datasets import find_examples  # The tasks do not need the readers of data sets.

    paths: list[Path] = []
    listed: Iterable[Any] = [sources] if isinstance(sources, str) or not isinstance(sources, Iterable) else sources
    for number, source in enumerate(listed, 1):
        if isinstance(source, str | PathLike):
            paths.append(Path(source))
            continue
        with prefix_errors(origin := f"example {number}"):
            example = source if isinstance(source, Example) else Example(*_as_shape_and_parts(source), origin)
            from_names = not isinstance(source, tuple | list | Example)
            if (example.parts.made_by or (from_names and example.shape.predicted)) and not trust_predictions:
                raise PartwiseError("its labels are partwise's own predictions; trust_predictions=True takes them")
        yield example
    yield from find_examples(
        paths, trust_predictions=trust_predictions, truth=truth, skipped=lambda path, why: skipped(str(path), why)
    )


def prefix_if_path(source: object) -> AbstractContextManager[None]:
    """`prefix_errors` for a file, and nothing for what is in memory."""
    return prefix_errors(source) if isinstance(source, str | PathLike) else nullcontext()


def _as_shape_and_parts(source: Any) -> tuple[Shape, Parts]:
    if isinstance(source, tuple | list):
        if len(source) != 2 or (isinstance(source[0], np.ndarray) and _has_rows(source[1])):
            raise PartwiseError("must be a pair of a shape and its labels, such as ((vertices, faces), labels)")
        shape = as_shape(source[0])
        return shape, as_parts(source[1], shape)
    shape = as_shape(source)
    if (parts := parts_from_names(shape)) is None:
        raise PartwiseError("its group and node names are not labels; give it as a pair with its labels")
    return shape, parts


def _has_rows(items: Any) -> bool:
    """Whether `items` is a non-empty sequence of rows, as faces are and the labels of points are not."""
    return isinstance(items, np.ndarray | list | tuple) and len(items) > 0 and np.ndim(items[0]) > 0
