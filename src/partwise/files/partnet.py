"""A PartNet folder: a tree of named parts in JSON, over the OBJ files in `objs/`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from partwise.errors import PartwiseError, blaming
from partwise.files.assembly import joined
from partwise.files.meshes import read_shape
from partwise.files.parts_file import read_json
from partwise.grammar import last_word
from partwise.parts import Example, Part, Parts, Source
from partwise.shape import FaceTable

# The merged tree comes first: it is the one whose names follow PartNet's published hierarchy.
_TREE_FILES = ("result_after_merging.json", "result.json")


def is_partnet_folder(folder: Path) -> bool:
    return (folder / "objs").is_dir() and any((folder / name).is_file() for name in _TREE_FILES)


def read_partnet(folder: Path) -> Example:
    """A group for each OBJ that the tree lists, and a part for each leaf, labelled with its whole path."""
    tree = next(folder / name for name in _TREE_FILES if (folder / name).is_file())
    files = {path.stem: path for path in (folder / "objs").glob("*.obj")}
    parts: list[Part] = []
    part_of_obj: dict[str, int] = {}
    with blaming(tree):
        for label, objs in _children_first(read_json(tree), ""):
            # A branch lists its leaves' files again. Any others are its own, and get its coarser label.
            if unclaimed := [name for name in objs if name not in part_of_obj]:
                part_of_obj |= dict.fromkeys(unclaimed, len(parts))
                parts.append(Part(last_word(label), label))
        if not parts:
            raise PartwiseError("lists no OBJ files")
        if missing := [name for name in part_of_obj if name not in files]:
            raise PartwiseError(f"lists {missing[0]!r}, which is not in objs/")

    pieces = [read_shape(files[name]) for name in part_of_obj]
    if clouds := [piece.name for piece in pieces if piece.is_cloud]:
        raise PartwiseError(f"{folder / 'objs' / clouds[0]}: has points but no faces")
    obj_of_face = np.repeat(np.arange(len(pieces)), [piece.face_count for piece in pieces])
    groups = FaceTable(tuple(part_of_obj), obj_of_face)
    shape = replace(joined(pieces), groups=groups, up="y", name=folder.resolve().name)
    part_of = np.array(list(part_of_obj.values()))[obj_of_face]
    return Example(shape, Parts(tuple(parts), part_of, Source.of(shape)), str(tree))


def _children_first(nodes: Any, above: str) -> Iterator[tuple[str, list[str]]]:
    """The label path and OBJ names of each node, after those of its children."""
    if not isinstance(nodes, list) or not all(map(_is_node, nodes)):
        raise PartwiseError('is not a PartNet tree: a list of parts, each with a "name" and "children" or "objs"')
    for node in nodes:
        label = above + node["name"]
        yield from _children_first(node.get("children", []), f"{label}/")
        yield label, node.get("objs", [])


def _is_node(node: Any) -> bool:
    if not isinstance(node, dict) or not isinstance(node.get("name"), str):
        return False
    objs = node.get("objs", [])
    return isinstance(objs, list) and all(isinstance(name, str) for name in objs)
