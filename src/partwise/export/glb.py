"""The node tree of a GLB, with copies of the input's nodes that move its parts, and their skins and animations."""

import itertools
import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, replace
from functools import cache
from typing import Any

import numpy as np

from partwise.export.colours import has_appearance
from partwise.export.frames import metres_per_unit, rotation_to_y_up
from partwise.export.glb_meshes import (
    BufferWriter,
    MaterialWriter,
    PartGeometry,
    PrimitiveGroup,
    node_origin,
    part_geometries,
    write_gltf_mesh,
)
from partwise.geometry.vectors import unit
from partwise.io.gltf_document import HELPER_NODE_EXTRAS, IDENTITY_TRS, compose_trs
from partwise.io.gltf_rig import LIGHTS_EXTENSION
from partwise.io.parsing import Json
from partwise.io.results import REORDERED_EXTRAS_KEY
from partwise.parts import PRISMATIC, Joint, Part, Parts, topological_order
from partwise.physics import Physics
from partwise.shape import Floats, Ints, Rig, RigBinding, Shape
from partwise.version import __version__


class _NodeTree:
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


class _RigCopier:
    """Copies a rig's nodes, each with its ancestors, into a hierarchy as they are needed.

    A node has one parent, so parts that move alike under different labels need a copy each. The `host` is the node
    that a copy of the rig hangs from. Every copy plays the same keys.
    """

    def __init__(self, rig: Rig, hierarchy: _NodeTree, buffer: BufferWriter, part_names: Collection[str]) -> None:
        self._rig, self._hierarchy, self._buffer, self._part_names = rig, hierarchy, buffer, part_names
        self._copies: dict[int, dict[int | None, int]] = defaultdict(dict)
        self._morphed: dict[int, list[int]] = defaultdict(list)
        self._lists: dict[str, list[Json]] = defaultdict(list)
        self._skin = cache(self._add_skin)

    def attach(self, child: int, binding: RigBinding, host: int | None, skeleton_host: int | None) -> None:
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
            definition, copy = _load_finite_json(self._rig.nodes[place]), self._copy(place, None)
            assert copy is not None
            if "camera" in definition:
                self._hierarchy.nodes[copy]["camera"] = self._append("cameras", definition["camera"])
            if "light" in definition:
                light = self._append("lights", definition["light"])
                self._hierarchy.nodes[copy]["extensions"] = {LIGHTS_EXTENSION: {"light": light}}
        self._add_animations()
        lights = self._lists.pop("lights", None)
        return {**self._lists, **({"extensions": {LIGHTS_EXTENSION: {"lights": lights}}} if lights else {})}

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
        given = _load_finite_json(self._rig.nodes[place])
        node = _node_transform(given, self._rig.anchors[place] == place) | {
            "extras": given.get("extras", {}) | HELPER_NODE_EXTRAS
        }
        name = str(given.get("name") or "")
        while name in self._part_names:
            name += "_input"
        return {"name": name} | node if name else node

    def _add_skin(self, index: int, host: int | None) -> int:
        name, joints, inverses = self._rig.skins[index]
        skin = {
            "joints": [self._copy(joint, host) for joint in joints.tolist()],
            "inverseBindMatrices": self._buffer.add_accessor(inverses.mT.reshape(-1, 16).astype(np.float32)),
        }
        return self._append("skins", skin | {"name": name} if name else skin)

    def _add_animations(self) -> None:
        clock = cache(lambda times: self._buffer.add_accessor(np.frombuffer(times, np.float32), bounded=True))
        for name, given in self._rig.animations:
            samplers: list[Json] = []
            channels: list[Json] = []
            for place, path, interpolation, times, values in given:
                if not (nodes := self._morphed[place] if path == "weights" else self._copies[place].values()):
                    continue
                channels += [{"sampler": len(samplers), "target": {"node": node, "path": path}} for node in nodes]
                output = self._buffer.add_accessor(values.ravel() if path == "weights" else values)
                samplers.append({"input": clock(times.tobytes()), "output": output, "interpolation": interpolation})
            if channels:
                self._append(
                    "animations", ({"name": name} if name else {}) | {"samplers": samplers, "channels": channels}
                )

    def _append(self, kind: str, entry: Json) -> int:
        self._lists[kind].append(entry)
        return len(self._lists[kind]) - 1


