"""Standing lamps that hold their heads out to one side: anglepoises, arcs, goosenecks and branches."""

from itertools import pairwise
from random import Random

import numpy as np

from partwise.synth.labelling import Pieces
from partwise.synth.lamps import heads
from partwise.synth.lamps.fittings import (
    ARM,
    HEAD,
    arm_path,
    around,
    placed,
    rod,
    upright_path,
)
from partwise.synth.lamps.stands import POLE, Plan, footing
from partwise.synth.solids import Point, Solid, ball, shaft, tube
from partwise.synth.supports import SIDES, column

_CONNECTOR = "lamp_unit/connector"


def jointed_lamp(plan: Plan, random: Random) -> Pieces:
    """An anglepoise: links of one bar or a pair, on pivots, perhaps with springs."""
    yield from footing(plan, random, legs_odds=0)
    joints = [np.array([0, plan.bottom + random.uniform(0.01, 0.05), 0])]
    leans = [random.uniform(-0.6, 0.25), random.uniform(0.6, 1.6), random.uniform(1.4, 2)][
        : random.choice([2, 2, 2, 3])
    ]
    for lean, share in zip(leans, (0.9, 0.8 if not plan.on_floor else 0.4, 0.25), strict=False):
        joints.append(
            joints[-1] + plan.top * share * random.uniform(0.8, 1.2) * np.array([0, np.cos(lean), np.sin(lean)])
        )
    stock = 0.75 * plan.stock
    apart = np.array(random.choice([(0, 0, 0), (1, 0, 0), (0, -0.7, 1)])) * stock
    rounding, pivot = random.choice([0.1, 1]), stock * random.uniform(2.6, 4)
    body = [rod(stock, 0.8 * plan.bottom, joints[0][1])]
    for start, end in pairwise(joints):
        offsets = [side * apart for side in SIDES] if apart.any() else [apart]
        body += [tube([start + offset, end + offset], stock, rounding=rounding) for offset in offsets]
    body += [shaft((-1.5 * stock, 0, 0), (1.5 * stock, 0, 0), (pivot, pivot)).moved(joint) for joint in joints]
    if random.random() < 0.35:
        spring = shaft(
            joints[0] - (0, 0, pivot / 2), 0.55 * joints[0] + 0.45 * joints[1], (0.4 * stock, stock, stock, 0.4 * stock)
        )
        body += [spring.moved((side * 1.3 * stock, 0, 0)) for side in SIDES]
    yield "lamp_body/lamp_body_jointed", body
    yield HEAD, _task_head(plan, joints[-1], random)


def bent_lamp(plan: Plan, random: Random) -> Pieces:
    """An arc in one sweep from the base, or a gooseneck on a straight pole."""
    yield from footing(plan, random, legs_odds=0)
    top, low = 1.25 * plan.top, 0.8 * plan.bottom
    if random.random() < 0.5:
        reach = top * random.uniform(0.3, 0.85)
        corners = [(0, low), (random.uniform(-0.3, 0) * reach, 0.7 * top), (0.4 * reach, 1.1 * top)]
        path = upright_path([*corners, (reach, top * random.uniform(0.85, 1.05))], 3)
        yield POLE, tube(path, np.array([random.choice([1, 1, 2.5]), 0.8]) * plan.stock, across=(1, 0, 0))
    else:
        reach = plan.head * random.uniform(0.9, 1.8)
        joint = max(top - reach * random.uniform(0.8, 1.5), 0.3 * top)
        path = upright_path([(0, joint), (0, top), (0.6 * reach, top + 0.15 * reach), (reach, top - 0.1 * reach)])
        yield POLE, rod(0.65 * plan.stock, low, joint + 0.005)
        yield ARM, tube(path, 0.8 * plan.stock)
    yield HEAD, _task_head(plan, path[-1], random)


def bracket_lamp(plan: Plan, random: Random) -> Pieces:
    """A pole with one arm: a swing arm under a shade, or a boom with a reflector."""
    yield from footing(plan, random)
    yield POLE, rod(plan.stock / 2, 0.8 * plan.bottom, plan.top + plan.stock)
    reach, pivot = plan.head * random.uniform(1.1, 2.4), np.array([0, plan.top, 0])
    if random.random() < 0.6:
        yield (
            _CONNECTOR,
            random.choice(
                [ball(pivot, 1.3 * plan.stock), rod(plan.stock, plan.top - plan.stock, plan.top + 1.5 * plan.stock)]
            ),
        )
    if random.random() < 0.4:
        path = arm_path(reach, random, rising=True) * (1, 0.5, 1) + pivot
        yield HEAD, placed(heads.shade(0.85 * plan.head, random), path[-1])
    else:
        path = pivot + np.outer([-random.uniform(0, 0.45), 1], (0, random.uniform(-0.05, 0.6) * reach, reach))
        yield HEAD, _task_head(plan, path[-1], random)
    yield ARM, tube(path, 0.75 * plan.stock)


def branched_lamp(plan: Plan, random: Random) -> Pieces:
    """Heads about a hub like a candelabrum's, or spots one above another."""
    yield from footing(plan, random)
    yield POLE, column(0.8 * plan.bottom, plan.top, 1.2 * plan.stock, random)
    rising, radius = random.random() < 0.55, plan.head * random.uniform(0.3, 0.5)
    path = arm_path(radius * random.uniform(1.8, 3.2), random, rising=rising) + np.array([0, plan.top, 0])
    head = placed(heads.small_head(radius, random, rising=rising), path[-1], 0 if rising else random.uniform(0, 50))
    unit = [(ARM, [tube(path, 0.6 * plan.stock)]), (HEAD, head)]
    if plan.on_floor and random.random() < 0.4:
        for place in range(random.randint(2, 4)):
            lowered = [(label, placed(solids, (0, -0.02 - 0.16 * place * plan.top, 0))) for label, solids in unit]
            yield from around(lowered, 1, 70 * (-1) ** place)
        return
    yield _CONNECTOR, ball((0, plan.top, 0), plan.stock * random.uniform(1.1, 2))
    count = random.randint(2, 5)
    yield from around(unit, count, 180 / count)


def _task_head(plan: Plan, at: Point, random: Random) -> list[Solid]:
    """Aimed at the desk."""
    kind = random.choices(["reflector", "panel", "trough"], [7, 2, 1])[0]
    if kind == "reflector":
        tilt = random.choice([0, random.uniform(10, 60), random.uniform(10, 60)])
        return placed(heads.reflector(min(plan.head * random.uniform(0.4, 0.75), 0.27 * plan.top), random), at, tilt)
    width = plan.head * (random.uniform(0.25, 0.6) if kind == "panel" else random.uniform(0.45, 0.7))
    length = plan.head * random.uniform(1, 2)
    solids = heads.flat_head(length, width, random)
    if kind == "trough":
        solids = [solid.turned("y", 90).moved((-length / 2, 0, 0.25 * width)) for solid in solids]
    return placed(solids, at, random.uniform(-10, 20))
