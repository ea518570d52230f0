"""Which frame of the footage, or which separate still, each pose belongs to."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from psdbench.errors import PsdbenchError, unknown
from psdbench.support.arrays import Array
from psdbench.support.images import read_image
from psdbench.support.progress import note

from ..clips import Clip
from .formats import read_poses
from .poses import Picture, Pose, VideoFrame, tabulate

type FramePoints = dict[str | int, Array]
"""P,2 points, by their frame's name or number."""


class _Place(NamedTuple):
    source: Path
    frame: str | int


@dataclass(frozen=True)
class Keypoints:
    names: list[str] = field(default_factory=list)
    by_source: dict[Path, FramePoints] = field(default_factory=dict)
    """By the path of a clip or of a still."""


def read_keypoints(files: Sequence[Path], clips: list[Clip], patterns: Sequence[str]) -> Keypoints:
    """The files' points, or those whose names fit one of the `patterns`."""
    if not files:
        if patterns:
            raise PsdbenchError("--point chooses among the points of --keypoints, which is missing")
        return Keypoints()
    poses, rows, row_of = list[Pose](), list[int](), dict[_Place, int]()
    for file in files:
        found = read_poses(file)
        places = _Finder(file, clips).places([*dict.fromkeys(pose.picture for pose in found)])
        for picture, place in places.items():
            if place in row_of:
                raise PsdbenchError(f"{file} labels {picture}, which has keypoints already")
            row_of[place] = len(row_of)
        poses += [pose for pose in found if pose.picture in places]
        rows += [row_of[places[pose.picture]] for pose in found if pose.picture in places]
    table = tabulate(poses, rows)
    if table.rare:
        note(f"{table.rare} animals that are in under a tenth of the labelled frames are left out")
    chosen = _choose(table.names, patterns)
    keypoints = Keypoints([table.names[k] for k in chosen])
    for place, points in zip(row_of, table.points[:, chosen], strict=True):
        if not np.isnan(points).all():
            keypoints.by_source.setdefault(place.source, {})[place.frame] = points
    return keypoints


def check_inside(points: FramePoints, clip: Clip) -> None:
    """A few points may lie beyond the edge. Many were labelled on a larger picture."""
    stacked = np.concatenate([*points.values()])
    outside = (stacked > np.maximum(clip.size, clip.stored_size)).any(1).sum()
    if 2 * outside > (given := np.isfinite(stacked[:, 0]).sum()):
        raise PsdbenchError(
            f"{outside} of {given} keypoints lie outside {clip.path}, "
            f"which is {clip.size[0]}×{clip.size[1]}"
        )


def _choose(names: list[str], patterns: Sequence[str]) -> list[int]:
    """A pattern may leave out the animal."""
    chosen = set[int]()
    for pattern in patterns or ["*"]:
        fitting = {
            k
            for k, name in enumerate(names)
            if name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"*/{pattern}")
        }
        if not fitting:
            raise unknown("point", pattern, names)
        chosen |= fitting
    return sorted(chosen)


class _Finder:
    """Finds what one file's pictures stand for."""

    def __init__(self, file: Path, clips: list[Clip]) -> None:
        self._file, self._clips, self._folder = file, clips, file.absolute().parent
        self._frames = {path.resolve(): (clip, path.stem) for clip in clips for path in clip.files}
        self._stems = {(clip.name, stem): clip for clip, stem in self._frames.values()}
        self._sized = set[Path]()

    def places(self, pictures: list[Picture]) -> dict[Picture, _Place]:
        """Frames of videos that are not imported have none."""
        videos = Counter(each.video for each in pictures if isinstance(each, VideoFrame))
        clips = {video: self._video(video, alone=len(videos) == 1) for video in videos}
        if strangers := [video for video, clip in clips.items() if clip is None]:
            if len(strangers) == len(videos):
                error = unknown("clip", strangers[0] or self._file.stem, self._names())
                raise PsdbenchError(f"{self._file} is not of these sources: {error}")
            note(f"{self._file} also labels {', '.join(strangers)}, which is not imported")
        places: dict[Picture, _Place] = {}
        for picture in pictures:
            if isinstance(picture, str):
                places[picture] = self._image(picture)
            elif clip := clips[picture.video]:
                places[picture] = _Place(clip.path, picture.number)
        return places

    def _names(self) -> list[str]:
        return [clip.name for clip in self._clips]

    def _named(self, name: str) -> Clip | None:
        clips = [clip for clip in self._clips if clip.name == name]
        if len(clips) > 1:
            raise PsdbenchError(f"{self._file} may be of {clips[0].path} or of {clips[1].path}")
        return next(iter(clips), None)

    def _video(self, name: str, alone: bool) -> Clip | None:
        if not name:  # DeepLabCut adds to the video's name, as in walkDLC_resnet50.csv.
            stem = self._file.stem
            starts = [
                n for n in self._names() if re.match(f"{re.escape(n)}(DLC|Deep|[._ -]|$)", stem)
            ]
            name = max(starts, key=len, default="")
        if (clip := self._named(name)) is None and alone and len(self._clips) == 1:
            clip = self._clips[0]
            note(f"{self._file} does not name {clip.path.name}, but is taken to be of it")
        return clip

    def _image(self, written: str) -> _Place:
        """A frame in a source folder, a frame that was extracted from a video, or else a still."""
        named = PureWindowsPath(written)  # This takes either kind of slash.
        path, folder = self._look_for(named), named.parent.name or self._folder.name
        if path in self._frames:
            clip, stem = self._frames[path]
            return _Place(clip.path, stem)
        only = self._clips[0] if len(self._clips) == 1 and path is None else None
        if found := self._stems.get((only.name if only else folder, named.stem)):
            return _Place(found.path, named.stem)
        video = self._named(folder) or (only if named.stem.isdecimal() else None)
        if video and video.path.is_file() and (number := re.search("[0-9]+$", named.stem)):
            if path:
                self._check_size(path, video)
            return _Place(video.path, int(number[0]))
        if path is None:
            raise PsdbenchError(
                f"{self._file} labels {written}, which is neither there nor a frame of a source"
            )
        return _Place(path, 0)

    def _look_for(self, named: PureWindowsPath) -> Path | None:
        """Projects move, so also by the end of its path, and from the project's own folder."""
        whole, folder = Path(named.as_posix()), self._folder
        above = [folder, folder / "images", folder.parent, folder.parent / "images"]
        tried = [root / whole for root in (*above, folder.parent.parent)]
        tried += [folder.joinpath(*named.parts[k:]) for k in range(1, len(named.parts))]
        return next((path.resolve() for path in tried if path.is_file()), None)

    def _check_size(self, extracted: Path, video: Clip) -> None:
        if video.path not in self._sized:
            self._sized.add(video.path)
            if read_image(extracted).size not in (video.size, video.stored_size):
                raise PsdbenchError(
                    f"{extracted} was cropped or resized from {video.path}, so its keypoints do "
                    "not fit that; import the video as it was labelled"
                )
