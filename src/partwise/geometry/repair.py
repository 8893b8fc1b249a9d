"""A mesh as closed shells that face outwards, but for its cavities, and the faces that belong to none."""

from enum import IntEnum

import numpy as np

from partwise.geometry.caps import hole_fillings
from partwise.geometry.grouping import max_by, sum_by
from partwise.geometry.pieces import components, first_of_each, merge_copies, row_ids
from partwise.geometry.seams import coincident_vertices, face_ids, with_stitched_junctions, with_welded_seams
from partwise.geometry.shells import (
    THINNEST,
    any_by,
    closed_pairs,
    edge_ids,
    has_volume,
    imbalance,
    largest_by,
    measures,
    oriented_shells,
)
from partwise.geometry.surface import ADDED, Surface
from partwise.geometry.triangles import area_vectors
from partwise.geometry.vectors import dot, norm
from partwise.geometry.winding import enclosures, inverted_fractions
from partwise.shape import Bools, Ints

_LARGEST_OPENING = 1 / 3
"""Holes are closed if their area is at most this fraction of their shell's."""
_FLAT = 0.9
"""A shell is a sheet if its opening has this fraction of its area."""
_MOST_INVERTED = 0.25
"""The fraction of a filled shell's area that may be inside out."""


class Flaw(IntEnum):
    """Why a triangle is in no solid."""

    NONE = 0
    SHEET = 1
    OPENING = 2
    TANGLE = 3


def repaired(mesh: Surface, size: float) -> tuple[Surface, Ints, Ints]:
    """The closed shells of T triangles as a file has them; (T,) each one's `Flaw`; (T,) its copy in the shells.

    That is itself, or the one that was kept of a doubled face, or -1.
    Each step trusts the file less, and works on what the steps before it left.
    """
    vertex = coincident_vertices(mesh, size)
    rest = mesh.welded(vertex)
    solids = _indexed_shells(mesh.at(rest.source), size).welded(vertex)
    rest = with_welded_seams(rest.at(~np.isin(rest.source, solids.source)), size)
    face = np.full(len(mesh.source), -1)
    face[np.concatenate([solids.source, rest.source])] = face_ids(solids.plus(rest))
    solids = _plus(solids, _wound_shells(rest, size))

    rest = rest.at(~np.isin(face[rest.source], face[solids.source]))
    rest = with_stitched_junctions(rest.at(first_of_each(face_ids(rest))), size)
    # Given two sides, faces that branch, as at an inner wall, bound each cell that they enclose.
    cells = _wound_shells(rest.plus(rest.flipped(np.ones(len(rest.source), bool))), size)
    solids, rest = _plus(solids, cells), rest.at(~np.isin(rest.source, cells.source))
    flaw = np.zeros(face.max() + 2, np.int64)  # By `face`. The last is for -1, a triangle that collapsed.
    for by_part in False, True:
        if rest.source.size:
            filled, found = _filled_shells(rest, by_part, size)
            flaw[face[rest.source]] = found
            solids, rest = _plus(solids, filled), rest.at(found != Flaw.NONE)._replace(points=filled.points)

    solids = _separate_shells(solids, size)
    is_first, stand_in = _copies(solids)
    is_given, of_face = solids.source != ADDED, np.full(len(flaw), -1)
    of_face[face[solids.source[is_given]]] = stand_in[is_given]
    copy, kept = of_face[face], solids.source[is_given & is_first]
    copy[kept] = kept
    flaw[:-1][(flaw[:-1] == Flaw.NONE) & (of_face[:-1] < 0)] = Flaw.SHEET
    return _with_cavities(solids.at(is_first), mesh, face, size), flaw[face], copy


def _plus(solids: Surface, more: Surface) -> Surface:
    return solids.plus(more._replace(body=more.body + solids.body.max(initial=-1) + 1))


def _are_closed(shells: Surface) -> Bools:
    """(S,) by `body`."""
    return ~any_by(shells.body.repeat(3), imbalance(shells, edge_ids(shells, shells.body)) != 0)


def _solid_shells(shells: Surface, size: float) -> Surface:
    """Those that are closed and have a volume."""
    shells = shells.at(has_volume(*measures(shells, shells.body), size)[shells.body])
    return shells.at(_are_closed(shells)[shells.body])


def _indexed_shells(mesh: Surface, size: float) -> Surface:
    """The shells that the file's own vertex indices close."""
    mesh = mesh.at(np.sort(first_of_each(face_ids(mesh))))
    if not mesh.source.size:
        return mesh
    shell, is_flipped = oriented_shells(mesh, edge_ids(mesh))
    return _solid_shells(mesh.flipped(is_flipped)._replace(body=shell), size)


