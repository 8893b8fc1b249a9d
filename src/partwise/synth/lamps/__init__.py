"""Seeded lamps with true parts, labelled as PartNet labels them. A one-sided lamp extends towards +Z.

After `make_lamp` come the styles of table, floor and desk lamp, then the bases, heads and cord that they share, and
then street lamps. Ceiling and wall lamps are in `mounted`, and what all kinds are built from is in `fittings`.
"""

from itertools import pairwise
from random import Random

import numpy as np

from partwise.parts import Example
from partwise.synth.generation import SIDES, SolidParts, assemble_example, choose, draw_side_count, move_parts, place
from partwise.synth.lamps import fittings, mounted
from partwise.synth.lamps.fittings import ARM, BASE, CORD, HEAD, arm_path, flip_y, repeat_around, spindle, yz_curve
from partwise.synth.solids import Point, Solid, bar, box, chaikin, extrude, revolve, shaft, tube, uv_sphere
from partwise.synth.supports import LegStyle, column, pedestal_foot, rod, star_legs
from partwise.synth.vases import SQUAT_PROFILES, VASE_PROFILES, jitter_profile

_POLE = "lamp_body/lamp_pole"
_LEG = "lamp_base/lamp_leg_base/leg"
_CONNECTOR = "lamp_unit/connector"
_PEDESTAL_PROFILES = (
    [(1, 0), (1, 1)],
    [(1, 0), (1, 0.8), (0.5, 1)],
    [(1.3, 0), (1.3, 0.1), (0.9, 0.15), (0.8, 0.8), (1, 0.85), (0.5, 1)],
    [(1.4, 0), (1.4, 0.15), (1, 0.15), (1, 0.35), (0.7, 0.4), (0.5, 1)],
    chaikin([(1.5, 0), (1.4, 0.1), (0.6, 0.3), (0.5, 1)], 1),
)


class _LampSpec:
    """A standing lamp's body runs from `bottom` to `top` and is `thickness` thick. `head` and `base` are radii."""

    def __init__(self, random: Random, *, on_floor: bool) -> None:
        self.on_floor = on_floor
        self.head = random.uniform(0.12, 0.28) if on_floor else random.uniform(0.09, 0.2)
        self.bottom = random.triangular(0.008, 0.07 if on_floor else 0.05, 0.02)
        self.top = random.uniform(0.9, 1.65) if on_floor else random.uniform(0.17, 0.47)
        self.thickness = random.triangular(0.008, 0.032, 0.012) * (1.7 if on_floor else 1)
        self.base = self.head * random.uniform(0.45, 0.85)


def make_lamp(seed: int) -> Example:
    """A table, floor, desk, ceiling, wall or street lamp."""
    random = Random(seed)
    percentages = {
        ("table_or_floor_lamp", _standing_lamp): 55,
        ("ceiling_lamp/pendant_lamp", mounted.pendant_lamp): 12,
        ("ceiling_lamp/chandelier", mounted.chandelier): 8,
        ("wall_lamp", mounted.wall_lamp): 12,
        ("street_lamp", _street_lamp): 13,
    }
    branch, build = choose(random, percentages)
    return assemble_example(f"lamp/{branch}", build(random), f"lamp {seed}")


def _standing_lamp(random: Random) -> SolidParts:
    """A table, floor or desk lamp. What rises from the base is the body, and what branches from the body is an arm."""
    # Each style's weight, and the probability that it stands on the floor.
    styles = {
        _pole_lamp: (28, 0.5),
        _solid_lamp: (25, 0.08),
        _jointed_lamp: (11, 0.12),
        _arc_lamp: (10, 0.4),
        _bracket_lamp: (8, 0.5),
        _branched_lamp: (6, 0.65),
        _tripod_lamp: (5, 0.65),
        _panel_lamp: (5, 0.2),
        _diffuser_lamp: (4, 0.3),
    }
    style = choose(random, {style: weight for style, (weight, _) in styles.items()})
    _, floor_probability = styles[style]
    spec = _LampSpec(random, on_floor=random.random() < floor_probability)
    yield from style(spec, random)
    if style is not _tripod_lamp and random.random() < 0.13:
        yield CORD, _cord(spec, random)


