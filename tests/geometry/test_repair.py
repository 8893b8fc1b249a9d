import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh

from partwise import save
from partwise.errors import PartwiseError
from partwise.export.formats import MeshExporter
from partwise.geometry.repair import make_watertight
from partwise.geometry.submesh import select_elements
from partwise.geometry.triangles import subdivide, triangle_indices
from partwise.io.loading import read_shape
from partwise.parts import REVOLUTE, Joint, Part, Parts, Source
from partwise.physics import Physics
from partwise.shape import FaceTable, Material, Shape

BALL = trimesh.creation.icosphere(2)
SQUARE = np.array([[[0, 0, 0], [1, 0, 0], [1, 1, 0]], [[0, 0, 0], [1, 1, 0], [0, 1, 0]]])
JOINT = {"type": REVOLUTE, "origin": (0, 0, 0), "axis": (0, 0, 1)}


def shape_of(mesh):
    return Shape.from_arrays(mesh.vertices, mesh.faces)


def blocks(filled):
    """The quads round the cells of a grid whose numbers are not 0. A cell's number, less 1, is its part."""
    grid, quads, part_of = np.pad(filled, 1), [], []
    for axis, sign in np.ndindex(3, 2):
        across, along, out = np.roll(np.eye(3, dtype=int), -axis - 1, axis=0)
        square = (np.array([0 * out, across, across + along, along]) + sign * out)[:: 2 * sign - 1]
        cells = np.argwhere((grid > 0) & (np.roll(grid, 1 - 2 * sign, axis) == 0))
        quads += list(cells[:, None] + square)
        part_of += list(grid[tuple(cells.T)] - 1)
    vertices, corners = np.unique(np.reshape(quads, (-1, 3)), axis=0, return_inverse=True)
    return Shape.from_arrays(vertices, corners.reshape(-1, 4)), np.array(part_of)


def closed(shape, part_of):
    """The closed shape, its parts, and the notes. Parts are named a, b, c..."""
    names = [Part(chr(ord("a") + index)) for index in range(max(part_of) + 1)]
    lines = []
    return *make_watertight(shape, Parts(tuple(names), np.array(part_of), Source("m")), lines.append), lines


def solids(shape, part_of, notes=None):
    """Each STL as another tool reads it, once it is checked to be solids and cavities."""
    result, parts, lines = closed(shape, part_of)
    np.testing.assert_array_equal(result.vertices[: len(shape.vertices)], shape.vertices)
    assert notes is None or lines == [f"solids: {line}" for line in notes]
    meshes = []
    for encode in MeshExporter(result, parts, Physics(), True, lines.append).part_files(Path("m"), "stl").values():
        meshes.append(mesh := trimesh.load(io.BytesIO(encode()), "stl"))
        mesh.vertices -= shape.vertices[0]
        assert mesh.is_volume and all(abs(shell.volume) > 1e-4 * shell.area**1.5 for shell in mesh.split())
    return meshes


def volumes(shape, part_of, notes=None):
    return pytest.approx([mesh.volume for mesh in solids(shape, part_of, notes)], rel=1e-4)


def soup(*triangles):
    corners = np.concatenate(triangles).reshape(-1, 3)
    return Shape.from_arrays(corners, np.arange(len(corners)).reshape(-1, 3))


def box(low, high):
    return trimesh.creation.box(bounds=[low, high]).triangles


def check_closed(meshes, volume):
    assert sum(mesh.volume for mesh in meshes) == pytest.approx(volume)


@pytest.mark.parametrize(
    "plan",
    [
        [[1, 1, 1], [1, 0, 0], [1, 1, 1]],
        [[1, 1, 1, 1, 1], [1, 0, 1, 0, 1], [1, 1, 1, 1, 1]],
        np.pad(np.pad(np.pad([[0]], 1, constant_values=1), 1), 1, constant_values=1),
        np.pad(np.zeros((30, 9), int), 1, constant_values=1),
    ],
    ids=["concave", "two holes", "a pipe in a pipe", "a long thin wall"],
)
def test_a_flat_cut_is_covered_exactly(plan):
    layers = np.multiply.outer(plan, [1, 2, 3])
    shape, part_of = blocks(layers)
    meshes = solids(replace(shape, vertices=shape.vertices + 5.6e6), part_of)
    check_closed(meshes, np.count_nonzero(layers))
    for number, mesh in enumerate(meshes, 1):
        assert mesh.volume == pytest.approx(np.sum(plan))
        assert mesh.area == pytest.approx(blocks(1 * (layers == number))[0].face_count)
        assert mesh.area_faces.min() > 0.1


