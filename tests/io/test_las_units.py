import io
import struct

import numpy as np
import pytest

from partwise.io.las import units_from_wkt
from partwise.io.loading import read_shape

laspy, pyproj = pytest.importorskip("laspy"), pytest.importorskip("pyproj")

FOOT, US_FOOT = 0.3048, 1200 / 3937
UNIT_CUBE = np.random.default_rng(0).integers(1000, size=(20, 3)) / 1000
ON_A_MAP, IN_DEGREES = UNIT_CUBE + np.array([612345, 5612345, 210]), UNIT_CUBE * [5e-4, 5e-4, 10] + [8, 47, 400]


def wkt(code, version="WKT1_GDAL"):
    return pyproj.CRS(code).to_wkt(version)


def as_las(points, crs, is_extended=False):
    """`crs` is well-known text, or GeoTIFF keys by their ids."""
    survey = laspy.create(point_format=6)
    survey.header.offsets, survey.header.scales = np.floor(points[0]), np.array([1e-8, 1e-8, 1e-3])
    survey.x, survey.y, survey.z = points.T
    if isinstance(crs, str):
        records = {2112: crs.encode() + b"\0"}
    else:
        keys = [(key, 34736, 1, 0) if isinstance(value, float) else (key, 0, 1, value) for key, value in crs.items()]
        records = {34735: np.array([(1, 1, 0, len(keys)), *keys], "<u2").tobytes()}
        records[34736] = b"".join(struct.pack("<d", value) for value in crs.values() if isinstance(value, float))
    survey.evlrs = laspy.vlrs.vlrlist.VLRList()
    for number, data in records.items():
        (survey.evlrs if is_extended else survey.vlrs).append(laspy.VLR("LASF_Projection", number, "", data))
    survey.write(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("crs", "metres", "z_factor"),
    [
        ({}, None, 1),
        ({1024: 1, 3072: 32632}, 1, 1),
        ({1024: 1, 3072: 2992}, FOOT, 1),
        ({3072: 2263, 2048: 4269, 4099: 9002}, US_FOOT, 1),
        ({1024: 1, 3072: 32118, 3076: 9003, 4096: 5703, 4099: 9003}, US_FOOT, 1),
        ({1024: 1, 3072: 32767, 2048: 4269, 3076: 32767, 3077: 0.9144}, 0.9144, 1),
        ({1024: 1, 3072: 32767, 2048: 4269}, None, 1),
        ({1024: 1, 3072: 26910, 4099: 9002}, 1, FOOT),
        ({1024: 1, 3072: 26910, 4096: 6360}, 1, US_FOOT),
        ({1024: 1, 3072: 1025, 4096: 5105}, None, 1),
        ({1024: 2, 2048: 4326}, None, 1),  # Its coordinates cannot be degrees.
        (wkt("EPSG:2263"), US_FOOT, 1),
        (wkt("EPSG:2263+5703", "WKT2_2019"), US_FOOT, 1 / US_FOOT),
        (wkt("EPSG:26910+6360"), 1, US_FOOT),
        (f"{wkt('EPSG:2992')[:-1]},{wkt('EPSG:5703')}]", FOOT, 1 / FOOT),
        ('PROJCS["site grid",UNIT["foot",0.3048]]', FOOT, 1),
        ("''", None, 1),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_unit_is_the_crss_and_heights_are_put_in_it(write, crs, metres, z_factor):
    for is_extended in False, True:
        cloud = read_shape(write("a.las", as_las(ON_A_MAP, crs, is_extended)))
        assert cloud.metres_per_unit == (metres and pytest.approx(metres, rel=1e-9))
        np.testing.assert_allclose(cloud.vertices, ON_A_MAP * [1, 1, z_factor], rtol=1e-11)
        assert len(cloud.notes) == (z_factor != 1)


@pytest.mark.parametrize(
    "crs",
    [{}, {1024: 2, 2048: 4326, 3076: 9001}, {2048: 4269}, wkt("EPSG:4326+5703"), wkt("EPSG:4979", "WKT2_2015")],
    ids=lambda value: str(value)[:30],
)
def test_degrees_are_refused_by_name(write, refusal, crs):
    points = IN_DEGREES * [1, 1, not crs]  # Flat ground shows nothing by itself.
    assert "longitude and latitude in degrees" in refusal(write("a.las", as_las(points, crs)))


@pytest.mark.parametrize("version", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2015", "WKT2_2019", "WKT2_2019_SIMPLIFIED"])
@pytest.mark.parametrize("code", [2263, 2314, 3857, 4807, 7405, 8767, 27572])
def test_well_known_text_is_read_as_proj_reads_it(code, version):
    crs = pyproj.CRS(code)
    sizes = [axis.unit_conversion_factor for axis in crs.axis_info] + [None]
    expected = None if crs.is_geographic else sizes[0], sizes[2], crs.is_geographic
    assert units_from_wkt(crs.to_wkt(version)) == pytest.approx(expected)
