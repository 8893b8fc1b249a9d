"""The meshes and clouds in a folder, and why each other thing there is passed over."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from partwise.errors import PartwiseError, blaming
from partwise.files.atomic import DRAFT
from partwise.files.meshes import AMBIGUOUS_SUFFIXES, READABLE_SUFFIXES, SHAPE_SUFFIXES, TO_EXPORT
from partwise.files.parts_file import PARTS_SUFFIX
from partwise.files.read_options import current_options
from partwise.files.seal import MARK
from partwise.files.side_files import IMAGE_SUFFIXES
from partwise.files.xyz import is_point_table

RESULT_FOLDERS = ".parts", ".urdf-meshes", ".mjcf-meshes"
"""How the names end of the folders that hold the meshes of a result."""
_LINKED = "is a link to a folder, which is not followed; give it by name"
_LIKE_A_RESULT = "is named as partwise's results are; give it by name"
_NAMED_BY = {
    ".mtl": {".obj"},
    **dict.fromkeys((".bin", ".glbin", ".glbuf"), frozenset({".gltf"})),
    **dict.fromkeys(IMAGE_SUFFIXES, frozenset({".obj", ".gltf", ".glb", ".dae", ".ply"})),
}
"""The formats that take side files of each suffix."""

PassedOver = Callable[[Path, str], None]
"""Hears of a file or a folder that is not read, and why."""


def is_shape_file(path: Path) -> bool:
    """Whether a search of its folder should take it."""
    if (suffix := path.suffix.lower()) in AMBIGUOUS_SUFFIXES:
        is_vouched_for = suffix == ".csv" and current_options().columns is not None
        return path.is_file() and not path.stem.endswith(".parts") and (is_vouched_for or is_point_table(path))
    return suffix in SHAPE_SUFFIXES and not path.is_dir()


def meshes_in(folder: Path, passed_over: PassedOver = lambda path, reason: None) -> list[Path]:
    """All below `folder` but hidden files and our own results, sorted."""
    reasons: dict[Path, str] = {}
    meshes, others = list[Path](), list[Path]()
    with blaming(folder):
        for path in _files_below(folder, reasons.__setitem__):
            (meshes if not path.stem.endswith(".parts") and is_shape_file(path) else others).append(path)
    report_others(others, meshes, reasons.__setitem__)
    for path in sorted(reasons):
        passed_over(path, reasons[path])
    if not meshes:
        if names := sorted({name for path in others if (name := TO_EXPORT.get(path.suffix.lower()))}):
            raise PartwiseError(f"{folder}: partwise reads no {' or '.join(names)} files; export them as GLB")
        for path, reason in reasons.items():
            if path.is_dir() or path.suffix.lower() in READABLE_SUFFIXES:
                raise PartwiseError(f"{folder}: holds no meshes or clouds, and {path} {reason}")
        raise PartwiseError(f"{folder}: holds no meshes or clouds ({', '.join(READABLE_SUFFIXES)})")
    return meshes


def entries_of(folder: Path, passed_over: PassedOver) -> list[Path]:
    """Sorted, without what is hidden, and the folders of results. Raises OSError if the folder cannot be read."""
    entries = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            if not DRAFT.fullmatch(path.name):
                passed_over(path, "is hidden")
        elif not (path.is_dir() and path.name.endswith(RESULT_FOLDERS)):
            entries.append(path)
        elif not _is_result(path.with_suffix("")):
            passed_over(path, _LIKE_A_RESULT)
    return entries


def unreadable(error: OSError) -> str:
    return f"is a folder that cannot be read: {(error.strerror or str(error)).lower()}"


def report_others(files: Collection[Path], meshes: Collection[Path], passed_over: PassedOver) -> None:
    """Say why each of `files` is no input, unless it is a result, a parts file, or a side file of such `meshes`."""
    formats = {mesh.suffix.lower() for mesh in meshes}
    for path in files:
        suffix = path.suffix.lower()
        is_side_file = not formats.isdisjoint(_NAMED_BY.get(suffix, ())) or MARK.fullmatch(os.fsencode(path.stem))
        if is_side_file or path.name.endswith(PARTS_SUFFIX):
            continue
        if path.stem.endswith(".parts"):
            if not _is_result(path.with_name(path.stem.removesuffix(".parts") or path.name)):
                passed_over(path, _LIKE_A_RESULT)
        elif not os.access(path, os.R_OK):
            passed_over(path, "cannot be read" if path.exists() else "is a link to nothing")
        elif suffix in TO_EXPORT:
            passed_over(path, f"partwise does not read {TO_EXPORT[suffix]} files; export it as GLB")
        elif suffix in AMBIGUOUS_SUFFIXES:
            passed_over(path, "does not open as a table of x, y and z; if it is one, give it by name")
        else:
            passed_over(path, "is not in a format that partwise reads")


def _is_result(stem: Path) -> bool:
    return os.path.lexists(f"{stem}{PARTS_SUFFIX}")


def _files_below(folder: Path, passed_over: PassedOver) -> Iterator[Path]:
    for path in entries_of(folder, passed_over):
        if not path.is_dir():
            yield path
        elif path.is_symlink():
            passed_over(path, _LINKED)
        else:
            try:
                yield from _files_below(path, passed_over)
            except OSError as error:
                passed_over(path, unreadable(error))
