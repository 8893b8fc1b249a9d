"""With far outliers, `split`, `label`, `learn`'s regions and the picture give what the clean shape gives."""

import numpy as np
import pytest
import trimesh

import partwise
from partwise.export.rendering import render_views
from partwise.geometry.measures import part_fractions
from partwise.geometry.sampling import sample_surface
from partwise.labelling.dataset import prepare_example
from partwise.parts import Example, Part, Parts, Source
from partwise.shape import Shape

ON_A_MAP = np.array([4e5, 5e6, 30])


def chair():
    legs = [((x, 0, z), (x + 0.08, 0.9, z + 0.08)) for x in (0, 0.92) for z in (0, 0.92)]
    corners = [((0, 0.91, 0), (1, 1, 1)), ((0, 1.01, 0), (1, 2, 0.08)), *legs]
    mesh = trimesh.util.concatenate([trimesh.creation.box(bounds=pair) for pair in corners])
    return Shape.from_arrays(mesh.vertices, mesh.faces)


def with_spikes_and_a_distant_triangle():
    clean = chair()
    vertices = np.r_[clean.vertices, np.eye(3) - 200]
    vertices[[5, 20]] += [[20, 15, 18], [-1e6, 2e6, 0]]
    return clean, Shape.from_arrays(vertices, np.r_[clean.corners.reshape(-1, 3), [[48, 49, 50]]])


def with_zeros_and_a_clump():
    rng = np.random.default_rng(0)
    points = sample_surface(chair(), 1500, rng).points + ON_A_MAP
    outliers = np.r_[np.zeros((2000, 3)), rng.normal(ON_A_MAP + 20, 0.02, (40, 3))]
    return Shape.from_points(points), Shape.from_points(np.r_[points, outliers])


FORMS = pytest.mark.parametrize("make", [with_spikes_and_a_distant_triangle, with_zeros_and_a_clump])


@FORMS
@pytest.mark.parametrize("method", ["merge", "network", "both"])
def test_split(make, method):
    clean, spoilt = (partwise.split(shape, method=method) for shape in make())
    assert spoilt.parts == clean.parts and len(clean.parts) > 1
    assert (spoilt.part_of[: len(clean.part_of)] == clean.part_of).all()


@FORMS
def test_label(make):
    clean, spoilt = map(partwise.label, make())
    assert spoilt.recognition == clean.recognition and clean.recognition.category == "chair"
    assert spoilt.parts == clean.parts
    assert (spoilt.part_of[: len(clean.part_of)] == clean.part_of).all()


def halves(shape):
    return Parts((Part(label="a"), Part(label="b")), np.arange(shape.element_count) // 12 % 2, Source.from_shape(shape))


@FORMS
def test_an_example_is_cut_and_weighed_as_the_clean_one(make):
    clean, spoilt = (prepare_example(Example(shape, halves(shape), "chair"), False).overlap for shape in make())
    assert spoilt.regions.areas == pytest.approx(clean.regions.areas)
    assert spoilt.areas.toarray() == pytest.approx(clean.areas.toarray())


def test_a_spike_adds_nothing_to_the_printed_fractions():
    clean, spoilt = (part_fractions(shape, halves(shape)) for shape in with_spikes_and_a_distant_triangle())
    assert spoilt == pytest.approx(clean)


@FORMS
def test_the_picture_does_not_shrink(make):
    clean, spoilt = (np.array(render_views(shape, halves(shape))[0]) for shape in make())
    assert spoilt.shape == clean.shape
    assert np.mean((spoilt < 255) == (clean < 255)) > 0.99
