"""Closed solids for generated shapes: swept, turned and extruded. Y is up."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random
from typing import NamedTuple, Self, TypeAlias

import mapbox_earcut
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from partwise.geometry.vectors import norm, unit
from partwise.grammar import label_basename
from partwise.parts import Example, Part, Parts, Source
from partwise.shape import FaceTable, Floats, Ints, Shape

Point: TypeAlias = tuple[float, float, float] | Floats
SectionSize: TypeAlias = tuple[float, float]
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
    """(n, 2) radii, all above 0, and heights, turned about the Y axis. Four `sides` make it square to the axes.

    Its ends are closed with discs, unless the profile is a loop that makes a `ring`.
    """
    radii, heights = np.asarray(profile, float).T
    x, z = radii[:, None] * _circumscribed_polygon(sides).T[:, None]
    return loft(np.stack([x, np.broadcast_to(heights[:, None], x.shape), z], axis=2), ring=ring)


def uv_sphere(centre: Point, radius: float, sides: int = 12) -> Solid:
    angles = np.linspace(0, np.pi, sides // 2 + 2)[1:-1]
    return revolve(radius * np.column_stack([np.sin(angles), -np.cos(angles)]), sides).moved(centre)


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
    return loft(points[:, None] + _rounded_rectangles(sizes, rounding * sizes.min(axis=1) / 2, sides) @ axes, ring=ring)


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


def chaikin(corners: ArrayLike, rounds: int = 2, *, ring: bool = False) -> Floats:
    """A smooth curve from an (n, k) polyline, by cutting its corners. Unless it is a `ring`, it keeps its ends."""
    points = np.asarray(corners, float)
    for _ in range(rounds):
        onward = np.roll(points, -1, axis=0)
        cut = np.stack([3 * points + onward, points + 3 * onward], axis=1).reshape(-1, points.shape[1]) / 4
        points = cut if ring else np.vstack([points[0], cut[1:-3], points[-1]])
    return points


def bar(
    start: Point,
    end: Point,
    size: SectionSize,
    *,
    taper: float = 1,
    bow: Point = (0, 0, 0),
    across: Point | None = None,
) -> Solid:
    """A bar or a board with eased edges.

    Its end is `taper` times as big as its start, its middle is moved by `bow`, and its width is turned to lie `across`.
    """
    along = np.linspace(0, 1, 9 if any(bow) else 2)
    sizes = np.outer(1 + (taper - 1) * along, size)
    return _sweep(_parabolic_arc(start, end, bow, along), sizes, 0.2 * sizes.min(axis=1), sides=8, across=across)


def shaft(start: Point, end: Point, diameters: tuple[float, ...]) -> Solid:
    """A turned rod, with the given diameters at even steps along it."""
    path = _parabolic_arc(start, end, (0, 0, 0), np.linspace(0, 1, len(diameters)))
    sides = 32 if max(diameters) > 0.1 else 16
    return _sweep(path, np.outer(diameters, (1, 1)), np.array(diameters) / 2, sides)


def rounded_box(start: Point, end: Point, size: SectionSize, radius: float) -> Solid:
    """A box with every edge rounded to `radius`, which must be under half of its least side."""
    angles = np.linspace(0, np.pi / 2, 5)
    from_end = radius * (1 - np.cos(angles)) / np.linalg.norm(np.subtract(end, start))
    inset = 0.9 * radius * (1 - np.sin(np.r_[angles, angles[::-1]]))
    path = _parabolic_arc(start, end, (0, 0, 0), np.r_[from_end, 1 - from_end[::-1]])
    return _sweep(path, size - 2 * inset[:, None], radius - inset, sides=20)


def _parabolic_arc(start: Point, end: Point, bow: Point, along: Floats | float) -> Floats:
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
    return loft(path[:, None] + _rounded_rectangles(sizes, radii, sides) @ axes)


def _rounded_rectangles(sizes: Floats, radii: Floats, sides: int) -> Floats:
    """(n, sides, 2) rectangles of (n, 2) sizes, with corners of (n,) radii."""
    circle = _circumscribed_polygon(sides)
    return np.sign(circle) * (sizes / 2 - radii[:, None])[:, None] + circle * radii[:, None, None]


def _circumscribed_polygon(sides: int) -> Floats:
    """(sides, 2) corners of the polygon around the unit circle."""
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return np.stack([np.cos(angles), np.sin(angles)], axis=1) / np.cos(np.pi / sides)


def _orient_outward(solid: Solid) -> Solid:
    is_inside_out = np.linalg.det((solid.vertices - solid.vertices[0])[solid.triangles]).sum() < 0
    return solid._replace(triangles=solid.triangles[:, ::-1]) if is_inside_out else solid


UnitProfile: TypeAlias = list[tuple[float, float]]
"""Radii and rising heights, as shares of the whole."""


def radius_at(profile: Floats, height: float) -> float:
    return float(np.interp(height, profile[:, 1], profile[:, 0]))


def draw_side_count(random: Random) -> int:
    """How many sides a modeller gives something turned. A few are meant to be square or hexagonal."""
    return random.choices([4, 6, 8, 12, 16, 24], [3, 1, 2, 3, 6, 9])[0]


def revolve_shell(profile: Floats, wall: float, sides: int) -> Solid:
    """A thin wall inside a rising (n, 2) profile, open at both ends."""
    inward = unit(np.gradient(profile, axis=0))[:, ::-1] * (-1, 1)
    lining = profile + min(wall, 0.5 * profile[:, 0].min()) * inward
    return revolve(np.vstack([profile, lining[::-1]]), sides, ring=True)


def add_flutes(solid: Solid, lobes: int, depth: float, twist: float = 0) -> Solid:
    """With grooves, `depth` of its radius deep, down its sides. It is wrung by `twist` radians a metre."""
    x, y, z = solid.vertices.T
    around = x + 1j * z
    around *= 1 - depth * (1 + np.sin(lobes * np.angle(around))) / 2
    around *= np.exp(1j * twist * y)
    return solid._replace(vertices=np.column_stack([around.real, y, around.imag]))


ParametricSurface: TypeAlias = Callable[[Floats, Floats], Floats]
"""From two (n, m) coordinates, each between -1 and 1, to (n, m, 3) points."""


def stack_xyz(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Floats:
    """(..., 3), from coordinates that broadcast together."""
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1).astype(float)


def square_to_disc(u: Floats | float, v: Floats | float, roundness: float) -> tuple[Floats, Floats]:
    """Draws in the corners of the square from -1 to 1. A `roundness` of 1 makes it a disc."""
    return u * np.sqrt(1 - roundness * np.square(v) / 2), v * np.sqrt(1 - roundness * np.square(u) / 2)


def thicken(grid: Floats, thickness: Floats | float) -> Solid:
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
    """An upholstered box, square to the axes."""
    centre, half = np.add(corner, opposite) / 2, np.abs(np.subtract(opposite, corner)) / 2
    thin, first, second = np.diag(half)[half.argsort()]
    return padded_sheet(lambda u, v: centre + u[..., None] * first + v[..., None] * second, 2 * thin.sum(), softness, 3)


def fillet_polyline(corners: Sequence[Point], radius: float) -> Floats:
    """A polyline with each inner corner replaced by a bend of five points."""
    line = np.array(corners, float)
    path = [line[:1]]
    for before, corner, after in zip(line, line[1:], line[2:], strict=False):
        start, end = (corner + min(radius / norm(to - corner), 0.45) * (to - corner) for to in (before, after))
        share = np.linspace(0, 1, 5)[:, None]
        path.append((1 - share) ** 2 * start + 2 * share * (1 - share) * corner + share**2 * end)
    return np.vstack([*path, line[-1]])


def curved_rod(corners: Sequence[Point], size: SectionSize, rounding: float) -> Solid:
    """A rod that sweeps smoothly past its corners, with its width along X."""
    return tube(chaikin(np.array(corners)), size, rounding=rounding, across=(1, 0, 0))


def hoop(radius: float, height: float, thickness: float) -> Solid:
    """A level ring about the Y axis."""
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    return tube(stack_xyz(radius * np.sin(angles), height, radius * np.cos(angles)), thickness, ring=True)


# MERGED: From a generator's labelled solids to an example.

SolidPart: TypeAlias = tuple[str, Solid | Sequence[Solid]]
"""One instance of a label. A modeller builds some, such as a door with its handle, from several solids."""
SolidParts: TypeAlias = Iterator[SolidPart]


def prefix_labels(label: str, pieces: Iterable[SolidPart]) -> SolidParts:
    """The pieces, with `label` in front of their own."""
    return ((f"{label}/{own}", solids) for own, solids in pieces)


def assemble_example(pieces: Iterable[SolidPart], name: str) -> Example:
    """Standing on Y = 0, in metres. Each solid is a group whose name gives nothing away."""
    instances = [(label, [own] if isinstance(own, Solid) else own) for label, own in pieces]
    solids = [solid for _, own in instances for solid in own]
    vertices, triangles = joined(solids)
    vertices[:, 1] -= vertices[:, 1].min()
    group_of = np.repeat(np.arange(len(solids)), [len(solid.triangles) for solid in solids])
    groups = FaceTable(tuple(f"mesh{index}" for index in range(len(solids))), group_of)
    shape = Shape.from_arrays(vertices, triangles, groups=groups, up="y", metres_per_unit=1.0, name=name)

    parts, seen = [], Counter[str]()
    for label, _ in instances:
        seen[word := label_basename(label)] += 1
        parts.append(Part(f"{word}_{seen[word]}", label))
    part_of = np.repeat(np.arange(len(parts)), [len(own) for _, own in instances])[group_of]
    return Example(shape, Parts(tuple(parts), part_of, Source.from_shape(shape)), f"generated {name}")


def map_solids(pieces: Iterable[SolidPart], change: Callable[[Solid], Solid]) -> SolidParts:
    for label, own in pieces:
        yield label, change(own) if isinstance(own, Solid) else [change(solid) for solid in own]


def mirror_pair(pieces: Iterable[SolidPart]) -> SolidParts:
    """The pieces of one side, and their mirror images on the other."""
    own = list(pieces)
    yield from own
    yield from map_solids(own, lambda solid: solid.scaled((-1, 1, 1)))


_MAX_SOLIDS = 125


def limit_solid_count(pieces: Iterable[SolidPart]) -> list[SolidPart]:
    """The pieces, with the most finely cut ones fused until there are few enough solids."""
    cut = [(label, [own] if isinstance(own, Solid) else [*own]) for label, own in pieces]
    excess = sum(len(solids) for _, solids in cut) - _MAX_SOLIDS
    for _, solids in sorted(cut, key=lambda piece: -len(piece[1])):
        if excess > 0:
            excess -= len(solids) - 1
            solids[:] = [joined(solids)]
    return [*cut]
