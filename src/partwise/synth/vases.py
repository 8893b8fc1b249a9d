"""Seeded vases, flowerpots and planters with true parts, labelled as PartNet labels them.

`make_vase` draws a `_Vessel`, and the functions after it build its container, feet, lid and contents. Plants come last:
one function for each growth habit, and then their leaves and stems. Lamps borrow the vases' profiles.
"""

from collections.abc import Iterator
from itertools import product
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from partwise.parts import Example
from partwise.shape import Floats
from partwise.synth import solids
from partwise.synth.generation import SIDES, SolidParts, assemble_example, choose, draw_side_count, place
from partwise.synth.solids import Solid, UnitProfile, box, chaikin, joined, revolve, stack_xyz, tube, uv_sphere

VASE_PROFILES: dict[str, UnitProfile] = {
    "baluster": [(0.5, 0), (0.7, 0.2), (1.1, 0.65), (0.9, 0.8), (0.35, 0.87), (0.55, 1)],
    "amphora": [(0.3, 0), (0.5, 0.12), (1.15, 0.52), (0.9, 0.7), (0.35, 0.75), (0.33, 0.92), (0.6, 1)],
    "flask": [(0.55, 0), (1.1, 0.15), (1, 0.38), (0.3, 0.55), (0.2, 0.85), (0.45, 1)],
    "teardrop": [(0.6, 0), (1.15, 0.2), (0.75, 0.55), (0.3, 0.85), (0.3, 1)],
    "gourd": [(0.5, 0), (1.2, 0.15), (1, 0.4), (0.3, 0.5), (0.9, 0.65), (0.3, 0.85), (0.35, 1)],
    "ovoid": [(0.5, 0), (1, 0.25), (1.05, 0.65), (0.55, 1)],
    "trumpet": [(0.55, 0), (0.5, 0.2), (0.35, 0.45), (0.55, 0.8), (1, 1)],
    "waisted": [(0.9, 0), (1, 0.2), (0.45, 0.6), (0.9, 1)],
    "cylinder": [(1, 0), (1, 1)],
    "tapered": [(0.6, 0), (1, 1)],
    "conical": [(1, 0), (0.45, 1)],
}
SQUAT_PROFILES: dict[str, UnitProfile] = {
    "globe": [(0.4, 0), (1, 0.2), (1.05, 0.7), (0.4, 0.93), (0.45, 1)],
    "jar": [(0.6, 0), (0.9, 0.25), (1.1, 0.7), (0.55, 0.88), (0.65, 1)],
    "urn": [(0.25, 0), (0.95, 0.12), (0.95, 0.4), (0.65, 0.65), (0.8, 0.9), (1.1, 1)],
    "cauldron": [(0.55, 0), (1.05, 0.25), (1, 0.65), (0.7, 0.85), (0.9, 1)],
}
_GOLDEN_ANGLE = 137.5
_BLOSSOM_PROFILES = (
    [(0.15, 0), (0.6, 0.3), (0.65, 0.9), (0.35, 1.5), (0.1, 0.8)],  # tulip
    [(0.1, 0), (1.3, 0.25), (0.35, 0.3), (0.15, 0.45)],  # daisy
    [(0.1, 0), (0.25, 0.8), (1, 1.5), (0.1, 1)],  # lily
    [(0.15, 0), (0.8, 0.3), (0.9, 0.9), (0.4, 1.3)],  # rose
    [(0.1, 0), (0.3, 0.5), (0.25, 2.5), (0.05, 3.5)],  # spike
)
_POT_PROFILES: tuple[UnitProfile, ...] = (
    [(0.68, 0), (1, 1)],
    [(0.75, 0), (1, 1)],
    [(1, 0), (1, 1)],
    [(0.5, 0), (0.95, 0.3), (1, 1)],
    [(0.6, 0), (0.7, 0.6), (1, 1)],
    [(0.65, 0), (1.1, 0.4), (0.85, 1)],
    SQUAT_PROFILES["cauldron"],
)


class _PlantSpace(NamedTuple):
    """A plant rises from the origin by `depth`, through an `opening` of this radius, and then grows to its `size`."""

    depth: float
    opening: float
    size: float


