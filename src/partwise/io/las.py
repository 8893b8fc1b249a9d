"""LAS and LAZ surveys, through the `scans` extra, in their map coordinates and with all their fields."""

import io
import math
import re
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.extras import require_extra
from partwise.io.parsing import check_byte_limit, check_element_limit, check_point_count
from partwise.io.point_fields import US_SURVEY_FOOT, CoordinateUnits, Fields, add_field, pop_colours, unify_units
from partwise.shape import Shape

_MIN_HEADER_SIZE, _MIN_VLR_SIZE, _MIN_EVLR_SIZE = 227, 54, 60
_GEOTIFF_DOUBLES = 34736
_LAZ_SCRIPT = Path(__file__).with_name("laz_unpacker.py")


def read_las(data: bytes, path: Path) -> Shape:
    header = _read_header(data)
    check_element_limit(header.point_count, "points")
    check_byte_limit(header.point_count * header.point_format.size)
    body = _decompress_laz(data, header) if header.are_points_compressed else _uncompressed_records(data, header)
    records = np.frombuffer(body, header.point_format.dtype(), header.point_count)
    points = np.column_stack([records[axis] for axis in "XYZ"]) * header.scales + header.offsets
    fields = _read_fields(records, header.point_format)
    colours = pop_colours(fields)
    colours = colours if colours is not None and colours[:, :3].any() else None
    return unify_units(Shape.from_points(points, up="z", colours=colours, vertex_fields=fields), _read_units(header))


def _read_fields(records: NDArray[Any], point_format: Any) -> Fields:
    """All but the position, with flags unpacked and extra bytes scaled."""
    import laspy

    fields: Fields = {}
    points = laspy.PackedPointRecord(records, point_format)
    for name in list(point_format.dimension_names)[3:]:
        add_field(fields, name, np.asarray(points[name]))
    return fields


def _read_units(header: Any) -> CoordinateUnits:
    """From well-known text and GeoTIFF keys. Where both speak, the header says which holds."""
    records = {type(record).__name__: record for record in (*header.vlrs, *(header.evlrs or ()))}
    keys = {}
    if directory := records.get("GeoKeyDirectoryVlr"):
        doubles = dict(enumerate(getattr(records.get("GeoDoubleParamsVlr"), "doubles", ())))
        for key in directory.geo_keys:
            if key.tiff_tag_location == 0:
                keys[key.id] = key.value_offset
            elif key.tiff_tag_location == _GEOTIFF_DOUBLES and key.value_offset in doubles:
                keys[key.id] = doubles[key.value_offset].value
    of_text = units_from_wkt(getattr(records.get("WktCoordinateSystemVlr"), "string", ""))
    of_keys = _units_from_geotiff(keys)
    return of_text.fill_from(of_keys) if header.global_encoding.wkt else of_keys.fill_from(of_text)


def _read_header(data: bytes) -> Any:
    if not data.startswith(b"LASF") or len(data) < _MIN_HEADER_SIZE:
        raise PartwiseError("is cut short or is not a LAS file")
    # laspy would go on reading empty records for as long as the header says.
    start, record_count = struct.unpack_from("<II", data, 96)
    if not _MIN_HEADER_SIZE + record_count * _MIN_VLR_SIZE <= start <= len(data):
        raise PartwiseError("is cut short, or its header has false counts")
    require_extra("reading LAS", "laspy")
    import laspy

    try:
        header = laspy.LasHeader.read_from(io.BytesIO(data))
        header.point_format.dtype()
        if header.start_of_first_evlr + header.number_of_evlrs * _MIN_EVLR_SIZE <= len(data):
            header.read_evlrs(io.BytesIO(data))
    except (laspy.LaspyException, struct.error, ValueError, LookupError, OverflowError, TypeError) as error:
        raise PartwiseError("has a damaged header") from error
    return header


