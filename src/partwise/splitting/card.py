"""What a splitting model says about itself. Reading this needs no networks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SplitCard:
    """`categories` are the kinds of real object that it saw, `data` their source, and `terms` what binds its use."""

    name: str
    categories: list[str]
    data: str
    terms: str
