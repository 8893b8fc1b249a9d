"""Where each point of one pose is in another, as far as its own neighbourhood can tell."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from os import PathLike
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from partwise.articulation.matching import PairMatch, match_poses, merge_matches
from partwise.articulation.pipeline import bodies_to_parts
from partwise.articulation.preprocessing import NormalisedPose, PosePair, PoseSample
from partwise.articulation.segmentation import (
    PointBodyFeatures,
    SmoothingGraphs,
    bundled_articulation_model,
    refine_motions,
)
from partwise.articulation.surfels import Surfels, inlier_scores, smooth_over_patches
from partwise.articulation.tracking import track_bodies
from partwise.articulation.training import TrainingPair
from partwise.autogpart.data import (
    TEST_AUGMENTATIONS,
    CloudBatch,
    PointInputs,
    TaskHead,
    chunk_indices,
    make_cloud_batch,
    random_cube_symmetries,
    renumber_by_size,
)
from partwise.autogpart.heads import segment_embeddings
from partwise.autogpart.network import PartNetwork, as_network
from partwise.geometry.grouping import mean_by
from partwise.geometry.normals import manhattan_frame
from partwise.geometry.transforms import transform_points
from partwise.nn.store import (
    bundled_path,
)
from partwise.parallel.workers import single_threaded
from partwise.parts import Example, MadeBy, Part, Parts, Source
from partwise.shape import Floats, Ints, Shape
from partwise.version import __version__

_STATIC_BIAS = 0.08
"""Most of a drawer's side lands as well if it stays as if it slides. Such a point is taken to stay."""


class SceneFlow(NamedTuple):
    """(N, 3) each point's move, less that of the whole; and (N,) from 0 to 1, by how much it beat the next best."""

    displacements: Floats
    confidence: Floats


def estimate_flow(first: Surfels, second: Surfels, motions: Floats) -> SceneFlow:
    """Each point takes the (K, 4, 4) motion under which the wall around it lands best. The first is the whole's."""
    scores = np.array([smooth_over_patches(first, inlier_scores(first, second, motion)) for motion in motions])
    scores[0] += _STATIC_BIAS
    ranked = np.sort(np.vstack([scores, 0 * scores[0]]), axis=0)
    return SceneFlow(rigid_flow(motions, scores.argmax(axis=0), first.points), np.minimum(1, ranked[-1] - ranked[-2]))


def rigid_flow(motions: Floats, body: Ints, points: Floats) -> Floats:
    """(N, 3) how far each point's own motion carries it from where the first motion would."""
    return transform_points((np.linalg.inv(motions[0]) @ motions)[body], points) - points


# MERGED: What the point network is told of each point, beside where it is.


