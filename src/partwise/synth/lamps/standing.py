"""What every table, floor and desk lamp starts from: its proportions and what it stands on."""

from dataclasses import dataclass
from itertools import pairwise
from random import Random

import numpy as np

from partwise.synth.lamps import fittings
from partwise.synth.lamps.fittings import (
    ARM,
    BASE,
    CORD,
    HEAD,
    LampPart,
    arm_path,
    flip_y,
    place_solids,
    polar_array,
    rod,
    scroll,
    spindle,
    yz_curve,
)
from partwise.synth.solids import (
    Point,
    Solid,
    SolidParts,
    bar,
    box,
    chaikin,
    draw_side_count,
    extrude,
    revolve,
    shaft,
    tube,
    uv_sphere,
)
from partwise.synth.supports import SIDES, LegStyle, column, pedestal_foot, star_legs
from partwise.synth.vases import SQUAT_PROFILES, VASE_PROFILES, jitter_profile

_POLE = "lamp_body/lamp_pole"
_LEG = "lamp_base/lamp_leg_base/leg"


@dataclass(frozen=True)
class _LampSpec:
    """The body runs from `bottom` to `top` and is `thickness` thick. `head` and `base` are radii."""

    on_floor: bool
    bottom: float
    top: float
    thickness: float
    head: float
    base: float


def _lamp_base(plan: _LampSpec, random: Random, *, legs_odds: float = 0.07) -> SolidParts:
    if random.random() < legs_odds:
        hub = plan.bottom + random.uniform(0.1, 0.7) * plan.base
        yield _POLE, rod(0.8 * plan.thickness, plan.bottom, hub + plan.thickness)
        for leg in star_legs(random.randint(3, 4), 1.4 * plan.base, hub, 0, plan.thickness, random):
            yield _LEG, leg
        return
    yield BASE, pedestal_foot(plan.base, 1.05 * plan.bottom, random)
    if random.random() < 0.2:
        yield (
            BASE,
            pedestal_foot(plan.base * random.uniform(0.3, 0.7), plan.bottom, random).moved((0, 0.8 * plan.bottom, 0)),
        )


# MERGED: Table, floor and desk lamps. What rises from the base is the body, and what branches from the body is an arm.


def standing_lamp(random: Random) -> SolidParts:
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
    style = random.choices([*styles], [weight for weight, _ in styles.values()])[0]
    _, floor_odds = styles[style]
    on_floor = random.random() < floor_odds
    head = random.uniform(0.12, 0.28) if on_floor else random.uniform(0.09, 0.2)
    plan = _LampSpec(
        on_floor=on_floor,
        bottom=random.triangular(0.008, 0.07 if on_floor else 0.05, 0.02),
        top=random.uniform(0.9, 1.65) if on_floor else random.uniform(0.17, 0.47),
        thickness=random.triangular(0.008, 0.032, 0.012) * (1.7 if on_floor else 1),
        head=head,
        base=head * random.uniform(0.45, 0.85),
    )
    yield from style(plan, random)
    if style is not _tripod_lamp and random.random() < 0.13:
        yield CORD, _cord(plan, random)


def _top_head(plan: _LampSpec, random: Random, *, shade_odds: float = 0.85) -> list[Solid]:
    """Upright on the body: mostly a shade, or else a globe, a sleeve, an uplighter or a mushroom."""
    if random.random() < shade_odds:
        return place_solids(fittings.shade(plan.head, random), (0, plan.top, 0))
    kind = random.choice(["globe", "sleeve", "uplighter", "mushroom"])
    if kind == "globe":
        solids = fittings.globe(0.7 * plan.head, random)
    elif kind == "sleeve":
        solids = fittings.diffuser(0.55 * plan.head, plan.head * random.uniform(1.2, 3), random)
    elif kind == "uplighter":
        solids = flip_y(fittings.reflector(0.85 * plan.head, random, tallness=(0.4, 1.2)))
    else:
        dome = chaikin([(0.95, 0), (1, 0.1), (0.8, 0.8), (0.05, 1)]) * (1, random.uniform(0.5, 1)) * plan.head
        solids = [revolve(dome, draw_side_count(random))]
    return place_solids(solids, (0, plan.top, 0))


