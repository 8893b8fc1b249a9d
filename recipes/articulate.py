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

from partwise.articulation.evidence import Evidence, Graphs
from partwise.articulation.finding import Body, find_bodies
from partwise.articulation.lessons import Lesson
from partwise.articulation.model import Model, guess
from partwise.articulation.settling import HINGE, LOOSE, SLIDE, Hold
from partwise.cards import SplitCard
from partwise.files.atomic import write_atomically
from partwise.geometry.rigid import carried
from partwise.geometry.vectors import norm
from partwise.joints import PRISMATIC
from partwise.nets.perceptron import Perceptron
from partwise.nets.store import BUNDLED_ARTICULATOR, encode_model

PAIRS, STAGES, POINTS_A_PAIR = 800, 5, 700


class Teacher:
    """A `Judge` that knows the truth, and notes what it was shown. `found` is the true body of each that it took."""

    def __init__(self, lesson, first):
        self.lesson, self.found, self.rounds, self.false = lesson, [first], [], []

    def __call__(self, features, bodies):
        worths = np.array([[self.worth(body, true) for true in range(len(self.lesson.joints))] for body in bodies])
        best = worths.max(axis=1)
        self.rounds.append((features, best))
        self.false = [body for body, own in zip(bodies, best, strict=True) if own == 0][:1]
        if best.max() > 0.3:
            self.found.append(int(worths[best.argmax()].argmax()))
        return best - 0.3

    def worth(self, body, true):
        """From 0 to 1, how nearly it is the joint between a true body and its proposed parent."""
        lesson, parent = self.lesson, self.found[body.parent]
        between = [lesson.joints[a] for a, b in ((true, parent), (parent, true)) if a and lesson.joints[a].parent == b]
        if true in self.found or not between or kind_of(between[0]) != body.hold.kind:
            return 0.0
        first, second = (
            view.surfels.points[own == true][:60] for view, own in zip(lesson.views, lesson.bodies, strict=True)
        )
        points = np.vstack([first, carried(np.linalg.inv(lesson.motions[true]), second)])
        if len(points) < 10:
            return 0.0
        landed = carried(lesson.motions[true], points)
        error, move = (norm(carried(own, points) - landed).mean() for own in (body.motion, lesson.motions[parent]))
        return float(np.clip(1.15 - error / min(0.09, 0.45 * move), 0, 1))


def kind_of(joint):
    return SLIDE if joint.type == PRISMATIC else HINGE


def searched(path, seed):
    """The teacher's rounds on one pair, and bodies for it as a search and its refinement might leave them."""
    lesson, rng = joblib.load(path), np.random.default_rng(seed)
    sizes = np.bincount(lesson.bodies[0].clip(0), minlength=len(lesson.joints))
    teacher = Teacher(lesson, int(sizes.argmax()) if rng.random() < 0.6 else 0)
    account = find_bodies(lesson.views, lesson.motions[teacher.found[0]], teacher, rng)
    motions = lesson.rough_motions(rng, rng.choice([0.001, 0.003, 0.006]))
    if rng.random() < 0.4:
        motions[teacher.found] = [body.motion for body in account.bodies]
    bodies = [Body(motions[0], LOOSE, -1)]
    for motion, joint in zip(motions[1:], lesson.joints[1:], strict=True):
        bodies.append(Body(motion, Hold(kind_of(joint), motions[joint.parent], np.zeros(3)), joint.parent))
    return teacher.rounds, bodies + teacher.false * (teacher.found[0] == 0 and rng.random() < 0.3)


