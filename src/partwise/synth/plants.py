"""What grows in pots and stands in vases. Every plant is rooted at the origin."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np
from scipy.spatial.transform import Rotation

from partwise.shape import Floats
from partwise.synth.pottery import fluted
from partwise.synth.solids import Solid, ball, eased, joined, lathe, skin, tube

_GOLDEN_ANGLE = 137.5
_BLOSSOMS = (
    [(0.15, 0), (0.6, 0.3), (0.65, 0.9), (0.35, 1.5), (0.1, 0.8)],  # tulip
    [(0.1, 0), (1.3, 0.25), (0.35, 0.3), (0.15, 0.45)],  # daisy
    [(0.1, 0), (0.25, 0.8), (1, 1.5), (0.1, 1)],  # lily
    [(0.15, 0), (0.8, 0.3), (0.9, 0.9), (0.4, 1.3)],  # rose
    [(0.1, 0), (0.3, 0.5), (0.25, 2.5), (0.05, 3.5)],  # spike
)


@dataclass(frozen=True)
class Bed:
    """A plant must climb `depth` through an `opening` of this radius before it can spread to its `size`."""

    depth: float
    opening: float
    size: float


def rooted_plant(bed: Bed, most: int, random: Random) -> list[Solid]:
    """A house plant of at most `most` solids, which must be 12 or more."""
    habits = {
        _rosette: 6,
        _stalked_leaves: 4,
        _tree: 6,
        _bush: 3,
        _fern: 2,
        _palm: 2,
        _cactus: 2,
        _flowers: 2,
        _vine: 1,
    }
    grow = random.choices([*habits], [*habits.values()])[0]
    return list(grow(bed, most, random))


def cut_stems(bed: Bed, random: Random) -> list[Solid]:
    """Flowers, twigs or long leaves to stand in a vase."""
    return list(random.choices([_flowers, _twigs, _stalked_leaves], [6, 2, 1])[0](bed, 48, random))


def _leaf(length: float, width: float, rise: float, droop: float, *, thickness: float = 0, steps: int = 6) -> Solid:
    """It leaves the origin towards +Z, `rise` radians above level, and bends down by `droop` on its way."""
    along = np.linspace(0, 1, steps + 1)
    slope = rise - droop * along
    onward = np.column_stack([0 * slope, np.sin(slope), np.cos(slope)])
    face = np.column_stack([0 * slope, np.cos(slope), -np.sin(slope)])
    spine = (np.cumsum(onward, axis=0) - onward[0]) * length / steps
    half = width / 2 * np.sin(np.pi * (0.06 + 0.93 * along) ** 0.85)[:, None]
    edge, belly = half * (1, 0, 0), half * face * (thickness + 0.02)
    return skin(np.stack([spine + edge, spine + belly, spine - edge, spine - belly], axis=1))


def _foliage(centres: Floats, length: float, random: Random) -> Solid:
    """Small leaves that face every way, one at each of the (n, 3) `centres`, as one mesh."""
    card = _leaf(length, length * random.uniform(0.12, 0.8), 0, 0, steps=2)
    angles = [[random.uniform(-1, 1), random.uniform(-1, 1), random.uniform(0, 2 * np.pi)] for _ in centres]
    placed = card.vertices @ Rotation.from_euler("zxy", angles).as_matrix().transpose(0, 2, 1) + centres[:, None]
    return joined(Solid(vertices, card.triangles) for vertices in placed)


def _crown(centre: Floats, radius: float, leaves: int, random: Random) -> Solid:
    """A mass of foliage: loose `leaves`, or a lumpy ball when there are none."""
    if leaves:
        scatter = np.array([[random.gauss(0, 0.4) for _ in range(3)] for _ in range(leaves)]).clip(-0.8, 0.8)
        return _foliage(centre + radius * scatter, radius * random.uniform(1.8, 3.5) / leaves**0.4, random)
    lump, roughness = ball((0, 0, 0), radius, 10), random.uniform(0, 0.2)
    swell = np.array([[1 + random.uniform(-roughness, roughness)] for _ in lump.vertices])
    return Solid(lump.vertices * swell + centre, lump.triangles)


def _stem(bed: Bed, spread: float, random: Random) -> Floats:
    """A path that clears the rim, and then leans up to `spread` radians towards +Z."""
    share, length = random.uniform(0.1, 1), bed.size * random.uniform(0.5, 1)
    rim, lean = np.array([0, bed.depth, 0.7 * share * bed.opening]), share * spread
    middle, tip = (rim + part * length * np.array([0, np.cos(part * lean), np.sin(part * lean)]) for part in (0.55, 1))
    return eased([rim * (0, 0, 0.4), rim, middle, tip], 1)


def _rod(path: Floats, thickness: float, taper: float = 0.6) -> Solid:
    return tube(path, thickness * np.linspace(1, taper, len(path))[:, None], sides=4 if taper > 0.5 else 8)


def _rosette(bed: Bed, most: int, random: Random) -> Iterator[Solid]:
    """Leaves straight from the soil: broad ones, swords, grass, or a succulent's thick ones."""
    slimness, thickness, lowest, droop, count = random.choice(
        [(0.3, 0, 0.9, 2, 14), (0.12, 0, 0.5, 0.7, 36), (0.035, 0, 1, 1.8, 56), (0.28, 0.5, 0.4, -0.3, 24)]
    )
    count = min(most, round(count * random.uniform(0.4, 1.1)))
    length = bed.depth + bed.size * (0.55 if thickness else 1.1)
    for place in range(count):
        own, rise = length * random.uniform(0.65, 1), lowest + (1.55 - lowest) * place / count
        leaf = _leaf(own, slimness * own, rise, droop * random.uniform(0.3, 1), thickness=thickness)
        yield leaf.moved((0, 0, random.uniform(0, 0.3) * bed.opening)).turned("y", _GOLDEN_ANGLE * place)


