"""Likely slips in Python get one clear line."""

import numpy as np
import pytest

import partwise


@pytest.mark.parametrize("task", ["split", "label", "fit", "articulate"])
@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist])
def test_vertices_and_faces_as_two_arguments_get_one_clear_line(task, form, plate):
    with pytest.raises(partwise.PartwiseError, match=rf"^a mesh of arrays .* {task}\(\(vertices, faces\)\)"):
        getattr(partwise, task)(form(plate.vertices), form(plate.corners.reshape(-1, 3)))


@pytest.mark.parametrize("write", [partwise.save, partwise.export_parts])
def test_part_of_in_place_of_parts_gets_one_clear_line(write, plate):
    with pytest.raises(partwise.PartwiseError, match=r"Parts .* not ndarray$"):
        write(plate, np.zeros(plate.face_count, int))
