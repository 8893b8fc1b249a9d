"""Make many plausible shapes from a few labelled ones."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from partwise.geometry.sampling import extreme_points
from partwise.labelling.dataset import TrainingSet
from partwise.labelling.features import LabelledFeatures
from partwise.labelling.regions import MAX_REGIONS, REGION_POINTS, LabelledRegions, Regions
from partwise.shape import Bools, Floats, Ints

_GRAFT_PROBABILITY, _PRUNE_PROBABILITY, _RESIZE_PROBABILITY, _BISECT_PROBABILITY, _BISECT_ALL_PROBABILITY = (
    0.4,
    0.3,
    0.8,
    0.25,
    0.04,
)
"""The chance of each kind of change. Every variation is warped."""


class Augmenter:
    """Draws variations of the examples. What may vary is read from the examples, and never from the labels' names."""

    def __init__(self, training: TrainingSet, chosen: Ints) -> None:
        examples, grammar = [training.shapes[index] for index in chosen], training.grammar
        self.examples, self.grammar = examples, grammar
        self.occupied = np.array([example.under(grammar).any(axis=1) for example in examples])
        self.optional = (self.occupied[:, grammar.parents] & ~self.occupied).any(axis=0)
        for choice in grammar.choices:
            self.optional[[grammar.labels.index(label) for label in choice]] = False
        self.mirror_axis, self.one_sided = _find_mirror_axis(training.shapes, len(grammar.terminals))
        # Examples of rare labels are drawn more often.
        rarity = (self.occupied / np.maximum(self.occupied.sum(axis=0), 1)).max(axis=1) ** 0.5
        self.variants = [recut for index in chosen for recut in training.recuts[index]]
        self.example_of = np.repeat(np.arange(len(chosen)), [len(training.recuts[index]) for index in chosen])
        self.probabilities = (rarity * training.weights[chosen])[self.example_of] * [
            recut.odds for recut in self.variants
        ]

    def draw(self, rng: Generator) -> LabelledRegions:
        shape = self._pick(rng, np.ones(len(self.examples), bool))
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
        return shape.with_regions(warp_regions(shape.regions, rng))

    def _pick(self, rng: Generator, allowed: Bools) -> LabelledRegions:
        chances = self.probabilities * allowed[self.example_of]
        shape = self.variants[rng.choice(len(chances), p=chances / chances.sum())].shape
        if rng.random() < 0.5:
            return shape
        flip = np.where(np.arange(3) == self.mirror_axis, -1, 1)
        terminals = np.where(self.one_sided[shape.terminals], -1, shape.terminals)
        return LabelledRegions(_scale_and_translate(shape.regions, flip, 0), terminals, shape.parts)

    def _graft(self, shape: LabelledRegions, rng: Generator) -> LabelledRegions:
        """Replace everything under one label with another example's, stretched to fill the same box."""
        under = shape.under(self.grammar)
        only_child = (under == under[self.grammar.parents]).all(axis=1)
        weights = (under @ shape.regions.areas) ** 0.5 * ~only_child * self.occupied.any(axis=0)
        if not weights.any():
            return shape
        label = rng.choice(len(weights), p=weights / weights.sum(dtype=np.float64))
        donor = self._pick(rng, self.occupied[:, label])
        graft = donor[donor.under(self.grammar)[label]]
        if not 0 < len(graft.regions) <= MAX_REGIONS - (~under[label]).sum():
            return shape
        (low, high), (graft_low, graft_high) = shape.regions[under[label]].bounds, graft.regions.bounds
        scale = (high - low + 0.01) / (graft_high - graft_low + 0.01)
        if np.abs(np.log(scale)).max() > 1:
            return shape
        fitted = _scale_and_translate(graft.regions, scale, (low + high - scale * (graft_low + graft_high)) / 2)
        rest = shape[~under[label]]
        terminals = np.concatenate([rest.terminals, graft.terminals])
        parts = np.concatenate([rest.parts, graft.parts + shape.parts.max() + 1])
        return LabelledRegions(rest.regions + fitted, terminals, parts)

    def _prune(self, shape: LabelledRegions, rng: Generator) -> LabelledRegions:
        """Take away labels that some examples do without."""
        gone = shape.under(self.grammar)[self.optional & (rng.random(len(self.optional)) < 0.3)].any(axis=0)
        return shape[~gone] if (shape.terminals[~gone] >= 0).sum() > 1 else shape


def _find_mirror_axis(examples: Sequence[LabelledRegions], terminal_count: int) -> tuple[int, Bools]:
    """The axis along which labels care least for sides, and (terminals,) those that do care, such as `left_arm`."""
    offsets = np.full((len(examples), terminal_count, 3), np.nan)
    for row, example in zip(offsets, examples, strict=True):
        low, high = example.regions.bounds
        centres = (2 * example.regions.points.mean(axis=1) - low - high) / (high - low + 1e-6)
        for terminal in np.unique(example.terminals[example.terminals >= 0]):
            own = example.terminals == terminal
            row[terminal] = np.average(centres[own], axis=0, weights=example.regions.areas[own])
    seen = np.isfinite(offsets).sum(axis=0)
    to_one_side = np.maximum((offsets > 0.1).sum(axis=0), (offsets < -0.1).sum(axis=0))
    axis = int(np.abs(np.nansum(offsets, axis=0)).sum(axis=0).argmin())
    return axis, ((to_one_side >= 0.9 * seen) & (seen >= min(2, len(examples))))[:, axis]