def _stalked_leaves(bed: Bed, most: int, random: Random) -> Iterator[Solid]:
    spread, length, slimness = random.uniform(0.4, 1.3), random.uniform(0.3, 0.6) * bed.size, random.uniform(0.25, 0.8)
    for place in range(random.randint(4, most // 2)):
        path = _stem(bed, spread, random)
        leaf = _leaf(length, slimness * length, random.uniform(-0.2, 1.1), random.uniform(0.3, 1.5)).moved(path[-1])
        yield from (solid.turned("y", _GOLDEN_ANGLE * place) for solid in (_rod(path, 0.015 * bed.size), leaf))


def _flowers(bed: Bed, most: int, random: Random) -> Iterator[Solid]:
    spread, size = random.uniform(0.2, 1), bed.size * random.uniform(0.07, 0.16)
    blossom = fluted(lathe(np.multiply(random.choice(_BLOSSOMS), size), 12), 6, random.uniform(0, 0.5))
    if random.random() < 0.3:
        petal = _leaf(1.6 * size, 0.9 * size, random.uniform(0.3, 1.2), 0.8, steps=3)
        blossom = joined([ball((0, 0, 0), 0.3 * size, 6), *(petal.turned("y", 72 * place) for place in range(5))])
    leaf = _leaf(bed.size * random.uniform(0.2, 0.45), bed.size * random.uniform(0.05, 0.14), 1, 1.2, steps=4)
    thickness, leaves = bed.size * random.uniform(0.01, 0.025), random.randint(0, 2)
    for place in range(random.randint(1, most // 4)):
        path = _stem(bed, spread, random)
        _, up, out = path[-1] - path[-2]
        solids = [_rod(path, thickness), blossom.turned("x", np.degrees(np.arctan2(out, up))).moved(path[-1])]
        solids += [leaf.turned("y", random.uniform(-90, 90)).moved(node) for node in path[2 : 2 + leaves]]
        yield from (solid.turned("y", _GOLDEN_ANGLE * place) for solid in solids)


def _twigs(bed: Bed, most: int, random: Random) -> Iterator[Solid]:
    spread, leafy = random.uniform(0.1, 0.7), random.random() < 0.5
    for place in range(random.randint(3, most // 4)):
        path = _stem(bed, spread, random)
        path[3:] += [[random.gauss(0, 0.03 * bed.size) for _ in range(3)] for _ in path[3:]]
        yield _rod(path, 0.02 * bed.size).turned("y", _GOLDEN_ANGLE * place)
        if leafy:
            yield _foliage(eased(path[2:], 1), 0.15 * bed.size, random).turned("y", _GOLDEN_ANGLE * place)


def _fern(bed: Bed, most: int, random: Random) -> Iterator[Solid]:
    """Arching fronds with leaflets down both sides, as on a fern or a parlour palm."""
    spread, length = random.uniform(0.5, 1.6), bed.size * random.uniform(0.15, 0.3)
    leaflet = _leaf(length, length * random.uniform(0.12, 0.3), 0.5, 0.6, steps=2)
    pair = joined(leaflet.turned("y", angle) for angle in (-65, 65))
    for place in range(random.randint(most // 10 + 2, most // 5 + 2)):
        path = _stem(bed, spread, random)
        frond = joined(pair.moved(node) for node in eased(path[2:], 2)[3:])
        yield from (solid.turned("y", _GOLDEN_ANGLE * place) for solid in (_rod(path, 0.012 * bed.size), frond))


def _vine(bed: Bed, most: int, random: Random) -> Iterator[Solid]:
    """Shoots that spill over the rim."""
    for place in range(random.randint(4, most // 5 + 2)):
        out, crest = bed.opening * random.uniform(1.5, 2.2), bed.depth + bed.opening * random.uniform(0.4, 1.6)
        end = bed.depth - bed.opening * random.uniform(0, 1.2)
        path = eased([(0, 0, 0), (0, crest, 0.2 * out), (0, crest, 0.9 * out), (0, end, out)])
        shoot = _rod(path, 0.04 * bed.opening), _foliage(path[1:], 0.6 * bed.opening, random)
        yield from (solid.turned("y", _GOLDEN_ANGLE * place) for solid in shoot)


def _trunk(bed: Bed, random: Random) -> Floats:
    sway, height = random.choice([0, 0.03, 0.12]) * bed.size, bed.depth + bed.size * random.uniform(0.5, 1)
    bends = [(random.gauss(0, sway), share * height, random.gauss(0, sway)) for share in (0.45, 0.75, 1)]
    return eased([(0, 0, 0), (0, 0.2 * height, 0), *bends], 1)


def _palm(bed: Bed, most: int, random: Random) -> Iterator[Solid]:
    path, slimness = _trunk(bed, random), random.uniform(0.06, 0.3)
    yield _rod(path, bed.opening * random.uniform(0.2, 0.6), 0.5)
    for place in range(random.randint(7, min(most - 1, 36))):
        length = bed.size * random.uniform(0.45, 0.75)
        frond = _leaf(length, slimness * length, random.uniform(0.2, 1.5), random.uniform(0.6, 1.8))
        yield frond.turned("y", _GOLDEN_ANGLE * place).moved(path[random.choice([-1, -1, -2])])


def _tree(bed: Bed, most: int, random: Random) -> Iterator[Solid]:
    """A clipped standard with one crown, or a fig or a bonsai with one on each branch."""
    path, thickness = _trunk(bed, random), bed.opening * random.uniform(0.12, 0.5)
    branches = random.choice([0, random.randint(2, min(most // 2 - 1, 7))])
    radius = bed.size * random.uniform(0.3, 0.5) / (1 + branches) ** 0.25
    leaves = random.choice([0, 3, 3, 10]) * most // (1 + branches)
    yield _rod(path, thickness, 0.5)
    yield _crown(path[-1], radius, leaves, random)
    for place in range(branches):
        fork, angle = path[random.randint(-4, -2)], np.radians(_GOLDEN_ANGLE * place)
        tip = fork + bed.size * random.uniform(0.2, 0.45) * np.array([np.sin(angle), 0.7, np.cos(angle)])
        yield _rod(np.array([fork, tip]), thickness / 2)
        yield _crown(tip, radius, leaves, random)


def _bush(bed: Bed, most: int, random: Random) -> Iterator[Solid]:
    radius, tallness = bed.opening + bed.size * random.uniform(0.1, 0.35), random.triangular(0.6, 2, 0.8)
    centre = np.array([0, bed.depth + 0.75 * radius * tallness, 0])
    yield _rod(np.array([(0, 0, 0), centre]), 0.15 * bed.opening)
    crown = _crown(np.zeros(3), radius, random.choice([0, 1, 3, 8]) * most, random)
    yield crown.scaled((1, tallness, 1)).moved(centre)


def _cactus(bed: Bed, most: int, random: Random) -> Iterator[Solid]:
    count = random.choice([1, 1, random.randint(2, most // 3)])
    radius = bed.opening * random.uniform(0.45, 0.9) / np.sqrt(count)
    height = bed.depth + radius * random.uniform(1.5, 7)
    form = eased([(0.7, 0), (1.05, 0.3), (1, 0.9), (0.1, 1)], 1)
    column = fluted(lathe(form * (radius, height), 16), 8, random.uniform(0.05, 0.3))
    yield column
    for place in range(1, min(count, 7)):
        pup = column.scaled((1, random.uniform(0.5, 1), 1)).turned("x", random.uniform(3, 20))
        yield pup.moved((0, 0, 0.5 * bed.opening)).turned("y", _GOLDEN_ANGLE * place)
    for place in range(random.randint(1, 3) if count == 1 and height > 4 * radius else 0):
        y, out = height * random.uniform(0.35, 0.6), 2.4 * radius
        path = eased([(0, y, 0), (0, y, out), (0, y + 0.35 * height, out)])
        yield _rod(path, 1.3 * radius, 0.5).turned("y", _GOLDEN_ANGLE * place)
