"""Remake the bundled model of `partwise articulate`: the judge of proposed joints, and the stages that label points.

    python recipes/articulate.py --data DIR --work FOLDER

DIR is laid out as `convert_data.py` describes. Test shapes are never read. Drawn pairs are kept in FOLDER.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import joblib
import numpy as np
import torch
from articulate_data import DATA, TERMS, category_of, training_examples
from torch import nn

from partwise.articulation.icp import PRISMATIC_MOTION, REVOLUTE_MOTION, UNCONSTRAINED, JointConstraint
from partwise.articulation.joint_search import BodyMotion, search_joints
from partwise.articulation.segmentation import ArticulationModel, PointBodyFeatures, SmoothingGraphs, predict_stage
from partwise.articulation.training import SCAN_FORM_WEIGHTS, TrainingPair
from partwise.geometry.transforms import transform_points
from partwise.geometry.vectors import norm
from partwise.io.writing import write_atomically
from partwise.nn.perceptron import Perceptron
from partwise.nn.store import (
    ARTICULATOR,
    ModelCard,
    bundled_path,
    encode_model,
)
from partwise.parts import PRISMATIC

PAIRS, STAGES, POINTS_A_PAIR = 1000, 5, 900
HARD_FORMS = {"rough": 0.5, "glimpse": 0.5}
"""Those of the last fifth of the pairs."""


class Teacher:
    """A `Judge` that knows the truth, and notes what it was shown. `found` is the true body of each that it took."""

    def __init__(self, lesson, first, rng):
        self.lesson, self.found, self.rng, self.rounds, self.false = lesson, [first], rng, [], []
        self.points = []
        for true, motion in enumerate(lesson.motions):
            first, second = (
                view.surfels.points[own == true] for view, own in zip(lesson.poses, lesson.bodies, strict=True)
            )
            self.points.append(
                rng.permutation(np.vstack([first, transform_points(np.linalg.inv(motion), second)]))[:60]
            )

    def __call__(self, features, bodies):
        """It errs a little, so that the rounds after its choice look like those after a learnt judge's."""
        marks = np.array([[self.marks(body, true) for true in range(len(self.points))] for body in bodies])
        nearness, is_real = marks.max(axis=1).T
        self.rounds.append((features, nearness, is_real))
        self.false = [body for body, own in zip(bodies, is_real, strict=True) if not own][:1]
        odds = np.where(nearness > 0.1, nearness + self.rng.uniform(0, 0.4, len(bodies)), -np.inf)
        if odds.max() > 0:
            self.found.append(int(marks[odds.argmax(), :, 0].argmax()))
        return odds

    def marks(self, body, true):
        """From 0 to 1, how nearly it is a true body's joint to that parent; and whether it is the body at all."""
        lesson, parent, points = self.lesson, self.found[body.parent], self.points[true]
        if true in self.found or len(points) < 10:
            return 0, 0
        landed = transform_points(lesson.motions[true], points)
        error, *moves = (
            norm(transform_points(own, points) - landed).mean() for own in (body.motion, *lesson.motions[self.found])
        )
        between = [lesson.joints[a] for a, b in ((true, parent), (parent, true)) if a and lesson.joints[a].parent == b]
        is_its_joint = bool(between) and kind_of(between[0]) == body.constraint.kind
        nearness = np.clip(1.1 - error / min(0.1, 0.5 * moves[body.parent]), 0, 1) * is_its_joint
        return nearness, nearness > 0.1 or error < min(0.15, 0.5 * min(moves))


def kind_of(joint):
    return PRISMATIC_MOTION if joint.type == PRISMATIC else REVOLUTE_MOTION


def searched(path, seed):
    """The teacher's rounds on one pair, and bodies for it as a search and its refinement might leave them."""
    lesson, rng = joblib.load(path), np.random.default_rng(seed)
    sizes = np.bincount(lesson.bodies[0].clip(0), minlength=len(lesson.joints))
    teacher = Teacher(lesson, int(sizes.argmax()) if rng.random() < 0.6 else 0, rng)
    account = search_joints(lesson.poses, lesson.perturbed_motions(rng, 0.004)[teacher.found[0]], teacher, rng)
    motions = lesson.perturbed_motions(rng, rng.choice([0.001, 0.003, 0.006]))
    if rng.random() < 0.4:
        motions[teacher.found] = [body.motion for body in account.bodies]
    bodies = [BodyMotion(motions[0], UNCONSTRAINED, -1)]
    for motion, joint in zip(motions[1:], lesson.joints[1:], strict=True):
        bodies.append(
            BodyMotion(motion, JointConstraint(kind_of(joint), motions[joint.parent], np.zeros(3)), joint.parent)
        )
    return teacher.rounds, bodies + teacher.false * (teacher.found[0] == 0 and rng.random() < 0.3)


