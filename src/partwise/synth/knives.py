"""Seeded knives, daggers and swords with true parts, labelled as PartNet labels them.

The blade points up from Y = 0 and the handle hangs below it. The blade is thin in X, and its edge faces +Z.
"""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple, TypeAlias

import numpy as np

from partwise.parts import Example
from partwise.shape import Floats
from partwise.synth.solids import (
    Solid,
    SolidPart,
    SolidParts,
    assemble_example,
    chaikin,
    loft,
    prefix_labels,
    revolve,
    shaft,
    tube,
    uv_sphere,
)
from partwise.synth.supports import SIDES

_Range: TypeAlias = tuple[float, float]

# From heel to point: how far along, and where the spine and the edge lie, in widths from the line of the spine.
_BLADE_OUTLINES = {
    "chef": [(0, 0, 1), (0.4, 0, 1), (0.8, 0.05, 0.7), (1, 0.25, 0.27)],
    "straight": [(0, 0, 1), (0.6, 0, 1), (0.88, 0, 0.65), (1, 0, 0.02)],
    "drop": [(0, 0, 1), (0.55, 0, 1.05), (0.85, 0.12, 0.85), (1, 0.4, 0.42)],
    "clip": [(0, 0, 1), (0.62, 0, 1.05), (0.66, 0.02, 1.05), (0.85, 0.3, 0.85), (1, 0.2, 0.22)],
    "sheepsfoot": [(0, 0, 1), (0.75, 0, 1), (0.95, 0.25, 0.98), (1, 0.88, 0.92)],
    "rounded": [(0, 0.1, 0.75), (0.25, 0, 1), (0.75, 0, 1.1), (0.97, 0.02, 0.8), (1, 0.25, 0.5)],
    "square": [(0, 0, 0.95), (0.5, 0, 1), (0.97, -0.03, 1.02), (1, 0, 0.97)],
    "bellied": [(0, 0, 0.7), (0.35, 0, 0.75), (0.8, -0.05, 1.4), (1, 0, 0.05)],
    "needle": [(0, 0, 1), (0.5, 0.2, 0.8), (1, 0.49, 0.51)],
    "spear": [(0, 0, 1), (0.5, 0.04, 0.96), (0.87, 0.12, 0.88), (1, 0.49, 0.51)],
    "leaf": [(0, 0.1, 0.9), (0.25, 0.2, 0.8), (0.65, -0.15, 1.15), (1, 0.49, 0.51)],
}
# A grip's widths at even steps from the blade to its end.
_GRIP_WIDTHS = (
    (1, 1),
    (0.8, 1.1),
    (0.75, 1, 1.15, 1, 0.75),
    (0.9, 0.8, 1.1, 1.05, 0.9, 1.25, 0.9),
    (0.6, 0.7, 0.95, 1.15, 1.15, 0.6),
    (1.15, 0.75, 1.1, 0.8, 1.1, 0.8, 1.1, 0.85, 1.1),
    (1, 0.88) * 7,
)


class _KnifeType(NamedTuple):
    """A kind of knife. The blade's `length` is in handle lengths and its `width` in handle widths."""

    weight: float
    outlines: tuple[str, ...]
    length: _Range
    width: _Range
    bolster_probability: float = 0
    guard_probability: float = 0
    butt_probability: float = 0
    serration_probability: float = 0


_KNIFE_TYPES = {
    "chef": _KnifeType(17, ("chef", "chef", "drop", "sheepsfoot"), (1.2, 2.1), (1.4, 2.5), 0.5, 0, 0.15),
    "paring": _KnifeType(10, ("chef", "straight", "drop"), (0.7, 1.7), (0.75, 1.25), 0.4, 0, 0.1, 0.1),
    "bread": _KnifeType(5, ("sheepsfoot", "rounded"), (1.6, 2.3), (1, 1.4), 0.35, 0, 0.1, 0.7),
    "table": _KnifeType(11, ("rounded", "rounded", "straight"), (0.65, 1.2), (1, 1.5), 0.2, 0, 0, 0.1),
    "cleaver": _KnifeType(5, ("square",), (1.1, 1.7), (2.5, 4), 0.3, 0, 0.15),
    "hunting": _KnifeType(17, ("clip", "drop", "straight", "bellied"), (0.9, 1.9), (0.9, 1.5), 0.1, 0.8, 0.55, 0.15),
    "pocket": _KnifeType(5, ("clip", "drop", "sheepsfoot"), (0.7, 0.95), (0.7, 1), 0.5, 0, 0.4, 0.1),
    "sabre": _KnifeType(7, ("straight", "bellied", "clip"), (2.4, 4.8), (0.9, 1.6), 0.1, 0.8, 0.5),
    "dagger": _KnifeType(13, ("needle", "spear", "leaf"), (1.1, 2.6), (1, 2), 0, 0.9, 0.8),
    "sword": _KnifeType(10, ("spear", "spear", "needle", "leaf"), (2.6, 5.5), (1.3, 3.2), 0, 1, 0.9),
}


