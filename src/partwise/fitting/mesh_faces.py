"""A CAD mesh's faces: its exact curved regions, and the rest as planes or free forms."""

import numpy as np

from partwise.fitting.evidence import FEW, Region, is_evidence, turns_of
from partwise.fitting.facets import Facets
from partwise.fitting.guessing import guess_plane
from partwise.fitting.mesh_freeform import find_freeform, join_freeform
from partwise.fitting.rounding import FINEST
from partwise.fitting.surfaces import CONE, CYLINDER, KIND, Surface, project
from partwise.fitting.tessellation import Claims
from partwise.geometry.ragged import members_of
from partwise.shape import Bools, Floats, Ints, looked_up

LOOSE = 1.5e-4
"""Where two curved faces cross, CAD programs draw the edge only about this exactly."""
_SLIVER = 2e-3
"""And a sliver's vertex may be this far off."""
_MANY = 3000


def find_faces(facets: Facets, is_seed: Bools, tolerance: float, loosest: float) -> tuple[list[Surface | None], Ints]:
    """Each face's surface, or None if it is freeform; and (F,) each facet's face. `is_seed` is (F,)."""
    claims = Claims(facets)
    claims.search(tolerance, is_seed, 3)
    for looser in (own for own in (loosest / 5, loosest) if own > 2 * tolerance):
        surfaces, face = _with_planes(facets, _settled(claims))
        is_free = find_freeform(facets, surfaces, face, tolerance)[face]
        if is_free.sum() > _MANY and facets.areas[is_free].sum() > 0.7 * facets.areas.sum():
            break  # It is no CAD mesh.
        claims.search(looser, is_free, FEW + 1)
    surfaces, face = _with_planes(facets, _rejoined(facets, _with_stragglers(facets, _settled(claims))))
    is_free = find_freeform(facets, surfaces, face, tolerance)
    _, leaders, joined = np.unique(join_freeform(facets, face, is_free), return_index=True, return_inverse=True)
    return [None if is_free[own] else surfaces[own] for own in leaders], joined[face]


def _settled(claims: Claims) -> list[Region]:
    """What is left of each region, where that is still evidence."""
    owned = members_of(claims.owner, len(claims.surfaces))
    regions = (_without_flats(claims.facets, own) for own in map(Region, claims.surfaces, owned) if len(own.facets))
    return [own for own in regions if is_evidence(claims.facets, own)]


def _without_flats(facets: Facets, region: Region) -> Region:
    """A flat that is milled on a shaft is a chord of it too, but a much wider one than its facets."""
    if region.surface[KIND] != CYLINDER:
        return region
    turns = turns_of(facets, region)
    is_flat = (turns > 1.8 * np.quantile(turns, 0.8)) & (facets.corners.sizes_of(region.facets) > 3)
    return Region(region.surface, region.facets[~is_flat])


def _owners(facets: Facets, regions: list[Region]) -> Ints:
    owner = np.full(len(facets.areas), -1)
    for number, region in enumerate(regions):
        owner[region.facets] = number
    return owner


def _with_stragglers(facets: Facets, regions: list[Region]) -> list[Region]:
    """A curved face takes in the slivers that it surrounds, triangles with a vertex slightly off, and cut facets."""
    owner, beside = _owners(facets, regions), facets.beside
    sags = [np.abs(project(surface, facets.centres[members])[0]).max() for surface, members in regions]
    largest = [facets.areas[members].max() for _, members in regions]
    for is_first in True, False, False:
        is_stray = (owner < 0) & (facets.corners.sizes <= 8)
        for facet in np.unique(beside.items[is_stray[beside.items] & (owner[beside.owners] >= 0)]):
            around = owner[beside.at(facet)]
            own = np.bincount(around[around >= 0]).argmax()
            surface = regions[own].surface
            misses = project(surface, facets.vertices[facets.corners.at(facet)])[0]
            is_smooth = own in owner[facets.smooth.at(facet)] and misses.max() < LOOSE
            is_sliver = (around == own).sum() > 1 and len(misses) <= 4 and np.abs(misses).max() < _SLIVER
            is_rough = len(misses) == 3 and np.abs(misses).max() < LOOSE
            is_cut = is_first and surface[KIND] <= CONE and -1.1 * sags[own] < misses.min() < -FINEST
            if facets.areas[facet] <= largest[own] and (is_sliver or (is_smooth and (is_rough or is_cut))):
                owner[facet] = own
    return [Region(region.surface, own) for region, own in zip(regions, members_of(owner, len(regions)), strict=True)]


def _rejoined(facets: Facets, regions: list[Region]) -> list[Region]:
    """Those that touch on one surface are one. Stragglers may have stood between them."""
    owner, joined = _owners(facets, regions), np.arange(len(regions))
    pairs = np.unique(owner[[facets.beside.owners, facets.beside.items]], axis=1)
    for own, other in sorted(pairs.T[pairs.min(axis=0) >= 0].tolist(), key=lambda pair: -len(regions[pair[0]].facets)):
        surface, (its_surface, members) = regions[joined[own]].surface, regions[other]
        if (len(members), other) < (len(regions[own].facets), own) and surface[KIND] == its_surface[KIND]:
            misses = project(surface, facets.vertices[facets.corners.joined(members)])[0]
            joined[other] = joined[own] if np.abs(misses).max() < LOOSE / 5 else joined[other]
    owned = members_of(looked_up(joined, owner), len(regions))
    return [Region(region.surface, own) for region, own in zip(regions, owned, strict=True) if len(own)]


def _with_planes(facets: Facets, regions: list[Region]) -> tuple[Floats, Ints]:
    """(S, WIDTH) surfaces, with a plane for each facet that is left; and (F,) each facet's."""
    face = _owners(facets, regions)
    left = np.flatnonzero(face < 0)
    face[left] = len(regions) + np.arange(len(left))
    planes = [guess_plane(facets.vertices[facets.corners.at(own)]) for own in left]
    return np.array([region.surface for region in regions] + planes), face
