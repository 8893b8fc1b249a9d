"""A chair above its base: `ChairSpec`, and then the seats, the backs and the arms that are built to it.

Each arm is built on the +X side, for the caller to mirror.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from random import Random
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from partwise.shape import Floats
from partwise.synth import solids
from partwise.synth.generation import SIDES, SolidParts, choose, mirror_pair
from partwise.synth.solids import ParametricSurface, Point, Solid, chaikin, fillet_polyline, square_to_disc, stack_xyz
from partwise.synth.supports import LegStyle

SEAT_SURFACE = "chair_seat/seat_surface"
SEAT_FRAME = "chair_seat/seat_frame"
SEAT_SUPPORT = "chair_seat/seat_support"
BACK_SURFACE = "chair_back/back_surface"
BACK_FRAME = "chair_back/back_frame"
BACK_SUPPORT = "chair_back/back_support"
_BACK_CONNECTOR = "chair_back/back_connector"
ARM_BAR = "chair_arm/arm_horizontal_bar"
_ARM_POST = "chair_arm/arm_near_vertical_bar"
_ARM_LOOP = "chair_arm/arm_holistic_frame"
_ARM_CONNECTOR = "chair_arm/arm_connector"
SOFA_ARM = "chair_arm/arm_sofa_style"


@dataclass(frozen=True)
class ChairSpec:
    """The dimensions that a chair's seat, base, back and arms must agree on.

    A square seat's corner posts stand at ±`x` and ±`z`. `narrowing` and `roundness` pull them in from there.
    """

    x: float
    z: float
    seat_top: float
    seat_thickness: float
    narrowing: float
    roundness: float
    back_height: float
    lean: float
    back_concavity: float  # how far the back curves round the sitter
    lumbar_bulge: float  # how far it bulges into the small of the sitter's back
    flare: float
    leg_style: LegStyle
    thickness: float  # of legs and posts
    softness: float
    steps: int  # points along a curve

    @classmethod
    def draw(cls, random: Random) -> Self:
        x = random.uniform(0.175, 0.255)
        return cls(
            x=x,
            z=x * random.uniform(0.85, 1.08),
            seat_top=random.uniform(0.39, 0.5),
            seat_thickness=random.choice([random.uniform(0.018, 0.04), random.uniform(0.03, 0.085)]),
            narrowing=random.choice([0, random.uniform(0.05, 0.22)]),
            roundness=choose(random, {0: 7, random.uniform(0.1, 0.5): 2, 0.97: 0.7}),
            back_height=random.triangular(0.3, 0.72, 0.42),
            lean=choose(random, {0: 1, random.uniform(0.05, 0.25): 5}),
            back_concavity=random.choice([0, random.uniform(0.01, 0.06)]),
            lumbar_bulge=random.choice([0, random.uniform(0.005, 0.03)]),
            flare=random.choice([0, 0, random.uniform(-0.12, 0.2)]),
            leg_style=LegStyle.draw(random),
            thickness=random.triangular(0.024, 0.06, 0.036),
            softness=random.choice([0, 0.4, 0.7, 1]),
            steps=random.choice([5, 7]),
        )

    @property
    def seat_bottom(self) -> float:
        return self.seat_top - self.seat_thickness

    @property
    def seat_middle(self) -> float:
        return self.seat_top - self.seat_thickness / 2

    @property
    def rounding(self) -> float:
        """The rounding of a tube that matches the legs."""
        return {"square": 0, "chamfered": 0.4}.get(self.leg_style.kind, 1)

    def on_seat(self, u: Floats | float, v: Floats | float, y: Floats | float, margin: float = 0) -> Floats:
        """Seat points: `u` from -1 to 1 across and `v` from rear to front, extending `margin` beyond the posts."""
        across, along = square_to_disc(u, v, self.roundness)
        half_width = self.x * (1 - self.narrowing * (1 - along) / 2) + margin
        return stack_xyz(across * half_width, y, along * (self.z + margin))

    def on_back(self, u: Floats | float, rise: Floats | float) -> Floats:
        """Back points: `u` from -1 to 1 between the posts, and `rise` from 0 at the seat to 1 at the top."""
        x, _, z = self.on_seat(1, -1, 0)
        hollow = (self.z + z) * (1 - rise / 2) + self.back_concavity * rise
        height = rise * self.back_height
        behind = self.lean * height + hollow * (1 - np.square(u)) - self.lumbar_bulge * np.sin(np.pi * rise)
        return stack_xyz(u * x * (1 + self.flare * rise), self.seat_top + height, z - behind)

    def rise(self, height: float) -> float:
        """A height as a fraction of the back's."""
        return height / self.back_height

    def board(self, surface: ParametricSurface, thickness: float) -> Solid:
        return solids.padded_sheet(surface, thickness, 0, self.steps)

    def cushion(self, surface: ParametricSurface, thickness: float) -> Solid:
        return solids.padded_sheet(surface, thickness, self.softness, self.steps)

    def rod(self, path: ArrayLike, thickness: float) -> Solid:
        return solids.tube(path, thickness, self.rounding, sides=8 if self.rounding else 4)

    def strap(self, path: ArrayLike, size: ArrayLike, *, ring: bool = False) -> Solid:
        """A tube that matches the legs, with its width along X."""
        return solids.tube(path, size, self.rounding, across="x", ring=ring)

    def bent_tube(
        self, corners: Sequence[Point], labels: Sequence[str], size: ArrayLike, radius: float
    ) -> Iterator[tuple[str, Solid]]:
        """One tube with bends of `radius`, cut in the middle of each bend into a part for each straight run."""
        path = fillet_polyline(corners, radius)
        for index, label in enumerate(labels):
            run = path[max(5 * index - 2, 0) : 5 * index + 4]
            is_crosswise = np.ptp(run, axis=0).argmax() == 0
            yield label, solids.tube(run, size, self.rounding, across="z" if is_crosswise else "x")


