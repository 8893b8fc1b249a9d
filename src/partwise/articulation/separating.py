"""Two drawers that were pulled out by the same length have one motion. A gap between them shows that they are two."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partwise.articulation.bodies import Bodies
from partwise.geometry.ragged import members_of, spans, starts_of
from partwise.geometry.rigid import angle_of, carried, screw_of
from partwise.geometry.triangles import area_vectors, face_areas
from partwise.geometry.vectors import main_frame, norm, unit
from partwise.shape import Floats, Ints, Shape

_LEAST_SHARE = 0.15
"""Of a body's area. A knob may float a little off its door."""
_MOST_PIECES = 64
"""More pieces than this do not share one motion by chance."""
_CLEARANCE, _LEAST_HELD = 0.15, 2 / 3
"""A piece is held by another body that is within this fraction of its diagonal. So much of the area must be held."""
_LEAST_POINTS = 10


class _Piece(NamedTuple):
    """Some of a body's faces, and those of its (n, 3) sample points that lie on them."""

    faces: Ints
    points: Floats


def separated(shapes: Sequence[Shape], bodies: Bodies) -> Bodies:
    """Cut each moving body of meshes that correspond, wherever a plane along its motion passes clear through it.

    A drawer has a joint of its own with what holds it. Loose pieces that move together have none, and stay one body.
    """
    first = shapes[0]
    if any(own.is_cloud or not np.array_equal(own.corners, first.corners) for own in shapes):
        return bodies
    corners, areas, base = carried(bodies.inward[0], first.vertices[first.corners]), face_areas(first), bodies.base
    body_of, motions, points = bodies.body_of[0].copy(), list(bodies.motions), list(bodies.points)
    for body, faces in enumerate(members_of(body_of, len(points))):
        if body == base:
            continue
        relative = np.linalg.inv(bodies.motions[base]) @ motions[body]
        pieces = _pieces(first, corners, areas, _Piece(faces, points[body]), relative, bodies.tolerance)
        if len(pieces) > 1 and _are_held(pieces, first, corners, areas):
            points[body] = pieces[0].points
            for piece in pieces[1:]:
                body_of[piece.faces] = len(points)
                points.append(piece.points)
                motions.append(motions[body])
    return bodies._replace(motions=np.array(motions), points=points, body_of=[body_of] * len(shapes))


def _pieces(
    shape: Shape, corners: Floats, areas: Floats, whole: _Piece, motions: Floats, tolerance: float
) -> list[_Piece]:
    """The pieces between the gaps of a body with these (P, 4, 4) motions, or the whole if there are too many."""
    waiting, pieces = [whole], list[_Piece]()
    while waiting:
        if len(waiting) + len(pieces) > _MOST_PIECES:
            return [whole]
        faces, points = waiting.pop()
        solid = faces[areas[faces] > 0]
        sizes = shape.face_sizes[solid]
        places = corners[spans(shape.face_starts[solid], sizes)]
        for normal in _cutting_normals(motions, corners, shape, solid):
            heights = places @ normal
            lows, highs = (own.reduceat(heights, starts_of(sizes)[:-1]) for own in (np.minimum, np.maximum))
            level, gap = _widest_gap(lows, highs, areas[solid])
            # The two handles of a door are farther apart than two doors, and do turn as one.
            if 3 * tolerance < gap < (0.08 * np.ptp(heights) if _turns(motions) else np.inf):
                face_beyond, point_beyond = corners[shape.face_starts[faces]] @ normal > level, points @ normal > level
                waiting += [_Piece(faces[face_beyond == side], points[point_beyond == side]) for side in (True, False)]
                break
        else:  # The body's sample may have all but missed a small piece, whose corners then stand in.
            pieces.append(_Piece(faces, points if len(points) >= _LEAST_POINTS else places[:: len(places) // 100 + 1]))
    return pieces


def _are_held(pieces: list[_Piece], shape: Shape, corners: Floats, areas: Floats) -> bool:
    """Whether most of a body's pieces, by area, all but touch another body. Boxes along its own axes stand for both."""
    own = np.concatenate([piece.faces for piece in pieces])
    places = corners @ _own_axes(corners, shape, own).T
    lows, highs = (extreme.reduceat(places, shape.face_starts[:-1]) for extreme in (np.minimum, np.maximum))
    other_lows, other_highs, is_held = np.delete(lows, own, axis=0), np.delete(highs, own, axis=0), []
    for piece in pieces:
        low, high = lows[piece.faces].min(axis=0), highs[piece.faces].max(axis=0)
        gaps = norm(np.maximum(other_lows - high, low - other_highs).clip(0))
        is_held.append((gaps < _CLEARANCE * norm(high - low)).any())
    return bool(np.average(is_held, weights=[areas[piece.faces].sum() for piece in pieces]) > _LEAST_HELD)


def _own_axes(corners: Floats, shape: Shape, faces: Ints) -> Floats:
    """(3, 3) the main frame of the largest of these faces."""
    vectors = area_vectors(corners[shape.face_starts[faces, None] + np.arange(3)])
    return main_frame(unit(vectors[np.argsort(-norm(vectors))[:48]]))


def _cutting_normals(motions: Floats, corners: Floats, shape: Shape, faces: Ints) -> Floats:
    """(D, 3) a hinge's axis, or those of a body's own axes that are square to its slide. `motions` is (P, 4, 4)."""
    if len(faces) < 2:
        return np.zeros((0, 3))
    if _turns(motions):
        return screw_of(motions[angle_of(motions).argmax()])[1][None]
    frame = _own_axes(corners, shape, faces)
    return frame[np.abs(frame @ unit(motions[norm(motions[:, :3, 3]).argmax(), :3, 3])) < 0.1]


def _turns(motions: Floats) -> bool:
    return bool(angle_of(motions).max() > 0.01)


def _widest_gap(lows: Floats, highs: Floats, areas: Floats) -> tuple[float, float]:
    """The middle and the width of the widest gap between these faces' spans that has enough of them on each side."""
    order = np.argsort(lows)
    reached, shares = np.maximum.accumulate(highs[order])[:-1], np.cumsum(areas[order])[:-1] / areas.sum()
    gaps = (lows[order][1:] - reached) * (np.minimum(shares, 1 - shares) > _LEAST_SHARE)
    return float(reached[gaps.argmax()] + gaps.max() / 2), float(gaps.max())
