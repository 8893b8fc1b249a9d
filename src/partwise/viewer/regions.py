"""The regions that a user labels: an oversegmentation into cells, sets of those cells, and symmetry between them."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from partwise.geometry.grouping import first_indices, row_ids, sum_by
from partwise.geometry.triangles import triangle_areas, triangulate
from partwise.geometry.vectors import norm, packed_eigenvalues, packed_outer
from partwise.grammar import label_basename
from partwise.labelling.regions import has_modelled_parts, oversegment_by_components, oversegment_by_tree
from partwise.parts import MergeTree, Part
from partwise.segmentation.model import bundled_splitter
from partwise.shape import Bools, Floats, Ints, Shape, remap_indices

ERASED = Part("unlabelled")  # A region that is to have no label, whatever is suggested.
MIN_AREA_FRACTION = 1e-15  # Added to each element's, so that no cell or region has none.
_MAX_PIECE_FRACTION, _MAX_PIECES = 0.85, 4  # A cut goes on until one is met, as the first may only take off a sliver.
_REPEAT_TOLERANCE, _MIRROR_TOLERANCE = 0.04, 0.2  # Of log sizes. A mirror twin's position is evidence too.
_MAX_MIRROR_OFFSET = 0.3  # from the mirror image, in radii of the region


@dataclass(frozen=True, eq=False)
class Cells:
    """C cells: `split`'s finest patches, divided wherever the initial regions or the saved parts have a boundary."""

    cell_of: Ints  # (elements,), or -1 for a point with no position
    initial_region: Ints  # (C,) the modeller's pieces, or else the parts that `split` picks
    saved_part: Ints  # (C,) in the parts file that was there
    leaf_position: Ints  # (C,) of its patch, in the leaf order of the merge tree's dendrogram
    merge_after: Ints  # for each position, the merge that joins it to the next
    moments: Floats  # (C, 10) the integrals of 1, position and its `packed_outer`, in the shape's frame and of area 1

    @classmethod
    def from_shape(cls, shape: Shape, part_of: Ints | None) -> Self:
        surface, tree = bundled_splitter().merge_tree(shape)
        initial = oversegment_by_components(shape) if has_modelled_parts(shape) else oversegment_by_tree(surface, tree)
        valid = np.flatnonzero(surface.element_of >= 0)
        region, leaf = initial.levels[0][initial.region_of[valid]], tree.leaf_of[surface.element_of[valid]]
        rows = np.column_stack([region, np.zeros_like(valid) if part_of is None else part_of[valid], leaf])
        cell_of = np.full(shape.element_count, -1)
        cell_of[valid] = row_ids(rows)
        region, saved_part, leaf = rows[first_indices(cell_of[valid])].T
        position, merge_after = _dendrogram_order(tree)
        return cls(cell_of, region, saved_part, position[leaf], merge_after, _moments(shape, surface.frame, cell_of))

    def __len__(self) -> int:
        return len(self.leaf_position)

    @property
    def areas(self) -> Floats:
        return self.moments[:, 0]

    def to_elements(self, of_cell: Ints) -> Ints:
        """(C,) to (elements,), with -1 for a point with no position."""
        return remap_indices(of_cell, self.cell_of)

    def split_region(self, region: Bools) -> Ints:
        """A piece for each cell of a (C,) region, by undoing its last merges. All are 0 if it cannot be cut."""
        for coarse in self.initial_region, self.saved_part:
            if np.ptp(coarse[region]):
                return np.unique(coarse[region], return_inverse=True)[1]
        positions, index = np.unique(self.leaf_position[region], return_inverse=True)
        if len(positions) == 1:
            return index
        merges = np.maximum.reduceat(self.merge_after[: positions[-1]], positions[:-1])
        piece, areas = np.zeros(len(positions), np.int64), np.bincount(index, self.areas[region])
        for cut in np.argsort(-merges)[: _MAX_PIECES - 1]:
            piece[cut + 1 :] += 1
            if np.bincount(piece, areas).max() < _MAX_PIECE_FRACTION * areas.sum():
                break
        return piece[index]


