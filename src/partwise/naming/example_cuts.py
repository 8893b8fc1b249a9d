"""Cut an example as `label` would, and as it would cut the same shape if that came fused, in pieces or sampled."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array

from partwise.errors import PartwiseError, blaming
from partwise.geometry.outliers import find_outliers, without_outliers
from partwise.geometry.pieces import fused
from partwise.geometry.triangles import element_weights
from partwise.naming.cuttings import Cutting, cut_into_regions, has_own_regions, own_cutting, split_cutting
from partwise.naming.region_points import RegionPoints
from partwise.naming.regions import Regions
from partwise.parts import Example
from partwise.recognition.sketch import Sketch, sample_surface, sketch_points
from partwise.shape import Floats, Ints, Shape
from partwise.synth.scans import scatter

FUSED, PIECES, SAMPLED = 0.18, 0.5, 0.09
"""How often a form is drawn, for each time that the example is drawn as it came."""
CLOUD_POINTS = 6000
_STRAY_BYTE = re.compile(r"\\x[89a-f]|\ufffd")


class Overlap(NamedTuple):
    """`areas` is (R, parts): the share of the shape that each region has of each true part."""

    regions: Regions
    areas: coo_array

    @classmethod
    def of(cls, weights: Floats, cutting: Cutting, part_of: Ints, parts: int) -> Self:
        """`weights` is (elements,): the area of each face, or how much each point counts."""
        size = len(cutting.regions), parts
        areas = coo_array((weights / weights.sum(), (cutting.region_of.clip(0), part_of)), shape=size)
        areas.sum_duplicates()
        return cls(cutting.regions, areas)

    def at_levels(self, levels: Ints, odds: float) -> list[tuple[Self, float]]:
        """At each of a `Cutting`'s levels, with its share of the odds."""
        return [(own, odds / len(levels)) for own in (*map(self._merged, levels[:-1]), self)]

    def _merged(self, number: Ints) -> Self:
        size = number.max() + 1, self.areas.shape[1]
        areas = coo_array((self.areas.data, (number[self.areas.row], self.areas.col)), shape=size)
        return type(self)(self.regions.merged(number), areas)


class CutExample(NamedTuple):
    """What is kept of an example once its mesh is let go. Each of `others` has its odds against the `usual`.

    `up` is the axis that its file declares. `points` are of the usual regions, if they were asked for.
    """

    origin: str
    weight: float
    labels: list[str | None]
    usual: Overlap
    levels: Ints
    others: list[tuple[Overlap, float]]
    sketch: Sketch | None
    up: str | None
    points: RegionPoints | None


def cut_example(example: Example, in_other_forms: bool, with_points: bool = False) -> CutExample:
    shape, labels = without_outliers(example.shape), [part.label for part in example.parts.parts]
    with blaming(example.origin):
        if garbled := [label for label in labels if label and _STRAY_BYTE.search(label)]:
            raise PartwiseError(f"the name {garbled[0]!r} is not UTF-8 text; save the file as UTF-8")
        cutting = cut_into_regions(shape)
        # A scanner's zeros may be most of a cloud, and would all count for the point that they were moved to.
        weights = element_weights(shape) * (~find_outliers(example.shape) if shape.is_cloud else 1)
        usual = Overlap.of(weights, cutting, example.parts.part_of, len(labels))
        others = []
        if in_other_forms and not shape.is_cloud:
            for form, other, part_of, odds in _other_forms(shape, example.parts.part_of):
                others += Overlap.of(element_weights(form), other, part_of, len(labels)).at_levels(other.levels, odds)
        sketch = sketch_points(sample_surface(shape)) if in_other_forms else None
        points = RegionPoints.of(shape, cutting) if with_points else None
    return CutExample(example.origin, example.weight, labels, usual, cutting.levels, others, sketch, shape.up, points)


def _other_forms(mesh: Shape, part_of: Ints) -> Iterator[tuple[Shape, Cutting, Ints, float]]:
    if has_own_regions(mesh):
        yield mesh, split_cutting(fused(mesh)), part_of, FUSED
    else:
        yield mesh, own_cutting(mesh), part_of, PIECES
    points, _, face = scatter(mesh, CLOUD_POINTS, np.random.default_rng(0))
    cloud = Shape.from_points(points)
    yield cloud, split_cutting(cloud), part_of[face], SAMPLED
