import numpy as np
import pytest

from partwise.grammar import Grammar
from partwise.metrics import confusion_matrix, score_labelling

GRAMMAR = Grammar(("stool/base/leg", "stool/base/foot", "stool/seat", "stool/unused"))


def test_ious_are_pooled_over_shapes_and_cover_inner_labels():
    first = confusion_matrix(np.array([0, 1, 2]), np.array([0, 0, 2]), np.array([1.0, 1, 2]), GRAMMAR)
    second = confusion_matrix(np.array([0, 2, -1]), np.array([0, -1, 1]), np.array([10.0, 10, 20]), GRAMMAR)
    score = score_labelling([first, second], GRAMMAR)
    expected = {"stool/base": 1, "stool/base/leg": 2 / 3, "stool/base/foot": 0, "stool/seat": 2 / 3}
    assert score.ious == pytest.approx(expected)
    assert score.miou == pytest.approx(7 / 12)
    assert score.accuracy == pytest.approx((0.75 + 0.5) / 2)


def test_labels_with_no_root_word_all_count():
    grammar = Grammar(("leg", "seat"))
    table = confusion_matrix(np.array([0, 1]), np.array([0, 1]), np.ones(2), grammar)
    assert score_labelling([table], grammar).ious == {"leg": 1, "seat": 1}
