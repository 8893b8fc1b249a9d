"""Seams: welding them, stitching T-junctions, and separating shells that share an edge."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import IntEnum

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.geometry.grouping import any_by, argmax_by, component_labels, first_indices, max_by, row_ids, sum_by
from partwise.geometry.hole_filling import cap_cuts, fill_holes
from partwise.geometry.mesh import WELD_TOLERANCE, merge_duplicate_components, weld_vertices
from partwise.geometry.shells import (
    ADDED_FACE,
    MIN_SOLID_THICKNESS,
    RepairMesh,
    containment_fractions,
    edge_ids,
    edge_imbalance,
    has_volume,
    inverted_fractions,
    manifold_pairs,
    orient_shells,
    radial_pairs,
    repair_mesh_to_shape,
    twin_half_edges,
    volumes_and_areas,
)
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import dot, fits_float32, norm, unit
from partwise.parts import Parts
from partwise.shape import Bools, Floats, Ints, Shape, remap_indices

_READER_WELD_TOLERANCE = 2e-7
"""Vertices this close, as a fraction of the shape's size, are one to a program that reads the file."""
_MAX_SEAM_WIDTH = 1e-4
"""As a fraction of the shape's size."""
_T_JUNCTION_CANDIDATES = 16


def _coincident_vertices(surface: RepairMesh, size: float) -> Ints:
    """(V,) for each point, the first that a reader of an STL file might not tell from it."""
    vertex = np.arange(len(surface.points))
    used = np.flatnonzero(np.bincount(surface.tails))
    points = surface.points[used]
    points = points.astype(np.float32).astype(np.float64) if fits_float32(points) else points
    place = weld_vertices((points * (WELD_TOLERANCE / _READER_WELD_TOLERANCE / size)).clip(-1e12, 1e12))
    vertex[used] = used[first_indices(place)[place]]
    return vertex


def _face_ids(surface: RepairMesh) -> Ints:
    """(T,) one id from 0 for the triangles of the same three vertices, whichever way they face."""
    return row_ids(np.sort(surface.triangles, axis=1))


def _weld_seams(surface: RepairMesh, size: float) -> RepairMesh:
    """With the vertices of open borders joined where they differ only by rounding."""
    _, ends, tolerance = _boundary_half_edges(surface.select(first_indices(_face_ids(surface))), size)
    border, vertex = np.unique(ends), np.arange(len(surface.points))
    pairs = KDTree(surface.points[border]).query_pairs(tolerance, output_type="ndarray")
    place = component_labels(len(border), *pairs.T)
    vertex[border] = border[first_indices(place)[place]]
    return surface.weld(vertex)


def _stitch_t_junctions(surface: RepairMesh, size: float) -> RepairMesh:
    """With each open side split at the vertices of other open sides that lie on it."""
    sides, ends, tolerance = _boundary_half_edges(surface, size)
    border, apexes, found = np.unique(ends), surface.apexes, [np.zeros((0, 2), np.int64)]
    tree = KDTree(surface.points[border])
    while sides.size:  # Each round splits what is left of a side near its middle.
        tail, head = surface.points[ends.T]
        near = border[tree.query((tail + head) / 2, range(1, min(_T_JUNCTION_CANDIDATES, len(border)) + 1))[1]]
        lengths, offsets = norm(head - tail)[:, None], surface.points[near] - tail[:, None]
        axis = ((head - tail) / lengths)[:, None]
        along = dot(offsets, axis)
        is_on = (along > tolerance) & (along < lengths - tolerance) & (near != apexes[sides, None])
        is_on &= norm(offsets - along[..., None] * axis) < tolerance
        hit = np.flatnonzero(is_on.any(axis=1))
        middle = near[hit, is_on[hit].argmax(axis=1)]
        found.append(np.column_stack([sides[hit], middle]))
        sides, ends = sides[hit].repeat(2), np.column_stack([ends[hit, 0], middle, middle, ends[hit, 1]]).reshape(-1, 2)
    return _split_half_edges(surface, *np.concatenate(found).T)


