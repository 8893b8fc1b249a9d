"""XML reads the same whatever its prefixes and its encoding."""

import re

import pytest

from partwise.io.loading import read_shape
from partwise.io.parsing import parse_xml
from partwise.io.urdf import read_urdf


def prefixed(text):
    return re.sub(r"<(/?)(?=\w+[\s/>])", r"<\1ns0:", text).replace("xmlns=", "xmlns:ns0=")


def test_prefixed_tags(write, sample, as_3mf):
    for name, text, pack in ("a.dae", sample("scene.dae"), str), ("a.3mf", sample("build.model"), as_3mf):
        plain, shape = (read_shape(write(name, pack(xml))) for xml in (text, prefixed(text)))
        assert (shape.vertices.tolist(), shape.materials.items) == (plain.vertices.tolist(), plain.materials.items)
    robot = '<robot><link name="a"><visual><geometry><box size="2 4 6"/></geometry></visual></link></robot>'
    assert read_urdf(write("a.urdf", prefixed(robot))).shape.vertices.max(axis=0).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("declared", "used", "name"),
    [
        ("GBK", "gbk", "椅子"),
        ("Shift_JIS", "cp932", "椅子の脚"),
        ("windows-1252", "cp1252", "pièce"),
        ("ISO-8859-2", "iso8859-2", "część"),
        ("utf-16", "utf-8", "grün"),
        ("utf-8", "utf-16", "grün"),
        ("utf-8", "cp1252", "Rückenlehne"),
        ("ISO-8859-1", "utf-8", "grün"),
        ("unheard-of", "utf-8", "grün"),
    ],
)
def test_an_encoding_that_expat_lacks_or_that_is_declared_falsely(declared, used, name):
    text = f'<?xml version="1.0" encoding="{declared}" standalone="no"?>\n<robot name="{name}"/>\n'
    assert parse_xml(text.encode(used)).get("name") == name
