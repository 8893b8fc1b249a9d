"""Find a mesh's faces: exactly if it came from CAD, and as a cloud if it came from a scanner."""

import numpy as np

from partwise.errors import PartwiseError
from partwise.fitting.cloud import CloudSegmenter, fit_cloud
from partwise.fitting.facets import (
    CREASE_COSINE,
    FEW_FACETS,
    MAX_SAGITTA,
    CurvedRegion,
    FacetRegionGrower,
    Facets,
    facet_angle_sines,
    find_facets,
    is_significant_region,
)
from partwise.fitting.least_squares import FREE_PARAMS, fit_plane, levenberg_marquardt
from partwise.fitting.preprocessing import (
    MAX_CLOUD_POINTS,
    MAX_TOLERANCE,
    MIN_TOLERANCE,
    PreparedMesh,
    planarity_error,
    quantisation_step,
    stratified_faces,
)
from partwise.fitting.primitives import (
    CONE,
    CYLINDER,
    KIND,
    PARAM_COUNT,
    PLANE,
    SPHERE,
    FitResult,
    FittedFace,
    SurfaceParams,
    assigned_distances,
    signed_distances,
)
from partwise.geometry.grouping import component_labels, first_indices, row_ids
from partwise.geometry.points import knn_query
from partwise.geometry.ragged import group_indices
from partwise.geometry.sampling import SampledPoints, sample_surface
from partwise.geometry.submesh import select_geometry
from partwise.geometry.triangles import face_areas, face_centres
from partwise.geometry.vectors import dot, norm
from partwise.shape import Bools, Floats, Ints, Shape, remap_indices

_MIN_SAMPLES = 8192
_DENSE_FACES, _VERY_DENSE_FACES = 1500, 20_000
"""How many of the largest faces it takes to hold half the area. A dense mesh needs evidence that it is from CAD."""


def fit_mesh(shape: Shape, tolerance: float | None, segment: CloudSegmenter, most: int = MAX_CLOUD_POINTS) -> FitResult:
    """Each way is tried in turn while too much is left freeform."""
    areas = face_areas(shape)
    density = np.searchsorted(np.cumsum(-np.sort(-areas)), areas.sum() / 2)
    if density > _VERY_DENSE_FACES and not has_cad_patches(shape, areas):
        return fit_sampled_mesh(shape, tolerance, segment, most)

    def freeform_share(found: FitResult) -> float:
        return areas[np.array([face.surface is None for face in found.faces])[found.face_of]].sum() / areas.sum()

    working = PreparedMesh.of(shape, areas)
    rounding, uneven = working.quantisation_error, planarity_error(working.mesh, working.edges)
    allowed = np.inf if tolerance is None else tolerance / working.normalisation.scale
    loosest = min(_EDGE_TOLERANCE, allowed)
    best, is_exact = fit_cad_mesh(working, min(rounding, allowed), loosest), uneven < 3 * max(rounding, MIN_TOLERANCE)
    if density < _DENSE_FACES and not is_exact and uneven < min(MAX_TOLERANCE, allowed):
        loose = fit_cad_mesh(working, uneven, loosest)
        best = min(best, loose, key=lambda own: freeform_share(own) + len(own.faces) / len(best.faces))
    # Sampled, an exact mesh's splines would pass for arcs. So that takes a tolerance, or signs of a scanner.
    is_designed = is_exact if density < _DENSE_FACES else _is_cad(best, areas, rounding)
    bearable = 0.02 if tolerance else np.inf if is_designed else 0.1 if density >= _DENSE_FACES else 0.5
    if freeform_share(best) > bearable:
        sampled = fit_sampled_mesh(shape, tolerance, segment, most)
        best = sampled if freeform_share(sampled) < 0.7 * freeform_share(best) else best
    return best


