"""An object's rigid bodies and their motions, before anything is known of its joints."""

from typing import NamedTuple

from partwise.shape import Floats, Ints


class Bodies(NamedTuple):
    """L bodies in P poses. Each pose has a working frame, in which the object's radius is about 1.

    Attributes:
        inward: (P, 4, 4) from each pose's file to its working frame.
        motions: (L, P, 4, 4) rigid, from the first pose's working frame to each one's.
        points: for each body, (n, 3) an even sample of it in the first pose. A larger body has more.
        body_of: for each pose, (elements,) the body of each face or point, or -1 for a point with no position.
        tolerance: how far off a motion may carry a point.
        unexplained: the share of the surface that no motion carries from one pose to the others.
        is_tracked: whether the poses' vertices correspond, so that a body may have any motion at all.
    """

    inward: Floats
    motions: Floats
    points: list[Floats]
    body_of: list[Ints]
    tolerance: float
    unexplained: float
    is_tracked: bool
