"""Motion segmentation: label the points of two poses by body, and correct the bodies from those labels.

The M points of both poses are in one list, the first pose's first. There are K bodies, and `probabilities` are (M, K).
The bundled model depends on the order and the values of the features.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from partwise.articulation.icp import FREE_MOTION, PRISMATIC_MOTION, REVOLUTE_MOTION, IcpOptions, JointConstraint, icp
from partwise.articulation.joint_search import BodyMotion
from partwise.articulation.preprocessing import NormalisedPose, PosePair, surfel_pair
from partwise.articulation.surfels import both_ways, find_correspondences, overlap_scores, patch_inlier_scores
from partwise.geometry.sampling import subsample
from partwise.geometry.transforms import make_transform, rotation_about_line, transform_points
from partwise.geometry.vectors import dot, norm, unit
from partwise.nn import ops
from partwise.nn.layers import MLP, Weights
from partwise.nn.store import ARTICULATOR, bundled_path, open_model
from partwise.shape import Bools, Floats, Ints

SCORER_WIDTHS, STAGE_WIDTHS = (55, 96, 48, 2), (40, 64, 24, 1)
INLIER_SCORE, OUTLIER_SCORE = 0.7, 0.4  # A point is exclusive to a body if it is its inlier, and all others' outlier.
_MIN_EXCLUSIVE_FRACTION, _MIN_MATCHED_WEIGHT, _MIN_ICP_PROBABILITY = 0.001, 0.4, 0.6
_ORBIT_CELL_SIZES, _CONVERGED_PROBABILITY = (0.012, 0.04), 0.995
_REFINING_ICP, _MAX_ICP_POINTS, _MIN_SNAP_COSINE = IcpOptions(initial_band=0.03, iterations=5), 700, 0.995
_MIN_SPLIT_BODY_FRACTION, _MIN_SPLIT_SIDE_FRACTION = 0.02, 0.18  # Of all points in the body, and of those on a side.
_MAX_GAP_FRACTION, _MIN_PANEL_FRACTION, _MIN_VOTER_FRACTION = 0.004, 0.012, 0.12
_MIN_SPLIT_GAIN, _MAX_TRANSLATION_CHANGE, _DECISIVE_GAP = 4.0, 0.04, 0.07
"""How many more inliers a split needs, how far each side's translation may change, and a gap that needs no gain."""


class SmoothingGraphs(NamedTuple):
    """(M, M) averaging matrices over each point's coplanar neighbours, and over all its nearest."""

    coplanar: csr_array
    spatial: csr_array

    @classmethod
    def from_poses(cls, pair: PosePair) -> Self:
        first, second = surfel_pair(pair)
        neighbours = np.vstack([first.neighbours, second.neighbours + len(first.neighbours)])
        affinity = np.vstack([first.affinity, second.affinity])
        affinity[:, 0] = 1
        spatial = _averaging_matrix(neighbours[:, :10], np.ones((len(neighbours), 10), np.float32))
        return cls(_averaging_matrix(neighbours, affinity * (affinity > 0.1)), spatial)


