"""Snapping: making surfaces exactly parallel, perpendicular, coplanar, coaxial or equal, by chi-squared tests."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np
from scipy.spatial import KDTree

from partwise.fitting import least_squares, primitives
from partwise.fitting.least_squares import AXIAL_OFFSET, AXIS_ROTATIONS, BEND_STEP, RADIAL_OFFSETS, RADIUS_STEP
from partwise.fitting.model_selection import is_valid_surface
from partwise.fitting.primitives import AXIS, BEND, CONE, CYLINDER, PLANE, POINT, RADIUS, SPHERE, TORUS, FittedFace
from partwise.geometry.sampling import subsample
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Floats

_CHI_SQUARED_LIMITS = {1: 12.0, 2: 18.0}  # The rise that rejects a constraint, by the degrees of freedom it removes.
_MAX_POINTS, _MAX_EFFECTIVE_POINTS = 4000, 400  # More add no certainty, as a scanner's errors are correlated.
_MAX_SQUARED_RESIDUAL = 16
_MAX_SNAP_SINE, _MAX_SIZE_CHANGE = np.sin(np.radians(12)), 0.1  # Nothing farther off is tried.
_MAX_REFERENCES = 500  # How many directions an axis is compared with, and how many axes a sphere's centre.
_GENERIC_DIRECTION = np.sqrt([2, 3, 7])  # No designed axis is parallel or perpendicular to it.


class _ConstrainedSurface:
    """A face's surface, and the parameters that its constraints so far leave free."""

    def __init__(self, face: FittedFace, surface: Floats) -> None:
        points = face.points if face.exact_vertices is None else face.exact_vertices
        self.points = np.ascontiguousarray(subsample(points, _MAX_POINTS))
        self.surface, self.kind, self.std = surface, int(surface[primitives.KIND]), face.std
        self._is_free, self._chi_squared = least_squares.FREE_PARAMS[self.kind], self._chi_squared_of(surface)

    def _chi_squared_of(self, surface: Floats) -> float:
        squares = np.square(primitives.abs_distances(surface, self.points) / self.std).clip(max=_MAX_SQUARED_RESIDUAL)
        return float(squares.sum() * min(1, _MAX_EFFECTIVE_POINTS / len(squares)))

    def try_constraint(self, column: int | slice, value: float | Floats, fixed: list[int], degrees: int) -> bool:
        """Set a column, freeze the `fixed` step entries and refit, unless chi-squared rises too much for `degrees`."""
        surface, is_free = self.surface.copy(), self._is_free.copy()
        surface[column], is_free[fixed] = value, False
        surface = least_squares.levenberg_marquardt(surface, self.points, is_free, self.std, least_squares.GAUSSIAN, 6)
        chi_squared, limit = self._chi_squared_of(surface), self._chi_squared + _CHI_SQUARED_LIMITS[degrees]
        if is_accepted := chi_squared < limit and is_valid_surface(surface, 0.0):
            self.surface, self._is_free, self._chi_squared = surface, is_free, chi_squared
        return is_accepted

    def axis_precision(self) -> float:
        """Roughly the inverse variance of its axis."""
        offsets = self.points - self.points.mean(axis=0)
        if self.kind == CYLINDER:
            return float(np.square(offsets @ self.surface[AXIS]).sum()) / 3 / self.std**2
        return float(np.linalg.eigvalsh(offsets.T @ offsets)[1]) / (1 if self.kind == PLANE else 4) / self.std**2

    def position_precision(self) -> float:
        """Roughly the inverse variance of its position and size."""
        normal_variance = 1 - np.square(primitives.signed_distances(self.surface, self.points)[1].mean(axis=0)).sum()
        return float(len(self.points) * (1 if self.kind == PLANE else normal_variance**2) / self.std**2)

    def coaxial_radius(self) -> float:
        """How far off another axis may be, for the two to be tried as coaxial."""
        return float(0.3 * abs(self.surface[RADIUS]) + 3 * self.std)


class _ReferenceIndex:
    """The surfaces that others may snap to, sorted by one coordinate for range queries."""

    def __init__(self) -> None:
        self._entries: list[tuple[float, int, Floats]] = []

    def add(self, coordinate: float, surface: Floats) -> None:
        insort(self._entries, (coordinate, len(self._entries), surface))

    def within(self, coordinate: float, radius: float) -> Floats:
        """(K, PARAM_COUNT) in the order in which they were added."""
        first, end = (bisect_left(self._entries, (bound,)) for bound in (coordinate - radius, coordinate + radius))
        entries = sorted(self._entries[first:end], key=itemgetter(1))
        return np.reshape([surface for _, _, surface in entries], (-1, primitives.PARAM_COUNT))


def snap_faces(faces: Sequence[FittedFace]) -> list[FittedFace]:
    """Snap greedily, most precise surface first: each is tied to an earlier one if its residuals allow."""
    fits = {i: _ConstrainedSurface(face, face.surface) for i, face in enumerate(faces) if face.surface is not None}
    with_axes = [fit for fit in fits.values() if fit.kind != SPHERE]
    _snap_directions(sorted(with_axes, key=_ConstrainedSurface.axis_precision, reverse=True))
    ranked = sorted(fits.values(), key=_ConstrainedSurface.position_precision, reverse=True)
    _snap_coplanar([fit for fit in ranked if fit.kind == PLANE])
    _snap_coaxial([fit for fit in ranked if fit.kind != PLANE])
    for kind, column in (CYLINDER, RADIUS), (SPHERE, RADIUS), (CONE, BEND), (TORUS, BEND):
        _snap_equal_sizes([fit for fit in ranked if fit.kind == kind], column)
    return [face._replace(surface=fits[i].surface) if i in fits else face for i, face in enumerate(faces)]


