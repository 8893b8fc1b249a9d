"""`train` and `search`. They need the `learn` extra, and import it only when they are called."""

from __future__ import annotations

import hashlib
import math
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from partwise import defaults
from partwise.api.inputs import ExampleSources, as_examples
from partwise.api.models import is_splitter
from partwise.api.output_files import FORCE_ADVICE, check_model_output
from partwise.autogpart.presets import PRESETS, SEARCHED_CHOICES, Preset, check_preset
from partwise.errors import OnSkip, OnStage, PartwiseError, prefix_errors, require_extra
from partwise.io.datasets import GroundTruthKind
from partwise.io.read_options import AnyPath
from partwise.io.writing import check_writable, write_atomically
from partwise.nn.store import ModelCard, NetworkCard, to_record
from partwise.parallel.processes import available_cores
from partwise.parallel.workers import ProgressCallback, WorkerPool
from partwise.parts import Example
from partwise.shape import Ints

if TYPE_CHECKING:
    from torch import nn

    from partwise.autogpart.data import NetworkTask
    from partwise.autogpart.network import PartNetwork
    from partwise.autogpart.search import SearchResult
    from partwise.autogpart.trees import Tree
    from partwise.nn.checkpoint import Checkpoint
    from partwise.segmentation.model import Splitter

_ADAPTED_TERMS = "Those of its examples, with the credits of the bundled models"
_GROUND_TRUTH_KINDS: dict[str, GroundTruthKind] = {"split": "parts", "fit": "cad_faces", "articulate": "links"}


def train(
    task: str,
    examples: ExampleSources,
    output: AnyPath | None = None,
    *,
    method: str | None = None,
    finding: SearchResult | AnyPath | None = None,
    supervise: AnyPath | Iterable[AnyPath] | None = None,
    preset: str | Preset = defaults.PRESETS[0],
    backbone: str | nn.Module | None = None,
    head: str | None = None,
    inputs: str | None = None,
    augmentation: str | None = None,
    side_weight: float | None = None,
    effort: float = 1.0,
    seed: int = 0,
    jobs: int | None = None,
    trust_predictions: bool = False,
    force: bool = False,
    progress: OnStage = lambda stage, done: None,
    skipped: OnSkip = lambda origin, reason: None,
) -> Splitter | PartNetwork:
    """Train what the task's function takes as its `model`. The rest is as for `search`.

    Args:
        examples: as for `learn`, but their parts need no labels.
        output: where to write the model. Until then checkpoints are kept beside it, from which the same call resumes.
        method: "network", to train a point network; or for "split", "merge", to adapt the bundled model. That is the
            default, unless a point network's settings are given: `finding`, and the seven after it.
        finding: what `search` returned, or its folder. The arguments after it override its trees and settings.
        supervise: trees such as "svd(centre(N))", or text files of them, whose names end in `.txt`.
        jobs: how many cores train. A point network's weights depend on it, by rounding.
        force: replace `output` even if it is not a model.
    """
    require_extra("training", "torch")
    from partwise.autogpart.finding import Finding, read_finding
    from partwise.autogpart.search import SearchResult
    from partwise.nn.checkpoint import checkpoints_beside, digest_arrays

    changes = _given(backbone=backbone, head=head, inputs=inputs, augmentation=augmentation, side_weight=side_weight)
    has_settings = bool(changes or _given(finding=finding, supervise=supervise)) or preset != defaults.PRESETS[0]
    is_adapted, found = _training_method(task, method, has_settings) == "merge", Finding({}, [])
    if finding is not None:
        found = Finding.of(finding) if isinstance(finding, SearchResult) else read_finding(finding, task)
    plan, module = _plan(task, preset, effort, seed, jobs, found.settings | changes)
    trees, path = (
        found.trees if supervise is None else _parse_trees(supervise),
        None if output is None else Path(output),
    )
    network = None if is_adapted else _untrained_network(task, plan, module, seed)
    if path:
        check_model_output(path, force)
    read = _read_examples(task, examples, trust_predictions, skipped)
    name, data = path.stem if path else "trained", f"{len(read)} example{'s' if len(read) > 1 else ''}"
    start = network and (network.custom_layers(), digest_arrays(network.weights().values()))
    with checkpoints_beside(path, task, plan, trees, seed, _digest_examples(read, []), start) as checkpoints:
        if network:
            from partwise.autogpart.network import encode_network

            _train_network(network, read, trees, plan, seed, jobs, progress, checkpoints.of("network"))
            network.card = replace(network.card, name=name, trees=[str(tree) for tree in trees], data=data)
            if path:
                write_atomically(path, encode_network(network))
            return network

        from partwise.segmentation.adaptation import adapt_splitter
        from partwise.segmentation.model import encode_splitter

        with WorkerPool(jobs) as workers:
            splitter = adapt_splitter(read, effort, np.random.default_rng(seed), workers, progress, checkpoints)
        splitter = replace(splitter, card=ModelCard(name, [], f"{data}, on top of the bundled model", _ADAPTED_TERMS))
        if path:
            write_atomically(path, encode_splitter(splitter))
        return splitter


