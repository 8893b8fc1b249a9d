"""Some of a shape's faces or points, as a shape of their own."""

from dataclasses import replace
from typing import Any

import numpy as np

from partwise.export.corners import only_used
from partwise.geometry.ragged import spans, starts_of
from partwise.shape import FaceTable, Ints, Shape


def selected(shape: Shape, elements: Ints) -> Shape:
    """In the order given, with only the vertices and materials that they use. The cost is that of what is taken.

    Cameras and lights belong to the whole, and are left out.
    """
    shape = replace(shape, rig=replace(shape.rig, locators=())) if shape.rig else shape
    if shape.is_cloud:
        taken: dict[str, Any] = {name: values[elements] for name, values in shape.attributes.items()}
        return replace(shape, **_at_vertices(shape, elements), **taken)
    sizes = shape.face_starts[elements + 1] - shape.face_starts[elements]
    places = spans(shape.face_starts[elements], sizes)
    taken = {name: values[places] for name, values in shape.attributes.items()}
    if len(places) > len(shape.vertices):  # Counting is then quicker than sorting.
        corners, used = only_used(shape.corners[places], np.arange(len(shape.vertices)))
    else:
        used, corners = np.unique(shape.corners[places], return_inverse=True)
    taken |= _at_vertices(shape, used)
    if shape.materials:
        used, of_face = np.unique(shape.materials.of_face[elements], return_inverse=True)
        items = tuple(shape.materials.items[index] for index in used if index >= 0)
        taken["materials"] = FaceTable(items, of_face - (len(used) - len(items)))
    nodes = shape.nodes and FaceTable(shape.nodes.items, shape.nodes.of_face[elements])
    return replace(shape, corners=corners, face_starts=starts_of(sizes), groups=None, nodes=nodes, **taken)


def _at_vertices(shape: Shape, used: Ints) -> dict[str, Any]:
    fields = {name: values[used] for name, values in shape.vertex_fields.items()}
    return {"vertices": shape.vertices[used], "vertex_fields": fields}
