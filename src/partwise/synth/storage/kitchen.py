"""Kitchen cabinets as makers' catalogues model them: with face frames, or frameless."""

from dataclasses import replace
from random import Random

from partwise.synth.casework.carcass import Layout, Split, boards, carcass, columns, drawers, furnish, rows
from partwise.synth.casework.joinery import VENEER, Joinery
from partwise.synth.casework.space import Space
from partwise.synth.labelling import Pieces
from partwise.synth.storage.trim import feet, plinth, worktop

_WALL_HANGING_HEIGHT = 1.4


def framed_base(random: Random) -> Pieces:
    """A base or a tall cabinet over a toe kick. Most are open at the top, for a worktop that is not modelled."""
    joinery, is_tall = _framed_joinery(random), random.random() < 0.12
    toe, recess, wall = random.uniform(0.09, 0.12), random.uniform(0.06, 0.085), random.uniform(0.009, 0.016)
    height = random.uniform(2, 2.4) if is_tall else random.uniform(0.72, 0.9)
    space = Space.centred(random.uniform(0.23, 0.9 if is_tall else 1.2), toe, height, random.uniform(0.42, 0.62))
    shell = space.less(x=0.006, front=joinery.board)
    inside = shell.less(x=wall, rear=0.024, low=joinery.frame)

    # The notch for the toe kick leaves each side as a board with a narrow strip in front of it.
    is_cut = random.random() < 0.8
    for side in shell.edges("x", wall):
        lengths = [side.less(front=recess), side.edge("front", recess)] if is_cut else [side]
        yield "vertical_side_panel", [length.solid() for length in lengths]
    footing = shell.but(low=0, high=toe).less(front=recess)
    ends = footing.less(x=wall, high=-0.02).edges("z", wall)
    yield "panel_base", [own.solid() for own in footing.edges("x", wall) + ends]
    yield "bottom_panel", inside.edge("low", -random.choice([VENEER, 0.006, wall])).solid()
    yield from _back(inside.less(low=-0.015, high=0.03), random)
    yield "frame_horizontal_bar", inside.but(rear=shell.rear).edge("rear", 0.019).edge("high", 0.076).solid()
    if is_tall:
        yield "top_panel", inside.less(high=0.02).edge("high", wall).solid()
    elif random.random() < 0.65:
        yield from boards("frame_horizontal_bar", inside.less(high=0.018).edge("high", wall).edges("x", 0.076))
    layout = _tall_layout(random) if is_tall else _base_layout(space.width, random)
    yield from _face_frame(space, inside.rear, layout, joinery, random)
    if not is_tall and random.random() < 0.12:
        yield from worktop(space, random)


def framed_wall(random: Random) -> Pieces:
    joinery, wall = _framed_joinery(random), random.uniform(0.009, 0.016)
    space = _wall_space(random)
    shell = space.less(x=0.006, front=joinery.board)
    inside = shell.less(x=wall, y=random.uniform(0.015, 0.025), rear=0.02)
    is_sheeted = random.random() < 0.5
    yield from boards("vertical_side_panel", shell.edges("x", wall))
    for label, panel in zip(("bottom_panel", "top_panel"), inside.edges("y", wall), strict=True):
        yield label, [sheet.solid() for sheet in (panel.edges("y", VENEER) if is_sheeted else [panel])]
    yield from _back(inside, random)
    yield from _hanging_rails(shell.less(x=wall).edge("rear", 0.016), random)
    layout = columns(["door"] * (2 if space.width > 0.65 and random.random() < 0.6 else 1))
    yield from _face_frame(space, inside.rear, layout, joinery, random)


def frameless(random: Random) -> Pieces:
    """A wall, base or tall box with overlaid fronts, often with rails behind a back that is set in."""
    kind = random.choices(["wall", "base", "tall"], [8, 7, 5])[0]
    joinery = replace(
        Joinery.draw(random),
        board=random.uniform(0.016, 0.02),
        inset=False,
        reveal=0.001,
        hinges=False,
        hollow=random.random() < 0.08,
        banded=random.random() < 0.55,
        open_share=0.4 * (random.random() < 0.06),
    )
    if random.random() < 0.55:
        joinery = replace(joinery, face="slab", handle_kind=random.choice(["bar", "staple", "staple", "square"]))
    lift = random.uniform(0.09, 0.15) * (kind != "wall" and random.random() < 0.45)
    if kind == "wall":
        space = _wall_space(random)
        grid = rows([columns(["door"] * 2)] * 2) if space.height > 0.6 and space.width > 0.6 else "door"
        layout = random.choice(["door"] * 4 + [grid, rows(["door"] * 2) if space.height > 0.7 else "shelves"])
    elif kind == "base":
        space = Space.centred(
            random.uniform(0.3, 1.1), lift, lift + random.uniform(0.45, 0.8), random.uniform(0.4, 0.6)
        )
        layout = _base_layout(space.width, random)
    else:
        space = Space.centred(random.uniform(0.3, 1), lift, random.uniform(1.2, 2.3), random.uniform(0.33, 0.62))
        layout = _tall_layout(random)

    is_railed, has_top = random.random() < 0.6, kind != "base" or random.random() < 0.55
    inside = space.less(x=joinery.board, y=joinery.board)
    yield from carcass(space, layout, joinery, random, top=has_top, back=0.006, back_setin=0.016 * is_railed)
    if is_railed:
        yield from _hanging_rails(inside.edge("rear", 0.016), random)
    if not has_top:
        yield from boards("frame_horizontal_bar", inside.edge("high", -joinery.board).edges("z", 0.08))
    if lift:
        yield from (plinth if random.random() < 0.7 else feet)(space.but(low=0, high=lift).less(front=0.05), random)
    if kind == "base" and random.random() < 0.4:
        yield from worktop(space, random)


