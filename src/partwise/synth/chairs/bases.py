"""Bases with legs: joined, splayed, bent from tube, crossed, and on rockers."""

from itertools import product
from random import Random

import numpy as np

from partwise.shape import Floats
from partwise.synth.chairs.body import SEAT_FRAME, SEAT_SUPPORT, ChairSpec, bent_tube_parts
from partwise.synth.solids import (
    Point,
    Solid,
    SolidParts,
    box,
    curved_rod,
    fillet_polyline,
    hoop,
    mirror_pair,
    prefix_labels,
    revolve,
    shaft,
    stack_xyz,
    tube,
)
from partwise.synth.supports import SIDES, cabriole_leg, caster, column, pedestal_foot, star_legs

_LEG, _STRETCHER, _RUNNER, _ROCKER, _GLIDE = (
    f"chair_base/regular_leg_base/{word}" for word in ("leg", "bar_stretcher", "runner", "rocker", "foot")
)
_BRACING_WEIGHTS = {"none": 10, "box": 3, "h": 3, "sides": 1.5, "double": 1, "cross": 0.6, "runners": 0.8}


def four_legs(plan: ChairSpec, random: Random, bracing: str | None = None, inset: float = 1) -> SolidParts:
    """At the seat's corners, or splayed out from a share `inset` of the way to them."""
    bracing = bracing or random.choices(list(_BRACING_WEIGHTS), list(_BRACING_WEIGHTS.values()))[0]
    splay = random.choice([0, 0, random.uniform(0.02, 0.15)]) if inset == 1 else random.uniform(0.05, 0.25)
    kick, top = random.choice([0, random.uniform(0.02, 0.08)]), plan.seat_bottom + 0.4 * plan.seat_thickness
    floor = 0.07 if bracing == "rockers" else 0.01

    def on_leg(side: int, end: int, y: float) -> Floats:
        drop = (top - y) / top
        spread = inset + drop * (1 + splay - inset)
        return plan.on_seat(side, end, y) * (spread, 1, spread) - (0, 0, drop * kick * (end < 0))

    is_shaped = bracing == "none" and inset == 1 and plan.thickness > 0.03 and random.random() < 0.25
    has_glides = not is_shaped and bracing not in ("rockers", "runners") and random.random() < 0.09
    for side, end in product(SIDES, SIDES):
        head, foot = on_leg(side, end, top), on_leg(side, end, floor)
        if not is_shaped:
            yield _LEG, plan.leg_style.leg(head, foot, plan.thickness)
        elif end > 0 and plan.rounding:
            yield _LEG, cabriole_leg(head, foot, 1.1 * plan.thickness, (side, 0, end))
        else:
            sabre = [head, (head + foot) / 2 - (0, 0, 0.02 * end), foot + stack_xyz(0, 0, 0.05 * end)]
            yield _LEG, curved_rod(sabre, (0.9 * plan.thickness,) * 2, plan.rounding)
        if has_glides:
            yield _GLIDE, _glide(foot, plan.thickness)

    y, step = top * random.uniform(0.25, 0.55), top * random.choice([0, 0.1, -0.08])
    sides: list[tuple[Floats, ...]] = [(on_leg(side, -1, y), on_leg(side, 1, y)) for side in SIDES]
    ends: list[tuple[Floats, ...]] = [(on_leg(-1, end, y + step), on_leg(1, end, y + step)) for end in SIDES]
    share = random.uniform(0.35, 0.6)
    rungs: dict[str, list[tuple[Floats, ...]]] = {
        "box": sides + ends[random.random() < 0.2 :],
        "rockers": random.choice([sides + ends, ends]),
        "sides": random.choice([sides, sides, ends]),
        "h": [*sides, tuple(rear + share * (front - rear) for rear, front in sides)],
        "double": sides + ends + [(on_leg(side, -1, y + 0.2 * top), on_leg(side, 1, y + 0.2 * top)) for side in SIDES],
        "cross": [(sides[0][0], sides[1][1]), (sides[1][0], sides[0][1])],
    }
    girth, is_flat = plan.thickness * random.uniform(0.5, 0.8), not plan.rounding and random.random() < 0.5
    for start, stop in rungs.get(bracing, ()):
        if is_flat:
            yield _STRETCHER, tube([start, stop], (1.4 * girth, 0.7 * girth), rounding=0, across=(0, 1, 0), sides=4)
        else:
            yield _STRETCHER, plan.leg_style.rung(start, stop, girth)
    heel, toe = on_leg(1, -1, floor), on_leg(1, 1, floor)
    if bracing == "ring":
        yield _STRETCHER, hoop(float(np.hypot(*on_leg(1, 1, y)[::2])) - girth / 2, y, girth)
    elif bracing == "runners":
        beyond = np.array([0, 0, plan.thickness / 2])
        yield from mirror_pair([(_RUNNER, plan.rod(np.array([heel - beyond, toe + beyond]), plan.thickness))])
    elif bracing == "rockers":
        along, sag = np.linspace(-random.uniform(1.6, 2.3), random.uniform(1.2, 1.6), 12), random.uniform(0.02, 0.04)
        path = (heel + toe) / 2 + np.outer(along, toe - heel) / 2 + stack_xyz(0, sag * (along**2 - 1), 0)
        size = plan.thickness * random.uniform(0.8, 1.2), random.uniform(0.02, 0.045)
        yield from mirror_pair([(_ROCKER, tube(path, size, rounding=0.3, across=(1, 0, 0)))])