def _deform(regions: Regions, points: Floats, extremes: Floats, slopes: Floats) -> Regions:
    """Regions at new positions. `slopes` broadcasts to (R, POINTS, 3): the stretch along each axis at each point."""
    vectors = regions.normals * np.roll(slopes, 1, axis=-1) * np.roll(slopes, 2, axis=-1)
    growth = np.maximum(np.linalg.norm(vectors, axis=2, keepdims=True), 1e-6)
    arrays = points, vectors / growth, extremes, regions.areas * growth.mean(axis=(1, 2))
    return Regions(*(array.astype(np.float32) for array in arrays))


def _scale_and_translate(regions: Regions, scale: Floats | Ints, shift: Floats | float) -> Regions:
    return _deform(regions, regions.points * scale + shift, regions.extremes * scale + shift, scale * 1.0)


def warp_regions(regions: Regions, rng: Generator) -> Regions:
    """Stretch each axis by an amount that varies smoothly along it. Proportions change, and contacts stay."""
    low, high = regions.bounds
    half = (high - low) / 2 + 1e-3
    scale = np.exp(rng.normal(0, 0.25, 3))
    # Where the shape is balanced about an axis, the warp keeps it so.
    centroid = np.average(regions.points.mean(axis=1), axis=0, weights=regions.areas)
    lopsided = np.abs(centroid - (low + high) / 2) > 0.03 * half
    skew, bulge = rng.uniform(-1, 1, (2, 3)) * 0.45 * [lopsided, np.ones(3)]
    skew, bulge, scale = (value.astype(np.float32) for value in (skew, bulge, scale))

    def moved(points: Floats) -> Floats:
        t = (points - (low + high) / 2) / half
        return scale * half * (t + skew * t * t / 2 + bulge * np.sin(np.pi * t) / np.pi)

    t = (regions.points - (low + high) / 2) / half
    slopes = scale * (1 + skew * t + bulge * np.cos(np.pi * t))
    return _deform(regions, moved(regions.points), moved(regions.extremes), slopes)


def _resize_parts(shape: LabelledRegions, rng: Generator) -> LabelledRegions:
    """Make each label's regions thicker or thinner. Their long sides change little, so that they still meet."""
    regions = shape.regions
    low, high = regions.extremes.min(axis=1, keepdims=True), regions.extremes.max(axis=1, keepdims=True)
    spread = np.minimum(0.05 / (high - low + 1e-6), 0.4)
    scale = np.exp(spread * rng.normal(size=(shape.terminals.max() + 2, 1, 3))[shape.terminals])
    return shape.with_regions(_scale_and_translate(regions, scale, (low + high) / 2 * (1 - scale)))


def _bisect_regions(shape: LabelledRegions, most: int, rng: Generator) -> LabelledRegions:
    """Cut up to `most` regions in two, as modellers often build one part from several pieces."""
    count = min(most, len(shape.terminals), MAX_REGIONS - len(shape.terminals))
    chosen = rng.choice(len(shape.terminals), count, replace=False)
    kept = np.setdiff1d(np.arange(len(shape.terminals)), chosen)
    regions = shape.regions[kept]
    for index in chosen:
        whole = shape.regions[np.array([index])]
        axis = rng.integers(3)
        order = np.argsort(whole.points[0, :, axis], kind="stable")
        border = rng.integers(REGION_POINTS // 5, REGION_POINTS * 4 // 5)
        level = whole.points[0, order[border], axis]
        for half, clip in (order[:border], np.minimum), (order[border:], np.maximum):
            repeated = np.resize(np.sort(half), REGION_POINTS)
            outline = np.concatenate([whole.points[0, half], whole.extremes[0]])
            outline[:, axis] = clip(outline[:, axis], level)
            area = whole.areas * len(half) / REGION_POINTS
            regions += Regions(
                whole.points[:, repeated], whole.normals[:, repeated], extreme_points(outline)[None], area
            )
    return shape[np.concatenate([kept, np.repeat(chosen, 2)])].with_regions(regions)


# MERGED: Measured training shapes: the examples themselves, and variations of them.


def _draw_samples(augmenter: Augmenter, regions: int, rng: Generator) -> list[LabelledFeatures]:
    """Variations with about `regions` regions in all. Large shapes count extra, as their pairs take the memory."""
    samples = []
    while regions > 0:
        samples.append(LabelledFeatures.of(augmenter.draw(rng)))
        regions -= memory_cost(samples[-1])
    return samples


def augmented_samples(training: TrainingSet, chosen: Bools, regions: int, rng: Generator) -> list[LabelledFeatures]:
    """The chosen examples, and then variations of them."""
    augmenter = Augmenter(training, np.flatnonzero(chosen))
    return [*map(LabelledFeatures.of, augmenter.examples), *_draw_samples(augmenter, regions, rng)]


def memory_cost(sample: LabelledFeatures) -> int:
    count = len(sample.terminals)
    return count + count * count // 200
