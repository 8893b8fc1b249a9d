"""Measure each patch, and each border between two, as sums. The sums of merged patches are then simply added."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.grouping import gather_links, max_by, sum_by
from partwise.geometry.vectors import dot, norm, squares, unit
from partwise.shape import Bools, Floats, Ints
from partwise.splitting.probes import (
    CLEARANCE,
    EVEN_SAMPLES,
    MAIN_TRAITS,
    PROBES,
    SAG,
    SEEN,
    THICKNESS,
    TRAITS,
    Probes,
    Samples,
    probe,
    sample_patches,
)
from partwise.splitting.surface import Surface

# The columns of a patch's sums. Those up to TRAIT are integrals over its area.
AREA, POSITION, POSITION_SQUARED = 0, slice(1, 4), slice(4, 10)
NORMAL, NORMAL_SQUARED, FLUX, TRAIT = slice(10, 13), slice(13, 19), 19, slice(20, 20 + TRAITS)
RIM, INNER_FOLDS = TRAIT.stop, slice(TRAIT.stop + 1, TRAIT.stop + 3)

# The columns of a border's sums: blocks of a length, and then integrals along that length.
PLAIN, SEAM, CONTACT, OUTLINE, SIDES = slice(0, 10), slice(10, 14), slice(14, 20), slice(20, 30), slice(30, 46)
FOLDS = slice(1, 3)
BORDER_COLUMNS = SIDES.stop


class Patchwork(NamedTuple):
    """P patches and the B borders between them.

    Attributes:
        sums: (P, columns).
        bounds: (P, 6) the highest of x, y and z, and of their negatives.
        holders: (P, 3) the sheet, piece and group.
        first, second: (B,) the patches on either side.
        borders: (B, BORDER_COLUMNS).
    """

    sums: Floats
    bounds: Floats
    holders: Ints
    probes: Probes
    first: Ints
    second: Ints
    borders: Floats
    blur: float
    is_cloud: bool


def measure_patches(surface: Surface, patch: Ints) -> Patchwork:
    count, links = patch.max() + 1, surface.links
    even = sample_patches(surface, np.zeros_like(patch), EVEN_SAMPLES)
    probes = probe(surface, patch, even)
    traits = probes.traits.reshape(count, PROBES, -1).mean(axis=1)

    centres, normals, corners = surface.centres, surface.normals, np.moveaxis(surface.corners, 1, 0)
    second_moments = 0.75 * squares(centres) + sum(map(squares, corners)) / (4 * len(corners))
    flux = dot(normals, centres)
    moments = sum_by(patch, _integrals(surface.areas, centres, second_moments, normals, squares(normals), flux), count)
    inner = links.length * links.plain * (patch[links.first] == patch[links.second])
    folds = [np.bincount(patch[links.first], inner * _bend(side * links.fold), count) for side in (1, -1)]
    sums = np.column_stack([moments, traits * moments[:, :1], np.bincount(patch, surface.rims), *folds])
    sums = sums.astype(np.float32)
    bounds = max_by(patch, np.column_stack([np.maximum.reduce(corners), -np.minimum.reduce(corners)]), count)

    holders = np.empty((count, 3), np.int64)
    holders[patch] = np.column_stack([surface.sheet, surface.piece, surface.group])
    found = _borders_at_links(surface, patch), _borders_at_contacts(surface, patch, even)
    firsts, seconds, rows = zip(*found, strict=True)
    first, second, borders = gather_links(patch[np.hstack(firsts)], patch[np.hstack(seconds)], np.vstack(rows), count)
    borders[:, SIDES] = _integrals(borders[:, OUTLINE.start], *_across(sums, traits, first, second))
    return Patchwork(sums, bounds, holders, probes, first, second, borders, surface.blur, surface.is_cloud)


def _bend(fold: Floats) -> Floats:
    return np.clip(fold, 0, 2)


def _integrals(measure: Floats, *values: Floats | Bools) -> Floats:
    return np.column_stack([np.ones_like(measure), *values]).astype(np.float32) * measure[:, None]


def _borders_at_links(surface: Surface, patch: Ints) -> tuple[Ints, Ints, Floats]:
    crossing = surface.links.only(patch[surface.links.first] != patch[surface.links.second])
    first, second, middles, length, plain, fold, one_part, one_face = crossing
    borders = np.zeros((len(first), BORDER_COLUMNS), np.float32)
    creases = _bend(fold), _bend(-fold), fold > 0.15, fold > 0.7, fold < -0.7, np.abs(fold) < 0.01
    borders[:, PLAIN] = _integrals(length * plain, *creases, one_part, one_part**4, one_face)
    borders[:, SEAM] = _integrals(length * ~plain, fold < 0.1, np.abs(fold - np.pi / 2) < 0.2, fold > 3)
    borders[:, OUTLINE] = _integrals(length, middles, squares(middles))
    if surface.is_cloud:
        steps = surface.centres[second] - surface.centres[first]
        borders[:, CONTACT] = _contact(length, steps, surface.normals[first], surface.normals[second], 4 * surface.blur)
    return first, second, borders


def _borders_at_contacts(surface: Surface, patch: Ints, even: Samples) -> tuple[Ints, Ints, Floats]:
    """Where separate sheets touch, or pass through each other, without sharing an edge."""
    if not surface.sheet.any():
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, BORDER_COLUMNS), np.float32)
    points, normals, element = even.with_more(sample_patches(surface, patch, 8))
    spacing = float(np.sqrt(surface.areas.sum() / len(even.points)))
    found = KDTree(points).query(points, 12, distance_upper_bound=1.3 * spacing)[1]
    sheet = surface.sheet[element]
    here, rank = np.nonzero((found < len(points)) & (sheet[found % len(points)] != sheet[:, None]))
    there = found[here, rank]

    # A sample on a small patch stands for less of a border.
    reach = np.minimum(spacing, np.sqrt(np.bincount(patch, surface.areas) / 8))[patch[element]]
    length, middles = np.minimum(reach[here], reach[there]) / 4, (points[here] + points[there]) / 2
    borders = np.zeros((len(here), BORDER_COLUMNS), np.float32)
    borders[:, CONTACT] = _contact(length, points[there] - points[here], normals[here], normals[there], spacing)
    borders[:, OUTLINE] = _integrals(length, middles, squares(middles))
    return element[here], element[there], borders


def _contact(length: Floats, steps: Floats, first: Floats, second: Floats, spacing: float) -> Floats:
    """From (n, 3) steps between two nearby points, and the normals at either end."""
    parallel = np.square(dot(first, second))
    heights = np.abs([dot(steps, first), dot(steps, second)]) / spacing
    flush = parallel * np.exp(-30 * heights.max(axis=0))
    return _integrals(length, norm(steps) / spacing, parallel, heights.min(axis=0), heights.max(axis=0), flush)


def _across(sums: Floats, traits: Floats, first: Ints, second: Ints) -> list[Floats]:
    """How the surface changes from the patch on one side of a border to the patch on the other."""
    centres, normals, tensors = (sums[:, own] / sums[:, :1] for own in (POSITION, NORMAL, NORMAL_SQUARED))
    step = centres[second] - centres[first]
    valley = dot(normals[first] - normals[second], unit(step))
    changes, means = np.abs(traits[first] - traits[second]), (traits[first] + traits[second]) / 2
    return [
        valley,
        np.maximum(valley, 0),
        dot(normals[first], normals[second]),
        norm(tensors[first] - tensors[second]),
        changes[:, [THICKNESS, CLEARANCE, SEEN]],
        means[:, [*MAIN_TRAITS, SAG[2]]],
    ]
