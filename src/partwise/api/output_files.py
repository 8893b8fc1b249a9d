"""Which files are ours to replace or remove: those that are as we wrote them, and are no input."""

import hashlib
import mmap
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from partwise.errors import PartwiseError, prefix_errors
from partwise.export.formats import (
    FORMAT_SUFFIXES,
    MESH_FORMATS,
    PART_MTL_NAME,
    PART_TEXTURE_FOLDER,
    asset_mesh_folder,
    mtl_paths,
    part_files_folder,
)
from partwise.io.parsing import casefold_filename, decode_text
from partwise.io.parts_file import PARTS_SUFFIX, answer_digest, is_corrected, matches_recorded_run, read_parts
from partwise.io.writing import (
    CHECKSUM_PATTERN,
    check_writable,
    checksum_name,
    embed_png_checksum,
    has_valid_checksum,
    has_valid_png_checksum,
)
from partwise.nn.store import (
    SEARCH,
    read_header,
)
from partwise.parts import MadeBy, Parts, RunRecord, Source
from partwise.physics import ASSET_FORMATS


def result_path(stem: Path, kind: str) -> Path:
    return Path(f"{stem}.parts{FORMAT_SUFFIXES[kind]}")


def asset_paths(stem: Path, formats: list[str]) -> dict[Path, str]:
    """Each URDF or MJCF file, with its format. One that could not be written is refused."""
    assets = {result_path(stem, kind): kind for kind in formats if kind in ASSET_FORMATS}
    for path in assets:
        if not path.name.isprintable():
            raise PartwiseError(f"{path.name!r} has a character that XML cannot hold; rename the first pose's file")
        check_writable(asset_mesh_folder(path) / path.name)
    return assets


def existing_asset_meshes(stem: Path, formats: list[str]) -> list[Path]:
    """Those that are now in the folders of these formats' assets."""
    folders = [asset_mesh_folder(result_path(stem, kind)) for kind in formats if kind in ASSET_FORMATS]
    return [file for folder in folders for file in sorted(folder.glob("*.parts.obj"))]


_HEADER_BYTES = 4096
"""A mesh's mark and an OBJ's `mtllib` are looked for within so many bytes."""


def check_output(path: Path, made_by: MadeBy | None, force: bool, is_piece: bool = False) -> None:
    """`is_piece` is for a file in a folder of one file a part."""
    check_writable(path)
    if path.exists() and not force and (owner := _protection_reason(path, made_by, is_piece)):
        raise PartwiseError(f"{path}: {owner}; choose another folder with -o, or replace it with --force")


def check_outputs(
    paths: Collection[Path], stem: Path, inputs: Collection[Path], made_by: MadeBy | None, force: bool
) -> None:
    """Of all the files of one result. Not even `force` replaces one of the `inputs`."""
    if path := next(filter(make_input_predicate(inputs), paths), None):
        raise PartwiseError(f"{path}: is an input; choose another folder with -o")
    for path in paths:
        check_output(path, made_by, force, is_piece=path.parent == part_files_folder(stem))


def make_input_predicate(inputs: Collection[Path]) -> Callable[[Path], bool]:
    """Whether a file is one of `inputs` or of their material libraries, under whatever link or spelling."""
    identities = {_file_id(path) for source in inputs for path in (source, *_material_libraries(source))} - {None}
    return lambda path: _file_id(path) in identities


def stale_part_files(folder: Path, kinds: Collection[str], stems: Collection[str]) -> list[Path]:
    """Our files in the `kinds` that are being written, and in any other kind that has a part not among `stems`."""
    stale, names = [], set(map(casefold_filename, stems))
    for kind in MESH_FORMATS:
        paths = sorted(folder.glob(f"*.{kind}"))
        suspects = (path for path in paths if casefold_filename(path.stem) not in names)
        if kind in kinds or any(is_unmodified_output(path, True) for path in suspects):
            ours = [path for path in paths if is_unmodified_output(path, True)]
            stale += ours
            # An OBJ or an MTL that someone has changed still needs the files that it names.
            if kind == "obj" and ours == paths and is_unmodified_output(folder / PART_MTL_NAME, True):
                stale += [folder / PART_MTL_NAME, *stale_textures(folder / PART_TEXTURE_FOLDER)]
    return stale


