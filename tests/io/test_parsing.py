"""Text as Windows programs and other locales save it."""

import json
import random

import numpy as np
import pytest

from partwise.errors import PartwiseError
from partwise.io.labels import read_grammar
from partwise.io.loading import read_shape
from partwise.io.parsing import decode_text, encode_in_code_pages, parse_rows, strip_comments
from partwise.io.parts_file import read_parts

NUMBERS = "v 0.123456 -1.234567 2.345678\n"
NAMES = {"Rückenlehne": "cp1252", "Matériau": "cp1252", "ножка": "cp1251", "krzesło": "cp1250", "椅子の脚": "cp932"}
CORNERS = [[0, 0, 0], [1.5, 0, 0], [0, -2.25, 0.001]]
ROWS = "{0}0.0 0.0 0.0\n{0}1.5 0 0\n{0}0 -2.25 1.0e-3\n"
TRIANGLES = {
    "a.obj": ROWS.format("v ") + "f 1 2 3\n",
    "a.off": "OFF\n3 1 0\n" + ROWS.format("") + "3 0 1 2\n",
    "a.stl": "solid a\nfacet normal 0 0 1\nouter loop\n" + ROWS.format("vertex ") + "endloop\nendfacet\nendsolid a\n",
}


@pytest.mark.parametrize(("name", "code_page"), NAMES.items())
def test_a_name_is_read_wherever_it_lies_among_the_numbers(name, code_page):
    text = f"# Made on Windows\n{NUMBERS * 10_000}usemtl {name}\n{NUMBERS}"
    for encoding in code_page, "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be":
        assert decode_text(text.replace("\n", "\r\n").encode(encoding)) == text


def test_utf8_is_always_utf8():
    rng = random.Random(0)
    words = [*NAMES, *NUMBERS.split(), "é", "😀", "+AGE-", "~{<:~}", "\\", "\x1a", "BM", " ", " ", "\n", "\t"]
    for _ in range(500):
        opening = rng.choice(["", "", '<?xml version="1.0" encoding="ISO-8859-1"?>', "# coding: cp1251\n"])
        text = opening + "".join(rng.choices(words, k=rng.randrange(20))) + rng.choice(["", "\n", "\n\0"])
        assert decode_text(text.encode()) == text


def test_stray_bytes_never_change_the_numbers():
    rng = random.Random(0)
    for _ in range(200):
        name = bytes(rng.choices(range(128, 256), k=rng.randrange(1, 9)))
        assert decode_text(b"g " + name + f"\n{NUMBERS}C:\\a~1".encode()).endswith(f"\n{NUMBERS}C:\\a~1")


def test_a_name_read_in_the_wrong_code_page_shares_a_spelling_with_the_right_one():
    assert encode_in_code_pages("pièce".encode("cp1252").decode("cp1250")) & encode_in_code_pages("pie\u0300ce")
    assert not encode_in_code_pages("стол") & encode_in_code_pages("ноги")


@pytest.mark.parametrize("name", TRIANGLES)
@pytest.mark.parametrize(("point", "encoding"), [(",", "ascii"), (".", "utf-16"), (",", "utf-16-be")])
def test_meshes_in_utf16_and_with_decimal_commas(write, name, point, encoding):
    assert read_shape(write(name, TRIANGLES[name].replace(".", point).encode(encoding))).vertices.tolist() == CORNERS


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252"])
def test_grammars_and_parts_files_from_notepad(write, encoding):
    grammar = read_grammar(write("a.txt", "Stuhl/Rückenlehne\r\nStuhl/Sitz\r\n".encode(encoding)))
    assert grammar == read_grammar(write("b.txt", "Stuhl/Rückenlehne\nStuhl/Sitz\n"))
    text = json.dumps({"parts": [{"id": 0, "label": "Rückenlehne"}], "part_of": [0]}, ensure_ascii=False)
    assert read_parts(write("a.parts.json", text.encode(encoding))).parts[0].label == "Rückenlehne"


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0,125 987", [0.125, 987]),
        ("1234,125 987", [1234.125, 987]),
        ("1,250 12,500 -100,000", [1.25, 12.5, -100]),
        ("1,250 2,5 987", [1.25, 2.5, 987]),
        ("-1.#IND00 1.#QNAN0 -nan(ind) -1.#IND00e+000 1.#J 0.5 # 7", [np.nan] * 5 + [0.5]),
        ("1.#INF -1,#INF00 0,5 1#In metres", [np.inf, -np.inf, 0.5, 1]),
    ],
)
def test_numbers_in_other_spellings(text, values):
    np.testing.assert_array_equal(parse_rows(strip_comments(text)).values, values)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1,234.5 0 0", "both"), ("0.5 1,5 0", "'1,5'"), ("1,234 987 0", "thousands"), ("0,5,1 0 0", "'0,5,1' where")],
)
def test_ambiguous_commas_are_refused(text, cause):
    with pytest.raises(PartwiseError, match=cause):
        parse_rows(text)


def test_a_windows_nan_is_no_error_in_a_uv_and_no_number_in_a_position(write, refusal):
    text = ROWS.format("v ") + "vt -1.#IND00 -1.#IND00\nvt 0.5 1\nf 1/1 2/2 3/2\n"
    np.testing.assert_array_equal(read_shape(write("a.obj", text)).uvs, [[np.nan] * 2, [0.5, 1], [0.5, 1]])
    assert "not a finite number" in refusal(write("a.obj", "v 0 0 -1.#IND00\n" + text))


@pytest.mark.parametrize("name", ["pièce", "Træ", "città", "Cœur", "señal"])
def test_materials_and_textures_are_found_whichever_code_page_is_guessed(write, png, name):
    write(f"{name}.png", png)
    write("a.mtl", f"newmtl {name}\nKd 0,5 0,25 1\nmap_Kd -s 1,0 1,0 {name}.png\n".encode("cp1252"))
    for encoding in "cp1252", "utf-8":
        text = f"mtllib a.mtl\nusemtl {name}\n{TRIANGLES['a.obj']}"
        (material,) = read_shape(write("a.obj", text.encode(encoding))).materials.items
        assert (material.colour, material.texture) == ((0.5, 0.25, 1, 1), png)


def test_a_banner_in_another_encoding_does_not_garble_an_objs_names(write):
    data = "# © Maker\n".encode("cp1252") + f"g Tür\n{TRIANGLES['a.obj']}".encode()
    assert read_shape(write("a.obj", data)).groups.items == ("Tür",)
