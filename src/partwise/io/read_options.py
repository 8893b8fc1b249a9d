"""The options for reading files. They are held in a context variable, and apply to every file read while active."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

from partwise.errors import PartwiseError

AnyPath: TypeAlias = str | os.PathLike[str]
Columns: TypeAlias = str | Sequence[str | int]  # Names, or numbers from 1: in a list, or separated by commas.

_CURRENT_OPTIONS: ContextVar["ReadOptions"] = ContextVar("read_options")


@dataclass(frozen=True)
class ReadOptions:
    """`--columns` and `--assets`, and the restriction that `annotate` sets.

    Attributes:
        columns: those of a point table that hold x, y and z, and perhaps the normal.
        assets: real paths of folders in which a mesh may name files, besides its asset folders.
        allowed_root: the real path of a folder outside which it may name no others.
    """

    columns: tuple[str, ...] | None = None
    assets: tuple[Path, ...] = ()
    allowed_root: Path | None = None

    @classmethod
    def of(cls, columns: Columns | None = None, assets: AnyPath | Iterable[AnyPath] = ()) -> Self:
        """Check a user's options, and add them to the active ones."""
        folders = [Path(folder) for folder in ([assets] if isinstance(assets, str | os.PathLike) else assets)]
        if missing := [folder for folder in folders if not folder.is_dir()]:
            raise PartwiseError(f"{missing[0]}: is not a folder, which --assets needs")
        active = current_read_options()
        names = active.columns if columns is None else _parse_columns(columns)
        return cls(names, (*active.assets, *map(Path.resolve, folders)), active.allowed_root)

    @contextmanager
    def activate(self) -> Iterator[None]:
        token = _CURRENT_OPTIONS.set(self)
        try:
            yield
        finally:
            _CURRENT_OPTIONS.reset(token)


def current_read_options() -> ReadOptions:
    return _CURRENT_OPTIONS.get(ReadOptions())


def _parse_columns(columns: Columns) -> tuple[str, ...]:
    names = tuple(str(name).strip() for name in (columns.split(",") if isinstance(columns, str) else columns))
    if len(names) not in (3, 6) or not all(names):
        usage = "--columns takes those of x, y and z, and perhaps of the normal, as in 2,3,4"
        raise PartwiseError(f"{usage}; not {','.join(names)!r}")
    return names
