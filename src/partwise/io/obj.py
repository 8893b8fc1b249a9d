"""The lines of an OBJ, sorted by keyword and parsed. A block at a time, so that a large file is not copied whole."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from partwise.errors import PartwiseError
from partwise.geometry.ragged import sizes_to_starts
from partwise.io.appearance import WHITE, material_from_gltf, material_to_gltf, to_rgba8
from partwise.io.parsing import (
    Json,
    RaggedRows,
    check_line_limit,
    decode_text,
    encode_in_code_pages,
    parse_rows,
    strip_comments,
    take_rows,
    words_per_line,
)
from partwise.io.side_files import SideFileError, find_image, find_side_file, note_unread, read_image, side_file_errors
from partwise.io.writing import CHECKSUM_PATTERN
from partwise.shape import Bools, FaceTable, Floats, Ints, Material, SceneNode, Shape, Texture

_BLOCK_CHARACTERS = 2**21
_KEYWORD_BYTES = 8
_NAME_KEYWORDS = b"g", b"o", b"usemtl", b"mtllib"
_IGNORED_ELEMENTS = {b"l": "lines", b"p": "points", b"curv": "free-form curves", b"surf": "free-form surfaces"}
_CONTINUED_LINE = re.compile(r"^([^#\n]*)\\\n", re.MULTILINE)
_LINE_END = re.compile(r"(?<!\\)\n")
_INDENT = re.compile(r"\n +")
_NOT_A_NUMBER = re.compile(r"(?<!\S)(?![-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?\s)\S+", re.ASCII)


class _FaceRun(NamedTuple):
    """What is in force from one face on."""

    first_face: int = 0
    node: int | None = None
    group: str | None = None
    material: str | None = None


class _ObjParser:
    """Each list of arrays has a piece for each block of the file. Indices count from 0, and are negative for none.

    Attributes:
        vertices: the numbers of each `v`.
        uvs: (N, 2) of each `vt`.
        normals: (N, 3) of each `vn`.
        face_sizes: the corners of each `f`.
        indices: for "v", "vt" and "vn", the entry that each corner uses.
        left_out: the kinds of element besides faces that it has.
    """

    def __init__(self, text: str) -> None:
        self.vertices: list[RaggedRows] = []
        self.uvs: list[Floats] = []
        self.normals: list[Floats] = []
        self.face_sizes: list[Ints] = []
        self.indices: dict[str, list[Ints]] = {"v": [], "vt": [], "vn": []}
        self.counts = dict.fromkeys([*self.indices, "f"], 0)
        self.left_out: set[str] = set()
        self.runs = [_FaceRun()]
        self.objects: list[str] = []
        self.libraries: list[str] = []
        self._faces_before_group = 0
        for block in _text_blocks(text):
            self._read(_Lines(block))

    def _read(self, lines: "_Lines") -> None:
        self.vertices.append(parse_rows(lines.arguments("v")))
        uvs = parse_rows(lines.arguments("vt"))
        self.uvs.append(np.column_stack([uvs.column_or_zero(0), uvs.column_or_zero(1)]))
        self.normals.append(_parse_normals(lines))
        self.left_out.update(name for keyword, name in _IGNORED_ELEMENTS.items() if (lines.keywords == keyword).any())

        so_far = {key: count + np.cumsum(lines.keywords == key.encode()) for key, count in self.counts.items()}
        self.counts = {key: int(counts[-1]) for key, counts in so_far.items()}
        is_face, is_naming = lines.keywords == b"f", np.isin(lines.keywords, _NAME_KEYWORDS)
        self._read_faces(lines.arguments("f"), {key: so_far[key][is_face] for key in self.indices})
        for line, face in zip(lines.text(is_naming).split("\n"), so_far["f"][is_naming].tolist(), strict=False):
            self._read_name(line, face)

    def _read_faces(self, text: str, entries_before: dict[str, Ints]) -> None:
        sizes = words_per_line(text)
        # Each corner becomes a row of its own: vertex, then perhaps texture coordinate and normal.
        corners = parse_rows(text.replace(" ", "\n").replace("//", "/0/").replace("/", " "), int)
        if len(corners.sizes) != sizes.sum() or len(sizes) != len(entries_before["v"]) or " /" in text:
            raise PartwiseError("has a face corner with no vertex")
        self.face_sizes.append(sizes)
        for column, (key, before) in enumerate(entries_before.items()):
            # OBJ counts from 1, or backwards from the latest entry. Its 0 is nothing.
            index = corners.column_or_zero(column)
            index = np.where(index < 0, index + np.repeat(before, sizes), index - 1)
            self.indices[key].append(index.clip(-1, np.iinfo(np.int32).max).astype(np.int32))

    def _read_name(self, line: str, face: int) -> None:
        keyword, _, rest = line.partition(" ")
        name = rest.partition(" # ")[0].strip()  # `Material #25` is a name, so only a lone # starts a comment.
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


class _Lines:
    """Those of one block, each with its first word. They are picked without a loop, however they alternate."""

    def __init__(self, block: str) -> None:
        padded = np.frombuffer(block.encode() + b" " * _KEYWORD_BYTES, np.uint8)
        self._characters = padded[:-_KEYWORD_BYTES]
        ends = np.flatnonzero(self._characters == ord("\n")) + 1
        self._lengths = np.diff(ends, prepend=0)
        heads = sliding_window_view(padded, _KEYWORD_BYTES)[ends - self._lengths]
        heads *= np.logical_and.accumulate(heads > ord(" "), axis=1)
        self.keywords = heads.view(f"S{_KEYWORD_BYTES}").ravel()

    def text(self, chosen: Bools) -> str:
        return self._characters[np.repeat(chosen, self._lengths)].tobytes().decode() if chosen.any() else ""

    def arguments(self, keyword: str) -> str:
        """The lines without their keyword. An empty statement keeps it, and so fails to parse instead of vanishing."""
        text = strip_comments(self.text(self.keywords == keyword.encode()))
        if " \n" in text:
            text = re.sub(rf"{keyword} +\n", f"{keyword}\n", text)
        return text.replace(f"{keyword} ", " ")


def _text_blocks(text: str) -> Iterator[str]:
    """Whole statements, each on one line, with no tab and no indent."""
    start = 0
    while start < len(text):
        end = found.end() if (found := _LINE_END.search(text, start + _BLOCK_CHARACTERS)) else len(text)
        block = "\n" + text[start:end].removesuffix("\0").replace("\t", " ") + "\n"
        if "\0" in block:  # Unknown lines are passed over, so a blanked stretch would silently lose faces.
            raise PartwiseError("holds zero bytes: it is corrupt, or is not text")
        if "\\\n" in block:
            block = _CONTINUED_LINE.sub(r"\1 ", block)
        yield _INDENT.sub("\n", block)
        start = end


def _parse_normals(lines: _Lines) -> Floats:
    """(N, 3). Exporters spell the normal of a face with no area in many ways, so a faulty one is NaN and no error."""
    text = lines.arguments("vn")
    try:
        rows = parse_rows(text)
    except PartwiseError:
        rows = parse_rows(_NOT_A_NUMBER.sub("nan", text))
    return np.where(rows.sizes[:, None] < 3, np.nan, np.column_stack([rows.column_or_zero(axis) for axis in range(3)]))


# MERGED: Wavefront OBJ. Only polygons count as faces: lines, points and free-form surfaces are passed over.
# MERGED: A file of vertices alone is a cloud.

_T = TypeVar("_T")

_NON_ASCII_COMMENT = re.compile(rb"(?m)^#[^\r\n\x80-\xff]*+[\x80-\xff][^\r\n]*")
"""An exporter's banner may be in another encoding than the names, and must not decide how they are read."""


