"""Tell true faces from the patches with which any smooth shape can be tiled."""

import itertools

import numpy as np

from partwise.fitting.mosaic import Mosaic
from partwise.fitting.surfaces import AXIS, PLANE, SPHERE, project_each
from partwise.shape import Bools, Floats

_TESTABLE, _SAMPLE = 40, 500
_TERMS = np.array(list(itertools.combinations_with_replacement(range(4), 4)))


def find_forced(mosaic: Mosaic) -> Bools:
    """(S,) which surfaces only approximate a free form.

    Such a patch ended because the shape drifted away from it. So its residuals have a trend, and it meets other such
    patches with no crease. A true face may be warped too, but it has real edges, and shares its axis with others.
    """
    count, meetings, sizes = len(mosaic.surfaces), mosaic.meetings(), mosaic.sizes()
    residuals, normals = project_each(mosaic.surfaces, mosaic.label, mosaic.cloud.points)
    feet, is_on = mosaic.cloud.points - normals * residuals[:, None], mosaic.label >= 0
    trends = [_trend(feet[own], residuals[own]) for own in mosaic.members()] / mosaic.spreads() ** 2
    warp = np.where(sizes < _TESTABLE, 0.3, np.clip(trends / 0.15, 0, 1))
    is_loose = np.isin(np.arange(len(is_on)), mosaic.unexplained())
    loose = np.bincount(mosaic.label[is_on], is_loose[mosaic.cloud.near[is_on]].mean(axis=1), count)
    own, other = meetings.own, meetings.other
    border = np.maximum(np.bincount(own, meetings.links, count) + loose, np.sqrt(sizes))  # An open rim is a real edge.
    is_layer = (np.abs(meetings.cosine) > 0.99) & (np.abs(meetings.side) > 0.6) & (meetings.links > 0.12 * sizes[own])
    smooth = meetings.links * (np.abs(meetings.cosine) > 0.85) * ~is_layer / border[own]

    # Smooth neighbours count, unless they are much smaller.
    # The weights are rounded from a logistic regression, on clouds of CAD parts and of animals and figures.
    beside = np.bincount(own, smooth * np.sqrt(np.minimum(1, 3 * sizes[other] / sizes[own])) * warp[other], count)
    openness = np.minimum(1, 3 * (np.bincount(own, smooth, count) + loose / border))
    odds = 4 * warp * openness + 5 * beside - 4 * _shares_axis(mosaic) - (mosaic.kinds() == PLANE) - 2.3
    is_forced = odds > 0
    for _ in range(3):  # Some patches of a free form fit well by chance.
        is_forced |= (odds > -2.5) & (np.bincount(own, smooth * is_forced[other], count) + loose / border > 0.6)
    return is_forced


def _shares_axis(mosaic: Mosaic) -> Bools:
    """(S,) with another of the larger surfaces."""
    axes, sizes = mosaic.surfaces[:, AXIS] * (mosaic.kinds() != SPHERE)[:, None], mosaic.sizes()
    leaders = np.argsort(-sizes, kind="stable")[:12]
    is_parallel = np.abs(axes @ axes[leaders].T) > np.cos(np.radians(1.5))
    return (is_parallel & (np.arange(len(axes))[:, None] != leaders)).any(axis=1)


def _trend(points: Floats, residuals: Floats) -> float:
    """The variance of (N,) residuals that a polynomial in their (N, 3) places explains, beyond what chance would."""
    if len(points) < _TESTABLE:
        return 0.0
    step = len(points) // _SAMPLE + 1
    offsets, residuals = points[::step] - points.mean(axis=0), residuals[::step]
    terms = _TERMS if len(offsets) > 100 else _TERMS[_TERMS[:, 0] == 0]
    table = np.column_stack([np.ones(len(offsets)), offsets / offsets.std()])[:, terms].prod(axis=2)
    inverse = np.linalg.inv(table.T @ table + 1e-3 * len(table) * np.eye(len(terms)))
    freedoms = np.sum(inverse * (table.T @ table))
    rest = np.square(residuals - table @ (inverse @ (table.T @ residuals))).sum() / (len(table) - freedoms)
    return float(np.mean(residuals**2) - rest)
