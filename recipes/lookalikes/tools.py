"""What could be taken for a knife. Each stands on its handle, with its flat side to the front."""

from random import Random

import numpy as np
from numpy.typing import ArrayLike

from lookalikes.forms import Solids, Weights, bars, block, facing, hollowed, hoop, oval, rod
from partwise.synth.solids import Solid, bar, box, chaikin, extrude, revolve, shaft, tube


def _strip(rows: ArrayLike, thickness: float) -> Solid:
    """Bent sheet through (n, 3) heights, offsets to the front, and widths."""
    y, z, widths = chaikin(rows).T
    sizes = np.column_stack([widths, np.full_like(y, thickness)])
    return tube(np.column_stack([0 * y, y, z]), sizes, rounding=0.5, across="x")


def _cutlery_handle(length: float, random: Random) -> Solids:
    """Hanging from the origin."""
    width, crank = random.uniform(0.01, 0.022), random.uniform(0.005, 0.016)
    rows = [
        (0.004, 0, 0.008),
        (-0.2 * length, crank, 0.006),
        (-0.85 * length, crank / 2, width),
        (-length, 0, 0.7 * width),
    ]
    yield _strip(rows, random.uniform(0.002, 0.005))
    if random.random() < 0.25:
        yield shaft((0, -0.3 * length, 0.8 * crank), (0, -length, 0), (0.011, 0.016, 0.013))


def _grip(length: float, thickness: float, random: Random) -> Solid:
    swells = [random.uniform(0.7, 1.1) * thickness for _ in range(5)]
    return shaft((0, -length, 0), (0, 0, 0), tuple(chaikin(np.c_[swells], 1)[:, 0]))


def spoon(random: Random) -> Solids:
    width, deep = random.uniform(0.028, 0.05), random.uniform(0.006, 0.016)
    length = width * random.uniform(1.1, 1.6)
    bowl = oval((width, length), hollowed(chaikin([(0.1, -deep), (0.75, -0.8 * deep), (1, 0)]), 0.06, 0.0015))
    yield from (facing(bowl, (0, length / 2, 0)), *_cutlery_handle(random.uniform(0.1, 0.22), random))


def fork(random: Random) -> Solids:
    width, tip, count = random.uniform(0.02, 0.03), random.uniform(0.06, 0.08), random.choice([3, 4, 4])
    yield from _cutlery_handle(random.uniform(0.11, 0.15), random)
    yield _strip([(0, 0, 0.008), (0.012, -0.005, width), (0.027, -0.006, width)], 0.0025)
    gauge = 0.55 * width / count
    tine = _strip([(0.025, -0.006, gauge), (0.7 * tip, -0.006, gauge), (tip, random.uniform(0, 0.008), 0.001)], 0.002)
    yield from (tine.moved((x, 0, 0)) for x in np.linspace(-0.5, 0.5, count) * (width - gauge))


def spatula(random: Random) -> Solids:
    width, length = random.uniform(0.06, 0.09), random.uniform(0.08, 0.11)
    yield from _cutlery_handle(random.uniform(0.18, 0.25), random)
    head = [block((width, 0.003), 0, length)]
    if random.random() < 0.5:
        slats = (block((width / 7, 0.003), 0, length).moved((x * width / 7, 0, 0)) for x in (-3, -1, 1, 3))
        head = [*slats, block((width, 0.003), 0, 0.02), block((width, 0.003), length - 0.015, length)]
    bend = random.uniform(5, 30)
    yield from (solid.turned("x", bend) for solid in head)


def screwdriver(random: Random) -> Solids:
    length, thick = random.uniform(0.06, 0.18), random.uniform(0.004, 0.008)
    yield _grip(random.uniform(0.08, 0.11), random.uniform(0.02, 0.035), random)
    yield rod((0, -0.03, 0), (0, length, 0), thick)
    yield tube([(0, length, 0), (0, length + 0.012, 0)], [(thick, thick), (1.2 * thick, 0.001)], rounding=0.3)


def hammer(random: Random) -> Solids:
    extent, thick = random.uniform(0.045, 0.07), random.uniform(0.024, 0.045)
    yield _grip(random.uniform(0.24, 0.34), 0.03, random).scaled((1, 1, 0.8))
    yield rod((0, 0, 0), (extent, 0, 0), thick, random.choice([0, 1]))
    drop, taper = random.choice([(0, 1), (0, 0.3), (0.025, 0.3)])
    yield bar((0.01, 0, 0), (-extent, -drop, 0), (thick, thick), taper=taper, bow=(0, drop / 3, 0))


