"""Lamps that are fixed to a building: pendants and flush lamps, then chandeliers, then wall lamps.

The ceiling is at Y = 0, and whatever a lamp hangs by is its chain. The wall is at Z = 0, and the plate on it is the
base. Each of the three entry points is followed by its styles and their helpers.
"""

from random import Random

import numpy as np

from partwise.synth import solids
from partwise.synth.generation import SolidPart, SolidParts, choose, draw_side_count, move_parts, place, prefix_labels
from partwise.synth.lamps import fittings
from partwise.synth.lamps.fittings import ARM, BASE, CORD, HEAD, arm_path, flip_y, repeat_around, spindle, suspension
from partwise.synth.solids import Solid, box, chaikin, joined, revolve, tube, uv_sphere
from partwise.synth.supports import pedestal_foot, rod

_CHAIN = "pendant_lamp_unit/chain"
_PENDANT_HEAD = "pendant_lamp_unit/lamp_head"
_BOWL_PROFILES = (
    [(1, 0), (0.95, 0.55), (0.55, 0.95), (0.03, 1)],
    [(1, 0), (1, 0.8), (0.97, 1), (0.03, 1)],
    [(0.6, 0), (1.2, 0.45), (0.6, 0.95), (0.03, 1)],
)
_WASHER_PROFILES = (
    [(0.15, -0.5), (0.85, -0.3), (1, 0.5)],
    [(1, -0.5), (1, 0), (1, 0.5)],
    [(0.4, -0.5), (0.7, 0), (1, 0.5)],
)


def pendant_lamp(random: Random) -> SolidParts:
    styles = {_single_pendant: 10, _pendant_group: 3, _flush_lamp: 4, _strip_lamp: 2, _track_lamp: 1}
    return choose(random, styles)(random)


def _single_pendant(random: Random) -> SolidParts:
    drop = random.triangular(0.08, 1.1, 0.4)
    if random.random() < 0.92:
        yield BASE, _canopy(random)
    yield _CHAIN, suspension((0, -drop, 0), (0, -0.005, 0), random, chain_probability=0.25)
    yield _PENDANT_HEAD, place(_hanging_head(random.uniform(0.1, 0.3), random), (0, -drop, 0))
    if random.random() < 0.3:
        yield CORD, _slack_cord(0, drop, random)


def _pendant_group(random: Random) -> SolidParts:
    """Pendants in a row under a bar, or in a cluster under a disc."""
    count, radius, drop = random.randint(2, 5), random.uniform(0.05, 0.13), random.uniform(0.3, 0.9)
    if random.random() < 0.6:
        spots = np.outer(np.arange(count) - (count - 1) / 2, (radius * random.uniform(2.3, 3.5), 0, 0))
        corner = spots[-1] + (0.06, -0.03, random.uniform(0.025, 0.06))
        yield BASE, box(corner * (-1, 0, -1), corner)
        stagger = random.choice([0, 0, 0.3])
    else:
        spots, stagger = solids.level_circle(1.5 * radius, 0, count), 0.5
        yield BASE, rod(1.9 * radius, -0.03, 0, 24)
    head = _hanging_head(radius, random)
    for spot in spots:
        low = spot - (0, drop * (1 + random.uniform(-stagger, stagger)), 0)
        yield _CHAIN, tube([low, spot - (0, 0.01, 0)], 0.007)
        yield _PENDANT_HEAD, place(head, low)


def _flush_lamp(random: Random) -> SolidParts:
    radius, plate, sides = random.uniform(0.12, 0.3), random.uniform(0.012, 0.05), draw_side_count(random)
    yield BASE, rod(radius * random.choice([random.uniform(0.4, 0.7), random.uniform(1, 1.12)]), -plate, 0, sides)
    form, depth = random.choice(_BOWL_PROFILES), radius * random.uniform(0.2, 0.8)
    pieces = [revolve(chaikin(form, random.randint(1, 2)) * (radius, -depth), sides)]
    if random.random() < 0.3:
        pieces.append(uv_sphere((0, -depth, 0), 0.07 * radius, 8))
    yield _PENDANT_HEAD, place(pieces, (0, -0.95 * plate, 0))


