"""Storage that is not a plain box: shelves on posts, and units for corners."""

from dataclasses import replace
from random import Random

import numpy as np

from partwise.synth.casework.carcass import boards
from partwise.synth.casework.joinery import Joinery
from partwise.synth.casework.space import Space
from partwise.synth.labelling import Pieces
from partwise.synth.solids import Solid, bar, slab
from partwise.synth.supports import Stock


def rack(random: Random) -> Pieces:
    """Boards or slats between four posts, often on rails, and sometimes cross-braced."""
    space = Space.centred(random.uniform(0.45, 1.5), 0, random.uniform(0.8, 2.1), random.uniform(0.28, 0.55))
    post, board = random.uniform(0.018, 0.05), random.uniform(0.012, 0.04)
    stock = Stock.draw(random, random.choice(["square", "square", "round"]))
    for x, _, z in (corner.middle for corner in space.corners(post)):
        yield "frame_vertical_bar", stock.rung((x, 0, z), (x, space.high, z), post)
    stack = space.less(x=post / 2, z=post / 2, low=random.uniform(0.06, 0.15), high=random.choice([0, 0.05]))
    lowest, highest = stack.edges("y", board)
    middle = stack.less(y=board).spaced("y", round(stack.height / random.uniform(0.33, 0.45)) - 1, board)
    rails, slats = random.choice([0, 2, 4]), random.choice([1, 1, 1, 4])
    for shelf in (lowest, *middle, highest):
        label = "top_panel" if shelf.high == space.high else "shelf"
        yield label, [slat.solid() for slat in shelf.split("z", [1] * slats, 0.015)]
        yield from boards("frame_horizontal_bar", shelf.edge("low", -0.03).rim(0.6 * post)[:rails])
    for x in (stack.left, stack.right) if random.random() < 0.2 else ():
        yield "frame_vertical_bar", bar((x, stack.low, stack.rear), (-x, stack.high, stack.rear), (0.015, 0.006))


def corner_unit(random: Random) -> Pieces:
    """Quadrant shelves between two backs, or a five-sided cabinet with a door across the corner."""
    joinery = replace(Joinery.draw(random), inset=False)
    is_open = random.random() < 0.35
    reach, board = random.uniform(0.3, 0.45) if is_open else random.uniform(0.6, 0.9), joinery.board
    lift, height = random.choice([0, 0.1]) * (not is_open), random.choice([0.7, 0.85, 1, 1.9])
    space, short = Space(0, reach, lift, height, 0, reach), reach * random.uniform(0.45, 0.62)
    angles = np.linspace(0, np.pi / 2, 9)
    curve = reach * np.column_stack([np.cos(angles), np.sin(angles)])
    outline = np.vstack([(0, 0), curve if is_open else [(reach, 0), (reach, short), (short, reach), (0, reach)]])

    pieces: list[tuple[str, Solid]] = []
    levels = [*space.edges("y", board), *space.spaced("y", round(space.height / 0.35) - 1, board)]
    for label, level in zip(["bottom_panel", "top_panel"] + ["shelf"] * (len(levels) - 2), levels, strict=True):
        pieces.append((label, slab(outline, "y", level.low, level.high)))
    pieces += [("back_panel", space.edge(bound, -board).solid()) for bound in ("left", "rear")]
    if lift:
        pieces.append(("panel_base", slab(0.93 * outline, "y", 0, lift)))
    if not is_open:
        sides = space.edge("right", -board).but(front=short), space.edge("front", -board).but(right=short)
        pieces += [("vertical_side_panel", side.solid()) for side in sides]
        half, z = (reach - short) / np.sqrt(2), (reach + short) / np.sqrt(2)
        yield joinery.door(Space(-half, half, lift, height, z, z + board), random.choice([-1, 1]), 0.7 * height, random)
    yield from ((label, solid.turned("y", -45)) for label, solid in pieces)
