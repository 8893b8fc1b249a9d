"""Fonts for names in any script. Pillow's bundled one has little beyond ASCII."""

import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TypeAlias

from PIL import ImageFont

Font: TypeAlias = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Common on Linux, macOS and Windows. Pillow looks for them in the system's font folders.
_SYSTEM_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "arial.ttf", "msyh.ttc")
_NO_CHARACTER = "\uffff"


def legible(text: str, size: int) -> tuple[str, Font]:
    """A font that has all of `text`. Failing that, the bundled one, and the text respelt to suit it."""
    text = "".join(character if character.isprintable() else " " for character in unicodedata.normalize("NFC", text))
    for font in _fonts(size):
        if all(_has(font, character) for character in text):
            return text, font
    font = next(_fonts(size))
    unaccented = (each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    # Code points are ugly, but unlike empty boxes they tell two names apart.
    return "".join(each if _has(font, each) else f"<{ord(each):X}>" for each in unaccented), font


def shortened(text: str, font: Font, width: float) -> str:
    """Cut to `width` pixels in the middle, because long names tend to differ at their ends."""
    short, keep = text, min(len(text) // 2, int(width) // 4)
    while keep > 0 and font.getlength(short) > width:
        short = f"{text[:keep]}…{text[-keep:]}"
        keep -= 1
    return short


def _fonts(size: int) -> Iterator[Font]:
    for name in (None, *_SYSTEM_FONTS):
        if font := _load(name, size):
            yield font


@cache
def _load(name: str | None, size: int) -> Font | None:
    with suppress(OSError):
        return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
    return None


@cache
def _has(font: Font, character: str) -> bool:
    """A font draws every character that it lacks as one same box."""
    return character.isascii() or bytes(font.getmask(character)) != bytes(font.getmask(_NO_CHARACTER))