def _strip_lamp(random: Random) -> SolidParts:
    """A long office or billiard lamp on two wires."""
    length, drop = random.uniform(0.6, 1.4), random.uniform(0.2, 0.8)
    head = fittings.flat_head(length, random.uniform(0.08, 0.25), random)
    yield _PENDANT_HEAD, [solid.turned("y", 90).moved((-length / 2, -drop, 0)) for solid in head]
    canopy, wire = _canopy(random), suspension((0, -drop, 0), (0, -0.005, 0), random, chain_probability=0.25)
    for x in -0.33 * length, 0.33 * length:
        yield BASE, canopy.moved((x, 0, 0))
        yield _CHAIN, place(wire, (x, 0, 0))
    if random.random() < 0.6:
        yield CORD, _slack_cord(0.33 * length, drop, random)


def _track_lamp(random: Random) -> SolidParts:
    """Spots on short stems, each aimed differently."""
    half, drop, radius = random.uniform(0.25, 0.7), random.uniform(0.06, 0.12), random.uniform(0.03, 0.06)
    yield BASE, box((-half, -0.025, -0.022), (half, 0, 0.022))
    can = fittings.reflector(radius, random, tallness=(1.5, 3))
    for x in np.linspace(-0.8, 0.8, random.randint(2, 4)) * half:
        yield _CHAIN, rod(0.007, -drop, -0.01).moved((x, 0, 0))
        yield _PENDANT_HEAD, place(can, (x, -drop, 0), random.uniform(-50, 50))


def _canopy(random: Random) -> Solid:
    return pedestal_foot(random.uniform(0.04, 0.09), random.uniform(0.02, 0.07), random).scaled((1, -1, 1))


def _hanging_head(radius: float, random: Random) -> list[Solid]:
    kind = choose(random, {"reflector": 10, "globe": 3, "shade": 3, "sleeve": 2, "lantern": 1.5, "bulb": 0.7})
    if kind == "reflector":
        return fittings.reflector(radius, random, tallness=(0.45, 1.9))
    if kind == "globe":
        return fittings.globe(0.8 * radius, random, hanging=True)
    if kind == "sleeve":
        return flip_y(fittings.diffuser(0.55 * radius, radius * random.uniform(1, 2.5), random))
    if kind == "lantern":
        return fittings.lantern(0.5 * radius, random, hanging=True)
    if kind == "bulb":
        return flip_y(fittings.bulb(0.07, random))
    pieces = fittings.shade(radius, random)
    top = pieces[0].vertices[:, 1].max()
    return place([*pieces, rod(0.03 * radius, 0, 1.02 * top)], (0, -top, 0))


def _slack_cord(x: float, drop: float, random: Random) -> Solid:
    """A power cord that winds down beside the wire that takes the weight."""
    along = np.linspace(0, 1, 25)
    sway = random.uniform(0.02, 0.06) * np.sin(np.pi * along) ** 2
    angles = along * random.uniform(2, 16)
    return tube(np.column_stack([x + sway * np.cos(angles), -0.005 - along * drop, sway * np.sin(angles)]), 0.006)


