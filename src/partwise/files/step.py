"""STEP, through the `cad` extra, as a mesh of its solids."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from partwise.errors import PartwiseError
from partwise.files.extras import require
from partwise.files.gltf import read_gltf
from partwise.files.step_units import with_plain_units
from partwise.files.text import decode
from partwise.shape import Shape

STEP_SUFFIXES = ".step", ".stp"
_CONVERT = """
import sys, pathlib, cascadio
data = sys.stdin.buffer.read()
glb = cascadio.load(data, tol_linear=0.05, tol_angular=0.4, tol_relative=True, include_brep=True)
pathlib.Path(sys.argv[1]).write_bytes(glb)
"""


def read_step(data: bytes, path: Path) -> Shape:
    """In the file's own unit of length."""
    glb, unit = converted(data)
    mesh, is_ours = read_gltf(glb, path), b"fitted by partwise" in data[:200]
    return replace(mesh, vertices=mesh.vertices / unit, up="z", metres_per_unit=unit, predicted=is_ours)


@lru_cache(maxsize=1)
def converted(data: bytes) -> tuple[bytes, float]:
    """A GLB in metres, and the metres in the file's unit.

    In a process of its own, since OpenCASCADE prints its complaints, and can crash on a damaged file.
    """
    text = decode(data)
    if "ISO-10303-21" not in text[:4096]:
        raise PartwiseError("is not a STEP file")
    if "END-ISO-10303-21" not in text:
        raise PartwiseError("is cut short")
    require("cascadio", "STEP")
    text, unit = with_plain_units(text[text.index("ISO-10303-21") :])
    # Colours would split a solid into several meshes, of which only the first is given its surfaces.
    plain = text.replace("STYLED_ITEM", "UNSTYLED_ITEM").encode()
    with tempfile.TemporaryDirectory(prefix="partwise-") as folder:
        glb = Path(folder, "mesh.glb")
        run = subprocess.run([sys.executable, "-P", "-c", _CONVERT, glb], input=plain, capture_output=True)
        if run.returncode or b'"POSITION"' not in (mesh := glb.read_bytes()):
            raise PartwiseError("is damaged STEP, or holds no surfaces")
    return mesh, unit
