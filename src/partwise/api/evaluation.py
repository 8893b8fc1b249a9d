"""`evaluate` and `save_differences`: predicted parts against true ones, as scores and as pages."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from partwise import defaults
from partwise.api.inputs import GrammarSource, LabelSource, ShapeSource, as_grammar, as_parts, as_shape
from partwise.api.output_files import check_replaceable
from partwise.errors import OnNote, PartwiseError, prefix_errors
from partwise.geometry.triangles import element_weights
from partwise.grammar import Grammar, path_prefixes
from partwise.io.labels import bundled_grammars, read_grammar
from partwise.io.parts_file import PARTS_SUFFIX, read_parts
from partwise.io.read_options import AnyPath
from partwise.io.results import read_shape_beside
from partwise.io.writing import check_writable, write_atomically
from partwise.metrics import LabellingScore, SplitScore, confusion_matrix, score_labelling, score_splits
from partwise.parts import Parts, Recognition
from partwise.shape import Bools, Floats, Ints, Shape


class _Side(NamedTuple):
    """The prediction's or the truth's part and label in each overlap of a predicted and a true part."""

    origin: str
    parts: Ints
    labels: list[str | None]

    def terminals(self, grammar: Grammar) -> Ints:
        with prefix_errors(self.origin):
            return grammar.terminal_indices(self.labels)


class _Comparison(NamedTuple):
    """One shape, reduced to the (overlaps,) areas of its predicted and true parts, and whether the truth is known."""

    predicted: _Side
    truth: _Side
    areas: Floats
    is_known: Bools
    recognition: Recognition | None

    def contingency_table(self) -> Floats:
        """(true parts, predicted parts) areas in common, where the truth is known."""
        table = coo_array((self.areas * self.is_known, (self.truth.parts, self.predicted.parts))).toarray()
        if not table.any():
            raise PartwiseError(f"{self.truth.origin}: its parts have no area to score against")
        return table


class _PartsPair(NamedTuple):
    """Two sets of parts of one shape. `shape` is None if it was not found, and the origins are for messages."""

    predicted: Parts
    truth: Parts
    shape: Shape | None
    predicted_origin: str
    truth_origin: str

    def overlaps(self) -> tuple[Ints, Ints]:
        """A key for each overlap of a predicted and a true part, and (elements,) the overlap of each element."""
        keys = self.predicted.part_of.astype(np.int64) * len(self.truth.parts) + self.truth.part_of
        return np.unique(keys, return_inverse=True)

    def compare(self) -> _Comparison:
        keys, overlap_of = self.overlaps()
        predicted, true = np.divmod(keys, len(self.truth.parts))
        return _Comparison(
            _Side(self.predicted_origin, predicted, [self.predicted.parts[index].label for index in predicted]),
            _Side(self.truth_origin, true, [self.truth.parts[index].label for index in true]),
            np.bincount(overlap_of, element_weights(self.shape) if self.shape else None).astype(np.float64),
            self.truth.is_marked[true],
            self.predicted.recognition,
        )


def evaluate(
    predicted: AnyPath | Sequence[LabelSource],
    truth: AnyPath | Sequence[LabelSource],
    meshes: Sequence[ShapeSource] | None = None,
    *,
    grammar: GrammarSource | None = None,
    warn: OnNote = lambda line: None,
) -> LabellingScore | SplitScore:
    """Score predicted labels against true ones, by area or by point. True labels above a terminal are not counted.

    Predictions with no labels, such as `split`'s, are scored by how their parts match the true ones.

    Args:
        predicted, truth: two parts files, or two folders of them with the same relative paths.
            Or two lists, of `Parts` or of labels by face or point.
        meshes: the mesh or cloud of each item, where those are lists. A file's is looked for beside it.
        grammar: what finer labels map up to. By default the bundled models', or else the predicted labels.
        warn: is given a line for a true file that is a prediction, or has no mesh beside it.
    """
    if isinstance(predicted, str | PathLike) and isinstance(truth, str | PathLike):
        pairs = _pairs_from_files(Path(predicted), Path(truth), warn)
    elif isinstance(predicted, Sequence) and isinstance(truth, Sequence) and meshes:
        pairs = _pairs_from_lists(predicted, truth, meshes)
    else:
        raise PartwiseError("give two paths, or lists of the predictions, the truths and their meshes")
    comparisons = [pair.compare() for pair in pairs]
    if unknown := sum(c.recognition.category is None for c in comparisons if c.recognition):
        warn(f"{unknown} of {len(comparisons)} objects were called unknown, and count as wrong")
    if (grammar := _evaluation_grammar(comparisons, grammar, warn)) is None:
        return score_splits([comparison.contingency_table() for comparison in comparisons])
    tables = [
        confusion_matrix(c.truth.terminals(grammar), c.predicted.terminals(grammar), c.areas, grammar)
        for c in comparisons
    ]
    if not np.any(tables):
        raise PartwiseError(f"{comparisons[0].truth.origin}: none of its labels is as fine as a terminal")
    return score_labelling(tables, grammar)


def save_differences(
    predicted: AnyPath,
    truth: AnyPath,
    output: AnyPath = defaults.OUTPUT_FOLDER,
    *,
    grammar: GrammarSource | None = None,
    force: bool = False,
) -> list[Path]:
    """Write `<stem>.diff.html` under `output` for each pair of files that `evaluate` scores. Returns their paths."""
    from partwise.export.html import encode_difference_html  # Scores alone should not wait for Pillow.

    predicted, truth, comparisons, paths = Path(predicted), Path(truth), [], []
    for pair in _pairs_from_files(predicted, truth):
        if not pair.shape:
            raise PartwiseError(f"{pair.truth_origin}: has no mesh or cloud beside it to draw the differences on")
        stem = str(_within(Path(pair.truth_origin), truth)).removesuffix(PARTS_SUFFIX)
        check_writable(path := Path(output, f"{stem}.diff.html"))
        check_replaceable(path, force)
        paths.append(path)
        comparisons.append(pair.compare())

    # The grammar depends on all the shapes, which are read again so that only one is in memory at a time.
    grammar = _evaluation_grammar(comparisons, grammar)
    for pair, comparison, path in zip(_pairs_from_files(predicted, truth), comparisons, paths, strict=True):
        assert pair.shape
        if grammar:
            labels = [*grammar.terminals, None]
            predicted_names = [labels[index] for index in comparison.predicted.terminals(grammar)]
            true_names = [labels[index] for index in comparison.truth.terminals(grammar)]
        else:
            predicted_names, true_names = _match_part_names(comparison, pair)
        _, overlap_of = pair.overlaps()
        with prefix_errors(pair.shape.name):
            page = encode_difference_html(pair.shape, overlap_of, predicted_names, true_names, comparison.recognition)
        write_atomically(path, page)
    return paths


def _pairs_from_lists(
    predicted: Sequence[LabelSource], truth: Sequence[LabelSource], meshes: Sequence[ShapeSource]
) -> Iterator[_PartsPair]:
    if not len(predicted) == len(truth) == len(meshes):
        raise PartwiseError(f"there are {len(predicted)} predictions, {len(truth)} truths and {len(meshes)} meshes")
    for number, (prediction, true, mesh) in enumerate(zip(predicted, truth, meshes, strict=True), 1):
        with prefix_errors(origin := f"shape {number}"):
            shape = as_shape(mesh)
            yield _PartsPair(as_parts(prediction, shape), as_parts(true, shape), shape, origin, origin)


def _pairs_from_files(predicted: Path, truth: Path, warn: OnNote = lambda line: None) -> Iterator[_PartsPair]:
    for true_path, true in _read_ground_truth(truth):
        if truth.is_dir() and not predicted.is_dir():
            raise PartwiseError(f"{predicted}: is not a folder, and {truth} is one")
        prediction = read_parts(path := predicted / _within(true_path, truth) if predicted.is_dir() else predicted)
        if len(prediction.part_of) != len(true.part_of):
            size = f"{len(prediction.part_of)} {prediction.source.element}s"
            raise PartwiseError(f"{path}: has {size}, but {true_path} has {len(true.part_of)}")
        if shape := read_shape_beside(true_path, true) or read_shape_beside(path, prediction):
            for origin, parts in (true_path, true), (path, prediction):
                with prefix_errors(origin):
                    parts.check_fits(shape)
        elif true.source.element == "point":
            warn(f"{true_path}: has no cloud beside it, so any points with no position count too")
        else:
            warn(f"{true_path}: has no mesh beside it, so its faces count equally and not by area")
        if true.made_by:
            warn(f"{true_path}: is a prediction, so this measures agreement and not accuracy")
        yield _PartsPair(prediction, true, shape, str(path), str(true_path))


def _within(file: Path, given: Path) -> Path:
    """The path of a file below the folder that was given, or its name if it was given itself."""
    return file.relative_to(given if given.is_dir() else given.parent)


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
    comparisons: Sequence[_Comparison], given: GrammarSource | None, warn: OnNote = lambda line: None
) -> Grammar | None:
    """The grammar in which labels are compared. None for predictions that have no labels, such as `split`'s."""
    if not any(c.recognition for c in comparisons) and not _label_set(c.predicted for c in comparisons):
        return None
    if not _label_set(c.truth for c in comparisons):
        raise PartwiseError(f"{comparisons[0].truth.origin}: has no labels to score against")
    grammar = _default_grammar(comparisons) if given is None else as_grammar(given)
    non_terminals = set(grammar.labels) - set(grammar.terminals)
    if coarse := _label_set(c.predicted for c in comparisons if c.recognition) & non_terminals:
        warn("the predictions are of a coarser level, so the true labels are mapped up to theirs")
        mapped = (next(filter(coarse.__contains__, path_prefixes(label)), label) for label in grammar.terminals)
        return Grammar(tuple(dict.fromkeys(mapped)))
    return grammar


