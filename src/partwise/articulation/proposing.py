"""Joints that might carry the changed points of one pose onto those of the other."""

import numpy as np
from numpy.random import Generator

from partwise.articulation.proposals import Oriented, Proposal
from partwise.articulation.seeding import from_seeds
from partwise.articulation.surfels import Surfels
from partwise.articulation.voting import voted_slides
from partwise.geometry.rigid import carried
from partwise.shape import Floats

_MOST_CHANGED = 800


def propose(
    pair: tuple[Surfels, Surfels], changed: list[Floats], parent: Floats, axes: Floats, most: int, rng: Generator
) -> list[Proposal]:
    """About `most` joints on a parent with this (4, 4) motion. `changed` is (N,) from 0 to 1 for each pose."""
    first, second = pair
    turn, axes = parent[:3, :3].T, axes @ parent[:3, :3].T
    ours = Oriented(np.arange(len(first.points)), carried(parent, first.points), first.normals @ turn)
    theirs = Oriented(np.arange(len(second.points)), second.points, second.normals)
    starts, ends = (rng.permutation(np.flatnonzero(own > 0.4))[:_MOST_CHANGED] for own in changed)
    slides = [own for axis in axes[:4] for own in voted_slides((ours, theirs), (starts, ends), axis, parent, second)]
    proposals = [proposal for _, proposal in sorted(slides, key=lambda own: -own[0])[: most // 2]]
    if min(len(starts), len(ends)) >= 5:
        proposals += from_seeds(ours.take(starts), theirs.take(ends), second, changed[1], axes, parent, most, rng)
    return proposals
