"""Tables on four legs with drawers in the apron: writing desks, consoles and bedside tables."""

from dataclasses import replace
from random import Random

from partwise.synth.casework.carcass import boards
from partwise.synth.casework.joinery import Joinery
from partwise.synth.casework.space import Space
from partwise.synth.labelling import Pieces
from partwise.synth.solids import joined
from partwise.synth.tables.stance import Stance
from partwise.synth.tables.tops import Top, drop_leaves


def table_joinery(random: Random) -> Joinery:
    """A table's drawer is one part, handle and all, and is often modelled pulled out."""
    joinery = Joinery.draw(random)
    return replace(
        joinery,
        face=joinery.face if random.random() < 0.45 else "slab",
        handle_kind=joinery.handle_kind if random.random() < 0.75 else "knob",
        handle_length=min(joinery.handle_length, random.uniform(0.08, 0.25)),
        drawer_in_one_part=True,
        banded=False,
        open_share=random.choice([0, 0, 0.5]),
    )


def drawers_in_apron(top: Top, random: Random) -> Pieces:
    has_leaves = random.random() < 0.04
    yield from drop_leaves(top, random) if has_leaves else top.pieces(random)
    stance = Stance.draw(random, top.below(random.choice([0, 0.015, 0.03, 0.05])))
    joinery = replace(table_joinery(random), inset=random.random() < 0.75, board=random.uniform(0.014, 0.022))
    tiers = random.choice([1, 1, 2]) if stance.space.width < 0.7 else 1
    drop = min(tiers * random.uniform(0.09, 0.19), 0.5 * stance.space.high)
    yield from stance.legs(random, block=drop + 0.01)

    leg, board = stance.thickness, min(joinery.board, 0.7 * stance.thickness)
    setback = random.uniform(0, 0.5) * (leg - board)
    apron = stance.space.edge("high", drop)
    ends, faces = apron.less(x=setback, z=leg), apron.less(x=leg, z=setback)
    is_arched = random.random() < 0.15
    for end in ends.edges("x", board):
        yield "vertical_side_panel", end.less(low=-0.03).arched(0.03) if is_arched else end.solid()
    yield "back_panel", faces.edge("rear", board).solid()
    yield from _front(faces.less(rear=board), tiers, joinery, random)

    extra = random.choices([None, "shelf", "stretchers"], [5, 3, 1.5])[0]
    if extra == "shelf":
        yield from stance.shelf(stance.lift + random.uniform(0.15, 0.35) * apron.low, random)
    elif extra:
        yield from stance.stretchers(random)


def _front(room: Space, tiers: int, joinery: Joinery, random: Random) -> Pieces:
    """Drawers between rails, in holes cut through a front apron, or filling the whole front."""
    kind = random.choices(["rails", "pierced", "bare"], [5, 3, 2])[0]
    board, rail = joinery.board, min(random.uniform(0.012, 0.025), 0.18 * room.height)
    count = max(1, min(round(room.width / random.uniform(0.35, 0.75)), 4))
    shares = (1, random.choice([1, 1.8]), 1) if count == 3 else [1] * count
    margin = random.uniform(0.02, 0.2 if count == 1 else 0.06) * room.width * (kind == "pierced")
    opening = room.less(x=margin, y=rail * (kind != "bare"))
    bays = opening.split("x", shares, board)
    dividers = [bay.edge("right", -board) for bay in bays[:-1]]

    has_floor = random.random() < 0.35
    if has_floor:
        yield "bottom_panel", room.less(front=board * (kind != "rails")).edge("low", 0.7 * rail).solid()
    if kind == "pierced":
        stiles = [*opening.edges("x", -margin), *dividers]
        strips = [own.edge("front", board).solid() for own in (*room.edges("y", rail), *stiles)]
        yield "vertical_front_panel", joined(strips)
    elif kind == "rails":
        lower, upper = room.edge("front", random.uniform(0.02, 0.07)).edges("y", rail)
        yield "tabletop_connector", upper.solid()
        if not has_floor:
            yield "bar_stretcher", lower.solid()
    yield from boards("vertical_divider_panel", (own.less(front=board * (kind == "pierced")) for own in dividers))

    has_runners, has_kickers = not has_floor and random.random() < 0.55, random.random() < 0.3
    blank = 1 if count == 3 and random.random() < 0.2 else None
    for place, bay in enumerate(bays):
        if place == blank:
            yield "vertical_front_panel", bay.edge("front", board).solid()
            continue
        guides = bay.less(front=board).edges("x", 0.022)
        if has_runners:
            yield from boards("bar_stretcher", (guide.edge("low", -rail) for guide in guides))
        if has_kickers and kind != "bare":
            yield from boards("tabletop_connector", (guide.edge("high", -rail) for guide in guides))
        for cell in bay.split("y", [1] * tiers, 0.004):
            face = cell.edge("front", board).less(x=joinery.reveal, y=joinery.reveal)
            yield from joinery.drawer(face if joinery.inset else cell.edge("front", -board), cell, random)
