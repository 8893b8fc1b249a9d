"""Ping-pong, pool and picnic tables, each of which has its own branch of the grammar."""

from dataclasses import replace
from itertools import product
from random import Random

from partwise.synth.casework.carcass import boards
from partwise.synth.casework.space import Space
from partwise.synth.labelling import Pieces, under
from partwise.synth.solids import ball, bar, joined
from partwise.synth.supports import SIDES, Stock
from partwise.synth.tables.stance import Stance

_LEG = "table_base/regular_leg_base/leg"
_SURFACE = "tabletop/tabletop_surface"


def ping_pong(random: Random) -> Pieces:
    return under("game_table/ping_pong_table", _ping_pong(random))


def pool(random: Random) -> Pieces:
    return under("game_table/pool_table", _pool(random))


def picnic(random: Random) -> Pieces:
    return under("picnic_table", _picnic(random))


def _ping_pong(random: Random) -> Pieces:
    top = Space.centred(random.uniform(2.3, 2.8), 0.76 - random.uniform(0.018, 0.06), 0.76, random.uniform(1.35, 1.55))
    halves = top.split("x", [1] * random.choice([1, 2, 2]), 0.006)
    yield from boards(_SURFACE, halves)
    net = Space.centred(0.004, top.high, top.high + random.uniform(0.13, 0.19), top.depth + random.choice([0, 0.2]))
    threads = [*net.edges("y", 0.012), *net.spaced("y", 4, 0.004), *net.spaced("z", 40, 0.004)]
    mesh = joined(thread.solid() for thread in threads) if random.random() < 0.4 else net.solid()
    yield "ping_pong_net", [mesh, *(post.solid() for post in net.less(x=-0.01, low=-0.04).edges("z", 0.022))]

    stock, gauge = Stock.draw(random, random.choice(["square", "round"])), random.uniform(0.028, 0.07)
    margin, is_braced = random.uniform(0.1, 0.3), random.random() < 0.85
    for half in halves if random.random() < 0.6 else [top]:
        space = half.less(x=margin, z=0.6 * margin).but(low=0, high=top.low)
        stance = Stance(space, replace(stock, taper=1), gauge, splay=0, shoe=None, is_cabriole=False)
        yield from under("table_base/regular_leg_base", stance.legs(random))
        for side in SIDES if is_braced else ():
            rung = stock.rung(stance.on_leg(side, -1, margin), stance.on_leg(side, 1, margin), 0.7 * gauge)
            yield "table_base/regular_leg_base/bar_stretcher", rung


def _pool(random: Random) -> Pieces:
    length, rail = random.uniform(2, 2.9), random.uniform(0.09, 0.16)
    body = Space.centred(length, random.uniform(0.48, 0.66), 0.8, length * random.uniform(0.52, 0.58))
    bed = body.less(x=rail, z=rail, high=0.04)
    yield _SURFACE, bed.edge("high", random.choice([0.03, bed.height])).solid()
    cushions = body.edge("high", 0.05).rim(rail)
    skirt = body.less(x=0.02, z=0.02, high=0.05).rim(rail - 0.02)
    for own in zip(cushions, skirt, strict=True):
        yield "tabletop/tabletop_frame", [space.solid() for space in own]
    if random.random() < 0.6:
        pockets = product((bed.left, 0, bed.right), bed.span("z"))
        yield "tabletop/tabletop_frame", [ball((x, bed.high - 0.02, z), 0.065, 8) for x, z in pockets]

    stock, gauge = Stock.draw(random), random.uniform(0.12, 0.24)
    below = body.less(x=random.uniform(0.05, 0.3), z=0.05).but(low=0, high=body.low + 0.01)
    if random.random() < 0.25:
        yield from ((_LEG, end.arched(0.15)) for end in below.edges("x", gauge))
    else:
        for x, _, z in (post.middle for post in below.corners(gauge)):
            yield _LEG, stock.leg((x, below.high, z), (x, 0, z), gauge)

    radius, is_racked = random.uniform(0.027, 0.035), random.random() < 0.5
    rack = [(0.4 + 1.75 * radius * row, radius * (2 * place - row)) for row in range(5) for place in range(row + 1)]
    strewn = [(0.9 * random.uniform(*bed.span("x")), 0.9 * random.uniform(*bed.span("z"))) for _ in range(16)]
    for x, z in [*rack, (-0.5, 0)] if is_racked else strewn[: random.choice([0, 3, 9, 16])]:
        yield "pool_ball", ball((x, bed.high + radius, z), radius)


def _picnic(random: Random) -> Pieces:
    plank, length = random.uniform(0.03, 0.055), random.uniform(1.4, 2.3)
    top = Space.centred(length, 0.75 - plank, 0.75, random.uniform(0.65, 0.9))
    seats = Space.centred(length, 0.44 - plank, 0.44, top.depth + random.uniform(0.65, 0.85))
    planks = top.split("z", [1] * random.choice([1, 4, 5, 6]), 0.008)
    yield f"regular_table/{_SURFACE}", [own.solid() for own in planks]
    for seat in seats.edges("z", random.uniform(0.22, 0.3)):
        yield "bench", [own.solid() for own in seat.split("z", [1] * min(len(planks), 2), 0.008)]
    breadth, head = random.uniform(0.07, 0.12), random.choice([0.6, 0.6, -0.7]) * top.front
    toe = seats.front * random.uniform(0.7, 0.85) if head > 0 else 1.2 * top.front
    reach = random.uniform(0.3, 0.42) * length
    for side in SIDES:
        x = side * reach
        for end in SIDES:
            leg = bar((x, top.low - 0.02, end * head), (x, 0, end * toe), (plank, breadth), across=(1, 0, 0))
            yield f"regular_table/{_LEG}", leg
        beside = sorted((x + side * plank / 2, x + side * 1.5 * plank))
        yield "bench_connector", seats.spanning("x", *beside).edge("low", -breadth).less(z=0.02).solid()
        yield f"regular_table/{_LEG}", top.spanning("x", *beside).edge("low", -breadth).less(z=0.03).solid()
