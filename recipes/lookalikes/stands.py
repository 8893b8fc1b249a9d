"""What could be taken for a lamp, and trees, which could also be taken for a potted plant."""

from random import Random

import numpy as np

from lookalikes.forms import Solids, Weights, around, bent, facing, hollowed, hoop, mirrored, oval, rod
from partwise.synth.solids import Solid, box, chaikin, extrude, joined, revolve, shaft, uv_sphere
from partwise.synth.supports import column, pedestal_foot, star_legs


def _stand(top: float, extent: float, thickness: float, random: Random) -> Solids:
    if top < 0.6 or random.random() < 0.55:
        yield from (pedestal_foot(extent, 0.2 * extent, random), rod((0, 0.005, 0), (0, top, 0), thickness))
    else:
        hub = random.uniform(0.05, 0.3)
        yield from star_legs(random.randint(3, 4), 1.4 * extent, hub, 0, thickness, random)
        yield rod((0, hub - 0.01, 0), (0, top, 0), thickness)


def _blades(radius: float, width: float, random: Random) -> Solids:
    blade = oval((width, 0.85 * radius), [(1, -0.002), (1, 0.002)], random.uniform(0, 0.7))
    return around([blade.turned("z", 15).moved((0, 0, 0.52 * radius))], random.randint(3, 5))


def fan(random: Random) -> Solids:
    radius, top = random.uniform(0.14, 0.23), random.choice([0.3, 0.35, 0.9, 1.15])
    yield from _stand(top, 0.8 * radius, random.uniform(0.03, 0.05), random)
    wire = rod((0, 0.05, 0), (0, 0.03, radius), 0.004, 0)
    cage = joined(around([wire, wire.scaled((1, -1, 1))], random.choice([8, 16, 24])))
    rims = [hoop(radius, 0.01).moved((0, y, 0)) for y in (-0.03, 0.03)]
    motor = revolve([(0.04, -0.17), (0.06, -0.13), (0.06, -0.04), (0.03, 0.05)], 12)
    yield from (facing(solid, (0, top, 0.1)) for solid in (cage, motor, *rims, *_blades(radius, 0.55 * radius, random)))


def coat_stand(random: Random) -> Solids:
    top, extent, thick = random.uniform(1.6, 1.9), random.uniform(0.12, 0.25), random.uniform(0.012, 0.025)
    yield from _stand(top, random.uniform(0.16, 0.24), random.uniform(0.03, 0.06), random)
    for y in top - 0.15 - 0.25 * np.arange(random.randint(1, 3)):
        hook = bent([(0, y, 0), (0, y + random.uniform(-0.1, 0.08), 0.8 * extent), (0, y + 0.13, extent)], thick)
        yield from around([hook.turned("y", random.uniform(0, 90))], random.randint(3, 6))


def umbrella(random: Random) -> Solids:
    is_parasol, ribs = random.random() < 0.55, random.choice([6, 8, 8, 12])
    radius, top = (random.uniform(1, 1.5), 2.4) if is_parasol else (random.uniform(0.42, 0.55), 0.8)
    rim = top - radius * random.uniform(0.25, 0.5)
    canopy = chaikin([(radius, rim), (0.65 * radius, rim + random.uniform(0.4, 0.9) * (top - rim)), (0.01, top)])
    yield revolve([*canopy, *(canopy[::-1] - (0, 0.005))], ribs, ring=True)
    yield from around([rod((0, rim - 0.1, 0), (0, (rim + top) / 2, 0.45 * radius), 0.012 * radius, 0)], ribs)
    if is_parasol:
        yield from _stand(top + 0.06, 0.25, 0.045, random)
    else:
        yield rod((0, 0.1, 0), (0, top + 0.06, 0), 0.012)
        yield bent([(0, 0.12, 0), (0, -0.03, 0), (0.09, -0.03, 0), (0.09, 0.05, 0)], 0.022)


def candlestick(random: Random) -> Solids:
    top, thick, tall = random.uniform(0.06, 0.28), random.uniform(0.009, 0.014), random.uniform(0.1, 0.24)
    yield from (pedestal_foot(random.uniform(0.04, 0.07), 0.025, random), *column(0.01, top, 0.022, random))
    cup = revolve([(0.008, top - 0.02), (0.025, top - 0.005), (0.016, top), (0.018, top + 0.02)], 12)
    candle = revolve(
        [(thick, top), (0.9 * thick, top + tall), (0.001, top + tall + 0.002), (0.001, top + tall + 0.015)], 12
    )
    yield from (cup, candle)
    for x in 0.08 * np.arange(1, random.choice([1, 1, 2, 3]) if top > 0.15 else 1):
        arm = bent([(0, top / 2, 0), (x, top / 2, 0), (x, top, 0)], 0.01)
        yield from mirrored(arm, cup.moved((x, 0, 0)), candle.moved((x, 0, 0)))


