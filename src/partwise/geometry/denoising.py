"""Take a scanner's noise out of a mesh's working copy, where every edge would otherwise look like a crease."""

import numpy as np
from scipy.sparse import csr_array

from partwise.geometry.cleaning import CleanMesh
from partwise.geometry.vectors import norm
from partwise.shape import Floats

CALM, MOST_ROUNDS = 0.11, 12
"""A mesh is noisy if a quarter of its edges fold one way, and another quarter the other, by more than CALM radians."""
COARSE = 0.04
"""With edges longer than this, folds are the shape itself."""


def smoothing_rounds(folds: Floats, lengths: Floats) -> int:
    """From the signed angles and the lengths of a clean mesh's edges, how much smoothing it needs. Most need none."""
    if not folds.size or np.median(lengths) > COARSE:
        return 0
    ridges, valleys = np.quantile(folds, [0.25, 0.75])
    return int(np.clip(min(valleys, -ridges) / CALM, 0, MOST_ROUNDS))


def smoothed(mesh: CleanMesh, rounds: int) -> CleanMesh:
    """Each round moves every vertex towards its neighbours' mean. None moves farther than the usual edge is long."""
    starts, ends = mesh.triangles[:, [0, 1, 2, 1, 2, 0]].ravel(), mesh.triangles[:, [1, 2, 0, 0, 1, 2]].ravel()
    count, vertices = len(mesh.vertices), mesh.vertices
    averaging = csr_array((1 / np.bincount(starts)[starts], (starts, ends)), shape=(count, count))
    for _ in range(rounds):
        vertices = 0.4 * vertices + 0.6 * (averaging @ vertices)
    usual = np.median(norm(mesh.vertices[mesh.triangles[:, 0]] - mesh.vertices[mesh.triangles[:, 1]]))
    shifts = vertices - mesh.vertices
    return mesh._replace(vertices=mesh.vertices + shifts * (usual / np.maximum(norm(shifts), usual))[:, None])
