"""Make exact what the designer meant: parallel, square, coaxial, coplanar and equal, wherever the residuals allow."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np
from scipy.spatial import KDTree

from partwise.fitting.choosing import is_sound
from partwise.fitting.faces import Face
from partwise.fitting.refining import CHANGES, FLEX, GROW, SHIFTS, SLIDE, TILTS, refine
from partwise.fitting.surfaces import (
    AXIS,
    BEND,
    CONE,
    CYLINDER,
    KIND,
    PLANE,
    POINT,
    RADIUS,
    SPHERE,
    TORUS,
    WIDTH,
    Surface,
    project,
)
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Floats

_ALLOWED = {1: 12.0, 2: 18.0}
"""The rise in chi-squared at which a relation is refused, by how many numbers it fixes."""
_WITNESSES = 400
"""More points than this add no certainty, as a scanner's errors are not independent."""
_MOST_POINTS = 4000
_NEARLY = np.sin(np.radians(12))
_MOST_LEADERS = 500
"""How many directions a face's axis is compared with, and how many axes a sphere's centre."""
_OBLIQUE = np.sqrt([2, 3, 7])
"""A direction to which no designed axis is parallel or square."""


class _Loose:
    """A surface, and the ways in which it may still change."""

    def __init__(self, face: Face, surface: Surface) -> None:
        points = face.points if face.anchors is None else face.anchors
        self.points = np.ascontiguousarray(points[:: len(points) // _MOST_POINTS + 1])
        self.surface, self.kind = surface, int(surface[KIND])
        self.changes, self.deviation = CHANGES[self.kind].copy(), face.deviation
        self._misfit = self._misfit_of(surface)

    def _misfit_of(self, surface: Surface) -> float:
        squares = np.square(project(surface, self.points)[0] / self.deviation).clip(max=16)
        return float(squares.sum() * min(1, _WITNESSES / len(squares)))

    def pin(self, column: int | slice, value: float | Floats, fixed: list[int], count: int) -> bool:
        """Set those numbers for good and refit the rest, unless that fits worse than `count` fewer numbers should."""
        tried, changes = self.surface.copy(), self.changes.copy()
        tried[column], changes[fixed] = value, False
        tried = refine(tried, self.points, changes, self.deviation, 2, 6)
        misfit = self._misfit_of(tried)
        if is_allowed := misfit < self._misfit + _ALLOWED[count] and is_sound(tried, 0.0):
            self.surface, self.changes, self._misfit = tried, changes, misfit
        return is_allowed

    def lever(self) -> float:
        """How well its points fix its axis."""
        offsets = self.points - self.points.mean(axis=0)
        if self.kind == CYLINDER:
            return float(np.square(offsets @ self.surface[AXIS]).sum()) / 3 / self.deviation**2
        return float(np.linalg.eigvalsh(offsets.T @ offsets)[1]) / (1 if self.kind == PLANE else 4) / self.deviation**2

    def grip(self) -> float:
        """How well they fix its place and its size."""
        turning = 1 - np.square(project(self.surface, self.points)[1].mean(axis=0)).sum()
        return float(len(self.points) * (1 if self.kind == PLANE else turning**2) / self.deviation**2)

    def reach(self) -> float:
        """How far off another's axis may be, for the two to be tried as coaxial."""
        return float(0.3 * abs(self.surface[RADIUS]) + 3 * self.deviation)


def snap_faces(faces: Sequence[Face]) -> list[Face]:
    """The surest surfaces lead, and each of the others follows one if it can."""
    loose = {number: _Loose(face, face.surface) for number, face in enumerate(faces) if face.surface is not None}
    _align(sorted((own for own in loose.values() if own.kind != SPHERE), key=_Loose.lever, reverse=True))
    surest = sorted(loose.values(), key=_Loose.grip, reverse=True)
    _level([own for own in surest if own.kind == PLANE])
    _centre([own for own in surest if own.kind != PLANE])
    for kind, column in (CYLINDER, RADIUS), (SPHERE, RADIUS), (CONE, BEND), (TORUS, BEND):
        _equalise([own for own in surest if own.kind == kind], column)
    return [face._replace(surface=loose[n].surface) if n in loose else face for n, face in enumerate(faces)]


def _align(ranked: Sequence[_Loose]) -> None:
    directions = np.zeros((0, 3))
    for own in ranked:
        for axis, count in _related(own.surface[AXIS], directions):
            if own.pin(AXIS, axis * np.sign(axis @ own.surface[AXIS]), TILTS, count):
                break
        if len(directions) < _MOST_LEADERS and (np.abs(directions @ own.surface[AXIS]) <= 1 - 1e-14).all():
            directions = np.vstack([directions, own.surface[AXIS]])


def _related(axis: Floats, directions: Floats) -> Iterator[tuple[Floats, int]]:
    """Axes near this one, and how many numbers each fixes. Those of the (D, 3) `directions` come before the file's."""
    cosines = np.abs(directions @ axis)
    for direction in directions[cosines**2 > 1 - _NEARLY**2][:2]:
        yield direction, 2
    square = directions[cosines < _NEARLY]
    for second in square[np.abs(square @ square[:1].T).sum(axis=1) < 0.9][:2]:
        yield unit(np.cross(square[0], second)), 2
    own = np.eye(3)[np.abs(axis).argmax()]
    if (own @ axis) ** 2 > 1 - _NEARLY**2 and not (square @ own).any():
        yield own, 2
    for direction in square[:2]:
        yield unit(axis - direction * (axis @ direction)), 1


def _parallel_sets(faces: Sequence[_Loose]) -> list[tuple[Floats, list[_Loose]]]:
    """Each distinct axis, of either sign, and the faces that have it, in their order."""
    sets: dict[tuple[float, ...], tuple[Floats, list[_Loose]]] = {}
    for face in faces:
        axis = face.surface[AXIS] * np.sign(face.surface[AXIS] @ _OBLIQUE)
        sets.setdefault(tuple(axis.round(7)), (axis, []))[1].append(face)
    return list(sets.values())


class _Leaders:
    """The surfaces that others may follow, sorted by one coordinate so that those nearby are found by bisection."""

    def __init__(self) -> None:
        self._entries: list[tuple[float, int, Surface]] = []

    def add(self, coordinate: float, surface: Surface) -> None:
        insort(self._entries, (coordinate, len(self._entries), surface))

    def within(self, coordinate: float, reach: float) -> Floats:
        """(K, WIDTH) in the order in which they were added."""
        first, end = (bisect_left(self._entries, (bound,)) for bound in (coordinate - reach, coordinate + reach))
        return np.reshape([entry[2] for entry in sorted(self._entries[first:end], key=itemgetter(1))], (-1, WIDTH))


def _level(planes: Sequence[_Loose]) -> None:
    for normal, parallel in _parallel_sets(planes):
        leaders = _Leaders()
        for own in parallel:
            point, axis = own.surface[POINT], own.surface[AXIS]
            level = float(point @ normal)
            gaps = (leaders.within(level, 3 * own.deviation)[:, POINT] - point) @ axis
            if not (len(gaps) and own.pin(POINT, point + axis * gaps[0], [SLIDE], 1)):
                leaders.add(level, own.surface)


def _centre(curved: Sequence[_Loose]) -> None:
    leading = set[_Loose]()
    for axis, parallel in _parallel_sets([own for own in curved if own.kind != SPHERE]):
        leaders, across = _Leaders(), unit(np.cross(axis, _OBLIQUE))
        for own in parallel:
            coordinate = float(own.surface[POINT] @ across)
            if not _centre_on(own, leaders.within(coordinate, own.reach())):
                leaders.add(coordinate, own.surface)
                leading.add(own)
    # A sphere can follow an axis of any direction, so those of the nearest faces are tried.
    if ranked := [own for own in curved if own in leading]:
        tree, surfaces = KDTree([own.points.mean(axis=0) for own in ranked]), np.array([own.surface for own in ranked])
        for sphere in (own for own in curved if own.kind == SPHERE):
            nearest = tree.query(sphere.surface[POINT], range(1, 1 + min(_MOST_LEADERS, len(ranked))))[1]
            _centre_on(sphere, surfaces[np.sort(nearest)])


def _centre_on(face: _Loose, leaders: Floats) -> bool:
    """Move it onto the axis of one of the (K, WIDTH) leaders, if the residuals allow."""
    axes = leaders[:, AXIS]
    offsets = leaders[:, POINT] - face.surface[POINT]
    shifts = offsets - axes * dot(offsets, axes)[:, None]
    for index in np.flatnonzero(norm(shifts) < face.reach())[:2]:
        if face.kind == SPHERE:
            face.surface = np.concatenate([face.surface[:4], axes[index], face.surface[7:]])
        if face.pin(POINT, face.surface[POINT] + shifts[index], SHIFTS, 2):
            return True
    return False


def _equalise(alike: Sequence[_Loose], column: int) -> None:
    sizes, fixed = [np.inf], [GROW if column == RADIUS else FLEX]
    for own in alike:
        size = abs(own.surface[column])
        above = bisect_left(sizes, size)
        closest = min(sizes[above - 1], sizes[above], key=lambda other: abs(other - size))
        value = np.copysign(closest, own.surface[column])
        if abs(closest - size) > 0.1 * size or not own.pin(column, value, fixed, 1):
            sizes.insert(above, size)
