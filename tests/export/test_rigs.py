"""Skins, morph targets, animations and pivots, judged by a glTF player that shares no code with partwise."""

import json
import struct
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from partwise import Joint, Physics
from partwise.api.saving import save
from partwise.errors import PartwiseError
from partwise.export.glb import encode_glb
from partwise.io.gltf import read_gltf
from partwise.io.results import load_result
from partwise.parts import MadeBy, Part, Parts, Source

TYPES = {5121: "u1", 5122: "i2", 5123: "u2", 5125: "u4", 5126: "f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
TIMES = None, 0.3, 1.0, 1.6
BOX = trimesh.creation.box()


class Builder(dict):
    """A glTF document, and the GLB of it."""

    def __init__(self):
        super().__init__(asset={"version": "2.0"}, scenes=[{"nodes": []}])
        self.binary = b""

    def add(self, kind, entry):
        self.setdefault(kind, []).append(entry)
        return len(self[kind]) - 1

    def array(self, values, dtype="f4", **fields):
        values = np.asarray(values, dtype).reshape(len(values), -1)
        view = self.add("bufferViews", {"buffer": 0, "byteOffset": len(self.binary), "byteLength": values.nbytes})
        self.binary += values.tobytes() + bytes(-values.nbytes % 4)
        component, kind = (dict(zip(t.values(), t, strict=True)) for t in (TYPES, WIDTHS))
        layout = {"componentType": component[dtype], "type": kind[values.shape[1]], "count": len(values)}
        return self.add("accessors", {"bufferView": view, **layout, **fields})

    def primitive(self, mesh, **attributes):
        normals = mesh.vertices / np.linalg.norm(mesh.vertices, axis=1, keepdims=True)
        attributes |= {"POSITION": self.array(mesh.vertices), "NORMAL": self.array(normals)}
        return {"attributes": attributes, "indices": self.array(mesh.faces.ravel(), "u2")}

    def node(self, parent=None, **node):
        index = self.add("nodes", node)
        (self["scenes"][0]["nodes"] if parent is None else self["nodes"][parent].setdefault("children", [])).append(
            index
        )
        return index

    def animate(self, node, path, values, interpolation="LINEAR"):
        (animation,) = self.setdefault("animations", [{"name": "walk", "channels": [], "samplers": []}])
        animation["channels"].append({"sampler": len(animation["samplers"]), "target": {"node": node, "path": path}})
        output = self.array(np.ravel(values) if path == "weights" else values)
        animation["samplers"].append({"input": self.array([0, 1, 2]), "output": output, "interpolation": interpolation})

    def glb(self):
        text = json.dumps(self | {"buffers": [{"byteLength": len(self.binary)}]}).encode()
        text += b" " * (-len(text) % 4)
        header = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + len(self.binary), len(text), b"JSON")
        return header + text + struct.pack("<I4s", len(self.binary), b"BIN\0") + self.binary


def matrix_of(translation=(0, 0, 0), rotation=(0, 0, 0, 1), scale=(1, 1, 1), matrix=None, **_):
    if matrix is not None:
        return np.reshape(matrix, (4, 4)).T
    return np.vstack([np.column_stack([Rotation.from_quat(rotation).as_matrix() * scale, translation]), [0, 0, 0, 1]])


