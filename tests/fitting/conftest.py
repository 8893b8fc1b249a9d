import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from partwise.geometry.triangles import element_weights


@pytest.fixture(scope="session")
def matched():
    """Gives each true part above `min_fraction` of the shape, its match among the predicted parts, and their IoU."""

    def match(truth, shape, parts, min_fraction=0.0):
        shared = np.zeros((truth.max() + 1, max(len(parts.parts), truth.max() + 1)))
        np.add.at(shared, (truth, parts.part_of), element_weights(shape))
        ious = shared / (shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared + 1e-30)
        pairs = zip(*linear_sum_assignment(-ious), strict=True)
        is_large = shared.sum(axis=1) > min_fraction * shared.sum()
        return [(row, column, ious[row, column]) for row, column in pairs if is_large[row]]

    return match
