"""A 3MF's zip archive, and the models in it. These are streamed: a tree of their XML would take 500 bytes a face."""

import io
import math
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.ragged import group_indices
from partwise.geometry.transforms import make_transform
from partwise.io.appearance import WHITE, linear_base_colour
from partwise.io.parsing import (
    as_indices,
    check_byte_limit,
    check_element_limit,
    parse_count,
    parse_rows,
    parse_xml,
    safe_xml_parser,
    take_rows,
)
from partwise.io.scene_graph import InstanceNode, MeshInstance, expand_instances
from partwise.shape import FaceTable, Floats, Ints, Material, Shape

# Meshes pack to about a tenth of their size. Only what repeats itself packs to a hundredth.
_MAX_COMPRESSION_RATIO, _ZIP_BOMB_MIN_BYTES = 100, 16_000_000
_CHUNK_BYTES = 1 << 20
_MAX_OTHER_ELEMENTS = 1_000_000
_MAX_TAG_BYTES, _MAX_RELS_BYTES = 16_000_000, 1_000_000
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, OverflowError

# The elements that come in millions, and are kept as columns of numbers.
_COLUMNS = {
    "vertex": ("x", "y", "z"),
    "triangle": ("v1", "v2", "v3", "pid", "p1", "p2", "p3"),
    "tex2coord": ("u", "v"),
    "color": ("color",),
}
_RESOURCE_TAGS = "object", "basematerials", "colorgroup", "texture2d", "texture2dgroup", "slicestack"
_ENTRY_TAGS = "component", "item", "base"
_SUPPORTED_NAMESPACE = re.compile(
    r"http://schemas\.microsoft\.com/3dmanufacturing/(core|material|production)/\d+/\d+/?"
)
# These take the place of an object's mesh, so their extensions are needed whether or not the file says so.
_EXTENSION_BY_SHAPE_TAG = {
    "booleanshape": "booleanoperations",
    "displacementmesh": "displacement",
    "levelset": "volumetric",
}
_HEX_COLOUR = re.compile(r"\s*#([0-9a-fA-F]{6})([0-9a-fA-F]{2})?\s*")


@dataclass(eq=False)
class _Resource:
    """An element, with the attributes of the few components, items or bases in it, and columns for the many others."""

    tag: str
    attributes: dict[str, str]
    entries: list[dict[str, str]] = field(default_factory=list)
    chunks: dict[str, list[Floats]] = field(default_factory=dict)
    has_beams: bool = False

    def columns(self, *keys: str) -> Floats:
        """(N, len(keys)) attributes of one kind of element, NaN where they are left out."""
        return np.column_stack([np.concatenate(self.chunks.get(key, [np.zeros(0)])) for key in keys])