class _Vessel:
    """A container whose bottom is at Y = 0. It is revolved from `profile`, then made `stretch` times as long in X."""

    def __init__(self, random: Random) -> None:
        kind = choose(random, {"tall": 43, "squat": 19, "pot": 31, "trough": 7})
        radius, sides, stretch = random.uniform(0.05, 0.2), draw_side_count(random), 1.0
        if kind == "tall":
            form = random.choice([*VASE_PROFILES.values()])
            tallness = random.uniform(2.6, 5.5) * random.choice([1, 1, 1.4])
        elif kind == "squat":
            form, tallness = random.choice([*SQUAT_PROFILES.values()]), random.uniform(1.5, 2.8)
        elif kind == "pot":
            form, tallness = random.choice(_POT_PROFILES), random.triangular(0.5, 3.2, 1.7)
        else:
            form, tallness = random.choice(_POT_PROFILES[:3]), random.uniform(1.1, 2.6)
            sides, stretch = random.choice([4, 4, 4, 16]), random.uniform(1.6, 4.5)
        profile = jitter_profile(form, radius, tallness * radius, random)
        if random.random() < 0.1:
            heights = np.linspace(0, profile[-1, 1], 2 * random.randint(5, 18) + 1)
            ribs = 1 + random.uniform(0.03, 0.08) * (np.arange(len(heights)) % 2)
            profile = np.column_stack([np.interp(heights, profile[:, 1], profile[:, 0]) * ribs, heights])
        self.profile, self.sides, self.stretch, self.for_soil = profile, sides, stretch, kind in ("pot", "trough")
        self.bottom, self.mouth, self.height = float(profile[0, 0]), float(profile[-1, 0]), float(profile[-1, 1])
        self.wall = min(radius * random.uniform(0.03, 0.14), 0.4 * profile[:, 0].min())
        self.flutes: tuple[int, float, float] | None = None  # count, depth and twist
        if stretch == 1 and sides >= 16 and len(profile) < 24 and random.random() < 0.2:
            # A straight wall has too few rings to follow a twist.
            twist = random.uniform(0.4, 1.6) / self.height if len(profile) > 8 and random.random() < 0.4 else 0
            self.flutes = random.choice([4, 6, 8, 12]), random.uniform(0.06, 0.2), twist

    def revolve(self, profile: ArrayLike, *, ring: bool = False) -> Solid:
        """Revolve a profile in this style. A trough's halves move apart, as scaling would thicken its ends."""
        if self.flutes:
            return revolve(profile, 48, ring=ring).fluted(*self.flutes)
        solid = revolve(profile, self.sides, ring=ring)
        apart = np.sign(solid.vertices[:, :1].round(9)) * ((self.stretch - 1) * self.mouth, 0, 0)
        return solid.moved(apart)

    def inner_profile(self, low: float, high: float) -> Floats:
        """The inner wall's profile between two heights."""
        radii, heights = self.profile.T
        levels = np.r_[low, heights[(heights > low) & (heights < high)], high]
        return np.column_stack([np.interp(levels, heights, radii) - self.wall, levels])


def make_vase(seed: int) -> Example:
    """A vase, jar, flowerpot or planter, with or without something growing in it."""
    random = Random(seed)
    vessel = _Vessel(random)
    planted = random.random() < (0.78 if vessel.for_soil else 0.3)
    filled = random.random() < (0.9 if vessel.for_soil else 0.4) * (1 if planted else 0.15)
    level = vessel.height * (random.uniform(0.75, 0.96) if vessel.for_soil else random.uniform(0.4, 0.85))
    # Modellers often leave out the part of the cavity that nobody sees.
    floor = choose(random, {vessel.wall: 4, 0.9 * level: 1})
    if not filled and random.random() < 0.08:
        floor = 0.97 * vessel.height

    parts = [("body/container", list(_container(vessel, floor, random))), *_feet(vessel, random)]
    if filled:
        parts.append(("containing_things/liquid_or_soil", _liquid_or_soil(vessel, floor, level, random)))
    if planted:
        root = 0.97 * level if filled and vessel.for_soil else floor
        parts += (("containing_things/plant", plant) for plant in _plants(vessel, root, random))
    elif not vessel.for_soil and vessel.mouth > 0.12 * vessel.height and random.random() < 0.22:
        # A lid on a narrower mouth would make a bottle.
        parts.append(("body/lid", _lid(vessel, random)))
    return assemble_example("pot", parts, f"vase {seed}")


