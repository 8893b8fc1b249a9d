"""Bytes to text, for every text format."""

import io


def decode(data: bytes) -> str:
    """Text with no byte order mark, whose lines end in \\n. Stray bytes become escapes, so names stay apart."""
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="backslashreplace").read()
