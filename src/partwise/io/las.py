"""LAS and LAZ surveys, through the `scans` extra: in map coordinates, with all their fields and their CRS's units."""

import io
import math
import re
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from partwise.errors import PartwiseError, require_extra
from partwise.io.parsing import check_byte_limit, check_element_limit, check_point_count
from partwise.io.point_fields import US_SURVEY_FOOT, CoordinateUnits, Fields, add_field, pop_colours, unify_units
from partwise.shape import Shape

_MIN_HEADER_SIZE, _MIN_VLR_SIZE, _MIN_EVLR_SIZE = 227, 54, 60
_POINT_OFFSET_AND_VLR_COUNT = struct.Struct("<96xII")
_LAZ_SCRIPT = Path(__file__).with_name("laz_unpacker.py")

# GeoTIFF's keys, and the values that they take.
_MODEL_TYPE_KEY, _GEODETIC_CRS_KEY, _PROJECTED_CRS_KEY, _VERTICAL_CRS_KEY = 1024, 2048, 3072, 4096
_LINEAR_UNIT_KEY, _LINEAR_UNIT_SIZE_KEY, _VERTICAL_UNIT_KEY = 3076, 3077, 4099
_PROJECTED, _GEOGRAPHIC, _DOUBLE_PARAMS_TAG = 1, 2, 34736
_EPSG_CODES = range(1024, 32767)
_METRES_BY_UNIT_CODE: dict[float | None, float] = {9001: 1.0, 9002: 0.3048, 9003: US_SURVEY_FOOT}
_MIN_METRES_PER_UNIT, _MAX_METRES_PER_UNIT = 1e-9, 1e9

_WKT_NAME = re.compile(r'"[^"]*"')
_WKT_UNIT = re.compile(r"\b(?:LENGTH)?UNIT\s*[\[(]\s*,\s*(\d*\.?\d+(?:E[-+]?\d+)?)")
_WKT_VERTICAL = re.compile(r"\bVERT(?:_CS|CS|CRS|ICALCRS)\b")


def read_las(data: bytes, path: Path) -> Shape:
    if not data.startswith(b"LASF") or len(data) < _MIN_HEADER_SIZE:
        raise PartwiseError("is cut short or is not a LAS file")
    start, vlr_count = _POINT_OFFSET_AND_VLR_COUNT.unpack_from(data)
    if not _MIN_HEADER_SIZE + vlr_count * _MIN_VLR_SIZE <= start <= len(data):  # laspy would read empty records.
        raise PartwiseError("is cut short, or its header has false counts")
    require_extra("reading LAS", "laspy")
    import laspy

    try:
        header = laspy.LasHeader.read_from(io.BytesIO(data))
        point_format, dtype = header.point_format, header.point_format.dtype()
        if header.start_of_first_evlr + header.number_of_evlrs * _MIN_EVLR_SIZE <= len(data):
            header.read_evlrs(io.BytesIO(data))
    except (laspy.LaspyException, struct.error, ValueError, LookupError, OverflowError, TypeError) as error:
        raise PartwiseError("has a damaged header") from error
    check_element_limit(header.point_count, "points")
    check_byte_limit(header.point_count * point_format.size)
    body = _decompress_laz(data, header) if header.are_points_compressed else _uncompressed_records(data, header)
    records = np.frombuffer(body, dtype, header.point_count)
    points = np.column_stack([records[axis] for axis in "XYZ"]) * header.scales + header.offsets

    fields: Fields = {}
    dimensions = laspy.PackedPointRecord(records, point_format)  # It unpacks flags, and scales extra bytes.
    for name in list(point_format.dimension_names)[3:]:
        add_field(fields, name, np.asarray(dimensions[name]))
    colours = pop_colours(fields)
    colours = colours if colours is not None and colours[:, :3].any() else None
    return unify_units(Shape.from_points(points, up="z", colours=colours, vertex_fields=fields), _read_units(header))


