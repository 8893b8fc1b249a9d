"""The output formats: their encoders, their files, and what each leaves out.

A format's module is imported only when it is written, so that a plain GLB or PLY waits for no other.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from partwise.errors import OnNote, PartwiseError, abbreviate_list
from partwise.export.colours import apply_part_colours, fill_missing_materials, has_appearance, part_colours
from partwise.export.frames import metres_per_unit
from partwise.export.names import safe_file_stems, safe_obj_name
from partwise.geometry.grouping import group_indices
from partwise.geometry.submesh import select_elements
from partwise.geometry.vectors import fits_float32
from partwise.io.parsing import casefold_filename
from partwise.io.writing import embed_checksum
from partwise.parts import Parts
from partwise.physics import ASSET_FORMATS, Physics
from partwise.shape import Ints, Shape

if TYPE_CHECKING:
    from partwise.export.obj import ObjWriter

FileEncoders: TypeAlias = dict[Path, Callable[[], bytes]]
"""Each file is encoded only when it is written, so that one is in memory at a time."""


def _encode(kind: str, *args: Any, **options: Any) -> bytes:
    """Import the module `<kind>`, and call its `encode_<kind>`."""
    return getattr(import_module(f"partwise.export.{kind}"), f"encode_{kind}")(*args, **options)


MESH_FORMATS = "glb", "obj", "ply", "stl"
ENCODERS = {kind: partial(_encode, kind) for kind in ("png", "html", "csv", "step")}
"""The formats that are one file, from a shape and its parts."""
# MuJoCo picks its reader by suffix, and knows MJCF only as `.xml`.
FORMAT_SUFFIXES = {kind: f".{kind}" for kind in (*MESH_FORMATS, *ENCODERS, *ASSET_FORMATS)} | {"mjcf": ".xml"}
PART_MTL_NAME, PART_TEXTURE_FOLDER = "materials.mtl", "textures"
_MAX_LISTED_FIELDS = 8


def asset_mesh_folder(asset: Path) -> Path:
    """Where a URDF's or an MJCF's meshes go. The two do not share one, so that rewriting one cannot break the other."""
    return asset.with_name(f"{asset.stem.removesuffix('.parts')}.{'mjcf' if asset.suffix == '.xml' else 'urdf'}-meshes")


def part_files_folder(stem: Path) -> Path:
    return Path(f"{stem}.parts")


def mtl_paths(stem: Path) -> tuple[Path, Path]:
    """The MTL of the combined OBJ, and the folder of its textures. Their names must each be one word."""
    word = safe_obj_name(stem.name)
    if word != stem.name:  # `a b` and `a_b` must not collide.
        word += "-" + hashlib.sha256(ascii(stem.name).encode()).hexdigest()[:6]
    return stem.parent / f"{word}.parts.mtl", stem.parent / f"{word}.textures"


class MeshExporter:
    """Encodes a result in the mesh formats, as one file or as one a part. `by_part` replaces its appearance."""

    def __init__(self, shape: Shape, parts: Parts, physics: Physics, by_part: bool, on_note: OnNote):
        self._by_part = by_part or not has_appearance(shape)
        self._shape = replace(shape, materials=None, colours=None) if self._by_part else shape
        self._parts, self._physics, self._on_note = parts, physics, on_note
        self._colours = np.array(part_colours(parts), np.uint8)
        self._names = [parts.name_of(index) for index in range(len(parts.parts))]

    def combined_files(self, stem: Path, kind: str) -> FileEncoders:
        """The file of the whole shape, and an OBJ's materials."""
        mtl, textures = mtl_paths(stem)
        encoders: dict[str, Callable[[], bytes]] = {
            "glb": partial(_encode, "glb", self._shape, self._parts, self._physics, self._by_part),
            "ply": partial(_encode, "ply", self._shape, self._parts.part_of, self._colours),
            "obj": lambda: self._obj.encode(np.concatenate(list(self._members.values())), mtl.name),
        }
        materials = self._obj.material_files(mtl, textures) if kind == "obj" else {}
        return {Path(f"{stem}.parts.{kind}"): lambda: embed_checksum(encoders[kind]())} | materials

    def part_files(self, stem: Path, kind: str) -> FileEncoders:
        """A file for each part, in the whole's frame. Checksums cover the names, so a renamed file is the user's."""
        if kind == "stl" and self._shape.is_cloud:
            raise PartwiseError(f"{self._shape.name} is a point cloud, and STL holds only triangles; try --to ply")
        folder = part_files_folder(stem)
        paths = {part: folder / f"{name}.{kind}" for part, name in self.part_stems.items()}
        files: FileEncoders = {path: partial(self._encode_part, part, kind, path.name) for part, path in paths.items()}
        if kind == "obj":
            files |= self._obj.material_files(folder / PART_MTL_NAME, folder / PART_TEXTURE_FOLDER, PART_MTL_NAME)
        return files

    @cached_property
    def part_stems(self) -> dict[int, str]:
        return dict(zip(self._members, safe_file_stems(self._names[part] for part in self._members), strict=True))

    def _encode_part(self, index: int, kind: str, file_name: str) -> bytes:
        elements, parts = self._members[index], self._parts
        if kind == "obj":
            data = self._obj.encode(elements, PART_MTL_NAME)
        elif kind == "ply":
            submesh = select_elements(self._shape, elements)
            data = _encode(kind, submesh, parts.part_of[elements], self._colours, is_one_part=True)
        elif kind == "stl":
            data = _encode(kind, select_elements(self._shape, elements), self._needs_ascii_stl)
        else:
            part = replace(parts.parts[index], name=self._names[index], joint=None)
            alone = Parts((part,), np.zeros(len(elements), np.int64), parts.source, parts.made_by)
            submesh = replace(select_elements(self._coloured, elements), metres_per_unit=self._metres_per_unit)
            data = _encode(kind, submesh, alone, Physics(up=self._physics.up))
        return embed_checksum(data, casefold_filename(file_name))

    @cached_property
    def _members(self) -> dict[int, Ints]:
        """The faces, or the points with a position, of each part that has any."""
        part_of = self._parts.part_of.astype(np.int64)
        drawn = np.where(self._shape.is_finite, part_of, -1) if self._shape.is_cloud else part_of
        return {part: members for part, members in enumerate(group_indices(drawn, len(self._names))) if members.size}

    @cached_property
    def _coloured(self) -> Shape:
        """The shape with an explicit appearance everywhere, which any subset of it keeps."""
        shape = apply_part_colours(self._shape, self._parts) if self._by_part else fill_missing_materials(self._shape)
        return replace(shape, predicted=False)  # Or a GLB would take these colours for an earlier result's.

    @cached_property
    def _obj(self) -> "ObjWriter":
        from partwise.export.obj import ObjWriter

        return ObjWriter(self._coloured, self._parts.part_of, self._names)

    @cached_property
    def _metres_per_unit(self) -> float | None:
        return metres_per_unit(self._shape, self._physics)

    @cached_property
    def _needs_ascii_stl(self) -> bool:
        """Whether float32 would spoil the shape, as it does one in map coordinates."""
        if is_spoilt := not fits_float32(self._shape.vertices[np.flatnonzero(np.bincount(self._shape.corners))]):
            self._on_note(f"STL: written as text, as binary STL would round the coordinates of {self._shape.name}")
        return is_spoilt


