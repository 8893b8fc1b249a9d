"""Which files a result may replace or remove: those that are still as partwise wrote them, and are not inputs."""

import hashlib
import mmap
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from partwise.errors import PartwiseError, prefix_errors
from partwise.export import formats
from partwise.export.formats import FORMAT_SUFFIXES, MESH_FORMATS, part_files_folder
from partwise.io import writing
from partwise.io.parsing import casefold_filename, decode_text
from partwise.io.parts_file import PARTS_SUFFIX, answer_digest, is_corrected, matches_recorded_run, read_parts
from partwise.nn.store import SEARCH, read_header
from partwise.parts import MadeBy, Parts, RunRecord, Source
from partwise.physics import ASSET_FORMATS

FORCE_ADVICE = "choose another folder with -o, or replace it with --force"
_UNREADABLE = "cannot be read, and may be a person's work"
_HEADER_BYTES = 4096  # Within which a mesh's checksum and an OBJ's `mtllib` are looked for.
_LOCATION_DIGITS = 16
_FRAME_DEPENDENT_FORMATS = "glb", "step", "urdf", "mjcf", "png", "html"  # They depend on the up axis or the unit.


class Destination:
    """Where one result goes, and what lies there already. Not even `force` replaces one of the `inputs`."""

    def __init__(self, stem: Path, inputs: Collection[Path], force: bool) -> None:
        self.stem, self.parts_path, self.force = stem, Path(f"{stem}{PARTS_SUFFIX}"), force
        self._inputs, self._previous_digest = inputs, b""
        self._previous: Parts | None = None

    def previous(self) -> Parts | None:
        """The parts file that is there now. It may change during a task, and is parsed again only if it has."""
        with suppress(PartwiseError, OSError, ValueError):
            if self.parts_path.is_file():
                digest = hashlib.sha256(self.parts_path.read_bytes()).digest()
                if digest != self._previous_digest:
                    self._previous, self._previous_digest = read_parts(self.parts_path), digest
                return self._previous
        return None

    def is_input(self, path: Path) -> bool:
        """Whether it is one of the inputs or of their material libraries, under whatever link or spelling."""
        return _file_id(path) in self._input_ids

    def check(self, paths: Collection[Path], made_by: MadeBy | None, sources: Sequence[Source], run: RunRecord) -> None:
        """Refuse to write `paths` over an input, a person's work, or the result of another task or input."""
        if path := next(filter(self.is_input, paths), None):
            raise PartwiseError(f"{path}: is an input; choose another folder with -o")
        previous = None if self.force else self.previous()
        for path in paths:
            writing.check_writable(path)
            if path != self.parts_path:
                check_replaceable(path, self.force, is_part_file=path.parent == part_files_folder(self.stem))
            elif path.exists() and not self.force and (reason := _parts_protection_reason(previous, made_by)):
                raise PartwiseError(f"{path}: {reason}; {FORCE_ADVICE}")
        if previous and (other := _other_input(previous, sources, run)):
            raise PartwiseError(f"{self.parts_path}: is the result of {other}; {FORCE_ADVICE}")

    def stale_after_run(self, parts: Parts) -> tuple[list[Path], list[Path]]:
        """The files that do not show `parts`: those that may be removed, and those that must stay."""
        if not (previous := self.previous()) or not _is_same_result(previous, parts):
            return _existing_result_files(self.stem, FORMAT_SUFFIXES)
        old, new = previous.source, parts.source
        is_reframed = new.up not in (None, old.up) or new.metres_per_unit not in (None, old.metres_per_unit)
        return _existing_result_files(self.stem, _FRAME_DEPENDENT_FORMATS) if is_reframed else ([], [])

    def stale_after_corrections(self, parts: Parts) -> list[Path]:
        """The unmodified files from before the parts file was corrected, if `parts` are those corrections."""
        if not (previous := self.previous()) or matches_recorded_run(previous) or not _is_same_result(previous, parts):
            return []
        unmodified, _ = _existing_result_files(self.stem, FORMAT_SUFFIXES)
        return [path for path in unmodified if path.stat().st_mtime_ns < self.parts_path.stat().st_mtime_ns]

    @cached_property
    def _input_ids(self) -> set[tuple[int, int] | None]:
        return {_file_id(path) for source in self._inputs for path in (source, *_material_libraries(source))} - {None}


