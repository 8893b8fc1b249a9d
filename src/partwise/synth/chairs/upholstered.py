"""Armchairs that are padded all over: club, wing and tub chairs, and the footrests that go with them."""

from dataclasses import replace
from itertools import product
from random import Random

import numpy as np

from partwise.shape import Floats
from partwise.synth.chairs.arms import ARM_BAR, SOFA_ARM
from partwise.synth.chairs.backs import BACK_FRAME, BACK_SUPPORT, BACK_SURFACE, patch
from partwise.synth.chairs.forms import block, paired, points, reshaped, thickened
from partwise.synth.chairs.legs import four_legs, tubular_base
from partwise.synth.chairs.plan import Builder, Plan
from partwise.synth.chairs.seats import SEAT_SUPPORT, SEAT_SURFACE, deck
from partwise.synth.chairs.swivels import pedestal_base, star_base
from partwise.synth.labelling import Pieces, under
from partwise.synth.solids import ball, box, eased, shaft, slab
from partwise.synth.supports import SIDES


def club_chair(plan: Plan, random: Random) -> Pieces:
    """A cushion on a platform, between two padded arms. One with a high back may have wings."""
    plan = replace(_padded(plan, random), narrowing=0, roundness=0, flare=0, hollow=0.4 * plan.hollow)
    floor, arm, depth = _clearance(plan, random), random.triangular(0.05, 0.24, 0.11), random.uniform(0.09, 0.2)
    arm *= random.random() < 0.9
    arms_reach_down = random.random() < 0.7
    yield from _platform(plan, random, floor, 0 if arms_reach_down else 0.9 * arm)
    if arm:
        yield from paired(_sofa_arm(plan, random, floor if arms_reach_down else plan.seat_bottom - 0.02, arm, depth))
    reach, arch = 1 + random.choice([0.1, 1]) * arm / plan.x, random.choice([0, 0, random.uniform(0.04, 0.2)])
    has_cushion = random.random() < 0.45
    low = plan.rise(floor - plan.seat_top)
    upright = patch(plan, low, 1, reach, arch=arch, behind=0.35 * depth + plan.lean * (plan.seat_top - floor) / 2)
    yield BACK_SUPPORT if has_cushion and random.random() < 0.6 else BACK_SURFACE, plan.cushion(upright, depth)
    if has_cushion:
        loose = patch(plan, -0.04, random.uniform(0.85, 1.15), 0.98, arch=arch, behind=-0.03)
        yield BACK_SURFACE, replace(plan, softness=max(plan.softness, 0.5)).cushion(loose, random.uniform(0.1, 0.16))
    if arm and plan.back_height > 0.48 and random.random() < 0.65:
        breadth = random.uniform(0.22, 0.34)

        def wing(u: Floats, v: Floats) -> Floats:
            forward = (u + 1) / 2 * breadth * (1 + 0.2 * v - 0.3 * v**2)
            return plan.on_back(1, 0.58 + 0.4 * v) + points(0.02 + 0.2 * forward, 0, forward - 0.5 * depth)

        yield from paired([(BACK_FRAME, plan.cushion(wing, min(arm, 0.08)))])
    yield from _underpinning(replace(plan, x=plan.x + 0.4 * arm), random, floor)


def tub_chair(plan: Plan, random: Random) -> Pieces:
    """One wall that wraps round the seat, and is cut into a back and two arms."""
    plan = replace(_padded(plan, random), narrowing=0.1, roundness=random.uniform(0.3, 0.7), steps=7)
    floor, wall = _clearance(plan, random), random.uniform(0.04, 0.13)
    yield from _platform(plan, random, floor, 0)
    x, z, arm = plan.x + 0.3 * wall, plan.z + 0.3 * wall, min(random.uniform(0.1, 0.25), plan.back_height)
    half = [
        (x, 0.85 * z, arm * random.uniform(0.6, 1)),
        (x, 0, arm),
        (0.97 * x, -0.6 * z, (arm + plan.back_height) / 2),
    ]
    side = np.array([*half, (0.6 * x, -z, plan.back_height)])
    across, along, height = eased(np.vstack([side * (-1, 1, 1), side[::-1]])).T
    share = np.array([0, 0.03, 0.35, 0.7, 0.93, 0.98, 1])[:, None]
    y = floor + share * (plan.seat_top + height - floor)
    spread = 1 + random.uniform(0, 0.45) * (y - plan.seat_middle).clip(0)
    grid = points(across * spread, y, np.where(along < 0, along * spread, along))
    thickness = wall * (1 - plan.softness * np.array([0.3, 0, 0, 0, 0, 0.25, 0.6]))[:, None]
    cut = random.randint(6, 9)
    yield from paired([(SOFA_ARM, thickened(grid[:, : cut + 1], thickness))])
    yield BACK_SURFACE, thickened(grid[:, cut:-cut], thickness)
    yield from _underpinning(plan, random, floor)


