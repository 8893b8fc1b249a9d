"""Other ways than searched trees to make a point network generalise, and AutoGPart's ablations.

Each rival is a `PartNetwork` with another `forward` or `loss`, so that the package's loop trains them all on the
same batches. A cloud's first feature is its domain. A pass always takes the whole batch, even for one domain's loss:
batch normalisation would otherwise learn with each domain's separate statistics, which inference does not have.
"""

import torch
from torch import nn

from partwise.autogpart.backbones import output_mlp, shared_mlp
from partwise.autogpart.data import MAX_PARTS
from partwise.autogpart.network import PartNetwork
from partwise.autogpart.pooling import gather_rows
from partwise.autogpart.presets import Preset
from partwise.autogpart.search import TreeDistribution
from partwise.autogpart.trees import VECTORS, Tree
from rivals.mobility import MobilityTask

_LABEL_VECTORS = torch.randn(MAX_PARTS, 2, 3, generator=torch.Generator().manual_seed(0)) / 3


class FewerOperands(TreeDistribution):
    operands = Tree("P"), Tree("N")


class FewerOperators(TreeDistribution):
    unary_operators, binary_operators = ("identity", "square", "double", "negate"), ("add", "subtract", "multiply")


class ShorterTrees(TreeDistribution):
    """A root's children are leaves."""

    root_children = frozenset({VECTORS})


class WithoutPartLabels(MobilityTask):
    """Neighbours are any points nearby."""

    def sample_neighbourhoods(self, clouds, count, generator):
        return super().sample_neighbourhoods(clouds._replace(part=torch.zeros_like(clouds.part)), count, generator)


class WithoutGeometry(MobilityTask):
    """P and N are two fixed vectors that stand for the neighbours' label."""

    def sample_neighbourhoods(self, clouds, count, generator):
        sample = super().sample_neighbourhoods(clouds, count, generator)
        vectors = _LABEL_VECTORS.to(clouds.points)[clouds.part.gather(1, sample.anchors).flatten()]
        positions, normals = vectors[:, :, None].expand(-1, -1, sample.positions.shape[1], -1).unbind(dim=1)
        return sample._replace(positions=positions, normals=normals)


class MixStyle(PartNetwork):
    """Zhou et al. 2021, on the last point features as in AutoGPart, in half of the steps."""

    def forward(self, clouds):
        features = self.backbone(self.task.inputs(clouds), *clouds.neighbour_indices)
        if self.training and torch.rand(()) < 0.5:
            features = mix_styles(features)
        return features, self.head(features)


def mix_styles(features):
    """(B, N, W) with each cloud's mean and deviation moved some way towards another cloud's."""
    variance, mean = torch.var_mean(features.detach(), dim=1, keepdim=True)
    style = torch.stack([mean, (variance + 1e-6).sqrt()])
    fraction = torch.distributions.Beta(0.1, 0.1).sample((len(features), 1, 1)).to(features)
    mixed = style.lerp(style[:, torch.randperm(len(features))], fraction)
    return (features - style[0]) / style[1] * mixed[1] + mixed[0]


class MetaLearning(PartNetwork):
    """MLDG (Li et al. 2018) to first order: a step on the other domains should also help one that is held out."""

    inner_rate = 0.01

    def loss(self, features, embeddings, clouds):
        losses, domain = self.head.loss(embeddings, clouds), clouds.features[:, 0, 0]
        is_held = domain == domain[0]  # The batch is in random order.
        if is_held.all():
            return losses
        weights = dict(self.named_parameters())
        gradients = _gradient(losses[~is_held].mean(), weights)
        stepped = {name: weight - self.inner_rate * gradients[name] for name, weight in weights.items()}
        statistics = {name: buffer.clone() for name, buffer in self.named_buffers()}
        _, embeddings = torch.func.functional_call(self, (stepped, statistics), (clouds,))
        return (_with_gradient(weights, gradients) + self.head.loss(embeddings, clouds)[is_held].mean()) / 2


class GradientSurgery(PartNetwork):
    """Agr-Sum (Mansilla et al. 2021): a weight moves only where the gradients of all domains have one sign."""

    def loss(self, features, embeddings, clouds):
        losses, domain = self.head.loss(embeddings, clouds), clouds.features[:, 0, 0]
        weights = dict(self.named_parameters())
        by_domain = [_gradient(losses[domain == label].mean(), weights, retain_graph=True) for label in domain.unique()]
        stacked = {name: torch.stack([gradients[name] for gradients in by_domain]) for name in weights}
        return _with_gradient(weights, {name: agreed_sum(gradients) for name, gradients in stacked.items()})


def _gradient(loss, weights, **options):
    """By the names of `weights`."""
    return dict(zip(weights, torch.autograd.grad(loss, list(weights.values()), **options), strict=True))


def agreed_sum(gradients):
    """Over the first axis, and 0 where the signs differ."""
    return gradients.sum(dim=0) * (gradients.sign().sum(dim=0).abs() == len(gradients))


def _with_gradient(weights, gradients):
    """A stand-in for a loss, whose gradient is `gradients`."""
    return sum((weight * gradients[name]).sum() for name, weight in weights.items())


class LearntTarget(PartNetwork):
    """AutoGPart's "NN": a PointNet over the neighbourhood takes the tree's place, and learns with the rest.

    Its targets are normalised as a tree's are, so it cannot win by giving a constant.
    """

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.neighbour_mlp = shared_mlp(6, 16, 16)
        self.target = nn.Sequential(nn.Linear(16, 9), nn.BatchNorm1d(9, affine=False))
        self.auxiliary_head = output_mlp(self.width, 64, 9)

    def loss(self, features, embeddings, clouds):
        sample = self.task.sample_neighbourhoods(clouds, Preset.anchors, torch.default_generator)
        target = self.target(self.neighbour_mlp(torch.cat([sample.positions, sample.normals], dim=2)).amax(dim=1))
        prediction = self.auxiliary_head(gather_rows(features, sample.anchors).flatten(0, 1))
        return self.head.loss(embeddings, clouds) + (prediction - target).square().mean()
