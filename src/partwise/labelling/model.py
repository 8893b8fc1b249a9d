"""A learnt category, and how it names the parts of a shape. Each preset has its own networks behind this."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from partwise.defaults import CATEGORIES
from partwise.geometry.grouping import row_ids
from partwise.geometry.triangles import face_areas
from partwise.grammar import Grammar, label_basename
from partwise.labelling.card import LabellingCard
from partwise.labelling.features import UNARY_FEATURES, RegionFeatures, region_features
from partwise.labelling.guide import Guide, GuideNet, ensemble_log_probs
from partwise.labelling.instances import coarsen_instances, find_instances, pair_feature_count
from partwise.labelling.likelihoods import SCORE_TERMS, LikelihoodNet, ProposalScorer
from partwise.labelling.orientation import Recogniser, bundled_recogniser
from partwise.labelling.regions import (
    Oversegmentation,
    Regions,
    has_modelled_parts,
    oversegment_by_components,
    oversegment_by_split,
    oversegment_shape,
)
from partwise.nn.forest import Forest
from partwise.nn.store import (
    LABELLER,
    Arrays,
    add_prefix,
    decoding,
    encode_model,
    strip_prefix,
)
from partwise.nn.torch_layers import stacked, unstacked
from partwise.parts import MadeBy, Part, Parts, Source
from partwise.shape import Bools, FaceTable, Floats, Ints, Shape, remap_indices
from partwise.version import __version__


class GuidePrediction(NamedTuple):
    """What a model has made of a shape's R regions.

    Attributes:
        log_probs: (guides, R, T) log probabilities.
        best: from such opinions and a number k, the (R,) terminals of the best of their k likeliest labellings.
    """

    oversegmentation: Oversegmentation
    features: RegionFeatures
    log_probs: Floats
    best: Callable[[Floats, int], Ints]


@dataclass(frozen=True, eq=False, repr=False)
class LabellingModel(ABC):
    """What the models of both presets have.

    Attributes:
        grammar: the terminals that the examples had, and the choices that were declared or learnt.
        joiner: from `instances`.
        orienter: turns a shape to the examples' pose. The bundled models have none, and share the bundled recogniser.
    """

    card: LabellingCard
    grammar: Grammar
    joiner: Forest
    orienter: Recogniser | None

    @abstractmethod
    def run_guide(self, shape: Shape) -> GuidePrediction:
        """For a shape in the examples' pose."""

    @abstractmethod
    def confidences(self, opinions: Floats, rows: Ints, shares: Floats) -> Floats:
        """(R,) the chance that each region lies under its row of the grammar's labels."""

    @abstractmethod
    def rotated_probabilities(self, shape: Shape, cutting: Oversegmentation, poses: Floats) -> list[Floats]:
        """The guide's (R, T) chances, with the shape turned by each of (P, 3, 3) poses."""

    @abstractmethod
    def encode(self) -> tuple[dict[str, Any], Arrays]:
        """What the preset adds to the header and the arrays of the model's file."""

    @classmethod
    @abstractmethod
    def decode(cls, header: dict[str, Any], arrays: Arrays, **shared: Any) -> Self:
        """`shared` are the attributes above."""

    @property
    def recogniser(self) -> Recogniser:
        return self.orienter or bundled_recogniser()

    def __repr__(self) -> str:
        return f"<NamingModel {self.card.name!r}: {len(self.grammar.terminals)} labels>"

    def label(self, shape: Shape, k: int, level: int | None = None) -> Parts:
        """For a shape in the examples' pose, the best of the guide's k best labellings, as one part an instance.

        A shape of a single region offers nothing to tell apart, and gets one part with no label.
        """
        (regions, region_of, levels), description, opinions, best = self.run_guide(shape)
        made_by = MadeBy("label", self.card.name, __version__)
        if len(regions) == 1:
            return Parts.with_invalid([Part("unnamed")], region_of, Source.from_shape(shape), made_by)

        terminals = best(opinions, k)
        rows = self.grammar.rows_at(level)[terminals]
        confidences = self.confidences(opinions, rows, description.area_fractions)
        instance_of = self._instances(regions, levels, description, terminals)
        instance_of = coarsen_instances(description.contact, terminals, instance_of, rows, self.grammar)

        areas = np.bincount(instance_of, description.area_fractions)
        confidences = np.bincount(instance_of, confidences * description.area_fractions) / areas
        first_regions = np.unique(instance_of, return_index=True)[1]
        # In the grammar's order, and then by place, so that the numbers do not depend on the order in the file.
        places = np.round(description.boxes[first_regions].mean(axis=1), 1)
        order = np.lexsort([*places.T, rows[first_regions]])
        # Half of a quad can be a region, and then owns none of the file's faces.
        number = np.full(len(order), -1)
        order = order[np.isin(order, instance_of[region_of[region_of >= 0]])]
        number[order] = np.arange(len(order))
        labels = [self.grammar.labels[row] for row in rows[first_regions[order]]]
        parts = map(Part, _instance_names(labels), labels, np.round(confidences[order], 3).tolist())
        part_of = remap_indices(number[instance_of], region_of)
        return Parts.with_invalid(list(parts), part_of, Source.from_shape(shape), made_by)

    def _instances(self, regions: Regions, levels: Ints, description: RegionFeatures, terminals: Ints) -> Ints:
        """(R,) Regions that share a terminal and one of `split`'s parts are one instance from the start."""
        if len(levels) == 1:
            return find_instances(self.joiner, description, terminals, self.grammar)
        block = row_ids(np.column_stack([levels[0], terminals]))
        block_terminals = terminals[np.unique(block, return_index=True)[1]]
        return find_instances(self.joiner, region_features(regions.merge(block)), block_terminals, self.grammar)[block]


