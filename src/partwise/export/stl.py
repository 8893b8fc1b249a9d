"""STL: bare triangles, in the shape's own frame."""

import numpy as np

from partwise.export.text_rows import format_rows
from partwise.files.seal import BLANK
from partwise.geometry.triangles import area_vectors, soup_of
from partwise.geometry.vectors import fits_float32
from partwise.shape import Shape

_FACET = np.dtype([("vectors", "<f4", (4, 3)), ("attribute", "<u2")])
_FACET_TEXT = "facet normal %.7g %.7g %.7g\nouter loop\n" + "vertex %r %r %r\n" * 3 + "endloop\nendfacet\n"


def needs_text(shape: Shape) -> bool:
    """Whether binary STL's 32-bit numbers would spoil the shape, as they do one in map coordinates."""
    return not fits_float32(shape.vertices[np.flatnonzero(np.bincount(shape.corners))])


def encode_stl(shape: Shape, as_text: bool) -> bytes:
    """Under a blank seal. Text holds the coordinates exactly."""
    triangles = soup_of(shape)
    normals = area_vectors(triangles)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    vectors = np.concatenate([normals[:, None], triangles], axis=1)
    if as_text:
        return b"".join(
            [f"solid {BLANK}\n".encode(), *format_rows(_FACET_TEXT, vectors), f"endsolid {BLANK}\n".encode()]
        )
    facets = np.zeros(len(vectors), _FACET)
    facets["vectors"] = vectors
    return b"".join([BLANK.encode().ljust(80), len(facets).to_bytes(4, "little"), facets.tobytes()])
