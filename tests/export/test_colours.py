import pytest
from scipy.spatial.distance import pdist

from partwise.export.colours import UNLABELLED_COLOUR, label_colours
from partwise.io.appearance import srgb_to_linear


@pytest.mark.parametrize(("count", "least_distance"), [(12, 55), (40, 35), (64, 25)])
def test_labels_differ_from_each_other_and_from_grey(boxes, count, least_distance):
    colours = label_colours(boxes([None, *(f"label_{index}" for index in range(count))])[1])
    assert colours[None] == UNLABELLED_COLOUR
    assert pdist(list(colours.values())).min() > least_distance


def test_the_order_of_parts_does_not_matter(boxes):
    assert label_colours(boxes(["leg", "seat", "leg"])[1]) == label_colours(boxes(["seat", "leg"])[1])


def test_srgb_to_linear():
    assert srgb_to_linear([0, 128, 255]) == pytest.approx([0, 0.21586, 1], abs=1e-5)