def _instance_names(labels: Sequence[str]) -> list[str]:
    """`leg_1` to `leg_4`. Labels that end in one word share a count, so no two names are the same."""
    counts: Counter[str] = Counter()
    names = []
    for word in map(label_basename, labels):
        counts[word] += 1
        names.append(f"{word}_{counts[word]}")
    return names


DEFAULT_CALIBRATION = np.array([0.3, 0.7, 0.0, 0.0])


def confidence_features(opinions: Floats, covered: Bools, shares: Floats) -> Floats:
    """(R, 4) what a confidence is made from: the guide's two `opinions` (2, R, T) of the answer, the size, and 1.

    `covered` is (R, T): the terminals at or below each region's answer.
    """
    chosen = (np.exp(opinions) * covered).sum(axis=2)
    return np.column_stack([*logit(chosen.clip(0.005, 0.995)), np.log(shares + 1e-4) / 2 + 2, np.ones(len(shares))])


# MERGED: Divide a modeller's piece that holds several parts: a leg that runs on into the back, or a stem and its foot.

_BOX_FACES, _MIN_DIVIDED_FRACTION = 12, 0.02
"""A piece is left whole if it has no more faces than a box, or less of the area than this."""
_MIN_CONFIDENCE, _MIN_LABEL_FRACTION = 0.6, 0.12
"""A piece is divided if the guide is this sure of two labels in it, each with this much of its area."""


def _divide_mixed_components(shape: Shape, own: Oversegmentation, guide: Guide, grammar: Grammar) -> Oversegmentation:
    """`own` is the file's own pieces. The guide is asked about the finer regions of a split."""
    piece, shares = own.region_of, own.regions.areas / own.regions.areas.sum()
    may_divide = (np.bincount(piece) > _BOX_FACES) & (shares > _MIN_DIVIDED_FRACTION)
    if not may_divide.any():
        return own

    regions, region_of, levels = oversegment_by_split(shape)
    chances = np.exp(ensemble_log_probs(guide.multilevel_log_probs(regions, levels, region_features(regions))))
    overlap = np.zeros((len(shares), len(regions)))
    np.add.at(overlap, (piece, region_of), face_areas(shape))
    of_main_parts = chances @ grammar.covers[np.unique(grammar.rows_at(1))].T
    is_divided = may_divide & (_is_mixed(overlap, chances) | _is_mixed(overlap, of_main_parts))
    if not is_divided.any():
        return own
    return _oversegment_by_groups(
        shape, row_ids(np.column_stack([piece, is_divided[piece] * chances.argmax(axis=1)[region_of]]))
    )


def _is_mixed(overlap: Floats, chances: Floats) -> Bools:
    """(pieces,) from the (pieces, R) areas that they share with finer regions, and their (R, labels) chances."""
    return (overlap @ (chances > _MIN_CONFIDENCE) > _MIN_LABEL_FRACTION * overlap.sum(axis=1, keepdims=True)).sum(
        axis=1
    ) > 1


def _oversegment_by_groups(shape: Shape, group: Ints) -> Oversegmentation:
    return oversegment_by_components(
        replace(shape, groups=FaceTable(tuple(map(str, range(group.max() + 1))), group), nodes=None)
    )


