"""How exact a file's coordinates are. Lengths are in the working copy's units, of which `scale` is the length."""

import numpy as np

from partwise.geometry.adjacency import Edges
from partwise.geometry.cleaning import CleanMesh
from partwise.geometry.triangles import area_vectors
from partwise.geometry.vectors import dot, norm
from partwise.shape import Floats

FINEST, COARSEST = 4e-6, 5e-4
"""A CAD program's own errors reach the first. A mesh that is rougher than the second is taken for a scan."""


def rounding_of(vertices: Floats, scale: float) -> float:
    """How far its number format may have moved one of a mesh's (V, 3) vertices, given in the file's units."""
    some = np.unique(np.abs(vertices[:: len(vertices) // 5000 + 1]))
    some = some[some >= 10 ** np.floor(np.log10(some[-1]))]  # With so many significant digits, these are the coarsest.
    fractions = np.frexp(some)[0]
    is_single = len(some) > 8 and np.abs(fractions - fractions.astype(np.float32)).max() < 6e-9
    step = min(1.2e-7 * some[-1], np.inf if is_single else 1e-5 * scale)
    for decimal in 10.0 ** np.arange(np.ceil(np.log10(step)), np.log10(COARSEST * scale)):
        multiples = np.round(some / decimal)
        is_rounded = (np.abs(some - decimal * multiples) <= (6e-8 if is_single else 1e-14) * some).all()
        if is_rounded and np.count_nonzero(multiples % 10) > 8:  # Else the designer chose round numbers.
            step = decimal
    return 1.5 * step / scale


def unevenness_of(mesh: CleanMesh, edges: Edges) -> float:
    """How far from flat the flattest pairs of triangles are, by count or by area, as after compression."""
    corners = mesh.vertices[mesh.triangles]
    vectors = area_vectors(corners)
    offsets = corners[edges.second].sum(axis=1) - corners[edges.first].sum(axis=1)
    smaller, larger = np.sort(norm(vectors)[[edges.first, edges.second]], axis=0) + 1e-30
    heights = np.abs(dot(vectors[edges.first], offsets)) / larger
    if not len(heights):
        return 0.0
    return 8 * float(min(np.quantile(heights, 0.2, weights=own, method="inverted_cdf") for own in (None, smaller)))


def grid_step(points: Floats) -> float:
    """The step to which (N, 3) points were rounded, or 0. A raster has a step on two axes too, but not on the third."""
    steps = []
    for column in points[:: len(points) // 20_000 + 1].T:
        gaps = np.diff(np.unique(column))
        if len(gaps) < 7:
            return 0.0
        step = np.quantile(gaps, 0.2)
        steps.append(step * (np.mean(np.abs(gaps / step - np.round(gaps / step).clip(1)) < 0.05) > 0.9))
    return float(min(steps))
