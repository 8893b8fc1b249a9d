"""The parts file: every task's answer, and a labelled example when it lies beside its mesh or cloud."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import asdict, astuple, replace
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError, blaming
from partwise.files.gltf_document import Json
from partwise.files.json_fields import quoted, read_json
from partwise.files.parts_entries import (
    later_poses_from,
    part_of_from,
    parts_from,
    recognition_from,
    source_from,
    tree_from,
)
from partwise.parts import MadeBy, Part, Parts, Pose, Recognition, Run, Source
from partwise.shape import Ints

PARTS_SUFFIX = ".parts.json"
_VERSION = 1
_FORMAT = f"partwise-parts/{_VERSION}"
_LAID_OUT = "parts", "part_of", "tree", "later_poses"
_SHORT = 16
"""The length of a digest of version 0.1."""


def parts_path_beside(mesh: Path) -> Path:
    return mesh.with_name(mesh.stem + PARTS_SUFFIX)


def encode_parts(parts: Parts) -> bytes:
    """UTF-8 JSON that a person can correct: one part a line, and then the long lists, each on one."""
    document = _document(parts)
    if parts.made_by:
        document["made_by"]["digest"] = "edited" if parts.made_by.edited else _digest(document, parts)
    entries = {key: _dump(value) for key, value in document.items() if key not in _LAID_OUT}
    entries["parts"] = "[\n    " + ",\n    ".join(map(_dump, document["parts"])) + "\n  ]"
    entries["part_of"] = _compact_indices(parts.part_of)
    if parts.tree:
        lists = {key: json.dumps(each, separators=(",", ":")) for key, each in document["tree"].items()}
        lists["leaf_of"] = _compact_indices(parts.tree.leaf_of)
        entries["tree"] = "{\n" + ",\n".join(f'    "{key}": {each}' for key, each in lists.items()) + "\n  }"
    if parts.later_poses:
        entries["later_poses"] = "[\n    " + ",\n    ".join(map(_pose_line, parts.later_poses)) + "\n  ]"
    text = "{\n" + ",\n".join(f'  "{key}": {value}' for key, value in entries.items()) + "\n}\n"
    return text.encode(errors="backslashreplace")  # The stray bytes of a file's name become JSON escapes.


def read_parts(path: str | Path) -> Parts:
    """Keys that this version does not know are ignored. With no `source`, the source's name is empty."""
    with blaming(path):
        document = read_json(Path(path))
        if not isinstance(document, dict):
            raise PartwiseError("is not a parts file")
        _check_format(document.get("format", _FORMAT))
        parts = Parts(
            parts=parts_from(document.get("parts")),
            part_of=part_of_from(document.get("part_of")),
            source=source_from(document.get("source")),
            tree=tree_from(document.get("tree")),
            later_poses=later_poses_from(document.get("later_poses")),
            recognition=recognition_from(document.get("object")),
        )
    if "made_by" not in document:
        return parts
    parts = replace(parts, made_by=(made_by := _made_by(document["made_by"])))
    return replace(parts, made_by=replace(made_by, edited=_is_edited(document, parts)))


def answer_digest(parts: Parts) -> str:
    """Of all that a task found, whatever it was run on and however."""
    document = _document(replace(parts, source=Source(""), made_by=None))
    for entry in document["parts"]:  # As they are read back.
        entry |= {key: (entry.get(key) or "").strip() for key in ("name", "label")}
    return _digest(document, parts)


def is_corrected(parts: Parts) -> bool:
    """Whether a prediction has been changed in its file, or by a script that read a run's result and saved it."""
    return bool(parts.made_by and (parts.made_by.edited or not is_as_run(parts)))


def is_as_run(parts: Parts) -> bool:
    """Whether the answer is still the one that was first saved, as far as there is a record of that."""
    answer = parts.made_by.run.answer if parts.made_by and parts.made_by.run else ""
    return not answer or answer == (_short_digest if len(answer) == _SHORT else answer_digest)(parts)


def _document(parts: Parts) -> Json:
    """The file's entries, with no digest, and with None for each list of one number a face or point."""
    document: Json = {"format": _FORMAT, "source": _known_fields(parts.source)}
    if parts.made_by:
        document["made_by"] = _known_fields(parts.made_by)
        del document["made_by"]["edited"]
    if found := parts.recognition:
        document["object"] = {"category": found.category, **_known_fields(found)}
    # An unknown label is written as null, which shows where to type one.
    document["parts"] = [{"id": i, **_known_fields(part), "label": part.label} for i, part in enumerate(parts.parts)]
    document["part_of"] = None
    if tree := parts.tree:
        chances = tree.chances.astype(float).round(4).tolist()
        document["tree"] = {"leaf_of": None, "merges": tree.merges.tolist(), "chances": chances}
    if parts.later_poses:
        document["later_poses"] = [
            {"source": _known_fields(pose.source), "placement": pose.placement.tolist(), "part_of": None}
            for pose in parts.later_poses
        ]
    return document


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=lambda scalar: scalar.item())  # Of NumPy.


