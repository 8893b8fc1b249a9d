"""Links, which may be fixed to each other, as rigid parts with joints."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.transforms import axis_angle_matrix, make_transform
from partwise.geometry.vectors import as_vector, unit
from partwise.io.labels import label_from_name
from partwise.io.loading import SHAPE_SUFFIXES, read_shape
from partwise.io.parsing import check_element_limit, check_input_file, decode_text, parse_rows, parse_xml
from partwise.io.partnet import find_partnet_hierarchy, read_partnet_hierarchy
from partwise.io.scene_graph import concatenate_shapes, transform_shape
from partwise.io.side_files import find_side_file
from partwise.io.writing import CHECKSUM_PATTERN
from partwise.parts import JOINT_TYPES, REVOLUTE, Example, Joint, Part, Parts, Source
from partwise.shape import FaceTable, Floats, Ints, Shape

_FIXED, _CONTINUOUS = "fixed", "continuous"


class Link(NamedTuple):
    """A link and the joint that holds it, in the shape's frame at joint value zero.

    Attributes:
        parent: the index of an earlier link, or -1 for a root.
        type: fixed, continuous, revolute or prismatic. Any other is a joint that a part cannot have.
        origin, axis: (3,) each.
        limits: in radians, or in the shape's units.
    """

    name: str
    parent: int
    type: str
    origin: Floats
    axis: Floats
    limits: tuple[float, float] | None


def merge_fixed_links(links: Sequence[Link]) -> tuple[tuple[Part, ...], Ints]:
    """The parts, parents first, and (links,) the part of each link. Roots, and what is fixed to them, are part 0."""
    parts = [Part(links[0].name)]
    part_of = np.zeros(len(links), np.int64)
    for index, link in enumerate(links):
        if link.parent >= 0 and link.type == _FIXED:
            part_of[index] = part_of[link.parent]
        elif link.parent >= 0:
            part_of[index] = len(parts)
            with prefix_errors(f"the link {link.name!r}"):
                parts.append(Part(link.name, joint=_joint_from_link(link, int(part_of[link.parent]))))
    return tuple(parts), part_of


def _joint_from_link(link: Link, parent: int) -> Joint:
    kind, limits = (REVOLUTE, None) if link.type == _CONTINUOUS else (link.type, link.limits)
    return Joint(kind, parent, as_vector(link.origin), as_vector(unit(link.axis)), limits)


# MERGED: A URDF and its meshes as one example, whose parts are its links or those of a PartNet tree beside it.

MOBILITY_URDF, MOBILITY_MESHES = "mobility.urdf", "textured_objs"
_NUMBERED_LINK = re.compile(r"link[\W\d_]*", re.IGNORECASE)


class Urdf(NamedTuple):
    """`shape` has a group for each visual or collision, and `link_of_group` is (groups,) an index into `links`."""

    path: Path
    shape: Shape
    links: list[Link]
    link_of_group: Ints

    @property
    def has_free_joint(self) -> bool:
        return any(link.type in _FREE_JOINT_TYPES for link in self.links)

    def to_articulated_example(self) -> Example:
        """A part for each rigid link, even one with no faces."""
        with prefix_errors(self.path):
            parts, part_of_link = merge_fixed_links(self.links)
        return self._example(parts, part_of_link[self.link_of_group], self.path)

    def to_labelled_example(self) -> Example:
        """The parts of a PartNet tree beside it. With no tree, each link with faces is one, fixed or not."""
        if tree := find_partnet_hierarchy(self.path.parent):
            return self._labelled_by(tree)
        used, part_of_group = np.unique(self.link_of_group, return_inverse=True)
        names = [self.links[index].name for index in used]
        parts = (Part(name, None if _NUMBERED_LINK.fullmatch(name) else label_from_name(name)) for name in names)
        return self._example(tuple(parts), part_of_group, self.path)

    def _labelled_by(self, tree: Path) -> Example:
        parts, part_of_obj = read_partnet_hierarchy(tree)
        # Meshes that the tree leaves out share a last part, which is unmarked.
        listed = [part_of_obj.get(name, len(parts)) for name in self._groups.items]
        used, part_of_group = np.unique(listed, return_inverse=True)
        if used[0] == len(parts):
            raise PartwiseError(f"{tree}: lists none of the meshes of {self.path.name}")
        every = (*parts, Part())
        return self._example(tuple(every[index] for index in used), part_of_group, tree)

    @property
    def _groups(self) -> FaceTable[str]:
        assert self.shape.groups
        return self.shape.groups

    def _example(self, parts: tuple[Part, ...], part_of_group: Ints, origin: Path) -> Example:
        part_of = part_of_group[self._groups.of_face]
        return Example(self.shape, Parts(parts, part_of, Source.from_shape(self.shape)), str(origin))


def read_urdf(path: Path) -> Urdf:
    """The shape is in metres, at joint value zero. It is Z-up, except that PartNet-Mobility's stand as PartNet's do."""
    pieces: list[Shape] = []
    meshes: dict[str, Shape] = {}
    face_count = 0
    with prefix_errors(path), np.errstate(invalid="ignore", over="ignore"):  # Shape refuses what has overflowed.
        tree = _build_kinematic_tree(_read_robot(path))
        link_of_group = np.repeat(np.arange(len(tree.links)), [len(solids) for solids in tree.solids])
        for index, solid in zip(link_of_group, (solid for solids in tree.solids for solid in solids), strict=True):
            with prefix_errors(f"the link {tree.links[index].name!r}"):
                pieces.append(_read_geometry(solid, tree.frames[index], path, meshes))
            check_element_limit(face_count := face_count + pieces[-1].face_count, "faces")
        if not pieces:
            raise PartwiseError("has no link with a <visual> or a <collision>")

    group_of_face = np.repeat(np.arange(len(pieces)), [piece.face_count for piece in pieces])
    shape = replace(
        concatenate_shapes(pieces),
        groups=FaceTable(tuple(piece.name for piece in pieces), group_of_face),
        up="y" if tree.is_y_up else "z",
        metres_per_unit=1.0,
        name=path.parent.resolve().name if path.name == MOBILITY_URDF else path.name,
    )
    return Urdf(path, shape, tree.links, link_of_group)


def urdf_has_parts(path: Path, wants_links: bool) -> bool:
    """A URDF may be only a skeleton, or wrap one rigid thing. Then only a PartNet tree can give it parts."""
    with prefix_errors(path):
        solid_links = sum(bool(_visuals_or_collisions(link)) for link in _read_robot(path).iterfind("link"))
    return solid_links > 1 or (solid_links == 1 and not wants_links and find_partnet_hierarchy(path.parent) is not None)


def urdf_mesh_paths(path: Path) -> set[Path]:
    """The real paths of all that it names, whether or not they are there or would be read."""
    with prefix_errors(path):
        names = (mesh.get("filename", "") for mesh in _read_robot(path).iter("mesh"))
        return {Path(os.path.realpath(path.parent / _resolve_package_uri(name, path))) for name in names}


# MERGED: A URDF's XML, and the numbers and origins in it.

URDF_SUFFIX, XACRO_SUFFIX = ".urdf", ".xacro"
_XACRO_SUBSTITUTION = re.compile(r"\$[{(]")


def is_predicted_urdf(urdf: Path) -> bool:
    """Whether partwise wrote it. As with a parts file, a correction leaves it a prediction until the mark goes."""
    return bool(CHECKSUM_PATTERN.search(decode_text(_read_bytes(urdf)).encode()))


def _read_robot(urdf: Path) -> Element:
    robot = parse_xml(_read_bytes(urdf))
    if robot.tag != "robot":
        raise PartwiseError(f"is not a URDF: its outer element is <{robot.tag}>, not <robot>")
    values = (value for own in robot if own.tag in ("link", "joint") for e in own.iter() for value in e.attrib.values())
    if any(element.tag.startswith("xacro:") for element in robot.iter()) or any(
        map(_XACRO_SUBSTITUTION.search, values)
    ):
        raise PartwiseError("has xacro macros; expand them with `xacro` first")
    return robot


def _required_attribute(element: Element, key: str) -> str:
    if not (text := element.get(key, "").strip()):
        raise PartwiseError(f'<{element.tag}> needs "{key}"')
    return text


def _parse_numbers(element: Element | None, key: str, count: int, default: float | Floats | None = None) -> Floats:
    """(count,) from an attribute, which is required unless it has a default."""
    if default is not None and (element is None or key not in element.attrib):
        return np.full(count, default, np.float64)
    assert element is not None
    text = _required_attribute(element, key)
    with suppress(PartwiseError):
        if len(values := parse_rows(text).values) == count and np.isfinite(values).all():
            return values
    wanted = "a finite number" if count == 1 else f"{count} finite numbers"
    raise PartwiseError(f'"{key}" of <{element.tag}> must be {wanted}, not {text[:60]!r}')


def _origin_transform(element: Element) -> Floats:
    """(4, 4) from the frame of a joint, a visual or a collision to that of the link which holds it."""
    origin = element.find("origin")
    return make_transform(_origin_rotation(origin), _parse_numbers(origin, "xyz", 3, 0))


def _origin_rotation(origin: Element | None) -> Floats:
    """(3, 3) from `rpy`, or from URDF 1.1's quaternion."""
    if origin is None or "quat_xyzw" not in origin.attrib:
        roll, pitch, yaw = axis_angle_matrix(np.eye(3), _parse_numbers(origin, "rpy", 3, 0))
        return yaw @ pitch @ roll  # About the fixed axes, X first.
    if "rpy" in origin.attrib:
        raise PartwiseError('<origin> has both "rpy" and "quat_xyzw"; keep one')
    if not (largest := np.abs(quaternion := _parse_numbers(origin, "quat_xyzw", 4)).max()):
        raise PartwiseError('"quat_xyzw" of <origin> is all zeros, which is no rotation')
    axis, cosine = quaternion[:3] / largest, quaternion[3] / largest
    return axis_angle_matrix(axis, 2 * np.arctan2(np.linalg.norm(axis), cosine))


