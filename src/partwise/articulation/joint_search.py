"""Greedy multi-model fitting: find the moving bodies one at a time, each on a joint to a body found before.

A learnt scorer chooses among the hypotheses. The bundled one depends on the order and the values of their features,
in which offsets and logarithms only bring each near 0.
"""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation import surfels
from partwise.articulation.hypotheses import MAX_JOINT_ANGLE, generate_hypotheses
from partwise.articulation.icp import PRISMATIC_MOTION, REVOLUTE_MOTION, UNCONSTRAINED, JointConstraint, icp
from partwise.articulation.preprocessing import PosePair, surfel_pair
from partwise.geometry.sampling import subsample
from partwise.geometry.transforms import rotation_angle, screw_decomposition, transform_distances, transform_points
from partwise.geometry.vectors import dot, norm, squared_distances
from partwise.shape import Floats, Ints

_MAX_BODIES, _HYPOTHESES_PER_PARENT, _MAX_RUNNERS_UP = 13, 20, 10
_MAX_SCORED_POINTS, _GRAPH_NEIGHBOURS, _PARENT_SAMPLE_POINTS = 400, 8, 1500
_MIN_GAIN, _DECISIVE_GAIN = 0.0012, 0.008  # Fractions of all points: too few to score, and too many for a coincidence.
_DECISIVE_FRACTION = 0.55  # Of the unexplained points.
_EXPLAINED_SCORE, _UNEXPLAINED_RAMP = 0.65, 0.4  # A point is wholly unexplained this far below that inlier score.
_DUPLICATE_DISTANCES = {PRISMATIC_MOTION: 0.004, REVOLUTE_MOTION: 0.02}


class BodyMotion(NamedTuple):
    """A body's (4, 4) motion from the first pose to the second, and its joint. The root body's `parent` is -1.

    One that `is_anchored` has its axis or its translation from planes, which are more reliable than boundaries.
    """

    motion: Floats
    constraint: JointConstraint
    parent: int
    is_anchored: bool = False

    @property
    def relative(self) -> Floats:
        """(4, 4) the motion relative to the parent, in the first pose."""
        return np.linalg.inv(self.constraint.parent) @ self.motion

    @property
    def screw(self) -> tuple[Floats, Floats, float, float]:
        """The joint's origin, axis, angle and translation."""
        return screw_decomposition(self.relative, self.constraint.kind == REVOLUTE_MOTION)


HypothesisScorer: TypeAlias = Callable[[Floats, list[BodyMotion]], Floats]
"""From the (H, F) features of H hypotheses to the (H,) logit that each is a true joint. Minus infinity vetoes."""


class MotionModel:
    """The bodies found so far. `inlier_scores` is (K, N) for each pose, smoothed over its patches."""

    def __init__(self, pair: PosePair, root_motion: Floats) -> None:
        self.pair, self.bodies = pair, [BodyMotion(root_motion, UNCONSTRAINED, -1)]
        self.inlier_scores = [scores[None] for scores in surfels.patch_inlier_scores(surfel_pair(pair), root_motion)]

    def add(self, body: BodyMotion) -> None:
        self.bodies.append(body)
        scores = surfels.patch_inlier_scores(surfel_pair(self.pair), body.motion)
        self.inlier_scores = [np.vstack(rows) for rows in zip(self.inlier_scores, scores, strict=True)]

    def unexplained(self, side: int) -> Floats:
        """(N,) from 0 to 1, how far each point of one pose is from being an inlier of any body."""
        return ((_EXPLAINED_SCORE - self.inlier_scores[side].max(axis=0)) / _UNEXPLAINED_RAMP).clip(0, 1)

    @property
    def unexplained_fraction(self) -> float:
        return float(np.mean([self.unexplained(side).mean() for side in range(2)]))

    def body_points(self, body: int) -> Floats:
        """A uniform sample of the first pose's points that are inliers of this body, and of none before it."""
        indices = subsample(np.arange(len(points := self.pair[0].surfels.points)), _PARENT_SAMPLE_POINTS)
        scores, earlier = self.inlier_scores[0][body, indices], self.inlier_scores[0][:body, indices]
        return points[indices[((scores > 0.5) & (earlier < 0.7).all(axis=0)) | (scores == scores.max())]]


