"""Data augmentation: many plausible shapes from a few labelled ones, by mirroring, part swapping and warping."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from partwise.geometry.sampling import extreme_points
from partwise.labelling.dataset import LabelledFeatures, LabelledRegions, TrainingSet
from partwise.labelling.regions import MAX_REGIONS, REGION_POINTS, Regions
from partwise.shape import Bools, Floats, Ints

_GRAFT_PROBABILITY, _PRUNE_PROBABILITY, _RESIZE_PROBABILITY = 0.4, 0.3, 0.8
_BISECT_PROBABILITY, _BISECT_ALL_PROBABILITY, _DROP_LABEL_PROBABILITY = 0.25, 0.04, 0.3
_MAX_GRAFT_LOG_SCALE, _WARP_LOG_SCALE_STD, _MAX_WARP_SLOPE = 1, 0.25, 0.45
_THICKNESS_STD, _MAX_RESIZE_LOG_STD = 0.05, 0.4
_MAX_SYMMETRIC_OFFSET = 0.03
"""Of half the bounding box. A shape whose centroid is further from the middle is not symmetric along that axis."""
_MIN_SIDE_OFFSET, _MIN_ONE_SIDED_FRACTION = 0.1, 0.9
"""A label is one-sided if it lies this far to one side in this fraction of its examples."""
_PAIRS_PER_REGION = 200
"""So many pairs take the memory of one region."""


def augmented_samples(training: TrainingSet, chosen: Bools, regions: int, rng: Generator) -> list[LabelledFeatures]:
    """The chosen examples, and then augmented ones whose `memory_cost` adds up to about `regions`."""
    augmenter = Augmenter(training, np.flatnonzero(chosen))
    samples = [shape.to_features() for shape in augmenter.examples]
    while regions > 0:
        samples.append(augmenter.draw(rng).to_features())
        regions -= memory_cost(samples[-1])
    return samples


def memory_cost(sample: LabelledFeatures) -> int:
    """A sample's memory in units of one region, counting its pairwise features too."""
    return len(sample.terminals) + len(sample.terminals) ** 2 // _PAIRS_PER_REGION