@dataclass(frozen=True)
class _KnifeSpec:
    """What a knife's pieces must agree on. The grip is `width` in Z by `thickness` in X, and `length` long."""

    kind: str
    symmetric: bool
    low_poly: bool
    length: float
    width: float
    thickness: float
    rounding: float
    blade_thickness: float
    blade_width: float
    spine: float

    def sweep_grip(self, path: Floats | list[tuple[float, float, float]], sizes: Floats | list[list[float]]) -> Solid:
        """A length of the handle's own section, whose `sizes` are shares of its thickness and width."""
        sections = np.multiply(sizes, (self.thickness, self.width))
        return tube(path, sections, rounding=self.rounding, across=(1, 0, 0), sides=8 if self.low_poly else 16)


def make_knife(seed: int) -> Example:
    """A kitchen, table or outdoor knife with one edge, or a dagger or sword with two."""
    random = Random(seed)
    kind = random.choices([*_KNIFE_TYPES], [pattern.weight for pattern in _KNIFE_TYPES.values()])[0]
    pattern, plan = _KNIFE_TYPES[kind], _draw_spec(kind, random)
    pieces: list[SolidPart] = [("blade_side/blade", _blade(plan, random))]
    top = 0.0
    if random.random() < pattern.bolster_probability:
        top = -plan.length * random.uniform(0.08, 0.2)
        pieces.append(("blade_side/bolster", _bolster(plan, top, random)))
    hilt = list(_handle(plan, top, random))
    if random.random() < pattern.guard_probability:
        hilt.append(("guard", [solid.moved((0, top, 0)) for solid in _guard(plan, random)]))
    pieces += prefix_labels("handle_side", hilt)
    return assemble_example(
        prefix_labels(f"cutting_instrument/{'dagger' if plan.symmetric else 'knife'}", pieces), f"knife {seed}"
    )


def _draw_spec(kind: str, random: Random) -> _KnifeSpec:
    symmetric, crude = kind in ("dagger", "sword"), random.random() < 0.25
    long = kind in ("sword", "sabre")
    length = random.uniform(0.14, 0.24) if long else random.uniform(0.09, 0.135)
    width = length * random.uniform(0.14, 0.25) * (0.75 if long or kind == "table" else 1) * (1.2 if crude else 1)
    thickness = width * (random.uniform(0.65, 1) if symmetric or long else random.uniform(0.45, 0.85))
    steel = width * random.uniform(0.04, 0.13) * (2 if symmetric or crude else 1)
    if kind == "table":
        thickness = max(1.2 * steel, width * random.uniform(0.12, 0.6))
    blade_width = width * random.uniform(*_KNIFE_TYPES[kind].width)
    flush = kind in ("chef", "bread", "cleaver", "table") and blade_width > width
    spine = -(width if flush else blade_width) / 2
    rounding = random.choice([0.15, 0.5, 1, 1])
    return _KnifeSpec(kind, symmetric, crude, length, width, thickness, rounding, steel, blade_width, spine)


