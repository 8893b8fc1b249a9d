"""Regular tables, one function for each kind of base. Each builds the given top and what carries it.

First come tables on legs, on end frames and on columns; then those with drawers in the apron or built from panels;
then their helpers. Labels are the last word of a terminal.
"""

from dataclasses import replace
from random import Random

import numpy as np

from partwise.synth.casework import Cuboid, Joinery, Layout, boards, carcass, columns, drawer_stack, rows
from partwise.synth.generation import SIDES, SolidParts, choose, map_solids, move_parts
from partwise.synth.solids import Solid, chaikin, extrude, joined, level_circle, revolve, stack_xyz, tube
from partwise.synth.supports import LegStyle, cabriole_leg, caster, column, pedestal_foot, rod, star_legs
from partwise.synth.tables.components import LegSet, Tabletop, drop_leaves

_DRAWER_OVER_NICHE = rows(["empty", "drawer"], (2, 1))
_DRAWER_OVER_DOOR = rows(["door", "drawer"], (2.5, 1))


def four_leg_table(top: Tabletop, random: Random) -> SolidParts:
    has_leaves = not top.is_round and top.bounds.low > 0.55 and random.random() < 0.2
    if has_leaves:
        top = replace(top, bounds=top.bounds.shrink(z=0.15 * top.bounds.depth))
    yield from drop_leaves(top, random) if has_leaves else top.parts(random)
    overhang = random.choice([0, 0.02, 0.06, 0.12]) * top.bounds.depth * (not top.is_round)
    leg_set = LegSet.draw(random, top.below(overhang), may_splay=True)
    yield from _legs_and_apron(leg_set, random, is_flush=not (overhang or top.is_round or leg_set.splay))
    if random.random() < 0.35:
        yield from leg_set.stretchers(random)


def shelf_table(top: Tabletop, random: Random) -> SolidParts:
    """PartNet's only shelf is under a drawer base, so a table with one counts as that, drawers or not."""
    overhang = random.choice([0, 0.02, 0.04])
    leg_set = LegSet.draw(random, top.below(overhang))
    yield from top.parts(random)
    yield from _legs_and_apron(leg_set, random, is_flush=not overhang)
    for fraction in random.choice([(0.2,), (0.35,), (0.15, 0.5)]):
        yield from leg_set.shelf(leg_set.lift + fraction * leg_set.bounds.high, random)


def radial_leg_table(top: Tabletop, random: Random) -> SolidParts:
    """Three to six straight, bowed or hairpin legs about the middle, often joined by a hoop."""
    count, high, radius = random.choice([3, 3, 4, 4, 4, 6]), top.bounds.low, top.bounds.right
    kind = choose(random, {"straight": 6, "cabriole": 1, "bowed": 2, "hairpin": 1})
    upper, lower = radius * random.uniform(0.5, 0.82), radius * random.uniform(0.75, 1)
    thickness, y = random.uniform(0.02, 0.055), random.uniform(0.2, 0.45) * high
    waist = lower + (upper - lower) * y / high
    if kind == "straight":
        leg = LegStyle.draw(random).leg((0, high, upper), (0, 0, lower), thickness)
    elif kind == "cabriole":
        leg = cabriole_leg((0, high, upper), (0, 0, lower), thickness, (0, 0, 1))
    elif kind == "bowed":
        waist = random.uniform(0.25, 0.5) * radius
        path = chaikin([(0, high, upper), (0, 1.6 * y, waist), (0, 0.6 * y, waist), (0, 0, lower)])
        leg = tube(path, 0.6 * thickness)
    else:
        leg = tube([(-0.05, high, upper), (-0.012, 0.01, lower), (0.012, 0.01, lower), (0.05, high, upper)], 0.011)
    yield from top.parts(random)
    yield from (("leg", copy) for copy in leg.polar_array(count, 180 / count))
    if random.random() < 0.45:
        apron = Cuboid.centred(2 * upper + thickness, high - random.uniform(0.02, 0.07), high, 2 * upper + thickness)
        yield "tabletop_connector", top.ring(apron, 0.02)
    bracing = choose(random, {"hoop": 8, "spokes": 2, None: 3}) if kind in ("straight", "bowed") else None
    if bracing == "hoop":
        yield "circular_stretcher", tube(level_circle(waist, y, 24), 0.6 * thickness, across="y", ring=True)
    elif bracing:
        spoke = tube([(0, y, 0), (0, y, waist)], 0.55 * thickness, rounding=0.2)
        yield from (("bar_stretcher", copy) for copy in spoke.polar_array(count, 180 / count))