def search(
    task: str,
    domains: AnyPath | Sequence[ExampleSources],
    output: AnyPath = defaults.SEARCH_FOLDER,
    *,
    minutes: float | None = None,
    preset: str | Preset = defaults.PRESETS[0],
    backbone: str | nn.Module | None = None,
    head: str | None = None,
    inputs: str | None = None,
    augmentation: str | None = None,
    side_weight: float | None = None,
    reward: str | None = None,
    rounds: int | None = None,
    effort: float = 1.0,
    seed: int = 0,
    jobs: int | None = None,
    executor: Executor | None = None,
    trust_predictions: bool = False,
    force: bool = False,
    progress: OnStage = lambda stage, done: None,
    skipped: OnSkip = lambda origin, reason: None,
) -> SearchResult:
    """Find the network and the intermediate supervision that do best on an unseen domain (AutoGPart).

    Args:
        domains: two or more, each a folder or a list of examples. They should differ as new data will. For "fit",
            one is enough: its examples are clustered into domains by their mix of surface types.
        output: a folder for the finding, a plot, and the state from which the same call resumes.
        minutes: fit the trials' lengths to about this time. The result then depends on the machine's speed.
        preset: "laptop", "paper" or a `Preset`. The seven arguments after it each override one of its settings. The
            first five are chosen by the search, unless they are given.
        backbone: "dgcnn", "pointnet++", or a module from (B, N, C) inputs to (B, N, W) features, which is copied.
        rounds: search as published, for trees alone, with so many rounds of REINFORCE. "paper" does so too.
        effort: scales every training's length.
        jobs: how many processes run the trials. The result does not depend on it.
        executor: runs the trials in place of those, such as `cluster(address)`. Its workers must see `output`.
        force: start again, whatever `output` holds.
        progress, skipped, trust_predictions: as for `learn`.
    """
    require_extra("a search", "torch", "sklearn", "matplotlib")
    from partwise.autogpart import cross_validation, halving, search_state
    from partwise.autogpart.finding import Finding
    from partwise.autogpart.plot import encode_search_plot
    from partwise.autogpart.search import search_trees
    from partwise.autogpart.training import CloudPool

    start = time.monotonic()
    state, finding, trees, plot = files = [Path(output, name) for name in defaults.SEARCH_FILES]
    changes = _given(backbone=backbone, head=head, inputs=inputs, augmentation=augmentation, side_weight=side_weight)
    changes |= _given(reward=reward, rounds=rounds)
    if rounds is not None:
        changes["strategy"] = "reinforce"
    plan, module = _plan(task, preset, effort, seed, jobs, changes)
    if not force and minutes is None:
        earlier = search_state.earlier_defaults(state)
        plan = replace(plan, **{name: value for name, value in earlier.items() if name not in changes or module})
    if minutes is not None and (plan.strategy != "halving" or plan.in_epochs or not 0 < minutes < math.inf):
        raise PartwiseError("the minutes must be above 0, and the published search takes rounds in their place")
    choices: dict[str, Sequence[str | float]] = {**SEARCHED_CHOICES, "side_weight": halving.SIDE_WEIGHTS}
    options = {name: values for name, values in choices.items() if name not in changes}
    if plan.reward == "gap":  # A network could raise it just by fitting badly.
        options = {name: values for name, values in options.items() if name == "side_weight"}
    network = _untrained_network(task, plan, module, seed)
    for path in files:
        check_writable(path)
        if path.exists() and not force and not state.exists():
            raise PartwiseError(f"{path}: exists; {FORCE_ADVICE}")
    examples, domain = _read_domains(network.task, domains, plan.folds, trust_predictions, skipped)
    fold, digest = domain % plan.folds, _digest_examples(examples, domain)
    identity = {"task": task, "seed": int(seed), "examples": digest, "layers": network.custom_layers()}
    identity |= {"minutes": minutes, "options": list(options) if plan.strategy == "halving" else []}
    weights = [network.weights()] * (1 if plan.strategy == "halving" else fold.max() + 2)
    checkpoint = search_state.SearchCheckpoint(state, to_record(plan) | identity, [*weights])

    with _lock_folder(Path(output)) as scratch, ExitStack() as stack:
        checkpoint = checkpoint if force else checkpoint.resume()
        network.load(checkpoint.weights[0])  # A custom backbone may have been initialised otherwise this time.
        map_jobs = (executor or stack.enter_context(WorkerPool(jobs))).map
        drawing = partial(progress, "Drawing clouds")
        pool = CloudPool.build(scratch, network, examples, plan.search_views, seed, map_jobs, drawing)
        if force:  # Only now that the examples have proved usable.
            for path in reversed(files):
                path.unlink(missing_ok=True)
        seconds, rng = minutes and 60 * minutes - (time.monotonic() - start), np.random.default_rng(seed)
        common = network, pool, fold, plan, seed, checkpoint, map_jobs, progress
        if plan.strategy == "halving":
            result = halving.search_by_halving(
                cross_validation.FreshTrials(*common, seconds), plan, rng, options=options
            )
        else:
            result = search_trees(cross_validation.ContinuedTrials(*common), plan, rng)
        names = (name for name in choices if name != "backbone" or not module)
        result = replace(result, given=tuple((name, getattr(plan, name)) for name in names))
        write_atomically(plot, encode_search_plot(result))
        write_atomically(trees, Finding.of(result).encode_trees())
        write_atomically(finding, Finding.of(result).encode(task))
    return result


