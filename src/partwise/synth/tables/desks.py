"""Tables built from panels: pedestal desks, panel-ended tables, and tops on small cabinets."""

from dataclasses import replace
from random import Random

from partwise.synth.casework.carcass import Layout, boards, carcass, columns, drawers, rows
from partwise.synth.casework.joinery import Joinery
from partwise.synth.casework.space import Space
from partwise.synth.labelling import Pieces
from partwise.synth.solids import Solid, joined, slab
from partwise.synth.supports import Stock, caster
from partwise.synth.tables.aproned import table_joinery
from partwise.synth.tables.stance import Stance
from partwise.synth.tables.tops import Top


def pedestal_desk(top: Top, random: Random) -> Pieces:
    """One pedestal or two, on the floor or hung between legs, with the pedestal on either hand."""
    hand = random.choice([1, 1, -1])
    for label, solids in _right_handed_desk(top, random):
        yield label, [solid.scaled((hand, 1, 1)) for solid in ([solids] if isinstance(solids, Solid) else solids)]


def panel_table(top: Top, random: Random) -> Pieces:
    """Two end panels, with a modesty panel for a desk, or else with shelves between them."""
    joinery, space = table_joinery(random), top.below(random.choice([0, 0.01, 0.04]))
    thickness = joinery.board * random.choice([1, 1, 2])
    between = space.less(x=thickness)
    yield from top.pieces(random)
    yield from boards("vertical_side_panel", space.edges("x", thickness))
    if space.high > 0.6 and space.depth > 0.45:
        yield from _modesty_panel(between, joinery, random)
        yield from _over_knees(between, joinery, random)
        if random.random() < 0.2:
            yield from _hutch(top.space, joinery, random)
        return
    lowest = between.less(low=random.uniform(0, 0.08)).edge("low", thickness)
    room = between.but(low=lowest.high)
    yield "bottom_panel", lowest.solid()
    yield from boards("shelf", room.spaced("y", random.randint(0, 1), joinery.board))
    yield from boards("vertical_divider_panel", room.spaced("x", random.randint(0, 2) * (space.high < 0.6), thickness))


def cabinet_table(top: Top, random: Random) -> Pieces:
    """A bedside, coffee or console table whose top overhangs a case on legs or feet."""
    joinery, space = table_joinery(random), top.below(random.uniform(0.012, 0.04))
    lift = random.uniform(0.15 if space.high > 0.7 else 0.1, 0.55) * space.high
    bay = random.choice([rows(["empty", "drawer"], (2, 1)), rows(["door", "drawer"], (2.5, 1)), drawers(2, random)])
    if space.high - lift < 0.3:
        bay = "drawer"
    count = max(1, round(space.width / 0.55))
    layout = columns([bay, random.choice([bay, "empty"]), bay][:count])
    yield from top.pieces(random)
    if lift > 0.12 and random.random() < 0.6:
        stance = replace(Stance.draw(random, space), is_cabriole=False)
        yield from stance.legs(random, block=space.high - lift)
        body = space.less(x=0.7 * stance.thickness, z=0.005, low=lift)
        yield from carcass(body, layout, replace(joinery, inset=True), random, top=False)
    else:
        yield from carcass(space.less(low=lift), layout, joinery, random, top=False)
        yield from _stumps(space.but(high=lift), random)


def bedside_table(top: Top, random: Random) -> Pieces:
    """A small case that reaches the floor, or nearly."""
    joinery, space = table_joinery(random), top.below(random.choice([0, 0.01, 0.02, 0.03]))
    lift, footing = random.uniform(0.03, 0.08), random.choice(["kick", "plinth", "stumps"])
    stack = drawers(random.choice([2, 2, 3]), random)
    layout = random.choice([stack, stack, rows(["empty", "drawer"], (2, 1)), rows(["door", "drawer"], (2.5, 1))])
    yield from top.pieces(random)
    yield from _pedestal(space.less(low=lift), layout, footing, joinery, random)


def _pedestal(space: Space, layout: Layout, footing: str | None, joinery: Joinery, random: Random) -> Pieces:
    """A case, and what fills the gap between it and the floor."""
    back, kick = random.choice([0.006, joinery.board]), space.low * (footing == "kick")
    yield from carcass(space, layout, joinery, random, top=random.random() < 0.2, back=back, kick=kick)
    below = space.edge("low", -space.low)
    if footing == "kick":
        yield "vertical_front_panel", below.less(x=joinery.board, front=0.01).edge("front", joinery.board).solid()
    elif footing == "plinth":
        yield "bottom_panel", below.less(x=0.02, z=0.02).solid()
    elif footing:
        yield from _stumps(below, random)


