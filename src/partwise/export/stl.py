"""STL: bare triangles, in the shape's frame."""

import numpy as np

from partwise.export.obj import format_rows
from partwise.geometry.triangles import area_vectors, triangle_soup
from partwise.io.writing import CHECKSUM_PLACEHOLDER
from partwise.shape import Shape

_FACET_DTYPE = np.dtype([("vectors", "<f4", (4, 3)), ("attribute", "<u2")])
_ASCII_FACET = "facet normal %.7g %.7g %.7g\nouter loop\n" + "vertex %r %r %r\n" * 3 + "endloop\nendfacet\n"


def encode_stl(shape: Shape, as_ascii: bool) -> bytes:
    """Binary STL, or ASCII with exact coordinates. The checksum is left as a placeholder."""
    triangles, title = triangle_soup(shape), CHECKSUM_PLACEHOLDER.encode()
    normals = area_vectors(triangles)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    vectors = np.concatenate([normals[:, None], triangles], axis=1)
    if as_ascii:
        return b"".join([b"solid %b\n" % title, *format_rows(_ASCII_FACET, vectors), b"endsolid %b\n" % title])
    facets = np.zeros(len(vectors), _FACET_DTYPE)
    facets["vectors"] = vectors
    return b"".join([title.ljust(80), len(facets).to_bytes(4, "little"), facets.tobytes()])
