"""STEP, through the `cad` extra, as a mesh of its solids."""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from partwise.errors import PartwiseError
from partwise.extras import require_extra
from partwise.io.gltf import read_gltf
from partwise.io.parsing import decode_text
from partwise.shape import Shape

STEP_SUFFIXES = ".step", ".stp"
_TESSELLATE_SCRIPT = """
import sys, pathlib, cascadio
data = sys.stdin.buffer.read()
glb = cascadio.load(data, tol_linear=0.05, tol_angular=0.4, tol_relative=True, include_brep=True)
pathlib.Path(sys.argv[1]).write_bytes(glb)
"""


def read_step(data: bytes, path: Path) -> Shape:
    """In the file's own unit of length."""
    glb, unit = tessellate_step(data)
    mesh, is_ours = read_gltf(glb, path), b"fitted by partwise" in data[:200]
    return replace(mesh, vertices=mesh.vertices / unit, up="z", metres_per_unit=unit, predicted=is_ours)


@lru_cache(maxsize=1)
def tessellate_step(data: bytes) -> tuple[bytes, float]:
    """A GLB in metres, and the metres in the file's unit.

    In a process of its own, since OpenCASCADE prints its complaints, and can crash on a damaged file.
    """
    text = decode_text(data)
    if "ISO-10303-21" not in text[:4096]:
        raise PartwiseError("is not a STEP file")
    if "END-ISO-10303-21" not in text:
        raise PartwiseError("is cut short")
    require_extra("reading STEP", "cascadio")
    text, unit = _normalise_units(text[text.index("ISO-10303-21") :])
    # Colours would split a solid into several meshes, of which only the first is given its surfaces.
    plain = text.replace("STYLED_ITEM", "UNSTYLED_ITEM").encode()
    with tempfile.TemporaryDirectory(prefix="partwise-") as folder:
        glb = Path(folder, "mesh.glb")
        run = subprocess.run([sys.executable, "-P", "-c", _TESSELLATE_SCRIPT, glb], input=plain, capture_output=True)
        if run.returncode or b'"POSITION"' not in (mesh := glb.read_bytes()):
            raise PartwiseError("is damaged STEP, or holds no surfaces")
    return mesh, unit


# MERGED: The unit of length of a STEP file's geometry.

_STRING_OR_COMMENT = r"'[^']*+'?|/\*.*?(?:\*/|\Z)"
_STATEMENT = re.compile(rf"(?:[^;'/]++|{_STRING_OR_COMMENT}|/)*+;?", re.DOTALL)
_IGNORED_TEXT = re.compile(rf"\s+|{_STRING_OR_COMMENT}", re.DOTALL)
_REPRESENTATION_CONTEXT = re.compile(r"(BREP_|SURFACE_|TESSELLATED_)?SHAPE_REPRESENTATION\(.*\),(#\d+)\)")
_ASSIGNED_UNITS = re.compile(r"GLOBAL_UNIT_ASSIGNED_CONTEXT\([^(]*\(([^)]*)")
_SI_UNIT = re.compile(r"SI_UNIT\((?:\*,)?(?:\.(\w+)\.|\$),\.METRE\.")
_CONVERSION_BASED_UNIT = re.compile(r"CONVERSION_BASED_UNIT\([^)]*(#\d+)\)")
_MEASURE = re.compile(r"\((\+?\d+\.?\d*(?:[eE][-+]?\d+)?)\)?,(#\d+)\)")
_SI_PREFIX_EXPONENTS = {
    None: 0,
    "KILO": 3,
    "HECTO": 2,
    "DECA": 1,
    "DECI": -1,
    "CENTI": -2,
    "MILLI": -3,
    "MICRO": -6,
    "NANO": -9,
}
_MAX_CONVERSIONS = 8


def _normalise_units(text: str) -> tuple[str, float]:
    """The text for OpenCASCADE, and the metres in the unit of most of the contexts that hold solids or surfaces.

    OpenCASCADE takes a unit for millimetres unless it is a plain multiple of a metric one, which a foot of twelve
    inches is not. So each conversion is written again in that way.
    """
    statements = _STATEMENT.findall(text)
    entities: dict[str, str] = {}
    places: dict[str, int] = {}
    for place, statement in enumerate(statements):
        if "UNIT" in statement or "SHAPE_REPRESENTATION" in statement:
            name, _, body = _IGNORED_TEXT.sub("", statement).partition("=")
            entities[name], places[name] = body, place

    metres: dict[str, float] = {}
    for name, body in entities.items():
        factor, base = _resolve_base_unit(name, entities)
        if (metric := _SI_UNIT.search(entities.get(base, ""))) and metric[1] in _SI_PREFIX_EXPONENTS:
            metres[name] = float(f"{factor * 10.0 ** _SI_PREFIX_EXPONENTS[metric[1]]:.12g}")
            if converted := _CONVERSION_BASED_UNIT.search(body):
                measure = f"LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE({factor:.15E}),{base})"
                statements[places[converted[1]]] = f"\n{converted[1]}={measure};"
    return "".join(statements), _geometry_unit(entities, metres)


def _resolve_base_unit(unit: str, entities: dict[str, str]) -> tuple[float, str]:
    """A factor, and the unit that is left once conversions are followed."""
    factor = 1.0
    for _ in range(_MAX_CONVERSIONS):
        converted = _CONVERSION_BASED_UNIT.search(entities.get(unit, ""))
        if not (measure := converted and _MEASURE.search(entities.get(converted[1], ""))):
            break
        factor, unit = factor * float(measure[1]), measure[2]
    return factor, unit


def _geometry_unit(entities: dict[str, str], metres: dict[str, float]) -> float:
    """A plain SHAPE_REPRESENTATION mostly holds only placements, so it counts only where there is no other kind."""
    representations = [found for body in entities.values() if (found := _REPRESENTATION_CONTEXT.search(body))]
    units = Counter[float]()
    for representation in [each for each in representations if each[1]] or representations:
        if assigned := _ASSIGNED_UNITS.search(entities.get(representation[2], "")):
            # There should be one length. Of several, OpenCASCADE takes the last, and with none, millimetres.
            units.update([metres[unit] for unit in assigned[1].split(",") if unit in metres][-1:])
    if not 1e-12 < (unit := max(units, key=units.__getitem__, default=0.001)) < 1e12:
        raise PartwiseError(f"has a unit of length of {unit:g} metres")
    return unit
