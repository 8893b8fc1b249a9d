"""Generated objects with joints: cabinets with doors and drawers, cartons with flaps on flaps, and arms.

Each stands with Y up, faces +Z, and is about a unit across.
"""

import numpy as np

from partwise.geometry.vectors import as_vector, unit
from partwise.parts import PRISMATIC, REVOLUTE, Example, Joint, Part, Parts, Source
from partwise.shape import Floats, Shape
from partwise.synth.solids import Solid, bar, box, joined, shaft

_X, _Y, _Z = np.eye(3)


class _MechanismBuilder:
    """Collects a mechanism's links and joints. Link 0 is the fixed base."""

    def __init__(self, base: list[Solid]) -> None:
        self.solids, self.parts = [base], [Part("base")]

    def add(self, name: str, solids: list[Solid], kind: str, parent: int, at: Floats, axis: Floats, end: float) -> int:
        """Add a link whose joint runs from 0 to `end`, and return its index."""
        self.solids.append(solids)
        joint = Joint(kind, parent, as_vector(at), as_vector(unit(axis)), (0.0, float(end)))
        self.parts.append(Part(f"{name}_{len(self.parts)}", joint=joint))
        return len(self.parts) - 1

    def example(self, name: str) -> Example:
        shape = Shape.from_arrays(*joined(solid for link in self.solids for solid in link), name=f"{name}.obj")
        sizes = [sum(len(solid.triangles) for solid in link) for link in self.solids]
        part_of = np.repeat(range(len(sizes)), sizes)
        return Example(shape, Parts(tuple(self.parts), part_of, Source.from_shape(shape)), name)


def make_cabinet(seed: int, columns: tuple[str, ...] | None = None) -> Example:
    """Each of the `columns`, from left to right, is "left", "right" or "down" for a door's hinge, or "drawers"."""
    rng = np.random.default_rng(seed)
    columns = columns or tuple(rng.choice(["left", "right", "down", "drawers", "drawers"], rng.integers(1, 4)))
    size, wall = rng.uniform([0.4, 0.5, 0.35], [0.7, 1.2, 0.7]) * [len(columns) ** 0.6, 1, 1], rng.uniform(0.012, 0.035)
    links, gap = _MechanismBuilder(_open_box(np.zeros(3), size, wall, open_side=2)), rng.uniform(0.002, 0.008)
    edges, is_inset = np.linspace(wall / 2, size[0] - wall / 2, len(columns) + 1), rng.random() < 0.5
    for x in edges[1:-1]:
        links.solids[0].append(box((x - wall / 2, wall, wall), (x + wall / 2, size[1] - wall, size[2])))
    for kind, left, right in zip(columns, edges[:-1] + wall / 2, edges[1:] - wall / 2, strict=True):
        levels = np.linspace(wall, size[1] - wall, 1 + rng.integers(2, 4) if kind == "drawers" else 2)
        if kind != "drawers" and rng.random() < 0.6:
            links.solids[0].append(box((left, size[1] / 2, wall), (right, size[1] / 2 + wall, size[2] - 2 * wall)))
        for bottom, top in zip(levels[:-1] + gap, levels[1:] - gap, strict=True):
            low = np.array([left + gap, bottom, size[2] - wall]) + (0 if is_inset else wall * np.array([-0.5, 0, 1]))
            high = np.array([right - gap, top, size[2]]) + (0 if is_inset else wall * np.array([0.5, 0, 1]))
            grip = {"left": [0.85, 0.5, 1], "right": [0.15, 0.5, 1], "down": [0.5, 0.85, 1]}.get(kind, [0.5, 0.5, 1])
            knob = low + (high - low) * grip
            front = [box(low, high), shaft(knob, knob + 0.04 * _Z, (0.015, 0.015, 0.035))]
            if kind == "drawers":
                corners = np.array([[left + gap, bottom, wall + gap], [right - gap, top - wall, low[2]]])
                tray = _open_box(corners[0], corners[1], 0.6 * wall, open_side=1)[:-1]
                links.add("drawer", front + tray, PRISMATIC, 0, knob, _Z, 0.75 * size[2])
            else:
                hinge = np.array([high[0] if kind == "right" else low[0], low[1], high[2]])
                links.add("door", front, REVOLUTE, 0, hinge, {"left": -_Y, "right": _Y, "down": _X}[kind], np.pi / 2)
    return links.example(f"cabinet-{seed}")


def make_carton(seed: int) -> Example:
    """A box whose lid is hinged at the back, and has a hinged flap at the front."""
    rng = np.random.default_rng(seed)
    size, wall = rng.uniform([0.7, 0.3, 0.6], [1.1, 0.6, 0.9]), rng.uniform(0.008, 0.025)
    links, (width, height, depth) = _MechanismBuilder(_open_box(np.zeros(3), size, wall, open_side=1)), size
    fold = depth * rng.uniform(0.5, 0.7)
    lid, flap = (box((0, height, near), (width, height + wall, far)) for near, far in ((0, fold), (fold, depth)))
    holder = links.add("lid", [lid], REVOLUTE, 0, height * _Y, -_X, np.pi / 2)
    links.add("flap", [flap], REVOLUTE, holder, np.array([0, height + wall, fold]), -_X, np.pi / 2)
    return links.example(f"carton-{seed}")


def make_arm(seed: int) -> Example:
    """Two or three bars in a chain on a foot. Their axes need not be parallel."""
    rng = np.random.default_rng(seed)
    tip, parent = rng.uniform(0.15, 0.3) * _Y, 0
    links = _MechanismBuilder([box((-0.25, 0, -0.2), (0.3, 0.06, 0.2)), shaft(0.06 * _Y, tip, (0.14, 0.12))])
    for _ in range(rng.integers(2, 4)):
        heading = unit(_Y + rng.normal(0, 0.6, 3))
        axis, end = unit(np.cross(heading, rng.normal(size=3))), tip + heading * rng.uniform(0.35, 0.55)
        size = rng.uniform(0.1, 0.18), rng.uniform(0.05, 0.1)
        solids = [bar(tip, end, size, taper=0.7, axis=axis), shaft(tip - 0.1 * axis, tip + 0.1 * axis, (0.1, 0.1))]
        parent, tip = links.add("arm", solids, REVOLUTE, parent, tip, axis, 1.2), end
    return links.example(f"arm-{seed}")


def _open_box(low: Floats, high: Floats, wall: float, open_side: int) -> list[Solid]:
    """The five boards of a box that is open at the high end of one axis. They are in order of axis, low end first."""
    boards, low, high = [], low.copy(), high.copy()
    for axis, is_high in [(axis, end) for axis in range(3) for end in (False, True) if not end or axis != open_side]:
        is_axis = np.arange(3) == axis
        if is_high:
            boards.append(box(np.where(is_axis, high - wall, low), high))
            high = high - wall * is_axis
        else:
            boards.append(box(low, np.where(is_axis, low + wall, high)))
            low = low + wall * is_axis
    return boards
