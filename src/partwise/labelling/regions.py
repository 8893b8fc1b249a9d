"""Oversegmentation into the regions that NGSP labels: a mesh's connected components, or three cuts of a merge tree."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.grouping import first_indices, row_ids, sizes_to_starts, sum_by
from partwise.geometry.mesh import face_group_ids, merge_duplicate_components, mesh_components, weld_vertices
from partwise.geometry.normalisation import normalise_mesh_bounds
from partwise.geometry.sampling import extreme_points, sample_low_discrepancy
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import norm, unit
from partwise.parts import MergeTree
from partwise.segmentation.merging import MergePriors, default_part_count, finer_cuts
from partwise.segmentation.model import bundled_splitter
from partwise.segmentation.patches import sample_patches
from partwise.segmentation.surface import SurfaceGraph
from partwise.shape import Bools, Floats, Ints, Shape, remap_indices

REGION_POINTS = 128
MAX_REGIONS = 160
"""The networks' cost is quadratic in the regions, so beyond this the smallest components are clustered."""
_EXTRA_REGIONS, _MAX_TREE_REGIONS = 20, 96
_REGION_PRIORS = MergePriors(size_exponent=0.5, smooth_log_odds=-1.0)
"""Large clusters stay apart longer than in `split`, even where they meet flush, as a chair's leg meets its back."""
_MAX_COARSE_GROUPS = 4
"""So few groups are more often materials, or a frame and its cushions, than a modeller's parts."""
_MIN_COMPONENT_FRACTION = 1e-7
"""A component with less of the area than this is degenerate, and joins the nearest region."""
_MIN_CELL_SIZE, _CELL_GROWTH = 0.02, 1.25


