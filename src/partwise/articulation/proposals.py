"""A proposed joint, and the points that joints are proposed from."""

from typing import NamedTuple

from partwise.articulation.settling import Hold, Pull
from partwise.shape import Floats, Ints


class Proposal(NamedTuple):
    """`chosen` are the points of each pose that it was found from, and `pull` is how to refine it on them."""

    motion: Floats
    hold: Hold
    chosen: tuple[Ints, Ints]
    pull: Pull


class Oriented(NamedTuple):
    """Points in the second pose's frame, with (n,) their places among their own pose's."""

    among: Ints
    points: Floats
    normals: Floats

    def take(self, chosen: Ints) -> "Oriented":
        return Oriented(self.among[chosen], self.points[chosen], self.normals[chosen])
