"""Turned forms that vases and lamps share: silhouettes, thin shells, and the ribs and twists worked into them."""

from random import Random
from typing import TypeAlias

import numpy as np

from partwise.geometry.vectors import unit
from partwise.shape import Floats
from partwise.synth.solids import Solid, eased, lathe

Form: TypeAlias = list[tuple[float, float]]
"""Radii and rising heights, as shares of the whole."""

VASE_FORMS: dict[str, Form] = {
    "baluster": [(0.5, 0), (0.7, 0.2), (1.1, 0.65), (0.9, 0.8), (0.35, 0.87), (0.55, 1)],
    "amphora": [(0.3, 0), (0.5, 0.12), (1.15, 0.52), (0.9, 0.7), (0.35, 0.75), (0.33, 0.92), (0.6, 1)],
    "flask": [(0.55, 0), (1.1, 0.15), (1, 0.38), (0.3, 0.55), (0.2, 0.85), (0.45, 1)],
    "teardrop": [(0.6, 0), (1.15, 0.2), (0.75, 0.55), (0.3, 0.85), (0.3, 1)],
    "gourd": [(0.5, 0), (1.2, 0.15), (1, 0.4), (0.3, 0.5), (0.9, 0.65), (0.3, 0.85), (0.35, 1)],
    "ovoid": [(0.5, 0), (1, 0.25), (1.05, 0.65), (0.55, 1)],
    "trumpet": [(0.55, 0), (0.5, 0.2), (0.35, 0.45), (0.55, 0.8), (1, 1)],
    "waisted": [(0.9, 0), (1, 0.2), (0.45, 0.6), (0.9, 1)],
    "cylinder": [(1, 0), (1, 1)],
    "tapered": [(0.6, 0), (1, 1)],
    "conical": [(1, 0), (0.45, 1)],
}
SQUAT_FORMS: dict[str, Form] = {
    "globe": [(0.4, 0), (1, 0.2), (1.05, 0.7), (0.4, 0.93), (0.45, 1)],
    "jar": [(0.6, 0), (0.9, 0.25), (1.1, 0.7), (0.55, 0.88), (0.65, 1)],
    "urn": [(0.25, 0), (0.95, 0.12), (0.95, 0.4), (0.65, 0.65), (0.8, 0.9), (1.1, 1)],
    "cauldron": [(0.55, 0), (1.05, 0.25), (1, 0.65), (0.7, 0.85), (0.9, 1)],
}


def silhouette(form: Form, radius: float, height: float, random: Random) -> Floats:
    """One potter's take on a form, smooth or angular, as (n, 2) radii and rising heights."""
    radii, heights = np.asarray(form, float).T
    radii = radii * [random.uniform(0.85, 1.15) for _ in radii]
    rows = np.column_stack([radius * radii, height * heights ** random.uniform(0.8, 1.25)])
    return eased(rows, random.choices([0, 1, 2], [1, 2, 6])[0] if len(rows) > 2 else 0)


def radius_at(profile: Floats, height: float) -> float:
    return float(np.interp(height, profile[:, 1], profile[:, 0]))


def facets(random: Random) -> int:
    """How many sides a modeller gives something turned. A few are meant to be square or hexagonal."""
    return random.choices([4, 6, 8, 12, 16, 24], [3, 1, 2, 3, 6, 9])[0]


def shell(profile: Floats, wall: float, sides: int) -> Solid:
    """A thin wall inside a rising (n, 2) profile, open at both ends."""
    inward = unit(np.gradient(profile, axis=0))[:, ::-1] * (-1, 1)
    lining = profile + min(wall, 0.5 * profile[:, 0].min()) * inward
    return lathe(np.vstack([profile, lining[::-1]]), sides, ring=True)


def fluted(solid: Solid, lobes: int, depth: float, twist: float = 0) -> Solid:
    """With grooves, `depth` of its radius deep, down its sides. It is wrung by `twist` radians a metre."""
    x, y, z = solid.vertices.T
    around = x + 1j * z
    around *= 1 - depth * (1 + np.sin(lobes * np.angle(around))) / 2
    around *= np.exp(1j * twist * y)
    return solid._replace(vertices=np.column_stack([around.real, y, around.imag]))
