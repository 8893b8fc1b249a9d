"""The generator of each bundled category. Each takes a seed, and gives a shape with Y up that faces +Z, in metres."""

from collections.abc import Callable

from partwise.parts import Example
from partwise.synth.chairs import make_chair
from partwise.synth.knives import make_knife
from partwise.synth.lamps import make_lamp
from partwise.synth.storage import make_storage
from partwise.synth.tables import make_table
from partwise.synth.vases import make_vase

GENERATORS: dict[str, Callable[[int], Example]] = {
    "chair": make_chair,
    "table": make_table,
    "lamp": make_lamp,
    "storage": make_storage,
    "vase": make_vase,
    "knife": make_knife,
}