def _pole_lamp(spec: _LampSpec, random: Random) -> SolidParts:
    yield from _lamp_base(spec, random, legs_probability=0.12)
    low, radius = 0.9 * spec.bottom, spec.thickness / 2
    kind = choose(random, {"plain": 4, "column": 3, "spindle": 3, "collared": 2, "twin": 1})
    solids = [rod(radius, low, spec.top)]
    if kind == "column":
        solids = column(low, spec.top, 1.4 * spec.thickness, random)
    elif kind == "spindle":
        solids = spindle(1.2 * radius, low, spec.top, random)
    elif kind == "collared":
        for y in np.linspace(low + spec.thickness, spec.top - spec.thickness, random.randint(2, 4)):
            collar = rod(1.6 * radius, y - spec.thickness, y + spec.thickness)
            solids.append(random.choice([uv_sphere((0, y, 0), 2.2 * radius), collar]))
    elif kind == "twin":
        belly = random.uniform(0.5, 1.2) * spec.base, random.uniform(0.3, 0.7) * spec.top
        bow = tube(yz_curve([(0, low), belly, (0, spec.top)]), 0.7 * spec.thickness)
        solids = bow.polar_array(random.randint(2, 4), 90)
    yield _POLE, solids
    yield HEAD, _top_head(spec, random, shade_probability=0.7)


def _solid_lamp(spec: _LampSpec, random: Random) -> SolidParts:
    """A vase, a block or a stack of balls, with a short neck up to the shade."""
    has_base = random.random() < (0.9 if spec.on_floor else 0.55)
    low, high = 0.9 * spec.bottom * has_base, spec.top * random.choice([1, random.uniform(0.82, 0.95)])
    radius, height = spec.head * random.uniform(0.28, 0.65), high - low
    kind = choose(random, {"vase": 7, "stack": 1.5, "spindle": 0 if spec.on_floor else 1.5})
    if kind == "vase":
        forms = VASE_PROFILES | {name: SQUAT_PROFILES[name] for name in ("globe", "jar")}
        profile = jitter_profile(random.choice([*forms.values()]), radius, height, random)
        if not has_base:  # it must stand by itself
            profile[:, 0] *= min(max(1, 0.3 * spec.head / profile[0, 0]), 0.85 * spec.head / radius)
        if random.random() < 0.5:
            profile[-1, 0] = min(profile[-1, 0], 0.3 * radius)
        vase = revolve(profile + np.array([0, low]), draw_side_count(random))
        body = [vase.scaled((1, 1, random.choice([1, 1, 1, 0.6])))]
    elif kind == "stack":
        count, shrink = random.randint(2, 5), random.uniform(0.75, 1)
        step = height / count
        bead = uv_sphere((0, 0.9, 0), 1, 16).scaled((min(radius, step), 0.57 * step, min(radius, step)))
        body = [bead.scaled((shrink**row, 1, shrink**row)).moved((0, low + row * step, 0)) for row in range(count)]
    else:
        body = spindle(0.5 * radius, low, high, random)
    if has_base or kind != "vase":
        yield BASE, pedestal_foot(radius * random.uniform(0.9, 1.4), low + 0.01, random)
    if high < spec.top:
        body.append(rod(spec.thickness / 2, high - 0.03 * height, spec.top))
    yield "lamp_body/lamp_body_solid", body
    yield HEAD, _top_head(spec, random, shade_probability=0.92)


