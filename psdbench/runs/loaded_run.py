"""A trained run, applied to images of any size and to other datasets."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from psdbench.data.dataset import Split, load
from psdbench.errors import PsdbenchError
from psdbench.methods import devices
from psdbench.methods.batches import Input
from psdbench.methods.dynamics import DynamicMethod
from psdbench.methods.method import Prediction, prediction_of
from psdbench.scoring import scorer
from psdbench.scoring.prediction_files import write_predictions
from psdbench.scoring.schema import Scores
from psdbench.support.arrays import Array, Ints
from psdbench.support.files import StrPath
from psdbench.support.images import (
    Box,
    Size,
    box_of,
    enclosing,
    over_white,
    read_image,
    scaled_box,
    size_of,
)
from psdbench.support.progress import note, progress_bar
from psdbench.support.threads import blocks_of
from psdbench.support.workdir import find_run
from psdbench.trees import ROOT, subtrees

from .inference import BATCH_PIXELS, constants, predict_split
from .models import Data, load_model
from .records import RECORD, Record
from .revisions import revision_of
from .training import randomness

MAX_FUTURES = 64
_SOURCE_PIXELS = 2**24  # In a batch of images that wait at their own size.

type Picture = StrPath | Image.Image | Array


class Futures(NamedTuple):
    """N futures of an image, at the size at which the model sees it."""

    flow: Array  # N,H,W,2 float32
    frames: Array  # N,H,W,3 uint8


class Window(NamedTuple):
    """The part of an image that the model sees, and its size in square pixels."""

    box: Box
    shape: Size

    @classmethod
    def whole(cls, size: Size) -> Window:
        return cls((0, 0, *size), size)


class Segmented(NamedTuple):
    """The slots in N images of one size."""

    labels: Array
    """N,H,W uint8: of the box alone, at the size at which the model sees it."""
    parents: Ints | None
    """N,S, if the method gives a tree."""
    box: Box
    size: Size

    def enlarged(self, index: int) -> Array:
        """One image's labels at its own size."""
        left, top, right, bottom = self.box
        small, whole = Image.fromarray(self.labels[index]), np.zeros(self.size[::-1], np.uint8)
        inside = small.resize((right - left, bottom - top), Image.Resampling.NEAREST)
        whole[top:bottom, left:right] = inside
        return whole

    def in_source(self, points: Array) -> Array:
        """Places in `labels` as those in the images. A pixel's centre is at whole numbers."""
        corner, far = np.reshape(self.box, (2, 2))
        return corner + (points + 0.5) * (far - corner) / self.labels.shape[:0:-1] - 0.5


