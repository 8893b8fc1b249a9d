"""Searching folders for shapes, and for labelled examples: parts files, named groups, PartNet folders and URDFs.

The readers of tables, URDF and STEP are imported only when such a file is met.
"""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from pathlib import Path, PurePath
from typing import Literal, TypeAlias

from partwise.errors import PartwiseError, prefix_errors
from partwise.io import labels
from partwise.io.loading import AMBIGUOUS_SUFFIXES, READABLE_SUFFIXES, SHAPE_SUFFIXES, UNSUPPORTED_FORMATS, read_shape
from partwise.io.parts_file import PARTS_SUFFIX, parts_path_for, read_parts
from partwise.io.read_options import current_read_options
from partwise.io.side_files import BUFFER_SUFFIXES, IMAGE_SUFFIXES
from partwise.io.writing import CHECKSUM_PATTERN, TEMP_FILE_PATTERN
from partwise.parts import Example, Parts

_RESULT_SUFFIXES = ".glb", ".obj", ".ply", ".step", ".urdf"
_RESULT_FOLDER_SUFFIXES = ".parts", ".urdf-meshes", ".mjcf-meshes"
_RESULT_NAME_REASON = "is named as partwise's results are; give it by name"
_FORMATS_BY_SIDE_FILE = {
    ".mtl": [".obj"],
    **{suffix: [".gltf"] for suffix in BUFFER_SUFFIXES},
    **{suffix: [".obj", ".gltf", ".glb", ".dae", ".ply"] for suffix in IMAGE_SUFFIXES},
}

# With `cad_faces`, a STEP file that has no parts file gives its B-rep faces. With `links`, a URDF gives its rigid links
# and their joints, in place of its labelled parts.
GroundTruthKind: TypeAlias = Literal["parts", "cad_faces", "links"]
_OnSkip: TypeAlias = Callable[[Path, str], None]  # Takes a file or a folder that is not read, and the reason.


class _SkipReason(Enum):
    """Why a file is no example, and what to say of a source that has none. The first that applies is said."""

    PREDICTED = (
        "its labels are partwise's own predictions",
        "its only labels are partwise's own predictions; "
        'delete "made_by" from each parts file that you have checked, or pass --trust-predictions',
    )
    FREE_JOINT = (
        "is a URDF with a floating or planar joint between its parts",
        "a URDF must have no floating or planar joint between its parts",
    )
    ONE_LINK = "is a URDF with fewer than two links that have faces", "a URDF must have two or more links with faces"
    UNLABELLED = (
        "has no parts file of its own, and its group and node names are not labels",
        f"no mesh or cloud has a {PARTS_SUFFIX} file beside it, or group or node names that are labels",
    )
    NO_MESH = (
        "is a prediction with no mesh beside it",
        "it holds only predictions, without the meshes that even --trust-predictions needs beside them",
    )


def find_shape_files(folder: Path, on_skip: _OnSkip = lambda path, reason: None) -> list[Path]:
    """The sorted meshes and clouds below `folder`, except hidden files and partwise's results."""
    reasons, shapes, others = dict[Path, str](), list[Path](), list[Path]()
    with prefix_errors(folder):
        for path in _walk_files(folder, reasons.__setitem__):
            (shapes if not path.stem.endswith(".parts") and _is_shape_file(path) else others).append(path)
    _report_skipped_files(others, shapes, reasons.__setitem__)
    for path in sorted(reasons):
        on_skip(path, reasons[path])
    if shapes:
        return shapes
    if names := sorted({name for path in others if (name := UNSUPPORTED_FORMATS.get(path.suffix.lower()))}):
        raise PartwiseError(f"{folder}: partwise reads no {' or '.join(names)} files; export them as GLB")
    for path, reason in reasons.items():
        if path.is_dir() or path.suffix.lower() in READABLE_SUFFIXES:
            raise PartwiseError(f"{folder}: holds no meshes or clouds, and {path} {reason}")
    raise PartwiseError(f"{folder}: holds no meshes or clouds ({', '.join(READABLE_SUFFIXES)})")


def find_examples(
    sources: Sequence[Path],
    *,
    trust_predictions: bool = False,
    truth: GroundTruthKind = "parts",
    skipped: _OnSkip = lambda path, reason: None,
) -> Iterator[Example]:
    """Read the examples in folders and mesh files one at a time, each once, in the order of their paths.

    Files that are no example go to `skipped`, with the reason. A damaged file is an error, and so is a source
    with no examples, though that may only show after the last example of the other sources.
    """
    unread, candidates = dict[Path, str](), dict[Path, dict[Path, Path]]()
    for source in sources:
        candidates[source] = _by_real_path(find_example_candidates(source, truth == "links", unread.__setitem__))
        if not candidates[source]:
            missing = f"no meshes or clouds ({', '.join(SHAPE_SUFFIXES)}), and no URDF"
            raise PartwiseError(f"{source}: has no examples: it holds {missing}")
    paths = {real: path for found in candidates.values() for real, path in found.items()}
    for real, path in sorted(_by_real_path(unread).items()):
        if real not in paths:
            skipped(path, unread[path])
    reasons: dict[Path, _SkipReason] = {}
    for real, path in sorted(paths.items()):
        if isinstance(outcome := _read_example(path, trust_predictions, truth), Example):
            yield outcome
        else:
            reasons[real] = outcome
            skipped(path, outcome.value[0])
    for source, found in candidates.items():
        if found.keys() <= reasons.keys():
            reason = min((reasons[real] for real in found), key=list(_SkipReason).index)
            raise PartwiseError(f"{source}: has no examples: {reason.value[1]}")