def _read_bytes(urdf: Path) -> bytes:
    check_input_file(urdf)
    if not (data := urdf.read_bytes()).strip():
        raise PartwiseError("is empty")
    return data


# MERGED: Where a URDF's joints put its links, at joint value zero.

_FREE_JOINT_TYPES = "floating", "planar"
_JOINT_TYPES = (*JOINT_TYPES, _CONTINUOUS, _FIXED, *_FREE_JOINT_TYPES)
# PartNet-Mobility hangs a shape that is Y-up and faces +Z from an empty root, turned to be Z-up and face -X.
_MOBILITY_ROTATION = np.array([[0, 0, -1], [-1, 0, 0], [0, 1, 0]])


class _KinematicTree(NamedTuple):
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


def _build_kinematic_tree(robot: Element) -> _KinematicTree:
    elements = _links_by_name(robot)
    root, joints_from = _root_and_joints(robot, elements)
    turn = None if _visuals_or_collisions(elements[root]) else _find_mobility_transform(joints_from[root])
    links = [Link(root, -1, _FIXED, np.zeros(3), np.zeros(3), None)]
    frames: list[Floats] = [np.eye(4) if turn is None else np.linalg.inv(turn)]
    solids = [_visuals_or_collisions(elements[root])]
    carries_all = True
    for parent, holder in enumerate(links):  # The list grows on the way.
        carries_all = carries_all and not solids[parent] and len(joints_from[holder.name]) == 1
        for joint in joints_from[holder.name]:
            with prefix_errors(_joint_context(joint)):
                frames.append(frames[parent] @ _origin_transform(joint))
                link = _link_from_joint(joint, parent, frames[-1])
            # A whole robot that is free in an empty world has no joint there.
            links.append(link._replace(type=_FIXED) if carries_all and link.type in _FREE_JOINT_TYPES else link)
            solids.append(_visuals_or_collisions(elements[link.name]))
    if loose := elements.keys() - {link.name for link in links}:
        raise PartwiseError(f"the parents of the link {min(loose)!r} lead in a circle")
    return _KinematicTree(links, frames, solids, turn is not None)


