"""Machines that could be taken for a cabinet. Each has its front at Z = 0."""

from itertools import pairwise
from random import Random

import numpy as np

from lookalikes.forms import Solids, Weights, bars, block, facing, hollowed, hoop, knob, mirrored, pad, pull, tray
from partwise.synth.solids import bar, box, revolve


def _casing(x: float, top: float, depth: float, random: Random) -> Solids:
    yield pad((-x, 0, -depth), (x, top, 0), random.choice([0, 0, random.uniform(0.03, 0.2)]))


def _cavity(x: float, low: float, high: float, depth: float, wall: float) -> Solids:
    yield facing(tray((2 * x, high - low), depth, wall), (0, (low + high) / 2, -depth))


def _knobs(x: float, y: float, count: int) -> Solids:
    return (knob((along, y, 0), 0.02, 0.03) for along in np.linspace(-x, x, count))


def refrigerator(random: Random) -> Solids:
    is_wide, is_hollow = random.random() < 0.25, random.random() < 0.5
    x, depth, door = random.uniform(0.27, 0.35) + 0.14 * is_wide, random.uniform(0.52, 0.68), random.uniform(0.05, 0.09)
    top = random.uniform(1.4, 1.95) if is_wide or random.random() < 0.8 else random.uniform(0.8, 1)
    yield from _cavity(x, 0, top, depth, random.uniform(0.045, 0.07)) if is_hollow else _casing(x, top, depth, random)
    if is_hollow:
        yield box((-x + 0.04, 0.04, 0.04 - depth), (x - 0.04, 0.25, -0.55 * depth))
        for y in np.linspace(0.3, top - 0.25, random.randint(2, 5)):
            yield box((0.04 - x, y, 0.04 - depth), (x - 0.04, y + 0.008, -0.13))
            yield tray((2 * x - 0.16, 0.11), 0.08, 0.006).moved((0, y + 0.05, -0.05))
    splits = random.choice([[], [0.35 * top], [0.7 * top]]) if top > 1 else []
    soft, standoff = random.choice([0, 0.5, 0.9]), random.uniform(0.04, 0.07)
    for low, high in pairwise([0.06, *splits, top]):
        grip, y, length = 0.05 if is_wide else 0.06 - x, (low + high) / 2, random.uniform(0.15, 0.35) * (high - low)
        leaf = pad((0.003 if is_wide else -x, low + 0.01, 0), (x, high, door), soft)
        handle = pull((grip, y - length, door - 0.01), (grip, y + length, door - 0.01), (0, 0, standoff), 0.025)
        yield from mirrored(leaf, handle) if is_wide else (leaf, handle)


def cooker(random: Random) -> Solids:
    x, depth, has_hob = random.choice([0.25, 0.3, 0.3, 0.38, 0.45]), random.uniform(0.55, 0.65), random.random() < 0.7
    top, low = (random.uniform(0.85, 0.92), random.uniform(0.08, 0.22)) if has_hob else (0.6, 0.02)
    if random.random() < 0.55:
        yield from _cavity(x, low, top - 0.12, depth, random.uniform(0.04, 0.08))
        yield from (box((-x, 0, -depth), (x, low, 0)), box((-x, top - 0.12, -depth), (x, top, 0)))
        for y in np.linspace(low + 0.17, top - 0.3, random.randint(1, 2)):
            yield from bars((0.03 - x, y, -0.04), (0.03 - x, y, 0.08 - depth), (2 * x - 0.06, 0, 0), 10, 0.006)
    else:
        yield from _casing(x, top, depth, random)
    yield box((0.01 - x, low, 0), (x - 0.01, top - 0.13, 0.03))
    yield box((-0.7 * x, low + 0.1, 0.02), (0.7 * x, top - 0.27, 0.034))
    yield pull((-0.8 * x, top - 0.18, 0.02), (0.8 * x, top - 0.18, 0.02), (0, 0, 0.06), 0.022)
    yield from _knobs(0.75 * x, top - 0.06, random.randint(3, 7))
    if has_hob:
        burner = [revolve([(0.09, -0.005), (0.09, 0.015)], 16)]
        if random.random() < 0.6:
            burner = [
                revolve([(0.045, 0), (0.04, 0.025)], 8),
                *(block(plan, 0.025, 0.04) for plan in [(0.24, 0.012), (0.012, 0.24)]),
            ]
        yield from mirrored(*(solid.moved((x / 2, top, -z * depth)) for solid in burner for z in (0.27, 0.7)))
        yield box((-x, top - 0.01, -depth), (x, top + random.choice([0.02, 0.06, 0.18]), 0.05 - depth))


