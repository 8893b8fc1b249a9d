"""Where labels come from: grammar files, the names of groups and nodes, and PartNet's part hierarchies."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from partwise.errors import PartwiseError, prefix_errors
from partwise.grammar import Grammar, label_basename
from partwise.io.loading import read_shape
from partwise.io.parsing import check_input_file, decode_text, read_json
from partwise.io.scene_graph import concatenate_shapes
from partwise.parts import Example, Part, Parts, Source
from partwise.shape import FaceTable, Shape

_GRAMMAR_FOLDER = Path(__file__).parents[1] / "grammars"

_BLENDER_MESHES = "Cube|Plane|Circle|Sphere|Icosphere|Cylinder|Cone|Torus|Grid|Suzanne|Mesh|BezierCurve|BezierCircle"
# A name made only of these words, numbers and punctuation was chosen by a tool.
_DEFAULT_NAME_WORD = re.compile(
    rf"""{_BLENDER_MESHES} | empty | armature | collection | scene | world | gltf | sketchfab
    | node | (scene)?root(node)? | group | grp | object | obj | model | part | component | instance | id
    | geometry | geom | geo | shape | solid | submesh | primitive
    | default(object|material)? | unnamed | untitled | none | null
    | (polysurface | p(cube|plane|sphere|cylinder|cone|torus|pipe))(shape)?""",
    re.VERBOSE | re.IGNORECASE,
)
_3DS_MAX_DEFAULT = re.compile(r"(Box|Line|Tube|Rectangle|ChamferBox|ChamferCyl)\d{2,}")
# Blender's OBJ exporter joins the object's name to its mesh's. Each pattern captures the object's.
_BLENDER_JOINED_NAMES = r"(.+?\.\d{3})_.+", rf"(.+)_(?:{_BLENDER_MESHES})(?:\.\d+)?", r"(.+)_\1(?:\.\d+)?"
_COUNTER_CHARACTERS = "0123456789 ._-#:"

MOBILITY_URDF, MOBILITY_MESHES = "mobility.urdf", "textured_objs"  # In a PartNet-Mobility folder.
_HIERARCHY_FILES = "result_after_merging.json", "result.json"  # The first follows PartNet's published hierarchy.
# Some tables hang a kind of base straight from the table, a level higher than the published hierarchy has it.
_BARE_TABLE_BASE = re.compile(r"^(table/(?:\w+_table/)*)(?=(?:drawer|pedestal|regular_leg|star_leg)_base(?:/|$))", re.I)


class _NamedGroup(NamedTuple):
    """A node or a group. `labels` is its label path, outermost first, and `child_prefix` starts its children's.

    A node with faces adds nothing to that prefix: modellers parent a foot to its leg only so that they move together.
    """

    name: str
    labels: tuple[str, ...] = ()
    child_prefix: tuple[str, ...] = ()

    def child(self, name: str) -> "_NamedGroup":
        label = label_from_name(name)
        if label is None or self.labels[-1:] == (label,):
            return self._replace(name=name)
        is_full_path = label.startswith("/".join(self.child_prefix) + "/")
        labels = (label,) if is_full_path else (*self.child_prefix, label)
        return _NamedGroup(name, labels, labels)


def bundled_grammars() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_GRAMMAR_FOLDER.glob("*.txt"))}


def read_grammar(source: str | Path) -> Grammar:
    """Read a grammar file or, where there is no such file, the bundled grammar of that name."""
    path = Path(source) if Path(source).is_file() else bundled_grammars().get(str(source))
    with prefix_errors(source):
        if path is None:
            raise PartwiseError(f"is neither a file nor a bundled grammar ({', '.join(bundled_grammars())})")
        check_input_file(path)
        return Grammar.parse(decode_text(path.read_bytes()))


def label_from_name(name: str) -> str | None:
    """The label in a modeller's name: `leg.001` is a `leg`, `base/leg_2` a `base/leg`, and `Cube.001` has none."""
    steps = []
    for step in map(str.strip, name.split("/")):
        for pattern in _BLENDER_JOINED_NAMES:
            step = match[1] if (match := re.fullmatch(pattern, step)) else step
        words = re.findall(r"[^\W\d_]+", step)
        if not (_3DS_MAX_DEFAULT.fullmatch(step) or all(map(_DEFAULT_NAME_WORD.fullmatch, words))):
            steps.append(re.sub(r"\(\d+\)$", "", step).rstrip(_COUNTER_CHARACTERS))
    return "/".join(filter(None, steps)) or None


