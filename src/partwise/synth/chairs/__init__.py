"""Seeded chairs with true parts, labelled as PartNet labels them. Y is up, they face +Z, and lengths are metres."""

from dataclasses import replace
from itertools import product
from random import Random

import numpy as np

from partwise.parts import Example
from partwise.shape import Floats
from partwise.synth.chairs.bases import (
    crossed_legs,
    four_legs,
    panel_legs,
    pedestal_base,
    radial_legs,
    star_base,
    tubular_base,
)
from partwise.synth.chairs.body import (
    ARM_BAR,
    BACK_FRAME,
    BACK_SUPPORT,
    BACK_SURFACE,
    SEAT_SUPPORT,
    SEAT_SURFACE,
    SOFA_ARM,
    ChairBuilder,
    ChairSpec,
    aprons,
    back_patch,
    bent_arm,
    framed_back,
    framed_seat,
    headrest,
    hooped_back,
    loop_arm,
    medallion_back,
    moulded_shell,
    padded_back,
    post_arm,
    raised_back,
    seat_bearers,
    seat_board,
    seat_rails,
    slatted_seat,
    solid_seat,
    tee_arm,
    writing_arm,
)
from partwise.synth.solids import (
    Solid,
    SolidParts,
    assemble_example,
    box,
    chaikin,
    extrude,
    map_solids,
    mirror_pair,
    padded_box,
    prefix_labels,
    shaft,
    stack_xyz,
    thicken,
    uv_sphere,
)
from partwise.synth.supports import SIDES, LegStyle


def make_chair(seed: int) -> Example:
    """A chair or a stool of a few thousand triangles."""
    random = Random(seed)
    style = random.choices(list(_STYLE_WEIGHTS), list(_STYLE_WEIGHTS.values()))[0]
    return assemble_example(prefix_labels("chair", style(ChairSpec.draw(random), random)), f"chair_{seed}")


# MERGED: Armchairs that are padded all over: club, wing and tub chairs, and the footrests that go with them.


def _club_chair(plan: ChairSpec, random: Random) -> SolidParts:
    """A cushion on a platform, between two padded arms. One with a high back may have wings."""
    plan = replace(
        _upholstered_spec(plan, random), narrowing=0, roundness=0, flare=0, back_concavity=0.4 * plan.back_concavity
    )
    floor, arm, depth = _floor_clearance(plan, random), random.triangular(0.05, 0.24, 0.11), random.uniform(0.09, 0.2)
    arm *= random.random() < 0.9
    arms_reach_down = random.random() < 0.7
    yield from _seat_platform(plan, random, floor, 0 if arms_reach_down else 0.9 * arm)
    if arm:
        yield from mirror_pair(
            _sofa_arm(plan, random, floor if arms_reach_down else plan.seat_bottom - 0.02, arm, depth)
        )
    reach, arch = 1 + random.choice([0.1, 1]) * arm / plan.x, random.choice([0, 0, random.uniform(0.04, 0.2)])
    has_cushion = random.random() < 0.45
    low = plan.rise(floor - plan.seat_top)
    upright = back_patch(plan, low, 1, reach, arch=arch, behind=0.35 * depth + plan.lean * (plan.seat_top - floor) / 2)
    yield BACK_SUPPORT if has_cushion and random.random() < 0.6 else BACK_SURFACE, plan.cushion(upright, depth)
    if has_cushion:
        loose = back_patch(plan, -0.04, random.uniform(0.85, 1.15), 0.98, arch=arch, behind=-0.03)
        yield BACK_SURFACE, replace(plan, softness=max(plan.softness, 0.5)).cushion(loose, random.uniform(0.1, 0.16))
    if arm and plan.back_height > 0.48 and random.random() < 0.65:
        breadth = random.uniform(0.22, 0.34)

        def wing(u: Floats, v: Floats) -> Floats:
            forward = (u + 1) / 2 * breadth * (1 + 0.2 * v - 0.3 * v**2)
            return plan.on_back(1, 0.58 + 0.4 * v) + stack_xyz(0.02 + 0.2 * forward, 0, forward - 0.5 * depth)

        yield from mirror_pair([(BACK_FRAME, plan.cushion(wing, min(arm, 0.08)))])
    yield from _armchair_base(replace(plan, x=plan.x + 0.4 * arm), random, floor)


