"""Seeded vases, flowerpots and planters with true parts, labelled as PartNet labels them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from random import Random

import numpy as np

from partwise.parts import Example
from partwise.shape import Floats
from partwise.synth.labelling import Pieces, assemble, under
from partwise.synth.plants import Bed, cut_stems, rooted_plant
from partwise.synth.pottery import SQUAT_FORMS, VASE_FORMS, Form, facets, fluted, radius_at, silhouette
from partwise.synth.solids import Solid, ball, box, eased, lathe, tube
from partwise.synth.supports import SIDES

_POT_FORMS: tuple[Form, ...] = (
    [(0.68, 0), (1, 1)],
    [(0.75, 0), (1, 1)],
    [(1, 0), (1, 1)],
    [(0.5, 0), (0.95, 0.3), (1, 1)],
    [(0.6, 0), (0.7, 0.6), (1, 1)],
    [(0.65, 0), (1.1, 0.4), (0.85, 1)],
    SQUAT_FORMS["cauldron"],
)


@dataclass(frozen=True)
class _Vessel:
    """A container whose bottom is at Y = 0. It is turned from `profile`, then made `stretch` times as long in X.

    Its `flutes` are a count, a depth and a twist.
    """

    profile: Floats
    wall: float
    sides: int
    stretch: float
    for_soil: bool
    flutes: tuple[int, float, float] | None

    @property
    def height(self) -> float:
        return float(self.profile[-1, 1])

    @property
    def mouth(self) -> float:
        return float(self.profile[-1, 0])

    @property
    def bottom(self) -> float:
        return float(self.profile[0, 0])

    def turn(self, profile: Floats | list[tuple[float, float]], *, ring: bool = False) -> Solid:
        """The halves move apart rather than scale, so that a trough's ends are no thicker than its sides."""
        if self.flutes:
            return fluted(lathe(profile, 48, ring=ring), *self.flutes)
        solid = lathe(profile, self.sides, ring=ring)
        apart = np.sign(solid.vertices[:, :1].round(9)) * ((self.stretch - 1) * self.mouth, 0, 0)
        return solid.moved(apart)

    def lining(self, low: float, high: float) -> Floats:
        """The inner wall's profile between two heights."""
        radii, heights = self.profile.T
        levels = np.r_[low, heights[(heights > low) & (heights < high)], high]
        return np.column_stack([np.interp(levels, heights, radii) - self.wall, levels])


def make_vase(seed: int) -> Example:
    """A vase, jar, flowerpot or planter, with or without something growing in it."""
    random = Random(seed)
    vessel = _draw_vessel(random)
    planted = random.random() < (0.78 if vessel.for_soil else 0.3)
    filled = random.random() < (0.9 if vessel.for_soil else 0.4) * (1 if planted else 0.15)
    level = vessel.height * (random.uniform(0.75, 0.96) if vessel.for_soil else random.uniform(0.4, 0.85))
    # Modellers often leave out the part of the cavity that nobody sees.
    floor = random.choices([vessel.wall, 0.9 * level], [4, 1])[0]
    if not filled and random.random() < 0.08:
        floor = 0.97 * vessel.height

    pieces = [("body/container", list(_container(vessel, floor, random))), *_feet(vessel, random)]
    if filled:
        pieces.append(("containing_things/liquid_or_soil", _filling(vessel, floor, level, random)))
    if planted:
        root = 0.97 * level if filled and vessel.for_soil else floor
        pieces += (("containing_things/plant", plant) for plant in _plants(vessel, root, random))
    elif not vessel.for_soil and vessel.mouth > 0.12 * vessel.height and random.random() < 0.22:
        # A lid on a narrower mouth would make a bottle.
        pieces.append(("body/lid", _lid(vessel, random)))
    return assemble(under("pot", pieces), f"vase {seed}")


