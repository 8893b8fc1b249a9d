"""Seeded knives, daggers and swords with true parts, labelled as PartNet labels them.

The blade points up from Y = 0 and the handle hangs below it. The blade is thin in X, and its edge faces +Z.
`make_knife` draws a type from `_KNIFE_TYPES` and a `_KnifeSpec` to suit it, and one function builds each part.
"""

from random import Random
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from partwise.parts import Example
from partwise.synth.generation import SIDES, SolidPart, SolidParts, assemble_example, choose, place, prefix_labels
from partwise.synth.solids import Solid, chaikin, loft, revolve, shaft, square_tube, stack_xyz, tube, uv_sphere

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


class _KnifeSpec:
    """The dimensions that a knife's parts must agree on. The grip is `thickness` (X) by `length` (Y) by `width` (Z)."""

    def __init__(self, kind: str, random: Random) -> None:
        self.kind, self.symmetric, self.low_poly = kind, kind in ("dagger", "sword"), random.random() < 0.25
        is_long, is_table = kind in ("sword", "sabre"), kind == "table"
        self.length = random.uniform(0.14, 0.24) if is_long else random.uniform(0.09, 0.135)
        width = self.length * random.uniform(0.14, 0.25) * (0.75 if is_long or is_table else 1)
        self.width = width = width * (1.2 if self.low_poly else 1)
        self.thickness = width * (random.uniform(0.65, 1) if self.symmetric or is_long else random.uniform(0.45, 0.85))
        self.blade_thickness = width * random.uniform(0.04, 0.13) * (2 if self.symmetric or self.low_poly else 1)
        if is_table:
            self.thickness = max(1.2 * self.blade_thickness, width * random.uniform(0.12, 0.6))
        self.blade_width = width * random.uniform(*_KNIFE_TYPES[kind].width)
        is_flush = kind in ("chef", "bread", "cleaver", "table") and self.blade_width > width
        self.spine = -(width if is_flush else self.blade_width) / 2
        self.rounding = random.choice([0.15, 0.5, 1, 1])

    def sweep_grip(self, path: ArrayLike, sizes: ArrayLike) -> Solid:
        """Sweep the handle's section along a path. `sizes` are fractions of its thickness and width."""
        sections = np.multiply(sizes, (self.thickness, self.width))
        return tube(path, sections, rounding=self.rounding, across="x", sides=8 if self.low_poly else 16)


def make_knife(seed: int) -> Example:
    """A kitchen, table or outdoor knife with one edge, or a dagger or sword with two."""
    random = Random(seed)
    kind = choose(random, {kind: pattern.weight for kind, pattern in _KNIFE_TYPES.items()})
    pattern, spec = _KNIFE_TYPES[kind], _KnifeSpec(kind, random)
    parts: list[SolidPart] = [("blade_side/blade", _blade(spec, random))]
    top = 0.0
    if random.random() < pattern.bolster_probability:
        top = -spec.length * random.uniform(0.08, 0.2)
        parts.append(("blade_side/bolster", _bolster(spec, top, random)))
    hilt = list(_handle(spec, top, random))
    if random.random() < pattern.guard_probability:
        hilt.append(("guard", place(_guard(spec, random), (0, top, 0))))
    parts += prefix_labels("handle_side", hilt)
    branch = "dagger" if spec.symmetric else "knife"
    return assemble_example(f"cutting_instrument/{branch}", parts, f"knife {seed}")


