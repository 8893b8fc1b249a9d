"""Wavefront OBJ and MTL. Only polygons count as faces, and a file of vertices alone is a cloud.

The text is parsed a block at a time, so that a large file is not copied whole.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from partwise.errors import PartwiseError
from partwise.geometry.grouping import sizes_to_starts
from partwise.io import parsing
from partwise.io.appearance import WHITE, material_from_gltf, material_to_gltf, to_rgba8
from partwise.io.parsing import Json, RaggedRows, decode_text, encode_in_code_pages, parse_rows
from partwise.io.scene_graph import distinct_face_table
from partwise.io.side_files import ImageReader, SideFileError, find_side_file, note_unread, side_file_errors
from partwise.io.writing import CHECKSUM_PATTERN
from partwise.shape import Bools, FaceTable, Floats, Ints, Material, SceneNode, Shape, Texture

_BLOCK_CHARACTERS = 2**21
_KEYWORD_BYTES = 8
_MIN_COLOUR_VALUE = -0.01  # Anything lower shows that the numbers after a position are its normal.
_NAME_KEYWORDS = b"g", b"o", b"usemtl", b"mtllib"
_IGNORED_ELEMENTS = {b"l": "lines", b"p": "points", b"curv": "free-form curves", b"surf": "free-form surfaces"}
_CONTINUED_LINE = re.compile(r"^([^#\n]*)\\\n", re.MULTILINE)
_LINE_END = re.compile(r"(?<!\\)\n")
_INDENT = re.compile(r"\n +")
_NOT_A_NUMBER = re.compile(r"(?<!\S)(?![-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?\s)\S+", re.ASCII)
# An exporter's banner may be in another encoding than the names, and must not decide how they are decoded.
_NON_ASCII_COMMENT = re.compile(rb"(?m)^#[^\r\n\x80-\xff]*+[\x80-\xff][^\r\n]*")

_MAX_MTL_BYTES, _MAX_MTL_NUMBER, _MAX_SHININESS = 2**26, 1e30, 1000
_CLAMP_SAMPLER = '{"wrapS": 33071, "wrapT": 33071}'
_NORMAL_MAP_NAME = re.compile(r"normal|nrm|[_-](n|nor|norm)[_.-]", re.IGNORECASE)
# The offset, scale and turbulence take up to three numbers, and the range two. The other options take one word.
_MAP_OPTION = re.compile(
    r"-(o|s|t|mm)((?: +[-+]?[.,]?\d[\d.,e+-]*(?= )){1,3}) +"
    r"|-(blendu|blendv|bm|boost|cc|clamp|colorspace|imfchan|texres|type) +(\S+) +"
)

_Statements: TypeAlias = dict[str, str]  # What follows each lower-case keyword of a material, or each option of a map.


class _FaceRun(NamedTuple):
    """The object, group and material that are in force from one face on."""

    first_face: int = 0
    node: int | None = None
    group: str | None = None
    material: str | None = None


class _TextureMap(NamedTuple):
    texture: Texture
    options: _Statements


def read_obj(data: bytes, path: Path) -> Shape:
    parsing.check_line_limit(data, rb"f[ \t]", "faces")
    text = decode_text(data if data.isascii() else _NON_ASCII_COMMENT.sub(b"#", data))
    obj, has_final_newline = _ObjParser(text), text.endswith(("\n", "\n\0"))
    predicted = text.startswith("# ") and bool(CHECKSUM_PATTERN.match(text[2:256].encode()))
    del text  # It is as large as the file.
    vertices, colours = _positions_and_colours(obj.vertices)
    if not obj.counts["f"]:
        if obj.ignored - {"points"}:
            raise PartwiseError("has lines or free-form surfaces but no faces; export it as polygons")
        if obj.counts["vt"]:
            raise PartwiseError("has texture coordinates but no faces; it may be cut short")
        normals = np.concatenate(obj.normals) if obj.counts["vn"] == len(vertices) > 0 else None
        return Shape.from_points(vertices, normals, colours=colours)

    # Older Blenders write a loose edge as a face. It keeps its index, as a triangle with no area.
    sizes = np.concatenate(obj.face_sizes)
    is_edge = (sizes == 2) & (sizes.max() > 2)
    is_edge[-1] &= has_final_newline  # Without one, the last face may have been cut short.
    edge_ends = np.cumsum(sizes)[is_edge]

    def corner_indices(keyword: str) -> Ints:
        index = np.concatenate(obj.indices.pop(keyword))
        return np.insert(index, edge_ends, index[edge_ends - 1])

    def corner_attribute(keyword: str, blocks: list[Floats], dtype: type[np.float32 | np.float64]) -> Floats | None:
        """Exporters leave stale indices behind, so those give NaN and no error."""
        table, index = np.concatenate(blocks, dtype=dtype), corner_indices(keyword)
        return parsing.rows_or_default(table, index, np.nan) if len(table) and index.max() >= 0 else None

    corners = corner_indices("v").astype(np.int64)
    run_sizes = np.diff([run.first_face for run in obj.runs], append=len(sizes))
    runs = [run for run, size in zip(obj.runs, run_sizes, strict=True) if size]
    run_of_face = np.repeat(np.arange(len(runs)), run_sizes[run_sizes > 0])
    materials = _read_materials(path, obj.libraries, {run.material for run in runs if run.material})
    nodes = distinct_face_table([run.node for run in runs], run_of_face)
    return Shape(
        vertices=vertices,
        corners=corners,
        face_starts=sizes_to_starts(sizes + is_edge),
        groups=distinct_face_table([run.group for run in runs], run_of_face),
        nodes=FaceTable(tuple(SceneNode(obj.objects[i]) for i in nodes.items), nodes.of_face) if nodes else None,
        materials=distinct_face_table([materials[run.material] if run.material else None for run in runs], run_of_face),
        uvs=corner_attribute("vt", obj.uvs, np.float64),
        corner_normals=corner_attribute("vn", obj.normals, np.float32),
        colours=None if colours is None else colours.take(corners, axis=0, mode="clip"),
        predicted=predicted,
        notes=tuple(f"left out its {kind}" for kind in sorted(obj.ignored)),
    )


class _Lines:
    """The lines of one block, and their keywords. They are selected with no Python loop, however they alternate."""

    def __init__(self, block: str) -> None:
        padded = np.frombuffer(block.encode() + b" " * _KEYWORD_BYTES, np.uint8)
        self._characters = padded[:-_KEYWORD_BYTES]
        ends = np.flatnonzero(self._characters == ord("\n")) + 1
        self._lengths = np.diff(ends, prepend=0)
        heads = sliding_window_view(padded, _KEYWORD_BYTES)[ends - self._lengths]
        heads *= np.logical_and.accumulate(heads > ord(" "), axis=1)
        self.keywords = heads.view(f"S{_KEYWORD_BYTES}").ravel()

    def select(self, mask: Bools) -> str:
        return self._characters[np.repeat(mask, self._lengths)].tobytes().decode() if mask.any() else ""

    def arguments(self, keyword: str) -> str:
        """The lines of a keyword, without it. An empty statement keeps it, and so fails to parse and is not lost."""
        text = parsing.strip_comments(self.select(self.keywords == keyword.encode()))
        if " \n" in text:
            text = re.sub(rf"{keyword} +\n", f"{keyword}\n", text)
        return text.replace(f"{keyword} ", " ")


class _ObjParser:
    """An OBJ's statements. Each list of arrays has one for each block. Indices count from 0, and -1 is none."""

    def __init__(self, text: str) -> None:
        self.vertices: list[RaggedRows] = []
        self.uvs: list[Floats] = []
        self.normals: list[Floats] = []
        self.face_sizes: list[Ints] = []
        self.indices: dict[str, list[Ints]] = {"v": [], "vt": [], "vn": []}  # The entry that each corner uses.
        self.counts = dict.fromkeys([*self.indices, "f"], 0)
        self.ignored: set[str] = set()
        self.objects: list[str] = []
        self.libraries: list[str] = []
        self.runs, self._faces_before_group = [_FaceRun()], 0
        for block in _text_blocks(text):
            self._read_block(_Lines(block))

    def _read_block(self, lines: _Lines) -> None:
        self.vertices.append(parse_rows(lines.arguments("v")))
        uvs = parse_rows(lines.arguments("vt"))
        self.uvs.append(np.column_stack([uvs.column_or_zero(0), uvs.column_or_zero(1)]))
        self.normals.append(_parse_normals(lines.arguments("vn")))
        self.ignored.update(kind for keyword, kind in _IGNORED_ELEMENTS.items() if (lines.keywords == keyword).any())

        running = {key: count + np.cumsum(lines.keywords == key.encode()) for key, count in self.counts.items()}
        self.counts = {key: int(counts[-1]) for key, counts in running.items()}
        is_face, is_name = lines.keywords == b"f", np.isin(lines.keywords, _NAME_KEYWORDS)
        self._read_faces(lines.arguments("f"), {key: running[key][is_face] for key in self.indices})
        for line, face in zip(lines.select(is_name).split("\n"), running["f"][is_name].tolist(), strict=False):
            self._read_name(*_split_statement(line), face)

    def _read_faces(self, text: str, entries_before: dict[str, Ints]) -> None:
        sizes = parsing.words_per_line(text)
        # Each corner becomes a row: its vertex, and then perhaps its texture coordinate and its normal.
        corners = parse_rows(text.replace(" ", "\n").replace("//", "/0/").replace("/", " "), int)
        if len(corners.sizes) != sizes.sum() or len(sizes) != len(entries_before["v"]) or " /" in text:
            raise PartwiseError("has a face corner with no vertex")
        self.face_sizes.append(sizes)
        for column, (key, before) in enumerate(entries_before.items()):
            index = corners.column_or_zero(column)  # OBJ counts from 1, or backwards from the latest entry.
            index = np.where(index < 0, index + np.repeat(before, sizes), index - 1)
            self.indices[key].append(index.clip(-1, np.iinfo(np.int32).max).astype(np.int32))

    def _read_name(self, keyword: str, name: str, face: int) -> None:
        run = self.runs.pop() if self.runs[-1].first_face == face else self.runs[-1]._replace(first_face=face)
        match keyword:
            case "g":
                run, self._faces_before_group = run._replace(group=name or None), face
            case "o":  # A group that already has faces was the last object's.
                run = run._replace(node=len(self.objects), group=None if face > self._faces_before_group else run.group)
                self.objects.append(name)
            case "usemtl":
                run = run._replace(material=name or None)
            case "mtllib":
                self.libraries.append(name)
        self.runs.append(run)


