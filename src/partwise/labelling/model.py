"""Labelling models: what both presets share, the default preset's `FastModel`, and their file."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from partwise.defaults import CATEGORIES
from partwise.errors import require_extra
from partwise.geometry.grouping import contingency_table, first_indices, row_ids
from partwise.geometry.triangles import face_areas
from partwise.grammar import Grammar
from partwise.labelling import instances, regions
from partwise.labelling.card import LabellingCard
from partwise.labelling.features import UNARY_FEATURES, RegionFeatures, region_features
from partwise.labelling.guide import Guide, GuideNet, ensemble_log_probs
from partwise.labelling.likelihoods import SCORE_TERMS, LikelihoodNet, ProposalScorer
from partwise.labelling.orientation import Recogniser, bundled_recogniser
from partwise.labelling.regions import Oversegmentation
from partwise.nn import store
from partwise.nn.forest import Forest
from partwise.nn.layers import stack_ensemble, unstack_ensemble
from partwise.nn.store import Arrays, Header, add_prefix, from_record, strip_prefix, to_record
from partwise.parts import MadeBy, Part, Parts, Source
from partwise.shape import Bools, FaceTable, Floats, Ints, Shape
from partwise.version import __version__

DEFAULT_CALIBRATION = np.array([0.3, 0.7, 0.0, 0.0])
"""The coefficients of a logistic regression on `confidence_features`."""
_BOX_FACES, _MIN_DIVIDED_FRACTION = 12, 0.02
"""A component is left whole if it has no more faces than a box, or less of the area than this."""
_MIN_CONFIDENCE, _MIN_LABEL_FRACTION = 0.6, 0.12
"""A component is divided if the guide is this confident of two labels in it, each on this much of its area."""


class GuidePrediction(NamedTuple):
    """The guide's output for one shape.

    Attributes:
        log_probs: (members, R, T), from each member of the guide's ensemble.
        best: given such log probabilities and k, the best of their top k labellings by the model's score.
    """

    oversegmentation: Oversegmentation
    features: RegionFeatures
    log_probs: Floats
    best: Callable[[Floats, int], Ints]


@dataclass(frozen=True, eq=False, repr=False)
class LabellingModel(ABC):
    """A model of one category, of either preset. Its methods take shapes in the examples' orientation.

    Attributes:
        grammar: the terminals that the examples had, and the choices that were declared or learnt.
        learnt_recogniser: finds a shape's orientation. The bundled models have none, and use the bundled one.
    """

    card: LabellingCard
    grammar: Grammar
    instance_classifier: Forest
    learnt_recogniser: Recogniser | None

    def __repr__(self) -> str:
        return f"<LabellingModel {self.card.name!r}: {len(self.grammar.terminals)} labels>"

    @property
    def recogniser(self) -> Recogniser:
        return self.learnt_recogniser or bundled_recogniser()

    def label(self, shape: Shape, k: int, level: int | None = None) -> Parts:
        """The best of the guide's top k labellings, with a part for each instance. A lone region gets no label."""
        segments, features, log_probs, best = self.run_guide(shape)
        parts, part_of, grammar = [Part("unnamed")], segments.region_of, self.grammar
        if len(segments.regions) > 1:
            terminals = best(log_probs, k)
            labels = grammar.rows_at(level)[terminals]
            confidences = self.confidences(log_probs, labels, features.area_fractions)
            instance_of = self._find_instances(segments, features, terminals)
            instance_of = instances.coarsen_instances(instance_of, features.contact, terminals, labels, grammar)
            parts, part_of = instances.instances_to_parts(instance_of, labels, confidences, features, part_of, grammar)
        made_by = MadeBy("label", self.card.name, __version__)
        return Parts.with_invalid(parts, part_of, Source.from_shape(shape), made_by)

    def _find_instances(self, segments: Oversegmentation, features: RegionFeatures, terminals: Ints) -> Ints:
        """(R,) Regions with one terminal within one of `split`'s parts are one instance from the start."""
        block = segments.levels[0]
        if len(segments.levels) > 1:
            block = row_ids(np.column_stack([block, terminals]))
            features, terminals = region_features(segments.regions.merge(block)), terminals[first_indices(block)]
        return instances.find_instances(self.instance_classifier, features, terminals, self.grammar)[block]

    @abstractmethod
    def run_guide(self, shape: Shape) -> GuidePrediction: ...

    @abstractmethod
    def confidences(self, log_probs: Floats, labels: Ints, area_fractions: Floats) -> Floats:
        """(R,) the probability that each region lies under its row of the grammar's labels."""

    @abstractmethod
    def rotated_probabilities(self, shape: Shape, segments: Oversegmentation, rotation: Floats) -> Floats:
        """The guide's (R, T) probabilities for the shape under a (3, 3) rotation."""

    @abstractmethod
    def encode(self) -> tuple[Header, Arrays]:
        """What the preset adds to the model's file."""

    @staticmethod
    @abstractmethod
    def decode(header: Header, arrays: Arrays, grammar: Grammar) -> tuple[Any, ...]:
        """The inverse of `encode`: the preset's fields, in order."""


