"""Seeded storage furniture with true parts, labelled as PartNet labels it.

`make_storage` draws a style. Each style's function chooses a size and a layout for `casework` to build: kitchen
cabinets as makers' catalogues model them, then free-standing case furniture, then racks and corner units. The layouts,
frames, bases and tops that the styles share come last.
"""

from random import Random

import numpy as np

from partwise.parts import Example
from partwise.synth import casework
from partwise.synth.casework import Cuboid, Joinery, Layout, boards, carcass, columns, drawer_stack, rows
from partwise.synth.generation import SolidParts, assemble_example, choose, limit_solid_count
from partwise.synth.solids import bar, extrude, joined, revolve, unit_circle
from partwise.synth.supports import LegStyle, caster

_WALL_HANGING_HEIGHT = 1.4
_TERMINALS_BY_BRANCH = {
    "": ("cabinet_door", "countertop", "shelf"),
    "cabinet_base/": ("foot_base", "panel_base"),
    "drawer/": ("handle",),
    "drawer/drawer_box/": ("drawer_back", "drawer_bottom", "drawer_front", "drawer_side"),
}
_BRANCH_BY_TERMINAL = {word: branch for branch, words in _TERMINALS_BY_BRANCH.items() for word in words}


def make_storage(seed: int) -> Example:
    """A kitchen cabinet, a piece of case furniture or a shelving unit."""
    random = Random(seed)
    percentages = {
        _framed_base_cabinet: 17,
        _framed_wall_cabinet: 7,
        _frameless_cabinet: 21,
        _wardrobe: 9,
        _chest_of_drawers: 11,
        _sideboard: 10,
        _bookcase: 11,
        _glazed_cabinet: 3,
        _filing_cabinet: 2,
        _hutch: 3,
        _shelving_rack: 3,
        _corner_unit: 3,
    }
    parts = limit_solid_count(choose(random, percentages)(random))
    labelled = ((_BRANCH_BY_TERMINAL.get(word, "cabinet_frame/") + word, solids) for word, solids in parts)
    return assemble_example("storage_furniture/cabinet", labelled, f"storage_{seed}")


def _framed_base_cabinet(random: Random) -> SolidParts:
    """A base or a tall cabinet over a toe kick. Most are open at the top, for a worktop that is not modelled."""
    joinery, is_tall = _framed_joinery(random), random.random() < 0.12
    toe, recess, wall = random.uniform(0.09, 0.12), random.uniform(0.06, 0.085), random.uniform(0.009, 0.016)
    height = random.uniform(2, 2.4) if is_tall else random.uniform(0.72, 0.9)
    space = Cuboid.centred(random.uniform(0.23, 0.9 if is_tall else 1.2), toe, height, random.uniform(0.42, 0.62))
    shell = space.shrink(x=0.006, front=joinery.board)
    inside = shell.shrink(x=wall, rear=0.024, low=joinery.frame)

    # The notch for the toe kick leaves each side as a board with a narrow strip in front of it.
    is_cut = random.random() < 0.8
    for side in shell.slabs("x", wall):
        lengths = [side.shrink(front=recess), side.slab("front", recess)] if is_cut else [side]
        yield "vertical_side_panel", [length.solid() for length in lengths]
    footing = shell.with_bounds(low=0, high=toe).shrink(front=recess)
    ends = footing.shrink(x=wall, high=-0.02).slabs("z", wall)
    yield "panel_base", [board.solid() for board in footing.slabs("x", wall) + ends]
    yield "bottom_panel", inside.slab("low", -random.choice([casework.VENEER, 0.006, wall])).solid()
    yield from _back_panel(inside.shrink(low=-0.015, high=0.03), random)
    yield "frame_horizontal_bar", inside.with_bounds(rear=shell.rear).slab("rear", 0.019).slab("high", 0.076).solid()
    if is_tall:
        yield "top_panel", inside.shrink(high=0.02).slab("high", wall).solid()
    elif random.random() < 0.65:
        yield from boards("frame_horizontal_bar", inside.shrink(high=0.018).slab("high", wall).slabs("x", 0.076))
    layout = _tall_layout(random) if is_tall else _base_layout(space.width, random)
    yield from _face_frame(space, inside.rear, layout, joinery, random)
    if not is_tall and random.random() < 0.12:
        yield from _worktop(space, random)