def load_network(path: AnyPath, backbone: nn.Module | None = None) -> Splitter | PartNetwork:
    """Read what `train` wrote. If that was given a module as its `backbone`, give one like it, to take the weights."""
    if is_splitter(path):
        from partwise.segmentation.model import read_splitter

        return read_splitter(Path(path))
    require_extra("a point network", "torch")
    from partwise.autogpart.network import read_network

    return read_network(Path(path), _network_tasks(), backbone)


def _training_method(task: str, method: str | None, has_network_settings: bool) -> str:
    if method not in (None, *defaults.TRAINING_METHODS):
        raise PartwiseError(
            f"there is no method {method!r} of training, only {' and '.join(defaults.TRAINING_METHODS)}"
        )
    if method == "merge" and task != "split":
        raise PartwiseError("only `split` has the method `merge`")
    if method == "merge" and has_network_settings:
        raise PartwiseError(
            "findings, trees, presets and their settings are a point network's, so their method is `network`"
        )
    return method or ("network" if has_network_settings or task != "split" else "merge")


def _train_network(
    network: PartNetwork,
    read: Sequence[Example],
    trees: Sequence[Tree],
    plan: Preset,
    seed: int,
    jobs: int | None,
    progress: OnStage,
    checkpoint: Checkpoint | None,
) -> None:
    from partwise.autogpart.training import CloudPool, train_network
    from partwise.autogpart.trees import SupervisionTarget

    steps, threads = plan.steps(plan.training, len(read)), jobs or available_cores()

    def job(rng: Generator, report: ProgressCallback) -> Any:
        import torch

        torch.set_num_threads(threads)
        everything, job_seed = np.arange(len(pool.example)), int(rng.integers(defaults.SEED_LIMIT))
        train_network(network, targets, pool.open(), everything, steps, plan, job_seed, report, checkpoint)
        return network.weights()

    scratch = tempfile.TemporaryDirectory(prefix="partwise-", ignore_cleanup_errors=True)
    with scratch as folder, WorkerPool(jobs) as workers:
        drawing = partial(progress, "Drawing clouds")
        pool = CloudPool.build(Path(folder, "clouds"), network, read, plan.train_views, seed, workers.map, drawing)
        sample = pool.calibration_sample(network.task, plan.augmentation)
        targets = [SupervisionTarget.fit(tree, sample) for tree in trees]
        if constant := [target.tree for target in targets if target.is_constant]:
            raise PartwiseError(f"the tree `{constant[0]}` has one value at every point, and so teaches nothing")
        network.load(*workers.run([job], np.random.default_rng(seed), partial(progress, "Training")))


