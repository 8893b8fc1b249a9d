"""`search` and `train` for real, on a few tables, with trainings of a few steps."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import partwise
from partwise.api import training
from partwise.autogpart import cross_validation
from partwise.autogpart.finding import Finding, read_finding, read_trees
from partwise.autogpart.network import DivergenceError
from partwise.autogpart.presets import PRESETS
from partwise.cli import main
from partwise.defaults import SEARCH_FILES
from partwise.geometry.mesh import weld_and_ungroup
from partwise.nn import checkpoint
from partwise.nn.store import BUNDLED, bundled_path
from partwise.parts import Example, Part, Parts, Source

TINY = partwise.Preset(batch=2, trial=2, final=2, search_views=1, scored=2, rounds=2, candidates=2, finalists=2)
HALVING = replace(TINY, strategy="halving", trees=2, shortest=0.3)


def pointwise():
    torch.manual_seed(0)
    return nn.Sequential(nn.LazyLinear(16), nn.ReLU(), nn.Dropout(0.05))


@pytest.fixture
def domains(tmp_path, table, write_example, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(4):
        write_example(table(seed), Path("legs" if seed % 2 else "pedestals", f"table{seed}.obj"))
    return ["legs", "pedestals"]


def search(domains, output="search", **options):
    with ThreadPoolExecutor(1) as executor:
        options = {"preset": TINY, "backbone": pointwise(), "executor": executor} | options
        return partwise.search("split", domains, output, **options)


@pytest.fixture
def trials_run(monkeypatch):
    """Each trial, with its reward and its trained weights."""
    run, real = [], cross_validation.run_trial

    def recorded(trial):
        run.append((trial, *real(trial)))
        return run[-1][1:]

    monkeypatch.setattr(cross_validation, "run_trial", recorded)
    return run


@pytest.mark.parametrize("name", ["TINY", "HALVING"])
def test_a_killed_search_resumes_to_the_same_files(domains, name):
    script = f"""if True:
        import os, sys, partwise
        from concurrent.futures import ThreadPoolExecutor
        from test_search_and_train import {name} as preset, pointwise
        def progress(stage, done):
            if stage.startswith("Searching") and done > 0.7:
                os._exit(9)
        options = dict(preset=preset, backbone=pointwise(), executor=ThreadPoolExecutor(1), progress=progress)
        partwise.search("split", ["legs", "pedestals"], "killed", **options)
    """
    prelude = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    assert subprocess.run([sys.executable, "-c", prelude + script]).returncode == 9
    reported = []
    preset = globals()[name]
    resumed = search(domains, "killed", preset=preset, progress=lambda stage, done: reported.append((stage, done)))
    assert next(done for stage, done in reported if stage.startswith("Searching")) > 0.5

    assert resumed == search(domains, "whole", preset=preset, executor=None, jobs=2)
    names = {path.name for path in Path("killed").iterdir()} - {".lock"}
    assert names == {"finding.json", "search.png", "search.state", "trees.txt"}
    assert all(Path("killed", name).read_bytes() == Path("whole", name).read_bytes() for name in names)
    assert list(map(str, read_trees(Path("whole/trees.txt")))) == resumed.trees
    assert read_finding("whole", "split") == Finding.of(resumed)
    assert Image.open("whole/search.png").format == "PNG"


def test_a_rounds_candidates_share_seeds_and_weights_and_the_best_is_carried_on(domains, trials_run):
    search(domains)
    first, second, final = (np.array(trials_run[start : start + 6], object).reshape(3, 2, 3) for start in (0, 6, 12))
    best = first[..., 1].mean(axis=1).argmax()
    for fold in range(2):
        for stage in first, second, final:
            assert len({(trial.seed, id(trial.weights)) for trial in stage[:, fold, 0]}) == 1
        assert second[0, fold, 0].weights is first[best, fold, 2] and second[0, fold, 0].seed != first[0, fold, 0].seed
        assert final[0, fold, 0].weights is first[0, fold, 0].weights
        trial = first[0, fold, 0]
        assert not trial.targets and set(trial.pool.example[trial.held_out]) == {2 * fold, 2 * fold + 1}


@pytest.mark.parametrize(("reward", "sign"), [("held-out", 0), ("gap", 1)])
def test_only_the_published_reward_favours_a_tree_that_just_makes_training_worse(domains, monkeypatch, reward, sign):
    def train(network, targets, pool, chosen, *rest):
        network.seen, network.harmed = set(chosen), bool(targets)

    def score(network, pool, chosen, is_soft):
        return 0.8 - 0.2 * network.harmed if network.seen.issuperset(chosen) else 0.5

    monkeypatch.setattr(cross_validation, "train_network", train)
    monkeypatch.setattr(cross_validation, "score_network", score)
    assert search(domains, reward=reward).gain == pytest.approx(0.2 * sign)


def test_a_folder_with_another_search_or_other_files_is_kept(domains, table, write_example):
    result = search(domains)
    saved = Path("search/search.state").read_bytes()
    for change, cause in ({"seed": 1}, "seed"), ({"side_weight": 2}, "side weight"), ({"head": "masks"}, "head"):
        with pytest.raises(partwise.PartwiseError, match=f"differs in its {cause}"):
            search(domains, **change)
    for layers in [nn.LazyLinear(8), nn.ReLU(), nn.Dropout()], [nn.LazyLinear(16), nn.Tanh(), nn.Dropout()]:
        with pytest.raises(partwise.PartwiseError, match="differs in its layers"):
            search(domains, backbone=nn.Sequential(*layers))
    write_example(table(5), Path("legs/table5.obj"))
    with pytest.raises(partwise.PartwiseError, match="differs in its examples"):
        search(domains)
    assert Path("search/search.state").read_bytes() == saved
    assert search(domains, force=True) != result

    Path("search/search.state").write_text("mine")
    with pytest.raises(partwise.PartwiseError, match="is not a saved search"):
        search(domains)
    Path("search/search.state").unlink()
    with pytest.raises(partwise.PartwiseError, match=r"finding\.json: exists"):
        search(domains)


def test_a_second_search_in_one_folder_is_refused_and_the_first_goes_on(domains):
    def progress(stage, done):
        if stage.startswith("Searching") and done == 1:
            with pytest.raises(partwise.PartwiseError, match="another search is running"):
                search(domains, force=True)

    assert search(domains, progress=progress).trees


def test_a_bad_example_is_named_and_spoils_no_earlier_search(domains, boxes, table):
    search(domains)
    before = {path: path.read_bytes() for path in Path("search").iterdir()}
    flat = boxes([((0, 0, 0), (0, 0, 1)), ((0, 0, 1), (0, 0, 2))])
    examples = [(flat, ["a"] * 6 + ["b"] * 6), *map(table, range(10, 20))]
    with pytest.raises(partwise.PartwiseError, match="example 1: none of its faces has any area"):
        search([examples, "legs"], force=True, executor=None, jobs=1)
    assert {path: path.read_bytes() for path in Path("search").iterdir()} == before


def test_examples_with_no_two_parts_to_tell_apart_are_refused(tmp_path):
    points = np.random.default_rng(0).random((3000, 3))
    with pytest.raises(partwise.PartwiseError, match="example 1: has one part"):
        partwise.train("split", [(points, ["a", None] * 1500)])
    with pytest.raises(partwise.PartwiseError, match="large enough"):
        search([[(points + offset, map(str, range(3000)))] for offset in (0, 1)], tmp_path)


def test_a_damaged_network_is_refused_and_does_not_loop(table):
    network = partwise.load_network(bundled_path("split-network"))
    network.backbone.global_mlp[1].running_var[0] = -1
    with pytest.raises(partwise.PartwiseError, match="not finite"):
        partwise.split(table(0).shape, model=network)


def test_the_commands_search_train_and_split(domains, capsys, monkeypatch):
    monkeypatch.setitem(PRESETS, "laptop", replace(TINY, training=3, train_views=1, rounds=1))
    assert main(["search", "split", *domains, "--jobs", "1"]) == 0
    trees = Path("search/trees.txt").read_text().splitlines()
    printed = capsys.readouterr()
    assert trees[0] in printed.out and "Searching" in printed.err

    Path("mine.txt").write_bytes("\ufeffmax(P)\r\n\r\n".encode())
    words = ["--supervise", "search/trees.txt", "mine.txt", "svd(center(N))", "--backbone", "dgcnn", "--head", "masks"]
    assert main(["train", "split", *domains, "-o", "tables.model", "--jobs", "1", *words]) == 0
    card = partwise.load_network("tables.model").card
    assert (card.backbone, card.head, card.trees) == ("dgcnn", "masks", [*trees, "max(P)", "svd(centre(N))"])
    assert main(["split", "legs/table1.obj", "--model", "tables.model", "--parts", "3"]) == 0
    parts = partwise.read_parts("parts/table1.parts.json")
    assert (len(parts.parts), parts.made_by.model) == (3, "tables")


@pytest.fixture
def rewarding(monkeypatch):
    """In place of training: DGCNN and local inputs gain, and all else loses. Gives the trials."""
    trials, clock = [], SimpleNamespace(now=0.0)

    def run(trial):
        trials.append(trial)
        for _ in range(round(trial.length)):
            clock.now += 0.2
            trial.report(0)
        clock.now += 1  # For scoring.
        if trial.preset.augmentation == "rotations":
            raise DivergenceError
        card, noise = trial.network.card, np.random.default_rng([trial.seed, len(trials)]).normal(0, 0.001)
        assert len(trial.pool.open().neighbour_indices) == {"dgcnn": 3, "pointnet++": 7}.get(card.backbone, 0)
        losses = (card.head == "masks") + (card.inputs == "plain") + (trial.preset.augmentation != "cube")
        return 0.05 * ((card.backbone == "dgcnn") + (card.inputs == "local") - losses - len(trial.targets)) + noise, {}

    monkeypatch.setattr(cross_validation, "run_trial", run)
    monkeypatch.setattr(cross_validation, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return trials


def test_train_takes_the_whole_finding_and_its_own_options_override_it(domains, rewarding, monkeypatch):
    monkeypatch.setitem(PRESETS, "laptop", replace(HALVING, backbone="pointnet++", training=1, train_views=1))
    result = search(domains, preset="laptop", backbone=None)
    assert (result.trees, result.settings["backbone"], result.settings["inputs"]) == ([], "dgcnn", "local")
    assert result.gain == pytest.approx(0.1, abs=0.005) and 0 < result.confirmation.standard_error < 0.005
    assert {path.name for path in Path("search").iterdir()} - {".lock"} == set(SEARCH_FILES)

    words = ["train", "split", *domains, "-o", "mine.model", "--jobs", "1"]
    assert main([*words, "--finding", "search", "--head", "masks", "--supervise", "search/trees.txt"]) == 0
    card = partwise.load_network("mine.model").card
    assert (card.backbone, card.inputs, card.head, card.trees) == ("dgcnn", "local", "masks", [])
    with pytest.raises(partwise.PartwiseError, match="is of a search for 'split', not for 'fit'"):
        partwise.train("fit", domains, finding="search")


def test_a_setting_that_is_given_is_not_searched(domains, rewarding):
    result = search(domains, preset=HALVING, inputs="plain", side_weight=2)
    assert {(trial.preset.inputs, trial.preset.side_weight) for trial in rewarding} == {("plain", 2)}
    assert result.settings["inputs"] == "plain" and "backbone" not in result.settings


@pytest.mark.parametrize("minutes", [30, 100])
def test_the_trials_are_fitted_to_the_minutes(domains, rewarding, minutes):
    assert search(domains, preset=replace(HALVING, training=1e6), minutes=minutes).confirmation
    assert sum(0.2 * trial.length + 1 for trial in rewarding) == pytest.approx(60 * minutes, rel=0.05)


def test_too_few_minutes_are_refused_with_how_many_are_needed(domains, rewarding):
    with pytest.raises(partwise.PartwiseError, match=r"needs about \d+ minutes more") as refusal:
        search(domains, preset=HALVING, minutes=1)
    more = int(str(refusal.value).split()[4])
    assert more > 5 and search(domains, preset=HALVING, minutes=1 + more).confirmation


def test_a_candidate_that_diverges_loses_but_a_control_that_does_ends_the_search(domains, rewarding):
    assert "augmentation rotations" in {str(scored.setup) for scored in search(domains, preset=HALVING).rounds[0]}
    with pytest.raises(DivergenceError):
        search(domains, "other", preset=HALVING, augmentation="rotations")


def test_a_killed_training_resumes_to_the_same_model(domains, monkeypatch):
    class Inline(nullcontext):
        """In place of the worker processes, so that the test can stop a training at a chosen step."""

        map, steps = staticmethod(map), []

        def __enter__(self):
            return self

        def run(self, jobs, rng, report):
            return [job(rng, lambda done: (self.steps.append(done), report(done))) for job in jobs]

    def train(name, stop=1):
        def progress(stage, done):
            if stage == "Training" and done > stop:
                raise KeyboardInterrupt

        options = {"preset": replace(TINY, training=10, train_views=1, augmentation="jitter"), "jobs": 1}
        return partwise.train(
            "split", domains, name, backbone=pointwise(), supervise="max(P)", progress=progress, **options
        )

    monkeypatch.setattr(training, "WorkerPool", Inline)
    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train("a/m", stop=0.6)
    assert [path.name for path in Path("a").iterdir()] == [".m.checkpoints"]
    train("a/m")
    assert len(Inline.steps) == 10 and [path.name for path in Path("a").iterdir()] == ["m"]
    train("b/m")
    assert Path("a/m").read_bytes() == Path("b/m").read_bytes()


def test_by_default_train_adapts_the_bundled_model_to_its_examples(table, tmp_path):
    def in_two(seed):
        """The top with its flaps, and the pedestal with its foot."""
        shape = weld_and_ungroup(table(seed).shape)
        return Example(shape, Parts((Part(), Part()), np.repeat([0, 1, 1, 0, 0], 6), Source("")), "table")

    unseen, path = in_two(8), tmp_path / "coarse.model"
    model = partwise.train("split", [in_two(seed) for seed in (0, 2, 4)], path, effort=0.12, jobs=1)
    adapted = partwise.split(unseen.shape, model=model)
    assert len(partwise.split(unseen.shape).parts) > len(adapted.parts) == 2
    assert partwise.evaluate([adapted], [unseen.parts], [unseen.shape]).miou == pytest.approx(1)
    for saved in path, partwise.load_network(path):
        again = partwise.split(unseen.shape, model=saved)
        assert again.made_by.model == "coarse" and np.array_equal(again.tree.chances, adapted.tree.chances)


def test_a_point_network_learns_its_examples_idea_of_a_part(boxes, tmp_path):
    def tower(seed):
        width = np.random.default_rng(seed).uniform(0.8, 1.2)
        shape = boxes([((-width, 0, -width), (width, 0.2, width)), ((-0.3, 0.2, -0.3), (0.3, 3, 0.3))])
        # The post's top is a part of its own, and the rest of the post goes with the base.
        return Example(shape, Parts((Part(), Part()), (np.arange(12) == 9).astype(int), Source("")), "tower")

    preset = partwise.Preset(training=250, train_views=12, batch=4, rate=0.02)
    options = {"preset": preset, "backbone": pointwise(), "supervise": "mean(square(N))", "jobs": 1}
    network = partwise.train("split", [tower(seed) for seed in range(3)], tmp_path / "custom.model", **options)
    parts = partwise.split(tower(9).shape, 2, model=network)
    assert parts.part_of.tolist() == tower(9).parts.part_of.tolist()

    loaded = partwise.load_network(tmp_path / "custom.model", pointwise())
    assert np.array_equal(partwise.split(tower(9).shape, 2, model=loaded).tree.chances, parts.tree.chances)
    with pytest.raises(partwise.PartwiseError, match="has its own backbone"):
        partwise.load_network(tmp_path / "custom.model")
    with pytest.raises(partwise.PartwiseError, match="does not fit the backbone given"):
        partwise.load_network(tmp_path / "custom.model", nn.LazyLinear(5))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("search split legs", "two or more domains"),
        ("search split legs .", "is in two domains"),
        ("search split legs nowhere", "nowhere: no such file"),
        ("search split legs pedestals --rounds 0", "rounds must be above 0"),
        ("search split legs pedestals -o legs/table1.obj", "is a file, not a folder"),
        ("search split legs pedestals --minutes 0", "the minutes must be above 0"),
        ("search split legs pedestals --minutes 5 --preset paper", "takes rounds in their place"),
        ("train split legs -o m --finding legs", "finding.json: no such file"),
        ("train split legs -o m --finding legs/table1.obj", "is not the finding of a search"),
        ("train split legs -o m --supervise mean(Q)", "the tree `mean(Q)`: there is no `q`"),
        ("train split legs -o m --supervise none.txt", "none.txt: no such file"),
        ("train split legs -o m --supervise sum(centre(P)) --effort 0.001 --jobs 1", "teaches nothing"),
        ("train split legs -o legs/table1.obj", "is not a partwise model; --force"),
        ("train split legs -o m --effort nan", "the effort must be"),
        ("split legs --model legs/table1.obj", "is not a partwise model"),
        (f"split legs --model {bundled_path('split')} --method network", "has no method `network`"),
        ("train split legs -o m --method merge --head masks", "so their method is `network`"),
        ("train fit legs -o m --method merge", "only `split` has the method"),
        (f"split legs --model {BUNDLED / 'chair.safetensors'}", "is not a model that `partwise train split` wrote"),
        (f"split legs --model {bundled_path('split-network')} --method merge", "its method is `network`"),
        (f"label legs --model {bundled_path('split-network')}", "is not a model for naming parts"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(domains, capsys, words, message):
    assert main(words.split()) == 1
    *progress, error = capsys.readouterr().err.splitlines()
    assert message in error and all(line.endswith("%") for line in progress)
    assert sorted(path.name for path in Path().iterdir()) == domains


@pytest.mark.parametrize("backbone", [nn.Linear(3, 8), nn.Flatten(), nn.BatchNorm2d(3), nn.LSTM(54, 3)])
def test_a_backbone_that_does_not_fit_gets_an_error_that_says_what_is_expected(domains, backbone):
    with pytest.raises(partwise.PartwiseError, match=r"must take \(B, N, 54\) inputs"):
        partwise.train("split", domains, backbone=backbone)


def test_the_paper_preset_counts_in_epochs():
    paper = PRESETS["paper"]
    assert (paper.size, paper.head, paper.reward) == ("published", "masks", "gap")
    assert (paper.rounds, paper.candidates) == (30, 4)
    assert [paper.steps(length, 800) for length in (paper.trial, paper.training)] == [100, 20_000]