def _right_handed_desk(top: Top, random: Random) -> Pieces:
    joinery, space = table_joinery(random), top.below(random.choice([0, 0.01, 0.025, 0.05]))
    is_double = space.width > 1.25 and random.random() < 0.5
    has_legs = random.random() < 0.25
    breadth = min(random.uniform(0.3, 0.52), (0.29 if is_double else 0.42) * space.width)
    has_return = not is_double and not has_legs and random.random() < 0.2
    if has_return:
        yield from _return(top.space, space, joinery, random)
    else:
        yield from top.pieces(random)
    if has_legs:
        stance = replace(Stance.draw(random, space), is_cabriole=False)
        lift = random.uniform(0.15, 0.6) * space.high
        yield from stance.legs(random, block=space.high - lift)
        space = space.less(x=0.8 * stance.thickness, z=0.005)
    else:
        lift = random.choice([0, 0.03, 0.06, 0.09])

    footing = None if has_legs or not lift else random.choice(["kick", "kick", "plinth", "stumps"])
    layout = _pedestal_layout(space.high - lift, random)
    for pedestal in space.less(low=lift).edges("x", breadth)[not is_double :]:
        yield from _pedestal(pedestal, layout, footing, joinery, random)
        if random.random() < 0.35:
            layout = _pedestal_layout(space.high - lift, random)

    knees = space.less(right=breadth, left=breadth * is_double)
    if not is_double and not has_legs and not has_return and random.random() < 0.3:
        yield from Stance.draw(random, space).legs(random, sides=(-1,))
        yield "tabletop_connector", knees.edge("left", 0.025).edge("high", 0.05).less(z=0.02).solid()
    elif not is_double:
        end = knees.edge("left", joinery.board)
        yield (
            ("tabletop_connector", end.edge("high", 0.07).solid()) if has_legs else ("vertical_side_panel", end.solid())
        )
        knees = knees.less(left=joinery.board)
    yield from _modesty_panel(knees.less(low=lift * has_legs), joinery, random)
    if not has_return:
        yield from _over_knees(knees, joinery, random)
    if random.random() < 0.08:
        yield from _hutch(top.space, joinery, random)


def _pedestal_layout(height: float, random: Random) -> Layout:
    layouts = [
        drawers(max(1, round(height / random.uniform(0.15, 0.25))), random),
        rows(["door", "drawer"], (3, 1)),
        "door",
        rows([random.choice(["door", drawers(2, random)]), "empty"], (3, 1)),
        rows(["shelves", "drawer"], (3, 1)),
        "shelves",
    ]
    return layouts[0] if height < 0.45 else random.choices(layouts, [10, 2.5, 1.5, 1.5, 1, 1])[0]


def _return(top: Space, space: Space, joinery: Joinery, random: Random) -> Pieces:
    """An L-shaped top, whose wing comes forward on the left."""
    inner, reach = top.left + min(random.uniform(0.4, 0.6), 0.4 * top.width), top.front + random.uniform(0.4, 0.9)
    if random.random() < 0.5:
        outline = [(top.left, top.rear), (top.right, top.rear), (top.right, top.front), (inner + 0.1, top.front)]
        outline += [(inner, top.front + 0.1), (inner, reach), (top.left, reach)]
        yield "tabletop_surface", slab(outline, "y", top.low, top.high)
    else:
        yield from boards("tabletop_surface", (top, top.but(right=inner, rear=top.front, front=reach)))
    wing = space.but(right=inner, rear=space.front, front=reach - 0.01)
    yield "vertical_side_panel", wing.edge("front", joinery.board).solid()
    yield "back_panel", wing.edge("left", joinery.board).less(low=0.3, front=joinery.board).solid()


def _modesty_panel(knees: Space, joinery: Joinery, random: Random) -> Pieces:
    """A back that hangs from the top is a panel. A board that floats between the supports is a stretcher."""
    back = knees.less(rear=random.choice([0, 0, 0.06])).edge("rear", joinery.board)
    kind = random.choices(["panel", "stretcher", None], [6, 1.5, 2])[0]
    if kind == "panel":
        yield "back_panel", back.less(low=random.choice([0, 0.25, 0.4, 0.6]) * back.height).solid()
    elif kind:
        board = back.less(high=random.uniform(0.2, 0.5) * back.height)
        yield "bar_stretcher", board.edge("high", random.uniform(0.1, 0.3) * back.height).solid()


def _over_knees(knees: Space, joinery: Joinery, random: Random) -> Pieces:
    kind = random.choices(["drawer", "tray", "shelf", None], [3, 2.5, 0.7, 4])[0]
    room = knees.edge("high", random.uniform(0.08, 0.13)).less(rear=0.2 * knees.depth)
    if kind == "drawer":
        for cell in room.split("x", [1] * (1 + (room.width > 1)), 0.004):
            yield from joinery.drawer(cell.edge("front", joinery.board).less(y=0.002), cell, random)
    elif kind == "tray":
        room = room.less(x=max(0, room.width - 0.8) / 2).edge("front", min(0.38, room.depth))
        travel = random.choice([0, random.uniform(0.05, 0.25)])
        tray = room.less(x=0.015, front=-travel, rear=travel).edge("low", joinery.board)
        yield "keyboard_tray", [own.solid() for own in (tray, *room.edges("x", 0.015))]
    elif kind:
        yield "shelf", room.edge("low", joinery.board).solid()


def _hutch(top: Space, joinery: Joinery, random: Random) -> Pieces:
    """Shelves that stand along the back of the top."""
    space = top.edge("high", -random.uniform(0.15, 0.7)).edge("rear", random.uniform(0.18, 0.28)).less(x=0.01)
    inside = space.less(x=joinery.board)
    yield from boards("vertical_side_panel", space.edges("x", joinery.board))
    yield from boards(
        "shelf", [inside.edge("high", joinery.board), *inside.spaced("y", int(space.height > 0.45), 0.018)]
    )
    if random.random() < 0.6:
        yield "back_panel", inside.edge("rear", 0.008).solid()


def _stumps(below: Space, random: Random) -> Pieces:
    """Legs under a case, or feet or casters if there is little room."""
    stock, thickness = Stock.draw(random), random.uniform(0.03, 0.05)
    has_casters = 0.05 < below.height < 0.1 and random.random() < 0.35
    for x, _, z in (post.middle for post in below.less(x=0.01, z=0.01).corners(thickness)):
        if has_casters:
            yield "caster", joined(caster(x, z, below.high, random))
        else:
            yield "leg" if below.height > 0.1 else "foot", stock.leg((x, below.high, z), (x, 0, z), thickness)