def stale_textures(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("partwise-*")) if is_unmodified_output(path, False)]


def migrate_legacy_png(stem: Path) -> dict[Path, Callable[[], bytes]]:
    """A picture of version 0.1 with its seal, if there is one, so that it stays ours under a new parts file."""
    if is_unmodified_output(path := result_path(stem, "png"), False) and not has_valid_png_checksum(
        data := path.read_bytes()
    ):
        return {path: partial(embed_png_checksum, data)}
    return {}


def read_previous_parts(stem: Path) -> Parts | None:
    with suppress(PartwiseError):
        return read_parts(f"{stem}{PARTS_SUFFIX}")
    return None


def is_unmodified_output(path: Path, is_piece: bool) -> bool:
    return path.is_file() and not path.is_symlink() and _protection_reason(path, None, is_piece) is None


def _protection_reason(path: Path, ours: MadeBy | None, is_piece: bool) -> str | None:
    """Why the file at `path` is not ours to replace."""
    try:
        if path.suffix == ".json":
            return _parts_file_protection_reason(read_parts(path), ours)
        with prefix_errors(path), _memory_map(path) as data:
            if path.name.endswith(".parts.png"):
                return None if has_valid_png_checksum(data) or _is_legacy_png(path) else "is not as partwise wrote it"
            if path.suffix[1:] in MESH_FORMATS:
                if not CHECKSUM_PATTERN.search(data[:_HEADER_BYTES]):
                    return "was not written by partwise, or has been saved again since"
            elif CHECKSUM_PATTERN.fullmatch(os.fsencode(path.stem)):
                return None if checksum_name(data) == path.stem else "is not as partwise wrote it"
            return (
                None
                if has_valid_checksum(data, casefold_filename(path.name) * is_piece)
                else "is not as partwise wrote it"
            )
    except PartwiseError:
        return "cannot be read, and may be a person's work"


def _is_legacy_png(picture: Path) -> bool:
    """Version 0.1 sealed no picture. One is taken for ours if that version wrote the parts file after it."""
    parts = read_previous_parts(stem := picture.with_name(picture.name.removesuffix(".parts.png")))
    if not (parts and parts.made_by and parts.made_by.version == "0.1.0"):
        return False
    return picture.stat().st_mtime_ns <= Path(f"{stem}{PARTS_SUFFIX}").stat().st_mtime_ns


def _parts_file_protection_reason(parts: Parts, ours: MadeBy | None) -> str | None:
    if (made_by := parts.made_by) is None:
        return "is a person's work"
    # A script that read this result may save it again, with further corrections.
    is_continued = ours and ours.run and made_by.run and ours.run.answer == made_by.run.answer
    if made_by.edited or (is_corrected(parts) and not is_continued):
        return "has been corrected since partwise wrote it"
    if ours and made_by.command != ours.command:
        return f"is a result of `{made_by.command}`"
    return None


