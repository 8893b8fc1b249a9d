"""What all kinds of lamp are built from: labels, then the metalwork between base and head, then the heads.

A head is a shade, a bulb, a socket and whatever holds them together. It is fixed to its lamp at the origin.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from random import Random

import numpy as np
from numpy.typing import ArrayLike

from partwise.shape import Floats
from partwise.synth import solids
from partwise.synth.generation import SolidPart, SolidParts, choose, draw_side_count, map_solids, place
from partwise.synth.solids import Point, Solid, chaikin, joined, revolve, revolve_shell, tube, uv_sphere
from partwise.synth.supports import rod

BASE = "lamp_base/lamp_holistic_base/lamp_base_part"
ARM = "lamp_unit/lamp_arm"
HEAD = "lamp_unit/lamp_head"
CORD = "power_cord/cord"

# Distances out and up, as fractions of an arm's length. A rising arm ends pointing up, and a drooping one down.
_RISING_ARMS = (
    [(0, 0), (1, 0), (1, 0.25)],
    [(0, 0), (1, 0), (1, 0.7)],
    [(0, 0), (0.4, -0.45), (1, -0.4), (1, 0.2)],
    [(0, 0), (0.25, 0.3), (0.5, -0.4), (1, -0.4), (1, 0.15)],
    [(0, 0), (1, 0.45), (1, 0.6)],
)
_DROOPING_ARMS = (
    [(0, 0), (1, 0), (1, -0.15)],
    [(0, 0), (0.25, 0.6), (1, 0.65), (1, 0.15)],
    [(0, 0), (0.4, -0.1), (0.55, 0.5), (1, 0.5), (1, 0.2)],
    [(0, 0), (1, 0.4), (1, 0.2)],
)
# Radii and heights from the open mouth up to the neck.
_REFLECTOR_PROFILES = (
    [(1, 0), (0.95, 0.5), (0.6, 0.92), (0.15, 1)],
    [(1, 0), (0.15, 1)],
    [(1, 0), (0.75, 0.15), (0.6, 0.75), (0.18, 1)],
    [(1, 0), (0.8, 0.45), (0.35, 0.6), (0.35, 0.95), (0.15, 1)],
    [(1, 0), (0.9, 0.15), (0.25, 0.4), (0.15, 1)],
    [(0.6, 0), (1.15, 0.35), (0.75, 0.8), (0.18, 1)],
    [(1, 0), (1, 0.96), (0.97, 0.99), (0.15, 1)],
)
_SLEEVE_PROFILES = ([(1, 0), (1, 0.5), (1, 1)], [(0.5, 0), (1.4, 0.45), (0.4, 1)], [(0.6, 0), (0.9, 0.4), (1, 1)])


def flip_y(pieces: Iterable[Solid]) -> list[Solid]:
    return [solid.scaled((1, -1, 1)) for solid in pieces]


def rotate_parts(parts: Sequence[SolidPart], degrees: float) -> SolidParts:
    return map_solids(parts, lambda solid: solid.turned("y", degrees))


def repeat_around(parts: Sequence[SolidPart], count: int, start: float = 0) -> SolidParts:
    """Copies of an arm and its head, at even steps about the Y axis from `start` degrees."""
    return (part for index in range(count) for part in rotate_parts(parts, start + 360 * index / count))


def yz_curve(corners: ArrayLike, rounds: int = 2) -> Floats:
    """A curve in the plane X = 0, through (n, 2) distances forward and heights."""
    z, y = chaikin(corners, rounds).T
    return solids.stack_xyz(0, y, z)


def arm_path(length: float, random: Random, *, rising: bool) -> Floats:
    """A path from the origin out along +Z, to where a head stands on it if it is `rising`, or else hangs from it."""
    form = np.multiply(random.choice(_RISING_ARMS if rising else _DROOPING_ARMS), (1, random.uniform(0.6, 1.3)))
    if len(form) == 3 and random.random() < 0.5:
        # Points either side of the corner keep it sharp, and the tube its full width.
        form = np.insert(form, [1, 2], [0.95 * form[1], 0.8 * form[1] + 0.2 * form[2]], axis=0)
    return yz_curve(length * form)


def scroll(arm: Floats, radius: float, thickness: float) -> Solid:
    """A wrought spiral in the plane X = 0, which hangs a third of the way along an arm's path."""
    angles, centre = np.linspace(0, 3 * np.pi, 16), arm[len(arm) // 3] - (0, radius, 0)
    radii = radius * np.linspace(1, 0.25, len(angles))
    return tube(centre + radii[:, None] * solids.stack_xyz(0, np.cos(angles), np.sin(angles)), thickness, sides=4)


def spindle(radius: float, low: float, high: float, random: Random) -> list[Solid]:
    """A candlestick's run of knops and necks, turned in one piece or stacked from several."""
    count, sides = random.randint(2, 5), random.choice([8, 12, 16])
    joints = np.cumsum([0, *(random.uniform(0.3, 1.5) for _ in range(count))])
    joints = low + joints * (high - low) / joints[-1]
    knops = []
    for start, end in pairwise(joints):
        swell, peak = random.uniform(1.2, 3), random.uniform(0.25, 0.75)
        form = chaikin([(1, 0), (0.8, peak / 2), (swell, peak), (0.8, (1 + peak) / 2), (1, 1)], 1)
        knops.append(form * (radius, end - start) + (0, start))
    if random.random() < 0.4:
        return [revolve(knop, sides) for knop in knops]
    return [revolve(np.vstack([knops[0], *(knop[1:] for knop in knops[1:])]), sides)]


def suspension(low: Point, high: Point, random: Random, *, chain_probability: float) -> list[Solid]:
    """What a lamp hangs by, in the plane X = 0: a flex, a rod, or a chain whose links are one mesh or many."""
    if random.random() >= chain_probability:
        return [tube(np.array([low, high]), random.choice([0.005, 0.008, 0.012, 0.022]))]
    span = np.subtract(high, low)
    length = float(np.linalg.norm(span))
    count = int(np.clip(length / random.uniform(0.03, 0.06), 3, 16))
    pitch = length / count
    width = min(0.3 * pitch, 0.016)
    loop = yz_curve([(0, -0.62), (1, -0.35), (1, 0.35), (0, 0.62), (-1, 0.35), (-1, -0.35)], 0) * (1, pitch, width)
    link = tube(loop, 0.5 * width, ring=True, sides=4, across="x")
    slant = np.degrees(np.arctan2(span[2], span[1]))
    pair = [link.turned("y", angle).turned("x", slant) for angle in (0, 90)]
    links = [pair[index % 2].moved(low + span * (index + 0.5) / count) for index in range(count)]
    return links if random.random() < 0.5 else [joined(links)]


def bulb(size: float, random: Random) -> list[Solid]:
    """A socket with a bulb standing in it, twice `size` tall in all."""
    girth = random.uniform(0.25, 0.45)
    glass = [(0.15, 0.6), (0.17, 0.95), (girth, 1.35), (girth, 1.65), (0.55 * girth, 1.92), (0.04, 2)]
    return [rod(0.22 * size, -0.02 * size, 0.7 * size, 8), revolve(np.multiply(glass, size), 8)]


def shade(radius: float, random: Random) -> list[Solid]:
    """A drum, cone, bell, barrel or dome of fabric, standing over its bulb."""
    top = random.choice([1, random.uniform(0.7, 0.9), random.uniform(0.45, 0.7), random.uniform(0.25, 0.6)])
    height = radius * random.triangular(0.75, 2.6 if top > 0.7 else 1.8, 1.25)
    belly = choose(random, {0: 6, -0.18: 2 * (top < 0.8), 0.25: 1})
    form = chaikin([(1, 0), ((1 + top) / 2 + belly, 0.5), (top, 1)], 2 if belly else 0)
    sides = draw_side_count(random)
    squeeze = (1, 1, random.uniform(0.5, 1) if sides == 4 and random.random() < 0.5 else 1)
    profile = form * (radius * (0.85 if sides == 4 else 1), height)
    if random.random() < 0.12:
        return [revolve(profile, sides).scaled(squeeze)]

    profile[:, 1] += height * random.uniform(-0.15, 0.2)
    wall = radius * random.uniform(0.008, 0.04)
    if sides == 24 and random.random() < 0.2:
        cover = [revolve_shell(profile, wall, 48).fluted(24, 0.05)]
    else:
        cover = [revolve_shell(profile, wall, sides)]
    if random.random() < 0.25:
        hems = [np.array([(r + wall, y - height / 50), (r + wall, y + height / 50)]) for r, y in profile[[0, -1]]]
        cover += [revolve_shell(hem, 2 * wall, sides) for hem in hems]
    holder = bulb(min(0.35 * height, 0.5 * radius), random)[: random.choice([1, 2, 2, 2])]
    return [*(solid.scaled(squeeze) for solid in (*cover, *_shade_frame(profile, sides, random))), *holder]


def _shade_frame(profile: Floats, sides: int, random: Random) -> list[Solid]:
    """The wires from socket to shade: a spider alone, or one on a harp under a finial."""
    radius, top = profile[0, 0], profile[-1, 1]
    wire, has_harp = radius * random.uniform(0.012, 0.03), random.random() < 0.4
    hub = 0.97 * top if has_harp else 0.1 * top
    rim = hub if has_harp else random.choice([max(hub, profile[0, 1] + wire), 0.97 * top])
    spoke = tube([(0, hub, 0), (0, rim, solids.radius_at(profile, rim) - wire / 2)], wire, sides=4)
    pieces = spoke.polar_array(4 if sides == 4 else random.randint(2, 4))
    if has_harp:
        bow = min(0.35 * radius, 0.9 * profile[-1, 0])
        loop = yz_curve([(0, 0), (bow, 0.2 * top), (bow, hub), (0, hub), (-bow, hub), (-bow, 0.2 * top), (0, 0)], 1)
        finial = revolve(np.array([(0.02, 0), (0.02, 0.1), (0.055, 0.17), (0.01, 0.26)]) * radius + (0, hub), 8)
        pieces += [tube(loop, wire, sides=4), finial]
    return pieces


def reflector(radius: float, random: Random, *, tallness: tuple[float, float] = (0.7, 2)) -> list[Solid]:
    """A dome, cone, bell or can that hangs from its neck, with its mouth down."""
    height, sides = radius * random.uniform(*tallness), max(draw_side_count(random), random.choice([4, 12]))
    form = np.array(random.choice(_REFLECTOR_PROFILES))
    neck = radius * random.choice([0.03, random.uniform(0.15, 0.45)])
    profile = chaikin(form, random.randint(1, 2) * (len(form) > 2)) * (radius, height) - (0, height + neck)
    cap = rod(1.15 * profile[-1, 0], -neck - 0.06 * height, 0.02 * radius, sides)
    if random.random() < 0.12:
        return [revolve(profile, sides), cap]
    inside = place(flip_y(bulb(min(0.45 * height, 0.6 * radius), random)), (0, -neck, 0))
    cover = revolve_shell(profile, radius * random.uniform(0.015, 0.05), sides)
    return [cover, cap, *inside[: random.choice([0, 2, 2])]]


def globe(radius: float, random: Random, *, hanging: bool = False) -> list[Solid]:
    """A ball or an egg of glass in a cup."""
    tallness = random.choice([1, 1, random.uniform(0.65, 1.5)])
    glass = uv_sphere((0, 1.1 * radius, 0), radius, random.choice([10, 16, 20])).scaled((1, tallness, 1))
    cup = revolve(np.array([(random.uniform(0.15, 0.4), -0.02), (0.42, 0.3 * tallness)]) * radius, 12)
    pieces = [glass, cup, *(bulb(0.55 * radius * tallness, random) if random.random() < 0.3 else ())]
    return flip_y(pieces) if hanging else pieces


def diffuser(radius: float, height: float, random: Random) -> list[Solid]:
    """A sleeve of paper or frosted glass, standing round its bulb."""
    profile, sides = chaikin(random.choice(_SLEEVE_PROFILES)) * (radius, height), draw_side_count(random)
    floor = rod(profile[0, 0], -0.005 * height, 0.02 * height, sides)
    return [revolve_shell(profile, 0.04 * radius, sides), floor, *bulb(min(0.8 * radius, 0.4 * height), random)]


def candle(radius: float, random: Random) -> list[Solid]:
    """A drip pan, a sleeve and a flame-shaped bulb, sometimes under a clip-on shade."""
    top = radius * random.uniform(1.2, 2.6)
    pan = revolve(np.array([(0.15, -0.05), (random.uniform(0.45, 0.9), 0.2), (0.2, 0.2)]) * radius, 10)
    flame = revolve(np.array([(0.12, 0), (0.3, 0.35), (0.03, 1.1)]) * radius + (0, top), 8)
    pieces = [pan, rod(0.2 * radius, 0, top, 8), flame]
    if random.random() < 0.3:
        pieces.append(revolve(np.array([(1.1, -0.1), (0.55, 1.3)]) * radius + (0, top), 12))
    return pieces


def lantern(radius: float, random: Random, *, hanging: bool = False) -> list[Solid]:
    """A glazed cage under a pointed roof."""
    sides, foot, top = random.choice([4, 4, 6, 8, 12]), random.uniform(0.5, 1), random.uniform(1.7, 2.8)
    eave, peak = random.uniform(1.05, 1.35), top + random.uniform(0.5, 1.2)
    roof = [(eave, top), (eave, top + 0.08), (random.uniform(0.35, 0.85), (top + peak) / 2), (0.15, peak)]
    cup, finial = revolve([(0.2, -0.02), (foot, 0.25), (foot, 0.35)], sides), uv_sphere((0, peak + 0.1, 0), 0.18, 6)
    pieces = [cup, revolve(roof, sides), finial]
    glass = revolve([(0.95 * foot, 0.3), (0.95, top + 0.02)], sides)
    framed = sides < 12 and random.random() < 0.7
    if framed:
        corners = glass.vertices[: 2 * sides].reshape(2, sides, 3)
        bars = [solids.square_tube(corners[:, index], 0.1) for index in range(sides)]
        pieces += [joined(bars), bulb(0.7, random)[1].moved((0, -0.1, 0))]
    if not framed or random.random() < 0.6:
        pieces.append(glass)
    return [solid.moved((0, -(peak + 0.2) * hanging, 0)).scaled((radius, radius, radius)) for solid in pieces]


def flat_head(length: float, width: float, random: Random) -> list[Solid]:
    """A street lamp's cobra head or a desk lamp's panel, which runs on along +Z with its lens below."""
    depth = width * random.uniform(0.18, 0.55)
    if random.random() < 0.5:
        corner_radius = depth * random.uniform(0.05, 0.45)
        housing = solids.rounded_box((0, 0, -0.03 * length), (0, 0, length), (width, depth), corner_radius)
    else:
        along, swell = chaikin([(-0.03, 0.35), (0.2, 0.5), (0.6, 1.15), (0.95, 0.9), (1, 0.3)], 1).T[..., None]
        section = chaikin([(-1, -0.7), (1, -0.7), (0.8, 1.3), (-0.8, 1.3)], 1, ring=True) * (width, depth) / 2
        x, y = swell * section.T[:, None]
        housing = solids.loft(solids.stack_xyz(x, y, along * length))
    lens = uv_sphere((0, 0, 0), 1, 10).scaled((0.36 * width, 0.4 * depth, 0.28 * length))
    return [housing, lens.moved((0, -0.35 * depth, 0.62 * length))][: random.choice([1, 2, 2])]


def small_head(radius: float, random: Random, *, rising: bool) -> list[Solid]:
    """A head to repeat on the arms of a sconce, a chandelier or a branched floor lamp."""
    kind = choose(random, {"cup": 4, "globe": 2, "shade": 3 * rising, "candle": 4 * rising})
    if kind == "cup":
        pieces = reflector(radius, random, tallness=(1, 2.2))
        return flip_y(pieces) if rising else pieces
    if kind == "globe":
        return globe(radius, random, hanging=not rising)
    if kind == "candle":
        return candle(0.7 * radius, random)
    cover, *rest = shade(radius, random)
    return [cover, joined(rest)] if rest else [cover]
