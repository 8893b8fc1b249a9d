"""A shape as a few hundred cells, of which every region that a person labels is made."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from partwise.geometry.grouping import row_ids, sum_by
from partwise.geometry.triangles import triangle_areas, triangulate
from partwise.geometry.vectors import norm, packed_eigenvalues, packed_outer
from partwise.grammar import label_basename
from partwise.labelling.regions import has_modelled_parts, oversegment_by_components, oversegment_by_tree
from partwise.parts import MergeTree, Part
from partwise.segmentation.model import bundled_splitter
from partwise.shape import Bools, Floats, Ints, Shape, remap_indices

_MAX_PIECE_FRACTION, _MAX_PIECES = 0.85, 4
"""A cut goes on until no piece has this much of the region, since the first may only take off a chip."""


@dataclass(frozen=True, eq=False)
class Cells:
    """C cells: `split`'s finest patches, parted wherever the first regions or the given parts have a border.

    Attributes:
        cell_of: (elements,) or -1 for a point with no position.
        initial_region: (C,) the file's own pieces, or else the parts that `split` picks.
        given_part: (C,) of the parts file that was there.
        leaf_position: (C,) the place of its patch in a row in which every node of the merge tree is one run.
        seams: for each place, the merge that joins it to the next.
        moments: (C, 10) the integrals of 1, position and its `packed_outer` over a surface of area 1, in its main frame.
    """

    cell_of: Ints
    initial_region: Ints
    given_part: Ints
    leaf_position: Ints
    seams: Ints
    moments: Floats

    @classmethod
    def of(cls, shape: Shape, part_of: Ints | None) -> Self:
        surface, tree = bundled_splitter().merge_tree(shape)
        cutting = oversegment_by_components(shape) if has_modelled_parts(shape) else oversegment_by_tree(surface, tree)
        placed = np.flatnonzero(surface.element_of >= 0)
        given = np.zeros_like(placed) if part_of is None else part_of[placed]
        rows = np.column_stack(
            [cutting.levels[0][cutting.region_of[placed]], given, tree.leaf_of[surface.element_of[placed]]]
        )
        cell_of = np.full(shape.element_count, -1)
        cell_of[placed] = row_ids(rows)
        first_region, given_part, leaf = rows[np.unique(cell_of[placed], return_index=True)[1]].T
        place, seams = _dendrogram_order(tree)
        return cls(cell_of, first_region, given_part, place[leaf], seams, _cell_moments(shape, surface.frame, cell_of))

    def __len__(self) -> int:
        return len(self.leaf_position)

    @property
    def areas(self) -> Floats:
        return self.moments[:, 0]

    def to_elements(self, of_cell: Ints) -> Ints:
        """(C,) to (elements,), with -1 for a point with no position."""
        return remap_indices(of_cell, self.cell_of)

    def split_region(self, region: Bools) -> Ints:
        """For each cell of a (C,) region, the piece of it that a cut makes. All are 0 if it cannot be cut."""
        for holder in self.initial_region, self.given_part:
            if np.ptp(holder[region]):
                return np.unique(holder[region], return_inverse=True)[1]
        places, place = np.unique(self.leaf_position[region], return_inverse=True)
        gaps = np.maximum.reduceat(self.seams[: places[-1]], places[:-1]) if len(places) > 1 else places[:0]
        piece, areas = np.zeros(len(places), np.int64), np.bincount(place, self.areas[region])
        for gap in np.argsort(-gaps)[: _MAX_PIECES - 1]:
            piece[gap + 1 :] += 1
            if np.bincount(piece, areas).max() < _MAX_PIECE_FRACTION * areas.sum():
                break
        return piece[place]


def _dendrogram_order(tree: MergeTree) -> tuple[Ints, Ints]:
    """The (L,) place of each leaf, and the `seams`."""
    runs, seam_after = {leaf: [leaf] for leaf in range(tree.leaf_count)}, np.zeros(tree.leaf_count, np.int64)
    for merge, (left, right) in enumerate(tree.merges.tolist()):
        seam_after[runs[left][-1]] = merge
        runs[tree.leaf_count + merge] = runs.pop(left) + runs.pop(right)
    (row,) = runs.values()
    return np.argsort(row), seam_after[row]


def _cell_moments(shape: Shape, frame: Floats, cell_of: Ints) -> Floats:
    """Exact for triangles, so that two parts are alike however they were triangulated."""
    if shape.is_cloud:
        element: Ints = np.flatnonzero(cell_of >= 0)
        corners = shape.vertices[element, None]
    else:
        triangles, element = triangulate(shape)
        corners = shape.vertices[shape.corners[triangles]]
    corners = (corners - np.median(corners[:, 0], axis=0)) @ frame.T
    areas = np.ones(len(corners)) if shape.is_cloud else triangle_areas(corners)
    count = corners.shape[1]
    second = (packed_outer(corners).sum(axis=1) + packed_outer(corners.sum(axis=1))) / (count * (count + 1))
    powers = np.column_stack([np.ones(len(corners)), corners.mean(axis=1), second])
    # No cell is left with no area, so that every region has a centre.
    return sum_by(cell_of[element], powers * (areas / areas.sum() + 1e-15)[:, None], cell_of.max() + 1)


# MERGED: All that a person has decided about one shape. Each edit gives a new value, so undo is a list of them.

DECLINED = Part("unlabelled")
"""A region that is to have no label, whatever is suggested."""


def is_resolved(part: Part) -> bool:
    return bool(part.label) or part == DECLINED


def _custom_name(part: Part) -> str | None:
    """Its name, unless that only repeats its label, as `leg_2` does."""
    repeats = part.label and re.fullmatch(rf"{re.escape(label_basename(part.label))}([_. ]\d+)?", part.name or "", re.I)
    return None if repeats or part == DECLINED else part.name


@dataclass(frozen=True, eq=False)
class RegionLabels:
    """`region_of` has a region for each cell. A region's part has a label only if the person confirmed it."""

    region_of: Ints
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, region_of: Ints, parts: tuple[Part, ...]) -> Self:
        """Without the regions that have no cell."""
        kept, region_of = np.unique(region_of, return_inverse=True)
        return cls(region_of, tuple(parts[region] for region in kept))

    @classmethod
    def blank(cls, region_of: Ints) -> Self:
        return cls.of(region_of, (Part(),) * (int(region_of.max()) + 1))

    @property
    def labels(self) -> list[str | None]:
        return [part.label for part in self.parts]

    @property
    def unresolved_regions(self) -> list[int]:
        return [region for region, part in enumerate(self.parts) if not is_resolved(part)]

    def labelled(self, labels: dict[int, str | None]) -> Self:
        """By region. A part keeps a name that a person gave it."""
        parts = list(self.parts)
        for region, label in labels.items():
            if label != parts[region].label:
                parts[region] = Part(_custom_name(parts[region]), label)
        return replace(self, parts=tuple(parts))

    def declined(self, regions: Collection[int]) -> Self:
        return replace(self, parts=tuple(DECLINED if i in regions else part for i, part in enumerate(self.parts)))

    def cut(self, region: int, pieces: Ints) -> Self:
        """`pieces` has one for each of the region's cells, from 0. Each keeps the region's label, or stays declined."""
        region_of = self.region_of.copy()
        region_of[region_of == region] = np.where(pieces, len(self.parts) + pieces - 1, region)
        piece = DECLINED if self.parts[region] == DECLINED else Part(label=self.parts[region].label)
        return self.of(region_of, (*self.parts, *[piece] * pieces.max()))

    def joined(self, first: int, second: int) -> Self:
        """With the first's label, or else the second's. With neither, it is declined if either was."""
        kept, lost = sorted((first, second), key=lambda i: (not self.parts[i].label, self.parts[i] != DECLINED))
        return self.of(np.where(self.region_of == lost, kept, self.region_of), self.parts)

    def painted(self, cells: Bools, start: int, label: str | None) -> Self:
        """The cells join the region where the stroke started if that has the label, and else become a new one."""
        region = start if self.parts[start].label == label else len(self.parts)
        is_new = np.array([own != label for own in self.labels])[self.region_of]
        return self.of(np.where(cells & is_new, region, self.region_of), (*self.parts, Part(label=label)))

    def is_same(self, other: Self) -> bool:
        return self.parts == other.parts and np.array_equal(self.region_of, other.region_of)


