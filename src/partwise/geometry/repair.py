"""Mesh repair for `--cap`: each part of a mesh as watertight solids, with notes that say what that took.

`_repair_shells` makes closed shells that face outwards, but for cavities. `_cap_parts` then closes the cuts between
their parts. A *piece* is a connected component of one part with its caps; one that is no solid joins a neighbour.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import OnNote, PartwiseError, abbreviate_list
from partwise.geometry import shells
from partwise.geometry.grouping import any_by, argmax_by, component_labels, first_indices, max_by, row_ids, sum_by
from partwise.geometry.hole_filling import cap_cuts, fill_holes
from partwise.geometry.mesh import WELD_TOLERANCE, merge_duplicate_components, weld_vertices
from partwise.geometry.sampling import sample_in_triangles, subsample
from partwise.geometry.shells import ADDED_FACE, RepairMesh, edge_ids, has_volume, volumes_and_areas
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import dot, fits_float32, norm, unit
from partwise.parts import Parts
from partwise.shape import Bools, Floats, Ints, Shape, remap_indices

_READER_WELD_TOLERANCE = 2e-7  # Vertices this close, over the shape's size, are one to a program that reads the file.
_MAX_SEAM_WIDTH, _MAX_SEAM_EDGE_RATIO = 1e-4, 0.05  # Over the shape's size, and over the median boundary edge.
_MAX_HOLE_FRACTION, _SHEET_OPENING_FRACTION = 1 / 3, 0.9  # Of a shell's area.
_MAX_INVERTED_FILLED, _MAX_INVERTED_CAPPED = 0.25, 0.1  # Of a shell's or a piece's area: inside out, or of no volume.
_MIN_CAVITY_INWARD, _MIN_CAVITY_ENCLOSED = 0.1, 0.9  # Of a cavity's area: wound inwards, and within another shell.
_SLIVER_WIDTH_RATIO, _SLIVER_BODY_RATIO = 0.005, 0.1
"""A capped piece is flat if it is thinner than these fractions of both its width and its body's thickness."""
_CONCAVE_WEIGHT = 0.05  # Of a concave border, where one solid stands on another, against that of a convex one.
_MAX_OUTER_TRIANGLES = 20_000  # A search from a cavity for the nearest outer triangle would otherwise visit very many.
_T_JUNCTION_CANDIDATES, _MAX_CAPPING_ROUNDS = 16, 24
_MAX_PARTS_NAMED = 12  # Of the parts that joined one part. Those that are left out are all named.


class _Defect(IntEnum):
    """Why a triangle is in no solid."""

    NONE = 0
    SHEET = 1
    OPENING = 2
    TANGLE = 3


_DEFECT_MESSAGES = "no area", "an open sheet", "a shell with a large opening", "faces that cross or branch"


def make_watertight(shape: Shape, parts: Parts, on_note: OnNote) -> tuple[Shape, Parts]:
    """A mesh in which each part that has faces is watertight and of positive volume, and the parts of its faces.

    Raises a PartwiseError if no part can be made so.
    """
    original = triangulate(shape)
    part, source = parts.part_of.astype(np.int64)[original.face], np.arange(len(original.face))
    mesh = RepairMesh(shape.vertices, shape.corners[original.corners].astype(np.int64), source, part, 0 * part)
    size = _robust_size(shape.vertices[np.flatnonzero(np.bincount(shape.corners))])
    solids, defect, copy = _repair_shells(mesh, size)
    fillings = solids.select(solids.source == ADDED_FACE)
    if solids.source.size:
        solids = _cap_parts(solids, size)

    new_part = np.full(len(source) + 1, -1)
    new_part[solids.source] = solids.part
    new_part, areas = remap_indices(new_part[:-1], copy), mesh.areas
    defect[(copy >= 0) & (new_part < 0) & (defect == _Defect.NONE)] = _Defect.TANGLE
    left_out = "; ".join(_omission_notes(parts, part, new_part, defect, areas))
    if not solids.source.size:
        raise PartwiseError(f"no part of {shape.name} can be closed into a solid: {left_out}")
    holes = _hole_notes(parts, fillings.select(np.isin(fillings.body, solids.body)))
    if changes := "; ".join([*_merge_notes(parts, part, new_part, areas), *holes]):
        on_note(f"solids: {changes}")
    if left_out:
        on_note(f"solids: left out {left_out}")
    closed, part_of = shells.repair_mesh_to_shape(solids, shape, original)
    return closed, replace(parts, part_of=part_of, tree=None)


