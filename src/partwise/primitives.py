"""A CAD surface, as a parts file gives it."""

import math
from dataclasses import dataclass
from typing import TypeAlias

from partwise.errors import PartwiseError

Vector: TypeAlias = tuple[float, float, float]
Interval: TypeAlias = tuple[float, float]

FREEFORM = "freeform"
NUMBERS = {
    "plane": ("point", "axis"),
    "cylinder": ("point", "axis", "radius"),
    "cone": ("point", "axis", "half_angle"),
    "sphere": ("point", "radius"),
    "torus": ("point", "axis", "radius", "minor_radius"),
    FREEFORM: (),
}
"""What defines each type, simplest type first."""
TYPES = tuple(NUMBERS)
HOLE, BOSS = "hole", "boss"
LEFTOVER = "leftover"
"""The name of the part that holds a cloud's stray points, and its faces that are too small to fit."""


@dataclass(frozen=True)
class Primitive:
    """In the shape's own frame and units, with angles in radians. An example's may give no more than its type.

    Attributes:
        point: on a plane or on a cylinder's axis; a cone's apex; the centre of a sphere or a torus.
        axis: a plane's outward normal. A cone's points into its opening.
        rms: the root-mean-square distance of its points, or of its faces' vertices, from the surface.
        side: of a curved surface: HOLE if it is hollow, and BOSS if the material is inside it.
        across: a direction square to the axis, from which the extent is measured.
        extent: the ranges of u and v that it covers. On a plane, these are lengths along `across`, and along axis
            times across. Elsewhere u is the angle about the axis, and v is the height along a cylinder's or a cone's
            axis, a sphere's latitude, or the angle round a torus's tube from its outer equator.
    """

    type: str
    point: Vector | None = None
    axis: Vector | None = None
    radius: float | None = None
    minor_radius: float | None = None
    half_angle: float | None = None
    rms: float | None = None
    side: str | None = None
    across: Vector | None = None
    extent: tuple[Interval, Interval] | None = None

    def __post_init__(self) -> None:
        if self.type not in TYPES:
            raise PartwiseError(f"a primitive's type must be one of {', '.join(TYPES)}, not {self.type!r}")
        if self.side not in (None, HOLE, BOSS):
            raise PartwiseError(f"a primitive's side must be {HOLE} or {BOSS}, not {self.side!r}")

    @property
    def is_surface(self) -> bool:
        """Whether it has all the numbers of one of the five exact types."""
        return self.type != FREEFORM and all(getattr(self, name) is not None for name in NUMBERS[self.type])

    @property
    def is_bounded(self) -> bool:
        """Whether it is an exact surface with an extent, as `fit` gives."""
        return self.is_surface and None not in (self.axis, self.across, self.extent)

    @property
    def sweep(self) -> float:
        """How far a curved surface goes round its axis."""
        return math.tau if self.extent is None else self.extent[0][1] - self.extent[0][0]
