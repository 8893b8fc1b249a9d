"""Seeded tables and desks with true parts, labelled as PartNet labels them.

A regular table is a top from `components` on one of the `bases`. Ping-pong, pool and picnic tables are separate
branches of the grammar, and are built here.
"""

from dataclasses import replace
from itertools import product
from random import Random

from partwise.parts import Example
from partwise.synth.casework import Cuboid, boards
from partwise.synth.generation import SIDES, SolidParts, assemble_example, choose, limit_solid_count, prefix_labels
from partwise.synth.solids import bar, joined, uv_sphere
from partwise.synth.supports import LegStyle
from partwise.synth.tables import bases
from partwise.synth.tables.components import LegSet, Tabletop

_LEG = "table_base/regular_leg_base/leg"
_SURFACE = "tabletop/tabletop_surface"
_FOUR_LEG_USES = ("dining", "dining", "desk", "coffee", "side", "bar", "console", "cafe")
# Each regular base: its branch of the grammar, its weight, the probability of a round top, and its uses.
_BASES = {
    bases.apron_drawer_table: ("drawer_base", 18, 0, ("desk", "desk", "console", "side", "side", "coffee", "dining")),
    bases.pedestal_desk: ("drawer_base", 17, 0, ("desk",)),
    bases.panel_table: ("drawer_base", 5, 0, ("desk", "desk", "coffee", "console")),
    bases.cabinet_table: ("drawer_base", 7, 0, ("side", "side", "coffee", "console", "console")),
    bases.bedside_table: ("drawer_base", 7, 0, ("side",)),
    bases.shelf_table: ("drawer_base", 3, 0, ("coffee", "coffee", "side", "console")),
    bases.four_leg_table: ("regular_leg_base", 19, 0.15, _FOUR_LEG_USES),
    bases.radial_leg_table: ("regular_leg_base", 4, 1, ("cafe", "side", "low")),
    bases.end_frame_table: ("regular_leg_base", 11, 0, ("dining", "desk", "coffee")),
    bases.pedestal_table: ("pedestal_base", 6, 0.65, ("cafe", "cafe", "side", "bar", "low", "dining")),
    bases.star_base_table: ("star_leg_base", 4, 0.75, ("cafe", "cafe", "side", "bar")),
}
# A table's grammar has fewer words for casework than a cabinet's.
_CASEWORK_LABELS = {
    "top_panel": "tabletop_connector",
    "frame_horizontal_bar": "bar_stretcher",
    "frame_vertical_bar": "vertical_front_panel",
}


def make_table(seed: int) -> Example:
    """A desk or a table of any common kind, or now and then a ping-pong, pool or picnic table."""
    random = Random(seed)
    kinds = {
        ("regular_table", _regular_table): 0.91,
        ("game_table/ping_pong_table", _ping_pong_table): 0.03,
        ("game_table/pool_table", _pool_table): 0.03,
        ("picnic_table", _picnic_table): 0.03,
    }
    branch, build = choose(random, kinds)
    return assemble_example(f"table/{branch}", limit_solid_count(build(random)), f"table_{seed}")


def _regular_table(random: Random) -> SolidParts:
    base = choose(random, {base: weight for base, (_, weight, _, _) in _BASES.items()})
    branch, _, round_probability, uses = _BASES[base]
    for word, solids in base(Tabletop.draw(random, random.choice(uses), round_probability), random):
        is_top = word in ("tabletop_surface", "tabletop_frame", "tabletop_dropleaf")
        yield f"tabletop/{word}" if is_top else f"table_base/{branch}/{_CASEWORK_LABELS.get(word, word)}", solids


def _ping_pong_table(random: Random) -> SolidParts:
    top = Cuboid.centred(random.uniform(2.3, 2.8), 0.76 - random.uniform(0.018, 0.06), 0.76, random.uniform(1.35, 1.55))
    halves = top.split("x", [1] * random.choice([1, 2, 2]), 0.006)
    yield from boards(_SURFACE, halves)
    net = Cuboid.centred(0.004, top.high, top.high + random.uniform(0.13, 0.19), top.depth + random.choice([0, 0.2]))
    threads = [*net.slabs("y", 0.012), *net.dividers("y", 4, 0.004), *net.dividers("z", 40, 0.004)]
    mesh = joined(thread.solid() for thread in threads) if random.random() < 0.4 else net.solid()
    yield "ping_pong_net", [mesh, *(post.solid() for post in net.shrink(x=-0.01, low=-0.04).slabs("z", 0.022))]

    leg_style, gauge = LegStyle.draw(random, random.choice(["square", "round"])), random.uniform(0.028, 0.07)
    margin, is_braced = random.uniform(0.1, 0.3), random.random() < 0.85
    for half in halves if random.random() < 0.6 else [top]:
        space = half.shrink(x=margin, z=0.6 * margin).with_bounds(low=0, high=top.low)
        leg_set = LegSet(space, replace(leg_style, taper=1), gauge, splay=0, shoe=None, is_cabriole=False)
        yield from prefix_labels("table_base/regular_leg_base", leg_set.legs(random))
        for side in SIDES if is_braced else ():
            rung = leg_style.rung(leg_set.on_leg(side, -1, margin), leg_set.on_leg(side, 1, margin), 0.7 * gauge)
            yield "table_base/regular_leg_base/bar_stretcher", rung


