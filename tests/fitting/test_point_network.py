import numpy as np
import pytest
import torch

import partwise
from partwise.autogpart.cross_validation import assign_domains
from partwise.autogpart.network import as_network
from partwise.fitting.point_network import FitTask, predict_surfaces, type_fractions
from partwise.fitting.preprocessing import prepare_cloud
from partwise.geometry.sampling import sample_surface
from partwise.geometry.vectors import dot
from partwise.parts import PRIMITIVE_TYPES
from partwise.segmentation.point_network import SplitTask
from partwise.shape import Shape
from partwise.synth.machined import make_machined


def test_the_bundled_network_reads_segments_types_and_normals():
    ious, types, gains = [], [], []
    for seed in range(3):
        example = make_machined(seed)
        points, normals, face = sample_surface(example.shape, 6000, np.random.default_rng(seed), 0.004)
        cloud, kept, _ = prepare_cloud(Shape.from_points(points))
        prediction, part = predict_surfaces(as_network(None, FitTask()), cloud), example.parts.part_of[face[kept]]
        largest = part == np.bincount(part).argmax()
        match = prediction.segment == np.bincount(prediction.segment[largest]).argmax()
        ious.append((largest & match).sum() / (largest | match).sum())
        truth = np.array([PRIMITIVE_TYPES.index(face.primitive.type) for face in example.parts.parts])[part]
        types.append(np.mean(prediction.type_logits.argmax(axis=1) == truth))
        gains.append(np.mean(abs(dot(prediction.normals, normals[kept])) - abs(dot(cloud.normals, normals[kept]))))
    assert np.mean(ious) > 0.7 and np.mean(types) > 0.75 and np.mean(gains) > 0


@pytest.mark.parametrize("method", ["network", "both"])
@pytest.mark.parametrize("as_cloud", [False, True])
def test_the_network_finds_the_large_faces_of_a_plate(plate, method, as_cloud):
    parts = partwise.fit(
        sample_surface(plate, 6000, np.random.default_rng(0)).points if as_cloud else plate, method=method
    )
    assert parts.made_by.model == "fit-network"
    assert sorted(round(part.primitive.point[2]) for part in parts.parts[:2]) == [0, 12]


def test_the_truth_is_no_input():
    task = FitTask()
    clouds = task.sample_view(make_machined(0), 512, np.random.default_rng(0))
    hidden = clouds._replace(vectors=clouds.vectors.clone(), features=clouds.features.clone(), part=clouds.part * 0)
    hidden.vectors[:, :, 0], hidden.features[..., -1] = 0, -1
    assert task.inputs(clouds).shape[2] == task.channels and torch.equal(task.inputs(clouds), task.inputs(hidden))


def test_like_mixes_fall_in_one_domain():
    mixes = np.repeat(np.eye(6)[:5], [9, 7, 5, 3, 2], axis=0)
    domain = assign_domains(mixes, 3)
    assert sorted(np.bincount(domain)) == [8, 9, 9] and len(np.unique(np.column_stack([mixes, domain]), axis=0)) == 5
    assert type_fractions(make_machined(0)).sum() == pytest.approx(1)
    with pytest.raises(partwise.PartwiseError, match="differ in their mix"):
        assign_domains(mixes[:9], 3)


def test_a_search_finds_domains_in_one_folder_and_its_model_fits(tmp_path, write_example, plate, tiny):
    for seed in range(4):
        write_example(make_machined(seed), tmp_path / "data" / f"{seed}.obj")
    result = partwise.search("fit", tmp_path / "data", tmp_path / "search", preset=tiny, jobs=1)
    model = tmp_path / "mine.model"
    partwise.train("fit", tmp_path / "data", model, supervise=result.trees, preset=tiny, head="masks", jobs=1)
    assert len(partwise.fit(plate, model=model).parts) == 10
    assert partwise.fit(plate, model=model, method="network").made_by.model == "mine"
    with pytest.raises(partwise.PartwiseError, match="but a model that `partwise train fit` wrote"):
        partwise.split(plate, model=model)


def test_examples_and_models_of_another_task_are_refused(table, plate, tiny):
    with pytest.raises(partwise.PartwiseError, match="table 0: none of its parts has a"):
        partwise.train("fit", [table(0)], preset=tiny, jobs=1)
    with pytest.raises(partwise.PartwiseError, match="trained for `split`"):
        partwise.fit(plate, model=as_network(None, SplitTask()))