def _text_blocks(text: str) -> Iterator[str]:
    """Blocks of whole statements, each on one line, with no tabs or indents."""
    start = 0
    while start < len(text):
        end = match.end() if (match := _LINE_END.search(text, start + _BLOCK_CHARACTERS)) else len(text)
        block = "\n" + text[start:end].removesuffix("\0").replace("\t", " ") + "\n"
        if "\0" in block:  # Unknown lines are skipped, so a zeroed stretch would silently lose faces.
            raise PartwiseError("holds zero bytes: it is corrupt, or is not text")
        yield _INDENT.sub("\n", _CONTINUED_LINE.sub(r"\1 ", block) if "\\\n" in block else block)
        start = end


def _split_statement(line: str) -> tuple[str, str]:
    """The keyword and the rest. `Material #25` is a name, so only a lone # starts a comment."""
    keyword, _, rest = line.partition(" ")
    return keyword, rest.partition(" # ")[0].strip()


def _parse_normals(text: str) -> Floats:
    """(N, 3). Exporters spell the normal of a face with no area in many ways, so a faulty one is NaN and no error."""
    try:
        rows = parse_rows(text)
    except PartwiseError:
        rows = parse_rows(_NOT_A_NUMBER.sub("nan", text))
    return np.where(rows.sizes[:, None] < 3, np.nan, np.column_stack([rows.column_or_zero(axis) for axis in range(3)]))


