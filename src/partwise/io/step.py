"""STEP, through the `cad` extra: a tessellation of its solids, and its B-rep faces as ground truth for fitting."""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError, require_extra
from partwise.geometry.grouping import RaggedArray, component_labels, row_ids
from partwise.geometry.measures import primitive_distances
from partwise.io.gltf import read_gltf
from partwise.io.gltf_document import GltfDocument, GltfScene, get_extension
from partwise.io.parsing import Json, decode_text
from partwise.parts import FREEFORM, PRIMITIVE_PARAMETERS, Part, Parts, Primitive, Source
from partwise.shape import Floats, Ints, Shape

_TESSELLATE_SCRIPT = """
import sys, pathlib, cascadio
glb = cascadio.load(sys.stdin.buffer.read(), tol_linear=0.05, tol_angular=0.4, tol_relative=True, include_brep=True)
pathlib.Path(sys.argv[1]).write_bytes(glb)
"""
_MAX_MAGIC_OFFSET, _MAX_GENERATOR_OFFSET = 4096, 200

_STRING_OR_COMMENT = r"'[^']*+'?|/\*.*?(?:\*/|\Z)"
_STATEMENT = re.compile(rf"(?:[^;'/]++|{_STRING_OR_COMMENT}|/)*+;?", re.DOTALL)
_IGNORED_TEXT = re.compile(rf"\s+|{_STRING_OR_COMMENT}", re.DOTALL)
_REPRESENTATION_CONTEXT = re.compile(r"(BREP_|SURFACE_|TESSELLATED_)?SHAPE_REPRESENTATION\(.*\),(#\d+)\)")
_ASSIGNED_UNITS = re.compile(r"GLOBAL_UNIT_ASSIGNED_CONTEXT\([^(]*\(([^)]*)")
_SI_UNIT = re.compile(r"SI_UNIT\((?:\*,)?(?:\.(\w+)\.|\$),\.METRE\.")
_CONVERSION_BASED_UNIT = re.compile(r"CONVERSION_BASED_UNIT\([^)]*(#\d+)\)")
_MEASURE = re.compile(r"\((\+?\d+\.?\d*(?:[eE][-+]?\d+)?)\)?,(#\d+)\)")
_EXPONENTS = {"KILO": 3, "HECTO": 2, "DECA": 1, None: 0, "DECI": -1, "CENTI": -2, "MILLI": -3, "MICRO": -6, "NANO": -9}
_MAX_CONVERSIONS = 8
_MIN_METRES_PER_UNIT, _MAX_METRES_PER_UNIT = 1e-12, 1e12

_SAME_SURFACE_TOLERANCE = 1e-5  # Of the shape's size.
_BREP_KEYS = {  # cascadio's keys for each parameter of a Primitive.
    "point": ("origin", "apex", "center"),
    "axis": ("axis", "normal"),
    "radius": ("radius", "major_radius"),
    "minor_radius": ("minor_radius",),
    "half_angle": ("semi_angle",),
}


def read_step(data: bytes, path: Path) -> Shape:
    """The tessellation, in the file's unit of length, without the rig, fields and notes of the intermediate GLB."""
    glb, unit = _tessellate(data)
    mesh = replace(read_gltf(glb, path), rig=None, vertex_fields={}, notes=())
    predicted = b"fitted by partwise" in data[:_MAX_GENERATOR_OFFSET]
    return replace(mesh, vertices=mesh.vertices / unit, up="z", metres_per_unit=unit, predicted=predicted)


def read_step_faces(path: Path, shape: Shape) -> Parts:
    """The B-rep faces of the `shape` that was read from `path`. Faces that touch on one surface are one part."""
    scene = GltfScene(document := GltfDocument(_tessellate(path.read_bytes())[0], path))
    surfaces, surface_of = list[Primitive](), []
    for node, mesh in scene.mesh_nodes.items():
        for triangles in document.item("meshes", mesh)["primitives"]:
            if not (brep := get_extension(triangles, "TM_brep_faces")):
                raise PartwiseError("has triangles with no exact face, so it is no example for `fit`")
            surface_of.append(len(surfaces) + document.accessor(brep["faceIndices"]).ravel().astype(np.int64))
            matrix, unit = scene.world_matrices[node], shape.metres_per_unit or 1
            surfaces += [_primitive_from_brep(face or {}, matrix, unit) for face in brep["faces"]]
    used, face_of = np.unique(np.concatenate(surface_of), return_inverse=True)
    corners = RaggedArray.from_pairs(np.repeat(face_of, 3), shape.corners, len(used))
    surfaces = [_orient_cone(surfaces[index], shape.vertices[corners.at(face)]) for face, index in enumerate(used)]
    groups = _group_by_surface(surfaces, corners, shape.vertices)
    _, firsts, part_of = np.unique(groups, return_index=True, return_inverse=True)
    return Parts(tuple(Part(primitive=surfaces[face]) for face in firsts), part_of[face_of], Source.from_shape(shape))


