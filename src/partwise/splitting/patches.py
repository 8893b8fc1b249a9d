"""Gather a surface's elements into a few hundred patches, each of which is very likely within one part."""

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.grouping import mean_by, sum_by
from partwise.geometry.vectors import squares
from partwise.geometry.ward import ward
from partwise.shape import Ints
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
    patch = ward(traits, surface.areas, links.first[links.plain], links.second[links.plain], borders, wanted)
    while (count := patch.max() + 1) > MOST_PATCHES:
        centres, areas = mean_by(patch, surface.centres, surface.areas, count), sum_by(patch, surface.areas, count)
        first, second = np.repeat(np.arange(count), 6), KDTree(centres).query(centres, 7)[1][:, 1:].ravel()
        borders = np.tile(np.array([1, 0], np.float32), (len(first), 1))
        patch = ward(centres, areas, first, second, borders, max(MOST_PATCHES * 9 // 10, count // 8))[patch]
    return patch
