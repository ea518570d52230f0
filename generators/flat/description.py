"""What a dataset's scenes are made of. docs/scenes.md describes every key.

Lengths are in pixels of a 128-pixel canvas, and angles in degrees, clockwise.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from psdbench.trees import ROOT

CANVAS = 128
BACKGROUND = "background"
MAX_PARTS, MAX_PIECES = 32, 64

type Name = Annotated[str, Meta(min_length=1, max_length=100)]
type Share = Annotated[float, Meta(ge=0, le=1)]
type Length = Annotated[float, Meta(ge=0, le=4 * CANVAS)]
type Size = Annotated[float, Meta(ge=0.01, le=4 * CANVAS)]
type Signed = Annotated[float, Meta(ge=-4 * CANVAS, le=4 * CANVAS)]
type Angle = Annotated[float, Meta(ge=-360, le=360)]
type Copies = Annotated[int, Meta(ge=1, le=8)]
type CopiesBySplit = dict[Literal["train", "val", "test"], tuple[Copies, Copies]]
type Channel = Annotated[int, Meta(ge=0, le=255)]
type Point = tuple[Signed, Signed]
type Colour = tuple[Channel, Channel, Channel]


@dataclass(frozen=True)
class Piece:
    """One rigid thing to draw: a part or, with `part_of`, more of another part."""

    name: Name
    parent: Name | None = None
    part_of: Name | None = None
    presence: Share = 1.0
    copies: CopiesBySplit = field(default_factory=dict)
    independent: bool = False

    polygon: Annotated[list[Point], Meta(min_length=3, max_length=256)] | None = None
    sides: Annotated[int, Meta(ge=3, le=256)] | None = None
    digit: Annotated[int, Meta(ge=0, le=9)] | None = None
    sprite: str | None = None
    size: tuple[Size, Size] = (24.0, 32.0)
    colour: Colour | None = None
    texture: Share = 0.0
    looks_like: Name | None = None

    anchor: Literal["canvas", "parent"] = "canvas"
    offset: Point | None = None
    spread: Length = 0.0
    direction: Point | None = None
    directions: Annotated[list[Point], Meta(max_length=64)] = field(default_factory=list)
    joint: Point | None = None
    angle: tuple[Angle, Angle] | None = None
    turn: Annotated[float, Meta(ge=0, le=180)] = 0.0
    rest: Share = 0.0
    thrown: Share = 0.0

    @property
    def outline(self) -> list[Point]:
        """The corners around the centre, with y down. A digit or a sprite has none."""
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

    parts: list[Name]
    share: Annotated[float, Meta(gt=0, le=1e6)]


@dataclass(frozen=True)
class Description:
    """Later pieces are drawn on top."""

    parts: Annotated[list[Piece], Meta(min_length=1, max_length=MAX_PIECES)]
    palette: Literal["primaries", "dark"] = "dark"
    casts: list[Cast] = field(default_factory=list)
    interchangeable: list[Annotated[list[Name], Meta(min_length=2)]] = field(default_factory=list)
    speed: Length = 12.75
    reach: Size = 25.6
    zoom: tuple[Size, Size] | None = None
    background: Colour | None = None
    background_texture: Share = 0.0
    camera: Length = 0.0
    estimate_flow: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        """Of the parts: the pieces that have a label of their own."""
        return tuple(piece.name for piece in self.parts if piece.part_of is None)

    @property
    def labels(self) -> list[int]:
        """Each piece's label: 0 for background and k + 1 for part k."""
        owners = (piece.part_of or piece.name for piece in self.parts)
        return [(BACKGROUND, *self.names).index(owner) for owner in owners]

    @property
    def part_pieces(self) -> list[int]:
        return [self.index(name) for name in self.names]

    @property
    def piece_parents(self) -> list[int]:
        return [ROOT if piece.parent is None else self.index(piece.parent) for piece in self.parts]

    @property
    def parents(self) -> tuple[int, ...]:
        labels, above = [*self.labels, 0], self.piece_parents
        return tuple(labels[above[piece]] - 1 for piece in self.part_pieces)

    @property
    def throws(self) -> bool:
        """Whether a part can leave its parent, so that each scene has a tree of its own."""
        return any(piece.thrown and piece.parent for piece in self.parts)

    def index(self, name: str) -> int:
        return [piece.name for piece in self.parts].index(name)
