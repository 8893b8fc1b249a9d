"""A PartNet folder: a tree of named parts in JSON, over the OBJ files in `objs/`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from partwise.errors import PartwiseError, prefix_errors
from partwise.grammar import label_basename
from partwise.io.loading import read_shape
from partwise.io.parsing import read_json
from partwise.io.scene_graph import concatenate_shapes
from partwise.parts import Example, Part, Parts, Source
from partwise.shape import FaceTable

# The merged tree comes first: it is the one whose names follow PartNet's published hierarchy.
_HIERARCHY_FILES = ("result_after_merging.json", "result.json")
# Some tables hang a kind of base straight from the table, a level higher than the published hierarchy has it.
_BARE_TABLE_BASE = re.compile(r"^(table/(?:\w+_table/)*)(?=(?:drawer|pedestal|regular_leg|star_leg)_base(?:/|$))", re.I)


def find_partnet_hierarchy(folder: Path) -> Path | None:
    return next((folder / name for name in _HIERARCHY_FILES if (folder / name).is_file()), None)


def is_partnet_folder(folder: Path) -> bool:
    return (folder / "objs").is_dir() and find_partnet_hierarchy(folder) is not None


def read_partnet_hierarchy(tree: Path) -> tuple[list[Part], dict[str, int]]:
    """A part for each leaf, labelled with its whole path, and the index of the part of each OBJ, by its stem."""
    parts: list[Part] = []
    part_of_obj: dict[str, int] = {}
    with prefix_errors(tree):
        for label, objs in _walk_postorder(read_json(tree), ""):
            # A branch lists its leaves' files again. Any others are its own, and get its coarser label.
            if unclaimed := [name for name in objs if name not in part_of_obj]:
                part_of_obj |= dict.fromkeys(unclaimed, len(parts))
                parts.append(Part(label_basename(label), _BARE_TABLE_BASE.sub(r"\1table_base/", label)))
        if not parts:
            raise PartwiseError("lists no OBJ files")
    return parts, part_of_obj


def read_partnet(folder: Path) -> Example:
    """The parts of the folder's tree, and a group for each OBJ that it lists."""
    tree = find_partnet_hierarchy(folder)
    assert tree
    parts, part_of_obj = read_partnet_hierarchy(tree)
    files = {path.stem: path for path in (folder / "objs").glob("*.obj")}
    if missing := [name for name in part_of_obj if name not in files]:
        raise PartwiseError(f"{tree}: lists {missing[0]!r}, which is not in objs/")

    pieces = [read_shape(files[name]) for name in part_of_obj]
    if clouds := [piece.name for piece in pieces if piece.is_cloud]:
        raise PartwiseError(f"{folder / 'objs' / clouds[0]}: has points but no faces")
    obj_of_face = np.repeat(np.arange(len(pieces)), [piece.face_count for piece in pieces])
    groups = FaceTable(tuple(part_of_obj), obj_of_face)
    shape = replace(concatenate_shapes(pieces), groups=groups, up="y", name=folder.resolve().name)
    part_of = np.array(list(part_of_obj.values()))[obj_of_face]
    return Example(shape, Parts(tuple(parts), part_of, Source.from_shape(shape)), str(tree))


def _walk_postorder(nodes: Any, above: str) -> Iterator[tuple[str, list[str]]]:
    """The label path and OBJ names of each node, after those of its children."""
    if not isinstance(nodes, list) or not all(map(_is_node, nodes)):
        raise PartwiseError('is not a PartNet tree: a list of parts, each with a "name" and "children" or "objs"')
    for node in nodes:
        label = above + node["name"]
        yield from _walk_postorder(node.get("children", []), f"{label}/")
        yield label, node.get("objs", [])


def _is_node(node: Any) -> bool:
    if not isinstance(node, dict) or not isinstance(node.get("name"), str):
        return False
    objs = node.get("objs", [])
    return isinstance(objs, list) and all(isinstance(name, str) for name in objs)
