import json
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from partwise.io.datasets import find_examples
from partwise.io.labels import read_grammar
from partwise.parts import Joint

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
MESH = TRIANGLE + "f 1 2 3\n"
NAMED = TRIANGLE + "g seat\nf 1 2 3\ng leg\nf 1 2 3\n"
BOX = '<box size="1 1 1"/>'
MARK = "<!-- partwise-0123456789abcdef -->"


def mesh(name):
    return f'<mesh filename="{name}"/>'


def solid(geometry=BOX, origin="", tag="visual"):
    return f"<{tag}><origin {origin}/><geometry>{geometry}</geometry></{tag}>"


def link(name, *solids):
    return f'<link name="{name}">{"".join(solids)}</link>'


def joint(parent, child, kind="fixed", inside=""):
    return f'<joint name="j" type="{kind}"><parent link="{parent}"/><child link="{child}"/>{inside}</joint>'


def robot(*elements):
    return f'<robot name="r">{"".join(elements)}</robot>'


def pair(second=BOX, kind="fixed", inside="", first=BOX, origin=""):
    return robot(link("body", solid(first)), link("lid", solid(second, origin)), joint("body", "lid", kind, inside))


def only(source, truth="links", **options):
    (example,) = find_examples([source], truth=truth, **options)
    return example


def names(source, **options):
    return [example.shape.name for example in find_examples([source], **options)]


def surface(example, group):
    shape = example.shape
    faces = np.split(shape.corners, shape.face_starts[1:-1])
    return trimesh.Trimesh(shape.vertices, [faces[face] for face in np.flatnonzero(shape.groups.of_face == group)])


def test_fixed_links_merge_and_a_helper_stays(write):
    text = robot(
        link("knob_1", solid()),
        joint("cap", "knob_1"),
        link("cap", solid()),
        joint("helper", "cap", "continuous", '<axis xyz="0 0 2"/><limit lower="0" upper="1"/><mimic joint="j"/>'),
        link("helper"),
        joint("link_1", "helper", "prismatic", '<origin xyz="0 0 3"/><limit upper="-0.5"/>'),
        link("link_1", solid(), solid()),
        joint("world", "link_1", "floating"),
        link("world"),
    )
    example = only(path := write("jar.urdf", text))
    assert example.parts.joints == [
        None,
        Joint("prismatic", 0, (0, 0, 3), (1, 0, 0), (-0.5, 0)),
        Joint("revolute", 1, (0, 0, 3), (0, 0, 1)),
    ]
    assert example.parts.part_of[::6].tolist() == [0, 0, 2, 2]
    assert (example.shape.up, example.shape.metres_per_unit) == ("z", 1)

    labelled = only(path, "parts").parts
    assert [part.label for part in labelled.parts] == [None, "cap", "knob"]
    assert labelled.part_of[::6].tolist() == [0, 0, 1, 2] and not labelled.is_jointed


def test_origins_compose_about_fixed_axes(write):
    write("a.obj", MESH)
    inside = '<origin xyz="1 2 3" rpy="0.3 0.5 0.7"/><axis xyz="0 1 0"/>'
    text = pair('<mesh filename="a.obj" scale="2 3 4"/>', "revolute", inside, origin='xyz="0 0 1" rpy="1 0 2"')
    example = only(write("a.urdf", text))
    outer, inner = Rotation.from_euler("xyz", [[0.3, 0.5, 0.7], [1, 0, 2]])
    expected = outer.apply(inner.apply([[0, 0, 0], [2, 0, 0], [0, 3, 0]]) + np.array([0, 0, 1])) + np.array([1, 2, 3])
    assert np.allclose(example.shape.vertices[-3:], expected)
    found = example.parts.joints[1]
    assert np.allclose([found.origin, found.axis], [[1, 2, 3], outer.apply([0, 1, 0])]) and found.limits is None


