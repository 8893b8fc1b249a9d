import json
from dataclasses import replace

import numpy as np
import pytest

from partwise.geometry.transforms import rotation_about_line
from partwise.io.parts_file import encode_parts, read_parts
from partwise.parts import Joint, MadeBy, Part, Parts, Pose, Source

HINGE = Joint("revolute", 0, (0.1, 0.0, 0.3), (0.0, 1.0, 0.0), (0.0, 1.5), (0.0, 0.8))
PLACEMENT = rotation_about_line([1, 2, 3], [1, 1, 0], 0.7) @ np.diag([1e-3, 1e-3, 1e-3, 1])
PARTS = Parts(
    (Part("base"), Part("door", joint=HINGE), Part(joint=Joint("prismatic", 1, (0.0, 0.0, 0.0), (2.0, 0.0, 0.0)))),
    np.array([0, 1, 1]),
    Source("shut.obj"),
    MadeBy("articulate"),
    later_poses=(Pose(Source("open.xyz", "point", "ab12"), PLACEMENT, np.array([2, 0])),),
)


@pytest.fixture
def changed(write):
    """The file of PARTS, with new entries in the door, its joint or the later pose."""

    def changed(where, entries):
        document = json.loads(encode_parts(PARTS))
        door = document["parts"][1]
        places = {"file": document, "door": door, "joint": door["joint"], "pose": document["later_poses"][0]}
        places[where].update(entries)
        return write("a.parts.json", json.dumps(document))

    return changed


def test_round_trip(write):
    read = read_parts(write("a.parts.json", encode_parts(PARTS)))
    assert (read.parts, read.made_by) == (PARTS.parts, PARTS.made_by)
    (pose,) = read.later_poses
    assert (pose.source, pose.part_of.tolist()) == (PARTS.later_poses[0].source, [2, 0])
    assert np.array_equal(pose.placement, PLACEMENT)
    assert encode_parts(read) == encode_parts(PARTS)


@pytest.mark.parametrize("number", [int, np.int64, np.float32, np.float64])
def test_any_kind_of_number_comes_back_unedited(write, number):
    joint = Joint("revolute", np.int64(0), *(tuple(map(number, row)) for row in ([0.1, 0, 2], [0, 1, 0], [0, 1.1])))
    pose = replace(PARTS.later_poses[0], placement=np.eye(4, dtype=number))
    parts = replace(PARTS, parts=(Part(), Part(joint=joint), Part()), later_poses=(pose,))
    read = read_parts(write("a.parts.json", encode_parts(parts)))
    assert read.joints[1] == joint and not read.made_by.edited


@pytest.mark.parametrize(
    ("where", "entries", "edited"),
    [
        ("joint", {"type": "revolute", "axis": [0, 1, 0]}, False),
        ("joint", {"note": "mine"}, True),
        ("joint", {"type": "prismatic"}, True),
        ("joint", {"origin": [0, 0, 0]}, True),
        ("joint", {"axis": [0, -1, 0]}, True),
        ("joint", {"limits": None}, True),
        ("joint", {"values": [0, 1]}, True),
        ("door", {"joint": None}, True),
        ("pose", {"part_of": [1, 0]}, True),
        ("pose", {"placement": rotation_about_line([0, 0, 0], [1, 2, 3], 1).round(3).tolist()}, True),
        ("file", {"later_poses": None}, True),
    ],
)
def test_a_correction_is_noticed(changed, where, entries, edited):
    assert read_parts(changed(where, entries)).made_by.edited == edited


def test_a_joint_given_to_another_part_is_a_correction(write):
    document = json.loads(encode_parts(replace(PARTS, parts=(Part(), Part(joint=HINGE), Part()))))
    document["parts"][2]["joint"] = document["parts"][1].pop("joint")
    assert read_parts(write("a.parts.json", json.dumps(document))).made_by.edited


@pytest.mark.parametrize(
    ("where", "entries", "cause"),
    [
        ("door", {"joint": "hinge"}, 'parts[1]: "joint" must be an object'),
        ("joint", {"parent": True}, '"parent" is the id of a part'),
        ("joint", {"parent": 3}, "parent 3, which does not exist"),
        ("joint", {"parent": -1}, "parent -1, which does not exist"),
        ("joint", {"parent": 1}, "circle"),
        ("joint", {"parent": 2}, "circle"),
        ("joint", {"type": "ball"}, "revolute or prismatic"),
        ("joint", {"type": None}, "revolute or prismatic"),
        ("joint", {"origin": None}, '"origin" must be three numbers'),
        ("joint", {"origin": [0, 0, float("nan")]}, "not hold NaN"),
        ("joint", {"axis": [0, 1]}, '"axis" must be three numbers'),
        ("joint", {"axis": [0, 0, 0]}, "must be a direction"),
        ("joint", {"limits": [0]}, '"limits" must be two numbers'),
        ("joint", {"limits": [1, 0]}, "the lower first"),
        ("joint", {"values": 1}, "a number for each pose"),
        ("joint", {"values": [0, "1"]}, 'not hold "1"'),
        ("joint", {"values": [0]}, "one for each of the 2 poses"),
        ("file", {"later_poses": [3]}, "a list of objects"),
        ("pose", {"placement": None}, 'later_poses[0]: a pose\'s "placement" must be 4 rows of 4'),
        ("pose", {"placement": np.zeros((4, 4)).tolist()}, "a rotation, a translation and a scale"),
        ("pose", {"placement": np.diag([-1, 1, 1, 1]).tolist()}, "a rotation, a translation and a scale"),
        ("pose", {"placement": np.diag([2, 1, 1, 1]).tolist()}, "a rotation, a translation and a scale"),
        ("pose", {"placement": PLACEMENT.T.tolist()}, "a rotation, a translation and a scale"),
        ("pose", {"part_of": None}, 'later_poses[0]: needs "part_of"'),
        ("pose", {"part_of": [3]}, "does not exist"),
        ("pose", {"source": "open.xyz"}, '"source" must be an object'),
    ],
)
def test_refusals(changed, refusal, where, entries, cause):
    assert cause in refusal(changed(where, entries), read_parts)
