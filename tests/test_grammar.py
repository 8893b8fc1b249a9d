import pytest

from partwise.errors import PartwiseError
from partwise.grammar import Grammar
from partwise.io.labels import bundled_grammars, read_grammar

CHAIR = read_grammar("chair")
LEG = "chair/chair_base/regular_leg_base/leg"


def test_the_papers_six_grammars_are_bundled():
    counts = {name: len(read_grammar(name).terminals) for name in bundled_grammars()}
    assert counts == {"chair": 29, "knife": 9, "lamp": 27, "storage": 18, "table": 41, "vase": 5}


@pytest.mark.parametrize(
    "name", [LEG, "leg", "Leg", " /regular leg base/leg/ ", f"{LEG}/finer/still", "chair_base/regular_leg_base/leg/cap"]
)
def test_whole_short_and_finer_names_reach_their_terminal(name):
    assert CHAIR.terminals[CHAIR.terminal_index(name)] == LEG


@pytest.mark.parametrize("name", [None, "", "chair", "chair/chair_base", "chair_base", "regular_leg_base"])
def test_no_label_and_coarse_labels_are_context(name):
    assert CHAIR.terminal_index(name) == -1


def test_a_path_without_its_root_beats_a_deeper_match():
    assert CHAIR.find("chair_seat/seat_surface") == "chair/chair_seat/seat_surface"


def test_an_ambiguous_name_lists_the_candidates():
    with pytest.raises(PartwiseError, match=r"foot_base/foot, chair/chair_base/regular_leg_base/foot"):
        CHAIR.find("foot")


@pytest.mark.parametrize("name", ["wing", "chair/chair_base/wing", "table/leg"])
def test_a_label_outside_the_grammar_is_refused(name):
    with pytest.raises(PartwiseError, match="not in the grammar"):
        CHAIR.find(name)


def test_a_misspelling_gets_a_hint():
    with pytest.raises(PartwiseError, match=f"did you mean {LEG}"):
        CHAIR.find("legs")
    with pytest.raises(PartwiseError, match="chair/chair_seat/seat_surface"):
        CHAIR.find("seat")


def test_a_file_as_people_type_it(tmp_path):
    path = tmp_path / "mug.txt"
    text = "# mugs\r\nmug\r\n\r\n  mug / Body  # the cup\r\nmug/grip/loop\r\nMug/grip/knob/\r\nOne of: loop | knob\r\n"
    path.write_bytes(text.encode("utf-8-sig"))
    loop, knob = "mug/grip/loop", "mug/grip/knob"
    assert read_grammar(path) == Grammar(("mug/Body", loop, knob), ((loop, knob),))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\nb\none of a | b", "line 3"),
        ("a\n  b\n  c", "line 2"),
        ("- a\n- b", "line 1"),
        ("a, b, c", "has only"),
        ("# nothing", "has no labels"),
        ("a/b\nc/d\none of: b | d", "line 3: `one of:`"),
        ("a\none of: a | z", "line 2"),
    ],
)
def test_a_bad_grammar_file_is_named(tmp_path, text, cause):
    (path := tmp_path / "bad.txt").write_text(text)
    with pytest.raises(PartwiseError, match=f"bad.txt: {cause}"):
        read_grammar(path)


def test_inference_keeps_the_examples_spelling_and_adds_no_root():
    assert Grammar.infer([["Seat", "leg"], ["Leg", "Leg"]]).terminals == ("Leg", "Seat")


def test_inference_takes_short_and_coarse_names_for_what_they_are():
    grammar = Grammar.infer([["stool/base/leg", "stool/seat"], ["leg", "stool/base"]])
    assert grammar.terminals == ("stool/base/leg", "stool/seat")


def test_inference_joins_paths_that_lost_their_root():
    assert Grammar.infer([["stool/base/leg"], ["base/leg", "stool/seat"]]).terminals == ("stool/base/leg", "stool/seat")


def test_inference_keeps_apart_the_labels_that_one_example_has_both_of():
    assert Grammar.infer([["top", "hutch/top"], ["top"]]).terminals == ("hutch/top", "top")


def test_composed_and_decomposed_letters_are_one_spelling():
    assert Grammar.infer([["R\u00fccken"], ["Ru\u0308cken"]]).terminals == ("R\u00fccken",)


def test_choices_are_learnt_only_from_enough_examples_that_never_mix():
    grammar = Grammar(("base/legs", "base/star", "seat", "wing"))
    examples = [{"base/legs", "seat"}, {"base/star", "seat"}] * 3
    assert grammar.fitted_to(examples) == Grammar(("base/legs", "base/star", "seat"), (("base/legs", "base/star"),))
    assert grammar.fitted_to(examples[:4]).choices == ()
    assert grammar.fitted_to([*examples, {"base/legs", "base/star"}]).choices == ()


def test_levels_do_not_count_labels_that_name_the_whole_object():
    grammar = Grammar.parse(
        "t/desk/top\nt/desk/base/leg\nt/pool/ball\nt/pool/base/leg\none of: t/*\nseveral: desk/base"
    )
    levels = [[grammar.labels[row] for row in grammar.rows_at(level)] for level in (1, 2, None)]
    assert levels[0] == ["t/desk/top", "t/desk/base", "t/pool/ball", "t/pool/base"]
    assert levels[1] == levels[2] == list(grammar.terminals)
    assert grammar.repeats == ("t/desk/base",)