def _source_node(rig: Rig, node_of_face: Ints) -> tuple[int, bool]:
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


def _nearest_rotation(matrix: Floats) -> Floats:
    """(3, 3) the rotation nearest to a (4, 4) transform, less any mirror, along the axis that it reverses most."""
    linear = matrix[:3, :3].copy()
    if np.linalg.det(linear) < 0:
        linear[:, linear.diagonal().argmin()] *= -1
    left, _, right = np.linalg.svd(linear)
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right


def _matrix_to_quaternion(rotation: Floats) -> Floats:
    """(4,) with w last, from (3, 3)."""
    from scipy.spatial.transform import Rotation  # here, so that a plain GLB does not wait for SciPy

    return Rotation.from_matrix(rotation).as_quat().clip(-1, 1)


def _load_finite_json(text: str) -> Any:
    """With 0 for NaN and infinity, which Python reads and glTF forbids."""
    return json.loads(text, parse_constant=lambda _: 0)


def _node_transform(node: Json, is_anchor: bool) -> Json:
    """Its translation, rotation and scale. A matrix stays one only if it shears, and no animation can replace it."""
    if "matrix" not in node:
        given = {key: np.nan_to_num(np.array(node[key], float)) for key in IDENTITY_TRS if key in node}
        if "rotation" in given and (length := np.linalg.norm(rotation := given.pop("rotation"))):
            given["rotation"] = rotation / length
        return {key: values.tolist() for key, values in given.items()}
    matrix = np.nan_to_num(np.array(node["matrix"], float)).reshape(4, 4).T
    rotation = _nearest_rotation(matrix)
    given = {
        "translation": matrix[:3, 3],
        "rotation": _matrix_to_quaternion(rotation),
        "scale": (rotation * matrix[:3, :3]).sum(axis=0),
    }
    error = np.abs(compose_trs(*(values[None] for values in given.values()))[0] - matrix)[:3, :3].max()
    if error > 1e-5 * np.abs(matrix[:3, :3]).max() and not is_anchor:
        return {"matrix": matrix.ravel(order="F").tolist()}
    return {key: values.tolist() for key, values in given.items()}


# MERGED: Joints as glTF nodes that nest, and as keys that play them through the poses and back.

_SECONDS_PER_POSE = 1.5
"""From one pose to the next."""
_MIN_KEYFRAMES, _MAX_KEYFRAMES = 12, 1024


def _nest_links(part_nodes: dict[int, Json], parts: Parts) -> tuple[list[Json], list[int], dict[int, int]]:
    """All nodes, the roots among them, and each part's node. A link hangs from the part that holds it.

    `part_nodes` has the node of each part that is drawn, placed in the world. A link that is not gets an empty one.
    """
    placed = {index: dict(node) for index, node in part_nodes.items()}
    for index, joint in _jointed_parts(parts):
        for own in joint.parent, index:
            placed.setdefault(own, {"name": parts.name_of(own), "translation": list(joint.origin)})
    node_of = {index: node for node, index in enumerate(placed)}
    origins = {index: np.array(node["translation"], np.float64) for index, node in placed.items()}
    for index, joint in _jointed_parts(parts):
        placed[index]["translation"] = (origins[index] - origins[joint.parent]).tolist()
        placed[joint.parent].setdefault("children", []).append(node_of[index])
    return list(placed.values()), [node for index, node in node_of.items() if not parts.parts[index].joint], node_of


def _write_joint_animation(buffer: BufferWriter, parts: Parts, nodes: list[Json], node_of: dict[int, int]) -> Json:
    """Of the links' nodes. Its keys go into `buffer`."""
    moving = _jointed_parts(parts)
    times, values = _keyframes([joint for _, joint in moving])
    clock = buffer.add_accessor(times.astype(np.float32), bounded=True)
    samplers: list[Json] = []
    channels: list[Json] = []
    for (index, joint), own in zip(moving, values.T[..., None], strict=True):
        axis = unit(np.array(joint.axis, np.float64))
        if joint.type == PRISMATIC:
            path, keys = "translation", nodes[node_of[index]]["translation"] + own * axis
        else:
            path, keys = "rotation", np.hstack([np.sin(own / 2) * axis, np.cos(own / 2)])
        channels.append({"sampler": len(samplers), "target": {"node": node_of[index], "path": path}})
        samplers.append(
            {"input": clock, "output": buffer.add_accessor(keys.astype(np.float32)), "interpolation": "LINEAR"}
        )
    return {"name": "poses", "samplers": samplers, "channels": channels}


