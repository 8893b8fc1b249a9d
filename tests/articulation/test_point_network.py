from dataclasses import replace

import numpy as np
import pytest

import partwise
from partwise.articulation import point_network
from partwise.articulation.point_network import ArticulateTask, estimate_flow, true_flow
from partwise.articulation.preprocessing import surfel_pair
from partwise.articulation.training import TrainingPair
from partwise.nn.store import bundled_path
from partwise.synth.mechanisms import make_carton
from partwise.synth.poses import draw_pose_change


def test_the_estimated_flow_is_mostly_the_true_one():
    pair = TrainingPair.draw(make_carton(0), np.random.default_rng(1), {"noisy": 1})
    truth = true_flow(pair).displacements
    estimate = estimate_flow(*surfel_pair(pair.poses), pair.motions).displacements
    moving = np.linalg.norm(truth, axis=1) > 0.1
    assert moving.sum() > 100 and np.mean(np.abs(estimate - truth).max(axis=1)[moving] < 1e-6) > 0.8


def test_parts_with_no_joints_are_given_some(table):
    moves = [draw_pose_change(table(1), np.random.default_rng(seed)) for seed in range(6)]
    assert {joint.type for move in moves for joint in move.joints[1:]} == {"revolute", "prismatic"}
    assert all(move.body_of[0] == 0 for move in moves)  # The top is the largest.
    task = ArticulateTask()
    assert task.inputs(task.sample_view(table(1), 256, np.random.default_rng(0))).shape[1:] == (256, task.channels)


@pytest.mark.parametrize("method", ["network", "both"])
@pytest.mark.parametrize("as_cloud", [False, True])
def test_the_bundled_network_finds_a_lid(carton, method, as_cloud):
    poses, truth = [carton.mesh(), carton.mesh(1)], carton.example.parts.part_of
    if as_cloud:
        (first, truth), (second, _) = carton.cloud(seed=0, count=2500), carton.cloud(1, seed=1, count=2500)
        poses = [first, second]
    parts = partwise.articulate(*poses, method=method)
    assert len(parts.parts) == 2 and parts.is_jointed == (method == "both")
    assert max(np.mean(parts.part_of == (truth > 0)), np.mean(parts.part_of == (truth == 0))) > 0.8


def test_by_default_a_model_moves_only_uncertain_points_and_keeps_geometrys_joints(carton, monkeypatch):
    poses = [carton.cloud(*values, seed=len(values), count=2500, noise=0.015)[0] for values in ([], [1])]
    alone, with_prior = (
        partwise.articulate(*poses),
        partwise.articulate(*poses, model=bundled_path("articulate-network")),
    )
    assert with_prior.made_by.model == "articulate-network"
    monkeypatch.setattr(
        point_network, "predict_segments", lambda network, surfels, flows: np.zeros(len(surfels.points), int)
    )
    with_wrong_prior = partwise.articulate(*poses, model=bundled_path("articulate-network"))
    assert (with_wrong_prior.part_of != alone.part_of).any()
    for parts in with_prior, with_wrong_prior:
        assert np.mean(parts.part_of == alone.part_of) > 0.99
        assert [joint.values for joint in parts.joints[1:]] == [pytest.approx(alone.joints[1].values, abs=1e-4)]


def test_a_search_and_its_model(tmp_path, write_example, table, carton, tiny):
    write_example(make_carton(1), tmp_path / "jointed" / "carton.obj")
    write_example(table(1), tmp_path / "plain" / "table.obj")
    domains, model = [tmp_path / "jointed", tmp_path / "plain"], tmp_path / "mine.model"
    result = partwise.search("articulate", domains, tmp_path / "search", preset=tiny, jobs=1)
    partwise.train("articulate", domains, model, supervise=result.trees, preset=replace(tiny, head="masks"), jobs=1)
    assert partwise.articulate(carton.mesh(), carton.mesh(1), model=model, method="network").made_by.model == "mine"
    with pytest.raises(partwise.PartwiseError, match="but a model that `partwise train articulate` wrote"):
        partwise.split(carton.mesh(), model=model)