def _jointed_lamp(spec: _LampSpec, random: Random) -> SolidParts:
    """An anglepoise: links of one bar or a pair, on pivots, perhaps with springs."""
    yield from _lamp_base(spec, random, legs_probability=0)
    joints = [np.array([0, spec.bottom + random.uniform(0.01, 0.05), 0])]
    leans = random.uniform(-0.6, 0.25), random.uniform(0.6, 1.6), random.uniform(1.4, 2)
    lengths = (0.9, 0.4 if spec.on_floor else 0.8, 0.25)[: random.choice([2, 2, 2, 3])]
    for lean, length in zip(leans, lengths, strict=False):
        heading = np.array([0, np.cos(lean), np.sin(lean)])
        joints.append(joints[-1] + spec.top * length * random.uniform(0.8, 1.2) * heading)
    gauge = 0.75 * spec.thickness
    apart = np.array(random.choice([(0, 0, 0), (1, 0, 0), (0, -0.7, 1)])) * gauge
    rounding, pivot = random.choice([0.1, 1]), gauge * random.uniform(2.6, 4)
    body = [rod(gauge, 0.8 * spec.bottom, joints[0][1])]
    for start, end in pairwise(joints):
        offsets = [side * apart for side in SIDES] if apart.any() else [apart]
        body += [tube([start + offset, end + offset], gauge, rounding=rounding) for offset in offsets]
    body += [shaft((-1.5 * gauge, 0, 0), (1.5 * gauge, 0, 0), (pivot, pivot)).moved(joint) for joint in joints]
    if random.random() < 0.35:
        anchor = 0.55 * joints[0] + 0.45 * joints[1]
        spring = shaft(joints[0] - (0, 0, pivot / 2), anchor, (0.4 * gauge, gauge, gauge, 0.4 * gauge))
        body += [spring.moved((side * 1.3 * gauge, 0, 0)) for side in SIDES]
    yield "lamp_body/lamp_body_jointed", body
    yield HEAD, _task_head(spec, joints[-1], random)


def _arc_lamp(spec: _LampSpec, random: Random) -> SolidParts:
    """An arc in one sweep from the base, or a gooseneck on a straight pole."""
    yield from _lamp_base(spec, random, legs_probability=0)
    top, low = 1.25 * spec.top, 0.8 * spec.bottom
    if random.random() < 0.5:
        extent = top * random.uniform(0.3, 0.85)
        corners = [(0, low), (random.uniform(-0.3, 0) * extent, 0.7 * top), (0.4 * extent, 1.1 * top)]
        path = yz_curve([*corners, (extent, top * random.uniform(0.85, 1.05))], 3)
        yield _POLE, tube(path, np.array([random.choice([1, 1, 2.5]), 0.8]) * spec.thickness, across="x")
    else:
        extent = spec.head * random.uniform(0.9, 1.8)
        joint = max(top - extent * random.uniform(0.8, 1.5), 0.3 * top)
        path = yz_curve([(0, joint), (0, top), (0.6 * extent, top + 0.15 * extent), (extent, top - 0.1 * extent)])
        yield _POLE, rod(0.65 * spec.thickness, low, joint + 0.005)
        yield ARM, tube(path, 0.8 * spec.thickness)
    yield HEAD, _task_head(spec, path[-1], random)


def _bracket_lamp(spec: _LampSpec, random: Random) -> SolidParts:
    """A pole with one arm: a swing arm under a shade, or a boom with a reflector."""
    yield from _lamp_base(spec, random)
    yield _POLE, rod(spec.thickness / 2, 0.8 * spec.bottom, spec.top + spec.thickness)
    extent, pivot = spec.head * random.uniform(1.1, 2.4), np.array([0, spec.top, 0])
    if random.random() < 0.6:
        collar = rod(spec.thickness, spec.top - spec.thickness, spec.top + 1.5 * spec.thickness)
        yield _CONNECTOR, random.choice([uv_sphere(pivot, 1.3 * spec.thickness), collar])
    if random.random() < 0.4:
        path = arm_path(extent, random, rising=True) * (1, 0.5, 1) + pivot
        yield HEAD, place(fittings.shade(0.85 * spec.head, random), path[-1])
    else:
        path = pivot + np.outer([-random.uniform(0, 0.45), 1], (0, random.uniform(-0.05, 0.6) * extent, extent))
        yield HEAD, _task_head(spec, path[-1], random)
    yield ARM, tube(path, 0.75 * spec.thickness)


