"""Pendants, flush lamps and chandeliers. The ceiling is at Y = 0, and whatever a lamp hangs by is its chain."""

from random import Random

import numpy as np

from partwise.synth.labelling import Pieces, under
from partwise.synth.lamps import heads
from partwise.synth.lamps.fittings import (
    ARM,
    BASE,
    CORD,
    HEAD,
    arm_path,
    around,
    inverted,
    placed,
    rod,
    scroll,
    spindle,
    suspension,
)
from partwise.synth.pottery import facets
from partwise.synth.solids import Solid, ball, box, eased, joined, lathe, tube
from partwise.synth.supports import plinth

_CHAIN = "pendant_lamp_unit/chain"
_PENDANT_HEAD = "pendant_lamp_unit/lamp_head"


def pendant_lamp(random: Random) -> Pieces:
    styles = [_single_pendant, _pendant_group, _flush_lamp, _strip_lamp, _track_lamp]
    return random.choices(styles, [10, 3, 4, 2, 1])[0](random)


def _canopy(random: Random) -> Solid:
    return plinth(random.uniform(0.04, 0.09), random.uniform(0.02, 0.07), random).scaled((1, -1, 1))


def _hanging_head(radius: float, random: Random) -> list[Solid]:
    kind = random.choices(["reflector", "globe", "shade", "sleeve", "lantern", "bulb"], [10, 3, 3, 2, 1.5, 0.7])[0]
    if kind == "reflector":
        return heads.reflector(radius, random, tallness=(0.45, 1.9))
    if kind == "globe":
        return inverted(heads.globe(0.8 * radius, random))
    if kind == "sleeve":
        return inverted(heads.diffuser(0.55 * radius, radius * random.uniform(1, 2.5), random))
    if kind == "lantern":
        return heads.lantern(0.5 * radius, random, hanging=True)
    if kind == "bulb":
        return inverted(heads.bulb(0.07, random))
    solids = heads.shade(radius, random)
    top = solids[0].vertices[:, 1].max()
    return placed([*solids, rod(0.03 * radius, 0, 1.02 * top)], (0, -top, 0))


def _single_pendant(random: Random) -> Pieces:
    drop = random.triangular(0.08, 1.1, 0.4)
    if random.random() < 0.92:
        yield BASE, _canopy(random)
    yield _CHAIN, suspension((0, -drop, 0), (0, -0.005, 0), random, chain_odds=0.25)
    yield _PENDANT_HEAD, placed(_hanging_head(random.uniform(0.1, 0.3), random), (0, -drop, 0))
    if random.random() < 0.3:
        yield CORD, _slack_flex(0, drop, random)


def _slack_flex(x: float, drop: float, random: Random) -> Solid:
    """It winds down beside the wire that takes the weight."""
    along = np.linspace(0, 1, 25)
    sway = random.uniform(0.02, 0.06) * np.sin(np.pi * along) ** 2
    angles = along * random.uniform(2, 16)
    return tube(np.column_stack([x + sway * np.cos(angles), -0.005 - along * drop, sway * np.sin(angles)]), 0.006)


def _pendant_group(random: Random) -> Pieces:
    """In a row under a bar, or in a cluster under a disc."""
    count, radius, drop = random.randint(2, 5), random.uniform(0.05, 0.13), random.uniform(0.3, 0.9)
    if random.random() < 0.6:
        spots = np.outer(np.arange(count) - (count - 1) / 2, (radius * random.uniform(2.3, 3.5), 0, 0))
        corner = spots[-1] + (0.06, -0.03, random.uniform(0.025, 0.06))
        yield BASE, box(corner * (-1, 0, -1), corner)
        stagger = random.choice([0, 0, 0.3])
    else:
        angles, stagger = np.linspace(0, 2 * np.pi, count, endpoint=False), 0.5
        spots = 1.5 * radius * np.column_stack([np.cos(angles), 0 * angles, np.sin(angles)])
        yield BASE, rod(1.9 * radius, -0.03, 0, 24)
    head = _hanging_head(radius, random)
    for spot in spots:
        low = spot - (0, drop * (1 + random.uniform(-stagger, stagger)), 0)
        yield _CHAIN, tube([low, spot - (0, 0.01, 0)], 0.007)
        yield _PENDANT_HEAD, placed(head, low)


def _flush_lamp(random: Random) -> Pieces:
    radius, plate, sides = random.uniform(0.12, 0.3), random.uniform(0.012, 0.05), facets(random)
    yield BASE, rod(radius * random.choice([random.uniform(0.4, 0.7), random.uniform(1, 1.12)]), -plate, 0, sides)
    form = random.choice(
        [
            [(1, 0), (0.95, 0.55), (0.55, 0.95), (0.03, 1)],
            [(1, 0), (1, 0.8), (0.97, 1), (0.03, 1)],
            [(0.6, 0), (1.2, 0.45), (0.6, 0.95), (0.03, 1)],
        ]
    )
    depth = radius * random.uniform(0.2, 0.8)
    solids = [lathe(eased(form, random.randint(1, 2)) * (radius, -depth), sides)]
    if random.random() < 0.3:
        solids.append(ball((0, -depth, 0), 0.07 * radius, 8))
    yield _PENDANT_HEAD, placed(solids, (0, -0.95 * plate, 0))


