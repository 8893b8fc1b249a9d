"""Closed solids for generated shapes: swept, turned and extruded. Y is up."""

from collections.abc import Iterable
from typing import NamedTuple, Self, TypeAlias

import mapbox_earcut
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from partwise.geometry.vectors import unit
from partwise.shape import Floats, Ints

Point: TypeAlias = tuple[float, float, float] | Floats
Size: TypeAlias = tuple[float, float]
"""Width and thickness. Width is measured along X, or along Y for a solid that itself runs along X."""


class Solid(NamedTuple):
    """(V, 3) vertices and (T, 3) triangles that face outwards."""

    vertices: Floats
    triangles: Ints

    def moved(self, by: Point) -> Self:
        return self._replace(vertices=self.vertices + by)

    def turned(self, axis: str, degrees: float) -> Self:
        """About the "x", "y" or "z" axis through the origin, by the right hand."""
        return self._replace(vertices=Rotation.from_euler(axis, degrees, degrees=True).apply(self.vertices))

    def scaled(self, factors: Point) -> Self:
        """About the origin. A negative factor mirrors it."""
        return type(self)(self.vertices * factors, self.triangles[:, :: int(np.sign(np.prod(factors)))])


def joined(solids: Iterable[Solid]) -> Solid:
    """Several solids as one list of triangles. They stay separate shells."""
    vertices, triangles = zip(*solids, strict=True)
    starts = np.cumsum([0, *map(len, vertices)])
    return Solid(np.concatenate(vertices), np.concatenate([own + starts[place] for place, own in enumerate(triangles)]))


def box(corner: Point, opposite: Point) -> Solid:
    """Square to the axes, with sharp edges."""
    (left, low, rear), (right, high, front) = np.sort([corner, opposite], axis=0)
    return slab([(left, rear), (right, rear), (right, front), (left, front)], "y", low, high)


def slab(outline: ArrayLike, axis: str, low: float, high: float) -> Solid:
    """An (n, 2) polygon, which may be concave, extruded along `axis`. Its coordinates are the other two, in order."""
    flat = np.asarray(outline, float)
    here, count = np.arange(len(flat)), len(flat)
    beside = np.roll(here, -1)
    if np.linalg.det(np.stack([flat, flat[beside]], axis=1)).sum() < 0:
        flat = flat[::-1]
    cap = mapbox_earcut.triangulate_float64(flat.copy(), np.array([count], np.uint32)).reshape(-1, 3).astype(np.int64)
    walls = np.column_stack([here, beside, beside + count, here, beside + count, here + count]).reshape(-1, 3)
    vertices = np.insert(np.tile(flat, (2, 1)), "xyz".index(axis), np.repeat(sorted((low, high)), count), axis=1)
    return _outward(Solid(vertices, np.concatenate([cap[:, ::-1], cap + count, walls])))


def lathe(profile: ArrayLike, sides: int = 24, *, ring: bool = False) -> Solid:
    """(n, 2) radii, all above 0, and heights, turned about the Y axis. Four `sides` make it square to the axes.

    Its ends are closed with discs, unless the profile is a loop that makes a `ring`.
    """
    radii, heights = np.asarray(profile, float).T
    x, z = radii[:, None] * _circle(sides).T[:, None]
    return skin(np.stack([x, np.broadcast_to(heights[:, None], x.shape), z], axis=2), ring=ring)