def microwave(random: Random) -> Solids:
    x, top, depth = random.uniform(0.22, 0.3), random.uniform(0.25, 0.35), random.uniform(0.3, 0.42)
    panel = random.uniform(0.09, 0.14)
    if random.random() < 0.55:
        yield from (solid.moved((-panel / 2, 0, 0)) for solid in _cavity(x - panel / 2, 0, top, depth, 0.03))
        yield box((x - panel, 0, -depth), (x, top, 0))
        yield revolve([(0.11, 0.03), (0.125, 0.042)]).moved((-panel / 2, 0, -depth / 2))
    else:
        yield from _casing(x, top, depth, random)
    yield from (box((-x, 0, 0), (x - panel - 0.003, top, 0.02)), box((x - panel, 0, 0), (x, top, 0.02)))
    yield from (knob((x - panel / 2, y * top, 0.02), 0.022, random.uniform(0.004, 0.02)) for y in (0.25, 0.55))
    if random.random() < 0.6:
        yield pull((x - panel - 0.03, 0.04, 0.02), (x - panel - 0.03, top - 0.04, 0.02), (0, 0, 0.035), 0.016)
    yield from mirrored(*(block((0.03, 0.03), -0.012, 0.01).moved((0.8 * x, 0, -z * depth)) for z in (0.15, 0.85)))


def washing_machine(random: Random) -> Solids:
    top, depth, radius = random.uniform(0.82, 0.95), random.uniform(0.45, 0.65), random.uniform(0.16, 0.23)
    yield from _casing(0.3, top, depth, random)
    yield facing(hoop(radius, random.uniform(0.05, 0.09)), (0, top / 2, 0.005))
    yield facing(revolve([(radius, 0), (0.6 * radius, random.choice([-0.08, 0.04]))]), (0, top / 2, 0.01))
    yield box((-0.29, top - 0.13, -0.01), (0.29, top - 0.01, 0.012))
    yield from _knobs(random.uniform(0.05, 0.22), top - 0.07, random.randint(1, 4))
    if random.random() < 0.55:
        yield facing(revolve(hollowed([(0.24, 0.1 - depth), (0.24, -0.06), (radius, 0)], 0.01, 0.01)), (0, top / 2, 0))


def dishwasher(random: Random) -> Solids:
    x, top, depth = random.choice([0.225, 0.3, 0.3]), random.uniform(0.8, 0.87), random.uniform(0.52, 0.6)
    yield from (box((-x, 0.1, 0), (x, top - 0.125, 0.04)), box((-x, top - 0.12, 0), (x, top, 0.045)))
    yield pull((-0.6 * x, top - 0.16, 0.03), (0.6 * x, top - 0.16, 0.03), (0, 0, random.uniform(0.02, 0.06)), 0.02)
    yield from (solid.moved((0, 0, 0.03)) for solid in _knobs(0.7 * x, top - 0.06, random.randint(2, 5)))
    if random.random() < 0.5:
        yield from _casing(x, top, depth, random)
        return
    yield from (box((-x, 0, -depth), (x, 0.1, -0.03)), *_cavity(x, 0.1, top, depth, 0.03))
    for y in 0.18, 0.52:
        for rise in 0, 0.12:
            yield from mirrored(bar((x - 0.05, y + rise, -0.03), (x - 0.05, y + rise, 0.05 - depth), (0.02, 0.01)))
        for z in np.linspace(0.06 - depth, -0.04, 9):
            yield pull((0.05 - x, y + 0.12, z), (x - 0.05, y + 0.12, z), (0, -0.12, 0), 0.007)


