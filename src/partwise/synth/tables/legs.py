"""Tables that stand on legs or on a frame at each end."""

from dataclasses import replace
from random import Random

import numpy as np

from partwise.synth.casework.carcass import boards
from partwise.synth.casework.space import Space
from partwise.synth.labelling import Pieces
from partwise.synth.solids import Solid, eased, slab, tube
from partwise.synth.supports import SIDES, Stock, cabriole
from partwise.synth.tables.stance import Stance
from partwise.synth.tables.tops import Top, drop_leaves


def four_legs(top: Top, random: Random) -> Pieces:
    has_leaves = not top.is_round and top.space.low > 0.55 and random.random() < 0.2
    if has_leaves:
        top = replace(top, space=top.space.less(z=0.15 * top.space.depth))
    yield from drop_leaves(top, random) if has_leaves else top.pieces(random)
    overhang = random.choice([0, 0.02, 0.06, 0.12]) * top.space.depth * (not top.is_round)
    stance = Stance.draw(random, top.below(overhang), may_splay=True)
    yield from _legs_and_apron(stance, random, is_flush=not (overhang or top.is_round or stance.splay))
    if random.random() < 0.35:
        yield from stance.stretchers(random)


def shelved(top: Top, random: Random) -> Pieces:
    """PartNet's only shelf is under a drawer base, so a table with one counts as that, drawers or not."""
    overhang = random.choice([0, 0.02, 0.04])
    stance = Stance.draw(random, top.below(overhang))
    yield from top.pieces(random)
    yield from _legs_and_apron(stance, random, is_flush=not overhang)
    for share in random.choice([(0.2,), (0.35,), (0.15, 0.5)]):
        yield from stance.shelf(stance.lift + share * stance.space.high, random)


def round_legs(top: Top, random: Random) -> Pieces:
    """Three to six straight, bowed or hairpin legs about the middle, often joined by a hoop."""
    count, high, radius = random.choice([3, 3, 4, 4, 4, 6]), top.space.low, top.space.right
    kind = random.choices(["straight", "cabriole", "bowed", "hairpin"], [6, 1, 2, 1])[0]
    upper, lower = radius * random.uniform(0.5, 0.82), radius * random.uniform(0.75, 1)
    thickness, y = random.uniform(0.02, 0.055), random.uniform(0.2, 0.45) * high
    waist = lower + (upper - lower) * y / high
    if kind == "straight":
        leg = Stock.draw(random).leg((0, high, upper), (0, 0, lower), thickness)
    elif kind == "cabriole":
        leg = cabriole((0, high, upper), (0, 0, lower), thickness, (0, 0, 1))
    elif kind == "bowed":
        waist = random.uniform(0.25, 0.5) * radius
        leg = tube(eased([(0, high, upper), (0, 1.6 * y, waist), (0, 0.6 * y, waist), (0, 0, lower)]), 0.6 * thickness)
    else:
        leg = tube([(-0.05, high, upper), (-0.012, 0.01, lower), (0.012, 0.01, lower), (0.05, high, upper)], 0.011)
    yield from top.pieces(random)
    yield from (("leg", leg.turned("y", 360 * (place + 0.5) / count)) for place in range(count))
    if random.random() < 0.45:
        apron = Space.centred(2 * upper + thickness, high - random.uniform(0.02, 0.07), high, 2 * upper + thickness)
        yield "tabletop_connector", top.ring(apron, 0.02)
    bracing = random.choices(["hoop", "spokes", None], [8, 2, 3])[0] if kind in ("straight", "bowed") else None
    if bracing == "hoop":
        turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        hoop = np.column_stack([waist * np.cos(turns), np.full(24, y), waist * np.sin(turns)])
        yield "circular_stretcher", tube(hoop, 0.6 * thickness, across=(0, 1, 0), ring=True)
    elif bracing:
        spoke = tube([(0, y, 0), (0, y, waist)], 0.55 * thickness, rounding=0.2)
        yield from (("bar_stretcher", spoke.turned("y", 360 * (place + 0.5) / count)) for place in range(count))


def end_frames(top: Top, random: Random) -> Pieces:
    """Sleds, crosses, trestles, T-shaped feet, folding frames or slabs, often tied by a beam."""
    kind = random.choices(["sled", "cross", "a_frame", "tee", "folding", "slab"], [6, 3, 2, 5, 1.5, 2.5])[0]
    space = top.below(random.uniform(0, 0.08) * top.space.depth)
    is_metal = kind == "folding" or random.random() < 0.5
    gauge = random.uniform(0.02, 0.04) if is_metal else random.uniform(0.045, 0.085)
    x = space.right - gauge / 2 - random.choice([0, 0.05, 0.12]) * space.width
    rounding = random.choice([0.1, 1]) if is_metal else 0.1
    frame, ties = _end_frame(kind, space, gauge, rounding, random)
    yield from top.pieces(random)
    for side in SIDES:
        yield from ((label, solid.moved((side * x, 0, 0))) for label, solid in frame)
    for y, z in ties if random.random() < 0.65 else ():
        label = "tabletop_connector" if y > space.high - gauge else "bar_stretcher"
        yield label, tube([(-x, y, z), (x, y, z)], (gauge, 0.7 * gauge), rounding=rounding)


