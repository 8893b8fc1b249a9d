"""Each part of a mesh as a closed solid, for `--cap`."""

from collections.abc import Callable
from dataclasses import replace

from partwise.geometry.caps import capped
from partwise.parts import Parts
from partwise.shape import Shape


def closed_solids(shape: Shape, parts: Parts, told: Callable[[str], None]) -> tuple[Shape, Parts]:
    """The mesh with its caps, and the parts of its faces."""
    shape, part_of = capped(shape, parts.part_of)
    return shape, replace(parts, part_of=part_of, tree=None)
