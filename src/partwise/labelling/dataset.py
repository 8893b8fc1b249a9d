"""Cut an example as `label` would, and as it would cut the same shape if that came fused, in pieces or sampled."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.sparse import coo_array

from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.mesh import fuse_mesh
from partwise.geometry.outliers import find_outliers, retract_outliers
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import element_weights
from partwise.grammar import Grammar
from partwise.labelling.card import LabellingCard
from partwise.labelling.orientation import ShapeDescriptor, sample_descriptor_points, shape_descriptor
from partwise.labelling.regions import (
    DenseRegions,
    LabelledRegions,
    Oversegmentation,
    Regions,
    has_modelled_parts,
    oversegment_by_components,
    oversegment_by_split,
    oversegment_shape,
)
from partwise.metrics import LabellingScore
from partwise.parts import Example
from partwise.shape import Bools, Floats, Ints, Shape

_FUSED_WEIGHT, _COMPONENTS_WEIGHT, _CLOUD_WEIGHT = 0.18, 0.5, 0.09
"""How often a form is drawn, for each time that the example is drawn as it came."""
_CLOUD_POINTS = 6000
_INVALID_UTF8 = re.compile(r"\\x[89a-f]|\ufffd")


class RegionOverlap(NamedTuple):
    """`areas` is (R, parts): the share of the shape that each region has of each true part."""

    regions: Regions
    areas: coo_array

    @classmethod
    def of(cls, weights: Floats, cutting: Oversegmentation, part_of: Ints, parts: int) -> Self:
        """`weights` is (elements,): the area of each face, or how much each point counts."""
        size = len(cutting.regions), parts
        areas = coo_array((weights / weights.sum(), (cutting.region_of.clip(0), part_of)), shape=size)
        areas.sum_duplicates()
        return cls(cutting.regions, areas)

    def at_levels(self, levels: Ints, odds: float) -> list[tuple[Self, float]]:
        """At each of a `Oversegmentation`'s levels, with its share of the odds."""
        return [(own, odds / len(levels)) for own in (*map(self._merge, levels[:-1]), self)]

    def _merge(self, number: Ints) -> Self:
        size = number.max() + 1, self.areas.shape[1]
        areas = coo_array((self.areas.data, (number[self.areas.row], self.areas.col)), shape=size)
        return type(self)(self.regions.merge(number), areas)


class PreparedExample(NamedTuple):
    """What is kept of an example once its mesh is let go. Each of `variants` has its odds against the `overlap`.

    `up` is the axis that its file declares. `points` are of the usual regions, if they were asked for.
    """

    origin: str
    weight: float
    labels: list[str | None]
    overlap: RegionOverlap
    levels: Ints
    variants: list[tuple[RegionOverlap, float]]
    descriptor: ShapeDescriptor | None
    up: str | None
    points: DenseRegions | None


def prepare_example(example: Example, in_other_forms: bool, with_points: bool = False) -> PreparedExample:
    shape, labels = retract_outliers(example.shape), [part.label for part in example.parts.parts]
    with prefix_errors(example.origin):
        if garbled := [label for label in labels if label and _INVALID_UTF8.search(label)]:
            raise PartwiseError(f"the name {garbled[0]!r} is not UTF-8 text; save the file as UTF-8")
        cutting = oversegment_shape(shape)
        # A scanner's zeros may be most of a cloud, and would all count for the point that they were moved to.
        weights = element_weights(shape) * (~find_outliers(example.shape) if shape.is_cloud else 1)
        usual = RegionOverlap.of(weights, cutting, example.parts.part_of, len(labels))
        others = []
        if in_other_forms and not shape.is_cloud:
            for form, other, part_of, odds in _variant_forms(shape, example.parts.part_of):
                others += RegionOverlap.of(element_weights(form), other, part_of, len(labels)).at_levels(
                    other.levels, odds
                )
        sketch = shape_descriptor(sample_descriptor_points(shape)) if in_other_forms else None
        points = DenseRegions.of(shape, cutting) if with_points else None
    return PreparedExample(
        example.origin, example.weight, labels, usual, cutting.levels, others, sketch, shape.up, points
    )


def _variant_forms(mesh: Shape, part_of: Ints) -> Iterator[tuple[Shape, Oversegmentation, Ints, float]]:
    if has_modelled_parts(mesh):
        yield mesh, oversegment_by_split(fuse_mesh(mesh)), part_of, _FUSED_WEIGHT
    else:
        yield mesh, oversegment_by_components(mesh), part_of, _COMPONENTS_WEIGHT
    points, _, face = sample_surface(mesh, _CLOUD_POINTS, np.random.default_rng(0))
    cloud = Shape.from_points(points)
    yield cloud, oversegment_by_split(cloud), part_of[face], _CLOUD_WEIGHT


