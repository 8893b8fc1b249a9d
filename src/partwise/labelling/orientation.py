"""A small summary of a shape that is the same for a mesh and its cloud, and that can be turned without remaking it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from scipy.special import log_softmax, logsumexp, softmax
from torch import Tensor, nn

from partwise.autogpart.backbones import farthest_point_sampling
from partwise.axes import AxisHints, axis_vector
from partwise.defaults import MIN_POINTS_TO_RECOGNISE
from partwise.errors import PartwiseError
from partwise.geometry.normalisation import normalise_mesh_bounds
from partwise.geometry.normals import manhattan_frame
from partwise.geometry.points import downsample_inliers, usable_point_indices
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import triangle_indices
from partwise.geometry.vectors import (
    PACKED_COLUMNS,
    PACKED_ROWS,
    norm,
    packed_eigenvalues,
    packed_outer,
    squared_distances,
    unit,
)
from partwise.nn.store import (
    RECOGNISER,
    bundled_path,
    decoding,
)
from partwise.nn.torch_layers import mlp, stacked, unstacked
from partwise.parallel.workers import single_threaded
from partwise.shape import Bools, Floats, Shape

DESCRIPTOR_POINTS, KEYPOINTS, _EXTREME_POINTS = 8192, 256, 64
_RADII = 0.035, 0.1, 0.28
"""The radii at which the surface around a spot is measured, as shares of half the shape's diagonal."""
_KEYPOINT_CANDIDATES, _WIDE_RADIUS_POINTS = 2048, 3072


class ShapeDescriptor(NamedTuple):
    """The surface around each of N spots, at each of S reaches.

    Attributes:
        keypoints: (N, 3) spread as far apart as can be, so that a handle counts beside its door. So is every prefix.
        offsets: (N, S, 3) from the spot to the centroid, in reaches.
        covariances: (N, S, 6) the covariance, packed and with a trace of 1.
        invariants: (N, S, 4) what turning leaves alone: the mass, the size, and the two least principal spreads.
        extremes: (RIM, 3) outermost points, which give the box in any pose.
    """

    keypoints: Floats
    offsets: Floats
    covariances: Floats
    invariants: Floats
    extremes: Floats


def sample_descriptor_points(shape: Shape) -> Floats:
    """Up to (POINTS, 3) in random order, with no outliers, centred, and with half their diagonal as the unit."""
    rng = np.random.default_rng(0)
    if shape.is_cloud:
        points = shape.vertices[
            rng.permutation(downsample_inliers(shape.vertices, usable_point_indices(shape)[0], rng))[:DESCRIPTOR_POINTS]
        ]
    else:
        placed = normalise_mesh_bounds(shape.vertices, triangle_indices(shape))
        points = sample_surface(replace(shape, vertices=placed), DESCRIPTOR_POINTS, rng).points
    return normalise_by_diagonal(points)


def normalise_by_diagonal(points: Floats) -> Floats:
    low, high = points.min(axis=0), points.max(axis=0)
    return ((points - (low + high) / 2) / norm((high - low) / 2)).astype(np.float32)


def shape_descriptor(points: Floats) -> ShapeDescriptor:
    """Of (N, 3) points from `sample_surface`."""
    candidates = points[:_KEYPOINT_CANDIDATES]
    spots = candidates[farthest_point_sampling(torch.from_numpy(candidates)[None], KEYPOINTS)[0].numpy()]
    powers = np.column_stack([np.ones(len(points), np.float32), points, packed_outer(points)])
    distances = squared_distances(points, spots)
    sums = []
    for reach, count in zip(_RADII, (DESCRIPTOR_POINTS, _WIDE_RADIUS_POINTS, _WIDE_RADIUS_POINTS), strict=True):
        weights = np.exp(np.maximum(distances[:count] * np.float32(-0.5 / reach**2), -30))
        sums.append(weights.T @ powers[:count] / len(weights))
    mass, first, second = np.split(np.stack(sums, axis=1).astype(np.float64), [1, 4], axis=2)

    reaches = np.array(_RADII)[:, None]
    # A little is added all round, so that a spot with no neighbours has a spread.
    spreads = (second / mass - packed_outer(first / mass)) / reaches**2 + np.array([1, 1, 1, 0, 0, 0]) * 0.003
    size = spreads[..., :3].sum(axis=2, keepdims=True)
    scalars = np.log(mass / reaches**2) / 2, np.sqrt(size), 3 * np.sqrt(packed_eigenvalues(spreads / size)[..., :2])
    offsets = (first / mass - spots[:, None]) / reaches
    arrays = spots, offsets, spreads / size, np.concatenate(scalars, axis=2), _support_points(points)
    return ShapeDescriptor._make(array.astype(np.float32) for array in arrays)


