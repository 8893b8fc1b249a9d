"""The links of an asset, as URDF and MJCF both need them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partwise.export.colours import Colour
from partwise.geometry.hulls import Hull
from partwise.geometry.vectors import norm
from partwise.joints import PRISMATIC, Joint
from partwise.shape import Floats, Shape

_GRAVITY = 9.81
_SETTLING = 0.25
"""Seconds in which a joint that is let go loses most of its speed."""


class Link(NamedTuple):
    """In metres and kilograms, with Z up. All positions are the world's in the first pose.

    Attributes:
        joint: None for the base, which is link 0. Its parent is an earlier link, and its axis has unit length.
        centre: (3,) of mass.
        inertia: (3, 3) about that.
    """

    name: str
    joint: Joint | None
    mass: float
    centre: Floats
    inertia: Floats
    visual: Shape | None
    colliders: list[Hull]
    colour: Colour

    @property
    def origin(self) -> Floats:
        """(3,) of the link's own frame, whose axes are the world's."""
        return np.array(self.joint.origin if self.joint else (0.0, 0.0, 0.0))

    @property
    def rgba(self) -> list[float]:
        return [round(channel / 255, 3) for channel in (*self.colour, 255)]


class Resistance(NamedTuple):
    """In N and m, or N·m and radians. `effort` is what a motor would need to move the joint briskly."""

    damping: float
    friction: float
    effort: float


def resistance(links: Sequence[Link], index: int) -> Resistance:
    """Enough friction in a link's joint to hold up all that it carries, so that the asset stays as it is put."""
    joint, carried = links[index].joint, [index]
    assert joint
    for later, link in enumerate(links):
        if link.joint and link.joint.parent in carried:
            carried.append(later)
    axis, masses = np.array(joint.axis), np.array([links[own].mass for own in carried])
    if joint.type == PRISMATIC:
        inertia = load = masses.sum()
        slope = abs(axis[2])
    else:
        levers = norm(np.cross([links[own].centre - joint.origin for own in carried], axis))
        inertia = masses @ levers**2 + sum(axis @ links[own].inertia @ axis for own in carried)
        load, slope = np.sqrt(inertia * masses.sum()), np.hypot(*axis[:2])
    # A joint on a link that moves may come to lie any way.
    slope = 1 if joint.parent else slope + 0.02
    return Resistance(float(inertia / _SETTLING), float(1.2 * slope * load * _GRAVITY), float(10 * load * _GRAVITY))
