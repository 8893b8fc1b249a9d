"""A 3MF's zip archive, and the models in it. These are streamed: a tree of their XML would take 500 bytes a face."""

import io
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from operator import methodcaller
from urllib.parse import unquote

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.limits import check_bytes, check_count
from partwise.files.xml_parsing import parse_xml, xml_parser
from partwise.shape import Floats

# Meshes pack to about a tenth of their size. Only what repeats itself packs to a hundredth.
_MOST_PACKING, _ALWAYS_UNPACKED = 100, 16_000_000
_CHUNK = 1 << 20
_MOST_OTHERS = 1_000_000
_MOST_IN_ONE_TAG, _LONGEST_LINKS = 16_000_000, 1_000_000
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, OverflowError

# The elements that come in millions, and are kept as columns of numbers.
_COLUMNS = {
    "vertex": ("x", "y", "z"),
    "triangle": ("v1", "v2", "v3", "pid", "p1", "p2", "p3"),
    "tex2coord": ("u", "v"),
    "color": ("color",),
}
_RESOURCES = "object", "basematerials", "colorgroup", "texture2d", "texture2dgroup", "slicestack"
_ENTRIES = "component", "item", "base"
_SUPPORTED = re.compile(r"http://schemas\.microsoft\.com/3dmanufacturing/(core|material|production)/\d+/\d+/?")
# These take the place of an object's mesh, so their extensions are needed whether or not the file says so.
_SHAPES_OF_EXTENSIONS = {
    "booleanshape": "booleanoperations",
    "displacementmesh": "displacement",
    "levelset": "volumetric",
}
_HEX_COLOUR = re.compile(r"\s*#([0-9a-fA-F]{6})([0-9a-fA-F]{2})?\s*")


@dataclass(eq=False)
class Resource:
    """An element, with the attributes of the few components, items or bases in it, and columns for the many others."""

    tag: str
    attributes: dict[str, str]
    entries: list[dict[str, str]] = field(default_factory=list)
    chunks: dict[str, list[Floats]] = field(default_factory=dict)
    has_beams: bool = False

    def columns(self, *keys: str) -> Floats:
        """(N, len(keys)) attributes of one kind of element, NaN where they are left out."""
        return np.column_stack([np.concatenate(self.chunks.get(key, [np.zeros(0)])) for key in keys])


class Model:
    """One model part: its resources by id, and its build."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.unit = "millimeter"
        self.resources: dict[str, Resource] = {}
        self.build = self._open = Resource("build", {})
        self._rows: dict[str, list[dict[str, str]]] = {tag: [] for tag in _COLUMNS}
        self._others = self._triangles = fed = 0
        with xml_parser() as parser:
            parser.StartElementHandler = self._start
            for chunk in chunks:
                parser.Parse(chunk, False)
                self._store_rows()
                # Expat reads an unfinished tag again with every chunk.
                if (fed := fed + len(chunk)) - parser.CurrentByteIndex > _MOST_IN_ONE_TAG:
                    raise PartwiseError("has an XML tag that does not end")
            parser.Parse(b"", True)
        self._store_rows()

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if (rows := self._rows.get(tag := name.rpartition(":")[2])) is not None:
            rows.append(attributes)
            return
        self._others += 1
        if self._others > _MOST_OTHERS:
            raise PartwiseError(f"has more than {_MOST_OTHERS:,} XML elements besides vertices and triangles")
        if tag == "model":
            self.unit = attributes.get("unit", self.unit)
            for prefix in attributes.get("requiredextensions", "").split():
                if not _SUPPORTED.fullmatch(namespace := attributes.get(f"xmlns:{prefix}", prefix)):
                    raise _unsupported(namespace)
        elif tag in _SHAPES_OF_EXTENSIONS:
            raise _unsupported(_SHAPES_OF_EXTENSIONS[tag])
        elif tag == "beamlattice":
            self._open.has_beams = True
        elif tag in _RESOURCES:
            self._store_rows()
            self._open = self.resources[attributes.get("id", "").strip()] = Resource(tag, attributes)
        elif tag in _ENTRIES:
            (self.build if tag == "item" else self._open).entries.append(attributes)

    def _store_rows(self) -> None:
        self._triangles += len(self._rows["triangle"])
        check_count(self._triangles, "faces")
        for tag, rows in self._rows.items():
            if rows:
                given = set[str]().union(*rows)
                for key in _COLUMNS[tag]:
                    column = _column(rows, key) if key in given else np.broadcast_to(math.nan, len(rows))
                    self._open.chunks.setdefault(key, []).append(column)
                rows.clear()


class Package:
    """Parts are named without regard to case, a leading slash or URL escapes. Each is unpacked once."""

    def __init__(self, data: bytes) -> None:
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(data))
        except _ZIP_ERRORS as error:
            raise PartwiseError("is cut short, or is not the zip archive that a 3MF file is") from error
        self._members = {_key(member.filename): member for member in self._archive.infolist()}
        size = sum(member.file_size for member in self._members.values())
        if size > max(_ALWAYS_UNPACKED, _MOST_PACKING * len(data)):
            raise PartwiseError(f"unpacks to {size // len(data):,} times its size, as a zip bomb does and no mesh")
        check_bytes(size)
        self._model = cache(lambda key: Model(self._chunks(key)))
        self._bytes = cache(lambda key: b"".join(self._chunks(key)))

    def model(self, name: str) -> Model:
        return self._model(_key(name))

    def root_model(self) -> Model:
        links = self.optional("_rels/.rels")
        for link in parse_xml(links[:_LONGEST_LINKS]) if links else ():
            if link.get("Type", "").endswith("/3dmodel"):
                return self.model(link.get("Target", ""))
        return self.model("3D/3dmodel.model")

    def optional(self, name: str) -> bytes | None:
        return self._bytes(_key(name)) if _key(name) in self._members else None

    def _chunks(self, key: str) -> Iterator[bytes]:
        """No more than the archive declares, whatever it holds."""
        if (member := self._members.get(key)) is None:
            raise PartwiseError(f"needs the part {key[:60]!r}, which is not in its archive")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise PartwiseError("is packed by a method that 3MF does not allow")
        try:
            with self._archive.open(member) as stream:
                while chunk := stream.read(_CHUNK):
                    yield chunk
        except _ZIP_ERRORS as error:
            raise PartwiseError(f"is damaged or encrypted: {key[:60]!r} cannot be unpacked") from error


def packed_colour(text: str) -> int:
    """`#RRGGBB` or `#RRGGBBAA` as the number RRGGBBAA. Anything else is white."""
    match = _HEX_COLOUR.fullmatch(text)
    return int(match[1] + (match[2] or "ff"), 16) if match else 0xFFFFFFFF


def _unsupported(extension: str) -> PartwiseError:
    return PartwiseError(
        f"requires the 3MF extension {extension[:100]!r}, which partwise does not support; export it as a plain mesh"
    )


def _column(rows: list[dict[str, str]], key: str) -> Floats:
    texts = map(methodcaller("get", key, "nan"), rows)
    try:
        return np.fromiter(map(packed_colour if key == "color" else float, texts), np.float64, len(rows))
    except ValueError as error:
        raise PartwiseError(f'has a "{key}" that is not a number') from error


def _key(name: str) -> str:
    return unquote(name).replace("\\", "/").lstrip("/").lower()
