"""The regions that NGSP labels, and a mesh's own: its connected pieces within each group and node."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.geometry.grouping import row_ids
from partwise.geometry.mesh import face_group_ids, merge_duplicate_components, mesh_components, weld_vertices
from partwise.geometry.normalisation import normalise_mesh_bounds
from partwise.geometry.points import downsample_inliers, usable_point_indices
from partwise.geometry.ragged import sizes_to_starts
from partwise.geometry.sampling import extreme_points, sample_low_discrepancy
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import norm, unit
from partwise.grammar import Grammar
from partwise.parts import MergeTree
from partwise.segmentation.merging import default_part_count, fine_part_count
from partwise.segmentation.model import bundled_splitter
from partwise.segmentation.patches import sample_patches
from partwise.segmentation.surface import SurfaceGraph
from partwise.shape import Bools, Floats, Ints, Shape, remap_indices

REGION_POINTS = 128
MAX_REGIONS = 160
"""The networks look at every pair of regions, so the smallest of any further pieces are gathered into clumps."""
_MIN_COMPONENT_FRACTION = 1e-7
"""A piece with less than this share of the area has no shape to speak of, and joins the region nearest to it."""


@dataclass(frozen=True, eq=False)
class Regions:
    """What naming keeps of a shape's R regions.

    Attributes:
        points: (R, POINTS, 3) spread evenly over each region.
        normals: (R, POINTS, 3) unit length, of either sign.
        extremes: (R, 26, 3) outermost vertices.
        areas: (R,) with doubled faces counted once.
    """

    points: Floats
    normals: Floats
    extremes: Floats
    areas: Floats

    def __len__(self) -> int:
        return len(self.areas)

    def __getitem__(self, chosen: Ints | Bools) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    def merge(self, number: Ints) -> Self:
        """`number` is (R,), from 0: the larger region that each becomes a part of."""
        # Every prefix of a region's points is even, so each gives its first few, in proportion to its area.
        turn = (np.arange(REGION_POINTS) + 0.5) / self.areas[:, None]
        order = np.lexsort([turn.ravel(), np.repeat(number, REGION_POINTS)])
        chosen = order[REGION_POINTS * sizes_to_starts(np.bincount(number))[:-1, None] + np.arange(REGION_POINTS)]
        return type(self)(
            self.points.reshape(-1, 3)[chosen],
            self.normals.reshape(-1, 3)[chosen],
            np.stack([extreme_points(self.extremes[number == own].reshape(-1, 3)) for own in range(len(chosen))]),
            np.bincount(number, self.areas).astype(np.float32),
        )

    def rotate(self, rotation: Floats) -> Self:
        """By a (3, 3) matrix that acts on column vectors."""
        turn = rotation.T.astype(np.float32)
        return type(self)(self.points @ turn, self.normals @ turn, self.extremes @ turn, self.areas)

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lowest and the highest corner of the box around all regions, each (3,)."""
        return self.extremes.min(axis=(0, 1)), self.extremes.max(axis=(0, 1))


def component_regions(shape: Shape) -> tuple[Regions, Ints]:
    """The regions, largest first, centred and scaled to a radius of 1; and (F,) the region of each face.

    Neither depends on the order of the file's faces, vertices or groups.
    """
    corners, face = triangulate(shape)
    used, triangles = np.unique(shape.corners[corners], return_inverse=True)
    triangles = triangles.reshape(-1, 3)
    vertices = normalise_mesh_bounds(shape.vertices[used], triangles)
    position = weld_vertices(vertices)
    group = face_group_ids(shape, shape.groups, shape.nodes)[face]
    piece = mesh_components(triangles, position, group)

    # One copy of each triangle, in an order that depends on geometry alone.
    triangles = np.take_along_axis(triangles, position[triangles].argsort(axis=1), axis=1)
    place = row_ids(position[triangles])
    piece = merge_duplicate_components(piece, place)
    single = np.unique(place * (piece.max() + 1) + piece, return_index=True)[1]
    surface = vertices[triangles[single]]
    vectors = area_vectors(surface)
    areas = np.linalg.norm(vectors, axis=1)

    region_of_piece = _group_components(piece[single], group[single], surface.mean(axis=1), areas)
    region = region_of_piece[piece[single]]
    # Dust belongs to its region, but must not stretch the region's box.
    solid = np.flatnonzero(np.bincount(piece[single], areas)[piece[single]] > _MIN_COMPONENT_FRACTION * areas.sum())
    order = solid[np.argsort(region[solid], kind="stable")]
    starts = np.searchsorted(region[order], np.arange(region.max() + 2))
    points, chosen = sample_low_discrepancy(surface[order], areas[order], starts, REGION_POINTS)
    normals = vectors[order[chosen]] / np.maximum(areas[order[chosen]], 1e-30)[..., None]
    extremes = np.stack([extreme_points(own.reshape(-1, 3)) for own in np.split(surface[order], starts[1:-1])])

    region_of_face = np.empty(shape.face_count, np.int64)
    region_of_face[face] = region_of_piece[piece]
    arrays = points, normals, extremes, np.bincount(region, areas)
    return Regions(*(array.astype(np.float32) for array in arrays)), region_of_face


