"""Category and upright orientation: a PointNet scores each candidate rotation of a shape against each category.

An orientation is a (3, 3) rotation whose rows are the shape's side, up and front. The network reads a descriptor that
is the same for a mesh and its cloud, and that a matrix product rotates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from scipy.special import log_softmax, logsumexp, softmax

from partwise.axes import AxisHints, axis_vector
from partwise.defaults import MIN_POINTS_TO_RECOGNISE
from partwise.errors import PartwiseError
from partwise.geometry import sampling, vectors
from partwise.geometry.normalisation import Normalisation, normalise_mesh_bounds
from partwise.geometry.normals import manhattan_frame, neighbourhood_scatter
from partwise.geometry.points import sample_cloud
from partwise.geometry.triangles import triangle_indices
from partwise.nn import ops, store
from partwise.nn.layers import MLP, LayerNorm, Linear, PreNorm, Weights, stack_ensemble, unstack_ensemble
from partwise.nn.ops import Array
from partwise.parallel.workers import single_threaded
from partwise.shape import Bools, Floats, Shape

CUBE_ROTATIONS = np.array(sorted(Rotation.create_group("O").as_matrix().round(), key=np.trace, reverse=True))
"""(24, 3, 3). The first is the identity."""
DESCRIPTOR_POINTS, KEYPOINTS, _KEYPOINT_CANDIDATES, _EXTREME_POINTS = 8192, 256, 2048, 64
_RADII, _POINTS_BY_RADIUS = (0.035, 0.1, 0.28), (DESCRIPTOR_POINTS, 3072, 3072)
"""Of the Gaussian neighbourhoods around a keypoint, as fractions of half the shape's diagonal."""
_MIN_VARIANCE, _MIN_THICKNESS = 0.003, 0.01
_KEYPOINT_FEATURES, _ZONES, _DROPOUT = 23 + 13 * len(_RADII), 6, 0.2
_ROTATIONS_PER_CHUNK = 8
"""So that the activations stay in a processor's cache."""
_NORMAL_SAMPLES, _NORMAL_NEIGHBOURS = 1000, 12
_SAME_FRAME_COSINE, _PARALLEL_COSINE = np.cos(np.radians([8, 10]))
_FILE_FRAME_LOG_ODDS, _ALIGNMENT_WEIGHT, _MAX_LOG_ODDS_DEFICIT = 2.5, 20, 6
_UNDECLARED_UP_LOG_ODDS, _UNUSUAL_UP_LOG_ODDS = -1.5, -4.0
"""Of standing on whichever of Y and Z the file does not declare, and on any other axis."""
_SPARSE_CLOUD_DISCOUNT = 0.1
"""A factor on the probabilities of a cloud with too few points."""


class ShapeDescriptor(NamedTuple):
    """Moments of the surface around N keypoints, at S radii.

    Attributes:
        keypoints: (N, 3) by farthest point sampling, so that a handle counts beside its door.
        offsets: (N, S, 3) from the keypoint to the centroid, in radii.
        covariances: (N, S, 6) packed, with a trace of 1.
        invariants: (N, S, 4) to rotation: the mass, the size, and the two smallest principal deviations.
        extremes: (_EXTREME_POINTS, 3) support points, which give the bounding box in any orientation.
    """

    keypoints: Floats
    offsets: Floats
    covariances: Floats
    invariants: Floats
    extremes: Floats


class OrientationEstimate(NamedTuple):
    """A category, its probability against all others and unknown objects, and the shape's orientation if it is one."""

    category: str
    probability: float
    rotation: Floats


class OrientationNet:
    """A PointNet with one round of global context. It also pools over zones of the bounding box, such as the front."""

    def __init__(self, weights: Weights, outputs: int, width: int) -> None:
        self.weights, self.outputs, self.width, wider = weights, outputs, width, 3 * width // 2
        self.embed_keypoint = MLP(weights / "from_spots.0", _KEYPOINT_FEATURES, width, width)
        self.context = PreNorm(weights / "from_whole", (_ZONES + 1) * width, width)
        self.expand = Linear(weights / "onward.1", width, wider)
        self.norm = LayerNorm(weights / "to_kinds.0", (_ZONES + 1) * wider)
        self.head = MLP(weights / "to_kinds.2", (_ZONES + 1) * wider, 2 * width, outputs)

    def __call__(self, features: Array, zones: Array) -> Array:
        """The results of `keypoint_features` to (B, P, outputs) logits."""
        embeddings = ops.relu(self.embed_keypoint(features))
        embeddings = ops.relu(embeddings + self.context(self._pool(embeddings, zones))[..., None, :])
        pooled = self._pool(ops.relu(self.expand(embeddings)), zones)
        return self.head(ops.dropout(self.norm(pooled), _DROPOUT))

    @staticmethod
    def _pool(embeddings: Array, zones: Array) -> Array:
        """(B, P, N, W) to (B, P, (_ZONES + 1) W): the mean in each zone, and the maximum."""
        maximum = embeddings.max(axis=2)
        maximum = getattr(maximum, "values", maximum)  # PyTorch's `amax` has a slower gradient.
        means = 2 * (zones @ embeddings).reshape(*zones.shape[:2], -1)
        return ops.namespace(zones).concatenate([means, maximum], axis=2)


