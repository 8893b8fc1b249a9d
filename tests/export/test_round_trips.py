from dataclasses import replace

import numpy as np

from partwise.export.glb import encode_glb
from partwise.export.obj import encode_obj
from partwise.io.loading import read_shape
from partwise.parts import MadeBy
from partwise.synth.chairs import make_chair


def test_an_obj_reads_back_as_the_same_shape(tmp_path):
    shape = make_chair(19).shape
    (tmp_path / "chair.obj").write_bytes(encode_obj(shape))
    read = read_shape(tmp_path / "chair.obj")
    np.testing.assert_array_equal(read.vertices[read.corners], shape.vertices[shape.corners])
    np.testing.assert_array_equal(read.groups.of_face, shape.groups.of_face)
    assert read.groups.items == shape.groups.items


def test_a_glb_reads_back_with_its_parts_and_is_known_for_a_prediction(tmp_path):
    chair = make_chair(19)
    (tmp_path / "chair.glb").write_bytes(encode_glb(chair.shape, replace(chair.parts, made_by=MadeBy("label"))))
    read = read_shape(tmp_path / "chair.glb")
    assert read.predicted
    names = np.array([node.name for node in read.nodes.items])[read.nodes.of_face]
    written, found = (shape.vertices[shape.corners].reshape(-1, 9) for shape in (chair.shape, read))
    for index, part in enumerate(chair.parts.parts):
        np.testing.assert_allclose(found[names == part.name], written[chair.parts.part_of == index], atol=1e-6)