def _pole_lamp(plan: _LampSpec, random: Random) -> SolidParts:
    yield from _lamp_base(plan, random, legs_odds=0.12)
    low, radius = 0.9 * plan.bottom, plan.thickness / 2
    kind = random.choices(["plain", "column", "spindle", "collared", "twin"], [4, 3, 3, 2, 1])[0]
    solids = [rod(radius, low, plan.top)]
    if kind == "column":
        solids = column(low, plan.top, 1.4 * plan.thickness, random)
    elif kind == "spindle":
        solids = spindle(1.2 * radius, low, plan.top, random)
    elif kind == "collared":
        levels = np.linspace(low + plan.thickness, plan.top - plan.thickness, random.randint(2, 4))
        solids += [
            random.choice(
                [uv_sphere((0, y, 0), 2.2 * radius), rod(1.6 * radius, y - plan.thickness, y + plan.thickness)]
            )
            for y in levels
        ]
    elif kind == "twin":
        bow = yz_curve(
            [(0, low), (random.uniform(0.5, 1.2) * plan.base, random.uniform(0.3, 0.7) * plan.top), (0, plan.top)]
        )
        count = random.randint(2, 4)
        solids = [tube(bow, 0.7 * plan.thickness).turned("y", 90 + 360 * place / count) for place in range(count)]
    yield _POLE, solids
    yield HEAD, _top_head(plan, random, shade_odds=0.7)


def _solid_lamp(plan: _LampSpec, random: Random) -> SolidParts:
    """A vase, a block or a stack of balls, with a short neck up to the shade."""
    has_base = random.random() < (0.9 if plan.on_floor else 0.55)
    low, high = 0.9 * plan.bottom * has_base, plan.top * random.choice([1, random.uniform(0.82, 0.95)])
    radius, height = plan.head * random.uniform(0.28, 0.65), high - low
    kind = random.choices(["vase", "stack", "spindle"], [7, 1.5, 0 if plan.on_floor else 1.5])[0]
    if kind == "vase":
        forms = VASE_PROFILES | {name: SQUAT_PROFILES[name] for name in ("globe", "jar")}
        profile = jitter_profile(random.choice([*forms.values()]), radius, height, random)
        if not has_base:  # it must stand by itself
            profile[:, 0] *= min(max(1, 0.3 * plan.head / profile[0, 0]), 0.85 * plan.head / radius)
        if random.random() < 0.5:
            profile[-1, 0] = min(profile[-1, 0], 0.3 * radius)
        body = [
            revolve(profile + np.array([0, low]), draw_side_count(random)).scaled((1, 1, random.choice([1, 1, 1, 0.6])))
        ]
    elif kind == "stack":
        count, shrink = random.randint(2, 5), random.uniform(0.75, 1)
        step = height / count
        bead = uv_sphere((0, 0.9, 0), 1, 16).scaled((min(radius, step), 0.57 * step, min(radius, step)))
        body = [
            bead.scaled((shrink**place, 1, shrink**place)).moved((0, low + place * step, 0)) for place in range(count)
        ]
    else:
        body = spindle(0.5 * radius, low, high, random)
    if has_base or kind != "vase":
        yield BASE, pedestal_foot(radius * random.uniform(0.9, 1.4), low + 0.01, random)
    if high < plan.top:
        body.append(rod(plan.thickness / 2, high - 0.03 * height, plan.top))
    yield "lamp_body/lamp_body_solid", body
    yield HEAD, _top_head(plan, random, shade_odds=0.92)


def _tripod_lamp(plan: _LampSpec, random: Random) -> SolidParts:
    hub = plan.top * random.uniform(0.6, 0.95)
    spread, stock = (
        hub * random.uniform(0.2, 0.35 if plan.on_floor else 0.6),
        LegStyle.draw(random, random.choice(["round", "square"])),
    )
    leg = stock.leg((0, hub, 0.6 * plan.thickness), (0, 0, spread), 1.2 * plan.thickness)
    yield from polar_array([(_LEG, [leg])], random.choice([3, 3, 3, 4]))
    yield (
        _POLE,
        [
            rod(1.4 * plan.thickness, hub - plan.thickness, hub + plan.thickness / 2),
            rod(plan.thickness / 2, hub, plan.top),
        ],
    )
    if random.random() < 0.8:
        yield HEAD, _top_head(plan, random)
    else:
        can = fittings.reflector(0.6 * plan.head, random, tallness=(1.4, 2))
        yield HEAD, place_solids(can, (0, plan.top + 0.3 * plan.head, -0.6 * plan.head), 90)


