"""Where each point of one pose is in another, as far as its own neighbourhood can tell."""

from typing import NamedTuple

import numpy as np

from partwise.articulation.surfels import Surfels, landings
from partwise.geometry.rigid import carried
from partwise.shape import Floats, Ints

_FOR_REST = 0.08
"""Most of a drawer's side lands as well if it stays as if it slides. Such a point is taken to stay."""


class Flow(NamedTuple):
    """(N, 3) each point's move, less that of the whole; and (N,) from 0 to 1, by how much it beat the next best."""

    moves: Floats
    sureness: Floats


def on_walls(surfels: Surfels, values: Floats) -> Floats:
    """(N,) values, each averaged with those of the neighbours on its wall."""
    return (values + np.einsum("nk,nk->n", surfels.kin, values[surfels.near])) / (1 + surfels.kin.sum(axis=1))


def fits(source: Surfels, target: Surfels, motion: Floats, chosen: Ints | None = None) -> Floats:
    """From 0 to 1, how well each point, or each chosen one, lands on the other pose."""
    overlaps = landings(source, target, motion, np.arange(len(source.points)) if chosen is None else chosen)[1]
    return np.minimum(1, overlaps.sum(axis=1) / 1.5)


def wall_fits(pair: tuple[Surfels, Surfels], motion: Floats) -> list[Floats]:
    """For each pose, (N,) how well the wall around each point lands on the other."""
    first, second = pair
    return [on_walls(first, fits(first, second, motion)), on_walls(second, fits(second, first, np.linalg.inv(motion)))]


def estimate_flow(first: Surfels, second: Surfels, motions: Floats) -> Flow:
    """Each point takes the (K, 4, 4) motion under which the wall around it lands best. The first is the whole's."""
    scores = np.array([on_walls(first, fits(first, second, motion)) for motion in motions])
    scores[0] += _FOR_REST
    ranked = np.sort(np.vstack([scores, 0 * scores[0]]), axis=0)
    return Flow(moves_under(motions, scores.argmax(axis=0), first.points), np.minimum(1, ranked[-1] - ranked[-2]))


def moves_under(motions: Floats, body: Ints, points: Floats) -> Floats:
    """(N, 3) how far each point's own motion carries it from where the first motion would."""
    return carried((np.linalg.inv(motions[0]) @ motions)[body], points) - points
