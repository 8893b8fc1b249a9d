"""Flattening a scene graph into one Shape: instancing, transforming and concatenating meshes."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.grouping import sizes_to_starts
from partwise.io.parsing import MAX_ELEMENTS, check_element_limit
from partwise.shape import FaceTable, Floats, Ints, Material, SceneNode, Shape

MAX_INSTANCES = 200_000  # Nodes and meshes together. Each takes time, however few faces it has.
_MAX_CORNERS = 4 * MAX_ELEMENTS

_Key = TypeVar("_Key", bound=Hashable)


class MeshInstance(NamedTuple):
    """A mesh in a node. A (4, 4) `world_matrix`, if given, replaces the node's transform."""

    mesh: Shape
    world_matrix: Floats | None = None


class InstanceNode(NamedTuple, Generic[_Key]):
    """A node, with its (4, 4) transform to its parent. `meshes` may be lazy: none is asked for past the limits."""

    name: str
    matrix: Floats
    meshes: Iterable[MeshInstance]
    children: Sequence[_Key]


def expand_instances(roots: Sequence[_Key], read_node: Callable[[_Key], InstanceNode[_Key]]) -> Shape:
    """Flatten, depth first, a graph whose nodes may be instanced. No mesh is copied until all are known to fit."""
    definitions: dict[_Key, InstanceNode[_Key]] = {}
    nodes: list[SceneNode] = []
    instances: list[tuple[int, Shape, Floats]] = []
    pending: list[tuple[_Key, int | None, int, Floats]] = [(key, None, 1, np.eye(4)) for key in reversed(roots)]
    faces = corners = 0
    while pending:
        key, parent, depth, parent_matrix = pending.pop()
        node = definitions[key] = definitions.get(key) or read_node(key)
        if depth > len(definitions):
            raise PartwiseError("has a node or an object that holds itself")
        matrix, meshes = parent_matrix @ node.matrix, []
        for mesh, world_matrix in node.meshes:
            meshes.append(MeshInstance(mesh, world_matrix))
            instances.append((len(nodes), mesh, matrix if world_matrix is None else world_matrix))
            faces, corners = faces + mesh.face_count, corners + max(len(mesh.corners), len(mesh.vertices))
            _check_scene_size(faces, corners, len(instances))
        definitions[key] = node._replace(meshes=meshes)  # A lazy iterable is now spent.
        pending += [(child, len(nodes), depth + 1, matrix) for child in reversed(node.children)]
        nodes.append(SceneNode(node.name, parent))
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


