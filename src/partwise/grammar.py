"""The label grammar: a tree of label paths, such as `chair/chair_base/regular_leg_base/leg`."""

import difflib
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError, prefix_errors

ROOT = ""  # The label above all others, so that `seat` and `leg` make a tree without a word in front.
_MIN_EXAMPLES_FOR_CHOICE = 6  # With fewer examples of a label, its children may have stayed apart by coincidence.

_CHOICE_LINE = re.compile(r"\s*one[\s_-]of\s*:(.*)", re.IGNORECASE)
_REPEAT_LINE = re.compile(r"\s*several\s*:(.*\S)", re.IGNORECASE)
_NOT_A_PATH = re.compile(r"[|*]|^several[ :]|^\s*[-+•] |^\s+[^/\s][^/]*$")
"""A mistyped choice or repeat, a bullet, or a word that is indented to show a tree."""


def path_prefixes(label: str) -> list[str]:
    """`a/b/c` to `a`, `a/b`, `a/b/c`."""
    words = label.split("/")
    return ["/".join(words[:count]) for count in range(1, len(words) + 1)]


def parent_label(label: str) -> str:
    return label.rpartition("/")[0]


def label_basename(label: str) -> str:
    return label.rpartition("/")[2]


@dataclass(frozen=True)
class Grammar:
    """`terminals` are the finest labels. A shape has at most one label of each tuple in `choices`.

    An inner label is one part of a shape, except for the `repeats`, such as a chair's arms.
    """

    terminals: tuple[str, ...]
    choices: tuple[tuple[str, ...], ...] = ()
    repeats: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read one path a line, `# comments`, choices as `one of: a | b` or `one of: parent/*`, and `several: a`."""
        lines = textwrap.dedent("\n".join(re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines())).split("\n")
        grammar = cls._from_paths(line for line in lines if not (_CHOICE_LINE.match(line) or _REPEAT_LINE.match(line)))
        choices, repeats = [], list[str]()
        for number, line in enumerate(lines, 1):
            with prefix_errors(f"line {number}"):
                if match := _CHOICE_LINE.match(line):
                    choices.append(grammar._parse_choice(match[1]))
                elif match := _REPEAT_LINE.match(line):
                    repeats += [grammar.find(name.strip()) for name in match[1].split("|")]
                elif _NOT_A_PATH.search(line):
                    raise PartwiseError("write a whole path, as in `chair/back`, `one of: a | b` or `several: a`")
        if len(grammar.terminals) == 1:
            raise PartwiseError(f"has only the label {grammar.terminals[0]!r}; write one a line")
        return replace(grammar, choices=tuple(choices), repeats=tuple(repeats))

    @classmethod
    def infer(cls, examples: Iterable[Iterable[str]]) -> Self:
        """The grammar of the labels in a set of examples. The commonest spelling of a label wins."""
        spelt = [[_normalise_path(label) for label in labels] for labels in examples]
        key_sets = [set(map(_match_key, labels)) for labels in spelt]
        keys = set().union(*key_sets)
        # `top` is a short name for `desk/top`, unless it has children or one example has both.
        inner = {head for key in keys for head in path_prefixes(key)[:-1]}
        short = _proper_suffixes(keys).difference(inner, *(used & _proper_suffixes(used) for used in key_sets))
        paths = [path for path, _ in Counter(path for labels in spelt for path in labels).most_common()]
        grammar = cls._from_paths(path for path in paths if _match_key(path) not in short)
        return replace(grammar, terminals=tuple(sorted(grammar.terminals)))

    @classmethod
    def _from_paths(cls, paths: Iterable[str]) -> Self:
        spelling = {ROOT: ROOT}
        for path in filter(None, map(_normalise_path, paths)):
            for label in path_prefixes(path):
                parent = spelling[_match_key(parent_label(label))]
                spelling.setdefault(_match_key(label), f"{parent}/{label_basename(label)}".lstrip("/"))
        inner = {parent_label(label) for label in spelling.values()}
        if not (terminals := tuple(label for label in spelling.values() if label not in inner)):
            raise PartwiseError("has no labels")
        return cls(terminals)

    def _parse_choice(self, text: str) -> tuple[str, ...]:
        members: list[str] = []
        for name in map(_normalise_path, text.split("|")):
            is_wildcard = label_basename(name) == "*"
            members += self.children(self.find(parent_label(name))) if is_wildcard else [self.find(name)]
        if len(set(members)) < 2 or len({parent_label(member) for member in members}) > 1:
            raise PartwiseError("`one of:` needs two or more children of one label")
        return tuple(dict.fromkeys(members))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Every label, inner ones too. ROOT is first, and parents come before their children."""
        return (ROOT, *dict.fromkeys(label for terminal in self.terminals for label in path_prefixes(terminal)))

    @cached_property
    def covers(self) -> NDArray[np.bool_]:
        """(labels, terminals): whether the terminal lies at or below the label."""
        lines = [{ROOT, *path_prefixes(terminal)} for terminal in self.terminals]
        return np.array([[label in line for line in lines] for label in self.labels])

    @cached_property
    def parents(self) -> NDArray[np.int64]:
        """(labels,) the index of each label's parent. ROOT's is ROOT."""
        return np.array([self.labels.index(parent_label(label)) for label in self.labels])

    @cached_property
    def child_table(self) -> NDArray[np.int64]:
        """(labels, widest rule) the indices of each label's children, padded with -1."""
        rows = [np.flatnonzero(self.parents[1:] == index) + 1 for index in range(len(self.labels))]
        widest = max(map(len, rows))
        return np.array([np.pad(row, (0, widest - len(row)), constant_values=-1) for row in rows])

    @cached_property
    def terminal_rows(self) -> NDArray[np.int64]:
        """(terminals,) the index of each terminal in `labels`."""
        return np.array([self.labels.index(terminal) for terminal in self.terminals])

    @cached_property
    def choice_covers(self) -> tuple[NDArray[np.bool_], ...]:
        """For each choice, (alternatives, terminals): the rows of `covers` that exclude each other."""
        return tuple(self.covers[[self.labels.index(label) for label in choice]] for choice in self.choices)

    @cached_property
    def distances(self) -> NDArray[np.int64]:
        """(terminals, terminals): steps along the tree."""
        common = self.covers.T.astype(np.int64) @ self.covers
        return common.diagonal() + common.diagonal()[:, None] - 2 * common

    def rows_at(self, level: int | None) -> NDArray[np.int64]:
        """(terminals,) the index in `labels` of each terminal's ancestor at a level, or of itself if there is none.

        Levels count from 1, and not the labels that name a whole object: only children, and one choice among them all.
        """
        wholes = {ROOT}
        for label in self.labels:
            children = self.children(label)
            if label in wholes and (len(children) == 1 or set(children) in map(set, self.choices)):
                wholes.update(children)
        lines = ([label for label in path_prefixes(leaf) if label not in wholes] or [leaf] for leaf in self.terminals)
        return np.array([self.labels.index(line[:level][-1]) for line in lines])

    def children(self, label: str) -> list[str]:
        return [child for child in self.labels[1:] if parent_label(child) == label]

    def find(self, name: str) -> str:
        """The label that `name` means: a whole path, a path without its root, or a suffix that only one label has.

        Case, and spaces for underscores, do not matter. A name finer than a terminal gives the terminal.
        """
        key = _match_key(name)
        for head in [key, *reversed(path_prefixes(key)[:-1])]:
            found = self._labels_matching(head)
            if head != key:
                found = [label for label in found if label in self.terminals]
            if len(found) > 1:
                raise PartwiseError(f"the label {name!r} is ambiguous; use one of {', '.join(found)}")
            if found:
                return found[0]
        word, words = label_basename(key), {label: _match_key(label_basename(label)) for label in self.labels[1:]}
        close = difflib.get_close_matches(word, words.values(), n=1)
        alike = [label for label, base in words.items() if base in close or word in base.split("_")]
        hint = f"; did you mean {' or '.join(alike[:4])}?" if alike else ""
        raise PartwiseError(f"the label {name!r} is not in the grammar{hint}")

    def terminal_index(self, name: str | None) -> int:
        """Where `name` falls in `terminals`, or -1 if it is None or coarser than a terminal."""
        label = self.find(name) if name else ROOT
        return self.terminals.index(label) if label in self.terminals else -1

    def terminal_indices(self, names: Sequence[str | None]) -> NDArray[np.int64]:
        index = {name: self.terminal_index(name) for name in dict.fromkeys(names)}
        return np.array([index[name] for name in names], np.int64)

    def _labels_matching(self, key: str) -> list[str]:
        ends = self._suffix_index.get(key, [])
        whole = [label for dropped, label in ends if dropped == 0]
        rootless = [label for dropped, label in ends if dropped == 1 and len(self.children(ROOT)) == 1]
        return whole or rootless or [label for _, label in ends]

    @cached_property
    def _suffix_index(self) -> dict[str, list[tuple[int, str]]]:
        """For each suffix of a label: how many words it drops, and the label."""
        ends: dict[str, list[tuple[int, str]]] = {}
        for label in self.labels:
            for dropped, tail in enumerate(_path_suffixes(_match_key(label))):
                ends.setdefault(tail, []).append((dropped, label))
        return ends

    def fitted_to(self, examples: Sequence[set[str]]) -> Self:
        """Keep the terminals that the examples use, and add a choice wherever they never mix a label's children."""
        used = replace(self, terminals=tuple(t for t in self.terminals if any(t in example for example in examples)))
        choices = [tuple(label for label in choice if label in used.labels) for choice in self.choices]
        occupied = [{label for terminal in example for label in path_prefixes(terminal)} for example in examples]
        for label in used.labels:
            children = used.children(label)
            counts = Counter(len(labels.intersection(children)) for labels in occupied)
            if max(counts) == 1 and counts[1] >= _MIN_EXAMPLES_FOR_CHOICE:
                choices.append(tuple(children))
        return replace(used, choices=tuple(dict.fromkeys(choice for choice in choices if len(choice) > 1)))


def _normalise_path(path: str) -> str:
    return "/".join(filter(None, (word.strip() for word in path.split("/"))))


def _match_key(path: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", _normalise_path(path)).casefold())


def match_spelling(labels: Sequence[str], typed: str) -> str:
    """The path `typed`, with its longest prefix that `labels` have spelt as there. Empty if it has no word.

    A suffix that only one label has stands for that label, as it does in an example.
    """
    spelling = {_match_key(head): head for label in labels for head in path_prefixes(label)}
    path = _normalise_path(typed)
    with_suffix = {label for label in labels if _match_key(path) in _path_suffixes(_match_key(label))}
    if len(with_suffix) == 1 and _match_key(path) not in spelling:
        return with_suffix.pop()
    head = next((head for head in reversed(path_prefixes(path)) if _match_key(head) in spelling), None)
    return spelling[_match_key(head)] + path.removeprefix(head) if head else path


def _proper_suffixes(keys: Iterable[str]) -> set[str]:
    return {tail for key in keys for label in path_prefixes(key) for tail in _path_suffixes(label)[1:]}


def _path_suffixes(path: str) -> list[str]:
    words = path.split("/")
    return ["/".join(words[start:]) for start in range(len(words))]
