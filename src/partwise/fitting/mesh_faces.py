"""A CAD mesh's faces: its exact curved regions, and the rest as planes or free forms."""

import numpy as np

from partwise.fitting.facets import FINEST, SMOOTH, Facets
from partwise.fitting.guessing import guess_plane
from partwise.fitting.surfaces import CONE, CYLINDER, KIND, PLANE, SPHERE, Surface, project, project_each
from partwise.fitting.tessellation import FEW, Claims, Region, is_evidence, turns_of
from partwise.geometry.pieces import components
from partwise.geometry.ragged import members_of
from partwise.geometry.vectors import dot, norm
from partwise.shape import Bools, Floats, Ints, looked_up

LOOSE = 1.5e-4
"""Where two curved faces cross, CAD programs draw the edge only about this exactly."""
_TANGENT = 0.005
_MOSAIC = 4
"""So many small facets in a row, with no crease between them, are a free form."""


def find_faces(facets: Facets, tolerance: float) -> tuple[list[Surface | None], Ints]:
    """Each face's surface, or None if it is freeform; and (F,) each facet's face."""
    claims = Claims(facets)
    claims.search(tolerance, np.ones(len(facets.areas), bool), 3)
    regions = _settled(claims)
    for looser in (own for own in (LOOSE / 5, LOOSE) if own > 2 * tolerance):
        _, face, is_free = _faces(facets, regions, tolerance)
        claims.search(looser, is_free[face], FEW + 1)
        regions = _settled(claims)
    surfaces, face, is_free = _faces(facets, _rejoined(facets, _with_stragglers(facets, regions)), tolerance)
    first, second = face[facets.beside.owners], face[facets.beside.items]
    is_smooth = dot(facets.normals[facets.beside.owners], facets.normals[facets.beside.items]) > SMOOTH
    is_crumb = (
        np.bincount(sheet := components(len(face), facets.smooth.owners, facets.smooth.items))[sheet] < 3 * _MOSAIC
    )
    is_joined = is_free[first] & is_free[second] & (is_smooth | is_crumb[facets.beside.owners])
    _, leaders, merged = np.unique(components(len(surfaces), first[is_joined], second[is_joined]), True, True)
    return [None if is_free[own] else surfaces[own] for own in leaders], merged[face]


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
    for is_first in True, False, False:
        is_stray = (owner < 0) & (facets.corners.sizes <= 8)
        for facet in np.unique(beside.items[is_stray[beside.items] & (owner[beside.owners] >= 0)]):
            around = owner[beside.at(facet)]
            own = np.bincount(around[around >= 0]).argmax()
            surface, members = regions[own]
            misses = project(surface, facets.vertices[facets.corners.at(facet)])[0]
            is_smooth = own in owner[facets.smooth.at(facet)]
            is_sliver = (around == own).sum() > 1 and len(misses) <= 4 and np.abs(misses).max() < 2e-3
            is_rough = is_smooth and len(misses) == 3 and np.abs(misses).max() < LOOSE
            is_cut = is_smooth and is_first and surface[KIND] <= CONE and misses.max() < FINEST
            is_cut = (
                is_cut
                and -1.1 * sags[own] < misses.min() < -FINEST
                and facets.areas[facet] < facets.areas[members].max()
            )
            if is_sliver or is_rough or is_cut:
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


def _faces(facets: Facets, regions: list[Region], tolerance: float) -> tuple[Floats, Ints, Bools]:
    """(S, WIDTH) surfaces, with a plane for each facet that is left; (F,) each facet's; (S,) which are free forms."""
    face = _owners(facets, regions)
    left = np.flatnonzero(face < 0)
    face[left] = len(regions) + np.arange(len(left))
    planes = [guess_plane(facets.vertices[facets.corners.at(own)]) for own in left]
    surfaces = np.array([region.surface for region in regions] + planes)

    is_free = _mosaics(facets, surfaces, face, tolerance)
    return surfaces, face, _with_islands(facets, face, is_free)


def _mosaics(facets: Facets, surfaces: Floats, face: Ints, tolerance: float) -> Bools:
    """(S,). True faces are tangent, or meet at a crease. The pieces of a free form meet at slight angles."""
    is_border = face[facets.smooth.owners] != face[facets.smooth.items]
    here, there = facets.smooth.owners[is_border], facets.smooth.items[is_border]
    first, second, joints = face[here], face[there], facets.vertices[facets.joints[is_border]]
    sines = norm(np.cross(project_each(surfaces, first, joints)[1], project_each(surfaces, second, joints)[1]))
    widest_beside = np.zeros(len(surfaces))
    np.maximum.at(widest_beside, first, facets.areas[there])
    is_plane, is_cone = (surfaces[:, KIND] == kind for kind in (PLANE, CONE))
    is_weak = np.where(is_plane, np.bincount(face, facets.areas) < 4 * widest_beside, np.bincount(face) <= FEW)
    owners = face[facets.corners.owners]
    is_off = np.abs(project_each(surfaces, owners, facets.vertices[facets.corners.items])[0]) > tolerance
    is_rough = (surfaces[:, KIND] >= SPHERE) & (np.bincount(owners, is_off) > np.bincount(owners) / 2)
    is_linked = is_weak[first] & is_weak[second] & ((sines > _TANGENT) | (is_plane[first] & is_plane[second]))
    is_linked |= is_cone[first] & is_cone[second] & (sines > _TANGENT) & (sines < 0.26)  # A revolved spline's bands.
    is_linked |= is_rough[first] & (is_rough | is_cone)[second]
    group = components(len(surfaces), first[is_linked], second[is_linked])
    return np.bincount(group)[group] >= _MOSAIC


def _with_islands(facets: Facets, face: Ints, is_free: Bools) -> Bools:
    """Some patches of a free form fit by chance, or are ringed by creases. They are small, and it surrounds them."""
    is_border = face[facets.beside.owners] != face[facets.beside.items]
    here, there, count = facets.beside.owners[is_border], facets.beside.items[is_border], len(is_free)
    is_alike = (dot(facets.normals[here], facets.normals[there]) > SMOOTH) | (facets.corners.sizes[here] <= 4)
    is_alike &= facets.areas[here] < 20 * facets.areas[there]
    is_small = np.bincount(face, facets.areas) < 6 * np.bincount(face[here], facets.areas[there], count)
    for _ in range(4):
        shores = np.bincount(face[here], is_alike & is_free[face[there]], count)
        is_free = is_free | (is_small & (shores > 0.6 * np.bincount(face[here], minlength=count)))
    return is_free
