"""Drawing scenes: frames, masks and flow from the same coverage.

The origin is the top left corner, x runs right and y down, and pixel (x, y) is the unit square
that starts there. Items are drawn in order, later ones on top. A pixel belongs to a part that
covers at least half of it.

No kernel uses `fastmath`, so that every processor gives the same bits.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from psdbench.arrays import Array, Floats, Ints
from psdbench.jit import kernel

from .description import Point
from .sampling import Scenes

_CACHED_PIXELS = 2**17
_INVISIBLE = 1 / 1024  # Less coverage than this cannot change an 8-bit colour.


@dataclass(frozen=True)
class Artwork:
    """Part k is the polygon `corners[corner_start[k]:corner_start[k + 1]]` or, if it has no
    corners, one of the opacity images `sprites[sprite_start[k]:sprite_start[k + 1]]`."""

    corners: Floats
    corner_start: Ints
    sprites: Array
    sprite_start: Ints

    @classmethod
    def of(
        cls, outlines: Sequence[Sequence[Point]], sprites: Sequence[Sequence[Array]]
    ) -> "Artwork":
        images = np.array([image for part in sprites for image in part] or np.zeros((0, 1, 1)))
        return cls(
            corners=np.array([c for outline in outlines for c in outline], float).reshape(-1, 2),
            corner_start=np.cumsum([0, *map(len, outlines)]),
            # A clear border lets bilinear sampling run without bounds checks.
            sprites=np.pad(images.astype(np.uint8), ((0, 0), (1, 1), (1, 1))),
            sprite_start=np.cumsum([0, *map(len, sprites)]),
        )


def render(scenes: Scenes, artwork: Artwork, height: int, width: int) -> Iterator[dict[str, Array]]:
    """The scenes' images, a few scenes at a time."""
    total, frames, parts, _ = scenes.position.shape
    step = max(1, _CACHED_PIXELS // (frames * height * width))
    bits = np.min_scalar_type(2**parts - 1)
    for first in range(0, total, step):
        count = min(step, total - first)
        images = {
            "frames": np.empty((count, frames, height, width, 3), np.uint8),
            "flow": np.zeros((count, frames - 1, height, width, 2), np.float32),
            "labels": np.zeros((count, frames, height, width), np.uint8),
            "amodal": np.zeros((count, frames, height, width), bits),
        }
        _draw(
            (images["frames"], images["flow"], images["labels"], images["amodal"]),
            first,
            (scenes.background, scenes.colour, scenes.motion, scenes.item_variant),
            (scenes.item_part, scenes.item_shown, scenes.item_centre, scenes.item_size),
            (artwork.corners, artwork.corner_start, artwork.sprites, artwork.sprite_start),
        )
        yield images


Four = tuple[Array, Array, Array, Array]
Box = tuple[int, int, int, int]  # left, top, right, bottom; the last two are exclusive


@kernel
def _draw(images: Four, first: int, scenes: Four, items: Four, artwork: Four) -> None:
    background, colour, motion, variant = scenes
    item_part, shown, centre, size = items
    corners, corner_start, sprites, sprite_start = artwork
    count, length, height, width, _ = images[0].shape
    coverage = np.empty((height, width + 2))
    for n in range(first, first + count):
        frames, flow = images[0][n - first], images[1][n - first]
        labels, amodal = images[2][n - first], images[3][n - first]
        for t in range(length):
            _fill(frames[t], background[n])
            for item, part in enumerate(item_part):
                if not shown[n, item]:
                    continue
                x, y = centre[n, t, item]
                outline = corners[corner_start[part] : corner_start[part + 1]]
                if len(outline):
                    box = _cover_polygon(coverage, outline, x, y, size[n, item])
                else:
                    choices = sprites[sprite_start[part] : sprite_start[part + 1]]
                    sprite = choices[int(variant[n, item] * len(choices))]
                    box = _cover_sprite(coverage, sprite, x, y, size[n, item])
                _paint(frames[t], labels[t], amodal[t], coverage, box, part, colour[n, part])
                if t + 1 < length:
                    _paint_flow(flow[t], coverage, box, motion[n, t, part])


@kernel
def _fill(frame: Array, colour: Array) -> None:
    for x in range(frame.shape[1]):
        for channel in range(3):
            frame[0, x, channel] = colour[channel]
    rows = frame.reshape(len(frame), -1)
    first = rows[0].copy()  # A copy cannot alias the other rows, so the loop is vectorised.
    for y in range(1, len(rows)):
        for index in range(len(first)):
            rows[y, index] = first[index]


@kernel
def _clip(coverage: Array, left: float, top: float, right: float, bottom: float) -> Box:
    height, width = coverage.shape[0], coverage.shape[1] - 2
    return (
        min(max(math.floor(left), 0), width),
        min(max(math.floor(top), 0), height),
        min(max(math.ceil(right), 0), width),
        min(max(math.ceil(bottom), 0), height),
    )


@kernel
def _cover_polygon(coverage: Array, outline: Array, x: float, y: float, size: float) -> Box:
    """The exact area of each pixel inside a simple polygon.

    Every edge notes how it changes the covered area from one pixel to the next along a row;
    a running sum then gives the area itself.
    """
    xs, ys = x + size * outline[:, 0], y + size * outline[:, 1]
    left, top, right, bottom = box = _clip(coverage, xs.min(), ys.min(), xs.max(), ys.max())
    coverage[top:bottom, left : right + 2] = 0
    for corner in range(len(outline)):
        x0, y0, x1, y1, sign = xs[corner - 1], ys[corner - 1], xs[corner], ys[corner], 1.0
        if y0 == y1:
            continue
        if y0 > y1:
            x0, y0, x1, y1, sign = x1, y1, x0, y0, -1.0
        slope = (x1 - x0) / (y1 - y0)
        for row in range(max(math.floor(y0), top), min(math.ceil(y1), bottom)):
            enter, leave = max(y0, row), min(y1, row + 1)
            a, b = x0 + slope * (enter - y0), x0 + slope * (leave - y0)
            _cross_row(coverage, row, left, right, min(a, b), max(a, b), sign * (leave - enter))
    for row in range(top, bottom):
        area = 0.0
        for column in range(left, right):
            area += coverage[row, column]
            coverage[row, column] = abs(area)
    return box


@kernel
def _cross_row(
    changes: Array, row: int, left: int, right: int, start: float, end: float, rise: float
) -> None:
    """Note an edge that crosses `rise` of a row's height between `start` and `end`."""
    before = 0.0
    first = min(max(math.floor(start), left), right)
    last = min(max(math.floor(end), left), right)
    for column in range(first, last + 1):
        if end - start < 1e-9:
            beyond = min(max(column + 1 - start, 0.0), 1.0)
        else:
            beyond = (_ramp(column + 1 - start) - _ramp(column + 1 - end)) / (end - start)
        changes[row, column] += rise * (beyond - before)
        before = beyond
    changes[row, last + 1] += rise * (1 - before)


@kernel
def _ramp(x: float) -> float:
    """The integral up to x of the function that rises from 0 to 1 over [0, 1]."""
    inside = min(max(x, 0.0), 1.0)
    return inside * inside / 2 + max(x - 1, 0.0)


@kernel
def _cover_sprite(coverage: Array, sprite: Array, x: float, y: float, size: float) -> Box:
    """A square opacity image with a clear border, scaled bilinearly to `size` pixels."""
    side = len(sprite) - 2
    step, half = side / size, size / 2
    left, top, right, bottom = box = _clip(coverage, x - half, y - half, x + half, y + half)
    line = np.empty(side + 2)
    for row in range(top, bottom):
        v = min(max((row + 0.5 - y) * step + (side + 1) / 2, 0.0), side + 0.999)
        above = int(v)
        down = v - above
        for index in range(side + 2):
            line[index] = (
                sprite[above, index] * (1 - down) + sprite[above + 1, index] * down
            ) / 255
        for column in range(left, right):
            u = min(max((column + 0.5 - x) * step + (side + 1) / 2, 0.0), side + 0.999)
            near = int(u)
            coverage[row, column] = line[near] + (line[near + 1] - line[near]) * (u - near)
    return box


@kernel
def _paint(
    frame: Array, labels: Array, amodal: Array, coverage: Array, box: Box, part: int, colour: Array
) -> None:
    left, top, right, bottom = box
    red, green, blue = colour[0], colour[1], colour[2]
    for y in range(top, bottom):
        for x in range(left, right):
            alpha = coverage[y, x]
            if alpha < _INVISIBLE:
                continue
            if alpha > 1 - _INVISIBLE:
                frame[y, x, 0], frame[y, x, 1], frame[y, x, 2] = red, green, blue
            else:
                for channel in range(3):
                    blend = frame[y, x, channel] * (1 - alpha) + colour[channel] * alpha
                    frame[y, x, channel] = int(blend + 0.5)
            if alpha >= 0.5:
                labels[y, x] = part + 1
                amodal[y, x] |= 1 << part


@kernel
def _paint_flow(flow: Array, coverage: Array, box: Box, motion: Array) -> None:
    left, top, right, bottom = box
    across, down = motion[0], motion[1]
    for y in range(top, bottom):
        for x in range(left, right):
            if coverage[y, x] >= 0.5:
                flow[y, x, 0], flow[y, x, 1] = across, down
