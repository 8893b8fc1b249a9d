"""Users' names for parts and materials, made safe and unique for file systems, OBJ and XML."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from partwise.io.parsing import casefold_filename

OBJ_DEFAULT_GROUP = "default"  # OBJ's name for the group of faces that are in none.
_MAX_STEM_BYTES = 100
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE)


def safe_file_stems(names: Iterable[str]) -> list[str]:
    """Stems of plain, visible and distinct files on Linux, macOS and Windows."""
    return _make_unique(map(_safe_file_stem, names), casefold_filename)


def safe_obj_names(names: Iterable[str]) -> list[str]:
    """One word each, and all different, since readers merge groups and materials of one name."""
    return _make_unique([OBJ_DEFAULT_GROUP, *map(safe_obj_name, names)], str)[1:]


def safe_obj_name(name: str) -> str:
    """One word: a space would start a second name, `#` a comment, and a backslash would join two lines."""
    return re.sub(r"[ #\\]+", "_", printable(name).strip()) or "group"


def safe_link_names(names: Iterable[str]) -> list[str]:
    """Distinct names that XML can hold. MuJoCo reserves `world`."""
    taken = ["world"]
    for name in names:
        base = unique = " ".join(printable(name).split())
        number = 1
        while not unique or unique in taken:
            number += 1
            unique = f"{base or 'link'}_{number}"
        taken.append(unique)
    return taken[1:]


def printable(name: str) -> str:
    return "".join(character if character.isprintable() else " " for character in name)


def _safe_file_stem(name: str) -> str:
    stem = re.sub(r'[<>:"/\\|?*]+', "_", unicodedata.normalize("NFC", printable(name)))
    # A leading dot hides a file, a leading dash makes it an option, and Windows drops trailing dots and spaces.
    stem = stem.lstrip(". -").encode()[:_MAX_STEM_BYTES].decode(errors="ignore").rstrip(". ") or "part"
    return f"_{stem}" if _WINDOWS_DEVICE.match(stem) else stem


def _make_unique(names: Iterable[str], key: Callable[[str], str]) -> list[str]:
    """Number the repeats as Blender does."""
    repeats: dict[str, int] = {}
    distinct = []
    for name in names:
        unique = name
        while key(unique) in repeats:
            repeats[key(name)] += 1
            unique = f"{name}.{repeats[key(name)]:03}"
        repeats[key(unique)] = 0
        distinct.append(unique)
    return distinct
