"""Morph targets and linear blend skinning, as glTF defines them."""

from typing import NamedTuple

import numpy as np

from partwise.geometry.vectors import norm
from partwise.shape import Binding, Displacements, Floats, Ints, normal_matrices


class Posed(NamedTuple):
    """V vertices in the world: their attributes by glTF's names, and their (V, 3, 3) matrices from bind space."""

    attributes: dict[str, Floats]
    matrices: Floats


def rest_pose(binding: Binding, rows: Ints) -> Posed:
    """The positions, and any normals and tangents, of (V,) of its vertices: morphed, and then skinned."""
    given = {name: values.take(rows, axis=0) for name, values in binding.attributes.items()}
    for number in np.flatnonzero(binding.weights):
        for name in binding.targets[number].keys() & given:
            changes = displacements_at(binding.targets[number][name], rows)
            given[name][changes.rows, :3] += binding.weights[number] * changes.values

    matrices = binding.matrices[:1, :3]
    if "JOINTS" in given:
        influences = zip(given["JOINTS"].T, given["WEIGHTS"].T, strict=True)
        matrices = np.asarray(sum(weight[:, None, None] * binding.matrices[joint, :3] for joint, weight in influences))
    linear = matrices[:, :, :3]
    attributes: dict[str, Floats] = {"POSITION": applied(linear, given["POSITION"]) + matrices[:, :, 3]}
    if "NORMAL" in given:
        attributes["NORMAL"] = _directions(normal_matrices(linear), given["NORMAL"])
    if "TANGENT" in given:
        sides = given["TANGENT"][:, 3:] * np.where(np.linalg.det(linear) < 0, -1, 1)[:, None]
        attributes["TANGENT"] = np.hstack([_directions(linear, given["TANGENT"][:, :3]), sides])
    return Posed(attributes, np.broadcast_to(linear, (len(rows), 3, 3)))


def displacements_at(changes: Displacements, rows: Ints) -> Displacements:
    """Those of (V,) vertices, numbered by their places in `rows`."""
    if not len(changes.rows):
        return changes
    places = np.searchsorted(changes.rows, rows).clip(max=len(changes.rows) - 1)
    found = np.flatnonzero(changes.rows[places] == rows)
    return Displacements(found, changes.values[places[found]])


def applied(matrices: Floats, vectors: Floats) -> Floats:
    """(V, 3) vectors, each under its own of (V, 3, 3) matrices, or all under one of (1, 3, 3)."""
    return np.einsum("...ij,...j->...i", matrices, vectors)


def _directions(matrices: Floats, vectors: Floats) -> Floats:
    """Of unit length, or NaN."""
    with np.errstate(all="ignore"):
        vectors = applied(matrices, vectors)
        return vectors / norm(vectors)[:, None]
