"""The points that no body found so far explains, and the case that they make for a proposed joint."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation.hypotheses import MAX_JOINT_ANGLE, generate_hypotheses
from partwise.articulation.icp import PRISMATIC_MOTION, REVOLUTE_MOTION, UNCONSTRAINED, JointConstraint, icp
from partwise.articulation.preprocessing import PosePair, surfel_pair
from partwise.articulation.surfels import find_correspondences, patch_inlier_scores
from partwise.geometry.transforms import rotation_angle, screw_decomposition, transform_distances, transform_points
from partwise.geometry.vectors import dot, norm, squared_distances
from partwise.shape import Floats, Ints

_MAX_SCORED_POINTS, _GRAPH_NEIGHBOURS = 400, 8


class _UnexplainedPoints(NamedTuple):
    """A sample of one pose's changed points.

    Attributes:
        indices: (n,) which they are.
        weights: (n,) the share of the pose that each stands for.
        neighbours: (n, _LINKS) the nearest among them, and `affinity` how surely each of those is on the same thing.
        unexplained: (N,) from 0 to 1, for every point of the pose.
        occlusion: (n,) the other pose's cover of where each would be if it had stayed.
    """

    indices: Ints
    weights: Floats
    neighbours: Ints
    affinity: Floats
    unexplained: Floats
    occlusion: Floats

    @classmethod
    def sample(cls, pair: PosePair, side: int, changed: Floats, whole: Floats, rng: Generator) -> Self:
        surfels, every = pair[side].surfels, np.flatnonzero(changed > 0.3)
        if len(every) < _GRAPH_NEIGHBOURS:
            every = np.argpartition(-changed, _GRAPH_NEIGHBOURS)[:_GRAPH_NEIGHBOURS]
        chosen = rng.permutation(every)[:_MAX_SCORED_POINTS]
        points, normals = surfels.points[chosen], surfels.normals[chosen]
        gaps, near = KDTree(points).query(points, _GRAPH_NEIGHBOURS)
        reach = surfels.radii[chosen, None] * np.sqrt(len(every) / len(chosen))
        links = np.exp(-np.square(gaps / (3 * reach))) * (0.2 + dot(normals[near], normals[:, None]) ** 4)
        weights = (changed[chosen] + 1e-3) * len(every) / len(chosen) / len(changed)
        hidden = pair[1 - side].occlusion_grid.at(transform_points(np.linalg.inv(whole) if side else whole, points))
        return cls(chosen, weights, near, links / links.sum(axis=1, keepdims=True), changed, hidden)


class _HypothesisScore(NamedTuple):
    """For each pose, (n,) how well each suspect lands, and (n,) how much of that is on changed points.

    `support` is (m, 3): those of both poses that land, where the first pose has them.
    """

    fits: list[Floats]
    mutual: list[Floats]
    gain: float
    support: Floats

    @classmethod
    def evaluate(cls, pair: PosePair, suspects: list[_UnexplainedPoints], motion: Floats) -> Self:
        fits, mutual, support, back = [], [], [], np.linalg.inv(motion)
        for side, own in enumerate(suspects):
            around, overlaps, _ = find_correspondences(
                pair[side].surfels, pair[1 - side].surfels, (motion, back)[side], own.indices
            )
            total = overlaps.sum(axis=1)
            fits.append(np.minimum(1, total / 1.5))
            mutual.append(fits[-1] * dot(overlaps, suspects[1 - side].unexplained[around]) / (total + 1e-6))
            support.append(pair[side].surfels.points[own.indices[total > 0.75]])
        gain = sum(own.weights @ (fits[side] + mutual[side]) / 4 for side, own in enumerate(suspects))
        return cls(fits, mutual, float(gain), np.vstack([support[0], transform_points(back, support[1])]))


# MERGED: What the judge is told of each proposed joint. The offsets and logarithms only bring each feature near 0.


def hypothesis_features(
    pair: PosePair,
    suspects: list[_UnexplainedPoints],
    proposals: list[tuple[Floats, JointConstraint, _HypothesisScore]],
    owned: list[Floats],
) -> Floats:
    """(H, features) of H proposals. `owned` is, for each, (n, 3) points of its parent in the first pose."""
    cases = [case for _, _, case in proposals]
    sides = [
        _support_features(
            pair, side, own, *(np.array([getattr(case, name)[side] for case in cases]) for name in ("fits", "mutual"))
        )
        for side, own in enumerate(suspects)
    ]
    joints = [
        _joint_features(pair, suspects, *proposal, points) for proposal, points in zip(proposals, owned, strict=True)
    ]
    return np.column_stack([np.minimum(*sides), np.maximum(*sides), joints]).astype(np.float32)


def _support_features(pair: PosePair, side: int, own: _UnexplainedPoints, fits: Floats, mutual: Floats) -> Floats:
    """What one pose's suspects say of each proposal, and of it beside its rivals. `fits` is (H, n)."""
    surfels, support = pair[side].surfels, fits * own.weights + 1e-12
    gains = support.sum(axis=1)
    shares, spread, whole = support / gains[:, None], fits, []
    for depth in range(8):  # A true motion explains the whole of the thing that it explains some of.
        spread = dot(spread[:, own.neighbours], own.affinity)
        whole += [dot(shares, spread)] * (depth in (0, 2, 7))
    points, normals = surfels.points[own.indices], surfels.normals[own.indices]
    extents = np.linalg.eigvalsh(_second_moments(shares, points) - _outer_products(shares @ points))
    facings = np.linalg.eigvalsh(_second_moments(shares, normals))
    claimed = shares @ fits.T  # Of each one's support, how much each other explains too.
    rivals = np.where(np.eye(len(fits), dtype=bool), 0, claimed * gains)
    columns = {
        "gain": np.log(gains + 1e-4) + 4,
        "share of the change": gains / own.weights.sum(),
        "all the change": np.full(len(fits), np.log(own.weights.sum()) + 3),
        "lands on changed points": mutual @ own.weights / gains,
        "lands well": dot(shares, fits),
        "wholeness": np.transpose(whole),
        "extents": np.log(np.abs(extents) + 1e-4) / 2 + 2,
        "spread of normals": np.sqrt(np.abs(facings[:, :2])),
        "hidden in the other pose": shares @ own.occlusion,
        "hidden in its own": shares @ pair[side].occlusion_grid.at(points),
        "roughness": shares @ surfels.normal_error[own.indices] * 5,
        "best rival": np.log((rivals.max(axis=1) + 1e-4) / (np.diag(claimed) * gains + 1e-4)).clip(-1, 1),
        "beside the best": np.log((gains + 1e-4) / (gains.max() + 1e-4)),
    }
    return np.column_stack(list(columns.values()))