def _positions_and_colours(blocks: list[RaggedRows]) -> tuple[Floats, Ints | None]:
    """(V, 3) positions, and (V, 4) colours if any `v` ends in `r g b`."""
    sizes = np.concatenate([np.zeros(0, np.int64), *(block.sizes for block in blocks)])
    rows = RaggedRows(np.concatenate([[], *(block.values for block in blocks)]), sizes_to_starts(sizes)[:-1], sizes)
    positions, is_coloured = rows.first_columns(3, "vertex"), sizes >= 6
    channels = rows.values[rows.starts[is_coloured, None] + np.arange(3, 6)]
    if not len(channels) or (channels < _MIN_COLOUR_VALUE).any():
        return positions, None
    colours = np.full((len(sizes), 4), WHITE, np.uint8)
    colours[is_coloured] = to_rgba8(channels)
    return positions, colours


def _read_materials(mesh: Path, mtllib_lines: list[str], names: set[str]) -> dict[str, Material]:
    """A material for each name, which is plain if no library defines it. A missing or faulty library is only noted."""
    definitions: dict[str, tuple[str, _Statements]] = {}
    for library, text in _read_libraries(mesh, mtllib_lines):
        for name, statements in _parse_mtl(text).items():
            definitions.setdefault(name, (library, statements))
    # The OBJ and its library may have been decoded in different code pages.
    by_encoding = {raw: name for name in definitions if not name.isascii() for raw in encode_in_code_pages(name)}
    materials, read_image = {name: Material(name) for name in names}, cache(ImageReader(mesh).read)
    for name in sorted(names):
        common = by_encoding.keys() & encode_in_code_pages(name) if by_encoding and name not in definitions else ()
        if definition := definitions.get(by_encoding[min(common)] if common else name):
            materials[name] = _build_material(name, definition[1], partial(read_image, library=definition[0]))
    return materials


