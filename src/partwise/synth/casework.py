"""The carcasses, doors, drawers and handles of cabinets and desks, labelled by the last word of a grammar's terminal.

`carcass` builds a case in a `Cuboid`, in the style of a `Joinery`, and `fill_cell` fills it according to a `Layout`:
a tree of `rows` and `columns` whose leaves are compartments.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from random import Random
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from partwise.synth.generation import SIDES, SolidPart, SolidParts, choose, move_parts, place
from partwise.synth.solids import Solid, box, chaikin, extrude, joined, loft, revolve, shaft, stack_xyz, tube, uv_sphere

VENEER = 0.0006
"""Stands in for the sheets of no thickness that edge banding and the two faces of a panel often are."""

_UNIT_CUBE = box((0, 0, 0), (1, 1, 1))
_BOUNDS = {"x": ("left", "right"), "y": ("low", "high"), "z": ("rear", "front")}
_HANDLE_WEIGHTS = {"bar": 5, "square": 2, "staple": 3, "bow": 4, "knob": 4, "ball": 1, "tab": 1, "none": 1.5}
_FRONT_STYLE_WEIGHTS = {"slab": 8, "bevelled": 1.5, "routed": 2, "five_piece": 3, "nine_piece": 2, "raised": 1.5}
_HANDLE_HEIGHT = 1.05


class Cuboid(NamedTuple):
    """An axis-aligned box of space, to be carved into boards and compartments."""

    left: float
    right: float
    low: float
    high: float
    rear: float
    front: float

    @classmethod
    def centred(cls, width: float, low: float, high: float, depth: float) -> Self:
        return cls(-width / 2, width / 2, low, high, -depth / 2, depth / 2)

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.high - self.low

    @property
    def depth(self) -> float:
        return self.front - self.rear

    @property
    def centre(self) -> tuple[float, float, float]:
        return (self.left + self.right) / 2, (self.low + self.high) / 2, (self.rear + self.front) / 2

    def with_bounds(self, **bounds: float) -> Self:
        return self._replace(**bounds)

    def shrink(self, x: float = 0, y: float = 0, z: float = 0, **margins: float) -> Self:
        """Move both bounds of an axis, or the named bounds, inwards. Negative margins grow the box."""
        insets = [both + margins.get(bound, 0) for bound, both in zip(self._fields, (x, x, y, y, z, z), strict=True)]
        return type(self)(*(at + sign * inset for at, sign, inset in zip(self, (1, -1) * 3, insets, strict=True)))

    def slab(self, bound: str, thickness: float) -> Self:
        """The slice just inside a bound, or just outside it if `thickness` is negative."""
        index = self._fields.index(bound)
        ends = sorted((self[index], self[index] + (-thickness if index % 2 else thickness)))
        return self.with_span("xyz"[index // 2], *ends)

    def slabs(self, axis: str, thickness: float) -> list[Self]:
        return [self.slab(bound, thickness) for bound in _BOUNDS[axis]]

    def corner_posts(self, thickness: float) -> list[Self]:
        return [post for end in self.slabs("x", thickness) for post in end.slabs("z", thickness)]

    def rim(self, thickness: float, through: str = "y") -> list[Self]:
        """Four boards round an opening that runs `through` the "y" or the "z" axis."""
        return self.slabs("x", thickness) + self.shrink(x=thickness).slabs("z" if through == "y" else "y", thickness)

    def span(self, axis: str) -> tuple[float, float]:
        start, end = _BOUNDS[axis]
        return getattr(self, start), getattr(self, end)

    def with_span(self, axis: str, start: float, end: float) -> Self:
        return self.with_bounds(**dict(zip(_BOUNDS[axis], (start, end), strict=True)))

    def split(self, axis: str, weights: Sequence[float], gap: float = 0) -> list[Self]:
        start, end = self.span(axis)
        steps = [weight / sum(weights) * (end - start - gap * (len(weights) - 1)) + gap for weight in weights]
        starts = accumulate(steps[:-1], initial=start)
        return [self.with_span(axis, at, at + step - gap) for at, step in zip(starts, steps, strict=True)]

    def dividers(self, axis: str, count: int, thickness: float) -> list[Self]:
        """The boards that would divide it evenly."""
        return [bay.slab(_BOUNDS[axis][1], -thickness) for bay in self.split(axis, [1] * (count + 1), thickness)[:-1]]

    def solid(self) -> Solid:
        vertices = _UNIT_CUBE.vertices * (self.width, self.height, self.depth) + (self.left, self.low, self.rear)
        return Solid(vertices, _UNIT_CUBE.triangles)

    def arched_solid(self, rise: float) -> Solid:
        """An upright board whose lower edge is cut away by `rise` towards its middle."""
        along, through = ("x", "z") if self.width > self.depth else ("z", "x")
        arch = chaikin([(0.08, 0), (0.12, 0.7), (0.5, 1), (0.88, 0.7), (0.92, 0)]) * (1, rise / self.height)
        start, end = self.span(along)
        outline = np.vstack([(0, 0), arch, (1, 0), (1, 1), (0, 1)]) * (end - start, self.height) + (start, self.low)
        return extrude(outline if along == "x" else outline[:, ::-1], through, *self.span(through))


class Joinery:
    """The style of one object's boards, doors and drawers. It is drawn at random, and a generator then adjusts it.

    Fronts are inset, or overlay the carcass and show a `reveal` of it. A `frame` of 0 means no face frame.
    """

    def __init__(self, random: Random) -> None:
        chunky = random.uniform(1.4, 2.3) if random.random() < 0.15 else 1
        self.board = chunky * random.uniform(0.014, 0.023)
        self.face = choose(random, _FRONT_STYLE_WEIGHTS)
        self.stile = random.choice([random.uniform(0.045, 0.085)] * 3 + [random.uniform(0.01, 0.03)])
        self.inset = random.random() < 0.45
        self.reveal = random.uniform(0.0005, 0.004)
        self.frame = 0.0
        self.handle_kind = choose(random, _HANDLE_WEIGHTS)
        self.handle_length = random.uniform(0.08, 0.2) if random.random() < 0.6 else random.uniform(0.2, 0.55)
        self.handle_gauge = chunky * random.uniform(0.007, 0.014)
        self.handle_standoff = random.uniform(0.02, 0.038)
        self.handle_in_one = random.random() < 0.35
        self.handles_lie_flat = random.random() < 0.25
        self.handle_height = random.choice([0.5, 0.5, 0.8])
        self.grips_midway = random.random() < 0.3
        self.drawer_body = choose(random, {"boards": 16, "none": 3, "block": 1})
        self.drawer_shortfall = random.triangular(0.02, 0.3, 0.04)
        self.drawer_in_one_part = False
        self.lined_fronts = random.random() < 0.4
        self.slides = random.random() < 0.2
        self.hinges = random.random() < 0.15
        self.banded = random.random() < 0.1
        self.hollow = random.random() < 0.2
        self.open_probability = choose(random, {0: 15, 0.35: 4, 0.9: 1})

    def panel(self, space: Cuboid) -> list[Solid]:
        """A board whose front edge shows."""
        if not self.banded:
            return [space.solid()]
        return [space.shrink(front=VENEER).solid(), space.slab("front", VENEER).solid()]

    def leaf(self, space: Cuboid) -> list[Solid]:
        """The face of a door or a drawer."""
        stile = min(self.stile, 0.3 * space.width, 0.33 * space.height)
        field = space.shrink(x=stile, y=stile, z=0.3 * space.depth)
        match self.face:
            case "slab":
                return [space.solid()]
            case "bevelled":
                return [_moulded_board(space, [(0, 0.5), (0.25 * stile, 1)])]
            case "routed":
                return [_moulded_board(space, [(0, 1), (stile, 1), (1.1 * stile, 0.5)])]
            case "five_piece" | "glazed":
                pane = field.slab("rear", 0.004) if self.face == "glazed" else field
                return [board.solid() for board in (*space.rim(stile, "z"), pane)]
        corners = [corner for side in space.slabs("x", stile) for corner in side.slabs("y", stile)]
        frame = [*corners, *space.shrink(y=stile).slabs("x", stile), *space.shrink(x=stile).slabs("y", stile)]
        raised = _moulded_board(field, [(0, 0.3), (0.3 * stile, 1.6)])
        outer = raised if self.face == "raised" else field.slab("front", VENEER).solid()
        return [*(board.solid() for board in frame), field.slab("rear", -VENEER).solid(), outer]

    def door(self, face: Cuboid, hinge: int, grip: float, random: Random) -> SolidPart:
        """A door hinged on its left (-1) or right (1), or sliding (0), with a handle near the height `grip`."""
        length = min(self.handle_length, 0.7 * (face.width if self.handles_lie_flat else face.height))
        is_knob = self.handle_kind in ("knob", "ball")
        from_side, from_end = 0.035, 0.05
        if self.handles_lie_flat and not is_knob:
            from_side = face.width / 2 if self.face != "slab" else min(0.035 + length / 2, face.width / 2)
        elif not is_knob:
            from_end = min(0.04 + length / 2, face.height / 2)
        x = face.left + from_side if hinge > 0 else face.right - from_side
        y = min(max(grip, face.low + from_end), face.high - from_end)
        pull = [solid if self.handles_lie_flat else solid.turned("z", 90) for solid in self._handle(length)]
        solids = self.leaf(face) + place(pull, (x, y, self._handle_z(face, x, y)))

        pivot = np.array([face.right if hinge > 0 else face.left, 0, face.front])
        for fraction in (0.15, 0.8) if self.hinges and hinge else ():
            start = pivot + np.array([0, face.low + fraction * face.height, 0])
            solids.append(shaft(start, start + np.array([0, min(0.06, 0.1 * face.height), 0]), (0.012, 0.012)))
        if hinge and random.random() < self.open_probability:
            angle = hinge * random.uniform(10, 100)
            solids = [solid.moved(-pivot).turned("y", angle).moved(pivot) for solid in solids]
        return "cabinet_door", solids

    def drawer(self, face: Cuboid, cell: Cuboid, random: Random) -> SolidParts:
        """A drawer behind a `face`, running back into a `cell`."""
        body = cell.with_bounds(front=face.rear).shrink(x=0.012 if self.slides else 0.003, low=0.003)
        body = body.shrink(rear=self.drawer_shortfall * body.depth, high=(0.04 if self.inset else 0.2) * body.height)
        parts = [*self._drawer_boards(face, body), *self._drawer_handles(face)]
        is_open = self.drawer_body != "none" and random.random() < self.open_probability
        travel = 0, 0, is_open * random.uniform(0.1, 0.75) * body.depth
        if self.drawer_in_one_part:
            parts = [("drawer", [solid for _, solids in parts for solid in solids])]
        return move_parts(parts, travel)

    def _drawer_boards(self, face: Cuboid, body: Cuboid) -> list[tuple[str, list[Solid]]]:
        front = self.leaf(face)
        if self.drawer_body != "boards":
            return [("drawer_front", [joined([*front, body.solid()])] if self.drawer_body == "block" else front)]
        wall = min(0.75 * self.board, 0.12 * body.width)
        within = body.shrink(x=wall)
        if self.lined_fronts:
            front.append(within.slab("front", wall).solid())
        floor = within.shrink(rear=wall, low=0.008 * self.lined_fronts).slab("low", min(0.5 * wall, 0.2 * body.height))
        sheets = floor.slabs("y", VENEER) if self.banded or (self.frame and self.lined_fronts) else [floor]
        boards = [("drawer_front", front), ("drawer_back", [within.slab("rear", wall).solid()])]
        boards.append(("drawer_bottom", [sheet.solid() for sheet in sheets]))
        for bound in ("left", "right"):
            slide = body.slab(bound, -0.012).shrink(low=0.1 * body.height).slab("low", min(0.035, 0.4 * body.height))
            boards.append(("drawer_side", [body.slab(bound, wall).solid()] + [slide.solid()] * self.slides))
        return boards

    def _drawer_handles(self, face: Cuboid) -> list[tuple[str, list[Solid]]]:
        is_paired = face.width > 0.6 and self.handle_length < 0.13
        y = face.low + self.handle_height * face.height
        pull = self._handle(min(self.handle_length, 0.7 * face.width))
        centres = [face.left + fraction * face.width for fraction in ((0.22, 0.78) if is_paired else (0.5,))]
        return [("handle", place(pull, (x, y, self._handle_z(face, x, y)))) for x in centres if pull]

    def _handle(self, length: float) -> list[Solid]:
        solids = _handle_solids(self.handle_kind, length, self.handle_gauge, self.handle_standoff)
        return [joined(solids)] if solids and self.handle_in_one else [*solids]

    def _handle_z(self, face: Cuboid, x: float, y: float) -> float:
        """The Z at which a handle meets a face, whose field may be sunk."""
        from_edge = min(x - face.left, face.right - x, y - face.low, face.high - y)
        is_sunk = self.face not in ("slab", "bevelled") and from_edge > min(self.stile, 0.33 * face.height)
        return face.front - is_sunk * 0.5 * face.depth


class LayoutSplit(NamedTuple):
    """A division of a space along one axis, in proportion to the `weights`."""

    axis: str
    cells: Sequence["Layout"]
    weights: Sequence[float]


Layout: TypeAlias = str | LayoutSplit
"""One compartment ("door", "sliding", "drawer", "false_front", "shelves" or "empty"), or several."""


def rows(cells: Sequence[Layout], weights: Sequence[float] = ()) -> Layout:
    """Cells from the bottom up, equal in height unless `weights` are given."""
    return cells[0] if len(cells) == 1 else LayoutSplit("y", cells, weights or [1] * len(cells))


def columns(cells: Sequence[Layout], weights: Sequence[float] = ()) -> Layout:
    return cells[0] if len(cells) == 1 else LayoutSplit("x", cells, weights or [1] * len(cells))


def drawer_stack(count: int, random: Random) -> Layout:
    """A stack that is even, graduated, or deep at the bottom."""
    graduated = [1 - 0.1 * index for index in range(count)]
    return rows(["drawer"] * count, random.choice([(), (), graduated, [random.uniform(1.4, 2)] + [1] * (count - 1)]))


def boards(label: str, spaces: Iterable[Cuboid]) -> SolidParts:
    """Each space as a plain board that is a separate part."""
    return ((label, space.solid()) for space in spaces)


def carcass(
    space: Cuboid,
    layout: Layout,
    joinery: Joinery,
    random: Random,
    *,
    top: bool = True,
    back: float = 0.008,
    back_inset: float = 0,
    kick: float = 0,
) -> SolidParts:
    """A case filled to a `layout`, with a `back` of that thickness, if any. Its sides run on for `kick` below it."""
    board = joinery.board
    capped = random.random() < 0.3
    cap_bottom = capped and not kick
    for side in space.shrink(low=board * cap_bottom - kick, high=board * (capped and top)).slabs("x", board):
        yield "vertical_side_panel", joinery.panel(side)
    yield "bottom_panel", joinery.panel(space.shrink(x=board * (not cap_bottom)).slab("low", board))
    if top:
        yield "top_panel", joinery.panel(space.shrink(x=board * (not capped)).slab("high", board))
    inside = space.shrink(x=board, low=board, high=board * top, rear=back_inset)
    if back:
        is_nailed_on = not back_inset and random.random() < 0.25
        yield "back_panel", (space.slab("rear", -back) if is_nailed_on else inside.slab("rear", back)).solid()
        inside = inside.shrink(rear=back * (not is_nailed_on))
    yield from fill_cell(layout, inside, space, joinery, random)


def fill_cell(layout: Layout, cell: Cuboid, cover: Cuboid, joinery: Joinery, random: Random) -> SolidParts:
    """Fill a `cell` recursively. Fronts that overlay it divide the width and height of `cover` between them."""
    if isinstance(layout, str):
        yield from _fill_compartment(layout, cell, cover, joinery, random)
        return
    axis, partition = layout.axis, _partition_label(layout, joinery, random)
    gap = (joinery.frame or joinery.board) if partition else 0
    cells = cell.split(axis, layout.weights, gap)
    betweens = [cell.with_span(axis, first.span(axis)[1], second.span(axis)[0]) for first, second in pairwise(cells)]
    for between in betweens if partition else ():
        if partition.startswith("frame"):
            yield partition, between.slab("front", joinery.board if joinery.frame else 0.06).solid()
        else:
            yield partition, joinery.panel(between)
    start, end = cover.span(axis)
    cuts = pairwise([start, *(sum(between.span(axis)) / 2 for between in betweens), end])
    for child, space, cut in zip(layout.cells, cells, cuts, strict=True):
        yield from fill_cell(child, space, cover.with_span(axis, *cut), joinery, random)


def _partition_label(split: LayoutSplit, joinery: Joinery, random: Random) -> str:
    """The label of the partitions between a split's cells, or "" if there are none."""
    if split.axis == "x":
        return "frame_vertical_bar" if joinery.frame else "vertical_divider_panel"
    if joinery.frame:
        return "frame_horizontal_bar"
    if all(cell == "drawer" for cell in split.cells):
        return choose(random, {"": 6, "frame_horizontal_bar": 2, "shelf": 1.5})
    return "shelf"


