import socket
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import partwise
from partwise import PartwiseError
from partwise.cli import main
from partwise.geometry.triangles import triangulate
from partwise.io.results import load_result
from partwise.viewer.annotate import annotate_routes
from partwise.viewer.server import create_app
from partwise.viewer.session import AnnotationSession


@pytest.fixture
def client(table, write_example, tmp_path):
    write_example(table(1), tmp_path / "table.obj")
    with closing(AnnotationSession(tmp_path, None, None, 0.03, False)) as session:
        yield create_app(annotate_routes(session), "secret").test_client()


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/secret/folder", {}, 200),
        ("/secret/folder", {"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}, 200),
        ("/folder", {}, 404),
        ("/guess/folder", {}, 404),
        ("/secret/table.obj", {}, 404),
        ("/secret/shapes/1", {}, 404),
        ("/secret/folder", {"Host": "rebound.example"}, 400),
        ("/secret/folder", {"Origin": "https://other.example"}, 403),
        ("/secret/folder", {"Origin": "http://localhost:81"}, 403),
        ("/secret/folder", {"Origin": "null"}, 403),
        ("/secret/", {"Sec-Fetch-Site": "cross-site"}, 403),
        ("/secret/", {"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_only_its_own_page_is_answered(client, path, headers, status):
    assert client.get(path, headers=headers).status_code == status


def test_a_bad_edit_changes_nothing(client, tmp_path):
    before = (tmp_path / "table.parts.json").read_bytes()
    path = f"/secret/shapes/0?revision={client.get('/secret/shapes/0').json['shape']['revision']}"
    label = {"action": "label", "cell": 0, "label": "x", "withMatches": False}
    for edit in [], {"action": "fly"}, label | {"cell": -1}, label | {"cell": "0"}, label | {"label": ["x"]}:
        assert client.post(path, json=edit).status_code in (400, 409)
    assert client.post(path, json=label, headers={"Origin": "https://other.example"}).status_code == 403
    assert (tmp_path / "table.parts.json").read_bytes() == before
    assert client.post(path, json=label).status_code == 200


def test_it_listens_on_loopback_alone(table, monkeypatch):
    bound = []
    monkeypatch.setattr("werkzeug.serving.BaseWSGIServer.serve_forever", lambda self: bound.append(self.server_address))
    partwise.view(table(1).shape, table(1).parts, browse=False, told=bound.append)
    assert bound[1][0] == "127.0.0.1" and bound[0].startswith(f"http://127.0.0.1:{bound[1][1]}/")


def test_what_cannot_be_served_gets_one_line(table, write_example, tmp_path, capsys):
    mesh = write_example(table(1), tmp_path / "table.obj")
    other = write_example(table(2), tmp_path / "other/table.obj")
    (tmp_path / "empty").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in [
            (["view", mesh, "--port", taken.getsockname()[1]], "already in use"),
            (["view", tmp_path / "gone.parts.json"], "no such file"),
            (["view", mesh, other.with_suffix(".parts.json")], "gives parts for 30 faces"),
            (["annotate", mesh], "is not a folder"),
            (["annotate", tmp_path / "empty"], "holds no meshes"),
            (["annotate", tmp_path, "--effort", 0], "effort"),
        ]:
            assert main([*map(str, arguments), "--no-browser"]) == 1
            (line,) = capsys.readouterr().err.splitlines()
            assert cause in line


def test_a_result_is_found_from_any_of_its_files(table, write_example, tmp_path, monkeypatch):
    mesh = write_example(table(1), tmp_path / "in/table.obj")
    mesh.with_suffix(".parts.json").unlink()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PartwiseError, match="run a task first"):
        load_result(mesh)
    (result,) = partwise.split_files(mesh, to=["ply", "png"])
    for path in mesh, *result.written:
        shape, parts, *_ = load_result(path)
        assert shape.name == "table.obj" and np.array_equal(parts.part_of, result.parts.part_of)
    result.written[1].unlink()
    with pytest.raises(PartwiseError, match="give both"):
        load_result(result.written[0])


@pytest.mark.parametrize("polygons", ["triangles", "quads"])
def test_a_glb_stands_in_for_a_source_that_is_gone(table, tmp_path, polygons):
    shape = table(1).shape
    if polygons == "triangles":
        shape = partwise.Shape.from_arrays(shape.vertices, shape.corners[triangulate(shape).corners][::-1])
    shape = replace(shape, up="z", metres_per_unit=0.001)
    parts = partwise.split(shape)
    copy, found, *_ = load_result(partwise.save(shape, parts, tmp_path / "table")[0])

    def middles(mesh, part_of):
        corner_part = np.repeat(part_of, mesh.face_sizes)
        groups = [mesh.vertices[mesh.corners[corner_part == part]] for part in range(part_of.max() + 1)]
        return np.array([points.min(axis=0) + points.max(axis=0) for points in groups])

    assert (copy.up, copy.metres_per_unit) == ("z", 0.001)
    assert middles(copy, found.part_of) == pytest.approx(middles(shape, parts.part_of), abs=1e-5)
    if polygons == "triangles":
        assert middles(copy, found.at(12).part_of) == pytest.approx(middles(shape, parts.at(12).part_of), abs=1e-5)


def test_a_page_replaces_only_a_page_of_ours(table, tmp_path):
    parts = partwise.split(shape := table(1).shape)
    page = partwise.save(shape, parts, tmp_path / "table", to="html")[1]
    assert partwise.save(shape, parts, tmp_path / "table", to="html")[1] == page
    page.write_text("<p>Mine</p>")
    with pytest.raises(PartwiseError, match="--force"):
        partwise.save(shape, parts, tmp_path / "table", to="html")


def test_annotate_asks_for_the_learn_extra_before_it_reads_anything(monkeypatch):
    monkeypatch.setattr("partwise.errors.find_spec", lambda name: None)
    with pytest.raises(PartwiseError, match="needs the `learn` extra"):
        partwise.annotate("no such folder")