def fitted(rows, widths, loss_of, count, steps, batch):
    """A perceptron on (n, features) rows. `loss_of` takes it, and the indices of a batch of the `count` cases."""
    mean, spread = rows.mean(dim=0), rows.std(dim=0) + 1e-2
    rows.sub_(mean).div_(spread)
    linears = [nn.Linear(*sizes) for sizes in zip([rows.shape[1], *widths[:-1]], widths, strict=True)]
    network = nn.Sequential(*[own for linear in linears for own in (linear, nn.ReLU())][:-1])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        optimiser.zero_grad()
        loss_of(network, torch.randint(count, (batch,))).backward()
        optimiser.step()
        schedule.step()
    layers = [torch.cat([own.weight.T, own.bias[None]]).detach() for own in linears]
    layers[0][:-1] /= spread[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    return Perceptron([layer.numpy() for layer in layers])


def train_judge(rounds):
    """Its first output ranks a round's proposals, and its second says of each alone whether it is real."""
    rows, nearness, is_real = (torch.from_numpy(np.concatenate(own)).float() for own in zip(*rounds, strict=True))
    table = padded([len(own[0]) for own in rounds])

    def loss_of(network, batch):
        chosen = table[batch]
        own = chosen[chosen >= 0]
        # There are few shapes, and without noise it would know them by heart.
        ranks, odds = network(rows[own] + 0.4 * torch.randn_like(rows[own])).T
        wanted = nearness[chosen] ** 3 * (chosen >= 0)
        shares = spread_out(ranks, chosen).log_softmax(dim=1)
        among = -(shares * wanted / (wanted.sum(dim=1, keepdim=True) + 0.02)).sum(dim=1)
        alone = nn.functional.binary_cross_entropy_with_logits(odds, is_real[own], reduction="none")
        return among.mean() + 2 * alone @ (0.05 + shares.detach().exp()[chosen >= 0]) / len(batch)

    return fitted(rows, [96, 48, 2], loss_of, len(rounds), 5000, 48)


def train_stages(evidence, truths, rng):
    """Each stage learns from the points that the one before found hard, weighted so that they stand for all."""
    stages, chances = [], [own.initial_probabilities() for own in evidence]
    for _ in range(STAGES):
        cases = []
        for own, guessed, truth in zip(evidence, chances, truths, strict=True):
            odds = (1.03 - guessed[np.arange(len(truth)), truth]) * (truth >= 0)
            chosen = rng.choice(len(truth), POINTS_A_PAIR, p=odds / odds.sum())
            rows = own.features(guessed, chosen)
            cases.append(
                (
                    rows.reshape(len(rows), -1).T,
                    truth[chosen],
                    odds.mean() / odds[chosen],
                    [rows.shape[2]] * len(chosen),
                )
            )
        rows, truth, weights, sizes = (torch.from_numpy(np.concatenate(own)) for own in zip(*cases, strict=True))
        table = padded(sizes.tolist())

        def loss_of(network, batch, rows=rows, truth=truth, weights=weights, table=table):
            chosen = table[batch]
            logits = spread_out(network(rows[chosen[chosen >= 0]]), chosen)
            return (nn.functional.cross_entropy(logits, truth[batch], reduction="none") * weights[batch]).mean()

        stages.append(fitted(rows, [64, 24, 1], loss_of, len(truth), 9000, 1024))
        chances = [
            predict_stage(stages[-1], own.features(guessed)) for own, guessed in zip(evidence, chances, strict=True)
        ]
        right = np.mean([np.mean(own.argmax(axis=1) == truth) for own, truth in zip(chances, truths, strict=True)])
        print(f"Stage {len(stages)} labels {right:.2%} of the points rightly", flush=True)
    return stages


def padded(sizes):
    """(cases, most) the rows of each case, and -1 beyond them."""
    sizes = torch.tensor(sizes)
    ranks = torch.arange(sizes.max())
    return torch.where(ranks < sizes[:, None], (sizes.cumsum(0) - sizes)[:, None] + ranks, -1)


def spread_out(scores, chosen):
    return torch.full(chosen.shape, -50.0).masked_scatter(chosen >= 0, scores.flatten())


def draw(example, forms, path, seed):
    joblib.dump(TrainingPair.draw(example, np.random.default_rng(seed), forms), path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("articulate"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    examples, rng, run = training_examples(options.data), np.random.default_rng(0), joblib.Parallel(options.jobs)
    torch.manual_seed(0)

    # Objects with several joints are the hard ones.
    odds = np.array([own.weight * min(len(own.parts.parts), 5) for own in examples])
    drawn = [
        (examples[index], forms)
        for forms, count in ((SCAN_FORM_WEIGHTS, PAIRS * 4 // 5), (HARD_FORMS, PAIRS // 5))
        for index in np.searchsorted(np.cumsum(odds), (np.arange(count) + 0.5) / count * odds.sum())
    ]
    paths = [options.work / f"pair-{number}" for number in range(len(drawn))]
    run(joblib.delayed(draw)(*drawn[n], path, n) for n, path in enumerate(paths) if not path.exists())
    rounds, bodies = zip(*run(joblib.delayed(searched)(path, n) for n, path in enumerate(paths)), strict=True)
    judge = train_judge([one for own in rounds for one in own])

    evidence, truths = [], []
    for lesson, own in zip(map(joblib.load, paths), bodies, strict=True):
        if len(own) > 1:
            evidence.append(PointBodyFeatures.compute(lesson.poses, SmoothingGraphs.from_poses(lesson.poses), own))
            truths.append(np.concatenate(lesson.bodies))
    model = ArticulationModel(judge, train_stages(evidence, truths, rng))
    card = ModelCard("articulate", sorted({category_of(own) for own in examples}), DATA, TERMS)
    header = {"stages": STAGES, "card": asdict(card)}
    write_atomically(options.output, encode_model(ARTICULATOR, header, model.arrays()))


if __name__ == "__main__":
    main()
