"""URDF: a robot and its meshes as one example, whose parts are its links or those of a PartNet hierarchy beside it."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.transforms import axis_angle_matrix, make_transform
from partwise.geometry.vectors import as_vector, unit
from partwise.io.labels import MOBILITY_URDF, find_partnet_hierarchy, label_from_name, read_partnet_hierarchy
from partwise.io.loading import SHAPE_SUFFIXES, read_shape
from partwise.io.parsing import check_element_limit, check_input_file, decode_text, parse_rows, parse_xml
from partwise.io.scene_graph import concatenate_shapes, transform_shape
from partwise.io.side_files import find_side_file
from partwise.io.writing import CHECKSUM_PATTERN
from partwise.parts import JOINT_TYPES, REVOLUTE, Example, Joint, Part, Parts, Source
from partwise.shape import FaceTable, Floats, Ints, Shape

_FIXED, _CONTINUOUS, _FREE_JOINT_TYPES = "fixed", "continuous", ("floating", "planar")
_JOINT_TYPES = (*JOINT_TYPES, _CONTINUOUS, _FIXED, *_FREE_JOINT_TYPES)
# PartNet-Mobility hangs a shape that is Y-up and faces +Z from an empty root, rotated to be Z-up and face -X.
_MOBILITY_ROTATION, _ROTATION_TOLERANCE = np.array([[0, 0, -1], [-1, 0, 0], [0, 1, 0]]), 0.01
_SEGMENTS = 32
_BOX_FACES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
_NUMBERED_LINK = re.compile(r"link[\W\d_]*", re.IGNORECASE)
_XACRO_SUBSTITUTION = re.compile(r"\$[{(]")
_PACKAGE_URI = re.compile(r"(?:package|model)://([^/]+)/(.+)")


class Link(NamedTuple):
    """A link and the joint to its parent, in the shape's frame at joint value zero."""

    name: str
    parent: int  # The index of an earlier link, or -1 for a root.
    type: str  # A part's joint can only be fixed, continuous, revolute or prismatic.
    origin: Floats  # (3,)
    axis: Floats  # (3,)
    limits: tuple[float, float] | None  # In radians, or in the shape's units.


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
        return self._to_example(parts, part_of_link[self.link_of_group], self.path)

    def to_labelled_example(self) -> Example:
        """The parts of a PartNet hierarchy beside it. With none, each link with faces is a part, fixed or not."""
        if not (hierarchy := find_partnet_hierarchy(self.path.parent)):
            used, part_of_group = np.unique(self.link_of_group, return_inverse=True)
            names = [self.links[index].name for index in used]
            parts = [Part(name, None if _NUMBERED_LINK.fullmatch(name) else label_from_name(name)) for name in names]
            return self._to_example(parts, part_of_group, self.path)
        assert self.shape.groups
        parts, part_of_obj = read_partnet_hierarchy(hierarchy)
        indices = [part_of_obj.get(name, len(parts)) for name in self.shape.groups.items]
        used, part_of_group = np.unique(indices, return_inverse=True)
        if used[0] == len(parts):
            raise PartwiseError(f"{hierarchy}: lists none of the meshes of {self.path.name}")
        parts.append(Part())  # For the meshes that the hierarchy leaves out.
        return self._to_example([parts[index] for index in used], part_of_group, hierarchy)

    def _to_example(self, parts: Sequence[Part], part_of_group: Ints, origin: Path) -> Example:
        assert self.shape.groups
        part_of = part_of_group[self.shape.groups.of_face]
        return Example(self.shape, Parts(tuple(parts), part_of, Source.from_shape(self.shape)), str(origin))


