"""The measurements that a chair's seat, base, back and arms must agree on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Self, TypeAlias

import numpy as np

from partwise.shape import Floats
from partwise.synth.solids import (
    ParametricSurface,
    Point,
    SectionSize,
    Solid,
    SolidParts,
    bar,
    chaikin,
    curved_rod,
    extrude,
    fillet_polyline,
    mirror_pair,
    padded_box,
    padded_sheet,
    shaft,
    square_to_disc,
    stack_xyz,
    thicken,
    tube,
    uv_sphere,
)
from partwise.synth.supports import SIDES, LegStyle


@dataclass(frozen=True)
class ChairSpec:
    """A square seat's corner posts stand at ±`x` and ±`z`. `narrowing` and `roundness` draw them in from there."""

    x: float
    z: float
    seat_top: float
    seat_thickness: float
    narrowing: float
    roundness: float
    back_height: float
    lean: float
    back_concavity: float
    """How far the back curves round the sitter."""
    lumbar_bulge: float
    """How far the back bulges into the small of the sitter's back."""
    flare: float
    leg_style: LegStyle
    thickness: float
    """Of legs and posts."""
    softness: float
    steps: int
    """Points along a curve."""

    @classmethod
    def draw(cls, random: Random) -> Self:
        x = random.uniform(0.175, 0.255)
        return cls(
            x=x,
            z=x * random.uniform(0.85, 1.08),
            seat_top=random.uniform(0.39, 0.5),
            seat_thickness=random.choice([random.uniform(0.018, 0.04), random.uniform(0.03, 0.085)]),
            narrowing=random.choice([0, random.uniform(0.05, 0.22)]),
            roundness=random.choices([0, random.uniform(0.1, 0.5), 0.97], [7, 2, 0.7])[0],
            back_height=random.triangular(0.3, 0.72, 0.42),
            lean=random.choices([0, random.uniform(0.05, 0.25)], [1, 5])[0],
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
        """Of a bent rod that suits the legs."""
        return {"square": 0, "eased": 0.4}.get(self.leg_style.kind, 1)

    def on_seat(self, u: Floats | float, v: Floats | float, y: Floats | float, margin: float = 0) -> Floats:
        """From -1 to 1 across the seat and from its rear to its front, reaching `margin` beyond the posts."""
        across, along = square_to_disc(u, v, self.roundness)
        return stack_xyz(
            across * (self.x * (1 - self.narrowing * (1 - along) / 2) + margin), y, along * (self.z + margin)
        )

    def on_back(self, u: Floats | float, rise: Floats | float) -> Floats:
        """From -1 to 1 between the back's posts, and from 0 at the seat's top to 1 at the back's."""
        x, _, z = self.on_seat(1, -1, 0)
        hollow = (self.z + z) * (1 - rise / 2) + self.back_concavity * rise
        height = rise * self.back_height
        behind = self.lean * height + hollow * (1 - np.square(u)) - self.lumbar_bulge * np.sin(np.pi * rise)
        return stack_xyz(u * x * (1 + self.flare * rise), self.seat_top + height, z - behind)

    def rise(self, height: float) -> float:
        """The share of the back that a length takes."""
        return height / self.back_height

    def board(self, surface: ParametricSurface, thickness: float) -> Solid:
        return padded_sheet(surface, thickness, 0, self.steps)

    def cushion(self, surface: ParametricSurface, thickness: float) -> Solid:
        return padded_sheet(surface, thickness, self.softness, self.steps)

    def rod(self, path: Floats, thickness: float) -> Solid:
        return tube(path, thickness, rounding=self.rounding, sides=8 if self.rounding else 4)


ChairBuilder: TypeAlias = Callable[[ChairSpec, Random], SolidParts]


# MERGED: The forms that seating needs: curved boards and pads, bent tube, and pairs of pieces.


def bent_tube_parts(
    corners: Sequence[Point], labels: Sequence[str], size: SectionSize, rounding: float, radius: float
) -> SolidParts:
    """One bent tube, cut in the middle of each bend into a piece for each straight run."""
    path = fillet_polyline(corners, radius)
    for run, label in enumerate(labels):
        own = path[max(5 * run - 2, 0) : 5 * run + 4]
        is_crosswise = np.ptp(own, axis=0).argmax() == 0
        across = (0, 0, 1) if is_crosswise else (1, 0, 0)
        yield label, tube(own, size, rounding=rounding, across=across)


# MERGED: Seats, and the rails and boards that carry them.

SEAT_SURFACE = "chair_seat/seat_surface"
SEAT_FRAME = "chair_seat/seat_frame"
SEAT_SUPPORT = "chair_seat/seat_support"


def solid_seat(plan: ChairSpec, random: Random) -> SolidParts:
    """A board or a cushion, which may be dished, or lie on a board of its own."""
    margin = plan.thickness * random.choice([0.55, 0.55, 0.8, 1.1]) + 0.01 * plan.roundness
    dish = random.choice([0, 0, 0.015]) * (plan.seat_thickness < 0.04)
    under = plan.seat_thickness * random.uniform(0.25, 0.5) * (plan.seat_thickness > 0.045 and random.random() < 0.45)
    if under:
        yield SEAT_SUPPORT, seat_board(plan, plan.seat_bottom, plan.seat_bottom + 1.3 * under, margin)

    def surface(u: Floats, v: Floats) -> Floats:
        return plan.on_seat(u, v, plan.seat_middle + under / 2 - dish * (1 - u**2), margin)

    yield SEAT_SURFACE, plan.cushion(surface, plan.seat_thickness - under)
    if plan.seat_thickness < 0.035 and plan.softness and random.random() < 0.15:
        yield (
            SEAT_SURFACE,
            padded_sheet(lambda u, v: plan.on_seat(u, v, plan.seat_top + 0.01, -0.02), 0.04, 1, plan.steps),
        )


def framed_seat(plan: ChairSpec, random: Random) -> SolidParts:
    """A panel or a cushion let into a frame."""
    yield from seat_rails(plan, plan.seat_middle, (plan.thickness, plan.seat_thickness))
    depth, margin = random.uniform(0.012, 0.06), -random.uniform(0, 0.3) * plan.thickness
    yield SEAT_SURFACE, plan.cushion(lambda u, v: plan.on_seat(u, v, plan.seat_top + 0.1 * depth, margin), depth)


def slatted_seat(plan: ChairSpec, random: Random) -> SolidParts:
    count, share, is_crosswise = random.randint(4, 10), random.uniform(0.6, 0.93), random.random() < 0.6
    depth = random.uniform(0.03, 0.06)
    yield from seat_rails(plan, plan.seat_top - 0.015 - depth / 2, (0.7 * plan.thickness, depth))
    for centre in np.linspace(-1 + share / count, 1 - share / count, count):
        u, v = np.meshgrid(np.linspace(-1, 1, 4), centre + np.array(SIDES) * share / count)
        u, v = (u, v) if is_crosswise else (v, u)
        yield SEAT_SURFACE, thicken(plan.on_seat(u, v, plan.seat_top - 0.009, plan.thickness / 2), 0.018)


def seat_board(plan: ChairSpec, low: float, high: float, margin: float) -> Solid:
    """A sharp-edged board of the seat's outline."""
    return extrude(_seat_outline(plan, 0, margin)[:, ::2], "y", low, high)


def seat_rails(plan: ChairSpec, y: float, size: tuple[float, float]) -> SolidParts:
    """From post to post: four bars, or one hoop under a round seat. `size` is their breadth and their depth."""
    if plan.roundness > 0.5:
        yield SEAT_FRAME, tube(_seat_outline(plan, y, 0), size[::-1], rounding=0, across=(0, 1, 0), ring=True, sides=4)
        return
    along = np.linspace(-1, 1, 5 if plan.roundness else 2)
    for side in SIDES:
        for path in plan.on_seat(side, along, y), plan.on_seat(along, side, y):
            yield SEAT_FRAME, tube(path, size[::-1], rounding=0, across=(0, 1, 0), sides=4)


def aprons(plan: ChairSpec, random: Random) -> SolidParts:
    """Rails, or the one block that a modeller uses in their place."""
    depth = random.uniform(0.03, 0.08)
    if random.random() < 0.2:
        yield SEAT_SUPPORT, seat_board(plan, plan.seat_bottom - depth, plan.seat_bottom + 0.004, 0.3 * plan.thickness)
    else:
        breadth = plan.thickness * random.choice([0.5, 0.6, 0.95])
        yield from seat_rails(plan, plan.seat_bottom - depth / 2 + 0.004, (breadth, depth))


def seat_bearers(plan: ChairSpec, random: Random) -> SolidParts:
    """Two bars under the seat, from side to side."""
    inset = random.uniform(0.5, 0.95)
    for end in SIDES:
        path = plan.on_seat(np.array(SIDES, float), end * inset, plan.seat_bottom - 0.3 * plan.thickness)
        yield SEAT_SUPPORT, plan.rod(path, 0.9 * plan.thickness)


def moulded_shell(plan: ChairSpec, random: Random) -> SolidParts:
    """One sheet that is cut at its bend into a seat and a back, with arms where its sides are drawn up."""
    curl, waist, crown = random.uniform(0, 0.05), random.uniform(0.8, 1.05), random.uniform(0.65, 1)
    y, z, height, lean = plan.seat_middle, plan.z + 0.04, plan.back_height, plan.lean * plan.back_height
    lip = [(y - random.uniform(0, 0.03), z + 0.02, random.uniform(0.8, 1)), (y + 0.005, z - 0.04, 1.03)]
    bend = [(y, -0.4 * z, 1), (y, -z, waist), (y + 0.35 * height, plan.lumbar_bulge - z - 0.35 * lean, waist)]
    top = [(y + 0.85 * height, -z - 0.85 * lean, 1), (y + height, -z - lean, crown)]
    heights, depths, widths = chaikin([*lip, *bend, *top]).T[..., None]
    u, middle = np.linspace(-1, 1, 9), len(heights) // 2
    upright = np.clip(np.arange(len(heights))[:, None] / 6 - middle / 6 + 0.5, 0, 1)
    arch = 0.2 * (1 - crown) * np.clip((heights - y) / height, 0, 1) ** 3
    lift = (0.5 * curl * (1 - upright) - arch) * u**2
    grid = stack_xyz(u * widths * (plan.x + 0.03), heights + lift, depths + 1.5 * curl * upright * u**2)
    yield SEAT_SURFACE, thicken(grid[: middle + 1], plan.seat_thickness)
    yield "chair_back/back_surface", thicken(grid[middle:], plan.seat_thickness)
    if random.random() < 0.25:
        rim = grid[3 : middle + 6, -1]
        ridge = chaikin(
            [rim[0] + (0, 0.02, 0), (plan.x + 0.09, y + 0.2, 0.7 * z), (plan.x + 0.08, y + 0.2, 0), rim[-1]]
        )
        ridge = ridge[np.linspace(0, len(ridge) - 2, len(rim)).astype(int)] + (0.01, 0.01, 0)
        yield from mirror_pair([("chair_arm/arm_sofa_style", thicken(np.linspace(rim, ridge, 3), plan.seat_thickness))])


def _seat_outline(plan: ChairSpec, y: float, margin: float) -> Floats:
    along = np.linspace(-1, 1, 7 if plan.roundness else 2)[:-1]
    ones = np.ones_like(along)
    return plan.on_seat(np.r_[along, ones, -along, -ones], np.r_[-ones, along, ones, -along], y, margin)


# MERGED: Backs and headrests.

BACK_SURFACE = "chair_back/back_surface"
BACK_FRAME = "chair_back/back_frame"
BACK_SUPPORT = "chair_back/back_support"
_BACK_CONNECTOR = "chair_back/back_connector"

_INFILL_WEIGHTS = {"slats": 5, "spindles": 2, "ladder": 4, "splat": 1.5, "cross": 1, "panel": 3, "tablet": 3}


def framed_back(plan: ChairSpec, random: Random, filling: str | None = None) -> SolidParts:
    """Two posts, and what is between them. Rails are frame where they hold a filling, and else are the surface."""
    filling = filling or random.choices(list(_INFILL_WEIGHTS), list(_INFILL_WEIGHTS.values()))[0]
    crest = min(plan.rise(random.uniform(0.035, 0.1)), 0.28)
    arch = plan.rise(random.choice([0, random.uniform(0.01, 0.04)]))
    top, depth = random.choice([1, 1, random.uniform(0.9, 0.97)]), plan.thickness * random.uniform(0.45, 0.9)
    is_capped = top == 1 and random.random() < 0.4
    reach = 1 + is_capped * plan.thickness * random.uniform(0.6, 1.2) / plan.x
    depth = 1.05 * plan.thickness if is_capped else depth
    yield from mirror_pair(_back_post(plan, 0.97 if is_capped else 1, has_finial=top < 1 and random.random() < 0.4))
    if filling == "tablet":
        band = back_patch(plan, top - random.uniform(0.25, 0.6), top, reach, arch=arch)
        yield BACK_SURFACE, plan.cushion(band, depth * random.uniform(1, 1.6))
    elif filling == "ladder":
        heights = np.linspace(top, random.uniform(0.25, 0.55), random.randint(2, 5))
        pitch = heights[0] - heights[1]
        breadth, arch = min(crest, 0.6 * pitch), min(arch, 0.15 * pitch)
        for high in heights:
            rail = back_patch(plan, high - breadth, high, reach if high == top else 1, arch=arch)
            yield BACK_SURFACE, plan.board(rail, depth)
    else:
        yield BACK_FRAME, plan.board(back_patch(plan, top - crest, top, reach, arch=arch), depth)
        bottom = random.uniform(0.1, 0.35) if random.random() < 0.7 else -plan.rise(0.012)
        if bottom > 0:
            yield (
                BACK_FRAME,
                plan.board(back_patch(plan, bottom - 0.3 * crest, bottom + 0.3 * crest), 0.7 * plan.thickness),
            )
        yield from (
            (BACK_SURFACE, own) for own in _back_infill(plan, random, filling, bottom, top - 0.7 * crest + arch / 2)
        )


def hooped_back(plan: ChairSpec, random: Random, filling: str) -> SolidParts:
    """One bent rod that stands on the seat, round spindles, an inner loop, or a band."""
    shoulder = random.uniform(0.5, 0.85)
    half = np.array([(1, -plan.rise(plan.seat_thickness / 2)), (1, 0.3), (1, shoulder), (shoulder - 0.1, 1)])
    u, rise = chaikin(np.vstack([half * (-1, 1), half[::-1]])).T
    yield BACK_FRAME, plan.rod(plan.on_back(u, rise), 0.8 * plan.thickness)
    if filling == "spindles":
        for across in np.linspace(-0.72, 0.72, random.randint(4, 8)):
            ends = plan.on_back(0.85 * across, -0.02), plan.on_back(across, np.interp(across, u, rise))
            yield BACK_SURFACE, shaft(*ends, (0.013, 0.017, 0.013, 0.01))
    elif filling == "loop":
        path = plan.on_back(u * random.uniform(0.35, 0.6), rise * random.uniform(0.7, 0.98))
        yield BACK_SURFACE, plan.rod(path, 0.6 * plan.thickness)
    else:
        across, share = np.meshgrid(u[5:-5], np.linspace(0, 1, 3))
        low = random.uniform(0.3, 0.9) * rise[5]
        yield BACK_SURFACE, thicken(plan.on_back(across, low + share * (rise[5:-5] - low)), 0.5 * plan.thickness)


def medallion_back(plan: ChairSpec, random: Random) -> SolidParts:
    """A cushion in a closed frame, raised on two stubs."""
    surface = back_patch(plan, random.uniform(0.12, 0.25), 1, 1.15, roundness=random.choice([0.3, 0.97, 0.97]))
    along, ones = np.linspace(-1, 1, 7)[:-1], np.ones(6)
    rim = surface(np.r_[along, ones, -along, -ones], np.r_[-ones, along, ones, -along])
    yield BACK_FRAME, tube(rim, 0.85 * plan.thickness, rounding=plan.rounding, ring=True)
    yield BACK_SURFACE, padded_sheet(surface, random.uniform(0.01, 0.045), 1, 5)
    stub = np.array([plan.on_back(0.8, -plan.rise(plan.seat_thickness / 2)), rim[5]])
    yield from mirror_pair([(_BACK_CONNECTOR, plan.rod(stub, 0.8 * plan.thickness))])


def padded_back(plan: ChairSpec, random: Random, thickness: float) -> SolidParts:
    """A board or a cushion that rises from the seat. It may be quilted in bands, or have a board behind it."""
    low = -plan.rise(plan.seat_thickness * random.choice([0.3, 1]))
    reach, arch = 1 + 0.6 * plan.thickness / plan.x, random.choice([0, 0, random.uniform(0.03, 0.15)])
    bands = random.choices([1, 2, 3, 4], [12, 1, 1, 1])[0] if plan.softness > 0.5 else 1
    cuts = np.linspace(low, 1, bands + 1)
    pads = [
        back_patch(plan, cuts[at] - 0.01, cuts[at + 1], reach, arch=arch * (at == bands - 1)) for at in range(bands)
    ]
    yield BACK_SURFACE, [plan.cushion(surface, thickness) for surface in pads]
    if thickness > 0.05 and random.random() < 0.2:
        yield BACK_SUPPORT, plan.board(back_patch(plan, low, 0.93, reach, arch=arch, behind=thickness / 2), 0.025)


def raised_back(plan: ChairSpec, random: Random, thickness: float, struts: int) -> SolidParts:
    """A back held clear of the seat. Struts that run up behind it support it, and those that stop short connect it."""
    low, roundness = random.uniform(0.08, 0.45 if plan.back_height < 0.5 else 0.2), random.choice([0, 0.2, 0.45, 0.7])
    reach = random.uniform(0.95, 1.15) * plan.x / plan.on_back(1, 0)[0]
    yield BACK_SURFACE, plan.cushion(back_patch(plan, low, 1, reach, roundness=roundness), thickness)
    if thickness > 0.04 and random.random() < 0.3:
        shell = back_patch(plan, low + 0.02, 0.98, 0.97 * reach, roundness=roundness, behind=thickness / 2)
        yield BACK_SUPPORT, plan.board(shell, 0.018)
    is_long, spread = random.random() < 0.5, random.uniform(0.4, 0.75) * (struts - 1)
    size = (random.uniform(0.04, 0.09), 0.022) if struts == 1 else (0.8 * plan.thickness, 0.8 * plan.thickness)
    for u in np.linspace(-spread, spread, struts):
        rises = [low + 0.1, (low + 1.2) / 3, random.uniform(0.7, 0.8) if struts == 1 else 0.8]
        rises = sorted(rises) if is_long else [low + 0.2 * (1 - low)]
        up = [plan.on_back(u, rise) - (0, 0, is_long * thickness / 2) for rise in rises]
        y = plan.seat_bottom - 0.004
        path = fillet_polyline([(up[0][0], y, -0.3 * plan.z), (up[0][0], y, min(up[0][2], -plan.z - 0.03)), *up], 0.06)
        yield BACK_SUPPORT if is_long else _BACK_CONNECTOR, tube(path, size, rounding=plan.rounding, across=(1, 0, 0))


def headrest(plan: ChairSpec, random: Random, thickness: float, *, on_stalks: bool) -> SolidParts:
    gap, height = plan.rise(random.uniform(0.03, 0.08) if on_stalks else -0.02), plan.rise(random.uniform(0.11, 0.2))
    surface = back_patch(plan, 1 + gap, 1 + gap + height, random.uniform(0.5, 0.9), roundness=random.choice([0, 0.5]))
    yield "chair_head/headrest", plan.cushion(surface, thickness * random.uniform(0.9, 1.4))
    if on_stalks:
        across, width = random.choice([((0,), 0.05), ((-0.25, 0.25), 0.014)])
        for u in across:
            stalk = [plan.on_back(u, rise) - (0, 0, 0.3 * thickness) for rise in (0.88, 1, 1 + gap + height / 2)]
            yield "chair_head/head_connector", curved_rod(stalk, (width, 0.014), 1)


def back_patch(
    plan: ChairSpec,
    low: float,
    high: float,
    reach: float = 1,
    *,
    arch: float = 0,
    roundness: float = 0,
    behind: float = 0,
) -> ParametricSurface:
    """The part of the back between two rises."""

    def surface(u: Floats, v: Floats) -> Floats:
        u, v = square_to_disc(u, v, roundness)
        return plan.on_back(reach * u, low + (high + arch * (1 - u**2) - low) * (v + 1) / 2) - (0, 0, behind)

    return surface


def _back_post(plan: ChairSpec, top: float, *, has_finial: bool) -> SolidParts:
    foot = -plan.rise(0.7 * plan.seat_thickness)
    if plan.leg_style.kind == "turned" and not plan.lumbar_bulge:
        post = plan.leg_style.leg(plan.on_back(1, foot), plan.on_back(1, top), plan.thickness)
    else:
        post = plan.rod(plan.on_back(1, np.linspace(foot, top, 7 if plan.lumbar_bulge else 2)), plan.thickness)
    yield BACK_FRAME, [post, uv_sphere(plan.on_back(1, top + 0.02), 0.6 * plan.thickness, 8)] if has_finial else post


def _back_infill(plan: ChairSpec, random: Random, filling: str, low: float, high: float) -> list[Solid]:
    rises, depth = np.linspace(low, high, 7)[:, None], 0.35 * plan.thickness
    if filling == "panel":
        reach = random.choice([1, 1, random.uniform(0.4, 0.8)])
        return [plan.cushion(back_patch(plan, low, high, reach), random.uniform(0.01, 0.05))]
    if filling == "cross":
        diagonals = (plan.on_back(side * np.linspace(-0.95, 0.95, 7), rises[:, 0]) for side in SIDES)
        return [tube(path, (depth, 0.7 * plan.thickness), rounding=0, across=(0, 0, 1), sides=4) for path in diagonals]
    if filling == "splat":
        widths = chaikin([[random.uniform(0.1, 0.55)] for _ in range(5)], 1)
        grid = plan.on_back(widths * np.linspace(-1, 1, 3), np.linspace(low, high, len(widths))[:, None])
        return [thicken(grid, depth)]
    count = random.randint(4, 8) if filling == "spindles" else random.randint(2, 6)
    centres = np.linspace(-1, 1, count + 2)[1:-1] * random.uniform(0.8, 1.05)
    if filling == "spindles":
        return [
            plan.leg_style.rung(plan.on_back(u, low), plan.on_back(u, high), 0.42 * plan.thickness) for u in centres
        ]
    half = np.array(SIDES) * random.uniform(0.3, 0.75) / (count + 1)
    return [thicken(plan.on_back(u + half, rises), depth) for u in centres]


# MERGED: Arms. Each function builds the one on the +X side.

ARM_BAR = "chair_arm/arm_horizontal_bar"
_ARM_POST = "chair_arm/arm_near_vertical_bar"
_ARM_LOOP = "chair_arm/arm_holistic_frame"
_ARM_CONNECTOR = "chair_arm/arm_connector"
SOFA_ARM = "chair_arm/arm_sofa_style"


def post_arm(plan: ChairSpec, random: Random) -> SolidParts:
    """A rest that runs from the back to a post, with spindles under some."""
    rear = plan.on_back(1, min(plan.rise(random.uniform(0.16, 0.26)), 0.85))
    foot = plan.on_seat(1, random.choice([1, 1, random.uniform(0.3, 0.9)]), plan.seat_middle)
    head = np.array([foot[0] + random.choice([0, 0.02]), rear[1] + random.choice([0, -0.025, 0.01]), foot[2]])
    size = plan.thickness * random.uniform(1, 1.9), plan.thickness * random.uniform(0.5, 0.9)
    front = head + stack_xyz(0, 0, plan.thickness * random.uniform(0.5, 1.6))
    bow = (0, random.choice([0, 0, 0.015, -0.012]), 0)
    if random.random() < 0.2:
        yield ARM_BAR, tube([front, rear], size, rounding=plan.rounding, across=(1, 0, 0))
    else:
        yield ARM_BAR, bar(front, rear, size, taper=random.choice([1, 0.65]), bow=bow)
    if random.random() < 0.2:
        knee = (foot + head) / 2 + (0.02, 0, -0.07)
        yield _ARM_POST, curved_rod([foot, knee, head], (0.85 * plan.thickness,) * 2, plan.rounding)
    else:
        yield _ARM_POST, plan.leg_style.rung(foot, head, 0.92 * plan.thickness)
    for share in np.linspace(0, 1, random.choices([2, 4, 5, 6], [14, 1, 1, 1])[0])[1:-1]:
        low, high = foot + share * (plan.on_seat(1, -1, plan.seat_middle) - foot), head + share * (rear - head)
        yield _ARM_POST, plan.leg_style.rung(low, high + bow, 0.5 * plan.thickness)


def bent_arm(plan: ChairSpec, random: Random) -> SolidParts:
    """One tube from the seat's front corner to the back: whole where it sweeps, and cut where it has an elbow."""
    rear = plan.on_back(1, min(plan.rise(random.uniform(0.17, 0.25)), 0.8))
    foot, size = plan.on_seat(1, random.uniform(0.7, 1), plan.seat_bottom), (0.9 * plan.thickness,) * 2
    elbow = np.array([plan.x + 0.025, rear[1], foot[2] + random.uniform(-0.05, 0.03)])
    if random.random() < 0.3:
        yield _ARM_LOOP, tube(fillet_polyline([foot, elbow, rear], 0.2), size, rounding=plan.rounding)
        return
    yield from bent_tube_parts(
        [foot, elbow, rear], [_ARM_POST, ARM_BAR], size, plan.rounding, random.uniform(0.02, 0.08)
    )
    if random.random() < 0.4:
        ends = (elbow + share * (rear - elbow) + (0, size[0] / 2, 0) for share in (0.12, 0.75))
        yield ARM_BAR, bar(next(ends), next(ends), (0.05, 0.02))


def loop_arm(plan: ChairSpec, random: Random) -> SolidParts:
    """An arch or a closed loop beside the seat, which needs nothing of the back."""
    x, low, high = plan.x + 0.045, plan.seat_bottom, plan.seat_top + random.uniform(0.16, 0.24)
    top, bottom = plan.z * random.uniform(0.55, 0.9), plan.z * random.uniform(0.3, 0.8)
    corners = [(x, low, bottom), (x, high, top), (x, high + random.uniform(0, 0.02), -top), (x, low, -bottom)]
    size, kind = (random.uniform(0.02, 0.055), random.uniform(0.015, 0.028)), random.choice(["ring", "arch", "cut"])
    if kind == "ring":
        path = chaikin(corners, ring=True)
        yield _ARM_LOOP, tube(path, size, rounding=plan.rounding, across=(1, 0, 0), ring=True)
    elif kind == "arch":
        yield _ARM_LOOP, tube(fillet_polyline(corners, 0.12), size, rounding=plan.rounding, across=(1, 0, 0))
    else:
        yield from bent_tube_parts(corners, [_ARM_POST, ARM_BAR, _ARM_POST], size, plan.rounding, 0.03)
    for z in (-0.3 * bottom, 0.3 * bottom) if kind == "ring" else (-bottom, bottom):
        yield _ARM_CONNECTOR, shaft((0.7 * plan.x, low + 0.004, z), (x, low + 0.004, z), (0.022, 0.022))


def tee_arm(plan: ChairSpec, random: Random) -> SolidParts:
    """An office chair's pad on one stalk, which comes out from under the seat."""
    x, y, z = plan.x + random.uniform(0.04, 0.07), plan.seat_top + random.uniform(0.15, 0.24), random.uniform(-0.07, 0)
    corners: list[Point] = [(0.5 * plan.x, plan.seat_bottom, z), (x, plan.seat_bottom, z), (x, y, z)]
    size = random.uniform(0.03, 0.06), random.uniform(0.015, 0.03)
    path = fillet_polyline(corners, 0.05)
    for label, own in random.choice([[(_ARM_POST, path)], [(_ARM_CONNECTOR, path[:4]), (_ARM_POST, path[3:])]]):
        yield label, tube(own, size, rounding=0.5, across=(0, 0, 1))
    half = np.array([random.uniform(0.025, 0.045), random.uniform(0.01, 0.022), random.uniform(0.1, 0.16)])
    centre = stack_xyz(x, y, z + 0.03)
    yield ARM_BAR, padded_box(centre - half, centre + half, plan.softness)


def writing_arm(plan: ChairSpec, random: Random) -> SolidParts:
    """A tablet that reaches across the sitter's lap, on one or two posts."""
    y, outer = plan.seat_top + random.uniform(0.22, 0.28), plan.x + random.uniform(0.04, 0.09)
    inner, near, far = outer - random.uniform(0.24, 0.42), plan.z * random.uniform(0.3, 0.7), plan.z + 0.2
    outline = [(outer, far), (inner, far), (inner, near), (plan.x - 0.07, near)]
    outline += random.choice([[(outer, near)], [(plan.x - 0.07, -0.7 * plan.z), (outer, -0.7 * plan.z)]])
    halved = np.linspace(outline, np.roll(outline, -1, axis=0), 3, endpoint=False, axis=1).reshape(-1, 2)
    yield "chair_arm/arm_writing_table", extrude(chaikin(halved, random.choice([0, 1]), ring=True), "y", y, y + 0.018)
    front, rear = (plan.on_seat(1, end, plan.seat_bottom) for end in (0.7, -0.7))
    under = y - 0.3 * plan.thickness
    corners: list[Point] = [front, (plan.x, under, plan.z + 0.06), (plan.x, under, rear[2]), rear]
    yield from bent_tube_parts(
        corners, [_ARM_POST, ARM_BAR, _ARM_POST], (0.9 * plan.thickness,) * 2, plan.rounding, 0.04
    )
