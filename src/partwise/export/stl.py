"""STL: bare triangles, in the shape's own frame."""

import numpy as np

from partwise.export.obj import format_rows
from partwise.geometry.triangles import area_vectors, triangle_soup
from partwise.geometry.vectors import fits_float32
from partwise.io.writing import CHECKSUM_PLACEHOLDER
from partwise.shape import Shape

_FACET_DTYPE = np.dtype([("vectors", "<f4", (4, 3)), ("attribute", "<u2")])
_ASCII_FACET = "facet normal %.7g %.7g %.7g\nouter loop\n" + "vertex %r %r %r\n" * 3 + "endloop\nendfacet\n"


def needs_ascii_stl(shape: Shape) -> bool:
    """Whether binary STL's 32-bit numbers would spoil the shape, as they do one in map coordinates."""
    return not fits_float32(shape.vertices[np.flatnonzero(np.bincount(shape.corners))])


def encode_stl(shape: Shape, as_text: bool) -> bytes:
    """Under a blank seal. Text holds the coordinates exactly."""
    triangles = triangle_soup(shape)
    normals = area_vectors(triangles)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    vectors = np.concatenate([normals[:, None], triangles], axis=1)
    if as_text:
        return b"".join(
            [
                f"solid {CHECKSUM_PLACEHOLDER}\n".encode(),
                *format_rows(_ASCII_FACET, vectors),
                f"endsolid {CHECKSUM_PLACEHOLDER}\n".encode(),
            ]
        )
    facets = np.zeros(len(vectors), _FACET_DTYPE)
    facets["vectors"] = vectors
    return b"".join([CHECKSUM_PLACEHOLDER.encode().ljust(80), len(facets).to_bytes(4, "little"), facets.tobytes()])
