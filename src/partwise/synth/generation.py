"""The steps that every category's generator shares: drawing options, arranging labelled solids, and assembling them.

A generator is a tree of functions that take a `random.Random` and yield `SolidParts`. They run lazily and share that
one stream, so the order of the draws, and of the options in each table of weights, decides what a seed gives.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import TypeAlias, TypeVar

import numpy as np

from partwise.grammar import label_basename
from partwise.parts import Example, Part, Parts, Source, numbered_names
from partwise.shape import FaceTable, Shape
from partwise.synth.solids import Point, Solid, joined

SIDES = (-1, 1)
_MAX_SOLIDS = 125

_Option = TypeVar("_Option")
SolidPart: TypeAlias = tuple[str, Solid | Sequence[Solid]]
"""One instance of a label. It may be built from several solids, as a door is with its handle."""
SolidParts: TypeAlias = Iterator[SolidPart]


def choose(random: Random, weights: Mapping[_Option, float]) -> _Option:
    """Draw one key, with a probability in proportion to its weight."""
    return random.choices(list(weights), list(weights.values()))[0]


def draw_side_count(random: Random) -> int:
    """The number of sides that a modeller gives a solid of revolution. A few are meant as squares or hexagons."""
    return choose(random, {4: 3, 6: 1, 8: 2, 12: 3, 16: 6, 24: 9})


def place(solids: Iterable[Solid], at: Point, tilt: float = 0) -> list[Solid]:
    """Move solids from the origin to `at`. A positive `tilt`, in degrees, swings whatever hangs down towards +Z."""
    return [(solid.turned("x", -tilt) if tilt else solid).moved(at) for solid in solids]


def prefix_labels(prefix: str, parts: Iterable[SolidPart]) -> SolidParts:
    return ((f"{prefix}/{label}", solids) for label, solids in parts)


def map_solids(parts: Iterable[SolidPart], change: Callable[[Solid], Solid]) -> SolidParts:
    return ((label, [change(solid) for solid in solids]) for label, solids in _as_lists(parts))


def move_parts(parts: Iterable[SolidPart], by: Point) -> SolidParts:
    return map_solids(parts, lambda solid: solid.moved(by))


def mirror_parts(parts: Iterable[SolidPart]) -> SolidParts:
    """The parts of one side, and then their mirror images in X = 0."""
    one_side = list(parts)
    yield from one_side
    yield from map_solids(one_side, lambda solid: solid.scaled((-1, 1, 1)))


def mirror_pair(label: str, solids: Solid | Sequence[Solid]) -> SolidParts:
    return mirror_parts([(label, solids)])


def limit_solid_count(parts: Iterable[SolidPart]) -> Iterable[SolidPart]:
    """Join the solids of each part, starting with the parts that have the most, until few enough remain in all."""
    instances = list(_as_lists(parts))
    excess = sum(len(solids) for _, solids in instances) - _MAX_SOLIDS
    for _, solids in sorted(instances, key=lambda part: -len(part[1])):
        if excess > 0:
            excess -= len(solids) - 1
            solids[:] = [joined(solids)]
    return instances


def assemble_example(branch: str, parts: Iterable[SolidPart], name: str) -> Example:
    """One mesh in metres, standing on Y = 0, with parts labelled under `branch`. Each solid is a numbered group."""
    labels, members = zip(*_as_lists(prefix_labels(branch, parts)), strict=True)
    solids = [solid for member in members for solid in member]
    vertices, triangles = joined(solids)
    vertices[:, 1] -= vertices[:, 1].min()
    group_of = np.repeat(np.arange(len(solids)), [len(solid.triangles) for solid in solids])
    groups = FaceTable(tuple(f"mesh{index}" for index in range(len(solids))), group_of)
    shape = Shape.from_arrays(vertices, triangles, groups=groups, up="y", metres_per_unit=1.0, name=name)

    named = tuple(map(Part, numbered_names(map(label_basename, labels)), labels))
    part_of = np.repeat(np.arange(len(named)), [len(member) for member in members])[group_of]
    return Example(shape, Parts(named, part_of, Source.from_shape(shape)), f"generated {name}")


def _as_lists(parts: Iterable[SolidPart]) -> Iterator[tuple[str, list[Solid]]]:
    return ((label, [solids] if isinstance(solids, Solid) else list(solids)) for label, solids in parts)
