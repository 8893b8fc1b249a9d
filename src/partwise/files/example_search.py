"""The files and folders under a source that may be examples, before any mesh is read."""

import os
from collections.abc import Iterator
from pathlib import Path

from partwise.errors import PartwiseError, blaming
from partwise.files.folders import PassedOver, entries_of, is_shape_file, report_others, unreadable
from partwise.files.partnet import is_partnet_folder
from partwise.files.parts_file import PARTS_SUFFIX, parts_path_beside
from partwise.files.urdf import MOBILITY_MESHES, MOBILITY_URDF, has_parts, meshes_of
from partwise.files.urdf_document import URDF_SUFFIX

_OUR_URDF = ".parts" + URDF_SUFFIX
_RESULT_SUFFIXES = ".glb", ".obj", ".ply", ".step", URDF_SUFFIX


def candidates_in(source: Path, wants_links: bool, passed_over: PassedOver) -> list[Path]:
    """PartNet folders, URDFs, meshes that are no piece of a URDF, and parts files that have no mesh."""
    with blaming(source):
        source.stat()
        if source.name.endswith(PARTS_SUFFIX):
            raise PartwiseError("is a parts file; give its mesh, or the folder that holds both")
    if not source.is_dir():
        return [source]
    others: list[Path] = []
    with blaming(source):
        found = list(_search(source, set(), wants_links, others, passed_over))
    report_others(others, found, passed_over)
    # A URDF's meshes may lie outside its own folder, so they are only known once the search is over.
    pieces = {mesh for path in found if _is_urdf(path) and has_parts(path, wants_links) for mesh in meshes_of(path)}
    return [path for path in found if Path(os.path.realpath(path)) not in pieces or parts_path_beside(path).exists()]


def _search(
    folder: Path, visited: set[Path], wants_links: bool, others: list[Path], passed_over: PassedOver
) -> Iterator[Path]:
    """`visited` keeps symbolic links from leading in circles. `others` gains the files that are no candidates."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    entries = entries_of(folder, passed_over)
    if whole := _as_one_object(folder, entries, wants_links):
        yield from whole
        return
    meshes = list(filter(is_shape_file, entries))
    claimed = set(map(parts_path_beside, meshes))
    # Our own results, of a shape that is here already.
    copies = {f"{mesh.stem}.parts{suffix}" for mesh in meshes for suffix in _RESULT_SUFFIXES}
    shapes = [*meshes, *filter(_is_urdf, entries)]
    yield from (path for path in shapes if path.name not in copies)
    yield from (path for path in entries if path.name.endswith(PARTS_SUFFIX) and path not in claimed)
    for path in sorted(set(entries) - set(shapes)):
        if not path.is_dir():
            others.append(path)
            continue
        try:
            yield from _search(path, visited, wants_links, others, passed_over)
        except OSError as error:
            passed_over(path, unreadable(error))


def _as_one_object(folder: Path, entries: list[Path], wants_links: bool) -> list[Path]:
    """What to read of a PartNet or PartNet-Mobility folder, whose other files are the same shape again."""
    urdfs = [path for path in entries if _is_urdf(path) and not path.name.endswith(_OUR_URDF)]
    urdfs = [path for path in urdfs if path.name == MOBILITY_URDF] or urdfs
    if is_partnet_folder(folder):
        return urdfs if urdfs and wants_links else [folder]
    return urdfs if (folder / MOBILITY_MESHES).is_dir() else []


def _is_urdf(path: Path) -> bool:
    return path.suffix.lower() == URDF_SUFFIX and not path.is_dir()