def result_path(stem: Path, kind: str) -> Path:
    return Path(f"{stem}.parts{FORMAT_SUFFIXES[kind]}")


def relative_path(file: Path, stem: Path) -> str:
    """From the folder of the result. Links among its folders are followed, but not the file itself."""
    path = Path(os.path.realpath(file.parent), file.name)
    with suppress(ValueError):  # They are on two drives.
        path = Path(os.path.relpath(path, os.path.realpath(stem.parent)))
    return path.as_posix()


def location_digests(files: Iterable[Path], stem: Path) -> tuple[str, ...]:
    """A digest of each file's relative path. It stays the same when the inputs and the result move together."""
    paths = (os.fsencode(relative_path(file, stem)) for file in files)
    return tuple(hashlib.sha256(path).hexdigest()[:_LOCATION_DIGITS] for path in paths)


def check_replaceable(path: Path, force: bool, is_part_file: bool = False) -> None:
    """`is_part_file` is for a file in a folder of one file a part, whose checksum covers its name."""
    if path.exists() and not force and (reason := _protection_reason(path, is_part_file)):
        raise PartwiseError(f"{path}: {reason}; {FORCE_ADVICE}")


def check_model_output(path: Path, force: bool) -> None:
    """Refuse a model's path before the training, and not after it."""
    writing.check_writable(path)
    if path.exists() and path.stat().st_size and not force:
        with suppress(PartwiseError):
            if read_header(path).get("kind") != SEARCH.name:
                return
        raise PartwiseError(f"{path}: exists and is not a partwise model; --force replaces it")


def is_unmodified_output(path: Path, is_part_file: bool = False) -> bool:
    return path.is_file() and not path.is_symlink() and _protection_reason(path, is_part_file) is None


def existing_asset_meshes(stem: Path, kinds: Iterable[str]) -> list[Path]:
    """The meshes that are now in the folders of the URDF and the MJCF, if those are among `kinds`."""
    folders = [formats.asset_mesh_folder(result_path(stem, kind)) for kind in kinds if kind in ASSET_FORMATS]
    return [file for folder in folders for file in sorted(folder.glob("*.parts.obj"))]


def stale_part_files(folder: Path, kinds: Collection[str], stems: Collection[str]) -> list[Path]:
    """Unmodified files in the `kinds` that are being written, and in any other that has a part not among `stems`."""
    stale, names, library = [], set(map(casefold_filename, stems)), folder / formats.PART_MTL_NAME
    for kind in MESH_FORMATS:
        paths = sorted(folder.glob(f"*.{kind}"))
        of_other_parts = (path for path in paths if casefold_filename(path.stem) not in names)
        if kind in kinds or any(is_unmodified_output(path, is_part_file=True) for path in of_other_parts):
            unmodified = [path for path in paths if is_unmodified_output(path, is_part_file=True)]
            stale += unmodified
            # An OBJ or an MTL that someone has changed still needs the files that it names.
            if kind == "obj" and unmodified == paths and is_unmodified_output(library, is_part_file=True):
                stale += [library, *stale_textures(folder / formats.PART_TEXTURE_FOLDER)]
    return stale


def stale_textures(folder: Path) -> list[Path]:
    return list(filter(is_unmodified_output, sorted(folder.glob("partwise-*"))))


def migrate_legacy_png(stem: Path) -> formats.FileEncoders:
    """Any picture of version 0.1 with a checksum added, so that it stays replaceable under a new parts file."""
    path = result_path(stem, "png")
    if is_unmodified_output(path) and not writing.has_valid_png_checksum(data := path.read_bytes()):
        return {path: partial(writing.embed_png_checksum, data)}
    return {}


