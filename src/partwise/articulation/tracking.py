"""The sets of triangles that move rigidly, among vertices whose places are known in every pose."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation.kinematics import RigidBodies
from partwise.errors import PartwiseError
from partwise.geometry.grouping import component_labels, first_indices, row_ids
from partwise.geometry.normals import manhattan_frame
from partwise.geometry.outliers import find_outliers, nearest_inliers, retract_outliers
from partwise.geometry.ragged import concatenate_ranges, group_indices, sizes_to_starts
from partwise.geometry.sampling import sample_in_triangles
from partwise.geometry.transforms import kabsch, make_transform, rotation_angle, screw_decomposition, transform_points
from partwise.geometry.triangles import (
    area_vectors,
    element_weights,
    face_areas,
    face_centres,
    triangle_areas,
    triangle_indices,
)
from partwise.geometry.vectors import norm, squared_distances, unit
from partwise.shape import Bools, FaceTable, Floats, Ints, Shape

_MAX_BODIES, _RANSAC_PROBES, _RANSAC_TRIALS = 256, 600, 48
_MIN_AREA_FRACTION, _MIN_WELDED_FRACTION = 5e-5, 0.003
"""The least share of the area that a set has, and the least if it is only some of a connected piece."""


class _RigidSets(NamedTuple):
    """(L, P, 4, 4) motions, the triangles that follow each, and those with a corner that follows none."""

    motions: Floats
    members: list[Ints]
    outliers: Ints


class VertexTracks(NamedTuple):
    """V vertices in P poses.

    Attributes:
        positions: (P, V, 3).
        triangles: (T, 3) vertices that are likely to move as one, and `weights` (T,) their shares of the area.
        component: (V,) the connected piece of each vertex.
        tolerance: how far noise may put a vertex from where its motion carries it.
    """

    positions: Floats
    triangles: Ints
    weights: Floats
    component: Ints
    tolerance: float

    def sequential_ransac(self, rng: Generator) -> _RigidSets:
        motions, members = self._extract_motions(rng), list[Ints]()
        for _ in range(2):  # Beside a hinge, the first set found took in some of the second.
            owner, misses = self.assign(motions, self.triangles)
            members = group_indices(np.where(misses < self.tolerance, owner, -1), len(motions))
            members = [chosen for chosen in members if self.weights[chosen].sum() >= _MIN_AREA_FRACTION]
            motions = np.array([self._fit_motion(self.triangles[chosen]) for chosen in members])
        # A face across a welded hinge stretches, but each of its corners moves rigidly.
        is_stray = self.assign(motions, np.arange(len(self.component))[:, None])[1] >= self.tolerance
        return _RigidSets(motions, members, np.flatnonzero(is_stray[self.triangles].any(axis=1) & (self.weights > 0)))

    def is_mirrored(self, pose: int, probes: Ints, rng: Generator) -> bool:
        """Whether much more of it follows one motion once it is flipped. `probes` is (n, 3), an even sample."""
        shares, places = [], self.positions[[0, pose]][:, probes[:_RANSAC_PROBES]].reshape(2, -1, 3)
        for flip in 1, -1:
            both = self._replace(positions=places * [[[1]], [[flip]]])
            triangles = np.arange(places.shape[1]).reshape(-1, 3)
            shares.append(both._inliers(both._ransac_motion(triangles, rng), triangles).mean())
            if shares[0] > 0.6:
                return False
        return bool(shares[1] > shares[0] + 0.15)

    def assign(self, motions: Floats, groups: Ints) -> tuple[Ints, Floats]:
        """Which motion carries each of (G, n) groups of vertices best, and its worst miss.

        Where several are within the tolerance, the one that suits the rest of the connected piece is taken.
        """
        best, (worst, least) = np.zeros(len(groups), np.int64), np.full((2, len(groups)), np.inf)
        corners, piece = np.ascontiguousarray(groups.T), self.component[groups[:, 0]]
        for index, motion in enumerate(motions):
            every = _residuals(self.positions, motion)
            is_torn = np.bincount(self.component, every > self.tolerance) > 0.01 * np.bincount(self.component)
            misses = every[corners]
            cost = misses.mean(axis=0) + self.tolerance / 2 * is_torn[piece]
            is_better = cost < least
            for kept, found in (best, index), (worst, misses.max(axis=0)), (least, cost):
                np.copyto(kept, found, where=is_better)
        return best, worst

    def _extract_motions(self, rng: Generator) -> Floats:
        """(L, P, 4, 4). Each round takes the motion of the most area that is left."""
        piece = self.component[self.triangles[:, 0]]
        motions, left, failures, areas = list[Floats](), self.weights.copy(), 0, np.bincount(piece, self.weights)
        while len(motions) < _MAX_BODIES and failures < 3 and left.sum() > _MIN_AREA_FRACTION:
            motion = self._ransac_motion(
                self.triangles[rng.choice(len(left), _RANSAC_PROBES, p=left / left.sum())], rng
            )
            members = np.flatnonzero(left)
            members = members[self._inliers(motion, self.triangles[members])]
            # A bit of something that bends is all but rigid too.
            least = np.clip(0.8 * areas[np.unique(piece[members])].sum(), _MIN_AREA_FRACTION, _MIN_WELDED_FRACTION)
            if left[members].sum() >= least:
                motions.append(self._fit_motion(self.triangles[members]))
            else:
                failures += 1
            left[members] = 0
        return np.array(motions)

    def _ransac_motion(self, probes: Ints, rng: Generator) -> Floats:
        """(P, 4, 4) the motion that most of the (_PROBES, 3) triangles follow."""
        # A triangle alone is enough if it is exact. With noise it takes many, near enough to be of one body.
        order = np.argsort(
            squared_distances(self.positions[0, probes[:_RANSAC_TRIALS, 0]], self.positions[0, probes[:, 0]])
        )
        ranks = (
            rng.random((_RANSAC_TRIALS, 8)) * np.geomspace(0.1, _RANSAC_PROBES / 2, _RANSAC_TRIALS)[:, None]
        ).astype(int)
        groups = self.positions[:, probes[np.take_along_axis(order, ranks, axis=1)].reshape(_RANSAC_TRIALS, -1)]
        tries = kabsch(groups[:1], groups).swapaxes(0, 1)
        motion = max(tries, key=lambda tried: self._inliers(tried, probes[:200], 2).sum())
        for slack in 4, 2, 1:
            if (follows := self._inliers(motion, probes, slack)).any():
                motion = self._fit_motion(probes[follows])
        return motion

    def _inliers(self, motion: Floats, triangles: Ints, slack: float = 1) -> Bools:
        if triangles.size > len(self.component):  # Then it is quicker to move each vertex once.
            return np.logical_and.reduce((_residuals(self.positions, motion) < slack * self.tolerance)[triangles.T])
        return _residuals(self.positions[:, triangles.T], motion).max(axis=0) < slack * self.tolerance

    def _fit_motion(self, triangles: Ints) -> Floats:
        places = self.positions[:, np.flatnonzero(np.bincount(triangles.ravel()))]
        return kabsch(places[:1], places)


def _residuals(places: Floats, motion: Floats) -> Floats:
    """How far the (P, 4, 4) motion is, at worst, from carrying each of (P, ..., 3) vertices to its later places."""
    flat = places.reshape(len(places), -1, 3)
    landed = flat[0] @ motion[1:, :3, :3].mT + motion[1:, None, :3, 3]
    return norm(landed - flat[1:]).max(axis=0).reshape(places.shape[1:-1])


# MERGED: Whether the vertices of some poses correspond, and if they do, their bodies. Motions and borders are then exact.

_PROBE_TRIANGLES, _PRECHECK_POINTS = 2400, 20_000
_MIN_TOLERANCE, _MAX_ROUNDING_NOISE, _MAX_NOISE = 1e-4, 0.002, 0.02
_TOLERANCE_SIGMAS, _MIN_BODY_POINTS = 8, 4


def segment_tracks(shapes: Sequence[Shape], rng: Generator) -> RigidBodies | None:
    """None if the vertices turn out not to correspond."""
    first = shapes[0]
    if any(len(shape.vertices) != len(first.vertices) for shape in shapes):
        return None
    if (
        first.is_cloud
        and (step := len(first.vertices) // _PRECHECK_POINTS) > 2
        and not _subsample_corresponds(shapes, step)
    ):
        return None
    is_known = np.all([shape.is_finite for shape in shapes], axis=0)
    triangles, areas = _local_triangles(first, is_known)
    if not areas.any():
        return None
    weights = areas / areas.sum()
    probes = triangles[rng.choice(len(triangles), _PROBE_TRIANGLES, p=weights)]
    corners = np.array([shape.vertices[probes] for shape in shapes])
    if (inward := _normalisations(corners)) is None:
        return None
    places = np.array(
        [
            transform_points(to, np.nan_to_num(own.vertices, posinf=0, neginf=0))
            for own, to in zip(shapes, inward, strict=True)
        ]
    )
    # What stayed put may have been saved bit for bit, and says nothing of how the rest was rounded.
    noise = _edge_length_noise(places, probes[(corners != corners[0]).any(axis=(0, 2, 3))], 0.25)
    if noise > _MAX_NOISE / (2 if first.is_cloud else 1):
        return None

    piece = component_labels(len(first.vertices), triangles[:, [0, 0]].ravel(), triangles[:, 1:].ravel())
    tracks = VertexTracks(places, triangles, weights, piece, max(_MIN_TOLERANCE, _TOLERANCE_SIGMAS * noise))
    if mirrored := [shape for pose, shape in enumerate(shapes) if pose and tracks.is_mirrored(pose, probes, rng)]:
        raise PartwiseError(f"{mirrored[0].name} is a mirror image of {first.name}; export both with the same axes")
    sets = tracks.sequential_ransac(rng)
    # A slide may leave rounded lengths as they were, where a turn does not.
    rounding = _edge_length_noise(places, triangles[sets.outliers], 0.75)
    if tracks.tolerance < _TOLERANCE_SIGMAS * rounding and rounding < _MAX_ROUNDING_NOISE:
        tracks = tracks._replace(tolerance=_TOLERANCE_SIGMAS * rounding)
        sets = tracks.sequential_ransac(rng)
    # Two depth images from one camera seem to correspond wherever nothing moved.
    unexplained = float(weights[sets.outliers].sum())
    if unexplained > (0.01 if first.is_cloud else 0.2):
        return None
    if len(sets.motions) == _MAX_BODIES and unexplained > 0:
        raise PartwiseError(f"{first.name} has over {_MAX_BODIES} pieces that move differently; that is the most links")
    if first.is_cloud:  # Three points astride a hinge may keep their distances by chance.
        counts = np.bincount(tracks.assign(sets.motions, np.flatnonzero(is_known)[:, None])[0])
        real = np.flatnonzero(counts >= min(_MIN_BODY_POINTS, counts.max()))
        sets = sets._replace(motions=sets.motions[real], members=[sets.members[index] for index in real])
    body_of = [_label_elements(shape, is_known, tracks, sets.motions) for shape in shapes]
    points = [_sample_body(places[0][triangles[members]], weights[members], rng) for members in sets.members]
    return RigidBodies(
        inward, sets.motions, points, body_of, max(_MIN_TOLERANCE, tracks.tolerance / 4), unexplained, True
    )


def _subsample_corresponds(clouds: Sequence[Shape], step: int) -> bool:
    """Two scans often have the same number of points, and a few of those show as well as all that they differ."""
    known = np.flatnonzero(np.all([cloud.is_finite for cloud in clouds], axis=0))[::step]
    some = (Shape.from_points(cloud.vertices[known], name=cloud.name) for cloud in clouds)
    return bool(len(known) and segment_tracks(list(some), np.random.default_rng(0)))


def _is_reordered(shape: Shape, first: Shape) -> bool:
    """Whether it has the same nodes or groups in another order. Two equal drawers would seem to have swapped places."""
    pairs = (shape.nodes, first.nodes), (shape.groups, first.groups)
    return any(
        _ordered_names(a) != _ordered_names(b) and sorted(_ordered_names(a)) == sorted(_ordered_names(b))
        for a, b in pairs
        if a and b
    )


def _ordered_names(table: FaceTable[Any]) -> list[str]:
    """In the order of their first faces."""
    used, firsts = np.unique(table.of_face, return_index=True)
    items = [table.items[index] for index in used[np.argsort(firsts)] if index >= 0]
    return [item if isinstance(item, str) else item.name for item in items]


def _local_triangles(shape: Shape, is_known: Bools) -> tuple[Ints, Floats]:
    """(T, 3) vertices that are likely to move as one, and (T,) their areas. A cloud's are a point and two near it."""
    if not shape.is_cloud:
        triangles = triangle_indices(shape)
        return triangles, triangle_areas(shape.vertices[triangles]) * is_known[triangles].all(axis=1)
    known = np.flatnonzero(is_known)
    known = known[first_indices(row_ids(shape.vertices[known]))]
    if len(known) < 3 or is_known.sum() < shape.is_finite.sum() / 2:
        return np.zeros((0, 3), np.int64), np.zeros(0)
    near = KDTree(shape.vertices[known], balanced_tree=False).query(shape.vertices[known], [2, 3], workers=-1)[1]
    return np.column_stack([known, known[near]]), np.ones(len(known))


