"""What could be taken for a vase."""

from random import Random

import numpy as np

from lookalikes.forms import Solids, Weights, block, hollowed, hoop, mirrored, pull, rod
from partwise.synth.solids import Solid, bar, box, chaikin, extrude, revolve, tube, uv_sphere


def _lid(radius: float, y: float, random: Random) -> Solids:
    rise = radius * random.uniform(0.08, 0.35)
    yield revolve(chaikin([(radius, y - 0.002), (0.7 * radius, y + rise), (0.005, y + rise)]))
    yield uv_sphere((0, y + rise + 0.008, 0), 0.012, 8)


def _ear(low: tuple[float, float], high: tuple[float, float], extent: float) -> Solid:
    """A handle between two points of a profile, on the +X side."""
    out = max(low[0], high[0]) + extent
    path = chaikin([(*high, 0), (out, high[1] + 0.2 * extent, 0), (out, low[1] + 0.3 * extent, 0), (*low, 0)])
    return tube(path, (0.4 * extent, 0.25 * extent), across="z")


def bottle(random: Random) -> Solids:
    radius, body, neck = random.uniform(0.03, 0.048), random.uniform(0.1, 0.21), random.uniform(0.011, 0.016)
    shoulder = body + random.uniform(0.015, 0.08)
    top, waist = shoulder + random.choice([0.02, 0.03, 0.07, 0.09]), random.choice([1, 1, 1, 0.85])
    side = [(0.85 * radius, 0), (radius, 0.008), (radius, 0.3 * body), (waist * radius, 0.55 * body)]
    profile = [*side, *chaikin([(radius, 0.8 * body), (radius, body), (neck, shoulder), (neck, top)])]
    flat = random.choice([1, 1, 1, 0.65])
    yield revolve(hollowed(profile, 0.002, 0.005) if random.random() < 0.4 else profile).scaled((1, 1, flat))
    yield revolve([(neck + 0.002, top - 0.016), (neck + 0.002, top + 0.003)], 16)
    if top - shoulder < 0.05 and random.random() < 0.35:
        yield box((-0.025, top, -0.011), (0.055, top + random.uniform(0.012, 0.03), 0.011))
        yield rod((0.025, top + 0.005, 0), (0.045, top - 0.04, 0), 0.009, 0)


def milk_carton(random: Random) -> Solids:
    x, top, gable = random.uniform(0.033, 0.048), random.uniform(0.1, 0.2), random.uniform(0.02, 0.04)
    yield extrude([(0, -x), (0, x), (top, x), (top + gable, 0), (top, -x)], "x", -x, x)
    yield block((2 * x, 0.003), top + gable - 0.003, top + gable + 0.014)
    yield revolve([(0.012, 0), (0.012, 0.012)], 12).turned("x", 40).moved((0, top + gable / 2 - 0.002, x / 2))


def cup(random: Random) -> Solids:
    radius, is_mug = random.uniform(0.036, 0.05), random.random() < 0.6
    top = radius * (random.uniform(1.9, 2.9) if is_mug else random.uniform(1.2, 1.7))
    foot = radius * (random.uniform(0.8, 1) if is_mug else 0.5)
    profile = chaikin([(foot, 0), (radius, 0.2 * top), (radius, top)])
    yield revolve(hollowed(profile, random.uniform(0.002, 0.006), 0.006))
    ear = _ear((0.88 * radius, 0.3 * top), (0.96 * radius, 0.82 * top), random.uniform(0.025, 0.038))
    yield ear.turned("y", random.choice([0, 180, random.uniform(0, 360)]))
    if not is_mug and random.random() < 0.6:
        yield revolve(hollowed([(radius, -0.003), (1.7 * radius, 0.01)], 0.004, 0.003))


def teapot(random: Random) -> Solids:
    """Or a kettle."""
    radius = random.uniform(0.07, 0.1)
    foot, belly, mouth, tall = random.choice([(0.6, 1.3, 0.45, 1.4), (1, 1.05, 0.45, 1.3), (1, 0.9, 0.7, 2.4)])
    top = radius * tall * random.uniform(0.85, 1.2)
    profile = chaikin(
        [(foot * radius, 0), (belly * radius, 0.25 * top), (0.85 * belly * radius, 0.85 * top), (mouth * radius, top)]
    )
    yield revolve(hollowed(profile, 0.003, 0.004) if random.random() < 0.5 else profile)
    yield from _lid(mouth * radius, top, random)
    start = 0.75 if tall > 2 else 0.35
    path = np.multiply(
        [(-0.7, start, 0), (-1.15 * belly, start + 0.1, 0), (-1.3 * belly, 0.9, 0), (-1.5 * belly, 0.98, 0)],
        (radius, top, 1),
    )
    yield tube(chaikin(path, 1), np.linspace(0.04, 0.015, len(chaikin(path, 1)))[:, None])
    if foot == 1 and random.random() < 0.5:
        yield pull((-0.6 * radius, 0.85 * top, 0), (0.6 * radius, 0.85 * top, 0), (0, 1.2 * radius, 0), 0.016)
    else:
        yield _ear((0.85 * radius, 0.2 * top), (0.7 * radius, 0.82 * top), 0.055 * belly)


