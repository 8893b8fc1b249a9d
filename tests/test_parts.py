import numpy as np
import pytest
from scipy.cluster.hierarchy import cut_tree, linkage

from partwise import PartwiseError
from partwise.parts import MadeBy, MergeTree, Part, Parts, Source
from partwise.shape import Shape

TRIANGLE = np.eye(3)


def tree(leaf_of=(0, 1, 2, 2), merges=((2, 0), (1, 3)), chances=(0.9, 0.2)):
    return MergeTree(np.array(leaf_of), np.array(merges), np.array(chances))


@pytest.mark.parametrize("seed", range(5))
def test_cuts_agree_with_scipy_and_are_numbered_by_lowest_leaf(seed):
    links = linkage(np.random.default_rng(seed).normal(size=(30, 2)), "average")
    merged = MergeTree(np.arange(30), links[:, :2].astype(int), np.zeros(29))
    for count in range(1, 31):
        ours, theirs = merged.cut(count), cut_tree(links, count).ravel()
        assert np.array_equal(ours[:, None] == ours, theirs[:, None] == theirs)
        assert list(dict.fromkeys(ours)) == list(range(count))


def test_invalid_points_share_a_last_part_at_every_level():
    parts = Parts.from_tree(tree(leaf_of=(0, -1, 1, 2, -1)), 2, Source("a.xyz", "point"), MadeBy("split"))
    assert parts.parts == (Part("part_1"), Part("part_2"), Part("invalid"))
    assert parts.part_of.tolist() == [0, 2, 1, 0, 2]
    assert parts.at(3).part_of.tolist() == [0, 3, 1, 2, 3]
    assert parts.at(1).made_by == MadeBy("split")


def test_a_tree_may_have_one_leaf():
    single = MergeTree(np.zeros(4, int), np.zeros((0, 2), int), np.zeros(0))
    assert Parts.from_tree(single, 1, Source("a.obj")).parts == (Part("part_1"),)


@pytest.mark.parametrize(
    ("count", "message"), [(4, "the most is 3"), (0, "1 or more"), (1.5, "whole"), (True, "whole")]
)
def test_a_count_out_of_range_is_refused(count, message):
    with pytest.raises(PartwiseError, match=message):
        Parts.from_tree(tree(), 2, Source("a.obj")).at(count)


def test_parts_with_no_tree_cannot_be_cut_again():
    with pytest.raises(PartwiseError, match="no merge tree"):
        Parts((Part(),), np.zeros(1, int), Source("a.obj")).at(1)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"leaf_of": (0, 1, 2, 3)}, "does not exist"),
        ({"leaf_of": (0, 1, 2, -2)}, "does not exist"),
        ({"leaf_of": (0, 2)}, "leaf 1 has no"),
        ({"leaf_of": (0.0, 1.0, 2.0)}, "whole numbers"),
        ({"merges": (0, 1)}, "pairs"),
        ({"merges": ((0, 3), (1, 2))}, "not been made"),
        ({"merges": ((0, 1), (1, 3))}, "twice"),
        ({"chances": (0.5,)}, "one for each merge"),
        ({"chances": (0.5, np.nan)}, "from 0 to 1"),
    ],
)
def test_a_damaged_tree_is_refused(fields, message):
    with pytest.raises(PartwiseError, match=message):
        tree(**fields)


def test_a_cloud_keeps_its_invalid_points_but_needs_a_valid_one():
    cloud = Shape.from_points([[0, 0, 0], [np.inf, -np.inf, 0], [np.nan, 0, 0]])
    assert (cloud.is_cloud, cloud.element, cloud.element_count) == (True, "point", 3)
    assert cloud.is_finite.tolist() == [True, False, False]
    with pytest.raises(PartwiseError, match="finite"):
        Shape.from_points(cloud.vertices[1:])
    with pytest.raises(PartwiseError, match="normals"):
        Shape.from_points(TRIANGLE, TRIANGLE[:2])


def test_the_parts_of_a_cloud_and_of_a_mesh_do_not_fit_each_other():
    cloud, mesh = Shape.from_points(TRIANGLE[:1]), Shape.from_arrays(TRIANGLE, [[0, 1, 2]])
    for shape, wrong, message in [(cloud, mesh, "of points, but"), (mesh, cloud, "is a point cloud")]:
        parts = Parts((Part(),), np.zeros(1, int), Source.from_shape(shape))
        parts.check_fits(shape)
        with pytest.raises(PartwiseError, match=message):
            parts.check_fits(wrong)
