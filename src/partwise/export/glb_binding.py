"""The vertices of a GLB's parts back in the input's bind space, with their joints, weights and morph targets."""

from dataclasses import replace

import numpy as np

from partwise.export.glb_vertices import Vertices, unit_or_nan
from partwise.files.gltf_bindings import is_mirrored
from partwise.geometry.ragged import members_of
from partwise.geometry.skinning import Posed, applied, displacements_at, rest_pose
from partwise.geometry.vectors import dot
from partwise.shape import Binding, Bools, Floats, Ints, Shape, unscaled


def with_bindings(shape: Shape) -> tuple[Shape, Ints | None]:
    """The shape with one binding to a face, and the binding of each face or point, or -1 if it cannot move.

    A cap may span two bindings. A corner of another than its face's then follows the nearest vertex that fits.
    """
    if not shape.rig or shape.rig_vertices is None:
        return shape, None
    sources = shape.rig_vertices[:, 0].astype(np.int64)
    firsts = np.array([binding.first_vertex for binding in shape.rig.bindings])
    ends = firsts + [len(binding.attributes["POSITION"]) for binding in shape.rig.bindings]

    found = np.searchsorted(firsts, sources, side="right") - 1
    actual = np.where(sources < ends[found], found, -1)
    if shape.is_cloud:
        return shape, actual
    of_face = actual[shape.face_starts[:-1]]
    if (is_stray := actual != (wanted := np.repeat(of_face, shape.face_sizes))).any():
        from partwise.geometry.nearest import nearest  # here, so that only caps wait for SciPy

        strays = members_of(np.where(is_stray, wanted, -1), len(firsts))
        for corners, among in zip(strays, members_of(actual, len(firsts)), strict=True):
            if len(corners):
                _, closest = nearest(shape.vertices[shape.corners[among]], shape.vertices[shape.corners[corners]])
                sources[corners] = sources[among[closest]]
    return replace(shape, rig_vertices=sources[:, None].astype(np.float64)), of_face


def in_bind_space(shape: Shape, vertices: Vertices, binding: Binding) -> Vertices:
    """From the world. They are the input's own numbers, which hold even where the rest pose has a scale of zero.

    One that is not where its rig vertex is, as a cap's may not be, is moved by the difference.
    """
    assert shape.rig_vertices is not None
    rows = shape.rig_vertices[vertices.rows, 0].astype(np.int64) - binding.first_vertex
    stored, posed = {name: values[rows] for name, values in binding.attributes.items()}, rest_pose(binding, rows)
    positions, expected = stored["POSITION"], posed.attributes["POSITION"]
    is_off = ~np.isclose(vertices.positions, expected, rtol=1e-12, atol=1e-12).all(axis=1)
    positions[is_off] += applied(np.linalg.pinv(posed.matrices[is_off]), (vertices.positions - expected)[is_off])

    attributes = {name: values for name, values in vertices.attributes.items() if name not in ("NORMAL", "TANGENT")}
    if "NORMAL" in stored and (normals := _normals(stored["NORMAL"], vertices, posed)) is not None:
        attributes["NORMAL"] = normals
        if "TANGENT" in vertices.attributes and "TANGENT" in stored:
            tangents = np.hstack([unit_or_nan(stored["TANGENT"][:, :3]), np.where(stored["TANGENT"][:, 3:] < 0, -1, 1)])
            attributes |= {"TANGENT": tangents.astype(np.float32)} if np.isfinite(tangents).all() else {}
    if "JOINTS" in stored:
        for number in range(stored["JOINTS"].shape[1] // 4):
            columns = slice(4 * number, 4 * number + 4)
            attributes[f"JOINTS_{number}"] = stored["JOINTS"][:, columns]
            attributes[f"WEIGHTS_{number}"] = stored["WEIGHTS"][:, columns].astype(np.float32)
    targets = tuple(
        {name: displacements_at(changes, rows) for name, changes in target.items() if name in {"POSITION", *attributes}}
        for target in binding.targets
    )
    indices = vertices.indices
    if indices is not None and is_mirrored(binding):
        indices = indices.reshape(-1, 3)[:, ::-1].ravel()
    return Vertices(positions, attributes, indices, vertices.rows, targets)


def _normals(stored: Floats, vertices: Vertices, posed: Posed) -> Floats | None:
    """(N, 3) in bind space: as `stored`, unless they were made up or flipped since. None for flat shading."""
    normals, is_invertible = unit_or_nan(stored), _are_invertible(posed.matrices)
    if (given := vertices.attributes.get("NORMAL")) is not None:
        is_new = is_invertible & ~(dot(given, posed.attributes["NORMAL"]) > 0.999) | np.isnan(normals[:, 0])
        normals[is_new] = unit_or_nan(applied(posed.matrices[is_new].mT, given[is_new]))
    elif is_invertible.any():
        return None
    return normals if np.isfinite(normals).all() else None


def _are_invertible(matrices: Floats) -> Bools:
    with np.errstate(all="ignore"):
        return np.abs(np.linalg.det(unscaled(matrices))) > 1e-9
