"""The formats that a result can be written in, by file suffix."""

import hashlib
import json
import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from partwise.errors import PartwiseError
from partwise.export.colours import apply_part_colours, fill_missing_materials, has_appearance, part_colours
from partwise.export.csv import encode_csv
from partwise.export.frames import metres_per_unit
from partwise.export.glb import encode_glb
from partwise.export.names import safe_file_stems, safe_obj_name, safe_obj_names
from partwise.export.obj import encode_mtl, encode_obj_parts, material_errors, relative_uv_transform, texture_maps
from partwise.export.ply import encode_ply
from partwise.export.step import encode_step
from partwise.export.stl import encode_stl, needs_ascii_stl
from partwise.geometry.ragged import group_indices
from partwise.geometry.submesh import select_elements
from partwise.io.appearance import material_to_gltf
from partwise.io.parsing import casefold_filename
from partwise.io.writing import CHECKSUM_PLACEHOLDER, embed_checksum
from partwise.parts import Parts
from partwise.physics import ASSET_FORMATS, Physics
from partwise.shape import FaceTable, Ints, Material, Shape


def encode_png_lazily(shape: Shape, parts: Parts, colour: str = "part") -> bytes:
    from partwise.export.png import encode_png  # here, so that only those who want a picture wait for Pillow

    return encode_png(shape, parts, colour)


def _encode_html_lazily(shape: Shape, parts: Parts) -> bytes:
    from partwise.export.html import encode_html  # likewise

    return encode_html(shape, parts)


MESH_FORMATS = "glb", "obj", "ply", "stl"
ENCODERS: dict[str, Callable[[Shape, Parts], bytes]] = {
    "png": encode_png_lazily,
    "html": _encode_html_lazily,
    "csv": encode_csv,
    "step": encode_step,
}
FORMAT_SUFFIXES = {name: f".{name}" for name in (*MESH_FORMATS, *ENCODERS, *ASSET_FORMATS)} | {"mjcf": ".xml"}
"""MuJoCo picks its reader by suffix, and knows MJCF only as `.xml`."""


def asset_mesh_folder(asset: Path) -> Path:
    """Each format has its own, so that writing one again cannot break the other."""
    return asset.with_name(f"{asset.stem.removesuffix('.parts')}.{'mjcf' if asset.suffix == '.xml' else 'urdf'}-meshes")


# MERGED: The files of a result in the mesh formats: one of the whole, or one of each part.

FileEncoders: TypeAlias = dict[Path, Callable[[], bytes]]
"""Each is encoded only when it is written, so that one is in memory at a time."""

PART_MTL_NAME, PART_TEXTURE_FOLDER = "materials.mtl", "textures"


def part_files_folder(stem: Path) -> Path:
    return Path(f"{stem}.parts")


def mtl_paths(stem: Path) -> tuple[Path, Path]:
    """The MTL of the whole OBJ, and the folder of its textures. Their names must each be one word."""
    word = safe_obj_name(stem.name)
    if word != stem.name:  # `a b` and `a_b` must not share them.
        word += "-" + hashlib.sha256(ascii(stem.name).encode()).hexdigest()[:6]
    return stem.parent / f"{word}.parts.mtl", stem.parent / f"{word}.textures"


