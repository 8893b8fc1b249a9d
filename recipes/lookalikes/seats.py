"""What could be taken for a chair."""

from itertools import pairwise
from random import Random

import numpy as np

from lookalikes.forms import Solids, Weights, bars, bent, block, hollowed, mirrored, oval, pad, posts, pull, rod, wheel
from partwise.synth.solids import bar, box, chaikin, joined, shaft


def sofa(random: Random) -> Solids:
    seat_count, depth = random.choices([2, 3, 4], [4, 5, 1])[0], random.uniform(0.75, 1)
    x, seat, top = seat_count * random.uniform(0.3, 0.36) + 0.08, random.uniform(0.38, 0.48), random.uniform(0.65, 0.95)
    low, soft, back = random.choice([0.02, 0.06, 0.12, 0.2]), random.uniform(0.1, 0.9), random.uniform(0.1, 0.25)
    arm, elbow, frame = random.uniform(0.07, 0.28), min(top, seat + random.uniform(0.1, 0.35)), random.choice([0, soft])
    yield pad((-x, low, 0), (x, seat - 0.12, depth), frame / 2)
    yield pad((-x, low, 0), (x, top, back), frame)
    yield from (foot.moved((0, 0, depth / 2)) for foot in posts((2 * x, depth - 0.05), 0, low + 0.03, 0.05))
    if random.random() < 0.88:
        yield from mirrored(pad((x - 0.02, low, 0), (x + arm, elbow, depth), frame))
        if random.random() < 0.25:
            yield from mirrored(shaft((x + arm / 2, elbow, 0), (x + arm / 2, elbow, depth), (1.3 * arm,) * 2))
    pillow, lean = random.choice([0, 1, 1]) * (top - seat + random.uniform(0, 0.12)), random.uniform(0, 20)
    for left, right in pairwise(np.linspace(-x, x, random.choice([1, seat_count, seat_count]) + 1)):
        yield pad((left, seat - 0.13, back), (right, seat, depth + 0.02), soft)
        if pillow:
            yield pad((left, 0, 0), (right, pillow, 0.16), soft).turned("x", -lean).moved((0, seat - 0.03, back))
    if random.random() < 0.3:
        side, end = random.choice([-1, 1]), depth + random.uniform(0.5, 1.4)
        yield pad((side * (x - 0.75), low, depth - 0.03), (side * x, seat, end), soft / 2)
        if random.random() < 0.5:
            yield pad((side * (x - 0.02), low, 0), (side * (x + arm), top, end), frame)


def toilet(random: Random) -> Solids:
    plan, seat = (random.uniform(0.35, 0.42), random.uniform(0.45, 0.56)), random.uniform(0.38, 0.44)
    foot, square, rear = random.uniform(0.5, 0.9), random.uniform(0, 0.5), -plan[1] / 2
    outside = chaikin([(foot, 0), (0.85 * foot, 0.4 * seat), (1, 0.7 * seat), (1, seat)])
    yield oval(plan, [*outside, (0.75, seat), (0.65, 0.7 * seat), (0.2, 0.45 * seat)], square)
    yield pad((-0.12, random.choice([0, 0.25]), rear - 0.18), (0.12, seat, rear + 0.1), 0.3)
    lid = oval(plan, [(1, 0), (1, 0.025), (0.9, 0.035)], square).moved((0, 0, -rear))
    yield lid.turned("x", random.choice([0, 0, -90])).moved((0, seat, rear + 0.03))
    if random.random() < 0.8:
        x, top = random.uniform(0.17, 0.25), seat + random.uniform(0.28, 0.48)
        yield pad((-x, seat - 0.02, rear - 0.2), (x, top, rear), random.uniform(0.1, 0.6))
        yield pad((-x - 0.01, top - 0.01, rear - 0.21), (x + 0.01, top + 0.03, rear + 0.01), 0.5)


def bed(random: Random) -> Solids:
    is_bunk = random.random() < 0.2
    width, length = 0.95 if is_bunk else random.choice([0.9, 1, 1.4, 1.6, 1.9]), random.uniform(1.9, 2.15)
    x, z, deck, thick = width / 2, length / 2, random.uniform(0.22, 0.42), random.uniform(0.14, 0.28)
    head, foot = (1.75, 1.75) if is_bunk else (random.uniform(0.65, 1.3), random.choice([deck, deck + 0.35]))
    for y in (deck, 1.35)[: 1 + is_bunk]:
        yield block((width, length), y - random.uniform(0.08, 0.21), y)
        yield block((width - 0.04, length - 0.04), y, y + thick, random.uniform(0.2, 0.8))
        for left, right in pairwise(np.linspace(-x, x, 2 + (width > 1.2))):
            yield pad((left + 0.1, y + thick - 0.03, 0.08 - z), (right - 0.1, y + thick + 0.11, 0.5 - z), 0.9)
    is_railed, stock = is_bunk or random.random() < 0.35, random.uniform(0.04, 0.09)
    for end, top in (-z, head), (z, foot):
        yield from mirrored(rod((x, 0, end), (x, top, end), stock, 0))
        if is_railed:
            yield from bars((-x, deck - 0.1, end), (-x, top - 0.03, end), (width, 0, 0), 2 + 4 * is_bunk, stock)
        else:
            yield box((-x, deck - 0.15, end - stock / 2), (x, top, end + stock / 2))
    if is_bunk:
        yield from mirrored(rod((x, 1.7, -z), (x, 1.7, z), stock, 0))
        yield rod((x, 0, z - 0.4), (x, 1.7, z - 0.4), 0.04)
        yield from bars((x, 0.5, z), (x, 1.1, z), (0, 0, -0.4), 3, 0.035)
    elif is_railed:
        yield from bars((-x, deck - 0.1, -z), (x, deck - 0.1, -z), (0, head - deck + 0.07, 0), 9, 0.025)


