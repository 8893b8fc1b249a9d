"""The parts file: every task's result, and a labelled example when it lies beside its mesh or cloud.

Every key is spelt out here, in the file's order, so the fields of `partwise.parts` do not decide the format.
"""

import hashlib
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from partwise.axes import parse_axis
from partwise.errors import PartwiseError, prefix_errors
from partwise.io.parsing import Json, read_json
from partwise.parts import Joint, MadeBy, MergeTree, Part, Parts, Pose, Primitive, Recognition, RunRecord, Source
from partwise.shape import Floats, Ints

PARTS_SUFFIX = ".parts.json"
_VERSION = 1
_FORMAT = f"partwise-parts/{_VERSION}"
_DIGEST_LENGTH, _LEGACY_DIGEST_LENGTH = 32, 16  # The latter is version 0.1's.
_PROBABILITY_DECIMALS = 4
_UNIT_LENGTH_TOLERANCE, _ROTATION_TOLERANCE = 0.1, 0.01  # Loose enough for numbers that were typed.
_MIN_METRES_PER_UNIT, _MAX_METRES_PER_UNIT = 1e-30, 1e30
_SHAPE_NAMES = {(): "a finite number", (2,): "two numbers", (3,): "three numbers", (2, 2): "two ranges"}
_SHAPE_NAMES |= {(4, 4): "4 rows of 4"}


def parts_path_for(mesh: Path) -> Path:
    return mesh.with_name(mesh.stem + PARTS_SUFFIX)


def encode_parts(parts: Parts) -> bytes:
    """UTF-8 JSON that a person can correct: one part a line, and then the long lists, each on one."""
    document = _to_document(parts)
    if parts.made_by:
        document["made_by"]["digest"] = "edited" if parts.made_by.edited else _digest(document, parts)
    entries = {key: _dump(value) for key, value in document.items() if key not in ("parts", "tree")}
    entries["parts"] = "[\n    " + ",\n    ".join(map(_dump, document["parts"])) + "\n  ]"
    entries["part_of"] = _dump_indices(parts.part_of)
    if parts.tree:
        compact = partial(json.dumps, separators=(",", ":"), ensure_ascii=False)
        lists = {key: compact(value) for key, value in document["tree"].items()}
        lists["leaf_of"] = _dump_indices(parts.tree.leaf_of)
        entries["tree"] = "{\n" + ",\n".join(f'    "{key}": {value}' for key, value in lists.items()) + "\n  }"
    if parts.later_poses:
        poses = zip(map(_dump, document["later_poses"]), parts.later_poses, strict=True)
        lines = (text.removesuffix("null}") + _dump_indices(pose.part_of) + "}" for text, pose in poses)
        entries["later_poses"] = "[\n    " + ",\n    ".join(lines) + "\n  ]"
    text = "{\n" + ",\n".join(f'  "{key}": {entries[key]}' for key in document) + "\n}\n"
    return text.encode(errors="backslashreplace")  # The invalid bytes of a file's name become JSON escapes.


def read_parts(path: str | Path) -> Parts:
    """Read a parts file. Keys that this version does not know are ignored. With no `source`, its name is empty."""
    with prefix_errors(path):
        if not isinstance(document := read_json(Path(path)), dict):
            raise PartwiseError("is not a parts file")
        name = document.get("format", _FORMAT)
        if (version := re.fullmatch(r"partwise-parts/(\d{1,9})", str(name))) and int(version[1]) > _VERSION:
            raise PartwiseError(f"is in the newer format {name}, and this partwise reads {_FORMAT}; upgrade partwise")
        if name != _FORMAT:
            raise PartwiseError(f"is not a parts file: its format is {_excerpt(name)}, not {_FORMAT}")
        parts = Parts(
            parts=_parse_parts(document.get("parts")),
            part_of=_parse_part_of(document),
            source=_parse_source(document),
            tree=_parse_merge_tree(document.get("tree")),
            later_poses=_parse_later_poses(document.get("later_poses")),
            recognition=_parse_recognition(document),
        )
    if "made_by" not in document:
        return parts
    parts = replace(parts, made_by=(made_by := _parse_made_by(document["made_by"])))
    return replace(parts, made_by=replace(made_by, edited=_is_edited(document, parts)))


