"""What the point network is told of each point, beside where it is."""

from collections.abc import Mapping
from functools import cache, partial
from os import PathLike
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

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
from partwise.errors import PartwiseError
from partwise.fitting.assignment import SurfaceAssignment
from partwise.fitting.cloud import segment_cloud
from partwise.fitting.least_squares import closed_form_fits
from partwise.fitting.model_selection import OUTLIER_COST, is_valid_surface, point_costs, robust_fit, select_surface
from partwise.fitting.pipeline import FitMethod
from partwise.fitting.preprocessing import MIN_NOISE, PreparedCloud, prepare_cloud
from partwise.fitting.primitives import PLANE, TORUS
from partwise.geometry.normals import manhattan_frame
from partwise.geometry.ragged import group_indices
from partwise.geometry.triangles import element_weights
from partwise.geometry.vectors import dot, norm, unit
from partwise.nn.store import (
    bundled_path,
)
from partwise.parallel.workers import single_threaded
from partwise.parts import PRIMITIVE_TYPES, Example
from partwise.shape import Bools, Floats, Ints, remap_indices
from partwise.synth.scans import draw_training_cloud

_CREASE_COSINE = 0.8
"""Neighbours whose normals have a smaller cosine than this are beyond an edge."""


def _point_features(cloud: PreparedCloud, true_normals: Floats) -> tuple[PointInputs, Floats]:
    """6 vectors, of which the first is the (N, 3) truth, and 9 traits; and the (3, 3) main frame that they are in."""
    points, normals = cloud.points.astype(np.float32), cloud.normals.astype(np.float32)
    offsets, others = points[cloud.neighbours] - points[:, None], normals[cloud.neighbours]
    reach, cosines = norm(offsets[:, -1:]) + np.float32(1e-6), dot(others, normals[:, None])
    alike = (np.abs(cosines) > _CREASE_COSINE).astype(np.float32)[..., None]
    turning = (others * np.sign(cosines)[..., None] - normals[:, None]) * alike
    # Along a cylinder or a cone the normal does not turn, and on a plane it turns nowhere.
    turns, directions = np.linalg.eigh(turning.mT @ turning / alike.sum(axis=1, keepdims=True).clip(1))
    turns = np.sqrt(turns[:, 1:].clip(0))
    curvature = dot(turning, offsets).sum(axis=1) / (dot(offsets, offsets * alike).sum(axis=1) + np.float32(1e-9))
    centred = offsets - offsets.mean(axis=1, keepdims=True)
    spreads, axes = np.linalg.eigh(centred.mT @ centred / offsets.shape[1])
    straight = np.cross(normals, directions[..., 2]) * np.tanh(20 * (turns[:, 1:] - turns[:, :1]))
    inward = -normals * np.tanh(curvature / 4)[:, None]
    vectors = np.stack([true_normals, normals, axes[..., 0], straight, inward, offsets.mean(axis=1) / reach], axis=1)
    traits = [
        np.log(turns + 0.003) / 2 + 1.5,
        np.log(np.sqrt(spreads[:, :2].clip(0)) / reach + 0.003) / 2 + 1.5,
        np.log(reach / cloud.spacing) - 1,
        2 * cloud.support - 1,
        2 * alike.mean(axis=1) - 1,
        np.full(len(points), np.log(max(cloud.noise, MIN_NOISE) / cloud.spacing) / 2 + 1.5),
        np.full(len(points), cloud.has_normals),
    ]
    frame = manhattan_frame(
        normals[np.argsort(-cloud.support, kind="stable")[: len(points) // 2 + 1 : len(points) // 2000 + 1]]
    )
    turned = points @ frame.T, vectors @ frame.T, np.column_stack(traits)
    return PointInputs(*(own.astype(np.float32) for own in turned)), frame


# MERGED: Primitive fitting as a task for AutoGPart: segments, with a type and a normal at each point.

_MAX_POINTS = 10_000
_CLOUD_FORM_PROBABILITIES = {"plain": 0.25, "oriented": 0.15, "noisy": 0.36, "scan": 0.1, "one-sided": 0.14}
_CLOUDS_PER_VIEW = 2
_UPPER_TRIANGLE = torch.triu_indices(3, 3)


def _decode_normals(readings: Tensor, clouds: CloudBatch) -> Tensor:
    """(B, N, 3) from (B, N, 6): a symmetric matrix that corrects the measured normal, whichever its sign."""
    measured = clouds.vectors[:, :, 1]
    matrices = readings[..., [[0, 1, 2], [1, 3, 4], [2, 4, 5]]]
    return nn.functional.normalize(measured + 0.3 * (matrices * measured[:, :, None]).sum(dim=3), dim=2)


def _normal_loss(readings: Tensor, clouds: CloudBatch) -> Tensor:
    sines = torch.linalg.cross(_decode_normals(readings, clouds), clouds.vectors[:, :, 0]).square().sum(dim=2)
    return _mean_over_known((sines + 1e-3).sqrt(), clouds)


def _type_loss(readings: Tensor, clouds: CloudBatch) -> Tensor:
    truth = clouds.features[..., -1].long()
    return _mean_over_known(nn.functional.cross_entropy(readings.mT, truth, ignore_index=-1, reduction="none"), clouds)


def _mean_over_known(losses: Tensor, clouds: CloudBatch) -> Tensor:
    known = clouds.part >= 0
    return (losses * known).sum(dim=1) / known.sum(dim=1).clamp(min=1)


def type_fractions(example: Example) -> Floats:
    """(types,) how much of the area, or of the points, each type has."""
    weights = element_weights(example.shape)
    return (
        np.bincount(_part_types(example)[example.parts.part_of] + 1, weights, len(PRIMITIVE_TYPES) + 1)[1:]
        / weights.sum()
    )


def _part_types(example: Example) -> Ints:
    """(parts,) places in TYPES, or -1."""
    if not example.parts.is_fitted:
        raise PartwiseError('none of its parts has a "primitive", so it is no example for `fit`')
    return np.array([PRIMITIVE_TYPES.index(own.primitive.type) if own.primitive else -1 for own in example.parts.parts])


class FitTask:
    """In its clouds, the first vector is the true normal and the last trait the true type. Neither is an input."""

    name = "fit"
    channels, masks = 51, 30
    points: Mapping[str, int] = {"small": 2048, "published": 8192}
    task_heads: Mapping[str, TaskHead] = {
        "types": TaskHead(len(PRIMITIVE_TYPES), _type_loss),
        "normals": TaskHead(6, _normal_loss),
    }
    domain_features = staticmethod(type_fractions)

    def sample_view(self, example: Example, points: int, rng: Generator) -> CloudBatch:
        """A mesh is sampled or scanned, from all round or from one side. Stretching it would spoil its circles."""
        parts, types = example.parts, _part_types(example)
        shape, normals, source = draw_training_cloud(example.shape, _CLOUD_FORM_PROBABILITIES, rng)
        cloud, kept, _ = prepare_cloud(shape, most=_MAX_POINTS)
        part = remap_indices(np.where(parts.is_marked[parts.part_of], parts.part_of, -1), source[kept])
        truth = cloud.normals if normals is None else unit(np.nan_to_num(normals[kept], posinf=0, neginf=0))
        inputs, _ = _point_features(cloud, np.where(dot(truth, truth)[:, None] > 0.5, truth, cloud.normals))
        inputs = inputs._replace(
            features=np.column_stack([inputs.features, remap_indices(types, part)]).astype(np.float32)
        )
        return make_cloud_batch(
            inputs, renumber_by_size(part), chunk_indices(len(part), points, rng)[:_CLOUDS_PER_VIEW]
        )

    def random_augmentations(self, count: int, generator: torch.Generator) -> Tensor:
        return random_cube_symmetries(count, generator)

    def inputs(self, clouds: CloudBatch) -> Tensor:
        """A direction's sign is unsure, so most is given as products that have none."""
        points, directions = clouds.points, clouds.vectors[:, :, 1:4]
        normals = directions[:, :, 0]
        heights = (normals * points).sum(dim=2, keepdim=True)
        margins = torch.cat([points - points.amin(1, keepdim=True), points.amax(1, keepdim=True) - points], dim=2)
        from_axes = (points.square().sum(dim=2, keepdim=True) - points.square()).clamp(min=0).sqrt()
        columns = [
            points,
            normals * heights.sign(),
            directions[..., _UPPER_TRIANGLE[0]] * directions[..., _UPPER_TRIANGLE[1]],
            2 * clouds.vectors[:, :, 4:],
            3 * normals * heights,  # One value for all of a plane.
            clouds.features[..., :9],
            torch.exp(-20 * margins),
            2 * from_axes,
        ]
        return torch.cat([own.flatten(2) for own in columns], dim=2)


# MERGED: What the point network says of a cloud: as the whole answer, or as proposals for the residuals to judge.


class SurfacePrediction(NamedTuple):
    """For N points: (N,) segments, (N, types) the logits of each type, and (N, 3) normals of either sign."""

    segment: Ints
    type_logits: Floats
    normals: Floats


@single_threaded()
@torch.inference_mode()
def predict_surfaces(network: PartNetwork, cloud: PreparedCloud) -> SurfacePrediction:
    """The network sees the cloud in several poses, and its answers are averaged."""
    inputs, frame = _point_features(cloud, cloud.normals)
    chosen = chunk_indices(len(cloud.points), network.points, np.random.default_rng(0))
    clouds = network.with_neighbours(make_cloud_batch(inputs, np.zeros(len(cloud.points), np.int64), chosen))
    views = []
    for turn in TEST_AUGMENTATIONS:
        features, codes = network(turned := clouds.rotate(turn[None]))
        normals = _decode_normals(network.readers["normals"](features), turned) @ turn
        views.append((codes, network.readers["types"](features), normals))
    first = np.unique(chosen, return_index=True)[1]
    codes, types, normals = (torch.stack(own, dim=2).flatten(0, 1).numpy()[first] for own in zip(*views, strict=True))
    segment = segment_embeddings(inputs.points, codes.reshape(len(first), -1) / len(TEST_AUGMENTATIONS) ** 0.5)
    return SurfacePrediction(segment, types.mean(axis=1), unit(normals.sum(axis=1) @ frame))


def network_fit_method(network: PartNetwork, is_alone: bool) -> FitMethod:
    segment = partial(_segment_by_network if is_alone else _segment_from_network_proposals, network)
    return FitMethod(segment, _MAX_POINTS, not is_alone, network.card.name)


def _segment_by_network(network: PartNetwork, mosaic: SurfaceAssignment) -> Bools:
    """A `Segmenter`. Each segment gets a surface of the network's type for it, unless that misses most of it."""
    advice, is_forced = predict_surfaces(network, mosaic.cloud), []
    _use_predicted_normals(mosaic, advice)
    for members in group_indices(advice.segment, advice.segment.max() + 1):
        kind, sample = int(advice.type_logits[members].mean(axis=0).argmax()), mosaic.sample(members)
        surface = robust_fit(
            closed_form_fits(*sample, mosaic.hints())[kind if kind <= TORUS else PLANE], sample[0], mosaic.noise
        )
        is_near = np.mean(point_costs(surface, *sample, mosaic.noise) < OUTLIER_COST) > 0.5
        is_forced.append(kind > TORUS or not is_near or not is_valid_surface(surface, mosaic.noise.std))
        mosaic.add([(np.nan_to_num(surface), members)])
    return np.array(is_forced)


def _segment_from_network_proposals(network: PartNetwork, mosaic: SurfaceAssignment) -> Bools:
    """A `Segmenter`. The network's segments are the first proposals, where a surface explains them."""
    advice = predict_surfaces(network, mosaic.cloud)
    _use_predicted_normals(mosaic, advice)
    for members in group_indices(advice.segment, advice.segment.max() + 1):
        surface = select_surface(*mosaic.sample(members), mosaic.hints(), mosaic.noise)
        is_near = point_costs(surface, *mosaic.sample(members, len(members)), mosaic.noise) < OUTLIER_COST
        if len(members) > 20 and is_near.mean() > 0.85:
            mosaic.add([(surface, members[is_near])])
    mosaic.reassign(3)
    return segment_cloud(mosaic)


def _use_predicted_normals(mosaic: SurfaceAssignment, advice: SurfacePrediction) -> None:
    if not mosaic.cloud.has_normals:
        mosaic.cloud.normals[:] = advice.normals


def load_fit_network(model: PartNetwork | str | PathLike[str] | None = None) -> PartNetwork:
    """The one given, the one in a file, or the bundled one."""
    return _bundled_network() if model is None else as_network(model, FitTask())


@cache
def _bundled_network() -> PartNetwork:
    return as_network(bundled_path("fit-network"), FitTask())
