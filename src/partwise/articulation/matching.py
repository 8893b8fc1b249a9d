"""The rigid bodies of poses whose vertices do not correspond. Each later pose is matched with the first.

A pair goes through `registration`, `joint_search` and `segmentation`.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation import segmentation
from partwise.articulation.icp import PRISMATIC_MOTION, UNCONSTRAINED, JointConstraint
from partwise.articulation.joint_search import BodyMotion, MotionModel, search_joints
from partwise.articulation.kinematics import RigidBodies, select_base, stationary_motions
from partwise.articulation.preprocessing import NormalisedPose, PosePair, PoseSample, surfel_pair
from partwise.articulation.registration import global_registration
from partwise.articulation.segmentation import ArticulationModel, PointBodyFeatures, SmoothingGraphs, refine_motions
from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.transforms import rotation_angle, transform_distances, transform_points
from partwise.shape import Floats, Ints, Shape

_TOLERANCE = 0.02  # The error that a matched motion may have at a point.
_NEGLIGIBLE_UNEXPLAINED, _DUPLICATE_DISTANCE = 0.03, 0.08
_CLEAR_LEAD, _MIN_LEAD = 0.02, -0.04  # In fitness, that a start needs over a nearly complete model, and over others.
_MIN_COMBINATION_FRACTION, _MIN_COMBINATION_POINTS = 0.35, 10
_MIN_BETTER_MATCH, _MIN_WORSE_MATCH, _MATCH_PER_BODY = 0.78, 0.45, 0.02  # Fractions of two poses of one object.
_RETRIES, _MIN_RETRIED_MATCH = 2, 0.7
_BODY_PENALTY, _LEAST_ANGLE_PENALTY, _ROOT_ANGLE_PENALTY = 0.015, 0.008, 0.004
_MAX_RADIUS_RATIO, _MAX_CONVERTED_RADIUS_RATIO = 1.7, 1.4  # By opening an object; the latter after a change of units.
_UNIT_MILLIMETRES = np.array([1, 10, 25.4, 304.8, 1000])
_UNIT_RATIOS = np.unique(_UNIT_MILLIMETRES / _UNIT_MILLIMETRES[:, None])


class PairMatch(NamedTuple):
    """K bodies, and their (M, K) probabilities at the points of both poses.

    `matched_fractions` is, for each pose, the fraction of its points that are matched within their body, and
    `unexplained` the fraction of both that are inliers of no body.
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
        """Whether enough of both poses is matched for them to be one object, with a penalty for each body.

        Enough joints would match much of any box to any other. But a scan of a shut object may show only half. Where
        the motions explain every point, a mismatch is only that of labels on surfaces that slide along themselves.
        """
        worse, better = np.sort(self.matched_fractions) - _MATCH_PER_BODY * len(self.bodies)
        is_explained = better > _MIN_BETTER_MATCH or self.unexplained < _NEGLIGIBLE_UNEXPLAINED
        return bool(is_explained and worse > _MIN_WORSE_MATCH)


class PoseMatches(NamedTuple):
    """Each pose's sample and normalised form, and the match of each later pose with the first."""

    samples: list[PoseSample]
    poses: list[NormalisedPose]
    pairs: list[PairMatch]


def match_poses(shapes: Sequence[Shape], model: ArticulationModel, rng: Generator) -> PoseMatches:
    with ThreadPoolExecutor(2) as threads:
        samples = list(threads.map(_sample_pose, shapes, range(len(shapes))))
        (first,), *later = threads.map(_unit_candidates, samples, [samples[0].radius] * len(samples))
    pairs = []
    for number, candidates in enumerate(later, 1):
        if len(candidates) > 1:
            candidates.sort(key=lambda pose: -_best_fitness(first, pose, rng))
        match = match_pair((first, candidates[0]), model, rng) if candidates else None
        for _ in range(_RETRIES):  # The search is random, and now and then misses a joint.
            if match and not match.is_same_object and min(match.matched_fractions) > _MIN_RETRIED_MATCH:
                match = match_pair((first, candidates[0]), model, rng)
        if match is None or not match.is_same_object:
            raise PartwiseError(_mismatch_message(shapes[0], shapes[number], number, match))
        pairs.append(match)
    return PoseMatches(samples, [first, *(candidates[0] for candidates in later)], pairs)