def _panel_lamp(plan: _LampSpec, random: Random) -> SolidParts:
    """A board, a pair of them, or two that cross, in place of a pole."""
    half, thickness, low = plan.base * random.uniform(0.5, 0.95), plan.thickness / 2, 0.9 * plan.bottom
    yield BASE, box((-1.15 * half, 0, -0.8 * plan.base), (1.15 * half, plan.bottom, 0.8 * plan.base))
    widths = half * np.array(random.choice([(1, 1), (1, 0.35), (0.5, 1), (1, 0.4, 0.9), (0.5, 1, 0.3)]))
    edge = np.column_stack([widths, np.linspace(low, plan.top, len(widths))])
    panel = extrude(np.vstack([edge, edge[::-1] * (-1, 1)]), "z", -thickness, thickness)
    kind = random.choice(["single", "single", "crossed", "pair"])
    panels = [panel, panel.turned("y", 90)] if kind == "crossed" else [panel]
    if kind == "pair":
        gap = 0.5 * plan.base
        panels = [panel.moved((0, 0, side * gap)) for side in SIDES]
        panels.append(bar((0, plan.top, -gap), (0, plan.top, gap), (widths[-1], thickness)))
    yield "lamp_body/lamp_body_vertical_panel", panels
    yield HEAD, _top_head(plan, random)


def _diffuser_lamp(plan: _LampSpec, random: Random) -> SolidParts:
    """All head: a column or a ball of light, straight on its base."""
    yield BASE, rod(plan.base * random.uniform(0.7, 1.1), 0, 1.5 * plan.bottom, draw_side_count(random))
    tall = plan.on_floor or random.random() < 0.65
    head = fittings.diffuser(0.8 * plan.base, plan.top, random) if tall else fittings.globe(plan.head, random)
    yield HEAD, place_solids(head, (0, 1.5 * plan.bottom, 0))


def _cord(plan: _LampSpec, random: Random) -> list[Solid]:
    """It trails off behind, and may end in a plug."""
    thickness, length = random.uniform(0.004, 0.008), plan.base * random.uniform(2, 4.5)
    bends = [(random.gauss(0, 0.25 * length), thickness, -share * length) for share in (0.55, 0.75, 1)]
    path = chaikin([(0, thickness, 0), (0, thickness, -0.4 * length), *bends])
    plug = bar(path[-1] + (0, 0.004, 0.005), path[-1] + (0, 0.004, -0.03), (0.025, 0.016))
    return [tube(path, thickness), plug][: random.randint(1, 2)]


# MERGED: Standing lamps that hold their heads out to one side: anglepoises, arcs, goosenecks and branches.

_CONNECTOR = "lamp_unit/connector"


def _jointed_lamp(plan: _LampSpec, random: Random) -> SolidParts:
    """An anglepoise: links of one bar or a pair, on pivots, perhaps with springs."""
    yield from _lamp_base(plan, random, legs_odds=0)
    joints = [np.array([0, plan.bottom + random.uniform(0.01, 0.05), 0])]
    leans = [random.uniform(-0.6, 0.25), random.uniform(0.6, 1.6), random.uniform(1.4, 2)][
        : random.choice([2, 2, 2, 3])
    ]
    for lean, share in zip(leans, (0.9, 0.8 if not plan.on_floor else 0.4, 0.25), strict=False):
        joints.append(
            joints[-1] + plan.top * share * random.uniform(0.8, 1.2) * np.array([0, np.cos(lean), np.sin(lean)])
        )
    stock = 0.75 * plan.thickness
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


def _arc_lamp(plan: _LampSpec, random: Random) -> SolidParts:
    """An arc in one sweep from the base, or a gooseneck on a straight pole."""
    yield from _lamp_base(plan, random, legs_odds=0)
    top, low = 1.25 * plan.top, 0.8 * plan.bottom
    if random.random() < 0.5:
        reach = top * random.uniform(0.3, 0.85)
        corners = [(0, low), (random.uniform(-0.3, 0) * reach, 0.7 * top), (0.4 * reach, 1.1 * top)]
        path = yz_curve([*corners, (reach, top * random.uniform(0.85, 1.05))], 3)
        yield _POLE, tube(path, np.array([random.choice([1, 1, 2.5]), 0.8]) * plan.thickness, across=(1, 0, 0))
    else:
        reach = plan.head * random.uniform(0.9, 1.8)
        joint = max(top - reach * random.uniform(0.8, 1.5), 0.3 * top)
        path = yz_curve([(0, joint), (0, top), (0.6 * reach, top + 0.15 * reach), (reach, top - 0.1 * reach)])
        yield _POLE, rod(0.65 * plan.thickness, low, joint + 0.005)
        yield ARM, tube(path, 0.8 * plan.thickness)
    yield HEAD, _task_head(plan, path[-1], random)


