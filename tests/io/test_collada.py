import re

import numpy as np
import pytest

from partwise.geometry.transforms import make_transform
from partwise.geometry.triangles import area_vectors, face_areas, triangle_soup
from partwise.io import scene_graph
from partwise.io.loading import read_shape

FACES = [[0, 1, 2, 3], [0, 1, 4], [1, 2, 4], [4, 3, 2, 1], [0, 1, 3], [3, 1, 2], [4, 0, 1], [4, 1, 2]]


@pytest.fixture
def scene(sample):
    return sample("scene.dae")


def with_nodes(scene, nodes):
    return re.sub('(?s)(<visual_scene id="scene">).*(</visual_scene>)', rf"\1{nodes}\2", scene)


def test_faces_keep_their_order_in_each_instance(write, scene):
    shape = read_shape(write("a.DAE", scene))
    assert [face.tolist() for face in np.split(shape.corners % 5, shape.face_starts[1:-1])] == FACES * 3
    nodes = [("base", None), ("leg", 0), ("turned", 0), ("leg", 2), ("skinned", None)]
    assert [(node.name, node.parent) for node in shape.nodes.items] == nodes
    assert shape.nodes.of_face.tolist() == [1] * 8 + [3] * 8 + [4] * 8
    assert np.allclose(shape.vertices[1::5], [[11, 0, 0], [10, 1, 0], [1, 7, 0]])  # The skin ignores its node.
    assert (shape.up, shape.metres_per_unit) == ("z", 0.0254)


def test_appearance(write, scene, png):
    write("oak wood.png", png)
    shape = read_shape(write("a.dae", scene))
    oak, glass = shape.materials.items
    assert (oak.name, oak.texture, glass.name) == ("Oak", png, "Glass")
    assert glass.colour == pytest.approx((0.214, 0.214, 0.214, 0.25), abs=0.001)
    assert shape.materials.of_face.tolist() == [0, 0, 1, 0, -1, -1, -1, -1] * 2 + [-1] * 8
    assert shape.uvs[:2].tolist() == [[0, 0], [0.5, 1]] and np.isnan(shape.uvs[7]).all()
    assert shape.corner_normals[0].tolist() == [0, 0, 1] and np.isnan(shape.corner_normals[7]).all()
    assert shape.colours[[0, 1, 7]].tolist() == [[255, 0, 0, 255], [0, 51, 255, 255], [255] * 4]


def test_blenders_colours_are_linear_and_a_missing_texture_is_no_error(write, scene):
    tool = "<asset><contributor><authoring_tool>Blender 4.1</authoring_tool></contributor>"
    oak, glass = read_shape(write("a.dae", scene.replace("<asset>", tool))).materials.items
    assert (oak.texture, glass.colour) == (None, (0.5, 0.5, 0.5, 0.25))


def test_normals_among_the_vertices_as_sketchup_has_them(write, scene):
    text = scene.replace("</vertices>", '<input semantic="NORMAL" source="#xyz"/></vertices>')
    shape = read_shape(write("a.dae", with_nodes(text, '<node><instance_node url="#leg"/></node>')))
    assert shape.corner_normals[7].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("steps", "place"),
    [
        ("<matrix>0 -1 0 5 1 0 0 6 0 0 1 7 0 0 0 1</matrix>", [4, 7, 7]),
        ("<translate>1,5 0 0</translate><scale>2 3 4</scale>", [3.5, 3, 0]),
        ("<scale>2 3 4</scale><translate>1 0 0</translate>", [4, 3, 0]),
        ("<lookat>5 0 0 0 0 0 0 0 1</lookat>", [5, 1, 1]),
        ("<skew>45 0 1 0 1 0 0</skew>", [2, 1, 0]),
    ],
)
def test_transforms(write, scene, steps, place):
    shape = read_shape(write("a.dae", with_nodes(scene, f'<node>{steps}<instance_node url="#leg"/></node>')))
    assert np.allclose(shape.vertices[2], place)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("</COLLADA>", "", "cut short"),
        ('<triangles count="1"', '<triangles count="2"', "false count"),
        ('<triangles count="1"', '<triangles count="30000000"', "more than 20,000,000 faces"),
        ('count="15"', 'count="18"', "false count"),
        ("<vcount>4 3", "<vcount>4 4", "false counts"),
        ("<p>1 2 4", "<p>1 2 5", "vertex that does not exist"),
        ("0 0 2</float", "0 0 NaN</float", "not a finite number"),
        ('url="#slab"', 'url="other.dae#slab"', "not in the file"),
        ('name="leg">', 'name="leg"><instance_node url="#leg"/>', "holds itself"),
        ("<COLLADA ", '<!DOCTYPE a [<!ENTITY b "c">]><COLLADA ', "entity"),
        ("<COLLADA ", '<!DOCTYPE a [<!ATTLIST node b CDATA "c">]><COLLADA ', "expands none"),
    ],
)
def test_damage_names_its_cause(write, refusal, scene, old, new, cause):
    assert cause in refusal(write("a.dae", scene.replace(old, new)))