class Augmenter:
    """Draws variations of the chosen examples. What may vary is read from the examples, and never from label names."""

    def __init__(self, training: TrainingSet, chosen: Ints) -> None:
        shapes, grammar = training.shapes, training.grammar
        self.examples, self.grammar = [shapes[index] for index in chosen], grammar
        self.has_label = np.array([example.under(grammar).any(axis=1) for example in self.examples])
        self.is_optional = (self.has_label[:, grammar.parents] & ~self.has_label).any(axis=0)
        self.is_optional[[grammar.labels.index(label) for choice in grammar.choices for label in choice]] = False
        self.mirror_axis, self.is_one_sided = _find_mirror_axis(shapes, len(grammar.terminals))
        self.variants, weights = zip(*(pair for index in chosen for pair in training.variants[index]), strict=True)
        self.example_of = np.repeat(np.arange(len(chosen)), [len(training.variants[index]) for index in chosen])
        # Examples of rare labels are drawn more often.
        rarity = (self.has_label / np.maximum(self.has_label.sum(axis=0), 1)).max(axis=1) ** 0.5
        self.weights = (rarity * training.weights[chosen])[self.example_of] * weights

    def draw(self, rng: Generator) -> LabelledRegions:
        shape = self._pick(np.ones(len(self.examples), bool), rng)
        for _ in range(2):
            if rng.random() < _GRAFT_PROBABILITY:
                shape = self._graft(shape, rng)
        if rng.random() < _PRUNE_PROBABILITY:
            shape = self._prune(shape, rng)
        if rng.random() < _RESIZE_PROBABILITY:
            shape = _resize_parts(shape, rng)
        if rng.random() < _BISECT_PROBABILITY:
            shape = _bisect_regions(shape, int(rng.integers(1, 4)), rng)
        if rng.random() < _BISECT_ALL_PROBABILITY:
            for _ in range(rng.integers(1, 3)):
                shape = _bisect_regions(shape, len(shape.terminals), rng)
        return replace(shape, regions=warp_regions(shape.regions, rng))

    def _pick(self, allowed: Bools, rng: Generator) -> LabelledRegions:
        """A variant of one of the `allowed` examples, mirrored half of the time."""
        weights = self.weights * allowed[self.example_of]
        shape: LabelledRegions = self.variants[rng.choice(len(weights), p=weights / weights.sum())]
        if rng.random() < 0.5:
            return shape
        mirrored = _scale_and_translate(shape.regions, np.where(np.arange(3) == self.mirror_axis, -1, 1), 0)
        return LabelledRegions(mirrored, np.where(self.is_one_sided[shape.terminals], -1, shape.terminals), shape.parts)

    def _graft(self, shape: LabelledRegions, rng: Generator) -> LabelledRegions:
        """Replace everything under one label with another example's, scaled to fill the same box."""
        under = shape.under(self.grammar)
        is_only_child = (under == under[self.grammar.parents]).all(axis=1)
        weights = (under @ shape.regions.areas) ** 0.5 * ~is_only_child * self.has_label.any(axis=0)
        if not weights.any():
            return shape
        label = rng.choice(len(weights), p=weights / weights.sum(dtype=np.float64))
        donor = self._pick(self.has_label[:, label], rng)
        rest, graft = shape[~under[label]], donor[donor.under(self.grammar)[label]]
        if not 0 < len(graft.regions) <= MAX_REGIONS - len(rest.regions):
            return shape
        (low, high), (graft_low, graft_high) = shape.regions[under[label]].bounds, graft.regions.bounds
        scale = (high - low + 0.01) / (graft_high - graft_low + 0.01)
        if np.abs(np.log(scale)).max() > _MAX_GRAFT_LOG_SCALE:
            return shape
        fitted = _scale_and_translate(graft.regions, scale, (low + high - scale * (graft_low + graft_high)) / 2)
        parts = np.concatenate([rest.parts, graft.parts + shape.parts.max() + 1])
        return LabelledRegions(rest.regions + fitted, np.concatenate([rest.terminals, graft.terminals]), parts)

    def _prune(self, shape: LabelledRegions, rng: Generator) -> LabelledRegions:
        """Drop labels that not every example has."""
        is_dropped = self.is_optional & (rng.random(len(self.is_optional)) < _DROP_LABEL_PROBABILITY)
        kept = ~shape.under(self.grammar)[is_dropped].any(axis=0)
        return shape[kept] if (shape.terminals[kept] >= 0).sum() > 1 else shape


def warp_regions(regions: Regions, rng: Generator) -> Regions:
    """Stretch each axis by a factor that varies smoothly along it. Proportions change; contacts and symmetry stay."""
    low, high = regions.bounds
    centre, half = (low + high) / 2, (high - low) / 2 + 1e-3
    scale = np.exp(rng.normal(0, _WARP_LOG_SCALE_STD, 3)).astype(np.float32)
    centroid = np.average(regions.points.mean(axis=1), axis=0, weights=regions.areas)
    is_asymmetric = np.abs(centroid - centre) > _MAX_SYMMETRIC_OFFSET * half
    skew, bulge = (rng.uniform(-1, 1, (2, 3)) * _MAX_WARP_SLOPE * [is_asymmetric, np.ones(3)]).astype(np.float32)
    points, extremes = (regions.points - centre) / half, (regions.extremes - centre) / half
    slopes = scale * (1 + skew * points + bulge * np.cos(np.pi * points))
    points, extremes = (scale * half * warp_coordinates(array, skew, bulge) for array in (points, extremes))
    return _deform(regions, points, extremes, slopes)


def warp_coordinates(t: Floats, skew: Floats, bulge: Floats) -> Floats:
    """A smooth map of (..., 3) coordinates from -1 to 1, whose slope is 1 + skew t + bulge cos(pi t)."""
    return t + skew * t * t / 2 + bulge * np.sin(np.pi * t) / np.pi


