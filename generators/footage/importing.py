"""Turning footage into a dataset. Pairs wait in a scratch file until their splits are known."""

import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from psdbench import registry
from psdbench.data.dataset import IGNORED
from psdbench.data.options import DEFAULT_SIZE, check_limits
from psdbench.data.writer import write_dataset
from psdbench.errors import PsdbenchError
from psdbench.scoring.keypoints import FEWEST_FRAMES
from psdbench.support import workdir as folders
from psdbench.support.arrays import Array
from psdbench.support.files import StrPath, as_paths, locked, refuse_to_overwrite
from psdbench.support.flow_files import read_flo
from psdbench.support.images import enclosing
from psdbench.support.progress import note, progress_bar
from psdbench.support.threads import default_workers
from psdbench.trees import ROOT

from ..optical_flow import warped
from .annotations import Annotated, Annotations, fit_gap
from .clips import Clip
from .cuts import Cuts, Look, look_at
from .framing import Cropped, Framing, choose_boxes
from .pacing import suitable_gap
from .splits import STILL, Extent, Pair, divide, divide_for_training, tell_left_out

_STILL, _FEWEST_MOVING = 0.1, 0.002  # Pixels a pair, and the share of the image that exceeds it.
_MAX_PAIRS = 1_000_000
_ENOUGH_PAIRS = 1000  # With `auto`. More would cost time and memory, and teach little.


@dataclass(frozen=True)
class ImportOptions:
    size: int
    gap: int | None
    crop: tuple[int, ...] | None
    flow: Path | None
    val: int | None
    auto: bool
    workers: int


def import_footage(
    sources: StrPath | Sequence[StrPath],
    name: str,
    *,
    size: int = DEFAULT_SIZE,
    gap: int | None = None,
    crop: tuple[int, int, int, int] | None = None,
    flow: StrPath | None = None,
    labels: StrPath | None = None,
    parts: Sequence[str] = (),
    keypoints: StrPath | Sequence[StrPath] = (),
    points: Sequence[str] = (),
    val: int | None = None,
    auto: bool = False,
    force: bool = False,
    workdir: StrPath | None = None,
) -> Path:
    """Make a dataset of videos, GIFs or folders of frames. docs/footage.md has the options."""
    check_limits(size=size, gap=1 if gap is None else gap)
    if name in registry.names("dataset") or folders.is_path(folders.plain_name(name)):
        raise PsdbenchError(f"{name!r} already names a built-in dataset or a file; choose another")
    if val and not (labels or keypoints):
        raise PsdbenchError("--val counts labelled frames, so it needs --labels or --keypoints")
    paths = list(dict.fromkeys(path.resolve() for path in as_paths(sources)))
    flow, labels = (None if folder is None else Path(folder) for folder in (flow, labels))
    options = ImportOptions(size, gap, crop, flow, val, auto, default_workers())
    path = folders.dataset_path(name, workdir)
    with locked(path), tempfile.TemporaryFile(dir=path.parent) as scratch:
        refuse_to_overwrite(path, force)
        clips = [Clip(source, gap) for source in paths]
        given = Annotations(clips, flow, labels, parts, as_paths(keypoints), points)
        footage = _Footage(given, options, scratch)
        counts = {split: len(rows) for split, rows in footage.rows.items()}
        write_dataset(path, name, footage, 0, counts, options.workers)
    for clip in footage.spec["clips"] if auto else ():
        note(f"{clip['name']}: --crop {' '.join(map(str, clip['crop']))} --gap {clip['gap']}")
    kept = ", ".join(f"{count} pairs for {split}" for split, count in counts.items())
    note(kept + tell_left_out(footage.left_out))
    return path


