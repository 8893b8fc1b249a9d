"""Fitting with a point network: its inputs, its training task, and the methods "network" and "both"."""

from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from partwise.autogpart import data
from partwise.autogpart.data import TEST_AUGMENTATIONS, CloudBatch, NetworkTask, PointInputs, TaskHead
from partwise.autogpart.heads import segment_embeddings
from partwise.autogpart.network import PartNetwork
from partwise.errors import PartwiseError
from partwise.fitting.assignment import SurfaceAssignment
from partwise.fitting.cloud import segment_cloud
from partwise.fitting.least_squares import closed_form_fits
from partwise.fitting.model_selection import OUTLIER_COST, is_valid_surface, point_costs, robust_fit, select_surface
from partwise.fitting.pipeline import FitMethod
from partwise.fitting.preprocessing import MIN_NOISE, PreparedCloud, prepare_cloud
from partwise.fitting.primitives import PLANE, TORUS
from partwise.geometry.grouping import group_indices
from partwise.geometry.normals import local_pca, manhattan_frame
from partwise.geometry.triangles import element_weights
from partwise.geometry.vectors import dot, norm, unit
from partwise.parallel.workers import single_threaded
from partwise.parts import PRIMITIVE_TYPES, Example
from partwise.shape import Bools, Floats, Ints, remap_indices
from partwise.synth.scans import draw_training_cloud

MAX_POINTS = 10_000
_CREASE_COSINE = 0.8
"""Neighbours whose normals have a smaller cosine than this are beyond an edge."""
FORM_PROBABILITIES = {"plain": 0.25, "oriented": 0.15, "noisy": 0.36, "scan": 0.1, "one-sided": 0.14}
MIN_SEGMENT_INLIER_FRACTION = 0.5
MIN_PROPOSAL_POINTS, MIN_PROPOSAL_INLIER_FRACTION = 20, 0.85


class SurfacePrediction(NamedTuple):
    """For N points: (N,) segments, (N, types) the logits of each type, and (N, 3) unoriented normals."""

    segment: Ints
    type_logits: Floats
    normals: Floats


def type_fractions(example: Example) -> Floats:
    """(types,) the fraction of the area, or of the points, that is of each type of primitive."""
    weights, types = element_weights(example.shape), _part_types(example)[example.parts.part_of]
    return np.bincount(types + 1, weights, len(PRIMITIVE_TYPES) + 1)[1:] / weights.sum()


def _type_loss(logits: Tensor, clouds: CloudBatch) -> Tensor:
    truth = clouds.features[..., -1].long()
    return _mean_over_known(nn.functional.cross_entropy(logits.mT, truth, ignore_index=-1, reduction="none"), clouds)


def _normal_loss(outputs: Tensor, clouds: CloudBatch) -> Tensor:
    normals = _correct_normals(outputs, clouds.vectors[:, :, 1])
    squared_sines = torch.linalg.cross(normals, clouds.vectors[:, :, 0]).square().sum(dim=2)
    return _mean_over_known((squared_sines + 1e-3).sqrt(), clouds)