def _find_mirror_axis(examples: Sequence[LabelledRegions], terminal_count: int) -> tuple[int, Bools]:
    """The axis about which labels are most symmetric, and (T,) those that keep to one side, such as `left_arm`."""
    offsets = np.full((len(examples), terminal_count, 3), np.nan)
    for row, example in zip(offsets, examples, strict=True):
        low, high = example.regions.bounds
        centres = (2 * example.regions.points.mean(axis=1) - low - high) / (high - low + 1e-6)
        for terminal in np.unique(example.terminals[example.terminals >= 0]):
            members = example.terminals == terminal
            row[terminal] = np.average(centres[members], axis=0, weights=example.regions.areas[members])
    seen = np.isfinite(offsets).sum(axis=0)
    to_one_side = np.maximum((offsets > _MIN_SIDE_OFFSET).sum(axis=0), (offsets < -_MIN_SIDE_OFFSET).sum(axis=0))
    axis = int(np.abs(np.nansum(offsets, axis=0)).sum(axis=0).argmin())
    return axis, ((to_one_side >= _MIN_ONE_SIDED_FRACTION * seen) & (seen >= min(2, len(examples))))[:, axis]


def _resize_parts(shape: LabelledRegions, rng: Generator) -> LabelledRegions:
    """Make each label's regions thicker or thinner. Their long sides change little, so that they still meet."""
    low, high = shape.regions.extremes.min(axis=1, keepdims=True), shape.regions.extremes.max(axis=1, keepdims=True)
    log_std = np.minimum(_THICKNESS_STD / (high - low + 1e-6), _MAX_RESIZE_LOG_STD)
    scale = np.exp(log_std * rng.normal(size=(shape.terminals.max() + 2, 1, 3))[shape.terminals])
    return replace(shape, regions=_scale_and_translate(shape.regions, scale, (low + high) / 2 * (1 - scale)))


def _bisect_regions(shape: LabelledRegions, max_count: int, rng: Generator) -> LabelledRegions:
    """Cut up to `max_count` regions in two, as modellers often build one part from several pieces."""
    total = len(shape.regions)
    chosen = rng.choice(total, min(max_count, total, MAX_REGIONS - total), replace=False)
    kept = np.setdiff1d(np.arange(total), chosen)
    regions = shape.regions[kept]
    for index in chosen:
        whole, axis = shape.regions[np.array([index])], rng.integers(3)
        order = np.argsort(whole.points[0, :, axis], kind="stable")
        cut = rng.integers(REGION_POINTS // 5, REGION_POINTS * 4 // 5)
        for half, clip in (order[:cut], np.minimum), (order[cut:], np.maximum):
            outline = np.concatenate([whole.points[0, half], whole.extremes[0]])
            outline[:, axis] = clip(outline[:, axis], whole.points[0, order[cut], axis])
            tiled, area = np.resize(np.sort(half), REGION_POINTS), whole.areas * len(half) / REGION_POINTS
            regions += Regions(whole.points[:, tiled], whole.normals[:, tiled], extreme_points(outline)[None], area)
    return replace(shape[np.concatenate([kept, np.repeat(chosen, 2)])], regions=regions)


def _scale_and_translate(regions: Regions, scale: Floats | Ints, offset: Floats | float) -> Regions:
    return _deform(regions, regions.points * scale + offset, regions.extremes * scale + offset, scale * 1.0)


def _deform(regions: Regions, points: Floats, extremes: Floats, slopes: Floats) -> Regions:
    """Regions at new positions. `slopes` broadcasts to the points: the diagonal of the deformation's Jacobian."""
    vectors = regions.normals * np.roll(slopes, 1, axis=-1) * np.roll(slopes, 2, axis=-1)
    growth = np.maximum(np.linalg.norm(vectors, axis=2, keepdims=True), 1e-6)
    return Regions.from_arrays(points, vectors / growth, extremes, regions.areas * growth.mean(axis=(1, 2)))
