"""The node tree of a GLB, with copies of the input's nodes that move its parts, and their skins and animations."""

import json
from collections import defaultdict
from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np

from partwise.export.glb_buffer import Buffer
from partwise.files.gltf_document import Json
from partwise.files.gltf_rig import LIGHTS
from partwise.files.gltf_scene import AT_REST, HELPER, composed
from partwise.shape import Binding, Floats, Ints, Rig


class Hierarchy:
    """Nodes by their indices. A parent of None is the scene."""

    def __init__(self, nodes: list[Json], roots: list[int]) -> None:
        self.nodes, self.roots = nodes, roots
        self._groups: dict[tuple[int | None, str], int] = {}

    def group(self, path: list[str]) -> int | None:
        """The last of the nested empty nodes with these names, which are added as they are needed."""
        parent = None
        for name in path:
            if (parent, name) not in self._groups:
                self._groups[parent, name] = self.add_child({"name": name}, parent)
            parent = self._groups[parent, name]
        return parent

    def attach(self, child: int, parent: int | None) -> None:
        (self.roots if parent is None else self.nodes[parent].setdefault("children", [])).append(child)

    def add(self, node: Json) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def add_child(self, node: Json, parent: int | None) -> int:
        self.attach(child := self.add(node), parent)
        return child


class RigCopier:
    """Copies a rig's nodes, each with its ancestors, into a hierarchy as they are needed.

    A node has one parent, so parts that move alike under different labels need a copy each. The `host` is the node
    that a copy of the rig hangs from. Every copy plays the same keys.
    """

    def __init__(self, rig: Rig, hierarchy: Hierarchy, buffer: Buffer, part_names: Collection[str]) -> None:
        self._rig, self._hierarchy, self._buffer, self._part_names = rig, hierarchy, buffer, part_names
        self._copies: dict[int, dict[int | None, int]] = defaultdict(dict)
        self._morphed: dict[int, list[int]] = defaultdict(list)
        self._lists: dict[str, list[Json]] = defaultdict(list)
        self._skin = cache(self._add_skin)

    def attach(self, child: int, binding: Binding, host: int | None, skeleton_host: int | None) -> None:
        """Put a node with a mesh in the binding's space where it moves as that did."""
        if binding.skin is None:
            host = self._copy(int(self._rig.anchors[binding.node]), host)
        else:
            self._hierarchy.nodes[child]["skin"] = self._skin(binding.skin, skeleton_host)
        if binding.targets:
            self._morphed[binding.node].append(child)
        self._hierarchy.attach(child, host)

    def finish(self) -> Json:
        """Copy the locators, and give what the rig adds to the document."""
        for place in self._rig.locators:
            definition, copy = finite_json(self._rig.nodes[place]), self._copy(place, None)
            assert copy is not None
            if "camera" in definition:
                self._hierarchy.nodes[copy]["camera"] = self._append("cameras", definition["camera"])
            if "light" in definition:
                light = self._append("lights", definition["light"])
                self._hierarchy.nodes[copy]["extensions"] = {LIGHTS: {"light": light}}
        self._add_animations()
        lights = self._lists.pop("lights", None)
        return {**self._lists, **({"extensions": {LIGHTS: {"lights": lights}}} if lights else {})}

    def _copy(self, place: int, host: int | None) -> int | None:
        """The copy of a node under `host`, or the host itself for the world."""
        missing = []
        while place >= 0 and host not in self._copies[place]:
            missing.append(place)
            place = int(self._rig.parents[place])
        copy = self._copies[place][host] if place >= 0 else host
        for place in reversed(missing):
            copy = self._copies[place][host] = self._hierarchy.add_child(self._node(place), copy)
        return copy

    def _node(self, place: int) -> Json:
        given = finite_json(self._rig.nodes[place])
        node = _transform(given, self._rig.anchors[place] == place) | {"extras": given.get("extras", {}) | HELPER}
        name = str(given.get("name") or "")
        while name in self._part_names:
            name += "_input"
        return {"name": name} | node if name else node

    def _add_skin(self, index: int, host: int | None) -> int:
        name, joints, inverses = self._rig.skins[index]
        skin = {
            "joints": [self._copy(joint, host) for joint in joints.tolist()],
            "inverseBindMatrices": self._buffer.accessor(inverses.mT.reshape(-1, 16).astype(np.float32)),
        }
        return self._append("skins", skin | {"name": name} if name else skin)

    def _add_animations(self) -> None:
        clock = cache(lambda times: self._buffer.accessor(np.frombuffer(times, np.float32), bounded=True))
        for name, given in self._rig.animations:
            samplers: list[Json] = []
            channels: list[Json] = []
            for place, path, interpolation, times, values in given:
                if not (nodes := self._morphed[place] if path == "weights" else self._copies[place].values()):
                    continue
                channels += [{"sampler": len(samplers), "target": {"node": node, "path": path}} for node in nodes]
                output = self._buffer.accessor(values.ravel() if path == "weights" else values)
                samplers.append({"input": clock(times.tobytes()), "output": output, "interpolation": interpolation})
            if channels:
                self._append(
                    "animations", ({"name": name} if name else {}) | {"samplers": samplers, "channels": channels}
                )

    def _append(self, kind: str, entry: Json) -> int:
        self._lists[kind].append(entry)
        return len(self._lists[kind]) - 1


