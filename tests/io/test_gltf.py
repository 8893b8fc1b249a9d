import base64
import json
from io import BytesIO

import DracoPy
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from partwise.errors import PartwiseError
from partwise.export.glb import encode_glb
from partwise.geometry.triangles import area_vectors
from partwise.io.loading import read_shape
from partwise.parts import Part, Parts, Source
from partwise.shape import SceneNode

TRIANGLE = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]], "<f4")
COMPONENTS = {"uint8": 5121, "int16": 5122, "uint16": 5123, "float32": 5126}


def add_view(document, data, **fields):
    uri = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    document.setdefault("buffers", []).append({"uri": uri, "byteLength": len(data)})
    views = document.setdefault("bufferViews", [])
    views.append({"buffer": len(views), "byteLength": len(data), **fields})
    return len(views) - 1


def add_accessor(document, values, **fields):
    kind = "SCALAR" if values.ndim == 1 else f"VEC{values.shape[1]}"
    accessor = {"componentType": COMPONENTS[values.dtype.name], "count": len(values), "type": kind}
    document.setdefault("accessors", []).append(
        accessor | {"bufferView": add_view(document, values.tobytes())} | fields
    )
    return len(document["accessors"]) - 1


def one_mesh(positions=TRIANGLE, nodes=({"mesh": 0},), roots=(0,), **primitive):
    document = {"asset": {"version": "2.0"}, "nodes": list(nodes), "scenes": [{"nodes": list(roots)}]}
    primitive["attributes"] = {"POSITION": add_accessor(document, positions)}
    return document | {"meshes": [{"name": "leg", "primitives": [primitive]}]}


def primitive_of(document):
    return document["meshes"][0]["primitives"][0]


@pytest.fixture
def read(write):
    return lambda document: read_shape(write("a.gltf", json.dumps(document)))