@contextmanager
def _memory_map(path: Path) -> Iterator[bytes | mmap.mmap]:
    """The file's bytes, which are read only as they are looked at."""
    if not path.stat().st_size:
        yield b""
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def _file_id(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        return (status := path.stat()).st_dev, status.st_ino
    return None


def _material_libraries(source: Path) -> list[Path]:
    if source.suffix.lower() != ".obj" or not source.is_file():
        return []
    with prefix_errors(source), _memory_map(source) as data:
        names = re.findall(r"mtllib[ \t]+(.+)", decode_text(data[:_HEADER_BYTES]))
    return [source.parent / name.strip() for name in names]


def check_model_output(path: Path, force: bool) -> None:
    """Fail before the training, not after it."""
    check_writable(path)
    if path.exists() and path.stat().st_size and not force:
        try:
            if read_header(path).get("kind") == SEARCH.name:
                raise PartwiseError("is a search's state")
        except PartwiseError as error:
            raise PartwiseError(f"{path}: exists and is not a partwise model; --force replaces it") from error


# MERGED: The result that lies where a new one is to go: whose it is, and which of its files the new one outdates.

_FRAME_DEPENDENT_FORMATS = "glb", "step", "urdf", "mjcf", "png", "html"
"""The formats that depend on the input's up axis or unit."""


def relative_path(file: Path, stem: Path) -> str:
    """From the folder of the result. Links are followed, but for the file's own."""
    path = Path(os.path.realpath(file.parent), file.name)
    with suppress(ValueError):  # They are on two drives.
        path = Path(os.path.relpath(path, os.path.realpath(stem.parent)))
    return path.as_posix()


def location_digests(files: Iterable[Path], stem: Path) -> tuple[str, ...]:
    """A digest of each one's relative path. It stays the same when the inputs and the result move together."""
    return tuple(hashlib.sha256(os.fsencode(relative_path(file, stem))).hexdigest()[:16] for file in files)


def check_same_input(earlier: Parts, sources: Sequence[Source], run: RunRecord, stem: Path) -> None:
    """Refuse to replace the result of an input that differs from these `sources`, and lay at another path."""
    before = _run_record(earlier)
    if before.locations and set(before.locations) <= set(run.locations):
        return
    if before.content and run.content:
        differs = before.content != run.content
    else:
        differs = any(map(_hashes_differ, earlier.sources, sources))
    if differs and (before.locations or run.locations):
        names = " and ".join(source.name for source in earlier.sources)
        whose = f"{names} at another path" if before.locations else f"another or an earlier {names}"
        raise PartwiseError(
            f"{stem}{PARTS_SUFFIX}: is the result of {whose}; choose another folder with -o, or replace it with --force"
        )


def stale_after_run(stem: Path, earlier: Parts | None, parts: Parts) -> tuple[list[Path], list[Path]]:
    """The files at `stem` that do not show `parts`: those that are ours to remove, and those that must stay."""
    if not earlier or not _is_same_result(earlier, parts):
        return _existing_result_files(stem, FORMAT_SUFFIXES)
    old, new = earlier.source, parts.source
    is_reframed = new.up not in (None, old.up) or new.metres_per_unit not in (None, old.metres_per_unit)
    return _existing_result_files(stem, _FRAME_DEPENDENT_FORMATS) if is_reframed else ([], [])


def stale_after_corrections(stem: Path, earlier: Parts | None, parts: Parts) -> list[Path]:
    """Our files from before the parts file at `stem` was corrected, if `parts` are those corrections."""
    if not earlier or matches_recorded_run(earlier) or not _is_same_result(earlier, parts):
        return []
    corrected_at = Path(f"{stem}{PARTS_SUFFIX}").stat().st_mtime_ns
    return [path for path in _existing_result_files(stem, FORMAT_SUFFIXES)[0] if path.stat().st_mtime_ns < corrected_at]


def _existing_result_files(stem: Path, kinds: Collection[str]) -> tuple[list[Path], list[Path]]:
    """Those in these formats that are ours, and the others. One that was changed or renamed keeps what it names."""
    folder, meshes = part_files_folder(stem), [kind for kind in kinds if kind in MESH_FORMATS]
    others = [path for kind in meshes for path in sorted(folder.glob(f"*.{kind}"))]
    ours = stale_part_files(folder, meshes, [path.stem for path in folder.glob("*")])
    library, textures = mtl_paths(stem)
    for kind in kinds:
        if is_unmodified_output(path := result_path(stem, kind), False):
            named = [library, *stale_textures(textures)] if kind == "obj" else existing_asset_meshes(stem, [kind])
            ours += [path, *(file for file in named if is_unmodified_output(file, False))]
        elif path.exists():
            others.append(path)
    return ours, sorted(set(others) - set(ours))


def _is_same_result(earlier: Parts, parts: Parts) -> bool:
    """The same parts of the same input, whatever up axis and unit were given."""
    old, new = (replace(each.source, up=None, metres_per_unit=None) for each in (earlier, parts))
    contents = {_run_record(earlier).content, _run_record(parts).content} - {None}
    return old == new and len(contents) < 2 and answer_digest(earlier) == answer_digest(parts)


def _hashes_differ(first: Source, second: Source) -> bool:
    return len({first.sha256, second.sha256} - {None}) == 2


def _run_record(parts: Parts) -> RunRecord:
    return (parts.made_by and parts.made_by.run) or RunRecord()
