"""What partwise writes, OpenCASCADE reads back."""

import re
from dataclasses import replace

import numpy as np
import pytest
import trimesh

import partwise
from partwise.export.step import encode_step
from partwise.geometry.measures import primitive_distances
from partwise.geometry.triangles import face_areas
from partwise.io.datasets import find_examples
from partwise.io.loading import read_shape
from partwise.io.step import read_step_faces
from partwise.parts import Part, Parts, Primitive, Source

TAU, QUARTER = 2 * np.pi, np.pi / 2
FRAME = {"axis": (0.0, 0.6, 0.8), "across": (1.0, 0.0, 0.0)}
AREAS = [
    (Primitive("plane", extent=((-2, 2), (-1, 3))), 16),
    (Primitive("cylinder", radius=2, side="hole", extent=((0, TAU), (0, 5))), TAU * 10),
    (Primitive("cylinder", radius=2, side="boss", extent=((0, 1), (0, 5))), 10),
    (Primitive("cone", half_angle=np.pi / 4, side="boss", extent=((0, TAU), (0, 2))), 4 * np.pi * 2**0.5),
    (Primitive("cone", half_angle=np.pi / 4, side="hole", extent=((0, np.pi), (1, 2))), 1.5 * np.pi * 2**0.5),
    (Primitive("sphere", radius=2, side="boss", extent=((0, TAU), (-QUARTER, QUARTER))), 16 * np.pi),
    (Primitive("sphere", radius=2, side="hole", extent=((0, QUARTER), (0, QUARTER))), TAU),
    (Primitive("torus", radius=3, minor_radius=1, side="boss", extent=((0, TAU), (0, TAU))), 3 * TAU**2),
    (
        Primitive("torus", radius=3, minor_radius=1, side="hole", extent=((0, 2), (QUARTER, np.pi))),
        2 * (3 * QUARTER - 1),
    ),
    (Primitive("torus", radius=1, minor_radius=2, side="boss", extent=((0, TAU), (0, QUARTER))), TAU * (np.pi + 4)),
]
PRIMITIVES = [replace(primitive, point=(20.0 * number, 1, 2), **FRAME) for number, (primitive, _) in enumerate(AREAS)]


def written(path, primitives, plate, name=None):
    parts = Parts(
        tuple(Part(name, primitive=primitive) for primitive in primitives),
        np.zeros(plate.face_count, int),
        Source.from_shape(plate),
    )
    path.write_bytes(encode_step(plate, parts))
    return path


def test_each_kind_of_face_comes_back_with_its_numbers_its_area_and_its_side(tmp_path, plate):
    path = written(tmp_path / "all.step", [*PRIMITIVES, Primitive("freeform")], plate, "it's \\ a\nnäme');#1=")
    shape = read_shape(path)
    truth = read_step_faces(path, shape)
    assert len(truth.parts) == len(AREAS) and shape.predicted and shape.metres_per_unit == 0.001
    corners = shape.vertices[shape.corners].reshape(-1, 3, 3)
    for index, part in enumerate(truth.parts):
        number, faces = round(part.primitive.point[0] / 20), truth.part_of == index
        true, points = PRIMITIVES[number], corners[faces]
        assert part.primitive.type == true.type and part.primitive.radius == pytest.approx(true.radius)
        assert (
            max(primitive_distances(surface, points.reshape(-1, 3)).max() for surface in (true, part.primitive)) < 1e-4
        )
        assert face_areas(shape)[faces].sum() == pytest.approx(AREAS[number][1], rel=0.03)
    refitted = {
        round(primitive.point[0] / 20): (primitive.type, primitive.side)
        for primitive in (part.primitive for part in partwise.fit(shape).parts)
    }
    assert refitted == {number: (primitive.type, primitive.side) for number, primitive in enumerate(PRIMITIVES)}


def test_a_fit_comes_back_where_it_was(tmp_path):
    mesh = trimesh.creation.capsule(4, 1.5, count=[17, 16]).apply_translation([5, 6, 7])
    path = partwise.save(mesh, partwise.fit(mesh), tmp_path / "capsule", to="step")[1]
    shape = read_shape(path)
    assert np.allclose([shape.vertices.min(axis=0), shape.vertices.max(axis=0)], mesh.bounds, atol=0.03)