class MeshExporter:
    """What the formats and the parts have in common is worked out once."""

    def __init__(self, shape: Shape, parts: Parts, physics: Physics, by_part: bool, told: Callable[[str], None]):
        by_part = by_part or not has_appearance(shape)
        self.shape = replace(shape, materials=None, colours=None) if by_part else shape
        self.parts, self.physics, self.by_part, self.told = parts, physics, by_part, told
        self.swatches = np.array(part_colours(parts), np.uint8)
        self.names = [parts.name_of(index) for index in range(len(parts.parts))]

    def combined_files(self, stem: Path, kind: str) -> FileEncoders:
        library, textures = mtl_paths(stem)
        encoders: dict[str, Callable[[], bytes]] = {
            "glb": lambda: _insert_checksum_placeholder(encode_glb(self.shape, self.parts, self.physics, self.by_part)),
            "ply": lambda: encode_ply(self.shape, self.parts.part_of, self.swatches),
            "obj": lambda: self._obj(np.concatenate(list(self._members.values())), library.name),
        }
        beside = self._library(library, textures, "") if kind == "obj" else {}
        return {Path(f"{stem}.parts.{kind}"): lambda: embed_checksum(encoders[kind]())} | beside

    def part_files(self, stem: Path, kind: str) -> FileEncoders:
        """All in the frame of the whole. Each is sealed with its name, so that one that is renamed is a person's."""
        if kind == "stl" and self.shape.is_cloud:
            raise PartwiseError(f"{self.shape.name} is a point cloud, and STL holds only triangles; try --to ply")
        folder = part_files_folder(stem)
        paths = {part: folder / f"{name}.{kind}" for part, name in self.part_stems.items()}
        files: FileEncoders = {path: partial(self._piece, part, kind, path.name) for part, path in paths.items()}
        if kind == "obj":
            files |= self._library(folder / PART_MTL_NAME, folder / PART_TEXTURE_FOLDER, PART_MTL_NAME)
        return files

    @cached_property
    def part_stems(self) -> dict[int, str]:
        return dict(zip(self._members, safe_file_stems(self.names[part] for part in self._members), strict=True))

    def _piece(self, part: int, kind: str, name: str) -> bytes:
        elements = self._members[part]
        if kind == "obj":
            data = self._obj(elements, PART_MTL_NAME)
        elif kind == "ply":
            data = encode_ply(
                select_elements(self.shape, elements), self.parts.part_of[elements], self.swatches, is_piece=True
            )
        elif kind == "stl":
            data = encode_stl(select_elements(self.shape, elements), self._is_stl_text)
        else:
            own = replace(self.parts.parts[part], name=self.names[part], joint=None)
            alone = Parts((own,), np.zeros(len(elements), np.int64), self.parts.source, self.parts.made_by)
            shape = replace(select_elements(self._painted, elements), metres_per_unit=self._metres_per_unit)
            data = _insert_checksum_placeholder(encode_glb(shape, alone, Physics(up=self.physics.up), False))
        return embed_checksum(data, casefold_filename(name))

    def _obj(self, elements: Ints, library: str) -> bytes:
        if materials := self._worded.materials:  # Many readers make an object of each run of one material.
            elements = elements[np.lexsort([materials.of_face[elements], self.parts.part_of[elements]])]
        return encode_obj_parts(
            select_elements(self._worded, elements), self.parts.part_of[elements], self._words, library
        )

    def _library(self, path: Path, folder: Path, sealed_as: str) -> FileEncoders:
        if not self._worded.materials:
            return {}
        text, textures = encode_mtl(self._worded.materials.items, folder.name)
        files = {path: embed_checksum(text, sealed_as)} | {folder / name: image for name, image in textures.items()}
        return {own: partial(bytes, data) for own, data in files.items()}

    @cached_property
    def _members(self) -> dict[int, Ints]:
        """The faces, or the points with a position, of each part that has any."""
        part_of = self.parts.part_of.astype(np.int64)
        drawn = np.where(self.shape.is_finite, part_of, -1) if self.shape.is_cloud else part_of
        return {part: members for part, members in enumerate(group_indices(drawn, len(self.names))) if members.size}

    @cached_property
    def _painted(self) -> Shape:
        shape = apply_part_colours(self.shape, self.parts) if self.by_part else fill_missing_materials(self.shape)
        return replace(shape, predicted=False)  # Or a GLB would take these colours for an earlier result's.

    @cached_property
    def _worded(self) -> Shape:
        """With materials that an OBJ can name."""
        if not (table := self._painted.materials):
            return self._painted
        words = safe_obj_names(material.name for material in table.items)
        items = tuple(replace(material, name=word) for material, word in zip(table.items, words, strict=True))
        return replace(self._painted, materials=FaceTable(items, table.of_face))

    @cached_property
    def _words(self) -> list[str]:
        return safe_obj_names(self.names)

    @cached_property
    def _metres_per_unit(self) -> float | None:
        return metres_per_unit(self.shape, self.physics)

    @cached_property
    def _is_stl_text(self) -> bool:
        if is_text := needs_ascii_stl(self.shape):
            self.told(f"STL: written as text, as binary STL would round the coordinates of {self.shape.name}")
        return is_text


def _insert_checksum_placeholder(glb: bytes) -> bytes:
    """As the document's first key, in whole 4-byte words."""
    entry = f'{{"extras":{{"seal":"{CHECKSUM_PLACEHOLDER}"}},'.encode()
    entry += b" " * (-(len(entry) - 1) % 4)
    total, text = (length + len(entry) - 1 for length in struct.unpack_from("<II", glb, 8))
    return b"".join([glb[:8], struct.pack("<II", total, text), glb[16:20], entry, memoryview(glb)[21:]])


# MERGED: What of the input an output format cannot hold.

_MAX_LISTED_FIELDS = 8


def format_loss_note(shape: Shape, kind: str, keeps_look: bool, is_apart: bool) -> str | None:
    """One line on what a format of meshes or assets leaves out. Without `keeps_look`, part colours were asked for."""
    losses = [*(_appearance_losses(shape, kind) if keeps_look and has_appearance(shape) else [])]
    if rig := shape.rig:
        losses += rig.motion * (kind != "glb")
        locators = [json.loads(rig.nodes[index]) for index in rig.locators] * (kind != "glb" or is_apart)
        losses += [f"{key}s" for key in ("camera", "light") if any(key in node for node in locators)]
    if shape.is_cloud and kind != "ply" and (count := int((~shape.is_finite).sum())):
        losses.append(f"points with no position ({count:,})")
    if (names := list(shape.vertex_fields)) and kind != "ply":
        more = [f"{len(names) - _MAX_LISTED_FIELDS} more"] * (len(names) > _MAX_LISTED_FIELDS)
        losses.append(f"fields ({', '.join(names[:_MAX_LISTED_FIELDS] + more)}), which --to ply keeps")
    return f"{kind.upper()} leaves out the input's {', '.join(losses)}" if losses else None


def _appearance_losses(shape: Shape, kind: str) -> Iterator[str]:
    materials = shape.materials.items if shape.materials else ()
    if kind == "obj":
        if not all(map(_fits_mtl, materials)):
            yield "texture maps that an MTL has no place for"
    elif kind != "glb":
        if any(material.texture or material.maps for material in materials):
            yield "materials and textures"
        elif materials:
            yield "materials"
        if shape.colours is not None and kind != "ply":
            yield "vertex colours"
    if shape.extra_uvs is not None and kind in ("obj", "ply"):
        yield "UV sets but one"


def _fits_mtl(material: Material) -> bool:
    with material_errors(material):
        maps = list(texture_maps(material).values())
        held = {each.image for each in maps if relative_uv_transform(each, maps[0])}
    return all(texture.image in held for texture in material_to_gltf(material)[1])
