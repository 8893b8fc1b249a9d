import numpy as np
import pytest

from partwise.io import parsing, three_mf
from partwise.io.loading import read_shape


@pytest.fixture
def model(sample):
    return sample("build.model")


@pytest.mark.parametrize("chunk", [50, 1 << 20])
def test_components_are_placed_in_order(write, as_3mf, model, monkeypatch, chunk):
    monkeypatch.setattr(three_mf, "_CHUNK_BYTES", chunk)
    shape = read_shape(write("a.3MF", as_3mf(model)))
    assert (shape.corners % 4).tolist() == [0, 2, 1, 0, 1, 3, 1, 2, 3, 2, 0, 3] * 2
    assert shape.vertices[[1, 3, 5]].tolist() == [[11, 0, 0], [10, 0, 2], [10, 1, 5]]
    assert [(node.name, node.parent) for node in shape.nodes.items] == [("pair", None), ("leg", 0), ("leg", 0)]
    assert (shape.up, shape.metres_per_unit) == ("z", 0.0254)


def test_appearance(write, as_3mf, model, png):
    shape = read_shape(write("a.3mf", as_3mf(model, {"3D/Textures/oak.png": png})))
    red, blue, oak = shape.materials.items
    assert (red.colour, blue.colour, oak.texture) == ((1, 0, 0, 1), (0, 0, 1, 0.2), png)
    assert shape.materials.of_face.tolist() == [1, -1, 2, 0] * 2
    assert shape.colours[2:5].tolist() == [[255] * 4, [16, 32, 48, 255], [64, 80, 96, 112]]
    assert shape.uvs[6:8].tolist() == [[0, 0.5], [1, 0.25]] and np.isnan(shape.uvs[:6]).all()


def test_a_slicers_meshes_in_other_parts(write, as_3mf, model):
    root = (
        '<model xmlns:p="x"><resources><object id="6"><components>'
        '<component p:path="/3D/Objects/my%20part.model" objectid="6"/>'
        '</components></object></resources><build><item objectid="6"/></build></model>'
    )
    shape = read_shape(write("a.3mf", as_3mf(root, {"3D/Objects/my part.model": model})))
    assert (shape.face_count, shape.vertices[1].tolist(), shape.metres_per_unit) == (8, [1, 0, 0], 0.001)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("</model>", "", "cut short"),
        ('v3="1"', 'v3="4"', "vertex that does not exist"),
        ('x="1"', 'x="one"', '"x" that is not a number'),
        ('<item objectid="6"', '<item objectid="1"', "not in the file"),
        ('<item objectid="6"', '<item p:path="/b.model" objectid="6"', "not in its archive"),
        ('<component objectid="5"/>', '<component objectid="6"/>', "holds itself"),
        ("10 0 0", "10 0", "not 12"),
        ("<model ", '<!DOCTYPE a [<!ENTITY b "c">]><model ', "entity"),
    ],
)
def test_damage_names_its_cause(write, refusal, as_3mf, model, old, new, cause):
    assert cause in refusal(write("a.3mf", as_3mf(model.replace(old, new))))


def test_a_zip_bomb_and_a_cut_archive(write, refusal, as_3mf, model):
    assert "zip bomb" in refusal(write("a.3mf", as_3mf(model + " " * 17_000_000)))
    assert "cut short" in refusal(write("a.3mf", as_3mf(model)[:-30]))


def test_the_limit_counts_every_instance(write, refusal, as_3mf, model, monkeypatch):
    monkeypatch.setattr(parsing, "MAX_ELEMENTS", 7)
    assert "more than 7 faces, counting every instance" in refusal(write("a.3mf", as_3mf(model)))


def triangles_at(*heights):
    """A mesh with one triangle at each height."""
    corners = [(x, y, z) for z in heights for x, y in ((0, 0), (1, 0), (0, 1))]
    vertices = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in corners)
    faces = "".join(f'<triangle v1="{i}" v2="{i + 1}" v3="{i + 2}"/>' for i in range(0, len(corners), 3))
    return f"<mesh><vertices>{vertices}</vertices><triangles>{faces}</triangles></mesh>"


def model_of(resources, *items, attributes=""):
    build = "".join(f'<item objectid="{item}"/>' for item in items)
    return f"<model {attributes}><resources>{resources}</resources><build>{build}</build></model>"


