"""The result that lies where a new one is to go: whose it is, and which of its files the new one outdates."""

import hashlib
import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from partwise.api.ownership import is_ours, stale_pieces, stale_textures
from partwise.api.save_options import asset_meshes, result_path
from partwise.errors import PartwiseError
from partwise.export.formats import MESH_FORMATS, SUFFIXES
from partwise.export.meshes import library_paths, piece_folder
from partwise.files.parts_file import PARTS_SUFFIX, answer_digest, is_as_run
from partwise.parts import Parts, Run, Source

_FRAMED = "glb", "step", "urdf", "mjcf", "png", "html"
"""The formats that depend on the input's up axis or unit."""


def relative_path(file: Path, stem: Path) -> str:
    """From the folder of the result. Links are followed, but for the file's own."""
    path = Path(os.path.realpath(file.parent), file.name)
    with suppress(ValueError):  # They are on two drives.
        path = Path(os.path.relpath(path, os.path.realpath(stem.parent)))
    return path.as_posix()


def locations_of(files: Iterable[Path], stem: Path) -> tuple[str, ...]:
    """A digest of each one's relative path. It stays the same when the inputs and the result move together."""
    return tuple(hashlib.sha256(os.fsencode(relative_path(file, stem))).hexdigest()[:16] for file in files)


def check_same_input(earlier: Parts, sources: Sequence[Source], run: Run, stem: Path) -> None:
    """Refuse to replace the result of an input that differs from these `sources`, and lay at another path."""
    before = _run_of(earlier)
    if before.locations and set(before.locations) <= set(run.locations):
        return
    if before.content and run.content:
        differs = before.content != run.content
    else:
        differs = any(map(_are_of_other_bytes, earlier.sources, sources))
    if differs and (before.locations or run.locations):
        names = " and ".join(source.name for source in earlier.sources)
        whose = f"{names} at another path" if before.locations else f"another or an earlier {names}"
        raise PartwiseError(
            f"{stem}{PARTS_SUFFIX}: is the result of {whose}; choose another folder with -o, or replace it with --force"
        )


def outdated_by_run(stem: Path, earlier: Parts | None, parts: Parts) -> tuple[list[Path], list[Path]]:
    """The files at `stem` that do not show `parts`: those that are ours to remove, and those that must stay."""
    if not earlier or not _is_same_answer(earlier, parts):
        return _result_files(stem, SUFFIXES)
    old, new = earlier.source, parts.source
    is_reframed = new.up not in (None, old.up) or new.metres_per_unit not in (None, old.metres_per_unit)
    return _result_files(stem, _FRAMED) if is_reframed else ([], [])


def outdated_by_corrections(stem: Path, earlier: Parts | None, parts: Parts) -> list[Path]:
    """Our files from before the parts file at `stem` was corrected, if `parts` are those corrections."""
    if not earlier or is_as_run(earlier) or not _is_same_answer(earlier, parts):
        return []
    corrected_at = Path(f"{stem}{PARTS_SUFFIX}").stat().st_mtime_ns
    return [path for path in _result_files(stem, SUFFIXES)[0] if path.stat().st_mtime_ns < corrected_at]


def _result_files(stem: Path, kinds: Collection[str]) -> tuple[list[Path], list[Path]]:
    """Those in these formats that are ours, and the others. One that was changed or renamed keeps what it names."""
    folder, meshes = piece_folder(stem), [kind for kind in kinds if kind in MESH_FORMATS]
    others = [path for kind in meshes for path in sorted(folder.glob(f"*.{kind}"))]
    ours = stale_pieces(folder, meshes, [path.stem for path in folder.glob("*")])
    library, textures = library_paths(stem)
    for kind in kinds:
        if is_ours(path := result_path(stem, kind), False):
            named = [library, *stale_textures(textures)] if kind == "obj" else asset_meshes(stem, [kind])
            ours += [path, *(file for file in named if is_ours(file, False))]
        elif path.exists():
            others.append(path)
    return ours, sorted(set(others) - set(ours))


def _is_same_answer(earlier: Parts, parts: Parts) -> bool:
    """The same parts of the same input, whatever up axis and unit were given."""
    old, new = (replace(each.source, up=None, metres_per_unit=None) for each in (earlier, parts))
    contents = {_run_of(earlier).content, _run_of(parts).content} - {None}
    return old == new and len(contents) < 2 and answer_digest(earlier) == answer_digest(parts)


def _are_of_other_bytes(first: Source, second: Source) -> bool:
    return len({first.sha256, second.sha256} - {None}) == 2


def _run_of(parts: Parts) -> Run:
    return (parts.made_by and parts.made_by.run) or Run()