def answer_digest(parts: Parts) -> str:
    """A digest of all that a task found, whatever it was run on and however."""
    document = _to_document(replace(parts, source=Source(""), made_by=None))
    for entry in document["parts"]:  # As they are read back.
        entry |= {key: (entry.get(key) or "").strip() for key in ("name", "label")}
    return _digest(document, parts)


def is_corrected(parts: Parts) -> bool:
    """Whether a prediction has been changed in its file, or by a script that read a run's result and saved it."""
    return bool(parts.made_by and (parts.made_by.edited or not matches_recorded_run(parts)))


def matches_recorded_run(parts: Parts) -> bool:
    """Whether the result is still the one that was first saved, as far as there is a record of that."""
    answer = parts.made_by.run.answer if parts.made_by and parts.made_by.run else ""
    return not answer or answer == (_legacy_digest if len(answer) == _LEGACY_DIGEST_LENGTH else answer_digest)(parts)


def _to_document(parts: Parts) -> Json:
    """The file's entries, with no digest, and with None for each list that has a number for every face or point."""
    document: Json = {"format": _FORMAT, "source": _source_entry(parts.source)}
    if made_by := parts.made_by:
        run = made_by.run and _run_entry(made_by.run)
        document["made_by"] = _entry(command=made_by.command, model=made_by.model, version=made_by.version, run=run)
    if recognised := parts.recognition:
        details = _entry(confidence=recognised.confidence, up=recognised.up, front=recognised.front)
        document["object"] = {"category": recognised.category} | details | _entry(nearest=recognised.nearest)
    document["parts"] = [_part_entry(index, part) for index, part in enumerate(parts.parts)]
    document["part_of"] = None
    if tree := parts.tree:
        probabilities = tree.chances.astype(float).round(_PROBABILITY_DECIMALS).tolist()
        document["tree"] = {"leaf_of": None, "merges": tree.merges.tolist(), "chances": probabilities}
        document["tree"] |= _entry(names={name: leaves.tolist() for name, leaves in tree.names.items()} or None)
    if parts.later_poses:
        document["later_poses"] = [
            {"source": _source_entry(pose.source), "placement": pose.placement.tolist(), "part_of": None}
            for pose in parts.later_poses
        ]
    return document


def _entry(**values: object) -> Json:
    """A JSON object with these keys, except those whose value is None."""
    return {key: value for key, value in values.items() if value is not None}


def _source_entry(source: Source) -> Json:
    file = _entry(name=source.name, element=source.element, sha256=source.sha256)
    return file | _entry(columns=source.columns, up=source.up, metres_per_unit=source.metres_per_unit)


def _run_entry(run: RunRecord) -> Json:
    outputs = _entry(request=run.request, answer=run.answer, formats=run.formats, files=run.files)
    return outputs | _entry(content=run.content, locations=run.locations, options=run.options)


def _part_entry(index: int, part: Part) -> Json:
    entry = _entry(id=index, name=part.name, label=part.label, confidence=part.confidence)
    if part.primitive:
        entry["primitive"] = _entry(**_primitive_values(part.primitive))
    if part.joint:
        entry["joint"] = _entry(**_joint_values(part.joint))
    return entry | {"label": part.label}  # An unknown label is written as null, which shows where to type one.


def _primitive_values(primitive: Primitive) -> Json:
    return (
        {"type": primitive.type, "point": primitive.point, "axis": primitive.axis, "radius": primitive.radius}
        | {"minor_radius": primitive.minor_radius, "half_angle": primitive.half_angle, "rms": primitive.rms}
        | {"side": primitive.side, "across": primitive.across, "extent": primitive.extent}
    )