def end_frame_table(top: Tabletop, random: Random) -> SolidParts:
    """Sleds, crosses, trestles, T-shaped feet, folding frames or slabs, often tied by a beam."""
    kind = choose(random, {"sled": 6, "cross": 3, "a_frame": 2, "tee": 5, "folding": 1.5, "slab": 2.5})
    space = top.below(random.uniform(0, 0.08) * top.bounds.depth)
    is_metal = kind == "folding" or random.random() < 0.5
    gauge = random.uniform(0.02, 0.04) if is_metal else random.uniform(0.045, 0.085)
    x = space.right - gauge / 2 - random.choice([0, 0.05, 0.12]) * space.width
    rounding = random.choice([0.1, 1]) if is_metal else 0.1
    frame, ties = _end_frame(kind, space, gauge, rounding, random)
    yield from top.parts(random)
    for side in SIDES:
        yield from move_parts(frame, (side * x, 0, 0))
    for y, z in ties if random.random() < 0.65 else ():
        label = "tabletop_connector" if y > space.high - gauge else "bar_stretcher"
        yield label, tube([(-x, y, z), (x, y, z)], (gauge, 0.7 * gauge), rounding=rounding)


def pedestal_table(top: Tabletop, random: Random) -> SolidParts:
    """A long top has two columns, or one massive block."""
    space = top.bounds
    is_long, is_block = space.width > 1.5 * space.depth, random.random() < 0.18
    foot, plate = random.uniform(0.012, 0.09), random.uniform(0.008, 0.04) * (random.random() < 0.6)
    yield from top.parts(random)
    if is_block:
        stem, base = random.uniform(0.2, 0.45), random.uniform(0.55, 0.8)
        yield "central_support", top.board(Cuboid.centred(stem * space.width, foot, space.low, stem * space.depth))
        yield "pedestal", top.board(Cuboid.centred(base * space.width, 0, foot, base * space.depth))
        return
    radius, diameter = random.uniform(0.25, 0.42) * space.depth, random.triangular(0.035, 0.22, 0.06)
    diameter = min(diameter, 0.6 * radius)
    parts = [("pedestal", [pedestal_foot(radius, foot, random)])]
    parts.append(("central_support", column(0.5 * foot, space.low - plate, diameter, random)))
    if plate:
        profile = [(random.uniform(0.4, 0.7) * radius, space.low - plate), (0.7 * radius, space.low)]
        parts.append(("tabletop_connector", [revolve(profile, random.choice([4, 20]))]))
    for x in [side * 0.25 * space.width for side in SIDES] if is_long else [0]:
        yield from move_parts(parts, (x, 0, 0))


def star_base_table(top: Tabletop, random: Random) -> SolidParts:
    """A flat metal cross, or a tripod of curved wooden legs."""
    space, is_flat = top.bounds, random.random() < 0.45
    thickness = random.uniform(0.02, 0.04) if is_flat else random.uniform(0.03, 0.06)
    hub = thickness / 2 + (random.uniform(0, 0.06) if is_flat else random.uniform(0.18, 0.4) * space.low)
    diameter = random.uniform(0.04, 0.08) if is_flat else random.uniform(0.09, 0.16) * space.depth
    count, radius = random.choice([3, 3, 4, 4, 4, 5]), random.uniform(0.33, 0.47) * space.depth
    support = column(max(hub - 1.5 * thickness, 0.005), space.low, diameter, random)
    if random.random() < 0.5:
        support.append(rod(0.15 * space.depth, space.low - 0.015, space.low, random.choice([4, 16])))
    angle = random.choice([0, 180 / count])
    yield from top.parts(random)
    yield "central_support", support
    legs = star_legs(count, radius, hub, thickness / 2, thickness, random)
    yield "star_leg_set", [leg.turned("y", angle) for leg in legs]