# MERGED: Which regions are mirror twins or repeats of one another.

_REPEAT_TOLERANCE, _MIRROR_TOLERANCE = 0.04, 0.2
"""By how much sizes may differ. A twin may be cut less exactly, since its place speaks for it too."""
_MAX_MIRROR_OFFSET = 0.3
"""How far a twin may be from the mirror image, in units of the region's radius."""


def symmetric_regions(moments: Floats, region_of: Ints, region: int) -> Bools:
    """(R,) from the (C, 10) `Cells.moments` and each cell's region. The region is like itself."""
    totals = sum_by(region_of, moments, region_of.max() + 1)
    areas, centres = totals[:, 0], totals[:, 1:4] / totals[:, :1]
    spreads = totals[:, 4:] / totals[:, :1] - packed_outer(centres)
    radius = np.sqrt(max(spreads[region, :3].sum(), 1e-30))

    # A thin side counts against the whole, or rounding would tell two sheets apart.
    sizes = np.column_stack([np.log(np.sqrt(packed_eigenvalues(spreads)) + 0.1 * radius), np.log(areas) / 2])
    misfit = np.abs(sizes - sizes[region]).max(axis=1)

    middle = totals[:, 1:4].sum(axis=0) / areas.sum()
    images = (centres[region] - middle) * (1 - 2 * np.eye(3)) + middle
    apart = norm(images - centres[region]) > 2 * _MAX_MIRROR_OFFSET * radius
    is_mirrored = (norm(centres[:, None] - images[apart]) < _MAX_MIRROR_OFFSET * radius).any(axis=1)
    return misfit < np.where(is_mirrored, _MIRROR_TOLERANCE, _REPEAT_TOLERANCE)