def test_instances_count_depth_first_with_their_transforms(read):
    quarter_turn = [0, 0, 0.5**0.5, 0.5**0.5]
    nodes = [
        {"mesh": 0, "name": "last", "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 7, 8, 9, 1]},
        {"mesh": 0, "translation": [1, 0, 0]},
        {"name": "base", "children": [1], "rotation": quarter_turn, "scale": [2, 3, 1], "translation": [0, 0, 5]},
        {"mesh": 0, "name": "in no scene"},
    ]
    shape = read(one_mesh(nodes=nodes, roots=[2, 0]))
    assert shape.nodes.items == (SceneNode("base"), SceneNode("leg", 0), SceneNode("last"))
    assert shape.nodes.of_face.tolist() == [1, 2]
    expected = [[0, 2, 5], [0, 4, 5], [-3, 2, 5], [7, 8, 9], [8, 8, 9], [7, 9, 9]]
    np.testing.assert_allclose(shape.vertices[shape.corners], expected, atol=1e-12)
    assert (shape.up, shape.metres_per_unit) == ("y", 1)


def test_a_mirrored_node_still_faces_outward_and_keeps_its_uvs(read):
    document = one_mesh(nodes=[{"mesh": 0, "scale": [-1, 1, 1]}])
    primitive_of(document)["attributes"]["TEXCOORD_0"] = add_accessor(document, TRIANGLE[:, :2])
    shape = read(document)
    corners = shape.vertices[shape.corners]
    assert area_vectors(corners[None]).tolist() == [[0, 0, 0.5]]
    assert shape.uvs.tolist() == [[-x, 1 - y] for x, y, _ in corners]


@pytest.mark.parametrize(("mode", "corners"), [(5, [0, 1, 2, 1, 3, 2, 2, 3, 4]), (6, [1, 2, 0, 2, 3, 0, 3, 4, 0])])
def test_strips_and_fans(read, mode, corners):
    assert read(one_mesh(np.eye(5, 3, dtype="<f4"), mode=mode)).corners.tolist() == corners


def test_primitives_follow_each_other_and_lines_are_no_faces(read):
    document = one_mesh(np.arange(15, dtype="<f4").reshape(5, 3), mode=1)
    document["materials"] = [{"name": "oak", "pbrMetallicRoughness": {"baseColorFactor": [1, 0.5, 0, 1]}}]
    shared = {"attributes": {"POSITION": 0}}
    document["meshes"][0]["primitives"] += [
        shared | {"indices": add_accessor(document, np.array([4, 2, 3], "u1"))},
        shared | {"indices": add_accessor(document, np.array([0, 1, 4], "<u2")), "material": 0},
    ]
    shape = read(document)
    assert shape.vertices[shape.corners, 0].tolist() == [12, 6, 9, 0, 3, 12]
    assert [(material.name, material.colour) for material in shape.materials.items] == [("oak", (1, 0.5, 0, 1))]
    assert shape.materials.of_face.tolist() == [-1, 0]


def test_interleaved_normalised_and_sparse_accessors(read):
    document = one_mesh(np.zeros((3, 3), "<i2"))
    rows = np.array([[9, 0, 0, 0], [9, 32767, 0, -32768], [9, 5, 5, 5]], "<i2")
    sparse = {
        "count": 1,
        "indices": {"bufferView": add_view(document, b"\2"), "componentType": 5121},
        "values": {"bufferView": add_view(document, np.array([0, 32767, 0], "<i2").tobytes())},
    }
    view = add_view(document, rows.tobytes(), byteStride=8)
    document["accessors"][0] |= {"bufferView": view, "byteOffset": 2, "normalized": True, "sparse": sparse}
    assert read(document).vertices.tolist() == [[0, 0, 0], [1, 0, -1], [0, 1, 0]]


def test_draco(read):
    document = one_mesh()
    del document["accessors"][0]["bufferView"]
    packed = DracoPy.encode(TRIANGLE, np.array([[2, 0, 1]]), preserve_order=True)
    draco = {"bufferView": add_view(document, packed), "attributes": {"POSITION": 0}}
    primitive_of(document)["extensions"] = {"KHR_draco_mesh_compression": draco}
    shape = read(document)
    np.testing.assert_allclose(shape.vertices[shape.corners], TRIANGLE[[2, 0, 1]], atol=1e-3)

    draco["bufferView"] = add_view(document, packed[:20])
    with pytest.raises(PartwiseError, match="damaged Draco"):
        read(document)


def test_files_without_scenes_or_nodes(read):
    document = one_mesh(nodes=[{"mesh": 0}, {"name": "base", "children": [0]}])
    del document["scenes"]
    assert read(document).nodes.items == (SceneNode("base"), SceneNode("leg", 0))
    del document["nodes"]
    assert read(document).nodes.items == (SceneNode("leg"),)


def test_partwises_files_are_predicted(read):
    assert not read(one_mesh()).predicted
    assert read(one_mesh() | {"asset": {"version": "2.0", "generator": "partwise 0.1.0"}}).predicted
    assert read(one_mesh() | {"scenes": [{"nodes": [0], "extras": {"made_by": {}}}]}).predicted


def test_buffers_must_be_nearby_files(write, refusal):
    def naming(uri):
        return write("set/meshes/a.gltf", json.dumps(one_mesh() | {"buffers": [{"uri": uri, "byteLength": 36}]}))

    near = write("set/my data.bin", TRIANGLE.tobytes())
    write("far.bin", TRIANGLE.tobytes())
    assert read_shape(naming("../my%20data.bin")).vertices.tolist() == TRIANGLE.tolist()
    assert "'gone.bin', which is missing" in refusal(naming("gone.bin"))
    assert "outside" in refusal(naming("%2e%2e/../far.bin"))
    assert "not a .bin" in refusal(naming(write("set/meshes/key.pem", TRIANGLE.tobytes()).name))
    assert read_shape(naming(write("set/meshes/long.bin", TRIANGLE.tobytes() + bytes(2**20)).name)).face_count == 1
    assert "relative path" in refusal(naming(str(near)))
    assert "relative path" in refusal(naming(near.as_uri()))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d["accessors"][0].update(count=10**12), "false count"),
        (lambda d: d.update(accessors=[{"count": 10**12, "type": "VEC3", "componentType": 5126}]), "false count"),
        (lambda d: d["bufferViews"][0].update(byteLength=99), "cut short"),
        (lambda d: d["nodes"][0].update(children=[0]), "not a tree"),
        (lambda d: d["nodes"][0].update(mesh=-1), "meshes[-1]"),
        (lambda d: primitive_of(d).update(indices=add_accessor(d, np.array([0, 1, 3], "u1"))), "does not exist"),
        (lambda d: d.update(extensionsRequired=["EXT_meshopt_compression"]), "EXT_meshopt_compression"),
        (lambda d: d["asset"].update(version="1.0"), "version '1.0'"),
    ],
)
def test_refusals(write, refusal, change, cause):
    document = one_mesh(nodes=[{"mesh": 0}])
    change(document)
    assert cause in refusal(write("a.gltf", json.dumps(document)))