def _fill_compartment(kind: str, cell: Cuboid, cover: Cuboid, joinery: Joinery, random: Random) -> SolidParts:
    thickness = min(joinery.board, 0.025)
    overlay = cover.with_bounds(front=cell.front).slab("front", -thickness)
    face = (cell.slab("front", thickness) if joinery.inset else overlay).shrink(x=joinery.reveal, y=joinery.reveal)
    # Shelves behind a face frame span the whole carcass, so the frame's builder adds them.
    if kind == "shelves" or (kind in ("door", "sliding") and not joinery.hollow and not joinery.frame):
        count = max(round(cell.height / random.uniform(0.3, 0.42)) - 1, kind == "shelves" and cell.height > 0.3)
        setback = {"shelves": 0.004, "door": 1.2 * joinery.board, "sliding": 2 * thickness}[kind]
        room = cell.shrink(x=-0.6 * joinery.frame, front=setback)
        yield from boards("shelf", room.dividers("y", count, joinery.board))
    grip = cover.centre[1] if joinery.grips_midway else _HANDLE_HEIGHT
    if kind == "drawer":
        yield from joinery.drawer(face, cell, random)
    elif kind == "false_front":
        yield "vertical_front_panel", joinery.leaf(face)
    elif kind == "sliding":
        for index, leaf in enumerate(cell.split("x", [1] * (2 + (cell.width > 1.7)), -0.03)):
            yield joinery.door(leaf.shrink(front=index % 2 * thickness).slab("front", thickness), 0, grip, random)
    elif kind == "door" and face.width > 0.58:
        for hinge, leaf in zip((-1, 1), face.split("x", (1, 1), 0.003), strict=True):
            yield joinery.door(leaf, hinge, grip, random)
    elif kind == "door":
        x = face.centre[0]
        yield joinery.door(face, random.choice((-1, 1)) if abs(x) < 0.05 else 1 if x > 0 else -1, grip, random)


