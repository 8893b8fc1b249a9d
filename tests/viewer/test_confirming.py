"""`annotate` saves as confirmed only what the person saw and meant."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import partwise
from partwise import Part, Parts
from partwise.export.obj import encode_obj
from partwise.io.parts_file import encode_parts
from partwise.parts import MadeBy, Source
from partwise.viewer.annotate import annotate_routes
from partwise.viewer.editing import prediction_scorer
from partwise.viewer.session import AnnotationSession

LABELS = ["top", *["base/leg"] * 4, "flap", "flap"]
PREDICTION = Parts(tuple(Part(None, label, 0.9) for label in LABELS), np.arange(42) // 6, Source(""), MadeBy("label"))
TOP = 575, 235
"""A pixel of the table's top."""

# The page acts for the person, so that a slow machine cannot make a slip look like a decision.
SLIP_ON_SIGHT = """([text, slip]) => {
  const observer = new MutationObserver(() => {
    if (!text.every((words) => (document.body.innerText + location.hash).includes(words))) return;
    observer.disconnect();
    requestAnimationFrame(() => {
      if (slip === "click") document.querySelector("button.primary").click();
      else document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
      window.hasSlipped = true;
    });
  });
  observer.observe(document.body, { subtree: true, childList: true });
  window.hasSlipped = false;
}"""


@pytest.fixture
def session(table, tmp_path):
    for name in "abcd":
        (tmp_path / f"{name}.obj").write_bytes(encode_obj(table(1).shape))
        (tmp_path / f"{name}.parts.json").write_bytes(encode_parts(PREDICTION))
    with closing(AnnotationSession(tmp_path, None, None, 0.03, False)) as session:
        yield session


@pytest.fixture
def tab(session, host, visit):
    return visit(host(annotate_routes(session)))


@pytest.fixture
def confirmed(tab, tmp_path):
    """Once the page is at rest, the label of each box of each shape that has a person's file."""

    def read():
        tab.settle()
        files = {path.name[0]: partwise.read_parts(path) for path in tmp_path.glob("*.parts.json")}
        return {
            name: [parts.parts[part].label for part in parts.part_of[::6]]
            for name, parts in files.items()
            if not parts.made_by
        }

    return read


def test_a_slip_neither_confirms_nor_skips_the_next_shape(tab, confirmed):
    page = tab.page
    page.evaluate(SLIP_ON_SIGHT, [["#1", "Confirm 7"], "click"])
    page.locator("button.primary").dblclick()
    page.wait_for_function("() => hasSlipped")
    assert confirmed() == {"a": LABELS}

    page.evaluate(SLIP_ON_SIGHT, [["#2", "Confirm 7"], "enter"])
    page.keyboard.down("Enter")
    page.wait_for_function("() => hasSlipped")
    for _ in "on the page", "on the focused button":
        tab.settle()
        page.keyboard.down("Enter")  # As it is still down, this is a repeat.
        page.locator("button.primary").focus()
    assert confirmed() == {"a": LABELS, "b": LABELS}
    page.keyboard.up("Enter")

    loading = []
    page.route("**/shapes/3?loaded=*", lambda route: loading.append(route))
    page.keyboard.press("n")
    while not loading:
        page.wait_for_timeout(20)
    page.keyboard.press("Enter")
    loading[0].continue_()
    assert confirmed() == {"a": LABELS, "b": LABELS} and page.url.endswith("#3")


def test_new_suggestions_are_confirmed_only_once_they_have_been_shown(tab, confirmed, session):
    """The server's state changes as it does when a model is learnt, or another tab edits the shape."""
    annotation = session.open(0)
    annotation.set_scorer(prediction_scorer(replace(PREDICTION, parts=(Part(label="plank"),) * 7), annotation.cells))
    tab.page.evaluate(SLIP_ON_SIGHT, [["plank"], "enter"])
    tab.page.keyboard.press("Enter")
    tab.page.wait_for_function("() => hasSlipped")
    assert confirmed() == {}
    tab.page.keyboard.press("Enter")
    assert confirmed() == {"a": ["plank"] * 7}


def test_typing_labels_never_runs_shortcuts(tab, confirmed):
    page, keys = tab.page, tab.page.keyboard
    keys.type("/seat\nneck\n\n")
    assert confirmed() == {} and page.url.endswith("#0")
    page.mouse.click(*TOP)
    assert confirmed() == {"a": ["neck", *[None] * 6]}

    for label in "handle", "bar", "Nose":  # Each starts with a shortcut, and the box is not focused.
        keys.type(f"{label}\n")
        tab.settle()
        page.mouse.click(*TOP)
        assert confirmed() == {"a": [label, *[None] * 6]}

    keys.type("/lid\ne")
    page.mouse.click(*TOP)
    assert confirmed() == {"a": [None] * 7}


def test_enter_does_not_restore_an_erased_label(tab, confirmed):
    page = tab.page
    page.keyboard.type("/top\n")
    page.mouse.click(*TOP)
    page.keyboard.press("e")
    page.mouse.click(*TOP)
    tab.settle()
    for key in "Control+z", "Control+Shift+z":
        page.keyboard.press(key)
    tab.settle()
    page.reload()
    tab.settle()
    page.keyboard.press("Enter")
    assert confirmed() == {"a": [None, *LABELS[1:]]}


def test_hidden_suggestions_are_shown_before_they_are_confirmed(tab, confirmed):
    tab.page.get_by_label("Show base/leg").uncheck()
    tab.page.keyboard.press("Enter")
    assert confirmed() == {"a": ["top", *[None] * 4, "flap", "flap"]}
    expect(tab.page.get_by_label("Show base/leg")).to_be_checked()
    tab.page.keyboard.press("Enter")
    assert confirmed() == {"a": LABELS}


def test_confirming_keeps_to_the_rule_on_ancestors(tab, confirmed):
    tab.page.keyboard.type("/base\n")
    tab.page.mouse.click(*TOP)
    tab.settle()
    tab.page.locator("button.primary").click()
    assert confirmed() == {"a": ["base", *[None] * 6]}
    expect(tab.page.get_by_role("alert")).to_contain_text("'base' is in use")
