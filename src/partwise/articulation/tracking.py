"""The rigid bodies of P poses whose V vertices correspond, by sequential RANSAC. Motions and boundaries are exact."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation.kinematics import RigidBodies
from partwise.articulation.preprocessing import stable_radius
from partwise.errors import PartwiseError
from partwise.geometry import grouping
from partwise.geometry.grouping import component_labels, concatenate_ranges, group_indices, sizes_to_starts
from partwise.geometry.normalisation import Normalisation
from partwise.geometry.normals import manhattan_frame
from partwise.geometry.outliers import find_outliers, nearest_inliers, retract_outliers
from partwise.geometry.sampling import sample_triangles, subsample
from partwise.geometry.transforms import kabsch, rotation_angle, screw_decomposition, transform_points
from partwise.geometry.triangles import area_vectors, element_weights, face_centres, triangle_areas, triangle_indices
from partwise.geometry.vectors import norm, squared_distances, unit
from partwise.shape import Bools, FaceTable, Floats, Ints, Shape

_MAX_BODIES, _MIN_BODY_POINTS, _MIN_RIGID_TRIANGLES = 256, 4, 4
_PROBE_TRIANGLES, _RANSAC_PROBES, _RANSAC_TRIALS, _PRECHECK_POINTS = 2400, 600, 48, 20_000
_MIN_AREA_FRACTION, _MIN_WELDED_FRACTION = 5e-5, 0.003  # Of a body, and of one that is only part of a component.
_MIN_TOLERANCE, _TOLERANCE_SIGMAS, _MAX_ROUNDING_NOISE, _MAX_NOISE = 1e-4, 8, 0.002, 0.02
_MAX_UNEXPLAINED_CLOUD, _MAX_UNEXPLAINED_MESH = 0.01, 0.2
_MAX_MIRRORED_FITNESS, _MIRROR_MARGIN = 0.6, 0.15
_MIN_ROTATION, _MAX_REVOLUTE_GAP = 0.01, 0.08  # The gap is a fraction of the body's length along its axis.
_MIN_SIDE_FRACTION = 0.15  # Of a body's area, on each side of a gap. A knob may float a little off its door.
_MAX_FRAGMENTS, _MIN_FRAGMENT_POINTS = 64, 10  # More fragments do not have one motion by coincidence.
_CONTACT_CLEARANCE, _MIN_CONTACT_FRACTION = 0.15, 2 / 3  # Of a fragment's diagonal, and of the fragments' area.


class VertexTracks(NamedTuple):
    """The (P, V, 3) positions of the vertices. A motion is (P, 4, 4), from the first pose to each.

    Attributes:
        triangles: (T, 3) vertices that are likely to move as one, and `weights` (T,) their fractions of the area.
        component: (V,) the connected component of each vertex.
        tolerance: the largest residual of an inlier.
    """

    positions: Floats
    triangles: Ints
    weights: Floats
    component: Ints
    tolerance: float

    def sequential_ransac(self, rng: Generator) -> tuple[Floats, list[Ints], Ints]:
        """(L, P, 4, 4) motions, the triangles that follow each, and those with a corner that follows none."""
        motions, members = self._extract_motions(rng), list[Ints]()
        for _ in range(2):  # Beside a hinge, the first body found took in some of the second.
            labels, residuals = self.assign(motions, self.triangles)
            members = group_indices(np.where(residuals < self.tolerance, labels, -1), len(motions))
            members = [indices for indices in members if self.weights[indices].sum() >= _MIN_AREA_FRACTION]
            motions = np.array([self._fit_motion(self.triangles[indices]) for indices in members])
        # A face across a welded hinge stretches, but each of its corners moves rigidly.
        is_outlier = self.assign(motions, np.arange(len(self.component))[:, None])[1] >= self.tolerance
        return motions, members, np.flatnonzero(is_outlier[self.triangles].any(axis=1) & (self.weights > 0))

    def is_mirrored(self, pose: int, probes: Ints, rng: Generator) -> bool:
        """Whether many more of the (n, 3) probe triangles follow one motion once this pose is reflected."""
        positions = self.positions[[0, pose]][:, probes[:_RANSAC_PROBES]].reshape(2, -1, 3)
        triangles = np.arange(positions.shape[1]).reshape(-1, 3)

        def fitness(sign: int) -> float:
            tracks = self._replace(positions=positions * [[[1]], [[sign]]])
            return float(tracks._inliers(tracks._ransac_motion(triangles, rng), triangles).mean())

        return (unreflected := fitness(1)) <= _MAX_MIRRORED_FITNESS and fitness(-1) > unreflected + _MIRROR_MARGIN

    def assign(self, motions: Floats, groups: Ints) -> tuple[Ints, Floats]:
        """The best motion for each of (G, n) groups of vertices, and its largest residual there.

        Where several are within the tolerance, the one that suits the rest of the connected component is taken.
        """
        labels, (largest, best_cost) = np.zeros(len(groups), np.int64), np.full((2, len(groups)), np.inf)
        corners, component = np.ascontiguousarray(groups.T), self.component[groups[:, 0]]
        for index, motion in enumerate(motions):
            of_vertex = _residuals(self.positions, motion)
            is_torn = np.bincount(self.component, of_vertex > self.tolerance) > 0.01 * np.bincount(self.component)
            residuals = of_vertex[corners]
            cost = residuals.mean(axis=0) + self.tolerance / 2 * is_torn[component]
            is_better = cost < best_cost
            for best, value in (labels, index), (largest, residuals.max(axis=0)), (best_cost, cost):
                np.copyto(best, value, where=is_better)
        return labels, largest

    def _extract_motions(self, rng: Generator) -> Floats:
        """(L, P, 4, 4). Each round takes the motion that most of the remaining area follows."""
        motions, remaining, failures = list[Floats](), self.weights.copy(), 0
        areas = np.bincount(component := self.component[self.triangles[:, 0]], self.weights)
        while len(motions) < _MAX_BODIES and failures < 3 and remaining.sum() > _MIN_AREA_FRACTION:
            probes = self.triangles[rng.choice(len(remaining), _RANSAC_PROBES, p=remaining / remaining.sum())]
            members = np.flatnonzero(remaining)
            members = members[self._inliers(self._ransac_motion(probes, rng), self.triangles[members])]
            # A small region of something that bends is nearly rigid too.
            component_area = areas[np.unique(component[members])].sum()
            if remaining[members].sum() >= np.clip(0.8 * component_area, _MIN_AREA_FRACTION, _MIN_WELDED_FRACTION):
                motions.append(self._fit_motion(self.triangles[members]))
            else:
                failures += 1
            remaining[members] = 0
        return np.array(motions)

    def _ransac_motion(self, probes: Ints, rng: Generator) -> Floats:
        """The motion that most of the (n, 3) triangles follow, by RANSAC on local samples and Kabsch's method."""
        # One triangle is enough if it is exact. With noise it takes several, near enough to be of one body.
        points = self.positions[0, probes[:, 0]]
        nearest_first = np.argsort(squared_distances(points[:_RANSAC_TRIALS], points))
        ranks = rng.random((_RANSAC_TRIALS, 8)) * np.geomspace(0.1, _RANSAC_PROBES / 2, _RANSAC_TRIALS)[:, None]
        samples = probes[np.take_along_axis(nearest_first, ranks.astype(int), axis=1)].reshape(_RANSAC_TRIALS, -1)
        trials = kabsch(self.positions[:1, samples], self.positions[:, samples]).swapaxes(0, 1)
        motion = max(trials, key=lambda trial: self._inliers(trial, probes[:200], 2).sum())
        for slack in 4, 2, 1:
            if (is_inlier := self._inliers(motion, probes, slack)).any():
                motion = self._fit_motion(probes[is_inlier])
        return motion

    def _inliers(self, motion: Floats, triangles: Ints, slack: float = 1) -> Bools:
        if triangles.size > len(self.component):  # Then it is quicker to transform each vertex once.
            return np.logical_and.reduce((_residuals(self.positions, motion) < slack * self.tolerance)[triangles.T])
        return _residuals(self.positions[:, triangles.T], motion).max(axis=0) < slack * self.tolerance

    def _fit_motion(self, triangles: Ints) -> Floats:
        positions = self.positions[:, np.flatnonzero(np.bincount(triangles.ravel()))]
        return kabsch(positions[:1], positions)


