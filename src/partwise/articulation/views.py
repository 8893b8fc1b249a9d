"""A pose's working copy: its sample as surfels, about the origin and at a scale that poses share."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np

from partwise.articulation.cover import Cover
from partwise.articulation.planes import main_axes
from partwise.articulation.samples import Sample
from partwise.articulation.surfels import Surfels
from partwise.geometry.rigid import carried, motion_of
from partwise.shape import Floats, Ints


class View(NamedTuple):
    """`axes` is (D, 3), those that a joint is likely to have. `inward` is (4, 4), from the file to the surfels."""

    surfels: Surfels
    cover: Cover
    axes: Floats
    inward: Floats
    element: Ints

    @classmethod
    def of(cls, sample: Sample, radius: float) -> Self:
        inward = motion_of(np.eye(3) / radius, -sample.points.mean(axis=0) / radius)
        surfels = Surfels.measure(carried(inward, sample.points), sample.normals)
        cover = Cover.of(surfels)
        return cls(surfels, cover, main_axes(surfels.directions), inward, sample.element)


Pair: TypeAlias = tuple[View, View]


def surfels_of(pair: Pair) -> tuple[Surfels, Surfels]:
    return pair[0].surfels, pair[1].surfels
