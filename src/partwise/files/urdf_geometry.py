"""The geometry of a URDF's links: mesh files, boxes, cylinders, spheres and capsules."""

import re
from dataclasses import replace
from itertools import product
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.assembly import transformed
from partwise.files.meshes import SHAPE_SUFFIXES, read_shape
from partwise.files.side_files import find_side_file
from partwise.files.urdf_document import attribute, numbers, origin_of
from partwise.shape import Floats, Shape

_SEGMENTS = 32
_IN_PACKAGE = re.compile(r"(?:package|model)://([^/]+)/(.+)")
_BOX_FACES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]


def solids_of(link: Element) -> list[Element]:
    """A link's visuals. Its collisions stand in where it has none, or where one is in a format such as FBX."""
    visuals, collisions = link.findall("visual"), link.findall("collision")
    files = [mesh.get("filename", "").strip() for mesh in link.iterfind("visual/geometry/mesh")]
    readable = all(name.lower().endswith(SHAPE_SUFFIXES) for name in files)
    return visuals if (visuals and readable) or not collisions else collisions


def read_solid(solid: Element, frame: Floats, urdf: Path, meshes: dict[str, Shape]) -> Shape:
    """A visual or a collision of a link whose (4, 4) `frame` is given, named for its file or its kind.

    `meshes` keeps the files that have been read, as links often share one.
    """
    if (geometry := solid.find("geometry/*")) is None:
        raise PartwiseError(f"<{solid.tag}> needs a <geometry> with a shape in it")
    if geometry.tag == "mesh":
        if (name := attribute(geometry, "filename")) not in meshes:
            meshes[name] = _read_mesh(name, urdf)
        count = 1 if len(geometry.get("scale", "").split()) == 1 else 3  # Some exporters write one for all three.
        shape, scale = meshes[name], numbers(geometry, "scale", count, 1).repeat(3 // count)
    else:
        shape, scale = _unit_solid(geometry)
    return transformed(shape, frame @ origin_of(solid) @ np.diag([*scale, 1]))


def relative_name(name: str, urdf: Path) -> str:
    """A package is the URDF's folder or the one above, whatever they are now called, or a folder in either."""
    name = name.strip().replace("\\", "/").removeprefix("file://")
    if not (match := _IN_PACKAGE.fullmatch(name)):
        return name
    package, rest = match.groups()
    places = [f"{package}/{rest}", f"../{package}/{rest}", rest, f"../{rest}"]
    return next((place for place in places if (urdf.parent / place).is_file()), rest)


def _read_mesh(name: str, urdf: Path) -> Shape:
    relative = relative_name(name, urdf)
    named, found = urdf.parent / relative, find_side_file(urdf, relative)
    # `found` may be spelled otherwise, but is past any link, whose own suffix and folder are the ones that count.
    if (shape := read_shape(named if named.exists() else found)).is_cloud:
        raise PartwiseError(f"needs {name!r}, which has points but no faces")
    if relative.lower().endswith(".dae"):  # ROS takes its unit, and ignores its up axis.
        shape = replace(shape, vertices=shape.vertices * (shape.metres_per_unit or 1))
    return replace(shape, name=PurePosixPath(relative).stem)


def _unit_solid(geometry: Element) -> tuple[Shape, Floats]:
    """A solid about the origin, and the (3,) scale that gives it its size. A cylinder or a capsule lies along Z."""
    match geometry.tag:
        case "box":
            shape = Shape.from_arrays(list(product((-0.5, 0.5), repeat=3)), _BOX_FACES)
            scale = numbers(geometry, "size", 3)
        case "cylinder":
            shape = _turned(np.ones(2), np.array([-0.5, -0.5, 0.5, 0.5]))
            scale = np.append(numbers(geometry, "radius", 1).repeat(2), numbers(geometry, "length", 1))
        case "sphere":
            latitudes = np.linspace(-np.pi / 2, np.pi / 2, _SEGMENTS // 2 + 1)
            shape = _turned(np.cos(latitudes[1:-1]), np.sin(latitudes))
            scale = numbers(geometry, "radius", 1).repeat(3)
        case "capsule":
            scale, length = numbers(geometry, "radius", 1).repeat(3), numbers(geometry, "length", 1).item()
            if scale[0] <= 0 or length < 0:
                raise PartwiseError("<capsule> needs a positive size")
            latitudes = np.linspace(0, np.pi / 2, _SEGMENTS // 4 + 1)
            radii, heights = np.cos(latitudes[:-1]), np.sin(latitudes) + length / 2 / scale[0]
            shape = _turned(np.r_[radii[::-1], radii], np.r_[-heights[::-1], heights])
        case _:
            raise PartwiseError(f"<{geometry.tag}> is not one of URDF's shapes: mesh, box, cylinder, sphere or capsule")
    if scale.min() < 0:
        raise PartwiseError(f"<{geometry.tag}> has a negative size")
    return replace(shape, name=geometry.tag), scale


def _turned(radii: Floats, heights: Floats) -> Shape:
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