def fitted(rows, widths, loss_of, count, steps, batch):
    """A perceptron on (n, features) rows. `loss_of` takes it, and the indices of a batch of the `count` cases."""
    mean, spread = rows.mean(dim=0), rows.std(dim=0) + 1e-2
    rows.sub_(mean).div_(spread)
    linears = [nn.Linear(*sizes) for sizes in zip([rows.shape[1], *widths], [*widths, 1], strict=True)]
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
    """Each proposal is scored alone, and against its round's others and the choice to stop."""
    rows, worths = (torch.from_numpy(np.concatenate(own)).float() for own in zip(*rounds, strict=True))
    table = padded([len(own) for _, own in rounds])

    def loss_of(network, batch):
        chosen = table[batch]
        own = rows[chosen[chosen >= 0]]
        odds = spread_out(network(own + 0.15 * torch.randn_like(own)), chosen)
        truth = worths[chosen] * (chosen >= 0)
        alone = nn.functional.binary_cross_entropy_with_logits(odds, truth, reduction="none").sum(dim=1)
        wanted = torch.cat([truth**3, 0.01 * torch.ones(len(batch), 1)], dim=1)
        among = nn.functional.cross_entropy(nn.functional.pad(odds, (0, 1)), wanted / wanted.sum(dim=1, keepdim=True))
        return 0.3 * alone.mean() + among

    return fitted(rows, [96, 48], loss_of, len(rounds), 4000, 48)


def train_stages(evidence, truths, rng):
    """Each stage learns from the points that the one before found hard, weighted so that they stand for all."""
    stages, chances = [], [own.first_guess() for own in evidence]
    for _ in range(STAGES):
        cases = []
        for own, guessed, truth in zip(evidence, chances, truths, strict=True):
            odds = (1.03 - guessed[np.arange(len(truth)), truth]) * (truth >= 0)
            chosen = rng.choice(len(truth), POINTS_A_PAIR, p=odds / odds.sum())
            rows = own.features(guessed)[:, chosen]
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

        stages.append(fitted(rows, [48, 24], loss_of, len(truth), 6000, 1024))
        chances = [guess(stages[-1], own.features(guessed)) for own, guessed in zip(evidence, chances, strict=True)]
        right = np.mean([np.mean(own.argmax(axis=1) == truth) for own, truth in zip(chances, truths, strict=True)])
        print(f"Stage {len(stages)} labels {right:.2%} of the points rightly", flush=True)
    return stages


def padded(sizes):
    """(cases, most) the rows of each case, and -1 beyond them."""
    sizes = torch.tensor(sizes)
    ranks = torch.arange(sizes.max())
    return torch.where(ranks < sizes[:, None], (sizes.cumsum(0) - sizes)[:, None] + ranks, -1)


def spread_out(scores, chosen):
    return torch.full(chosen.shape, -50.0).masked_scatter(chosen >= 0, scores[:, 0])


def draw(example, path, seed):
    joblib.dump(Lesson.draw(example, np.random.default_rng(seed)), path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("-o", "--output", type=Path, default=BUNDLED_ARTICULATOR)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    examples, rng, run = training_examples(options.data), np.random.default_rng(0), joblib.Parallel(options.jobs)
    torch.manual_seed(0)

    # Objects with several joints are the hard ones.
    odds = np.array([own.weight * min(len(own.parts.parts), 5) for own in examples])
    order = np.searchsorted(np.cumsum(odds), (np.arange(PAIRS) + 0.5) / PAIRS * odds.sum())
    paths = [options.work / f"pair-{number}" for number in range(PAIRS)]
    run(joblib.delayed(draw)(examples[order[n]], path, n) for n, path in enumerate(paths) if not path.exists())
    rounds, bodies = zip(*run(joblib.delayed(searched)(path, n) for n, path in enumerate(paths)), strict=True)
    judge = train_judge([one for own in rounds for one in own])

    evidence, truths = [], []
    for lesson, own in zip(map(joblib.load, paths), bodies, strict=True):
        if len(own) > 1:
            evidence.append(Evidence.of(lesson.views, Graphs.of(lesson.views), own))
            truths.append(np.concatenate(lesson.bodies))
    model = Model(judge, train_stages(evidence, truths, rng))
    card = SplitCard("articulate", sorted({category_of(own) for own in examples}), DATA, TERMS)
    header = {"task": "articulate", "stages": STAGES, "card": asdict(card)}
    write_atomically(options.output, encode_model(header, model.arrays()))


if __name__ == "__main__":
    main()
