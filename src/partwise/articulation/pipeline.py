"""From two or more poses to parts with joints, by whichever way the poses allow."""

from collections.abc import Callable, Sequence

import numpy as np

from partwise.articulation.kinematics import RigidBodies, build_links
from partwise.articulation.tracking import track_bodies
from partwise.parts import MadeBy, Parts
from partwise.shape import Shape
from partwise.version import __version__

_MIN_REPORTED_UNEXPLAINED = 0.03


def articulate_shapes(shapes: Sequence[Shape], told: Callable[[str], None]) -> Parts:
    rng = np.random.default_rng(0)
    if tracked := track_bodies(shapes, rng):
        return bodies_to_parts(shapes, tracked, None, told)
    from partwise.articulation.matching import match_poses, merge_matches  # Here, so that only these wait for Numba.
    from partwise.articulation.segmentation import bundled_articulation_model

    return bodies_to_parts(
        shapes, merge_matches(shapes, match_poses(shapes, bundled_articulation_model(), rng)), "articulate", told
    )


def bodies_to_parts(
    shapes: Sequence[Shape], bodies: RigidBodies, model: str | None, told: Callable[[str], None]
) -> Parts:
    if bodies.unexplained > _MIN_REPORTED_UNEXPLAINED:
        why = "bends or stretches" if bodies.is_tracked else "shows in one pose only, or moved as no joint would"
        told(f"{bodies.unexplained:.0%} of the surface {why}. It went to the likeliest links.")
    if bodies.is_tracked and bodies.tolerance > 0.01:
        told(f"It is noisy or stretched. Moves under {4 * bodies.tolerance:.0%} of its radius are lost.")
    return build_links(shapes, bodies, MadeBy("articulate", model, __version__))
