"""One pose as small flat discs, and how well a carried disc lands on those of another pose."""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from partwise.articulation.planes import tangent_planes
from partwise.geometry.compiled import compiled, dot, inner, minus, row
from partwise.geometry.vectors import main_frame
from partwise.primitives import Vector
from partwise.shape import Floats, Ints

NEAR, CLOSE = 32, 16
"""How many neighbours a point's plane is found from, and how many a landing is compared with."""
_CELLS = 200_000


class Surfels(NamedTuple):
    """N points about the origin, within a radius of about 1. Compiled functions take this whole.

    Attributes:
        normals: (N, 3) of either sign.
        near: (N, NEAR) each point's nearest, itself first.
        kin: (N, NEAR) from 0 to 1, how surely each of those lies on the point's own wall.
        reach: (N,) how far apart the points of its wall are.
        slope: (N,) how far off its normal may be, in radians.
        directions: (D, 3) normals that many points share, the commonest first.
        slab: how far from its wall noise may put a point.
        cells: (X, Y, Z) the point nearest to each cell of a grid, which starts at `low` and has the side `cell`.
    """

    points: Floats
    normals: Floats
    near: Ints
    kin: Floats
    reach: Floats
    slope: Floats
    directions: Floats
    slab: float
    cells: Ints
    low: Floats
    cell: float

    @classmethod
    def measure(cls, points: Floats, normals: Floats | None = None) -> Self:
        """From NEAR or more points. `normals` are a mesh's, which need no estimate."""
        distances, near = KDTree(points, balanced_tree=False).query(points, NEAR)
        near, radii = near.astype(np.int32), distances[:, -1] + 1e-6
        found, directions, slab = tangent_planes(points, near, float(np.median(radii)))
        normals = found if normals is None else normals
        kin = _kinship(points, normals, near, slab)
        counts = kin.sum(axis=1)
        reach = radii * np.sqrt(np.pi / (counts + 2).clip(10))
        slope = 0.02 + 0.3 / (1 + (counts / 3.5) ** 2)
        low, high = points.min(axis=0) - 0.05, points.max(axis=0) + 0.05
        cell = float(np.cbrt(np.prod(high - low) / _CELLS))
        cells = np.full(np.ceil((high - low) / cell).astype(int), -1, np.int32)
        _fill(cells, (points - low) / cell - 0.5)
        return cls(points, normals, near, kin, reach, slope, directions, slab, cells, low, cell)

    @property
    def frame(self) -> Floats:
        """(3, 3) rows that most walls are square to."""
        return main_frame(self.normals[:: len(self.normals) // 500 + 1])

    @property
    def spacing(self) -> float:
        return float(np.median(self.reach[::16]))


@compiled
def _kinship(points: Floats, normals: Floats, near: Ints, slab: float) -> Floats:
    kin = np.zeros(near.shape, np.float32)
    for index in range(len(points)):
        for rank in range(1, near.shape[1]):
            other = near[index, rank]
            step = minus(row(points, other), row(points, index))
            height, agreement = _between(step, row(normals, index), row(normals, other))
            kin[index, rank] = max(0.0, 1 - height**2 / (1.5 * slab**2 + 1e-3 * dot(step, step))) * agreement
    return kin


@compiled
def _fill(cells: Ints, places: Floats) -> None:
    """Hand each point, whose place is in cells, from cell to cell along each axis in turn. The nearest stays."""
    flat, shape, gaps = cells.ravel(), cells.shape, np.full(cells.size, np.inf)
    strides = shape[1] * shape[2], shape[2], 1
    for index in range(len(places)):
        x, y, z = int(places[index, 0] + 0.5), int(places[index, 1] + 0.5), int(places[index, 2] + 0.5)
        step = minus(row(places, index), (float(x), float(y), float(z)))
        at = x * strides[0] + y * strides[1] + z
        if dot(step, step) < gaps[at]:
            flat[at], gaps[at] = index, dot(step, step)
    for sweep in range(6):
        axis, way = 2 - sweep // 2, 1 - 2 * (sweep % 2)
        for x in range(shape[0]) if way > 0 else range(shape[0] - 1, -1, -1):
            for y in range(shape[1]) if way > 0 else range(shape[1] - 1, -1, -1):
                for z in range(shape[2]) if way > 0 else range(shape[2] - 1, -1, -1):
                    at = x * strides[0] + y * strides[1] + z
                    if 0 <= (x, y, z)[axis] - way < shape[axis] and flat[at - way * strides[axis]] >= 0:
                        index = flat[at - way * strides[axis]]
                        step = minus(row(places, index), (float(x), float(y), float(z)))
                        if dot(step, step) < gaps[at]:
                            flat[at], gaps[at] = index, dot(step, step)


def nearest(surfels: Surfels, places: Floats) -> Ints:
    """As `nearby`, for (n, 3) places."""
    cells = ((places - surfels.low) / surfels.cell).astype(int).T
    return surfels.cells.ravel()[np.ravel_multi_index(tuple(cells), surfels.cells.shape, mode="clip")].astype(np.int64)


@inner
def nearby(cells: Ints, low: Floats, cell: float, place: Vector) -> int:
    """A point within about a cell of being the nearest."""
    x = int(min(max(0.0, (place[0] - low[0]) / cell), cells.shape[0] - 1))
    y = int(min(max(0.0, (place[1] - low[1]) / cell), cells.shape[1] - 1))
    z = int(min(max(0.0, (place[2] - low[2]) / cell), cells.shape[2] - 1))
    return cells[x, y, z]


@inner
def turned(motion: Floats, a: Vector) -> Vector:
    return dot(row(motion, 0), a), dot(row(motion, 1), a), dot(row(motion, 2), a)


@inner
def placed(motion: Floats, a: Vector) -> Vector:
    x, y, z = turned(motion, a)
    return x + motion[0, 3], y + motion[1, 3], z + motion[2, 3]


@inner
def _between(step: Vector, first: Vector, second: Vector) -> tuple[float, float]:
    """How far apart two discs are across their mean normal, which cancels any curve; and how well the normals agree."""
    cosine = dot(first, second)
    height = (dot(step, first) + (1.0 if cosine > 0 else -1.0) * dot(step, second)) / 2
    return height, max(0.0, 1 - 5 * (1 - abs(cosine)))


@inner
def overlap(step: Vector, first: Vector, second: Vector, reach: float, slab: float, slope: float) -> float:
    """From 0 to 1, of two discs with these normals that are a `step` apart."""
    squared = dot(step, step)
    along = max(0.0, 1 - squared / (4 * reach * reach + slab * slab))
    height, agreement = _between(step, first, second)
    return along * max(0.0, 1 - height**2 / (slab**2 + 4 * slope**2 * squared)) * max(agreement, 2 * slope)


@compiled
def landings(source: Surfels, target: Surfels, motion: Floats, chosen: Ints) -> tuple[Ints, Floats, Floats]:
    """Where the (n,) chosen points of one pose land on another.

    Returns:
        (n, CLOSE) the points around each landing, (n, CLOSE) its overlap with them, and (n,) its gap to the nearest.
    """
    around, overlaps = np.zeros((len(chosen), CLOSE), np.int32), np.zeros((len(chosen), CLOSE), np.float32)
    gaps, slab = np.zeros(len(chosen), np.float32), 1.3 * max(source.slab, target.slab)
    points, normals, near, reaches, slopes = target.points, target.normals, target.near, target.reach, target.slope
    for at, index in enumerate(chosen):
        place, normal = placed(motion, row(source.points, index)), turned(motion, row(source.normals, index))
        middle, least = nearby(target.cells, target.low, target.cell, place), np.inf
        for rank in range(CLOSE):
            other = near[middle, rank]
            step, slope = minus(row(points, other), place), max(source.slope[index], slopes[other])
            around[at, rank] = other
            overlaps[at, rank] = overlap(step, normal, row(normals, other), reaches[other], slab, slope)
            least = min(least, dot(step, step))
        gaps[at] = np.sqrt(least)
    return around, overlaps, gaps


@compiled
def rough_scores(
    points: Floats, normals: Floats, group: Ints, motions: Floats, target: Surfels, worth: Floats
) -> Floats:
    """(H,) how well each motion lands its (H,) group of the (G, n, 3) probes, by the (N,) worth of the point hit."""
    scores, others, facings, reaches = np.zeros(len(motions)), target.points, target.normals, target.reach
    for at, motion in enumerate(motions):
        probes, ups, total = points[group[at]], normals[group[at]], 0.0
        for rank in range(len(probes)):
            place = placed(motion, row(probes, rank))
            other = nearby(target.cells, target.low, target.cell, place)
            step = minus(row(others, other), place)
            closeness = 1 - dot(step, step) / (2 * reaches[other] ** 2 + 0.002)
            if closeness > 0:
                cosine = dot(turned(motion, row(ups, rank)), row(facings, other))
                total += closeness * (0.2 + 0.8 * cosine**8) * worth[other]
            if rank == 11 and total < 0.8:
                break
        scores[at] = total / len(probes)
    return scores
