"""People's names for parts and materials, made safe as file names and as words of an OBJ."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from partwise.io.parsing import casefold_filename

OBJ_DEFAULT_GROUP = "default"
"""OBJ's own name for the group of faces that are in none."""

_MAX_STEM_BYTES = 100
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE)


def safe_file_stems(names: Iterable[str]) -> list[str]:
    """Each is one plain, visible file on Linux, macOS and Windows, and no two are the same file on any of them."""
    return _make_unique(map(_safe_file_stem, names), casefold_filename)


def safe_obj_names(names: Iterable[str]) -> list[str]:
    """One word each, and all different, since readers merge groups and materials of one name."""
    return _make_unique([OBJ_DEFAULT_GROUP, *map(safe_obj_name, names)], str)[1:]


def safe_obj_name(name: str) -> str:
    """A space would start a second name, `#` a comment, and a backslash would join two lines."""
    return re.sub(r"[ #\\]+", "_", _printable(name).strip()) or "group"


def _safe_file_stem(name: str) -> str:
    stem = re.sub(r'[<>:"/\\|?*]+', "_", unicodedata.normalize("NFC", _printable(name)))
    # A leading dot hides a file, a leading dash makes it an option, and Windows drops trailing dots and spaces.
    stem = stem.lstrip(". -").encode()[:_MAX_STEM_BYTES].decode(errors="ignore").rstrip(". ") or "part"
    return f"_{stem}" if _WINDOWS_DEVICE.match(stem) else stem


def _printable(name: str) -> str:
    return "".join(character if character.isprintable() else " " for character in name)


def _make_unique(words: Iterable[str], key: Callable[[str], str]) -> list[str]:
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
