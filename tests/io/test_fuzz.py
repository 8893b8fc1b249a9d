"""Every parser of ours, on sound input with a few random faults: it gives a sound result, or one line.

For a longer round: FUZZ_ROUNDS=2000 FUZZ_SEED=1 pytest tests/io/test_fuzz.py
"""

import base64
import copy
import json
import os
import random
import re
import struct
from xml.etree import ElementTree

import numpy as np
import pytest

from partwise.autogpart.trees import parse_tree
from partwise.errors import PartwiseError
from partwise.io.labels import read_grammar
from partwise.io.loading import read_shape
from partwise.io.parts_file import read_parts
from partwise.io.urdf import read_urdf
from partwise.shape import Shape

ROUNDS, SEED = int(os.environ.get("FUZZ_ROUNDS", 60)), os.environ.get("FUZZ_SEED", "0")
NUMBERS = "0", "-1", "1", "2", "0.5", "nan", "inf", "1e308", "1e-320", "4294967296", "9223372036854775807", "9" * 30, ""
VALUES = None, True, -1, 0, 1, 0.5, 2**32, 10**30, 1e308, float("nan"), "", "a\nb", [], [0], [[]], {}
WORDS = bytes(4), b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0\0\x80\x7f", b"\1\0\0\0"


def cut(data, rng):
    return data[: rng.randrange(len(data))]


def flip(data, rng):
    place = rng.randrange(len(data))
    new = rng.choice([rng.randbytes(1), bytes([rng.choice(b' \n\t"#/,;-.')]), rng.choice(WORDS)])
    return data[:place] + new + data[place + len(new) :]


def swap_number(data, rng):
    if not (numbers := list(re.finditer(rb"-?\d+\.?\d*", data))):
        return data
    number = rng.choice(numbers)
    return data[: number.start()] + rng.choice(NUMBERS).encode() + data[number.end() :]


def drop_or_repeat_line(data, rng):
    lines = data.split(b"\n")
    place = rng.randrange(len(lines))
    lines[place : place + 1] = rng.choice([[], [lines[place], rng.choice(lines)]])
    return b"\n".join(lines)


def change_node(data, rng):
    """Of JSON or XML, while it is still either."""
    try:
        return change_json(json.loads(data), rng) if data.startswith(b"{") else change_xml(data, rng)
    except (ValueError, LookupError, ElementTree.ParseError):
        return swap_number(data, rng)


