from dataclasses import replace

import numpy as np
import pytest

from partwise.errors import PartwiseError
from partwise.grammar import Grammar
from partwise.naming.augment import Augmenter
from partwise.naming.features import describe
from partwise.naming.labelled import balanced_folds, gather_training_set
from partwise.parts import Part


def relabelled(example, labels):
    parts = tuple(Part(label=labels.get(i, part.label)) for i, part in enumerate(example.parts.parts))
    return replace(example, parts=replace(example.parts, parts=parts))


def gather(examples, grammar=None):
    return gather_training_set(examples, grammar, lambda origin, reason: None)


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


def test_a_fused_example_is_skipped_with_the_reason(table, boxes):
    fused = replace(table(1), shape=boxes([((0, 0, 0), (1, 1, 1))]), origin="fused")
    fused = replace(fused, parts=replace(fused.parts, part_of=np.array([0, 0, 0, 0, 0, 1])))
    skips = []
    assert len(gather_training_set([fused, table(0), table(1)], None, lambda *skip: skips.append(skip)).shapes) == 2
    assert skips == [("fused", "its parts are not separate groups, nodes or pieces")]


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
def test_folds_are_even_and_share_out_a_rare_label(table, seed):
    has_terminal = gather([table(seed) for seed in [0, 2, 4, 6, *range(1, 20, 2)]]).has_terminal
    folds = balanced_folds(has_terminal, 4, np.random.default_rng(seed))
    assert sorted(np.bincount(folds)) == [3, 3, 4, 4]
    assert sorted(folds[:4]) == [0, 1, 2, 3]


def test_variations_obey_choices_and_never_swap_left_for_right(table):
    training = gather([table(seed) for seed in range(8)])
    (choice,) = training.grammar.choice_covers
    left = training.grammar.terminal_index("Left Flap")
    augmenter, rng = Augmenter(training, np.arange(8)), np.random.default_rng(0)
    for _ in range(100):
        shape = augmenter.draw(rng)
        description = describe(shape.regions)
        assert np.isfinite(description.features).all()
        assert choice[:, shape.terminals[shape.terminals >= 0]].any(axis=1).sum() <= 1
        assert (description.boxes[shape.terminals == left, :, 0] < 0).all()