def _joint_features(
    pair: PosePair,
    suspects: list[_UnexplainedPoints],
    motion: Floats,
    hold: JointConstraint,
    case: _HypothesisScore,
    parent: Floats,
) -> Floats:
    """How much it looks like a joint that someone would build: where its axis lies, and how far it moves."""
    first, relative = pair[0].surfels, np.linalg.inv(hold.parent) @ motion
    origin, axis, angle, slide = screw_decomposition(relative, is_turn=hold.kind == REVOLUTE_MOTION)
    second = transform_points(np.linalg.inv(motion), pair[1].surfels.points[suspects[1].indices])
    weights = np.concatenate([fits * own.weights for fits, own in zip(case.fits, suspects, strict=True)]) + 1e-12
    points, weights = np.vstack([first.points[suspects[0].indices], second]), weights / weights.sum()
    middle, sure = weights @ points, case.support
    spreads, axes = np.linalg.eigh((points - middle).T * weights @ (points - middle))
    normals = first.normals[suspects[0].indices], pair[1].surfels.normals[suspects[1].indices] @ motion[:3, :3]
    is_hinge, facing = hold.kind == REVOLUTE_MOTION, np.abs(np.vstack(normals) @ axis)
    pivot = origin + axis * ((middle - origin) @ axis)
    from_axis, beside = np.sort(norm(np.cross(sure - origin, axis))), np.abs((parent - middle) @ axis) < 0.5
    held = np.sort(norm(np.cross(parent[beside] - origin, axis)))[:4].max(initial=0) if beside.any() else 1.0
    touching = np.sqrt(squared_distances(sure[:: len(sure) // 40 + 1], parent).min(axis=1))
    nearest = from_axis[min(2, len(sure) - 1)]
    hinge = {
        "angle": angle,
        "axis to the link": np.log(nearest + 0.02) + 2,
        "the same by its width": np.log(nearest / (from_axis[-1] + 1e-3) + 0.02) + 2,
        "axis to the parent": np.log(held + 0.02) + 2,
        "axis off the link's plane": np.log(abs((pivot - middle) @ axes[:, 0]) + 0.01) + 3,
        "axis off its middle": norm(pivot - middle) / np.sqrt(spreads.sum() + 1e-4),
    }
    slides = {"length": slide, "outwards": slide * (middle @ axis), "off centre": norm(np.cross(middle, axis))}
    either = {
        "move": norm(transform_points(relative, middle[None])[0] - middle),
        "off the shape's axes": _log_sine(np.abs(pair[0].axes @ axis).max(initial=0)),
        "off the link's axes": _log_sine(np.abs(axis @ axes).max()),
        "along its thickness": abs(axis @ axes[:, 0]),
        "along its length": abs(axis @ axes[:, 2]),
        "faces the axis": weights @ facing,
        "gap to the parent": np.log(touching.min() + 0.02) + 2,
        "usual gap": np.log(np.median(touching) + 0.02) + 2,
        "noise": np.log(first.inlier_band / first.spacing),
    }
    of_kind = np.clip([*hinge.values()], -5, 5) * is_hinge, np.multiply([*slides.values()], not is_hinge)
    return np.concatenate([[is_hinge], *of_kind, [*either.values()]])


def _log_sine(cosine: float) -> float:
    return np.log(np.sqrt(max(0.0, 1 - cosine**2)) + 0.02) + 2


def _outer_products(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None]


def _second_moments(shares: Floats, rows: Floats) -> Floats:
    """(H, n) and (n, 3) to (H, 3, 3)."""
    return (shares @ _outer_products(rows).reshape(-1, 9)).reshape(-1, 3, 3)


# MERGED: Find the bodies that moved, one at a time, each on a joint to one found before.

_MAX_BODIES = 13
_MIN_GAIN, _DECISIVE_GAIN = 0.0012, 0.008
"""Shares of the points that a joint explains: too few to look at, and too many to be chance."""
_MAX_RUNNERS_UP, _HYPOTHESES_PER_PARENT, _PARENT_SAMPLE_POINTS = 10, 20, 1500


class BodyMotion(NamedTuple):
    """`motion` is (4, 4), from the first pose to the second. The first body's `parent` is -1.

    One that `is_anchored` has its axis or its step from faces, which is surer than from outlines.
    """

    motion: Floats
    constraint: JointConstraint
    parent: int
    is_anchored: bool = False


HypothesisScorer: TypeAlias = Callable[[Floats, list[BodyMotion]], Floats]
"""From (H, features) of some proposals to (H,) the log odds that each is a true joint. Minus infinity vetoes."""


class MotionModel:
    """The bodies so far. `inlier_scores` has, for each pose, (N,) for each body: how well the wall around each point lands."""

    def __init__(self, pair: PosePair, whole: Floats) -> None:
        self.pair, self.bodies = pair, list[BodyMotion]()
        self.inlier_scores: tuple[list[Floats], ...] = [], []
        self.add(BodyMotion(whole, UNCONSTRAINED, -1))

    def add(self, body: BodyMotion) -> None:
        self.bodies.append(body)
        for own, landed in zip(
            self.inlier_scores, patch_inlier_scores(surfel_pair(self.pair), body.motion), strict=True
        ):
            own.append(landed)

    @property
    def unexplained(self) -> list[Floats]:
        return [((0.65 - np.max(own, axis=0)) / 0.4).clip(0, 1) for own in self.inlier_scores]

    @property
    def explained_fraction(self) -> float:
        """The share of the points of both poses that land."""
        return 1 - float(np.mean([own.mean() for own in self.unexplained]))

    def body_points(self, body: int) -> Floats:
        """An even sample of the first pose's points that this body lands, and those before it do not."""
        own = np.array(self.inlier_scores[0])[: body + 1, :: len(self.inlier_scores[0][0]) // _PARENT_SAMPLE_POINTS + 1]
        is_own = (own[-1] > 0.5) & (own[:-1] < 0.7).all(axis=0)
        points = self.pair[0].surfels.points[:: len(self.inlier_scores[0][0]) // _PARENT_SAMPLE_POINTS + 1]
        return points[is_own | (own[-1] == own[-1].max())]


def search_joints(pair: PosePair, whole: Floats, judge: HypothesisScorer, rng: Generator) -> MotionModel:
    """`whole` is the (4, 4) motion of any one body."""
    account, rivals, misses = MotionModel(pair, whole), list[BodyMotion](), 0
    while len(account.bodies) < _MAX_BODIES and misses < 2:
        changed = account.unexplained
        if (left := np.mean([own.mean() for own in changed])) < (6 if misses else 3) * _MIN_GAIN:
            break
        suspects = [_UnexplainedPoints.sample(pair, side, changed[side], whole, rng) for side in range(2)]
        # After a miss, look again from every body. Otherwise the newest and the first are the likely parents.
        parents = range(len(account.bodies)) if misses else sorted({0, len(account.bodies) - 1})
        cases = _shortlist_hypotheses(account, suspects, rivals, parents, rng)
        rivals, misses = [body for body, _ in cases], misses + 1
        if cases:
            owned = {parent: account.body_points(parent) for parent in {body.parent for body in rivals}}
            proposals = [(body.motion, body.constraint, case) for body, case in cases]
            odds = judge(
                hypothesis_features(pair, suspects, proposals, [owned[body.parent] for body in rivals]), rivals
            )
            # The judge has seen few kinds of object. A joint that explains most of a clear change needs no likeness.
            is_clear = cases[odds.argmax()][1].gain > max(_DECISIVE_GAIN, 0.55 * left)
            if odds.max() > (-np.inf if is_clear else 0):
                account.add(rivals[odds.argmax()])
                misses = 0
            rivals = [rivals[own] for own in np.argsort(-odds)[0 if misses else 1 : _MAX_RUNNERS_UP]]
    return account


def _shortlist_hypotheses(
    account: MotionModel,
    suspects: list[_UnexplainedPoints],
    rivals: list[BodyMotion],
    parents: Iterable[int],
    rng: Generator,
) -> list[tuple[BodyMotion, _HypothesisScore]]:
    """The distinct joints that explain most, among new proposals and the last round's `rivals`."""
    pair, changed = account.pair, [own.unexplained for own in suspects]
    cases = [(body, _HypothesisScore.evaluate(pair, suspects, body.motion)) for body in rivals]
    for parent in parents:
        most, held = _HYPOTHESES_PER_PARENT // (2 if parent else 1), account.bodies[parent].motion
        for motion, hold, chosen, pull in generate_hypotheses(
            surfel_pair(pair), changed, held, pair[0].axes, most, rng
        ):
            body = BodyMotion(
                icp(surfel_pair(pair), motion, hold, chosen, pull), hold, parent, pull.boundary_weight == 0
            )
            cases.append((body, _HypothesisScore.evaluate(pair, suspects, body.motion)))
    kept: list[tuple[BodyMotion, _HypothesisScore]] = []
    for body, case in sorted(cases, key=lambda own: -own[1].gain * (1.1 if own[0].is_anchored else 1)):
        points, turn = case.support[:: len(case.support) // 20 + 1], np.linalg.inv(body.constraint.parent) @ body.motion
        if case.gain <= _MIN_GAIN or len(points) <= 2 or rotation_angle(turn) >= MAX_JOINT_ANGLE:
            continue
        alike = [
            other.motion
            for other, _ in kept
            if (other.parent, other.constraint.kind) == (body.parent, body.constraint.kind)
        ]
        apart = transform_distances(np.reshape(alike, (-1, 4, 4)), body.motion, points)
        if (apart > (0.004 if body.constraint.kind == PRISMATIC_MOTION else 0.02)).all():
            kept.append((body, case))
    return kept