def read_urdf(path: Path) -> Urdf:
    """The shape is in metres, at joint value zero. It is Z-up, except that PartNet-Mobility's stand as PartNet's do."""
    read_mesh = cache(partial(_read_mesh, path))  # Links often use the same file.
    meshes, link_of_group, face_count = [], [], 0
    with prefix_errors(path), np.errstate(invalid="ignore", over="ignore"):  # Shape refuses what has overflowed.
        robot = _read_robot(path)
        geometries = _geometries_by_link(robot)
        links, frames, is_y_up = _kinematic_tree(robot, geometries)
        for index, link in enumerate(links):
            for element in geometries[link.name]:
                with prefix_errors(f"the link {link.name!r}"):
                    meshes.append(_read_geometry(element, frames[index], read_mesh))
                link_of_group.append(index)
                check_element_limit(face_count := face_count + meshes[-1].face_count, "faces")
        if not meshes:
            raise PartwiseError("has no link with a <visual> or a <collision>")
    group_of_face = np.repeat(np.arange(len(meshes)), [mesh.face_count for mesh in meshes])
    shape = replace(concatenate_shapes(meshes), groups=FaceTable(tuple(mesh.name for mesh in meshes), group_of_face))
    name = path.parent.resolve().name if path.name == MOBILITY_URDF else path.name
    shape = replace(shape, up="y" if is_y_up else "z", metres_per_unit=1.0, name=name)
    return Urdf(path, shape, links, np.array(link_of_group))


def merge_fixed_links(links: Sequence[Link]) -> tuple[tuple[Part, ...], Ints]:
    """Rigid parts, parents first, and (links,) the part of each link. Roots and what is fixed to them are part 0."""
    parts, part_of = [Part(links[0].name)], np.zeros(len(links), np.int64)
    for index, link in enumerate(links):
        if link.parent >= 0 and link.type == _FIXED:
            part_of[index] = part_of[link.parent]
        elif link.parent >= 0:
            part_of[index] = len(parts)
            kind, limits = (REVOLUTE, None) if link.type == _CONTINUOUS else (link.type, link.limits)
            parent, origin, axis = int(part_of[link.parent]), as_vector(link.origin), as_vector(unit(link.axis))
            with prefix_errors(f"the link {link.name!r}"):
                parts.append(Part(link.name, joint=Joint(kind, parent, origin, axis, limits)))
    return tuple(parts), part_of


def has_parts(path: Path, wants_links: bool) -> bool:
    """A URDF may be only a skeleton, or wrap one rigid body. Then only a PartNet hierarchy can give it parts."""
    with prefix_errors(path):
        solid_links = sum(bool(_visuals_or_collisions(link)) for link in _read_robot(path).iterfind("link"))
    return solid_links > 1 or (solid_links == 1 and not wants_links and find_partnet_hierarchy(path.parent) is not None)


def mesh_paths(path: Path) -> set[Path]:
    """The real paths of all meshes that a URDF names, whether or not they exist or would be read."""
    with prefix_errors(path):
        names = (mesh.get("filename", "") for mesh in _read_robot(path).iter("mesh"))
        return {Path(os.path.realpath(path.parent / _resolve_package_uri(name, path))) for name in names}


def is_predicted(path: Path) -> bool:
    """Whether partwise wrote it. A correction leaves it a prediction until its checksum is deleted."""
    with prefix_errors(path):
        return bool(CHECKSUM_PATTERN.search(decode_text(_read_bytes(path)).encode()))


def _read_bytes(path: Path) -> bytes:
    check_input_file(path)
    if not (data := path.read_bytes()).strip():
        raise PartwiseError("is empty")
    return data


def _read_robot(path: Path) -> Element:
    if (robot := parse_xml(_read_bytes(path))).tag != "robot":
        raise PartwiseError(f"is not a URDF: its outer element is <{robot.tag}>, not <robot>")
    elements = (element for child in robot if child.tag in ("link", "joint") for element in child.iter())
    has_substitution = any(_XACRO_SUBSTITUTION.search(value) for element in elements for _, value in element.items())
    if has_substitution or any(element.tag.startswith("xacro:") for element in robot.iter()):
        raise PartwiseError("has xacro macros; expand them with `xacro` first")
    return robot


def _geometries_by_link(robot: Element) -> dict[str, list[Element]]:
    geometries: dict[str, list[Element]] = {}
    for link in robot.iterfind("link"):
        if (name := _required_attribute(link, "name")) in geometries:
            raise PartwiseError(f"has two links named {name!r}")
        geometries[name] = _visuals_or_collisions(link)
    if not geometries:
        raise PartwiseError("has no links")
    return geometries


def _visuals_or_collisions(link: Element) -> list[Element]:
    """A link's visuals. Its collisions stand in where it has none, or where one is in a format such as FBX."""
    visuals, collisions = link.findall("visual"), link.findall("collision")
    files = [mesh.get("filename", "").strip() for mesh in link.iterfind("visual/geometry/mesh")]
    is_readable = all(name.lower().endswith(SHAPE_SUFFIXES) for name in files)
    return visuals if (visuals and is_readable) or not collisions else collisions


