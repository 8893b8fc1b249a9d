"""What a cabinet stands on, and what finishes its top."""

from random import Random

from partwise.synth.casework.carcass import boards
from partwise.synth.casework.space import Space
from partwise.synth.labelling import Pieces
from partwise.synth.solids import joined, lathe
from partwise.synth.supports import Stock, caster


def plinth(space: Space, random: Random) -> Pieces:
    """Set back or standing proud: a block, four boards, or a skirting with an arch."""
    margin = random.choice([0, 0.025, -0.012])
    space = space.less(x=margin, front=margin)
    kind = random.choices(["block", "boards", "arched"], [3, 5, 2])[0]
    rim = [own.arched(0.6 * own.height) if kind == "arched" else own.solid() for own in space.rim(0.018)]
    yield "panel_base", space.solid() if kind == "block" else rim


def feet(space: Space, random: Random) -> Pieces:
    """Legs, buns, casters or battens."""
    kind = random.choices(["legs", "buns", "casters", "battens"], [12, 2, 1.5 * (space.height < 0.12), 1])[0]
    thickness, stock = random.uniform(0.03, 0.065), Stock.draw(random)
    stance = space.less(x=(margin := random.uniform(0, 0.04)), z=margin)
    if kind == "battens":
        yield "foot_base", [batten.solid() for batten in stance.edges("x", thickness)]
        return
    splay = random.choice([0, 0, 0.3]) * space.height
    between = stance.spaced("x", int(space.width > 1.4), thickness)
    solids = []
    for post in stance.corners(thickness) + [post for own in between for post in own.edges("z", thickness)]:
        x, _, z = post.middle
        if kind == "casters":
            solids.append(joined(caster(x, z, space.height, random)))
        elif kind == "buns":
            profile = [(0.3, 0), (0.7, 0.3), (0.7, 0.6), (0.35, 0.85), (0.5, 1)]
            solids.append(lathe([(r * thickness, y * space.height) for r, y in profile], 12).moved((x, 0, z)))
        else:
            foot = x + splay * x / space.right, 0, z + splay * z / space.depth
            solids.append(stock.leg((x, space.high + 0.15 * splay * thickness / space.height, z), foot, thickness))
    yield "foot_base", solids


def worktop(space: Space, random: Random) -> Pieces:
    """A slab that overhangs the cabinet below it, now and then with an upstand."""
    top = space.edge("high", -random.uniform(0.02, 0.045))
    top = top.less(x=-random.uniform(0, 0.03), front=-random.uniform(0.022, 0.045))
    upstand = top.edge("high", -random.uniform(0.04, 0.1)).edge("rear", 0.02)
    yield "countertop", [top.solid()] + [upstand.solid()] * (random.random() < 0.08)


def cornice(space: Space, random: Random) -> Pieces:
    """A moulding round the top, or a cap of stepped boards."""
    reach = random.uniform(0.015, 0.04)
    crown = space.edge("high", -random.uniform(0.03, 0.07)).less(x=-reach, front=-reach)
    if random.random() < 0.5:
        left, right, _, front = crown.rim(reach + 0.015)
        yield from boards("frame_horizontal_bar", (left, right, front))
    else:
        lower, upper = crown.split("y", (1, 1))
        yield "top_panel", [lower.less(x=reach / 2, front=reach / 2).solid(), upper.solid()]
