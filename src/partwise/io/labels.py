"""Grammar files, and the six that are bundled."""

import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from partwise.errors import PartwiseError, prefix_errors
from partwise.grammar import Grammar
from partwise.io.parsing import check_input_file, decode_text
from partwise.parts import Part, Parts, Source
from partwise.shape import Shape

_GRAMMAR_FOLDER = Path(__file__).parents[1] / "grammars"


def bundled_grammars() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_GRAMMAR_FOLDER.glob("*.txt"))}


def read_grammar(source: str | Path) -> Grammar:
    """From a text file or, where there is no such file, from the name of a bundled grammar."""
    path = Path(source) if Path(source).is_file() else bundled_grammars().get(str(source))
    with prefix_errors(source):
        if path is None:
            raise PartwiseError(f"is neither a file nor a bundled grammar ({', '.join(bundled_grammars())})")
        check_input_file(path)
        return Grammar.parse(decode_text(path.read_bytes()))


# MERGED: Labels from the names that a modeller gave to groups and nodes.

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

# Blender's OBJ exporter joins the object's name to its mesh's. Each pattern picks the object's out again.
_BLENDER_OBJECT_MESH_NAMES = [
    re.compile(r"(.+?\.\d{3})_.+"),
    re.compile(rf"(.+)_(?:{_BLENDER_MESHES})(?:\.\d+)?"),
    re.compile(r"(.+)_\1(?:\.\d+)?"),
]
_COUNTER_CHARACTERS = "0123456789 ._-#:"


class _NamedGroup(NamedTuple):
    """The faces of one group in one node. `labels` are those of its ancestors and itself, outermost first.

    `levels` are the labels that its children go under. A node with faces is a part and no level: modellers hang a
    foot from its leg, or the legs from the seat, only so that they move together.
    """

    name: str
    labels: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()


def label_from_name(name: str) -> str | None:
    """`leg.001` is a `leg`, `base/leg_2` a `base/leg`, and `Cube.001` nothing."""
    return "/".join(filter(None, map(_clean_name, name.split("/")))) or None


def parts_from_names(shape: Shape) -> Parts | None:
    """One part for each group or node that has faces. None if the names don't tell any faces apart.

    Whether to trust the names of a `predicted` shape is the caller's choice.
    """
    if shape.is_cloud:
        return None
    none = np.full(shape.face_count, -1)
    node_of = shape.nodes.of_face if shape.nodes else none
    group_of = shape.groups.of_face if shape.groups else none
    pair_of = (node_of.astype(np.int64) + 1) * (int(group_of.max()) + 2) + group_of + 1
    _, first_faces, part_of = np.unique(pair_of, return_index=True, return_inverse=True)

    nodes = _node_groups(shape, with_faces=set(np.unique(node_of[group_of < 0]).tolist()))
    pieces = []
    for face in first_faces:
        piece = nodes[node_of[face]] if node_of[face] >= 0 else _NamedGroup("")
        if shape.groups and group_of[face] >= 0:
            piece = _child_group(piece, shape.groups.items[group_of[face]])
        pieces.append(piece)
    if len({piece.labels for piece in pieces}) == 1:
        return None

    shared = _common_prefix_length(piece.labels for piece in pieces)
    parts = tuple(Part(piece.name or None, _group_label(piece, shared)) for piece in pieces)
    return Parts(parts, part_of, Source.from_shape(shape))


def _clean_name(name: str) -> str | None:
    name = name.strip()
    for pattern in _BLENDER_OBJECT_MESH_NAMES:
        if pair := pattern.fullmatch(name):
            name = pair[1]
    if _3DS_MAX_DEFAULT.fullmatch(name) or all(
        _DEFAULT_NAME_WORD.fullmatch(word) for word in re.findall(r"[^\W\d_]+", name)
    ):
        return None
    return re.sub(r"\(\d+\)$", "", name).rstrip(_COUNTER_CHARACTERS)


def _node_groups(shape: Shape, with_faces: set[int]) -> list[_NamedGroup]:
    pieces: list[_NamedGroup] = []
    for index, node in enumerate(shape.nodes.items if shape.nodes else ()):
        parent = _NamedGroup("") if node.parent is None else pieces[node.parent]
        piece = _child_group(parent, node.name)
        pieces.append(piece._replace(levels=parent.levels) if index in with_faces else piece)
    return pieces


def _child_group(parent: _NamedGroup, name: str) -> _NamedGroup:
    label = label_from_name(name)
    if label is None or parent.labels[-1:] == (label,):
        return parent._replace(name=name)
    spells_its_path = label.startswith("/".join(parent.levels) + "/")
    labels = (label,) if spells_its_path else (*parent.levels, label)
    return _NamedGroup(name, labels, labels)


def _common_prefix_length(paths: Iterable[tuple[str, ...]]) -> int:
    """How many leading steps all the paths have in common."""
    return len(list(takewhile(lambda steps: len(set(steps)) == 1, zip(*paths, strict=False))))


def _group_label(piece: _NamedGroup, shared: int) -> str | None:
    """Ancestors of every face name the whole object, not a part of it."""
    return "/".join(piece.labels[shared:]) or label_from_name(piece.name)
