"""What every keypoint file comes down to, and which animal is which."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from psdbench.errors import PsdbenchError
from psdbench.support.arrays import Array

_LEAST_SHARE = 0.1  # Of the frames. A rarer animal is a passer-by or a tracker's slip.
_ROUNDS = 5


class VideoFrame(NamedTuple):
    video: str
    """Its name without a suffix, or "" if the file does not say."""
    number: int

    def __str__(self) -> str:
        return f"frame {self.number}"


type Picture = VideoFrame | str
"""A video's frame, or an image's path as the file gives it."""


class Pose(NamedTuple):
    """One animal in one picture."""

    picture: Picture
    animal: str | None
    """None if the file does not tell animals apart."""
    names: tuple[str, ...]
    points: Array
    """K,2, with NaN for a gap."""


@dataclass(frozen=True)
class Table:
    names: list[str]
    points: Array
    """F,P,2 float32."""
    rare: int
    """How many animals were left out."""


def tabulate(poses: Sequence[Pose], rows: Sequence[int]) -> Table:
    """Each pose in its row, with a column for every point of every animal."""
    frames, numbers = max(rows) + 1, _number_animals(poses, rows)
    animals = [pose.animal or str(numbers.get(k, 0) + 1) for k, pose in enumerate(poses)]
    kinds = dict.fromkeys(zip(animals, (pose.names for pose in poses), strict=True))
    seen = Counter(animal for animal, _ in set(zip(animals, rows, strict=True)))
    least = min(_LEAST_SHARE * frames, max(seen.values()))
    kept = {animal for animal, count in seen.items() if count >= least}
    columns: dict[str, int] = {}
    places = {}
    for animal, names in sorted(kinds, key=lambda kind: (len(kind[0]), kind[0])):
        if animal in kept:
            titles = [f"{animal}/{name}" if len(kept) > 1 else name for name in names]
            places[animal, names] = [columns.setdefault(title, len(columns)) for title in titles]
    points = np.full((frames, len(columns), 2), np.nan, np.float32)
    for pose, animal, row in zip(poses, animals, rows, strict=True):
        if animal in kept:
            cells = row, places[animal, pose.names]
            if not np.isnan(points[cells]).all():
                raise PsdbenchError(f"the keypoints give one animal twice in {pose.picture}")
            points[cells] = pose.points
    return Table(list(columns), points, len(seen) - len(kept))


def _number_animals(poses: Sequence[Pose], rows: Sequence[int]) -> dict[int, int]:
    """A number for each pose without an animal: that of the mean pose which it is nearest to.

    The order in a file means nothing, and following animals from frame to frame would fail on
    the few, distant frames that people label.
    """
    numbers: dict[int, int] = {}
    kinds = _groups((k, pose.names) for k, pose in enumerate(poses) if pose.animal is None)
    for members in kinds:
        points = np.ma.masked_invalid([poses[k].points for k in members])
        frames = _groups((place, rows[k]) for place, k in enumerate(members))
        fullest = points[max(frames, key=len)]
        means = fullest[fullest[..., 0].mean(1).argsort()]
        found = np.zeros(len(members), int)
        for _ in range(_ROUNDS * (len(means) > 1)):
            apart = np.ma.stack([abs(points - mean).mean((1, 2)) for mean in means], 1)
            costs = apart.filled(np.ptp(points.compressed()))  # Where they have no point in common.
            for frame in frames:
                found[frame] = linear_sum_assignment(costs[frame])[1]
            means = np.ma.stack([points[found == number].mean(0) for number in range(len(means))])
        numbers.update(zip(members, found.tolist(), strict=True))
    return numbers


def _groups(keyed: Iterable[tuple[int, Hashable]]) -> list[list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for member, key in keyed:
        groups.setdefault(key, []).append(member)
    return list(groups.values())
