"""`label`: find a shape's category and orientation, and label it. Also relabelling around a user's corrections."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from partwise.axes import AxisHints, axis_vector
from partwise.defaults import CATEGORIES
from partwise.errors import PartwiseError
from partwise.geometry.floor import separate_floor
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.vectors import as_vector
from partwise.labelling.guide import ensemble_log_probs
from partwise.labelling.model import GuidePrediction, LabellingModel, read_labelling_model
from partwise.labelling.orientation import OrientationEstimate, bundled_recogniser, sample_descriptor_points
from partwise.labelling.regions import oversegment_shape
from partwise.nn.store import bundled_path
from partwise.parallel.workers import single_threaded
from partwise.parts import FLOOR_PART, INVALID_PART, MadeBy, Part, Parts, Recognition
from partwise.segmentation.model import bundled_splitter
from partwise.shape import Bools, Floats, Ints, Shape
from partwise.version import __version__

MIN_CATEGORY_PROBABILITY = 0.4
"""An object whose best category is less probable than this is unknown."""
_MAX_ORIENTATIONS, _MAX_LOG_ODDS_DEFICIT = 4, 3
"""Of those that a learnt model's guide is asked about, beside the one in which the shape was saved."""
_GUIDE_WEIGHT = 15
"""Of the log of the guide's confidence in an orientation, beside the recogniser's log odds."""
_INTERACTIVE_PROPOSALS = 200
"""Few enough for the default preset to answer a click at once."""
_EXCLUDED_LOG_PROB = -50.0
_PROPAGATION_WEIGHT = 1.5
"""How much of a correction is passed on to a region that is just like the corrected one."""


@single_threaded()
def label_shape(shape: Shape, model: LabellingModel | None, hints: AxisHints, k: int, level: int | None) -> Parts:
    """Label a shape in any orientation, by default with its category's model. An unknown object is only split."""
    standing, is_floor, estimate = _find_object(shape, model, hints)
    confidence = None
    if not model:
        if estimate.probability < MIN_CATEGORY_PROBABILITY:
            splitter, unknown = bundled_splitter(), Recognition(None, nearest=estimate.category)
            made_by = MadeBy("label", splitter.card.name, __version__)
            return replace(splitter.split(shape), made_by=made_by, recognition=unknown)
        model, confidence = bundled_labelling_model(estimate.category), round(estimate.probability, 3)
    parts = model.label(standing.turned(estimate.rotation), k, level)
    if is_floor.any():
        parts = _with_floor(parts, is_floor)
    axes = model.recogniser.up, model.recogniser.front
    up, front = (as_vector((axis_vector(axis) @ estimate.rotation).round(4) + 0) if axis else None for axis in axes)
    return replace(parts, recognition=Recognition(estimate.category, confidence, up, front))


def _find_object(
    shape: Shape, model: LabellingModel | None, hints: AxisHints
) -> tuple[Shape, Bools, OrientationEstimate]:
    """The shape without outliers or a floor, the (elements,) mask of that floor, and the object's orientation.

    A table's thin top looks like a floor, so the recogniser decides. A learnt model may have a label for the ground.
    """

    def recognise(candidate: Shape, is_floor: Bools) -> tuple[Shape, Bools, OrientationEstimate]:
        cleaned = retract_outliers(candidate)
        return (
            cleaned,
            is_floor,
            estimate_orientation(cleaned, model, hints) if model else classify_shape(cleaned, hints),
        )

    no_floor = np.zeros(shape.element_count, bool)
    standing, is_floor = (shape, no_floor) if model and model.learnt_recogniser else separate_floor(shape)
    *_, estimate = found = recognise(standing, is_floor)
    if is_floor.any() and (not model or model.card.name == "table"):
        *_, with_plane = whole = recognise(shape, no_floor)
        if with_plane.category == "table" and with_plane.probability > estimate.probability:
            return whole
    return found


def _with_floor(parts: Parts, is_floor: Bools) -> Parts:
    """The parts of what stands on a floor, and then the floor, which has no label. `invalid` stays last."""
    floor = sum(part.name != INVALID_PART or bool(part.label) for part in parts.parts)
    part_of = np.full(len(is_floor), floor)
    part_of[~is_floor] = parts.part_of + (parts.part_of >= floor)
    return replace(parts, parts=(*parts.parts[:floor], Part(FLOOR_PART), *parts.parts[floor:]), part_of=part_of)


