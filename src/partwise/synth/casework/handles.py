"""Handles, lying along X about the origin of a face at Z = 0, and cut into solids as modellers cut them."""

from functools import lru_cache

import numpy as np

from partwise.synth.solids import Solid, ball, box, eased, lathe, shaft, tube
from partwise.synth.supports import SIDES

HANDLE_WEIGHTS = {"bar": 5, "square": 2, "staple": 3, "bow": 4, "knob": 4, "ball": 1, "tab": 1, "none": 1.5}


@lru_cache(maxsize=4)
def handle(kind: str, length: float, gauge: float, reach: float) -> tuple[Solid, ...]:
    """`gauge` is the thickness of its rod, and `reach` how far it stands out."""
    half = length / 2
    match kind:
        case "bar":
            feet = [side * max(0.7 * half, half - 0.04) for side in SIDES]
            posts = [shaft((x, 0, 0), (x, 0, reach), (0.8 * gauge,) * 2) for x in feet]
            return shaft((-half, 0, reach), (half, 0, reach), (gauge, gauge)), *posts
        case "square":
            posts = [box((side * half, -gauge / 2, 0), (side * (half - gauge), gauge / 2, reach)) for side in SIDES]
            return box((-half, -gauge / 2, reach), (half, gauge / 2, reach + 0.7 * gauge)), *posts
        case "staple":
            elbow = eased([(half, 0, 0), (half, 0, reach), (0.72 * half, 0, reach)], 1)
            bends = [tube(elbow * (side, 1, 1), gauge, across=(0, 1, 0)) for side in SIDES]
            return tube([(-0.72 * half, 0, reach), (0.72 * half, 0, reach)], gauge), *bends
        case "bow":
            along = np.linspace(-1, 1, 10)
            path = np.column_stack([half * along, 0 * along, reach * (1 - along**2)])
            lengths = [
                tube(path[start : start + 4], (1.2 * gauge, 0.7 * gauge), across=(0, 1, 0)) for start in (0, 3, 6)
            ]
            return *lengths, *(shaft((x, 0, 0), (x, 0, 0.5 * gauge), (1.5 * gauge,) * 2) for x in (-half, half))
        case "knob":
            profile = np.multiply([(0.8, 0), (0.5, 0.45), (1.4, 0.65), (1.4, 0.85), (0.6, 1)], (gauge, reach))
            return (lathe(profile, 12).turned("x", 90),)
        case "ball":
            return ball((0, 0, reach), 1.3 * gauge, 8), shaft((0, 0, 0), (0, 0, reach), (gauge, gauge))
        case "tab":
            return (box((-half, -0.7 * gauge, 0), (half, 0.7 * gauge, 0.6 * reach)),)
    return ()