def _blade(spec: _KnifeSpec, random: Random) -> Solid:
    pattern = _KNIFE_TYPES[spec.kind]
    rows = np.array(_BLADE_OUTLINES[random.choice(pattern.outlines)])
    rows[1:-1, 0] **= random.uniform(0.7, 1.3)
    along, spine, edge = chaikin(rows, 0 if spec.low_poly else 2).T
    if random.random() < pattern.serration_probability:
        fine = np.linspace(0, 1, 2 * random.randint(14, 26) + 1)
        along, spine, edge = fine, np.interp(fine, along, spine), np.interp(fine, along, edge)
        teeth = 0.1 * (edge - spine) * (np.arange(len(along)) % 2)
        spine, edge = (spine + 1.5 * teeth * (along < 0.6), edge) if spec.kind == "hunting" else (spine, edge - teeth)
    sweep = 0 if spec.symmetric else random.uniform(0, 1.6) if spec.kind == "sabre" else random.gauss(0, 0.08)
    spine, edge = (spec.spine + spec.blade_width * (line - sweep * along**2) for line in (spine, edge))
    y = along * spec.length * random.uniform(*pattern.length)
    if random.random() < 0.4:  # the tang, which a modeller often runs on into the handle
        tang = 0.2 * spec.width
        y = np.r_[-spec.length * random.uniform(0.05, 0.4), -0.01 * spec.length, y]
        along, spine, edge = np.r_[0, 0, along], np.r_[-tang, -tang, spine], np.r_[tang, tang, edge]

    bevel = random.uniform(0.2, 0.49) if spec.symmetric else random.choice([0.03, 0.2, 0.45, 0.9])
    back = bevel if spec.symmetric else 0.01
    x = np.outer(spec.blade_thickness / 2 * (1 - 0.7 * along**4), [0, 1, 1, 0, -1, -1])
    z = spine[:, None] + np.outer(edge - spine, [1, 1 - bevel, back, 0, back, 1 - bevel])
    return loft(stack_xyz(x, y[:, None], z))


def _bolster(spec: _KnifeSpec, low: float, random: Random) -> Solid:
    """A collar that thins from the handle to the blade, and may run down the heel."""
    width = spec.blade_width if random.random() < 0.5 and spec.kind != "cleaver" else spec.width
    thin = min(1, random.choice([1.5 * spec.blade_thickness / spec.thickness, 1]))
    sizes = np.array([(1, 1), (1, 1), (thin, width / spec.width)])
    collar = spec.sweep_grip(stack_xyz(0, [low, low / 2, -low / 8], 0), sizes)
    if width > spec.width:
        collar.vertices[collar.vertices[:, 1] > 0, 2] += spec.spine + width / 2
    return collar


def _handle(spec: _KnifeSpec, top: float, random: Random) -> SolidParts:
    grips = _GRIP_WIDTHS if spec.kind in ("hunting", "dagger") else _GRIP_WIDTHS[:-2]
    grip = random.choice([*grips, _GRIP_WIDTHS[-1]] if spec.kind in ("sword", "sabre") else grips)
    rows = np.column_stack([np.linspace(0, 1, len(grip)), grip])
    along, swell = chaikin(rows, 0 if spec.low_poly or len(grip) in (2, len(_GRIP_WIDTHS[-1])) else 1).T
    has_butt = random.random() < _KNIFE_TYPES[spec.kind].butt_probability
    if not (has_butt or spec.low_poly) and random.random() < 0.7:
        along, swell = np.r_[along, 1.03, 1.05], np.r_[swell, swell[-1] * 0.8, swell[-1] * 0.4]
    # A one-edged knife's handle is shaped on the fingers' side, and its end drops that way.
    drop = (swell - 1) / 2 + random.uniform(0, 0.6) * random.choice([0, 1]) * along**2.5
    path = stack_xyz(0, top - along * spec.length, 0)
    sizes = np.column_stack([np.sqrt(swell), swell]) if not spec.symmetric else np.outer(swell, (1, 1))
    offsets = np.zeros_like(drop) if spec.symmetric else drop * spec.width

    def bend(solid: Solid) -> Solid:
        return solid.moved(np.outer(np.interp(-solid.vertices[:, 1], -path[:, 1], offsets), (0, 0, 1)))

    has_scales = not spec.symmetric and spec.kind != "table" and random.random() < 0.3
    if has_scales:
        scale = spec.sweep_grip(path, sizes * (0.45, 1))
        tang = square_tube(path, np.column_stack([0 * swell + spec.thickness / 4, swell * spec.width]), across="x")
        solids = [tang, *(scale.moved((side * 0.28 * spec.thickness, 0, 0)) for side in SIDES)]
    else:
        solids = [spec.sweep_grip(path, sizes)]
    if not spec.symmetric and random.random() < (0.85 if has_scales else 0.2):
        head = spec.width * random.uniform(0.15, 0.3)
        for y in top - spec.length * np.linspace(0.2, 0.8, random.randint(2, 3)):
            solids.append(shaft((-0.55 * spec.thickness, y, 0), (0.55 * spec.thickness, y, 0), (head, head)))
    elif spec.kind in ("dagger", "sword", "sabre", "hunting") and random.random() < 0.25:
        for y in top - spec.length * np.linspace(0.1, 0.9, random.randint(3, 8)):
            band = [[1.12 * np.interp(-y, -path[:, 1], swell)]]
            solids.append(spec.sweep_grip([(0, y + side * 0.02 * spec.length, 0) for side in SIDES], band))
    yield "handle", [bend(solid) for solid in solids]
    if has_butt:
        yield "butt", _butt(spec, swell[-1], random).moved((0, path[-1, 1], offsets[-1]))