@pytest.mark.parametrize("mode", [0, 4])
@pytest.mark.parametrize("through", ["nodes", "primitives", "copies"])
def test_an_instancing_bomb_is_counted_and_not_read(read, through, mode):
    document = one_mesh(mode=mode, nodes=[{"mesh": 0}])
    document["accessors"] = [{"count": 999_999, "type": "VEC3", "componentType": 5126}]
    if through == "nodes":
        document |= {"nodes": [{"mesh": 0}] * 1000, "scenes": [{"nodes": list(range(1000))}]}
    elif through == "primitives":
        document["meshes"][0]["primitives"] *= 1000
    else:
        document["nodes"][0]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": {"SCALE": 0}}}
    with pytest.raises(PartwiseError, match="more than 20,000,000"):
        read(document)


def test_one_node_may_hold_many_copies(read):
    document = one_mesh(nodes=[{"mesh": 0, "translation": [0, 0, 5]}])
    copies = {"TRANSLATION": TRIANGLE[:2] * 3, "SCALE": np.array([[1, 1, 1], [-1, 1, 1]], "<f4")}
    attributes = {name: add_accessor(document, values) for name, values in copies.items()}
    document["nodes"][0]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    shape = read(document)
    assert shape.vertices[shape.corners].tolist() == [[0, 0, 5], [1, 0, 5], [0, 1, 5], [3, 1, 5], [2, 0, 5], [3, 0, 5]]
    assert shape.nodes.of_face.tolist() == [0, 0]


def test_normals_tangents_and_colours_follow_a_stretched_mirror(read):
    document = one_mesh(nodes=[{"mesh": 0, "scale": [-3, 4, 1]}], material=0)
    document["materials"] = [{"extensions": {"KHR_materials_anisotropy": {}}}]
    slant = 0.5**0.5
    given = {"NORMAL": [[slant, slant, 0]] * 3, "TANGENT": [[slant, -slant, 0, 1]] * 3, "COLOR_0": np.eye(3) * 0.216}
    for name, values in given.items():
        primitive_of(document)["attributes"][name] = add_accessor(document, np.array(values, "<f4"))
    shape = read(document)
    np.testing.assert_allclose(shape.corner_normals, [[-0.8, 0.6, 0]] * 3, atol=1e-6)
    np.testing.assert_allclose(shape.tangents, [[-0.6, -0.8, 0, -1]] * 3, atol=1e-6)
    assert shape.colours[:, :3].tolist() == (128 * np.eye(3)[shape.corners]).tolist()


def test_only_images_that_may_be_named_become_textures(write):
    Image.new("RGB", (2, 2)).save(file := BytesIO(), "PNG")
    png = file.getvalue()

    def texture(image):
        document["images"] = [image]
        material = read_shape(write("set/meshes/a.gltf", json.dumps(document))).materials.items[0]
        assert ("baseColorTexture" in material.gltf) == bool(material.maps)
        return material.texture

    document = one_mesh(material=0) | {"textures": [{"source": 0}]}
    document["materials"] = [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}]
    for name, content in {"set/my oak.png": png, "set/key.png": b"secret", "set/oak.txt": png, "far.png": png}.items():
        write(name, content)
    inline = "data:image/png;base64," + base64.b64encode(png).decode()
    assert texture({"bufferView": add_view(document, png)}) == texture({"uri": inline}) == png
    assert texture({"uri": "../My%20Oak.PNG"}) == png
    assert not any(texture({"uri": name}) for name in ("../key.png", "../oak.txt", "../../far.png", "gone.png"))
    assert not texture({"bufferView": 0}) and not texture({"bufferView": 99})


def test_draco_points_and_false_counts(read):
    def packed(document, data):
        draco = {"bufferView": add_view(document, data), "attributes": {"POSITION": 0}}
        primitive_of(document)["extensions"] = {"KHR_draco_mesh_compression": draco}
        return document

    cloud = read(packed(one_mesh(mode=0), DracoPy.encode(TRIANGLE, preserve_order=True)))
    np.testing.assert_allclose(cloud.vertices, TRIANGLE, atol=1e-3)
    two_faces = DracoPy.encode(np.eye(4, 3), np.array([[0, 1, 2], [2, 1, 3]]))
    for data in two_faces, two_faces[:16]:  # The header is enough.
        with pytest.raises(PartwiseError, match="holds 2 faces, and declares 1"):
            read(packed(one_mesh(), data))


