"""Make exact what the designer meant: parallel, square, coaxial, coplanar and equal, wherever the residuals allow."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np
from scipy.spatial import KDTree

from partwise.fitting.least_squares import (
    AXIAL_OFFSET,
    AXIS_ROTATIONS,
    BEND_STEP,
    FREE_PARAMS,
    RADIAL_OFFSETS,
    RADIUS_STEP,
    levenberg_marquardt,
)
from partwise.fitting.model_selection import is_valid_surface
from partwise.fitting.primitives import (
    AXIS,
    BEND,
    CONE,
    CYLINDER,
    KIND,
    PARAM_COUNT,
    PLANE,
    POINT,
    RADIUS,
    SPHERE,
    TORUS,
    FittedFace,
    SurfaceParams,
    signed_distances,
)
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Floats

_CHI_SQUARED_LIMITS = {1: 12.0, 2: 18.0}
"""The rise in chi-squared at which a relation is refused, by how many numbers it fixes."""
_MAX_EFFECTIVE_POINTS = 400
"""More points than this add no certainty, as a scanner's errors are not independent."""
_MAX_POINTS = 4000
_MAX_SNAP_SINE = np.sin(np.radians(12))
_MAX_REFERENCES = 500
"""How many directions a face's axis is compared with, and how many axes a sphere's centre."""
_GENERIC_DIRECTION = np.sqrt([2, 3, 7])
"""A direction to which no designed axis is parallel or square."""


