"""glTF 2.0 and GLB: the default scene in its rest pose, flattened depth first, with its rig and animations."""

import json
import re
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.transforms import skin_rest_pose, transform_morph_targets
from partwise.io import gltf_document, gltf_mesh
from partwise.io.gltf_document import IDENTITY_TRS, LIGHTS_EXTENSION, GltfDocument, GltfScene, get_extension, get_extras
from partwise.io.gltf_mesh import GltfMesh
from partwise.io.parsing import Json, check_element_limit
from partwise.io.point_fields import is_splat
from partwise.io.scene_graph import flatten_scene, transform_shape
from partwise.shape import Animation, AnimationChannel, Element, Floats, Ints, Rig, RigBinding, SceneNode, Shape, Skin

# Through instances, a small file can ask for any amount of memory.
_MAX_INSTANCES = 1_000_000
_MAX_MORPH_VERTICES = 500_000_000

_SUPPORTED_EXTENSIONS = {
    *("EXT_mesh_gpu_instancing", "KHR_draco_mesh_compression", "KHR_mesh_quantization", "KHR_gaussian_splatting"),
    *("EXT_texture_webp", "KHR_texture_basisu", "KHR_texture_transform"),
    *("KHR_animation_pointer", "KHR_node_visibility", "MSFT_lod", LIGHTS_EXTENSION),
}
# Unless these are required, the file holds the same data uncompressed.
_EXTENSIONS_WITH_FALLBACK = {"EXT_meshopt_compression", "KHR_meshopt_compression"}
# These cannot change which faces there are, or where.
_IGNORABLE_EXTENSION_PREFIXES = (
    *("KHR_materials_", "EXT_materials_", "ADOBE_materials_", "KHR_techniques_webgl"),
    *("EXT_texture_avif", "EXT_texture_astc", "MSFT_texture_dds", "MSFT_packing_"),
    *("EXT_lights_", "KHR_audio", "MSFT_audio_emitter", "KHR_xmp", "KHR_interactivity"),
    *("KHR_node_selectability", "KHR_node_hoverability", "KHR_physics_rigid_bodies", "KHR_implicit_shapes"),
    *("EXT_mesh_features", "EXT_instance_features", "EXT_structural_metadata", "EXT_mesh_manifold"),
)

_PARTWISE_EXTRAS = {"label", "confidence", *gltf_document.HELPER_NODE_EXTRAS}
_CORNER_ATTRIBUTES = {"NORMAL": "corner_normals", "TANGENT": "tangents"}
_IDENTITY_TOLERANCE, _MAX_CONDITION_NUMBER = 1e-5, 1e6  # Of the matrix that moves a skin's bind space.

_VALUES_PER_KEYFRAME = {"LINEAR": 1, "STEP": 1, "CUBICSPLINE": 3}
_MAX_KEYFRAME_VALUES = 200_000_000  # Accessors may overlap, so a small file can ask for any number.
_NODE_POINTER = re.compile(r"/nodes/(\d+)/(translation|rotation|scale|weights)")


def read_gltf(data: bytes, path: Path) -> Shape:
    try:
        return _read_document(GltfDocument(data, path))
    except KeyError as error:
        raise PartwiseError(f"is damaged glTF: {error} is missing or not understood") from error
    except gltf_document.MALFORMED_JSON_ERRORS as error:
        raise PartwiseError(f"is damaged glTF: a value has the wrong type or size ({error})") from error


def _read_document(document: GltfDocument) -> Shape:
    asset = document.root["asset"]
    if not str(asset["version"]).startswith("2"):
        raise PartwiseError(f"is glTF version {asset['version']!r}; partwise reads version 2")
    unsupported = [name for name in document.root.get("extensionsRequired", []) if name not in _SUPPORTED_EXTENSIONS]
    if missing := [name for name in unsupported if not name.startswith(_IGNORABLE_EXTENSION_PREFIXES)]:
        raise PartwiseError(f"needs {_join_names(missing)}, which partwise does not read; export it without")
    scene, materials = GltfScene(document), gltf_mesh.Materials(document)
    element = _check_size_and_choose_element(document, scene)

    @cache
    def mesh_at(index: int) -> GltfMesh | None:
        definition = document.item("meshes", index)
        with prefix_errors(f"meshes[{index}]"):
            return gltf_mesh.read_mesh(document, materials, definition, element)

    drawn = filter(scene.instance_count, scene.mesh_nodes)
    meshes = {node: mesh for node in drawn if (mesh := mesh_at(scene.mesh_nodes[node]))}
    notes = _omission_notes(document, scene, element, len(materials.unreadable_images))
    if not meshes:
        raise PartwiseError("; ".join(["has no faces or points", *notes]))
    # The scene's extras outlive a trip through another program, which puts its name as the generator.
    predicted = str(asset.get("generator")).startswith("partwise") or "made_by" in get_extras(scene.definition)
    shape = _flatten_with_rig(document, scene, meshes, predicted)
    return replace(shape, up="y", metres_per_unit=1.0, predicted=predicted, notes=(*notes, *shape.notes))


