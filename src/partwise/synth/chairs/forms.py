"""The forms that seating needs: curved boards and pads, bent tube, and pairs of pieces."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from partwise.geometry.vectors import norm, unit
from partwise.shape import Floats
from partwise.synth.labelling import Piece, Pieces
from partwise.synth.solids import Point, Size, Solid, eased, tube

Surface: TypeAlias = Callable[[Floats, Floats], Floats]
"""From two (n, m) coordinates, each between -1 and 1, to (n, m, 3) points."""


def points(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Floats:
    """(..., 3), from coordinates that broadcast together."""
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1).astype(float)


def rounded(u: Floats | float, v: Floats | float, roundness: float) -> tuple[Floats, Floats]:
    """Draws in the corners of the square from -1 to 1. A `roundness` of 1 makes it a disc."""
    return u * np.sqrt(1 - roundness * np.square(v) / 2), v * np.sqrt(1 - roundness * np.square(u) / 2)


def thickened(grid: Floats, thickness: Floats | float) -> Solid:
    """The solid whose middle is an (n, m, 3) grid."""
    normals = unit(np.cross(np.gradient(grid, axis=0), np.gradient(grid, axis=1)))
    offsets, count = normals * np.asarray(thickness)[..., None] / 2, grid.size // 3
    at = np.arange(count).reshape(grid.shape[:2])
    face = np.stack([at[:-1, :-1], at[1:, :-1], at[1:, 1:], at[:-1, 1:]], axis=-1).reshape(-1, 4)
    rim = np.concatenate([at[:-1, 0], at[-1, :-1], at[:0:-1, -1], at[0, :0:-1]])
    onward = np.roll(rim, -1)
    quads = np.vstack(
        [face, face[:, [0, 3, 2, 1]] + count, np.column_stack([onward, rim, rim + count, onward + count])]
    )
    vertices = np.concatenate([grid + offsets, grid - offsets]).reshape(-1, 3)
    return Solid(vertices, quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


def pad(surface: Surface, thickness: float, softness: float, steps: int) -> Solid:
    """A board with sharp edges at a `softness` of 0, and a plump cushion at 1."""
    if not softness:
        return thickened(surface(*np.meshgrid(*2 * [np.linspace(-1, 1, steps)])), thickness)
    ends = surface(np.array([[-1.0, 1], [0, 0]]), np.array([[0.0, 0], [-1, 1]]))
    borders = np.minimum(softness * thickness / norm(ends[:, 1] - ends[:, 0]), 0.6)
    u, v = np.meshgrid(*(np.r_[-1, 0.3 * b - 1, np.linspace(b - 1, 1 - b, steps), 1 - 0.3 * b, 1] for b in borders))
    edge = np.r_[0.6, 0.22, np.zeros(steps), 0.22, 0.6]
    across, along = np.meshgrid(edge, edge)
    swell = 1 + 0.2 * softness**2 * (1 - u**2) * (1 - v**2)
    grid = surface(u * (1 - 0.6 * borders[0] * along), v * (1 - 0.6 * borders[1] * across))
    return thickened(grid, thickness * swell * (1 - softness * across) * (1 - softness * along))


def block(corner: Point, opposite: Point, softness: float) -> Solid:
    """An upholstered box, square to the axes."""
    centre, half = np.add(corner, opposite) / 2, np.abs(np.subtract(opposite, corner)) / 2
    thin, first, second = np.diag(half)[half.argsort()]
    return pad(lambda u, v: centre + u[..., None] * first + v[..., None] * second, 2 * thin.sum(), softness, 3)


def filleted(corners: Sequence[Point], radius: float) -> Floats:
    """A polyline with each inner corner replaced by a bend of five points."""
    line = np.array(corners, float)
    path = [line[:1]]
    for before, corner, after in zip(line, line[1:], line[2:], strict=False):
        start, end = (corner + min(radius / norm(to - corner), 0.45) * (to - corner) for to in (before, after))
        share = np.linspace(0, 1, 5)[:, None]
        path.append((1 - share) ** 2 * start + 2 * share * (1 - share) * corner + share**2 * end)
    return np.vstack([*path, line[-1]])


def bent(corners: Sequence[Point], labels: Sequence[str], size: Size, rounding: float, radius: float) -> Pieces:
    """One bent tube, cut in the middle of each bend into a piece for each straight run."""
    path = filleted(corners, radius)
    for run, label in enumerate(labels):
        own = path[max(5 * run - 2, 0) : 5 * run + 4]
        is_crosswise = np.ptp(own, axis=0).argmax() == 0
        across = (0, 0, 1) if is_crosswise else (1, 0, 0)
        yield label, tube(own, size, rounding=rounding, across=across)


def curved(corners: Sequence[Point], size: Size, rounding: float) -> Solid:
    """A rod that sweeps smoothly past its corners, with its width along X."""
    return tube(eased(np.array(corners)), size, rounding=rounding, across=(1, 0, 0))


def hoop(radius: float, height: float, thickness: float) -> Solid:
    """A level ring about the Y axis."""
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    return tube(points(radius * np.sin(angles), height, radius * np.cos(angles)), thickness, ring=True)


def reshaped(pieces: Iterable[Piece], change: Callable[[Solid], Solid]) -> Pieces:
    for label, own in pieces:
        yield label, change(own) if isinstance(own, Solid) else [change(solid) for solid in own]


def paired(pieces: Iterable[Piece]) -> Pieces:
    """The pieces of one side, and their mirror images on the other."""
    own = list(pieces)
    yield from own
    yield from reshaped(own, lambda solid: solid.scaled((-1, 1, 1)))
