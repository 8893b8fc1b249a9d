"""The meshes and clouds in a folder, and why each other thing there is passed over."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import Enum
from pathlib import Path, PurePath
from typing import Literal, TypeAlias

from partwise.errors import PartwiseError, prefix_errors
from partwise.io.labels import parts_from_names
from partwise.io.loading import AMBIGUOUS_SUFFIXES, READABLE_SUFFIXES, SHAPE_SUFFIXES, UNSUPPORTED_FORMATS, read_shape
from partwise.io.partnet import is_partnet_folder, read_partnet
from partwise.io.parts_file import PARTS_SUFFIX, parts_path_for, read_parts
from partwise.io.read_options import current_read_options
from partwise.io.side_files import IMAGE_SUFFIXES
from partwise.io.step import STEP_SUFFIXES
from partwise.io.urdf import (
    MOBILITY_MESHES,
    MOBILITY_URDF,
    URDF_SUFFIX,
    XACRO_SUFFIX,
    is_predicted_urdf,
    read_urdf,
    urdf_has_parts,
    urdf_mesh_paths,
)
from partwise.io.writing import CHECKSUM_PATTERN, TEMP_FILE_PATTERN
from partwise.io.xyz import is_point_table
from partwise.parts import Example, Parts

_RESULT_FOLDER_SUFFIXES = ".parts", ".urdf-meshes", ".mjcf-meshes"
"""How the names end of the folders that hold the meshes of a result."""
_SYMLINK_REASON = "is a link to a folder, which is not followed; give it by name"
_RESULT_NAME_REASON = "is named as partwise's results are; give it by name"
_SIDE_FILE_OWNERS = {
    ".mtl": {".obj"},
    **dict.fromkeys((".bin", ".glbin", ".glbuf"), frozenset({".gltf"})),
    **dict.fromkeys(IMAGE_SUFFIXES, frozenset({".obj", ".gltf", ".glb", ".dae", ".ply"})),
}
"""The formats that take side files of each suffix."""

_OnSkip = Callable[[Path, str], None]
"""Hears of a file or a folder that is not read, and why."""


def _is_shape_file(path: Path) -> bool:
    """Whether a search of its folder should take it."""
    if (suffix := path.suffix.lower()) in AMBIGUOUS_SUFFIXES:
        is_vouched_for = suffix == ".csv" and current_read_options().columns is not None
        return path.is_file() and not path.stem.endswith(".parts") and (is_vouched_for or is_point_table(path))
    return suffix in SHAPE_SUFFIXES and not path.is_dir()


def find_shape_files(folder: Path, passed_over: _OnSkip = lambda path, reason: None) -> list[Path]:
    """All below `folder` but hidden files and our own results, sorted."""
    reasons: dict[Path, str] = {}
    meshes, others = list[Path](), list[Path]()
    with prefix_errors(folder):
        for path in _walk_files(folder, reasons.__setitem__):
            (meshes if not path.stem.endswith(".parts") and _is_shape_file(path) else others).append(path)
    _report_skipped_files(others, meshes, reasons.__setitem__)
    for path in sorted(reasons):
        passed_over(path, reasons[path])
    if not meshes:
        if names := sorted({name for path in others if (name := UNSUPPORTED_FORMATS.get(path.suffix.lower()))}):
            raise PartwiseError(f"{folder}: partwise reads no {' or '.join(names)} files; export them as GLB")
        for path, reason in reasons.items():
            if path.is_dir() or path.suffix.lower() in READABLE_SUFFIXES:
                raise PartwiseError(f"{folder}: holds no meshes or clouds, and {path} {reason}")
        raise PartwiseError(f"{folder}: holds no meshes or clouds ({', '.join(READABLE_SUFFIXES)})")
    return meshes


def _list_folder(folder: Path, passed_over: _OnSkip) -> list[Path]:
    """Sorted, without what is hidden, and the folders of results. Raises OSError if the folder cannot be read."""
    entries = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            if not TEMP_FILE_PATTERN.fullmatch(path.name):
                passed_over(path, "is hidden")
        elif not (path.is_dir() and path.name.endswith(_RESULT_FOLDER_SUFFIXES)):
            entries.append(path)
        elif not _has_parts_file(path.with_suffix("")):
            passed_over(path, _RESULT_NAME_REASON)
    return entries


def _unreadable_reason(error: OSError) -> str:
    return f"is a folder that cannot be read: {(error.strerror or str(error)).lower()}"


def _report_skipped_files(files: Collection[Path], meshes: Collection[Path], passed_over: _OnSkip) -> None:
    """Say why each of `files` is no input, unless it is a result, a parts file, or a side file of such `meshes`."""
    formats = {mesh.suffix.lower() for mesh in meshes}
    for path in files:
        suffix = path.suffix.lower()
        is_side_file = not formats.isdisjoint(_SIDE_FILE_OWNERS.get(suffix, ())) or CHECKSUM_PATTERN.fullmatch(
            os.fsencode(path.stem)
        )
        if is_side_file or path.name.endswith(PARTS_SUFFIX):
            continue
        if path.stem.endswith(".parts"):
            if not _has_parts_file(path.with_name(path.stem.removesuffix(".parts") or path.name)):
                passed_over(path, _RESULT_NAME_REASON)
        elif not os.access(path, os.R_OK):
            passed_over(path, "cannot be read" if path.exists() else "is a link to nothing")
        elif suffix in UNSUPPORTED_FORMATS:
            passed_over(path, f"partwise does not read {UNSUPPORTED_FORMATS[suffix]} files; export it as GLB")
        elif suffix in AMBIGUOUS_SUFFIXES:
            passed_over(path, "does not open as a table of x, y and z; if it is one, give it by name")
        else:
            passed_over(path, "is not in a format that partwise reads")


def _has_parts_file(stem: Path) -> bool:
    return os.path.lexists(f"{stem}{PARTS_SUFFIX}")


def _walk_files(folder: Path, passed_over: _OnSkip) -> Iterator[Path]:
    for path in _list_folder(folder, passed_over):
        if not path.is_dir():
            yield path
        elif path.is_symlink():
            passed_over(path, _SYMLINK_REASON)
        else:
            try:
                yield from _walk_files(path, passed_over)
            except OSError as error:
                passed_over(path, _unreadable_reason(error))


# MERGED: Finding labelled examples: meshes and clouds with parts files, meshes with named parts, PartNet folders, URDFs.

GroundTruthKind: TypeAlias = Literal["parts", "cad_faces", "links"]
"""What a file that can be cut in several ways is cut into. With `cad_faces`, a STEP file that has no parts file is its
own truth. With `links`, a URDF gives its rigid links and their joints, in place of its labelled parts."""


class _SkipReason(Enum):
    """Why a file is no example."""

    UNLABELLED = "has no parts file of its own, and its group and node names are not labels"
    PREDICTED = "its labels are partwise's own predictions"
    NO_MESH = "is a prediction with no mesh beside it"
    ONE_LINK = "is a URDF with fewer than two links that have faces"
    FREE_JOINT = "is a URDF with a floating or planar joint between its parts"


def find_examples(
    sources: Sequence[Path],
    *,
    trust_predictions: bool = False,
    truth: GroundTruthKind = "parts",
    skipped: Callable[[Path, str], None] = lambda path, reason: None,
) -> Iterator[Example]:
    """Read the examples in folders and mesh files one at a time, each once, in the order of their paths.

    Files that are no example go to `skipped`, with the reason. A damaged file is an error, and so is a source
    with no examples, though that may only show after the last example of the other sources.
    """
    unread: dict[Path, str] = {}
    candidates = {
        source: {
            _canonical_path(path): path
            for path in find_example_candidates(source, truth == "links", unread.__setitem__)
        }
        for source in sources
    }
    for source, found in candidates.items():
        if not found:
            raise PartwiseError(
                f"{source}: has no examples: it holds no meshes or clouds ({', '.join(SHAPE_SUFFIXES)}), and no URDF"
            )

    paths = {identity: path for found in candidates.values() for identity, path in found.items()}
    for identity, path in sorted({_canonical_path(path): path for path in unread}.items()):
        if identity not in paths:
            skipped(path, unread[path])
    skips: dict[Path, _SkipReason] = {}
    for identity, path in sorted(paths.items()):
        outcome = _read_candidate(path, trust_predictions, truth)
        if isinstance(outcome, Example):
            yield outcome
        else:
            skips[identity] = outcome
            skipped(path, outcome.value)

    for source, found in candidates.items():
        if found.keys() <= skips.keys():
            raise PartwiseError(f"{source}: has no examples: {_no_examples_message({skips[key] for key in found})}")


def _canonical_path(path: Path) -> Path:
    """The same for every route to a file. A linked mesh stays where the link is, as its parts file lies there."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _read_candidate(path: Path, trust_predictions: bool, truth: GroundTruthKind) -> Example | _SkipReason:
    if path.is_dir():
        return read_partnet(path)
    if path.suffix.lower() in (URDF_SUFFIX, XACRO_SUFFIX):
        return _read_urdf_example(path, trust_predictions, truth)
    if not path.name.endswith(PARTS_SUFFIX):
        return _read_mesh_example(path, trust_predictions, truth)
    if read_parts(path).made_by is None:
        raise PartwiseError(f"{path}: has no mesh or cloud beside it with the same name ({', '.join(SHAPE_SUFFIXES)})")
    return _SkipReason.NO_MESH