def _draw_vessel(random: Random) -> _Vessel:
    kind = random.choices(["tall", "squat", "pot", "trough"], [43, 19, 31, 7])[0]
    radius, sides, stretch = random.uniform(0.05, 0.2), facets(random), 1.0
    if kind == "tall":
        form, tallness = random.choice([*VASE_FORMS.values()]), random.uniform(2.6, 5.5) * random.choice([1, 1, 1.4])
    elif kind == "squat":
        form, tallness = random.choice([*SQUAT_FORMS.values()]), random.uniform(1.5, 2.8)
    elif kind == "pot":
        form, tallness = random.choice(_POT_FORMS), random.triangular(0.5, 3.2, 1.7)
    else:
        form, tallness = random.choice(_POT_FORMS[:3]), random.uniform(1.1, 2.6)
        sides, stretch = random.choice([4, 4, 4, 16]), random.uniform(1.6, 4.5)
    profile = silhouette(form, radius, tallness * radius, random)
    if random.random() < 0.1:
        heights = np.linspace(0, profile[-1, 1], 2 * random.randint(5, 18) + 1)
        ribs = 1 + random.uniform(0.03, 0.08) * (np.arange(len(heights)) % 2)
        profile = np.column_stack([np.interp(heights, profile[:, 1], profile[:, 0]) * ribs, heights])
    wall = min(radius * random.uniform(0.03, 0.14), 0.4 * profile[:, 0].min())
    flutes = None
    if stretch == 1 and sides >= 16 and len(profile) < 24 and random.random() < 0.2:
        # A straight wall has too few rings to follow a twist.
        twist = random.uniform(0.4, 1.6) / profile[-1, 1] if len(profile) > 8 and random.random() < 0.4 else 0
        flutes = random.choice([4, 6, 8, 12]), random.uniform(0.06, 0.2), twist
    return _Vessel(profile, wall, sides, stretch, kind in ("pot", "trough"), flutes)


def _container(vessel: _Vessel, floor: float, random: Random) -> Iterator[Solid]:
    outside, top, mouth = vessel.profile, vessel.height, vessel.mouth
    rim = random.choices(["plain", "collar", "bead"], [3, 4, 2] if vessel.for_soil else [7, 0.5, 2])[0]
    lip = random.uniform(0.05, 0.14) * mouth
    if rim == "collar":
        low = top * (1 - random.uniform(0.04, 0.2 if vessel.for_soil else 0.06))
        collar = [(radius_at(outside, low), low), (mouth + lip, low), (mouth + lip, top)]
        outside = np.vstack([outside[outside[:, 1] < low], collar])
    profile = np.vstack([outside, vessel.lining(floor, top)[::-1]])

    yield vessel.turn(profile)
    if rim == "bead":
        bead = (mouth, top) + max(lip, vessel.wall) * eased([(-1, -1), (1, -1), (1, 0.7), (-1, 0.7)], 1, ring=True)
        yield vessel.turn(bead, ring=True)
    if not (vessel.for_soil or vessel.flutes) and random.random() < 0.17:
        yield from _handles(vessel, random)


def _handles(vessel: _Vessel, random: Random) -> Iterator[Solid]:
    """Always a pair, and on the shoulder: a single one would make a mug or a jug."""
    high = vessel.height * random.uniform(0.75, 0.94)
    low = high - vessel.height * random.uniform(0.15, 0.35)
    upper, lower = (radius_at(vessel.profile, height) - vessel.wall / 2 for height in (high, low))
    widest = vessel.profile[:, 0].max()
    out, lift = max(upper, lower) + random.uniform(0.15, 0.5) * widest, random.uniform(0, 0.4) * (high - low)
    path = eased([(upper, high, 0), (out, high + lift, 0), (out, (high + low) / 2, 0), (lower, low, 0)])
    handle = tube(path, widest * random.uniform(0.07, 0.14) * np.array([random.uniform(1, 2), 1]), across=(0, 0, 1))
    return (handle.scaled((side, 1, 1)) for side in SIDES)