def _network_tasks() -> dict[str, NetworkTask]:
    from partwise.articulation.point_network import ArticulateTask
    from partwise.fitting.point_network import FitTask
    from partwise.segmentation.point_network import SplitTask

    return {task.name: task for task in (SplitTask(), FitTask(), ArticulateTask())}


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _plan(
    task: str, preset: str | Preset, effort: float, seed: int, jobs: int | None, changes: Mapping[str, Any]
) -> tuple[Preset, nn.Module | None]:
    """The preset with these changes, and the backbone among them if that is a module."""
    from torch import nn

    if task not in defaults.NETWORK_TASKS:
        raise PartwiseError(f"there is no task {task!r}, only {', '.join(defaults.NETWORK_TASKS)}")
    if isinstance(preset, str):
        check_preset(preset)
        preset = PRESETS[preset]
    if not 0 <= seed < defaults.SEED_LIMIT or (jobs is not None and jobs < 1):
        raise PartwiseError("the seed must be from 0 to 2**62, and the jobs 1 or more")
    settings = dict(changes)
    module = settings.pop("backbone") if isinstance(settings.get("backbone"), nn.Module) else None
    return replace(preset, **settings).with_effort(effort), module


def _untrained_network(task: str, plan: Preset, module: nn.Module | None, seed: int) -> PartNetwork:
    from partwise.autogpart.network import PartNetwork

    name = plan.backbone if module is None else f"{type(module).__module__}.{type(module).__name__}"
    card = NetworkCard("untrained", name, plan.size, plan.head, [], inputs=plan.inputs)
    return PartNetwork(_network_tasks()[task], card, module, seed)


def _parse_trees(given: AnyPath | Iterable[AnyPath]) -> list[Tree]:
    from partwise.autogpart.finding import read_trees
    from partwise.autogpart.trees import parse_tree

    trees = []
    for text in map(str, [given] if isinstance(given, str | PathLike) else given):
        trees += read_trees(Path(text)) if text.lower().endswith(".txt") else [parse_tree(text)]
    return trees


def _read_examples(task: str, sources: ExampleSources, trust_predictions: bool, skipped: OnSkip) -> list[Example]:
    examples = list(as_examples(sources, trust_predictions, skipped, _GROUND_TRUTH_KINDS[task]))
    if not any(example.parts.is_marked[np.unique(example.parts.part_of)].sum() > 1 for example in examples):
        first = f"{examples[0].origin}: has one part, and no example beside it has more" if examples else "no examples"
        raise PartwiseError(f"{first}, so there is nothing to learn")
    return examples


def _read_domains(
    task: NetworkTask, domains: AnyPath | Sequence[ExampleSources], folds: int, trust_predictions: bool, skipped: OnSkip
) -> tuple[list[Example], Ints]:
    """All the examples, and the domain of each. Those of a single domain are clustered into `folds`."""
    from partwise.autogpart.cross_validation import assign_domains

    given = [domains] if isinstance(domains, str | PathLike) else domains
    if len(given) < 2 and (task.domain_features is None or not given):
        raise PartwiseError("a search needs two or more domains, one folder each, so that one can be left out")
    examples, domain, rows = [], [], []
    first_seen: dict[str, tuple[int, str]] = {}
    for number, sources in enumerate(given):
        for example in _read_examples(task.name, sources, trust_predictions, skipped):
            first_number, origin = first_seen.setdefault(_digest_examples([example], []), (number, example.origin))
            if first_number != number:
                raise PartwiseError(f"{example.origin}: is in two domains, as {origin} too, so it cannot be left out")
            examples.append(example)
            domain.append(number)
            if len(given) == 1 and task.domain_features:
                with prefix_errors(example.origin):
                    rows.append(task.domain_features(example))
    return examples, assign_domains(np.array(rows), folds) if rows else np.array(domain)


@contextmanager
def _lock_folder(folder: Path) -> Iterator[Path]:
    """Keep other searches out of the folder, and give the path with which its scratch files' paths begin."""
    from filelock import FileLock, Timeout

    scratch, lock = folder.resolve() / ".clouds", FileLock(folder / ".lock")
    with prefix_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise PartwiseError("another search is running in it; choose another folder with -o") from error
    try:
        yield scratch
    finally:
        for suffix in "", *(f"-{name}" for name in defaults.BACKBONES):
            with suppress(OSError):  # Windows keeps a file that an executor's worker still has mapped.
                scratch.with_name(scratch.name + suffix).unlink()
        lock.release()


def _digest_examples(examples: Iterable[Example], domain: ArrayLike) -> str:
    """It is stored in a search's state, so it must not change."""
    digest = hashlib.sha256(np.asarray(domain, np.int64).tobytes())
    for example in examples:
        shape, parts = example.shape, example.parts
        normals = () if shape.normals is None else shape.normals
        for array in shape.vertices, shape.corners, normals, parts.part_of, parts.is_marked, example.weight:
            digest.update(np.asarray(array).tobytes())
        digest.update("".join(part.primitive.type for part in parts.parts if part.primitive).encode())
        digest.update("".join(repr(joint) for joint in parts.joints if joint).encode())
    return digest.hexdigest()
