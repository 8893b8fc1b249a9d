"""From a shape in any pose, and perhaps of any kind, to its parts in the file's own frame."""

from dataclasses import replace
from functools import cache

import numpy as np

from partwise.axes import Hints, direction
from partwise.errors import PartwiseError
from partwise.geometry.vectors import as_vector
from partwise.naming.model import NamingModel
from partwise.naming.model_file import read_naming_model
from partwise.nets.store import bundled_models
from partwise.parts import MadeBy, Parts, Recognition
from partwise.primitives import Vector
from partwise.recognition.recogniser import bundled_recogniser
from partwise.shape import Floats, Shape
from partwise.splitting.model import bundled_splitter
from partwise.version import __version__

LEAST_CHANCE = 0.4
"""An object that is less likely than this to be of its likeliest category is unknown."""


def label_shape(shape: Shape, model: NamingModel | None, hints: Hints, k: int, level: int | None) -> Parts:
    """With no model, that of the shape's category. An unknown object gets the unnamed parts of `split`."""
    recogniser = model.recogniser if model else bundled_recogniser()
    sighting = recogniser.recognise(shape, hints, model.card.name if model else None)
    chance = None if model else round(sighting.chance, 3)
    if model is None and sighting.chance < LEAST_CHANCE:
        splitter = bundled_splitter()
        made_by = MadeBy("label", splitter.card.name, __version__)
        return replace(splitter.split(shape), made_by=made_by, recognition=Recognition(None, nearest=sighting.kind))

    parts = (model or bundled_model(sighting.kind)).label(_turned(shape, sighting.pose), k, level)
    up, front = (_in_the_file(axis, sighting.pose) for axis in (recogniser.up, recogniser.front))
    return replace(parts, recognition=Recognition(sighting.kind, chance, up, front))


@cache
def bundled_model(category: str) -> NamingModel:
    if (path := bundled_models().get(category.strip().casefold())) is None:
        known = ", ".join(bundled_models())
        raise PartwiseError(f"no model for {category!r} is bundled, only {known}; `partwise learn` makes your own")
    return read_naming_model(path)


@np.errstate(invalid="ignore")  # A scanner's missing points stay missing.
def _turned(shape: Shape, pose: Floats) -> Shape:
    normals = None if shape.normals is None else shape.normals @ pose.T
    return replace(shape, vertices=shape.vertices @ pose.T, normals=normals)


def _in_the_file(axis: str | None, pose: Floats) -> Vector | None:
    return as_vector((direction(axis) @ pose).round(4) + 0) if axis else None
