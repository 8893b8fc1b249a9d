"""One Shape from several: the meshes of a scene, or the files of a PartNet folder."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.ragged import sizes_to_starts
from partwise.io.parsing import MAX_ELEMENTS, check_element_limit
from partwise.shape import FaceTable, Floats, Material, SceneNode, Shape


def transform_shape(shape: Shape, matrices: Floats) -> Shape:
    """Apply a (4, 4) transform, or make a copy for each of (N, 4, 4).

    A mirror would turn faces inside out, so it also reverses their corners.
    """
    matrices = matrices.reshape(-1, 4, 4)
    if (count := len(matrices)) == 1 and np.array_equal(matrices[0], np.eye(4)):
        return shape
    fields = shape.turned_fields(matrices[:, :3, :3])
    fields["vertices"] = (fields["vertices"].reshape(count, -1, 3) + matrices[:, None, :3, 3]).reshape(-1, 3)
    if count > 1:
        fields |= _tile_faces(shape, count)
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


def concatenate_shapes(shapes: Sequence[Shape]) -> Shape:
    """The faces of one or more meshes in turn, or the points of clouds, with their looks, fields and notes."""
    first_vertices = sizes_to_starts(np.array([len(shape.vertices) for shape in shapes]))
    names = {name for shape in shapes for name in shape.attributes}
    attributes: dict[str, Any] = {name: _concatenate_attribute(shapes, name) for name in names}
    return Shape(
        vertices=np.concatenate([shape.vertices for shape in shapes]),
        corners=np.concatenate([shape.corners + first_vertices[i] for i, shape in enumerate(shapes)]),
        face_starts=sizes_to_starts(np.concatenate([shape.face_sizes for shape in shapes])),
        materials=_concatenate_materials(shapes),
        vertex_fields=_concatenate_fields(shapes),
        notes=tuple(dict.fromkeys(note for shape in shapes for note in shape.notes)),
        **attributes,
    )


def flatten_scene(nodes: Sequence[SceneNode], instances: Sequence[tuple[int, Shape, Floats]]) -> Shape:
    """Each of the one or more instances is a node's index, a mesh, and that node's transform to the world.

    A transform is (4, 4), or (N, 4, 4) for a node that holds N copies.
    """
    runs = itertools.groupby(instances, lambda instance: instance[1])
    shape = concatenate_shapes(
        [transform_shape(mesh, np.vstack([own.reshape(-1, 4, 4) for *_, own in run])) for mesh, run in runs]
    )
    if shape.is_cloud:
        return shape
    sizes = [mesh.face_count * matrices.size // 16 for _, mesh, matrices in instances]
    return replace(shape, nodes=FaceTable(tuple(nodes), np.repeat([node for node, _, _ in instances], sizes)))


def _tile_faces(shape: Shape, count: int) -> dict[str, Any]:
    tables = {"groups": shape.groups, "nodes": shape.nodes, "materials": shape.materials}
    return {
        "corners": (shape.corners + np.arange(count)[:, None] * len(shape.vertices)).ravel(),
        "face_starts": sizes_to_starts(np.tile(shape.face_sizes, count)),
        **{name: FaceTable(table.items, np.tile(table.of_face, count)) for name, table in tables.items() if table},
    }


def _concatenate_attribute(shapes: Sequence[Shape], name: str) -> NDArray[Any]:
    """Where a shape lacks it, it is NaN, or white, which leaves a material's colour as it is."""
    pieces = [getattr(shape, name) for shape in shapes]
    if len(pieces) == 1:
        return pieces[0]
    starts = sizes_to_starts(np.array([len(shape.corners) or len(shape.vertices) for shape in shapes]))
    widest = max((piece for piece in pieces if piece is not None), key=lambda piece: piece.shape[1])
    whole = np.full((starts[-1], widest.shape[1]), 255 if name == "colours" else np.nan, widest.dtype)
    for start, piece in zip(starts[:-1], pieces, strict=True):
        if piece is not None:
            whole[start : start + len(piece), : piece.shape[1]] = piece
    return whole