def match_pair(pair: PosePair, model: ArticulationModel, rng: Generator) -> PairMatch:
    """Find the motions, and then alternate between labelling the points and refining the motions on their labels."""
    found = _best_motion_model(pair, model, rng)
    bodies, graphs = _reroot_at_base(found), SmoothingGraphs.from_poses(pair)
    if len(bodies) > 1:
        probabilities = model.predict_probabilities(PointBodyFeatures.compute(pair, graphs, bodies), slice(2))
        bodies = segmentation.prune_bodies(pair, refine_motions(pair, bodies, probabilities, rng), probabilities)
    evidence = PointBodyFeatures.compute(pair, graphs, bodies)
    probabilities = model.predict_probabilities(evidence) if len(bodies) > 1 else evidence.initial_probabilities()
    first, second = np.split(evidence.is_matched(probabilities), [len(pair[0].element)])
    bodies = refine_motions(pair, bodies, probabilities, rng)
    bodies, probabilities = segmentation.split_prismatic_bodies(pair, bodies, probabilities)
    return PairMatch(bodies, probabilities, (first.mean(), second.mean()), found.unexplained_fraction)


def merge_matches(shapes: Sequence[Shape], matches: PoseMatches) -> RigidBodies:
    """Intersect the pairs' segmentations: a body is a set of points that moved together in every pair."""
    (samples, poses, pairs), count = matches, len(matches.poses[0].element)
    combinations = _label_combinations(np.column_stack([pair.probabilities[:count].argmax(axis=1) for pair in pairs]))
    logs = [np.log(pair.probabilities + 1e-3)[:, bodies] for pair, bodies in zip(pairs, combinations.T, strict=True)]
    kept, first_labels = np.unique(np.sum([log[:count] for log in logs], axis=0).argmax(axis=1), return_inverse=True)
    points = [poses[0].surfels.points[first_labels == body] for body in range(len(kept))]
    motions, labels = np.tile(np.eye(4), (len(kept), len(poses), 1, 1)), [first_labels]
    for number, (pair, log) in enumerate(zip(pairs, logs, strict=True), 1):
        motions[:, number], scores = pair.motions[combinations[kept, number - 1]], log[count:, kept]
        if len(pairs) > 1:  # Bodies that moved as one in this pose are separated by their points in the first.
            trees = map(KDTree, map(transform_points, motions[:, number], points))
            scores = scores - np.transpose([tree.query(poses[number].surfels.points)[0] for tree in trees])
        labels.append(scores.argmax(axis=1))
    body_of = list(map(PoseSample.labels_to_elements, samples, shapes, labels))
    normalisations = np.array([pose.normalisation for pose in poses])
    unexplained = max(pair.unexplained for pair in pairs)
    return RigidBodies(normalisations, motions, points, body_of, _TOLERANCE, unexplained, is_tracked=False)


def _sample_pose(shape: Shape, seed: int) -> PoseSample:
    with prefix_errors(shape.name):
        return PoseSample.from_shape(shape, seed)


def _unit_candidates(sample: PoseSample, radius: float) -> list[NormalisedPose]:
    """The sample under each change of units that would make it about as large as a first pose of this radius."""
    errors = np.abs(np.log(sample.radius / radius / np.r_[1, _UNIT_RATIOS]))
    converted = _UNIT_RATIOS[errors[1:] < np.log(_MAX_CONVERTED_RADIUS_RATIO)]
    scales = [1] if errors[0] < np.log(_MAX_RADIUS_RATIO) else converted
    return [NormalisedPose.from_sample(sample, radius * scale) for scale in scales]


def _best_fitness(first: NormalisedPose, other: NormalisedPose, rng: Generator) -> float:
    return max(start.fitness for start in global_registration((first.surfels, other.surfels), np.eye(4), rng))


