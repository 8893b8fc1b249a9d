"""A mark in a text file that only holds until someone changes the file."""

import hashlib
import re

BLANK = "partwise-" + "0" * 16
"""An encoder writes this, and `sealed` turns it into a digest of the file."""


def sealed(data: bytes) -> bytes:
    return data.replace(BLANK.encode(), b"partwise-" + hashlib.sha256(data).hexdigest()[:16].encode())


def is_sealed(data: bytes) -> bool:
    mark = re.search(rb"partwise-[0-9a-f]{16}", data)
    return bool(mark and sealed(data.replace(mark[0], BLANK.encode())) == data)