def cot(random: Random) -> Solids:
    x, z, deck, top = (random.uniform(*span) for span in [(0.55, 0.7), (0.3, 0.38), (0.15, 0.4), (0.8, 1)])
    yield from posts((2 * x + 0.04, 2 * z + 0.04), 0, top + 0.04, 0.045)
    yield block((2 * x, 2 * z), deck, deck + 0.12, 0.3)
    rise, count = (0, top - deck, 0), random.randint(9, 15)
    for side in -z, z:
        yield from bars((-x, deck, side), (-x, top, side), (2 * x, 0, 0), 2, 0.035)
        yield from bars((-x, deck, side), (x, deck, side), rise, count, 0.018)
    ends = [*bars((x, deck, -z), (x, deck, z), rise, count // 2, 0.018), rod((x, top, -z), (x, top, z), 0.035)]
    yield from mirrored(*random.choice([ends, [box((x - 0.01, deck, -z), (x + 0.01, top, z))]]))


def ladder(random: Random) -> Solids:
    steps, x, tread = random.randint(3, 8), random.uniform(0.2, 0.27), random.uniform(0.03, 0.12)
    top, splay = steps * random.uniform(0.23, 0.3), steps * random.uniform(0.05, 0.09)
    for side in random.choice([[1], [1, -1], [1, -1]]):
        yield from mirrored(bar((x, 0, side * splay), (x, top, 0), (0.025, 0.06)))
        for fraction in np.arange(1, steps + 1)[:: 1 if side > 0 else random.choice([1, 3])] / steps:
            yield block((2 * x, tread), -0.03, 0).moved((0, fraction * top, side * splay * (1 - fraction)))
    if random.random() < 0.4:
        yield pull((-x, top, 0), (x, top, 0), (0, 0.5, -0.12), 0.03)


def laptop(random: Random) -> Solids:
    x, depth, thick = random.uniform(0.14, 0.2), random.uniform(0.2, 0.26), random.uniform(0.008, 0.03)
    yield pad((-x, -thick, 0), (x, 0, depth), random.choice([0, 0.6]))
    yield box((-0.88 * x, -0.001, 0.1 * depth), (0.88 * x, 0.002, 0.58 * depth))
    yield box((-x, 0, 0), (x, random.uniform(0.004, 0.012), depth)).turned("x", -random.uniform(80, 130))


def pram(random: Random) -> Solids:
    x, z, radius, grip = (random.uniform(*span) for span in [(0.22, 0.3), (0.25, 0.38), (0.07, 0.18), (0.9, 1.1)])
    yield from mirrored(wheel(x, z, radius), wheel(x, -z, radius), rod((x, radius, -z), (x, 0.55, -0.05), 0.025))
    yield pull((-x, radius, z), (x, radius, z), (0, grip - radius, -2 * z - 0.2), 0.03)
    if random.random() < 0.5:
        yield oval((2 * x + 0.04, 0.85), hollowed([(0.8, 0.45), (1, 0.72)], 0.05, 0.02), random.uniform(0.3, 0.9))
    else:
        yield block((2 * x, 0.35), 0.42, 0.47, 0.6)
        yield bar((0, 0.45, -0.15), (0, 0.9, -0.35), (2 * x, 0.04))
    hood = joined(bent([(-x, 0, 0), (-x, 0.3, z), (x, 0.3, z), (x, 0, 0)], 0.05) for z in np.linspace(-0.2, 0.1, 6))
    yield hood.moved((0, 0.68, -0.22))


def exercise_bench(random: Random) -> Solids:
    width, top, rack = random.uniform(0.25, 0.32), random.uniform(0.4, 0.5), random.uniform(0.95, 1.2)
    yield block((width, 0.35), top - 0.03, top + 0.04, 0.6).moved((0, 0, 0.18))
    yield (
        pad((-width / 2, -0.03, -0.8), (width / 2, 0.04, 0), 0.6).turned("x", random.uniform(0, 40)).moved((0, top, 0))
    )
    yield bent([(0, 0, 0.35), (0, top, 0.3), (0, top - 0.05, 0), (0, top - 0.05, -0.6), (0, 0, -0.7)], 0.06)
    yield from bars((-0.35, 0, 0.35), (-0.35, 0, -0.7), (0.7, 0, 0), 2, 0.05)
    if random.random() < 0.75:
        weight = shaft((0.6, rack, -0.7), (0.7, rack, -0.7), (random.uniform(0.2, 0.45),) * 2)
        yield from mirrored(rod((0.33, 0, -0.7), (0.33, rack, -0.7), 0.05, 0), weight)
        yield rod((-0.9, rack, -0.7), (0.9, rack, -0.7), 0.03)


WEIGHTS: Weights = {sofa: 5, toilet: 2, bed: 3.5, cot: 1, ladder: 1, laptop: 1.5, pram: 0.7, exercise_bench: 0.5}
