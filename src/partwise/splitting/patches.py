"""Gather a surface's elements into a few hundred patches, each of which is very likely within one part."""

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.grouping import after_joins, cheapest_joins, gather_links, mean_by, sum_by
from partwise.geometry.vectors import dot, squares
from partwise.shape import Floats, Ints
from partwise.splitting.surface import Surface

MESH_PATCHES, CLOUD_PATCHES, MOST_PATCHES = 280, 600, 720


def find_patches(surface: Surface) -> Ints:
    """(E,) the patch of each element. None spans two sheets, unless there are too many sheets to keep apart."""
    links = surface.links
    if surface.is_cloud:
        traits = np.column_stack([8 * surface.centres, 0.5 * squares(surface.normals)])
        barrier = 10 * (1 - links.one_part) + (1 - links.one_face)
        wanted = min(CLOUD_PATCHES, len(traits) // 4 + 2)
    else:
        traits = np.column_stack([3 * surface.centres, 0.4 * surface.normals])
        barrier = np.maximum(10 * links.fold, -0.5 * links.fold)  # Parts meet in valleys, and seldom on ridges.
        wanted = MESH_PATCHES + surface.sheet.max()
    borders = np.column_stack([links.length, links.length * barrier])[links.plain]
    patch = _grow(traits, surface.areas, links.first[links.plain], links.second[links.plain], borders, wanted)
    while (count := patch.max() + 1) > MOST_PATCHES:
        centres, areas = mean_by(patch, surface.centres, surface.areas, count), sum_by(patch, surface.areas, count)
        first, second = np.repeat(np.arange(count), 6), KDTree(centres).query(centres, 7)[1][:, 1:].ravel()
        borders = np.tile(np.array([1, 0], np.float32), (len(first), 1))
        patch = _grow(centres, areas, first, second, borders, max(MOST_PATCHES * 9 // 10, count // 8))[patch]
    return patch


def _grow(traits: Floats, areas: Floats, first: Ints, second: Ints, borders: Floats, wanted: int) -> Ints:
    """Ward's clustering along the links, many joins a round, until about `wanted` are left or no link is.

    `traits` is (n, k), and `borders` is (links, 2): a length, and that times the cost of crossing it.
    """
    rounds, rng = [], np.random.default_rng(0)
    first, second, borders = gather_links(first, second, borders, len(areas))
    while len(areas) > 1.03 * wanted and len(first):
        apart, length = traits[first] - traits[second], borders[:, 0] + np.float32(1e-12)
        size = areas[first] / (areas[first] + areas[second]) * areas[second]
        costs = size / np.sqrt(length) * (dot(apart, apart) + borders[:, 1] / length)
        # On a regular grid the costs tie or rise in one direction, and few joins could be made at once.
        costs = (costs + np.float32(1e-30)) * (1 + rng.random(len(costs), np.float32) / 5)
        pace = 0.25 if len(areas) < 10 * wanted else 0.4 if len(areas) < 200 * wanted else 0.8
        most = min(len(areas) - wanted, int(pace * len(areas)) + 1)
        _, smaller, larger = cheapest_joins(first, second, costs, areas, most)
        number, count = after_joins(smaller, larger, len(areas)), len(areas) - len(smaller)
        traits, areas = mean_by(number, traits, areas, count), sum_by(number, areas, count)
        first, second, borders = gather_links(number[first], number[second], borders, count)
        rounds.append(number)
    patch = np.arange(len(areas))
    for number in reversed(rounds):
        patch = patch[number]
    return patch