class PointBodyFeatures(NamedTuple):
    """The features of each point for each body, as far as the motions determine them.

    Attributes:
        static_features: (F, M, K) those that do not depend on the probabilities.
        correspondences: for each body, the (M, M) averaging matrix over each point's matches in the other pose.
        positions: (K, 3, M) where each point is in the first pose if it is of that body, in the Manhattan frame.
        orbits: (K, 2, M) at two resolutions, cells of the points that the body's joint moves along one path.
    """

    graphs: SmoothingGraphs
    static_features: Floats
    correspondences: list[csr_array]
    positions: Floats
    orbits: Ints

    @classmethod
    def compute(cls, pair: PosePair, graphs: SmoothingGraphs, bodies: list[BodyMotion]) -> Self:
        per_point = np.hstack([_surfel_features(pose) for pose in pair])
        per_body = [[body is bodies[0], body.constraint.kind == PRISMATIC_MOTION, body.parent > 0] for body in bodies]
        features, correspondences = zip(*(_match_features(pair, body, bodies[0]) for body in bodies), strict=True)
        columns = np.stack(features, axis=2)
        overlaps, scores = columns[:2]
        patch_scores = graphs.coplanar @ scores
        broad_scores = _diffuse(graphs.coplanar, patch_scores, 3)
        matched_density, density = (_diffuse(graphs.coplanar, values, 2) + 0.3 for values in (overlaps, per_point[0]))
        density_ratio = np.log(matched_density / density[:, None])
        static = [*columns, patch_scores, broad_scores, graphs.spatial @ scores, density_ratio]
        static += map(_max_of_others, (scores, patch_scores, broad_scores))
        static += (np.broadcast_to(values, scores.shape) for values in (*per_point[..., None], *np.transpose(per_body)))
        frame, points = pair[0].occlusion_grid.frame, np.array([_in_first_pose(pair, body) for body in bodies])
        orbits = np.array([_orbit_cells(body, points[index], frame) for index, body in enumerate(bodies)])
        positions = (frame @ points.mT).astype(np.float32)
        return cls(graphs, np.array(static, np.float32), list(correspondences), positions, orbits)

    def initial_probabilities(self) -> Floats:
        """From the inlier scores on each point's patch, with a bias to the root body."""
        return _softmax(6 * self.graphs.coplanar @ self.static_features[1] + (np.arange(len(self.orbits)) == 0))

    def is_matched(self, probabilities: Floats) -> Bools:
        """(M,) whether each point's likeliest body matches it to points of that body."""
        is_member = probabilities.argmax(axis=1)[:, None] == np.arange(len(self.orbits))
        return (is_member & (self._at_matches(is_member) > _MIN_MATCHED_WEIGHT)).any(axis=1)

    def features(self, probabilities: Floats, indices: Ints | slice = np.s_[:]) -> Floats:
        """(F, n, K) the static features of n points, and their context from the previous stage's probabilities."""
        (coplanar, spatial), matched = self.graphs, self._at_matches(probabilities)
        # Area is conserved, so a point cannot move to where another body's points do.
        arrivals = [matrix.T @ probabilities[:, body] for body, matrix in enumerate(self.correspondences)]
        inflow = coplanar @ np.column_stack(arrivals)
        contested = coplanar @ self._at_matches(inflow.sum(axis=1, keepdims=True) - inflow)
        near = coplanar @ np.hstack([probabilities, matched])
        wider, around = np.hsplit(_diffuse(coplanar, near, 2), 2), spatial @ probabilities
        context = [np.log(probabilities + 0.003) / 3 + 1, matched, *np.hsplit(near, 2), *wider]
        context += _diffuse(coplanar, wider[0], 5), around, _diffuse(spatial, around, 4), inflow, contested
        columns = enumerate(np.ascontiguousarray(probabilities.T))
        extent = np.stack([self._extent_features(body, column)[:, indices] for body, column in columns], axis=2)
        context = [*(values[indices] for values in context), *extent, *map(_max_of_others, extent[[0, 2]])]
        return np.concatenate([self.static_features[:, indices], context], dtype=np.float32)

    def _at_matches(self, values: Floats | Bools) -> Floats:
        """(M, K) values, averaged over each point's matches under each body."""
        return np.column_stack([matrix @ values[:, body] for body, matrix in enumerate(self.correspondences)])

    def _extent_features(self, body: int, probability: Floats) -> Floats:
        """(6, M) a body's mean probability on each point's orbits, the point's depth in its box, and its size."""
        pooled = [(np.bincount(cell, probability) / (np.bincount(cell) + 1))[cell] for cell in self.orbits[body]]
        positions, confident = self.positions[body], np.flatnonzero(probability >= min(0.7, probability.max()))
        ranked = np.sort(positions[:, subsample(confident, 1000)], axis=1)
        low, high = (ranked[:, [int(quantile * (ranked.shape[1] - 1))]] for quantile in (0.015, 0.985))
        x, y, z = np.minimum(positions - low, high - positions)
        least, greatest = np.minimum(np.minimum(x, y), z), np.maximum(np.maximum(x, y), z)
        depths = [np.tanh(40 * least), np.tanh(8 * least), np.tanh(20 * (x + y + z - least - greatest))]
        return np.array([*pooled, *depths, np.full(len(x), np.log(probability.mean() + 1e-3) / 2 + 1)], np.float32)


