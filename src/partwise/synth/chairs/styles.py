"""The families of chair. Each adapts a plan, and chooses the seat, base, back and arms that go together."""

from dataclasses import replace
from random import Random

from partwise.synth.chairs.arms import bent_arm, joined_arm, loop_arm, tee_arm, writing_arm
from partwise.synth.chairs.backs import framed_back, headrest, hooped_back, medallion_back, padded_back, raised_back
from partwise.synth.chairs.forms import paired, reshaped
from partwise.synth.chairs.legs import crossed_legs, four_legs, panel_legs, radial_legs, tubular_base
from partwise.synth.chairs.plan import Builder, Plan
from partwise.synth.chairs.seats import aprons, bearers, framed_seat, moulded_shell, rails, slatted_seat, solid_seat
from partwise.synth.chairs.swivels import pedestal_base, star_base
from partwise.synth.chairs.upholstered import club_chair, footrest, tub_chair
from partwise.synth.labelling import Pieces
from partwise.synth.solids import Solid
from partwise.synth.supports import Stock


def _dining(plan: Plan, random: Random, bracing: str | None = None) -> Pieces:
    seat = random.choices([solid_seat, framed_seat], [5, 1])[0]
    yield from seat(plan, random)
    if seat is solid_seat and random.random() < 0.65:
        yield from aprons(plan, random)
    yield from four_legs(plan, random, bracing)
    back = random.choices(["framed", "padded", "medallion", "raised"], [14, 4, 1.3, 1])[0]
    if back == "padded":
        yield from padded_back(plan, random, random.uniform(0.025, 0.09))
    elif back == "raised":
        yield from raised_back(plan, random, random.uniform(0.015, 0.05), 2)
    else:
        yield from (framed_back if back == "framed" else medallion_back)(plan, random)
    if back != "raised":
        yield from _arms(plan, random, 0.75 if bracing == "rockers" else 0.28, joined_arm, joined_arm, bent_arm)


def _rocking(plan: Plan, random: Random) -> Pieces:
    return _dining(replace(plan, back_height=random.uniform(0.5, 0.8), lean=plan.lean + 0.1), random, "rockers")


def _windsor(plan: Plan, random: Random) -> Pieces:
    stock = Stock.draw(random, random.choice(["turned", "round"]))
    plan = replace(plan, stock=stock, thickness=random.uniform(0.028, 0.04), sway=0, flare=random.uniform(0.05, 0.35))
    plan = replace(plan, seat_thickness=random.uniform(0.028, 0.044), roundness=random.uniform(0.2, 0.7))
    yield from solid_seat(plan, random)
    yield from four_legs(plan, random, random.choice(["h", "h", "box", "none"]), random.uniform(0.7, 0.85))
    is_hooped = random.random() < 0.5
    yield from hooped_back(plan, random, "spindles") if is_hooped else framed_back(plan, random, "spindles")
    yield from _arms(plan, random, 0.3, joined_arm)


def _bentwood(plan: Plan, random: Random) -> Pieces:
    plan = replace(_tubular(plan, random, "round"), roundness=0.97, narrowing=0, flare=random.uniform(0.15, 0.5))
    plan = replace(plan, thickness=random.uniform(0.022, 0.032), back_height=random.uniform(0.35, 0.48))
    yield from random.choice([framed_seat, solid_seat])(plan, random)
    yield from four_legs(plan, random, random.choice(["ring", "ring", "none"]), 0.95)
    yield from hooped_back(plan, random, random.choice(["loop", "loop", "band", "spindles"]))
    yield from _arms(plan, random, 0.2, bent_arm)


def _steel(plan: Plan, random: Random, arms: float = 0.45) -> Pieces:
    plan = _tubular(plan, random)
    yield from solid_seat(plan, random)
    yield from tubular_base(plan, random) if random.random() < 0.8 else four_legs(plan, random)
    if random.random() < 0.35:
        yield from bearers(plan, random)
    back = random.choices(["posts", "hoop", "padded", "raised"], [3, 1, 3, 2])[0]
    if back == "posts":
        yield from framed_back(plan, random, random.choice(["tablet", "tablet", "panel", "ladder"]))
    elif back == "hoop":
        yield from hooped_back(plan, random, "band")
    elif back == "padded":
        yield from padded_back(plan, random, min(plan.seat_thickness, 0.06))
    else:
        yield from raised_back(plan, random, min(plan.seat_thickness, 0.05), 2)
    yield from _arms(plan, random, arms, *([loop_arm] if back == "raised" else [bent_arm, bent_arm, loop_arm]))