def fit_sampled_mesh(
    shape: Shape, tolerance: float | None, segment: CloudSegmenter, most: int = MAX_CLOUD_POINTS
) -> FitResult:
    """Fit points that are spread over the mesh. Each face then goes with its centre, or else with the nearest point."""
    if not face_areas(shape).any():
        raise PartwiseError("none of its faces has any area")
    count = int(np.clip(shape.face_count, _MIN_SAMPLES, 2 * most))
    samples = sample_surface(shape, count, np.random.default_rng(0))
    centres = face_centres(shape)
    found = fit_cloud(Shape.from_points(samples.points), tolerance, segment, most, centres)
    of_sample, face_of = found.face_of[:count], found.face_of[count:]
    if not found.faces:
        return found._replace(faces=[FittedFace(None, centres)], face_of=np.zeros_like(face_of))
    # A face that is large enough to have points of its own goes with most of them.
    ballots = np.column_stack([samples.face, of_sample])[of_sample >= 0]
    pairs, votes = ballots[first_indices(pair := row_ids(ballots))], np.bincount(pair)
    order = np.argsort(votes, kind="stable")[np.sum(votes < 3) :]
    face_of[pairs[order, 0]] = pairs[order, 1]
    beside = knn_query(samples.points[of_sample >= 0], centres[face_of < 0])[1]
    face_of[face_of < 0] = of_sample[of_sample >= 0][beside]
    return found._replace(faces=_orient_by_winding(found, samples), face_of=face_of)


def _orient_by_winding(found: FitResult, samples: SampledPoints) -> list[FittedFace]:
    """The faces, turned as their triangles are wound, unless those disagree, or close round a negative volume."""
    which = np.array([-1 if face.surface is None else number for number, face in enumerate(found.faces)])
    surfaces = np.array([np.zeros(PARAM_COUNT) if face.surface is None else face.surface for face in found.faces])
    which, points = (
        remap_indices(which, found.face_of[: len(samples.points)]),
        found.normalisation.apply(samples.points),
    )
    agreement = np.sign(dot(assigned_distances(surfaces, which, points)[1], samples.normals))
    votes = np.bincount(which[which >= 0], agreement[which >= 0], len(surfaces))
    if np.abs(votes).sum() < 0.8 * np.sum(which >= 0):
        return found.faces
    is_inside_out = norm(samples.normals.mean(axis=0)) < 0.05 and dot(points, samples.normals).mean() < -0.02
    return [
        face._replace(outward=-1 if (vote < 0) != is_inside_out else 1)
        for face, vote in zip(found.faces, votes, strict=True)
    ]


# MERGED: Fit surfaces through a mesh's vertices, and judge from the result whether the mesh came from CAD.

_PATCH_COUNT, _MIN_PATCH_FACES = 32, 500
"""How many patches of a dense mesh are tried, and their fewest faces."""


def fit_cad_mesh(working: PreparedMesh, tolerance: float, loosest: float, seeds: Ints | None = None) -> FitResult:
    """Surfaces within `tolerance` of their vertices, or failing that within `loosest`. Both are in working units.

    With `seeds`, curved surfaces are grown only from those of the shape's faces.
    """
    mesh, edges, outward, placing, _ = working
    facets, facet = find_facets(mesh, edges, outward, tolerance)
    is_seed = np.bincount(facet if seeds is None else facet[mesh.triangle_of[seeds]], minlength=len(facets.areas)) > 0
    surfaces, face = segment_facets(facets, is_seed, tolerance := max(tolerance, MIN_TOLERANCE), loosest)
    faces = []
    for surface, own in zip(surfaces, group_indices(face[facet], len(surfaces)), strict=True):
        points, corners = mesh.vertices[np.unique(mesh.triangles[own])], mesh.vertices[mesh.triangles[own]]
        if surface is None:
            faces.append(FittedFace(None, points))
            continue
        misses = np.abs(signed_distances(surface, points)[0])
        anchors = points[misses <= max(2 * tolerance, _EDGE_TOLERANCE, misses.min())]
        surface = levenberg_marquardt(surface, anchors, FREE_PARAMS[int(surface[KIND])], tolerance, 1, 5)
        deviation = max(tolerance / 2, float(np.abs(signed_distances(surface, anchors)[0]).mean()))
        facing = (
            dot(signed_distances(surface, corners.mean(axis=1))[1], facets.normals[facet[own]])
            @ facets.areas[facet[own]]
        )
        between = (corners + np.roll(corners, 1, axis=1)).reshape(-1, 3) / 2
        faces.append(FittedFace(surface, points, deviation, 1 if facing > 0 else -1, between, anchors))
    return FitResult(faces, face[facet[mesh.triangle_of]], placing)