def _legs_and_apron(stance: Stance, random: Random, *, is_flush: bool) -> Pieces:
    """An apron in line with the top's edge is its frame. One that is set back connects it to the legs."""
    drop = min(random.uniform(0.03, 0.12), 0.22 * stance.space.high) * (random.random() < 0.7)
    yield from stance.legs(random, block=1.2 * drop * (stance.stock.kind != "round"))
    if not drop:
        for plate in stance.space.edge("high", 0.006).corners(stance.thickness) if random.random() < 0.25 else ():
            yield "tabletop_connector", plate.less(x=-0.02 * (not is_flush), z=-0.02 * (not is_flush)).solid()
        return
    leg, board = stance.thickness, min(stance.thickness, random.uniform(0.018, 0.035))
    apron, setback = stance.space.edge("high", drop), (leg - board) / 2 * (not is_flush)
    rails = apron.less(x=setback, z=0.6 * leg).edges("x", board) + apron.less(x=0.6 * leg, z=setback).edges("z", board)
    is_arched = random.random() < 0.15
    for rail in rails:
        solid = rail.arched(0.4 * drop) if is_arched else rail.solid()
        yield "tabletop_frame" if is_flush else "tabletop_connector", solid
    joists = apron.less(x=leg, z=setback + board, low=0.3 * drop).spaced("x", random.choice([0, 0, 0, 1, 2]), board)
    yield from boards("tabletop_connector", joists)


def _end_frame(
    kind: str, space: Space, gauge: float, rounding: float, random: Random
) -> tuple[list[tuple[str, Solid]], list[tuple[float, float]]]:
    """The pieces of one end, at X = 0, and the Y and Z of each beam that could tie it to the other."""
    high, reach, floor = space.high, space.front - gauge / 2, gauge / 2
    breadth = gauge * (random.choice([1, 1, 2]) if rounding < 1 and gauge < 0.04 else 1)

    def member(*corners: tuple[float, float]) -> Solid:
        return tube([(0, y, z) for y, z in corners], (breadth, gauge), rounding=rounding, across=(1, 0, 0))

    cleat = "tabletop_connector", member((high - floor, -reach - floor), (high - floor, reach + floor))
    if kind == "sled":
        toe = reach * random.choice([1, 1, 1, 0.65])
        legs = [("leg", member((high - floor, end * reach), (floor, end * toe))) for end in SIDES]
        runner = "runner", member((floor, -toe - floor), (floor, toe + floor))
        return [*legs, runner, cleat], random.choice([[(high - floor, end * reach) for end in SIDES], [(floor, 0)]])
    if kind == "cross":
        legs = [("leg", member((high - floor, 0.9 * end * reach), (0, -end * reach))) for end in SIDES]
        return [*legs, cleat], [(high / 2, 0)]
    if kind == "a_frame":
        head, y = reach * random.uniform(0.1, 0.6), random.uniform(0.25, 0.45) * high
        legs = [("leg", member((high - floor, end * head), (0, end * reach))) for end in SIDES]
        z = reach + (head - reach) * y / high
        return [*legs, ("bar_stretcher", member((y, -z), (y, z))), cleat], [(y, 0)]
    if kind == "folding":
        bend = eased([(high, 0.5), (0.45 * high, 0.5), (0.25 * high, 1), (0, 1)], 1)
        legs = [("leg", member(*(bend * (1, end * reach)))) for end in SIDES]
        return [*legs, ("bar_stretcher", member((0.55 * high, -reach / 2), (0.55 * high, reach / 2))), cleat], []
    if kind == "slab":
        waist = [(0.3 * high, reach / 2), (0.7 * high, reach / 2)] * (random.random() < 0.35)
        side = eased([(0, reach), *waist, (high, reach)], 1)
        outline = np.vstack([side, side[::-1] * (1, -1)])
        return [("leg", slab(outline, "x", -floor, floor))], [(random.uniform(0.25, 0.7) * high, 0)]
    posts = random.choice([[0.0], [0.0], [-0.3, 0.3], [-0.6]])
    size = gauge, gauge * random.uniform(1, 2.5 if len(posts) == 1 else 1.2)
    legs = [
        ("leg", tube([(0, floor, z * reach), (0, high - floor, z * reach)], size, rounding=rounding, across=(1, 0, 0)))
        for z in posts
    ]
    runner = "runner", member((floor, -reach), (floor, reach))
    return [*legs, runner, cleat], [(random.uniform(0.25, 0.8) * high, posts[0] * reach)]
