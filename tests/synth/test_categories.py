"""What every category's generator must do."""

from collections import Counter

import numpy as np
import pytest
import trimesh
from scipy.sparse.csgraph import connected_components

from partwise.defaults import CATEGORIES
from partwise.geometry.triangles import face_areas
from partwise.io.labels import bundled_grammars, read_grammar
from partwise.synth.categories import GENERATORS


@pytest.fixture(scope="module", params=CATEGORIES)
def category(request):
    return request.param


@pytest.fixture(scope="module")
def examples(category):
    return [GENERATORS[category](seed) for seed in range(300)]


def solids_of(shape):
    faces = shape.corners.reshape(-1, 3)
    groups = range(len(shape.groups.items))
    return [trimesh.Trimesh(shape.vertices, faces[shape.groups.of_face == k], process=False) for k in groups]


def test_a_seed_gives_one_shape_and_each_seed_another(category, examples):
    np.testing.assert_array_equal(GENERATORS[category](3).shape.vertices, examples[3].shape.vertices)
    assert len({example.shape.vertices.tobytes() for example in examples}) == len(examples)


def test_every_terminal_occurs_and_no_choice_is_broken(category, examples):
    grammar = read_grammar(bundled_grammars()[category])
    used = [{part.label for part in example.parts.parts} for example in examples]
    counts = Counter(label for labels in used for label in labels)
    assert set(counts) == set(grammar.terminals)
    assert min(counts.values()) >= 3
    for labels in used:
        has = np.isin(grammar.terminals, list(labels))
        assert all((covers & has).any(axis=1).sum() <= 1 for covers in grammar.choice_covers)


def test_parts_are_true_instances_in_groups_that_give_nothing_away(examples):
    for example in examples[:30]:
        shape, parts = example.shape, example.parts
        parts.check_fits(shape)
        assert parts.made_by is None
        assert len({part.name for part in parts.parts}) == len(parts.parts)
        assert shape.groups.items == tuple(f"mesh{index}" for index in range(len(shape.groups.items)))
        assert len(set(zip(shape.groups.of_face, parts.part_of, strict=True))) == len(shape.groups.items)
        assert np.bincount(parts.part_of, face_areas(shape)).min() > 0


def test_it_is_closed_solids_that_hold_together_on_the_floor(examples):
    for example in examples[:20]:
        solids = solids_of(example.shape)
        assert all(solid.is_volume for solid in solids)
        low, high = np.array([solid.bounds for solid in solids]).swapaxes(0, 1)
        near = (low[:, None] <= high + 0.02).all(axis=2)
        assert connected_components(near & near.T)[0] == 1
        assert low[:, 1].min() == 0
