"""One Shape from several: the meshes of a scene, or the files of a PartNet folder."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.geometry.ragged import starts_of
from partwise.shape import FaceTable, Floats, Material, Node, Shape


def transformed(shape: Shape, matrices: Floats) -> Shape:
    """Apply a (4, 4) transform, or make a copy for each of (N, 4, 4).

    A mirror would turn faces inside out, so it also reverses their corners.
    """
    matrices = matrices.reshape(-1, 4, 4)
    if (count := len(matrices)) == 1 and np.array_equal(matrices[0], np.eye(4)):
        return shape
    fields = shape.turned_fields(matrices[:, :3, :3])
    fields["vertices"] = (fields["vertices"].reshape(count, -1, 3) + matrices[:, None, :3, 3]).reshape(-1, 3)
    if count > 1:
        fields |= _repeated_faces(shape, count)
        fields |= {name: np.tile(values, (count, 1)) for name, values in shape.attributes.items() if name not in fields}
        fields["vertex_fields"] = {name: np.tile(values, count) for name, values in shape.vertex_fields.items()}
    copies = replace(shape, **fields)
    is_mirror = np.linalg.det(matrices[:, :3, :3]) < 0
    if shape.is_cloud or not is_mirror.any():
        return copies
    first_plus_last = np.repeat(shape.face_starts[:-1] + shape.face_starts[1:] - 1, shape.face_sizes)
    forwards = np.arange(len(shape.corners))
    order = np.where(is_mirror[:, None], first_plus_last - forwards, forwards)
    order += np.arange(count)[:, None] * len(forwards)
    at_corners: dict[str, Any] = copies.attributes | {"corners": copies.corners}
    return replace(copies, **{name: values.take(order.ravel(), axis=0) for name, values in at_corners.items()})


def joined(shapes: Sequence[Shape]) -> Shape:
    """The faces of one or more meshes in turn, or the points of clouds, with their looks, fields and notes."""
    first_vertices = starts_of(np.array([len(shape.vertices) for shape in shapes]))
    names = {name for shape in shapes for name in shape.attributes}
    attributes: dict[str, Any] = {name: _joined_attribute(shapes, name) for name in names}
    return Shape(
        vertices=np.concatenate([shape.vertices for shape in shapes]),
        corners=np.concatenate([shape.corners + first_vertices[i] for i, shape in enumerate(shapes)]),
        face_starts=starts_of(np.concatenate([shape.face_sizes for shape in shapes])),
        materials=_joined_materials(shapes),
        vertex_fields=_joined_fields(shapes),
        notes=tuple(dict.fromkeys(note for shape in shapes for note in shape.notes)),
        **attributes,
    )


def flattened_scene(nodes: Sequence[Node], instances: Sequence[tuple[int, Shape, Floats]]) -> Shape:
    """Each of the one or more instances is a node's index, a mesh, and that node's transform to the world.

    A transform is (4, 4), or (N, 4, 4) for a node that holds N copies.
    """
    runs = itertools.groupby(instances, lambda instance: instance[1])
    shape = joined([transformed(mesh, np.vstack([own.reshape(-1, 4, 4) for *_, own in run])) for mesh, run in runs])
    if shape.is_cloud:
        return shape
    sizes = [mesh.face_count * matrices.size // 16 for _, mesh, matrices in instances]
    return replace(shape, nodes=FaceTable(tuple(nodes), np.repeat([node for node, _, _ in instances], sizes)))


def _repeated_faces(shape: Shape, count: int) -> dict[str, Any]:
    tables = {"groups": shape.groups, "nodes": shape.nodes, "materials": shape.materials}
    return {
        "corners": (shape.corners + np.arange(count)[:, None] * len(shape.vertices)).ravel(),
        "face_starts": starts_of(np.tile(shape.face_sizes, count)),
        **{name: FaceTable(table.items, np.tile(table.of_face, count)) for name, table in tables.items() if table},
    }


def _joined_attribute(shapes: Sequence[Shape], name: str) -> NDArray[Any]:
    """Where a shape lacks it, it is NaN, or white, which leaves a material's colour as it is."""
    pieces = [getattr(shape, name) for shape in shapes]
    if len(pieces) == 1:
        return pieces[0]
    starts = starts_of(np.array([len(shape.corners) or len(shape.vertices) for shape in shapes]))
    widest = max((piece for piece in pieces if piece is not None), key=lambda piece: piece.shape[1])
    whole = np.full((starts[-1], widest.shape[1]), 255 if name == "colours" else np.nan, widest.dtype)
    for start, piece in zip(starts[:-1], pieces, strict=True):
        if piece is not None:
            whole[start : start + len(piece), : piece.shape[1]] = piece
    return whole


def _joined_fields(shapes: Sequence[Shape]) -> dict[str, NDArray[Any]]:
    """Zero where a shape lacks one."""
    types = {name: values.dtype for shape in shapes for name, values in shape.vertex_fields.items()}
    return {
        name: np.concatenate([shape.vertex_fields.get(name, np.zeros(len(shape.vertices), dtype)) for shape in shapes])
        for name, dtype in types.items()
    }


def _joined_materials(shapes: Sequence[Shape]) -> FaceTable[Material] | None:
    index: dict[Material, int] = {}
    of_face = []
    for shape in shapes:
        table = shape.materials or FaceTable((), np.full(shape.face_count, -1))
        renumbered = [index.setdefault(material, len(index)) for material in table.items]
        of_face.append(np.array([*renumbered, -1])[table.of_face])
    return FaceTable(tuple(index), np.concatenate(of_face)) if index else None
