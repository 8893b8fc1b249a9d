"""Propose surfaces for a cloud, let them compete for its points, and propose again for what is left."""

from partwise.fitting.freeform import find_forced
from partwise.fitting.growing import propose
from partwise.fitting.instances import separate
from partwise.fitting.mosaic import Mosaic
from partwise.fitting.pruning import dissolve, merge, split_sheets
from partwise.shape import Bools

_ROUNDS = (40, 0.8), (20, 0.0), (10, 0.0)
"""The fewest points that a proposal needs, and the least cosine between their normals and its own."""


def find_surfaces(mosaic: Mosaic) -> Bools:
    """Go on from any surfaces that the mosaic has. Returns (S,) which of its surfaces are freeform."""
    for _ in range(3):
        expected = mosaic.noise.deviation
        _add_round(mosaic, *_ROUNDS[0])
        if mosaic.noise.deviation < 1.3 * expected + mosaic.noise.faceting / 2:
            break
        mosaic.clear()  # With too fine a tolerance, each face has come out as several layers.
    for least, gate in _ROUNDS[1:]:
        _add_round(mosaic, least, gate)
    for _ in range(3):
        mosaic.refit(measured=True)
        mosaic.relabel(measured=True)
    is_forced = find_forced(mosaic)
    is_forced = is_forced[mosaic.relabel(2, measured=True, is_last=True)]
    return is_forced[separate(mosaic)]


def _add_round(mosaic: Mosaic, least: int, gate: float) -> None:
    if len(free := mosaic.unexplained()) >= least:
        found = propose(mosaic.subcloud(free), mosaic.hints(), mosaic.noise._replace(power=2), least, gate)
        mosaic.add([(surface, free[members]) for surface, members in found])
    mosaic.relabel(2)
    mosaic.refit()
    dissolve(mosaic)
    merge(mosaic)
    mosaic.relabel(2)
    mosaic.retype()
    mosaic.remeasure()
    if split_sheets(mosaic):
        mosaic.remeasure()
    mosaic.relabel()
