"""Binary glTF with a named node for each part, nested by label, node or joint, that moves as the input did.

This module builds the scene graph, skins and animations. `glb_meshes` builds the buffer, materials and meshes.
"""

import itertools
import json
from collections import defaultdict
from dataclasses import asdict, replace
from functools import cache
from typing import Any

import numpy as np

from partwise.export.colours import has_appearance
from partwise.export.frames import metres_per_unit, rotation_to_y_up
from partwise.export.glb_meshes import BufferWriter, MaterialWriter, Mesh, PartMeshes, append, part_meshes
from partwise.geometry.transforms import make_transform, matrix_to_quaternion, nearest_rotation
from partwise.geometry.vectors import unit
from partwise.io.gltf_document import HELPER_NODE_EXTRAS, IDENTITY_TRS, LIGHTS_EXTENSION, compose_trs
from partwise.io.parsing import Json
from partwise.io.results import REORDERED_EXTRAS_KEY
from partwise.parts import PRISMATIC, Joint, Parts, topological_order
from partwise.physics import Physics
from partwise.shape import Floats, Ints, Rig, RigBinding, Shape
from partwise.version import __version__

_SECONDS_PER_POSE = 1.5
_MIN_KEYFRAMES, _MAX_KEYFRAMES = 12, 1024  # from one pose to the next
_SHEAR_TOLERANCE = 1e-5


def encode_glb(shape: Shape, parts: Parts, physics: Physics | None = None, by_part: bool = False) -> bytes:
    """The parts as a GLB. Points with no position are left out, and so is a part with nothing to draw.

    Parts get their part colours if `by_part`, or if the shape has no appearance. Each part's origin is its joint, its
    pivot or its centre, which JSON holds in float64, so far-off coordinates keep their precision. `physics` overrides
    the file's unit and up axis. The checksum is left as a placeholder.
    """
    buffer, physics = BufferWriter(), physics or Physics()
    materials, graph = MaterialWriter(buffer), _SceneGraph(shape, parts, buffer)
    for meshes in part_meshes(shape, parts, materials, by_part or not has_appearance(shape)):
        graph.add_part(meshes)
    entries = graph.assemble()

    scene: Json = {"nodes": graph.roots}
    transform = make_transform(rotation_to_y_up(shape, physics.up) * (metres_per_unit(shape, physics) or 1), (0, 0, 0))
    if not np.array_equal(transform, np.eye(4)):
        root = {"name": shape.name, "matrix": transform.ravel(order="F").tolist(), "children": graph.roots}
        scene["nodes"] = [append(graph.nodes, root)]
    if parts.made_by:
        made_by = asdict(replace(parts.made_by, run=None))
        scene["extras"] = {"made_by": {key: value for key, value in made_by.items() if value}}
    asset = {"version": "2.0", "generator": f"partwise {__version__}"}
    asset |= _load_finite_json(shape.rig.credits) if shape.rig else {}
    document = {"asset": asset, "scene": 0, "scenes": [scene], "nodes": graph.nodes, "meshes": graph.meshes}
    return buffer.to_glb(document | materials.entries(entries.get("extensions", ())) | entries)