def _read_urdf_example(path: Path, trust_predictions: bool, truth: GroundTruthKind) -> Example | _SkipReason:
    with prefix_errors(path):
        if is_predicted_urdf(path) and not trust_predictions:
            return _SkipReason.PREDICTED
    if not urdf_has_parts(path, truth == "links"):
        return _SkipReason.ONE_LINK
    urdf = read_urdf(path)
    if truth == "links":
        return _SkipReason.FREE_JOINT if urdf.has_free_joint else urdf.to_articulated_example()
    return urdf.to_labelled_example()


def _read_mesh_example(mesh: Path, trust_predictions: bool, truth: GroundTruthKind) -> Example | _SkipReason:
    parts_path = parts_path_for(mesh)
    parts = read_parts(parts_path) if parts_path.exists() else None
    shape = read_shape(mesh, columns=parts.source.columns if parts else None)
    if parts and (trust_predictions or not parts.made_by):
        with prefix_errors(parts_path):
            if parts_belong_to(parts, mesh):
                parts.check_fits(shape)
                return Example(shape, parts, str(parts_path))

    if shape.predicted and not trust_predictions:
        return _SkipReason.PREDICTED
    if truth == "cad_faces" and mesh.suffix.lower() in STEP_SUFFIXES:
        from partwise.io.step_faces import read_step_faces  # Other examples should not wait for SciPy.

        with prefix_errors(mesh):
            return Example(shape, read_step_faces(mesh, shape), str(mesh))
    if named := parts_from_names(shape):
        return Example(shape, named, str(mesh))
    return _SkipReason.PREDICTED if parts and parts.made_by and not trust_predictions else _SkipReason.UNLABELLED