def _check_size_and_choose_element(document: GltfDocument, scene: GltfScene) -> Element:
    """Faces, or points if there are none. They are counted from the JSON, before any memory is spent on them."""

    @cache
    def counts_in(mesh: int, element: Element) -> tuple[int, int]:
        with prefix_errors(f"meshes[{mesh}]"):
            primitives = document.item("meshes", mesh)["primitives"]
            elements = sum(gltf_mesh.count_elements(document, primitive, element) for primitive in primitives)
            return elements, sum(gltf_mesh.count_morph_vertices(document, primitive) for primitive in primitives)

    uses = [(mesh, scene.instance_count(node)) for node, mesh in scene.mesh_nodes.items()]
    element: Element
    for element in "face", "point":
        count, morph_vertices = (sum(counts_in(mesh, element)[i] * copies for mesh, copies in uses) for i in range(2))
        check_element_limit(count, f"{element}s, counting every instance")
        if sum(copies for _, copies in uses) > _MAX_INSTANCES:
            raise PartwiseError(f"has more than {_MAX_INSTANCES:,} instances")
        if morph_vertices > _MAX_MORPH_VERTICES:
            raise PartwiseError(f"has more than {_MAX_MORPH_VERTICES:,} vertices in morph targets")
        if count:
            break
    return element


def _omission_notes(document: GltfDocument, scene: GltfScene, element: Element, unreadable_images: int) -> list[str]:
    """A note for each kind of thing that is left out of a shape made of `element`s."""
    in_file = sum(node.get("mesh") is not None for node in document.root.get("nodes", []))
    in_scene = sum(node.get("mesh") is not None for node in scene.nodes[: scene.size])
    meshes = [document.item("meshes", mesh) for mesh in set(scene.mesh_nodes.values())]
    primitives = [primitive for mesh in meshes for primitive in mesh["primitives"]]
    modes = {primitive.get("mode") for primitive in primitives}
    morphed = {name for primitive in primitives for target in primitive.get("targets", []) for name in target}
    extensions = [
        name
        for name in map(str, document.root.get("extensionsUsed") or [])
        if name not in _SUPPORTED_EXTENSIONS | _EXTENSIONS_WITH_FALLBACK
        and (name == "KHR_materials_variants" or not name.startswith("KHR_materials_"))
    ]
    kinds = {
        f"hidden meshes ({in_scene - len(scene.mesh_nodes):,})": in_scene > len(scene.mesh_nodes),
        f"meshes outside the default scene ({in_file - in_scene:,})": in_file > in_scene,
        "lines": modes & gltf_mesh.LINE_MODES,
        "points, as it has faces": gltf_mesh.POINTS in modes and element == "face",
        "further sets of vertex colours": any("COLOR_1" in primitive["attributes"] for primitive in primitives),
        "morphing of UVs and colours": morphed - {*gltf_mesh.MORPHED_ATTRIBUTES},
        f"extensions {_join_names(extensions)}": extensions,
        f"embedded images that cannot be read ({unreadable_images:,})": unreadable_images,
    }
    return [f"left out its {kind}" for kind, is_present in kinds.items() if is_present]


def _join_names(names: list[str]) -> str:
    return ", ".join(ascii(name)[1:-1] for name in names)  # Escaped, so that the message stays one line.