def _is_cad(found: FitResult, weights: Floats, rounding: float) -> bool:
    """Whether half of the (F,) weight of the faces is on exact surfaces, or a twentieth on curved ones.

    Planes are weaker evidence, as a scan may have been cut, or its holes filled.
    """
    shares, evidence = np.bincount(found.face_of, weights, len(found.faces)) / weights.sum(), 0.0
    for number in np.flatnonzero(shares):
        surface, anchors = found.faces[number].surface, found.faces[number].exact_vertices
        # Any three points are on a plane, and a smooth shape is nearly on a torus over a small patch.
        if surface is not None and anchors is not None and len(anchors) > 3:
            if np.abs(signed_distances(surface, anchors)[0]).mean() < max(rounding, MIN_TOLERANCE / 4):
                evidence += shares[number] * (1 if surface[KIND] == PLANE else 10)
            if evidence > 0.5:
                return True
    return False


def has_cad_patches(shape: Shape, areas: Floats) -> bool:
    """`_is_cad`, estimated from a few patches of a dense mesh, with (F,) face areas, at a small part of the cost."""
    centres, seeds = face_centres(shape), stratified_faces(areas, _PATCH_COUNT)
    size = max(_MIN_PATCH_FACES, shape.face_count // 1000)
    patches = [np.argpartition(dot(offsets := centres - centres[seed], offsets), size)[:size].copy() for seed in seeds]
    chosen, place = np.unique(np.concatenate([seeds, *patches]), return_inverse=True)
    weights = np.bincount(place[:_PATCH_COUNT], minlength=len(chosen)).astype(np.float64)
    working = PreparedMesh.of(select_geometry(shape, chosen), weights)
    piece = component_labels(len(working.outward), working.edges.first, working.edges.second)
    if np.median(np.bincount(piece)[piece[working.mesh.triangle_of]]) < _MIN_PATCH_FACES / 10:
        return True  # A scan's patches are connected. These are long slivers, or many small solids.
    if np.median(areas[seeds]) < 3 * quantisation_step(shape.vertices[shape.is_finite]) ** 2:
        return False  # Voxels have exact planes too, but only approximate a surface.
    return _is_cad(
        fit_cad_mesh(working, working.quantisation_error, 0.0, place[:_PATCH_COUNT]),
        weights,
        working.quantisation_error,
    )


# MERGED: A CAD mesh's faces: its exact curved regions, and the rest as planes or free forms.

_EDGE_TOLERANCE = 1.5e-4
"""Where two curved faces cross, CAD programs draw the edge only about this exactly."""
_SLIVER_TOLERANCE = 2e-3
"""And a sliver's vertex may be this far off."""
_MAX_FREEFORM_FACETS = 3000


def segment_facets(
    facets: Facets, is_seed: Bools, tolerance: float, loosest: float
) -> tuple[list[SurfaceParams | None], Ints]:
    """Each face's surface, or None if it is freeform; and (F,) each facet's face. `is_seed` is (F,)."""
    claims = FacetRegionGrower(facets)
    claims.search(tolerance, is_seed, 3)
    for looser in (own for own in (loosest / 5, loosest) if own > 2 * tolerance):
        surfaces, face = _add_planes(facets, _significant_regions(claims))
        is_free = _find_freeform_patches(facets, surfaces, face, tolerance)[face]
        if is_free.sum() > _MAX_FREEFORM_FACETS and facets.areas[is_free].sum() > 0.7 * facets.areas.sum():
            break  # It is no CAD mesh.
        claims.search(looser, is_free, FEW_FACETS + 1)
    surfaces, face = _add_planes(
        facets, _merge_touching_regions(facets, _absorb_slivers(facets, _significant_regions(claims)))
    )
    is_free = _find_freeform_patches(facets, surfaces, face, tolerance)
    _, leaders, joined = np.unique(
        _merge_freeform_patches(facets, face, is_free), return_index=True, return_inverse=True
    )
    return [None if is_free[own] else surfaces[own] for own in leaders], joined[face]


def _significant_regions(claims: FacetRegionGrower) -> list[CurvedRegion]:
    """What is left of each region, where that is still evidence."""
    owned = group_indices(claims.owner, len(claims.surfaces))
    regions = (
        _remove_flats(claims.facets, own) for own in map(CurvedRegion, claims.surfaces, owned) if len(own.facets)
    )
    return [own for own in regions if is_significant_region(claims.facets, own)]


def _remove_flats(facets: Facets, region: CurvedRegion) -> CurvedRegion:
    """A flat that is milled on a shaft is a chord of it too, but a much wider one than its facets."""
    if region.surface[KIND] != CYLINDER:
        return region
    turns = facet_angle_sines(facets, region)
    is_flat = (turns > 1.8 * np.quantile(turns, 0.8)) & (facets.corners.sizes_of(region.facets) > 3)
    return CurvedRegion(region.surface, region.facets[~is_flat])


def _facet_labels(facets: Facets, regions: list[CurvedRegion]) -> Ints:
    owner = np.full(len(facets.areas), -1)
    for number, region in enumerate(regions):
        owner[region.facets] = number
    return owner


def _absorb_slivers(facets: Facets, regions: list[CurvedRegion]) -> list[CurvedRegion]:
    """A curved face takes in the slivers that it surrounds, triangles with a vertex slightly off, and cut facets."""
    owner, beside = _facet_labels(facets, regions), facets.adjacent
    sags = [np.abs(signed_distances(surface, facets.centres[members])[0]).max() for surface, members in regions]
    largest = [facets.areas[members].max() for _, members in regions]
    for is_first in True, False, False:
        is_stray = (owner < 0) & (facets.corners.sizes <= 8)
        for facet in np.unique(beside.items[is_stray[beside.items] & (owner[beside.owners] >= 0)]):
            around = owner[beside.at(facet)]
            own = np.bincount(around[around >= 0]).argmax()
            surface = regions[own].surface
            misses = signed_distances(surface, facets.vertices[facets.corners.at(facet)])[0]
            is_smooth = own in owner[facets.smooth.at(facet)] and misses.max() < _EDGE_TOLERANCE
            is_sliver = (around == own).sum() > 1 and len(misses) <= 4 and np.abs(misses).max() < _SLIVER_TOLERANCE
            is_rough = len(misses) == 3 and np.abs(misses).max() < _EDGE_TOLERANCE
            is_cut = is_first and surface[KIND] <= CONE and -1.1 * sags[own] < misses.min() < -MIN_TOLERANCE
            if facets.areas[facet] <= largest[own] and (is_sliver or (is_smooth and (is_rough or is_cut))):
                owner[facet] = own
    return [
        CurvedRegion(region.surface, own)
        for region, own in zip(regions, group_indices(owner, len(regions)), strict=True)
    ]


def _merge_touching_regions(facets: Facets, regions: list[CurvedRegion]) -> list[CurvedRegion]:
    """Those that touch on one surface are one. Stragglers may have stood between them."""
    owner, joined = _facet_labels(facets, regions), np.arange(len(regions))
    pairs = np.unique(owner[[facets.adjacent.owners, facets.adjacent.items]], axis=1)
    for own, other in sorted(pairs.T[pairs.min(axis=0) >= 0].tolist(), key=lambda pair: -len(regions[pair[0]].facets)):
        surface, (its_surface, members) = regions[joined[own]].surface, regions[other]
        if (len(members), other) < (len(regions[own].facets), own) and surface[KIND] == its_surface[KIND]:
            misses = signed_distances(surface, facets.vertices[facets.corners.gather(members)])[0]
            joined[other] = joined[own] if np.abs(misses).max() < _EDGE_TOLERANCE / 5 else joined[other]
    owned = group_indices(remap_indices(joined, owner), len(regions))
    return [CurvedRegion(region.surface, own) for region, own in zip(regions, owned, strict=True) if len(own)]


def _add_planes(facets: Facets, regions: list[CurvedRegion]) -> tuple[Floats, Ints]:
    """(S, WIDTH) surfaces, with a plane for each facet that is left; and (F,) each facet's."""
    face = _facet_labels(facets, regions)
    left = np.flatnonzero(face < 0)
    face[left] = len(regions) + np.arange(len(left))
    planes = [fit_plane(facets.vertices[facets.corners.at(own)]) for own in left]
    return np.array([region.surface for region in regions] + planes), face


# MERGED: Which of a CAD mesh's flat and curved pieces only tile a free form.
# MERGED: `surfaces` is (S, WIDTH), and `face` is (F,): the piece that each facet is in.

_TANGENT_SINE = 0.005
_MIN_FINE_PATCHES, _MIN_COARSE_PATCHES = 4, 12
"""So many pieces with no crease between them are a free form, if they are as fine as a mesher's and if not."""


def _find_freeform_patches(facets: Facets, surfaces: Floats, face: Ints, tolerance: float) -> Bools:
    """(S,) whether each piece is of a free form."""
    return _fill_freeform_islands(facets, face, _smooth_patch_clusters(facets, surfaces, face, tolerance))


def _merge_freeform_patches(facets: Facets, face: Ints, is_free: Bools) -> Ints:
    """(S,) one id for the pieces of each free form. Creases part them, unless that would leave crumbs."""
    here, there = facets.adjacent.owners, facets.adjacent.items
    sheet = component_labels(len(face), facets.smooth.owners, facets.smooth.items)
    is_joined = (dot(facets.normals[here], facets.normals[there]) > CREASE_COSINE) | (
        np.bincount(sheet)[sheet[here]] < _MIN_COARSE_PATCHES
    )
    is_joined &= is_free[face[here]] & is_free[face[there]]
    return component_labels(len(is_free), face[here[is_joined]], face[there[is_joined]])


def _smooth_patch_clusters(facets: Facets, surfaces: Floats, face: Ints, tolerance: float) -> Bools:
    """True faces are tangent, or meet at a crease. The pieces of a free form meet at slight angles."""
    is_border = face[facets.smooth.owners] != face[facets.smooth.items]
    here, there = facets.smooth.owners[is_border], facets.smooth.items[is_border]
    first, second, joints = face[here], face[there], facets.vertices[facets.joints[is_border]]
    sines = norm(
        np.cross(assigned_distances(surfaces, first, joints)[1], assigned_distances(surfaces, second, joints)[1])
    )
    owners, widest_beside = face[facets.corners.owners], np.zeros(len(surfaces))
    np.maximum.at(widest_beside, first, facets.areas[there])
    is_off = np.abs(assigned_distances(surfaces, owners, facets.vertices[facets.corners.items])[0]) > tolerance

    is_plane, is_cone = (surfaces[:, KIND] == kind for kind in (PLANE, CONE))
    is_rough = ~is_plane & (np.bincount(owners, is_off) > np.bincount(owners) / 2)
    is_weak = (
        np.where(is_plane, np.bincount(face, facets.areas) < 4 * widest_beside, np.bincount(face) <= FEW_FACETS)
        | is_rough
    )
    is_linked = is_weak[first] & is_weak[second] & ((sines > _TANGENT_SINE) | (is_plane[first] & is_plane[second]))
    is_linked |= (
        is_cone[first] & is_cone[second] & (sines > _TANGENT_SINE) & (sines < 0.26)
    )  # A revolved spline's bands.
    is_linked |= (is_rough & (surfaces[:, KIND] >= SPHERE))[first] & (is_rough | is_cone)[second]
    rises = np.abs(dot(facets.centres[here] - joints, facets.normals[there]))
    is_fine = rises < 2 * MAX_SAGITTA

    def group_sizes(links: Bools) -> Ints:
        group = component_labels(len(surfaces), first[links], second[links])
        return np.bincount(group)[group]

    return (group_sizes(is_linked & is_fine) >= _MIN_FINE_PATCHES) | (group_sizes(is_linked) >= _MIN_COARSE_PATCHES)


def _fill_freeform_islands(facets: Facets, face: Ints, is_free: Bools) -> Bools:
    """Some patches of a free form fit by chance, or are ringed by creases. They are small, and it surrounds them."""
    is_border = face[facets.adjacent.owners] != face[facets.adjacent.items]
    here, there, count = facets.adjacent.owners[is_border], facets.adjacent.items[is_border], len(is_free)
    is_alike = (dot(facets.normals[here], facets.normals[there]) > CREASE_COSINE) | (facets.corners.sizes[here] <= 4)
    is_alike &= facets.areas[here] < 20 * facets.areas[there]
    is_small = np.bincount(face, facets.areas) < 6 * np.bincount(face[here], facets.areas[there], count)
    for _ in range(4):
        shores = np.bincount(face[here], is_alike & is_free[face[there]], count)
        is_free = is_free | (is_small & (shores > 0.6 * np.bincount(face[here], minlength=count)))
    return is_free