class Player(dict):
    """A GLB at a moment of one of its animations, or at rest."""

    def __init__(self, glb, seconds=None, animation="walk"):
        end = 20 + struct.unpack_from("<I", glb, 12)[0]
        super().__init__(json.loads(glb[20:end]))
        self.binary, self.nodes = glb[end + 8 :], self["nodes"]
        for playing in [each for each in self.get("animations", []) if each["name"] == animation and seconds]:
            for channel in playing["channels"]:
                sampler = playing["samplers"][channel["sampler"]]
                times = self.array(sampler["input"])[:, 0]
                keys = self.array(sampler["output"]).reshape(len(times), -1)
                at = np.floor(seconds) if sampler["interpolation"] == "STEP" else seconds
                value = np.array([np.interp(at, times, column) for column in keys.T])
                self.nodes[channel["target"]["node"]][channel["target"]["path"]] = value
        self.world, self.path = {}, {}
        for root in self["scenes"][0]["nodes"]:
            self.place(root, np.eye(4), ())

    def place(self, index, above, path):
        assert index not in self.world
        self.world[index], self.path[index] = above @ matrix_of(**self.nodes[index]), (*path, self.nodes[index])
        for child in self.nodes[index].get("children", []):
            self.place(child, self.world[index], self.path[index])

    def array(self, index):
        def stored(holder, component, count):
            start = self["bufferViews"][holder["bufferView"]]["byteOffset"]
            return np.frombuffer(self.binary, TYPES[component], count, start)

        accessor = self["accessors"][index]
        component, width = accessor["componentType"], WIDTHS[accessor["type"]]
        values = np.zeros((accessor["count"], width))
        if "bufferView" in accessor:
            values.flat = stored(accessor, component, values.size)
        if sparse := accessor.get("sparse"):
            rows = stored(sparse["indices"], sparse["indices"]["componentType"], sparse["count"])
            values[rows] = stored(sparse["values"], component, len(rows) * width).reshape(-1, width)
        return values / np.iinfo(TYPES[component]).max if accessor.get("normalized") else values

    def named(self, name):
        (index,) = (index for index, node in enumerate(self.nodes) if node.get("name") == name)
        return index

    def triangles(self):
        """The part of each, and (T, 3, 6) the positions and normals of their corners, anticlockwise."""
        names, triangles = [], []
        for index in (index for index in self.world if "mesh" in self.nodes[index]):
            parts = [node["name"] for node in self.path[index] if "label" in node.get("extras", {})]
            for copy in self.copies(self.nodes[index]):
                for primitive in self["meshes"][self.nodes[index]["mesh"]]["primitives"]:
                    triangles += [*self.drawn(index, primitive, copy)]
            names += [parts[-1] if parts else ""] * (len(triangles) - len(names))
        return np.array(names), np.array(triangles)

    def copies(self, node):
        given = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {"attributes": {}})["attributes"]
        rows = zip(*map(self.array, given.values()), strict=True)
        return [matrix_of(**dict(zip(map(str.lower, given), row, strict=True))) for row in rows] or [np.eye(4)]

    def drawn(self, index, primitive, copy):
        node, given = self.nodes[index], {name: self.array(each) for name, each in primitive["attributes"].items()}
        weights = node.get("weights", self["meshes"][node["mesh"]].get("weights", []))
        for weight, target in zip(weights, primitive.get("targets", []), strict=True):
            for name, accessor in target.items():
                given[name] += weight * self.array(accessor)
        matrices = np.tile(self.world[index] @ copy, (len(given["POSITION"]), 1, 1))
        if "skin" in node:
            skin = self["skins"][node["skin"]]
            joints = np.array([self.world[joint] for joint in skin["joints"]])
            if "inverseBindMatrices" in skin:
                joints = joints @ self.array(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT
            matrices = sum(
                np.einsum("vk,vkij->vij", given[name.replace("JOINTS", "WEIGHTS")], joints[given[name].astype(int)])
                for name in given
                if name.startswith("JOINTS")
            )
        linear = matrices[:, :3, :3]
        positions = (linear @ given["POSITION"][..., None])[..., 0] + matrices[:, :3, 3]
        normals = (np.linalg.pinv(linear).mT @ given.get("NORMAL", 0 * positions)[..., None])[..., 0]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
        corners = self.array(primitive["indices"]).astype(int).reshape(-1, 3)
        return np.hstack([positions, normals])[corners[:, ::-1] if np.linalg.det(linear[0]) < 0 else corners]


def pose(rng, angle=1.0):
    rotation = Rotation.from_rotvec(angle * rng.normal(size=3)).as_quat().tolist()
    return {"translation": rng.normal(size=3).tolist(), "rotation": rotation, "scale": [rng.uniform(0.7, 1.4)] * 3}


def add_character(builder, rng, mesh, parent=None):
    """Skinned to a chain of joints by two sets of 16-bit weights, and out of its bind pose at rest."""
    joints = []
    for number in range(5):
        joints.append(builder.node(joints[-1] if joints else parent, name=f"bone{number}", **pose(rng, 0.2)))
        builder.animate(joints[-1], "rotation", Rotation.from_rotvec(rng.normal(0, 0.2, (3, 3))).as_quat())
    inverses = builder.array([matrix_of(**pose(rng, 0.2)).T for _ in joints])
    skin = builder.add("skins", {"joints": joints, "inverseBindMatrices": inverses})
    weights = np.pad(rng.multinomial(65535, [0.2] * 5, len(mesh.vertices)), ((0, 0), (0, 3)))
    influences = {}
    for number, indices in enumerate([[0, 1, 2, 3], [4, 0, 0, 0]]):
        influences[f"JOINTS_{number}"] = builder.array([indices] * len(weights), "u1")
        influences[f"WEIGHTS_{number}"] = builder.array(weights[:, 4 * number :][:, :4], "u2", normalized=True)
    index = builder.add("meshes", {"primitives": [builder.primitive(mesh, **influences)]})
    return builder.node(parent, name="body", mesh=index, skin=skin, **pose(rng))


def add_targets(builder, rng, node):
    mesh = builder["meshes"][builder["nodes"][node]["mesh"]]
    for primitive in mesh["primitives"]:
        count = builder["accessors"][primitive["attributes"]["POSITION"]]["count"]
        changes = rng.normal(0, 0.1, (3, count, 3)) * (np.arange(count)[:, None] < [[[count]], [[count]], [[1]]])
        first, normals, second = map(builder.array, changes)
        primitive["targets"] = [{"POSITION": first, "NORMAL": normals}, {"POSITION": second}]
    mesh |= {"weights": [0.5, 0], "extras": {"targetNames": ["smile", "blink"]}}
    builder.animate(node, "weights", rng.random((3, 2)))


def menagerie(seed):
    """A scene with every way to move."""
    rng, builder = np.random.default_rng(seed), Builder()

    def box(parent=None, **node):
        primitives = [builder.primitive(BOX.copy().apply_translation([0, 2 * i, 0])) for i in range(2)]
        return builder.node(parent, **{"mesh": builder.add("meshes", {"primitives": primitives})} | pose(rng) | node)

    mirror = [-1 if seed % 2 else 1, 1, 1]
    armature = builder.node(name="armature", matrix=matrix_of(**pose(rng) | {"scale": mirror}).T.ravel().tolist())
    body = add_character(builder, rng, trimesh.creation.icosphere(0), armature)
    add_targets(builder, rng, body)
    builder["nodes"][body]["weights"] = [0.2, 0.9]
    box(body - 1, name="helmet")
    cart = box(name="cart", scale=[1, 2, -1])
    builder.animate(cart, "translation", rng.normal(size=(3, 3)), "STEP")
    builder.animate(box(cart, name="wheel"), "rotation", Rotation.random(3, rng).as_quat())
    copies = {"TRANSLATION": builder.array(rng.normal(size=(2, 3))), "SCALE": builder.array([[1, 1, 1], [2, -2, 2]])}
    add_targets(builder, rng, box(cart, extensions={"EXT_mesh_gpu_instancing": {"attributes": copies}}))
    add_targets(builder, rng, box(name="flag"))
    builder.animate(box(name="spark", scale=[0, 0, 0]), "scale", [[0, 0, 0], [1, 1, 1], [2, 2, 2]])
    box(name="ground")
    return builder.glb()


def read(glb):
    return replace(read_gltf(glb, Path("a.glb")), name="a.glb")


def parts_of(shape, part_of, labels=()):
    labels = [*labels, *[None] * (max(part_of) + 1 - len(labels))]
    parts = tuple(Part(f"part_{index}", label) for index, label in enumerate(labels))
    return Parts(parts, np.asarray(part_of), Source.from_shape(shape), MadeBy("split"))


def histories(*glbs):
    """The part of each triangle, and (T, times, 3, 6) its corners."""
    played = [[Player(glb, seconds).triangles() for seconds in TIMES] for glb in glbs]
    names = np.concatenate([moments[0][0] for moments in played])
    return names, np.concatenate([np.stack([triangles for _, triangles in moments], axis=1) for moments in played])


def assert_moves_alike(given, parts, *written):
    (_, expected), (names, found) = histories(given), histories(*written)
    distances, match = KDTree(expected.reshape(len(expected), -1)).query(found.reshape(len(found), -1))
    assert distances.max() < 1e-3 and sorted(match) == list(range(len(expected)))
    assert names.tolist() == [parts.name_of(part) for part in parts.part_of[match]]


@pytest.mark.parametrize("seed", range(2))
def test_a_scene_is_read_in_its_rest_pose(seed):
    shape, (_, expected) = read(glb := menagerie(seed)), Player(glb).triangles()
    np.testing.assert_allclose(shape.vertices[shape.corners], expected[..., :3].reshape(-1, 3), atol=1e-6)
    np.testing.assert_allclose(np.nan_to_num(shape.corner_normals), expected[..., 3:].reshape(-1, 3), atol=1e-5)
    assert shape.rig.feature_names == ["skins", "morph targets", "animations"] and not shape.notes


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("cut", ["at random", "by node", "not at all"])
def test_parts_move_as_the_input_did_and_read_back(seed, cut):
    shape = read(given := menagerie(seed))
    by_node = np.unique(shape.nodes.of_face, return_inverse=True)[1]
    part_of = {"at random": np.random.default_rng(seed).integers(4, size=len(by_node)), "by node": by_node}
    parts = parts_of(shape, part_of.get(cut, 0 * by_node), ["toy/top/head", "toy/top/arm", "toy/base"][: 1 + 2 * seed])
    written = encode_glb(shape, parts, by_part=bool(seed))
    assert_moves_alike(given, parts, written)

    player, copy = Player(written), read(written)
    steps = [node["name"] for node in player.path[player.named("part_0")] if "partwise" not in node.get("extras", {})]
    assert steps == ["toy", "top", "part_0"]
    assert all(mesh["extras"]["targetNames"] == ["smile", "blink"] for mesh in player["meshes"] if "weights" in mesh)
    names, triangles = player.triangles()
    assert [copy.nodes.items[node].name for node in copy.nodes.of_face] == names.tolist()
    np.testing.assert_allclose(copy.vertices[copy.corners], triangles[..., :3].reshape(-1, 3), atol=1e-5)

    again = parts_of(copy, np.arange(copy.face_count) % 2)
    assert_moves_alike(written, again, encode_glb(copy, again))


def test_separate_files_move_and_a_result_outlives_its_source(tmp_path):
    shape = read(given := menagerie(0))
    parts = parts_of(shape, np.arange(shape.face_count) % 3)
    _, *files = save(shape, parts, tmp_path / "apart", separate=True)
    assert_moves_alike(given, parts, *(path.read_bytes() for path in files))
    copy, found, *_ = load_result(save(shape, parts, tmp_path / "whole")[0])
    for part in range(3):
        sums = (
            s.vertices[s.corners].reshape(-1, 9)[p.part_of == part].sum(0) for s, p in ((shape, parts), (copy, found))
        )
        np.testing.assert_allclose(*sums, atol=1e-3)


def test_links_play_both_the_inputs_animation_and_their_joints():
    shape = read(given := menagerie(1))
    parts = parts_of(shape, np.arange(shape.face_count) % 2)
    slide = Joint("prismatic", 0, (1, 2, 3), (0, 1, 0), (0, 4), (0, 4))
    parts = replace(parts, parts=(parts.parts[0], replace(parts.parts[1], joint=slide)))
    assert_moves_alike(given, parts, written := encode_glb(shape, parts))
    (names, shut), (_, opened) = (Player(written, seconds, "poses").triangles() for seconds in (None, 1.5))
    moves = (opened - shut)[..., :3]
    np.testing.assert_allclose(moves, np.outer(names == "part_1", [0, 4, 0])[:, None].repeat(3, 1), atol=1e-5)


def test_a_change_of_unit_scales_the_motion():
    shape = read(given := menagerie(0))
    written = encode_glb(shape, parts_of(shape, [0] * shape.face_count), Physics(units="cm"))
    before, after = (np.sort(Player(glb, 1.2).triangles()[1][..., :3], axis=None) for glb in (given, written))
    np.testing.assert_allclose(100 * after, before, atol=1e-4)


@pytest.mark.parametrize("separate", [False, True])
def test_capped_parts_stay_closed_as_they_move(tmp_path, separate):
    rng, builder, ball = np.random.default_rng(0), Builder(), trimesh.creation.icosphere(1)
    add_targets(builder, rng, add_character(builder, rng, ball))
    shape = read(builder.glb())
    parts = parts_of(shape, np.digitize(np.arctan2(*ball.triangles_center[:, :2].T), [-1, 1]))
    _, *files = save(shape, parts, tmp_path / "a", cap=True, separate=separate)
    names, found = histories(*(path.read_bytes() for path in files))
    for name in set(names):
        places = found[names == name, :, :, :3].transpose(0, 2, 1, 3).reshape(-1, 3 * len(TIMES))
        faces = np.unique(places.round(4), axis=0, return_inverse=True)[1].reshape(-1, 3)
        sides = Counter(map(tuple, faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()))
        assert all(sides[head, tail] == count for (tail, head), count in sides.items())
    expected = histories(builder.glb())[1][..., :3].reshape(shape.face_count, -1)
    assert len(found) > len(expected)
    assert KDTree(found[..., :3].reshape(len(found), -1)).query(expected)[0].max() < 1e-4


def test_a_vertex_that_was_moved_after_reading_is_written_where_it_now_is():
    shape = read(menagerie(1))
    shape = replace(shape, vertices=shape.vertices + 0.25 * (np.arange(len(shape.vertices))[:, None] < 5))
    copy = read(encode_glb(shape, parts_of(shape, [0] * shape.face_count)))
    assert KDTree(copy.vertices).query(shape.vertices)[0].max() < 1e-5


def test_a_character_under_a_scaled_armature_stands_full_size_even_where_skins_are_ignored():
    builder = Builder()
    armature = builder.node(scale=[0.01] * 3)
    skin = builder.add("skins", {"joints": [builder.node(armature, translation=[0, 85, 0])]})
    influences = {"JOINTS_0": builder.array([[0] * 4] * 8, "u1"), "WEIGHTS_0": builder.array([[2, 0, 0, 0]] * 8)}
    mesh = builder.add("meshes", {"primitives": [builder.primitive(BOX.copy().apply_scale(170), **influences)]})
    builder.node(armature, mesh=mesh, skin=skin, scale=[9] * 3)
    shape = read(builder.glb())
    player = Player(encode_glb(shape, parts_of(shape, [0] * 12)))
    stored = player.array(player["meshes"][0]["primitives"][0]["attributes"]["POSITION"])
    for heights in shape.vertices[:, 1], player.triangles()[1][..., 1], stored[:, 1]:
        assert (heights.min(), heights.max()) == pytest.approx((0, 1.7), abs=1e-6)

    builder["scenes"][0]["nodes"] = [builder.add("nodes", {"mesh": mesh, "skin": skin})]  # Without its skeleton.
    np.testing.assert_array_equal(read(builder.glb()).vertices, shape.vertices)
    builder["meshes"][0]["primitives"][0]["attributes"]["JOINTS_0"] = builder.array([[1, 0, 0, 0]] * 8, "u1")
    with pytest.raises(PartwiseError, match="joint that skins"):
        read(builder.glb())


def test_whole_nodes_keep_their_pivots_and_extras_and_cut_ones_their_centres():
    rng, builder = np.random.default_rng(0), Builder()
    mesh = builder.add("meshes", {"primitives": [builder.primitive(BOX.copy().apply_translation([3, 0, 0]))]})
    truck = builder.node(name="truck", **pose(rng))
    builder.node(truck, name="wheel", mesh=mesh, extras={"mass": 9}, **pose(rng))
    door = builder.node(truck, name="door", **pose(rng))
    for parent in door, door, truck:
        builder.node(parent, mesh=mesh, **pose(rng))
    builder.node(builder.node(), mesh=mesh, translation=[5e6, 0, 0])
    builder.node(len(builder["nodes"]) - 2, mesh=mesh, translation=[5e6, 0.123, 0])
    shape = read(given := builder.glb())
    parts = parts_of(shape, np.repeat([0, 1, 2, 3, 4], [12, 24, 6, 6, 24]))
    before, after = Player(given), Player(written := encode_glb(shape, parts))
    assert_moves_alike(given, parts, written)
    for old, new in ("wheel", "part_0"), ("door", "part_1"):
        pivot = before.world[before.named(old)]
        np.testing.assert_allclose(after.world[after.named(new)], pivot / [*np.linalg.norm(pivot[:3, :3], axis=0), 1])
    corners = shape.vertices[shape.corners.reshape(-1, 3)[parts.part_of == 2]]
    centre = (corners.min(axis=(0, 1)) + corners.max(axis=(0, 1))) / 2
    np.testing.assert_allclose(after.world[after.named("part_2")][:3, 3], centre)
    assert after.nodes[0]["extras"] == {"mass": 9, "label": None} and len(after.nodes) == 5


def test_cameras_lights_empty_nodes_and_the_copyright_are_kept():
    rng, builder = np.random.default_rng(0), Builder()
    builder["asset"]["copyright"] = "CC BY"
    builder["extensions"] = {"KHR_lights_punctual": {"lights": [{"type": "spot", "spot": {}}, {"type": "point"}]}}
    lens = {"type": "perspective", "perspective": {"yfov": 1, "znear": 0.1}}
    crane = builder.node(name="part_0", mesh=builder.add("meshes", {"primitives": [builder.primitive(BOX)]}))
    builder.animate(crane, "translation", rng.normal(size=(3, 3)))
    builder.node(crane, name="eye", camera=builder.add("cameras", lens), **pose(rng))
    builder.node(name="lamp", extensions={"KHR_lights_punctual": {"light": 1}}, **pose(rng))
    builder.node(name="socket", extras={"size": float("nan")}, **pose(rng))
    shape = read(builder.glb())
    before, after = Player(builder.glb(), 0.5), Player(encode_glb(shape, parts_of(shape, [0] * 12)), 0.5)
    for name in "part_0", "eye", "lamp", "socket":
        np.testing.assert_allclose(after.world[after.named(name)], before.world[before.named(name)], atol=1e-12)
    assert after["cameras"] == [lens] and after.nodes[after.named("eye")]["camera"] == 0
    assert after["extensions"] == {"KHR_lights_punctual": {"lights": [{"type": "point"}]}}
    assert (after["extensionsUsed"], after["asset"]["copyright"]) == (["KHR_lights_punctual"], "CC BY")


def test_a_damaged_animation_is_named_and_does_not_stop_the_reading():
    builder = Builder()
    node = builder.node(mesh=builder.add("meshes", {"primitives": [builder.primitive(BOX)]}))
    builder.animate(node, "translation", np.ones((2, 3)))
    shape = read(builder.glb())
    assert not shape.rig.feature_names and shape.notes == (
        "left out its animation 'walk', which is damaged or too long",
    )


def test_pointers_to_nodes_are_channels_and_others_are_named():
    builder = Builder()
    node = builder.node(mesh=builder.add("meshes", {"primitives": [builder.primitive(BOX)]}))
    for pointer in "/nodes/0/scale", "/materials/0/emissiveFactor":
        builder.animate(node, "scale", np.ones((9, 3)), "CUBICSPLINE")
        target = {"path": "pointer", "extensions": {"KHR_animation_pointer": {"pointer": pointer}}}
        builder["animations"][0]["channels"][-1]["target"] = target
    shape = read(builder.glb())
    assert shape.notes == ("left out its animation of materials, lights, cameras or visibility",)
    (animation,) = Player(encode_glb(shape, parts_of(shape, [0] * 12)))["animations"]
    assert [channel["target"]["path"] for channel in animation["channels"]] == ["scale"]
    assert animation["samplers"][0]["interpolation"] == "CUBICSPLINE"


def test_any_value_in_a_rig_gives_a_glb_or_one_line():
    def places(value):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)) if isinstance(value, list) else ():
            yield value, key
            yield from places(value[key])

    rng, builder = np.random.default_rng(0), Builder()
    lamp = {"extensions": {"KHR_lights_punctual": {"light": 0}}, "camera": builder.add("cameras", {})}
    builder["extensions"] = {"KHR_lights_punctual": {"lights": [{}]}}
    add_targets(builder, rng, add_character(builder, rng, BOX, builder.node(matrix=np.eye(4).ravel().tolist(), **lamp)))
    for holder, key in list(places({key: builder[key] for key in builder.keys() - {"accessors", "bufferViews"}})):
        sound = holder[key]
        for wrong in None, 1e300, "x\ny", []:
            holder[key] = wrong
            try:
                with np.errstate(all="ignore"):
                    shape = read(builder.glb())
                    assert encode_glb(shape, parts_of(shape, [0] * shape.face_count))
            except PartwiseError as error:
                assert "\n" not in str(error)
        holder[key] = sound


