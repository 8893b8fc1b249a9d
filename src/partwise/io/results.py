"""A shape and its parts, from the path of either."""

import glob
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from partwise import defaults
from partwise.errors import PartwiseError, prefix_errors
from partwise.io.gltf_document import GltfDocument
from partwise.io.labels import parts_from_names
from partwise.io.loading import READABLE_SUFFIXES, SHAPE_SUFFIXES, read_shape
from partwise.io.parts_file import PARTS_SUFFIX, parts_path_for, read_parts
from partwise.parts import Parts
from partwise.shape import Shape

REORDERED_EXTRAS_KEY = "reordered"
"""In the extras of a GLB's mesh, where grouping its faces by material has changed their order."""
_COPY_SUFFIXES = ".ply", ".glb"


class LoadedResult(NamedTuple):
    """A shape, its parts, and the files that they were read from.

    Attributes:
        mesh_path: None if the shape is the copy in a result's PLY or GLB.
        parts_path: the parts file's, or None if the parts are the mesh's groups.
        other_parts_paths: the other parts files that fit the mesh.
    """

    shape: Shape
    parts: Parts
    mesh_path: Path | None
    parts_path: Path | None
    other_parts_paths: Sequence[Path] = ()

    @property
    def watched_files(self) -> list[Path]:
        """The files whose change, arrival or removal may change the result."""
        if self.parts_path:
            return [
                self.parts_path,
                *([self.mesh_path] if self.mesh_path else map(self.parts_path.with_suffix, _COPY_SUFFIXES)),
            ]
        if not self.mesh_path:
            return []
        beside = parts_path_for(self.mesh_path)
        return [self.mesh_path, beside, Path(defaults.OUTPUT_FOLDER, beside.name)]


def load_result(path: Path, parts_path: Path | None = None) -> LoadedResult:
    """From a parts file, any other file that a task wrote beside one, or a shape's file and perhaps its parts file."""
    with prefix_errors(path):
        path.stat()
    if parts_path:
        return _load_with_mesh(path, read_parts(parts_path), parts_path)
    if path.suffix.lower() == ".json":
        return _load_from_parts_path(path)
    if (stem := path.with_suffix("")).suffix == ".parts" and (own := Path(f"{stem}.json")).is_file():
        return _load_from_parts_path(own)
    return _load_from_mesh_path(path)


def read_shape_beside(path: Path, parts: Parts) -> Shape | None:
    """The mesh or cloud with the stem of the parts file at `path`."""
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
    """Beside it, or where a task puts them by default. Failing those, its own groups' names."""
    name = parts_path_for(mesh).name
    names = mesh.name + PARTS_SUFFIX, name  # Results of meshes with one stem keep their suffixes.
    elsewhere = (path for own in names for path in sorted(Path(defaults.OUTPUT_FOLDER).rglob(glob.escape(own))))
    paths = {path.resolve(): path for path in (*map(mesh.with_name, names), *elsewhere) if path.is_file()}
    candidates, misfit = iter(paths.values()), None
    read = cache(lambda columns: read_shape(mesh, columns=columns))
    for path in candidates:
        shape = read((parts := read_parts(path)).source.columns)
        try:
            with prefix_errors(path):
                parts.check_fits(shape)
            return LoadedResult(
                shape, parts, mesh, path, [other for other in candidates if _parts_file_fits(other, shape)]
            )
        except PartwiseError as error:
            misfit = misfit or error
    if misfit:
        raise misfit
    if named := parts_from_names(shape := read_shape(mesh)):
        return LoadedResult(shape, named, mesh, None)
    raise PartwiseError(
        f"{mesh}: has no {name} beside it or in {defaults.OUTPUT_FOLDER}/; run a task first, or give that file"
    )


def _parts_file_fits(path: Path, shape: Shape) -> bool:
    with suppress(PartwiseError):
        read_parts(path).check_fits(shape)
        return True
    return False


def _load_from_parts_path(path: Path) -> LoadedResult:
    """The source if it is near, and else the copy of it in the result's own PLY or GLB."""
    parts = read_parts(path)
    if mesh := _mesh_path_beside(path, parts):
        return _load_with_mesh(mesh, parts, path)
    for folder in path.absolute().parent.parent, Path():
        if (mesh := folder / Path(parts.source.name).name).is_file():
            with suppress(PartwiseError):
                return _load_with_mesh(mesh, parts, path)
    copies = [copy for copy in map(path.with_suffix, _COPY_SUFFIXES) if copy.is_file()]
    run = parts.made_by and parts.made_by.run
    for copy in (own for own in copies if not run or own.name in run.files):  # Others are of an earlier run.
        if found := _recover_from_ply(copy, parts) if copy.suffix == ".ply" else _recover_from_glb(copy, parts):
            return LoadedResult(*found, None, path)
    source = parts.source.name or "its mesh"
    raise PartwiseError(f"{path}: {source} is not beside it; give both, as in `partwise view MESH PARTS`")


def _recover_from_ply(path: Path, parts: Parts) -> tuple[Shape, Parts] | None:
    """It has the source's own order, unless caps were added."""
    shape = replace(read_shape(path), name=parts.source.name, sha256=None)
    return (shape, parts) if shape.element_count == len(parts.part_of) else None


def _recover_from_glb(path: Path, parts: Parts) -> tuple[Shape, Parts] | None:
    """Its nodes are the parts as they were predicted, each with its triangles."""
    shape = read_shape(path)
    if not (shape.predicted and shape.nodes and parts.made_by) or parts.made_by.edited:
        return None
    by_name = {parts.name_of(index): index for index in range(len(parts.parts))}
    part_of = np.array([by_name.get(node.name, -1) for node in shape.nodes.items])[shape.nodes.of_face]
    if not np.array_equal(np.unique(part_of), np.unique(parts.part_of)):
        return None

    document = GltfDocument(path.read_bytes(), path).root
    to_gltf = np.reshape(document["nodes"][-1].get("matrix", np.eye(4)), (4, 4)).T[:3, :3]
    scale = float(np.linalg.norm(to_gltf[1]))
    axes: tuple[Literal["x", "y", "z"], ...] = "x", "y", "z"
    up = axes[np.abs(to_gltf[1]).argmax()]
    units = None if np.isclose(scale, 1) else round(scale, 9)
    shape = replace(shape.turned(np.linalg.inv(to_gltf)), name=parts.source.name, up=up, metres_per_unit=units)

    # Where polygons became triangles, or changed places, the merge tree's faces are not to be found again.
    is_in_order = not any(REORDERED_EXTRAS_KEY in mesh.get("extras", {}) for mesh in document["meshes"])
    tree = parts.tree if is_in_order and np.array_equal(np.sort(part_of), np.sort(parts.part_of)) else None
    if tree:
        leaf_of = np.empty_like(part_of)
        leaf_of[np.argsort(part_of, kind="stable")] = tree.leaf_of[np.argsort(parts.part_of, kind="stable")]
        tree = replace(tree, leaf_of=leaf_of)
    return shape, replace(parts, part_of=part_of, tree=tree)
