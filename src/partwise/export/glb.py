"""Binary glTF with one named node a part, nested as the labels or the joints are, that moves as the input did."""

from dataclasses import asdict, replace

import numpy as np

from partwise.export.animation import animation_of, nest_links
from partwise.export.frame import metres_per_unit, rotation_to_y_up
from partwise.export.glb_buffer import Buffer
from partwise.export.glb_hierarchy import Hierarchy, RigCopier, finite_json, quaternion_of, rotation_of, source_node
from partwise.export.glb_materials import Materials, has_own_look
from partwise.export.glb_parts import Drawing, Piece, drawings, mesh_of, origin_of
from partwise.files.gltf_document import Json
from partwise.files.gltf_scene import HELPER
from partwise.files.results import REORDERED
from partwise.parts import Part, Parts
from partwise.physics import Physics
from partwise.shape import Binding, Floats, Shape
from partwise.version import __version__


def encode_glb(shape: Shape, parts: Parts, physics: Physics | None = None, by_part: bool = False) -> bytes:
    """The parts as a GLB file. Points with no position are left out, and so is a part with nothing to draw.

    It looks and moves as the shape does. Parts get colours of their own if `by_part`, or if the shape has no look.
    Each part's origin is its joint, its pivot or its centre, which JSON holds in float64, so far-off coordinates keep
    their precision. `physics` overrides the file's unit and up axis.
    """
    buffer = Buffer()
    materials, nodes = Materials(buffer), _PartNodes(shape, parts, buffer)
    for drawing in drawings(shape, parts, materials, by_part or not has_own_look(shape)):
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
    asset = {"version": "2.0", "generator": f"partwise {__version__}"} | finite_json(
        shape.rig.credits if shape.rig else "{}"
    )
    document = {"asset": asset, "scene": 0, "scenes": [scene], "nodes": hierarchy.nodes, "meshes": nodes.meshes}
    return buffer.file_with(document | materials.entries(entries.get("extensions", ())) | entries)


class _PartNodes:
    """The node of each part. It holds the part's mesh, unless the part is in pieces that move apart.

    Then each piece is a helper node under it. So is a link's piece with a binding, which must follow the joint too.
    """

    def __init__(self, shape: Shape, parts: Parts, buffer: Buffer) -> None:
        self._shape, self._parts, self._buffer, self._is_jointed = shape, parts, buffer, parts.is_jointed
        self.meshes: list[Json] = []
        self._nodes: dict[int, Json] = {}
        self._bindings: dict[int, Binding | None] = {}
        self._pieces: dict[int, list[tuple[Json, Binding | None]]] = {}

    def add(self, drawing: Drawing) -> None:
        index, rig, table = drawing.part, self._shape.rig, self._shape.nodes
        part, (first, *others) = self._parts.parts[index], drawing.pieces
        source, is_whole = source_node(rig, table.of_face[drawing.elements]) if rig and table else (-1, False)
        if others or (first.binding and self._is_jointed):
            node: Json = {"translation": list(part.joint.origin if part.joint else (0, 0, 0))}
            self._pieces[index] = [
                (self._mesh_node(drawing, piece, origin_of(piece)) | {"extras": HELPER}, piece.binding)
                for piece in drawing.pieces
            ]
        elif part.joint:
            node = self._mesh_node(drawing, first, np.array(part.joint.origin, np.float64))
        else:
            self._bindings[index] = first.binding
            anchor = rig.anchors[first.binding.node] if rig and first.binding else -1
            has_pivot = rig and is_whole and rig.anchors[source] == anchor and not self._is_jointed
            pivot = rig.offsets[source] if rig and has_pivot else None
            origin = origin_of(first, None if pivot is None else pivot[:3, 3])
            node = self._mesh_node(drawing, first, origin, None if pivot is None else rotation_of(pivot))
        extras = finite_json(rig.nodes[source]).get("extras", {}) if rig and source >= 0 else {}
        self._nodes[index] = {"name": self._parts.name_of(index), **node, "extras": extras | _extras(part)}

    def nested(self) -> tuple[Hierarchy, Json]:
        """All the nodes, and the skins, animations, cameras and lights that they add to the document."""
        poses = []
        if self._is_jointed:
            nodes, roots, node_of = nest_links(self._nodes, self._parts)
            poses.append(animation_of(self._buffer, self._parts, nodes, node_of))
        else:
            nodes, roots, node_of = list(self._nodes.values()), [], {part: i for i, part in enumerate(self._nodes)}
        hierarchy, rig = Hierarchy(nodes, roots), self._shape.rig
        copier = rig and RigCopier(rig, hierarchy, self._buffer, {node["name"] for node in nodes})

        def attach(child: int, binding: Binding | None, parent: int | None) -> None:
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
                host = hierarchy.add_child({"translation": back, "extras": HELPER}, host)
            for piece, binding in self._pieces.get(part, ()):
                attach(hierarchy.add(piece), binding, host)

        entries = copier.finish() if copier else {}
        return hierarchy, entries | ({"animations": poses + entries.get("animations", [])} if poses else {})

    def _mesh_node(self, drawing: Drawing, piece: Piece, origin: Floats, rotation: Floats | None = None) -> Json:
        """At a (3,) `origin`, and perhaps with a (3, 3) `rotation`. With a skin, which ignores both, it has neither."""
        node: Json = {"mesh": len(self.meshes)}
        if piece.binding and piece.binding.skin is not None:
            origin, rotation = np.zeros(3), None
        elif rotation is None or np.allclose(rotation, np.eye(3)):
            node["translation"], rotation = origin.tolist(), None
        else:
            node |= {"translation": origin.tolist(), "rotation": quaternion_of(rotation).tolist()}
        mesh = mesh_of(self._buffer, self._parts.name_of(drawing.part), piece, origin, rotation)
        if not drawing.is_in_order:
            mesh.setdefault("extras", {})[REORDERED] = True
        self.meshes.append(mesh)
        return node


def _extras(part: Part) -> Json:
    extras: Json = {"label": part.label}
    if part.confidence is not None:
        extras["confidence"] = float(part.confidence)
    return extras
