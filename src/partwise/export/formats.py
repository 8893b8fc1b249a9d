"""The formats that a result can be written in, by file suffix."""

from collections.abc import Callable

from partwise.export.glb import encode_glb
from partwise.export.ply import encode_ply
from partwise.parts import Parts
from partwise.shape import Shape


def _encode_png(shape: Shape, parts: Parts) -> bytes:
    from partwise.export.png import encode_png  # here, so that only those who want a picture wait for Pillow

    return encode_png(shape, parts)


ENCODERS: dict[str, Callable[[Shape, Parts], bytes]] = {"glb": encode_glb, "ply": encode_ply, "png": _encode_png}
