"""A URDF's XML, and the numbers and origins in it."""

import re
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.limits import check_file
from partwise.files.seal import MARK
from partwise.files.text import decode
from partwise.files.text_rows import parse_rows
from partwise.files.xml_parsing import parse_xml
from partwise.geometry.rigid import motion_of, rotation_about
from partwise.shape import Floats

URDF_SUFFIX, XACRO_SUFFIX = ".urdf", ".xacro"
_SUBSTITUTION = re.compile(r"\$[{(]")


def is_predicted(urdf: Path) -> bool:
    """Whether partwise wrote it. As with a parts file, a correction leaves it a prediction until the mark goes."""
    return bool(MARK.search(decode(_read(urdf)).encode()))


def read_robot(urdf: Path) -> Element:
    robot = parse_xml(_read(urdf))
    if robot.tag != "robot":
        raise PartwiseError(f"is not a URDF: its outer element is <{robot.tag}>, not <robot>")
    values = (value for own in robot if own.tag in ("link", "joint") for e in own.iter() for value in e.attrib.values())
    if any(element.tag.startswith("xacro:") for element in robot.iter()) or any(map(_SUBSTITUTION.search, values)):
        raise PartwiseError("has xacro macros; expand them with `xacro` first")
    return robot


def attribute(element: Element, key: str) -> str:
    if not (text := element.get(key, "").strip()):
        raise PartwiseError(f'<{element.tag}> needs "{key}"')
    return text


def numbers(element: Element | None, key: str, count: int, default: float | Floats | None = None) -> Floats:
    """(count,) from an attribute, which is required unless it has a default."""
    if default is not None and (element is None or key not in element.attrib):
        return np.full(count, default, np.float64)
    assert element is not None
    text = attribute(element, key)
    with suppress(PartwiseError):
        if len(values := parse_rows(text).values) == count and np.isfinite(values).all():
            return values
    wanted = "a finite number" if count == 1 else f"{count} finite numbers"
    raise PartwiseError(f'"{key}" of <{element.tag}> must be {wanted}, not {text[:60]!r}')


def origin_of(element: Element) -> Floats:
    """(4, 4) from the frame of a joint, a visual or a collision to that of the link which holds it."""
    origin = element.find("origin")
    return motion_of(_rotation(origin), numbers(origin, "xyz", 3, 0))


def _rotation(origin: Element | None) -> Floats:
    """(3, 3) from `rpy`, or from URDF 1.1's quaternion."""
    if origin is None or "quat_xyzw" not in origin.attrib:
        roll, pitch, yaw = rotation_about(np.eye(3), numbers(origin, "rpy", 3, 0))
        return yaw @ pitch @ roll  # About the fixed axes, X first.
    if "rpy" in origin.attrib:
        raise PartwiseError('<origin> has both "rpy" and "quat_xyzw"; keep one')
    if not (largest := np.abs(quaternion := numbers(origin, "quat_xyzw", 4)).max()):
        raise PartwiseError('"quat_xyzw" of <origin> is all zeros, which is no rotation')
    axis, cosine = quaternion[:3] / largest, quaternion[3] / largest
    return rotation_about(axis, 2 * np.arctan2(np.linalg.norm(axis), cosine))


def _read(urdf: Path) -> bytes:
    check_file(urdf)
    if not (data := urdf.read_bytes()).strip():
        raise PartwiseError("is empty")
    return data
