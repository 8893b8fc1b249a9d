"""Search a CAD mesh for its curved surfaces. Its vertices lie exactly on them, so each fit is either right or wrong."""

import heapq

import numpy as np

from partwise.fitting.choosing import is_sound, some_of
from partwise.fitting.evidence import FEW, Region, fades_out, is_evidence, lies_on
from partwise.fitting.facets import Facets
from partwise.fitting.guessing import guess_each, guess_plane
from partwise.fitting.refining import CHANGES, refine
from partwise.fitting.surfaces import (
    AXIS,
    CONE,
    CYLINDER,
    FREEDOMS,
    KIND,
    PLANE,
    SPHERE,
    TORUS,
    WIDTH,
    Surface,
    nearest,
    unpack,
)
from partwise.geometry.compiled import compiled, row
from partwise.geometry.pieces import components
from partwise.shape import Bools, Floats, Ints

_SEEDS = 12, 6, 3
"""How many facets a first fit is tried on."""
_LEAPS, _SAMPLE = 4, 200
_HOPELESS = 100
"""After so many failures and no success, a mesh with no flat quads is taken for a scan."""
_PATIENCE = 15
"""After each so many failures within one smooth sheet, a seed rules out one more facet. So free forms cost little."""


class Claims:
    """Regions may overlap. A facet belongs to the largest that has it."""

    def __init__(self, facets: Facets) -> None:
        self.facets, self.owner = facets, np.full(len(facets.areas), -1)
        self.surfaces: list[Surface] = []
        self._strength = np.zeros(len(facets.areas), np.int64)
        self._scratch = np.zeros(len(facets.areas), bool), np.empty(len(facets.areas), np.int64)

    def search(self, tolerance: float, is_open: Bools, least: int) -> None:
        """Seed from the (F,) open facets, and keep regions of `least` facets or more."""
        is_open, smooth = is_open & (self.facets.smooth.sizes > 0), self.facets.smooth
        sheet = components(len(is_open), smooth.owners, smooth.items)
        failures, is_scan = np.zeros(sheet.max() + 1, np.int64), np.mean(self.facets.corners.sizes > 3) < 0.05
        for seed in np.argsort(-self.facets.areas, kind="stable").tolist():
            if not is_open[seed]:
                continue
            skipped = 1 + failures[sheet[seed]] // _PATIENCE
            patch = self._similar(seed, max(_SEEDS[0], skipped))
            sizes = sorted({min(size, len(patch)) for size in _SEEDS}, reverse=True)
            regions = (self._grown(patch[:size], tolerance) for size in sizes if size > 2)
            region = next((own for own in regions if own is not None and len(own.facets) >= least), None)
            if region is None or fades_out(self.facets, region):
                is_open[patch[:skipped]] = False
                if region is not None and len(region.facets) > _SAMPLE:  # Each would only grow the same again.
                    is_open[region.facets] = False
                failures[sheet[seed]] += 1
                if is_scan and not self.surfaces and failures.sum() > _HOPELESS:
                    return
                continue
            while (wider := self._leap(region, tolerance)) is not None:
                region = wider
            won = region.facets[self._strength[region.facets] < len(region.facets)]
            self.owner[won], self._strength[won] = len(self.surfaces), len(region.facets)
            self.surfaces.append(region.surface)
            failures[sheet[seed]] //= 1 + (len(won) > 2 * _SEEDS[0])
            is_open[region.facets] &= len(region.facets) <= FEW

    def _similar(self, seed: int, count: int) -> Ints:
        """The seed, and the facets that it smoothly leads to. Those most like it in size and direction come first."""
        queue, seen, patch = [(0.0, seed)], {seed}, list[int]()
        while queue and len(patch) < count:
            cost, own = heapq.heappop(queue)
            patch.append(own)
            others = self.facets.smooth.at(own)[:8]
            steps = 0.2 + np.abs(np.log(self.facets.areas[others] / self.facets.areas[own]))
            steps += 20 * (1 - np.abs(self.facets.normals[others] @ self.facets.normals[own]))
            for other, step in zip(others.tolist(), (steps + (self._strength[others] > FEW)).tolist(), strict=True):
                if other not in seen:
                    seen.add(other)
                    heapq.heappush(queue, (cost + step, other))
        return np.array(patch)

    def _grown(self, patch: Ints, tolerance: float, hint: Surface | None = None) -> Region | None:
        region = None
        while (surface := self._exact(patch, tolerance, hint)) is not None:
            members = _flood(surface, patch, self.facets, tolerance, *self._scratch)
            region, hint = Region(surface, members), surface
            if len(members) <= len(patch):
                break
            patch = members
        return region if region and is_evidence(self.facets, region) else None

    def _leap(self, region: Region, tolerance: float) -> Region | None:
        """One band of a sphere or a torus is an exact cone or cylinder. One more facet may show what it really is."""
        others = np.setdiff1d(self.facets.smooth.joined(region.facets), region.facets)
        others = others[self.facets.areas[others] < 3 * self.facets.areas[region.facets].max()]
        for other in others[:: len(others) // _LEAPS + 1].tolist():
            wider = self._grown(np.append(other, region.facets), tolerance, region.surface)
            if wider and len(wider.facets) > 1.3 * len(region.facets):
                return wider
        return None

    def _exact(self, patch: Ints, tolerance: float, hint: Surface | None) -> Surface | None:
        """The simplest curved surface through all the vertices."""
        facets, some = self.facets, patch[:: len(patch) // _SAMPLE + 1]
        sizes = facets.corners.sizes_of(some)
        if sizes.max() > 8 * len(patch) and sizes.max() > 8 * np.median(sizes):  # One of them is a whole face.
            return None
        corners = facets.corners.joined(some)
        points = some_of(facets.vertices, np.unique(corners), 4 * _SAMPLE)
        if len(points) <= FREEDOMS[CYLINDER]:
            return None
        # A cone's normals lie in a circle, and a fillet's axis is often the normal of a face beside it.
        beside = facets.beside.joined(some[:8])
        known = np.zeros((2, WIDTH))
        known[:, AXIS] = guess_plane(facets.normals[some])[AXIS], facets.normals[beside[facets.areas[beside].argmax()]]
        known = np.vstack([known, *self.surfaces[-1:], *([] if hint is None else [hint])])
        starts = [guess_each(facets.vertices[corners], np.repeat(facets.normals[some], sizes, axis=0), known)]
        if len(some) > 7:
            starts.append(guess_each(facets.centres[some], facets.normals[some], known))
        surface = _first_exact(np.stack(starts), points, tolerance)
        if surface[KIND] == PLANE and len(patch) > FEW + 1 and sizes.max() > 4:
            # Vertices within a facet may be off the surface. Those on the folds between facets are still on it.
            folds = np.flatnonzero(np.bincount(np.unique(corners, return_inverse=True)[1]) > 1)
            surface = _first_exact(np.stack(starts), facets.vertices[np.unique(corners)[folds]], tolerance)
            return surface if surface[KIND] in (CYLINDER, CONE) else None
        return None if surface[KIND] == PLANE else surface


@compiled
def _first_exact(starts: Floats, points: Floats, tolerance: float) -> Surface:
    """From (tries, 5, WIDTH) guesses. A plane means that none is."""
    for kind in (CYLINDER, CONE, SPHERE, TORUS):
        for attempt in range(len(starts) if len(points) > FREEDOMS[kind] else 0):
            surface = refine(starts[attempt, kind], points, CHANGES[kind], 0.1 * tolerance, 2, 20)
            own, worst = unpack(surface), 0.0
            for index in range(len(points)):
                worst += not abs(nearest(own, row(points, index))[0]) < tolerance
            if not worst and is_sound(surface, 10 * tolerance):
                return surface
    return starts[0, PLANE]


@compiled
def _flood(surface: Surface, starts: Ints, facets: Facets, tolerance: float, is_seen: Bools, members: Ints) -> Ints:
    """The surface's facets that can be reached from the `starts`.

    `is_seen` and `members` are (F,) scratch space, so that a small face costs little. `is_seen` is left all False.
    """
    own, offered, done, count, refused = unpack(surface), starts, 0, 0, len(members)
    while True:
        for facet in offered:
            if not is_seen[facet]:
                is_seen[facet] = True
                if lies_on(own, facets, facet, tolerance):
                    members[count], count = facet, count + 1
                else:
                    members[refused - 1], refused = facet, refused - 1
        if done == count:
            for place in range(refused - len(members), count):
                is_seen[members[place]] = False
            return members[:count].copy()
        offered = facets.beside.items[facets.beside.starts[members[done]] : facets.beside.starts[members[done] + 1]]
        done += 1
