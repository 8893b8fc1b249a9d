"""From two or more poses to parts with joints, by whichever way the poses allow."""

from collections.abc import Callable, Sequence

import numpy as np

from partwise.articulation.bodies import Bodies
from partwise.articulation.kinematics import linked_parts
from partwise.articulation.tracked_inliers import track_inliers
from partwise.parts import MadeBy, Parts
from partwise.shape import Shape
from partwise.version import __version__

_WORTH_TELLING = 0.03


def articulate_shapes(shapes: Sequence[Shape], told: Callable[[str], None]) -> Parts:
    rng = np.random.default_rng(0)
    if tracked := track_inliers(shapes, rng):
        return parts_of(shapes, tracked, None, told)
    from partwise.articulation.matching import bodies_of, match  # Here, so that only these wait for Numba.
    from partwise.articulation.model import bundled_model

    return parts_of(shapes, bodies_of(shapes, match(shapes, bundled_model(), rng)), "articulate", told)


def parts_of(shapes: Sequence[Shape], bodies: Bodies, model: str | None, told: Callable[[str], None]) -> Parts:
    if bodies.unexplained > _WORTH_TELLING:
        why = "bends or stretches" if bodies.is_tracked else "shows in one pose only, or moved as no joint would"
        told(f"{bodies.unexplained:.0%} of the surface {why}. It went to the likeliest links.")
    if bodies.is_tracked and bodies.tolerance > 0.01:
        told(f"It is noisy or stretched. Moves under {4 * bodies.tolerance:.0%} of its radius are lost.")
    return linked_parts(shapes, bodies, MadeBy("articulate", model, __version__))