def format_loss_note(shape: Shape, kind: str, keeps_appearance: bool, is_separate: bool) -> str | None:
    """One line on what of the input a mesh or asset format leaves out, if anything."""
    losses = list(_appearance_losses(shape, kind)) if keeps_appearance and has_appearance(shape) else []
    if rig := shape.rig:
        losses += rig.feature_names * (kind != "glb")
        locators = [json.loads(rig.nodes[index]) for index in rig.locators] * (kind != "glb" or is_separate)
        losses += [f"{key}s" for key in ("camera", "light") if any(key in node for node in locators)]
    if shape.is_cloud and kind != "ply" and (count := int((~shape.is_finite).sum())):
        losses.append(f"points with no position ({count:,})")
    if (names := list(shape.vertex_fields)) and kind != "ply":
        losses.append(f"fields ({abbreviate_list(names, _MAX_LISTED_FIELDS, ', ')}), which --to ply keeps")
    return f"{kind.upper()} leaves out the input's {', '.join(losses)}" if losses else None


def _appearance_losses(shape: Shape, kind: str) -> Iterator[str]:
    materials = shape.materials.items if shape.materials else ()
    if kind == "obj":
        from partwise.export.obj import fits_mtl

        if not all(map(fits_mtl, materials)):
            yield "texture maps that an MTL has no place for"
    elif kind != "glb":
        if materials:
            yield "materials and textures" if any(item.texture or item.maps for item in materials) else "materials"
        if shape.colours is not None and kind != "ply":
            yield "vertex colours"
    if shape.extra_uvs is not None and kind in ("obj", "ply"):
        yield "UV sets but one"
