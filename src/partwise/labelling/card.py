"""A labelling model's card, which can be read without its networks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from partwise.defaults import PRESETS
from partwise.metrics import LabellingScore
from partwise.nn.store import from_record, to_record

MIN_RELIABLE_EXAMPLES = 3
"""A label that fewer examples have is rarely learnt well."""


@dataclass(frozen=True)
class LabellingCard:
    """A model's name, training seed and expected accuracy. Recipes set `data`, its source, and `terms`, its licence.

    Attributes:
        examples: for each terminal of the grammar, how many examples had it. One with none is never predicted.
        too_coarse: likewise for the inner labels that examples gave to parts, which were only context.
        expected: the cross-validation score. None with one example, and with the `paper` preset, which holds none out.
    """

    name: str
    seed: int
    examples: dict[str, int]
    too_coarse: dict[str, int]
    expected: LabellingScore | None
    preset: str = PRESETS[0]
    data: str = ""
    terms: str = ""

    KEYS: ClassVar[Mapping[str, str]] = {
        key: key for key in ("name", "seed", "examples", "too_coarse", "expected", "preset", "data", "terms")
    }

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        if score := record["expected"]:
            score = LabellingScore(score["miou"], score["accuracy"], score["ious"], score["shapes"])
        return from_record(cls, record, expected=score)

    def to_json(self) -> dict[str, Any]:
        score = self.expected
        record = score and {"miou": score.miou, "accuracy": score.accuracy, "ious": score.ious, "shapes": score.shapes}
        return to_record(self) | {"expected": record}

    @property
    def scarce(self) -> dict[str, int]:
        """The terminals that had examples, but too few."""
        return {label: count for label, count in self.examples.items() if 0 < count < MIN_RELIABLE_EXAMPLES}

    @property
    def unseen(self) -> list[str]:
        return [label for label, count in self.examples.items() if count == 0]
