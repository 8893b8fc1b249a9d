import csv
import io
import subprocess
import sys
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from partwise.api.saving import export_parts, save
from partwise.errors import PartwiseError
from partwise.export.formats import MESH_FORMATS
from partwise.export.names import safe_file_stems
from partwise.export.obj import encode_obj
from partwise.geometry.grouping import sizes_to_starts
from partwise.io.datasets import find_example_candidates, find_shape_files
from partwise.io.loading import read_shape
from partwise.parts import MadeBy, Part, Parts, Source
from partwise.shape import FaceTable, Material, Shape

SPLIT = MadeBy("split")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dressed():
    """Mixed polygons in map coordinates, whose parts and materials alternate. Face 3 has no UVs, and 4 no normals."""
    rng, picture = np.random.default_rng(0), io.BytesIO()
    Image.new("RGB", (2, 2), "red").save(picture, "PNG")
    starts = sizes_to_starts(np.array([3, 4, 5, 3, 4, 3]))
    corners = np.concatenate([rng.permutation(8)[:size] for size in np.diff(starts)])
    uvs, normals = rng.random((22, 2)), np.eye(3, dtype=np.float32)[rng.integers(3, size=22)]
    uvs[12:15], normals[15:19] = np.nan, np.nan
    materials = Material("oak wood", (1, 1, 1, 1), picture.getvalue()), Material("glass", (0, 0.5, 1, 0.25))
    vertices = np.vstack([rng.normal(size=(8, 3)) + 5.6e6, [np.nan] * 3])
    table = FaceTable(materials, np.array([0, 0, 0, 1, 1, 1]))
    shape = Shape(vertices, corners, starts, materials=table, uvs=uvs, corner_normals=normals)
    return shape, parts_of(shape, ["100% leg", "seat"], [0, 1, 0, 1, 0, 1])


def parts_of(shape, names, part_of):
    return Parts(tuple(map(Part, names)), np.array(part_of), Source.from_shape(shape), SPLIT)


def by_face(shape, values):
    return np.split(values, shape.face_starts[1:-1])


def files():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("stem", ["a", "my #1 chair"])
def test_an_obj_has_an_object_a_part_and_looks_as_before(dressed, stem):
    shape, parts = dressed
    read = read_shape(save(shape, parts, stem, to="obj")[1])
    assert read.groups.items == ("100%_leg", "seat") == tuple(node.name for node in read.nodes.items)
    assert read.groups.of_face.tolist() == [0, 0, 0, 1, 1, 1]
    for place, face in enumerate([0, 2, 4, 1, 3, 5]):
        for values in (lambda s: s.vertices[s.corners]), (lambda s: s.uvs), (lambda s: s.corner_normals):
            np.testing.assert_array_equal(by_face(read, values(read))[place], by_face(shape, values(shape))[face])
        found, given = (s.materials.items[s.materials.of_face[i]] for s, i in ((read, place), (shape, face)))
        assert (found.colour, found.texture) == (given.colour, given.texture)

    painted = read_shape(save(shape, parts, stem, to="obj", part_colours=True)[1])
    assert painted.materials.of_face.tolist() == [0, 0, 0, 1, 1, 1] and len(files()) == 3


def test_a_ply_keeps_the_look_of_each_corner_and_the_place_of_each_vertex(dressed):
    shape, parts = dressed
    shape = replace(shape, colours=np.random.default_rng(0).integers(256, size=(22, 4), dtype=np.uint8))
    read = read_shape(save(shape, parts, "a", to="ply")[1])
    np.testing.assert_array_equal(read.vertices[:9], shape.vertices)
    np.testing.assert_array_equal(read.vertices[read.corners], shape.vertices[shape.corners])
    for name, given in shape.attributes.items():
        np.testing.assert_array_equal(read.attributes[name][np.isfinite(given)], given[np.isfinite(given)])
    painted = read_shape(save(shape, parts, "a", to="ply", part_colours=True)[1])
    assert len(np.unique(painted.colours, axis=0)) == 2


