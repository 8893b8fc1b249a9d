"""A CAD mesh's planar facets, and region growing over them for the curved surfaces that its vertices lie on exactly."""

import heapq
import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from partwise.fitting import primitives
from partwise.fitting.least_squares import FREE_PARAMS, GAUSSIAN, closed_form_fits, fit_plane, levenberg_marquardt
from partwise.fitting.model_selection import is_valid_surface, subsample_rows
from partwise.fitting.preprocessing import MAX_TOLERANCE, MIN_TOLERANCE, PreparedMesh
from partwise.fitting.primitives import AXIS, CONE, CYLINDER, KIND, PLANE, SPHERE, TORUS, abs_distances, signed_distance
from partwise.geometry.grouping import RaggedArray, component_labels, mean_by
from partwise.geometry.jit import ZERO3, axpy3, dot3, get_row3, jit_cached, jit_inline, set_row3, sub3
from partwise.geometry.sampling import subsample
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Bools, Floats, Ints

CREASE_COSINE = np.cos(np.radians(35))  # So a prism of eleven sides or more passes for a cylinder.
FEW_FACETS = 4  # So few are weak evidence for a curved surface.
MAX_SAGITTA = 0.006  # A mesher keeps its facets this close to the surface. A part's few, wide flats are farther.
_SEED_SIZES = 12, 6, 3  # How many facets a first fit is tried on.
_UPGRADE_ATTEMPTS, _FACET_SAMPLE_SIZE = 4, 200
_MAX_NEIGHBOUR_CORNERS = 1000  # Of one facet, as a plane may run into the fillets of thousands of holes.
_MAX_SCAN_FAILURES = 100  # After so many and no success, a mesh with no flat quads is taken for a scan.
_FAILURES_PER_SKIP = 15
"""After each so many in a smooth component, a failed seed rules out one more facet, so that free forms cost little."""
_SAME_NORMAL_COSINE = 1 - 1e-6
_MAX_CUT_SINE, _MAX_POLYGON_SINE = 0.3, 0.5  # Of the angle between a chord and its surface.
_MAX_TRIANGLE_SINE = 0.9  # CAD programs may leave steeply folded triangles on a cone.
_MAX_CONE_FACET_SINE = 0.33  # Seen along the axis. A flat pyramid has no creases, however few its sides.
_MIN_RESIDUAL_JUMP = 15  # The factor by which residuals rise past a true face's edge.


class Facets(NamedTuple):
    """F connected sets of coplanar triangles, largest triangle first."""

    vertices: Floats  # (V, 3).
    normals: Floats  # (F, 3) outward.
    centres: Floats
    areas: Floats
    corners: RaggedArray  # Each facet's vertices.
    adjacent: RaggedArray  # The facets that share an edge with it.
    smooth: RaggedArray  # Those of them with no crease between.
    shared_vertices: Ints  # For each item of `smooth`, a vertex of both facets.
    largest_centres: Floats  # (F, 3) the centroid of each facet's largest triangle.
    largest_lengths: Floats  # (F,) that triangle's longest edge.

    def vertices_of(self, members: Ints) -> Floats:
        return self.vertices[np.unique(self.corners.gather(members))]

    def smooth_neighbours(self, members: Ints) -> Ints:
        return np.setdiff1d(self.smooth.gather(members), members)


class CurvedRegion(NamedTuple):
    surface: Floats
    members: Ints  # Its facets.


