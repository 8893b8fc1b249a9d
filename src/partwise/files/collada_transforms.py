"""The transform of a COLLADA node."""

from functools import reduce
from xml.etree.ElementTree import Element

import numpy as np

from partwise.files.collada_document import exactly
from partwise.geometry.rigid import motion_of, rotation_about
from partwise.shape import Floats

_NUMBERS_IN = {"matrix": 16, "translate": 3, "rotate": 4, "scale": 3, "lookat": 9, "skew": 7}


def local_matrix(node: Element) -> Floats:
    """(4, 4) from the node's frame to its parent's."""
    return reduce(np.matmul, (_transform(each) for each in node if each.tag in _NUMBERS_IN), np.eye(4))


def _transform(step: Element) -> Floats:
    """(4, 4), for column vectors."""
    values = exactly(_NUMBERS_IN[step.tag], step)
    match step.tag:
        case "matrix":
            return values.reshape(4, 4)
        case "translate":
            return motion_of(np.eye(3), values)
        case "scale":
            return np.diag([*values, 1])
        case "rotate":
            return motion_of(rotation_about(values[:3], np.radians(values[3])), np.zeros(3))
        case "lookat":
            eye, target, up = values.reshape(3, 3)
            back, up = _square_pair(eye - target, up)
            return motion_of(np.column_stack([np.cross(up, back), up, back]), eye)
        case _:
            # As in RenderMan: points slide along the second axis until the first has turned by the angle.
            along, across = _square_pair(values[4:], values[1:4])
            slope = np.arctan2(values[1:4] @ along, values[1:4] @ across)
            shear = np.tan(slope + np.radians(values[0])) - np.tan(slope)
            return motion_of(np.eye(3) + shear * np.outer(along, across), np.zeros(3))


def _square_pair(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Unit vectors along `first`, and along what of `second` is square to it."""
    first = first / np.linalg.norm(first)
    second = second - (second @ first) * first
    return first, second / np.linalg.norm(second)
