"""An articulated result as a simulator asset: URDF or MJCF (MuJoCo's format), with a folder of OBJ meshes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from partwise.errors import OnNote
from partwise.export.formats import asset_mesh_folder
from partwise.export.link_geometry import nearest_solid_ancestor
from partwise.export.links import AssetLink, build_links, joint_dynamics
from partwise.export.obj import OBJ_HEADER, encode_obj
from partwise.io.writing import CHECKSUM_PLACEHOLDER, embed_checksum
from partwise.parts import PRISMATIC, Parts
from partwise.physics import Physics
from partwise.shape import Floats, Ints, Shape

_PRISMATIC_VELOCITY, _REVOLUTE_VELOCITY = 2, 6  # m/s and rad/s, which URDF requires
_STIFF_SOLIMP = "0.999 0.9999 0.001"  # MuJoCo's default friction is soft, and would let a lid sink.


def encode_assets(
    shapes: Sequence[Shape], parts: Parts, paths: Mapping[Path, str], physics: Physics, on_note: OnNote
) -> dict[Path, bytes]:
    """The file of each format in `paths`, after its meshes. The convex decomposition is computed once for all."""
    links, meshes = build_links(shapes, parts, physics, on_note), {}
    for index, link in enumerate(links):
        visual, colliders = _mesh_names(index, link)
        for name, hull in zip(colliders, link.colliders, strict=True):
            meshes[name] = _encode_mesh(hull.vertices, hull.triangles, link.origin)
        if link.visual:
            meshes[visual] = _encode_mesh(link.visual.vertices, link.visual.corners.reshape(-1, 3), link.origin)
    files: dict[Path, bytes] = {}
    for path, kind in paths.items():
        folder = asset_mesh_folder(path)
        root = {"urdf": _build_urdf, "mjcf": _build_mjcf}[kind](links, path.stem.removesuffix(".parts"), folder.name)
        root.insert(0, ElementTree.Comment(f" {CHECKSUM_PLACEHOLDER} "))
        ElementTree.indent(root)
        files |= {folder / name: data for name, data in meshes.items()}
        files[path] = embed_checksum(ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n")
    return files


def _build_urdf(links: Sequence[AssetLink], name: str, folder: str) -> Element:
    """`folder` is where the meshes are, beside the file."""
    robot = Element("robot", name=name)
    # By default MuJoCo drops the visuals and the base, and some versions drop the meshes' folder.
    _add(mujoco := _add(robot, "mujoco"), "compiler", discardvisual="false", fusestatic="false", strippath="false")
    _add(mujoco, "option", noslip_iterations=2)  # Its friction is soft, and would let a handle sink.
    for index, link in enumerate(links):
        visual_file, collider_files = _mesh_names(index, link)
        inertial = _add(element := _add(robot, "link", name=link.name), "inertial")
        _add(inertial, "origin", xyz=link.centre_of_mass - link.origin, rpy="0 0 0")
        _add(inertial, "mass", value=link.mass)
        entries = {f"i{'xyz'[i]}{'xyz'[j]}": link.inertia[i, j] for i in range(3) for j in range(i, 3)}
        _add(inertial, "inertia", **entries)
        if link.visual:
            _add(_add(visual := _add(element, "visual"), "geometry"), "mesh", filename=f"{folder}/{visual_file}")
            _add(_add(visual, "material", name=f"{link.name}_colour"), "color", rgba=link.rgba)
        for file in collider_files:
            _add(_add(_add(element, "collision"), "geometry"), "mesh", filename=f"{folder}/{file}")

    for index, link in enumerate(links):
        if joint := link.joint:
            element = _add(robot, "joint", name=f"{link.name}_joint", type=joint.type if joint.limits else "continuous")
            _add(element, "parent", link=links[joint.parent].name)
            _add(element, "child", link=link.name)
            _add(element, "origin", xyz=link.origin - links[joint.parent].origin, rpy="0 0 0")
            _add(element, "axis", xyz=joint.axis)
            damping, friction, effort = joint_dynamics(links, index)
            lower, upper = joint.limits or (None, None)
            velocity = _PRISMATIC_VELOCITY if joint.type == PRISMATIC else _REVOLUTE_VELOCITY
            _add(element, "limit", lower=lower, upper=upper, effort=effort, velocity=velocity)
            _add(element, "dynamics", damping=damping, friction=friction)
    return robot


def _build_mjcf(links: Sequence[AssetLink], name: str, folder: str) -> Element:
    """`folder` is where the meshes are, beside the file. The base is welded to the world."""
    _add(model := Element("mujoco", model=name), "compiler", angle="radian")
    assets, world, contacts = _add(model, "asset"), _add(model, "worldbody"), _add(model, "contact")
    joints, is_solid = [link.joint for link in links], [link.visual is not None for link in links]

    def add_mesh(file: str, inertia: str | None = None) -> str:
        return _add(assets, "mesh", name=file.split(".")[0], file=f"{folder}/{file}", inertia=inertia).attrib["name"]

    bodies: list[Element] = []
    for index, link in enumerate(links):
        joint, (visual_file, collider_files) = link.joint, _mesh_names(index, link)
        offset = link.origin - links[joint.parent if joint else 0].origin
        bodies.append(body := _add(bodies[joint.parent] if joint else world, "body", name=link.name, pos=offset))
        entries = link.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
        _add(body, "inertial", pos=link.centre_of_mass - link.origin, mass=link.mass, fullinertia=entries)
        if joint:
            damping, friction, _ = joint_dynamics(links, index)
            dynamics: dict[str, Any] = {"damping": damping, "frictionloss": friction, "solimpfriction": _STIFF_SOLIMP}
            kind = "slide" if joint.type == PRISMATIC else "hinge"
            _add(body, "joint", name=f"{link.name}_joint", type=kind, axis=joint.axis, range=joint.limits, **dynamics)
            # MuJoCo ignores contacts with a parent, but not with one that is welded to the world or past an empty link.
            ancestor = links[nearest_solid_ancestor(joints, is_solid, index)]
            _add(contacts, "exclude", body1=ancestor.name, body2=link.name)
        if link.visual:
            mesh = add_mesh(visual_file, inertia="shell")
            _add(body, "geom", type="mesh", mesh=mesh, rgba=link.rgba, contype=0, conaffinity=0, group=2)
        for file in collider_files:
            _add(body, "geom", type="mesh", mesh=add_mesh(file), group=3)
    return model


def _mesh_names(index: int, link: AssetLink) -> tuple[str, list[str]]:
    """The files of a link's visual and colliders. With `.parts.obj`, a run over their folder skips them as results."""
    stem = f"{index}_{re.sub(r'[^A-Za-z0-9]+', '_', link.name)[:40]}"
    return f"{stem}.parts.obj", [f"{stem}_collider_{number + 1}.parts.obj" for number in range(len(link.colliders))]


def _encode_mesh(vertices: Floats, triangles: Ints, origin: Floats) -> bytes:
    """An OBJ in its link's frame, rounded to about a millionth of its size."""
    digits = 6 - int(np.floor(np.log10(np.ptp(vertices, axis=0).max())))
    return embed_checksum(OBJ_HEADER + encode_obj(Shape.from_arrays((vertices - origin).round(digits), triangles)))


def _add(parent: Element, tag: str, /, **attributes: str | ArrayLike | None) -> Element:
    """Add a child element. Numbers are written in a row, and attributes that are None are left out."""
    child = ElementTree.SubElement(parent, tag)
    for key, value in attributes.items():
        if value is not None:
            child.set(key, value if isinstance(value, str) else " ".join(f"{x + 0.0:.9g}" for x in np.ravel(value)))
    return child
