from dataclasses import replace

import numpy as np
import pytest

from partwise.errors import PartwiseError
from partwise.labelling.features import PAIRWISE_FEATURES, UNARY_FEATURES, region_features
from partwise.labelling.regions import MAX_REGIONS, component_regions
from partwise.shape import FaceTable, Shape
from partwise.synth.chairs import make_chair

APART = [((0, 0, 0), (2, 2, 2)), ((3, 0, 0), (4, 1, 1))]
TWO_BOXES = [0] * 6 + [1] * 6


def quads(shape):
    return shape.corners.reshape(-1, 4)


def test_pieces_are_regions_even_in_one_group(boxes):
    assert component_regions(boxes(APART, grouped=False))[1].tolist() == TWO_BOXES


def test_groups_are_regions_even_in_one_piece(boxes):
    shape = replace(boxes(APART[:1]), groups=FaceTable(("side", "lid"), np.array([0, 0, 0, 1, 0, 0])))
    assert component_regions(shape)[1].tolist() == [0, 0, 0, 1, 0, 0]


def test_soup_is_welded(boxes):
    shape = boxes(APART)
    soup = Shape.from_arrays(shape.vertices[shape.corners], np.arange(48).reshape(-1, 4))
    assert component_regions(soup)[1].tolist() == TWO_BOXES


def test_closed_solids_that_share_a_corner_stay_apart(boxes):
    assert component_regions(boxes([APART[0], ((2, 0, 0), (3, 1, 1))], grouped=False))[1].tolist() == TWO_BOXES


def test_doubled_faces_and_faces_with_no_area_get_a_region_and_change_nothing(boxes):
    shape = boxes(APART, grouped=False)
    vertices = np.vstack([shape.vertices, [[3.5, 1.2, 0.5], [np.nan] * 3]])
    faces = np.vstack([quads(shape), quads(shape)[:3, [0, 3, 2, 1]], [[16] * 4]])
    regions, region_of = component_regions(Shape.from_arrays(vertices, faces))
    assert region_of.tolist() == [*TWO_BOXES, 0, 0, 0, 1]
    assert region_features(regions).unary == pytest.approx(region_features(component_regions(shape)[0]).unary, abs=1e-3)


def test_a_solid_and_its_inside_out_copy_are_one_region(boxes):
    shape = boxes([*APART, *APART], grouped=False)
    faces = np.vstack([quads(shape)[:12], quads(shape)[12:, [0, 3, 2, 1]]])
    assert component_regions(Shape.from_arrays(shape.vertices, faces))[1].tolist() == TWO_BOXES * 2


def test_a_speck_far_away_changes_nothing(boxes):
    speck = ((1e6, 0, 0), (1e6, 0, 0))
    regions, region_of = component_regions(boxes([*APART, speck], grouped=False))
    assert region_of[:12].tolist() == TWO_BOXES
    assert region_features(regions).unary == pytest.approx(
        region_features(component_regions(boxes(APART))[0]).unary, abs=1e-3
    )


@pytest.mark.parametrize("vertices", [np.zeros((3, 3)), [[0, 0, 0], [1, 1, 1], [2, 2, 2]]])
def test_a_mesh_with_no_area_is_refused(vertices):
    with pytest.raises(PartwiseError, match="any area"):
        component_regions(Shape.from_arrays(vertices, [[0, 1, 2]]))


def test_thousands_of_tiny_pieces_are_gathered_and_large_ones_kept(boxes):
    crumbs = np.random.default_rng(0).uniform(0, 4, (3000, 3))
    regions, region_of = component_regions(boxes([*APART, *zip(crumbs, crumbs + 0.01, strict=True)]))
    assert len(regions) <= MAX_REGIONS
    assert region_of[:12].tolist() == TWO_BOXES
    assert region_of[12:].min() == 2


def test_flat_sheets_have_finite_measurements():
    vertices = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [2, 0, 0], [3, 0, 0], [2, 1, 0]]
    description = region_features(component_regions(Shape.from_arrays(vertices, [[0, 1, 2], [3, 4, 5]]))[0])
    assert (description.unary.shape, description.pairwise.shape) == ((2, UNARY_FEATURES), (2, 2, PAIRWISE_FEATURES))
    assert all(np.isfinite(array).all() for array in vars(description).values())


@pytest.mark.parametrize("seed", range(3))
def test_order_units_and_origin_do_not_matter(seed):
    rng, shape = np.random.default_rng(seed), make_chair(seed).shape
    faces, order = rng.permutation(shape.face_count), rng.permutation(len(shape.vertices))
    polygons = np.split(np.argsort(order)[shape.corners], shape.face_starts[1:-1])
    other = Shape(
        shape.vertices[order] * 1024 + 5e6,
        np.concatenate([polygons[face] for face in faces]),
        np.concatenate([[0], np.cumsum(shape.face_sizes[faces])]),
        groups=FaceTable(shape.groups.items, shape.groups.of_face[faces]),
    )
    (regions, region_of), (other_regions, other_region_of) = component_regions(shape), component_regions(other)
    assert (other_region_of == region_of[faces]).all()
    assert other_regions.points == pytest.approx(regions.points, abs=1e-4)
