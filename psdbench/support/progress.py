"""Progress and notes, on standard error so that results can be piped."""

import sys
from typing import Never

from tqdm import tqdm


def note(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress_bar(label: str, total: int | None, unit: str, done: int = 0) -> tqdm[Never]:
    """A bar with the time left. Log files get a line every half minute, and none for short jobs."""
    interval = 0.1 if sys.stderr.isatty() else 30
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=f" {unit}",
        mininterval=interval,
        maxinterval=10 * interval,
        delay=interval,
        smoothing=0.05,
        dynamic_ncols=True,
    )
