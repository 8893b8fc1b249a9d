"""Seeded lamps with true parts, labelled as PartNet labels them. A one-sided lamp reaches towards +Z."""

from random import Random

from partwise.parts import Example
from partwise.synth.lamps.mounted import chandelier, pendant_lamp, wall_lamp
from partwise.synth.lamps.standing import standing_lamp, street_lamp
from partwise.synth.solids import assemble_example, prefix_labels

_KINDS = {
    "table_or_floor_lamp": (standing_lamp, 55),
    "ceiling_lamp/pendant_lamp": (pendant_lamp, 12),
    "ceiling_lamp/chandelier": (chandelier, 8),
    "wall_lamp": (wall_lamp, 12),
    "street_lamp": (street_lamp, 13),
}


def make_lamp(seed: int) -> Example:
    """A table, floor, desk, ceiling, wall or street lamp."""
    random = Random(seed)
    kind = random.choices([*_KINDS], [weight for _, weight in _KINDS.values()])[0]
    build, _ = _KINDS[kind]
    return assemble_example(prefix_labels(f"lamp/{kind}", build(random)), f"lamp {seed}")
