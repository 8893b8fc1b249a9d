import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from partwise.geometry.triangles import element_weights


@pytest.fixture(scope="session")
def matched():
    """Gives each true part that is over `least` of the shape, its match among the predicted parts, and their IoU."""

    def match(truth, shape, parts, least=0.0):
        shared = np.zeros((truth.max() + 1, max(len(parts.parts), truth.max() + 1)))
        np.add.at(shared, (truth, parts.part_of), element_weights(shape))
        ious = shared / (shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared + 1e-30)
        pairs = zip(*linear_sum_assignment(-ious), strict=True)
        return [(row, column, ious[row, column]) for row, column in pairs if shared[row].sum() > least * shared.sum()]

    return match