def test_the_files_of_the_parts_fit_together_in_map_coordinates(boxes):
    shape, parts = boxes([None] * 3, up="y")
    shape, lines = replace(shape, vertices=shape.vertices * 0.37 + 5.6e6), []
    save(shape, parts, "a", to=MESH_FORMATS, separate=True, told=lines.append)
    assert len(files()) == 1 + 3 * 4 + 1 and "written as text" in lines[0]
    for kind in MESH_FORMATS:
        pieces = [read_shape(Path(f"a.parts/box_{index}.{kind}")) for index in range(3)]
        corners = np.concatenate([piece.vertices[piece.corners] for piece in pieces])
        np.testing.assert_allclose(corners, shape.vertices[shape.corners], rtol=0, atol=1e-6)
        if kind in ("glb", "obj"):
            assert len({piece.materials.items[0].colour for piece in pieces}) == 3


def test_capped_stls_are_binary_solids_and_the_parts_file_still_fits():
    ball = trimesh.creation.icosphere(1)
    shape = Shape.from_arrays(ball.vertices, ball.faces)
    parts = parts_of(shape, ["top", "rest"], 1 * (ball.triangles_center[:, 2] < 0.3))
    parts_path, *paths = save(shape, parts, "a", to="stl", cap=True)
    solids = list(map(trimesh.load, paths))
    assert all(solid.is_volume for solid in solids) and paths[0].stat().st_size == 84 + 50 * len(solids[0].faces)
    assert sum(solid.volume for solid in solids) == pytest.approx(ball.volume)
    glb, *_ = export_parts(shape, parts_path, to=["glb", "obj", "ply", "csv"], cap=True)
    assert read_shape(glb).face_count == sum(len(solid.faces) for solid in solids)


def test_a_cloud_keeps_its_points_with_a_position_and_has_no_stl():
    points = np.random.default_rng(0).normal(size=(5, 3))
    points[2] = np.nan
    cloud = Shape.from_points(points, points[:, ::-1])
    parts = parts_of(cloud, ["a", "b", "invalid"], [1, 0, 2, 1, 0])
    with pytest.raises(PartwiseError, match="is a point cloud"):
        save(cloud, parts, "a", to="stl")
    read = read_shape(save(cloud, parts, "a", to="obj")[1])
    np.testing.assert_allclose([read.vertices, read.normals[:, ::-1]], [points[[1, 4, 0, 3]]] * 2)
    pieces = list(map(read_shape, save(cloud, parts, "a", to=["ply", "glb"], separate=True, cap=True)[1:]))
    assert [len(piece.vertices) for piece in pieces] == [2] * 4
    assert len({tuple(piece.colours[0]) for piece in pieces}) == 2


def test_names_become_distinct_plain_files_on_every_system():
    names = ["../x", "CON", "nul .txt", "a.", "A", "a", "é", "e\u0301", "\0\n", "-rf", "c:\\d", "\ud800", "a.001"]
    expected = ["_x", "_CON", "_nul .txt", "a", "A.001", "a.002", "é", "é.001", "part", "rf", "c_d", "part.001"]
    assert safe_file_stems(names) == [*expected, "a.001.001"]
    long = safe_file_stems(["椅" * 300, "椅" * 301])
    assert len(set(long)) == 2 and all(len(unicodedata.normalize("NFD", stem).encode()) < 120 for stem in long)


def test_no_name_becomes_a_formula_however_a_spreadsheet_splits_the_row(boxes):
    shape, _ = boxes([None] * 4)
    parts = parts_of(shape, ["=1+1", "\t@x", "a;=1+1;b", "left-leg"], np.repeat(range(4), 12))
    text = save(shape, parts, "a", to="csv")[1].read_text("utf-8-sig")
    cells = [cell for split in ",;\t" for row in csv.reader(text.splitlines(), delimiter=split) for cell in row]
    assert "left-leg" in cells and not [cell for cell in cells if cell.lstrip().startswith(("=", "@"))]