def solid_seat(spec: ChairSpec, random: Random) -> SolidParts:
    """A board or a cushion, which may be dished, or lie on a separate board."""
    margin = spec.thickness * random.choice([0.55, 0.55, 0.8, 1.1]) + 0.01 * spec.roundness
    dish = random.choice([0, 0, 0.015]) * (spec.seat_thickness < 0.04)
    under = spec.seat_thickness * random.uniform(0.25, 0.5) * (spec.seat_thickness > 0.045 and random.random() < 0.45)
    if under:
        yield SEAT_SUPPORT, seat_board(spec, spec.seat_bottom, spec.seat_bottom + 1.3 * under, margin)

    def surface(u: Floats, v: Floats) -> Floats:
        return spec.on_seat(u, v, spec.seat_middle + under / 2 - dish * (1 - u**2), margin)

    yield SEAT_SURFACE, spec.cushion(surface, spec.seat_thickness - under)
    if spec.seat_thickness < 0.035 and spec.softness and random.random() < 0.15:
        pad = solids.padded_sheet(lambda u, v: spec.on_seat(u, v, spec.seat_top + 0.01, -0.02), 0.04, 1, spec.steps)
        yield SEAT_SURFACE, pad


def framed_seat(spec: ChairSpec, random: Random) -> SolidParts:
    """A panel or a cushion let into a frame."""
    yield from seat_rails(spec, spec.seat_middle, (spec.thickness, spec.seat_thickness))
    depth, margin = random.uniform(0.012, 0.06), -random.uniform(0, 0.3) * spec.thickness
    yield SEAT_SURFACE, spec.cushion(lambda u, v: spec.on_seat(u, v, spec.seat_top + 0.1 * depth, margin), depth)


def slatted_seat(spec: ChairSpec, random: Random) -> SolidParts:
    count, coverage, is_crosswise = random.randint(4, 10), random.uniform(0.6, 0.93), random.random() < 0.6
    depth = random.uniform(0.03, 0.06)
    yield from seat_rails(spec, spec.seat_top - 0.015 - depth / 2, (0.7 * spec.thickness, depth))
    for centre in np.linspace(-1 + coverage / count, 1 - coverage / count, count):
        u, v = np.meshgrid(np.linspace(-1, 1, 4), centre + np.array(SIDES) * coverage / count)
        u, v = (u, v) if is_crosswise else (v, u)
        yield SEAT_SURFACE, solids.thicken(spec.on_seat(u, v, spec.seat_top - 0.009, spec.thickness / 2), 0.018)


def seat_board(spec: ChairSpec, low: float, high: float, margin: float) -> Solid:
    """A sharp-edged board of the seat's outline."""
    return solids.extrude(_seat_outline(spec, 0, margin)[:, ::2], "y", low, high)