def _bracket_lamp(plan: _LampSpec, random: Random) -> SolidParts:
    """A pole with one arm: a swing arm under a shade, or a boom with a reflector."""
    yield from _lamp_base(plan, random)
    yield _POLE, rod(plan.thickness / 2, 0.8 * plan.bottom, plan.top + plan.thickness)
    reach, pivot = plan.head * random.uniform(1.1, 2.4), np.array([0, plan.top, 0])
    if random.random() < 0.6:
        yield (
            _CONNECTOR,
            random.choice(
                [
                    uv_sphere(pivot, 1.3 * plan.thickness),
                    rod(plan.thickness, plan.top - plan.thickness, plan.top + 1.5 * plan.thickness),
                ]
            ),
        )
    if random.random() < 0.4:
        path = arm_path(reach, random, rising=True) * (1, 0.5, 1) + pivot
        yield HEAD, place_solids(fittings.shade(0.85 * plan.head, random), path[-1])
    else:
        path = pivot + np.outer([-random.uniform(0, 0.45), 1], (0, random.uniform(-0.05, 0.6) * reach, reach))
        yield HEAD, _task_head(plan, path[-1], random)
    yield ARM, tube(path, 0.75 * plan.thickness)


def _branched_lamp(plan: _LampSpec, random: Random) -> SolidParts:
    """Heads about a hub like a candelabrum's, or spots one above another."""
    yield from _lamp_base(plan, random)
    yield _POLE, column(0.8 * plan.bottom, plan.top, 1.2 * plan.thickness, random)
    rising, radius = random.random() < 0.55, plan.head * random.uniform(0.3, 0.5)
    path = arm_path(radius * random.uniform(1.8, 3.2), random, rising=rising) + np.array([0, plan.top, 0])
    head = place_solids(
        fittings.small_head(radius, random, rising=rising), path[-1], 0 if rising else random.uniform(0, 50)
    )
    unit = [(ARM, [tube(path, 0.6 * plan.thickness)]), (HEAD, head)]
    if plan.on_floor and random.random() < 0.4:
        for place in range(random.randint(2, 4)):
            lowered = [(label, place_solids(solids, (0, -0.02 - 0.16 * place * plan.top, 0))) for label, solids in unit]
            yield from polar_array(lowered, 1, 70 * (-1) ** place)
        return
    yield _CONNECTOR, uv_sphere((0, plan.top, 0), plan.thickness * random.uniform(1.1, 2))
    count = random.randint(2, 5)
    yield from polar_array(unit, count, 180 / count)


def _task_head(plan: _LampSpec, at: Point, random: Random) -> list[Solid]:
    """Aimed at the desk."""
    kind = random.choices(["reflector", "panel", "trough"], [7, 2, 1])[0]
    if kind == "reflector":
        tilt = random.choice([0, random.uniform(10, 60), random.uniform(10, 60)])
        return place_solids(
            fittings.reflector(min(plan.head * random.uniform(0.4, 0.75), 0.27 * plan.top), random), at, tilt
        )
    width = plan.head * (random.uniform(0.25, 0.6) if kind == "panel" else random.uniform(0.45, 0.7))
    length = plan.head * random.uniform(1, 2)
    solids = fittings.flat_head(length, width, random)
    if kind == "trough":
        solids = [solid.turned("y", 90).moved((-length / 2, 0, 0.25 * width)) for solid in solids]
    return place_solids(solids, at, random.uniform(-10, 20))


# MERGED: Street lamps: lanterns and globes on ornate posts, and cobra heads on plain masts.

