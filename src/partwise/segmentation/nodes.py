"""A file's own named nodes or groups, which `split` keeps, told from those that a program named."""

import re
from collections import Counter
from itertools import count

import numpy as np

from partwise.geometry.grouping import row_ids, unique_row_indices
from partwise.parts import INVALID_PART
from partwise.shape import FaceTable, Ints, SceneNode, Shape

MAX_NODES = 300
"""Each needs a few of the patches."""
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_IDENTIFIER = re.compile(r"(?=[a-f-]*\d)[\da-f-]{8,}|\.(fbx|obj|gltf|glb|dae|stl|ply|blend|max)\b", re.IGNORECASE)
_DEFAULT_NAMES = """
    mesh submesh object obj node group grp geometry geom geo shape model part piece solid component element entity item
    instance primitive prim poly polygon surface surf faces face default untitled unnamed none null empty new copy of
    root scene world collection layer armature rig lod id mat material mtl texture tex tile chunk patch segment region
    cube box cylinder sphere uv ico icosphere plane circle cone torus grid line curve bezier nurbs rectangle text
    extrude extrusion loft lathe boolean combined merged cleaner gles sketchfab sketch up gltf visual collision
    würfel zylinder kugel ebene kegel kreis cubo cilindro esfera sfera plano cono cylindre sphère cône cercle
    куб цилиндр сфера плоскость конус 立方体 円柱 柱体 球 球体 平面
"""
_DEFAULT_WORDS = frozenset(_DEFAULT_NAMES.split())


def named_nodes(shape: Shape) -> FaceTable[str] | None:
    """Its nodes with meaningful names, or else its groups, if it has two or more. The names are made distinct.

    Faces in a node with a default name belong to the nearest ancestor with a meaningful one, or to none.
    """
    materials = {material.name for material in shape.materials.items} if shape.materials else set()
    tables = [shape.nodes] if shape.nodes else []
    if shape.groups:
        tables.append(FaceTable(tuple(SceneNode(name) for name in shape.groups.items), shape.groups.of_face))
    for table in tables:
        owners = _named_owners(table.items, materials, table is not shape.nodes)
        used, of_face = np.unique(np.append(owners, -1)[table.of_face], return_inverse=True)
        names, of_face = [table.items[index].name.strip() for index in used if index >= 0], of_face - (used[0] < 0)
        if 2 <= len(names) <= MAX_NODES and not _are_chunks(shape, names, of_face):
            return FaceTable(_distinct(names), of_face)
    return None


def _distinct(names: list[str]) -> tuple[str, ...]:
    """A repeated or reserved name gets the lowest number that is free."""
    taken, distinct = Counter([*names, INVALID_PART]), []
    for name in names:
        free = (numbered for number in count(1) if (numbered := f"{name}_{number}") not in taken)
        distinct.append(new := next(free) if taken[name] > 1 else name)
        taken[new] = 1
    return tuple(distinct)


def _words(name: str) -> list[str]:
    """Those that say something, in lower case."""
    words = (word.casefold() for word in _WORD.findall(_IDENTIFIER.sub(" ", name)))
    return [word for word in words if word not in _DEFAULT_WORDS and (len(word) > 1 or not word.isascii())]


def _named_owners(nodes: tuple[SceneNode, ...], materials: set[str], are_groups: bool) -> Ints:
    """(N,) each node's nearest named ancestor, or itself, or -1. OBJ writers often make a group for each material."""
    owners: list[int] = []
    for index, node in enumerate(nodes):
        inherited = -1 if node.parent is None else owners[node.parent]
        own = node.name
        if node.parent is not None:  # Converters give a node a child for each material, such as "Wheel_Rubber_0".
            own = re.sub(r"_\d+$", "", own).removeprefix(f"{nodes[node.parent].name}_")
        is_material = own in materials and (inherited >= 0 or (are_groups and len(materials) >= len(nodes)))
        owners.append(index if _words(node.name) and not is_material else inherited)
    return np.array(owners, np.int64)


def _are_chunks(shape: Shape, names: list[str], of_face: Ints) -> bool:
    """Whether nodes of one name are only a surface cut up to fit 16-bit indices or texture pages."""
    if len({tuple(_words(name)) for name in names}) > 1:
        return False
    position = row_ids(shape.vertices)[shape.corners]
    memberships = unique_row_indices(np.column_stack([position, np.repeat(of_face, shape.face_sizes)]))
    return bool(0 < np.mean(np.bincount(position[memberships]) > 1) < 0.2)