def footrest(plan: Plan, random: Random) -> Pieces:
    """A padded stool in front of the chair."""
    top, z = plan.seat_top * random.uniform(0.85, 1), plan.z * random.uniform(0.6, 0.8)
    stool = replace(plan, x=0.9 * plan.x, z=z, seat_top=top, seat_thickness=random.uniform(0.08, 0.14), narrowing=0)
    bases: list[Builder] = [four_legs, four_legs, tubular_base, pedestal_base]
    base = random.choice(bases)(stool, random)
    pieces = [("chair_base" if label.startswith("chair_base") else SEAT_SUPPORT, own) for label, own in base]
    pieces.append((SEAT_SUPPORT, deck(stool, stool.seat_bottom - 0.015, stool.seat_bottom + 0.02, 0.02)))
    cushion = stool.cushion(lambda u, v: stool.on_seat(u, v, stool.seat_middle, 0.03), stool.seat_thickness)
    ahead = plan.z + z + random.uniform(0.17, 0.3)
    yield from under("footrest", reshaped([*pieces, (SEAT_SURFACE, cushion)], lambda own: own.moved((0, 0, ahead))))


def _padded(plan: Plan, random: Random) -> Plan:
    return replace(
        plan,
        x=random.uniform(0.23, 0.35),
        z=random.uniform(0.25, 0.34),
        seat_top=random.uniform(0.38, 0.47),
        seat_thickness=random.uniform(0.08, 0.17),
        back_height=random.triangular(0.2, 0.8, 0.4),
        softness=random.choice([0, 0.25, 0.5, 0.8, 1]),
    )


def _clearance(plan: Plan, random: Random) -> float:
    """The height of the underside."""
    return random.uniform(0.025, 0.12) if random.random() < 0.62 else plan.seat_bottom - random.uniform(0.03, 0.12)


def _platform(plan: Plan, random: Random, floor: float, beyond: float) -> Pieces:
    """The cushion and what it lies on, unless they are one block."""
    low = floor if not beyond and random.random() < 0.3 else plan.seat_bottom
    if low > floor:
        support, depth = replace(plan, x=plan.x + beyond, softness=0.3 * plan.softness), low + 0.015 - floor
        yield SEAT_SUPPORT, support.cushion(lambda u, v: support.on_seat(u, v, floor + depth / 2, 0.008), depth)
    middle, ahead = (low + plan.seat_top) / 2, (0, 0, random.uniform(0, 0.03))
    yield SEAT_SURFACE, plan.cushion(lambda u, v: plan.on_seat(u, v, middle, 0.008) + ahead, plan.seat_top - low)


def _sofa_arm(plan: Plan, random: Random, low: float, width: float, depth: float) -> Pieces:
    """Square, sloping, flared, rolled, or capped with a board."""
    kind = random.choices(["square", "sloping", "flared", "rolled", "capped"], [5, 2, 2, 3, 0.7])[0]
    top = plan.seat_top + min(random.uniform(0.1, 0.28), plan.back_height)
    inner, rear, front = plan.x - 0.005, -plan.z - 0.8 * depth, plan.z + random.uniform(-0.05, 0.03)
    if kind in ("sloping", "flared"):
        fall, flare = (random.uniform(0.05, 0.16), 0.0) if kind == "sloping" else (0.0, random.uniform(0.04, 0.1))

        def surface(u: Floats, v: Floats) -> Floats:
            up, forward = (v + 1) / 2, (u + 1) / 2
            y = low + up * (top + fall * (0.6 - forward) - low)
            return points(inner + width / 2 + flare * up**2, y, rear + forward * (front - rear))

        yield SOFA_ARM, plan.cushion(surface, width)
    elif kind == "rolled":
        radius = 0.55 * width + 0.015
        x, y, turn = inner + radius, top - radius, np.linspace(-0.9, np.pi, 10)
        if random.random() < 0.5:
            scroll = np.column_stack([x + radius * np.cos(turn), y + radius * np.sin(turn)])
            foot = min(low, y - 1.1 * radius)
            yield SOFA_ARM, slab([(inner, foot), (inner + width, foot), *scroll], "z", rear, front)
        else:
            roll = shaft((x, y, rear), (x, y, front + 0.01), (2 * radius, 2 * radius))
            yield SOFA_ARM, [block((inner, low, rear), (inner + width, y, front), 0.4 * plan.softness), roll]
    else:
        yield SOFA_ARM, block((inner, low, rear), (inner + width, top, front), plan.softness)
        if kind == "capped":
            yield ARM_BAR, box((inner - 0.005, top - 0.01, rear), (inner + width + 0.005, top + 0.02, front + 0.01))


def _underpinning(plan: Plan, random: Random, floor: float) -> Pieces:
    """Stubs are feet. Once they are long enough to lift the chair clear of the floor, they are legs."""
    below = replace(plan, seat_top=floor + 0.06, seat_thickness=0.06, x=plan.x - 0.04, z=plan.z - 0.03)
    if floor > 0.13:
        kind = random.choices(["legs", "tube", "star", "pedestal"], [12, 2, 1, 1])[0]
        if kind == "legs":
            yield from four_legs(replace(below, thickness=1.2 * plan.thickness), random, "none")
        elif kind == "tube":
            yield from tubular_base(replace(below, thickness=0.022), random, "sled")
        else:
            yield from star_base(below, random, rolls=False) if kind == "star" else pedestal_base(below, random)
    elif random.random() < 0.88:
        width, is_bun = random.uniform(0.035, 0.1), random.random() < 0.2
        stock = replace(plan.stock, kind="round") if plan.stock.kind == "turned" else plan.stock
        for side, end in product(SIDES, SIDES):
            head = below.on_seat(side, end, floor + 0.03)
            bun = ball((0, 1, 0), 1).scaled((0.7 * width, 0.5 * head[1], 0.7 * width)).moved(head * (1, 0, 1))
            yield "chair_base/foot_base/foot", bun if is_bun else stock.leg(head, head * (1, 0, 1), width)