def _support_points(points: Floats) -> Floats:
    directions = np.vstack([np.eye(3), unit(np.random.default_rng(0).normal(size=(_EXTREME_POINTS // 2 - 3, 3)))])
    along = directions.astype(np.float32) @ points.T
    return points[np.concatenate([along.argmin(axis=1), along.argmax(axis=1)])]


# MERGED: A pose is a (3, 3) rotation whose rows are the shape's side, up and front.

CUBE_ROTATIONS = np.array(sorted(Rotation.create_group("O").as_matrix().round(), key=np.trace, reverse=True))
"""(24, 3, 3). The first is no turn."""
_SAME_FRAME_COSINE = np.cos(np.radians(8))
_FILE_FRAME_LOG_ODDS, _ALIGNMENT_WEIGHT, _MAX_LOG_ODDS_DEFICIT = 2.5, 20, 6
_NORMAL_SAMPLES, _NORMAL_NEIGHBOURS = 1000, 12


def candidate_orientations(points: Floats) -> tuple[Floats, Floats]:
    """For (N, 3) points, the 24 poses along the file's axes and those along other likely axes: (frames, 24, 3, 3).

    Also (frames,) log odds, which favour the file's axes, and axes that the surface is square to.
    """
    near = points[KDTree(points).query(points[:_NORMAL_SAMPLES], range(1, min(_NORMAL_NEIGHBOURS, len(points)) + 1))[1]]
    offsets = near - near.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(offsets.mT @ offsets)[1][..., 0]
    principal = np.linalg.eigh(np.cov(points.T))[1].T
    frames: list[Floats] = [np.eye(3)]
    for frame in (
        _yaw_aligned_frame(normals, 1),
        _yaw_aligned_frame(normals, 2),
        manhattan_frame(normals),
        principal * np.linalg.det(principal),
    ):
        if all(np.abs(frame @ known.T).max(axis=1).min() < _SAME_FRAME_COSINE for known in frames):
            frames.append(frame)
    squareness = (np.abs(np.array(frames) @ normals.T).max(axis=1) ** 8).mean(axis=1)
    odds = _ALIGNMENT_WEIGHT * squareness + _FILE_FRAME_LOG_ODDS * (np.arange(len(frames)) == 0)
    has_hope = (odds > odds.max() - _MAX_LOG_ODDS_DEFICIT) | (np.arange(len(frames)) == 0)
    return CUBE_ROTATIONS @ np.array(frames)[has_hope, None], odds[has_hope]


def _yaw_aligned_frame(normals: Floats, up: int) -> Floats:
    """The file's axes, turned about one of them until the walls are square to the others."""
    headings = normals[:, up - 2] + 1j * normals[:, up - 1]
    return Rotation.from_rotvec(np.eye(3)[up] * np.angle((headings**4).sum()) / 4).as_matrix().T


# MERGED: How much a sketch, seen in a given pose, looks like each kind of object standing upright.

_KEYPOINT_FEATURES = 23 + 13 * len(_RADII)
_ZONES = 6
_MIN_THICKNESS = 0.01


class OrientationNet(nn.Module):
    """A PointNet with one round of feedback from the whole. It pools over zones of the box too, such as the front."""

    def __init__(self, kinds: int, width: int) -> None:
        super().__init__()
        self.sizes = kinds, width
        self.from_spots = nn.Sequential(mlp(_KEYPOINT_FEATURES, width, width), nn.ReLU())
        self.from_whole = nn.Sequential(nn.LayerNorm((_ZONES + 1) * width), nn.Linear((_ZONES + 1) * width, width))
        self.onward = nn.Sequential(nn.ReLU(), nn.Linear(width, 3 * width // 2), nn.ReLU())
        pooled = (_ZONES + 1) * 3 * width // 2
        self.to_kinds = nn.Sequential(nn.LayerNorm(pooled), nn.Dropout(0.2), mlp(pooled, 2 * width, kinds))

    def forward(self, sketches: tuple[Tensor, ...], poses: Tensor) -> Tensor:
        """B stacked sketches and (B, P, 3, 3) poses, which may stretch and mirror too, to (B, P, kinds) logits."""
        inputs, zones = _keypoint_features(sketches, poses)
        codes = self.from_spots(inputs)
        codes = self.onward(codes + self.from_whole(_pool_zones(codes, zones))[..., None, :])
        return self.to_kinds(_pool_zones(codes, zones))


def _pool_zones(codes: Tensor, zones: Tensor) -> Tensor:
    """(B, P, N, W) to (B, P, (_ZONES + 1) W): the mean in each zone, and the maximum."""
    return torch.cat([2 * (zones.mT @ codes).flatten(-2), codes.max(dim=-2).values], dim=-1)


@torch.no_grad()
def _keypoint_features(sketches: tuple[Tensor, ...], poses: Tensor) -> tuple[Tensor, Tensor]:
    """(B, P, N, _INPUTS) for each spot, and (B, P, N, _ZONES) its share of each zone."""
    spots, offsets, spreads, scalars, rim = (array.float()[:, None] for array in sketches)
    low, high = (rim @ poses.mT).aminmax(dim=2, keepdim=True)
    radius = (high - low).norm(dim=-1, keepdim=True) / 2
    half, place = (high - low) / 2 / radius + _MIN_THICKNESS, (spots @ poses.mT - (low + high) / 2) / radius
    in_box = place / half
    # Whether a spot is flush with a side of the box matters more than how far from it it is.
    insets = torch.log((torch.cat([half - place, half + place], dim=-1)).clamp(min=0) + _MIN_THICKNESS) / 1.5 + 1
    position = [in_box, 2 * place, 2 * in_box.abs() - 1, insets, (half.log() + 0.7).expand_as(place)]
    waves = [torch.sin(torch.pi * in_box), torch.cos(2 * torch.pi * in_box[..., 1:2])]
    from_axis = in_box[..., ::2].norm(dim=-1, keepdim=True) - 0.7
    around = [
        (offsets.flatten(2, 3) @ poses.mT).reshape(*place.shape[:3], -1),
        3 * (spreads.flatten(2, 3) @ _covariance_transform(poses).mT).reshape(*place.shape[:3], -1),
        scalars.flatten(3).expand(-1, poses.shape[1], -1, -1) - 0.7,
    ]
    x, y, z = in_box.unbind(dim=-1)
    zones = torch.stack([0 * x, 4 * x.abs(), 4 * y, -4 * y, 4 * z, -4 * z], dim=-2).softmax(dim=-1).mT
    return torch.cat([*position, *waves, 2 * from_axis, *around], dim=-1), zones


def _covariance_transform(poses: Tensor) -> Tensor:
    """(..., 3, 3) to the (..., 6, 6) that does the same to a packed covariance."""
    left, right = poses[..., PACKED_ROWS, :], poses[..., PACKED_COLUMNS, :]
    both_ways = (
        left[..., PACKED_ROWS] * right[..., PACKED_COLUMNS] + left[..., PACKED_COLUMNS] * right[..., PACKED_ROWS]
    )
    return both_ways * poses.new_tensor([0.5, 0.5, 0.5, 1, 1, 1])


# MERGED: Weigh what the networks see in each pose against how files are usually saved.

# Log odds against standing on Y or Z: on the one that the file does not declare, and on another axis.
_UNDECLARED_UP_LOG_ODDS, _UNUSUAL_UP_LOG_ODDS = -1.5, -4.0
_SPARSE_CLOUD_DISCOUNT = 0.1
"""What is left of the chances of a cloud that is too sparse."""
_PARALLEL_COSINE = np.cos(np.radians(10))


class OrientationEstimate(NamedTuple):
    """A kind, its chance beside all others and objects of no kind, and the shape's (3, 3) pose if it is one."""

    category: str
    probability: float
    rotation: Floats


@dataclass(frozen=True, eq=False)
class Recogniser:
    """The networks' first outputs are the `kinds`, and any further ones are objects of no kind.

    Attributes:
        up, front: the axes along which the examples stood and faced, where that is known.
        as_saved: the log odds that favour the examples' own pose.
        lying: the outputs for things that are saved any way up, as knives are. No axis is asked of those.
    """

    kinds: Sequence[str]
    nets: Sequence[OrientationNet]
    up: str | None
    front: str | None
    as_saved: float
    lying: Sequence[int] = ()

    def __post_init__(self) -> None:
        AxisHints(self.up, self.front)
        outputs = range(self.nets[0].sizes[0])
        if len(self.kinds) - 1 not in outputs or not set(self.lying) <= set(outputs) or not np.isfinite(self.as_saved):
            raise ValueError("these settings do not fit the networks")

    @single_threaded()
    def recognise(self, shape: Shape, hints: AxisHints) -> dict[str, OrientationEstimate]:
        points = sample_descriptor_points(shape)
        frames, odds = candidate_orientations(points)
        priors = [self.log_priors(poses, hints, shape.up) + own for poses, own in zip(frames, odds, strict=True)]
        poses = frames.reshape(-1, 3, 3)
        scores = self.logits(shape_descriptor(points), poses) + np.concatenate(priors)
        chances = softmax(logsumexp(scores, axis=0))
        if len(points) < MIN_POINTS_TO_RECOGNISE:
            chances *= _SPARSE_CLOUD_DISCOUNT
        return {
            own[0]: OrientationEstimate(*own)
            for own in zip(self.kinds, chances.tolist(), poses[scores.argmax(axis=0)], strict=False)
        }

    @torch.inference_mode()
    def logits(self, sketch: ShapeDescriptor, poses: Floats) -> Floats:
        """(P, outputs) for (P, 3, 3) poses."""
        batch = tuple(torch.from_numpy(array)[None] for array in sketch), torch.from_numpy(poses).float()[None]
        return torch.cat([net(*batch) for net in self.nets]).mean(dim=0).numpy()

    def log_priors(self, poses: Floats, hints: AxisHints, declared_up: str | None) -> Floats:
        """(24, outputs) the log chance of each of one frame's poses."""
        as_saved = self.as_saved * (poses == CUBE_ROTATIONS[0]).all(axis=(1, 2))
        standing = log_softmax(self._up_odds(poses, hints.up or declared_up) + as_saved)
        for given, own in (hints.up, self.up), (hints.front, self.front):
            if given and own:
                standing[~_maps_axis_onto(poses, given, own)] = -np.inf
        priors = np.tile(standing[:, None], self.nets[0].sizes[0])
        priors[:, list(self.lying)] = log_softmax(as_saved)[:, None] + logsumexp(standing)
        return priors

    def _up_odds(self, poses: Floats, declared_up: str | None) -> Floats:
        """(P,) Examples whose own up axis is not known may have stood on Y or on Z too."""
        odds = (
            {"y": _UNDECLARED_UP_LOG_ODDS, "z": _UNDECLARED_UP_LOG_ODDS, declared_up: 0}
            if declared_up
            else {"y": 0, "z": 0}
        )
        ways = product(odds, [self.up] if self.up else "yz")
        return np.max(
            [np.where(_maps_axis_onto(poses, axis, own), odds[axis], _UNUSUAL_UP_LOG_ODDS) for axis, own in ways],
            axis=0,
        )

    def check(self, hints: AxisHints) -> None:
        for name in "up", "front":
            if getattr(hints, name) and not getattr(self, name):
                raise PartwiseError(f"this model was not told its examples' {name} axis; learn it again with --{name}")

    def encode(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A header and arrays, for `decode`."""
        return vars(self) | {"nets": self.nets[0].sizes}, stacked(self.nets)

    @classmethod
    def decode(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(**{**header, "nets": unstacked(lambda: OrientationNet(*header["nets"]), arrays)})


def _maps_axis_onto(poses: Floats, axis: str, onto: str) -> Bools:
    """(P,) whether each pose turns the file's `axis` onto that of the examples."""
    return axis_vector(onto) @ poses @ axis_vector(axis) > _PARALLEL_COSINE


@cache
def bundled_recogniser() -> Recogniser:
    with decoding(bundled_path("recogniser"), RECOGNISER) as (header, arrays):
        return Recogniser.decode(header["recogniser"], arrays)
