import json
from pathlib import Path

import numpy as np
import pytest

from partwise.io.parts_file import encode_parts, parts_path_for, read_parts
from partwise.parts import MadeBy, Part, Parts, Source

MINIMAL = {"parts": [{"id": 0}], "part_of": [0, 0]}
CHAIR = Parts(
    (Part("pied_1", 'chaise/"pied" é', 0.97), Part()),
    np.array([0, 0, 1]),
    Source("chaise\udce9.obj", "face", "ab12"),
    MadeBy("label", "chair", "0.1.0"),
)


@pytest.fixture
def read(write):
    return lambda **entries: read_parts(write("a.parts.json", json.dumps(MINIMAL | entries)))


def test_path_beside():
    assert parts_path_for(Path("set/chair.v2.OBJ")) == Path("set/chair.v2.parts.json")


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_round_trip(write, mark):
    parts = read_parts(write("a.parts.json", mark + encode_parts(CHAIR)))
    assert (parts.parts, parts.source, parts.made_by) == (CHAIR.parts, CHAIR.source, CHAIR.made_by)
    assert parts.part_of.tolist() == [0, 0, 1]


def test_layout():
    parts = Parts((Part("é", "leg", np.float32(0.5)), Part()), np.array([0, 0, 1]), Source("a.obj"))
    assert encode_parts(parts).decode().splitlines() == [
        "{",
        '  "format": "partwise-parts/1",',
        '  "source": {"name": "a.obj", "element": "face"},',
        '  "parts": [',
        '    {"id": 0, "name": "é", "label": "leg", "confidence": 0.5},',
        '    {"id": 1, "label": null}',
        "  ],",
        '  "part_of": [0,0,1]',
        "}",
    ]


def test_only_ids_are_required_and_unknown_keys_are_ignored(read):
    parts = read(parts=[{"id": 1, "label": " leg ", "hinge": {}}, {"id": 0, "label": " "}], notes="mine")
    assert parts.parts == (Part(), Part(label="leg"))
    assert (parts.source, parts.made_by) == (Source(""), None)


@pytest.mark.parametrize("made_by", [None, {}, "", False, "partwise", {"command": 3}])
def test_made_by_in_any_form_marks_a_prediction(read, made_by):
    assert read(made_by=made_by).made_by == MadeBy("unknown", edited=True)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"format": "partwise-parts/2"}, "newer format"),
        ({"format": "other"}, "not a parts file"),
        ({"part_of": [0, 0.0]}, "part_of[1] must be a whole number, not 0.0"),
        ({"part_of": [False]}, "not false"),
        ({"part_of": [[0]]}, "not [0]"),
        ({"part_of": []}, "one for each face"),
        ({"part_of": None}, 'needs "part_of"'),
        ({"part_of": [1]}, "does not exist"),
        ({"part_of": [10**30]}, "does not exist"),
        ({"parts": {}}, 'needs "parts"'),
        ({"parts": ["leg"]}, 'parts[0]: needs an "id"'),
        ({"parts": [{"id": 0}, {"id": 0}]}, "once each"),
        ({"parts": [{"id": 0, "label": 3}]}, '"label" must be text'),
        ({"parts": [{"id": 0, "confidence": 97}]}, "from 0 to 1"),
        ({"source": "a.obj"}, '"source" must be an object'),
        ({"source": {"element": "edge"}}, '"face" or "point"'),
    ],
)
def test_refusals(write, refusal, entries, cause):
    assert cause in refusal(write("a.parts.json", json.dumps(MINIMAL | entries)), read_parts)


def test_a_file_cut_anywhere_is_refused(write, refusal):
    data = encode_parts(CHAIR).rstrip()
    for length in range(len(data)):
        assert ("cut short" if length else "empty") in refusal(write("a.parts.json", data[:length]), read_parts)
