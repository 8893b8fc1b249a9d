"""What a naming model says about itself. Reading this needs no networks."""

from dataclasses import dataclass, replace
from typing import Any, Self

from partwise.defaults import PRESETS
from partwise.metrics import LabellingScore

MIN_RELIABLE_EXAMPLES = 3
"""A label that fewer examples have is rarely learnt well."""


@dataclass(frozen=True)
class LabellingCard:
    """A model's name, its training seed, and what it can be trusted with.

    Attributes:
        examples: for each terminal of the grammar, how many examples had it. One with none is never predicted.
        too_coarse: likewise for the inner labels that examples gave to parts, which were only context.
        expected: the score on the examples, each labelled by networks that had not seen it. None with one example,
            and with the `paper` preset, which holds none out.
        data: what it learnt from, and `terms`: what its use is bound by. Recipes set these.
    """

    name: str
    seed: int
    examples: dict[str, int]
    too_coarse: dict[str, int]
    expected: LabellingScore | None
    preset: str = PRESETS[0]
    data: str = ""
    terms: str = ""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return replace(cls(**fields), expected=fields["expected"] and LabellingScore(**fields["expected"]))

    @property
    def scarce(self) -> dict[str, int]:
        """The terminals that had some examples, but too few."""
        return {label: count for label, count in self.examples.items() if 0 < count < MIN_RELIABLE_EXAMPLES}

    @property
    def unseen(self) -> list[str]:
        return [label for label, count in self.examples.items() if count == 0]