class UnexplainedPoints(NamedTuple):
    """A sample of n of one pose's unexplained points, on which hypotheses are scored.

    Attributes:
        weights: (n,) the fraction of the pose that each stands for.
        neighbours: (n, k) the nearest within the sample, and `affinity` (n, k) their weights in a diffusion.
        unexplained: (N,) from 0 to 1, for every point of the pose.
        occlusion: (n,) that of the other pose, where each point would be if it followed the root body.
    """

    indices: Ints
    weights: Floats
    neighbours: Ints
    affinity: Floats
    unexplained: Floats
    occlusion: Floats

    @classmethod
    def sample(cls, model: MotionModel, side: int, rng: Generator) -> Self:
        pose, _, root_motion = surfels.both_ways(surfel_pair(model.pair), model.bodies[0].motion)[side]
        unexplained = model.unexplained(side)
        if len(population := np.flatnonzero(unexplained > 0.3)) < _GRAPH_NEIGHBOURS:
            population = np.argpartition(-unexplained, _GRAPH_NEIGHBOURS)[:_GRAPH_NEIGHBOURS]
        indices = rng.permutation(population)[:_MAX_SCORED_POINTS]
        points, normals = pose.points[indices], pose.normals[indices]
        distances, neighbours = KDTree(points).query(points, _GRAPH_NEIGHBOURS)
        radii = pose.radii[indices, None] * np.sqrt(len(population) / len(indices))
        affinity = np.exp(-np.square(distances / (3 * radii))) * (0.2 + dot(normals[neighbours], normals[:, None]) ** 4)
        weights = (unexplained[indices] + 1e-3) * len(population) / len(indices) / len(unexplained)
        occlusion = model.pair[1 - side].occlusion_grid.at(transform_points(root_motion, points))
        return cls(indices, weights, neighbours, affinity / affinity.sum(axis=1, keepdims=True), unexplained, occlusion)


class JointCandidate(NamedTuple):
    """A refined hypothesis, and its evidence on the `UnexplainedPoints` of both poses.

    Attributes:
        inlier_scores: (n,) for each pose, and `mutual_scores` the part of them that is matched to unexplained points.
        gain: the fraction of all points that it newly explains.
        inliers: (m, 3) those of both poses, in the first.
    """

    body: BodyMotion
    inlier_scores: list[Floats]
    mutual_scores: list[Floats]
    gain: float
    inliers: Floats

    @classmethod
    def evaluate(cls, pair: PosePair, samples: list[UnexplainedPoints], body: BodyMotion) -> Self:
        scores, mutual, inliers, ways = [], [], [], surfels.both_ways(surfel_pair(pair), body.motion)
        for way, sample, other in zip(ways, samples, samples[::-1], strict=True):
            matches, overlaps, _ = surfels.find_correspondences(*way, sample.indices)
            totals = overlaps.sum(axis=1)
            scores.append(surfels.overlap_scores(totals))
            mutual.append(scores[-1] * dot(overlaps, other.unexplained[matches]) / (totals + 1e-6))
            inliers.append(way[0].points[sample.indices[totals > surfels.FULL_OVERLAP / 2]])
        gain = sum(sample.weights @ (scores[side] + mutual[side]) / 4 for side, sample in enumerate(samples))
        return cls(body, scores, mutual, float(gain), np.vstack([inliers[0], transform_points(ways[1][2], inliers[1])]))


def search_joints(pair: PosePair, root_motion: Floats, scorer: HypothesisScorer, rng: Generator) -> MotionModel:
    """Add the best-scoring joint of each round, until two rounds in a row fail. `root_motion` is any one body's."""
    model, runners_up, failures = MotionModel(pair, root_motion), list[BodyMotion](), 0
    while len(model.bodies) < _MAX_BODIES and failures < 2:
        if (unexplained := model.unexplained_fraction) < (6 if failures else 3) * _MIN_GAIN:
            break
        samples = [UnexplainedPoints.sample(model, side, rng) for side in range(2)]
        # After a failure, try every parent. Otherwise the root and the newest body are the likely ones.
        parents = sorted(range(len(model.bodies)) if failures else {0, len(model.bodies) - 1})
        candidates = _shortlist(model, samples, runners_up, parents, rng)
        runners_up, failures = [candidate.body for candidate in candidates], failures + 1
        if candidates:
            logits = scorer(hypothesis_features(model, samples, candidates), runners_up)
            best = candidates[logits.argmax()]
            # The scorer has seen few kinds of object, so a joint that explains most of a clear change overrules it.
            if logits.max() > (-np.inf if best.gain > max(_DECISIVE_GAIN, _DECISIVE_FRACTION * unexplained) else 0):
                model.add(best.body)
                failures = 0
            runners_up = [runners_up[index] for index in np.argsort(-logits)[0 if failures else 1 : _MAX_RUNNERS_UP]]
    return model


