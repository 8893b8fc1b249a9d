"""Examples as labelled regions in one grammar, and their division into folds."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.sparse import coo_array

from partwise.errors import PartwiseError, blaming
from partwise.geometry.triangles import face_areas
from partwise.grammar import Grammar
from partwise.naming.regions import Regions, find_regions
from partwise.parts import Example
from partwise.shape import Bools, Floats, Ints

MOST_TERMINALS = 500
PURE = 0.6
"""A region takes a terminal only if that holds this much of its area. A more mixed region is context."""


@dataclass(frozen=True, eq=False)
class LabelledRegions:
    """`terminals` is (R,), with -1 for a region that is only context. `parts` is (R,), equal within one instance."""

    regions: Regions
    terminals: Ints
    parts: Ints

    def __getitem__(self, chosen: Ints | Bools) -> Self:
        return type(self)(self.regions[chosen], self.terminals[chosen], self.parts[chosen])

    def with_regions(self, regions: Regions) -> Self:
        return type(self)(regions, self.terminals, self.parts)

    def under(self, grammar: Grammar) -> Bools:
        """(labels, R): whether the region lies at or below the label."""
        return grammar.covers[:, self.terminals] & (self.terminals >= 0)


class TrainingSet(NamedTuple):
    """`grammar` has only the terminals that `shapes` use. `unused` are the others of the grammar that was given.

    `areas` has, for each shape, (R, T + 1) its area by region and true terminal, with unlabelled area last.
    `weights` is (shapes,), from the examples. `too_coarse` counts the examples that give a part each inner label.
    """

    shapes: list[LabelledRegions]
    areas: list[Floats]
    weights: Floats
    grammar: Grammar
    unused: tuple[str, ...]
    too_coarse: dict[str, int]

    @property
    def has_terminal(self) -> Bools:
        """(shapes, T)."""
        return np.array([np.isin(range(len(self.grammar.terminals)), shape.terminals) for shape in self.shapes])


class _Cut(NamedTuple):
    """What is kept of an example once its mesh is let go. `areas` is (R, parts)."""

    origin: str
    weight: float
    regions: Regions
    labels: list[str | None]
    areas: coo_array


def gather_training_set(
    examples: Iterable[Example], grammar: Grammar | None, skipped: Callable[[str, str], None]
) -> TrainingSet:
    """Cut each example into regions and resolve its labels. One that teaches nothing goes to `skipped`, with why."""
    cuts = [_cut(example) for example in examples]
    if not cuts:
        raise PartwiseError("no examples were given")
    if grammar is None:
        if not any(labels := [[label for label in cut.labels if label] for cut in cuts]):
            raise PartwiseError(f"{cuts[0].origin}: has no labels, and no other example has any")
        grammar = Grammar.infer(labels)
    if (count := len(grammar.terminals)) > MOST_TERMINALS:
        raise PartwiseError(f"there are {count} different labels, and a model can have at most {MOST_TERMINALS}")

    kept, problem = [], ""
    too_coarse: Counter[str] = Counter()
    for cut in cuts:
        with blaming(cut.origin):
            terminal_of_part = grammar.terminal_indices(cut.labels)
        context = (cut.labels[part] for part in np.flatnonzero(terminal_of_part < 0))
        too_coarse.update(sorted({grammar.find(label) for label in context if label}))
        areas = cut.areas @ np.eye(len(grammar.terminals) + 1)[terminal_of_part]
        terminals = np.where(areas[:, :-1].max(axis=1) > PURE * areas.sum(axis=1), areas.argmax(axis=1), -1)
        if reason := _why_useless(terminals, areas, grammar):
            skipped(cut.origin, reason)
            problem = f"{cut.origin}: {reason}"
        else:
            kept.append((cut, areas, terminals))
    if not kept:
        raise PartwiseError(f"{problem}; no example is usable")

    fitted = grammar.fitted_to([{grammar.terminals[t] for t in terminals if t >= 0} for *_, terminals in kept])
    if len(fitted.terminals) < 2:
        raise PartwiseError(f"{kept[0][0].origin}: the examples' only label is {fitted.terminals[0]}; two are needed")
    renumbered = np.array(
        [fitted.terminals.index(t) if t in fitted.terminals else -1 for t in (*grammar.terminals, "")]
    )
    return TrainingSet(
        shapes=[LabelledRegions(cut.regions, renumbered[t], cut.areas.toarray().argmax(axis=1)) for cut, _, t in kept],
        areas=[areas @ np.eye(len(fitted.terminals) + 1)[renumbered] for _, areas, _ in kept],
        weights=np.array([cut.weight for cut, *_ in kept]),
        grammar=fitted,
        unused=tuple(terminal for terminal in grammar.terminals if terminal not in fitted.terminals),
        too_coarse=dict(too_coarse),
    )


def _cut(example: Example) -> _Cut:
    with blaming(example.origin):
        regions, region_of = find_regions(example.shape)
        labels = [part.label for part in example.parts.parts]
        if garbled := [label for label in labels if label and "\N{REPLACEMENT CHARACTER}" in label]:
            raise PartwiseError(f"the name {garbled[0]!r} is not UTF-8 text; save the file as UTF-8")
    areas = face_areas(example.shape)
    table = coo_array((areas / areas.sum(), (region_of, example.parts.part_of)), shape=(len(regions), len(labels)))
    table.sum_duplicates()
    return _Cut(example.origin, example.weight, regions, labels, table)


def _why_useless(terminals: Ints, areas: Floats, grammar: Grammar) -> str | None:
    if not areas[:, :-1].any():
        return "none of its labels is as fine as a terminal"
    if len(terminals) == 1 or (terminals < 0).all():
        return "its parts are not separate groups, nodes or pieces"
    for choice, covers in zip(grammar.choices, grammar.choice_covers, strict=True):
        if len(mixed := np.flatnonzero(covers[:, terminals[terminals >= 0]].any(axis=1))) > 1:
            return f"has both {choice[mixed[0]]} and {choice[mixed[1]]}, and the grammar allows only one of them"
    return None


def balanced_folds(has_terminal: Bools, count: int, rng: Generator) -> Ints:
    """(shapes,) a fold for each. Folds are equal in size, and each terminal's shapes are spread over them."""
    rarity = has_terminal / has_terminal.sum(axis=0)
    fold, held = np.full(len(rarity), -1), np.zeros((count, rarity.shape[1]))
    for shape in np.lexsort([rng.random(len(rarity)), -rarity.max(axis=1)]):
        sizes = np.bincount(fold[fold >= 0], minlength=count)
        crowding = np.where(sizes == sizes.min(), held @ rarity[shape], np.inf)
        fold[shape] = crowding.argmin()
        held[fold[shape]] += rarity[shape]
    return fold
