from dataclasses import replace
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
from scipy.spatial import KDTree

import partwise
from partwise import Joint, Part, Parts, PartwiseError, Physics, Pose, Shape
from partwise.geometry.sampling import sample_dense, sample_surface
from partwise.geometry.transforms import (
    axis_angle_matrix,
    forward_kinematics,
    joint_values_at,
    make_transform,
    transform_points,
)
from partwise.geometry.triangles import triangle_soup
from partwise.parts import MadeBy, Source
from partwise.synth.mechanisms import make_arm, make_cabinet, make_carton

BOTH, METRES = ("urdf", "mjcf"), Physics(units="m")
Y_TO_Z = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
ELSEWHERE = make_transform(1000 * axis_angle_matrix([1, 2, 3], 1), [50, -20, 7])


def mesh_of(triangles):
    return Shape.from_arrays(triangles.reshape(-1, 3), np.arange(3 * len(triangles)).reshape(-1, 3))


def opened(example):
    """Its parts as `articulate` gives them, and the triangles of a second pose with each joint at 80% of its range."""
    links = [replace(part, name=f"link_{n}") if n else part for n, part in enumerate(example.parts.parts)]
    for index, link in enumerate(links[1:], 1):
        values = 0.0, 0.8 * link.joint.limits[1]
        links[index] = replace(link, joint=replace(link.joint, limits=values, values=values))
    parts = replace(example.parts, parts=tuple(links), made_by=MadeBy("articulate"))
    motions = forward_kinematics(parts.joints, joint_values_at(parts.joints, 1))[parts.part_of.repeat(3)]
    return parts, transform_points(motions, triangle_soup(example.shape).reshape(-1, 3)).reshape(-1, 3, 3)


def with_poses(parts, first, first_of, second, second_of):
    """The second pose's file has another frame and unit."""
    second = replace(second, vertices=transform_points(ELSEWHERE, second.vertices))
    later = (Pose(Source.from_shape(second), ELSEWHERE, second_of),)
    return replace(parts, part_of=first_of, source=Source.from_shape(first), later_poses=later), second


def export(folder, shape, parts, physics=METRES, to=BOTH, **options):
    lines = []
    paths = partwise.save(shape, parts, folder / "a", to=to, physics=physics, told=lines.append, **options)
    return [mujoco.MjModel.from_xml_path(str(path)) for path in paths[1:]], "\n".join(lines)


def posed(model, parts, pose):
    data = mujoco.MjData(model)
    for part in filter(lambda part: part.joint, parts.parts):
        data.joint(f"{part.name}_joint").qpos = part.joint.values[pose]
    mujoco.mj_forward(model, data)
    return data


def drawn(model, data, colliders=False):
    soups = []
    for geom in np.flatnonzero((model.geom_contype > 0) == colliders):
        mesh = model.geom_dataid[geom]
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][faces]
        soups.append(vertices @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom])
    return np.concatenate(soups)


def misses(triangles, target):
    """How far points of the triangles are from the target."""
    points = sample_surface(mesh_of(triangles), 1000, np.random.default_rng(0)).points
    return KDTree(sample_dense(target, 0.02)).query(points)[0]


def assert_rests(model, data):
    start = data.qpos.copy()
    assert not data.ncon
    mujoco.mj_step(model, data, 250)
    assert not data.warning.number.any() and np.abs(data.qpos - start).max(initial=0) < 0.01


@pytest.mark.parametrize("example", [make_cabinet(1, ("down", "drawers")), make_carton(0), make_arm(2)])
def test_both_formats_land_on_the_second_pose_and_rest(example, tmp_path):
    parts, second = opened(example)
    parts, file = with_poses(parts, example.shape, parts.part_of, mesh_of(second), parts.part_of)
    export(tmp_path / "here", example.shape, parts, poses=[file])
    for name in "a.parts.urdf", "a.parts.xml":
        (tmp_path / "here").rename(tmp_path / "moved")
        model = mujoco.MjModel.from_xml_path(str(tmp_path / "moved" / name))
        (tmp_path / "moved").rename(tmp_path / "here")
        visual, truth = drawn(model, posed(model, parts, 1)), second @ Y_TO_Z.T
        assert len(visual) == len(truth)
        assert KDTree(visual.mean(axis=1)).query(truth.mean(axis=1))[0].max() < 1e-5
        assert np.quantile(misses(drawn(model, posed(model, parts, 1), True), truth), 0.9) < 0.03
        for pose in 0, 1:
            assert_rests(model, posed(model, parts, pose))


