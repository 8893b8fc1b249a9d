"""Which files a model may name, and what is said of those that are not read."""

import unicodedata
from io import BytesIO

import pytest
from PIL import Image

from partwise import PartwiseError, read_shape
from partwise.cli import main
from partwise.io.side_files import restrict_side_files

MESH = "mtllib m.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nusemtl a\nf 1/1 2/1 3/1\n"


@pytest.fixture
def photo():
    exif = Image.Exif()
    exif[0x010E] = "PRIVATE"
    Image.new("RGB", (2, 2), "red").save(file := BytesIO(), "JPEG", exif=exif)
    return file.getvalue()


@pytest.fixture
def model(write, photo, tmp_path, monkeypatch):
    """Writes an OBJ in a folder, whose material names a photo that is there."""
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path / "home")

    def write_model(folder, name, stored_as=None):
        write(f"{folder}/m.mtl", f"newmtl a\nmap_Kd {name}\n".encode())
        write(stored_as or f"{folder}/{name}", photo)
        return write(f"{folder}/m.obj", MESH)

    return write_model


def texture(mesh, **options):
    return read_shape(mesh, **options).materials.items[0].texture


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("home/Downloads", "p.jpg"),
        ("home/Downloads", "any/depth/p.jpg"),
        ("home/pack/chair", "../textures/p.jpg"),
        ("home/pack/meshes", "../materials/textures/p.jpg"),
        ("home/pack/models/chairs", "../../Textures/p.jpg"),
        ("home/pack/chair", "../chair_textures/wood/p.jpg"),
        ("home/pack/models", "../images/p.jpg"),
        ("home/pack/OBJ", "../p.jpg"),
        ("home/pack/chair", "../Textures_4K/p.jpg"),
        ("home/pack/chair", "../media/materials/textures/p.jpg"),
        ("home/Downloads/pack/chair", "../img/p.jpg"),
        ("home/Downloads/source", "../textures/p.jpg"),
        ("home", "m/p.jpg"),
        ("home", "textures/p.jpg"),
    ],
)
def test_the_usual_layouts_are_read(model, photo, folder, name):
    mesh = model(folder, name)
    assert texture(mesh) == photo and read_shape(mesh).notes == ()


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("home/Downloads", "../Pictures/p.jpg"),
        ("disk/Downloads", "../Pictures/p.jpg"),
        ("disk/Downloads", "../Images/p.jpg"),
        ("disk/Downloads", "../p.jpg"),
        ("disk/Downloads", "../textures/../Pictures/p.jpg"),
        ("disk/Downloads", "../client/textures/p.jpg"),
        ("disk/models", "../Pictures/p.jpg"),
        ("disk/Downloads/model", "../p.jpg"),
        ("disk/Downloads", "../Maps/p.jpg"),
        ("disk/pack/a", "../../Course Materials/p.jpg"),
        ("home/models", "../p.jpg"),
        ("home", "Pictures/p.jpg"),
        ("home", "Mail/p.jpg"),
    ],
)
def test_nothing_else_is_read_unless_it_is_granted(model, photo, tmp_path, folder, name):
    mesh = model(folder, name)
    assert texture(mesh) is None
    assert read_shape(mesh).notes == (
        f"did not read {name!r}, which is outside the model's asset folders (--assets DIR adds one)",
    )
    assert texture(mesh, assets=tmp_path) == photo


def test_a_link_leads_no_further(model, tmp_path):
    mesh = model("disk/Downloads", "textures/p.jpg", "disk/Pictures/p.jpg")
    (mesh.parent / "textures").symlink_to(tmp_path / "disk/Pictures")
    assert texture(mesh) is None


def test_a_folder_run_grants_nothing_and_the_option_reaches_its_processes(model, write, tmp_path, monkeypatch, capsys):
    model("disk/Downloads", "../Pictures/p.jpg")
    write("disk/b.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    monkeypatch.chdir(tmp_path)
    glb = tmp_path / "parts/Downloads/m.parts.glb"
    assert main(["split", "disk/Downloads/m.obj", "-o", "parts/Downloads"]) == 0 and b"PRIVATE" not in glb.read_bytes()
    assert "did not read '../Pictures/p.jpg'" in capsys.readouterr().out
    assert main(["split", "disk", "--jobs", "1"]) == 0 and b"PRIVATE" not in glb.read_bytes()
    assert main(["split", "disk", "--jobs", "1", "--assets", "disk/Pictures"]) == 0 and b"PRIVATE" in glb.read_bytes()


def test_a_granted_folder_is_searched_for_a_name_from_another_machine(model, photo, tmp_path):
    mesh = model("pack", r"C:\Users\artist\wood.jpg", "library/wood.jpg")
    assert texture(mesh) is None and texture(mesh, assets=[tmp_path / "library"]) == photo
    with pytest.raises(PartwiseError, match="is not a folder"):
        read_shape(mesh, assets=tmp_path / "gone")


def test_confines_hold_even_for_asset_folders(model):
    mesh = model("pack/chair", "../textures/p.jpg")
    with restrict_side_files(mesh.parent):
        assert texture(mesh) is None


@pytest.mark.parametrize(("named", "stored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_name_may_be_in_another_unicode_form(model, photo, named, stored):
    name = "Bäume/Grün.jpg"
    mesh = model("pack", unicodedata.normalize(named, name), "pack/" + unicodedata.normalize(stored, name).lower())
    assert texture(mesh) == photo


def test_what_is_missing_or_is_no_image_is_named_once(write):
    write("m.mtl", "newmtl a\nmap_Kd a.png\nmap_Ke b.png\nmap_d a.png\nnorm c.png\nmap_Ks -s 2 2 d.png\n")
    write("c.png", "text")
    assert read_shape(write("m.obj", "mtllib my old.mtl\nmtllib m.mtl n.mtl\n" + MESH)).notes == (
        "did not read 'my old.mtl', which is missing; likewise 'n.mtl', 'a.png', 'b.png'",
        "did not read 'c.png', which is no image, or is too large",
        "did not read 'd.png', which is no colour, glow or normal map",
    )
