"""What speaks for each body at each point of two poses, given a guess at the points around it.

The M points of both poses are in one list, the first pose's first. There are K bodies.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from partwise.articulation.icp import (
    FREE_MOTION,
    PRISMATIC_MOTION,
    REVOLUTE_MOTION,
    UNCONSTRAINED,
    IcpOptions,
    JointConstraint,
    icp,
)
from partwise.articulation.joint_search import BodyMotion, MotionModel
from partwise.articulation.kinematics import select_base
from partwise.articulation.preprocessing import PosePair, surfel_pair
from partwise.articulation.surfels import find_correspondences, patch_inlier_scores
from partwise.geometry.transforms import make_transform, rotation_about_line, screw_decomposition, transform_points
from partwise.geometry.vectors import dot, norm, unit
from partwise.nn.perceptron import Perceptron
from partwise.nn.store import (
    ARTICULATOR,
    bundled_path,
    decoding,
)
from partwise.shape import Bools, Floats, Ints

_ORBIT_CELL_SIZES = 0.012, 0.04


class SmoothingGraphs(NamedTuple):
    """(M, M) means over each point's wall, and over all that is close to it."""

    coplanar: csr_array
    spatial: csr_array

    @classmethod
    def from_poses(cls, pair: PosePair) -> Self:
        first, second = (view.surfels for view in pair)
        near, kin = (
            np.vstack([first.neighbours, second.neighbours + len(first.neighbours)]),
            np.vstack([first.affinity, second.affinity]),
        )
        kin[:, 0] = 1
        return cls(
            _averaging_matrix(near, kin * (kin > 0.1), 0),
            _averaging_matrix(near[:, :10], np.ones((len(near), 10), np.float32), 0),
        )