class _Mesh(NamedTuple):
    """The first pose, with (C, 3) the normalised position of each corner, and the area of each face."""

    shape: Shape
    corners: Floats
    areas: Floats

    def frame(self, faces: Ints) -> Floats:
        """(3, 3) the Manhattan frame of the largest of these faces."""
        vectors = area_vectors(self.corners[self.shape.face_starts[faces, None] + np.arange(3)])
        return manhattan_frame(unit(vectors[np.argsort(-norm(vectors))[:48]]))


def track_bodies(shapes: Sequence[Shape], rng: Generator) -> RigidBodies | None:
    """The bodies of the poses, or None unless their vertices correspond.

    Far outliers would swamp the areas or break the correspondence, so they are left out and go with their neighbours.
    """
    if any(_is_reordered(shape, shapes[0]) for shape in shapes):
        return None
    outliers = [find_outliers(shape) for shape in shapes]
    if len({len(shape.vertices) for shape in shapes}) == 1:
        outliers = [_shared_outliers(shapes, np.array(outliers))] * len(shapes)
    kept = list(map(_inlier_elements, shapes, outliers))
    if not all(mask.all() or element_weights(shape)[mask].any() for shape, mask in zip(shapes, kept, strict=True)):
        return None
    inliers = list(map(_inlier_shape, shapes, outliers, kept))
    if (bodies := segment_tracks(inliers, rng)) is None:
        return None
    bodies = _split_bodies_at_gaps(inliers, bodies)
    return bodies._replace(body_of=list(map(_propagate_to_outliers, shapes, kept, bodies.body_of)))


