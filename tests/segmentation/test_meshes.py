"""The bundled model on meshes, clean and as people have them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import partwise
from partwise.geometry.reconstruction import surface_nets
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import face_areas, face_centres
from partwise.shape import FaceTable, Material, Shape
from partwise.synth import solids
from partwise.synth.assemblies import make_assembly
from partwise.synth.forms import Segmented, in_form

CENTRES, RADII = np.array([[0, 0, 0], [0, 1.45, 0], [1.1, 0, 0]]), np.array([1, 0.6, 0.25])


def to_balls(points):
    return np.linalg.norm(points[:, None] - CENTRES, axis=2) - RADII


@pytest.fixture(scope="module")
def snowman():
    """A body, a head and a knob, fused: vertices, triangles, and the true part of each."""
    vertices, faces = surface_nets(lambda p: to_balls(p).min(axis=1), np.full(3, -1.2), np.array([1.6, 2.3, 1.2]), 0.05)
    return vertices, faces, to_balls(vertices[faces].mean(axis=1)).argmin(axis=1)


def score(mesh, truth):
    return partwise.evaluate([partwise.split(mesh)], [truth.astype(str)], [mesh])


def as_it_is(vertices, faces, rng):
    return vertices, faces, np.arange(len(faces))


def turned_and_far_off(vertices, faces, rng):
    return Rotation.random(random_state=rng).apply(vertices) * 0.01 + [4e5, 5e6, 30], faces, np.arange(len(faces))


def soup(vertices, faces, rng):
    order = rng.permutation(len(faces))
    return vertices[faces[order]].reshape(-1, 3), np.arange(faces.size).reshape(-1, 3), order


def loose_soup(vertices, faces, rng):
    vertices, faces, origin = soup(vertices, faces, rng)
    return rng.normal(vertices, 2e-7), faces, origin


def with_a_far_speck(vertices, faces, rng):
    origin = np.append(np.arange(len(faces)), 0)
    return np.vstack([vertices, 1e5 + np.eye(3) / 100]), np.vstack([faces, np.arange(3) + len(vertices)]), origin


def flipped_and_doubled(vertices, faces, rng):
    origin = np.concatenate([np.arange(len(faces)), rng.integers(len(faces), size=len(faces) // 2)])
    return vertices, rng.permuted(faces[origin], axis=1), origin


def backed_by_most_of_a_copy(vertices, faces, rng):
    origin = np.concatenate([np.arange(len(faces)), np.arange(5, len(faces))])
    return np.vstack([vertices, vertices]), np.vstack([faces, faces[5:, ::-1] + len(vertices)]), origin


def holed(vertices, faces, rng):
    centres = vertices[faces].mean(axis=1)
    kept = np.flatnonzero((rng.random(len(faces)) > 0.02) & (np.linalg.norm(centres + np.eye(3)[0], axis=1) > 0.4))
    return vertices, faces[kept], kept


def noisy(vertices, faces, rng):
    return rng.normal(vertices, 0.01), faces, np.arange(len(faces))


def with_faces_of_no_area(vertices, faces, rng):
    origin = np.concatenate([np.arange(len(faces)), np.arange(50)])
    return np.vstack([vertices, [1e9, 0, 0]]), np.vstack([faces, faces[:50, [0, 1, 1]]]), origin


FAULTS = turned_and_far_off, loose_soup, flipped_and_doubled, holed, noisy, with_faces_of_no_area, with_a_far_speck


@pytest.mark.parametrize("fault", [as_it_is, *FAULTS])
def test_a_fused_shape_falls_into_its_parts_whatever_its_faults(snowman, fault):
    vertices, faces, origin = fault(*snowman[:2], np.random.default_rng(0))
    result = score((vertices, faces), snowman[2][origin])
    assert result.parts == 3
    assert result.miou > 0.9


@pytest.mark.parametrize("fault", [soup, flipped_and_doubled, backed_by_most_of_a_copy])
def test_the_order_and_winding_of_faces_change_nothing(snowman, fault):
    vertices, faces, origin = fault(*snowman[:2], np.random.default_rng(1))
    assert (partwise.split((vertices, faces)).part_of == partwise.split(snowman[:2]).part_of[origin]).all()


def test_generated_shapes_that_it_has_not_seen_and_their_groups_as_evidence():
    bare, grouped = [], []
    for shape, truth in (make_assembly(seed, 50) for seed in range(8)):
        groups = FaceTable(tuple(map(str, range(truth.max() + 1))), truth)
        bare.append(score(shape, truth).miou)
        grouped.append(score(replace(shape, groups=groups), truth).miou)
    assert 0.7 < np.mean(bare) < np.mean(grouped) - 0.05


def test_every_count_is_exact_and_refines_the_one_before(snowman):
    parts = partwise.split(snowman[:2])
    coarser = np.zeros_like(parts.part_of)
    for count in range(1, parts.tree.leaf_count + 1, 7):
        part_of = parts.at(count).part_of
        assert len(np.unique(part_of)) == len(np.unique(part_of * count + coarser)) == count
        coarser = part_of
    assert (partwise.split(snowman[:2], 8).part_of == parts.at(8).part_of).all()
    with pytest.raises(partwise.PartwiseError, match=f"the most is {parts.tree.leaf_count}"):
        partwise.split(snowman[:2], 10_000)


def test_parts_are_numbered_by_size():
    shape, _ = make_assembly(0)
    assert (np.diff(np.bincount(partwise.split(shape).part_of, face_areas(shape))) < 1e-9).all()


def test_a_knob_survives_on_a_door_of_huge_faces_and_a_speck_does_not(boxes):
    door, knob = ((0, 0, 0), (0.8, 2, 0.04)), ((0.7, 1, 0.03), (0.73, 1.03, 0.07))
    speck = (0.2, 0.2, 0.3), (0.201, 0.201, 0.301)
    parts = partwise.split(boxes([door, knob, speck], grouped=False))
    assert parts.part_of.tolist() == [0] * 6 + [1] * 6 + [0] * 6


@pytest.mark.parametrize("size", [5, 500])
def test_a_floor_is_one_more_part(snowman, size):
    vertices, faces, truth = snowman
    floor = np.array([[-1, 0, -1], [2, 0, -1], [-1, 0, 2]]) * size - [0, 1, 0]
    part_of = partwise.split((np.vstack([vertices, floor]), np.vstack([faces, np.arange(3) + len(vertices)]))).part_of
    assert part_of[-1] not in part_of[:-1]
    assert len({np.median(part_of[:-1][truth == part]) for part in range(3)}) == 3


def test_materials_that_follow_no_part_are_seen_through(snowman):
    vertices, faces, truth = snowman
    pages = FaceTable(tuple(map(Material, "abc")), (vertices[faces[:, 0]] @ [1.3, 0.7, 1]).astype(int) % 3)
    assert score(Shape.from_arrays(vertices, faces, materials=pages), truth).miou > 0.85


def test_things_that_stand_apart_are_joined_last(boxes):
    first = [((0, 0, 0), (1, 0.1, 1)), ((0.4, 0.1, 0.4), (0.6, 1, 0.6))]
    both = boxes([*first, *(np.add(box, [2, 0, 0]) for box in first)], grouped=False)
    assert partwise.split(both, 2).part_of.reshape(2, -1).std(axis=1).tolist() == [0, 0]


def test_equal_things_side_by_side_are_a_part_each(boxes):
    row = boxes([((x, 0, z), (x + 1, 1, z + 1)) for x in (0, 1.1, 2.2) for z in (0, 1.1)], grouped=False)
    part_of = partwise.split(row).part_of.reshape(6, 6)
    assert len(np.unique(part_of)) == 6 and not part_of.std(axis=1).any()


def painted(vertices, faces, is_dark):
    colours = np.where(is_dark[:, None], [40, 50, 160, 255], [230, 200, 120, 255]).astype(np.uint8)
    return Shape.from_arrays(vertices, faces, colours=colours.repeat(3, axis=0))


def test_colour_is_evidence_of_a_boundary_and_stripes_are_not(snowman):
    def capsule(points):
        neck = 0.03 * np.exp(-np.square((points[:, 1] - 0.8) / 0.08))
        return np.linalg.norm(points - np.outer(points[:, 1].clip(-1, 1), [0, 1, 0]), axis=1) - 0.5 + neck

    vertices, faces = surface_nets(capsule, np.array([-0.7, -1.7, -0.7]), np.array([0.7, 1.7, 0.7]), 0.04)
    is_cap = vertices[faces].mean(axis=1)[:, 1] > 0.8
    plain, coloured = partwise.split((vertices, faces)), partwise.split(painted(vertices, faces, is_cap))
    assert coloured.tree.chances[-1] < plain.tree.chances[-1]
    assert np.mean(coloured.at(2).part_of == is_cap) > 0.99

    vertices, faces, truth = snowman
    assert score(painted(vertices, faces, np.sin(14 * vertices[faces[:, 0], 2]) > 0), truth).miou > 0.85


def test_mirror_twins_are_cut_alike():
    agreements = []
    for shape, _ in (make_assembly(seed, 50) for seed in range(20, 45)):
        centres = face_centres(shape)
        distances, twin = KDTree(centres).query(centres * [-1, 1, 1])
        if np.quantile(distances, 0.99) < 0.015 * np.ptp(centres):
            agreements.append(score(shape, partwise.split(shape).part_of[twin]).miou)
    assert len(agreements) > 3 and np.mean(agreements) > 0.85


def test_thousands_of_loose_pieces_are_no_trouble(boxes):
    corners = np.random.default_rng(0).random((2000, 3))
    shape = boxes(list(zip(corners, corners + 0.01, strict=True)), grouped=False)
    parts = partwise.split(shape, 5)
    assert (np.bincount(parts.part_of, face_areas(shape)) > 0).all()
    assert not parts.part_of.reshape(-1, 6).std(axis=1).any()


@pytest.mark.parametrize("faces", [[[0, 1, 2]], [[0, 1, 2], [0, 2, 1]], [[0, 1, 3, 2]], [[0, 1, 2], [1, 3, 2]]])
def test_a_flat_sheet_is_one_part(faces):
    assert len(partwise.split(([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]], faces)).parts) == 1


def test_a_mesh_with_no_area_is_refused():
    with pytest.raises(partwise.PartwiseError, match="none of its faces has any area"):
        partwise.split((np.outer(range(3), [1, 2, 3]), [[0, 1, 2]]))


@pytest.mark.parametrize("seed", range(20))
def test_any_tangle_of_triangles_gets_a_whole_tree(seed):
    rng = np.random.default_rng(seed)
    vertices = np.vstack([np.eye(3), rng.integers(4, size=(rng.integers(1, 30), 3))])
    faces = np.vstack([[0, 1, 2], rng.integers(len(vertices), size=(rng.integers(1, 200), 3))])
    parts = partwise.split((vertices, faces))
    assert len(parts.part_of) == len(faces)
    assert len(np.unique(parts.part_of)) == len(parts.parts)


@pytest.mark.parametrize("sides", [(1, 2, 0.7), (1, 1.5, 0.15), (1, 0.6, 0.3)])
@pytest.mark.parametrize("form", ["remeshed", "noisy"])
def test_a_plain_box_is_not_cut_along_its_edges(sides, form):
    box, rng = Shape.from_arrays(*solids.box((0, 0, 0), sides)[:2]), np.random.default_rng(0)
    if form == "noisy":
        shape = sample_surface(box, 8192, rng, noise=0.004).points
    else:
        shape = in_form(Segmented(box, np.zeros((1, box.face_count), int)), form, rng).shape
    assert len(partwise.split(shape).parts) == 1
