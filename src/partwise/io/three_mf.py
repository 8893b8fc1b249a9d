"""3MF: the build's items in order, with their components, colours and textures, and slicers' names and volumes.

Models are parsed as a stream, since a tree of their XML would take 500 bytes a face.
"""

import io
import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.grouping import group_indices
from partwise.geometry.transforms import make_transform
from partwise.io import parsing
from partwise.io.appearance import WHITE, linear_base_colour
from partwise.io.scene_graph import InstanceNode, MeshInstance, expand_instances
from partwise.shape import FaceTable, Floats, Ints, Material, Shape

# Meshes compress to about a tenth of their size. Only what repeats itself compresses to a hundredth.
_MAX_COMPRESSION_RATIO, _MIN_ZIP_BOMB_BYTES = 100, 16_000_000
_MAX_TAG_BYTES, _MAX_RELS_BYTES, _MAX_OTHER_ELEMENTS = 16_000_000, 1_000_000, 1_000_000
_CHUNK_BYTES = 1 << 20
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, OverflowError

_METRES = {"micron": 1e-6, "millimeter": 0.001, "centimeter": 0.01, "inch": 0.0254, "foot": 0.3048, "meter": 1.0}
_COLUMNS = {  # The attributes of the elements that come in millions, which are kept as columns of numbers.
    "vertex": ("x", "y", "z"),
    "triangle": ("v1", "v2", "v3", "pid", "p1", "p2", "p3"),
    "tex2coord": ("u", "v"),
    "color": ("color",),
}
_RESOURCE_TAGS = "object", "basematerials", "colorgroup", "texture2d", "texture2dgroup", "slicestack"
_KNOWN_NAMESPACE = re.compile(r"http://schemas\.microsoft\.com/3dmanufacturing/(core|material|production)/\d+/\d+/?")
# These tags replace an object's mesh, so their extensions are needed whether or not the file says so.
_EXTENSION_BY_TAG = {"booleanshape": "booleanoperations", "displacementmesh": "displacement", "levelset": "volumetric"}
_HEX_COLOUR = re.compile(r"\s*#([0-9a-fA-F]{6})([0-9a-fA-F]{2})?\s*")
_NON_SOLID_OBJECT_TYPES = {"support": "supports", "solidsupport": "supports", "other": 'objects of the type "other"'}

# What PrusaSlicer, Bambu Studio and their forks add.
_SLICER_CONFIGS = "Metadata/Slic3r_PE_model.config", "Metadata/model_settings.config"
_NON_SOLID_VOLUME_TYPES = {
    **dict.fromkeys(("ParameterModifier", "modifier_part"), "modifier volumes"),
    **dict.fromkeys(("NegativeVolume", "negative_part"), "negative volumes, which are not subtracted"),
    **dict.fromkeys(("SupportBlocker", "support_blocker"), "support blockers"),
    **dict.fromkeys(("SupportEnforcer", "support_enforcer"), "support enforcers"),
}
_MESH_SUFFIX = re.compile(r"\.(stl|obj|3mf|ste?p|amf)$", re.IGNORECASE)


@dataclass(eq=False)
class _Resource:
    """An element, with the attributes of the few components, items or bases in it, and columns for the many others."""

    tag: str
    attributes: dict[str, str]
    entries: list[dict[str, str]] = field(default_factory=list)
    chunks: dict[str, list[Floats]] = field(default_factory=dict)
    has_beams: bool = False

    def columns(self, *keys: str) -> Floats:
        """(N, len(keys)) attributes of one kind of element, NaN where they are missing."""
        return np.column_stack([np.concatenate(self.chunks.get(key, [np.zeros(0)])) for key in keys])


class _Volume(NamedTuple):
    name: str = ""
    non_solid_kind: str | None = None


_VolumeRange: TypeAlias = tuple[int, int, _Volume]  # Its first triangle, and the one after its last.