def _branched_lamp(spec: _LampSpec, random: Random) -> SolidParts:
    """Heads about a hub like a candelabrum's, or spots one above another."""
    yield from _lamp_base(spec, random)
    yield _POLE, column(0.8 * spec.bottom, spec.top, 1.2 * spec.thickness, random)
    rising, radius = random.random() < 0.55, spec.head * random.uniform(0.3, 0.5)
    path = arm_path(radius * random.uniform(1.8, 3.2), random, rising=rising) + np.array([0, spec.top, 0])
    head, tilt = fittings.small_head(radius, random, rising=rising), 0 if rising else random.uniform(0, 50)
    unit = [(ARM, [tube(path, 0.6 * spec.thickness)]), (HEAD, place(head, path[-1], tilt))]
    if spec.on_floor and random.random() < 0.4:
        for index in range(random.randint(2, 4)):
            lowered = move_parts(unit, (0, -0.02 - 0.16 * index * spec.top, 0))
            yield from fittings.rotate_parts(list(lowered), 70 * (-1) ** index)
        return
    yield _CONNECTOR, uv_sphere((0, spec.top, 0), spec.thickness * random.uniform(1.1, 2))
    count = random.randint(2, 5)
    yield from repeat_around(unit, count, 180 / count)


def _tripod_lamp(spec: _LampSpec, random: Random) -> SolidParts:
    hub = spec.top * random.uniform(0.6, 0.95)
    radius = hub * random.uniform(0.2, 0.35 if spec.on_floor else 0.6)
    leg_style = LegStyle.draw(random, random.choice(["round", "square"]))
    leg = leg_style.leg((0, hub, 0.6 * spec.thickness), (0, 0, radius), 1.2 * spec.thickness)
    yield from repeat_around([(_LEG, leg)], random.choice([3, 3, 3, 4]))
    boss = rod(1.4 * spec.thickness, hub - spec.thickness, hub + spec.thickness / 2)
    yield _POLE, [boss, rod(spec.thickness / 2, hub, spec.top)]
    if random.random() < 0.8:
        yield HEAD, _top_head(spec, random)
    else:
        can = fittings.reflector(0.6 * spec.head, random, tallness=(1.4, 2))
        yield HEAD, place(can, (0, spec.top + 0.3 * spec.head, -0.6 * spec.head), 90)


def _panel_lamp(spec: _LampSpec, random: Random) -> SolidParts:
    """A board, a pair of them, or two that cross, in place of a pole."""
    half, thickness, low = spec.base * random.uniform(0.5, 0.95), spec.thickness / 2, 0.9 * spec.bottom
    yield BASE, box((-1.15 * half, 0, -0.8 * spec.base), (1.15 * half, spec.bottom, 0.8 * spec.base))
    widths = half * np.array(random.choice([(1, 1), (1, 0.35), (0.5, 1), (1, 0.4, 0.9), (0.5, 1, 0.3)]))
    edge = np.column_stack([widths, np.linspace(low, spec.top, len(widths))])
    panel = extrude(np.vstack([edge, edge[::-1] * (-1, 1)]), "z", -thickness, thickness)
    kind = random.choice(["single", "single", "crossed", "pair"])
    panels = [panel, panel.turned("y", 90)] if kind == "crossed" else [panel]
    if kind == "pair":
        gap = 0.5 * spec.base
        panels = [panel.moved((0, 0, side * gap)) for side in SIDES]
        panels.append(bar((0, spec.top, -gap), (0, spec.top, gap), (widths[-1], thickness)))
    yield "lamp_body/lamp_body_vertical_panel", panels
    yield HEAD, _top_head(spec, random)


def _diffuser_lamp(spec: _LampSpec, random: Random) -> SolidParts:
    """A column or a ball of light, straight on its base."""
    yield BASE, rod(spec.base * random.uniform(0.7, 1.1), 0, 1.5 * spec.bottom, draw_side_count(random))
    tall = spec.on_floor or random.random() < 0.65
    head = fittings.diffuser(0.8 * spec.base, spec.top, random) if tall else fittings.globe(spec.head, random)
    yield HEAD, place(head, (0, 1.5 * spec.bottom, 0))


