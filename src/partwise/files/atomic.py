"""Writing a file whole or not at all."""

import os
import secrets
from pathlib import Path

from partwise.errors import PartwiseError, blaming


def write_atomically(path: Path, data: bytes) -> None:
    """Make the folders above `path`, and replace it in one step. A failure leaves what was there."""
    with blaming(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except FileExistsError as error:
            raise PartwiseError(f"{error.filename} is a file, not a folder") from error
        # Not `tempfile`, whose files only their owner may read.
        draft = path.parent / f".partwise-{secrets.token_hex(8)}.tmp"
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Refuse now, with nothing made, a path that `write_atomically` would refuse after a long job."""
    with blaming(path):
        if path.exists() and not path.is_file():
            raise PartwiseError(f"is a {'folder' if path.is_dir() else 'device or pipe'}; give the path of a file")
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        if not nearest.is_dir():
            raise PartwiseError(f"{nearest} is a file, not a folder")
        if not os.access(nearest, os.W_OK):
            raise PartwiseError(f"{nearest} is not writable")