def _kinematic_tree(robot: Element, geometries: dict[str, list[Element]]) -> tuple[list[Link], list[Floats], bool]:
    """The links breadth first, their (4, 4) frames, and whether PartNet-Mobility's rotation was found and undone."""
    root, joints_from = _root_and_joints(robot, list(geometries))
    mobility = None if geometries[root] else _find_mobility_transform(joints_from[root])
    links = [Link(root, -1, _FIXED, np.zeros(3), np.zeros(3), None)]
    frames: list[Floats] = [np.eye(4) if mobility is None else np.linalg.inv(mobility)]
    is_above_robot = True
    for index, parent in enumerate(links):  # The list grows on the way.
        is_above_robot = is_above_robot and not geometries[parent.name] and len(joints_from[parent.name]) == 1
        for joint in joints_from[parent.name]:
            with _joint_errors(joint):
                frames.append(frames[index] @ _origin_transform(joint))
                link = _link_from_joint(joint, index, frames[-1])
            # A whole robot that is free in an empty world has no joint there.
            links.append(link._replace(type=_FIXED) if is_above_robot and link.type in _FREE_JOINT_TYPES else link)
    if unreached := geometries.keys() - {link.name for link in links}:
        raise PartwiseError(f"the parents of the link {min(unreached)!r} lead in a circle")
    return links, frames, mobility is not None


def _root_and_joints(robot: Element, names: list[str]) -> tuple[str, dict[str, list[Element]]]:
    """The root link's name, and for each link the joints whose parent it is."""
    joints_from: dict[str, list[Element]] = {name: [] for name in names}
    children: set[str] = set()
    for joint in robot.iterfind("joint"):
        with _joint_errors(joint):
            parent, child = _joint_link_name(joint, "parent"), _joint_link_name(joint, "child")
            if unknown := [name for name in (parent, child) if name not in joints_from]:
                raise PartwiseError(f"names the link {unknown[0]!r}, which does not exist")
        if child in children:
            raise PartwiseError(f"the link {child!r} is the child of two joints, but a URDF must be a tree")
        children.add(child)
        joints_from[parent].append(joint)
    if not (roots := [name for name in names if name not in children]):
        raise PartwiseError("has no root link: its joints lead in a circle")
    if len(roots) > 1:
        raise PartwiseError(f"has more than one root: no joint holds {roots[0]!r} or {roots[1]!r}")
    return roots[0], joints_from


def _find_mobility_transform(root_joints: list[Element]) -> Floats | None:
    """The (4, 4) origin of the fixed joint that has PartNet-Mobility's rotation, if one does."""
    for joint in root_joints:
        with _joint_errors(joint):
            origin = _origin_transform(joint)
        if joint.get("type") == _FIXED and np.allclose(origin[:3, :3], _MOBILITY_ROTATION, atol=_ROTATION_TOLERANCE):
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


def _joint_errors(joint: Element) -> AbstractContextManager[None]:
    return prefix_errors(f"the joint {joint.get('name', '')!r}")


def _origin_transform(element: Element) -> Floats:
    """(4, 4) from the frame of a joint, visual or collision to its link's, by `rpy` or by URDF 1.1's quaternion."""
    if (origin := element.find("origin")) is None or "quat_xyzw" not in origin.attrib:
        roll, pitch, yaw = axis_angle_matrix(np.eye(3), _parse_numbers(origin, "rpy", 3, 0))
        rotation = yaw @ pitch @ roll  # About the fixed axes, X first.
    elif "rpy" in origin.attrib:
        raise PartwiseError('<origin> has both "rpy" and "quat_xyzw"; keep one')
    elif largest := np.abs(quaternion := _parse_numbers(origin, "quat_xyzw", 4)).max():
        axis, cosine = quaternion[:3] / largest, quaternion[3] / largest
        rotation = axis_angle_matrix(axis, 2 * np.arctan2(np.linalg.norm(axis), cosine))
    else:
        raise PartwiseError('"quat_xyzw" of <origin> is all zeros, which is no rotation')
    return make_transform(rotation, _parse_numbers(origin, "xyz", 3, 0))