@dataclass(frozen=True, eq=False)
class Regions:
    """All that labelling keeps of a shape's geometry, in float32.

    Attributes:
        points: (R, REGION_POINTS, 3) a low-discrepancy sample of each region, so that every prefix is even too.
        normals: (R, REGION_POINTS, 3) of unit length and either sign.
        extremes: (R, 26, 3) extreme vertices, which span the exact bounding box.
        areas: (R,) with duplicate faces counted once.
    """

    points: Floats
    normals: Floats
    extremes: Floats
    areas: Floats

    @classmethod
    def from_arrays(cls, *arrays: np.ndarray) -> Self:
        return cls(*(array.astype(np.float32) for array in arrays))

    def __len__(self) -> int:
        return len(self.areas)

    def __getitem__(self, chosen: Ints | Bools) -> Self:
        return type(self)(*(array[chosen] for array in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def merge(self, target: Ints) -> Self:
        """Unite the regions that have one (R,) `target`. Each gives a prefix of its points, in proportion to area."""
        priority = (np.arange(REGION_POINTS) + 0.5) / self.areas[:, None]
        order = np.lexsort([priority.ravel(), np.repeat(target, REGION_POINTS)])
        chosen = order[REGION_POINTS * sizes_to_starts(np.bincount(target))[:-1, None] + np.arange(REGION_POINTS)]
        points, normals = self.points.reshape(-1, 3)[chosen], self.normals.reshape(-1, 3)[chosen]
        extremes = [extreme_points(self.extremes[target == index].reshape(-1, 3)) for index in range(len(chosen))]
        return self.from_arrays(points, normals, np.stack(extremes), np.bincount(target, self.areas))

    def rotate(self, rotation: Floats) -> Self:
        """By a (3, 3) matrix that acts on column vectors."""
        matrix = rotation.T.astype(np.float32)
        return type(self)(self.points @ matrix, self.normals @ matrix, self.extremes @ matrix, self.areas)

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The low and the high corner of the bounding box of all regions, each (3,)."""
        return self.extremes.min(axis=(0, 1)), self.extremes.max(axis=(0, 1))


class Oversegmentation(NamedTuple):
    """A shape's regions, and coarser partitions of them.

    Attributes:
        region_of: (elements,) for each face or point, or -1 for a point with no position.
        levels: (L, R) the larger region that holds each, from the parts that `split` picks down to the regions
            themselves. Connected components have only that last level.
    """

    regions: Regions
    region_of: Ints
    levels: Ints


def oversegment_shape(shape: Shape) -> Oversegmentation:
    return oversegment_by_components(shape) if has_modelled_parts(shape) else oversegment_by_split(shape)


def has_modelled_parts(shape: Shape) -> bool:
    """Whether it has more than a few groups and nodes, and more of them than materials."""
    if shape.is_cloud:
        return False
    groups = face_group_ids(shape, shape.groups, shape.nodes).max() + 1
    return bool(groups > max(_MAX_COARSE_GROUPS, face_group_ids(shape, shape.materials).max() + 1))


def oversegment_by_components(shape: Shape) -> Oversegmentation:
    """The connected components within each group and node, largest first, centred and scaled to a radius of 1.

    The result does not depend on the order of the file's faces, vertices or groups.
    """
    corners, face = triangulate(shape)
    used, triangles = np.unique(shape.corners[corners], return_inverse=True)
    triangles = triangles.reshape(-1, 3)
    vertices = normalise_mesh_bounds(shape.vertices[used], triangles)
    welded = weld_vertices(vertices)
    group = face_group_ids(shape, shape.groups, shape.nodes)[face]
    component = mesh_components(triangles, welded, group)

    # One copy of each triangle, in an order that depends on geometry alone.
    triangles = np.take_along_axis(triangles, welded[triangles].argsort(axis=1), axis=1)
    triangle_id = row_ids(welded[triangles])
    component = merge_duplicate_components(component, triangle_id)
    distinct = np.unique(triangle_id * (component.max() + 1) + component, return_index=True)[1]
    surface = vertices[triangles[distinct]]
    vectors = area_vectors(surface)
    areas = np.linalg.norm(vectors, axis=1)

    region_of_component, is_solid = _assign_regions(component[distinct], group[distinct], surface.mean(axis=1), areas)
    region = region_of_component[component[distinct]]
    solid = np.flatnonzero(is_solid)  # A degenerate component must not stretch its region's box.
    order = solid[np.argsort(region[solid], kind="stable")]
    starts = np.searchsorted(region[order], np.arange(region.max() + 2))
    points, chosen = sample_low_discrepancy(surface[order], areas[order], starts, REGION_POINTS)
    normals = vectors[order[chosen]] / np.maximum(areas[order[chosen]], 1e-30)[..., None]
    extremes = np.stack([extreme_points(run.reshape(-1, 3)) for run in np.split(surface[order], starts[1:-1])])
    regions = Regions.from_arrays(points, normals, extremes, np.bincount(region, areas))

    region_of_face = np.empty(shape.face_count, np.int64)
    region_of_face[face] = region_of_component[component]
    return Oversegmentation(regions, region_of_face, np.arange(len(regions))[None])


def oversegment_by_split(shape: Shape) -> Oversegmentation:
    return oversegment_by_tree(*replace(bundled_splitter(), priors=_REGION_PRIORS).merge_tree(shape))


def oversegment_by_tree(surface: SurfaceGraph, tree: MergeTree) -> Oversegmentation:
    """Three cuts of a merge tree. The last is too fine on purpose: a label can join regions, but not divide one."""
    parts = default_part_count(tree)
    counts = np.minimum([parts, parts + _EXTRA_REGIONS, 2 * (parts + _EXTRA_REGIONS)], _MAX_TREE_REGIONS).tolist()
    levels = finer_cuts(tree, tree.cut(counts[0]), sum_by(tree.leaf_of, surface.areas, tree.leaf_count), counts)
    first_element = first_indices(tree.leaf_of)
    levels = _separate_by(levels, surface.group[first_element])
    levels[-1:] = _separate_by(levels[-1:], surface.piece[first_element])
    region = levels[-1][tree.leaf_of]
    region_of = remap_indices(region, surface.element_of)
    return Oversegmentation(_regions_from_surface(surface, region), region_of, levels[:, first_indices(levels[-1])])


def _assign_regions(component: Ints, group: Ints, centres: Floats, areas: Floats) -> tuple[Ints, Bools]:
    """From arrays by triangle: the region of each component, and whether each triangle's component has any area."""
    component_areas = np.bincount(component, areas)
    middles = np.column_stack([np.bincount(component, axis) / np.bincount(component) for axis in centres.T])
    component_group, region = np.empty((2, len(component_areas)), np.int64)
    component_group[component] = group

    is_degenerate = component_areas <= _MIN_COMPONENT_FRACTION * component_areas.sum()
    ranked = np.lexsort([*np.round(middles, 5).T, -np.round(component_areas / component_areas.sum(), 6)])
    ranked = ranked[~is_degenerate[ranked]]
    region[ranked] = np.arange(len(ranked))
    if len(ranked) > MAX_REGIONS:
        kept = MAX_REGIONS // 2
        small = ranked[kept:]
        region[small] = kept + _grid_clusters(middles[small], component_group[small], MAX_REGIONS - kept)
    is_solid = ~is_degenerate[component]
    if is_degenerate.any():
        region[is_degenerate] = region[component[is_solid]][KDTree(centres[is_solid]).query(middles[is_degenerate])[1]]
    return region, is_solid


def _grid_clusters(centres: Floats, group: Ints, max_count: int) -> Ints:
    """Cluster by the finest voxel grid that gives at most `max_count` clusters. Groups stay apart if they are few."""
    apart = [group] if len(np.unique(group)) <= max_count // 2 else []
    cell = _MIN_CELL_SIZE
    while (cluster := row_ids(np.column_stack([((centres + 1) // cell).astype(np.int64), *apart]))).max() >= max_count:
        cell *= _CELL_GROWTH
    return cluster


def _separate_by(levels: Ints, group: Ints) -> Ints:
    """Refine (L, leaves) levels so that no region spans two (leaves,) groups, unless that makes too many regions."""
    refined = np.array([row_ids(np.column_stack([level, group])) for level in levels])
    return refined if refined.max() < MAX_REGIONS else levels


def _regions_from_surface(surface: SurfaceGraph, region: Ints) -> Regions:
    """From each element's region, in the file's orientation, and normalised as `oversegment_by_components` does."""
    points, normals, _ = sample_patches(surface, region, REGION_POINTS)
    order = np.argsort(region, kind="stable")
    corners = np.split(surface.corners[order], np.flatnonzero(np.diff(region[order])) + 1)
    extremes = np.stack([extreme_points(run.reshape(-1, 3) @ surface.frame) for run in corners])
    low, high = extremes.min(axis=(0, 1)), extremes.max(axis=(0, 1))
    centre, radius = (low + high) / 2, norm(high - low) / 2
    points = (points @ surface.frame - centre).reshape(-1, REGION_POINTS, 3) / radius
    normals = unit(normals @ surface.frame + np.float32(1e-6)).reshape(-1, REGION_POINTS, 3)
    areas = np.bincount(region, surface.areas) / radius**2
    return Regions.from_arrays(points, normals, (extremes - centre) / radius, areas)