def find_facets(prepared: PreparedMesh, tolerance: float) -> tuple[Facets, Ints]:
    """Join coplanar triangles into facets. Also gives (T,) each triangle's facet."""
    mesh, edges, outward, _, _ = prepared
    triangles, areas = mesh.vertices[mesh.triangles], norm(outward) + 1e-30
    is_within = mesh.component[edges.first] == mesh.component[edges.second]
    pairs = np.array([edges.first, edges.second])[:, is_within]
    first, second, order = pairs.ravel(), pairs[::-1].ravel(), np.argsort(-areas, kind="stable")
    # A narrow triangle that is only just off a plane is the first of a fillet.
    lengths = norm(triangles - np.roll(triangles, 1, axis=1)).max(axis=1)
    widths = 2 * areas / lengths
    tolerances = 2 * (tolerance + np.minimum(MIN_TOLERANCE, 0.003 * widths))
    facet = _grow_planar_facets(triangles, RaggedArray.from_pairs(first, second, len(areas)), order, tolerances)

    # Where two solids touch, a facet has triangles of both, which face opposite ways.
    largest = order[np.unique(facet[order], return_index=True)[1]]
    count, signs = len(largest), np.sign(dot(outward, outward[largest[facet]]))
    normals = unit(mean_by(facet, outward * (signs / areas)[:, None], areas, count))
    first, second, ends = facet[first], facet[second], np.tile(edges.ends[is_within, 0], 2)
    cosines, is_border = dot(normals[first], normals[second]), first != second
    cosines = np.where(np.tile(edges.is_manifold[is_within], 2), cosines, np.abs(cosines))
    is_smooth = is_border & (cosines > CREASE_COSINE)
    return Facets(
        mesh.vertices,
        normals,
        centres=mean_by(facet, triangles.mean(axis=1), areas, count),
        areas=np.bincount(facet, areas).astype(np.float64),
        corners=RaggedArray.from_pairs(np.repeat(facet, 3), mesh.triangles.ravel(), count),
        adjacent=RaggedArray.from_pairs(first[is_border], second[is_border], count),
        smooth=RaggedArray.from_pairs(first[is_smooth], second[is_smooth], count),
        shared_vertices=ends[is_smooth][np.unique((first * count + second)[is_smooth], return_index=True)[1]],
        largest_centres=triangles[largest].mean(axis=1),
        largest_lengths=lengths[largest],
    ), facet


@jit_inline
def _ragged_row(lists: RaggedArray, index: int) -> Ints:
    return lists.items[lists.starts[index] : lists.starts[index + 1]]


@jit_cached
def _grow_planar_facets(triangles: Floats, adjacent: RaggedArray, order: Ints, tolerances: Floats) -> Ints:
    """Flood fill (T, 3, 3) triangles. A sliver's normal is unreliable, so corners are tested against a fitted plane."""
    facet, queue, count = np.full(len(triangles), -1), np.empty(len(triangles), np.int64), 0
    corners = np.empty((3 * len(triangles), 3))
    for seed in order:
        if facet[seed] >= 0:
            continue
        facet[seed], queue[0], size, fitted_size = count, seed, 1, 0
        for corner in range(3):
            set_row3(corners, corner, get_row3(triangles[seed], corner))
        while fitted_size < size:
            plane, fitted_size, done = primitives.unpack_surface(fit_plane(corners[: 3 * size])), size, 0
            while done < size:
                for neighbour in _ragged_row(adjacent, queue[done]):
                    is_coplanar = facet[neighbour] < 0
                    for corner in range(3 if is_coplanar else 0):
                        point = get_row3(triangles[neighbour], corner)
                        set_row3(corners, 3 * size + corner, point)
                        is_coplanar &= abs(signed_distance(plane, point)[0]) < tolerances[neighbour]
                    if is_coplanar:
                        facet[neighbour], queue[size], size = count, neighbour, size + 1
                done += 1
        count += 1
    return facet