def settings(**values):
    return "".join(f'<metadata key="{key}" value="{value}"/>' for key, value in values.items())


def names_of_faces(shape):
    return [shape.nodes.items[node].name for node in shape.nodes.of_face]


def test_prusaslicers_volumes(write, refusal, as_3mf):
    volumes = [
        settings(volume_type="NegativeVolume", name="hole"),
        settings(volume_type="ModelPart", name="lid.STL"),
        settings(modifier=1),
        settings(volume_type="SupportBlocker"),
        settings(volume_type="SupportEnforcer"),
        settings(name="box"),
    ]
    ranges = "".join(f'<volume firstid="{i}" lastid="{i}">{volume}</volume>' for i, volume in enumerate(volumes))
    config = f'<config><object id="1">{settings(name="case")}{ranges}</object></config>'
    copy = '<object id="2"><components><component objectid="1"/></components></object>'
    model = model_of(f'<object id="1">{triangles_at(*range(7))}</object>{copy}', 1, 2)
    shape = read_shape(write("a.3mf", as_3mf(model, {"Metadata/Slic3r_PE_model.config": config})))
    assert shape.vertices[::3, 2].tolist() == [1, 5, 6] * 2
    assert names_of_faces(shape) == ["lid", "box", ""] * 2 and shape.nodes.items[0].name == "case"
    assert len(shape.notes) == 4 and "left out its negative volumes, which are not subtracted" in shape.notes
    for faulty, cause in (config.replace('lastid="5"', 'lastid="7"'), "do not fit"), (config[:-9], "PE_model.config"):
        assert cause in refusal(write("a.3mf", as_3mf(model, {"Metadata/Slic3r_PE_model.config": faulty})))


def test_bambu_studios_parts_even_where_a_modifier_is_a_copy_of_a_solid(write, as_3mf):
    meshes = f'<object id="1" type="other">{triangles_at(0)}</object><object id="2">{triangles_at(9)}</object>'
    parts = [(1, "modifier_part"), (1, "normal_part"), (2, "negative_part")]
    components = "".join(
        f'<component p:path="/3D/a.model" objectid="{number}" transform="1 0 0 0 1 0 0 0 1 0 0 {height}"/>'
        for height, (number, _) in enumerate(parts)
    )
    config = "".join(f'<part id="{number}" subtype="{kind}">{settings(name=kind)}</part>' for number, kind in parts)
    members = {
        "3D/a.model": model_of(meshes),
        "Metadata/model_settings.config": f'<config><object id="2">{config}</object></config>',
    }
    root = model_of(f'<object id="2"><components>{components}</components></object>', 2)
    shape = read_shape(write("a.3mf", as_3mf(root, members)))
    assert (shape.vertices[:, 2].tolist(), names_of_faces(shape), len(shape.notes)) == ([1] * 3, ["normal_part"], 2)


def test_supports_are_left_out(write, as_3mf):
    kinds = enumerate(["support", "model", "solidsupport", "surface", "other"])
    objects = "".join(f'<object id="{i}" type="{kind}">{triangles_at(i)}</object>' for i, kind in kinds)
    shape = read_shape(write("a.3mf", as_3mf(model_of(objects, *range(5)))))
    assert shape.vertices[::3, 2].tolist() == [1, 3] and "left out its supports" in shape.notes


def test_required_extensions_go_by_namespace_in_every_part(write, refusal, as_3mf):
    def archive(extension, prefix, content=""):
        attributes = f'xmlns:{prefix}="http://schemas.microsoft.com/3dmanufacturing/{extension}"'
        mesh = f'<object id="1">{triangles_at(0)}{content}</object>'
        part = model_of(mesh, attributes=f'{attributes} requiredextensions="{"" if content else prefix}"')
        root = '<model><build><item objectid="1" p:path="/3D/a.model"/></build></model>'
        return write("a.3mf", as_3mf(root, {"3D/a.model": part}))

    assert read_shape(archive("production/2015/06", "b")).face_count == 1
    assert read_shape(archive("material/2015/02", "s")).face_count == 1
    assert "beamlattice" in refusal(archive("beamlattice/2017/02", "p"))
    assert "booleanoperations" in refusal(archive("booleanoperations/2023/07", "b", "<b:booleanshape/>"))
    assert read_shape(archive("beamlattice/2017/02", "b", "<b:beamlattice/>")).notes == ("left out its beam lattices",)