def _split_non_manifold_edges(surface: RepairMesh, shell: Ints) -> RepairMesh:
    """Closed shells, by (T,) `shell`, with only two triangles of a part at each edge. The geometry does not change.

    STL has no indices, so shells that share an edge can be told apart only if all but one have a vertex along it.
    """
    edge = edge_ids(surface, surface.part)
    crowded = np.flatnonzero(np.bincount(edge)[edge] > 2)
    pairs = radial_pairs(surface, crowded, row_ids(np.column_stack([edge[crowded], shell[crowded // 3]])))
    _, first, shared, counts = np.unique(edge[pairs[:, 0]], return_index=True, return_inverse=True, return_counts=True)
    rank = np.arange(len(pairs)) - first[shared]
    # An uneven fraction seldom falls on a vertex that is there already.
    pairs, fractions = pairs[rank > 0], ((rank - 0.0731) / counts[shared])[rank > 0, None]
    low, high = surface.points[np.sort(surface.tails[pairs], axis=1).T]
    added = len(surface.points) + np.arange(len(pairs))
    surface = surface._replace(points=np.concatenate([surface.points, low + fractions * (high - low)]))
    return _split_half_edges(surface, pairs.ravel(), added.repeat(2))


def _boundary_half_edges(surface: RepairMesh, size: float) -> tuple[Ints, Ints, float]:
    """(N,) the sides that are alone on their edge, (N, 2) their vertices, and the widest gap that is a seam."""
    edge = edge_ids(surface)
    sides = np.flatnonzero(np.bincount(edge)[edge] == 1)
    ends = np.column_stack([surface.tails[sides], surface.heads[sides]])
    lengths: Floats = norm(np.subtract(*surface.points[ends.T]))
    return sides, ends, min(_MAX_SEAM_WIDTH * size, 0.05 * float(np.median(lengths))) if sides.size else 0


def _split_half_edges(surface: RepairMesh, sides: Ints, vertices: Ints) -> RepairMesh:
    """With (N,) vertices put into (N,) sides. Such a triangle becomes a fan about a new point, so no edge repeats."""
    split = np.unique(sides // 3)
    corners = (3 * split[:, None] + np.arange(3)).ravel()
    sides, vertices = np.concatenate([corners, sides]), np.concatenate([surface.tails[corners], vertices])
    order = np.lexsort([norm(surface.points[vertices] - surface.points[surface.tails[sides]]), sides])
    triangle, tails = sides[order] // 3, vertices[order]
    heads = np.where(np.diff(triangle, append=-1) == 0, np.roll(tails, -1), surface.triangles[triangle, 0])
    weights = np.random.default_rng(0).dirichlet(np.full(3, 30), len(split))
    points = np.concatenate([surface.points, np.einsum("nk,nkd->nd", weights, surface.select(split).soup)])
    fans = np.column_stack([tails, heads, len(surface.points) + np.searchsorted(split, triangle)])
    rest = surface.select(np.bincount(split, minlength=len(surface.triangles)) == 0)
    return rest.concatenate(surface.select(triangle)._replace(points=points, triangles=fans))


# MERGED: A mesh as closed shells that face outwards, but for its cavities, and the faces that belong to none.

_MAX_HOLE_FRACTION = 1 / 3
"""Holes are closed if their area is at most this fraction of their shell's."""
_SHEET_OPENING_FRACTION = 0.9
"""A shell is a sheet if its opening has this fraction of its area."""
_MAX_INVERTED_FILLED = 0.25
"""The fraction of a filled shell's area that may be inside out."""


class _Defect(IntEnum):
    """Why a triangle is in no solid."""

    NONE = 0
    SHEET = 1
    OPENING = 2
    TANGLE = 3


def repair_shells(mesh: RepairMesh, size: float) -> tuple[RepairMesh, Ints, Ints]:
    """The closed shells of T triangles as a file has them; (T,) each one's `_Defect`; (T,) its copy in the shells.

    That is itself, or the one that was kept of a doubled face, or -1.
    Each step trusts the file less, and works on what the steps before it left.
    """
    vertex = _coincident_vertices(mesh, size)
    rest = mesh.weld(vertex)
    solids = _shells_by_index(mesh.select(rest.source), size).weld(vertex)
    rest = _weld_seams(rest.select(~np.isin(rest.source, solids.source)), size)
    face = np.full(len(mesh.source), -1)
    face[np.concatenate([solids.source, rest.source])] = _face_ids(solids.concatenate(rest))
    solids = _append_shells(solids, _shells_by_winding(rest, size))

    rest = rest.select(~np.isin(face[rest.source], face[solids.source]))
    rest = _stitch_t_junctions(rest.select(first_indices(_face_ids(rest))), size)
    # Given two sides, faces that branch, as at an inner wall, bound each cell that they enclose.
    cells = _shells_by_winding(rest.concatenate(rest.flip(np.ones(len(rest.source), bool))), size)
    solids, rest = _append_shells(solids, cells), rest.select(~np.isin(rest.source, cells.source))
    flaw = np.zeros(face.max() + 2, np.int64)  # By `face`. The last is for -1, a triangle that collapsed.
    for by_part in False, True:
        if rest.source.size:
            filled, found = _fill_shell_holes(rest, by_part, size)
            flaw[face[rest.source]] = found
            solids, rest = (
                _append_shells(solids, filled),
                rest.select(found != _Defect.NONE)._replace(points=filled.points),
            )

    solids = _separate_shells(solids, size)
    is_first, stand_in = _duplicate_shells(solids)
    is_given, of_face = solids.source != ADDED_FACE, np.full(len(flaw), -1)
    of_face[face[solids.source[is_given]]] = stand_in[is_given]
    copy, kept = of_face[face], solids.source[is_given & is_first]
    copy[kept] = kept
    flaw[:-1][(flaw[:-1] == _Defect.NONE) & (of_face[:-1] < 0)] = _Defect.SHEET
    return _assign_cavities(solids.select(is_first), mesh, face, size), flaw[face], copy


def _append_shells(solids: RepairMesh, more: RepairMesh) -> RepairMesh:
    return solids.concatenate(more._replace(body=more.body + solids.body.max(initial=-1) + 1))


def _are_closed(shells: RepairMesh) -> Bools:
    """(S,) by `body`."""
    return ~any_by(shells.body.repeat(3), edge_imbalance(shells, edge_ids(shells, shells.body)) != 0)


def _solid_shells(shells: RepairMesh, size: float) -> RepairMesh:
    """Those that are closed and have a volume."""
    shells = shells.select(has_volume(*volumes_and_areas(shells, shells.body), size)[shells.body])
    return shells.select(_are_closed(shells)[shells.body])


def _shells_by_index(mesh: RepairMesh, size: float) -> RepairMesh:
    """The shells that the file's own vertex indices close."""
    mesh = mesh.select(np.sort(first_indices(_face_ids(mesh))))
    if not mesh.source.size:
        return mesh
    shell, is_flipped = orient_shells(mesh, edge_ids(mesh))
    return _solid_shells(mesh.flip(is_flipped)._replace(body=shell), size)


def _shells_by_winding(mesh: RepairMesh, size: float) -> RepairMesh:
    """The shells of a welded mesh that its winding tells apart where they touch."""
    if not (face := _face_ids(mesh)).size:
        return mesh
    mesh = mesh.flip(
        np.full(len(face), volumes_and_areas(mesh, np.zeros_like(face))[0][0] < -MIN_SOLID_THICKNESS * size**3)
    )
    shell, is_flipped = orient_shells(mesh, edge_ids(mesh), by_winding=True)
    mesh, twins = mesh.flip(is_flipped)._replace(body=shell), row_ids(np.column_stack([shell, face]))
    # The backs of double-sided faces form one more shell, round all the others, and a repeated solid is covered twice.
    is_backing = ~any_by(shell, ~is_flipped | (np.bincount(face)[face] == 1))
    is_even = (mesh.tails < mesh.heads).reshape(-1, 3).sum(axis=1) == 2
    is_fin = (any_by(twins, is_even) & any_by(twins, ~is_even))[twins]  # Its front and back are in one shell.
    is_repeated = np.bincount(shell, ~is_fin * np.where(np.bincount(twins)[twins] > 1, 1, -1)) > 0
    return _solid_shells(mesh.select(~(is_backing | is_repeated)[shell] & ~is_fin), size)


def _separate_shells(solids: RepairMesh, size: float) -> RepairMesh:
    """A shell that meets itself along edges may be several, of which some are inside out or flat."""
    pairs = twin_half_edges(solids, edge_ids(solids, solids.body))
    shell = component_labels(len(solids.body), *(pairs.T // 3))
    volumes, areas = volumes_and_areas(solids, shell)
    is_kept = has_volume(np.abs(volumes), areas, size) & any_by(shell, solids.source != ADDED_FACE)
    return solids.flip(volumes[shell] < 0)._replace(body=shell).select(is_kept[shell])


def _duplicate_shells(solids: RepairMesh) -> tuple[Bools, Ints]:
    """(T,) whether each triangle is in the first shell of its vertices, and (T,) a source in that shell."""
    if not solids.source.size:
        return np.zeros(0, bool), solids.source
    shell = row_ids(solids.body[:, None])
    same = merge_duplicate_components(shell.repeat(3), solids.tails)[::3]
    first = first_indices(same)[same]
    return shell == shell[first], np.where(shell == shell[first], solids.source, solids.source[first])


def _fill_shell_holes(mesh: RepairMesh, by_part: bool, size: float) -> tuple[RepairMesh, Ints]:
    """The shells that are solids once their small holes are filled, and (T,) the `_Defect` of each triangle.

    With `by_part` no shell spans two parts, so a part may close although what it is attached to cannot.
    """
    shell, is_flipped = orient_shells(mesh, edge_ids(mesh, mesh.part if by_part else None))
    mesh, count = mesh.flip(is_flipped)._replace(body=shell), shell.max() + 1
    vectors = area_vectors(mesh.soup)
    areas = sum_by(shell, norm(vectors), count)
    is_sheet = norm(sum_by(shell, vectors, count)) >= _SHEET_OPENING_FRACTION * areas

    rim = np.flatnonzero((edge_imbalance(mesh, edge_ids(mesh, shell)) > 0) & ~is_sheet[shell].repeat(3))
    fillings = fill_holes(mesh, rim)
    openings = np.bincount(fillings.body, fillings.areas, count)
    closed = mesh.concatenate(fillings)
    volumes = volumes_and_areas(closed, closed.body)[0]
    closed = closed.flip(volumes[closed.body] < 0)

    is_sheet |= ~has_volume(np.abs(volumes), areas, size)
    is_open = openings > _MAX_HOLE_FRACTION * areas
    inverted = inverted_fractions(closed, closed.body, ~is_sheet & ~is_open & (openings > 0), size)
    is_tangled = ~_are_closed(closed) | (inverted > _MAX_INVERTED_FILLED)
    flaw = np.select([is_sheet, is_open, is_tangled], [_Defect.SHEET, _Defect.OPENING, _Defect.TANGLE], _Defect.NONE)
    return closed.select(flaw[closed.body] == _Defect.NONE), flaw[shell]


def _assign_cavities(solids: RepairMesh, mesh: RepairMesh, face: Ints, size: float) -> RepairMesh:
    """With each shell that lies within another, and that `mesh` winds against it, flipped and in its body."""
    shell = row_ids(solids.body[:, None])
    solids, count = solids._replace(body=shell), shell.max(initial=-1) + 1
    if count < 2:
        return solids
    soup = solids.soup
    vectors, is_given = area_vectors(soup), solids.source != ADDED_FACE
    # Double-sided faces cancel, and so say nothing.
    facing = sum_by(face + 1, area_vectors(mesh.soup), face.max() + 2)[face[solids.source] + 1]
    weights = norm(vectors) * is_given
    agreement = np.sign(dot(vectors, facing)) * (norm(facing) > weights / 2)
    volumes = volumes_and_areas(solids, shell)[0]
    if np.bincount(shell, agreement * weights) / np.bincount(shell, weights) @ volumes < 0:
        agreement = -agreement  # The whole file is inside out.
    is_suspect = np.bincount(shell, weights * (agreement < 0)) > 0.1 * np.bincount(shell, weights)
    if not is_suspect.any():
        return solids

    inner, outer, fraction = containment_fractions(solids._replace(body=0 * shell), shell, is_suspect, size)
    bounds = max_by(shell, np.hstack([soup.max(axis=1), -soup.min(axis=1)]), count)
    is_within = (fraction == 1) & (bounds[inner] < bounds[outer]).all(axis=1)
    inner, outer = inner[is_within], outer[is_within]
    nearest, body = argmax_by(inner, -volumes[outer]), np.arange(count)
    for pair in nearest[np.argsort(-volumes[inner[nearest]])]:
        if body[outer[pair]] == outer[pair]:  # What lies in a cavity is a solid again.
            body[inner[pair]] = outer[pair]
    return solids.flip(body[shell] != shell)._replace(body=body[shell])


# MERGED: Capping the parts of closed shells, where a piece that would be no solid joins the one that it lies on.

_MAX_INVERTED_CAPPED = 0.1
"""The fraction of a capped piece's area that may be inside out or have no thickness."""
_SLIVER_THICKNESS = 0.005, 0.1
"""A capped piece is flat if it is thinner than these fractions of both its own width and its body's thickness."""
_CONCAVE_WEIGHT = 0.05
"""The weight of a concave border, where one solid stands on another, against that of a convex one."""
_MAX_CAPPING_ROUNDS = 24
_MAX_OUTER_TRIANGLES = 20_000
"""Triangles of the outer walls. A search from far off would otherwise visit very many."""


def cap_parts(bodies: RepairMesh, size: float) -> RepairMesh:
    """The bodies' triangles and caps, such that each part is watertight solids. A body that cannot be is left out."""
    solids = _split_non_manifold_edges(*_cap_until_stable(bodies, size))
    if (is_flawed := _are_defective(solids, size)).any():
        solids = _split_non_manifold_edges(
            *_cap_until_stable(_assign_to_largest_part(bodies, is_flawed[bodies.body]), size)
        )
        is_flawed = _are_defective(solids, size)
    return solids.select(~is_flawed[solids.body])


def _are_defective(solids: RepairMesh, size: float) -> Bools:
    """(B,) whether each body has a shell that is open, flat or inside out, to a reader that merges vertices."""
    merged = solids._replace(triangles=_coincident_vertices(solids, size)[solids.triangles])
    edge = edge_ids(merged, merged.part)
    shell = component_labels(len(merged.part), *(manifold_pairs(edge).T // 3))
    volumes, areas = volumes_and_areas(merged, shell)
    is_sound = has_volume(volumes, areas, size)
    if (is_negative := has_volume(-volumes, areas, size)).any():
        regions = merged._replace(body=row_ids(np.column_stack([merged.body, merged.part])))
        inner, _, fraction = containment_fractions(regions, shell, is_negative, size)
        is_sound[inner[fraction > 0.9]] = True
    is_sound &= ~any_by(shell.repeat(3), np.bincount(edge)[edge] != 2)
    return any_by(solids.body, ~is_sound[shell])


def _assign_to_largest_part(bodies: RepairMesh, is_chosen: Bools | bool = True) -> RepairMesh:
    """With the (T,) chosen triangles in their body's largest part. Such a body needs no caps."""
    return bodies._replace(part=np.where(is_chosen, _majority_part(bodies, bodies.body, bodies.areas), bodies.part))


def _cap_until_stable(bodies: RepairMesh, size: float) -> tuple[RepairMesh, Ints]:
    """The triangles and caps, and (T,) the piece of each. A body is capped again until none of its pieces moves."""
    done, done_shell = bodies.select(np.zeros(0, np.int64)), np.zeros(0, np.int64)
    for attempt in range(_MAX_CAPPING_ROUNDS + 1):
        bodies = bodies if attempt < _MAX_CAPPING_ROUNDS else _assign_to_largest_part(bodies)
        pairs = twin_half_edges(bodies, edge_ids(bodies, bodies.body))
        bodies = bodies if attempt else _assign_cavity_parts(bodies, pairs, size)
        bodies, patch, cuts = _merge_flat_patches(bodies, pairs)
        capped, piece, is_open = _cap_once(bodies, patch, cuts)
        part = _reassign_non_solids(capped, piece, is_open, bodies, cuts, size)
        is_redone = any_by(bodies.body, part != bodies.part)
        is_done = ~is_redone[capped.body]
        done = done.concatenate(capped.select(is_done))
        done_shell = np.concatenate([done_shell, piece[is_done] + done_shell.max(initial=-1) + 1])
        if is_done.all():
            break
        bodies = bodies._replace(points=capped.points, part=part).select(is_redone[bodies.body])
    return done, done_shell


def _assign_cavity_parts(bodies: RepairMesh, pairs: Ints, size: float) -> RepairMesh:
    """The wall of a cavity that is all one part takes the parts of the outer wall nearest to it."""
    shell = component_labels(len(bodies.part), *(pairs.T // 3))
    is_cavity = volumes_and_areas(bodies, shell)[0] < 0
    is_moved = (is_cavity & ~any_by(shell, bodies.part != bodies.part[first_indices(shell)[shell]]))[shell]
    if not is_moved.any():
        return bodies
    # The last coordinate keeps the bodies apart.
    centres, part = np.column_stack([bodies.soup.mean(axis=1), 10 * size * bodies.body]), bodies.part.copy()
    outer = np.flatnonzero(~is_cavity[shell])
    outer = outer[:: 1 + len(outer) // _MAX_OUTER_TRIANGLES]
    part[is_moved] = part[outer[KDTree(centres[outer]).query(centres[is_moved])[1]]]
    return bodies._replace(part=part)


def _merge_flat_patches(bodies: RepairMesh, pairs: Ints) -> tuple[RepairMesh, Ints, Ints]:
    """The bodies with flat patches joined on, (T,) their connected patches of one part, and the (N, 2) cut `pairs`.

    Such patches are known without their caps, which are the slow step.
    """
    vectors = area_vectors(bodies.soup)
    patch: Ints = np.arange(len(vectors))
    cuts, areas = pairs, norm(vectors)
    while True:
        is_cut = np.not_equal(*bodies.part[cuts.T // 3])
        patch, cuts = component_labels(patch.max() + 1, *patch[cuts[~is_cut].T // 3])[patch], cuts[is_cut]
        is_flat = norm(sum_by(patch, vectors, patch.max() + 1)) >= (1 - 1e-6) * np.bincount(patch, areas)
        if not is_flat[patch[cuts // 3]].any():
            return bodies, patch, cuts
        bodies = bodies._replace(part=_merge_into_neighbours(bodies, patch, is_flat, cuts))


def _cap_once(bodies: RepairMesh, patch: Ints, cuts: Ints) -> tuple[RepairMesh, Ints, Bools]:
    """The bodies and then their caps, (T,) the connected piece of each triangle, and (P,) whether each is open."""
    capped = bodies.concatenate(caps := cap_cuts(bodies, cuts))
    node = np.concatenate([patch, patch.max() + 1 + np.arange(len(caps.part))])
    sides = np.concatenate([cuts.ravel(), np.arange(bodies.triangles.size, capped.triangles.size)])
    region = row_ids(np.column_stack([capped.body, capped.part])[sides // 3])
    edge = row_ids(np.column_stack([region, np.sort([capped.tails[sides], capped.heads[sides]], axis=0).T]))
    pairs = radial_pairs(capped, sides, edge)
    piece = component_labels(node.max() + 1, *node[pairs.T // 3])[node]
    return capped, piece, np.bincount(piece[np.setdiff1d(sides, pairs) // 3], minlength=piece.max() + 1) > 0


def _reassign_non_solids(
    capped: RepairMesh, piece: Ints, is_open: Bools, bodies: RepairMesh, cuts: Ints, size: float
) -> Ints:
    """The part of each of the bodies' triangles, once the pieces that are no solids have joined others."""
    volumes, areas = volumes_and_areas(capped, piece)
    body, own = capped.body[first_indices(piece)], piece[: len(bodies.part)]
    has_caps = any_by(piece, np.arange(len(piece)) >= len(own))
    body_thickness = 2 * np.bincount(body, volumes)[body] / np.bincount(bodies.body, bodies.areas)[body]
    least = np.minimum(_SLIVER_THICKNESS[0] * np.sqrt(areas), _SLIVER_THICKNESS[1] * body_thickness).clip(
        MIN_SOLID_THICKNESS * size
    )
    is_bad = is_open | has_caps & (2 * volumes <= least * areas)
    is_bad |= inverted_fractions(capped, piece, has_caps & ~is_bad, size) > _MAX_INVERTED_CAPPED
    part = _merge_into_neighbours(bodies, own, is_bad, cuts) if is_bad.any() else bodies.part
    is_settled = ~any_by(body, is_bad)[body]
    if (is_cavity := is_settled & (volumes < 0)).any():  # It goes with whatever encloses some of it.
        group = component_labels(len(body), *containment_fractions(capped, piece, is_cavity, size)[:2])[own]
        part = np.where(is_settled[own], _majority_part(bodies, group, bodies.areas * (volumes > 0)[own]), part)
    return part


def _merge_into_neighbours(bodies: RepairMesh, piece: Ints, is_bad: Bools, cuts: Ints) -> Ints:
    """(T,) the parts once each bad (T,) `piece` has joined the neighbour with which it has most convex border."""
    tail, head, apex = (bodies.points[ends[cuts]] for ends in (bodies.tails, bodies.heads, bodies.apexes))
    along = head[:, 0] - tail[:, 0]
    rise = dot(unit(np.cross(along, apex[:, 0] - tail[:, 0])), unit(apex[:, 1] - tail[:, 0]))
    weights = (norm(along) * np.where(rise > 0.01, _CONCAVE_WEIGHT, 1)).repeat(2)
    links = np.column_stack([piece[cuts // 3].ravel(), piece[cuts[:, ::-1] // 3].ravel()])
    link = row_ids(links)
    links = links[first_indices(link)]
    mover, target = links[argmax_by(links[:, 0], sum_by(link, weights, len(links)))].T
    mover, target = mover[is_bad[mover]], target[is_bad[mover]]
    # Bad pieces may make a solid together, so one that another joins does not yet join a good one.
    goes = is_bad[target] | ~np.isin(mover, target)
    group = component_labels(len(is_bad), mover[goes], target[goes])[piece]
    has_good = any_by(group, ~is_bad[piece])[group]
    return _majority_part(bodies, group, bodies.areas * ~(has_good & is_bad[piece]))


def _majority_part(bodies: RepairMesh, group: Ints, weights: Floats) -> Ints:
    """(T,) for each triangle, the part that has most weight in its group."""
    member = row_ids(np.column_stack([group, bodies.part]))
    first = first_indices(member)
    winners = first[argmax_by(group[first], sum_by(member, weights, len(first)))]
    return bodies.part[winners[np.searchsorted(group[winners], group)]]


# MERGED: Each part of a mesh as closed solids, for `--cap`, and the lines that say what that took.

_DEFECT_MESSAGES = {
    _Defect.NONE: "no area",
    _Defect.SHEET: "an open sheet",
    _Defect.OPENING: "a shell with a large opening",
    _Defect.TANGLE: "faces that cross or branch",
}
_MAX_PARTS_NAMED = 12
"""Of the parts that joined one part. Those that are left out are all named."""


def make_watertight(shape: Shape, parts: Parts, told: Callable[[str], None]) -> tuple[Shape, Parts]:
    """A mesh in which each part that has faces is watertight and of positive volume, and the parts of its faces.

    Raises:
        PartwiseError: if no part can be made so.
    """
    given = triangulate(shape)
    part, source = parts.part_of.astype(np.int64)[given.face], np.arange(len(given.face))
    mesh = RepairMesh(shape.vertices, shape.corners[given.corners].astype(np.int64), source, part, np.zeros_like(part))
    size = _robust_size(shape.vertices[np.flatnonzero(np.bincount(shape.corners))])
    solids, flaw, copy = repair_shells(mesh, size)
    fillings = solids.select(solids.source == ADDED_FACE)
    if solids.source.size:
        solids = cap_parts(solids, size)

    new_part = np.full(len(source) + 1, -1)
    new_part[solids.source] = solids.part
    new_part = remap_indices(new_part[:-1], copy)
    flaw[(copy >= 0) & (new_part < 0) & (flaw == _Defect.NONE)] = _Defect.TANGLE
    areas = mesh.areas
    left_out = "; ".join(_omission_notes(parts, part, new_part, flaw, areas))
    if not solids.source.size:
        raise PartwiseError(f"no part of {shape.name} can be closed into a solid: {left_out}")
    holes = _hole_notes(parts, fillings.select(np.isin(fillings.body, solids.body)))
    if changes := "; ".join([*_merge_notes(parts, part, new_part, areas), *holes]):
        told(f"solids: {changes}")
    if left_out:
        told(f"solids: left out {left_out}")
    closed, part_of = repair_mesh_to_shape(solids, shape, given)
    return closed, replace(parts, part_of=part_of, tree=None)


def _robust_size(points: Floats) -> float:
    """The longest side of the box round (N, 3) points, without outliers."""
    low, high = np.quantile(points, [0.02, 0.98], axis=0, method="nearest")
    return float((high - low).max() or np.ptp(points, axis=0).max() or 1)


def _describe_portions(parts: Parts, part: Ints, fate: Ints, areas: Floats) -> dict[int, list[str]]:
    """For each (T,) `fate` but -1, the parts that meet it, as `leg`, or as `12% of leg` if only some of it does."""
    totals, chosen = np.bincount(part, areas), fate >= 0
    keys, member = np.unique(fate[chosen] * len(totals) + part[chosen], return_inverse=True)
    portions = defaultdict(list)
    for key, area in zip(keys.tolist(), np.bincount(member, areas[chosen]), strict=True):
        outcome, index = divmod(key, len(totals))
        percent = 100 * area / totals[index] if totals[index] else 100
        amount = "" if percent > 100 - 1e-6 else "under 1% of " if percent < 1 else f"{min(percent, 99):.0f}% of "
        portions[outcome].append(amount + parts.name_of(index))
    return portions


def _merge_notes(parts: Parts, part: Ints, new_part: Ints, areas: Floats) -> Iterator[str]:
    for target, names in _describe_portions(parts, part, np.where(new_part == part, -1, new_part), areas).items():
        more = f" and {len(names) - _MAX_PARTS_NAMED:,} more" if len(names) > _MAX_PARTS_NAMED else ""
        yield f"joined {', '.join(names[:_MAX_PARTS_NAMED])}{more} to {parts.name_of(target)}"


def _omission_notes(parts: Parts, part: Ints, new_part: Ints, flaw: Ints, areas: Floats) -> Iterator[str]:
    """Triangles with no area count only in a part that has no others."""
    is_empty = np.bincount(part, (new_part >= 0) | (flaw != _Defect.NONE))[part] == 0
    for cause, names in _describe_portions(
        parts, part, np.where((flaw != _Defect.NONE) | is_empty, flaw, -1), areas
    ).items():
        yield f"{', '.join(names)} ({_DEFECT_MESSAGES[_Defect(cause)]})"


def _hole_notes(parts: Parts, fillings: RepairMesh) -> Iterator[str]:
    if fillings.source.size:
        count = len(np.unique(component_labels(len(fillings.points), fillings.tails, fillings.heads)[fillings.tails]))
        names = ", ".join(map(parts.name_of, np.unique(fillings.part).tolist()))
        yield f"closed {count:,} {'hole' if count == 1 else 'holes'} in {names}"