def _tub_chair(plan: ChairSpec, random: Random) -> SolidParts:
    """One wall that wraps round the seat, and is cut into a back and two arms."""
    plan = replace(_upholstered_spec(plan, random), narrowing=0.1, roundness=random.uniform(0.3, 0.7), steps=7)
    floor, wall = _floor_clearance(plan, random), random.uniform(0.04, 0.13)
    yield from _seat_platform(plan, random, floor, 0)
    x, z, arm = plan.x + 0.3 * wall, plan.z + 0.3 * wall, min(random.uniform(0.1, 0.25), plan.back_height)
    half = [
        (x, 0.85 * z, arm * random.uniform(0.6, 1)),
        (x, 0, arm),
        (0.97 * x, -0.6 * z, (arm + plan.back_height) / 2),
    ]
    side = np.array([*half, (0.6 * x, -z, plan.back_height)])
    across, along, height = chaikin(np.vstack([side * (-1, 1, 1), side[::-1]])).T
    share = np.array([0, 0.03, 0.35, 0.7, 0.93, 0.98, 1])[:, None]
    y = floor + share * (plan.seat_top + height - floor)
    spread = 1 + random.uniform(0, 0.45) * (y - plan.seat_middle).clip(0)
    grid = stack_xyz(across * spread, y, np.where(along < 0, along * spread, along))
    thickness = wall * (1 - plan.softness * np.array([0.3, 0, 0, 0, 0, 0.25, 0.6]))[:, None]
    cut = random.randint(6, 9)
    yield from mirror_pair([(SOFA_ARM, thicken(grid[:, : cut + 1], thickness))])
    yield BACK_SURFACE, thicken(grid[:, cut:-cut], thickness)
    yield from _armchair_base(plan, random, floor)


def _footrest(plan: ChairSpec, random: Random) -> SolidParts:
    """A padded stool in front of the chair."""
    top, z = plan.seat_top * random.uniform(0.85, 1), plan.z * random.uniform(0.6, 0.8)
    stool = replace(plan, x=0.9 * plan.x, z=z, seat_top=top, seat_thickness=random.uniform(0.08, 0.14), narrowing=0)
    bases: list[ChairBuilder] = [four_legs, four_legs, tubular_base, pedestal_base]
    base = random.choice(bases)(stool, random)
    pieces = [("chair_base" if label.startswith("chair_base") else SEAT_SUPPORT, own) for label, own in base]
    pieces.append((SEAT_SUPPORT, seat_board(stool, stool.seat_bottom - 0.015, stool.seat_bottom + 0.02, 0.02)))
    cushion = stool.cushion(lambda u, v: stool.on_seat(u, v, stool.seat_middle, 0.03), stool.seat_thickness)
    ahead = plan.z + z + random.uniform(0.17, 0.3)
    yield from prefix_labels(
        "footrest", map_solids([*pieces, (SEAT_SURFACE, cushion)], lambda own: own.moved((0, 0, ahead)))
    )


def _upholstered_spec(plan: ChairSpec, random: Random) -> ChairSpec:
    return replace(
        plan,
        x=random.uniform(0.23, 0.35),
        z=random.uniform(0.25, 0.34),
        seat_top=random.uniform(0.38, 0.47),
        seat_thickness=random.uniform(0.08, 0.17),
        back_height=random.triangular(0.2, 0.8, 0.4),
        softness=random.choice([0, 0.25, 0.5, 0.8, 1]),
    )


def _floor_clearance(plan: ChairSpec, random: Random) -> float:
    """The height of the underside."""
    return random.uniform(0.025, 0.12) if random.random() < 0.62 else plan.seat_bottom - random.uniform(0.03, 0.12)


def _seat_platform(plan: ChairSpec, random: Random, floor: float, beyond: float) -> SolidParts:
    """The cushion and what it lies on, unless they are one block."""
    low = floor if not beyond and random.random() < 0.3 else plan.seat_bottom
    if low > floor:
        support, depth = replace(plan, x=plan.x + beyond, softness=0.3 * plan.softness), low + 0.015 - floor
        yield SEAT_SUPPORT, support.cushion(lambda u, v: support.on_seat(u, v, floor + depth / 2, 0.008), depth)
    middle, ahead = (low + plan.seat_top) / 2, (0, 0, random.uniform(0, 0.03))
    yield SEAT_SURFACE, plan.cushion(lambda u, v: plan.on_seat(u, v, middle, 0.008) + ahead, plan.seat_top - low)


