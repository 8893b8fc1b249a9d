"""The record that a run leaves in a parts file, and whether it shows that there is nothing to do."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from partwise.api.ownership import is_ours
from partwise.batch.digests import digest
from partwise.errors import PartwiseError
from partwise.export.meshes import piece_folder
from partwise.files.parts_file import PARTS_SUFFIX, answer_digest, is_corrected
from partwise.parts import Parts, Run, Source


class Order(NamedTuple):
    """What is asked for one object.

    Attributes:
        settings: a digest of the version, the model and the options.
        content: a digest of the input's shapes.
        source: the input's file, or its first pose's.
        options: the task's, as words of a command line, among which a file is a Path.
    """

    command: str
    settings: str
    content: str
    source: Path
    options: tuple[str | Path, ...]
    formats: list[str]
    stem: Path

    @property
    def parts_path(self) -> Path:
        return Path(f"{self.stem}{PARTS_SUFFIX}")

    @property
    def request(self) -> str:
        return digest(self.settings, self.content)

    @property
    def location(self) -> str:
        """It stays the same when the inputs and the results move together, and does not show the path."""
        return digest(self._relative(self.source))

    def recorded(self, parts: Parts, files: Iterable[Path]) -> Parts:
        """With the record of this order, and of the `files` that lie beside the parts file."""
        names = tuple(sorted(file.relative_to(self.stem.parent).as_posix() for file in files))
        options = tuple(self._relative(word) if isinstance(word, Path) else word for word in self.options)
        formats = tuple(sorted(self.formats))
        run = Run(self.request, answer_digest(parts), formats, names, self.content, self.location, options)
        return replace(parts, made_by=parts.made_by and replace(parts.made_by, run=run))

    def files_if_done(self, earlier: Parts, keeps_corrections: bool) -> list[Path]:
        """Those of an earlier run, if it can stand for this one."""
        made_by = earlier.made_by
        if not (made_by and (run := made_by.run)) or (made_by.command, run.request) != (self.command, self.request):
            return []
        if not set(self.formats) <= set(run.formats):
            return []
        if is_corrected(earlier):
            return [self.parts_path] * keeps_corrections
        files = [self.stem.parent / name for name in run.files]
        with suppress(OSError):
            if run.answer and all(map(self._is_of_that_run, files)):
                return [self.parts_path, *files]
        return []

    def check_replaces(self, earlier: Parts, source: Source) -> None:
        """Refuse to replace a script's corrections, or the result of an input that is elsewhere and differs."""
        run, name = earlier.made_by and earlier.made_by.run, earlier.source.name
        if is_corrected(earlier):
            fault = "has been corrected since partwise wrote it"
        elif run and run.location:
            is_same = run.location == self.location or run.content == self.content
            fault = "" if is_same else f"is the result of {name} at another path than {self.source}"
        else:
            fault = "" if earlier.source.sha256 == source.sha256 else f"is the result of another or an earlier {name}"
        if fault:
            raise PartwiseError(
                f"{self.parts_path}: {fault}; choose another folder with -o, or replace it with --force"
            )

    def _relative(self, file: Path) -> str:
        """To the parts file's folder. Links are followed, but for the file's own."""
        path = Path(os.path.realpath(file.parent), file.name)
        with suppress(ValueError):  # They are on two drives.
            path = Path(os.path.relpath(path, os.path.realpath(self.stem.parent)))
        return path.as_posix()

    def _is_of_that_run(self, file: Path) -> bool:
        """A run writes its parts file last. A later file of ours is an export, perhaps of other parts."""
        is_later = (status := file.stat()).st_mtime_ns > self.parts_path.stat().st_mtime_ns
        return status.st_size > 0 and not (is_later and is_ours(file, file.parent == piece_folder(self.stem)))