@dataclass(frozen=True, eq=False)
class Recogniser:
    """An ensemble whose first outputs are the `categories`. Any further ones are unknown objects.

    Attributes:
        up, front: the axes along which the examples stood and faced, where that is known.
        identity_log_odds: in favour of a shape's being saved as the examples were.
        unoriented: the outputs for things that are saved any way up, as knives are. Hints do not bind those.
        frame: the index in CUBE_ROTATIONS of the rotation from the examples' orientation to the one that the networks
            were trained on.
        min_confidence_ratio: a rotation must multiply the guide's confidence by this. Networks that were trained on
            the examples alone are trusted less than those that started from the bundled ones.
    """

    categories: Sequence[str]
    nets: Sequence[OrientationNet]
    up: str | None
    front: str | None
    identity_log_odds: float
    unoriented: Sequence[int] = ()
    frame: int = 0
    min_confidence_ratio: float = 1.05

    def __post_init__(self) -> None:
        try:
            AxisHints(self.up, self.front)
        except PartwiseError as error:  # Its message is about options, and these come from a file.
            raise ValueError("these axes are not valid") from error
        used = {len(self.categories) - 1, *self.unoriented}
        is_in_range = used <= set(range(self.nets[0].outputs)) and self.frame in range(len(CUBE_ROTATIONS))
        if not is_in_range or not np.isfinite(self.identity_log_odds):
            raise ValueError("these settings do not fit the networks")

    @single_threaded()
    def recognise(self, shape: Shape, hints: AxisHints) -> dict[str, OrientationEstimate]:
        """For each category, its probability marginalised over orientations, and its most probable orientation."""
        rotations, scores = self.score_orientations(points := sample_descriptor_points(shape), hints, shape.up)
        probabilities = softmax(logsumexp(scores, axis=0))
        if len(points) < MIN_POINTS_TO_RECOGNISE:
            probabilities *= _SPARSE_CLOUD_DISCOUNT
        estimates = map(OrientationEstimate, self.categories, probabilities.tolist(), rotations[scores.argmax(axis=0)])
        return {estimate.category: estimate for estimate in estimates}

    def score_orientations(self, points: Floats, hints: AxisHints, declared_up: str | None) -> tuple[Floats, Floats]:
        """(P, 3, 3) candidate rotations, the identity first, and their (P, outputs) unnormalised log posteriors."""
        frames, log_odds = candidate_orientations(points)
        priors = np.array([self.log_priors(frame, hints, declared_up) for frame in frames]) + log_odds[:, None, None]
        rotations = np.concatenate(frames)
        return rotations, self.logits(shape_descriptor(points), rotations) + np.concatenate(priors)

    def logits(self, descriptor: ShapeDescriptor, rotations: Floats) -> Floats:
        """(P, outputs) the ensemble's mean, for (P, 3, 3) rotations."""
        batch = ShapeDescriptor._make(array[None] for array in descriptor)
        rotations = CUBE_ROTATIONS[self.frame] @ rotations
        chunks = np.split(rotations, range(_ROTATIONS_PER_CHUNK, len(rotations), _ROTATIONS_PER_CHUNK))
        inputs = (keypoint_features(batch, chunk[None]) for chunk in chunks)
        return np.concatenate([np.mean([net(*pair)[0] for net in self.nets], axis=0) for pair in inputs])

    def log_priors(self, rotations: Floats, hints: AxisHints, declared_up: str | None) -> Floats:
        """(24, outputs) the log prior of each of one frame's rotations, by how files are usually saved."""
        stated = hints.up or declared_up
        odds = {"y": _UNDECLARED_UP_LOG_ODDS, "z": _UNDECLARED_UP_LOG_ODDS, stated: 0} if stated else {"y": 0, "z": 0}
        pairs = product(odds, [self.up] if self.up else "yz")  # Examples with no known up may have stood on Y or Z.
        by_pair = [np.where(_maps_axis(rotations, *pair), odds[pair[0]], _UNUSUAL_UP_LOG_ODDS) for pair in pairs]
        as_saved = self.identity_log_odds * (rotations == CUBE_ROTATIONS[0]).all(axis=(1, 2))
        upright = log_softmax(np.max(by_pair, axis=0) + as_saved)
        for given, learnt in (hints.up, self.up), (hints.front, self.front):
            if given and learnt:
                upright[~_maps_axis(rotations, given, learnt)] = -np.inf
        priors = np.tile(upright[:, None], self.nets[0].outputs)
        priors[:, list(self.unoriented)] = log_softmax(as_saved)[:, None] + logsumexp(upright)
        return priors

    def check(self, hints: AxisHints) -> None:
        for name, given, learnt in ("up", hints.up, self.up), ("front", hints.front, self.front):
            if given and not learnt:
                raise PartwiseError(f"this model was not told its examples' {name} axis; learn it again with --{name}")

    def encode(self) -> tuple[store.Header, store.Arrays]:
        header: store.Header = {"kinds": self.categories, "nets": (self.nets[0].outputs, self.nets[0].width)}
        header |= {"up": self.up, "front": self.front, "as_saved": self.identity_log_odds, "lying": self.unoriented}
        return header | {"frame": self.frame, "guide": self.min_confidence_ratio}, stack_ensemble(
            [net.weights for net in self.nets]
        )

    @classmethod
    def decode(cls, header: store.Header, arrays: store.Arrays) -> Self:
        nets = [OrientationNet(weights, *header["nets"]) for weights in unstack_ensemble(arrays)]
        axes, frame = (header["up"], header["front"]), header.get("frame", 0)
        ratio = float(header.get("guide", cls.min_confidence_ratio))
        return cls(header["kinds"], nets, *axes, header["as_saved"], header["lying"], frame, ratio)