def test_three_parts_meet_along_a_line():
    cells = np.ones((4, 4, 4), int)
    cells[:2, :2], cells[:2, 2:] = 2, 3
    meshes = solids(*blocks(cells))
    check_closed(meshes, 64)
    assert [mesh.volume for mesh in meshes] == pytest.approx([32, 16, 16])


def test_three_parts_of_a_pipe_leave_its_bore_open():
    pipe = trimesh.creation.revolve([[0.9, 0], [1, 0], [1, 1], [1, 2], [0.9, 2], [0.9, 1], [0.9, 0]], sections=100)
    _, y, z = pipe.triangles_center.T
    meshes = solids(shape_of(pipe), np.where(z > 1, 0, 1 + (y > 0)))
    check_closed(meshes, pipe.volume)
    assert (sum(mesh.area for mesh in meshes) - pipe.area) / 2 == pytest.approx(np.pi * 0.19 + 0.2, rel=0.05)


def test_a_slice_of_a_cone_gets_two_discs_and_no_ring():
    cone = trimesh.creation.revolve([[0, 0], [3, 0], [2.5, 0.2], [2, 0.4], [0, 0.6]], sections=12)
    meshes = solids(shape_of(cone), np.digitize(cone.triangles_center[:, 2], [0.2, 0.4]))
    check_closed(meshes, cone.volume)
    assert meshes[1].volume == pytest.approx(0.2 * (2.5**2 + 2.5 * 2 + 2**2))


@pytest.mark.parametrize("flipped_fraction", [0, 0.5, 1])
def test_a_hollow_soup_wound_any_way_gives_two_bowls(flipped_fraction):
    triangles = np.concatenate([BALL.triangles, 0.7 * BALL.triangles[:, ::-1]])
    is_flipped = np.random.default_rng(0).random(len(triangles)) < flipped_fraction
    triangles[is_flipped] = triangles[is_flipped, ::-1]
    meshes = solids(soup(triangles), (triangles.mean(axis=1) @ [0.1, 0.2, 1] > 0).astype(int))
    check_closed(meshes, volume := BALL.volume * (1 - 0.7**3))
    for mesh in meshes:
        assert mesh.volume == pytest.approx(volume / 2, rel=0.1)
        assert mesh.area < 1.2 * (BALL.area * (1 + 0.7**2) / 2 + np.pi * (1 - 0.7**2))


@pytest.mark.parametrize("count", [2, 7])
def test_even_scattered_parts_whose_borders_touch_are_closed(count):
    part_of = np.random.default_rng(count).integers(count, size=len(BALL.faces))
    check_closed(solids(shape_of(BALL), part_of), BALL.volume)


def test_flat_patches_join_the_solid_that_they_bound():
    cells = np.pad(np.ones((3, 3, 1), int), [(0, 0), (0, 0), (0, 2)])
    cells[1, 1] = 1
    shape, _ = blocks(cells)
    quads = shape.vertices[shape.corners.reshape(-1, 4)]
    normals = np.cross(quads[:, 1] - quads[:, 0], quads[:, 2] - quads[:, 0])
    plane = np.unique(np.column_stack([normals, (normals * quads[:, 0]).sum(axis=1)]), axis=0, return_inverse=True)[1]
    assert volumes(shape, plane) in ([9, 2], [2, 9])


def test_a_dent_joins_the_solid_that_it_lies_in():
    cup = trimesh.creation.revolve([[0, 0], [2, 0], [2, 3], [1, 3], [1, 1], [0, 1]], sections=12)
    is_inner = (np.hypot(*cup.triangles_center[:, :2].T) < 1.01) & (cup.triangles_center[:, 2] > 0.5)
    assert volumes(shape_of(cup), 1 * is_inner, ["joined b to a"]) == [cup.volume]