def read_obj(data: bytes, path: Path) -> Shape:
    check_line_limit(data, rb"f[ \t]", "faces")
    text = decode_text(data if data.isascii() else _NON_ASCII_COMMENT.sub(b"#", data))
    statements, opening, is_ended = _ObjParser(text), text[:256].encode(), text.endswith(("\n", "\n\0"))
    del text  # It is as large as the file.
    vertices, colours = _positions_and_colours(statements.vertices)
    if not statements.counts["f"]:
        return _build_cloud(vertices, colours, statements)
    sizes = np.concatenate(statements.face_sizes)

    # Older Blenders write a loose edge as a face. It keeps its place in the count, as a triangle with no area.
    is_edge = (sizes == 2) & (sizes.max() > 2)
    is_edge[-1] &= is_ended  # A last line with no end may have been cut short.
    edge_ends = np.cumsum(sizes)[is_edge]

    def at_corners(keyword: str) -> Ints:
        index = np.concatenate(statements.indices.pop(keyword))
        return np.insert(index, edge_ends, index[edge_ends - 1])

    corners = at_corners("v").astype(np.int64)
    run_sizes = np.diff([run.first_face for run in statements.runs], append=len(sizes))
    runs = [run for run, size in zip(statements.runs, run_sizes, strict=True) if size]
    run_sizes = run_sizes[run_sizes > 0]
    library = _read_mtl_materials(path, statements.libraries, {run.material for run in runs if run.material})
    materials = [library.get(run.material, Material(run.material)) if run.material else None for run in runs]
    nodes = _face_table([run.node for run in runs], run_sizes)
    return Shape(
        vertices=vertices,
        corners=corners,
        face_starts=sizes_to_starts(sizes + is_edge),
        groups=_face_table([run.group for run in runs], run_sizes),
        nodes=FaceTable(tuple(SceneNode(statements.objects[i]) for i in nodes.items), nodes.of_face) if nodes else None,
        materials=_face_table(materials, run_sizes),
        uvs=_corner_attribute(statements.uvs, at_corners("vt"), np.float64),
        corner_normals=_corner_attribute(statements.normals, at_corners("vn"), np.float32),
        colours=None if colours is None else colours.take(corners, axis=0, mode="clip"),
        predicted=opening.startswith(b"# ") and bool(CHECKSUM_PATTERN.match(opening, 2)),
        notes=tuple(f"left out its {things}" for things in sorted(statements.left_out)),
    )


