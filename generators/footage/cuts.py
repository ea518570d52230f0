"""Finding the pairs whose two frames are not of one shot."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from psdbench.support.arrays import Array

_THUMBNAIL = 32, 32  # Small enough to average noise away.
_AROUND = 12  # Frames on either side.
_STANDS_OUT = 3.0  # Times the change that it is compared with.
_LEAST = 4.0  # Levels of 255.


class Look(NamedTuple):
    thumbnail: Array
    """Of a pair's first frame."""
    unexplained: float
    """The change that its flow does not account for, and that most of the picture shows.
    NaN if it has no flow."""


def look_at(first: Array, moved_back: Array | None = None) -> Look:
    """`moved_back` is the second frame, with the flow undone."""
    before = _thumbnail(first)
    if moved_back is None:
        return Look(before, np.nan)
    return Look(before, float(np.median(cv2.absdiff(before, _thumbnail(moved_back)))))


def _thumbnail(frame: Array) -> Array:
    return cv2.resize(frame, _THUMBNAIL, interpolation=cv2.INTER_AREA)


class Cuts:
    """Takes a look at each frame of a clip in turn, with its partner."""

    def __init__(self) -> None:
        self._last: Array | None = None
        self._changes, self._unexplained = list[float](), list[float]()

    def add(self, look: Look) -> None:
        last = look.thumbnail if self._last is None else self._last
        self._changes.append(float(cv2.absdiff(last, look.thumbnail).mean()))
        self._unexplained.append(look.unexplained)
        self._last = look.thumbnail

    def across(self, partners: list[int]) -> list[bool]:
        """Whether a cut, a flash or a fade lies between each frame and its partner."""
        changes, unexplained = np.array(self._changes), np.array(self._unexplained)
        # Against the third largest change nearby, the two of a flash still stand out, and those
        # of fast motion or between repeated frames do not.
        nearby = sliding_window_view(np.pad(changes, _AROUND), 2 * _AROUND + 1)
        shot = np.cumsum(_stands_out(changes, np.partition(nearby, -3)[:, -3]))
        # Against the clip's median, so that a flickering lamp is no fade.
        fades = _stands_out(unexplained, np.nanmedian(unexplained))
        return ((shot != shot[partners]) | fades).tolist()


def _stands_out(changes: Array, usual: Array) -> Array:
    return changes > np.maximum(_LEAST, _STANDS_OUT * usual)
