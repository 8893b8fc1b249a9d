"""A naming model to and from its file. Networks are stored in float16."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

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


def encode_naming_model(model: NamingModel) -> bytes:
    header = {"task": "label", "card": asdict(model.card), "grammar": asdict(model.grammar)}
    arrays = {"weights": model.weights, "calibration": model.calibration, "occurrence": model.scorer.occurrence}
    for prefix, forest in ("forest", model.guide.forest), ("joiner", model.joiner):
        arrays |= {f"{prefix}/{name}": array for name, array in vars(forest).items()}
    for prefix, nets in ("guide", model.guide.nets), ("likelihoods", model.scorer.likelihoods):
        arrays |= {f"{prefix}/{name}": array for name, array in stacked(nets).items()}
    if model.orienter:
        header["orienter"], weights = model.orienter.encode()
        arrays |= {f"orienter/{name}": array for name, array in weights.items()}
    return encode_model(header, arrays)


def read_naming_model(path: Path) -> NamingModel:
    header, arrays = read_model(path)
    try:
        return _build(header, arrays)
    except (LookupError, TypeError, ValueError, RuntimeError, AttributeError, PartwiseError) as error:
        raise PartwiseError(f"{path}: is damaged, or is not a model for naming parts") from error


def _build(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> NamingModel:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("a weight is not a finite number")
    terminals, choices, repeats = (header["grammar"][key] for key in ("terminals", "choices", "repeats"))
    grammar = Grammar(tuple(terminals), tuple(map(tuple, choices)), tuple(repeats))
    card = Card.from_json(header["card"])

    def under(prefix: str) -> dict[str, np.ndarray]:
        return {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}

    forest, joiner = Forest(**under("forest")), Forest(**under("joiner"))
    forest.check(FEATURES, len(grammar.terminals))
    joiner.check(pair_width(grammar), 2)
    occurrence = arrays["occurrence"].reshape(len(grammar.labels))
    orienter = Recogniser.decode(header["orienter"], under("orienter")) if under("orienter") else None
    if card.name not in (orienter.kinds if orienter else CATEGORIES):
        raise ValueError("nothing can find this model's pose")
    return NamingModel(
        card=card,
        guide=Guide(unstacked(partial(GuideNet, grammar), under("guide")), forest),
        scorer=Scorer(grammar, unstacked(partial(LikelihoodNet, grammar), under("likelihoods")), occurrence),
        weights=arrays["weights"].reshape(len(TERMS)),
        calibration=arrays["calibration"].reshape(USUAL_CALIBRATION.shape),
        joiner=joiner,
        orienter=orienter,
    )