def _positions_and_colours(blocks: list[RaggedRows]) -> tuple[Floats, Ints | None]:
    """(V, 3), and (V, 4) where `r g b` follow. A negative one shows that they are normals."""
    sizes = np.concatenate([np.zeros(0, np.int64), *(block.sizes for block in blocks)])
    rows = RaggedRows(np.concatenate([[], *(block.values for block in blocks)]), sizes_to_starts(sizes)[:-1], sizes)
    positions, is_coloured = rows.leading(3, "vertex"), sizes >= 6
    given = rows.values[rows.starts[is_coloured, None] + np.arange(3, 6)]
    if not len(given) or (given < -0.01).any():
        return positions, None
    colours = np.full((len(sizes), 4), WHITE, np.uint8)
    colours[is_coloured] = to_rgba8(given)
    return positions, colours


def _build_cloud(points: Floats, colours: Ints | None, statements: _ObjParser) -> Shape:
    if statements.left_out - {"points"}:
        raise PartwiseError("has lines or free-form surfaces but no faces; export it as polygons")
    if statements.counts["vt"]:
        raise PartwiseError("has texture coordinates but no faces; it may be cut short")
    has_normals = statements.counts["vn"] == len(points) > 0
    return Shape.from_points(points, np.concatenate(statements.normals) if has_normals else None, colours=colours)


def _corner_attribute(blocks: list[Floats], index: Ints, kind: type[np.float32 | np.float64]) -> Floats | None:
    """A row for each corner, if any has one. Exporters leave stale indices behind, so those are NaN and no error."""
    table = np.concatenate(blocks, dtype=kind)
    return take_rows(table, index, np.nan) if len(table) and index.max() >= 0 else None


