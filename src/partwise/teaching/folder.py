"""The folder that is being labelled. Every path of `annotate` goes through here, and none leads out of it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from partwise.errors import PartwiseError
from partwise.files.meshes import read_shape
from partwise.files.parts_file import parts_path_beside
from partwise.files.read_options import ReadOptions, current_options
from partwise.files.side_files import confined_to
from partwise.shape import Shape

MODEL_NAME = "annotated.model"


@dataclass(frozen=True)
class Folder:
    """It keeps the `reading` options that it was made under, for the threads and the process that read its shapes."""

    path: Path
    reading: ReadOptions = field(default_factory=current_options)

    @property
    def name(self) -> str:
        return self.path.resolve().name or "learnt"

    @property
    def model_path(self) -> Path:
        return self._inside(self.path / MODEL_NAME)

    def parts_path(self, mesh: Path) -> Path:
        return self._inside(parts_path_beside(mesh))

    def read(self, mesh: Path) -> Shape:
        with self.reading.applied(), confined_to(self.path):
            return read_shape(self._inside(mesh))

    def _inside(self, path: Path) -> Path:
        if not Path(os.path.realpath(path)).is_relative_to(self.path.resolve()):
            raise PartwiseError(f"{path}: is a link that leads out of the folder; copy the file in")
        return path
