import itertools

import numpy as np
import pytest

from partwise.export.obj import encode_obj
from partwise.files.parts_file import encode_parts, parts_path_beside
from partwise.parts import Example, Part, Parts, Source
from partwise.shape import FaceTable, Shape

CUBE_CORNERS = np.array(list(itertools.product([0, 1], repeat=3)))
CUBE_QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])


def _boxes(corners, grouped=True):
    vertices = np.concatenate([low + CUBE_CORNERS * np.subtract(high, low) for low, high in corners])
    faces = np.concatenate([CUBE_QUADS + 8 * index for index in range(len(corners))])
    groups = FaceTable(tuple(f"mesh{i}" for i in range(len(corners))), np.repeat(np.arange(len(corners)), 6))
    return Shape.from_arrays(vertices, faces, groups=groups if grouped else None)


def _table(seed):
    rng = np.random.default_rng(seed)
    x, y, z, leg = rng.uniform([0.5, 0.6, 0.3, 0.04], [0.9, 0.9, 0.5, 0.08])
    pieces = [("Table/Top", (-x, y, -z), (x, y + 0.05, z))]
    if seed % 2:
        pieces += [
            ("Table/Base/Legs/Leg", (a, 0, b), (a + leg, y, b + leg)) for a in (-x, x - leg) for b in (-z, z - leg)
        ]
    else:
        pieces += [("Table/Base/Pedestal/Column", (-leg, 0.05, -leg), (leg, y, leg))]
        pieces += [("Table/Base/Pedestal/Foot", (-z, 0, -z), (z, 0.05, z))]
    pieces += [
        ("Table/Left Flap", (-x - 0.03, y - 0.3, -z), (-x, y, z)),
        ("Table/Right Flap", (x, y - 0.3, -z), (x + 0.03, y, z)),
    ]
    shape = _boxes([corners for _, *corners in pieces])
    parts = Parts(tuple(Part(label=label) for label, *_ in pieces), shape.groups.of_face, Source(""))
    return Example(shape, parts, f"table {seed}")


def _write(example, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_obj(example.shape))
    parts = Parts(example.parts.parts, example.parts.part_of, Source(path.name))
    parts_path_beside(path).write_bytes(encode_parts(parts))
    return path


@pytest.fixture(scope="session")
def boxes():
    """Makes a shape of boxes from their (low, high) corners."""
    return _boxes


@pytest.fixture(scope="session")
def table():
    """Makes a labelled table with a left and a right flap: on legs if the seed is odd, and else on a pedestal."""
    return _table


@pytest.fixture(scope="session")
def write_example():
    """Writes an example as an OBJ with a parts file beside it."""
    return _write