class _ModelPart:
    """One model part: its resources by id, and its build."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.unit = "millimeter"
        self.resources: dict[str, _Resource] = {}
        self.build = self._open = _Resource("build", {})
        self._rows: dict[str, list[dict[str, str]]] = {tag: [] for tag in _COLUMNS}
        self._others = self._triangles = fed = 0
        with safe_xml_parser() as parser:
            parser.StartElementHandler = self._start
            for chunk in chunks:
                parser.Parse(chunk, False)
                self._store_rows()
                # Expat reads an unfinished tag again with every chunk.
                if (fed := fed + len(chunk)) - parser.CurrentByteIndex > _MAX_TAG_BYTES:
                    raise PartwiseError("has an XML tag that does not end")
            parser.Parse(b"", True)
        self._store_rows()

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if (rows := self._rows.get(tag := name.rpartition(":")[2])) is not None:
            rows.append(attributes)
            return
        self._others += 1
        if self._others > _MAX_OTHER_ELEMENTS:
            raise PartwiseError(f"has more than {_MAX_OTHER_ELEMENTS:,} XML elements besides vertices and triangles")
        if tag == "model":
            self.unit = attributes.get("unit", self.unit)
            for prefix in attributes.get("requiredextensions", "").split():
                if not _SUPPORTED_NAMESPACE.fullmatch(namespace := attributes.get(f"xmlns:{prefix}", prefix)):
                    raise _unsupported_extension_error(namespace)
        elif tag in _EXTENSION_BY_SHAPE_TAG:
            raise _unsupported_extension_error(_EXTENSION_BY_SHAPE_TAG[tag])
        elif tag == "beamlattice":
            self._open.has_beams = True
        elif tag in _RESOURCE_TAGS:
            self._store_rows()
            self._open = self.resources[attributes.get("id", "").strip()] = _Resource(tag, attributes)
        elif tag in _ENTRY_TAGS:
            (self.build if tag == "item" else self._open).entries.append(attributes)

    def _store_rows(self) -> None:
        self._triangles += len(self._rows["triangle"])
        check_element_limit(self._triangles, "faces")
        for tag, rows in self._rows.items():
            if rows:
                given = set[str]().union(*rows)
                for key in _COLUMNS[tag]:
                    column = _parse_column(rows, key) if key in given else np.broadcast_to(math.nan, len(rows))
                    self._open.chunks.setdefault(key, []).append(column)
                rows.clear()


class _Package:
    """Parts are named without regard to case, a leading slash or URL escapes. Each is unpacked once."""

    def __init__(self, data: bytes) -> None:
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(data))
        except _ZIP_ERRORS as error:
            raise PartwiseError("is cut short, or is not the zip archive that a 3MF file is") from error
        self._members = {_normalise_part_name(member.filename): member for member in self._archive.infolist()}
        size = sum(member.file_size for member in self._members.values())
        if size > max(_ZIP_BOMB_MIN_BYTES, _MAX_COMPRESSION_RATIO * len(data)):
            raise PartwiseError(f"unpacks to {size // len(data):,} times its size, as a zip bomb does and no mesh")
        check_byte_limit(size)
        self._model = cache(lambda key: _ModelPart(self._chunks(key)))
        self._bytes = cache(lambda key: b"".join(self._chunks(key)))

    def model(self, name: str) -> _ModelPart:
        return self._model(_normalise_part_name(name))

    def root_model(self) -> _ModelPart:
        links = self.optional("_rels/.rels")
        for link in parse_xml(links[:_MAX_RELS_BYTES]) if links else ():
            if link.get("Type", "").endswith("/3dmodel"):
                return self.model(link.get("Target", ""))
        return self.model("3D/3dmodel.model")

    def optional(self, name: str) -> bytes | None:
        return self._bytes(_normalise_part_name(name)) if _normalise_part_name(name) in self._members else None

    def _chunks(self, key: str) -> Iterator[bytes]:
        """No more than the archive declares, whatever it holds."""
        if (member := self._members.get(key)) is None:
            raise PartwiseError(f"needs the part {key[:60]!r}, which is not in its archive")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise PartwiseError("is packed by a method that 3MF does not allow")
        try:
            with self._archive.open(member) as stream:
                while chunk := stream.read(_CHUNK_BYTES):
                    yield chunk
        except _ZIP_ERRORS as error:
            raise PartwiseError(f"is damaged or encrypted: {key[:60]!r} cannot be unpacked") from error


def _parse_hex_colour(text: str) -> int:
    """`#RRGGBB` or `#RRGGBBAA` as the number RRGGBBAA. Anything else is white."""
    match = _HEX_COLOUR.fullmatch(text)
    return int(match[1] + (match[2] or "ff"), 16) if match else 0xFFFFFFFF


def _unsupported_extension_error(extension: str) -> PartwiseError:
    return PartwiseError(
        f"requires the 3MF extension {extension[:100]!r}, which partwise does not support; export it as a plain mesh"
    )


def _parse_column(rows: list[dict[str, str]], key: str) -> Floats:
    texts = map(methodcaller("get", key, "nan"), rows)
    try:
        return np.fromiter(map(_parse_hex_colour if key == "color" else float, texts), np.float64, len(rows))
    except ValueError as error:
        raise PartwiseError(f'has a "{key}" that is not a number') from error


def _normalise_part_name(name: str) -> str:
    return unquote(name).replace("\\", "/").lstrip("/").lower()


# MERGED: What PrusaSlicer, Bambu Studio and their forks add to a 3MF: the names of objects, and the volumes in each.

_SLICER_CONFIGS = "Metadata/Slic3r_PE_model.config", "Metadata/model_settings.config"
_NON_SOLID_VOLUME_TYPES = {
    **dict.fromkeys(("ParameterModifier", "modifier_part"), "modifier volumes"),
    **dict.fromkeys(("NegativeVolume", "negative_part"), "negative volumes, which are not subtracted"),
    **dict.fromkeys(("SupportBlocker", "support_blocker"), "support blockers"),
    **dict.fromkeys(("SupportEnforcer", "support_enforcer"), "support enforcers"),
}
_MESH_SUFFIX = re.compile(r"\.(stl|obj|3mf|ste?p|amf)$", re.IGNORECASE)


class _SlicerVolume(NamedTuple):
    """`left_out_as` names its kind if it is not solid."""

    name: str = ""
    left_out_as: str | None = None


class _SlicerObject(NamedTuple):
    """PrusaSlicer's volumes are ranges of the object's triangles, and Bambu Studio's are its components.

    Attributes:
        ranges: each volume's first triangle, and the one after its last.
        components: the volumes by object id, in the order of the components. Copies of a mesh have one id.
    """

    name: str
    ranges: list[tuple[int, int, _SlicerVolume]]
    components: dict[str, list[_SlicerVolume]]


def _read_slicer_objects(package: _Package) -> dict[str, _SlicerObject]:
    """By their ids in the root model."""
    objects: dict[str, _SlicerObject] = {}
    for config in _SLICER_CONFIGS:
        if data := package.optional(config):
            with prefix_errors(config):
                objects |= {
                    each.get("id", ""): _parse_slicer_object(each) for each in parse_xml(data).iterfind("object")
                }
    return objects


def _parse_slicer_object(element: Element) -> _SlicerObject:
    found = _SlicerObject(_parse_slicer_volume(element).name, [], {})
    for each in element:
        if "firstid" in each.attrib:
            first, last = (parse_count(each.get(key, ""), key) for key in ("firstid", "lastid"))
            found.ranges.append((first, last + 1, _parse_slicer_volume(each)))
        elif each.tag == "part":
            found.components.setdefault(each.get("id", ""), []).append(_parse_slicer_volume(each))
    return found


def _parse_slicer_volume(element: Element) -> _SlicerVolume:
    settings = {each.get("key"): each.get("value", "") for each in element.iterfind("metadata")}
    # Slic3r PE had only the `modifier` flag. PrusaSlicer still sets it, beside the type.
    flagged = "ParameterModifier" if settings.get("modifier") == "1" else ""
    kind = element.get("subtype") or settings.get("volume_type") or flagged
    return _SlicerVolume(_MESH_SUFFIX.sub("", settings.get("name", "")), _NON_SOLID_VOLUME_TYPES.get(kind))


# MERGED: 3MF: the build's items in order, each with its components, and the colours and textures of their triangles.

_METRES_BY_UNIT = {
    "micron": 1e-6,
    "millimeter": 0.001,
    "centimeter": 0.01,
    "inch": 0.0254,
    "foot": 0.3048,
    "meter": 1.0,
}
_NON_SOLID_OBJECT_TYPES = {"support": "supports", "solidsupport": "supports", "other": 'objects of the type "other"'}
_NO_SETTINGS = _SlicerObject("", [], {})


@dataclass(frozen=True, eq=False)
class _ObjectReference:
    """An item or a component: its attributes, the model that it stands in, and what a slicer says that it is."""

    model: _ModelPart
    attributes: dict[str, str]
    volume: _SlicerVolume | None = None


@dataclass(frozen=True, eq=False)
class _TriangleRange:
    """A volume that is some of an object's triangles."""

    name: str
    mesh: Shape


