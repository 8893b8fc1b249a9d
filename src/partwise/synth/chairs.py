"""Seeded chairs with true parts, labelled as PartNet labels them. Y is up, they face +Z, and lengths are metres."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from random import Random
from typing import TypeAlias

import numpy as np

from partwise.parts import Example, Part, Parts, Source
from partwise.shape import FaceTable, Floats, Shape
from partwise.synth.solids import Point, Solid, arc, bar, cushion, shaft

Pieces: TypeAlias = Iterator[tuple[str, Solid]]

_SIDES = (-1, 1)


@dataclass(frozen=True)
class _Plan:
    """What a chair's pieces must agree on. Its corner posts stand at ±`x` and ±`z`."""

    x: float
    z: float
    seat_bottom: float
    seat_top: float
    back_height: float
    lean: float
    stock: float
    turned: bool

    def on_back(self, x: float, height: float) -> Floats:
        """The point of the leaning back that is `height` above the seat."""
        return np.array([x, self.seat_top + height, -self.z - self.lean * height])

    def rod(self, start: Point, end: Point, thickness: float, taper: float = 1) -> Solid:
        """A leg, post or rung in the chair's own style: turned with a swell, or square."""
        if not self.turned:
            return bar(start, end, (thickness, thickness), taper=taper)
        along = np.linspace(0, 1, 5)
        return shaft(start, end, tuple(thickness * (1 + (taper - 1) * along + 0.2 * np.sin(np.pi * along))))


def make_chair(seed: int) -> Example:
    """A chair of a few thousand triangles. Each part is one closed solid, in a group whose name gives nothing away."""
    random = Random(seed)
    base = random.choices([_four_legs, _star_base, _pedestal], [7, 2, 1])[0]
    upholstered = random.random() < (0.2 if base is _four_legs else 0.7)
    seat_top = random.uniform(0.43, 0.48)
    plan = _Plan(
        x=random.uniform(0.19, 0.25),
        z=random.uniform(0.18, 0.22),
        seat_bottom=seat_top - (random.uniform(0.07, 0.13) if upholstered else random.uniform(0.025, 0.04)),
        seat_top=seat_top,
        back_height=random.uniform(0.4, 0.56),
        lean=random.uniform(0.08, 0.22),
        stock=random.uniform(0.034, 0.046),
        turned=random.random() < 0.4,
    )
    pieces = [*_seat(plan), *base(plan, random), *(_padded_back if upholstered else _framed_back)(plan, random)]
    if random.random() < 0.55:
        pieces += (_sofa_arms if upholstered and random.random() < 0.7 else _bar_arms)(plan, random)
    return _assemble(pieces, seed)


def _seat(plan: _Plan) -> Pieces:
    thickness, y = plan.seat_top - plan.seat_bottom, (plan.seat_top + plan.seat_bottom) / 2
    back, front = (0, y, -plan.z - 0.8 * plan.stock), (0, y, plan.z + plan.stock)
    yield "chair_seat/seat_surface", cushion(back, front, (2 * plan.x + 1.6 * plan.stock, thickness), 0.35 * thickness)