def apron_drawer_table(top: Tabletop, random: Random) -> SolidParts:
    has_leaves = random.random() < 0.04
    yield from drop_leaves(top, random) if has_leaves else top.parts(random)
    leg_set = LegSet.draw(random, top.below(random.choice([0, 0.015, 0.03, 0.05])))
    joinery = _table_joinery(random)
    joinery.inset, joinery.board = random.random() < 0.75, random.uniform(0.014, 0.022)
    tiers = random.choice([1, 1, 2]) if leg_set.bounds.width < 0.7 else 1
    drop = min(tiers * random.uniform(0.09, 0.19), 0.5 * leg_set.bounds.high)
    yield from leg_set.legs(random, block=drop + 0.01)

    leg, board = leg_set.thickness, min(joinery.board, 0.7 * leg_set.thickness)
    setback = random.uniform(0, 0.5) * (leg - board)
    apron = leg_set.bounds.slab("high", drop)
    ends, faces = apron.shrink(x=setback, z=leg), apron.shrink(x=leg, z=setback)
    is_arched = random.random() < 0.15
    for end in ends.slabs("x", board):
        yield "vertical_side_panel", end.shrink(low=-0.03).arched_solid(0.03) if is_arched else end.solid()
    yield "back_panel", faces.slab("rear", board).solid()
    yield from _apron_front(faces.shrink(rear=board), tiers, joinery, random)

    extra = choose(random, {None: 5, "shelf": 3, "stretchers": 1.5})
    if extra == "shelf":
        yield from leg_set.shelf(leg_set.lift + random.uniform(0.15, 0.35) * apron.low, random)
    elif extra:
        yield from leg_set.stretchers(random)


def pedestal_desk(top: Tabletop, random: Random) -> SolidParts:
    """One pedestal or two, on the floor or hung between legs, with the pedestal on either hand."""
    hand = random.choice([1, 1, -1])
    return map_solids(_right_handed_desk(top, random), lambda solid: solid.scaled((hand, 1, 1)))


def panel_table(top: Tabletop, random: Random) -> SolidParts:
    """Two end panels, with a modesty panel for a desk, or else with shelves between them."""
    joinery, space = _table_joinery(random), top.below(random.choice([0, 0.01, 0.04]))
    thickness = joinery.board * random.choice([1, 1, 2])
    between = space.shrink(x=thickness)
    yield from top.parts(random)
    yield from boards("vertical_side_panel", space.slabs("x", thickness))
    if space.high > 0.6 and space.depth > 0.45:
        yield from _modesty_panel(between, joinery, random)
        yield from _kneehole_fittings(between, joinery, random)
        if random.random() < 0.2:
            yield from _hutch(top.bounds, joinery, random)
        return
    lowest = between.shrink(low=random.uniform(0, 0.08)).slab("low", thickness)
    room = between.with_bounds(low=lowest.high)
    yield "bottom_panel", lowest.solid()
    yield from boards("shelf", room.dividers("y", random.randint(0, 1), joinery.board))
    divider_count = random.randint(0, 2) * (space.high < 0.6)
    yield from boards("vertical_divider_panel", room.dividers("x", divider_count, thickness))


def cabinet_table(top: Tabletop, random: Random) -> SolidParts:
    """A bedside, coffee or console table whose top overhangs a case on legs or feet."""
    joinery, space = _table_joinery(random), top.below(random.uniform(0.012, 0.04))
    lift = random.uniform(0.15 if space.high > 0.7 else 0.1, 0.55) * space.high
    bay = random.choice([_DRAWER_OVER_NICHE, _DRAWER_OVER_DOOR, drawer_stack(2, random)])
    if space.high - lift < 0.3:
        bay = "drawer"
    count = max(1, round(space.width / 0.55))
    layout = columns([bay, random.choice([bay, "empty"]), bay][:count])
    yield from top.parts(random)
    if lift > 0.12 and random.random() < 0.6:
        leg_set = replace(LegSet.draw(random, space), is_cabriole=False)
        yield from leg_set.legs(random, block=space.high - lift)
        body = space.shrink(x=0.7 * leg_set.thickness, z=0.005, low=lift)
        joinery.inset = True
        yield from carcass(body, layout, joinery, random, top=False)
    else:
        yield from carcass(space.shrink(low=lift), layout, joinery, random, top=False)
        yield from _short_legs(space.with_bounds(high=lift), random)


