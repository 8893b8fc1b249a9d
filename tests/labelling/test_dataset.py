from dataclasses import replace

import numpy as np
import pytest

from partwise.errors import PartwiseError
from partwise.geometry.sampling import sample_surface
from partwise.grammar import Grammar
from partwise.labelling.augmentation import Augmenter
from partwise.labelling.dataset import build_training_set, stratified_folds
from partwise.labelling.features import region_features
from partwise.parts import Example, Part, Parts, Source
from partwise.shape import Shape


def relabelled(example, labels):
    parts = tuple(Part(label=labels.get(i, part.label)) for i, part in enumerate(example.parts.parts))
    return replace(example, parts=replace(example.parts, parts=parts))


def gather(examples, grammar=None):
    return build_training_set(examples, grammar, lambda origin, reason: None, effort=0.05)


def test_unlabelled_and_coarse_parts_stay_as_context(table):
    training = gather([relabelled(table(1), {1: None, 2: "Table/Base"}), table(3)])
    assert [(shape.terminals < 0).sum() for shape in training.shapes] == [2, 0]
    assert len(training.shapes[0].regions) == 7
    assert training.too_coarse == {"Table/Base": 1}


def test_terminals_with_no_example_are_set_aside(table):
    terminals = gather([table(0), table(1)]).grammar.terminals
    training = gather([table(1), table(3)], Grammar(terminals))
    assert training.unused == ("Table/Base/Pedestal/Column", "Table/Base/Pedestal/Foot")
    assert training.grammar.terminals[training.shapes[0].terminals[0]] == "Table/Top"


def test_an_example_whose_labels_follow_no_region_is_skipped_with_the_reason(table):
    speckled = replace(table(1).parts, part_of=np.tile([0, 1, 5, 0, 1, 5], 7))
    skips, examples = [], [replace(table(1), parts=speckled, origin="speckled"), table(0), table(1)]
    assert len(build_training_set(examples, None, lambda *skip: skips.append(skip)).shapes) == 2
    assert skips == [("speckled", "its labels follow none of its groups, pieces or creases")]


def test_an_example_in_groups_is_also_met_fused_sampled_and_over_cut(table):
    training = gather([table(1)])
    (usual, _), *variants = training.variants[0]
    assert len(variants) == 6
    assert max(len(shape.regions) for shape, _ in variants) > 2 * len(usual.regions)
    assert sum(weight for _, weight in variants) < 0.5
    top = training.grammar.terminal_index("Top")
    for shape, _ in variants:
        assert np.allclose(shape.regions[shape.terminals == top].bounds, usual.regions[:1].bounds, atol=0.08)


def test_a_scattering_of_labelled_points_is_enough(table):
    points, _, face = sample_surface(table(1).shape, 3000, rng := np.random.default_rng(0))
    part_of = np.where(rng.random(3000) < 0.2, face // 6, 7)
    parts = Parts((*table(1).parts.parts, Part()), part_of, Source("", "point"))
    assert len(gather([Example(Shape.from_points(points), parts, "cloud")]).grammar.terminals) == 4


def test_a_label_that_only_another_form_of_an_example_shows_needs_no_donor(table):
    training = gather([table(0), table(1)])
    training.variants[0].append(training.variants[1][0])
    augmenter, rng = Augmenter(training, np.arange(1)), np.random.default_rng(0)
    assert all(len(augmenter.draw(rng).regions) > 1 for _ in range(50))


def test_examples_that_break_a_declared_choice_are_named(table):
    flaps = "Table/Left Flap", "Table/Right Flap"
    with pytest.raises(PartwiseError, match="table 3: has both Table/Left Flap and Table/Right Flap"):
        gather([table(1), table(3)], Grammar((*flaps, "Table/Top", "Table/Base"), (flaps,)))


def test_a_name_that_was_not_utf8_is_refused(table):
    with pytest.raises(PartwiseError, match=r"table 1: .* is not UTF-8"):
        gather([relabelled(table(1), {0: b"F\xfc\xdfe".decode(errors="replace")}), table(3)])


def test_too_many_labels_are_refused(table):
    with pytest.raises(PartwiseError, match="501 different labels"):
        gather([table(0), table(1)], Grammar(tuple(f"part {index}" for index in range(501))))


@pytest.mark.parametrize("seed", range(5))
def test_folds_are_even_and_share_out_a_rare_label(seed):
    has_terminal = np.array([[True, True, False]] * 4 + [[True, False, True]] * 10)
    folds = stratified_folds(has_terminal, 4, np.random.default_rng(seed))
    assert sorted(np.bincount(folds)) == [3, 3, 4, 4]
    assert sorted(folds[:4]) == [0, 1, 2, 3]


def test_variations_obey_choices_and_never_swap_left_for_right(table):
    training = gather([table(seed) for seed in range(8)])
    (choice,) = training.grammar.choice_covers
    left = training.grammar.terminal_index("Left Flap")
    augmenter, rng = Augmenter(training, np.arange(8)), np.random.default_rng(0)
    for _ in range(100):
        shape = augmenter.draw(rng)
        features = region_features(shape.regions)
        assert np.isfinite(features.unary).all()
        assert choice[:, shape.terminals[shape.terminals >= 0]].any(axis=1).sum() <= 1
        assert (features.boxes[shape.terminals == left, :, 0] < 0).all()
