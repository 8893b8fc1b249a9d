"""Any mesh or point cloud file to a Shape."""

import hashlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError, blaming
from partwise.files.collada import read_collada
from partwise.files.gltf import read_gltf
from partwise.files.las import read_las
from partwise.files.limits import check_count, check_file
from partwise.files.obj import read_obj
from partwise.files.off import read_off
from partwise.files.pcd import read_pcd
from partwise.files.ply import read_ply
from partwise.files.read_options import AnyPath, Columns, ReadOptions, current_options
from partwise.files.side_files import noting_unread
from partwise.files.step import STEP_SUFFIXES, read_step
from partwise.files.stl import read_stl
from partwise.files.three_mf import read_3mf
from partwise.files.xyz import read_xyz
from partwise.shape import Shape

AMBIGUOUS_SUFFIXES = ".csv", ".txt", ".asc"
"""Most such files are not clouds, so in a folder each is judged by how it opens."""
TABLE_SUFFIXES = ".xyz", ".xyzrgb", ".xyzn", ".pts", *AMBIGUOUS_SUFFIXES

# A reader takes the file's bytes, and its path for finding side files.
_READERS: dict[str, Callable[[bytes, Path], Shape]] = {
    ".obj": read_obj,
    ".glb": read_gltf,
    ".gltf": read_gltf,
    ".ply": read_ply,
    ".stl": read_stl,
    ".off": read_off,
    ".dae": read_collada,
    ".3mf": read_3mf,
    **dict.fromkeys(STEP_SUFFIXES, read_step),
    **dict.fromkeys(TABLE_SUFFIXES, lambda data, path: read_xyz(data, path, current_options().columns)),
    ".pcd": read_pcd,
    ".las": read_las,
    ".laz": read_las,
}
READABLE_SUFFIXES = tuple(_READERS)
SHAPE_SUFFIXES = tuple(suffix for suffix in _READERS if suffix not in AMBIGUOUS_SUFFIXES)
"""What is always a shape."""

TO_EXPORT = {".fbx": "FBX", ".blend": "Blender", **dict.fromkeys((".usd", ".usda", ".usdc", ".usdz"), "USD")}
"""The formats that are not read, but that their own programs export as GLB."""


def read_shape(path: AnyPath, *, columns: Columns | None = None, assets: AnyPath | Iterable[AnyPath] = ()) -> Shape:
    """Read a mesh or a cloud in the format that its suffix names, in either case. Its `notes` say what was left out.

    Args:
        columns: those of a point table that hold x, y and z, and perhaps the normal, by name or by number from 1.
        assets: folders in which it may name materials, buffers and textures, besides its own asset folders.
    """
    options, path = ReadOptions.of(columns, assets), Path(path)
    with blaming(path):
        if path.is_dir():
            raise PartwiseError("is a folder, not a mesh or point cloud file")
        check_file(path)
        if (suffix := path.suffix.lower()) in TO_EXPORT:
            raise PartwiseError(f"partwise does not read {TO_EXPORT[suffix]} files; export it as GLB")
        if suffix not in _READERS:
            raise PartwiseError(f"is not in a format that partwise reads: {', '.join(READABLE_SUFFIXES)}")
        try:
            data = path.read_bytes()
            _refuse_failed_download(data)
            with options.applied(), noting_unread() as unread, np.errstate(all="ignore"):
                # Shape refuses the NaNs and infinities that matter.
                shape = _READERS[suffix](data, path)
        except MemoryError:
            raise PartwiseError("needs more memory to read than there is") from None
        check_count(shape.element_count, f"{shape.element}s")
        return replace(shape, name=path.name, sha256=hashlib.sha256(data).hexdigest(), notes=(*shape.notes, *unread))


def _refuse_failed_download(data: bytes) -> None:
    if not data or data.isspace():
        raise PartwiseError("is empty")
    opening = data[:1024].removeprefix(BOM_UTF8).lstrip().lower()
    if opening.startswith((b"<!doctype html", b"<html")):
        raise PartwiseError("is a web page, not a mesh; download the raw file")
    if opening.startswith(b"version https://git-lfs"):
        raise PartwiseError("is a Git LFS pointer, not a mesh; run `git lfs pull`")
