"""The record that a run leaves in a parts file, and whether it shows that there is nothing to do."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from partwise.api.earlier_result import locations_of, relative_path
from partwise.api.ownership import is_ours
from partwise.batch.digests import digest
from partwise.export.meshes import piece_folder
from partwise.files.parts_file import PARTS_SUFFIX, is_corrected
from partwise.parts import Parts, Run, Source
from partwise.version import __version__


class Order(NamedTuple):
    """What is asked for one object.

    Attributes:
        settings: a digest of the version, the model and the options.
        content: a digest of the input's shapes.
        files: the input's file, or those of its poses that were given by name.
        options: the task's, as words of a command line, among which a file is a Path.
    """

    command: str
    settings: str
    content: str
    files: tuple[Path, ...]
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
    def run(self) -> Run:
        """Its record, so far as that is known before the work."""
        options = tuple(relative_path(word, self.stem) if isinstance(word, Path) else word for word in self.options)
        return Run(self.request, content=self.content, locations=locations_of(self.files, self.stem), options=options)

    def files_if_done(self, earlier: Parts, source: Source, keeps_corrections: bool) -> list[Path]:
        """Those of an earlier run, if it can stand for this one."""
        if not ((made_by := earlier.made_by) and (run := made_by.run)) or made_by.command != self.command:
            return []
        # The options of another version, or of a script, cannot be compared with these.
        is_comparable = run.request and made_by.version == __version__
        if not is_comparable and earlier.source.sha256 == source.sha256 and is_corrected(earlier):
            return [self.parts_path] * keeps_corrections
        if run.request != self.request or not set(self.formats) <= set(run.formats):
            return []
        if is_corrected(earlier):
            return [self.parts_path] * keeps_corrections
        files = [self.stem.parent / name for name in run.files]
        with suppress(OSError):
            if run.answer and all(map(self._is_of_that_run, files)):
                return [self.parts_path, *files]
        return []

    def _is_of_that_run(self, file: Path) -> bool:
        """A run writes its parts file last. A later file of ours is an export, perhaps of other parts."""
        is_later = (status := file.stat()).st_mtime_ns > self.parts_path.stat().st_mtime_ns
        return status.st_size > 0 and not (is_later and is_ours(file, file.parent == piece_folder(self.stem)))
