"""What could be taken for a table."""

from random import Random

import numpy as np

from lookalikes.forms import (
    Solids,
    Weights,
    around,
    bent,
    block,
    hollowed,
    hoop,
    mirrored,
    oval,
    posts,
    pull,
    rod,
    tray,
    wheel,
)
from partwise.synth.solids import Point, box, chaikin, extrude, revolve, shaft


def _spout(at: Point, height: float) -> Solids:
    yield pull(at, np.add(at, (0, 0.5 * height, 0.13)), (0, 0.7 * height, 0), 0.028)


def bathtub(random: Random) -> Solids:
    plan, top = (random.uniform(0.7, 1), random.uniform(1.4, 1.85)), random.uniform(0.45, 0.62)
    inside = chaikin([(0.86, top), (0.8, 0.2), (0.5, 0.16)])
    if random.random() < 0.55:
        solids = [oval(plan, [(1, 0), (1, top), *inside], random.uniform(0.7, 0.97))]
    else:
        outside = chaikin([(0.55, 0.1), (0.88, 0.12), (0.92, top - 0.04), (1, top)])
        feet = posts((0.5 * plan[0], 0.5 * plan[1]), 0, 0.14, 0.07, 1)
        solids = [oval(plan, [*outside, *inside], random.uniform(0.2, 0.6)), *feet]
    angle = random.choice([0, 90, 90])
    yield from (solid.turned("y", angle) for solid in (*solids, *_spout((0, top - 0.01, -0.46 * plan[1]), 0.15)))


def basin(random: Random) -> Solids:
    plan, top = (random.uniform(0.45, 0.7), random.uniform(0.38, 0.5)), random.uniform(0.78, 0.88)
    low, square = top - random.uniform(0.14, 0.22), random.uniform(0.1, 0.9)
    bowl = chaikin([(random.uniform(0.3, 0.8), low), (0.95, low + 0.04), (1, top)])
    yield oval(plan, hollowed(bowl, 0.18, 0.04), square)
    yield from _spout((0, top - 0.01, -0.44 * plan[1]), random.uniform(0.08, 0.25))
    if random.random() < 0.7:
        stem = chaikin([(random.uniform(1, 1.5), 0), (0.8, low / 2), (1.1, low + 0.02)])
        yield oval((0.2, 0.17), stem, square).moved((0, 0, -0.04))
    else:
        yield bent([(0, low + 0.01, 0), (0, low - 0.25, 0), (0, low - 0.15, -0.1), (0, low - 0.15, -0.25)], 0.04)


def pallet(random: Random) -> Solids:
    width, depth, count = random.uniform(1, 1.25), random.uniform(0.8, 1.2), random.randint(5, 8)
    for z in np.linspace(-0.5, 0.5, count) * (depth - 0.1):
        yield block((width, 0.1), 0.12, 0.145).moved((0, 0, z))
    has_blocks = random.random() < 0.6
    for step in -0.5, 0, 0.5:
        yield block((width, 0.1), 0, 0.022).moved((0, 0, step * (depth - 0.1)))
        blocks = [block((0.1, 0.1), 0.02, 0.1).moved((0, 0, z * (depth - 0.1))) for z in (-0.5, 0, 0.5)]
        bearer = [block((0.1, depth), 0.1, 0.12), *blocks] if has_blocks else [block((0.05, depth), 0.02, 0.12)]
        yield from (solid.moved((step * (width - 0.1), 0, 0)) for solid in bearer)


def piano(random: Random) -> Solids:
    x = random.uniform(0.7, 0.78)
    yield box((-x, 0.62, -0.02), (x, 0.73, 0.25))
    yield from mirrored(
        box((x - 0.05, 0.62, -0.02), (x, 0.8, 0.26)), shaft((x - 0.08, 0.63, 0.15), (x - 0.08, 0, 0.15), (0.1, 0.05))
    )
    if random.random() < 0.5:
        yield box((-x, 0, -random.uniform(0.28, 0.4)), (x, random.uniform(1.05, 1.35), 0))
        return
    tail = -random.uniform(1.3, 2.2)
    curve = chaikin(
        [(2 * x, 0), (2 * x, 0.35 * tail), (1.2 * x, 0.45 * tail), (1.1 * x, tail), (0, tail), (0, 0.7 * tail)]
    )
    outline = [(0, 0), *curve]
    yield extrude(outline, "y", 0.62, 0.95).moved((-x, 0, 0))
    yield extrude(outline, "y", 0, 0.025).turned("z", random.choice([0, 25, 35])).moved((-x, 0.95, 0))
    yield shaft((-0.4 * x, 0.63, 0.85 * tail), (-0.4 * x, 0, 0.85 * tail), (0.1, 0.05))
    yield box((-0.1, 0.06, -0.08), (0.1, 0.63, -0.03))


def trampoline(random: Random) -> Solids:
    radius, count = random.uniform(1.2, 2.2), random.randint(4, 6)
    deck = radius * random.uniform(0.3, 0.45)
    yield from (hoop(radius, 0.12).moved((0, deck, 0)), revolve([(radius, deck), (radius, deck + 0.005)]))
    x, z = 0.3 * radius, 0.95 * radius
    yield from around([pull((-x, deck, z), (x, deck, z), (0, -deck, 0), 0.05)], count)
    if random.random() < 0.6:
        yield from around([rod((0, deck, radius), (0, deck + 1.7, radius), 0.04)], 2 * count)
        yield hoop(radius, 0.04).moved((0, deck + 1.7, 0))


def cart(random: Random) -> Solids:
    x, z, radius = random.uniform(0.25, 0.45), random.uniform(0.45, 0.8), random.uniform(0.09, 0.35)
    deck, axles = max(1.2 * radius, 0.2), random.choice([[-0.65, 0.65], [-0.65, 0.65], [0.3]])
    yield tray((2 * x, 2 * z), random.uniform(0.04, 0.4), 0.025).moved((0, deck, 0))
    for axle in np.multiply(axles, z):
        yield from mirrored(wheel(x + 0.03, axle, radius), rod((x, radius, axle), (0, deck, axle), 0.04))
    lift = random.uniform(0.2, 0.8)
    yield pull((-0.8 * x, deck, -z), (0.8 * x, deck, -z), (0, lift, lift - 0.85), 0.03)


WEIGHTS: Weights = {bathtub: 1.5, basin: 1.5, pallet: 0.6, piano: 1, trampoline: 0.4, cart: 0.7}