def _framed_joinery(random: Random) -> Joinery:
    frame = random.uniform(0.035, 0.045)
    joinery = Joinery.draw(random)
    return replace(
        joinery,
        board=0.019,
        frame=frame,
        face=random.choices(["nine_piece", "raised", "five_piece", "slab", "routed"], [5, 3, 3, 2, 1])[0],
        inset=random.random() < 0.06,
        reveal=random.choice([0.003, 0.006, 0.012]),
        drawer_body="boards" if random.random() < 0.75 else "none",
        handles_lie_flat=random.random() < 0.45,
        grips_midway=False,
        lined_fronts=True,
        slides=False,
        hinges=False,
        banded=False,
        hollow=random.random() < 0.35,
        open_share=0.4 * (random.random() < 0.05),
    )


def _wall_space(random: Random) -> Space:
    top = _WALL_HANGING_HEIGHT + random.uniform(0.3, 1.1)
    return Space.centred(
        random.uniform(0.25, 1), _WALL_HANGING_HEIGHT, top, random.choice([0.3, 0.32, 0.35, 0.38, 0.55])
    )


def _base_layout(width: float, random: Random) -> Layout:
    across = 2 if width > 0.7 and random.random() < 0.6 else 1
    doors, shares = columns(["door"] * across), (random.uniform(3.5, 5), 1)
    layouts = [
        rows([doors, columns(["drawer"] * across)], shares),
        rows([doors, "false_front"], shares),
        drawers(random.randint(2, 4), random),
        doors,
    ]
    return random.choices(layouts, [5, 3 if width > 0.55 else 0.3, 3, 2])[0]


def _tall_layout(random: Random) -> Layout:
    layouts = [
        "door",
        rows(["door", "door"], (random.uniform(1, 2.5), 1)),
        rows([drawers(random.randint(2, 3), random), "door"], (1, random.uniform(1.2, 2.5))),
        rows([random.choice(["door", "empty"]), "drawer", "shelves", "door"], (3, 1, 4, 4)),
    ]
    return random.choices(layouts, [3, 4, 1.5, 1.5])[0]


def _face_frame(space: Space, rear: float, layout: Layout, joinery: Joinery, random: Random) -> Pieces:
    bars = space.edge("front", joinery.board).rim(joinery.frame, "z")
    yield from boards("frame_vertical_bar", bars[:2])
    yield from boards("frame_horizontal_bar", bars[2:])
    opening = space.less(x=joinery.frame, y=joinery.frame).but(rear=rear)
    margin = 1.5 * joinery.reveal
    yield from furnish(layout, opening, space.less(x=margin, y=margin), replace(joinery, hollow=True), random)
    # Shelves span the whole carcass, behind the frame.
    cupboard = opening.less(x=0.014 - joinery.frame, front=joinery.board + random.choice([0, 0, 0.35]) * space.depth)
    lowest = layout
    if isinstance(layout, Split) and layout.axis == "y":
        lowest, cupboard = layout.cells[0], cupboard.split("y", layout.shares, joinery.frame)[0]
    if not joinery.hollow and lowest in ("door", columns(["door"] * 2)):
        yield from boards("shelf", cupboard.spaced("y", max(round(cupboard.height / 0.29) - 1, 0), joinery.board))


def _back(inside: Space, random: Random) -> Pieces:
    """A thin back, which may bear the maker's plate."""
    panel = inside.edge("rear", -0.005)
    sheets = panel.edges("z", VENEER) if random.random() < 0.25 else [panel]
    if random.random() < 0.4:
        sheets.append(panel.edge("rear", -VENEER).edge("left", min(0.22, panel.width)).edge("low", 0.07))
    yield "back_panel", [sheet.solid() for sheet in sheets]


def _hanging_rails(behind: Space, random: Random) -> Pieces:
    breadth = min(random.uniform(0.06, 0.11), 0.25 * behind.width, 0.25 * behind.height)
    axis, label = ("y", "frame_horizontal_bar") if random.random() < 0.8 else ("x", "frame_vertical_bar")
    start, end = behind.span(axis)
    yield from boards(label, behind.edges(axis, breadth) + behind.spaced(axis, int(end - start > 0.85), breadth))
