"""A glTF's animations of its nodes' translations, rotations, scales and morph weights."""

import re
from functools import cache

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.gltf_document import MALFORMED, Document, Json
from partwise.files.gltf_scene import AT_REST, Scene, extension_of
from partwise.shape import Animation, Channel, Floats

_VALUES_PER_KEY = {"LINEAR": 1, "STEP": 1, "CUBICSPLINE": 3}
_NODE_POINTER = re.compile(r"/nodes/(\d+)/(translation|rotation|scale|weights)")
_MOST_NUMBERS = 200_000_000
"""Accessors may overlap, so a small file can ask for any number of keys."""


def read_animations(
    document: Document, scene: Scene, target_counts: dict[int, int]
) -> tuple[list[Animation], list[str]]:
    """The animations of the scene's nodes, and notes on the rest. `target_counts` is by the place of a morphed node.

    A damaged animation is no error, since the rest pose does not depend on it.
    """
    numbers = 0

    @cache
    def keys_in(accessor: int) -> Floats:
        return document.accessor(accessor).astype(np.float32)

    def read_channel(sampler: Json, place: int, path: str) -> Channel:
        nonlocal numbers
        width = target_counts[place] if path == "weights" else len(AT_REST[path])
        interpolation = sampler.get("interpolation", "LINEAR")
        if (
            numbers := numbers + width * sum(document.count(sampler[key]) for key in ("input", "output"))
        ) > _MOST_NUMBERS:
            raise PartwiseError("too many keys")
        times = keys_in(sampler["input"]).ravel()
        values = keys_in(sampler["output"]).reshape(len(times) * _VALUES_PER_KEY[interpolation], width)
        if not (len(times) and np.isfinite(times).all() and np.isfinite(values).all()):
            raise PartwiseError("keys that are not numbers")
        return Channel(place, path, interpolation, times, values)

    animations, notes = [], []
    for number, definition in enumerate(document.root.get("animations") or []):
        channels, name = [], ""
        try:
            name = str(definition.get("name") or "")
            for channel in definition["channels"]:
                node, path = _target(channel["target"])
                if path != "weights" and path not in AT_REST:
                    notes.append("left out its animation of materials, lights, cameras or visibility")
                elif (place := scene.place_of.get(node)) is not None and (path != "weights" or place in target_counts):
                    channels.append(read_channel(definition["samplers"][channel["sampler"]], place, path))
        except (PartwiseError, *MALFORMED):
            notes.append(f"left out its animation {name or number!r}, which is damaged or too long")
        else:
            animations += [Animation(name, tuple(channels))] if channels else []
    return animations, list(dict.fromkeys(notes))


def _target(target: Json) -> tuple[int, str]:
    """A node's index in the file, and its property. KHR_animation_pointer is another way to name them."""
    if match := _NODE_POINTER.fullmatch(extension_of(target, "KHR_animation_pointer").get("pointer", "")):
        return int(match[1]), match[2]
    return target.get("node", -1), target["path"]
