"""Lamp heads: shade, bulb, socket and all that holds them together. Each is fixed to its lamp at the origin."""

from random import Random

import numpy as np

from partwise.shape import Floats
from partwise.synth.lamps.fittings import inverted, rod, upright_path
from partwise.synth.pottery import Form, facets, fluted, radius_at, shell
from partwise.synth.solids import Solid, ball, cushion, eased, joined, lathe, skin, tube

# Radii and heights from the open mouth up to the neck.
_REFLECTORS = (
    [(1, 0), (0.95, 0.5), (0.6, 0.92), (0.15, 1)],
    [(1, 0), (0.15, 1)],
    [(1, 0), (0.75, 0.15), (0.6, 0.75), (0.18, 1)],
    [(1, 0), (0.8, 0.45), (0.35, 0.6), (0.35, 0.95), (0.15, 1)],
    [(1, 0), (0.9, 0.15), (0.25, 0.4), (0.15, 1)],
    [(0.6, 0), (1.15, 0.35), (0.75, 0.8), (0.18, 1)],
    [(1, 0), (1, 0.96), (0.97, 0.99), (0.15, 1)],
)


def bulb(size: float, random: Random) -> list[Solid]:
    """A socket with a bulb standing in it, twice `size` tall in all."""
    girth = random.uniform(0.25, 0.45)
    glass = [(0.15, 0.6), (0.17, 0.95), (girth, 1.35), (girth, 1.65), (0.55 * girth, 1.92), (0.04, 2)]
    return [rod(0.22 * size, -0.02 * size, 0.7 * size, 8), lathe(np.multiply(glass, size), 8)]


def shade(radius: float, random: Random) -> list[Solid]:
    """A drum, cone, bell, barrel or dome of fabric, standing over its bulb."""
    top = random.choice([1, random.uniform(0.7, 0.9), random.uniform(0.45, 0.7), random.uniform(0.25, 0.6)])
    height = radius * random.triangular(0.75, 2.6 if top > 0.7 else 1.8, 1.25)
    belly = random.choices([0, -0.18, 0.25], [6, 2 * (top < 0.8), 1])[0]
    form = eased([(1, 0), ((1 + top) / 2 + belly, 0.5), (top, 1)], 2 if belly else 0)
    sides = facets(random)
    squeeze = (1, 1, random.uniform(0.5, 1) if sides == 4 and random.random() < 0.5 else 1)
    profile = form * (radius * (0.85 if sides == 4 else 1), height)
    if random.random() < 0.12:
        return [lathe(profile, sides).scaled(squeeze)]

    profile[:, 1] += height * random.uniform(-0.15, 0.2)
    wall = radius * random.uniform(0.008, 0.04)
    if sides == 24 and random.random() < 0.2:
        cover = [fluted(shell(profile, wall, 48), 24, 0.05)]
    else:
        cover = [shell(profile, wall, sides)]
    if random.random() < 0.25:
        cover += [
            shell(np.array([(r + wall, y - height / 50), (r + wall, y + height / 50)]), 2 * wall, sides)
            for r, y in profile[[0, -1]]
        ]
    holder = bulb(min(0.35 * height, 0.5 * radius), random)[: random.choice([1, 2, 2, 2])]
    return [*(solid.scaled(squeeze) for solid in (*cover, *_frame(profile, sides, random))), *holder]


def _frame(profile: Floats, sides: int, random: Random) -> list[Solid]:
    """The wires from socket to shade: a spider alone, or one on a harp under a finial."""
    radius, top = profile[0, 0], profile[-1, 1]
    wire, has_harp = radius * random.uniform(0.012, 0.03), random.random() < 0.4
    hub = 0.97 * top if has_harp else 0.1 * top
    rim = hub if has_harp else random.choice([max(hub, profile[0, 1] + wire), 0.97 * top])
    spoke = tube([(0, hub, 0), (0, rim, radius_at(profile, rim) - wire / 2)], wire, sides=4)
    count = 4 if sides == 4 else random.randint(2, 4)
    solids = [spoke.turned("y", 360 * place / count) for place in range(count)]
    if has_harp:
        bow = min(0.35 * radius, 0.9 * profile[-1, 0])
        loop = upright_path([(0, 0), (bow, 0.2 * top), (bow, hub), (0, hub), (-bow, hub), (-bow, 0.2 * top), (0, 0)], 1)
        finial = lathe(np.array([(0.02, 0), (0.02, 0.1), (0.055, 0.17), (0.01, 0.26)]) * radius + (0, hub), 8)
        solids += [tube(loop, wire, sides=4), finial]
    return solids


def reflector(radius: float, random: Random, *, tallness: tuple[float, float] = (0.7, 2)) -> list[Solid]:
    """A dome, cone, bell or can that hangs from its neck, with its mouth down."""
    height, sides = radius * random.uniform(*tallness), max(facets(random), random.choice([4, 12]))
    form = np.array(random.choice(_REFLECTORS))
    neck = radius * random.choice([0.03, random.uniform(0.15, 0.45)])
    profile = eased(form, random.randint(1, 2) * (len(form) > 2)) * (radius, height) - (0, height + neck)
    cap = rod(1.15 * profile[-1, 0], -neck - 0.06 * height, 0.02 * radius, sides)
    if random.random() < 0.12:
        return [lathe(profile, sides), cap]
    inside = [solid.moved((0, -neck, 0)) for solid in inverted(bulb(min(0.45 * height, 0.6 * radius), random))]
    return [shell(profile, radius * random.uniform(0.015, 0.05), sides), cap, *inside[: random.choice([0, 2, 2])]]