@dataclass(frozen=True, eq=False)
class RegionEdits:
    """All that a user has decided about one shape. Each edit returns a new value, so that undo is a list of them."""

    region_of: Ints  # (C,)
    parts: tuple[Part, ...]  # for each region, with a label only if the user confirmed it

    @classmethod
    def compact(cls, region_of: Ints, parts: tuple[Part, ...]) -> Self:
        """Without the regions that have no cell."""
        kept, region_of = np.unique(region_of, return_inverse=True)
        return cls(region_of, tuple(parts[region] for region in kept))

    @classmethod
    def blank(cls, region_of: Ints) -> Self:
        return cls.compact(region_of, (Part(),) * (int(region_of.max()) + 1))

    @property
    def labels(self) -> list[str | None]:
        return [part.label for part in self.parts]

    @property
    def unresolved(self) -> list[int]:
        return [region for region, part in enumerate(self.parts) if not is_resolved(part)]

    def relabel(self, labels: dict[int, str | None]) -> Self:
        """Set labels by region. A part keeps a name that a user gave it."""
        parts = list(self.parts)
        for region, label in labels.items():
            if label != parts[region].label:
                parts[region] = Part(_custom_name(parts[region]), label)
        return replace(self, parts=tuple(parts))

    def erase(self, regions: Collection[int]) -> Self:
        return replace(self, parts=tuple(ERASED if i in regions else part for i, part in enumerate(self.parts)))

    def cut(self, region: int, pieces: Ints) -> Self:
        """`pieces` has one for each of the region's cells, from 0. Each keeps the region's label, or stays erased."""
        region_of = self.region_of.copy()
        region_of[region_of == region] = np.where(pieces, len(self.parts) + pieces - 1, region)
        piece = ERASED if self.parts[region] == ERASED else Part(label=self.parts[region].label)
        return self.compact(region_of, (*self.parts, *[piece] * pieces.max()))

    def join(self, first: int, second: int) -> Self:
        """The union has the first's label, or else the second's. With neither, it is erased if either was."""
        kept, absorbed = sorted((first, second), key=lambda i: (not self.parts[i].label, self.parts[i] != ERASED))
        return self.compact(np.where(self.region_of == absorbed, kept, self.region_of), self.parts)

    def paint(self, cells: Bools, start: int, label: str | None) -> Self:
        """The cells join the region where the stroke started if that has the label, and else become a new one."""
        region = start if self.parts[start].label == label else len(self.parts)
        changes = np.array([part.label != label for part in self.parts])[self.region_of]
        return self.compact(np.where(cells & changes, region, self.region_of), (*self.parts, Part(label=label)))


def is_resolved(part: Part) -> bool:
    return bool(part.label) or part == ERASED


def symmetric_regions(moments: Floats, region_of: Ints, region: int) -> Bools:
    """(R,) a region, its repeats and its mirror twins, by area and principal variances from `Cells.moments`."""
    totals = sum_by(region_of, moments, region_of.max() + 1)
    areas, centres = totals[:, 0], totals[:, 1:4] / totals[:, :1]
    covariances = totals[:, 4:] / totals[:, :1] - packed_outer(centres)
    radius = np.sqrt(max(covariances[region, :3].sum(), 1e-30))
    # A thin side is compared with the whole, or rounding would make two sheets differ.
    sizes = np.column_stack([np.log(np.sqrt(packed_eigenvalues(covariances)) + 0.1 * radius), np.log(areas) / 2])

    centroid = totals[:, 1:4].sum(axis=0) / areas.sum()
    images = (centres[region] - centroid) * (1 - 2 * np.eye(3)) + centroid
    images = images[norm(images - centres[region]) > 2 * _MAX_MIRROR_OFFSET * radius]
    is_mirrored = (norm(centres[:, None] - images) < _MAX_MIRROR_OFFSET * radius).any(axis=1)
    return np.abs(sizes - sizes[region]).max(axis=1) < np.where(is_mirrored, _MIRROR_TOLERANCE, _REPEAT_TOLERANCE)


def _dendrogram_order(tree: MergeTree) -> tuple[Ints, Ints]:
    """The (L,) position of each leaf in an order in which every node is one run, and `Cells.merge_after`."""
    runs, merge_after = {leaf: [leaf] for leaf in range(tree.leaf_count)}, np.zeros(tree.leaf_count, np.int64)
    for merge, (left, right) in enumerate(tree.merges.tolist()):
        merge_after[runs[left][-1]] = merge
        runs[tree.leaf_count + merge] = runs.pop(left) + runs.pop(right)
    (order,) = runs.values()
    return np.argsort(order), merge_after[order]


def _moments(shape: Shape, frame: Floats, cell_of: Ints) -> Floats:
    """`Cells.moments`. They are exact for triangles, so that two parts match however they were triangulated."""
    if shape.is_cloud:
        element: Ints = np.flatnonzero(cell_of >= 0)
        corners = shape.vertices[element, None]
    else:
        triangles, element = triangulate(shape)
        corners = shape.vertices[shape.corners[triangles]]
    corners, count = (corners - np.median(corners[:, 0], axis=0)) @ frame.T, corners.shape[1]
    areas = np.ones(len(corners)) if shape.is_cloud else triangle_areas(corners)
    second = (packed_outer(corners).sum(axis=1) + packed_outer(corners.sum(axis=1))) / (count * (count + 1))
    means = np.column_stack([np.ones(len(corners)), corners.mean(axis=1), second])
    return sum_by(cell_of[element], means * (areas / areas.sum() + MIN_AREA_FRACTION)[:, None], cell_of.max() + 1)


def _custom_name(part: Part) -> str | None:
    """Its name, unless that only repeats its label, as `leg_2` does."""
    repeats = part.label and re.fullmatch(rf"{re.escape(label_basename(part.label))}([_. ]\d+)?", part.name or "", re.I)
    return None if repeats or part == ERASED else part.name
