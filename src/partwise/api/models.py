"""MERGED."""

from os import PathLike
from pathlib import Path
from typing import TypeAlias

from partwise import defaults
from partwise.errors import PartwiseError
from partwise.io.read_options import AnyPath
from partwise.labelling.inference import bundled_labelling_model
from partwise.labelling.model import LabellingModel, read_labelling_model

ModelSource: TypeAlias = LabellingModel | AnyPath


def load_model(model: ModelSource) -> LabellingModel:
    """Read a model's file, or a bundled model by its category, to use it many times."""
    if isinstance(model, LabellingModel):
        return model
    if not isinstance(model, str | PathLike):
        raise PartwiseError(f"a model is what `learn` returns or the path of its file, and not {type(model).__name__}")
    is_bundled = str(model) in defaults.CATEGORIES and not Path(model).is_file()
    return bundled_labelling_model(str(model)) if is_bundled else read_labelling_model(Path(model))


def resolve_model(model: ModelSource | None, category: str | None) -> LabellingModel | None:
    if model is not None and category is not None:
        raise PartwiseError("give a model or a category, not both")
    if category is not None:
        return bundled_labelling_model(category)
    return None if model is None else load_model(model)