def bedside_table(top: Tabletop, random: Random) -> SolidParts:
    """A small case that stands on the floor, or just above it."""
    joinery, space = _table_joinery(random), top.below(random.choice([0, 0.01, 0.02, 0.03]))
    lift, footing = random.uniform(0.03, 0.08), random.choice(["kick", "plinth", "stumps"])
    stack = drawer_stack(random.choice([2, 2, 3]), random)
    layout = random.choice([stack, stack, _DRAWER_OVER_NICHE, _DRAWER_OVER_DOOR])
    yield from top.parts(random)
    yield from _desk_pedestal(space.shrink(low=lift), layout, footing, joinery, random)


def _legs_and_apron(leg_set: LegSet, random: Random, *, is_flush: bool) -> SolidParts:
    """An apron in line with the top's edge is its frame. One that is set back connects it to the legs."""
    drop = min(random.uniform(0.03, 0.12), 0.22 * leg_set.bounds.high) * (random.random() < 0.7)
    yield from leg_set.legs(random, block=1.2 * drop * (leg_set.leg_style.kind != "round"))
    if not drop:
        plates = leg_set.bounds.slab("high", 0.006).corner_posts(leg_set.thickness)
        for plate in plates if random.random() < 0.25 else ():
            yield "tabletop_connector", plate.shrink(x=-0.02 * (not is_flush), z=-0.02 * (not is_flush)).solid()
        return
    leg, board = leg_set.thickness, min(leg_set.thickness, random.uniform(0.018, 0.035))
    apron, setback = leg_set.bounds.slab("high", drop), (leg - board) / 2 * (not is_flush)
    rails = apron.shrink(x=setback, z=0.6 * leg).slabs("x", board)
    rails += apron.shrink(x=0.6 * leg, z=setback).slabs("z", board)
    is_arched = random.random() < 0.15
    for rail in rails:
        solid = rail.arched_solid(0.4 * drop) if is_arched else rail.solid()
        yield "tabletop_frame" if is_flush else "tabletop_connector", solid
    joists = apron.shrink(x=leg, z=setback + board, low=0.3 * drop).dividers("x", random.choice([0, 0, 0, 1, 2]), board)
    yield from boards("tabletop_connector", joists)


