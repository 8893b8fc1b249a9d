"""The rigid bodies of poses that do not correspond. Each later pose is paired with the first."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation.bodies import Bodies
from partwise.articulation.model import Model
from partwise.articulation.pairing import Pairing, pair_up
from partwise.articulation.registering import starts
from partwise.articulation.regrouping import TOLERANCE
from partwise.articulation.samples import Sample
from partwise.articulation.views import View, surfels_of
from partwise.errors import PartwiseError, blaming
from partwise.geometry.rigid import carried
from partwise.shape import Ints, Shape

_UNITS = np.array([1, 10, 25.4, 304.8, 1000])
_RATIOS = np.unique(_UNITS / _UNITS[:, None])
_MOST_GROWTH = 1.7
"""Opening an object makes its radius no more than this many times as large."""


class Match(NamedTuple):
    """A sample and a view of each pose, and the pairing of each later pose with the first."""

    samples: list[Sample]
    views: list[View]
    pairings: list[Pairing]


def match(shapes: Sequence[Shape], model: Model, rng: Generator) -> Match:
    with ThreadPoolExecutor(2) as threads:
        samples = list(threads.map(_sample, shapes, range(len(shapes))))
        choices = list(threads.map(_views, samples, [samples[0].radius] * len(samples)))
    first, views, pairings = choices[0][0], [], []
    for number, scaled in enumerate(choices[1:], 1):
        if len(scaled) > 1:
            scaled.sort(key=lambda view: -_best_share(first, view, rng))
        pairing = pair_up((first, scaled[0]), model, rng) if scaled else None
        if pairing is None or not pairing.is_one_object:
            raise PartwiseError(_refusal(shapes[0], shapes[number], number, pairing))
        views.append(scaled[0])
        pairings.append(pairing)
    return Match(samples, [first, *views], pairings)


def _refusal(first: Shape, other: Shape, number: int, pairing: Pairing | None) -> str:
    names = f"{first.name} and {other.name}" if first.name != other.name else f"poses 1 and {number + 1}"
    if pairing is None:
        return f"{names} are not two poses of one object at one scale: their sizes differ"
    if not first.is_cloud and np.array_equal(first.corners, other.corners) and len(first.vertices) < len(first.corners):
        return f"{names} have the same faces, but those bend or stretch, and do not move as rigid links"
    ours, theirs = pairing.matched
    return f"{names} are not two poses of one object at one scale: only {ours:.0%} and {theirs:.0%} of them match"


def bodies_of(shapes: Sequence[Shape], found: Match) -> Bodies:
    """A body is a set of points that moved together in every pairing."""
    first, count = found.views[0].surfels.points, len(found.views[0].surfels.points)
    choices = _combinations(np.column_stack([own.chances[:count].argmax(axis=1) for own in found.pairings]))
    logs = [np.log(own.chances + 1e-3)[:, choice] for own, choice in zip(found.pairings, choices.T, strict=True)]
    labels = [np.sum([own[:count] for own in logs], axis=0).argmax(axis=1)]
    kept, labels[0] = np.unique(labels[0], return_inverse=True)
    points = [first[labels[0] == body] for body in range(len(kept))]
    motions = np.array(
        [
            [np.eye(4), *(own.bodies[k].motion for own, k in zip(found.pairings, row, strict=True))]
            for row in choices[kept]
        ]
    )
    for pose, (view, own) in enumerate(zip(found.views[1:], logs, strict=True), 1):
        scores = own[count:, kept]
        if len(found.pairings) > 1:  # Bodies that moved as one in this pose are told apart by the first.
            gaps = [
                KDTree(carried(motion, body)).query(view.surfels.points)[0]
                for motion, body in zip(motions[:, pose], points, strict=True)
            ]
            scores = scores - np.transpose(gaps)
        labels.append(scores.argmax(axis=1))
    body_of = [sample.spread(shape, own) for shape, sample, own in zip(shapes, found.samples, labels, strict=True)]
    inward = np.array([view.inward for view in found.views])
    unexplained = max(pairing.unexplained for pairing in found.pairings)
    return Bodies(inward, motions, points, body_of, TOLERANCE, unexplained, False)


def _sample(shape: Shape, seed: int) -> Sample:
    with blaming(shape.name):
        return Sample.of(shape, seed)


def _views(sample: Sample, radius: float) -> list[View]:
    """One for each change of unit that could make it about as large as a first pose of this radius."""
    misfits = np.abs(np.log(sample.radius / radius / np.r_[1, _RATIOS]))
    scales = [1] if misfits[0] < np.log(_MOST_GROWTH) else _RATIOS[misfits[1:] < np.log(1.4)]
    return [View.of(sample, radius * scale) for scale in scales]


def _best_share(first: View, other: View, rng: Generator) -> float:
    return max(start.share for start in starts(surfels_of((first, other)), np.eye(4), rng))


def _combinations(labels: Ints) -> Ints:
    """The rows of (N, pairings) labels that are bodies. The others are where two pairings drew a border differently."""
    rows, counts = np.unique(labels, axis=0, return_counts=True)
    sizes = np.column_stack([np.bincount(own)[row] for own, row in zip(labels.T, rows.T, strict=True)])
    is_largest = [
        any(count == counts[rows[:, pair] == body].max() for pair, body in enumerate(row))
        for row, count in zip(rows, counts, strict=True)
    ]
    return rows[(is_largest | (counts > 0.35 * sizes.min(axis=1))) & (counts >= 10)]
