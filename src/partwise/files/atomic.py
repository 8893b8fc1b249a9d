"""Writing files whole or not at all.

Each file is first a draft, `.partwise-TOKEN-N.tmp`. Its writer holds a lock on `.partwise-TOKEN.tmp` meanwhile, so the
drafts of a process that was killed can be told from those of one that is still writing.
"""

import os
import re
import secrets
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from partwise.errors import PartwiseError, blaming

DRAFT = re.compile(r"(\.partwise-[0-9a-f]{16})(-\d+)?\.tmp")
_NO_LOCK = OSError, NotImplementedError
"""It is held, which is a `TimeoutError`, or the file system has no locks."""


def write_atomically(path: Path, data: bytes) -> None:
    """Make the folders above `path`, and replace it in one step. A failure leaves what was there."""
    clear_drafts(path.parent)
    write_together({path: lambda: data}, (), path.parent)


def write_together(files: Mapping[Path, Callable[[], bytes]], stale: Collection[Path], folder: Path) -> None:
    """Replace `files`, in their order, and remove the `stale`. All lie in `folder` or below it.

    Nothing is replaced or removed until every draft is whole. A file that is replaced keeps its mode.
    """
    if not files:
        return
    with _drafting(folder, next(iter(files))) as token:
        drafts = {path: folder / f"{token}-{number}.tmp" for number, path in enumerate(files)}
        try:
            for path, encode in files.items():
                data = encode()
                # Not `tempfile`, whose files only their owner may read.
                with blaming(path), drafts[path].open("xb") as file:
                    _nearest_folder(path)
                    with suppress(OSError):  # There is no such file yet, or the file system has no modes.
                        shutil.copymode(path, drafts[path])
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
            # First, as a file system that ignores case may take an old name and a new one for the same.
            for path in stale:
                with blaming(path):
                    path.unlink(missing_ok=True)
            for path, draft in drafts.items():
                with blaming(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    draft.replace(path)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
    _remove_empty({path.parent for path in stale})


def clear_drafts(folder: Path) -> None:
    """Remove what processes that were killed while writing have left in `folder`."""
    by_token = defaultdict(list)
    with suppress(OSError):
        for match in filter(None, map(DRAFT.fullmatch, os.listdir(folder))):  # noqa: PTH208 (a Path each is slow)
            by_token[match[1]].append(folder / match[0])
    for token, drafts in by_token.items():
        with suppress(*_NO_LOCK):
            with FileLock(lock_path := folder / f"{token}.tmp", timeout=0):
                for draft in set(drafts) - {lock_path}:
                    draft.unlink(missing_ok=True)
            lock_path.unlink(missing_ok=True)


@contextmanager
def _drafting(folder: Path, first_file: Path) -> Iterator[str]:
    """Make `folder` and lock a new token in it. A folder that was made here and stays empty is removed again."""
    token = f".partwise-{secrets.token_hex(8)}"
    with blaming(first_file):
        _nearest_folder(first_file)
        missing = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / f"{token}.tmp")
    try:
        with suppress(*_NO_LOCK):
            lock.acquire(timeout=5)
        yield token
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        _remove_empty(missing)


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def check_writable(path: Path) -> None:
    """Refuse now, with nothing made, a path that `write_atomically` would refuse after a long job."""
    with blaming(path):
        if path.exists() and not path.is_file():
            raise PartwiseError(f"is a {'folder' if path.is_dir() else 'device or pipe'}; give the path of a file")
        if not os.access(nearest := _nearest_folder(path), os.W_OK):
            raise PartwiseError(f"{nearest} is not writable")


def _nearest_folder(path: Path) -> Path:
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not nearest.is_dir():
        raise PartwiseError(f"{nearest} is a file, not a folder")
    return nearest