def _jointed_parts(parts: Parts) -> list[tuple[int, Joint]]:
    return [(index, joint) for index in topological_order(parts.joints) if (joint := parts.parts[index].joint)]


def _keyframes(joints: list[Joint]) -> tuple[Floats, Floats]:
    """(K,) seconds and (K, J) values. Players turn the short way between keys, so no step nears half a turn."""
    ways = [_joint_waypoints(joint) for joint in joints]
    stops = np.array([[way[min(stop, len(way) - 1)] for way in ways] for stop in range(max(2, *map(len, ways)))])
    turns = np.abs(np.diff(stops, axis=0))[:, [joint.type != PRISMATIC for joint in joints]].max(initial=0)
    count = int(np.clip(np.ceil(turns), _MIN_KEYFRAMES, _MAX_KEYFRAMES))
    eased = (1 - np.cos(np.pi * np.arange(count) / count))[:, None] / 2
    legs = itertools.pairwise([*stops, *stops[-2::-1]])
    values = np.concatenate([*(start + eased * (end - start) for start, end in legs), stops[:1]])
    return np.arange(len(values)) * _SECONDS_PER_POSE / count, values


def _joint_waypoints(joint: Joint) -> list[float]:
    """A joint that a person wrote has no values, and goes to its limits."""
    if joint.values:
        return [0.0, *joint.values[1:]]
    return [0.0, *filter(None, joint.limits or (() if joint.type == PRISMATIC else (2 * np.pi,)))]


# MERGED: Binary glTF with one named node a part, nested as the labels or the joints are, that moves as the input did.


def encode_glb(shape: Shape, parts: Parts, physics: Physics | None = None, by_part: bool = False) -> bytes:
    """The parts as a GLB file. Points with no position are left out, and so is a part with nothing to draw.

    It looks and moves as the shape does. Parts get colours of their own if `by_part`, or if the shape has no look.
    Each part's origin is its joint, its pivot or its centre, which JSON holds in float64, so far-off coordinates keep
    their precision. `physics` overrides the file's unit and up axis.
    """
    buffer = BufferWriter()
    materials, nodes = MaterialWriter(buffer), _PartNodes(shape, parts, buffer)
    for drawing in part_geometries(shape, parts, materials, by_part or not has_appearance(shape)):
        nodes.add(drawing)
    hierarchy, entries = nodes.nested()

    transform, physics, roots = np.eye(4), physics or Physics(), hierarchy.roots
    transform[:3, :3] = rotation_to_y_up(shape, physics.up) * (metres_per_unit(shape, physics) or 1)
    if not np.array_equal(transform, np.eye(4)):
        roots = [hierarchy.add({"name": shape.name, "matrix": transform.ravel(order="F").tolist(), "children": roots})]

    scene: Json = {"nodes": roots}
    if parts.made_by:
        scene["extras"] = {
            "made_by": {key: value for key, value in asdict(replace(parts.made_by, run=None)).items() if value}
        }
    asset = {"version": "2.0", "generator": f"partwise {__version__}"} | _load_finite_json(
        shape.rig.credits if shape.rig else "{}"
    )
    document = {"asset": asset, "scene": 0, "scenes": [scene], "nodes": hierarchy.nodes, "meshes": nodes.meshes}
    return buffer.to_glb(document | materials.entries(entries.get("extensions", ())) | entries)


