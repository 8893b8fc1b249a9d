"""`train`: a point network for `split`, `fit` or `articulate`, from your own examples."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.random import Generator
from torch import nn

from partwise import defaults
from partwise.api.inputs import AnyPath, ExampleSource
from partwise.api.networks import prepare, read_examples
from partwise.api.outputs import check_model_output
from partwise.autogpart.journal import Weights
from partwise.autogpart.network import PartNetwork, encode_network
from partwise.autogpart.pool import Pool
from partwise.autogpart.presets import Preset
from partwise.autogpart.targets import Target
from partwise.autogpart.training import train_network
from partwise.autogpart.trees import Tree, parse_tree
from partwise.errors import PartwiseError, blaming
from partwise.files.atomic import write_atomically
from partwise.files.text import decode
from partwise.nets.workers import Report, Workers


def train(
    task: str,
    examples: "ExampleSource | Iterable[ExampleSource]",
    output: AnyPath | None = None,
    *,
    supervise: AnyPath | Iterable[AnyPath] = (),
    preset: str | Preset = defaults.PRESETS[0],
    backbone: str | nn.Module | None = None,
    head: str | None = None,
    side_weight: float | None = None,
    effort: float = 1.0,
    seed: int = 0,
    jobs: int | None = None,
    trust_predictions: bool = False,
    force: bool = False,
    progress: Callable[[str, float], None] = lambda stage, done: None,
    skipped: Callable[[str, str], None] = lambda origin, reason: None,
) -> PartNetwork:
    """Train a network that the task's own function takes as its `model`. The rest is as for `search`.

    Args:
        examples: as for `learn`, but their parts need no labels.
        output: where to write the model.
        supervise: trees such as "svd(centre(N))", or text files of them, whose names end in `.txt`.
        force: replace `output` even if it is not a model.
    """
    trees = _as_trees(supervise)
    plan, network = prepare(task, preset, backbone, {"head": head, "side_weight": side_weight}, effort, seed, jobs)
    path = None if output is None else Path(output)
    if path:
        check_model_output(path, force)
    read = read_examples(task, examples, trust_predictions, skipped)

    with (
        tempfile.TemporaryDirectory(prefix="partwise-", ignore_cleanup_errors=True) as folder,
        Workers(jobs) as workers,
    ):
        drawing = partial(progress, "Drawing clouds")
        pool = Pool.draw(Path(folder, "clouds"), network, read, plan.train_views, seed, workers.map, drawing)
        sample = pool.sample(network.task)
        targets = [Target.fit(tree, sample) for tree in trees]
        if constant := [target.tree for target in targets if target.is_constant]:
            raise PartwiseError(f"the tree `{constant[0]}` has one value at every point, and so teaches nothing")
        job = partial(_trained, network, targets, pool, plan.steps(plan.training, len(read)), plan)
        network.load(*workers.run([job], np.random.default_rng(seed), partial(progress, "Training")))
    name, data = path.stem if path else "trained", f"{len(read)} example{'s' * (len(read) > 1)}"
    network.card = replace(network.card, name=name, trees=[str(tree) for tree in trees], data=data)
    if path:
        write_atomically(path, encode_network(network))
    return network


def _as_trees(given: AnyPath | Iterable[AnyPath]) -> list[Tree]:
    trees = []
    for text in map(str, [given] if isinstance(given, str | PathLike) else given):
        if text.lower().endswith(".txt"):
            with blaming(text):
                lines = decode(Path(text).read_bytes()).splitlines()
                if not (own := [parse_tree(line) for line in lines if line.strip()]):
                    raise PartwiseError("holds no tree")
            trees += own
        else:
            trees.append(parse_tree(text))
    return trees


def _trained(
    network: PartNetwork,
    targets: Sequence[Target],
    pool: Pool,
    steps: int,
    preset: Preset,
    rng: Generator,
    report: Report,
) -> Weights:
    everything, seed = np.arange(len(pool.example)), int(rng.integers(1 << 62))
    train_network(network, targets, pool.open(), everything, steps, preset, seed, report)
    return network.weights()
