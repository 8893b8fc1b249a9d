"""`evaluate`: predicted parts against true ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from partwise.api.inputs import AnyPath, GrammarSource, Labels, Mesh, as_grammar, as_parts, as_shape
from partwise.errors import PartwiseError, blaming
from partwise.files.grammars import bundled_grammars, read_grammar
from partwise.files.meshes import READABLE_SUFFIXES, SHAPE_SUFFIXES, read_shape
from partwise.files.parts_file import PARTS_SUFFIX, read_parts
from partwise.geometry.triangles import element_weights
from partwise.grammar import Grammar, lineage
from partwise.metrics import NamingScore, SplitScore, confusion, score_naming, score_splits
from partwise.parts import Parts, Recognition
from partwise.shape import Bools, Floats, Ints, Shape


class _Side(NamedTuple):
    """One labelling of a shape: for each overlap of a true and a predicted part, this side's part and its label."""

    origin: str
    parts: Ints
    labels: list[str | None]

    def terminals(self, grammar: Grammar) -> Ints:
        with blaming(self.origin):
            return grammar.terminal_indices(self.labels)


class _Comparison(NamedTuple):
    predicted: _Side
    truth: _Side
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


def evaluate(
    predicted: AnyPath | Sequence[Labels],
    truth: AnyPath | Sequence[Labels],
    meshes: Sequence[Mesh] | None = None,
    *,
    grammar: GrammarSource | None = None,
    warn: Callable[[str], None] = lambda line: None,
) -> NamingScore | SplitScore:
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
        comparisons = list(_compare_files(Path(predicted), Path(truth), warn))
    elif isinstance(predicted, Sequence) and isinstance(truth, Sequence) and meshes:
        comparisons = list(_compare_lists(predicted, truth, meshes))
    else:
        raise PartwiseError("give two paths, or lists of the predictions, the truths and their meshes")

    found = [comparison.recognition for comparison in comparisons if comparison.recognition]
    if unknown := sum(own.category is None for own in found):
        warn(f"{unknown} of {len(comparisons)} objects were called unknown, and count as wrong")
    if not found and not _labels_of(comparison.predicted for comparison in comparisons):
        return score_splits([comparison.overlap for comparison in comparisons])
    if not _labels_of(comparison.truth for comparison in comparisons):
        raise PartwiseError(f"{comparisons[0].truth.origin}: has no labels to score against")
    grammar = _default_grammar(comparisons) if grammar is None else as_grammar(grammar)
    if coarse := _labels_of(c.predicted for c in comparisons if c.recognition) & {*grammar.labels} - {
        *grammar.terminals
    }:
        warn("the predictions are of a coarser level, so the true labels are mapped up to theirs")
        highest = (next((label for label in lineage(own) if label in coarse), own) for own in grammar.terminals)
        grammar = Grammar(tuple(dict.fromkeys(highest)))
    tables = [
        confusion(c.truth.terminals(grammar), c.predicted.terminals(grammar), c.areas, grammar) for c in comparisons
    ]
    if not np.any(tables):
        raise PartwiseError(f"{comparisons[0].truth.origin}: none of its labels is as fine as a terminal")
    return score_naming(tables, grammar)


def _compare_lists(
    predicted: Sequence[Labels], truth: Sequence[Labels], meshes: Sequence[Mesh]
) -> Iterator[_Comparison]:
    if not len(predicted) == len(truth) == len(meshes):
        raise PartwiseError(f"there are {len(predicted)} predictions, {len(truth)} truths and {len(meshes)} meshes")
    for number, (guess, true, mesh) in enumerate(zip(predicted, truth, meshes, strict=True), 1):
        with blaming(origin := f"shape {number}"):
            shape = as_shape(mesh)
            yield _compare(as_parts(guess, shape), as_parts(true, shape), element_weights(shape), origin, origin)


def _compare_files(predicted: Path, truth: Path, warn: Callable[[str], None]) -> Iterator[_Comparison]:
    for true_path, true in _true_files(truth):
        guess_path = predicted
        if predicted.is_dir():
            guess_path = predicted / (true_path.relative_to(truth) if truth.is_dir() else true_path.name)
        elif truth.is_dir():
            raise PartwiseError(f"{predicted}: is not a folder, and {truth} is one")
        guess = read_parts(guess_path)
        if len(guess.part_of) != len(true.part_of):
            size = f"{len(guess.part_of)} {guess.source.element}s"
            raise PartwiseError(f"{guess_path}: has {size}, but {true_path} has {len(true.part_of)}")
        if shape := _mesh_beside(true_path, true) or _mesh_beside(guess_path, guess):
            for path, parts in (true_path, true), (guess_path, guess):
                with blaming(path):
                    parts.check_fits(shape)
        elif true.source.element == "point":
            warn(f"{true_path}: has no cloud beside it, so any points with no position count too")
        else:
            warn(f"{true_path}: has no mesh beside it, so its faces count equally and not by area")
        if true.made_by:
            warn(f"{true_path}: is a prediction, so this measures agreement and not accuracy")
        areas = element_weights(shape) if shape else np.ones(len(true.part_of))
        yield _compare(guess, true, areas, str(guess_path), str(true_path))


def _true_files(truth: Path) -> Iterator[tuple[Path, Parts]]:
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


def _mesh_beside(path: Path, parts: Parts) -> Shape | None:
    suffixes = [Path(parts.source.name).suffix, *SHAPE_SUFFIXES, *map(str.upper, SHAPE_SUFFIXES)]
    meshes = (path.with_name(path.name.removesuffix(PARTS_SUFFIX) + suffix) for suffix in suffixes)
    return next(
        (read_shape(mesh) for mesh in meshes if mesh.suffix.lower() in READABLE_SUFFIXES and mesh.is_file()), None
    )


def _compare(guess: Parts, true: Parts, areas: Floats, guess_origin: str, true_origin: str) -> _Comparison:
    overlaps, overlap_of = np.unique(
        guess.part_of.astype(np.int64) * len(true.parts) + true.part_of, return_inverse=True
    )
    guessed, meant = np.divmod(overlaps, len(true.parts))
    return _Comparison(
        _Side(guess_origin, guessed, [guess.parts[index].label for index in guessed]),
        _Side(true_origin, meant, [true.parts[index].label for index in meant]),
        np.bincount(overlap_of, areas).astype(np.float64),
        guess.recognition,
        true.is_marked[meant],
    )


def _labels_of(sides: Iterable[_Side]) -> set[str]:
    return {label for side in sides for label in side.labels if label}


def _default_grammar(comparisons: Sequence[_Comparison]) -> Grammar:
    guessed = _labels_of(comparison.predicted for comparison in comparisons)
    if any(comparison.recognition for comparison in comparisons):
        # The true categories count too, so that an object taken for another is wrong, and not an error.
        roots = {lineage(label)[0] for label in guessed | _labels_of(comparison.truth for comparison in comparisons)}
        every = (terminal for path in bundled_grammars().values() for terminal in read_grammar(path).terminals)
        bundled = Grammar(tuple(terminal for terminal in every if lineage(terminal)[0] in roots))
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
