"""Objects of no category: bodies, limbs, fins, blocks, drums and loops, attached to each other and fused.

Real shapes with true parts come in few categories, and these show `split` what parts have in common beyond them.
`make_assembly` grows a tree of signed distance fields, and meshes their smooth union by surface nets. The functions
that draw each kind of solid follow it, and the distance fields that they share come last.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from partwise.geometry.reconstruction import DistanceField, surface_nets
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Floats, Ints, Shape

_AXES = np.eye(3)


class _SdfSolid(NamedTuple):
    """`core` is (n, 3): points inside it, from its root to its tip. All of it is within `radius` of one of them."""

    field: DistanceField
    core: Floats
    size: float
    radius: float

    def transform(self, frame: Floats, origin: Floats) -> "_SdfSolid":
        """The rows of `frame` are the images of its axes."""
        core = self.core @ frame + origin
        return self._replace(field=lambda points: self.field((points - origin) @ frame.T), core=core)


_SolidFactory: TypeAlias = Callable[[float, Generator], _SdfSolid]
"""Makes a solid of about the given size, which rises along z from a root at the origin."""


def make_assembly(seed: int, cells: int = 80) -> tuple[Shape, Ints]:
    """One closed surface, about `cells` triangles across, and (F,) the part of each face."""
    rng = np.random.default_rng(seed)
    machined = rng.random() < 0.4
    kinds = [_block, _cylinder, _bar, _board, _loop] if machined else [_superellipsoid, _limb, _fin, _cylinder, _loop]
    weights = np.array([2, 4, 4, 1.5, 0.5] if machined else [3, 5, 2.5, 0.4, 0.5])
    solids = [kinds[rng.choice([0, 1, 3, 3] if machined else [0, 0, 0, 1])](1.0, rng)]
    mirrors = [0, 1][: rng.choice(3, p=[0.25, 0.35, 0.4] if machined else [0.2, 0.7, 0.1])]
    for _ in range(rng.integers(2, 8)):
        solids += _attach_solid(solids, kinds[rng.choice(5, p=weights / weights.sum())], machined, mirrors, rng)

    blend = 1e-3 if machined else rng.choice([0.03, 0.1, 0.2, 0.35])
    waves, roughness = rng.normal(0, rng.uniform(2, 7), (3, 6)), 0 if machined else rng.uniform(0, 0.012)

    def field(points: Floats) -> Floats:
        distances = _smooth_union([solid.field(points) for solid in solids], blend)
        return distances + roughness * np.sin(points @ waves + np.arange(6)).sum(axis=1) if roughness else distances

    corners = np.concatenate([solid.core + side * solid.radius for solid in solids for side in (-1.3, 1.3)])
    cell = float(norm(np.ptp(np.concatenate([solid.core for solid in solids]), axis=0)) + 2) / cells
    vertices, triangles = surface_nets(field, corners.min(axis=0), corners.max(axis=0), cell)
    centres = vertices[triangles].mean(axis=1)
    part = np.argmin([solid.field(centres) for solid in solids], axis=0)
    return Shape.from_arrays(vertices, triangles), np.unique(part, return_inverse=True)[1]


def _attach_solid(
    solids: Sequence[_SdfSolid], kind: _SolidFactory, axis_aligned: bool, mirrors: list[int], rng: Generator
) -> list[_SdfSolid]:
    """A new solid on the surface of an old one, with its mirror images; or none, if there is no room for it."""
    sizes = np.array([solid.size for solid in solids]) ** 3
    for _ in range(6):
        parent = solids[rng.choice(len(solids), p=sizes / sizes.sum())]
        on_axis = rng.random() < 0.4
        start = parent.core[rng.integers(len(parent.core))] + (0 if on_axis else rng.normal(0, 0.6 * parent.size, 3))
        candidates = parent.core.mean(axis=0) + np.linspace(1, 0, 12)[:, None] * (start - parent.core.mean(axis=0))
        start = candidates[np.argmax(parent.field(candidates) < -0.03)]
        direction = _AXES[rng.choice(3, p=[0.2, 0.2, 0.6])] * rng.choice([-1, 1])
        direction = direction if axis_aligned or on_axis else unit(0.5 * direction + rng.normal(0, 0.6, 3))
        ray = start + np.linspace(0, 4, 200)[:, None] * direction
        root = ray[np.argmax(parent.field(ray) > 0)]

        across = unit(np.cross(direction, _AXES[rng.choice(np.argsort(np.abs(direction))[:2])]))
        frame = np.array([across, np.cross(direction, across), direction])
        child = kind(max(0.2, parent.size * rng.uniform(0.3, 0.95)), rng)
        flips = [np.ones(3)]
        for axis in mirrors:
            if abs(root[axis]) > 0.15:
                flips += [flip * (1 - 2 * _AXES[axis]) for flip in flips]
        copies = [child.transform(frame * flip, root * flip) for flip in flips]
        middle = copies[0].core[len(child.core) // 2 :][:2]
        if all((solid.field(middle) > 0.05).all() for solid in [*solids, *copies[1:]]):
            return copies
    return []


def _superellipsoid(size: float, rng: Generator) -> _SdfSolid:
    half = size * np.exp(rng.normal([-0.25, -0.2, 0.05], [0.25, 0.2, 0.35]))
    field = _superellipsoid_sdf(half, rng.uniform(-0.4, 0.4), rng.normal(0, 0.1 * size), rng.choice([2, 2, 2, 3]))
    return _raise_to_root(field, half, rng.uniform(0.08, 0.22))


def _fin(size: float, rng: Generator) -> _SdfSolid:
    half = np.maximum(size * np.exp(rng.normal([-2, -0.4, 0], [0.3, 0.3, 0.4])), 0.07)
    field = _superellipsoid_sdf(half, rng.uniform(-0.6, 0.6), rng.normal(0, 0.4 * size), 2.5)
    return _raise_to_root(field, half, rng.uniform(0.15, 0.35))


def _limb(size: float, rng: Generator) -> _SdfSolid:
    headings = unit(_AXES[2] + np.outer(np.arange(5), rng.normal(0, 0.14, 3)) + rng.normal(0, 0.04, (5, 3)))
    path = np.vstack([np.zeros(3), np.cumsum(headings, axis=0)]) * size * rng.uniform(0.25, 0.8)
    radii = size * rng.uniform(0.15, 0.5) * np.exp(np.cumsum(rng.normal(-0.05, 0.09, 6)))
    return _capsule_chain(path, np.maximum(radii, 0.07), rng.choice([1, 1, 1.3, 1.8]))


def _loop(size: float, rng: Generator) -> _SdfSolid:
    angle = np.linspace(-0.5, np.pi + 0.5, 10)
    path = np.column_stack([np.cos(angle), 0 * angle, np.sin(angle) * rng.uniform(0.8, 1.4)]) * max(0.35, 0.7 * size)
    return _capsule_chain(path, np.full(10, max(0.07, size * rng.uniform(0.08, 0.2))), rng.uniform(1, 2))


def _block(size: float, rng: Generator) -> _SdfSolid:
    return _prism(np.maximum(size * np.exp(rng.normal(-0.3, 0.35, 3)), 0.08), False, rng)


def _cylinder(size: float, rng: Generator) -> _SdfSolid:
    return _prism(np.maximum(size * np.exp(rng.normal(-0.3, [0.3, 0.7]))[[0, 0, 1]], 0.08), True, rng)


def _bar(size: float, rng: Generator) -> _SdfSolid:
    half = size * np.exp(rng.normal([-1.7, 0.1], 0.35))[[0, 0, 1]]
    return _prism(np.maximum(half, 0.07), rng.random() < 0.5, rng)


def _board(size: float, rng: Generator) -> _SdfSolid:
    half = np.maximum(size * np.exp(rng.normal([0.2, 0.2, -2.3], 0.3)), 0.06)
    is_round = rng.random() < 0.3
    return _prism(half[[0, 0, 2]] if is_round else np.roll(half, rng.choice(2)), is_round, rng)


def _smooth_union(distances: Sequence[Floats], width: float) -> Floats:
    """The polynomial smooth minimum of distances: a union with a fillet of about `width` in every crease."""
    union = distances[0]
    for distance in distances[1:]:
        union = np.minimum(union, distance) - np.square(np.maximum(width - np.abs(union - distance), 0)) / (4 * width)
    return union


def _raise_to_root(field: DistanceField, half: Floats, sunk: float) -> _SdfSolid:
    """A solid about the origin with the half sides `half`, raised until the fraction `sunk` of it is below z = 0."""
    centre = _AXES[2] * half[2] * (1 - 2 * sunk)
    core = centre + np.linspace(-0.6, 0.6, 5)[:, None] * _AXES[2] * half[2]
    radius = float(max(half[0], half[1], half[2] / 2))
    return _SdfSolid(lambda points: field(points - centre), core, float(np.sort(half)[1:].prod() ** 0.5), radius)


def _superellipsoid_sdf(half: Floats, taper: float, bend: float, power: float) -> DistanceField:
    def field(points: Floats) -> Floats:
        height = (points[:, 2] / half[2]).clip(-1, 1)
        scaled = (points - bend * np.outer(height**2, _AXES[1])) / half
        scaled[:, :2] /= 1 + taper * height[:, None]
        level = (np.abs(scaled) ** power).sum(axis=1) ** (1 / power)
        return (level - 1) * (norm(scaled) + 1e-6) / (norm(scaled / half) + 1e-6)

    return field


def _capsule_chain(path: Floats, radii: Floats, flatness: float) -> _SdfSolid:
    """Tapered capsules along (n, 3) points, `flatness` times as wide in y as in x."""
    squeeze = np.array([1, 1 / flatness, 1])

    def field(points: Floats) -> Floats:
        distances = []
        for (start, first), (end, last) in pairwise(zip(path * squeeze, radii, strict=True)):
            offsets = points * squeeze - start
            along = (offsets @ (end - start) / dot(end - start, end - start)).clip(0, 1)
            distances.append(norm(offsets - along[:, None] * (end - start)) - first - along * (last - first))
        return np.minimum.reduce(distances)

    return _SdfSolid(field, path, 2 * float(radii.mean()), float(radii.max() * flatness))


def _prism(half: Floats, is_round: bool, rng: Generator) -> _SdfSolid:
    """A box or a cylinder. Its edges may be rounded, and it may taper or be bored: none of that makes another part."""
    bevel = half.min() * rng.choice([0, 0, 0.2, 0.6])
    taper, bore = rng.choice([0, 0, 0, -0.25, 0.2]), half.min() * rng.choice([0, 0, 0, 0, 0.4])

    def field(points: Floats) -> Floats:
        radius = norm(points[:, :2])
        outside = np.abs(points) - half + bevel
        if is_round:
            outside[:, 0], outside[:, 1] = radius - half[0] + bevel, -np.inf
        outside[:, :2] -= taper * half[:2] * (points[:, 2:] / half[2]).clip(-1, 1)
        distances = norm(np.maximum(outside, 0)) + np.minimum(outside.max(axis=1), 0) - bevel
        return np.maximum(distances, bore - radius) if bore > 0.12 else distances

    return _raise_to_root(field, half, min(0.3, 0.05 / half[2]))