def jitter_profile(form: UnitProfile, radius: float, height: float, random: Random) -> Floats:
    """A random variation of a profile, smooth or angular, as (n, 2) radii and rising heights."""
    radii, heights = np.asarray(form, float).T
    radii = radii * [random.uniform(0.85, 1.15) for _ in radii]
    rows = np.column_stack([radius * radii, height * heights ** random.uniform(0.8, 1.25)])
    return chaikin(rows, choose(random, {0: 1, 1: 2, 2: 6}) if len(rows) > 2 else 0)


def _container(vessel: _Vessel, floor: float, random: Random) -> Iterator[Solid]:
    outside, top, mouth = vessel.profile, vessel.height, vessel.mouth
    rim = random.choices(["plain", "collar", "bead"], [3, 4, 2] if vessel.for_soil else [7, 0.5, 2])[0]
    lip = random.uniform(0.05, 0.14) * mouth
    if rim == "collar":
        low = top * (1 - random.uniform(0.04, 0.2 if vessel.for_soil else 0.06))
        collar = [(solids.radius_at(outside, low), low), (mouth + lip, low), (mouth + lip, top)]
        outside = np.vstack([outside[outside[:, 1] < low], collar])
    profile = np.vstack([outside, vessel.inner_profile(floor, top)[::-1]])

    yield vessel.revolve(profile)
    if rim == "bead":
        bead = (mouth, top) + max(lip, vessel.wall) * chaikin([(-1, -1), (1, -1), (1, 0.7), (-1, 0.7)], 1, ring=True)
        yield vessel.revolve(bead, ring=True)
    if not (vessel.for_soil or vessel.flutes) and random.random() < 0.17:
        yield from _handles(vessel, random)


def _handles(vessel: _Vessel, random: Random) -> Iterator[Solid]:
    """A pair of handles on the shoulder: a single one would make a mug or a jug."""
    high = vessel.height * random.uniform(0.75, 0.94)
    low = high - vessel.height * random.uniform(0.15, 0.35)
    upper, lower = (solids.radius_at(vessel.profile, height) - vessel.wall / 2 for height in (high, low))
    widest = vessel.profile[:, 0].max()
    out, lift = max(upper, lower) + random.uniform(0.15, 0.5) * widest, random.uniform(0, 0.4) * (high - low)
    path = chaikin([(upper, high, 0), (out, high + lift, 0), (out, (high + low) / 2, 0), (lower, low, 0)])
    handle = tube(path, widest * random.uniform(0.07, 0.14) * np.array([random.uniform(1, 2), 1]), across="z")
    return (handle.scaled((side, 1, 1)) for side in SIDES)


def _feet(vessel: _Vessel, random: Random) -> SolidParts:
    kinds = ["none", "ring", "goblet", "saucer", "blocks"]
    kind = random.choices(kinds, [14, 1.5, 0.5, 3, 2 * vessel.stretch] if vessel.for_soil else [14, 3, 3, 0, 0.5])[0]
    bottom, height, sunk = vessel.bottom, vessel.height, vessel.wall / 4
    label = "base/foot_base/foot"
    if kind == "ring":
        outer, drop = bottom * random.uniform(0.85, 1.35), height * random.uniform(0.03, 0.1)
        yield label, vessel.revolve([(outer, -drop), (outer, -drop / 2), (random.choice([outer, 0.9 * bottom]), sunk)])
    elif kind == "goblet":
        outer = max(bottom, vessel.profile[:, 0].max() * random.uniform(0.5, 0.8))
        stem, drop = bottom * random.uniform(0.4, 0.7), height * random.uniform(0.12, 0.35)
        rows = [(outer, -drop), (outer, -0.85 * drop), (stem, -0.7 * drop), (stem, -0.2 * drop), (bottom, sunk)]
        foot = [vessel.revolve(chaikin(rows, random.randint(0, 2)))]
        if random.random() < 0.3:
            foot.append(box((-1.1 * outer, -drop - 0.3 * outer, -1.1 * outer), (1.1 * outer, -drop, 1.1 * outer)))
        yield label, foot
    elif kind == "saucer":
        rise, wall = height * random.uniform(0.06, 0.15), vessel.wall
        inner, outer = 1.05 * bottom, solids.radius_at(vessel.profile, rise) * random.uniform(1.15, 1.4)
        yield label, vessel.revolve([(inner + wall, -wall), (outer + wall, rise), (outer, rise), (inner, sunk)])
    elif kind == "blocks":
        width, drop = bottom * random.uniform(0.12, 0.22), height * random.triangular(0.05, 0.5, 0.08)
        block = revolve([(width * random.uniform(0.5, 1), -drop), (width, sunk)], 4 if vessel.sides == 4 else 10)
        z = (bottom - width) * (1 if vessel.sides == 4 else 0.7)
        for side, end in product(SIDES, SIDES):
            yield label, block.moved((side * (z + (vessel.stretch - 1) * vessel.mouth), 0, end * z))