def _butt(spec: _KnifeSpec, swell: float, random: Random) -> Solid:
    """The handle's end, below the origin: a cap that continues its line, or on a weapon a pommel."""
    weapon = 3 if spec.symmetric else 0.5 * (spec.kind in ("hunting", "sabre"))
    kind = choose(random, {"cap": 3, "ball": weapon, "wheel": weapon / 2, "turned": weapon, "ring": weapon / 4})
    radius = spec.width * random.uniform(0.6, 1.05)
    if kind == "cap":
        depth, flare = spec.width * random.uniform(0.25, 0.7), swell * random.uniform(1, 1.25)
        return spec.sweep_grip([(0, y * depth, 0) for y in (0.05, -0.7, -1)], [[flare], [flare], [0.7 * flare]])
    if kind == "ball":
        return uv_sphere((0, -0.65 * radius, 0), radius, 6 if spec.low_poly else 12)
    if kind == "turned":
        profile = [(0.5, 0.05), (random.uniform(0.8, 1.3), -random.uniform(0.3, 1.1)), (random.uniform(0.1, 0.7), -1.6)]
        return revolve(chaikin(profile, random.randint(0, 1)) * radius, random.choice([4, 6, 12]))
    hole = 0.65 if kind == "ring" else 0.3
    half = (0.4 if kind == "wheel" else 0.2) * spec.thickness / radius
    disc = revolve(np.array([(hole, -half), (1, -half), (1, half), (hole, half)]) * radius, 12, ring=kind == "ring")
    return disc.turned("z", 90).moved((0, -0.85 * radius, 0))


def _guard(spec: _KnifeSpec, random: Random) -> list[Solid]:
    """A guard about the origin: a plate, or quillons that may curl, end in knobs, or sweep round the knuckles."""
    half = max(spec.blade_width, spec.width) / 2
    depth = spec.width * random.uniform(0.15, 0.55)
    if random.random() < (0.15 if spec.symmetric else 0.5):
        extent = half * random.uniform(1.15, 2)
        across = extent if spec.kind == "sabre" else 0.65 * spec.thickness
        plate = revolve([(1, -depth / 3), (1, depth / 3)], random.choice([4, 8, 16])).scaled((across, 1, extent))
        return [plate.moved((0, 0, 0 if spec.symmetric else random.uniform(0, extent - half)))]
    extent = half * (random.uniform(1.6, 4) if spec.symmetric else random.uniform(1.3, 2.2))
    along = np.linspace(-1, 1, 5 if spec.low_poly else 9)
    curl = random.choice([0, 0, random.uniform(-0.3, 0.55)]) * along ** (2 if spec.symmetric else random.randint(2, 3))
    path = extent * stack_xyz(0, curl, along)
    taper = 1 + random.uniform(-0.65, 0.3) * np.abs(along)
    sizes = np.outer(taper, (spec.thickness * random.uniform(0.8, 1.3), depth))
    solids = [tube(path, sizes, rounding=spec.rounding, across="x")]
    if spec.symmetric and random.random() < 0.3:
        solids += [uv_sphere(end, 0.65 * sizes[0].max(), 8) for end in path[[0, -1]]]
    if spec.symmetric and random.random() < 0.3:
        solids.append(uv_sphere((0, 0, 0), 1, 8).scaled((0.75 * spec.thickness, 1.3 * depth, half)))
    if spec.kind in ("sabre", "hunting") and random.random() < 0.2:
        out = max(extent, 1.7 * spec.width)
        bow = chaikin([path[-1], (0, -0.3 * spec.length, out), (0, -spec.length, out), (0, -0.97 * spec.length, 0)])
        solids.append(tube(bow, (spec.thickness / 2, depth / 2), across="x"))
    return solids
