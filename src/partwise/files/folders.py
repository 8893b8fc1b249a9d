"""The meshes and clouds in a folder, and what looks like an input there but is passed over."""

from collections.abc import Callable
from pathlib import Path

from partwise.errors import PartwiseError
from partwise.files.meshes import AMBIGUOUS_SUFFIXES, READABLE_SUFFIXES, SHAPE_SUFFIXES, TO_EXPORT
from partwise.files.xyz import is_point_table

RESULT_FOLDERS = ".parts", ".urdf-meshes", ".mjcf-meshes"
"""How the names end of the folders that hold the meshes of a result."""
_LINKED = "is a link to a folder, which is not followed; give it by name"


def is_shape_file(path: Path) -> bool:
    """Whether a search of its folder should take it."""
    if path.suffix.lower() in AMBIGUOUS_SUFFIXES:
        return path.is_file() and not path.stem.endswith(".parts") and is_point_table(path)
    return path.suffix.lower() in SHAPE_SUFFIXES and not path.is_dir()


def meshes_in(folder: Path, passed_over: Callable[[Path, str], None] = lambda path, reason: None) -> list[Path]:
    """All but hidden files and our own results. `passed_over` hears of linked folders, and of formats to export."""
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if not path.stem.endswith(".parts")
        if not any(name.startswith(".") or name.endswith(RESULT_FOLDERS) for name in path.relative_to(folder).parts)
    ]
    unread = {path: name for path in paths if (name := TO_EXPORT.get(path.suffix.lower())) and not path.is_dir()}
    linked = [path for path in paths if path.is_symlink() and path.is_dir()]
    if not (meshes := list(filter(is_shape_file, paths))):
        if names := sorted(set(unread.values())):
            raise PartwiseError(f"{folder}: partwise reads no {' or '.join(names)} files; export them as GLB")
        if linked:
            raise PartwiseError(f"{folder}: holds no meshes or clouds, and {linked[0]} {_LINKED}")
        raise PartwiseError(f"{folder}: holds no meshes or clouds ({', '.join(READABLE_SUFFIXES)})")
    for path, name in unread.items():
        passed_over(path, f"partwise does not read {name} files; export it as GLB")
    for path in linked:
        passed_over(path, _LINKED)
    return meshes
