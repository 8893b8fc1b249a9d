"""The units of a survey's coordinates, from its coordinate reference system (CRS)."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.extras import require
from partwise.shape import Floats, Shape

# GeoTIFF's keys, and the values that they take.
_MODEL, _GEODETIC_CRS, _PROJECTED_CRS, _VERTICAL_CRS = 1024, 2048, 3072, 4096
_LINEAR_UNIT, _LINEAR_UNIT_SIZE, _VERTICAL_UNIT = 3076, 3077, 4099
_PROJECTED, _GEOGRAPHIC = 1, 2
_EPSG_CODES = range(1024, 32767)
US_SURVEY_FOOT = 1200 / 3937
_METRES: dict[float | None, float] = {9001: 1.0, 9002: 0.3048, 9003: US_SURVEY_FOOT}

_WKT_NAME = re.compile(r'"[^"]*"')
_WKT_UNIT = re.compile(r"\b(?:LENGTH)?UNIT\s*[\[(]\s*,\s*(\d*\.?\d+(?:E[-+]?\d+)?)")
_WKT_VERTICAL = re.compile(r"\bVERT(?:_CS|CS|CRS|ICALCRS)\b")
_DEGREE = math.radians(1)
_STEEPEST = 500  # A degree is 111 km, so ground that rises 1 in 200 already has this ratio of height to width.
_FEWEST_POINTS = 8


class Units(NamedTuple):
    """`horizontal` and `vertical` are metres per unit, where known. With `is_angular`, x and y are in degrees."""

    horizontal: float | None = None
    vertical: float | None = None
    is_angular: bool = False

    def completed(self, other: "Units") -> "Units":
        """With what only `other` says."""
        first = self if self.horizontal or self.is_angular else other
        return first._replace(vertical=self.vertical or other.vertical)


def units_of_wkt(wkt: str) -> Units:
    """From well-known text of version 1 or 2.

    PROJ's parser is not used: it refuses the incomplete text of many LAS files, and drops a VERT_CS inside a PROJCS.
    """
    wkt = _WKT_NAME.sub("", wkt.upper()).partition("TARGETCRS")[0]
    plane, *heights = _WKT_VERTICAL.split(wkt)
    is_angular = "PROJ" not in plane and bool(re.search(r"GEOGCS|GEOG(RAPHIC)?CRS|ELLIPSOIDAL", plane))
    horizontal, vertical = (_last_unit(text) for text in (plane, "".join(heights)))
    return Units(None if is_angular else horizontal, vertical, is_angular)


def units_of_geotiff(keys: dict[int, float]) -> Units:
    """From GeoTIFF keys by their ids. A unit's own key overrides the unit that an EPSG code implies."""
    horizontal = _METRES.get(keys.get(_LINEAR_UNIT)) or _as_unit(keys.get(_LINEAR_UNIT_SIZE, 0))
    vertical = _METRES.get(keys.get(_VERTICAL_UNIT)) or _units_of_epsg(keys.get(_VERTICAL_CRS)).vertical
    if keys.get(_MODEL) == _GEOGRAPHIC and keys.get(_PROJECTED_CRS) not in _EPSG_CODES:
        return Units(None, vertical, is_angular=True)
    code = keys.get(_PROJECTED_CRS) or (None if keys.get(_MODEL) == _PROJECTED else keys.get(_GEODETIC_CRS))
    return (Units(horizontal) if horizontal else _units_of_epsg(code))._replace(vertical=vertical)


def in_one_unit(cloud: Shape, units: Units) -> Shape:
    """With z in the unit of x and y, and that unit declared. Longitude and latitude are refused."""
    if not units.horizontal:
        _refuse_degrees(cloud.vertices[cloud.is_finite], units.is_angular)
        return cloud
    cloud = replace(cloud, metres_per_unit=units.horizontal)
    if math.isclose(factor := (units.vertical or units.horizontal) / units.horizontal, 1, rel_tol=1e-5):
        return cloud  # The two kinds of foot differ by 2 in a million.
    note = f"z is in another unit than x and y, and was multiplied by {factor:.9g} to match them"
    return replace(cloud, vertices=cloud.vertices * [1, 1, factor], notes=(*cloud.notes, note))


def _refuse_degrees(points: Floats, is_declared: bool) -> None:
    """Undeclared degrees show as (N, 3) points that are far taller than wide, and away from the z axis."""
    if np.abs(points[0, :2]).max() > 360:  # Some files declare degrees and hold metres.
        return
    x, y, z = (float(np.ptp(column)) for column in points.T)
    is_needle = min(x, y) > 0 and _STEEPEST * max(x, y) < z and max(x, y) < 1 < np.abs(points[0, :2]).max()
    if is_declared or (is_needle and len(points) >= _FEWEST_POINTS):
        raise degrees_error("are" if is_declared else "seem to be")


def degrees_error(verb: str = "are") -> PartwiseError:
    return PartwiseError(
        f"its positions {verb} longitude and latitude in degrees, not lengths; "
        "reproject it to a CRS in metres or feet, such as its UTM zone, with PDAL or QGIS"
    )


def _last_unit(wkt: str) -> float | None:
    """Metres per unit of the axes, whose unit follows those of the ellipsoid and the projection's parameters."""
    return _as_unit(float(sizes[-1])) if (sizes := _WKT_UNIT.findall(wkt)) else None


def _as_unit(size: float) -> float | None:
    """None for what is no length: version 1 has one keyword for lengths and angles."""
    return size if 1e-9 < size < 1e9 and not math.isclose(size, _DEGREE, rel_tol=1e-3) else None


def _units_of_epsg(code: float | None) -> Units:
    if code not in _EPSG_CODES:
        return Units()
    require("pyproj", "a LAS file's EPSG code")
    import pyproj

    try:
        return units_of_wkt(pyproj.CRS.from_epsg(int(code or 0)).to_wkt())
    except pyproj.exceptions.CRSError:
        return Units()
