"""Where a URDF's joints put its links, at joint value zero."""

from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from partwise.errors import PartwiseError, blaming
from partwise.files.links import CONTINUOUS, FIXED, Link
from partwise.files.urdf_document import attribute, numbers, origin_of
from partwise.files.urdf_geometry import solids_of
from partwise.joints import TYPES
from partwise.shape import Floats

FREE_TYPES = "floating", "planar"
_JOINT_TYPES = (*TYPES, CONTINUOUS, FIXED, *FREE_TYPES)
# PartNet-Mobility hangs a shape that is Y-up and faces +Z from an empty root, turned to be Z-up and face -X.
_MOBILITY_TURN = np.array([[0, 0, -1], [-1, 0, 0], [0, 1, 0]])


class LinkTree(NamedTuple):
    """One entry a link, parents first.

    Attributes:
        frames: (4, 4) each, from the link's frame to the shape's.
        solids: the visuals or collisions of each.
        is_y_up: whether PartNet-Mobility's turn was found, and undone.
    """

    links: list[Link]
    frames: list[Floats]
    solids: list[list[Element]]
    is_y_up: bool


def link_tree(robot: Element) -> LinkTree:
    elements = _links_by_name(robot)
    root, joints_from = _root_and_joints(robot, elements)
    turn = None if solids_of(elements[root]) else _mobility_turn(joints_from[root])
    links = [Link(root, -1, FIXED, np.zeros(3), np.zeros(3), None)]
    frames: list[Floats] = [np.eye(4) if turn is None else np.linalg.inv(turn)]
    solids = [solids_of(elements[root])]
    carries_all = True
    for parent, holder in enumerate(links):  # The list grows on the way.
        carries_all = carries_all and not solids[parent] and len(joints_from[holder.name]) == 1
        for joint in joints_from[holder.name]:
            with blaming(_called(joint)):
                frames.append(frames[parent] @ origin_of(joint))
                link = _link(joint, parent, frames[-1])
            # A whole robot that is free in an empty world has no joint there.
            links.append(link._replace(type=FIXED) if carries_all and link.type in FREE_TYPES else link)
            solids.append(solids_of(elements[link.name]))
    if loose := elements.keys() - {link.name for link in links}:
        raise PartwiseError(f"the parents of the link {min(loose)!r} lead in a circle")
    return LinkTree(links, frames, solids, turn is not None)


def _links_by_name(robot: Element) -> dict[str, Element]:
    elements: dict[str, Element] = {}
    for link in robot.iterfind("link"):
        if elements.setdefault(name := attribute(link, "name"), link) is not link:
            raise PartwiseError(f"has two links named {name!r}")
    if not elements:
        raise PartwiseError("has no links")
    return elements


def _root_and_joints(robot: Element, elements: dict[str, Element]) -> tuple[str, dict[str, list[Element]]]:
    """The root's name, and for each link the joints whose parent it is."""
    joints_from: dict[str, list[Element]] = {name: [] for name in elements}
    held: set[str] = set()
    for joint in robot.iterfind("joint"):
        with blaming(_called(joint)):
            parent, child = _end(joint, "parent"), _end(joint, "child")
            if unknown := [name for name in (parent, child) if name not in elements]:
                raise PartwiseError(f"names the link {unknown[0]!r}, which does not exist")
        if child in held:
            raise PartwiseError(f"the link {child!r} is the child of two joints, but a URDF must be a tree")
        held.add(child)
        joints_from[parent].append(joint)
    if not (roots := [name for name in elements if name not in held]):
        raise PartwiseError("has no root link: its joints lead in a circle")
    if len(roots) > 1:
        raise PartwiseError(f"has more than one root: no joint holds {roots[0]!r} or {roots[1]!r}")
    return roots[0], joints_from


def _mobility_turn(root_joints: list[Element]) -> Floats | None:
    """(4, 4) the origin of the joint that makes it, if one does."""
    for joint in root_joints:
        with blaming(_called(joint)):
            origin = origin_of(joint)
        if joint.get("type") == FIXED and np.allclose(origin[:3, :3], _MOBILITY_TURN, atol=0.01):
            return origin
    return None


def _link(joint: Element, parent: int, frame: Floats) -> Link:
    if (kind := attribute(joint, "type")) not in _JOINT_TYPES:
        raise PartwiseError(f"has the type {kind!r}, which is not one of {', '.join(_JOINT_TYPES)}")
    axis, limits = np.array([1.0, 0, 0]), None
    if kind in (*TYPES, CONTINUOUS):
        axis = numbers(joint.find("axis"), "xyz", 3, axis)
    if kind in TYPES and (limit := joint.find("limit")) is not None:
        lower, upper = sorted(numbers(limit, key, 1, 0).item() for key in ("lower", "upper"))
        limits = lower, upper
    return Link(_end(joint, "child"), parent, kind, frame[:3, 3], frame[:3, :3] @ axis, limits)


def _end(joint: Element, tag: str) -> str:
    if (end := joint.find(tag)) is None:
        raise PartwiseError(f"needs a <{tag}>")
    return attribute(end, "link")


def _called(joint: Element) -> str:
    return f"the joint {joint.get('name', '')!r}"