class _SceneGraph:
    """The nodes and meshes. Nodes go by index, and a parent of None is the scene.

    A part's node holds its mesh, unless the part has several that move separately. Then each is a helper node under
    it. So is a link's mesh with a rig binding, which must follow the joint too.
    """

    def __init__(self, shape: Shape, parts: Parts, buffer: BufferWriter) -> None:
        self._shape, self._parts, self._buffer, self._is_jointed = shape, parts, buffer, parts.is_jointed
        self.nodes: list[Json] = []
        self.roots: list[int] = []
        self.meshes: list[Json] = []
        self._node_of: dict[int, int] = {}  # These four are by part.
        self._bindings: dict[int, RigBinding | None] = {}
        self._helpers: dict[int, list[tuple[Json, RigBinding | None]]] = {}
        self._owners: dict[int, int] = {}
        self._group_node = cache(self._add_group_node)
        self._pivot_nodes: dict[str, int] = {}

    def add_part(self, drawn: PartMeshes) -> None:
        """Write a part's meshes, and add its node, placed in the world."""
        index, rig, table = drawn.part, self._shape.rig, self._shape.nodes
        part, first = self._parts.parts[index], drawn.meshes[0]
        source, is_whole = _source_node(rig, table.of_face[drawn.elements]) if rig and table else (-1, False)
        if len(drawn.meshes) > 1 or (first.binding and self._is_jointed):
            node: Json = {"translation": list(part.joint.origin if part.joint else (0, 0, 0))}
            self._helpers[index] = [
                (self._mesh_node(drawn, mesh, mesh.origin()) | {"extras": HELPER_NODE_EXTRAS}, mesh.binding)
                for mesh in drawn.meshes
            ]
        elif part.joint:
            node = self._mesh_node(drawn, first, np.array(part.joint.origin, np.float64))
        else:
            self._bindings[index] = first.binding
            anchor = rig.anchors[first.binding.node] if rig and first.binding else -1
            if rig and not first.binding and (owner := self._static_owner(drawn)) >= 0:
                self._owners[index] = owner
                node = self._mesh_node(drawn, first, first.origin(), nearest_rotation(rig.offsets[owner]))
            elif rig and is_whole and rig.anchors[source] == anchor and not self._is_jointed:
                pivot = rig.offsets[source]
                node = self._mesh_node(drawn, first, first.origin(pivot[:3, 3]), nearest_rotation(pivot))
            else:
                node = self._mesh_node(drawn, first, first.origin())
        extras = _load_finite_json(rig.nodes[source]).get("extras", {}) if rig and source >= 0 else {}
        extras |= {"label": part.label} | ({} if part.confidence is None else {"confidence": float(part.confidence)})
        self._node_of[index] = append(self.nodes, {"name": self._parts.name_of(index), **node, "extras": extras})

    def assemble(self) -> Json:
        """Nest the parts' nodes. Returns the skins, animations, cameras and lights that the document needs."""
        drawn, rig = dict(self._node_of), self._shape.rig
        origins = {part: self.nodes[drawn[part]]["translation"] for part in self._helpers}
        poses = [self._add_joints()] if self._is_jointed else []
        copier = rig and _RigCopier(rig, self, self._buffer)

        def attach(child: int, binding: RigBinding | None, parent: int | None) -> None:
            if copier and binding:
                copier.attach(child, binding, parent, skeleton_host=parent if self._is_jointed else None)
            else:
                self.attach(child, parent)

        for part, host in drawn.items():
            if not self._is_jointed:
                attach(host, self._bindings.get(part), self._parent_node(part))
            if any(origin := origins.get(part, ())):  # Helpers are placed in the world.
                host = self.add_child({"translation": np.negative(origin).tolist(), "extras": HELPER_NODE_EXTRAS}, host)
            for helper, binding in self._helpers.get(part, ()):
                attach(append(self.nodes, helper), binding, host)
        entries = copier.finish() if copier else {}
        return entries | ({"animations": poses + entries.get("animations", [])} if poses else {})

    def attach(self, child: int, parent: int | None) -> None:
        (self.roots if parent is None else self.nodes[parent].setdefault("children", [])).append(child)

    def add_child(self, node: Json, parent: int | None) -> int:
        self.attach(child := append(self.nodes, node), parent)
        return child

    def _parent_node(self, part: int) -> int | None:
        """That of a part's parent label, or of the input's node of which it is a piece, which keeps its pivot."""
        if not (name := self._parts.parent_name(part)):
            return self._group_node(*(self._parts.parts[part].label or "").split("/")[:-1])
        if not (rig := self._shape.rig) or part not in self._owners:
            return self._group_node(name)
        node, pivot = self.nodes[self._node_of[part]], rig.offsets[self._owners[part]]
        parent = {"name": name, "translation": pivot[:3, 3].tolist()}
        if "rotation" in node:  # Its mesh is in the pivot's axes already.
            parent["rotation"] = node.pop("rotation")
        node["translation"] = ((node["translation"] - pivot[:3, 3]) @ nearest_rotation(pivot)).tolist()
        if name not in self._pivot_nodes:
            self._pivot_nodes[name] = self.add_child(parent, None)
        return self._pivot_nodes[name]

    def _static_owner(self, drawn: PartMeshes) -> int:
        """The input's named node of which a part is a piece, or -1 if there is none or it is animated."""
        name, rig, table = self._parts.parent_name(drawn.part), self._shape.rig, self._shape.nodes
        if not (name and rig and table):
            return -1
        node = int(table.of_face[drawn.elements].max())
        while node >= 0 and table.items[node].name.strip() not in (name, name.rpartition("_")[0] or name):
            node = int(rig.parents[node])
        return node if node >= 0 and rig.anchors[node] < 0 else -1

    def _add_group_node(self, *path: str) -> int | None:
        return self.add_child({"name": path[-1]}, self._group_node(*path[:-1])) if path else None

    def _mesh_node(self, drawn: PartMeshes, mesh: Mesh, origin: Floats, rotation: Floats | None = None) -> Json:
        """Write a mesh for a node at a (3,) `origin` with a (3, 3) `rotation`. A skin ignores both, so has neither."""
        node: Json = {"mesh": len(self.meshes)}
        if mesh.binding and mesh.binding.skin is not None:
            origin, rotation = np.zeros(3), None
        elif rotation is None or np.allclose(rotation, np.eye(3)):
            node["translation"], rotation = origin.tolist(), None
        else:
            node |= {"translation": origin.tolist(), "rotation": matrix_to_quaternion(rotation).tolist()}
        self.meshes.append(mesh.write(self._buffer, self._parts.name_of(drawn.part), origin, rotation))
        if not drawn.is_in_order:
            self.meshes[-1].setdefault("extras", {})[REORDERED_EXTRAS_KEY] = True
        return node

    def _add_joints(self) -> Json:
        """Nest the links as the kinematic tree does. Returns the animation that plays the poses, there and back."""
        parts, nodes, node_of = self._parts, self.nodes, self._node_of
        joints = {index: joint for index in topological_order(parts.joints) if (joint := parts.parts[index].joint)}
        for index, joint in joints.items():
            for link in joint.parent, index:
                if link not in node_of:  # It has nothing to draw.
                    node_of[link] = append(nodes, {"name": parts.name_of(link), "translation": list(joint.origin)})
        self.roots += [node for index, node in node_of.items() if index not in joints]
        origins = {index: np.array(nodes[node]["translation"], np.float64) for index, node in node_of.items()}

        times, values = _keyframes(list(joints.values()))
        clock = self._buffer.add_accessor(times.astype(np.float32), bounded=True)
        samplers: list[Json] = []
        channels = []
        for (index, joint), value in zip(joints.items(), values.T[..., None], strict=True):
            axis, offset = unit(np.array(joint.axis, np.float64)), origins[index] - origins[joint.parent]
            nodes[node_of[index]]["translation"] = offset.tolist()
            self.attach(node_of[index], node_of[joint.parent])
            if joint.type == PRISMATIC:
                path, keys = "translation", offset + value * axis
            else:
                path, keys = "rotation", np.hstack([np.sin(value / 2) * axis, np.cos(value / 2)])
            output = self._buffer.add_accessor(keys.astype(np.float32))
            sampler = append(samplers, {"input": clock, "output": output, "interpolation": "LINEAR"})
            channels.append({"sampler": sampler, "target": {"node": node_of[index], "path": path}})
        return {"name": "poses", "samplers": samplers, "channels": channels}


