"""One Shape from several: the meshes of a scene, or the files of a PartNet folder."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise.geometry.ragged import starts_of
from partwise.shape import FaceTable, Floats, Material, Node, Shape


def transformed(shape: Shape, matrix: Floats) -> Shape:
    """Apply a (4, 4) transform. A mirror would turn faces inside out, so it also reverses their corners."""
    shape = replace(shape, vertices=shape.vertices @ matrix[:3, :3].T + matrix[:3, 3])
    if np.linalg.det(matrix[:3, :3]) >= 0:
        return shape
    first_plus_last = np.repeat(shape.face_starts[:-1] + shape.face_starts[1:] - 1, shape.face_sizes)
    backwards = first_plus_last - np.arange(len(shape.corners))
    return replace(shape, corners=shape.corners[backwards], uvs=None if shape.uvs is None else shape.uvs[backwards])


def joined(shapes: Sequence[Shape]) -> Shape:
    """The faces of one or more shapes in turn, with their UVs and materials."""
    first_vertices = starts_of(np.array([len(shape.vertices) for shape in shapes]))
    return Shape(
        vertices=np.concatenate([shape.vertices for shape in shapes]),
        corners=np.concatenate([shape.corners + first_vertices[i] for i, shape in enumerate(shapes)]),
        face_starts=starts_of(np.concatenate([shape.face_sizes for shape in shapes])),
        materials=_joined_materials(shapes),
        uvs=_joined_uvs(shapes),
    )


def flattened_scene(nodes: Sequence[Node], instances: Sequence[tuple[int, Shape, Floats]]) -> Shape:
    """Each of the one or more instances is a node's index, a mesh, and that node's (4, 4) transform to the world."""
    shape = joined([transformed(mesh, matrix) for _, mesh, matrix in instances])
    of_face = np.repeat([node for node, _, _ in instances], [mesh.face_count for _, mesh, _ in instances])
    return replace(shape, nodes=FaceTable(tuple(nodes), of_face))


def _joined_uvs(shapes: Sequence[Shape]) -> Floats | None:
    if all(shape.uvs is None for shape in shapes):
        return None
    return np.concatenate([np.full((len(s.corners), 2), np.nan) if s.uvs is None else s.uvs for s in shapes])


def _joined_materials(shapes: Sequence[Shape]) -> FaceTable[Material] | None:
    index: dict[Material, int] = {}
    of_face = []
    for shape in shapes:
        table = shape.materials or FaceTable((), np.full(shape.face_count, -1))
        renumbered = [index.setdefault(material, len(index)) for material in table.items]
        of_face.append(np.array([*renumbered, -1])[table.of_face])
    return FaceTable(tuple(index), np.concatenate(of_face)) if index else None