def hypothesis_features(model: MotionModel, samples: list[UnexplainedPoints], joints: list[JointCandidate]) -> Floats:
    """(H, F) the scorer's inputs: the lesser and the greater of the two poses' support features, and the joint's."""
    support = [_support_features(model.pair, side, sample, joints) for side, sample in enumerate(samples)]
    parents = {parent: model.body_points(parent) for parent in {joint.body.parent for joint in joints}}
    geometry = [_joint_features(model.pair, samples, joint, parents[joint.body.parent]) for joint in joints]
    return np.column_stack([np.minimum(*support), np.maximum(*support), geometry]).astype(np.float32)


def _shortlist(
    model: MotionModel, samples: list[UnexplainedPoints], previous: list[BodyMotion], parents: list[int], rng: Generator
) -> list[JointCandidate]:
    """The distinct joints with enough gain, the best first, among the previous round's and new hypotheses."""
    pair, axes, bodies = surfel_pair(model.pair), model.pair[0].axes, list(previous)
    unexplained = [sample.unexplained for sample in samples]
    for parent in parents:
        count = _HYPOTHESES_PER_PARENT // (2 if parent else 1)
        for hypothesis in generate_hypotheses(pair, unexplained, model.bodies[parent].motion, axes, count, rng):
            is_anchored = hypothesis.icp_options.boundary_weight == 0
            bodies.append(BodyMotion(icp(pair, *hypothesis), hypothesis.constraint, parent, is_anchored))
    candidates, kept = [JointCandidate.evaluate(model.pair, samples, body) for body in bodies], list[JointCandidate]()
    for candidate in sorted(candidates, key=lambda joint: -joint.gain * (1.1 if joint.body.is_anchored else 1)):
        body, kind, points = candidate.body, candidate.body.constraint.kind, subsample(candidate.inliers, 20)
        if candidate.gain <= _MIN_GAIN or len(points) <= 2 or rotation_angle(body.relative) >= MAX_JOINT_ANGLE:
            continue
        similar = [other.motion for other, *_ in kept if (other.parent, other.constraint.kind) == (body.parent, kind)]
        distances = transform_distances(np.reshape(similar, (-1, 4, 4)), body.motion, points)
        if (distances > _DUPLICATE_DISTANCES[kind]).all():
            kept.append(candidate)
    return kept


def _support_features(pair: PosePair, side: int, sample: UnexplainedPoints, candidates: list[JointCandidate]) -> Floats:
    """(H, F) features of each candidate's inliers in one pose, alone and relative to the other candidates'."""
    pose, scores = pair[side].surfels, np.array([candidate.inlier_scores[side] for candidate in candidates])
    mutual = np.array([candidate.mutual_scores[side] for candidate in candidates])
    support = scores * sample.weights + 1e-12
    gains = support.sum(axis=1)
    weights, diffused, completeness = support / gains[:, None], scores, []
    for step in range(8):  # A true motion explains all of the region that it explains some of.
        diffused = dot(diffused[:, sample.neighbours], sample.affinity)
        completeness += [dot(weights, diffused)] * (step in (0, 2, 7))
    points, normals = pose.points[sample.indices], pose.normals[sample.indices]
    variances = np.linalg.eigvalsh(_second_moments(weights, points) - _outer_products(weights @ points))
    shared = weights @ scores.T  # How much of each one's support each other explains too.
    competing = np.where(np.eye(len(scores), dtype=bool), 0, shared * gains)
    columns = {
        "gain": np.log(gains + 1e-4) + 4,
        "fraction of the unexplained": gains / sample.weights.sum(),
        "total unexplained": np.full(len(scores), np.log(sample.weights.sum()) + 3),
        "mutual fraction": mutual @ sample.weights / gains,
        "mean inlier score": dot(weights, scores),
        "completeness": np.transpose(completeness),
        "extents": np.log(np.abs(variances) + 1e-4) / 2 + 2,
        "deviations of the normals": np.sqrt(np.abs(np.linalg.eigvalsh(_second_moments(weights, normals))[:, :2])),
        "occlusion in the other pose": weights @ sample.occlusion,
        "occlusion in this pose": weights @ pair[side].occlusion_grid.at(points),
        "normal error": weights @ pose.normal_error[sample.indices] * 5,
        "best competitor": np.log((competing.max(axis=1) + 1e-4) / (np.diag(shared) * gains + 1e-4)).clip(-1, 1),
        "gain relative to the best": np.log((gains + 1e-4) / (gains.max() + 1e-4)),
    }
    return np.column_stack(list(columns.values()))


