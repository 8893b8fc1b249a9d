"""`learn`, `train` and `search`. They need the `learn` extra, and import it only when they are called."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from partwise import defaults
from partwise.api.inputs import ExampleSources, GrammarSource, as_examples, as_grammar
from partwise.api.models import is_splitter
from partwise.api.output_files import FORCE_ADVICE, check_model_output
from partwise.autogpart.presets import PRESETS, Preset
from partwise.axes import AxisHints
from partwise.errors import OnSkip, OnStage, PartwiseError, prefix_errors, require_extra
from partwise.io.datasets import GroundTruthKind
from partwise.io.parsing import decode_text
from partwise.io.read_options import AnyPath
from partwise.io.writing import check_writable, write_atomically
from partwise.nn.store import ModelCard, NetworkCard, to_record
from partwise.parallel.workers import ProgressCallback, WorkerPool, single_threaded
from partwise.parts import Example
from partwise.shape import Ints

if TYPE_CHECKING:
    from torch import nn

    from partwise.autogpart.data import NetworkTask
    from partwise.autogpart.network import PartNetwork
    from partwise.autogpart.search import SearchResult
    from partwise.autogpart.trees import Tree
    from partwise.labelling.model import LabellingModel
    from partwise.segmentation.model import Splitter

_MAX_EFFORT = 100
_ADAPTED_TERMS = "Those of its examples, with the credits of the bundled models"
_GROUND_TRUTH_KINDS: dict[str, GroundTruthKind] = {"split": "parts", "fit": "cad_faces", "articulate": "links"}


def learn(
    examples: ExampleSources,
    output: AnyPath | None = None,
    *,
    grammar: GrammarSource | None = None,
    up: str | None = None,
    front: str | None = None,
    preset: str = defaults.PRESETS[0],
    points: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    effort: float = 1.0,
    jobs: int | None = None,
    trust_predictions: bool = False,
    force: bool = False,
    progress: OnStage = lambda stage, done: None,
    skipped: OnSkip = lambda origin, reason: None,
) -> LabellingModel:
    """Learn to name the parts of one kind of object. The model's `card` says how well it expects to do.

    Args:
        examples: a folder, or a list of folders, mesh files, trimesh scenes whose node names are labels, and pairs of a
            mesh or a cloud and its labels (`Parts`, or a label for each face or point).
        output: where to write the model.
        grammar: a file, a list of its lines, or a bundled one's name. By default it is inferred from the examples.
        up, front: the axes along which all the examples stand and face. The model finds a shape's orientation without
            them, but needs them to report it, or to be given it.
        preset: "laptop", or "paper" for NGSP's published networks, which take hours and label far more slowly.
        points, epochs: for "paper": the guide's points, with which all other counts scale; each network's epochs.
        effort: scales the training time.
        jobs: how many processes train. The model does not depend on it.
        trust_predictions: take partwise's output for truth too.
        force: replace `output` even if it is not a model.
        progress: is given a stage's name, and the fraction of it that is done.
        skipped: is given each file that is no example, and why.
    """
    require_extra("learning", "torch", "sklearn")
    if seed < 0 or not 0 < effort <= _MAX_EFFORT or (jobs is not None and jobs < 1):
        limits = f"the effort above 0 and at most {_MAX_EFFORT}, and the jobs 1 or more"
        raise PartwiseError(f"the seed must be 0 or more, {limits}")
    from partwise.labelling.dataset import build_training_set
    from partwise.labelling.model import encode_labelling_model

    learner = _select_learner(preset, points, epochs)
    hints, path = AxisHints(up, front), None if output is None else Path(output)
    if path:
        check_model_output(path, force)
    grammar = None if grammar is None else as_grammar(grammar)
    given = as_examples(examples, trust_predictions, skipped)
    with single_threaded():  # Threads change the rounding, and so how a shape is cut.
        training = build_training_set(given, grammar, skipped, effort, with_points=preset == "paper")
        hints = AxisHints(hints.up or training.up, hints.front)
        model = learner(training, path.stem if path else "learnt", hints, seed, effort, jobs, progress)
    if path:
        write_atomically(path, encode_labelling_model(model))
    return model


def train(
    task: str,
    examples: ExampleSources,
    output: AnyPath | None = None,
    *,
    method: str | None = None,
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
    progress: OnStage = lambda stage, done: None,
    skipped: OnSkip = lambda origin, reason: None,
) -> Splitter | PartNetwork:
    """Train what the task's function takes as its `model`. The rest is as for `search`.

    Args:
        examples: as for `learn`, but their parts need no labels.
        output: where to write the model.
        method: "network", to train a point network; or for "split", "merge", to adapt the bundled model. That is the
            default, unless a point network's settings are given: `supervise`, and the four after it.
        supervise: trees such as "svd(centre(N))", or text files of them, whose names end in `.txt`.
        force: replace `output` even if it is not a model.
    """
    require_extra("training", "torch")
    trees, path = _parse_trees(supervise), None if output is None else Path(output)
    changes = {"backbone": backbone, "head": head, "side_weight": side_weight}
    has_settings = bool(trees) or preset != defaults.PRESETS[0] or any(value is not None for value in changes.values())
    is_adapted = _training_method(task, method, has_settings) == "merge"
    plan, network = _untrained_network(task, preset, effort, seed, jobs, **changes)
    if path:
        check_model_output(path, force)
    read = _read_examples(task, examples, trust_predictions, skipped)
    name, data = path.stem if path else "trained", f"{len(read)} example{'s' if len(read) > 1 else ''}"
    if is_adapted:
        from partwise.segmentation.adaptation import adapt_splitter
        from partwise.segmentation.model import encode_splitter

        with WorkerPool(jobs) as workers:
            splitter = adapt_splitter(read, effort, np.random.default_rng(seed), workers, progress)
        splitter = replace(splitter, card=ModelCard(name, [], f"{data}, on top of the bundled model", _ADAPTED_TERMS))
        if path:
            write_atomically(path, encode_splitter(splitter))
        return splitter

    from partwise.autogpart.network import encode_network

    _train_network(network, read, trees, plan, seed, jobs, progress)
    network.card = replace(network.card, name=name, trees=[str(tree) for tree in trees], data=data)
    if path:
        write_atomically(path, encode_network(network))
    return network


def search(
    task: str,
    domains: AnyPath | Sequence[ExampleSources],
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
    progress: OnStage = lambda stage, done: None,
    skipped: OnSkip = lambda origin, reason: None,
) -> SearchResult:
    """Find the intermediate supervision with which a network does best on an unseen domain (AutoGPart).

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
    require_extra("a search", "torch", "sklearn", "matplotlib")
    from partwise.autogpart.cross_validation import CrossValidation, SearchCheckpoint, assign_domains
    from partwise.autogpart.plot import encode_search_plot
    from partwise.autogpart.search import search_trees
    from partwise.autogpart.training import CloudPool

    changes = {"backbone": backbone, "head": head, "reward": reward, "rounds": rounds, "side_weight": side_weight}
    plan, network = _untrained_network(task, preset, effort, seed, jobs, **changes)
    state, trees, plot = files = [Path(output, name) for name in defaults.SEARCH_FILES]
    for path in files:
        check_writable(path)
        if path.exists() and not force and not state.exists():
            raise PartwiseError(f"{path}: exists; {FORCE_ADVICE}")
    given = [domains] if isinstance(domains, str | PathLike) else domains
    if len(given) < 2 and (network.task.domain_features is None or not given):
        raise PartwiseError("a search needs two or more domains, one folder each, so that one can be left out")
    examples, domain = _read_domains(task, given, trust_predictions, skipped)
    if len(given) == 1 and (features := network.task.domain_features):
        rows = []
        for example in examples:
            with prefix_errors(example.origin):
                rows.append(features(example))
        domain = assign_domains(np.array(rows), plan.folds)
    fold, digest = domain % plan.folds, _digest_examples(examples, domain)
    identity = {"task": task, "seed": int(seed), "examples": digest, "layers": network.custom_layers()}
    checkpoint = SearchCheckpoint(state, to_record(plan) | identity, [network.weights()] * (fold.max() + 2))

    with _lock_folder(Path(output)) as scratch, ExitStack() as stack:
        checkpoint = checkpoint if force else checkpoint.resume()
        map_jobs = (executor or stack.enter_context(WorkerPool(jobs))).map
        drawing = partial(progress, "Drawing clouds")
        pool = CloudPool.build(scratch, network, examples, plan.search_views, seed, map_jobs, drawing)
        if force:  # Only now that the examples have proved usable.
            for path in reversed(files):
                path.unlink(missing_ok=True)
        validation = CrossValidation(network, pool, fold, plan, seed, checkpoint, map_jobs, progress)
        findings = search_trees(validation, plan, np.random.default_rng(seed))
        write_atomically(plot, encode_search_plot(findings))
        write_atomically(trees, "".join(f"{tree}\n" for tree in findings.trees).encode())
    return findings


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
        raise PartwiseError("trees, presets, backbones and heads are a point network's, so their method is `network`")
    return method or ("network" if has_network_settings or task != "split" else "merge")