def _lamp_base(spec: _LampSpec, random: Random, *, legs_probability: float = 0.07) -> SolidParts:
    if random.random() < legs_probability:
        hub = spec.bottom + random.uniform(0.1, 0.7) * spec.base
        yield _POLE, rod(0.8 * spec.thickness, spec.bottom, hub + spec.thickness)
        for leg in star_legs(random.randint(3, 4), 1.4 * spec.base, hub, 0, spec.thickness, random):
            yield _LEG, leg
        return
    yield BASE, pedestal_foot(spec.base, 1.05 * spec.bottom, random)
    if random.random() < 0.2:
        step = pedestal_foot(spec.base * random.uniform(0.3, 0.7), spec.bottom, random)
        yield BASE, step.moved((0, 0.8 * spec.bottom, 0))


def _top_head(spec: _LampSpec, random: Random, *, shade_probability: float = 0.85) -> list[Solid]:
    """A head upright on the body: mostly a shade, or else a globe, a sleeve, an uplighter or a mushroom."""
    if random.random() < shade_probability:
        return place(fittings.shade(spec.head, random), (0, spec.top, 0))
    kind = random.choice(["globe", "sleeve", "uplighter", "mushroom"])
    if kind == "globe":
        solids = fittings.globe(0.7 * spec.head, random)
    elif kind == "sleeve":
        solids = fittings.diffuser(0.55 * spec.head, spec.head * random.uniform(1.2, 3), random)
    elif kind == "uplighter":
        solids = flip_y(fittings.reflector(0.85 * spec.head, random, tallness=(0.4, 1.2)))
    else:
        dome = chaikin([(0.95, 0), (1, 0.1), (0.8, 0.8), (0.05, 1)]) * (1, random.uniform(0.5, 1)) * spec.head
        solids = [revolve(dome, draw_side_count(random))]
    return place(solids, (0, spec.top, 0))


def _task_head(spec: _LampSpec, at: Point, random: Random) -> list[Solid]:
    """A head that is aimed at the desk."""
    kind = choose(random, {"reflector": 7, "panel": 2, "trough": 1})
    if kind == "reflector":
        tilt = random.choice([0, random.uniform(10, 60), random.uniform(10, 60)])
        radius = min(spec.head * random.uniform(0.4, 0.75), 0.27 * spec.top)
        return place(fittings.reflector(radius, random), at, tilt)
    width = spec.head * (random.uniform(0.25, 0.6) if kind == "panel" else random.uniform(0.45, 0.7))
    length = spec.head * random.uniform(1, 2)
    solids = fittings.flat_head(length, width, random)
    if kind == "trough":
        solids = [solid.turned("y", 90).moved((-length / 2, 0, 0.25 * width)) for solid in solids]
    return place(solids, at, random.uniform(-10, 20))


def _cord(spec: _LampSpec, random: Random) -> list[Solid]:
    """A power cord that trails off behind, and may end in a plug."""
    thickness, length = random.uniform(0.004, 0.008), spec.base * random.uniform(2, 4.5)
    bends = [(random.gauss(0, 0.25 * length), thickness, -fraction * length) for fraction in (0.55, 0.75, 1)]
    path = chaikin([(0, thickness, 0), (0, thickness, -0.4 * length), *bends])
    plug = bar(path[-1] + (0, 0.004, 0.005), path[-1] + (0, 0.004, -0.03), (0.025, 0.016))
    return [tube(path, thickness), plug][: random.randint(1, 2)]


def _street_lamp(random: Random) -> SolidParts:
    """Cobra heads on a plain mast, or lanterns and globes on an ornate post."""
    modern = random.random() < 0.42
    height = random.uniform(4, 9) if modern else random.uniform(2.2, 4.5)
    radius, sides = height * random.triangular(0.007, 0.02 if modern else 0.03, 0.012), draw_side_count(random)
    low, top_radius = 0.0, radius * random.choice([1, random.uniform(0.45, 0.8)])
    if random.random() < 0.8:
        low = height * random.choice([random.uniform(0.008, 0.04), random.uniform(0.06, 0.25)])
        size = radius * random.uniform(1.6, 2.6) * (1.4 if low < 0.05 * height else 1)
        yield "street_lamp_base", revolve(np.multiply(random.choice(_PEDESTAL_PROFILES), (size, 1.02 * low)), sides)
    post = [revolve([(radius, low), (top_radius, height)], sides)]
    if not modern and random.random() < 0.6:
        for fraction in random.sample([0.1, 0.3, 0.6, 0.85, 0.97], random.randint(1, 3)):
            y, girth = low + fraction * (height - low), radius + fraction * (top_radius - radius)
            post.append(revolve(np.array([(1, -1.2), (1.55, -0.3), (1.55, 0.3), (1, 1.2)]) * girth + (0, y), sides))
    yield from (_mast_top if modern else _ornate_top)(post, height, top_radius, random)


