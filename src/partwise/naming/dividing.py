"""Divide a modeller's piece that holds several parts: a leg that runs on into the back, or a stem and its foot."""

from dataclasses import replace

import numpy as np

from partwise.geometry.pieces import row_ids
from partwise.geometry.triangles import face_areas
from partwise.grammar import Grammar
from partwise.naming.cuttings import Cutting, own_cutting, split_cutting
from partwise.naming.features import describe
from partwise.naming.guide import Guide, consensus
from partwise.shape import Bools, FaceTable, Floats, Ints, Shape

_BOX_FACES, _LEAST_SHARE = 12, 0.02
"""A piece is left whole if it has no more faces than a box, or less of the area than this."""
_SURE, _MINORITY = 0.6, 0.12
"""A piece is divided if the guide is this sure of two labels in it, each with this much of its area."""


def with_pieces_divided(shape: Shape, own: Cutting, guide: Guide, grammar: Grammar) -> Cutting:
    """`own` is the file's own pieces. The guide is asked about the finer regions of a split."""
    piece, shares = own.region_of, own.regions.areas / own.regions.areas.sum()
    may_divide = (np.bincount(piece) > _BOX_FACES) & (shares > _LEAST_SHARE)
    if not may_divide.any():
        return own

    regions, region_of, levels = split_cutting(shape)
    chances = np.exp(consensus(guide.opinions_over_levels(regions, levels, describe(regions))))
    overlap = np.zeros((len(shares), len(regions)))
    np.add.at(overlap, (piece, region_of), face_areas(shape))
    of_main_parts = chances @ grammar.covers[np.unique(grammar.rows_at(1))].T
    is_divided = may_divide & (_is_mixed(overlap, chances) | _is_mixed(overlap, of_main_parts))
    if not is_divided.any():
        return own
    return _cut_by(shape, row_ids(np.column_stack([piece, is_divided[piece] * chances.argmax(axis=1)[region_of]])))


def _is_mixed(overlap: Floats, chances: Floats) -> Bools:
    """(pieces,) from the (pieces, R) areas that they share with finer regions, and their (R, labels) chances."""
    return (overlap @ (chances > _SURE) > _MINORITY * overlap.sum(axis=1, keepdims=True)).sum(axis=1) > 1


def _cut_by(shape: Shape, group: Ints) -> Cutting:
    return own_cutting(replace(shape, groups=FaceTable(tuple(map(str, range(group.max() + 1))), group), nodes=None))