class _SlicerObject(NamedTuple):
    """PrusaSlicer's volumes are ranges of the object's triangles, and Bambu Studio's are its components."""

    name: str
    ranges: list[_VolumeRange]
    components: dict[str, list[_Volume]]  # By object id, which copies of a mesh have in common, in order.


@dataclass(frozen=True, eq=False)
class _Reference:
    """An item or a component: the model that it stands in, its attributes, and what a slicer says that it is."""

    model: "_Model"
    attributes: dict[str, str]
    volume: _Volume | None = None


_NodeKey: TypeAlias = _Reference | Shape  # A Shape is a named volume, cut from an object's triangles.


def read_3mf(data: bytes, path: Path) -> Shape:
    package = _Package(data)
    if (root := package.root_model()).unit not in _METRES:
        raise PartwiseError(f"has the unit {root.unit[:24]!r}, which is not one of 3MF's")
    objects = _ObjectReader(package, root)
    shape = expand_instances(objects.keep_solid(_Reference(root, item) for item in root.items), objects.read_node)
    notes = tuple(f"left out its {kind}" for kind in sorted(objects.ignored))
    return replace(shape, up="z", metres_per_unit=_METRES[root.unit], notes=notes)


class _Package:
    """The zip archive. Its parts are named without regard to case, a leading slash or URL escapes, and read once."""

    def __init__(self, data: bytes) -> None:
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(data))
        except _ZIP_ERRORS as error:
            raise PartwiseError("is cut short, or is not the zip archive that a 3MF file is") from error
        self._members = {_part_key(member.filename): member for member in self._archive.infolist()}
        size = sum(member.file_size for member in self._members.values())
        if size > max(_MIN_ZIP_BOMB_BYTES, _MAX_COMPRESSION_RATIO * len(data)):
            raise PartwiseError(f"unpacks to {size // len(data):,} times its size, as a zip bomb does and no mesh")
        parsing.check_byte_limit(size)
        self._models = cache(lambda key: _Model(self._stream(key)))
        self._bytes = cache(lambda key: b"".join(self._stream(key)))

    def model(self, name: str) -> "_Model":
        return self._models(_part_key(name))

    def root_model(self) -> "_Model":
        links = self.read_if_present("_rels/.rels")
        for link in parsing.parse_xml(links[:_MAX_RELS_BYTES]) if links else ():
            if link.get("Type", "").endswith("/3dmodel"):
                return self.model(link.get("Target", ""))
        return self.model("3D/3dmodel.model")

    def read_if_present(self, name: str) -> bytes | None:
        return self._bytes(key) if (key := _part_key(name)) in self._members else None

    def _stream(self, key: str) -> Iterator[bytes]:
        """A part's chunks: no more than the archive declares, whatever it holds."""
        if (member := self._members.get(key)) is None:
            raise PartwiseError(f"needs the part {key[:60]!r}, which is not in its archive")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise PartwiseError("is packed by a method that 3MF does not allow")
        try:
            with self._archive.open(member) as stream:
                yield from iter(partial(stream.read, _CHUNK_BYTES), b"")
        except _ZIP_ERRORS as error:
            raise PartwiseError(f"is damaged or encrypted: {key[:60]!r} cannot be unpacked") from error


