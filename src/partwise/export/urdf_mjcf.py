"""An asset as URDF."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from partwise.export.formats import asset_mesh_folder
from partwise.export.link_geometry import nearest_solid_ancestor
from partwise.export.links import Link, build_links, joint_dynamics
from partwise.export.obj import encode_obj
from partwise.io.writing import CHECKSUM_PLACEHOLDER, embed_checksum
from partwise.parts import PRISMATIC, Parts
from partwise.physics import Physics
from partwise.shape import Shape

_PRISMATIC_VELOCITY, _REVOLUTE_VELOCITY = 2, 6  # m/s and rad/s, which URDF requires


def encode_urdf(links: Sequence[Link], name: str, folder: str) -> bytes:
    """`folder` is where the meshes are, beside the file."""
    robot = Element("robot", name=name)
    # Left to itself, MuJoCo drops the visuals and the base, and some versions the meshes' folder.
    _add_element(
        mujoco := _add_element(robot, "mujoco"),
        "compiler",
        discardvisual="false",
        fusestatic="false",
        strippath="false",
    )
    _add_element(mujoco, "option", noslip_iterations=2)  # Its friction is soft, and would let a handle sink.
    for link, files in zip(links, _mesh_names(links), strict=True):
        element = _add_element(robot, "link", name=link.name)
        inertial = _add_element(element, "inertial")
        _add_element(inertial, "origin", xyz=link.centre_of_mass - link.origin, rpy="0 0 0")
        _add_element(inertial, "mass", value=link.mass)
        entries = {f"i{'xyz'[i]}{'xyz'[j]}": link.inertia[i, j] for i in range(3) for j in range(i, 3)}
        _add_element(inertial, "inertia", **entries)
        if files.visual:
            visual = _add_element(element, "visual")
            _add_element(_add_element(visual, "geometry"), "mesh", filename=f"{folder}/{files.visual}")
            _add_element(_add_element(visual, "material", name=f"{link.name}_colour"), "color", rgba=link.rgba)
        for file in files.colliders:
            _add_element(
                _add_element(_add_element(element, "collision"), "geometry"), "mesh", filename=f"{folder}/{file}"
            )

    for index, link in enumerate(links):
        if not (joint := link.joint):
            continue
        element = _add_element(
            robot, "joint", name=f"{link.name}_joint", type=joint.type if joint.limits else "continuous"
        )
        _add_element(element, "parent", link=links[joint.parent].name)
        _add_element(element, "child", link=link.name)
        _add_element(element, "origin", xyz=link.origin - links[joint.parent].origin, rpy="0 0 0")
        _add_element(element, "axis", xyz=joint.axis)
        damping, friction, effort = joint_dynamics(links, index)
        ends = dict(zip(("lower", "upper"), joint.limits or (), strict=False))
        speed = _PRISMATIC_VELOCITY if joint.type == PRISMATIC else _REVOLUTE_VELOCITY
        _add_element(element, "limit", **ends, effort=effort, velocity=speed)
        _add_element(element, "dynamics", damping=damping, friction=friction)
    return _encode_xml(robot)


# MERGED: An asset as MJCF, MuJoCo's own format.

_STIFF_FRICTION_SOLIMP = "0.999 0.9999 0.001"
"""MuJoCo's default friction is soft, and would let a lid sink."""


