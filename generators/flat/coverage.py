"""How much of each pixel a shape covers. Each kernel fills, and returns, a box of `coverage`."""

import math

import numpy as np

from psdbench.support.arrays import Array
from psdbench.support.jit import kernel

type Box = tuple[int, int, int, int]  # left, top, right, bottom; the last two are exclusive
type Matrix = tuple[float, float, float, float]  # By rows.


@kernel
def invert(axes: Array) -> Matrix:
    area = axes[0, 0] * axes[1, 1] - axes[0, 1] * axes[1, 0]
    return axes[1, 1] / area, -axes[0, 1] / area, -axes[1, 0] / area, axes[0, 0] / area


@kernel
def spans(box: Box) -> tuple[range, range]:
    """A box's rows and columns. They are unsigned, so that indexing need not check their sign."""
    left, top, right, bottom = box
    return range(np.uint64(top), np.uint64(bottom)), range(np.uint64(left), np.uint64(right))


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
def cover_polygon(coverage: Array, outline: Array, centre: Array, axes: Array) -> Box:
    """The exact area of each pixel inside a simple polygon.

    Every edge notes how it changes the covered area from one pixel to the next along a row;
    a running sum then gives the area itself.
    """
    xs = centre[0] + (axes[0, 0] * outline[:, 0] + axes[0, 1] * outline[:, 1])
    ys = centre[1] + (axes[1, 0] * outline[:, 0] + axes[1, 1] * outline[:, 1])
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
def cover_stencil(coverage: Array, stencil: Array, centre: Array, axes: Array) -> Box:
    """A square opacity image with a clear border, stretched bilinearly over one unit."""
    side, x, y = len(stencil) - 2, centre[0], centre[1]
    wide, high = (abs(axes[0, 0]) + abs(axes[0, 1])) / 2, (abs(axes[1, 0]) + abs(axes[1, 1])) / 2
    left, top, right, bottom = box = _clip(coverage, x - wide, y - high, x + wide, y + high)
    a, b, c, d = invert(axes)
    across = (np.arange(left, right) + 0.5 - x) * side
    us, vs = np.empty(len(across)), np.empty(len(across))
    for row in range(top, bottom):
        down, covered = (row + 0.5 - y) * side, coverage[row, left:right]
        for at in range(len(across)):  # A loop of its own, so that it is vectorised.
            us[at] = min(max(a * across[at] + b * down + (side + 1) / 2, 0.0), side + 0.999)
            vs[at] = min(max(c * across[at] + d * down + (side + 1) / 2, 0.0), side + 0.999)
        for at in range(len(across)):
            covered[at] = _bilinear(stencil, us[at], vs[at]) * (1 / 255)
    return box


@kernel
def _bilinear(image: Array, u: float, v: float) -> float:
    near, far = np.uint32(u), np.uint32(int(u) + 1)
    above, below = np.uint32(v), np.uint32(int(v) + 1)
    if not image[above, near] | image[below, near] | image[above, far] | image[below, far]:
        return 0.0
    u, v = u - near, v - above
    first = image[above, near] * (1 - v) + image[below, near] * v
    second = image[above, far] * (1 - v) + image[below, far] * v
    return first + (second - first) * u
