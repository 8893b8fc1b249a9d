"""A glTF scene's meshes as one shape in the rest pose, with the rig that moves it."""

import json
import re
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.transforms import skin_rest_pose
from partwise.io.gltf_document import (
    HELPER_NODE_EXTRAS,
    IDENTITY_TRS,
    MALFORMED_JSON_ERRORS,
    GltfDocument,
    GltfScene,
    get_extension,
    get_extras,
)
from partwise.io.gltf_mesh import GltfMesh, transform_splats
from partwise.io.parsing import Json
from partwise.io.point_fields import is_splat
from partwise.io.scene_graph import flatten_scene, transform_shape
from partwise.shape import (
    Animation,
    AnimationChannel,
    Floats,
    Ints,
    MorphDisplacements,
    Rig,
    RigBinding,
    SceneNode,
    Shape,
    Skin,
    normal_matrices,
    remove_scale,
)

LIGHTS_EXTENSION = "KHR_lights_punctual"
_PARTWISE_EXTRAS = {"label", "confidence", *HELPER_NODE_EXTRAS}


def build_rigged_shape(document: GltfDocument, scene: GltfScene, meshes: dict[int, GltfMesh], predicted: bool) -> Shape:
    """`meshes` are by the places of their nodes. A `predicted` file's extras hold the labels of an earlier result."""
    target_counts = {place: len(mesh.targets) for place, mesh in meshes.items() if mesh.targets}
    animations, notes = _read_animations(document, scene, target_counts)
    animated = {channel.node for _, channels in animations for channel in channels if channel.path != "weights"}
    binder = _BindingBuilder(document, scene, meshes, animated)
    nodes, owners = _named_nodes(document, scene)

    bindings, posed = binder.bind()
    instances = [
        (owners[place], posed[place], np.eye(4))
        if place in posed
        else (owners[place], *_place_mesh(mesh.shape, scene.instance_matrices(place, scene.world_matrices[place])))
        for place, mesh in meshes.items()
    ]
    shape = flatten_scene(nodes, instances)

    locators = tuple(place for place in scene.shown if _is_locator(scene.nodes[place]))
    asset = document.root["asset"]
    rig = Rig(
        nodes=tuple(json.dumps(_node_definition(document, node, predicted)) for node in scene.nodes),
        parents=np.array(scene.parents),
        anchors=binder.anchors,
        offsets=binder.offsets,
        face_counts=_face_counts(shape, scene.parents),
        locators=locators,
        bindings=tuple(bindings),
        skins=binder.skins,
        animations=tuple(animations),
        credits=json.dumps({key: asset[key] for key in ("copyright", "extras") if asset.get(key)}),
    )
    numbers = None
    if bindings:
        numbers = (np.arange(len(shape.vertices)) if shape.is_cloud else shape.corners).astype(np.float64)[:, None]
    return replace(shape, rig=rig, rig_vertices=numbers, notes=tuple(notes))


def _named_nodes(document: GltfDocument, scene: GltfScene) -> tuple[list[SceneNode], list[int]]:
    """The shape's nodes, and for each the one that its faces count as: itself, unless it is a helper."""
    nodes: list[SceneNode] = []
    owners: list[int] = []
    for place, (node, parent) in enumerate(zip(scene.nodes[: scene.size], scene.parents, strict=False)):
        name = node.get("name")
        if (index := node.get("mesh")) is not None:
            name = name or document.item("meshes", index).get("name")
        is_helper = HELPER_NODE_EXTRAS.items() <= get_extras(node).items()
        nodes.append(SceneNode("" if is_helper else str(name or ""), parent if parent >= 0 else None))
        owners.append(owners[parent] if is_helper and parent >= 0 else place)
    return nodes, owners


def _place_mesh(shape: Shape, placements: Floats) -> tuple[Shape, Floats]:
    """A mesh and its (N, 4, 4) transforms. Splats are transformed here, since their fields must follow."""
    if not is_splat(shape.vertex_fields) or np.allclose(placements[:, :3, :3], np.eye(3)):
        return shape, placements
    shape = transform_shape(shape, placements)
    return replace(shape, vertex_fields=transform_splats(shape.vertex_fields, placements[:, :3, :3])), np.eye(4)


