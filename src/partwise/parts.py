"""The answer of every task, and the truth in every example: which part each face belongs to."""

from dataclasses import dataclass
from typing import Literal, Self

from partwise.errors import PartwiseError
from partwise.shape import Ints, Shape


@dataclass(frozen=True)
class Part:
    """One instance. `label` is a path such as `chair/chair_base/regular_leg_base/leg`, or None if unknown."""

    name: str | None = None
    label: str | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class Source:
    """The file that parts belong to."""

    name: str
    element: Literal["face", "point"] = "face"
    sha256: str | None = None

    @classmethod
    def of(cls, shape: Shape) -> Self:
        return cls(shape.name, "face", shape.sha256)


@dataclass(frozen=True)
class MadeBy:
    """What made a prediction. `edited` is whether someone has changed its file since."""

    command: str
    model: str | None = None
    version: str | None = None
    edited: bool = False


@dataclass(frozen=True, eq=False)
class Parts:
    """`part_of` is (F,): for each of the source's own faces, an index into `parts`.

    Parts without `made_by` are a person's work.
    """

    parts: tuple[Part, ...]
    part_of: Ints
    source: Source
    made_by: MadeBy | None = None

    def __post_init__(self) -> None:
        if self.part_of.ndim != 1 or self.part_of.dtype.kind not in "iu" or not self.part_of.size:
            raise PartwiseError("part_of must be a list of whole numbers, one for each face")
        if self.part_of.min() < 0 or self.part_of.max() >= len(self.parts):
            raise PartwiseError(f"part_of names a part that does not exist; there are {len(self.parts)}")

    def check_fits(self, shape: Shape) -> None:
        """Refuse parts that were made for another mesh, or for another version of this one."""
        if self.source.element != "face":
            raise PartwiseError(f"gives the parts of points, but {shape.name} is a mesh")
        if len(self.part_of) != shape.face_count:
            raise PartwiseError(f"gives parts for {len(self.part_of)} faces, but {shape.name} has {shape.face_count}")
        if self.source.sha256 and shape.sha256 and self.source.sha256.lower() != shape.sha256:
            raise PartwiseError(f"was made for another version of {shape.name}: the sha256 differs")


@dataclass(frozen=True, eq=False)
class Example:
    """A shape with its true parts.

    `origin` names where the labels came from, for messages. `weight` is how often learning draws it, beside others.
    """

    shape: Shape
    parts: Parts
    origin: str
    weight: float = 1.0
