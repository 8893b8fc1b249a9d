"""A naming model to and from its file. Networks are stored in float16."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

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
from partwise.nets.store import encode_model, read_model

Net = TypeVar("Net", bound=nn.Module)


def encode_naming_model(model: NamingModel) -> bytes:
    header = {"task": "label", "card": asdict(model.card), "grammar": asdict(model.grammar)}
    arrays = {"weights": model.weights, "calibration": model.calibration, "occurrence": model.scorer.occurrence}
    for prefix, forest in ("forest", model.guide.forest), ("joiner", model.joiner):
        arrays |= {f"{prefix}/{name}": array for name, array in vars(forest).items()}
    for prefix, nets in ("guide", model.guide.nets), ("likelihoods", model.scorer.likelihoods):
        states = [net.state_dict() for net in nets]
        arrays |= {f"{prefix}/{name}": torch.stack([s[name] for s in states]).half().numpy() for name in states[0]}
    return encode_model(header, arrays)


def read_naming_model(path: Path) -> NamingModel:
    header, arrays = read_model(path)
    try:
        return _build(header, arrays)
    except (LookupError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise PartwiseError(f"{path}: is damaged, or is not a model for naming parts") from error


def _build(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> NamingModel:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("a weight is not a finite number")
    grammar = Grammar(tuple(header["grammar"]["terminals"]), tuple(map(tuple, header["grammar"]["choices"])))

    def under(prefix: str) -> dict[str, np.ndarray]:
        return {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}

    forest, joiner = Forest(**under("forest")), Forest(**under("joiner"))
    forest.check(FEATURES, len(grammar.terminals))
    joiner.check(pair_width(grammar), 2)
    occurrence = arrays["occurrence"].reshape(len(grammar.labels))
    return NamingModel(
        card=Card.from_json(header["card"]),
        guide=Guide(_nets(GuideNet, grammar, under("guide")), forest),
        scorer=Scorer(grammar, _nets(LikelihoodNet, grammar, under("likelihoods")), occurrence),
        weights=arrays["weights"].reshape(len(TERMS)),
        calibration=arrays["calibration"].reshape(USUAL_CALIBRATION.shape),
        joiner=joiner,
    )


def _nets(kind: type[Net], grammar: Grammar, stacked: dict[str, np.ndarray]) -> list[Net]:
    """One network for each row of the stacked weights."""
    nets = []
    for index in range(len(stacked["standardise.mean"])):
        with torch.random.fork_rng(devices=[]):  # Building a network draws numbers from the caller's stream.
            net = kind(grammar)
        net.load_state_dict({name: torch.tensor(array[index]) for name, array in stacked.items()})
        nets.append(net.eval())
    return nets
