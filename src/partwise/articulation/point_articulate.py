"""What the point network makes of a pose and its flow: the whole answer, or the segments that motions are given to."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from os import PathLike

import numpy as np
import torch

from partwise.articulation.articulator import parts_of
from partwise.articulation.evidence import Evidence, Graphs
from partwise.articulation.flow import Flow, estimate_flow, moves_under
from partwise.articulation.matching import bodies_of, match
from partwise.articulation.model import bundled_model
from partwise.articulation.pairing import Pairing
from partwise.articulation.point_inputs import measure_points
from partwise.articulation.point_task import ArticulateTask
from partwise.articulation.refining import refined
from partwise.articulation.samples import Sample
from partwise.articulation.surfels import Surfels
from partwise.articulation.tracked_inliers import track_inliers
from partwise.articulation.views import Pair, View
from partwise.autogpart.clustering import segment_codes
from partwise.autogpart.dealing import POSES, as_clouds, deal
from partwise.autogpart.network import PartNetwork, as_network
from partwise.geometry.grouping import mean_by
from partwise.nets.store import BUNDLED_ARTICULATE_NETWORK
from partwise.nets.threads import one_thread
from partwise.parts import MadeBy, Part, Parts, Source
from partwise.shape import Floats, Ints, Shape
from partwise.version import __version__

_PRIOR_FLOOR, _PRIOR_WEIGHT = 0.02, 0.1
"""A segment then changes a point's odds by at most 1.5 times. With more weight, the links get less accurate."""


def articulate_by_network(
    network: PartNetwork, shapes: Sequence[Shape], told: Callable[[str], None], method: str
) -> Parts:
    """`method` is "network", "both", or "ties" for geometry's answer with the network to break its ties.

    Where vertices correspond the flow is exact, and the network has nothing to add to geometry.
    """
    rng, is_alone = np.random.default_rng(0), method == "network"
    if tracked := track_inliers(shapes, rng):
        if not is_alone:
            return parts_of(shapes, tracked, None, told)
        sample = Sample.of(shapes[0])
        view = View.of(sample, sample.radius)
        body, into_view = sample.gathered(tracked.body_of[0]), view.inward @ np.linalg.inv(tracked.inward[0])
        motions = into_view @ tracked.motions[:, 1:].swapaxes(0, 1) @ np.linalg.inv(into_view)
        flows = [Flow(moves_under(own, body, view.surfels.points), np.ones(len(body))) for own in motions]
    else:
        found = match(shapes, bundled_model(), rng)
        sample, view = found.samples[0], found.views[0]
        pairs = [((view, later), pairing) for later, pairing in zip(found.views[1:], found.pairings, strict=True)]
        if not is_alone:
            relabel = partial(_from_segments, rng=rng) if method == "both" else _with_ties_broken
            found = found._replace(pairings=[relabel(network, *own) for own in pairs])
            return parts_of(shapes, bodies_of(shapes, found), network.card.name, told)
        flows = [estimate_flow(view.surfels, pair[1].surfels, pairing.motions) for pair, pairing in pairs]
    part_of = sample.spread(shapes[0], segments(network, view.surfels, flows))
    present, part_of[part_of >= 0] = np.unique(part_of[part_of >= 0], return_inverse=True)
    parts = [Part(f"part_{number}") for number in range(1, len(present) + 1)]
    return Parts.with_invalid(
        parts, part_of, Source.of(shapes[0]), MadeBy("articulate", network.card.name, __version__)
    )


@one_thread()
@torch.inference_mode()
def segments(network: PartNetwork, surfels: Surfels, flows: Sequence[Flow]) -> Ints:
    """(N,) the segment of each point, from the flow to each later pose."""
    count, codes = len(surfels.points), []
    chosen = deal(count, network.points, np.random.default_rng(0))
    for flow in flows:
        clouds = network.connected(as_clouds(measure_points(surfels, flow), np.zeros(count, np.int64), chosen))
        codes += [network(clouds.turned(turn[None]))[1].flatten(0, 1).numpy() / len(POSES) ** 0.5 for turn in POSES]
    return segment_codes(0.75 * surfels.points, np.hstack(codes)[np.unique(chosen, return_index=True)[1]])


def _from_segments(network: PartNetwork, pair: Pair, pairing: Pairing, rng: np.random.Generator) -> Pairing:
    """Label both poses again, starting from the motion that suits each of the network's segments."""
    if len(pairing.bodies) == 1:
        return pairing
    evidence = Evidence.of(pair, Graphs.of(pair), pairing.bodies)
    start = _segment_means(network, pair, pairing.motions, evidence.first_guess())
    chances = bundled_model().chances(evidence, slice(1, None), start)
    return pairing._replace(bodies=refined(pair, pairing.bodies, chances, rng), chances=chances)


def _with_ties_broken(network: PartNetwork, pair: Pair, pairing: Pairing) -> Pairing:
    """The same bodies and motions. A point that two of them suit about equally leans to that of its segment."""
    if len(pairing.bodies) == 1:
        return pairing
    prior = _segment_means(network, pair, pairing.motions, pairing.chances) + _PRIOR_FLOOR
    posterior = pairing.chances * prior**_PRIOR_WEIGHT
    return pairing._replace(chances=posterior / posterior.sum(axis=1, keepdims=True))


def _segment_means(network: PartNetwork, pair: Pair, motions: Floats, probabilities: Floats) -> Floats:
    """(M, K) probabilities of K bodies at the points of both poses, averaged over each of the network's segments."""
    sides, means = np.split(probabilities, [len(pair[0].surfels.points)]), []
    for side, to_other in enumerate((motions, np.linalg.inv(motions))):
        own = pair[side].surfels
        segment = segments(network, own, [estimate_flow(own, pair[1 - side].surfels, to_other)])
        means.append(mean_by(segment, sides[side], np.ones(len(segment), np.float32), segment.max() + 1)[segment])
    return np.vstack(means)


def load_articulate_network(model: PartNetwork | str | PathLike[str] | None = None) -> PartNetwork:
    """The one given, the one in a file, or the bundled one."""
    return _bundled() if model is None else as_network(model, ArticulateTask())


@cache
def _bundled() -> PartNetwork:
    return as_network(BUNDLED_ARTICULATE_NETWORK, ArticulateTask())
