"""What `search` and `train` share: the tasks, the settings and the examples."""

import hashlib
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.random import Generator
from numpy.typing import ArrayLike
from torch import nn

from partwise import defaults
from partwise.api.inputs import ExampleSource, as_examples
from partwise.api.output_files import check_model_output
from partwise.articulation.point_network import ArticulateTask
from partwise.autogpart.cross_validation import CrossValidation, SearchCheckpoint, Weights, assign_domains
from partwise.autogpart.data import NetworkTask
from partwise.autogpart.network import PartNetwork, encode_network, read_network
from partwise.autogpart.plot import encode_search_plot
from partwise.autogpart.presets import PRESETS, Preset
from partwise.autogpart.search import SearchResult, search_trees
from partwise.autogpart.training import CloudPool, train_network
from partwise.autogpart.trees import SupervisionTarget, Tree, parse_tree
from partwise.errors import PartwiseError, prefix_errors
from partwise.fitting.point_network import FitTask
from partwise.io.datasets import GroundTruthKind
from partwise.io.parsing import decode_text
from partwise.io.read_options import AnyPath
from partwise.io.writing import check_writable, write_atomically
from partwise.nn.store import (
    NetworkCard,
)
from partwise.parallel.workers import ProgressCallback, WorkerPool
from partwise.parts import Example
from partwise.segmentation.point_network import SplitTask
from partwise.shape import Floats, Ints

_NETWORK_TASKS: Mapping[str, NetworkTask] = {task.name: task for task in (SplitTask(), FitTask(), ArticulateTask())}
_GROUND_TRUTH_KINDS: Mapping[str, GroundTruthKind] = {"split": "parts", "fit": "cad_faces", "articulate": "links"}


def load_network(path: AnyPath, backbone: nn.Module | None = None) -> PartNetwork:
    """Read what `train` wrote. If that was given your own `backbone`, give one like it here, to take the weights."""
    return read_network(Path(path), _NETWORK_TASKS, backbone)


def _build_preset_and_network(
    task: str,
    preset: str | Preset,
    backbone: str | nn.Module | None,
    changes: Mapping[str, Any],
    effort: float,
    seed: int,
    jobs: int | None,
) -> tuple[Preset, PartNetwork]:
    """The settings, and an untrained network."""
    if task not in _NETWORK_TASKS:
        raise PartwiseError(f"there is no task {task!r}, only {', '.join(_NETWORK_TASKS)}")
    if isinstance(preset, str) and preset not in PRESETS:
        raise PartwiseError(f"there is no preset {preset!r}, only {' and '.join(PRESETS)}")
    if not 0 <= seed < 1 << 62 or (jobs is not None and jobs < 1):
        raise PartwiseError("the seed must be from 0 to 2**62, and the jobs 1 or more")
    own = backbone if isinstance(backbone, nn.Module) else None
    given = {**changes, "backbone": backbone if own is None else None}
    plan = PRESETS[preset] if isinstance(preset, str) else preset
    plan = replace(plan, **{name: value for name, value in given.items() if value is not None}).with_effort(effort)
    name = plan.backbone if own is None else f"{type(own).__module__}.{type(own).__name__}"
    return plan, PartNetwork(_NETWORK_TASKS[task], NetworkCard("untrained", name, plan.size, plan.head, []), own, seed)


def _read_examples(
    task: str, sources: Any, trust_predictions: bool, skipped: Callable[[str, str], None]
) -> list[Example]:
    examples = list(as_examples(sources, trust_predictions, skipped, _GROUND_TRUTH_KINDS[task]))
    if not any(own.parts.is_marked[np.unique(own.parts.part_of)].sum() > 1 for own in examples):
        first = f"{examples[0].origin}: has one part, and no example beside it has more" if examples else "no examples"
        raise PartwiseError(f"{first}, so there is nothing to learn")
    return examples