def _face_table(item_of_run: Sequence[_T | None], run_sizes: Ints) -> FaceTable[_T] | None:
    """The distinct items that have faces, in order of first use."""
    index: dict[_T, int] = {}
    of_run = [-1 if item is None else index.setdefault(item, len(index)) for item in item_of_run]
    return FaceTable(tuple(index), np.repeat(of_run, run_sizes)) if index else None


# MERGED: The material libraries of an OBJ. They only add to its look, so a missing or faulty one is only noted.

_MAX_MTL_BYTES = 2**26
_CLAMP_SAMPLER = '{"wrapS": 33071, "wrapT": 33071}'
# The offset, scale and turbulence take up to three numbers, and the range two. The other options take one word.
_MAP_OPTION = re.compile(
    r"-(o|s|t|mm)((?: +[-+]?[.,]?\d[\d.,e+-]*(?= )){1,3}) +"
    r"|-(blendu|blendv|bm|boost|cc|clamp|colorspace|imfchan|texres|type) +(\S+) +"
)

_MtlBlock: TypeAlias = dict[str, str]
"""What follows each keyword of one material. Keywords are in lower case."""


class _TextureMap(NamedTuple):
    """A texture, and the options that came before its name."""

    texture: Texture
    options: _MtlBlock


def _read_mtl_materials(mesh: Path, libraries: list[str], wanted: set[str]) -> dict[str, Material]:
    """Those of the `wanted` that are defined, by name. `libraries` holds what follows each `mtllib`."""
    image_at = cache(read_image)

    @cache
    def image(library: str, name: str) -> bytes | None:
        return image_at(path) if (path := find_image(mesh, name, library)) else None

    defined: dict[str, tuple[str, _MtlBlock]] = {}
    for library, text in _read_libraries(mesh, libraries):
        for name, block in _parse_mtl(text).items():
            defined.setdefault(name, (library, block))
    # The OBJ and its library may have been decoded in different code pages.
    spelled = {each: name for name in defined if not name.isascii() for each in encode_in_code_pages(name)}
    materials: dict[str, Material] = {}
    for name in sorted(wanted):
        shared = sorted(spelled.keys() & encode_in_code_pages(name)) if spelled and name not in defined else []
        if found := defined.get(spelled[shared[0]] if shared else name):
            materials[name] = _build_material(name, found[1], partial(image, found[0]))
    return materials


def _read_libraries(mesh: Path, statements: list[str]) -> Iterator[tuple[str, str]]:
    """The name and text of each, once. A statement lists several files, or names one with spaces in it."""
    seen: set[Path] = set()
    for line in dict.fromkeys(statements):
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
                note_unread(unread)


def _parse_mtl(text: str) -> dict[str, _MtlBlock]:
    blocks: dict[str, _MtlBlock] = {}
    block: _MtlBlock = {}
    for line in text.replace("\t", " ").split("\n"):
        keyword, _, rest = line.strip().partition(" ")
        rest = rest.partition(" # ")[0].strip()
        if keyword.lower() == "newmtl":
            block = blocks.setdefault(rest, {})
        else:
            block[keyword.lower()] = rest
    return blocks


