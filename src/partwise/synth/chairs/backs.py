"""Backs and headrests."""

from random import Random

import numpy as np

from partwise.shape import Floats
from partwise.synth.chairs.forms import Surface, curved, filleted, pad, paired, rounded, thickened
from partwise.synth.chairs.plan import Plan
from partwise.synth.labelling import Pieces
from partwise.synth.solids import Solid, ball, eased, shaft, tube
from partwise.synth.supports import SIDES

BACK_SURFACE = "chair_back/back_surface"
BACK_FRAME = "chair_back/back_frame"
BACK_SUPPORT = "chair_back/back_support"
BACK_CONNECTOR = "chair_back/back_connector"

FILLINGS = {"slats": 5, "spindles": 2, "ladder": 4, "splat": 1.5, "cross": 1, "panel": 3, "tablet": 3}


def framed_back(plan: Plan, random: Random, filling: str | None = None) -> Pieces:
    """Two posts, and what is between them. Rails are frame where they hold a filling, and else are the surface."""
    filling = filling or random.choices(list(FILLINGS), list(FILLINGS.values()))[0]
    crest = min(plan.rise(random.uniform(0.035, 0.1)), 0.28)
    arch = plan.rise(random.choice([0, random.uniform(0.01, 0.04)]))
    top, depth = random.choice([1, 1, random.uniform(0.9, 0.97)]), plan.thickness * random.uniform(0.45, 0.9)
    is_capped = top == 1 and random.random() < 0.4
    reach = 1 + is_capped * plan.thickness * random.uniform(0.6, 1.2) / plan.x
    depth = 1.05 * plan.thickness if is_capped else depth
    yield from paired(_post(plan, 0.97 if is_capped else 1, has_finial=top < 1 and random.random() < 0.4))
    if filling == "tablet":
        band = patch(plan, top - random.uniform(0.25, 0.6), top, reach, arch=arch)
        yield BACK_SURFACE, plan.cushion(band, depth * random.uniform(1, 1.6))
    elif filling == "ladder":
        heights = np.linspace(top, random.uniform(0.25, 0.55), random.randint(2, 5))
        pitch = heights[0] - heights[1]
        breadth, arch = min(crest, 0.6 * pitch), min(arch, 0.15 * pitch)
        for high in heights:
            rail = patch(plan, high - breadth, high, reach if high == top else 1, arch=arch)
            yield BACK_SURFACE, plan.board(rail, depth)
    else:
        yield BACK_FRAME, plan.board(patch(plan, top - crest, top, reach, arch=arch), depth)
        bottom = random.uniform(0.1, 0.35) if random.random() < 0.7 else -plan.rise(0.012)
        if bottom > 0:
            yield BACK_FRAME, plan.board(patch(plan, bottom - 0.3 * crest, bottom + 0.3 * crest), 0.7 * plan.thickness)
        yield from (
            (BACK_SURFACE, own) for own in _filling(plan, random, filling, bottom, top - 0.7 * crest + arch / 2)
        )


def hooped_back(plan: Plan, random: Random, filling: str) -> Pieces:
    """One bent rod that stands on the seat, round spindles, an inner loop, or a band."""
    shoulder = random.uniform(0.5, 0.85)
    half = np.array([(1, -plan.rise(plan.seat_thickness / 2)), (1, 0.3), (1, shoulder), (shoulder - 0.1, 1)])
    u, rise = eased(np.vstack([half * (-1, 1), half[::-1]])).T
    yield BACK_FRAME, plan.rod(plan.on_back(u, rise), 0.8 * plan.thickness)
    if filling == "spindles":
        for across in np.linspace(-0.72, 0.72, random.randint(4, 8)):
            ends = plan.on_back(0.85 * across, -0.02), plan.on_back(across, np.interp(across, u, rise))
            yield BACK_SURFACE, shaft(*ends, (0.013, 0.017, 0.013, 0.01))
    elif filling == "loop":
        path = plan.on_back(u * random.uniform(0.35, 0.6), rise * random.uniform(0.7, 0.98))
        yield BACK_SURFACE, plan.rod(path, 0.6 * plan.thickness)
    else:
        across, share = np.meshgrid(u[5:-5], np.linspace(0, 1, 3))
        low = random.uniform(0.3, 0.9) * rise[5]
        yield BACK_SURFACE, thickened(plan.on_back(across, low + share * (rise[5:-5] - low)), 0.5 * plan.thickness)


