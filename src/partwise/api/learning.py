"""`learn`. It needs the extra of that name, and imports it only when it is called."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

from partwise import defaults
from partwise.api.inputs import ExampleSources, GrammarSource, as_examples, as_grammar
from partwise.api.output_files import check_model_output
from partwise.autogpart.presets import check_preset
from partwise.axes import AxisHints
from partwise.errors import OnSkip, OnStage, PartwiseError, require_extra
from partwise.io.read_options import AnyPath
from partwise.io.writing import write_atomically
from partwise.parallel.workers import single_threaded

if TYPE_CHECKING:
    from partwise.labelling.model import LabellingModel

_MAX_EFFORT = 100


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
        output: where to write the model. The paper preset keeps checkpoints beside it, and the same call resumes.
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
    from partwise.nn.checkpoint import checkpoints_beside, digest_arrays

    learner = _select_learner(preset, points, epochs)
    hints, path = AxisHints(up, front), None if output is None else Path(output)
    if path:
        check_model_output(path, force)
    grammar = None if grammar is None else as_grammar(grammar)
    given = as_examples(examples, trust_predictions, skipped)
    with single_threaded():  # Threads change the rounding, and so how a shape is cut.
        training = build_training_set(given, grammar, skipped, effort, with_points=preset == "paper")
        hints = AxisHints(hints.up or training.up, hints.front)
    with ExitStack() as stack:
        if preset == "paper":
            arrays = *(dense.points for dense in training.points), *(shape.terminals for shape in training.shapes)
            identity = digest_arrays(arrays), training.grammar, points, epochs, seed, effort
            learner = partial(learner, checkpoints=stack.enter_context(checkpoints_beside(path, *identity)))
        with single_threaded():
            model = learner(training, path.stem if path else "learnt", hints, seed, effort, jobs, progress)
        if path:
            write_atomically(path, encode_labelling_model(model))
    return model


def _select_learner(preset: str, points: int | None, epochs: int | None) -> Callable[..., LabellingModel]:
    check_preset(preset)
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