def _joint_values(joint: Joint) -> Json:
    frame = {"type": joint.type, "parent": joint.parent, "origin": joint.origin, "axis": joint.axis}
    return frame | {"limits": joint.limits, "values": joint.values}


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=lambda numpy_scalar: numpy_scalar.item())


def _dump_indices(indices: Ints) -> str:
    """JSON of (N,) integers from -1 up. Formatting each value once is several times quicker than `json.dumps`."""
    words = np.array([f"{index}," for index in [*range(int(indices.max()) + 1), -1]], "S")
    return f"[{words[indices].tobytes().translate(None, bytes(1))[:-1].decode()}]"


def _digest(document: Json, parts: Parts) -> str:
    """Of a `_to_document` and the lists that it leaves out. Editors may sort keys, and write 1.0 as 1 and -0.0 as 0."""
    canonical = json.loads(_dump(document), parse_int=_canonical_number, parse_float=_canonical_number)
    digest = hashlib.sha256(json.dumps(canonical, sort_keys=True).encode())
    leaves = [parts.tree.leaf_of] if parts.tree else []
    for indices in parts.part_of, *(pose.part_of for pose in parts.later_poses), *leaves:
        digest.update(np.ascontiguousarray(indices, "<i8").data)
    return digest.hexdigest()[:_DIGEST_LENGTH]


def _canonical_number(text: str) -> float:
    return float(text) + 0.0


def _legacy_digest(parts: Parts) -> str:
    """The digest in files of version 0.1: of the names, labels, primitives, joints, placements and `part_of` only."""
    text = json.dumps([[(words or "").strip() for words in (part.name, part.label)] for part in parts.parts])
    text += "".join(json.dumps([*_primitive_values(part.primitive).values()]) for part in parts.parts if part.primitive)
    joints = [(index, [*_joint_values(joint).values()]) for index, joint in enumerate(parts.joints) if joint]
    for motion in *joints, *(pose.placement.tolist() for pose in parts.later_poses):
        text += json.dumps(json.loads(_dump(motion), parse_int=float))
    part_of = np.concatenate([parts.part_of, *(pose.part_of for pose in parts.later_poses)])
    return hashlib.sha256(text.encode() + part_of.astype("<i8").tobytes()).hexdigest()[:_LEGACY_DIGEST_LENGTH]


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
    except (ValueError, RecursionError):  # partwise writes no NaN, and nothing deep.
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


def _parse_made_by(entry: object) -> MadeBy:
    """Never refuses, so that a prediction cannot pass for a person's work."""

    def strings(value: object) -> tuple[str, ...]:
        return tuple(map(str, value)) if isinstance(value, list) else ()

    run, texts = None, _string_values(entry)
    match entry:
        case {"run": {"request": str(request), "answer": str(answer), "formats": list(), "files": list()} as record}:
            formats, files = strings(record["formats"]), strings(record["files"])
            locations, options = strings(record.get("locations")), strings(record.get("options"))
            run = RunRecord(request, answer, formats, files, _string_values(record).get("content"), locations, options)
    return MadeBy(texts.get("command", "unknown"), texts.get("model"), texts.get("version"), run=run)


def _parse_parts(entries: object) -> tuple[Part, ...]:
    if not isinstance(entries, list):
        raise PartwiseError('needs "parts", a list')
    by_id: dict[int, Part] = {}
    for position, entry in enumerate(entries):
        with prefix_errors(f"parts[{position}]"):
            if not isinstance(entry, dict) or type(index := entry.get("id")) is not int:
                raise PartwiseError('needs an "id" that is a whole number')
            if index in by_id or not 0 <= index < len(entries):
                raise PartwiseError(f"has the id {index}, but ids must run from 0 to {len(entries) - 1}, once each")
            name, label = _get_string(entry, "name"), _get_string(entry, "label")
            by_id[index] = Part(name, label, _get_confidence(entry), _parse_primitive(entry), _parse_joint(entry))
    return tuple(by_id[index] for index in range(len(entries)))