def test_only_the_flat_piece_of_a_part_moves():
    first, second = box([0, 0, 0], [1, 1, 1]), box([2, 0, 0], [4, 1, 1])
    part_of = [*(1 * (first[..., 2] == 1).all(axis=1)), *[1] * 12]
    assert volumes(soup(first, second), part_of, ["joined 9% of b to a"]) == [1, 2]


@pytest.mark.parametrize("way", [1, -1], ids=["as it should be", "inside out"])
def test_an_inner_wall_is_divided_among_the_parts_round_it(way):
    hollow = soup(BALL.triangles[:, ::way], 0.8 * BALL.triangles[:, ::-way])
    part_of = [*(1 * (BALL.triangles_center @ [0.1, 0.2, 1] > 0)), *[2] * len(BALL.faces)]
    notes = ["joined 50% of c to a; joined 50% of c to b"]
    assert volumes(hollow, part_of, notes) == [BALL.volume * (1 - 0.8**3) / 2] * 2


def test_a_peg_in_a_block_and_an_inverted_bar_between_two_are_no_cavities():
    pieces = box([0, 0, 0], [3, 3, 3]), box([4, 0, 0], [7, 3, 3]), box([0.5, 1, 1], [1.5, 2, 2])
    bar = box([2, 1, 1], [5, 2, 2])[:, ::-1]
    assert volumes(soup(*pieces, bar), np.repeat(range(4), 12), []) == [27, 27, 1, 3]


@pytest.mark.parametrize("offset", [[1, 0, 0], [1, 1, 0], [1, 1, 1]], ids=["face", "edge", "corner"])
@pytest.mark.parametrize("way", [1, -1], ids=["as it should be", "inside out"])
def test_solids_that_touch_are_watertight_together_and_apart(offset, way):
    first = box([0, 0, 0], [1, 1, 1])[:, ::way]
    pair = soup(first, first + offset)
    assert volumes(pair, [0] * 24, []) == [2]
    assert volumes(pair, [0] * 12 + [1] * 12, []) == [1, 1]


def test_an_inner_wall_common_to_two_solids_closes_both():
    first, second = box([0, 0, 0], [1, 1, 1]), box([1, 0, 0], [1.1, 1, 1])
    second = second[(second[..., 0] > 1).any(axis=1)]
    assert sum(mesh.volume for mesh in solids(soup(first, second), [0] * 12 + [1] * 10)) == pytest.approx(1.1)


@pytest.mark.parametrize("way", [1, -1], ids=["the same way", "back to back"])
@pytest.mark.parametrize("step", [1, 3], ids=["all", "some"])
def test_a_doubled_face_counts_once(way, step):
    doubled = np.concatenate([BALL.triangles, BALL.triangles[::step, ::way]])
    part_of = 1 * (doubled.mean(axis=1) @ [0.1, 0.2, 1] > 0)
    single = solids(shape_of(BALL), part_of[: len(BALL.faces)])
    assert volumes(soup(doubled), part_of, []) == [mesh.volume for mesh in single]


def test_a_part_that_is_a_copy_of_another_joins_it():
    cube = box([0, 0, 0], [1, 1, 1])
    assert volumes(soup(cube, cube[:, ::-1]), [0] * 12 + [1] * 12, ["joined b to a"]) == [1]


def test_rounded_seams_t_junctions_and_faces_of_no_area_are_mended():
    cube = box([0, 0, 0], [1, 1, 1])
    pieces = subdivide(subdivide(cube[:2]))
    triangles = np.concatenate([pieces, cube[2:], cube[:1, [0, 0, 1]]])
    triangles += np.random.default_rng(0).normal(0, 3e-6, triangles.shape)
    assert volumes(soup(triangles), [0] * len(triangles), []) == [1]


@pytest.mark.parametrize(("height", "names"), [(1, "b"), (0, "[ab]")], ids=["away from the cut", "on the cut"])
def test_a_small_hole_is_closed(height, names):
    kept = np.delete(BALL.triangles, np.abs(BALL.triangles_center[:, 2] - height).argmin(), axis=0)
    part_of = 1 * (kept[..., 2].mean(axis=1) > 0)
    check_closed(solids(soup(kept), part_of), BALL.volume)
    assert re.fullmatch(f"solids: closed 1 hole in {names}", *closed(soup(kept), part_of)[2])


