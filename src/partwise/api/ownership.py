"""Which files are ours to replace or remove: those that are as we wrote them, and are no input."""

import mmap
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from partwise.api.save_options import result_path
from partwise.errors import PartwiseError, blaming
from partwise.export.formats import MESH_FORMATS
from partwise.export.meshes import PIECE_LIBRARY, PIECE_TEXTURES, piece_folder
from partwise.files.atomic import check_writable
from partwise.files.parts_file import PARTS_SUFFIX, is_corrected, read_parts
from partwise.files.seal import MARK, content_name, is_sealed, is_sealed_png, sealed_png
from partwise.files.text import decode, folded
from partwise.parts import MadeBy, Parts

_OPENING = 4096
"""A mesh's mark and an OBJ's `mtllib` are looked for within so many bytes."""


def check_output(path: Path, made_by: MadeBy | None, force: bool, is_piece: bool = False) -> None:
    """`is_piece` is for a file in a folder of one file a part."""
    check_writable(path)
    if path.exists() and not force and (owner := _other_owner(path, made_by, is_piece)):
        raise PartwiseError(f"{path}: {owner}; choose another folder with -o, or replace it with --force")


def check_destinations(
    paths: Collection[Path], stem: Path, inputs: Collection[Path], made_by: MadeBy | None, force: bool
) -> None:
    """Of all the files of one result. Not even `force` replaces one of the `inputs`."""
    if path := next(filter(input_test(inputs), paths), None):
        raise PartwiseError(f"{path}: is an input; choose another folder with -o")
    for path in paths:
        check_output(path, made_by, force, is_piece=path.parent == piece_folder(stem))


def input_test(inputs: Collection[Path]) -> Callable[[Path], bool]:
    """Whether a file is one of `inputs` or of their material libraries, under whatever link or spelling."""
    identities = {_identity(path) for source in inputs for path in (source, *_libraries(source))} - {None}
    return lambda path: _identity(path) in identities


def stale_pieces(folder: Path, kinds: Collection[str], stems: Collection[str]) -> list[Path]:
    """Our files in the `kinds` that are being written, and in any other kind that has a part not among `stems`."""
    stale, names = [], set(map(folded, stems))
    for kind in MESH_FORMATS:
        paths = sorted(folder.glob(f"*.{kind}"))
        suspects = (path for path in paths if folded(path.stem) not in names)
        if kind in kinds or any(is_ours(path, True) for path in suspects):
            ours = [path for path in paths if is_ours(path, True)]
            stale += ours
            # An OBJ or an MTL that someone has changed still needs the files that it names.
            if kind == "obj" and ours == paths and is_ours(folder / PIECE_LIBRARY, True):
                stale += [folder / PIECE_LIBRARY, *stale_textures(folder / PIECE_TEXTURES)]
    return stale


def stale_textures(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("partwise-*")) if is_ours(path, False)]


def picture_to_seal(stem: Path) -> dict[Path, Callable[[], bytes]]:
    """A picture of version 0.1 with its seal, if there is one, so that it stays ours under a new parts file."""
    if is_ours(path := result_path(stem, "png"), False) and not is_sealed_png(data := path.read_bytes()):
        return {path: partial(sealed_png, data)}
    return {}


def earlier_parts(stem: Path) -> Parts | None:
    with suppress(PartwiseError):
        return read_parts(f"{stem}{PARTS_SUFFIX}")
    return None


def is_ours(path: Path, is_piece: bool) -> bool:
    return path.is_file() and not path.is_symlink() and _other_owner(path, None, is_piece) is None


def _other_owner(path: Path, ours: MadeBy | None, is_piece: bool) -> str | None:
    """Why the file at `path` is not ours to replace."""
    try:
        if path.suffix == ".json":
            return _parts_owner(read_parts(path), ours)
        with blaming(path), _mapped(path) as data:
            if path.name.endswith(".parts.png"):
                return None if is_sealed_png(data) or _is_unsealed_release(path) else "is not as partwise wrote it"
            if path.suffix[1:] in MESH_FORMATS:
                if not MARK.search(data[:_OPENING]):
                    return "was not written by partwise, or has been saved again since"
            elif MARK.fullmatch(os.fsencode(path.stem)):
                return None if content_name(data) == path.stem else "is not as partwise wrote it"
            return None if is_sealed(data, folded(path.name) * is_piece) else "is not as partwise wrote it"
    except PartwiseError:
        return "cannot be read, and may be a person's work"


def _is_unsealed_release(picture: Path) -> bool:
    """Version 0.1 sealed no picture. One is taken for ours if that version wrote the parts file after it."""
    parts = earlier_parts(stem := picture.with_name(picture.name.removesuffix(".parts.png")))
    if not (parts and parts.made_by and parts.made_by.version == "0.1.0"):
        return False
    return picture.stat().st_mtime_ns <= Path(f"{stem}{PARTS_SUFFIX}").stat().st_mtime_ns


def _parts_owner(parts: Parts, ours: MadeBy | None) -> str | None:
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
def _mapped(path: Path) -> Iterator[bytes | mmap.mmap]:
    """The file's bytes, which are read only as they are looked at."""
    if not path.stat().st_size:
        yield b""
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        return (status := path.stat()).st_dev, status.st_ino
    return None


def _libraries(source: Path) -> list[Path]:
    if source.suffix.lower() != ".obj" or not source.is_file():
        return []
    with blaming(source), _mapped(source) as data:
        names = re.findall(r"mtllib[ \t]+(.+)", decode(data[:_OPENING]))
    return [source.parent / name.strip() for name in names]