def _lid(vessel: _Vessel, random: Random) -> list[Solid]:
    radius = vessel.mouth * random.uniform(1.02, 1.2)
    rise, knob = radius * random.uniform(0.2, 0.9), radius * random.uniform(0.15, 0.3)
    form = random.choice([[(1, 0), (1, 0.5), (0.6, 0.95), (0.1, 1)], [(1, 0), (1, 0.2), (0.35, 0.5), (0.12, 1)]])
    pieces = [vessel.revolve(chaikin(form, random.randint(0, 2)) * (radius, rise))]
    if random.random() < 0.85:
        finial = uv_sphere((0, 0.7, 0), 1).scaled((knob, knob * random.uniform(0.7, 1.8), knob))
        pieces.append(finial.moved((0, rise, 0)))
    return place(pieces, (0, 0.997 * vessel.height, 0))


def _liquid_or_soil(vessel: _Vessel, floor: float, level: float, random: Random) -> Solid:
    """A filling all the way down, or just a disc for its surface. Soil may be heaped."""
    low = max(floor, random.choice([0, level - 0.02 * vessel.height]))
    profile = vessel.inner_profile(low, level) + np.array([0.1 * vessel.wall, 0])
    if vessel.for_soil and random.random() < 0.4:
        edge, heap = profile[-1, 0], vessel.mouth * random.uniform(0.05, 0.2)
        profile = np.vstack([profile, (0.7 * edge, level + 0.7 * heap), (0.3 * edge, level + heap)])
    return vessel.revolve(profile)