def _is_locator(node: Json) -> bool:
    is_empty_leaf = node.get("mesh") is None and not node.get("children")
    return is_empty_leaf or "camera" in node or bool(get_extension(node, LIGHTS_EXTENSION))


def _node_definition(document: GltfDocument, node: Json, predicted: bool) -> Json:
    """What is kept of a node. A camera or a light that does not exist is no error."""
    definition = {key: node[key] for key in ("name", "matrix", *IDENTITY_TRS) if key in node}
    if extras := {key: value for key, value in get_extras(node).items() if not (predicted and key in _PARTWISE_EXTRAS)}:
        definition["extras"] = extras
    if (index := node.get("camera")) is not None and index in range(len(cameras := document.root.get("cameras", []))):
        definition["camera"] = cameras[index]
    if light := get_extension(node, LIGHTS_EXTENSION):
        lights = get_extension(document.root, LIGHTS_EXTENSION).get("lights", [])
        definition |= {"light": lights[light["light"]]} if light.get("light") in range(len(lights)) else {}
    return definition


def _face_counts(shape: Shape, parents: list[int]) -> Ints:
    """(nodes, 2) without and with their descendants'."""
    counts = np.bincount(shape.nodes.of_face if shape.nodes else np.zeros(0, int), minlength=len(parents))
    totals = counts.tolist()
    for place in reversed(range(len(parents))):
        if parents[place] >= 0:
            totals[parents[place]] += totals[place]
    return np.column_stack([counts, totals])


# MERGED: The meshes of a glTF that can move: in bind space, and in the rest pose that their skins and morph weights give.

_CORNER_ATTRIBUTES = {"NORMAL": "corner_normals", "TANGENT": "tangents"}


