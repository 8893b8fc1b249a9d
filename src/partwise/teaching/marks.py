"""All that a person has decided about one shape. Each edit gives a new value, so undo is a list of them."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from partwise.grammar import last_word
from partwise.parts import Part
from partwise.shape import Bools, Ints

DECLINED = Part("unlabelled")
"""A region that is to have no label, whatever is suggested."""


def is_settled(part: Part) -> bool:
    return bool(part.label) or part == DECLINED


def _given_name(part: Part) -> str | None:
    """Its name, unless that only repeats its label, as `leg_2` does."""
    repeats = part.label and re.fullmatch(rf"{re.escape(last_word(part.label))}([_. ]\d+)?", part.name or "", re.I)
    return None if repeats or part == DECLINED else part.name


@dataclass(frozen=True, eq=False)
class Marks:
    """`region_of` has a region for each cell. A region's part has a label only if the person confirmed it."""

    region_of: Ints
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, region_of: Ints, parts: tuple[Part, ...]) -> Self:
        """Without the regions that have no cell."""
        kept, region_of = np.unique(region_of, return_inverse=True)
        return cls(region_of, tuple(parts[region] for region in kept))

    @classmethod
    def blank(cls, region_of: Ints) -> Self:
        return cls.of(region_of, (Part(),) * (int(region_of.max()) + 1))

    @property
    def labels(self) -> list[str | None]:
        return [part.label for part in self.parts]

    @property
    def open_regions(self) -> list[int]:
        return [region for region, part in enumerate(self.parts) if not is_settled(part)]

    def labelled(self, labels: dict[int, str | None]) -> Self:
        """By region. A part keeps a name that a person gave it."""
        parts = list(self.parts)
        for region, label in labels.items():
            if label != parts[region].label:
                parts[region] = Part(_given_name(parts[region]), label)
        return replace(self, parts=tuple(parts))

    def declined(self, regions: Collection[int]) -> Self:
        return replace(self, parts=tuple(DECLINED if i in regions else part for i, part in enumerate(self.parts)))

    def cut(self, region: int, pieces: Ints) -> Self:
        """`pieces` has one for each of the region's cells, from 0. Each keeps the region's label, or stays declined."""
        region_of = self.region_of.copy()
        region_of[region_of == region] = np.where(pieces, len(self.parts) + pieces - 1, region)
        piece = DECLINED if self.parts[region] == DECLINED else Part(label=self.parts[region].label)
        return self.of(region_of, (*self.parts, *[piece] * pieces.max()))

    def joined(self, first: int, second: int) -> Self:
        """With the first's label, or else the second's. With neither, it is declined if either was."""
        kept, lost = sorted((first, second), key=lambda i: (not self.parts[i].label, self.parts[i] != DECLINED))
        return self.of(np.where(self.region_of == lost, kept, self.region_of), self.parts)

    def painted(self, cells: Bools, start: int, label: str | None) -> Self:
        """The cells join the region where the stroke started if that has the label, and else become a new one."""
        region = start if self.parts[start].label == label else len(self.parts)
        is_new = np.array([own != label for own in self.labels])[self.region_of]
        return self.of(np.where(cells & is_new, region, self.region_of), (*self.parts, Part(label=label)))

    def is_same(self, other: Self) -> bool:
        return self.parts == other.parts and np.array_equal(self.region_of, other.region_of)
