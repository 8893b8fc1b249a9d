"""The material libraries of an OBJ. They only add colour, so a missing or faulty one is no error."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from partwise.errors import PartwiseError
from partwise.files.side_files import read_side_file
from partwise.files.text_rows import decode
from partwise.shape import Material


def read_materials(mesh: Path, libraries: list[str]) -> dict[str, Material]:
    """The materials that have a colour, by name. `libraries` holds what follows each `mtllib`."""
    # A statement lists several files, or names one with spaces in it.
    names = dict.fromkeys(name for statement in libraries for name in (statement, *statement.split()))
    materials: dict[str, Material] = {}
    for name in names:
        with suppress(PartwiseError):
            for material in _parse(decode(read_side_file(mesh, name))):
                materials.setdefault(material.name, material)
    return materials


def _parse(text: str) -> Iterator[Material]:
    blocks: dict[str, dict[str, list[float]]] = {}
    block: dict[str, list[float]] = {}
    for line in text.replace("\t", " ").split("\n"):
        keyword, _, rest = line.strip().partition(" ")
        if keyword == "newmtl":
            block = blocks.setdefault(rest.partition(" # ")[0].strip(), {})
        elif keyword in ("Kd", "d", "Tr"):
            with suppress(ValueError):  # Such as `Kd spectral`.
                block[keyword] = [min(1.0, max(0.0, float(word))) for word in rest.partition("#")[0].split()]

    for name, block in blocks.items():
        if diffuse := block.get("Kd"):
            red, green, blue = diffuse if len(diffuse) == 3 else [diffuse[0]] * 3
            opacity = block.get("d") or [1 - transparency for transparency in block.get("Tr") or [0.0]]
            yield Material(name, (red, green, blue, opacity[0]))
