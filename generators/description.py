"""What a dataset's scenes are made of. Lengths are in pixels of a 128-pixel canvas."""

import math
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from psdbench.trees import ROOT

CANVAS = 128

Point = tuple[float, float]


@dataclass(frozen=True)
class Part:
    """One part. It is drawn as a `polygon`, a regular polygon with `sides`, or an MNIST `digit`."""

    name: str
    direction: Point
    """Its own displacement is a random multiple of this."""
    size: tuple[float, float]
    """The range of the factor by which its outline, about one unit wide, is scaled."""
    spread: float
    """How far from its anchor it may start, on each axis."""
    anchor: Literal["canvas", "parent"] = "canvas"
    parent: str | None = None
    polygon: list[Point] | None = None
    sides: int | None = None
    digit: int | None = None
    presence: float = 1.0
    """The chance that it appears when its parent does."""
    copies: dict[str, tuple[int, int]] = field(default_factory=dict)
    """By split, the fewest and most copies. They share one label, colour and motion."""

    @property
    def outline(self) -> list[Point]:
        """The corners around the part's centre, with y down. A digit has none."""
        if self.sides is None:
            return self.polygon or []
        angles = [math.tau * corner / self.sides for corner in range(self.sides)]
        # Rounded, because the last bit of a sine differs between maths libraries.
        return [(round(math.sin(a) / 2, 6), round(-math.cos(a) / 2, 6)) for a in angles]

    @property
    def most_copies(self) -> int:
        return max((most for _, most in self.copies.values()), default=1)


@dataclass(frozen=True)
class Cast:
    """A set of parts that appear together in a `share` of the scenes."""

    parts: list[str]
    share: float


@dataclass(frozen=True)
class Description:
    """Parents come before their children, and later parts are drawn on top."""

    parts: list[Part]
    palette: Literal["primaries", "dark"]
    casts: list[Cast]
    speed: float = 12.75
    """The largest multiple of its direction by which a part moves in a frame."""
    reach: float = 25.6
    """The multiple of its direction at which a part turns round."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(part.name for part in self.parts)

    @property
    def parents(self) -> tuple[int, ...]:
        return tuple(self.names.index(p.parent) if p.parent else ROOT for p in self.parts)


def read_description(path: Path) -> Description:
    """Read a TOML description, in which `[every_part]` holds what the parts have in common."""
    content = tomllib.loads(path.read_text(encoding="utf-8"))
    common = content.pop("every_part", {})
    parts = [Part(**common | part) for part in content.pop("parts")]
    casts = [Cast(**cast) for cast in content.pop("casts", [])]
    return Description(parts=parts, casts=casts, **content)