def _blade(plan: _KnifeSpec, random: Random) -> Solid:
    pattern = _KNIFE_TYPES[plan.kind]
    rows = np.array(_BLADE_OUTLINES[random.choice(pattern.outlines)])
    rows[1:-1, 0] **= random.uniform(0.7, 1.3)
    along, spine, edge = chaikin(rows, 0 if plan.low_poly else 2).T
    if random.random() < pattern.serration_probability:
        fine = np.linspace(0, 1, 2 * random.randint(14, 26) + 1)
        along, spine, edge = fine, np.interp(fine, along, spine), np.interp(fine, along, edge)
        teeth = 0.1 * (edge - spine) * (np.arange(len(along)) % 2)
        spine, edge = (spine + 1.5 * teeth * (along < 0.6), edge) if plan.kind == "hunting" else (spine, edge - teeth)
    sweep = 0 if plan.symmetric else random.uniform(0, 1.6) if plan.kind == "sabre" else random.gauss(0, 0.08)
    spine, edge = (plan.spine + plan.blade_width * (line - sweep * along**2) for line in (spine, edge))
    y = along * plan.length * random.uniform(*pattern.length)
    if random.random() < 0.4:  # the tang, which a modeller often runs on into the handle
        tang = 0.2 * plan.width
        y = np.r_[-plan.length * random.uniform(0.05, 0.4), -0.01 * plan.length, y]
        along, spine, edge = np.r_[0, 0, along], np.r_[-tang, -tang, spine], np.r_[tang, tang, edge]

    bevel = random.uniform(0.2, 0.49) if plan.symmetric else random.choice([0.03, 0.2, 0.45, 0.9])
    back = bevel if plan.symmetric else 0.01
    x = np.outer(plan.blade_thickness / 2 * (1 - 0.7 * along**4), [0, 1, 1, 0, -1, -1])
    z = spine[:, None] + np.outer(edge - spine, [1, 1 - bevel, back, 0, back, 1 - bevel])
    return loft(np.stack([x, np.broadcast_to(y[:, None], x.shape), z], axis=2))


def _bolster(plan: _KnifeSpec, low: float, random: Random) -> Solid:
    """It thins from the handle to the blade, and may run down the heel."""
    width = plan.blade_width if random.random() < 0.5 and plan.kind != "cleaver" else plan.width
    thin = min(1, random.choice([1.5 * plan.blade_thickness / plan.thickness, 1]))
    collar = plan.sweep_grip(
        [(0, y, 0) for y in (low, low / 2, -low / 8)], [[1, 1], [1, 1], [thin, width / plan.width]]
    )
    if width > plan.width:
        collar.vertices[collar.vertices[:, 1] > 0, 2] += plan.spine + width / 2
    return collar


def _handle(plan: _KnifeSpec, top: float, random: Random) -> SolidParts:
    grips = (
        _GRIP_WIDTHS[:5]
        if plan.kind == "table"
        else _GRIP_WIDTHS
        if plan.kind in ("hunting", "dagger")
        else _GRIP_WIDTHS[:-2]
    )
    grip = random.choice([*grips, _GRIP_WIDTHS[-1]] if plan.kind in ("sword", "sabre") else grips)
    rows = np.column_stack([np.linspace(0, 1, len(grip)), grip])
    along, swell = chaikin(rows, 0 if plan.low_poly or len(grip) in (2, len(_GRIP_WIDTHS[-1])) else 1).T
    has_butt = random.random() < _KNIFE_TYPES[plan.kind].butt_probability
    if not (has_butt or plan.low_poly) and random.random() < 0.7:
        along, swell = np.r_[along, 1.03, 1.05], np.r_[swell, swell[-1] * 0.8, swell[-1] * 0.4]
    # A one-edged knife's handle is shaped on the fingers' side, and its end drops that way.
    drop = (swell - 1) / 2 + random.uniform(0, 0.6) * random.choice([0, 1]) * along**2.5
    path = np.column_stack([0 * along, top - along * plan.length, 0 * along])
    sizes = np.column_stack([np.sqrt(swell), swell]) if not plan.symmetric else np.outer(swell, (1, 1))
    offsets = np.zeros_like(drop) if plan.symmetric else drop * plan.width

    def shaped(solid: Solid) -> Solid:
        return solid.moved(np.outer(np.interp(-solid.vertices[:, 1], -path[:, 1], offsets), (0, 0, 1)))

    scaled = not plan.symmetric and plan.kind != "table" and random.random() < 0.3
    if scaled:
        scale = plan.sweep_grip(path, sizes * (0.45, 1))
        solids = [
            tube(
                path,
                np.column_stack([0 * swell + plan.thickness / 4, swell * plan.width]),
                rounding=0,
                sides=4,
                across=(1, 0, 0),
            )
        ]
        solids += [scale.moved((side * 0.28 * plan.thickness, 0, 0)) for side in SIDES]
    else:
        solids = [plan.sweep_grip(path, sizes)]
    if not plan.symmetric and random.random() < (0.85 if scaled else 0.2):
        head = plan.width * random.uniform(0.15, 0.3)
        for y in top - plan.length * np.linspace(0.2, 0.8, random.randint(2, 3)):
            solids.append(shaft((-0.55 * plan.thickness, y, 0), (0.55 * plan.thickness, y, 0), (head, head)))
    elif plan.kind in ("dagger", "sword", "sabre", "hunting") and random.random() < 0.25:
        for y in top - plan.length * np.linspace(0.1, 0.9, random.randint(3, 8)):
            band = [[1.12 * np.interp(-y, -path[:, 1], swell)]]
            solids.append(plan.sweep_grip([(0, y + side * 0.02 * plan.length, 0) for side in SIDES], band))
    yield "handle", [shaped(solid) for solid in solids]
    if has_butt:
        yield "butt", _butt(plan, swell[-1], random).moved((0, path[-1, 1], offsets[-1]))


