"""The real shapes that bundled weights may learn from, and the credits that their licences ask for.

Every recipe reads real shapes through `open_models`, which gives only training shapes under open licences.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from data_index import read_index, read_rows

from partwise.shape import Shape
from partwise.synth.forms import numbered_groups

TERMS = "Any use, commercial too, with the credits in CREDITS.md"
_OPEN_LICENCE = re.compile(r"CC0-1\.0|CC-BY(-\d\.\d(-US)?)?|MIT(-0)?|BSD-[23]-Clause|Apache-2\.0")
_CREDITS_HEADING = """# Credits

The weights in this folder were trained on shapes that partwise generates, and on the models below. They hold no copy
of any model. The models were resampled, remeshed, stretched and recoloured for training. Their authors do not endorse
partwise.

Each heading gives an author, a licence and a source, and is followed by the titles. A licence's text is at
`https://spdx.org/licenses/<licence>.html`; `CC-BY` with no version is as its author states it.
"""


class Model(NamedTuple):
    """A real shape's archive, and its credit."""

    path: Path
    collection: str
    title: str
    author: str
    licence: str
    source: str
    is_skinned: bool

    def arrays(self) -> dict[str, np.ndarray]:
        with np.load(self.path) as arrays:
            return dict(arrays)

    def shape(self) -> Shape:
        """With a group for each of its pieces, or for each face of a CAD part."""
        arrays = self.arrays()
        groups = numbered_groups(arrays["face_part"])
        return Shape.from_arrays(arrays["vertices"], arrays["faces"], groups=groups, name=self.path.stem)


def list_models(data: Path, name: str, *splits: str) -> list[Model]:
    """Those of the set `artist` or `cad`, under any licence. For scoring, not for training."""
    credits = {row["id"]: row for row in read_rows(data / name / "credits.csv")}
    return [_model(entry.path, entry.category, credits[entry.id]) for entry in read_index(data, [name], splits)]


def open_models(data: Path, name: str) -> list[Model]:
    return [model for model in list_models(data, name, "train") if _OPEN_LICENCE.fullmatch(model.licence)]


def describe(models: Sequence[Model]) -> str:
    """For a model's card."""
    return f"{len(models):,} openly licensed models by {len({model.author for model in models})} authors"


def encode_credits(data: Path) -> bytes:
    titles = defaultdict(set)
    for model in (*open_models(data, "artist"), *open_models(data, "cad")):
        titles[model.author, model.licence, model.source].add(model.title)
    sections = (f"## {', '.join(credit)}\n\n{', '.join(sorted(titles[credit]))}\n" for credit in sorted(titles))
    return "\n".join([_CREDITS_HEADING, *sections]).encode()


def _model(path: Path, collection: str, credit: dict[str, str]) -> Model:
    if repository := credit.get("repository"):
        author, source = f"The designers of {repository}", f"https://github.com/{repository}"
        return Model(path, collection, Path(credit["path"]).stem, author, credit["licence"], source, False)
    fields = (credit[key] for key in ("name", "author", "licence", "source"))
    return Model(path, collection, *fields, credit["skinned"] == "1")