def _framed_wall_cabinet(random: Random) -> SolidParts:
    joinery, wall = _framed_joinery(random), random.uniform(0.009, 0.016)
    space = _wall_cabinet_bounds(random)
    shell = space.shrink(x=0.006, front=joinery.board)
    inside = shell.shrink(x=wall, y=random.uniform(0.015, 0.025), rear=0.02)
    is_sheeted = random.random() < 0.5
    yield from boards("vertical_side_panel", shell.slabs("x", wall))
    for label, panel in zip(("bottom_panel", "top_panel"), inside.slabs("y", wall), strict=True):
        yield label, [sheet.solid() for sheet in (panel.slabs("y", casework.VENEER) if is_sheeted else [panel])]
    yield from _back_panel(inside, random)
    yield from _hanging_rails(shell.shrink(x=wall).slab("rear", 0.016), random)
    layout = columns(["door"] * (2 if space.width > 0.65 and random.random() < 0.6 else 1))
    yield from _face_frame(space, inside.rear, layout, joinery, random)


def _frameless_cabinet(random: Random) -> SolidParts:
    """A wall, base or tall box with overlaid fronts, often with rails behind a back that is set in."""
    kind = choose(random, {"wall": 8, "base": 7, "tall": 5})
    joinery = Joinery(random)
    joinery.inset = joinery.hinges = False
    joinery.board, joinery.reveal = random.uniform(0.016, 0.02), 0.001
    joinery.hollow, joinery.banded = random.random() < 0.08, random.random() < 0.55
    joinery.open_probability = 0.4 * (random.random() < 0.06)
    if random.random() < 0.55:
        joinery.face, joinery.handle_kind = "slab", random.choice(["bar", "staple", "staple", "square"])
    lift = random.uniform(0.09, 0.15) * (kind != "wall" and random.random() < 0.45)
    if kind == "wall":
        space = _wall_cabinet_bounds(random)
        grid = rows([columns(["door"] * 2)] * 2) if space.height > 0.6 and space.width > 0.6 else "door"
        layout = random.choice(["door"] * 4 + [grid, rows(["door"] * 2) if space.height > 0.7 else "shelves"])
    elif kind == "base":
        width, height = random.uniform(0.3, 1.1), random.uniform(0.45, 0.8)
        space = Cuboid.centred(width, lift, lift + height, random.uniform(0.4, 0.6))
        layout = _base_layout(space.width, random)
    else:
        space = Cuboid.centred(random.uniform(0.3, 1), lift, random.uniform(1.2, 2.3), random.uniform(0.33, 0.62))
        layout = _tall_layout(random)

    is_railed, has_top = random.random() < 0.6, kind != "base" or random.random() < 0.55
    inside = space.shrink(x=joinery.board, y=joinery.board)
    yield from carcass(space, layout, joinery, random, top=has_top, back=0.006, back_inset=0.016 * is_railed)
    if is_railed:
        yield from _hanging_rails(inside.slab("rear", 0.016), random)
    if not has_top:
        yield from boards("frame_horizontal_bar", inside.slab("high", -joinery.board).slabs("z", 0.08))
    if lift:
        base = _plinth if random.random() < 0.7 else _feet
        yield from base(space.with_bounds(low=0, high=lift).shrink(front=0.05), random)
    if kind == "base" and random.random() < 0.4:
        yield from _worktop(space, random)