@cache
def bundled_recogniser() -> Recogniser:
    with store.open_model(store.bundled_path("recogniser"), store.RECOGNISER) as (header, arrays):
        return Recogniser.decode(header["recogniser"], arrays)


def sample_descriptor_points(shape: Shape) -> Floats:
    """Up to (DESCRIPTOR_POINTS, 3) normalised points in random order, with no outliers."""
    rng = np.random.default_rng(0)
    if shape.is_cloud:
        return normalise_by_diagonal(shape.vertices[rng.permutation(sample_cloud(shape, rng))[:DESCRIPTOR_POINTS]])
    mesh = replace(shape, vertices=normalise_mesh_bounds(shape.vertices, triangle_indices(shape)))
    return normalise_by_diagonal(sampling.sample_surface(mesh, DESCRIPTOR_POINTS, rng).points)


def normalise_by_diagonal(points: Floats) -> Floats:
    """(N, 3) points centred on their bounding box, with half its diagonal as the unit, in float32."""
    return Normalisation.from_bounds(points.min(axis=0), points.max(axis=0)).apply(points).astype(np.float32)


def shape_descriptor(points: Floats) -> ShapeDescriptor:
    """Of (N, 3) points from `sample_descriptor_points`."""
    keypoints = points[sampling.farthest_point_sampling(points[:_KEYPOINT_CANDIDATES], KEYPOINTS)]
    monomials = np.column_stack([np.ones(len(points), np.float32), points, vectors.packed_outer(points)])
    distances, sums = vectors.squared_distances(points, keypoints), []
    for radius, count in zip(_RADII, _POINTS_BY_RADIUS, strict=True):
        exponents = distances[:count] * np.float32(-0.5 / radius**2)
        weights = np.exp(exponents.clip(-30, np.inf, out=exponents), out=exponents)  # Denormals would be slow.
        sums.append(weights.T @ monomials[:count] / len(weights))
    mass, first, second = np.split(np.stack(sums, axis=1).astype(np.float64), [1, 4], axis=2)

    radii = np.array(_RADII)[:, None]
    covariances = (second / mass - vectors.packed_outer(first / mass)) / radii**2
    covariances[..., :3] += _MIN_VARIANCE  # For a keypoint with no neighbours.
    trace = covariances[..., :3].sum(axis=2, keepdims=True)
    deviations = np.sqrt(vectors.packed_eigenvalues(covariances / trace)[..., :2])
    invariants = np.concatenate([np.log(mass / radii**2) / 2, np.sqrt(trace), 3 * deviations], axis=2)
    oblique = vectors.unit(np.random.default_rng(0).normal(size=(_EXTREME_POINTS // 2 - 3, 3)))
    directions = np.vstack([-np.eye(3), -oblique, np.eye(3), oblique], dtype=np.float32)
    extremes = points[sampling.extreme_indices(points, directions)]
    arrays = keypoints, (first / mass - keypoints[:, None]) / radii, covariances / trace, invariants, extremes
    return ShapeDescriptor._make(array.astype(np.float32) for array in arrays)


def candidate_orientations(points: Floats) -> tuple[Floats, Floats]:
    """(frames, 24, 3, 3) cube rotations of the file's axes, and of other likely frames for the (N, 3) points.

    Also (frames,) log odds, which favour the file's axes, and axes that the surface's normals are aligned with.
    """
    neighbours = KDTree(points).query(points[:_NORMAL_SAMPLES], range(1, min(_NORMAL_NEIGHBOURS, len(points)) + 1))[1]
    normals = np.linalg.eigh(neighbourhood_scatter(points[neighbours]))[1][..., 0]
    principal = np.linalg.eigh(np.cov(points.T))[1].T
    frames: list[Floats] = [np.eye(3)]
    yawed = _yaw_aligned_frame(normals, up=1), _yaw_aligned_frame(normals, up=2)
    for frame in *yawed, manhattan_frame(normals), principal * np.linalg.det(principal):
        if all(np.abs(frame @ known.T).max(axis=1).min() < _SAME_FRAME_COSINE for known in frames):
            frames.append(frame)
    alignment = (np.abs(np.array(frames) @ normals.T).max(axis=1) ** 8).mean(axis=1)
    is_files = np.arange(len(frames)) == 0
    log_odds = _ALIGNMENT_WEIGHT * alignment + _FILE_FRAME_LOG_ODDS * is_files
    kept = is_files | (log_odds > log_odds.max() - _MAX_LOG_ODDS_DEFICIT)
    return CUBE_ROTATIONS @ np.array(frames)[kept, None], log_odds[kept]


def keypoint_features(batch: ShapeDescriptor, transforms: Floats) -> tuple[Floats, Floats]:
    """(B, P, N, _KEYPOINT_FEATURES) features, and each keypoint's (B, P, _ZONES, N) weight in each zone.

    Of B stacked descriptors under (B, P, 3, 3) linear transforms, which may stretch and mirror too.
    """
    # Keypoints are the last axis until the end, as NumPy is slow along a short one.
    moved = (np.ascontiguousarray(np.moveaxis(array, 1, -1), np.float32)[:, None] for array in batch)
    (keypoints, offsets, covariances, invariants, extremes), transforms = moved, transforms.astype(np.float32)
    extremes = transforms @ extremes
    low, high = extremes.min(axis=3, keepdims=True), extremes.max(axis=3, keepdims=True)
    radius = np.linalg.norm(high - low, axis=2, keepdims=True) / 2
    half, position = (high - low) / 2 / radius + _MIN_THICKNESS, (transforms @ keypoints - (low + high) / 2) / radius
    in_box = position / half
    x, y, z = np.split(in_box, 3, axis=2)
    # Whether a keypoint is flush with a side of the box matters more than how far from it it is.
    insets = [np.log((half + side * position).clip(0) + _MIN_THICKNESS) / 1.5 + 1 for side in (-1, 1)]
    of_box = in_box, 2 * position, 2 * np.abs(in_box) - 1, *insets, np.broadcast_to(np.log(half) + 0.7, in_box.shape)
    radial = np.sin(np.pi * in_box), np.cos(2 * np.pi * y), 2 * (np.sqrt(x * x + z * z) - 0.7)
    congruence, invariants = _packed_congruence(transforms), np.repeat(invariants, transforms.shape[1], axis=1)
    moments = transforms[:, :, None] @ offsets, 3 * congruence[:, :, None] @ covariances, invariants - 0.7
    rows = *of_box, *radial, *(array.reshape(*x.shape[:2], -1, x.shape[3]) for array in moments)
    zones = ops.softmax(4 * np.concatenate([0 * x, np.abs(x), y, -y, z, -z], axis=2))
    return np.ascontiguousarray(np.concatenate(rows, axis=2).mT), zones


def _packed_congruence(transforms: Floats) -> Floats:
    """(..., 3, 3) matrices A to the (..., 6, 6) that take a packed covariance C to A C A^T."""
    rows, columns = vectors.PACKED_ROWS, vectors.PACKED_COLUMNS
    left, right = transforms[..., rows, :], transforms[..., columns, :]
    symmetrised = left[..., rows] * right[..., columns] + left[..., columns] * right[..., rows]
    return symmetrised * np.array([0.5, 0.5, 0.5, 1, 1, 1], np.float32)


def _yaw_aligned_frame(normals: Floats, up: int) -> Floats:
    """The file's axes, rotated about one of them until the walls are perpendicular to the others."""
    headings = normals[:, up - 2] + 1j * normals[:, up - 1]
    return Rotation.from_rotvec(np.eye(3)[up] * np.angle((headings**4).sum()) / 4).as_matrix().T


def _maps_axis(rotations: Floats, axis: str, onto: str) -> Bools:
    """(P,) whether each rotation takes the file's `axis` onto that of the examples."""
    return axis_vector(onto) @ rotations @ axis_vector(axis) > _PARALLEL_COSINE
