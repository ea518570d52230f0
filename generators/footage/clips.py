"""Footage as pairs of frames."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from psdbench.data.options import LIMITS
from psdbench.errors import PsdbenchError
from psdbench.support.footage.reels import Frame, Reel

_SECONDS_A_PAIR = 0.1
_LEEWAY, _MOST_LEEWAY = 0.1, 0.26  # Shares by which a pair may be longer or shorter than is usual.
_MOST_WAITING = 256  # Frames.


class Clip(Reel):
    def __init__(self, path: Path, gap: int | None = None) -> None:
        super().__init__(path)
        self.gap = gap or 1
        """The usual frames between a pair's two."""
        self.seconds: float | None = None
        """Between a pair's two, if frames are paired by their times."""
        if self.has_pairs and self.gap > 1:
            raise PsdbenchError(f"--gap does not apply to {path}, which holds ready-made pairs")
        if self.video and gap is None:
            steps = round(_SECONDS_A_PAIR / self.video.step, 2)
            self.pair_at(min(max(1, round(steps)), LIMITS["gap"][1]))

    def pair_at(self, gap: int) -> None:
        """Pair frames that are so many of the usual steps apart."""
        self.gap, self.seconds = gap, gap * self.video.step if self.video else None

    def describe(self) -> dict[str, Any]:
        """For the dataset's `spec`."""
        keys = ("gap", "seconds", "size", "stored_size", "cut_short")
        return {"name": self.path.name} | {key: getattr(self, key) for key in keys}

    def in_pairs[F: Frame](self, frames: Iterator[F]) -> Iterator[tuple[F, F]]:
        """Each of its frames with the one a gap later, or with itself if there is none."""
        if self.has_pairs:
            yield from zip(frames, frames, strict=True)
            return
        waiting, half_a_frame = deque[F](), min(0.5 / self.gap, _MOST_LEEWAY)
        for frame in frames:
            waiting.append(frame)
            while len(waiting) > 1 and self._is_due(waiting[0], frame):
                yield self._take_pair(waiting, max(half_a_frame, _LEEWAY))
        while waiting:  # The end of the clip is no reason to settle for a shorter pair.
            yield self._take_pair(waiting, half_a_frame)

    def _is_due(self, first: Frame, newest: Frame) -> bool:
        """Whether no later frame can be a better partner."""
        apart = newest.number - first.number
        if self.seconds is None:
            return apart >= self.gap
        # Time may run backwards or stand still, in files that were joined or badly written.
        return not 0 <= newest.seconds - first.seconds < self.seconds or apart > _MOST_WAITING

    def _take_pair[F: Frame](self, waiting: deque[F], leeway: float) -> tuple[F, F]:
        def mismatch(frame: Frame) -> float:
            if self.seconds is None:
                return abs(frame.number - first.number - self.gap)
            return abs((frame.seconds - first.seconds) / self.seconds - 1)

        first = waiting.popleft()
        second = min(waiting, key=mismatch, default=first)
        return first, second if mismatch(second) <= leeway else first
