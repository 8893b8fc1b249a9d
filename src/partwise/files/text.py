"""Bytes to text, for every text format."""

import io
import re
import unicodedata

import chardet

_ERAS = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
_CHANGING_ASCII = "shift_jis_2004", "iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext"
_ASCII_WORDS = re.compile(rb"[ \n](?!version=|encoding=)[\t-~]*[ \n]")  # But for those of an XML declaration.
_CODE_PAGES = "utf-8", "cp874", "cp932", "cp936", "cp949", "cp950", *(f"cp{page}" for page in range(1250, 1259))


def decode(data: bytes) -> str:
    """Text with no byte order mark, whose lines end in \\n. Stray bytes become escapes, so names stay apart."""
    # chardet scores only the first 16 KB, and the few names in a mesh may come after any amount of numbers.
    sample = _ASCII_WORDS.sub(b" ", data)
    encoding = chardet.detect(sample, encoding_era=_ERAS, max_bytes=len(sample) + 1, exclude_encodings=_CHANGING_ASCII)
    return io.TextIOWrapper(io.BytesIO(data), encoding["encoding"] or "utf-8", errors="backslashreplace").read()


def spellings(name: str) -> set[bytes]:
    """The bytes of a name in UTF-8 and in each Windows code page that can hold it.

    A short name does not always show its code page, so `decode` may read it differently in two files, or differently
    from the name on the disk. Two names whose spellings overlap are then the same.
    """
    name = unicodedata.normalize("NFC", name)
    return {spelled for page in _CODE_PAGES if (spelled := name.encode(page, "ignore")).decode(page) == name}
