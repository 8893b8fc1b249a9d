"""The parts file: every task's answer, and a labelled example when it lies beside its mesh or cloud."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import Any

import numpy as np

from partwise.axes import parse_axis
from partwise.errors import PartwiseError, prefix_errors
from partwise.io.parsing import Json, json_excerpt, json_indices, json_numbers, json_string, read_json
from partwise.parts import Joint, MadeBy, MergeTree, Part, Parts, Pose, Primitive, Recognition, RunRecord, Source
from partwise.shape import Floats, Ints

PARTS_SUFFIX = ".parts.json"
_VERSION = 1
_FORMAT = f"partwise-parts/{_VERSION}"
_HAND_FORMATTED_KEYS = "parts", "part_of", "tree", "later_poses"
_LEGACY_DIGEST_LENGTH = 16
"""The length of a digest of version 0.1."""


def parts_path_for(mesh: Path) -> Path:
    return mesh.with_name(mesh.stem + PARTS_SUFFIX)


def encode_parts(parts: Parts) -> bytes:
    """UTF-8 JSON that a person can correct: one part a line, and then the long lists, each on one."""
    document = _to_document(parts)
    if parts.made_by:
        document["made_by"]["digest"] = "edited" if parts.made_by.edited else _digest(document, parts)
    entries = {key: _dump_json(value) for key, value in document.items() if key not in _HAND_FORMATTED_KEYS}
    entries["parts"] = "[\n    " + ",\n    ".join(map(_dump_json, document["parts"])) + "\n  ]"
    entries["part_of"] = _encode_indices(parts.part_of)
    if parts.tree:
        lists = {key: json.dumps(each, separators=(",", ":")) for key, each in document["tree"].items()}
        lists["leaf_of"] = _encode_indices(parts.tree.leaf_of)
        entries["tree"] = "{\n" + ",\n".join(f'    "{key}": {each}' for key, each in lists.items()) + "\n  }"
    if parts.later_poses:
        entries["later_poses"] = "[\n    " + ",\n    ".join(map(_encode_pose, parts.later_poses)) + "\n  ]"
    text = "{\n" + ",\n".join(f'  "{key}": {value}' for key, value in entries.items()) + "\n}\n"
    return text.encode(errors="backslashreplace")  # The stray bytes of a file's name become JSON escapes.


def read_parts(path: str | Path) -> Parts:
    """Keys that this version does not know are ignored. With no `source`, the source's name is empty."""
    with prefix_errors(path):
        document = read_json(Path(path))
        if not isinstance(document, dict):
            raise PartwiseError("is not a parts file")
        _check_format(document.get("format", _FORMAT))
        parts = Parts(
            parts=_parse_parts(document.get("parts")),
            part_of=_parse_part_of(document.get("part_of")),
            source=_parse_source(document.get("source")),
            tree=_parse_merge_tree(document.get("tree")),
            later_poses=_parse_later_poses(document.get("later_poses")),
            recognition=_parse_recognition(document.get("object")),
        )
    if "made_by" not in document:
        return parts
    parts = replace(parts, made_by=(made_by := _parse_made_by(document["made_by"])))
    return replace(parts, made_by=replace(made_by, edited=_is_edited(document, parts)))


def answer_digest(parts: Parts) -> str:
    """Of all that a task found, whatever it was run on and however."""
    document = _to_document(replace(parts, source=Source(""), made_by=None))
    for entry in document["parts"]:  # As they are read back.
        entry |= {key: (entry.get(key) or "").strip() for key in ("name", "label")}
    return _digest(document, parts)


def is_corrected(parts: Parts) -> bool:
    """Whether a prediction has been changed in its file, or by a script that read a run's result and saved it."""
    return bool(parts.made_by and (parts.made_by.edited or not matches_recorded_run(parts)))


def matches_recorded_run(parts: Parts) -> bool:
    """Whether the answer is still the one that was first saved, as far as there is a record of that."""
    answer = parts.made_by.run.answer if parts.made_by and parts.made_by.run else ""
    return not answer or answer == (_legacy_digest if len(answer) == _LEGACY_DIGEST_LENGTH else answer_digest)(parts)


