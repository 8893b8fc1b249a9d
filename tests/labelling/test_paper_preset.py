"""`learn --preset paper` makes a model that serves wherever the default's does."""

from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import pytest
from safetensors.numpy import load_file

import partwise
from partwise.cli import main
from partwise.geometry.sampling import sample_surface
from partwise.labelling.inference import ConstrainedLabeller
from partwise.labelling.model import encode_labelling_model, read_labelling_model
from partwise.labelling.paper.clouds import DenseRegions
from partwise.labelling.paper.model import PaperModel, build_region_graph
from partwise.labelling.proposals import top_k_labellings
from partwise.nn.store import LABELLER, encode_model, read_header


@pytest.fixture(scope="module")
def learnt(table, write_example, tmp_path_factory):
    """The model's file, and what the command printed."""
    folder = tmp_path_factory.mktemp("paper")
    write_example(table(1), folder / "examples" / "table.obj")
    options = ["--preset", "paper", "--points", "200", "--epochs", "100", "--effort", "0.01", "--jobs", "1"]
    with redirect_stdout(StringIO()) as printed:
        assert main(["learn", str(folder / "examples"), "-o", str(folder / "paper.model"), *options]) == 0
    return folder / "paper.model", printed.getvalue()


@pytest.fixture(scope="module")
def model(learnt):
    return partwise.load_model(learnt[0])


def test_the_file_holds_the_whole_model(learnt, model):
    path, printed = learnt
    assert isinstance(model, PaperModel) and model.guide.sizes.points == 200
    assert encode_labelling_model(model) == path.read_bytes()
    assert "holds no example out" in printed


def test_it_labels_meshes_and_clouds_the_same_each_time(model, table):
    mesh = table(3).shape
    for shape in mesh, sample_surface(mesh, 600, np.random.default_rng(0)).points:
        first, second = (partwise.label(shape, model, k=5) for _ in range(2))
        assert first.parts == second.parts and (first.part_of == second.part_of).all()
        assert all(part.label in model.grammar.terminals and 0 <= part.confidence <= 1 for part in first.parts)


def test_the_guide_only_proposes_and_the_plain_sum_decides(model, table):
    prediction = model.run_guide(shape := table(3).shape)
    points, proposals = (
        DenseRegions.of(shape, prediction.oversegmentation),
        top_k_labellings(prediction.log_probs[0], 40),
    )
    terms = model.terms(points, build_region_graph(model.region_encoder, model.pair_encoder, points), proposals)
    assert terms.shape == (40, 3) and (terms < 0).all() and (terms.std(axis=0) > 0).all()
    assert (prediction.best(prediction.log_probs, 40) == proposals[terms.sum(axis=1).argmax()]).all()
    assert (prediction.best(prediction.log_probs, 1) == prediction.log_probs[0].argmax(axis=1)).all()


def test_a_group_scores_the_same_whatever_else_is_proposed(model, table):
    prediction = model.run_guide(shape := table(3).shape)
    points, proposals = (
        DenseRegions.of(shape, prediction.oversegmentation),
        top_k_labellings(prediction.log_probs[0], 30),
    )
    graph = build_region_graph(model.region_encoder, model.pair_encoder, points)
    assert np.allclose(
        model.terms(points, graph, proposals)[-3:], model.terms(points, graph, proposals[-3:]), atol=1e-4
    )


def test_corrections_hold_and_the_rest_is_judged_around_them(model, table):
    labeller = ConstrainedLabeller.of(table(3).shape, model)
    known = np.array([-1, 0, 1, 2, 3, 0, 1])
    options = np.array([[terminal, *known[1:]] for terminal in range(len(model.grammar.terminals))])
    points = DenseRegions.of(table(3).shape, labeller.prediction.oversegmentation)
    best = options[
        model.terms(points, build_region_graph(model.region_encoder, model.pair_encoder, points), options)
        .sum(axis=1)
        .argmax()
    ]
    assert (labeller.relabel(known).terminals == best).all()


def test_reading_it_without_pytorch_says_how_to_install_that(learnt, monkeypatch):
    monkeypatch.setattr("partwise.errors.find_spec", lambda module: None)
    with pytest.raises(partwise.PartwiseError, match="paper preset needs the `learn` extra"):
        read_labelling_model(learnt[0])


def test_a_file_that_lacks_a_network_is_refused(learnt, tmp_path):
    header, arrays = read_header(learnt[0]), load_file(learnt[0])
    fewer = {name: array[1:] if name.startswith("geometry/") else array for name, array in arrays.items()}
    (path := tmp_path / "short.model").write_bytes(encode_model(LABELLER, header, fewer))
    with pytest.raises(partwise.PartwiseError, match=r"short\.model: is damaged"):
        partwise.load_model(path)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"preset": "desktop"}, "there is no preset 'desktop'"),
        ({"points": 1000}, "settings of the paper preset"),
        ({"preset": "paper", "points": 50}, "points must be from 200 to 10,000"),
        ({"preset": "paper", "epochs": 0}, "epochs must be a whole number"),
    ],
)
def test_a_bad_setting_is_refused_before_any_example_is_read(settings, cause):
    with pytest.raises(partwise.PartwiseError, match=cause):
        partwise.learn("no such folder", **settings)