@pytest.mark.parametrize(
    ("geometry", "half", "volume"),
    [
        ('<box size="1 2 3"/>', [0.5, 1, 1.5], 6),
        ('<cylinder radius="2" length="3"/>', [2, 2, 1.5], 12 * np.pi),
        ('<sphere radius="2"/>', [2, 2, 2], 32 / 3 * np.pi),
        ('<mesh filename="a.stl" scale="-1 2 3"/>', [0.5, 1, 1.5], 6),
        ('<mesh filename="a.stl" scale="2"/>', [1, 1, 1], 8),
    ],
)
def test_solids_are_closed_centred_and_face_outward(write, geometry, half, volume):
    write("a.stl", trimesh.creation.box().export(file_type="stl"))
    made = surface(only(write("a.urdf", pair(geometry))), 1)
    assert made.is_volume and made.volume == pytest.approx(volume, rel=0.02)
    assert np.allclose(made.bounds, [np.negative(half), half])


def test_collisions_stand_in_for_visuals(write):
    ball = solid('<sphere radius="1"/>', tag="collision")
    links = link("a", solid(), solid("<capsule/>", tag="collision")), link("b", ball)
    text = robot(*links, link("c", solid(mesh("c.fbx")), ball), joint("a", "b"), joint("a", "c"))
    assert only(write("a.urdf", text)).shape.groups.items == ("box", "sphere", "sphere")


@pytest.mark.parametrize(
    "name",
    [
        "../meshes/a.obj",
        "..\\meshes\\a.obj",
        "file://../meshes/a.obj",
        "package://old/meshes/a.obj",
        "model://meshes/a.obj",
    ],
)
def test_a_package_is_one_example(write, tmp_path, name):
    write("arm/meshes/a.obj", NAMED)
    write("arm/meshes/hull.obj", "not even read")
    hull = solid(mesh("../meshes/hull.obj"), tag="collision")
    path = write("arm/urdf/a.urdf", robot(link("a", solid(), hull), link("b", solid(mesh(name))), joint("a", "b")))
    assert [example.shape.face_count for example in find_examples([tmp_path, path])] == [8]


@pytest.fixture
def mobility(write):
    """A table with a drawer, whose tree has no `table_base` and leaves a mesh out."""
    for name in "top", "drawer", "extra":
        write(f"7/textured_objs/{name}.obj", MESH)
    write("7/point_sample/pts-10000.pts", "not even read")
    write("7/mobility_vhacd.urdf", "not even read")
    base = {"name": "drawer_base", "children": [{"name": "drawer", "objs": ["drawer"]}, {"name": "leg", "objs": ["x"]}]}
    kind = {"name": "regular_table", "children": [{"name": "tabletop", "objs": ["top"]}, base]}
    write("7/result.json", json.dumps([{"name": "table", "children": [kind]}]))
    text = robot(
        link("base"),
        link("link_0", solid(mesh("textured_objs/drawer.obj"), 'xyz="-1 -2 -3"')),
        joint("link_1", "link_0", "prismatic", '<origin xyz="1 2 3"/><axis xyz="0 0 1"/>'),
        link("link_1", solid(mesh("textured_objs/top.obj")), solid(mesh("textured_objs/extra.obj"))),
        joint("base", "link_1", inside='<origin rpy="1.570796326794897 0 -1.570796326794897"/>'),
    )
    return write("7/mobility.urdf", text).parent


def test_partnet_mobility_stands_as_partnet_does(mobility):
    example = only(mobility.parent)
    assert (example.shape.name, example.shape.up) == ("7", "y")
    assert np.allclose(example.shape.vertices, [[0, 0, 0], [1, 0, 0], [0, 1, 0]] * 3)
    assert example.parts.part_of.tolist() == [0, 0, 1]
    assert np.allclose([example.parts.joints[1].origin, example.parts.joints[1].axis], [[1, 2, 3], [0, 0, 1]])


def test_partnet_mobility_has_its_trees_labels(mobility, refusal):
    parts = only(mobility, "parts").parts
    labels = [parts.parts[index].label for index in parts.part_of]
    assert labels == ["table/regular_table/tabletop", None, "table/regular_table/table_base/drawer_base/drawer"]
    assert parts.is_marked.tolist() == [True, True, False]
    (tree := mobility / "result_after_merging.json").write_text('[{"name": "lamp", "objs": ["shade"]}]')
    assert "lists none of the meshes" in refusal(tree, lambda path: only(mobility, "parts"))