class _RigCopier:
    """Copies the input's nodes, each with its ancestors, into a scene graph as they are needed.

    A node has one parent, so parts that move alike under different labels need a copy each. A `host` is the node that
    a copy of the rig hangs from, and a `source` is a node of the rig. Every copy plays the same keyframes.
    """

    def __init__(self, rig: Rig, graph: _SceneGraph, buffer: BufferWriter) -> None:
        self._rig, self._graph, self._buffer = rig, graph, buffer
        self._part_names = {node["name"] for node in graph.nodes}
        self._copies: dict[int, dict[int | None, int]] = defaultdict(dict)
        self._morphed: dict[int, list[int]] = defaultdict(list)
        self._lists: dict[str, list[Json]] = defaultdict(list)
        self._skin = cache(self._add_skin)

    def attach(self, child: int, binding: RigBinding, host: int | None, skeleton_host: int | None) -> None:
        """Attach a node whose mesh is in the binding's space, so that it moves as the input's did."""
        if binding.skin is None:
            host = self._copy(int(self._rig.anchors[binding.node]), host)
        else:
            self._graph.nodes[child]["skin"] = self._skin(binding.skin, skeleton_host)
        if binding.targets:
            self._morphed[binding.node].append(child)
        self._graph.attach(child, host)

    def finish(self) -> Json:
        """Copy the locators and the animations. Returns what the rig adds to the document."""
        lights: list[Json] = []
        for source in self._rig.locators:
            definition, copy = _load_finite_json(self._rig.nodes[source]), self._copy(source, None)
            assert copy is not None
            node = self._graph.nodes[copy]
            if "camera" in definition:
                node["camera"] = append(self._lists["cameras"], definition["camera"])
            if "light" in definition:
                node["extensions"] = {LIGHTS_EXTENSION: {"light": append(lights, definition["light"])}}
        self._add_animations()
        return {**self._lists, **({"extensions": {LIGHTS_EXTENSION: {"lights": lights}}} if lights else {})}

    def _copy(self, source: int, host: int | None) -> int | None:
        """The copy of a node under `host`, or the host itself for the world, which is -1."""
        missing = []
        while source >= 0 and host not in self._copies[source]:
            missing.append(source)
            source = int(self._rig.parents[source])
        copy = self._copies[source][host] if source >= 0 else host
        for source in reversed(missing):
            given = _load_finite_json(self._rig.nodes[source])
            name = str(given.get("name") or "")
            while name in self._part_names:
                name += "_input"
            node = ({"name": name} if name else {}) | _node_transform(given, self._rig.anchors[source] == source)
            node["extras"] = given.get("extras", {}) | HELPER_NODE_EXTRAS
            copy = self._copies[source][host] = self._graph.add_child(node, copy)
        return copy

    def _add_skin(self, index: int, host: int | None) -> int:
        name, joints, inverses = self._rig.skins[index]
        skin: Json = {"joints": [self._copy(joint, host) for joint in joints.tolist()]}
        skin["inverseBindMatrices"] = self._buffer.add_accessor(inverses.mT.reshape(-1, 16).astype(np.float32))
        return append(self._lists["skins"], skin | {"name": name} if name else skin)

    def _add_animations(self) -> None:
        clock = cache(lambda times: self._buffer.add_accessor(np.frombuffer(times, np.float32), bounded=True))
        for name, tracks in self._rig.animations:
            samplers: list[Json] = []
            channels: list[Json] = []
            for source, path, interpolation, times, values in tracks:
                if nodes := self._morphed[source] if path == "weights" else self._copies[source].values():
                    channels += [{"sampler": len(samplers), "target": {"node": node, "path": path}} for node in nodes]
                    output = self._buffer.add_accessor(values.ravel() if path == "weights" else values)
                    samplers.append({"input": clock(times.tobytes()), "output": output, "interpolation": interpolation})
            if channels:
                animation = {"samplers": samplers, "channels": channels}
                self._lists["animations"].append({"name": name, **animation} if name else animation)


