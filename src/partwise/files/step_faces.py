"""A STEP file as its own truth: the exact surface of each face."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.gltf import placed_meshes
from partwise.files.gltf_document import Document, Json
from partwise.files.step import converted
from partwise.geometry.distances import distances_from
from partwise.geometry.pieces import components, row_ids
from partwise.geometry.ragged import Lists
from partwise.parts import Part, Parts, Source
from partwise.primitives import FREEFORM, NUMBERS, Primitive
from partwise.shape import Floats, Ints, Shape

_KEYS = {
    "point": ("origin", "apex", "center"),
    "axis": ("axis", "normal"),
    "radius": ("radius", "major_radius"),
    "minor_radius": ("minor_radius",),
    "half_angle": ("semi_angle",),
}


def read_step_faces(path: Path, shape: Shape) -> Parts:
    """The truth about the `shape` that was read from `path`. Faces that touch on one surface are one part."""
    document, primitives, face_of = Document(converted(path.read_bytes())[0], path), list[Primitive](), []
    for mesh, matrix in placed_meshes(document):
        for own in mesh["primitives"]:
            if (faces := own.get("extensions", {}).get("TM_brep_faces")) is None:
                raise PartwiseError("has triangles with no exact face, so it is no example for `fit`")
            face_of.append(len(primitives) + document.accessor(faces["faceIndices"]).ravel().astype(np.int64))
            primitives += [_primitive(face or {}, matrix, shape.metres_per_unit or 1) for face in faces["faces"]]
    used, face = np.unique(np.concatenate(face_of), return_inverse=True)
    corners = Lists.of_pairs(np.repeat(face, 3), shape.corners, len(used))
    primitives = [_opened(primitives[own], shape.vertices[corners.at(number)]) for number, own in enumerate(used)]
    _, leaders, part = np.unique(_joined(primitives, corners, shape.vertices), return_index=True, return_inverse=True)
    return Parts(tuple(Part(primitive=primitives[own]) for own in leaders), part[face], Source.of(shape))


def _primitive(face: Json, matrix: Floats, unit: float) -> Primitive:
    if (kind := face.get("type")) not in NUMBERS:
        return Primitive(FREEFORM)
    numbers = {name: next(face[key] for key in _KEYS[name] if key in face) for name in NUMBERS[kind]}
    for name, value in numbers.items():
        if name == "point":
            numbers[name] = tuple(((matrix[:3, :3] @ value + matrix[:3, 3]) / unit).tolist())
        elif name == "axis":
            numbers[name] = tuple((matrix[:3, :3] @ value).tolist())
        else:
            numbers[name] = abs(value) if name == "half_angle" else value / unit
    return Primitive(kind, **numbers)


def _opened(primitive: Primitive, points: Floats) -> Primitive:
    """A cone, with its axis turned towards its (N, 3) points."""
    if primitive.type != "cone" or (points.mean(axis=0) - primitive.point) @ primitive.axis > 0:
        return primitive
    x, y, z = primitive.axis or (0, 0, 0)
    return replace(primitive, axis=(-x, -y, -z))


def _joined(primitives: list[Primitive], corners: Lists, vertices: Floats) -> Ints:
    """(faces,) one id for those that touch on one surface, as the two halves of a hole do in many files."""
    tolerance = 1e-5 * np.ptp(vertices, axis=0).max()
    places = row_ids(np.round(vertices / tolerance))
    at_place = Lists.of_pairs(places[corners.items], corners.owners, places.max() + 1)
    pairs = [
        (own, other)
        for own, primitive in enumerate(primitives)
        for other in np.unique(at_place.joined(places[corners.at(own)]))
        if primitive.is_surface and primitives[other].type == primitive.type
        if distances_from(primitive, vertices[corners.at(other)]).max() < tolerance
    ]
    return components(len(primitives), *np.array(pairs, np.int64).reshape(-1, 2).T)
