"""How far each joint of an asset may go: as far as it was seen to, or farther if asked."""

import math
from collections.abc import Sequence
from dataclasses import replace

from partwise.errors import PartwiseError
from partwise.joints import PRISMATIC, Joint
from partwise.physics import Widening

_LEAST_RANGE = 1e-4
"""Simulators refuse a range of nothing, or take it for no limit."""


def widened(
    joints: Sequence[Joint | None], names: Sequence[str], wishes: Sequence[Widening], size: float
) -> list[Joint | None]:
    """The joints, in metres, with limits that hold the first pose and all others. `names` are their links'."""
    known = [name for name, joint in zip(names, joints, strict=True) if joint]
    for wish in wishes:
        if wish.joint and not any(_means(wish, name) for name in known):
            listed = f"the joints are {', '.join(known)}" if known else "there are none"
            raise PartwiseError(f"--limits: no joint is named {wish.joint!r}; {listed}")
    return [
        joint and replace(joint, limits=_limits(joint, [wish for wish in wishes if _means(wish, name)], size))
        for name, joint in zip(names, joints, strict=True)
    ]


def range_in_words(joint: Joint) -> str:
    if joint.limits is None:
        return "turns freely"
    low, high = joint.limits
    if joint.type == PRISMATIC:
        return f"slides from {low:.3g} to {high:.3g} m"
    return f"turns from {math.degrees(low):.4g}° to {math.degrees(high):.4g}°"


def _means(wish: Widening, name: str) -> bool:
    return wish.joint in (None, name, f"{name}_joint")


def _limits(joint: Joint, wishes: list[Widening], size: float) -> tuple[float, float] | None:
    slides = joint.type == PRISMATIC
    if slides and (free := [wish for wish in wishes if wish.is_free]):
        raise PartwiseError(f"--limits: {free[0].joint} slides, so it cannot be free; give its range in metres")
    if slides and (far := [wish for wish in wishes if max(map(abs, wish.reach), default=0) > 10 * size]):
        raise PartwiseError(
            f"--limits: {far[0].joint} slides, so its range is in metres, and it is {size:.3g} m across"
        )
    if not slides and (joint.limits is None or any(wish.is_free for wish in wishes)):
        return None
    # URDF has no slide without limits.
    seen = [0.0, *(joint.limits or (-size, size)), *(joint.values or ())]
    values = seen + [wish.factor * value for wish in wishes for value in seen]
    values += [value if slides else math.radians(value) for wish in wishes for value in wish.reach]
    return min(values), max(*values, min(values) + _LEAST_RANGE)