def globe(radius: float, random: Random) -> list[Solid]:
    """A ball or an egg of glass, standing in a cup."""
    tallness = random.choice([1, 1, random.uniform(0.65, 1.5)])
    glass = ball((0, 1.1 * radius, 0), radius, random.choice([10, 16, 20])).scaled((1, tallness, 1))
    cup = lathe(np.array([(random.uniform(0.15, 0.4), -0.02), (0.42, 0.3 * tallness)]) * radius, 12)
    return [glass, cup, *(bulb(0.55 * radius * tallness, random) if random.random() < 0.3 else ())]


def diffuser(radius: float, height: float, random: Random) -> list[Solid]:
    """A sleeve of paper or frosted glass, standing round its bulb."""
    form: Form = random.choice(
        [[(1, 0), (1, 0.5), (1, 1)], [(0.5, 0), (1.4, 0.45), (0.4, 1)], [(0.6, 0), (0.9, 0.4), (1, 1)]]
    )
    profile, sides = eased(form) * (radius, height), facets(random)
    floor = rod(profile[0, 0], -0.005 * height, 0.02 * height, sides)
    return [shell(profile, 0.04 * radius, sides), floor, *bulb(min(0.8 * radius, 0.4 * height), random)]


def candle(radius: float, random: Random) -> list[Solid]:
    """A drip pan, a sleeve and a flame-shaped bulb, sometimes under a clip-on shade."""
    top = radius * random.uniform(1.2, 2.6)
    pan = lathe(np.array([(0.15, -0.05), (random.uniform(0.45, 0.9), 0.2), (0.2, 0.2)]) * radius, 10)
    flame = lathe(np.array([(0.12, 0), (0.3, 0.35), (0.03, 1.1)]) * radius + (0, top), 8)
    solids = [pan, rod(0.2 * radius, 0, top, 8), flame]
    if random.random() < 0.3:
        solids.append(lathe(np.array([(1.1, -0.1), (0.55, 1.3)]) * radius + (0, top), 12))
    return solids


def lantern(radius: float, random: Random, *, hanging: bool = False) -> list[Solid]:
    """A glazed cage under a pointed roof."""
    sides, foot, top = random.choice([4, 4, 6, 8, 12]), random.uniform(0.5, 1), random.uniform(1.7, 2.8)
    eave, peak = random.uniform(1.05, 1.35), top + random.uniform(0.5, 1.2)
    roof = [(eave, top), (eave, top + 0.08), (random.uniform(0.35, 0.85), (top + peak) / 2), (0.15, peak)]
    solids = [
        lathe([(0.2, -0.02), (foot, 0.25), (foot, 0.35)], sides),
        lathe(roof, sides),
        ball((0, peak + 0.1, 0), 0.18, 6),
    ]
    glass = lathe([(0.95 * foot, 0.3), (0.95, top + 0.02)], sides)
    framed = sides < 12 and random.random() < 0.7
    if framed:
        corners = glass.vertices[: 2 * sides].reshape(2, sides, 3)
        bars = [tube(corners[:, place], 0.1, rounding=0, sides=4) for place in range(sides)]
        solids += [joined(bars), bulb(0.7, random)[1].moved((0, -0.1, 0))]
    if not framed or random.random() < 0.6:
        solids.append(glass)
    return [solid.moved((0, -(peak + 0.2) * hanging, 0)).scaled((radius, radius, radius)) for solid in solids]


def flat_head(length: float, width: float, random: Random) -> list[Solid]:
    """A street lamp's cobra head or a desk lamp's panel, which runs on along +Z with its lens below."""
    depth = width * random.uniform(0.18, 0.55)
    if random.random() < 0.5:
        housing = cushion((0, 0, -0.03 * length), (0, 0, length), (width, depth), depth * random.uniform(0.05, 0.45))
    else:
        along, swell = eased([(-0.03, 0.35), (0.2, 0.5), (0.6, 1.15), (0.95, 0.9), (1, 0.3)], 1).T[..., None]
        section = eased([(-1, -0.7), (1, -0.7), (0.8, 1.3), (-0.8, 1.3)], 1, ring=True) * (width, depth) / 2
        x, y = swell * section.T[:, None]
        housing = skin(np.stack([x, y, np.broadcast_to(along * length, x.shape)], axis=2))
    lens = ball((0, 0, 0), 1, 10).scaled((0.36 * width, 0.4 * depth, 0.28 * length))
    return [housing, lens.moved((0, -0.35 * depth, 0.62 * length))][: random.choice([1, 2, 2])]


def small_head(radius: float, random: Random, *, rising: bool) -> list[Solid]:
    """One of several alike on the arms of a sconce, a chandelier or a branched floor lamp."""
    kind = random.choices(["cup", "globe", "shade", "candle"], [4, 2, 3 * rising, 4 * rising])[0]
    if kind == "cup":
        solids = reflector(radius, random, tallness=(1, 2.2))
        return inverted(solids) if rising else solids
    if kind == "globe":
        return globe(radius, random) if rising else inverted(globe(radius, random))
    if kind == "candle":
        return candle(0.7 * radius, random)
    cover, *rest = shade(radius, random)
    return [cover, joined(rest)] if rest else [cover]
