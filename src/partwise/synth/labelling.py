"""From a generator's labelled solids to an example."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from partwise.grammar import last_word
from partwise.parts import Example, Part, Parts, Source
from partwise.shape import FaceTable, Shape
from partwise.synth.solids import Solid, joined

Piece: TypeAlias = tuple[str, Solid | Sequence[Solid]]
"""One instance of a label. A modeller builds some, such as a door with its handle, from several solids."""
Pieces: TypeAlias = Iterator[Piece]


def under(label: str, pieces: Iterable[Piece]) -> Pieces:
    """The pieces, with `label` in front of their own."""
    return ((f"{label}/{own}", solids) for own, solids in pieces)


def assemble(pieces: Iterable[Piece], name: str) -> Example:
    """Standing on Y = 0, in metres. Each solid is a group whose name gives nothing away."""
    instances = [(label, [own] if isinstance(own, Solid) else own) for label, own in pieces]
    solids = [solid for _, own in instances for solid in own]
    vertices, triangles = joined(solids)
    vertices[:, 1] -= vertices[:, 1].min()
    group_of = np.repeat(np.arange(len(solids)), [len(solid.triangles) for solid in solids])
    groups = FaceTable(tuple(f"mesh{index}" for index in range(len(solids))), group_of)
    shape = Shape.from_arrays(vertices, triangles, groups=groups, up="y", metres_per_unit=1.0, name=name)

    parts, seen = [], Counter[str]()
    for label, _ in instances:
        seen[word := last_word(label)] += 1
        parts.append(Part(f"{word}_{seen[word]}", label))
    part_of = np.repeat(np.arange(len(parts)), [len(own) for _, own in instances])[group_of]
    return Example(shape, Parts(tuple(parts), part_of, Source.of(shape)), f"generated {name}")
