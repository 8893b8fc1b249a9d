"""Fitting a mesh: exactly through its vertices if it came from CAD, and as a sampled cloud if it is a scan."""

import numpy as np

from partwise.errors import PartwiseError
from partwise.fitting import facets as faceting
from partwise.fitting import preprocessing, primitives
from partwise.fitting.cloud import CloudSegmenter, fit_cloud
from partwise.fitting.facets import CREASE_COSINE, FEW_FACETS, MAX_SAGITTA, CurvedRegion, FacetRegionGrower, Facets
from partwise.fitting.least_squares import FREE_PARAMS, PSEUDO_HUBER, fit_plane, levenberg_marquardt
from partwise.fitting.preprocessing import MAX_TOLERANCE, MIN_TOLERANCE, PreparedMesh, prepare_mesh
from partwise.fitting.primitives import CONE, KIND, PLANE, FitResult, FittedFace, abs_distances, assigned_distances
from partwise.geometry.grouping import component_labels, first_indices, group_indices, row_ids
from partwise.geometry.points import knn_query
from partwise.geometry.sampling import SampledPoints, sample_surface, stratified_indices
from partwise.geometry.submesh import select_geometry
from partwise.geometry.triangles import face_areas, face_centres
from partwise.geometry.vectors import dot, norm
from partwise.shape import Bools, Floats, Ints, Shape, remap_indices

_DENSE_FACES, _VERY_DENSE_FACES = 1500, 20_000
"""How many of the largest faces it takes to hold half the area. A dense mesh needs evidence that it is from CAD."""
_PROBE_COUNT, _MIN_PROBE_FACES = 32, 500  # The patches of a very dense mesh in which that evidence is sought.
_MAX_FREEFORM_WITH_TOLERANCE, _MAX_FREEFORM_DENSE, _MAX_FREEFORM_COARSE = 0.02, 0.1, 0.5
"""With more of its area left freeform, a mesh is sampled too."""
_MAX_SAMPLED_FREEFORM = 0.7  # The sampled fit wins if it leaves less than this fraction as much freeform.
_MIN_SAMPLES = 8192
_MIN_VOTES = 3  # For a polygon to be labelled by its samples.
_EDGE_TOLERANCE = 1.5e-4  # Where two curved faces cross, CAD programs draw the edge only about this exactly.
_SLIVER_TOLERANCE = 2e-3  # A sliver's vertex may be this far off.
_MAX_FREEFORM_FACETS = 3000
_TANGENT_SINE, _BAND_SINE = 0.005, 0.26
_ISLAND_AREA_RATIO, _ISLAND_BORDER_FRACTION = 6, 0.6  # To its neighbours' area; and of its edges, on a free form.
_MIN_FINE_PATCHES, _MIN_COARSE_PATCHES = 4, 12
"""So many patches with no crease between them are a free form, if they are as fine as a mesher's and if not."""


def fit_mesh(shape: Shape, tolerance: float | None, segment: CloudSegmenter, max_points: int) -> FitResult:
    """Fit a mesh as exact CAD; failing that, at a looser tolerance; failing that, as a sampled cloud."""
    areas = face_areas(shape)
    density = np.searchsorted(np.cumsum(-np.sort(-areas)), areas.sum() / 2)
    if density > _VERY_DENSE_FACES and not has_cad_patches(shape, areas):
        return fit_sampled_mesh(shape, tolerance, segment, max_points)

    def freeform_fraction(result: FitResult) -> float:
        return areas[np.array([face.surface is None for face in result.faces])[result.face_of]].sum() / areas.sum()

    prepared, is_dense = prepare_mesh(shape, areas), density >= _DENSE_FACES
    precision, roughness = prepared.quantisation_error, preprocessing.planarity_error(prepared.mesh, prepared.edges)
    allowed = np.inf if tolerance is None else tolerance / prepared.normalisation.scale
    loosest, is_exact = min(_EDGE_TOLERANCE, allowed), roughness < 3 * max(precision, MIN_TOLERANCE)
    best = _fit_cad_mesh(prepared, min(precision, allowed), loosest)
    if not is_dense and not is_exact and roughness < min(MAX_TOLERANCE, allowed):
        loose = _fit_cad_mesh(prepared, roughness, loosest)
        best = min(best, loose, key=lambda result: freeform_fraction(result) + len(result.faces) / len(best.faces))
    # Sampled, a CAD mesh's splines would pass for arcs. So sampling takes a tolerance, or signs of a scanner.
    if not tolerance and (_is_cad(best, areas, precision) if is_dense else is_exact):
        return best
    limit = _MAX_FREEFORM_WITH_TOLERANCE if tolerance else _MAX_FREEFORM_DENSE if is_dense else _MAX_FREEFORM_COARSE
    if freeform_fraction(best) > limit:
        sampled = fit_sampled_mesh(shape, tolerance, segment, max_points)
        best = sampled if freeform_fraction(sampled) < _MAX_SAMPLED_FREEFORM * freeform_fraction(best) else best
    return best


