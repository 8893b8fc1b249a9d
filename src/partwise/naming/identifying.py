"""Which bundled category a shape is of. A desk and a cabinet can look alike, so their parts have a say too."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import expit

from partwise.axes import Hints
from partwise.grammar import Grammar
from partwise.naming.cuttings import cut_into_regions
from partwise.naming.features import describe
from partwise.naming.guide import Guide
from partwise.naming.model_file import decode_guide
from partwise.nets.store import BUNDLED_REFEREE, read_model
from partwise.recognition.recogniser import Sighting, bundled_recogniser
from partwise.shape import Floats, Shape

LEAST_CHANCE = 0.4
"""An object that is less likely than this to be of its likeliest category, or of either rival, is unknown."""
RIVALS = Grammar(("table", "storage"))
_FOR_A_TABLE, _BEYOND_DOUBT = 0.75, 6
"""Log odds: a head start, and the lead of storage past which the parts are not asked."""


def identify(shape: Shape, hints: Hints) -> tuple[Sighting, bool]:
    """The likeliest category, and whether the object is taken to be of it."""
    sightings = bundled_recogniser().recognise(shape, hints)
    best = max(sightings.values(), key=lambda sighting: sighting.chance)
    table, storage = (sightings[kind] for kind in RIVALS.terminals)
    either = table.chance + storage.chance
    if best.kind not in RIVALS.terminals or either < LEAST_CHANCE:
        return best, best.chance >= LEAST_CHANCE
    # Either opinion is enough for a table: its labels suit a low cabinet, and a cabinet's do not suit a desk.
    odds = np.log((table.chance + 1e-9) / (storage.chance + 1e-9)) + _FOR_A_TABLE
    if -_BEYOND_DOUBT < odds < 0:
        odds = max(odds, _odds_by_parts(in_pose(shape, table.pose)))
    return (table if odds > 0 else storage)._replace(chance=float(either * expit(abs(odds)))), True


@np.errstate(invalid="ignore")  # A scanner's missing points stay missing.
def in_pose(shape: Shape, pose: Floats) -> Shape:
    normals = None if shape.normals is None else shape.normals @ pose.T
    return replace(shape, vertices=shape.vertices @ pose.T, normals=normals)


def _odds_by_parts(shape: Shape) -> float:
    """The log odds of a table. The referee is a guide that gives each region the category of its shape."""
    description = describe(cut_into_regions(shape).regions)
    for_table, for_storage = _referee().opinions(description).sum(axis=0).T
    return float(np.average(for_table - for_storage, weights=np.sqrt(description.shares)))


@cache
def _referee() -> Guide:
    return decode_guide(read_model(BUNDLED_REFEREE)[1], RIVALS)