def read_3mf(data: bytes, path: Path) -> Shape:
    package = _Package(data)
    root = package.root_model()
    if root.unit not in _METRES_BY_UNIT:
        raise PartwiseError(f"has the unit {root.unit[:24]!r}, which is not one of 3MF's")
    objects = _ObjectReader(package, root)
    shape = expand_instances(
        objects.solid(_ObjectReference(root, item) for item in root.build.entries), objects.branch_of
    )
    notes = tuple(f"left out its {things}" for things in sorted(objects.left_out))
    return replace(shape, up="z", metres_per_unit=_METRES_BY_UNIT[root.unit], notes=notes)


class _ObjectReader:
    """Each object and each group of properties is read once, however often it is used."""

    def __init__(self, package: _Package, root: _ModelPart) -> None:
        self.left_out: set[str] = set()
        self._package, self._contents_of, self._table_of = package, cache(self._read_contents), cache(_property_table)
        self._settings = {root.resources.get(name): each for name, each in _read_slicer_objects(package).items()}

    def solid(self, uses: Iterable[_ObjectReference]) -> list[_ObjectReference | _TriangleRange]:
        """Those that are part of the product. Bambu Studio gives copies of a mesh one type, so its settings win."""
        kept: list[_ObjectReference | _TriangleRange] = []
        for use in uses:
            kind = _NON_SOLID_OBJECT_TYPES.get(self._find(use)[1].attributes.get("type", ""))
            if left_out_as := use.volume.left_out_as if use.volume else kind:
                self.left_out.add(left_out_as)
            else:
                kept.append(use)
        return kept

    def branch_of(self, use: _ObjectReference | _TriangleRange) -> InstanceNode[_ObjectReference | _TriangleRange]:
        if isinstance(use, _TriangleRange):
            return InstanceNode(use.name, np.eye(4), [MeshInstance(use.mesh)], [])
        model, found = self._find(use)
        name = found.attributes.get("name") or (use.volume or self._settings.get(found, _NO_SETTINGS)).name
        matrix = _parse_transform(use.attributes.get("transform", "").strip() or "1 0 0 0 1 0 0 0 1 0 0 0")
        return InstanceNode(name, matrix, *self._contents_of(model, found))

    def _find(self, use: _ObjectReference) -> tuple[_ModelPart, _Resource]:
        # Slicers keep each mesh in a part of its own, which the production extension's `path` names.
        part = next((value for key, value in use.attributes.items() if key.endswith(":path")), None)
        model = self._package.model(part) if part else use.model
        name = use.attributes.get("objectid", "").strip()
        if (found := model.resources.get(name)) is None or found.tag != "object":
            raise PartwiseError(f"uses the object {name[:24]!r}, which is not in the file")
        return model, found

    def _read_contents(
        self, model: _ModelPart, found: _Resource
    ) -> tuple[list[MeshInstance], list[_ObjectReference | _TriangleRange]]:
        """An object's mesh, if it stays whole, and its solid components and volumes."""
        if found.has_beams:
            self.left_out.add("beam lattices")
        settings = self._settings.get(found, _NO_SETTINGS)
        volumes = defaultdict(lambda: iter(()), {name: iter(each) for name, each in settings.components.items()})
        children = self.solid(
            _ObjectReference(model, each, next(volumes[each.get("objectid", "")], None)) for each in found.entries
        )
        if "v1" not in found.chunks:
            return [], children
        mesh = self._read_mesh(model, found)
        ranges = list(_fill_range_gaps(settings.ranges, mesh.face_count))
        self.left_out.update(volume.left_out_as for *_, volume in ranges if volume.left_out_as)
        solid = [(first, end, volume.name) for first, end, volume in ranges if not volume.left_out_as]
        if len(solid) == 1:
            return [MeshInstance(_slice_triangles(mesh, *solid[0][:2]))], children
        return [], [
            *(_TriangleRange(name, _slice_triangles(mesh, first, end)) for first, end, name in solid),
            *children,
        ]

    def _read_mesh(self, model: _ModelPart, found: _Resource) -> Shape:
        triangles = as_indices(found.columns("v1", "v2", "v3").ravel()).reshape(-1, 3)
        mesh = Shape.from_arrays(found.columns("x", "y", "z"), triangles)
        materials: dict[Material, int] = {}
        material_of, at_corners = np.full(len(triangles), -1), dict[str, Any]()

        def fill(name: str, faces: Ints, values: NDArray[Any], missing: float) -> None:
            if name not in at_corners:
                at_corners[name] = np.full((triangles.size, values.shape[1]), missing, values.dtype)
            at_corners[name].reshape(len(triangles), 3, -1)[faces] = values.reshape(len(faces), 3, -1)

        for group, faces, picks in _property_groups(model, found):
            look_up = partial(take_rows, self._table_of(group), picks.ravel())
            if group.tag == "colorgroup":
                fill("colours", faces, look_up(WHITE), WHITE)
            elif group.tag == "texture2dgroup":
                fill("uvs", faces, look_up(np.nan), np.nan)
                material_of[faces] = materials.setdefault(self._texture(model, group), len(materials))
            elif group.tag == "basematerials":
                used, place = np.unique(picks[:, 0], return_inverse=True)
                bases = (_base_material(group.entries[i]) if 0 <= i < len(group.entries) else None for i in used)
                numbers = [materials.setdefault(base, len(materials)) if base else -1 for base in bases]
                material_of[faces] = np.array(numbers)[place]
        return replace(mesh, materials=FaceTable(tuple(materials), material_of) if materials else None, **at_corners)

    def _texture(self, model: _ModelPart, group: _Resource) -> Material:
        image = model.resources.get(group.attributes.get("texid", "").strip())
        part = image.attributes.get("path", "") if image else ""
        return Material(Path(part).stem, texture=self._package.optional(part))


