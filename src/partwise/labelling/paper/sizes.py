"""How many points the published networks see. This imports no network, so that a mistyped option is refused at once."""

from dataclasses import dataclass
from numbers import Integral

from partwise import defaults
from partwise.errors import PartwiseError

_MIN_POINTS = 200
"""With fewer, the third level would have no centres to speak of."""


@dataclass(frozen=True)
class PointNetSizes:
    """`points` are the guide's. Every other count keeps its published ratio to them, and the widths never change."""

    points: int = defaults.PAPER_POINTS

    def __post_init__(self) -> None:
        if not isinstance(self.points, Integral) or not _MIN_POINTS <= self.points <= defaults.PAPER_POINTS:
            raise PartwiseError(
                f"the points must be from {_MIN_POINTS} to {defaults.PAPER_POINTS:,}, not {self.points}"
            )

    @property
    def label_points(self) -> int:
        """Of the regions under one label, for its geometry and layout networks."""
        return self._scaled(4096)

    @property
    def region_points(self) -> int:
        """Of one region, for the autoencoders."""
        return self._scaled(1024)

    @property
    def centres(self) -> list[int]:
        return [self._scaled(count) for count in (1024, 256, 64)]

    @property
    def radii(self) -> list[float]:
        """Fewer centres need wider balls to cover the shape."""
        return [radius / self._fraction ** (1 / 3) for radius in (0.1, 0.2, 0.4)]

    @property
    def neighbours(self) -> int:
        return round(32 * self._fraction ** (1 / 3))

    @property
    def chunk_size(self) -> int:
        """Few enough for the first level to stay in a processor's cache."""
        return max(1, (1 << 15) // (self.centres[0] * self.neighbours))

    @property
    def _fraction(self) -> float:
        return self.points / defaults.PAPER_POINTS

    def _scaled(self, published: int) -> int:
        return round(published * self._fraction)