# MERGED: Examples as labelled regions in one grammar, and their division into folds.

_MAX_TERMINALS = 500
_MAX_EXAMPLES_WITH_VARIANTS = 32
"""Only the first so many examples are cut in other forms too, as each takes about a second."""
_MIN_PURITY = 0.6
"""A region takes a terminal only if that holds this much of its labelled area. A more mixed region is context."""


class RegionVariant(NamedTuple):
    """One way to cut an example, and how often to draw it so. The ways in which `label` would see it add up to 1."""

    shape: LabelledRegions
    odds: float


class TrainingSet(NamedTuple):
    """`grammar` has only the terminals that `shapes` use. `unused` are the others of the grammar that was given.

    `shapes` are cut as `label` would cut them, with the `levels` of that `Cutting`.
    `areas` has, for each shape, (R, T + 1) its area by region and true terminal, with unlabelled area last.
    `weights` is (shapes,), from the examples. `too_coarse` counts the examples that give a part each inner label.
    `descriptors` are of the first few, and `up` is the axis that all their files declare, if they do.
    `points` are of each shape, if they were asked for.
    """

    shapes: list[LabelledRegions]
    levels: list[Ints]
    recuts: list[list[RegionVariant]]
    areas: list[Floats]
    weights: Floats
    grammar: Grammar
    unused: tuple[str, ...]
    too_coarse: dict[str, int]
    descriptors: list[ShapeDescriptor]
    up: str | None
    points: list[DenseRegions]

    @property
    def has_terminal(self) -> Bools:
        """(shapes, T)."""
        return np.array([np.isin(range(len(self.grammar.terminals)), shape.terminals) for shape in self.shapes])

    def card(self, name: str, seed: int, expected: LabellingScore | None, preset: str) -> LabellingCard:
        counts = dict(zip(self.grammar.terminals, self.has_terminal.sum(axis=0).tolist(), strict=True))
        return LabellingCard(name, seed, counts | dict.fromkeys(self.unused, 0), self.too_coarse, expected, preset)


def build_training_set(
    examples: Iterable[Example],
    grammar: Grammar | None,
    skipped: Callable[[str, str], None],
    effort: float = 1,
    with_points: bool = False,
) -> TrainingSet:
    """Cut each example into regions and resolve its labels. One that teaches nothing goes to `skipped`, with why."""
    cuts = [
        prepare_example(example, number < effort * _MAX_EXAMPLES_WITH_VARIANTS, with_points)
        for number, example in enumerate(examples)
    ]
    # The few examples that were cut in other forms stand in for the rest.
    stand_ins = sum(cut.weight for cut in cuts) / (sum(cut.weight for cut in cuts if cut.variants) or 1)
    cuts = [cut._replace(variants=[(overlap, odds * stand_ins) for overlap, odds in cut.variants]) for cut in cuts]
    return assemble_training_set(cuts, grammar, skipped)


