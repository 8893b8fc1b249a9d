"""Settle each body's motion on its own points, and hold its joint to the shape's own axes where they agree."""

import numpy as np
from numpy.random import Generator

from partwise.articulation.finding import Body
from partwise.articulation.settling import FREE, HINGE, Hold, Pull, settled
from partwise.articulation.views import Pair, surfels_of
from partwise.geometry.rigid import motion_of, screw_of, turn_about
from partwise.shape import Floats

_MOST_POINTS, _SNAP = 700, 0.995


def refined(pair: Pair, bodies: list[Body], chances: Floats, rng: Generator) -> list[Body]:
    """`chances` is (M, K). Parents come first, and children keep their joints to them."""
    done: list[Body] = []
    for body, own in zip(bodies, chances.T, strict=True):
        sides = np.split(own, [len(pair[0].surfels.points)])
        first, second = (rng.permutation(np.flatnonzero(side > 0.6))[:_MOST_POINTS] for side in sides)
        if body.hold.kind != FREE:
            parent = done[body.parent].motion
            joint = np.linalg.inv(body.hold.parent) @ body.motion
            axis: Floats = np.zeros(3)
            if len(first):
                joint, axis = _snapped(joint, body.hold.kind, pair[0].axes, pair[0].surfels.points[first].mean(axis=0))
            body = body._replace(motion=parent @ joint, hold=Hold(body.hold.kind, parent, parent[:3, :3] @ axis))
        done.append(
            body._replace(motion=settled(surfels_of(pair), body.motion, body.hold, (first, second), Pull(0.03, 5)))
        )
    return done


def _snapped(joint: Floats, kind: int, axes: Floats, middle: Floats) -> tuple[Floats, Floats]:
    """The (4, 4) motion about the nearest of the (D, 3) axes, and that axis. If none is near, the same and zero."""
    origin, axis, angle, slide = screw_of(joint, is_turn=kind == HINGE)
    cosines = axes @ axis
    if np.abs(cosines).max(initial=0) < _SNAP:
        return joint, np.zeros(3)
    nearest = axes[np.abs(cosines).argmax()] * np.sign(cosines[np.abs(cosines).argmax()])
    if kind == HINGE:
        return turn_about(origin + axis * ((middle - origin) @ axis), nearest, angle), nearest
    return motion_of(np.eye(3), slide * nearest), nearest