def _read_libraries(mesh: Path, mtllib_lines: list[str]) -> Iterator[tuple[str, str]]:
    """The name and text of each library, once. A line lists several files, or names one with spaces in it."""
    seen: set[Path] = set()
    for line in dict.fromkeys(mtllib_lines):
        errors, names = [], dict.fromkeys(name.strip('"').replace("\\", "/") for name in (line, *line.split()))
        for name in names:
            try:
                if (path := find_side_file(mesh, name, [".mtl"])) not in seen:
                    seen.add(path)
                    with side_file_errors(name), path.open("rb") as file:
                        data = file.read(_MAX_MTL_BYTES)
                    yield name, decode_text(data)
            except SideFileError as error:
                errors.append(error)
        if errors and errors[0].name == next(iter(names)):  # The line is no file's name, but may be a list of them.
            for unread in errors[:1] if len(errors) == len(names) else errors[1:]:
                note_unread(unread.name, unread.cause)


def _parse_mtl(text: str) -> dict[str, _Statements]:
    materials, statements = dict[str, _Statements](), _Statements()
    for line in text.replace("\t", " ").split("\n"):
        keyword, rest = _split_statement(line.strip())
        if keyword.lower() == "newmtl":
            statements = materials.setdefault(rest, {})
        else:
            statements[keyword.lower()] = rest
    return materials