def parts_belong_to(parts: Parts, mesh: Path) -> bool:
    """Meshes of one stem share the path of a parts file. Its source's suffix picks one, so a pair can be renamed."""
    own, named = mesh.suffix.lower(), PurePath(parts.source.name).suffix.lower()
    if named == own:
        return True
    others = [
        suffix
        for suffix in SHAPE_SUFFIXES
        if suffix != own and (mesh.with_suffix(suffix).exists() or mesh.with_suffix(suffix.upper()).exists())
    ]
    if named in SHAPE_SUFFIXES:
        if named not in others and not parts.made_by:
            raise PartwiseError(f"is for {parts.source.name}, which is not beside it")
        return False
    if others:
        raise PartwiseError(f'could be for {mesh.name} or {mesh.stem}{others[0]}; say which in its "source" "name"')
    return True


def _no_examples_message(skips: set[_SkipReason]) -> str:
    if _SkipReason.PREDICTED in skips:
        return (
            "its only labels are partwise's own predictions; "
            'delete "made_by" from each parts file that you have checked, or pass --trust-predictions'
        )
    if _SkipReason.FREE_JOINT in skips:
        return "a URDF must have no floating or planar joint between its parts"
    if _SkipReason.ONE_LINK in skips:
        return "a URDF must have two or more links with faces"
    if _SkipReason.UNLABELLED in skips:
        return f"no mesh or cloud has a {PARTS_SUFFIX} file beside it, or group or node names that are labels"
    return "it holds only predictions, without the meshes that even --trust-predictions needs beside them"


# MERGED: The files and folders under a source that may be examples, before any mesh is read.

_RESULT_URDF_SUFFIX = ".parts" + URDF_SUFFIX
_RESULT_SUFFIXES = ".glb", ".obj", ".ply", ".step", URDF_SUFFIX


def find_example_candidates(source: Path, wants_links: bool, passed_over: _OnSkip) -> list[Path]:
    """PartNet folders, URDFs, meshes that are no piece of a URDF, and parts files that have no mesh."""
    with prefix_errors(source):
        source.stat()
        if source.name.endswith(PARTS_SUFFIX):
            raise PartwiseError("is a parts file; give its mesh, or the folder that holds both")
    if not source.is_dir():
        return [source]
    others: list[Path] = []
    with prefix_errors(source):
        found = list(_walk_candidates(source, set(), wants_links, others, passed_over))
    _report_skipped_files(others, found, passed_over)
    # A URDF's meshes may lie outside its own folder, so they are only known once the search is over.
    pieces = {
        mesh for path in found if _is_urdf(path) and urdf_has_parts(path, wants_links) for mesh in urdf_mesh_paths(path)
    }
    return [path for path in found if Path(os.path.realpath(path)) not in pieces or parts_path_for(path).exists()]


def _walk_candidates(
    folder: Path, visited: set[Path], wants_links: bool, others: list[Path], passed_over: _OnSkip
) -> Iterator[Path]:
    """`visited` keeps symbolic links from leading in circles. `others` gains the files that are no candidates."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    entries = _list_folder(folder, passed_over)
    if whole := _partnet_candidates(folder, entries, wants_links):
        yield from whole
        return
    meshes = list(filter(_is_shape_file, entries))
    claimed = set(map(parts_path_for, meshes))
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
            yield from _walk_candidates(path, visited, wants_links, others, passed_over)
        except OSError as error:
            passed_over(path, _unreadable_reason(error))


def _partnet_candidates(folder: Path, entries: list[Path], wants_links: bool) -> list[Path]:
    """What to read of a PartNet or PartNet-Mobility folder, whose other files are the same shape again."""
    urdfs = [path for path in entries if _is_urdf(path) and not path.name.endswith(_RESULT_URDF_SUFFIX)]
    urdfs = [path for path in urdfs if path.name == MOBILITY_URDF] or urdfs
    if is_partnet_folder(folder):
        return urdfs if urdfs and wants_links else [folder]
    return urdfs if (folder / MOBILITY_MESHES).is_dir() else []


def _is_urdf(path: Path) -> bool:
    return path.suffix.lower() == URDF_SUFFIX and not path.is_dir()