def _sofa_arm(plan: ChairSpec, random: Random, low: float, width: float, depth: float) -> SolidParts:
    """Square, sloping, flared, rolled, or capped with a board."""
    kind = random.choices(["square", "sloping", "flared", "rolled", "capped"], [5, 2, 2, 3, 0.7])[0]
    top = plan.seat_top + min(random.uniform(0.1, 0.28), plan.back_height)
    inner, rear, front = plan.x - 0.005, -plan.z - 0.8 * depth, plan.z + random.uniform(-0.05, 0.03)
    if kind in ("sloping", "flared"):
        fall, flare = (random.uniform(0.05, 0.16), 0.0) if kind == "sloping" else (0.0, random.uniform(0.04, 0.1))

        def surface(u: Floats, v: Floats) -> Floats:
            up, forward = (v + 1) / 2, (u + 1) / 2
            y = low + up * (top + fall * (0.6 - forward) - low)
            return stack_xyz(inner + width / 2 + flare * up**2, y, rear + forward * (front - rear))

        yield SOFA_ARM, plan.cushion(surface, width)
    elif kind == "rolled":
        radius = 0.55 * width + 0.015
        x, y, turn = inner + radius, top - radius, np.linspace(-0.9, np.pi, 10)
        if random.random() < 0.5:
            scroll = np.column_stack([x + radius * np.cos(turn), y + radius * np.sin(turn)])
            foot = min(low, y - 1.1 * radius)
            yield SOFA_ARM, extrude([(inner, foot), (inner + width, foot), *scroll], "z", rear, front)
        else:
            roll = shaft((x, y, rear), (x, y, front + 0.01), (2 * radius, 2 * radius))
            yield SOFA_ARM, [padded_box((inner, low, rear), (inner + width, y, front), 0.4 * plan.softness), roll]
    else:
        yield SOFA_ARM, padded_box((inner, low, rear), (inner + width, top, front), plan.softness)
        if kind == "capped":
            yield ARM_BAR, box((inner - 0.005, top - 0.01, rear), (inner + width + 0.005, top + 0.02, front + 0.01))


def _armchair_base(plan: ChairSpec, random: Random, floor: float) -> SolidParts:
    """Stubs are feet. Once they are long enough to lift the chair clear of the floor, they are legs."""
    below = replace(plan, seat_top=floor + 0.06, seat_thickness=0.06, x=plan.x - 0.04, z=plan.z - 0.03)
    if floor > 0.13:
        kind = random.choices(["legs", "tube", "star", "pedestal"], [12, 2, 1, 1])[0]
        if kind == "legs":
            yield from four_legs(replace(below, thickness=1.2 * plan.thickness), random, "none")
        elif kind == "tube":
            yield from tubular_base(replace(below, thickness=0.022), random, "sled")
        else:
            yield from star_base(below, random, rolls=False) if kind == "star" else pedestal_base(below, random)
    elif random.random() < 0.88:
        width, is_bun = random.uniform(0.035, 0.1), random.random() < 0.2
        stock = replace(plan.leg_style, kind="round") if plan.leg_style.kind == "turned" else plan.leg_style
        for side, end in product(SIDES, SIDES):
            head = below.on_seat(side, end, floor + 0.03)
            bun = uv_sphere((0, 1, 0), 1).scaled((0.7 * width, 0.5 * head[1], 0.7 * width)).moved(head * (1, 0, 1))
            yield "chair_base/foot_base/foot", bun if is_bun else stock.leg(head, head * (1, 0, 1), width)


# MERGED: The families of chair. Each adapts a plan, and chooses the seat, base, back and arms that go together.


def _dining_chair(plan: ChairSpec, random: Random, bracing: str | None = None) -> SolidParts:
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
        yield from _optional_arms(plan, random, 0.75 if bracing == "rockers" else 0.28, post_arm, post_arm, bent_arm)


def _rocking_chair(plan: ChairSpec, random: Random) -> SolidParts:
    return _dining_chair(replace(plan, back_height=random.uniform(0.5, 0.8), lean=plan.lean + 0.1), random, "rockers")