def test_a_step_file_is_an_example_for_fit_only_and_two_halves_of_a_hole_are_one_part(tmp_path, plate):
    half = replace(PRIMITIVES[1], extent=((0, np.pi), (0, 5)))
    path = written(tmp_path / "a.STP", [PRIMITIVES[0], half, replace(half, across=(-1.0, 0, 0))], plate)
    with pytest.raises(partwise.PartwiseError, match="own predictions"):
        list(find_examples([tmp_path], truth="cad_faces"))
    path.write_bytes(path.read_bytes().replace(b"fitted by partwise", b"drawn"))
    (example,) = find_examples([tmp_path], truth="cad_faces")
    assert [part.primitive.type for part in example.parts.parts] == ["plane", "cylinder"]
    with pytest.raises(partwise.PartwiseError, match="has no examples"):
        list(find_examples([tmp_path]))


def test_lengths_are_in_the_files_own_unit(tmp_path, plate):
    path = written(tmp_path / "inches.step", PRIMITIVES[1:2], plate)
    inch = b"(CONVERSION_BASED_UNIT('INCH',#900)LENGTH_UNIT()NAMED_UNIT(#902));"
    inch += b"\n#900=LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),#901);"
    inch += b"\n#902=DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.);\n#901=(LENGTH_UNIT()"
    path.write_bytes(path.read_bytes().replace(b"(LENGTH_UNIT()", inch))
    shape = read_shape(path)
    parts = partwise.fit(shape)
    assert shape.metres_per_unit == 0.0254 and parts.parts[0].primitive.radius == pytest.approx(2, abs=1e-4)
    assert b",5.0800" in encode_step(shape, parts) or b",5.0799" in encode_step(shape, parts)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"solid cube", "is not a STEP file"),
        (b"ISO-10303-21;\nHEADER;\nFILE_NA", "is cut short"),
        (b"ISO-10303-21;\nnonsense\nEND-ISO-10303-21;", "is damaged STEP"),
    ],
)
def test_a_bad_file_gets_one_line_and_no_more(tmp_path, capfd, data, message):
    (tmp_path / "bad.step").write_bytes(data)
    with pytest.raises(partwise.PartwiseError, match=message):
        read_shape(tmp_path / "bad.step")
    assert capfd.readouterr() == ("", "")


def test_without_the_extra_it_says_what_to_install(tmp_path, plate, monkeypatch):
    monkeypatch.setattr("partwise.errors.find_spec", lambda name: None)
    with pytest.raises(partwise.PartwiseError, match=r"pip install '\.\[cad\]'"):
        read_shape(written(tmp_path / "a.step", PRIMITIVES[:1], plate))


INCHES = (
    "#9001=(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.CENTI.,.METRE.));#9002=DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.);\n"
    "#9003 = LENGTH_MEASURE_WITH_UNIT ( LENGTH_MEASURE ( 2.54E0 ),\n  #9001 ) ;\n"
    "#9004=(CONVERSION_BASED_UNIT('it''s; INCH',#9003)LENGTH_UNIT()NAMED_UNIT(#9002));\n"
    "#9005=LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(12.),#9004);\n/* it's #9003=UNIT; */"
)
MILLIMETRE = "(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.))"
FOOT = "(CONVERSION_BASED_UNIT('FOOT',#9005)LENGTH_UNIT()NAMED_UNIT(#9002))"


@pytest.mark.parametrize(("unit", "metres"), [(MILLIMETRE, 0.001), (FOOT, 0.3048)])
def test_the_unit_is_that_of_the_geometrys_context(tmp_path, plate, unit, metres):
    path = written(tmp_path / "a.step", PRIMITIVES[:1], plate)
    text = path.read_text().replace(MILLIMETRE, unit).replace("DATA;", f"DATA;\n{INCHES}")
    path.write_text(text, "utf-16")
    shape = read_shape(path)
    assert shape.metres_per_unit == metres and face_areas(shape).sum() == pytest.approx(16)


def test_parts_in_different_units_keep_their_sizes(tmp_path, plate):
    path = written(tmp_path / "a.step", PRIMITIVES[1:2], plate)
    head, body, tail = re.split(r"(?s)(?<=DATA;)(.*)(?=ENDSEC;)", path.read_text())
    copy = re.sub(r"#(\d+)", lambda found: f"#{int(found[1]) + 1000}", body).replace(".MILLI.", ".CENTI.")
    path.write_text(head + body + copy + tail)
    shape = read_shape(path)
    radii = sorted(part.primitive.radius for part in read_step_faces(path, shape).parts)
    assert shape.metres_per_unit == 0.001 and radii == pytest.approx([2, 20])
    assert face_areas(shape).sum() == pytest.approx(101 * AREAS[1][1], rel=0.03)