# MERGED: `train`: a point network for `split`, `fit` or `articulate`, from your own examples.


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
    trees = _parse_trees(supervise)
    plan, network = _build_preset_and_network(
        task, preset, backbone, {"head": head, "side_weight": side_weight}, effort, seed, jobs
    )
    path = None if output is None else Path(output)
    if path:
        check_model_output(path, force)
    read = _read_examples(task, examples, trust_predictions, skipped)

    with (
        tempfile.TemporaryDirectory(prefix="partwise-", ignore_cleanup_errors=True) as folder,
        WorkerPool(jobs) as workers,
    ):
        drawing = partial(progress, "Drawing clouds")
        pool = CloudPool.build(Path(folder, "clouds"), network, read, plan.train_views, seed, workers.map, drawing)
        sample = pool.calibration_sample(network.task)
        targets = [SupervisionTarget.fit(tree, sample) for tree in trees]
        if constant := [target.tree for target in targets if target.is_constant]:
            raise PartwiseError(f"the tree `{constant[0]}` has one value at every point, and so teaches nothing")
        job = partial(_training_job, network, targets, pool, plan.steps(plan.training, len(read)), plan)
        network.load(*workers.run([job], np.random.default_rng(seed), partial(progress, "Training")))
    name, data = path.stem if path else "trained", f"{len(read)} example{'s' * (len(read) > 1)}"
    network.card = replace(network.card, name=name, trees=[str(tree) for tree in trees], data=data)
    if path:
        write_atomically(path, encode_network(network))
    return network


def _parse_trees(given: AnyPath | Iterable[AnyPath]) -> list[Tree]:
    trees = []
    for text in map(str, [given] if isinstance(given, str | PathLike) else given):
        if text.lower().endswith(".txt"):
            with prefix_errors(text):
                lines = decode_text(Path(text).read_bytes()).splitlines()
                if not (own := [parse_tree(line) for line in lines if line.strip()]):
                    raise PartwiseError("holds no tree")
            trees += own
        else:
            trees.append(parse_tree(text))
    return trees


def _training_job(
    network: PartNetwork,
    targets: Sequence[SupervisionTarget],
    pool: CloudPool,
    steps: int,
    preset: Preset,
    rng: Generator,
    report: ProgressCallback,
) -> Weights:
    everything, seed = np.arange(len(pool.example)), int(rng.integers(1 << 62))
    train_network(network, targets, pool.open(), everything, steps, preset, seed, report)
    return network.weights()


# MERGED: `search`: the side supervision with which a point network generalises.