def medallion_back(plan: Plan, random: Random) -> Pieces:
    """A cushion in a closed frame, raised on two stubs."""
    surface = patch(plan, random.uniform(0.12, 0.25), 1, 1.15, roundness=random.choice([0.3, 0.97, 0.97]))
    along, ones = np.linspace(-1, 1, 7)[:-1], np.ones(6)
    rim = surface(np.r_[along, ones, -along, -ones], np.r_[-ones, along, ones, -along])
    yield BACK_FRAME, tube(rim, 0.85 * plan.thickness, rounding=plan.rounding, ring=True)
    yield BACK_SURFACE, pad(surface, random.uniform(0.01, 0.045), 1, 5)
    stub = np.array([plan.on_back(0.8, -plan.rise(plan.seat_thickness / 2)), rim[5]])
    yield from paired([(BACK_CONNECTOR, plan.rod(stub, 0.8 * plan.thickness))])


def padded_back(plan: Plan, random: Random, thickness: float) -> Pieces:
    """A board or a cushion that rises from the seat. It may be quilted in bands, or have a board behind it."""
    low = -plan.rise(plan.seat_thickness * random.choice([0.3, 1]))
    reach, arch = 1 + 0.6 * plan.thickness / plan.x, random.choice([0, 0, random.uniform(0.03, 0.15)])
    bands = random.choices([1, 2, 3, 4], [12, 1, 1, 1])[0] if plan.softness > 0.5 else 1
    cuts = np.linspace(low, 1, bands + 1)
    pads = [patch(plan, cuts[at] - 0.01, cuts[at + 1], reach, arch=arch * (at == bands - 1)) for at in range(bands)]
    yield BACK_SURFACE, [plan.cushion(surface, thickness) for surface in pads]
    if thickness > 0.05 and random.random() < 0.2:
        yield BACK_SUPPORT, plan.board(patch(plan, low, 0.93, reach, arch=arch, behind=thickness / 2), 0.025)


def raised_back(plan: Plan, random: Random, thickness: float, struts: int) -> Pieces:
    """A back held clear of the seat. Struts that run up behind it support it, and those that stop short connect it."""
    low, roundness = random.uniform(0.08, 0.45 if plan.back_height < 0.5 else 0.2), random.choice([0, 0.2, 0.45, 0.7])
    reach = random.uniform(0.95, 1.15) * plan.x / plan.on_back(1, 0)[0]
    yield BACK_SURFACE, plan.cushion(patch(plan, low, 1, reach, roundness=roundness), thickness)
    if thickness > 0.04 and random.random() < 0.3:
        shell = patch(plan, low + 0.02, 0.98, 0.97 * reach, roundness=roundness, behind=thickness / 2)
        yield BACK_SUPPORT, plan.board(shell, 0.018)
    is_long, spread = random.random() < 0.5, random.uniform(0.4, 0.75) * (struts - 1)
    size = (random.uniform(0.04, 0.09), 0.022) if struts == 1 else (0.8 * plan.thickness, 0.8 * plan.thickness)
    for u in np.linspace(-spread, spread, struts):
        rises = [low + 0.1, (low + 1.2) / 3, random.uniform(0.7, 0.8) if struts == 1 else 0.8]
        rises = sorted(rises) if is_long else [low + 0.2 * (1 - low)]
        up = [plan.on_back(u, rise) - (0, 0, is_long * thickness / 2) for rise in rises]
        y = plan.seat_bottom - 0.004
        path = filleted([(up[0][0], y, -0.3 * plan.z), (up[0][0], y, min(up[0][2], -plan.z - 0.03)), *up], 0.06)
        yield BACK_SUPPORT if is_long else BACK_CONNECTOR, tube(path, size, rounding=plan.rounding, across=(1, 0, 0))


