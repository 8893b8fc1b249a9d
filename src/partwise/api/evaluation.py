"""Predicted parts beside true ones, shape by shape, and the grammar in which to compare their labels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array

from partwise import defaults
from partwise.api.inputs import GrammarSource, LabelSource, ShapeSource, as_grammar, as_parts, as_shape
from partwise.api.output_files import check_output
from partwise.errors import PartwiseError, prefix_errors
from partwise.export.html import encode_difference_html
from partwise.geometry.triangles import element_weights
from partwise.grammar import Grammar, path_prefixes
from partwise.io.labels import bundled_grammars, read_grammar
from partwise.io.parts_file import PARTS_SUFFIX, read_parts
from partwise.io.read_options import AnyPath
from partwise.io.results import read_shape_beside
from partwise.io.writing import write_atomically
from partwise.metrics import LabellingScore, SplitScore, confusion_matrix, score_labelling, score_splits
from partwise.parts import Parts, Recognition
from partwise.shape import Bools, Floats, Ints, Shape


class _PartsPair(NamedTuple):
    """Two sets of parts of one shape. `shape` is None if it was not found, and the origins are for messages."""

    predicted: Parts
    truth: Parts
    shape: Shape | None
    predicted_origin: str
    truth_origin: str

    def overlaps(self) -> tuple[Ints, Ints, Ints]:
        """The predicted and the true part of each overlap of two, and (elements,) the overlap of each."""
        codes = self.predicted.part_of.astype(np.int64) * len(self.truth.parts) + self.truth.part_of
        overlaps, overlap_of = np.unique(codes, return_inverse=True)
        return overlaps // len(self.truth.parts), overlaps % len(self.truth.parts), overlap_of


class _OverlapLabels(NamedTuple):
    """One labelling of a shape: for each overlap of a true and a predicted part, this side's part and its label."""

    origin: str
    parts: Ints
    labels: list[str | None]

    def terminals(self, grammar: Grammar) -> Ints:
        with prefix_errors(self.origin):
            return grammar.terminal_indices(self.labels)


class _Comparison(NamedTuple):
    predicted: _OverlapLabels
    truth: _OverlapLabels
    areas: Floats
    recognition: Recognition | None
    known: Bools

    @property
    def overlap(self) -> Floats:
        """(true parts, predicted parts) shared areas, where the truth is `known`."""
        table = coo_array((self.areas * self.known, (self.truth.parts, self.predicted.parts))).toarray()
        if not table.any():
            raise PartwiseError(f"{self.truth.origin}: its parts have no area to score against")
        return table


def _compare_parts(pair: _PartsPair) -> _Comparison:
    guessed, meant, overlap_of = pair.overlaps()
    return _Comparison(
        _OverlapLabels(pair.predicted_origin, guessed, [pair.predicted.parts[index].label for index in guessed]),
        _OverlapLabels(pair.truth_origin, meant, [pair.truth.parts[index].label for index in meant]),
        np.bincount(overlap_of, element_weights(pair.shape) if pair.shape else None).astype(np.float64),
        pair.predicted.recognition,
        pair.truth.is_marked[meant],
    )


def _pairs_from_lists(
    predicted: Sequence[LabelSource], truth: Sequence[LabelSource], meshes: Sequence[ShapeSource]
) -> Iterator[_PartsPair]:
    if not len(predicted) == len(truth) == len(meshes):
        raise PartwiseError(f"there are {len(predicted)} predictions, {len(truth)} truths and {len(meshes)} meshes")
    for number, (guess, true, mesh) in enumerate(zip(predicted, truth, meshes, strict=True), 1):
        with prefix_errors(origin := f"shape {number}"):
            shape = as_shape(mesh)
            yield _PartsPair(as_parts(guess, shape), as_parts(true, shape), shape, origin, origin)


