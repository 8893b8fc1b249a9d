"""An asset as MJCF, MuJoCo's own format."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from partwise.export.asset.clearance import holder_of
from partwise.export.asset.links import Link, resistance
from partwise.export.asset.meshes import add, encode_xml, mesh_names
from partwise.joints import PRISMATIC

_FIRM = "0.999 0.9999 0.001"
"""MuJoCo's default friction is soft, and would let a lid sink."""


def encode_mjcf(links: Sequence[Link], name: str, folder: str) -> bytes:
    """`folder` is where the meshes are, beside the file. The base is welded to the world."""
    model = Element("mujoco", model=name)
    add(model, "compiler", angle="radian")
    assets, world = add(model, "asset"), add(model, "worldbody")

    def mesh(file: str, **options: str) -> str:
        return add(assets, "mesh", name=file.split(".")[0], file=f"{folder}/{file}", **options).attrib["name"]

    bodies: list[Element] = []
    for index, (link, files) in enumerate(zip(links, mesh_names(links), strict=True)):
        joint = link.joint
        offset = link.origin - links[joint.parent if joint else 0].origin
        bodies.append(body := add(bodies[joint.parent] if joint else world, "body", name=link.name, pos=offset))
        entries = link.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
        add(body, "inertial", pos=link.centre - link.origin, mass=link.mass, fullinertia=entries)
        if joint:
            damping, friction, _ = resistance(links, index)
            add(
                body,
                "joint",
                name=f"{link.name}_joint",
                type="slide" if joint.type == PRISMATIC else "hinge",
                axis=joint.axis,
                **({"range": joint.limits} if joint.limits else {}),
                damping=damping,
                frictionloss=friction,
                solimpfriction=_FIRM,
            )
        if files.visual:
            seen = mesh(files.visual, inertia="shell")
            add(body, "geom", type="mesh", mesh=seen, rgba=link.rgba, contype=0, conaffinity=0, group=2)
        for file in files.colliders:
            add(body, "geom", type="mesh", mesh=mesh(file), group=3)

    # MuJoCo ignores contacts with a parent, but not with one that is welded to the world or past an empty link.
    contacts, joints = add(model, "contact"), [link.joint for link in links]
    for index, link in enumerate(links[1:], 1):
        holder = holder_of(joints, [own.visual is not None for own in links], index)
        add(contacts, "exclude", body1=links[holder].name, body2=link.name)
    return encode_xml(model)
