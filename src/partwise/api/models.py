"""Labelling models from their names or files, and the list of bundled models. Labelling is imported only on use."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from partwise import defaults
from partwise.errors import PartwiseError
from partwise.io.read_options import AnyPath
from partwise.nn.store import SPLITTER, ModelCard, NetworkCard, bundled_path, from_record, read_header

if TYPE_CHECKING:
    from partwise.labelling.card import LabellingCard
    from partwise.labelling.model import LabellingModel

ModelSource: TypeAlias = Union["LabellingModel", AnyPath]


def models() -> "list[LabellingCard | ModelCard | NetworkCard]":
    """The card of each bundled model: what it knows, its data and their terms."""
    from partwise.labelling.card import LabellingCard

    def cards(key: str, *names: str) -> list[Any]:
        return [read_header(bundled_path(name))[key] for name in names]

    networks = [f"{task}-network" for task in defaults.NETWORK_TASKS]
    return [
        *map(LabellingCard.from_json, cards("card", *defaults.CATEGORIES)),
        *(from_record(ModelCard, card) for card in cards("card", "recogniser", "encoder", "split", "articulate")),
        *(from_record(NetworkCard, card) for card in cards("network", *networks)),
    ]


def load_model(model: ModelSource) -> "LabellingModel":
    """Read a model's file, or a bundled model by its category, to use it many times."""
    from partwise.labelling.inference import bundled_labelling_model
    from partwise.labelling.model import LabellingModel, read_labelling_model

    if isinstance(model, LabellingModel):
        return model
    if not isinstance(model, str | PathLike):
        raise PartwiseError(f"a model is what `learn` returns or the path of its file, and not {type(model).__name__}")
    is_bundled = str(model) in defaults.CATEGORIES and not Path(model).is_file()
    return bundled_labelling_model(str(model)) if is_bundled else read_labelling_model(Path(model))


def is_splitter(model: object) -> bool:
    """Whether it is an adapted model of `split`, or the path of one, and not a point network."""
    if isinstance(model, str | PathLike):
        return read_header(Path(model)).get("kind") == SPLITTER.name
    return isinstance(getattr(model, "card", None), ModelCard)


def resolve_model(model: ModelSource | None, category: str | None) -> "LabellingModel | None":
    from partwise.labelling.inference import bundled_labelling_model

    if category is None:
        return None if model is None else load_model(model)
    if model is not None:
        raise PartwiseError("give a model or a category, not both")
    return bundled_labelling_model(category)