def _butt(plan: _KnifeSpec, swell: float, random: Random) -> Solid:
    """Below the origin: a cap that carries the handle's line on, or on a weapon a pommel."""
    weapon = 3 if plan.symmetric else 0.5 * (plan.kind in ("hunting", "sabre"))
    kind = random.choices(["cap", "ball", "wheel", "turned", "ring"], [3, weapon, weapon / 2, weapon, weapon / 4])[0]
    radius = plan.width * random.uniform(0.6, 1.05)
    if kind == "cap":
        depth, flare = plan.width * random.uniform(0.25, 0.7), swell * random.uniform(1, 1.25)
        return plan.sweep_grip([(0, y * depth, 0) for y in (0.05, -0.7, -1)], [[flare], [flare], [0.7 * flare]])
    if kind == "ball":
        return uv_sphere((0, -0.65 * radius, 0), radius, 6 if plan.low_poly else 12)
    if kind == "turned":
        profile = [(0.5, 0.05), (random.uniform(0.8, 1.3), -random.uniform(0.3, 1.1)), (random.uniform(0.1, 0.7), -1.6)]
        return revolve(chaikin(profile, random.randint(0, 1)) * radius, random.choice([4, 6, 12]))
    hole = 0.65 if kind == "ring" else 0.3
    half = (0.4 if kind == "wheel" else 0.2) * plan.thickness / radius
    disc = revolve(np.array([(hole, -half), (1, -half), (1, half), (hole, half)]) * radius, 12, ring=kind == "ring")
    return disc.turned("z", 90).moved((0, -0.85 * radius, 0))


def _guard(plan: _KnifeSpec, random: Random) -> list[Solid]:
    """About the origin: a plate, or quillons that may curl, end in knobs, or sweep round the knuckles."""
    half = max(plan.blade_width, plan.width) / 2
    depth = plan.width * random.uniform(0.15, 0.55)
    if random.random() < (0.15 if plan.symmetric else 0.5):
        reach = half * random.uniform(1.15, 2)
        across = reach if plan.kind == "sabre" else 0.65 * plan.thickness
        plate = revolve([(1, -depth / 3), (1, depth / 3)], random.choice([4, 8, 16])).scaled((across, 1, reach))
        return [plate.moved((0, 0, 0 if plan.symmetric else random.uniform(0, reach - half)))]
    reach = half * (random.uniform(1.6, 4) if plan.symmetric else random.uniform(1.3, 2.2))
    along = np.linspace(-1, 1, 5 if plan.low_poly else 9)
    curl = random.choice([0, 0, random.uniform(-0.3, 0.55)]) * along ** (2 if plan.symmetric else random.randint(2, 3))
    path = reach * np.column_stack([0 * along, curl, along])
    taper = 1 + random.uniform(-0.65, 0.3) * np.abs(along)
    sizes = np.outer(taper, (plan.thickness * random.uniform(0.8, 1.3), depth))
    solids = [tube(path, sizes, rounding=plan.rounding, across=(1, 0, 0))]
    if plan.symmetric and random.random() < 0.3:
        solids += [uv_sphere(end, 0.65 * sizes[0].max(), 8) for end in path[[0, -1]]]
    if plan.symmetric and random.random() < 0.3:
        solids.append(uv_sphere((0, 0, 0), 1, 8).scaled((0.75 * plan.thickness, 1.3 * depth, half)))
    if plan.kind in ("sabre", "hunting") and random.random() < 0.2:
        out = max(reach, 1.7 * plan.width)
        bow = chaikin([path[-1], (0, -0.3 * plan.length, out), (0, -plan.length, out), (0, -0.97 * plan.length, 0)])
        solids.append(tube(bow, (plan.thickness / 2, depth / 2), across=(1, 0, 0)))
    return solids
