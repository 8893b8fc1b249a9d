"""A mesh's working copy for fitting: its flat facets, and which of them meet without a crease."""

import heapq
import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from partwise.fitting.least_squares import FREE_PARAMS, closed_form_fits, fit_plane, levenberg_marquardt
from partwise.fitting.model_selection import is_valid_surface, subsample_rows
from partwise.fitting.preprocessing import MAX_TOLERANCE, MIN_TOLERANCE
from partwise.fitting.primitives import (
    AXIS,
    BEND,
    CONE,
    CYLINDER,
    DEGREES_OF_FREEDOM,
    KIND,
    PARAM_COUNT,
    PLANE,
    POINT,
    SPHERE,
    TORUS,
    SurfaceParams,
    UnpackedSurface,
    signed_distance,
    signed_distances,
    unpack_surface,
)
from partwise.geometry import vectors
from partwise.geometry.grouping import component_labels, mean_by
from partwise.geometry.jit import ZERO3, axpy3, dot3, get_row3, jit_cached, set_row3, sub3
from partwise.geometry.mesh import CleanMesh, FaceAdjacency
from partwise.geometry.ragged import RaggedArray
from partwise.shape import Bools, Floats, Ints

CREASE_COSINE = np.cos(np.radians(35))
"""So a prism of eleven sides or more passes for a cylinder."""


class Facets(NamedTuple):
    """F sets of triangles that each lie in one plane, largest triangle first.

    Attributes:
        vertices: (V, 3).
        normals, centres: (F, 3). The normals point outwards.
        corners: each facet's vertices.
        beside, smooth: the facets that share an edge with it, and those of them with no crease between.
        joints: for each of the items of `smooth`, a vertex that the two share.
        largest_centres, largest_lengths: the (F, 3) centroid and (F,) longest edge of each facet's largest triangle.
    """

    vertices: Floats
    normals: Floats
    centres: Floats
    areas: Floats
    corners: RaggedArray
    adjacent: RaggedArray
    smooth: RaggedArray
    joints: Ints
    largest_centres: Floats
    largest_lengths: Floats


def find_facets(mesh: CleanMesh, edges: FaceAdjacency, outward: Floats, tolerance: float) -> tuple[Facets, Ints]:
    """Also (T,) each triangle's facet. `outward` is (T, 3) area vectors."""
    corners, areas = mesh.vertices[mesh.triangles], vectors.norm(outward) + 1e-30
    is_within = mesh.component[edges.first] == mesh.component[edges.second]
    pairs = np.array([edges.first, edges.second])[:, is_within]
    first, second, order = pairs.ravel(), pairs[::-1].ravel(), np.argsort(-areas, kind="stable")
    # A narrow triangle that is only just off a plane is the first of a fillet.
    lengths = vectors.norm(corners - np.roll(corners, 1, axis=1)).max(axis=1)
    widths = 2 * areas / lengths
    tolerances = 2 * (tolerance + np.minimum(MIN_TOLERANCE, 0.003 * widths))
    facet = _grow_planar_facets(
        mesh.vertices, mesh.triangles, RaggedArray.from_pairs(first, second, len(areas)), order, tolerances
    )

    # Where two solids touch, a facet has triangles of both, which face opposite ways.
    largest = order[np.unique(facet[order], return_index=True)[1]]
    count, signs = len(largest), np.sign(vectors.dot(outward, outward[largest[facet]]))
    normals = vectors.unit(mean_by(facet, outward * (signs / areas)[:, None], areas, count))
    first, second, ends = facet[first], facet[second], np.tile(edges.ends[is_within, 0], 2)
    cosines, is_other = vectors.dot(normals[first], normals[second]), first != second
    is_smooth = is_other & (
        np.where(np.tile(edges.is_manifold[is_within], 2), cosines, np.abs(cosines)) > CREASE_COSINE
    )
    return Facets(
        mesh.vertices,
        normals,
        mean_by(facet, corners.mean(axis=1), areas, count),
        np.bincount(facet, areas).astype(np.float64),
        RaggedArray.from_pairs(np.repeat(facet, 3), mesh.triangles.ravel(), count),
        RaggedArray.from_pairs(first[is_other], second[is_other], count),
        RaggedArray.from_pairs(first[is_smooth], second[is_smooth], count),
        ends[is_smooth][np.unique((first * count + second)[is_smooth], return_index=True)[1]],
        corners[largest].mean(axis=1),
        lengths[largest],
    ), facet