def seat_rails(spec: ChairSpec, y: float, size: tuple[float, float]) -> SolidParts:
    """Rails from post to post: four bars, or one hoop under a round seat. `size` is their breadth and their depth."""
    if spec.roundness > 0.5:
        yield SEAT_FRAME, solids.square_tube(_seat_outline(spec, y, 0), size[::-1], across="y", ring=True)
        return
    along = np.linspace(-1, 1, 5 if spec.roundness else 2)
    for side in SIDES:
        for path in spec.on_seat(side, along, y), spec.on_seat(along, side, y):
            yield SEAT_FRAME, solids.square_tube(path, size[::-1], across="y")


def aprons(spec: ChairSpec, random: Random) -> SolidParts:
    """Rails, or the one block that a modeller uses in their place."""
    depth = random.uniform(0.03, 0.08)
    if random.random() < 0.2:
        yield SEAT_SUPPORT, seat_board(spec, spec.seat_bottom - depth, spec.seat_bottom + 0.004, 0.3 * spec.thickness)
    else:
        breadth = spec.thickness * random.choice([0.5, 0.6, 0.95])
        yield from seat_rails(spec, spec.seat_bottom - depth / 2 + 0.004, (breadth, depth))


def seat_bearers(spec: ChairSpec, random: Random) -> SolidParts:
    """Two bars under the seat, from side to side."""
    inset = random.uniform(0.5, 0.95)
    for end in SIDES:
        path = spec.on_seat(np.array(SIDES, float), end * inset, spec.seat_bottom - 0.3 * spec.thickness)
        yield SEAT_SUPPORT, spec.rod(path, 0.9 * spec.thickness)


def moulded_shell(spec: ChairSpec, random: Random) -> SolidParts:
    """One sheet that is cut at its bend into a seat and a back, with arms where its sides are drawn up."""
    curl, waist, crown = random.uniform(0, 0.05), random.uniform(0.8, 1.05), random.uniform(0.65, 1)
    y, z, height, lean = spec.seat_middle, spec.z + 0.04, spec.back_height, spec.lean * spec.back_height
    lip = [(y - random.uniform(0, 0.03), z + 0.02, random.uniform(0.8, 1)), (y + 0.005, z - 0.04, 1.03)]
    bend = [(y, -0.4 * z, 1), (y, -z, waist), (y + 0.35 * height, spec.lumbar_bulge - z - 0.35 * lean, waist)]
    top = [(y + 0.85 * height, -z - 0.85 * lean, 1), (y + height, -z - lean, crown)]
    heights, depths, widths = chaikin([*lip, *bend, *top]).T[..., None]
    u, middle = np.linspace(-1, 1, 9), len(heights) // 2
    upright = np.clip(np.arange(len(heights))[:, None] / 6 - middle / 6 + 0.5, 0, 1)
    arch = 0.2 * (1 - crown) * np.clip((heights - y) / height, 0, 1) ** 3
    lift = (0.5 * curl * (1 - upright) - arch) * u**2
    grid = stack_xyz(u * widths * (spec.x + 0.03), heights + lift, depths + 1.5 * curl * upright * u**2)
    yield SEAT_SURFACE, solids.thicken(grid[: middle + 1], spec.seat_thickness)
    yield BACK_SURFACE, solids.thicken(grid[middle:], spec.seat_thickness)
    if random.random() < 0.25:
        rim = grid[3 : middle + 6, -1]
        crest = (spec.x + 0.09, y + 0.2, 0.7 * z), (spec.x + 0.08, y + 0.2, 0)
        ridge = chaikin([rim[0] + (0, 0.02, 0), *crest, rim[-1]])
        ridge = ridge[np.linspace(0, len(ridge) - 2, len(rim)).astype(int)] + (0.01, 0.01, 0)
        yield from mirror_pair(SOFA_ARM, solids.thicken(np.linspace(rim, ridge, 3), spec.seat_thickness))