def test_a_drawer_is_hollow_and_slides_in_its_cabinet(tmp_path):
    example = make_cabinet(3, ("drawers",))
    parts = opened(example)[0]
    (model,), _ = export(tmp_path, example.shape, parts, to="urdf")
    data, drawer = posed(model, parts, 0), triangle_soup(example.shape)[parts.part_of == 1].reshape(-1, 3) @ Y_TO_Z.T
    middle, solid = (drawer.min(axis=0) + drawer.max(axis=0)) / 2, np.array([1, 0, 0, 0, 0, 0], np.uint8)
    model.geom_group[:] = model.geom_contype == 0
    depth = mujoco.mj_ray(model, data, middle, np.array([0, 0, -1.0]), solid, 1, -1, np.zeros(1, np.int32))
    assert np.ptp(drawer[:, 2]) / 2 - 0.03 < depth < np.ptp(drawer[:, 2]) / 2
    data.joint("link_1_joint").qfrc_applied = 5 * model.body("link_1").mass
    mujoco.mj_step(model, data, 500)
    assert data.qpos[0] == pytest.approx(parts.joints[1].limits[1], abs=0.01)


@pytest.mark.parametrize("forms", ["mesh mesh", "cloud cloud", "mesh cloud"])
def test_a_surface_that_one_pose_shows_joins_its_link(forms, tmp_path):
    example, rng = make_cabinet(3, ("drawers",)), np.random.default_rng(0)
    parts, second = opened(example)
    whole = triangle_soup(example.shape)
    is_seen = (parts.part_of == 0) | (whole[..., 2].min(axis=1) > whole[..., 2].max() - 0.08)
    shapes, labels = [mesh_of(whole[is_seen]), mesh_of(second[::-1])], [parts.part_of[is_seen], parts.part_of[::-1]]
    for pose in np.flatnonzero(np.array(forms.split()) == "cloud"):
        points, _, face = sample_surface(shapes[pose], 6000, rng, noise=0.003)
        points[:30], points[30] = rng.uniform(-1, 2, (30, 3)), np.nan
        shapes[pose] = Shape.from_points(points)
        labels[pose] = np.where(rng.random(6000) < 0.03, rng.integers(len(parts.parts), size=6000), labels[pose][face])
    parts, file = with_poses(parts, shapes[0], labels[0], shapes[1], labels[1])
    (model,), lines = export(tmp_path, shapes[0], parts, to="urdf", poses=[file])
    visual, truth = drawn(model, posed(model, parts, 0)), whole @ Y_TO_Z.T
    assert np.quantile(misses(truth[~is_seen], visual), 0.95) < 0.03 and misses(visual, truth).max() < 0.06
    assert ("scanned points" in lines) == ("cloud" in forms)
    if forms == "mesh mesh":
        assert len(sample_dense(visual, 0.02)) < 1.1 * len(sample_dense(truth, 0.02))
    assert_rests(model, posed(model, parts, 1))


def test_a_screw_a_sheet_overlaps_and_odd_names(boxes, tmp_path):
    shape, parts = boxes([None] * 3, [[0, 0, 0], [0, 0.6, 0], [0.3, 0.7, 0]])
    shape = mesh_of(np.concatenate([triangle_soup(shape), [[[2, 0, 0], [3, 0, 0], [2, 1, 0]]]]))
    revolute = Joint("revolute", 3, (0, 0, 0), (0, 5, 0))
    links = (
        Part('<a b="&">/../\0', joint=revolute),
        Part("world"),
        Part("twin", joint=Joint("prismatic", 1, (0, 0, 0), (0, 0, 2), (0.2, 0.4))),
        Part("twin", joint=Joint("prismatic", 1, (0, 0, 0), (0, 1, 0))),
        Part("Twin", joint=replace(revolute, parent=1, limits=(0, 0))),
    )
    parts = Parts(links, np.append(np.repeat([1, 0, 2], 12), 4), Source.from_shape(shape))
    models, lines = export(tmp_path, shape, parts, Physics(size=0.02))
    assert "thickened: Twin" in lines and "trimmed or dropped" in lines and "no surface" in lines
    for model in models:
        assert {model.body(index).name for index in range(1, 6)} == {
            '<a b="&">/../',
            "world_2",
            "twin",
            "twin_2",
            "Twin",
        }
        assert model.jnt_limited.sum() == 3 and model.joint("twin_joint").range[0] == 0
        assert model.joint("twin_joint").axis == pytest.approx([0, -1, 0])
        mujoco.mj_forward(model, data := mujoco.MjData(model))
        assert_rests(model, data)