def _protection_reason(path: Path, is_part_file: bool) -> str | None:
    """Why a mesh, picture or other export must not be replaced, if its checksum shows that."""
    with suppress(OSError), _memory_map(path) as data:
        if path.name.endswith(".parts.png"):
            is_intact = writing.has_valid_png_checksum(data) or _is_legacy_png(path)
        elif path.suffix[1:] in MESH_FORMATS and not writing.CHECKSUM_PATTERN.search(data[:_HEADER_BYTES]):
            return "was not written by partwise, or has been saved again since"
        elif path.suffix[1:] not in MESH_FORMATS and writing.CHECKSUM_PATTERN.fullmatch(os.fsencode(path.stem)):
            is_intact = writing.checksum_name(data) == path.stem
        else:
            is_intact = writing.has_valid_checksum(data, casefold_filename(path.name) if is_part_file else "")
        return None if is_intact else "is not as partwise wrote it"
    return _UNREADABLE


def _is_legacy_png(picture: Path) -> bool:
    """Version 0.1 put no checksum in a picture. One counts as its output if it wrote the parts file afterwards."""
    with suppress(PartwiseError):
        made_by = read_parts(path := picture.with_suffix(".json")).made_by
        return bool(made_by and made_by.version == "0.1.0") and picture.stat().st_mtime_ns <= path.stat().st_mtime_ns
    return False


def _parts_protection_reason(previous: Parts | None, new: MadeBy | None) -> str | None:
    if previous is None:
        return _UNREADABLE
    if (old := previous.made_by) is None:
        return "is a person's work"
    # A script that read this result may save it again, with further corrections.
    is_continued = new and new.run and old.run and new.run.answer == old.run.answer
    if old.edited or (is_corrected(previous) and not is_continued):
        return "has been corrected since partwise wrote it"
    return f"is a result of `{old.command}`" if new and old.command != new.command else None


def _other_input(previous: Parts, sources: Sequence[Source], run: RunRecord) -> str | None:
    """The input of `previous` in words, if it differs from `sources` and lay at another path."""
    old = _run_record(previous)
    if (old.locations and set(old.locations) <= set(run.locations)) or not (old.locations or run.locations):
        return None
    if old.content and run.content:
        differs = old.content != run.content
    else:
        differs = any(len({a.sha256, b.sha256} - {None}) == 2 for a, b in zip(previous.sources, sources, strict=False))
    if not differs:
        return None
    names = " and ".join(source.name for source in previous.sources)
    return f"{names} at another path" if old.locations else f"another or an earlier {names}"


def _existing_result_files(stem: Path, kinds: Collection[str]) -> tuple[list[Path], list[Path]]:
    """The unmodified files of these formats, and the others. One that was changed or renamed keeps what it names."""
    folder, meshes = part_files_folder(stem), [kind for kind in kinds if kind in MESH_FORMATS]
    others = [path for kind in meshes for path in folder.glob(f"*.{kind}")]
    unmodified = stale_part_files(folder, meshes, [path.stem for path in folder.glob("*")])
    library, textures = formats.mtl_paths(stem)
    for kind in kinds:
        if is_unmodified_output(path := result_path(stem, kind)):
            named = [library, *stale_textures(textures)] if kind == "obj" else existing_asset_meshes(stem, [kind])
            unmodified += [path, *filter(is_unmodified_output, named)]
        elif path.exists():
            others.append(path)
    return unmodified, sorted(set(others) - set(unmodified))


def _is_same_result(previous: Parts, parts: Parts) -> bool:
    """The same parts of the same input, whatever up axis and unit were given."""
    old, new = (replace(source, up=None, metres_per_unit=None) for source in (previous.source, parts.source))
    contents = {_run_record(previous).content, _run_record(parts).content} - {None}
    return old == new and len(contents) < 2 and answer_digest(previous) == answer_digest(parts)


def _run_record(parts: Parts) -> RunRecord:
    return (parts.made_by and parts.made_by.run) or RunRecord()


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


@contextmanager
def _memory_map(path: Path) -> Iterator[bytes | mmap.mmap]:
    if not path.stat().st_size:  # An empty file cannot be mapped.
        yield b""
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data