def _robust_size(points: Floats) -> float:
    """The longest side of the box round (N, 3) points, without outliers."""
    low, high = np.quantile(points, [0.02, 0.98], axis=0, method="nearest")
    return float((high - low).max() or np.ptp(points, axis=0).max() or 1)


def _repair_shells(mesh: RepairMesh, size: float) -> tuple[RepairMesh, Ints, Ints]:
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
    # Made double-sided, faces that branch, as at an inner wall, bound each cell that they enclose.
    cells = _shells_by_winding(rest.concatenate(rest.flip(np.ones(len(rest.source), bool))), size)
    solids, rest = _append_shells(solids, cells), rest.select(~np.isin(rest.source, cells.source))
    defect = np.zeros(face.max() + 2, np.int64)  # By `face`. The last is for -1, a triangle that collapsed.
    for by_part in False, True:
        if rest.source.size:
            filled, found = _fill_shell_holes(rest, by_part, size)
            defect[face[rest.source]] = found
            solids = _append_shells(solids, filled)
            rest = rest.select(found != _Defect.NONE)._replace(points=filled.points)

    solids = _separate_shells(solids, size)
    is_first, substitute = _duplicate_shells(solids)
    is_original, of_face = solids.source != ADDED_FACE, np.full(len(defect), -1)
    of_face[face[solids.source[is_original]]] = substitute[is_original]
    copy, kept = of_face[face], solids.source[is_original & is_first]
    copy[kept] = kept
    defect[:-1][(defect[:-1] == _Defect.NONE) & (of_face[:-1] < 0)] = _Defect.SHEET
    return _assign_cavities(solids.select(is_first), mesh, face, size), defect[face], copy


def _face_ids(mesh: RepairMesh) -> Ints:
    """(T,) one id from 0 for the triangles of the same three vertices, whichever way they face."""
    return row_ids(np.sort(mesh.triangles, axis=1))


def _append_shells(solids: RepairMesh, more: RepairMesh) -> RepairMesh:
    return solids.concatenate(more._replace(body=more.body + solids.body.max(initial=-1) + 1))


def _are_closed(mesh: RepairMesh) -> Bools:
    return ~any_by(mesh.body.repeat(3), shells.edge_imbalance(mesh, mesh.body) != 0)


def _solid_shells(mesh: RepairMesh, size: float) -> RepairMesh:
    """The bodies that are closed and have a volume."""
    mesh = mesh.select(has_volume(*volumes_and_areas(mesh, mesh.body), size)[mesh.body])
    return mesh.select(_are_closed(mesh)[mesh.body])


def _shells_by_index(mesh: RepairMesh, size: float) -> RepairMesh:
    """The shells that the file's vertex indices close."""
    mesh = mesh.select(np.sort(first_indices(_face_ids(mesh))))
    return _solid_shells(shells.orient_shells(mesh)[0], size) if mesh.source.size else mesh


def _shells_by_winding(mesh: RepairMesh, size: float) -> RepairMesh:
    """The shells of a welded mesh, separated by its winding where they touch."""
    if not (face := _face_ids(mesh)).size:
        return mesh
    is_inside_out = volumes_and_areas(mesh, np.zeros_like(face))[0][0] < -shells.MIN_SOLID_THICKNESS * size**3
    mesh, is_flipped = shells.orient_shells(mesh.flip(np.full(len(face), is_inside_out)), by_winding=True)
    copies = row_ids(np.column_stack([mesh.body, face]))
    # The backs of double-sided faces form one more shell, round all the others, and a repeated solid is covered twice.
    is_backing = ~any_by(mesh.body, ~is_flipped | (np.bincount(face)[face] == 1))
    is_even = (mesh.tails < mesh.heads).reshape(-1, 3).sum(axis=1) == 2
    is_fin = (any_by(copies, is_even) & any_by(copies, ~is_even))[copies]  # Its front and back are in one shell.
    is_repeated = np.bincount(mesh.body, ~is_fin * np.where(np.bincount(copies)[copies] > 1, 1, -1)) > 0
    return _solid_shells(mesh.select(~(is_backing | is_repeated)[mesh.body] & ~is_fin), size)