def change_json(root, rng):
    def slots(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            yield from slots(node[key])

    node, key = rng.choice(list(slots(root)))
    match rng.randrange(4):
        case 0:
            del node[key]
        case 1 if isinstance(node, list):
            node.append(node[key])
        case _:
            node[key] = rng.choice(VALUES)
    return json.dumps(root).encode()


def change_xml(data, rng):
    root = ElementTree.fromstring(re.sub(rb' xmlns="[^"]*"', b"", data))
    parent, node = rng.choice([(parent, node) for parent in root.iter() for node in parent])
    match rng.randrange(4):
        case 0:
            parent.remove(node)
        case 1:
            rng.choice([parent, *root.iter()]).append(copy.deepcopy(node))
        case 2 if node.attrib:
            del node.attrib[rng.choice(list(node.attrib))]
        case _:
            node.attrib.update({key: rng.choice(["", "a\nb", "#leg"]) for key in list(node.attrib)[:1]})
            node.text = None
    return ElementTree.tostring(root)


def mutated(data, rng):
    for _ in range(rng.choice([1, 1, 2, 3])):
        mutation = rng.choice([cut, flip, flip, swap_number, swap_number, drop_or_repeat_line, *[change_node] * 3])
        data = mutation(data, rng) if data else data
    return data


POINTS = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 2]]
NORMALS, COLOURS = [[0, 0, -1]] * 4, [[9, 99, 199]] * 4
TABLE = np.hstack([POINTS, NORMALS, COLOURS])
ROWS = "".join(" ".join(map(str, row)) + "\n" for row in TABLE)
PLY_HEADER = (
    "ply\nformat {} 1.0\ncomment TextureFile oak.png\nelement vertex 4\n"
    + "".join(f"property float {name}\n" for name in ("x", "y", "z", "nx", "ny", "nz", "red", "green", "blue"))
    + "element face 2\nproperty list uchar int vertex_indices\nproperty list uchar float texcoord\nend_header\n"
)
MTL = "newmtl oak\nKd 0.5 0.4 0.1\nd 0.5\nNs 20\nmap_Kd -s 1 1 1 oak.png\nnewmtl glass\nTr 0.5\n"
OBJ = (
    "mtllib a.mtl\no top\nv 0 0 0 1 0 0\nv 1 0 0 0 1 0\nv 1 1 0 0 0 1\nv 0 1 2 1 1 1\nvt 0 0\nvt 1 1\nvn 0 0 1\n"
    "g seat\nusemtl oak\nf 1/1/1 2/2/1 3/1/1 4/2/1\nusemtl glass\nf -1//1 -2//1 -3//1\nf 1 2 4\n"
)
BUFFER = np.array(POINTS, "<f4").tobytes() + np.array([0, 1, 2, 0, 2, 3], "<u2").tobytes()
GLTF = {
    "asset": {"version": "2.0"},
    "scenes": [{"nodes": [0]}],
    "nodes": [{"mesh": 0, "children": [1], "rotation": [0, 0, 1, 0]}, {"mesh": 0, "scale": [-1, 1, 2], "name": "leg"}],
    "meshes": [
        {
            "primitives": [
                {"attributes": {"POSITION": 0, "NORMAL": 0, "COLOR_0": 0}, "indices": 1, "material": 0},
                {"attributes": {"POSITION": 0, "TEXCOORD_0": 2}, "mode": 5},
            ]
        }
    ],
    "materials": [{"pbrMetallicRoughness": {"baseColorFactor": [1, 0, 0, 1], "baseColorTexture": {"index": 0}}}],
    "textures": [{"source": 0, "sampler": 0}],
    "samplers": [{"wrapS": 10497}],
    "images": [{"uri": "oak.png"}],
    "accessors": [
        {"bufferView": 0, "componentType": 5126, "count": 4, "type": "VEC3"},
        {"bufferView": 1, "componentType": 5123, "count": 6, "type": "SCALAR"},
        {"bufferView": 0, "byteOffset": 4, "componentType": 5126, "count": 4, "type": "VEC2"},
    ],
    "bufferViews": [
        {"buffer": 0, "byteLength": 48, "byteStride": 12},
        {"buffer": 0, "byteOffset": 48, "byteLength": 12},
    ],
    "buffers": [{"byteLength": 60, "uri": "data:application/octet-stream;base64," + base64.b64encode(BUFFER).decode()}],
}
PARTS = {
    "format": "partwise-parts/1",
    "source": {"name": "a.obj", "element": "face"},
    "made_by": {"command": "split", "model": "any", "version": "0.1.0"},
    "object": {"category": "chair", "confidence": 0.9, "up": [0, 0, 1], "front": [0, 1, 0]},
    "parts": [
        {
            "id": 0,
            "label": "a/b",
            "primitive": {"type": "cylinder", "point": [0, 0, 0], "axis": [0, 0, 1], "radius": 3},
        },
        {"id": 1, "joint": {"type": "revolute", "parent": 0, "origin": [1, 0, 0], "axis": [0, 1, 0], "limits": [0, 1]}},
    ],
    "part_of": [0, 1, 1],
    "tree": {"leaf_of": [0, 1, 2], "merges": [[2, 1], [0, 3]], "chances": [0.9, 0.1]},
    "later_poses": [{"placement": np.eye(4).tolist(), "part_of": [0, 1]}],
}
URDF = """<robot name="box">
<link name="base"><visual><origin xyz="0 0 1" rpy="0 1 0"/><geometry><box size="1 2 3"/></geometry></visual></link>
<link name="lid"><visual><geometry><mesh filename="package://box/sound.obj" scale="1 1 2"/></geometry></visual>
<collision><geometry><cylinder radius="1" length="2"/></geometry></collision></link>
<joint name="hinge" type="revolute"><parent link="base"/><child link="lid"/>
<origin xyz="1 0 0" quat_xyzw="0 0 1 1"/><axis xyz="0 1 0"/>
<limit lower="0" upper="1.5"/></joint>
</robot>"""


def as_glb():
    text = json.dumps(GLTF | {"buffers": [{"byteLength": 60}]}).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", 60, b"BIN\0") + BUFFER
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


