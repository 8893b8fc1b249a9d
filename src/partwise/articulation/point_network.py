"""Motion segmentation with a point network: scene flow, the training task, and the methods that use its segments."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from partwise.articulation import segmentation
from partwise.articulation.matching import PairMatch, match_poses, merge_matches
from partwise.articulation.pipeline import bodies_to_parts
from partwise.articulation.preprocessing import NormalisedPose, PosePair, PoseSample, surfel_pair
from partwise.articulation.surfels import Surfels, inlier_scores, smooth_over_patches
from partwise.articulation.tracking import track_bodies
from partwise.articulation.training import TrainingPair
from partwise.autogpart.data import CloudBatch, NetworkTask, PointInputs, outer_products
from partwise.autogpart.heads import segment_embeddings
from partwise.autogpart.network import PartNetwork
from partwise.errors import OnNote
from partwise.geometry.grouping import mean_by
from partwise.geometry.normals import manhattan_frame
from partwise.geometry.sampling import subsample
from partwise.geometry.transforms import transform_points
from partwise.parallel.workers import single_threaded
from partwise.parts import Example, MadeBy, Part, Parts, Source
from partwise.shape import Floats, Ints, Shape
from partwise.version import __version__

INPUT_SCALE = 0.75
"""From a normalised pose's units to the network's."""
STATIC_BIAS = 0.08
"""Much of a drawer's side matches as well at rest as sliding. Such a point is taken to be at rest."""
TRUE_FLOW_FRACTION, MOTION_ERROR = 0.35, 0.004
"""This fraction of the training views has exact flow. In the others it is estimated from motions with this error."""
PRIOR_FLOOR, PRIOR_WEIGHT = 0.02, 0.1
"""A segment changes a point's odds by at most 1.5 times. With more weight, the links get less accurate."""


class SceneFlow(NamedTuple):
    """(N, 3) displacements relative to the base; and (N,) from 0 to 1, each motion's margin over the next best."""

    displacements: Floats
    confidence: Floats


class ArticulateTask(NetworkTask):
    """The paper's mobility task: rigid parts, from a pose's points and their flow. The trees' N is the flow."""

    name, channels, masks = "articulate", 26, 11
    global_channels = range(21, 24)
    points, published_points = 1024, 512

    def sample_points(self, example: Example, rng: Generator) -> tuple[PointInputs, Ints]:
        """The example is posed afresh. If it has no joints, random parts are given plausible ones."""
        pair = TrainingPair.draw(example, rng)
        first, second = (pose.surfels for pose in pair.poses)
        if rng.random() > TRUE_FLOW_FRACTION:
            flow = estimate_flow(first, second, pair.perturbed_motions(rng, MOTION_ERROR))
        else:
            flow = true_flow(pair)
        return point_inputs(first, flow), pair.bodies[0]

    def inputs(self, clouds: CloudBatch) -> Tensor:
        flow, normals, mean_flow, curl = clouds.vectors.unbind(dim=2)
        length = flow.norm(dim=2, keepdim=True)
        columns = [
            clouds.points,
            3 * flow,
            flow / (length + 0.02),
            3 * mean_flow,
            curl,
            outer_products(normals),
            3 * normals * (normals * clouds.points).sum(dim=2, keepdim=True),  # Constant on a plane.
            torch.tanh(30 * length),
            2 * clouds.features - 1,
        ]
        return torch.cat(columns, dim=2)


def articulate_by_network(network: PartNetwork, shapes: Sequence[Shape], told: OnNote, method: str) -> Parts:
    """Articulate by the method "network", "both", or "ties", in which the network only breaks geometry's ties.

    Where vertices correspond the flow is exact, and the network has nothing to add to geometry.
    """
    rng = np.random.default_rng(0)
    if tracked := track_bodies(shapes, rng):
        if method != "network":
            return bodies_to_parts(shapes, tracked, None, told)
        sample = PoseSample.from_shape(shapes[0])
        first = NormalisedPose.from_sample(sample, sample.radius)
        body = sample.labels_from_elements(tracked.body_of[0])
        to_first = first.normalisation @ np.linalg.inv(tracked.normalisations[0])
        motions_by_pose = to_first @ tracked.motions[:, 1:].swapaxes(0, 1) @ np.linalg.inv(to_first)
        flows = [rigid_flow(motions, body, first.surfels.points) for motions in motions_by_pose]
    else:
        found = match_poses(shapes, segmentation.bundled_articulation_model(), rng)
        sample, first = found.samples[0], found.poses[0]
        matches = [((first, pose), match) for pose, match in zip(found.poses[1:], found.pairs, strict=True)]
        if method != "network":
            relabel = partial(_relabel_from_segments, rng=rng) if method == "both" else _apply_segment_prior
            pairs = [relabel(network, pair, match) if len(match.bodies) > 1 else match for pair, match in matches]
            return bodies_to_parts(shapes, merge_matches(shapes, found._replace(pairs=pairs)), network.card.name, told)
        flows = [estimate_flow(*surfel_pair(pair), match.motions) for pair, match in matches]
    part_of = sample.labels_to_elements(shapes[0], predict_segments(network, first.surfels, flows))
    present, part_of[part_of >= 0] = np.unique(part_of[part_of >= 0], return_inverse=True)
    parts = [Part(f"part_{number}") for number in range(1, len(present) + 1)]
    made_by = MadeBy("articulate", network.card.name, __version__)
    return Parts.with_invalid(parts, part_of, Source.from_shape(shapes[0]), made_by)


