"""Mass properties of a mesh, whose closed components are taken as solid and whose open ones as thin shells."""

from typing import NamedTuple, Self

import numpy as np

from partwise.geometry.grouping import max_by, mean_by, sum_by
from partwise.geometry.mesh import CleanMesh, face_adjacency, orient_faces
from partwise.geometry.triangles import area_vectors, triangle_areas
from partwise.geometry.vectors import dot, norm, packed_eigenvalues, packed_outer
from partwise.shape import Bools, Floats, Ints

_DOUBLED_AREA_RATIO = 1.8  # A component with this many times its cleaned area has doubled faces.
_MAX_FLUX_ERROR, _MAX_GAP, _MIN_VOLUME = 0.1, 0.03, 1e-7
"""Of a closed component: as fractions of its volume, of its area, and of its area to the power 1.5."""


class MassProperties(NamedTuple):
    """A volume, its (3,) centre, and its (3, 3) covariance about that."""

    volume: float
    centre: Floats
    covariance: Floats

    @classmethod
    def from_moments(cls, moments: Floats, min_width: float) -> Self:
        """From (4, 4) moments. It is no flatter than a plate of `min_width`, so its inertia is always a valid one."""
        centre = moments[:3, 3] / moments[3, 3]
        variances, axes = np.linalg.eigh(moments[:3, :3] / moments[3, 3] - np.outer(centre, centre))
        return cls(float(moments[3, 3]), centre, axes * variances.clip(min_width**2 / 12) @ axes.T)

    def inertia(self, density: float) -> Floats:
        """The (3, 3) inertia tensor about the centre."""
        return density * self.volume * (np.trace(self.covariance) * np.eye(3) - self.covariance)


def mesh_moments(soup: Floats, mesh: CleanMesh, wall: float) -> tuple[Floats, float]:
    """The (4, 4) moments of a mesh, and how much of their volume is open components taken as `wall` thick.

    `soup` is the (T, 3, 3) triangles as the file winds them, and `mesh` is the same, cleaned in place.
    """
    component, soup_component, count = mesh.component, mesh.component[mesh.triangle_of], mesh.component.max() + 1
    triangles = mesh.vertices[mesh.triangles]
    centroids, areas = triangles.mean(axis=1), triangle_areas(triangles)
    centres, component_areas = mean_by(component, centroids, areas, count), np.bincount(component, areas, count)

    # Only the file's winding distinguishes a cavity from a solid, but not where faces are doubled or flipped.
    cones, volumes = _signed_volumes(soup, soup_component, centres)
    volumes *= np.bincount(soup_component, triangle_areas(soup), count) < _DOUBLED_AREA_RATIO * component_areas
    signs = np.where(_are_cavities(centroids, component, volumes), 1, np.sign(volumes))
    moments = simplex_moments(np.hstack([soup, centres[soup_component, None]]), cones * signs[soup_component])

    is_inward = orient_faces(face_adjacency(mesh), centroids, area_vectors(triangles))[1] < 0
    outward = np.where(is_inward[:, None, None], triangles[:, ::-1], triangles)
    cones, oriented_volumes = _signed_volumes(outward, component, centres)
    is_solid = (oriented_volumes > 0) & (volumes == 0)
    moments += simplex_moments(np.hstack([outward, centres[component, None]]), cones * is_solid[component])

    # An open handle cannot hold more than its box, however thick shells are.
    offsets = triangles - centres[component, None]
    packed = (packed_outer(offsets).sum(axis=1) + packed_outer(offsets.sum(axis=1))) / 12
    boxes = np.sqrt(12 * packed_eigenvalues(mean_by(component, packed, areas, count))).clip(wall).prod(axis=1)
    widths = np.minimum(wall, boxes / component_areas.clip(1e-30)) * (~is_solid & (volumes == 0))
    return moments + simplex_moments(triangles, areas * widths[component]), float(widths @ component_areas)


def simplex_moments(corners: Floats, sizes: Floats) -> Floats:
    """(4, 4) the integral of (x, 1) times itself, over (S, k, 3) triangles or tetrahedra that weigh (S,) `sizes`."""
    count = corners.shape[1]
    points = np.concatenate([corners, np.ones((len(corners), count, 1))], axis=2)
    terms = *points.transpose(1, 0, 2), points.sum(axis=1)
    return np.sum([(term.T * sizes) @ term for term in terms], axis=0) / (count * (count + 1))


def _signed_volumes(triangles: Floats, component: Ints, centres: Floats) -> tuple[Floats, Floats]:
    """(T,) the signed volume between each triangle and its component's centre; and their sums, or 0 if it is open.

    By the divergence theorem a closed surface holds the same volume along every axis. That test tolerates cracks.
    """
    vectors, offsets, count = area_vectors(triangles), triangles.mean(axis=1) - centres[component], len(centres)
    fluxes = sum_by(component, offsets[:, :, None] * vectors[:, None], count)
    volumes, areas = np.trace(fluxes, axis1=1, axis2=2) / 3, np.bincount(component, norm(vectors), count)
    errors = np.linalg.norm(fluxes - volumes[:, None, None] * np.eye(3), axis=(1, 2))
    is_closed = (errors < _MAX_FLUX_ERROR * abs(volumes)) & (norm(sum_by(component, vectors, count)) < _MAX_GAP * areas)
    return dot(offsets, vectors) / 3, volumes * (is_closed & (abs(volumes) > _MIN_VOLUME * areas**1.5))


def _are_cavities(centroids: Floats, component: Ints, volumes: Floats) -> Bools:
    """Whether each component faces inwards, within the box of a larger one that faces outwards."""
    low, high = -max_by(component, -centroids, len(volumes)), max_by(component, centroids, len(volumes))
    capacity, is_cavity = volumes.clip(0), np.zeros(len(volumes), bool)
    for inner in np.flatnonzero(volumes < 0) if capacity.any() else ():
        hosts = np.flatnonzero((capacity > -volumes[inner]) & (low < low[inner]).all(1) & (high > high[inner]).all(1))
        capacity[hosts[:1]] += volumes[inner]
        is_cavity[inner] = hosts.size > 0
    return is_cavity