def _group_components(piece: Ints, group: Ints, centres: Floats, areas: Floats) -> Ints:
    """From each triangle's piece, group, centre and area, the region of each piece."""
    piece_area = np.bincount(piece, areas)
    piece_centre = np.column_stack([np.bincount(piece, axis) / np.bincount(piece) for axis in centres.T])
    piece_group = np.empty(len(piece_area), np.int64)
    piece_group[piece] = group

    dust = piece_area <= _MIN_COMPONENT_FRACTION * piece_area.sum()
    ranked = np.lexsort([*np.round(piece_centre, 5).T, -np.round(piece_area / piece_area.sum(), 6)])
    ranked = ranked[~dust[ranked]]
    region = np.empty(len(piece_area), np.int64)
    region[ranked] = np.arange(len(ranked))
    if len(ranked) > MAX_REGIONS:
        kept = MAX_REGIONS // 2
        small = ranked[kept:]
        region[small] = kept + _grid_clusters(piece_centre[small], piece_group[small], MAX_REGIONS - kept)
    if dust.any():
        solid = ~dust[piece]
        region[dust] = region[piece[solid]][KDTree(centres[solid]).query(piece_centre[dust])[1]]
    return region


def _grid_clusters(centres: Floats, group: Ints, most: int) -> Ints:
    """Gather pieces by the cells of the finest grid that gives at most `most` clumps. Groups stay apart if they can."""
    apart = [group] if len(np.unique(group)) <= most // 2 else []
    cell = 0.02
    while (clump := row_ids(np.column_stack([((centres + 1) // cell).astype(np.int64), *apart]))).max() >= most:
        cell *= 1.25
    return clump


@dataclass(frozen=True, eq=False)
class LabelledRegions:
    """`terminals` is (R,), with -1 for a region that is only context. `parts` is (R,), equal within one instance."""

    regions: Regions
    terminals: Ints
    parts: Ints

    def __getitem__(self, chosen: Ints | Bools) -> Self:
        return type(self)(self.regions[chosen], self.terminals[chosen], self.parts[chosen])

    def with_regions(self, regions: Regions) -> Self:
        return type(self)(regions, self.terminals, self.parts)

    def under(self, grammar: Grammar) -> Bools:
        """(labels, R): whether the region lies at or below the label."""
        return grammar.covers[:, self.terminals] & (self.terminals >= 0)


# MERGED: Where regions come from: the file's own pieces if they are fine enough, and otherwise several levels of a split.

_MAX_COARSE_GROUPS = 4
"""So few groups are more often materials, or a frame and its cushions, than a modeller's parts."""
_MAX_TREE_REGIONS = 96
"""The most regions that are taken from a merge tree."""


class Oversegmentation(NamedTuple):
    """A shape's R regions, and coarser ways to see it.

    Attributes:
        region_of: (elements,) for each face or point, or -1 for a point with no position.
        levels: (L, R) the larger region that holds each, from the parts that `split` picks down to the regions
            themselves. The file's own pieces have only that last level.
    """

    regions: Regions
    region_of: Ints
    levels: Ints


def oversegment_shape(shape: Shape) -> Oversegmentation:
    return oversegment_by_components(shape) if has_modelled_parts(shape) else oversegment_by_split(shape)


def has_modelled_parts(shape: Shape) -> bool:
    """Whether it has more than a few groups and nodes, and they say more than its materials do."""
    if shape.is_cloud:
        return False
    groups, materials = (
        face_group_ids(shape, *own).max() + 1 for own in ((shape.groups, shape.nodes), [shape.materials])
    )
    return bool(groups > max(_MAX_COARSE_GROUPS, materials))


def oversegment_by_components(shape: Shape) -> Oversegmentation:
    regions, region_of = component_regions(shape)
    return Oversegmentation(regions, region_of, np.arange(len(regions))[None])


def oversegment_by_split(shape: Shape) -> Oversegmentation:
    return oversegment_by_tree(*bundled_splitter().merge_tree(shape))


def oversegment_by_tree(surface: SurfaceGraph, tree: MergeTree) -> Oversegmentation:
    """Cut too finely on purpose: a name can join two regions, but cannot part one."""
    natural, most = default_part_count(tree), min(tree.leaf_count, _MAX_TREE_REGIONS)
    levels = np.array(
        [tree.cut(min(count, most)) for count in (natural, 3 * natural // 2 + 3, fine_part_count(natural))]
    )

    an_element = np.unique(tree.leaf_of, return_index=True)[1]
    levels = _separate_by(levels, surface.group[an_element])
    levels[-1:] = _separate_by(levels[-1:], surface.piece[an_element])
    region = levels[-1][tree.leaf_of]
    a_leaf = np.unique(levels[-1], return_index=True)[1]
    return Oversegmentation(
        _regions_from_surface(surface, region), remap_indices(region, surface.element_of), levels[:, a_leaf]
    )


def _separate_by(levels: Ints, holder: Ints) -> Ints:
    """(L, leaves) with no region in two of the (leaves,) groups or pieces, unless that makes too many regions."""
    apart = np.array([row_ids(np.column_stack([level, holder])) for level in levels])
    return apart if apart.max() < MAX_REGIONS else levels


def _regions_from_surface(surface: SurfaceGraph, region: Ints) -> Regions:
    """In the file's own orientation, and placed as `component_regions` places them. `region` is (E,)."""
    points, normals, _ = sample_patches(surface, region, REGION_POINTS)
    order = np.argsort(region, kind="stable")
    corners = np.split(surface.corners[order], np.flatnonzero(np.diff(region[order])) + 1)
    extremes = np.stack([extreme_points(own.reshape(-1, 3) @ surface.frame) for own in corners])
    low, high = extremes.min(axis=(0, 1)), extremes.max(axis=(0, 1))
    centre, radius = (low + high) / 2, norm(high - low) / 2
    arrays = (
        (points @ surface.frame - centre).reshape(-1, REGION_POINTS, 3) / radius,
        unit(normals @ surface.frame + np.float32(1e-6)).reshape(-1, REGION_POINTS, 3),
        (extremes - centre) / radius,
        np.bincount(region, surface.areas) / radius**2,
    )
    return Regions(*(array.astype(np.float32) for array in arrays))


# MERGED: Dense points of each region, for networks that look at points and not at measurements.

DENSE_POINTS = 4096


class DenseRegions(NamedTuple):
    """`points` is (R, KEPT, 3), with the whole shape in the unit ball. `shares` is (R,), of its area."""

    points: Floats
    shares: Floats

    @classmethod
    def of(cls, shape: Shape, cutting: Oversegmentation) -> Self:
        # A region may own no face, such as half of a quad. It keeps the few points that the cutting has.
        points = np.tile(cutting.regions.points.astype(np.float64), (1, DENSE_POINTS // REGION_POINTS, 1))
        sampled, own = (_sample_cloud_regions if shape.is_cloud else _sample_mesh_regions)(shape, cutting.region_of)
        points[sampled] = own
        shares = cutting.regions.areas / cutting.regions.areas.sum(dtype=np.float64)
        return cls(normalise_clouds(points.reshape(1, -1, 3))[0].reshape(points.shape), shares)

    def draw(self, count: int, rng: Generator, among: Bools | bool = True) -> tuple[Floats, Ints]:
        """(count, 3) points by area from `among` the (R,) regions, and (count,) the region of each."""
        chances = self.shares * among
        region = rng.choice(len(chances), count, p=chances / chances.sum())
        return self.points[region, rng.integers(DENSE_POINTS, size=count)], region


def box_centres(clouds: Floats) -> Floats:
    """(..., N, 3) to (..., 1, 3)."""
    return (clouds.min(axis=-2, keepdims=True) + clouds.max(axis=-2, keepdims=True)) / 2


def normalise_clouds(clouds: Floats) -> tuple[Floats, Floats]:
    """(B, N, 3) clouds, each centred and scaled to a radius of 1; and (B, 4) the centre and the radius that it had."""
    centres = box_centres(clouds)
    radii = norm(clouds - centres).max(axis=1)[:, None, None] + 1e-30
    return ((clouds - centres) / radii).astype(np.float32), np.concatenate([centres, radii], axis=2)[:, 0]


def _sample_mesh_regions(mesh: Shape, region_of: Ints) -> tuple[Ints, Floats]:
    """The S regions that have any area, and their (S, KEPT, 3) points, placed as a cutting's are."""
    corners, face = triangulate(mesh)
    triangles = normalise_mesh_bounds(mesh.vertices, mesh.corners[corners])[mesh.corners[corners]]
    areas = norm(area_vectors(triangles))
    solid = np.flatnonzero(areas)
    solid = solid[np.argsort(region_of[face[solid]], kind="stable")]
    regions, counts = np.unique(region_of[face[solid]], return_counts=True)
    return regions, sample_low_discrepancy(triangles[solid], areas[solid], sizes_to_starts(counts), DENSE_POINTS)[0]


def _sample_cloud_regions(cloud: Shape, region_of: Ints) -> tuple[Ints, Floats]:
    """Likewise, from the points that are not outliers."""
    rng = np.random.default_rng(0)
    kept = downsample_inliers(cloud.vertices, usable_point_indices(cloud)[0], rng)
    points, regions = cloud.vertices[kept] - box_centres(cloud.vertices[kept]), np.unique(region_of[kept])
    points /= norm(points.max(axis=0))
    return regions, np.stack([rng.choice(points[region_of[kept] == region], DENSE_POINTS) for region in regions])