def _build_material(name: str, mtl: _Statements, read_image: Callable[[str], bytes | None]) -> Material:
    """Convert an MTL material to glTF's metallic-roughness model. It stays plain if it has only a base colour."""

    def read_map(statement: str | None) -> _TextureMap | None:
        file, options = _parse_map_statement(statement or "")
        if not statement or (image := read_image(file)) is None:
            return None
        return _TextureMap(Texture(image, _CLAMP_SAMPLER) if options.get("clamp") == "on" else Texture(image), options)

    base, colour = read_map(mtl.get("map_kd")), _mtl_colour(mtl, "kd")
    if base and not any(colour):  # Maya writes black where a texture replaces the colour.
        colour = []
    opacity = _mtl_fraction(mtl, "d", 1 - _mtl_fraction(mtl, "tr", 0) or 1)  # MeshLab writes `Tr 1` for opaque.
    red, green, blue = colour or [1.0] * 3
    rgba = (red, green, blue, opacity) if colour or opacity < 1 else None
    plain = Material(name, rgba, base.texture.image if base else None)

    definition, _ = material_to_gltf(plain)
    pbr = definition["pbrMetallicRoughness"]
    pbr["metallicFactor"] = _mtl_fraction(mtl, "pm", 0)
    if (shininess := _parse_floats(mtl.get("ns"))) and any(_mtl_colour(mtl, "ks")):  # As Blender converts it.
        pbr["roughnessFactor"] = 1 - math.sqrt(min(max(shininess[0], 0), _MAX_SHININESS) / _MAX_SHININESS)
    pbr["roughnessFactor"] = _mtl_fraction(mtl, "pr", pbr["roughnessFactor"])
    if base:
        pbr["baseColorTexture"] = _texture_info(base)
        if (mask := read_map(mtl.get("map_d"))) and mask.texture.image is base.texture.image:
            definition["alphaMode"] = "BLEND"
    if any(emission := _mtl_colour(mtl, "ke")):
        definition["emissiveFactor"] = emission
    if emission_map := read_map(mtl.get("map_ke")):
        definition["emissiveTexture"] = _texture_info(emission_map)
        definition.setdefault("emissiveFactor", [1] * 3)
    # glTF has no height maps. But Blender writes normal maps as bump maps, and their names show it.
    bump = mtl.get("map_bump") or mtl.get("bump") or ""
    normal_statement = mtl.get("norm") or (bump if _NORMAL_MAP_NAME.search(bump) else None)
    if normals := read_map(normal_statement):
        scale, *_ = *_parse_floats(normals.options.get("bm")), 1
        definition["normalTexture"] = _texture_info(normals) | {"scale": scale}

    used = {_parse_map_statement(line or "")[0] for line in (mtl.get("map_kd"), mtl.get("map_ke"), normal_statement)}
    for keyword, statement in mtl.items():
        is_map = keyword.startswith(("map_", "bump", "disp", "decal", "refl"))
        if is_map and (file := _parse_map_statement(statement)[0]) and file not in used:
            note_unread(file, "is no colour, glow or normal map")
    full = material_from_gltf(name, definition, lambda texture: texture)
    return plain if material_to_gltf(full) == material_to_gltf(plain) else full


def _parse_map_statement(statement: str) -> tuple[str, _Statements]:
    """The file's name, and the options before it."""
    options, start = {}, 0
    while option := _MAP_OPTION.match(statement, start):
        options[option[1] or option[3]], start = option[2] or option[4], option.end()
    return statement[start:].strip('"'), options


def _texture_info(texture_map: _TextureMap) -> Json:
    """glTF's textureInfo, with the map's offset and scale for a v that points down."""
    u, v, *_ = *_parse_floats(texture_map.options.get("o")), 0, 0
    width, height, *_ = *_parse_floats(texture_map.options.get("s")), 1, 1
    info: Json = {"index": texture_map.texture}
    if (u, v, width, height) != (0, 0, 1, 1):
        info["extensions"] = {"KHR_texture_transform": {"offset": [u, 1 - height - v], "scale": [width, height]}}
    return info


def _mtl_colour(mtl: _Statements, keyword: str) -> list[float]:
    """Three numbers from 0 to 1, or none. One number is a grey."""
    numbers = [min(1.0, max(0.0, number)) for number in _parse_floats(mtl.get(keyword))]
    return numbers[:3] if len(numbers) >= 3 else numbers[:1] * 3


def _mtl_fraction(mtl: _Statements, keyword: str, default: float) -> float:
    return (_mtl_colour(mtl, keyword) or [default])[0]


def _parse_floats(text: str | None) -> list[float]:
    """Empty if any word is not a number of a sane size, as in `Kd spectral`."""
    with suppress(ValueError):
        numbers = [float(word) for word in (text or "").partition("#")[0].replace(",", ".").split()]
        return numbers if all(abs(number) < _MAX_MTL_NUMBER for number in numbers) else []
    return []
