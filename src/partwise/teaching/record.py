"""The parts file beside a mesh: what it holds, whether it may be replaced, and saving each edit to it."""

from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from partwise.errors import PartwiseError, blaming
from partwise.files.atomic import check_writable, write_atomically
from partwise.files.examples import belongs_to
from partwise.files.json_fields import read_json
from partwise.files.parts_file import encode_parts, is_corrected, read_parts
from partwise.parts import INVALID, MergeTree, Parts, Recognition, Source
from partwise.shape import Shape
from partwise.teaching.marks import is_settled

_KEPT_KEYS = {"format", "source", "made_by", "object", "parts", "part_of", "tree"}
_KEPT_PART_KEYS = {"id", "name", "label", "confidence"}
_KEPT_OBJECTS = {"source": Source, "object": Recognition, "tree": MergeTree}


class Record:
    """`found` is what the file held, if that fits the shape. `refusal` says why the file may not be replaced.

    `prediction` has labels to suggest. When the first edit replaces its file, it moves to `<stem>.parts.prediction`,
    until every region is settled.
    """

    def __init__(self, mesh: Path, path: Path, shape: Shape, force: bool) -> None:
        self.path, self._mesh, self._mesh_stamp = path, mesh, _stamp(mesh)
        self.found: Parts | None = None
        self.prediction: Parts | None = None
        self.refusal: str | None = None
        self._original = self._latest = self._on_disk()
        self._backup = path.with_suffix(".prediction")
        self._is_backed_up = False
        try:
            check_writable(path)
        except PartwiseError as error:
            self.refusal = str(error)
        if self._original is None:
            return
        try:
            parts = read_parts(path)
            with blaming(path):
                if not belongs_to(parts, mesh):
                    self.refusal = f"{path}: is for {parts.source.name}; give {mesh.name} a stem of its own"
                    return
                parts.check_fits(shape)
                self.found, predicted = parts, parts if parts.made_by else _read_backup(self._backup, shape)
                self.prediction = predicted if predicted and predicted.is_labelled else None
                _check_replaceable(parts, path)
        except PartwiseError as error:
            self.refusal = self.refusal if force else f"{error}. Only --force replaces it"

    @property
    def is_current(self) -> bool:
        """Whether no other program has changed the file, or the mesh."""
        return self._on_disk() == self._latest and _stamp(self._mesh) == self._mesh_stamp

    def write(self, parts: Parts | None) -> None:
        """With None, put back what was there at first."""
        if self.refusal:
            raise PartwiseError(self.refusal)
        needed = self.prediction if _is_unfinished(parts or self.found) else None
        if needed and not self._is_backed_up:
            write_atomically(self._backup, encode_parts(needed))
        data = self._original if parts is None else encode_parts(parts)
        if data is None:
            with blaming(self.path):
                self.path.unlink(missing_ok=True)
        else:
            write_atomically(self.path, data)
        self._latest, self._is_backed_up = data, bool(needed)
        if not needed:
            with suppress(OSError):  # The edit is saved all the same.
                self._backup.unlink()

    def _on_disk(self) -> bytes | None:
        with blaming(self.path):
            if self.path.exists() and not self.path.is_file():
                raise PartwiseError("is not a file")
            return self.path.read_bytes() if self.path.exists() else None


def _is_unfinished(parts: Parts | None) -> bool:
    """Whether these are a person's parts, and some still need a label."""
    return bool(parts and not parts.made_by and not all(is_settled(p) or p.name == INVALID for p in parts.parts))


def _read_backup(path: Path, shape: Shape) -> Parts | None:
    with suppress(PartwiseError, OSError):
        if path.is_file() and not path.is_symlink():
            (parts := read_parts(path)).check_fits(shape)
            return parts
    return None


def _stamp(path: Path) -> tuple[int, int]:
    with blaming(path):
        return path.stat().st_size, path.stat().st_mtime_ns


def _check_replaceable(parts: Parts, path: Path) -> None:
    if parts.made_by and parts.made_by.command != "label":
        raise PartwiseError(f"is a result of `{parts.made_by.command}`")
    if is_corrected(parts):
        raise PartwiseError('is a prediction that someone has corrected; delete its "made_by" to confirm all of it')
    document = read_json(path)
    of_parts = {key for part in document["parts"] for key, value in part.items() if value is not None}
    lost = document.keys() - _KEPT_KEYS | of_parts - _KEPT_PART_KEYS
    for key, kind in _KEPT_OBJECTS.items():
        lost |= set(document.get(key) or ()) - {field.name for field in fields(kind)}
    if lost:
        raise PartwiseError(f'has "{min(lost)}", which labelling it here would lose')
