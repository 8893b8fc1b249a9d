"""`label` and `learn`."""

from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from partwise import defaults
from partwise.api.inputs import AnyPath, ExampleSource, GrammarSource, Mesh, as_examples, as_grammar
from partwise.api.outputs import check_model_output
from partwise.api.tasks import refusing_loose_faces, run_task
from partwise.axes import Hints
from partwise.errors import PartwiseError
from partwise.files.atomic import write_atomically
from partwise.naming.labelled import gather_training_set
from partwise.naming.labelling import bundled_model, label_shape
from partwise.naming.model import NamingModel
from partwise.naming.model_file import encode_naming_model, read_naming_model
from partwise.naming.paper.sizes import Sizes
from partwise.nets.threads import one_thread
from partwise.parts import Parts
from partwise.shape import Shape

ModelSource: TypeAlias = NamingModel | AnyPath


@refusing_loose_faces
def label(
    shape: Mesh,
    model: ModelSource | None = None,
    *,
    category: str | None = None,
    up: str | None = None,
    front: str | None = None,
    level: int | None = None,
    k: int = defaults.PROPOSALS,
) -> Parts:
    """Name the parts of a mesh or a cloud in any pose. The result's `recognition` says what it was taken for.

    Args:
        shape: a path, a trimesh object, `(vertices, faces)`, `(vertices, faces, groups)`, or an array of points.
        model: from `learn`, or the path of its file.
        category: a bundled model, in place of `model`. With neither, the category is found from the shape, and an
            object of none of them gets unnamed parts.
        up, front: the axes along which the object stands and faces, such as "z" and "-y". By default they are found.
        level: the depth of the labels, from 1 for the main parts. By default they are the finest.
        k: how many of the guide's best labellings the likelihoods choose among.
    """
    return run_task(load_labeller(model, category, Hints(up, front), level, k), shape)


def learn(
    examples: "ExampleSource | Iterable[ExampleSource]",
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
    progress: Callable[[str, float], None] = lambda stage, done: None,
    skipped: Callable[[str, str], None] = lambda origin, reason: None,
) -> NamingModel:
    """Learn to name the parts of one kind of object. The model's `card` says how well it expects to do.

    Args:
        examples: a folder, or a list of folders, mesh files, trimesh scenes whose node names are labels, and pairs of a
            mesh or a cloud and its labels (`Parts`, or a label for each face or point).
        output: where to write the model.
        grammar: a file, a list of its lines, or a bundled one's name. By default it is inferred from the examples.
        up, front: the axes along which all the examples stand and face. The model finds a shape's pose without them,
            but needs them to report it, or to be told it.
        preset: "laptop", or "paper" for NGSP's published networks, which take hours and label far more slowly.
        points, epochs: for "paper": the guide's points, with which all other counts scale; each network's epochs.
        effort: scales the training time.
        jobs: how many processes train. The model does not depend on it.
        trust_predictions: take partwise's own output for truth too.
        force: replace `output` even if it is not a model.
        progress: hears a stage's name, and the share of it that is done.
        skipped: hears of each file that is no example, and why.
    """
    if seed < 0 or not 0 < effort <= 100 or (jobs is not None and jobs < 1):
        raise PartwiseError("the seed must be 0 or more, the effort above 0 and at most 100, and the jobs 1 or more")
    learner = _learner(preset, points, epochs)
    hints, path = Hints(up, front), None if output is None else Path(output)
    if path:
        check_model_output(path, force)
    grammar = None if grammar is None else as_grammar(grammar)
    given = as_examples(examples, trust_predictions, skipped)
    with one_thread():  # Threads change the rounding, and so how a shape is cut.
        training = gather_training_set(given, grammar, skipped, effort, with_points=preset == "paper")
        hints = Hints(hints.up or training.up, hints.front)
        model = learner(training, path.stem if path else "learnt", hints, seed, effort, jobs, progress)
    if path:
        write_atomically(path, encode_naming_model(model))
    return model


def _learner(preset: str, points: int | None, epochs: int | None) -> Callable[..., NamingModel]:
    # Labelling should not wait for what only training needs.
    from partwise.naming.learning import learn_model

    if preset not in defaults.PRESETS:
        raise PartwiseError(f"there is no preset {preset!r}, only {' and '.join(defaults.PRESETS)}")
    if preset != "paper":
        if (points, epochs) != (None, None):
            raise PartwiseError("points and epochs are settings of the paper preset; the effort scales this one")
        return learn_model

    from partwise.naming.paper.learning import learn_paper_model

    if epochs is not None and (not isinstance(epochs, Integral) or epochs < 1):
        raise PartwiseError(f"the epochs must be a whole number of 1 or more, not {epochs!r}")
    sizes = Sizes() if points is None else Sizes(points)
    return partial(learn_paper_model, sizes=sizes, epochs=epochs or defaults.PAPER_EPOCHS)


def load_model(model: ModelSource) -> NamingModel:
    """Read a model's file, or a bundled model by its category, to use it many times."""
    if isinstance(model, NamingModel):
        return model
    if not isinstance(model, str | PathLike):
        raise PartwiseError(f"a model is what `learn` returns or the path of its file, and not {type(model).__name__}")
    is_bundled = str(model) in defaults.CATEGORIES and not Path(model).is_file()
    return bundled_model(str(model)) if is_bundled else read_naming_model(Path(model))


def chosen_model(model: ModelSource | None, category: str | None) -> NamingModel | None:
    if model is not None and category is not None:
        raise PartwiseError("give a model or a category, not both")
    if category is not None:
        return bundled_model(category)
    return None if model is None else load_model(model)


def load_labeller(
    model: ModelSource | None, category: str | None, hints: Hints, level: int | None, k: int
) -> Callable[[Shape], Parts]:
    """A bad model or option is refused now, and not for every file."""
    if not 1 <= k <= defaults.MOST_PROPOSALS:
        raise PartwiseError(f"k must be from 1 to {defaults.MOST_PROPOSALS:,}, not {k:,}")
    if level is not None and (not isinstance(level, Integral) or level < 1):
        raise PartwiseError(f"the level must be a whole number of 1 or more, not {level!r}")
    if namer := chosen_model(model, category):
        namer.recogniser.check(hints)
    return partial(label_shape, model=namer, hints=hints, k=k, level=level)
