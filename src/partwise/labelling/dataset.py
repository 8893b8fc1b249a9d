"""Training data: examples oversegmented as `label` would, in each form that a shape may come in, and then labelled."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.sparse import coo_array

from partwise.errors import OnSkip, PartwiseError, prefix_errors
from partwise.geometry.mesh import weld_and_ungroup
from partwise.geometry.outliers import find_outliers, retract_outliers
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import element_weights
from partwise.grammar import Grammar
from partwise.labelling import regions
from partwise.labelling.card import LabellingCard
from partwise.labelling.features import RegionFeatures, region_features
from partwise.labelling.orientation import ShapeDescriptor, sample_descriptor_points, shape_descriptor
from partwise.labelling.paper.clouds import DenseRegions
from partwise.labelling.regions import Oversegmentation, Regions
from partwise.metrics import LabellingScore
from partwise.parts import Example
from partwise.shape import Bools, Floats, Ints, Shape

_FUSED_WEIGHT, _COMPONENTS_WEIGHT, _CLOUD_WEIGHT = 0.18, 0.5, 0.09
"""How often a form is drawn, for each time that the example is drawn as it came."""
_CLOUD_POINTS = 6000
_MAX_EXAMPLES_WITH_VARIANTS = 32
"""Only the first so many examples are segmented in other forms too, as each takes about a second."""
_MAX_TERMINALS = 500
_MIN_PURITY = 0.6
"""A region takes a terminal only if that holds this much of its labelled area. A more mixed region is context."""
_INVALID_UTF8 = re.compile(r"\\x[89a-f]|\ufffd")


class LabelledFeatures(NamedTuple):
    """A training sample. `terminals` and `parts` are as in `LabelledRegions`."""

    features: RegionFeatures
    terminals: Ints
    parts: Ints


@dataclass(frozen=True, eq=False)
class LabelledRegions:
    """`terminals` is (R,), with -1 for a region that is only context. `parts` is (R,), equal within one instance."""

    regions: Regions
    terminals: Ints
    parts: Ints

    def __getitem__(self, chosen: Ints | Bools) -> Self:
        return type(self)(self.regions[chosen], self.terminals[chosen], self.parts[chosen])

    def under(self, grammar: Grammar) -> Bools:
        """(labels, R): whether the region lies at or below the label."""
        return grammar.covers[:, self.terminals] & (self.terminals >= 0)

    def to_features(self) -> LabelledFeatures:
        return LabelledFeatures(region_features(self.regions), self.terminals, self.parts)


class RegionOverlap(NamedTuple):
    """Regions, the (R, parts) fraction of the shape's area that each has of each true part, and a sampling weight."""

    regions: Regions
    areas: coo_array
    weight: float


class PreparedExample(NamedTuple):
    """What is kept of an example, in place of its mesh.

    Attributes:
        overlaps: at each of `levels`, coarsest first. Their weights add up to 1.
        variants: likewise, for each other form of the shape.
        up: the axis that its file declares.
    """

    origin: str
    weight: float
    labels: list[str | None]
    overlaps: list[RegionOverlap]
    levels: Ints
    variants: list[RegionOverlap]
    descriptor: ShapeDescriptor | None
    up: str | None
    points: DenseRegions | None

    @property
    def overlap(self) -> RegionOverlap:
        """Of the regions that `label` would use."""
        return self.overlaps[-1]


class TrainingSet(NamedTuple):
    """Examples in one grammar, which has only the terminals that they use. `unused` are the given grammar's others.

    Attributes:
        variants: for each example, its oversegmentations and their sampling weights. The first is `label`'s.
        levels: for each example, the (L, R) levels of that first one.
        areas: for each example, (R, T + 1) its area by region and true terminal, with unlabelled area last.
        weights: (examples,).
        too_coarse: how many examples give a part each inner label.
        descriptors: of the first few examples.
        up: the axis that all their files declare, if they do.
        points: of each example, if they were asked for.
    """

    variants: list[list[tuple[LabelledRegions, float]]]
    levels: list[Ints]
    areas: list[Floats]
    weights: Floats
    grammar: Grammar
    unused: tuple[str, ...]
    too_coarse: dict[str, int]
    descriptors: list[ShapeDescriptor]
    up: str | None
    points: list[DenseRegions]

    @property
    def shapes(self) -> list[LabelledRegions]:
        """Each example with the regions that `label` would use."""
        return [shape for (shape, _), *_ in self.variants]

    @property
    def has_terminal(self) -> Bools:
        """(examples, T)."""
        return np.array([np.isin(range(len(self.grammar.terminals)), shape.terminals) for shape in self.shapes])

    def card(self, name: str, seed: int, expected: LabellingScore | None, preset: str) -> LabellingCard:
        counts = dict(zip(self.grammar.terminals, self.has_terminal.sum(axis=0).tolist(), strict=True))
        return LabellingCard(name, seed, counts | dict.fromkeys(self.unused, 0), self.too_coarse, expected, preset)