def _tablet_arm(plan: Plan, random: Random) -> Pieces:
    yield from _steel(plan, random, arms=0)
    side = random.choice([-1, -1, 1])
    yield from reshaped(writing_arm(_tubular(plan, random), random), lambda solid: solid.scaled((side, 1, 1)))


def _folding(plan: Plan, random: Random) -> Pieces:
    plan = replace(_tubular(plan, random), narrowing=0, roundness=0, flare=0, sway=0, lean=random.uniform(0.15, 0.4))
    plan = replace(plan, thickness=random.uniform(0.02, 0.036), seat_thickness=random.uniform(0.02, 0.035))
    yield from random.choice([slatted_seat, solid_seat, framed_seat])(plan, random)
    yield from crossed_legs(plan, random)
    if plan.rounding == 1 and random.random() < 0.6:
        yield from hooped_back(plan, random, "band")
    else:
        yield from framed_back(plan, random, random.choice(["tablet", "ladder"]))
    yield from _arms(plan, random, 0.2, joined_arm)


def _moulded(plan: Plan, random: Random) -> Pieces:
    plan = replace(_tubular(plan, random), seat_thickness=random.triangular(0.008, 0.05, 0.012), narrowing=0.05)
    plan = replace(plan, back_height=random.uniform(0.33, 0.5), lean=random.uniform(0.1, 0.3))
    base = random.choices(["splayed", "tube", "pedestal", "star"], [5, 4, 1.5, 1])[0]
    if random.random() < 0.15:
        plan = replace(plan, seat_top=random.uniform(0.62, 0.8), back_height=random.uniform(0.2, 0.35))
    yield from moulded_shell(plan, random)
    below = replace(plan, x=0.9 * plan.x, z=0.8 * plan.z, seat_top=plan.seat_top + 0.006)
    if base == "splayed":
        below = replace(below, x=plan.x, z=plan.z, thickness=random.uniform(0.016, 0.038))
        inset = random.uniform(0.5, 0.75)
        yield from four_legs(below, random, random.choice(["none", "none", "cross", "box"]), inset)
        if random.random() < 0.5:
            yield from bearers(replace(below, x=inset * plan.x, z=inset * plan.z), random)
    elif base == "tube":
        yield from tubular_base(below, random)
    else:
        yield from pedestal_base(plan, random) if base == "pedestal" else star_base(plan, random, rolls=False)


def _office(plan: Plan, random: Random) -> Pieces:
    plan = replace(plan, x=random.uniform(0.2, 0.26), z=random.uniform(0.2, 0.24), thickness=0.03)
    plan = replace(plan, seat_top=random.uniform(0.44, 0.56), seat_thickness=random.uniform(0.04, 0.11))
    plan = replace(plan, roundness=random.uniform(0, 0.55), softness=random.choice([0.4, 0.8, 1, 1]))
    plan, padding = replace(plan, back_height=random.uniform(0.4, 0.72)), random.uniform(0.025, 0.09)
    yield from solid_seat(plan, random)
    yield from star_base(plan, random, rolls=random.random() < 0.9)
    if random.random() < 0.65:
        yield from raised_back(plan, random, padding, random.choice([1, 1, 2]))
    else:
        yield from padded_back(plan, random, padding)
    if plan.back_height > 0.5 and random.random() < 0.4:
        yield from headrest(plan, random, padding, on_stalks=random.random() < 0.75)
    yield from _arms(plan, random, 0.8, tee_arm, loop_arm)