def _uncompressed_records(data: bytes, header: Any) -> memoryview:
    """The points' records, which end where the file or its next section does."""
    start = header.offset_to_point_data
    sections = header.start_of_first_evlr, header.start_of_waveform_data_packet_record
    body = memoryview(data)[start : min((each for each in sections if each > start), default=len(data))]
    check_point_count(len(body) // header.point_format.size, header.point_count)
    return body


def _decompress_laz(data: bytes, header: Any) -> bytes:
    """In a process of its own, since lazrs aborts when a damaged file asks for more memory than there is."""
    require_extra("reading LAZ", "lazrs")
    if not (layouts := header.vlrs.get("LasZipVlr")):
        raise PartwiseError("has a damaged header: it does not say how its points are packed")
    arguments = layouts[0].record_data.hex(), str(header.offset_to_point_data), str(header.point_count)
    run = subprocess.run([sys.executable, "-P", _LAZ_SCRIPT, *arguments], input=data, capture_output=True)
    if run.returncode or len(run.stdout) != header.point_count * header.point_format.size:
        raise PartwiseError(f"is cut short or damaged: it does not hold the {header.point_count} points it declares")
    return run.stdout


# MERGED: The units of a survey's coordinates, from its coordinate reference system (CRS).

# GeoTIFF's keys, and the values that they take.
_MODEL_TYPE_KEY, _GEODETIC_CRS_KEY, _PROJECTED_CRS_KEY, _VERTICAL_CRS_KEY = 1024, 2048, 3072, 4096
_LINEAR_UNIT_KEY, _LINEAR_UNIT_SIZE_KEY, _VERTICAL_UNIT_KEY = 3076, 3077, 4099
_PROJECTED, _GEOGRAPHIC = 1, 2
_EPSG_CODES = range(1024, 32767)
_METRES_BY_UNIT_CODE: dict[float | None, float] = {9001: 1.0, 9002: 0.3048, 9003: US_SURVEY_FOOT}

_WKT_NAME = re.compile(r'"[^"]*"')
_WKT_UNIT = re.compile(r"\b(?:LENGTH)?UNIT\s*[\[(]\s*,\s*(\d*\.?\d+(?:E[-+]?\d+)?)")
_WKT_VERTICAL = re.compile(r"\bVERT(?:_CS|CS|CRS|ICALCRS)\b")
_DEGREE = math.radians(1)


def units_from_wkt(wkt: str) -> CoordinateUnits:
    """From well-known text of version 1 or 2.

    PROJ's parser is not used: it refuses the incomplete text of many LAS files, and drops a VERT_CS inside a PROJCS.
    """
    wkt = _WKT_NAME.sub("", wkt.upper()).partition("TARGETCRS")[0]
    plane, *heights = _WKT_VERTICAL.split(wkt)
    is_angular = "PROJ" not in plane and bool(re.search(r"GEOGCS|GEOG(RAPHIC)?CRS|ELLIPSOIDAL", plane))
    horizontal, vertical = (_wkt_axis_unit(text) for text in (plane, "".join(heights)))
    return CoordinateUnits(None if is_angular else horizontal, vertical, is_angular)


def _units_from_geotiff(keys: dict[int, float]) -> CoordinateUnits:
    """From GeoTIFF keys by their ids. A unit's own key overrides the unit that an EPSG code implies."""
    horizontal = _METRES_BY_UNIT_CODE.get(keys.get(_LINEAR_UNIT_KEY)) or _length_unit_or_none(
        keys.get(_LINEAR_UNIT_SIZE_KEY, 0)
    )
    vertical = (
        _METRES_BY_UNIT_CODE.get(keys.get(_VERTICAL_UNIT_KEY)) or _units_from_epsg(keys.get(_VERTICAL_CRS_KEY)).vertical
    )
    if keys.get(_MODEL_TYPE_KEY) == _GEOGRAPHIC and keys.get(_PROJECTED_CRS_KEY) not in _EPSG_CODES:
        return CoordinateUnits(None, vertical, is_angular=True)
    code = keys.get(_PROJECTED_CRS_KEY) or (
        None if keys.get(_MODEL_TYPE_KEY) == _PROJECTED else keys.get(_GEODETIC_CRS_KEY)
    )
    return (CoordinateUnits(horizontal) if horizontal else _units_from_epsg(code))._replace(vertical=vertical)


def _wkt_axis_unit(wkt: str) -> float | None:
    """Metres per unit of the axes, whose unit follows those of the ellipsoid and the projection's parameters."""
    return _length_unit_or_none(float(sizes[-1])) if (sizes := _WKT_UNIT.findall(wkt)) else None


def _length_unit_or_none(size: float) -> float | None:
    """None for what is no length: version 1 has one keyword for lengths and angles."""
    return size if 1e-9 < size < 1e9 and not math.isclose(size, _DEGREE, rel_tol=1e-3) else None


def _units_from_epsg(code: float | None) -> CoordinateUnits:
    if code not in _EPSG_CODES:
        return CoordinateUnits()
    require_extra("reading a LAS file's EPSG code", "pyproj")
    import pyproj

    try:
        return units_from_wkt(pyproj.CRS.from_epsg(int(code or 0)).to_wkt())
    except pyproj.exceptions.CRSError:
        return CoordinateUnits()