def find_example_candidates(source: Path, wants_links: bool, on_skip: _OnSkip) -> list[Path]:
    """PartNet folders, URDFs, meshes that no URDF uses, and parts files that have no mesh. No mesh is read."""
    others: list[Path] = []
    with prefix_errors(source):
        source.stat()
        if source.name.endswith(PARTS_SUFFIX):
            raise PartwiseError("is a parts file; give its mesh, or the folder that holds both")
        if not source.is_dir():
            return [source]
        found = list(_walk_candidates(source, set(), wants_links, others, on_skip))
    _report_skipped_files(others, found, on_skip)
    link_meshes: set[Path] = set()  # They may lie outside their URDF's folder, so they are known only after the search.
    for path in filter(_is_urdf, found):
        from partwise.io import urdf

        link_meshes |= urdf.mesh_paths(path) if urdf.has_parts(path, wants_links) else set()
    return [path for path in found if Path(os.path.realpath(path)) not in link_meshes or parts_path_for(path).exists()]


def parts_belong_to(parts: Parts, mesh: Path) -> bool:
    """Whether a parts file is for this mesh of its stem. Only the source's suffix counts, so a pair can be renamed."""
    if (source_suffix := PurePath(parts.source.name).suffix.lower()) == mesh.suffix.lower():
        return True
    rivals = [
        suffix
        for suffix in SHAPE_SUFFIXES
        if suffix != mesh.suffix.lower() and any(mesh.with_suffix(case).exists() for case in (suffix, suffix.upper()))
    ]
    if source_suffix in SHAPE_SUFFIXES:
        if source_suffix not in rivals and not parts.made_by:
            raise PartwiseError(f"is for {parts.source.name}, which is not beside it")
        return False
    if rivals:
        raise PartwiseError(f'could be for {mesh.name} or {mesh.stem}{rivals[0]}; say which in its "source" "name"')
    return True


def _read_example(path: Path, trust_predictions: bool, truth: GroundTruthKind) -> Example | _SkipReason:
    if path.is_dir():
        return labels.read_partnet(path)
    if path.suffix.lower() in (".urdf", ".xacro"):
        from partwise.io import urdf

        if urdf.is_predicted(path) and not trust_predictions:
            return _SkipReason.PREDICTED
        if not urdf.has_parts(path, truth == "links"):
            return _SkipReason.ONE_LINK
        robot = urdf.read_urdf(path)
        if truth == "links":
            return _SkipReason.FREE_JOINT if robot.has_free_joint else robot.to_articulated_example()
        return robot.to_labelled_example()
    if not path.name.endswith(PARTS_SUFFIX):
        return _read_mesh_example(path, trust_predictions, truth)
    if read_parts(path).made_by is None:
        raise PartwiseError(f"{path}: has no mesh or cloud beside it with the same name ({', '.join(SHAPE_SUFFIXES)})")
    return _SkipReason.NO_MESH


def _read_mesh_example(mesh: Path, trust_predictions: bool, truth: GroundTruthKind) -> Example | _SkipReason:
    parts = read_parts(parts_path) if (parts_path := parts_path_for(mesh)).exists() else None
    shape = read_shape(mesh, columns=parts.source.columns if parts else None)
    is_untrusted = parts and parts.made_by and not trust_predictions
    with prefix_errors(parts_path):
        if parts and not is_untrusted and parts_belong_to(parts, mesh):
            parts.check_fits(shape)
            return Example(shape, parts, str(parts_path))
    if shape.predicted and not trust_predictions:
        return _SkipReason.PREDICTED
    if truth == "cad_faces" and mesh.suffix.lower() in (".step", ".stp"):
        from partwise.io.step import read_step_faces

        with prefix_errors(mesh):
            return Example(shape, read_step_faces(mesh, shape), str(mesh))
    if named := labels.parts_from_names(shape):
        return Example(shape, named, str(mesh))
    return _SkipReason.PREDICTED if is_untrusted else _SkipReason.UNLABELLED