def _mast_top(post: list[Solid], height: float, radius: float, random: Random) -> SolidParts:
    yield "lamp_post", post
    extent, rise = height * random.uniform(0.06, 0.32), random.uniform(0, 0.3)
    if random.random() < 0.5:
        climb = extent * random.uniform(0.3, 0.9)
        path = yz_curve([(0, -0.02), (0, 0.7 * climb), (0.5 * extent, climb), (extent, climb + rise * extent / 2)])
    else:
        path = yz_curve([(0, -2 * radius), (extent, rise * extent - 2 * radius)], 0)
    path[:, 1] += height
    arm = [tube(path, radius * random.uniform(1, 1.8))]
    if random.random() < 0.25:
        arm.append(tube([(0, height - 0.45 * extent, 0), 0.7 * path[-1] + 0.3 * path[-2]], 0.7 * radius))
    length = height * random.uniform(0.08, 0.17)
    if random.random() < 0.85:
        width = max(length * random.uniform(0.3, 0.65), 3.5 * radius)
        head = place(fittings.flat_head(length, width, random), path[-1], np.degrees(rise))
    else:
        head = place(fittings.reflector(0.45 * length, random, tallness=(0.5, 1.2)), path[-1])
    yield from _street_arms(arm, head, choose(random, {1: 12, 2: 6, 3: 1, 4: 1}))


def _ornate_top(post: list[Solid], height: float, radius: float, random: Random) -> SolidParts:
    count, rising = choose(random, {0: 7, 1: 4, 2: 5, 3: 1, 4: 2}), random.random() < 0.5
    size = max(height * random.uniform(0.04, 0.075), 2.2 * radius)
    head = _ornate_head(size, random, rising=rising or not count)
    crowned = not count or (rising and count > 1 and random.random() < 0.5)
    if crowned:
        yield HEAD, place(head, (0, height, 0))
    else:
        spire = spindle(0.6 * radius, height, height + size, random)
        post += random.choice([[uv_sphere((0, height, 0), 1.6 * radius)], spire])
    yield "lamp_post", post
    if not count:
        return
    extent = size * random.uniform(2.2, 4)
    path = arm_path(extent, random, rising=rising)
    path[:, 1] += height - extent * random.uniform(0.5 if crowned else 0.1, 0.8 if rising else 0.3)
    arm = [tube(path, radius * random.uniform(0.7, 1.3))]
    if random.random() < 0.4:
        arm.append(fittings.scroll(path, 0.22 * extent, 0.5 * radius))
    yield from _street_arms(arm, place(head, path[-1]), count)


def _street_arms(arm: list[Solid], head: list[Solid], count: int) -> SolidParts:
    """A pair of arms lies along X, so that it is seen from the front."""
    return repeat_around([(ARM, arm), (HEAD, head)], count, 90 * (count == 2))


def _ornate_head(size: float, random: Random, *, rising: bool) -> list[Solid]:
    kind = choose(random, {"lantern": 5, "globe": 3, "reflector": 1 if rising else 3})
    if kind == "lantern":
        return fittings.lantern(0.8 * size, random, hanging=not rising)
    if kind == "globe":
        return fittings.globe(size, random, hanging=not rising)
    solids = fittings.reflector(1.2 * size, random)
    if rising:
        top = -solids[0].vertices[:, 1].min()
        return [*flip_y(solids), rod(1.35 * size, top, 1.06 * top, 16)]
    return solids
