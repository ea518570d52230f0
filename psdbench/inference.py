"""Segmenting a user's own images with a trained run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

from . import devices
from .arrays import Array
from .errors import PsdbenchError
from .files import json_bytes, refuse_to_overwrite, write_json
from .method import Method
from .pictures import overlay, save_picture
from .progress import progress_bar
from .runs import load_model

MAX_PIXELS = 64_000_000


def predict(
    run: Path, images: Sequence[Path], out: Path, device: str = "auto", force: bool = False
) -> list[Path]:
    """Write each image's labels and overlay, and the run's tree, into `out`. Returns the paths."""
    target = devices.choose_device(device)
    model = load_model(run, target)
    if set(model.test_inputs) != {"frame"}:
        raise PsdbenchError(f"the method of {run} does not segment single images")
    parents = model.tree()
    tree = {"parents": None if parents is None else parents.tolist()}
    outputs = _outputs(images, out)
    written = [path for pair in outputs for path in pair]
    for path in written:
        refuse_to_overwrite(path, force)
    tree_path = out / "tree.json"
    # More images may join a folder, as long as its tree stays the one that their labels follow.
    if tree_path.exists() and tree_path.read_bytes() != json_bytes(tree):
        refuse_to_overwrite(tree_path, force)
    for path in images:
        read_image(path)  # Name a bad file before anything is written.
    with progress_bar("predicting", len(images), "images") as bar:
        for path, (labels_path, overlay_path) in zip(images, outputs, strict=True):
            image = read_image(path)
            labels = segment(model, image, target)
            save_picture(Image.fromarray(labels), labels_path)
            save_picture(Image.fromarray(overlay(np.asarray(image), labels)), overlay_path)
            bar.update()
    write_json(tree_path, tree)
    return [*written, tree_path]


def read_image(path: Path) -> Image.Image:
    """An image as a viewer shows it: upright, 8-bit RGB, with transparency over white."""
    try:
        with Image.open(path) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise PsdbenchError(f"{path} has more than {MAX_PIXELS:,} pixels")
            image = ImageOps.exif_transpose(stored)
        if image.mode in ("I", "F"):
            raise PsdbenchError(f"{path} has 32-bit pixels of unknown range; save it with 8 or 16")
        if image.mode.startswith("I;16"):  # Pillow would clip these, not scale them.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or error
        raise PsdbenchError(f"cannot read the image {path}: {cause}") from error


@torch.inference_mode()
def segment(model: Method[Any], image: Image.Image, device: torch.device) -> Array:
    """Labels at the image's own size. The model sees it fitted, undistorted, into its frame."""
    height, width = model.size
    scale = min(height / image.height, width / image.width)
    columns, rows = (max(1, round(side * scale)) for side in image.size)
    small = np.asarray(image.resize((columns, rows), Image.Resampling.BILINEAR))
    frame = np.pad(small, ((0, height - rows), (0, width - columns), (0, 0)), "edge")
    labels = model.predict({"frame": torch.from_numpy(frame)[None].to(device)})
    fitted = Image.fromarray(labels[0, :rows, :columns].to("cpu", torch.uint8).numpy())
    return np.asarray(fitted.resize(image.size, Image.Resampling.NEAREST))


def _outputs(images: Sequence[Path], out: Path) -> list[tuple[Path, Path]]:
    seen: dict[str, Path] = {}
    for path in images:
        # Some file systems ignore case.
        if (other := seen.setdefault(path.stem.casefold(), path)) != path:
            raise PsdbenchError(f"{other} and {path} would both write {path.stem}.labels.png")
    return [(out / f"{p.stem}.labels.png", out / f"{p.stem}.overlay.png") for p in images]