class ArticulationModel(NamedTuple):
    """The MLPs of matching: the scorer of joint hypotheses, and the stages that label points."""

    scorer: MLP
    stages: list[MLP]

    @classmethod
    def read(cls, path: Path) -> Self:
        with open_model(path, ARTICULATOR) as (header, arrays):
            weights = Weights(arrays)
            stages = [MLP(weights / "stages" / number, *STAGE_WIDTHS) for number in range(header["stages"])]
            return cls(MLP(weights / "scorer", *SCORER_WIDTHS), stages)

    def score_hypotheses(self, features: Floats, bodies: list[BodyMotion]) -> Floats:
        """A `HypothesisScorer`. The outputs are a rank by closeness to a true joint, and the logit of being one."""
        closeness, logits = self.scorer(features).T
        scores = closeness - np.logaddexp(0, -logits)
        return scores - scores.max() + logits[scores.argmax()]

    def predict_probabilities(
        self, evidence: PointBodyFeatures, stages: slice = slice(None), start: Floats | None = None
    ) -> Floats:
        """Label the points by an auto-context cascade (Tu 2008): each stage sees the probabilities of the last."""
        probabilities = evidence.initial_probabilities() if start is None else start.copy()
        for number, stage in enumerate(self.stages[stages]):
            # Most points soon converge, along with all their patch, and are then skipped.
            is_uncertain = (evidence.graphs.coplanar @ probabilities).max(axis=1) < _CONVERGED_PROBABILITY
            indices = np.flatnonzero(is_uncertain) if number else np.s_[:]
            probabilities[indices] = predict_stage(stage, evidence.features(probabilities, indices))
        return probabilities


@cache
def bundled_articulation_model() -> ArticulationModel:
    return ArticulationModel.read(bundled_path("articulate"))


def predict_stage(stage: MLP, features: Floats) -> Floats:
    """(F, n, K) features to (n, K) probabilities."""
    return _softmax(stage(features.reshape(len(features), -1).T).reshape(features.shape[1:]))


def refine_motions(pair: PosePair, bodies: list[BodyMotion], probabilities: Floats, rng: Generator) -> list[BodyMotion]:
    """Run ICP on each body's points, parents first, with its joint snapped to any nearby axis of the shape."""
    refined: list[BodyMotion] = []
    for body, column in zip(bodies, probabilities.T, strict=True):
        sides = np.split(column > _MIN_ICP_PROBABILITY, [len(pair[0].element)])
        first, second = (rng.permutation(np.flatnonzero(is_member))[:_MAX_ICP_POINTS] for is_member in sides)
        motion, constraint = body.motion, body.constraint
        if constraint.kind != FREE_MOTION:
            parent, (relative, axis) = refined[body.parent].motion, _snap_axis(body, pair[0], first)
            motion, constraint = parent @ relative, JointConstraint(constraint.kind, parent, parent[:3, :3] @ axis)
        motion = icp(surfel_pair(pair), motion, constraint, (first, second), _REFINING_ICP)
        refined.append(body._replace(motion=motion, constraint=constraint))
    return refined


def prune_bodies(pair: PosePair, bodies: list[BodyMotion], probabilities: Floats) -> list[BodyMotion]:
    """Drop the bodies that have too few exclusive inliers, the smallest first. Their children go to their parents."""
    scores = np.array([np.concatenate(patch_inlier_scores(surfel_pair(pair), body.motion)) for body in bodies])
    kept, parents = list(range(len(bodies))), [body.parent for body in bodies]
    for index in np.argsort(probabilities.sum(axis=0)).tolist():
        others, size = [other for other in kept if other != index], probabilities[:, index].mean()
        exclusive = np.mean((scores[index] > INLIER_SCORE) & (scores[others].max(axis=0, initial=0) < OUTLIER_SCORE))
        if index and (exclusive < _MIN_EXCLUSIVE_FRACTION + 0.02 * size or size < 2 * _MIN_EXCLUSIVE_FRACTION):
            kept, parents = others, [parents[index] if parent == index else parent for parent in parents]
    pruned = bodies[:1]
    for index in kept[1:]:
        constraint = bodies[index].constraint._replace(parent=bodies[parents[index]].motion)
        pruned.append(bodies[index]._replace(constraint=constraint, parent=kept.index(parents[index])))
    return pruned


def split_prismatic_bodies(
    pair: PosePair, bodies: list[BodyMotion], probabilities: Floats
) -> tuple[list[BodyMotion], Floats]:
    """Cut prismatic leaves by planes, recursively: two drawers that are out by nearly as much pass for one body."""
    bodies, columns, stack = list(bodies), list(probabilities.T), list(range(1, len(bodies)))
    while stack:
        index = stack.pop()
        if bodies[index].constraint.kind != PRISMATIC_MOTION or any(body.parent == index for body in bodies):
            continue
        if split := _best_split(pair, bodies[index], np.argmax(columns, axis=0) == index):
            is_above, bodies[index], upper = split
            stack += [index, len(bodies)]
            bodies.append(upper)
            columns.append(columns[index] * is_above)
            columns[index] = columns[index] * ~is_above
    return bodies, np.column_stack(columns)


