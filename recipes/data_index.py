"""The index of a data folder: `index.csv` lists its shapes, and each has a `<set>/<id>.npz`."""

import csv
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple


class IndexEntry(NamedTuple):
    set: str
    id: str
    category: str
    path: Path


def read_index(data: Path, sets: Collection[str], splits: Collection[str]) -> list[IndexEntry]:
    """The shapes that are in one of the sets and one of the splits, in the index's order."""
    return [
        IndexEntry(row["set"], row["id"], row["category"], data / row["set"] / f"{row['id']}.npz")
        for row in read_rows(data / "index.csv")
        if row["set"] in sets and row["split"] in splits
    ]


def read_rows(path: Path) -> list[dict[str, str]]:
    """A CSV file's rows, keyed by its header."""
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
