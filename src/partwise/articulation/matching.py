"""The bodies of two poses that do not correspond: register, search, label, and refine on the labels."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation.joint_search import BodyMotion, MotionModel, search_joints
from partwise.articulation.kinematics import RigidBodies, stationary_motions
from partwise.articulation.preprocessing import NormalisedPose, PosePair, PoseSample, surfel_pair
from partwise.articulation.registration import global_registration
from partwise.articulation.segmentation import (
    MATCH_TOLERANCE,
    ArticulationModel,
    PointBodyFeatures,
    SmoothingGraphs,
    prune_bodies,
    refine_motions,
    reroot_at_base,
    split_prismatic_bodies,
)
from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.transforms import rotation_angle, transform_distances, transform_points
from partwise.shape import Floats, Ints, Shape

_WELL_EXPLAINED_FRACTION = 0.97
"""An account that explains this share of the points is doubted only for a start that lands clearly more."""


class PairMatch(NamedTuple):
    """K bodies, and (M, K) the chances of each at the points of both poses.

    `matched_fractions` is, for each pose, the share of its points that their body lands on points of the same body, and
    `unexplained` the share of both that no body lands at all.
    """

    bodies: list[BodyMotion]
    probabilities: Floats
    matched_fractions: tuple[float, float]
    unexplained: float

    @property
    def motions(self) -> Floats:
        return np.array([body.motion for body in self.bodies])

    @property
    def is_same_object(self) -> bool:
        """Enough joints would land much of any box on any other. But a scan of a shut thing may show only half."""
        worse, better = np.sort(self.matched_fractions) - 0.02 * len(self.bodies)
        return bool(better > 0.78 and worse > 0.45)


def match_pair(pair: PosePair, model: ArticulationModel, rng: Generator) -> PairMatch:
    account = _best_motion_model(pair, model, rng)
    bodies, graphs = reroot_at_base(account), SmoothingGraphs.from_poses(pair)
    if len(bodies) > 1:
        chances = model.predict_probabilities(PointBodyFeatures.compute(pair, graphs, bodies), slice(2))
        bodies = prune_bodies(pair, refine_motions(pair, bodies, chances, rng), chances)
    evidence = PointBodyFeatures.compute(pair, graphs, bodies)
    chances = model.predict_probabilities(evidence) if len(bodies) > 1 else evidence.initial_probabilities()
    first, second = np.split(evidence.is_matched(chances), [len(pair[0].element)])
    bodies, chances = split_prismatic_bodies(pair, refine_motions(pair, bodies, chances, rng), chances)
    return PairMatch(bodies, chances, (first.mean(), second.mean()), 1 - account.explained_fraction)


def _best_motion_model(pair: PosePair, model: ArticulationModel, rng: Generator) -> MotionModel:
    """A lid may land on its twin the base, or a door on itself upside down. So further starts may be followed up."""
    offered = global_registration(
        surfel_pair(pair), stationary_motions(np.array([view.normalisation for view in pair]))[1], rng
    )
    first = next(offered)
    best, share = search_joints(pair, first.motion, model.score_hypotheses, rng), first.fitness
    if best.explained_fraction > _WELL_EXPLAINED_FRACTION and len(best.bodies) <= 2:
        return best
    for other in offered:
        found, lead = np.array([body.motion for body in best.bodies]), other.fitness - share
        is_new = (transform_distances(found, other.motion, pair[0].surfels.points[::100]) > 0.08).all()
        if is_new and lead > (0.02 if best.explained_fraction > _WELL_EXPLAINED_FRACTION else -0.04):
            account = search_joints(pair, other.motion, model.score_hypotheses, rng)
            best, share = (account, other.fitness) if _model_score(account) > _model_score(best) else (best, share)
    return best


def _model_score(account: MotionModel) -> float:
    """It should explain much with few joints, and with some body that has hardly turned."""
    turns = [float(rotation_angle(body.motion)) for body in account.bodies]
    return account.explained_fraction - 0.015 * len(turns) - 0.008 * min(turns) - 0.004 * turns[0]


# MERGED: The rigid bodies of poses that do not correspond. Each later pose is paired with the first.

_UNIT_MILLIMETRES = np.array([1, 10, 25.4, 304.8, 1000])
_UNIT_RATIOS = np.unique(_UNIT_MILLIMETRES / _UNIT_MILLIMETRES[:, None])
_MAX_RADIUS_RATIO = 1.7
"""Opening an object makes its radius no more than this many times as large."""


class PoseMatches(NamedTuple):
    """A sample and a view of each pose, and the pairing of each later pose with the first."""

    samples: list[PoseSample]
    poses: list[NormalisedPose]
    pairs: list[PairMatch]


def match_poses(shapes: Sequence[Shape], model: ArticulationModel, rng: Generator) -> PoseMatches:
    with ThreadPoolExecutor(2) as threads:
        samples = list(threads.map(_sample_pose, shapes, range(len(shapes))))
        choices = list(threads.map(_unit_candidates, samples, [samples[0].radius] * len(samples)))
    first, views, pairings = choices[0][0], [], []
    for number, scaled in enumerate(choices[1:], 1):
        if len(scaled) > 1:
            scaled.sort(key=lambda view: -_best_fitness(first, view, rng))
        pairing = match_pair((first, scaled[0]), model, rng) if scaled else None
        if pairing is None or not pairing.is_same_object:
            raise PartwiseError(_mismatch_message(shapes[0], shapes[number], number, pairing))
        views.append(scaled[0])
        pairings.append(pairing)
    return PoseMatches(samples, [first, *views], pairings)


def _mismatch_message(first: Shape, other: Shape, number: int, pairing: PairMatch | None) -> str:
    names = f"{first.name} and {other.name}" if first.name != other.name else f"poses 1 and {number + 1}"
    if pairing is None:
        return f"{names} are not two poses of one object at one scale: their sizes differ"
    if not first.is_cloud and np.array_equal(first.corners, other.corners) and len(first.vertices) < len(first.corners):
        return f"{names} have the same faces, but those bend or stretch, and do not move as rigid links"
    ours, theirs = pairing.matched_fractions
    return f"{names} are not two poses of one object at one scale: only {ours:.0%} and {theirs:.0%} of them match"


def merge_matches(shapes: Sequence[Shape], found: PoseMatches) -> RigidBodies:
    """A body is a set of points that moved together in every pairing."""
    first, count = found.poses[0].surfels.points, len(found.poses[0].surfels.points)
    choices = _label_combinations(np.column_stack([own.probabilities[:count].argmax(axis=1) for own in found.pairs]))
    logs = [np.log(own.probabilities + 1e-3)[:, choice] for own, choice in zip(found.pairs, choices.T, strict=True)]
    labels = [np.sum([own[:count] for own in logs], axis=0).argmax(axis=1)]
    kept, labels[0] = np.unique(labels[0], return_inverse=True)
    points = [first[labels[0] == body] for body in range(len(kept))]
    motions = np.array(
        [[np.eye(4), *(own.bodies[k].motion for own, k in zip(found.pairs, row, strict=True))] for row in choices[kept]]
    )
    for pose, (view, own) in enumerate(zip(found.poses[1:], logs, strict=True), 1):
        scores = own[count:, kept]
        if len(found.pairs) > 1:  # Bodies that moved as one in this pose are told apart by the first.
            gaps = [
                KDTree(transform_points(motion, body)).query(view.surfels.points)[0]
                for motion, body in zip(motions[:, pose], points, strict=True)
            ]
            scores = scores - np.transpose(gaps)
        labels.append(scores.argmax(axis=1))
    body_of = [
        sample.labels_to_elements(shape, own) for shape, sample, own in zip(shapes, found.samples, labels, strict=True)
    ]
    inward = np.array([view.normalisation for view in found.poses])
    unexplained = max(pairing.unexplained for pairing in found.pairs)
    return RigidBodies(inward, motions, points, body_of, MATCH_TOLERANCE, unexplained, False)


def _sample_pose(shape: Shape, seed: int) -> PoseSample:
    with prefix_errors(shape.name):
        return PoseSample.from_shape(shape, seed)


def _unit_candidates(sample: PoseSample, radius: float) -> list[NormalisedPose]:
    """One for each change of unit that could make it about as large as a first pose of this radius."""
    misfits = np.abs(np.log(sample.radius / radius / np.r_[1, _UNIT_RATIOS]))
    scales = [1] if misfits[0] < np.log(_MAX_RADIUS_RATIO) else _UNIT_RATIOS[misfits[1:] < np.log(1.4)]
    return [NormalisedPose.from_sample(sample, radius * scale) for scale in scales]


def _best_fitness(first: NormalisedPose, other: NormalisedPose, rng: Generator) -> float:
    return max(start.fitness for start in global_registration(surfel_pair((first, other)), np.eye(4), rng))


def _label_combinations(labels: Ints) -> Ints:
    """The rows of (N, pairings) labels that are bodies. The others are where two pairings drew a border differently."""
    rows, counts = np.unique(labels, axis=0, return_counts=True)
    sizes = np.column_stack([np.bincount(own)[row] for own, row in zip(labels.T, rows.T, strict=True)])
    is_largest = [
        any(count == counts[rows[:, pair] == body].max() for pair, body in enumerate(row))
        for row, count in zip(rows, counts, strict=True)
    ]
    return rows[(is_largest | (counts > 0.35 * sizes.min(axis=1))) & (counts >= 10)]