def _pool_table(random: Random) -> SolidParts:
    length, rail = random.uniform(2, 2.9), random.uniform(0.09, 0.16)
    body = Cuboid.centred(length, random.uniform(0.48, 0.66), 0.8, length * random.uniform(0.52, 0.58))
    bed = body.shrink(x=rail, z=rail, high=0.04)
    yield _SURFACE, bed.slab("high", random.choice([0.03, bed.height])).solid()
    cushions = body.slab("high", 0.05).rim(rail)
    skirt = body.shrink(x=0.02, z=0.02, high=0.05).rim(rail - 0.02)
    for cushion, board in zip(cushions, skirt, strict=True):
        yield "tabletop/tabletop_frame", [cushion.solid(), board.solid()]
    if random.random() < 0.6:
        pockets = product((bed.left, 0, bed.right), bed.span("z"))
        yield "tabletop/tabletop_frame", [uv_sphere((x, bed.high - 0.02, z), 0.065, 8) for x, z in pockets]

    leg_style, gauge = LegStyle.draw(random), random.uniform(0.12, 0.24)
    below = body.shrink(x=random.uniform(0.05, 0.3), z=0.05).with_bounds(low=0, high=body.low + 0.01)
    if random.random() < 0.25:
        yield from ((_LEG, end.arched_solid(0.15)) for end in below.slabs("x", gauge))
    else:
        for x, _, z in (post.centre for post in below.corner_posts(gauge)):
            yield _LEG, leg_style.leg((x, below.high, z), (x, 0, z), gauge)

    radius, is_racked = random.uniform(0.027, 0.035), random.random() < 0.5
    rack = [(0.4 + 1.75 * radius * row, radius * (2 * index - row)) for row in range(5) for index in range(row + 1)]
    strewn = [(0.9 * random.uniform(*bed.span("x")), 0.9 * random.uniform(*bed.span("z"))) for _ in range(16)]
    for x, z in [*rack, (-0.5, 0)] if is_racked else strewn[: random.choice([0, 3, 9, 16])]:
        yield "pool_ball", uv_sphere((x, bed.high + radius, z), radius)


def _picnic_table(random: Random) -> SolidParts:
    plank, length = random.uniform(0.03, 0.055), random.uniform(1.4, 2.3)
    top = Cuboid.centred(length, 0.75 - plank, 0.75, random.uniform(0.65, 0.9))
    seats = Cuboid.centred(length, 0.44 - plank, 0.44, top.depth + random.uniform(0.65, 0.85))
    planks = top.split("z", [1] * random.choice([1, 4, 5, 6]), 0.008)
    yield f"regular_table/{_SURFACE}", [board.solid() for board in planks]
    for seat in seats.slabs("z", random.uniform(0.22, 0.3)):
        yield "bench", [board.solid() for board in seat.split("z", [1] * min(len(planks), 2), 0.008)]
    breadth, head = random.uniform(0.07, 0.12), random.choice([0.6, 0.6, -0.7]) * top.front
    toe = seats.front * random.uniform(0.7, 0.85) if head > 0 else 1.2 * top.front
    offset = random.uniform(0.3, 0.42) * length
    for side in SIDES:
        x = side * offset
        for end in SIDES:
            leg = bar((x, top.low - 0.02, end * head), (x, 0, end * toe), (plank, breadth), axis=(1, 0, 0))
            yield f"regular_table/{_LEG}", leg
        beside = sorted((x + side * plank / 2, x + side * 1.5 * plank))
        yield "bench_connector", seats.with_span("x", *beside).slab("low", -breadth).shrink(z=0.02).solid()
        yield f"regular_table/{_LEG}", top.with_span("x", *beside).slab("low", -breadth).shrink(z=0.03).solid()
