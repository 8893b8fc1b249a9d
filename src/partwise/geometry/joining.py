"""Capping the parts of closed shells, where a piece that would be no solid joins the one that it lies on."""

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.caps import cut_caps
from partwise.geometry.grouping import sum_by
from partwise.geometry.pieces import components, first_of_each, row_ids
from partwise.geometry.seams import coincident_vertices, with_manifold_edges
from partwise.geometry.shells import (
    THINNEST,
    any_by,
    closed_pairs,
    edge_ids,
    has_volume,
    largest_by,
    manifold_pairs,
    measures,
    radial_pairs,
)
from partwise.geometry.surface import Surface
from partwise.geometry.triangles import area_vectors
from partwise.geometry.vectors import dot, norm, unit
from partwise.geometry.winding import enclosures, inverted_fractions
from partwise.shape import Bools, Floats, Ints

_MOST_INVERTED = 0.1
"""The fraction of a capped piece's area that may be inside out or have no thickness."""
_SLIVER = 0.005, 0.1
"""A capped piece is flat if it is thinner than these fractions of both its own width and its body's thickness."""
_CONCAVE = 0.05
"""The weight of a concave border, where one solid stands on another, against that of a convex one."""
_MOST_ROUNDS = 24
_MOST_SEARCHED = 20_000
"""Triangles of the outer walls. A search from far off would otherwise visit very many."""


def capped_parts(bodies: Surface, size: float) -> Surface:
    """The bodies' triangles and caps, such that each part is watertight solids. A body that cannot be is left out."""
    solids = with_manifold_edges(*_closed_pieces(bodies, size))
    if (is_flawed := _are_flawed(solids, size)).any():
        solids = with_manifold_edges(*_closed_pieces(_undivided(bodies, is_flawed[bodies.body]), size))
        is_flawed = _are_flawed(solids, size)
    return solids.at(~is_flawed[solids.body])