class _BindingBuilder:
    """Puts meshes in bind space. A skin's is moved to where its joints have it in the rest pose.

    That changes no pose. But a program that ignores skins then shows our copy where it belongs, and a mirrored
    skeleton cannot turn it inside out.

    Attributes:
        skins: by their indices in the file, with inverse bind matrices to suit.
        anchors: (nodes,) as in `Rig`, and so are `offsets`.
    """

    def __init__(
        self, document: GltfDocument, scene: GltfScene, meshes: dict[int, GltfMesh], animated: set[int]
    ) -> None:
        self._document, self._scene, self._meshes = document, scene, meshes
        skin_of = {place: scene.nodes[place].get("skin") for place, mesh in meshes.items() if mesh.joints.size}
        self._skin_of = {place: skin for place, skin in skin_of.items() if skin is not None}
        self.skins: dict[int, Skin] = {}
        self._skin_spaces: dict[int, tuple[Floats, Floats]] = {}
        for index in dict.fromkeys(self._skin_of.values()):
            self._add_skin(index)

        movers = animated.union(*(skin.joints.tolist() for skin in self.skins.values()))
        self.anchors, self.offsets = np.full(len(scene.nodes), -1), scene.world_matrices.copy()
        for place, parent in enumerate(scene.parents if movers else ()):
            if place in movers:
                self.anchors[place], self.offsets[place] = place, np.eye(4)
            elif parent >= 0:
                self.anchors[place] = self.anchors[parent]
                self.offsets[place] = self.offsets[parent] @ scene.local_matrices[place]

    def bind(self) -> tuple[list[RigBinding], dict[int, Shape]]:
        """The bindings of the meshes that can move, and by place those that the rest pose deforms, in the world.

        Rigid meshes that follow each other under one anchor have one binding, as an assembly may have thousands.
        """
        scene, bindings, posed, first_vertex = self._scene, [], {}, 0

        def motion(place: int) -> tuple[bool, int]:
            is_deformable = place in self._skin_of or bool(self._meshes[place].targets)
            return is_deformable, place if is_deformable else self.anchors[place]

        for (is_deformable, anchor), run in groupby(self._meshes, motion):
            place = (places := list(run))[0]
            if is_deformable:
                binding, shape = self._deformable(place, first_vertex)
                bindings.append(binding)
                if binding.skin is not None or binding.weights.any():
                    posed[place] = _apply_rest_pose(shape, binding)
            elif anchor >= 0:
                instances = [(0, self._meshes[i].shape, scene.instance_matrices(i, self.offsets[i])) for i in places]
                attributes = _vertex_attributes(flatten_scene([], instances))
                bindings.append(RigBinding(place, first_vertex, self._anchor_matrices(place), attributes))
            first_vertex += sum(len(self._meshes[i].shape.vertices) * scene.instance_count(i) for i in places)
        return bindings, posed

    def _deformable(self, place: int, first_vertex: int) -> tuple[RigBinding, Shape]:
        """The binding of a node with a skin or morph targets, and its mesh in bind space."""
        mesh, skin = self._meshes[place], self._skin_of.get(place)
        if skin is None:
            to_bind_space, matrices = self.offsets[place], self._anchor_matrices(place)
        else:
            to_bind_space, matrices = self._skin_spaces[skin]
            if mesh.joints.max() >= len(matrices):
                raise PartwiseError(f"a vertex uses a joint that skins[{skin}] does not have")
        copies = self._scene.instance_matrices(place, to_bind_space)
        shape = transform_shape(mesh.shape, copies)
        attributes = _vertex_attributes(shape)
        if skin is not None:
            influences = {"JOINTS": mesh.joints, "WEIGHTS": mesh.weights}
            attributes |= {name: np.tile(values, (len(copies), 1)) for name, values in influences.items()}
        targets = _transform_morph_targets(mesh, copies[:, :3, :3])
        names, weights = self._morphing(place, len(targets))
        return RigBinding(place, first_vertex, matrices, attributes, skin, targets, names, weights), shape

    def _anchor_matrices(self, place: int) -> Floats:
        return self._scene.world_matrices[[anchor]] if (anchor := self.anchors[place]) >= 0 else np.eye(4)[None]

    def _add_skin(self, index: int) -> None:
        definition = self._document.item("skins", index)
        joints = np.array([self._scene.place_of[joint] for joint in definition["joints"]])
        inverses = np.tile(np.eye(4), (len(joints), 1, 1))
        if (accessor := definition.get("inverseBindMatrices")) is not None:
            inverses[:, :3] = self._document.accessor(accessor, np.arange(len(joints))).reshape(-1, 4, 4).mT[:, :3]
        worlds = self._scene.world_matrices[joints]
        # Where the rest pose is the bind pose these are all alike, but for joints that no vertex uses.
        matrices = np.nan_to_num(worlds @ inverses)
        typical = matrices[np.abs(matrices - np.median(matrices, axis=0)).sum(axis=(1, 2)).argmin()]
        if np.allclose(typical, np.eye(4), atol=1e-5) or not np.linalg.cond(typical[:3, :3]) < 1e6:
            typical = np.eye(4)
        inverses[:, :3] = inverses[:, :3] @ np.linalg.inv(typical)
        self.skins[index] = Skin(str(definition.get("name") or ""), joints, np.nan_to_num(inverses))
        self._skin_spaces[index] = typical, worlds @ inverses

    def _morphing(self, place: int, count: int) -> tuple[tuple[str, ...], Floats]:
        """The names of a node's `count` morph targets, if it has them all, and their weights."""
        node = self._scene.nodes[place]
        mesh = self._document.item("meshes", node["mesh"])
        names, given = get_extras(mesh).get("targetNames"), node.get("weights") or mesh.get("weights") or []
        weights = np.zeros(count)
        weights[: len(given)] = given[:count]
        is_named = isinstance(names, list) and len(names) == count
        return tuple(map(str, names)) if names and is_named else (), np.nan_to_num(weights)


def _vertex_attributes(shape: Shape) -> dict[str, NDArray[Any]]:
    """In glTF, the corners of one vertex have one normal and one tangent."""
    attributes = {"POSITION": shape.vertices} | ({} if shape.normals is None else {"NORMAL": shape.normals})
    for name, field in _CORNER_ATTRIBUTES.items():
        if (values := getattr(shape, field)) is not None:
            attributes[name] = np.full((len(shape.vertices), values.shape[1]), np.nan, np.float32)
            attributes[name][shape.corners] = values
    return attributes


def _transform_morph_targets(mesh: GltfMesh, matrices: Floats) -> tuple[dict[str, MorphDisplacements], ...]:
    """For a copy of the mesh under each of (N, 3, 3) matrices."""
    if not mesh.targets or np.array_equal(matrices, np.eye(3)[None]):
        return mesh.targets
    by_name = {
        "POSITION": matrices,
        "NORMAL": remove_scale(normal_matrices(matrices)),
        "TANGENT": remove_scale(matrices),
    }
    firsts = np.arange(len(matrices))[:, None] * len(mesh.shape.vertices)

    def copies(name: str, changes: MorphDisplacements) -> MorphDisplacements:
        values = (changes.values @ by_name[name].mT).reshape(-1, 3).astype(np.float32)
        return MorphDisplacements((firsts + changes.rows).ravel(), np.nan_to_num(values))

    return tuple({name: copies(name, changes) for name, changes in target.items()} for target in mesh.targets)


