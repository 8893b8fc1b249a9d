"""How much of the sky a pose hides from each place. A scanner misses what is covered, and sees through what is not."""

import itertools
from typing import NamedTuple, Self

import numpy as np

from partwise.articulation.surfels import Surfels
from partwise.geometry.vectors import unit
from partwise.shape import Bools, Floats

_WAYS = [way for way in itertools.product((-1, 0, 1), repeat=3) if np.abs(way).sum() in (1, 3)]
_MOST_CELLS = 36


class Cover(NamedTuple):
    """(X, Y, Z) the share of 14 directions that are blocked, and the (4, 3) map from a point to its cell."""

    shares: Floats
    to_cells: Floats

    @classmethod
    def of(cls, surfels: Surfels) -> Self:
        """The grid is square to the walls, and coarse enough that they have few holes."""
        points, frame = surfels.points, surfels.frame
        low, high = (points @ frame.T).min(axis=0), (points @ frame.T).max(axis=0)
        cell = max(1.8 * surfels.spacing, (high - low).max() / _MOST_CELLS)
        to_cells = np.vstack([frame.T / cell, 2 - low / cell])
        filled = np.zeros(((high - low) / cell).astype(int) + 5, bool)
        filled[tuple((points @ to_cells[:3] + to_cells[3]).astype(int).T)] = True
        return cls(np.mean([_shadow(filled, way) for way in _WAYS], axis=0, dtype=np.float32), to_cells)

    @property
    def frame(self) -> Floats:
        """(3, 3) the grid's axes as rows."""
        return unit(self.to_cells[:3].T)

    def at(self, points: Floats) -> Floats:
        cells = (points @ self.to_cells[:3] + self.to_cells[3]).astype(int).T
        return self.shares.ravel()[np.ravel_multi_index(tuple(cells), self.shares.shape, mode="clip")]


def _shadow(filled: Bools, way: tuple[int, ...]) -> Bools:
    """The cells that lie behind a filled one, going this way. The shadow doubles in length each round."""
    shadow = _shifted(filled, way, 1)
    for doubling in range(int(np.log2(max(filled.shape))) + 1):
        shadow |= _shifted(shadow, way, 2**doubling)
    return shadow


def _shifted(cells: Bools, way: tuple[int, ...], steps: int) -> Bools:
    ahead = {1: np.s_[steps:], 0: np.s_[:], -1: np.s_[:-steps]}
    shifted = np.zeros_like(cells)
    shifted[tuple(ahead[own] for own in way)] = cells[tuple(ahead[-own] for own in way)]
    return shifted
