"""The meshes of a glTF that can move: in bind space, and in the rest pose that their skins and morph weights give."""

from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.assembly import flattened_scene, transformed
from partwise.files.gltf_document import Document
from partwise.files.gltf_primitives import Mesh
from partwise.files.gltf_scene import Scene, extras_of
from partwise.geometry.skinning import rest_pose
from partwise.shape import Binding, Displacements, Floats, Shape, Skin, normal_matrices, unscaled

_AT_CORNERS = {"NORMAL": "corner_normals", "TANGENT": "tangents"}


class Binder:
    """Puts meshes in bind space. A skin's is moved to where its joints have it in the rest pose.

    That changes no pose. But a program that ignores skins then shows our copy where it belongs, and a mirrored
    skeleton cannot turn it inside out.

    Attributes:
        skins: by their indices in the file, with inverse bind matrices to suit.
        anchors: (nodes,) as in `Rig`, and so are `offsets`.
    """

    def __init__(self, document: Document, scene: Scene, meshes: dict[int, Mesh], animated: set[int]) -> None:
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

    def bind(self) -> tuple[list[Binding], dict[int, Shape]]:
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
                    posed[place] = _posed(shape, binding)
            elif anchor >= 0:
                instances = [(0, self._meshes[i].shape, scene.with_copies(i, self.offsets[i])) for i in places]
                attributes = _vertex_attributes(flattened_scene([], instances))
                bindings.append(Binding(place, first_vertex, self._anchor_matrices(place), attributes))
            first_vertex += sum(len(self._meshes[i].shape.vertices) * scene.copy_count(i) for i in places)
        return bindings, posed

    def _deformable(self, place: int, first_vertex: int) -> tuple[Binding, Shape]:
        """The binding of a node with a skin or morph targets, and its mesh in bind space."""
        mesh, skin = self._meshes[place], self._skin_of.get(place)
        if skin is None:
            to_bind_space, matrices = self.offsets[place], self._anchor_matrices(place)
        else:
            to_bind_space, matrices = self._skin_spaces[skin]
            if mesh.joints.max() >= len(matrices):
                raise PartwiseError(f"a vertex uses a joint that skins[{skin}] does not have")
        copies = self._scene.with_copies(place, to_bind_space)
        shape = transformed(mesh.shape, copies)
        attributes = _vertex_attributes(shape)
        if skin is not None:
            influences = {"JOINTS": mesh.joints, "WEIGHTS": mesh.weights}
            attributes |= {name: np.tile(values, (len(copies), 1)) for name, values in influences.items()}
        targets = _transformed_targets(mesh, copies[:, :3, :3])
        names, weights = self._morphing(place, len(targets))
        return Binding(place, first_vertex, matrices, attributes, skin, targets, names, weights), shape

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
        names, given = extras_of(mesh).get("targetNames"), node.get("weights") or mesh.get("weights") or []
        weights = np.zeros(count)
        weights[: len(given)] = given[:count]
        is_named = isinstance(names, list) and len(names) == count
        return tuple(map(str, names)) if names and is_named else (), np.nan_to_num(weights)


def _vertex_attributes(shape: Shape) -> dict[str, NDArray[Any]]:
    """In glTF, the corners of one vertex have one normal and one tangent."""
    attributes = {"POSITION": shape.vertices} | ({} if shape.normals is None else {"NORMAL": shape.normals})
    for name, field in _AT_CORNERS.items():
        if (values := getattr(shape, field)) is not None:
            attributes[name] = np.full((len(shape.vertices), values.shape[1]), np.nan, np.float32)
            attributes[name][shape.corners] = values
    return attributes


def _transformed_targets(mesh: Mesh, matrices: Floats) -> tuple[dict[str, Displacements], ...]:
    """For a copy of the mesh under each of (N, 3, 3) matrices."""
    if not mesh.targets or np.array_equal(matrices, np.eye(3)[None]):
        return mesh.targets
    by_name = {"POSITION": matrices, "NORMAL": unscaled(normal_matrices(matrices)), "TANGENT": unscaled(matrices)}
    firsts = np.arange(len(matrices))[:, None] * len(mesh.shape.vertices)

    def copies(name: str, changes: Displacements) -> Displacements:
        values = (changes.values @ by_name[name].mT).reshape(-1, 3).astype(np.float32)
        return Displacements((firsts + changes.rows).ravel(), np.nan_to_num(values))

    return tuple({name: copies(name, changes) for name, changes in target.items()} for target in mesh.targets)


def _posed(shape: Shape, binding: Binding) -> Shape:
    """From bind space to the world. Under a mirror its faces still point outward."""
    posed = rest_pose(binding, np.arange(len(shape.vertices))).attributes
    if shape.is_cloud:
        return replace(shape, vertices=posed["POSITION"], normals=posed.get("NORMAL"))
    if is_mirrored(binding):
        shape = transformed(shape, np.diag([-1.0, 1, 1, 1]))  # For the order of its corners.
    fields: dict[str, Any] = {
        field: posed[name].astype(np.float32)[shape.corners] for name, field in _AT_CORNERS.items() if name in posed
    }
    return replace(shape, vertices=posed["POSITION"], **fields)


def is_mirrored(binding: Binding) -> bool:
    """Whether its faces are wound the other way in bind space than in the world."""
    return binding.skin is None and bool(np.linalg.det(binding.matrices[0, :3, :3]) < 0)