def _end_frame(
    kind: str, space: Cuboid, gauge: float, rounding: float, random: Random
) -> tuple[list[tuple[str, Solid]], list[tuple[float, float]]]:
    """The parts of one end, at X = 0, and the Y and Z of each beam that could tie it to the other."""
    high, extent, floor = space.high, space.front - gauge / 2, gauge / 2
    breadth = gauge * (random.choice([1, 1, 2]) if rounding < 1 and gauge < 0.04 else 1)

    def member(*corners: tuple[float, float]) -> Solid:
        return tube([(0, y, z) for y, z in corners], (breadth, gauge), rounding=rounding, across="x")

    def legs(*corners: tuple[float, float]) -> list[tuple[str, Solid]]:
        return [("leg", member(*((y, end * z) for y, z in corners))) for end in SIDES]

    cleat = "tabletop_connector", member((high - floor, -extent - floor), (high - floor, extent + floor))
    if kind == "sled":
        toe = extent * random.choice([1, 1, 1, 0.65])
        runner = "runner", member((floor, -toe - floor), (floor, toe + floor))
        ties = random.choice([[(high - floor, end * extent) for end in SIDES], [(floor, 0.0)]])
        return [*legs((high - floor, extent), (floor, toe)), runner, cleat], ties
    if kind == "cross":
        return [*legs((high - floor, 0.9 * extent), (0, -extent)), cleat], [(high / 2, 0)]
    if kind == "a_frame":
        head, y = extent * random.uniform(0.1, 0.6), random.uniform(0.25, 0.45) * high
        z = extent + (head - extent) * y / high
        return [*legs((high - floor, head), (0, extent)), ("bar_stretcher", member((y, -z), (y, z))), cleat], [(y, 0)]
    if kind == "folding":
        bend = chaikin([(high, 0.5), (0.45 * high, 0.5), (0.25 * high, 1), (0, 1)], 1)
        brace = "bar_stretcher", member((0.55 * high, -extent / 2), (0.55 * high, extent / 2))
        return [*legs(*bend * (1, extent)), brace, cleat], []
    if kind == "slab":
        waist = [(0.3 * high, extent / 2), (0.7 * high, extent / 2)] * (random.random() < 0.35)
        side = chaikin([(0, extent), *waist, (high, extent)], 1)
        outline = np.vstack([side, side[::-1] * (1, -1)])
        return [("leg", extrude(outline, "x", -floor, floor))], [(random.uniform(0.25, 0.7) * high, 0)]
    posts = random.choice([[0.0], [0.0], [-0.3, 0.3], [-0.6]])
    size = gauge, gauge * random.uniform(1, 2.5 if len(posts) == 1 else 1.2)
    uprights = [tube(stack_xyz(0, [floor, high - floor], z * extent), size, rounding, across="x") for z in posts]
    runner = "runner", member((floor, -extent), (floor, extent))
    return [*(("leg", leg) for leg in uprights), runner, cleat], [(random.uniform(0.25, 0.8) * high, posts[0] * extent)]


def _table_joinery(random: Random) -> Joinery:
    """A table's drawer is one part, handle and all, and is often modelled pulled out."""
    joinery = Joinery(random)
    joinery.drawer_in_one_part, joinery.banded = True, False
    joinery.face = joinery.face if random.random() < 0.45 else "slab"
    joinery.handle_kind = joinery.handle_kind if random.random() < 0.75 else "knob"
    joinery.handle_length = min(joinery.handle_length, random.uniform(0.08, 0.25))
    joinery.open_probability = random.choice([0, 0, 0.5])
    return joinery


def _apron_front(room: Cuboid, tiers: int, joinery: Joinery, random: Random) -> SolidParts:
    """Drawers between rails, in holes cut through a front apron, or filling the whole front."""
    kind = choose(random, {"rails": 5, "pierced": 3, "bare": 2})
    board, rail = joinery.board, min(random.uniform(0.012, 0.025), 0.18 * room.height)
    count = max(1, min(round(room.width / random.uniform(0.35, 0.75)), 4))
    weights = (1, random.choice([1, 1.8]), 1) if count == 3 else [1] * count
    margin = random.uniform(0.02, 0.2 if count == 1 else 0.06) * room.width * (kind == "pierced")
    opening = room.shrink(x=margin, y=rail * (kind != "bare"))
    bays = opening.split("x", weights, board)
    dividers = [bay.slab("right", -board) for bay in bays[:-1]]

    has_floor = random.random() < 0.35
    if has_floor:
        yield "bottom_panel", room.shrink(front=board * (kind != "rails")).slab("low", 0.7 * rail).solid()
    if kind == "pierced":
        stiles = [*opening.slabs("x", -margin), *dividers]
        strips = [strip.slab("front", board).solid() for strip in (*room.slabs("y", rail), *stiles)]
        yield "vertical_front_panel", joined(strips)
    elif kind == "rails":
        lower, upper = room.slab("front", random.uniform(0.02, 0.07)).slabs("y", rail)
        yield "tabletop_connector", upper.solid()
        if not has_floor:
            yield "bar_stretcher", lower.solid()
    yield from boards("vertical_divider_panel", (wall.shrink(front=board * (kind == "pierced")) for wall in dividers))

    has_runners, has_kickers = not has_floor and random.random() < 0.55, random.random() < 0.3
    blank = 1 if count == 3 and random.random() < 0.2 else None
    for index, bay in enumerate(bays):
        if index == blank:
            yield "vertical_front_panel", bay.slab("front", board).solid()
            continue
        guides = bay.shrink(front=board).slabs("x", 0.022)
        if has_runners:
            yield from boards("bar_stretcher", (guide.slab("low", -rail) for guide in guides))
        if has_kickers and kind != "bare":
            yield from boards("tabletop_connector", (guide.slab("high", -rail) for guide in guides))
        for cell in bay.split("y", [1] * tiers, 0.004):
            face = cell.slab("front", board).shrink(x=joinery.reveal, y=joinery.reveal)
            yield from joinery.drawer(face if joinery.inset else cell.slab("front", -board), cell, random)


