"""A joint between two parts, as a parts file gives it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from partwise.errors import PartwiseError

REVOLUTE, PRISMATIC = TYPES = "revolute", "prismatic"


@dataclass(frozen=True)
class Joint:
    """How a part moves on its parent, given in the first pose, where its value is 0.

    A value is an angle in radians, right-handed about the axis, or a length along it in the shape's units.

    Attributes:
        parent: the index of the part that holds it.
        origin: a point on a revolute joint's axis, or in the part that slides.
        limits: the lowest and the highest value. With none, a revolute joint turns freely.
        values: its value in each pose that it was found from.
    """

    type: str
    parent: int
    origin: tuple[float, float, float]
    axis: tuple[float, float, float]
    limits: tuple[float, float] | None = None
    values: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.type not in TYPES:
            raise PartwiseError(f"a joint's type must be {' or '.join(TYPES)}, not {self.type!r}")
        if not 0 < math.hypot(*self.axis) < math.inf:
            raise PartwiseError(f"a joint's axis must be a direction, not {list(self.axis)}")
        if self.limits and self.limits[0] > self.limits[1]:
            raise PartwiseError(f"a joint's limits must give the lower first, not {list(self.limits)}")


def parents_first(joints: Sequence[Joint | None]) -> list[int]:
    """An order of the parts in which each comes after its parent. `joints` has one entry a part."""
    children: list[list[int]] = [[] for _ in joints]
    for index, joint in enumerate(joints):
        if joint and not 0 <= joint.parent < len(joints):
            raise PartwiseError(f"the joint of part {index} has the parent {joint.parent}, which does not exist")
        if joint:
            children[joint.parent].append(index)
    order = [index for index, joint in enumerate(joints) if joint is None]
    for index in order:
        order += children[index]
    if len(order) < len(joints):
        raise PartwiseError(f"the parents of part {min(set(range(len(joints))) - set(order))} lead in a circle")
    return order