def chandelier(random: Random) -> SolidParts:
    drop, height, radius = random.triangular(0.08, 0.7, 0.25), random.uniform(0.12, 0.5), random.uniform(0.2, 0.45)
    low, gauge = -drop - height, random.uniform(0.008, 0.022)
    if random.random() < 0.9:
        yield BASE, _canopy(random)
    yield "chain", suspension((0, -drop - 0.005, 0), (0, -0.005, 0), random, chain_probability=0.55)
    if random.random() < 0.1:
        yield from _cascade_chandelier(0.8 * radius, -drop, random)
        return
    rising, count = random.random() < 0.7, random.choice([3, 3, 4, 5, 5, 6, 6, 8])
    head = fittings.small_head(min(random.uniform(0.045, 0.1), 2.2 * radius / count), random, rising=rising)
    if random.random() < 0.2:
        yield from _wheel_chandelier(radius, low, -drop, count, head, random)
        return

    hub = low + height * random.uniform(0.1, 0.35)
    is_turned = random.random() < 0.7
    stem = spindle(random.uniform(0.012, 0.028), low, -drop, random) if is_turned else [rod(gauge, low, -drop)]
    boss = uv_sphere((0, 0, 0), random.uniform(0.035, 0.08)).scaled((1, random.uniform(0.4, 1), 1))
    yield "lamp_body", [*stem, boss.moved((0, hub, 0))]
    path = arm_path(radius, random, rising=rising) + np.array([0, hub, 0])
    arm = [tube(path, gauge)]
    if random.random() < 0.3:
        arm.append(fittings.scroll(path, 0.15 * radius, 0.7 * gauge))
    if rising and random.random() < 0.35:
        crystal = revolve([(0.002, -0.09), (0.014, -0.065), (0.002, -0.03), (0.002, 0)], 4)
        arm.append(joined(crystal.moved(point) for point in path[len(path) // 2 :: 3]))
    unit = [(ARM, arm), (HEAD, place(head, path[-1]))]
    yield from prefix_labels("lamp_unit_group", repeat_around(unit, count))
    if height > 0.3 and count < 7 and random.random() < 0.4:
        inner = path * (1, 1, 0.55) + (0, 0.5 * height, 0)
        tier = [(ARM, [tube(inner, gauge)]), (HEAD, place(head, inner[-1]))]
        yield from prefix_labels("lamp_unit_group", repeat_around(tier, 3, 180 / count))


def _cascade_chandelier(widest: float, high: float, random: Random) -> SolidParts:
    """Narrowing tiers of glass drops, which make one head, under plates on a stem."""
    tiers, length = random.randint(2, 4), widest * random.uniform(0.3, 0.6)
    crystal = revolve(np.array([(0.1, -1), (1, -0.8), (random.choice([0.2, 1]), 0)]) * (0.05 * widest, length), 4)
    body, drops = [rod(0.012, high - tiers * length, high)], []
    for tier in range(tiers):
        radius, y = widest * (1 - tier / tiers), high - (0.3 + 0.8 * tier) * length
        body.append(rod(radius, y - 0.002, y + 0.012, 24))
        spots = solids.level_circle(0.95 * radius, 0, 8 * (tiers - tier))
        drops.append(joined(crystal.moved(spot) for spot in spots).moved((0, y, 0)))
    yield "lamp_body", body
    yield f"lamp_unit_group/{HEAD}", drops


def _wheel_chandelier(
    radius: float, low: float, high: float, count: int, head: list[Solid], random: Random
) -> SolidParts:
    """A hoop slung from three stays, with the heads on its rim."""
    section = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * random.uniform(0.008, 0.022) + (radius, low)
    yield "lamp_body", revolve(section, 24, ring=True)
    stay = suspension((0, low, radius), (0, high, 0), random, chain_probability=0.3)
    yield from repeat_around([("chain", stay)], 3, 20)
    yield from prefix_labels("lamp_unit_group", repeat_around([(HEAD, place(head, (0, low, radius)))], count))


def wall_lamp(random: Random) -> SolidParts:
    styles = {_sconce: 9, _branched_sconce: 3, _wall_spotlight: 3, _vanity_bar: 1.5, _wall_washer: 3}
    return choose(random, styles)(random)


def _sconce(random: Random) -> SolidParts:
    depth = random.uniform(0.01, 0.035)
    yield BASE, _wall_plate(depth, random)
    out = depth / 2
    if random.random() < 0.2:
        out = depth + random.uniform(0.02, 0.04)
        yield "lamp_body", _sconce_stem(depth, out, random)
    yield from move_parts(_sconce_unit(random.uniform(0.1, 0.28), random), (0, 0, out))


def _branched_sconce(random: Random) -> SolidParts:
    depth, out, splay = random.uniform(0.01, 0.03), random.uniform(0.045, 0.08), random.uniform(45, 70)
    yield BASE, _wall_plate(depth, random)
    yield "lamp_body", _sconce_stem(depth, out, random)
    unit = _sconce_unit(random.uniform(0.12, 0.22), random)
    for angle in np.linspace(-splay, splay, random.choice([2, 2, 3])):
        yield from move_parts(fittings.rotate_parts(unit, angle), (0, 0, out))


def _wall_spotlight(random: Random) -> SolidParts:
    """A can or a reflector on a straight or a jointed arm."""
    depth, length, gauge = random.uniform(0.012, 0.03), random.uniform(0.07, 0.3), random.uniform(0.009, 0.018)
    yield BASE, _wall_plate(depth, random)
    elbow = np.array([0, random.choice([0, random.uniform(-0.3, 0.5)]) * length, length / 2])
    tip = np.array([0, 0, length])
    arm = [tube([np.array([0, 0, depth / 2]), elbow], gauge), tube([elbow, tip], gauge), uv_sphere(tip, gauge, 8)]
    yield ARM, [*arm, uv_sphere(elbow, gauge, 8)] if elbow[1] else arm
    can = fittings.reflector(random.uniform(0.035, 0.08), random, tallness=(1.2, 3))
    yield HEAD, place(can, tip, random.uniform(5, 70))


def _vanity_bar(random: Random) -> SolidParts:
    """A row of heads on a long plate, or on a rail in front of a small one."""
    count, length, depth = random.randint(2, 4), random.uniform(0.08, 0.14), random.uniform(0.015, 0.03)
    offsets = (np.arange(count) - (count - 1) / 2) * length * random.uniform(1.6, 2.4)
    end = offsets[-1] + 0.04
    if random.random() < 0.5:
        yield BASE, _wall_plate(depth, random)
        yield "lamp_body", solids.shaft((-end, 0, depth), (end, 0, depth), (0.022, 0.022))
    else:
        yield BASE, box((-end, -0.04, 0), (end, 0.04, 1.1 * depth))
    unit = _sconce_unit(length, random)
    for x in offsets:
        yield from move_parts(unit, (x, 0, depth))


def _wall_washer(random: Random) -> SolidParts:
    """A half bowl, a sleeve or a bulkhead, straight on its plate."""
    radius, depth = random.uniform(0.06, 0.16), random.uniform(0.01, 0.025)
    if random.random() < 0.3:
        oval = (1, random.choice([1, 1.5, 0.6]), 1)
        dome = revolve(chaikin([(0.9, 0), (0.85, 0.4), (0.5, 0.65), (0.03, 0.7)]) * radius + (0, depth), 20)
        yield BASE, rod(radius, 0, 1.1 * depth, 20).turned("x", 90).scaled(oval)
        yield HEAD, dome.turned("x", 90).scaled(oval)
        return
    height, form = random.uniform(0.1, 0.3), random.choice(_WASHER_PROFILES)
    cover = solids.revolve_shell(chaikin(form) * (radius, height), 0.004, draw_side_count(random))
    # The half that would be inside the wall is pressed almost flat against it.
    cover.vertices[:, 2] *= np.where(cover.vertices[:, 2] < 0, 0.05, 1)
    yield BASE, box((-0.4 * radius, -0.3 * height, 0), (0.4 * radius, 0.3 * height, depth))
    lamp = place(fittings.bulb(0.3 * radius, random), (0, 0, 0.05 * radius))
    yield HEAD, place([cover, *lamp], (0, 0, depth))


def _wall_plate(depth: float, random: Random) -> Solid:
    """A round, oval, square or oblong plate."""
    radius, tallness = random.uniform(0.035, 0.07), random.choice([1, 1, random.uniform(1.3, 2.8)])
    plate = pedestal_foot(radius, depth, random) if random.random() < 0.6 else rod(radius, 0, depth, 4)
    return plate.turned("x", 90).scaled((1, tallness, 1))


def _sconce_unit(length: float, random: Random) -> list[SolidPart]:
    """An arm from the origin, and the head at its end."""
    rising, gauge = random.random() < 0.55, length * random.uniform(0.045, 0.13)
    path, radius = arm_path(length, random, rising=rising), length * random.uniform(0.35, 0.7)
    arm = [tube(path, gauge, rounding=random.choice([0.1, 1, 1]))]
    if random.random() < 0.15:
        arm.append(fittings.scroll(path, 0.2 * length, 0.6 * gauge))
    if random.random() < 0.22:
        head = fittings.lantern(0.7 * radius, random, hanging=not rising)
    elif rising and random.random() < 0.3:
        head = fittings.shade(1.15 * radius, random)
    else:
        head = fittings.small_head(radius, random, rising=rising)
    return [(ARM, arm), (HEAD, place(head, path[-1]))]


def _sconce_stem(depth: float, out: float, random: Random) -> list[Solid]:
    """A boss, or a turned upright on a stub, which the arms spring from `out` from the wall."""
    stub = solids.shaft((0, 0, depth / 2), (0, 0, out), (0.025, 0.025))
    if random.random() < 0.4:
        return [stub, uv_sphere((0, 0, out), random.uniform(0.02, 0.032))]
    upright = spindle(random.uniform(0.007, 0.012), -random.uniform(0.06, 0.2), random.uniform(0.03, 0.12), random)
    return [stub, *place(upright, (0, 0, out))]