def _strip_lamp(random: Random) -> Pieces:
    """A long office or billiard lamp on two wires."""
    length, drop = random.uniform(0.6, 1.4), random.uniform(0.2, 0.8)
    head = heads.flat_head(length, random.uniform(0.08, 0.25), random)
    yield _PENDANT_HEAD, [solid.turned("y", 90).moved((-length / 2, -drop, 0)) for solid in head]
    canopy, wire = _canopy(random), suspension((0, -drop, 0), (0, -0.005, 0), random, chain_odds=0.25)
    for x in -0.33 * length, 0.33 * length:
        yield BASE, canopy.moved((x, 0, 0))
        yield _CHAIN, placed(wire, (x, 0, 0))
    if random.random() < 0.6:
        yield CORD, _slack_flex(0.33 * length, drop, random)


def _track_lamp(random: Random) -> Pieces:
    """Spots on short stems, each aimed its own way."""
    half, drop, radius = random.uniform(0.25, 0.7), random.uniform(0.06, 0.12), random.uniform(0.03, 0.06)
    yield BASE, box((-half, -0.025, -0.022), (half, 0, 0.022))
    can = heads.reflector(radius, random, tallness=(1.5, 3))
    for x in np.linspace(-0.8, 0.8, random.randint(2, 4)) * half:
        yield _CHAIN, rod(0.007, -drop, -0.01).moved((x, 0, 0))
        yield _PENDANT_HEAD, placed(can, (x, -drop, 0), random.uniform(-50, 50))


def chandelier(random: Random) -> Pieces:
    drop, height, reach = random.triangular(0.08, 0.7, 0.25), random.uniform(0.12, 0.5), random.uniform(0.2, 0.45)
    low, stock = -drop - height, random.uniform(0.008, 0.022)
    if random.random() < 0.9:
        yield BASE, _canopy(random)
    yield "chain", suspension((0, -drop - 0.005, 0), (0, -0.005, 0), random, chain_odds=0.55)
    if random.random() < 0.1:
        yield from _cascade(0.8 * reach, -drop, random)
        return
    rising, count = random.random() < 0.7, random.choice([3, 3, 4, 5, 5, 6, 6, 8])
    head = heads.small_head(min(random.uniform(0.045, 0.1), 2.2 * reach / count), random, rising=rising)
    if random.random() < 0.2:
        yield from _wheel(reach, low, -drop, count, head, random)
        return

    hub = low + height * random.uniform(0.1, 0.35)
    body = (
        spindle(random.uniform(0.012, 0.028), low, -drop, random) if random.random() < 0.7 else [rod(stock, low, -drop)]
    )
    body.append(ball((0, 0, 0), random.uniform(0.035, 0.08)).scaled((1, random.uniform(0.4, 1), 1)).moved((0, hub, 0)))
    yield "lamp_body", body
    path = arm_path(reach, random, rising=rising) + np.array([0, hub, 0])
    arm = [tube(path, stock)]
    if random.random() < 0.3:
        arm.append(scroll(path[len(path) // 3] - (0, 0.15 * reach, 0), 0.15 * reach, 0.7 * stock))
    if rising and random.random() < 0.35:
        crystal = lathe([(0.002, -0.09), (0.014, -0.065), (0.002, -0.03), (0.002, 0)], 4)
        arm.append(joined(crystal.moved(point) for point in path[len(path) // 2 :: 3]))
    unit = [(ARM, arm), (HEAD, placed(head, path[-1]))]
    yield from under("lamp_unit_group", around(unit, count))
    if height > 0.3 and count < 7 and random.random() < 0.4:
        inner = path * (1, 1, 0.55) + (0, 0.5 * height, 0)
        tier = [(ARM, [tube(inner, stock)]), (HEAD, placed(head, inner[-1]))]
        yield from under("lamp_unit_group", around(tier, 3, 180 / count))


def _cascade(reach: float, high: float, random: Random) -> Pieces:
    """Narrowing tiers of glass drops, which make one head, under plates on a stem."""
    tiers, length = random.randint(2, 4), reach * random.uniform(0.3, 0.6)
    crystal = lathe(np.array([(0.1, -1), (1, -0.8), (random.choice([0.2, 1]), 0)]) * (0.05 * reach, length), 4)
    body, drops = [rod(0.012, high - tiers * length, high)], []
    for tier in range(tiers):
        radius, y = reach * (1 - tier / tiers), high - (0.3 + 0.8 * tier) * length
        body.append(rod(radius, y - 0.002, y + 0.012, 24))
        angles = np.linspace(0, 2 * np.pi, 8 * (tiers - tier), endpoint=False)
        spots = 0.95 * radius * np.column_stack([np.cos(angles), 0 * angles, np.sin(angles)])
        drops.append(joined(crystal.moved(spot) for spot in spots).moved((0, y, 0)))
    yield "lamp_body", body
    yield f"lamp_unit_group/{HEAD}", drops


def _wheel(reach: float, low: float, high: float, count: int, head: list[Solid], random: Random) -> Pieces:
    """A hoop slung from three stays, with the heads on its rim."""
    half = random.uniform(0.008, 0.022)
    hoop = lathe(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * half + (reach, low), 24, ring=True)
    yield "lamp_body", hoop
    yield from around([("chain", suspension((0, low, reach), (0, high, 0), random, chain_odds=0.3))], 3, 20)
    yield from under("lamp_unit_group", around([(HEAD, placed(head, (0, low, reach)))], count))