def assemble_training_set(
    cuts: Sequence[PreparedExample], grammar: Grammar | None, skipped: Callable[[str, str], None]
) -> TrainingSet:
    if not cuts:
        raise PartwiseError("no examples were given")
    if grammar is None:
        if not any(labels := [[label for label in cut.labels if label] for cut in cuts]):
            raise PartwiseError(f"{cuts[0].origin}: has no labels, and no other example has any")
        grammar = Grammar.infer(labels)
    if (count := len(grammar.terminals)) > _MAX_TERMINALS:
        raise PartwiseError(f"there are {count} different labels, and a model can have at most {_MAX_TERMINALS}")

    kept, problem = [], ""
    too_coarse: Counter[str] = Counter()
    for cut in cuts:
        with prefix_errors(cut.origin):
            terminal_of_part = grammar.terminal_indices(cut.labels)
        context = (cut.labels[part] for part in np.flatnonzero(terminal_of_part < 0))
        too_coarse.update(sorted({grammar.find(label) for label in context if label}))
        areas = _areas_by_terminal(cut.overlap, terminal_of_part, grammar)
        terminals = _majority_terminals(areas)
        if reason := _skip_reason(terminals, areas, grammar):
            skipped(cut.origin, reason)
            problem = f"{cut.origin}: {reason}"
        else:
            kept.append((cut, terminal_of_part, terminals))
    if not kept:
        raise PartwiseError(f"{problem}; no example is usable")

    fitted = grammar.fitted_to([{grammar.terminals[t] for t in terminals if t >= 0} for *_, terminals in kept])
    if len(fitted.terminals) < 2:
        raise PartwiseError(f"{kept[0][0].origin}: the examples' only label is {fitted.terminals[0]}; two are needed")
    renumbered = np.array(
        [fitted.terminals.index(t) if t in fitted.terminals else -1 for t in (*grammar.terminals, "")]
    )
    resolved = [(cut, renumbered[terminal_of_part]) for cut, terminal_of_part, _ in kept]
    recuts = [_labelled_variants(cut, own, fitted) for cut, own in resolved]
    return TrainingSet(
        shapes=[usual.shape for usual, *_ in recuts],
        levels=[cut.levels for cut, _ in resolved],
        recuts=recuts,
        areas=[_areas_by_terminal(cut.overlap, own, fitted) for cut, own in resolved],
        weights=np.array([cut.weight for cut, *_ in kept]),
        grammar=fitted,
        unused=tuple(terminal for terminal in grammar.terminals if terminal not in fitted.terminals),
        too_coarse=dict(too_coarse),
        descriptors=[cut.descriptor for cut in cuts if cut.descriptor],
        up=cuts[0].up if len({cut.up for cut in cuts}) == 1 else None,
        points=[cut.points for cut, _ in resolved if cut.points],
    )


def _areas_by_terminal(overlap: RegionOverlap, terminal_of_part: Ints, grammar: Grammar) -> Floats:
    """(R, T + 1) areas, with the unlabelled last."""
    return overlap.areas @ np.eye(len(grammar.terminals) + 1)[terminal_of_part]


def _majority_terminals(areas: Floats) -> Ints:
    """A region that is much less labelled than its shape is context, so a scattering of labelled points is enough."""
    known, labelled = areas[:, :-1], areas[:, :-1].sum(axis=1)
    is_clear = (known.max(axis=1) > _MIN_PURITY * labelled) & (labelled > labelled.sum() * areas.sum(axis=1) / 2)
    return np.where(is_clear, known.argmax(axis=1), -1)


def _label_regions(overlap: RegionOverlap, terminal_of_part: Ints, grammar: Grammar) -> LabelledRegions:
    terminals = _majority_terminals(_areas_by_terminal(overlap, terminal_of_part, grammar))
    return LabelledRegions(overlap.regions, terminals, overlap.areas.toarray().argmax(axis=1))


def _labelled_variants(cut: PreparedExample, terminal_of_part: Ints, grammar: Grammar) -> list[RegionVariant]:
    """The usual way, and then the others that still teach something."""
    *coarser, finest = cut.overlap.at_levels(cut.levels, 1)
    ways = [finest, *coarser, *cut.variants]
    usual, *others = (RegionVariant(_label_regions(overlap, terminal_of_part, grammar), odds) for overlap, odds in ways)
    return [usual, *(recut for recut in others if (recut.shape.terminals >= 0).sum() > 1)]


def _skip_reason(terminals: Ints, areas: Floats, grammar: Grammar) -> str | None:
    if not areas[:, :-1].any():
        return "none of its labels is as fine as a terminal"
    if len(terminals) == 1 or (terminals < 0).all():
        return "its labels follow none of its groups, pieces or creases"
    for choice, covers in zip(grammar.choices, grammar.choice_covers, strict=True):
        if len(mixed := np.flatnonzero(covers[:, terminals[terminals >= 0]].any(axis=1))) > 1:
            return f"has both {choice[mixed[0]]} and {choice[mixed[1]]}, and the grammar allows only one of them"
    return None


def stratified_folds(has_terminal: Bools, count: int, rng: Generator) -> Ints:
    """(shapes,) a fold for each. Folds are equal in size, and each terminal's shapes are spread over them."""
    rarity = has_terminal / has_terminal.sum(axis=0)
    fold, held = np.full(len(rarity), -1), np.zeros((count, rarity.shape[1]))
    for shape in np.lexsort([rng.random(len(rarity)), -rarity.max(axis=1)]):
        sizes = np.bincount(fold[fold >= 0], minlength=count)
        crowding = np.where(sizes == sizes.min(), held @ rarity[shape], np.inf)
        fold[shape] = crowding.argmin()
        held[fold[shape]] += rarity[shape]
    return fold
