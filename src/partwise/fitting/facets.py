"""A mesh's working copy for fitting: its flat facets, and which of them meet without a crease."""

from typing import NamedTuple

import numpy as np

from partwise.fitting.clouds import Placing
from partwise.fitting.guessing import guess_plane
from partwise.fitting.surfaces import nearest, unpack
from partwise.geometry import vectors
from partwise.geometry.adjacency import Edges, find_edges, orient
from partwise.geometry.cleaning import CleanMesh
from partwise.geometry.compiled import compiled, put, row
from partwise.geometry.grouping import mean_by
from partwise.geometry.ragged import Lists
from partwise.geometry.triangles import area_vectors
from partwise.shape import Floats, Ints

SMOOTH = np.cos(np.radians(35))
"""So a prism of eleven sides or more passes for a cylinder."""
FINEST, COARSEST = 4e-6, 5e-4
"""A CAD program's own errors reach the first. A mesh that is rougher than the second is taken for a scan."""


class Facets(NamedTuple):
    """F sets of triangles that each lie in one plane, largest triangle first.

    Attributes:
        vertices: (V, 3).
        normals, centres: (F, 3). The normals point outwards.
        corners: each facet's vertices.
        beside, smooth: the facets that share an edge with it, and those of them with no crease between.
        joints: for each of the items of `smooth`, a vertex that the two share.
    """

    vertices: Floats
    normals: Floats
    centres: Floats
    areas: Floats
    corners: Lists
    beside: Lists
    smooth: Lists
    joints: Ints


def rounding_of(vertices: Floats, placing: Placing) -> float:
    """How far the file's number format may have moved a vertex, in the working copy's units."""
    some = np.unique(np.abs(vertices[:: len(vertices) // 5000 + 1]))
    some = some[some >= 10 ** np.floor(np.log10(some[-1]))]  # With so many significant digits, these are the coarsest.
    fractions = np.frexp(some)[0]
    is_single = len(some) > 8 and np.abs(fractions - fractions.astype(np.float32)).max() < 6e-9
    step = min(1.2e-7 * some[-1], np.inf if is_single else 1e-5 * placing.scale)
    for decimal in 10.0 ** np.arange(np.ceil(np.log10(step)), np.log10(COARSEST * placing.scale)):
        multiples = np.round(some / decimal)
        is_rounded = (np.abs(some - decimal * multiples) <= (6e-8 if is_single else 1e-14) * some).all()
        if is_rounded and np.count_nonzero(multiples % 10) > 8:  # Else the designer chose round numbers.
            step = decimal
    return 1.5 * step / placing.scale


def unevenness_of(mesh: CleanMesh) -> float:
    """How far from flat the flattest pairs of triangles are, as after compression. Beyond COARSEST, it is a scan."""
    edges = find_edges(mesh)
    corners = mesh.vertices[mesh.triangles]
    directed = area_vectors(corners)
    offsets = corners[edges.second].sum(axis=1) - corners[edges.first].sum(axis=1)
    areas = np.maximum(*(vectors.norm(directed[own]) for own in (edges.first, edges.second)))
    heights = np.abs(vectors.dot(directed[edges.first], offsets)) / (areas + 1e-30)
    return 8 * float(np.quantile(heights, 0.2)) if len(heights) else 0.0


def find_facets(mesh: CleanMesh, wound: Floats, tolerance: float) -> tuple[Facets, Ints]:
    """Also (T,) each triangle's facet. `wound` is (T, 3): the area vectors by the file's own winding."""
    corners, edges = mesh.vertices[mesh.triangles], find_edges(mesh)
    centres, directed = corners.mean(axis=1), area_vectors(corners)
    directed *= _outward_signs(edges, centres, directed, wound)[:, None]
    areas = vectors.norm(directed)
    is_within = mesh.piece[edges.first] == mesh.piece[edges.second]
    pairs = np.array([edges.first, edges.second])[:, is_within]
    first, second, ends = pairs.ravel(), pairs[::-1].ravel(), np.tile(edges.ends[is_within, 0], 2)
    touching = Lists.of_pairs(first, second, len(areas))
    # A narrow triangle that is only just off a plane is the first of a fillet.
    widths = 2 * areas / vectors.norm(corners - np.roll(corners, 1, axis=1)).max(axis=1)
    tolerances = 2 * (tolerance + np.minimum(FINEST, 0.003 * widths))
    facet = _flood_planes(mesh.vertices, mesh.triangles, touching, np.argsort(-areas, kind="stable"), tolerances)

    count, weights = facet.max() + 1, areas + 1e-30
    normals = vectors.unit(mean_by(facet, directed / weights[:, None], weights, count))
    first, second = facet[first], facet[second]
    is_other = first != second
    is_smooth = is_other & (vectors.dot(normals[first], normals[second]) > SMOOTH)
    return Facets(
        mesh.vertices,
        normals,
        mean_by(facet, centres, weights, count),
        np.bincount(facet, weights).astype(np.float64),
        Lists.of_pairs(np.repeat(facet, 3), mesh.triangles.ravel(), count),
        Lists.of_pairs(first[is_other], second[is_other], count),
        Lists.of_pairs(first[is_smooth], second[is_smooth], count),
        ends[is_smooth][np.unique((first * count + second)[is_smooth], return_index=True)[1]],
    ), facet


def _outward_signs(edges: Edges, centres: Floats, directed: Floats, wound: Floats) -> Floats:
    """(T,). The file's winding is believed where it is consistent, unless it turns a closed mesh inside out."""
    sheet, signs = orient(edges, centres, directed)
    votes = signs * vectors.dot(vectors.unit(directed), wound)
    signs = np.where((np.bincount(sheet, votes) < -0.8 * np.bincount(sheet, np.abs(votes)))[sheet], -signs, signs)
    return -signs if edges.rims.mean() < 0.01 and signs @ vectors.dot(centres, directed) < 0 else signs


@compiled
def _flood_planes(vertices: Floats, triangles: Ints, touching: Lists, order: Ints, tolerances: Floats) -> Ints:
    """A sliver's normal means nothing, so triangles are judged by their corners, against a plane that is refitted."""
    facet, queue, count = np.full(len(triangles), -1), np.empty(len(triangles), np.int64), 0
    corners = np.empty((3 * len(triangles), 3))
    for seed in order:
        if facet[seed] >= 0:
            continue
        facet[seed], queue[0], size, fitted = count, seed, 1, 0
        for corner in range(3):
            put(corners, corner, row(vertices, triangles[seed, corner]))
        while fitted < size:
            plane, fitted, done = unpack(guess_plane(corners[: 3 * size])), size, 0
            while done < size:
                for other in touching.items[touching.starts[queue[done]] : touching.starts[queue[done] + 1]]:
                    is_flat = facet[other] < 0
                    for corner in range(3 if is_flat else 0):
                        put(corners, 3 * size + corner, row(vertices, triangles[other, corner]))
                        is_flat &= abs(nearest(plane, row(corners, 3 * size + corner))[0]) < tolerances[other]
                    if is_flat:
                        facet[other], queue[size], size = count, other, size + 1
                done += 1
        count += 1
    return facet