def _read_geometry(element: Element, frame: Floats, read_mesh: Callable[[str], Shape]) -> Shape:
    """A visual or a collision of a link with the (4, 4) `frame`, named for its file or its kind of solid."""
    if (geometry := element.find("geometry/*")) is None:
        raise PartwiseError(f"<{element.tag}> needs a <geometry> with a shape in it")
    if geometry.tag == "mesh":
        shape = read_mesh(_required_attribute(geometry, "filename"))
        count = 1 if len(geometry.get("scale", "").split()) == 1 else 3  # Some exporters write one for all three.
        scale = _parse_numbers(geometry, "scale", count, 1).repeat(3 // count)
    else:
        shape, scale = _unit_solid(geometry)
    return transform_shape(shape, frame @ _origin_transform(element) @ np.diag([*scale, 1]))


def _read_mesh(urdf: Path, name: str) -> Shape:
    relative = _resolve_package_uri(name, urdf)
    named, real = urdf.parent / relative, find_side_file(urdf, relative)
    # `real` may be spelt otherwise, but is past any symbolic link, whose suffix and folder are the ones that count.
    if (shape := read_shape(named if named.exists() else real)).is_cloud:
        raise PartwiseError(f"needs {name!r}, which has points but no faces")
    if relative.lower().endswith(".dae"):  # ROS takes its unit, and ignores its up axis.
        shape = replace(shape, vertices=shape.vertices * (shape.metres_per_unit or 1))
    return replace(shape, name=PurePosixPath(relative).stem)


def _resolve_package_uri(name: str, urdf: Path) -> str:
    """A package is the URDF's folder or the one above, whatever they are now called, or a folder in either."""
    name = name.strip().replace("\\", "/").removeprefix("file://")
    if not (match := _PACKAGE_URI.fullmatch(name)):
        return name
    package, rest = match.groups()
    candidates = [f"{package}/{rest}", f"../{package}/{rest}", rest, f"../{rest}"]
    return next((candidate for candidate in candidates if (urdf.parent / candidate).is_file()), rest)


def _unit_solid(geometry: Element) -> tuple[Shape, Floats]:
    """A solid about the origin, and the (3,) scale that gives it its size. A cylinder or a capsule lies along Z."""
    dimension = partial(_parse_numbers, geometry, count=1)
    match geometry.tag:
        case "box":
            shape = Shape.from_arrays(list(product((-0.5, 0.5), repeat=3)), _BOX_FACES)
            scale = _parse_numbers(geometry, "size", 3)
        case "cylinder":
            shape = _surface_of_revolution(np.ones(2), np.array([-0.5, -0.5, 0.5, 0.5]))
            scale = np.append(dimension("radius").repeat(2), dimension("length"))
        case "sphere":
            latitudes = np.linspace(-np.pi / 2, np.pi / 2, _SEGMENTS // 2 + 1)
            shape = _surface_of_revolution(np.cos(latitudes[1:-1]), np.sin(latitudes))
            scale = dimension("radius").repeat(3)
        case "capsule":
            scale, length = dimension("radius").repeat(3), dimension("length").item()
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
    # A pole is a ring whose vertices coincide, so half of its triangles are left out.
    rings = np.arange(1 - _SEGMENTS, len(x) + _SEGMENTS + 1).clip(0, len(x) + 1).reshape(-1, _SEGMENTS)
    following = np.roll(rings, -1, axis=1)
    lower = np.stack([rings[1:-1], following[1:-1], following[2:]], axis=-1)
    upper = np.stack([rings[:-2], following[1:-1], rings[1:-1]], axis=-1)
    return Shape.from_arrays(vertices, np.concatenate([lower, upper]).reshape(-1, 3))


def _required_attribute(element: Element, key: str) -> str:
    if not (text := element.get(key, "").strip()):
        raise PartwiseError(f'<{element.tag}> needs "{key}"')
    return text


def _parse_numbers(element: Element | None, key: str, count: int, default: float | Floats | None = None) -> Floats:
    """(count,) finite numbers from an attribute, which is required unless it has a default."""
    if element is None or (default is not None and key not in element.attrib):
        return np.full(count, default, np.float64)
    text = _required_attribute(element, key)
    with suppress(PartwiseError):
        if len(values := parse_rows(text).values) == count and np.isfinite(values).all():
            return values
    expected = "a finite number" if count == 1 else f"{count} finite numbers"
    raise PartwiseError(f'"{key}" of <{element.tag}> must be {expected}, not {text[:60]!r}')