def _flatten_with_rig(document: GltfDocument, scene: GltfScene, meshes: dict[int, GltfMesh], predicted: bool) -> Shape:
    """Flatten the `meshes` of a scene's nodes. A `predicted` file's extras hold labels, which are not kept."""
    target_counts = {node: len(mesh.targets) for node, mesh in meshes.items() if mesh.targets}
    animations, notes = _read_animations(document, scene, target_counts)
    animated = {channel.node for _, channels in animations for channel in channels if channel.path != "weights"}
    builder = _BindingBuilder(document, scene, meshes, animated)
    nodes, owners = _named_nodes(document, scene)
    bindings, deformed = builder.build()
    instances: list[tuple[int, Shape, Floats]] = []
    for node, mesh in meshes.items():
        if node in deformed:
            instances.append((owners[node], deformed[node], np.eye(4)))
            continue
        shape, matrices = mesh.shape, scene.instance_matrices(node, scene.world_matrices[node])
        if is_splat(shape.vertex_fields) and not np.allclose(linear := matrices[:, :3, :3], np.eye(3)):
            shape, matrices = transform_shape(shape, matrices), np.eye(4)  # Here, since their fields must follow.
            shape = replace(shape, vertex_fields=gltf_mesh.transform_splats(shape.vertex_fields, linear))
        instances.append((owners[node], shape, matrices))
    shape, asset = flatten_scene(nodes, instances), document.root["asset"]
    rig = Rig(
        nodes=tuple(json.dumps(_node_definition(document, node, predicted)) for node in scene.nodes),
        parents=np.array(scene.parents),
        anchors=builder.anchors,
        offsets=builder.offsets,
        face_counts=_face_counts(shape, scene.parents),
        locators=tuple(node for node in scene.visible_nodes if _is_locator(scene.nodes[node])),
        bindings=tuple(bindings),
        skins=builder.skins,
        animations=tuple(animations),
        credits=json.dumps({key: asset[key] for key in ("copyright", "extras") if asset.get(key)}),
    )
    vertices = np.arange(len(shape.vertices)) if shape.is_cloud else shape.corners
    return replace(shape, rig=rig, rig_vertices=vertices.astype(np.float64)[:, None] if bindings else None, notes=notes)


def _named_nodes(document: GltfDocument, scene: GltfScene) -> tuple[list[SceneNode], list[int]]:
    """The shape's nodes, and for each the node that its faces belong to: itself, unless it is a helper."""
    nodes, owners = list[SceneNode](), list[int]()
    for node, (definition, parent) in enumerate(zip(scene.nodes[: scene.size], scene.parents, strict=False)):
        name = definition.get("name")
        if (mesh := definition.get("mesh")) is not None:
            name = name or document.item("meshes", mesh).get("name")
        is_helper = gltf_document.HELPER_NODE_EXTRAS.items() <= get_extras(definition).items()
        nodes.append(SceneNode("" if is_helper else str(name or ""), parent if parent >= 0 else None))
        owners.append(owners[parent] if is_helper and parent >= 0 else node)
    return nodes, owners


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
    """(nodes, 2) the faces of each node, without and with those of its descendants."""
    counts = np.bincount(shape.nodes.of_face if shape.nodes else np.zeros(0, int), minlength=len(parents))
    totals = counts.tolist()
    for node in reversed(range(len(parents))):
        if parents[node] >= 0:
            totals[parents[node]] += totals[node]
    return np.column_stack([counts, totals])


