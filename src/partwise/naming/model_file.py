"""A naming model to and from its file. Networks are stored in float16."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from partwise.defaults import CATEGORIES
from partwise.errors import PartwiseError
from partwise.grammar import Grammar
from partwise.naming.card import Card
from partwise.naming.features import FEATURES
from partwise.naming.guide import Guide, GuideNet
from partwise.naming.instances import pair_width
from partwise.naming.likelihoods import LikelihoodNet
from partwise.naming.model import NamingModel
from partwise.naming.scoring import TERMS, USUAL_CALIBRATION, Scorer
from partwise.nets.forest import Forest
from partwise.nets.stacking import stacked, unstacked
from partwise.nets.store import encode_model, read_model
from partwise.recognition.recogniser import Recogniser

Arrays: TypeAlias = dict[str, np.ndarray]


def encode_naming_model(model: NamingModel) -> bytes:
    header = {"task": "label", "card": asdict(model.card), "grammar": asdict(model.grammar)}
    arrays = {"weights": model.weights, "calibration": model.calibration, "occurrence": model.scorer.occurrence}
    arrays |= _encode_guide(model.guide) | _prefixed("joiner", vars(model.joiner))
    arrays |= _prefixed("likelihoods", stacked(model.scorer.likelihoods))
    if model.orienter:
        header["orienter"], weights = model.orienter.encode()
        arrays |= _prefixed("orienter", weights)
    return encode_model(header, arrays)


def read_naming_model(path: Path) -> NamingModel:
    header, arrays = read_model(path)
    try:
        return _build(header, arrays)
    except (LookupError, TypeError, ValueError, RuntimeError, AttributeError, PartwiseError) as error:
        raise PartwiseError(f"{path}: is damaged, or is not a model for naming parts") from error


def _encode_guide(guide: Guide) -> Arrays:
    return _prefixed("guide", stacked(guide.nets)) | _prefixed("forest", vars(guide.forest))


def _decode_guide(arrays: Arrays, grammar: Grammar) -> Guide:
    forest = Forest(**_under(arrays, "forest"))
    forest.check(FEATURES, len(grammar.terminals))
    return Guide(unstacked(partial(GuideNet, grammar), _under(arrays, "guide")), forest)


def _prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def _under(arrays: Arrays, prefix: str) -> Arrays:
    return {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def _build(header: dict[str, Any], arrays: Arrays) -> NamingModel:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("a weight is not a finite number")
    terminals, choices, repeats = (header["grammar"][key] for key in ("terminals", "choices", "repeats"))
    grammar = Grammar(tuple(terminals), tuple(map(tuple, choices)), tuple(repeats))
    card = Card.from_json(header["card"])

    under = partial(_under, arrays)
    joiner = Forest(**under("joiner"))
    joiner.check(pair_width(grammar), 2)
    occurrence = arrays["occurrence"].reshape(len(grammar.labels))
    orienter = Recogniser.decode(header["orienter"], under("orienter")) if under("orienter") else None
    if card.name not in (orienter.kinds if orienter else CATEGORIES):
        raise ValueError("nothing can find this model's pose")
    return NamingModel(
        card=card,
        guide=_decode_guide(arrays, grammar),
        scorer=Scorer(grammar, unstacked(partial(LikelihoodNet, grammar), under("likelihoods")), occurrence),
        weights=arrays["weights"].reshape(len(TERMS)),
        calibration=arrays["calibration"].reshape(USUAL_CALIBRATION.shape),
        joiner=joiner,
        orienter=orienter,
    )
