"""The lines of an OBJ, sorted by keyword and parsed. A block at a time, so that a large file is not copied whole."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from partwise.errors import PartwiseError
from partwise.files.text_rows import Rows, parse_rows, without_comments, words_per_line
from partwise.shape import Bools, Floats, Ints

_BLOCK_CHARACTERS = 2**21
_KEYWORD_BYTES = 8
_NAMING = b"g", b"o", b"usemtl", b"mtllib"
_NOT_FACES = {b"l": "lines", b"p": "points", b"curv": "free-form curves", b"surf": "free-form surfaces"}
_CONTINUED_LINE = re.compile(r"^([^#\n]*)\\\n", re.MULTILINE)
_LINE_END = re.compile(r"(?<!\\)\n")
_INDENT = re.compile(r"\n +")
_NOT_A_NUMBER = re.compile(r"(?<!\S)(?![-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?\s)\S+", re.ASCII)


class Run(NamedTuple):
    """What is in force from one face on."""

    first_face: int = 0
    node: int | None = None
    group: str | None = None
    material: str | None = None


class Statements:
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
        self.vertices: list[Rows] = []
        self.uvs: list[Floats] = []
        self.normals: list[Floats] = []
        self.face_sizes: list[Ints] = []
        self.indices: dict[str, list[Ints]] = {"v": [], "vt": [], "vn": []}
        self.counts = dict.fromkeys([*self.indices, "f"], 0)
        self.left_out: set[str] = set()
        self.runs = [Run()]
        self.objects: list[str] = []
        self.libraries: list[str] = []
        self._faces_before_group = 0
        for block in _blocks(text):
            self._read(_Lines(block))

    def _read(self, lines: "_Lines") -> None:
        self.vertices.append(parse_rows(lines.arguments("v")))
        uvs = parse_rows(lines.arguments("vt"))
        self.uvs.append(np.column_stack([uvs.column_or_zero(0), uvs.column_or_zero(1)]))
        self.normals.append(_normals(lines))
        self.left_out.update(name for keyword, name in _NOT_FACES.items() if (lines.keywords == keyword).any())

        so_far = {key: count + np.cumsum(lines.keywords == key.encode()) for key, count in self.counts.items()}
        self.counts = {key: int(counts[-1]) for key, counts in so_far.items()}
        is_face, is_naming = lines.keywords == b"f", np.isin(lines.keywords, _NAMING)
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
        text = without_comments(self.text(self.keywords == keyword.encode()))
        if " \n" in text:
            text = re.sub(rf"{keyword} +\n", f"{keyword}\n", text)
        return text.replace(f"{keyword} ", " ")


def _blocks(text: str) -> Iterator[str]:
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


def _normals(lines: _Lines) -> Floats:
    """(N, 3). Exporters spell the normal of a face with no area in many ways, so a faulty one is NaN and no error."""
    text = lines.arguments("vn")
    try:
        rows = parse_rows(text)
    except PartwiseError:
        rows = parse_rows(_NOT_A_NUMBER.sub("nan", text))
    return np.where(rows.sizes[:, None] < 3, np.nan, np.column_stack([rows.column_or_zero(axis) for axis in range(3)]))