def segment_tracks(shapes: Sequence[Shape], rng: Generator) -> RigidBodies | None:
    """One body for each distinct motion, with a tolerance from the noise. None unless the vertices correspond."""
    first = shapes[0]
    if len({len(shape.vertices) for shape in shapes}) > 1 or not (is_known := _finite_in_all_poses(shapes)).any():
        return None
    if first.is_cloud and (stride := len(first.vertices) // _PRECHECK_POINTS) > 2:
        # Two scans often have the same number of points, and a few of those show as well as all that they differ.
        subsets = [Shape.from_points(shape.vertices[is_known][::stride], name=shape.name) for shape in shapes]
        if not segment_tracks(subsets, np.random.default_rng(0)):
            return None
    triangles, areas = _local_triangles(first, is_known)
    if not areas.any():
        return None
    weights = areas / areas.sum()
    probes = triangles[rng.choice(len(triangles), _PROBE_TRIANGLES, p=weights)]
    corners = np.array([shape.vertices[probes] for shape in shapes])
    if (normalisations := _normalisations(corners)) is None:
        return None
    vertices = (np.nan_to_num(shape.vertices, posinf=0, neginf=0) for shape in shapes)
    positions = np.array(list(map(transform_points, normalisations, vertices)))
    # What stayed put may have been saved bit for bit, and says nothing of how the rest was rounded.
    noise = _edge_length_noise(positions, probes[(corners != corners[0]).any(axis=(0, 2, 3))], 0.25)
    if noise > _MAX_NOISE / (2 if first.is_cloud else 1):
        return None

    component = component_labels(len(first.vertices), triangles[:, [0, 0]].ravel(), triangles[:, 1:].ravel())
    tracks = VertexTracks(positions, triangles, weights, component, max(_MIN_TOLERANCE, _TOLERANCE_SIGMAS * noise))
    if mirrored := [shape for pose, shape in enumerate(shapes) if pose and tracks.is_mirrored(pose, probes, rng)]:
        raise PartwiseError(f"{mirrored[0].name} is a mirror image of {first.name}; export both with the same axes")
    motions, members, outliers = tracks.sequential_ransac(rng)
    # A translation may leave rounded lengths as they were, where a rotation does not.
    rounding = _edge_length_noise(positions, triangles[outliers], 0.75)
    if tracks.tolerance < _TOLERANCE_SIGMAS * rounding and rounding < _MAX_ROUNDING_NOISE:
        tracks = tracks._replace(tolerance=_TOLERANCE_SIGMAS * rounding)
        motions, members, outliers = tracks.sequential_ransac(rng)
    # Two depth images from one camera seem to correspond wherever nothing moved.
    unexplained = float(weights[outliers].sum())
    if unexplained > (_MAX_UNEXPLAINED_CLOUD if first.is_cloud else _MAX_UNEXPLAINED_MESH):
        return None
    if len(motions) == _MAX_BODIES and unexplained > 0:
        raise PartwiseError(f"{first.name} has over {_MAX_BODIES} pieces that move differently; that is the most links")
    if first.is_cloud:  # Three points astride a hinge may keep their distances by coincidence.
        counts = np.bincount(tracks.assign(motions, np.flatnonzero(is_known)[:, None])[0])
        kept = np.flatnonzero(counts >= min(_MIN_BODY_POINTS, counts.max()))
        motions, members = motions[kept], [members[index] for index in kept]
    body_of, points = [_label_elements(shape, is_known, tracks, motions) for shape in shapes], []
    for indices in members:
        count = 100 + round(8000 * weights[indices].sum())
        points.append(sample_triangles(positions[0][triangles[indices]], weights[indices], count, rng)[0])
    tolerance = max(_MIN_TOLERANCE, tracks.tolerance / 4)
    return RigidBodies(normalisations, motions, points, body_of, tolerance, unexplained, is_tracked=True)


def _finite_in_all_poses(shapes: Sequence[Shape]) -> Bools:
    """(V,) the vertices that have a position in every pose."""
    return np.all([shape.is_finite for shape in shapes], axis=0)


def _residuals(positions: Floats, motion: Floats) -> Floats:
    """The error of a motion at each of (P, ..., 3) vertices, in the pose where it is largest."""
    flat = positions.reshape(len(positions), -1, 3)
    predicted = flat[0] @ motion[1:, :3, :3].mT + motion[1:, None, :3, 3]
    return norm(predicted - flat[1:]).max(axis=0).reshape(positions.shape[1:-1])


def _is_reordered(shape: Shape, first: Shape) -> bool:
    """Whether it has the same nodes or groups in another order. Two equal drawers would seem to have swapped places."""
    tables = (shape.nodes, first.nodes), (shape.groups, first.groups)
    names = ((_ordered_names(a), _ordered_names(b)) for a, b in tables if a and b)
    return any(a != b and sorted(a) == sorted(b) for a, b in names)


def _ordered_names(table: FaceTable[Any]) -> list[str]:
    """In the order of their first faces."""
    used, firsts = np.unique(table.of_face, return_index=True)
    items = [table.items[index] for index in used[np.argsort(firsts)] if index >= 0]
    return [item if isinstance(item, str) else item.name for item in items]


def _local_triangles(shape: Shape, is_known: Bools) -> tuple[Ints, Floats]:
    """(T, 3) vertices that are likely to move as one, and (T,) their areas. In a cloud, a point's nearest two."""
    if not shape.is_cloud:
        triangles = triangle_indices(shape)
        return triangles, triangle_areas(shape.vertices[triangles]) * is_known[triangles].all(axis=1)
    known = np.flatnonzero(is_known)[grouping.unique_row_indices(shape.vertices[is_known])]
    if len(known) < 3 or is_known.sum() < shape.is_finite.sum() / 2:
        return np.zeros((0, 3), np.int64), np.zeros(0)
    nearest = KDTree(shape.vertices[known], balanced_tree=False).query(shape.vertices[known], [2, 3], workers=-1)[1]
    return np.column_stack([known, known[nearest]]), np.ones(len(known))


def _normalisations(corners: Floats) -> Floats | None:
    """(P, 4, 4) centre each pose, and scale it by its edges, from (P, n, 3, 3) triangles. None if they have no size."""
    centres, lengths = corners.mean(axis=(1, 2)), _edge_lengths(corners)
    if not (has_size := (lengths > 0).all(axis=0)).any():
        return None
    low, scales, high = np.quantile(lengths[:, has_size] / lengths[0, has_size], [0.25, 0.5, 0.75], axis=1)
    scales[np.abs(scales - 1) < np.minimum(0.03, high - low) + 1e-6] = 1  # Noise, and not other units.
    radius = stable_radius(corners[0].reshape(-1, 3))
    return np.stack([Normalisation(*pose).matrix for pose in zip(centres, radius * scales, strict=True)])


def _edge_lengths(corners: Floats) -> Floats:
    """(P, n, 3, 3) triangles to (P, 3 n)."""
    return norm(corners - np.roll(corners, 1, axis=2)).reshape(len(corners), -1)


def _edge_length_noise(positions: Floats, triangles: Ints, quantile: float) -> float:
    """A coordinate's deviation, from a quantile of the changes in edge length. The largest may span two bodies."""
    if not len(triangles):
        return 0.0
    lengths = _edge_lengths(positions[:, subsample(triangles, 5000)])
    change = np.quantile(np.abs(lengths[1:] - lengths[0]), quantile, axis=1).max()
    return float(change) / NormalDist(0, 2**0.5).inv_cdf((1 + quantile) / 2)


def _label_elements(shape: Shape, is_known: Bools, tracks: VertexTracks, motions: Floats) -> Ints:
    """The body of each face or point. A point that has no position in another pose goes with the nearest that has."""
    if not shape.is_cloud:
        three_corners = shape.face_starts[:-1, None] + shape.face_sizes[:, None] * np.arange(3) // 3
        return tracks.assign(motions, shape.corners[three_corners])[0]
    labels = np.where(is_known, tracks.assign(motions, np.arange(len(is_known))[:, None])[0], -1)
    if (is_untracked := shape.is_finite & ~is_known).any():
        labels[is_untracked] = labels[is_known][KDTree(shape.vertices[is_known]).query(shape.vertices[is_untracked])[1]]
    return labels


def _split_bodies_at_gaps(shapes: Sequence[Shape], bodies: RigidBodies) -> RigidBodies:
    """Cut each moving body of a mesh wherever a plane along its motion passes clear through it.

    Two drawers that are out by the same length have one motion, but each has a joint with the body that holds it.
    Loose components that move together touch no other body, and stay one.
    """
    first = shapes[0]
    if any(shape.is_cloud or not np.array_equal(shape.corners, first.corners) for shape in shapes):
        return bodies
    corners = transform_points(bodies.normalisations[0], first.vertices[first.corners])
    mesh = _Mesh(first, corners, element_weights(first))
    body_of, motions, points, base = bodies.body_of[0].copy(), list(bodies.motions), list(bodies.points), bodies.base
    for body, faces in enumerate(group_indices(body_of, len(points))):
        if body == base:
            continue
        relative = np.linalg.inv(motions[base]) @ motions[body]
        fragments = _fragments(mesh, faces, points[body], relative, bodies.tolerance)
        if len(fragments) > 1 and _touch_other_bodies(mesh, [faces for faces, _ in fragments]):
            points[body] = fragments[0][1]
            for fragment_faces, fragment_points in fragments[1:]:
                body_of[fragment_faces] = len(points)
                points.append(fragment_points)
                motions.append(motions[body])
    return bodies._replace(motions=np.array(motions), points=points, body_of=[body_of] * len(shapes))


def _fragments(mesh: _Mesh, faces: Ints, points: Floats, motion: Floats, tolerance: float) -> list[tuple[Ints, Floats]]:
    """The faces and the (n, 3) sample points between a body's gaps, or none if there are too many fragments."""
    stack, fragments = [(faces, points)], list[tuple[Ints, Floats]]()
    rotates = rotation_angle(motion).max() > _MIN_ROTATION
    while stack:
        if len(stack) + len(fragments) > _MAX_FRAGMENTS:
            return []
        faces, points = stack.pop()
        solid = faces[mesh.areas[faces] > 0]
        sizes, starts = mesh.shape.face_sizes[solid], mesh.shape.face_starts
        corners = mesh.corners[concatenate_ranges(starts[solid], sizes)]
        for normal in _cutting_normals(mesh, solid, motion, rotates) if len(solid) > 1 else ():
            heights = corners @ normal
            level, gap = _widest_gap(*_face_bounds(heights, sizes_to_starts(sizes)), mesh.areas[solid])
            # The two handles of a door are farther apart than two doors, and do rotate as one.
            if 3 * tolerance < gap < (_MAX_REVOLUTE_GAP * np.ptp(heights) if rotates else np.inf):
                face_above, point_above = mesh.corners[starts[faces]] @ normal > level, points @ normal > level
                stack += [(faces[face_above == side], points[point_above == side]) for side in (True, False)]
                break
        else:  # The body's sample may have all but missed a small fragment, whose corners then stand in.
            fragments.append((faces, points if len(points) >= _MIN_FRAGMENT_POINTS else subsample(corners, 100)))
    return fragments


def _touch_other_bodies(mesh: _Mesh, fragments: list[Ints]) -> bool:
    """Whether most of a body's fragments, by area, nearly touch another body, by boxes in its Manhattan frame."""
    body = np.concatenate(fragments)
    lows, highs = _face_bounds(mesh.corners @ mesh.frame(body).T, mesh.shape.face_starts)
    other_lows, other_highs, touches = np.delete(lows, body, axis=0), np.delete(highs, body, axis=0), []
    for faces in fragments:
        low, high = lows[faces].min(axis=0), highs[faces].max(axis=0)
        distances = norm(np.maximum(other_lows - high, low - other_highs).clip(0))
        touches.append((distances < _CONTACT_CLEARANCE * norm(high - low)).any())
    return bool(np.average(touches, weights=[mesh.areas[faces].sum() for faces in fragments]) > _MIN_CONTACT_FRACTION)


def _cutting_normals(mesh: _Mesh, faces: Ints, motion: Floats, rotates: bool) -> Floats:
    """(D, 3) the axis of rotation, or else the faces' Manhattan axes that are perpendicular to the translation."""
    if rotates:
        return screw_decomposition(motion[rotation_angle(motion).argmax()])[1][None]
    frame = mesh.frame(faces)
    return frame[np.abs(frame @ unit(motion[norm(motion[:, :3, 3]).argmax(), :3, 3])) < 0.1]


def _face_bounds(values: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """The least and the greatest of the values at each face's corners."""
    return np.minimum.reduceat(values, starts[:-1]), np.maximum.reduceat(values, starts[:-1])


def _widest_gap(lows: Floats, highs: Floats, areas: Floats) -> tuple[float, float]:
    """The middle and the width of the widest gap between faces' intervals that has enough area on each side."""
    order = np.argsort(lows)
    ends, below = np.maximum.accumulate(highs[order])[:-1], np.cumsum(areas[order])[:-1] / areas.sum()
    gaps = (lows[order][1:] - ends) * (np.minimum(below, 1 - below) > _MIN_SIDE_FRACTION)
    return float(ends[gaps.argmax()] + gaps.max() / 2), float(gaps.max())


def _shared_outliers(shapes: Sequence[Shape], outliers: Bools) -> Bools:
    """(V,) the union of the (P, V) outliers, but for a small component that moved far off rigidly."""
    ever, always = outliers.sum(axis=0) > 0, outliers.sum(axis=0) == len(shapes)
    if not (moved := ever & ~always).any():
        return ever
    triangles = _local_triangles(shapes[outliers.sum(axis=1).argmin()], _finite_in_all_poses(shapes))[0]
    corners_moved = moved[triangles].sum(axis=1)
    triangles = triangles[corners_moved == 3]
    if len(triangles) < max(_MIN_RIGID_TRIANGLES, 0.8 * np.count_nonzero(corners_moved)):
        return ever
    lengths = _edge_lengths(np.array([shape.vertices[triangles] for shape in shapes]))
    # A rigid component keeps its proportions, whatever each pose's units.
    changes = np.abs(lengths * lengths[0].sum() - lengths[0] * lengths.sum(axis=1, keepdims=True)).sum(axis=1)
    return always if (changes < 0.05 * lengths[0].sum() * lengths.sum(axis=1)).all() else ever


def _inlier_elements(shape: Shape, is_outlier: Bools) -> Bools:
    """(elements,) the points that are not outliers, or the faces that have none."""
    if shape.is_cloud:
        return ~is_outlier
    return ~np.logical_or.reduceat(is_outlier[shape.corners], shape.face_starts[:-1])


def _inlier_shape(shape: Shape, is_outlier: Bools, is_kept: Bools) -> Shape:
    """The bare geometry without the (V,) outliers, and with only the (elements,) faces or points that are kept."""
    if not is_outlier.any():
        return shape
    if shape.is_cloud:
        return Shape.from_points(shape.vertices[is_kept], name=shape.name)
    corners = (np.cumsum(~is_outlier) - 1)[shape.corners[np.repeat(is_kept, shape.face_sizes)]]
    return Shape(shape.vertices[~is_outlier], corners, sizes_to_starts(shape.face_sizes[is_kept]), name=shape.name)


def _propagate_to_outliers(shape: Shape, is_kept: Bools, kept_bodies: Ints) -> Ints:
    """(elements,) bodies. One that was not kept goes with one that shares a vertex, or else with the nearest."""
    if is_kept.all():
        return kept_bodies
    body_of = np.full(shape.element_count, -1)
    body_of[is_kept] = kept_bodies
    retracted = retract_outliers(shape)
    points = retracted.vertices if shape.is_cloud else face_centres(retracted)
    if not shape.is_cloud:
        # In triangle soup, faces share only their vertices' positions.
        for vertex in shape.corners, grouping.row_ids(shape.vertices)[shape.corners]:
            of_vertex = np.full(len(shape.vertices), -1)
            np.maximum.at(of_vertex, vertex, np.repeat(body_of, shape.face_sizes))
            body_of = np.where(body_of < 0, np.maximum.reduceat(of_vertex[vertex], shape.face_starts[:-1]), body_of)
    is_known, is_missing = body_of >= 0, (body_of < 0) & np.isfinite(points).all(axis=1)
    body_of[is_missing] = body_of[is_known][nearest_inliers(points[is_known], points[is_missing])]
    return body_of
