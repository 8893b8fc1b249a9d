"""A STEP file as its own truth: the exact surface of each face."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError
from partwise.geometry.grouping import component_labels, row_ids
from partwise.geometry.measures import primitive_distances
from partwise.geometry.ragged import RaggedArray
from partwise.io.gltf import iter_scene_meshes
from partwise.io.gltf_document import GltfDocument
from partwise.io.parsing import Json
from partwise.io.step import tessellate_step
from partwise.parts import FREEFORM, PRIMITIVE_PARAMETERS, Part, Parts, Primitive, Source
from partwise.shape import Floats, Ints, Shape

_BREP_KEYS = {
    "point": ("origin", "apex", "center"),
    "axis": ("axis", "normal"),
    "radius": ("radius", "major_radius"),
    "minor_radius": ("minor_radius",),
    "half_angle": ("semi_angle",),
}


def read_step_faces(path: Path, shape: Shape) -> Parts:
    """The truth about the `shape` that was read from `path`. Faces that touch on one surface are one part."""
    document, primitives, face_of = GltfDocument(tessellate_step(path.read_bytes())[0], path), list[Primitive](), []
    for mesh, matrix in iter_scene_meshes(document):
        for own in mesh["primitives"]:
            if (faces := own.get("extensions", {}).get("TM_brep_faces")) is None:
                raise PartwiseError("has triangles with no exact face, so it is no example for `fit`")
            face_of.append(len(primitives) + document.accessor(faces["faceIndices"]).ravel().astype(np.int64))
            primitives += [
                _primitive_from_brep(face or {}, matrix, shape.metres_per_unit or 1) for face in faces["faces"]
            ]
    used, face = np.unique(np.concatenate(face_of), return_inverse=True)
    corners = RaggedArray.from_pairs(np.repeat(face, 3), shape.corners, len(used))
    primitives = [
        _orient_cone_axis(primitives[own], shape.vertices[corners.at(number)]) for number, own in enumerate(used)
    ]
    _, leaders, part = np.unique(
        _merge_cosurface_faces(primitives, corners, shape.vertices), return_index=True, return_inverse=True
    )
    return Parts(tuple(Part(primitive=primitives[own]) for own in leaders), part[face], Source.from_shape(shape))


def _primitive_from_brep(face: Json, matrix: Floats, unit: float) -> Primitive:
    if (kind := face.get("type")) not in PRIMITIVE_PARAMETERS:
        return Primitive(FREEFORM)
    numbers = {name: next(face[key] for key in _BREP_KEYS[name] if key in face) for name in PRIMITIVE_PARAMETERS[kind]}
    for name, value in numbers.items():
        if name == "point":
            numbers[name] = tuple(((matrix[:3, :3] @ value + matrix[:3, 3]) / unit).tolist())
        elif name == "axis":
            numbers[name] = tuple((matrix[:3, :3] @ value).tolist())
        else:
            numbers[name] = abs(value) if name == "half_angle" else value / unit
    return Primitive(kind, **numbers)


def _orient_cone_axis(primitive: Primitive, points: Floats) -> Primitive:
    """A cone, with its axis turned towards its (N, 3) points."""
    if primitive.type != "cone" or (points.mean(axis=0) - primitive.point) @ primitive.axis > 0:
        return primitive
    x, y, z = primitive.axis or (0, 0, 0)
    return replace(primitive, axis=(-x, -y, -z))


def _merge_cosurface_faces(primitives: list[Primitive], corners: RaggedArray, vertices: Floats) -> Ints:
    """(faces,) one id for those that touch on one surface, as the two halves of a hole do in many files."""
    tolerance = 1e-5 * np.ptp(vertices, axis=0).max()
    places = row_ids(np.round(vertices / tolerance))
    at_place = RaggedArray.from_pairs(places[corners.items], corners.owners, places.max() + 1)
    pairs = [
        (own, other)
        for own, primitive in enumerate(primitives)
        for other in np.unique(at_place.gather(places[corners.at(own)]))
        if primitive.is_surface and primitives[other].type == primitive.type
        if primitive_distances(primitive, vertices[corners.at(other)]).max() < tolerance
    ]
    return component_labels(len(primitives), *np.array(pairs, np.int64).reshape(-1, 2).T)