def ball(centre: Point, radius: float, sides: int = 12) -> Solid:
    angles = np.linspace(0, np.pi, sides // 2 + 2)[1:-1]
    return lathe(radius * np.column_stack([np.sin(angles), -np.cos(angles)]), sides).moved(centre)


def tube(
    path: ArrayLike,
    size: ArrayLike,
    *,
    rounding: float = 1,
    across: Point | None = None,
    ring: bool = False,
    sides: int = 8,
) -> Solid:
    """A bent rod or strap along an (n, 3) path, which closes on itself if it is a `ring`.

    `size` broadcasts to (n, 2) widths and thicknesses, and the width starts out `across`. A `rounding` of 1 is as round
    as can be, and one near 0 is square. `sides` is a multiple of 4.
    """
    points = np.asarray(path, float)
    sizes = np.broadcast_to(np.asarray(size, float), (len(points), 2))
    ends = points[[-1, 0]] if ring else points[[0, -1]]
    steps = unit(np.diff(np.vstack([ends[0], points, ends[1]]), axis=0))
    tangents = unit(steps[:-1] + steps[1:])
    # Each section takes its width from the one before, so that the strap does not twist.
    widths = [np.eye(3)[np.abs(tangents).max(axis=0).argmin()] if across is None else np.asarray(across, float)]
    for tangent in tangents:
        widths.append(unit(widths[-1] - tangent * (tangent @ widths[-1])))
    axes = np.stack([widths[1:], np.cross(tangents, widths[1:])], axis=1)
    return skin(points[:, None] + _sections(sizes, rounding * sizes.min(axis=1) / 2, sides) @ axes, ring=ring)


def skin(sections: Floats, *, ring: bool = False) -> Solid:
    """The surface over (n, sides, 3) loops. It is capped, unless it is a `ring` whose last loop joins its first."""
    here = np.arange(sections.size // 3).reshape(sections.shape[:2])
    beside = np.roll(here, -1, axis=1)
    if ring:
        onward, diagonal = np.roll(here, -1, axis=0), np.roll(beside, -1, axis=0)
        strips, hubs = [(here, beside, diagonal), (here, diagonal, onward)], np.empty((0, 3))
    else:
        first_hub, last_hub = np.full((2, *here[:1].shape), here.size) + np.arange(2)[:, None, None]
        strips = [
            (first_hub, beside[:1], here[:1]),
            (here[:-1], beside[:-1], beside[1:]),
            (here[:-1], beside[1:], here[1:]),
            (last_hub, here[-1:], beside[-1:]),
        ]
        hubs = sections[[0, -1]].mean(axis=1)
    triangles = np.concatenate([np.stack(strip, axis=-1).reshape(-1, 3) for strip in strips])
    return _outward(Solid(np.vstack([sections.reshape(-1, 3), hubs]), triangles))


def eased(corners: ArrayLike, rounds: int = 2, *, ring: bool = False) -> Floats:
    """A smooth curve from an (n, k) polyline, by cutting its corners. Unless it is a `ring`, it keeps its ends."""
    points = np.asarray(corners, float)
    for _ in range(rounds):
        onward = np.roll(points, -1, axis=0)
        cut = np.stack([3 * points + onward, points + 3 * onward], axis=1).reshape(-1, points.shape[1]) / 4
        points = cut if ring else np.vstack([points[0], cut[1:-3], points[-1]])
    return points


def bar(
    start: Point, end: Point, size: Size, *, taper: float = 1, bow: Point = (0, 0, 0), across: Point | None = None
) -> Solid:
    """A bar or a board with eased edges.

    Its end is `taper` times as big as its start, its middle is moved by `bow`, and its width is turned to lie `across`.
    """
    along = np.linspace(0, 1, 9 if any(bow) else 2)
    sizes = np.outer(1 + (taper - 1) * along, size)
    return _sweep(arc(start, end, bow, along), sizes, 0.2 * sizes.min(axis=1), sides=8, across=across)


def shaft(start: Point, end: Point, diameters: tuple[float, ...]) -> Solid:
    """A turned rod, with the given diameters at even steps along it."""
    path = arc(start, end, (0, 0, 0), np.linspace(0, 1, len(diameters)))
    sides = 32 if max(diameters) > 0.1 else 16
    return _sweep(path, np.outer(diameters, (1, 1)), np.array(diameters) / 2, sides)


def cushion(start: Point, end: Point, size: Size, radius: float) -> Solid:
    """A box with every edge rounded to `radius`, which must be under half of its least side."""
    angles = np.linspace(0, np.pi / 2, 5)
    from_end = radius * (1 - np.cos(angles)) / np.linalg.norm(np.subtract(end, start))
    inset = 0.9 * radius * (1 - np.sin(np.r_[angles, angles[::-1]]))
    path = arc(start, end, (0, 0, 0), np.r_[from_end, 1 - from_end[::-1]])
    return _sweep(path, size - 2 * inset[:, None], radius - inset, sides=20)


def arc(start: Point, end: Point, bow: Point, along: Floats | float) -> Floats:
    """(..., 3) points, from 0 to 1 `along` a parabola whose middle lies `bow` off the straight line."""
    share = np.asarray(along)[..., None]
    return start + share * np.subtract(end, start) + 4 * share * (1 - share) * bow


def _sweep(path: Floats, sizes: Floats, radii: Floats, sides: int, across: Point | None = None) -> Solid:
    """Join rings of `sides` corners about an (n, 3) path, with (n, 2) sizes and (n,) corner radii, and cap them."""
    tangents = np.gradient(path, axis=0)
    if across is None:
        across = (0, 1, 0) if np.abs(path[-1] - path[0]).argmax() == 0 else (1, 0, 0)
    through = np.cross(tangents, across)
    axes = np.stack([np.cross(through, tangents), through], axis=1)
    axes /= np.linalg.norm(axes, axis=2, keepdims=True)
    return skin(path[:, None] + _sections(sizes, radii, sides) @ axes)


def _sections(sizes: Floats, radii: Floats, sides: int) -> Floats:
    """(n, sides, 2) rectangles of (n, 2) sizes, with corners of (n,) radii."""
    circle = _circle(sides)
    return np.sign(circle) * (sizes / 2 - radii[:, None])[:, None] + circle * radii[:, None, None]


def _circle(sides: int) -> Floats:
    """(sides, 2) corners of the polygon around the unit circle."""
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return np.stack([np.cos(angles), np.sin(angles)], axis=1) / np.cos(np.pi / sides)


def _outward(solid: Solid) -> Solid:
    is_inside_out = np.linalg.det((solid.vertices - solid.vertices[0])[solid.triangles]).sum() < 0
    return solid._replace(triangles=solid.triangles[:, ::-1]) if is_inside_out else solid