def radial_legs(plan: ChairSpec, random: Random) -> SolidParts:
    """Three or four legs round a stool, tied by a ring or by rungs."""
    count, bracing = random.choice([3, 4, 4]), random.choice(["none", "ring", "rungs"])
    head, foot = plan.x * random.uniform(0.4, 0.8), plan.x * random.uniform(1, 1.5)
    share, girth = random.uniform(0.5, 0.72), 0.65 * plan.thickness
    radius, y = head + share * (foot - head), (1 - share) * plan.seat_middle
    leg = plan.leg_style.leg((0, plan.seat_middle, head), (0, 0, foot), plan.thickness)
    turn = 2 * np.pi / count
    rung = plan.leg_style.rung((0, y, radius), (radius * np.sin(turn), y, radius * np.cos(turn)), girth)
    for angle in (np.arange(count) + 0.5) * 360 / count:
        yield _LEG, leg.turned("y", angle)
        if bracing == "rungs":
            yield _STRETCHER, rung.turned("y", angle)
    if bracing == "ring":
        yield _STRETCHER, hoop(radius, y, girth)


def tubular_base(plan: ChairSpec, random: Random, kind: str | None = None) -> SolidParts:
    """Bent from tube or strap: a "cantilever", a "sled", or "arches" whose ends are legs."""
    kind = kind or random.choice(["cantilever", "sled", "arches"])
    size = plan.thickness * (1 if plan.rounding else random.uniform(1, 1.8)), plan.thickness
    radius, y = random.uniform(0.02, 0.08), plan.seat_bottom - 0.3 * plan.thickness
    rear, front = plan.on_seat(1, -1, y), plan.on_seat(1, 1, y)
    x, reach = front[0] + random.choice([0, 0.03]), plan.z + random.uniform(0, 0.08)
    heel, toe = np.array([x, 0, -reach - 0.02]), np.array([x, 0, reach])
    rail = random.choice([SEAT_FRAME, SEAT_FRAME, SEAT_SUPPORT])
    corners: list[Point]
    if kind == "cantilever":
        corners, labels = [rear, front, toe, heel, heel * (-1, 1, 1)], [rail, _LEG, _RUNNER, _RUNNER]
    elif kind == "sled":
        corners, labels = (
            [rear * (-1, 1, 1), rear, heel, toe, front, front * (-1, 1, 1)],
            [rail, _LEG, _RUNNER, _LEG, rail],
        )
    else:
        corners, labels = [heel, rear, front, toe], [_LEG, rail, _LEG]
    for label, solid in bent_tube_parts(corners, labels, size, plan.rounding, radius):
        spans_both_sides = isinstance(solid, Solid) and solid.vertices[:, 0].min() < 0
        yield from [(label, solid)] if spans_both_sides else mirror_pair([(label, solid)])
    if random.random() < 0.25:
        inward = np.array([0, -0.3 * plan.thickness, 0]), np.array([0, 0, 0 if kind == "arches" else 0.08])
        spots = heel + inward[0] + inward[1], toe + inward[0] - inward[1]
        yield from mirror_pair((_GLIDE, _glide(spot, plan.thickness)) for spot in spots)
    if random.random() < (0.9 if plan.seat_top > 0.6 else 0.25):
        end = toe + random.uniform(0.35, 0.75) * (front - toe)
        yield _STRETCHER, plan.rod(np.array([end, end * (-1, 1, 1)]), 0.85 * plan.thickness)


def crossed_legs(plan: ChairSpec, random: Random) -> SolidParts:
    """A folding chair's X on each side. The front legs run on into the back's posts."""
    size, y = (plan.thickness * (1 if plan.rounding else 0.7), plan.thickness), plan.seat_bottom
    reach, share, is_tied = plan.z * random.uniform(1, 1.35), random.uniform(0.1, 0.3), random.random() < 0.85
    for end, x in (1, plan.x), (-1, plan.x - size[0]):
        head = np.array(
            [x, y + 0.3 * plan.seat_thickness, -end * plan.z * (1 if end > 0 else random.uniform(0.2, 0.9))]
        )
        foot = np.array([x, 0, end * reach])
        yield from mirror_pair([(_LEG, tube([head, foot], size, rounding=plan.rounding, across=(1, 0, 0)))])
        if is_tied:
            tie = foot + share * (head - foot)
            yield _STRETCHER, plan.rod(np.array([tie, tie * (-1, 1, 1)]), 0.7 * plan.thickness)