@lru_cache(maxsize=1)
def _tessellate(data: bytes) -> tuple[bytes, float]:
    """A GLB in metres, and the file's unit. In a subprocess, since OpenCASCADE prints, and can crash on damage."""
    text = decode_text(data)
    if (start := text.find("ISO-10303-21", 0, _MAX_MAGIC_OFFSET)) < 0:
        raise PartwiseError("is not a STEP file")
    if "END-ISO-10303-21" not in text:
        raise PartwiseError("is cut short")
    require_extra("reading STEP", "cascadio")
    text, unit = _normalise_units(text[start:])
    # Colours would split a solid into several meshes, of which only the first is given its surfaces.
    plain = text.replace("STYLED_ITEM", "UNSTYLED_ITEM").encode()
    with tempfile.TemporaryDirectory(prefix="partwise-") as folder:
        output = Path(folder, "mesh.glb")
        run = subprocess.run([sys.executable, "-P", "-c", _TESSELLATE_SCRIPT, output], input=plain, capture_output=True)
        if run.returncode or b'"POSITION"' not in (glb := output.read_bytes()):
            raise PartwiseError("is damaged STEP, or holds no surfaces")
    return glb, unit


def _normalise_units(text: str) -> tuple[str, float]:
    """Rewrite each unit conversion as a multiple of an SI unit. Also returns the metres in the geometry's unit.

    OpenCASCADE takes any other unit, such as a foot of twelve inches, for millimetres.
    """
    statements, entities, positions = _STATEMENT.findall(text), dict[str, str](), dict[str, int]()
    for position, statement in enumerate(statements):
        if "UNIT" in statement or "SHAPE_REPRESENTATION" in statement:
            name, _, body = _IGNORED_TEXT.sub("", statement).partition("=")
            entities[name], positions[name] = body, position
    metres: dict[str, float] = {}
    for name, body in entities.items():
        factor, base = 1.0, name
        for _ in range(_MAX_CONVERSIONS):
            conversion = _CONVERSION_BASED_UNIT.search(entities.get(base, ""))
            if not (measure := conversion and _MEASURE.search(entities.get(conversion[1], ""))):
                break
            factor, base = factor * float(measure[1]), measure[2]
        if (si_unit := _SI_UNIT.search(entities.get(base, ""))) and si_unit[1] in _EXPONENTS:
            metres[name] = float(f"{factor * 10.0 ** _EXPONENTS[si_unit[1]]:.12g}")
            if conversion := _CONVERSION_BASED_UNIT.search(body):
                direct = f"LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE({factor:.15E}),{base})"
                statements[positions[conversion[1]]] = f"\n{conversion[1]}={direct};"
    return "".join(statements), _geometry_unit(entities, metres)


def _geometry_unit(entities: dict[str, str], metres: dict[str, float]) -> float:
    """The commonest unit of the contexts that hold solids or surfaces, or failing those, of plain representations."""
    representations = list(filter(None, map(_REPRESENTATION_CONTEXT.search, entities.values())))
    counts = Counter[float]()
    for representation in [match for match in representations if match[1]] or representations:
        if assigned := _ASSIGNED_UNITS.search(entities.get(representation[2], "")):
            # There should be one length. Of several, OpenCASCADE takes the last, and with none, millimetres.
            counts.update([metres[unit] for unit in assigned[1].split(",") if unit in metres][-1:])
    if not _MIN_METRES_PER_UNIT < (unit := max(counts, key=counts.__getitem__, default=0.001)) < _MAX_METRES_PER_UNIT:
        raise PartwiseError(f"has a unit of length of {unit:g} metres")
    return unit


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


def _orient_cone(primitive: Primitive, points: Floats) -> Primitive:
    """Point a cone's axis towards its (N, 3) points."""
    if primitive.type != "cone" or (points.mean(axis=0) - primitive.point) @ primitive.axis > 0:
        return primitive
    x, y, z = primitive.axis or (0, 0, 0)
    return replace(primitive, axis=(-x, -y, -z))


def _group_by_surface(surfaces: list[Primitive], corners: RaggedArray, vertices: Floats) -> Ints:
    """(faces,) connected components of the faces that touch on one surface, as the two halves of a hole often do."""
    tolerance = _SAME_SURFACE_TOLERANCE * np.ptp(vertices, axis=0).max()
    welded = row_ids(np.round(vertices / tolerance))
    faces_at = RaggedArray.from_pairs(welded[corners.items], corners.owners, welded.max() + 1)
    pairs = [
        (face, neighbour)
        for face, surface in enumerate(surfaces)
        for neighbour in np.unique(faces_at.gather(welded[corners.at(face)]))
        if surface.is_surface and surfaces[neighbour].type == surface.type
        if primitive_distances(surface, vertices[corners.at(neighbour)]).max() < tolerance
    ]
    return component_labels(len(surfaces), *np.array(pairs, np.int64).reshape(-1, 2).T)