class _PartNodes:
    """The node of each part. It holds the part's mesh, unless the part is in pieces that move apart.

    Then each piece is a helper node under it. So is a link's piece with a binding, which must follow the joint too.
    """

    def __init__(self, shape: Shape, parts: Parts, buffer: BufferWriter) -> None:
        self._shape, self._parts, self._buffer, self._is_jointed = shape, parts, buffer, parts.is_jointed
        self.meshes: list[Json] = []
        self._nodes: dict[int, Json] = {}
        self._bindings: dict[int, RigBinding | None] = {}
        self._pieces: dict[int, list[tuple[Json, RigBinding | None]]] = {}

    def add(self, drawing: PartGeometry) -> None:
        index, rig, table = drawing.part, self._shape.rig, self._shape.nodes
        part, (first, *others) = self._parts.parts[index], drawing.pieces
        source, is_whole = _source_node(rig, table.of_face[drawing.elements]) if rig and table else (-1, False)
        if others or (first.binding and self._is_jointed):
            node: Json = {"translation": list(part.joint.origin if part.joint else (0, 0, 0))}
            self._pieces[index] = [
                (self._mesh_node(drawing, piece, node_origin(piece)) | {"extras": HELPER_NODE_EXTRAS}, piece.binding)
                for piece in drawing.pieces
            ]
        elif part.joint:
            node = self._mesh_node(drawing, first, np.array(part.joint.origin, np.float64))
        else:
            self._bindings[index] = first.binding
            anchor = rig.anchors[first.binding.node] if rig and first.binding else -1
            has_pivot = rig and is_whole and rig.anchors[source] == anchor and not self._is_jointed
            pivot = rig.offsets[source] if rig and has_pivot else None
            origin = node_origin(first, None if pivot is None else pivot[:3, 3])
            node = self._mesh_node(drawing, first, origin, None if pivot is None else _nearest_rotation(pivot))
        extras = _load_finite_json(rig.nodes[source]).get("extras", {}) if rig and source >= 0 else {}
        self._nodes[index] = {"name": self._parts.name_of(index), **node, "extras": extras | _part_extras(part)}

    def nested(self) -> tuple[_NodeTree, Json]:
        """All the nodes, and the skins, animations, cameras and lights that they add to the document."""
        poses = []
        if self._is_jointed:
            nodes, roots, node_of = _nest_links(self._nodes, self._parts)
            poses.append(_write_joint_animation(self._buffer, self._parts, nodes, node_of))
        else:
            nodes, roots, node_of = list(self._nodes.values()), [], {part: i for i, part in enumerate(self._nodes)}
        hierarchy, rig = _NodeTree(nodes, roots), self._shape.rig
        copier = rig and _RigCopier(rig, hierarchy, self._buffer, {node["name"] for node in nodes})

        def attach(child: int, binding: RigBinding | None, parent: int | None) -> None:
            if copier and binding:
                copier.attach(child, binding, parent, skeleton_host=parent if self._is_jointed else None)
            else:
                hierarchy.attach(child, parent)

        for part, node in self._nodes.items():
            host = node_of[part]
            if not self._is_jointed:
                label = self._parts.parts[part].label or ""
                attach(host, self._bindings.get(part), hierarchy.group(label.split("/")[:-1]))
            if part in self._pieces and any(node["translation"]):  # Pieces are placed from the world's origin.
                back = np.negative(node["translation"]).tolist()
                host = hierarchy.add_child({"translation": back, "extras": HELPER_NODE_EXTRAS}, host)
            for piece, binding in self._pieces.get(part, ()):
                attach(hierarchy.add(piece), binding, host)

        entries = copier.finish() if copier else {}
        return hierarchy, entries | ({"animations": poses + entries.get("animations", [])} if poses else {})

    def _mesh_node(
        self, drawing: PartGeometry, piece: PrimitiveGroup, origin: Floats, rotation: Floats | None = None
    ) -> Json:
        """At a (3,) `origin`, and perhaps with a (3, 3) `rotation`. With a skin, which ignores both, it has neither."""
        node: Json = {"mesh": len(self.meshes)}
        if piece.binding and piece.binding.skin is not None:
            origin, rotation = np.zeros(3), None
        elif rotation is None or np.allclose(rotation, np.eye(3)):
            node["translation"], rotation = origin.tolist(), None
        else:
            node |= {"translation": origin.tolist(), "rotation": _matrix_to_quaternion(rotation).tolist()}
        mesh = write_gltf_mesh(self._buffer, self._parts.name_of(drawing.part), piece, origin, rotation)
        if not drawing.is_in_order:
            mesh.setdefault("extras", {})[REORDERED_EXTRAS_KEY] = True
        self.meshes.append(mesh)
        return node


def _part_extras(part: Part) -> Json:
    extras: Json = {"label": part.label}
    if part.confidence is not None:
        extras["confidence"] = float(part.confidence)
    return extras
