"""Remake the bundled model of `partwise articulate`: the scorer of joint hypotheses, and the stages that label points.

    python recipes/articulate.py --data DIR --work FOLDER

DIR is laid out as `convert_data.py` describes, with the set `artist`. Drawn pairs are kept in FOLDER.
"""

import argparse
from itertools import chain
from pathlib import Path

import joblib
import numpy as np
import torch
from articulate_data import open_examples
from open_data import TERMS
from torch.nn.functional import binary_cross_entropy_with_logits

from partwise.articulation import segmentation
from partwise.articulation.icp import PRISMATIC_MOTION, REVOLUTE_MOTION, UNCONSTRAINED, JointConstraint
from partwise.articulation.joint_search import BodyMotion, search_joints
from partwise.articulation.training import SCAN_FORM_WEIGHTS, TrainingPair
from partwise.geometry.sampling import stratified_indices
from partwise.geometry.transforms import transform_points
from partwise.geometry.vectors import norm
from partwise.io.writing import write_atomically
from partwise.nn.layers import MLP, Weights
from partwise.nn.store import ARTICULATOR, ModelCard, bundled_path, encode_model, to_record
from partwise.nn.training import TrainableWeights, train
from partwise.parts import PRISMATIC

PAIRS, STAGES, POINTS_PER_PAIR = 700, 5, 1200
SCORER_STEPS, SCORER_BATCH, STAGE_STEPS, STAGE_BATCH, LEARNING_RATE = 5000, 48, 9000, 1024, 6e-3
HARD_FORMS = {"rough": 0.5, "glimpse": 0.5}
"""Those of the last fifth of the pairs."""


class Oracle:
    """A `HypothesisScorer` that knows the truth, and records its rounds. `found` is the true body of each choice."""

    def __init__(self, pair, root, rng):
        self.pair, self.found, self.rng = pair, [root], rng
        self.rounds, self.false_bodies, self.points = [], [], []
        for body, motion in enumerate(pair.motions):
            first, second = (pair.poses[side].surfels.points[pair.bodies[side] == body] for side in range(2))
            points = np.vstack([first, transform_points(np.linalg.inv(motion), second)])
            self.points.append(rng.permutation(points)[:60])

    def __call__(self, features, bodies):
        """It errs a little, so that the rounds after its choice look like those after a learnt scorer's."""
        targets = np.array([[self.targets(body, true) for true in range(len(self.points))] for body in bodies])
        closeness, is_real = targets.max(axis=1).T
        self.rounds.append((features, closeness, is_real))
        self.false_bodies = [body for body, real in zip(bodies, is_real, strict=True) if not real][:1]
        logits = np.where(closeness > 0.1, closeness + self.rng.uniform(0, 0.4, len(bodies)), -np.inf)
        if logits.max() > 0:
            self.found.append(int(targets[logits.argmax(), :, 0].argmax()))
        return logits

    def targets(self, body, true):
        """From 0 to 1, how close it is to a true body's joint with that parent; and whether it is that body at all."""
        pair, parent, points = self.pair, self.found[body.parent], self.points[true]
        if true in self.found or len(points) < 10:
            return 0, 0
        target, motions = transform_points(pair.motions[true], points), (body.motion, *pair.motions[self.found])
        error, *displacements = (norm(transform_points(motion, points) - target).mean() for motion in motions)
        between = [pair.joints[a] for a, b in ((true, parent), (parent, true)) if a and pair.joints[a].parent == b]
        is_its_joint = bool(between) and kind_of(between[0]) == body.constraint.kind
        closeness = np.clip(1.1 - error / min(0.1, 0.5 * displacements[body.parent]), 0, 1) * is_its_joint
        return closeness, closeness > 0.1 or error < min(0.15, 0.5 * min(displacements))


def kind_of(joint):
    return PRISMATIC_MOTION if joint.type == PRISMATIC else REVOLUTE_MOTION


