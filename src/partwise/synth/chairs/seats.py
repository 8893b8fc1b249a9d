"""Seats, and the rails and boards that carry them."""

from random import Random

import numpy as np

from partwise.shape import Floats
from partwise.synth.chairs.forms import pad, paired, points, thickened
from partwise.synth.chairs.plan import Plan
from partwise.synth.labelling import Pieces
from partwise.synth.solids import Solid, eased, slab, tube
from partwise.synth.supports import SIDES

SEAT_SURFACE = "chair_seat/seat_surface"
SEAT_FRAME = "chair_seat/seat_frame"
SEAT_SUPPORT = "chair_seat/seat_support"


def solid_seat(plan: Plan, random: Random) -> Pieces:
    """A board or a cushion, which may be dished, or lie on a board of its own."""
    margin = plan.thickness * random.choice([0.55, 0.55, 0.8, 1.1]) + 0.01 * plan.roundness
    dish = random.choice([0, 0, 0.015]) * (plan.seat_thickness < 0.04)
    under = plan.seat_thickness * random.uniform(0.25, 0.5) * (plan.seat_thickness > 0.045 and random.random() < 0.45)
    if under:
        yield SEAT_SUPPORT, deck(plan, plan.seat_bottom, plan.seat_bottom + 1.3 * under, margin)

    def surface(u: Floats, v: Floats) -> Floats:
        return plan.on_seat(u, v, plan.seat_middle + under / 2 - dish * (1 - u**2), margin)

    yield SEAT_SURFACE, plan.cushion(surface, plan.seat_thickness - under)
    if plan.seat_thickness < 0.035 and plan.softness and random.random() < 0.15:
        yield SEAT_SURFACE, pad(lambda u, v: plan.on_seat(u, v, plan.seat_top + 0.01, -0.02), 0.04, 1, plan.steps)


def framed_seat(plan: Plan, random: Random) -> Pieces:
    """A panel or a cushion let into a frame."""
    yield from rails(plan, plan.seat_middle, (plan.thickness, plan.seat_thickness))
    depth, margin = random.uniform(0.012, 0.06), -random.uniform(0, 0.3) * plan.thickness
    yield SEAT_SURFACE, plan.cushion(lambda u, v: plan.on_seat(u, v, plan.seat_top + 0.1 * depth, margin), depth)


def slatted_seat(plan: Plan, random: Random) -> Pieces:
    count, share, is_crosswise = random.randint(4, 10), random.uniform(0.6, 0.93), random.random() < 0.6
    depth = random.uniform(0.03, 0.06)
    yield from rails(plan, plan.seat_top - 0.015 - depth / 2, (0.7 * plan.thickness, depth))
    for centre in np.linspace(-1 + share / count, 1 - share / count, count):
        u, v = np.meshgrid(np.linspace(-1, 1, 4), centre + np.array(SIDES) * share / count)
        u, v = (u, v) if is_crosswise else (v, u)
        yield SEAT_SURFACE, thickened(plan.on_seat(u, v, plan.seat_top - 0.009, plan.thickness / 2), 0.018)


def deck(plan: Plan, low: float, high: float, margin: float) -> Solid:
    """A sharp-edged board of the seat's outline."""
    return slab(_outline(plan, 0, margin)[:, ::2], "y", low, high)


def rails(plan: Plan, y: float, size: tuple[float, float]) -> Pieces:
    """From post to post: four bars, or one hoop under a round seat. `size` is their breadth and their depth."""
    if plan.roundness > 0.5:
        yield SEAT_FRAME, tube(_outline(plan, y, 0), size[::-1], rounding=0, across=(0, 1, 0), ring=True, sides=4)
        return
    along = np.linspace(-1, 1, 5 if plan.roundness else 2)
    for side in SIDES:
        for path in plan.on_seat(side, along, y), plan.on_seat(along, side, y):
            yield SEAT_FRAME, tube(path, size[::-1], rounding=0, across=(0, 1, 0), sides=4)


def aprons(plan: Plan, random: Random) -> Pieces:
    """Rails, or the one block that a modeller uses in their place."""
    depth = random.uniform(0.03, 0.08)
    if random.random() < 0.2:
        yield SEAT_SUPPORT, deck(plan, plan.seat_bottom - depth, plan.seat_bottom + 0.004, 0.3 * plan.thickness)
    else:
        breadth = plan.thickness * random.choice([0.5, 0.6, 0.95])
        yield from rails(plan, plan.seat_bottom - depth / 2 + 0.004, (breadth, depth))


def bearers(plan: Plan, random: Random) -> Pieces:
    """Two bars under the seat, from side to side."""
    inset = random.uniform(0.5, 0.95)
    for end in SIDES:
        path = plan.on_seat(np.array(SIDES, float), end * inset, plan.seat_bottom - 0.3 * plan.thickness)
        yield SEAT_SUPPORT, plan.rod(path, 0.9 * plan.thickness)


def moulded_shell(plan: Plan, random: Random) -> Pieces:
    """One sheet that is cut at its bend into a seat and a back, with arms where its sides are drawn up."""
    curl, waist, crown = random.uniform(0, 0.05), random.uniform(0.8, 1.05), random.uniform(0.65, 1)
    y, z, height, lean = plan.seat_middle, plan.z + 0.04, plan.back_height, plan.lean * plan.back_height
    lip = [(y - random.uniform(0, 0.03), z + 0.02, random.uniform(0.8, 1)), (y + 0.005, z - 0.04, 1.03)]
    bend = [(y, -0.4 * z, 1), (y, -z, waist), (y + 0.35 * height, plan.sway - z - 0.35 * lean, waist)]
    top = [(y + 0.85 * height, -z - 0.85 * lean, 1), (y + height, -z - lean, crown)]
    heights, depths, widths = eased([*lip, *bend, *top]).T[..., None]
    u, middle = np.linspace(-1, 1, 9), len(heights) // 2
    upright = np.clip(np.arange(len(heights))[:, None] / 6 - middle / 6 + 0.5, 0, 1)
    arch = 0.2 * (1 - crown) * np.clip((heights - y) / height, 0, 1) ** 3
    lift = (0.5 * curl * (1 - upright) - arch) * u**2
    grid = points(u * widths * (plan.x + 0.03), heights + lift, depths + 1.5 * curl * upright * u**2)
    yield SEAT_SURFACE, thickened(grid[: middle + 1], plan.seat_thickness)
    yield "chair_back/back_surface", thickened(grid[middle:], plan.seat_thickness)
    if random.random() < 0.25:
        rim = grid[3 : middle + 6, -1]
        ridge = eased([rim[0] + (0, 0.02, 0), (plan.x + 0.09, y + 0.2, 0.7 * z), (plan.x + 0.08, y + 0.2, 0), rim[-1]])
        ridge = ridge[np.linspace(0, len(ridge) - 2, len(rim)).astype(int)] + (0.01, 0.01, 0)
        yield from paired([("chair_arm/arm_sofa_style", thickened(np.linspace(rim, ridge, 3), plan.seat_thickness))])


def _outline(plan: Plan, y: float, margin: float) -> Floats:
    along = np.linspace(-1, 1, 7 if plan.roundness else 2)[:-1]
    ones = np.ones_like(along)
    return plan.on_seat(np.r_[along, ones, -along, -ones], np.r_[-ones, along, ones, -along], y, margin)
