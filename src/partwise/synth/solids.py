"""Closed solids for generated shapes. Each is a rounded rectangle swept from one point to another."""

from typing import NamedTuple, TypeAlias

import numpy as np

from partwise.shape import Floats, Ints

Point: TypeAlias = tuple[float, float, float] | Floats
Size: TypeAlias = tuple[float, float]
"""Width and thickness. Width is measured along X, or along Y for a solid that itself runs along X."""


class Solid(NamedTuple):
    """(V, 3) vertices and (T, 3) triangles that face outwards."""

    vertices: Floats
    triangles: Ints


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

    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1) / np.cos(np.pi / sides)
    sections = np.sign(circle) * (sizes / 2 - radii[:, None])[:, None] + circle * radii[:, None, None]
    rings = path[:, None] + sections @ axes

    here = np.arange(len(path) * sides).reshape(-1, sides)
    beside = np.roll(here, -1, axis=1)
    first_hub, last_hub = np.full((2, 1, sides), here.size) + np.arange(2)[:, None, None]
    strips = [
        (first_hub, beside[:1], here[:1]),
        (here[:-1], beside[:-1], beside[1:]),
        (here[:-1], beside[1:], here[1:]),
        (last_hub, here[-1:], beside[-1:]),
    ]
    triangles = np.concatenate([np.stack(strip, axis=-1).reshape(-1, 3) for strip in strips])
    return Solid(np.vstack([rings.reshape(-1, 3), path[[0, -1]]]), triangles)
