"""Boxes and upright panels that could be taken for a cabinet or for shelves."""

from itertools import pairwise, product
from random import Random

import numpy as np

from lookalikes.forms import Solids, Weights, bars, block, facing, knob, mirrored, posts, pull, rod, tray, wheel
from partwise.synth.solids import box, revolve


def _frame(x: float, low: float, high: float, width: float, depth: float) -> Solids:
    yield from mirrored(box((x - width, low, -depth / 2), (x, high, depth / 2)))
    yield from (block((2 * (x - width), depth), y, y + width) for y in (low, high - width))


def plain_box(random: Random) -> Solids:
    width, height, depth = (0.5 * 10 ** random.uniform(-0.7, 0) for _ in range(3))
    yield block((width, depth), 0, height, random.choice([0, random.uniform(0.05, 0.8)]))
    if random.random() < 0.25:
        yield block((1.04 * width, 1.04 * depth), 0.8 * height, 1.02 * height)


def open_box(random: Random) -> Solids:
    width, depth, height = random.uniform(0.3, 0.6), random.uniform(0.25, 0.45), random.uniform(0.12, 0.4)
    yield tray((width, depth), height, 0.005)
    for quarter in range(random.choice([0, 4, 4])):
        along, out = (depth, width) if quarter % 2 else (width, depth)
        flap = box((-along / 2, 0, 0), (along / 2, depth / 2, 0.004)).turned("x", random.uniform(-50, 140))
        yield flap.moved((0, height, out / 2 - 0.004)).turned("y", 90 * quarter)


def crate(random: Random) -> Solids:
    width, depth, height = random.uniform(0.4, 0.7), random.uniform(0.35, 0.6), random.uniform(0.25, 0.6)
    yield from posts((width, depth), 0, height, 0.05)
    if random.random() < 0.5:
        yield block((width - 0.03, depth - 0.03), 0.01, height - 0.01)
        spans, thick = [(0, 0.05), (height - 0.05, height)], 0.04
    else:
        yield block((width, depth), 0, 0.015)
        spans = [
            (low, 0.25 * low + 0.75 * high) for low, high in pairwise(np.linspace(0, height, random.randint(3, 6)))
        ]
        thick = 0.012
    for low, high in spans:
        yield from mirrored(block((thick, depth), low, high).moved(((width - thick) / 2, 0, 0)))
        yield from (block((width, thick), low, high).moved((0, 0, side * (depth - thick) / 2)) for side in (-1, 1))


def suitcase(random: Random) -> Solids:
    x, top, depth = random.uniform(0.18, 0.35), random.uniform(0.35, 0.7), random.uniform(0.1, 0.28)
    yield block((2 * x, depth), 0.03, top, random.uniform(0.15, 0.7))
    yield pull((-0.07, top - 0.01, 0), (0.07, top - 0.01, 0), (0, 0.06, 0), 0.02)
    if top > 2.2 * x:
        yield from mirrored(wheel(0.75 * x, -0.3 * depth, 0.03))
        yield pull(
            (-0.09, top / 2, -depth / 2), (0.09, top / 2, -depth / 2), (0, random.uniform(0.5, 1.1) * top, 0), 0.02
        )


def books(random: Random) -> Solids:
    start, is_lying = 0.0, random.random() < 0.5
    for _ in range(random.choice([1, 1, 3, 5, 9])):
        thick, top, depth = random.uniform(0.015, 0.05), random.uniform(0.19, 0.28), random.uniform(0.14, 0.19)
        cover = box((thick / 2 - 0.002, 0, -depth), (thick / 2, top, 0))
        pages = box((-thick / 2, 0.004, 0.004 - depth), (thick / 2, top - 0.004, 0))
        for solid in pages, *mirrored(cover):
            yield solid.moved((start + thick / 2, 0, 0)).turned("z", 90 * is_lying)
        start += thick


