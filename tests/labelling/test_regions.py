from dataclasses import replace

import numpy as np
import pytest

from partwise.errors import PartwiseError
from partwise.labelling.features import PAIRWISE_FEATURES, UNARY_FEATURES, region_features
from partwise.labelling.regions import MAX_REGIONS, has_modelled_parts, oversegment_by_components, oversegment_shape
from partwise.shape import FaceTable, Material, Shape
from partwise.synth.chairs import make_chair

APART = [((0, 0, 0), (2, 2, 2)), ((3, 0, 0), (4, 1, 1))]
TWO_BOXES = [0] * 6 + [1] * 6


def quads(shape):
    return shape.corners.reshape(-1, 4)


def test_components_are_regions_even_in_one_group(boxes):
    assert oversegment_by_components(boxes(APART, grouped=False))[1].tolist() == TWO_BOXES


def test_groups_are_regions_even_in_one_piece(boxes):
    shape = replace(boxes(APART[:1]), groups=FaceTable(("side", "lid"), np.array([0, 0, 0, 1, 0, 0])))
    assert oversegment_by_components(shape)[1].tolist() == [0, 0, 0, 1, 0, 0]


def test_soup_is_welded(boxes):
    shape = boxes(APART)
    soup = Shape.from_arrays(shape.vertices[shape.corners], np.arange(48).reshape(-1, 4))
    assert oversegment_by_components(soup)[1].tolist() == TWO_BOXES


def test_closed_solids_that_share_a_corner_stay_apart(boxes):
    assert oversegment_by_components(boxes([APART[0], ((2, 0, 0), (3, 1, 1))], grouped=False))[1].tolist() == TWO_BOXES


def test_doubled_faces_and_faces_with_no_area_get_a_region_and_change_nothing(boxes):
    shape = boxes(APART, grouped=False)
    vertices = np.vstack([shape.vertices, [[3.5, 1.2, 0.5], [np.nan] * 3]])
    faces = np.vstack([quads(shape), quads(shape)[:3, [0, 3, 2, 1]], [[16] * 4]])
    regions, region_of, _ = oversegment_by_components(Shape.from_arrays(vertices, faces))
    assert region_of.tolist() == [*TWO_BOXES, 0, 0, 0, 1]
    assert region_features(regions).unary == pytest.approx(
        region_features(oversegment_by_components(shape)[0]).unary, abs=1e-3
    )


def test_a_solid_and_its_inside_out_copy_are_one_region(boxes):
    shape = boxes([*APART, *APART], grouped=False)
    faces = np.vstack([quads(shape)[:12], quads(shape)[12:, [0, 3, 2, 1]]])
    assert oversegment_by_components(Shape.from_arrays(shape.vertices, faces))[1].tolist() == TWO_BOXES * 2


def test_a_speck_far_away_changes_nothing(boxes):
    speck = ((1e6, 0, 0), (1e6, 0, 0))
    regions, region_of, _ = oversegment_by_components(boxes([*APART, speck], grouped=False))
    assert region_of[:12].tolist() == TWO_BOXES
    assert region_features(regions).unary == pytest.approx(
        region_features(oversegment_by_components(boxes(APART))[0]).unary, abs=1e-3
    )


@pytest.mark.parametrize("vertices", [np.zeros((3, 3)), [[0, 0, 0], [1, 1, 1], [2, 2, 2]]])
def test_a_mesh_with_no_area_is_refused(vertices):
    with pytest.raises(PartwiseError, match="any area"):
        oversegment_by_components(Shape.from_arrays(vertices, [[0, 1, 2]]))


def test_thousands_of_tiny_pieces_are_gathered_and_large_ones_kept(boxes):
    crumbs = np.random.default_rng(0).uniform(0, 4, (3000, 3))
    regions, region_of, _ = oversegment_by_components(boxes([*APART, *zip(crumbs, crumbs + 0.01, strict=True)]))
    assert len(regions) <= MAX_REGIONS
    assert region_of[:12].tolist() == TWO_BOXES
    assert region_of[12:].min() == 2


def test_flat_sheets_have_finite_features():
    vertices = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [2, 0, 0], [3, 0, 0], [2, 1, 0]]
    features = region_features(oversegment_by_components(Shape.from_arrays(vertices, [[0, 1, 2], [3, 4, 5]]))[0])
    assert (features.unary.shape, features.pairwise.shape) == ((2, UNARY_FEATURES), (2, 2, PAIRWISE_FEATURES))
    assert all(np.isfinite(array).all() for array in features)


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
    (regions, region_of, _), (other_regions, other_region_of, _) = map(oversegment_by_components, (shape, other))
    assert (other_region_of == region_of[faces]).all()
    assert other_regions.points == pytest.approx(regions.points, abs=1e-4)


def test_one_group_a_few_or_one_for_each_material_are_too_coarse(table):
    shape = table(1).shape
    group = shape.groups.of_face
    assert has_modelled_parts(shape)
    assert has_modelled_parts(replace(shape, materials=FaceTable((Material("oak"), Material("ash")), group % 2)))
    assert not has_modelled_parts(replace(shape, groups=None))
    assert not has_modelled_parts(replace(shape, groups=FaceTable(("oak", "ash"), group % 2)))
    assert not has_modelled_parts(replace(shape, materials=FaceTable(tuple(map(Material, "abcdefg")), group)))


@pytest.mark.parametrize("seed", range(3))
def test_levels_nest_and_regions_stand_where_the_files_own_would(table, seed):
    shape = table(seed).shape
    regions, region_of, levels = oversegment_shape(replace(shape, groups=None))
    assert levels[-1].tolist() == list(range(len(regions)))
    assert len(set(zip(levels[0], levels[1], strict=True))) == levels[1].max() + 1
    assert len(set(zip(region_of, shape.groups.of_face, strict=True))) == len(set(region_of))
    components = oversegment_by_components(shape).regions
    assert np.allclose(regions.bounds, components.bounds, atol=1e-4)
    assert regions.areas.sum() == pytest.approx(components.areas.sum(), rel=1e-3)


def test_merged_regions_keep_their_box_and_share_points_by_area(boxes):
    regions = oversegment_by_components(boxes([((0, 0, 0), (3, 3, 3)), ((5, 0, 0), (6, 1, 1))])).regions
    both = regions.merge(np.zeros(2, int))
    assert np.array_equal(both.bounds, regions.bounds)
    assert (both.points[0, :, 0] > 0.3).mean() == pytest.approx(0.1, abs=0.01)
