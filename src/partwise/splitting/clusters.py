"""Patches merged so far, with all that is known of them kept as sums, so that no merge goes back to the surface."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from partwise.geometry.grouping import gather_links, max_by, sum_by
from partwise.geometry.vectors import dot, squared_distances
from partwise.shape import Floats, Ints
from partwise.splitting.patchwork import AREA, BORDER_COLUMNS, FOLDS, INNER_FOLDS, NORMAL, POSITION, Patchwork
from partwise.splitting.probes import PROBES

ONE_SHEET, ONE_PIECE, ONE_GROUP, DENTED, COPLANAR, ONE_CORE, OPPOSITE, MIRRORED = range(BONDS := 8)
BY_AREA, BY_PROBE = slice(OPPOSITE), slice(OPPOSITE, BONDS)


@dataclass(frozen=True, eq=False)
class Clusters:
    """C clusters. `bonds` is (C, C, BONDS), integrals over all pairs of their points. The rest is as in `Patchwork`."""

    sums: Floats
    bounds: Floats
    bonds: Floats
    first: Ints
    second: Ints
    borders: Floats
    blur: float
    is_cloud: bool

    @classmethod
    def of(cls, patches: Patchwork) -> Self:
        sums, bounds, _, _, first, second, borders, blur, is_cloud = patches
        return cls(sums, bounds, _bonds(patches), first, second, borders, blur, is_cloud)._with_no_island()

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def areas(self) -> Floats:
        return self.sums[:, AREA]

    def joined(self, number: Ints) -> Self:
        """`number` is (C,): the new cluster of each of these."""
        count = number.max() + 1
        sums = sum_by(number, self.sums, count)
        inner = np.flatnonzero(number[self.first] == number[self.second])
        sums[:, INNER_FOLDS] += sum_by(number[self.first[inner]], self.borders[inner, FOLDS], count)
        bonds = sum_by(number, sum_by(number, self.bonds, count).swapaxes(0, 1), count)
        first, second, borders = gather_links(number[self.first], number[self.second], self.borders, count)
        bounds = max_by(number, self.bounds, count)
        return type(self)(sums, bounds, bonds, first, second, borders, self.blur, self.is_cloud)._with_no_island()

    def _with_no_island(self) -> Self:
        """A cluster that touches none gets a border of no length with the nearest, so that the tree has one root."""
        islands = np.flatnonzero(np.bincount(np.concatenate([self.first, self.second]), minlength=len(self)) == 0)
        if not islands.size or len(self) == 1:
            return self
        high, low, centres = self.bounds[:, :3], -self.bounds[:, 3:], self.sums[:, POSITION] / self.areas[:, None]
        gaps = np.maximum(np.maximum(low[islands, None] - high, low - high[islands, None]), 0)
        distances = dot(gaps, gaps) + 0.01 * squared_distances(centres[islands], centres)
        distances[np.arange(len(islands)), islands] = np.inf
        first, second = np.concatenate([self.first, islands]), np.concatenate([self.second, distances.argmin(axis=1)])
        borders = np.concatenate([self.borders, np.zeros((len(islands), BORDER_COLUMNS), np.float32)])
        first, second, borders = gather_links(first, second, borders, len(self))
        return replace(self, first=first, second=second, borders=borders)


def _bonds(patches: Patchwork) -> Floats:
    """(P, P, BONDS) what may hold two patches together or apart, whether or not they touch."""
    areas, probes = patches.sums[:, AREA], patches.probes
    count, shares = len(areas), areas / areas.sum()
    centres, normals = (patches.sums[:, own] / areas[:, None] for own in (POSITION, NORMAL))
    heights = normals @ centres.T - dot(normals, centres)[:, None]
    distances = np.sqrt(squared_distances(centres, centres)) + np.float32(0.02)
    # No point of a convex solid lies above the tangent plane at another.
    dented = np.maximum(heights - np.float32(patches.blur), 0) / distances
    coplanar = np.square(np.square(normals @ normals.T)) / (
        1 + (heights**2 + heights.T**2) / np.float32(4 * patches.blur**2)
    )
    balls = probes.balls.reshape(count, PROBES, 4).mean(axis=1)
    one_core = 1 / np.square(1 + squared_distances(balls, balls) / np.outer(balls[:, 3], balls[:, 3]))
    by_area = [*(holder[:, None] == holder for holder in patches.holders.T), dented + dented.T, coplanar, one_core]

    bonds = np.zeros((count, count, BONDS), np.float32)
    bonds[..., BY_AREA] = np.moveaxis(np.array(by_area, np.float32) * np.outer(shares, shares), 0, 2)
    own = np.repeat(np.arange(count), PROBES)
    for index in (own, probes.opposite), (probes.opposite, own):
        np.add.at(bonds[..., OPPOSITE], index, shares[own] / (2 * PROBES))
    for index in (own[:, None], probes.mirrored), (probes.mirrored, own[:, None]):
        np.add.at(bonds[..., MIRRORED], index, shares[own, None] * probes.symmetry / (2 * PROBES))
    return bonds