def _links_by_name(robot: Element) -> dict[str, Element]:
    elements: dict[str, Element] = {}
    for link in robot.iterfind("link"):
        if elements.setdefault(name := _required_attribute(link, "name"), link) is not link:
            raise PartwiseError(f"has two links named {name!r}")
    if not elements:
        raise PartwiseError("has no links")
    return elements


def _root_and_joints(robot: Element, elements: dict[str, Element]) -> tuple[str, dict[str, list[Element]]]:
    """The root's name, and for each link the joints whose parent it is."""
    joints_from: dict[str, list[Element]] = {name: [] for name in elements}
    held: set[str] = set()
    for joint in robot.iterfind("joint"):
        with prefix_errors(_joint_context(joint)):
            parent, child = _joint_link_name(joint, "parent"), _joint_link_name(joint, "child")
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


def _find_mobility_transform(root_joints: list[Element]) -> Floats | None:
    """(4, 4) the origin of the joint that makes it, if one does."""
    for joint in root_joints:
        with prefix_errors(_joint_context(joint)):
            origin = _origin_transform(joint)
        if joint.get("type") == _FIXED and np.allclose(origin[:3, :3], _MOBILITY_ROTATION, atol=0.01):
            return origin
    return None


def _link_from_joint(joint: Element, parent: int, frame: Floats) -> Link:
    if (kind := _required_attribute(joint, "type")) not in _JOINT_TYPES:
        raise PartwiseError(f"has the type {kind!r}, which is not one of {', '.join(_JOINT_TYPES)}")
    axis, limits = np.array([1.0, 0, 0]), None
    if kind in (*JOINT_TYPES, _CONTINUOUS):
        axis = _parse_numbers(joint.find("axis"), "xyz", 3, axis)
    if kind in JOINT_TYPES and (limit := joint.find("limit")) is not None:
        lower, upper = sorted(_parse_numbers(limit, key, 1, 0).item() for key in ("lower", "upper"))
        limits = lower, upper
    return Link(_joint_link_name(joint, "child"), parent, kind, frame[:3, 3], frame[:3, :3] @ axis, limits)


