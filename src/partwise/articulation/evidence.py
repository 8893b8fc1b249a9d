"""What speaks for each body at each point of two poses, given a guess at the points around it.

The M points of both poses are in one list, the first pose's first. There are K bodies.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from partwise.articulation.finding import Body
from partwise.articulation.settling import HINGE, SLIDE
from partwise.articulation.surfels import landings
from partwise.articulation.views import Pair
from partwise.geometry.rigid import carried, screw_of
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Bools, Floats, Ints

_ORBITS = 0.012, 0.04


class Graphs(NamedTuple):
    """(M, M) means over each point's wall, and over all that is close to it."""

    walls: csr_array
    close: csr_array

    @classmethod
    def of(cls, pair: Pair) -> Self:
        first, second = (view.surfels for view in pair)
        near, kin = np.vstack([first.near, second.near + len(first.near)]), np.vstack([first.kin, second.kin])
        kin[:, 0] = 1
        return cls(_means(near, kin * (kin > 0.1), 0), _means(near[:, :10], np.ones((len(near), 10), np.float32), 0))


class Evidence(NamedTuple):
    """All that the motions settle.

    Attributes:
        measured: (F, M, K) the features that do not depend on the guess.
        partners: for each body, (M, M) means over the points of the other pose that it lands each point on.
        places: (K, 3, M) where each point is in the first pose if it is of that body, along the shape's own axes.
        orbits: (K, 2, M) cells, at two sizes, that the body's joint would carry a point along.
    """

    graphs: Graphs
    measured: Floats
    partners: list[csr_array]
    places: Floats
    orbits: Ints

    @classmethod
    def of(cls, pair: Pair, graphs: Graphs, bodies: list[Body]) -> Self:
        own = np.hstack([_of_pose(pair, side) for side in range(2)])
        landed = [[_landing(pair, side, body, bodies[0]) for side in range(2)] for body in bodies]
        columns = np.stack([np.hstack([side[0] for side in sides]) for sides in landed], axis=2)
        density, fit = columns[:2]
        on_wall = graphs.walls @ fit
        broad = _spread(graphs.walls, on_wall, 3)
        crowding = np.log((_spread(graphs.walls, density, 2) + 0.3) / (_spread(graphs.walls, own[0], 2) + 0.3)[:, None])
        smooth = [on_wall, broad, graphs.close @ fit, crowding]
        kinds = [[index == 0, body.hold.kind == SLIDE, body.parent > 0] for index, body in enumerate(bodies)]
        measured = [
            *columns,
            *smooth,
            *map(_best_other, (fit, on_wall, broad)),
            *np.broadcast_to(own[..., None], (len(own), *fit.shape)),
            *np.broadcast_to(np.transpose(kinds)[:, None], (3, *fit.shape)),
        ]
        partners = [_means(np.vstack([one[1], other[1]]), np.vstack([one[2], other[2]]), 0.3) for one, other in landed]
        first, second = (view.surfels.points for view in pair)
        places = [np.vstack([first, carried(np.linalg.inv(body.motion), second)]) for body in bodies]
        frame = pair[0].cover.frame
        orbits = np.array([_orbits(body, own, frame) for body, own in zip(bodies, places, strict=True)])
        aligned = (frame @ np.array(places).mT).astype(np.float32)
        return cls(graphs, np.array(measured, np.float32), partners, aligned, orbits)

    @property
    def fits(self) -> Floats:
        """(M, K) from 0 to 1, how well each body lands each point."""
        return self.measured[1]

    def first_guess(self) -> Floats:
        """(M, K) chances, from how well the wall around each point lands."""
        return softmax(6 * self.graphs.walls @ self.fits + (np.arange(len(self.partners)) == 0))

    def is_matched(self, chances: Floats) -> Bools:
        """(M,) whether each point's likeliest body lands it on points of that body."""
        labels = chances.argmax(axis=1)
        owns = (labels == body for body in range(len(self.partners)))
        return np.any([own & (lands @ own > 0.4) for own, lands in zip(owns, self.partners, strict=True)], axis=0)

    def features(self, chances: Floats, chosen: Ints | slice = np.s_[:]) -> Floats:
        """(F, n, K) of the chosen points, from (M, K) chances."""
        walls, close = self.graphs
        partner = np.column_stack([own @ chances[:, body] for body, own in enumerate(self.partners)])
        # Surface is neither made nor lost, so a point cannot land where another body's points already do.
        arrivals = np.column_stack([own.T @ chances[:, body] for body, own in enumerate(self.partners)])
        arrivals = walls @ arrivals
        others = arrivals.sum(axis=1, keepdims=True) - arrivals
        taken = walls @ np.column_stack([own @ others[:, body] for body, own in enumerate(self.partners)])
        both = np.hstack([chances, partner])
        near = walls @ both
        middling = _spread(walls, near, 2)
        around = close @ chances
        bodies = [self._of_body(body, own) for body, own in enumerate(np.ascontiguousarray(chances.T))]
        shaped = np.stack([own[:, chosen] for own in bodies], axis=2)
        guessed = [
            np.log(chances + 0.003) / 3 + 1,
            partner,
            *np.hsplit(near, 2),
            *np.hsplit(middling, 2),
            _spread(walls, middling[:, : chances.shape[1]], 5),
            around,
            _spread(close, around, 4),
            arrivals,
            taken,
        ]
        guessed = [*(own[chosen] for own in guessed), *shaped, _best_other(shaped[0]), _best_other(shaped[2])]
        return np.concatenate([self.measured[:, chosen], guessed], dtype=np.float32)

    def _of_body(self, body: int, chances: Floats) -> Floats:
        """(6, M) its share of each point's orbits, how deep the point is in its box, and its size."""
        pooled = [(np.bincount(cell, chances) / (np.bincount(cell) + 1))[cell] for cell in self.orbits[body]]
        places, sure = self.places[body], np.flatnonzero(chances >= min(0.7, chances.max()))
        ranked = np.sort(places[:, sure[:: len(sure) // 1000 + 1]], axis=1)
        low, high = (ranked[:, [int(share * (ranked.shape[1] - 1))]] for share in (0.015, 0.985))
        x, y, z = np.minimum(places - low, high - places)
        least, most = np.minimum(np.minimum(x, y), z), np.maximum(np.maximum(x, y), z)
        depths = [np.tanh(40 * least), np.tanh(8 * least), np.tanh(20 * (x + y + z - least - most))]
        return np.array([*pooled, *depths, np.full(len(x), np.log(chances.mean() + 1e-3) / 2 + 1)], np.float32)


def softmax(logits: Floats) -> Floats:
    """(M, K) along its rows."""
    columns = np.ascontiguousarray(logits.T)  # NumPy is slow along short rows.
    odds = np.exp(columns.astype(np.float32) - columns.max(axis=0), dtype=np.float32)
    return np.ascontiguousarray((odds / odds.sum(axis=0)).T)


def _of_pose(pair: Pair, side: int) -> Floats:
    """(5, N) how dense each point's wall is, how flat, how covered, how finely sampled, and how noisy."""
    surfels, cover = pair[side].surfels, pair[side].cover
    overlaps = landings(surfels, surfels, np.eye(4), np.arange(len(surfels.points)))[1]
    columns = (
        overlaps.sum(axis=1).clip(1) - 1,
        np.log(surfels.slope) + 3,
        cover.at(surfels.points),
        np.log(surfels.reach) + 3.5,
    )
    return np.array([*columns, np.log(surfels.slab / surfels.reach) + 1.5], np.float32)


def _landing(pair: Pair, side: int, body: Body, whole: Body) -> tuple[Floats, Ints, Floats]:
    """(6, N) of where a body lands one pose's points, and (N, CLOSE) the points there with their overlaps."""
    source, target = pair[side].surfels, pair[1 - side]
    motion, rest = (np.linalg.inv(own.motion) if side else own.motion for own in (body, whole))
    around, overlaps, gaps = landings(source, target.surfels, motion, np.arange(len(source.points)))
    density, moves = overlaps.sum(axis=1), carried(np.linalg.inv(rest) @ motion, source.points) - source.points
    lengths = norm(moves)
    columns = [
        density,
        np.minimum(1, density / 1.5),
        np.log(gaps / source.reach + 0.3),
        target.cover.at(carried(motion, source.points)),
        np.tanh(5 * lengths),
        np.tanh(np.abs(dot(moves, source.normals)) / (3 * source.slab + 0.01)),
    ]
    return np.array(columns, np.float32), around + (0 if side else len(source.points)), overlaps


def _orbits(body: Body, places: Floats, frame: Floats) -> Ints:
    """(2, M) cells of a grid across a slide, or of height and radius about a hinge. The first body has one."""
    origin, axis, _, _ = screw_of(np.linalg.inv(body.hold.parent) @ body.motion, is_turn=body.hold.kind == HINGE)
    if body.hold.kind == HINGE:
        heights = (places - origin) @ axis
        across = np.array([heights, np.sqrt(np.abs(dot(places - origin, places - origin) - heights**2))])
    elif body.hold.kind == SLIDE:
        first = unit(np.cross(axis, frame[np.abs(frame @ axis).argmin()]))
        across = np.array([first, np.cross(axis, first)]) @ places.T
    else:
        return np.zeros((2, len(places)), np.int32)
    across = (across - across.min(axis=1, keepdims=True)).clip(max=5)
    grids = [(across / size).astype(np.int32) for size in _ORBITS]
    return np.array([rows * (columns.max() + 1) + columns for rows, columns in grids])


def _means(columns: Ints, weights: Floats, slack: float) -> csr_array:
    """(M, n) columns and weights to an (M, M) weighted mean. With `slack`, a light row sums to less than 1."""
    shares = (weights / (weights.sum(axis=1, keepdims=True) + np.float32(slack))).ravel()
    starts = np.arange(0, shares.size + 1, weights.shape[1], dtype=np.int32)
    matrix = csr_array((shares, columns.astype(np.int32).ravel(), starts), shape=(len(columns), len(columns)))
    matrix.eliminate_zeros()
    return matrix


def _spread(graph: csr_array, values: Floats, steps: int) -> Floats:
    for _ in range(steps):
        values = graph @ values
    return values


def _best_other(values: Floats) -> Floats:
    """(M, K) each the highest of its row's others, or -1."""
    columns = np.ascontiguousarray(values.T)
    return np.column_stack([np.delete(columns, body, axis=0).max(axis=0, initial=-1) for body in range(len(columns))])