def _pairs_from_files(predicted: Path, truth: Path, warn: Callable[[str], None]) -> Iterator[_PartsPair]:
    for true_path, true in _read_ground_truth(truth):
        guess_path = predicted
        if predicted.is_dir():
            guess_path = predicted / (true_path.relative_to(truth) if truth.is_dir() else true_path.name)
        elif truth.is_dir():
            raise PartwiseError(f"{predicted}: is not a folder, and {truth} is one")
        guess = read_parts(guess_path)
        if len(guess.part_of) != len(true.part_of):
            size = f"{len(guess.part_of)} {guess.source.element}s"
            raise PartwiseError(f"{guess_path}: has {size}, but {true_path} has {len(true.part_of)}")
        if shape := read_shape_beside(true_path, true) or read_shape_beside(guess_path, guess):
            for path, parts in (true_path, true), (guess_path, guess):
                with prefix_errors(path):
                    parts.check_fits(shape)
        elif true.source.element == "point":
            warn(f"{true_path}: has no cloud beside it, so any points with no position count too")
        else:
            warn(f"{true_path}: has no mesh beside it, so its faces count equally and not by area")
        if true.made_by:
            warn(f"{true_path}: is a prediction, so this measures agreement and not accuracy")
        yield _PartsPair(guess, true, shape, str(guess_path), str(true_path))


def _read_ground_truth(truth: Path) -> Iterator[tuple[Path, Parts]]:
    """A named file is taken as it is. In a folder, predictions are passed over: they may be the ones to score."""
    if not truth.is_dir():
        yield truth, read_parts(truth)
        return
    found = False
    for path in sorted(truth.rglob(f"[!.]*{PARTS_SUFFIX}")):
        if (parts := read_parts(path)).made_by is None:
            found = True
            yield path, parts
    if not found:
        raise PartwiseError(f"{truth}: holds no true {PARTS_SUFFIX} files, which are those without made_by")


def _evaluation_grammar(
    comparisons: Sequence[_Comparison], given: GrammarSource | None, warn: Callable[[str], None]
) -> Grammar | None:
    """None for predictions that have no labels, such as `split`'s."""
    if not any(c.recognition for c in comparisons) and not _label_set(c.predicted for c in comparisons):
        return None
    if not _label_set(comparison.truth for comparison in comparisons):
        raise PartwiseError(f"{comparisons[0].truth.origin}: has no labels to score against")
    grammar = _default_grammar(comparisons) if given is None else as_grammar(given)
    inner = {*grammar.labels} - {*grammar.terminals}
    if coarse := _label_set(c.predicted for c in comparisons if c.recognition) & inner:
        warn("the predictions are of a coarser level, so the true labels are mapped up to theirs")
        highest = (next((label for label in path_prefixes(own) if label in coarse), own) for own in grammar.terminals)
        return Grammar(tuple(dict.fromkeys(highest)))
    return grammar


def _label_set(sides: Iterable[_OverlapLabels]) -> set[str]:
    return {label for side in sides for label in side.labels if label}


def _default_grammar(comparisons: Sequence[_Comparison]) -> Grammar:
    guessed = _label_set(comparison.predicted for comparison in comparisons)
    if any(comparison.recognition for comparison in comparisons):
        # The true categories count too, so that an object taken for another is wrong, and not an error.
        roots = {
            path_prefixes(label)[0] for label in guessed | _label_set(comparison.truth for comparison in comparisons)
        }
        every = (terminal for path in bundled_grammars().values() for terminal in read_grammar(path).terminals)
        bundled = Grammar(tuple(terminal for terminal in every if path_prefixes(terminal)[0] in roots))
        if bundled.terminals and guessed <= set(bundled.labels):
            return bundled
    meant = [[label for label in comparison.truth.labels if label] for comparison in comparisons]
    if not guessed:
        return Grammar.infer(meant)
    known = Grammar.infer([sorted(guessed)])

    def as_predicted(label: str) -> str:
        with suppress(PartwiseError):
            return known.find(label)
        return label

    return Grammar.infer([known.terminals, *(map(as_predicted, dict.fromkeys(labels)) for labels in meant)])


# MERGED: `evaluate`: predicted parts against true ones.