# MERGED: A category learnt with the default preset, which measures each region once and weighs every term.


@dataclass(frozen=True, eq=False, repr=False)
class FastModel(LabellingModel):
    """`weights` and `calibration` come from `scoring`."""

    guide: Guide
    scorer: ProposalScorer
    weights: Floats
    calibration: Floats

    def run_guide(self, shape: Shape) -> GuidePrediction:
        cutting = oversegment_shape(shape)
        if has_modelled_parts(shape):
            cutting = _divide_mixed_components(shape, cutting, self.guide, self.grammar)
        description = region_features(cutting.regions)
        opinions = self.guide.multilevel_log_probs(cutting.regions, cutting.levels, description)
        return GuidePrediction(cutting, description, opinions, partial(self._best, description))

    def confidences(self, opinions: Floats, rows: Ints, shares: Floats) -> Floats:
        return expit(confidence_features(opinions, self.grammar.covers[rows], shares) @ self.calibration)

    def rotated_probabilities(self, shape: Shape, cutting: Oversegmentation, poses: Floats) -> list[Floats]:
        return [
            np.exp(ensemble_log_probs(self.guide.log_probs(region_features(cutting.regions.rotate(pose)))))
            for pose in poses
        ]

    def encode(self) -> tuple[dict[str, Any], Arrays]:
        arrays = {"weights": self.weights, "calibration": self.calibration, "occurrence": self.scorer.occurrence}
        arrays |= add_prefix("guide", stacked(self.guide.nets)) | add_prefix("forest", vars(self.guide.forest))
        return {}, arrays | add_prefix("likelihoods", stacked(self.scorer.likelihoods))

    @classmethod
    def decode(cls, header: dict[str, Any], arrays: Arrays, **shared: Any) -> Self:
        grammar, forest = shared["grammar"], Forest(**strip_prefix("forest", arrays))
        forest.check(UNARY_FEATURES, len(grammar.terminals))
        likelihoods = unstacked(partial(LikelihoodNet, grammar), strip_prefix("likelihoods", arrays))
        return cls(
            **shared,
            guide=Guide(unstacked(partial(GuideNet, grammar), strip_prefix("guide", arrays)), forest),
            scorer=ProposalScorer(grammar, likelihoods, arrays["occurrence"].reshape(len(grammar.labels))),
            weights=arrays["weights"].reshape(len(SCORE_TERMS)),
            calibration=arrays["calibration"].reshape(DEFAULT_CALIBRATION.shape),
        )

    def _best(self, description: RegionFeatures, opinions: Floats, k: int) -> Ints:
        return self.scorer.best(description, opinions, self.weights, k)


# MERGED: A naming model to and from its file. Networks are stored in float16.


def encode_labelling_model(model: LabellingModel) -> bytes:
    header, arrays = model.encode()
    header |= {"card": asdict(model.card), "grammar": asdict(model.grammar)}
    arrays |= add_prefix("joiner", vars(model.joiner))
    if model.orienter:
        header["orienter"], weights = model.orienter.encode()
        arrays |= add_prefix("orienter", weights)
    return encode_model(LABELLER, header, arrays)


def read_labelling_model(path: Path) -> LabellingModel:
    with decoding(path, LABELLER) as (header, arrays):
        return _decode_model(header, arrays)


def _decode_model(header: dict[str, Any], arrays: Arrays) -> LabellingModel:
    terminals, choices, repeats = (header["grammar"][key] for key in ("terminals", "choices", "repeats"))
    grammar = Grammar(tuple(terminals), tuple(map(tuple, choices)), tuple(repeats))
    card = LabellingCard.from_json(header["card"])

    joiner = Forest(**strip_prefix("joiner", arrays))
    joiner.check(pair_feature_count(grammar), 2)
    orienter = Recogniser.decode(header["orienter"], own) if (own := strip_prefix("orienter", arrays)) else None
    if card.name not in (orienter.kinds if orienter else CATEGORIES):
        raise ValueError("nothing can find this model's pose")
    return _model_class(card).decode(header, arrays, card=card, grammar=grammar, joiner=joiner, orienter=orienter)


def _model_class(card: LabellingCard) -> type[LabellingModel]:
    if card.preset == "paper":
        from partwise.labelling.paper.model import PaperModel  # Other models should not wait for Numba.

        return PaperModel
    return FastModel