def build_training_set(
    examples: Iterable[Example], grammar: Grammar | None, skipped: OnSkip, effort: float = 1, with_points: bool = False
) -> TrainingSet:
    """Oversegment each example and resolve its labels. `skipped` is given each unusable one's origin, and why."""
    limit = effort * _MAX_EXAMPLES_WITH_VARIANTS
    prepared = [prepare_example(example, index < limit, with_points) for index, example in enumerate(examples)]
    # The few examples that have variants stand in for the rest.
    scale = sum(item.weight for item in prepared) / (sum(item.weight for item in prepared if item.variants) or 1)
    for item in prepared:
        item.variants[:] = [variant._replace(weight=variant.weight * scale) for variant in item.variants]
    return assemble_training_set(prepared, grammar, skipped)


def prepare_example(example: Example, in_other_forms: bool, with_points: bool = False) -> PreparedExample:
    """Oversegment an example. `in_other_forms` adds its descriptor, and a mesh's fused, divided and sampled forms."""
    shape, part_of = retract_outliers(example.shape), example.parts.part_of
    labels = [part.label for part in example.parts.parts]
    with prefix_errors(example.origin):
        if garbled := [label for label in labels if label and _INVALID_UTF8.search(label)]:
            raise PartwiseError(f"the name {garbled[0]!r} is not UTF-8 text; save the file as UTF-8")
        segments = regions.oversegment_shape(shape)
        # A scanner's zeros may be most of a cloud, and would all count for the point that they were moved to.
        areas = element_weights(shape) * (~find_outliers(example.shape) if shape.is_cloud else 1)
        overlaps = region_overlaps(segments, areas, part_of, len(labels), 1)
        variants = _other_forms(shape, part_of, len(labels)) if in_other_forms and not shape.is_cloud else []
        descriptor = shape_descriptor(sample_descriptor_points(shape)) if in_other_forms else None
        points = DenseRegions.of(shape, segments) if with_points else None
    origin, weight = example.origin, example.weight
    return PreparedExample(origin, weight, labels, overlaps, segments.levels, variants, descriptor, shape.up, points)


def region_overlaps(
    segments: Oversegmentation, areas: Floats, part_of: Ints, parts: int, weight: float
) -> list[RegionOverlap]:
    """One for each level, with an equal part of `weight`. `areas` and `part_of` are by face or by point."""
    finest = coo_array((areas / areas.sum(), (segments.region_of.clip(0), part_of)), (len(segments.regions), parts))
    finest.sum_duplicates()
    overlaps, weight = [], weight / len(segments.levels)
    for level in segments.levels[:-1]:
        merged = coo_array((finest.data, (level[finest.row], finest.col)), (level.max() + 1, parts))
        overlaps.append(RegionOverlap(segments.regions.merge(level), merged, weight))
    return [*overlaps, RegionOverlap(segments.regions, finest, weight)]


def assemble_training_set(examples: Sequence[PreparedExample], grammar: Grammar | None, skipped: OnSkip) -> TrainingSet:
    """Resolve the examples' labels in the grammar, which by default is inferred from them."""
    if not examples:
        raise PartwiseError("no examples were given")
    if grammar is None:
        if not any(labels := [[label for label in example.labels if label] for example in examples]):
            raise PartwiseError(f"{examples[0].origin}: has no labels, and no other example has any")
        grammar = Grammar.infer(labels)
    if (count := len(grammar.terminals)) > _MAX_TERMINALS:
        raise PartwiseError(f"there are {count} different labels, and a model can have at most {_MAX_TERMINALS}")

    usable, used_terminals, too_coarse, problem = [], [], Counter[str](), ""
    for example in examples:
        with prefix_errors(example.origin):
            terminal_of_part = grammar.terminal_indices(example.labels)
        context = (example.labels[part] for part in np.flatnonzero(terminal_of_part < 0))
        too_coarse.update(sorted({grammar.find(label) for label in context if label}))
        areas = _areas_by_terminal(example.overlap, terminal_of_part, grammar)
        terminals = _majority_terminals(areas)
        if reason := _skip_reason(terminals, areas, grammar):
            skipped(example.origin, reason)
            problem = f"{example.origin}: {reason}"
        else:
            usable.append((example, terminal_of_part))
            used_terminals.append({grammar.terminals[terminal] for terminal in terminals if terminal >= 0})
    if not usable:
        raise PartwiseError(f"{problem}; no example is usable")

    fitted = grammar.fitted_to(used_terminals)
    if len(names := fitted.terminals) < 2:
        raise PartwiseError(f"{usable[0][0].origin}: the examples' only label is {names[0]}; two are needed")
    renumbered = np.array([names.index(name) if name in names else -1 for name in (*grammar.terminals, "")])
    usable = [(example, renumbered[terminal_of_part]) for example, terminal_of_part in usable]
    return TrainingSet(
        variants=[_label_variants(example, terminal_of_part, fitted) for example, terminal_of_part in usable],
        levels=[example.levels for example, _ in usable],
        areas=[_areas_by_terminal(example.overlap, terminal_of_part, fitted) for example, terminal_of_part in usable],
        weights=np.array([example.weight for example, _ in usable]),
        grammar=fitted,
        unused=tuple(name for name in grammar.terminals if name not in names),
        too_coarse=dict(too_coarse),
        descriptors=[example.descriptor for example in examples if example.descriptor],
        up=examples[0].up if len({example.up for example in examples}) == 1 else None,
        points=[example.points for example, _ in usable if example.points],
    )