def _to_document(parts: Parts) -> Json:
    """The file's entries, with no digest, and with None for each list of one number a face or point."""
    document: Json = {"format": _FORMAT, "source": _non_null_fields(parts.source)}
    if parts.made_by:
        document["made_by"] = _non_null_fields(parts.made_by)
        del document["made_by"]["edited"]
    if found := parts.recognition:
        document["object"] = {"category": found.category, **_non_null_fields(found)}
    # An unknown label is written as null, which shows where to type one.
    document["parts"] = [{"id": i, **_non_null_fields(part), "label": part.label} for i, part in enumerate(parts.parts)]
    document["part_of"] = None
    if tree := parts.tree:
        chances = tree.chances.astype(float).round(4).tolist()
        document["tree"] = {"leaf_of": None, "merges": tree.merges.tolist(), "chances": chances}
    if parts.later_poses:
        document["later_poses"] = [
            {"source": _non_null_fields(pose.source), "placement": pose.placement.tolist(), "part_of": None}
            for pose in parts.later_poses
        ]
    return document


def _dump_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=lambda scalar: scalar.item())  # Of NumPy.


def _encode_indices(indices: Ints) -> str:
    """JSON of (N,) numbers from -1 up. Spelling each value once is several times quicker than `json.dumps`."""
    words = np.array([f"{index}," for index in [*range(int(indices.max()) + 1), -1]], "S")
    return f"[{words[indices].tobytes().translate(None, bytes(1))[:-1].decode()}]"


def _encode_pose(pose: Pose) -> str:
    source, placement = _dump_json(_non_null_fields(pose.source)), _dump_json(pose.placement.tolist())
    return f'{{"source": {source}, "placement": {placement}, "part_of": {_encode_indices(pose.part_of)}}}'


def _non_null_fields(record: Part | Source | MadeBy | Recognition) -> dict[str, object]:
    return asdict(record, dict_factory=lambda pairs: {key: value for key, value in pairs if value is not None})


def _check_format(name: object) -> None:
    if name == _FORMAT:
        return
    if (version := re.fullmatch(r"partwise-parts/(\d{1,9})", str(name))) and int(version[1]) > _VERSION:
        raise PartwiseError(f"is in the newer format {name}, and this partwise reads {_FORMAT}; upgrade partwise")
    raise PartwiseError(f"is not a parts file: its format is {json_excerpt(name)}, not {_FORMAT}")


def _parse_made_by(entry: object) -> MadeBy:
    """Never refuses, so that a prediction cannot pass for a person's work."""
    run = _parse_run(entry.get("run")) if isinstance(entry, dict) else None
    fields = _string_values(entry)
    return MadeBy(fields.get("command", "unknown"), fields.get("model"), fields.get("version"), run=run)


def _parse_run(entry: object) -> RunRecord | None:
    match entry:
        case {"request": str(request), "answer": str(answer), "formats": list(formats), "files": list(files), **rest}:
            locations, options = map(_string_tuple, (rest.get("locations"), rest.get("options")))
            return RunRecord(
                request,
                answer,
                _string_tuple(formats),
                _string_tuple(files),
                _string_values(rest).get("content"),
                locations,
                options,
            )
    return None


def _string_tuple(entry: object) -> tuple[str, ...]:
    return tuple(map(str, entry)) if isinstance(entry, list) else ()


def _string_values(entry: object) -> dict[str, str]:
    return {key: value for key, value in entry.items() if isinstance(value, str)} if isinstance(entry, dict) else {}


def _is_edited(document: Json, parts: Parts) -> bool:
    """Whether a prediction's file says anything other than what partwise wrote. Its layout does not count."""
    if (digest := _string_values(document["made_by"]).get("digest")) is None:
        return True
    outline: Json = document | {"part_of": None, "made_by": dict(document["made_by"])}
    del outline["made_by"]["digest"]
    if parts.tree:
        outline["tree"] = document["tree"] | {"leaf_of": None}
    if parts.later_poses:
        outline["later_poses"] = [pose | {"part_of": None} for pose in document["later_poses"]]
    try:
        if len(digest) != _LEGACY_DIGEST_LENGTH:
            return digest != _digest(outline, parts)
        has_new_key = not set(_key_paths(outline)) <= set(_key_paths(_to_document(parts)))
    except (ValueError, RecursionError):  # We write no NaN, and nothing deep.
        return True
    # `label` names its model for the category, and gives an unknown object the nearest one.
    found, model = parts.recognition, _string_values(document["made_by"]).get("model")
    has_new_category = found is not None and (found.category != model if found.category else not found.nearest)
    return has_new_key or has_new_category or digest != _legacy_digest(parts)