class Run:
    """The model sees an image fitted, undistorted, into the frame that it was trained on.

    An image of the size of one of the imported clips is first cropped as that clip was.
    """

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.folder, self._device, self.model = folder, device, load_model(folder, device)
        self.record, parents = Record.read(folder / RECORD), self.model.tree()
        self.parents: list[int] | None = None if parents is None else list(map(int, parents))
        self.windows = _windows(self.record.spec)
        self._inputs = set(self.model.inputs(self.model.settings).test)
        self.segments_images = self.model.segments and self._inputs <= {"frame", "features"}

    def segment(self, image: Picture) -> Array:
        """Labels at the image's own size: slot + 1, or 0 for background."""
        return self.segment_batch([_as_image(image)]).enlarged(0)

    @torch.inference_mode()
    def segment_batch(
        self, images: Sequence[Image.Image], window: Window | None = None
    ) -> Segmented:
        """For RGB images of one size."""
        window = window or self._window(images[0])
        frames, (inside, *_) = zip(*(self._fit(image, window) for image in images), strict=True)
        prediction = self._predict(torch.cat(frames))
        labels = prediction.exclusive()[inside].to("cpu", torch.uint8).numpy()
        parents = None if self.parents is None else np.tile(self.parents, (len(images), 1))
        if prediction.parents is not None:
            parents = prediction.parents.long().cpu().numpy()
        return Segmented(labels, parents, window.box, images[0].size)

    def batch_size(self, size: Size) -> int:
        """How many images of that size to segment at once."""
        most = BATCH_PIXELS // math.prod(self.model.size), _SOURCE_PIXELS // math.prod(size)
        return max(1, min(most))

    def score(
        self, data: StrPath, split: str = "test", *, workdir: StrPath | None = None
    ) -> Scores:
        """The scores on any dataset, such as one that it was not trained on."""
        with TemporaryDirectory() as folder:
            path = self.predict_dataset(
                data, Path(folder, "predictions.h5"), split, workdir=workdir
            )
            return scorer.score(path, data, split, workdir=workdir)

    def predict_dataset(
        self, data: StrPath, path: Path, split: str, *, workdir: StrPath | None
    ) -> Path:
        """Write the prediction file for a dataset. Frames of another size are fitted as images."""
        truth = load(data, split, workdir=workdir)
        info, (height, width) = truth.info, self.model.size
        self._note_shared_clips(truth)
        if (info.height, info.width) == (height, width):
            true_flow = self.record.true_flow and "true_flow" in truth.arrays
            predict_split(self.model, Data(info, true_flow, workdir), split, self._device, path)
        elif self.segments_images:
            write_predictions(path, self._fitted_rows(truth), constants(self.model), info, split)
        else:
            raise PsdbenchError(
                f"the method of {self.folder} does not segment single images, so it needs "
                f"frames of {width}×{height}, not {info.width}×{info.height}"
            )
        return path

    @torch.inference_mode()
    def futures(self, image: Picture, count: int = 8, seed: int = 0) -> Futures:
        if not 1 <= count <= MAX_FUTURES:
            raise PsdbenchError(f"ask for 1 to {MAX_FUTURES} futures, not {count}")
        frame, inside = self._fit(_as_image(image))
        with randomness.seeded(seed, self._device):
            flow, frames = self.dynamics().imagine(frame, count)
        return Futures(flow[0][inside].cpu().numpy(), frames[0][inside].cpu().numpy())

    @torch.inference_mode()
    def move(self, image: Picture, slot: int, right: float, down: float) -> Futures:
        """The one future in which a slot and its descendants move by so many of its pixels."""
        image = _as_image(image)
        frame, inside = self._fit(image)
        self.check_move(slot, right, down)
        found = self._predict(frame)
        parents = self.parents if found.parents is None else found.parents[0].tolist()
        self._check_slot(slot, len(parents or ()))
        members = torch.from_numpy(np.insert(subtrees(parents or [ROOT])[slot], 0, False))
        box = self._window(image).box
        scales = inside[2].stop / (box[2] - box[0]), inside[1].stop / (box[3] - box[1])
        shift = torch.tensor([right * scales[0], down * scales[1]])
        flow = members.to(self._device)[found.exclusive()][..., None]
        flow = flow * shift.to(self._device)
        frames = self.dynamics().next_frame(frame, flow)
        return Futures(flow[inside].cpu().numpy(), frames[inside].cpu().numpy())

    @torch.inference_mode()
    def partway(self, image: Picture, flow: Array, share: float) -> Array:
        """The frames after `share` of each of the futures' `flow`."""
        frame, inside = self._fit(_as_image(image))
        whole = torch.zeros(len(flow), *self.model.size, 2, device=self._device)
        whole[inside] = torch.from_numpy(flow * share)
        frames = self.dynamics().next_frame(frame.expand(len(flow), -1, -1, -1), whole)
        return frames[inside].cpu().numpy()

    def dynamics(self) -> DynamicMethod[Any]:
        if not isinstance(self.model, DynamicMethod):
            raise PsdbenchError(f"the method of {self.folder} does not predict motion")
        return self.model

    def check_move(self, slot: int, right: float, down: float) -> None:
        self.dynamics()
        if self.parents is not None:  # Otherwise each image has its own.
            self._check_slot(slot, len(self.parents))
        if not np.isfinite([right, down]).all():
            raise PsdbenchError(f"cannot move by {right}, {down}")

    def _check_slot(self, slot: int, slots: int) -> None:
        if not 0 <= slot < slots:
            raise PsdbenchError(f"there is no slot {slot}; {self.folder} has {slots}, from 0")

    def check_segments(self) -> None:
        if not self.segments_images:
            raise PsdbenchError(f"the method of {self.folder} does not segment single images")

    def _fitted_rows(self, truth: Split) -> Iterator[dict[str, Array]]:
        size = truth.info.width, truth.info.height
        with progress_bar(f"predicting {truth.split}", len(truth), "images") as bar:
            for rows in blocks_of(range(len(truth)), self.batch_size(size)):
                images = list(map(Image.fromarray, truth.read("frames", rows, 1)[:, 0]))
                found = self.segment_batch(images, Window.whole(size))
                yield {"labels": np.array([found.enlarged(k) for k in range(len(rows))])}
                if self.parents is None and found.parents is not None:
                    yield {"parents": found.parents}
                bar.update(len(rows))

    def _note_shared_clips(self, truth: Split) -> None:
        if truth.info.fingerprint == self.record.fingerprint or "clip" not in truth.arrays:
            return
        used, clips = set(truth.read("clip", range(len(truth)))), truth.info.spec.get("clips", ())
        scored = {clip["name"] for number, clip in enumerate(clips) if number in used}
        if shared := scored & {clip["name"] for clip in self.record.spec.get("clips", ())}:
            names = ", ".join(sorted(shared))
            note(f"{self.folder} was trained on {names}, so it may have seen these frames")

    def _predict(self, frame: Tensor) -> Prediction:
        self.check_segments()
        batch: dict[Input, Tensor] = {"frame": frame}
        with randomness.seeded(0, self._device):  # Some methods' slots start at random.
            if "features" in self._inputs:
                batch["features"] = self.model.frozen_features(frame)
            return prediction_of(self.model.predict(batch), len(frame), self.model.size)

    def _window(self, image: Image.Image) -> Window:
        return self.windows.get(image.size, Window.whole(image.size))

    def _fit(
        self, image: Image.Image, window: Window | None = None
    ) -> tuple[Tensor, tuple[slice, slice, slice]]:
        """A batch of one frame, and where in it the image lies."""
        height, width = self.model.size
        box, shape = window or self._window(image)
        scale = min(width / shape[0], height / shape[1])
        columns, rows = (max(1, round(side * scale)) for side in shape)
        small = np.asarray(image.resize((columns, rows), Image.Resampling.BILINEAR, box))
        frame = np.pad(small, ((0, height - rows), (0, width - columns), (0, 0)), "edge")
        return torch.from_numpy(frame)[None].to(self._device), np.s_[:, :rows, :columns]


