"""Tables that stand on legs or on a frame at each end."""

from dataclasses import replace
from random import Random

import numpy as np

from partwise.synth.casework import Cuboid, Joinery, Layout, boards, carcass, columns, drawer_stack, rows
from partwise.synth.solids import Solid, SolidParts, chaikin, extrude, joined, revolve, tube
from partwise.synth.supports import SIDES, LegStyle, cabriole_leg, caster, column, pedestal_foot, star_legs
from partwise.synth.tables.components import LegSet, Tabletop, drop_leaves


def four_leg_table(top: Tabletop, random: Random) -> SolidParts:
    has_leaves = not top.is_round and top.bounds.low > 0.55 and random.random() < 0.2
    if has_leaves:
        top = replace(top, bounds=top.bounds.shrink(z=0.15 * top.bounds.depth))
    yield from drop_leaves(top, random) if has_leaves else top.pieces(random)
    overhang = random.choice([0, 0.02, 0.06, 0.12]) * top.bounds.depth * (not top.is_round)
    stance = LegSet.draw(random, top.below(overhang), may_splay=True)
    yield from _legs_and_apron(stance, random, is_flush=not (overhang or top.is_round or stance.splay))
    if random.random() < 0.35:
        yield from stance.stretchers(random)


def shelf_table(top: Tabletop, random: Random) -> SolidParts:
    """PartNet's only shelf is under a drawer base, so a table with one counts as that, drawers or not."""
    overhang = random.choice([0, 0.02, 0.04])
    stance = LegSet.draw(random, top.below(overhang))
    yield from top.pieces(random)
    yield from _legs_and_apron(stance, random, is_flush=not overhang)
    for share in random.choice([(0.2,), (0.35,), (0.15, 0.5)]):
        yield from stance.shelf(stance.lift + share * stance.bounds.high, random)


def radial_leg_table(top: Tabletop, random: Random) -> SolidParts:
    """Three to six straight, bowed or hairpin legs about the middle, often joined by a hoop."""
    count, high, radius = random.choice([3, 3, 4, 4, 4, 6]), top.bounds.low, top.bounds.right
    kind = random.choices(["straight", "cabriole", "bowed", "hairpin"], [6, 1, 2, 1])[0]
    upper, lower = radius * random.uniform(0.5, 0.82), radius * random.uniform(0.75, 1)
    thickness, y = random.uniform(0.02, 0.055), random.uniform(0.2, 0.45) * high
    waist = lower + (upper - lower) * y / high
    if kind == "straight":
        leg = LegStyle.draw(random).leg((0, high, upper), (0, 0, lower), thickness)
    elif kind == "cabriole":
        leg = cabriole_leg((0, high, upper), (0, 0, lower), thickness, (0, 0, 1))
    elif kind == "bowed":
        waist = random.uniform(0.25, 0.5) * radius
        leg = tube(
            chaikin([(0, high, upper), (0, 1.6 * y, waist), (0, 0.6 * y, waist), (0, 0, lower)]), 0.6 * thickness
        )
    else:
        leg = tube([(-0.05, high, upper), (-0.012, 0.01, lower), (0.012, 0.01, lower), (0.05, high, upper)], 0.011)
    yield from top.pieces(random)
    yield from (("leg", leg.turned("y", 360 * (place + 0.5) / count)) for place in range(count))
    if random.random() < 0.45:
        apron = Cuboid.centred(2 * upper + thickness, high - random.uniform(0.02, 0.07), high, 2 * upper + thickness)
        yield "tabletop_connector", top.ring(apron, 0.02)
    bracing = random.choices(["hoop", "spokes", None], [8, 2, 3])[0] if kind in ("straight", "bowed") else None
    if bracing == "hoop":
        turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        hoop = np.column_stack([waist * np.cos(turns), np.full(24, y), waist * np.sin(turns)])
        yield "circular_stretcher", tube(hoop, 0.6 * thickness, across=(0, 1, 0), ring=True)
    elif bracing:
        spoke = tube([(0, y, 0), (0, y, waist)], 0.55 * thickness, rounding=0.2)
        yield from (("bar_stretcher", spoke.turned("y", 360 * (place + 0.5) / count)) for place in range(count))