def framed_back(spec: ChairSpec, random: Random, infill: str | None = None) -> SolidParts:
    """Two posts, and what is between them. Rails are frame where they hold an infill, and else are the surface."""
    weights = {"slats": 5, "spindles": 2, "ladder": 4, "splat": 1.5, "cross": 1, "panel": 3, "tablet": 3}
    infill = infill or choose(random, weights)
    crest = min(spec.rise(random.uniform(0.035, 0.1)), 0.28)
    arch = spec.rise(random.choice([0, random.uniform(0.01, 0.04)]))
    top, depth = random.choice([1, 1, random.uniform(0.9, 0.97)]), spec.thickness * random.uniform(0.45, 0.9)
    is_capped = top == 1 and random.random() < 0.4
    width = 1 + is_capped * spec.thickness * random.uniform(0.6, 1.2) / spec.x
    depth = 1.05 * spec.thickness if is_capped else depth
    yield from _back_posts(spec, 0.97 if is_capped else 1, has_finial=top < 1 and random.random() < 0.4)
    if infill == "tablet":
        band = back_patch(spec, top - random.uniform(0.25, 0.6), top, width, arch=arch)
        yield BACK_SURFACE, spec.cushion(band, depth * random.uniform(1, 1.6))
    elif infill == "ladder":
        heights = np.linspace(top, random.uniform(0.25, 0.55), random.randint(2, 5))
        pitch = heights[0] - heights[1]
        breadth, arch = min(crest, 0.6 * pitch), min(arch, 0.15 * pitch)
        for high in heights:
            rail = back_patch(spec, high - breadth, high, width if high == top else 1, arch=arch)
            yield BACK_SURFACE, spec.board(rail, depth)
    else:
        yield BACK_FRAME, spec.board(back_patch(spec, top - crest, top, width, arch=arch), depth)
        bottom = random.uniform(0.1, 0.35) if random.random() < 0.7 else -spec.rise(0.012)
        if bottom > 0:
            rail = back_patch(spec, bottom - 0.3 * crest, bottom + 0.3 * crest)
            yield BACK_FRAME, spec.board(rail, 0.7 * spec.thickness)
        for solid in _back_infill(spec, random, infill, bottom, top - 0.7 * crest + arch / 2):
            yield BACK_SURFACE, solid


def hooped_back(spec: ChairSpec, random: Random, infill: str) -> SolidParts:
    """One bent rod that stands on the seat and encloses spindles, an inner loop, or a band."""
    shoulder = random.uniform(0.5, 0.85)
    half = np.array([(1, -spec.rise(spec.seat_thickness / 2)), (1, 0.3), (1, shoulder), (shoulder - 0.1, 1)])
    u, rise = chaikin(np.vstack([half * (-1, 1), half[::-1]])).T
    yield BACK_FRAME, spec.rod(spec.on_back(u, rise), 0.8 * spec.thickness)
    if infill == "spindles":
        for across in np.linspace(-0.72, 0.72, random.randint(4, 8)):
            ends = spec.on_back(0.85 * across, -0.02), spec.on_back(across, np.interp(across, u, rise))
            yield BACK_SURFACE, solids.shaft(*ends, (0.013, 0.017, 0.013, 0.01))
    elif infill == "loop":
        path = spec.on_back(u * random.uniform(0.35, 0.6), rise * random.uniform(0.7, 0.98))
        yield BACK_SURFACE, spec.rod(path, 0.6 * spec.thickness)
    else:
        across, fraction = np.meshgrid(u[5:-5], np.linspace(0, 1, 3))
        low = random.uniform(0.3, 0.9) * rise[5]
        band = spec.on_back(across, low + fraction * (rise[5:-5] - low))
        yield BACK_SURFACE, solids.thicken(band, 0.5 * spec.thickness)


def medallion_back(spec: ChairSpec, random: Random) -> SolidParts:
    """A cushion in a closed frame, raised on two stubs."""
    surface = back_patch(spec, random.uniform(0.12, 0.25), 1, 1.15, roundness=random.choice([0.3, 0.97, 0.97]))
    rim = surface(*_square_rim(7))
    yield BACK_FRAME, solids.tube(rim, 0.85 * spec.thickness, rounding=spec.rounding, ring=True)
    yield BACK_SURFACE, solids.padded_sheet(surface, random.uniform(0.01, 0.045), 1, 5)
    stub = [spec.on_back(0.8, -spec.rise(spec.seat_thickness / 2)), rim[5]]
    yield from mirror_pair(_BACK_CONNECTOR, spec.rod(stub, 0.8 * spec.thickness))