class _ConstrainedSurface:
    """A surface, and the ways in which it may still change."""

    def __init__(self, face: FittedFace, surface: SurfaceParams) -> None:
        points = face.points if face.exact_vertices is None else face.exact_vertices
        self.points = np.ascontiguousarray(points[:: len(points) // _MAX_POINTS + 1])
        self.surface, self.kind = surface, int(surface[KIND])
        self.free_params, self.std = FREE_PARAMS[self.kind].copy(), face.std
        self._chi_squared = self._chi_squared_of(surface)

    def _chi_squared_of(self, surface: SurfaceParams) -> float:
        squares = np.square(signed_distances(surface, self.points)[0] / self.std).clip(max=16)
        return float(squares.sum() * min(1, _MAX_EFFECTIVE_POINTS / len(squares)))

    def try_constraint(self, column: int | slice, value: float | Floats, fixed: list[int], count: int) -> bool:
        """Set those numbers for good and refit the rest, unless that fits worse than `count` fewer numbers should."""
        tried, changes = self.surface.copy(), self.free_params.copy()
        tried[column], changes[fixed] = value, False
        tried = levenberg_marquardt(tried, self.points, changes, self.std, 2, 6)
        misfit = self._chi_squared_of(tried)
        if is_allowed := misfit < self._chi_squared + _CHI_SQUARED_LIMITS[count] and is_valid_surface(tried, 0.0):
            self.surface, self.free_params, self._chi_squared = tried, changes, misfit
        return is_allowed

    def axis_precision(self) -> float:
        """How well its points fix its axis."""
        offsets = self.points - self.points.mean(axis=0)
        if self.kind == CYLINDER:
            return float(np.square(offsets @ self.surface[AXIS]).sum()) / 3 / self.std**2
        return float(np.linalg.eigvalsh(offsets.T @ offsets)[1]) / (1 if self.kind == PLANE else 4) / self.std**2

    def position_precision(self) -> float:
        """How well they fix its place and its size."""
        turning = 1 - np.square(signed_distances(self.surface, self.points)[1].mean(axis=0)).sum()
        return float(len(self.points) * (1 if self.kind == PLANE else turning**2) / self.std**2)

    def coaxial_radius(self) -> float:
        """How far off another's axis may be, for the two to be tried as coaxial."""
        return float(0.3 * abs(self.surface[RADIUS]) + 3 * self.std)


def snap_faces(faces: Sequence[FittedFace]) -> list[FittedFace]:
    """The surest surfaces lead, and each of the others follows one if it can."""
    loose = {
        number: _ConstrainedSurface(face, face.surface) for number, face in enumerate(faces) if face.surface is not None
    }
    _snap_directions(
        sorted(
            (own for own in loose.values() if own.kind != SPHERE), key=_ConstrainedSurface.axis_precision, reverse=True
        )
    )
    surest = sorted(loose.values(), key=_ConstrainedSurface.position_precision, reverse=True)
    _snap_coplanar([own for own in surest if own.kind == PLANE])
    _snap_coaxial([own for own in surest if own.kind != PLANE])
    for kind, column in (CYLINDER, RADIUS), (SPHERE, RADIUS), (CONE, BEND), (TORUS, BEND):
        _snap_equal_sizes([own for own in surest if own.kind == kind], column)
    return [face._replace(surface=loose[n].surface) if n in loose else face for n, face in enumerate(faces)]


def _snap_directions(ranked: Sequence[_ConstrainedSurface]) -> None:
    directions = np.zeros((0, 3))
    for own in ranked:
        for axis, count in _candidate_axes(own.surface[AXIS], directions):
            if own.try_constraint(AXIS, axis * np.sign(axis @ own.surface[AXIS]), AXIS_ROTATIONS, count):
                break
        if len(directions) < _MAX_REFERENCES and (np.abs(directions @ own.surface[AXIS]) <= 1 - 1e-14).all():
            directions = np.vstack([directions, own.surface[AXIS]])


def _candidate_axes(axis: Floats, directions: Floats) -> Iterator[tuple[Floats, int]]:
    """Axes near this one, and how many numbers each fixes. Those of the (D, 3) `directions` come before the file's."""
    cosines = np.abs(directions @ axis)
    for direction in directions[cosines**2 > 1 - _MAX_SNAP_SINE**2][:2]:
        yield direction, 2
    square = directions[cosines < _MAX_SNAP_SINE]
    for second in square[np.abs(square @ square[:1].T).sum(axis=1) < 0.9][:2]:
        yield unit(np.cross(square[0], second)), 2
    own = np.eye(3)[np.abs(axis).argmax()]
    if (own @ axis) ** 2 > 1 - _MAX_SNAP_SINE**2 and not (square @ own).any():
        yield own, 2
    for direction in square[:2]:
        yield unit(axis - direction * (axis @ direction)), 1


def _group_by_axis(faces: Sequence[_ConstrainedSurface]) -> list[tuple[Floats, list[_ConstrainedSurface]]]:
    """Each distinct axis, of either sign, and the faces that have it, in their order."""
    sets: dict[tuple[float, ...], tuple[Floats, list[_ConstrainedSurface]]] = {}
    for face in faces:
        axis = face.surface[AXIS] * np.sign(face.surface[AXIS] @ _GENERIC_DIRECTION)
        sets.setdefault(tuple(axis.round(7)), (axis, []))[1].append(face)
    return list(sets.values())


class _ReferenceIndex:
    """The surfaces that others may follow, sorted by one coordinate so that those nearby are found by bisection."""

    def __init__(self) -> None:
        self._entries: list[tuple[float, int, SurfaceParams]] = []

    def add(self, coordinate: float, surface: SurfaceParams) -> None:
        insort(self._entries, (coordinate, len(self._entries), surface))

    def within(self, coordinate: float, reach: float) -> Floats:
        """(K, WIDTH) in the order in which they were added."""
        first, end = (bisect_left(self._entries, (bound,)) for bound in (coordinate - reach, coordinate + reach))
        return np.reshape(
            [entry[2] for entry in sorted(self._entries[first:end], key=itemgetter(1))], (-1, PARAM_COUNT)
        )


def _snap_coplanar(planes: Sequence[_ConstrainedSurface]) -> None:
    for normal, parallel in _group_by_axis(planes):
        leaders = _ReferenceIndex()
        for own in parallel:
            point, axis = own.surface[POINT], own.surface[AXIS]
            level = float(point @ normal)
            gaps = (leaders.within(level, 3 * own.std)[:, POINT] - point) @ axis
            if not (len(gaps) and own.try_constraint(POINT, point + axis * gaps[0], [AXIAL_OFFSET], 1)):
                leaders.add(level, own.surface)


def _snap_coaxial(curved: Sequence[_ConstrainedSurface]) -> None:
    leading = set[_ConstrainedSurface]()
    for axis, parallel in _group_by_axis([own for own in curved if own.kind != SPHERE]):
        leaders, across = _ReferenceIndex(), unit(np.cross(axis, _GENERIC_DIRECTION))
        for own in parallel:
            coordinate = float(own.surface[POINT] @ across)
            if not _snap_to_axis(own, leaders.within(coordinate, own.coaxial_radius())):
                leaders.add(coordinate, own.surface)
                leading.add(own)
    # A sphere can follow an axis of any direction, so those of the nearest faces are tried.
    if ranked := [own for own in curved if own in leading]:
        tree, surfaces = KDTree([own.points.mean(axis=0) for own in ranked]), np.array([own.surface for own in ranked])
        for sphere in (own for own in curved if own.kind == SPHERE):
            nearest = tree.query(sphere.surface[POINT], range(1, 1 + min(_MAX_REFERENCES, len(ranked))))[1]
            _snap_to_axis(sphere, surfaces[np.sort(nearest)])


def _snap_to_axis(face: _ConstrainedSurface, leaders: Floats) -> bool:
    """Move it onto the axis of one of the (K, WIDTH) leaders, if the residuals allow."""
    axes = leaders[:, AXIS]
    offsets = leaders[:, POINT] - face.surface[POINT]
    shifts = offsets - axes * dot(offsets, axes)[:, None]
    for index in np.flatnonzero(norm(shifts) < face.coaxial_radius())[:2]:
        if face.kind == SPHERE:
            face.surface = np.concatenate([face.surface[:4], axes[index], face.surface[7:]])
        if face.try_constraint(POINT, face.surface[POINT] + shifts[index], RADIAL_OFFSETS, 2):
            return True
    return False


def _snap_equal_sizes(alike: Sequence[_ConstrainedSurface], column: int) -> None:
    sizes, fixed = [np.inf], [RADIUS_STEP if column == RADIUS else BEND_STEP]
    for own in alike:
        size = abs(own.surface[column])
        above = bisect_left(sizes, size)
        closest = min(sizes[above - 1], sizes[above], key=lambda other: abs(other - size))
        value = np.copysign(closest, own.surface[column])
        if abs(closest - size) > 0.1 * size or not own.try_constraint(column, value, fixed, 1):
            sizes.insert(above, size)
