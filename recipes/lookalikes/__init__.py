"""Everyday objects in none of the bundled categories, which a recogniser could take for one of them.

Y is up, fronts face +Z, and lengths are metres. Details finer than a fiftieth of an object are mostly left out.
"""

from random import Random

from lookalikes import appliances, boxes, fixtures, seats, stands, tools, vessels
from partwise.shape import Shape
from partwise.synth.generation import assemble_example, choose

_THEMES = seats, fixtures, appliances, boxes, stands, vessels, tools
_WEIGHTS = {kind: weight for theme in _THEMES for kind, weight in theme.WEIGHTS.items()}
TOOLS = [kind.__name__ for kind in tools.WEIGHTS]
"""The kinds that are saved any way up."""


def make_lookalike(seed: int) -> Shape:
    """Named for its kind and its seed, such as `toilet-7`."""
    random = Random(seed)
    kind = choose(random, _WEIGHTS)
    stretch = random.uniform(0.92, 1.08)
    solids = [solid.scaled((1, stretch, 1)) for solid in kind(random)]
    return assemble_example("lookalike", [("other", solids)], f"{kind.__name__}-{seed}").shape