@pytest.mark.parametrize("dropped", ["", "table_base/"])
def test_every_table_label_agrees_with_the_grammar(write, tmp_path, dropped):
    terminals, tree = read_grammar("table").terminals, []
    for number, terminal in enumerate(terminals):
        write(f"objs/{number}.obj", MESH)
        node = {"objs": [str(number)]}
        for word in reversed(terminal.replace(dropped, "").split("/")):
            node = {"children": [{"name": word, **node}]}
        tree += node["children"]
    write("result.json", json.dumps(tree))
    assert tuple(part.label for part in only(tmp_path, "parts").parts.parts) == terminals


def test_urdfs_hide_no_other_examples(write, tmp_path):
    for name in "chair", "deep/stool", "piece", "checked":
        write(f"{name}.obj", NAMED)
    write("checked.parts.json", json.dumps({"parts": [{"id": 0}], "part_of": [0, 0]}))
    write("mobility.urdf", pair(mesh("piece.obj"), first=mesh("checked.obj")))
    write("other.URDF", pair())
    write("skeleton.urdf", robot(link("a"), link("b"), joint("a", "b")))
    write("wrapper.urdf", robot(link("a", solid(mesh("chair.obj")))))
    skipped = []
    found = names(tmp_path, skipped=lambda path, reason: skipped.append(path.stem))
    assert found == ["chair.obj", "checked.obj", "stool.obj", tmp_path.name, "other.URDF"]
    assert skipped == ["skeleton", "wrapper"]


def test_partwises_urdf(write, tmp_path, refusal):
    write("a.urdf-meshes/lid.obj", NAMED)
    write("a.urdf-meshes/stale.obj", NAMED)
    write("a.parts.urdf", MARK + pair(mesh("a.urdf-meshes/lid.obj")))
    assert "--trust-predictions" in refusal(tmp_path, names)
    assert names(tmp_path, trust_predictions=True) == ["a.parts.urdf"]
    write("b/c.obj", NAMED)
    assert names(tmp_path) == ["c.obj"]
    write("a.obj", NAMED)
    assert names(tmp_path, trust_predictions=True) == ["a.obj", "c.obj"]


@pytest.mark.parametrize("kind", ["planar", "floating"])
def test_a_free_joint_gives_parts_but_no_joints(write, refusal, kind):
    path = write("a.urdf", pair(kind=kind))
    assert len(only(path, "parts").parts.parts) == 2
    assert "floating or planar" in refusal(path, only)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "iso-8859-1", "windows-1252"])
def test_encodings_and_undeclared_prefixes(write, encoding):
    text = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>' + pair(inside="<drake:gear/>")
    assert only(write("a.urdf", text.replace("body", "étui").encode(encoding))).parts.parts[0].name == "étui"