class _BindingBuilder:
    """Puts the meshes that can move in bind space. A skin's is moved to where its joints have it in the rest pose.

    That changes no pose. But a program that ignores skins then shows an exported copy where it belongs, and a mirrored
    skeleton cannot invert it. `anchors`, `offsets` and `skins`, with inverse bind matrices to suit, are as in `Rig`.
    """

    def __init__(self, document: GltfDocument, scene: GltfScene, meshes: dict[int, GltfMesh], animated: set[int]):
        self._document, self._scene, self._meshes = document, scene, meshes
        skin_of = {node: scene.nodes[node].get("skin") for node, mesh in meshes.items() if mesh.joints.size}
        self._skin_of = {node: skin for node, skin in skin_of.items() if skin is not None}
        self.skins: dict[int, Skin] = {}
        self._skin_matrices: dict[int, tuple[Floats, Floats]] = {}
        for index in dict.fromkeys(self._skin_of.values()):
            self._add_skin(index)

        moving = animated.union(*(skin.joints.tolist() for skin in self.skins.values()))
        self.anchors, self.offsets = np.full(len(scene.nodes), -1), scene.world_matrices.copy()
        for node, parent in enumerate(scene.parents if moving else ()):
            if node in moving:
                self.anchors[node], self.offsets[node] = node, np.eye(4)
            elif parent >= 0:
                self.anchors[node] = self.anchors[parent]
                self.offsets[node] = self.offsets[parent] @ scene.local_matrices[node]

    def build(self) -> tuple[list[RigBinding], dict[int, Shape]]:
        """The bindings, and by node the meshes that the rest pose deforms, in the world frame.

        Consecutive rigid meshes under one anchor have one binding, as an assembly may have thousands.
        """
        scene, bindings, deformed, first_vertex = self._scene, [], {}, 0

        def motion(node: int) -> tuple[bool, int]:
            is_deformable = node in self._skin_of or bool(self._meshes[node].targets)
            return is_deformable, node if is_deformable else self.anchors[node]

        for (is_deformable, anchor), run in groupby(self._meshes, motion):
            node = (nodes := list(run))[0]
            if is_deformable:
                binding, shape = self._bind_deformable(node, first_vertex)
                bindings.append(binding)
                if binding.skin is not None or binding.weights.any():
                    deformed[node] = _apply_rest_pose(shape, binding)
            elif anchor >= 0:
                instances = [(0, self._meshes[i].shape, scene.instance_matrices(i, self.offsets[i])) for i in nodes]
                attributes = _vertex_attributes(flatten_scene([], instances))
                bindings.append(RigBinding(node, first_vertex, self._anchor_matrices(node), attributes))
            first_vertex += sum(len(self._meshes[i].shape.vertices) * scene.instance_count(i) for i in nodes)
        return bindings, deformed

    def _bind_deformable(self, node: int, first_vertex: int) -> tuple[RigBinding, Shape]:
        """The binding of a node with a skin or morph targets, and its mesh in bind space."""
        mesh, skin = self._meshes[node], self._skin_of.get(node)
        if skin is None:
            to_bind_space, matrices = self.offsets[node], self._anchor_matrices(node)
        else:
            to_bind_space, matrices = self._skin_matrices[skin]
            if mesh.joints.max() >= len(matrices):
                raise PartwiseError(f"a vertex uses a joint that skins[{skin}] does not have")
        copies = self._scene.instance_matrices(node, to_bind_space)
        attributes = _vertex_attributes(shape := transform_shape(mesh.shape, copies))
        if skin is not None:
            attributes["JOINTS"] = np.tile(mesh.joints, (len(copies), 1))
            attributes["WEIGHTS"] = np.tile(mesh.weights, (len(copies), 1))
        targets = transform_morph_targets(mesh.targets, len(mesh.shape.vertices), copies[:, :3, :3])
        names, weights = self._morph_names_and_weights(node, len(targets))
        return RigBinding(node, first_vertex, matrices, attributes, skin, targets, names, weights), shape

    def _anchor_matrices(self, node: int) -> Floats:
        return self._scene.world_matrices[[anchor]] if (anchor := self.anchors[node]) >= 0 else np.eye(4)[None]

    def _add_skin(self, index: int) -> None:
        definition = self._document.item("skins", index)
        joints = np.array([self._scene.node_of_index[joint] for joint in definition["joints"]])
        inverses = np.tile(np.eye(4), (len(joints), 1, 1))
        if (accessor := definition.get("inverseBindMatrices")) is not None:
            inverses[:, :3] = self._document.accessor(accessor, np.arange(len(joints))).reshape(-1, 4, 4).mT[:, :3]
        worlds = self._scene.world_matrices[joints]
        # Where the rest pose is the bind pose these are all equal, except for joints that no vertex uses.
        matrices = np.nan_to_num(worlds @ inverses)
        typical = matrices[np.abs(matrices - np.median(matrices, axis=0)).sum(axis=(1, 2)).argmin()]
        is_identity = np.allclose(typical, np.eye(4), atol=_IDENTITY_TOLERANCE)
        if is_identity or not np.linalg.cond(typical[:3, :3]) < _MAX_CONDITION_NUMBER:
            typical = np.eye(4)
        inverses[:, :3] = inverses[:, :3] @ np.linalg.inv(typical)
        self.skins[index] = Skin(str(definition.get("name") or ""), joints, np.nan_to_num(inverses))
        self._skin_matrices[index] = typical, worlds @ inverses

    def _morph_names_and_weights(self, node: int, count: int) -> tuple[tuple[str, ...], Floats]:
        """The names of a node's `count` morph targets, if it has them all, and their default weights."""
        mesh = self._document.item("meshes", self._scene.mesh_nodes[node])
        given, weights = self._scene.nodes[node].get("weights") or mesh.get("weights") or [], np.zeros(count)
        weights[: len(given)] = given[:count]
        names = get_extras(mesh).get("targetNames")
        return tuple(map(str, names)) if isinstance(names, list) and len(names) == count else (), np.nan_to_num(weights)