def _four_legs(plan: _Plan, random: Random) -> Pieces:
    bracing = random.choices(["none", "box", "h", "runners"], [3, 3, 3, 1])[0]
    splay, taper = random.uniform(0, 0.04), random.uniform(0.6, 0.9)

    def on_leg(side: int, end: int, y: float) -> Floats:
        drop = 1 - y / plan.seat_bottom
        kick = splay + (0.25 * plan.lean if end < 0 else 0)  # the rear legs answer the back's lean
        return np.array([side * (plan.x + drop * splay / 2), y, end * (plan.z + drop * kick)])

    for side, end in product(_SIDES, _SIDES):
        top, foot = on_leg(side, end, plan.seat_bottom + 0.006), on_leg(side, end, 0.02 * (bracing == "runners"))
        yield "chair_base/regular_leg_base/leg", plan.rod(top, foot, plan.stock, taper)

    if random.random() < 0.7:
        apron = random.uniform(0.04, 0.06)
        y = plan.seat_bottom - apron / 2 + 0.002
        for side in _SIDES:
            yield "chair_seat/seat_frame", bar(on_leg(side, -1, y), on_leg(side, 1, y), (0.02, apron))
            yield "chair_seat/seat_frame", bar(on_leg(-1, side, y), on_leg(1, side, y), (apron, 0.02))

    y = random.uniform(0.11, 0.17)
    rungs = [(on_leg(side, -1, y), on_leg(side, 1, y)) for side in _SIDES] if bracing in ("box", "h") else []
    if bracing == "box":
        rungs += [(on_leg(-1, end, y + 0.05), on_leg(1, end, y + 0.05)) for end in _SIDES]
    elif bracing == "h":
        rungs.append((np.mean(rungs[0], axis=0), np.mean(rungs[1], axis=0)))
    for rung in rungs:
        yield "chair_base/regular_leg_base/bar_stretcher", plan.rod(*rung, 0.52 * plan.stock)
    for side in _SIDES if bracing == "runners" else ():
        heel, toe = (on_leg(side, end, 0.012) + np.array([0, 0, end * plan.stock]) for end in _SIDES)
        yield "chair_base/regular_leg_base/runner", bar(heel, toe, (plan.stock, 0.024))


def _star_base(plan: _Plan, random: Random) -> Pieces:
    reach, hub = random.uniform(0.27, 0.33), random.uniform(0.11, 0.15)
    yield from _mounting_plate(plan)
    column = shaft((0, hub - 0.04, 0), (0, plan.seat_bottom - 0.015, 0), (0.07, 0.07, 0.066, 0.042, 0.042))
    yield "chair_base/star_leg_base/central_support", column
    for angle in np.linspace(0, 2 * np.pi, random.choice([4, 5, 5]), endpoint=False):
        x, z = reach * np.sin(angle), reach * np.cos(angle)
        spoke = bar((0, hub, 0), (1.04 * x, 0.062, 1.04 * z), (0.04, 0.04), taper=0.7, bow=(0, 0.012, 0))
        caster = shaft((x - 0.02, 0.028, z), (x + 0.02, 0.028, z), (0.046, 0.056, 0.056, 0.046))
        yield from (("chair_base/star_leg_base/star_leg_set", piece) for piece in (spoke, caster))


def _pedestal(plan: _Plan, random: Random) -> Pieces:
    disc, stem = random.uniform(0.42, 0.52), random.uniform(0.045, 0.07)
    yield from _mounting_plate(plan)
    yield "chair_base/pedestal_base/pedestal", shaft((0, 0, 0), (0, 0.04, 0), (disc, disc, 0.6 * disc, 2 * stem))
    column = shaft((0, 0.035, 0), (0, plan.seat_bottom - 0.015, 0), (1.4 * stem, stem, stem, stem, 1.3 * stem))
    yield "chair_base/pedestal_base/central_support", column


def _mounting_plate(plan: _Plan) -> Pieces:
    y = plan.seat_bottom - 0.01
    yield "chair_seat/seat_support", bar((0, y, -0.11), (0, y, 0.11), (0.18, 0.024))


