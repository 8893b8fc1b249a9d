"""Writing files whole or not at all.

Each file is first a draft, `.partwise-TOKEN-N.tmp`. Its writer holds a lock on `.partwise-TOKEN.tmp` meanwhile, so the
drafts of a process that was killed can be told from those of one that is still writing.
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

from filelock import FileLock

from partwise.errors import PartwiseError, prefix_errors

TEMP_FILE_PATTERN = re.compile(r"(\.partwise-[0-9a-f]{16})(-\d+)?\.tmp")
_LOCK_ERRORS = OSError, NotImplementedError
"""It is held, which is a `TimeoutError`, or the file system has no locks."""


def write_atomically(path: Path, data: bytes) -> None:
    """Make the folders above `path`, and replace it in one step. A failure leaves what was there."""
    remove_stale_temp_files(path.parent)
    write_files_atomically({path: lambda: data}, (), path.parent)


def write_files_atomically(files: Mapping[Path, Callable[[], bytes]], stale: Collection[Path], folder: Path) -> None:
    """Replace `files`, in their order, and remove the `stale`. All lie in `folder` or below it.

    Nothing is replaced or removed until every draft is whole. A file that is replaced keeps its mode.
    """
    if not files:
        return
    with _lock_temp_prefix(folder, next(iter(files))) as token:
        drafts = {path: folder / f"{token}-{number}.tmp" for number, path in enumerate(files)}
        try:
            for path, encode in files.items():
                data = encode()
                # Not `tempfile`, whose files only their owner may read.
                with prefix_errors(path), drafts[path].open("xb") as file:
                    _existing_ancestor(path)
                    with suppress(OSError):  # There is no such file yet, or the file system has no modes.
                        shutil.copymode(path, drafts[path])
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
            # First, as a file system that ignores case may take an old name and a new one for the same.
            for path in stale:
                with prefix_errors(path):
                    path.unlink(missing_ok=True)
            for path, draft in drafts.items():
                with prefix_errors(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    draft.replace(path)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
    _remove_empty_folders({path.parent for path in stale})


def remove_stale_temp_files(folder: Path) -> None:
    """Remove what processes that were killed while writing have left in `folder`."""
    by_token = defaultdict(list)
    with suppress(OSError):
        for match in filter(None, map(TEMP_FILE_PATTERN.fullmatch, os.listdir(folder))):  # noqa: PTH208 (a Path each is slow)
            by_token[match[1]].append(folder / match[0])
    for token, drafts in by_token.items():
        with suppress(*_LOCK_ERRORS):
            with FileLock(lock_path := folder / f"{token}.tmp", timeout=0):
                for draft in set(drafts) - {lock_path}:
                    draft.unlink(missing_ok=True)
            lock_path.unlink(missing_ok=True)


@contextmanager
def _lock_temp_prefix(folder: Path, first_file: Path) -> Iterator[str]:
    """Make `folder` and lock a new token in it. A folder that was made here and stays empty is removed again."""
    token = f".partwise-{secrets.token_hex(8)}"
    with prefix_errors(first_file):
        _existing_ancestor(first_file)
        missing = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / f"{token}.tmp")
    try:
        with suppress(*_LOCK_ERRORS):
            lock.acquire(timeout=5)
        yield token
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        _remove_empty_folders(missing)


def _remove_empty_folders(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def check_writable(path: Path) -> None:
    """Refuse now, with nothing made, a path that `write_atomically` would refuse after a long job."""
    with prefix_errors(path):
        if path.exists() and not path.is_file():
            raise PartwiseError(f"is a {'folder' if path.is_dir() else 'device or pipe'}; give the path of a file")
        if not os.access(nearest := _existing_ancestor(path), os.W_OK):
            raise PartwiseError(f"{nearest} is not writable")


def _existing_ancestor(path: Path) -> Path:
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not nearest.is_dir():
        raise PartwiseError(f"{nearest} is a file, not a folder")
    return nearest


# MERGED: A mark in a file that only holds until someone changes the file.

CHECKSUM_PLACEHOLDER = "partwise-" + "0" * 16
"""An encoder writes this, and `sealed` turns it into a digest of the file."""
CHECKSUM_PATTERN = re.compile(rb"partwise-[0-9a-f]{16}")
_PNG_IEND_SIZE = 12
"""The length of the IEND chunk."""


def embed_checksum(data: bytes, name: str = "") -> bytes:
    """Given the file's `name`, the seal holds only under that name."""
    digest = hashlib.sha256(name.encode())
    digest.update(data)
    return data.replace(CHECKSUM_PLACEHOLDER.encode(), _format_checksum(digest.hexdigest()).encode())


def has_valid_checksum(data: bytes | mmap, name: str = "") -> bool:
    if not (mark := CHECKSUM_PATTERN.search(data)):
        return False
    digest, done = hashlib.sha256(name.encode()), 0
    with memoryview(data) as view:  # A large file is not copied.
        for each in re.finditer(mark[0], data):
            digest.update(view[done : each.start()])
            digest.update(CHECKSUM_PLACEHOLDER.encode())
            done = each.end()
        digest.update(view[done:])
    return mark[0].decode() == _format_checksum(digest.hexdigest())


def checksum_name(data: bytes | mmap) -> str:
    """The stem of a file that must keep its bytes, and so carries its seal as its name."""
    return _format_checksum(hashlib.sha256(data).hexdigest())


def embed_png_checksum(data: bytes) -> bytes:
    """With a digest of all that comes before, in a text chunk before the closing one."""
    body, end = data[:-_PNG_IEND_SIZE], data[-_PNG_IEND_SIZE:]
    chunk = b"tEXtSoftware\0" + checksum_name(body).encode()
    return b"".join([body, (len(chunk) - 4).to_bytes(4), chunk, zlib.crc32(chunk).to_bytes(4), end])


def has_valid_png_checksum(data: bytes | mmap) -> bool:
    return data[:] == embed_png_checksum(
        data[: -len(embed_png_checksum(b"")) - _PNG_IEND_SIZE] + data[-_PNG_IEND_SIZE:]
    )


def _format_checksum(digest: str) -> str:
    return f"partwise-{digest[:16]}"