def _normalisations(corners: Floats) -> Floats | None:
    """(P, 4, 4) each pose's map to its working frame, from (P, n, 3, 3) triangles. None if they have no size."""
    middles, lengths = corners.mean(axis=(1, 2)), _edge_lengths(corners)
    if not (sized := (lengths > 0).all(axis=0)).any():
        return None
    low, scales, high = np.quantile(lengths[:, sized] / lengths[0, sized], [0.25, 0.5, 0.75], axis=1)
    scales[np.abs(scales - 1) < np.minimum(0.03, high - low) + 1e-6] = 1  # Noise, and not other units.
    sizes = 1.5 * np.sqrt(corners[0].reshape(-1, 3).var(axis=0).sum()) * scales[:, None]
    return make_transform(np.eye(3) / sizes[..., None], -middles / sizes)


def _edge_lengths(corners: Floats) -> Floats:
    """(P, n, 3, 3) triangles in each pose to (P, 3 n)."""
    return norm(corners - np.roll(corners, 1, axis=2)).reshape(len(corners), -1)


def _edge_length_noise(places: Floats, triangles: Ints, share: float) -> float:
    """The deviation of a coordinate, from the share of the edges that change least. Others may span two bodies."""
    if not len(triangles):
        return 0.0
    lengths = _edge_lengths(places[:, triangles[:: len(triangles) // 5000 + 1]])
    change = np.quantile(np.abs(lengths[1:] - lengths[0]), share, axis=1).max()
    return float(change) / NormalDist(0, 2**0.5).inv_cdf((1 + share) / 2)


def _label_elements(shape: Shape, is_known: Bools, tracks: VertexTracks, motions: Floats) -> Ints:
    """A point that has no position in some other pose goes with the nearest that has."""
    if not shape.is_cloud:
        spread = shape.face_starts[:-1, None] + shape.face_sizes[:, None] * np.arange(3) // 3
        return tracks.assign(motions, shape.corners[spread])[0]
    owners = np.where(is_known, tracks.assign(motions, np.arange(len(is_known))[:, None])[0], -1)
    if (is_lone := shape.is_finite & ~is_known).any():
        owners[is_lone] = owners[is_known][KDTree(shape.vertices[is_known]).query(shape.vertices[is_lone])[1]]
    return owners


def _sample_body(corners: Floats, weights: Floats, rng: Generator) -> Floats:
    count = 100 + round(8000 * weights.sum())
    chosen = rng.choice(len(corners), count, p=weights / weights.sum())
    return sample_in_triangles(corners[chosen], rng)


# MERGED: Two drawers that were pulled out by the same length have one motion. A gap between them shows that they are two.

_MIN_SIDE_AREA_FRACTION = 0.15
"""Of a body's area. A knob may float a little off its door."""
_MAX_FRAGMENTS = 64
"""More pieces than this do not share one motion by chance."""
_CONTACT_CLEARANCE, _MIN_CONTACT_FRACTION = 0.15, 2 / 3
"""A piece is held by another body that is within this fraction of its diagonal. So much of the area must be held."""
_MIN_FRAGMENT_POINTS = 10


class _Fragment(NamedTuple):
    """Some of a body's faces, and those of its (n, 3) sample points that lie on them."""

    faces: Ints
    points: Floats


def _split_bodies_at_gaps(shapes: Sequence[Shape], bodies: RigidBodies) -> RigidBodies:
    """Cut each moving body of meshes that correspond, wherever a plane along its motion passes clear through it.

    A drawer has a joint of its own with what holds it. Loose pieces that move together have none, and stay one body.
    """
    first = shapes[0]
    if any(own.is_cloud or not np.array_equal(own.corners, first.corners) for own in shapes):
        return bodies
    corners, areas, base = (
        transform_points(bodies.normalisations[0], first.vertices[first.corners]),
        face_areas(first),
        bodies.base,
    )
    body_of, motions, points = bodies.body_of[0].copy(), list(bodies.motions), list(bodies.points)
    for body, faces in enumerate(group_indices(body_of, len(points))):
        if body == base:
            continue
        relative = np.linalg.inv(bodies.motions[base]) @ motions[body]
        pieces = _split_at_gaps(first, corners, areas, _Fragment(faces, points[body]), relative, bodies.tolerance)
        if len(pieces) > 1 and _touch_other_bodies(pieces, first, corners, areas):
            points[body] = pieces[0].points
            for piece in pieces[1:]:
                body_of[piece.faces] = len(points)
                points.append(piece.points)
                motions.append(motions[body])
    return bodies._replace(motions=np.array(motions), points=points, body_of=[body_of] * len(shapes))


def _split_at_gaps(
    shape: Shape, corners: Floats, areas: Floats, whole: _Fragment, motions: Floats, tolerance: float
) -> list[_Fragment]:
    """The pieces between the gaps of a body with these (P, 4, 4) motions, or the whole if there are too many."""
    waiting, pieces = [whole], list[_Fragment]()
    while waiting:
        if len(waiting) + len(pieces) > _MAX_FRAGMENTS:
            return [whole]
        faces, points = waiting.pop()
        solid = faces[areas[faces] > 0]
        sizes = shape.face_sizes[solid]
        places = corners[concatenate_ranges(shape.face_starts[solid], sizes)]
        for normal in _cutting_normals(motions, corners, shape, solid):
            heights = places @ normal
            lows, highs = (own.reduceat(heights, sizes_to_starts(sizes)[:-1]) for own in (np.minimum, np.maximum))
            level, gap = _widest_gap(lows, highs, areas[solid])
            # The two handles of a door are farther apart than two doors, and do turn as one.
            if 3 * tolerance < gap < (0.08 * np.ptp(heights) if _has_rotation(motions) else np.inf):
                face_beyond, point_beyond = corners[shape.face_starts[faces]] @ normal > level, points @ normal > level
                waiting += [
                    _Fragment(faces[face_beyond == side], points[point_beyond == side]) for side in (True, False)
                ]
                break
        else:  # The body's sample may have all but missed a small piece, whose corners then stand in.
            pieces.append(
                _Fragment(faces, points if len(points) >= _MIN_FRAGMENT_POINTS else places[:: len(places) // 100 + 1])
            )
    return pieces


def _touch_other_bodies(pieces: list[_Fragment], shape: Shape, corners: Floats, areas: Floats) -> bool:
    """Whether most of a body's pieces, by area, all but touch another body. Boxes along its own axes stand for both."""
    own = np.concatenate([piece.faces for piece in pieces])
    places = corners @ _face_frame(corners, shape, own).T
    lows, highs = (extreme.reduceat(places, shape.face_starts[:-1]) for extreme in (np.minimum, np.maximum))
    other_lows, other_highs, is_held = np.delete(lows, own, axis=0), np.delete(highs, own, axis=0), []
    for piece in pieces:
        low, high = lows[piece.faces].min(axis=0), highs[piece.faces].max(axis=0)
        gaps = norm(np.maximum(other_lows - high, low - other_highs).clip(0))
        is_held.append((gaps < _CONTACT_CLEARANCE * norm(high - low)).any())
    return bool(np.average(is_held, weights=[areas[piece.faces].sum() for piece in pieces]) > _MIN_CONTACT_FRACTION)


def _face_frame(corners: Floats, shape: Shape, faces: Ints) -> Floats:
    """(3, 3) the main frame of the largest of these faces."""
    vectors = area_vectors(corners[shape.face_starts[faces, None] + np.arange(3)])
    return manhattan_frame(unit(vectors[np.argsort(-norm(vectors))[:48]]))


def _cutting_normals(motions: Floats, corners: Floats, shape: Shape, faces: Ints) -> Floats:
    """(D, 3) a hinge's axis, or those of a body's own axes that are square to its slide. `motions` is (P, 4, 4)."""
    if len(faces) < 2:
        return np.zeros((0, 3))
    if _has_rotation(motions):
        return screw_decomposition(motions[rotation_angle(motions).argmax()])[1][None]
    frame = _face_frame(corners, shape, faces)
    return frame[np.abs(frame @ unit(motions[norm(motions[:, :3, 3]).argmax(), :3, 3])) < 0.1]


def _has_rotation(motions: Floats) -> bool:
    return bool(rotation_angle(motions).max() > 0.01)


def _widest_gap(lows: Floats, highs: Floats, areas: Floats) -> tuple[float, float]:
    """The middle and the width of the widest gap between these faces' spans that has enough of them on each side."""
    order = np.argsort(lows)
    reached, shares = np.maximum.accumulate(highs[order])[:-1], np.cumsum(areas[order])[:-1] / areas.sum()
    gaps = (lows[order][1:] - reached) * (np.minimum(shares, 1 - shares) > _MIN_SIDE_AREA_FRACTION)
    return float(reached[gaps.argmax()] + gaps.max() / 2), float(gaps.max())


# MERGED: Track poses without their far outliers, which would swamp the areas or keep the vertices from corresponding.

_MIN_RIGID_TRIANGLES = 4


def track_bodies(shapes: Sequence[Shape], rng: Generator) -> RigidBodies | None:
    """The bodies of poses whose other vertices correspond, or else None. Outliers go with their neighbours."""
    if any(_is_reordered(shape, shapes[0]) for shape in shapes):
        return None
    outliers = [find_outliers(shape) for shape in shapes]
    if len({len(shape.vertices) for shape in shapes}) == 1:
        outliers = [_shared_outliers(shapes, np.array(outliers))] * len(shapes)
    kept = list(map(_inlier_elements, shapes, outliers))
    if not all(element_weights(shape)[mask].any() for shape, mask in zip(shapes, kept, strict=True) if not mask.all()):
        return None
    inliers = list(map(_inlier_shape, shapes, outliers, kept))
    if (bodies := segment_tracks(inliers, rng)) is None:
        return None
    bodies = _split_bodies_at_gaps(inliers, bodies)
    return bodies._replace(body_of=list(map(_propagate_to_outliers, shapes, kept, bodies.body_of)))


def _shared_outliers(shapes: Sequence[Shape], outliers: Bools) -> Bools:
    """(V,) the outliers of any of (P, V) poses, unless they are a small piece that was carried far off as a whole."""
    ever, always = outliers.sum(axis=0) > 0, outliers.sum(axis=0) == len(shapes)
    if not (moved := ever & ~always).any():
        return ever
    is_known = np.all([shape.is_finite for shape in shapes], axis=0)
    triangles = _local_triangles(shapes[outliers.sum(axis=1).argmin()], is_known)[0]
    corners_moved = moved[triangles].sum(axis=1)
    whole = triangles[corners_moved == 3]
    if len(whole) < max(_MIN_RIGID_TRIANGLES, 0.8 * np.count_nonzero(corners_moved)):
        return ever
    lengths = _edge_lengths(np.array([shape.vertices[whole] for shape in shapes]))
    # A rigid piece keeps its proportions, whatever each pose's units.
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
    inliers = retract_outliers(shape)
    places = inliers.vertices if shape.is_cloud else face_centres(inliers)
    if not shape.is_cloud:
        of_vertex, starts = np.full(len(shape.vertices), -1), shape.face_starts[:-1]
        np.maximum.at(of_vertex, shape.corners, np.repeat(body_of, shape.face_sizes))
        body_of[~is_kept] = np.maximum.reduceat(of_vertex[shape.corners], starts)[~is_kept]
    is_known, is_left = body_of >= 0, (body_of < 0) & np.isfinite(places).all(axis=1)
    body_of[is_left] = body_of[is_known][nearest_inliers(places[is_known], places[is_left])]
    return body_of