def _joint_features(pair: PosePair, samples: list[UnexplainedPoints], joint: JointCandidate, parent: Floats) -> Floats:
    """(F,) features of a joint's plausibility: where its axis lies among its inliers and its parent's (n, 3) points."""
    (first, second), (body, scores, _, _, inliers) = surfel_pair(pair), joint
    (origin, axis, angle, length), is_revolute = body.screw, body.constraint.kind == REVOLUTE_MOTION
    starts, ends = (sample.indices for sample in samples)
    points = np.vstack([first.points[starts], transform_points(np.linalg.inv(body.motion), second.points[ends])])
    normals = np.vstack([first.normals[starts], second.normals[ends] @ body.motion[:3, :3]])
    weights = np.concatenate([scores[side] * sample.weights for side, sample in enumerate(samples)]) + 1e-12
    weights /= weights.sum()
    centre = weights @ points
    variances, link_axes = np.linalg.eigh((points - centre).T * weights @ (points - centre))
    to_axis = origin + axis * ((centre - origin) @ axis) - centre
    radii, beside = np.sort(norm(np.cross(inliers - origin, axis))), parent[np.abs((parent - centre) @ axis) < 0.5]
    link_radius = radii[min(2, len(radii) - 1)]
    parent_radius = np.sort(norm(np.cross(beside - origin, axis)))[:4].max() if len(beside) else 1.0
    gaps = np.sqrt(squared_distances(subsample(inliers, 40), parent).min(axis=1))
    revolute = {
        "angle": angle,
        "axis to the link": _log_length(link_radius),
        "the same, relative to its width": _log_length(link_radius / (radii[-1] + 1e-3)),
        "axis to the parent": _log_length(parent_radius),
        "axis to the link's plane": np.log(abs(to_axis @ link_axes[:, 0]) + 0.01) + 3,
        "axis to its centre": norm(to_axis) / np.sqrt(variances.sum() + 1e-4),
    }
    prismatic = {"length": length, "outwards": length * (centre @ axis), "offset": norm(np.cross(centre, axis))}
    common = {
        "displacement": norm(transform_points(body.relative, centre[None])[0] - centre),
        "angle to the shape's axes": _log_sine(np.abs(pair[0].axes @ axis).max(initial=0)),
        "angle to the link's axes": _log_sine(np.abs(axis @ link_axes).max()),
        "along its thickness": abs(axis @ link_axes[:, 0]),
        "along its length": abs(axis @ link_axes[:, 2]),
        "along its normals": weights @ np.abs(normals @ axis),
        "least gap to the parent": _log_length(gaps.min()),
        "median gap": _log_length(np.median(gaps)),
        "noise": np.log(first.inlier_band / first.spacing),
    }
    by_kind = np.clip([*revolute.values()], -5, 5) * is_revolute, np.multiply([*prismatic.values()], not is_revolute)
    return np.concatenate([[is_revolute], *by_kind, [*common.values()]])


def _log_length(length: float) -> float:
    return np.log(length + 0.02) + 2


def _log_sine(cosine: float) -> float:
    return _log_length(np.sqrt(max(0.0, 1 - cosine**2)))


def _outer_products(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None]


def _second_moments(weights: Floats, rows: Floats) -> Floats:
    """(H, n) weights and (n, 3) rows to (H, 3, 3)."""
    return (weights @ _outer_products(rows).reshape(-1, 9)).reshape(-1, 3, 3)
