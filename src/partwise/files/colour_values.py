"""Colours as files spell them, to those that a Shape holds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.files.srgb import to_linear
from partwise.shape import Floats, Ints

WHITE = 255
_WIDE_WHITE = 65_535
_SAMPLE = 100_000


def as_colours(channels: NDArray[Any]) -> Ints:
    """(N, 3 or 4) RGB and perhaps alpha, to (N, 4) uint8.

    The values tell their own scale, 1, 255 or 65,535, since files often declare one and use another.
    """
    colours = np.full((len(channels), 4), WHITE, np.uint8)
    colours[:, :3] = _as_bytes(channels[:, :3])
    if channels[:, 3:].any():  # Scanners leave an alpha that they do not use at 0.
        colours[:, 3:] = _as_bytes(channels[:, 3:4])
    return colours


def is_eight_bit(channels: NDArray[Any], colours: Ints) -> bool:
    """Whether (N, 3) channels say no more than the (N, 3) bytes that were made of them, on whatever scale."""
    scales = (1, 256, 257) if channels.dtype.kind in "iu" else (1, 1 / WHITE, 256, 257)
    return any(
        all(np.allclose(a, b * float(scale), 0, scale / 50) for a, b in zip(channels.T, colours.T, strict=True))
        for scale in scales
    )


def unpacked_colours(values: NDArray[Any]) -> Ints:
    """(N, 4) uint8 from (N,) 0xAARRGGBB: whole numbers of any type, or else the bits of 32-bit floats."""
    known = values[np.isfinite(values)]
    # As bits, a colour is a whole number in this range only if its alpha is near 77 or 205.
    is_whole = known.any() and ((known == known.round()) & (known >= -(2.0**31)) & (known < 2.0**32)).all()
    packed = np.nan_to_num(values).astype(np.int64).astype("<u4") if is_whole else values.astype("<f4")
    return packed.view(np.uint8).reshape(-1, 4)[:, [2, 1, 0, 3]]


def material_colour(srgb: Floats, alpha: float) -> tuple[float, float, float, float]:
    """Linear RGBA, from (3,) sRGB between 0 and 1."""
    red, green, blue = to_linear(srgb * WHITE).tolist()
    return red, green, blue, alpha


def _as_bytes(values: NDArray[Any]) -> Floats:
    known = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0)
    full = _full_scale(known, values.dtype.kind == "f")
    known = known.clip(0, full)
    return known // 256 if full == _WIDE_WHITE else np.rint(known * (WHITE / full))


def _full_scale(values: Floats, is_float: bool) -> int:
    """The value of white. Most values decide it, since baked light and HDR pass white by any amount."""
    if values.max(initial=0) < 2:
        return 1
    lit = values[values > 0]
    lit = lit[:: len(lit) // _SAMPLE + 1]
    level = np.quantile(lit, 0.5 if (lit % 1).any() else 0.99, method="lower")
    return 1 if level < 2 and is_float else WHITE if level <= WHITE + 1 else _WIDE_WHITE
