"""Reading users' images."""

import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps

from psdbench.errors import PsdbenchError

from .arrays import Array

MAX_PIXELS = 64_000_000
_SIXTEEN_BITS = 0.0, 65535.0
_UNREADABLE = (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError)

type Size = tuple[int, int]  # width, height
type Box = tuple[int, int, int, int]  # left, top, right, bottom
type Levels = tuple[float, float]  # The values that are shown as black and as white.
type Pixels = Image.Image | Array  # An array if they have more than 8 bits.


def read_pages(path: Path) -> Generator[Pixels]:
    """Each page of a TIFF file, or the one image of another, upright and with its values kept."""
    try:
        with Image.open(path) as stored:
            for page in count(1):
                if stored.width * stored.height > MAX_PIXELS:
                    raise PsdbenchError(f"{path} has more than {MAX_PIXELS:,} pixels")
                yield _pixels(stored, path)
                if stored.format != "TIFF":
                    return
                try:
                    stored.seek(page)
                except EOFError:
                    return
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise PsdbenchError(f"cannot read the image {path}: {cause}") from error


def is_still(path: Path) -> bool:
    """Whether it is one image, sound or not, and not a video, an animation, a stack or a folder."""
    if path.is_dir():
        return False
    try:
        with Image.open(path) as stored:
            moves = stored.format in ("GIF", "PNG", "TIFF") and getattr(
                stored, "is_animated", False
            )
            return not moves and stored.format != "MPEG"  # Pillow knows only its header.
    except _UNREADABLE:
        return Image.registered_extensions().get(path.suffix.lower(), "MPEG") != "MPEG"


def read_pixels(path: Path) -> Pixels:
    with closing(read_pages(path)) as pages:
        return next(pages)


def levels_of(images: Iterable[Array]) -> Levels:
    """The range that deep images use between them.

    It is all 16 bits for ordinary pictures: those that use much of it, or once had 8 bits.
    """
    low, high, widened = np.inf, -np.inf, True
    for image in images:
        low, high = min(low, _extreme(image, np.fmin)), max(high, _extreme(image, np.fmax))
        widened = widened and not (image.astype(np.float32) % 257).any()
    ordinary = 0 <= low <= high < 2**16 and (widened or high - low > 2**14)
    return (low, high) if low < high and not ordinary else _SIXTEEN_BITS


def in_eight_bits(pixels: Pixels, levels: Levels | None = None) -> Image.Image:
    if isinstance(pixels, Image.Image):
        return pixels
    low, high = levels or levels_of([pixels])
    scaled = np.nan_to_num((pixels.astype(np.float32) - low) * (255 / (high - low)))
    return Image.fromarray(np.rint(scaled.clip(0, 255)).astype(np.uint8))


def open_image(path: Path) -> Image.Image:
    """An image, upright and in 8 bits."""
    return in_eight_bits(read_pixels(path))


def over_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def read_image(path: Path) -> Image.Image:
    """An image as a viewer shows it: upright, 8-bit RGB, with transparency over white."""
    return over_white(open_image(path))


def box_of(crop: Sequence[int]) -> Box:
    """From left, top, width and height."""
    left, top, width, height = crop
    return left, top, left + width, top + height


def size_of(box: Box) -> Size:
    return box[2] - box[0], box[3] - box[1]


def enclosing(boxes: Sequence[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def scaled_box(box: Box, old: Size, new: Size) -> Box:
    """Where a box lies once its image is resized. It keeps at least one pixel."""
    left, top = (box[k] * new[k] // old[k] for k in range(2))
    right, bottom = (-(-box[k + 2] * new[k] // old[k]) for k in range(2))
    return left, top, right, bottom


def _pixels(stored: ImageFile.ImageFile, path: Path) -> Pixels:
    deep_colour = stored.mode == "RGB" and "RGB;16" in str(stored.tile[:1])
    image = ImageOps.exif_transpose(stored)
    if deep_colour:
        return np.asarray(image).astype(np.uint16) << 8 | _low_bytes(path, stored.tell())
    return np.asarray(image) if image.mode[0] in "IF" else image


def _low_bytes(path: Path, page: int) -> Array:
    """Pillow keeps the high bytes of 16-bit colour. Told the other byte order, it keeps these."""

    def swapped(layout: str) -> str:
        return re.sub(";16.", ";16L" if layout.endswith("B") else ";16B", layout)

    with Image.open(path) as stored:
        stored.seek(page)
        for place, tile in enumerate(stored.tile):
            args = tile.args or ""
            args = swapped(args) if isinstance(args, str) else (swapped(args[0]), *args[1:])
            stored.tile[place] = tile._replace(args=args)
        return np.asarray(ImageOps.exif_transpose(stored))


def _extreme(image: Array, most: np.ufunc) -> float:
    """The least or greatest value that fills 2×2 pixels, as a dead or hot pixel does not."""
    least = np.fmax if most is np.fmin else np.fmin
    for _ in range(2):
        image = (least(image[1:], image[:-1]) if len(image) > 1 else image).swapaxes(0, 1)
    return float(most.reduce(image, None))
