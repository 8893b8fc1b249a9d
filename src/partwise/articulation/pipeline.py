"""From poses to links with joints: by `tracking` where vertices correspond, and otherwise by `matching`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise.articulation.kinematics import RigidBodies, denormalise_joint, kinematic_tree
from partwise.articulation.tracking import track_bodies
from partwise.errors import OnNote
from partwise.parts import INVALID_PART, MadeBy, Part, Parts, Pose, Source
from partwise.shape import Shape
from partwise.version import __version__

_MIN_REPORTED_UNEXPLAINED, _MIN_REPORTED_TOLERANCE = 0.03, 0.01


def articulate_shapes(shapes: Sequence[Shape], on_note: OnNote) -> Parts:
    rng = np.random.default_rng(0)
    if tracked := track_bodies(shapes, rng):
        return bodies_to_parts(shapes, tracked, None, on_note)
    from partwise.articulation import matching, segmentation  # Late, so that tracking does not wait for Numba.

    matches = matching.match_poses(shapes, segmentation.bundled_articulation_model(), rng)
    return bodies_to_parts(shapes, matching.merge_matches(shapes, matches), "articulate", on_note)


def bodies_to_parts(shapes: Sequence[Shape], bodies: RigidBodies, model: str | None, on_note: OnNote) -> Parts:
    """One link for each joint of the kinematic tree. The base is part 0, and parents come before their children."""
    if bodies.unexplained > _MIN_REPORTED_UNEXPLAINED:
        reason = "bends or stretches" if bodies.is_tracked else "shows in one pose only, or moved as no joint would"
        on_note(f"{bodies.unexplained:.0%} of the surface {reason}. It went to the likeliest links.")
    if bodies.is_tracked and bodies.tolerance > _MIN_REPORTED_TOLERANCE:
        on_note(f"It is noisy or stretched. Moves under {4 * bodies.tolerance:.0%} of its radius are lost.")

    base, to_file = bodies.base, np.linalg.inv(bodies.normalisations)
    parts, part_of_body = [Part("base")], np.zeros(len(bodies.points), np.int64)
    for body, parent_body, chain in kinematic_tree(bodies, base):
        parent = int(part_of_body[parent_body])
        for joint in chain.joints:
            parts.append(Part(f"link_{len(parts)}", joint=replace(denormalise_joint(joint, to_file[0]), parent=parent)))
            parent = len(parts) - 1
        part_of_body[body] = parent
    first, *later = (np.append(part_of_body, len(parts))[body_of] for body_of in bodies.body_of)
    parts += [Part(INVALID_PART)] * any(body_of.min() < 0 for body_of in bodies.body_of)
    placements = to_file @ bodies.motions[base] @ bodies.normalisations[0]
    poses = tuple(map(Pose, map(Source.from_shape, shapes[1:]), placements[1:], later))
    made_by = MadeBy("articulate", model, __version__)
    return Parts(tuple(parts), first, Source.from_shape(shapes[0]), made_by, later_poses=poses)
