"""Arms. Each function builds the one on the +X side."""

from random import Random

import numpy as np

from partwise.synth.chairs.forms import bent, block, curved, filleted, points
from partwise.synth.chairs.plan import Plan
from partwise.synth.labelling import Pieces
from partwise.synth.solids import Point, bar, eased, shaft, slab, tube

ARM_BAR = "chair_arm/arm_horizontal_bar"
ARM_POST = "chair_arm/arm_near_vertical_bar"
ARM_LOOP = "chair_arm/arm_holistic_frame"
ARM_CONNECTOR = "chair_arm/arm_connector"
SOFA_ARM = "chair_arm/arm_sofa_style"


def joined_arm(plan: Plan, random: Random) -> Pieces:
    """A rest that runs from the back to a post, with spindles under some."""
    rear = plan.on_back(1, min(plan.rise(random.uniform(0.16, 0.26)), 0.85))
    foot = plan.on_seat(1, random.choice([1, 1, random.uniform(0.3, 0.9)]), plan.seat_middle)
    head = np.array([foot[0] + random.choice([0, 0.02]), rear[1] + random.choice([0, -0.025, 0.01]), foot[2]])
    size = plan.thickness * random.uniform(1, 1.9), plan.thickness * random.uniform(0.5, 0.9)
    front = head + points(0, 0, plan.thickness * random.uniform(0.5, 1.6))
    bow = (0, random.choice([0, 0, 0.015, -0.012]), 0)
    if random.random() < 0.2:
        yield ARM_BAR, tube([front, rear], size, rounding=plan.rounding, across=(1, 0, 0))
    else:
        yield ARM_BAR, bar(front, rear, size, taper=random.choice([1, 0.65]), bow=bow)
    if random.random() < 0.2:
        knee = (foot + head) / 2 + (0.02, 0, -0.07)
        yield ARM_POST, curved([foot, knee, head], (0.85 * plan.thickness,) * 2, plan.rounding)
    else:
        yield ARM_POST, plan.stock.rung(foot, head, 0.92 * plan.thickness)
    for share in np.linspace(0, 1, random.choices([2, 4, 5, 6], [14, 1, 1, 1])[0])[1:-1]:
        low, high = foot + share * (plan.on_seat(1, -1, plan.seat_middle) - foot), head + share * (rear - head)
        yield ARM_POST, plan.stock.rung(low, high + bow, 0.5 * plan.thickness)


def bent_arm(plan: Plan, random: Random) -> Pieces:
    """One tube from the seat's front corner to the back: whole where it sweeps, and cut where it has an elbow."""
    rear = plan.on_back(1, min(plan.rise(random.uniform(0.17, 0.25)), 0.8))
    foot, size = plan.on_seat(1, random.uniform(0.7, 1), plan.seat_bottom), (0.9 * plan.thickness,) * 2
    elbow = np.array([plan.x + 0.025, rear[1], foot[2] + random.uniform(-0.05, 0.03)])
    if random.random() < 0.3:
        yield ARM_LOOP, tube(filleted([foot, elbow, rear], 0.2), size, rounding=plan.rounding)
        return
    yield from bent([foot, elbow, rear], [ARM_POST, ARM_BAR], size, plan.rounding, random.uniform(0.02, 0.08))
    if random.random() < 0.4:
        ends = (elbow + share * (rear - elbow) + (0, size[0] / 2, 0) for share in (0.12, 0.75))
        yield ARM_BAR, bar(next(ends), next(ends), (0.05, 0.02))


def loop_arm(plan: Plan, random: Random) -> Pieces:
    """An arch or a closed loop beside the seat, which needs nothing of the back."""
    x, low, high = plan.x + 0.045, plan.seat_bottom, plan.seat_top + random.uniform(0.16, 0.24)
    top, bottom = plan.z * random.uniform(0.55, 0.9), plan.z * random.uniform(0.3, 0.8)
    corners = [(x, low, bottom), (x, high, top), (x, high + random.uniform(0, 0.02), -top), (x, low, -bottom)]
    size, kind = (random.uniform(0.02, 0.055), random.uniform(0.015, 0.028)), random.choice(["ring", "arch", "cut"])
    if kind == "ring":
        path = eased(corners, ring=True)
        yield ARM_LOOP, tube(path, size, rounding=plan.rounding, across=(1, 0, 0), ring=True)
    elif kind == "arch":
        yield ARM_LOOP, tube(filleted(corners, 0.12), size, rounding=plan.rounding, across=(1, 0, 0))
    else:
        yield from bent(corners, [ARM_POST, ARM_BAR, ARM_POST], size, plan.rounding, 0.03)
    for z in (-0.3 * bottom, 0.3 * bottom) if kind == "ring" else (-bottom, bottom):
        yield ARM_CONNECTOR, shaft((0.7 * plan.x, low + 0.004, z), (x, low + 0.004, z), (0.022, 0.022))


def tee_arm(plan: Plan, random: Random) -> Pieces:
    """An office chair's pad on one stalk, which comes out from under the seat."""
    x, y, z = plan.x + random.uniform(0.04, 0.07), plan.seat_top + random.uniform(0.15, 0.24), random.uniform(-0.07, 0)
    corners: list[Point] = [(0.5 * plan.x, plan.seat_bottom, z), (x, plan.seat_bottom, z), (x, y, z)]
    size = random.uniform(0.03, 0.06), random.uniform(0.015, 0.03)
    path = filleted(corners, 0.05)
    for label, own in random.choice([[(ARM_POST, path)], [(ARM_CONNECTOR, path[:4]), (ARM_POST, path[3:])]]):
        yield label, tube(own, size, rounding=0.5, across=(0, 0, 1))
    half = np.array([random.uniform(0.025, 0.045), random.uniform(0.01, 0.022), random.uniform(0.1, 0.16)])
    centre = points(x, y, z + 0.03)
    yield ARM_BAR, block(centre - half, centre + half, plan.softness)


def writing_arm(plan: Plan, random: Random) -> Pieces:
    """A tablet that reaches across the sitter's lap, on one or two posts."""
    y, outer = plan.seat_top + random.uniform(0.22, 0.28), plan.x + random.uniform(0.04, 0.09)
    inner, near, far = outer - random.uniform(0.24, 0.42), plan.z * random.uniform(0.3, 0.7), plan.z + 0.2
    outline = [(outer, far), (inner, far), (inner, near), (plan.x - 0.07, near)]
    outline += random.choice([[(outer, near)], [(plan.x - 0.07, -0.7 * plan.z), (outer, -0.7 * plan.z)]])
    halved = np.linspace(outline, np.roll(outline, -1, axis=0), 3, endpoint=False, axis=1).reshape(-1, 2)
    yield "chair_arm/arm_writing_table", slab(eased(halved, random.choice([0, 1]), ring=True), "y", y, y + 0.018)
    front, rear = (plan.on_seat(1, end, plan.seat_bottom) for end in (0.7, -0.7))
    under = y - 0.3 * plan.thickness
    corners: list[Point] = [front, (plan.x, under, plan.z + 0.06), (plan.x, under, rear[2]), rear]
    yield from bent(corners, [ARM_POST, ARM_BAR, ARM_POST], (0.9 * plan.thickness,) * 2, plan.rounding, 0.04)