def _build_material(name: str, block: _MtlBlock, image: Callable[[str], bytes | None]) -> Material:
    base = _read_map(block.get("map_kd"), image)
    colour = _mtl_colour(block, "kd")
    if base and not any(colour or ()):  # Maya writes black where a texture takes the colour's place.
        colour = None
    # MeshLab writes `Tr 1` for what is opaque.
    opacity = _mtl_fraction(block, "d", 1 - _mtl_fraction(block, "tr", 0) or 1)
    rgba = (*(colour or (1.0, 1.0, 1.0)), opacity) if colour or opacity < 1 else None
    plain = Material(name, rgba, base.texture.image if base else None)

    definition, _ = material_to_gltf(plain)
    surface = definition["pbrMetallicRoughness"]
    surface["metallicFactor"] = _mtl_fraction(block, "pm", 0)
    if (shininess := _parse_floats(block.get("ns"))) and any(_mtl_colour(block, "ks") or ()):  # As Blender converts it.
        surface["roughnessFactor"] = 1 - math.sqrt(min(max(shininess[0], 0), 1000) / 1000)
    surface["roughnessFactor"] = _mtl_fraction(block, "pr", surface["roughnessFactor"])
    if base:
        surface["baseColorTexture"] = _texture_info(base)
        if (mask := _read_map(block.get("map_d"), image)) and mask.texture.image is base.texture.image:
            definition["alphaMode"] = "BLEND"
    if any(glow := _mtl_colour(block, "ke") or ()):
        definition["emissiveFactor"] = list(glow)
    if lights := _read_map(block.get("map_ke"), image):
        definition |= {
            "emissiveTexture": _texture_info(lights),
            "emissiveFactor": definition.get("emissiveFactor", [1] * 3),
        }
    if bumps := _read_map(block.get("norm") or _normal_map_as_bump(block), image):
        definition["normalTexture"] = _texture_info(bumps) | {"scale": (*_parse_floats(bumps.options.get("bm")), 1)[0]}

    _note_unused_maps(block)
    whole = material_from_gltf(name, definition, lambda texture: texture)
    return plain if material_to_gltf(whole) == material_to_gltf(plain) else whole


def _normal_map_as_bump(block: _MtlBlock) -> str | None:
    """A bump map holds heights, which glTF has no place for. But Blender puts normal maps there, which say so."""
    statement = block.get("map_bump") or block.get("bump") or ""
    return statement if re.search(r"normal|nrm|[_-](n|nor|norm)[_.-]", statement, re.IGNORECASE) else None


def _read_map(statement: str | None, image: Callable[[str], bytes | None]) -> _TextureMap | None:
    if not statement:
        return None
    name, options = _parse_map_statement(statement)
    if (data := image(name)) is None:
        return None
    return _TextureMap(Texture(data, _CLAMP_SAMPLER) if options.get("clamp") == "on" else Texture(data), options)


def _parse_map_statement(statement: str) -> tuple[str, _MtlBlock]:
    options: _MtlBlock = {}
    start = 0
    while option := _MAP_OPTION.match(statement, start):
        options[option[1] or option[3]], start = option[2] or option[4], option.end()
    return statement[start:].strip('"'), options


def _note_unused_maps(block: _MtlBlock) -> None:
    used = block.get("map_kd"), block.get("map_ke"), block.get("norm") or _normal_map_as_bump(block)
    names = {_parse_map_statement(statement)[0] for statement in used if statement}
    for keyword, statement in block.items():
        is_map = keyword.startswith(("map_", "bump", "disp", "decal", "refl"))
        if is_map and (name := _parse_map_statement(statement)[0]) and name not in names:
            note_unread(SideFileError(name, "is no colour, glow or normal map"))


def _texture_info(own: _TextureMap) -> Json:
    """With its offset and scale, for a v that points down."""
    u, v = (*_parse_floats(own.options.get("o")), 0, 0)[:2]
    width, height = (*_parse_floats(own.options.get("s")), 1, 1)[:2]
    if (u, v, width, height) == (0, 0, 1, 1):
        return {"index": own.texture}
    transform = {"offset": [u, 1 - height - v], "scale": [width, height]}
    return {"index": own.texture, "extensions": {"KHR_texture_transform": transform}}


def _mtl_colour(block: _MtlBlock, keyword: str) -> tuple[float, float, float] | None:
    if not (numbers := [min(1.0, max(0.0, number)) for number in _parse_floats(block.get(keyword))]):
        return None
    red, green, blue = numbers[:3] if len(numbers) >= 3 else [numbers[0]] * 3
    return red, green, blue


def _mtl_fraction(block: _MtlBlock, keyword: str, default: float) -> float:
    return (_mtl_colour(block, keyword) or [default])[0]


def _parse_floats(text: str | None) -> list[float]:
    """Empty if any word is not a number of a sane size, as in `Kd spectral`."""
    with suppress(ValueError):
        numbers = [float(word) for word in (text or "").partition("#")[0].replace(",", ".").split()]
        return numbers if all(abs(number) < 1e30 for number in numbers) else []
    return []
