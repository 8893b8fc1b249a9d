"""Winding numbers of closed shells, by ray casting: what lies inside what, and where a shell is inside out."""

import numpy as np

from partwise.geometry.pieces import first_of_each, row_ids
from partwise.geometry.ragged import spans
from partwise.geometry.shells import THINNEST
from partwise.geometry.surface import Surface
from partwise.geometry.triangles import area_vectors, points_on
from partwise.geometry.vectors import norm, unit
from partwise.shape import Bools, Floats, Ints

_PROBES = 64
"""Points sampled on each shell."""
_BLOCK = 1_000_000


def inverted_fractions(surface: Surface, shell: Ints, is_asked: Bools, size: float) -> Floats:
    """(S,) the fraction of each asked shell's area that has none of the shell's volume just behind it."""
    surface, shell = surface.at(is_asked[shell]), shell[is_asked[shell]]
    soup = surface.soup
    probes, probed = _probes(soup, shell, -size)
    probe, _, sign = _crossings(soup, shell, probes, probed)
    return np.bincount(probed, np.bincount(probe, sign, len(probes)) <= 0, len(is_asked)) / _PROBES


def enclosures(surface: Surface, shell: Ints, is_asked: Bools, size: float) -> tuple[Ints, Ints, Floats]:
    """Three (N,): an asked shell, another of its body, and the fraction of the first that lies within the second."""
    soup, asked = surface.soup, is_asked[shell]
    probes, probed = _probes(soup[asked], shell[asked], size)
    probe, triangle, sign = _crossings(soup, surface.body, probes, surface.body[first_of_each(shell)[probed]])
    rays = row_ids(np.column_stack([probe, shell[triangle]]))
    within = first_of_each(rays)[np.bincount(rays, sign) > 0]
    pairs = np.column_stack([probed[probe[within]], shell[triangle[within]]])
    pairs, counts = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0, return_counts=True)
    return pairs[:, 0], pairs[:, 1], counts / _PROBES


def _probes(soup: Floats, shell: Ints, size: float) -> tuple[Floats, Ints]:
    """(N, 3) points just outside each shell, or inside if `size` < 0, stratified by area, and (N,) their shells."""
    order, vectors = np.argsort(shell, kind="stable"), area_vectors(soup)
    shells, rank = np.unique(shell[order], return_inverse=True)
    areas = norm(vectors)[order] + np.finfo(float).tiny
    totals = np.cumsum(areas / np.bincount(rank, areas)[rank])
    chosen = order[np.searchsorted(totals, (np.arange(len(shells) * _PROBES) + 0.5) / _PROBES)]
    offsets = THINNEST * size / 2 * unit(vectors[chosen])
    return points_on(soup[chosen], np.random.default_rng(0)) + offsets, shell[chosen]


def _crossings(soup: Floats, group: Ints, probes: Floats, probe_group: Ints) -> tuple[Ints, Ints, Ints]:
    """Three (N,): a probe, a triangle of its group that is straight above it, and 1 or -1 as that faces up or down."""
    # NumPy sorts complex numbers by their real parts first: here by group, and then by x.
    keys = probe_group + 1j * probes[:, 0]
    order = np.argsort(keys)
    least, most = np.minimum.reduce(list(soup.swapaxes(0, 1))), np.maximum.reduce(list(soup.swapaxes(0, 1)))
    low, high = (np.searchsorted(keys[order], group + 1j * bound[:, 0]) for bound in (least, most))
    found = []
    for block in np.array_split(np.arange(len(soup)), 1 + (high - low).sum() // _BLOCK):
        counts = high[block] - low[block]
        probe, met = order[spans(low[block], counts)], np.repeat(block, counts)
        is_near = (least[met, 1] <= probes[probe, 1]) & (probes[probe, 1] <= most[met, 1])
        probe, met = probe[is_near], met[is_near]
        x, y, z = (soup[met] - probes[probe, None]).T
        weights = np.roll(x, -1, axis=0) * np.roll(y, 1, axis=0) - np.roll(y, -1, axis=0) * np.roll(x, 1, axis=0)
        sign = (weights > 0).all(axis=0).astype(np.int64) - (weights < 0).all(axis=0)
        found.append(np.stack([probe, met, sign])[:, sign * (weights * z).sum(axis=0) > 0])
    probe, met, sign = np.concatenate(found, axis=1)
    return probe, met, sign