class _Model:
    """One model part: its unit, its resources by id, and the items of its build."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.unit, self.resources, self._current = "millimeter", dict[str, _Resource](), _Resource("build", {})
        self.items = self._current.entries
        self._rows: dict[str, list[dict[str, str]]] = {tag: [] for tag in _COLUMNS}
        self._other_count = self._triangle_count = byte_count = 0
        with parsing.safe_xml_parser() as parser:
            parser.StartElementHandler = self._start_element
            for chunk in chunks:
                parser.Parse(chunk, False)
                self._flush_rows()
                byte_count += len(chunk)
                if byte_count - parser.CurrentByteIndex > _MAX_TAG_BYTES:  # Expat rereads it with every chunk.
                    raise PartwiseError("has an XML tag that does not end")
            parser.Parse(b"", True)
        self._flush_rows()

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        if (rows := self._rows.get(tag := name.rpartition(":")[2])) is not None:
            rows.append(attributes)
            return
        self._other_count += 1
        if self._other_count > _MAX_OTHER_ELEMENTS:
            raise PartwiseError(f"has more than {_MAX_OTHER_ELEMENTS:,} XML elements besides vertices and triangles")
        if tag == "model":
            self.unit = attributes.get("unit", self.unit)
            for prefix in attributes.get("requiredextensions", "").split():
                if not _KNOWN_NAMESPACE.fullmatch(namespace := attributes.get(f"xmlns:{prefix}", prefix)):
                    raise _extension_error(namespace)
        elif tag in _EXTENSION_BY_TAG:
            raise _extension_error(_EXTENSION_BY_TAG[tag])
        elif tag == "beamlattice":
            self._current.has_beams = True
        elif tag in _RESOURCE_TAGS:
            self._flush_rows()
            self._current = self.resources[attributes.get("id", "").strip()] = _Resource(tag, attributes)
        elif tag in ("item", "component", "base"):
            (self.items if tag == "item" else self._current.entries).append(attributes)

    def _flush_rows(self) -> None:
        self._triangle_count += len(self._rows["triangle"])
        parsing.check_element_limit(self._triangle_count, "faces")
        for tag, rows in self._rows.items():
            present = set[str]().union(*rows)
            for key in _COLUMNS[tag] if rows else ():
                column = _parse_column(rows, key) if key in present else np.broadcast_to(math.nan, len(rows))
                self._current.chunks.setdefault(key, []).append(column)
            rows.clear()


class _ObjectReader:
    """Reads each object and property group once, however often it is used. `ignored` gathers what is left out."""

    def __init__(self, package: _Package, root: _Model) -> None:
        self.ignored: set[str] = set()
        self._package, self._contents, self._table = package, cache(self._read_contents), cache(_property_table)
        self._slicer_objects: dict[_Resource | None, _SlicerObject] = {}
        for config in _SLICER_CONFIGS:
            if data := package.read_if_present(config):
                with prefix_errors(config):
                    for element in parsing.parse_xml(data).iterfind("object"):
                        self._slicer_objects[root.resources.get(element.get("id", ""))] = _parse_slicer_object(element)

    def keep_solid(self, references: Iterable[_Reference]) -> list[_NodeKey]:
        """Those that are part of the product. Bambu Studio gives copies of a mesh one type, so its settings win."""
        solid: list[_NodeKey] = []
        for reference in references:
            object_kind = _NON_SOLID_OBJECT_TYPES.get(self._resolve(reference)[1].attributes.get("type", ""))
            if kind := reference.volume.non_solid_kind if reference.volume else object_kind:
                self.ignored.add(kind)
            else:
                solid.append(reference)
        return solid

    def read_node(self, key: _NodeKey) -> InstanceNode[_NodeKey]:
        if isinstance(key, Shape):
            return InstanceNode(key.name, np.eye(4), [MeshInstance(key)], [])
        model, resource = self._resolve(key)
        name = resource.attributes.get("name") or (key.volume or self._slicer_objects.get(resource, _Volume())).name
        rows = parsing.parse_rows(key.attributes.get("transform", "").strip() or "1 0 0 0 1 0 0 0 1 0 0 0").values
        if len(rows) != 12:
            raise PartwiseError(f"has a transform of {len(rows)} numbers, not 12")
        matrix = make_transform(rows[:9].reshape(3, 3).T, rows[9:])  # 3MF's acts on row vectors.
        return InstanceNode(name, matrix, *self._contents(model, resource))

    def _resolve(self, reference: _Reference) -> tuple[_Model, _Resource]:
        # Slicers keep each mesh in a separate part, which the production extension's `path` names.
        part = next((value for key, value in reference.attributes.items() if key.endswith(":path")), None)
        model = self._package.model(part) if part else reference.model
        name = reference.attributes.get("objectid", "").strip()
        if (resource := model.resources.get(name)) is None or resource.tag != "object":
            raise PartwiseError(f"uses the object {name[:24]!r}, which is not in the file")
        return model, resource

    def _read_contents(self, model: _Model, resource: _Resource) -> tuple[list[MeshInstance], list[_NodeKey]]:
        """An object's mesh, if it has just one solid volume, and its other solid volumes and components."""
        if resource.has_beams:
            self.ignored.add("beam lattices")
        _, ranges, components = self._slicer_objects.get(resource) or _SlicerObject("", [], {})
        queues = {name: iter(volumes) for name, volumes in components.items()}
        volumes = (next(queues.get(entry.get("objectid", ""), iter(())), None) for entry in resource.entries)
        children = self.keep_solid(map(partial(_Reference, model), resource.entries, volumes))
        if "v1" not in resource.chunks:
            return [], children
        mesh, solids = self._read_mesh(model, resource), []
        for first, end, (name, non_solid_kind) in _fill_range_gaps(ranges, mesh.face_count):
            if non_solid_kind:
                self.ignored.add(non_solid_kind)
            else:
                solids.append(_slice_triangles(mesh, first, end, name))
        return ([MeshInstance(solids[0])], children) if len(solids) == 1 else ([], [*solids, *children])

    def _read_mesh(self, model: _Model, resource: _Resource) -> Shape:
        triangles = parsing.as_indices(resource.columns("v1", "v2", "v3").ravel()).reshape(-1, 3)
        materials, material_of, attributes = dict[Material, int](), np.full(len(triangles), -1), dict[str, Any]()

        def fill(name: str, group: _Resource, faces: Ints, indices: Ints, missing: float) -> None:
            values = parsing.rows_or_default(self._table(group), indices.ravel(), missing)
            if name not in attributes:
                attributes[name] = np.full((triangles.size, values.shape[1]), missing, values.dtype)
            attributes[name].reshape(len(triangles), 3, -1)[faces] = values.reshape(len(faces), 3, -1)

        for group, faces, indices in _property_groups(model, resource):
            if group.tag == "colorgroup":
                fill("colours", group, faces, indices, WHITE)
            elif group.tag == "texture2dgroup":
                fill("uvs", group, faces, indices, np.nan)
                image = model.resources.get(group.attributes.get("texid", "").strip())
                part = image.attributes.get("path", "") if image else ""
                textured = Material(Path(part).stem, texture=self._package.read_if_present(part))
                material_of[faces] = materials.setdefault(textured, len(materials))
            elif group.tag == "basematerials":
                used, inverse = np.unique(indices[:, 0], return_inverse=True)
                bases = (_base_material(group.entries[i]) if 0 <= i < len(group.entries) else None for i in used)
                numbers = [materials.setdefault(base, len(materials)) if base else -1 for base in bases]
                material_of[faces] = np.array(numbers)[inverse]
        table = FaceTable(tuple(materials), material_of) if materials else None
        return Shape.from_arrays(resource.columns("x", "y", "z"), triangles, materials=table, **attributes)


