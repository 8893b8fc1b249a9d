from dataclasses import replace

import numpy as np
import pytest

from partwise.labelling.regions import has_modelled_parts, oversegment_by_components, oversegment_shape
from partwise.shape import FaceTable, Material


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
    own = oversegment_by_components(shape).regions
    assert np.allclose(regions.bounds, own.bounds, atol=1e-4)
    assert regions.areas.sum() == pytest.approx(own.areas.sum(), rel=1e-3)


def test_merged_regions_keep_their_box_and_share_points_by_area(boxes):
    regions = oversegment_by_components(boxes([((0, 0, 0), (3, 3, 3)), ((5, 0, 0), (6, 1, 1))])).regions
    both = regions.merge(np.zeros(2, int))
    assert np.array_equal(both.bounds, regions.bounds)
    assert (both.points[0, :, 0] > 0.3).mean() == pytest.approx(0.1, abs=0.01)
