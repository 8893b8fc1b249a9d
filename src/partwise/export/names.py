"""People's names for parts and materials, made safe as file names and as words of an OBJ."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from partwise.files.text import folded

NO_GROUP = "default"
"""OBJ's own name for the group of faces that are in none."""

_MOST_BYTES = 100
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE)


def file_stems(names: Iterable[str]) -> list[str]:
    """Each is one plain, visible file on Linux, macOS and Windows, and no two are the same file on any of them."""
    return _distinct(map(_file_stem, names), folded)


def obj_words(names: Iterable[str]) -> list[str]:
    """One word each, and all different, since readers merge groups and materials of one name."""
    return _distinct([NO_GROUP, *map(obj_word, names)], str)[1:]


def obj_word(name: str) -> str:
    """A space would start a second name, `#` a comment, and a backslash would join two lines."""
    return re.sub(r"[ #\\]+", "_", _printable(name).strip()) or "group"


def _file_stem(name: str) -> str:
    stem = re.sub(r'[<>:"/\\|?*]+', "_", unicodedata.normalize("NFC", _printable(name)))
    # A leading dot hides a file, a leading dash makes it an option, and Windows drops trailing dots and spaces.
    stem = stem.lstrip(". -").encode()[:_MOST_BYTES].decode(errors="ignore").rstrip(". ") or "part"
    return f"_{stem}" if _WINDOWS_DEVICE.match(stem) else stem


def _printable(name: str) -> str:
    return "".join(character if character.isprintable() else " " for character in name)


def _distinct(words: Iterable[str], key: Callable[[str], str]) -> list[str]:
    """Repeats are numbered as Blender numbers them."""
    repeats: dict[str, int] = {}
    distinct = []
    for word in words:
        unique = word
        while key(unique) in repeats:
            repeats[key(word)] += 1
            unique = f"{word}.{repeats[key(word)]:03}"
        repeats[key(unique)] = 0
        distinct.append(unique)
    return distinct