def _are_flawed(solids: Surface, size: float) -> Bools:
    """(B,) whether each body has a shell that is open, flat or inside out, to a reader that merges vertices."""
    merged = solids._replace(triangles=coincident_vertices(solids, size)[solids.triangles])
    edge = edge_ids(merged, merged.part)
    shell = components(len(merged.part), *(manifold_pairs(edge).T // 3))
    volumes, areas = measures(merged, shell)
    is_sound = has_volume(volumes, areas, size)
    if (is_negative := has_volume(-volumes, areas, size)).any():
        regions = merged._replace(body=row_ids(np.column_stack([merged.body, merged.part])))
        inner, _, fraction = enclosures(regions, shell, is_negative, size)
        is_sound[inner[fraction > 0.9]] = True
    is_sound &= ~any_by(shell.repeat(3), np.bincount(edge)[edge] != 2)
    return any_by(solids.body, ~is_sound[shell])


def _undivided(bodies: Surface, is_chosen: Bools | bool = True) -> Surface:
    """With the (T,) chosen triangles in their body's largest part. Such a body needs no caps."""
    return bodies._replace(part=np.where(is_chosen, _merged(bodies, bodies.body, bodies.areas), bodies.part))


def _closed_pieces(bodies: Surface, size: float) -> tuple[Surface, Ints]:
    """The triangles and caps, and (T,) the piece of each. A body is capped again until none of its pieces moves."""
    done, done_shell = bodies.at(np.zeros(0, np.int64)), np.zeros(0, np.int64)
    for attempt in range(_MOST_ROUNDS + 1):
        bodies = bodies if attempt < _MOST_ROUNDS else _undivided(bodies)
        pairs = closed_pairs(bodies, edge_ids(bodies, bodies.body))
        bodies = bodies if attempt else _with_cavities_divided(bodies, pairs, size)
        bodies, patch, cuts = _without_flat_patches(bodies, pairs)
        capped, piece, is_open = _capped(bodies, patch, cuts)
        part = _mended_parts(capped, piece, is_open, bodies, cuts, size)
        is_redone = any_by(bodies.body, part != bodies.part)
        is_done = ~is_redone[capped.body]
        done = done.plus(capped.at(is_done))
        done_shell = np.concatenate([done_shell, piece[is_done] + done_shell.max(initial=-1) + 1])
        if is_done.all():
            break
        bodies = bodies._replace(points=capped.points, part=part).at(is_redone[bodies.body])
    return done, done_shell


def _with_cavities_divided(bodies: Surface, pairs: Ints, size: float) -> Surface:
    """The wall of a cavity that is all one part takes the parts of the outer wall nearest to it."""
    shell = components(len(bodies.part), *(pairs.T // 3))
    is_cavity = measures(bodies, shell)[0] < 0
    is_moved = (is_cavity & ~any_by(shell, bodies.part != bodies.part[first_of_each(shell)[shell]]))[shell]
    if not is_moved.any():
        return bodies
    # The last coordinate keeps the bodies apart.
    centres, part = np.column_stack([bodies.soup.mean(axis=1), 10 * size * bodies.body]), bodies.part.copy()
    outer = np.flatnonzero(~is_cavity[shell])
    outer = outer[:: 1 + len(outer) // _MOST_SEARCHED]
    part[is_moved] = part[outer[KDTree(centres[outer]).query(centres[is_moved])[1]]]
    return bodies._replace(part=part)


def _without_flat_patches(bodies: Surface, pairs: Ints) -> tuple[Surface, Ints, Ints]:
    """The bodies with flat patches joined on, (T,) their connected patches of one part, and the (N, 2) cut `pairs`.

    Such patches are known without their caps, which are the slow step.
    """
    vectors = area_vectors(bodies.soup)
    patch: Ints = np.arange(len(vectors))
    cuts, areas = pairs, norm(vectors)
    while True:
        is_cut = np.not_equal(*bodies.part[cuts.T // 3])
        patch, cuts = components(patch.max() + 1, *patch[cuts[~is_cut].T // 3])[patch], cuts[is_cut]
        is_flat = norm(sum_by(patch, vectors, patch.max() + 1)) >= (1 - 1e-6) * np.bincount(patch, areas)
        if not is_flat[patch[cuts // 3]].any():
            return bodies, patch, cuts
        bodies = bodies._replace(part=_joined(bodies, patch, is_flat, cuts))


def _capped(bodies: Surface, patch: Ints, cuts: Ints) -> tuple[Surface, Ints, Bools]:
    """The bodies and then their caps, (T,) the connected piece of each triangle, and (P,) whether each is open."""
    capped = bodies.plus(caps := cut_caps(bodies, cuts))
    node = np.concatenate([patch, patch.max() + 1 + np.arange(len(caps.part))])
    sides = np.concatenate([cuts.ravel(), np.arange(bodies.triangles.size, capped.triangles.size)])
    region = row_ids(np.column_stack([capped.body, capped.part])[sides // 3])
    edge = row_ids(np.column_stack([region, np.sort([capped.tails[sides], capped.heads[sides]], axis=0).T]))
    pairs = radial_pairs(capped, sides, edge)
    piece = components(node.max() + 1, *node[pairs.T // 3])[node]
    return capped, piece, np.bincount(piece[np.setdiff1d(sides, pairs) // 3], minlength=piece.max() + 1) > 0


def _mended_parts(capped: Surface, piece: Ints, is_open: Bools, bodies: Surface, cuts: Ints, size: float) -> Ints:
    """The part of each of the bodies' triangles, once the pieces that are no solids have joined others."""
    volumes, areas = measures(capped, piece)
    body, own = capped.body[first_of_each(piece)], piece[: len(bodies.part)]
    has_caps = any_by(piece, np.arange(len(piece)) >= len(own))
    body_thickness = 2 * np.bincount(body, volumes)[body] / np.bincount(bodies.body, bodies.areas)[body]
    least = np.minimum(_SLIVER[0] * np.sqrt(areas), _SLIVER[1] * body_thickness).clip(THINNEST * size)
    is_bad = is_open | has_caps & (2 * volumes <= least * areas)
    is_bad |= inverted_fractions(capped, piece, has_caps & ~is_bad, size) > _MOST_INVERTED
    part = _joined(bodies, own, is_bad, cuts) if is_bad.any() else bodies.part
    is_settled = ~any_by(body, is_bad)[body]
    if (is_cavity := is_settled & (volumes < 0)).any():  # It goes with whatever encloses some of it.
        group = components(len(body), *enclosures(capped, piece, is_cavity, size)[:2])[own]
        part = np.where(is_settled[own], _merged(bodies, group, bodies.areas * (volumes > 0)[own]), part)
    return part


def _joined(bodies: Surface, piece: Ints, is_bad: Bools, cuts: Ints) -> Ints:
    """(T,) the parts once each bad (T,) `piece` has joined the neighbour with which it has most convex border."""
    tail, head, apex = (bodies.points[ends[cuts]] for ends in (bodies.tails, bodies.heads, bodies.apexes))
    along = head[:, 0] - tail[:, 0]
    rise = dot(unit(np.cross(along, apex[:, 0] - tail[:, 0])), unit(apex[:, 1] - tail[:, 0]))
    weights = (norm(along) * np.where(rise > 0.01, _CONCAVE, 1)).repeat(2)
    links = np.column_stack([piece[cuts // 3].ravel(), piece[cuts[:, ::-1] // 3].ravel()])
    link = row_ids(links)
    links = links[first_of_each(link)]
    mover, target = links[largest_by(links[:, 0], sum_by(link, weights, len(links)))].T
    mover, target = mover[is_bad[mover]], target[is_bad[mover]]
    # Bad pieces may make a solid together, so one that another joins does not yet join a good one.
    goes = is_bad[target] | ~np.isin(mover, target)
    group = components(len(is_bad), mover[goes], target[goes])[piece]
    has_good = any_by(group, ~is_bad[piece])[group]
    return _merged(bodies, group, bodies.areas * ~(has_good & is_bad[piece]))


def _merged(bodies: Surface, group: Ints, weights: Floats) -> Ints:
    """(T,) for each triangle, the part that has most weight in its group."""
    member = row_ids(np.column_stack([group, bodies.part]))
    first = first_of_each(member)
    winners = first[largest_by(group[first], sum_by(member, weights, len(first)))]
    return bodies.part[winners[np.searchsorted(group[winners], group)]]