def _desk_pedestal(space: Cuboid, layout: Layout, footing: str | None, joinery: Joinery, random: Random) -> SolidParts:
    """A case, and what fills the gap between it and the floor."""
    back, kick = random.choice([0.006, joinery.board]), space.low * (footing == "kick")
    yield from carcass(space, layout, joinery, random, top=random.random() < 0.2, back=back, kick=kick)
    below = space.slab("low", -space.low)
    if footing == "kick":
        yield "vertical_front_panel", below.shrink(x=joinery.board, front=0.01).slab("front", joinery.board).solid()
    elif footing == "plinth":
        yield "bottom_panel", below.shrink(x=0.02, z=0.02).solid()
    elif footing:
        yield from _short_legs(below, random)


def _right_handed_desk(top: Tabletop, random: Random) -> SolidParts:
    joinery, space = _table_joinery(random), top.below(random.choice([0, 0.01, 0.025, 0.05]))
    is_double = space.width > 1.25 and random.random() < 0.5
    has_legs = random.random() < 0.25
    breadth = min(random.uniform(0.3, 0.52), (0.29 if is_double else 0.42) * space.width)
    has_return = not is_double and not has_legs and random.random() < 0.2
    if has_return:
        yield from _desk_return(top.bounds, space, joinery, random)
    else:
        yield from top.parts(random)
    if has_legs:
        leg_set = replace(LegSet.draw(random, space), is_cabriole=False)
        lift = random.uniform(0.15, 0.6) * space.high
        yield from leg_set.legs(random, block=space.high - lift)
        space = space.shrink(x=0.8 * leg_set.thickness, z=0.005)
    else:
        lift = random.choice([0, 0.03, 0.06, 0.09])

    footing = None if has_legs or not lift else random.choice(["kick", "kick", "plinth", "stumps"])
    layout = _pedestal_layout(space.high - lift, random)
    for pedestal in space.shrink(low=lift).slabs("x", breadth)[not is_double :]:
        yield from _desk_pedestal(pedestal, layout, footing, joinery, random)
        if random.random() < 0.35:
            layout = _pedestal_layout(space.high - lift, random)

    knees = space.shrink(right=breadth, left=breadth * is_double)
    if not is_double and not has_legs and not has_return and random.random() < 0.3:
        yield from LegSet.draw(random, space).legs(random, sides=(-1,))
        yield "tabletop_connector", knees.slab("left", 0.025).slab("high", 0.05).shrink(z=0.02).solid()
    elif not is_double:
        end = knees.slab("left", joinery.board)
        label, support = ("tabletop_connector", end.slab("high", 0.07)) if has_legs else ("vertical_side_panel", end)
        yield label, support.solid()
        knees = knees.shrink(left=joinery.board)
    yield from _modesty_panel(knees.shrink(low=lift * has_legs), joinery, random)
    if not has_return:
        yield from _kneehole_fittings(knees, joinery, random)
    if random.random() < 0.08:
        yield from _hutch(top.bounds, joinery, random)


def _pedestal_layout(height: float, random: Random) -> Layout:
    layouts = [
        drawer_stack(max(1, round(height / random.uniform(0.15, 0.25))), random),
        rows(["door", "drawer"], (3, 1)),
        "door",
        rows([random.choice(["door", drawer_stack(2, random)]), "empty"], (3, 1)),
        rows(["shelves", "drawer"], (3, 1)),
        "shelves",
    ]
    return layouts[0] if height < 0.45 else random.choices(layouts, [10, 2.5, 1.5, 1.5, 1, 1])[0]


