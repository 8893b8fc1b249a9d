"""The sets of triangles that move rigidly, among vertices whose places are known in every pose."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.geometry.ragged import members_of
from partwise.geometry.rigid import best_motion
from partwise.geometry.vectors import norm, squared_distances
from partwise.shape import Bools, Floats, Ints

MOST_SETS, _PROBES, _TRIES = 256, 600, 48
_LEAST_SHARE, _LEAST_WELDED = 5e-5, 0.003
"""The least share of the area that a set has, and the least if it is only some of a connected piece."""


class RigidSets(NamedTuple):
    """(L, P, 4, 4) motions, the triangles that follow each, and those with a corner that follows none."""

    motions: Floats
    members: list[Ints]
    strays: Ints


class Tracks(NamedTuple):
    """V vertices in P poses.

    Attributes:
        places: (P, V, 3).
        triangles: (T, 3) vertices that are likely to move as one, and `weights` (T,) their shares of the area.
        piece: (V,) the connected piece of each vertex.
        tolerance: how far noise may put a vertex from where its motion carries it.
    """

    places: Floats
    triangles: Ints
    weights: Floats
    piece: Ints
    tolerance: float

    def rigid_sets(self, rng: Generator) -> RigidSets:
        motions, members = self._motions(rng), list[Ints]()
        for _ in range(2):  # Beside a hinge, the first set found took in some of the second.
            owner, misses = self.owners(motions, self.triangles)
            members = members_of(np.where(misses < self.tolerance, owner, -1), len(motions))
            members = [chosen for chosen in members if self.weights[chosen].sum() >= _LEAST_SHARE]
            motions = np.array([self._fitted(self.triangles[chosen]) for chosen in members])
        # A face across a welded hinge stretches, but each of its corners moves rigidly.
        is_stray = self.owners(motions, np.arange(len(self.piece))[:, None])[1] >= self.tolerance
        return RigidSets(motions, members, np.flatnonzero(is_stray[self.triangles].any(axis=1) & (self.weights > 0)))

    def is_mirrored(self, pose: int, probes: Ints, rng: Generator) -> bool:
        """Whether much more of it follows one motion once it is flipped. `probes` is (n, 3), an even sample."""
        shares, places = [], self.places[[0, pose]][:, probes[:_PROBES]].reshape(2, -1, 3)
        for flip in 1, -1:
            both = self._replace(places=places * [[[1]], [[flip]]])
            triangles = np.arange(places.shape[1]).reshape(-1, 3)
            shares.append(both._follow(both._commonest(triangles, rng), triangles).mean())
            if shares[0] > 0.6:
                return False
        return bool(shares[1] > shares[0] + 0.15)

    def owners(self, motions: Floats, groups: Ints) -> tuple[Ints, Floats]:
        """Which motion carries each of (G, n) groups of vertices best, and its worst miss.

        Where several are within the tolerance, the one that suits the rest of the connected piece is taken.
        """
        best, (worst, least) = np.zeros(len(groups), np.int64), np.full((2, len(groups)), np.inf)
        corners, piece = np.ascontiguousarray(groups.T), self.piece[groups[:, 0]]
        for index, motion in enumerate(motions):
            every = _misses(self.places, motion)
            is_torn = np.bincount(self.piece, every > self.tolerance) > 0.01 * np.bincount(self.piece)
            misses = every[corners]
            cost = misses.mean(axis=0) + self.tolerance / 2 * is_torn[piece]
            is_better = cost < least
            for kept, found in (best, index), (worst, misses.max(axis=0)), (least, cost):
                np.copyto(kept, found, where=is_better)
        return best, worst

    def _motions(self, rng: Generator) -> Floats:
        """(L, P, 4, 4). Each round takes the motion of the most area that is left."""
        piece = self.piece[self.triangles[:, 0]]
        motions, left, failures, areas = list[Floats](), self.weights.copy(), 0, np.bincount(piece, self.weights)
        while len(motions) < MOST_SETS and failures < 3 and left.sum() > _LEAST_SHARE:
            motion = self._commonest(self.triangles[rng.choice(len(left), _PROBES, p=left / left.sum())], rng)
            members = np.flatnonzero(left)
            members = members[self._follow(motion, self.triangles[members])]
            # A bit of something that bends is all but rigid too.
            least = np.clip(0.8 * areas[np.unique(piece[members])].sum(), _LEAST_SHARE, _LEAST_WELDED)
            if left[members].sum() >= least:
                motions.append(self._fitted(self.triangles[members]))
            else:
                failures += 1
            left[members] = 0
        return np.array(motions)

    def _commonest(self, probes: Ints, rng: Generator) -> Floats:
        """(P, 4, 4) the motion that most of the (_PROBES, 3) triangles follow."""
        # A triangle alone is enough if it is exact. With noise it takes many, near enough to be of one body.
        order = np.argsort(squared_distances(self.places[0, probes[:_TRIES, 0]], self.places[0, probes[:, 0]]))
        ranks = (rng.random((_TRIES, 8)) * np.geomspace(0.1, _PROBES / 2, _TRIES)[:, None]).astype(int)
        groups = self.places[:, probes[np.take_along_axis(order, ranks, axis=1)].reshape(_TRIES, -1)]
        tries = best_motion(groups[:1], groups).swapaxes(0, 1)
        motion = max(tries, key=lambda tried: self._follow(tried, probes[:200], 2).sum())
        for slack in 4, 2, 1:
            if (follows := self._follow(motion, probes, slack)).any():
                motion = self._fitted(probes[follows])
        return motion

    def _follow(self, motion: Floats, triangles: Ints, slack: float = 1) -> Bools:
        if triangles.size > len(self.piece):  # Then it is quicker to move each vertex once.
            return np.logical_and.reduce((_misses(self.places, motion) < slack * self.tolerance)[triangles.T])
        return _misses(self.places[:, triangles.T], motion).max(axis=0) < slack * self.tolerance

    def _fitted(self, triangles: Ints) -> Floats:
        places = self.places[:, np.flatnonzero(np.bincount(triangles.ravel()))]
        return best_motion(places[:1], places)


def _misses(places: Floats, motion: Floats) -> Floats:
    """How far the (P, 4, 4) motion is, at worst, from carrying each of (P, ..., 3) vertices to its later places."""
    flat = places.reshape(len(places), -1, 3)
    landed = flat[0] @ motion[1:, :3, :3].mT + motion[1:, None, :3, 3]
    return norm(landed - flat[1:]).max(axis=0).reshape(places.shape[1:-1])
