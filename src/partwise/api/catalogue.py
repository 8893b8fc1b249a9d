"""The models that come with partwise."""

from typing import Any

from partwise.defaults import CATEGORIES, TASKS
from partwise.labelling.card import LabellingCard
from partwise.nn.store import (
    ModelCard,
    NetworkCard,
    bundled_path,
    from_record,
    read_header,
)


def models() -> list[LabellingCard | ModelCard | NetworkCard]:
    """The card of each bundled model: what it knows, its data and their terms."""

    def cards(key: str, *names: str) -> list[Any]:
        return [read_header(bundled_path(name))[key] for name in names]

    return [
        *map(LabellingCard.from_json, cards("card", *CATEGORIES)),
        *(from_record(ModelCard, card) for card in cards("card", "recogniser", "encoder", "split", "articulate")),
        *(from_record(NetworkCard, card) for card in cards("network", *(f"{task}-network" for task in TASKS))),
    ]
