import json
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from partwise.api.saving import save
from partwise.io.appearance import material_from_gltf
from partwise.io.loading import read_shape
from partwise.shape import FaceTable, Texture

REPEAT, CLAMP, MIRROR = 10497, 33071, 33648
PIXELS = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)


def sampled(pixels, uvs, wraps=(REPEAT, REPEAT)):
    """The nearest pixels, for a v that points down."""
    ways = {REPEAT: lambda t: t % 1, CLAMP: lambda t: t.clip(1e-9, 1 - 1e-9), MIRROR: lambda t: 1 - abs(t % 2 - 1)}
    u, v = (ways[wrap](column) for wrap, column in zip(wraps, uvs.T, strict=True))
    return pixels[(v * pixels.shape[0]).astype(int), (u * pixels.shape[1]).astype(int)]


def use(texCoord=0, **transform):
    return {"index": 0, "texCoord": texCoord, "extensions": {"KHR_texture_transform": transform}}


@pytest.fixture
def written(boxes, tmp_path):
    """Two sets of glTF's UVs on a box with the material, then its OBJ read back, and the MTL."""

    def written(definition, wraps=(REPEAT, REPEAT)):
        Image.fromarray(PIXELS).save(file := BytesIO(), "PNG")
        texture = Texture(file.getvalue(), json.dumps(dict(zip(["wrapS", "wrapT"], wraps, strict=True))))
        materials = FaceTable((material_from_gltf("wood", definition, lambda _: texture),), np.zeros(12, int))
        sets = np.random.default_rng(1).uniform(-2, 2, (2, 36, 2))
        uvs, extra_uvs = sets * [1, -1] + [0, 1]
        paths = save(
            *boxes(["a"], materials=materials, uvs=uvs, extra_uvs=extra_uvs), tmp_path / "a", to="obj", force=True
        )
        return sets, read_shape(paths[1]), (tmp_path / "a.parts.mtl").read_text()

    return written


@pytest.mark.parametrize(
    ("colour", "expected"),
    [
        (use(), lambda sets: sets[0]),
        (use(1), lambda sets: sets[1]),
        (use(offset=[0.1, 0.2], scale=[3, -2]), lambda sets: sets[0] * [3, -2] + [0.1, 0.2]),
        (use(rotation=np.pi / 2, scale=[2, 1]), lambda sets: sets[0][:, ::-1] * [1, -2]),
        (use(1) | {"extensions": {"KHR_texture_transform": {"texCoord": 0}}}, lambda sets: sets[0]),
    ],
)
@pytest.mark.parametrize("is_older", [False, True])
def test_the_colour_maps_set_and_transform_are_in_the_uvs(written, colour, expected, is_older):
    older = {"extensions": {"KHR_materials_pbrSpecularGlossiness": {"diffuseTexture": colour}}}
    sets, copy, mtl = written(older if is_older else {"pbrMetallicRoughness": {"baseColorTexture": colour}})
    np.testing.assert_allclose(copy.uvs * [1, -1] + [0, 1], expected(sets), atol=1e-12)
    assert "map_Kd a.textures/" in mtl


@pytest.mark.parametrize("wraps", [(MIRROR, MIRROR), (REPEAT, MIRROR), (CLAMP, CLAMP), (CLAMP, MIRROR)])
def test_each_corner_has_the_pixel_that_it_had(written, wraps):
    sets, copy, mtl = written({"pbrMetallicRoughness": {"baseColorTexture": use()}}, wraps)
    assert ("map_Kd -clamp on " in mtl) == (wraps == (CLAMP, CLAMP))
    pixels, uvs = np.asarray(Image.open(BytesIO(copy.materials.items[0].texture))), copy.uvs * [1, -1] + [0, 1]
    uvs[uvs == 1] -= 1e-9  # The image's own edge.
    found = sampled(pixels, uvs, wraps if "-clamp" in mtl else (REPEAT, REPEAT))
    np.testing.assert_array_equal(found, sampled(PIXELS, sets[0], wraps))


def test_other_maps_are_placed_relative_to_the_first_or_left_out(written):
    base = {"pbrMetallicRoughness": {"baseColorTexture": use(1, scale=[2, 2])}}
    _, _, mtl = written(base | {"normalTexture": use(1, scale=[8, 4], offset=[0.5, 0]), "emissiveTexture": use(0)})
    assert "\nnorm -o 0.5 -1 0 -s 4 2 1 a.textures/" in mtl and "map_Ke" not in mtl
    sets, copy, mtl = written({"emissiveTexture": use(1)})
    np.testing.assert_allclose(copy.uvs[:, 0], sets[1, :, 0])
    assert "map_Ke a.textures/" in mtl