def saucepan(random: Random) -> Solids:
    radius = random.uniform(0.08, 0.14)
    top = radius * random.uniform(0.3, 1.5)
    yield revolve(hollowed([(0.85 * radius, 0), (0.98 * radius, 0.015), (radius, top)], 0.003, 0.004))
    if top < radius:
        yield bar((0.97 * radius, 0.8 * top, 0), (radius + random.uniform(0.14, 0.2), top + 0.02, 0), (0.012, 0.026))
    else:
        yield from mirrored(
            pull((0.93 * radius, 0.85 * top, -0.035), (0.93 * radius, 0.85 * top, 0.035), (0.045, 0, 0), 0.01)
        )
    if random.random() < top / radius - 0.3:
        yield from _lid(radius, top, random)


def can(random: Random) -> Solids:
    radius, top, rim = random.uniform(0.028, 0.05), random.uniform(0.04, 0.16), random.choice([0.82, 1.03])
    side = [(rim, 0), (1, 0.06), (1, 0.9), (rim, 0.97), (rim, 1), (rim - 0.06, 1), (rim - 0.06, 0.97)]
    yield revolve(np.multiply(side, (radius, top)))


def barrel(random: Random) -> Solids:
    radius, top, bulge = random.uniform(0.22, 0.32), random.uniform(0.65, 0.95), random.choice([0, 0.2, 0.3])
    along = np.linspace(0, 1, 10)
    profile = np.column_stack([radius * (1 + 4 * bulge * along * (1 - along)), top * along])
    yield revolve([*profile, (radius - 0.02, top), (radius - 0.02, top - 0.03)], 20)
    yield from (hoop(out, 0.03).moved((0, y, 0)) for out, y in profile[[1, 3, 6, 8] if bulge else [0, 3, 6, 9]])


def pedal_bin(random: Random) -> Solids:
    radius, sides, foot = random.uniform(0.11, 0.18), random.choice([4, 24, 24]), random.choice([0.85, 1, 1])
    top = radius * random.uniform(2.3, 4.2)
    profile = [(foot * radius, 0), (radius, top)]
    yield revolve(hollowed(profile, 0.005, 0.02) if random.random() < 0.6 else profile, sides)
    yield revolve(
        [(1.04 * radius, top - 0.01), (1.04 * radius, top + 0.015), (0.5 * radius, top + random.uniform(0.02, 0.06))],
        sides,
    )
    yield box((-0.04, 0.015, 0.8 * radius), (0.04, 0.03, radius + 0.05))


def plate(random: Random) -> Solids:
    radius, well = random.uniform(0.08, 0.15), random.uniform(0.5, 0.75)
    profile = np.multiply([(well, 0), (well + 0.12, 0.7), (1, 1)], (radius, random.uniform(0.012, 0.03)))
    dish = revolve([*profile, *(profile[::-1] + np.array([0, 0.004]))], random.choice([4, 24, 24, 24]))
    yield from (dish.moved((0, 0.004 * index, 0)) for index in range(random.choice([1, 1, 1, 6])))


def traffic_cone(random: Random) -> Solids:
    radius, top = random.uniform(0.11, 0.16), random.uniform(0.45, 0.75)
    yield revolve([(1.35 * radius, 0), (1.35 * radius, 0.03)], random.choice([4, 4, 8]))
    yield revolve([(radius, 0.02), (random.uniform(0.015, 0.035), top)])


def plain_round(random: Random) -> Solids:
    """A sphere, a cylinder, a cone or a ring."""
    sides, top = random.choice([8, 16, 32]), random.uniform(0.05, 0.5)
    sphere, ring = uv_sphere((0, 0, 0), 0.1, sides), hoop(0.1, random.uniform(0.02, 0.1))
    yield random.choice([sphere, sphere, ring, *(revolve([(0.1, 0), (tip, top)], sides) for tip in (0.1, 0.1, 0.001))])


WEIGHTS: Weights = {
    bottle: 3.5,
    milk_carton: 0.4,
    cup: 2.5,
    teapot: 2,
    saucepan: 1.5,
    can: 0.8,
    barrel: 0.8,
    pedal_bin: 1,
    plate: 0.8,
    traffic_cone: 0.5,
    plain_round: 1.5,
}