def _surfel_features(pose: NormalisedPose) -> Floats:
    """(5, N) each point's density on its patch, normal error, occlusion, radius, and noise relative to that."""
    surfels = pose.surfels
    overlaps = find_correspondences(surfels, surfels, np.eye(4), np.arange(len(surfels.points)))[1].sum(axis=1)
    columns = [overlaps.clip(1) - 1, np.log(surfels.normal_error) + 3, pose.occlusion_grid.at(surfels.points)]
    columns += np.log(surfels.radii) + 3.5, np.log(surfels.inlier_band / surfels.radii) + 1.5
    return np.array(columns, np.float32)


def _match_features(pair: PosePair, body: BodyMotion, root: BodyMotion) -> tuple[Floats, csr_array]:
    """(6, M) features of each point's correspondences under a body's motion, and their averaging matrix."""
    features, columns, weights = [], [], []
    for side, (source, target, motion) in enumerate(both_ways(surfel_pair(pair), body.motion)):
        matches, overlaps, distances = find_correspondences(source, target, motion, np.arange(len(source.points)))
        root_motion = np.linalg.inv(root.motion) if side else root.motion
        flow = transform_points(np.linalg.inv(root_motion) @ motion, source.points) - source.points
        totals, normal_flow = overlaps.sum(axis=1), np.abs(dot(flow, source.normals)) / (3 * source.inlier_band + 0.01)
        occlusion = pair[1 - side].occlusion_grid.at(transform_points(motion, source.points))
        fit = totals, overlap_scores(totals), np.log(distances / source.radii + 0.3)
        features.append(np.array([*fit, occlusion, np.tanh(5 * norm(flow)), np.tanh(normal_flow)], np.float32))
        columns.append(matches + (0 if side else len(source.points)))
        weights.append(overlaps)
    return np.hstack(features), _averaging_matrix(np.vstack(columns), np.vstack(weights), 0.3)


def _in_first_pose(pair: PosePair, body: BodyMotion) -> Floats:
    """(M, 3) where each point is in the first pose, if it is of this body."""
    return np.vstack([pair[0].surfels.points, transform_points(np.linalg.inv(body.motion), pair[1].surfels.points)])


def _orbit_cells(body: BodyMotion, points: Floats, frame: Floats) -> Ints:
    """(2, M) grid cells across a prismatic axis, or of height and radius about a revolute one. The root has one."""
    if body.constraint.kind == FREE_MOTION:
        return np.zeros((2, len(points)), np.int32)
    origin, axis, _, _ = body.screw
    if body.constraint.kind == REVOLUTE_MOTION:
        heights = (points - origin) @ axis
        invariants = np.array([heights, np.sqrt(np.abs(dot(points - origin, points - origin) - heights**2))])
    else:
        across = unit(np.cross(axis, frame[np.abs(frame @ axis).argmin()]))
        invariants = np.array([across, np.cross(axis, across)]) @ points.T
    invariants = (invariants - invariants.min(axis=1, keepdims=True)).clip(max=5)
    grids = [(invariants / size).astype(np.int32) for size in _ORBIT_CELL_SIZES]
    return np.array([rows * (columns.max() + 1) + columns for rows, columns in grids])


def _averaging_matrix(columns: Ints, weights: Floats, slack: float = 0) -> csr_array:
    """(M, n) columns and weights to an (M, M) weighted mean. With `slack`, a row of little weight sums to under 1."""
    values = (weights / (weights.sum(axis=1, keepdims=True) + np.float32(slack))).ravel()
    starts = np.arange(0, values.size + 1, weights.shape[1], dtype=np.int32)
    matrix = csr_array((values, columns.astype(np.int32).ravel(), starts), shape=(len(columns), len(columns)))
    matrix.eliminate_zeros()
    return matrix


def _diffuse(graph: csr_array, values: Floats, steps: int) -> Floats:
    for _ in range(steps):
        values = graph @ values
    return values


def _max_of_others(values: Floats) -> Floats:
    """(M, K) for each entry, the highest of the others in its row, or -1."""
    columns = np.ascontiguousarray(values.T)
    return np.column_stack([np.delete(columns, body, axis=0).max(axis=0, initial=-1) for body in range(len(columns))])


def _softmax(logits: Floats) -> Floats:
    """Of each row of (M, K). It works on the transpose, because NumPy is slow along short rows."""
    return np.ascontiguousarray(ops.softmax(np.ascontiguousarray(logits.T), axis=0).T)