def classify_shape(shape: Shape, hints: AxisHints) -> OrientationEstimate:
    """The most probable of the bundled categories, and the shape's orientation if it is of that one."""
    return max(bundled_recogniser().recognise(shape, hints).values(), key=lambda estimate: estimate.probability)


@single_threaded()
def estimate_orientation(shape: Shape, model: LabellingModel, hints: AxisHints) -> OrientationEstimate:
    """The shape's orientation, given that it is of the model's category."""
    if not (recogniser := model.learnt_recogniser):
        return model.recogniser.recognise(shape, hints)[model.card.name]
    rotations, scores = recogniser.score_orientations(sample_descriptor_points(shape), hints, shape.up)
    best = np.argsort(-(scores := scores[:, 0]), kind="stable")[:_MAX_ORIENTATIONS]
    tried = best[scores[best] > scores.max() - _MAX_LOG_ODDS_DEFICIT]
    if tried[0] != 0:  # A recogniser that saw ten examples is now and then wrong, so the guide has a say in a rotation.
        tried = np.union1d(tried, 0) if hints == AxisHints() else tried
        segments = oversegment_shape(shape)
        probabilities = [model.rotated_probabilities(shape, segments, rotation) for rotation in rotations[tried]]
        confidences = np.max(probabilities, axis=2) @ np.sqrt(segments.regions.areas)
        is_allowed = confidences >= recogniser.min_confidence_ratio * confidences[tried == 0].sum()
        tried = tried[np.argsort(np.where(is_allowed, -scores[tried] - _GUIDE_WEIGHT * np.log(confidences), np.inf))]
    return OrientationEstimate(model.card.name, 1.0, rotations[tried[0]])


@cache
def bundled_labelling_model(category: str) -> LabellingModel:
    if (name := category.strip().casefold()) not in CATEGORIES:
        known = ", ".join(CATEGORIES)
        raise PartwiseError(f"no model for {category!r} is bundled, only {known}; `partwise learn` makes your own")
    return read_labelling_model(bundled_path(name))


class ConstrainedLabelling(NamedTuple):
    """The (R,) best terminals with their confidences, and the guide's (R, T) probabilities."""

    terminals: Ints
    confidences: Floats
    probabilities: Floats


@dataclass(frozen=True, eq=False)
class ConstrainedLabeller:
    """Relabels one shape as more of its labels become known, reusing the guide's prediction, which is slow."""

    model: LabellingModel
    prediction: GuidePrediction

    @classmethod
    def of(cls, shape: Shape, model: LabellingModel) -> Self:
        """For a shape in the examples' orientation."""
        return cls(model, model.run_guide(shape))

    def relabel(self, known: Ints) -> ConstrainedLabelling:
        """The best labelling with these (R,) terminals, which are -1 where unknown. Every proposal has them."""
        log_probs = log_softmax(self.prediction.log_probs + self._evidence(known), axis=2)
        terminals = self.prediction.best(log_probs, _INTERACTIVE_PROPOSALS)
        labels = self.model.grammar.terminal_rows[terminals]
        confidences = self.model.confidences(log_probs, labels, self.prediction.features.area_fractions)
        return ConstrainedLabelling(terminals, confidences, np.exp(ensemble_log_probs(log_probs)))

    def _evidence(self, known: Ints) -> Floats:
        """(R, T) to add to the guide's log probabilities, by label propagation.

        The guide repeats its errors on mirror images and repeats to which it gives like distributions, so the surprisal
        of a known label is passed on to those. An expected label passes on nothing: a top panel mirrors the bottom one.
        """
        features, log_probs = self.prediction.features, ensemble_log_probs(self.prediction.log_probs)
        given = np.flatnonzero(known >= 0)
        one_hot, surprisal = np.eye(log_probs.shape[1])[known[given]], -log_probs[given, known[given]]
        roots = np.exp(log_probs / 2)
        agreement = (roots @ roots[given].T) ** 4  # A power of the Bhattacharyya coefficient.
        affinity = agreement * (features.symmetry + features.size_similarity)[:, given] / 2
        evidence = _PROPAGATION_WEIGHT * (affinity * surprisal) @ one_hot / np.maximum(affinity @ one_hot, 1)
        evidence[given] = _EXCLUDED_LOG_PROB * (1 - one_hot)
        return evidence
