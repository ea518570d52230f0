"""Drawing scenes: frames, masks and flow from the same coverage.

The origin is the top left corner, x runs right and y down, and pixel (x, y) is the unit square
that starts there. Items are drawn in order, later ones on top. A pixel belongs to a part that
covers at least half of it.

No kernel uses `fastmath`, so that every processor gives the same bits.
"""

import math
from collections.abc import Iterator

import numpy as np

from psdbench.support.arrays import Array
from psdbench.support.jit import kernel

from .artwork import PATTERNS, SKIN, Artwork
from .coverage import Box, cover_polygon, cover_stencil, invert, spans
from .description import CANVAS
from .sampling import Items, Scenes, Surfaces

_CACHED_PIXELS = 2**17
_INVISIBLE = 1 / 1024  # Less coverage than this cannot change an 8-bit colour.

type Images = tuple[Array, Array, Array, Array]  # frames, flow, labels, amodal
type Mapping = tuple[float, float, float, float, float, float]  # From pixels to texels, by rows.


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
        arrays = (images["frames"], images["flow"], images["labels"], images["amodal"])
        _draw(arrays, first, scenes.items, scenes.surfaces, scenes.camera, artwork)
        yield images


@kernel
def _draw(
    images: Images, first: int, items: Items, surfaces: Surfaces, camera: Array, artwork: Artwork
) -> None:
    count, length, height, width, _ = images[0].shape
    coverage, paint = np.empty((height, width + 2)), np.empty((height, width, 3), np.uint8)
    for n in range(first, first + count):
        frames, flow = images[0][n - first], images[1][n - first]
        labels, amodal = images[2][n - first], images[3][n - first]
        _draw_background(frames, flow, surfaces, n, camera[n], artwork.skins)
        for t in range(length):
            for item, piece in enumerate(items.piece):
                if not items.shown[n, item]:
                    continue
                centre, axes = items.centre[n, t, item], items.axes[n, t, item]
                box = _cover(coverage, artwork, piece, items.variant[n, item], centre, axes)
                colour, own = surfaces.colour[n, piece], artwork.own_skin[piece]
                if own >= 0:
                    mapping = _mapping(centre, axes, SKIN, SKIN / 2 - 0.5, SKIN / 2 - 0.5)
                    _dye(paint, box, colour, artwork.skins[own], 1.0, mapping)
                elif surfaces.strength[piece]:
                    unit = math.sqrt(_area(items.axes[n, 0, item])) * CANVAS / width
                    _dye_pattern(paint, box, surfaces, n, piece, artwork.skins, centre, axes, unit)
                dyed, label = own >= 0 or surfaces.strength[piece] > 0, items.label[item]
                _paint(frames[t], labels[t], amodal[t], coverage, box, label, colour, paint, dyed)
                if t + 1 < length:
                    motion, next_axes = items.motion[n, t, item], items.axes[n, t + 1, item]
                    _paint_flow(flow[t], coverage, box, motion, centre, axes, next_axes)


@kernel
def _area(axes: Array) -> float:
    return abs(axes[0, 0] * axes[1, 1] - axes[0, 1] * axes[1, 0])


@kernel
def _cover(
    coverage: Array, artwork: Artwork, piece: int, variant: float, centre: Array, axes: Array
) -> Box:
    outline = artwork.corners[artwork.corner_start[piece] : artwork.corner_start[piece + 1]]
    if len(outline):
        return cover_polygon(coverage, outline, centre, axes)
    choices = artwork.stencils[artwork.stencil_start[piece] : artwork.stencil_start[piece + 1]]
    return cover_stencil(coverage, choices[int(variant * len(choices))], centre, axes)


@kernel
def _draw_background(
    frames: Array, flow: Array, surfaces: Surfaces, n: int, camera: Array, skins: Array
) -> None:
    length, height, width, _ = frames.shape
    for t in range(length):
        moved = t > 0 and (camera[t] != camera[t - 1]).any()
        if moved:
            flow[t - 1, :, :, 0], flow[t - 1, :, :, 1] = camera[t] - camera[t - 1]
        if not surfaces.strength[-1]:
            _fill(frames[t], surfaces.colour[n, -1])
        elif t == 0 or moved:
            box, unit = (0, 0, width, height), CANVAS / width
            _dye_pattern(frames[t], box, surfaces, n, -1, skins, camera[t], np.eye(2), unit / 2)
        else:
            later, earlier = frames[t].reshape(-1), frames[t - 1].reshape(-1)
            for index in range(len(later)):
                later[index] = earlier[index]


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
def _mapping(centre: Array, axes: Array, texels: float, u: float, v: float) -> Mapping:
    """For a skin with `texels` to a unit of the outline, and its texel (u, v) at the centre."""
    a, b, c, d = invert(axes)
    a, b, c, d, x, y = a * texels, b * texels, c * texels, d * texels, centre[0], centre[1]
    return a, b, u + a * (0.5 - x) + b * (0.5 - y), c, d, v + c * (0.5 - x) + d * (0.5 - y)