def test_rigid_nodes_under_one_turntable_share_a_primitive_and_keep_their_pivots():
    rng, builder = np.random.default_rng(0), Builder()
    mesh, table = builder.add("meshes", {"primitives": [builder.primitive(BOX)]}), builder.node(**pose(rng))
    builder.animate(table, "rotation", Rotation.random(3, rng).as_quat())
    for name in "abc":
        builder.node(table, name=name, mesh=mesh, **pose(rng))
    shape = read(given := builder.glb())
    parts = parts_of(shape, np.repeat([0, 0, 1], 12))
    assert_moves_alike(given, parts, written := encode_glb(shape, parts))
    before, after = Player(given, 0.5), Player(written, 0.5)
    assert [len(mesh["primitives"]) for mesh in after["meshes"]] == [1, 1] and len(after.nodes) == 3
    np.testing.assert_allclose(after.world[after.named("part_1")][:, 3], before.world[before.named("c")][:, 3])


def test_points_move_too():
    rng, builder = np.random.default_rng(0), Builder()
    add_targets(builder, rng, add_character(builder, rng, BOX))
    builder["meshes"][0]["primitives"][0] |= {"mode": 0, "indices": builder.array(np.arange(8), "u2")}
    cloud = read(builder.glb())
    copy = read(encode_glb(cloud, parts_of(cloud, [0] * 4 + [1] * 4)))
    np.testing.assert_allclose([copy.vertices, copy.normals], [cloud.vertices, cloud.normals], atol=1e-5)
    assert copy.rig.feature_names == ["skins", "morph targets", "animations"]