@lru_cache(maxsize=4)
def _handle_solids(kind: str, length: float, gauge: float, standoff: float) -> tuple[Solid, ...]:
    """A handle along X on a face at Z = 0, cut into solids as modellers cut it. `gauge` is its rod's thickness."""
    half = length / 2
    match kind:
        case "bar":
            feet = [side * max(0.7 * half, half - 0.04) for side in SIDES]
            posts = [shaft((x, 0, 0), (x, 0, standoff), (0.8 * gauge,) * 2) for x in feet]
            return shaft((-half, 0, standoff), (half, 0, standoff), (gauge, gauge)), *posts
        case "square":
            posts = [box((side * half, -gauge / 2, 0), (side * (half - gauge), gauge / 2, standoff)) for side in SIDES]
            return box((-half, -gauge / 2, standoff), (half, gauge / 2, standoff + 0.7 * gauge)), *posts
        case "staple":
            elbow = chaikin([(half, 0, 0), (half, 0, standoff), (0.72 * half, 0, standoff)], 1)
            bends = [tube(elbow * (side, 1, 1), gauge, across="y") for side in SIDES]
            return tube([(-0.72 * half, 0, standoff), (0.72 * half, 0, standoff)], gauge), *bends
        case "bow":
            along = np.linspace(-1, 1, 10)
            path = stack_xyz(half * along, 0, standoff * (1 - along**2))
            lengths = [tube(path[start : start + 4], (1.2 * gauge, 0.7 * gauge), across="y") for start in (0, 3, 6)]
            return *lengths, *(shaft((x, 0, 0), (x, 0, 0.5 * gauge), (1.5 * gauge,) * 2) for x in (-half, half))
        case "knob":
            profile = np.multiply([(0.8, 0), (0.5, 0.45), (1.4, 0.65), (1.4, 0.85), (0.6, 1)], (gauge, standoff))
            return (revolve(profile, 12).turned("x", 90),)
        case "ball":
            return uv_sphere((0, 0, standoff), 1.3 * gauge, 8), shaft((0, 0, 0), (0, 0, standoff), (gauge, gauge))
        case "tab":
            return (box((-half, -0.7 * gauge, 0), (half, 0.7 * gauge, 0.6 * standoff)),)
    return ()


def _moulded_board(space: Cuboid, steps: list[tuple[float, float]]) -> Solid:
    """A board whose face is worked in `steps`, each a distance from the edge and a fraction of the thickness."""
    loops = []
    for margin, fraction in [(0, 0), *steps]:
        left, right, low, high, rear, _ = space.shrink(x=margin, y=margin)
        loops.append(stack_xyz([left, right, right, left], [low, low, high, high], rear + fraction * space.depth))
    return loft(np.array(loops))
