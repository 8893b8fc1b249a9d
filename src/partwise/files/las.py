"""LAS and LAZ surveys, through the `scans` extra, in their map coordinates and with all their fields."""

import io
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.crs import Units, in_one_unit, units_of_geotiff, units_of_wkt
from partwise.files.extras import require
from partwise.files.indices import check_point_count
from partwise.files.limits import check_bytes, check_count
from partwise.files.point_fields import Fields, add_field, take_colours
from partwise.shape import Shape

_SHORTEST_HEADER, _SHORTEST_RECORD, _SHORTEST_EXTENDED_RECORD = 227, 54, 60
_GEOTIFF_DOUBLES = 34736
_UNPACKER = Path(__file__).with_name("laz_unpacker.py")


def read_las(data: bytes, path: Path) -> Shape:
    header = _read_header(data)
    check_count(header.point_count, "points")
    check_bytes(header.point_count * header.point_format.size)
    body = _unpacked(data, header) if header.are_points_compressed else _stored(data, header)
    records = np.frombuffer(body, header.point_format.dtype(), header.point_count)
    points = np.column_stack([records[axis] for axis in "XYZ"]) * header.scales + header.offsets
    fields = _fields(records, header.point_format)
    colours = take_colours(fields)
    colours = colours if colours is not None and colours[:, :3].any() else None
    return in_one_unit(Shape.from_points(points, up="z", colours=colours, vertex_fields=fields), _units(header))


def _fields(records: NDArray[Any], point_format: Any) -> Fields:
    """All but the position, with flags unpacked and extra bytes scaled."""
    import laspy

    fields: Fields = {}
    points = laspy.PackedPointRecord(records, point_format)
    for name in list(point_format.dimension_names)[3:]:
        add_field(fields, name, np.asarray(points[name]))
    return fields


def _units(header: Any) -> Units:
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
    of_text = units_of_wkt(getattr(records.get("WktCoordinateSystemVlr"), "string", ""))
    of_keys = units_of_geotiff(keys)
    return of_text.completed(of_keys) if header.global_encoding.wkt else of_keys.completed(of_text)


def _read_header(data: bytes) -> Any:
    if not data.startswith(b"LASF") or len(data) < _SHORTEST_HEADER:
        raise PartwiseError("is cut short or is not a LAS file")
    # laspy would go on reading empty records for as long as the header says.
    start, record_count = struct.unpack_from("<II", data, 96)
    if not _SHORTEST_HEADER + record_count * _SHORTEST_RECORD <= start <= len(data):
        raise PartwiseError("is cut short, or its header has false counts")
    require("laspy", "LAS")
    import laspy

    try:
        header = laspy.LasHeader.read_from(io.BytesIO(data))
        header.point_format.dtype()
        if header.start_of_first_evlr + header.number_of_evlrs * _SHORTEST_EXTENDED_RECORD <= len(data):
            header.read_evlrs(io.BytesIO(data))
    except (laspy.LaspyException, struct.error, ValueError, LookupError, OverflowError, TypeError) as error:
        raise PartwiseError("has a damaged header") from error
    return header


def _stored(data: bytes, header: Any) -> memoryview:
    """The points' records, which end where the file or its next section does."""
    start = header.offset_to_point_data
    sections = header.start_of_first_evlr, header.start_of_waveform_data_packet_record
    body = memoryview(data)[start : min((each for each in sections if each > start), default=len(data))]
    check_point_count(len(body) // header.point_format.size, header.point_count)
    return body


def _unpacked(data: bytes, header: Any) -> bytes:
    """In a process of its own, since lazrs aborts when a damaged file asks for more memory than there is."""
    require("lazrs", "LAZ")
    if not (layouts := header.vlrs.get("LasZipVlr")):
        raise PartwiseError("has a damaged header: it does not say how its points are packed")
    arguments = layouts[0].record_data.hex(), str(header.offset_to_point_data), str(header.point_count)
    run = subprocess.run([sys.executable, "-P", _UNPACKER, *arguments], input=data, capture_output=True)
    if run.returncode or len(run.stdout) != header.point_count * header.point_format.size:
        raise PartwiseError(f"is cut short or damaged: it does not hold the {header.point_count} points it declares")
    return run.stdout