def safe(random: Random) -> Solids:
    x, wall = random.uniform(0.18, 0.32), random.uniform(0.045, 0.08)
    top, depth = x * random.uniform(1.4, 3.2), x * random.uniform(1.6, 2.1)
    yield from _cavity(x, 0, top, depth, wall) if random.random() < 0.7 else _casing(x, top, depth, random)
    yield box((wall - x, wall, -wall), (x - wall, top - wall, 0.015))
    yield knob((0, 0.65 * top, 0.015), random.uniform(0.03, 0.06), 0.035)
    yield from (knob((-0.3 * x, 0.4 * top, 0), 0.015, 0.06), facing(hoop(0.05, 0.02), (-0.3 * x, 0.4 * top, 0.055)))
    yield from (
        revolve([(0.015, y * top), (0.015, y * top + 0.06)], 8).moved((x - wall, 0, 0.015)) for y in (0.2, 0.65)
    )


def toaster(random: Random) -> Solids:
    x, top, depth = random.uniform(0.07, 0.13), random.uniform(0.16, 0.2), random.uniform(0.24, 0.34)
    yield pad((-x, 0, -depth), (x, top, 0), random.uniform(0.2, 0.7))
    yield from mirrored(box((0.15 * x, 0.3 * top, -0.85 * depth), (0.55 * x, top + 0.002, -0.15 * depth)))
    yield from (box((-0.02, 0.65 * top, -0.01), (0.02, 0.73 * top, 0.025)), knob((0, 0.3 * top, 0), 0.015, 0.012))


def loudspeaker(random: Random) -> Solids:
    x, count = random.uniform(0.08, 0.18), random.randint(1, 4)
    top = x * (2 * count + random.uniform(0.2, 1))
    yield from _casing(x, top, x * random.uniform(1.6, 3), random)
    for index in range(count):
        radius = 0.8 * x * 0.8**index
        cone = np.multiply([(1, -0.6), (1, 0.1), (0.85, 0.1), (0.3, -0.4), (0.1, -0.25)], radius)
        yield facing(revolve(cone), (0, top - (count - index - 0.5) * 2 * x, 0))


def printer(random: Random) -> Solids:
    x, top, depth = random.uniform(0.19, 0.26), random.uniform(0.13, 0.35), random.uniform(0.28, 0.42)
    yield from _casing(x, top, depth, random)
    yield pad((-x, top - 0.005, -depth), (x, top + random.uniform(0.015, 0.06), -0.06), 0.4)
    yield bar((0, 0.2 * top, -0.05), (0, 0.3 * top, random.uniform(0.06, 0.18)), (0.24, 0.012))
    if random.random() < 0.6:
        yield bar((0, 0.8 * top, 0.04 - depth), (0, top + 0.15, -0.06 - depth), (0.24, 0.01))


def computer(random: Random) -> Solids:
    x, top, depth = random.uniform(0.08, 0.11), random.uniform(0.34, 0.5), random.uniform(0.36, 0.5)
    yield from _casing(x, top, depth, random)
    for y in top - 0.03 - 0.045 * np.arange(random.randint(1, 4)):
        yield box((-0.074, y - 0.04, -random.choice([0.01, 0.18])), (0.074, y, 0.004))
    yield knob((0, 0.35 * top, 0), 0.012, 0.005)


WEIGHTS: Weights = {
    refrigerator: 3,
    cooker: 2.5,
    microwave: 2,
    washing_machine: 1.5,
    dishwasher: 1,
    safe: 1,
    toaster: 0.7,
    loudspeaker: 1,
    printer: 0.7,
    computer: 0.6,
}
