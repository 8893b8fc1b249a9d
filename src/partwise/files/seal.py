"""A mark in a file that only holds until someone changes the file."""

import hashlib
import re
import zlib
from mmap import mmap

BLANK = "partwise-" + "0" * 16
"""An encoder writes this, and `sealed` turns it into a digest of the file."""
MARK = re.compile(rb"partwise-[0-9a-f]{16}")
_PNG_END = 12
"""The length of the IEND chunk."""


def sealed(data: bytes, name: str = "") -> bytes:
    """Given the file's `name`, the seal holds only under that name."""
    digest = hashlib.sha256(name.encode())
    digest.update(data)
    return data.replace(BLANK.encode(), _mark(digest.hexdigest()).encode())


def is_sealed(data: bytes | mmap, name: str = "") -> bool:
    if not (mark := MARK.search(data)):
        return False
    digest, done = hashlib.sha256(name.encode()), 0
    with memoryview(data) as view:  # A large file is not copied.
        for each in re.finditer(mark[0], data):
            digest.update(view[done : each.start()])
            digest.update(BLANK.encode())
            done = each.end()
        digest.update(view[done:])
    return mark[0].decode() == _mark(digest.hexdigest())


def content_name(data: bytes | mmap) -> str:
    """The stem of a file that must keep its bytes, and so carries its seal as its name."""
    return _mark(hashlib.sha256(data).hexdigest())


def sealed_png(data: bytes) -> bytes:
    """With a digest of all that comes before, in a text chunk before the closing one."""
    body, end = data[:-_PNG_END], data[-_PNG_END:]
    chunk = b"tEXtSoftware\0" + content_name(body).encode()
    return b"".join([body, (len(chunk) - 4).to_bytes(4), chunk, zlib.crc32(chunk).to_bytes(4), end])


def is_sealed_png(data: bytes | mmap) -> bool:
    return data[:] == sealed_png(data[: -len(sealed_png(b"")) - _PNG_END] + data[-_PNG_END:])


def _mark(digest: str) -> str:
    return f"partwise-{digest[:16]}"
