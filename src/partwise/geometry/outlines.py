"""The cut edges of one part as closed outlines, each with the holes in it joined on."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Set
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Floats

Side: TypeAlias = tuple[int, int]
"""From one vertex to the next."""
Loop: TypeAlias = list[int]

_NEAREST = 8


def sides_of(loop: Loop) -> list[Side]:
    return list(pairwise([*loop, loop[0]]))


def loops_of(sides: Collection[Side]) -> list[Loop]:
    """Loops that pass no vertex twice. A path that does not close is left out."""
    onward: dict[int, list[int]] = defaultdict(list)
    for tail, head in sides:
        onward[tail].append(head)
    return [loop for loop in _walk(onward) if len(loop) > 2]


def with_holes(
    loops: list[Loop], points: Floats, leans: Mapping[Side, Floats], joined: Mapping[int, Set[int]]
) -> list[Loop]:
    """One outline for each loop that is no hole in another. `leans` point from across each side into the part."""
    if len(loops) < 2:
        return loops
    centres = np.array([points[loop].mean(axis=0) for loop in loops])
    offsets = [points[loop] - centre for loop, centre in zip(loops, centres, strict=True)]
    vectors = np.array([np.cross(own, np.roll(own, -1, axis=0)).sum(axis=0) / 2 for own in offsets])
    areas, normals, reach = norm(vectors), unit(vectors), np.array([norm(own).max() for own in offsets])
    lean = np.array([sum((leans[side] for side in sides_of(loop) if side in leans), np.zeros(3)) for loop in loops])

    outlines: dict[int, Loop] = {}
    is_outer = np.zeros(len(loops), bool)
    for own in np.argsort(-areas, kind="stable").tolist():
        away = centres[own] - centres
        # The two ends of a slice of a cone look like a ring from above, but the part leaves them in opposite ways.
        may_hold = is_outer & (normals @ normals[own] < -0.5) & ((normals @ lean[own]) * dot(normals, lean) > 0)
        may_hold &= (norm(away) < reach) & (dot(away, normals) ** 2 < areas / np.pi)
        probes = points[loops[own][:: 1 + len(loops[own]) // _NEAREST]]
        holders = sorted(np.flatnonzero(may_hold).tolist(), key=areas.__getitem__)
        outer = next((i for i in holders if _surrounds(points[loops[i]], normals[i], probes)), None)
        if outer is None:
            outlines[own], is_outer[own] = loops[own], True
        else:
            outlines[outer] = _bridged(outlines[outer], loops[own], points, joined)
    return list(outlines.values())


def _walk(onward: dict[int, list[int]]) -> Iterator[Loop]:
    """Use up the edges, and give a loop whenever the path comes back to itself."""
    for start in list(onward):
        path, place = [start], {start: 0}
        while path:
            if not onward[path[-1]]:
                del place[path.pop()]
            elif (head := onward[path[-1]].pop()) in place:
                yield path[place[head] :]
                while path[-1] != head:
                    del place[path.pop()]
            else:
                place[head] = len(path)
                path.append(head)


def _surrounds(loop: Floats, normal: Floats, probes: Floats) -> bool:
    """Whether the (n, 3) loop, seen along its normal, winds round most of the (m, 3) probes."""
    rays = loop - probes[:, None]
    rays -= (rays @ normal)[..., None] * normal
    following = np.roll(rays, -1, axis=1)
    turns = np.arctan2(np.cross(rays, following) @ normal, dot(rays, following)).sum(axis=1)
    return bool((turns > np.pi).mean() > 0.5)


def _bridged(outer: Loop, hole: Loop, points: Floats, joined: Mapping[int, Set[int]]) -> Loop:
    """One outline that goes over to the hole where they are nearest, round it, and back."""
    distances, nearest = KDTree(points[outer]).query(points[hole])
    # A second bridge from one vertex might leave from the wrong one of its two corners.
    passes = Counter(outer)
    is_barred = [outer[i] in joined[own] or passes[outer[i]] > 1 for own, i in zip(hole, nearest, strict=True)]
    here = int(np.lexsort([distances, is_barred])[0])
    there, round_hole = int(nearest[here]), hole[here:] + hole[:here]
    if outer[there] == hole[here]:
        return outer[:there] + round_hole + outer[there:]
    return [*outer[: there + 1], *round_hole, hole[here], *outer[there:]]
