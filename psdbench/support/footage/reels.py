"""Footage as frames: videos, GIFs, TIFF stacks, folders and the PSD authors' layout."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from psdbench.errors import PsdbenchError

from ..arrays import Array
from ..images import Pixels, in_eight_bits, is_still, levels_of, over_white, read_image, read_pages
from ..progress import note
from .folders import FRAME_SUFFIXES, STACK_SUFFIXES, files_in, frames_among, in_natural_order
from .videos import Video


@dataclass(frozen=True)
class Frame:
    name: str
    """A file's stem, or the frame's number."""
    number: int
    seconds: float
    """0 where the source has no times."""
    image: Image.Image
    flow: Array | None = None
    """To the next frame, where the clip brings its own."""


class Reel:
    """One source. `frames` decodes it anew, a frame at a time."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name if path.is_dir() else path.stem
        self.video, self.files, firsts = None, list[Path](), list[Path]()
        suffix = path.suffix.lower()
        if path.is_dir():
            files = files_in(path)
            firsts = [file for file in files if file.name.endswith("_im1.png")]
            self.files = in_natural_order(firsts) or frames_among(files)
        elif suffix in STACK_SUFFIXES or (suffix in FRAME_SUFFIXES and is_still(path)):
            self.files = [path]
        else:
            self.video = Video(path)
        self.has_pairs = bool(firsts)

        _, _, first = next(self._pixels(), (None, None, None))
        if first is None:
            raise PsdbenchError(f"{path} holds no frames")
        # One range for the whole clip, or its brightness would flicker.
        deep = (pixels for *_, pixels in self._pixels() if isinstance(pixels, np.ndarray))
        self._levels = levels_of(deep) if isinstance(first, np.ndarray) else None
        self.size = in_eight_bits(first, self._levels).size
        self.stored_size = self.video.stored_size if self.video else self.size
        self.cut_short = bool(self.video and self.video.cut_short)
        if self.cut_short:
            note(f"{path} is cut short; only the frames before the break are read")

    @cached_property
    def length(self) -> int:
        """In frames, or nearly."""
        if self.video:
            return self.video.length
        if any(file.suffix.lower() in STACK_SUFFIXES for file in self.files):
            return sum(1 for _ in self._pixels())
        return len(self.files) * (1 + self.has_pairs)

    def frames(self) -> Iterator[Frame]:
        if self.has_pairs:
            return _authors_frames(self.files)
        return (
            Frame(name, number, seconds, over_white(in_eight_bits(pixels, self._levels)))
            for number, (name, seconds, pixels) in enumerate(self._pixels())
        )

    def _pixels(self) -> Iterator[tuple[str, float, Pixels]]:
        if self.video:
            for number, (seconds, pixels) in enumerate(self.video.frames()):
                yield str(number), seconds, pixels
            return
        for file in self.files:
            for page, pixels in enumerate(read_pages(file)):
                name = f"{file.stem}_{page}" if page else file.stem
                yield name if self.path.is_dir() else str(page), 0, pixels


def _authors_frames(firsts: list[Path]) -> Iterator[Frame]:
    for number, file in enumerate(firsts):
        stem = file.name.removesuffix("_im1.png")
        first, second = read_image(file), read_image(file.with_name(f"{stem}_im2.png"))
        path, shape = file.with_name(f"{stem}_f.npy"), (2, first.height, first.width)
        try:
            flow = np.lib.format.open_memmap(path, "r")  # This cannot unpickle.
        except ValueError as error:
            raise PsdbenchError(f"{path} is not a whole array of numbers: {error}") from error
        if flow.shape != shape or flow.dtype.kind != "f" or not np.isfinite(flow).all():
            raise PsdbenchError(f"{path} must hold finite floats of shape {shape}")
        yield Frame(stem, 2 * number, 0, first, np.moveaxis(flow, 0, 2).astype("f4") * first.width)
        yield Frame(f"{stem}_im2", 2 * number + 1, 0, second)
