"""`view` shows what the parts file now holds, says which it is, and gives a command that saves a level."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import partwise
from partwise.cli import main
from partwise.export.obj import encode_obj
from partwise.io.results import load_result
from partwise.nn.store import (
    bundled_path,
)
from partwise.viewer.server import create_app
from partwise.viewer.view import view_routes


@pytest.fixture
def mesh(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := Path("Bob's $table.obj")).write_bytes(encode_obj(table(1).shape))
    return path


def page_data(*files, showing=lambda path, others: None):
    """Gives a function that loads the page."""
    client = create_app(view_routes(files[0], files[1] if files[1:] else None, showing), "secret").test_client()
    return lambda: json.loads(re.search(r'application/json">(.*)</script>', client.get("/secret/").text)[1])


def test_the_page_follows_a_rerun_and_its_hint_saves_the_level(mesh, host, visit):
    assert main(["split", str(mesh), "-o", "my results"]) == 0
    path = Path("my results", f"{mesh.stem}.parts.json")
    page = visit(host(view_routes(path, None, lambda path, others: None))).page
    expect(page.locator("header")).to_contain_text(str(path))
    page.get_by_role("slider", name="Parts").fill("2")

    assert main(shlex.split(page.locator("code").inner_text())[1:]) == 0
    expect(page.get_by_text("As saved.")).to_be_visible(timeout=30_000)
    expect(page.locator(".tree .name")).to_have_count(3)
    path.unlink()
    expect(page.get_by_role("alert")).to_contain_text("no such file", timeout=30_000)


def test_a_reload_shows_the_files_as_they_are_now(mesh, table):
    path, load = next(partwise.split_files(mesh, parts=2)).written[0], page_data(mesh)
    assert len(load()["parts"]) == 2
    path.write_text("{")
    assert str(path) in load()["error"]
    next(partwise.split_files(mesh, parts=4, force=True))
    assert len(load()["parts"]) == 4
    mesh.write_bytes(encode_obj(table(2).shape))
    assert "gives parts for 42 faces" in load()["error"]
    next(partwise.split_files(mesh))
    assert load()["summary"].startswith("30 faces")


def test_it_names_the_parts_file_on_show_and_the_others_that_fit(mesh):
    first, second = (next(partwise.split_files(mesh, folder)).written[0] for folder in ("parts/a", "parts/b"))
    shown = []
    served = page_data(mesh, showing=lambda *paths: shown.append(paths))()["served"]
    assert shown == [(first, [second])] and (served["file"], served["others"]) == (str(first), [str(second)])


def test_a_saved_page_holds_no_path_and_is_read_again(mesh, tmp_path):
    page = next(partwise.split_files(mesh.absolute(), "secret-place", to="html")).written[1]
    assert not re.search(f"secret-place|{tmp_path.name}", page.read_text())
    load = page_data(page)
    next(partwise.split_files(mesh, "secret-place", parts=2, to="html"))
    assert len(load()["parts"]) == 2


@pytest.mark.parametrize("since", ["nothing", "retrained", "corrected"])
def test_the_hint_gives_the_level_on_show_from_any_folder(mesh, monkeypatch, tmp_path, since):
    shutil.copy(bundled_path("split-network"), model := Path("my tools.model"))
    path = next(partwise.split_files(mesh, "out", method="both", model=model, to="ply")).written[0].absolute()
    if since == "retrained":
        os.utime(model, (path.stat().st_mtime + 1,) * 2)
    elif since == "corrected":
        path.write_text(path.read_text().replace("part_1", "mine"))
    level, before = partwise.read_parts(path).at(9), path.read_bytes()
    words = shlex.split(page_data(mesh, path)()["served"]["command"])

    monkeypatch.chdir("out")
    assert main([*words[1:], "--parts", "9"]) == 0
    assert words[1] == ("split" if since == "nothing" else "export")
    if since == "corrected":
        assert path.read_bytes() == before
        path = path.parent / "level" / path.name
    saved = partwise.read_parts(path)
    assert np.array_equal(saved.part_of, level.part_of) and saved.made_by.model == level.made_by.model
    assert path.with_suffix(".ply").exists()


def test_a_table_is_read_by_the_columns_that_it_was_split_by(tmp_path):
    rows = np.random.default_rng(0).random((200, 4))
    np.savetxt(cloud := tmp_path / "scan.csv", rows, delimiter=",", header="a,b,c,d", comments="")
    path = next(partwise.split_files(cloud, tmp_path, columns="b,c,d")).written[0]
    assert load_result(path).shape.vertices == pytest.approx(rows[:, 1:])