class FacetRegionGrower:
    """Seeded region growing of exact curved `surfaces`. Of overlapping regions, the largest sets a facet's label."""

    def __init__(self, facets: Facets) -> None:
        count = len(facets.areas)
        self.facets, self.surfaces, self.labels = facets, list[Floats](), np.full(count, -1)
        self._region_sizes = np.zeros(count, np.int64)
        self._scratch = np.zeros(count, bool), np.empty(count, np.int64)

    def search(self, tolerance: float, is_seed: Bools, min_facets: int) -> None:
        """Grow from the (F,) seeds, largest first, and keep the regions of `min_facets` or more."""
        facets = self.facets
        is_seed = is_seed & (facets.smooth.sizes > 0)
        component = component_labels(len(is_seed), facets.smooth.owners, facets.smooth.items)
        failures, may_be_scan = np.zeros(component.max() + 1, np.int64), np.mean(facets.corners.sizes > 3) < 0.05
        for seed in np.argsort(-facets.areas, kind="stable").tolist():
            if not is_seed[seed]:
                continue
            skipped = 1 + failures[component[seed]] // _FAILURES_PER_SKIP
            patch = self._seed_patch(seed, max(_SEED_SIZES[0], skipped))
            sizes = sorted({min(size, len(patch)) for size in _SEED_SIZES}, reverse=True)
            attempts = (self._grow(patch[:size], tolerance) for size in sizes if size > 2)
            region = next((grown for grown in attempts if grown and len(grown.members) >= min_facets), None)
            if region is None or _has_gradual_boundary(facets, region):
                is_seed[patch[:skipped]] = False
                if region and len(region.members) > _FACET_SAMPLE_SIZE:  # Each would only grow the same again.
                    is_seed[region.members] = False
                failures[component[seed]] += 1
                if may_be_scan and not self.surfaces and failures.sum() > _MAX_SCAN_FAILURES:
                    return
                continue
            while upgraded := self._upgrade_kind(region, tolerance):
                region = upgraded
            surface, members = region
            won = members[self._region_sizes[members] < len(members)]
            self.labels[won], self._region_sizes[won] = len(self.surfaces), len(members)
            self.surfaces.append(surface)
            failures[component[seed]] //= 1 + (len(won) > 2 * _SEED_SIZES[0])
            is_seed[members] &= len(members) <= FEW_FACETS

    def _seed_patch(self, seed: int, count: int) -> Ints:
        """Best-first search from the seed across smooth edges. Facets of a like size and direction come first."""
        facets, queue, seen, patch = self.facets, [(0.0, seed)], {seed}, list[int]()
        while queue and len(patch) < count:
            cost, facet = heapq.heappop(queue)
            patch.append(facet)
            neighbours = facets.smooth.at(facet)[:8]
            steps = 0.2 + np.abs(np.log(facets.areas[neighbours] / facets.areas[facet]))
            steps += 20 * (1 - np.abs(facets.normals[neighbours] @ facets.normals[facet]))
            steps += self._region_sizes[neighbours] > FEW_FACETS
            for neighbour, step in zip(neighbours.tolist(), steps.tolist(), strict=True):
                if neighbour not in seen:
                    seen.add(neighbour)
                    heapq.heappush(queue, (cost + step, neighbour))
        return np.array(patch)

    def _grow(self, patch: Ints, tolerance: float, hint: Floats | None = None) -> CurvedRegion | None:
        region = None
        while (surface := self._fit_exact(patch, tolerance, hint)) is not None:
            members = _flood_fill_facets(surface, patch, self.facets, tolerance, *self._scratch)
            region, hint = CurvedRegion(surface, members), surface
            if len(members) <= len(patch):
                break
            patch = members
        return region if region and is_significant_region(self.facets, region) else None

    def _upgrade_kind(self, region: CurvedRegion, tolerance: float) -> CurvedRegion | None:
        """Regrow with one more facet, as one band of a sphere or a torus is an exact cone or cylinder."""
        neighbours = self.facets.smooth_neighbours(region.members)
        neighbours = neighbours[self.facets.areas[neighbours] < 3 * self.facets.areas[region.members].max()]
        for neighbour in subsample(neighbours, _UPGRADE_ATTEMPTS).tolist():
            wider = self._grow(np.append(neighbour, region.members), tolerance, region.surface)
            if wider and len(wider.members) > 1.3 * len(region.members):
                return wider
        return None

    def _fit_exact(self, patch: Ints, tolerance: float, hint: Floats | None) -> Floats | None:
        """The simplest curved surface through all the patch's vertices."""
        facets, sample = self.facets, subsample(patch, _FACET_SAMPLE_SIZE)
        sizes, normals = facets.corners.sizes_of(sample), facets.normals[sample]
        if sizes.max() > 8 * len(patch) and sizes.max() > 8 * np.median(sizes):  # One facet is a whole face.
            return None
        corners = facets.corners.gather(sample)
        points = subsample_rows(facets.vertices, np.unique(corners), 4 * _FACET_SAMPLE_SIZE)
        if len(points) <= primitives.DEGREES_OF_FREEDOM[CYLINDER]:
            return None
        # A cone's normals lie in a circle, and a fillet's axis is often the normal of a face beside it.
        adjacent, planes = facets.adjacent.gather(sample[:8]), np.zeros((2, primitives.PARAM_COUNT))
        planes[:, AXIS] = fit_plane(normals)[AXIS], facets.normals[adjacent[facets.areas[adjacent].argmax()]]
        hints = np.vstack([planes, *self.surfaces[-1:], *([] if hint is None else [hint])])
        starts = [closed_form_fits(facets.vertices[corners], np.repeat(normals, sizes, axis=0), hints)]
        if len(sample) > 7:
            starts.append(closed_form_fits(facets.centres[sample], normals, hints))
        surface = _simplest_exact_fit(np.stack(starts), points, tolerance)
        if surface[KIND] == PLANE and len(patch) > FEW_FACETS + 1 and sizes.max() > 4:
            # Vertices within a facet may be off the surface. Those that facets share are still on it.
            vertices, uses = np.unique(corners, return_counts=True)
            surface = _simplest_exact_fit(np.stack(starts), facets.vertices[vertices[uses > 1]], tolerance)
            return surface if surface[KIND] in (CYLINDER, CONE) else None
        return None if surface[KIND] == PLANE else surface


