"""What a user may say about how files are read. It holds for every file that is read while it is applied."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

from partwise.errors import PartwiseError

Columns: TypeAlias = str | Sequence[str | int]
"""Names, or numbers from 1: as a list, or in one string with commas between them."""
AnyPath: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class ReadOptions:
    """`--columns` and `--assets`, and the bound that `annotate` sets.

    Attributes:
        columns: those of a point table that hold x, y and z, and perhaps the normal.
        assets: real paths of folders in which a mesh may name files, besides its own asset folders.
        allowed_root: the real path of a folder outside which it may name no others.
    """

    columns: tuple[str, ...] | None = None
    assets: tuple[Path, ...] = ()
    allowed_root: Path | None = None

    @classmethod
    def of(cls, columns: Columns | None = None, assets: AnyPath | Iterable[AnyPath] = ()) -> Self:
        """Checked, and added to the options that are applied now."""
        folders = [Path(folder) for folder in ([assets] if isinstance(assets, str | os.PathLike) else assets)]
        if missing := [folder for folder in folders if not folder.is_dir()]:
            raise PartwiseError(f"{missing[0]}: is not a folder, which --assets needs")
        now = current_read_options()
        folders = [*now.assets, *(folder.resolve() for folder in folders)]
        return cls(now.columns if columns is None else _parse_columns(columns), tuple(folders), now.allowed_root)

    @contextmanager
    def activate(self) -> Iterator[None]:
        token = _CURRENT_OPTIONS.set(self)
        try:
            yield
        finally:
            _CURRENT_OPTIONS.reset(token)


_CURRENT_OPTIONS: ContextVar[ReadOptions | None] = ContextVar("read_options", default=None)


def current_read_options() -> ReadOptions:
    return _CURRENT_OPTIONS.get() or ReadOptions()


def _parse_columns(columns: Columns) -> tuple[str, ...]:
    names = tuple(str(name).strip() for name in (columns.split(",") if isinstance(columns, str) else columns))
    if len(names) not in (3, 6) or not all(names):
        raise PartwiseError(
            f"--columns takes those of x, y and z, and perhaps of the normal, as in 2,3,4; not {','.join(names)!r}"
        )
    return names
