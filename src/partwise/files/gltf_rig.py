"""A glTF scene's meshes as one shape in the rest pose, with the rig that moves it."""

import json
from dataclasses import replace

import numpy as np

from partwise.files.assembly import flattened_scene, transformed
from partwise.files.gltf_animations import read_animations
from partwise.files.gltf_bindings import Binder
from partwise.files.gltf_document import Document, Json
from partwise.files.gltf_fields import transformed_splats
from partwise.files.gltf_primitives import Mesh
from partwise.files.gltf_scene import AT_REST, HELPER, Scene, extension_of, extras_of
from partwise.files.point_fields import is_splat
from partwise.shape import Floats, Ints, Node, Rig, Shape

LIGHTS = "KHR_lights_punctual"
_OUR_EXTRAS = {"label", "confidence", *HELPER}


def rigged_shape(document: Document, scene: Scene, meshes: dict[int, Mesh], predicted: bool) -> Shape:
    """`meshes` are by the places of their nodes. A `predicted` file's extras hold the labels of an earlier result."""
    target_counts = {place: len(mesh.targets) for place, mesh in meshes.items() if mesh.targets}
    animations, notes = read_animations(document, scene, target_counts)
    animated = {channel.node for _, channels in animations for channel in channels if channel.path != "weights"}
    binder = Binder(document, scene, meshes, animated)
    nodes, owners = _named_nodes(document, scene)

    bindings, posed = binder.bind()
    instances = [
        (owners[place], posed[place], np.eye(4))
        if place in posed
        else (owners[place], *_placed(mesh.shape, scene.with_copies(place, scene.world_matrices[place])))
        for place, mesh in meshes.items()
    ]
    shape = flattened_scene(nodes, instances)

    locators = tuple(place for place in scene.shown if _is_locator(scene.nodes[place]))
    asset = document.root["asset"]
    rig = Rig(
        nodes=tuple(json.dumps(_definition(document, node, predicted)) for node in scene.nodes),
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


def _named_nodes(document: Document, scene: Scene) -> tuple[list[Node], list[int]]:
    """The shape's nodes, and for each the one that its faces count as: itself, unless it is a helper."""
    nodes: list[Node] = []
    owners: list[int] = []
    for place, (node, parent) in enumerate(zip(scene.nodes[: scene.size], scene.parents, strict=False)):
        name = node.get("name")
        if (index := node.get("mesh")) is not None:
            name = name or document.item("meshes", index).get("name")
        is_helper = HELPER.items() <= extras_of(node).items()
        nodes.append(Node("" if is_helper else str(name or ""), parent if parent >= 0 else None))
        owners.append(owners[parent] if is_helper and parent >= 0 else place)
    return nodes, owners


def _placed(shape: Shape, placements: Floats) -> tuple[Shape, Floats]:
    """A mesh and its (N, 4, 4) transforms. Splats are transformed here, since their fields must follow."""
    if not is_splat(shape.vertex_fields) or np.allclose(placements[:, :3, :3], np.eye(3)):
        return shape, placements
    shape = transformed(shape, placements)
    return replace(shape, vertex_fields=transformed_splats(shape.vertex_fields, placements[:, :3, :3])), np.eye(4)


def _is_locator(node: Json) -> bool:
    is_empty_leaf = node.get("mesh") is None and not node.get("children")
    return is_empty_leaf or "camera" in node or bool(extension_of(node, LIGHTS))


def _definition(document: Document, node: Json, predicted: bool) -> Json:
    """What is kept of a node. A camera or a light that does not exist is no error."""
    definition = {key: node[key] for key in ("name", "matrix", *AT_REST) if key in node}
    if extras := {key: value for key, value in extras_of(node).items() if not (predicted and key in _OUR_EXTRAS)}:
        definition["extras"] = extras
    if (index := node.get("camera")) is not None and index in range(len(cameras := document.root.get("cameras", []))):
        definition["camera"] = cameras[index]
    if light := extension_of(node, LIGHTS):
        lights = extension_of(document.root, LIGHTS).get("lights", [])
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