def _walk_files(folder: Path, on_skip: _OnSkip) -> Iterator[Path]:
    for path in _list_folder(folder, on_skip):
        if not path.is_dir():
            yield path
        elif path.is_symlink():
            on_skip(path, "is a link to a folder, which is not followed; give it by name")
        else:
            with _skip_if_unreadable(path, on_skip):
                yield from _walk_files(path, on_skip)


def _walk_candidates(
    folder: Path, visited: set[Path], wants_links: bool, others: list[Path], on_skip: _OnSkip
) -> Iterator[Path]:
    """Symbolic links are followed, and `visited` breaks their cycles. `others` gains the remaining files."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    entries = _list_folder(folder, on_skip)
    urdfs = list(filter(_is_urdf, entries))
    if partnet := _partnet_candidates(folder, urdfs, wants_links):
        yield from partnet
        return
    meshes = list(filter(_is_shape_file, entries))
    claimed = set(map(parts_path_for, meshes))
    results = {f"{mesh.stem}.parts{suffix}" for mesh in meshes for suffix in _RESULT_SUFFIXES}
    yield from (path for path in meshes + urdfs if path.name not in results)
    yield from (path for path in entries if path.name.endswith(PARTS_SUFFIX) and path not in claimed)
    for path in sorted(set(entries) - {*meshes, *urdfs}):
        if not path.is_dir():
            others.append(path)
        else:
            with _skip_if_unreadable(path, on_skip):
                yield from _walk_candidates(path, visited, wants_links, others, on_skip)


def _partnet_candidates(folder: Path, urdfs: list[Path], wants_links: bool) -> list[Path]:
    """What to read of a PartNet or PartNet-Mobility folder, whose other files are the same shape again."""
    urdfs = [path for path in urdfs if not path.name.endswith(".parts.urdf")]
    urdfs = [path for path in urdfs if path.name == labels.MOBILITY_URDF] or urdfs
    if (folder / "objs").is_dir() and labels.find_partnet_hierarchy(folder):
        return urdfs if urdfs and wants_links else [folder]
    return urdfs if (folder / labels.MOBILITY_MESHES).is_dir() else []


def _list_folder(folder: Path, on_skip: _OnSkip) -> list[Path]:
    """The sorted entries, except hidden ones and the folders of results. Raises OSError if it cannot be read."""
    entries = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            if not TEMP_FILE_PATTERN.fullmatch(path.name):
                on_skip(path, "is hidden")
        elif not (path.is_dir() and path.name.endswith(_RESULT_FOLDER_SUFFIXES)):
            entries.append(path)
        elif not os.path.lexists(f"{path.with_suffix('')}{PARTS_SUFFIX}"):
            on_skip(path, _RESULT_NAME_REASON)
    return entries


@contextmanager
def _skip_if_unreadable(folder: Path, on_skip: _OnSkip) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        on_skip(folder, f"is a folder that cannot be read: {(error.strerror or str(error)).lower()}")


def _report_skipped_files(files: Collection[Path], shapes: Collection[Path], on_skip: _OnSkip) -> None:
    """Report why each of `files` is no input, unless it is a result, a parts file, or a side file of such `shapes`."""
    formats = {shape.suffix.lower() for shape in shapes}
    for path in files:
        is_side_file = formats.intersection(_FORMATS_BY_SIDE_FILE.get(suffix := path.suffix.lower(), ()))
        if is_side_file or path.name.endswith(PARTS_SUFFIX) or CHECKSUM_PATTERN.fullmatch(os.fsencode(path.stem)):
            continue
        if path.stem.endswith(".parts"):
            if not os.path.lexists(path.with_suffix(".json")):
                on_skip(path, _RESULT_NAME_REASON)
        elif not os.access(path, os.R_OK):
            on_skip(path, "cannot be read" if path.exists() else "is a link to nothing")
        elif suffix in UNSUPPORTED_FORMATS:
            on_skip(path, f"partwise does not read {UNSUPPORTED_FORMATS[suffix]} files; export it as GLB")
        elif suffix in AMBIGUOUS_SUFFIXES:
            on_skip(path, "does not open as a table of x, y and z; if it is one, give it by name")
        else:
            on_skip(path, "is not in a format that partwise reads")


def _is_shape_file(path: Path) -> bool:
    if (suffix := path.suffix.lower()) not in AMBIGUOUS_SUFFIXES:
        return suffix in SHAPE_SUFFIXES and not path.is_dir()
    from partwise.io.xyz import is_point_table

    has_chosen_columns = suffix == ".csv" and current_read_options().columns is not None
    return path.is_file() and not path.stem.endswith(".parts") and (has_chosen_columns or is_point_table(path))


def _is_urdf(path: Path) -> bool:
    return path.suffix.lower() == ".urdf" and not path.is_dir()


def _by_real_path(paths: Collection[Path]) -> dict[Path, Path]:
    """Key each path by its real path. A link to a file is not itself resolved, as its parts file lies beside it."""
    return {path.resolve() if path.is_dir() else path.parent.resolve() / path.name: path for path in paths}