@jit_cached
def _simplest_exact_fit(starts: Floats, points: Floats, tolerance: float) -> Floats:
    """The first curved kind that converges from (attempts, kinds, PARAM_COUNT) initial fits, or else a plane."""
    for kind in (CYLINDER, CONE, SPHERE, TORUS):
        for attempt in range(len(starts) if len(points) > primitives.DEGREES_OF_FREEDOM[kind] else 0):
            start = starts[attempt, kind]
            surface = levenberg_marquardt(start, points, FREE_PARAMS[kind], 0.1 * tolerance, GAUSSIAN, 20)
            is_exact = is_valid_surface(surface, 10 * tolerance)
            for distance in primitives.signed_distances(surface, points)[0]:
                is_exact &= abs(distance) < tolerance
            if is_exact:
                return surface
    return starts[0, PLANE]


@jit_cached
def _flood_fill_facets(
    surface: Floats, seeds: Ints, facets: Facets, tolerance: float, is_seen: Bools, visited: Ints
) -> Ints:
    """The chords of the surface that are connected to the seeds.

    `is_seen` and `visited` are (F,) scratch space, so that a small face costs little. `is_seen` is left all False.
    """
    unpacked, candidates, done, count, rejected = primitives.unpack_surface(surface), seeds, 0, 0, 0
    while True:
        for facet in candidates:
            if not is_seen[facet]:
                is_seen[facet] = True
                if _is_chord(unpacked, facets, facet, tolerance):
                    visited[count], count = facet, count + 1
                else:  # These fill it from the end.
                    visited[-1 - rejected], rejected = facet, rejected + 1
        if done == count:
            for i in range(-rejected, count):
                is_seen[visited[i]] = False
            return visited[:count].copy()
        candidates, done = _ragged_row(facets.adjacent, visited[done]), done + 1


@jit_cached
def _is_chord(surface: primitives.UnpackedSurface, facets: Facets, facet: int, tolerance: float) -> bool:
    """Whether the facet tessellates the surface. A disc that closes a rounded end does not, though its rim is on it."""
    centre, normal, max_sagitta, max_sine = get_row3(facets.centres, facet), get_row3(facets.normals, facet), 0.0, 0.0
    corners, first, last = _ragged_row(facets.corners, facet), ZERO3, ZERO3  # The normals at corners on the surface.
    is_cut = has_ruling = spans_arc = False
    for corner in corners:
        distance, surface_normal = signed_distance(surface, get_row3(facets.vertices, corner))
        if not distance < tolerance:
            return False
        if distance < -tolerance:
            is_cut = True
        else:
            has_ruling |= max(dot3(surface_normal, first), dot3(surface_normal, last)) > _SAME_NORMAL_COSINE
            first, last = surface_normal if dot3(first, first) == 0 else first, surface_normal
            spans_arc |= dot3(surface_normal, first) < _SAME_NORMAL_COSINE
        inward = sub3(centre, get_row3(facets.vertices, corner))  # The corner itself may be a cone's apex.
        sine = math.sqrt(abs(1 - dot3(signed_distance(surface, axpy3(centre, inward, -0.9))[1], normal) ** 2))
        max_sagitta, max_sine = max(max_sagitta, sine * math.sqrt(dot3(inward, inward))), max(max_sine, sine)
    if is_cut:  # Cutting or subdividing a mesh leaves vertices on its facets, inside a cylinder or a cone.
        return has_ruling and spans_arc and surface[0] <= CONE and max_sine < _MAX_CUT_SINE
    sagitta, surface_normal = signed_distance(surface, centre)
    if len(corners) > 5:
        # In a fine mesh, many chords are flat enough to make one facet, such as a ring round the top of a torus.
        limit = min(0.02 * facets.largest_lengths[facet] + 2 * MIN_TOLERANCE, MAX_TOLERANCE)
        if abs(signed_distance(surface, get_row3(facets.largest_centres, facet))[0]) < limit:
            return True
        if surface[0] >= SPHERE or 1 - dot3(surface_normal, normal) ** 2 > 0.5 * max_sine**2 + 1e-6:
            return False
    is_shallow = max_sine < (_MAX_TRIANGLE_SINE if len(corners) == 3 else _MAX_POLYGON_SINE)
    return is_shallow and abs(sagitta) < max_sagitta + tolerance


