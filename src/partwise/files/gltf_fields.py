"""A glTF's custom attributes as vertex fields, and its Gaussian splats in the fields that a splat PLY has."""

import numpy as np

from partwise.files.point_fields import Fields, add_field
from partwise.geometry.vectors import unit
from partwise.shape import Floats

_SPLAT = "KHR_gaussian_splatting:"
_HIGHER_HARMONICS = [f"SH_DEGREE_{degree}_COEF_{order}" for degree in (1, 2, 3) for order in range(2 * degree + 1)]
_SCALE = ["scale_0", "scale_1", "scale_2"]
_ROTATION = ["rot_0", "rot_1", "rot_2", "rot_3"]
_TINY = 1e-30


def is_field(attribute: str) -> bool:
    return attribute.startswith(("_", _SPLAT))


def vertex_fields(attributes: Fields) -> Fields:
    """(V,) arrays from (V, k) attributes: `_INTENSITY` gives `intensity`, and `_FLOW` gives `flow_0` to `flow_2`."""
    splat = {name.removeprefix(_SPLAT): values for name, values in attributes.items() if name.startswith(_SPLAT)}
    custom = {name[1:].lower(): values for name, values in attributes.items() if name.startswith("_")}
    fields: Fields = {}
    for name, values in ((_splat_tables(splat) if splat else {}) | custom).items():
        add_field(fields, name, values)
    return fields


def transformed_splats(fields: Fields, matrices: Floats) -> Fields:
    """The fields of N copies of some splats, with their ellipsoids and harmonics under (N, 3, 3) `matrices`."""
    from scipy.spatial.transform import Rotation  # Slow to import, and few files need it.

    quaternions, scales = _table(fields, _ROTATION)[:, [1, 2, 3, 0]], np.exp(_table(fields, _SCALE))
    quaternions[~quaternions.any(axis=1), 3] = 1
    axes = Rotation.from_quat(quaternions).as_matrix() * scales[:, None]
    directions, scales, _ = np.linalg.svd((matrices[:, None] @ axes.reshape(len(matrices), -1, 3, 3)).reshape(-1, 3, 3))
    quaternions = Rotation.from_matrix(directions * np.linalg.det(directions)[:, None, None]).as_quat()
    columns = dict(zip(_SCALE + _ROTATION, [*np.log(scales.clip(_TINY)).T, *quaternions.T[[3, 0, 1, 2]]], strict=True))
    if names := [name for name in fields if name.startswith("f_rest_")]:
        # The least-squares coefficients that give each transformed direction the colour that it had.
        count, samples = len(names) // 3, unit(np.random.default_rng(0).normal(size=(64, 3)))
        mixing = np.linalg.pinv(_harmonics(unit(samples @ matrices.mT), count)) @ _harmonics(samples, count)
        coefficients = _table(fields, names).reshape(len(matrices), -1, count) @ mixing.mT
        columns |= dict(zip(names, coefficients.reshape(-1, len(names)).T, strict=True))
    return fields | {name: column.astype(np.float32) for name, column in columns.items()}


def _splat_tables(splat: Fields) -> Fields:
    """A PLY has the logit of the opacity, the log of the scale, w first, and the harmonics channel by channel."""
    opacity = splat["OPACITY"].astype(np.float64).clip(1e-7, 1 - 1e-7)
    tables = {"f_dc": splat["SH_DEGREE_0_COEF_0"]}
    if higher := [splat[name] for name in _HIGHER_HARMONICS if name in splat]:
        tables["f_rest"] = np.stack(higher, axis=2).reshape(len(opacity), -1)
    tables["opacity"] = np.log(opacity / (1 - opacity))
    tables["scale"] = np.log(splat["SCALE"].astype(np.float64).clip(_TINY))
    tables["rot"] = splat["ROTATION"][:, [3, 0, 1, 2]]
    return {name: values.astype(np.float32) for name, values in tables.items()}


def _table(fields: Fields, names: list[str]) -> Floats:
    return np.nan_to_num(np.column_stack([fields[name] for name in names])).astype(np.float64)


def _harmonics(directions: Floats, count: int) -> Floats:
    """(..., count) real spherical harmonics from degree 1 on, in a splat's signs, at (..., 3) unit vectors."""
    from scipy.special import factorial, lpmv

    degree = np.sqrt(np.arange(1, count + 1)).astype(int)
    order = np.arange(1, count + 1) - degree * (degree + 1)
    size = np.abs(order)
    squared_norm = (
        (2 * degree + 1) * factorial(degree - size) / factorial(degree + size) / np.where(order, 2, 4) / np.pi
    )
    x, y, z = np.moveaxis(directions, -1, 0)[..., None]
    angle = size * np.arctan2(y, x)
    return np.sqrt(squared_norm) * lpmv(size, degree, z.clip(-1, 1)) * np.where(order < 0, np.sin(angle), np.cos(angle))
