"""Loading a Shape from a file of any supported format, or from a trimesh object."""

from __future__ import annotations

import hashlib
import pkgutil
from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from partwise.errors import PartwiseError, prefix_errors
from partwise.io.appearance import image_to_png
from partwise.io.parsing import check_element_limit, check_input_file
from partwise.io.read_options import AnyPath, Columns, ReadOptions
from partwise.io.scene_graph import flatten_scene
from partwise.io.side_files import collect_unread_notes
from partwise.shape import FaceTable, Floats, Material, SceneNode, Shape

if TYPE_CHECKING:
    import trimesh

AMBIGUOUS_SUFFIXES = ".csv", ".txt", ".asc"  # Few such files are clouds, so a folder search looks at their first lines.

# A reader takes the file's bytes, and its path for finding side files. Its module is imported on first use.
_READERS = {
    ".obj": "obj:read_obj",
    **dict.fromkeys((".glb", ".gltf"), "gltf:read_gltf"),
    ".ply": "ply:read_ply",
    ".stl": "stl:read_stl",
    ".off": "off:read_off",
    ".dae": "collada:read_collada",
    ".3mf": "three_mf:read_3mf",
    **dict.fromkeys((".step", ".stp"), "step:read_step"),
    **dict.fromkeys((".xyz", ".xyzrgb", ".xyzn", ".pts", *AMBIGUOUS_SUFFIXES), "xyz:read_xyz"),
    ".pcd": "pcd:read_pcd",
    **dict.fromkeys((".las", ".laz"), "las:read_las"),
}
READABLE_SUFFIXES = tuple(_READERS)
SHAPE_SUFFIXES = tuple(suffix for suffix in _READERS if suffix not in AMBIGUOUS_SUFFIXES)
# Formats that are not read, but that their programs export as GLB.
UNSUPPORTED_FORMATS = {".fbx": "FBX", ".blend": "Blender", **dict.fromkeys((".usd", ".usda", ".usdc", ".usdz"), "USD")}


def read_shape(path: AnyPath, *, columns: Columns | None = None, assets: AnyPath | Iterable[AnyPath] = ()) -> Shape:
    """Read a mesh or a cloud in the format that its suffix names, in either case. Its `notes` say what was left out.

    Args:
        columns: those of a point table that hold x, y and z, and perhaps the normal, by name or by number from 1.
        assets: folders in which it may name materials, buffers and textures, besides its asset folders.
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
        read = pkgutil.resolve_name(f"partwise.io.{_READERS[suffix]}")
        try:
            data = path.read_bytes()
            _refuse_failed_download(data)
            with options.activate(), collect_unread_notes() as unread, np.errstate(all="ignore"):
                shape = read(data, path)  # Shape refuses the NaNs and infinities that matter.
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


def shape_from_trimesh(obj: object) -> Shape:
    """Convert a Trimesh, Scene or PointCloud. Faces keep trimesh's order: depth first, once for each instance."""
    import trimesh  # Slow to import, but whoever has such an object has imported it already.

    up = None  # A lone mesh may have been taken from under the node that stood it upright.
    if isinstance(obj, trimesh.PointCloud):
        shape = Shape.from_points(np.array(obj.vertices).reshape(-1, 3))
        if np.shape(obj.colors) == (len(shape.vertices), 4):
            shape = replace(shape, colours=np.array(obj.colors, np.uint8))
    elif isinstance(obj, trimesh.Trimesh):
        shape = _convert_trimesh_mesh(obj, {})
    elif isinstance(obj, trimesh.Scene):
        meshes = {name: m for name, m in obj.geometry.items() if isinstance(m, trimesh.Trimesh) and len(m.faces)}
        shape = _convert_trimesh_scene(obj.graph, meshes)
        up = "y" if all("from_gltf_primitive" in mesh.metadata for mesh in meshes.values()) else None
    else:
        raise PartwiseError(f"expected a trimesh.Trimesh, Scene or PointCloud, not {type(obj).__name__}")
    if obj.units:
        with suppress(KeyError, ValueError):  # Units are free text.
            shape = replace(shape, metres_per_unit=trimesh.units.unit_conversion(obj.units, "meters"))
    name = str(obj.metadata.get("file_name") or obj.source.file_name or shape.name)
    return replace(shape, up=up, name=name, predicted="made_by" in obj.metadata)


