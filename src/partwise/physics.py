"""What a simulator needs and a mesh does not say: scale, which way is up, weight, and how far joints may go."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

from partwise.axes import parse_axis
from partwise.errors import PartwiseError

if TYPE_CHECKING:
    from partwise.shape import Shape

ASSET_FORMATS = "urdf", "mjcf"
METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
_MIN_QUANTITY, _MAX_QUANTITY = 1e-9, 1e9
_UNIT_ALIASES = {"meter": "m", "centimeter": "cm", "millimeter": "mm", "inch": "in", "inche": "in", '"': "in"}
_UNIT_ALIASES |= {"foot": "ft", "feet": "ft", "'": "ft"}


class LimitOverride(NamedTuple):
    """One of `--limits`: the range of a `joint`, or of all, grows by `factor` and takes in `included_values`."""

    joint: str | None
    factor: float = 1.0
    included_values: tuple[float, ...] = ()
    is_free: bool = False


@dataclass(frozen=True)
class Physics:
    """How a result becomes a URDF or an MJCF. `units`, `size` and `up` hold for the other formats too.

    Attributes:
        units: the first pose's unit of length: m, cm, mm, in or ft. By default, what its file declares.
        size: in place of `units`, the first pose's longest side in metres.
        up: the axis of the first pose that points up: x, y, z, -x, -y or -z. By default its file's, or else y.
        density: kg/m³.
        mass: in place of `density`, the whole object's in kg.
        limits: each widens joints: "link_1=0:110" in degrees or metres, "link_1=110", "link_1=1.5x", "link_1=free",
            or "1.5x" for all.
    """

    units: str | None = None
    size: float | None = None
    up: str | None = None
    density: float | None = None
    mass: float | None = None
    limits: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, unit in ("size", "metres"), ("density", "kg/m³"), ("mass", "kg"):
            value = getattr(self, name)
            if value is not None and (isinstance(value, bool) or not isinstance(value, Real) or not float(value) > 0):
                raise PartwiseError(f"--{name} must be a number of {unit} above 0, not {value!r}")
            if value is not None and not _MIN_QUANTITY <= float(value) <= _MAX_QUANTITY:
                raise PartwiseError(f"--{name} {value:g} is out of range; it is in {unit}")
        for first, second in ("units", "size"), ("density", "mass"):
            if getattr(self, first) is not None and getattr(self, second) is not None:
                raise PartwiseError(f"give --{first} or --{second}, not both")
        if self.units is not None:
            object.__setattr__(self, "units", _parse_unit(self.units))
        if self.up is not None:
            object.__setattr__(self, "up", parse_axis(self.up, "--up"))
        object.__setattr__(self, "limits", (self.limits,) if isinstance(self.limits, str) else tuple(self.limits or ()))
        for text in self.limits:
            parse_limit_override(text)

    def check(self, shape: "Shape", formats: Sequence[str]) -> None:
        """Refuse formats that could not be written for this first pose, and settings that none of them would use."""
        assets = [name for name in formats if name in ASSET_FORMATS]
        if assets and not (self.units or self.size or shape.metres_per_unit):
            raise PartwiseError(
                f"{shape.name} declares no unit, and {assets[0].upper()} is in metres; "
                f"give --units ({', '.join(METRES_PER_UNIT)}) or --size (its longest side in metres)"
            )
        if not assets and (unused := [name for name in ("density", "mass", "limits") if getattr(self, name)]):
            raise PartwiseError(f"--{unused[0]} is for an asset; add --to urdf or --to mjcf")


def _parse_unit(text: str) -> str:
    word = str(text).strip().lower().replace("metre", "meter")
    if (unit := _UNIT_ALIASES.get(word.removesuffix("s"), word)) not in METRES_PER_UNIT:
        raise PartwiseError(f"--units must be one of {', '.join(METRES_PER_UNIT)}, not {text!r}")
    return unit


def parse_limit_override(text: str) -> LimitOverride:
    name, _, value = str(text).rpartition("=")
    joint, value = name.strip() or None, value.strip().lower()
    if joint and value == "free":
        return LimitOverride(joint, is_free=True)
    is_factor = value.endswith("x")
    try:
        numbers = [float(word) for word in value.removesuffix("x").split(":")]
    except ValueError:
        numbers = []
    if not 0 < len(numbers) <= 2 - is_factor or not all(map(math.isfinite, numbers)) or not (joint or is_factor):
        raise PartwiseError(f"--limits takes link_1=0:110 (degrees or metres), link_1=free or 1.5x, not {text!r}")
    if is_factor and numbers[0] < 1:
        raise PartwiseError(f"--limits only widens, so its factor must be 1 or more, not {text!r}")
    return LimitOverride(joint, numbers[0]) if is_factor else LimitOverride(joint, included_values=tuple(numbers))
