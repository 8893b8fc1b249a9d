"""Closed triangle meshes to build shapes from, and the curves that they are swept along. Y is up.

After `Solid` come extrusions, solids of revolution, sweeps, thickened sheets, and then the curves. The order of their
vertices and triangles decides which points a seed samples, so training data depends on it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self, TypeAlias

import mapbox_earcut
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from partwise.geometry.vectors import norm, unit
from partwise.shape import Floats, Ints

Point: TypeAlias = tuple[float, float, float] | Floats
UnitProfile: TypeAlias = list[tuple[float, float]]
"""Radii and rising heights, as fractions of the whole."""
SectionSize: TypeAlias = tuple[float, float]
"""Width and thickness. Width is measured along X, or along Y for a solid that itself runs along X."""
ParametricSurface: TypeAlias = Callable[[Floats, Floats], Floats]
"""From two (n, m) coordinates, each between -1 and 1, to (n, m, 3) points."""


class Solid(NamedTuple):
    """(V, 3) vertices and (T, 3) triangles that face outwards."""

    vertices: Floats
    triangles: Ints

    def moved(self, by: Point) -> Self:
        return self._replace(vertices=self.vertices + by)

    def turned(self, axis: str, degrees: float) -> Self:
        """Rotate about the "x", "y" or "z" axis through the origin, by the right-hand rule."""
        return self._replace(vertices=Rotation.from_euler(axis, degrees, degrees=True).apply(self.vertices))

    def scaled(self, factors: Point) -> Self:
        """Scale about the origin. A negative factor mirrors the solid, which still faces outwards."""
        return type(self)(self.vertices * factors, self.triangles[:, :: int(np.sign(np.prod(factors)))])

    def polar_array(self, count: int, start: float = 0) -> list[Self]:
        """Copies at even steps about the Y axis, from `start` degrees."""
        return [self.turned("y", start + 360 * index / count) for index in range(count)]

    def fluted(self, lobes: int, depth: float, twist: float = 0) -> Self:
        """Cut grooves down the sides, `depth` of the radius deep, and twist about Y by `twist` radians a metre."""
        x, y, z = self.vertices.T
        around = x + 1j * z
        around *= 1 - depth * (1 + np.sin(lobes * np.angle(around))) / 2
        around *= np.exp(1j * twist * y)
        return self._replace(vertices=np.column_stack([around.real, y, around.imag]))


def joined(solids: Iterable[Solid]) -> Solid:
    """Concatenate solids into one mesh. They stay separate shells."""
    vertices, triangles = zip(*solids, strict=True)
    starts = np.cumsum([0, *map(len, vertices)])
    return Solid(np.concatenate(vertices), np.concatenate([faces + starts[k] for k, faces in enumerate(triangles)]))


def box(corner: Point, opposite: Point) -> Solid:
    """An axis-aligned box with sharp edges."""
    (left, low, rear), (right, high, front) = np.sort([corner, opposite], axis=0)
    return extrude([(left, rear), (right, rear), (right, front), (left, front)], "y", low, high)


def extrude(outline: ArrayLike, axis: str, low: float, high: float) -> Solid:
    """An (n, 2) polygon, which may be concave, extruded along `axis`. Its coordinates are the other two, in order."""
    flat = np.asarray(outline, float)
    here, count = np.arange(len(flat)), len(flat)
    beside = np.roll(here, -1)
    if np.linalg.det(np.stack([flat, flat[beside]], axis=1)).sum() < 0:
        flat = flat[::-1]
    cap = mapbox_earcut.triangulate_float64(flat.copy(), np.array([count], np.uint32)).reshape(-1, 3).astype(np.int64)
    walls = np.column_stack([here, beside, beside + count, here, beside + count, here + count]).reshape(-1, 3)
    vertices = np.insert(np.tile(flat, (2, 1)), "xyz".index(axis), np.repeat(sorted((low, high)), count), axis=1)
    return _orient_outward(Solid(vertices, np.concatenate([cap[:, ::-1], cap + count, walls])))


def revolve(profile: ArrayLike, sides: int = 24, *, ring: bool = False) -> Solid:
    """Revolve (n, 2) positive radii and heights about the Y axis. Four `sides` give an axis-aligned square.

    Its ends are closed with discs, unless the profile is a loop that makes a `ring`.
    """
    radii, heights = np.asarray(profile, float).T
    x, z = radii[:, None] * circumscribed_polygon(sides).T[:, None]
    return loft(stack_xyz(x, heights[:, None], z), ring=ring)


def revolve_shell(profile: Floats, wall: float, sides: int) -> Solid:
    """A thin wall inside a rising (n, 2) profile, open at both ends."""
    inward = unit(np.gradient(profile, axis=0))[:, ::-1] * (-1, 1)
    lining = profile + min(wall, 0.5 * profile[:, 0].min()) * inward
    return revolve(np.vstack([profile, lining[::-1]]), sides, ring=True)


def uv_sphere(centre: Point, radius: float, sides: int = 12) -> Solid:
    angles = np.linspace(0, np.pi, sides // 2 + 2)[1:-1]
    return revolve(radius * np.column_stack([np.sin(angles), -np.cos(angles)]), sides).moved(centre)


def tube(
    path: ArrayLike, size: ArrayLike, rounding: float = 1, *, across: str = "", ring: bool = False, sides: int = 8
) -> Solid:
    """Sweep a rounded rectangle along an (n, 3) path by parallel transport. The path of a `ring` is a loop.

    `size` broadcasts to (n, 2) widths and thicknesses. The width starts out along the axis `across`, by default the one
    most nearly perpendicular to the path. `rounding` runs from 0 (square) to 1 (round). `sides` is a multiple of 4.
    """
    points = np.asarray(path, float)
    sizes = np.broadcast_to(np.asarray(size, float), (len(points), 2))
    ends = points[[-1, 0]] if ring else points[[0, -1]]
    steps = unit(np.diff(np.vstack([ends[0], points, ends[1]]), axis=0))
    tangents = unit(steps[:-1] + steps[1:])
    # Each section takes its width from the one before, so that the strap does not twist.
    widths = [np.eye(3)["xyz".index(across) if across else np.abs(tangents).max(axis=0).argmin()]]
    for tangent in tangents:
        widths.append(unit(widths[-1] - tangent * (tangent @ widths[-1])))
    axes = np.stack([widths[1:], np.cross(tangents, widths[1:])], axis=1)
    return loft(points[:, None] + rounded_rectangles(sizes, rounding * sizes.min(axis=1) / 2, sides) @ axes, ring=ring)


def square_tube(path: ArrayLike, size: ArrayLike, *, across: str = "", ring: bool = False) -> Solid:
    return tube(path, size, rounding=0, across=across, ring=ring, sides=4)


def bar(
    start: Point, end: Point, size: SectionSize, *, taper: float = 1, bow: Point = (0, 0, 0), axis: Point | None = None
) -> Solid:
    """A bar or a board with chamfered edges.

    Its end is `taper` times as big as its start, its middle is moved by `bow`, and its width lies along `axis`.
    """
    along = np.linspace(0, 1, 9 if any(bow) else 2)
    sizes = np.outer(1 + (taper - 1) * along, size)
    return _sweep(parabolic_arc(start, end, bow, along), sizes, 0.2 * sizes.min(axis=1), sides=8, across=axis)


def shaft(start: Point, end: Point, diameters: tuple[float, ...]) -> Solid:
    """A turned rod, with the given diameters at even steps along it."""
    path = parabolic_arc(start, end, (0, 0, 0), np.linspace(0, 1, len(diameters)))
    sides = 32 if max(diameters) > 0.1 else 16
    return _sweep(path, np.outer(diameters, (1, 1)), np.array(diameters) / 2, sides)


def rounded_box(start: Point, end: Point, size: SectionSize, radius: float) -> Solid:
    """A box with every edge rounded to `radius`, which must be under half of its least side."""
    angles = np.linspace(0, np.pi / 2, 5)
    from_end = radius * (1 - np.cos(angles)) / np.linalg.norm(np.subtract(end, start))
    inset = 0.9 * radius * (1 - np.sin(np.r_[angles, angles[::-1]]))
    path = parabolic_arc(start, end, (0, 0, 0), np.r_[from_end, 1 - from_end[::-1]])
    return _sweep(path, size - 2 * inset[:, None], radius - inset, sides=20)


def loft(sections: Floats, *, ring: bool = False) -> Solid:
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
    return _orient_outward(Solid(np.vstack([sections.reshape(-1, 3), hubs]), triangles))


def thicken(grid: Floats, thickness: Floats | float) -> Solid:
    """Offset an (n, m, 3) grid both ways along its normals, and close the rim."""
    normals = unit(np.cross(np.gradient(grid, axis=0), np.gradient(grid, axis=1)))
    offsets, count = normals * np.asarray(thickness)[..., None] / 2, grid.size // 3
    indices = np.arange(count).reshape(grid.shape[:2])
    face = np.stack([indices[:-1, :-1], indices[1:, :-1], indices[1:, 1:], indices[:-1, 1:]], axis=-1).reshape(-1, 4)
    rim = np.concatenate([indices[:-1, 0], indices[-1, :-1], indices[:0:-1, -1], indices[0, :0:-1]])
    onward = np.roll(rim, -1)
    walls = np.column_stack([onward, rim, rim + count, onward + count])
    quads = np.vstack([face, face[:, [0, 3, 2, 1]] + count, walls])
    vertices = np.concatenate([grid + offsets, grid - offsets]).reshape(-1, 3)
    return Solid(vertices, quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


def padded_sheet(surface: ParametricSurface, thickness: float, softness: float, steps: int) -> Solid:
    """A board with sharp edges at a `softness` of 0, and a plump cushion at 1."""
    if not softness:
        return thicken(surface(*np.meshgrid(*2 * [np.linspace(-1, 1, steps)])), thickness)
    ends = surface(np.array([[-1.0, 1], [0, 0]]), np.array([[0.0, 0], [-1, 1]]))
    borders = np.minimum(softness * thickness / norm(ends[:, 1] - ends[:, 0]), 0.6)
    u, v = np.meshgrid(*(np.r_[-1, 0.3 * b - 1, np.linspace(b - 1, 1 - b, steps), 1 - 0.3 * b, 1] for b in borders))
    edge = np.r_[0.6, 0.22, np.zeros(steps), 0.22, 0.6]
    across, along = np.meshgrid(edge, edge)
    swell = 1 + 0.2 * softness**2 * (1 - u**2) * (1 - v**2)
    grid = surface(u * (1 - 0.6 * borders[0] * along), v * (1 - 0.6 * borders[1] * across))
    return thicken(grid, thickness * swell * (1 - softness * across) * (1 - softness * along))


def padded_box(corner: Point, opposite: Point, softness: float) -> Solid:
    """An axis-aligned upholstered box."""
    centre, half = np.add(corner, opposite) / 2, np.abs(np.subtract(opposite, corner)) / 2
    thin, first, second = np.diag(half)[half.argsort()]
    return padded_sheet(lambda u, v: centre + u[..., None] * first + v[..., None] * second, 2 * thin.sum(), softness, 3)


def _sweep(path: Floats, sizes: Floats, radii: Floats, sides: int, across: Point | None = None) -> Solid:
    """Loft rounded rectangles of (n, 2) sizes and (n,) corner radii along a nearly straight (n, 3) path."""
    tangents = np.gradient(path, axis=0)
    if across is None:
        across = (0, 1, 0) if np.abs(path[-1] - path[0]).argmax() == 0 else (1, 0, 0)
    through = np.cross(tangents, across)
    axes = np.stack([np.cross(through, tangents), through], axis=1)
    axes /= np.linalg.norm(axes, axis=2, keepdims=True)
    return loft(path[:, None] + rounded_rectangles(sizes, radii, sides) @ axes)


def _orient_outward(solid: Solid) -> Solid:
    """Reverse the triangles if the signed volume is negative."""
    is_inside_out = np.linalg.det((solid.vertices - solid.vertices[0])[solid.triangles]).sum() < 0
    return solid._replace(triangles=solid.triangles[:, ::-1]) if is_inside_out else solid


def stack_xyz(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Floats:
    """(..., 3), from coordinates that broadcast together."""
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1).astype(float)


def unit_circle(angles: Floats) -> Floats:
    """(n, 2) cosines and sines."""
    return np.column_stack([np.cos(angles), np.sin(angles)])


def level_circle(radius: float, height: float, count: int) -> Floats:
    """(count, 3) points at even steps about the Y axis, starting on +X."""
    x, z = radius * unit_circle(np.linspace(0, 2 * np.pi, count, endpoint=False)).T
    return stack_xyz(x, height, z)


def chaikin(corners: ArrayLike, rounds: int = 2, *, ring: bool = False) -> Floats:
    """Smooth an (n, k) polyline by Chaikin's corner cutting. Unless it is a `ring`, it keeps its ends."""
    points = np.asarray(corners, float)
    for _ in range(rounds):
        onward = np.roll(points, -1, axis=0)
        cut = np.stack([3 * points + onward, points + 3 * onward], axis=1).reshape(-1, points.shape[1]) / 4
        points = cut if ring else np.vstack([points[0], cut[1:-3], points[-1]])
    return points


