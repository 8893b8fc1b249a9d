"""Other ways than searched trees to make a point network generalise, and AutoGPart's ablations.

Each rival is a `PartNetwork` with another `forward` or `loss`, so that the package's own loop trains them all on the
same batches. A cloud's first trait is its domain. A pass always takes the whole batch, even for one domain's loss:
batch normalisation would otherwise learn with each domain's own statistics, which inference does not have.
"""

import torch
from torch import nn

from partwise.autogpart.backbones import gather_rows, shared_mlp
from partwise.autogpart.data import MAX_PARTS
from partwise.autogpart.network import PartNetwork
from partwise.autogpart.presets import Preset
from partwise.autogpart.search import N, P, SearchSpace
from partwise.autogpart.trees import sample_neighbourhoods

FEWER_OPERANDS = SearchSpace(operands=(P, N))
FEWER_OPERATORS = SearchSpace(unary=("identity", "square", "double", "negate"), binary=("add", "subtract", "multiply"))
SHORTER_TREES = SearchSpace(has_mids=False)
_LABEL_CODES = torch.randn(MAX_PARTS, 2, 3, generator=torch.Generator().manual_seed(0)) / 3


def without_part_labels(clouds, count, generator):
    """Neighbours are any points nearby."""
    return sample_neighbourhoods(clouds._replace(part=torch.zeros_like(clouds.part)), count, generator)


def without_geometry(clouds, count, generator):
    """P and N are two fixed vectors that stand for the neighbours' label."""
    around = sample_neighbourhoods(clouds, count, generator)
    codes = _LABEL_CODES.to(clouds.points)[clouds.part.gather(1, around.anchors).flatten()]
    positions, normals = codes[:, :, None].expand(-1, -1, around.positions.shape[1], -1).unbind(dim=1)
    return around._replace(positions=positions, normals=normals)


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
    share = torch.distributions.Beta(0.1, 0.1).sample((len(features), 1, 1)).to(features)
    mixed = style.lerp(style[:, torch.randperm(len(features))], share)
    return (features - style[0]) / style[1] * mixed[1] + mixed[0]


class MetaLearning(PartNetwork):
    """MLDG (Li et al. 2018) to first order: a step on the other domains should also help one that is held out."""

    inner_rate = 0.01

    def loss(self, features, codes, clouds):
        losses, domain = self.head.loss(codes, clouds), clouds.features[:, 0, 0]
        is_held = domain == domain[0]  # The batch is in random order.
        if is_held.all():
            return losses
        weights = dict(self.named_parameters())
        slopes = _gradient(losses[~is_held].mean(), weights)
        stepped = {name: own - self.inner_rate * slopes[name] for name, own in weights.items()}
        statistics = {name: own.clone() for name, own in self.named_buffers()}
        _, codes = torch.func.functional_call(self, (stepped, statistics), (clouds,))
        return (_with_gradient(weights, slopes) + self.head.loss(codes, clouds)[is_held].mean()) / 2


class GradientSurgery(PartNetwork):
    """Agr-Sum (Mansilla et al. 2021): a weight moves only where the gradients of all domains have one sign."""

    def loss(self, features, codes, clouds):
        losses, domain = self.head.loss(codes, clouds), clouds.features[:, 0, 0]
        weights = dict(self.named_parameters())
        slopes = [_gradient(losses[domain == own].mean(), weights, retain_graph=True) for own in domain.unique()]
        return _with_gradient(
            weights, {name: agreed_sum(torch.stack([own[name] for own in slopes])) for name in weights}
        )


def _gradient(loss, weights, **options):
    """By the names of `weights`."""
    return dict(zip(weights, torch.autograd.grad(loss, list(weights.values()), **options), strict=True))


def agreed_sum(slopes):
    """Over the first axis, and 0 where the signs differ."""
    return slopes.sum(dim=0) * (slopes.sign().sum(dim=0).abs() == len(slopes))


def _with_gradient(weights, slopes):
    """A stand-in for a loss, whose gradient is `slopes`."""
    return sum((own * slopes[name]).sum() for name, own in weights.items())


class LearntTarget(PartNetwork):
    """AutoGPart's "NN": a PointNet over the neighbourhood takes the tree's place, and learns with the rest.

    Its targets are normalised as a tree's are, so it cannot win by giving a constant.
    """

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.of_neighbour = shared_mlp(6, 16, 16)
        self.target = nn.Sequential(nn.Linear(16, 9), nn.BatchNorm1d(9, affine=False))
        self.side = nn.Sequential(*shared_mlp(self.width, 64), nn.Linear(64, 9))

    def loss(self, features, codes, clouds):
        around = sample_neighbourhoods(clouds, Preset.anchors, torch.default_generator)
        target = self.target(self.of_neighbour(torch.cat([around.positions, around.normals], dim=2)).amax(dim=1))
        guess = self.side(gather_rows(features, around.anchors).flatten(0, 1))
        return self.head.loss(codes, clouds) + Preset.side_weight * (guess - target).square().mean()
