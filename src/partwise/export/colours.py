"""One colour a label, the same in the GLB and in the picture."""

from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from partwise.parts import Parts
from partwise.shape import Floats

Colour: TypeAlias = tuple[int, int, int]
"""sRGB, from 0 to 255."""

UNLABELLED: Colour = (176, 179, 184)

# Labels take these in alphabetical order, which keeps siblings together, so neighbours here differ most.
_FAVOURITES: tuple[Colour, ...] = (
    (242, 142, 62),  # orange
    (226, 88, 92),  # red
    (66, 124, 200),  # blue
    (116, 204, 222),  # sky
    (156, 122, 208),  # violet
    (62, 168, 132),  # jade
    (244, 160, 186),  # pink
    (248, 208, 92),  # yellow
    (158, 110, 80),  # brown
    (170, 208, 96),  # lime
    (176, 66, 138),  # plum
    (36, 112, 124),  # petrol
)
_MOST_COLOURS = 64


def label_colours(parts: Parts) -> dict[str | None, Colour]:
    """A colour for each label in `parts`, and grey for None. Colours repeat only beyond 64 labels."""
    labels = sorted({part.label for part in parts.parts if part.label})
    palette = _FAVOURITES if len(labels) <= len(_FAVOURITES) else _extended_palette()
    colours = {label: palette[rank % len(palette)] for rank, label in enumerate(labels)}
    return {part.label: colours.get(part.label or "", UNLABELLED) for part in parts.parts}


def to_linear(colours: ArrayLike) -> Floats:
    """(..., 3) sRGB from 0 to 255, to linear light from 0 to 1."""
    encoded = np.asarray(colours) / 255
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


@cache
def _extended_palette() -> tuple[Colour, ...]:
    """The favourites, then again and again the colour that is farthest from all before it."""
    levels = np.arange(40, 256, 19)
    candidates = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)
    chroma, brightness = np.ptp(candidates, axis=1), candidates.mean(axis=1)
    candidates = candidates[(chroma > 50) & (chroma < 160) & (brightness > 75) & (brightness < 215)]  # not dull or loud
    palette = [UNLABELLED, *_FAVOURITES]
    distances = np.full(len(candidates), np.inf)
    for rank in range(_MOST_COLOURS):
        # The weights are a cheap stand-in for the eye's sensitivity to each channel.
        np.minimum(distances, (candidates - palette[rank]) ** 2 @ [3, 4, 2], out=distances)
        if rank == len(palette) - 1:
            palette.append(tuple(candidates[distances.argmax()].tolist()))
    return tuple(palette[1:])