def _feet(vessel: _Vessel, random: Random) -> Pieces:
    kinds = ["none", "ring", "goblet", "saucer", "blocks"]
    kind = random.choices(kinds, [14, 1.5, 0.5, 3, 2 * vessel.stretch] if vessel.for_soil else [14, 3, 3, 0, 0.5])[0]
    bottom, height, sunk = vessel.bottom, vessel.height, vessel.wall / 4
    label = "base/foot_base/foot"
    if kind == "ring":
        outer, drop = bottom * random.uniform(0.85, 1.35), height * random.uniform(0.03, 0.1)
        yield label, vessel.turn([(outer, -drop), (outer, -drop / 2), (random.choice([outer, 0.9 * bottom]), sunk)])
    elif kind == "goblet":
        outer = max(bottom, vessel.profile[:, 0].max() * random.uniform(0.5, 0.8))
        stem, drop = bottom * random.uniform(0.4, 0.7), height * random.uniform(0.12, 0.35)
        rows = [(outer, -drop), (outer, -0.85 * drop), (stem, -0.7 * drop), (stem, -0.2 * drop), (bottom, sunk)]
        foot = [vessel.turn(eased(rows, random.randint(0, 2)))]
        if random.random() < 0.3:
            foot.append(box((-1.1 * outer, -drop - 0.3 * outer, -1.1 * outer), (1.1 * outer, -drop, 1.1 * outer)))
        yield label, foot
    elif kind == "saucer":
        rise, wall = height * random.uniform(0.06, 0.15), vessel.wall
        inner, outer = 1.05 * bottom, radius_at(vessel.profile, rise) * random.uniform(1.15, 1.4)
        yield label, vessel.turn([(inner + wall, -wall), (outer + wall, rise), (outer, rise), (inner, sunk)])
    elif kind == "blocks":
        width, drop = bottom * random.uniform(0.12, 0.22), height * random.triangular(0.05, 0.5, 0.08)
        block = lathe([(width * random.uniform(0.5, 1), -drop), (width, sunk)], 4 if vessel.sides == 4 else 10)
        z = (bottom - width) * (1 if vessel.sides == 4 else 0.7)
        for side, end in product(SIDES, SIDES):
            yield label, block.moved((side * (z + (vessel.stretch - 1) * vessel.mouth), 0, end * z))


def _filling(vessel: _Vessel, floor: float, level: float, random: Random) -> Solid:
    """All the way down, or just a disc for the surface. Soil may be heaped."""
    low = max(floor, random.choice([0, level - 0.02 * vessel.height]))
    profile = vessel.lining(low, level) + np.array([0.1 * vessel.wall, 0])
    if vessel.for_soil and random.random() < 0.4:
        edge, heap = profile[-1, 0], vessel.mouth * random.uniform(0.05, 0.2)
        profile = np.vstack([profile, (0.7 * edge, level + 0.7 * heap), (0.3 * edge, level + heap)])
    return vessel.turn(profile)


def _plants(vessel: _Vessel, root: float, random: Random) -> Iterator[list[Solid]]:
    lining = vessel.lining(root, vessel.height)
    size = max(vessel.height, 1.6 * vessel.mouth) * random.triangular(0.5, 3.2 if vessel.for_soil else 1.8, 1)
    bed = Bed(depth=vessel.height - root, opening=float(lining[:, 0].min()), size=size)
    if not vessel.for_soil and random.random() < 0.85:
        yield [solid.moved((0, root, 0)) for solid in cut_stems(bed, random)]
        return
    count = round(vessel.stretch) if vessel.stretch > 1 else 1
    plant = rooted_plant(bed, 60 // count, random)
    for x in np.linspace(-1, 1, count) * (vessel.stretch - 1) * vessel.mouth:
        turn = random.uniform(0, 360)
        yield [solid.turned("y", turn).moved((x, root, 0)) for solid in plant]


def _lid(vessel: _Vessel, random: Random) -> list[Solid]:
    radius = vessel.mouth * random.uniform(1.02, 1.2)
    rise, knob = radius * random.uniform(0.2, 0.9), radius * random.uniform(0.15, 0.3)
    form = random.choice([[(1, 0), (1, 0.5), (0.6, 0.95), (0.1, 1)], [(1, 0), (1, 0.2), (0.35, 0.5), (0.12, 1)]])
    solids = [vessel.turn(eased(form, random.randint(0, 2)) * (radius, rise))]
    if random.random() < 0.85:
        solids.append(ball((0, 0.7, 0), 1).scaled((knob, knob * random.uniform(0.7, 1.8), knob)).moved((0, rise, 0)))
    return [solid.moved((0, 0.997 * vessel.height, 0)) for solid in solids]