def _snap_axis(body: BodyMotion, pose: NormalisedPose, indices: Ints) -> tuple[Floats, Floats]:
    """The joint's (4, 4) motion about the nearest of the pose's axes, and that axis; or else as it is, and zero."""
    origin, axis, angle, translation = body.screw
    cosines = pose.axes @ axis
    if not len(indices) or np.abs(cosines).max(initial=0) < _MIN_SNAP_COSINE:
        return body.relative, np.zeros(3)
    snapped = pose.axes[np.abs(cosines).argmax()] * np.sign(cosines[np.abs(cosines).argmax()])
    if body.constraint.kind == PRISMATIC_MOTION:
        return make_transform(np.eye(3), translation * snapped), snapped
    pivot = origin + axis * ((pose.surfels.points[indices].mean(axis=0) - origin) @ axis)
    return rotation_about_line(pivot, snapped, angle), snapped


def _best_split(pair: PosePair, body: BodyMotion, is_member: Bools) -> tuple[Bools, BodyMotion, BodyMotion] | None:
    """The plane along a prismatic axis whose sides gain most by voting for separate translations, if any does.

    Returns which of the (M,) points are above it, and the bodies below and above.
    """
    if is_member.mean() < _MIN_SPLIT_BODY_FRACTION:
        return None
    (first, second), points, frame = surfel_pair(pair), _in_first_pose(pair, body), pair[0].occlusion_grid.frame
    axis, normals = body.screw[1], np.vstack([first.normals, second.normals @ body.motion[:3, :3]])
    steps = int(_MAX_TRANSLATION_CHANGE / max(second.inlier_band / 3, 0.002))
    changes = np.linspace(-_MAX_TRANSLATION_CHANGE, _MAX_TRANSLATION_CHANGE, 1 + 2 * steps)
    motions = body.motion @ make_transform(np.eye(3), np.outer(changes, axis))
    voters = subsample(np.flatnonzero(is_member & (np.abs(normals @ axis) > 0.8)), 600)
    votes = np.column_stack([_total_overlaps(pair, motion, voters) for motion in motions])
    votes /= votes.max(axis=1, keepdims=True) + 1

    best, best_gain = None, _MIN_SPLIT_GAIN + 0.005 * len(voters)
    for direction in frame[np.abs(frame @ axis) < 0.1]:
        heights = points @ direction
        members, order = np.sort(heights[is_member]), np.argsort(heights[voters])
        low, high = np.quantile(members, [_MIN_SPLIT_SIDE_FRACTION, 1 - _MIN_SPLIT_SIDE_FRACTION])
        ranks = np.searchsorted(heights[voters][order], levels := np.linspace(low, high, 150))
        below = np.vstack([0 * changes, np.cumsum(votes[order], axis=0)])[ranks]
        above = votes.sum(axis=0) - below
        on_plane, around = _count_within(members, levels, 0.006), _count_within(members, levels, _DECISIVE_GAP / 2)
        is_gap = around < min(_MAX_GAP_FRACTION * len(members), 0.1 * np.median(around))
        gains = below.max(axis=1) + above.max(axis=1) - votes.sum(axis=0).max() + 2 * _MIN_SPLIT_GAIN * is_gap
        # Each side needs a front that votes, and between two drawers there is a gap, a floor or a side panel.
        panels = np.sort(heights[is_member & (np.abs(normals @ direction) > 0.9)])
        is_divided = is_gap | (_count_within(panels, levels, _DECISIVE_GAP) > _MIN_PANEL_FRACTION * len(members))
        gains *= is_divided & (np.minimum(ranks, len(voters) - ranks) > _MIN_VOTER_FRACTION * len(voters))
        if gains.max() > best_gain:
            # The votes locate a cut only roughly. It should not pass through the floor of a drawer.
            cut = np.argmax(gains - 0.5 * np.sqrt(gains.max()) * on_plane / (on_plane.mean() + 1))
            lower, upper = (body._replace(motion=motions[side[cut].argmax()]) for side in (below, above))
            best, best_gain = (heights > levels[cut], lower, upper), gains.max()
    return best


def _count_within(ascending: Floats, levels: Floats, radius: float) -> Ints:
    return np.searchsorted(ascending, levels + radius) - np.searchsorted(ascending, levels - radius)


def _total_overlaps(pair: PosePair, motion: Floats, indices: Ints) -> Floats:
    """(n,) each point's summed overlap with the other pose under `motion`. `indices` ascend over both poses."""
    count, (forth, back) = len(pair[0].element), both_ways(surfel_pair(pair), motion)
    first = find_correspondences(*forth, indices[indices < count])[1]
    return np.vstack([first, find_correspondences(*back, indices[indices >= count] - count)[1]]).sum(axis=1)