def _source_node(rig: Rig, node_of_face: Ints) -> tuple[int, bool]:
    """The one node of the input that the faces come from, or -1, and whether they are all of its faces.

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


def _node_transform(node: Json, is_anchor: bool) -> Json:
    """Its translation, rotation and scale. A matrix stays one only if it shears, and no animation can replace it."""
    if "matrix" not in node:
        trs = {key: np.nan_to_num(np.array(node[key], float)) for key in IDENTITY_TRS if key in node}
        if "rotation" in trs and (length := np.linalg.norm(rotation := trs.pop("rotation"))):
            trs["rotation"] = rotation / length
    else:
        matrix = np.nan_to_num(np.array(node["matrix"], float)).reshape(4, 4).T
        rotation = nearest_rotation(matrix)
        scale = (rotation * matrix[:3, :3]).sum(axis=0)
        trs = {"translation": matrix[:3, 3], "rotation": matrix_to_quaternion(rotation), "scale": scale}
        error = np.abs(compose_trs(*(values[None] for values in trs.values()))[0] - matrix)[:3, :3].max()
        if error > _SHEAR_TOLERANCE * np.abs(matrix[:3, :3]).max() and not is_anchor:
            return {"matrix": matrix.ravel(order="F").tolist()}
    return {key: values.tolist() for key, values in trs.items()}


def _keyframes(joints: list[Joint]) -> tuple[Floats, Floats]:
    """(K,) seconds and (K, J) values, with cosine easing. Slerp takes the short way, so no step nears 180 degrees."""
    paths = [_joint_waypoints(joint) for joint in joints]
    poses = np.array([[path[min(pose, len(path) - 1)] for path in paths] for pose in range(max(2, *map(len, paths)))])
    max_angle = np.abs(np.diff(poses, axis=0))[:, [joint.type != PRISMATIC for joint in joints]].max(initial=0)
    count = int(np.clip(np.ceil(max_angle), _MIN_KEYFRAMES, _MAX_KEYFRAMES))
    eased = (1 - np.cos(np.pi * np.arange(count) / count))[:, None] / 2
    segments = itertools.pairwise([*poses, *poses[-2::-1]])
    values = np.concatenate([*(start + eased * (end - start) for start, end in segments), poses[:1]])
    return np.arange(len(values)) * _SECONDS_PER_POSE / count, values


def _joint_waypoints(joint: Joint) -> list[float]:
    """Its value in each pose. A joint that a user wrote has none, and goes to its limits."""
    if joint.values:
        return [0.0, *joint.values[1:]]
    return [0.0, *filter(None, joint.limits or (() if joint.type == PRISMATIC else (2 * np.pi,)))]


def _load_finite_json(text: str) -> Any:
    """Parse JSON with 0 for NaN and infinity, which Python reads and glTF forbids."""
    return json.loads(text, parse_constant=lambda _: 0)
