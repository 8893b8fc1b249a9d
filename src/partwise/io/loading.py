"""Any mesh or point cloud file to a Shape."""

from __future__ import annotations

import hashlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from partwise.errors import PartwiseError, prefix_errors
from partwise.io.appearance import encode_png
from partwise.io.collada import read_collada
from partwise.io.gltf import read_gltf
from partwise.io.las import read_las
from partwise.io.obj import read_obj
from partwise.io.off import read_off
from partwise.io.parsing import check_element_limit, check_input_file
from partwise.io.pcd import read_pcd
from partwise.io.ply import read_ply
from partwise.io.read_options import AnyPath, Columns, ReadOptions, current_read_options
from partwise.io.scene_graph import flatten_scene
from partwise.io.side_files import collect_unread_notes
from partwise.io.step import STEP_SUFFIXES, read_step
from partwise.io.stl import read_stl
from partwise.io.three_mf import read_3mf
from partwise.io.xyz import read_xyz
from partwise.shape import FaceTable, Floats, Ints, Material, SceneNode, Shape

if TYPE_CHECKING:
    import trimesh


AMBIGUOUS_SUFFIXES = ".csv", ".txt", ".asc"
"""Most such files are not clouds, so in a folder each is judged by how it opens."""
_TABLE_SUFFIXES = ".xyz", ".xyzrgb", ".xyzn", ".pts", *AMBIGUOUS_SUFFIXES

# A reader takes the file's bytes, and its path for finding side files.
_READERS: dict[str, Callable[[bytes, Path], Shape]] = {
    ".obj": read_obj,
    ".glb": read_gltf,
    ".gltf": read_gltf,
    ".ply": read_ply,
    ".stl": read_stl,
    ".off": read_off,
    ".dae": read_collada,
    ".3mf": read_3mf,
    **dict.fromkeys(STEP_SUFFIXES, read_step),
    **dict.fromkeys(_TABLE_SUFFIXES, lambda data, path: read_xyz(data, path, current_read_options().columns)),
    ".pcd": read_pcd,
    ".las": read_las,
    ".laz": read_las,
}
READABLE_SUFFIXES = tuple(_READERS)
SHAPE_SUFFIXES = tuple(suffix for suffix in _READERS if suffix not in AMBIGUOUS_SUFFIXES)
"""What is always a shape."""

UNSUPPORTED_FORMATS = {".fbx": "FBX", ".blend": "Blender", **dict.fromkeys((".usd", ".usda", ".usdc", ".usdz"), "USD")}
"""The formats that are not read, but that their own programs export as GLB."""


def read_shape(path: AnyPath, *, columns: Columns | None = None, assets: AnyPath | Iterable[AnyPath] = ()) -> Shape:
    """Read a mesh or a cloud in the format that its suffix names, in either case. Its `notes` say what was left out.

    Args:
        columns: those of a point table that hold x, y and z, and perhaps the normal, by name or by number from 1.
        assets: folders in which it may name materials, buffers and textures, besides its own asset folders.
    """
    options, path = ReadOptions.of(columns, assets), Path(path)
    with prefix_errors(path):
        if path.is_dir():
            raise PartwiseError("is a folder, not a mesh or point cloud file")
        check_input_file(path)
        if (suffix := path.suffix.lower()) in UNSUPPORTED_FORMATS:
            raise PartwiseError(f"partwise does not read {UNSUPPORTED_FORMATS[suffix]} files; export it as GLB")
        if suffix not in _READERS:
            raise PartwiseError(f"is not in a format that partwise reads: {', '.join(READABLE_SUFFIXES)}")
        try:
            data = path.read_bytes()
            _refuse_failed_download(data)
            with options.activate(), collect_unread_notes() as unread, np.errstate(all="ignore"):
                # Shape refuses the NaNs and infinities that matter.
                shape = _READERS[suffix](data, path)
        except MemoryError:
            raise PartwiseError("needs more memory to read than there is") from None
        check_element_limit(shape.element_count, f"{shape.element}s")
        return replace(shape, name=path.name, sha256=hashlib.sha256(data).hexdigest(), notes=(*shape.notes, *unread))


def _refuse_failed_download(data: bytes) -> None:
    if not data or data.isspace():
        raise PartwiseError("is empty")
    opening = data[:1024].removeprefix(BOM_UTF8).lstrip().lower()
    if opening.startswith((b"<!doctype html", b"<html")):
        raise PartwiseError("is a web page, not a mesh; download the raw file")
    if opening.startswith(b"version https://git-lfs"):
        raise PartwiseError("is a Git LFS pointer, not a mesh; run `git lfs pull`")


# MERGED: trimesh's meshes, scenes and clouds as Shapes.


