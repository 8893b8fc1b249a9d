"""The files of a result in the mesh formats: one of the whole, or one of each part."""

import hashlib
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from partwise.errors import PartwiseError
from partwise.export.colours import part_colours
from partwise.export.frame import metres_per_unit
from partwise.export.glb import encode_glb
from partwise.export.glb_materials import has_own_look
from partwise.export.mtl import encode_mtl
from partwise.export.names import file_stems, obj_word, obj_words
from partwise.export.obj import encode_objects
from partwise.export.painting import in_own_look, in_part_colours
from partwise.export.ply import encode_ply
from partwise.export.selection import selected
from partwise.export.stl import encode_stl, needs_text
from partwise.files.seal import BLANK, sealed
from partwise.files.text import folded
from partwise.geometry.ragged import members_of
from partwise.parts import Parts
from partwise.physics import Physics
from partwise.shape import FaceTable, Ints, Shape

Files: TypeAlias = dict[Path, Callable[[], bytes]]
"""Each is encoded only when it is written, so that one is in memory at a time."""

PIECE_LIBRARY, PIECE_TEXTURES = "materials.mtl", "textures"


def piece_folder(stem: Path) -> Path:
    return Path(f"{stem}.parts")


def library_paths(stem: Path) -> tuple[Path, Path]:
    """The MTL of the whole OBJ, and the folder of its textures. Their names must each be one word."""
    word = obj_word(stem.name)
    if word != stem.name:  # `a b` and `a_b` must not share them.
        word += "-" + hashlib.sha256(ascii(stem.name).encode()).hexdigest()[:6]
    return stem.parent / f"{word}.parts.mtl", stem.parent / f"{word}.textures"


class MeshFiles:
    """What the formats and the parts have in common is worked out once."""

    def __init__(self, shape: Shape, parts: Parts, physics: Physics, by_part: bool, told: Callable[[str], None]):
        by_part = by_part or not has_own_look(shape)
        self.shape = replace(shape, materials=None, colours=None) if by_part else shape
        self.parts, self.physics, self.by_part, self.told = parts, physics, by_part, told
        self.swatches = np.array(part_colours(parts), np.uint8)
        self.names = [parts.name_of(index) for index in range(len(parts.parts))]

    def whole(self, stem: Path, kind: str) -> Files:
        library, textures = library_paths(stem)
        encoders: dict[str, Callable[[], bytes]] = {
            "glb": lambda: _with_blank_seal(encode_glb(self.shape, self.parts, self.physics, self.by_part)),
            "ply": lambda: encode_ply(self.shape, self.parts.part_of, self.swatches),
            "obj": lambda: self._obj(np.concatenate(list(self._members.values())), library.name),
        }
        beside = self._library(library, textures, "") if kind == "obj" else {}
        return {Path(f"{stem}.parts.{kind}"): lambda: sealed(encoders[kind]())} | beside

    def pieces(self, stem: Path, kind: str) -> Files:
        """All in the frame of the whole. Each is sealed with its name, so that one that is renamed is a person's."""
        if kind == "stl" and self.shape.is_cloud:
            raise PartwiseError(f"{self.shape.name} is a point cloud, and STL holds only triangles; try --to ply")
        folder = piece_folder(stem)
        paths = {part: folder / f"{name}.{kind}" for part, name in self.piece_stems.items()}
        files: Files = {path: partial(self._piece, part, kind, path.name) for part, path in paths.items()}
        if kind == "obj":
            files |= self._library(folder / PIECE_LIBRARY, folder / PIECE_TEXTURES, PIECE_LIBRARY)
        return files

    @cached_property
    def piece_stems(self) -> dict[int, str]:
        return dict(zip(self._members, file_stems(self.names[part] for part in self._members), strict=True))

    def _piece(self, part: int, kind: str, name: str) -> bytes:
        elements = self._members[part]
        if kind == "obj":
            data = self._obj(elements, PIECE_LIBRARY)
        elif kind == "ply":
            data = encode_ply(
                selected(self.shape, elements), self.parts.part_of[elements], self.swatches, is_piece=True
            )
        elif kind == "stl":
            data = encode_stl(selected(self.shape, elements), self._is_stl_text)
        else:
            own = replace(self.parts.parts[part], name=self.names[part], joint=None)
            alone = Parts((own,), np.zeros(len(elements), np.int64), self.parts.source, self.parts.made_by)
            shape = replace(selected(self._painted, elements), metres_per_unit=self._metres_per_unit)
            data = _with_blank_seal(encode_glb(shape, alone, Physics(up=self.physics.up), False))
        return sealed(data, folded(name))

    def _obj(self, elements: Ints, library: str) -> bytes:
        if materials := self._worded.materials:  # Many readers make an object of each run of one material.
            elements = elements[np.lexsort([materials.of_face[elements], self.parts.part_of[elements]])]
        return encode_objects(selected(self._worded, elements), self.parts.part_of[elements], self._words, library)

    def _library(self, path: Path, folder: Path, sealed_as: str) -> Files:
        if not self._worded.materials:
            return {}
        text, textures = encode_mtl(self._worded.materials.items, folder.name)
        files = {path: sealed(text, sealed_as)} | {folder / name: image for name, image in textures.items()}
        return {own: partial(bytes, data) for own, data in files.items()}

    @cached_property
    def _members(self) -> dict[int, Ints]:
        """The faces, or the points with a position, of each part that has any."""
        part_of = self.parts.part_of.astype(np.int64)
        drawn = np.where(self.shape.is_finite, part_of, -1) if self.shape.is_cloud else part_of
        return {part: members for part, members in enumerate(members_of(drawn, len(self.names))) if members.size}

    @cached_property
    def _painted(self) -> Shape:
        shape = in_part_colours(self.shape, self.parts) if self.by_part else in_own_look(self.shape)
        return replace(shape, predicted=False)  # Or a GLB would take these colours for an earlier result's.

    @cached_property
    def _worded(self) -> Shape:
        """With materials that an OBJ can name."""
        if not (table := self._painted.materials):
            return self._painted
        words = obj_words(material.name for material in table.items)
        items = tuple(replace(material, name=word) for material, word in zip(table.items, words, strict=True))
        return replace(self._painted, materials=FaceTable(items, table.of_face))

    @cached_property
    def _words(self) -> list[str]:
        return obj_words(self.names)

    @cached_property
    def _metres_per_unit(self) -> float | None:
        return metres_per_unit(self.shape, self.physics)

    @cached_property
    def _is_stl_text(self) -> bool:
        if is_text := needs_text(self.shape):
            self.told(f"STL: written as text, as binary STL would round the coordinates of {self.shape.name}")
        return is_text


def _with_blank_seal(glb: bytes) -> bytes:
    """As the document's first key, in whole 4-byte words."""
    entry = f'{{"extras":{{"seal":"{BLANK}"}},'.encode()
    entry += b" " * (-(len(entry) - 1) % 4)
    total, text = (length + len(entry) - 1 for length in struct.unpack_from("<II", glb, 8))
    return b"".join([glb[:8], struct.pack("<II", total, text), glb[16:20], entry, memoryview(glb)[21:]])
