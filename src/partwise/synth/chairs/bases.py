"""Chair bases: first those with legs (joined, splayed, bent from tube or crossed), then those with one column."""

from itertools import product
from random import Random

import numpy as np

from partwise.shape import Floats
from partwise.synth import solids
from partwise.synth.chairs.body import SEAT_FRAME, SEAT_SUPPORT, ChairSpec
from partwise.synth.generation import SIDES, SolidParts, choose, mirror_pair, mirror_parts
from partwise.synth.solids import Solid, box, chaikin, fillet_polyline, level_circle, revolve, shaft, stack_xyz, tube
from partwise.synth.supports import cabriole_leg, caster, column, pedestal_foot, rod, star_legs

_LEG, _STRETCHER, _RUNNER, _ROCKER, _GLIDE = (
    f"chair_base/regular_leg_base/{word}" for word in ("leg", "bar_stretcher", "runner", "rocker", "foot")
)
_STAR = "chair_base/star_leg_base"
_MIRROR = (-1, 1, 1)
_BRACING_WEIGHTS = {"none": 10, "box": 3, "h": 3, "sides": 1.5, "double": 1, "cross": 0.6, "runners": 0.8}


def four_legs(spec: ChairSpec, random: Random, bracing: str | None = None, inset: float = 1) -> SolidParts:
    """Legs at the seat's corners, or splayed out from the fraction `inset` of the way to them."""
    bracing = bracing or choose(random, _BRACING_WEIGHTS)
    splay = random.choice([0, 0, random.uniform(0.02, 0.15)]) if inset == 1 else random.uniform(0.05, 0.25)
    kick, top = random.choice([0, random.uniform(0.02, 0.08)]), spec.seat_bottom + 0.4 * spec.seat_thickness
    floor = 0.07 if bracing == "rockers" else 0.01

    def on_leg(side: int, end: int, y: float) -> Floats:
        drop = (top - y) / top
        scale = inset + drop * (1 + splay - inset)
        return spec.on_seat(side, end, y) * (scale, 1, scale) - (0, 0, drop * kick * (end < 0))

    is_shaped = bracing == "none" and inset == 1 and spec.thickness > 0.03 and random.random() < 0.25
    has_glides = not is_shaped and bracing not in ("rockers", "runners") and random.random() < 0.09
    for side, end in product(SIDES, SIDES):
        head, foot = on_leg(side, end, top), on_leg(side, end, floor)
        if not is_shaped:
            yield _LEG, spec.leg_style.leg(head, foot, spec.thickness)
        elif end > 0 and spec.rounding:
            yield _LEG, cabriole_leg(head, foot, 1.1 * spec.thickness, (side, 0, end))
        else:
            sabre = [head, (head + foot) / 2 - (0, 0, 0.02 * end), foot + stack_xyz(0, 0, 0.05 * end)]
            yield _LEG, spec.strap(chaikin(sabre), 0.9 * spec.thickness)
        if has_glides:
            yield _GLIDE, _glide(foot, spec.thickness)

    y, step = top * random.uniform(0.25, 0.55), top * random.choice([0, 0.1, -0.08])
    sides: list[tuple[Floats, ...]] = [(on_leg(side, -1, y), on_leg(side, 1, y)) for side in SIDES]
    ends: list[tuple[Floats, ...]] = [(on_leg(-1, end, y + step), on_leg(1, end, y + step)) for end in SIDES]
    fraction = random.uniform(0.35, 0.6)
    rungs: dict[str, list[tuple[Floats, ...]]] = {
        "box": sides + ends[random.random() < 0.2 :],
        "rockers": random.choice([sides + ends, ends]),
        "sides": random.choice([sides, sides, ends]),
        "h": [*sides, tuple(rear + fraction * (front - rear) for rear, front in sides)],
        "double": sides + ends + [(on_leg(side, -1, y + 0.2 * top), on_leg(side, 1, y + 0.2 * top)) for side in SIDES],
        "cross": [(sides[0][0], sides[1][1]), (sides[1][0], sides[0][1])],
    }
    girth, is_flat = spec.thickness * random.uniform(0.5, 0.8), not spec.rounding and random.random() < 0.5
    for start, stop in rungs.get(bracing, ()):
        if is_flat:
            yield _STRETCHER, solids.square_tube([start, stop], (1.4 * girth, 0.7 * girth), across="y")
        else:
            yield _STRETCHER, spec.leg_style.rung(start, stop, girth)
    heel, toe = on_leg(1, -1, floor), on_leg(1, 1, floor)
    if bracing == "ring":
        yield _STRETCHER, _hoop(float(np.hypot(*on_leg(1, 1, y)[::2])) - girth / 2, y, girth)
    elif bracing == "runners":
        beyond = np.array([0, 0, spec.thickness / 2])
        yield from mirror_pair(_RUNNER, spec.rod([heel - beyond, toe + beyond], spec.thickness))
    elif bracing == "rockers":
        along, sag = np.linspace(-random.uniform(1.6, 2.3), random.uniform(1.2, 1.6), 12), random.uniform(0.02, 0.04)
        path = (heel + toe) / 2 + np.outer(along, toe - heel) / 2 + stack_xyz(0, sag * (along**2 - 1), 0)
        size = spec.thickness * random.uniform(0.8, 1.2), random.uniform(0.02, 0.045)
        yield from mirror_pair(_ROCKER, tube(path, size, rounding=0.3, across="x"))