def padded_back(spec: ChairSpec, random: Random, thickness: float) -> SolidParts:
    """A board or a cushion that rises from the seat. It may be quilted in bands, or have a board behind it."""
    low = -spec.rise(spec.seat_thickness * random.choice([0.3, 1]))
    width, arch = 1 + 0.6 * spec.thickness / spec.x, random.choice([0, 0, random.uniform(0.03, 0.15)])
    bands = choose(random, {1: 12, 2: 1, 3: 1, 4: 1}) if spec.softness > 0.5 else 1
    cuts = pairwise(np.linspace(low, 1, bands + 1))
    pads = [back_patch(spec, start - 0.01, end, width, arch=arch * (end == 1)) for start, end in cuts]
    yield BACK_SURFACE, [spec.cushion(surface, thickness) for surface in pads]
    if thickness > 0.05 and random.random() < 0.2:
        yield BACK_SUPPORT, spec.board(back_patch(spec, low, 0.93, width, arch=arch, behind=thickness / 2), 0.025)


def raised_back(spec: ChairSpec, random: Random, thickness: float, struts: int) -> SolidParts:
    """A back held clear of the seat. Struts that run up behind it support it, and those that stop short connect it."""
    low, roundness = random.uniform(0.08, 0.45 if spec.back_height < 0.5 else 0.2), random.choice([0, 0.2, 0.45, 0.7])
    width = random.uniform(0.95, 1.15) * spec.x / spec.on_back(1, 0)[0]
    yield BACK_SURFACE, spec.cushion(back_patch(spec, low, 1, width, roundness=roundness), thickness)
    if thickness > 0.04 and random.random() < 0.3:
        shell = back_patch(spec, low + 0.02, 0.98, 0.97 * width, roundness=roundness, behind=thickness / 2)
        yield BACK_SUPPORT, spec.board(shell, 0.018)
    is_long, offset = random.random() < 0.5, random.uniform(0.4, 0.75) * (struts - 1)
    size = (random.uniform(0.04, 0.09), 0.022) if struts == 1 else (0.8 * spec.thickness, 0.8 * spec.thickness)
    for u in np.linspace(-offset, offset, struts):
        rises = [low + 0.1, (low + 1.2) / 3, random.uniform(0.7, 0.8) if struts == 1 else 0.8]
        rises = sorted(rises) if is_long else [low + 0.2 * (1 - low)]
        up = [spec.on_back(u, rise) - (0, 0, is_long * thickness / 2) for rise in rises]
        y = spec.seat_bottom - 0.004
        path = fillet_polyline([(up[0][0], y, -0.3 * spec.z), (up[0][0], y, min(up[0][2], -spec.z - 0.03)), *up], 0.06)
        yield BACK_SUPPORT if is_long else _BACK_CONNECTOR, spec.strap(path, size)


def headrest(spec: ChairSpec, random: Random, thickness: float, *, on_stalks: bool) -> SolidParts:
    gap, height = spec.rise(random.uniform(0.03, 0.08) if on_stalks else -0.02), spec.rise(random.uniform(0.11, 0.2))
    surface = back_patch(spec, 1 + gap, 1 + gap + height, random.uniform(0.5, 0.9), roundness=random.choice([0, 0.5]))
    yield "chair_head/headrest", spec.cushion(surface, thickness * random.uniform(0.9, 1.4))
    if on_stalks:
        across, width = random.choice([((0,), 0.05), ((-0.25, 0.25), 0.014)])
        for u in across:
            stalk = [spec.on_back(u, rise) - (0, 0, 0.3 * thickness) for rise in (0.88, 1, 1 + gap + height / 2)]
            yield "chair_head/head_connector", solids.tube(chaikin(stalk), (width, 0.014), across="x")


def back_patch(
    spec: ChairSpec, low: float, high: float, width: float = 1, arch: float = 0, roundness: float = 0, behind: float = 0
) -> ParametricSurface:
    """The back's surface between two rises. Its `width` is a fraction of the distance between the posts."""

    def surface(u: Floats, v: Floats) -> Floats:
        u, v = square_to_disc(u, v, roundness)
        return spec.on_back(width * u, low + (high + arch * (1 - u**2) - low) * (v + 1) / 2) - (0, 0, behind)

    return surface