def _snap_directions(fits: Sequence[_ConstrainedSurface]) -> None:
    directions = np.zeros((0, 3))
    for fit in fits:
        for axis, degrees in _candidate_axes(fit.surface[AXIS], directions):
            if fit.try_constraint(AXIS, axis * np.sign(axis @ fit.surface[AXIS]), AXIS_ROTATIONS, degrees):
                break
        if len(directions) < _MAX_REFERENCES and (np.abs(directions @ fit.surface[AXIS]) <= 1 - 1e-14).all():
            directions = np.vstack([directions, fit.surface[AXIS]])


def _candidate_axes(axis: Floats, directions: Floats) -> Iterator[tuple[Floats, int]]:
    """Nearby axes, and the degrees of freedom that each removes. The (D, 3) `directions` come before the file's."""
    cosines = np.abs(directions @ axis)
    for parallel in directions[cosines**2 > 1 - _MAX_SNAP_SINE**2][:2]:
        yield parallel, 2
    perpendicular = directions[cosines < _MAX_SNAP_SINE]
    for second in perpendicular[np.abs(perpendicular @ perpendicular[:1].T).sum(axis=1) < 0.9][:2]:
        yield unit(np.cross(perpendicular[0], second)), 2
    file_axis = np.eye(3)[np.abs(axis).argmax()]
    if (file_axis @ axis) ** 2 > 1 - _MAX_SNAP_SINE**2 and not (perpendicular @ file_axis).any():
        yield file_axis, 2
    for direction in perpendicular[:2]:
        yield unit(axis - direction * (axis @ direction)), 1


def _group_by_axis(fits: Sequence[_ConstrainedSurface]) -> list[tuple[Floats, list[_ConstrainedSurface]]]:
    """Each distinct axis, of either sign, and the surfaces that have it, in their order."""
    groups: dict[tuple[float, ...], tuple[Floats, list[_ConstrainedSurface]]] = {}
    for fit in fits:
        axis = fit.surface[AXIS] * np.sign(fit.surface[AXIS] @ _GENERIC_DIRECTION)
        groups.setdefault(tuple(axis.round(7)), (axis, []))[1].append(fit)
    return list(groups.values())


def _snap_coplanar(planes: Sequence[_ConstrainedSurface]) -> None:
    for normal, parallel in _group_by_axis(planes):
        references = _ReferenceIndex()
        for fit in parallel:
            point, axis = fit.surface[POINT], fit.surface[AXIS]
            level = float(point @ normal)
            offsets = (references.within(level, 3 * fit.std)[:, POINT] - point) @ axis
            if not (len(offsets) and fit.try_constraint(POINT, point + axis * offsets[0], [AXIAL_OFFSET], 1)):
                references.add(level, fit.surface)


def _snap_coaxial(curved: Sequence[_ConstrainedSurface]) -> None:
    unsnapped = set[_ConstrainedSurface]()
    for axis, parallel in _group_by_axis([fit for fit in curved if fit.kind != SPHERE]):
        references, across = _ReferenceIndex(), unit(np.cross(axis, _GENERIC_DIRECTION))
        for fit in parallel:
            coordinate = float(fit.surface[POINT] @ across)
            if not _snap_to_axis(fit, references.within(coordinate, fit.coaxial_radius())):
                references.add(coordinate, fit.surface)
                unsnapped.add(fit)
    # A sphere can snap to an axis of any direction, so those of the nearest faces are tried.
    if ranked := [fit for fit in curved if fit in unsnapped]:
        tree, surfaces = KDTree([fit.points.mean(axis=0) for fit in ranked]), np.array([fit.surface for fit in ranked])
        for sphere in (fit for fit in curved if fit.kind == SPHERE):
            nearest = tree.query(sphere.surface[POINT], range(1, 1 + min(_MAX_REFERENCES, len(ranked))))[1]
            _snap_to_axis(sphere, surfaces[np.sort(nearest)])


def _snap_to_axis(fit: _ConstrainedSurface, references: Floats) -> bool:
    """Translate it onto the axis of one of (K, PARAM_COUNT) surfaces, if its residuals allow."""
    axes, offsets = references[:, AXIS], references[:, POINT] - fit.surface[POINT]
    translations = offsets - axes * dot(offsets, axes)[:, None]
    for index in np.flatnonzero(norm(translations) < fit.coaxial_radius())[:2]:
        if fit.kind == SPHERE:  # Its axis only sets which offsets are the radial ones.
            fit.surface = np.concatenate([fit.surface[: AXIS.start], axes[index], fit.surface[AXIS.stop :]])
        if fit.try_constraint(POINT, fit.surface[POINT] + translations[index], RADIAL_OFFSETS, 2):
            return True
    return False


def _snap_equal_sizes(fits: Sequence[_ConstrainedSurface], column: int) -> None:
    sizes, fixed = [np.inf], [RADIUS_STEP if column == RADIUS else BEND_STEP]
    for fit in fits:
        size = abs(fit.surface[column])
        above = bisect_left(sizes, size)
        closest = min(sizes[above - 1], sizes[above], key=lambda candidate: abs(candidate - size))
        value = np.copysign(closest, fit.surface[column])
        if abs(closest - size) > _MAX_SIZE_CHANGE * size or not fit.try_constraint(column, value, fixed, 1):
            sizes.insert(above, size)
