from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pytest
import trimesh

from partwise.parts import Part, Parts, Source
from partwise.shape import Shape


@pytest.fixture
def boxes() -> Callable[..., tuple[Shape, Parts]]:
    """Makes unit boxes, one part for each label: in a row along X, unless their centres are given."""

    def make(labels, centres=None, **fields):
        box = trimesh.creation.box()
        centres = np.outer(np.arange(len(labels)), [1.5, 0, 0]) if centres is None else np.array(centres)
        faces = box.faces + 8 * np.arange(len(labels))[:, None, None]
        shape = Shape.from_arrays((box.vertices + centres[:, None]).reshape(-1, 3), faces.reshape(-1, 3))
        named = tuple(Part(f"box_{index}", label) for index, label in enumerate(labels))
        return replace(shape, **fields), Parts(named, np.repeat(np.arange(len(labels)), 12), Source.from_shape(shape))

    return make
