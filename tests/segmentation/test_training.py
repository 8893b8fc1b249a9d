"""The steps of the recipe, on a few generated shapes."""

import numpy as np
import pytest
import torch

from partwise.errors import PartwiseError
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import face_areas
from partwise.nn.store import (
    bundled_path,
)
from partwise.segmentation.model import bundled_splitter, encode_splitter, read_splitter
from partwise.segmentation.patches import oversegment, patch_statistics
from partwise.segmentation.surface import surface_graph
from partwise.segmentation.training import (
    GroundTruth,
    draw_crops,
    draw_merge_samples,
    train_merge_net,
    train_neighbour_net,
)
from partwise.shape import Shape
from partwise.synth.assemblies import make_assembly


def lessons_from(seed, rng):
    shape, part = make_assembly(seed, 50)
    patch = oversegment(surface := surface_graph(shape, None))
    truth = GroundTruth.of(part[None], patch[surface.element_of], face_areas(shape), patch.max() + 1)
    return draw_merge_samples(patch_statistics(surface, patch), truth, None, rng)


def separation(chances, same):
    return chances[same > 0.9].mean() - chances[same < 0.1].mean()


def test_the_merge_network_learns_what_holds_on_another_shape():
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    net = train_merge_net([own for seed in range(4) for own in lessons_from(seed, rng)], 60, rng, lambda done: None)
    unseen = lessons_from(4, rng)
    with torch.no_grad():
        logits = [
            net(*(torch.tensor(a, dtype=None if a is own.ends else torch.float32) for a in own[:4])) for own in unseen
        ]
    assert separation(torch.cat(logits).sigmoid().numpy(), np.concatenate([own.same for own in unseen])) > 0.3


def test_the_neighbour_network_learns_who_shares_a_face(table):
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    points, normals, face = sample_surface(table(1).shape, 3000, rng)
    unseen, *crops = draw_crops(Shape.from_points(points), normals, face[None] // 6, 13, rng)
    net = train_neighbour_net(crops, 80, rng, lambda done: None)
    with torch.no_grad():
        logits = net(unseen.point_features.float(), unseen.link_features.float(), unseen.neighbours.long())
    assert separation(logits[..., 1].sigmoid(), unseen.targets[..., 1]) > 0.3


def test_people_who_disagree_give_a_verdict_between():
    truth = GroundTruth.of(np.array([[0, 0, 1], [0, 1, 2]]), np.arange(3), np.ones(3), 3)
    assert truth.targets(np.array([[0, 1], [1, 2]]))[0] == pytest.approx([0.5, 0], abs=1e-4)


def test_a_model_comes_back_from_its_file_and_another_tasks_is_refused(tmp_path):
    (path := tmp_path / "model").write_bytes(encoded := encode_splitter(bundled_splitter()))
    assert encode_splitter(read_splitter(path)) == encoded
    with pytest.raises(PartwiseError, match="not a model for splitting"):
        read_splitter(bundled_path("chair"))
