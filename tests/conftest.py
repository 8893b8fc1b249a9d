import itertools
import json
import os
import tempfile
from pathlib import Path

import mapbox_earcut
import numpy as np
import pytest

from partwise.autogpart.presets import Preset
from partwise.export.obj import encode_obj
from partwise.io.parts_file import encode_parts, parts_path_for
from partwise.parts import Example, Part, Parts, Source
from partwise.shape import FaceTable, Shape

CUBE_CORNERS = np.array(list(itertools.product([0, 1], repeat=3)))
CUBE_QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])


def pytest_configure(config):
    """A run in parallel compiles afresh: Numba does not notice a change to a function that it has inlined."""
    if config.getoption("numprocesses", None) and not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="partwise-numba-", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        os.environ["NUMBA_CACHE_DIR"] = folder.name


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
    parts_path_for(path).write_bytes(encode_parts(parts))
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


@pytest.fixture(scope="session")
def tiny():
    """The least search and training."""
    return Preset(
        training=2,
        train_views=2,
        search_views=2,
        trial=1,
        final=1,
        rounds=1,
        candidates=2,
        finalists=1,
        batch=2,
        scored=2,
        folds=2,
    )


@pytest.fixture(scope="session")
def plate():
    """A plate of 60 by 40 by 12, with four holes of diameter 6 that are 10 from its edges."""
    angles = np.arange(32) * np.pi / 16
    circle = 3 * np.column_stack([np.cos(angles), -np.sin(angles)])
    rings = [
        np.array([[0.0, 0], [60, 0], [60, 40], [0, 40]]),
        *(circle + at for at in itertools.product((10, 50), (10, 30))),
    ]
    outline, ends = np.concatenate(rings), np.cumsum([len(ring) for ring in rings], dtype=np.uint32)
    top, count = mapbox_earcut.triangulate_float64(outline, ends).reshape(-1, 3).astype(int), len(outline)
    here = np.arange(count)
    there = np.concatenate([np.roll(ring, -1) for ring in np.split(here, ends[:-1])])
    walls = np.column_stack([here, there, there + count, here, there + count, here + count]).reshape(-1, 3)
    vertices = np.column_stack([np.tile(outline, (2, 1)), np.repeat([0, 12], count)])
    return Shape.from_arrays(vertices, np.concatenate([top[:, ::-1], top + count, walls]), name="plate.obj")


@pytest.fixture(scope="session")
def pin_features():
    """Checks features against those that this version of a kind of model was trained on. Columns are the last axis."""

    def check(kind, name, **features):
        path = Path(__file__).with_name("features") / f"{kind.name.replace(' ', '-')}-{kind.features}-{name}.json"
        tables = {key: np.reshape(array, (-1, np.shape(array)[-1])).astype(float) for key, array in features.items()}
        now = {f"{key} {f.__name__}": f(table, axis=0) for key, table in tables.items() for f in (np.mean, np.std)}
        if not path.exists():
            lines = (f"  {json.dumps(key)}: {values.round(4).tolist()}" for key, values in now.items())
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
            pytest.fail(f"pinned a new version of the features in {path}; commit that file")
        then = json.loads(path.read_text())
        assert now.keys() == then.keys()
        for key, values in now.items():
            advice = f"{key}: stored models expect the old values; see `Kind` in nn/store.py"
            np.testing.assert_allclose(values, then[key], rtol=2e-3, atol=2e-3, err_msg=advice)

    return check
