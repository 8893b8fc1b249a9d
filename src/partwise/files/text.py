"""Bytes to text, for every text format, and the ways in which one name may be spelt."""

import io
import re
import unicodedata

import chardet

_UNICODE = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"
_CODE_PAGES = (
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5hkscs", "euc_jis_2004", "koi8-r", "iso8859-1", "iso8859-2", "iso8859-15"),
)
"""Windows's, and those that XML often declares. None changes the meaning of ASCII text."""
_ASCII_WORDS = re.compile(rb"[ \n](?!version=|encoding=)[\t-~]*[ \n]")  # But for those of an XML declaration.


def decode(data: bytes) -> str:
    """Text with no byte order mark, whose lines end in \\n. Stray bytes become escapes, so names stay apart."""
    # chardet scores only the first 16 KB, and the few names in a mesh may come after any amount of numbers.
    sample = _ASCII_WORDS.sub(b" ", data)
    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=("ascii", *_UNICODE, *_CODE_PAGES))
    return io.TextIOWrapper(io.BytesIO(data), found["encoding"] or "utf-8", errors="backslashreplace").read()


def spellings(name: str) -> set[bytes]:
    """The bytes of a name in UTF-8 and in each code page that can hold it.

    A short name does not always show its code page, so `decode` may read it differently in two files, or differently
    from the name on the disk. Two names whose spellings overlap are then the same.
    """
    name = unicodedata.normalize("NFC", name)
    encoded = {page: name.encode(page, "ignore") for page in ("utf-8", *_CODE_PAGES)}
    return {spelled for page, spelled in encoded.items() if spelled.decode(page, "ignore") == name}


def folded(name: str) -> str:
    """The same for names that a file system may take for the same."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())
