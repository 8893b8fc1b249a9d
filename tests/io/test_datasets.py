import json

import pytest
import trimesh

from partwise.errors import PartwiseError
from partwise.io.datasets import find_examples

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
OFF = "OFF 3 2 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n3 0 1 2\n"
PREDICTED = {"made_by": {"command": "label"}}


def obj(*groups):
    return TRIANGLE + "".join(f"g {group}\nf 1 2 3\n" for group in groups)


NAMED, UNNAMED = obj("seat", "leg.001"), obj("mesh0", "mesh1")


def parts_file(**entries):
    return json.dumps({"parts": [{"id": 0, "label": "top"}], "part_of": [0, 0]} | entries)


def found(*sources, **options):
    return [(e.shape.name, [part.label for part in e.parts.parts]) for e in find_examples(sources, **options)]


def test_folders_are_searched_in_order_and_each_example_comes_once(write, tmp_path):
    last, plain = write("b/deep/z.OBJ", NAMED), write("b/plain.obj", UNNAMED)
    write("a.obj", obj("leg_1", "leg_2", "Cube"))
    for hidden in ("._a.obj", ".cache/c.obj", "notes.txt"):
        write(hidden, "not a mesh")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    skipped = []
    examples = found(last, tmp_path / "b" / "..", tmp_path, skipped=lambda path, reason: skipped.append(path))
    assert examples == [("a.obj", ["leg", "leg", None]), ("z.OBJ", ["seat", "leg"])]
    assert [path.name for path in skipped] == ["._a.obj", ".cache", "notes.txt", plain.name]


def test_meshes_are_read_one_at_a_time(write, tmp_path):
    write("a.obj", NAMED)
    write("b.obj", "")
    examples = find_examples([tmp_path])
    assert next(examples).origin == str(tmp_path / "a.obj")
    with pytest.raises(PartwiseError, match=r"b\.obj: is empty"):
        next(examples)


def test_a_parts_file_wins_over_names_and_survives_renaming(write):
    write("a.parts.json", parts_file(source={"name": "old name.obj"}))
    assert found(write("a.obj", NAMED)) == [("a.obj", ["top"])]


def test_a_prediction_is_truth_only_when_trusted(write):
    write("a.parts.json", parts_file(**PREDICTED))
    assert found(write("a.obj", NAMED)) == [("a.obj", ["seat", "leg"])]
    assert found(write("a.obj", NAMED), trust_predictions=True) == [("a.obj", ["top"])]
    with pytest.raises(PartwiseError, match="--trust-predictions"):
        found(write("a.obj", UNNAMED))


def test_our_glb_beside_its_source_is_not_a_second_example(write, tmp_path):
    write("a.obj", NAMED)
    write("a.parts.glb", "not even read")
    assert found(tmp_path, trust_predictions=True) == [("a.obj", ["seat", "leg"])]


def test_a_folder_of_results(write, tmp_path, refusal):
    scene = trimesh.Scene({"seat": trimesh.creation.box()})
    scene.add_geometry(trimesh.creation.box(), node_name="leg_1")
    write("a.glb", scene.export(file_type="glb", tree_postprocessor=lambda t: t["asset"].update(generator="partwise")))
    write("a.parts.json", parts_file(source={"name": "a.obj"}, **PREDICTED))
    assert "--trust-predictions" in refusal(tmp_path, found)
    assert found(tmp_path, trust_predictions=True) == [("a.glb", ["seat", "leg"])]


def test_the_source_says_whose_parts_file_it_is(write, tmp_path):
    write("a.obj", UNNAMED)
    write("a.off", OFF)
    write("a.parts.json", parts_file(source={"name": "a.off"}))
    assert found(tmp_path) == [("a.off", ["top"])]
    write("a.parts.json", parts_file())
    with pytest.raises(PartwiseError, match=r"could be for a\.obj or a\.off"):
        found(tmp_path)


@pytest.mark.parametrize(
    ("name", "entries", "cause"),
    [
        ("a", {"part_of": [0]}, "1 faces, but a.obj has 2"),
        ("a", {"source": {"sha256": "00"}}, "sha256 differs"),
        ("a", {"source": {"name": "a.glb"}}, "is for a.glb, which is not beside it"),
        ("b", {}, "has no mesh or cloud beside it"),
    ],
)
def test_a_persons_parts_file_that_fits_no_mesh(write, tmp_path, refusal, name, entries, cause):
    write("a.obj", NAMED)
    assert cause in refusal(write(f"{name}.parts.json", parts_file(**entries)), lambda path: found(tmp_path))


def test_every_source_must_have_an_example(write, tmp_path, refusal):
    def beside_a_good_one(source):
        return found(write("good.obj", NAMED), source)

    assert "no such file" in refusal(tmp_path / "missing", beside_a_good_one)
    assert "no meshes" in refusal(write("empty/notes.txt", "").parent, beside_a_good_one)
    assert "names that are labels" in refusal(write("whole/a.obj", obj("chair")).parent, beside_a_good_one)
    assert "only predictions" in refusal(write("out/a.parts.json", parts_file(**PREDICTED)).parent, beside_a_good_one)


def test_partnet(write, tmp_path, refusal):
    legs = [{"name": "leg", "objs": ["new-2", "new-0"]}, {"name": "leg", "objs": ["new-1"]}]
    base = {"name": "base", "children": legs, "objs": ["new-0", "new-1", "new-2", "new-3"]}
    for number in range(4):
        write(f"17/objs/new-{number}.obj", NAMED)
    write("17/result.json", json.dumps([{"name": "unmerged", "objs": ["new-0"]}]))
    assert found(tmp_path) == [("17", ["unmerged"])]

    tree = write("17/result_after_merging.json", json.dumps([{"name": "chair", "children": [base]}]))
    (example,) = find_examples([tmp_path, tmp_path / "17"])
    assert [part.label for part in example.parts.parts] == ["chair/base/leg", "chair/base/leg", "chair/base"]
    assert example.parts.part_of.tolist() == [0, 0, 0, 0, 1, 1, 2, 2]
    assert example.shape.groups.items == ("new-2", "new-0", "new-1", "new-3")

    (tmp_path / "17/objs/new-1.obj").unlink()
    assert "'new-1', which is not in objs/" in refusal(tree, lambda path: found(tmp_path))
    tree.write_text('[{"children": 3}]')
    assert "not a PartNet tree" in refusal(tree, lambda path: found(tmp_path))