def _point_inputs(surfels: Surfels, flow: SceneFlow) -> PointInputs:
    """4 vectors: the flow, the normal, and the flow's mean and curl along the point's wall. 1 trait: its sureness."""
    weights = surfels.affinity[..., None] / (1 + surfels.affinity.sum(axis=1))[:, None, None]
    steps, changes = (own[surfels.neighbours] - own[:, None] for own in (surfels.points, flow.displacements))
    curl = (weights * np.cross(steps, changes)).sum(axis=1) / ((weights * steps**2).sum(axis=(1, 2)) + 1e-6)[:, None]
    mean = flow.displacements + (weights * changes).sum(axis=1)
    frame = manhattan_frame(surfels.normals[:: len(surfels.normals) // 1000 + 1])
    vectors = np.stack([0.75 * flow.displacements, surfels.normals, 0.75 * mean, curl.clip(-2, 2)], axis=1)
    measured = 0.75 * surfels.points @ frame.T, vectors @ frame.T, flow.confidence[:, None]
    return PointInputs(*(own.astype(np.float32) for own in measured))


# MERGED: Mobility as a task for AutoGPart: rigid parts, from a pose's points and their flow.

_CLOUDS_PER_POSE = 2
_TRUE_FLOW_FRACTION = 0.35
"""The share of the views whose flow is exact. The others have an estimate's mistakes."""
_UPPER_TRIANGLE = torch.triu_indices(3, 3)


def true_flow(lesson: TrainingPair) -> SceneFlow:
    body = lesson.bodies[0]
    return SceneFlow(rigid_flow(lesson.motions, body.clip(0), lesson.poses[0].surfels.points), np.ones(len(body)))


class ArticulateTask:
    """The trees' N is the flow."""

    name = "articulate"
    channels, masks = 26, 11
    points: Mapping[str, int] = {"small": 1024, "published": 512}
    task_heads: Mapping[str, TaskHead] = {}
    domain_features = None

    def sample_view(self, example: Example, points: int, rng: Generator) -> CloudBatch:
        """The example is posed afresh. Where it has no joints, some of its parts are given plausible ones."""
        lesson = TrainingPair.draw(example, rng)
        first, second = (view.surfels for view in lesson.poses)
        flow = true_flow(lesson)
        if rng.random() > _TRUE_FLOW_FRACTION:
            flow = estimate_flow(first, second, lesson.perturbed_motions(rng, 0.004))
        chosen = chunk_indices(len(first.points), points, rng)[:_CLOUDS_PER_POSE]
        return make_cloud_batch(_point_inputs(first, flow), renumber_by_size(lesson.bodies[0]), chosen)

    def random_augmentations(self, count: int, generator: torch.Generator) -> Tensor:
        return random_cube_symmetries(count, generator)

    def inputs(self, clouds: CloudBatch) -> Tensor:
        """A normal's sign is unsure, so it is given in products that have none."""
        flow, normals, mean, curl = clouds.vectors.unbind(dim=2)
        length = flow.norm(dim=2, keepdim=True)
        columns = [
            clouds.points,
            3 * flow,
            flow / (length + 0.02),
            3 * mean,
            curl,
            normals[..., _UPPER_TRIANGLE[0]] * normals[..., _UPPER_TRIANGLE[1]],
            3 * normals * (normals * clouds.points).sum(dim=2, keepdim=True),  # One value for all of a plane.
            torch.tanh(30 * length),
            2 * clouds.features - 1,
        ]
        return torch.cat(columns, dim=2)


# MERGED: What the point network makes of a pose and its flow: the whole answer, or the segments that motions are given to.

_PRIOR_FLOOR, _PRIOR_WEIGHT = 0.02, 0.1
"""A segment then changes a point's odds by at most 1.5 times. With more weight, the links get less accurate."""


def articulate_by_network(
    network: PartNetwork, shapes: Sequence[Shape], told: Callable[[str], None], method: str
) -> Parts:
    """`method` is "network", "both", or "ties" for geometry's answer with the network to break its ties.

    Where vertices correspond the flow is exact, and the network has nothing to add to geometry.
    """
    rng, is_alone = np.random.default_rng(0), method == "network"
    if tracked := track_bodies(shapes, rng):
        if not is_alone:
            return bodies_to_parts(shapes, tracked, None, told)
        sample = PoseSample.from_shape(shapes[0])
        view = NormalisedPose.from_sample(sample, sample.radius)
        body, into_view = (
            sample.labels_from_elements(tracked.body_of[0]),
            view.normalisation @ np.linalg.inv(tracked.normalisations[0]),
        )
        motions = into_view @ tracked.motions[:, 1:].swapaxes(0, 1) @ np.linalg.inv(into_view)
        flows = [SceneFlow(rigid_flow(own, body, view.surfels.points), np.ones(len(body))) for own in motions]
    else:
        found = match_poses(shapes, bundled_articulation_model(), rng)
        sample, view = found.samples[0], found.poses[0]
        pairs = [((view, later), pairing) for later, pairing in zip(found.poses[1:], found.pairs, strict=True)]
        if not is_alone:
            relabel = partial(_relabel_from_segments, rng=rng) if method == "both" else _apply_segment_prior
            found = found._replace(pairs=[relabel(network, *own) for own in pairs])
            return bodies_to_parts(shapes, merge_matches(shapes, found), network.card.name, told)
        flows = [estimate_flow(view.surfels, pair[1].surfels, pairing.motions) for pair, pairing in pairs]
    part_of = sample.labels_to_elements(shapes[0], predict_segments(network, view.surfels, flows))
    present, part_of[part_of >= 0] = np.unique(part_of[part_of >= 0], return_inverse=True)
    parts = [Part(f"part_{number}") for number in range(1, len(present) + 1)]
    return Parts.with_invalid(
        parts, part_of, Source.from_shape(shapes[0]), MadeBy("articulate", network.card.name, __version__)
    )


@single_threaded()
@torch.inference_mode()
def predict_segments(network: PartNetwork, surfels: Surfels, flows: Sequence[SceneFlow]) -> Ints:
    """(N,) the segment of each point, from the flow to each later pose."""
    count, codes = len(surfels.points), []
    chosen = chunk_indices(count, network.points, np.random.default_rng(0))
    for flow in flows:
        clouds = network.with_neighbours(
            make_cloud_batch(_point_inputs(surfels, flow), np.zeros(count, np.int64), chosen)
        )
        codes += [
            network(clouds.rotate(turn[None]))[1].flatten(0, 1).numpy() / len(TEST_AUGMENTATIONS) ** 0.5
            for turn in TEST_AUGMENTATIONS
        ]
    return segment_embeddings(0.75 * surfels.points, np.hstack(codes)[np.unique(chosen, return_index=True)[1]])


def _relabel_from_segments(
    network: PartNetwork, pair: PosePair, pairing: PairMatch, rng: np.random.Generator
) -> PairMatch:
    """Label both poses again, starting from the motion that suits each of the network's segments."""
    if len(pairing.bodies) == 1:
        return pairing
    evidence = PointBodyFeatures.compute(pair, SmoothingGraphs.from_poses(pair), pairing.bodies)
    start = _segment_means(network, pair, pairing.motions, evidence.initial_probabilities())
    chances = bundled_articulation_model().predict_probabilities(evidence, slice(1, None), start)
    return pairing._replace(bodies=refine_motions(pair, pairing.bodies, chances, rng), probabilities=chances)


def _apply_segment_prior(network: PartNetwork, pair: PosePair, pairing: PairMatch) -> PairMatch:
    """The same bodies and motions. A point that two of them suit about equally leans to that of its segment."""
    if len(pairing.bodies) == 1:
        return pairing
    prior = _segment_means(network, pair, pairing.motions, pairing.probabilities) + _PRIOR_FLOOR
    posterior = pairing.probabilities * prior**_PRIOR_WEIGHT
    return pairing._replace(probabilities=posterior / posterior.sum(axis=1, keepdims=True))


def _segment_means(network: PartNetwork, pair: PosePair, motions: Floats, probabilities: Floats) -> Floats:
    """(M, K) probabilities of K bodies at the points of both poses, averaged over each of the network's segments."""
    sides, means = np.split(probabilities, [len(pair[0].surfels.points)]), []
    for side, to_other in enumerate((motions, np.linalg.inv(motions))):
        own = pair[side].surfels
        segment = predict_segments(network, own, [estimate_flow(own, pair[1 - side].surfels, to_other)])
        means.append(mean_by(segment, sides[side], np.ones(len(segment), np.float32), segment.max() + 1)[segment])
    return np.vstack(means)


def load_articulate_network(model: PartNetwork | str | PathLike[str] | None = None) -> PartNetwork:
    """The one given, the one in a file, or the bundled one."""
    return _bundled_network() if model is None else as_network(model, ArticulateTask())


@cache
def _bundled_network() -> PartNetwork:
    return as_network(bundled_path("articulate-network"), ArticulateTask())