def test_what_is_no_solid_is_left_out_by_name():
    cube, dome = box([2, 0, 0], [3, 1, 1]), BALL.triangles[BALL.triangles_center[:, 2] > 0.3]
    shape = soup(cube, SQUARE + 5, dome, cube[:1, [0, 0, 1]], SQUARE + 9)
    part_of = np.repeat([0, 1, 2, 3, 0], [12, 2, len(dome), 1, 2])
    notes = "left out d (no area); 14% of a, b (an open sheet); c (a shell with a large opening)"
    assert volumes(shape, part_of, [notes]) == [1]
    with pytest.raises(PartwiseError, match=r"no part of mesh can be closed into a solid: a \(a shell with a large"):
        closed(soup(dome), [0] * len(dome))


def test_a_solid_that_grows_out_of_a_sheet_is_kept():
    cells = np.pad(np.ones((5, 5, 1), int), [(0, 0), (0, 0), (0, 2)])
    cells[2, 2, 1:] = 2
    shape, part_of = blocks(cells)
    on_top = np.flatnonzero((shape.vertices[shape.corners.reshape(-1, 4), 2] >= 2).all(axis=1))
    assert volumes(select_elements(shape, on_top), part_of[on_top]) == [2]


@pytest.mark.parametrize("seed", range(12))
def test_any_parts_of_any_cells_are_solids_that_add_up(seed):
    rng = np.random.default_rng(seed)
    cells = rng.integers(1, 4, (4, 4, 4)) * (rng.random((4, 4, 4)) < 0.7)
    shape, part_of = blocks(cells)
    check_closed(solids(shape, part_of), np.count_nonzero(cells))
    warped = replace(shape, vertices=shape.vertices + rng.normal(0, 0.05, shape.vertices.shape))
    check_closed(solids(warped, part_of), trimesh.Trimesh(warped.vertices, triangle_indices(warped)).volume)


def test_added_corners_and_vertices_take_the_values_of_their_neighbours():
    shape, _ = blocks(np.eye(2, dtype=int)[..., None])
    places = shape.vertices[shape.corners]
    fields = {"uvs": places[:, :2], "vertex_fields": {"height": shape.vertices[:, 2].astype(np.uint8)}}
    result, _, _ = closed(replace(shape, **fields), [0] * 12)
    assert sorted(set(result.face_sizes)) == [3, 4] and len(result.vertices) > len(shape.vertices)
    np.testing.assert_allclose(result.uvs, result.vertices[result.corners, :2])
    assert np.abs(result.vertex_fields["height"] - result.vertices[:, 2]).max() < 0.6


@pytest.mark.parametrize("separate", [False, True])
def test_every_format_does_without_a_link_that_has_no_faces_left(tmp_path, separate):
    cube = box([0, 0, 0], [1, 1, 1])
    shape = soup(SQUARE + 5, cube, SQUARE + 9, cube + 2)
    links = [Part("base"), *(Part(f"link{i}", joint=Joint(**JOINT, parent=i)) for i in range(3))]
    parts = Parts(tuple(links), np.repeat(range(4), [2, 12, 2, 12]), Source.from_shape(shape))
    _, *paths = save(shape, parts, tmp_path / "a", to=["glb", "obj", "ply", "stl"], cap=True, separate=separate)
    for kind in "glb", "obj", "ply", "stl":
        counts = [read_shape(path).face_count for path in paths if path.suffix == f".{kind}"]
        assert counts == ([12, 12] if separate or kind == "stl" else [24])


def test_caps_have_no_appearance_and_a_flipped_face_keeps_it():
    shape, part_of = blocks(np.array([[[1, 2]]]))
    corners = np.concatenate([shape.corners[3::-1], shape.corners[4:]])
    materials = FaceTable((Material("wood"),), np.zeros(10, int))
    places = shape.vertices[corners]
    appearance = {"uvs": places[:, :2], "corner_normals": places.astype(np.float32), "materials": materials}
    result, *_ = closed(replace(shape, corners=corners, **appearance), part_of)
    np.testing.assert_array_equal(result.uvs[:40], result.vertices[result.corners[:40], :2])
    assert np.isnan(result.uvs[40:]).all() and np.isnan(result.corner_normals[40:]).all()
    assert result.materials.of_face.tolist() == [0] * 10 + [-1] * 4