def post_arm(spec: ChairSpec, random: Random) -> SolidParts:
    """A rest that runs from the back to a post, sometimes with spindles under it."""
    rear = spec.on_back(1, min(spec.rise(random.uniform(0.16, 0.26)), 0.85))
    foot = spec.on_seat(1, random.choice([1, 1, random.uniform(0.3, 0.9)]), spec.seat_middle)
    head = np.array([foot[0] + random.choice([0, 0.02]), rear[1] + random.choice([0, -0.025, 0.01]), foot[2]])
    size = spec.thickness * random.uniform(1, 1.9), spec.thickness * random.uniform(0.5, 0.9)
    front = head + stack_xyz(0, 0, spec.thickness * random.uniform(0.5, 1.6))
    bow = (0, random.choice([0, 0, 0.015, -0.012]), 0)
    if random.random() < 0.2:
        yield ARM_BAR, spec.strap([front, rear], size)
    else:
        yield ARM_BAR, solids.bar(front, rear, size, taper=random.choice([1, 0.65]), bow=bow)
    if random.random() < 0.2:
        knee = (foot + head) / 2 + (0.02, 0, -0.07)
        yield _ARM_POST, spec.strap(chaikin([foot, knee, head]), 0.85 * spec.thickness)
    else:
        yield _ARM_POST, spec.leg_style.rung(foot, head, 0.92 * spec.thickness)
    for fraction in np.linspace(0, 1, choose(random, {2: 14, 4: 1, 5: 1, 6: 1}))[1:-1]:
        low, high = foot + fraction * (spec.on_seat(1, -1, spec.seat_middle) - foot), head + fraction * (rear - head)
        yield _ARM_POST, spec.leg_style.rung(low, high + bow, 0.5 * spec.thickness)


def bent_arm(spec: ChairSpec, random: Random) -> SolidParts:
    """One tube from the seat's front corner to the back: whole where it sweeps, and cut where it has an elbow."""
    rear = spec.on_back(1, min(spec.rise(random.uniform(0.17, 0.25)), 0.8))
    foot, size = spec.on_seat(1, random.uniform(0.7, 1), spec.seat_bottom), 0.9 * spec.thickness
    elbow = np.array([spec.x + 0.025, rear[1], foot[2] + random.uniform(-0.05, 0.03)])
    if random.random() < 0.3:
        yield _ARM_LOOP, solids.tube(fillet_polyline([foot, elbow, rear], 0.2), size, rounding=spec.rounding)
        return
    yield from spec.bent_tube([foot, elbow, rear], [_ARM_POST, ARM_BAR], size, random.uniform(0.02, 0.08))
    if random.random() < 0.4:
        start, end = (elbow + fraction * (rear - elbow) + (0, size / 2, 0) for fraction in (0.12, 0.75))
        yield ARM_BAR, solids.bar(start, end, (0.05, 0.02))


def loop_arm(spec: ChairSpec, random: Random) -> SolidParts:
    """An arch or a closed loop beside the seat, which does not touch the back."""
    x, low, high = spec.x + 0.045, spec.seat_bottom, spec.seat_top + random.uniform(0.16, 0.24)
    top, bottom = spec.z * random.uniform(0.55, 0.9), spec.z * random.uniform(0.3, 0.8)
    corners = [(x, low, bottom), (x, high, top), (x, high + random.uniform(0, 0.02), -top), (x, low, -bottom)]
    size, kind = (random.uniform(0.02, 0.055), random.uniform(0.015, 0.028)), random.choice(["ring", "arch", "cut"])
    if kind == "ring":
        yield _ARM_LOOP, spec.strap(chaikin(corners, ring=True), size, ring=True)
    elif kind == "arch":
        yield _ARM_LOOP, spec.strap(fillet_polyline(corners, 0.12), size)
    else:
        yield from spec.bent_tube(corners, [_ARM_POST, ARM_BAR, _ARM_POST], size, 0.03)
    for z in (-0.3 * bottom, 0.3 * bottom) if kind == "ring" else (-bottom, bottom):
        yield _ARM_CONNECTOR, solids.shaft((0.7 * spec.x, low + 0.004, z), (x, low + 0.004, z), (0.022, 0.022))


def tee_arm(spec: ChairSpec, random: Random) -> SolidParts:
    """An office chair's pad on one stalk, which comes out from under the seat."""
    x, y, z = spec.x + random.uniform(0.04, 0.07), spec.seat_top + random.uniform(0.15, 0.24), random.uniform(-0.07, 0)
    corners: list[Point] = [(0.5 * spec.x, spec.seat_bottom, z), (x, spec.seat_bottom, z), (x, y, z)]
    size = random.uniform(0.03, 0.06), random.uniform(0.015, 0.03)
    path = fillet_polyline(corners, 0.05)
    for label, run in random.choice([[(_ARM_POST, path)], [(_ARM_CONNECTOR, path[:4]), (_ARM_POST, path[3:])]]):
        yield label, solids.tube(run, size, rounding=0.5, across="z")
    half = np.array([random.uniform(0.025, 0.045), random.uniform(0.01, 0.022), random.uniform(0.1, 0.16)])
    centre = stack_xyz(x, y, z + 0.03)
    yield ARM_BAR, solids.padded_box(centre - half, centre + half, spec.softness)