def draw_pair(example, forms, path, seed):
    """One in which something moved."""
    rng = np.random.default_rng(seed)
    while len((pair := TrainingPair.draw(example, rng, forms)).joints) == 1:
        pass
    joblib.dump(pair, unfinished := path.with_suffix(".unfinished"))
    unfinished.replace(path)


def run_oracle(path, seed):
    """The oracle's rounds on one pair, and bodies for it as a search and its refinement might leave them."""
    pair, rng = joblib.load(path), np.random.default_rng(seed)
    sizes = np.bincount(pair.bodies[0].clip(0), minlength=len(pair.joints))
    oracle = Oracle(pair, int(sizes.argmax()) if rng.random() < 0.6 else 0, rng)
    model = search_joints(pair.poses, pair.perturbed_motions(rng, 0.004)[oracle.found[0]], oracle, rng)
    motions = pair.perturbed_motions(rng, rng.choice([0.001, 0.003, 0.006]))
    if rng.random() < 0.4:
        motions[oracle.found] = [body.motion for body in model.bodies]
    bodies = [BodyMotion(motions[0], UNCONSTRAINED, -1)]
    for motion, joint in zip(motions[1:], pair.joints[1:], strict=True):
        constraint = JointConstraint(kind_of(joint), motions[joint.parent], np.zeros(3))
        bodies.append(BodyMotion(motion, constraint, joint.parent))
    return oracle.rounds, bodies + oracle.false_bodies * (oracle.found[0] == 0 and rng.random() < 0.3)


def train_scorer(rounds, rng):
    """Its first output ranks a round's hypotheses, and its second is the logit that each is real."""

    def loss_of(network, is_row, rows, closeness, is_real):
        # There are few shapes, and without noise it would memorise them.
        ranks, logits = network(rows + 0.4 * torch.randn_like(rows)).T
        log_probabilities, wanted = log_softmax_in_groups(ranks, is_row), pad(closeness**3, is_row, 0)
        ranking = -(log_probabilities * wanted / (wanted.sum(dim=1, keepdim=True) + 0.02)).sum(dim=1)
        binary = binary_cross_entropy_with_logits(logits, is_real, reduction="none")
        return ranking.mean() + 2 * binary @ (0.05 + log_probabilities.detach().exp()[is_row]) / len(is_row)

    columns = [np.concatenate(column, dtype=np.float32) for column in zip(*rounds, strict=True)]
    sizes = np.array([len(features) for features, _, _ in rounds])
    return train_mlp(segmentation.SCORER_WIDTHS, columns, sizes, loss_of, SCORER_STEPS, SCORER_BATCH, rng)


def train_stages(evidence, truths, rng):
    """Each stage trains on an importance sample of the points, drawn by how wrong the previous stage was."""

    def loss_of(network, is_row, rows, targets):
        return -log_softmax_in_groups(network(rows)[:, 0], is_row)[is_row] @ targets / len(is_row)

    stages, guesses = [], [pair.initial_probabilities() for pair in evidence]
    for _ in range(STAGES):
        rows, targets = [], []
        for pair, guess, truth in zip(evidence, guesses, truths, strict=True):
            errors = (1.03 - guess[np.arange(len(truth)), truth]) * (truth >= 0)
            indices = rng.choice(len(truth), POINTS_PER_PAIR, p=errors / errors.sum())
            rows.append(pair.features(guess, indices).reshape(segmentation.STAGE_WIDTHS[0], -1).T)
            targets.append((np.eye(guess.shape[1])[truth[indices]] * errors.mean() / errors[indices, None]).ravel())
        columns = [np.concatenate(column, dtype=np.float32) for column in (rows, targets)]
        sizes = np.repeat([guess.shape[1] for guess in guesses], POINTS_PER_PAIR)
        stages.append(train_mlp(segmentation.STAGE_WIDTHS, columns, sizes, loss_of, STAGE_STEPS, STAGE_BATCH, rng))
        stage = MLP(Weights(stages[-1]), *segmentation.STAGE_WIDTHS)
        features = map(segmentation.PointBodyFeatures.features, evidence, guesses)
        guesses = [segmentation.predict_stage(stage, pair) for pair in features]
        right = np.mean([np.mean(guess.argmax(axis=1) == truth) for guess, truth in zip(guesses, truths, strict=True)])
        print(f"Stage {len(stages)} labels {right:.2%} of the points rightly", flush=True)
    return stages


