"""The models that come with partwise."""

from partwise.naming.card import Card
from partwise.nets.store import bundled_models, read_header


def models() -> list[Card]:
    """The card of each bundled model: its labels, its data and their terms."""
    return [Card.from_json(read_header(path)["card"]) for path in bundled_models().values()]
