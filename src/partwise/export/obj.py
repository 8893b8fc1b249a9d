"""Wavefront OBJ of a shape as it stands, for saving meshes that are to be read again."""

import re
from itertools import pairwise

from partwise.shape import Shape

# OBJ's own name for the group of faces that are in none.
_NO_GROUP = "default"


def encode_obj(shape: Shape) -> bytes:
    """The polygons in order, with their groups, in the shape's own frame. Coordinates read back exactly."""
    lines = [f"v {x!r} {y!r} {z!r}" for x, y, z in shape.vertices.tolist()]
    corners = [str(vertex + 1) for vertex in shape.corners.tolist()]
    names = _safe_names(shape.groups.items) if shape.groups else []
    group_of = shape.groups.of_face.tolist() if shape.groups else [-1] * shape.face_count
    current = -1
    for group, (start, end) in zip(group_of, pairwise(shape.face_starts.tolist()), strict=True):
        if group != current:
            lines.append(f"g {names[group] if group >= 0 else _NO_GROUP}")
            current = group
        lines.append("f " + " ".join(corners[start:end]))
    return ("\n".join(lines) + "\n").encode()


def _safe_names(names: tuple[str, ...]) -> list[str]:
    """One word each, and all different, since readers merge groups of one name."""
    taken = {_NO_GROUP: 0}
    for name in names:
        # A space would start a second name, `#` a comment, and a backslash would join two lines.
        printable = "".join(character if character.isprintable() else " " for character in name)
        word = unique = re.sub(r"[ #\\]+", "_", printable.strip()) or "group"
        while unique in taken:
            taken[word] += 1
            unique = f"{word}.{taken[word]:03}"
        taken[unique] = 0
    return list(taken)[1:]