def shape_from_trimesh(obj: object) -> Shape:
    """Faces keep trimesh's order. In a scene they count depth first through the nodes, once for each instance."""
    import trimesh  # Slow to import, but whoever has such an object has paid for that already.

    meshes: list[trimesh.Trimesh] = []
    if isinstance(obj, trimesh.PointCloud):
        shape = Shape.from_points(np.array(obj.vertices).reshape(-1, 3))
        if np.shape(obj.colors) == (len(shape.vertices), 4):
            shape = replace(shape, colours=np.array(obj.colors, np.uint8))
    elif isinstance(obj, trimesh.Trimesh):
        shape, meshes = _convert_trimesh_mesh(obj, {}), [obj]
    elif isinstance(obj, trimesh.Scene):
        by_name = {name: m for name, m in obj.geometry.items() if isinstance(m, trimesh.Trimesh) and len(m.faces)}
        shape, meshes = _convert_trimesh_scene(obj, by_name), list(by_name.values())
    else:
        raise PartwiseError(f"expected a trimesh.Trimesh, Scene or PointCloud, not {type(obj).__name__}")

    if obj.units:
        with suppress(KeyError, ValueError):  # Units are free text.
            shape = replace(shape, metres_per_unit=trimesh.units.unit_conversion(obj.units, "meters"))
    from_gltf = all("from_gltf_primitive" in mesh.metadata for mesh in meshes)
    return replace(
        shape,
        # A lone mesh may have been taken from under the node that stood it upright.
        up="y" if from_gltf and isinstance(obj, trimesh.Scene) else None,
        name=str(obj.metadata.get("file_name") or obj.source.file_name or shape.name),
        predicted="made_by" in obj.metadata,
    )


def _convert_trimesh_mesh(mesh: trimesh.Trimesh, known: dict[int, Material]) -> Shape:
    """`known` keeps the materials by id, since meshes share them and packing an image is slow."""
    shape = Shape.from_arrays(np.array(mesh.vertices).reshape(-1, 3), np.array(mesh.faces, np.int64).reshape(-1, 3))
    uvs = getattr(mesh.visual, "uv", None)
    if uvs is not None and len(uvs) == len(shape.vertices):
        shape = replace(shape, uvs=np.array(uvs, np.float64)[shape.corners, :2])
    if (material := getattr(mesh.visual, "material", None)) is not None:
        own = known[id(material)] = known.get(id(material)) or _convert_trimesh_material(material)
        shape = replace(shape, materials=FaceTable((own,), np.zeros(shape.face_count, np.int64)))
    if "vertex_normals" in mesh._cache:  # Those that it was given. Asking for any others would make them up.
        shape = replace(shape, corner_normals=np.asarray(mesh.vertex_normals, np.float32)[shape.corners])
    return replace(shape, colours=_trimesh_colours(mesh.visual, shape))


def _trimesh_colours(visual: Any, shape: Shape) -> Ints | None:
    match visual.kind:
        case "vertex":
            return np.asarray(visual.vertex_colors, np.uint8)[shape.corners]
        case "face":
            return np.repeat(np.asarray(visual.face_colors, np.uint8), 3, axis=0)
    return None


def _convert_trimesh_material(material: Any) -> Material:
    from trimesh.visual.material import empty_material

    name = str(getattr(material, "name", None) or "material")
    colour = getattr(material, "baseColorFactor", getattr(material, "diffuse", None))
    image = getattr(material, "baseColorTexture", getattr(material, "image", None))
    stand_in: Any = empty_material()  # What trimesh gives a mesh that has UVs and no material.
    texture = None
    with suppress(OSError):  # Pillow finds only now that an image is damaged.
        texture = None if image is None or image == stand_in.image else encode_png(image)
    if colour is None or np.array_equal(colour, stand_in.diffuse):
        return Material(name, texture=texture)
    red, green, blue, alpha = (np.asarray(colour) / 255).tolist()
    return Material(name, (red, green, blue, alpha), texture)


def _convert_trimesh_scene(scene: trimesh.Scene, meshes: dict[str, trimesh.Trimesh]) -> Shape:
    graph = scene.graph
    materials: dict[int, Material] = {}
    shapes = {name: _convert_trimesh_mesh(mesh, materials) for name, mesh in meshes.items()}
    children = graph.transforms.children
    nodes: list[SceneNode] = []
    instances: list[tuple[int, Shape, Floats]] = []
    pending: list[tuple[Any, int | None]] = [(frame, None) for frame in reversed(children.get(graph.base_frame, []))]
    while pending:
        frame, parent = pending.pop()
        matrix, geometry = graph[frame]
        node = len(nodes)
        if geometry in meshes and parent is not None and _is_gltf_primitive_frame(meshes[geometry], frame, graph):
            node = parent
        else:  # trimesh numbers the nodes that have no name.
            nodes.append(SceneNode(str(geometry if geometry and str(frame).isdigit() else frame), parent))
        if geometry in meshes:
            instances.append((node, shapes[geometry], np.asarray(matrix)))
        pending += [(child, node) for child in reversed(children.get(frame, []))]
    if not instances:
        raise PartwiseError("the scene has no faces")
    return flatten_scene(nodes, instances)


def _is_gltf_primitive_frame(mesh: trimesh.Trimesh, frame: Any, graph: Any) -> bool:
    """trimesh gives each primitive of a glTF mesh a frame of its own, named after the node that holds them all."""
    return bool(mesh.metadata.get("from_gltf_primitive")) and str(frame).startswith(
        f"{graph.transforms.parents[frame]}_"
    )