def road_sign(random: Random) -> Solids:
    top, radius = random.uniform(1.5, 2.8), random.uniform(0.2, 0.4)
    yield from _stand(top, 0.2, 0.06, random) if random.random() < 0.3 else [rod((0, 0, 0), (0, top, 0), 0.06)]
    for y in top - radius * (0.7 + 2.1 * np.arange(random.choice([1, 1, 2]))):
        sides = random.choice([3, 4, 4, 8, 24])
        plate = revolve([(1, 0), (1, 0.015)], sides).turned("y", 90).scaled((radius, 1, radius))
        scales = {3: (0.6, 1, 0.6), 4: (random.uniform(0.8, 1.8), 1, random.uniform(0.4, 1))}.get(sides, (1, 1, 1))
        yield facing(plate.scaled(scales), (0, y, 0.025))


def microphone(random: Random) -> Solids:
    top, boom, tilt = random.choice([(0.15, 0, 60), (1.4, 0, 60), (1.2, 0.5, 65)])
    yield from _stand(top, 0.06 + 0.08 * top, 0.016, random)
    head = uv_sphere((0, boom + 0.1, 0), random.uniform(0.022, 0.032))
    body = shaft((0, boom - 0.08, 0), (0, boom + 0.09, 0), (0.022, 0.036))
    tilt += random.randint(-30, 15)
    for solid in head, body, rod((0, -0.01 - boom / 2, 0), (0, boom, 0), 0.013):
        yield solid.turned("x", tilt).moved((0, top, 0))


def tap(random: Random) -> Solids:
    top, extent, thick = random.uniform(0.1, 0.35), random.uniform(0.1, 0.22), random.uniform(0.018, 0.032)
    body = random.uniform(0.05, 0.1)
    yield revolve([(0.032, 0), (0.032, 0.008), (0.024, 0.01), (0.022, body)], 16)
    yield bent([(0, 0.02, 0), (0, top, 0), (0, top * random.uniform(0.85, 1.1), extent), (0, 0.7 * top, extent)], thick)
    if random.random() < 0.5:
        yield bent([(0, 0.7 * body, 0), (0.05, 0.7 * body, 0), (0.07, body + 0.015, 0)], 0.015)
    else:
        cross = around([rod((-0.03, 0.06, 0), (0.03, 0.06, 0), 0.01)], 3)
        yield from mirrored(
            *(solid.moved((0.08, 0, 0)) for solid in (revolve([(0.022, 0), (0.012, 0.06)], 12), *cross))
        )
        yield box((-0.11, 0, -0.028), (0.11, 0.012, 0.028))


def _foliage(centre: tuple[float, float, float], radius: float, rng: np.random.Generator) -> Solid:
    leaf = extrude(np.multiply([(-0.2, -0.1), (0.2, -0.1), (0, 0.25)], radius), "y", 0, 0.002)
    rotations = np.linalg.qr(rng.normal(size=(45, 3, 3)))[0]
    rotations *= np.linalg.det(rotations)[:, None, None]
    centres = centre + radius * rng.normal(0, 0.45, (45, 1, 3))
    return joined(leaf._replace(vertices=vertices) for vertices in leaf.vertices @ rotations + centres)


def tree(random: Random) -> Solids:
    fork, breadth, rise = random.uniform(0.2, 2.5), random.uniform(0.6, 1.8), random.uniform(1.5, 3.5)
    girth, kind = random.uniform(0.12, 0.4), random.choice(["conifer", "clumps", "leaves", "leaves"])
    yield shaft((0, 0, 0), (0, fork + 0.6 * rise, 0), (1.3 * girth, girth, 0.8 * girth, 0.3 * girth))
    if kind == "conifer":
        for low, fraction in np.linspace((0.3 * fork, 1), (fork + 0.6 * rise, 0.35), random.randint(3, 7)):
            yield revolve([(fraction * breadth, low), (0.02, low + 0.6 * rise)], random.choice([7, 16]))
        return
    rng = np.random.default_rng(random.getrandbits(32))
    for _ in range(random.randint(6, 12)):
        tip = random.gauss(0, breadth / 2), fork + rise * random.uniform(0.2, 1), random.gauss(0, breadth / 2)
        radius = breadth * random.uniform(0.4, 0.7)
        yield shaft((0, fork, 0), tip, (0.4 * girth, 0.03))
        yield uv_sphere(tip, radius, 8) if kind == "clumps" else _foliage(tip, radius, rng)


def wine_glass(random: Random) -> Solids:
    stem, radius, deep = random.uniform(0.05, 0.11), random.uniform(0.025, 0.052), random.uniform(0.06, 0.12)
    belly, lip = random.choice([(1.15, 0.75), (1, 0.9), (1, 1), (0.4, 1.2)])
    bowl = chaikin([(0.004, stem), (belly * radius, stem + 0.3 * deep), (lip * radius, stem + deep)])
    yield revolve(np.vstack([[(0.034, 0), (0.033, 0.002), (0.004, 0.008)], hollowed(bowl, 0.002, 0.004)]))


WEIGHTS: Weights = {
    fan: 1.3,
    coat_stand: 1,
    umbrella: 1,
    candlestick: 1,
    road_sign: 1,
    microphone: 0.6,
    tap: 1.3,
    tree: 2.5,
    wine_glass: 1,
}