def end_frame_table(top: Tabletop, random: Random) -> SolidParts:
    """Sleds, crosses, trestles, T-shaped feet, folding frames or slabs, often tied by a beam."""
    kind = random.choices(["sled", "cross", "a_frame", "tee", "folding", "slab"], [6, 3, 2, 5, 1.5, 2.5])[0]
    space = top.below(random.uniform(0, 0.08) * top.bounds.depth)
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


def _legs_and_apron(stance: LegSet, random: Random, *, is_flush: bool) -> SolidParts:
    """An apron in line with the top's edge is its frame. One that is set back connects it to the legs."""
    drop = min(random.uniform(0.03, 0.12), 0.22 * stance.bounds.high) * (random.random() < 0.7)
    yield from stance.legs(random, block=1.2 * drop * (stance.leg_style.kind != "round"))
    if not drop:
        for plate in stance.bounds.slab("high", 0.006).corner_posts(stance.thickness) if random.random() < 0.25 else ():
            yield "tabletop_connector", plate.shrink(x=-0.02 * (not is_flush), z=-0.02 * (not is_flush)).solid()
        return
    leg, board = stance.thickness, min(stance.thickness, random.uniform(0.018, 0.035))
    apron, setback = stance.bounds.slab("high", drop), (leg - board) / 2 * (not is_flush)
    rails = apron.shrink(x=setback, z=0.6 * leg).slabs("x", board) + apron.shrink(x=0.6 * leg, z=setback).slabs(
        "z", board
    )
    is_arched = random.random() < 0.15
    for rail in rails:
        solid = rail.arched_solid(0.4 * drop) if is_arched else rail.solid()
        yield "tabletop_frame" if is_flush else "tabletop_connector", solid
    joists = apron.shrink(x=leg, z=setback + board, low=0.3 * drop).dividers("x", random.choice([0, 0, 0, 1, 2]), board)
    yield from boards("tabletop_connector", joists)


