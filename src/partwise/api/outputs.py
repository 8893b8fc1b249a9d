"""Write a result, without ever writing over a person's work."""

from collections.abc import Sequence
from pathlib import Path

from partwise import defaults
from partwise.api.inputs import AnyPath, Mesh, as_shape
from partwise.errors import PartwiseError
from partwise.export.formats import ENCODERS
from partwise.files.atomic import check_writable, write_atomically
from partwise.files.meshes import read_shape
from partwise.files.parts_file import PARTS_SUFFIX, encode_parts, read_parts
from partwise.nets.store import read_header
from partwise.parts import Parts


def save(
    mesh: Mesh, parts: Parts, stem: AnyPath, *, to: str | Sequence[str] | None = None, force: bool = False
) -> list[Path]:
    """Write `<stem>.parts.json`, and `<stem>.parts.<format>` for each format in `to`. Returns their paths.

    By default that is a GLB for a mesh, and a PLY for a cloud.
    An earlier prediction of the same task is replaced, unless it has been edited. Anything else needs `force`.
    """
    formats = None if to is None else check_formats(to)
    shape = as_shape(mesh)
    if formats is None:
        formats = [defaults.CLOUD_FORMAT if shape.is_cloud else defaults.MESH_FORMAT]
    parts.check_fits(shape)
    parts_path = Path(f"{stem}{PARTS_SUFFIX}")
    paths = {Path(f"{stem}.parts.{name}"): name for name in formats}
    for path in parts_path, *paths:
        check_writable(path)
        if path.exists() and not force and (owner := _other_owner(path, parts)):
            raise PartwiseError(f"{path}: {owner}; choose another folder with -o, or replace it with --force")

    files = {path: ENCODERS[name](shape, parts) for path, name in paths.items()}
    for path, data in (files | {parts_path: encode_parts(parts)}).items():  # Last, so that it marks a whole result.
        write_atomically(path, data)
    return [parts_path, *files]


def check_formats(to: str | Sequence[str]) -> list[str]:
    formats = [name.lower() for name in ([to] if isinstance(to, str) else to)]
    if unknown := [name for name in formats if name not in ENCODERS]:
        raise PartwiseError(f"cannot write {unknown[0]!r}; the formats are {', '.join(ENCODERS)}")
    return formats


def check_model_output(path: Path, force: bool) -> None:
    """Fail before the training, not after it."""
    check_writable(path)
    if path.exists() and path.stat().st_size and not force:
        try:
            if read_header(path).get("task") == "search":
                raise PartwiseError("is a search's state")
        except PartwiseError as error:
            raise PartwiseError(f"{path}: exists and is not a partwise model; --force replaces it") from error


def _other_owner(path: Path, parts: Parts) -> str | None:
    """Why the file at `path` is not ours to replace. Nobody corrects labels in a picture, so those always are."""
    try:
        if path.suffix in (".glb", ".ply"):
            return None if read_shape(path).predicted else "was not written by partwise"
        if path.suffix != ".json":
            return None
        made_by = read_parts(path).made_by
    except PartwiseError:
        return "cannot be read, and may be a person's work"
    if made_by is None:
        return "is a person's work"
    if made_by.edited:
        return "has been corrected since partwise wrote it"
    if parts.made_by and made_by.command != parts.made_by.command:
        return f"is a result of `{made_by.command}`"
    return None