_PEDESTAL_PROFILES = (
    [(1, 0), (1, 1)],
    [(1, 0), (1, 0.8), (0.5, 1)],
    [(1.3, 0), (1.3, 0.1), (0.9, 0.15), (0.8, 0.8), (1, 0.85), (0.5, 1)],
    [(1.4, 0), (1.4, 0.15), (1, 0.15), (1, 0.35), (0.7, 0.4), (0.5, 1)],
    chaikin([(1.5, 0), (1.4, 0.1), (0.6, 0.3), (0.5, 1)], 1),
)


def street_lamp(random: Random) -> SolidParts:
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
        for share in random.sample([0.1, 0.3, 0.6, 0.85, 0.97], random.randint(1, 3)):
            y, own = low + share * (height - low), radius + share * (top_radius - radius)
            post.append(revolve(np.array([(1, -1.2), (1.55, -0.3), (1.55, 0.3), (1, 1.2)]) * own + (0, y), sides))
    yield from (_mast_top if modern else _ornate_top)(post, height, top_radius, random)


def _street_arm_array(unit: list[LampPart], count: int) -> SolidParts:
    """A pair of arms lies along X, so that it is seen from the front."""
    return polar_array(unit, count, 90 * (count == 2))


def _mast_top(post: list[Solid], height: float, radius: float, random: Random) -> SolidParts:
    yield "lamp_post", post
    reach, rise = height * random.uniform(0.06, 0.32), random.uniform(0, 0.3)
    if random.random() < 0.5:
        climb = reach * random.uniform(0.3, 0.9)
        path = yz_curve([(0, -0.02), (0, 0.7 * climb), (0.5 * reach, climb), (reach, climb + rise * reach / 2)])
    else:
        path = yz_curve([(0, -2 * radius), (reach, rise * reach - 2 * radius)], 0)
    path[:, 1] += height
    arm = [tube(path, radius * random.uniform(1, 1.8))]
    if random.random() < 0.25:
        arm.append(tube([(0, height - 0.45 * reach, 0), 0.7 * path[-1] + 0.3 * path[-2]], 0.7 * radius))
    length = height * random.uniform(0.08, 0.17)
    if random.random() < 0.85:
        width = max(length * random.uniform(0.3, 0.65), 3.5 * radius)
        head = place_solids(fittings.flat_head(length, width, random), path[-1], np.degrees(rise))
    else:
        head = place_solids(fittings.reflector(0.45 * length, random, tallness=(0.5, 1.2)), path[-1])
    yield from _street_arm_array([(ARM, arm), (HEAD, head)], random.choices([1, 2, 3, 4], [12, 6, 1, 1])[0])


def _ornate_head(size: float, random: Random, *, rising: bool) -> list[Solid]:
    kind = random.choices(["lantern", "globe", "reflector"], [5, 3, 1 if rising else 3])[0]
    if kind == "lantern":
        return fittings.lantern(0.8 * size, random, hanging=not rising)
    if kind == "globe":
        return fittings.globe(size, random) if rising else flip_y(fittings.globe(size, random))
    solids = fittings.reflector(1.2 * size, random)
    if rising:
        top = -solids[0].vertices[:, 1].min()
        return [*flip_y(solids), rod(1.35 * size, top, 1.06 * top, 16)]
    return solids


def _ornate_top(post: list[Solid], height: float, radius: float, random: Random) -> SolidParts:
    count, rising = random.choices([0, 1, 2, 3, 4], [7, 4, 5, 1, 2])[0], random.random() < 0.5
    size = max(height * random.uniform(0.04, 0.075), 2.2 * radius)
    head = _ornate_head(size, random, rising=rising or not count)
    crowned = not count or (rising and count > 1 and random.random() < 0.5)
    if crowned:
        yield HEAD, place_solids(head, (0, height, 0))
    else:
        post += random.choice(
            [[uv_sphere((0, height, 0), 1.6 * radius)], spindle(0.6 * radius, height, height + size, random)]
        )
    yield "lamp_post", post
    if not count:
        return
    reach = size * random.uniform(2.2, 4)
    path = arm_path(reach, random, rising=rising)
    path[:, 1] += height - reach * random.uniform(0.5 if crowned else 0.1, 0.8 if rising else 0.3)
    arm = [tube(path, radius * random.uniform(0.7, 1.3))]
    if random.random() < 0.4:
        arm.append(scroll(path[len(path) // 3] - (0, 0.22 * reach, 0), 0.22 * reach, 0.5 * radius))
    yield from _street_arm_array([(ARM, arm), (HEAD, place_solids(head, path[-1]))], count)