def _convert_trimesh_scene(graph: Any, meshes: dict[str, trimesh.Trimesh]) -> Shape:
    materials: dict[int, Material] = {}
    shapes = {name: _convert_trimesh_mesh(mesh, materials) for name, mesh in meshes.items()}
    children, parents = graph.transforms.children, graph.transforms.parents
    nodes: list[SceneNode] = []
    instances: list[tuple[int, Shape, Floats]] = []
    pending: list[tuple[Any, int | None]] = [(frame, None) for frame in reversed(children.get(graph.base_frame, []))]
    while pending:
        frame, parent = pending.pop()
        matrix, geometry = graph[frame]
        # trimesh gives each primitive of a glTF mesh a frame, named after the node that holds them all.
        is_primitive = geometry in meshes and meshes[geometry].metadata.get("from_gltf_primitive")
        if is_primitive and parent is not None and str(frame).startswith(f"{parents[frame]}_"):
            node = parent
        else:
            node, is_unnamed = len(nodes), str(frame).isdigit()
            nodes.append(SceneNode(str(geometry if geometry and is_unnamed else frame), parent))
        if geometry in meshes:
            instances.append((node, shapes[geometry], np.asarray(matrix)))
        pending += [(child, node) for child in reversed(children.get(frame, []))]
    if not instances:
        raise PartwiseError("the scene has no faces")
    return flatten_scene(nodes, instances)


def _convert_trimesh_mesh(mesh: trimesh.Trimesh, materials: dict[int, Material]) -> Shape:
    """`materials` is a cache by id, since meshes share them and encoding an image is slow."""
    shape = Shape.from_arrays(np.array(mesh.vertices).reshape(-1, 3), np.array(mesh.faces, np.int64).reshape(-1, 3))
    visual: Any = mesh.visual
    if (uvs := getattr(visual, "uv", None)) is not None and len(uvs) == len(shape.vertices):
        shape = replace(shape, uvs=np.array(uvs, np.float64)[shape.corners, :2])
    if (source := getattr(visual, "material", None)) is not None:
        material = materials[id(source)] = materials.get(id(source)) or _convert_trimesh_material(source)
        shape = replace(shape, materials=FaceTable((material,), np.zeros(shape.face_count, np.int64)))
    if "vertex_normals" in mesh._cache:  # Only those that it was given: the property would compute others.
        shape = replace(shape, corner_normals=np.asarray(mesh.vertex_normals, np.float32)[shape.corners])
    if visual.kind == "vertex":
        shape = replace(shape, colours=np.asarray(visual.vertex_colors, np.uint8)[shape.corners])
    elif visual.kind == "face":
        shape = replace(shape, colours=np.repeat(np.asarray(visual.face_colors, np.uint8), 3, axis=0))
    return shape


def _convert_trimesh_material(material: Any) -> Material:
    from trimesh.visual.material import empty_material

    name = str(getattr(material, "name", None) or "material")
    colour = getattr(material, "baseColorFactor", getattr(material, "diffuse", None))
    image = getattr(material, "baseColorTexture", getattr(material, "image", None))
    placeholder: Any = empty_material()  # What trimesh gives a mesh that has UVs and no material.
    texture = None
    with suppress(OSError):  # Pillow finds only now that an image is damaged.
        texture = None if image is None or image == placeholder.image else image_to_png(image)
    if colour is None or np.array_equal(colour, placeholder.diffuse):
        return Material(name, texture=texture)
    return Material(name, tuple((np.asarray(colour) / 255).tolist()), texture)