def _compact_indices(indices: Ints) -> str:
    """JSON of (N,) numbers from -1 up. Spelling each value once is several times quicker than `json.dumps`."""
    words = np.array([f"{index}," for index in [*range(int(indices.max()) + 1), -1]], "S")
    return f"[{words[indices].tobytes().translate(None, bytes(1))[:-1].decode()}]"


def _pose_line(pose: Pose) -> str:
    source, placement = _dump(_known_fields(pose.source)), _dump(pose.placement.tolist())
    return f'{{"source": {source}, "placement": {placement}, "part_of": {_compact_indices(pose.part_of)}}}'


def _known_fields(record: Part | Source | MadeBy | Recognition) -> dict[str, object]:
    return asdict(record, dict_factory=lambda pairs: {key: value for key, value in pairs if value is not None})


def _check_format(name: object) -> None:
    if name == _FORMAT:
        return
    if (version := re.fullmatch(r"partwise-parts/(\d{1,9})", str(name))) and int(version[1]) > _VERSION:
        raise PartwiseError(f"is in the newer format {name}, and this partwise reads {_FORMAT}; upgrade partwise")
    raise PartwiseError(f"is not a parts file: its format is {quoted(name)}, not {_FORMAT}")


def _made_by(entry: object) -> MadeBy:
    """Never refuses, so that a prediction cannot pass for a person's work."""
    run = _run(entry.get("run")) if isinstance(entry, dict) else None
    fields = _texts(entry)
    return MadeBy(fields.get("command", "unknown"), fields.get("model"), fields.get("version"), run=run)


def _run(entry: object) -> Run | None:
    match entry:
        case {"request": str(request), "answer": str(answer), "formats": list(formats), "files": list(files), **rest}:
            locations, options = map(_words, (rest.get("locations"), rest.get("options")))
            return Run(request, answer, _words(formats), _words(files), _texts(rest).get("content"), locations, options)
    return None


def _words(entry: object) -> tuple[str, ...]:
    return tuple(map(str, entry)) if isinstance(entry, list) else ()


def _texts(entry: object) -> dict[str, str]:
    return {key: value for key, value in entry.items() if isinstance(value, str)} if isinstance(entry, dict) else {}


def _is_edited(document: Json, parts: Parts) -> bool:
    """Whether a prediction's file says anything other than what partwise wrote. Its layout does not count."""
    if (digest := _texts(document["made_by"]).get("digest")) is None:
        return True
    outline: Json = document | {"part_of": None, "made_by": dict(document["made_by"])}
    del outline["made_by"]["digest"]
    if parts.tree:
        outline["tree"] = document["tree"] | {"leaf_of": None}
    if parts.later_poses:
        outline["later_poses"] = [pose | {"part_of": None} for pose in document["later_poses"]]
    try:
        if len(digest) != _SHORT:
            return digest != _digest(outline, parts)
        has_new_key = not set(_keys(outline)) <= set(_keys(_document(parts)))
    except (ValueError, RecursionError):  # We write no NaN, and nothing deep.
        return True
    # `label` names its model for the category, and gives an unknown object the nearest one.
    found, model = parts.recognition, _texts(document["made_by"]).get("model")
    has_new_category = found is not None and (found.category != model if found.category else not found.nearest)
    return has_new_key or has_new_category or digest != _short_digest(parts)


def _keys(value: object) -> Iterator[tuple[str, ...]]:
    """The path of each key, through objects and lists."""
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from ((key, *path) for path in ((), *_keys(entry)))
    elif isinstance(value, list):
        for entry in value:
            yield from _keys(entry)


def _digest(outline: Json, parts: Parts) -> str:
    """Of a `_document` and the lists that it leaves out. Editors may sort keys, and write 1.0 as 1 and -0.0 as 0."""
    plain = json.loads(_dump(outline), parse_int=_number, parse_float=_number)
    digest = hashlib.sha256(json.dumps(plain, sort_keys=True).encode())
    for indices in (*_assignments(parts), *([parts.tree.leaf_of] if parts.tree else [])):
        digest.update(np.ascontiguousarray(indices, "<i8").data)
    return digest.hexdigest()[:32]


def _number(text: str) -> float:
    return float(text) + 0.0


def _assignments(parts: Parts) -> list[Ints]:
    return [parts.part_of, *(pose.part_of for pose in parts.later_poses)]


def _short_digest(parts: Parts) -> str:
    """The digest in files of version 0.1: of the names, labels, primitives, joints, placements and `part_of` only."""
    words = json.dumps([[(text or "").strip() for text in (part.name, part.label)] for part in parts.parts])
    words += "".join(json.dumps(astuple(part.primitive)) for part in parts.parts if part.primitive)
    motions = [(index, astuple(joint)) for index, joint in enumerate(parts.joints) if joint]
    for motion in *motions, *(pose.placement.tolist() for pose in parts.later_poses):
        words += json.dumps(json.loads(_dump(motion), parse_int=float))
    part_of = np.concatenate(_assignments(parts))
    return hashlib.sha256(words.encode() + part_of.astype("<i8").tobytes()).hexdigest()[:_SHORT]
