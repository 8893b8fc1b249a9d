"""Tables on a column, which stands on a broad foot or on a star of legs."""

from random import Random

from partwise.synth.casework.space import Space
from partwise.synth.labelling import Pieces
from partwise.synth.solids import lathe
from partwise.synth.supports import SIDES, column, plinth, spokes
from partwise.synth.tables.tops import Top


def pedestal(top: Top, random: Random) -> Pieces:
    """A long top has two columns, or one massive block."""
    space = top.space
    is_long, is_block = space.width > 1.5 * space.depth, random.random() < 0.18
    foot, plate = random.uniform(0.012, 0.09), random.uniform(0.008, 0.04) * (random.random() < 0.6)
    yield from top.pieces(random)
    if is_block:
        share, spread = random.uniform(0.2, 0.45), random.uniform(0.55, 0.8)
        yield "central_support", top.board(Space.centred(share * space.width, foot, space.low, share * space.depth))
        yield "pedestal", top.board(Space.centred(spread * space.width, 0, foot, spread * space.depth))
        return
    radius, diameter = random.uniform(0.25, 0.42) * space.depth, random.triangular(0.035, 0.22, 0.06)
    diameter = min(diameter, 0.6 * radius)
    pieces = [("pedestal", [plinth(radius, foot, random)])]
    pieces.append(("central_support", column(0.5 * foot, space.low - plate, diameter, random)))
    if plate:
        profile = [(random.uniform(0.4, 0.7) * radius, space.low - plate), (0.7 * radius, space.low)]
        pieces.append(("tabletop_connector", [lathe(profile, random.choice([4, 20]))]))
    for x in [side * 0.25 * space.width for side in SIDES] if is_long else [0]:
        yield from ((label, [solid.moved((x, 0, 0)) for solid in solids]) for label, solids in pieces)


def star(top: Top, random: Random) -> Pieces:
    """A flat metal cross, or a tripod of curved wooden legs."""
    space, is_flat = top.space, random.random() < 0.45
    thickness = random.uniform(0.02, 0.04) if is_flat else random.uniform(0.03, 0.06)
    hub = thickness / 2 + (random.uniform(0, 0.06) if is_flat else random.uniform(0.18, 0.4) * space.low)
    diameter = random.uniform(0.04, 0.08) if is_flat else random.uniform(0.09, 0.16) * space.depth
    count, reach = random.choice([3, 3, 4, 4, 4, 5]), random.uniform(0.33, 0.47) * space.depth
    support = column(max(hub - 1.5 * thickness, 0.005), space.low, diameter, random)
    if random.random() < 0.5:
        support.append(lathe([(0.15 * space.depth, y) for y in (space.low - 0.015, space.low)], random.choice([4, 16])))
    turn = random.choice([0, 180 / count])
    yield from top.pieces(random)
    yield "central_support", support
    yield "star_leg_set", [leg.turned("y", turn) for leg in spokes(count, reach, hub, thickness / 2, thickness, random)]