def source_node(rig: Rig, node_of_face: Ints) -> tuple[int, bool]:
    """The one node that some faces come from, or -1, and whether they are all of its faces.

    Several nodes count as their common ancestor if the faces are all that it holds. Caps, in node -1, do not count,
    and the faces that they divide may count twice.
    """
    if not len(nodes := node_of_face[node_of_face >= 0]):
        return -1, False
    first, last = int(nodes.min()), int(nodes.max())
    if first == last:
        return first, len(nodes) >= rig.face_counts[first, 0]
    while first != last:
        first, last = sorted((first, int(rig.parents[last])))
    return (first, True) if first >= 0 and len(nodes) >= rig.face_counts[first, 1] else (-1, False)


def rotation_of(matrix: Floats) -> Floats:
    """(3, 3) the rotation nearest to a (4, 4) transform, less any mirror, along the axis that it reverses most."""
    linear = matrix[:3, :3].copy()
    if np.linalg.det(linear) < 0:
        linear[:, linear.diagonal().argmin()] *= -1
    left, _, right = np.linalg.svd(linear)
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right


def quaternion_of(rotation: Floats) -> Floats:
    """(4,) with w last, from (3, 3)."""
    from scipy.spatial.transform import Rotation  # here, so that a plain GLB does not wait for SciPy

    return Rotation.from_matrix(rotation).as_quat().clip(-1, 1)


def finite_json(text: str) -> Any:
    """With 0 for NaN and infinity, which Python reads and glTF forbids."""
    return json.loads(text, parse_constant=lambda _: 0)


def _transform(node: Json, is_anchor: bool) -> Json:
    """Its translation, rotation and scale. A matrix stays one only if it shears, and no animation can replace it."""
    if "matrix" not in node:
        given = {key: np.nan_to_num(np.array(node[key], float)) for key in AT_REST if key in node}
        if "rotation" in given and (length := np.linalg.norm(rotation := given.pop("rotation"))):
            given["rotation"] = rotation / length
        return {key: values.tolist() for key, values in given.items()}
    matrix = np.nan_to_num(np.array(node["matrix"], float)).reshape(4, 4).T
    rotation = rotation_of(matrix)
    given = {
        "translation": matrix[:3, 3],
        "rotation": quaternion_of(rotation),
        "scale": (rotation * matrix[:3, :3]).sum(axis=0),
    }
    error = np.abs(composed(*(values[None] for values in given.values()))[0] - matrix)[:3, :3].max()
    if error > 1e-5 * np.abs(matrix[:3, :3]).max() and not is_anchor:
        return {"matrix": matrix.ravel(order="F").tolist()}
    return {key: values.tolist() for key, values in given.items()}