def pen(random: Random) -> Solids:
    radius, length = random.uniform(0.0035, 0.009), random.uniform(0.12, 0.18)
    yield revolve([(radius, 0), (radius, length - 0.018), (0.0005, length)], random.choice([6, 16]))
    if random.random() < 0.6:
        yield revolve([(1.15 * radius, -0.002), (1.15 * radius, 0.05)], 16)
        yield box((radius, 0.003, -0.0015), (radius + 0.003, 0.045, 0.0015))


def brush(random: Random) -> Solids:
    """With bristles at its end, for paint, or on its face, for teeth or hair."""
    width, length = random.uniform(0.012, 0.07), random.uniform(0.12, 0.17)
    yield _grip(length, 0.008 + 0.25 * width, random).scaled((1, 1, 0.7))
    if random.random() < 0.5:
        yield block((width, 0.014), -0.003, 0.03, 0.5)
        yield tube(
            [(0, 0.03, 0), (0, random.uniform(0.06, 0.09), 0)], [(width, 0.012), (1.1 * width, 0.016)], across="x"
        )
    else:
        top = 0.015 + 1.2 * width
        yield block((width, 0.008), -0.003, top, 0.8)
        for x in np.linspace(-0.35, 0.35, 4) * width:
            yield from bars((x, 0.1 * top, 0), (x, 0.9 * top, 0), (0, 0, 0.018), 8, 0.002)


def scissors(random: Random) -> Solids:
    length, shank, radius = random.uniform(0.06, 0.12), random.uniform(0.025, 0.045), random.uniform(0.011, 0.017)
    blade = extrude([(-0.006, -0.01), (0.005, -0.01), (0.002, length), (-0.007, 0.5 * length)], "z", 0, 0.002)
    loop = facing(hoop(radius, 0.008), (0, 0, 0)).scaled((1, 1.4, 1)).moved((radius + 0.003, -shank - radius, 0))
    angle = random.choice([0, random.uniform(3, 25)])
    for solid in blade, loop, rod((0, 0, 0), (0.008, -shank, 0), 0.007):
        yield from (solid.turned("z", angle).turned("y", side) for side in (0, 180))


def key(random: Random) -> Solids:
    radius, length = random.uniform(0.009, 0.014), random.uniform(0.03, 0.06)
    bow = random.choice(
        [facing(hoop(radius, 0.005), (0, 0, 0)), facing(revolve([(radius, -0.001), (radius, 0.001)]), (0, 0, 0))]
    )
    yield from (bow.moved((0, -0.9 * radius, 0)), block((0.005, 0.003), 0, length))
    for low, high in np.linspace((0.6, 0.7), (0.9, 1), 4) * length:
        yield box((0, low, -0.001), (random.uniform(0.003, 0.011), high, 0.001))


def spanner(random: Random) -> Solids:
    length, radius, thick = random.uniform(0.06, 0.11), random.uniform(0.013, 0.022), random.uniform(0.002, 0.004)
    yield block((0.9 * radius, 1.5 * thick), -length, length, 0.5)
    angles = np.radians(np.linspace(120, 420, 12))
    outline = [*np.column_stack([np.cos(angles), np.sin(angles)]), (0.45, -0.2), (-0.45, -0.2)]
    jaw = extrude(np.multiply(outline, radius), "z", -thick, thick).turned("z", 15)
    ends = jaw, random.choice([jaw, facing(hoop(0.75 * radius, 0.5 * radius), (0, 0, 0))])
    yield from (end.moved((0, length + 0.6 * radius, 0)).turned("z", 180 * index) for index, end in enumerate(ends))


def stick(random: Random) -> Solids:
    """A plain rod or plank."""
    width = random.uniform(0.02, 0.2)
    plank = block((width, width * random.uniform(0.1, 0.6)), 0, 1)
    yield random.choice([plank, plank, rod((0, 0, 0), (0, 1, 0), 0.6 * width)])


WEIGHTS: Weights = {
    spoon: 1.5,
    fork: 1.5,
    spatula: 0.7,
    screwdriver: 1,
    hammer: 1,
    pen: 1.2,
    brush: 1,
    scissors: 1,
    key: 0.5,
    spanner: 0.7,
    stick: 1.2,
}
