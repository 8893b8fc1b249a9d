"""Category-agnostic parts as a task for AutoGPart."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from partwise.autogpart.clouds import MOST_PARTS, Clouds
from partwise.geometry.clouds import clean_cloud
from partwise.geometry.placing import in_unit_ball
from partwise.geometry.triangles import triangulate
from partwise.parts import Example
from partwise.shape import Ints, Shape, looked_up
from partwise.splitting.point_inputs import as_clouds, deal, measure_points
from partwise.synth.scans import scan, scatter

CUBE_TURNS = torch.tensor(
    [
        np.diag(signs)[list(order)].tolist()
        for order in itertools.permutations(range(3))
        for signs in itertools.product((1.0, -1.0), repeat=3)
    ]
)
"""The main frame settles a cloud's pose but for these 48."""
_FORMS = {"plain": 0.42, "oriented": 0.15, "noisy": 0.25, "scan": 0.18}
_STRETCH, _CLOUDS_A_VIEW = 0.22, 2
_LEAST_SCAN = 200
"""A camera may all but miss a thin shape."""
_LEAST_PART = 0.0015
"""A smaller share of the points is too few for a part's mean code."""
_UPPER = torch.triu_indices(3, 3)


class SplitTask:
    name = "split"
    channels, masks = 54, 30
    points: Mapping[str, int] = {"small": 2048, "published": 10_000}

    def draw(self, example: Example, points: int, rng: Generator) -> Clouds:
        """Stretched and turned. A mesh is sampled or scanned in one of the forms that clouds come in."""
        shape, source = _as_cloud(_stretched(example.shape, rng), rng)
        cloud = clean_cloud(shape)
        parts = example.parts
        part = looked_up(np.where(parts.is_marked[parts.part_of], parts.part_of, -1), source[cloud.kept])
        chosen = deal(len(part), points, rng)[:_CLOUDS_A_VIEW]
        return as_clouds(measure_points(cloud.points, cloud.normals), _by_size(part), chosen)

    def turns(self, count: int, generator: torch.Generator) -> Tensor:
        return CUBE_TURNS[torch.randint(len(CUBE_TURNS), (count,), generator=generator)]

    def inputs(self, clouds: Clouds) -> Tensor:
        """A direction's sign is unsure, so most is given as products that have none."""
        points, directions, normals = clouds.points, clouds.vectors[:, :, :3], clouds.vectors[:, :, :2]
        margins = torch.cat([points - points.amin(1, keepdim=True), points.amax(1, keepdim=True) - points], dim=2)
        columns = [
            points,
            normals[:, :, 0],
            directions[..., _UPPER[0]] * directions[..., _UPPER[1]],
            3 * clouds.vectors[:, :, 3:],
            2 * normals * (normals * points[:, :, None]).sum(dim=3, keepdim=True),  # One value for all of a plane.
            clouds.traits,
            torch.exp(-20 * margins),
            points.abs(),
        ]
        return torch.cat([own.flatten(2) for own in columns], dim=2)


def _stretched(shape: Shape, rng: Generator) -> Shape:
    scales, turn = np.exp(rng.normal(0, _STRETCH, 3)), Rotation.random(random_state=rng).as_matrix()
    with np.errstate(invalid="ignore"):  # A cloud's points and normals may be infinite.
        normals = None if shape.normals is None else shape.normals / scales @ turn
        return replace(shape, vertices=shape.vertices * scales @ turn, normals=normals)


def _as_cloud(shape: Shape, rng: Generator) -> tuple[Shape, Ints]:
    """The cloud, and the face or point that each of its points came from, or -1."""
    if shape.is_cloud:
        return shape, np.arange(len(shape.vertices))
    form, count = rng.choice(list(_FORMS), p=list(_FORMS.values())), int(rng.choice([4096, 8192, 8192, 10_000]))
    mesh = replace(shape, vertices=in_unit_ball(shape.vertices, shape.corners[triangulate(shape).corners]))
    if form == "scan":
        sampled = scan(mesh, rng, int(rng.integers(2, 7)), round(1.8 * count**0.5), rng.uniform(0.001, 0.006))
    if form != "scan" or len(sampled.points) < _LEAST_SCAN:
        sampled = scatter(mesh, count, rng, rng.uniform(0.003, 0.008) if form == "noisy" else 0)
    return Shape.from_points(sampled.points, sampled.normals if form == "oriented" else None), sampled.face


def _by_size(part: Ints) -> Ints:
    """Numbered from the largest, with -1 for those that are too small or too many."""
    sizes = np.bincount(part[part >= 0])
    largest = np.argsort(-sizes, kind="stable")[: min(MOST_PARTS, int((sizes > _LEAST_PART * len(part)).sum()))]
    number = np.full(len(sizes), -1)
    number[largest] = np.arange(len(largest))
    return looked_up(number, part)