class _Footage:
    """A `Source`."""

    def __init__(self, given: Annotations, options: ImportOptions, scratch: IO[bytes]) -> None:
        self._options, self._scratch, self._lock = options, scratch, threading.Lock()
        self._masks, self._sources = given.masks, len(given.sources)
        self.part_names, self.parents = self._masks.part_names, self._masks.parents
        clips, everything = [each.clip for each in given.sources], given.sources + given.stills
        # Keypoints are scored by the parts' places in the frame, so their clips need one crop.
        shared = bool(given.point_names)
        boxes = choose_boxes(clips, options.crop, options.auto, shared, options.size)
        for still in given.stills:  # As `predict` does, crop it only if it has a source's size.
            if alike := [boxes[clip] for clip in clips if clip.size == still.clip.size]:
                boxes[still.clip] = enclosing(alike)
        framings = [Framing.of(e.clip, boxes.get(e.clip), options.size) for e in everything]
        self._offered = sum(c.length // (1 + c.has_pairs) for c in clips) if options.auto else 1
        sides: Array = np.max([framing.fitted for framing in framings], 0)
        width, height = np.maximum(16, sides + -sides % 4).tolist()
        self._layout = np.dtype(
            [
                ("frames", "u1", (2, height, width, 3)),
                ("flow", "f4", (1, height, width, 2)),
                ("labels", "u1", (1, height, width)),
                ("keypoints", "f4", (len(given.point_names), 2)),
            ]
        )
        self._pairs, self.left_out = list[Pair](), Counter[str]()
        self._labelled: dict[str, set[tuple[int, int]]] = {"labels": set(), "keypoints": set()}
        extents = list(map(self._add, range(len(everything)), framings, everything, strict=True))
        if given.point_names and not self._labelled["keypoints"]:
            raise PsdbenchError("every frame that has keypoints lies beyond the end of its clip")
        divided = divide_for_training if options.auto else divide
        self.rows = divided(self._pairs, extents[: len(clips)], options.val, self.left_out)
        self._truths = {
            split: [name for name, frames in self._labelled.items() if self._count(split, frames)]
            for split in ("val", "test")
        }
        self.spec: dict[str, Any] = {
            "clips": [framing.describe() for framing in framings[: len(clips)]],
            "size": options.size,
            "crop": options.crop,
            "auto": options.auto,
            "tree_known": any(parent != ROOT for parent in self.parents),
            "left_out": dict(self.left_out),
        }
        if given.point_names:
            self.spec["keypoints"] = given.point_names
            if (tested := self._count("test", self._labelled["keypoints"])) < FEWEST_FRAMES:
                note(f"test has {tested} frames with keypoints; scoring them takes {FEWEST_FRAMES}")

    def stream(self, split: str, indices: range) -> Iterator[dict[str, Array]]:
        for row in self.rows[split][indices.start : indices.stop]:
            with self._lock:
                self._scratch.seek(row * self._layout.itemsize)
                sample = np.frombuffer(self._scratch.read(self._layout.itemsize), self._layout)
            pair, frames, flow = self._pairs[row], sample["frames"], sample["flow"]
            if pair.first == pair.second:
                frames, flow = frames[:, [0, 0]], np.zeros_like(flow)
            yield {
                "frames": frames,
                "flow": flow,
                "clip": np.array([pair.clip if pair.clip < self._sources else -1], np.int32),
                "frame_number": np.array([[pair.first, pair.second]], np.int32),
            }
            yield (truth := {name: sample[name] for name in self._truths.get(split, ())})
            if "labels" in truth:
                yield {
                    "present": np.isin(np.arange(len(self.part_names)) + 1, truth["labels"])[None]
                }

    def _count(self, split: str, frames: set[tuple[int, int]]) -> int:
        return sum(self._pairs[row][:2] in frames for row in self.rows[split])

    def _add(self, number: int, framing: Framing, given: Annotated) -> Extent:
        """Keep a clip's pairs that move or have labels."""
        options, clip, cuts = self._options, framing.clip, Cuts()
        if given.flows and not clip.has_pairs:
            fit_gap(clip, framing, given.flows, stated=options.gap is not None)
        elif options.auto and options.gap is None and not clip.has_pairs and clip.length > 1:
            clip.pair_at(suitable_gap(framing, max(len(given.points), len(given.masks))))

        def prepare(first: Cropped, second: Cropped) -> tuple[Pair, Array | None, Look]:
            mask = given.masks.pop(first.name, None)
            points = given.points.pop(first.name, given.points.pop(first.number, None))
            labelled = mask is not None or points is not None
            if not labelled and self._is_skipped(first.number, clip):
                pair = Pair(number, first.number, second.number, labelled, moves=False)
                return pair, None, look_at(first.fitted)
            sample = self._sample(first, second, framing, given.flows.get(first.name), mask)
            sample["keypoints"] = np.nan if points is None else points
            for name, label in (("labels", mask), ("keypoints", points)):
                if label is not None:
                    self._labelled[name].add((number, first.number))
            moves = bool((np.abs(sample["flow"]) > _STILL).mean() > _FEWEST_MOVING)
            pair = Pair(number, first.number, second.number, labelled, moves)
            flow = sample["flow"][0, : framing.fitted[1], : framing.fitted[0]]
            return pair, sample, look_at(first.fitted, warped(second.fitted, flow))

        pairs = list[Pair]()
        frames = clip.in_pairs(map(framing.crop, clip.frames()))
        bar = progress_bar(clip.path.name, None, "pairs")
        with ThreadPoolExecutor(options.workers) as pool, bar:
            ready = pool.map(lambda two: prepare(*two), frames, buffersize=2 * options.workers)
            for pair, sample, look in ready:
                pairs.append(pair)
                cuts.add(look)
                if sample is not None and pair.is_kept:
                    self._scratch.write(sample.tobytes())
                if self._scratch.tell() > _MAX_PAIRS * self._layout.itemsize:
                    raise PsdbenchError(f"the footage has more than {_MAX_PAIRS:,} pairs")
                bar.update()
        for path in given.masks.values():
            raise PsdbenchError(f"{path} is named after no frame of {clip.path}")
        if given.points:
            note(f"{len(given.points)} frames with keypoints lie beyond the end of {clip.path}")
        partners = [pair.second for pair in pairs]
        across_a_cut = [False] * len(pairs) if clip.has_pairs else cuts.across(partners)
        self._sift(clip, pairs, across_a_cut)
        return Extent(pairs[-1].second + 1, 0 if clip.has_pairs else clip.gap)

    def _is_skipped(self, frame: int, clip: Clip) -> bool:
        """Of more pairs than enough, those that are kept are spread evenly."""
        return frame // (1 + clip.has_pairs) * _ENOUGH_PAIRS % self._offered >= _ENOUGH_PAIRS

    def _sift(self, clip: Clip, pairs: list[Pair], across_a_cut: list[bool]) -> None:
        """List the pairs that are in the scratch file, and count those of no use."""
        last = max((pair.first for pair in pairs if pair.first != pair.second), default=0)
        for pair, cut in zip(pairs, across_a_cut, strict=True):
            if pair.is_kept:
                self._pairs.append(pair._replace(second=pair.first, moves=False) if cut else pair)
            if pair.first == pair.second:
                if pair.first < last:
                    self.left_out["with no frame at the right time"] += 1
            elif cut:
                self.left_out["across a cut"] += 1
            elif not pair.is_kept:
                skipped = self._is_skipped(pair.first, clip)
                self.left_out["as more than enough" if skipped else STILL] += 1

    def _sample(
        self, first: Cropped, second: Cropped, framing: Framing, flo: Path | None, mask: Path | None
    ) -> Array:
        sample, (width, height) = np.zeros((), self._layout), framing.fitted
        frames = np.array([first.fitted, second.fitted])
        spare = np.subtract(sample["frames"].shape, frames.shape)
        sample["frames"] = np.pad(frames, [(0, extra) for extra in spare], "edge")
        if first is not second:
            sample["flow"][0, :height, :width] = self._flow(first, second, framing, flo)
        if mask:
            sample["labels"][0, :height, :width] = framing.labels(self._masks.read(mask), mask)
        else:
            sample["labels"] = IGNORED
        return sample

    def _flow(self, first: Cropped, second: Cropped, framing: Framing, flo: Path | None) -> Array:
        if first.flow is not None:
            return framing.given_flow(first.flow, first.name)
        if flo:
            return framing.given_flow(read_flo(flo), flo)
        if folder := self._options.flow:
            raise PsdbenchError(f"{folder} has no {first.name}.flo for {framing.clip.path}")
        return framing.estimated_flow(first.detailed, second.detailed)
