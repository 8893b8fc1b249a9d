"""Category-agnostic parts as a task for AutoGPart."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from partwise.autogpart.clouds import Clouds
from partwise.autogpart.dealing import as_clouds, by_size, cube_turns, deal
from partwise.autogpart.task import Reading
from partwise.geometry.clouds import clean_cloud
from partwise.parts import Example
from partwise.shape import Shape, looked_up
from partwise.splitting.point_inputs import measure_points
from partwise.synth.scans import as_cloud

_FORMS = {"plain": 0.42, "oriented": 0.15, "noisy": 0.25, "scan": 0.18}
_STRETCH, _CLOUDS_A_VIEW = 0.22, 2
_UPPER = torch.triu_indices(3, 3)


class SplitTask:
    name = "split"
    channels, masks = 54, 30
    points: Mapping[str, int] = {"small": 2048, "published": 10_000}
    readings: Mapping[str, Reading] = {}
    mix = None

    def draw(self, example: Example, points: int, rng: Generator) -> Clouds:
        """Stretched and turned. A mesh is sampled or scanned in one of the forms that clouds come in."""
        shape, _, source = as_cloud(_stretched(example.shape, rng), _FORMS, rng)
        cloud = clean_cloud(shape)
        parts = example.parts
        part = looked_up(np.where(parts.is_marked[parts.part_of], parts.part_of, -1), source[cloud.kept])
        chosen = deal(len(part), points, rng)[:_CLOUDS_A_VIEW]
        return as_clouds(measure_points(cloud.points, cloud.normals), by_size(part), chosen)

    def turns(self, count: int, generator: torch.Generator) -> Tensor:
        return cube_turns(count, generator)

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
