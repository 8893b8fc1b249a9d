"""Atomic writes, and the checksums by which partwise recognises files that it wrote and nobody has changed.

Each file is first written as `.partwise-TOKEN-N.tmp`. Its writer holds a lock on `.partwise-TOKEN.tmp` meanwhile, so
the temporary files of a process that was killed can be distinguished from those of one that is still writing.
"""

import hashlib
import os
import re
import secrets
import shutil
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from mmap import mmap
from pathlib import Path

from partwise.errors import PartwiseError, prefix_errors

TEMP_FILE_PATTERN = re.compile(r"(\.partwise-[0-9a-f]{16})(-\d+)?\.tmp")
_LOCK_ERRORS = OSError, NotImplementedError  # The lock is held (a TimeoutError), or the file system has no locks.
_LOCK_TIMEOUT_SECONDS = 5

CHECKSUM_PLACEHOLDER = "partwise-" + "0" * 16
CHECKSUM_PATTERN = re.compile(rb"partwise-[0-9a-f]{16}")
_PNG_IEND_SIZE = 12


def write_atomically(path: Path, data: bytes) -> None:
    """Make the folders above `path`, and replace it in one step. A failure leaves what was there."""
    remove_stale_temp_files(path.parent)
    write_files_atomically({path: lambda: data}, (), path.parent)


def write_files_atomically(files: Mapping[Path, Callable[[], bytes]], stale: Collection[Path], folder: Path) -> None:
    """Replace `files`, in their order, and remove the `stale`. All lie in `folder` or below it.

    Nothing is replaced or removed until every temporary file is complete. A file that is replaced keeps its mode.
    """
    if not files:
        return
    with _temp_paths(folder, list(files)) as temp_of:
        for path, encode in files.items():
            data = encode()
            # Not `tempfile`, whose files only their owner may read.
            with prefix_errors(path), temp_of[path].open("xb") as file:
                _existing_ancestor(path)
                with suppress(OSError):  # There is no such file yet, or the file system has no modes.
                    shutil.copymode(path, temp_of[path])
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        for path in stale:  # First, as a file system that ignores case may take an old name for a new one.
            with prefix_errors(path):
                path.unlink(missing_ok=True)
        for path, temp in temp_of.items():
            with prefix_errors(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                temp.replace(path)
    _remove_empty_folders({path.parent for path in stale})


def remove_stale_temp_files(folder: Path) -> None:
    """Remove what processes that were killed while writing have left in `folder`."""
    by_token = defaultdict(set)
    with suppress(OSError):
        for match in filter(None, map(TEMP_FILE_PATTERN.fullmatch, os.listdir(folder))):  # noqa: PTH208 (Paths are slow)
            by_token[match[1]].add(folder / match[0])
    for token, paths in by_token.items():
        from filelock import FileLock

        with suppress(*_LOCK_ERRORS):
            with FileLock(lock_path := folder / f"{token}.tmp", timeout=0):
                for path in paths - {lock_path}:
                    path.unlink(missing_ok=True)
            lock_path.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Refuse now, with nothing made, a path that `write_atomically` would refuse after a long job."""
    with prefix_errors(path):
        if path.exists() and not path.is_file():
            raise PartwiseError(f"is a {'folder' if path.is_dir() else 'device or pipe'}; give the path of a file")
        if not os.access(ancestor := _existing_ancestor(path), os.W_OK):
            raise PartwiseError(f"{ancestor} is not writable")


@contextmanager
def _temp_paths(folder: Path, paths: list[Path]) -> Iterator[dict[Path, Path]]:
    """Yield a temporary path in `folder` for each path, under a lock. On exit, remove them and unused new folders."""
    from filelock import FileLock  # Slow to import, and many runs write nothing.

    token = f".partwise-{secrets.token_hex(8)}"
    temp_of = {path: folder / f"{token}-{number}.tmp" for number, path in enumerate(paths)}
    with prefix_errors(paths[0]):
        _existing_ancestor(paths[0])
        new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / f"{token}.tmp")
    try:
        with suppress(*_LOCK_ERRORS):
            lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS)
        yield temp_of
    finally:
        lock.release()
        for path in *temp_of.values(), Path(lock.lock_file):
            with suppress(OSError):
                path.unlink()
        _remove_empty_folders(new_folders)


def _remove_empty_folders(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def _existing_ancestor(path: Path) -> Path:
    ancestor = next(folder for folder in path.absolute().parents if folder.exists())
    if not ancestor.is_dir():
        raise PartwiseError(f"{ancestor} is a file, not a folder")
    return ancestor


def embed_checksum(data: bytes, name: str = "") -> bytes:
    """Replace CHECKSUM_PLACEHOLDER with the file's checksum. Given a `name`, it is valid only under that name."""
    digest = hashlib.sha256(name.encode())
    digest.update(data)
    return data.replace(CHECKSUM_PLACEHOLDER.encode(), _format_checksum(digest.hexdigest()).encode())


def has_valid_checksum(data: bytes | mmap, name: str = "") -> bool:
    if not (checksum := CHECKSUM_PATTERN.search(data)):
        return False
    digest, start = hashlib.sha256(name.encode()), 0
    with memoryview(data) as view:  # A large file is not copied.
        for occurrence in re.finditer(checksum[0], data):
            digest.update(view[start : occurrence.start()])
            digest.update(CHECKSUM_PLACEHOLDER.encode())
            start = occurrence.end()
        digest.update(view[start:])
    return checksum[0].decode() == _format_checksum(digest.hexdigest())


def checksum_name(data: bytes | mmap) -> str:
    """The stem for a file whose bytes must not change, and which is therefore named by its checksum."""
    return _format_checksum(hashlib.sha256(data).hexdigest())


def embed_png_checksum(data: bytes) -> bytes:
    """Insert, before IEND, a text chunk with the checksum of all that precedes it."""
    body, end = data[:-_PNG_IEND_SIZE], data[-_PNG_IEND_SIZE:]
    chunk = b"tEXtSoftware\0" + checksum_name(body).encode()
    return b"".join([body, (len(chunk) - 4).to_bytes(4), chunk, zlib.crc32(chunk).to_bytes(4), end])


def has_valid_png_checksum(data: bytes | mmap) -> bool:
    chunk_size = len(embed_png_checksum(b""))
    return data[:] == embed_png_checksum(data[: -chunk_size - _PNG_IEND_SIZE] + data[-_PNG_IEND_SIZE:])


def _format_checksum(digest: str) -> str:
    return f"partwise-{digest[:16]}"