def _train_network(
    network: PartNetwork,
    read: Sequence[Example],
    trees: Sequence[Tree],
    plan: Preset,
    seed: int,
    jobs: int | None,
    progress: OnStage,
) -> None:
    from partwise.autogpart.training import CloudPool, train_network
    from partwise.autogpart.trees import SupervisionTarget

    steps = plan.steps(plan.training, len(read))

    def job(rng: Generator, report: ProgressCallback) -> Any:
        everything, job_seed = np.arange(len(pool.example)), int(rng.integers(defaults.SEED_LIMIT))
        train_network(network, targets, pool.open(), everything, steps, plan, job_seed, report)
        return network.weights()

    scratch = tempfile.TemporaryDirectory(prefix="partwise-", ignore_cleanup_errors=True)
    with scratch as folder, WorkerPool(jobs) as workers:
        drawing = partial(progress, "Drawing clouds")
        pool = CloudPool.build(Path(folder, "clouds"), network, read, plan.train_views, seed, workers.map, drawing)
        sample = pool.calibration_sample(network.task)
        targets = [SupervisionTarget.fit(tree, sample) for tree in trees]
        if constant := [target.tree for target in targets if target.is_constant]:
            raise PartwiseError(f"the tree `{constant[0]}` has one value at every point, and so teaches nothing")
        network.load(*workers.run([job], np.random.default_rng(seed), partial(progress, "Training")))


