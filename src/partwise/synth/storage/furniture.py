"""Free-standing case furniture: each style is a size and a layout for the same carcass."""

from dataclasses import replace
from random import Random

from partwise.synth.casework.carcass import Layout, boards, carcass, columns, drawers, rows
from partwise.synth.casework.joinery import Joinery
from partwise.synth.casework.space import Space
from partwise.synth.labelling import Pieces
from partwise.synth.storage.trim import cornice, feet, plinth, worktop


def wardrobe(random: Random) -> Pieces:
    bays = random.choices([1, 2, 3], [5, 3, 2])[0]
    width = random.uniform(0.5, 1.2) if bays == 1 else bays * random.uniform(0.42, 0.95)
    over_drawers = rows([drawers(random.randint(1, 3), random), "door"], (1, random.uniform(2.5, 4.5)))
    hanging = random.choice(["door", "door", over_drawers, rows(["door", "door"], (4, 1))])
    other = random.choice([hanging, hanging, over_drawers, "shelves"])
    layout = "sliding" if width > 1 and random.random() < 0.25 else columns([hanging, other, hanging][:bays])
    space = Space.centred(width, 0, random.uniform(1.7, 2.35), random.uniform(0.45, 0.65))
    return _standing(space, layout, Joinery.draw(random), random)