@kernel
def _dye_pattern(
    paint: Array,
    box: Box,
    surfaces: Surfaces,
    n: int,
    piece: int,
    skins: Array,
    centre: Array,
    axes: Array,
    texels: float,
) -> None:
    choice, fineness, u, v = surfaces.pattern[n, piece]
    mapping = _mapping(centre, axes, texels * (0.7 + 0.6 * fineness), u * SKIN, v * SKIN)
    colour, strength = surfaces.colour[n, piece], surfaces.strength[piece]
    _dye(paint, box, colour, skins[int(choice * PATTERNS)], strength, mapping)


@kernel
def _dye(paint: Array, box: Box, colour: Array, skin: Array, strength: float, to: Mapping) -> None:
    """Fill a box with a colour under a skin, which repeats and is sampled bilinearly."""
    rows, columns = spans(box)
    for y in rows:
        for x in columns:
            u, v = to[0] * x + to[1] * y + to[2], to[3] * x + to[4] * y + to[5]
            column, row = math.floor(u), math.floor(v)
            u, v = u - column, v - row
            x0, x1 = column & (SKIN - 1), (column + 1) & (SKIN - 1)
            y0, y1 = row & (SKIN - 1), (row + 1) & (SKIN - 1)
            upper = skin[y0, x0, 3] * (1 - u) + skin[y0, x1, 3] * u
            lower = skin[y1, x0, 3] * (1 - u) + skin[y1, x1, 3] * u
            alpha = (upper * (1 - v) + lower * v) * (strength / 255)
            nearest = skin[y1 if v >= 0.5 else y0, x1 if u >= 0.5 else x0]
            for channel in range(3):
                blend = colour[channel] * (1 - alpha) + nearest[channel] * alpha
                paint[y, x, channel] = int(blend + 0.5)


@kernel
def _paint(
    frame: Array,
    labels: Array,
    amodal: Array,
    coverage: Array,
    box: Box,
    label: int,
    colour: Array,
    paint: Array,
    dyed: bool,
) -> None:
    rows, columns = spans(box)
    red, green, blue = colour[0], colour[1], colour[2]
    bit = (1 << label) >> 1
    for y in rows:
        for x in columns:
            alpha = coverage[y, x]
            if alpha < _INVISIBLE:
                continue
            if dyed:
                red, green, blue = paint[y, x, 0], paint[y, x, 1], paint[y, x, 2]
            if alpha > 1 - _INVISIBLE:
                frame[y, x, 0], frame[y, x, 1], frame[y, x, 2] = red, green, blue
            else:
                for channel, value in enumerate((red, green, blue)):
                    blend = frame[y, x, channel] * (1 - alpha) + value * alpha
                    frame[y, x, channel] = int(blend + 0.5)
            if alpha >= 0.5:
                labels[y, x] = label
                amodal[y, x] |= bit


@kernel
def _paint_flow(
    flow: Array, coverage: Array, box: Box, motion: Array, centre: Array, axes: Array, then: Array
) -> None:
    rows, columns = spans(box)
    a, b, c, d = invert(axes)
    across, down = motion[0], motion[1]
    change = then - axes
    rigid = not change.any()
    for y in rows:
        for x in columns:
            if coverage[y, x] < 0.5:
                continue
            if not rigid:
                dx, dy = x + 0.5 - centre[0], y + 0.5 - centre[1]
                u, v = a * dx + b * dy, c * dx + d * dy
                across = np.float32(motion[0] + change[0, 0] * u + change[0, 1] * v)
                down = np.float32(motion[1] + change[1, 0] * u + change[1, 1] * v)
            flow[y, x, 0], flow[y, x, 1] = across, down
