"""From a shape in any pose, and perhaps of any kind, to its parts in the file's own frame."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from partwise.axes import AxisHints, axis_vector
from partwise.defaults import CATEGORIES
from partwise.errors import PartwiseError
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.vectors import as_vector
from partwise.labelling.guide import ensemble_log_probs
from partwise.labelling.model import GuidePrediction, LabellingModel, read_labelling_model
from partwise.labelling.orientation import OrientationEstimate, bundled_recogniser
from partwise.labelling.regions import oversegment_shape
from partwise.nn.store import (
    bundled_path,
)
from partwise.parts import MadeBy, Parts, Recognition
from partwise.segmentation.model import bundled_splitter
from partwise.shape import Floats, Ints, Shape, Vector
from partwise.version import __version__

MIN_CATEGORY_PROBABILITY = 0.4
"""An object that is less likely than this to be of its likeliest category is unknown."""
_MIN_ROTATION_GAIN = 1.05
"""How many times surer the guide must be. A cabinet is much the same upside down."""


def label_shape(shape: Shape, model: LabellingModel | None, hints: AxisHints, k: int, level: int | None) -> Parts:
    """With no model, that of the shape's category. An unknown object gets the unnamed parts of `split`."""
    shape = retract_outliers(shape)
    if model:
        sighting, confidence = estimate_orientation(shape, model, hints), None
    else:
        sighting = classify_shape(shape, hints)
        if sighting.probability < MIN_CATEGORY_PROBABILITY:
            return _unlabelled_parts(shape, sighting.category)
        model, confidence = bundled_labelling_model(sighting.category), round(sighting.probability, 3)
    parts = model.label(shape.turned(sighting.rotation), k, level)
    up, front = (_axis_in_file_frame(axis, sighting.rotation) for axis in (model.recogniser.up, model.recogniser.front))
    return replace(parts, recognition=Recognition(sighting.category, confidence, up, front))


def estimate_orientation(shape: Shape, model: LabellingModel, hints: AxisHints) -> OrientationEstimate:
    """The shape's pose, given that it is of the model's kind."""
    sighting = model.recogniser.recognise(shape, hints)[model.card.name]
    if model.orienter and hints == AxisHints() and _guide_prefers_identity(shape, sighting.rotation, model):
        return sighting._replace(rotation=np.eye(3))
    return sighting


def classify_shape(shape: Shape, hints: AxisHints) -> OrientationEstimate:
    return max(bundled_recogniser().recognise(shape, hints).values(), key=lambda sighting: sighting.probability)


@cache
def bundled_labelling_model(category: str) -> LabellingModel:
    if (name := category.strip().casefold()) not in CATEGORIES:
        known = ", ".join(CATEGORIES)
        raise PartwiseError(f"no model for {category!r} is bundled, only {known}; `partwise learn` makes your own")
    return read_labelling_model(bundled_path(name))


def _guide_prefers_identity(shape: Shape, pose: Floats, model: LabellingModel) -> bool:
    """An orienter that saw ten examples is now and then sure of a wrong turn, so the guide must agree to one."""
    if (pose == np.eye(3)).all():
        return False
    cutting = oversegment_shape(shape)
    chances = model.rotated_probabilities(shape, cutting, np.stack([np.eye(3), pose]))
    as_saved, turned = np.max(chances, axis=2) @ np.sqrt(cutting.regions.areas)
    return bool(_MIN_ROTATION_GAIN * as_saved > turned)


def _unlabelled_parts(shape: Shape, nearest: str) -> Parts:
    splitter = bundled_splitter()
    made_by = MadeBy("label", splitter.card.name, __version__)
    return replace(splitter.split(shape), made_by=made_by, recognition=Recognition(None, nearest=nearest))


def _axis_in_file_frame(axis: str | None, pose: Floats) -> Vector | None:
    return as_vector((axis_vector(axis) @ pose).round(4) + 0) if axis else None


# MERGED: Label a shape again around the regions whose labels are known.

_INTERACTIVE_PROPOSALS = 200
"""Few enough for the default preset to answer a click at once."""
_EXCLUDED_LOG_PROB = -50.0
_PROPAGATION_WEIGHT = 1.5
"""How much of a correction is passed on to a region that is just like the corrected one."""


class ConstrainedLabelling(NamedTuple):
    """The (R,) best terminals with their confidences, and the guide's (R, T) chances for all."""

    terminals: Ints
    confidences: Floats
    probabilities: Floats


@dataclass(frozen=True, eq=False)
class ConstrainedLabeller:
    """What a model has made of a shape's R regions, which is the slow half of labelling it."""

    model: LabellingModel
    prediction: GuidePrediction

    @classmethod
    def of(cls, shape: Shape, model: LabellingModel) -> Self:
        """For a shape in the examples' pose."""
        return cls(model, model.run_guide(shape))

    def relabel(self, known: Ints) -> ConstrainedLabelling:
        """Given (R,) terminals, which are -1 where they are not known.

        The grammar's choices and the likelihoods then see the known labels in every proposal.
        """
        opinions = log_softmax(self.prediction.log_probs + self._evidence(known), axis=2)
        terminals = self.prediction.best(opinions, _INTERACTIVE_PROPOSALS)
        rows = self.model.grammar.terminal_rows[terminals]
        confidences = self.model.confidences(opinions, rows, self.prediction.features.area_fractions)
        return ConstrainedLabelling(terminals, confidences, np.exp(ensemble_log_probs(opinions)))

    def _evidence(self, known: Ints) -> Floats:
        """(R, T) to add to the guide's opinions.

        The guide is wrong alike about twins and repeats that it sees alike, so its surprise at a known label is passed
        on to those. A label that it expected passes on nothing: a top panel's twin is the bottom panel.
        """
        log_probs, given = ensemble_log_probs(self.prediction.log_probs), np.flatnonzero(known >= 0)
        is_label = np.eye(log_probs.shape[1])[known[given]]
        surprise = -log_probs[given, known[given]]
        roots = np.exp(log_probs / 2)
        same_view = (roots @ roots[given].T) ** 4
        kinship = (
            same_view * (self.prediction.features.symmetry + self.prediction.features.size_similarity)[:, given] / 2
        )
        evidence = _PROPAGATION_WEIGHT * (kinship * surprise) @ is_label / np.maximum(kinship @ is_label, 1)
        evidence[given] = _EXCLUDED_LOG_PROB * (1 - is_label)
        return evidence