def headrest(plan: Plan, random: Random, thickness: float, *, on_stalks: bool) -> Pieces:
    gap, height = plan.rise(random.uniform(0.03, 0.08) if on_stalks else -0.02), plan.rise(random.uniform(0.11, 0.2))
    surface = patch(plan, 1 + gap, 1 + gap + height, random.uniform(0.5, 0.9), roundness=random.choice([0, 0.5]))
    yield "chair_head/headrest", plan.cushion(surface, thickness * random.uniform(0.9, 1.4))
    if on_stalks:
        across, width = random.choice([((0,), 0.05), ((-0.25, 0.25), 0.014)])
        for u in across:
            stalk = [plan.on_back(u, rise) - (0, 0, 0.3 * thickness) for rise in (0.88, 1, 1 + gap + height / 2)]
            yield "chair_head/head_connector", curved(stalk, (width, 0.014), 1)


def patch(
    plan: Plan, low: float, high: float, reach: float = 1, *, arch: float = 0, roundness: float = 0, behind: float = 0
) -> Surface:
    """The part of the back between two rises."""

    def surface(u: Floats, v: Floats) -> Floats:
        u, v = rounded(u, v, roundness)
        return plan.on_back(reach * u, low + (high + arch * (1 - u**2) - low) * (v + 1) / 2) - (0, 0, behind)

    return surface


def _post(plan: Plan, top: float, *, has_finial: bool) -> Pieces:
    foot = -plan.rise(0.7 * plan.seat_thickness)
    if plan.stock.kind == "turned" and not plan.sway:
        post = plan.stock.leg(plan.on_back(1, foot), plan.on_back(1, top), plan.thickness)
    else:
        post = plan.rod(plan.on_back(1, np.linspace(foot, top, 7 if plan.sway else 2)), plan.thickness)
    yield BACK_FRAME, [post, ball(plan.on_back(1, top + 0.02), 0.6 * plan.thickness, 8)] if has_finial else post


def _filling(plan: Plan, random: Random, filling: str, low: float, high: float) -> list[Solid]:
    rises, depth = np.linspace(low, high, 7)[:, None], 0.35 * plan.thickness
    if filling == "panel":
        reach = random.choice([1, 1, random.uniform(0.4, 0.8)])
        return [plan.cushion(patch(plan, low, high, reach), random.uniform(0.01, 0.05))]
    if filling == "cross":
        diagonals = (plan.on_back(side * np.linspace(-0.95, 0.95, 7), rises[:, 0]) for side in SIDES)
        return [tube(path, (depth, 0.7 * plan.thickness), rounding=0, across=(0, 0, 1), sides=4) for path in diagonals]
    if filling == "splat":
        widths = eased([[random.uniform(0.1, 0.55)] for _ in range(5)], 1)
        grid = plan.on_back(widths * np.linspace(-1, 1, 3), np.linspace(low, high, len(widths))[:, None])
        return [thickened(grid, depth)]
    count = random.randint(4, 8) if filling == "spindles" else random.randint(2, 6)
    centres = np.linspace(-1, 1, count + 2)[1:-1] * random.uniform(0.8, 1.05)
    if filling == "spindles":
        return [plan.stock.rung(plan.on_back(u, low), plan.on_back(u, high), 0.42 * plan.thickness) for u in centres]
    half = np.array(SIDES) * random.uniform(0.3, 0.75) / (count + 1)
    return [thickened(plan.on_back(u + half, rises), depth) for u in centres]