def _windsor_chair(plan: ChairSpec, random: Random) -> SolidParts:
    stock = LegStyle.draw(random, random.choice(["turned", "round"]))
    plan = replace(
        plan, leg_style=stock, thickness=random.uniform(0.028, 0.04), lumbar_bulge=0, flare=random.uniform(0.05, 0.35)
    )
    plan = replace(plan, seat_thickness=random.uniform(0.028, 0.044), roundness=random.uniform(0.2, 0.7))
    yield from solid_seat(plan, random)
    yield from four_legs(plan, random, random.choice(["h", "h", "box", "none"]), random.uniform(0.7, 0.85))
    is_hooped = random.random() < 0.5
    yield from hooped_back(plan, random, "spindles") if is_hooped else framed_back(plan, random, "spindles")
    yield from _optional_arms(plan, random, 0.3, post_arm)


def _bentwood_chair(plan: ChairSpec, random: Random) -> SolidParts:
    plan = replace(_tubular_spec(plan, random, "round"), roundness=0.97, narrowing=0, flare=random.uniform(0.15, 0.5))
    plan = replace(plan, thickness=random.uniform(0.022, 0.032), back_height=random.uniform(0.35, 0.48))
    yield from random.choice([framed_seat, solid_seat])(plan, random)
    yield from four_legs(plan, random, random.choice(["ring", "ring", "none"]), 0.95)
    yield from hooped_back(plan, random, random.choice(["loop", "loop", "band", "spindles"]))
    yield from _optional_arms(plan, random, 0.2, bent_arm)


def _steel_chair(plan: ChairSpec, random: Random, arms: float = 0.45) -> SolidParts:
    plan = _tubular_spec(plan, random)
    yield from solid_seat(plan, random)
    yield from tubular_base(plan, random) if random.random() < 0.8 else four_legs(plan, random)
    if random.random() < 0.35:
        yield from seat_bearers(plan, random)
    back = random.choices(["posts", "hoop", "padded", "raised"], [3, 1, 3, 2])[0]
    if back == "posts":
        yield from framed_back(plan, random, random.choice(["tablet", "tablet", "panel", "ladder"]))
    elif back == "hoop":
        yield from hooped_back(plan, random, "band")
    elif back == "padded":
        yield from padded_back(plan, random, min(plan.seat_thickness, 0.06))
    else:
        yield from raised_back(plan, random, min(plan.seat_thickness, 0.05), 2)
    yield from _optional_arms(plan, random, arms, *([loop_arm] if back == "raised" else [bent_arm, bent_arm, loop_arm]))


def _tablet_arm_chair(plan: ChairSpec, random: Random) -> SolidParts:
    yield from _steel_chair(plan, random, arms=0)
    side = random.choice([-1, -1, 1])
    yield from map_solids(writing_arm(_tubular_spec(plan, random), random), lambda solid: solid.scaled((side, 1, 1)))


def _folding_chair(plan: ChairSpec, random: Random) -> SolidParts:
    plan = replace(
        _tubular_spec(plan, random), narrowing=0, roundness=0, flare=0, lumbar_bulge=0, lean=random.uniform(0.15, 0.4)
    )
    plan = replace(plan, thickness=random.uniform(0.02, 0.036), seat_thickness=random.uniform(0.02, 0.035))
    yield from random.choice([slatted_seat, solid_seat, framed_seat])(plan, random)
    yield from crossed_legs(plan, random)
    if plan.rounding == 1 and random.random() < 0.6:
        yield from hooped_back(plan, random, "band")
    else:
        yield from framed_back(plan, random, random.choice(["tablet", "ladder"]))
    yield from _optional_arms(plan, random, 0.2, post_arm)


def _moulded_chair(plan: ChairSpec, random: Random) -> SolidParts:
    plan = replace(_tubular_spec(plan, random), seat_thickness=random.triangular(0.008, 0.05, 0.012), narrowing=0.05)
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
            yield from seat_bearers(replace(below, x=inset * plan.x, z=inset * plan.z), random)
    elif base == "tube":
        yield from tubular_base(below, random)
    else:
        yield from pedestal_base(plan, random) if base == "pedestal" else star_base(plan, random, rolls=False)


def _office_chair(plan: ChairSpec, random: Random) -> SolidParts:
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
    yield from _optional_arms(plan, random, 0.8, tee_arm, loop_arm)