def test_any_value_of_any_type_gives_a_shape_or_one_line(read):
    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from places(value[key])

    document = one_mesh(nodes=[{"children": [1], "rotation": [0, 0, 0, 1]}, {"mesh": 0}])
    primitive_of(document)["indices"] = add_accessor(document, np.array([0, 1, 2], "u1"))
    Image.new("RGB", (1, 1)).save(file := BytesIO(), "PNG")
    primitive_of(document)["material"] = 0
    primitive_of(document)["attributes"] |= {"NORMAL": 0, "COLOR_0": 0, "TEXCOORD_1": 0}
    document |= {"textures": [{"source": 0, "sampler": 0}], "samplers": [{"wrapS": 33071}]}
    document["images"] = [{"bufferView": add_view(document, file.getvalue())}]
    texture = {"index": 0, "texCoord": 1, "extensions": {"KHR_texture_transform": {"texCoord": 1}}}
    document["materials"] = [{"pbrMetallicRoughness": {"baseColorFactor": [1] * 4, "baseColorTexture": texture}}]
    for holder, key in list(places(document)):
        sound = holder[key]
        for wrong in (None, -1, 1.5, 10**30, "x\ny", [], {}):
            holder[key] = wrong
            try:
                shape = read(document)
                assert shape.face_count == 1
                assert encode_glb(shape, Parts((Part(),), np.zeros(1, int), Source.from_shape(shape)))
            except PartwiseError as error:
                assert "\n" not in str(error)
        holder[key] = sound


def test_hidden_nodes_and_lower_levels_of_detail_stay_out_and_are_named(read):
    nodes = [
        {"mesh": 0, "children": [1], "extensions": {"KHR_node_visibility": {"visible": False}}},
        {"mesh": 0, "extensions": {"KHR_node_visibility": {"visible": True}}},
        {"mesh": 0, "translation": [0, 0, 7], "extensions": {"MSFT_lod": {"ids": [3]}}},
        {"mesh": 0},
        {"mesh": 0},
    ]
    document = one_mesh(nodes=nodes, roots=[0, 2, 3]) | {"extensionsRequired": ["KHR_node_visibility"]}
    document["extensionsUsed"] = ["KHR_node_visibility", "KHR_materials_sheen", "KHR_materials_variants", "VRM"]
    document["meshes"][0]["primitives"] += [primitive_of(document) | {"mode": mode} for mode in (0, 3)]
    shape = read(document)
    assert shape.vertices[shape.corners, 2].tolist() == [7] * 3
    assert shape.notes == (
        "left out its hidden meshes (3)",
        "left out its meshes outside the default scene (1)",
        "left out its lines",
        "left out its points, as it has faces",
        "left out its extensions KHR_materials_variants, VRM",
    )
    document["scenes"][0]["nodes"] = [0]
    with pytest.raises(PartwiseError, match="has no faces or points; left out its hidden meshes"):
        read(document)


def test_only_required_extensions_that_are_understood_or_harmless_are_accepted(read):
    known = ["KHR_mesh_quantization", "KHR_materials_unlit", "KHR_texture_basisu", "EXT_lights_image_based"]
    assert read(one_mesh() | {"extensionsRequired": known}).face_count == 1
    with pytest.raises(PartwiseError, match="needs CESIUM_RTC, KHR_gaussian_splatting_compression_spz, which"):
        read(one_mesh() | {"extensionsRequired": [*known, "CESIUM_RTC", "KHR_gaussian_splatting_compression_spz"]})


def test_a_nodes_morph_weights_win_over_its_meshs_and_a_target_may_be_sparse(read):
    document = one_mesh(nodes=[{"mesh": 0}, {"mesh": 0, "weights": [2]}], roots=[0, 1], targets=[{"POSITION": 1}])
    document["meshes"][0]["weights"] = [0.5]
    sparse = {
        "count": 1,
        "indices": {"bufferView": add_view(document, b"\1"), "componentType": 5121},
        "values": {"bufferView": add_view(document, np.array([0, 0, 4], "<f4").tobytes())},
    }
    document["accessors"].append({"count": 3, "type": "VEC3", "componentType": 5126, "sparse": sparse})
    assert read(document).vertices[:, 2].tolist() == [0, 2, 0, 0, 8, 0]
    primitive_of(document)["targets"] *= 300_000
    with pytest.raises(PartwiseError, match="vertices in morph targets"):
        read(document)


