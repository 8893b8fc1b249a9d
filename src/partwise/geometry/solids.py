"""Each part of a mesh as closed solids, for `--cap`, and the lines that say what that took."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from partwise.errors import PartwiseError
from partwise.geometry.joining import capped_parts
from partwise.geometry.pieces import components
from partwise.geometry.repair import Flaw, repaired
from partwise.geometry.surface import ADDED, Surface, as_shape
from partwise.geometry.triangles import triangulate
from partwise.parts import Parts
from partwise.shape import Floats, Ints, Shape, looked_up

_CAUSES = {
    Flaw.NONE: "no area",
    Flaw.SHEET: "an open sheet",
    Flaw.OPENING: "a shell with a large opening",
    Flaw.TANGLE: "faces that cross or branch",
}
_MOST_NAMED = 12
"""Of the parts that joined one part. Those that are left out are all named."""


def closed_solids(shape: Shape, parts: Parts, told: Callable[[str], None]) -> tuple[Shape, Parts]:
    """A mesh in which each part that has faces is watertight and of positive volume, and the parts of its faces.

    Raises:
        PartwiseError: if no part can be made so.
    """
    given = triangulate(shape)
    part, source = parts.part_of.astype(np.int64)[given.face], np.arange(len(given.face))
    mesh = Surface(shape.vertices, shape.corners[given.corners].astype(np.int64), source, part, np.zeros_like(part))
    size = _size(shape.vertices[np.flatnonzero(np.bincount(shape.corners))])
    solids, flaw, copy = repaired(mesh, size)
    fillings = solids.at(solids.source == ADDED)
    if solids.source.size:
        solids = capped_parts(solids, size)

    new_part = np.full(len(source) + 1, -1)
    new_part[solids.source] = solids.part
    new_part = looked_up(new_part[:-1], copy)
    flaw[(copy >= 0) & (new_part < 0) & (flaw == Flaw.NONE)] = Flaw.TANGLE
    areas = mesh.areas
    left_out = "; ".join(_left_out(parts, part, new_part, flaw, areas))
    if not solids.source.size:
        raise PartwiseError(f"no part of {shape.name} can be closed into a solid: {left_out}")
    holes = _holes(parts, fillings.at(np.isin(fillings.body, solids.body)))
    if changes := "; ".join([*_joins(parts, part, new_part, areas), *holes]):
        told(f"solids: {changes}")
    if left_out:
        told(f"solids: left out {left_out}")
    closed, part_of = as_shape(solids, shape, given)
    return closed, replace(parts, part_of=part_of, tree=None)


def _size(points: Floats) -> float:
    """The longest side of the box round (N, 3) points, without outliers."""
    low, high = np.quantile(points, [0.02, 0.98], axis=0, method="nearest")
    return float((high - low).max() or np.ptp(points, axis=0).max() or 1)


def _portions(parts: Parts, part: Ints, fate: Ints, areas: Floats) -> dict[int, list[str]]:
    """For each (T,) `fate` but -1, the parts that meet it, as `leg`, or as `12% of leg` if only some of it does."""
    totals, chosen = np.bincount(part, areas), fate >= 0
    keys, member = np.unique(fate[chosen] * len(totals) + part[chosen], return_inverse=True)
    portions = defaultdict(list)
    for key, area in zip(keys.tolist(), np.bincount(member, areas[chosen]), strict=True):
        outcome, index = divmod(key, len(totals))
        percent = 100 * area / totals[index] if totals[index] else 100
        amount = "" if percent > 100 - 1e-6 else "under 1% of " if percent < 1 else f"{min(percent, 99):.0f}% of "
        portions[outcome].append(amount + parts.name_of(index))
    return portions


def _joins(parts: Parts, part: Ints, new_part: Ints, areas: Floats) -> Iterator[str]:
    for target, names in _portions(parts, part, np.where(new_part == part, -1, new_part), areas).items():
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        yield f"joined {', '.join(names[:_MOST_NAMED])}{more} to {parts.name_of(target)}"


def _left_out(parts: Parts, part: Ints, new_part: Ints, flaw: Ints, areas: Floats) -> Iterator[str]:
    """Triangles with no area count only in a part that has no others."""
    is_empty = np.bincount(part, (new_part >= 0) | (flaw != Flaw.NONE))[part] == 0
    for cause, names in _portions(parts, part, np.where((flaw != Flaw.NONE) | is_empty, flaw, -1), areas).items():
        yield f"{', '.join(names)} ({_CAUSES[Flaw(cause)]})"


def _holes(parts: Parts, fillings: Surface) -> Iterator[str]:
    if fillings.source.size:
        count = len(np.unique(components(len(fillings.points), fillings.tails, fillings.heads)[fillings.tails]))
        names = ", ".join(map(parts.name_of, np.unique(fillings.part).tolist()))
        yield f"closed {count:,} {'hole' if count == 1 else 'holes'} in {names}"