class FitTask(NetworkTask):
    """Primitive segmentation. A cloud's first vector (true normal) and last feature (true type) are only targets."""

    name, channels, masks = "fit", 51, 30
    global_channels = *range(30, 33), *range(42, 51)
    points, published_points = 2048, 8192
    task_heads: ClassVar = {"types": TaskHead(len(PRIMITIVE_TYPES), _type_loss), "normals": TaskHead(6, _normal_loss)}
    domain_features = staticmethod(type_fractions)

    def sample_points(self, example: Example, rng: Generator) -> tuple[PointInputs, Ints]:
        """A mesh is sampled or scanned, from all round or from one side. Stretching it would spoil its circles."""
        types = _part_types(example)
        shape, normals, source = draw_training_cloud(example.shape, FORM_PROBABILITIES, rng)
        cloud, kept, _ = prepare_cloud(shape, max_points=MAX_POINTS)
        part = data.marked_parts(example.parts, source[kept])
        truth = cloud.normals if normals is None else unit(np.nan_to_num(normals[kept], posinf=0, neginf=0))
        inputs, _ = point_inputs(cloud, np.where(dot(truth, truth)[:, None] > 0.5, truth, cloud.normals))
        features = np.column_stack([inputs.features, remap_indices(types, part)]).astype(np.float32)
        return inputs._replace(features=features), part

    def inputs(self, clouds: CloudBatch) -> Tensor:
        points, normals = clouds.points, clouds.vectors[:, :, 1]
        heights = (normals * points).sum(dim=2, keepdim=True)
        axis_distances = (points.square().sum(dim=2, keepdim=True) - points.square()).clamp(min=0).sqrt()
        columns = [
            points,
            normals * heights.sign(),
            data.outer_products(clouds.vectors[:, :, 1:4]),
            2 * clouds.vectors[:, :, 4:],
            3 * normals * heights,  # Constant on a plane.
            clouds.features[..., :9],
            data.box_proximity(points),
            2 * axis_distances,
        ]
        return torch.cat([column.flatten(2) for column in columns], dim=2)


