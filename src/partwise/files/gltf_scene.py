"""The node tree of a glTF's default scene: its order, its transforms, and which nodes are hidden."""

from functools import cached_property

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.gltf_document import Document, Json
from partwise.shape import Floats

AT_REST = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}
HELPER = {"partwise": "helper"}
"""In the extras of a node in our own GLB that is no part and no label. Its faces are those of the part above it."""


class Scene:
    """The scene's nodes depth first, and then those of any skeleton that lies outside it.

    Attributes:
        parents: the place of each node's parent in that order, or -1.
        place_of: the place of each node, by its index in the file.
        size: how many nodes the scene itself has.
        shown: the places of the nodes that are drawn.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self.definition = _default_scene(document)
        self.nodes: list[Json] = []
        self.parents: list[int] = []
        self.place_of: dict[int, int] = {}
        self._walk(self.definition.get("nodes", []))
        self.size = len(self.nodes)
        self.shown = self._shown()
        self._add_skeletons()

    @cached_property
    def holders(self) -> list[int]:
        """The places of the nodes whose meshes are drawn."""
        return [place for place in self.shown if self.nodes[place].get("mesh") is not None]

    @cached_property
    def local_matrices(self) -> Floats:
        """(nodes, 4, 4) to each one's parent."""
        columns = (np.array([node.get(key, rest) for node in self.nodes], float) for key, rest in AT_REST.items())
        matrices = composed(*columns)
        for place, node in enumerate(self.nodes):
            if "matrix" in node:
                matrices[place] = np.reshape(node["matrix"], (4, 4)).T
        return matrices

    @cached_property
    def world_matrices(self) -> Floats:
        """(nodes, 4, 4)."""
        matrices = self.local_matrices.copy()
        for place, parent in enumerate(self.parents):
            if parent >= 0:
                matrices[place] = matrices[parent] @ matrices[place]
        return matrices

    def copy_count(self, place: int) -> int:
        return max(map(self._document.count, self._copy_accessors(place).values()), default=1)

    def with_copies(self, place: int, matrix: Floats) -> Floats:
        """(N, 4, 4) a (4, 4) transform of the node's frame, times that of each copy of its mesh. Mostly N is 1."""
        if not (accessors := self._copy_accessors(place)):
            return matrix[None]
        at_rest = {key: np.tile(rest, (self.copy_count(place), 1)) for key, rest in AT_REST.items()}
        columns = at_rest | {key: self._document.accessor(index) for key, index in accessors.items()}
        return matrix @ composed(*(column.astype(np.float64) for column in columns.values()))

    def _copy_accessors(self, place: int) -> dict[str, int]:
        attributes = extension_of(self.nodes[place], "EXT_mesh_gpu_instancing").get("attributes", {})
        return {key: attributes[key.upper()] for key in AT_REST if key.upper() in attributes}

    def _walk(self, roots: list[int]) -> None:
        pending = [(index, -1) for index in reversed(roots)]
        while pending:
            index, parent = pending.pop()
            if index in self.place_of:
                raise PartwiseError(f"its nodes are not a tree: nodes[{index}] is reached twice")
            node = self._document.item("nodes", index)
            self.place_of[index] = len(self.nodes)
            pending += [(child, len(self.nodes)) for child in reversed(node.get("children", []))]
            self.nodes.append(node)
            self.parents.append(parent)

    def _shown(self) -> list[int]:
        """A lower level of detail stands in for another node, so it is not drawn even where the scene lists it."""
        hidden = {
            self.place_of.get(index) for node in self.nodes for index in extension_of(node, "MSFT_lod").get("ids", [])
        }
        for place, (node, parent) in enumerate(zip(self.nodes, self.parents, strict=True)):
            if parent in hidden or not extension_of(node, "KHR_node_visibility").get("visible", True):
                hidden.add(place)
        return [place for place in range(self.size) if place not in hidden]

    def _add_skeletons(self) -> None:
        skins = {skin for place in self.holders if (skin := self.nodes[place].get("skin")) is not None}
        joints = {joint for skin in skins for joint in self._document.item("skins", skin)["joints"]}
        if not joints <= self.place_of.keys():
            self._walk([root for root in _roots(self._document.root["nodes"]) if root not in self.place_of])


def extension_of(holder: Json, name: str) -> Json:
    return holder.get("extensions", {}).get(name, {})


def extras_of(holder: Json) -> Json:
    """Empty unless they are an object."""
    return extras if isinstance(extras := holder.get("extras"), dict) else {}


def composed(translations: Floats, rotations: Floats, scales: Floats) -> Floats:
    """(N, 4, 4), from (N, 3), (N, 4) quaternions and (N, 3)."""
    lengths = np.linalg.norm(rotations, axis=1)
    x, y, z, w = rotations.T / np.where(lengths > 0, lengths, 1)
    cross = np.stack([0 * w, -z, y, z, 0 * w, -x, -y, x, 0 * w], axis=1).reshape(-1, 3, 3)
    matrices = np.tile(np.eye(4), (len(cross), 1, 1))
    matrices[:, :3, :3] = (np.eye(3) + 2 * w[:, None, None] * cross + 2 * cross @ cross) * scales.reshape(len(w), 1, 3)
    matrices[:, :3, 3] = translations
    return matrices


def _default_scene(document: Document) -> Json:
    """A file with no scene stands for all its nodes, and one with no nodes for all its meshes."""
    root = document.root
    if root.get("scenes"):
        return document.item("scenes", root.get("scene", 0))
    return {
        "nodes": _roots(root.setdefault("nodes", [{"mesh": index} for index in range(len(root.get("meshes", [])))]))
    }


def _roots(nodes: list[Json]) -> list[int]:
    children = {child for node in nodes for child in node.get("children", [])}
    return [index for index in range(len(nodes)) if index not in children]
