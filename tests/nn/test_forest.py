import numpy as np
import pytest

from partwise.nn.forest import Forest


@pytest.fixture
def forest():
    rows = np.random.default_rng(0).uniform(-1, 1, (2000, 3))
    return Forest.fit(rows, 3 * (rows[:, 0] * rows[:, 1] > 0), np.ones(2000), trees=20, leaves=200, seed=0)


def test_the_arrays_classify_unseen_rows(forest):
    rows = np.random.default_rng(1).uniform(-1, 1, (500, 3))
    votes = forest.predict_proba(rows, 5)
    assert votes.sum(axis=1) == pytest.approx(1)
    assert (votes.argmax(axis=1) == 3 * (rows[:, 0] * rows[:, 1] > 0)).mean() > 0.9


def test_a_forest_that_walks_in_circles_is_refused(forest):
    forest.check(3, 4)
    forest.left[0, 1] = 1
    with pytest.raises(ValueError, match="not a forest"):
        forest.check(3, 4)