@jit_cached
def _grow_planar_facets(
    vertices: Floats, triangles: Ints, touching: RaggedArray, order: Ints, tolerances: Floats
) -> Ints:
    """A sliver's normal means nothing, so triangles are judged by their corners, against a plane that is refitted."""
    facet, queue, count = np.full(len(triangles), -1), np.empty(len(triangles), np.int64), 0
    corners = np.empty((3 * len(triangles), 3))
    for seed in order:
        if facet[seed] >= 0:
            continue
        facet[seed], queue[0], size, fitted = count, seed, 1, 0
        for corner in range(3):
            set_row3(corners, corner, get_row3(vertices, triangles[seed, corner]))
        while fitted < size:
            plane, fitted, done = unpack_surface(fit_plane(corners[: 3 * size])), size, 0
            while done < size:
                for other in touching.items[touching.starts[queue[done]] : touching.starts[queue[done] + 1]]:
                    is_flat = facet[other] < 0
                    for corner in range(3 if is_flat else 0):
                        set_row3(corners, 3 * size + corner, get_row3(vertices, triangles[other, corner]))
                        is_flat &= (
                            abs(signed_distance(plane, get_row3(corners, 3 * size + corner))[0]) < tolerances[other]
                        )
                    if is_flat:
                        facet[other], queue[size], size = count, other, size + 1
                done += 1
        count += 1
    return facet


# MERGED: Whether some facets of a mesh really are a curved surface's, or only happen to fit it.

FEW_FACETS = 4
"""So few facets are weak evidence for a curved surface."""
MAX_SAGITTA = 0.006
"""A mesher keeps its facets closer than this to the surface. Those of a part with few, wide flats are farther."""
_MAX_NEIGHBOUR_CORNERS = 1000
"""How many of a neighbouring facet's corners count. One plane may run into the fillets of thousands of holes."""


class CurvedRegion(NamedTuple):
    surface: SurfaceParams
    facets: Ints


def _has_gradual_boundary(facets: Facets, region: CurvedRegion) -> bool:
    """Whether it ended only because a smooth shape drifted away. Past a true face's edge, the misses leap.

    If the vertices beyond it are on the surface too, as where slivers were refused, nothing has drifted.
    """
    own = np.unique(facets.corners.gather(region.facets))
    others = np.setdiff1d(facets.smooth.gather(region.facets), region.facets)
    beyond = np.setdiff1d(facets.corners.gather_evenly(others, _MAX_NEIGHBOUR_CORNERS), own)
    inside, outside = (np.abs(signed_distances(region.surface, facets.vertices[some])[0]) for some in (own, beyond))
    return bool(len(beyond) > 3 and MIN_TOLERANCE / 20 < np.median(outside) < 15 * np.quantile(inside, 0.4))


def is_significant_region(facets: Facets, region: CurvedRegion) -> bool:
    """Whether the fit is more than symmetry would give anyway.

    The ends of a symmetric profile of three segments lie on a circle. Unless the segments are equal, they are more
    likely a face between two chamfers.
    """
    surface, members = region
    kind, points = int(surface[KIND]), facets.vertices[np.unique(facets.corners.gather(members))]
    if len(members) < 3 or len(points) < DEGREES_OF_FREEDOM[kind] + 2:
        return False
    if kind in (CYLINDER, CONE):
        turns, sags = facet_angle_sines(facets, region), np.abs(signed_distances(surface, facets.centres[members])[0])
        if kind == CONE and np.quantile(turns, 0.25) > 0.33 * math.cos(surface[BEND]):
            return False  # A flat pyramid has no creases, however few its sides.
        is_even = len(members) > 3 or turns.max() < 1.05 * turns.min()
        return bool(len(members) > FEW_FACETS + 1 or (sags.max() < MAX_SAGITTA and is_even))
    if np.isin(facets.adjacent.gather(members), members).sum() < 2 * (len(members) + 1):
        return False  # It is a strip with no vertex inside it, and so shows no second curvature.
    offsets = points - surface[POINT]
    for axis in [surface[AXIS]] if kind == TORUS else np.linalg.eigh(np.cov(points.T))[1].T:
        profile, rings = np.column_stack([offsets @ axis, vectors.norm(np.cross(offsets, axis))]), list[Floats]()
        while len(profile) and len(rings) < 5:
            rings.append(profile[0])
            profile = profile[vectors.norm(profile - profile[0]) > 0.02 * np.sqrt(facets.areas[members].min())]
        if len(rings) < 5:
            gaps = np.sort(pdist(rings))[: len(rings) - 1]
            return len(rings) > (3 if kind == TORUS else 2) and bool(gaps[-1] < 1.3 * gaps[0])
    return True