def _wound_shells(mesh: Surface, size: float) -> Surface:
    """The shells of a welded mesh that its winding tells apart where they touch."""
    if not (face := face_ids(mesh)).size:
        return mesh
    mesh = mesh.flipped(np.full(len(face), measures(mesh, np.zeros_like(face))[0][0] < -THINNEST * size**3))
    shell, is_flipped = oriented_shells(mesh, edge_ids(mesh), by_winding=True)
    mesh, twins = mesh.flipped(is_flipped)._replace(body=shell), row_ids(np.column_stack([shell, face]))
    # The backs of double-sided faces form one more shell, round all the others, and a repeated solid is covered twice.
    is_backing = ~any_by(shell, ~is_flipped | (np.bincount(face)[face] == 1))
    is_even = (mesh.tails < mesh.heads).reshape(-1, 3).sum(axis=1) == 2
    is_fin = (any_by(twins, is_even) & any_by(twins, ~is_even))[twins]  # Its front and back are in one shell.
    is_repeated = np.bincount(shell, ~is_fin * np.where(np.bincount(twins)[twins] > 1, 1, -1)) > 0
    return _solid_shells(mesh.at(~(is_backing | is_repeated)[shell] & ~is_fin), size)


def _separate_shells(solids: Surface, size: float) -> Surface:
    """A shell that meets itself along edges may be several, of which some are inside out or flat."""
    pairs = closed_pairs(solids, edge_ids(solids, solids.body))
    shell = components(len(solids.body), *(pairs.T // 3))
    volumes, areas = measures(solids, shell)
    is_kept = has_volume(np.abs(volumes), areas, size) & any_by(shell, solids.source != ADDED)
    return solids.flipped(volumes[shell] < 0)._replace(body=shell).at(is_kept[shell])


def _copies(solids: Surface) -> tuple[Bools, Ints]:
    """(T,) whether each triangle is in the first shell of its vertices, and (T,) a source in that shell."""
    if not solids.source.size:
        return np.zeros(0, bool), solids.source
    shell = row_ids(solids.body[:, None])
    same = merge_copies(shell.repeat(3), solids.tails)[::3]
    first = first_of_each(same)[same]
    return shell == shell[first], np.where(shell == shell[first], solids.source, solids.source[first])


def _filled_shells(mesh: Surface, by_part: bool, size: float) -> tuple[Surface, Ints]:
    """The shells that are solids once their small holes are filled, and (T,) the `Flaw` of each triangle.

    With `by_part` no shell spans two parts, so a part may close although what it is attached to cannot.
    """
    shell, is_flipped = oriented_shells(mesh, edge_ids(mesh, mesh.part if by_part else None))
    mesh, count = mesh.flipped(is_flipped)._replace(body=shell), shell.max() + 1
    vectors = area_vectors(mesh.soup)
    areas = sum_by(shell, norm(vectors), count)
    is_sheet = norm(sum_by(shell, vectors, count)) >= _FLAT * areas

    rim = np.flatnonzero((imbalance(mesh, edge_ids(mesh, shell)) > 0) & ~is_sheet[shell].repeat(3))
    fillings = hole_fillings(mesh, rim)
    openings = np.bincount(fillings.body, fillings.areas, count)
    closed = mesh.plus(fillings)
    volumes = measures(closed, closed.body)[0]
    closed = closed.flipped(volumes[closed.body] < 0)

    is_sheet |= ~has_volume(np.abs(volumes), areas, size)
    is_open = openings > _LARGEST_OPENING * areas
    inverted = inverted_fractions(closed, closed.body, ~is_sheet & ~is_open & (openings > 0), size)
    is_tangled = ~_are_closed(closed) | (inverted > _MOST_INVERTED)
    flaw = np.select([is_sheet, is_open, is_tangled], [Flaw.SHEET, Flaw.OPENING, Flaw.TANGLE], Flaw.NONE)
    return closed.at(flaw[closed.body] == Flaw.NONE), flaw[shell]


def _with_cavities(solids: Surface, mesh: Surface, face: Ints, size: float) -> Surface:
    """With each shell that lies within another, and that `mesh` winds against it, flipped and in its body."""
    shell = row_ids(solids.body[:, None])
    solids, count = solids._replace(body=shell), shell.max(initial=-1) + 1
    if count < 2:
        return solids
    soup = solids.soup
    vectors, is_given = area_vectors(soup), solids.source != ADDED
    # Double-sided faces cancel, and so say nothing.
    facing = sum_by(face + 1, area_vectors(mesh.soup), face.max() + 2)[face[solids.source] + 1]
    weights = norm(vectors) * is_given
    agreement = np.sign(dot(vectors, facing)) * (norm(facing) > weights / 2)
    volumes = measures(solids, shell)[0]
    if np.bincount(shell, agreement * weights) / np.bincount(shell, weights) @ volumes < 0:
        agreement = -agreement  # The whole file is inside out.
    is_suspect = np.bincount(shell, weights * (agreement < 0)) > 0.1 * np.bincount(shell, weights)
    if not is_suspect.any():
        return solids

    inner, outer, fraction = enclosures(solids._replace(body=0 * shell), shell, is_suspect, size)
    bounds = max_by(shell, np.hstack([soup.max(axis=1), -soup.min(axis=1)]), count)
    is_within = (fraction == 1) & (bounds[inner] < bounds[outer]).all(axis=1)
    inner, outer = inner[is_within], outer[is_within]
    nearest, body = largest_by(inner, -volumes[outer]), np.arange(count)
    for pair in nearest[np.argsort(-volumes[inner[nearest]])]:
        if body[outer[pair]] == outer[pair]:  # What lies in a cavity is a solid again.
            body[inner[pair]] = outer[pair]
    return solids.flipped(body[shell] != shell)._replace(body=body[shell])