def _lounge_chair(plan: ChairSpec, random: Random) -> SolidParts:
    plan = replace(plan, x=random.uniform(0.25, 0.32), z=random.uniform(0.24, 0.32), lean=random.uniform(0.15, 0.45))
    plan = replace(plan, seat_top=random.uniform(0.34, 0.43), seat_thickness=random.uniform(0.06, 0.14))
    plan, padding = replace(plan, roundness=0.3 * plan.roundness), random.uniform(0.06, 0.13)
    base = random.choices(["legs", "tube", "star"], [5, 3, 2])[0]
    pieces = [*solid_seat(plan, random), *padded_back(plan, random, padding)]
    if base == "legs":
        pieces += [*four_legs(plan, random), *seat_rails(plan, plan.seat_bottom - 0.015, (0.8 * plan.thickness, 0.05))]
    elif base == "tube":
        pieces += tubular_base(_tubular_spec(plan, random), random)
    else:
        pieces += star_base(plan, random, rolls=False)
    pieces += _optional_arms(plan, random, 0.8, post_arm, post_arm, bent_arm, loop_arm)
    if random.random() < 0.2:
        pieces += headrest(plan, random, padding, on_stalks=random.random() < 0.3)
    slope = random.uniform(0, 0.16)

    def tilted(solid: Solid) -> Solid:
        """The seat sinks towards the back, while the feet stay on the floor."""
        _, y, z = solid.vertices.T
        vertices = solid.vertices.copy()
        vertices[:, 1] += slope * z * (y / plan.seat_bottom).clip(0, 1)
        return solid._replace(vertices=vertices)

    yield from map_solids(pieces, tilted)
    if random.random() < 0.36:
        yield from _footrest(plan, random)


def _stool(plan: ChairSpec, random: Random) -> SolidParts:
    is_round, is_high, half = random.random() < 0.5, random.random() < 0.7, random.uniform(0.14, 0.2)
    plan = _tubular_spec(plan, random) if random.random() < 0.4 else plan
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


def _garden_chair(plan: ChairSpec, random: Random) -> SolidParts:
    plan = replace(plan, x=1.15 * plan.x, z=1.1 * plan.z, roundness=0, seat_thickness=0.03, lean=1.5 * plan.lean)
    plan = replace(plan, leg_style=LegStyle.draw(random, "square"), seat_top=random.uniform(0.33, 0.45))
    yield from slatted_seat(plan, random)
    yield from four_legs(plan, random)
    yield from framed_back(plan, random, random.choice(["slats", "ladder"]))
    yield from _optional_arms(plan, random, 0.7, post_arm)


def _low_poly_chair(plan: ChairSpec, random: Random) -> SolidParts:
    """A game asset: a few thick boxes."""
    plan = replace(plan, leg_style=LegStyle.draw(random, "square"), thickness=random.uniform(0.045, 0.095), steps=2)
    plan = replace(
        plan, roundness=0, back_concavity=0, lumbar_bulge=0, softness=0, seat_thickness=random.uniform(0.04, 0.11)
    )
    plan = replace(plan, seat_top=random.uniform(0.3, 0.48), narrowing=0)
    yield from solid_seat(plan, random)
    yield from random.choices([four_legs, panel_legs], [6, 1])[0](plan, random)
    yield from framed_back(plan, random) if random.random() < 0.6 else padded_back(plan, random, plan.thickness)
    yield from _optional_arms(plan, random, 0.25, post_arm)


def _tubular_spec(plan: ChairSpec, random: Random, kind: str | None = None) -> ChairSpec:
    stock = replace(LegStyle.draw(random, kind or random.choice(["round", "round", "square"])), taper=1)
    return replace(plan, leg_style=stock, thickness=random.uniform(0.014, 0.03), roundness=min(plan.roundness, 0.3))


def _optional_arms(plan: ChairSpec, random: Random, chance: float, *kinds: ChairBuilder) -> SolidParts:
    if random.random() < chance:
        yield from mirror_pair(random.choice(kinds)(plan, random))


_STYLE_WEIGHTS: dict[ChairBuilder, float] = {
    _dining_chair: 24,
    _club_chair: 13,
    _steel_chair: 10,
    _office_chair: 9,
    _tablet_arm_chair: 2,
    _moulded_chair: 7,
    _stool: 7,
    _lounge_chair: 6,
    _low_poly_chair: 5,
    _tub_chair: 4,
    _windsor_chair: 3,
    _folding_chair: 3,
    _garden_chair: 3,
    _rocking_chair: 2,
    _bentwood_chair: 2,
}
"""Each family, and its percentage of all chairs."""