@dataclass(frozen=True, eq=False, repr=False)
class FastModel(LabellingModel):
    """The default preset: small networks over region features. `term_weights` has a weight for each of SCORE_TERMS."""

    guide: Guide
    scorer: ProposalScorer
    term_weights: Floats
    calibration: Floats

    def run_guide(self, shape: Shape) -> GuidePrediction:
        segments = regions.oversegment_shape(shape)
        if regions.has_modelled_parts(shape):
            segments = self._divide_mixed_components(shape, segments)
        features = region_features(segments.regions)
        log_probs = self.guide.multilevel_log_probs(segments.regions, segments.levels, features)
        return GuidePrediction(segments, features, log_probs, partial(self.scorer.best, features, self.term_weights))

    def confidences(self, log_probs: Floats, labels: Ints, area_fractions: Floats) -> Floats:
        return expit(confidence_features(log_probs, self.grammar.covers[labels], area_fractions) @ self.calibration)

    def rotated_probabilities(self, shape: Shape, segments: Oversegmentation, rotation: Floats) -> Floats:
        return np.exp(ensemble_log_probs(self.guide.log_probs(region_features(segments.regions.rotate(rotation)))))

    def encode(self) -> tuple[Header, Arrays]:
        arrays = {"weights": self.term_weights, "calibration": self.calibration, "occurrence": self.scorer.occurrence}
        arrays |= add_prefix("guide", stack_ensemble([net.weights for net in self.guide.nets]))
        arrays |= add_prefix("likelihoods", stack_ensemble([net.weights for net in self.scorer.nets]))
        return {}, arrays | add_prefix("forest", to_record(self.guide.forest))

    @staticmethod
    def decode(header: Header, arrays: Arrays, grammar: Grammar) -> tuple[Any, ...]:
        guides, likelihoods = (unstack_ensemble(strip_prefix(key, arrays)) for key in ("guide", "likelihoods"))
        forest = _decode_forest("forest", arrays, UNARY_FEATURES, len(grammar.terminals))
        occurrence = arrays["occurrence"].reshape(len(grammar.labels))
        return (
            Guide([GuideNet(weights, grammar) for weights in guides], forest),
            ProposalScorer(grammar, [LikelihoodNet(weights, grammar) for weights in likelihoods], occurrence),
            arrays["weights"].reshape(len(SCORE_TERMS)),
            arrays["calibration"].reshape(DEFAULT_CALIBRATION.shape),
        )

    def _divide_mixed_components(self, shape: Shape, components: Oversegmentation) -> Oversegmentation:
        """Divide components in which the guide finds two parts among `split`'s regions, such as a stem and its foot."""
        component, areas = components.region_of, components.regions.areas
        may_divide = (np.bincount(component) > _BOX_FACES) & (areas / areas.sum() > _MIN_DIVIDED_FRACTION)
        if not may_divide.any():
            return components
        fine, region_of, levels = regions.oversegment_by_split(shape)
        probabilities = np.exp(ensemble_log_probs(self.guide.multilevel_log_probs(fine, levels, region_features(fine))))
        overlap = contingency_table(component, region_of, face_areas(shape), (len(areas), len(fine)))

        def is_mixed(of_labels: Floats) -> Bools:
            confident_areas = overlap @ (of_labels > _MIN_CONFIDENCE)
            return (confident_areas > _MIN_LABEL_FRACTION * overlap.sum(axis=1, keepdims=True)).sum(axis=1) > 1

        main_parts = self.grammar.covers[np.unique(self.grammar.rows_at(1))]
        is_divided = may_divide & (is_mixed(probabilities) | is_mixed(probabilities @ main_parts.T))
        if not is_divided.any():
            return components
        group = row_ids(np.column_stack([component, is_divided[component] * probabilities.argmax(axis=1)[region_of]]))
        groups = FaceTable(tuple(map(str, range(group.max() + 1))), group)
        return regions.oversegment_by_components(replace(shape, groups=groups, nodes=None))


def confidence_features(log_probs: Floats, covered: Bools, area_fractions: Floats) -> Floats:
    """(R, 4): the logit of each region's (R, T) `covered` terminals by the guide's two members, its log area, and 1."""
    logits = logit((np.exp(log_probs) * covered).sum(axis=2).clip(0.005, 0.995))
    return np.column_stack([*logits, np.log(area_fractions + 1e-4) / 2 + 2, np.ones(len(area_fractions))])


def encode_labelling_model(model: LabellingModel) -> bytes:
    (header, arrays), grammar = model.encode(), model.grammar
    header["card"] = model.card.to_json()
    header["grammar"] = {"terminals": grammar.terminals, "choices": grammar.choices, "repeats": grammar.repeats}
    arrays |= add_prefix("joiner", to_record(model.instance_classifier))
    if model.learnt_recogniser:
        header["orienter"], weights = model.learnt_recogniser.encode()
        arrays |= add_prefix("orienter", weights)
    return store.encode_model(store.LABELLER, header, arrays)


def read_labelling_model(path: Path) -> LabellingModel:
    with store.open_model(path, store.LABELLER) as (header, arrays):
        card, rules = LabellingCard.from_json(header["card"]), header["grammar"]
        grammar = Grammar(tuple(rules["terminals"]), tuple(map(tuple, rules["choices"])), tuple(rules["repeats"]))
        classifier = _decode_forest("joiner", arrays, instances.pair_feature_count(grammar), 2)
        weights = strip_prefix("orienter", arrays)
        recogniser = Recogniser.decode(header["orienter"], weights) if weights else None
        if card.name not in (recogniser.categories if recogniser else CATEGORIES):
            raise ValueError("no recogniser knows this model's category")
        preset: type[LabellingModel] = FastModel
        if card.preset == "paper":
            require_extra("a model of the paper preset", "torch")
            from partwise.labelling.paper.model import PaperModel

            preset = PaperModel
        return preset(card, grammar, classifier, recogniser, *preset.decode(header, arrays, grammar))


def _decode_forest(prefix: str, arrays: Arrays, features: int, classes: int) -> Forest:
    forest = from_record(Forest, strip_prefix(prefix, arrays))
    forest.check(features, classes)
    return forest