def _framed_back(plan: _Plan, random: Random) -> Pieces:
    """Two posts and a top rail, filled with slats, spindles, a ladder or a panel."""
    filling = random.choices(["slats", "spindles", "ladder", "panel"], [3, 2, 2, 1])[0]
    bow, crest = (0, 0, -random.uniform(0.01, 0.025)), random.uniform(0.05, 0.085)
    bottom, top = random.uniform(0.06, 0.1), plan.back_height - crest / 2 - 0.015

    def rail(height: float, breadth: float) -> Solid:
        ends = plan.on_back(-plan.x, height), plan.on_back(plan.x, height)
        return bar(*ends, (breadth, 0.021), bow=bow, across=(0, 1, -plan.lean))

    def on_rail(height: float, along: float) -> Floats:
        return arc(plan.on_back(-plan.x, height), plan.on_back(plan.x, height), bow, along)

    for side in _SIDES:
        post = plan.on_back(side * plan.x, -0.008), plan.on_back(side * plan.x, plan.back_height)
        yield "chair_back/back_frame", plan.rod(*post, plan.stock, 0.85)
    yield "chair_back/back_frame", rail(top, crest)
    if filling == "ladder":
        for height in np.linspace(0, top, random.randint(4, 5))[1:-1]:
            yield "chair_back/back_surface", rail(height, 0.7 * crest)
        return
    yield "chair_back/back_frame", rail(bottom, 0.036)
    count = {"slats": random.randint(3, 5), "spindles": random.randint(5, 7), "panel": 1}[filling]
    for along in np.linspace(0, 1, count + 2)[1:-1]:
        ends = on_rail(bottom, along), on_rail(top, along)
        if filling == "spindles":
            yield "chair_back/back_surface", shaft(*ends, (0.012, 0.017, 0.015, 0.011))
        else:
            along_rail = on_rail(top, along + 0.01) - ends[1]
            yield "chair_back/back_surface", bar(*ends, (plan.x / (count + 0.1), 0.008), across=along_rail)


def _padded_back(plan: _Plan, random: Random) -> Pieces:
    thickness = random.uniform(0.06, 0.1)
    ends = plan.on_back(0, -0.04), plan.on_back(0, plan.back_height)
    yield "chair_back/back_surface", cushion(*ends, (2 * plan.x + 1.4 * plan.stock, thickness), 0.4 * thickness)


def _bar_arms(plan: _Plan, random: Random) -> Pieces:
    height, width = random.uniform(0.19, 0.24), random.uniform(0.05, 0.065)
    for x in (-plan.x, plan.x):
        rear, front = plan.on_back(x, height), (x, plan.seat_top + height, plan.z + 0.045)
        yield "chair_arm/arm_horizontal_bar", bar(front, rear, (width, 0.03), taper=0.55, bow=(0, 0.008, 0))
        post = (x, plan.seat_top - 0.015, plan.z - 0.01), (x, plan.seat_top + height, plan.z - 0.01)
        yield "chair_arm/arm_near_vertical_bar", plan.rod(*post, 0.85 * plan.stock, 0.8)


def _sofa_arms(plan: _Plan, random: Random) -> Pieces:
    width, top = random.uniform(0.07, 0.12), plan.seat_top + random.uniform(0.14, 0.22)
    y = (plan.seat_bottom + top) / 2
    for side in _SIDES:
        x = side * (plan.x + 0.5 * plan.stock + width / 2)
        ends = (x, y, -plan.z - 0.06), (x, y, plan.z + 0.03)
        yield "chair_arm/arm_sofa_style", cushion(*ends, (width, top - plan.seat_bottom), 0.4 * width)


def _assemble(pieces: list[tuple[str, Solid]], seed: int) -> Example:
    labels, solids = zip(*pieces, strict=True)
    vertices = np.concatenate([solid.vertices for solid in solids])
    vertices[:, 1] -= vertices[:, 1].min()
    starts = np.cumsum([0] + [len(solid.vertices) for solid in solids[:-1]])
    triangles = np.concatenate([solid.triangles + start for solid, start in zip(solids, starts, strict=True)])
    part_of = np.repeat(np.arange(len(solids)), [len(solid.triangles) for solid in solids])
    groups = FaceTable(tuple(f"mesh{index}" for index in range(len(solids))), part_of)
    shape = Shape.from_arrays(vertices, triangles, groups=groups, up="y", metres_per_unit=1.0, name=f"chair_{seed}")

    parts, seen = [], Counter[str]()
    for label in labels:
        word = label.rpartition("/")[2]
        seen[word] += 1
        parts.append(Part(f"{word}_{seen[word]}", f"chair/{label}"))
    return Example(shape, Parts(tuple(parts), part_of.copy(), Source.of(shape)), f"generated chair {seed}")
