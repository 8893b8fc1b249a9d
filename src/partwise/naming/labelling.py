"""From a shape in any pose, and perhaps of any kind, to its parts in the file's own frame."""

from dataclasses import replace
from functools import cache

import numpy as np

from partwise.axes import Hints, direction
from partwise.errors import PartwiseError
from partwise.geometry.outliers import without_outliers
from partwise.geometry.vectors import as_vector
from partwise.naming.cuttings import cut_into_regions
from partwise.naming.model import NamingModel
from partwise.naming.model_file import read_naming_model
from partwise.nets.store import bundled_models
from partwise.parts import MadeBy, Parts, Recognition
from partwise.primitives import Vector
from partwise.recognition.recogniser import Sighting, bundled_recogniser
from partwise.shape import Floats, Shape
from partwise.splitting.model import bundled_splitter
from partwise.version import __version__

LEAST_CHANCE = 0.4
"""An object that is less likely than this to be of its likeliest category is unknown."""
_WORTH_A_TURN = 1.05
"""How many times surer the guide must be. A cabinet is much the same upside down."""


def label_shape(shape: Shape, model: NamingModel | None, hints: Hints, k: int, level: int | None) -> Parts:
    """With no model, that of the shape's category. An unknown object gets the unnamed parts of `split`."""
    shape = without_outliers(shape)
    if model:
        sighting, confidence = sight_as(shape, model, hints), None
    else:
        sighting = likeliest_category(shape, hints)
        if sighting.chance < LEAST_CHANCE:
            return _unnamed(shape, sighting.kind)
        model, confidence = bundled_model(sighting.kind), round(sighting.chance, 3)
    parts = model.label(shape.turned(sighting.pose), k, level)
    up, front = (_in_the_file(axis, sighting.pose) for axis in (model.recogniser.up, model.recogniser.front))
    return replace(parts, recognition=Recognition(sighting.kind, confidence, up, front))


def sight_as(shape: Shape, model: NamingModel, hints: Hints) -> Sighting:
    """The shape's pose, given that it is of the model's kind."""
    sighting = model.recogniser.recognise(shape, hints)[model.card.name]
    if model.orienter and hints == Hints() and _is_better_as_saved(shape, sighting.pose, model):
        return sighting._replace(pose=np.eye(3))
    return sighting


def likeliest_category(shape: Shape, hints: Hints) -> Sighting:
    return max(bundled_recogniser().recognise(shape, hints).values(), key=lambda sighting: sighting.chance)


@cache
def bundled_model(category: str) -> NamingModel:
    if (path := bundled_models().get(category.strip().casefold())) is None:
        known = ", ".join(bundled_models())
        raise PartwiseError(f"no model for {category!r} is bundled, only {known}; `partwise learn` makes your own")
    return read_naming_model(path)


def _is_better_as_saved(shape: Shape, pose: Floats, model: NamingModel) -> bool:
    """An orienter that saw ten examples is now and then sure of a wrong turn, so the guide must agree to one."""
    if (pose == np.eye(3)).all():
        return False
    cutting = cut_into_regions(shape)
    chances = model.chances_in_poses(shape, cutting, np.stack([np.eye(3), pose]))
    as_saved, turned = np.max(chances, axis=2) @ np.sqrt(cutting.regions.areas)
    return bool(_WORTH_A_TURN * as_saved > turned)


def _unnamed(shape: Shape, nearest: str) -> Parts:
    splitter = bundled_splitter()
    made_by = MadeBy("label", splitter.card.name, __version__)
    return replace(splitter.split(shape), made_by=made_by, recognition=Recognition(None, nearest=nearest))


def _in_the_file(axis: str | None, pose: Floats) -> Vector | None:
    return as_vector((direction(axis) @ pose).round(4) + 0) if axis else None
