"""The files that `psdbench predict` writes for a user's clips."""

import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import Image

from psdbench.data import hdf5
from psdbench.errors import PsdbenchError
from psdbench.runs.loaded_run import Run, Window, crops_of
from psdbench.scoring.prediction_files import MAX_SLOTS
from psdbench.support.arrays import Array
from psdbench.support.files import atomic
from psdbench.support.footage.reels import Frame, Reel
from psdbench.support.footage.subjects import crop_like
from psdbench.support.footage.videos import writing_video
from psdbench.support.images import size_of
from psdbench.support.progress import progress_bar
from psdbench.trees import ROOT

from .pictures import colour_labels
from .skeletons import find_skeletons

_FOLDER_STEP = 0.1  # Seconds between frames that have no times.
_COLOURS = colour_labels(np.arange(256, dtype=np.uint8))
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)
_FINE_BITS = 4  # OpenCV draws at fractions of a pixel, so that a slow part does not jerk.
_POINTS = np.dtype((np.float32, (2, MAX_SLOTS, 2)))  # A frame's centres and joints.


def predict_clips(run: Run, outputs: Mapping[Path, Sequence[Path]]) -> None:
    """Write each clip's overlay, labels and points to its three paths."""
    reels = [Reel(path) for path in outputs]  # Name a bad file before anything is written.
    for reel in reels:
        _predict(run, reel, *outputs[reel.path])


def _predict(run: Run, reel: Reel, overlay: Path, labels: Path, points: Path) -> None:
    step, window = reel.video.step if reel.video else _FOLDER_STEP, _window(run, reel)
    with (
        writing_video(overlay, reel.size, step) as add_frame,
        hdf5.create(labels) as file,
        # How many slots there are may be known only at the end, and the header names them.
        tempfile.TemporaryFile(dir=overlay.parent) as waiting,
        progress_bar(reel.name, reel.video.length if reel.video else None, "frames") as bar,
    ):
        masks = hdf5.SampleWriter(file, "labels", None, np.empty(reel.size[::-1], np.uint8))
        trees, slots = None, 0
        for frames in _batches(reel, run.batch_size(reel.size)):
            found = run.segment_batch([frame.image for frame in frames], window)
            centres, joints, parents = find_skeletons(found.labels, found.parents)
            places = found.in_source(np.stack([centres, joints], 1))
            for k, frame in enumerate(frames):
                enlarged = found.enlarged(k)
                masks.append(hdf5.pack(enlarged[None]))
                picture = _tinted(frame.image, enlarged)
                _draw_skeleton(picture, places[k, 0], places[k, 1], parents[k])
                add_frame(picture, frame.seconds)
            if run.parents is None and found.parents is not None:
                trees = trees or hdf5.SampleWriter(file, "parents", None, found.parents[0])
                trees.append(hdf5.pack(found.parents))
            rows = np.full(len(frames), np.nan, _POINTS)
            rows[:, :, : places.shape[2]] = places
            waiting.write(rows.tobytes())
            slots = max(
                slots, int(found.labels.max()) if found.parents is None else parents.shape[1]
            )
            bar.update(len(frames))
        _write_points(points, waiting, slots, run.parents)


def _window(run: Run, reel: Reel) -> Window | None:
    """Around the clip's subject, if that is how the run's own footage was cropped."""
    if not (spec := run.record.spec).get("auto") or spec["crop"]:
        return None
    box = crop_like(reel, crops_of(spec, reel.size), spec["size"])
    return Window(box, size_of(box))


def _batches(reel: Reel, size: int) -> Iterator[tuple[Frame, ...]]:
    for batch in batched(reel.frames(), size, strict=False):
        if odd := [frame for frame in batch if frame.image.size != reel.size]:
            raise PsdbenchError(
                f"frame {odd[0].name} of {reel.path} differs in size from the first"
            )
        yield batch


def _tinted(image: Image.Image, labels: Array) -> Array:
    """The frame in grey, with each part tinted."""
    grey = cv2.cvtColor(np.asarray(image.convert("L")), cv2.COLOR_GRAY2RGB)
    colours = cv2.applyColorMap(labels, _COLOURS[:, None])
    return cv2.copyTo(cv2.addWeighted(grey, 0.5, colours, 0.5, 0), labels, grey)


def _draw_skeleton(picture: Array, centres: Array, joints: Array, parents: Array) -> None:
    """A dot at each part's centre, and lines from there to the white dots of its joints."""
    width, fine = max(1, round(max(picture.shape) / 500)), 2**_FINE_BITS

    def dot(place: Array, radius: int, colour: Sequence[int]) -> None:
        centre = np.rint(place * fine).astype(int).tolist()
        for size, paint in ((radius + width, _BLACK), (radius, colour)):
            cv2.circle(picture, centre, size * fine, paint, cv2.FILLED, cv2.LINE_AA, _FINE_BITS)

    joined = np.flatnonzero(parents != ROOT)
    bones = np.stack([centres[joined], joints[joined], centres[parents[joined]]], 1)
    lines = list(np.rint(bones * fine).astype(np.int32))
    cv2.polylines(picture, lines, False, _WHITE, width, cv2.LINE_AA, _FINE_BITS)
    for slot in joined:
        dot(joints[slot], 2 * width, _WHITE)
    for slot in np.flatnonzero(~np.isnan(centres[:, 0])):
        dot(centres[slot], 3 * width, _COLOURS[slot + 1].tolist())


def _write_points(path: Path, waiting: IO[bytes], slots: int, tree: list[int] | None) -> None:
    """As DeepLabCut writes its predictions. The likelihood only says whether a point is there."""
    joined = [slot for slot in range(slots) if tree is None or tree[slot] != ROOT]
    names = [*(f"part{slot}" for slot in range(slots)), *(f"joint{slot}" for slot in joined)]
    header = [
        ["scorer", *["psdbench"] * 3 * len(names)],
        ["bodyparts", *(name for name in names for _ in range(3))],
        ["coords", *["x", "y", "likelihood"] * len(names)],
    ]
    waiting.seek(0)
    with atomic(path) as scratch, scratch.open("w", newline="") as file:
        file.writelines(",".join(line) + "\n" for line in header)
        for number, row in enumerate(iter(lambda: waiting.read(_POINTS.itemsize), b"")):
            centres, joints = np.frombuffer(row, _POINTS)[0]
            places = np.r_[centres[:slots], joints[joined]].tolist()
            cells = (",,0" if math.isnan(x) else f"{x:.2f},{y:.2f},1" for x, y in places)
            file.write(",".join([str(number), *cells]) + "\n")
