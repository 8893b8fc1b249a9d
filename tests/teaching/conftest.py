import numpy as np
import pytest

from partwise import read_parts
from partwise.export.obj import encode_obj
from partwise.viewer.editing import Annotation, AnnotationFile
from partwise.viewer.session import AnnotationFolder


@pytest.fixture
def mesh(table, tmp_path):
    """A table with no labels. Its boxes are the top, four legs and two flaps, of six faces each."""
    path = tmp_path / "tables" / "table.obj"
    path.parent.mkdir()
    path.write_bytes(encode_obj(table(1).shape))
    return path


@pytest.fixture
def opened(mesh):
    """Opens that table, or another mesh, as a new run of the program would."""

    def open_afresh(path=mesh, force=False):
        folder = AnnotationFolder(path.parent)
        shape = folder.read(path)
        return Annotation(shape, AnnotationFile(path, folder.parts_path(path), shape, force))

    return open_afresh


@pytest.fixture
def saved(mesh):
    """The label of each face, as the file on disk has it."""

    def labels(path=mesh):
        parts = read_parts(path.with_suffix(".parts.json"))
        assert parts.made_by is None
        return np.array([part.label for part in parts.parts])[parts.part_of]

    return labels