def facet_angle_sines(facets: Facets, region: CurvedRegion) -> Floats:
    """For each of its facets, the sine of the widest angle between that and the surface."""
    sizes = facets.corners.sizes_of(region.facets)
    corners, centres = facets.vertices[facets.corners.gather(region.facets)], facets.centres[region.facets]
    normals = signed_distances(region.surface, 0.99 * corners + 0.01 * np.repeat(centres, sizes, axis=0))[
        1
    ]  # Not at an apex.
    sines = vectors.norm(np.cross(normals, np.repeat(facets.normals[region.facets], sizes, axis=0)))
    return np.maximum.reduceat(sines, np.cumsum(sizes) - sizes)


@jit_cached
def _is_chord(surface: UnpackedSurface, facets: Facets, facet: int, tolerance: float) -> bool:
    """Whether the facet is a chord of the surface. A disc that closes a rounded end is not, though its rim is on it."""
    centre, normal, bulge, turn = get_row3(facets.centres, facet), get_row3(facets.normals, facet), 0.0, 0.0
    corners = facets.corners.items[facets.corners.starts[facet] : facets.corners.starts[facet + 1]]
    is_cut, has_ruling, is_span, first, last = False, False, False, ZERO3, ZERO3
    for corner in corners:
        inward = sub3(centre, get_row3(facets.vertices, corner))
        distance, own = signed_distance(surface, get_row3(facets.vertices, corner))
        if not distance < tolerance:
            return False
        if distance < -tolerance:
            is_cut = True
        else:
            has_ruling |= max(dot3(own, first), dot3(own, last)) > 1 - 1e-6
            first, last = own if dot3(first, first) == 0 else first, own
            is_span |= dot3(own, first) < 1 - 1e-6
        # Not at the corner itself, which may be a cone's apex.
        sine = math.sqrt(abs(1 - dot3(signed_distance(surface, axpy3(centre, inward, -0.9))[1], normal) ** 2))
        bulge, turn = max(bulge, sine * math.sqrt(dot3(inward, inward))), max(turn, sine)
    if is_cut:  # Cutting or subdividing a mesh leaves vertices on its facets, inside a cylinder or a cone.
        return has_ruling and is_span and surface[0] <= CONE and turn < 0.3
    # In a fine mesh, many chords are flat enough to make one facet, such as a ring round the top of a torus.
    sag = signed_distance(surface, get_row3(facets.largest_centres, facet))[0]
    if len(corners) > 5 and abs(sag) < min(0.02 * facets.largest_lengths[facet] + 2 * MIN_TOLERANCE, MAX_TOLERANCE):
        return True
    sag, own = signed_distance(surface, centre)
    if len(corners) > 5 and (surface[0] >= SPHERE or 1 - dot3(own, normal) ** 2 > 0.5 * turn**2 + 1e-6):
        return False
    # Some programs leave steeply folded triangles on a cone.
    return turn < (0.9 if len(corners) == 3 else 0.5) and abs(sag) < bulge + tolerance


# MERGED: Search a CAD mesh for its curved surfaces. Its vertices lie exactly on them, so each fit is either right or wrong.

_SEED_SIZES = 12, 6, 3
"""How many facets a first fit is tried on."""
_UPGRADE_ATTEMPTS, _FACET_SAMPLE_SIZE = 4, 200
_MAX_SCAN_FAILURES = 100
"""After so many failures and no success, a mesh with no flat quads is taken for a scan."""
_FAILURES_PER_SKIP = 15
"""After each so many failures within one smooth sheet, a seed rules out one more facet. So free forms cost little."""


