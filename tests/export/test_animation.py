import csv
import io
import json
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from partwise import Joint, Part, Physics, Shape
from partwise.export.csv import encode_csv
from partwise.export.glb import encode_glb
from partwise.geometry.transforms import forward_kinematics, joint_values_at, transform_points
from partwise.io.gltf import read_gltf
from partwise.parts import Source

LINKS = (
    Part("tip", joint=Joint("revolute", 2, (3, 1, 0), (0, 0, 2), (-7, 1), (0, -7, 1))),
    Part("base"),
    Part("empty", joint=Joint("prismatic", 3, (1, 1, 1), (3, 4, 0), (0, 2), (0, 2, 0.5))),
    Part("door", joint=Joint("revolute", 1, (1, 0, 0), (0, 1, 0), (0, 4), (0, 4, 1))),
)


@pytest.fixture
def chain(boxes):
    shape, parts = boxes([None] * 3)
    return shape, replace(parts, parts=LINKS, part_of=np.repeat([1, 3, 0], 12))


def tracks_of(glb):
    """The document, what follows it, and each channel's target, times and keys."""
    end = 20 + struct.unpack_from("<I", glb, 12)[0]
    document, binary = json.loads(glb[20:end]), glb[end + 8 :]
    assert document["buffers"] == [{"byteLength": len(binary)}]

    def rows(index):
        accessor = document["accessors"][index]
        width = {"SCALAR": 1, "VEC3": 3, "VEC4": 4}[accessor["type"]]
        start = document["bufferViews"][accessor["bufferView"]]["byteOffset"]
        return np.frombuffer(binary, "<f4", width * accessor["count"], start).reshape(-1, width)

    (animation,) = document["animations"]
    pairs = [(channel["target"], animation["samplers"][channel["sampler"]]) for channel in animation["channels"]]
    return (
        document,
        glb[end:],
        [(target, rows(sampler["input"])[:, 0], rows(sampler["output"])) for target, sampler in pairs],
    )


def played(glb, seconds):
    document, rest, tracks = tracks_of(glb)
    for target, times, keys in tracks:
        document["nodes"][target["node"]][target["path"]] = keys[np.abs(times - seconds).argmin()].tolist()
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    head = struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text) + len(rest), len(text), b"JSON")
    return read_gltf(head + text + rest, Path("a.glb")).vertices


@pytest.mark.parametrize("is_cloud", [False, True])
def test_it_plays_through_the_poses_and_back(chain, is_cloud):
    shape, parts = chain
    vertex_part = np.repeat([1, 3, 0], 8)
    if is_cloud:
        shape = Shape.from_points(shape.vertices)
        parts = replace(parts, part_of=vertex_part, source=Source.from_shape(shape))
    glb = encode_glb(shape, parts, Physics(units="cm", up="z"))
    for step, pose in enumerate([0, 1, 2, 1, 0]):
        moved = transform_points(
            forward_kinematics(parts.joints, joint_values_at(parts.joints, pose))[vertex_part], shape.vertices
        )
        expected = moved[:, [0, 2, 1]] * [0.01, 0.01, -0.01]
        assert np.linalg.norm(played(glb, 1.5 * step)[:, None] - expected, axis=2).min(axis=0).max() < 1e-6


def test_a_long_turn_goes_the_long_way(chain):
    document, _, tracks = tracks_of(encode_glb(*chain))
    assert all(node.get("children", True) for node in document["nodes"])
    _, times, keys = next(track for track in tracks if document["nodes"][track[0]["node"]]["name"] == "tip")
    turns = Rotation.from_quat(keys[times <= 1.5])
    assert (np.diff(times) > 0).all() and (turns[1:] * turns[:-1].inv()).as_rotvec()[:, 2].sum() == pytest.approx(-7)


def test_a_links_node_is_on_its_joint(chain):
    graph = trimesh.load_scene(io.BytesIO(encode_glb(*chain)), "glb").graph
    for link in LINKS:
        assert graph[link.name][0][:3, 3].tolist() == list(link.joint.origin if link.joint else (0, 0, 0))
        assert not link.joint or graph.transforms.parents[link.name] == LINKS[link.joint.parent].name


def test_csv_gives_the_joints(chain):
    tip, base, slide, _ = csv.DictReader(io.StringIO(encode_csv(*chain).decode("utf-8-sig")))
    assert (tip["joint"], tip["parent"], tip["joint_x"], tip["joint_axis_z"]) == ("revolute", "2", "3", "1")
    assert float(tip["pose_2"]) == float(tip["lower"]) == pytest.approx(np.degrees(-7))
    assert (slide["upper"], slide["pose_3"], base["joint"]) == ("2", "0.5", "")