def load_run(run: StrPath, device: str = "auto", *, workdir: StrPath | None = None) -> Run:
    def trial(target: torch.device) -> Run:
        loaded, blank = Run(find_run(Path(run), workdir), target), Image.new("RGB", (1, 1))
        if target != devices.CPU and loaded.segments_images:
            loaded.segment(blank)
        if target != devices.CPU and isinstance(loaded.model, DynamicMethod):
            loaded.futures(blank, 1)
        return loaded

    loaded = devices.first_that_works(device, trial)
    if loaded.record.revision != revision_of(type(loaded.model)):
        note(
            f"{loaded.folder} was trained by other code than today's {loaded.record.method}, "
            "so it may predict otherwise; `psdbench run --force` trains it anew"
        )
    return loaded


def crops_of(spec: dict[str, Any], size: Size) -> list[Box]:
    """Those of the imported clips that are shown at this size."""
    return [
        box_of(clip.get("crop", spec["crop"]) or (0, 0, *size))
        for clip in spec.get("clips", ())
        if tuple(clip.get("size", ())) == size
    ]


def _windows(spec: dict[str, Any]) -> dict[Size, Window]:
    """By the size of a clip's frames, as they are stored and as they are shown."""
    windows = {}
    for key in ("stored_size", "size"):
        for clip in spec.get("clips", ()):
            if size := tuple(clip.get(key, ())):
                box = enclosing(crops_of(spec, shown := tuple(clip["size"])))
                windows[size] = Window(scaled_box(box, shown, size), size_of(box))
    return windows


def _as_image(image: Picture) -> Image.Image:
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,), (4,)):
            raise PsdbenchError(f"an image must be H,W,3 uint8, not {image.shape} {image.dtype}")
        image = Image.fromarray(image)
    return over_white(image) if isinstance(image, Image.Image) else read_image(Path(image))
