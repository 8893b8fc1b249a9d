"""Joints as glTF nodes that nest, and as keys that play them through the poses and back."""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from partwise.geometry.vectors import unit
from partwise.joints import PRISMATIC, Joint, parents_first
from partwise.parts import Parts
from partwise.shape import Floats

Json: TypeAlias = dict[str, Any]

_FLOAT = 5126
_SECONDS = 1.5
"""From one pose to the next."""
_LEAST_KEYS, _MOST_KEYS = 12, 1024


def nest_links(part_nodes: list[Json], drawn: Sequence[int], parts: Parts) -> tuple[list[Json], list[int]]:
    """All nodes and the roots among them. Each joint gets an empty node at its origin, and these come last, in order.

    `drawn` is the part of each of `part_nodes`.
    """
    joints, nodes = parts.joints, list(part_nodes)
    origins = np.array([joint.origin if joint else (0, 0, 0) for joint in joints], np.float64)
    roots: list[int] = []
    children = [[] if joint else roots for joint in joints]
    for node, index in enumerate(drawn):
        nodes[node] = nodes[node] | {"translation": (nodes[node]["translation"] - origins[index]).tolist()}
        children[index].append(node)
    for index, joint in _moving(parts):
        children[joint.parent].append(len(nodes))
        offset = (origins[index] - origins[joint.parent]).tolist()
        nodes.append({"name": f"{parts.name_of(index)}_joint", "translation": offset, "children": children[index]})
    return [{key: value for key, value in node.items() if value != []} for node in nodes], roots


def add_animation(document: Json, binary: bytes, parts: Parts, first_node: int) -> bytes:
    """Animate the joints' nodes, which start at `first_node`. Returns the buffer with the keys on its end."""
    joints = [joint for _, joint in _moving(parts)]
    times, values = _keys(joints)
    arrays: list[bytes] = []

    def accessor(rows: Floats, kind: str, **limits: list[float]) -> int:
        where = {"bufferView": len(document["bufferViews"]), "byteOffset": sum(map(len, arrays)), "count": len(rows)}
        document["accessors"].append(where | {"componentType": _FLOAT, "type": kind} | limits)
        arrays.append(rows.astype("<f4").tobytes())
        return len(document["accessors"]) - 1

    clock = accessor(times, "SCALAR", min=[0.0], max=[float(times[-1])])
    samplers: list[Json] = []
    channels: list[Json] = []
    for node, (joint, own) in enumerate(zip(joints, values.T[..., None], strict=True), first_node):
        axis = unit(np.array(joint.axis, np.float64))
        if joint.type == PRISMATIC:
            path, output = "translation", accessor(document["nodes"][node]["translation"] + own * axis, "VEC3")
        else:
            path, output = "rotation", accessor(np.hstack([np.sin(own / 2) * axis, np.cos(own / 2)]), "VEC4")
        channels.append({"sampler": len(samplers), "target": {"node": node, "path": path}})
        samplers.append({"input": clock, "output": output, "interpolation": "LINEAR"})
    document["animations"] = [{"name": "poses", "samplers": samplers, "channels": channels}]
    document["bufferViews"].append({"buffer": 0, "byteOffset": len(binary), "byteLength": sum(map(len, arrays))})
    return b"".join([binary, *arrays])


def _moving(parts: Parts) -> list[tuple[int, Joint]]:
    return [(index, joint) for index in parents_first(parts.joints) if (joint := parts.parts[index].joint)]


def _keys(joints: list[Joint]) -> tuple[Floats, Floats]:
    """(K,) seconds and (K, J) values. Players turn the short way between keys, so no step nears half a turn."""
    ways = [_stops(joint) for joint in joints]
    stops = np.array([[way[min(stop, len(way) - 1)] for way in ways] for stop in range(max(2, *map(len, ways)))])
    turns = np.abs(np.diff(stops, axis=0))[:, [joint.type != PRISMATIC for joint in joints]].max(initial=0)
    count = int(np.clip(np.ceil(turns), _LEAST_KEYS, _MOST_KEYS))
    eased = (1 - np.cos(np.pi * np.arange(count) / count))[:, None] / 2
    legs = itertools.pairwise([*stops, *stops[-2::-1]])
    values = np.concatenate([*(start + eased * (end - start) for start, end in legs), stops[:1]])
    return np.arange(len(values)) * _SECONDS / count, values


def _stops(joint: Joint) -> list[float]:
    """A joint that a person wrote has no values, and goes to its limits."""
    if joint.values:
        return [0.0, *joint.values[1:]]
    return [0.0, *filter(None, joint.limits or (() if joint.type == PRISMATIC else (2 * np.pi,)))]