def _select_learner(preset: str, points: int | None, epochs: int | None) -> Callable[..., LabellingModel]:
    _check_preset(preset)
    if preset != "paper":
        if (points, epochs) != (None, None):
            raise PartwiseError("points and epochs are settings of the paper preset; the effort scales this one")
        from partwise.labelling.training import train_fast_model

        return train_fast_model
    if epochs is not None and (not isinstance(epochs, Integral) or epochs < 1):
        raise PartwiseError(f"the epochs must be a whole number of 1 or more, not {epochs!r}")
    from partwise.labelling.paper.clouds import PointNetSizes
    from partwise.labelling.paper.training import train_paper_model

    sizes = PointNetSizes() if points is None else PointNetSizes(points)
    return partial(train_paper_model, sizes=sizes, epochs=epochs or defaults.PAPER_EPOCHS)


def _check_preset(name: str) -> None:
    if name not in defaults.PRESETS:
        raise PartwiseError(f"there is no preset {name!r}, only {' and '.join(defaults.PRESETS)}")


def _network_tasks() -> dict[str, NetworkTask]:
    from partwise.articulation.point_network import ArticulateTask
    from partwise.fitting.point_network import FitTask
    from partwise.segmentation.point_network import SplitTask

    return {task.name: task for task in (SplitTask(), FitTask(), ArticulateTask())}


def _untrained_network(
    task: str, preset: str | Preset, effort: float, seed: int, jobs: int | None, **changes: Any
) -> tuple[Preset, PartNetwork]:
    """The preset with those `changes` that are not None, and a new network for it."""
    from torch import nn

    from partwise.autogpart.network import PartNetwork

    if task not in defaults.NETWORK_TASKS:
        raise PartwiseError(f"there is no task {task!r}, only {', '.join(defaults.NETWORK_TASKS)}")
    if isinstance(preset, str):
        _check_preset(preset)
        preset = PRESETS[preset]
    if not 0 <= seed < defaults.SEED_LIMIT or (jobs is not None and jobs < 1):
        raise PartwiseError("the seed must be from 0 to 2**62, and the jobs 1 or more")
    module = changes.pop("backbone") if isinstance(changes["backbone"], nn.Module) else None
    plan = replace(preset, **{name: value for name, value in changes.items() if value is not None}).with_effort(effort)
    name = plan.backbone if module is None else f"{type(module).__module__}.{type(module).__name__}"
    card = NetworkCard("untrained", name, plan.size, plan.head, [])
    return plan, PartNetwork(_network_tasks()[task], card, module, seed)


def _parse_trees(given: AnyPath | Iterable[AnyPath]) -> list[Tree]:
    from partwise.autogpart.trees import parse_tree

    trees = []
    for text in map(str, [given] if isinstance(given, str | PathLike) else given):
        if not text.lower().endswith(".txt"):
            trees.append(parse_tree(text))
            continue
        with prefix_errors(text):
            if not (lines := [line for line in decode_text(Path(text).read_bytes()).splitlines() if line.strip()]):
                raise PartwiseError("holds no tree")
            trees += map(parse_tree, lines)
    return trees


def _read_examples(task: str, sources: ExampleSources, trust_predictions: bool, skipped: OnSkip) -> list[Example]:
    examples = list(as_examples(sources, trust_predictions, skipped, _GROUND_TRUTH_KINDS[task]))
    if not any(example.parts.is_marked[np.unique(example.parts.part_of)].sum() > 1 for example in examples):
        first = f"{examples[0].origin}: has one part, and no example beside it has more" if examples else "no examples"
        raise PartwiseError(f"{first}, so there is nothing to learn")
    return examples


def _read_domains(
    task: str, domains: Sequence[ExampleSources], trust_predictions: bool, skipped: OnSkip
) -> tuple[list[Example], Ints]:
    """All the examples, and the domain of each."""
    examples, domain = [], []
    first_seen: dict[str, tuple[int, str]] = {}
    for number, sources in enumerate(domains):
        for example in _read_examples(task, sources, trust_predictions, skipped):
            first_number, origin = first_seen.setdefault(_digest_examples([example], []), (number, example.origin))
            if first_number != number:
                raise PartwiseError(f"{example.origin}: is in two domains, as {origin} too, so it cannot be left out")
            examples.append(example)
            domain.append(number)
    return examples, np.array(domain)


@contextmanager
def _lock_folder(folder: Path) -> Iterator[Path]:
    """Keep other searches out of the folder, and give the path of a scratch file in it."""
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
        with suppress(OSError):  # Windows keeps a file that an executor's worker still has mapped.
            scratch.unlink()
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
