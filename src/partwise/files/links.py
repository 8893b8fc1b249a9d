"""Links, which may be fixed to each other, as rigid parts with joints."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partwise.errors import blaming
from partwise.geometry.vectors import as_vector, unit
from partwise.joints import REVOLUTE, Joint
from partwise.parts import Part
from partwise.shape import Floats, Ints

FIXED, CONTINUOUS = "fixed", "continuous"


class Link(NamedTuple):
    """A link and the joint that holds it, in the shape's frame at joint value zero.

    Attributes:
        parent: the index of an earlier link, or -1 for a root.
        type: fixed, continuous, revolute or prismatic. Any other is a joint that a part cannot have.
        origin, axis: (3,) each.
        limits: in radians, or in the shape's units.
    """

    name: str
    parent: int
    type: str
    origin: Floats
    axis: Floats
    limits: tuple[float, float] | None


def rigid_parts(links: Sequence[Link]) -> tuple[tuple[Part, ...], Ints]:
    """The parts, parents first, and (links,) the part of each link. Roots, and what is fixed to them, are part 0."""
    parts = [Part(links[0].name)]
    part_of = np.zeros(len(links), np.int64)
    for index, link in enumerate(links):
        if link.parent >= 0 and link.type == FIXED:
            part_of[index] = part_of[link.parent]
        elif link.parent >= 0:
            part_of[index] = len(parts)
            with blaming(f"the link {link.name!r}"):
                parts.append(Part(link.name, joint=_joint(link, int(part_of[link.parent]))))
    return tuple(parts), part_of


def _joint(link: Link, parent: int) -> Joint:
    kind, limits = (REVOLUTE, None) if link.type == CONTINUOUS else (link.type, link.limits)
    return Joint(kind, parent, as_vector(link.origin), as_vector(unit(link.axis)), limits)
