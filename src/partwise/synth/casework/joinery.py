"""One object's way with boards, doors and drawers."""

from dataclasses import dataclass
from random import Random
from typing import Self

import numpy as np

from partwise.synth.casework.handles import HANDLE_WEIGHTS, handle
from partwise.synth.casework.space import Space
from partwise.synth.labelling import Piece, Pieces
from partwise.synth.solids import Solid, joined, shaft, skin

VENEER = 0.0006
"""Stands in for the sheets of no thickness that edge banding and the two faces of a panel often are."""

_FACE_WEIGHTS = {"slab": 8, "bevelled": 1.5, "routed": 2, "five_piece": 3, "nine_piece": 2, "raised": 1.5}


@dataclass(frozen=True)
class Joinery:
    """Fronts are inset, or overlay the carcass and show a `reveal` of it. A `frame` of 0 means no face frame."""

    board: float
    face: str
    stile: float
    inset: bool
    reveal: float
    frame: float
    handle_kind: str
    handle_length: float
    handle_gauge: float
    handle_reach: float
    handle_in_one: bool
    handles_lie_flat: bool
    handle_height: float
    grips_midway: bool
    drawer_body: str
    drawer_shortfall: float
    drawer_in_one_part: bool
    lined_fronts: bool
    slides: bool
    hinges: bool
    banded: bool
    hollow: bool
    open_share: float

    @classmethod
    def draw(cls, random: Random) -> Self:
        chunky = random.uniform(1.4, 2.3) if random.random() < 0.15 else 1
        return cls(
            board=chunky * random.uniform(0.014, 0.023),
            face=random.choices([*_FACE_WEIGHTS], [*_FACE_WEIGHTS.values()])[0],
            stile=random.choice([random.uniform(0.045, 0.085)] * 3 + [random.uniform(0.01, 0.03)]),
            inset=random.random() < 0.45,
            reveal=random.uniform(0.0005, 0.004),
            frame=0,
            handle_kind=random.choices([*HANDLE_WEIGHTS], [*HANDLE_WEIGHTS.values()])[0],
            handle_length=random.uniform(0.08, 0.2) if random.random() < 0.6 else random.uniform(0.2, 0.55),
            handle_gauge=chunky * random.uniform(0.007, 0.014),
            handle_reach=random.uniform(0.02, 0.038),
            handle_in_one=random.random() < 0.35,
            handles_lie_flat=random.random() < 0.25,
            handle_height=random.choice([0.5, 0.5, 0.8]),
            grips_midway=random.random() < 0.3,
            drawer_body=random.choices(["boards", "none", "block"], [16, 3, 1])[0],
            drawer_shortfall=random.triangular(0.02, 0.3, 0.04),
            drawer_in_one_part=False,
            lined_fronts=random.random() < 0.4,
            slides=random.random() < 0.2,
            hinges=random.random() < 0.15,
            banded=random.random() < 0.1,
            hollow=random.random() < 0.2,
            open_share=random.choices([0, 0.35, 0.9], [15, 4, 1])[0],
        )

    def panel(self, space: Space) -> list[Solid]:
        """A board whose front edge shows."""
        if not self.banded:
            return [space.solid()]
        return [space.less(front=VENEER).solid(), space.edge("front", VENEER).solid()]

    def leaf(self, space: Space) -> list[Solid]:
        """The face of a door or a drawer."""
        stile = min(self.stile, 0.3 * space.width, 0.33 * space.height)
        field = space.less(x=stile, y=stile, z=0.3 * space.depth)
        match self.face:
            case "slab":
                return [space.solid()]
            case "bevelled":
                return [_moulded(space, [(0, 0.5), (0.25 * stile, 1)])]
            case "routed":
                return [_moulded(space, [(0, 1), (stile, 1), (1.1 * stile, 0.5)])]
            case "five_piece" | "glazed":
                pane = field.edge("rear", 0.004) if self.face == "glazed" else field
                return [own.solid() for own in (*space.rim(stile, "z"), pane)]
        corners = [corner for side in space.edges("x", stile) for corner in side.edges("y", stile)]
        frame = [*corners, *space.less(y=stile).edges("x", stile), *space.less(x=stile).edges("y", stile)]
        raised = _moulded(field, [(0, 0.3), (0.3 * stile, 1.6)])
        outer = raised if self.face == "raised" else field.edge("front", VENEER).solid()
        return [*(own.solid() for own in frame), field.edge("rear", -VENEER).solid(), outer]

    def door(self, face: Space, hinge: int, grip: float, random: Random) -> Piece:
        """Hung on its left (-1) or right (1), or sliding (0). Its handle is as near the height `grip` as fits."""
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
        solids = self.leaf(face) + [solid.moved((x, y, self._seat(face, x, y))) for solid in pull]

        pivot = np.array([face.right if hinge > 0 else face.left, 0, face.front])
        for share in (0.15, 0.8) if self.hinges and hinge else ():
            start = pivot + np.array([0, face.low + share * face.height, 0])
            solids.append(shaft(start, start + np.array([0, min(0.06, 0.1 * face.height), 0]), (0.012, 0.012)))
        if hinge and random.random() < self.open_share:
            angle = hinge * random.uniform(10, 100)
            solids = [solid.moved(-pivot).turned("y", angle).moved(pivot) for solid in solids]
        return "cabinet_door", solids

    def drawer(self, face: Space, cell: Space, random: Random) -> Pieces:
        """Behind a `face`, running back into a `cell`."""
        body = cell.but(front=face.rear).less(x=0.012 if self.slides else 0.003, low=0.003)
        body = body.less(rear=self.drawer_shortfall * body.depth, high=(0.04 if self.inset else 0.2) * body.height)
        pieces = [*self._drawer_boards(face, body), *self._drawer_handles(face)]
        is_open = self.drawer_body != "none" and random.random() < self.open_share
        travel = 0, 0, is_open * random.uniform(0.1, 0.75) * body.depth
        moved = [(label, [solid.moved(travel) for solid in solids]) for label, solids in pieces]
        if self.drawer_in_one_part:
            yield "drawer", [solid for _, solids in moved for solid in solids]
        else:
            yield from moved

    def _drawer_boards(self, face: Space, body: Space) -> list[tuple[str, list[Solid]]]:
        front = self.leaf(face)
        if self.drawer_body != "boards":
            return [("drawer_front", [joined([*front, body.solid()])] if self.drawer_body == "block" else front)]
        wall = min(0.75 * self.board, 0.12 * body.width)
        within = body.less(x=wall)
        if self.lined_fronts:
            front.append(within.edge("front", wall).solid())
        floor = within.less(rear=wall, low=0.008 * self.lined_fronts).edge("low", min(0.5 * wall, 0.2 * body.height))
        sheets = floor.edges("y", VENEER) if self.banded or (self.frame and self.lined_fronts) else [floor]
        boards = [("drawer_front", front), ("drawer_back", [within.edge("rear", wall).solid()])]
        boards.append(("drawer_bottom", [sheet.solid() for sheet in sheets]))
        for bound in ("left", "right"):
            slide = body.edge(bound, -0.012).less(low=0.1 * body.height).edge("low", min(0.035, 0.4 * body.height))
            boards.append(("drawer_side", [body.edge(bound, wall).solid()] + [slide.solid()] * self.slides))
        return boards

    def _drawer_handles(self, face: Space) -> list[tuple[str, list[Solid]]]:
        is_paired = face.width > 0.6 and self.handle_length < 0.13
        y = face.low + self.handle_height * face.height
        pull = self._handle(min(self.handle_length, 0.7 * face.width))
        places = [face.left + share * face.width for share in ((0.22, 0.78) if is_paired else (0.5,))]
        return [("handle", [own.moved((x, y, self._seat(face, x, y))) for own in pull]) for x in places if pull]

    def _handle(self, length: float) -> list[Solid]:
        solids = handle(self.handle_kind, length, self.handle_gauge, self.handle_reach)
        return [joined(solids)] if solids and self.handle_in_one else [*solids]

    def _seat(self, face: Space, x: float, y: float) -> float:
        """The Z at which a handle meets a face, whose field may be sunk."""
        from_edge = min(x - face.left, face.right - x, y - face.low, face.high - y)
        is_sunk = self.face not in ("slab", "bevelled") and from_edge > min(self.stile, 0.33 * face.height)
        return face.front - is_sunk * 0.5 * face.depth


def _moulded(space: Space, steps: list[tuple[float, float]]) -> Solid:
    """A board whose face is worked in `steps`, each a distance from the edge and a share of the thickness."""
    loops = [(space.less(x=margin, y=margin), space.rear + share * space.depth) for margin, share in [(0, 0), *steps]]
    corners = [[(s.left, s.low, z), (s.right, s.low, z), (s.right, s.high, z), (s.left, s.high, z)] for s, z in loops]
    return skin(np.array(corners))