def radial_legs(spec: ChairSpec, random: Random) -> SolidParts:
    """Three or four legs round a stool, tied by a ring or by rungs."""
    count, bracing = random.choice([3, 4, 4]), random.choice(["none", "ring", "rungs"])
    head, foot = spec.x * random.uniform(0.4, 0.8), spec.x * random.uniform(1, 1.5)
    fraction, girth = random.uniform(0.5, 0.72), 0.65 * spec.thickness
    radius, y = head + fraction * (foot - head), (1 - fraction) * spec.seat_middle
    leg = spec.leg_style.leg((0, spec.seat_middle, head), (0, 0, foot), spec.thickness)
    step = 2 * np.pi / count
    rung = spec.leg_style.rung((0, y, radius), (radius * np.sin(step), y, radius * np.cos(step)), girth)
    for angle in (np.arange(count) + 0.5) * 360 / count:
        yield _LEG, leg.turned("y", angle)
        if bracing == "rungs":
            yield _STRETCHER, rung.turned("y", angle)
    if bracing == "ring":
        yield _STRETCHER, _hoop(radius, y, girth)


def tubular_base(spec: ChairSpec, random: Random, kind: str | None = None) -> SolidParts:
    """A base bent from tube or strap: a "cantilever", a "sled", or "arches" whose ends are legs."""
    kind = kind or random.choice(["cantilever", "sled", "arches"])
    size = spec.thickness * (1 if spec.rounding else random.uniform(1, 1.8)), spec.thickness
    radius, y = random.uniform(0.02, 0.08), spec.seat_bottom - 0.3 * spec.thickness
    rear, front = spec.on_seat(1, -1, y), spec.on_seat(1, 1, y)
    x, extent = front[0] + random.choice([0, 0.03]), spec.z + random.uniform(0, 0.08)
    heel, toe = np.array([x, 0, -extent - 0.02]), np.array([x, 0, extent])
    rail = random.choice([SEAT_FRAME, SEAT_FRAME, SEAT_SUPPORT])
    bends: dict[str, tuple[list[Floats], list[str]]] = {
        "cantilever": ([rear, front, toe, heel, heel * _MIRROR], [rail, _LEG, _RUNNER, _RUNNER]),
        "sled": ([rear * _MIRROR, rear, heel, toe, front, front * _MIRROR], [rail, _LEG, _RUNNER, _LEG, rail]),
        "arches": ([heel, rear, front, toe], [_LEG, rail, _LEG]),
    }
    for label, solid in spec.bent_tube(*bends[kind], size, radius):
        spans_both_sides = solid.vertices[:, 0].min() < 0
        yield from [(label, solid)] if spans_both_sides else mirror_pair(label, solid)
    if random.random() < 0.25:
        down, inward = np.array([0, -0.3 * spec.thickness, 0]), np.array([0, 0, 0 if kind == "arches" else 0.08])
        spots = heel + down + inward, toe + down - inward
        yield from mirror_parts((_GLIDE, _glide(spot, spec.thickness)) for spot in spots)
    if random.random() < (0.9 if spec.seat_top > 0.6 else 0.25):
        end = toe + random.uniform(0.35, 0.75) * (front - toe)
        yield _STRETCHER, spec.rod([end, end * _MIRROR], 0.85 * spec.thickness)


def crossed_legs(spec: ChairSpec, random: Random) -> SolidParts:
    """A folding chair's X on each side. The front legs run on into the back's posts."""
    size, y = (spec.thickness * (1 if spec.rounding else 0.7), spec.thickness), spec.seat_bottom
    extent, fraction, is_tied = spec.z * random.uniform(1, 1.35), random.uniform(0.1, 0.3), random.random() < 0.85
    for end, x in (1, spec.x), (-1, spec.x - size[0]):
        z = -end * spec.z * (1 if end > 0 else random.uniform(0.2, 0.9))
        head, foot = np.array([x, y + 0.3 * spec.seat_thickness, z]), np.array([x, 0, end * extent])
        yield from mirror_pair(_LEG, spec.strap([head, foot], size))
        if is_tied:
            tie = foot + fraction * (head - foot)
            yield _STRETCHER, spec.rod([tie, tie * _MIRROR], 0.7 * spec.thickness)