def chest(random: Random) -> Pieces:
    """From a bedside box of two drawers to a tallboy or a double dresser."""
    count, across = random.choice([2, 2, 3, 3, 3, 4, 4, 5, 6]), random.choices([1, 2, 3], [7, 3, 0.5])[0]
    across = min(across, 10 // count)
    layout = columns([drawers(count, random)] * across)
    if across == 1 and random.random() < 0.35:
        upper = random.choice([columns(["drawer"] * 2), "empty", "drawer"])
        lower = random.choice(["door", drawers(count - 1, random)]) if count < 4 else drawers(count - 1, random)
        layout = rows([lower, upper], (1.3 * (count - 1), 1))
    width = across * random.uniform(0.38, 1 if across == 1 and count > 2 else 0.7)
    space = Space.centred(width, 0, 0.1 + count * random.uniform(0.17, 0.25), random.uniform(0.35, 0.52))
    return _standing(space, layout, Joinery.draw(random), random)


def sideboard(random: Random) -> Pieces:
    """Or, when it is low, a television stand."""
    is_low = random.random() < 0.45
    height = random.uniform(0.42, 0.62) if is_low else random.uniform(0.7, 1.05)
    space = Space.centred(random.uniform(0.9, 2.1), 0, height, random.uniform(0.35, 0.55))
    return _standing(space, _sideboard_layout(space, random), Joinery.draw(random), random)


def bookcase(random: Random) -> Pieces:
    """Open shelves, cubes or staggered compartments, of which a few may be closed."""
    kind = random.choices(["shelves", "cubes", "staggered"], [5, 4, 1])[0]
    joinery, tiers, across = Joinery.draw(random), random.randint(2, 5), random.choice([1, 1, 2, 2, 3, 4])
    pitch = random.uniform(0.3, 0.42)
    width = across * pitch
    if kind == "shelves":
        bay = random.choice(["shelves", "shelves", rows([random.choice(["door", "drawer"]), "shelves"], (1, 2.5))])
        bays = random.choice([1, 1, 1, 2, 3])
        layout, width, tiers = columns([bay] * bays), bays * random.uniform(0.4, 0.95), tiers + 1
    elif kind == "cubes":
        closed = random.choice([0, 0, 0.3])
        cubes = [["door" if random.random() < closed else "empty" for _ in range(across)] for _ in range(tiers)]
        layout, joinery = rows([columns(tier) for tier in cubes]), replace(joinery, inset=True)
    else:
        shares = [[random.uniform(1, 2.5) for _ in range(across + 1)] for _ in range(tiers)]
        layout, width = rows([columns(["empty"] * len(own), own) for own in shares]), width + 2 * pitch
    space = Space.centred(width, 0, tiers * pitch, random.uniform(0.24, 0.42))
    has_back = random.random() < (0.8 if kind == "shelves" else 0.4)
    return _standing(space, layout, joinery, random, has_back=has_back, plain=0.3 if kind == "shelves" else 0.8)


def glazed_cabinet(random: Random) -> Pieces:
    layout = random.choice(["door", rows(["door", "door"], (1, 2)), rows([drawers(2, random), "door"], (1, 3))])
    space = Space.centred(random.uniform(0.45, 1.2), 0, random.uniform(1.1, 2.1), random.uniform(0.3, 0.45))
    return _standing(space, layout, replace(Joinery.draw(random), face="glazed", hollow=False), random)


def filing_cabinet(random: Random) -> Pieces:
    count = random.randint(2, 5)
    width = random.choice([0.4, 0.47, 0.47, 0.8])
    space = Space.centred(width, 0, count * random.uniform(0.27, 0.34), random.uniform(0.45, 0.7))
    joinery = replace(Joinery.draw(random), face="slab", handle_height=0.75)
    return _standing(space, rows(["drawer"] * count), joinery, random, plain=0.6)


def hutch(random: Random) -> Pieces:
    """A shallow cupboard or shelves, on a sideboard."""
    joinery = Joinery.draw(random)
    lower = Space.centred(random.uniform(0.8, 1.6), 0.08, random.uniform(0.75, 0.9), random.uniform(0.42, 0.55))
    yield from carcass(lower, _sideboard_layout(lower, random), joinery, random, top=False)
    yield from random.choice([plinth, feet])(lower.edge("low", -lower.low), random)
    counter = lower.edge("high", -0.03)
    yield "countertop", counter.less(x=-0.02, front=-0.03).solid()
    upper = counter.edge("high", -random.uniform(0.9, 1.3)).edge("rear", random.uniform(0.26, 0.36))
    layout = random.choice(["shelves", "door", columns(["door", "shelves", "door"]), rows(["empty", "door"], (1, 2))])
    yield from carcass(upper, layout, replace(joinery, face=random.choice(["glazed", joinery.face])), random)
    if random.random() < 0.6:
        yield from cornice(upper, random)


def _sideboard_layout(space: Space, random: Random) -> Layout:
    under_drawer = rows(["door", "drawer"], (random.uniform(2, 3.5), 1))
    stack = drawers(2 if space.height < 0.65 else 3, random)
    niche = rows(["drawer", "empty"]) if space.height < 0.65 else under_drawer
    outer = random.choice(["door", "door", "door", niche, stack, "shelves"])
    inner = random.choice([outer, stack, stack, niche, "shelves", "door"])
    if random.random() < 0.08:
        return "sliding"
    if space.width < 1.2 or random.random() < 0.2:
        return columns([outer, inner])
    return columns([outer, inner, outer], (1, random.choice([1, 1, 1.6]), 1))


def _standing(
    space: Space, layout: Layout, joinery: Joinery, random: Random, *, has_back: bool = True, plain: float = 0.15
) -> Pieces:
    """The carcass with a base and a top. `plain` is the chance that it is only a box."""
    back = random.choice([0.005, 0.01, joinery.board]) * has_back
    if random.random() < plain:
        yield from carcass(space, layout, joinery, random, back=back)
        return
    base = random.choices(["plinth", "feet", "kick", "posts"], [3, 4, 2.5, 1])[0]
    is_low = space.height < 1.3
    lift = random.uniform(0.04, 0.11 if base in ("plinth", "kick") or not is_low else min(0.25, 0.35 * space.height))
    body, below = space.less(low=lift), space.but(high=lift)
    has_worktop = is_low and random.random() < 0.45
    has_top = not has_worktop or random.random() < 0.35
    yield from carcass(body, layout, joinery, random, top=has_top, back=back, kick=lift * (base == "kick"))
    if base == "kick":
        board = below.less(x=joinery.board, front=random.choice([0, 0.02])).edge("front", joinery.board)
        yield "frame_horizontal_bar", board.arched(0.5 * lift) if random.random() < 0.25 else board.solid()
    elif base == "posts":
        post = joinery.board + random.uniform(0.015, 0.035)
        space = space.less(x=joinery.board - post, z=-0.004)
        yield from boards("frame_vertical_bar", space.corners(post))
        for end in space.less(x=0.005, z=post, low=lift).edges("x", post - joinery.board - 0.005):
            yield from boards("frame_horizontal_bar", end.edges("y", post))
    else:
        yield from (plinth if base == "plinth" else feet)(below, random)
    if has_worktop:
        yield from worktop(space, random)
    elif not is_low and random.random() < 0.35:
        yield from cornice(space, random)