def _fill_shell_holes(mesh: RepairMesh, by_part: bool, size: float) -> tuple[RepairMesh, Ints]:
    """The shells that are solids once their small holes are filled, and (T,) the `_Defect` of each triangle.

    With `by_part` no shell spans two parts, so a part may close although what it is attached to cannot.
    """
    mesh, _ = shells.orient_shells(mesh, mesh.part if by_part else None)
    shell, count, vectors = mesh.body, mesh.body.max() + 1, area_vectors(mesh.soup)
    areas = sum_by(shell, norm(vectors), count)
    is_sheet = norm(sum_by(shell, vectors, count)) >= _SHEET_OPENING_FRACTION * areas

    fillings = fill_holes(mesh, np.flatnonzero((shells.edge_imbalance(mesh, shell) > 0) & ~is_sheet[shell].repeat(3)))
    openings = np.bincount(fillings.body, fillings.areas, count)
    closed = mesh.concatenate(fillings)
    volumes = volumes_and_areas(closed, closed.body)[0]
    closed = closed.flip(volumes[closed.body] < 0)

    is_sheet |= ~has_volume(np.abs(volumes), areas, size)
    is_open = openings > _MAX_HOLE_FRACTION * areas
    inverted = shells.inverted_fractions(closed, closed.body, ~is_sheet & ~is_open & (openings > 0), size)
    is_tangled = ~_are_closed(closed) | (inverted > _MAX_INVERTED_FILLED)
    defect = np.select([is_sheet, is_open, is_tangled], [_Defect.SHEET, _Defect.OPENING, _Defect.TANGLE], _Defect.NONE)
    return closed.select(defect[closed.body] == _Defect.NONE), defect[shell]