A, B, C = (link(name, solid()) for name in "abc")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "is empty"),
        (pair()[:-3], "cut short"),
        ("<html/>", "outer element is <html>"),
        ('<!DOCTYPE robot [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><robot name="&b;"/>', "XML entity 'a'"),
        (robot('<xacro:include filename="b"/>'), "xacro"),
        (pair('<sphere radius="${r}"/>'), "xacro"),
        (robot(A), "two or more links"),
        (robot(A, A), "two links named 'a'"),
        (robot(A, B, "<link/>"), '<link> needs "name"'),
        (robot(A, B), "more than one root"),
        (robot(A, B, joint("a", "x")), "'x', which does not exist"),
        (robot(A, B, '<joint name="j"/>'), "the joint 'j': needs a <parent>"),
        (robot(A, B, joint("a", "b"), joint("b", "a")), "circle"),
        (robot(A, B, C, joint("c", "b"), joint("b", "c")), "circle"),
        (robot(A, B, C, joint("a", "c"), joint("b", "c")), "child of two joints"),
        (pair(kind="ball"), "the type 'ball'"),
        (pair(kind="revolute", inside='<axis xyz="0 0 0"/>'), "the link 'lid': a joint's axis must be a direction"),
        (pair(kind="revolute", inside='<limit lower="low"/>'), '"lower" of <limit> must be a finite number'),
        (pair(origin='xyz="0 1"'), "3 finite numbers"),
        (pair(origin='rpy="0 nan 0"'), "3 finite numbers"),
        (pair('<box size="1e308 1 1"/>', origin='xyz="1.7e308 0 0"'), "not a finite number"),
        (pair(""), "needs a <geometry>"),
        (pair("<cone/>"), "not one of URDF's shapes"),
        (pair(origin='rpy="0 0 1" quat_xyzw="0 0 0 1"'), "keep one"),
        (pair(origin='quat_xyzw="0 0 0 0"'), "no rotation"),
        (pair("<sphere/>"), 'needs "radius"'),
        (pair('<sphere radius="-1"/>'), "negative size"),
        (pair(mesh("package://p/gone.obj")), "'gone.obj', which is missing"),
        (pair(mesh("empty.obj")), "empty.obj: is empty"),
        (pair(mesh("a.max")), "a.max: is not in a format"),
        (pair(mesh("cloud.obj")), "points but no faces"),
        (pair(mesh("../../far.obj")), "outside the model's asset folders"),
        (pair(mesh("package://p/../../far.obj")), "outside the model's asset folders"),
        (pair(mesh("linked.obj")), "outside the model's asset folders"),
        (pair(mesh("file://FAR")), "not named by relative path"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(write, refusal, text, cause):
    for name, content in {"empty.obj": "", "a.max": "x", "cloud.obj": TRIANGLE}.items():
        write(f"set/arm/{name}", content)
    far = write("far.obj", MESH)
    path = write("set/arm/a.urdf", text.replace("FAR", str(far)))
    path.with_name("linked.obj").symlink_to(far)
    assert cause in refusal(path, only)


def test_a_xacro_file_and_too_many_faces(write, refusal, monkeypatch):
    assert "expand them" in refusal(write("a.urdf.xacro", robot("<xacro:arm/>")), only)
    monkeypatch.setattr("partwise.io.parsing.MAX_ELEMENTS", 10)
    assert "more than 10 faces" in refusal(write("a.urdf", pair()), only)


def test_reading_imports_nothing_heavy(mobility):
    code = f"""
import pathlib, sys
from partwise.io.datasets import find_examples
list(find_examples([pathlib.Path({str(mobility)!r})], truth="links"))
assert not {{"scipy", "torch", "trimesh"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_quaternions_rotate_joints_and_visuals_as_rpy_does(write):
    def read(joint_rotation, visual_rotation):
        inside = f'<origin xyz="0,5 0 0" {joint_rotation}/><axis xyz="1 0 0"/>'
        return only(write("a.urdf", pair('<box size="1 2 3"/>', "continuous", inside, origin=visual_rotation)))

    quaternion = " ".join(map(str, Rotation.from_euler("xyz", [0.1, 0.2, 0.3]).as_quat()))
    rotated, usual = (
        read('quat_xyzw="0 0 2 2"', f'quat_xyzw="{quaternion}"'),
        read('rpy="0 0 1.570796327"', 'rpy=".1 .2 .3"'),
    )
    assert np.allclose(rotated.shape.vertices, usual.shape.vertices)
    assert np.allclose([rotated.parts.joints[1].origin, rotated.parts.joints[1].axis], [[0.5, 0, 0], [0, 1, 0]])


def test_a_capsule(write):
    capsule = surface(only(write("a.urdf", pair('<capsule radius="2" length="3"/>'))), 1)
    assert np.allclose(capsule.extents, [4, 4, 7]) and capsule.is_watertight
    assert capsule.volume == pytest.approx(np.pi * (12 + 32 / 3), rel=0.02)


def test_a_mesh_named_in_the_wrong_case(write):
    write("meshes/lid.obj", MESH)
    assert only(write("a.urdf", pair(mesh("Meshes/LID.OBJ")))).shape.face_count == 7
