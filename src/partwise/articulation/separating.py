"""Two drawers that were pulled out by the same length have one motion. A gap between them shows that they are two."""

from collections.abc import Sequence

import numpy as np

from partwise.articulation.bodies import Bodies
from partwise.geometry.ragged import spans, starts_of
from partwise.geometry.rigid import angle_of, carried, screw_of
from partwise.geometry.triangles import area_vectors, face_areas
from partwise.geometry.vectors import main_frame, norm, unit
from partwise.shape import Floats, Ints, Shape

_LEAST_SHARE = 0.15
"""Of a body's area. A knob may float a little off its door."""


def separated(shapes: Sequence[Shape], bodies: Bodies) -> Bodies:
    """Cut each moving body of meshes that correspond, wherever a plane along its motion passes clear through it."""
    first = shapes[0]
    if any(own.is_cloud or not np.array_equal(own.corners, first.corners) for own in shapes):
        return bodies
    corners, areas, base = carried(bodies.inward[0], first.vertices[first.corners]), face_areas(first), bodies.base
    body_of, motions, points = bodies.body_of[0].copy(), list(bodies.motions), list(bodies.points)
    waiting = [body for body in range(len(points)) if body != base]
    while waiting:
        body = waiting.pop()
        faces = np.flatnonzero((body_of == body) & (areas > 0))
        relative, sizes = np.linalg.inv(bodies.motions[base]) @ motions[body], first.face_sizes[faces]
        for normal in _cutting_normals(relative, corners, first, faces):
            heights = corners[spans(first.face_starts[faces], sizes)] @ normal
            lows, highs = (own.reduceat(heights, starts_of(sizes)[:-1]) for own in (np.minimum, np.maximum))
            level, gap = _widest_gap(lows, highs, areas[faces])
            # The two handles of a door are farther apart than two doors, and do turn as one.
            if 3 * bodies.tolerance < gap < (0.08 * np.ptp(heights) if _turns(relative) else np.inf):
                body_of[(body_of == body) & (corners[first.face_starts[:-1]] @ normal > level)] = len(points)
                is_beyond = points[body] @ normal > level
                waiting += [body, len(points)]
                points.append(points[body][is_beyond])
                points[body] = points[body][~is_beyond]
                motions.append(motions[body])
                break
    return bodies._replace(motions=np.array(motions), points=points, body_of=[body_of] * len(shapes))


def _cutting_normals(motions: Floats, corners: Floats, shape: Shape, faces: Ints) -> Floats:
    """(D, 3) a hinge's axis, or those of a body's own axes that are square to its slide. `motions` is (P, 4, 4)."""
    if len(faces) < 2:
        return np.zeros((0, 3))
    if _turns(motions):
        return screw_of(motions[angle_of(motions).argmax()])[1][None]
    vectors = area_vectors(corners[shape.face_starts[faces, None] + np.arange(3)])
    frame = main_frame(unit(vectors[np.argsort(-norm(vectors))[:48]]))
    return frame[np.abs(frame @ unit(motions[norm(motions[:, :3, 3]).argmax(), :3, 3])) < 0.1]


def _turns(motions: Floats) -> bool:
    return bool(angle_of(motions).max() > 0.01)


def _widest_gap(lows: Floats, highs: Floats, areas: Floats) -> tuple[float, float]:
    """The middle and the width of the widest gap between these faces' spans that has enough of them on each side."""
    order = np.argsort(lows)
    reached, shares = np.maximum.accumulate(highs[order])[:-1], np.cumsum(areas[order])[:-1] / areas.sum()
    gaps = (lows[order][1:] - reached) * (np.minimum(shares, 1 - shares) > _LEAST_SHARE)
    return float(reached[gaps.argmax()] + gaps.max() / 2), float(gaps.max())