@pytest.mark.parametrize(
    ("physics", "sides", "mass"),
    [
        (Physics(units="cm", density=1000), [0.1, 0.3, 0.2], 6),
        (Physics(size=3, up="z", mass=5), [1, 2, 3], 5),
        (Physics(units="inches", up="-x"), [0.508, 0.762, 0.254], 600 * 6000 * 0.0254**3),
    ],
)
def test_scale_frame_and_weight_of_one_rigid_body(physics, sides, mass, boxes, tmp_path):
    shape, parts = boxes([None], [[0.5, 0.5, 0.5]])
    shape, parts = replace(shape, vertices=shape.vertices * [10, 20, 30]), replace(parts, made_by=MadeBy("articulate"))
    models, lines = export(tmp_path, shape, parts, physics)
    assert f"mass: {mass:.4g} kg" in lines and ("assumed" in lines) == (physics.up is None)
    for model in models:
        corners = drawn(model, posed(model, parts, 0)).reshape(-1, 3)
        assert np.ptp(corners, axis=0) == pytest.approx(sides, rel=1e-5)
        assert (corners[:, 2].mean() < 0) == (physics.up == "-x")
        assert model.body_mass[1] == pytest.approx(mass)
        assert np.sort(model.body_inertia[1]) == pytest.approx(
            np.sort(np.dot(sides, sides) - np.square(sides)) * mass / 12
        )


def test_limits_only_widen(tmp_path):
    example = make_cabinet(1, ("left", "drawers"))
    parts = opened(example)[0]
    physics = Physics(units="m", limits=["link_1=-5:10", "link_2=0.9", "link_3=0:0.01", "1.25x"])
    for model in export(tmp_path, example.shape, parts, physics)[0]:
        expected = [[np.radians(-5), np.pi / 2], [0, 0.9], example.parts.joints[3].limits]
        assert model.jnt_range[:3] == pytest.approx(np.array(expected))
    for limits, message in ("door=0:1", "'door'; the joints are link_1, link_2"), ("link_2=free", "cannot be free"):
        with pytest.raises(PartwiseError, match=message):
            export(tmp_path, example.shape, parts, Physics(units="m", limits=limits))


def test_a_rerun_replaces_only_its_own_files(tmp_path):
    carton, arm = make_carton(0), make_arm(0)
    export(tmp_path, carton.shape, opened(carton)[0])
    folder, urdf = tmp_path / "a.urdf-meshes", tmp_path / "a.parts.urdf"
    (folder / "mine.obj").write_text("mine")
    export(tmp_path, arm.shape, opened(arm)[0], to="urdf")
    used = {tmp_path / mesh.get("filename") for mesh in ElementTree.parse(urdf).iter("mesh")}
    assert set(folder.iterdir()) == {*used, folder / "mine.obj"}
    assert not (tmp_path / "a.parts.xml").exists() and not (tmp_path / "a.mjcf-meshes").exists()
    for path in urdf, min(used):
        path.write_bytes(edited := path.read_bytes().replace(b"0.", b"1.", 1))
        with pytest.raises(PartwiseError, match="is not as partwise wrote it"):
            export(tmp_path, arm.shape, opened(arm)[0], to="urdf")
        assert path.read_bytes() == edited
        export(tmp_path, arm.shape, opened(arm)[0], to="urdf", force=True)


def test_what_is_refused_writes_nothing(boxes, tmp_path):
    example = make_carton(0)
    parts, second = opened(example)
    parts, file = with_poses(parts, example.shape, parts.part_of, mesh_of(second), parts.part_of)
    for message, *inputs, options in (
        (r"--units .* or --size", example.shape, parts, {"physics": None}),
        ("only a result of `articulate`", *boxes([None]), {}),
        ("pose 2 .* but mesh has 3", example.shape, parts, {"poses": [mesh_of(second[:3])]}),
        ("the 1 after the first", example.shape, parts, {"poses": [file, file]}),
        ("no simulator takes", example.shape, parts, {"physics": Physics(size=1e6)}),
    ):
        with pytest.raises(PartwiseError, match=message):
            export(tmp_path, *inputs, **options)
    assert not list(tmp_path.iterdir())
