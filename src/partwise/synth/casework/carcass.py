"""Carcasses, and the partitions, shelves, doors and drawers that fill them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from random import Random
from typing import TypeAlias

from partwise.synth.casework.joinery import Joinery
from partwise.synth.casework.space import Space
from partwise.synth.labelling import Piece, Pieces
from partwise.synth.solids import Solid, joined

_HAND_HEIGHT = 1.05
_MOST_SOLIDS = 125


@dataclass(frozen=True)
class Split:
    axis: str
    cells: Sequence["Layout"]
    shares: Sequence[float]


Layout: TypeAlias = str | Split
"""One compartment ("door", "sliding", "drawer", "false_front", "shelves" or "empty"), or several."""


def rows(cells: Sequence[Layout], shares: Sequence[float] = ()) -> Layout:
    """From the bottom up, and equal unless `shares` are given."""
    return cells[0] if len(cells) == 1 else Split("y", cells, shares or [1] * len(cells))


def columns(cells: Sequence[Layout], shares: Sequence[float] = ()) -> Layout:
    return cells[0] if len(cells) == 1 else Split("x", cells, shares or [1] * len(cells))


def drawers(count: int, random: Random) -> Layout:
    """A stack that is even, graduated, or deep at the bottom."""
    graduated = [1 - 0.1 * place for place in range(count)]
    return rows(["drawer"] * count, random.choice([(), (), graduated, [random.uniform(1.4, 2)] + [1] * (count - 1)]))


def boards(label: str, spaces: Iterable[Space]) -> Pieces:
    """Each space as a plain board, and an instance of its own."""
    return ((label, space.solid()) for space in spaces)


def carcass(
    space: Space,
    layout: Layout,
    joinery: Joinery,
    random: Random,
    *,
    top: bool = True,
    back: float = 0.008,
    back_setin: float = 0,
    kick: float = 0,
) -> Pieces:
    """A furnished box with a `back` of that thickness, if any. Its sides run on for `kick` below its bottom."""
    board = joinery.board
    capped = random.random() < 0.3
    cap_bottom = capped and not kick
    for side in space.less(low=board * cap_bottom - kick, high=board * (capped and top)).edges("x", board):
        yield "vertical_side_panel", joinery.panel(side)
    yield "bottom_panel", joinery.panel(space.less(x=board * (not cap_bottom)).edge("low", board))
    if top:
        yield "top_panel", joinery.panel(space.less(x=board * (not capped)).edge("high", board))
    inside = space.less(x=board, low=board, high=board * top, rear=back_setin)
    if back:
        is_nailed_on = not back_setin and random.random() < 0.25
        yield "back_panel", (space.edge("rear", -back) if is_nailed_on else inside.edge("rear", back)).solid()
        inside = inside.less(rear=back * (not is_nailed_on))
    yield from furnish(layout, inside, space, joinery, random)


def furnish(layout: Layout, cell: Space, cover: Space, joinery: Joinery, random: Random) -> Pieces:
    """Fill a `cell`. Fronts that overlay it share out the width and height of `cover`."""
    if isinstance(layout, str):
        yield from _compartment(layout, cell, cover, joinery, random)
        return
    axis, partition = layout.axis, _partition(layout, joinery, random)
    gap = (joinery.frame or joinery.board) if partition else 0
    cells = cell.split(axis, layout.shares, gap)
    betweens = [cell.spanning(axis, one.span(axis)[1], other.span(axis)[0]) for one, other in pairwise(cells)]
    for between in betweens if partition else ():
        if partition.startswith("frame"):
            yield partition, between.edge("front", joinery.board if joinery.frame else 0.06).solid()
        else:
            yield partition, joinery.panel(between)
    start, end = cover.span(axis)
    cuts = pairwise([start, *(sum(between.span(axis)) / 2 for between in betweens), end])
    for own, space, cut in zip(layout.cells, cells, cuts, strict=True):
        yield from furnish(own, space, cover.spanning(axis, *cut), joinery, random)


def within_budget(pieces: Iterable[Piece]) -> list[Piece]:
    """The pieces, with the most finely cut ones fused until there are few enough solids."""
    cut = [(label, [own] if isinstance(own, Solid) else [*own]) for label, own in pieces]
    excess = sum(len(solids) for _, solids in cut) - _MOST_SOLIDS
    for _, solids in sorted(cut, key=lambda piece: -len(piece[1])):
        if excess > 0:
            excess -= len(solids) - 1
            solids[:] = [joined(solids)]
    return [*cut]


def _partition(split: Split, joinery: Joinery, random: Random) -> str:
    """The label of what parts its cells, which is empty if nothing does."""
    if split.axis == "x":
        return "frame_vertical_bar" if joinery.frame else "vertical_divider_panel"
    if joinery.frame:
        return "frame_horizontal_bar"
    if all(cell == "drawer" for cell in split.cells):
        return random.choices(["", "frame_horizontal_bar", "shelf"], [6, 2, 1.5])[0]
    return "shelf"


def _compartment(kind: str, cell: Space, cover: Space, joinery: Joinery, random: Random) -> Pieces:
    thickness = min(joinery.board, 0.025)
    face = cell.edge("front", thickness) if joinery.inset else cover.but(front=cell.front).edge("front", -thickness)
    face = face.less(x=joinery.reveal, y=joinery.reveal)
    if kind == "shelves" or (kind in ("door", "sliding") and not joinery.hollow):
        count = max(round(cell.height / random.uniform(0.3, 0.42)) - 1, kind == "shelves" and cell.height > 0.3)
        setback = {"shelves": 0.004, "door": 1.2 * joinery.board, "sliding": 2 * thickness}[kind]
        room = cell.less(x=-0.6 * joinery.frame, front=setback)
        yield from boards("shelf", room.spaced("y", count, joinery.board))
    grip = cover.middle[1] if joinery.grips_midway else _HAND_HEIGHT
    if kind == "drawer":
        yield from joinery.drawer(face, cell, random)
    elif kind == "false_front":
        yield "vertical_front_panel", joinery.leaf(face)
    elif kind == "sliding":
        for place, leaf in enumerate(cell.split("x", [1] * (2 + (cell.width > 1.7)), -0.03)):
            yield joinery.door(leaf.less(front=place % 2 * thickness).edge("front", thickness), 0, grip, random)
    elif kind == "door" and face.width > 0.58:
        for hinge, leaf in zip((-1, 1), face.split("x", (1, 1), 0.003), strict=True):
            yield joinery.door(leaf, hinge, grip, random)
    elif kind == "door":
        x = face.middle[0]
        yield joinery.door(face, random.choice((-1, 1)) if abs(x) < 0.05 else 1 if x > 0 else -1, grip, random)