def flatten_scene(nodes: Sequence[SceneNode], instances: Sequence[tuple[int, Shape, Floats]]) -> Shape:
    """Concatenate one or more instances: a node's index, a mesh, and its (4, 4) or (N, 4, 4) world transforms."""
    runs = itertools.groupby(instances, lambda instance: instance[1])
    copies = [transform_shape(mesh, np.vstack([matrix.reshape(-1, 4, 4) for *_, matrix in run])) for mesh, run in runs]
    if (shape := concatenate_shapes(copies)).is_cloud:
        return shape
    sizes = [mesh.face_count * matrices.size // 16 for _, mesh, matrices in instances]
    return replace(shape, nodes=FaceTable(tuple(nodes), np.repeat([node for node, _, _ in instances], sizes)))


def transform_shape(shape: Shape, matrices: Floats) -> Shape:
    """Apply a (4, 4) transform, or make a copy under each of (N, 4, 4). A reflection also reverses the winding."""
    matrices = matrices.reshape(-1, 4, 4)
    if (count := len(matrices)) == 1 and np.array_equal(matrices[0], np.eye(4)):
        return shape
    fields = shape.transformed_fields(matrices[:, :3, :3])
    fields["vertices"] = (fields["vertices"].reshape(count, -1, 3) + matrices[:, None, :3, 3]).reshape(-1, 3)
    if count > 1:
        fields["corners"] = (shape.corners + np.arange(count)[:, None] * len(shape.vertices)).ravel()
        fields["face_starts"] = sizes_to_starts(np.tile(shape.face_sizes, count))
        fields["vertex_fields"] = {name: np.tile(values, count) for name, values in shape.vertex_fields.items()}
        fields |= {name: np.tile(values, (count, 1)) for name, values in shape.attributes.items() if name not in fields}
        for name, table in ("groups", shape.groups), ("nodes", shape.nodes), ("materials", shape.materials):
            fields[name] = table and FaceTable(table.items, np.tile(table.of_face, count))
    copies = replace(shape, **fields)
    is_reflection = np.linalg.det(matrices[:, :3, :3]) < 0
    if shape.is_cloud or not is_reflection.any():
        return copies
    first_plus_last = np.repeat(shape.face_starts[:-1] + shape.face_starts[1:] - 1, shape.face_sizes)
    forwards = np.arange(len(shape.corners))
    order = np.where(is_reflection[:, None], first_plus_last - forwards, forwards)
    order += np.arange(count)[:, None] * len(forwards)
    per_corner: dict[str, Any] = copies.attributes | {"corners": copies.corners}
    return replace(copies, **{name: values.take(order.ravel(), axis=0) for name, values in per_corner.items()})


def concatenate_shapes(shapes: Sequence[Shape]) -> Shape:
    """Concatenate one or more meshes, or clouds, with their attributes, materials, vertex fields and notes."""
    first_vertices = sizes_to_starts(np.array([len(shape.vertices) for shape in shapes]))
    names = {name for shape in shapes for name in shape.attributes}
    attributes: dict[str, Any] = {name: _concatenate_attribute(shapes, name) for name in names}
    dtypes = {name: values.dtype for shape in shapes for name, values in shape.vertex_fields.items()}
    fields = {
        name: np.concatenate([shape.vertex_fields.get(name, np.zeros(len(shape.vertices), dtype)) for shape in shapes])
        for name, dtype in dtypes.items()
    }
    return Shape(
        vertices=np.concatenate([shape.vertices for shape in shapes]),
        corners=np.concatenate([shape.corners + first_vertices[i] for i, shape in enumerate(shapes)]),
        face_starts=sizes_to_starts(np.concatenate([shape.face_sizes for shape in shapes])),
        materials=_concatenate_materials(shapes),
        vertex_fields=fields,
        notes=tuple(dict.fromkeys(note for shape in shapes for note in shape.notes)),
        **attributes,
    )


def _concatenate_attribute(shapes: Sequence[Shape], name: str) -> NDArray[Any]:
    """Where a shape lacks it, it is NaN, or white, which leaves a material's colour as it is."""
    arrays = [getattr(shape, name) for shape in shapes]
    if len(arrays) == 1:
        return arrays[0]
    starts = sizes_to_starts(np.array([len(shape.corners) or len(shape.vertices) for shape in shapes]))
    widest = max((array for array in arrays if array is not None), key=lambda array: array.shape[1])
    result = np.full((starts[-1], widest.shape[1]), 255 if name == "colours" else np.nan, widest.dtype)
    for start, array in zip(starts[:-1], arrays, strict=True):
        if array is not None:
            result[start : start + len(array), : array.shape[1]] = array
    return result


def _concatenate_materials(shapes: Sequence[Shape]) -> FaceTable[Material] | None:
    materials: list[Material] = []
    of_face = []
    for shape in shapes:
        table = shape.materials or FaceTable((), np.full(shape.face_count, -1))
        of_face.append(np.where(table.of_face < 0, -1, table.of_face + len(materials)))
        materials += table.items
    return distinct_face_table(materials, np.concatenate(of_face))


def distinct_face_table(items: Sequence[_Key | None], of_face: Ints) -> FaceTable[_Key] | None:
    """A table that lists equal items once. (F,) `of_face` indexes `items`; -1, or an item of None, means none."""
    index: dict[_Key, int] = {}
    renumbered = [-1 if item is None else index.setdefault(item, len(index)) for item in items]
    return FaceTable(tuple(index), np.array([*renumbered, -1])[of_face]) if index else None