class PointBodyFeatures(NamedTuple):
    """All that the motions settle.

    Attributes:
        static_features: (F, M, K) the features that do not depend on the guess.
        correspondences: for each body, (M, M) means over the points of the other pose that it lands each point on.
        positions: (K, 3, M) where each point is in the first pose if it is of that body, along the shape's own axes.
        orbits: (K, 2, M) cells, at two sizes, that the body's joint would carry a point along.
    """

    graphs: SmoothingGraphs
    static_features: Floats
    correspondences: list[csr_array]
    positions: Floats
    orbits: Ints

    @classmethod
    def compute(cls, pair: PosePair, graphs: SmoothingGraphs, bodies: list[BodyMotion]) -> Self:
        own = np.hstack([_surfel_features(pair, side) for side in range(2)])
        landed = [[_correspondence_features(pair, side, body, bodies[0]) for side in range(2)] for body in bodies]
        columns = np.stack([np.hstack([side[0] for side in sides]) for sides in landed], axis=2)
        density, fit = columns[:2]
        on_wall = graphs.coplanar @ fit
        broad = _diffuse(graphs.coplanar, on_wall, 3)
        crowding = np.log(
            (_diffuse(graphs.coplanar, density, 2) + 0.3) / (_diffuse(graphs.coplanar, own[0], 2) + 0.3)[:, None]
        )
        smooth = [on_wall, broad, graphs.spatial @ fit, crowding]
        kinds = [
            [index == 0, body.constraint.kind == PRISMATIC_MOTION, body.parent > 0] for index, body in enumerate(bodies)
        ]
        measured = [
            *columns,
            *smooth,
            *map(_max_of_others, (fit, on_wall, broad)),
            *np.broadcast_to(own[..., None], (len(own), *fit.shape)),
            *np.broadcast_to(np.transpose(kinds)[:, None], (3, *fit.shape)),
        ]
        partners = [
            _averaging_matrix(np.vstack([one[1], other[1]]), np.vstack([one[2], other[2]]), 0.3)
            for one, other in landed
        ]
        first, second = (view.surfels.points for view in pair)
        places = [np.vstack([first, transform_points(np.linalg.inv(body.motion), second)]) for body in bodies]
        frame = pair[0].occlusion_grid.frame
        orbits = np.array([_orbit_cells(body, own, frame) for body, own in zip(bodies, places, strict=True)])
        aligned = (frame @ np.array(places).mT).astype(np.float32)
        return cls(graphs, np.array(measured, np.float32), partners, aligned, orbits)

    @property
    def inlier_scores(self) -> Floats:
        """(M, K) from 0 to 1, how well each body lands each point."""
        return self.static_features[1]

    def initial_probabilities(self) -> Floats:
        """(M, K) chances, from how well the wall around each point lands."""
        return _softmax(6 * self.graphs.coplanar @ self.inlier_scores + (np.arange(len(self.correspondences)) == 0))

    def is_matched(self, chances: Floats) -> Bools:
        """(M,) whether each point's likeliest body lands it on points of that body."""
        labels = chances.argmax(axis=1)
        owns = (labels == body for body in range(len(self.correspondences)))
        return np.any(
            [own & (lands @ own > 0.4) for own, lands in zip(owns, self.correspondences, strict=True)], axis=0
        )

    def features(self, chances: Floats, chosen: Ints | slice = np.s_[:]) -> Floats:
        """(F, n, K) of the chosen points, from (M, K) chances."""
        walls, close = self.graphs
        partner = np.column_stack([own @ chances[:, body] for body, own in enumerate(self.correspondences)])
        # Surface is neither made nor lost, so a point cannot land where another body's points already do.
        arrivals = np.column_stack([own.T @ chances[:, body] for body, own in enumerate(self.correspondences)])
        arrivals = walls @ arrivals
        others = arrivals.sum(axis=1, keepdims=True) - arrivals
        taken = walls @ np.column_stack([own @ others[:, body] for body, own in enumerate(self.correspondences)])
        both = np.hstack([chances, partner])
        near = walls @ both
        middling = _diffuse(walls, near, 2)
        around = close @ chances
        bodies = [self._body_features(body, own) for body, own in enumerate(np.ascontiguousarray(chances.T))]
        shaped = np.stack([own[:, chosen] for own in bodies], axis=2)
        guessed = [
            np.log(chances + 0.003) / 3 + 1,
            partner,
            *np.hsplit(near, 2),
            *np.hsplit(middling, 2),
            _diffuse(walls, middling[:, : chances.shape[1]], 5),
            around,
            _diffuse(close, around, 4),
            arrivals,
            taken,
        ]
        guessed = [*(own[chosen] for own in guessed), *shaped, _max_of_others(shaped[0]), _max_of_others(shaped[2])]
        return np.concatenate([self.static_features[:, chosen], guessed], dtype=np.float32)

    def _body_features(self, body: int, chances: Floats) -> Floats:
        """(6, M) its share of each point's orbits, how deep the point is in its box, and its size."""
        pooled = [(np.bincount(cell, chances) / (np.bincount(cell) + 1))[cell] for cell in self.orbits[body]]
        places, sure = self.positions[body], np.flatnonzero(chances >= min(0.7, chances.max()))
        ranked = np.sort(places[:, sure[:: len(sure) // 1000 + 1]], axis=1)
        low, high = (ranked[:, [int(share * (ranked.shape[1] - 1))]] for share in (0.015, 0.985))
        x, y, z = np.minimum(places - low, high - places)
        least, most = np.minimum(np.minimum(x, y), z), np.maximum(np.maximum(x, y), z)
        depths = [np.tanh(40 * least), np.tanh(8 * least), np.tanh(20 * (x + y + z - least - most))]
        return np.array([*pooled, *depths, np.full(len(x), np.log(chances.mean() + 1e-3) / 2 + 1)], np.float32)


def _softmax(logits: Floats) -> Floats:
    """(M, K) along its rows."""
    columns = np.ascontiguousarray(logits.T)  # NumPy is slow along short rows.
    odds = np.exp(columns.astype(np.float32) - columns.max(axis=0), dtype=np.float32)
    return np.ascontiguousarray((odds / odds.sum(axis=0)).T)


def _surfel_features(pair: PosePair, side: int) -> Floats:
    """(5, N) how dense each point's wall is, how flat, how covered, how finely sampled, and how noisy."""
    surfels, cover = pair[side].surfels, pair[side].occlusion_grid
    overlaps = find_correspondences(surfels, surfels, np.eye(4), np.arange(len(surfels.points)))[1]
    columns = (
        overlaps.sum(axis=1).clip(1) - 1,
        np.log(surfels.normal_error) + 3,
        cover.at(surfels.points),
        np.log(surfels.radii) + 3.5,
    )
    return np.array([*columns, np.log(surfels.inlier_band / surfels.radii) + 1.5], np.float32)


def _correspondence_features(
    pair: PosePair, side: int, body: BodyMotion, whole: BodyMotion
) -> tuple[Floats, Ints, Floats]:
    """(6, N) of where a body lands one pose's points, and (N, CLOSE) the points there with their overlaps."""
    source, target = pair[side].surfels, pair[1 - side]
    motion, rest = (np.linalg.inv(own.motion) if side else own.motion for own in (body, whole))
    around, overlaps, gaps = find_correspondences(source, target.surfels, motion, np.arange(len(source.points)))
    density, moves = overlaps.sum(axis=1), transform_points(np.linalg.inv(rest) @ motion, source.points) - source.points
    lengths = norm(moves)
    columns = [
        density,
        np.minimum(1, density / 1.5),
        np.log(gaps / source.radii + 0.3),
        target.occlusion_grid.at(transform_points(motion, source.points)),
        np.tanh(5 * lengths),
        np.tanh(np.abs(dot(moves, source.normals)) / (3 * source.inlier_band + 0.01)),
    ]
    return np.array(columns, np.float32), around + (0 if side else len(source.points)), overlaps


def _orbit_cells(body: BodyMotion, places: Floats, frame: Floats) -> Ints:
    """(2, M) cells of a grid across a slide, or of height and radius about a hinge. The first body has one."""
    origin, axis, _, _ = screw_decomposition(
        np.linalg.inv(body.constraint.parent) @ body.motion, is_turn=body.constraint.kind == REVOLUTE_MOTION
    )
    if body.constraint.kind == REVOLUTE_MOTION:
        heights = (places - origin) @ axis
        across = np.array([heights, np.sqrt(np.abs(dot(places - origin, places - origin) - heights**2))])
    elif body.constraint.kind == PRISMATIC_MOTION:
        first = unit(np.cross(axis, frame[np.abs(frame @ axis).argmin()]))
        across = np.array([first, np.cross(axis, first)]) @ places.T
    else:
        return np.zeros((2, len(places)), np.int32)
    across = (across - across.min(axis=1, keepdims=True)).clip(max=5)
    grids = [(across / size).astype(np.int32) for size in _ORBIT_CELL_SIZES]
    return np.array([rows * (columns.max() + 1) + columns for rows, columns in grids])


def _averaging_matrix(columns: Ints, weights: Floats, slack: float) -> csr_array:
    """(M, n) columns and weights to an (M, M) weighted mean. With `slack`, a light row sums to less than 1."""
    shares = (weights / (weights.sum(axis=1, keepdims=True) + np.float32(slack))).ravel()
    starts = np.arange(0, shares.size + 1, weights.shape[1], dtype=np.int32)
    matrix = csr_array((shares, columns.astype(np.int32).ravel(), starts), shape=(len(columns), len(columns)))
    matrix.eliminate_zeros()
    return matrix


def _diffuse(graph: csr_array, values: Floats, steps: int) -> Floats:
    for _ in range(steps):
        values = graph @ values
    return values


def _max_of_others(values: Floats) -> Floats:
    """(M, K) each the highest of its row's others, or -1."""
    columns = np.ascontiguousarray(values.T)
    return np.column_stack([np.delete(columns, body, axis=0).max(axis=0, initial=-1) for body in range(len(columns))])


# MERGED: The two learnt steps for poses that do not correspond: which proposed joints are true, and whose each point is.

_CONVERGED_PROBABILITY = 0.995


class ArticulationModel(NamedTuple):
    """Each of the `stages` sees the guess of the one before."""

    scorer: Perceptron
    stages: list[Perceptron]

    @classmethod
    def read(cls, path: Path) -> Self:
        with decoding(path, ARTICULATOR) as (header, arrays):
            stages = [Perceptron.read(arrays, f"stage{number}") for number in range(header["stages"])]
            return cls(Perceptron.read(arrays, "judge"), stages)

    def arrays(self) -> dict[str, Floats]:
        stages = [stage.arrays(f"stage{number}") for number, stage in enumerate(self.stages)]
        return {name: array for own in (self.scorer.arrays("judge"), *stages) for name, array in own.items()}

    def score_hypotheses(self, features: Floats, bodies: list[BodyMotion]) -> Floats:
        """A `Judge`. The network ranks them by how near they are to a true joint, and says if each is one at all."""
        nearness, odds = self.scorer(features).T
        merits = nearness - np.logaddexp(0, -odds)
        return merits - merits.max() + odds[merits.argmax()]

    def predict_probabilities(
        self, evidence: PointBodyFeatures, stages: slice = slice(None), start: Floats | None = None
    ) -> Floats:
        """(M, K) of each body at each point."""
        chances = evidence.initial_probabilities() if start is None else start.copy()
        for number, stage in enumerate(self.stages[stages]):
            # Most points are soon settled, along with all the wall around them.
            is_open = (evidence.graphs.coplanar @ chances).max(axis=1) < _CONVERGED_PROBABILITY
            chosen = np.flatnonzero(is_open) if number else np.s_[:]
            chances[chosen] = predict_stage(stage, evidence.features(chances, chosen))
        return chances


def predict_stage(stage: Perceptron, features: Floats) -> Floats:
    """(F, n, K) to (n, K) chances."""
    return _softmax(stage(features.reshape(len(features), -1).T).reshape(features.shape[1:]))


@cache
def bundled_articulation_model() -> ArticulationModel:
    return ArticulationModel.read(bundled_path("articulate"))


# MERGED: Settle each body's motion on its own points, and hold its joint to the shape's own axes where they agree.

_MAX_ICP_POINTS, _MIN_SNAP_COSINE = 700, 0.995


def refine_motions(pair: PosePair, bodies: list[BodyMotion], chances: Floats, rng: Generator) -> list[BodyMotion]:
    """`chances` is (M, K). Parents come first, and children keep their joints to them."""
    done: list[BodyMotion] = []
    for body, own in zip(bodies, chances.T, strict=True):
        sides = np.split(own, [len(pair[0].surfels.points)])
        first, second = (rng.permutation(np.flatnonzero(side > 0.6))[:_MAX_ICP_POINTS] for side in sides)
        if body.constraint.kind != FREE_MOTION:
            parent = done[body.parent].motion
            joint = np.linalg.inv(body.constraint.parent) @ body.motion
            axis: Floats = np.zeros(3)
            if len(first):
                joint, axis = _snap_axis(
                    joint, body.constraint.kind, pair[0].axes, pair[0].surfels.points[first].mean(axis=0)
                )
            body = body._replace(
                motion=parent @ joint, constraint=JointConstraint(body.constraint.kind, parent, parent[:3, :3] @ axis)
            )
        done.append(
            body._replace(
                motion=icp(surfel_pair(pair), body.motion, body.constraint, (first, second), IcpOptions(0.03, 5))
            )
        )
    return done


def _snap_axis(joint: Floats, kind: int, axes: Floats, middle: Floats) -> tuple[Floats, Floats]:
    """The (4, 4) motion about the nearest of the (D, 3) axes, and that axis. If none is near, the same and zero."""
    origin, axis, angle, slide = screw_decomposition(joint, is_turn=kind == REVOLUTE_MOTION)
    cosines = axes @ axis
    if np.abs(cosines).max(initial=0) < _MIN_SNAP_COSINE:
        return joint, np.zeros(3)
    nearest = axes[np.abs(cosines).argmax()] * np.sign(cosines[np.abs(cosines).argmax()])
    if kind == REVOLUTE_MOTION:
        return rotation_about_line(origin + axis * ((middle - origin) @ axis), nearest, angle), nearest
    return make_transform(np.eye(3), slide * nearest), nearest


# MERGED: Set right the search's bodies: which of them is the base, and which it found twice.

MATCH_TOLERANCE = 0.02
"""How far off a motion that was found by matching may carry a point."""
_MIN_EXCLUSIVE_FRACTION = 0.001
"""A body is needed if this share of the points lands by its motion and by no other."""


def reroot_at_base(account: MotionModel) -> list[BodyMotion]:
    """The same bodies and joints, hung from the likeliest base. The search may have started from a door or a drawer."""
    pair, bodies, landed = account.pair, account.bodies, np.array(account.inlier_scores[0])
    alone = (landed > 0.7) & (np.sum(landed > 0.4, axis=0) == 1)
    points = [
        pair[0].surfels.points[own if own.sum() > 20 else [fits.argmax()]]
        for own, fits in zip(alone, landed, strict=True)
    ]
    motions = np.array([[np.eye(4), body.motion] for body in bodies])
    order = [select_base(np.array([view.normalisation for view in pair]), motions, points, MATCH_TOLERANCE)]
    hung = [BodyMotion(bodies[order[0]].motion, UNCONSTRAINED, -1)]
    for place, index in enumerate(order):
        for other, body in enumerate(bodies):
            if other not in order and (body.parent == index or bodies[index].parent == other):
                kind = (body if body.parent == index else bodies[index]).constraint.kind
                # What slides on a drawer slides on the drawer's cabinet too.
                parent = hung[place].parent if kind == PRISMATIC_MOTION == hung[place].constraint.kind else place
                hung.append(BodyMotion(body.motion, JointConstraint(kind, hung[parent].motion, np.zeros(3)), parent))
                order.append(other)
    return hung


def prune_bodies(pair: PosePair, bodies: list[BodyMotion], chances: Floats) -> list[BodyMotion]:
    """Without those that explain nothing of their own. `chances` is (M, K)."""
    landed = np.array([np.concatenate(patch_inlier_scores(surfel_pair(pair), body.motion)) for body in bodies])
    kept, parents = list(range(len(bodies))), [body.parent for body in bodies]
    for body in np.argsort(chances.sum(axis=0)).tolist():
        others, share = [own for own in kept if own != body], chances[:, body].mean()
        alone = np.mean((landed[body] > 0.7) & (landed[others].max(axis=0, initial=0) < 0.4))
        if body and (alone < _MIN_EXCLUSIVE_FRACTION + 0.02 * share or share < 2 * _MIN_EXCLUSIVE_FRACTION):
            kept, parents = others, [parents[body] if own == body else own for own in parents]
    return [
        bodies[own]._replace(
            parent=kept.index(parents[own]) if own else -1,
            constraint=bodies[own].constraint._replace(parent=bodies[max(parents[own], 0)].motion),
        )
        for own in kept
    ]


# MERGED: Two drawers that are out by nearly as much pass for one body. Part them where their faces or a gap tell.

_MIN_SPLIT_BODY_FRACTION, _MIN_SPLIT_SIDE_FRACTION = 0.02, 0.18
"""The least share of the points that a body to be cut has, and the least share of those on each side."""
_MIN_SPLIT_GAIN, _MAX_TRANSLATION_CHANGE, _DECISIVE_GAP_WIDTH = 4.0, 0.04, 0.07
"""How many more points must land; how far each side's slide may differ; and how wide a gap needs no such proof."""


def split_prismatic_bodies(
    pair: PosePair, bodies: list[BodyMotion], chances: Floats
) -> tuple[list[BodyMotion], Floats]:
    """The bodies and (M, K) chances, with each slide cut for as long as its two sides differ."""
    bodies, columns, waiting = list(bodies), list(chances.T), list(range(1, len(bodies)))
    while waiting:
        index = waiting.pop()
        if bodies[index].constraint.kind != PRISMATIC_MOTION or any(body.parent == index for body in bodies):
            continue
        if halves := _best_split(pair, bodies[index], np.argmax(columns, axis=0) == index):
            beyond, bodies[index], other = halves
            columns[index], new = columns[index] * ~beyond, columns[index] * beyond
            waiting += [index, len(bodies)]
            bodies.append(other)
            columns.append(new)
    return bodies, np.column_stack(columns)


def _best_split(pair: PosePair, body: BodyMotion, is_own: Bools) -> tuple[Bools, BodyMotion, BodyMotion] | None:
    """(M,) which points are beyond the best cut, and the bodies before and beyond it. None if no cut is worth it."""
    if is_own.mean() < _MIN_SPLIT_BODY_FRACTION:
        return None
    first, second = surfel_pair(pair)
    places = np.vstack([first.points, transform_points(np.linalg.inv(body.motion), second.points)])
    axis, cuts = unit((np.linalg.inv(body.constraint.parent) @ body.motion)[:3, 3]), pair[0].occlusion_grid.frame
    changes = np.linspace(
        -_MAX_TRANSLATION_CHANGE,
        _MAX_TRANSLATION_CHANGE,
        1 + 2 * int(_MAX_TRANSLATION_CHANGE / max(second.inlier_band / 3, 0.002)),
    )
    motions, cuts = make_transform(np.eye(3), np.outer(changes, axis)), cuts[np.abs(cuts @ axis) < 0.1]
    normals = np.vstack([first.normals, second.normals @ body.motion[:3, :3]])
    voters = np.flatnonzero(is_own & (np.abs(normals @ axis) > 0.8))
    voters = voters[:: len(voters) // 600 + 1]
    votes = np.column_stack([_total_overlaps(pair, motion, voters) for motion in body.motion @ motions])
    votes /= votes.max(axis=1, keepdims=True) + 1

    best, most = None, _MIN_SPLIT_GAIN + 0.005 * len(voters)
    for direction in cuts:
        heights = places @ direction
        own, order = np.sort(heights[is_own]), np.argsort(heights[voters])
        levels = np.linspace(
            np.quantile(own, _MIN_SPLIT_SIDE_FRACTION), np.quantile(own, 1 - _MIN_SPLIT_SIDE_FRACTION), 150
        )
        running = np.vstack([0 * changes, np.cumsum(votes[order], axis=0)])
        below = running[ranks := np.searchsorted(heights[voters][order], levels)]
        above = votes.sum(axis=0) - below
        gains = below.max(axis=1) + above.max(axis=1) - votes.sum(axis=0).max()
        close, around = _count_within(own, levels, 0.006), _count_within(own, levels, _DECISIVE_GAP_WIDTH / 2)
        is_gap = around < min(0.004 * len(own), 0.1 * np.median(around))
        gains += 2 * _MIN_SPLIT_GAIN * is_gap
        # Each side has a front of its own, and between two drawers there is a floor or a side.
        walls = np.sort(heights[is_own & (np.abs(normals @ direction) > 0.9)])
        is_by_wall = (_count_within(walls, levels, _DECISIVE_GAP_WIDTH) > 0.012 * len(own)) | is_gap
        gains *= is_by_wall & (np.minimum(ranks, len(voters) - ranks) > 0.12 * len(voters))
        if gains.max() > most:
            # The votes place a cut only roughly. It should not pass through the floor of a drawer.
            cut = np.argmax(gains - 0.5 * np.sqrt(gains.max()) * close / (close.mean() + 1))
            halves = (body._replace(motion=body.motion @ motions[side[cut].argmax()]) for side in (below, above))
            best, most = (heights > levels[cut], next(halves), next(halves)), gains.max()
    return best


def _count_within(ascending: Floats, levels: Floats, width: float) -> Ints:
    """How many of the values are so near to each level."""
    return np.searchsorted(ascending, levels + width) - np.searchsorted(ascending, levels - width)


def _total_overlaps(pair: PosePair, motion: Floats, chosen: Ints) -> Floats:
    """(n,) of the chosen points of both poses."""
    first, second = surfel_pair(pair)
    ours, theirs = chosen[chosen < len(first.points)], chosen[chosen >= len(first.points)] - len(first.points)
    landed = (
        find_correspondences(first, second, motion, ours),
        find_correspondences(second, first, np.linalg.inv(motion), theirs),
    )
    return np.concatenate([overlaps.sum(axis=1) for _, overlaps, _ in landed])
