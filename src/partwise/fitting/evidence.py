"""Whether some facets of a mesh really are a curved surface's, or only happen to fit it."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from partwise.fitting.facets import Facets
from partwise.fitting.rounding import COARSEST, FINEST
from partwise.fitting.surfaces import (
    AXIS,
    BEND,
    CONE,
    CYLINDER,
    FREEDOMS,
    KIND,
    POINT,
    SPHERE,
    TORUS,
    Surface,
    Unpacked,
    nearest,
    project,
)
from partwise.geometry import vectors
from partwise.geometry.compiled import ORIGIN, compiled, dot, minus, moved, row
from partwise.shape import Floats, Ints

FEW = 4
"""So few facets are weak evidence for a curved surface."""
SAG = 0.006
"""A mesher keeps its facets closer than this to the surface. Those of a part with few, wide flats are farther."""
_MOST_CORNERS = 1000
"""How many of a neighbouring facet's corners count. One plane may run into the fillets of thousands of holes."""


class Region(NamedTuple):
    surface: Surface
    facets: Ints


def fades_out(facets: Facets, region: Region) -> bool:
    """Whether it ended only because a smooth shape drifted away. Past a true face's edge, the misses leap.

    If the vertices beyond it are on the surface too, as where slivers were refused, nothing has drifted.
    """
    own = np.unique(facets.corners.joined(region.facets))
    others = np.setdiff1d(facets.smooth.joined(region.facets), region.facets)
    beyond = np.setdiff1d(facets.corners.sampled(others, _MOST_CORNERS), own)
    inside, outside = (np.abs(project(region.surface, facets.vertices[some])[0]) for some in (own, beyond))
    return bool(len(beyond) > 3 and FINEST / 20 < np.median(outside) < 15 * np.quantile(inside, 0.4))


def is_evidence(facets: Facets, region: Region) -> bool:
    """Whether the fit is more than symmetry would give anyway.

    The ends of a symmetric profile of three segments lie on a circle. Unless the segments are equal, they are more
    likely a face between two chamfers.
    """
    surface, members = region
    kind, points = int(surface[KIND]), facets.vertices[np.unique(facets.corners.joined(members))]
    if len(members) < 3 or len(points) < FREEDOMS[kind] + 2:
        return False
    if kind in (CYLINDER, CONE):
        turns, sags = turns_of(facets, region), np.abs(project(surface, facets.centres[members])[0])
        if kind == CONE and np.quantile(turns, 0.25) > 0.33 * math.cos(surface[BEND]):
            return False  # A flat pyramid has no creases, however few its sides.
        is_even = len(members) > 3 or turns.max() < 1.05 * turns.min()
        return bool(len(members) > FEW + 1 or (sags.max() < SAG and is_even))
    if np.isin(facets.beside.joined(members), members).sum() < 2 * (len(members) + 1):
        return False  # It is a strip with no vertex inside it, and so shows no second curvature.
    offsets = points - surface[POINT]
    for axis in [surface[AXIS]] if kind == TORUS else np.linalg.eigh(np.cov(points.T))[1].T:
        profile, rings = np.column_stack([offsets @ axis, vectors.norm(np.cross(offsets, axis))]), list[Floats]()
        while len(profile) and len(rings) < 5:
            rings.append(profile[0])
            profile = profile[vectors.norm(profile - profile[0]) > 0.02 * np.sqrt(facets.areas[members].min())]
        if len(rings) < 5:
            gaps = np.sort(pdist(rings))[: len(rings) - 1]
            return len(rings) > (3 if kind == TORUS else 2) and bool(gaps[-1] < 1.3 * gaps[0])
    return True


def turns_of(facets: Facets, region: Region) -> Floats:
    """For each of its facets, the sine of the widest angle between that and the surface."""
    sizes = facets.corners.sizes_of(region.facets)
    corners, centres = facets.vertices[facets.corners.joined(region.facets)], facets.centres[region.facets]
    normals = project(region.surface, 0.99 * corners + 0.01 * np.repeat(centres, sizes, axis=0))[1]  # Not at an apex.
    sines = vectors.norm(np.cross(normals, np.repeat(facets.normals[region.facets], sizes, axis=0)))
    return np.maximum.reduceat(sines, np.cumsum(sizes) - sizes)


@compiled
def lies_on(surface: Unpacked, facets: Facets, facet: int, tolerance: float) -> bool:
    """Whether the facet is a chord of the surface. A disc that closes a rounded end is not, though its rim is on it."""
    centre, normal, bulge, turn = row(facets.centres, facet), row(facets.normals, facet), 0.0, 0.0
    corners = facets.corners.items[facets.corners.starts[facet] : facets.corners.starts[facet + 1]]
    is_cut, has_ruling, is_span, first, last = False, False, False, ORIGIN, ORIGIN
    for corner in corners:
        inward = minus(centre, row(facets.vertices, corner))
        distance, own = nearest(surface, row(facets.vertices, corner))
        if not distance < tolerance:
            return False
        if distance < -tolerance:
            is_cut = True
        else:
            has_ruling |= max(dot(own, first), dot(own, last)) > 1 - 1e-6
            first, last = own if dot(first, first) == 0 else first, own
            is_span |= dot(own, first) < 1 - 1e-6
        # Not at the corner itself, which may be a cone's apex.
        sine = math.sqrt(abs(1 - dot(nearest(surface, moved(centre, inward, -0.9))[1], normal) ** 2))
        bulge, turn = max(bulge, sine * math.sqrt(dot(inward, inward))), max(turn, sine)
    if is_cut:  # Cutting or subdividing a mesh leaves vertices on its facets, inside a cylinder or a cone.
        return has_ruling and is_span and surface[0] <= CONE and turn < 0.3
    # In a fine mesh, many chords are flat enough to make one facet, such as a ring round the top of a torus.
    sag = nearest(surface, row(facets.largest_centres, facet))[0]
    if len(corners) > 5 and abs(sag) < min(0.02 * facets.largest_lengths[facet] + 2 * FINEST, COARSEST):
        return True
    sag, own = nearest(surface, centre)
    if len(corners) > 5 and (surface[0] >= SPHERE or 1 - dot(own, normal) ** 2 > 0.5 * turn**2 + 1e-6):
        return False
    # Some programs leave steeply folded triangles on a cone.
    return turn < (0.9 if len(corners) == 3 else 0.5) and abs(sag) < bulge + tolerance
