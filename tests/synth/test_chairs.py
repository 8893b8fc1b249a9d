import numpy as np
import pytest
import trimesh
from scipy.sparse.csgraph import connected_components

from partwise.synth.chairs import make_chair

CHAIRS = [make_chair(seed) for seed in range(40)]
each_chair = pytest.mark.parametrize("chair", CHAIRS[:20], ids=lambda chair: chair.shape.name)


def pieces_of(chair):
    faces = chair.shape.corners.reshape(-1, 3)
    return [
        trimesh.Trimesh(chair.shape.vertices, faces[chair.parts.part_of == part], process=False)
        for part in range(len(chair.parts.parts))
    ]


def test_a_seed_gives_one_chair_and_each_seed_another():
    np.testing.assert_array_equal(make_chair(3).shape.vertices, CHAIRS[3].shape.vertices)
    assert len({chair.shape.vertices.tobytes() for chair in CHAIRS}) == len(CHAIRS)


def test_every_style_turns_up():
    assert {part.label.removeprefix("chair/chair_") for chair in CHAIRS for part in chair.parts.parts} == {
        *("arm/arm_horizontal_bar", "arm/arm_near_vertical_bar", "arm/arm_sofa_style"),
        *("back/back_frame", "back/back_surface"),
        *("base/pedestal_base/central_support", "base/pedestal_base/pedestal"),
        *("base/regular_leg_base/bar_stretcher", "base/regular_leg_base/leg", "base/regular_leg_base/runner"),
        *("base/star_leg_base/central_support", "base/star_leg_base/star_leg_set"),
        *("seat/seat_frame", "seat/seat_support", "seat/seat_surface"),
    }


@each_chair
def test_parts_are_true_instances_in_groups_that_give_nothing_away(chair):
    shape, parts = chair.shape, chair.parts
    parts.check_fits(shape)
    assert parts.made_by is None
    assert len({part.name for part in parts.parts}) == len(parts.parts)
    assert shape.groups.items == tuple(f"mesh{index}" for index in range(len(parts.parts)))
    np.testing.assert_array_equal(shape.groups.of_face, parts.part_of)
    assert len({part.label.split("/")[2] for part in parts.parts if "chair_base" in part.label}) == 1


@each_chair
def test_it_is_closed_solids_that_hold_together_and_stand_as_a_chair_does(chair):
    pieces = pieces_of(chair)
    assert all(piece.is_volume and piece.area_faces.min() > 0 for piece in pieces)
    assert chair.shape.face_count < 5000

    low, high = np.array([piece.bounds for piece in pieces]).swapaxes(0, 1)
    overlap = (low[:, None] <= high).all(axis=2)
    assert connected_components(overlap & overlap.T)[0] == 1
    assert low[:, 1].min() == 0 and 0.75 < high[:, 1].max() < 1.1

    seat = [part.name for part in chair.parts.parts].index("seat_surface_1")
    for part, top, front in zip(chair.parts.parts, high[:, 1], high[:, 2], strict=True):
        assert (top > high[seat, 1]) == part.label.startswith(("chair/chair_back", "chair/chair_arm"))
        assert front < 0 or "chair_back" not in part.label