def test_an_instancing_bomb_is_refused_before_any_copy(write, refusal, scene, monkeypatch):
    monkeypatch.setattr(scene_graph, "MAX_INSTANCES", 1000)
    monkeypatch.delattr(scene_graph, "flatten_scene")
    levels = "".join(f'<node id="n{i}">' + f'<instance_node url="#n{i + 1}"/>' * 10 + "</node>" for i in range(12))
    text = with_nodes(scene, levels + '<node id="n12"><instance_node url="#leg"/></node>')
    assert "counting every instance" in refusal(write("a.dae", text))


def as_dae(sources, primitive, library="", nodes='<node><instance_geometry url="#g"/></node>'):
    vertices = '<vertices id="v"><input semantic="POSITION" source="#p"/></vertices>'
    return (
        f'<COLLADA><library_geometries><geometry id="g"><mesh>{sources}{vertices}{primitive}</mesh></geometry>'
        f"</library_geometries>{library}<library_visual_scenes><visual_scene>{nodes}</visual_scene>"
        "</library_visual_scenes></COLLADA>"
    )


def source(name, values, accessor=""):
    numbers = " ".join(map(str, np.ravel(values)))
    layout = f"<technique_common>{accessor}</technique_common>"
    return f'<source id="{name}"><float_array id="{name}s">{numbers}</float_array>{layout}</source>'


CORNERS = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])
VERTEX = '<input semantic="VERTEX" source="#v" offset="0"/>'
TRIANGLE = f'<triangles>{VERTEX}<input semantic="NORMAL" source="#n" offset="1"/><p>0 0 1 0 2 0</p></triangles>'
UP = source("n", [0, 0, 1])


def test_unnamed_params_are_skipped_and_sources_may_share_an_array(write):
    params = '<param name="X"/><param/><param name="Y"/><param name="Z"/>'
    table = np.column_stack([CORNERS[:, 0], [9] * 3, CORNERS[:, 1:], [[0, 1, 0]] * 3])
    normals = (
        '<source id="n"><technique_common><accessor source="#ps" offset="5" stride="7"/></technique_common></source>'
    )
    sources = source("p", [8, *table.ravel()], f'<accessor offset="1" stride="7">{params}</accessor>') + normals
    shape = read_shape(write("a.dae", as_dae(sources, TRIANGLE.replace("2 0<", "2 2<"))))
    assert shape.vertices.tolist() == CORNERS.tolist()
    assert shape.corner_normals.tolist() == [[0, 1, 0]] * 3


def test_params_that_all_lack_names_and_a_windows_nan_in_a_normal(write):
    sources = source("p", CORNERS, f'<accessor stride="3">{"<param/>" * 3}</accessor>') + source("n", ["-1.#IND00"] * 3)
    shape = read_shape(write("a.dae", as_dae(sources, TRIANGLE)))
    assert shape.vertices.tolist() == CORNERS.tolist() and np.isnan(shape.corner_normals).all()


def test_the_holes_of_a_polygon_stay_open(write):
    square = np.array([[0, 0, 0], [0, 1, 0], [1, 1, 0], [1, 0, 0]])
    points = np.vstack([5 * square, np.add(square, [1, 1, 0]), np.add(square, [3, 1, 0])])
    polygons = f"<polygons>{VERTEX}<ph><p>0 1 2 3</p><h>4 5 6 7</h><h>11 10 9 8</h></ph><p>4 5 6 7</p></polygons>"
    shape = read_shape(write("a.dae", as_dae(source("p", points), polygons)))
    assert shape.face_sizes.tolist() == [3] * 14 + [4]
    assert face_areas(shape)[:14].sum() == 23 == -area_vectors(triangle_soup(shape))[:14, 2].sum()


