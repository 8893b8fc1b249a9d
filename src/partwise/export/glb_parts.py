"""The meshes of a GLB: one for each part, or one for each piece of a part whose pieces do not move as one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from partwise.errors import PartwiseError
from partwise.export.glb_binding import in_bind_space, with_bindings
from partwise.export.glb_buffer import INDICES, VERTICES, Buffer
from partwise.export.glb_materials import Materials, part_materials
from partwise.export.glb_vertices import Vertices, of_points, of_triangles
from partwise.files.gltf_document import Json
from partwise.files.gltf_materials import Needs
from partwise.geometry.ragged import members_of
from partwise.geometry.triangles import triangulate
from partwise.parts import Parts
from partwise.shape import Binding, Floats, Ints, Material, Rig, Shape

_POINTS = 0
_FARTHEST_PIVOT = 10_000
"""In lengths of its part."""


class Piece(NamedTuple):
    """Primitives, each with its material's index, that move as `binding` does. With none they are in the world."""

    binding: Binding | None
    primitives: list[tuple[Vertices, int | None]]


class Drawing(NamedTuple):
    """A part's index, its faces or points, its pieces, and whether those keep the order of the faces."""

    part: int
    elements: Ints
    pieces: list[Piece]
    is_in_order: bool


def drawings(shape: Shape, parts: Parts, materials: Materials, by_part: bool) -> Iterator[Drawing]:
    """Of each part with something to draw."""
    shape, binding_of = with_bindings(shape)
    element: Ints
    rows: Ints
    if shape.is_cloud:
        element = rows = np.flatnonzero(shape.is_finite)
    else:
        rows, element = triangulate(shape)
    table, swatches = None if by_part else shape.materials, part_materials(parts) if by_part else None
    # Faces with no material looked like glTF's default one if they came from glTF. That is metal, so others are matt.
    bare = None if shape.name.lower().endswith((".glb", ".gltf")) else Material("plain")
    scratch = np.empty(len(shape.vertices), np.int32)

    def primitive(chosen: Ints, material: Material | None, binding: Binding | None) -> tuple[Vertices, int | None]:
        number, needs = materials.add(material) if material else (None, Needs(0, False))
        if shape.is_cloud:
            vertices = of_points(shape, rows[chosen], not by_part)
        else:
            vertices = of_triangles(shape, rows.take(chosen, axis=0).ravel(), needs, not by_part, scratch)
        return in_bind_space(shape, vertices, binding) if binding else vertices, number

    def grouped(members: Ints, of_element: Ints | None) -> dict[int, Ints]:
        return {-1: members} if of_element is None else _grouped(members, of_element[element[members]])

    for index, members in enumerate(members_of(_narrow(parts.part_of)[element], len(parts.parts))):
        if not len(members):
            continue
        pieces: dict[object, Piece] = {}
        order = []
        for number, bound in grouped(members, binding_of).items():
            binding = shape.rig.bindings[number] if shape.rig and number >= 0 else None
            piece = pieces.setdefault(shape.rig and binding and _motion(shape.rig, binding), Piece(binding, []))
            for own, chosen in grouped(bound, table.of_face if table else None).items():
                material = swatches[index] if swatches else table.items[own] if table and own >= 0 else bare
                piece.primitives.append(primitive(chosen, material, binding))
                order.append(chosen)
        is_in_order = len(pieces) == 1 and np.array_equal(np.concatenate(order), members)
        yield Drawing(index, element[members], list(pieces.values()), is_in_order)


def origin_of(piece: Piece, pivot: Floats | None = None) -> Floats:
    """(3,) the `pivot`, or the middle of its box if there is none, or one so far off that float32 would blur it."""
    columns = [[(column.min(), column.max()) for column in vertices.positions.T] for vertices, _ in piece.primitives]
    lowest, highest = np.min(columns, axis=(0, 2)), np.max(columns, axis=(0, 2))
    centre = lowest / 2 + highest / 2
    is_near = pivot is not None and np.abs(pivot - centre).max() <= _FARTHEST_PIVOT * (highest - lowest).max()
    return pivot if pivot is not None and is_near else centre


def mesh_of(buffer: Buffer, name: str, piece: Piece, origin: Floats, rotation: Floats | None = None) -> Json:
    """In the frame of a node at the (3,) `origin`, perhaps with a (3, 3) `rotation`."""
    primitives = []
    for vertices, material in piece.primitives:
        local = vertices._replace(positions=vertices.positions - origin)
        primitives.append(_primitive(buffer, local if rotation is None else local.rotated(rotation.T), material))
    mesh: Json = {"name": name, "primitives": primitives}
    if (binding := piece.binding) and binding.targets:
        mesh["weights"] = binding.weights.tolist()
        mesh |= {"extras": {"targetNames": binding.target_names}} if binding.target_names else {}
    return mesh


def _motion(rig: Rig, binding: Binding) -> tuple[str, int]:
    """Equal for the bindings that can share one mesh."""
    if binding.targets:
        return "weights", binding.node
    return ("anchor", int(rig.anchors[binding.node])) if binding.skin is None else ("skin", binding.skin)


def _grouped(members: Ints, label: Ints) -> dict[int, Ints]:
    """Ascending `members` by their labels, from -1 up. The groups come in the order of their first."""
    order = np.argsort(_narrow(label + 1), kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(label[order])) + 1)
    return {int(label[group[0]]): members[group] for group in sorted(groups, key=lambda group: group[0])}


def _narrow(labels: Ints) -> Ints:
    """In the smallest type that holds them. NumPy sorts numbers of up to 16 bits in linear time."""
    return labels.astype(np.min_scalar_type(labels.max()))


def _primitive(buffer: Buffer, vertices: Vertices, material: int | None) -> Json:
    with np.errstate(over="ignore"):
        positions = vertices.positions.astype(np.float32)
    if not np.isfinite(positions).all():
        raise PartwiseError("is too large for a GLB, whose coordinates are 32-bit numbers")
    attributes = {"POSITION": buffer.accessor(positions, VERTICES, bounded=True)}
    for name, values in vertices.attributes.items():
        attributes[name] = buffer.accessor(values, VERTICES, normalised=name == "COLOR_0")
    primitive: Json = {"attributes": attributes}
    primitive |= (
        {"mode": _POINTS} if vertices.indices is None else {"indices": buffer.accessor(vertices.indices, INDICES)}
    )
    if vertices.targets:
        primitive["targets"] = [
            {name: buffer.displacements(changes, len(positions)) for name, changes in target.items()}
            for target in vertices.targets
        ]
    return primitive if material is None else primitive | {"material": material}
