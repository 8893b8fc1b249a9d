"""An object's rigid bodies and their motions, before anything is known of its joints."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partwise.geometry.rigid import angle_of, carried, motion_of
from partwise.geometry.vectors import norm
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

    @property
    def base(self) -> int:
        return likeliest_base(self.inward, self.motions, self.points, self.tolerance)


def unmoved_in(inward: Floats) -> Floats:
    """(P, 4, 4) the motions of what is at one place in all the files, whatever their units."""
    return motion_of(np.eye(3), inward[:, :3, 3] - inward[0, :3, 3])


def likeliest_base(inward: Floats, motions: Floats, points: Sequence[Floats], tolerance: float) -> int:
    """The body that stayed where it was. If the whole was moved, the one that spans most and turned least."""
    unmoved, merits = unmoved_in(inward), []
    for own, every in zip(motions, points, strict=True):
        some = every[:: len(every) // 500 + 1]
        drift = max(
            norm(carried(one, some) - carried(rest, some)).mean() for one, rest in zip(own, unmoved, strict=True)
        )
        a, b, c = np.ptp(np.quantile(some @ np.linalg.eigh(np.cov(some.T, bias=True))[1], [0.02, 0.98], axis=0), axis=0)
        span = np.log(a * b + b * c + a * c + 1e-9) + 0.2 * np.log(len(every))
        merits.append(span - angle_of(own).mean() + 100 * (drift < tolerance / 2))
    return int(np.argmax(merits))