SOUND = {
    "a.obj": OBJ,
    "a.mtl": MTL,
    "a.gltf": json.dumps(GLTF, indent=0),
    "a.glb": as_glb(),
    "text.ply": PLY_HEADER.format("ascii") + ROWS + "4 0 1 2 3 0\n3 0 1 3 6 0 0 1 0 1 1\n",
    "binary.ply": PLY_HEADER.format("binary_big_endian").encode()
    + struct.pack(">36fB4iBB3iB6f", *TABLE.ravel(), 4, 0, 1, 2, 3, 0, 3, 0, 1, 3, 6, *range(6)),
    "text.stl": "solid a\nfacet\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\nendsolid a\n",
    "binary.stl": struct.pack("<80xI12f2x", 1, *np.ravel(POINTS)),
    "vertices.off": "CNOFF\n4 2 0\n" + ROWS + "4 0 1 2 3\n3 0 1 3\n",
    "faces.off": "STOFF\n4 2 0\n" + ROWS + "4 0 1 2 3 1 0 0\n3 0 1 3 0 0 1 0.5\n",
    "a.pts": "4\n" + ROWS,
    "a.csv": "x;y;z;nx;ny;nz;r;g;b\n" + ROWS.replace(" ", ",0;"),
    "a.parts.json": json.dumps(PARTS, indent=0),
    "a.urdf": URDF,
    "grammar.txt": "# A desk\ndesk/top\ndesk/base/leg\ndesk/base/plinth 2\none of: desk/base/*\nseveral: desk/base\n",
    "a.tree": "svd(centre(N * P) - -N)",
}
READERS = {
    "a.mtl": lambda path: read_shape(path.with_name("sound.obj")),
    "a.parts.json": read_parts,
    "a.urdf": lambda path: read_urdf(path).to_articulated_example().shape,
    "grammar.txt": read_grammar,
    "a.tree": lambda path: parse_tree(path.read_text(errors="replace")),
}
MADE = "a.dae", "model.3mf", "archive.3mf", "ascii.pcd", "binary.pcd", "binary_compressed.pcd", "a.las", "a.laz"


@pytest.fixture
def sound(name, sample, as_3mf, as_pcd, as_las):
    """The bytes to mutate."""
    stem, _, suffix = name.rpartition(".")
    if suffix == "pcd":
        return as_pcd(stem, POINTS, NORMALS, COLOURS)
    if suffix in ("las", "laz"):
        return as_las(POINTS, COLOURS, 7, suffix == "laz")
    model = sample("build.model")
    content = (SOUND | {"a.dae": sample("scene.dae"), "model.3mf": model, "archive.3mf": as_3mf(model)})[name]
    return content.encode() if isinstance(content, str) else content


def check_shape(shape):
    """What Shape does not check of itself."""
    rows = len(shape.corners) or len(shape.vertices)
    assert shape.vertices.dtype == np.float64 and shape.face_starts[-1] == len(shape.corners)
    assert all(len(values) == rows for values in shape.attributes.values())
    assert shape.colours is None or (shape.colours.dtype, shape.colours.shape[1]) == (np.uint8, 4)
    for table in filter(None, (shape.groups, shape.nodes, shape.materials)):
        assert len(table.of_face) == shape.face_count
        assert table.of_face.min() >= -1 and table.of_face.max() < len(table.items)


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("name", [*SOUND, *MADE])
def test_damage_gives_a_sound_result_or_one_line(write, as_3mf, png, name, sound):
    for side_name, content in {"oak.png": png, "oak wood.png": png, "a.mtl": MTL, "sound.obj": OBJ}.items():
        write(side_name, content)
    read, pack = READERS.get(name, read_shape), as_3mf if name == "model.3mf" else bytes
    read(write(name, pack(sound)))
    rng, faults = random.Random(SEED + name), {}
    for _ in range(ROUNDS // 10 if name == "a.laz" else ROUNDS):  # Each of those starts a process.
        data = mutated(sound, rng)
        try:
            if isinstance(result := read(write(name, pack(data))), Shape):
                check_shape(result)
        except PartwiseError as error:
            if "\n" in str(error) or "more memory" in str(error):
                faults.setdefault(str(error)[-40:], data)
        except Exception as error:
            faults.setdefault(repr(error), data)
    assert not faults, "\n".join(f"{fault}: {data!r}" for fault, data in faults.items())
