import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot

from partwise.autogpart.data import CloudBatch
from partwise.autogpart.heads import EMBEDDING_MARGIN, EmbeddingHead, MaskHead, cluster_embeddings
from partwise.parts import MergeTree

HEADS = [MaskHead(8, 6), EmbeddingHead(8, 6)]


def clouds_of(*parts):
    return CloudBatch(None, None, None, torch.tensor(parts))


def test_masks_are_matched_one_to_one_and_scored_by_true_part():
    truth, masks = clouds_of([0, 0, 0, 1, 1, 2]), one_hot(torch.tensor([[5, 5, 3, 3, 3, 3]]), 6).float()
    assert HEADS[0].score(masks, truth).item() == pytest.approx((2 / 3 + 2 / 4 + 0) / 3)
    assert MaskHead(8, 6, is_published=True).loss(masks, truth).item() == pytest.approx(1 - (2 / 3 + 2 / 4) / 3)


@pytest.mark.parametrize("is_published", [False, True])
def test_only_the_cross_entropy_revives_an_empty_mask_whatever_else_the_batch_holds(is_published):
    truth, logits = clouds_of([0, 0, 0, 0, 1, 1], [0, 1, 2, 3, 4, 5]), torch.tensor([15.0, 0]).repeat(2, 6, 1)
    MaskHead(8, 2, is_published).loss(logits.requires_grad_().softmax(dim=2), truth)[0].backward()
    assert (logits.grad[0, 4:, 1] < -0.01).all() != is_published


@pytest.mark.parametrize("head", HEADS)
def test_right_embeddings_score_1_whatever_the_unknown_points_and_the_other_clouds_hold(head):
    truth = clouds_of([0, 0, 1, 1, -1, -1], [0, 1, 2, 3, 4, 4])
    embeddings = one_hot(torch.tensor([[2, 2, 0, 0, 2, 0], [4, 3, 2, 1, 0, 0]]), 6).float()
    assert head.score(embeddings, truth).tolist() == pytest.approx([1, 1], abs=0.03)
    assert (head.loss(embeddings, truth) < head.loss(embeddings.roll(1, dims=1), truth)).all()


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("part", [0, -1])
def test_a_cloud_with_one_part_or_none_has_finite_gradients(head, part):
    features = torch.zeros(2, 5, 8, requires_grad=True)
    loss = head.loss(head(features), clouds_of([part] * 5, [part] * 5)).sum()
    loss.backward()
    assert loss.isfinite() and features.grad.isfinite().all()


def test_embeddings_are_pulled_together_and_pushed_apart():
    truth = clouds_of([0] * 30 + [1] * 10 + [2] * 3)
    embeddings = (torch.randn(1, 43, 4, generator=torch.Generator().manual_seed(0)) / 3).requires_grad_()
    optimiser = torch.optim.Adam([embeddings], 0.05)
    for _ in range(150):
        optimiser.zero_grad()
        HEADS[1].loss(embeddings, truth).backward()
        optimiser.step()
    assert (torch.cdist(embeddings, embeddings) < EMBEDDING_MARGIN).equal(truth.part[:, :, None] == truth.part[:, None])


def test_scaling_embeddings_up_does_not_raise_their_score():
    truth = clouds_of([0] * 20 + [1] * 20)
    embeddings = torch.linspace(0, 2, 40)[None, :, None]
    assert HEADS[1].score(5 * embeddings, truth) < HEADS[1].score(embeddings, truth) - 0.3


def test_clusters_follow_the_embeddings_but_keep_far_parts_apart():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, [3, 0.3, 0.3], (3000, 3))
    third = points[:, 0].astype(int)
    leaf_of, merges, distances = cluster_embeddings(points, rng.normal(1.5 * (third[:, None] == 1), 0.1, (3000, 2)))
    found = MergeTree(leaf_of, merges, np.zeros(len(distances))).cut(3)[leaf_of]
    assert (distances > EMBEDDING_MARGIN).sum() == 2 and (distances[-2:] > EMBEDDING_MARGIN).all()
    assert sum(np.bincount(found[third == index]).max() for index in range(3)) > 2990 and len(set(found)) == 3
