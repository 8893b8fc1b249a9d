"""Bases with one column: stars and pedestals."""

from random import Random

import numpy as np

from partwise.synth.chairs.forms import filleted, hoop
from partwise.synth.chairs.plan import Plan
from partwise.synth.chairs.seats import SEAT_SUPPORT
from partwise.synth.labelling import Pieces, under
from partwise.synth.solids import Solid, box, lathe, shaft, tube
from partwise.synth.supports import caster, column, plinth, spokes


def star_base(plan: Plan, random: Random, *, rolls: bool) -> Pieces:
    mount = _mount(plan, random)
    yield SEAT_SUPPORT, mount
    yield from under("chair_base/star_leg_base", _star(plan, random, mount.vertices[:, 1].min() + 0.005, rolls))


def pedestal_base(plan: Plan, random: Random) -> Pieces:
    top, height, diameter = plan.seat_bottom + 0.005, random.uniform(0.015, 0.09), random.uniform(0.04, 0.1)
    if random.random() < 0.6:
        yield SEAT_SUPPORT, _mount(plan, random)
    yield (
        "chair_base/pedestal_base/pedestal",
        plinth(min(plan.x, 1.2 * plan.z, 0.26) * random.uniform(0.95, 1.3), height, random),
    )
    stem = column(0.5 * height, top, diameter, random) + _foot_ring(plan, random)
    yield "chair_base/pedestal_base/central_support", stem


def _star(plan: Plan, random: Random, top: float, rolls: bool) -> Pieces:
    count, reach = 5 if rolls and random.random() < 0.85 else random.choice([4, 4, 5]), random.uniform(0.26, 0.36)
    lift, thickness = random.uniform(0.05, 0.075) if rolls else 0.012, random.uniform(0.025, 0.05)
    tip = lift + 0.2 * thickness
    hub, diameter = min(tip + random.uniform(0.01, 0.1), 0.6 * top), random.uniform(0.04, 0.07)
    boss = lathe([(0.75 * diameter, hub - 0.03), (0.75 * diameter, hub + 0.03)], 12)
    yield "central_support", [*column(hub - 0.02, top, diameter, random), boss, *_foot_ring(plan, random)]
    if rolls:
        foot = caster(0, reach - 0.012, lift, random)
    else:
        foot = [shaft((0, -0.01, reach - 0.02), (0, tip, reach - 0.02), (0.035, 0.03))] * (random.random() < 0.5)
    turn = random.choice([0, 180 / count])
    for place, spoke in enumerate(spokes(count, reach, hub, tip, thickness, random)):
        yield "star_leg_set", spoke.turned("y", turn)
        if foot:
            yield "star_leg_set", [solid.turned("y", turn + 360 * place / count) for solid in foot]
    for side in random.choice([[], [1], [-1], [-1], [-1, 1]]) if rolls else ():
        tail = np.array([side * plan.x * random.uniform(0.85, 1.15), top - 0.015, random.uniform(0, 0.08)])
        grip = tube([tail * (0.8, 1, 1), tail], (random.uniform(0.02, 0.04), 0.016), across=(0, 0, 1))
        yield "mechanical_control", [shaft((0, top + 0.005, tail[2] / 2), tail, (0.01, 0.01)), grip]


def _mount(plan: Plan, random: Random) -> Solid:
    half, depth, top = random.uniform(0.06, 0.14), random.uniform(0.015, 0.06), plan.seat_bottom + 0.004
    if random.random() < 0.4:
        return lathe([(0.5 * half, top - depth), (half, top)], random.choice([4, 16]))
    return box((-0.8 * half, top - depth, -half), (0.8 * half, top, half))


def _foot_ring(plan: Plan, random: Random) -> list[Solid]:
    """For a high seat. The grammar has no word for it, so it counts as part of the column."""
    if plan.seat_top < 0.6 or random.random() < 0.2:
        return []
    y, radius = plan.seat_top * random.uniform(0.35, 0.5), random.uniform(0.14, 0.21)
    if random.random() < 0.5:
        return [hoop(radius, y, 0.018), shaft((-radius, y, 0), (radius, y, 0), (0.016, 0.016))]
    stirrup = [(0.01, y, 0), (0.8 * radius, y, radius), (-0.8 * radius, y, radius), (-0.01, y, 0)]
    return [tube(filleted(stirrup, 0.06), 0.018)]