def _joint_link_name(joint: Element, tag: str) -> str:
    if (end := joint.find(tag)) is None:
        raise PartwiseError(f"needs a <{tag}>")
    return _required_attribute(end, "link")


def _joint_context(joint: Element) -> str:
    return f"the joint {joint.get('name', '')!r}"


# MERGED: The geometry of a URDF's links: mesh files, boxes, cylinders, spheres and capsules.

_SEGMENTS = 32
_PACKAGE_URI = re.compile(r"(?:package|model)://([^/]+)/(.+)")
_BOX_FACES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]


def _visuals_or_collisions(link: Element) -> list[Element]:
    """A link's visuals. Its collisions stand in where it has none, or where one is in a format such as FBX."""
    visuals, collisions = link.findall("visual"), link.findall("collision")
    files = [mesh.get("filename", "").strip() for mesh in link.iterfind("visual/geometry/mesh")]
    readable = all(name.lower().endswith(SHAPE_SUFFIXES) for name in files)
    return visuals if (visuals and readable) or not collisions else collisions


def _read_geometry(solid: Element, frame: Floats, urdf: Path, meshes: dict[str, Shape]) -> Shape:
    """A visual or a collision of a link whose (4, 4) `frame` is given, named for its file or its kind.

    `meshes` keeps the files that have been read, as links often share one.
    """
    if (geometry := solid.find("geometry/*")) is None:
        raise PartwiseError(f"<{solid.tag}> needs a <geometry> with a shape in it")
    if geometry.tag == "mesh":
        if (name := _required_attribute(geometry, "filename")) not in meshes:
            meshes[name] = _read_mesh(name, urdf)
        count = 1 if len(geometry.get("scale", "").split()) == 1 else 3  # Some exporters write one for all three.
        shape, scale = meshes[name], _parse_numbers(geometry, "scale", count, 1).repeat(3 // count)
    else:
        shape, scale = _unit_primitive(geometry)
    return transform_shape(shape, frame @ _origin_transform(solid) @ np.diag([*scale, 1]))


def _resolve_package_uri(name: str, urdf: Path) -> str:
    """A package is the URDF's folder or the one above, whatever they are now called, or a folder in either."""
    name = name.strip().replace("\\", "/").removeprefix("file://")
    if not (match := _PACKAGE_URI.fullmatch(name)):
        return name
    package, rest = match.groups()
    places = [f"{package}/{rest}", f"../{package}/{rest}", rest, f"../{rest}"]
    return next((place for place in places if (urdf.parent / place).is_file()), rest)


def _read_mesh(name: str, urdf: Path) -> Shape:
    relative = _resolve_package_uri(name, urdf)
    named, found = urdf.parent / relative, find_side_file(urdf, relative)
    # `found` may be spelled otherwise, but is past any link, whose own suffix and folder are the ones that count.
    if (shape := read_shape(named if named.exists() else found)).is_cloud:
        raise PartwiseError(f"needs {name!r}, which has points but no faces")
    if relative.lower().endswith(".dae"):  # ROS takes its unit, and ignores its up axis.
        shape = replace(shape, vertices=shape.vertices * (shape.metres_per_unit or 1))
    return replace(shape, name=PurePosixPath(relative).stem)


def _unit_primitive(geometry: Element) -> tuple[Shape, Floats]:
    """A solid about the origin, and the (3,) scale that gives it its size. A cylinder or a capsule lies along Z."""
    match geometry.tag:
        case "box":
            shape = Shape.from_arrays(list(product((-0.5, 0.5), repeat=3)), _BOX_FACES)
            scale = _parse_numbers(geometry, "size", 3)
        case "cylinder":
            shape = _surface_of_revolution(np.ones(2), np.array([-0.5, -0.5, 0.5, 0.5]))
            scale = np.append(_parse_numbers(geometry, "radius", 1).repeat(2), _parse_numbers(geometry, "length", 1))
        case "sphere":
            latitudes = np.linspace(-np.pi / 2, np.pi / 2, _SEGMENTS // 2 + 1)
            shape = _surface_of_revolution(np.cos(latitudes[1:-1]), np.sin(latitudes))
            scale = _parse_numbers(geometry, "radius", 1).repeat(3)
        case "capsule":
            scale, length = (
                _parse_numbers(geometry, "radius", 1).repeat(3),
                _parse_numbers(geometry, "length", 1).item(),
            )
            if scale[0] <= 0 or length < 0:
                raise PartwiseError("<capsule> needs a positive size")
            latitudes = np.linspace(0, np.pi / 2, _SEGMENTS // 4 + 1)
            radii, heights = np.cos(latitudes[:-1]), np.sin(latitudes) + length / 2 / scale[0]
            shape = _surface_of_revolution(np.r_[radii[::-1], radii], np.r_[-heights[::-1], heights])
        case _:
            raise PartwiseError(f"<{geometry.tag}> is not one of URDF's shapes: mesh, box, cylinder, sphere or capsule")
    if scale.min() < 0:
        raise PartwiseError(f"<{geometry.tag}> has a negative size")
    return replace(shape, name=geometry.tag), scale


def _surface_of_revolution(radii: Floats, heights: Floats) -> Shape:
    """A closed surface of R rings about Z. (R + 2,) `heights` are those of its lower pole, its rings and its upper."""
    angles = np.arange(_SEGMENTS) * 2 * np.pi / _SEGMENTS
    x, y = np.outer(radii, np.cos(angles)).ravel(), np.outer(radii, np.sin(angles)).ravel()
    vertices = np.vstack([[0, 0, heights[0]], np.c_[x, y, heights[1:-1].repeat(_SEGMENTS)], [0, 0, heights[-1]]])
    # A pole is a ring whose vertices are all one, so half of its triangles are left out.
    here = np.arange(1 - _SEGMENTS, len(x) + _SEGMENTS + 1).clip(0, len(x) + 1).reshape(-1, _SEGMENTS)
    beside = np.roll(here, -1, axis=1)
    lower = np.stack([here[1:-1], beside[1:-1], beside[2:]], axis=-1)
    upper = np.stack([here[:-2], beside[1:-1], here[1:-1]], axis=-1)
    return Shape.from_arrays(vertices, np.concatenate([lower, upper]).reshape(-1, 3))