def _desk_return(top: Cuboid, space: Cuboid, joinery: Joinery, random: Random) -> SolidParts:
    """An L-shaped top, whose wing comes forward on the left."""
    inner, end = top.left + min(random.uniform(0.4, 0.6), 0.4 * top.width), top.front + random.uniform(0.4, 0.9)
    if random.random() < 0.5:
        outline = [(top.left, top.rear), (top.right, top.rear), (top.right, top.front), (inner + 0.1, top.front)]
        outline += [(inner, top.front + 0.1), (inner, end), (top.left, end)]
        yield "tabletop_surface", extrude(outline, "y", top.low, top.high)
    else:
        yield from boards("tabletop_surface", (top, top.with_bounds(right=inner, rear=top.front, front=end)))
    wing = space.with_bounds(right=inner, rear=space.front, front=end - 0.01)
    yield "vertical_side_panel", wing.slab("front", joinery.board).solid()
    yield "back_panel", wing.slab("left", joinery.board).shrink(low=0.3, front=joinery.board).solid()


def _modesty_panel(knees: Cuboid, joinery: Joinery, random: Random) -> SolidParts:
    """A back that hangs from the top is a panel. A board that floats between the supports is a stretcher."""
    back = knees.shrink(rear=random.choice([0, 0, 0.06])).slab("rear", joinery.board)
    kind = choose(random, {"panel": 6, "stretcher": 1.5, None: 2})
    if kind == "panel":
        yield "back_panel", back.shrink(low=random.choice([0, 0.25, 0.4, 0.6]) * back.height).solid()
    elif kind:
        board = back.shrink(high=random.uniform(0.2, 0.5) * back.height)
        yield "bar_stretcher", board.slab("high", random.uniform(0.1, 0.3) * back.height).solid()


def _kneehole_fittings(knees: Cuboid, joinery: Joinery, random: Random) -> SolidParts:
    kind = choose(random, {"drawer": 3, "tray": 2.5, "shelf": 0.7, None: 4})
    room = knees.slab("high", random.uniform(0.08, 0.13)).shrink(rear=0.2 * knees.depth)
    if kind == "drawer":
        for cell in room.split("x", [1] * (1 + (room.width > 1)), 0.004):
            yield from joinery.drawer(cell.slab("front", joinery.board).shrink(y=0.002), cell, random)
    elif kind == "tray":
        room = room.shrink(x=max(0, room.width - 0.8) / 2).slab("front", min(0.38, room.depth))
        travel = random.choice([0, random.uniform(0.05, 0.25)])
        tray = room.shrink(x=0.015, front=-travel, rear=travel).slab("low", joinery.board)
        yield "keyboard_tray", [board.solid() for board in (tray, *room.slabs("x", 0.015))]
    elif kind:
        yield "shelf", room.slab("low", joinery.board).solid()


def _hutch(top: Cuboid, joinery: Joinery, random: Random) -> SolidParts:
    """Shelves that stand along the back of the top."""
    space = top.slab("high", -random.uniform(0.15, 0.7)).slab("rear", random.uniform(0.18, 0.28)).shrink(x=0.01)
    inside = space.shrink(x=joinery.board)
    yield from boards("vertical_side_panel", space.slabs("x", joinery.board))
    yield "shelf", inside.slab("high", joinery.board).solid()
    yield from boards("shelf", inside.dividers("y", int(space.height > 0.45), 0.018))
    if random.random() < 0.6:
        yield "back_panel", inside.slab("rear", 0.008).solid()


def _short_legs(below: Cuboid, random: Random) -> SolidParts:
    """Legs under a case, or feet or casters if there is little room."""
    leg_style, thickness = LegStyle.draw(random), random.uniform(0.03, 0.05)
    has_casters = 0.05 < below.height < 0.1 and random.random() < 0.35
    for x, _, z in (post.centre for post in below.shrink(x=0.01, z=0.01).corner_posts(thickness)):
        if has_casters:
            yield "caster", joined(caster(x, z, below.high, random))
        else:
            yield "leg" if below.height > 0.1 else "foot", leg_style.leg((x, below.high, z), (x, 0, z), thickness)
