"""The entries of a parts file, each checked as it is read from JSON that a person may have typed."""

from typing import Any

import numpy as np

from partwise.axes import parse_axis
from partwise.errors import PartwiseError, blaming
from partwise.files.json_fields import numbers_in, quoted, text_in, whole_numbers
from partwise.joints import Joint
from partwise.parts import MergeTree, Part, Pose, Recognition, Source
from partwise.primitives import Primitive
from partwise.shape import Floats, Ints

_SIZES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("point", "axis", "across"), (3,)),
    **dict.fromkeys(("radius", "minor_radius", "half_angle", "rms"), ()),
    "extent": (2, 2),
}


def parts_from(entries: object) -> tuple[Part, ...]:
    if not isinstance(entries, list):
        raise PartwiseError('needs "parts", a list')
    by_id: dict[int, Part] = {}
    for place, entry in enumerate(entries):
        with blaming(f"parts[{place}]"):
            if not isinstance(entry, dict) or type(entry.get("id")) is not int:
                raise PartwiseError('needs an "id" that is a whole number')
            if entry["id"] in by_id or not 0 <= entry["id"] < len(entries):
                raise PartwiseError(
                    f"has the id {entry['id']}, but ids must run from 0 to {len(entries) - 1}, once each"
                )
            by_id[entry["id"]] = Part(
                text_in(entry, "name"),
                text_in(entry, "label"),
                _confidence(entry.get("confidence")),
                _primitive(entry.get("primitive")),
                _joint(entry.get("joint")),
            )
    return tuple(by_id[index] for index in range(len(entries)))


def later_poses_from(entries: object) -> tuple[Pose, ...]:
    if entries is None:
        return ()
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise PartwiseError('"later_poses" must be a list of objects')
    poses = []
    for place, entry in enumerate(entries):
        with blaming(f"later_poses[{place}]"):
            placement = np.array(numbers_in(entry, "pose", {"placement": (4, 4)})["placement"])
            if not _is_similarity(placement):
                raise PartwiseError('"placement" must be a turn, a shift and a scale')
            poses.append(Pose(source_from(entry.get("source")), placement, part_of_from(entry.get("part_of"))))
    return tuple(poses)


def part_of_from(entries: object) -> Ints:
    if not isinstance(entries, list):
        raise PartwiseError('needs "part_of", a list with the id of a part for each face or point')
    return whole_numbers(entries, "part_of", "part")


def tree_from(entry: object) -> MergeTree | None:
    if entry is None:
        return None
    if not isinstance(entry, dict) or any(type(entry.get(key)) is not list for key in ("leaf_of", "merges", "chances")):
        raise PartwiseError('"tree" must be an object with the lists "leaf_of", "merges" and "chances"')
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in entry["merges"]):
        raise PartwiseError("the tree's merges must be pairs of whole numbers")
    if not all(type(chance) in (int, float) and 0 <= chance <= 1 for chance in entry["chances"]):
        raise PartwiseError("the tree's chances must be numbers from 0 to 1")
    merges = [whole_numbers(pair, f"the tree's merges[{place}]", "node") for place, pair in enumerate(entry["merges"])]
    return MergeTree(
        whole_numbers(entry["leaf_of"], "the tree's leaf_of", "leaf"),
        np.array(merges, np.int64).reshape(-1, 2),
        np.array(entry["chances"], np.float64),
    )


def source_from(entry: object) -> Source:
    if entry is None:
        return Source("")
    if not isinstance(entry, dict):
        raise PartwiseError(f'"source" must be an object, not {quoted(entry)}')
    with blaming("source"):
        element = text_in(entry, "element") or "face"
        if element not in ("face", "point"):
            raise PartwiseError(f'"element" must be "face" or "point", not {quoted(element)}')
        up = text_in(entry, "up")
        scale = entry.get("metres_per_unit")
        if scale is not None and not (type(scale) in (int, float) and 1e-30 < scale < 1e30):
            raise PartwiseError(f'"metres_per_unit" must be a number above 0, not {quoted(scale)}')
        if not isinstance(columns := entry.get("columns") or [], list):
            raise PartwiseError(f'"columns" must be a list, not {quoted(columns)}')
        return Source(
            text_in(entry, "name") or "",
            "face" if element == "face" else "point",
            text_in(entry, "sha256"),
            tuple(map(str, columns)) or None,
            up and parse_axis(up, '"up"'),
            scale,
        )


def recognition_from(entry: object) -> Recognition | None:
    if entry is None:
        return None
    if not isinstance(entry, dict):
        raise PartwiseError(f'"object" must be an object, not {quoted(entry)}')
    axes = numbers_in(entry, "recognised object", {key: (3,) for key in ("up", "front") if entry.get(key) is not None})
    if not all(0.9 < np.linalg.norm(np.clip(axis, -2, 2)) < 1.1 for axis in axes.values()):
        raise PartwiseError('the object\'s "up" and "front" must be of unit length')
    confidence = _confidence(entry.get("confidence"))
    return Recognition(text_in(entry, "category"), confidence, nearest=text_in(entry, "nearest"), **axes)


def _confidence(value: Any) -> float | None:
    if value is None:
        return None
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise PartwiseError(f'"confidence" must be a number from 0 to 1, not {quoted(value)}')
    return float(value)


def _primitive(entry: object) -> Primitive | None:
    if entry is None:
        return None
    if not isinstance(entry, dict):
        raise PartwiseError(f'"primitive" must be an object, not {quoted(entry)}')
    given = {key: size for key, size in _SIZES.items() if entry.get(key) is not None}
    return Primitive(_type(entry), side=text_in(entry, "side"), **numbers_in(entry, "primitive", given))


def _joint(entry: object) -> Joint | None:
    if entry is None:
        return None
    if not isinstance(entry, dict) or type(entry.get("parent")) is not int:
        raise PartwiseError('"joint" must be an object whose "parent" is the id of a part')
    sizes: dict[str, tuple[int, ...]] = {"origin": (3,), "axis": (3,)}
    if entry.get("limits") is not None:
        sizes["limits"] = (2,)
    if (values := entry.get("values")) is not None:
        if not isinstance(values, list):
            raise PartwiseError(f'a joint\'s "values" must be a list with a number for each pose, not {quoted(values)}')
        sizes["values"] = (len(values),)
    return Joint(_type(entry), entry["parent"], **numbers_in(entry, "joint", sizes))


def _is_similarity(matrix: Floats) -> bool:
    """Of (4, 4), loosely enough for numbers that were typed to three places."""
    with np.errstate(all="ignore"):
        turn = matrix[:3, :3] / np.cbrt(determinant := np.linalg.det(matrix[:3, :3]))
        is_turn = determinant > 0 and np.allclose(turn @ turn.T, np.eye(3), atol=0.01)
    return bool(is_turn and np.allclose(matrix[3], [0, 0, 0, 1]))


def _type(entry: dict[str, Any]) -> str:
    return (text_in(entry, "type") or "").lower()