def _end_frame(
    kind: str, space: Cuboid, gauge: float, rounding: float, random: Random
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
        bend = chaikin([(high, 0.5), (0.45 * high, 0.5), (0.25 * high, 1), (0, 1)], 1)
        legs = [("leg", member(*(bend * (1, end * reach)))) for end in SIDES]
        return [*legs, ("bar_stretcher", member((0.55 * high, -reach / 2), (0.55 * high, reach / 2))), cleat], []
    if kind == "slab":
        waist = [(0.3 * high, reach / 2), (0.7 * high, reach / 2)] * (random.random() < 0.35)
        side = chaikin([(0, reach), *waist, (high, reach)], 1)
        outline = np.vstack([side, side[::-1] * (1, -1)])
        return [("leg", extrude(outline, "x", -floor, floor))], [(random.uniform(0.25, 0.7) * high, 0)]
    posts = random.choice([[0.0], [0.0], [-0.3, 0.3], [-0.6]])
    size = gauge, gauge * random.uniform(1, 2.5 if len(posts) == 1 else 1.2)
    legs = [
        ("leg", tube([(0, floor, z * reach), (0, high - floor, z * reach)], size, rounding=rounding, across=(1, 0, 0)))
        for z in posts
    ]
    runner = "runner", member((floor, -reach), (floor, reach))
    return [*legs, runner, cleat], [(random.uniform(0.25, 0.8) * high, posts[0] * reach)]


# MERGED: Tables on a column, which stands on a broad foot or on a star of legs.


def pedestal_table(top: Tabletop, random: Random) -> SolidParts:
    """A long top has two columns, or one massive block."""
    space = top.bounds
    is_long, is_block = space.width > 1.5 * space.depth, random.random() < 0.18
    foot, plate = random.uniform(0.012, 0.09), random.uniform(0.008, 0.04) * (random.random() < 0.6)
    yield from top.pieces(random)
    if is_block:
        share, spread = random.uniform(0.2, 0.45), random.uniform(0.55, 0.8)
        yield "central_support", top.board(Cuboid.centred(share * space.width, foot, space.low, share * space.depth))
        yield "pedestal", top.board(Cuboid.centred(spread * space.width, 0, foot, spread * space.depth))
        return
    radius, diameter = random.uniform(0.25, 0.42) * space.depth, random.triangular(0.035, 0.22, 0.06)
    diameter = min(diameter, 0.6 * radius)
    pieces = [("pedestal", [pedestal_foot(radius, foot, random)])]
    pieces.append(("central_support", column(0.5 * foot, space.low - plate, diameter, random)))
    if plate:
        profile = [(random.uniform(0.4, 0.7) * radius, space.low - plate), (0.7 * radius, space.low)]
        pieces.append(("tabletop_connector", [revolve(profile, random.choice([4, 20]))]))
    for x in [side * 0.25 * space.width for side in SIDES] if is_long else [0]:
        yield from ((label, [solid.moved((x, 0, 0)) for solid in solids]) for label, solids in pieces)


def star_base_table(top: Tabletop, random: Random) -> SolidParts:
    """A flat metal cross, or a tripod of curved wooden legs."""
    space, is_flat = top.bounds, random.random() < 0.45
    thickness = random.uniform(0.02, 0.04) if is_flat else random.uniform(0.03, 0.06)
    hub = thickness / 2 + (random.uniform(0, 0.06) if is_flat else random.uniform(0.18, 0.4) * space.low)
    diameter = random.uniform(0.04, 0.08) if is_flat else random.uniform(0.09, 0.16) * space.depth
    count, reach = random.choice([3, 3, 4, 4, 4, 5]), random.uniform(0.33, 0.47) * space.depth
    support = column(max(hub - 1.5 * thickness, 0.005), space.low, diameter, random)
    if random.random() < 0.5:
        support.append(
            revolve([(0.15 * space.depth, y) for y in (space.low - 0.015, space.low)], random.choice([4, 16]))
        )
    turn = random.choice([0, 180 / count])
    yield from top.pieces(random)
    yield "central_support", support
    yield (
        "star_leg_set",
        [leg.turned("y", turn) for leg in star_legs(count, reach, hub, thickness / 2, thickness, random)],
    )


# MERGED: Tables on four legs with drawers in the apron: writing desks, consoles and bedside tables.


def _table_joinery(random: Random) -> Joinery:
    """A table's drawer is one part, handle and all, and is often modelled pulled out."""
    joinery = Joinery.draw(random)
    return replace(
        joinery,
        face=joinery.face if random.random() < 0.45 else "slab",
        handle_kind=joinery.handle_kind if random.random() < 0.75 else "knob",
        handle_length=min(joinery.handle_length, random.uniform(0.08, 0.25)),
        drawer_in_one_part=True,
        banded=False,
        open_probability=random.choice([0, 0, 0.5]),
    )


def apron_drawer_table(top: Tabletop, random: Random) -> SolidParts:
    has_leaves = random.random() < 0.04
    yield from drop_leaves(top, random) if has_leaves else top.pieces(random)
    stance = LegSet.draw(random, top.below(random.choice([0, 0.015, 0.03, 0.05])))
    joinery = replace(_table_joinery(random), inset=random.random() < 0.75, board=random.uniform(0.014, 0.022))
    tiers = random.choice([1, 1, 2]) if stance.bounds.width < 0.7 else 1
    drop = min(tiers * random.uniform(0.09, 0.19), 0.5 * stance.bounds.high)
    yield from stance.legs(random, block=drop + 0.01)

    leg, board = stance.thickness, min(joinery.board, 0.7 * stance.thickness)
    setback = random.uniform(0, 0.5) * (leg - board)
    apron = stance.bounds.slab("high", drop)
    ends, faces = apron.shrink(x=setback, z=leg), apron.shrink(x=leg, z=setback)
    is_arched = random.random() < 0.15
    for end in ends.slabs("x", board):
        yield "vertical_side_panel", end.shrink(low=-0.03).arched_solid(0.03) if is_arched else end.solid()
    yield "back_panel", faces.slab("rear", board).solid()
    yield from _apron_front(faces.shrink(rear=board), tiers, joinery, random)

    extra = random.choices([None, "shelf", "stretchers"], [5, 3, 1.5])[0]
    if extra == "shelf":
        yield from stance.shelf(stance.lift + random.uniform(0.15, 0.35) * apron.low, random)
    elif extra:
        yield from stance.stretchers(random)


def _apron_front(room: Cuboid, tiers: int, joinery: Joinery, random: Random) -> SolidParts:
    """Drawers between rails, in holes cut through a front apron, or filling the whole front."""
    kind = random.choices(["rails", "pierced", "bare"], [5, 3, 2])[0]
    board, rail = joinery.board, min(random.uniform(0.012, 0.025), 0.18 * room.height)
    count = max(1, min(round(room.width / random.uniform(0.35, 0.75)), 4))
    shares = (1, random.choice([1, 1.8]), 1) if count == 3 else [1] * count
    margin = random.uniform(0.02, 0.2 if count == 1 else 0.06) * room.width * (kind == "pierced")
    opening = room.shrink(x=margin, y=rail * (kind != "bare"))
    bays = opening.split("x", shares, board)
    dividers = [bay.slab("right", -board) for bay in bays[:-1]]

    has_floor = random.random() < 0.35
    if has_floor:
        yield "bottom_panel", room.shrink(front=board * (kind != "rails")).slab("low", 0.7 * rail).solid()
    if kind == "pierced":
        stiles = [*opening.slabs("x", -margin), *dividers]
        strips = [own.slab("front", board).solid() for own in (*room.slabs("y", rail), *stiles)]
        yield "vertical_front_panel", joined(strips)
    elif kind == "rails":
        lower, upper = room.slab("front", random.uniform(0.02, 0.07)).slabs("y", rail)
        yield "tabletop_connector", upper.solid()
        if not has_floor:
            yield "bar_stretcher", lower.solid()
    yield from boards("vertical_divider_panel", (own.shrink(front=board * (kind == "pierced")) for own in dividers))

    has_runners, has_kickers = not has_floor and random.random() < 0.55, random.random() < 0.3
    blank = 1 if count == 3 and random.random() < 0.2 else None
    for place, bay in enumerate(bays):
        if place == blank:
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


# MERGED: Tables built from panels: pedestal desks, panel-ended tables, and tops on small cabinets.


def pedestal_desk(top: Tabletop, random: Random) -> SolidParts:
    """One pedestal or two, on the floor or hung between legs, with the pedestal on either hand."""
    hand = random.choice([1, 1, -1])
    for label, solids in _right_handed_desk(top, random):
        yield label, [solid.scaled((hand, 1, 1)) for solid in ([solids] if isinstance(solids, Solid) else solids)]


def panel_table(top: Tabletop, random: Random) -> SolidParts:
    """Two end panels, with a modesty panel for a desk, or else with shelves between them."""
    joinery, space = _table_joinery(random), top.below(random.choice([0, 0.01, 0.04]))
    thickness = joinery.board * random.choice([1, 1, 2])
    between = space.shrink(x=thickness)
    yield from top.pieces(random)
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
    yield from boards(
        "vertical_divider_panel", room.dividers("x", random.randint(0, 2) * (space.high < 0.6), thickness)
    )


def cabinet_table(top: Tabletop, random: Random) -> SolidParts:
    """A bedside, coffee or console table whose top overhangs a case on legs or feet."""
    joinery, space = _table_joinery(random), top.below(random.uniform(0.012, 0.04))
    lift = random.uniform(0.15 if space.high > 0.7 else 0.1, 0.55) * space.high
    bay = random.choice(
        [rows(["empty", "drawer"], (2, 1)), rows(["door", "drawer"], (2.5, 1)), drawer_stack(2, random)]
    )
    if space.high - lift < 0.3:
        bay = "drawer"
    count = max(1, round(space.width / 0.55))
    layout = columns([bay, random.choice([bay, "empty"]), bay][:count])
    yield from top.pieces(random)
    if lift > 0.12 and random.random() < 0.6:
        stance = replace(LegSet.draw(random, space), is_cabriole=False)
        yield from stance.legs(random, block=space.high - lift)
        body = space.shrink(x=0.7 * stance.thickness, z=0.005, low=lift)
        yield from carcass(body, layout, replace(joinery, inset=True), random, top=False)
    else:
        yield from carcass(space.shrink(low=lift), layout, joinery, random, top=False)
        yield from _short_legs(space.with_bounds(high=lift), random)


def bedside_table(top: Tabletop, random: Random) -> SolidParts:
    """A small case that reaches the floor, or nearly."""
    joinery, space = _table_joinery(random), top.below(random.choice([0, 0.01, 0.02, 0.03]))
    lift, footing = random.uniform(0.03, 0.08), random.choice(["kick", "plinth", "stumps"])
    stack = drawer_stack(random.choice([2, 2, 3]), random)
    layout = random.choice([stack, stack, rows(["empty", "drawer"], (2, 1)), rows(["door", "drawer"], (2.5, 1))])
    yield from top.pieces(random)
    yield from _desk_pedestal(space.shrink(low=lift), layout, footing, joinery, random)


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
        yield from top.pieces(random)
    if has_legs:
        stance = replace(LegSet.draw(random, space), is_cabriole=False)
        lift = random.uniform(0.15, 0.6) * space.high
        yield from stance.legs(random, block=space.high - lift)
        space = space.shrink(x=0.8 * stance.thickness, z=0.005)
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
        yield (
            ("tabletop_connector", end.slab("high", 0.07).solid()) if has_legs else ("vertical_side_panel", end.solid())
        )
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
    inner, reach = top.left + min(random.uniform(0.4, 0.6), 0.4 * top.width), top.front + random.uniform(0.4, 0.9)
    if random.random() < 0.5:
        outline = [(top.left, top.rear), (top.right, top.rear), (top.right, top.front), (inner + 0.1, top.front)]
        outline += [(inner, top.front + 0.1), (inner, reach), (top.left, reach)]
        yield "tabletop_surface", extrude(outline, "y", top.low, top.high)
    else:
        yield from boards("tabletop_surface", (top, top.with_bounds(right=inner, rear=top.front, front=reach)))
    wing = space.with_bounds(right=inner, rear=space.front, front=reach - 0.01)
    yield "vertical_side_panel", wing.slab("front", joinery.board).solid()
    yield "back_panel", wing.slab("left", joinery.board).shrink(low=0.3, front=joinery.board).solid()


def _modesty_panel(knees: Cuboid, joinery: Joinery, random: Random) -> SolidParts:
    """A back that hangs from the top is a panel. A board that floats between the supports is a stretcher."""
    back = knees.shrink(rear=random.choice([0, 0, 0.06])).slab("rear", joinery.board)
    kind = random.choices(["panel", "stretcher", None], [6, 1.5, 2])[0]
    if kind == "panel":
        yield "back_panel", back.shrink(low=random.choice([0, 0.25, 0.4, 0.6]) * back.height).solid()
    elif kind:
        board = back.shrink(high=random.uniform(0.2, 0.5) * back.height)
        yield "bar_stretcher", board.slab("high", random.uniform(0.1, 0.3) * back.height).solid()


def _kneehole_fittings(knees: Cuboid, joinery: Joinery, random: Random) -> SolidParts:
    kind = random.choices(["drawer", "tray", "shelf", None], [3, 2.5, 0.7, 4])[0]
    room = knees.slab("high", random.uniform(0.08, 0.13)).shrink(rear=0.2 * knees.depth)
    if kind == "drawer":
        for cell in room.split("x", [1] * (1 + (room.width > 1)), 0.004):
            yield from joinery.drawer(cell.slab("front", joinery.board).shrink(y=0.002), cell, random)
    elif kind == "tray":
        room = room.shrink(x=max(0, room.width - 0.8) / 2).slab("front", min(0.38, room.depth))
        travel = random.choice([0, random.uniform(0.05, 0.25)])
        tray = room.shrink(x=0.015, front=-travel, rear=travel).slab("low", joinery.board)
        yield "keyboard_tray", [own.solid() for own in (tray, *room.slabs("x", 0.015))]
    elif kind:
        yield "shelf", room.slab("low", joinery.board).solid()


def _hutch(top: Cuboid, joinery: Joinery, random: Random) -> SolidParts:
    """Shelves that stand along the back of the top."""
    space = top.slab("high", -random.uniform(0.15, 0.7)).slab("rear", random.uniform(0.18, 0.28)).shrink(x=0.01)
    inside = space.shrink(x=joinery.board)
    yield from boards("vertical_side_panel", space.slabs("x", joinery.board))
    yield from boards(
        "shelf", [inside.slab("high", joinery.board), *inside.dividers("y", int(space.height > 0.45), 0.018)]
    )
    if random.random() < 0.6:
        yield "back_panel", inside.slab("rear", 0.008).solid()


def _short_legs(below: Cuboid, random: Random) -> SolidParts:
    """Legs under a case, or feet or casters if there is little room."""
    stock, thickness = LegStyle.draw(random), random.uniform(0.03, 0.05)
    has_casters = 0.05 < below.height < 0.1 and random.random() < 0.35
    for x, _, z in (post.centre for post in below.shrink(x=0.01, z=0.01).corner_posts(thickness)):
        if has_casters:
            yield "caster", joined(caster(x, z, below.high, random))
        else:
            yield "leg" if below.height > 0.1 else "foot", stock.leg((x, below.high, z), (x, 0, z), thickness)
