"""Cropping and shrinking a clip's images, flow and labels to a dataset's frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from PIL import Image

from psdbench.errors import PsdbenchError
from psdbench.support.arrays import Array
from psdbench.support.footage.reels import Frame
from psdbench.support.footage.subjects import crops_around, moving_box
from psdbench.support.images import Box, Size, box_of, enclosing, scaled_box, size_of

from ..optical_flow import estimate_flow, rounded, where_supported
from .clips import Clip

_FLOW_DETAIL = 3  # Flow is estimated on images this much larger than the dataset's.
_LEAST_FOR_FLOW = 32


@dataclass(frozen=True, kw_only=True)
class Cropped(Frame):
    """Its `image` has the size at which flow is estimated."""

    detailed: Array
    """The same as an array."""
    fitted: Array


@dataclass(frozen=True)
class Framing:
    clip: Clip
    box: Box
    fitted: Size

    @classmethod
    def of(cls, clip: Clip, box: Box | None, side: int) -> Framing:
        left, top, right, bottom = box = box or (0, 0, *clip.size)
        width, height = size_of(box)
        if not (0 <= left < right <= clip.size[0] and 0 <= top < bottom <= clip.size[1]):
            raise PsdbenchError(f"the crop does not fit {clip.path}, which is {_sides(clip.size)}")
        scale = side / max(width, height)
        fitted = max(1, round(width * scale)), max(1, round(height * scale))
        return cls(clip, box, fitted)

    def describe(self) -> dict[str, Any]:
        """For the dataset's `spec`."""
        return self.clip.describe() | {"crop": [*self.box[:2], *size_of(self.box)]}

    def crop(self, frame: Frame) -> Cropped:
        box = self._box_in(frame.image.size, f"frame {frame.name} of {self.clip.path}")
        detail = min(_FLOW_DETAIL, max(1, (box[2] - box[0]) // self.fitted[0]))
        width, height = (max(_LEAST_FOR_FLOW, detail * side) for side in self.fitted)
        image = frame.image.resize((width, height), Image.Resampling.BILINEAR, box, reducing_gap=1)
        fitted = np.asarray(image.resize(self.fitted, Image.Resampling.BOX))
        fields = vars(replace(frame, image=image))
        return Cropped(**fields, detailed=np.asarray(image), fitted=fitted)

    def estimated_flow(self, first: Array, second: Array) -> Array:
        finest_scale = int(first.shape[1] >= 2 * self.fitted[0])
        flow = where_supported(estimate_flow(first, second, finest_scale), first, second)
        return rounded(_resized(flow, self.fitted))

    def given_flow(self, flow: Array, what: object, size: Size | None = None) -> Array:
        left, top, right, bottom = self._box_in((flow.shape[1], flow.shape[0]), what)
        return _resized(flow[top:bottom, left:right], size or self.fitted)

    def labels(self, image: Image.Image, what: object) -> Array:
        box = self._box_in(image.size, what)
        return np.asarray(image.resize(self.fitted, Image.Resampling.NEAREST, box))

    def _box_in(self, size: Size, what: object) -> Box:
        """Most tools leave a video's pixels as they are stored, even if those are not square."""
        if size not in (self.clip.size, self.clip.stored_size):
            raise PsdbenchError(
                f"{what} is {_sides(size)}, but its clip is {_sides(self.clip.size)}"
            )
        return scaled_box(self.box, self.clip.size, size)


def choose_boxes(
    clips: Sequence[Clip], crop: Sequence[int] | None, auto: bool, shared: bool, least: int
) -> dict[Clip, Box]:
    """What to keep of each clip. With `shared`, those of one size keep the same."""
    if crop or not auto:
        return {clip: box_of(crop or (0, 0, *clip.size)) for clip in clips}
    boxes: dict[Clip, Box] = {}
    for size in {clip.size for clip in clips}:
        alike = [clip for clip in clips if clip.size == size]
        own = crops_around(list(map(moving_box, alike)), size, least)
        boxes |= dict(zip(alike, [enclosing(own)] * len(own) if shared else own, strict=True))
    return boxes


def _resized(flow: Array, size: Size) -> Array:
    scale = np.divide(size, flow.shape[1::-1], dtype=np.float32)
    return cv2.resize(flow, size, interpolation=cv2.INTER_AREA) * scale


def _sides(size: Size) -> str:
    return f"{size[0]}×{size[1]}"
