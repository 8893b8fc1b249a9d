"""The matter that a mesh stands for: solid where a piece of it is closed, and a thin wall where it is not."""

from typing import NamedTuple

import numpy as np

from partwise.geometry.grouping import max_by, mean_by, sum_by
from partwise.geometry.mesh import CleanMesh, face_adjacency, orient_faces
from partwise.geometry.triangles import area_vectors, triangle_areas
from partwise.geometry.vectors import dot, norm, packed_eigenvalues, packed_outer
from partwise.shape import Floats, Ints


class MassProperties(NamedTuple):
    """A volume, its (3,) centre, and its (3, 3) covariance about that."""

    volume: float
    centre: Floats
    covariance: Floats

    @classmethod
    def from_moments(cls, moments: Floats, thinnest: float) -> "MassProperties":
        """From (4, 4) moments. It is no flatter than a plate of `thinnest`, so its inertia is always a valid one."""
        centre = moments[:3, 3] / moments[3, 3]
        variances, axes = np.linalg.eigh(moments[:3, :3] / moments[3, 3] - np.outer(centre, centre))
        return cls(float(moments[3, 3]), centre, axes * variances.clip(thinnest**2 / 12) @ axes.T)

    def inertia(self, density: float) -> Floats:
        """(3, 3) about the centre."""
        return density * self.volume * (np.trace(self.covariance) * np.eye(3) - self.covariance)


def simplex_moments(corners: Floats, sizes: Floats) -> Floats:
    """(4, 4) the integral of (x, 1) times itself, over (S, k, 3) triangles or tetrahedra that weigh (S,) `sizes`."""
    count = corners.shape[1]
    points = np.concatenate([corners, np.ones((len(corners), count, 1))], axis=2)
    terms = *points.transpose(1, 0, 2), points.sum(axis=1)
    return np.sum([(term.T * sizes) @ term for term in terms], axis=0) / (count * (count + 1))


def mesh_moments(given: Floats, mesh: CleanMesh, wall: float) -> tuple[Floats, float]:
    """The (4, 4) moments of a mesh, and the volume among them that is only its open pieces taken as `wall` thick.

    Args:
        given: (T, 3, 3) the triangles as the file winds them.
        mesh: their working copy, in place.
    """
    count, given_piece = mesh.component.max() + 1, mesh.component[mesh.triangle_of]
    triangles = mesh.vertices[mesh.triangles]
    middles, areas = triangles.mean(axis=1), triangle_areas(triangles)
    centres, piece_areas = mean_by(mesh.component, middles, areas, count), np.bincount(mesh.component, areas, count)

    # Only the file's winding tells a cavity from a solid, but it says nothing where faces are doubled or flipped.
    cones, volumes = _signed_volumes(given, given_piece, centres)
    volumes *= np.bincount(given_piece, triangle_areas(given), count) < 1.8 * piece_areas
    signs = np.where(_are_cavities(middles, mesh.component, volumes), 1, np.sign(volumes))
    moments = _tetrahedron_moments(given, centres[given_piece], cones * signs[given_piece])

    is_inward = orient_faces(face_adjacency(mesh), middles, area_vectors(triangles))[1] < 0
    outward = np.where(is_inward[:, None, None], triangles[:, ::-1], triangles)
    cones, rewound = _signed_volumes(outward, mesh.component, centres)
    is_solid = (rewound > 0) & (volumes == 0)
    moments += _tetrahedron_moments(outward, centres[mesh.component], cones * is_solid[mesh.component])

    # An open handle cannot hold more than its box, however thick walls are.
    offsets = triangles - centres[mesh.component, None]
    packed = (packed_outer(offsets).sum(axis=1) + packed_outer(offsets.sum(axis=1))) / 12
    boxes = np.sqrt(12 * packed_eigenvalues(mean_by(mesh.component, packed, areas, count))).clip(wall).prod(axis=1)
    walls = np.minimum(wall, boxes / piece_areas.clip(1e-30)) * (~is_solid & (volumes == 0))
    return moments + simplex_moments(triangles, areas * walls[mesh.component]), float(walls @ piece_areas)


def _signed_volumes(triangles: Floats, piece: Ints, centres: Floats) -> tuple[Floats, Floats]:
    """(T,) the signed volume between each triangle and its piece's centre; and (P,) their sums, or 0 if it is open.

    By the divergence theorem a closed surface holds the same volume along every axis. That test forgives cracks.
    """
    vectors, offsets, count = area_vectors(triangles), triangles.mean(axis=1) - centres[piece], len(centres)
    fluxes = sum_by(piece, offsets[:, :, None] * vectors[:, None], count)
    volumes, areas = np.trace(fluxes, axis1=1, axis2=2) / 3, np.bincount(piece, norm(vectors), count)
    misfits = np.linalg.norm(fluxes - volumes[:, None, None] * np.eye(3), axis=(1, 2))
    is_closed = (misfits < 0.1 * np.abs(volumes)) & (norm(sum_by(piece, vectors, count)) < 0.03 * areas)
    return dot(offsets, vectors) / 3, volumes * (is_closed & (np.abs(volumes) > 1e-7 * areas**1.5))


def _are_cavities(middles: Floats, piece: Ints, volumes: Floats) -> Floats:
    """(P,) whether each piece faces inwards, within the box of a larger one that faces outwards."""
    low, high = -max_by(piece, -middles, len(volumes)), max_by(piece, middles, len(volumes))
    room, found = volumes.clip(0), np.zeros(len(volumes))
    for inner in np.flatnonzero(volumes < 0) if room.any() else ():
        hosts = np.flatnonzero((room > -volumes[inner]) & (low < low[inner]).all(1) & (high > high[inner]).all(1))
        room[hosts[:1]] += volumes[inner]
        found[inner] = hosts.size
    return found


def _tetrahedron_moments(triangles: Floats, tips: Floats, volumes: Floats) -> Floats:
    return simplex_moments(np.concatenate([triangles, tips[:, None]], axis=1), volumes)