class FacetRegionGrower:
    """Regions may overlap. A facet belongs to the largest that has it."""

    def __init__(self, facets: Facets) -> None:
        self.facets, self.owner = facets, np.full(len(facets.areas), -1)
        self.surfaces: list[SurfaceParams] = []
        self._owner_size = np.zeros(len(facets.areas), np.int64)
        self._scratch = np.zeros(len(facets.areas), bool), np.empty(len(facets.areas), np.int64)

    def search(self, tolerance: float, is_open: Bools, least: int) -> None:
        """Seed from the (F,) open facets, and keep regions of `least` facets or more."""
        is_open, smooth = is_open & (self.facets.smooth.sizes > 0), self.facets.smooth
        sheet = component_labels(len(is_open), smooth.owners, smooth.items)
        failures, is_scan = np.zeros(sheet.max() + 1, np.int64), np.mean(self.facets.corners.sizes > 3) < 0.05
        for seed in np.argsort(-self.facets.areas, kind="stable").tolist():
            if not is_open[seed]:
                continue
            skipped = 1 + failures[sheet[seed]] // _FAILURES_PER_SKIP
            patch = self._seed_patch(seed, max(_SEED_SIZES[0], skipped))
            sizes = sorted({min(size, len(patch)) for size in _SEED_SIZES}, reverse=True)
            regions = (self._grow(patch[:size], tolerance) for size in sizes if size > 2)
            region = next((own for own in regions if own is not None and len(own.facets) >= least), None)
            if region is None or _has_gradual_boundary(self.facets, region):
                is_open[patch[:skipped]] = False
                if (
                    region is not None and len(region.facets) > _FACET_SAMPLE_SIZE
                ):  # Each would only grow the same again.
                    is_open[region.facets] = False
                failures[sheet[seed]] += 1
                if is_scan and not self.surfaces and failures.sum() > _MAX_SCAN_FAILURES:
                    return
                continue
            while (wider := self._upgrade_kind(region, tolerance)) is not None:
                region = wider
            won = region.facets[self._owner_size[region.facets] < len(region.facets)]
            self.owner[won], self._owner_size[won] = len(self.surfaces), len(region.facets)
            self.surfaces.append(region.surface)
            failures[sheet[seed]] //= 1 + (len(won) > 2 * _SEED_SIZES[0])
            is_open[region.facets] &= len(region.facets) <= FEW_FACETS

    def _seed_patch(self, seed: int, count: int) -> Ints:
        """The seed, and the facets that it smoothly leads to. Those most like it in size and direction come first."""
        queue, seen, patch = [(0.0, seed)], {seed}, list[int]()
        while queue and len(patch) < count:
            cost, own = heapq.heappop(queue)
            patch.append(own)
            others = self.facets.smooth.at(own)[:8]
            steps = 0.2 + np.abs(np.log(self.facets.areas[others] / self.facets.areas[own]))
            steps += 20 * (1 - np.abs(self.facets.normals[others] @ self.facets.normals[own]))
            for other, step in zip(
                others.tolist(), (steps + (self._owner_size[others] > FEW_FACETS)).tolist(), strict=True
            ):
                if other not in seen:
                    seen.add(other)
                    heapq.heappush(queue, (cost + step, other))
        return np.array(patch)

    def _grow(self, patch: Ints, tolerance: float, hint: SurfaceParams | None = None) -> CurvedRegion | None:
        region = None
        while (surface := self._fit_exact(patch, tolerance, hint)) is not None:
            members = _flood_fill_facets(surface, patch, self.facets, tolerance, *self._scratch)
            region, hint = CurvedRegion(surface, members), surface
            if len(members) <= len(patch):
                break
            patch = members
        return region if region and is_significant_region(self.facets, region) else None

    def _upgrade_kind(self, region: CurvedRegion, tolerance: float) -> CurvedRegion | None:
        """One band of a sphere or a torus is an exact cone or cylinder. One more facet may show what it really is."""
        others = np.setdiff1d(self.facets.smooth.gather(region.facets), region.facets)
        others = others[self.facets.areas[others] < 3 * self.facets.areas[region.facets].max()]
        for other in others[:: len(others) // _UPGRADE_ATTEMPTS + 1].tolist():
            wider = self._grow(np.append(other, region.facets), tolerance, region.surface)
            if wider and len(wider.facets) > 1.3 * len(region.facets):
                return wider
        return None

    def _fit_exact(self, patch: Ints, tolerance: float, hint: SurfaceParams | None) -> SurfaceParams | None:
        """The simplest curved surface through all the vertices."""
        facets, some = self.facets, patch[:: len(patch) // _FACET_SAMPLE_SIZE + 1]
        sizes = facets.corners.sizes_of(some)
        if sizes.max() > 8 * len(patch) and sizes.max() > 8 * np.median(sizes):  # One of them is a whole face.
            return None
        corners = facets.corners.gather(some)
        points = subsample_rows(facets.vertices, np.unique(corners), 4 * _FACET_SAMPLE_SIZE)
        if len(points) <= DEGREES_OF_FREEDOM[CYLINDER]:
            return None
        # A cone's normals lie in a circle, and a fillet's axis is often the normal of a face beside it.
        beside = facets.adjacent.gather(some[:8])
        known = np.zeros((2, PARAM_COUNT))
        known[:, AXIS] = fit_plane(facets.normals[some])[AXIS], facets.normals[beside[facets.areas[beside].argmax()]]
        known = np.vstack([known, *self.surfaces[-1:], *([] if hint is None else [hint])])
        starts = [closed_form_fits(facets.vertices[corners], np.repeat(facets.normals[some], sizes, axis=0), known)]
        if len(some) > 7:
            starts.append(closed_form_fits(facets.centres[some], facets.normals[some], known))
        surface = _simplest_exact_fit(np.stack(starts), points, tolerance)
        if surface[KIND] == PLANE and len(patch) > FEW_FACETS + 1 and sizes.max() > 4:
            # Vertices within a facet may be off the surface. Those on the folds between facets are still on it.
            folds = np.flatnonzero(np.bincount(np.unique(corners, return_inverse=True)[1]) > 1)
            surface = _simplest_exact_fit(np.stack(starts), facets.vertices[np.unique(corners)[folds]], tolerance)
            return surface if surface[KIND] in (CYLINDER, CONE) else None
        return None if surface[KIND] == PLANE else surface


@jit_cached
def _simplest_exact_fit(starts: Floats, points: Floats, tolerance: float) -> SurfaceParams:
    """From (tries, 5, WIDTH) guesses. A plane means that none is."""
    for kind in (CYLINDER, CONE, SPHERE, TORUS):
        for attempt in range(len(starts) if len(points) > DEGREES_OF_FREEDOM[kind] else 0):
            surface = levenberg_marquardt(starts[attempt, kind], points, FREE_PARAMS[kind], 0.1 * tolerance, 2, 20)
            own, worst = unpack_surface(surface), 0.0
            for index in range(len(points)):
                worst += not abs(signed_distance(own, get_row3(points, index))[0]) < tolerance
            if not worst and is_valid_surface(surface, 10 * tolerance):
                return surface
    return starts[0, PLANE]


@jit_cached
def _flood_fill_facets(
    surface: SurfaceParams, starts: Ints, facets: Facets, tolerance: float, is_seen: Bools, members: Ints
) -> Ints:
    """The surface's facets that can be reached from the `starts`.

    `is_seen` and `members` are (F,) scratch space, so that a small face costs little. `is_seen` is left all False.
    """
    own, offered, done, count, refused = unpack_surface(surface), starts, 0, 0, len(members)
    while True:
        for facet in offered:
            if not is_seen[facet]:
                is_seen[facet] = True
                if _is_chord(own, facets, facet, tolerance):
                    members[count], count = facet, count + 1
                else:
                    members[refused - 1], refused = facet, refused - 1
        if done == count:
            for place in range(refused - len(members), count):
                is_seen[members[place]] = False
            return members[:count].copy()
        offered = facets.adjacent.items[
            facets.adjacent.starts[members[done]] : facets.adjacent.starts[members[done] + 1]
        ]
        done += 1