def _has_gradual_boundary(facets: Facets, region: CurvedRegion) -> bool:
    """Whether the region ended only because a smooth shape drifted away.

    If the vertices beyond it are on the surface too, as where slivers were rejected, nothing has drifted.
    """
    inside, neighbours = np.unique(facets.corners.gather(region.members)), facets.smooth_neighbours(region.members)
    outside = np.setdiff1d(facets.corners.gather_evenly(neighbours, _MAX_NEIGHBOUR_CORNERS), inside)
    inner, outer = (abs_distances(region.surface, facets.vertices[vertices]) for vertices in (inside, outside))
    return bool(
        len(outside) > 3 and MIN_TOLERANCE / 20 < np.median(outer) < _MIN_RESIDUAL_JUMP * np.quantile(inner, 0.4)
    )


def is_significant_region(facets: Facets, region: CurvedRegion) -> bool:
    """Whether a region's facets are enough evidence of a curved surface, and do not fit one by symmetry alone.

    The ends of a symmetric profile of three segments lie on a circle. Unless the segments are equal, they are more
    likely a face between two chamfers.
    """
    surface, members = region
    kind, points = int(surface[KIND]), facets.vertices_of(members)
    if len(members) < 3 or len(points) < primitives.DEGREES_OF_FREEDOM[kind] + 2:
        return False
    if kind in (CYLINDER, CONE):
        sines, sagittas = facet_angle_sines(facets, region), abs_distances(surface, facets.centres[members])
        if kind == CONE and np.quantile(sines, 0.25) > _MAX_CONE_FACET_SINE * math.cos(surface[primitives.BEND]):
            return False
        is_regular = len(members) > 3 or sines.max() < 1.05 * sines.min()
        return bool(len(members) > FEW_FACETS + 1 or (sagittas.max() < MAX_SAGITTA and is_regular))
    if np.isin(facets.adjacent.gather(members), members).sum() < 2 * (len(members) + 1):
        return False  # It is a strip with no interior vertex, and so shows no second curvature.
    offsets = points - surface[primitives.POINT]
    for axis in [surface[AXIS]] if kind == TORUS else np.linalg.eigh(np.cov(points.T))[1].T:
        profile, rings = np.column_stack([offsets @ axis, norm(np.cross(offsets, axis))]), list[Floats]()
        while len(profile) and len(rings) < 5:
            rings.append(profile[0])
            profile = profile[norm(profile - profile[0]) > 0.02 * np.sqrt(facets.areas[members].min())]
        if len(rings) < 5:  # So few rings of vertices must be evenly spaced.
            spacings = np.sort(pdist(rings))[: len(rings) - 1]
            return len(rings) > (3 if kind == TORUS else 2) and bool(spacings[-1] < 1.3 * spacings[0])
    return True


def facet_angle_sines(facets: Facets, region: CurvedRegion) -> Floats:
    """For each of a region's facets, the sine of the widest angle between it and the surface."""
    surface, members = region
    sizes, corners = facets.corners.sizes_of(members), facets.vertices[facets.corners.gather(members)]
    points = 0.99 * corners + 0.01 * np.repeat(facets.centres[members], sizes, axis=0)  # Never at an apex.
    normals = primitives.signed_distances(surface, points)[1]
    sines = norm(np.cross(normals, np.repeat(facets.normals[members], sizes, axis=0)))
    return np.maximum.reduceat(sines, np.cumsum(sizes) - sizes)