def _parse_primitive(part: Json) -> Primitive | None:
    if (entry := _get_object(part, "primitive")) is None:
        return None
    numbers = partial(_get_numbers, entry, "primitive")
    return Primitive(
        type=(_get_string(entry, "type") or "").lower(),
        side=_get_string(entry, "side"),
        point=numbers("point", 3),
        axis=numbers("axis", 3),
        across=numbers("across", 3),
        radius=numbers("radius"),
        minor_radius=numbers("minor_radius"),
        half_angle=numbers("half_angle"),
        rms=numbers("rms"),
        extent=numbers("extent", 2, 2),
    )


def _parse_joint(part: Json) -> Joint | None:
    if (entry := part.get("joint")) is None:
        return None
    if not isinstance(entry, dict) or type(entry.get("parent")) is not int:
        raise PartwiseError('"joint" must be an object whose "parent" is the id of a part')
    if not isinstance(values := entry.get("values"), list | None):
        raise PartwiseError(f'a joint\'s "values" must be a list with a number for each pose, not {_excerpt(values)}')
    kind, numbers = (_get_string(entry, "type") or "").lower(), partial(_get_numbers, entry, "joint")
    origin, axis = numbers("origin", 3, required=True), numbers("axis", 3, required=True)
    return Joint(kind, entry["parent"], origin, axis, numbers("limits", 2), numbers("values", len(values or ())))


def _parse_part_of(owner: Json) -> Ints:
    if not isinstance(entries := owner.get("part_of"), list):
        raise PartwiseError('needs "part_of", a list with the id of a part for each face or point')
    return _parse_indices(entries, "part_of", "part")


def _parse_source(owner: Json) -> Source:
    entry = _get_object(owner, "source") or {}
    with prefix_errors("source"):
        if (element := _get_string(entry, "element") or "face") not in ("face", "point"):
            raise PartwiseError(f'"element" must be "face" or "point", not {_excerpt(element)}')
        up, unit = _get_string(entry, "up"), entry.get("metres_per_unit")
        if unit is not None and not (type(unit) in (int, float) and _MIN_METRES_PER_UNIT < unit < _MAX_METRES_PER_UNIT):
            raise PartwiseError(f'"metres_per_unit" must be a number above 0, not {_excerpt(unit)}')
        if not isinstance(columns := entry.get("columns") or [], list):
            raise PartwiseError(f'"columns" must be a list, not {_excerpt(columns)}')
        name, sha256, columns = _get_string(entry, "name"), _get_string(entry, "sha256"), tuple(map(str, columns))
        up = up and parse_axis(up, '"up"')
        return Source(name or "", "face" if element == "face" else "point", sha256, columns or None, up, unit)


def _parse_merge_tree(entry: object) -> MergeTree | None:
    if entry is None:
        return None
    if not isinstance(entry, dict) or any(type(entry.get(key)) is not list for key in ("leaf_of", "merges", "chances")):
        raise PartwiseError('"tree" must be an object with the lists "leaf_of", "merges" and "chances"')
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in entry["merges"]):
        raise PartwiseError("the tree's merges must be pairs of whole numbers")
    if not all(map(_is_probability, entry["chances"])):
        raise PartwiseError("the tree's chances must be numbers from 0 to 1")
    merges = [_parse_indices(pair, f"the tree's merges[{i}]", "node") for i, pair in enumerate(entry["merges"])]
    leaf_of = _parse_indices(entry["leaf_of"], "the tree's leaf_of", "leaf")
    named = _get_object(entry, "names") or {}
    if not all(isinstance(leaves, list) for leaves in named.values()):
        raise PartwiseError("the tree's names must each have a list of leaves")
    names = {name: _parse_indices(leaves, "the tree's names", "leaf") for name, leaves in named.items()}
    return MergeTree(leaf_of, np.array(merges, np.int64).reshape(-1, 2), np.array(entry["chances"], np.float64), names)