def door(random: Random) -> Solids:
    x, top, thick = random.uniform(0.36, 0.5), random.uniform(2, 2.2), random.uniform(0.035, 0.06)
    yield block((2 * x, thick), 0, top)
    if random.random() < 0.75:
        yield from _frame(x + 0.07, -0.02, top + 0.07, 0.07, random.uniform(0.06, 0.2))
    for low, high in pairwise(np.linspace(0.15, top - 0.05, random.randint(1, 4))):
        yield from mirrored(box((0.05, low, -0.7 * thick), (x - 0.1, high - 0.1, 0.7 * thick)))
    yield knob((0.07 - x, 1, -0.08), 0.015, 0.16)
    yield from bars((0.07 - x, 1, -0.07), (0.07 - x, 1, 0.07), (0.12, 0, 0), 2, 0.02)


def window(random: Random) -> Solids:
    x, top, depth = random.uniform(0.3, 0.9), random.uniform(0.6, 2), random.uniform(0.05, 0.14)
    yield from _frame(x, 0, top, random.uniform(0.05, 0.1), depth)
    yield block((2 * x - 0.02, 0.008), 0.01, top - 0.01)
    yield from (block((0.05, 0.04), 0, top).moved((at, 0, 0)) for at in np.linspace(-x, x, random.randint(2, 4))[1:-1])
    yield from (block((2 * x, 0.03), y, y + 0.03) for y in np.linspace(0, top, random.randint(2, 5))[1:-1])
    if random.random() < 0.4:
        yield box((-x - 0.04, -0.03, -depth / 2), (x + 0.04, 0, depth / 2 + 0.07))


def radiator(random: Random) -> Solids:
    count, pitch, depth = random.randint(8, 22), random.uniform(0.04, 0.07), random.uniform(0.03, 0.16)
    x, top, angle = count * pitch / 2, random.uniform(0.45, 0.9), random.choice([0, 0, 0, 90])
    fin = rod((0, 0, 0), (0, top, 0), 1).scaled((random.uniform(0.5, 0.9) * pitch, 1, 0.03 if angle else depth))
    pipes = bars((-x - 0.04, 0.05, 0), (-x - 0.04, top - 0.05, 0), (2 * x + 0.08, 0, 0), 2, 0.035)
    yield from (
        solid.turned("z", angle) for solid in (*pipes, *(fin.moved((at, 0, 0)) for at in np.linspace(-x, x, count)))
    )


def picture(random: Random) -> Solids:
    x, top, depth = random.uniform(0.1, 0.4), random.uniform(0.25, 0.7), random.uniform(0.012, 0.04)
    solids = [*_frame(x, 0, top, random.uniform(0.015, 0.06), depth), block((2 * x - 0.01, 0.004), 0.005, top - 0.005)]
    lean = random.choice([0, 0, 15])
    yield from (solid.turned("x", -lean) for solid in solids)
    if lean:
        yield rod((0, 0.6 * top, -0.16 * top), (0, 0, -0.45 * top), 0.02, 0)


def screen(random: Random) -> Solids:
    x, thick, kind = (
        random.uniform(0.22, 0.6),
        random.uniform(0.015, 0.06),
        random.choice(["stem", "stem", "feet", "tube", "wall"]),
    )
    top, low = x * (1.6 if kind == "tube" else random.uniform(1.1, 1.5)), -random.uniform(0.05, 0.16)
    yield from (*_frame(x, 0, top, 0.02, thick), block((2 * x - 0.02, 0.7 * thick), 0.01, top - 0.01))
    back = revolve([(0.6, -x * random.uniform(1, 1.6) if kind == "tube" else -thick - 0.01), (0.95, 0)], 4)
    yield facing(back.scaled((x, 1, top / 2)), (0, top / 2, 0))
    if kind == "stem":
        yield box((-0.04, low, -thick - 0.02), (0.04, top / 2, -thick / 2))
        yield revolve([(1, low - 0.015), (0.9, low)], random.choice([4, 24])).scaled((0.45 * x, 1, 0.11))
    elif kind == "feet":
        for side, z in product((-0.7, 0.7), (-0.11, 0.11)):
            yield rod((side * x, 0.01, 0), (side * x, low / 2, z), 0.018)


WEIGHTS: Weights = {
    plain_box: 2.5,
    open_box: 1,
    crate: 1,
    suitcase: 1,
    books: 1,
    door: 1.5,
    window: 1.5,
    radiator: 1,
    picture: 1,
    screen: 2,
}