def _apply_rest_pose(shape: Shape, binding: RigBinding) -> Shape:
    """From bind space to the world. Under a mirror its faces still point outward."""
    posed = skin_rest_pose(binding, np.arange(len(shape.vertices))).attributes
    if shape.is_cloud:
        return replace(shape, vertices=posed["POSITION"], normals=posed.get("NORMAL"))
    if is_mirrored(binding):
        shape = transform_shape(shape, np.diag([-1.0, 1, 1, 1]))  # For the order of its corners.
    fields: dict[str, Any] = {
        field: posed[name].astype(np.float32)[shape.corners]
        for name, field in _CORNER_ATTRIBUTES.items()
        if name in posed
    }
    return replace(shape, vertices=posed["POSITION"], **fields)


def is_mirrored(binding: RigBinding) -> bool:
    """Whether its faces are wound the other way in bind space than in the world."""
    return binding.skin is None and bool(np.linalg.det(binding.matrices[0, :3, :3]) < 0)


# MERGED: A glTF's animations of its nodes' translations, rotations, scales and morph weights.

_VALUES_PER_KEY = {"LINEAR": 1, "STEP": 1, "CUBICSPLINE": 3}
_NODE_POINTER = re.compile(r"/nodes/(\d+)/(translation|rotation|scale|weights)")
_MAX_KEYFRAME_VALUES = 200_000_000
"""Accessors may overlap, so a small file can ask for any number of keys."""


def _read_animations(
    document: GltfDocument, scene: GltfScene, target_counts: dict[int, int]
) -> tuple[list[Animation], list[str]]:
    """The animations of the scene's nodes, and notes on the rest. `target_counts` is by the place of a morphed node.

    A damaged animation is no error, since the rest pose does not depend on it.
    """
    numbers = 0

    @cache
    def keys_in(accessor: int) -> Floats:
        return document.accessor(accessor).astype(np.float32)

    def read_channel(sampler: Json, place: int, path: str) -> AnimationChannel:
        nonlocal numbers
        width = target_counts[place] if path == "weights" else len(IDENTITY_TRS[path])
        interpolation = sampler.get("interpolation", "LINEAR")
        if (
            numbers := numbers + width * sum(document.count(sampler[key]) for key in ("input", "output"))
        ) > _MAX_KEYFRAME_VALUES:
            raise PartwiseError("too many keys")
        times = keys_in(sampler["input"]).ravel()
        values = keys_in(sampler["output"]).reshape(len(times) * _VALUES_PER_KEY[interpolation], width)
        if not (len(times) and np.isfinite(times).all() and np.isfinite(values).all()):
            raise PartwiseError("keys that are not numbers")
        return AnimationChannel(place, path, interpolation, times, values)

    animations, notes = [], []
    for number, definition in enumerate(document.root.get("animations") or []):
        channels, name = [], ""
        try:
            name = str(definition.get("name") or "")
            for channel in definition["channels"]:
                node, path = _channel_target(channel["target"])
                if path != "weights" and path not in IDENTITY_TRS:
                    notes.append("left out its animation of materials, lights, cameras or visibility")
                elif (place := scene.place_of.get(node)) is not None and (path != "weights" or place in target_counts):
                    channels.append(read_channel(definition["samplers"][channel["sampler"]], place, path))
        except (PartwiseError, *MALFORMED_JSON_ERRORS):
            notes.append(f"left out its animation {name or number!r}, which is damaged or too long")
        else:
            animations += [Animation(name, tuple(channels))] if channels else []
    return animations, list(dict.fromkeys(notes))


def _channel_target(target: Json) -> tuple[int, str]:
    """A node's index in the file, and its property. KHR_animation_pointer is another way to name them."""
    if match := _NODE_POINTER.fullmatch(get_extension(target, "KHR_animation_pointer").get("pointer", "")):
        return int(match[1]), match[2]
    return target.get("node", -1), target["path"]
