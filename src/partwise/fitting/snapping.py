"""Make exact what the designer meant: parallel, square, coaxial, coplanar and equal, wherever the residuals allow."""

from collections.abc import Iterator, Sequence

import numpy as np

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
    Surface,
    project,
)
from partwise.geometry.vectors import norm, unit
from partwise.shape import Bools, Floats

_ALLOWED = {1: 12.0, 2: 18.0}
"""The rise in chi-squared at which a relation is refused, by how many numbers it fixes."""
_WITNESSES = 400
"""More points than this add no certainty, as a scanner's errors are not independent."""
_MOST_POINTS = 4000
_NEARLY = np.sin(np.radians(12))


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


def snap_faces(faces: Sequence[Face]) -> list[Face]:
    """The surest surfaces lead, and each of the others follows one if it can."""
    loose = {number: _Loose(face, face.surface) for number, face in enumerate(faces) if face.surface is not None}
    _align(sorted((own for own in loose.values() if own.kind != SPHERE), key=_Loose.lever, reverse=True))
    surest = sorted(loose.values(), key=_Loose.grip, reverse=True)
    _level([own for own in surest if own.kind == PLANE])
    _centre(sorted((own for own in surest if own.kind != PLANE), key=lambda own: own.kind == SPHERE))
    for kind, column in (CYLINDER, RADIUS), (SPHERE, RADIUS), (CONE, BEND), (TORUS, BEND):
        _equalise([own for own in surest if own.kind == kind], column)
    return [face._replace(surface=loose[n].surface) if n in loose else face for n, face in enumerate(faces)]


def _align(ranked: Sequence[_Loose]) -> None:
    directions = np.zeros((0, 3))
    for own in ranked:
        for axis, count in _related(own.surface[AXIS], directions):
            if own.pin(AXIS, axis * np.sign(axis @ own.surface[AXIS]), TILTS, count):
                break
        if not _parallel(directions, own.surface[AXIS]).any():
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


def _parallel(directions: Floats, axis: Floats) -> Bools:
    return np.abs(directions @ axis) > 1 - 1e-14


def _level(planes: Sequence[_Loose]) -> None:
    table = np.array([own.surface for own in planes])
    for number, own in enumerate(planes):
        point, axis = own.surface[POINT], own.surface[AXIS]
        gaps = (table[:number][_parallel(table[:number, AXIS], axis), POINT] - point) @ axis
        if (close := gaps[np.abs(gaps) < 3 * own.deviation]).size:
            own.pin(POINT, point + axis * close[0], [SLIDE], 1)
        table[number] = own.surface


def _centre(curved: Sequence[_Loose]) -> None:
    lines = np.zeros((0, 6))
    for own in curved:
        near = lines if own.kind == SPHERE else lines[_parallel(lines[:, 3:], own.surface[AXIS])]
        shifts = np.cross(np.cross(near[:, 3:], near[:, :3] - own.surface[POINT]), near[:, 3:])
        is_near = norm(shifts) < 0.3 * abs(own.surface[RADIUS]) + 3 * own.deviation
        for shift, line in zip(shifts[is_near][:2], near[is_near], strict=False):
            if own.kind == SPHERE:
                own.surface = np.concatenate([own.surface[:4], line[3:], own.surface[7:]])
            if own.pin(POINT, own.surface[POINT] + shift, SHIFTS, 2):
                break
        else:
            lines = lines if own.kind == SPHERE else np.vstack([lines, own.surface[1:7]])


def _equalise(alike: Sequence[_Loose], column: int) -> None:
    sizes, fixed = list[float](), [GROW if column == RADIUS else FLEX]
    for own in alike:
        size = abs(own.surface[column])
        closest = min(sizes, key=lambda other: abs(other - size), default=np.inf)
        value = np.copysign(closest, own.surface[column])
        if abs(closest - size) > 0.1 * size or not own.pin(column, value, fixed, 1):
            sizes.append(size)