def _default_grammar(comparisons: Sequence[_Comparison]) -> Grammar:
    """The bundled models' grammar if they made the predictions, or else one that is inferred from the labels."""
    predicted = _label_set(c.predicted for c in comparisons)
    if any(c.recognition for c in comparisons):
        # The true categories count too, so that an object taken for another is wrong, and not an error.
        roots = {path_prefixes(label)[0] for label in predicted | _label_set(c.truth for c in comparisons)}
        terminals = (label for path in bundled_grammars().values() for label in read_grammar(path).terminals)
        bundled = Grammar(tuple(label for label in terminals if path_prefixes(label)[0] in roots))
        if bundled.terminals and predicted <= set(bundled.labels):
            return bundled
    true_labels = [[label for label in c.truth.labels if label] for c in comparisons]
    if not predicted:
        return Grammar.infer(true_labels)
    known = Grammar.infer([sorted(predicted)])

    def as_predicted(label: str) -> str:
        with suppress(PartwiseError):
            return known.find(label)
        return label

    return Grammar.infer([known.terminals, *(map(as_predicted, dict.fromkeys(labels)) for labels in true_labels)])


def _label_set(sides: Iterable[_Side]) -> set[str]:
    return {label for side in sides for label in side.labels if label}


def _match_part_names(comparison: _Comparison, pair: _PartsPair) -> tuple[list[str | None], list[str | None]]:
    """Each overlap's predicted and true name. A predicted part takes that of its Hungarian match by IoU."""
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    names, is_marked = [pair.truth.name_of(index) for index in range(len(pair.truth.parts))], pair.truth.is_marked
    names = [name if names.count(name) == 1 else f"{name} ({index})" for index, name in enumerate(names)]
    common = comparison.contingency_table()
    union = common.sum(axis=1, keepdims=True) + common.sum(axis=0) - common
    matches = zip(*linear_sum_assignment(common / np.where(union > 0, union, 1), maximize=True), strict=True)
    matched = {predicted: names[true] for true, predicted in matches if common[true, predicted]}
    return (
        [matched.get(part, f"unmatched {pair.predicted.name_of(part)}") for part in comparison.predicted.parts],
        [names[part] if is_marked[part] else None for part in comparison.truth.parts],
    )