def _lounge(plan: Plan, random: Random) -> Pieces:
    plan = replace(plan, x=random.uniform(0.25, 0.32), z=random.uniform(0.24, 0.32), lean=random.uniform(0.15, 0.45))
    plan = replace(plan, seat_top=random.uniform(0.34, 0.43), seat_thickness=random.uniform(0.06, 0.14))
    plan, padding = replace(plan, roundness=0.3 * plan.roundness), random.uniform(0.06, 0.13)
    base = random.choices(["legs", "tube", "star"], [5, 3, 2])[0]
    pieces = [*solid_seat(plan, random), *padded_back(plan, random, padding)]
    if base == "legs":
        pieces += [*four_legs(plan, random), *rails(plan, plan.seat_bottom - 0.015, (0.8 * plan.thickness, 0.05))]
    elif base == "tube":
        pieces += tubular_base(_tubular(plan, random), random)
    else:
        pieces += star_base(plan, random, rolls=False)
    pieces += _arms(plan, random, 0.8, joined_arm, joined_arm, bent_arm, loop_arm)
    if random.random() < 0.2:
        pieces += headrest(plan, random, padding, on_stalks=random.random() < 0.3)
    slope = random.uniform(0, 0.16)

    def tilted(solid: Solid) -> Solid:
        """The seat sinks towards the back, while the feet stay on the floor."""
        _, y, z = solid.vertices.T
        vertices = solid.vertices.copy()
        vertices[:, 1] += slope * z * (y / plan.seat_bottom).clip(0, 1)
        return solid._replace(vertices=vertices)

    yield from reshaped(pieces, tilted)
    if random.random() < 0.36:
        yield from footrest(plan, random)


def _stool(plan: Plan, random: Random) -> Pieces:
    is_round, is_high, half = random.random() < 0.5, random.random() < 0.7, random.uniform(0.14, 0.2)
    plan = _tubular(plan, random) if random.random() < 0.4 else plan
    plan = replace(plan, x=half, z=half, narrowing=0, roundness=0.97 * is_round, back_height=random.uniform(0.16, 0.38))
    plan = replace(plan, seat_top=random.uniform(0.62, 0.82) if is_high else random.uniform(0.3, 0.5))
    yield from solid_seat(plan, random)
    if random.random() < 0.3:
        yield from pedestal_base(plan, random) if random.random() < 0.8 else star_base(plan, random, rolls=True)
    elif is_round:
        yield from radial_legs(plan, random)
    else:
        yield from four_legs(plan, random, random.choice(["box", "box", "double", "h" if is_high else "none"]))
        if random.random() < 0.5:
            yield from aprons(plan, random)
    if is_high and random.random() < 0.6:
        yield from raised_back(plan, random, 0.03, 2) if random.random() < 0.35 else framed_back(plan, random)


def _garden(plan: Plan, random: Random) -> Pieces:
    plan = replace(plan, x=1.15 * plan.x, z=1.1 * plan.z, roundness=0, seat_thickness=0.03, lean=1.5 * plan.lean)
    plan = replace(plan, stock=Stock.draw(random, "square"), seat_top=random.uniform(0.33, 0.45))
    yield from slatted_seat(plan, random)
    yield from four_legs(plan, random)
    yield from framed_back(plan, random, random.choice(["slats", "ladder"]))
    yield from _arms(plan, random, 0.7, joined_arm)


def _blocky(plan: Plan, random: Random) -> Pieces:
    """A game asset: a few thick boxes."""
    plan = replace(plan, stock=Stock.draw(random, "square"), thickness=random.uniform(0.045, 0.095), steps=2)
    plan = replace(plan, roundness=0, hollow=0, sway=0, softness=0, seat_thickness=random.uniform(0.04, 0.11))
    plan = replace(plan, seat_top=random.uniform(0.3, 0.48), narrowing=0)
    yield from solid_seat(plan, random)
    yield from random.choices([four_legs, panel_legs], [6, 1])[0](plan, random)
    yield from framed_back(plan, random) if random.random() < 0.6 else padded_back(plan, random, plan.thickness)
    yield from _arms(plan, random, 0.25, joined_arm)


def _tubular(plan: Plan, random: Random, kind: str | None = None) -> Plan:
    stock = replace(Stock.draw(random, kind or random.choice(["round", "round", "square"])), taper=1)
    return replace(plan, stock=stock, thickness=random.uniform(0.014, 0.03), roundness=min(plan.roundness, 0.3))


def _arms(plan: Plan, random: Random, chance: float, *kinds: Builder) -> Pieces:
    if random.random() < chance:
        yield from paired(random.choice(kinds)(plan, random))


STYLES: dict[Builder, float] = {
    _dining: 24,
    club_chair: 13,
    _steel: 10,
    _office: 9,
    _tablet_arm: 2,
    _moulded: 7,
    _stool: 7,
    _lounge: 6,
    _blocky: 5,
    tub_chair: 4,
    _windsor: 3,
    _folding: 3,
    _garden: 3,
    _rocking: 2,
    _bentwood: 2,
}
"""Each family, and its percentage of all chairs."""