def writing_arm(spec: ChairSpec, random: Random) -> SolidParts:
    """A tablet that extends across the sitter's lap, on one or two posts."""
    y, outer = spec.seat_top + random.uniform(0.22, 0.28), spec.x + random.uniform(0.04, 0.09)
    inner, near, far = outer - random.uniform(0.24, 0.42), spec.z * random.uniform(0.3, 0.7), spec.z + 0.2
    outline = [(outer, far), (inner, far), (inner, near), (spec.x - 0.07, near)]
    outline += random.choice([[(outer, near)], [(spec.x - 0.07, -0.7 * spec.z), (outer, -0.7 * spec.z)]])
    halved = np.linspace(outline, np.roll(outline, -1, axis=0), 3, endpoint=False, axis=1).reshape(-1, 2)
    tablet = solids.extrude(chaikin(halved, random.choice([0, 1]), ring=True), "y", y, y + 0.018)
    yield "chair_arm/arm_writing_table", tablet
    front, rear = (spec.on_seat(1, end, spec.seat_bottom) for end in (0.7, -0.7))
    under = y - 0.3 * spec.thickness
    corners: list[Point] = [front, (spec.x, under, spec.z + 0.06), (spec.x, under, rear[2]), rear]
    yield from spec.bent_tube(corners, [_ARM_POST, ARM_BAR, _ARM_POST], 0.9 * spec.thickness, 0.04)


def _seat_outline(spec: ChairSpec, y: float, margin: float) -> Floats:
    return spec.on_seat(*_square_rim(7 if spec.roundness else 2), y, margin)


def _square_rim(steps: int) -> tuple[Floats, Floats]:
    """The two coordinates of a loop round the square from -1 to 1, with `steps` points along each side."""
    along, ones = np.linspace(-1, 1, steps)[:-1], np.ones(steps - 1)
    return np.r_[along, ones, -along, -ones], np.r_[-ones, along, ones, -along]


def _back_posts(spec: ChairSpec, top: float, *, has_finial: bool) -> SolidParts:
    foot = -spec.rise(0.7 * spec.seat_thickness)
    if spec.leg_style.kind == "turned" and not spec.lumbar_bulge:
        post = spec.leg_style.leg(spec.on_back(1, foot), spec.on_back(1, top), spec.thickness)
    else:
        post = spec.rod(spec.on_back(1, np.linspace(foot, top, 7 if spec.lumbar_bulge else 2)), spec.thickness)
    finial = solids.uv_sphere(spec.on_back(1, top + 0.02), 0.6 * spec.thickness, 8)
    return mirror_pair(BACK_FRAME, [post, finial] if has_finial else post)


def _back_infill(spec: ChairSpec, random: Random, infill: str, low: float, high: float) -> list[Solid]:
    rises, depth = np.linspace(low, high, 7)[:, None], 0.35 * spec.thickness
    if infill == "panel":
        width = random.choice([1, 1, random.uniform(0.4, 0.8)])
        return [spec.cushion(back_patch(spec, low, high, width), random.uniform(0.01, 0.05))]
    if infill == "cross":
        diagonals = (spec.on_back(side * np.linspace(-0.95, 0.95, 7), rises[:, 0]) for side in SIDES)
        return [solids.square_tube(path, (depth, 0.7 * spec.thickness), across="z") for path in diagonals]
    if infill == "splat":
        widths = chaikin([[random.uniform(0.1, 0.55)] for _ in range(5)], 1)
        grid = spec.on_back(widths * np.linspace(-1, 1, 3), np.linspace(low, high, len(widths))[:, None])
        return [solids.thicken(grid, depth)]
    count = random.randint(4, 8) if infill == "spindles" else random.randint(2, 6)
    centres = np.linspace(-1, 1, count + 2)[1:-1] * random.uniform(0.8, 1.05)
    if infill == "spindles":
        girth = 0.42 * spec.thickness
        return [spec.leg_style.rung(spec.on_back(u, low), spec.on_back(u, high), girth) for u in centres]
    half = np.array(SIDES) * random.uniform(0.3, 0.75) / (count + 1)
    return [solids.thicken(spec.on_back(u + half, rises), depth) for u in centres]
