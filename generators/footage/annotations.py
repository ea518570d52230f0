"""The files that a user brings beside the footage: which frame each is of, and what flow spans."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from psdbench.errors import PsdbenchError, unknown
from psdbench.support.flow_files import read_flo
from psdbench.support.footage.folders import LOSSLESS_SUFFIXES, files_in
from psdbench.support.progress import note

from ..optical_flow import warped
from .clips import Clip
from .framing import Cropped, Framing
from .keypoints.placing import FramePoints, check_inside, read_keypoints
from .labelme import Polygons, image_of, labelme_files
from .masks import Masks

_PROBES = 7
_LONGEST_TRIED = 10  # Frames, unless the clip's gap is longer.
_MOVED = 0.3  # Pixels.
_CLEARLY_BETTER = 0.8  # Of the error.

type FrameFiles = dict[str, Path]
"""By the name of their frame."""


@dataclass(frozen=True)
class Annotated:
    """A clip, or a separate still as a clip of one frame, with what the user has for its frames."""

    clip: Clip
    flows: FrameFiles
    masks: FrameFiles
    points: FramePoints


class Annotations:
    def __init__(
        self,
        clips: list[Clip],
        flow: Path | None,
        labels: Path | None,
        parts: Sequence[str],
        keypoints: Sequence[Path],
        points: Sequence[str],
    ) -> None:
        flows = _frame_files(flow, clips, lambda folder: files_in(folder, (".flo",)))
        masks, stills = _mask_files(labels, clips)
        paths = [*(path for files in masks for path in files.values()), *stills.values()]
        if labels and not paths:
            raise PsdbenchError(
                f"{labels} holds no PNG or LabelMe files that are named after frames"
            )
        if len(drawn := {path.suffix.lower() == ".json" for path in paths}) > 1:
            raise PsdbenchError(f"{labels} holds both LabelMe's files and masks; keep one kind")
        self.masks = (Polygons if any(drawn) else Masks)(paths, parts)
        found = read_keypoints(keypoints, clips, points)
        self.point_names, placed = found.names, found.by_source
        self.sources = [
            Annotated(clip, flo, mask, placed.pop(clip.path, {}))
            for clip, flo, mask in zip(clips, flows, masks, strict=True)
        ]
        self.stills = [
            Annotated(
                Clip(path), {}, {"0": stills[path]} if path in stills else {}, placed.get(path, {})
            )
            for path in placed | stills
        ]
        for each in self.sources + self.stills:
            if each.points:
                check_inside(each.points, each.clip)


def _mask_files(
    folder: Path | None, clips: list[Clip]
) -> tuple[list[FrameFiles], dict[Path, Path]]:
    """Those of each clip, and LabelMe's files of separate stills by the path of the still."""
    frames = {path.resolve() for clip in clips for path in clip.files}
    stems = {path.stem for path in frames}
    stills = {}
    for path in labelme_files(folder) if folder else ():
        numbered = path.stem.isdecimal() and clips[0].path.is_file()
        is_frame = len(clips) == 1 and (numbered or path.stem in stems)
        if not is_frame and (image := image_of(path)) not in frames and image.is_file():
            stills[image] = path
    of_stills = set(stills.values())

    def masks_in(folder: Path) -> list[Path]:
        # Beside LabelMe's files lie the images that they describe.
        files = labelme_files(folder) or files_in(folder, LOSSLESS_SUFFIXES)
        return [path for path in files if path not in of_stills]

    return _frame_files(folder, clips, masks_in), stills


def _frame_files(
    folder: Path | None, clips: list[Clip], listed: Callable[[Path], list[Path]]
) -> list[FrameFiles]:
    """Each clip's files, from `folder/<clip>/` or, if there is one clip, from `folder` itself."""
    if folder is None:
        return [{} for _ in clips]
    named: dict[str, Clip] = {}
    for clip in clips:
        if (other := named.setdefault(clip.name, clip)) is not clip:
            raise PsdbenchError(
                f"{other.path} and {clip.path} would share {folder / clip.name}; rename one"
            )
    inside = {path.name: listed(path) for path in sorted(folder.glob("[!.]*/"))}
    for name, files in inside.items():
        if files and name not in named:
            raise PsdbenchError(f"{folder / name}: {unknown('clip', name, named)}")
    if loose := listed(folder):
        if len(clips) > 1 or inside.get(clips[0].name):
            raise PsdbenchError(f"{loose[0]} must be in its clip's subfolder, as {clips[0].name}/")
        inside[clips[0].name] = loose
    return [_by_frame(inside.get(clip.name, []), clip) for clip in clips]


def fit_gap(clip: Clip, framing: Framing, flows: FrameFiles, stated: bool) -> None:
    """Pair the frames that the user's flow joins. Its files do not say which those are."""
    votes = Counter(islice(_spans(clip, framing, flows), _PROBES))
    for span, count in votes.items():
        if span != clip.gap and 2 * count > votes.total():
            found = f"the flow of {clip.path} leads {span} frame{'s' * (span > 1)} ahead"
            if stated:
                raise PsdbenchError(f"{found}, but --gap is {clip.gap}")
            note(f"{found}, so that is the gap")
            clip.gap, clip.seconds = span, None


def _by_frame(files: list[Path], clip: Clip) -> FrameFiles:
    found: FrameFiles = {}
    for path in files:
        # A video's frames go by number, so 007.png is frame 7.
        name = str(int(path.stem)) if path.stem.isdecimal() and clip.path.is_file() else path.stem
        if (other := found.setdefault(name, path)) != path:
            raise PsdbenchError(f"{other} and {path.name} are both of frame {name}")
    return found


def _spans(clip: Clip, framing: Framing, flows: FrameFiles) -> Iterator[int]:
    """For each frame that moves, how many frames later the one is that its flow leads to."""
    window: deque[Cropped] = deque(maxlen=1 + max(clip.gap, _LONGEST_TRIED))
    for frame in map(framing.crop, clip.frames()):
        window.append(frame)
        if len(window) != window.maxlen or (path := flows.get(window[0].name)) is None:
            continue
        first, *later = (each.detailed for each in window)
        flow = framing.given_flow(read_flo(path), path, window[0].image.size)
        if (moving := (abs(flow) > _MOVED).any(2)).any():
            errors = [cv2.absdiff(warped(image, flow), first)[moving].mean() for image in later]
            better = min(errors) < _CLEARLY_BETTER * errors[clip.gap - 1]
            yield 1 + int(np.argmin(errors)) if better else clip.gap
