"""A mesh's working copy for fitting: its flat facets, and which of them meet without a crease."""

from typing import NamedTuple

import numpy as np

from partwise.fitting.guessing import guess_plane
from partwise.fitting.rounding import FINEST
from partwise.fitting.surfaces import nearest, unpack
from partwise.geometry import vectors
from partwise.geometry.adjacency import Edges
from partwise.geometry.cleaning import CleanMesh
from partwise.geometry.compiled import compiled, put, row
from partwise.geometry.grouping import mean_by
from partwise.geometry.ragged import Lists
from partwise.shape import Floats, Ints

SMOOTH = np.cos(np.radians(35))
"""So a prism of eleven sides or more passes for a cylinder."""


class Facets(NamedTuple):
    """F sets of triangles that each lie in one plane, largest triangle first.

    Attributes:
        vertices: (V, 3).
        normals, centres: (F, 3). The normals point outwards.
        corners: each facet's vertices.
        beside, smooth: the facets that share an edge with it, and those of them with no crease between.
        joints: for each of the items of `smooth`, a vertex that the two share.
        largest_centres, largest_lengths: the (F, 3) centroid and (F,) longest edge of each facet's largest triangle.
    """

    vertices: Floats
    normals: Floats
    centres: Floats
    areas: Floats
    corners: Lists
    beside: Lists
    smooth: Lists
    joints: Ints
    largest_centres: Floats
    largest_lengths: Floats


def find_facets(mesh: CleanMesh, edges: Edges, outward: Floats, tolerance: float) -> tuple[Facets, Ints]:
    """Also (T,) each triangle's facet. `outward` is (T, 3) area vectors."""
    corners, areas = mesh.vertices[mesh.triangles], vectors.norm(outward) + 1e-30
    is_within = mesh.piece[edges.first] == mesh.piece[edges.second]
    pairs = np.array([edges.first, edges.second])[:, is_within]
    first, second, order = pairs.ravel(), pairs[::-1].ravel(), np.argsort(-areas, kind="stable")
    # A narrow triangle that is only just off a plane is the first of a fillet.
    lengths = vectors.norm(corners - np.roll(corners, 1, axis=1)).max(axis=1)
    widths = 2 * areas / lengths
    tolerances = 2 * (tolerance + np.minimum(FINEST, 0.003 * widths))
    facet = _flood_planes(mesh.vertices, mesh.triangles, Lists.of_pairs(first, second, len(areas)), order, tolerances)

    # Where two solids touch, a facet has triangles of both, which face opposite ways.
    largest = order[np.unique(facet[order], return_index=True)[1]]
    count, signs = len(largest), np.sign(vectors.dot(outward, outward[largest[facet]]))
    normals = vectors.unit(mean_by(facet, outward * (signs / areas)[:, None], areas, count))
    first, second, ends = facet[first], facet[second], np.tile(edges.ends[is_within, 0], 2)
    cosines, is_other = vectors.dot(normals[first], normals[second]), first != second
    is_smooth = is_other & (np.where(np.tile(edges.plain[is_within], 2), cosines, np.abs(cosines)) > SMOOTH)
    return Facets(
        mesh.vertices,
        normals,
        mean_by(facet, corners.mean(axis=1), areas, count),
        np.bincount(facet, areas).astype(np.float64),
        Lists.of_pairs(np.repeat(facet, 3), mesh.triangles.ravel(), count),
        Lists.of_pairs(first[is_other], second[is_other], count),
        Lists.of_pairs(first[is_smooth], second[is_smooth], count),
        ends[is_smooth][np.unique((first * count + second)[is_smooth], return_index=True)[1]],
        corners[largest].mean(axis=1),
        lengths[largest],
    ), facet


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
