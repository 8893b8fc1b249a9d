"""glTF 2.0 and GLB: the default scene, flattened depth first."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError, blaming
from partwise.files.assembly import flattened_scene, joined
from partwise.files.gltf_document import Document, Json
from partwise.files.gltf_primitives import read_points, read_primitive
from partwise.shape import Floats, Node, Shape

# Through instances, a small file can ask for any amount of memory.
MAX_FACES = 20_000_000

# Other required extensions change only the look, or need nothing of a reader that follows the accessors.
_UNREADABLE_EXTENSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression", "EXT_mesh_gpu_instancing")


def read_gltf(data: bytes, path: Path) -> Shape:
    try:
        return _read_document(Document(data, path))
    except KeyError as error:
        raise PartwiseError(f"is damaged glTF: {error} is missing or not understood") from error
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
        # Any value in the JSON may be of any type. One net under them all is clearer than a check on each.
        raise PartwiseError(f"is damaged glTF: a value has the wrong type or size ({error})") from error


def _read_document(document: Document) -> Shape:
    asset = document.root["asset"]
    if not str(asset["version"]).startswith("2"):
        raise PartwiseError(f"is glTF version {asset['version']!r}; partwise reads version 2")
    for extension in document.root.get("extensionsRequired", []):
        if extension in _UNREADABLE_EXTENSIONS:
            raise PartwiseError(f"needs {extension}, which partwise does not read; export it without")

    scene = _default_scene(document)
    nodes: list[Node] = []
    instances: list[tuple[int, Shape, Floats]] = []
    meshes: dict[int, Shape | None] = {}
    face_count = 0
    for node, parent, matrix in _walk(document, scene.get("nodes", [])):
        name = node.get("name")
        if (index := node.get("mesh")) is not None:
            name = name or document.item("meshes", index).get("name")
            if index not in meshes:
                meshes[index] = _read_mesh(document, index)
            if mesh := meshes[index]:
                instances.append((len(nodes), mesh, matrix))
                face_count += mesh.face_count
                _check_size(face_count)
        nodes.append(Node(str(name or ""), parent))
    shape = flattened_scene(nodes, instances) if instances else _read_cloud(document)

    # The scene's extras outlive a trip through another program, which puts its own name as the generator.
    extras = scene.get("extras")
    predicted = str(asset.get("generator")).startswith("partwise") or (isinstance(extras, dict) and "made_by" in extras)
    return replace(shape, up="y", metres_per_unit=1.0, predicted=predicted)


def placed_meshes(document: Document) -> Iterator[tuple[Json, Floats]]:
    """Each instance of a mesh in the default scene, in the order of the faces, with its (4, 4) transform."""
    for node, _, matrix in _walk(document, _default_scene(document).get("nodes", [])):
        if (index := node.get("mesh")) is not None:
            yield document.item("meshes", index), matrix


def _read_cloud(document: Document) -> Shape:
    pieces, count = [np.zeros((0, 3))], 0
    for mesh, matrix in placed_meshes(document):
        for primitive in mesh["primitives"]:
            pieces.append(read_points(document, primitive) @ matrix[:3, :3].T + matrix[:3, 3])
            count += len(pieces[-1])
            _check_size(count, "points")
    return Shape.from_points(np.concatenate(pieces))


def _default_scene(document: Document) -> Json:
    """A file with no scene stands for all its nodes, and one with no nodes for all its meshes."""
    root = document.root
    if root.get("scenes"):
        return document.item("scenes", root.get("scene", 0))
    nodes = root.setdefault("nodes", [{"mesh": index} for index in range(len(root.get("meshes", [])))])
    children = {child for node in nodes for child in node.get("children", [])}
    return {"nodes": [index for index in range(len(nodes)) if index not in children]}


def _walk(document: Document, roots: list[int]) -> Iterator[tuple[Json, int | None, Floats]]:
    """Each node depth first, with its parent's place in that order and its (4, 4) transform to the world."""
    pending: list[tuple[int, int | None, Floats]] = [(index, None, np.eye(4)) for index in reversed(roots)]
    seen: set[int] = set()
    while pending:
        index, parent, parent_matrix = pending.pop()
        if index in seen:
            raise PartwiseError(f"its nodes are not a tree: nodes[{index}] is reached twice")
        node = document.item("nodes", index)
        matrix = parent_matrix @ _local_transform(node)
        yield node, parent, matrix
        pending += [(child, len(seen), matrix) for child in reversed(node.get("children", []))]
        seen.add(index)


def _local_transform(node: Json) -> Floats:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    quaternion = np.array(node.get("rotation", (0, 0, 0, 1)), np.float64)
    x, y, z, w = quaternion / (np.linalg.norm(quaternion) or 1)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] = (np.eye(3) + 2 * w * cross + 2 * cross @ cross) * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix


def _read_mesh(document: Document, index: int) -> Shape | None:
    pieces, face_count = [], 0
    for primitive in document.item("meshes", index)["primitives"]:
        with blaming(f"meshes[{index}]"):
            if piece := read_primitive(document, primitive):
                pieces.append(piece)
                face_count += piece.face_count
                _check_size(face_count)
    return joined(pieces) if pieces else None


def _check_size(count: int, elements: str = "faces") -> None:
    if count > MAX_FACES:
        raise PartwiseError(f"has more than {MAX_FACES:,} {elements}, counting every instance")
