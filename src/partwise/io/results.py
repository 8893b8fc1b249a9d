"""Loading a shape and its parts, from the path of either, or from a copy that a task exported."""

import glob
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from partwise.defaults import OUTPUT_FOLDER
from partwise.errors import PartwiseError, prefix_errors
from partwise.io.gltf_document import GltfDocument
from partwise.io.labels import parts_from_names
from partwise.io.loading import READABLE_SUFFIXES, SHAPE_SUFFIXES, read_shape
from partwise.io.parts_file import PARTS_SUFFIX, parts_path_for, read_parts
from partwise.parts import Parts
from partwise.shape import Shape

REORDERED_EXTRAS_KEY = "reordered"  # In the extras of a GLB's mesh whose faces were regrouped by material.
_COPY_SUFFIXES = ".ply", ".glb"


class LoadedResult(NamedTuple):
    """A shape, its parts, and the files that they were read from."""

    shape: Shape
    parts: Parts
    mesh_path: Path | None  # None if the shape is the copy in a result's PLY or GLB.
    parts_path: Path | None  # None if the parts are the mesh's groups.
    other_parts_paths: Sequence[Path] = ()  # The other parts files that fit the mesh.

    @property
    def watched_files(self) -> list[Path]:
        """The files whose change, arrival or removal may change the result."""
        if self.parts_path:
            meshes = [self.mesh_path] if self.mesh_path else map(self.parts_path.with_suffix, _COPY_SUFFIXES)
            return [self.parts_path, *meshes]
        if not self.mesh_path:
            return []
        return [self.mesh_path, beside := parts_path_for(self.mesh_path), Path(OUTPUT_FOLDER, beside.name)]


def load_result(path: Path, parts_path: Path | None = None) -> LoadedResult:
    """Load from a parts file, any other file that a task wrote beside one, or a mesh and perhaps its parts file."""
    with prefix_errors(path):
        path.stat()
    if parts_path:
        return _load_with_mesh(path, read_parts(parts_path), parts_path)
    if path.suffix.lower() == ".json":
        return _load_from_parts_path(path)
    is_export = path.with_suffix("").suffix == ".parts" and path.with_suffix(".json").is_file()
    return _load_from_parts_path(path.with_suffix(".json")) if is_export else _load_from_mesh_path(path)


def read_shape_beside(path: Path, parts: Parts) -> Shape | None:
    """Read the mesh or cloud that has the stem of the parts file at `path`."""
    return read_shape(mesh, columns=parts.source.columns) if (mesh := _mesh_path_beside(path, parts)) else None


def _mesh_path_beside(path: Path, parts: Parts) -> Path | None:
    suffixes = [Path(parts.source.name).suffix, *SHAPE_SUFFIXES, *map(str.upper, SHAPE_SUFFIXES)]
    meshes = (path.with_name(path.name.removesuffix(PARTS_SUFFIX) + suffix) for suffix in suffixes)
    return next((mesh for mesh in meshes if mesh.suffix.lower() in READABLE_SUFFIXES and mesh.is_file()), None)


def _load_with_mesh(mesh: Path, parts: Parts, path: Path) -> LoadedResult:
    shape = read_shape(mesh, columns=parts.source.columns)
    with prefix_errors(path):
        parts.check_fits(shape)
    return LoadedResult(shape, parts, mesh, path)