def evaluate(
    predicted: AnyPath | Sequence[LabelSource],
    truth: AnyPath | Sequence[LabelSource],
    meshes: Sequence[ShapeSource] | None = None,
    *,
    grammar: GrammarSource | None = None,
    warn: Callable[[str], None] = lambda line: None,
) -> LabellingScore | SplitScore:
    """Score predicted labels against true ones, by area or by point. True labels above a terminal are not counted.

    Predictions with no labels, such as `split`'s, are scored by how their parts match the true ones.

    Args:
        predicted, truth: two parts files, or two folders of them with the same relative paths.
            Or two lists, of `Parts` or of labels by face or point.
        meshes: the mesh or cloud of each item, where those are lists. A file's is looked for beside it.
        grammar: what finer labels map up to. By default the bundled models', or else the predicted labels.
        warn: hears of a true file that is a prediction, or has no mesh beside it.
    """
    if isinstance(predicted, str | PathLike) and isinstance(truth, str | PathLike):
        comparisons = [*map(_compare_parts, _pairs_from_files(Path(predicted), Path(truth), warn))]
    elif isinstance(predicted, Sequence) and isinstance(truth, Sequence) and meshes:
        comparisons = [*map(_compare_parts, _pairs_from_lists(predicted, truth, meshes))]
    else:
        raise PartwiseError("give two paths, or lists of the predictions, the truths and their meshes")

    found = [comparison.recognition for comparison in comparisons if comparison.recognition]
    if unknown := sum(own.category is None for own in found):
        warn(f"{unknown} of {len(comparisons)} objects were called unknown, and count as wrong")
    if (grammar := _evaluation_grammar(comparisons, grammar, warn)) is None:
        return score_splits([comparison.overlap for comparison in comparisons])
    tables = [
        confusion_matrix(c.truth.terminals(grammar), c.predicted.terminals(grammar), c.areas, grammar)
        for c in comparisons
    ]
    if not np.any(tables):
        raise PartwiseError(f"{comparisons[0].truth.origin}: none of its labels is as fine as a terminal")
    return score_labelling(tables, grammar)


# MERGED: `save_differences`: pages that show where predicted parts differ from true ones.


def save_differences(
    predicted: AnyPath,
    truth: AnyPath,
    output: AnyPath = defaults.OUTPUT_FOLDER,
    *,
    grammar: GrammarSource | None = None,
    force: bool = False,
) -> list[Path]:
    """Write `<stem>.diff.html` under `output` for each pair of files that `evaluate` scores. Returns their paths."""
    predicted, truth, comparisons, paths = Path(predicted), Path(truth), [], []
    for pair in _pairs_from_files(predicted, truth, _ignore_warning):
        if not pair.shape:
            raise PartwiseError(f"{pair.truth_origin}: has no mesh or cloud beside it to draw the differences on")
        true_path = Path(pair.truth_origin)
        stem = str(true_path.relative_to(truth) if truth.is_dir() else true_path.name).removesuffix(PARTS_SUFFIX)
        paths.append(Path(output, f"{stem}.diff.html"))
        check_output(paths[-1], None, force)
        comparisons.append(_compare_parts(pair))

    # The grammar depends on all the shapes, which are read again so that only one is in memory at a time.
    grammar = _evaluation_grammar(comparisons, grammar, _ignore_warning)
    for pair, comparison, path in zip(
        _pairs_from_files(predicted, truth, _ignore_warning), comparisons, paths, strict=True
    ):
        assert pair.shape
        guessed, meant = _terminal_labels(comparison, grammar) if grammar else _match_part_names(comparison, pair)
        with prefix_errors(pair.shape.name):
            page = encode_difference_html(pair.shape, pair.overlaps()[2], guessed, meant, comparison.recognition)
        write_atomically(path, page)
    return paths


def _ignore_warning(warning: str) -> None:
    """`evaluate` gives the warnings."""


def _terminal_labels(comparison: _Comparison, grammar: Grammar) -> tuple[list[str | None], list[str | None]]:
    labels = [*grammar.terminals, None]
    guessed, meant = (
        [labels[own] for own in side.terminals(grammar)] for side in (comparison.predicted, comparison.truth)
    )
    return guessed, meant


def _match_part_names(comparison: _Comparison, pair: _PartsPair) -> tuple[list[str | None], list[str | None]]:
    """A predicted part takes the name of the true one that it is matched with."""
    names = [pair.truth.name_of(index) for index in range(len(pair.truth.parts))]
    names = [name if names.count(name) == 1 else f"{name} ({index})" for index, name in enumerate(names)]
    shared = comparison.overlap
    ious = shared / (shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared).clip(1e-300)
    matches = zip(*linear_sum_assignment(ious, maximize=True), strict=True)
    matched = {guess: names[true] for true, guess in matches if shared[true, guess]}
    return (
        [matched.get(part, f"unmatched {pair.predicted.name_of(part)}") for part in comparison.predicted.parts],
        [names[part] if known else None for part, known in zip(comparison.truth.parts, comparison.known, strict=True)],
    )
