"""Finding what moves in a clip, and the square that holds it."""

import math
from collections.abc import Sequence
from statistics import median_low

import cv2
import numpy as np
from PIL import Image
from scipy.ndimage import binary_dilation, binary_opening, label

from ..arrays import Array
from ..images import Box, Size, enclosing, scaled_box, size_of
from .reels import Reel

_LOOKS, _SIDE = 48, 192  # Frames, and the pixels of their longer side.
_CHANGE = 8  # Levels of 255.
_OFTEN = 0.04  # The share of the frames in which a place must have changed.
_BRIDGED = 8  # Pixels between pieces of one subject.
_RIVAL = 0.25  # What changes less than this share of the main subject is a bystander.
_STRAY = 0.005  # The share of all change that may lie beyond each edge.
_MARGIN = 0.1  # Of the square's side, at each edge.


def moving_box(reel: Reel) -> Box | None:
    """Around what moves most. If the camera moves, that is the whole picture."""
    scale, every = _SIDE / max(reel.size), max(1, reel.length // _LOOKS)
    size = max(1, round(reel.size[0] * scale)), max(1, round(reel.size[1] * scale))
    looks = np.array([_details(f.image, size) for f in reel.frames() if f.number % every == 0])
    changes = (np.abs(looks - np.median(looks, 0)).max(3) - _CHANGE).clip(0)
    if not (moves := binary_opening((changes > 0).mean(0) > _OFTEN)).any():
        return None
    pieces, _ = label(binary_dilation(moves, iterations=_BRIDGED // 2))
    amount = changes.mean(0) * moves
    amounts = np.bincount(pieces.ravel(), amount.ravel())
    amount *= (amounts > _RIVAL * amounts.max())[pieces]
    (left, right), (top, bottom) = (_bulk(amount.sum(axis)) for axis in range(2))
    return scaled_box((left, top, right + 1, bottom + 1), size, reel.size)


def square_around(box: Box, size: Size, least: int) -> Box:
    """With a margin and a side of at least `least`, as far as a picture of that size has room.

    >>> square_around((10, 10, 50, 30), (200, 45), 0)
    (5, 0, 55, 45)
    """
    near, far = np.reshape(box, (2, 2))
    needed = np.minimum((far - near) / (1 - 2 * _MARGIN), size).max()
    sides = np.minimum(max(least, round(needed)), size)
    left, top = ((near + far - sides) // 2).clip(0, size - sides).tolist()
    return left, top, left + int(sides[0]), top + int(sides[1])


def crops_around(boxes: Sequence[Box | None], size: Size, least: int) -> list[Box]:
    """For clips of one size. One in which only a hand moves is cropped no closer than is usual."""
    squares = [square_around(box, size, least) for box in boxes if box] or [(0, 0, *size)]
    side = _usual_side(squares)
    return [square_around(box, size, side) if box else enclosing(squares) for box in boxes]


def crop_like(reel: Reel, known: Sequence[Box], least: int) -> Box:
    """The nearest `known` crop that holds the clip's subject, or else a new one like them."""
    if (box := moving_box(reel)) is None:
        return enclosing(known or [(0, 0, *reel.size)])
    new = square_around(box, reel.size, _usual_side(known) if known else least)
    holding = [crop for crop in known if enclosing([crop, box]) == crop]
    return min(holding, key=lambda crop: math.dist(crop, new), default=new)


def _usual_side(crops: Sequence[Box]) -> int:
    return median_low(max(size_of(crop)) for crop in crops)


def _bulk(amounts: Array) -> list[int]:
    """The first and the last place, but for stray changes at either end."""
    return np.searchsorted(amounts.cumsum() / amounts.sum(), [_STRAY, 1 - _STRAY]).tolist()


def _details(image: Image.Image, size: Size) -> Array:
    """Without noise, and without the broad changes that come from lamps, shadows and exposure."""
    small = np.asarray(image.resize(size, Image.Resampling.BOX), np.float32)
    return cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 3)
