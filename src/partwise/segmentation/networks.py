"""The two graph networks of `split`. Each infers on NumPy arrays and trains on PyTorch tensors."""

from partwise.nn import ops
from partwise.nn.layers import MLP, GatedGraphConv, Linear, PreNorm, Standardise, Weights
from partwise.nn.ops import Array

CLUSTER_FEATURES, PAIR_FEATURES = 99, 172
MERGE_WIDTH, MERGE_LAYERS = 96, 2
FEATURE_DROPOUT, DROPOUT_ROWS = 0.25, 64

POINT_FEATURES, EDGE_FEATURES = 21, 23
NEIGHBOUR_WIDTH, NEIGHBOUR_LAYERS = 32, 3


class MergeNet:
    """A message-passing network that gives the logit that two adjacent clusters belong to one part."""

    def __init__(self, weights: Weights) -> None:
        self.weights, width = weights, MERGE_WIDTH
        self.standardise_clusters = Standardise(weights / "standardise_clusters", CLUSTER_FEATURES)
        self.standardise_pairs = Standardise(weights / "standardise_pairs", PAIR_FEATURES)
        self.embed_cluster = MLP(weights / "from_cluster", CLUSTER_FEATURES, 2 * width, width)
        self.cluster_to_pair = Linear(weights / "cluster_to_pair", CLUSTER_FEATURES, 4 * width)
        self.embed_pair = Linear(weights / "from_pair", PAIR_FEATURES, 2 * width)
        self.project_pair = Linear(weights / "narrow", 2 * width, width)
        self.layers = [_MessagePassing(weights / "layers" / depth, width) for depth in range(MERGE_LAYERS)]
        self.head = PreNorm(weights / "to_logit", width, width, 1)

    def __call__(self, clusters: Array, pairs: Array, ends: Array, boundary_fractions: Array) -> Array:
        """The fields of a `ClusterGraph` to (B,) logits."""
        clusters = _feature_dropout(self.standardise_clusters(clusters))
        pairs = _feature_dropout(self.standardise_pairs(pairs))
        pairs = self.project_pair(ops.relu(self.embed_pair(pairs) + _sum_ends(self.cluster_to_pair(clusters), ends)))
        clusters = self.embed_cluster(clusters)
        for layer in self.layers:
            clusters, pairs = layer(clusters, pairs, ends, boundary_fractions)
        return self.head(pairs)[:, 0]


class NeighbourNet:
    """A gated graph network over a cloud's k-nearest-neighbour graph, which classifies its edges."""

    def __init__(self, weights: Weights) -> None:
        self.weights, width = weights, NEIGHBOUR_WIDTH
        self.standardise = Standardise(weights / "standardise", POINT_FEATURES)
        self.embed_point = MLP(weights / "from_point", POINT_FEATURES, width, width)
        self.embed_edge = MLP(weights / "from_link", EDGE_FEATURES, width, width)
        self.layers = [GatedGraphConv(weights / "layers" / depth, width) for depth in range(NEIGHBOUR_LAYERS)]
        self.point_to_edge = PreNorm(weights / "ends", width, 2 * width)
        self.head = Linear(weights / "to_logits", width, 2)

    def __call__(self, point_features: Array, edge_features: Array, neighbours: Array) -> Array:
        """(N, K, 2) logits that a point and its neighbour belong to one part, and that they lie on one face."""
        points, edges = self.embed_point(self.standardise(point_features)), self.embed_edge(edge_features)
        for layer in self.layers:
            points, edges = layer(points, edges, neighbours)
        target, source = ops.chunk(self.point_to_edge(points), 2)
        return self.head(ops.relu(edges + target[:, None] + ops.take_rows(source, neighbours)))


class _MessagePassing:
    """Updates each cluster from its pairs, weighted by boundary length, and then each pair from its two clusters."""

    def __init__(self, weights: Weights, width: int) -> None:
        self.pair_messages = PreNorm(weights / "send", width, 2 * width)
        self.update_cluster = MLP(weights / "update_cluster", 3 * width, width, width)
        self.cluster_messages = PreNorm(weights / "answer", width, 2 * width)
        self.update_pair = PreNorm(weights / "update_pair", width, 2 * width, width)

    def __call__(self, clusters: Array, pairs: Array, ends: Array, fractions: Array) -> tuple[Array, Array]:
        messages = ops.chunk(ops.relu(self.pair_messages(pairs)), 2)
        received = [ops.segment_sum(messages[i] * fractions[i][:, None], ends[i], len(clusters)) for i in (0, 1)]
        clusters = clusters + self.update_cluster(ops.namespace(clusters).concatenate([clusters, *received], axis=1))
        return clusters, pairs + self.update_pair(pairs + _sum_ends(self.cluster_messages(clusters), ends))


def _feature_dropout(features: Array) -> Array:
    """Dropout of whole columns in runs of rows: a feature dropped from one row alone could be read from the next."""
    if not ops.is_training(features):
        return features
    mask = ops.dropout(features.new_ones(len(features) // DROPOUT_ROWS + 1, features.shape[1]), FEATURE_DROPOUT)
    return features * mask.repeat_interleave(DROPOUT_ROWS, dim=0)[: len(features)]


def _sum_ends(messages: Array, ends: Array) -> Array:
    """(C, 2 W) to (B, W): the first half from each pair's smaller cluster, plus the second from its larger."""
    smaller, larger = ops.chunk(messages, 2)
    return ops.take_rows(smaller, ends[0]) + ops.take_rows(larger, ends[1])