def fit_sampled_mesh(shape: Shape, tolerance: float | None, segment: CloudSegmenter, max_points: int) -> FitResult:
    """Fit a sampled cloud. A polygon takes its samples' majority label, or its centre's, or the nearest sample's."""
    if not face_areas(shape).any():
        raise PartwiseError("none of its faces has any area")
    count = int(np.clip(shape.face_count, _MIN_SAMPLES, 2 * max_points))
    samples, centres = sample_surface(shape, count, np.random.default_rng(0)), face_centres(shape)
    result = fit_cloud(Shape.from_points(samples.points), tolerance, segment, max_points, centres)
    labels, face_of = result.face_of[:count], result.face_of[count:]
    if not result.faces:
        return result._replace(faces=[FittedFace(None, centres)], face_of=np.zeros_like(face_of))
    ballots = np.column_stack([samples.face, labels])[labels >= 0]
    pairs, votes = ballots[first_indices(pair := row_ids(ballots))], np.bincount(pair)
    order = np.argsort(votes, kind="stable")[np.sum(votes < _MIN_VOTES) :]
    face_of[pairs[order, 0]] = pairs[order, 1]  # The last write has the most votes.
    nearest = knn_query(samples.points[labels >= 0], centres[face_of < 0])[1]
    face_of[face_of < 0] = labels[labels >= 0][nearest]
    return result._replace(faces=_orient_by_winding(result, samples), face_of=face_of)


def _orient_by_winding(result: FitResult, samples: SampledPoints) -> list[FittedFace]:
    """The faces, oriented as their triangles are wound, unless those disagree or enclose a negative volume."""
    faces, points = result.faces, result.normalisation.apply(samples.points)
    surfaces = np.array([np.zeros(primitives.PARAM_COUNT) if face.surface is None else face.surface for face in faces])
    analytic = np.array([-1 if face.surface is None else index for index, face in enumerate(faces)])
    labels = remap_indices(analytic, result.face_of[: len(points)])
    agreement = np.sign(dot(assigned_distances(surfaces, labels, points)[1], samples.normals))
    votes = np.bincount(labels[labels >= 0], agreement[labels >= 0], len(faces))
    if np.abs(votes).sum() < 0.8 * np.sum(labels >= 0):
        return faces
    is_inside_out = norm(samples.normals.mean(axis=0)) < 0.05 and dot(points, samples.normals).mean() < -0.02
    signs = np.where((votes < 0) != is_inside_out, -1, 1)
    return [face._replace(outward=sign) for face, sign in zip(faces, signs, strict=True)]