def _plants(vessel: _Vessel, root: float, random: Random) -> Iterator[list[Solid]]:
    lining = vessel.inner_profile(root, vessel.height)
    size = max(vessel.height, 1.6 * vessel.mouth) * random.triangular(0.5, 3.2 if vessel.for_soil else 1.8, 1)
    bed = _PlantSpace(depth=vessel.height - root, opening=float(lining[:, 0].min()), size=size)
    if not vessel.for_soil and random.random() < 0.85:
        grow = choose(random, {_flowers: 6, _twigs: 2, _stalked_leaves: 1})
        yield place(grow(bed, 48, random), (0, root, 0))
        return
    count = round(vessel.stretch) if vessel.stretch > 1 else 1
    habits = _rosette, _stalked_leaves, _tree, _bush, _fern, _palm, _cactus, _flowers, _vine
    (grow,) = random.choices(habits, [6, 4, 6, 3, 2, 2, 2, 2, 1])
    plant = list(grow(bed, 60 // count, random))  # every habit needs a `max_solids` of 12 or more
    for x in np.linspace(-1, 1, count) * (vessel.stretch - 1) * vessel.mouth:
        angle = random.uniform(0, 360)
        yield [solid.turned("y", angle).moved((x, root, 0)) for solid in plant]


def _rosette(bed: _PlantSpace, max_solids: int, random: Random) -> Iterator[Solid]:
    """Leaves straight from the soil: broad ones, swords, grass, or a succulent's thick ones."""
    habits = [(0.3, 0, 0.9, 2, 14), (0.12, 0, 0.5, 0.7, 36), (0.035, 0, 1, 1.8, 56), (0.28, 0.5, 0.4, -0.3, 24)]
    slimness, thickness, lowest, droop, count = random.choice(habits)
    count = min(max_solids, round(count * random.uniform(0.4, 1.1)))
    length = bed.depth + bed.size * (0.55 if thickness else 1.1)
    for index in range(count):
        leaf_length, rise = length * random.uniform(0.65, 1), lowest + (1.55 - lowest) * index / count
        leaf = _leaf(leaf_length, slimness * leaf_length, rise, droop * random.uniform(0.3, 1), thickness=thickness)
        yield leaf.moved((0, 0, random.uniform(0, 0.3) * bed.opening)).turned("y", _GOLDEN_ANGLE * index)


def _stalked_leaves(bed: _PlantSpace, max_solids: int, random: Random) -> Iterator[Solid]:
    max_lean = random.uniform(0.4, 1.3)
    length, slimness = random.uniform(0.3, 0.6) * bed.size, random.uniform(0.25, 0.8)
    for index in range(random.randint(4, max_solids // 2)):
        path = _stem_path(bed, max_lean, random)
        leaf = _leaf(length, slimness * length, random.uniform(-0.2, 1.1), random.uniform(0.3, 1.5)).moved(path[-1])
        yield from (solid.turned("y", _GOLDEN_ANGLE * index) for solid in (_tapered_rod(path, 0.015 * bed.size), leaf))


def _flowers(bed: _PlantSpace, max_solids: int, random: Random) -> Iterator[Solid]:
    max_lean, size = random.uniform(0.2, 1), bed.size * random.uniform(0.07, 0.16)
    blossom = revolve(np.multiply(random.choice(_BLOSSOM_PROFILES), size), 12).fluted(6, random.uniform(0, 0.5))
    if random.random() < 0.3:
        petal = _leaf(1.6 * size, 0.9 * size, random.uniform(0.3, 1.2), 0.8, steps=3)
        blossom = joined([uv_sphere((0, 0, 0), 0.3 * size, 6), *petal.polar_array(5)])
    leaf = _leaf(bed.size * random.uniform(0.2, 0.45), bed.size * random.uniform(0.05, 0.14), 1, 1.2, steps=4)
    thickness, leaves = bed.size * random.uniform(0.01, 0.025), random.randint(0, 2)
    for index in range(random.randint(1, max_solids // 4)):
        path = _stem_path(bed, max_lean, random)
        _, up, out = path[-1] - path[-2]
        pieces = [_tapered_rod(path, thickness), blossom.turned("x", np.degrees(np.arctan2(out, up))).moved(path[-1])]
        pieces += [leaf.turned("y", random.uniform(-90, 90)).moved(node) for node in path[2 : 2 + leaves]]
        yield from (solid.turned("y", _GOLDEN_ANGLE * index) for solid in pieces)


def _twigs(bed: _PlantSpace, max_solids: int, random: Random) -> Iterator[Solid]:
    max_lean, leafy = random.uniform(0.1, 0.7), random.random() < 0.5
    for index in range(random.randint(3, max_solids // 4)):
        path = _stem_path(bed, max_lean, random)
        path[3:] += [[random.gauss(0, 0.03 * bed.size) for _ in range(3)] for _ in path[3:]]
        yield _tapered_rod(path, 0.02 * bed.size).turned("y", _GOLDEN_ANGLE * index)
        if leafy:
            yield _foliage(chaikin(path[2:], 1), 0.15 * bed.size, random).turned("y", _GOLDEN_ANGLE * index)


def _fern(bed: _PlantSpace, max_solids: int, random: Random) -> Iterator[Solid]:
    """Arching fronds with leaflets down both sides, as on a fern or a parlour palm."""
    max_lean, length = random.uniform(0.5, 1.6), bed.size * random.uniform(0.15, 0.3)
    leaflet = _leaf(length, length * random.uniform(0.12, 0.3), 0.5, 0.6, steps=2)
    pair = joined(leaflet.turned("y", angle) for angle in (-65, 65))
    for index in range(random.randint(max_solids // 10 + 2, max_solids // 5 + 2)):
        path = _stem_path(bed, max_lean, random)
        frond = joined(pair.moved(node) for node in chaikin(path[2:], 2)[3:])
        yield from (solid.turned("y", _GOLDEN_ANGLE * index) for solid in (_tapered_rod(path, 0.012 * bed.size), frond))


def _vine(bed: _PlantSpace, max_solids: int, random: Random) -> Iterator[Solid]:
    """Shoots that spill over the rim."""
    for index in range(random.randint(4, max_solids // 5 + 2)):
        out, crest = bed.opening * random.uniform(1.5, 2.2), bed.depth + bed.opening * random.uniform(0.4, 1.6)
        end = bed.depth - bed.opening * random.uniform(0, 1.2)
        path = chaikin([(0, 0, 0), (0, crest, 0.2 * out), (0, crest, 0.9 * out), (0, end, out)])
        shoot = _tapered_rod(path, 0.04 * bed.opening), _foliage(path[1:], 0.6 * bed.opening, random)
        yield from (solid.turned("y", _GOLDEN_ANGLE * index) for solid in shoot)


def _palm(bed: _PlantSpace, max_solids: int, random: Random) -> Iterator[Solid]:
    path, slimness = _trunk_path(bed, random), random.uniform(0.06, 0.3)
    yield _tapered_rod(path, bed.opening * random.uniform(0.2, 0.6), 0.5)
    for index in range(random.randint(7, min(max_solids - 1, 36))):
        length = bed.size * random.uniform(0.45, 0.75)
        frond = _leaf(length, slimness * length, random.uniform(0.2, 1.5), random.uniform(0.6, 1.8))
        yield frond.turned("y", _GOLDEN_ANGLE * index).moved(path[random.choice([-1, -1, -2])])


def _tree(bed: _PlantSpace, max_solids: int, random: Random) -> Iterator[Solid]:
    """A clipped standard with one crown, or a fig or a bonsai with one on each branch."""
    path, thickness = _trunk_path(bed, random), bed.opening * random.uniform(0.12, 0.5)
    branches = random.choice([0, random.randint(2, min(max_solids // 2 - 1, 7))])
    radius = bed.size * random.uniform(0.3, 0.5) / (1 + branches) ** 0.25
    leaves = random.choice([0, 3, 3, 10]) * max_solids // (1 + branches)
    yield _tapered_rod(path, thickness, 0.5)
    yield _crown(path[-1], radius, leaves, random)
    for index in range(branches):
        fork, angle = path[random.randint(-4, -2)], np.radians(_GOLDEN_ANGLE * index)
        tip = fork + bed.size * random.uniform(0.2, 0.45) * np.array([np.sin(angle), 0.7, np.cos(angle)])
        yield _tapered_rod(np.array([fork, tip]), thickness / 2)
        yield _crown(tip, radius, leaves, random)


def _bush(bed: _PlantSpace, max_solids: int, random: Random) -> Iterator[Solid]:
    radius, tallness = bed.opening + bed.size * random.uniform(0.1, 0.35), random.triangular(0.6, 2, 0.8)
    centre = np.array([0, bed.depth + 0.75 * radius * tallness, 0])
    yield _tapered_rod(np.array([(0, 0, 0), centre]), 0.15 * bed.opening)
    crown = _crown(np.zeros(3), radius, random.choice([0, 1, 3, 8]) * max_solids, random)
    yield crown.scaled((1, tallness, 1)).moved(centre)


def _cactus(bed: _PlantSpace, max_solids: int, random: Random) -> Iterator[Solid]:
    count = random.choice([1, 1, random.randint(2, max_solids // 3)])
    radius = bed.opening * random.uniform(0.45, 0.9) / np.sqrt(count)
    height = bed.depth + radius * random.uniform(1.5, 7)
    form = chaikin([(0.7, 0), (1.05, 0.3), (1, 0.9), (0.1, 1)], 1)
    column = revolve(form * (radius, height), 16).fluted(8, random.uniform(0.05, 0.3))
    yield column
    for index in range(1, min(count, 7)):
        pup = column.scaled((1, random.uniform(0.5, 1), 1)).turned("x", random.uniform(3, 20))
        yield pup.moved((0, 0, 0.5 * bed.opening)).turned("y", _GOLDEN_ANGLE * index)
    for index in range(random.randint(1, 3) if count == 1 and height > 4 * radius else 0):
        y, out = height * random.uniform(0.35, 0.6), 2.4 * radius
        path = chaikin([(0, y, 0), (0, y, out), (0, y + 0.35 * height, out)])
        yield _tapered_rod(path, 1.3 * radius, 0.5).turned("y", _GOLDEN_ANGLE * index)


def _leaf(length: float, width: float, rise: float, droop: float, *, thickness: float = 0, steps: int = 6) -> Solid:
    """A leaf from the origin towards +Z, which starts `rise` radians above level and bends down by `droop`."""
    along = np.linspace(0, 1, steps + 1)
    slope = rise - droop * along
    onward, face = stack_xyz(0, np.sin(slope), np.cos(slope)), stack_xyz(0, np.cos(slope), -np.sin(slope))
    spine = (np.cumsum(onward, axis=0) - onward[0]) * length / steps
    half = width / 2 * np.sin(np.pi * (0.06 + 0.93 * along) ** 0.85)[:, None]
    edge, belly = half * (1, 0, 0), half * face * (thickness + 0.02)
    return solids.loft(np.stack([spine + edge, spine + belly, spine - edge, spine - belly], axis=1))


def _foliage(centres: Floats, length: float, random: Random) -> Solid:
    """Small leaves that face every way, one at each of the (n, 3) `centres`, as one mesh."""
    card = _leaf(length, length * random.uniform(0.12, 0.8), 0, 0, steps=2)
    angles = [[random.uniform(-1, 1), random.uniform(-1, 1), random.uniform(0, 2 * np.pi)] for _ in centres]
    placed = card.vertices @ Rotation.from_euler("zxy", angles).as_matrix().transpose(0, 2, 1) + centres[:, None]
    return joined(Solid(vertices, card.triangles) for vertices in placed)


def _crown(centre: Floats, radius: float, leaves: int, random: Random) -> Solid:
    """A mass of foliage: loose `leaves`, or a lumpy ball when there are none."""
    if leaves:
        offsets = np.array([[random.gauss(0, 0.4) for _ in range(3)] for _ in range(leaves)]).clip(-0.8, 0.8)
        return _foliage(centre + radius * offsets, radius * random.uniform(1.8, 3.5) / leaves**0.4, random)
    lump, roughness = uv_sphere((0, 0, 0), radius, 10), random.uniform(0, 0.2)
    swell = np.array([[1 + random.uniform(-roughness, roughness)] for _ in lump.vertices])
    return Solid(lump.vertices * swell + centre, lump.triangles)


def _stem_path(bed: _PlantSpace, max_lean: float, random: Random) -> Floats:
    """A path that clears the rim, and then leans up to `max_lean` radians towards +Z."""
    fraction, length = random.uniform(0.1, 1), bed.size * random.uniform(0.5, 1)
    rim, lean = np.array([0, bed.depth, 0.7 * fraction * bed.opening]), fraction * max_lean
    middle, tip = (rim + part * length * np.array([0, np.cos(part * lean), np.sin(part * lean)]) for part in (0.55, 1))
    return chaikin([rim * (0, 0, 0.4), rim, middle, tip], 1)


def _trunk_path(bed: _PlantSpace, random: Random) -> Floats:
    sway, height = random.choice([0, 0.03, 0.12]) * bed.size, bed.depth + bed.size * random.uniform(0.5, 1)
    bends = [(random.gauss(0, sway), fraction * height, random.gauss(0, sway)) for fraction in (0.45, 0.75, 1)]
    return chaikin([(0, 0, 0), (0, 0.2 * height, 0), *bends], 1)


def _tapered_rod(path: Floats, thickness: float, taper: float = 0.6) -> Solid:
    return tube(path, thickness * np.linspace(1, taper, len(path))[:, None], sides=4 if taper > 0.5 else 8)