def _uncompressed_records(data: bytes, header: Any) -> memoryview:
    """The point records, which end where the file does, or where its next section starts."""
    start = header.offset_to_point_data
    sections = header.start_of_first_evlr, header.start_of_waveform_data_packet_record
    body = memoryview(data)[start : min((offset for offset in sections if offset > start), default=len(data))]
    check_point_count(len(body) // header.point_format.size, header.point_count)
    return body


def _decompress_laz(data: bytes, header: Any) -> bytes:
    """In a subprocess, since lazrs aborts when a damaged file asks for more memory than there is."""
    require_extra("reading LAZ", "lazrs")
    if not (layouts := header.vlrs.get("LasZipVlr")):
        raise PartwiseError("has a damaged header: it does not say how its points are packed")
    arguments = layouts[0].record_data.hex(), str(header.offset_to_point_data), str(header.point_count)
    run = subprocess.run([sys.executable, "-P", _LAZ_SCRIPT, *arguments], input=data, capture_output=True)
    if run.returncode or len(run.stdout) != header.point_count * header.point_format.size:
        raise PartwiseError(f"is cut short or damaged: it does not hold the {header.point_count} points it declares")
    return run.stdout


def _read_units(header: Any) -> CoordinateUnits:
    """The units of the CRS, from its WKT and GeoTIFF keys. Where both give one, the header says which holds."""
    records = {type(record).__name__: record for record in (*header.vlrs, *(header.evlrs or ()))}
    doubles = getattr(records.get("GeoDoubleParamsVlr"), "doubles", ())
    keys = {}
    for key in getattr(records.get("GeoKeyDirectoryVlr"), "geo_keys", ()):
        if key.tiff_tag_location == 0:
            keys[key.id] = key.value_offset
        elif key.tiff_tag_location == _DOUBLE_PARAMS_TAG and key.value_offset < len(doubles):
            keys[key.id] = doubles[key.value_offset].value
    wkt, geotiff = units_from_wkt(getattr(records.get("WktCoordinateSystemVlr"), "string", "")), _units_from_keys(keys)
    first, second = (wkt, geotiff) if header.global_encoding.wkt else (geotiff, wkt)
    units = first if first.horizontal or first.is_angular else second
    return units._replace(vertical=first.vertical or second.vertical)


def units_from_wkt(wkt: str) -> CoordinateUnits:
    """The units in well-known text of version 1 or 2.

    PROJ's parser is not used: it refuses the incomplete text of many LAS files, and drops a VERT_CS inside a PROJCS.
    """
    plane, *heights = _WKT_VERTICAL.split(_WKT_NAME.sub("", wkt.upper()).partition("TARGETCRS")[0])
    is_angular = "PROJ" not in plane and bool(re.search(r"GEOGCS|GEOG(RAPHIC)?CRS|ELLIPSOIDAL", plane))
    # The axes' unit comes last, after those of the ellipsoid and of the projection's parameters.
    all_sizes = _WKT_UNIT.findall(plane), _WKT_UNIT.findall("".join(heights))
    horizontal, vertical = (_length_unit(float(sizes[-1])) if sizes else None for sizes in all_sizes)
    return CoordinateUnits(None if is_angular else horizontal, vertical, is_angular)


def _units_from_keys(keys: dict[int, float]) -> CoordinateUnits:
    """The units in GeoTIFF keys, by their ids. A unit's key overrides the unit that an EPSG code implies."""
    horizontal, vertical = (_METRES_BY_UNIT_CODE.get(keys.get(key)) for key in (_LINEAR_UNIT_KEY, _VERTICAL_UNIT_KEY))
    horizontal = horizontal or _length_unit(keys.get(_LINEAR_UNIT_SIZE_KEY, 0))
    vertical = vertical or _units_from_epsg(keys.get(_VERTICAL_CRS_KEY)).vertical
    model_type, projected_code = keys.get(_MODEL_TYPE_KEY), keys.get(_PROJECTED_CRS_KEY)
    if model_type == _GEOGRAPHIC and projected_code not in _EPSG_CODES:
        return CoordinateUnits(None, vertical, is_angular=True)
    code = projected_code or (None if model_type == _PROJECTED else keys.get(_GEODETIC_CRS_KEY))
    return (CoordinateUnits(horizontal) if horizontal else _units_from_epsg(code))._replace(vertical=vertical)


def _units_from_epsg(code: float | None) -> CoordinateUnits:
    if code not in _EPSG_CODES:
        return CoordinateUnits()
    require_extra("reading a LAS file's EPSG code", "pyproj")
    import pyproj

    try:
        return units_from_wkt(pyproj.CRS.from_epsg(int(code or 0)).to_wkt())
    except pyproj.exceptions.CRSError:
        return CoordinateUnits()


def _length_unit(size: float) -> float | None:
    """`size`, or None if it is no plausible length: WKT 1 has one keyword for lengths and angles."""
    is_degree = math.isclose(size, math.radians(1), rel_tol=1e-3)
    return size if _MIN_METRES_PER_UNIT < size < _MAX_METRES_PER_UNIT and not is_degree else None