def _parse_slicer_object(element: Element) -> _SlicerObject:
    result = _SlicerObject(_parse_volume(element).name, [], {})
    for child in element:
        if "firstid" in child.attrib:
            first, last = (parsing.parse_count(child.get(key, ""), key) for key in ("firstid", "lastid"))
            result.ranges.append((first, last + 1, _parse_volume(child)))
        elif child.tag == "part":
            result.components.setdefault(child.get("id", ""), []).append(_parse_volume(child))
    return result


def _parse_volume(element: Element) -> _Volume:
    settings = {entry.get("key"): entry.get("value", "") for entry in element.iterfind("metadata")}
    # Slic3r PE had only the `modifier` flag. PrusaSlicer still sets it, beside the type.
    flagged = "ParameterModifier" if settings.get("modifier") == "1" else ""
    kind = element.get("subtype") or settings.get("volume_type") or flagged
    return _Volume(_MESH_SUFFIX.sub("", settings.get("name", "")), _NON_SOLID_VOLUME_TYPES.get(kind))


def _fill_range_gaps(ranges: list[_VolumeRange], count: int) -> Iterator[_VolumeRange]:
    """The non-empty ranges in order, with a solid one for any of the `count` triangles that they leave out."""
    covered = 0
    for first, end, volume in (*sorted(ranges, key=lambda bounds: bounds[0]), (count, count, _Volume())):
        if not covered <= first <= end <= count:
            raise PartwiseError("has a slicer's volumes that do not fit its triangles; save it again from the slicer")
        if first > covered:
            yield covered, first, _Volume()
        if end > first:
            yield first, end, volume
        covered = end