def _concatenate_fields(shapes: Sequence[Shape]) -> dict[str, NDArray[Any]]:
    """Zero where a shape lacks one."""
    types = {name: values.dtype for shape in shapes for name, values in shape.vertex_fields.items()}
    return {
        name: np.concatenate([shape.vertex_fields.get(name, np.zeros(len(shape.vertices), dtype)) for shape in shapes])
        for name, dtype in types.items()
    }


def _concatenate_materials(shapes: Sequence[Shape]) -> FaceTable[Material] | None:
    index: dict[Material, int] = {}
    of_face = []
    for shape in shapes:
        table = shape.materials or FaceTable((), np.full(shape.face_count, -1))
        renumbered = [index.setdefault(material, len(index)) for material in table.items]
        of_face.append(np.array([*renumbered, -1])[table.of_face])
    return FaceTable(tuple(index), np.concatenate(of_face)) if index else None


# MERGED: A scene whose nodes may be used many times, written out in full, unless that would pass the limits.

MAX_INSTANCES = 200_000
"""Of nodes and of meshes, together. Each takes time, however few faces it has."""

_MAX_CORNERS = 4 * MAX_ELEMENTS

_Key = TypeVar("_Key", bound=Hashable)


class MeshInstance(NamedTuple):
    """A mesh in a node. `world_matrix` is its (4, 4) transform to the world, where the node does not move it."""

    mesh: Shape
    world_matrix: Floats | None = None


@dataclass(frozen=True)
class InstanceNode(Generic[_Key]):
    """A node, with its (4, 4) transform to its parent. `meshes` may be lazy: none is asked for past the limits."""

    name: str
    matrix: Floats
    meshes: Iterable[MeshInstance]
    children: Sequence[_Key]


def expand_instances(roots: Sequence[_Key], branch_of: Callable[[_Key], InstanceNode[_Key]]) -> Shape:
    """Faces count depth first, once for each instance. No mesh is copied until all are known to fit."""
    branches: dict[_Key, InstanceNode[_Key]] = {}
    meshes: dict[_Key, list[MeshInstance]] = {}
    nodes: list[SceneNode] = []
    instances: list[tuple[int, Shape, Floats]] = []
    pending: list[tuple[_Key, int | None, int, Floats]] = [(key, None, 1, np.eye(4)) for key in reversed(roots)]
    faces = corners = 0
    while pending:
        key, parent, depth, above = pending.pop()
        if is_new := key not in branches:
            branches[key], meshes[key] = branch_of(key), []
        if depth > len(branches):
            raise PartwiseError("has a node or an object that holds itself")
        branch = branches[key]
        matrix = above @ branch.matrix
        for placed in branch.meshes if is_new else meshes[key]:
            if is_new:
                meshes[key].append(placed)
            mesh, fixed = placed
            instances.append((len(nodes), mesh, matrix if fixed is None else fixed))
            faces, corners = faces + mesh.face_count, corners + max(len(mesh.corners), len(mesh.vertices))
            _check_scene_size(faces, corners, len(instances))
        pending += [(child, len(nodes), depth + 1, matrix) for child in reversed(branch.children)]
        nodes.append(SceneNode(branch.name, parent))
        _check_scene_size(faces, corners, len(instances) + len(nodes) + len(pending))
    if not instances:
        raise PartwiseError("has no faces in its scene")
    if not all(np.isfinite(matrix).all() for _, _, matrix in instances):
        raise PartwiseError("has a transform that is not finite")
    return flatten_scene(nodes, instances)


def _check_scene_size(faces: int, corners: int, instances: int) -> None:
    check_element_limit(faces, "faces, counting every instance")
    if corners > _MAX_CORNERS:
        raise PartwiseError(f"has more than {_MAX_CORNERS:,} corners or vertices, counting every instance")
    if instances > MAX_INSTANCES:
        raise PartwiseError(f"has more than {MAX_INSTANCES:,} nodes and meshes, counting every instance")