def panel_legs(plan: ChairSpec, random: Random) -> SolidParts:
    """A board on each side."""
    inner = plan.x - plan.thickness * random.uniform(0.2, 0.8)
    yield from mirror_pair(
        [(_LEG, box((inner, 0, -plan.z), (plan.x + 0.4 * plan.thickness, plan.seat_middle, plan.z)))]
    )
    if random.random() < 0.5:
        y = plan.seat_bottom * random.uniform(0.3, 0.6)
        yield _STRETCHER, box((-plan.x, y, -0.015), (plan.x, y + 0.06, 0.015))


def _glide(foot: Floats, thickness: float) -> Solid:
    return revolve([(0.65 * thickness, -0.018), (0.6 * thickness, 0.008)], 10).moved(foot)


# MERGED: Bases with one column: stars and pedestals.


def star_base(plan: ChairSpec, random: Random, *, rolls: bool) -> SolidParts:
    mount = _seat_mount(plan, random)
    yield SEAT_SUPPORT, mount
    yield from prefix_labels(
        "chair_base/star_leg_base", _star_base_parts(plan, random, mount.vertices[:, 1].min() + 0.005, rolls)
    )


def pedestal_base(plan: ChairSpec, random: Random) -> SolidParts:
    top, height, diameter = plan.seat_bottom + 0.005, random.uniform(0.015, 0.09), random.uniform(0.04, 0.1)
    if random.random() < 0.6:
        yield SEAT_SUPPORT, _seat_mount(plan, random)
    yield (
        "chair_base/pedestal_base/pedestal",
        pedestal_foot(min(plan.x, 1.2 * plan.z, 0.26) * random.uniform(0.95, 1.3), height, random),
    )
    stem = column(0.5 * height, top, diameter, random) + _foot_ring(plan, random)
    yield "chair_base/pedestal_base/central_support", stem


def _star_base_parts(plan: ChairSpec, random: Random, top: float, rolls: bool) -> SolidParts:
    count, reach = 5 if rolls and random.random() < 0.85 else random.choice([4, 4, 5]), random.uniform(0.26, 0.36)
    lift, thickness = random.uniform(0.05, 0.075) if rolls else 0.012, random.uniform(0.025, 0.05)
    tip = lift + 0.2 * thickness
    hub, diameter = min(tip + random.uniform(0.01, 0.1), 0.6 * top), random.uniform(0.04, 0.07)
    boss = revolve([(0.75 * diameter, hub - 0.03), (0.75 * diameter, hub + 0.03)], 12)
    yield "central_support", [*column(hub - 0.02, top, diameter, random), boss, *_foot_ring(plan, random)]
    if rolls:
        foot = caster(0, reach - 0.012, lift, random)
    else:
        foot = [shaft((0, -0.01, reach - 0.02), (0, tip, reach - 0.02), (0.035, 0.03))] * (random.random() < 0.5)
    turn = random.choice([0, 180 / count])
    for place, spoke in enumerate(star_legs(count, reach, hub, tip, thickness, random)):
        yield "star_leg_set", spoke.turned("y", turn)
        if foot:
            yield "star_leg_set", [solid.turned("y", turn + 360 * place / count) for solid in foot]
    for side in random.choice([[], [1], [-1], [-1], [-1, 1]]) if rolls else ():
        tail = np.array([side * plan.x * random.uniform(0.85, 1.15), top - 0.015, random.uniform(0, 0.08)])
        grip = tube([tail * (0.8, 1, 1), tail], (random.uniform(0.02, 0.04), 0.016), across=(0, 0, 1))
        yield "mechanical_control", [shaft((0, top + 0.005, tail[2] / 2), tail, (0.01, 0.01)), grip]


def _seat_mount(plan: ChairSpec, random: Random) -> Solid:
    half, depth, top = random.uniform(0.06, 0.14), random.uniform(0.015, 0.06), plan.seat_bottom + 0.004
    if random.random() < 0.4:
        return revolve([(0.5 * half, top - depth), (half, top)], random.choice([4, 16]))
    return box((-0.8 * half, top - depth, -half), (0.8 * half, top, half))


def _foot_ring(plan: ChairSpec, random: Random) -> list[Solid]:
    """For a high seat. The grammar has no word for it, so it counts as part of the column."""
    if plan.seat_top < 0.6 or random.random() < 0.2:
        return []
    y, radius = plan.seat_top * random.uniform(0.35, 0.5), random.uniform(0.14, 0.21)
    if random.random() < 0.5:
        return [hoop(radius, y, 0.018), shaft((-radius, y, 0), (radius, y, 0), (0.016, 0.016))]
    stirrup = [(0.01, y, 0), (0.8 * radius, y, radius), (-0.8 * radius, y, radius), (-0.01, y, 0)]
    return [tube(fillet_polyline(stirrup, 0.06), 0.018)]