def encode_mjcf(links: Sequence[Link], name: str, folder: str) -> bytes:
    """`folder` is where the meshes are, beside the file. The base is welded to the world."""
    model = Element("mujoco", model=name)
    _add_element(model, "compiler", angle="radian")
    assets, world = _add_element(model, "asset"), _add_element(model, "worldbody")

    def mesh(file: str, **options: str) -> str:
        return _add_element(assets, "mesh", name=file.split(".")[0], file=f"{folder}/{file}", **options).attrib["name"]

    bodies: list[Element] = []
    for index, (link, files) in enumerate(zip(links, _mesh_names(links), strict=True)):
        joint = link.joint
        offset = link.origin - links[joint.parent if joint else 0].origin
        bodies.append(
            body := _add_element(bodies[joint.parent] if joint else world, "body", name=link.name, pos=offset)
        )
        entries = link.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
        _add_element(body, "inertial", pos=link.centre_of_mass - link.origin, mass=link.mass, fullinertia=entries)
        if joint:
            damping, friction, _ = joint_dynamics(links, index)
            _add_element(
                body,
                "joint",
                name=f"{link.name}_joint",
                type="slide" if joint.type == PRISMATIC else "hinge",
                axis=joint.axis,
                **({"range": joint.limits} if joint.limits else {}),
                damping=damping,
                frictionloss=friction,
                solimpfriction=_STIFF_FRICTION_SOLIMP,
            )
        if files.visual:
            seen = mesh(files.visual, inertia="shell")
            _add_element(body, "geom", type="mesh", mesh=seen, rgba=link.rgba, contype=0, conaffinity=0, group=2)
        for file in files.colliders:
            _add_element(body, "geom", type="mesh", mesh=mesh(file), group=3)

    # MuJoCo ignores contacts with a parent, but not with one that is welded to the world or past an empty link.
    contacts, joints = _add_element(model, "contact"), [link.joint for link in links]
    for index, link in enumerate(links[1:], 1):
        holder = nearest_solid_ancestor(joints, [own.visual is not None for own in links], index)
        _add_element(contacts, "exclude", body1=links[holder].name, body2=link.name)
    return _encode_xml(model)


# MERGED: The mesh files of an asset, and the XML that both formats are written in.


class _MeshNames(NamedTuple):
    """One link's files. They end in `.parts.obj`, so that a run over their folder does not take them for input."""

    visual: str | None
    colliders: list[str]


def _mesh_names(links: Sequence[Link]) -> list[_MeshNames]:
    """The link's number keeps them apart, whatever is left of its name."""
    names = []
    for index, link in enumerate(links):
        stem = f"{index}_{re.sub(r'[^A-Za-z0-9]+', '_', link.name)[:40]}"
        colliders = [f"{stem}_collider_{number}.parts.obj" for number in range(1, len(link.colliders) + 1)]
        names.append(_MeshNames(f"{stem}.parts.obj" if link.visual else None, colliders))
    return names


def _encode_link_meshes(links: Sequence[Link]) -> dict[str, bytes]:
    """By name, each in its link's own frame."""
    files = {}
    for link, names in zip(links, _mesh_names(links), strict=True):
        meshes = {
            name: (hull.vertices, hull.triangles) for name, hull in zip(names.colliders, link.colliders, strict=True)
        }
        if names.visual and link.visual:
            meshes[names.visual] = link.visual.vertices, link.visual.corners.reshape(-1, 3)
        for name, (vertices, triangles) in meshes.items():
            digits = 6 - int(np.floor(np.log10(np.ptp(vertices, axis=0).max())))
            mesh = Shape.from_arrays((vertices - link.origin).round(digits), triangles)
            files[name] = embed_checksum(f"# {CHECKSUM_PLACEHOLDER}\n".encode() + encode_obj(mesh))
    return files


def _add_element(parent: Element, tag: str, /, **attributes: str | ArrayLike) -> Element:
    """A child element. Numbers are written in a row."""
    texts = {
        key: value if isinstance(value, str) else " ".join(f"{number + 0.0:.9g}" for number in np.ravel(value))
        for key, value in attributes.items()
    }
    return ElementTree.SubElement(parent, tag, texts)


def _encode_xml(root: Element) -> bytes:
    root.insert(0, ElementTree.Comment(f" {CHECKSUM_PLACEHOLDER} "))
    ElementTree.indent(root)
    return embed_checksum(ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n")


# MERGED: All the files of an asset, and where they go.

_ENCODERS = {"urdf": encode_urdf, "mjcf": encode_mjcf}


def encode_assets(
    shapes: Sequence[Shape], parts: Parts, paths: Mapping[Path, str], physics: Physics, told: Callable[[str], None]
) -> dict[Path, bytes]:
    """The file of each format in `paths`, after its meshes. The formats share one decomposition."""
    links = build_links(shapes, parts, physics, told)
    meshes = _encode_link_meshes(links)
    files: dict[Path, bytes] = {}
    for path, kind in paths.items():
        folder = asset_mesh_folder(path)
        files |= {folder / name: data for name, data in meshes.items()}
        files[path] = _ENCODERS[kind](links, path.stem.removesuffix(".parts"), folder.name)
    return files