def has_cad_patches(shape: Shape, areas: Floats) -> bool:
    """Estimate `_is_cad` cheaply, from a few patches of a dense mesh with (F,) face areas."""
    centres, seeds = face_centres(shape), stratified_indices(areas, _PROBE_COUNT, areas.sum())
    size = max(_MIN_PROBE_FACES, shape.face_count // 1000)
    patches = [np.argpartition(dot(offsets := centres - centres[seed], offsets), size)[:size].copy() for seed in seeds]
    chosen, inverse = np.unique(np.concatenate([seeds, *patches]), return_inverse=True)
    weights = np.bincount(inverse[:_PROBE_COUNT], minlength=len(chosen)).astype(np.float64)
    prepared = prepare_mesh(select_geometry(shape, chosen), weights)
    mesh, edges, _, _, precision = prepared
    component = component_labels(len(mesh.triangles), edges.first, edges.second)
    if np.median(np.bincount(component)[component[mesh.triangle_of]]) < _MIN_PROBE_FACES / 10:
        return True  # A scan's patches are connected. These are long slivers, or many small solids.
    if np.median(areas[seeds]) < 3 * preprocessing.quantisation_step(shape.vertices[shape.is_finite]) ** 2:
        return False  # Voxels have exact planes too, but only approximate a surface.
    return _is_cad(_fit_cad_mesh(prepared, precision, 0.0, inverse[:_PROBE_COUNT]), weights, precision)


def _is_cad(result: FitResult, weights: Floats, precision: float) -> bool:
    """Whether half of the polygons' (F,) weight is on exact surfaces, or a twentieth on curved ones.

    Planes are weaker evidence, as a scan may have been cut, or its holes filled.
    """
    fractions, evidence = np.bincount(result.face_of, weights, len(result.faces)) / weights.sum(), 0.0
    for index in np.flatnonzero(fractions):
        surface, vertices = result.faces[index].surface, result.faces[index].exact_vertices
        # Any three points are on a plane, and a smooth shape is nearly on a torus over a small patch.
        if surface is not None and vertices is not None and len(vertices) > 3:
            if abs_distances(surface, vertices).mean() < max(precision, MIN_TOLERANCE / 4):
                evidence += fractions[index] * (1 if surface[KIND] == PLANE else 10)
            if evidence > 0.5:
                return True
    return False


def _fit_cad_mesh(prepared: PreparedMesh, tolerance: float, loosest: float, seeds: Ints | None = None) -> FitResult:
    """Surfaces within `tolerance` of their vertices, or else `loosest`. Curved ones grow from any `seeds` polygons."""
    mesh, (facets, facet) = prepared.mesh, faceting.find_facets(prepared, tolerance)
    is_seed = np.bincount(facet if seeds is None else facet[mesh.triangle_of[seeds]], minlength=len(facets.areas)) > 0
    tolerance, faces = max(tolerance, MIN_TOLERANCE), []
    surfaces, labels = _segment_facets(facets, is_seed, tolerance, loosest)
    for surface, members in zip(surfaces, group_indices(labels[facet], len(surfaces)), strict=True):
        points, triangles = mesh.vertices[np.unique(mesh.triangles[members])], mesh.vertices[mesh.triangles[members]]
        if surface is None:
            faces.append(FittedFace(None, points))
            continue
        distances = abs_distances(surface, points)
        exact = points[distances <= max(2 * tolerance, _EDGE_TOLERANCE, distances.min())]
        surface = levenberg_marquardt(surface, exact, FREE_PARAMS[int(surface[KIND])], tolerance, PSEUDO_HUBER, 5)
        std = max(tolerance / 2, float(abs_distances(surface, exact).mean()))
        cosines = dot(primitives.signed_distances(surface, triangles.mean(axis=1))[1], facets.normals[facet[members]])
        outward = 1 if cosines @ facets.areas[facet[members]] > 0 else -1
        midpoints = (triangles + np.roll(triangles, 1, axis=1)).reshape(-1, 3) / 2
        faces.append(FittedFace(surface, points, std, outward, midpoints, exact))
    return FitResult(faces, labels[facet[mesh.triangle_of]], prepared.normalisation)


def _segment_facets(
    facets: Facets, is_seed: Bools, tolerance: float, loosest: float
) -> tuple[list[Floats | None], Ints]:
    """Each face's surface, or None if it is freeform; and (F,) each facet's face."""
    grower = FacetRegionGrower(facets)
    grower.search(tolerance, is_seed, 3)
    for looser in loosest / 5, loosest:
        if looser > 2 * tolerance:
            surfaces, patch = _add_planes(facets, _significant_regions(grower))
            is_freeform = _find_freeform_patches(facets, surfaces, patch, tolerance)[patch]
            if is_freeform.sum() > _MAX_FREEFORM_FACETS and facets.areas[is_freeform].sum() > 0.7 * facets.areas.sum():
                break  # It is no CAD mesh.
            grower.search(looser, is_freeform, FEW_FACETS + 1)
    regions = _merge_touching_regions(facets, _absorb_slivers(facets, _significant_regions(grower)))
    surfaces, patch = _add_planes(facets, regions)
    is_freeform = _find_freeform_patches(facets, surfaces, patch, tolerance)
    groups = _merge_freeform_patches(facets, patch, is_freeform)
    _, firsts, face = np.unique(groups, return_index=True, return_inverse=True)
    return [None if is_freeform[first] else surfaces[first] for first in firsts], face[patch]


def _significant_regions(grower: FacetRegionGrower) -> list[CurvedRegion]:
    """What larger regions have left of each region, where that is still significant."""
    facets, regions = grower.facets, _labels_to_regions(grower.surfaces, grower.labels)
    trimmed = (_remove_flats(facets, region) for region in regions)
    return [region for region in trimmed if faceting.is_significant_region(facets, region)]


def _remove_flats(facets: Facets, region: CurvedRegion) -> CurvedRegion:
    """Remove milled flats from curved regions: chords that are much wider than the region's other facets."""
    if region.surface[KIND] != primitives.CYLINDER:
        return region
    sines = faceting.facet_angle_sines(facets, region)
    is_flat = (sines > 1.8 * np.quantile(sines, 0.8)) & (facets.corners.sizes_of(region.members) > 3)
    return CurvedRegion(region.surface, region.members[~is_flat])


def _regions_to_labels(facets: Facets, regions: list[CurvedRegion]) -> Ints:
    labels = np.full(len(facets.areas), -1)
    for label, region in enumerate(regions):
        labels[region.members] = label
    return labels


def _labels_to_regions(surfaces: list[Floats], labels: Ints) -> list[CurvedRegion]:
    regions = map(CurvedRegion, surfaces, group_indices(labels, len(surfaces)))
    return [region for region in regions if len(region.members)]


def _absorb_slivers(facets: Facets, regions: list[CurvedRegion]) -> list[CurvedRegion]:
    """Extend each region over the slivers that it surrounds, triangles with a vertex slightly off, and cut facets."""
    labels, adjacent = _regions_to_labels(facets, regions), facets.adjacent
    surfaces = [surface for surface, _ in regions]
    sagittas = [abs_distances(surface, facets.centres[members]).max() for surface, members in regions]
    max_areas = [facets.areas[members].max() for _, members in regions]
    for allows_cuts in True, False, False:
        is_candidate = (labels < 0) & (facets.corners.sizes <= 8)
        for facet in np.unique(adjacent.items[is_candidate[adjacent.items] & (labels[adjacent.owners] >= 0)]):
            around = labels[adjacent.at(facet)]
            label = np.bincount(around[around >= 0]).argmax()
            errors = primitives.signed_distances(surfaces[label], facets.vertices[facets.corners.at(facet)])[0]
            is_smooth = label in labels[facets.smooth.at(facet)] and errors.max() < _EDGE_TOLERANCE
            is_sliver = (around == label).sum() > 1 and len(errors) <= 4 and np.abs(errors).max() < _SLIVER_TOLERANCE
            is_rough = len(errors) == 3 and np.abs(errors).max() < _EDGE_TOLERANCE
            is_cut = surfaces[label][KIND] <= CONE and -1.1 * sagittas[label] < errors.min() < -MIN_TOLERANCE
            belongs = is_sliver or (is_smooth and (is_rough or (allows_cuts and is_cut)))
            if belongs and facets.areas[facet] <= max_areas[label]:
                labels[facet] = label
    return _labels_to_regions(surfaces, labels)


def _merge_touching_regions(facets: Facets, regions: list[CurvedRegion]) -> list[CurvedRegion]:
    """Merge each region into a larger neighbour on the same surface. Slivers may have kept them apart."""
    labels, root = _regions_to_labels(facets, regions), np.arange(len(regions))
    surfaces, sizes = [surface for surface, _ in regions], [len(members) for _, members in regions]
    pairs = np.unique(labels[[facets.adjacent.owners, facets.adjacent.items]], axis=1)
    for large, small in sorted(pairs.T[pairs.min(axis=0) >= 0].tolist(), key=lambda pair: -sizes[pair[0]]):
        surface = surfaces[root[large]]
        if (sizes[small], small) < (sizes[large], large) and surface[KIND] == surfaces[small][KIND]:
            distances = abs_distances(surface, facets.vertices_of(regions[small].members))
            if distances.max() < _EDGE_TOLERANCE / 5:
                root[small] = root[large]
    return _labels_to_regions(surfaces, remap_indices(root, labels))


def _add_planes(facets: Facets, regions: list[CurvedRegion]) -> tuple[Floats, Ints]:
    """The (S, PARAM_COUNT) surfaces of the patches, and (F,) each facet's. A patch is a region or a lone facet."""
    patch = _regions_to_labels(facets, regions)
    planar = np.flatnonzero(patch < 0)
    patch[planar] = len(regions) + np.arange(len(planar))
    planes = [fit_plane(facets.vertices[facets.corners.at(facet)]) for facet in planar]
    return np.array([region.surface for region in regions] + planes), patch


def _find_freeform_patches(facets: Facets, surfaces: Floats, patch: Ints, tolerance: float) -> Bools:
    """(S,) which patches only tile a free form. They meet at slight angles, where true faces are tangent or creased."""
    is_border = patch[facets.smooth.owners] != patch[facets.smooth.items]
    near, far = facets.smooth.owners[is_border], facets.smooth.items[is_border]
    first, second, shared = patch[near], patch[far], facets.vertices[facets.shared_vertices[is_border]]
    first_normals, second_normals = (assigned_distances(surfaces, side, shared)[1] for side in (first, second))
    sines = norm(np.cross(first_normals, second_normals))
    corner_patch, largest_neighbour = patch[facets.corners.owners], np.zeros(len(surfaces))
    np.maximum.at(largest_neighbour, first, facets.areas[far])
    is_off = np.abs(assigned_distances(surfaces, corner_patch, facets.vertices[facets.corners.items])[0]) > tolerance

    is_plane, is_cone, is_angled = surfaces[:, KIND] == PLANE, surfaces[:, KIND] == CONE, sines > _TANGENT_SINE
    is_rough = ~is_plane & (np.bincount(corner_patch, is_off) > np.bincount(corner_patch) / 2)
    is_small = np.bincount(patch, facets.areas) < 4 * largest_neighbour
    is_weak = is_rough | np.where(is_plane, is_small, np.bincount(patch) <= FEW_FACETS)
    is_linked = is_weak[first] & is_weak[second] & (is_angled | (is_plane[first] & is_plane[second]))
    is_linked |= is_cone[first] & is_cone[second] & is_angled & (sines < _BAND_SINE)  # A revolved spline's bands.
    is_linked |= (is_rough & (surfaces[:, KIND] >= primitives.SPHERE))[first] & (is_rough | is_cone)[second]
    is_fine = np.abs(dot(facets.centres[near] - shared, facets.normals[far])) < 2 * MAX_SAGITTA

    is_freeform = np.zeros(len(surfaces), bool)
    for links, min_patches in (is_linked & is_fine, _MIN_FINE_PATCHES), (is_linked, _MIN_COARSE_PATCHES):
        cluster = component_labels(len(surfaces), first[links], second[links])
        is_freeform |= np.bincount(cluster)[cluster] >= min_patches
    return _fill_freeform_islands(facets, patch, is_freeform)


def _fill_freeform_islands(facets: Facets, patch: Ints, is_freeform: Bools) -> Bools:
    """Add the small patches that a free form surrounds. They fitted by accident, or are ringed by creases."""
    is_border = patch[facets.adjacent.owners] != patch[facets.adjacent.items]
    near, far, count = facets.adjacent.owners[is_border], facets.adjacent.items[is_border], len(is_freeform)
    is_alike = (dot(facets.normals[near], facets.normals[far]) > CREASE_COSINE) | (facets.corners.sizes[near] <= 4)
    is_alike &= facets.areas[near] < 20 * facets.areas[far]
    neighbour_areas = np.bincount(patch[near], facets.areas[far], count)
    is_small = np.bincount(patch, facets.areas) < _ISLAND_AREA_RATIO * neighbour_areas
    min_edges = _ISLAND_BORDER_FRACTION * np.bincount(patch[near], minlength=count)
    for _ in range(4):
        freeform_edges = np.bincount(patch[near], is_alike & is_freeform[patch[far]], count)
        is_freeform = is_freeform | (is_small & (freeform_edges > min_edges))
    return is_freeform


def _merge_freeform_patches(facets: Facets, patch: Ints, is_freeform: Bools) -> Ints:
    """(S,) one id for the patches of each free form. Creases divide them, unless that would leave only a few facets."""
    near, far = facets.adjacent.owners, facets.adjacent.items
    component = component_labels(len(patch), facets.smooth.owners, facets.smooth.items)
    is_joined = dot(facets.normals[near], facets.normals[far]) > CREASE_COSINE
    is_joined |= np.bincount(component)[component[near]] < _MIN_COARSE_PATCHES
    is_joined &= is_freeform[patch[near]] & is_freeform[patch[far]]
    return component_labels(len(is_freeform), patch[near[is_joined]], patch[far[is_joined]])
