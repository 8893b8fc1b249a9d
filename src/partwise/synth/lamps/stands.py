"""What every table, floor and desk lamp starts from: its proportions and what it stands on."""

from dataclasses import dataclass
from random import Random

from partwise.synth.labelling import Pieces
from partwise.synth.lamps.fittings import (
    BASE,
    rod,
)
from partwise.synth.supports import plinth, spokes

POLE = "lamp_body/lamp_pole"
LEG = "lamp_base/lamp_leg_base/leg"


@dataclass(frozen=True)
class Plan:
    """The body runs from `bottom` to `top` and is `stock` thick. `head` and `base` are radii."""

    on_floor: bool
    bottom: float
    top: float
    stock: float
    head: float
    base: float


def footing(plan: Plan, random: Random, *, legs_odds: float = 0.07) -> Pieces:
    if random.random() < legs_odds:
        hub = plan.bottom + random.uniform(0.1, 0.7) * plan.base
        yield POLE, rod(0.8 * plan.stock, plan.bottom, hub + plan.stock)
        for leg in spokes(random.randint(3, 4), 1.4 * plan.base, hub, 0, plan.stock, random):
            yield LEG, leg
        return
    yield BASE, plinth(plan.base, 1.05 * plan.bottom, random)
    if random.random() < 0.2:
        yield BASE, plinth(plan.base * random.uniform(0.3, 0.7), plan.bottom, random).moved((0, 0.8 * plan.bottom, 0))
