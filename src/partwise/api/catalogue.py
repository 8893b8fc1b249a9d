"""The models that come with partwise."""

from partwise.labelling.card import LabellingCard
from partwise.nn.store import (
    BUNDLED_ARTICULATE_NETWORK,
    BUNDLED_ARTICULATOR,
    BUNDLED_ENCODER,
    BUNDLED_FIT_NETWORK,
    BUNDLED_RECOGNISER,
    BUNDLED_SPLIT_NETWORK,
    BUNDLED_SPLITTER,
    ModelCard,
    NetworkCard,
    bundled_models,
    read_header,
)


def models() -> list[LabellingCard | ModelCard | NetworkCard]:
    """The card of each bundled model: what it knows, its data and their terms."""
    naming = [LabellingCard.from_json(read_header(path)["card"]) for path in bundled_models().values()]
    others = BUNDLED_RECOGNISER, BUNDLED_ENCODER, BUNDLED_SPLITTER, BUNDLED_ARTICULATOR
    networks = BUNDLED_SPLIT_NETWORK, BUNDLED_FIT_NETWORK, BUNDLED_ARTICULATE_NETWORK
    return [
        *naming,
        *(ModelCard(**read_header(path)["card"]) for path in others),
        *(NetworkCard(**read_header(path)["network"]) for path in networks),
    ]
