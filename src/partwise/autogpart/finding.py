"""The files in which a search hands its finding to `train`: all of it as JSON, and its trees as text."""

import json
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

from partwise.autogpart.presets import SEARCHED_CHOICES
from partwise.autogpart.search import SearchResult
from partwise.autogpart.trees import Tree, parse_tree
from partwise.defaults import FINDING_FILE
from partwise.errors import PartwiseError, prefix_errors
from partwise.io.parsing import decode_text

FORMAT = "partwise-finding/1"
_NO_TREE = "# No tree is recommended."


class Finding(NamedTuple):
    """What a search recommends. `settings` are by the names of a `Preset`'s fields."""

    settings: dict[str, str | float]
    trees: list[Tree]

    @classmethod
    def of(cls, result: SearchResult) -> Self:
        return cls(result.settings, list(result.recommended.trees))

    def encode(self, task: str) -> bytes:
        document = {"format": FORMAT, "task": task, "settings": self.settings, "trees": [*map(str, self.trees)]}
        return f"{json.dumps(document, indent=2)}\n".encode()

    def encode_trees(self) -> bytes:
        return "".join(f"{line}\n" for line in [*map(str, self.trees)] or [_NO_TREE]).encode()


def read_finding(source: str | PathLike[str], task: str) -> Finding:
    """From its file, or from the search's folder. It must be for this task."""
    path = Path(source, FINDING_FILE) if Path(source).is_dir() else Path(source)
    with prefix_errors(path):
        try:
            document = json.loads(decode_text(path.read_bytes()))
            if document["format"] != FORMAT:
                raise PartwiseError(f"does not have the format {FORMAT}")
            if document["task"] != task:
                raise PartwiseError(f"is of a search for {document['task']!r}, not for {task!r}")
            settings, trees = dict(document["settings"]), [parse_tree(text) for text in document["trees"]]
            if unknown := settings.keys() - {*SEARCHED_CHOICES, "side_weight"}:
                raise PartwiseError(f"has the setting {min(unknown)!r}, which no search chooses")
            return Finding(
                {key: float(value) if key == "side_weight" else value for key, value in settings.items()}, trees
            )
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise PartwiseError("is not the finding of a search") from error


def read_trees(path: Path) -> list[Tree]:
    """One a line. A line that starts with # is a comment."""
    with prefix_errors(path):
        if not (lines := [line.strip() for line in decode_text(path.read_bytes()).splitlines() if line.strip()]):
            raise PartwiseError("holds no tree")
        return [parse_tree(line) for line in lines if not line.startswith("#")]