def skinned(armature):
    """Vertex 0 follows the hip, vertex 1 the knee, and vertex 2 both. The mesh is modelled at half its size."""
    inverse_binds = [np.eye(4), make_transform(np.eye(3), [-2, 0, 0])]
    joints = '<input semantic="JOINT" source="#j" offset="0"/>'
    skin = (
        f'<controller id="c"><skin source="#g"><bind_shape_matrix>2 0 0 0 0 2 0 0 0 0 2 0 0 0 0 1</bind_shape_matrix>'
        f'<source id="j"><Name_array>hip knee</Name_array></source>{source("b", inverse_binds)}{source("w", [1, 0.25])}'
        f'<joints>{joints}<input semantic="INV_BIND_MATRIX" source="#b"/></joints><vertex_weights>{joints}'
        '<input semantic="WEIGHT" source="#w" offset="1"/><vcount>1 1 2</vcount><v>0 0 1 0 0 1 1 1</v>'
        "</vertex_weights></skin></controller>"
    )
    nodes = (
        '<node><node sid="hip"><translate>9 9 9</translate></node></node>'
        f'<node>{armature}<node id="root" sid="hip"><node sid="knee"><translate>2 0 4</translate></node></node></node>'
        "<node><scale>7 7 7</scale>"
        '<instance_controller url="#c"><skeleton>#root</skeleton></instance_controller></node>'
    )
    return as_dae(source("p", CORNERS) + UP, TRIANGLE, skin, nodes)


@pytest.mark.parametrize(
    ("armature", "matrix", "corners"),
    [
        ("<scale>100 100 100</scale>", 100 * np.eye(3), [0, 1, 2]),
        ("<rotate>1 0 0 90</rotate>", [[1, 0, 0], [0, 0, -1], [0, 1, 0]], [0, 1, 2]),
        ("<scale>-1 1 1</scale>", np.diag([-1, 1, 1]), [2, 1, 0]),
    ],
)
def test_a_skin_stands_where_the_joints_of_its_skeleton_put_it(write, armature, matrix, corners):
    shape = read_shape(write("a.dae", skinned(armature)))
    assert np.allclose(shape.vertices, [[0, 0, 0], [2, 0, 4], [0, 2, 2]] @ np.transpose(matrix))
    assert np.allclose(shape.corner_normals, np.array(matrix)[:, 2] / np.max(matrix), atol=1e-6)
    assert (shape.corners.tolist(), shape.notes) == (corners, ("left out its skin weights",))


def test_a_skin_with_faulty_joints_or_weights(write, refusal):
    shape = read_shape(write("a.dae", skinned("").replace('sid="knee"', "")))
    assert shape.vertices.tolist() == (2 * CORNERS).tolist() and "bind pose" in shape.notes[0]
    assert "weights do not fit" in refusal(write("a.dae", skinned("").replace("1 1 1</v>", "1 2 1</v>")))


@pytest.mark.parametrize(("method", "corner"), [("NORMALIZED", [1.5, 0, 0]), ("RELATIVE", [1.75, 0, 0])])
def test_morph_weights_apply(write, method, corner):
    library = (
        f'<geometry id="big"><mesh>{source("q", 3 * CORNERS)}<vertices><input semantic="POSITION" source="#q"/>'
        f'</vertices></mesh></geometry><controller id="c"><morph source="#g" method="{method}">{source("w", [0.25])}'
        '<source id="t"><IDREF_array>big</IDREF_array></source><targets><input semantic="MORPH_TARGET" source="#t"/>'
        '<input semantic="MORPH_WEIGHT" source="#w"/></targets></morph></controller>'
    )
    text = as_dae(source("p", CORNERS) + UP, TRIANGLE, library, '<node><instance_controller url="#c"/></node>')
    assert read_shape(write("a.dae", text)).vertices[1].tolist() == corner