def _mismatch_message(first: Shape, other: Shape, number: int, match: PairMatch | None) -> str:
    names = f"{first.name} and {other.name}" if first.name != other.name else f"poses 1 and {number + 1}"
    if match is None:
        return f"{names} are not two poses of one object at one scale: their sizes differ"
    if not first.is_cloud and np.array_equal(first.corners, other.corners) and len(first.vertices) < len(first.corners):
        return f"{names} have the same faces, but those bend or stretch, and do not move as rigid links"
    fractions = " and ".join(f"{fraction:.0%}" for fraction in match.matched_fractions)
    return f"{names} are not two poses of one object at one scale: only {fractions} of them match"


def _best_motion_model(pair: PosePair, model: ArticulationModel, rng: Generator) -> MotionModel:
    """Search for joints from each promising alignment: a lid may match the base, or a door itself upside down."""
    stationary = stationary_motions(np.array([pose.normalisation for pose in pair]))[1]
    starts = global_registration(surfel_pair(pair), stationary, rng)
    motion, best_fitness = next(starts)
    best = search_joints(pair, motion, model.score_hypotheses, rng)
    if best.unexplained_fraction < _NEGLIGIBLE_UNEXPLAINED and len(best.bodies) <= 2:
        return best
    for motion, fitness in starts:
        known = np.array([body.motion for body in best.bodies])
        is_new = (transform_distances(known, motion, pair[0].surfels.points[::100]) > _DUPLICATE_DISTANCE).all()
        min_lead = _CLEAR_LEAD if best.unexplained_fraction < _NEGLIGIBLE_UNEXPLAINED else _MIN_LEAD
        if is_new and fitness - best_fitness > min_lead:
            found = search_joints(pair, motion, model.score_hypotheses, rng)
            if _model_cost(found) < _model_cost(best):
                best, best_fitness = found, fitness
    return best


def _model_cost(model: MotionModel) -> float:
    """A motion model's cost: its unexplained points, plus penalties for its bodies and for rotation."""
    angles = [float(rotation_angle(body.motion)) for body in model.bodies]
    penalty = _BODY_PENALTY * len(angles) + _LEAST_ANGLE_PENALTY * min(angles) + _ROOT_ANGLE_PENALTY * angles[0]
    return model.unexplained_fraction + penalty


def _reroot_at_base(model: MotionModel) -> list[BodyMotion]:
    """The same tree, in breadth-first order from the likeliest base. The search may have started from a door."""
    bodies, scores, points = model.bodies, model.inlier_scores[0], []
    is_exclusive = (scores > segmentation.INLIER_SCORE) & (np.sum(scores > segmentation.OUTLIER_SCORE, axis=0) == 1)
    for mask, body_scores in zip(is_exclusive, scores, strict=True):
        points.append(model.pair[0].surfels.points[mask if mask.sum() > 20 else [body_scores.argmax()]])
    motions = np.array([[np.eye(4), body.motion] for body in bodies])
    order = [select_base(np.array([pose.normalisation for pose in model.pair]), motions, points, _TOLERANCE)]
    tree = [BodyMotion(bodies[order[0]].motion, UNCONSTRAINED, -1)]
    for rank, index in enumerate(order):
        for other, body in enumerate(bodies):
            if other not in order and (body.parent == index or bodies[index].parent == other):
                kind = (body if body.parent == index else bodies[index]).constraint.kind
                # What slides on a drawer slides on the drawer's cabinet too.
                parent = tree[rank].parent if kind == PRISMATIC_MOTION == tree[rank].constraint.kind else rank
                tree.append(BodyMotion(body.motion, JointConstraint(kind, tree[parent].motion, np.zeros(3)), parent))
                order.append(other)
    return tree


def _label_combinations(labels: Ints) -> Ints:
    """The distinct rows of (N, pairs) labels that are bodies. The rest are where two pairs disagree on a boundary."""
    rows, counts = np.unique(labels, axis=0, return_counts=True)
    sizes = np.column_stack([np.bincount(column)[bodies] for column, bodies in zip(labels.T, rows.T, strict=True)])
    largest = np.array([np.where(rows == row, counts[:, None], 0).max(axis=0) for row in rows])
    is_largest = (counts[:, None] == largest).any(axis=1)  # Of all the rows that have one of its labels.
    is_large = counts > _MIN_COMBINATION_FRACTION * sizes.min(axis=1)
    return rows[(is_largest | is_large) & (counts >= _MIN_COMBINATION_POINTS)]
