"""An asset as URDF."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from partwise.export.asset.links import Link, resistance
from partwise.export.asset.meshes import add, encode_xml, mesh_names
from partwise.joints import PRISMATIC

_SLIDING_SPEED, _TURNING_SPEED = 2, 6  # m/s and rad/s, which URDF requires


def encode_urdf(links: Sequence[Link], name: str, folder: str) -> bytes:
    """`folder` is where the meshes are, beside the file."""
    robot = Element("robot", name=name)
    # Left to itself, MuJoCo drops the visuals and the base, and some versions the meshes' folder.
    add(mujoco := add(robot, "mujoco"), "compiler", discardvisual="false", fusestatic="false", strippath="false")
    add(mujoco, "option", noslip_iterations=2)  # Its friction is soft, and would let a handle sink.
    for link, files in zip(links, mesh_names(links), strict=True):
        element = add(robot, "link", name=link.name)
        inertial = add(element, "inertial")
        add(inertial, "origin", xyz=link.centre - link.origin, rpy="0 0 0")
        add(inertial, "mass", value=link.mass)
        entries = {f"i{'xyz'[i]}{'xyz'[j]}": link.inertia[i, j] for i in range(3) for j in range(i, 3)}
        add(inertial, "inertia", **entries)
        if files.visual:
            visual = add(element, "visual")
            add(add(visual, "geometry"), "mesh", filename=f"{folder}/{files.visual}")
            add(add(visual, "material", name=f"{link.name}_colour"), "color", rgba=link.rgba)
        for file in files.colliders:
            add(add(add(element, "collision"), "geometry"), "mesh", filename=f"{folder}/{file}")

    for index, link in enumerate(links):
        if not (joint := link.joint):
            continue
        element = add(robot, "joint", name=f"{link.name}_joint", type=joint.type if joint.limits else "continuous")
        add(element, "parent", link=links[joint.parent].name)
        add(element, "child", link=link.name)
        add(element, "origin", xyz=link.origin - links[joint.parent].origin, rpy="0 0 0")
        add(element, "axis", xyz=joint.axis)
        damping, friction, effort = resistance(links, index)
        ends = dict(zip(("lower", "upper"), joint.limits or (), strict=False))
        speed = _SLIDING_SPEED if joint.type == PRISMATIC else _TURNING_SPEED
        add(element, "limit", **ends, effort=effort, velocity=speed)
        add(element, "dynamics", damping=damping, friction=friction)
    return encode_xml(robot)