def train_mlp(widths, columns, sizes, loss_of, steps, batch_size, rng):
    """The float32 arrays of an MLP, trained on batches of groups of rows. The groups are consecutive, of `sizes`.

    `columns` are the (n, F) inputs, and then (n,) targets. `loss_of` takes the network, the batch's (groups, largest
    size) mask of rows, and its rows of each column.
    """
    inputs = torch.from_numpy(columns[0])
    mean, std = inputs.mean(dim=0), inputs.std(dim=0) + 1e-2
    inputs.sub_(mean).div_(std)
    starts, ranks = np.cumsum(sizes) - sizes, np.arange(sizes.max())

    def draw_batch():
        groups = rng.integers(len(sizes), size=(batch_size, 1))
        is_row = ranks < sizes[groups]
        return is_row, *(column[(starts[groups] + ranks)[is_row]] for column in columns)

    network = MLP(weights := TrainableWeights(), *widths)
    options = {"report": lambda done: None, "rate": LEARNING_RATE, "round_to_float16": False}
    train(weights.module, lambda batch: loss_of(network, *batch), draw_batch, steps, rng, **options)
    arrays = {}
    for depth, layer in enumerate(network.layers):
        arrays[f"{2 * depth}.weight"] = layer.weight.detach().numpy()
        arrays[f"{2 * depth}.bias"] = layer.bias.detach().numpy()
    arrays["0.weight"] /= std.numpy()  # The first layer absorbs the standardisation.
    arrays["0.bias"] -= arrays["0.weight"] @ mean.numpy()
    return arrays


def pad(values, is_row, fill):
    return values.new_full(is_row.shape, fill).masked_scatter(is_row, values)


def log_softmax_in_groups(logits, is_row):
    return pad(logits, is_row, -50).log_softmax(dim=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("articulate"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    (examples, data), rng, run = open_examples(options.data), np.random.default_rng(0), joblib.Parallel(options.jobs)
    torch.manual_seed(0)

    # Objects with several joints are the hard ones.
    weights = np.array([example.weight * min(len(example.parts.parts), 5) for example in examples])
    drawn = [
        (examples[index], forms)
        for forms, count in ((SCAN_FORM_WEIGHTS, PAIRS * 4 // 5), (HARD_FORMS, PAIRS // 5))
        for index in stratified_indices(weights, count, weights.sum())
    ]
    paths = [options.work / f"open-pair-{number}" for number in range(len(drawn))]
    run(joblib.delayed(draw_pair)(*drawn[seed], path, seed) for seed, path in enumerate(paths) if not path.exists())
    searches = run(joblib.delayed(run_oracle)(path, seed) for seed, path in enumerate(paths))
    networks = {"scorer": train_scorer(list(chain.from_iterable(rounds for rounds, _ in searches)), rng)}

    evidence, truths = [], []
    for pair, (_, bodies) in zip(map(joblib.load, paths), searches, strict=True):
        if len(bodies) > 1:
            graphs = segmentation.SmoothingGraphs.from_poses(pair.poses)
            evidence.append(segmentation.PointBodyFeatures.compute(pair.poses, graphs, bodies))
            truths.append(np.concatenate(pair.bodies))
    networks |= {f"stages.{number}": stage for number, stage in enumerate(train_stages(evidence, truths, rng))}
    arrays = {f"{name}.{key}": array for name, network in networks.items() for key, array in network.items()}
    card = ModelCard("articulate", ["objects of every kind"], data, TERMS)
    write_atomically(options.output, encode_model(ARTICULATOR, {"stages": STAGES, "card": to_record(card)}, arrays))


if __name__ == "__main__":
    main()