def _wardrobe(random: Random) -> SolidParts:
    bays = choose(random, {1: 5, 2: 3, 3: 2})
    width = random.uniform(0.5, 1.2) if bays == 1 else bays * random.uniform(0.42, 0.95)
    over_drawers = rows([drawer_stack(random.randint(1, 3), random), "door"], (1, random.uniform(2.5, 4.5)))
    hanging = random.choice(["door", "door", over_drawers, rows(["door", "door"], (4, 1))])
    middle = random.choice([hanging, hanging, over_drawers, "shelves"])
    layout = "sliding" if width > 1 and random.random() < 0.25 else columns([hanging, middle, hanging][:bays])
    space = Cuboid.centred(width, 0, random.uniform(1.7, 2.35), random.uniform(0.45, 0.65))
    return _freestanding_case(space, layout, Joinery(random), random)


def _chest_of_drawers(random: Random) -> SolidParts:
    """From a bedside box of two drawers to a tallboy or a double dresser."""
    count, across = random.choice([2, 2, 3, 3, 3, 4, 4, 5, 6]), choose(random, {1: 7, 2: 3, 3: 0.5})
    across = min(across, 10 // count)
    layout = columns([drawer_stack(count, random)] * across)
    if across == 1 and random.random() < 0.35:
        upper = random.choice([columns(["drawer"] * 2), "empty", "drawer"])
        stack = drawer_stack(count - 1, random)
        lower = random.choice(["door", stack]) if count < 4 else stack
        layout = rows([lower, upper], (1.3 * (count - 1), 1))
    width = across * random.uniform(0.38, 1 if across == 1 and count > 2 else 0.7)
    space = Cuboid.centred(width, 0, 0.1 + count * random.uniform(0.17, 0.25), random.uniform(0.35, 0.52))
    return _freestanding_case(space, layout, Joinery(random), random)


def _sideboard(random: Random) -> SolidParts:
    """A sideboard or, when it is low, a television stand."""
    is_low = random.random() < 0.45
    height = random.uniform(0.42, 0.62) if is_low else random.uniform(0.7, 1.05)
    space = Cuboid.centred(random.uniform(0.9, 2.1), 0, height, random.uniform(0.35, 0.55))
    return _freestanding_case(space, _sideboard_layout(space, random), Joinery(random), random)


def _bookcase(random: Random) -> SolidParts:
    """Open shelves, cubes or staggered compartments, of which a few may be closed."""
    kind = choose(random, {"shelves": 5, "cubes": 4, "staggered": 1})
    joinery, tiers, across = Joinery(random), random.randint(2, 5), random.choice([1, 1, 2, 2, 3, 4])
    pitch = random.uniform(0.3, 0.42)
    width = across * pitch
    if kind == "shelves":
        bay = random.choice(["shelves", "shelves", rows([random.choice(["door", "drawer"]), "shelves"], (1, 2.5))])
        bays = random.choice([1, 1, 1, 2, 3])
        layout, width, tiers = columns([bay] * bays), bays * random.uniform(0.4, 0.95), tiers + 1
    elif kind == "cubes":
        closed = random.choice([0, 0, 0.3])
        cubes = [["door" if random.random() < closed else "empty" for _ in range(across)] for _ in range(tiers)]
        layout, joinery.inset = rows([columns(tier) for tier in cubes]), True
    else:
        widths = [[random.uniform(1, 2.5) for _ in range(across + 1)] for _ in range(tiers)]
        layout, width = rows([columns(["empty"] * len(tier), tier) for tier in widths]), width + 2 * pitch
    space = Cuboid.centred(width, 0, tiers * pitch, random.uniform(0.24, 0.42))
    back_probability, plain = (0.8, 0.3) if kind == "shelves" else (0.4, 0.8)
    return _freestanding_case(space, layout, joinery, random, has_back=random.random() < back_probability, plain=plain)


def _glazed_cabinet(random: Random) -> SolidParts:
    layout = random.choice(["door", rows(["door", "door"], (1, 2)), rows([drawer_stack(2, random), "door"], (1, 3))])
    space = Cuboid.centred(random.uniform(0.45, 1.2), 0, random.uniform(1.1, 2.1), random.uniform(0.3, 0.45))
    joinery = Joinery(random)
    joinery.face, joinery.hollow = "glazed", False
    return _freestanding_case(space, layout, joinery, random)


def _filing_cabinet(random: Random) -> SolidParts:
    count = random.randint(2, 5)
    width = random.choice([0.4, 0.47, 0.47, 0.8])
    space = Cuboid.centred(width, 0, count * random.uniform(0.27, 0.34), random.uniform(0.45, 0.7))
    joinery = Joinery(random)
    joinery.face, joinery.handle_height = "slab", 0.75
    return _freestanding_case(space, rows(["drawer"] * count), joinery, random, plain=0.6)


def _hutch(random: Random) -> SolidParts:
    """A shallow cupboard or shelves, on a sideboard."""
    joinery = Joinery(random)
    lower = Cuboid.centred(random.uniform(0.8, 1.6), 0.08, random.uniform(0.75, 0.9), random.uniform(0.42, 0.55))
    yield from carcass(lower, _sideboard_layout(lower, random), joinery, random, top=False)
    yield from random.choice([_plinth, _feet])(lower.slab("low", -lower.low), random)
    counter = lower.slab("high", -0.03)
    yield "countertop", counter.shrink(x=-0.02, front=-0.03).solid()
    upper = counter.slab("high", -random.uniform(0.9, 1.3)).slab("rear", random.uniform(0.26, 0.36))
    layout = random.choice(["shelves", "door", columns(["door", "shelves", "door"]), rows(["empty", "door"], (1, 2))])
    joinery.face = random.choice(["glazed", joinery.face])
    yield from carcass(upper, layout, joinery, random)
    if random.random() < 0.6:
        yield from _cornice(upper, random)


def _shelving_rack(random: Random) -> SolidParts:
    """Boards or slats between four posts, often on rails, and sometimes cross-braced."""
    space = Cuboid.centred(random.uniform(0.45, 1.5), 0, random.uniform(0.8, 2.1), random.uniform(0.28, 0.55))
    post, board = random.uniform(0.018, 0.05), random.uniform(0.012, 0.04)
    leg_style = LegStyle.draw(random, random.choice(["square", "square", "round"]))
    for x, _, z in (corner.centre for corner in space.corner_posts(post)):
        yield "frame_vertical_bar", leg_style.rung((x, 0, z), (x, space.high, z), post)
    stack = space.shrink(x=post / 2, z=post / 2, low=random.uniform(0.06, 0.15), high=random.choice([0, 0.05]))
    lowest, highest = stack.slabs("y", board)
    middle = stack.shrink(y=board).dividers("y", round(stack.height / random.uniform(0.33, 0.45)) - 1, board)
    rails, slats = random.choice([0, 2, 4]), random.choice([1, 1, 1, 4])
    for shelf in (lowest, *middle, highest):
        label = "top_panel" if shelf.high == space.high else "shelf"
        yield label, [slat.solid() for slat in shelf.split("z", [1] * slats, 0.015)]
        yield from boards("frame_horizontal_bar", shelf.slab("low", -0.03).rim(0.6 * post)[:rails])
    for x in (stack.left, stack.right) if random.random() < 0.2 else ():
        yield "frame_vertical_bar", bar((x, stack.low, stack.rear), (-x, stack.high, stack.rear), (0.015, 0.006))


def _corner_unit(random: Random) -> SolidParts:
    """Quadrant shelves between two backs, or a five-sided cabinet with a door across the corner."""
    joinery, is_open = Joinery(random), random.random() < 0.35
    size, board = random.uniform(0.3, 0.45) if is_open else random.uniform(0.6, 0.9), joinery.board
    lift, height = random.choice([0, 0.1]) * (not is_open), random.choice([0.7, 0.85, 1, 1.9])
    space, short = Cuboid(0, size, lift, height, 0, size), size * random.uniform(0.45, 0.62)
    curve = size * unit_circle(np.linspace(0, np.pi / 2, 9))
    outline = np.vstack([(0, 0), curve if is_open else [(size, 0), (size, short), (short, size), (0, size)]])

    levels = [*space.slabs("y", board), *space.dividers("y", round(space.height / 0.35) - 1, board)]
    bottom, top, *shelves = (extrude(outline, "y", level.low, level.high) for level in levels)
    parts = [("bottom_panel", bottom), ("top_panel", top), *(("shelf", shelf) for shelf in shelves)]
    parts += [("back_panel", space.slab(bound, -board).solid()) for bound in ("left", "rear")]
    if lift:
        parts.append(("panel_base", extrude(0.93 * outline, "y", 0, lift)))
    if not is_open:
        parts.append(("vertical_side_panel", space.slab("right", -board).with_bounds(front=short).solid()))
        parts.append(("vertical_side_panel", space.slab("front", -board).with_bounds(right=short).solid()))
        half, z = (size - short) / np.sqrt(2), (size + short) / np.sqrt(2)
        face = Cuboid(-half, half, lift, height, z, z + board)
        yield joinery.door(face, random.choice([-1, 1]), 0.7 * height, random)
    yield from ((label, solid.turned("y", -45)) for label, solid in parts)


def _freestanding_case(
    space: Cuboid, layout: Layout, joinery: Joinery, random: Random, *, has_back: bool = True, plain: float = 0.15
) -> SolidParts:
    """The carcass with a base and a top. `plain` is the probability that it is only a box."""
    back = random.choice([0.005, 0.01, joinery.board]) * has_back
    if random.random() < plain:
        yield from carcass(space, layout, joinery, random, back=back)
        return
    base = choose(random, {"plinth": 3, "feet": 4, "kick": 2.5, "posts": 1})
    is_low = space.height < 1.3
    lift = random.uniform(0.04, 0.11 if base in ("plinth", "kick") or not is_low else min(0.25, 0.35 * space.height))
    body, below = space.shrink(low=lift), space.with_bounds(high=lift)
    has_worktop = is_low and random.random() < 0.45
    has_top = not has_worktop or random.random() < 0.35
    yield from carcass(body, layout, joinery, random, top=has_top, back=back, kick=lift * (base == "kick"))
    if base == "kick":
        board = below.shrink(x=joinery.board, front=random.choice([0, 0.02])).slab("front", joinery.board)
        yield "frame_horizontal_bar", board.arched_solid(0.5 * lift) if random.random() < 0.25 else board.solid()
    elif base == "posts":
        post = joinery.board + random.uniform(0.015, 0.035)
        space = space.shrink(x=joinery.board - post, z=-0.004)
        yield from boards("frame_vertical_bar", space.corner_posts(post))
        for end in space.shrink(x=0.005, z=post, low=lift).slabs("x", post - joinery.board - 0.005):
            yield from boards("frame_horizontal_bar", end.slabs("y", post))
    else:
        yield from (_plinth if base == "plinth" else _feet)(below, random)
    if has_worktop:
        yield from _worktop(space, random)
    elif not is_low and random.random() < 0.35:
        yield from _cornice(space, random)


def _base_layout(width: float, random: Random) -> Layout:
    across = 2 if width > 0.7 and random.random() < 0.6 else 1
    doors, weights = columns(["door"] * across), (random.uniform(3.5, 5), 1)
    layouts = [
        rows([doors, columns(["drawer"] * across)], weights),
        rows([doors, "false_front"], weights),
        drawer_stack(random.randint(2, 4), random),
        doors,
    ]
    return random.choices(layouts, [5, 3 if width > 0.55 else 0.3, 3, 2])[0]


def _tall_layout(random: Random) -> Layout:
    layouts = [
        "door",
        rows(["door", "door"], (random.uniform(1, 2.5), 1)),
        rows([drawer_stack(random.randint(2, 3), random), "door"], (1, random.uniform(1.2, 2.5))),
        rows([random.choice(["door", "empty"]), "drawer", "shelves", "door"], (3, 1, 4, 4)),
    ]
    return random.choices(layouts, [3, 4, 1.5, 1.5])[0]


def _sideboard_layout(space: Cuboid, random: Random) -> Layout:
    under_drawer = rows(["door", "drawer"], (random.uniform(2, 3.5), 1))
    stack = drawer_stack(2 if space.height < 0.65 else 3, random)
    niche = rows(["drawer", "empty"]) if space.height < 0.65 else under_drawer
    outer = random.choice(["door", "door", "door", niche, stack, "shelves"])
    inner = random.choice([outer, stack, stack, niche, "shelves", "door"])
    if random.random() < 0.08:
        return "sliding"
    if space.width < 1.2 or random.random() < 0.2:
        return columns([outer, inner])
    return columns([outer, inner, outer], (1, random.choice([1, 1, 1.6]), 1))


def _framed_joinery(random: Random) -> Joinery:
    frame, joinery = random.uniform(0.035, 0.045), Joinery(random)
    joinery.board, joinery.frame, joinery.lined_fronts = 0.019, frame, True
    joinery.grips_midway = joinery.slides = joinery.hinges = joinery.banded = False
    joinery.face = choose(random, {"nine_piece": 5, "raised": 3, "five_piece": 3, "slab": 2, "routed": 1})
    joinery.inset, joinery.reveal = random.random() < 0.06, random.choice([0.003, 0.006, 0.012])
    joinery.drawer_body = "boards" if random.random() < 0.75 else "none"
    joinery.handles_lie_flat = random.random() < 0.45
    joinery.hollow = random.random() < 0.35
    joinery.open_probability = 0.4 * (random.random() < 0.05)
    return joinery


def _wall_cabinet_bounds(random: Random) -> Cuboid:
    top, width = _WALL_HANGING_HEIGHT + random.uniform(0.3, 1.1), random.uniform(0.25, 1)
    return Cuboid.centred(width, _WALL_HANGING_HEIGHT, top, random.choice([0.3, 0.32, 0.35, 0.38, 0.55]))


def _face_frame(space: Cuboid, rear: float, layout: Layout, joinery: Joinery, random: Random) -> SolidParts:
    bars = space.slab("front", joinery.board).rim(joinery.frame, "z")
    yield from boards("frame_vertical_bar", bars[:2])
    yield from boards("frame_horizontal_bar", bars[2:])
    opening = space.shrink(x=joinery.frame, y=joinery.frame).with_bounds(rear=rear)
    margin = 1.5 * joinery.reveal
    yield from casework.fill_cell(layout, opening, space.shrink(x=margin, y=margin), joinery, random)
    # Shelves span the whole carcass, behind the frame.
    cupboard = opening.shrink(x=0.014 - joinery.frame, front=joinery.board + random.choice([0, 0, 0.35]) * space.depth)
    lowest = layout
    if isinstance(layout, casework.LayoutSplit) and layout.axis == "y":
        lowest, cupboard = layout.cells[0], cupboard.split("y", layout.weights, joinery.frame)[0]
    if not joinery.hollow and lowest in ("door", columns(["door"] * 2)):
        yield from boards("shelf", cupboard.dividers("y", max(round(cupboard.height / 0.29) - 1, 0), joinery.board))


def _back_panel(inside: Cuboid, random: Random) -> SolidParts:
    """A thin back, which may bear the maker's plate."""
    panel = inside.slab("rear", -0.005)
    sheets = panel.slabs("z", casework.VENEER) if random.random() < 0.25 else [panel]
    if random.random() < 0.4:
        sheets.append(panel.slab("rear", -casework.VENEER).slab("left", min(0.22, panel.width)).slab("low", 0.07))
    yield "back_panel", [sheet.solid() for sheet in sheets]


def _hanging_rails(behind: Cuboid, random: Random) -> SolidParts:
    breadth = min(random.uniform(0.06, 0.11), 0.25 * behind.width, 0.25 * behind.height)
    axis, label = ("y", "frame_horizontal_bar") if random.random() < 0.8 else ("x", "frame_vertical_bar")
    start, end = behind.span(axis)
    yield from boards(label, behind.slabs(axis, breadth) + behind.dividers(axis, int(end - start > 0.85), breadth))


def _plinth(space: Cuboid, random: Random) -> SolidParts:
    """A plinth, set back or standing proud: a block, four boards, or a skirting with an arch."""
    margin = random.choice([0, 0.025, -0.012])
    space = space.shrink(x=margin, front=margin)
    kind = choose(random, {"block": 3, "boards": 5, "arched": 2})
    rim = [board.arched_solid(0.6 * board.height) if kind == "arched" else board.solid() for board in space.rim(0.018)]
    yield "panel_base", space.solid() if kind == "block" else rim


def _feet(space: Cuboid, random: Random) -> SolidParts:
    """Legs, buns, casters or battens."""
    kind = choose(random, {"legs": 12, "buns": 2, "casters": 1.5 * (space.height < 0.12), "battens": 1})
    thickness, leg_style = random.uniform(0.03, 0.065), LegStyle.draw(random)
    footprint = space.shrink(x=(margin := random.uniform(0, 0.04)), z=margin)
    if kind == "battens":
        yield "foot_base", [batten.solid() for batten in footprint.slabs("x", thickness)]
        return
    splay = random.choice([0, 0, 0.3]) * space.height
    between = footprint.dividers("x", int(space.width > 1.4), thickness)
    solids = []
    for post in footprint.corner_posts(thickness) + [post for row in between for post in row.slabs("z", thickness)]:
        x, _, z = post.centre
        if kind == "casters":
            solids.append(joined(caster(x, z, space.height, random)))
        elif kind == "buns":
            profile = [(0.3, 0), (0.7, 0.3), (0.7, 0.6), (0.35, 0.85), (0.5, 1)]
            solids.append(revolve(np.multiply(profile, (thickness, space.height)), 12).moved((x, 0, z)))
        else:
            foot = x + splay * x / space.right, 0, z + splay * z / space.depth
            solids.append(leg_style.leg((x, space.high + 0.15 * splay * thickness / space.height, z), foot, thickness))
    yield "foot_base", solids


def _worktop(space: Cuboid, random: Random) -> SolidParts:
    """A slab that overhangs the cabinet below it, now and then with an upstand."""
    top = space.slab("high", -random.uniform(0.02, 0.045))
    top = top.shrink(x=-random.uniform(0, 0.03), front=-random.uniform(0.022, 0.045))
    upstand = top.slab("high", -random.uniform(0.04, 0.1)).slab("rear", 0.02)
    yield "countertop", [top.solid()] + [upstand.solid()] * (random.random() < 0.08)


def _cornice(space: Cuboid, random: Random) -> SolidParts:
    """A moulding round the top, or a cap of stepped boards."""
    overhang = random.uniform(0.015, 0.04)
    crown = space.slab("high", -random.uniform(0.03, 0.07)).shrink(x=-overhang, front=-overhang)
    if random.random() < 0.5:
        left, right, _, front = crown.rim(overhang + 0.015)
        yield from boards("frame_horizontal_bar", (left, right, front))
    else:
        lower, upper = crown.split("y", (1, 1))
        yield "top_panel", [lower.shrink(x=overhang / 2, front=overhang / 2).solid(), upper.solid()]