def fillet_polyline(corners: Sequence[Point], radius: float) -> Floats:
    """A polyline with each inner corner replaced by a quadratic Bézier curve of five points."""
    line = np.array(corners, float)
    path = [line[:1]]
    for before, corner, after in zip(line, line[1:], line[2:], strict=False):
        start, end = (corner + min(radius / norm(to - corner), 0.45) * (to - corner) for to in (before, after))
        fraction = np.linspace(0, 1, 5)[:, None]
        path.append((1 - fraction) ** 2 * start + 2 * fraction * (1 - fraction) * corner + fraction**2 * end)
    return np.vstack([*path, line[-1]])


def parabolic_arc(start: Point, end: Point, bow: Point, along: Floats | float) -> Floats:
    """(..., 3) points, from 0 to 1 `along` a parabola whose middle lies `bow` off the straight line."""
    fraction = np.asarray(along)[..., None]
    return start + fraction * np.subtract(end, start) + 4 * fraction * (1 - fraction) * bow


def radius_at(profile: Floats, height: float) -> float:
    return float(np.interp(height, profile[:, 1], profile[:, 0]))


def circumscribed_polygon(sides: int) -> Floats:
    """(sides, 2) corners of the regular polygon around the unit circle."""
    return unit_circle((np.arange(sides) + 0.5) * 2 * np.pi / sides) / np.cos(np.pi / sides)


def rounded_rectangles(sizes: Floats, radii: Floats, sides: int) -> Floats:
    """(n, sides, 2) rectangles of (n, 2) sizes, with corners of (n,) radii."""
    circle = circumscribed_polygon(sides)
    return np.sign(circle) * (sizes / 2 - radii[:, None])[:, None] + circle * radii[:, None, None]


def square_to_disc(u: Floats | float, v: Floats | float, roundness: float) -> tuple[Floats, Floats]:
    """Pull in the corners of the square from -1 to 1 (elliptical grid mapping). A `roundness` of 1 gives a disc."""
    return u * np.sqrt(1 - roundness * np.square(v) / 2), v * np.sqrt(1 - roundness * np.square(u) / 2)