def _parse_later_poses(entries: object) -> tuple[Pose, ...]:
    if entries is None:
        return ()
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise PartwiseError('"later_poses" must be a list of objects')
    poses = []
    for position, entry in enumerate(entries):
        with prefix_errors(f"later_poses[{position}]"):
            if not _is_similarity(placement := np.array(_get_numbers(entry, "pose", "placement", 4, 4, required=True))):
                raise PartwiseError('"placement" must be a rotation, a translation and a scale')
            poses.append(Pose(_parse_source(entry), placement, _parse_part_of(entry)))
    return tuple(poses)


def _is_similarity(matrix: Floats) -> bool:
    with np.errstate(all="ignore"):
        rotation = matrix[:3, :3] / np.cbrt(determinant := np.linalg.det(matrix[:3, :3]))
        is_rotation = determinant > 0 and np.allclose(rotation @ rotation.T, np.eye(3), atol=_ROTATION_TOLERANCE)
    return bool(is_rotation and np.allclose(matrix[3], [0, 0, 0, 1]))


def _parse_recognition(document: Json) -> Recognition | None:
    if (entry := _get_object(document, "object")) is None:
        return None
    up, front = (_get_numbers(entry, "recognised object", key, 3) for key in ("up", "front"))
    lengths = (np.linalg.norm(np.clip(axis, -2, 2)) for axis in (up, front) if axis)
    if not all(1 - _UNIT_LENGTH_TOLERANCE < length < 1 + _UNIT_LENGTH_TOLERANCE for length in lengths):
        raise PartwiseError('the object\'s "up" and "front" must be of unit length')
    return Recognition(_get_string(entry, "category"), _get_confidence(entry), up, front, _get_string(entry, "nearest"))


def _get_object(owner: Json, key: str) -> Json | None:
    if not isinstance(value := owner.get(key), dict | None):
        raise PartwiseError(f'"{key}" must be an object, not {_excerpt(value)}')
    return value


def _get_string(entry: Json, key: str) -> str | None:
    """An optional string. A blank one counts as missing."""
    if not isinstance(value := entry.get(key), str | None):
        raise PartwiseError(f'"{key}" must be text in quotes, not {_excerpt(value)}')
    return (value or "").strip() or None


def _get_confidence(entry: Json) -> float | None:
    if (value := entry.get("confidence")) is not None and not _is_probability(value):
        raise PartwiseError(f'"confidence" must be a number from 0 to 1, not {_excerpt(value)}')
    return None if value is None else float(value)


def _get_numbers(entry: Json, owner: str, key: str, *shape: int, required: bool = False) -> Any:
    """A finite float, or nested tuples of them in the given shape. None if it is missing and not required."""

    def parse(value: Any, sizes: tuple[int, ...]) -> Any:
        if not sizes and type(value) in (int, float) and abs(value) <= sys.float_info.max:
            return float(value)
        if not sizes or not isinstance(value, list) or len(value) != sizes[0]:
            expected = _SHAPE_NAMES.get(shape, "numbers")
            raise PartwiseError(f'a {owner}\'s "{key}" must be {expected}, and not hold {_excerpt(value)}')
        return tuple(parse(item, sizes[1:]) for item in value)

    return parse(entry.get(key), shape) if required or entry.get(key) is not None else None


def _parse_indices(entries: list[Any], key: str, indexed: str) -> Ints:
    if set(map(type, entries)) - {int}:  # NumPy would quietly take 1.5, true or "1".
        position = next(position for position, entry in enumerate(entries) if type(entry) is not int)
        raise PartwiseError(f"{key}[{position}] must be a whole number, not {_excerpt(entries[position])}")
    try:
        return np.array(entries, np.int64)
    except OverflowError as error:
        raise PartwiseError(f"{key} names a {indexed} that does not exist") from error


def _string_values(entry: object) -> dict[str, str]:
    return {key: value for key, value in entry.items() if isinstance(value, str)} if isinstance(entry, dict) else {}


def _is_probability(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


def _excerpt(value: object) -> str:
    return json.dumps(value)[:40]
