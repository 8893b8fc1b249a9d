"""Some of a shape's faces or points as a shape."""

from partwise.geometry.ragged import Lists, starts_of
from partwise.shape import FaceTable, Ints, Shape


def subset(shape: Shape, elements: Ints) -> Shape:
    """Their geometry alone: a cloud's points and normals, or a mesh's faces and nodes, with all of its vertices."""
    if shape.is_cloud:
        return Shape.from_points(shape.vertices[elements], None if shape.normals is None else shape.normals[elements])
    faces = Lists(shape.face_starts, shape.corners)
    nodes = shape.nodes and FaceTable(shape.nodes.items, shape.nodes.of_face[elements])
    return Shape(shape.vertices, faces.joined(elements), starts_of(faces.sizes_of(elements)), nodes=nodes)