def _load_from_mesh_path(mesh: Path) -> LoadedResult:
    """Take a parts file from beside the mesh or from the default output folder, or else the names of its groups."""
    name = parts_path_for(mesh).name
    names = mesh.name + PARTS_SUFFIX, name  # Results of meshes with one stem keep their suffixes.
    outputs = (path for wanted in names for path in sorted(Path(OUTPUT_FOLDER).rglob(glob.escape(wanted))))
    paths = {path.resolve(): path for path in (*map(mesh.with_name, names), *outputs) if path.is_file()}
    candidates, errors = iter(paths.values()), []
    read = cache(lambda columns: read_shape(mesh, columns=columns))
    for path in candidates:
        shape = read((parts := read_parts(path)).source.columns)
        try:
            parts.check_fits(shape)
        except PartwiseError as error:
            errors.append(f"{path}: {error}")
        else:
            return LoadedResult(shape, parts, mesh, path, [later for later in candidates if _fits(later, shape)])
    if errors:
        raise PartwiseError(errors[0])
    if named := parts_from_names(shape := read_shape(mesh)):
        return LoadedResult(shape, named, mesh, None)
    raise PartwiseError(f"{mesh}: has no {name} beside it or in {OUTPUT_FOLDER}/; run a task first, or give that file")


def _fits(parts_path: Path, shape: Shape) -> bool:
    with suppress(PartwiseError):
        read_parts(parts_path).check_fits(shape)
        return True
    return False


def _load_from_parts_path(path: Path) -> LoadedResult:
    """Take the source mesh if it is near, and else the copy of it in the result's PLY or GLB."""
    parts = read_parts(path)
    if mesh := _mesh_path_beside(path, parts):
        return _load_with_mesh(mesh, parts, path)
    for folder in path.absolute().parent.parent, Path():
        if (mesh := folder / Path(parts.source.name).name).is_file():
            with suppress(PartwiseError):
                return _load_with_mesh(mesh, parts, path)
    run = parts.made_by and parts.made_by.run  # A copy that it does not list is from an earlier run.
    ply, glb = map(path.with_suffix, _COPY_SUFFIXES)
    copies = [copy for copy in (ply, glb) if copy.is_file() and (not run or copy.name in run.files)]
    # A PLY has the source's order, unless caps were added.
    if ply in copies and (shape := read_shape(ply)).element_count == len(parts.part_of):
        return LoadedResult(replace(shape, name=parts.source.name, sha256=None), parts, None, path)
    if glb in copies and (recovered := _recover_from_glb(glb, parts)):
        return LoadedResult(*recovered, None, path)
    source = parts.source.name or "its mesh"
    raise PartwiseError(f"{path}: {source} is not beside it; give both, as in `partwise view MESH PARTS`")


def _recover_from_glb(path: Path, parts: Parts) -> tuple[Shape, Parts] | None:
    """A result's GLB has a node for each part as it was predicted, under a root that converts to glTF's frame."""
    shape = read_shape(path)
    if not (shape.predicted and shape.nodes and parts.made_by) or parts.made_by.edited:
        return None
    by_name = {parts.name_of(index): index for index in range(len(parts.parts))}
    part_of = np.array([by_name.get(node.name, -1) for node in shape.nodes.items])[shape.nodes.of_face]
    if not np.array_equal(np.unique(part_of), np.unique(parts.part_of)):
        return None

    document = GltfDocument(path.read_bytes(), path).root
    to_gltf = np.reshape(document["nodes"][-1].get("matrix", np.eye(4)), (4, 4)).T[:3, :3]
    scale, up = float(np.linalg.norm(to_gltf[1])), "xyz"[np.abs(to_gltf[1]).argmax()]
    unit = None if np.isclose(scale, 1) else round(scale, 9)
    shape = replace(shape.turned(np.linalg.inv(to_gltf)), name=parts.source.name, up=up, metres_per_unit=unit)

    # Where polygons were triangulated or reordered, the merge tree's faces cannot be found again.
    is_in_order = not any(REORDERED_EXTRAS_KEY in mesh.get("extras", {}) for mesh in document["meshes"])
    tree = parts.tree if is_in_order and np.array_equal(np.sort(part_of), np.sort(parts.part_of)) else None
    if tree:
        leaf_of = np.empty_like(part_of)
        leaf_of[np.argsort(part_of, kind="stable")] = tree.leaf_of[np.argsort(parts.part_of, kind="stable")]
        tree = replace(tree, leaf_of=leaf_of)
    return shape, replace(parts, part_of=part_of, tree=tree)