def _slice_triangles(mesh: Shape, first: int, end: int, name: str) -> Shape:
    """A range of a mesh's triangles, with only the vertices that they use."""
    if end - first == mesh.face_count:
        return mesh
    used, corners = np.unique(mesh.corners[3 * first : 3 * end], return_inverse=True)
    materials = mesh.materials and FaceTable(mesh.materials.items, mesh.materials.of_face[first:end])
    attributes = {key: values[3 * first : 3 * end] for key, values in mesh.attributes.items()}
    return Shape.from_arrays(mesh.vertices[used], corners.reshape(-1, 3), name=name, materials=materials, **attributes)


def _property_groups(model: _Model, resource: _Resource) -> Iterator[tuple[_Resource, Ints, Ints]]:
    """Each property group that an object uses, the (F,) faces that do, and their corners' (F, 3) indices into it."""
    group_of, first = resource.columns("pid", "p1").T
    for column, key in (group_of, "pid"), (first, "pindex"):
        if key in resource.attributes:
            column[np.isnan(column)] = parsing.parse_count(resource.attributes[key], key)
    if not (faces := np.flatnonzero(np.isfinite(group_of))).size:
        return
    indices = np.column_stack([first, resource.columns("p2", "p3")])
    indices = np.nan_to_num(np.where(np.isnan(indices), indices[:, :1], indices)).clip(-1, 2**31).astype(np.int64)
    ids, inverse = np.unique(group_of[faces], return_inverse=True)
    for group_id, members in zip(ids, group_indices(inverse, len(ids)), strict=True):
        if group := model.resources.get(f"{group_id:.0f}"):
            yield group, faces[members], indices[faces[members]]


def _property_table(group: _Resource) -> NDArray[Any]:
    """A colour group's (N, 4) uint8 colours, or a texture group's (N, 2) coordinates."""
    if group.tag == "colorgroup":
        return np.nan_to_num(group.columns("color"), nan=_parse_hex_colour("")).astype(">u4").view(np.uint8)
    return group.columns("u", "v")


def _base_material(attributes: dict[str, str]) -> Material:
    rgba = np.frombuffer(_parse_hex_colour(attributes.get("displaycolor", "")).to_bytes(4), np.uint8) / WHITE
    # 3D Builder and others write an alpha of 0 on materials that they show as opaque.
    return Material(attributes.get("name", ""), linear_base_colour(rgba[:3], float(rgba[3]) or 1.0))


def _parse_column(rows: list[dict[str, str]], key: str) -> Floats:
    texts = map(methodcaller("get", key, "nan"), rows)
    try:
        return np.fromiter(map(_parse_hex_colour if key == "color" else float, texts), np.float64, len(rows))
    except ValueError as error:
        raise PartwiseError(f'has a "{key}" that is not a number') from error


def _parse_hex_colour(text: str) -> int:
    """`#RRGGBB` or `#RRGGBBAA` as the number 0xRRGGBBAA. Anything else is white."""
    return int(match[1] + (match[2] or "ff"), 16) if (match := _HEX_COLOUR.fullmatch(text)) else 0xFFFFFFFF


def _part_key(name: str) -> str:
    return unquote(name).replace("\\", "/").lstrip("/").lower()


def _extension_error(extension: str) -> PartwiseError:
    advice = "export it as a plain mesh"
    return PartwiseError(f"requires the 3MF extension {extension[:100]!r}, which partwise does not support; {advice}")
