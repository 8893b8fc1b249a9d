"""Colours for training shapes: some follow the parts, and some mislead, as stripes, logos and baked light do."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from partwise.geometry.grouping import mean_by
from partwise.geometry.triangles import area_vectors
from partwise.geometry.vectors import norm, unit
from partwise.io.appearance import WHITE
from partwise.shape import Floats, Ints, Shape
from partwise.synth.forms import Segmented

_OWN_COLOURS, _DECORATED, _LIT, _BLURRED = 0.85, 0.3, 0.3, 0.7
"""The probabilities of each effect. A shape with no colours of its own is coloured by its parts."""
_PHOTOGRAPHED, _MAX_SPOTS = 0.7, 8


def paint(segmented: Segmented, rng: Generator, is_photographed: bool = False) -> Shape:
    """Its shape with vertex colours. A photographed one mostly has markings, spots and baked light."""
    shape, part = segmented.shape, segmented.truths[0]
    centres = shape.vertices if shape.is_cloud else shape.vertices[segmented.triangles].mean(axis=1)
    centres = (centres - centres.mean(axis=0)) / norm(np.ptp(shape.vertices, axis=0))
    if segmented.colours is not None and rng.random() < _OWN_COLOURS:
        colours = segmented.colours[:, rng.permutation(3)] * rng.uniform(0.8, 1.1)
    else:
        palette = _draw_palette(int(rng.choice([1, 2, 2, 3, 4, 6, 12])), rng)
        colours = palette[rng.integers(len(palette), size=part.max() + 1)][part]
    if rng.random() < (_PHOTOGRAPHED if is_photographed else _DECORATED):
        colours = _decorate(colours, centres, part, rng)
    for spot in centres[rng.integers(len(centres), size=rng.integers(_MAX_SPOTS))] if is_photographed else ():
        is_in_spot = norm(centres - spot) < rng.uniform(0.008, 0.04)
        colours = np.where(is_in_spot[:, None], _draw_palette(1, rng), colours)
    normals = segmented.normals if shape.is_cloud else unit(area_vectors(shape.vertices[segmented.triangles]))
    if normals is not None and rng.random() < (_PHOTOGRAPHED if is_photographed else _LIT):
        light = np.abs(normals @ unit(rng.normal(size=3))) + centres @ rng.normal(0, 0.6, 3)
        colours = colours * (1 + rng.uniform(0.1, 0.6) * (light[:, None] - 1))

    noise = rng.choice([0, 0.02, 0.02, rng.uniform(0, 0.06)])
    if shape.is_cloud:
        colours = rng.normal(colours, noise)
    elif len(shape.vertices) > len(colours) / 4 > 1000 and rng.random() < _BLURRED:  # As on a fine mesh's vertices.
        corners = np.repeat(colours, 3, axis=0)
        colours = rng.normal(mean_by(shape.corners, corners, np.ones(len(corners)), len(shape.vertices)), noise)
        colours = colours[shape.corners]
    else:
        colours = np.repeat(rng.normal(colours, noise / 2), 3, axis=0)
    opaque = np.pad(colours.clip(0, 1), ((0, 0), (0, 1)), constant_values=1)
    return replace(shape, colours=np.rint(opaque * WHITE).astype(np.uint8))


def _draw_palette(count: int, rng: Generator) -> Floats:
    """(count, 3) sRGB colours, most of them dull."""
    return (rng.uniform(0.1, 0.9, (count, 1)) + rng.normal(0, rng.uniform(0, 0.3, (count, 1)), (count, 3))).clip(0, 1)


def _decorate(colours: Floats, centres: Floats, part: Ints, rng: Generator) -> Floats:
    """With stripes, bands, patches and printed labels, each on the part of a random element."""
    colours = colours.copy()
    for seed in rng.integers(len(part), size=rng.integers(1, 5)):
        offsets, palette = centres - centres[seed], _draw_palette(3, rng)
        along = offsets[:, rng.integers(3)]
        pattern = np.sin(offsets @ rng.normal(0, rng.uniform(15, 80), (3, 5)) + rng.uniform(0, 7, 5)).sum(axis=1)
        masks = (
            np.sin(along * rng.uniform(20, 120)) > rng.uniform(-0.3, 0.8),
            np.abs(along) < rng.uniform(0.02, 0.2),
            (np.abs(offsets) < rng.uniform(0.03, 0.25, 3)).all(axis=1),
            pattern > rng.uniform(0, 2),
        )
        chosen = masks[rng.integers(len(masks))] & ((part == part[seed]) | (rng.random() < 0.25))
        colours[chosen] = palette[np.digitize(pattern[chosen], [0.5, 2]) * (rng.random() < 0.5)]
    return colours
