"""Prepare the clouds of AutoGPart's mobility task, as one file of under 50 MB, for `generalising_rivals.py`.

    python benchmarks/mobility_data.py --data DIR -o mobility.safetensors

As in the paper, the training shapes' parts are given joints by rule. They are in three domains: two groups of artists'
collections, and generated shapes. PartNet's real joints are only scored on, without the kinds that are generated here.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from rivals.mobility import POINTS

from partwise.articulation.matching import match_pair
from partwise.articulation.point_network import estimate_flow
from partwise.articulation.preprocessing import NormalisedPose, PoseSample, surfel_pair
from partwise.articulation.segmentation import bundled_articulation_model
from partwise.autogpart.data import CloudBatch, PointInputs, renumber_by_size
from partwise.geometry.normalisation import Normalisation
from partwise.geometry.sampling import sample_surface
from partwise.geometry.transforms import transform_points
from partwise.parallel.workers import WorkerPool
from partwise.shape import Shape
from partwise.synth.categories import GENERATORS
from partwise.synth.poses import draw_pose_change, make_pose_change, stretch_example

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from articulate_data import category_of, with_links
from convert_data import load_jointed
from open_data import open_models

GAME_COLLECTIONS = "quaternius", "kenney", "base-mesh", "cc0tree"
GENERATED_KINDS = "chair", "table", "lamp", "vase", "knife"
SHAPES = {"household": 750, "game": 750, "generated": 500}
"""The most that each domain has. One in HELD_BACK is scored on, and not learnt from."""
HELD_BACK, MOVES, ESTIMATED_MOVES, CLOUDS_PER_ESTIMATE = 12, 3, 2, 3
MIN_PART_FRACTION, MATCHED_POINTS = 30 / POINTS, 4096
TRAINING, SEEN, VALIDATION, TRUE_FLOW, ESTIMATED_FLOW = "training", "seen", "validation", "true", "estimated"


def draw_moves(example, count, rng):
    """Up to `count` changes of pose in which only large parts move, each with the body of every face."""
    for _ in range(2 * count):
        change = draw_pose_change(example, rng)
        body_of = change.body_of[change.link_of]
        sizes = np.bincount(body_of[sample_surface(example.shape, 4 * POINTS, rng).face], minlength=len(change.joints))
        values = np.array([joint.values if joint else (0, 0) for joint in change.joints]).T
        move = make_pose_change(change.joints, body_of, values * (sizes >= MIN_PART_FRACTION * sizes.sum()))
        if count and len(move.joints) > 1:
            count -= 1
            yield partial(sample_move, example.shape, change.link_transforms[0, change.link_of], move)


def sample_move(shape, to_start, move, count, rng):
    """(count, 3) points in the first pose and in the second, and their (count,) rigid bodies."""
    points, _, face = sample_surface(shape, count, rng)
    before, link = transform_points(to_start[face], points), move.link_of[face]
    return before, transform_points(move.link_transforms[1, link], before), move.body_of[link]


def as_cloud(before, after, body, domain=0):
    """A batch of one. Its only feature is its domain."""
    normalisation = Normalisation.from_rms(before)
    before, after = normalisation.apply(before), normalisation.apply(after)
    inputs = PointInputs(before, (after - before)[:, None], np.zeros((POINTS, 0)))
    cloud = CloudBatch.from_inputs(inputs, renumber_by_size(body), np.arange(POINTS)[None])
    return cloud._replace(features=torch.full((1, 1, 1), float(domain))).compact()


def true_clouds(job):
    """`source` is an example, an artist's model, or a generated kind."""
    source, domain, seed = job
    rng = np.random.default_rng([domain, seed])
    if isinstance(source, str):
        source = GENERATORS[source](1000 + seed)
    elif hasattr(source, "collection") and not (source := with_links(source.shape())):
        return []
    return [as_cloud(*sample(POINTS, rng), domain) for sample in draw_moves(stretch_example(source, rng), MOVES, rng)]


def true_and_estimated_clouds(job):
    """Pairs of clouds of the same points. The estimate is `articulate`'s, from two poses that are sampled apart."""
    (seed, example), pairs = job, []
    for sample in draw_moves(example, ESTIMATED_MOVES, rng := np.random.default_rng(seed)):
        before, after, body = sample(MATCHED_POINTS, rng)
        samples = [PoseSample.from_shape(Shape.from_points(points)) for points in (before, sample(len(body), rng)[1])]
        poses = tuple(NormalisedPose.from_sample(pose, samples[0].radius) for pose in samples)
        flow = estimate_flow(*surfel_pair(poses), match_pair(poses, bundled_articulation_model(), rng).motions)
        before, after, body = (array[poses[0].element] for array in (before, after, body))
        estimated = before + flow.displacements * samples[0].radius
        for chosen in rng.choice(len(body), (CLOUDS_PER_ESTIMATE, POINTS), replace=False):
            pairs.append([as_cloud(before[chosen], ends[chosen], body[chosen]) for ends in (after, estimated)])
    return pairs


def training_jobs(data):
    models, rng = [model for model in open_models(data, "artist") if not model.is_skinned], np.random.default_rng(0)
    by_group = ([model for model in models if (model.collection in GAME_COLLECTIONS) == game] for game in (False, True))
    domains = (
        *([group[i] for i in rng.permutation(len(group))] for group in by_group),
        GENERATED_KINDS * SHAPES["generated"],
    )
    for domain, (sources, count) in enumerate(zip(domains, SHAPES.values(), strict=True)):
        yield from ((source, domain, seed) for seed, source in enumerate(sources[:count]))


def prepare(data, workers):
    def real(split):
        return [shape for shape in load_jointed(data, "partnet", split) if category_of(shape) not in GENERATED_KINDS]

    sets, jobs = {TRAINING: [], SEEN: []}, list(training_jobs(data))
    for (*_, seed), clouds in zip(jobs, workers.map(true_clouds, jobs), strict=True):
        sets[TRAINING if seed % HELD_BACK else SEEN] += clouds
    jobs = ((example, 0, seed) for seed, example in enumerate(real("train")))
    sets[VALIDATION] = [cloud for clouds in workers.map(true_clouds, jobs) for cloud in clouds]
    pairs = [pair for found in workers.map(true_and_estimated_clouds, enumerate(real("test"))) for pair in found]
    sets[TRUE_FLOW], sets[ESTIMATED_FLOW] = zip(*pairs, strict=True)
    print("Clouds:", {name: len(clouds) for name, clouds in sets.items()})
    columns = {name: zip(*(cloud.tensors() for cloud in clouds), strict=True) for name, clouds in sets.items()}
    return {f"{name}/{index}": torch.cat(rows) for name in sets for index, rows in enumerate(columns[name])}


def read_clouds(path, name):
    tensors = safetensors.torch.load_file(path)
    return CloudBatch.from_tensors([tensors[f"{name}/{index}"] for index in range(4)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    with WorkerPool(options.jobs) as workers:
        safetensors.torch.save_file(prepare(options.data, workers), options.output)


if __name__ == "__main__":
    main()