def _key_paths(value: object) -> Iterator[tuple[str, ...]]:
    """The path of each key, through objects and lists."""
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from ((key, *path) for path in ((), *_key_paths(entry)))
    elif isinstance(value, list):
        for entry in value:
            yield from _key_paths(entry)


def _digest(outline: Json, parts: Parts) -> str:
    """Of a `_to_document` and the lists that it leaves out. Editors may sort keys, and write 1.0 as 1 and -0.0 as 0."""
    plain = json.loads(_dump_json(outline), parse_int=_canonical_number, parse_float=_canonical_number)
    digest = hashlib.sha256(json.dumps(plain, sort_keys=True).encode())
    for indices in (*_assignments(parts), *([parts.tree.leaf_of] if parts.tree else [])):
        digest.update(np.ascontiguousarray(indices, "<i8").data)
    return digest.hexdigest()[:32]


def _canonical_number(text: str) -> float:
    return float(text) + 0.0


def _assignments(parts: Parts) -> list[Ints]:
    return [parts.part_of, *(pose.part_of for pose in parts.later_poses)]


def _legacy_digest(parts: Parts) -> str:
    """The digest in files of version 0.1: of the names, labels, primitives, joints, placements and `part_of` only."""
    words = json.dumps([[(text or "").strip() for text in (part.name, part.label)] for part in parts.parts])
    words += "".join(json.dumps(astuple(part.primitive)) for part in parts.parts if part.primitive)
    motions = [(index, astuple(joint)) for index, joint in enumerate(parts.joints) if joint]
    for motion in *motions, *(pose.placement.tolist() for pose in parts.later_poses):
        words += json.dumps(json.loads(_dump_json(motion), parse_int=float))
    part_of = np.concatenate(_assignments(parts))
    return hashlib.sha256(words.encode() + part_of.astype("<i8").tobytes()).hexdigest()[:_LEGACY_DIGEST_LENGTH]


# MERGED: The entries of a parts file, each checked as it is read from JSON that a person may have typed.

_PRIMITIVE_FIELD_SHAPES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("point", "axis", "across"), (3,)),
    **dict.fromkeys(("radius", "minor_radius", "half_angle", "rms"), ()),
    "extent": (2, 2),
}


def _parse_parts(entries: object) -> tuple[Part, ...]:
    if not isinstance(entries, list):
        raise PartwiseError('needs "parts", a list')
    by_id: dict[int, Part] = {}
    for place, entry in enumerate(entries):
        with prefix_errors(f"parts[{place}]"):
            if not isinstance(entry, dict) or type(entry.get("id")) is not int:
                raise PartwiseError('needs an "id" that is a whole number')
            if entry["id"] in by_id or not 0 <= entry["id"] < len(entries):
                raise PartwiseError(
                    f"has the id {entry['id']}, but ids must run from 0 to {len(entries) - 1}, once each"
                )
            by_id[entry["id"]] = Part(
                json_string(entry, "name"),
                json_string(entry, "label"),
                _parse_confidence(entry.get("confidence")),
                _parse_primitive(entry.get("primitive")),
                _parse_joint(entry.get("joint")),
            )
    return tuple(by_id[index] for index in range(len(entries)))


def _parse_later_poses(entries: object) -> tuple[Pose, ...]:
    if entries is None:
        return ()
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise PartwiseError('"later_poses" must be a list of objects')
    poses = []
    for place, entry in enumerate(entries):
        with prefix_errors(f"later_poses[{place}]"):
            placement = np.array(json_numbers(entry, "pose", {"placement": (4, 4)})["placement"])
            if not _is_similarity(placement):
                raise PartwiseError('"placement" must be a turn, a shift and a scale')
            poses.append(Pose(_parse_source(entry.get("source")), placement, _parse_part_of(entry.get("part_of"))))
    return tuple(poses)


def _parse_part_of(entries: object) -> Ints:
    if not isinstance(entries, list):
        raise PartwiseError('needs "part_of", a list with the id of a part for each face or point')
    return json_indices(entries, "part_of", "part")