def _vertex_attributes(shape: Shape) -> dict[str, NDArray[Any]]:
    """Positions, normals and tangents by vertex. In glTF, all corners of a vertex have the same."""
    attributes = {"POSITION": shape.vertices} | ({} if shape.normals is None else {"NORMAL": shape.normals})
    for name, field in _CORNER_ATTRIBUTES.items():
        if (values := getattr(shape, field)) is not None:
            attributes[name] = np.full((len(shape.vertices), values.shape[1]), np.nan, np.float32)
            attributes[name][shape.corners] = values
    return attributes


def _apply_rest_pose(shape: Shape, binding: RigBinding) -> Shape:
    """Morph and skin from bind space to the world. Under a reflection the faces still point outward."""
    posed = skin_rest_pose(binding, np.arange(len(shape.vertices))).attributes
    if shape.is_cloud:
        return replace(shape, vertices=posed["POSITION"], normals=posed.get("NORMAL"))
    if gltf_document.is_mirrored(binding):
        shape = transform_shape(shape, np.diag([-1.0, 1, 1, 1]))  # Only to reverse the winding.
    names = _CORNER_ATTRIBUTES.keys() & posed.keys()
    fields: Json = {_CORNER_ATTRIBUTES[name]: posed[name].astype(np.float32)[shape.corners] for name in names}
    return replace(shape, vertices=posed["POSITION"], **fields)


def _read_animations(
    document: GltfDocument, scene: GltfScene, target_counts: dict[int, int]
) -> tuple[list[Animation], tuple[str, ...]]:
    """The animations of the scene's nodes, and notes on the rest. `target_counts` has each morphed node's.

    A damaged animation is no error, since the rest pose does not depend on it.
    """
    value_count = 0
    keyframes = cache(lambda accessor: document.accessor(accessor).astype(np.float32))

    def read_channel(sampler: Json, node: int, path: str) -> AnimationChannel:
        nonlocal value_count
        width = target_counts[node] if path == "weights" else len(IDENTITY_TRS[path])
        value_count += width * (document.count(sampler["input"]) + document.count(sampler["output"]))
        if value_count > _MAX_KEYFRAME_VALUES:
            raise PartwiseError("too many keyframes")
        interpolation, times = sampler.get("interpolation", "LINEAR"), keyframes(sampler["input"]).ravel()
        values = keyframes(sampler["output"]).reshape(len(times) * _VALUES_PER_KEYFRAME[interpolation], width)
        if not (len(times) and np.isfinite(times).all() and np.isfinite(values).all()):
            raise PartwiseError("keyframes that are not numbers")
        return AnimationChannel(node, path, interpolation, times, values)

    animations, notes = [], []
    for number, definition in enumerate(document.root.get("animations") or []):
        channels, name = [], ""
        try:
            name = str(definition.get("name") or "")
            for channel in definition["channels"]:
                target = channel["target"]
                pointer = _NODE_POINTER.fullmatch(get_extension(target, "KHR_animation_pointer").get("pointer", ""))
                index, path = (int(pointer[1]), pointer[2]) if pointer else (target.get("node", -1), target["path"])
                node = scene.node_of_index.get(index)
                if path != "weights" and path not in IDENTITY_TRS:
                    notes.append("left out its animation of materials, lights, cameras or visibility")
                elif node is not None and (path != "weights" or node in target_counts):
                    channels.append(read_channel(definition["samplers"][channel["sampler"]], node, path))
        except (PartwiseError, *gltf_document.MALFORMED_JSON_ERRORS):
            notes.append(f"left out its animation {name or number!r}, which is damaged or too long")
        else:
            animations += [Animation(name, tuple(channels))] if channels else []
    return animations, tuple(dict.fromkeys(notes))