def point_inputs(cloud: PreparedCloud, true_normals: Floats) -> tuple[PointInputs, Floats]:
    """6 vectors and 9 features, from PCA of the neighbours and of their normals, and their (3, 3) Manhattan frame."""
    points, normals = cloud.points.astype(np.float32), cloud.normals.astype(np.float32)
    offsets, neighbour_normals = points[cloud.neighbours] - points[:, None], normals[cloud.neighbours]
    radius, cosines = norm(offsets[:, -1:]) + np.float32(1e-6), dot(neighbour_normals, normals[:, None])
    is_smooth = (np.abs(cosines) > _CREASE_COSINE).astype(np.float32)[..., None]
    changes = (neighbour_normals * np.sign(cosines)[..., None] - normals[:, None]) * is_smooth
    # The normal is constant along the rulings of a cylinder or a cone, and everywhere on a plane.
    bending, directions = np.linalg.eigh(changes.mT @ changes / is_smooth.sum(axis=1, keepdims=True).clip(1))
    bending = np.sqrt(bending[:, 1:].clip(0))
    ruling = np.cross(normals, directions[..., 2]) * np.tanh(20 * (bending[:, 1:] - bending[:, :1]))
    curvature = dot(changes, offsets).sum(axis=1) / (dot(offsets, offsets * is_smooth).sum(axis=1) + np.float32(1e-9))
    inward = -normals * np.tanh(curvature / 4)[:, None]
    variances, axes = local_pca(offsets)
    vectors = np.stack([true_normals, normals, axes[..., 0], ruling, inward, offsets.mean(axis=1) / radius], axis=1)
    features = [
        np.log(bending + 0.003) / 2 + 1.5,
        np.log(np.sqrt(variances[:, :2].clip(0)) / radius + 0.003) / 2 + 1.5,
        np.log(radius / cloud.spacing) - 1,
        2 * cloud.support - 1,
        2 * is_smooth.mean(axis=1) - 1,
        np.full(len(points), np.log(max(cloud.noise, MIN_NOISE) / cloud.spacing) / 2 + 1.5),
        np.full(len(points), cloud.has_normals),
    ]
    best_supported = np.argsort(-cloud.support, kind="stable")[: len(points) // 2 + 1 : len(points) // 2000 + 1]
    frame = manhattan_frame(normals[best_supported])
    return PointInputs(points, vectors, np.column_stack(features)).in_frame(frame), frame


@single_threaded()
def predict_surfaces(network: PartNetwork, cloud: PreparedCloud) -> SurfacePrediction:
    """Segments, types and normals, averaged over the test-time augmentations."""
    inputs, frame = point_inputs(cloud, cloud.normals)
    embeddings, outputs = network.predict(inputs)
    estimated = torch.from_numpy(inputs.vectors[:, 1]) @ TEST_AUGMENTATIONS.mT
    corrected = _correct_normals(outputs["normals"], estimated) @ TEST_AUGMENTATIONS
    type_logits, normals = outputs["types"].numpy().mean(axis=0), unit(corrected.numpy().sum(axis=0) @ frame)
    return SurfacePrediction(segment_embeddings(inputs.points, embeddings), type_logits, normals)


def network_fit_method(network: PartNetwork, is_alone: bool) -> FitMethod:
    """The network's segments as the answer if it `is_alone`, and otherwise as geometry's first proposals."""
    segment = partial(_segment_by_network if is_alone else _segment_from_proposals, network)
    return FitMethod(segment, MAX_POINTS, not is_alone, network.card.name)


def _segment_by_network(network: PartNetwork, assignment: SurfaceAssignment) -> Bools:
    """Fit each segment with a surface of its predicted type. Gives which segments are free-form."""
    segments, type_logits = _predict_and_set_normals(network, assignment.cloud)
    noise, is_freeform = assignment.noise, []
    for members in segments:
        kind, sample = int(type_logits[members].mean(axis=0).argmax()), assignment.sample(members)
        initial = closed_form_fits(*sample, assignment.largest_surfaces())[kind if kind <= TORUS else PLANE]
        surface = robust_fit(initial, sample[0], noise)
        fits = np.mean(point_costs(surface, *sample, noise) < OUTLIER_COST) > MIN_SEGMENT_INLIER_FRACTION
        is_freeform.append(kind > TORUS or not fits or not is_valid_surface(surface, noise.std))
        assignment.add([(np.nan_to_num(surface), members)])
    return np.array(is_freeform)


def _segment_from_proposals(network: PartNetwork, assignment: SurfaceAssignment) -> Bools:
    """`segment_cloud`, started from those of the network's segments that a surface explains."""
    segments, _ = _predict_and_set_normals(network, assignment.cloud)
    for members in segments:
        surface = select_surface(*assignment.sample(members), assignment.largest_surfaces(), assignment.noise)
        is_inlier = point_costs(surface, *assignment.sample(members, len(members)), assignment.noise) < OUTLIER_COST
        if len(members) > MIN_PROPOSAL_POINTS and is_inlier.mean() > MIN_PROPOSAL_INLIER_FRACTION:
            assignment.add([(surface, members[is_inlier])])
    assignment.reassign(3)
    return segment_cloud(assignment)


def _predict_and_set_normals(network: PartNetwork, cloud: PreparedCloud) -> tuple[list[Ints], Floats]:
    """Each segment's points, and the type logits. The predicted normals replace estimated ones."""
    segment, type_logits, normals = predict_surfaces(network, cloud)
    if not cloud.has_normals:
        cloud.normals[:] = normals
    return group_indices(segment, segment.max() + 1), type_logits


def _correct_normals(outputs: Tensor, estimated: Tensor) -> Tensor:
    """(B, N, 3) normals. The (B, N, 6) outputs are a symmetric matrix, which corrects an estimate of either sign."""
    matrices = outputs[..., [[0, 1, 2], [1, 3, 4], [2, 4, 5]]]
    return nn.functional.normalize(estimated + 0.3 * (matrices * estimated[:, :, None]).sum(dim=3), dim=2)


def _mean_over_known(losses: Tensor, clouds: CloudBatch) -> Tensor:
    known = clouds.part >= 0
    return (losses * known).sum(dim=1) / known.sum(dim=1).clamp(min=1)


def _part_types(example: Example) -> Ints:
    """(parts,) indices into PRIMITIVE_TYPES, or -1."""
    if not example.parts.is_fitted:
        raise PartwiseError('none of its parts has a "primitive", so it is no example for `fit`')
    primitives = (part.primitive for part in example.parts.parts)
    return np.array([PRIMITIVE_TYPES.index(primitive.type) if primitive else -1 for primitive in primitives])
