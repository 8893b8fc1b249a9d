"""Seeded chairs with true parts, labelled as PartNet labels them. Y is up, they face +Z, and lengths are metres.

`make_chair` draws a `ChairSpec` and a style. Each style's function adapts the spec, and combines a seat, a back and
arms from `body` with a base from `bases`. The padded armchairs are the last styles, and the helpers follow them.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from random import Random
from typing import TypeAlias

import numpy as np

from partwise.parts import Example
from partwise.shape import Floats
from partwise.synth import generation, solids
from partwise.synth.chairs import bases, body
from partwise.synth.chairs.body import BACK_SURFACE, SEAT_SUPPORT, SEAT_SURFACE, SOFA_ARM, ChairSpec
from partwise.synth.generation import SIDES, SolidParts, choose, mirror_pair
from partwise.synth.solids import Solid, box, chaikin, extrude, padded_box, shaft, stack_xyz, thicken, unit_circle
from partwise.synth.supports import LegStyle

_Builder: TypeAlias = Callable[[ChairSpec, Random], SolidParts]


def make_chair(seed: int) -> Example:
    """A chair or a stool of a few thousand triangles."""
    random = Random(seed)
    percentages: dict[_Builder, float] = {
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
    style = choose(random, percentages)
    return generation.assemble_example("chair", style(ChairSpec.draw(random), random), f"chair_{seed}")


def _dining_chair(spec: ChairSpec, random: Random, bracing: str | None = None) -> SolidParts:
    seat = choose(random, {body.solid_seat: 5, body.framed_seat: 1})
    yield from seat(spec, random)
    if seat is body.solid_seat and random.random() < 0.65:
        yield from body.aprons(spec, random)
    yield from bases.four_legs(spec, random, bracing)
    back = choose(random, {"framed": 14, "padded": 4, "medallion": 1.3, "raised": 1})
    if back == "padded":
        yield from body.padded_back(spec, random, random.uniform(0.025, 0.09))
    elif back == "raised":
        yield from body.raised_back(spec, random, random.uniform(0.015, 0.05), 2)
    else:
        yield from (body.framed_back if back == "framed" else body.medallion_back)(spec, random)
    if back != "raised":
        arm_probability = 0.75 if bracing == "rockers" else 0.28
        yield from _optional_arms(spec, random, arm_probability, body.post_arm, body.post_arm, body.bent_arm)


def _rocking_chair(spec: ChairSpec, random: Random) -> SolidParts:
    return _dining_chair(replace(spec, back_height=random.uniform(0.5, 0.8), lean=spec.lean + 0.1), random, "rockers")


def _windsor_chair(spec: ChairSpec, random: Random) -> SolidParts:
    spec = replace(spec, leg_style=LegStyle.draw(random, random.choice(["turned", "round"])), lumbar_bulge=0)
    spec = replace(spec, thickness=random.uniform(0.028, 0.04), flare=random.uniform(0.05, 0.35))
    spec = replace(spec, seat_thickness=random.uniform(0.028, 0.044), roundness=random.uniform(0.2, 0.7))
    yield from body.solid_seat(spec, random)
    yield from bases.four_legs(spec, random, random.choice(["h", "h", "box", "none"]), random.uniform(0.7, 0.85))
    is_hooped = random.random() < 0.5
    yield from body.hooped_back(spec, random, "spindles") if is_hooped else body.framed_back(spec, random, "spindles")
    yield from _optional_arms(spec, random, 0.3, body.post_arm)


def _bentwood_chair(spec: ChairSpec, random: Random) -> SolidParts:
    spec = replace(_tubular_spec(spec, random, "round"), roundness=0.97, narrowing=0, flare=random.uniform(0.15, 0.5))
    spec = replace(spec, thickness=random.uniform(0.022, 0.032), back_height=random.uniform(0.35, 0.48))
    yield from random.choice([body.framed_seat, body.solid_seat])(spec, random)
    yield from bases.four_legs(spec, random, random.choice(["ring", "ring", "none"]), 0.95)
    yield from body.hooped_back(spec, random, random.choice(["loop", "loop", "band", "spindles"]))
    yield from _optional_arms(spec, random, 0.2, body.bent_arm)


def _steel_chair(spec: ChairSpec, random: Random, arm_probability: float = 0.45) -> SolidParts:
    spec = _tubular_spec(spec, random)
    yield from body.solid_seat(spec, random)
    yield from bases.tubular_base(spec, random) if random.random() < 0.8 else bases.four_legs(spec, random)
    if random.random() < 0.35:
        yield from body.seat_bearers(spec, random)
    back = choose(random, {"posts": 3, "hoop": 1, "padded": 3, "raised": 2})
    if back == "posts":
        yield from body.framed_back(spec, random, random.choice(["tablet", "tablet", "panel", "ladder"]))
    elif back == "hoop":
        yield from body.hooped_back(spec, random, "band")
    elif back == "padded":
        yield from body.padded_back(spec, random, min(spec.seat_thickness, 0.06))
    else:
        yield from body.raised_back(spec, random, min(spec.seat_thickness, 0.05), 2)
    arms = [body.loop_arm] if back == "raised" else [body.bent_arm, body.bent_arm, body.loop_arm]
    yield from _optional_arms(spec, random, arm_probability, *arms)


def _tablet_arm_chair(spec: ChairSpec, random: Random) -> SolidParts:
    yield from _steel_chair(spec, random, arm_probability=0)
    side, arm = random.choice([-1, -1, 1]), body.writing_arm(_tubular_spec(spec, random), random)
    yield from generation.map_solids(arm, lambda solid: solid.scaled((side, 1, 1)))


def _folding_chair(spec: ChairSpec, random: Random) -> SolidParts:
    spec = _tubular_spec(spec, random)
    spec = replace(spec, narrowing=0, roundness=0, flare=0, lumbar_bulge=0, lean=random.uniform(0.15, 0.4))
    spec = replace(spec, thickness=random.uniform(0.02, 0.036), seat_thickness=random.uniform(0.02, 0.035))
    yield from random.choice([body.slatted_seat, body.solid_seat, body.framed_seat])(spec, random)
    yield from bases.crossed_legs(spec, random)
    if spec.rounding == 1 and random.random() < 0.6:
        yield from body.hooped_back(spec, random, "band")
    else:
        yield from body.framed_back(spec, random, random.choice(["tablet", "ladder"]))
    yield from _optional_arms(spec, random, 0.2, body.post_arm)


def _moulded_chair(spec: ChairSpec, random: Random) -> SolidParts:
    spec = replace(_tubular_spec(spec, random), seat_thickness=random.triangular(0.008, 0.05, 0.012), narrowing=0.05)
    spec = replace(spec, back_height=random.uniform(0.33, 0.5), lean=random.uniform(0.1, 0.3))
    base = choose(random, {"splayed": 5, "tube": 4, "pedestal": 1.5, "star": 1})
    if random.random() < 0.15:
        spec = replace(spec, seat_top=random.uniform(0.62, 0.8), back_height=random.uniform(0.2, 0.35))
    yield from body.moulded_shell(spec, random)
    below = replace(spec, x=0.9 * spec.x, z=0.8 * spec.z, seat_top=spec.seat_top + 0.006)
    if base == "splayed":
        below = replace(below, x=spec.x, z=spec.z, thickness=random.uniform(0.016, 0.038))
        inset = random.uniform(0.5, 0.75)
        yield from bases.four_legs(below, random, random.choice(["none", "none", "cross", "box"]), inset)
        if random.random() < 0.5:
            yield from body.seat_bearers(replace(below, x=inset * spec.x, z=inset * spec.z), random)
    elif base == "tube":
        yield from bases.tubular_base(below, random)
    else:
        yield from (bases.pedestal_base if base == "pedestal" else bases.star_base)(spec, random)


def _office_chair(spec: ChairSpec, random: Random) -> SolidParts:
    spec = replace(spec, x=random.uniform(0.2, 0.26), z=random.uniform(0.2, 0.24), thickness=0.03)
    spec = replace(spec, seat_top=random.uniform(0.44, 0.56), seat_thickness=random.uniform(0.04, 0.11))
    spec = replace(spec, roundness=random.uniform(0, 0.55), softness=random.choice([0.4, 0.8, 1, 1]))
    spec, padding = replace(spec, back_height=random.uniform(0.4, 0.72)), random.uniform(0.025, 0.09)
    yield from body.solid_seat(spec, random)
    yield from bases.star_base(spec, random, rolls=random.random() < 0.9)
    if random.random() < 0.65:
        yield from body.raised_back(spec, random, padding, random.choice([1, 1, 2]))
    else:
        yield from body.padded_back(spec, random, padding)
    if spec.back_height > 0.5 and random.random() < 0.4:
        yield from body.headrest(spec, random, padding, on_stalks=random.random() < 0.75)
    yield from _optional_arms(spec, random, 0.8, body.tee_arm, body.loop_arm)


def _lounge_chair(spec: ChairSpec, random: Random) -> SolidParts:
    spec = replace(spec, x=random.uniform(0.25, 0.32), z=random.uniform(0.24, 0.32), lean=random.uniform(0.15, 0.45))
    spec = replace(spec, seat_top=random.uniform(0.34, 0.43), seat_thickness=random.uniform(0.06, 0.14))
    spec, padding = replace(spec, roundness=0.3 * spec.roundness), random.uniform(0.06, 0.13)
    base = choose(random, {"legs": 5, "tube": 3, "star": 2})
    parts = [*body.solid_seat(spec, random), *body.padded_back(spec, random, padding)]
    if base == "legs":
        parts += bases.four_legs(spec, random)
        parts += body.seat_rails(spec, spec.seat_bottom - 0.015, (0.8 * spec.thickness, 0.05))
    elif base == "tube":
        parts += bases.tubular_base(_tubular_spec(spec, random), random)
    else:
        parts += bases.star_base(spec, random)
    parts += _optional_arms(spec, random, 0.8, body.post_arm, body.post_arm, body.bent_arm, body.loop_arm)
    if random.random() < 0.2:
        parts += body.headrest(spec, random, padding, on_stalks=random.random() < 0.3)
    slope = random.uniform(0, 0.16)

    def recline(solid: Solid) -> Solid:
        """Shear the seat down towards the back, while the feet stay on the floor."""
        x, y, z = solid.vertices.T
        return solid._replace(vertices=stack_xyz(x, y + slope * z * (y / spec.seat_bottom).clip(0, 1), z))

    yield from generation.map_solids(parts, recline)
    if random.random() < 0.36:
        yield from _footrest(spec, random)


def _stool(spec: ChairSpec, random: Random) -> SolidParts:
    is_round, is_high, half = random.random() < 0.5, random.random() < 0.7, random.uniform(0.14, 0.2)
    spec = _tubular_spec(spec, random) if random.random() < 0.4 else spec
    spec = replace(spec, x=half, z=half, narrowing=0, roundness=0.97 * is_round, back_height=random.uniform(0.16, 0.38))
    spec = replace(spec, seat_top=random.uniform(0.62, 0.82) if is_high else random.uniform(0.3, 0.5))
    yield from body.solid_seat(spec, random)
    if random.random() < 0.3:
        is_fixed = random.random() < 0.8
        yield from bases.pedestal_base(spec, random) if is_fixed else bases.star_base(spec, random, rolls=True)
    elif is_round:
        yield from bases.radial_legs(spec, random)
    else:
        yield from bases.four_legs(spec, random, random.choice(["box", "box", "double", "h" if is_high else "none"]))
        if random.random() < 0.5:
            yield from body.aprons(spec, random)
    if is_high and random.random() < 0.6:
        yield from body.raised_back(spec, random, 0.03, 2) if random.random() < 0.35 else body.framed_back(spec, random)


def _garden_chair(spec: ChairSpec, random: Random) -> SolidParts:
    spec = replace(spec, x=1.15 * spec.x, z=1.1 * spec.z, roundness=0, seat_thickness=0.03, lean=1.5 * spec.lean)
    spec = replace(spec, leg_style=LegStyle.draw(random, "square"), seat_top=random.uniform(0.33, 0.45))
    yield from body.slatted_seat(spec, random)
    yield from bases.four_legs(spec, random)
    yield from body.framed_back(spec, random, random.choice(["slats", "ladder"]))
    yield from _optional_arms(spec, random, 0.7, body.post_arm)


def _low_poly_chair(spec: ChairSpec, random: Random) -> SolidParts:
    """A game asset: a few thick boxes."""
    spec = replace(spec, leg_style=LegStyle.draw(random, "square"), thickness=random.uniform(0.045, 0.095), steps=2)
    spec = replace(spec, narrowing=0, roundness=0, back_concavity=0, lumbar_bulge=0, softness=0)
    spec = replace(spec, seat_thickness=random.uniform(0.04, 0.11), seat_top=random.uniform(0.3, 0.48))
    yield from body.solid_seat(spec, random)
    yield from choose(random, {bases.four_legs: 6, bases.panel_legs: 1})(spec, random)
    is_framed = random.random() < 0.6
    yield from body.framed_back(spec, random) if is_framed else body.padded_back(spec, random, spec.thickness)
    yield from _optional_arms(spec, random, 0.25, body.post_arm)


def _club_chair(spec: ChairSpec, random: Random) -> SolidParts:
    """A cushion on a platform, between two padded arms. One with a high back may have wings."""
    spec = _upholstered_spec(spec, random)
    spec = replace(spec, narrowing=0, roundness=0, flare=0, back_concavity=0.4 * spec.back_concavity)
    floor, arm, depth = _floor_clearance(spec, random), random.triangular(0.05, 0.24, 0.11), random.uniform(0.09, 0.2)
    arm *= random.random() < 0.9
    arms_to_floor = random.random() < 0.7
    yield from _seat_platform(spec, random, floor, 0 if arms_to_floor else 0.9 * arm)
    if arm:
        arm_bottom = floor if arms_to_floor else spec.seat_bottom - 0.02
        yield from generation.mirror_parts(_sofa_arm(spec, random, arm_bottom, arm, depth))
    width, arch = 1 + random.choice([0.1, 1]) * arm / spec.x, random.choice([0, 0, random.uniform(0.04, 0.2)])
    has_cushion = random.random() < 0.45
    low, behind = spec.rise(floor - spec.seat_top), 0.35 * depth + spec.lean * (spec.seat_top - floor) / 2
    upright = spec.cushion(body.back_patch(spec, low, 1, width, arch=arch, behind=behind), depth)
    yield (body.BACK_SUPPORT if has_cushion and random.random() < 0.6 else BACK_SURFACE, upright)
    if has_cushion:
        loose = body.back_patch(spec, -0.04, random.uniform(0.85, 1.15), 0.98, arch=arch, behind=-0.03)
        yield (BACK_SURFACE, replace(spec, softness=max(spec.softness, 0.5)).cushion(loose, random.uniform(0.1, 0.16)))
    if arm and spec.back_height > 0.48 and random.random() < 0.65:
        breadth = random.uniform(0.22, 0.34)

        def wing(u: Floats, v: Floats) -> Floats:
            forward = (u + 1) / 2 * breadth * (1 + 0.2 * v - 0.3 * v**2)
            return spec.on_back(1, 0.58 + 0.4 * v) + stack_xyz(0.02 + 0.2 * forward, 0, forward - 0.5 * depth)

        yield from mirror_pair(body.BACK_FRAME, spec.cushion(wing, min(arm, 0.08)))
    yield from _armchair_base(replace(spec, x=spec.x + 0.4 * arm), random, floor)


def _tub_chair(spec: ChairSpec, random: Random) -> SolidParts:
    """One wall that wraps round the seat, and is cut into a back and two arms."""
    spec = replace(_upholstered_spec(spec, random), narrowing=0.1, roundness=random.uniform(0.3, 0.7), steps=7)
    floor, wall = _floor_clearance(spec, random), random.uniform(0.04, 0.13)
    yield from _seat_platform(spec, random, floor, 0)
    x, z, arm = spec.x + 0.3 * wall, spec.z + 0.3 * wall, min(random.uniform(0.1, 0.25), spec.back_height)
    front = (x, 0.85 * z, arm * random.uniform(0.6, 1))
    shoulder = (0.97 * x, -0.6 * z, (arm + spec.back_height) / 2)
    side = np.array([front, (x, 0, arm), shoulder, (0.6 * x, -z, spec.back_height)])
    across, along, height = chaikin(np.vstack([side * (-1, 1, 1), side[::-1]])).T
    fraction = np.array([0, 0.03, 0.35, 0.7, 0.93, 0.98, 1])[:, None]
    y = floor + fraction * (spec.seat_top + height - floor)
    flare = 1 + random.uniform(0, 0.45) * (y - spec.seat_middle).clip(0)
    grid = stack_xyz(across * flare, y, np.where(along < 0, along * flare, along))
    thickness = wall * (1 - spec.softness * np.array([0.3, 0, 0, 0, 0, 0.25, 0.6]))[:, None]
    cut = random.randint(6, 9)
    yield from mirror_pair(SOFA_ARM, thicken(grid[:, : cut + 1], thickness))
    yield BACK_SURFACE, thicken(grid[:, cut:-cut], thickness)
    yield from _armchair_base(spec, random, floor)


def _tubular_spec(spec: ChairSpec, random: Random, kind: str | None = None) -> ChairSpec:
    leg_style = replace(LegStyle.draw(random, kind or random.choice(["round", "round", "square"])), taper=1)
    return replace(spec, leg_style=leg_style, thickness=random.uniform(0.014, 0.03), roundness=min(spec.roundness, 0.3))


def _upholstered_spec(spec: ChairSpec, random: Random) -> ChairSpec:
    return replace(
        spec,
        x=random.uniform(0.23, 0.35),
        z=random.uniform(0.25, 0.34),
        seat_top=random.uniform(0.38, 0.47),
        seat_thickness=random.uniform(0.08, 0.17),
        back_height=random.triangular(0.2, 0.8, 0.4),
        softness=random.choice([0, 0.25, 0.5, 0.8, 1]),
    )


def _optional_arms(spec: ChairSpec, random: Random, probability: float, *kinds: _Builder) -> SolidParts:
    if random.random() < probability:
        yield from generation.mirror_parts(random.choice(kinds)(spec, random))


def _floor_clearance(spec: ChairSpec, random: Random) -> float:
    """The height of the underside."""
    return random.uniform(0.025, 0.12) if random.random() < 0.62 else spec.seat_bottom - random.uniform(0.03, 0.12)


def _seat_platform(spec: ChairSpec, random: Random, floor: float, beyond: float) -> SolidParts:
    """The cushion and what it lies on, unless they are one block."""
    low = floor if not beyond and random.random() < 0.3 else spec.seat_bottom
    if low > floor:
        support, depth = replace(spec, x=spec.x + beyond, softness=0.3 * spec.softness), low + 0.015 - floor
        yield SEAT_SUPPORT, support.cushion(lambda u, v: support.on_seat(u, v, floor + depth / 2, 0.008), depth)
    middle, ahead = (low + spec.seat_top) / 2, (0, 0, random.uniform(0, 0.03))
    yield SEAT_SURFACE, spec.cushion(lambda u, v: spec.on_seat(u, v, middle, 0.008) + ahead, spec.seat_top - low)


def _sofa_arm(spec: ChairSpec, random: Random, low: float, width: float, depth: float) -> SolidParts:
    """An arm that is square, sloping, flared, rolled, or capped with a board."""
    kind = choose(random, {"square": 5, "sloping": 2, "flared": 2, "rolled": 3, "capped": 0.7})
    top = spec.seat_top + min(random.uniform(0.1, 0.28), spec.back_height)
    inner, rear, front = spec.x - 0.005, -spec.z - 0.8 * depth, spec.z + random.uniform(-0.05, 0.03)
    if kind in ("sloping", "flared"):
        fall, flare = (random.uniform(0.05, 0.16), 0.0) if kind == "sloping" else (0.0, random.uniform(0.04, 0.1))

        def surface(u: Floats, v: Floats) -> Floats:
            up, forward = (v + 1) / 2, (u + 1) / 2
            y = low + up * (top + fall * (0.6 - forward) - low)
            return stack_xyz(inner + width / 2 + flare * up**2, y, rear + forward * (front - rear))

        yield SOFA_ARM, spec.cushion(surface, width)
    elif kind == "rolled":
        radius = 0.55 * width + 0.015
        x, y = inner + radius, top - radius
        if random.random() < 0.5:
            scroll = radius * unit_circle(np.linspace(-0.9, np.pi, 10)) + (x, y)
            foot = min(low, y - 1.1 * radius)
            yield SOFA_ARM, extrude([(inner, foot), (inner + width, foot), *scroll], "z", rear, front)
        else:
            roll = shaft((x, y, rear), (x, y, front + 0.01), (2 * radius, 2 * radius))
            yield SOFA_ARM, [padded_box((inner, low, rear), (inner + width, y, front), 0.4 * spec.softness), roll]
    else:
        yield SOFA_ARM, padded_box((inner, low, rear), (inner + width, top, front), spec.softness)
        if kind == "capped":
            cap = box((inner - 0.005, top - 0.01, rear), (inner + width + 0.005, top + 0.02, front + 0.01))
            yield (body.ARM_BAR, cap)


def _armchair_base(spec: ChairSpec, random: Random, floor: float) -> SolidParts:
    """Feet under a low armchair. One whose underside is well clear of the floor has legs or a column."""
    below = replace(spec, seat_top=floor + 0.06, seat_thickness=0.06, x=spec.x - 0.04, z=spec.z - 0.03)
    if floor > 0.13:
        kind = choose(random, {"legs": 12, "tube": 2, "star": 1, "pedestal": 1})
        if kind == "legs":
            yield from bases.four_legs(replace(below, thickness=1.2 * spec.thickness), random, "none")
        elif kind == "tube":
            yield from bases.tubular_base(replace(below, thickness=0.022), random, "sled")
        else:
            yield from (bases.star_base if kind == "star" else bases.pedestal_base)(below, random)
    elif random.random() < 0.88:
        width, is_bun = random.uniform(0.035, 0.1), random.random() < 0.2
        leg_style = replace(spec.leg_style, kind="round") if spec.leg_style.kind == "turned" else spec.leg_style
        for side, end in product(SIDES, SIDES):
            head = below.on_seat(side, end, floor + 0.03)
            foot = head * (1, 0, 1)
            bun = solids.uv_sphere((0, 1, 0), 1).scaled((0.7 * width, 0.5 * head[1], 0.7 * width)).moved(foot)
            yield "chair_base/foot_base/foot", bun if is_bun else leg_style.leg(head, foot, width)


def _footrest(spec: ChairSpec, random: Random) -> SolidParts:
    """A padded stool in front of the chair."""
    top, z = spec.seat_top * random.uniform(0.85, 1), spec.z * random.uniform(0.6, 0.8)
    stool = replace(spec, x=0.9 * spec.x, z=z, seat_top=top, seat_thickness=random.uniform(0.08, 0.14), narrowing=0)
    kinds: list[_Builder] = [bases.four_legs, bases.four_legs, bases.tubular_base, bases.pedestal_base]
    base = random.choice(kinds)(stool, random)
    parts = [("chair_base" if label.startswith("chair_base") else SEAT_SUPPORT, part) for label, part in base]
    board = body.seat_board(stool, stool.seat_bottom - 0.015, stool.seat_bottom + 0.02, 0.02)
    cushion = stool.cushion(lambda u, v: stool.on_seat(u, v, stool.seat_middle, 0.03), stool.seat_thickness)
    parts += [(SEAT_SUPPORT, board), (SEAT_SURFACE, cushion)]
    ahead = spec.z + z + random.uniform(0.17, 0.3)
    yield from generation.prefix_labels("footrest", generation.move_parts(parts, (0, 0, ahead)))