def stratified_folds(has_terminal: Bools, count: int, rng: Generator) -> Ints:
    """(examples,) folds of equal size, by greedy multi-label stratification: examples of rare terminals go first."""
    rarity = has_terminal / has_terminal.sum(axis=0)
    fold, held = np.full(len(rarity), -1), np.zeros((count, rarity.shape[1]))
    for example in np.lexsort([rng.random(len(rarity)), -rarity.max(axis=1)]):
        sizes = np.bincount(fold[fold >= 0], minlength=count)
        fold[example] = np.where(sizes == sizes.min(), held @ rarity[example], np.inf).argmin()
        held[fold[example]] += rarity[example]
    return fold


def _other_forms(mesh: Shape, part_of: Ints, parts: int) -> list[RegionOverlap]:
    if regions.has_modelled_parts(mesh):
        segments, weight = regions.oversegment_by_split(weld_and_ungroup(mesh)), _FUSED_WEIGHT
    else:
        segments, weight = regions.oversegment_by_components(mesh), _COMPONENTS_WEIGHT
    overlaps = region_overlaps(segments, element_weights(mesh), part_of, parts, weight)
    points, _, face = sample_surface(mesh, _CLOUD_POINTS, np.random.default_rng(0))
    segments = regions.oversegment_by_split(cloud := Shape.from_points(points))
    return overlaps + region_overlaps(segments, element_weights(cloud), part_of[face], parts, _CLOUD_WEIGHT)


def _label_variants(
    example: PreparedExample, terminal_of_part: Ints, grammar: Grammar
) -> list[tuple[LabelledRegions, float]]:
    """The regions that `label` would use, and then the other oversegmentations that have two labelled regions."""
    variants = list[tuple[LabelledRegions, float]]()
    for overlap in example.overlap, *example.overlaps[:-1], *example.variants:
        terminals = _majority_terminals(_areas_by_terminal(overlap, terminal_of_part, grammar))
        if not variants or (terminals >= 0).sum() > 1:
            parts = overlap.areas.toarray().argmax(axis=1)
            variants.append((LabelledRegions(overlap.regions, terminals, parts), overlap.weight))
    return variants


def _areas_by_terminal(overlap: RegionOverlap, terminal_of_part: Ints, grammar: Grammar) -> Floats:
    """(R, T + 1) areas, with the unlabelled last."""
    return overlap.areas @ np.eye(len(grammar.terminals) + 1)[terminal_of_part]


def _majority_terminals(areas: Floats) -> Ints:
    """(R,) A region is context only if it is mixed, or much less labelled than its shape, so sparse labels suffice."""
    known, labelled = areas[:, :-1], areas[:, :-1].sum(axis=1)
    is_clear = (known.max(axis=1) > _MIN_PURITY * labelled) & (labelled > labelled.sum() * areas.sum(axis=1) / 2)
    return np.where(is_clear, known.argmax(axis=1), -1)


def _skip_reason(terminals: Ints, areas: Floats, grammar: Grammar) -> str | None:
    if not areas[:, :-1].any():
        return "none of its labels is as fine as a terminal"
    if len(terminals) == 1 or (terminals < 0).all():
        return "its labels follow none of its groups, pieces or creases"
    for choice, covers in zip(grammar.choices, grammar.choice_covers, strict=True):
        if len(mixed := np.flatnonzero(covers[:, terminals[terminals >= 0]].any(axis=1))) > 1:
            return f"has both {choice[mixed[0]]} and {choice[mixed[1]]}, and the grammar allows only one of them"
    return None