def test_a_second_run_removes_only_what_is_stale_and_ours(boxes):
    shape, parts = boxes([None] * 5)
    save(shape, replace(parts, made_by=SPLIT), "a", to=["stl", "obj", "glb"], separate=True)
    export_parts(shape, "a.parts.json", ".", to="ply", separate=True)
    assert len(files()) == 1 + 5 * 4 + 1
    Path("a.parts/box_2.stl").rename("a.parts/handle.stl")
    Path("a.parts/box_3.stl").write_bytes(Path("a.parts/box_3.stl").read_bytes()[:-1] + b"\1")
    Path("a.parts/notes.stl").write_text("mine")
    save(shape, parts_of(shape, ["box_0"], [0] * 60), "a", to="stl", inputs=["a.parts/box_4.ply"], force=True)
    left = {path.name for path in Path("a.parts").iterdir()}
    assert left == {"box_0.stl", "handle.stl", "box_3.stl", "notes.stl", "box_4.ply"}


@pytest.mark.parametrize("suffix", ["glb", "obj", "ply", "mtl", "png"])
def test_a_file_that_someone_has_changed_is_replaced_only_by_force(dressed, suffix):
    options = {"stem": "a", "to": ["glb", "obj", "ply"]}
    for _ in range(2):
        (path,) = (file for file in save(*dressed, **options) if file.suffix == f".{suffix}")
    path.write_bytes(path.read_bytes() + b" ")
    before = files()
    with pytest.raises(PartwiseError, match="is not as partwise wrote it"):
        save(*dressed, **options)
    assert files() == before
    save(*dressed, **options, force=True)
    assert files() != before


def test_an_input_is_never_replaced(dressed):
    shape, parts = dressed
    save(shape, parts, "a", to=["glb", "obj", "ply"])
    Path("link.ply").symlink_to("a.parts.ply")
    Path("copy.obj").write_bytes(Path("a.parts.obj").read_bytes())
    before = files()
    for mesh, kind in ("a.parts.ply", "ply"), ("link.ply", "ply"), ("copy.obj", "obj"):
        with pytest.raises(PartwiseError, match="is an input"):
            export_parts(mesh, "a.parts.json", ".", to=kind, force=True)
    with pytest.raises(PartwiseError, match="another order"):
        export_parts("a.parts.glb", "a.parts.json", ".", to="stl")
    assert files() == before


def test_a_failure_midway_leaves_what_was_there(boxes):
    shape, parts = boxes([None] * 2)
    save(shape, parts, "a", to="ply", separate=True)
    before = files()
    for stem in "a", "new/a":
        with pytest.raises(PartwiseError, match="too large for a GLB"):
            save(replace(shape, vertices=shape.vertices * 1e60), parts, stem, to=["ply", "glb"], force=True)
    assert files() == before and not Path("new").exists()


def test_export_leaves_a_persons_parts_file_alone_and_needs_no_pytorch(boxes):
    shape, parts = boxes(["leg", "seat"])
    Path("a.obj").write_bytes(encode_obj(shape))
    save(shape, parts, "parts/a", to=[])
    before = files()
    code = "export_parts('a.obj', 'parts/a.parts.json', to=['obj', 'stl'], cap=True); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"import sys; from {export_parts.__module__} import *; {code}"], check=True)
    assert before.items() < files().items() and len(files()) == 2 + 4
    with pytest.raises(PartwiseError, match=r"parts/a\.parts\.json: gives parts for 24 faces"):
        export_parts(boxes(["leg"])[0], "parts/a.parts.json")


def test_results_are_neither_inputs_nor_examples(boxes):
    shape, parts = boxes(["leg", "seat"])
    Path("a.obj").write_bytes(encode_obj(shape))
    for separate in False, True:
        save(shape, parts, "a", to=MESH_FORMATS, separate=separate, force=True)
    assert find_shape_files(Path()) == find_example_candidates(Path(), False, print) == [Path("a.obj")]
    assert read_shape(Path("a.parts.obj")).predicted
