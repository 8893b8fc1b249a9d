"""`Parts`, the result of every task and the truth in every example, and the other records of a parts file."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from partwise.errors import PartwiseError
from partwise.shape import Bools, Element, Floats, Ints, Shape, Vector, remap_indices

Interval: TypeAlias = tuple[float, float]

FREEFORM = "freeform"
PRIMITIVE_PARAMETERS = {
    "plane": ("point", "axis"),
    "cylinder": ("point", "axis", "radius"),
    "cone": ("point", "axis", "half_angle"),
    "sphere": ("point", "radius"),
    "torus": ("point", "axis", "radius", "minor_radius"),
    FREEFORM: (),
}
"""What defines each type, simplest type first."""
PRIMITIVE_TYPES = tuple(PRIMITIVE_PARAMETERS)
HOLE, BOSS = "hole", "boss"
REVOLUTE, PRISMATIC = JOINT_TYPES = "revolute", "prismatic"
INVALID_PART = "invalid"  # The name of the part of the points that have no position.
FLOOR_PART = "floor"  # The name of what a scanned object stands on.
PIECE_INFIX = "_part_"  # Between a named node's name and the number of one of its pieces.
LEFTOVER_PART = "leftover"  # The name of the part of a cloud's outliers, and of its faces that are too small to fit.


@dataclass(frozen=True)
class Primitive:
    """A CAD surface in the shape's frame and units, with angles in radians. An example's may give only its type.

    Attributes:
        point: on a plane or on a cylinder's axis; a cone's apex; the centre of a sphere or a torus.
        axis: a plane's outward normal. A cone's points into its opening.
        rms: the root-mean-square distance of its points, or of its faces' vertices, from the surface.
        side: of a curved surface: HOLE if it is hollow, and BOSS if the material is inside it.
        across: a direction perpendicular to the axis, from which the extent is measured.
        extent: the ranges of u and v that it covers. On a plane, these are lengths along `across`, and along axis
            times across. Elsewhere u is the angle about the axis, and v is the height along a cylinder's or a cone's
            axis, a sphere's latitude, or the angle round a torus's tube from its outer equator.
    """

    type: str
    point: Vector | None = None
    axis: Vector | None = None
    radius: float | None = None
    minor_radius: float | None = None
    half_angle: float | None = None
    rms: float | None = None
    side: str | None = None
    across: Vector | None = None
    extent: tuple[Interval, Interval] | None = None

    def __post_init__(self) -> None:
        if self.type not in PRIMITIVE_TYPES:
            raise PartwiseError(f"a primitive's type must be one of {', '.join(PRIMITIVE_TYPES)}, not {self.type!r}")
        if self.side not in (None, HOLE, BOSS):
            raise PartwiseError(f"a primitive's side must be {HOLE} or {BOSS}, not {self.side!r}")

    @property
    def is_surface(self) -> bool:
        """Whether it has all the numbers of one of the five exact types."""
        parameters = [getattr(self, name) for name in PRIMITIVE_PARAMETERS[self.type]]
        return self.type != FREEFORM and all(value is not None for value in parameters)

    @property
    def is_bounded(self) -> bool:
        """Whether it is an exact surface with an extent, as `fit` gives."""
        return self.is_surface and None not in (self.axis, self.across, self.extent)

    @property
    def sweep(self) -> float:
        """The angle that a curved surface covers about its axis."""
        return math.tau if self.extent is None else self.extent[0][1] - self.extent[0][0]


@dataclass(frozen=True)
class Joint:
    """How a part moves on its parent, given in the first pose, where its value is 0.

    A value is an angle in radians, right-handed about the axis, or a length along it in the shape's units.

    Attributes:
        parent: the index of the part that holds it.
        origin: a point on a revolute joint's axis, or in a prismatic joint's part.
        limits: the lowest and the highest value. With none, a revolute joint is continuous.
        values: its value in each pose that it was found from.
    """

    type: str
    parent: int
    origin: Vector
    axis: Vector
    limits: Interval | None = None
    values: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.type not in JOINT_TYPES:
            raise PartwiseError(f"a joint's type must be {' or '.join(JOINT_TYPES)}, not {self.type!r}")
        if not 0 < math.hypot(*self.axis) < math.inf:
            raise PartwiseError(f"a joint's axis must be a direction, not {list(self.axis)}")
        if self.limits and self.limits[0] > self.limits[1]:
            raise PartwiseError(f"a joint's limits must give the lower first, not {list(self.limits)}")


@dataclass(frozen=True)
class Part:
    """One instance. `label` is a path such as `chair/chair_base/regular_leg_base/leg`, or None if unknown."""

    name: str | None = None
    label: str | None = None
    confidence: float | None = None
    primitive: Primitive | None = None
    joint: Joint | None = None


@dataclass(frozen=True)
class Source:
    """The file that parts belong to.

    Attributes:
        columns: those of a point table that a user chose.
        up, metres_per_unit: as a user gave them, in place of what the file declares.
    """

    name: str
    element: Element = "face"
    sha256: str | None = None
    columns: tuple[str, ...] | None = None
    up: str | None = None
    metres_per_unit: float | None = None

    @classmethod
    def from_shape(cls, shape: Shape) -> Self:
        return cls(shape.name, shape.element, shape.sha256, shape.columns)

    def apply_up_and_unit(self, shape: Shape) -> Shape:
        """The shape with the up axis and the unit that were given for it."""
        if not (self.up or self.metres_per_unit):
            return shape
        return replace(shape, up=self.up or shape.up, metres_per_unit=self.metres_per_unit or shape.metres_per_unit)


@dataclass(frozen=True)
class RunRecord:
    """What a second run needs, to know whether a result is still current.

    Attributes:
        request: a digest of the input, the model and the options. It is empty unless a task's command wrote the file.
        answer: a digest of the parts as they were then, which a script may since have changed and saved. It is empty
            for another level of that split.
        formats: those that were written.
        files: theirs, relative to the parts file's folder.
        content: a digest of the input alone, with its materials and textures.
        locations: a digest of the path of the input or of each pose, relative to the parts file's folder.
        options: the words of a command line that gives these parts, but for the input, `-o` and `--parts`. A model's
            path is relative to the parts file's folder.
    """

    request: str = ""
    answer: str = ""
    formats: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    content: str | None = None
    locations: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class MadeBy:
    """What made a prediction. `edited` is whether someone has changed its file since."""

    command: str
    model: str | None = None
    version: str | None = None
    edited: bool = False
    run: RunRecord | None = None


@dataclass(frozen=True)
class Recognition:
    """What `label` took the object for, and the unit vectors of the file along which it stands and faces.

    Attributes:
        category: None for an unknown object, which has the `nearest` category in its place.
        confidence: the probability that the category is right, unless it was given.
    """

    category: str | None
    confidence: float | None = None
    up: Vector | None = None
    front: Vector | None = None
    nearest: str | None = None


@dataclass(frozen=True, eq=False)
class Pose:
    """A pose after the first, of an object with joints.

    Attributes:
        placement: (4, 4) from the first pose's base to where this file has it. It scales if their units differ.
        part_of: (elements,) the part of each of this file's faces or points.
    """

    source: Source
    placement: Floats
    part_of: Ints


@dataclass(frozen=True, eq=False)
class MergeTree:
    """Every level of a split, from L small patches to one part.

    Attributes:
        leaf_of: (elements,) the patch of each face or point, from 0 to L - 1, or -1 for a point with no position.
        merges: (L - 1, 2) the nodes joined, in order. Merge i makes node L + i, as in SciPy's linkage.
        chances: (L - 1,) from 0 to 1, the model's probability that the two were one part.
        names: the leaves of each named thing, such as one of the file's nodes, or the floor.
    """

    leaf_of: Ints
    merges: Ints
    chances: Floats
    names: Mapping[str, Ints] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.leaf_of.ndim != 1 or self.leaf_of.dtype.kind not in "iu" or not self.leaf_of.size:
            raise PartwiseError("the tree's leaf_of must be a list of whole numbers, one for each face or point")
        if self.merges.shape[1:] != (2,) or self.merges.dtype.kind not in "iu":
            raise PartwiseError("the tree's merges must be pairs of whole numbers")
        leaves = self.leaf_count
        if self.leaf_of.min() < -1 or self.leaf_of.max() >= leaves:
            raise PartwiseError(f"the tree's leaf_of names a leaf that does not exist; its merges join {leaves}")
        if (empty := np.flatnonzero(np.bincount(self.leaf_of[self.leaf_of >= 0], minlength=leaves) == 0)).size:
            raise PartwiseError(f"the tree's leaf {empty[0]} has no face or point")
        if (self.merges < 0).any() or (self.merges >= leaves + np.arange(leaves - 1)[:, None]).any():
            raise PartwiseError("the tree's merges join a node that has not been made yet")
        if len(np.unique(self.merges)) != self.merges.size:
            raise PartwiseError("the tree's merges join a node twice")
        if self.chances.shape != (leaves - 1,) or not ((self.chances >= 0) & (self.chances <= 1)).all():
            raise PartwiseError("the tree's chances must be numbers from 0 to 1, one for each merge")
        named = np.concatenate([np.zeros(0, np.int64), *self.names.values()])
        if ((named < 0) | (named >= leaves)).any() or len(np.unique(named)) != len(named):
            raise PartwiseError("the tree's names must list leaves that exist, each at most once")

    @property
    def leaf_count(self) -> int:
        return len(self.merges) + 1

    def cut(self, count: int) -> Ints:
        """(L,) the part of each leaf after the first L - count merges, numbered in order of lowest leaf."""
        leaves = self.leaf_count
        check_part_count(count)
        if count > leaves:
            raise PartwiseError(f"cannot be split into {count} parts; the most is {leaves}")
        top = list(range(2 * leaves - count))
        for merge, (left, right) in reversed(list(enumerate(self.merges[: leaves - count].tolist()))):
            top[left] = top[right] = top[leaves + merge]
        numbers: dict[int, int] = {}
        return np.array([numbers.setdefault(node, len(numbers)) for node in top[:leaves]])

    def part_names(self, count: int) -> list[str]:
        """Those of `cut(count)`: `wheel` for all of a named thing, `wheel_part_2` for a piece, and else `part_7`."""
        part, names = self.cut(count), [f"part_{number}" for number in range(1, count + 1)]
        for name, leaves in self.names.items():
            inside = np.setdiff1d(part[leaves], np.delete(part, leaves)).tolist()
            for number, index in enumerate(inside, 1):
                names[index] = name if len(inside) == 1 else f"{name}{PIECE_INFIX}{number}"
        return names


@dataclass(frozen=True, eq=False)
class Parts:
    """`part_of` is (elements,): for each of the source's faces or points, an index into `parts`.

    Parts without `made_by` are a person's work. Those of `articulate` have the `later_poses` that they were found from.
    """

    parts: tuple[Part, ...]
    part_of: Ints
    source: Source
    made_by: MadeBy | None = None
    tree: MergeTree | None = None
    later_poses: tuple[Pose, ...] = ()
    recognition: Recognition | None = None

    def __post_init__(self) -> None:
        for part_of in self.part_of, *(pose.part_of for pose in self.later_poses):
            if part_of.ndim != 1 or part_of.dtype.kind not in "iu" or not part_of.size:
                raise PartwiseError("part_of must be a list of whole numbers, one for each face or point")
            if part_of.min() < 0 or part_of.max() >= len(self.parts):
                raise PartwiseError(f"part_of names a part that does not exist; there are {len(self.parts)}")
        topological_order(self.joints)
        poses = 1 + len(self.later_poses)
        if poses > 1 and any(joint and joint.values and len(joint.values) != poses for joint in self.joints):
            raise PartwiseError(f"a joint's values must be one for each of the {poses} poses")
        if self.tree is not None and (count := len(self.tree.leaf_of)) != len(self.part_of):
            raise PartwiseError(f"the tree's leaf_of has {count} entries, and part_of {len(self.part_of)}")

    @classmethod
    def from_tree(cls, tree: MergeTree, count: int, source: Source, made_by: MadeBy | None = None) -> Self:
        """`count` parts with no labels, besides `invalid`."""
        part_of = remap_indices(tree.cut(count), tree.leaf_of)
        parts = [Part(name) for name in tree.part_names(count)]
        return replace(cls.with_invalid(parts, part_of, source, made_by), tree=tree)

    @classmethod
    def with_invalid(cls, parts: Sequence[Part], part_of: Ints, source: Source, made_by: MadeBy | None) -> Self:
        """`part_of` is -1 for points with no position. They form one more part, the last, which is named `invalid`."""
        listed = (*parts, Part(INVALID_PART)) if part_of.min() < 0 else tuple(parts)
        return cls(listed, part_of % len(listed), source, made_by)

    @property
    def sources(self) -> list[Source]:
        """The source of each pose."""
        return [self.source, *(pose.source for pose in self.later_poses)]

    @cached_property
    def is_labelled(self) -> bool:
        return any(part.label for part in self.parts)

    @property
    def is_fitted(self) -> bool:
        return any(part.primitive for part in self.parts)

    @property
    def joints(self) -> list[Joint | None]:
        """One entry a part. Parts with none stand still."""
        return [part.joint for part in self.parts]

    @property
    def is_jointed(self) -> bool:
        return any(self.joints)

    @property
    def is_marked(self) -> Bools:
        """(parts,) whether each is ground truth: has a name, label or primitive. With none such, or joints, all are."""
        marked = np.array([bool(part.name or part.label or part.primitive) for part in self.parts])
        return marked | ~marked.any() | self.is_jointed

    def name_of(self, index: int) -> str:
        """Something to call a part, even one with no name."""
        return self.parts[index].name or f"part_{index}"

    def parent_name(self, index: int) -> str | None:
        """The named node of which a part of a split is one piece, if there is one."""
        name = self.name_of(index).rpartition(PIECE_INFIX)[0]
        return name if self.tree and name in self.tree.names else None

    def at(self, count: int) -> Self:
        """The same split at another level, with `count` parts. Names and labels start afresh."""
        if self.tree is None:
            raise PartwiseError("these parts have no merge tree to cut again; `split` makes one")
        made_by = self.made_by
        if made_by and made_by.run:
            made_by = replace(made_by, run=replace(made_by.run, answer=""))
        return self.from_tree(self.tree, count, self.source, made_by)

    def in_pose(self, pose: int) -> Self:
        """The parts of the file of a pose, counted from 0, with no joints."""
        posed = self.later_poses[pose - 1] if pose else self
        parts = tuple(replace(part, joint=None) for part in self.parts)
        return type(self)(parts, posed.part_of, posed.source, self.made_by)

    def check_fits(self, shape: Shape) -> None:
        """Refuse parts that were made for another shape, or for another version of this one."""
        element, columns, count = self.source.element, self.source.columns, shape.element_count
        if element != shape.element:
            kind = "point cloud" if shape.is_cloud else "mesh"
            raise PartwiseError(f"gives the parts of {element}s, but {shape.name} is a {kind}")
        if len(self.part_of) != count:
            raise PartwiseError(f"gives parts for {len(self.part_of)} {element}s, but {shape.name} has {count}")
        if self.source.sha256 and shape.sha256 and self.source.sha256.lower() != shape.sha256:
            raise PartwiseError(f"was made for another version of {shape.name}: the sha256 differs")
        if columns and shape.sha256 and columns != shape.columns:
            raise PartwiseError(f"was made from {shape.name} with --columns {','.join(columns)}; give those")


@dataclass(frozen=True, eq=False)
class Example:
    """A shape with its true parts.

    `origin` names where the labels came from, for messages. `weight` is how often learning draws it, beside others.
    """

    shape: Shape
    parts: Parts
    origin: str
    weight: float = 1.0


def topological_order(joints: Sequence[Joint | None]) -> list[int]:
    """A breadth-first order of the parts, in which each comes after its parent. `joints` has one entry a part."""
    children: list[list[int]] = [[] for _ in joints]
    for index, joint in enumerate(joints):
        if joint and not 0 <= joint.parent < len(joints):
            raise PartwiseError(f"the joint of part {index} has the parent {joint.parent}, which does not exist")
        if joint:
            children[joint.parent].append(index)
    order = [index for index, joint in enumerate(joints) if joint is None]
    for index in order:
        order += children[index]
    if len(order) < len(joints):
        raise PartwiseError(f"the parents of part {min(set(range(len(joints))) - set(order))} lead in a circle")
    return order


def numbered_names(words: Iterable[str]) -> Iterator[str]:
    """`leg_1`, `seat_1`, `leg_2` and so on."""
    counts = Counter[str]()
    for word in words:
        counts[word] += 1
        yield f"{word}_{counts[word]}"


def check_part_count(count: int) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        given = repr(count) if np.isscalar(count) else type(count).__name__
        raise PartwiseError(f"the number of parts must be a whole number of 1 or more, not {given}")
