"""Seeded chairs with true parts, labelled as PartNet labels them. Y is up, they face +Z, and lengths are metres."""

from random import Random

from partwise.parts import Example
from partwise.synth.chairs.plan import Plan
from partwise.synth.chairs.styles import STYLES
from partwise.synth.labelling import assemble, under


def make_chair(seed: int) -> Example:
    """A chair or a stool of a few thousand triangles."""
    random = Random(seed)
    style = random.choices(list(STYLES), list(STYLES.values()))[0]
    return assemble(under("chair", style(Plan.draw(random), random)), f"chair_{seed}")