def panel_legs(spec: ChairSpec, random: Random) -> SolidParts:
    """A board on each side."""
    inner = spec.x - spec.thickness * random.uniform(0.2, 0.8)
    yield from mirror_pair(_LEG, box((inner, 0, -spec.z), (spec.x + 0.4 * spec.thickness, spec.seat_middle, spec.z)))
    if random.random() < 0.5:
        y = spec.seat_bottom * random.uniform(0.3, 0.6)
        yield _STRETCHER, box((-spec.x, y, -0.015), (spec.x, y + 0.06, 0.015))


def star_base(spec: ChairSpec, random: Random, *, rolls: bool = False) -> SolidParts:
    mount = _seat_mount(spec, random)
    top = mount.vertices[:, 1].min() + 0.005
    yield SEAT_SUPPORT, mount
    count, radius = 5 if rolls and random.random() < 0.85 else random.choice([4, 4, 5]), random.uniform(0.26, 0.36)
    lift, thickness = random.uniform(0.05, 0.075) if rolls else 0.012, random.uniform(0.025, 0.05)
    tip = lift + 0.2 * thickness
    hub, diameter = min(tip + random.uniform(0.01, 0.1), 0.6 * top), random.uniform(0.04, 0.07)
    boss = rod(0.75 * diameter, hub - 0.03, hub + 0.03)
    yield f"{_STAR}/central_support", [*column(hub - 0.02, top, diameter, random), boss, *_foot_ring(spec, random)]
    if rolls:
        foot = caster(0, radius - 0.012, lift, random)
    else:
        foot = [shaft((0, -0.01, radius - 0.02), (0, tip, radius - 0.02), (0.035, 0.03))] * (random.random() < 0.5)
    angle = random.choice([0, 180 / count])
    for index, spoke in enumerate(star_legs(count, radius, hub, tip, thickness, random)):
        yield f"{_STAR}/star_leg_set", spoke.turned("y", angle)
        if foot:
            yield f"{_STAR}/star_leg_set", [solid.turned("y", angle + 360 * index / count) for solid in foot]
    for side in random.choice([[], [1], [-1], [-1], [-1, 1]]) if rolls else ():
        tail = np.array([side * spec.x * random.uniform(0.85, 1.15), top - 0.015, random.uniform(0, 0.08)])
        grip = tube([tail * (0.8, 1, 1), tail], (random.uniform(0.02, 0.04), 0.016), across="z")
        yield f"{_STAR}/mechanical_control", [shaft((0, top + 0.005, tail[2] / 2), tail, (0.01, 0.01)), grip]


def pedestal_base(spec: ChairSpec, random: Random) -> SolidParts:
    top, height, diameter = spec.seat_bottom + 0.005, random.uniform(0.015, 0.09), random.uniform(0.04, 0.1)
    if random.random() < 0.6:
        yield SEAT_SUPPORT, _seat_mount(spec, random)
    radius = min(spec.x, 1.2 * spec.z, 0.26) * random.uniform(0.95, 1.3)
    yield "chair_base/pedestal_base/pedestal", pedestal_foot(radius, height, random)
    stem = column(0.5 * height, top, diameter, random) + _foot_ring(spec, random)
    yield "chair_base/pedestal_base/central_support", stem


def _seat_mount(spec: ChairSpec, random: Random) -> Solid:
    half, depth, top = random.uniform(0.06, 0.14), random.uniform(0.015, 0.06), spec.seat_bottom + 0.004
    if random.random() < 0.4:
        return revolve([(0.5 * half, top - depth), (half, top)], random.choice([4, 16]))
    return box((-0.8 * half, top - depth, -half), (0.8 * half, top, half))


def _foot_ring(spec: ChairSpec, random: Random) -> list[Solid]:
    """A footrest for a high seat. The grammar has no label for it, so it counts as part of the column."""
    if spec.seat_top < 0.6 or random.random() < 0.2:
        return []
    y, radius = spec.seat_top * random.uniform(0.35, 0.5), random.uniform(0.14, 0.21)
    if random.random() < 0.5:
        return [_hoop(radius, y, 0.018), shaft((-radius, y, 0), (radius, y, 0), (0.016, 0.016))]
    stirrup = [(0.01, y, 0), (0.8 * radius, y, radius), (-0.8 * radius, y, radius), (-0.01, y, 0)]
    return [tube(fillet_polyline(stirrup, 0.06), 0.018)]


def _glide(foot: Floats, thickness: float) -> Solid:
    return revolve([(0.65 * thickness, -0.018), (0.6 * thickness, 0.008)], 10).moved(foot)


def _hoop(radius: float, height: float, thickness: float) -> Solid:
    """A level ring about the Y axis, starting on +Z."""
    return tube(level_circle(radius, height, 20)[:, ::-1], thickness, ring=True)