def _parse_merge_tree(entry: object) -> MergeTree | None:
    if entry is None:
        return None
    if not isinstance(entry, dict) or any(type(entry.get(key)) is not list for key in ("leaf_of", "merges", "chances")):
        raise PartwiseError('"tree" must be an object with the lists "leaf_of", "merges" and "chances"')
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in entry["merges"]):
        raise PartwiseError("the tree's merges must be pairs of whole numbers")
    if not all(type(chance) in (int, float) and 0 <= chance <= 1 for chance in entry["chances"]):
        raise PartwiseError("the tree's chances must be numbers from 0 to 1")
    merges = [json_indices(pair, f"the tree's merges[{place}]", "node") for place, pair in enumerate(entry["merges"])]
    return MergeTree(
        json_indices(entry["leaf_of"], "the tree's leaf_of", "leaf"),
        np.array(merges, np.int64).reshape(-1, 2),
        np.array(entry["chances"], np.float64),
    )


def _parse_source(entry: object) -> Source:
    if entry is None:
        return Source("")
    if not isinstance(entry, dict):
        raise PartwiseError(f'"source" must be an object, not {json_excerpt(entry)}')
    with prefix_errors("source"):
        element = json_string(entry, "element") or "face"
        if element not in ("face", "point"):
            raise PartwiseError(f'"element" must be "face" or "point", not {json_excerpt(element)}')
        up = json_string(entry, "up")
        scale = entry.get("metres_per_unit")
        if scale is not None and not (type(scale) in (int, float) and 1e-30 < scale < 1e30):
            raise PartwiseError(f'"metres_per_unit" must be a number above 0, not {json_excerpt(scale)}')
        if not isinstance(columns := entry.get("columns") or [], list):
            raise PartwiseError(f'"columns" must be a list, not {json_excerpt(columns)}')
        return Source(
            json_string(entry, "name") or "",
            "face" if element == "face" else "point",
            json_string(entry, "sha256"),
            tuple(map(str, columns)) or None,
            up and parse_axis(up, '"up"'),
            scale,
        )


def _parse_recognition(entry: object) -> Recognition | None:
    if entry is None:
        return None
    if not isinstance(entry, dict):
        raise PartwiseError(f'"object" must be an object, not {json_excerpt(entry)}')
    axes = json_numbers(
        entry, "recognised object", {key: (3,) for key in ("up", "front") if entry.get(key) is not None}
    )
    if not all(0.9 < np.linalg.norm(np.clip(axis, -2, 2)) < 1.1 for axis in axes.values()):
        raise PartwiseError('the object\'s "up" and "front" must be of unit length')
    confidence = _parse_confidence(entry.get("confidence"))
    return Recognition(json_string(entry, "category"), confidence, nearest=json_string(entry, "nearest"), **axes)


def _parse_confidence(value: Any) -> float | None:
    if value is None:
        return None
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise PartwiseError(f'"confidence" must be a number from 0 to 1, not {json_excerpt(value)}')
    return float(value)


def _parse_primitive(entry: object) -> Primitive | None:
    if entry is None:
        return None
    if not isinstance(entry, dict):
        raise PartwiseError(f'"primitive" must be an object, not {json_excerpt(entry)}')
    given = {key: size for key, size in _PRIMITIVE_FIELD_SHAPES.items() if entry.get(key) is not None}
    return Primitive(_parse_type(entry), side=json_string(entry, "side"), **json_numbers(entry, "primitive", given))


def _parse_joint(entry: object) -> Joint | None:
    if entry is None:
        return None
    if not isinstance(entry, dict) or type(entry.get("parent")) is not int:
        raise PartwiseError('"joint" must be an object whose "parent" is the id of a part')
    sizes: dict[str, tuple[int, ...]] = {"origin": (3,), "axis": (3,)}
    if entry.get("limits") is not None:
        sizes["limits"] = (2,)
    if (values := entry.get("values")) is not None:
        if not isinstance(values, list):
            raise PartwiseError(
                f'a joint\'s "values" must be a list with a number for each pose, not {json_excerpt(values)}'
            )
        sizes["values"] = (len(values),)
    return Joint(_parse_type(entry), entry["parent"], **json_numbers(entry, "joint", sizes))


def _is_similarity(matrix: Floats) -> bool:
    """Of (4, 4), loosely enough for numbers that were typed to three places."""
    with np.errstate(all="ignore"):
        turn = matrix[:3, :3] / np.cbrt(determinant := np.linalg.det(matrix[:3, :3]))
        is_turn = determinant > 0 and np.allclose(turn @ turn.T, np.eye(3), atol=0.01)
    return bool(is_turn and np.allclose(matrix[3], [0, 0, 0, 1]))


def _parse_type(entry: dict[str, Any]) -> str:
    return (json_string(entry, "type") or "").lower()