@single_threaded()
def predict_segments(network: PartNetwork, surfels: Surfels, flows: Sequence[SceneFlow]) -> Ints:
    """(N,) the segment of each point, from the flow to each later pose."""
    embeddings = [network.predict(point_inputs(surfels, flow))[0] for flow in flows]
    return segment_embeddings(INPUT_SCALE * surfels.points, np.hstack(embeddings))


def point_inputs(surfels: Surfels, flow: SceneFlow) -> PointInputs:
    """4 vectors: the flow, the normal, and the flow's mean and curl over the planar patch. 1 feature: confidence."""
    weights = surfels.affinity[..., None] / (1 + surfels.affinity.sum(axis=1))[:, None, None]
    offsets, changes = (rows[surfels.neighbours] - rows[:, None] for rows in (surfels.points, flow.displacements))
    inertia = (weights * offsets**2).sum(axis=(1, 2)) + 1e-6
    curl = (weights * np.cross(offsets, changes)).sum(axis=1) / inertia[:, None]
    mean_flow = flow.displacements + (weights * changes).sum(axis=1)
    vectors = [INPUT_SCALE * flow.displacements, surfels.normals, INPUT_SCALE * mean_flow, curl.clip(-2, 2)]
    inputs = PointInputs(INPUT_SCALE * surfels.points, np.stack(vectors, axis=1), flow.confidence[:, None])
    return inputs.in_frame(manhattan_frame(subsample(surfels.normals, 1000)))


def estimate_flow(first: Surfels, second: Surfels, motions: Floats) -> SceneFlow:
    """Piecewise rigid flow: each point takes the (K, 4, 4) motion with the best inlier score over its planar patch."""
    scores = np.array([smooth_over_patches(first, inlier_scores(first, second, motion)) for motion in motions])
    scores[0] += STATIC_BIAS
    *_, next_best, best = np.sort(np.vstack([scores, 0 * scores[0]]), axis=0)
    return rigid_flow(motions, scores.argmax(axis=0), first.points)._replace(confidence=np.minimum(1, best - next_best))


def true_flow(pair: TrainingPair) -> SceneFlow:
    return rigid_flow(pair.motions, pair.bodies[0].clip(0), pair.poses[0].surfels.points)


def rigid_flow(motions: Floats, body: Ints, points: Floats) -> SceneFlow:
    """The flow, with full confidence, of (N, 3) points on (N,) bodies. The first of (K, 4, 4) motions is the base's."""
    relative = np.linalg.inv(motions[0]) @ motions
    return SceneFlow(transform_points(relative[body], points) - points, np.ones(len(body)))


def _relabel_from_segments(network: PartNetwork, pair: PosePair, match: PairMatch, rng: Generator) -> PairMatch:
    """Label both poses again, starting from each segment's mean probabilities."""
    features = segmentation.PointBodyFeatures.compute(pair, segmentation.SmoothingGraphs.from_poses(pair), match.bodies)
    start = _segment_means(network, pair, match.motions, features.initial_probabilities())
    probabilities = segmentation.bundled_articulation_model().predict_probabilities(features, slice(1, None), start)
    bodies = segmentation.refine_motions(pair, match.bodies, probabilities, rng)
    return match._replace(bodies=bodies, probabilities=probabilities)


def _apply_segment_prior(network: PartNetwork, pair: PosePair, match: PairMatch) -> PairMatch:
    """Keep the bodies and motions, and use each segment's mean probabilities as a weak prior on its points."""
    prior = _segment_means(network, pair, match.motions, match.probabilities) + PRIOR_FLOOR
    posterior = match.probabilities * prior**PRIOR_WEIGHT
    return match._replace(probabilities=posterior / posterior.sum(axis=1, keepdims=True))


def _segment_means(network: PartNetwork, pair: PosePair, motions: Floats, probabilities: Floats) -> Floats:
    """(M, K) probabilities of K bodies at the points of both poses, averaged over each of the network's segments."""
    by_pose, means = np.split(probabilities, [len(pair[0].surfels.points)]), []
    for side, to_target in enumerate((motions, np.linalg.inv(motions))):
        source, target = pair[side].surfels, pair[1 - side].surfels
        segment = predict_segments(network, source, [estimate_flow(source, target, to_target)])
        means.append(mean_by(segment, by_pose[side], np.ones(len(segment), np.float32), segment.max() + 1)[segment])
    return np.vstack(means)