def test_a_skin_packed_with_draco(read):
    nodes = [{"mesh": 0, "skin": 0}, {"translation": [0, 0, 2]}, {"translation": [0, 0, 4]}]
    document = one_mesh(nodes=nodes, roots=[0, 1, 2]) | {"skins": [{"joints": [1, 2]}]}
    given = {
        1: np.array([[0, 1, 0, 0]] * 3, "u1"),
        2: np.array([[255, 0, 0, 0], [0, 255, 0, 0], [204, 51, 0, 0]], "u1"),
    }
    packed = DracoPy.encode(TRIANGLE, np.array([[0, 1, 2]]), preserve_order=True, generic_attributes=given)
    (position,) = {attribute["unique_id"] for attribute in DracoPy.decode(packed).attributes} - given.keys()
    ids = {"POSITION": position, "JOINTS_0": 1, "WEIGHTS_0": 2}
    primitive = primitive_of(document)
    primitive["extensions"] = {
        "KHR_draco_mesh_compression": {"bufferView": add_view(document, packed), "attributes": ids}
    }
    primitive["attributes"]["JOINTS_0"] = add_accessor(document, 0 * given[1])
    primitive["attributes"]["WEIGHTS_0"] = add_accessor(document, 0 * given[2], normalized=True)
    np.testing.assert_allclose(read(document).vertices[:, 2], [2, 4, 2.4], atol=1e-3)


def test_custom_attributes_become_vertex_fields(read):
    document = one_mesh(nodes=[{"mesh": 0}, {"mesh": 0}], roots=[0, 1], mode=0)
    plain = {"attributes": {"POSITION": 0}, "mode": 0}
    primitive_of(document)["attributes"] |= {"_FLOW": 0, "_CLASS": add_accessor(document, np.array([2, 5, 6], "u1"))}
    document["meshes"][0]["primitives"].append(plain)
    fields = read(document).vertex_fields
    assert list(fields) == ["flow_0", "flow_1", "flow_2", "class"] and fields["class"].dtype == np.uint8
    assert fields["class"].tolist() == [2, 5, 6, 0, 0, 0] * 2


def test_splats_get_the_fields_of_a_splat_ply_in_the_worlds_frame(read):
    document = one_mesh(TRIANGLE[1:2], nodes=[{"mesh": 0}], mode=0)
    given = {"SCALE": [3, 2, 1], "ROTATION": [0, 0, 0, 1], "OPACITY": 0.5, "SH_DEGREE_0_COEF_0": [1.7725, 0, -9]}
    given |= {f"SH_DEGREE_1_COEF_{order}": [0, order == 2, 0] for order in range(3)}  # Green varies along x.
    for name, values in given.items():
        accessor = add_accessor(document, np.array([values], "<f4"))
        primitive_of(document)["attributes"][f"KHR_gaussian_splatting:{name}"] = accessor

    def columns(cloud, start):
        return np.array([values[0] for name, values in cloud.vertex_fields.items() if name.startswith(start)])

    cloud = read(document)
    assert cloud.colours.tolist() == [[255, 128, 0, 255]] and columns(cloud, "opacity") == 0
    assert columns(cloud, "rot").tolist() == [1, 0, 0, 0] and np.exp(columns(cloud, "scale")) == pytest.approx(
        [3, 2, 1]
    )
    assert columns(cloud, "f_rest").tolist() == [0, 0, 0, 0, 0, 1, 0, 0, 0]

    document["nodes"][0] |= {"rotation": [0, 0, 0.5**0.5, 0.5**0.5], "scale": [2, 2, 2]}
    cloud = read(document)
    axes = Rotation.from_quat(np.roll(columns(cloud, "rot"), -1)).as_matrix() * np.exp(columns(cloud, "scale"))
    np.testing.assert_allclose(axes @ axes.T, np.diag([16, 36, 4]), atol=1e-4)
    np.testing.assert_allclose(columns(cloud, "f_rest"), [0, 0, 0, 1, 0, 0, 0, 0, 0], atol=1e-6)  # Now along y.


def test_a_set_of_uvs_that_no_material_uses_is_kept_and_a_damaged_image_is_named(read, write):
    document = one_mesh(material=0) | {"textures": [{"source": 0}], "images": [{"bufferView": 0}]}
    document["materials"] = [{"emissiveTexture": {"index": 0}}]
    primitive_of(document)["attributes"]["TEXCOORD_1"] = add_accessor(document, TRIANGLE[:, :2] / 2)
    shape = read(document)
    copy = read_shape(write("b.glb", encode_glb(shape, Parts((Part(),), np.zeros(1, int), Source.from_shape(shape)))))
    assert copy.extra_uvs.tolist() == [[0, 1], [0.5, 1], [0, 0.5]]
    assert shape.notes == ("left out its embedded images that cannot be read (1)",)


def test_names_in_a_windows_code_page(write):
    text = json.dumps(one_mesh(nodes=[{"mesh": 0, "name": "Rückenlehne und Füße"}]), ensure_ascii=False)
    assert read_shape(write("a.gltf", text.encode("cp1252"))).nodes.items == (SceneNode("Rückenlehne und Füße"),)