def search(
    task: str,
    domains: "AnyPath | Sequence[ExampleSource | Iterable[ExampleSource]]",
    output: AnyPath = defaults.SEARCH_FOLDER,
    *,
    preset: str | Preset = defaults.PRESETS[0],
    backbone: str | nn.Module | None = None,
    head: str | None = None,
    reward: str | None = None,
    rounds: int | None = None,
    side_weight: float | None = None,
    effort: float = 1.0,
    seed: int = 0,
    jobs: int | None = None,
    executor: Executor | None = None,
    trust_predictions: bool = False,
    force: bool = False,
    progress: Callable[[str, float], None] = lambda stage, done: None,
    skipped: Callable[[str, str], None] = lambda origin, reason: None,
) -> SearchResult:
    """Find the side supervision with which a network does best on a domain that it has not seen.

    Args:
        domains: two or more, each a folder or a list of examples. They should differ as new data will. For "fit",
            one is enough: its examples are clustered into domains by their mix of surface types.
        output: a folder for the chosen trees, a plot, and the state from which the same call resumes.
        preset: "laptop", "paper" or a `Preset`. The five arguments after it each override one of its settings.
        backbone: "pointnet++", "dgcnn", or a module from (B, N, C) inputs to (B, N, W) features, which is copied.
        effort: scales every training's length.
        jobs: how many processes run the trials. The result does not depend on it.
        executor: runs the trials in place of those, such as `cluster(address)`. Its workers must see `output`.
        force: start again, whatever `output` holds.
        progress, skipped, trust_predictions: as for `learn`.
    """
    changes = {"head": head, "reward": reward, "rounds": rounds, "side_weight": side_weight}
    plan, network = _build_preset_and_network(task, preset, backbone, changes, effort, seed, jobs)
    folder = Path(output)
    state, trees, plot = files = [folder / name for name in defaults.SEARCH_FILES]
    for path in files:
        check_writable(path)
        if path.exists() and not force and not state.exists():
            raise PartwiseError(f"{path}: exists; choose another folder with -o, or replace it with --force")
    given = [domains] if isinstance(domains, str | PathLike) else domains
    if len(given) < 2 and (network.task.domain_features is None or not given):
        raise PartwiseError("a search needs two or more domains, one folder each, so that one can be left out")
    examples, domain = _read_domains(task, given, trust_predictions, skipped)
    if len(given) == 1 and (mix := network.task.domain_features):
        domain = assign_domains(np.array([_example_mix(mix, example) for example in examples]), plan.folds)
    fold = domain % plan.folds
    identity = {
        "task": task,
        "seed": int(seed),
        "examples": _digest_examples(examples, domain),
        "layers": _architecture_signature(network),
    }
    journal = SearchCheckpoint(state, asdict(plan) | identity, [network.weights()] * (fold.max() + 2))

    with _lock_folder(folder) as scratch, ExitStack() as stack:
        journal = journal if force else journal.resume()
        map_jobs = (executor or stack.enter_context(WorkerPool(jobs))).map
        drawing = partial(progress, "Drawing clouds")
        pool = CloudPool.build(scratch, network, examples, plan.search_views, seed, map_jobs, drawing)
        if force:  # Not before now, when the examples have proved usable.
            for path in reversed(files):
                path.unlink(missing_ok=True)
        judge = CrossValidation(network, pool, fold, plan, seed, journal, map_jobs, progress)
        findings = search_trees(judge, plan, np.random.default_rng(seed))
        write_atomically(plot, encode_search_plot(findings))
        write_atomically(trees, "".join(f"{tree}\n" for tree in findings.trees).encode())
    return findings


@contextmanager
def _lock_folder(folder: Path) -> Iterator[Path]:
    """Keeps other searches out of the folder, and gives the path of a scratch file in it."""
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
        with suppress(OSError):  # Windows keeps a file that an executor's worker still has mapped.
            scratch.unlink()
        lock.release()


def _read_domains(
    task: str, domains: Sequence[Any], trust_predictions: bool, skipped: Callable[[str, str], None]
) -> tuple[list[Example], Ints]:
    """All the examples, and the domain of each."""
    examples, domain = [], []
    homes: dict[str, tuple[int, str]] = {}
    for number, sources in enumerate(domains):
        for example in _read_examples(task, sources, trust_predictions, skipped):
            home, origin = homes.setdefault(_digest_examples([example], []), (number, example.origin))
            if home != number:
                raise PartwiseError(f"{example.origin}: is in two domains, as {origin} too, so it cannot be left out")
            examples.append(example)
            domain.append(number)
    return examples, np.array(domain)


def _example_mix(mix: Callable[[Example], Floats], example: Example) -> Floats:
    with prefix_errors(example.origin):
        return mix(example)


def _digest_examples(examples: Iterable[Example], domain: ArrayLike) -> str:
    digest = hashlib.sha256(np.asarray(domain, np.int64).tobytes())
    for example in examples:
        shape, parts = example.shape, example.parts
        normals = () if shape.normals is None else shape.normals
        for array in shape.vertices, shape.corners, normals, parts.part_of, parts.is_marked, example.weight:
            digest.update(np.asarray(array).tobytes())
        digest.update("".join(part.primitive.type for part in parts.parts if part.primitive).encode())
        digest.update("".join(repr(joint) for joint in parts.joints if joint).encode())
    return digest.hexdigest()


def _architecture_signature(network: nn.Module) -> list[str]:
    """Its kinds of layer and their sizes, but not its weights: a user's script draws those anew each time."""
    kinds = [type(module).__name__ for module in network.modules() if not _is_ours(module)]
    return kinds + [str(tuple(tensor.shape)) for tensor in network.state_dict().values()]


def _is_ours(module: nn.Module) -> bool:
    """A saved search must not depend on the names of our classes."""
    return type(module).__module__.startswith("partwise.")