def parts_from_names(shape: Shape) -> Parts | None:
    """One part for each group or node that has faces, or None if their names distinguish no faces.

    Whether to trust the names of a `predicted` shape is the caller's choice.
    """
    if shape.is_cloud:
        return None
    no_table: FaceTable[Any] = FaceTable((), np.full(shape.face_count, -1))
    nodes, groups = shape.nodes or no_table, shape.groups or no_table
    pair_ids = (nodes.of_face.astype(np.int64) + 1) * (int(groups.of_face.max()) + 2) + groups.of_face + 1
    _, first_faces, part_of = np.unique(pair_ids, return_index=True, return_inverse=True)

    nodes_with_faces = set(np.unique(nodes.of_face[groups.of_face < 0]).tolist())
    by_node = {-1: _NamedGroup("")}
    for index, node in enumerate(nodes.items):
        parent = by_node[-1 if node.parent is None else node.parent]
        child = parent.child(node.name)
        by_node[index] = child._replace(child_prefix=parent.child_prefix) if index in nodes_with_faces else child
    pairs = zip(nodes.of_face[first_faces], groups.of_face[first_faces], strict=True)
    named = [by_node[node].child(groups.items[group]) if group >= 0 else by_node[node] for node, group in pairs]
    if len(paths := {labels for _, labels, _ in named}) == 1:
        return None
    # The ancestors of every face name the whole object, not a part of it.
    depth = len(list(takewhile(lambda steps: len(set(steps)) == 1, zip(*paths, strict=False))))
    parts = tuple(Part(name or None, "/".join(labels[depth:]) or label_from_name(name)) for name, labels, _ in named)
    return Parts(parts, part_of, Source.from_shape(shape))


def find_partnet_hierarchy(folder: Path) -> Path | None:
    return next((folder / name for name in _HIERARCHY_FILES if (folder / name).is_file()), None)


def read_partnet(folder: Path) -> Example:
    """Read a PartNet folder: the parts of its hierarchy, and a group for each OBJ in `objs/` that this lists."""
    hierarchy = find_partnet_hierarchy(folder)
    assert hierarchy
    parts, part_of_obj = read_partnet_hierarchy(hierarchy)
    files = {path.stem: path for path in (folder / "objs").glob("*.obj")}
    if missing := [name for name in part_of_obj if name not in files]:
        raise PartwiseError(f"{hierarchy}: lists {missing[0]!r}, which is not in objs/")
    meshes = [read_shape(files[name]) for name in part_of_obj]
    if clouds := [mesh.name for mesh in meshes if mesh.is_cloud]:
        raise PartwiseError(f"{folder / 'objs' / clouds[0]}: has points but no faces")
    groups = FaceTable(tuple(part_of_obj), np.repeat(np.arange(len(meshes)), [mesh.face_count for mesh in meshes]))
    shape = replace(concatenate_shapes(meshes), groups=groups, up="y", name=folder.resolve().name)
    part_of = np.array(list(part_of_obj.values()))[groups.of_face]
    return Example(shape, Parts(tuple(parts), part_of, Source.from_shape(shape)), str(hierarchy))


def read_partnet_hierarchy(path: Path) -> tuple[list[Part], dict[str, int]]:
    """A part for each leaf, labelled with its whole path, and the index of the part of each OBJ, by its stem."""
    parts, part_of_obj = list[Part](), dict[str, int]()
    with prefix_errors(path):
        for label, objs in _walk_postorder(read_json(path), ""):
            # A branch lists its leaves' files again. Any others get its coarser label.
            if unclaimed := [name for name in objs if name not in part_of_obj]:
                part_of_obj |= dict.fromkeys(unclaimed, len(parts))
                parts.append(Part(label_basename(label), _BARE_TABLE_BASE.sub(r"\1table_base/", label)))
        if not parts:
            raise PartwiseError("lists no OBJ files")
    return parts, part_of_obj


def _walk_postorder(nodes: Any, prefix: str) -> Iterator[tuple[str, list[str]]]:
    """The label path and OBJ names of each node, after those of its children."""
    if not isinstance(nodes, list) or not all(map(_is_partnet_node, nodes)):
        raise PartwiseError('is not a PartNet tree: a list of parts, each with a "name" and "children" or "objs"')
    for node in nodes:
        yield from _walk_postorder(node.get("children", []), f"{prefix}{node['name']}/")
        yield prefix + node["name"], node.get("objs", [])


def _is_partnet_node(node: Any) -> bool:
    objs = node.get("objs", []) if isinstance(node, dict) and isinstance(node.get("name"), str) else None
    return isinstance(objs, list) and all(isinstance(name, str) for name in objs)