def _fill_range_gaps(
    ranges: list[tuple[int, int, _SlicerVolume]], count: int
) -> Iterator[tuple[int, int, _SlicerVolume]]:
    """The ranges in order, with a solid one for any of the `count` triangles that they leave out."""
    done = 0
    for first, end, volume in sorted(ranges, key=lambda each: each[0]):
        if not done <= first <= end <= count:
            raise PartwiseError("has a slicer's volumes that do not fit its triangles; save it again from the slicer")
        if first > done:
            yield done, first, _SlicerVolume()
        if end > first:
            yield first, end, volume
        done = end
    if done < count:
        yield done, count, _SlicerVolume()


def _slice_triangles(mesh: Shape, first: int, end: int) -> Shape:
    """A range of a mesh's triangles, with only the vertices that they use."""
    if end - first == mesh.face_count:
        return mesh
    used, corners = np.unique(mesh.corners[3 * first : 3 * end], return_inverse=True)
    materials = mesh.materials and FaceTable(mesh.materials.items, mesh.materials.of_face[first:end])
    at_corners = {name: values[3 * first : 3 * end] for name, values in mesh.attributes.items()}
    return Shape.from_arrays(mesh.vertices[used], corners.reshape(-1, 3), materials=materials, **at_corners)


def _property_groups(model: _ModelPart, found: _Resource) -> Iterator[tuple[_Resource, Ints, Ints]]:
    """Each group of properties that an object uses, the (F,) faces that do, and their corners' (F, 3) places in it."""
    group_of, first = found.columns("pid", "p1").T
    for column, key in (group_of, "pid"), (first, "pindex"):
        if key in found.attributes:
            column[np.isnan(column)] = parse_count(found.attributes[key], key)
    if not (painted := np.flatnonzero(np.isfinite(group_of))).size:
        return
    picks = np.column_stack([first, found.columns("p2", "p3")])
    picks = np.nan_to_num(np.where(np.isnan(picks), picks[:, :1], picks)).clip(-1, 2**31).astype(np.int64)
    names, place = np.unique(group_of[painted], return_inverse=True)
    for name, members in zip(names, group_indices(place, len(names)), strict=True):
        if group := model.resources.get(f"{name:.0f}"):
            yield group, painted[members], picks[painted[members]]


def _property_table(group: _Resource) -> NDArray[Any]:
    """A colour group's (N, 4) uint8 colours, or a texture group's (N, 2) coordinates."""
    if group.tag == "colorgroup":
        return np.nan_to_num(group.columns("color"), nan=_parse_hex_colour("")).astype(">u4").view(np.uint8)
    return group.columns("u", "v")


def _base_material(attributes: dict[str, str]) -> Material:
    rgba = np.frombuffer(_parse_hex_colour(attributes.get("displaycolor", "")).to_bytes(4), np.uint8) / WHITE
    # 3D Builder and others write an alpha of 0 on materials that they show as opaque.
    return Material(attributes.get("name", ""), linear_base_colour(rgba[:3], float(rgba[3]) or 1.0))


def _parse_transform(text: str) -> Floats:
    """(4, 4) for column vectors, from the four rows that 3MF gives for row vectors."""
    if len(values := parse_rows(text).values) != 12:
        raise PartwiseError(f"has a transform of {len(values)} numbers, not 12")
    return make_transform(values[:9].reshape(3, 3).T, values[9:])