def _separate_shells(solids: RepairMesh, size: float) -> RepairMesh:
    """Split each shell that meets itself along edges. Of the results, flip the inverted ones and drop the flat ones."""
    shell = component_labels(len(solids.body), *(shells.twin_half_edges(solids).T // 3))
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


def _assign_cavities(solids: RepairMesh, mesh: RepairMesh, face: Ints, size: float) -> RepairMesh:
    """Flip each shell that lies within another and that `mesh` winds against it, and put it in that one's body."""
    shell = row_ids(solids.body[:, None])
    solids, count = solids._replace(body=shell), shell.max(initial=-1) + 1
    if count < 2:
        return solids
    soup, volumes = solids.soup, volumes_and_areas(solids, shell)[0]
    vectors = area_vectors(soup)
    weights = norm(vectors) * (solids.source != ADDED_FACE)
    # Double-sided faces cancel, and so are no evidence.
    facing = sum_by(face + 1, area_vectors(mesh.soup), face.max() + 2)[face[solids.source] + 1]
    agreement = np.sign(dot(vectors, facing)) * (norm(facing) > weights / 2)
    if np.bincount(shell, agreement * weights) / np.bincount(shell, weights) @ volumes < 0:
        agreement = -agreement  # The whole file is inside out.
    is_candidate = np.bincount(shell, weights * (agreement < 0)) > _MIN_CAVITY_INWARD * np.bincount(shell, weights)
    if not is_candidate.any():
        return solids

    inner, outer, fraction = shells.containment_fractions(solids._replace(body=0 * shell), shell, is_candidate, size)
    bounds = max_by(shell, np.hstack([soup.max(axis=1), -soup.min(axis=1)]), count)
    is_within = (fraction == 1) & (bounds[inner] < bounds[outer]).all(axis=1)
    inner, outer = inner[is_within], outer[is_within]
    nearest, body = argmax_by(inner, -volumes[outer]), np.arange(count)
    for pair in nearest[np.argsort(-volumes[inner[nearest]])]:
        if body[outer[pair]] == outer[pair]:  # What lies in a cavity is a solid again.
            body[inner[pair]] = outer[pair]
    return solids.flip(body[shell] != shell)._replace(body=body[shell])


def _coincident_vertices(mesh: RepairMesh, size: float) -> Ints:
    """(V,) for each point, the first that a reader of an STL file might merge it with."""
    vertex, used = np.arange(len(mesh.points)), np.flatnonzero(np.bincount(mesh.tails))
    points = mesh.points[used]
    points = points.astype(np.float32).astype(np.float64) if fits_float32(points) else points
    position = weld_vertices((points * (WELD_TOLERANCE / _READER_WELD_TOLERANCE / size)).clip(-1e12, 1e12))
    vertex[used] = used[first_indices(position)[position]]
    return vertex


def _boundary_half_edges(mesh: RepairMesh, size: float) -> tuple[Ints, Ints, float]:
    """(N,) the half-edges that are alone on their edge, (N, 2) their vertices, and the greatest width of a seam."""
    edge = edge_ids(mesh)
    half_edges = np.flatnonzero(np.bincount(edge)[edge] == 1)
    ends = np.column_stack([mesh.tails[half_edges], mesh.heads[half_edges]])
    median = float(np.median(norm(np.subtract(*mesh.points[ends.T])))) if half_edges.size else 0
    return half_edges, ends, min(_MAX_SEAM_WIDTH * size, _MAX_SEAM_EDGE_RATIO * median)


def _weld_seams(mesh: RepairMesh, size: float) -> RepairMesh:
    """Weld the boundary vertices that differ only by rounding."""
    _, ends, tolerance = _boundary_half_edges(mesh.select(first_indices(_face_ids(mesh))), size)
    boundary, vertex = np.unique(ends), np.arange(len(mesh.points))
    pairs = KDTree(mesh.points[boundary]).query_pairs(tolerance, output_type="ndarray")
    position = component_labels(len(boundary), *pairs.T)
    vertex[boundary] = boundary[first_indices(position)[position]]
    return mesh.weld(vertex)


def _stitch_t_junctions(mesh: RepairMesh, size: float) -> RepairMesh:
    """Split each boundary half-edge at the boundary vertices that lie on it."""
    half_edges, ends, tolerance = _boundary_half_edges(mesh, size)
    boundary, apexes, splits = np.unique(ends), mesh.apexes, [np.zeros((0, 2), np.int64)]
    tree = KDTree(mesh.points[boundary])
    while half_edges.size:  # Each round splits what is left of a half-edge near its middle.
        tail, head = mesh.points[ends.T]
        near = boundary[tree.query((tail + head) / 2, range(1, min(_T_JUNCTION_CANDIDATES, len(boundary)) + 1))[1]]
        lengths, offsets = norm(head - tail)[:, None], mesh.points[near] - tail[:, None]
        axis = ((head - tail) / lengths)[:, None]
        along = dot(offsets, axis)
        is_on = (along > tolerance) & (along < lengths - tolerance) & (near != apexes[half_edges, None])
        is_on &= norm(offsets - along[..., None] * axis) < tolerance
        hit = np.flatnonzero(is_on.any(axis=1))
        middle = near[hit, is_on[hit].argmax(axis=1)]
        splits.append(np.column_stack([half_edges[hit], middle]))
        half_edges = half_edges[hit].repeat(2)
        ends = np.column_stack([ends[hit, 0], middle, middle, ends[hit, 1]]).reshape(-1, 2)
    return _split_half_edges(mesh, *np.concatenate(splits).T)


def _split_non_manifold_edges(mesh: RepairMesh, shell: Ints) -> RepairMesh:
    """Leave closed shells, by (T,) `shell`, only two triangles of a part at each edge. The geometry does not change.

    STL has no indices, so shells with a common edge stay distinct only if all but one have a vertex along it.
    """
    edge = edge_ids(mesh, mesh.part)
    crowded = np.flatnonzero(np.bincount(edge)[edge] > 2)
    pairs = shells.radial_pairs(mesh, crowded, row_ids(np.column_stack([edge[crowded], shell[crowded // 3]])))
    _, first, common, counts = np.unique(edge[pairs[:, 0]], return_index=True, return_inverse=True, return_counts=True)
    rank = np.arange(len(pairs)) - first[common]
    # An uneven fraction seldom falls on a vertex that is there already.
    pairs, fractions = pairs[rank > 0], ((rank - 0.0731) / counts[common])[rank > 0, None]
    low, high = mesh.points[np.sort(mesh.tails[pairs], axis=1).T]
    added = len(mesh.points) + np.arange(len(pairs))
    mesh = mesh._replace(points=np.concatenate([mesh.points, low + fractions * (high - low)]))
    return _split_half_edges(mesh, pairs.ravel(), added.repeat(2))


def _split_half_edges(mesh: RepairMesh, half_edges: Ints, vertices: Ints) -> RepairMesh:
    """Insert (N,) vertices in (N,) half-edges. Their triangles become fans about new points, so no edge repeats."""
    split = np.unique(half_edges // 3)
    corners = (3 * split[:, None] + np.arange(3)).ravel()
    half_edges, vertices = np.concatenate([corners, half_edges]), np.concatenate([mesh.tails[corners], vertices])
    order = np.lexsort([norm(mesh.points[vertices] - mesh.points[mesh.tails[half_edges]]), half_edges])
    triangle, tails = half_edges[order] // 3, vertices[order]
    heads = np.where(np.diff(triangle, append=-1) == 0, np.roll(tails, -1), mesh.triangles[triangle, 0])
    hubs = sample_in_triangles(mesh.select(split).soup, np.random.default_rng(0), concentration=30)
    fans = np.column_stack([tails, heads, len(mesh.points) + np.searchsorted(split, triangle)])
    rest = mesh.select(np.bincount(split, minlength=len(mesh.triangles)) == 0)
    return rest.concatenate(mesh.select(triangle)._replace(points=np.concatenate([mesh.points, hubs]), triangles=fans))


def _cap_parts(bodies: RepairMesh, size: float) -> RepairMesh:
    """The bodies' triangles and caps, such that each part is watertight solids. A body that cannot be is left out."""
    solids = _cap_until_stable(bodies, size)
    if (is_defective := _are_defective(solids, size)).any():
        solids = _cap_until_stable(_assign_to_largest_part(bodies, is_defective[bodies.body]), size)
        is_defective = _are_defective(solids, size)
    return solids.select(~is_defective[solids.body])


def _are_defective(solids: RepairMesh, size: float) -> Bools:
    """(B,) whether each body has a shell that is open, flat or inside out, to a reader that merges vertices."""
    merged = solids._replace(triangles=_coincident_vertices(solids, size)[solids.triangles])
    edge = edge_ids(merged, merged.part)
    shell = component_labels(len(merged.part), *(shells.manifold_pairs(edge).T // 3))
    volumes, areas = volumes_and_areas(merged, shell)
    is_valid = has_volume(volumes, areas, size)
    if (is_negative := has_volume(-volumes, areas, size)).any():
        regions = merged._replace(body=row_ids(np.column_stack([merged.body, merged.part])))
        inner, _, fraction = shells.containment_fractions(regions, shell, is_negative, size)
        is_valid[inner[fraction > _MIN_CAVITY_ENCLOSED]] = True
    is_valid &= ~any_by(shell.repeat(3), np.bincount(edge)[edge] != 2)
    return any_by(solids.body, ~is_valid[shell])


def _assign_to_largest_part(bodies: RepairMesh, is_chosen: Bools | bool = True) -> RepairMesh:
    """Put the (T,) chosen triangles in their body's largest part. Such a body needs no caps."""
    return bodies._replace(part=np.where(is_chosen, _majority_part(bodies, bodies.body, bodies.areas), bodies.part))


def _cap_until_stable(bodies: RepairMesh, size: float) -> RepairMesh:
    """The triangles and caps, with manifold edges. A body is capped again until none of its pieces changes part."""
    done, done_piece = bodies.select(np.zeros(0, np.int64)), np.zeros(0, np.int64)
    for attempt in range(_MAX_CAPPING_ROUNDS + 1):
        bodies = bodies if attempt < _MAX_CAPPING_ROUNDS else _assign_to_largest_part(bodies)
        twins = shells.twin_half_edges(bodies)
        bodies = bodies if attempt else _assign_cavity_parts(bodies, twins, size)
        bodies, patch, cuts = _merge_flat_patches(bodies, twins)
        capped, piece, is_open = _cap_once(bodies, patch, cuts)
        part = _reassign_non_solids(capped, piece, is_open, bodies, cuts, size)
        is_redone = any_by(bodies.body, part != bodies.part)
        is_done = ~is_redone[capped.body]
        done = done.concatenate(capped.select(is_done))
        done_piece = np.concatenate([done_piece, piece[is_done] + done_piece.max(initial=-1) + 1])
        if is_done.all():
            break
        bodies = bodies._replace(points=capped.points, part=part).select(is_redone[bodies.body])
    return _split_non_manifold_edges(done, done_piece)


def _assign_cavity_parts(bodies: RepairMesh, twins: Ints, size: float) -> RepairMesh:
    """Give the triangles of a cavity that is all one part the parts of the outer triangles nearest to them."""
    shell = component_labels(len(bodies.part), *(twins.T // 3))
    is_cavity = volumes_and_areas(bodies, shell)[0] < 0
    is_moved = (is_cavity & ~any_by(shell, bodies.part != bodies.part[first_indices(shell)[shell]]))[shell]
    if not is_moved.any():
        return bodies
    # The last coordinate keeps the bodies apart.
    centres, part = np.column_stack([bodies.soup.mean(axis=1), 10 * size * bodies.body]), bodies.part.copy()
    outer = subsample(np.flatnonzero(~is_cavity[shell]), _MAX_OUTER_TRIANGLES)
    part[is_moved] = part[outer[KDTree(centres[outer]).query(centres[is_moved])[1]]]
    return bodies._replace(part=part)


def _merge_flat_patches(bodies: RepairMesh, twins: Ints) -> tuple[RepairMesh, Ints, Ints]:
    """The bodies with flat patches merged away, (T,) their connected patches of one part, and the (N, 2) cut `twins`.

    Such patches are known to be no solids without their caps, which are the slow step.
    """
    vectors = area_vectors(bodies.soup)
    patch: Ints = np.arange(len(vectors))
    cuts, areas = twins, norm(vectors)
    while True:
        is_cut = np.not_equal(*bodies.part[cuts.T // 3])
        patch, cuts = component_labels(patch.max() + 1, *patch[cuts[~is_cut].T // 3])[patch], cuts[is_cut]
        is_flat = norm(sum_by(patch, vectors, patch.max() + 1)) >= (1 - 1e-6) * np.bincount(patch, areas)
        if not is_flat[patch[cuts // 3]].any():
            return bodies, patch, cuts
        bodies = bodies._replace(part=_merge_into_neighbours(bodies, patch, is_flat, cuts))


def _cap_once(bodies: RepairMesh, patch: Ints, cuts: Ints) -> tuple[RepairMesh, Ints, Bools]:
    """The bodies and then their caps, (T,) the piece of each triangle, and (P,) whether each piece is open."""
    capped = bodies.concatenate(caps := cap_cuts(bodies, cuts))
    node = np.concatenate([patch, patch.max() + 1 + np.arange(len(caps.part))])
    half_edges = np.concatenate([cuts.ravel(), np.arange(bodies.triangles.size, capped.triangles.size)])
    ends = np.sort([capped.tails[half_edges], capped.heads[half_edges]], axis=0)
    edge = row_ids(np.column_stack([capped.body[half_edges // 3], capped.part[half_edges // 3], *ends]))
    pairs = shells.radial_pairs(capped, half_edges, edge)
    piece = component_labels(node.max() + 1, *node[pairs.T // 3])[node]
    return capped, piece, np.bincount(piece[np.setdiff1d(half_edges, pairs) // 3], minlength=piece.max() + 1) > 0


def _reassign_non_solids(
    capped: RepairMesh, piece: Ints, is_open: Bools, bodies: RepairMesh, cuts: Ints, size: float
) -> Ints:
    """The part of each of the bodies' triangles, once the pieces that are no solids have joined others."""
    volumes, areas = volumes_and_areas(capped, piece)
    body, uncapped = capped.body[first_indices(piece)], piece[: len(bodies.part)]
    has_caps = any_by(piece, np.arange(len(piece)) >= len(uncapped))
    body_thickness = 2 * np.bincount(body, volumes)[body] / np.bincount(bodies.body, bodies.areas)[body]
    min_thickness = np.minimum(_SLIVER_WIDTH_RATIO * np.sqrt(areas), _SLIVER_BODY_RATIO * body_thickness)
    is_bad = is_open | has_caps & (2 * volumes <= min_thickness.clip(shells.MIN_SOLID_THICKNESS * size) * areas)
    is_bad |= shells.inverted_fractions(capped, piece, has_caps & ~is_bad, size) > _MAX_INVERTED_CAPPED
    part = _merge_into_neighbours(bodies, uncapped, is_bad, cuts) if is_bad.any() else bodies.part
    is_stable = ~any_by(body, is_bad)[body]
    if (is_cavity := is_stable & (volumes < 0)).any():  # It goes with whatever encloses any of it.
        group = component_labels(len(body), *shells.containment_fractions(capped, piece, is_cavity, size)[:2])[uncapped]
        enclosing = _majority_part(bodies, group, bodies.areas * (volumes > 0)[uncapped])
        part = np.where(is_stable[uncapped], enclosing, part)
    return part


def _merge_into_neighbours(bodies: RepairMesh, piece: Ints, is_bad: Bools, cuts: Ints) -> Ints:
    """(T,) the parts once each bad (T,) `piece` has joined the neighbour with which it has most convex border."""
    tail, head, apex = (bodies.points[ends[cuts]] for ends in (bodies.tails, bodies.heads, bodies.apexes))
    along = head[:, 0] - tail[:, 0]
    concavity = dot(unit(np.cross(along, apex[:, 0] - tail[:, 0])), unit(apex[:, 1] - tail[:, 0]))
    weights = (norm(along) * np.where(concavity > 0.01, _CONCAVE_WEIGHT, 1)).repeat(2)
    source, target = _weighted_vote(piece[cuts // 3].ravel(), piece[cuts[:, ::-1] // 3].ravel(), weights)
    source, target = source[is_bad[source]], target[is_bad[source]]
    # Bad pieces may make a solid together, so one that another joins does not yet join a good one.
    is_merged = is_bad[target] | ~np.isin(source, target)
    group = component_labels(len(is_bad), source[is_merged], target[is_merged])[piece]
    has_good = any_by(group, ~is_bad[piece])[group]
    return _majority_part(bodies, group, bodies.areas * ~(has_good & is_bad[piece]))


def _majority_part(bodies: RepairMesh, group: Ints, weights: Floats) -> Ints:
    """(T,) for each triangle, the part that has most weight in its group."""
    groups, parts = _weighted_vote(group, bodies.part, weights)
    return parts[np.searchsorted(groups, group)]


def _weighted_vote(group: Ints, choice: Ints, weights: Floats) -> tuple[Ints, Ints]:
    """The ascending distinct ones of (N,) groups, and the one of (N,) choices that has most weight in each."""
    pair = row_ids(np.column_stack([group, choice]))
    first = first_indices(pair)
    winners = first[argmax_by(group[first], sum_by(pair, weights, len(first)))]
    return group[winners], choice[winners]


def _name_portions(parts: Parts, part: Ints, outcome: Ints, areas: Floats) -> dict[int, list[str]]:
    """For each (T,) `outcome` but -1, the parts that have it, as `leg`, or as `12% of leg` if only a portion does."""
    totals, chosen = np.bincount(part, areas), outcome >= 0
    keys, member = np.unique(outcome[chosen] * len(totals) + part[chosen], return_inverse=True)
    portions = defaultdict(list)
    for key, area in zip(keys.tolist(), np.bincount(member, areas[chosen]), strict=True):
        value, index = divmod(key, len(totals))
        percent = 100 * area / totals[index] if totals[index] else 100
        amount = "" if percent > 100 - 1e-6 else "under 1% of " if percent < 1 else f"{min(percent, 99):.0f}% of "
        portions[value].append(amount + parts.name_of(index))
    return portions


def _merge_notes(parts: Parts, part: Ints, new_part: Ints, areas: Floats) -> Iterator[str]:
    for target, names in _name_portions(parts, part, np.where(new_part == part, -1, new_part), areas).items():
        yield f"joined {abbreviate_list(names, _MAX_PARTS_NAMED)} to {parts.name_of(target)}"


def _omission_notes(parts: Parts, part: Ints, new_part: Ints, defect: Ints, areas: Floats) -> Iterator[str]:
    # Triangles with no area count only in a part that has no others.
    is_omitted = (defect != _Defect.NONE) | ~any_by(part, (new_part >= 0) | (defect != _Defect.NONE))[part]
    for cause, names in _name_portions(parts, part, np.where(is_omitted, defect, -1), areas).items():
        yield f"{', '.join(names)} ({_DEFECT_MESSAGES[cause]})"


def _hole_notes(parts: Parts, fillings: RepairMesh) -> Iterator[str]:
    if fillings.source.size:
        count = len(np.unique(component_labels(len(fillings.points), fillings.tails, fillings.heads)[fillings.tails]))
        names = ", ".join(map(parts.name_of, np.unique(fillings.part).tolist()))
        yield f"closed {count:,} {'hole' if count == 1 else 'holes'} in {names}"
